"""With free symbols, an answer is right wherever its provisos hold, and they fail wherever there is no answer.

The values and the regions are worked out from the definitions.
"""

import pytest
import sympy

import bayessym as bs

UNIT = "symbol a: real; p ~ Uniform(0, 1); "
NORMAL = "symbol a: real; x ~ Normal(0, 1); "
SLOPE = "symbol a, b: real; m ~ Flat(); y ~ Normal(m*[a, b], 1); "
SPIKE = "symbol a: real; w ~ Beta(1, 1); x ~ Mixture([w, 1 - w], [Point(a), Normal(0, 1)]); "
SHARES = "symbol a, b: count; p ~ Dirichlet([1, 1, 1]); y ~ Multinomial(a + b + 2, p); "

# The model, the question, its value, points where that must be claimed, and points where it must not be.
CLAIMS = [
    ("symbol a: count; k ~ Poisson(a)", "P(k = 1 | 1 <= k <= 2)", "2/(a + 2)", ["1", "3"], ["0"]),
    ("symbol a: count; k ~ Binomial(a, 1/2)", "bayes_factor(k > 1)", "1", ["2", "3"], ["0", "1"]),
    (
        "symbol a: real; symbol b: count; k ~ Binomial(b, a); given k <= 1",
        "P(k = 0)",
        "(1 - a)/(1 - a + a*b)",
        ["1/2, 2", "1/3, 5"],
        ["1, 2"],
    ),
    ("symbol a: count; l ~ Exponential(1); y ~ Poisson(l); data y = a", "mle(log(l))", "log(a)", ["2"], ["0"]),
    (
        "symbol a: count; s ~ Improper(1/s, 0, inf); m ~ Flat(); y ~ Normal(m, s); data y = summary(n=a, mean=1, sd=2)",
        "mle(s)",
        "2*sqrt((a - 1)/a)",
        ["2"],
        ["1"],
    ),
    (NORMAL.rstrip("; "), "pdf(a*x, 0)", "1/sqrt(2*pi*a^2)", ["-2", "1"], ["0"]),
    (NORMAL.rstrip("; "), "pdf(a*x, 1)*a^2", "exp(-1/(2*a^2))*abs(a)/sqrt(2*pi)", ["-2"], []),
    (NORMAL + "e ~ Normal(0, 1)", "entropy(x + a*e | x)", "log(2*pi*a^2)/2 + 1/2", ["-2", "3"], ["0"]),
    (
        "symbol a, b: real; x ~ Uniform(a, b)",
        "mean(log(abs(x)))",
        "(b*log(abs(b)) - a*log(abs(a)))/(b - a) - 1",
        ["-2, -1", "-2, 3", "2, 3"],
        [],
    ),
    (
        "symbol a: positive; x ~ Mixture([1/2, 1/2], [Uniform(0, a), Uniform(a, 2*a)])",
        "pdf(x, a)",
        "1/(2*a)",
        ["3"],
        [],
    ),
    ("symbol a: positive; x ~ Density(2 - floor(x), 0, 2)", "pdf(x + a, 1 + a)", "2/3", ["3"], []),
    ("symbol a: real; x ~ Density(floor(x) + 1, 0, 3)", "pdf(x, a)", "1/2", ["2", "5/2", "3"], []),
    ("symbol a: count; u ~ Uniform(0, 1); k ~ Geometric(1/2)", "pdf(k + u, a)", "2^(1 - a)", ["2", "3"], []),
    ("symbol a: real; u ~ Uniform(0, 1); k ~ Bernoulli(1/3); given k + u = a", "P(k)", "1", ["3/2"], ["1"]),
    (NORMAL.rstrip("; "), "pdf(x^2, a)", "exp(-a/2)/sqrt(2*pi*a)", ["1"], ["0"]),
    (UNIT + "y ~ Bernoulli(a*p)", "P(y)", "a/2", ["0", "1"], ["-1/9", "10/9"]),
    (UNIT + "y ~ Bernoulli(a*p); data y = [1, 0]", "mean(p)", "(4 - 3*a)/(6 - 4*a)", ["1"], ["0", "7/5"]),
    (UNIT + "y ~ Bernoulli(a*p); given p = 1/4", "P(y)", "a/4", ["4"], ["5"]),
    (UNIT + "y ~ Bernoulli(a*p*(1 - p))", "P(y)", "a/6", ["0", "4"], ["-1", "41/10"]),
    (UNIT + "y[3] ~ Bernoulli(a*p)", "mean(sum(y))", "3*a/2", ["1"], ["2"]),
    (UNIT + "y ~ Poisson(p + a)", "mean(y)", "a + 1/2", ["0"], ["-1/4"]),
    (UNIT + "y ~ Normal(0, var=p + a)", "var(y)", "a + 1/2", ["0"], ["-1/4"]),
    (UNIT + "y ~ Normal(0, var=a*p)", "var(y)", "a/2", ["1"], ["0", "-1"]),
    (UNIT + "y ~ Uniform(a, p)", "mean(y)", "a/2 + 1/4", ["0"], ["1/2"]),
    (UNIT + "u ~ Uniform(0, p); y ~ Uniform(u, p + a)", "mean(y)", "a/2 + 3/8", ["0"], ["-1/9"]),
    (UNIT + "y ~ Mixture([1/2, 1/2], [Point(0), Exponential(p + a)])", "P(y = 0)", "1/2", ["0"], ["-1/2"]),
    (UNIT + "z ~ MvNormal([0, 0], [[1, a*p], [a*p, 1]])", "cov(z[1], z[2])", "a/2", ["-1", "1"], ["3/2"]),
    (NORMAL + "y ~ Normal(0, var=x^2 + a*x + 1)", "var(y)", "2", ["-1", "1"], ["-3", "3"]),
    (NORMAL + "y ~ Poisson(exp(x) + a)", "mean(y)", "a + exp(1/2)", ["0"], ["-1/9"]),
    (NORMAL + "y ~ Poisson(a*x); given x > 0", "mean(y)", "a*sqrt(2/pi)", ["1"], ["-1"]),
    ("symbol a: positive; p ~ Uniform(0, a); y ~ Bernoulli(p)", "P(y)", "a/2", ["1"], ["2"]),
    ("symbol a: real; k ~ Poisson(2); y ~ Binomial(k + a, 1/2)", "mean(y)", "1 + a/2", ["0", "3"], ["-1", "1/2"]),
    ("symbol a: count; k ~ DiscreteUniform(0, a); y ~ Binomial(5 - k, 1/2)", "mean(y)", "5/2 - a/4", ["5"], ["6"]),
    ("symbol a: real; z ~ Bernoulli(1/2); y ~ Exponential(a) if z else Point(0)", "mean(y)", "1/(2*a)", ["1"], ["-1"]),
    ("symbol a, b: real; y ~ Poisson([a, b])", "mean(y[1])", "a", ["1, 0"], ["-1, 1"]),
    ("symbol a: real; x ~ Density(1 + a*x, -1, 1)", "P(x < -1/2)", "1/4 - 3*a/16", ["-1", "1"], ["-2", "2"]),
    ("symbol a: real; x ~ Density(a*x, 0, 1)", "mean(x)", "2/3", ["1"], ["0", "-1"]),
    ("symbol a: real; x ~ Density(x, a, 1)", "mean(x)", "2*(1 - a**3)/(3*(1 - a**2))", ["0"], ["-1/2"]),
    ("symbol a: real; x ~ Density(abs(x) - a, -1, 1)", "mean(x)", "0", ["0"], ["1/4"]),
    ("symbol a: real; x ~ Truncated(Density(1 + a*x, -1, 1), 0, 1)", "mean(x)", "(3 + 2*a)/(6 + 3*a)", ["1"], ["-3"]),
    ("symbol a: positive; k ~ Mass(a - k, 0, 3)", "P(k = 3)", "(a - 3)/(4*a - 6)", ["3"], ["2"]),
    (
        "symbol a: real; x ~ Improper(x - a, 0, inf); y ~ Poisson(x); data y = 0",
        "mean(x)",
        "(2 - a)/(1 - a)",
        ["0"],
        ["1/2"],
    ),
    ("symbol a: count; l ~ Exponential(1); y ~ Poisson(l*a); data y = 2", "mean(l)", "3/(a + 1)", ["1"], ["0"]),
    ("symbol a: real; x ~ Exponential(1)", "mean((x < a)/x)", "0", ["0"], ["1"]),
    (SLOPE + "data y = [a, b]", "mean(m)", "1", ["0, 1", "1, 0"], ["0, 0"]),
    (SLOPE + "data y = [1, 2]", "P(y[1] > m*a)", "1/2", ["0, 1"], ["0, 0"]),
    (SHARES + "data y = [a, b, 2]", "mle(p[1]/(p[1] + p[2]))", "a/(a + b)", ["1, 0", "0, 1"], ["0, 0"]),
    (SHARES + "data y = [a, 0, b + 2]", "mle(p[1]/(p[1] + p[2]))", "1", ["1, 0"], ["0, 1"]),
    ("symbol a: positive; x ~ Gamma(shape=a, rate=1)", "pdf(x, 0)", "0", ["2"], ["1/2"]),
    ("symbol a: real; x ~ Normal(1, 1); given x^2 = a", "mean(x^2)", "a", ["2"], ["-1"]),
    ("symbol a: real; x ~ Cauchy(1, 1); given x^2 = a", "mean(x)", "2*a/(a + 2)", ["4"], ["-1"]),
    (NORMAL + "y ~ Normal(1, 1); given x + y = 2; given x*y = a", "mean(x + y)", "2", ["0"], ["2"]),
    ("symbol a: real; x ~ Exponential(1)", "quantile(x, a)", "-log(1 - a)", ["1/2"], ["-1", "1", "2"]),
    ("symbol a: probability; x ~ Uniform(0, 1)", "quantile(x, 2*a)", "2*a", ["1/4"], ["3/4"]),
    (UNIT + "x = 2*p", "interval(x, a)[1]", "1 - a", ["1/2"], ["-1/2", "2"]),
    (NORMAL + "y = x + 1", "hdi(y, a)[2]", "1 + sqrt(2)*erfinv(a)", ["1/2"], ["-1/2", "2"]),
    (UNIT + "y ~ Bernoulli(p); data y = [1, 0]", "log_joint(p=a)", "log(a*(1 - a))", ["1/2"], ["0", "1", "3"]),
    (
        "symbol a: real; t ~ Exponential(1); y ~ Uniform(0, t); data y = 2",
        "log_joint(t=a)",
        "-a - log(a)",
        ["3"],
        ["1"],
    ),
    (
        "symbol a: real; l ~ Exponential(1); y ~ Poisson(l); data y = summary(n=3, mean=a)",
        "mean(l)",
        "(1 + 3*a)/4",
        ["0", "2/3"],
        ["-1/10", "1/2"],
    ),
    (SPIKE + "data x = [1, 2]", "mean(w)", "1/4", ["3"], ["1", "2"]),
    (
        "symbol a: positive; l ~ Exponential(1); t[2] ~ Exponential(l); given min(t, a) = [1, 2]",
        "mean(l)",
        "3/4",
        ["3"],
        ["1"],
    ),
]

