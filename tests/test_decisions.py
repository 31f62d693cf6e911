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


GAMMA, BETA = "symbol a: positive; x ~ Gamma(shape=a, rate=1)", "symbol a, b: positive; p ~ Beta(a, b)"
DIE = "k ~ DiscreteUniform(1, 3)"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (f"{GAMMA}; choose a so that mode(x) = 2", 3),
        (f"{GAMMA}; choose a so that mean(x) - mode(x) = 1/2", "1/2"),
        (f"{BETA}; choose a, b so that mode(p) = 0.3, a + b = 12", 4),
        (f"symbol a: real; {DIE}; choose a to maximise mean(k | k >= a) + a", 3),
        (f"symbol a: count; {DIE}; choose a to maximise mean(k | k >= a) + a", 3),
        (f"symbol a: real; {DIE}; choose a to minimise a so that mean(k | k <= a) >= 0", 1),
        ("symbol a: real; k ~ Binomial(2, 0.5); choose a to minimise (a - 5)^2 + mean(k | k >= a)", 2),
    ],
)
def test_a_choice_is_found_on_either_side_of_a_proviso(text, value):
    assert model(text).ask("a").exact == sympy.Rational(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{GAMMA}; choose a so that mode(x) = 0", "tie"),
        ("symbol a: positive; p ~ Beta(a, 2); choose a so that mean(p) - mode(p) = 0.2", "tie"),
        ("symbol a: count; x ~ ChiSquared(a + 1); choose a so that mode(x) = 0", "tie"),
        (f"{BETA}; choose a, b so that mode(p) = 0.5, var(p) = 0.125", "undefined"),
        ("symbol a: real; k ~ Poisson(1); choose a to minimise (a - 0.3)^2 + mean(k | k = a)", "reach"),
    ],
)
def test_a_verdict_takes_in_the_values_outside_a_proviso(text, cause):
    assert refusal(model(text), "a").cause == cause


def test_jeffreys_leaves_out_where_there_is_no_information():
    answer = model("symbol a: real; t ~ Jeffreys(0, 1); y ~ Normal(a*t, 1); data y = 0").ask("prior(mean(t))")
    holds = sympy.And(*answer.conditions)
    assert (bool(at(holds, 0)), bool(at(holds, 2))) == (False, True)


def test_fisher_takes_no_value_for_what_it_integrates_out():
    post = model("t ~ Flat(); u ~ Normal(t, 1); v ~ Normal(t + u, 1)")
    assert post.ask("fisher(v, t | t = 0)").exact == 2
    with pytest.raises(bs.InputError, match="averages over u"):
        post.ask("fisher(v, t | t = 0, u = 1)")


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("k ~ Mass(1/(k + log(k)), 1, inf)", "P(k >= 1)"),
        ("x ~ Flat(0, inf)", "P(x > 0)"),
        ("x ~ Improper(1/(1 + x + log(1 + x)), 0, inf); y ~ Normal(x, 1)", "map(y)"),
    ],
)
def test_a_question_that_needs_no_integral_still_needs_a_distribution(text, question):
    assert refusal(model(text), question).cause == "improper"


def test_a_linear_loss_under_an_inverse_gamma_has_a_value_below_the_support():
    answer = model("symbol d: real; x ~ InverseGamma(3, 2)").ask("mean(3*max(x - d, 0) + max(d - x, 0))")
    assert not answer.conditions
    assert [at(answer.exact, d) for d in (-1, 0)] == [6, 3]
    assert sympy.expand(at(answer.exact, 1) - 8 * sympy.exp(-2)) == 0


def test_a_linear_loss_under_an_inverse_gamma_posterior_gives_a_quantile():
    post = model(
        "symbol d: real; x ~ InverseGamma(3, 2); y ~ Exponential(1/x); data y = [1, 2, 4]",
        "choose d to minimise mean(3*max(x - d, 0) + max(d - x, 0))",
    )
    assert mpmath.almosteq(mpmath.gammainc(6, 9 / post.ask("d").value, regularized=True), 0.75, 1e-9)


@pytest.mark.parametrize(("more", "value"), [("0", 1.963031084158257), ("4*d + d^2", -0.5)])
def test_a_linear_loss_under_a_lognormal_is_least_on_either_side_of_zero(more, value):
    post = model(
        "symbol d: real; x ~ LogNormal(0, 1)", f"choose d to minimise mean(3*max(x - d, 0) + max(d - x, 0)) + {more}"
    )
    assert mpmath.almosteq(post.ask("d").value, value, 1e-9)


@pytest.mark.parametrize(("power", "value"), [(1, 0.5), (2, 1 / 3)])
def test_a_share_of_two_exponentials_has_no_infinite_case(power, value):
    post = model("symbol a, b: positive; x ~ Exponential(a); y ~ Exponential(b)")
    formula = post.ask(f"mean((x/(x + y))^{power})").exact
    (integral,) = formula.atoms(sympy.Integral)
    assert not integral.function.has(sympy.oo)
    ones = dict.fromkeys(formula.free_symbols, 1)
    area = mpmath.quad(sympy.lambdify(integral.variables, integral.function.subs(ones), "mpmath"), [0, 1, 2])
    assert mpmath.almosteq(float(formula.xreplace({integral: area}).subs(ones)), value, 1e-9)


def test_a_count_is_chosen_by_a_condition_that_has_no_formula():
    model = "symbol n: count\nk ~ DiscreteUniform(0, {})\nchoose n so that median(k) = 1"
    with pytest.raises(bs.Refusal) as refusal:
        bs.loads(model.format("n")).ask("n")
    assert refusal.value.cause == "tie"
    assert bs.loads(model.format("2*n") + "\nassume n <= 5").ask("n").exact == 1
