import mpmath
import numpy as np
import pytest
from scipy import integrate, stats
from sympy import Rational

import bayessym as bs
from bayessym.testing import assert_digits

OVERLAY = """
mu ~ Weibull(shape=2, scale=7.59)
sigma ~ Weibull(shape=2, scale=1.52)
t ~ Normal(mu, sigma)
data t = censored([7.5, 8.1, 6.9], n=5, at_least=9)
"""
SCHOOLS = """
mu ~ Normal(0, 5)
tau ~ HalfCauchy(5)
z[3] ~ Normal(0, 1)
y ~ Normal(mu + tau*z, [15, 10, 16])
data y = [28, 8, -3]
"""
BOXES = """
box ~ Categorical({"S": 1/4, "L": 3/4})
k ~ Poisson(2)
w ~ Normal(k, 1 if box = "S" else 2)
x ~ Normal(w, 1)
data x = 1
"""
WAVY = "a ~ Exponential(1)\nx ~ Density(exp(a*cos(x)), 0, 1)\ndata x = [0.25, 0.5]"


def overlay(mu, sigma):
    mpf = mpmath.mpf
    priors = [
        2 * x / scale**2 * mpmath.exp(-((x / scale) ** 2)) for x, scale in ((mu, mpf("7.59")), (sigma, mpf("1.52")))
    ]
    measured = [mpmath.npdf(mpf(t), mu, sigma) for t in ("7.5", "8.1", "6.9")]
    return mpmath.log(mpmath.fprod([10, *priors, *measured, mpmath.ncdf((mu - 9) / sigma) ** 2]))


@pytest.mark.parametrize(("mu", "sigma"), [(8, 1.5), (1, 0.0625)])
def test_the_log_joint_and_its_gradient_to_60_digits(mu, sigma):
    post = bs.loads(OVERLAY, digits=60)
    with mpmath.workdps(100):
        at = (mpmath.mpf(mu), mpmath.mpf(sigma))
        value, slopes = (
            overlay(*at),
            {"mu": mpmath.diff(overlay, at, (1, 0)), "sigma": mpmath.diff(overlay, at, (0, 1))},
        )
    assert_digits(value, post.log_joint(mu=mu, sigma=sigma), 60)
    assert_digits(slopes, post.gradient(mu=mu, sigma=sigma), 60)


def test_the_gradient_of_a_vector_is_a_list():
    z, se = np.array([0.5, -1, 0]), np.array([15, 10, 16])
    pull = (np.array([28, 8, -3]) - 4 - 3 * z) / se**2
    slopes = {"mu": pull.sum() - 4 / 25, "tau": pull @ z - 6 / 34, "z": 3 * pull - z}
    assert_digits(slopes, bs.loads(SCHOOLS).gradient(mu=4, tau=3, z=z), 13)


def test_discrete_variables_are_held_fixed():
    assert bs.loads(BOXES).gradient(box="L", k=3, w=2).exact == {"w": Rational(-3, 4)}


def test_a_dirichlet_has_a_derivative_for_each_free_share():
    slopes = bs.loads("p ~ Dirichlet([2, 3, 4])").gradient(p=[0.25, 0.25, 0.5])
    assert slopes.exact == {"p": [4 - 6, 8 - 6]}


def test_the_gradient_through_a_normalising_integral():
    with mpmath.workdps(40):
        mass, moment = (
            mpmath.quad(lambda x, n=n: mpmath.cos(x) ** n * mpmath.exp(2 * mpmath.cos(x)), [0, 1]) for n in (0, 1)
        )
        slope = -1 + mpmath.cos(0.25) + mpmath.cos(0.5) - 2 * moment / mass
    assert_digits({"a": slope}, bs.loads(WAVY, digits=20).gradient(a=2), 20)


def test_the_gradient_in_the_shape_of_a_censored_gamma():
    post = bs.loads("a ~ Exponential(1)\nx ~ Gamma(shape=a, rate=1)\ndata x = [>=2]")
    with mpmath.workdps(50):
        slope = mpmath.diff(lambda a: mpmath.log(mpmath.gammainc(a, 2, regularized=True)) - a, 3)
    assert_digits({"a": slope}, post.gradient(a=3), 30)


