"""The tape's operations on complex discs, in doubles: circular arithmetic (Gargantini and Henrici 1972).

Only single-valued functions give discs. Of a log, only the real part is kept, so no branch is ever chosen. A constant
is a real interval. Any other operation gives a value of which nothing is known. Rows are the last axis but one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayessym.numeric import intervals as iv
from bayessym.numeric import tail_jets
from bayessym.numeric.intervals import TINY, Doubles, Interval

Complexes = NDArray[np.complex128]
ROUNDING = 2.0**-44  # the relative allowance for one complex operation; truth depends on its being enough


@dataclass(frozen=True, slots=True)
class Disc:
    """Where the radius is not finite, nothing is known. `size` is the modulus of the centre."""

    centre: Complexes
    radius: Doubles
    size: Doubles


@dataclass(frozen=True, slots=True)
class RealPart:
    within: Interval


Value = Disc | RealPart | Interval
UNKNOWN = RealPart(iv.WHOLE)


def disc(centre: Complexes, radius: Doubles) -> Disc:
    """Allow for the rounding of both."""
    size = np.abs(centre)
    return Disc(centre, radius + (radius + size) * ROUNDING + TINY, size)


def _as_disc(x: Disc | Interval) -> Disc:
    return x if isinstance(x, Disc) else disc(x.middle, x.hi / 2 - x.lo / 2)  # type: ignore[arg-type]


def real_part(x: Value) -> Interval:
    if isinstance(x, Disc):
        return Interval(np.fmax(x.centre.real - x.radius, -np.inf), np.fmin(x.centre.real + x.radius, np.inf))
    return x.within if isinstance(x, RealPart) else x


def add(a: Value, b: Value) -> Value:
    if isinstance(a, RealPart) or isinstance(b, RealPart):
        return RealPart(real_part(a) + real_part(b))
    a, b = _as_disc(a), _as_disc(b)
    return disc(a.centre + b.centre, a.radius + b.radius)


def multiply(a: Value, b: Value) -> Value:
    if isinstance(a, RealPart) or isinstance(b, RealPart):
        is_scaled = isinstance(a, Interval) or isinstance(b, Interval)
        return RealPart(real_part(a) * real_part(b)) if is_scaled else UNKNOWN
    a, b = _as_disc(a), _as_disc(b)
    return disc(a.centre * b.centre, (a.size + a.radius) * b.radius + a.radius * b.size)


def negate(x: Value) -> Value:
    if isinstance(x, Disc):
        return Disc(-x.centre, x.radius, x.size)
    return RealPart(-x.within) if isinstance(x, RealPart) else -x


def _reciprocal(x: Disc) -> Disc:
    gap = x.size * (1 - ROUNDING) - x.radius
    return disc(1 / x.centre, np.where(gap > 0, x.radius / x.size / gap, np.inf))


def whole_power(x: Value, n: int) -> Value:
    if not isinstance(x, Disc) or n == 0:
        return UNKNOWN
    if n < 0:
        return whole_power(_reciprocal(x), -n)
    if n == 1:
        return x
    half = whole_power(x, n // 2)
    return multiply(multiply(half, half), x) if n % 2 else multiply(half, half)


def exp(x: Value) -> Disc:
    """|exp(c + w) - exp(c)| ≤ |exp(c)| (exp|w| - 1)."""
    if not isinstance(x, Disc):
        return disc(np.zeros((), complex), iv.exp(real_part(x)).hi)
    centre = np.exp(x.centre)
    return disc(centre, (np.abs(centre) + TINY) * np.expm1(x.radius))


def log_abs(x: Value) -> Value:
    if not isinstance(x, Disc):
        return UNKNOWN
    least, most = x.size * (1 - ROUNDING) - x.radius, x.size * (1 + ROUNDING) + x.radius
    return RealPart(iv.log(iv.outward(np.fmax(least, 0), np.fmin(most, np.inf))))


def _up_to(hi: Doubles) -> Interval:
    return Interval(np.full_like(hi, -np.inf), hi)


def log_add(a: Value, b: Value) -> Value:
    """log(eᵃ + eᵇ) is both a + log(1 + eᵇ⁻ᵃ) and no more than the same of the real parts."""
    at_most = _up_to(iv.log_add(real_part(a), real_part(b)).hi)
    if isinstance(a, RealPart) or isinstance(b, RealPart):
        return RealPart(at_most)
    a, b = (b, a) if isinstance(b, Interval) else (a, b)
    return RealPart(at_most & real_part(add(a, log_abs(add(iv.ONE, exp(add(b, negate(a))))))))


def log_phi(z: Value) -> Value:
    """For x ≤ 0, |Φ(x + iy)| ≤ Φ(x) exp(y²/2) ≤ exp((y² - x²)/2)/2. For x > 0 it is at most 1 more than that."""
    if not isinstance(z, Disc):
        return UNKNOWN
    x, y = real_part(z), np.fmin(np.abs(z.centre.imag) + z.radius, np.inf)
    tail = ((iv.whole_power(iv.exactly(y), 2) - iv.whole_power(x, 2)) * iv.HALF + iv.near(-math.log(2))).hi
    return RealPart(_up_to(np.where(x.hi > 0, iv.log_add(iv.ZERO, iv.exactly(tail)).hi, tail)))


def either(a: Value, b: Value) -> Value:
    """Two formulas for one function."""
    return RealPart(real_part(a) & real_part(b))


def total(x: Value) -> Value:
    if not isinstance(x, Disc):
        if (within := real_part(x)).lo.ndim < 2:
            return UNKNOWN
        rows = (np.moveaxis(end, -2, 0) for end in (within.lo, within.hi))
        return RealPart(iv.total(Interval(*rows))[..., None, :])
    radii = x.radius + (x.radius + x.size) * (x.centre.shape[-2] * iv.ARITHMETIC)
    return disc(x.centre.sum(axis=-2, keepdims=True), radii.sum(axis=-2, keepdims=True))


RULES: dict[str, Callable[..., Value]] = {
    "add": add,
    "subtract": lambda a, b: add(a, negate(b)),
    "multiply": multiply,
    "negate": negate,
    "whole_power": whole_power,
    "exp": exp,
    "expm1": lambda x: add(exp(x), -iv.ONE),
    "log": log_abs,
    "log_abs": log_abs,
    "log1p": lambda x: log_abs(add(iv.ONE, x)),
    "log_add": log_add,
    "log_phi": log_phi,
    "either": either,
    "meet": either,
    "total": total,
}
OPERATIONS = {name: RULES.get(name, lambda *_: UNKNOWN) for name in tail_jets.OPERATIONS}
