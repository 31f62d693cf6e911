"""Coordinates that stretch a segment onto the whole line, so that every scale near an end gets its turn."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from flint import arb, ctx
from sympy import Expr

from bayessym.algebra.arrays import BallOrBalls
from bayessym.algebra.ball_operations import OPERATIONS
from bayessym.algebra.balls import ONE, ZERO, log2, precision, whole_limbs

exp = OPERATIONS["exp"]
SCALE = 1000  # a position is a whole number of 2^-SCALE, so that a peak 1e-250 wide still has points across it
UNIT = 1 << SCALE


def position(u: float) -> int:
    return int(math.ldexp(u, SCALE))


def as_ball(u: int) -> arb:
    return arb((u, -SCALE))


def from_ball(u: arb) -> int:
    mantissa, exponent = map(int, u.mid().man_exp())
    return mantissa << exponent + SCALE if exponent + SCALE >= 0 else mantissa >> -exponent - SCALE


class End:
    """One end of a segment, to whatever precision is in force."""

    def __init__(self, compute: Callable[[], arb], singular: bool, expr: Expr | None = None) -> None:
        self._compute, self.singular, self.expr = compute, singular, expr
        self._known: dict[int, arb] = {}

    def __call__(self) -> arb:
        if ctx.prec not in self._known:
            self._known[ctx.prec] = self._compute()
        return self._known[ctx.prec]


@dataclass
class Chart:
    """x as a function of u: logistic between two ends, exponential beside one, and centre + scale sinh u with none."""

    lower: End | None
    upper: End | None
    centre: arb = ZERO
    scale: arb = ONE

    def __post_init__(self) -> None:
        if self.lower and self.upper:
            size = max(log2(self.lower()), log2(self.upper()))
            self.offset = size - log2(self.upper() - self.lower())
        else:
            end = self.lower or self.upper
            self.offset = log2(end()) if end else log2(self.centre) - log2(self.scale)

    @property
    def is_line(self) -> bool:
        return self.lower is None and self.upper is None

    def points(self, u: BallOrBalls) -> tuple[BallOrBalls, BallOrBalls]:
        """Return x and dx/du, for a ball or an array of them."""
        if self.lower and self.upper:
            lower, rise = self.lower(), exp(u)
            share = 1 / (1 + rise)
            above = (self.upper() - lower) * (rise * share)
            return lower + above, above * share
        if self.lower:
            rise = exp(u)
            return self.lower() + rise, rise
        if self.upper:
            fall = exp(-u)
            return self.upper() - fall, fall
        half = self.scale / 2
        rise = exp(u)
        fall = half / rise
        rise = half * rise
        return self.centre + (rise - fall), rise + fall

    def lost(self, u: float) -> float:
        """How many leading bits of x only say where its end is."""
        if self.lower and self.upper:
            return max(0.0, self.offset + 1.45 * abs(u)) if u > 0 or not self.lower().is_zero() else 0.0
        return max(0.0, self.offset + (0 if self.is_line else -1.45 * u if self.lower else 1.45 * u))

    def inverse(self, x: arb) -> arb | None:
        """Return u, or None unless x is certainly inside."""
        if (self.lower and not x > self.lower()) or (self.upper and not x < self.upper()) or not x.is_finite():
            return None
        if self.is_line:
            return ((x - self.centre) / self.scale).asinh()
        above = x - self.lower() if self.lower else ONE
        return (above / (self.upper() - x) if self.upper else above).log()

    def placed(self, x: arb, width: arb) -> tuple[int, float] | None:
        """Return the position and the width in u of something narrow at x, if it is inside."""
        fine = log2(x) - log2(width) if width > 0 else 0.0
        with precision(whole_limbs(96 + min(max(fine, 0.0), 4 * SCALE))):
            u = self.inverse(x)
            return (from_ball(u), float(width / self.points(u)[1])) if u is not None and abs(u) < 1e5 else None

    def exact_point(self, u: int, bits: float) -> tuple[arb, arb]:
        """Return x as an exact number that is good to `bits` in u, and dx/du."""
        with precision(whole_limbs(bits + self.lost(u / UNIT))):
            x, slope = self.points(as_ball(u))
        return x.mid(), slope.mid()