# The model, the question, points where its integral must be claimed to converge, and points where it diverges.
INTEGRALS = [
    ("symbol a: real; x ~ Exponential(1)", "mean(exp(a*x)/(1 + x))", ["-1", "1/2"], ["1", "2"]),
    ("symbol a: probability; k ~ Geometric(a)", "mean(2^k/k^2)", ["3/4"], ["1/4"]),
    ("symbol a: positive; x ~ Pareto(shape=a, minimum=1)", "mean(sqrt(1 + x^2))", ["2"], ["1"]),
    ("symbol a: positive; k ~ Poisson(a)", "mean(factorial(k)*sqrt(k))", ["1/2"], ["1"]),
    ("symbol a: real; s ~ Improper(s^a, 0, inf); y ~ Cauchy(0, s); data y = [1, 2]", "P(s > 1)", ["0"], ["1", "-3"]),
]

CAUCHY = "symbol a, b: real; x ~ Cauchy(0, 1); y ~ Normal(1, 1)"
REFUSALS = [
    ("symbol a: real; x ~ Normal(a, 1)", "mean(1/x)", "moment", "not exist:"),
    ("symbol a: real; x ~ Normal(a, 1)", "mean(tan(x))", "moment", "not exist:"),
    ("symbol a: positive; x ~ LogNormal(0, a)", "mean(exp(x))", "moment", "not exist:"),
    ("symbol a: positive; x ~ Cauchy(0, a)", "mean(sqrt(1 + x^2))", "moment", "not exist:"),
    ("symbol a: positive; x ~ Cauchy(0, a)", "mean(a*x)", "moment", "not exist:"),
    ("symbol a: positive; x ~ Normal(0, a); y ~ Normal(0, 1)", "pdf(x*y, 0)", "undefined", "infinite"),
    ("symbol a: real; s ~ Improper(1/s, 0, inf); y ~ Normal(0, var=1 + s); data y = a", "P(s > 1)", "improper", ""),
    ("symbol a: positive; x ~ Density(1/sqrt(a + x^2), 0, inf)", "mean(x)", "improper", ""),
    (CAUCHY, "mean(a + exp(x))", "moment", "not exist:"),
    (CAUCHY, "mean(a*x)", "moment", "where a != 0"),
    (CAUCHY, "mean(a*exp(x))", "moment", "where a != 0"),
    (CAUCHY, "mean(a*x + y)", "moment", "where a != 0"),
    (CAUCHY, "mean(a*x - b*x + 1)", "moment", "where a - b != 0"),
    (CAUCHY, "mean(a*max(x, 0) + b*min(x, 0))", "moment", "where [ab] != 0"),
    ("symbol a: count; l ~ HalfCauchy(1); y ~ Poisson(l*a)", "mean(y)", "moment", "where a != 0"),
    (NORMAL + "y ~ Poisson(x + a)", "mean(y)", "reach", "cannot be negative"),
]

