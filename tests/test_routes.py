"""What a page says on the way to its answer."""

import pytest

import bayessym as bs
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import forms_in


def derived(*lines):
    derivation = bs.loads("\n".join(lines)).derivation()
    assert derivation.worked.set_aside == []
    return derivation


def reasons(derivation):
    chains = dict.fromkeys(one for one in forms_in(derivation.worked.tree.steps) if isinstance(one, Chain))
    return [line.why for chain in chains for line in chain.lines]


@pytest.mark.parametrize(
    ("lines", "step"),
    [
        (["a ~ Geometric(1/6)", "b ~ Geometric(1/4)", "ask posterior(min(a, b))"], st.GeometricMinimum),
        (["p ~ Dirichlet([2, 3, 4])", "ask map(p)"], st.DirichletMode),
        (["x ~ Normal(5, 2)", "ask mean(x | x > 6)"], st.TruncatedNormalMean),
        (["x[5] ~ Uniform(0, 1)", "ask var(sum(x)/5)"], st.VarianceOfAlike),
        (["x ~ Exponential(1)", "k ~ Poisson(2)", "ask P(x = k)"], st.NoMass),
        (["x ~ Exponential(1)", "ask posterior(min(x, 2))"], st.Differentiate),
        (["x ~ Normal(0, 2)", "z ~ Normal(x, 1)", "y ~ Normal(z, 1)", "given y = 2", "ask mean(x)"], st.MatrixSquare),
        (["x ~ Normal(1, 2)", "ask interval(exp(x), 0.9)"], st.MonotoneInterval),
    ],
)
def test_the_short_argument_is_taken(lines, step):
    assert any(isinstance(one, step) for one in derived(*lines).worked.tree.steps)


def test_the_evidence_is_not_integrated_again():
    page = derived("r ~ Exponential(1)", "t ~ Exponential(r)", "data t = [0..1]", "ask evidence()", "ask posterior(r)")
    assert reasons(page).count(Why.ANTIDERIVATIVE) == 1


def test_a_square_is_completed_once():
    model = ["v ~ InverseGamma(2, 3)", "m ~ Normal(5, var=v)", "y ~ Normal(m, var=v)", "data y = [4, 7]", "ask mean(m)"]
    page = derived(*model)
    assert sum(isinstance(step, st.CompletedSquare) for step in page.worked.tree.steps) == 1
    assert Why.SQUARE not in reasons(page)


def test_a_condition_keeps_its_variable_when_the_argument_moves():
    assert r"P(x - 1 \mid x > 5)" in derived("x ~ Poisson(4)", "ask mode(x | x > 5)").latex()


def test_a_floor_with_one_value_has_a_page():
    page = derived("b ~ Uniform(1, 3)", "c ~ DiscreteUniform(1, 3)", "ask pmf(floor(max(c - b, 0)/2))")
    assert page.verify() > 0


def test_a_page_has_four_digits_unless_others_are_asked_for():
    post = bs.loads("x ~ Beta(1, 2)\nask mean(x)")
    assert "0.3333}" in post.derivation().latex() and "0.333333}" in post.derivation(digits=6).latex()
    with pytest.raises(bs.InputError):
        post.derivation(digits=31)
