"""Exercises of a first course. Each expected answer is the textbook's, or was worked out by hand."""

import math
import re

import pytest
import sympy

import bayessym as bs

# model: {question: answer}. A semicolon ends a line, and `if` adds the conditions that must be stated.
FORMULAS = {
    "symbol a, b: positive; symbol n, k: count; assume k <= n; t ~ Beta(a, b); y ~ Binomial(n, t); data y = k": {
        "mean(t)": "(a + k)/(a + b + n)",
        "mle(t)": "k/n if n > 0",
        "mean(log(t))": "polygamma(0, a + k) - polygamma(0, a + b + n)",
        "evidence()": "binomial(n, k)*beta(a + k, b + n - k)/beta(a, b)",
    },
    "symbol t, s: positive; symbol n: count; mu ~ Normal(1, t); x ~ Normal(mu, s); data x = sample(n)": {
        "entropy(mu)": "(1 + log(2*pi*s**2*t**2/(n*t**2 + s**2)))/2",
    },
    "symbol n: count; symbol s: positive; mu ~ Flat(); v ~ Improper(1/v, 0, inf); x ~ Normal(mu, var=v);"
    "data x = summary(n=n, mean=3, sd=s)": {
        "mean(mu)": "3 if n > 2",
        "var(mu)": "s**2*(n - 1)/(n*(n - 3)) if n > 3",
        "mode(v)": "s**2*(n - 1)/(n + 1) if n > 1",
    },
    "symbol a, b: positive; symbol k: count; r ~ Gamma(shape=a, rate=b); y ~ Poisson(r); data y = k": {
        "mode(r)": "(a + k - 1)/(b + 1) if a + k >= 1",
        "P(y = 0)": "((b + 1)/(b + 2))**(a + k)",
    },
    "symbol m, s: positive; r ~ InverseGaussian(m, s); y ~ Poisson(r)": {
        "mean(1/r)": "1/m + 1/s",
        "skewness(r)": "3*sqrt(m/s)",
        "P(y = 0)": "exp(s/m*(1 - sqrt(1 + 2*m**2/s)))",
    },
    "symbol a, m, s: positive; t ~ Pareto(shape=a, minimum=m); x ~ Uniform(0, t); data x = s": {
        "mean(t)": "(a + 1)*Max(m, s)/a",
        "median(t)": "2**(1/(a + 1))*Max(m, s)",
    },
    "symbol p, q: probability; d ~ Bernoulli(p); t ~ Bernoulli(q if d else 1 - q); data t = [1, 1]": {
        "P(d)": "p*q**2/(p*q**2 + (1 - p)*(1 - q)**2)",
    },
    "symbol a, b: positive; symbol n: count; x ~ Poisson(a); y ~ Poisson(b)": {
        "mean(x | x + y = n)": "n*a/(a + b)",
        "mean(1/(x + 1))": "(1 - exp(-a))/a",
        "mean(x^3)": "a**3 + 3*a**2 + a",
    },
    "symbol n: count; assume n >= 1; x ~ DiscreteUniform(1, n); y ~ DiscreteUniform(1, n)": {
        "P(x < y)": "(n - 1)/(2*n)",
        "mean(max(x, y))": "(n + 1)*(4*n - 1)/(6*n)",
        "entropy(x)": "log(n)",
    },
    "symbol n, k: count; assume k < n; w ~ DiscreteUniform(0, n); x ~ Hypergeometric(total=n, successes=w, draws=k);"
    "given x = k": {"P(w = n)": "(k + 1)/(n + 1)"},
    "symbol a: positive; t ~ StudentT(a, 0, 1)": {"mean(t)": "0 if a > 1", "mean(t^3)": "0 if a > 3"},
    "symbol a, b: positive; x ~ Gamma(shape=a, rate=2); y ~ Gamma(shape=b, rate=2)": {"mean(x/(x + y))": "a/(a + b)"},
    "symbol p: probability; x ~ MvNormal([0, 0], [[1, p], [p, 1]])": {
        "P(x[1] > 0 and x[2] > 0)": "1/4 + asin(p)/(2*pi)",
        "mean(max(x))": "sqrt((1 - p)/pi)",
    },
    "q[3] ~ Beta([2, 3, 1], 1)": {"P(q[2] > max(q[1], q[3]))": "1/2", "P(q[3] = max(q))": "1/6", "mean(max(q))": "6/7"},
    "x[7] ~ Uniform(0, 1)": {"P(sum(x) < 2)": "(2**7 - 7)/factorial(7)", "mean(max(x) - min(x))": "3/4"},
    "x ~ Uniform(0, 1); y ~ Uniform(0, 1)": {
        "P(x^2 + y^2 < 1)": "pi/4",
        "mean(x | x / y = 1)": "2/3",
        "mean(x | x - y = 0)": "1/2",
        "entropy(x + y)": "1/2",
    },
    "x ~ Laplace(0, 1); y ~ Uniform(0, 1)": {"mean(min(x, y, 1))": "exp(-1)/2 - 1/2"},
    "x ~ Normal(0, 1); y ~ Normal(x, 1); data y = 0": {"mean(x^2 | -1 < x < 0)": "1/2 - exp(-1)/(sqrt(pi)*erf(1))"},
    "x ~ Normal(0, 1); y ~ Normal(0, 1)": {"mean(x | x > y)": "1/sqrt(pi)", "P(x^2 + y^2 < 1)": "1 - exp(-1/2)"},
    "p ~ Dirichlet([2, 1, 1, 4])": {
        "P(p[1] > p[3])": "3/4",
        "P(p[4] > 1/2)": "1/2",
        "mean(p[2] / (p[2] + p[4]))": "1/5",
    },
    "p ~ Dirichlet([1, 1, 1]); y ~ Bernoulli(p[1]^2 + 2*p[1]*p[3]); data y = 1": {"evidence()": "1/3"},
    "S ~ InverseWishart(4, [[2, 1], [1, 3]]); mu ~ MvNormal([0, 1], S/2); x ~ MvNormal(mu, S);"
    "data x = [[1, 2], [0.5, -1], [2, 1]]": {"mean(mu[2])": "4/5", "mean(S[2][2])": "39/20"},
    "S ~ InverseWishart(3, [[2, 1], [1, 3]])": {"P(S[2][2] < 1)": "exp(-3/2)"},
    "e ~ Flat(); y ~ Binomial(3, logistic(e)); data y = 1": {"P(e > 0)": "1/4", "var(e)": "pi**2/3 - 1"},
    "e ~ Flat(); m ~ Flat(); y ~ Normal(m, exp(e)); data y = [10, 10, 12, 11, 9]": {"var(m)": "13/25"},
    "m ~ Normal(0, 1); y ~ Bernoulli(Phi(m)); data y = [1, 1, 0]": {"P(y)": "3/5"},
    "r ~ Exponential(1); y ~ Poisson(r); data y = repeat([>=1], [99])": {"evidence()": "1/100"},
    "z ~ Bernoulli(1/2); b ~ Normal(0, sqrt(3)); x ~ Normal(z*b, 1); data x = 0": {"P(z*b = 0)": "2/3"},
    "w ~ Beta(1, 1); x ~ Mixture([w, 1 - w], [Categorical({0: 1}), Poisson(1)]); data x = [2, 3]": {"mean(w)": "1/4"},
    "N ~ ImproperMass(1/N, 1, inf); x ~ DiscreteUniform(1, N); data x = 2": {"P(N = 2)": "1/(4*(pi**2/6 - 1))"},
    "N ~ Geometric(1/4); t ~ Gamma(shape=N, rate=2)": {"P(t > 1)": "exp(-1/2)", "mean(N | t = 1)": "5/2"},
    "x ~ Geometric(1/2); y ~ Geometric(1/2)": {"P(x > 2*y)": "1/7", "mean(1/x)": "log(2)"},
    "x[3] ~ Poisson([1, 2, 3]); given sum(x) = 10": {"cov(x[1], x[2])": "-5/9"},
    "p ~ Beta(1, 1); x[1] ~ Bernoulli(1/2); x[i] ~ Bernoulli(p if x[i-1] else 1/2) for i in 2..5;"
    "given x = [0, 1, 1, 1, 0]": {"mean(p)": "3/5"},
    "d[12] ~ DiscreteUniform(1, 6)": {
        "mean(d[1] | sum(d) = 30)": "5/2",
        "mean(sum(d = 1))": "2",
        "P(max(d) > 5)": "1 - (5/6)**12",
    },
    "a ~ Binomial(400, 0.3); b ~ Binomial(400, 0.3)": {"mean(a | a + b = 7)": "7/2"},
    "t ~ Uniform(0, 1); x ~ Density(1 + t*x, -1, 1); data x = 1": {"mean(t)": "5/9"},
    "t ~ Pareto(shape=2, minimum=1); x[4] ~ Uniform(0, t); given max(x) = 3": {"mean(t)": "18/5"},
    "m ~ Laplace(0, 1); x ~ Normal(m, 1); data x = 2": {"mode(m)": "1"},
    "x ~ StudentT(1, 0, 2); g ~ Gumbel(0, 1)": {"entropy(x)": "log(8*pi)", "entropy(g)": "EulerGamma + 1"},
}

