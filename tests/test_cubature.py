"""Lattice rules in doubles. The oracles are one-dimensional: each observation bears on one of some linear forms."""

import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from flint import fmpq
from sympy import Mul, S, exp, oo

import bayessym as bs
from bayessym.algebra.events import Less, Some, absolute
from bayessym.algebra.rows import RowProduct, Rows
from bayessym.algebra.symbols import Column, Unknown
from bayessym.algebra.tape import Tape
from bayessym.numeric import evaluate, quadrature
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.budget import Progress
from bayessym.numeric.cubature import refinement
from bayessym.numeric.cubature.driver import LatticeRules
from bayessym.numeric.cubature.integrands import Values
from bayessym.numeric.cubature.lattice import Flood, Lattice
from bayessym.numeric.cubature.mode_search import climb
from bayessym.numeric.cubature.regions import cells
from bayessym.numeric.nested.landmarks import Reading, place

# a, b and c are (u + v)/2, (u + w)/2 and (v + w)/2.
FLAT = "a ~ Flat(); b ~ Flat(); c ~ Flat(); u = a + b - c; v = a - b + c; w = b + c - a; "
REST = "; q ~ Logistic(v, 1); data q = [1, 3]; r ~ Logistic(w, 1); data r = [0, 1]"  # means of 2 and 1/2, by symmetry


@pytest.fixture(autouse=True)
def _in_doubles(monkeypatch):
    monkeypatch.setattr(quadrature, "BALL_WORK", 0)


def solved(model, queries, digits, **options):
    return bs.loads(model.replace("; ", "\n"), digits=digits, **options).solve(queries)


def agrees(answer, truth):
    return abs(float(answer) - truth) <= min(3 * float(answer.error) + 1e-14, 1e-4 * abs(truth))


@pytest.mark.parametrize("d", range(3, 9))
def test_a_lattice_gives_the_moments_of_a_normal_distribution(d):
    def normal(z):
        return Values(-(z**2).sum(axis=0) / 2 - d / 2 * math.log(2 * math.pi), np.zeros((1, 1)), np.ones((1, 1)))

    lattice = Lattice.random(d, 2.5, np.random.default_rng(d), upright=0 if d % 2 else None)
    sums = Flood(normal, lattice, range(lattice.cosets), np.zeros((d, 1)), np.zeros(1), 15.0, 10**6)()
    assert np.allclose(sums.moments[0], [1, *[0] * d, *[1] * d], atol=0.01) and abs(sums.moments[0, 0] - 1) < 2e-4


def test_every_point_of_an_event_lies_in_just_one_cell():
    over = x, y, z = [Unknown.on(name, lower, oo) for name, lower in zip("xyz", (-oo, -oo, S.Zero), strict=True)]
    whole = Some(Less(x + y, z), Less(x * y, S(-1))) * Less(y, S.One) * absolute(x - z)
    points, total = np.random.default_rng(0).normal(size=(3, 500)), np.zeros(500)
    points[2] = abs(points[2])
    for cell in cells([whole], over):
        inside = Mul(cell.guard, *(Less(r.lower, r.x) * Less(r.x, r.upper) for r in cell.ranges))
        total += doubles.run(Tape([inside * cell.integrands[0]], over), (), points)[0]
    assert np.allclose(total, doubles.run(Tape([whole], over), (), points)[0])


def test_two_modes_and_an_edge():
    u = np.linspace(-6, 6, 4001)
    masses = 1 / np.cosh((u**2 + u / 2 - 9) / 2) ** 2 / (1 + (u - 1) ** 2 / 4) ** 2.5
    model = FLAT + "p ~ Logistic(u^2 + u/2, 1); data p = 9; t ~ StudentT(4, u, 1); data t = 1" + REST
    mean, chance = solved(model, ["mean(a)", "P(v > 2)"], 3)
    assert agrees(mean, (masses @ u / masses.sum() + 2) / 2) and agrees(chance, 1 / 2)