PLAIN = [
    ("symbol a: count; k ~ Binomial(a, 1/2); y ~ Binomial(a - k, 1/2)", "mean(y)"),
    ("symbol a: probability; p ~ Uniform(0, 1); y ~ Bernoulli(a*p)", "P(y)"),
    ("symbol a: real; x ~ Normal(a, 1)", "mean(log(1 + x^2))"),
    ("symbol a: real; x ~ Normal(a, 1); y ~ Bernoulli(logistic(x)); data y = [1, 0, 1]", "var(x)"),
    ("symbol a: positive; k ~ Poisson(a)", "entropy(k)"),
]


def ask(model, question):
    return bs.loads(model.replace("; ", "\n")).ask(question)


def at(expr, point):
    values = dict(zip("ab", map(sympy.Rational, point.split(", ")), strict=False))
    return expr.subs({x: values[x.name] for x in expr.free_symbols})


def is_claimed(answer, point):
    return all(at(condition, point) is sympy.true for condition in answer.conditions)


@pytest.mark.parametrize(("model", "question", "value", "inside", "outside"), CLAIMS)
def test_a_formula_is_claimed_only_where_it_holds(model, question, value, inside, outside):
    answer = ask(model, question)
    for point in inside:
        assert is_claimed(answer, point)
        assert float(at(answer.exact, point)) == pytest.approx(float(at(sympy.sympify(value), point)))
    assert not any(is_claimed(answer, point) for point in outside)


