"""Limits, normal approximations, information and divergences, at the places where a formula misleads."""

import math

import pytest
import sympy

import bayessym as bs


def ask(text, question):
    return bs.loads(text.replace("; ", "\n"), digits=12).ask(question)


COUNT = "symbol n: count; symbol p, q: probability"
GAMMA = "x ~ Gamma(shape=3, rate=1)"  # whose approximation is normal, with mean 2 and variance 2
FOLDED_MEAN = 2 * math.erf(1) + 2 / (math.e * math.sqrt(math.pi))
NORMAL = "t ~ Normal(0, 1); y ~ "
STEPS = "t ~ Uniform(0, 3); y ~ "
TAILS = "a ~ Categorical({1: 1/2, 3: 1/2}); y ~ StudentT(a, 0, 1)"
VALUES = [
    (COUNT, "limit(1 + (-1/2)^n + (-1)^n/n, n, inf)", 1),
    (GAMMA, "normal_approx(mean(abs(x)))", FOLDED_MEAN),
    (GAMMA + "; z = abs(x); w = z + 1", "normal_approx(mean(w))", FOLDED_MEAN + 1),
    (GAMMA, "normal_approx(P(abs(x) < 1))", (math.erfc(1 / 2) - math.erfc(3 / 2)) / 2),
    ("x[2] ~ Gamma(shape=3, rate=1)", "normal_approx(mean(abs(x)[2]))", FOLDED_MEAN),
    (NORMAL + "Normal(abs(t), 1)", "fisher(y, t | t = -1)", 1),
    (STEPS + "Poisson(t + floor(t))", "fisher(y, t | t = 1.5)", 1 / 2.5),
    (COUNT, "kl(Binomial(2, 0), Binomial(2, 1/2))", 2 * math.log(2)),
    (COUNT, "kl(Geometric(1), Geometric(1/3))", math.log(3)),
    ("x ~ Binomial(2, 1/2)", "entropy(x, x)", 1.5 * math.log(2)),
    (GAMMA, "skewness(5 - 2*x)", -2 / math.sqrt(3)),
    ("x ~ Binomial(10, 0.2)", "skewness(x)", 0.6 / math.sqrt(1.6)),
    (TAILS + "; k ~ Poisson(a)", "mean(skewness(k | a))", (1 + 1 / math.sqrt(3)) / 2),
]
REFUSED = [
    (COUNT, "limit(2 + cos(pi*n), n, inf)", "undefined", "3 for even n and 1 for odd n"),
    (COUNT + "; k ~ Binomial(n, 1/2)", "limit(mean((-5)^k), n, inf)", "undefined", "no limit"),
    (COUNT, "limit((1 - 3*p)^n, n, inf)", "reach", "cannot be read"),
    (GAMMA + "; z[i] = abs(x) for i in 1..2; w = z[1]", "normal_approx(mean(w))", "reach", "element by element"),
    (GAMMA, "normal_approx(mean(exp(log(x))))", "undefined", "log of x"),
    (NORMAL + "Bernoulli(0.9 if t > 0 else 0.1)", "fisher(y, t | t = 0)", "undefined", "no derivative"),
    (NORMAL + "Normal(max(t, 0), 1)", "fisher(y, t | t = 0)", "undefined", "no derivative"),
    (NORMAL + "Normal(max(t, 0)^2, 1)", "fisher(y, t | t = 0)", "reach", "changes its formula"),
    (STEPS + "Normal(floor(t), 1)", "fisher(y, t | t = 1)", "undefined", "no derivative"),
    (NORMAL + "Density((y - t)^3*exp(t - y), t, inf)", "fisher(y, t)", "reach", "edge"),
    (COUNT, "kl(Poisson(1), Binomial(100, 0.01))", "undefined", "infinite"),
    (COUNT, "kl(Binomial(3, 1/2), Binomial(3, 1))", "undefined", "infinite"),
    (GAMMA, "entropy(x, x)", "undefined", "minus infinity"),
    ("x ~ Normal(0, 1); k = floor(x)", "mean(mean(x | k))", "reach", "too small to tell"),
    ("x ~ Exponential(1); k = floor(x)", "mean(P(x > 1/2 | k))", "reach", "too small to tell"),
    ("k ~ Poisson(1)", "mean(1/(exp(k) - 1))", "undefined", "divides by"),
    (TAILS, "mean(mean(y | a) if a = 3 else 0)", "reach", "where a = 1"),
    ("x ~ StudentT(3, 0, 1)", "skewness(x)", "moment", "does not exist"),
    ("x ~ Point(2)", "skewness(x)", "undefined", "x is constant"),
]


@pytest.mark.parametrize(("text", "question", "truth"), VALUES)
def test_values(text, question, truth):
    assert float(ask(text, question)) == pytest.approx(truth, rel=1e-11)


@pytest.mark.parametrize(("text", "question", "cause", "words"), REFUSED)
def test_refusals(text, question, cause, words):
    with pytest.raises(bs.Refusal, match=words) as caught:
        ask(text, question)
    assert caught.value.cause == cause


def test_the_information_in_letters_leaves_out_a_kink():
    assert "t != 0" in str(ask(NORMAL + "Normal(abs(t), 1)", "fisher(y, t)"))


def test_the_divergence_of_binomials_in_letters_has_no_proviso():
    answer = ask(COUNT, "kl(Binomial(n, p), Binomial(n, q))")
    at = {x: {"n": 3, "p": sympy.Rational(1, 2), "q": sympy.Rational(1, 4)}[x.name] for x in answer.exact.free_symbols}
    assert float(answer.exact.subs(at)) == pytest.approx(1.5 * math.log(4 / 3))
    assert "provided" not in str(answer)


def test_an_approximation_takes_no_question_that_python_has_simplified():
    x = bs.Gamma("x", shape=3, rate=1)
    post = bs.Posterior(variables=[x])
    for simplified in (post.mean(abs(x)), post.ask("mean(x)") + 1):
        with pytest.raises(bs.InputError, match="as text"):
            post.normal_approx(simplified)
    for question in ("mean(abs(x))", post.ask("mean(abs(x))")):
        assert float(post.normal_approx(question)) == pytest.approx(FOLDED_MEAN)


def test_a_mean_is_said_to_diverge_only_where_the_diverging_power_has_weight():
    with pytest.raises(bs.Refusal, match="does not exist where d != 0"):
        ask("symbol d: real; x ~ Exponential(rate=1)", "mean((x - d)^2/x)")