def test_a_funnel_with_no_mode():
    model = "s ~ Exponential(1); a ~ Flat(); b ~ Flat(); p ~ Logistic(a + b, s); q ~ Logistic(a - b, s); data p = 1"
    (sd,) = solved(model + "; data q = 3", ["sd(a)"], 4)
    assert agrees(sd, math.pi / math.sqrt(3))


def test_errors_that_integrals_share_cancel_in_an_sd():
    (sd,) = solved(FLAT + "p ~ Logistic(u, 0.01); data p = 20" + REST, ["sd(u)"], 4)
    assert agrees(sd, math.pi / math.sqrt(3) / 100)


def test_a_pole_where_there_is_next_to_no_mass_is_refused(monkeypatch):
    monkeypatch.setattr(evaluate, "diverges", lambda *_: False)
    monkeypatch.setattr(evaluate.limits, "DIMENSIONS", 2)
    model = FLAT + "p ~ Logistic(u, 1); data p = [90, 91]" + REST
    plane, curved = solved(model, ["mean(1/a)", "mean(1/(a + b^3))"], 4)
    assert plane.refusal.cause == "moment" and "singular" in str(curved.refusal)


def test_ridges_that_no_node_would_meet_are_refused():
    over, y = [Unknown.on(name, -oo, oo) for name in "abc"], Column.of([S(1), S(2)])
    gap, rows = sum(over) - y, Rows.tally([y], [[fmpq(1)], [fmpq(2)]])
    spiked = RowProduct(exp(-(gap**2)) + 10**9 * exp(-((10**9 * gap) ** 2)), rows) * exp(-sum(x**2 for x in over))
    with pytest.raises(bs.Refusal, match="narrow"):
        LatticeRules([spiked], over, [], None, Progress()).integrate([], 4)


def test_a_refusal_names_digits_that_are_answered_and_an_executor_gives_the_same(monkeypatch):
    monkeypatch.setattr(evaluate.limits, "DIMENSIONS", 2)
    monkeypatch.setattr(evaluate.limits, "FEW_DIGIT_WORK", 4e8)
    monkeypatch.setattr(refinement, "GLANCE", 2e7)
    monkeypatch.setattr(refinement, "SHARED", 5e6)
    model = FLAT + "p ~ Logistic(u, 1); data p = [0, 2]" + REST
    digits = int(re.search(r"--digits (\d+)", str(solved(model, ["mean(a)"], 30)[0].refusal))[1])
    with ThreadPoolExecutor(2) as pool:
        (alone,), (shared,) = (solved(model, ["mean(a)"], digits, executor=one) for one in (None, pool))
    assert digits >= 4 and agrees(alone, 3 / 2) and alone.value == shared.value


def test_progress_says_how_much_is_done_and_left():
    progress = Progress()
    with progress.integrating(["a", "b"]):
        progress.gauge = lambda: 0.25
        assert re.fullmatch(r"25%, about \d+ s left, integrating over a, b", str(progress))
    assert not str(progress)


def test_a_term_of_a_question_keeps_a_hump_that_is_far_out_or_narrow():
    model = FLAT + "p ~ Logistic(u, 1); data p = 0" + REST
    far, narrow = solved(model, ["mean(1 + 1e17 * exp(-(u - 40)^2))", "mean(1 + 1e5 * exp(-1e10 * u^2))"], 2)
    assert agrees(far, 1 + 1e17 * math.sqrt(math.pi) * math.exp(1 / 4 - 40))
    assert agrees(narrow, 1 + math.sqrt(math.pi) / 4)


def test_balls_are_told_where_the_prior_moves_the_hump_of_a_term():
    over = x, y, z = [Unknown.on(name, -oo, oo) for name in "xyz"]
    reading = Reading().read([(1 + exp(-2 * (x - 19) ** 2)) * exp(-(x**2) / 2 - y**2 - z**2)], frozenset(over))
    assert S(76) / 5 in [centre for bump in reading.bumps for centre, _ in place(bump, x, reading)]


def test_a_climb_with_no_start_finds_no_summit():
    assert climb(lambda points: -np.square(points).sum(axis=0), np.empty((0, 5))) == []
