"""Models built from Python objects."""

from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational

import bayessym as bs


@pytest.fixture
def coin():
    p = bs.Beta("p", 2, 3)
    return p, bs.Bernoulli("y", p)


@pytest.mark.parametrize(
    "draws", [[1, 0, 1], (True, False, True), np.array([1, 0, 1]), np.array([1.0, 0.0, 1.0]), bs.repeat([1, 0], [2, 1])]
)
def test_data_come_in_any_container(coin, draws):
    p, y = coin
    assert bs.Posterior({y: draws}).mean(p).exact == Rational(1, 2)


@pytest.mark.parametrize("number", [0.1, Fraction(1, 10), Decimal("0.1"), Rational(1, 10), np.float32(0.1)])
def test_a_number_means_the_decimal_that_it_prints_as(number):
    assert bs.Posterior().mean(bs.Bernoulli("x", number)).exact == Rational(1, 10)


def test_a_float_third_means_a_third():
    assert bs.Posterior().mean(bs.Bernoulli("x", 1 / 3)).exact == Rational(1, 3)


def test_events_combine_as_in_sympy():
    a, b = bs.DiscreteUniform("a", 1, 6), bs.DiscreteUniform("b", 1, 6)
    post = bs.Posterior(given=a + b > 9)
    assert post.P(bs.Eq(a, b)).exact == Rational(1, 3)
    assert post.P((a > 5) | (b > 5)).exact == Rational(5, 6)
    assert post.P(~(a > 4) & bs.Ne(a, b)).exact == Rational(1, 6)
    assert post.P(bs.among(a, [4, 5]), given={b: 6}).exact == Rational(2, 3)
    assert post.mean(sympy.Max(a, b) - sympy.Abs(a - b)).exact == Rational(29, 6)
    assert post.mean(sympy.Piecewise((a, a > b), (0, True))).exact == 2


def test_a_plain_bool_points_to_eq():
    x = bs.Poisson("x", 1)
    with pytest.raises(bs.InputError, match="Eq"):
        bs.Posterior().P(x == 3)


def test_two_variables_of_one_name_are_refused():
    with pytest.raises(bs.InputError, match="both named x"):
        bs.Posterior().mean(bs.Normal("x", 0, 1) * bs.Normal("x", 1, 1))


def test_tables_are_indexed_by_random_labels():
    bowl = bs.Categorical("bowl", {"one": 1, "two": 1})
    cookie = bs.Categorical("cookie", bs.at({"one": {"plain": 3, "dark": 1}, "two": {"plain": 1, "dark": 1}}, bowl))
    post = bs.Posterior({cookie: ["plain"]})
    assert post.pmf(bowl).exact == {"one": Rational(3, 5), "two": Rational(2, 5)}
    assert post.mode(bowl).exact == "one"


def test_a_table_of_lists_is_indexed_by_a_vector_of_variables():
    z = bs.Categorical("z", [1, 1], size=3)
    y = bs.Categorical("y", bs.at([[3, 1], [1, 1]], z))
    post = bs.Posterior({y: [1, 2, 2]})
    assert post.mean(z).exact == [Rational(7, 5), Rational(5, 3), Rational(5, 3)]


def test_where_chooses_between_distributions():
    biased = bs.Bernoulli("biased", 0.5)
    p = bs.variable("p", bs.where(biased, bs.Beta.dist(1, 1), bs.Beta.dist(2, 2)))
    assert bs.Posterior({bs.Binomial("y", 2, p): 2}).P(biased).exact == Rational(10, 19)


def test_a_formula_is_a_function_of_the_variable():
    t = bs.Density("t", lambda t: t * (1 - t), 0, 1)
    assert bs.Posterior().var(t).exact == Rational(1, 20)


def test_censored_draws():
    rate = bs.Gamma("rate", shape=2, rate=1)
    t = bs.Exponential("t", rate)
    forms = [[1, 2, bs.above(3)], bs.censored([1, 2], n=3, at_least=3), bs.censored([1, 2, 3], observed=[1, 1, 0])]
    posts = [bs.Posterior({t: draws}) for draws in forms]
    assert [post.mean(rate).exact for post in posts] == [Rational(4, 7)] * 3
    assert posts[1].evidence().exact == 3 * posts[0].evidence().exact


def test_a_summary_equals_its_draws():
    mu, v = bs.Flat("mu"), bs.Improper("v", lambda v: 1 / v, 0, sympy.oo)
    x = bs.Normal("x", mu, var=v)
    listed, summed = bs.Posterior({x: [0, 0, 2, 4, 4]}), bs.Posterior({x: bs.summary(n=5, mean=2, sd=2)})
    assert listed.var(mu).exact == summed.var(mu).exact == Rational(8, 5)


def test_regression_on_arrays():
    design, seen = np.array([[1, 0], [1, 1], [1, 3]]), np.array([1, 2, 2])
    w = bs.MvNormal("w", np.zeros(2), np.eye(2))
    post = bs.Posterior({bs.Normal("y", bs.matmul(design, w), 1): seen})
    covariance = (sympy.eye(2) + sympy.Matrix(design.T @ design)).inv()
    assert post.mean(w).exact == list(covariance * sympy.Matrix(design.T @ seen))
    assert post.cov(w[1], w[2]).exact == covariance[0, 1]


def test_symbols_stay_and_conditions_are_stated():
    a, b = bs.symbol("a", "positive"), bs.symbol("b", "positive")
    v = bs.InverseGamma("v", a, b)
    answer = bs.Posterior().var(v)
    assert answer.exact == b**2 / ((a - 1) ** 2 * (a - 2))
    assert (answer.value, answer.conditions) == (None, [sympy.Lt(2, a, evaluate=False)])
    assert bs.Posterior(assume=a > 3).var(v).conditions == []


def test_a_symbol_with_a_value_gives_numbers():
    p = bs.Beta("p", bs.symbol("a", "positive", 2), 3)
    assert bs.Posterior().mean(p).exact == Rational(2, 5)


def test_update_leaves_the_first_posterior_alone(coin):
    p, y = coin
    first = bs.Posterior({y: [1]})
    assert first.update({y: [1, 1]}).mean(p).exact == Rational(5, 8)
    assert (first.mean(p).exact, first.prior.mean(p).exact) == (Rational(1, 2), Rational(2, 5))


def test_the_posterior_is_named(coin):
    p, y = coin
    assert bs.Posterior({y: [1, 1]}).posterior(p).distribution == bs.Beta.dist(4, 3)


def test_files_and_objects_mix():
    post = bs.loads("p ~ Beta(2, 3)\ny ~ Bernoulli(p)")
    assert post.update({"y": [1]}).mean(post["p"] ** 2).exact == Rational(2, 7)


def test_the_callers_precision_is_left_alone(coin):
    p, y = coin
    with mpmath.workdps(7):
        value = bs.Posterior({y: [1]}, digits=60).mean(sympy.sqrt(p)).value
        assert mpmath.mp.dps == 7
    with mpmath.workdps(70):
        assert mpmath.almosteq(value, mpmath.beta(3.5, 3) / mpmath.beta(3, 3), 1e-59)
