"""Ball arithmetic: the working precision, the operations that a tape runs in Arb, and digits that were earned."""

from __future__ import annotations

import bisect
import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mpmath
import numpy as np
from flint import acb, arb, ctx, fmpq, fmpz

from bayessym import limits
from bayessym.algebra import normal_tails
from bayessym.algebra.loops import operations_of
from bayessym.errors import OutOfReach

_lock = threading.RLock()  # FLINT has one precision for all threads
ZERO, ONE, HALF, NAN = arb(0), arb(1), arb(0.5), arb("nan")


@contextmanager
def precision(bits: int) -> Iterator[None]:
    if bits > 64 * limits.PRECISION_BITS:  # FLINT ends the process when it cannot allocate
        raise OutOfReach("the numbers here are too extreme for any working precision")
    with _lock:
        saved, ctx.prec = ctx.prec, bits
        try:
            yield
        finally:
            ctx.prec = saved


@contextmanager
def released() -> Iterator[None]:
    """Let other threads use FLINT while this one waits for them."""
    saved, state = ctx.prec, _lock._release_save()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        _lock._acquire_restore(state)  # type: ignore[attr-defined]
        ctx.prec = saved


def whole_limbs(bits: float) -> int:
    return 64 * max(1, math.ceil(bits / 64))


def widened(value: arb, radius: arb) -> arb:
    return value + arb(0, abs(radius).upper())


def log2(value: arb) -> float:
    """Return log2 of a bound on the magnitude, whatever its size."""
    if value.is_zero() or not value.is_finite():
        return -math.inf if value.is_zero() else math.inf
    mantissa, exponent = value.abs_upper().man_exp()
    return math.log2(int(mantissa)) + float(arb(exponent))


Packed = tuple[int, int, int, int]  # the mantissas and exponents of a midpoint and a radius


def pack(value: arb) -> Packed | None:
    """Return a ball as plain integers, since Arb's own objects do not pickle."""
    if not value.is_finite():
        return None
    (mid, mid_exponent), (rad, rad_exponent) = value.mid().man_exp(), value.rad().man_exp()
    return int(mid), int(mid_exponent), int(rad), int(rad_exponent)


def unpack(packed: Packed | None) -> arb:
    return NAN if packed is None else arb(packed[:2], packed[2:]) if packed[2] else arb(packed[:2])


def to_mpf(value: arb) -> mpmath.mpf:
    """Return the midpoint with all its bits, whatever mpmath's precision is."""
    return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(*map(int, value.mid().man_exp())))


def from_mpf(value: Any) -> arb:
    sign, mantissa, exponent, _ = value._mpf_
    return arb((-int(mantissa) if sign else int(mantissa), int(exponent))) if mantissa or not exponent else NAN


def _exponent_bits(value: arb) -> int:
    return int(value.abs_upper().man_exp()[1]).bit_length()


def decimal(value: arb, digits: int) -> str:
    """Round the midpoint to some significant digits."""
    if value.mid().is_zero():
        return "0"
    with precision(whole_limbs(3.33 * digits + 128 + _exponent_bits(value))):
        middle = abs(value.mid())
        exponent = int((middle.log() / arb.const_log10()).mid().floor().unique_fmpz())
        for _ in range(2):
            figures = str((middle * arb(10) ** (digits - 1 - exponent) + HALF).mid().floor().unique_fmpz())
            exponent += len(figures) - digits
            if len(figures) == digits:
                break
    sign, figures = "-" if value.mid() < 0 else "", figures[:digits].ljust(digits, "0")
    if -6 <= exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{figures}"
    if 0 <= exponent < digits:
        return f"{sign}{figures[: exponent + 1]}.{figures[exponent + 1 :]}".rstrip(".")
    return f"{sign}{figures[0]}.{figures[1:]}".rstrip(".") + f"e{exponent}"


def error_text(radius: arb) -> str:
    """Write an error bound with one digit, rounded up."""
    if radius.is_zero():
        return "0"
    with precision(whole_limbs(64 + _exponent_bits(radius))):
        exponent = int((radius.upper().log() / arb.const_log10()).mid().floor().unique_fmpz())
        digit = int((radius.upper() / arb(10) ** exponent).upper().ceil().unique_fmpz())
    return f"1e{exponent + 1}" if digit >= 10 else f"{digit}e{exponent}"


