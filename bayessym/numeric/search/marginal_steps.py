"""The steps of a search along one variable of a double integral, read from the interpolant of its marginal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from flint import arb
from sympy import Expr, Mul, Symbol

from bayessym import limits
from bayessym.algebra.balls import log2, precision, whole_limbs
from bayessym.algebra.events import AtMost, Event, Less
from bayessym.algebra.rewrite import separate
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, symbols
from bayessym.errors import Refusal
from bayessym.numeric.engines import LN10, Result
from bayessym.numeric.pending import Values, outermost
from bayessym.numeric.plane.cumulative import Cumulative, runs_along
from bayessym.numeric.proofs.pieces import Unproved

if TYPE_CHECKING:
    from bayessym.numeric.evaluate import Numerics

MOST_LOST = 8.0  # digits. A smaller tail is summed by itself


@dataclass(frozen=True)
class Threshold:
    """An integral is the part of `whole` in which x is below `at`, or else above it."""

    whole: DefiniteIntegral
    x: Unknown
    at: Symbol
    is_below: bool


@lru_cache(maxsize=256)
def threshold_of(integral: DefiniteIntegral) -> Threshold | None:
    """Read an integral over two variables whose one parameter stands only as a limit of one of them."""
    if len(integral.over) != 2 or len(free := symbols(integral)) != 1:
        return None
    (at,), factors = free, Mul.make_args(integral.integrand)
    held = [factor for factor in factors if at in symbols(factor)]
    if len(held) != 1 or not isinstance(held[0], Less | AtMost) or at not in held[0].args:
        return None
    is_below = held[0].args[1] == at
    x, whole = (
        held[0].args[not is_below],
        DefiniteIntegral(Mul(*(f for f in factors if f is not held[0])), *integral.over),
    )
    return (
        Threshold(whole, x, at, is_below)
        if x in integral.over and isinstance(whole, DefiniteIntegral) and not symbols(whole)
        else None
    )


@lru_cache(maxsize=256)
def _outside(section: DefiniteIntegral, whole: DefiniteIntegral) -> Expr | None:
    """If one integral is the inner one of another, return the factors of that which it leaves out."""
    if len(section.over) != 1 or symbols(section) | set(section.over) != set(whole.over):
        return None
    outside, inside = separate(whole.integrand, set(section.over))
    return outside if inside == section.integrand and not contains(outside, Event) else None


def _digits(ball: arb) -> float:
    return min(ball.rel_accuracy_bits(), limits.PRECISION_BITS) * math.log10(2)


@dataclass
class _Kept:
    digits: float  # the most for which tiles have been sought
    cumulative: Cumulative | None = None
    outer: Symbol | None = None

    def axis(self, x: Symbol) -> int | None:
        """None unless there are tiles, and they run along a variable."""
        axis = int(x != self.outer)
        return axis if self.cumulative and runs_along(self.cumulative.tiled, axis) else None


class Marginals:
    """The double integrals of one model that have been tiled for a search."""

    def __init__(self, numerics: Numerics) -> None:
        self.numerics = numerics
        self._kept: dict[DefiniteIntegral, _Kept] = {}
        self._estimating: list[Threshold] = []

    def keep(self, cdf: Expr, digits: float, level: Expr) -> list[Threshold]:
        """Before a search along a cdf, tile the double integrals that it has parts of. Return those, if all are.

        The tails at the `level` that is sought get the digits, so the whole needs more.
        """
        cuts = [threshold_of(integral) for integral in outermost(cdf, DefiniteIntegral) if symbols(integral)]
        if not cuts or None in cuts:
            return []
        try:
            lost = -log2(self.numerics.ball(level * (1 - level), 2)) * math.log10(2)
            more = min(lost, MOST_LOST)
            is_served = all(self._keeps(cut, digits + more) for cut in filter(None, cuts))
        except (Unproved, Refusal):
            return []
        return list(filter(None, cuts)) if is_served else []

    def _keeps(self, cut: Threshold, digits: float) -> bool:
        kept, quadrature = self._kept.setdefault(cut.whole, _Kept(0.0)), self.numerics.quadrature
        if kept.digits < digits:
            before, kept.digits = kept.digits, digits
            tiled, kept.outer = quadrature.tiles(cut.whole, digits), quadrature.job([cut.whole]).root.source.variable
            if not runs_along(tiled, int(cut.x != kept.outer)):
                kept.digits = before  # they may yet serve the other variable
                return False
            kept.cumulative = Cumulative(tiled)
            total = kept.cumulative.total
            self.numerics.remember(cut.whole, max(digits, _digits(total)), Result(total, True))
        return kept.axis(cut.x) is not None

    def bulk(self, cut: Threshold) -> tuple[arb, arb]:
        """Return a place where much of a kept integral's mass is, and a length on which that changes."""
        kept = self._kept[cut.whole]
        assert kept.cumulative is not None
        return kept.cumulative.bulk(int(cut.x != kept.outer))

    @contextmanager
    def estimating(self, cdf: Expr, digits: float, level: Expr) -> Iterator[None]:
        """For a search whose result is only an estimate, let the density of a cdf be read from its tiles too."""
        saved, self._estimating = self._estimating, self.keep(cdf, digits, level)
        try:
            yield
        finally:
            self._estimating = saved

    def read(self, integral: DefiniteIntegral, digits: float, values: Values) -> Result | None:
        """Return a part or a section of a kept integral, unless it is too small for the digits of the tiles."""
        for depth in ((digits + 2) * LN10, math.inf):
            found = self._read(integral, depth, values)
            if found is None or _digits(found.ball) > digits:
                return found
        return None

    def _read(self, integral: DefiniteIntegral, depth: float, values: Values) -> Result | None:
        kept = self._kept.get(cut.whole) if (cut := threshold_of(integral)) else None
        if cut and kept and kept.cumulative and (axis := kept.axis(cut.x)) is not None:
            return Result(kept.cumulative.part(axis, values[cut.at].mid(), cut.is_below, depth), True)
        for cut in self._estimating:
            if cut.x in symbols(integral) and (outside := _outside(integral, cut.whole)) is not None:
                kept, at = self._kept[cut.whole], values[cut.x].mid()
                assert kept.cumulative is not None
                height = kept.cumulative.height(int(cut.x != kept.outer), at, depth)
                with precision(whole_limbs(4 * kept.digits + 64)):
                    return Result(height / self.numerics.ball(outside, kept.digits, {cut.x: at}), False)
        return None
