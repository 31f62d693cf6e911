"""Leading terms, against values that are known from the books and against mpmath far out."""

import mpmath
import pytest
from flint import fmpq
from sympy import Rational, S, Symbol, atan, cos, erfc, exp, floor, log, oo, pi, sin, sqrt, tan

from bayessym.algebra.asymptotics import T, along, leading
from bayessym.algebra.events import If, Less, absolute
from bayessym.algebra.rows import RowProduct, Rows, RowSum
from bayessym.algebra.special import BetaI, Choose, Gamma, GammaP, GammaQ, Logistic, Phi, Polygamma, StudentCdf
from bayessym.algebra.symbols import Column, Unknown
from bayessym.algebra.tape import Tape, evaluate

x = Symbol("x", real=True)
HALF, THIRD = Rational(1, 2), Rational(1, 3)
y = Column.of([fmpq(1), fmpq(1), fmpq(2)], "y")
ROWS = Rows.tally([y], [[entry] for entry in y.entries])


@pytest.mark.parametrize(
    ("expr", "at", "coefficient", "power", "log_power"),
    [
        (x - x**2 / (x + 1), oo, 1, 0, 0),
        (sqrt(x**2 + 1) - x, oo, HALF, -1, 0),
        (sqrt(x**2 + 1) - x, -oo, 2, 1, 0),
        ((1 + 2 / x) ** x, oo, exp(2), 0, 0),
        (1 / (x * log(x + 3) ** 2), oo, 1, -1, -2),
        (exp(x) - 1 - x, S.Zero, HALF, -2, 0),
        (sin(x) - x, S.Zero, -S.One / 6, -3, 0),
        (1 - cos(x), S.Zero, HALF, -2, 0),
        (tan(x), pi / 2, -1, 1, 0),
        (log(x) / (x - 1) ** 3, S.One, 1, 2, 0),
        (x**x - 1, S.Zero, -1, -1, 1),
        (Gamma(x + HALF) / Gamma(x), oo, 1, HALF, 0),
        (Gamma(x), S.Zero, 1, 1, 0),
        (Choose(2 * x, x) / 4**x, oo, 1 / sqrt(pi), -HALF, 0),
        (Polygamma(S.Zero, x) - log(x), oo, -HALF, -1, 0),
        (Polygamma(S.One, x), oo, 1, -1, 0),
        (Phi(x) * exp(x**2 / 2), -oo, 1 / sqrt(2 * pi), -1, 0),
        (Phi(x) - HALF, S.Zero, 1 / sqrt(2 * pi), -1, 0),
        (erfc(x) * exp(x**2), oo, 1 / sqrt(pi), -1, 0),
        (log(Logistic(x)), -oo, -1, 1, 0),
        (pi / 2 - atan(x), oo, 1, -1, 0),
        (GammaQ(S(3), x) * exp(x), oo, HALF, 2, 0),
        (GammaP(S(3), x), S.Zero, S.One / 6, -3, 0),
        (BetaI(S(2), S(3), x), S.Zero, 6, -2, 0),
        (1 - BetaI(S(2), S(3), 1 - x), S.Zero, 4, -3, 0),
        (StudentCdf(S(2), x), -oo, HALF, -2, 0),
        (If(Less(x, S(5)), exp(x), floor(x)), oo, 1, 1, 0),
        (absolute(3 - x), oo, 1, 1, 0),
        (1 / RowProduct((y - x) ** 2, ROWS), S.One, 1, 4, 0),
        (RowSum(log(1 + y / x), ROWS), oo, 4, -1, 0),
    ],
)
def test_a_leading_term(expr, at, coefficient, power, log_power):
    found = leading(expr, x, at)
    assert (found.exponential, found.power, found.log_power) == (0, power, log_power)
    assert float(evaluate(Tape([found.coefficient]), 60)) == pytest.approx(float(coefficient), rel=1e-14)
    assert found.sign == (1 if coefficient > 0 else -1)


def test_a_second_term_agrees_with_mpmath():
    found = leading(Gamma(x + THIRD) / Gamma(x) - x**THIRD, x, oo)
    with mpmath.workdps(80):
        far, third = mpmath.mpf(10) ** 20, mpmath.mpf(1) / 3
        expected = (mpmath.rf(far, third) - far**third) * far ** (1 - third)
    assert found.power == THIRD - 1 and float(found.coefficient) == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("expr", "integrable"),
    [
        (1 / x, False),
        (x ** Rational(-1001, 1000), True),
        (1 / (x * log(x)), False),
        (1 / (x * log(x) ** 2), True),
        (1 / (x * log(x) * log(log(x))), False),
        (1 / (x * log(x) * log(log(x)) ** 2), True),
        (exp(-(log(x) ** 2) / 10**6), True),
        (exp(-sqrt(log(x))) / x, True),
        (exp(x ** Rational(101, 100) / 10 - x), False),
        (exp(x**2) / Gamma(x), False),
        (exp(exp(x) - exp(x + 1)), True),
        ((2 + sin(x)) / x, False),
        (Less(x, S(9)) * x, True),
    ],
)
def test_a_tail(expr, integrable):
    assert leading(expr, x, oo).is_integrable() is integrable


def test_a_pole():
    assert leading(1 / (x - 2), x, S(2), -1).limit is -oo
    assert leading(1 / x, x, S.Zero).is_integrable(at_point=True) is False
    assert leading(1 / sqrt(x), x, S.Zero).is_integrable(at_point=True) is True
    assert leading(1 / (x * log(x) ** 2), x, S.Zero).is_integrable(at_point=True) is True


@pytest.mark.parametrize(
    "expr", [sin(x), 1 + sin(x), Symbol("a", real=True) * x, sin(x) ** 2 + cos(x) ** 2 - 1, log(-x), Gamma(-x)]
)
def test_what_cannot_be_told(expr):
    assert leading(expr, x, oo) is None


def test_an_oscillation_has_no_limit():
    assert leading(2 + sin(x), x, oo).limit is None


def test_a_cone():
    a, b, slope = Symbol("a", real=True), Symbol("b", real=True), Unknown.on("slope", S(-14) / 10, S(-11) / 10)
    likelihood = Logistic(a + 2 * b) * Logistic(-a - b)
    assert along(likelihood, {b: T, a: slope * b}).limit == 1
    assert along(likelihood, {b: -T, a: slope * b}).exponential == -1
