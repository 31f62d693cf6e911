"""The tape's operations on discs that cover a closed complex curve: circular arithmetic (Gargantini and Henrici 1972).

A value with a finite bound on the whole curve is analytic inside it. For if x is analytic inside, and takes the curve
into a simply connected domain, then by the argument principle it takes the inside there too. So each function only
asks that all the discs of its argument keep off some slits, which join its singular points to infinity.

Of a log, only the real part is kept, so no branch is ever chosen. A constant is a real interval. An operation with no
rule gives a value of which nothing is known. Arrays have the axes (…, arc, slab, row, box).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayessym.algebra.arrays import Complexes, Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import tail_jets
from bayessym.numeric.arithmetic.intervals import TINY, Interval

ARCS, ROWS = -4, -2  # axes
ROUNDING = 2.0**-44  # the relative allowance for one complex operation; truth depends on its being enough


@dataclass(frozen=True, slots=True)
class Disc:
    """Where the radius is not finite, nothing is known. `size` is the modulus of the centre."""

    centre: Complexes
    radius: Doubles
    size: Doubles


@dataclass(frozen=True, slots=True)
class Log:
    """The log g of an analytic function eᵍ. Where that has no zero inside the curve, g is analytic too."""

    real_part: Interval
    has_no_zero: Truths


Value = Disc | Log | Interval
NEVER = np.array(False)
UNKNOWN = Log(iv.WHOLE, NEVER)


def disc(centre: Complexes, radius: Doubles) -> Disc:
    """Allow for the rounding of both."""
    size = np.abs(centre)
    return Disc(centre, radius + (radius + size) * ROUNDING + TINY, size)


def _as_disc(x: Disc | Interval) -> Disc:
    return x if isinstance(x, Disc) else disc(x.middle, x.hi / 2 - x.lo / 2)  # type: ignore[arg-type]


def real_part(x: Value) -> Interval:
    if isinstance(x, Disc):
        return Interval(np.fmax(x.centre.real - x.radius, -np.inf), np.fmin(x.centre.real + x.radius, np.inf))
    return x.real_part if isinstance(x, Log) else x


def _on_every_arc(holds: Truths) -> Truths:
    return holds.all(axis=ARCS, keepdims=True) if holds.ndim >= -ARCS else holds  # type: ignore[return-value]


def _as_log(x: Value) -> Log:
    return x if isinstance(x, Log) else Log(within := real_part(x), _on_every_arc(within.hi < np.inf))


def _up_to(hi: Doubles) -> Log:
    return Log(Interval(np.full_like(hi, -np.inf), hi), NEVER)


def _has_no_zero(x: Disc) -> Truths:
    """Whether the curve keeps off the negative real axis, or else off the positive one."""
    is_off_axis = np.abs(x.centre.imag) > x.radius
    is_clear = x.size * (1 - ROUNDING) > x.radius
    right, left = (_on_every_arc(is_off_axis | is_clear & (side * x.centre.real > 0)) for side in (1, -1))
    return right | left


def add(a: Value, b: Value) -> Value:
    if isinstance(a, Log) or isinstance(b, Log):
        a, b = _as_log(a), _as_log(b)
        return Log(a.real_part + b.real_part, a.has_no_zero & b.has_no_zero)
    a, b = _as_disc(a), _as_disc(b)
    return disc(a.centre + b.centre, a.radius + b.radius)


def _scaled(x: Log, factor: Interval) -> Log:
    """A whole power of an analytic function is analytic, and so is any power of one that has no zero."""
    is_count = (factor.lo == np.floor(factor.hi)) & (factor.lo == factor.hi) & (factor.lo >= 0)
    return Log(iv.where(x.has_no_zero | is_count, x.real_part * factor, iv.WHOLE), x.has_no_zero)


def multiply(a: Value, b: Value) -> Value:
    if isinstance(a, Log) or isinstance(b, Log):
        log, factor = (a, b) if isinstance(a, Log) else (b, a)
        return _scaled(_as_log(log), factor) if isinstance(factor, Interval) else UNKNOWN
    a, b = _as_disc(a), _as_disc(b)
    return disc(a.centre * b.centre, (a.size + a.radius) * b.radius + a.radius * b.size)


def negate(x: Value) -> Value:
    if isinstance(x, Disc):
        return Disc(-x.centre, x.radius, x.size)
    return _scaled(x, -iv.ONE) if isinstance(x, Log) else -x


def _reciprocal(x: Disc) -> Disc:
    gap = x.size * (1 - ROUNDING) - x.radius
    return disc(1 / x.centre, np.where(_has_no_zero(x) & (gap > 0), x.radius / x.size / gap, np.inf))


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
        most = iv.exp(real_part(x)).hi
        return disc(np.zeros_like(most, dtype=complex), most)
    centre = np.exp(x.centre)
    return disc(centre, (np.abs(centre) + TINY) * np.expm1(x.radius))


def log_abs(x: Value) -> Log:
    if not isinstance(x, Disc):
        return UNKNOWN
    least, most = x.size * (1 - ROUNDING) - x.radius, x.size * (1 + ROUNDING) + x.radius
    return Log(iv.log(iv.outward(np.fmax(least, 0), np.fmin(most, np.inf))), _has_no_zero(x))


def _softplus(z: Disc) -> Log:
    """log(1 + eᶻ), which is also z + log(1 + e⁻ᶻ). Its slits run from ±iπ along the imaginary axis."""
    is_right, x = z.centre.real > 0, real_part(z)
    small = exp(Disc(np.where(is_right, -z.centre, z.centre), z.radius, z.size))
    within = iv.where(is_right, x, iv.ZERO) + log_abs(add(iv.ONE, small)).real_part
    is_clear = (np.abs(z.centre.imag) + z.radius < np.pi * (1 - ROUNDING)) | ~x.holds_zero
    return Log(within, _on_every_arc(is_clear))


def log_add(a: Value, b: Value) -> Value:
    """log(eᵃ + eᵇ)."""
    if isinstance(gap := add(b, negate(a)), Disc):
        return add(a, _softplus(gap))
    return _up_to(iv.log_add(real_part(a), real_part(b)).hi)


def log_phi(z: Value) -> Log:
    """For x ≤ 0, |Φ(x + iy)| ≤ Φ(x) exp(y²/2) ≤ exp((y² - x²)/2)/2. For x > 0 it is at most 1 more than that."""
    if not isinstance(z, Disc):
        return UNKNOWN
    x, y = real_part(z), np.fmin(np.abs(z.centre.imag) + z.radius, np.inf)
    tail = ((iv.whole_power(iv.exactly(y), 2) - iv.whole_power(x, 2)) * iv.HALF + iv.near(-math.log(2))).hi
    return _up_to(np.where(x.hi > 0, iv.log_add(iv.ZERO, iv.exactly(tail)).hi, tail))


def either(a: Value, b: Value) -> Log:
    """Two formulas for one function."""
    a, b = _as_log(a), _as_log(b)
    return Log(a.real_part & b.real_part, a.has_no_zero | b.has_no_zero)


def total(x: Value) -> Value:
    if isinstance(x, Disc):
        radii = x.radius + (x.radius + x.size) * (x.centre.shape[ROWS] * iv.ARITHMETIC)
        return disc(x.centre.sum(axis=ROWS, keepdims=True), radii.sum(axis=ROWS, keepdims=True))
    if not isinstance(x, Log) or x.real_part.lo.ndim < -ROWS:
        return UNKNOWN
    rows = Interval(np.moveaxis(x.real_part.lo, ROWS, 0), np.moveaxis(x.real_part.hi, ROWS, 0))
    has_no_zero = x.has_no_zero.all(axis=ROWS, keepdims=True) if x.has_no_zero.ndim else x.has_no_zero
    return Log(iv.total(rows)[..., None, :], np.asarray(has_no_zero))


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
