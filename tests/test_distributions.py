"""Every distribution against its SciPy counterpart, as docs/distributions.md names it."""

import math
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import integrate, stats

import bayessym as bs
from bayessym.algebra.events import DIVERGES
from bayessym.algebra.export import to_plain
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains, symbols
from bayessym.distributions import FAMILIES
from bayessym.exact.integrator import Integrator

PAGE = (Path(__file__).parents[1] / "docs" / "distributions.md").read_text(encoding="utf-8")
ROWS = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in PAGE.splitlines() if line.startswith("| `")]
SCIPY = {row[0].partition("(")[0]: row[-3] for row in ROWS if len(row) >= 5}

NUMBERS = {"p": 0.3, "n": 7, "alpha": 2.5, "beta": 1.5, "lower": -2, "upper": 5, "total": 20, "successes": 12}
NUMBERS |= {"draws": 11, "rate": 1.7, "r": 2.5, "mean": 1.2, "sd": 0.7, "df": 4.5, "loc": -0.4, "scale": 1.6}
NUMBERS |= {"shape": 3.5, "mu": 0.3, "sigma": 0.6, "minimum": 2}
VECTORS = {
    "Dirichlet": {"alphas": [2, 1.5, 3]},
    "Multinomial": {"n": 6, "ps": [0.2, 0.5, 0.3]},
    "MvNormal": {"mean": [1, -1, 0], "cov": [[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 3]]},
    "MvStudentT": {"df": 5, "loc": [1, -1, 0], "scale": [[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 3]]},
    "Wishart": {"df": 4, "scale": [[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 3]]},
    "InverseWishart": {"df": 8, "scale": [[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 3]]},
}
SCALARS = [name for name in SCIPY if name not in VECTORS]


def pair(name):
    """Return our variable and SciPy's distribution."""
    values = VECTORS.get(name) or {parameter: NUMBERS[parameter] for parameter in FAMILIES[name].parameters}
    family, arguments = SCIPY[name].split("(", 1)
    theirs = eval(f"family({arguments}", {"family": getattr(stats, family), "exp": math.exp, **values})
    return getattr(bs, name)("x", **values), theirs


def close(ours, theirs):
    return float(ours) == pytest.approx(float(theirs), rel=1e-9, abs=1e-300)


def points(theirs):
    return [round(float(point), 3) for point in theirs.ppf([0.05, 0.4, 0.9])]


def test_the_page_lists_every_family():
    assert [name for name in FAMILIES if not re.search(rf"`{name}\(", PAGE)] == []


@pytest.mark.parametrize("name", SCALARS)
def test_density_and_both_tails(name):
    x, theirs = pair(name)
    post, density = bs.Posterior(), theirs.pmf if x.discrete else theirs.pdf
    for at in points(theirs):
        assert close(post.pdf(x, at), density(at))
        assert close(post.cdf(x, at), theirs.cdf(at))
        assert close(post.P(x > sympy.Rational(str(at))), theirs.sf(at))


@pytest.mark.parametrize("name", SCALARS)
def test_far_tails_keep_their_digits(name):
    x, theirs = pair(name)
    low, high = sympy.Rational(f"{theirs.ppf(1e-5):.12g}"), sympy.Rational(f"{theirs.isf(1e-5):.12g}")
    assert float(bs.Posterior().P(x <= low)) == pytest.approx(theirs.cdf(float(low)), rel=1e-6)
    assert float(bs.Posterior().P(x > high)) == pytest.approx(theirs.sf(float(high)), rel=1e-6)


@pytest.mark.parametrize("name", SCALARS)
def test_moments(name):
    x, theirs = pair(name)
    if not np.isfinite(theirs.var()):
        assert DIVERGES in symbols(x.dist.variance())
        with pytest.raises(bs.Refusal, match="does not exist"):
            bs.Posterior().mean(x)
        return
    assert close(bs.Posterior().mean(x), theirs.mean())
    assert close(bs.Posterior().var(x), theirs.var())
    assert float(bs.Posterior(digits=10).mean(x**3)) == pytest.approx(theirs.moment(3), rel=1e-6)


