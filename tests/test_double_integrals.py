"""Double integrals are proved. The oracles are NumPy's Gauss-Legendre rules, told where each feature is, and mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import sympy
from flint import arb
from quadrature_checks import OVERLAY
from random_integrals import judge_double
from scipy import special

import bayessym as bs
from bayessym.algebra import normal_tails
from bayessym.algebra.balls import precision
from bayessym.algebra.special import Phi
from bayessym.algebra.symbols import Unknown
from bayessym.numeric.arithmetic.intervals import between, exactly
from bayessym.numeric.plane import ellipses
from bayessym.numeric.plane.product_rules import Separated
from bayessym.numeric.proofs.cover import STRETCHES
from bayessym.numeric.proofs.log_terms import formula
from bayessym.numeric.proofs.upper_bounds import Ceilings

MODEL = "x ~ Logistic(0.3, 0.2); z ~ Logistic(-0.5, 0.3); y ~ Logistic(x + z, 3); data y = 1"


def ask(model, query, digits=6, prove=True):
    (answer,) = bs.loads(model.replace("; ", "\n"), digits=digits, prove=prove).solve([query])
    return answer


def integral(function, xs, zs):
    nodes, weights = np.polynomial.legendre.leggauss(60)

    def rule(cuts):
        panels = [((a + b + (b - a) * nodes) / 2, (b - a) / 2 * weights) for a, b in itertools.pairwise(cuts)]
        return map(np.concatenate, zip(*panels, strict=True))

    (x, u), (z, v) = rule(xs), rule(zs)
    return u @ function(x[:, None], z) @ v


def weight(x, z):
    return (np.cosh((x - 0.3) / 0.4) * np.cosh((z + 0.5) / 0.6) * np.cosh((x + z - 1) / 6)) ** -2.0


def test_a_sign_that_turns_with_the_outer_variable_is_an_edge():
    cuts = [-12, -3, 0, 1, 3, 12]
    truth = integral(lambda x, z: weight(x, z) * ((x - 1) * z > 0), cuts, cuts) / integral(weight, cuts, cuts)
    answer = ask(MODEL, "P(x*z > z)")
    assert answer.error_kind == "bound" and abs(answer.value - truth) <= answer.error


def test_a_quantile_of_either_variable_is_proved_from_the_tiles():
    def density(x, u):  # with z = 1 - u², which takes the root away
        z = 1 - u**2
        return u**2 * z / (np.cosh((x - 0.3) / 0.4) * np.cosh((x * z - 1) / 2)) ** 2

    post = bs.loads("x ~ Logistic(0.3, 0.2)\nz ~ Beta(2, 1.5)\ny ~ Logistic(x*z, 1)\ndata y = 1", digits=6)
    x, z = post.solve(["quantile(x, 0.1)", "quantile(z, 0.8)"])
    whole = integral(density, [-9, -1, 2, 9], [0, 1])
    assert x.error_kind == z.error_kind == "bound"
    for way in (-1, 1):
        ends = float(x.value + way * x.error), np.sqrt(1 - float(z.value + way * z.error))
        assert way * (integral(density, [-9, -1, ends[0]], [0, 1]) / whole - 0.1) > 0
        assert way * (integral(density, [-9, -1, 2, 9], [ends[1], 1]) / whole - 0.8) > 0


def test_a_shortest_interval_under_mostly_censored_data():
    """The survey of this density meets slices of about exp(-1e23), whose first sizes are far too small."""

    def density(m, s):
        exponent = (m / 9) ** 2 + (s / 2) ** 2 + ((m - 7.2) ** 2 + (m - 8.6) ** 2) / (2 * s**2)
        return m / s * np.exp(-exponent) * special.ndtr((m - 9) / s) ** 7

    model = "m ~ Weibull(shape=2, scale=9); s ~ Weibull(shape=2, scale=2); t ~ Normal(m, s)"
    answer = ask(model + "; data t = censored([7.2, 8.6], n=9, at_least=9)", "hdi(m, 0.95)", 9, prove=False)
    (low, high), scales = map(float, answer.value), [0, 1, 3, 6, 14]
    assert abs(integral(density, [low, high], scales) / integral(density, [0, 7, 12, 20, 50], scales) - 0.95) < 1e-9
    left, right = (integral(lambda m, s, at=at: density(at + 0 * m, s), [0, 1], scales) for at in (low, high))
    assert abs(left / right - 1) < 1e-8


def test_a_hidden_blob_is_summed_unasked():
    def hidden(x, z):
        return np.exp(-(x**2 + (z - x) ** 2) / 2 - 1e5 * ((x * np.exp(x) - 1) ** 2 + (z + np.arctan(z) - x) ** 2))

    model = (
        "x ~ Normal(0, 1); z ~ Normal(x, 1); k ~ Bernoulli(1e-9 + exp(-1e5*((x*exp(x) - 1)^2 + (z + atan(z) - x)^2))/2)"
    )
    answer = ask(model + "; data k = 1", "evidence()", digits=4, prove=False)
    truth = 1e-9 + integral(hidden, [0.55, 0.567, 0.58], [0.27, 0.29, 0.31]) / (4 * np.pi)
    assert answer.error_kind == "bound" and abs(answer.value - truth) <= answer.error


def test_a_bound_holds_the_estimate_at_twice_the_digits():
    verdict = judge_double(0, digits=4)
    assert verdict.kind == "bound" and not verdict.outside


@pytest.mark.parametrize(
    ("bound", "fault", "seed"), [("on_polydiscs", 12, 0), ("on_rays", 30, 0), ("on_boxes", 12, 0), ("on_curves", 12, 4)]
)
def test_that_check_finds_a_fault_in_a_bound(monkeypatch, bound, fault, seed):
    true = getattr(Ceilings, bound)
    monkeypatch.setattr(Ceilings, bound, lambda *args: np.subtract(true(*args), fault))
    assert judge_double(seed, digits=4).outside


def test_the_discs_of_a_box_cover_its_ellipses():
    centres, radii = ellipses._polydiscs()
    turns, across = np.linspace(0, 2 * np.pi, 97)[:, None, None], np.linspace(-1, 1, 33)[:, None]
    for j, (axis, major) in enumerate(itertools.product((0, 1), STRETCHES)):
        for share in (0.5, 1):
            points = share * (major * np.cos(turns) + 1j * np.sqrt(major**2 - 1) * np.sin(turns))
            gaps = abs(points - centres[:, axis]) - radii[j, :, axis]
            others = abs(across - centres[:, 1 - axis]) - radii[j, :, 1 - axis]
            assert (np.maximum(gaps, others).min(axis=2) < 1e-12).all()


@pytest.mark.parametrize("bits", [48, 128])
def test_tabled_normal_tails_hold_the_true_ones(bits):
    zs = np.array([arb(z) for z in (0, 1 / 128, *np.random.default_rng(0).normal(0, 12, normal_tails.MANY))])
    with precision(bits):
        found = normal_tails.tail(zs)
    with precision(400):
        for z, ball in zip(zs, found, strict=True):
            assert ball.contains((abs(z) / arb(2).sqrt()).erfc() / 2) and ball.rel_accuracy_bits() > bits - 14


x, z = (Unknown.on(name, sympy.S.Zero, sympy.oo) for name in "xz")
CORNERS = [
    sympy.exp(-((x - 3) ** 2) / z**2 - 1 / z**2) / z**5,
    x * (3 / z) ** x * sympy.exp(-((3 / z) ** x) - x - sympy.log(z) ** 2),
    z**3 / (z**2 + (x - 4) ** 2) ** 2 / (x + z) ** 3,
    sympy.exp(2 * x - 3 * z) / (1 + sympy.exp(x - z)) ** 5 * sympy.exp(-x * z / (1 + x + z)),
]


@pytest.mark.parametrize("expr", CORNERS, ids=["normal", "Weibull", "Cauchy", "logistic"])
def test_ceilings_hold_in_corners(expr):
    ceilings, finite = Ceilings(formula((expr,), (), (x, z)), []), 0
    function = sympy.lambdify((x, z), sympy.expand_log(sympy.log(expr), force=True), "mpmath")
    for p, q, cone in itertools.product((1.0, -1.0), (1.0, -1.0), (0, 1)):
        starts, powers = (4.0**p, 16.0**q), [(p, p * cone), (0.0, q)]
        ((top,),) = ceilings.on_rays([exactly(np.array([start])) for start in starts], powers, (p, q))
        finite += top < np.inf
        for t, s in itertools.product(map(mp.mpf, (1, 1.3, 5, 40)), repeat=2):
            at = (start * t**a * s**b for start, (a, b) in zip(starts, powers, strict=True))
            assert function(*at) + p * mp.log(t) + q * mp.log(s) <= top
    assert finite >= 4


RIMS = [
    sympy.exp(-((x - 3) ** 2) / z**2) * Phi((x - 2) / z) ** 2,
    z**3 / (z**2 + (x - 4) ** 2) ** 2,
    (x - 2) ** 2 * sympy.exp(x * z) / (1 + sympy.exp(3 * x - z)) ** 5,
    x ** sympy.Rational(3, 2) * (1 - sympy.exp(-x * z)),
]


@pytest.mark.parametrize("expr", RIMS, ids=["censored", "Cauchy", "logistic", "root"])
def test_a_ceiling_from_a_rim_holds_inside_it(expr):
    """Some of these ellipses hold a pole, beside which f passes any ceiling that its rim alone would give."""
    function = sympy.lambdify((x, z), expr.replace(Phi, lambda t: sympy.erfc(-t / sympy.sqrt(2)) / 2), "scipy")
    random = np.random.default_rng(1)
    lows = random.uniform(0.3, 5, (30, 2))
    sides = between(lows, lows + random.uniform(0.1, 2, (30, 2)))
    tops = ellipses.on_rims(Ceilings(formula((expr,), (), (x, z)), []), sides)[:, 0]
    turns, shares = np.linspace(0, 2 * np.pi, 61)[:, None, None, None], np.linspace(0, 1, 21)[:, None, None]
    for axis, (j, major) in itertools.product((0, 1), enumerate(STRETCHES)):
        along = shares * (major * np.cos(turns) + 1j * np.sqrt(major**2 - 1) * np.sin(turns))
        places = (along, np.linspace(-1, 1, 3)[:, None])[:: 1 - 2 * axis]
        with np.errstate(all="ignore"):
            points = (sides.middle[:, k] + (sides.hi - sides.lo)[:, k] / 2 * places[k] for k in (0, 1))
            assert not (np.log(abs(function(*points))).max(axis=(0, 1, 2)) > tops[axis, j]).any()
    assert np.isfinite(tops).mean() > 0.25


@pytest.mark.parametrize("expr", [1 / (z + (x - 4) ** 2), (z + (x - 4) ** 2) ** 0.5, 1 / (z + sympy.exp(9 * x - 36))])
def test_a_rim_gives_no_ceiling_round_a_singular_point(expr):
    sides = between(np.array([[3.0, 0.25]]), np.array([[5.0, 0.26]]))
    assert (ellipses.on_rims(Ceilings(formula((sympy.nsimplify(expr),), (), (x, z)), []), sides)[0] == np.inf).all()


def test_kept_nodes_change_no_digit(monkeypatch):
    """The last two questions have ends that are the same double."""
    made, true = [], Separated.coupling_at
    monkeypatch.setattr(Separated, "coupling_at", lambda *args: made.append(grid := true(*args)) or grid)
    model = OVERLAY.replace("; ", "\n")
    questions = ["mean(mu)", "mean(sigma)", "P(t > 10)", "P(mu > 8.1)", "P(mu > 8.1 + 1e-18)"]
    post, found, nodes = bs.loads(model, digits=20), [], []
    for question in questions:
        made.clear()
        found.append(mp.nstr(post.ask(question).value, 20))
        nodes.append(sum(grid.size for grid in made))
    assert found[::-1] == [mp.nstr(answer.value, 20) for answer in bs.loads(model, digits=20).solve(questions[::-1])]
    assert found[-1] != found[-2] and nodes[1] < nodes[0] / 3


@pytest.mark.parametrize(
    ("query", "cause"), [("1/((a - 12)^2 + b^2)", "moment"), ("1/((a^3 + a - 1000)^2 + b^2)", "reach")]
)
def test_a_pole_at_a_point_with_little_mass_is_refused(query, cause):
    assert ask("a ~ Normal(0, 1); b ~ Normal(0, 1)", f"mean({query})", 3, prove=False).refusal.cause == cause


def test_a_quotient_has_a_mean_though_its_terms_have_none():
    answer = ask("a ~ Normal(0, 1); b ~ Normal(0, 1)", "mean((exp(a) - exp(-a^2))/a + b)", 3, prove=False)
    a, weights = np.polynomial.hermite_e.hermegauss(40)
    assert abs(float(answer) - weights @ ((np.exp(a) - np.exp(-(a**2))) / a) / weights.sum()) < 1e-4


def test_a_root_that_has_cancelled_leaves_no_mark_in_a_refusal():
    refusal = ask("a ~ Normal(0, 1)", "mean(sqrt(a)^2 + 1)", prove=False).refusal
    assert refusal.cause == "undefined" and "Cancelled" not in str(refusal)
