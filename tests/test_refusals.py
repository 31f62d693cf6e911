"""What has no answer is refused, and the refusal names the cause."""

import re

import pytest

import bayessym as bs

SCALE = "m ~ Flat(); s ~ Improper(1/s, 0, inf)"
SPLIT = "a ~ Flat(); b ~ Flat(); y ~ Bernoulli(logistic(a + b*[-2, -0.5, 1, 3])); data y = [0, 0, 1, 1]"
GAMMA = "x ~ Gamma(shape=2.5, rate=1)"


def coupled(n):
    priors = "".join(f"x{j} ~ Logistic(0, 1); " for j in range(n))
    return priors + f"y ~ Cauchy({' + '.join(f'x{j}' for j in range(n))}, 1); data y = [1, 2]"


def refusal(model, query, digits=30):
    (answer,) = bs.loads(model.replace("; ", "\n"), digits=digits).solve([query])
    assert answer.refusal is not None, f"{query} was answered: {answer}"
    return answer.refusal


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (SPLIT, "mean(b)"),
        (f"{SCALE}; y ~ Cauchy(m, s); data y = [1, 1, 2]", "mean(m)"),
        (f"{SCALE}; y ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(m, s)]); data y = [1, 2, 4]", "P(m > 0)"),
        ("m ~ Flat(); s ~ Flat(0, inf); y ~ Logistic(m, s); data y = [1, 2]", "median(m)"),
        ("a ~ Flat(); b ~ Flat(); y ~ Cauchy(a + b, 1); data y = [1, 2, 4]", "mean(a)"),
        ("m ~ Flat(); y ~ Logistic(m, 1); data y = [>=1, >=2]", "P(m > 0)"),
        ("x ~ Improper(1/((x + 1)*log(x)), 2, inf)", "P(x < 4)"),
        ("n ~ ImproperMass(1/(n*log(n)), 2, inf)", "P(n = 2)"),
    ],
)
def test_improper(model, query):
    assert refusal(model, query).cause == "improper"


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (GAMMA, "mean(1/(x - 1))"),
        (GAMMA, "mean(1/(x - cos(x)))"),
        (GAMMA, "mean(exp(x^1.01/10))"),
        ("n ~ Mass(1/(n^2 + 1), 1, inf)", "mean(n)"),
        ("m ~ Cauchy(0, 1); y ~ Logistic(m, 1); data y = [>=2]", "mean(m)"),
        (f"{SCALE}; y ~ Logistic(m, s); data y = [1, 2, 4]", "var(s)"),
    ],
)
def test_a_moment_that_does_not_exist(model, query):
    assert refusal(model, query, 10).cause == "moment"


@pytest.mark.parametrize("query", ["mean(log(x - 1))", "mean(sqrt(x - 1e-9))", "mean(log(200 - x))"])
def test_an_expression_that_is_undefined_with_some_probability(query):
    assert "not a real number" in str(refusal(GAMMA, query))


@pytest.mark.parametrize("query", ["mean(log(n))", "mean(1/(n - 70))"])
def test_a_sum_with_one_term_that_is_undefined(query):
    assert "not a real number" in str(refusal("n ~ Poisson(1)", query))


def test_a_condition_that_no_value_meets():
    assert refusal("x ~ Logistic(0, 1)", "mean(x | x^2 + exp(x) < 0.5)").cause == "impossible"


def test_a_tie_between_two_modes():
    assert refusal("m ~ Normal(0, 9); y ~ Cauchy(m, 1); data y = [-4, 4]", "mode(m)").cause == "tie"


def test_a_likelihood_with_no_maximum():
    assert "maximum" in str(refusal(SPLIT, "mle(b)"))


def test_past_the_limit_of_work_it_says_how_many_digits_are_within_reach():
    found = refusal(coupled(4), "mean(x0)")
    assert found.cause == "reach" and "x0, x1, x2, x3" in str(found)
    assert 8 <= int(re.search(r"About (\d+) digits", str(found))[1]) < 30


def test_past_the_limit_of_dimensions_it_says_what_is_left():
    assert "6 nested integrals are left" in str(refusal(coupled(6), "mean(x0)", 3))


def test_a_probability_too_small_to_evaluate_is_never_zero():
    (answer,) = bs.loads("x ~ Gumbel(0, 1)\ny ~ Cauchy(x, 1)\ndata y = 1").solve(["P(x < -1e9)"])
    assert answer.refusal.cause == "reach"
