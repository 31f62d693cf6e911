"""Ball arithmetic: the working precision, conversions, and digits that were earned."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import mpmath
from flint import arb, ctx, fmpq, fmpz

from bayessym import limits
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


def number(p: int, q: int) -> arb:
    return arb(fmpz(p)) if q == 1 else arb(fmpq(p, q))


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


def from_mpf(value: mpmath.mpf) -> arb:
    sign, mantissa, exponent, _ = value._mpf_
    return arb((-int(mantissa) if sign else int(mantissa), int(exponent))) if mantissa or not exponent else NAN


def _exponent_bits(value: arb) -> int:
    return int(value.abs_upper().man_exp()[1]).bit_length()


def _exact_int(whole: arb) -> int:
    """Return the value of a ball that is exactly a whole number."""
    return int(cast(fmpz, whole.unique_fmpz()))


def decimal(value: arb, digits: int) -> str:
    """Round the midpoint to some significant digits."""
    if value.mid().is_zero():
        return "0"
    with precision(whole_limbs(3.33 * digits + 128 + _exponent_bits(value))):
        middle = abs(value.mid())
        exponent = _exact_int((middle.log() / arb.const_log10()).mid().floor())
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
        exponent = _exact_int((radius.upper().log() / arb.const_log10()).mid().floor())
        digit = _exact_int((radius.upper() / arb(10) ** exponent).upper().ceil())
    return f"1e{exponent + 1}" if digit >= 10 else f"{digit}e{exponent}"
