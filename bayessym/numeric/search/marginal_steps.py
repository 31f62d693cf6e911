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
from bayessym.algebra.balls import log2, precision, whole_limbs, widened
from bayessym.algebra.events import AtMost, Event, Less
from bayessym.algebra.rewrite import separate
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, symbols
from bayessym.errors import Refusal
from bayessym.numeric.engines import LN10, Result
from bayessym.numeric.nested.marginal import EstimatedMarginal
from bayessym.numeric.pending import Values, outermost
from bayessym.numeric.plane.cumulative import Cumulative, ProvedMarginal, runs_along
from bayessym.numeric.proofs.pieces import Unproved

if TYPE_CHECKING:
    from bayessym.numeric.evaluate import Numerics

MOST_LOST = 8.0  # digits. A smaller tail is summed by itself
ROUGH_DIGITS = 4.0  # of the plain integral that an estimated marginal is held against
# Only speed, and whether an answer is proved, depend on these.
TILE_USES = 4.0  # how many estimates the tiles of a search are taken to save
USUAL_DIGITS = 30.0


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
    """An interpolant, if one was found, and the most digits for which one has been sought."""

    digits: float = 0.0
    marginal: ProvedMarginal | EstimatedMarginal | None = None


class Marginals:
    """The interpolants that the searches in one model read: proved ones from tiles, and else estimated ones."""

    def __init__(self, numerics: Numerics) -> None:
        self.numerics = numerics
        self._kept: dict[tuple[DefiniteIntegral, Unknown], _Kept] = {}
        self._tiled: dict[DefiniteIntegral, tuple[float, Cumulative]] = {}  # these may serve both variables
        self._estimating: list[Threshold] = []

    def keep(self, cdf: Expr, digits: float, level: Expr, uses: float = TILE_USES) -> list[Threshold]:
        """Before a search along a cdf, interpolate the double integrals that it has parts of. Return those, if all are.

        The tails at the `level` that is sought get the digits, so the whole needs more.
        """
        cuts = [threshold_of(integral) for integral in outermost(cdf, DefiniteIntegral) if symbols(integral)]
        if not cuts or None in cuts:
            return []
        try:
            lost = -log2(self.numerics.ball(level * (1 - level), 2)) * math.log10(2)
        except Refusal:
            return []
        is_served = all(self._keeps(cut, digits + min(lost, MOST_LOST), uses) for cut in filter(None, cuts))
        return list(filter(None, cuts)) if is_served else []

    def _keeps(self, cut: Threshold, digits: float, uses: float) -> bool:
        kept = self._kept.setdefault((cut.whole, cut.x), _Kept())
        if kept.digits < digits:
            kept.digits = digits
            try:
                kept.marginal = self._proved(cut, digits, uses) or self._estimated(cut, digits)
            except Refusal:
                return False
            if kept.marginal:
                total = Result(kept.marginal.total, kept.marginal.is_proved)
                self.numerics.remember(cut.whole, max(digits, _digits(total.ball)), total)
        return kept.marginal is not None

    def _proved(self, cut: Threshold, digits: float, uses: float) -> ProvedMarginal | None:
        """None unless tiles are found, and they run along the variable."""
        quadrature = self.numerics.quadrature
        axis = int(cut.x != quadrature.job([cut.whole]).root.source.variable)
        had, cumulative = self._tiled.get(cut.whole, (0.0, None))
        if had < digits:
            try:
                tiled = quadrature.tiles(cut.whole, digits, uses)
                cumulative = Cumulative(tiled) if runs_along(tiled, axis) else None
            except Unproved:
                return None
            if cumulative:
                self._tiled[cut.whole] = digits, cumulative
        return ProvedMarginal(cumulative, axis) if cumulative and runs_along(cumulative.tiled, axis) else None

    def _estimated(self, cut: Threshold, digits: float) -> EstimatedMarginal | None:
        """Its total is held against a rough one from the usual plan, in which the other variable may be outermost."""
        if self.numerics.prove:
            return None
        rough = self.numerics.ball(cut.whole, ROUGH_DIGITS)
        found = self.numerics.quadrature.marginal(cut.whole, cut.x, digits)
        return found if found.total.overlaps(widened(rough, 4 * rough.rad())) else None

    def _marginal(self, cut: Threshold) -> ProvedMarginal | EstimatedMarginal | None:
        return self._kept.get((cut.whole, cut.x), _Kept()).marginal

    def bulk(self, cut: Threshold) -> tuple[arb, arb]:
        """Return a place where much of a kept integral's mass is, and a length on which that changes."""
        marginal = self._marginal(cut)
        assert marginal is not None
        return marginal.bulk()

    @contextmanager
    def estimating(self, cdf: Expr, digits: float, level: Expr) -> Iterator[None]:
        """For a search whose result is only an estimate, let the density of a cdf be read from its interpolant too.

        Tiles are then only worth having if they would be affordable at the usual digits as well.
        """
        uses = TILE_USES * min(digits / USUAL_DIGITS, 1.0) ** 2
        saved, self._estimating = self._estimating, self.keep(cdf, digits, level, uses)
        try:
            yield
        finally:
            self._estimating = saved

    def read(self, integral: DefiniteIntegral, digits: float, values: Values) -> Result | None:
        """Return a part or a section of a kept integral, unless it is too small for the digits of the interpolant."""
        for depth in ((digits + 2) * LN10, math.inf):
            found = self._read(integral, depth, values)
            if found is None or _digits(found.ball) > digits:
                return found
        return None

    def _read(self, integral: DefiniteIntegral, depth: float, values: Values) -> Result | None:
        if (cut := threshold_of(integral)) and (marginal := self._marginal(cut)):
            return Result(marginal.part(values[cut.at].mid(), cut.is_below, depth), marginal.is_proved)
        for cut in self._estimating:
            outside = _outside(integral, cut.whole) if cut.x in symbols(integral) else None
            if outside is not None and (marginal := self._marginal(cut)):
                at, digits = values[cut.x].mid(), self._kept[cut.whole, cut.x].digits
                with precision(whole_limbs(4 * digits + 64)):
                    return Result(marginal.height(at, depth) / self.numerics.ball(outside, digits, {cut.x: at}), False)
        return None
