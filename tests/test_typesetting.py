"""How names and formulas are spelled. test_readback.py tests that the print has the right value."""

import pytest
from sympy import Rational, S, Symbol, exp, pi, sqrt

from bayessym.writing.formats.tex import math_tex
from bayessym.writing.names import Names
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import unbroken


@pytest.mark.parametrize(
    ("name", "tex"),
    [
        ("mu0", "\\mu_{0}"),
        ("μ", "\\mu"),
        ("chat", "\\mathrm{chat}"),
        ("out_of_spec", "\\text{out\\_of\\_spec}"),
        ("p_treated", "p_{\\mathrm{treated}}"),
        ("theta[12]", "\\theta_{12}"),
        ("重さ", "\\text{重さ}"),
    ],
)
def test_names(name, tex):
    assert math_tex(Names().tex(name)) == tex


def test_two_names_never_look_alike_and_a_new_letter_is_new():
    names = Names(["mu", "μ", "x1", "x_1", "m"])
    assert len({names.tex(name) for name in ("mu", "μ", "x1", "x_1")}) == 4
    assert names.fresh("m") not in ("m", names.fresh("m"))


x, mu, n, k = (Symbol(name, real=True) for name in ("x", "mu", "n", "k"))
sigma = Symbol("sigma", positive=True)


@pytest.mark.parametrize(
    ("expr", "tex"),
    [
        (x - mu, "x-\\mu"),
        (n - k, "n-k"),
        (Rational(2, 25), "0.08"),
        (Rational(1, 3), "\\tfrac{1}{3}"),
        (S(13633) ** 30, "13633^{30}"),
        (
            exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sqrt(2 * pi) * sigma),
            "\\frac{1}{\\sqrt{2\\pi}\\sigma}\\exp\\biggl[-\\frac{(x-\\mu)^{2}}{2\\sigma^{2}}\\biggr]",
        ),
    ],
)
def test_textbook_order(expr, tex):
    assert unbroken(Typesetter()(expr)).replace("\\,", "").replace(" ", "") == tex