NAMES = {
    "p ~ Beta(2, 3); y ~ Binomial(10, p); data y = 4": {
        "p": "Beta(alpha=6, beta=9)",
        "y": "BetaBinomial(n=10, alpha=6, beta=9)",
    },
    "r ~ Gamma(shape=2, rate=1); y ~ Poisson(r); t ~ Exponential(r); data y = [3, 1]": {
        "y": "NegativeBinomial(r=6, p=0.75)",
        "t": "Lomax(shape=6, scale=3)",
        "1 / r": "InverseGamma(shape=6, scale=3)",
    },
    "m ~ Flat(); s ~ Improper(1/s, 0, inf); x ~ Normal(m, s); data x = summary(n=16, mean=7.6, sd=2)": {
        "m": "StudentT(df=15, loc=7.6, scale=0.5)",
        "s^2": "InverseGamma(shape=7.5, scale=30)",
    },
    "S ~ InverseWishart(5, [[2, 1], [1, 3]]); x ~ MvNormal([0, 0], S); data x = [[1, 2], [2, 1]]": {
        "S": "InverseWishart(df=7, scale=[[7, 5], [5, 8]])",
    },
    "symbol j, k: count; p ~ Dirichlet([1, 1, 1]); y ~ Multinomial(j + k, p); data y = [j, k, 0]": {
        "p": "Dirichlet(alphas=[j + 1, k + 1, 1])",
        "p[1] / (p[1] + p[2])": "Beta(alpha=j + 1, beta=k + 1)",
    },
    "x[3] ~ Normal(0, 1)": {"sum(x^2)": "Gamma(shape=1.5, rate=0.5)", "x[1] / x[2]": "Cauchy(loc=0, scale=1)"},
    "x ~ Geometric(1/6); y ~ Geometric(1/6)": {"x | x + y = 5": "DiscreteUniform(lower=1, upper=4)"},
    "p ~ Truncated(Beta(2, 2), 0.2, 0.9); y ~ Bernoulli(p); data y = 1": {
        "p": "Truncated(dist=Beta(alpha=3, beta=2), lower=0.2, upper=0.9)",
    },
}

