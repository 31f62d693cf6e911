"""Showing that an integral diverges, from the leading power of its formula along a family of curves.

Put xᵢ = cᵢ(x₁, …, xᵢ₋₁) + aᵢ t^pᵢ, fix one aᵢ with pᵢ ≠ 0, and let the other aᵢ range over short intervals. The change
of variables from x to (t, a) is triangular, with a Jacobian proportional to t^(Σp - 1). By Tonelli's theorem

    ∫ |f| dx  ≥  const ∫ da ∫ |f(x(t, a))| t^(Σp - 1) dt,

so the integral diverges if the inner one does for every a. That is read off the formula by `asymptotics.along`, with
the aᵢ as symbols. Values of f in ball arithmetic only choose the curves that are worth this.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from flint import arb
from sympy import Expr, Mul, Rational, S, Symbol, cos, floor, sin, tan

from bayessym.algebra.asymptotics import T, along
from bayessym.algebra.balls import ZERO, log2, precision
from bayessym.algebra.events import DIVERGES, All, AtMost, Event, If, Needs
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Quantity, Unknown, contains, parts, symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import Refusal
from bayessym.numeric.auditing.singular_curves import (
    GENERIC,
    Block,
    Curve,
    Curves,
    Forms,
    Leg,
    directions,
    forms_of,
    poles,
)
from bayessym.numeric.nested.breakpoints import narrowed, sampled
from bayessym.numeric.nested.charts import Chart, End
from bayessym.numeric.nested.landmarks import zeros
from bayessym.numeric.nested.plan import Level

# These constants decide what is shown and how soon. None bears on whether it is true.
SEARCH_WORK, GLANCE_WORK = 3e6, 1e5  # in the units of a tape's costs
PROBE_WORK, PROOF_WORK = 200, 100  # for one value beside its tape, and for a proof as a multiple of a value
NARROW = Rational(1, 2**40)  # the relative width of the range of each aᵢ
NEAR, FAR, BITS = 30, 60, 512  # a curve is probed at t = 2^NEAR and 2^FAR
SLOW_FALL = 3.0  # the bits by which the mass per factor of t may fall between those, as a power of log t would
CLIMB_STEPS = 600


class _Spent(Exception):
    pass


def enclosed(ball: arb) -> Expr:
    """Return a ball as an exact number, or as a symbol that ranges over it."""
    low, high = (S(int(m)) * S(2) ** int(e) for m, e in (ball.lower().man_exp(), ball.upper().man_exp()))
    if low == high:
        return low
    symbol = Quantity("c", real=True)
    symbol.lower, symbol.upper = low, high
    return symbol


def blocks_of(root: Level) -> list[Block]:
    """Return the variables at each depth of a plan."""
    blocks: list[Block] = []
    levels = [root]
    while levels:
        blocks.append([level.source.variable for level in levels])
        levels = [child for level in levels for child in level.children]
    return blocks


def diverges(integrand: Expr, blocks: Sequence[Block], constants: Mapping[Symbol, arb], thorough: bool) -> bool:
    """Whether ∫ |integrand| is shown to be infinite. False says nothing.

    `blocks` are the variables from the outermost in. Unless `thorough`, only one of them moves at a time.
    """
    if not all(ball.is_finite() and abs(log2(ball + 1)) < 1e5 for ball in constants.values()):
        return False
    try:
        return _Search(integrand, blocks, constants, thorough).succeeds()
    except (_Spent, Refusal, NotImplementedError):  # an inner integral has no tape, and some nodes no derivative
        return False


class _Search:
    def __init__(self, integrand: Expr, blocks: Sequence[Block], constants: Mapping[Symbol, arb], thorough: bool):
        self.blocks, self.thorough = blocks, thorough
        self.over = [x for block in blocks for x in block]
        self.constants, self.enclosures = constants, {x: enclosed(ball) for x, ball in constants.items()}
        inside = All(*(All(AtMost(x.lower, x), AtMost(x, x.upper)) for x in self.over))
        self.integrand, self.bounded = integrand, Mul(inside, integrand)
        self.tapes: dict[Expr, Tape] = {}
        self.left = SEARCH_WORK if thorough else GLANCE_WORK
        self.cost = sum(self._tape(self.bounded).costs) + PROBE_WORK

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise _Spent

    def succeeds(self) -> bool:
        with precision(BITS), np.errstate(all="ignore"):
            with suppress(_Spent):
                if any(self._is_promising(curve) and self._is_shown(curve) for curve in self._curves()):
                    return True
            self.left = SEARCH_WORK if self.thorough else GLANCE_WORK
            return self._has_unsolved_pole() or self.thorough and any(map(self._is_shown, self._cone()))

    @cached_property
    def _poles(self) -> Forms:
        return poles(self.integrand, frozenset(self.over))

    def _curves(self) -> Iterator[Curve]:
        curves = Curves(forms_of(self.integrand, frozenset(self.over)) if self.thorough else self._poles, self.spend)
        orders = list(itertools.permutations(range(len(self.blocks))))
        may_be_infinite = contains(self.integrand, Needs) or DIVERGES in symbols(self.integrand)
        for powers in directions(len(self.blocks), not self.thorough):
            for order in orders[: 6 if self.thorough else 1] if any(powers) or may_be_infinite else ():
                yield from curves.towards([self.blocks[j] for j in order], [powers[j] for j in order])

    # Suggestions.

    def _tape(self, expr: Expr) -> Tape:
        if expr not in self.tapes:
            self.tapes[expr] = Tape([expr], [*self.constants, *self.over])
        return self.tapes[expr]

    def _value(self, expr: Expr, point: Mapping[Unknown, arb]) -> arb:
        if expr.is_Rational:
            return arb(expr.p) / expr.q
        return self._tape(expr)(*self.constants.values(), *(point.get(x, ZERO) for x in self.over))[0]

    def _height(self, curve: Curve, bits: int) -> float:
        """log₂ of the mass per factor of t, at t = 2^bits. NaN where that cannot be told."""
        self.spend(self.cost)
        point: dict[Unknown, arb] = {}
        for leg, share in zip(curve, _shares(curve), strict=True):
            step = self._value(leg.offset * share, point) * arb(2) ** (bits * leg.power)
            point[leg.x] = self._value(leg.centre, point) + step
        value = self._value(self.bounded, point)
        if not value.is_finite() or value.contains(0):
            return -math.inf if value.is_finite() and (value.is_zero() or log2(value) < -BITS) else math.nan
        return log2(value) + bits * sum(leg.power for leg in curve)

    def _is_promising(self, curve: Curve) -> bool:
        if len(curve) == 1 and curve[0].power > 0 and self.cost * PROOF_WORK < self.left:
            return True  # a lone tail may turn upward beyond any probe
        far = self._height(curve, FAR)
        if math.isnan(far) or not any(leg.power for leg in curve):
            return math.isnan(far)
        return far > -math.inf and not far < self._height(curve, NEAR) - SLOW_FALL - 1e-12 * abs(far)

    def _cone(self) -> Iterator[Curve]:
        """Where data can be split by a plane, the likelihood climbs without end inside a cone. Find one ray of it."""
        if len(self.over) < 2 or not all(x.lower.is_infinite and x.upper.is_infinite for x in self.over):
            return
        from scipy.optimize import minimize

        def depth(at: Sequence[float]) -> float:
            self.spend(self.cost / 4)
            with precision(128):
                value = self._value(self.integrand, dict(zip(self.over, map(arb, at), strict=True)))
                return -float(abs(value).log()) if value.is_finite() and not value.contains(0) else 1e300

        if not any(x.discrete for x in self.over):
            top = minimize(depth, np.ones(len(self.over)), method="Nelder-Mead", options={"maxfev": CLIMB_STEPS}).x
            ray = [Rational(float(at)) or S.One for at in top]
            offsets = [ray[0], *(at / GENERIC for at in ray[1:])]
            yield tuple(Leg(x, S.Zero, offset, 1) for x, offset in zip(self.over, offsets, strict=True))

    # Proofs.

    def _is_shown(self, curve: Curve) -> bool:
        self.spend(min(self.cost * PROOF_WORK, self.left / 2) + self.cost)
        path: dict[Symbol, Expr] = dict(self.enclosures)
        for leg, share in zip(curve, _shares(curve), strict=True):
            if not symbols(leg.centre) <= path.keys():  # the change of variables would not be triangular
                return False
            a = S.One if share is S.One else Unknown.on("a", share, share * (1 + NARROW))
            path[leg.x] = leg.centre + leg.offset * a * T**leg.power
        moving = [leg for leg in curve if leg.power]
        if not moving:  # an exact rule has found an inner integral infinite: is it so on a whole box?
            found = along(self.bounded, {**path, DIVERGES: T})
            return found is not None and found.against(0) == 1
        if any(leg.x.discrete for leg in moving[1:]):
            return False
        found = along(self.bounded * T ** (sum(leg.power for leg in curve) - 1), path)
        return found is not None and found.is_integrable() is False

    def _has_unsolved_pole(self) -> bool:
        """A smooth g that changes sign in a bracket is g′(ξ) (x - r) there, for a root r and a ξ in the bracket."""
        x = self.over[0]
        if len(self.over) > 1 or x.discrete:
            return False
        bounded = substitute(
            self.bounded, {node: sin(node.args[0]) / cos(node.args[0]) for node in parts(self.bounded, tan)}
        )
        for form in self._poles:
            if zeros(form, x) is not None or contains(form, Event | If | floor | DefiniteIntegral):
                continue
            function = partial(self._tape(form), *self.constants.values())
            ends = (
                None if end.is_infinite else End(partial(self._value, end, {}), False) for end in (x.lower, x.upper)
            )
            for bracket in sampled(function, Chart(next(ends), next(ends))):
                self.spend(self.cost * PROOF_WORK / 10)
                with precision(64):
                    box = {x: narrowed(function, *bracket)}
                if self._value(form, box).is_finite() and (slope := self._value(form.diff(x), box)).is_finite():
                    root = enclosed(box[x])
                    near = along(
                        substitute(bounded, {form: enclosed(slope) * (x - root)}), {**self.enclosures, x: root + 1 / T}
                    )
                    if near is not None and near.is_integrable(at_point=True) is False:
                        return True
        return False


def _shares(curve: Curve) -> list[Expr]:
    """The aᵢ, as shares of the offsets. The first variable that moves has exactly 1, and defines t."""
    first = next((leg for leg in curve if leg.power), None)
    return [S.One if leg is first else GENERIC for leg in curve]