@pytest.mark.parametrize("data", ["2", "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"])
def test_there_is_no_gradient_at_a_kink(data):
    post = bs.loads(f"m ~ Flat()\nx ~ Laplace(m, 1)\ndata x = {data}")
    assert post.gradient(m=2.5).exact == {"m": -1 if data == "2" else 6}
    with pytest.raises(bs.Refusal, match="kink"):
        post.gradient(m=2)


def test_there_is_no_gradient_outside_the_support():
    with pytest.raises(bs.Refusal, match="outside the support"):
        bs.loads(OVERLAY).gradient(mu=8, sigma=-1)


def test_the_numpy_function_broadcasts_and_keeps_far_tails():
    function = bs.loads(OVERLAY).log_joint_function()
    mu, sigma = np.array([[1.0], [8.0], [30.0]]), np.array([0.01, 1.5])
    expected = [[float(overlay(mpmath.mpf(m), mpmath.mpf(s))) for s in sigma] for m in mu[:, 0]]
    np.testing.assert_allclose(function(mu=mu, sigma=sigma), expected, rtol=1e-13)
    np.testing.assert_equal(function({"sigma": [-1, 1, np.nan], "mu": [8, -8, 8]}), [-np.inf, -np.inf, np.nan])
    assert isinstance(function(mu=8, sigma=1.5), float)


def test_the_numpy_function_where_doubles_underflow():
    function = bs.loads("m ~ Flat()\nx ~ Normal(m, 1)\ndata x = [50..51]").log_joint_function()
    assert function(m=0) == pytest.approx(stats.norm.logsf(50), rel=1e-14)
    assert function(m=[50, 0])[0] == pytest.approx(np.log(stats.norm.cdf(1) - 0.5), rel=1e-14)


def test_a_vector_runs_along_the_last_axis():
    random, function = np.random.default_rng(0), bs.loads(SCHOOLS).log_joint_function()
    mu, tau, z = random.normal(size=5), random.exponential(size=5), random.normal(size=(5, 3))
    each = stats.norm.logpdf(z) + stats.norm.logpdf([28, 8, -3], mu[:, None] + tau[:, None] * z, [15, 10, 16])
    expected = stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5) + each.sum(axis=1)
    np.testing.assert_allclose(function(mu=mu, tau=tau, z=z), expected, rtol=1e-13)
    with pytest.raises(bs.InputError, match="last axis of z must have length 3"):
        function(mu=mu, tau=tau, z=z.T)
    with pytest.raises(bs.InputError, match="add tau="):
        function(mu=mu, z=z)


def test_the_numpy_function_takes_labels_and_whole_numbers():
    values = bs.loads(BOXES).log_joint_function()(box=["S", "L", "M", "S"], k=[3, 0, 1, 1.5], w=2)
    rest = stats.poisson.logpmf([3, 0], 2) + stats.norm.logpdf(2, [3, 0], [1, 2]) + stats.norm.logpdf(1, 2)
    np.testing.assert_allclose(values, [*(np.log([1 / 4, 3 / 4]) + rest), -np.inf, -np.inf], rtol=1e-13)


def test_the_numpy_function_keeps_a_dirichlet_on_its_simplex():
    values = bs.loads("p ~ Dirichlet([2, 3, 4])").log_joint_function()(p=[[0.1, 0.2, 0.7], [0.1, 0.2, 0.6]])
    np.testing.assert_allclose(values, [stats.dirichlet.logpdf([0.1, 0.2, 0.7], [2, 3, 4]), -np.inf], rtol=1e-13)


def test_the_numpy_function_with_a_normalising_integral():
    mass = integrate.quad(lambda x: np.exp(2 * np.cos(x)), 0, 1)[0]
    expected = -2 + 2 * (np.cos(0.25) + np.cos(0.5)) - 2 * np.log(mass)
    np.testing.assert_allclose(bs.loads(WAVY).log_joint_function()(a=[2, -1]), [expected, -np.inf], rtol=1e-12)


def test_the_numpy_function_needs_numbers_for_symbols():
    with pytest.raises(bs.InputError, match="give s one"):
        bs.loads("symbol s: positive\nx ~ Normal(0, s)").log_joint_function()(x=1)
