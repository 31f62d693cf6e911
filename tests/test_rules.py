"""What the rules assume: each says so, and no answer keeps an assumption that it does not state."""

import itertools
import math
import re

import pytest
import sympy
from sympy import Rational

import bayessym as bs
from bayessym.algebra.events import AtMost
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown
from bayessym.exact import rule_steps
from bayessym.exact.integrator import Integrator
from bayessym.exact.strategy import RULES


def load(model, **options):
    return bs.loads(model.replace("; ", "\n"), **options)


def at(answer, **values):
    """An answer's value at some symbols, or None where its provisos fail."""

    def filled(expr):
        return expr.subs({x: Rational(values[x.name]) for x in expr.free_symbols}).doit()

    return filled(answer.exact) if all(map(filled, answer.conditions)) else None


def test_the_manual_lists_every_rule_in_its_order(root):
    listed = re.findall(r"^\| `(by_\w+)` \|", (root / "docs" / "rules.md").read_text("utf-8"), re.MULTILINE)
    assert listed == [rule.__name__ for rule in RULES]


@pytest.mark.parametrize(
    ("model", "question", "kind"),
    [
        ("x ~ Normal(0, 1)", "P(x > 1)", rule_steps.OwnLaw),
        ("p ~ Beta(1, 1); k ~ Binomial(3, p); data k = 1", "mean(p)", rule_steps.KernelIntegral),
        ("k ~ Poisson(2)", "mean(2^k)", rule_steps.SeriesSum),
        ("a ~ Normal(0, 1); b ~ Normal(a, 1); y ~ Normal(a + b, 1); data y = 1", "mean(a)", rule_steps.GaussianBlock),
        ("d ~ DiscreteUniform(1, 6)", "mean(d)", rule_steps.TableSum),
        ("x ~ Normal(0, 1)", "pdf(exp(x), 2)", rule_steps.Substitution),
        ("p ~ Dirichlet([1, 2, 3])", "P(p[1] > p[2])", rule_steps.DirichletBlock),
        ("k ~ Geometric(1/2)", "P(floor(k/3) = k/3)", rule_steps.CaseSplit),
        ("k ~ Poisson(2)", "P(sin(k) > 0)", rule_steps.DominatedSum),
        ("x ~ Normal(0, 1); y ~ Cauchy(x, 1); data y = 1", "mean(x)", rule_steps.Quadrature),
    ],
)
def test_a_solution_is_made_of_typed_steps(model, question, kind):
    (average, *_) = load(model, digits=5).ask(question).outcome.works[0].provenance.averages
    assert any(type(step) is kind for step in average.solution.all_steps())


@pytest.mark.parametrize(
    ("model", "questions"),
    [
        ("symbol a: positive; x ~ Uniform(0, a); y ~ Uniform(0, a)", ["P(x < 1 | y > 2)", "P(x < 1)", "median(y)"]),
        ("symbol a: positive; x ~ Pareto(shape=a, minimum=1)", ["mean(x | a > 1)", "mean(x)", "var(x)"]),
        (
            "symbol a: positive; x ~ Uniform(0, a); y ~ Uniform(0, a); data y = 2",
            ["P(x < 1)", "prior(P(x < 1))", "evidence()"],
        ),
    ],
)
def test_no_answer_depends_on_the_questions_before_it(model, questions):
    alone = {question: load(model).ask(question).as_json() for question in questions}
    for order in itertools.permutations(questions):
        post = load(model)
        assert {question: post.ask(question).as_json() for question in order} == alone


