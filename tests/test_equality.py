"""`==` on answers is about their values, and says so where it cannot tell."""

from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from sympy import Integer, Rational, Symbol, cos, exp, log, pi, sin, sqrt

import bayessym as bs

COIN = 'p ~ Beta(9, 5)\nbox ~ Categorical({"S": 1, "L": 3})\nk ~ Bernoulli(1/10)\nt ~ Exponential(1)'
LETTERS = "symbol a, b: positive\nassume a > b\np ~ Beta(a, b)"
a, b, p = map(Symbol, "abp")


@pytest.mark.parametrize(
    ("model", "query", "same", "others"),
    [
        (COIN, "mean(p)", [Rational(9, 14), Fraction(9, 14), 9 / 14], [0.642857, 1, pi, a, "9/14", None, [9 / 14]]),
        (COIN, "14*mean(p)", [9, 9.0, Integer(9), Decimal(9), mpmath.mpf(9)], [float("nan"), float("inf"), {}]),
        (COIN, "-mean(k)", [-0.1, Decimal("-0.1")], [0.1, -0.1 - 1e-16, Fraction(-0.1), mpmath.mpf(-0.1)]),
        (COIN, "P(t > 1)", [exp(-1)], [float(exp(-1)), exp(-1) + Rational(1, 10**60), Rational(1, 3)]),
        (COIN, "sd(k) * median(t)", [3 * log(2) / 10], [log(2)]),
        (COIN, "sd(p)", [sqrt(3) / 14], [sqrt(3)]),
        (COIN, "mode(box)", ["L"], ["S", 1, Integer(1), Symbol("L")]),
        (COIN, "pmf(box)", [{"L": 0.75, "S": Rational(1, 4)}], [{"S": 0.25}, {"S": 0.75, "L": 0.25}, Integer(1), 1]),
        (COIN, "pmf(k)", [{0: 0.9, 1: 0.1}], [[0.9, 0.1], {"0": 0.9, "1": 0.1}]),
        (COIN, "[mean(t), mean(k)]", [[1, 0.1], (1, Fraction(1, 10))], [[1], [0.1, 1], 1, [[1], [0.1]]]),
        (COIN, "posterior(p)", [6435 * p**8 * (1 - p) ** 4], [p**8 * (1 - p) ** 4, 1]),
        (LETTERS, "mean(p)", [a / (a + b), 1 - b / (a + b)], [b / (a + b), Rational(1, 2), Symbol("c")]),
    ],
)
def test_an_answer_equals_its_value_and_no_other(model, query, same, others):
    answer = bs.loads(model).ask(query)
    for value in [*same, answer.exact, bs.loads(model, digits=3).ask(query)]:
        assert answer == value and value == answer and not answer != value  # noqa: SIM202
    for value in others:
        assert answer != value and value != answer


def test_answers_are_compared_with_answers_and_arrays():
    post = bs.loads(COIN, digits=3)
    assert post.mean("k") == post.ask("P(k = 1)") != post.mean("p")
    assert post.ask("[mean(t), mean(k)]") == np.array([1, 0.1])
    assert post.ask("[mean(t), mean(k)]") == [post.var("t"), post.mean("k")]
    assert post.ask("P(t > 1)") != 0.3678794
    assert post.posterior("p") == bs.Beta.dist(9, 5)
    assert bs.loads("x ~ Uniform(0, 1)").posterior("x") != bs.loads("x ~ Uniform(2, 3)").posterior("x")


def test_a_distribution_is_the_same_however_it_came_about():
    cut = bs.loads("x ~ Uniform(0, 3)\ngiven x > 2").posterior("x")
    assert cut == bs.loads("y ~ Uniform(2, 3)").posterior("y") != bs.loads("x ~ Poisson(2)").pmf("x")
    assert bs.loads("x ~ Beta(1, 1)").posterior("x") == bs.loads("y ~ Uniform(0, 1)").posterior("y") != cut


def test_what_cannot_be_told_is_refused():
    inexact = bs.loads("x ~ Density(exp(-x^2 - cos(x)), 0, 1)", digits=10).mean("x")
    assert inexact.exact is None and inexact == inexact and inexact != 0.5
    mean = bs.loads(LETTERS).mean("p")
    for answer, value in [
        (inexact, inexact.value),
        (mean, mean.exact * (sin(a) ** 2 + cos(a) ** 2)),
        (mean, (abs(a - b) + b) / (a + b)),  # which is equal where the assumption holds
    ]:
        with pytest.raises(bs.Refusal, match="neither"):
            _ = answer == value
    with pytest.raises(bs.Refusal, match="does not exist"):
        _ = bs.loads("c ~ Cauchy(0, 1)").solve(["mean(c)"])[0] == 0


def test_an_answer_has_no_hash_and_no_float_unless_it_is_a_number():
    post = bs.loads(COIN)
    with pytest.raises(TypeError, match="unhashable"):
        hash(post.mean("p"))
    with pytest.raises(TypeError, match=r"^pmf\(box\) is not a single number$"):
        float(post.pmf("box"))


def test_comparing_asks_nothing_new():
    post = bs.Posterior(variables=[bs.Exponential("t", 1)])
    assert post.ask("P(t > 1)") != 0.5
    assert len(post.derivation().solved) == 1
