"""Random models against brute force, against quadrature, and against themselves in two steps."""

import itertools
import math
import random
from fractions import Fraction

import mpmath
import numpy
import pytest
import sympy

import bayessym as bs


def random_net(source):
    """Return each node's parents and its table of whole weights, some of them zero."""
    nodes = []
    for j in range(source.randint(3, 6)):
        parents, count = source.sample(range(j), min(j, source.randint(0, 2))), source.randint(2, 3)
        rows = itertools.product(*(range(1, nodes[parent][1] + 1) for parent in parents))
        table = {
            row: source.sample([source.randint(1, 5), *source.choices(range(4), k=count - 1)], count) for row in rows
        }
        nodes.append((parents, count, table))
    return nodes


def nested(table, prefix=()):
    if prefix in table:
        return table[prefix]
    return [nested(table, (*prefix, v)) for v in sorted({row[len(prefix)] for row in table})]


def worlds(nodes):
    for values in itertools.product(*(range(1, count + 1) for _, count, _ in nodes)):
        rows = [table[tuple(values[parent] for parent in parents)] for parents, _, table in nodes]
        yield (
            {f"x{j}": v for j, v in enumerate(values)},
            math.prod(Fraction(row[v - 1], sum(row)) for row, v in zip(rows, values, strict=True)),
        )


@pytest.mark.parametrize("seed", range(25))
def test_finite_models_agree_with_enumeration(seed):
    source = random.Random(seed)
    nodes = random_net(source)
    lines = []
    for j, (parents, _, table) in enumerate(nodes):
        lines += [f"t{j} = {nested(table)}", f"x{j} ~ Categorical(t{j}{''.join(f'[x{p}]' for p in parents)})"]

    def written(*forms):  # these read the same in Python
        return source.choice(forms).format(*source.sample([f"x{j}" for j in range(len(nodes))], 3))

    events = ("{} + {} > {}", "{} == {} or {} == 1", "not {} < {} <= {}", "max({}, {}) != {}", "{} * {} - {} >= 1")
    condition, event, value = written(*events), written(*events), written("{} * {} - {}", "abs({} - {}) * {}")
    post = bs.loads("\n".join([*lines, f"given {condition}"]))
    kept = [(world, p) for world, p in worlds(nodes) if eval(condition, {}, world)]
    evidence = sum(p for _, p in kept)
    if not evidence:
        with pytest.raises(bs.Refusal, match="impossible"):
            post.ask(f"P({event})")
        return

    def mean(text):
        return sum(p * eval(text, {}, world) for world, p in kept) / evidence

    assert post.ask("evidence()").exact == evidence
    assert post.ask(f"P({event})").exact == mean(event)
    assert post.ask(f"var({value})").exact == mean(f"({value})**2") - mean(value) ** 2


# A prior for t, the distribution of a draw y, a maker of draws, and a cut for t.
PAIRS = [
    ("Beta({a}, {b})", "Binomial(6, t)", lambda s: s.randint(0, 6), 0.4),
    ("Beta({a}, {b})", "Geometric(t)", lambda s: s.randint(1, 5), 0.3),
    ("Truncated(Beta({a}, {b}), 0.2, 0.9)", "NegativeBinomial(2, t)", lambda s: s.randint(0, 4), 0.5),
    ("Mixture([1, 2], [Beta({a}, 7), Beta(6, {b})])", "Bernoulli(0.1 + 0.7 * t)", lambda s: s.randint(0, 1), 0.5),
    ("Gamma(shape={a}, rate={b})", "Poisson(2 * t)", lambda s: s.choice([0, 1, 4, "<2"]), 1),
    ("Gamma(shape={a}, rate={b})", "Exponential(t)", lambda s: s.choice([0.5, 1.2, ">2", "1..3"]), 1),
    ("Gamma(shape={a}, rate={b})", "Pareto(shape=t, minimum=1)", lambda s: s.randint(11, 40) / 10, 1),
    ("InverseGamma({a}, {b})", "Normal(1, var=t)", lambda s: s.randint(-30, 30) / 10, 2),
    ("Normal({a}, {b})", "Normal(2 * t, 1.5)", lambda s: s.randint(-30, 30) / 10, 0),
    ("Laplace({a}, {b})", "Normal(t, 1)", lambda s: s.randint(-30, 30) / 10, 1),
    ("Pareto(shape={a}, minimum={b})", "Uniform(0, t)", lambda s: s.randint(1, 50) / 10, 6),
]


def conjugate(pair, seed):
    prior, draw, make, cut = pair
    source = random.Random(seed)
    model = f"t ~ {prior.format(a=source.randint(2, 9) / 2, b=source.randint(2, 9) / 2)}\ny ~ {draw}\n"
    return model, [str(make(source)) for _ in range(4)], ["mean(t)", "var(t)", f"P(t > {cut})", "evidence()"]


def data(draws):
    return f"data y = [{', '.join(draws)}]\n"


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: f"{pair[0][:5]}-{pair[1][:5]}")
def test_rules_agree_with_quadrature(pair):
    model, draws, questions = conjugate(pair, PAIRS.index(pair))
    exact, numeric = (bs.loads(model + data(draws), digits=15) for _ in range(2))
    numeric.inference = numeric.problem.inference(numeric.numerics, rules=False)
    for ours, theirs in zip(exact.solve(questions), numeric.solve(questions), strict=True):
        assert (ours.method, theirs.method) == ("exact", "quadrature")
        assert mpmath.almosteq(ours.value, theirs.value, 1e-13, 0)