@pytest.mark.parametrize(
    ("model", "question", "values"),
    [
        (
            "symbol a: positive; x ~ Uniform(0, a); y ~ Uniform(0, a); data y = 2",
            "prior(P(x < 1))",
            {"1/2": 1, 4: "1/4"},
        ),
        ("symbol a: positive; x ~ Pareto(shape=a, minimum=1)", "P(x > mean(x))", {"1/2": None, 2: "1/4"}),
        ("symbol a: real; x ~ Normal(0, 1)", "P(a*x <= 0)", {0: 1, 2: "1/2", -2: "1/2"}),
        ("symbol a: positive; x ~ Exponential(1)", "median(max(x - a, 0))", {1: 0, "1/2": "log(2) - 1/2"}),
        ("symbol a: count; k ~ Poisson(2)", "P(k >= a)", {0: 1, 1: "1 - exp(-2)"}),
        ("symbol a: positive; k ~ NegativeBinomial(a, 1/2)", "mean(1/(k + 1))", {1: None, 2: "1/2"}),
        ("symbol a: positive; x ~ StudentT(a, 1, 1)", "mean(abs(x - 2))", {"1/2": None, 1: None}),
        ("symbol a: probability; k ~ Bernoulli(a)", "median(k)", {"1/4": 0, "1/2": 0, "3/4": 1}),
    ],
)
def test_a_formula_is_right_wherever_its_provisos_hold(model, question, values):
    answer = load(model).ask(question)
    for a, expected in values.items():
        got = at(answer, a=a)
        assert got is None if expected is None else abs(sympy.N(got - sympy.sympify(expected), 30)) < 1e-25


@pytest.mark.parametrize(
    "model",
    [
        "x ~ InverseGaussian(2, 3); k ~ Poisson(x); data k = [1, 4]",
        "x ~ Exponential(2); y ~ Normal(0, var=x); data y = [1, 2, -1, 3, 1/2]",
    ],
)
def test_bessel_integrals_of_half_odd_order_agree_with_quadrature(model):
    exact, numeric = load(model, digits=15), load(model, digits=15)
    numeric.inference = numeric.problem.inference(numeric.numerics, rules=False)
    for question in ("evidence()", "mean((x - 1)^3)", "mean(1/x)"):
        closed, summed = exact.ask(question), numeric.ask(question)
        assert (closed.method, summed.method) == ("exact", "quadrature")
        assert float(closed) == pytest.approx(float(summed), rel=1e-13)


def test_a_refusal_names_the_budget_at_which_a_rule_stopped():
    priors = "".join(f"x{j} ~ Beta(1/2, 1/2); " for j in range(6))
    model = f"{priors}y ~ Binomial(400, (x0 + x1 + x2 + x3 + x4 + x5)/6); data y = 150"
    (answer,) = load(model).solve(["mean(x0)"])
    assert answer.refusal.cause == "reach" and re.search(r"stopped at its limit of [\d,]+ ", str(answer.refusal))


@pytest.mark.parametrize("c", [-2, 3])
def test_the_entropy_of_a_multiple_holds_for_either_sign(c):
    answer = bs.loads("symbol c: real\nx ~ Exponential(1)").ask("entropy(c*x + 1)")
    (symbol,) = answer.exact.free_symbols
    assert all(condition.subs(symbol, c) for condition in answer.conditions)
    assert float(answer.exact.subs(symbol, c)) == pytest.approx(1 + math.log(abs(c)))


def test_a_flat_prior_needs_its_coefficient_to_be_nonzero():
    answer = bs.loads("symbol c: real\nb ~ Flat()\ny ~ Normal(b*c, 1)\ndata y = 3").ask("mean(y)")
    assert answer.exact == 3 and [str(condition) for condition in answer.conditions] == ["Ne(c, 0)"]


def test_a_proviso_does_not_divide_by_the_zero_that_it_rules_out():
    answer = bs.loads("symbol c: real\nx ~ Uniform(0, 1)").ask("pdf(c*x, 1)")
    (c,) = answer.exact.free_symbols
    assert all(condition.subs(c, 4) for condition in answer.conditions) and 4 * answer.exact.subs(c, 4) == 1


def test_a_confined_count_is_summed_even_if_its_term_is_constant():
    k = Unknown.on("k", sympy.S.One, sympy.oo, discrete=True)
    term = sympy.exp(k) * sympy.exp(1 - k) * AtMost(k, sympy.S(19))
    assert Integrator().resolve(DefiniteIntegral(term, k)) == 19 * sympy.E
