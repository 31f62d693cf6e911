"""Exact inference beside its peers, building the model included. Needs the `benchmarks` extra."""

import itertools
import logging
import random
from fractions import Fraction

import sympy
from common import table, timed
from empiricaldist import Pmf
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from sympy.core.cache import clear_cache

import bayessym as bs

BOXES = {"S": {70: 10, 80: 25, 90: 30, 100: 20, 110: 15}, "L": {70: 5, 80: 15, 90: 25, 100: 30, 110: 25}}
GRID = {(): Fraction(1, 2), (0,): Fraction(3, 10), (1,): Fraction(4, 5)}
GRID |= {(0, 0): Fraction(1, 10), (0, 1): Fraction(1, 2), (1, 0): Fraction(3, 5), (1, 1): Fraction(9, 10)}


def weights(count):
    return random.Random(1).choices(list(BOXES["S"]), [8, 20, 27, 25, 20], k=count)


def mandarins(draws):
    box = bs.Categorical("box", {"S": 1, "L": 1})
    weight = bs.Categorical("weight", bs.at(BOXES, box))
    return bs.Posterior(data={weight: draws}).P(bs.Eq(box, "S"))


def mandarins_empiricaldist(draws):
    belief = Pmf({box: Fraction(1, 2) for box in BOXES})
    for weight in draws:
        belief *= [Fraction(BOXES[box][weight], 100) for box in belief.qs]
        belief.normalize()
    return belief["S"]


def normal(draws):
    variance = bs.InverseGamma("variance", 2, 1)
    mean = bs.Normal("mean", 0, var=10 * variance)
    return bs.Posterior(data={bs.Normal("x", mean, var=variance): draws}).mean(variance)


def grid_nodes(side):
    """Yield each node with its parents, which are the nodes above it and to its left."""
    for i, j in itertools.product(range(side), repeat=2):
        yield f"x{i}_{j}", [f"x{a}_{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]


def grid(side):
    tables = [GRID[()], {a: GRID[a,] for a in (0, 1)}, {a: {b: GRID[a, b] for b in (0, 1)} for a in (0, 1)}]
    nodes = {}
    for name, parents in grid_nodes(side):
        nodes[name] = bs.Bernoulli(name, bs.at(tables[len(parents)], *(nodes[parent] for parent in parents)))
    first, *_, last = nodes.values()
    return bs.Posterior(given={last: 1}).P(first)


def grid_pgmpy(side):
    nodes = dict(grid_nodes(side))
    net = DiscreteBayesianNetwork([(parent, name) for name, parents in nodes.items() for parent in parents])
    for name, parents in nodes.items():
        ones = [float(GRID[key]) for key in itertools.product((0, 1), repeat=len(parents))]
        net.add_cpds(TabularCPD(name, 2, [[1 - p for p in ones], ones], parents or None, [2] * len(parents) or None))
    first, *_, last = nodes
    return VariableElimination(net).query([first], {last: 1}, show_progress=False).values[1]


def chain(steps):
    seen = random.Random(2).choices((0, 1), k=steps)
    model = f"""
        rain[1] ~ Bernoulli(1/2)
        rain[i] ~ Bernoulli(0.7 if rain[i-1] = 1 else 0.3) for i in 2..{steps}
        umbrella ~ Bernoulli(0.2 + 0.7 * rain)
        data umbrella = {seen}
    """
    return bs.loads(model).ask(f"P(rain[{steps // 2}] = 1)")


def beta_binomial():
    a, b, s, f = (
        bs.symbol("a", "positive"),
        bs.symbol("b", "positive"),
        bs.symbol("s", "count"),
        bs.symbol("f", "count"),
    )
    theta = bs.Beta("theta", a, b)
    return bs.Posterior(data={bs.Binomial("y", s + f, theta): s}).mean(theta).exact


def beta_binomial_sympy():
    a, b, theta = sympy.symbols("a b theta", positive=True)
    s, f = sympy.symbols("s f", integer=True, nonnegative=True)
    kernel = theta ** (a + s - 1) * (1 - theta) ** (b + f - 1)
    return sympy.integrate(theta * kernel, (theta, 0, 1)) / sympy.integrate(kernel, (theta, 0, 1))


def linkage():
    theta = bs.Uniform("theta", 0, 1)
    animals = bs.Multinomial("animals", 197, [(2 + theta) / 4, (1 - theta) / 4, (1 - theta) / 4, theta / 4])
    return bs.Posterior(data={animals: [125, 18, 20, 34]}).mean(theta).exact


def linkage_sympy():
    theta = sympy.Symbol("theta")
    kernel = (2 + theta) ** 125 * (1 - theta) ** 38 * theta**34
    return sympy.integrate(theta * kernel, (theta, 0, 1)) / sympy.integrate(kernel, (theta, 0, 1))


def measure(work, *args):
    clear_cache()
    return timed(lambda: work(*args))


def beside(job, ours, peer, theirs, *args, compare=True):
    (seconds, result), (peer_seconds, peer_result) = measure(ours, *args), measure(theirs, *args)
    if compare and abs(float(result) - float(peer_result)) > 1e-9 * float(peer_result):
        raise AssertionError(f"{job}: {result} is not {peer_result}")
    return job, seconds, peer, peer_seconds, peer_seconds / seconds


def alone(job, ours, *args):
    return job, measure(ours, *args)[0], "", "", ""


def rows():
    yield beside(
        "mandarins, 1,000 draws", mandarins, "empiricaldist, fractions", mandarins_empiricaldist, weights(1000)
    )
    for count in (100_000, 1_000_000):
        yield alone(f"mandarins, {count:,} draws", mandarins, weights(count))
    for count in (10_000, 100_000):
        source = random.Random(3)
        yield alone(f"normal, {count:,} draws", normal, [round(source.gauss(5, 2), 6) for _ in range(count)])
    yield beside("7 × 7 grid of binary nodes", grid, "pgmpy, floats", grid_pgmpy, 7)
    yield alone("hidden Markov chain, 1,000 steps", chain, 1000)
    yield beside("genetic linkage", linkage, "sympy.integrate", linkage_sympy)
    yield beside("beta-binomial with symbols", beta_binomial, "sympy.integrate", beta_binomial_sympy, compare=False)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    # Whatever each package imports on first use is not part of a job.
    grid(2), grid_pgmpy(2), chain(2), normal([1, 2]), mandarins_empiricaldist([70])
    sympy.integrate(sympy.exp(sympy.Symbol("x")) * sympy.Symbol("x"))
    table(["job", "bayessym, CPU s", "peer", "peer, CPU s", "peer / bayessym"], rows())
