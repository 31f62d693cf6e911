"""Choices at the edges: narrow solutions, values of other symbols at which all tie, and causes of refusals."""

import mpmath
import pytest
import sympy

import bayessym as bs
from bayessym.algebra.curvature import is_convex
from bayessym.algebra.events import If, Less


def model(*lines):
    return bs.loads("\n".join(lines).replace("; ", "\n"), digits=10)


def refusal(post, question):
    with pytest.raises(bs.Refusal) as caught:
        post.ask(question)
    return caught.value


def at(formula, value):
    return formula.subs(dict.fromkeys(formula.free_symbols, sympy.Rational(value)))


def test_a_narrow_bump_between_points_of_the_grid_is_found():
    shape = "symbol a: positive; x ~ Gamma(shape=a, rate=1)"
    post = model(shape, "choose a to minimise a so that P(100 < x < 110 or x > 1000) >= 0.3")
    least = mpmath.findroot(lambda a: mpmath.gammainc(a, 100, 110, regularized=True) - 0.3, 98)
    assert mpmath.almosteq(post.ask("a").value, least, 1e-9)


@pytest.mark.parametrize(("bound", "least"), [("3/4", 0), ("1/2", 1), ("1/10", 9), ("2/21", 9)])
def test_a_sample_size_under_a_strict_bound_may_be_zero(bound, least):
    post = model(
        "symbol e: positive; symbol n: count; p ~ Beta(1, 1); y ~ Binomial(n, p); data y = 0",
        "choose n to minimise n so that mean(p) < e",
    )
    answer = post.ask("n")
    assert at(answer.exact, bound) == least
    assert not answer.conditions


@pytest.mark.parametrize(
    "text",
    [
        "symbol c, d: real; x ~ Normal(c, 1); choose d so that d*mean(x) = mean(x)^2",
        "symbol k: count; symbol d: real; p ~ Beta(1, 1); choose d to minimise k*mean((p - d)^2)",
    ],
)
def test_a_proviso_leaves_out_where_every_value_ties(text):
    holds = sympy.And(*model(text).ask("d").conditions)
    assert (bool(at(holds, 0)), bool(at(holds, 2))) == (False, True)


@pytest.mark.parametrize("given", ["given y = [2, 1]; given y = [2, 1]", "given y[1] = 2; given y = [2, 1]"])
def test_jeffreys_counts_a_value_once_however_often_it_is_given(given):
    common = "t ~ Jeffreys(0, inf); y[2] ~ Poisson(t); z ~ Normal(t, 1); given z = 1"

    def moment(k):
        return mpmath.quad(lambda t: mpmath.sqrt(2 / t + 1) * t ** (3 + k) * mpmath.exp(-t - t * t / 2), [0, 1, 20])

    assert mpmath.almosteq(model(common, given).ask("mean(t)").value, moment(1) / moment(0), 1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "x ~ Exponential(rate=1); choose d to minimise mean((x - d)^2/x)",
        "x ~ Exponential(rate=1); choose d to minimise mean((x - d + 5)^2/x)",
        "x ~ Cauchy(0, 1); choose d to minimise mean((d*x - 3*x)^2)",
        "x ~ Gamma(shape=2, rate=1); choose d to minimise mean((d/x - 1)^2)",
        "y ~ Mixture([1/2, 1/2], [Point(d), Normal(0, 1)]); data y = 1; choose d to maximise evidence()",
        "y ~ Mixture([1/2, 1/2], [Point(d), Normal(d, 1)]); data y = [1, 1, 4]; choose d to maximise evidence()",
    ],
)
def test_what_fails_at_all_but_single_values_is_no_cause(text):
    assert refusal(model("symbol d: real", text), "d").cause == "reach"


@pytest.mark.parametrize(
    "loss", ["2*(theta - a) if theta > a else a - theta", "2*(theta - a)*(theta > a) + (a - theta)*(theta <= a)"]
)
def test_a_linear_loss_written_by_cases_gives_a_quantile(loss):
    post = model("symbol a: real; theta ~ Normal(112, 8)", f"choose a to minimise mean({loss})")
    assert mpmath.almosteq(post.ask("a").value, 112 + 8 * mpmath.sqrt(2) * mpmath.erfinv(mpmath.mpf(1) / 3), 1e-9)


@pytest.mark.parametrize(
    ("below", "above", "convex"),
    [("-x", "2*x", True), ("2*x", "x", False), ("x**2", "3*x**2", True), ("x**2", "x**2 + 1", False)],
)
def test_two_convex_pieces_are_convex_only_if_they_meet_and_the_slope_rises(below, above, convex):
    x = sympy.Symbol("x", real=True)
    pieces = (sympy.sympify(piece, {"x": x}) for piece in (below, above))
    assert is_convex(If(Less(x, sympy.S.Zero), *pieces), {x}) == convex
