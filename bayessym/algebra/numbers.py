"""Exact numbers: from what users hand in, and between SymPy and FLINT."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import SupportsInt, TypeGuard, TypeVar, cast, overload

from flint import fmpq, fmpz
from sympy import Expr, Float, Integer, Rational

from bayessym import limits
from bayessym.errors import InputError

Entry = fmpq | Expr  # of a list or a table: a rational is kept as FLINT's, which is much the faster
Other = TypeVar("Other")

DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*)\.?([0-9]*)(?:[eE]([-+]?[0-9]+))?(%?)")


def from_decimal(text: str) -> fmpq | None:
    """Return the exact value of `12`, `-0.5`, `1e-3` or `25%`, or None if the text is no number."""
    match = DECIMAL.fullmatch(text)
    if not match:
        return None
    sign, whole, fraction, exponent, percent = match.groups()
    if exponent and (len(exponent) > 9 or abs(int(exponent)) > limits.EXPONENT):
        raise InputError(f"the exponent of {text[:30]} is past the limit of {limits.EXPONENT:,}")
    shift = int(exponent or 0) - len(fraction) - 2 * len(percent)
    digits = fmpz(("-" if sign == "-" else "") + whole + fraction)
    return fmpq(digits * fmpz(10) ** shift) if shift >= 0 else fmpq(digits, fmpz(10) ** -shift)


def from_float(value: float) -> fmpq:
    """A float means the decimal that it prints as, unless it is the long double nearest a small fraction."""
    if not math.isfinite(value):
        raise InputError(f"{value} is not a number that can be used here; remove missing values yourself")
    text = repr(value)
    if len(text) > 16 and len(text.partition("e")[0].replace(".", "").lstrip("-0")) >= 16:
        # Walk the continued fraction while its convergents stay small.
        p, q, last_p, last_q, rest = 1, 0, 0, 1, abs(value)
        while True:
            whole = int(rest)
            p, q, last_p, last_q = whole * p + last_p, whole * q + last_q, p, q
            if q > 10_000 or p > 1_000_000:
                break
            if p / q == abs(value):
                return fmpq(p if value > 0 else -p, q)
            if rest - whole < 1e-9:
                break
            rest = 1 / (rest - whole)
    return cast(fmpq, from_decimal(text))  # a finite float prints as a decimal


def from_python(value: object) -> fmpq | None:
    """Return the exact value of a Python, NumPy or SymPy rational number, or None for anything else."""
    if isinstance(value, fmpq):
        return value
    if isinstance(value, int):
        return fmpq(int(value))
    if isinstance(value, float):
        return from_float(float(value))
    if isinstance(value, Rational):
        return fmpq(value.p, value.q)
    if isinstance(value, Fraction):
        return fmpq(value.numerator, value.denominator)
    if isinstance(value, Decimal):
        return from_decimal(str(value)) if value.is_finite() else from_float(math.nan)
    if isinstance(value, Float):
        return from_float(float(value)) if value._prec <= 53 else from_decimal(str(value))
    if isinstance(value, numbers.Integral) or type(value).__name__ in ("bool", "bool_"):
        return fmpq(int(cast(SupportsInt, value)))
    if isinstance(value, numbers.Real) and not hasattr(value, "free_symbols"):
        return from_decimal(str(value)) if math.isfinite(value) else from_float(math.nan)
    return None


@overload
def to_sympy(value: Entry | fmpz | int) -> Expr: ...
@overload
def to_sympy(value: Entry | Other) -> Expr | Other: ...
def to_sympy(value: object) -> object:
    """Return a FLINT number as a SymPy one, without reducing it again. Anything else passes through."""
    if isinstance(value, fmpq):
        return Integer(int(value.p)) if value.q == 1 else Rational.from_coprime_ints(int(value.p), int(value.q))
    return Integer(int(value)) if isinstance(value, fmpz | int) else value


@overload
def to_flint(value: Entry) -> Entry: ...
@overload
def to_flint(value: Entry | Other) -> Entry | Other: ...
def to_flint(value: object) -> object:
    """Return a SymPy rational as a FLINT one. Anything else passes through."""
    return fmpq(value.p, value.q) if isinstance(value, Rational) else value


def to_fmpq(value: Expr) -> fmpq:
    """Return as FLINT's a value that is known to be rational."""
    return fmpq(value.p, value.q)


def all_rational(entries: Sequence[object]) -> TypeGuard[Sequence[fmpq]]:
    return all(type(entry) is fmpq for entry in entries)


def as_pair(value: Entry) -> tuple[int, int]:
    """Return a rational's numerator and denominator."""
    return int(value.p), int(value.q)


def key(value: Hashable) -> Hashable:
    """Return something that hashes quickly and equals another's key just when the values are equal."""
    return (int(value.p), int(value.q)) if isinstance(value, fmpq) else value


def bits(value: Expr) -> int:
    """Return the bit length of a rational's numerator or denominator, whichever is the longer."""
    return max(value.p.bit_length(), value.q.bit_length())


def decimal_places(value: Expr) -> int | None:
    """Return how many places a rational's decimal has, or None if it does not end within 60."""
    if value.q.bit_length() > 200 or 10**60 % value.q:
        return None
    return next(places for places in range(61) if 10**places % value.q == 0)


def plain(value: Expr, most: int = 20) -> str:
    """Write a rational as its decimal where that has at most `most` places, and else as a fraction."""
    places = decimal_places(value)
    if places is None or places > most:
        return f"{fmpz(value.p)}/{fmpz(value.q)}"
    digits = str(fmpz(abs(value.p) * 10**places // value.q)).rjust(places + 1, "0")
    return ("-" if value.p < 0 else "") + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