def _each(function: Callable[..., Any], arity: int = 1) -> Callable[..., Any]:
    """Make a function of balls work on arrays of them too."""
    mapped = np.frompyfunc(function, arity, 1)
    if arity == 1:
        return lambda a: function(a) if type(a) is arb else mapped(a)
    return mapped


def _probit(p: arb) -> arb:
    return arb(2).sqrt() * (2 - 2 * p).erfcinv() if p > HALF else -arb(2).sqrt() * (2 * p).erfcinv()


def _whole_power(base: Any, exponent: int) -> Any:
    if 2 <= exponent <= 8:  # Arb's own power of a ball around 0 is undefined
        half = base if exponent < 4 else _whole_power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    return 1 / base if exponent == -1 else base**exponent


def _power(base: arb, exponent: arb) -> arb:
    result = base**exponent
    if result.is_nan() and exponent > 0 and base.contains(0):  # a ball around 0 has a power around 0
        return arb(0, (base.abs_upper() ** exponent).abs_upper())
    return result


def _choose(event: arb, then: Any, otherwise: Any) -> Any:
    return NAN if event.is_nan() else otherwise if event.is_zero() else then


def _bend(event: arb, then: arb, otherwise: arb) -> arb:
    return then.union(otherwise) if event.is_nan() else otherwise if event.is_zero() else then


def _both(a: arb, b: arb) -> arb:
    return ZERO if a.is_zero() or b.is_zero() else a * b


def _equal(gap: arb) -> arb:
    return ONE if gap.is_zero() else NAN if gap.contains(0) else ZERO


def _gamma_series(a: arb, z: arb, upper: bool) -> arb:
    """A share of Γ(a): the lower by its series of positive terms, or far past a, the upper by its asymptotic one.

    The ratios of the first only fall, so its rest is below a geometric series. By parts, the rest of the second is its
    next term times Γ(b, z) z¹⁻ᵇ eᶻ = ∫ (1 + s/z)ᵇ⁻¹ e⁻ˢ ds for some b < a, which is below 1/(1 - a/z).
    """
    term, result, tiny = ONE, ZERO, HALF**ctx.prec
    for j in range(1, 10**6):
        ratio = (a - j) / z if upper else z / (a + j)
        result, term = result + term, term * ratio
        if j % 8 == 0 and (abs(term) < tiny * result.mid() or (upper and not abs(ratio) < 0.9)):
            break
    if not (worst := a / z if upper else ratio) < 1:
        return arb(0.5, 0.5)
    return (a * z.log() - z - a.lgamma()).exp() / (z if upper else a) * widened(result, term / (1 - worst))


def _upper_gamma_by_complement(a: arb, z: arb) -> arb:
    """Q(a, z) for z > a > 1, as 1 - P at the midpoints, with the bits that cancel there added.

    The hazard of a gamma variable T rises to 1, so |∂ log Q/∂z| ≤ 1 and E[T | T > z] ≤ z + a. By Jensen's inequality,
    0 ≤ ∂ log Q/∂a = E[log T | T > z] - ψ(a) ≤ log((z + a)/(a - 1)).
    """
    with precision(ctx.prec + int(1.5 * float(z - a - a * (z / a).log())) + 16):
        share = 1 - _gamma_series(a.mid(), z.mid(), False)
    return share * arb(0, (a.rad() * ((z + a) / (a - 1)).log() + z.rad()).upper()).exp()


def _gamma_tail(a: arb, z: arb) -> arb:
    """The smaller share of Γ(a) on either side of z. For a large a, Arb's own functions can take seconds."""
    above = z > a
    if not (a.is_finite() and z.is_finite()):
        return NAN
    if a > 0 and (z > 2 * (a + ctx.prec) or (a > 20 * ctx.prec and z > 1.2 * a)):
        return _gamma_series(a, z, True)
    if a > 40 and z > 0 and (a < 1e8 or 1.2 * z < a):
        return _upper_gamma_by_complement(a, z) if above else _gamma_series(a, z, False)
    if not a < 1e12:
        return arb(0.5, 0.5)
    return z.gamma_upper(a, regularized=1) if above else z.gamma_lower(a, regularized=1)


