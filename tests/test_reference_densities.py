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


# Gradients in doubles, and coordinates.


@pytest.mark.parametrize(
    ("model", "point"),
    [
        (OVERLAY, {"mu": 1, "sigma": 0.0625}),
        (SCHOOLS, {"mu": 1, "tau": 2, "z": [0.5, -1, 2]}),
        (BOXES, {"box": "S", "k": 2, "w": 0.5}),
        (WAVY, {"a": 0.5}),
        (
            "a ~ Exponential(1)\nb ~ Cauchy(0, 1)\nt ~ Gamma(shape=a, rate=exp(b))\ndata t = [1, 2, >3]",
            {"a": 2, "b": 0.5},
        ),
        ("b ~ Laplace(1, 1)\nk ~ Bernoulli(logistic(b*[1, 2, 3]))\ndata k = [0, 1, 1]", {"b": 0.25}),
    ],
)
def test_the_gradient_in_doubles_is_the_exact_one(model, point):
    post = bs.loads(model, digits=15)
    assert_digits(post.log_joint_function().gradient(point), post.gradient(point), 9)


def test_unconstrained_coordinates_carry_the_jacobian():
    model = "s ~ Exponential(2)\nx ~ Uniform(0, s)\np ~ Dirichlet([2, 3, 4])\nk ~ Bernoulli(p[2])\ny ~ Normal(k*x, 1)"
    density = bs.loads(model + "\ndata y = 1").log_density(unconstrained=True)

    def by_hand(u):
        s, (x, first, second) = np.exp(u[0]), 1 / (1 + np.exp(-u[1:]))
        p = [first, (1 - first) * second, (1 - first) * (1 - second)]
        slopes = s * s * x * (1 - x) * first * (1 - first) ** 2 * second * (1 - second)
        likelihood = p[1] * stats.norm.pdf(1, s * x) + (1 - p[1]) * stats.norm.pdf(1)
        return np.log(2 * np.exp(-2 * s) / s * stats.dirichlet.pdf(p, [2, 3, 4]) * likelihood * slopes)

    points = np.random.default_rng(0).normal(size=(2, 3, 4))
    assert density.names == ["s", "x", "p[1]", "p[2]"]
    np.testing.assert_allclose(density(points), np.apply_along_axis(by_hand, -1, points), rtol=1e-12)
    slopes = [(by_hand(points[1, 2] + h) - by_hand(points[1, 2] - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(density.gradient(points)[1, 2], slopes, rtol=1e-6)
    np.testing.assert_allclose(density.constrain(points)["p"].sum(axis=-1), 1)
    np.testing.assert_allclose(density.unconstrain(density.constrain(points)), points)


def test_outside_the_support_there_is_no_gradient():
    density = bs.loads(OVERLAY).log_density()
    value, slopes = density.value_and_gradient([[8, -1], [8, 1.5]])
    assert value[0] == -np.inf and np.isnan(slopes[0]).all() and np.isfinite(slopes[1]).all()
    with pytest.raises(bs.InputError, match="length 2"):
        density([1, 2, 3])
