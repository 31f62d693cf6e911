"""The general equations, with a model's factors put in, give that model's answers."""

import sympy as sp

import bayessym as bs
from bayessym import equations as eq


def coin(x, theta):
    return sp.binomial(3, x) * theta**x * (1 - theta) ** (3 - x)


def prior(theta):
    return 6 * theta * (1 - theta)


POST = bs.loads("theta ~ Beta(2, 2)\nx ~ Binomial(3, theta)\ndata x = [2, 3]")


def test_bayes_theorem_and_the_mixture_predictive():
    chance = {
        (100, "S"): sp.Rational(2, 25),
        (100, "L"): sp.Rational(3, 25),
        (80, "S"): sp.Rational(9, 50),
        (80, "L"): sp.Rational(1, 50),
    }
    boxes = sp.symbols("S L")

    def likelihood(x, box):
        return chance[x, box.name]

    def weight(box):
        return eq.bayes_theorem(likelihood, lambda _: sp.S.Half, 100, box, boxes).rhs

    assert [weight(box) for box in boxes] == [sp.Rational(2, 5), sp.Rational(3, 5)]
    assert 500 * eq.mixture_predictive(likelihood, weight, 80, boxes).rhs == 42


def test_the_product_rule_gives_bayes_theorem():
    one, other = eq.product_rule()
    (solved,) = sp.solve(one.rhs.doit() - other.rhs.doit(), eq.P(eq.B[eq.i], eq.A))
    assert solved.subs(eq.P(eq.A), eq.total_probability().rhs).doit() == eq.bayes_theorem().rhs.doit()


def test_evidence_posterior_and_predictive():
    assert eq.evidence(coin, prior, [2, 3], (0, 1)).rhs.doit() == POST.ask("evidence()").exact
    density = eq.posterior(coin, prior, [2, 3], (0, 1)).rhs.doit()
    assert density.subs(eq.theta, sp.Rational(1, 3)) == POST.ask("pdf(theta, 1/3)").exact
    predictive = eq.posterior_predictive(coin, lambda theta: density.subs(eq.theta, theta), 1, (0, 1))
    assert predictive.rhs.doit() == POST.ask("P(x = 1)").exact


def test_the_censored_likelihood_as_an_integral_and_in_closed_form():
    data = [sp.Rational(15, 2), sp.Rational(81, 10)]
    point = {eq.mu: 8, eq.sigma: sp.Rational(3, 2)}
    integral, closed = (one.rhs.subs(point).evalf(30) for one in eq.censored_normal_likelihood(data, 5, 9))
    post = bs.loads("t ~ Normal(8, 1.5)\ndata t = censored([7.5, 8.1], n=5, at_least=9)")
    assert abs(integral / closed - 1) < 1e-25 and abs(closed / post.evidence().exact.evalf(30) - 1) < 1e-25


def test_they_typeset_as_conditional_densities():
    assert sp.latex(eq.likelihood()) == r"p(X \mid \theta) = \prod_{i=1}^{N} p({x}_{i} \mid \theta)"
