"""The digits of a rational number, where it is too long or too small to be written as it is."""

from __future__ import annotations

import re

from flint import arb, fmpz
from sympy import Expr, Rational, S

from bayessym.algebra import balls
from bayessym.algebra.numbers import bits, to_fmpq

DIGITS_PER_BIT = 0.302
MOST_POWER_BITS, MOST_BASE_BITS = 4000, 45  # of a number that is shown as a power, and of its base


def digit_count(value: Expr) -> float:
    """About how many digits a rational's numerator or denominator has, whichever is the longer."""
    return bits(value) * DIGITS_PER_BIT


def as_power(value: Expr) -> tuple[Expr, Expr] | None:
    """Return the base and the exponent of a long number that is a power of a short one, other than of ten."""
    halves = [fmpz(value.p), fmpz(value.q)]
    if bits(value) > MOST_POWER_BITS or not all(half.is_perfect_power() for half in halves):
        return None
    for times in range(bits(value), max(bits(value) // MOST_BASE_BITS, 1), -1):
        roots = [half.root(times) for half in halves]
        if all(root**times == half for root, half in zip(roots, halves, strict=True)):
            return None if sorted(roots) == [1, 10] else (Rational(*map(int, roots)), S(times))
    return None


def rounded_text(value: Expr, digits: int, scientific: bool = False) -> str:
    with balls.precision(256):
        text = balls.decimal(arb(to_fmpq(value)), digits)
    if scientific and "e" not in text:
        figures = text.replace(".", "").lstrip("0")
        exponent = len(text.partition(".")[0]) - 1 if value >= 1 else len(figures) - len(text) + 1
        return f"{figures[0]}.{figures[1:digits]}".rstrip(".") + f"e{exponent}"
    return text


def with_a_power_if_tiny(text: str, zeros: int) -> str:
    """Write 0.000012 as 1.2e-5, if it has at least so many zeros after the point."""
    found = re.fullmatch(rf"(-?)0\.(0{{{zeros},}})([1-9])(\d*)", text)
    return f"{found[1]}{found[3]}.{found[4]}".rstrip(".") + f"e-{len(found[2]) + 1}" if found else text
