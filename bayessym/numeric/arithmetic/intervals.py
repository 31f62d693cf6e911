"""Inf-sup interval arithmetic on arrays of doubles (Moore, Kearfott and Cloud 2009, chapters 2 and 5).

Each result is widened outward by a share of its size, so that it holds the true range whatever the rounding.
An exact zero stays one. An end that overflows is infinite on the outer side, and the largest double on the inner.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from types import EllipsisType

import numpy as np
from flint import arb

from bayessym.algebra.arrays import Doubles, Indices, Truths

Index = int | np.intp | slice | list[int] | Indices | np.bool_ | Truths | EllipsisType | None  # along one axis

LARGEST, TINY = sys.float_info.max / 2, 1e-300
# The relative errors that are allowed for. Truth depends on each being large enough, and only speed on its being small.
ARITHMETIC = 2.0**-51  # + - × ÷, which IEEE 754 rounds to 2^-53
ELEMENTARY = 2.0**-48  # NumPy's exp, log and their like, which are good to 4 units in the last place
SPECIAL = 2.0**-44  # SciPy's log-gamma and polygamma functions
TAILS = 2.0**-32  # SciPy's normal tails and incomplete integrals


@dataclass(frozen=True, slots=True)
class Interval:
    """The closed intervals from `lo` to `hi`, element by element."""

    lo: Doubles
    hi: Doubles

    def __neg__(self) -> Interval:
        return Interval(-self.hi, -self.lo)

    def __add__(self, other: Interval) -> Interval:
        return outward(self.lo + other.lo, self.hi + other.hi)

    def __sub__(self, other: Interval) -> Interval:
        return outward(self.lo - other.hi, self.hi - other.lo)

    def __mul__(self, other: Interval) -> Interval:
        if self is ONE or other is ONE:
            return other if self is ONE else self
        try:
            with np.errstate(under="raise"):
                return _product(self, other)
        except FloatingPointError:  # a product has underflowed, and keeps only its sign
            rough = _product(self, other)
            up, down = (self.lo >= 0, other.lo >= 0), (self.hi <= 0, other.hi <= 0)
            floor = np.where(up[0] & up[1] | down[0] & down[1], 0.0, -np.inf)
            ceiling = np.where(up[0] & down[1] | down[0] & up[1], 0.0, np.inf)
            return Interval(np.maximum(rough.lo - TINY, floor), np.minimum(rough.hi + TINY, ceiling))

    def __or__(self, other: Interval) -> Interval:
        """The hull."""
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def __and__(self, other: Interval) -> Interval:
        """The intersection of two enclosures of the same thing."""
        return Interval(np.maximum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def __abs__(self) -> Interval:
        return Interval(np.maximum(np.maximum(self.lo, -self.hi), 0.0), np.maximum(-self.lo, self.hi))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Interval:
        return Interval(self.lo[index], self.hi[index])

    @property
    def middle(self) -> Doubles:
        return self.lo / 2 + self.hi / 2

    @property
    def holds_zero(self) -> Truths:
        return (self.lo <= 0) & (self.hi >= 0)


def between(lo: float | Doubles, hi: float | Doubles) -> Interval:
    return Interval(np.asarray(lo, dtype=float), np.asarray(hi, dtype=float))


def exactly(value: float | Doubles) -> Interval:
    return between(value, value)


ZERO, ONE, HALF, WHOLE = exactly(0), exactly(1), exactly(0.5), between(-math.inf, math.inf)
NONNEGATIVE, UNIT = between(0, math.inf), between(0, 1)


def outward(lo: Doubles, hi: Doubles, error: float = ARITHMETIC) -> Interval:
    lo, hi = np.minimum(lo, LARGEST), np.maximum(hi, -LARGEST)
    return Interval(lo - np.abs(lo) * error, hi + np.abs(hi) * error)


def _defined(lo: Doubles, hi: Doubles, error: float) -> Interval:
    """An end that is not a number says nothing."""
    return outward(np.fmax(lo, -np.inf), np.fmin(hi, np.inf), error)


def _product(a: Interval, b: Interval) -> Interval:
    if b.lo.ndim == 0:
        a, b = b, a
    if a.lo.ndim == 0 and a.lo == a.hi:
        if a.lo == -1:  # so that n - k is exactly zero where k = n
            return -b
        p, q = a.lo * b.lo, a.lo * b.hi
        return _defined(p, q, ARITHMETIC) if a.lo > 0 else _defined(q, p, ARITHMETIC) if a.lo < 0 else ZERO
    p, q, r, s = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi  # 0 × ∞ is passed over
    return _defined(np.fmin(np.fmin(p, q), np.fmin(r, s)), np.fmax(np.fmax(p, q), np.fmax(r, s)), ARITHMETIC)


def near(value: float) -> Interval:
    """A constant that doubles have rounded."""
    return outward(np.asarray(value), np.asarray(value), ELEMENTARY)


def rational_ends(p: int, q: int) -> tuple[float, float]:
    try:
        value = p / q
    except OverflowError:
        return (LARGEST, math.inf) if p > 0 else (-math.inf, -LARGEST)
    if Fraction(value) == Fraction(p, q):
        return value, value
    return math.nextafter(value, -math.inf), math.nextafter(value, math.inf)


def hull(ball: arb) -> Interval:
    """Doubles on either side of a ball."""
    if not ball.is_finite():
        return WHOLE
    if ball.is_exact() and arb(middle := float(ball)) == ball:
        return exactly(middle)
    low, high = float(ball.lower()), float(ball.upper())
    return between(math.nextafter(low, -math.inf), math.nextafter(high, math.inf))


def where(condition: Truths, then: Interval, otherwise: Interval) -> Interval:
    return Interval(np.where(condition, then.lo, otherwise.lo), np.where(condition, then.hi, otherwise.hi))


def rising(function: Callable[[Doubles], Doubles], x: Interval, error: float = ELEMENTARY) -> Interval:
    """The range of an increasing function."""
    return _defined(function(x.lo), function(x.hi), error)


def positive(x: Interval) -> Interval:
    """Allow for underflow in a value that cannot be negative."""
    return Interval(np.where(x.lo < TINY, 0.0, x.lo), np.maximum(x.hi, TINY))


def clipped(x: Interval, least: float = 0.0, most: float = math.inf) -> Interval:
    """The part of an argument that lies in a function's domain."""
    return Interval(np.clip(x.lo, least, most), np.clip(x.hi, least, most))


