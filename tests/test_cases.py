"""Atoms beside densities: the split into cases, observations of either kind, and draws that count only together."""

import itertools
import random
from fractions import Fraction

import pytest
import sympy
from sympy import Rational, exp

import bayessym as bs
from bayessym.algebra.cases import cases
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided


def load(model, **options):
    return bs.loads(model.replace("; ", "\n"), **options)


def exact(model, question):
    return load(model).ask(question).exact


def random_expression(pick, depth):
    """Return an expression in the counts j and k and the reals x and y, as text and as a Python function."""
    if depth == 0:
        name = pick.choice(["j", "k", "x", "y", "1", "2"])
        return name, lambda at: at.get(name) if name in at else Fraction(name)
    (a, f), (b, g) = (random_expression(pick, depth - 1) for _ in range(2))
    text, operation = pick.choice(
        [
            (f"({a} + {b})", lambda u, v: u + v),
            (f"({a} - {b})", lambda u, v: u - v),
            (f"({a}*{b})", lambda u, v: u * v),
            (f"max({a}, {b})", max),
            (f"(abs({a}) + {b})", lambda u, v: abs(u) + v),
            (f"(({a} > 0)*{b})", lambda u, v: (u > 0) * v),
        ]
    )
    return text, lambda at: operation(f(at), g(at))


@pytest.mark.parametrize("seed", range(40))
def test_one_case_holds_at_each_point_and_is_an_atom_just_where_the_value_stays_put(seed):
    pick = random.Random(seed)
    text, function = random_expression(pick, pick.choice([2, 3]))
    post = load(f"j ~ Poisson(1); k ~ Poisson(2); x ~ Normal(0, 1); y ~ Normal(0, 1); e = {text}")
    found = cases(post["e"])
    for j, k in itertools.product(range(3), repeat=2):
        at = {
            "j": j,
            "k": k,
            "x": Fraction(pick.randint(-3000, 3000), 1009),
            "y": Fraction(pick.randint(-3000, 3000), 997),
        }
        point = {post[name]: Rational(value) for name, value in at.items()}
        (case,) = (case for case in found if decided(substitute(case.event, point)) == 1)
        assert substitute(case.value, point) == Rational(function(at))
        nudged = ({**at, name: at[name] + Fraction(1, 10**12)} for name in "xy")
        assert case.is_atom == all(function(near) == function(at) for near in nudged), (text, at)


def test_an_atom_outweighs_any_density():
    model = "z ~ Bernoulli(1/1000); y ~ Point(0) if z else Normal(0, 1/1000)"
    assert exact(f"{model}; data y = 0", "P(z)") == exact(f"{model}; given y = 0", "P(z)") == 1
    assert exact(f"{model}; data y = 0", "evidence()") == Rational(1, 1000)
    assert exact(f"{model}; data y = 1/1000", "P(z)") == 0


@pytest.mark.parametrize("seen", ["data y = [0, 1]", "data y = [1, 0]", "data y = 1; data y = 0"])
def test_cases_with_as_many_masses_are_compared_whichever_draws_those_are(seen):
    """Under either z one draw is an atom of weight 1/2, and the other has half the slab's density: 1/4, or 1/8."""
    spike = "Mixture([1, 1], [Point({}), Uniform(-1, {})])"
    model = f"z ~ Bernoulli(1/2); y ~ {spike.format(0, 3)} if z else {spike.format(1, 7)}; {seen}"
    assert exact(model, "P(z)") == Rational(2, 3)


def test_the_same_holds_of_equations():
    model = "z ~ Bernoulli(1/2); u ~ Uniform(-1, 3); v ~ Uniform(-1, 7); given (0 if z else v) = 0, (u if z else 1) = 1"
    assert exact(model, "P(z)") == Rational(2, 3)
    assert exact(model, "evidence()") == Rational(3, 16)


def test_an_equation_that_an_earlier_one_implies_adds_nothing():
    model = "x ~ Exponential(1); y ~ Exponential(1); given x + y = 2"
    assert exact(f"{model}; given 2*x + 2*y = 4", "evidence()") == exact(model, "evidence()") == 2 * exp(-2)


def test_a_component_need_only_make_sense_where_it_is_chosen():
    model = "n ~ Binomial(2, 1/2); claims ~ Gamma(shape=n, rate=1) if n > 0 else Point(0)"
    assert exact(model, "mean(claims)") == 1
    assert exact(model, "P(claims = 0)") == Rational(1, 4)


def test_the_posterior_of_a_hurdle_names_its_spike():
    answer = load("y ~ Mixture([1/4, 3/4], [Point(0), Exponential(2)])").ask("posterior(y | y < inf)")
    assert answer.distribution == bs.Mixture.dist([0.25, 0.75], [bs.Point.dist(0), bs.Exponential.dist(2)])
    assert answer.exact.has(sympy.DiracDelta)


def test_a_condition_can_make_atoms():
    assert exact("x[3] ~ Exponential(1); given min(x) = 1/2", "quantile(x[1], 0.3)") == Rational(1, 2)
    model = "a ~ Exponential(1); big ~ Bernoulli(1/2); given a*(1 + big) = 2"
    assert exact(model, "mode(a)") == 1  # the weights are exp(-1)/2 at 1, and exp(-2) at 2


def test_a_plot_shows_each_atom_with_its_probability():
    post = load("x ~ Normal(0, 1); y = min(max(x, 0), 1)")
    assert {"0.5", "0.16"} <= {text.get_text() for text in post.plot("y").texts}


@pytest.mark.parametrize(
    "law",
    [
        "Poisson(1)",
        "Geometric(2/3)",
        "Exponential(2)",
        "Mixture([1, 2], [Point(1), Exponential(1)])",
        "Mixture([1, 1], [Point(0), Poisson(1/2)])",
    ],
)
@pytest.mark.parametrize("how", ["max", "min", "sum"])
def test_pooled_draws_agree_with_separate_ones(law, how):
    separate = f"a ~ {law}; b ~ {law}; t = " + ("a + b" if how == "sum" else f"{how}(a, b)")
    pooled = load(f"v[2] ~ {law}; t = {how}(v)", digits=10)
    for question in ("P(t <= 1)", "P(t = 1)", "P(t < 5/2)"):
        answer = pooled.ask(question)
        assert answer.outcome.works[0].inference.model.pools
        assert float(answer) == pytest.approx(float(load(separate, digits=10).ask(question)), abs=1e-9)


def test_draws_that_are_also_used_alone_are_not_pooled():
    post = load("v[3] ~ Uniform(0, 1)")
    assert post.ask("cov(max(v), v[1])").exact == Rational(1, 40)
    assert post.ask("mean(max(v) - min(v))").exact == Rational(1, 2)
    assert post.ask("mean(v[1] | max(v) < 1/2)").exact == Rational(1, 4)