@pytest.mark.parametrize("pair", [PAIRS[j] for j in (0, 1, 2, 6, 7, 8, 10)], ids=lambda pair: pair[1][:8])
def test_a_named_posterior_serves_as_the_next_prior(pair):
    model, draws, questions = conjugate(pair, 7)
    at_once, first = bs.loads(model + data(draws)), bs.loads(model + data(draws[:2]))
    second = bs.loads(f"t ~ {first.ask('posterior(t)').distribution!r}\ny ~ {pair[1]}\n" + data(draws[2:]))
    for question in questions[:3]:
        assert mpmath.almosteq(second.ask(question).value, at_once.ask(question).value, 1e-14, 0)
    assert float(first.evidence()) * float(second.evidence()) == pytest.approx(float(at_once.evidence()), rel=1e-13)


def test_updating_in_two_steps_equals_updating_at_once():
    v = bs.InverseGamma("v", 3, 2)
    m = bs.Normal("m", 1, var=4 * v)
    y = bs.Normal("y", m, var=v)
    at_once, in_steps = bs.Posterior({y: [1.5, -0.5, 2, 3]}), bs.Posterior({y: [1.5, -0.5]}).update({y: [2, 3]})
    for x in (m, v, y, m * v):
        assert in_steps.mean(x).exact == at_once.mean(x).exact
    assert sympy.simplify(in_steps.evidence().exact - at_once.evidence().exact) == 0


def smoothed(seen, step):
    """The forward and backward recursions, in fractions."""
    stay, emit = Fraction(7, 10), [Fraction(1, 5), Fraction(9, 10)]
    move = [[stay, 1 - stay], [1 - stay, stay]]
    fit = [[p if y else 1 - p for p in emit] for y in seen]
    forward, backward = fit[0], [1, 1]
    for row in fit[1:step]:
        forward = [row[b] * sum(forward[a] * move[a][b] for a in (0, 1)) for b in (0, 1)]
    for row in reversed(fit[step:]):
        backward = [sum(move[a][b] * row[b] * backward[b] for b in (0, 1)) for a in (0, 1)]
    return forward[1] * backward[1] / (forward[0] * backward[0] + forward[1] * backward[1])


def test_a_long_hidden_chain_agrees_with_the_forward_backward_recursion():
    seen = random.Random(0).choices((0, 1), k=60)
    post = bs.loads(f"""
        z[1] ~ Bernoulli(1/2)
        z[i] ~ Bernoulli(0.7 if z[i-1] else 0.3) for i in 2..60
        y ~ Bernoulli(0.2 + 0.7 * z)
        data y = {seen}
    """)
    assert post.ask("P(z[50])").exact == smoothed(seen, 50)


def test_a_gaussian_chain_with_an_unknown_scale_agrees_with_the_kalman_filter():
    source = random.Random(0)
    seen = [round(source.gauss(0, 1), 2) for _ in range(20)]
    post = bs.loads(
        f"""
        t ~ Uniform(0.2, 2)
        x[1] ~ Normal(0, 1)
        x[i] ~ Normal(x[i-1], t) for i in 2..20
        y ~ Normal(x, 0.5)
        data y = {seen}
        """,
        digits=12,
    )

    def filtered(t):
        mean, variance, likelihood = 0, 1 - t * t, 1
        for y in seen:
            variance += t * t
            likelihood *= mpmath.npdf(y, mean, mpmath.sqrt(variance + 0.25))
            gain = variance / (variance + 0.25)
            mean, variance = mean + gain * (y - mean), (1 - gain) * variance
        return likelihood * 1e20, mean

    def integral(f):
        return mpmath.quad(lambda t: f(*filtered(t)), mpmath.linspace(0.2, 2, 4), method="gauss-legendre")

    expected = integral(lambda weight, mean: weight * mean) / integral(lambda weight, _: weight)
    assert float(post.ask("mean(x[20])")) == pytest.approx(float(expected), rel=1e-9)


def test_a_regression_on_logs_agrees_with_least_squares():
    table = numpy.random.default_rng(0).integers(2, 90, (20, 5))
    logs = " + ".join(f"b[{j + 1}] * log({table[:, j].tolist()})" for j in range(4))
    post = bs.loads(f"""
        b[4] ~ Flat()
        v ~ Improper(1 / v, 0, inf)
        y ~ Normal({logs}, var=v)
        data y = log({table[:, 4].tolist()})
    """)
    slopes, (scatter,), *_ = numpy.linalg.lstsq(numpy.log(table[:, :4]), numpy.log(table[:, 4]), rcond=None)
    assert post.ask("mean(b)").method == "exact"
    assert numpy.array(post.ask("mean(b)").value, float) == pytest.approx(slopes, rel=1e-10)
    assert float(post.ask("mean(v)")) == pytest.approx(scatter / (20 - 4 - 2), rel=1e-10)