REFUSALS = [
    ("x[3] ~ Exponential(1); given min(x) = 1/2", "posterior(x[1], x[2])", "undefined"),
    ("x ~ StudentT(1/2, 0, 1)", "mean(x)", "moment"),
    ("p ~ Improper(1/(p*(1 - p)), 0, 1); y ~ Binomial(10, p); data y = 0", "mean(p)", "improper"),
    ("N ~ ImproperMass(1/N, 1, inf); x ~ DiscreteUniform(1, N); data x = 20", "mean(N)", "moment"),
    ("x ~ Normal(0, 1); y ~ Normal(0, 1)", "mean(x / y)", "moment"),
    ("v ~ InverseGamma(3/2, 3/2); x ~ Normal(0, var=v)", "mean(x^4)", "moment"),
    ("x ~ Geometric(1/6)", "mean(2^x)", "moment"),
    ("p ~ Beta(1, 1); k ~ Binomial(3, p); data k = sqrt(2)", "mean(p)", "impossible"),
    ("t ~ Flat(); x ~ Uniform(t - 1, t + 1); data x = [3, 4]", "mode(t)", "tie"),
]
POINTS = [
    {"a": "13/5", "b": "7/3", "m": "5/4", "s": "3/7", "t": "9/2", "n": 9, "k": 4, "p": "3/11", "q": "5/7"},
    {"a": "3/2", "b": "1/3", "m": "1/4", "s": "8/7", "t": "2/9", "n": 5, "k": 2, "p": "9/10", "q": "1/5"},
]


