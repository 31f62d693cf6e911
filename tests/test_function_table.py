"""Each special function is written for balls, doubles and mpmath, and with its derivatives. They must agree."""

import mpmath
import numpy as np
import pytest
from flint import arb
from sympy import Symbol

from bayessym.algebra.balls import precision, to_mpf
from bayessym.algebra.function_table import SPECIAL_FUNCTIONS
from bayessym.algebra.tape import Tape
from bayessym.numeric.arithmetic import doubles

POINTS = {
    **dict.fromkeys(("log", "sin", "cos", "tan", "atan", "erf", "erfc", "gamma", "probit"), (0.375,)),
    "zeta": (2.5,),
    "polygamma": (2.0, 1.75),
    "gamma_p": (2.5, 1.75),
    "gamma_q": (2.5, 1.75),
    "beta_i": (2.5, 1.75, 0.375),
}
each_function = pytest.mark.parametrize("function", SPECIAL_FUNCTIONS, ids=lambda function: function.name)


def in_mpmath(function):
    return function.in_mpmath or getattr(mpmath, function.name)


@each_function
def test_a_tape_gives_the_value_that_mpmath_does(function):
    point, xs = POINTS[function.name], [Symbol(f"x{j}") for j in range(function.arity)]
    tape = Tape([function.node(*xs)], xs)
    with mpmath.workdps(50), precision(160):
        expected = in_mpmath(function)(*map(mpmath.mpf, point))
        assert abs(to_mpf(tape(*map(arb, point))[0]) / expected - 1) < 1e-40
    assert tape(*map(np.float64, point), operations=doubles.OPERATIONS)[0] == pytest.approx(float(expected), rel=1e-13)


@pytest.mark.parametrize("function", [one for one in SPECIAL_FUNCTIONS if one.partials], ids=lambda one: one.name)
def test_the_slope_in_the_last_argument_is_that_of_the_values(function):
    *shapes, x = point = POINTS[function.name]
    partials = function.partials(function.in_doubles(*point), *point)
    expected = mpmath.diff(lambda at: in_mpmath(function)(*shapes, at), x)
    assert len(partials) == function.arity and partials[-1] == pytest.approx(float(expected), rel=1e-10)
