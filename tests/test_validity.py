"""A model is judged under each question's own conditions, whatever was asked before."""

import pytest
import sympy

import bayessym as bs


def loads(model):
    return bs.loads(model.replace("; ", "\n"))


COIN = "x ~ Uniform(0, 4); k ~ Bernoulli(x)"


@pytest.mark.parametrize(
    ("model", "valid", "value", "invalid"),
    [
        (COIN, "P(k | x < 1)", "1/2", "P(k)"),
        (COIN, "P(k | x < 1)", "1/2", "P(k | x > 2)"),
        (COIN, "P(k | x = 1/4)", "1/4", "P(k | x = 3)"),
        (COIN + "; given x < 1", "P(k)", "1/2", "prior(P(k))"),
        ("a ~ DiscreteUniform(1, 3); k ~ Bernoulli(a/2)", "P(k | a = 1)", "1/2", "P(k | a = 3)"),
        ("s ~ Uniform(-1, 1); given s > 0; y ~ Normal(0, s)", "var(y)", "1/3", "prior(var(y))"),
        ("x ~ Uniform(-2, 1); y ~ Density(1 + x*y, 0, 1)", "mean(y | x = 0)", "1/2", "P(y < 1/2 | x < -1.2)"),
    ],
)
def test_a_range_that_one_condition_secures_is_checked_again_under_another(model, valid, value, invalid):
    posterior = loads(model)
    for _ in range(2):
        assert posterior.ask(valid).exact == sympy.S(value)
        with pytest.raises(bs.InputError, match=r"fails for some values|negative on part"):
            posterior.ask(invalid)


SWITCH = "a ~ Bernoulli(1/2); "


@pytest.mark.parametrize(
    ("model", "question", "cause"),
    [
        (SWITCH + "x ~ Density(exp(-a*x), 0, inf); data x = 1", "P(a)", "improper"),
        (SWITCH + "x ~ Density(exp(-a*x), 0, inf)", "P(x > 0 | a = 0)", "improper"),
        ("a ~ DiscreteUniform(1, 3); k ~ Mass(k^(-a), 1, inf); data k = 2", "P(a = 1)", "improper"),
        ("a ~ DiscreteUniform(1, 2); x ~ Density(x^(-a), 1, inf)", "pdf(x, 2)", "improper"),
        ("a ~ Uniform(0, 2); x ~ Density(x^(-a), 0, 1)", "mean(x)", "improper"),
        ("a ~ Poisson(1); x ~ Density(exp(-a*x), 0, inf); data x = 1", "P(a = 1)", "reach"),
        ("x ~ Density(1 + cos(x), -inf, inf)", "P(x^2 >= 0)", "reach"),
        ("x ~ Density(1, 0, inf)", "P(x > 0)", "improper"),
    ],
)
def test_a_formula_needs_a_finite_integral_at_every_value_of_its_parents(model, question, cause):
    with pytest.raises(bs.Refusal) as refusal:
        loads(model).ask(question)
    assert refusal.value.cause == cause


@pytest.mark.parametrize("prior", ["Bernoulli(1/2)", "Poisson(1)"])
def test_a_formula_that_vanishes_at_a_value_of_its_parent_is_an_error(prior):
    with pytest.raises(bs.InputError, match="zero on all of its range"):
        loads(f"a ~ {prior}; x ~ Density(a*x, 0, 1); data x = 0.5").ask("P(a = 1)")


@pytest.mark.parametrize(
    ("model", "question", "value"),
    [
        (SWITCH + "x ~ Density(exp(-a*x), 0, inf)", "mean(x | a = 1)", "1"),
        ("a ~ DiscreteUniform(0, 2); given a > 0; x ~ Density(exp(-a*x), 0, inf)", "mean(x)", "3/4"),
        ("a ~ Uniform(0, 2); x ~ Density(x^(-a), 0, 1)", "mean(x | a = 1/2)", "1/3"),
        (SWITCH + "x ~ Mixture([a, 1 - a], [Density(a*x, 0, 1), Uniform(0, 1)])", "P(x > 0)", "1"),
    ],
)
def test_a_formula_is_not_judged_where_it_is_not_used(model, question, value):
    assert loads(model).ask(question).exact == sympy.S(value)