def load(model):
    return bs.loads(model.replace(";", "\n"))


def label(model):
    return re.sub(r"symbol [^;]*; ", "", model)[:50]


@pytest.mark.parametrize("model", FORMULAS, ids=label)
def test_exact_answers(model):
    post = load(model)
    for question, expected in FORMULAS[model].items():
        answer, (formula, _, conditions) = post.ask(question).as_json(), expected.partition(" if ")
        assert answer["exact"] is not None, question
        assert "Integral" not in answer["exact"] and len(answer["exact"]) <= 1.5 * len(formula) + 40, question
        assert ", ".join(answer.get("conditions", ())) == conditions, question
        for point in POINTS:
            values = {name: sympy.Rational(value) for name, value in point.items()}
            got, wanted = (sympy.N(sympy.sympify(text, dict(values)), 40) for text in (answer["exact"], formula))
            assert abs(got - wanted) < 1e-30, question


@pytest.mark.parametrize("model", NAMES, ids=label)
def test_named_posteriors(model):
    post = load(model)
    assert {x: repr(post.ask(f"posterior({x})").distribution) for x in NAMES[model]} == NAMES[model]


def test_a_mixture_of_betas_stays_one():
    post = load("p ~ Mixture([1, 1], [Beta(2, 4), Beta(4, 2)]); y ~ Bernoulli(p); data y = 1")
    named = post.ask("posterior(p)").distribution
    assert dict(zip(named.dists, 3 * sympy.Array(named.p), strict=True)) == {
        bs.Beta.dist(3, 4): 1,
        bs.Beta.dist(5, 2): 2,
    }


@pytest.mark.parametrize(("model", "question", "cause"), REFUSALS)
def test_refusals_name_their_cause(model, question, cause):
    with pytest.raises(bs.Refusal) as raised:
        load(model).ask(question)
    assert raised.value.cause == cause


def test_what_has_no_closed_form_falls_through_to_quadrature():
    answer = load("m ~ Normal(0, 1); y ~ Cauchy(m, 1); data y = [-2, 2]").ask("P(m > 0)")
    assert (answer.method, float(answer)) == ("quadrature", 0.5)


def test_a_range_far_in_a_tail_does_not_cancel():
    answer = load("x ~ Normal(0, 1); y ~ Normal(x, 1); data y = 0").ask("log(P(200 < x < 201))")
    assert float(answer) == pytest.approx(-40000 - math.log(200 * math.sqrt(math.pi) * 2), rel=1e-8)


def test_an_integral_in_symbols_is_left_as_one():
    answer = load("symbol b: positive; x ~ Uniform(0, b); y ~ Cauchy(x^3, 1); data y = [1, 2]").ask("mean(x)")
    assert answer.value is None
    assert answer.exact.has(sympy.Integral)


def test_the_formula_for_an_expression_uses_a_letter_of_its_own():
    density = load("x ~ Uniform(0, 1); y ~ Uniform(0, 1)").ask("posterior(x * y)").exact
    (letter,) = density.free_symbols
    assert letter.name not in "xy"
    assert density.subs(letter, sympy.S.Half) == sympy.log(2)


def test_an_identity_in_disguise_is_not_given_probability_zero():
    post = bs.loads("x ~ Normal(0, 1)\nask P(sin(x)^2 + cos(x)^2 = 1)\nask P(sin(x) = 1/2)")
    identity, accident = post.answers()
    assert identity.refusal and accident.exact == 0
