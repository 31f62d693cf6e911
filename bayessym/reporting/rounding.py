"""Rounding and formatting an answer, so that every digit that is printed is right."""

from __future__ import annotations

import decimal
import re
from collections.abc import Callable
from fractions import Fraction
from typing import TypeVar

from flint import arb

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.errors import OutOfReach
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost
from bayessym.posterior.outcomes import Cell

Shown = TypeVar("Shown")

MOST_BITS = 2_000_000  # of a number that is written out
MOST_DIGITS = 2000  # to which a closed form is worked out for one format


def agreed(cell: Cell, show: Callable[[Fraction], Shown]) -> Shown:
    """Return what `show` makes of a number, if it makes the same of every value within the error."""
    if cell.expr.is_Rational:
        return show(Fraction(cell.expr.p, cell.expr.q))
    assert cell.ball is not None
    ball = cell.ball
    for digits in (100, MOST_DIGITS, None):
        low, high = (show(_end(ball, side)) for side in (-1, 1))
        if low == high or cell.is_zero and not any(re.search("[1-9]", str(one)) for one in (low, high)):
            return high
        if digits is None or outermost(cell.expr):
            break
        ball = Numerics().ball(cell.expr, digits)
    raise OutOfReach("this answer has too few digits to be rounded so; ask for more, as with_digits(60) does")


def _end(ball: arb, side: int) -> Fraction:
    with precision(whole_limbs(ball.bits() + 128)):
        mantissa, exponent = map(int, (ball.upper() if side > 0 else ball.lower()).man_exp())
    if abs(exponent) > MOST_BITS:
        raise OutOfReach("this answer is too large or too small to be rounded; str() prints it")
    return mantissa * Fraction(2) ** exponent


def formatted(value: Fraction, spec: str) -> str:
    """Format as a float would be, but with the value's own digits where a float has others."""
    if spec.endswith("d") and value.denominator == 1:
        return format(value.numerator, spec)
    if "." not in spec:  # a float's usual six digits, and with no type 15 of them, as many as a double is sure of
        spec = f"{spec[:-1]}.6{spec[-1]}" if spec[-1] in "eEfFgG%" else f"{spec}.15g"
    wanted = max(map(int, re.findall(r"\.(\d+)", spec)), default=0)
    size = abs(value.numerator.bit_length() - value.denominator.bit_length()) // 3
    with decimal.localcontext(prec=wanted + size + 30, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
        exact = decimal.Decimal(value.numerator) / value.denominator
        usual, own = format(float(exact), spec), format(exact, spec)
    return usual if _figures(usual) == _figures(own) else own


def _figures(text: str) -> str:
    return re.sub(r"\D", "", re.split("[eE]", text)[0]).strip("0")