def _gamma_share(upper: bool) -> Callable[[arb, arb], arb]:
    def share(a: arb, z: arb) -> arb:
        if a.is_zero():
            return ZERO if upper else ONE
        small = _gamma_tail(a, z)
        return small if upper == bool(z > a) else 1 - small

    return share


def _beta_share(a: arb, b: arb, z: arb) -> arb:
    if a.is_zero() or b.is_zero():
        return ONE if a.is_zero() else ZERO
    if z * (a + b) > a:
        return 1 - _beta_series(b, a, 1 - z)
    return _beta_series(a, b, z)


def _beta_series(a: arb, b: arb, z: arb) -> arb:
    """I(a, b, z) below the mean, by the hypergeometric series whose terms are all positive.

    Their ratios are monotone with the limit z, so the rest is below a geometric series.
    """
    front = _power(z, a) * (1 - z) ** b * (a + b).gamma() * (a + 1).rgamma() * b.rgamma()
    if a + b < 500:
        return front * z.hypgeom_2f1(a + b, 1, a + 1)
    if not front.is_finite() or (a > 1e7 and not (a + b) * z < 0.999 * a):
        return arb(0.5, 0.5)  # too many terms to add, but it is a probability
    term = result = ONE
    for j in range(10**6):
        ratio = (a + b + j) * z / (a + 1 + j)
        term *= ratio
        result += term
        if j % 16 == 0 and (worst := ratio.max(z)) < 1 and term < (1 - worst) * result * HALF**ctx.prec:
            return front * widened(result, term / (1 - worst))
    return NAN


def _distances(xs: Any, knots: Any, slopes: Any, offsets: Any) -> Any:
    """A function that is linear between sorted knots. A ball that touches some knots gets the hull of their pieces."""
    knots = knots[:, 0]

    def at(x: arb) -> arb:
        first = bisect.bisect_left(knots, True, key=lambda knot: not knot < x)
        value = slopes[first, 0] * x + offsets[first, 0]
        for j in range(first, len(knots)):
            if knots[j] > x:
                break
            value = value.union(slopes[j + 1, 0] * x + offsets[j + 1, 0])
        return value

    return _each(at)(xs)


def _fold(operation: Any) -> Callable[[Any], Any]:
    def fold(values: Any) -> Any:
        result = operation.reduce(values, axis=0)
        return result if type(result) is arb or len(result) > 1 else result[0]

    return fold


def number(p: int, q: int) -> arb:
    return arb(fmpz(p)) if q == 1 else arb(fmpq(p, q))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "number": number,
    "column": lambda *entries: np.array([[number(*entry)] for entry in entries], dtype=object),
    "pi": arb.pi,
    "euler": arb.const_euler,
    "infinite": lambda sign: arb.pos_inf() * sign,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "abs": operator.abs,
    "whole_power": _whole_power,
    "counted_power": operator.pow,
    "power": _each(_power, 2),
    **{
        name: _each(getattr(arb, name))
        for name in ("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tan", "atan", "erf", "erfc")
    },
    **{name: _each(getattr(arb, name)) for name in ("gamma", "rgamma", "floor", "zeta")},
    "polygamma": _each(lambda n, a: acb(a).polygamma(acb(n)).real, 2),
    "tail": normal_tails.tail,
    "phi": normal_tails.cdf,
    "probit": _each(_probit),
    "gamma_p": _each(_gamma_share(False), 2),
    "gamma_q": _each(_gamma_share(True), 2),
    "beta_i": _each(_beta_share, 3),
    "either": _each(lambda a, b: a if a.rad() <= b.rad() else b, 2),
    "negative": _each(lambda gap: ONE if gap < 0 else ZERO if gap >= 0 else NAN),
    "zero": _each(_equal),
    "whole": _each(lambda a: ONE if a.is_integer() else NAN if a.contains_integer() else ZERO),
    "both": _each(_both, 2),
    "if": _each(_choose, 3),
    "bend": _each(_bend, 3),
    "distances": _distances,
    "total": _fold(np.add),
    "over": _fold(np.multiply),
}
OPERATIONS |= operations_of(OPERATIONS)