@pytest.mark.parametrize("name", SCALARS)
def test_density_integrates_to_one(name):
    x, theirs = pair(name)
    if x.discrete:
        last = int(theirs.isf(1e-14))
        total = sum(float(to_plain(x.dist.density(sympy.S(k))).doit()) for k in range(int(x.lower), last + 1))
    else:
        density = sympy.lambdify(x, to_plain(x.dist.pdf(x)), "mpmath")
        stops = [float(x.lower), *theirs.ppf([1e-3, 0.5, 1 - 1e-3]), float(x.upper)]
        stops[0] = theirs.ppf(1e-13) if name == "Gumbel" else stops[0]  # beyond, exp(-exp(z)) overflows
        total = sum(integrate.quad(density, a, b, limit=200)[0] for a, b in zip(stops, stops[1:], strict=False))
    assert total == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("name", SCALARS)
def test_the_kernel_rules_find_the_same_constant(name):
    x, _ = pair(name)
    total = Integrator().resolve(DefiniteIntegral(x.dist.density(x), x))
    assert not contains(total, DefiniteIntegral)
    assert float(to_plain(total).doit()) == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("Dirichlet", [0.2, 0.3, 0.5]),
        ("Multinomial", [1, 3, 2]),
        ("MvNormal", [0.5, -2, 1]),
        ("MvStudentT", [0.5, -2, 1]),
    ],
)
def test_density_of_a_vector(name, draw):
    x, theirs = pair(name)
    density = theirs.pmf if name == "Multinomial" else theirs.pdf
    assert close(bs.Posterior(data={x: draw}).evidence(), density(draw))


@pytest.mark.parametrize("name", ["Dirichlet", "Multinomial", "MvNormal"])
def test_moments_of_a_vector(name):
    x, theirs = pair(name)
    mean, cov = (value() if callable(value) else value for value in (theirs.mean, theirs.cov))
    assert np.array(bs.Posterior().mean(x).value, float) == pytest.approx(mean)
    assert np.array(bs.Posterior().cov(x, x).value, float) == pytest.approx(cov)


def test_moments_of_a_multivariate_t():
    x, theirs = pair("MvStudentT")
    assert np.array(bs.Posterior().cov(x, x).value, float) == pytest.approx(theirs.shape * 5 / 3)


@pytest.mark.parametrize("name", ["Wishart", "InverseWishart"])
def test_moments_of_a_random_matrix(name):
    x, theirs = pair(name)
    assert np.array(bs.Posterior().mean(x).value, float) == pytest.approx(theirs.mean())
    assert close(bs.Posterior().var(bs.at(x, 1, 2)), theirs.var()[0, 1])


@pytest.mark.parametrize(
    ("text", "theirs"),
    [
        ("Truncated(Normal(1, 2), 0, 4)", stats.truncnorm(-0.5, 1.5, 1, 2)),
        ("Truncated(Exponential(1), 0, 3)", stats.truncexpon(3)),
        ("Density(min(x, 1 - x), 0, 1)", stats.triang(0.5)),
        ("Density(1 / x, 1, 5)", stats.loguniform(1, 5)),
        ("Mixture([1, 1], [Uniform(0, 1), Uniform(1, 2)])", stats.uniform(0, 2)),
        ("Mass(1 / x^4, 1, inf)", stats.zipf(4)),
        ("Mass(0.6^x / x, 1, inf)", stats.logser(0.6)),
        ("Categorical([1, 1, 1])", stats.randint(1, 4)),
        ("Normal(1, var=4)", stats.norm(1, 2)),
        ("Normal(1, precision=4)", stats.norm(1, 0.5)),
        ("Gamma(shape=2, scale=3)", stats.gamma(2, scale=3)),
    ],
)
def test_built_distributions_and_other_spellings(text, theirs):
    post = bs.loads(f"x ~ {text}")
    assert close(post.ask("mean(x)"), theirs.mean())
    assert close(post.ask("var(x)"), theirs.var())
    for at in points(theirs):
        assert close(post.ask(f"cdf(x, {at})"), theirs.cdf(at))


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("Normal", (0, -1), "positive"),
        ("Binomial", (2.5, 0.5), "whole"),
        ("Bernoulli", (Fraction(3, 2),), "exceed 1"),
        ("Gamma", (2, 3), "two readings"),
        ("Uniform", (2, 1), "below"),
        ("Categorical", ([0.2, 0.3],), "weights="),
        ("MvNormal", ([0, 0], [[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_faulty_parameters_are_named(name, args, words):
    with pytest.raises(bs.InputError, match=words):
        getattr(bs, name)("x", *args)