@pytest.mark.parametrize(("model", "question", "inside", "outside"), INTEGRALS)
def test_an_integral_is_claimed_only_where_it_converges(model, question, inside, outside):
    answer = ask(model, question)
    assert all(is_claimed(answer, point) for point in inside)
    assert not any(is_claimed(answer, point) for point in outside)


@pytest.mark.parametrize(("model", "question", "cause", "pattern"), REFUSALS)
def test_a_refusal_is_true_for_the_symbols_that_it_speaks_of(model, question, cause, pattern):
    with pytest.raises(bs.Refusal, match=pattern or None) as caught:
        ask(model, question)
    assert caught.value.cause == cause


@pytest.mark.parametrize(("model", "question"), PLAIN)
def test_what_always_holds_needs_no_proviso(model, question):
    assert ask(model, question).conditions == []


def test_a_bounded_likelihood_under_proper_priors_needs_no_proviso(root):
    assert [answer.conditions for answer in bs.load(root / "derivations/censored-normal.bayes").answers()] == [[], []]


@pytest.mark.parametrize("question", ["mean(1/(p + a))", "mean(exp(p)/(p - a^2))"])
def test_a_pole_that_a_symbol_moves_into_the_range_needs_a_proviso(question):
    assert ask(UNIT.rstrip("; "), question).conditions


def test_convergence_that_is_not_shown_is_stated():
    model = "symbol a: real; m ~ Normal(0, 1); s ~ Exponential(1); y ~ Cauchy(m, s); data y = [a, 0, 0]"
    answer = ask(model, "P(m > 0)")  # the posterior is improper at a = 0
    (condition,) = answer.conditions
    assert isinstance(condition.lhs, sympy.Integral) and condition.rhs is sympy.oo
    assert "over m, s converges" in str(answer)


def test_a_negative_formula_inside_a_mixture_is_an_error():
    with pytest.raises(bs.InputError, match="negative on part"):
        ask("x ~ Mixture([1/2, 1/2], [Density(1 + 2*x, -1, 1), Normal(0, 1)])", "mean(x)")


def test_a_proviso_with_alternatives_is_bracketed():
    model = bs.loads("symbol p: real\nsymbol n: count\nk ~ Binomial(n, p)\ngiven k <= 1")
    provisos = str(model.ask("P(k = 0)")).split("provided that ")[1].split(" and ")
    assert {part[0] + part[-1] for part in provisos if " or " in part} == {"()"}


def test_a_tie_is_claimed_only_where_the_range_has_several_values():
    with pytest.raises(bs.Refusal, match="a tie where a < b"):
        bs.loads("symbol a, b: count\nk ~ DiscreteUniform(a, b)").ask("mode(k)")
