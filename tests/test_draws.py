"""Independent draws, held to closed forms that share no code with the package."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats
from sympy import Rational

import bayessym as bs
from bayessym.cli import main
from bayessym.distributions import FAMILIES
from bayessym.reference.sampling.variates import STANDARDS

N = 100_000
LEVEL = 1e-4  # of each test of a law
NET = """
rain ~ Bernoulli(1/5)
hose ~ Bernoulli(1/100 if rain else 2/5)
wet ~ Bernoulli(0.99 if rain and hose else 0.8 if rain else 0.9 if hose else 0.05)
sky = "grey" if rain else "blue"
given wet = 1
"""
HIERARCHY = """
mu ~ Normal(0, 5)
tau ~ HalfCauchy(5)
theta[3] ~ Normal(mu, tau)
y ~ Normal(theta, 2)
data y = [5, 1, -3]
"""
OVERLAY = """
mu ~ Weibull(shape=2, scale=7.59)
sigma ~ Weibull(shape=2, scale=1.52)
t ~ Normal(mu, sigma)
data t = censored([7.5, 8.1, 6.9], n=5, at_least=9)
"""


def draws(model, n=20_000, **options):
    return bs.loads(model).draws(n, 1, **options)


def follows(values, cdf):
    return stats.kstest(values, cdf).pvalue > LEVEL


def fits(counts, weights):
    weights = np.ravel(weights)
    return stats.chisquare(np.ravel(counts), weights / weights.sum() * np.sum(counts)).pvalue > LEVEL


def tabulated(grid, density):
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    return lambda x: np.interp(x, grid, below / below[-1])


def test_a_finite_net():
    found = draws(NET, N)
    wet = {(0, 0): 0.05, (0, 1): 0.9, (1, 0): 0.8, (1, 1): 0.99}
    weights = [[0.8 * 0.6, 0.8 * 0.4, 0.2 * 0.99, 0.2 * 0.01][2 * r + h] * p for (r, h), p in wet.items()]
    assert fits(np.bincount(2 * found["rain"] + found["hose"]), weights)
    assert (found["wet"] == 1).all() and ((found["sky"] == "grey") == found["rain"]).all()
    assert found.missed == 0 and "exact" in found.accuracy


def test_a_hierarchy():
    found, y = draws(HIERARCHY, N), np.array([5, 1, -3])
    mu, tau, theta = found["mu"], found["tau"], found["theta"]
    grid = np.sinh(np.linspace(0, 12, 20_000))
    v = grid**2 + 4
    likelihood = np.exp(-(y.var() * 3 / v + 3 * y.mean() ** 2 / (v + 75)) / 2) / v / np.sqrt(v + 75)
    assert follows(tau, tabulated(grid, likelihood / (25 + grid**2)))
    precision = 1 / 25 + 3 / (tau**2 + 4)
    assert follows((mu - y.sum() / (tau**2 + 4) / precision) * np.sqrt(precision), "norm")
    precision = 1 / 4 + 1 / tau[:, None] ** 2
    assert follows(((theta - (y / 4 + (mu / tau**2)[:, None]) / precision) * np.sqrt(precision)).ravel(), "norm")
    assert follows((found["y"] - theta).ravel() / 2, "norm")
    assert found.by_rejection == ["tau"] and 0 < found.missed < 1e-3


def test_a_mixture_with_an_atom():
    theta = draws("theta ~ Mixture([1/2, 1/2], [Point(0), Normal(0, 2)])\ny ~ Normal(theta, 1)\ndata y = 1.5", N)[
        "theta"
    ]
    assert fits([(theta == 0).sum(), (theta != 0).sum()], stats.norm.pdf(1.5, 0, [1, 5**0.5]))
    assert follows(theta[theta != 0], stats.norm(1.2, 0.8**0.5).cdf)


def test_the_censored_overlay():
    found = draws(OVERLAY, N)
    edges = np.array([2, 7.5, 8, 8.5, 9, 16]), np.array([0.1, 1.1, 1.4, 1.8, 7])
    nodes, weights = special.roots_legendre(40)

    def mass(mus, sigmas):
        mu, sigma = (np.interp(nodes, [-1, 1], ends) for ends in (mus, sigmas))
        mu = mu[:, None]
        density = stats.weibull_min.pdf(mu, 2, scale=7.59) * stats.weibull_min.pdf(sigma, 2, scale=1.52)
        density *= (
            np.prod([stats.norm.pdf(t, mu, sigma) for t in (7.5, 8.1, 6.9)], 0) * stats.norm.sf(9, mu, sigma) ** 2
        )
        return weights @ density @ weights * np.ptp(mus) * np.ptp(sigmas)

    cells = [mass(*cell) for cell in itertools.product(*map(itertools.pairwise, edges))]
    assert fits(np.histogram2d(found["mu"], found["sigma"], edges)[0], cells)
    assert follows((found["t"] - found["mu"]) / found["sigma"], "norm")


LAWS = {
    "a ~ Normal(0, 1)\nx ~ Normal(0, 1)\ngiven a + x = 1": stats.norm(0.5, 0.5**0.5).cdf,
    "x ~ Truncated(Normal(0, 1), 30, 40)": stats.truncnorm(30, 40).cdf,
    "x ~ InverseGaussian(2, 4)\nk ~ Poisson(x)\ndata k = 1": stats.recipinvgauss(12**-0.5, scale=1 / 3).cdf,
    "x ~ Density(x^2, 0, 1)": stats.beta(3, 1).cdf,
    "m ~ Flat()\ns ~ Improper(1/s, 0, inf)\ny ~ Normal(m, s)\ndata y = [1, 2, 6]\nx = 14/s^2": stats.chi2(2).cdf,
    "p ~ Dirichlet([1, 2, 1/2])\nk ~ Multinomial(3, p)\ndata k = [1, 2, 0]\nx = p[2]": stats.beta(4, 2.5).cdf,
    "S ~ InverseWishart(6, [[2, 1], [1, 4]])\nx = S[2][2]": stats.invgamma(2.5, scale=2).cdf,
    "x ~ Uniform(0, 5)\ny ~ Uniform(0, x)\ndata y = [1, 2]": stats.truncpareto(1, 2.5, scale=2).cdf,
    "a[2] ~ Normal(1e9, 1)\ny ~ Normal(a[1] - a[2], 1e-5)\ndata y = 0\nx = a[1] - 1e9": stats.norm(0, 0.5**0.5).cdf,
}


@pytest.mark.parametrize("model", LAWS)
def test_conditions_kernels_and_vectors(model):
    assert follows(draws(model, names=["x"])["x"], LAWS[model])


@pytest.mark.parametrize("family", sorted(STANDARDS.keys() & FAMILIES.keys()))
def test_each_generator_agrees_with_its_family_s_cdf(family):
    kind = FAMILIES[family]
    usual = {"p": "0.3", "lower": "1", "upper": "6", "n": "7", "total": "12", "successes": "5", "draws": "6"}
    values = (usual.get(name, str(2 + j / 2)) for j, name in enumerate(kind.parameters))
    post = bs.loads(f"x ~ {family}({', '.join(map('='.join, zip(kind.parameters, values, strict=True)))})", digits=6)
    x = post.draws(10_000, 1)["x"]
    for at in np.quantile(x, [0.2, 0.6], method="lower").round(2):
        p = float(post.cdf("x", Rational(str(at))))
        assert abs((x <= at).mean() - p) <= 4.5 * np.sqrt(p * (1 - p) / len(x))


def test_ties_between_fractions_are_exact():
    table = "Categorical({0.1: 1/2, 0.2: 1/2})"
    found = draws(f"a ~ {table}\nb ~ {table}\nz ~ Uniform(0, 1)\nx = z if a + b = 0.3 else -1")
    assert ((found["x"] > 0) == (found["a"] != found["b"])).all()


def test_a_narrow_component_is_not_missed():
    model = "x ~ Mixture([1/50, 49/50], [Normal(1.37, 1e-9), Laplace(0, 2)])\ny ~ Logistic(x, 1)\ndata y = 1"
    wide = integrate.quad(lambda x: stats.laplace.pdf(x, 0, 2) * stats.logistic.pdf(1, x), -40, 40, points=[0])[0]
    inside = np.abs(draws(model)["x"] - 1.37) < 1e-7
    assert fits([inside.sum(), (~inside).sum()], [stats.logistic.pdf(1, 1.37), 49 * wide])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("x ~ Flat()", "improper"),
        ("x ~ Poisson(1)\ngiven x < 0", "impossible"),
        ("x ~ Normal(0, 1)\ny = log(x)", "undefined"),
        ("x ~ Cauchy(0, 1)\ny = exp(x)", "reach"),
        ("x ~ Density(1 + cos(x) + 1e9*exp(-1e18*(x - 0.7312)^2), 0, 3)", "reach"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(model, cause):
    with pytest.raises(bs.Refusal) as caught:
        draws(model)
    assert caught.value.cause == cause


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("symbol s: positive\nx ~ Normal(0, s)", {}, "give s one"),
        ("x ~ Normal(0, 1)", {"n": 0}, "whole number from 1"),
        ("x ~ Normal(0, 1)", {"names": ["z"]}, "has no z"),
        ("x ~ Normal(0, 1)\nc = 2", {"names": ["c"]}, "not random"),
        ("x[9] ~ Normal(0, 1)", {"n": 10**7}, "past the limit"),
    ],
)
def test_faulty_requests(model, options, words):
    with pytest.raises(bs.InputError, match=words):
        draws(model, **options)


def test_the_command_writes_what_check_reads(tmp_path, capsys):
    (model := tmp_path / "m.bayes").write_text(NET + "x[2] ~ Normal(rain, 1)")
    texts = []
    for seed in "112":
        assert main(["draws", str(model), "-n", "2000", "--seed", seed, "-o", str(tmp_path / "d.csv")]) == 0
        texts.append((tmp_path / "d.csv").read_text())
    assert texts[0] == texts[1] != texts[2] and texts[0].startswith("chain,draw,rain,hose,wet,sky,x[1],x[2]\n1,1,")
    assert "The draws are exact" in capsys.readouterr().err
    assert main(["check", str(model), str(tmp_path / "d.csv")]) == 0
    assert main(["draws", str(model), "-o", str(model)]) == 2


def test_every_plain_family_has_a_generator_or_a_table():
    scalar = {name for name, kind in FAMILIES.items() if kind.__module__.endswith(("continuous", "discrete"))}
    assert scalar - STANDARDS.keys() == {"Categorical"}
