"""Numbers that have only digits, made fit to stand in a model."""

from __future__ import annotations

from fractions import Fraction
from functools import partial

from flint import arb
from sympy import Expr, Rational

from bayessym.algebra.balls import precision
from bayessym.algebra.events import is_numeric
from bayessym.algebra.symbols import Enclosed, contains
from bayessym.errors import OutOfReach
from bayessym.numeric.engines import Result
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, Pending

ENCLOSING_DIGITS = 12  # of the range that the sign prover is given; it bears on what can be proved, not on truth
SPARE_DIGITS = (1, 12, 50)  # that are asked for in turn, where a number is a difference that cancels
MARGIN = 100  # times the error, which may be an estimate


class NumericConstant(Implicit, Enclosed):
    """One leaf for a number that holds integrals or roots, with a range from which its sign can be read."""

    def _sympystr(self, printer: object) -> str:
        return f"{float((self.lower + self.upper) / 2):.8g}…"


def as_constant(numerics: Numerics, value: Expr) -> Expr:
    """Return a number as one leaf if it has only digits, and any other value as it is."""
    if isinstance(value, NumericConstant) or not (is_numeric(value) and contains(value, Pending)):
        return value
    ball = _to_digits(value, numerics, ENCLOSING_DIGITS).ball
    if not ball.is_finite():
        raise OutOfReach("a number that this needs cannot be evaluated")
    leaf = NumericConstant(partial(_to_digits, value))
    with precision(256):
        leaf.lower, leaf.upper = (rational(ball.mid() + side * MARGIN * ball.rad()) for side in (-1, 1))
    return leaf


def _to_digits(value: Expr, numerics: Numerics, digits: float) -> Result:
    for spare in SPARE_DIGITS:
        result = numerics.result(value, digits + spare)
        if result.ball.rel_accuracy_bits() > 3.33 * digits:
            break
    return result


def rational(ball: arb) -> Expr:
    """Return a ball's midpoint."""
    mantissa, exponent = map(int, ball.mid().man_exp())
    return Rational(mantissa * Fraction(2) ** exponent)