def reciprocal(x: Interval) -> Interval:
    lo = np.where((x.lo < 0) & (x.hi >= 0), -np.inf, 1 / x.hi)
    hi = np.where((x.lo <= 0) & (x.hi > 0), np.inf, 1 / x.lo)
    return where((x.lo == 0) & (x.hi == 0), WHOLE, outward(lo, hi, ELEMENTARY))


def whole_power(x: Interval, n: int) -> Interval:
    if n in (0, 1):
        return x if n else ONE
    if n < 0:
        return reciprocal(whole_power(x, -n))
    if n % 2 == 0:
        return positive(rising(lambda t: t**n, abs(x)))
    result = rising(lambda t: t**n, x)
    return Interval(result.lo - TINY * (x.lo < 0), result.hi + TINY * (x.hi > 0))


def exp(x: Interval) -> Interval:
    return positive(rising(np.exp, x))


def log(x: Interval) -> Interval:
    return rising(np.log, clipped(x))


def logistic(x: Interval) -> Interval:
    return positive(rising(lambda t: 1 / (1 + np.exp(-t)), x)) & UNIT


def log_add(a: Interval, b: Interval) -> Interval:
    """log(e^a + e^b)."""
    lo, hi = np.logaddexp(a.lo, b.lo), np.logaddexp(a.hi, b.hi)
    added = np.minimum(np.exp(-np.abs(a.lo - b.lo)), 1), np.minimum(np.exp(-np.abs(a.hi - b.hi)), 1)
    return outward(lo - ELEMENTARY * np.fmin(added[0], 1), hi + ELEMENTARY * np.fmin(added[1], 1) + TINY, ELEMENTARY)


def cos(x: Interval) -> Interval:
    turns = x * reciprocal(near(2 * math.pi))
    troughs, ends = turns - HALF, (np.cos(x.lo), np.cos(x.hi))
    lo = np.where(np.ceil(troughs.lo) <= troughs.hi, -1.0, np.minimum(*ends))
    return _defined(lo, np.where(np.ceil(turns.lo) <= turns.hi, 1.0, np.maximum(*ends)), ELEMENTARY)


def sin(x: Interval) -> Interval:
    return cos(x - near(math.pi / 2))


def total(x: Interval) -> Interval:
    """The sum over rows, with the bound n·u·Σ|x| on its rounding (Higham 2002, section 4.2)."""
    error = len(x.lo) * ARITHMETIC / 2
    wide = outward(x.lo, x.hi, error)
    return _defined(wide.lo.sum(axis=0), wide.hi.sum(axis=0), ARITHMETIC)


def special(name: str) -> Callable[..., Doubles]:
    from scipy import special  # slow to load, and seldom needed

    return getattr(special, name)


def _with_zeros(x: Interval) -> Interval:
    """Near a zero of a special function its error is absolute."""
    return Interval(x.lo - SPECIAL, x.hi + SPECIAL)


def log_gamma(x: Interval) -> Interval:
    """log |Γ|, which falls from its pole at 0 to its least value, and then rises."""
    least_at, least = 1.4616321449683623, -0.12148629053585
    left, right = special("gammaln")(x.lo), special("gammaln")(x.hi)
    lo = np.where((x.lo <= least_at) & (x.hi >= least_at), least, np.minimum(left, right))
    hi = np.where(x.lo <= 0, np.inf, np.maximum(left, right))
    return where(x.lo > -0.4, _with_zeros(_defined(lo, hi, SPECIAL)), WHOLE)  # |Γ| next turns near -0.5


def polygamma(n: int, x: Interval) -> Interval:
    if n == 0:
        result = _with_zeros(rising(lambda t: np.where(t > 0, special("psi")(t), -np.inf), x, SPECIAL))
    else:  # ψ⁽ⁿ⁾(x) = (-1)ⁿ⁺¹ n! ζ(n + 1, x)
        size = positive(rising(lambda t: special("zeta")(n + 1, -t), -x, SPECIAL))
        result = size * near((-1) ** (n + 1) * float(math.factorial(n)))
    return where(x.lo >= 0, result, WHOLE)


def normal_cdf(z: Interval) -> Interval:
    return positive(rising(special("ndtr"), z, TAILS))


def normal_pdf(z: Interval) -> Interval:
    return exp(-(HALF * whole_power(z, 2))) * near((2 * math.pi) ** -0.5)


def inverse_mills(z: Interval) -> Interval:
    """φ(z)/Φ(z), which falls."""
    return positive(rising(lambda t: math.sqrt(2 / math.pi) / special("erfcx")(t / math.sqrt(2)), -z, TAILS))
