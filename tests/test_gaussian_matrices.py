"""Large Gaussian blocks and dense covariances, against the marginal normal density in NumPy."""

import pickle

import numpy as np
import pytest
import sympy
from flint import arb
from scipy import stats

import bayessym as bs
from bayessym.algebra.dense_covariance import mahalanobis
from bayessym.algebra.symbols import Unknown
from bayessym.algebra.tape import Tape
from bayessym.numeric.quadrature import Quadrature


def listed(array):
    return str(np.asarray(array).tolist())


def on_a_grid(prior, covariance, y, grid):
    """The posterior weights of one unknown, and the evidence, where y is normal about zero."""
    weights = prior.pdf(grid) * [stats.multivariate_normal(cov=covariance(s)).pdf(y) for s in grid] * np.gradient(grid)
    return weights / weights.sum(), weights.sum()


GRID = np.exp(np.linspace(-4, 3.5, 51))
SPACING = np.sinh(0.15) / 0.15  # np.gradient overstates the steps of a geometric grid by this


@pytest.mark.parametrize("shape", ["ridge", "groups", "chain"])
@pytest.mark.slow
def test_a_large_block_agrees_with_its_marginal_covariance(shape):
    rng, n = np.random.default_rng(3), 14
    if shape == "ridge":  # the intercept's prior has a scale of its own
        design = np.c_[np.ones(20), rng.integers(-9, 9, (20, n - 1)) / 10]
        text = "b[1] ~ Normal(0, 5)\nb[j] ~ Normal(0, s) for j in 2..14"

        def prior(s):
            return np.diag([25, *[s * s] * (n - 1)])
    elif shape == "groups":
        n, design = 41, np.eye(41)[[*range(41), 0, 0, 0, 1, 1, 2]]
        text = "mu ~ Normal(0, 3)\nb[41] ~ Normal(mu, s)"

        def prior(s):
            return 9 + s * s * np.eye(n)
    else:
        design = np.eye(n)[rng.integers(0, n, 20)]
        text = "b[1] ~ Normal(0, 2)\nb[j] ~ Normal(b[j - 1], s) for j in 2..14"

        def prior(s):
            return 4 + s * s * np.minimum.outer(np.arange(n), np.arange(n))

    y = rng.integers(-30, 30, len(design)) / 10

    def marginal(s):
        return design @ prior(s) @ design.T + np.eye(len(y))

    post = bs.loads(
        f"s ~ LogNormal(0, 1/2)\n{text}\ny ~ Normal({listed(design)} @ b, 1)\ndata y = {listed(y)}", digits=9
    )
    weights, evidence = on_a_grid(stats.lognorm(0.5), marginal, y, GRID)
    gains = [prior(s) @ design.T @ np.linalg.inv(marginal(s)) for s in GRID]
    means = np.array([gain @ y for gain in gains])
    given = [(prior(s) - gain @ design @ prior(s))[0, 2] for s, gain in zip(GRID, gains, strict=True)]
    covariance = weights @ (given + means[:, 0] * means[:, 2]) - (weights @ means[:, 0]) * (weights @ means[:, 2])
    found = [float(answer) for answer in post.solve(["evidence()", "mean(b[3])", "cov(b[1], b[3])"])]
    assert found == pytest.approx([evidence / SPACING, weights @ means[:, 2], covariance], rel=1e-7, abs=0)


X, Y = np.array([0, 0.5, 1.5, 2, 3.5]), np.array([0.3, 0.8, -0.2, -1, 0.4])
PROCESS = f"x = {listed(X)}\nK = exp(-distances(x, x)^2/(2*ell^2)) + identity(5)/4\ny ~ MvNormal(zeros(5), K)\n"


def kernel(ell):
    return np.exp(-(np.subtract.outer(X, X) ** 2) / (2 * ell**2)) + np.eye(5) / 4


def test_a_process_with_an_unknown_length_scale():
    post = bs.loads(f"ell ~ LogNormal(0, 1/2)\n{PROCESS}given y = {listed(Y)}", digits=9)
    weights, evidence = on_a_grid(stats.lognorm(0.5), kernel, Y, GRID)
    found = [float(answer) for answer in post.solve(["mean(ell)", "evidence()"])]
    assert found == pytest.approx([weights @ GRID, evidence / SPACING], rel=1e-7)


def test_a_process_is_predicted_from_some_of_its_values():
    post = bs.loads(f"ell ~ LogNormal(0, 1/2)\n{PROCESS}given y[1..4] = {listed(Y[:4])}", digits=9)
    weights, _ = on_a_grid(stats.lognorm(0.5), lambda ell: kernel(ell)[:4, :4], Y[:4], GRID)
    means = [kernel(ell)[4, :4] @ np.linalg.solve(kernel(ell)[:4, :4], Y[:4]) for ell in GRID]
    assert float(post.ask("mean(y[5])")) == pytest.approx(weights @ means, rel=1e-7)


def test_a_heavy_tail_is_seen_through_a_matrix_that_has_a_limit():
    post = bs.loads(f"ell ~ HalfCauchy(1)\n{PROCESS}data y = {listed(40 * Y)}", digits=5)
    assert post.solve(["mean(ell)"])[0].refusal.cause == "moment"


@pytest.mark.parametrize("ell", ["ell ~ Gamma(shape=2, rate=1)", "ell = 3"])
def test_a_matrix_that_is_not_definite_is_refused(ell):
    with pytest.raises(bs.InputError, match="positive definite"):
        bs.loads(f"{ell}\n{PROCESS.replace('+ identity', '- identity')}").ask("var(y[5])")


@pytest.mark.parametrize("shift", [1, -0.9])
def test_a_shifted_matrix_gives_the_values_of_numpy_or_none(shift):
    """The first matrix is definite for every shift, and the second only for a large one."""

    ell, a, b = (Unknown.on(name, sympy.S.Zero, sympy.oo) for name in "lab")
    base = [
        [sympy.exp(-abs(i - j) / ell) + (sympy.Rational(str(shift)) if i == j else 0) for j in range(4)]
        for i in range(4)
    ]
    matrix = tuple(tuple(sympy.expand(a * base[i][j]) + b * int(i == j) for j in range(4)) for i in range(4))
    tape = pickle.loads(pickle.dumps(Tape(mahalanobis(matrix, sympy.sympify([1, -2, 0, 3])), [ell, a, b])))
    for point in [(2.0, 1.5, 0.01), (2.0, 1.5, 3.0)]:
        numbers = np.array(sympy.Matrix(matrix).subs(dict(zip((ell, a, b), point, strict=True))), dtype=float)
        log_determinant, distance = map(float, tape(*map(arb, point)))
        if np.linalg.eigvalsh(numbers).min() < 0:
            assert np.isnan(log_determinant)
        else:
            z = np.array([1, -2, 0, 3])
            assert [log_determinant, distance] == pytest.approx(
                [np.linalg.slogdet(numbers)[1], z @ np.linalg.solve(numbers, z)]
            )


def test_the_questions_of_a_censored_regression_share_their_nodes(monkeypatch):
    """Three censored rows span both coefficients, so the block is left to quadrature as it is."""
    passes, integrate = [], Quadrature.integrate

    def counted(self, integrals, digits, values):
        passes.append(len(integrals))
        return integrate(self, integrals, digits, values)

    monkeypatch.setattr(Quadrature, "integrate", counted)
    model = "a ~ Normal(0, 1)\nb ~ Normal(0, 1)\ny ~ Normal(a + b*[0, 1, 2, -1], 1)\ndata y = [0.3, >=1, >=1, >=0]"
    found = bs.loads(model, digits=6).solve(["mean(a)", "mean(b)"])
    a, b = np.meshgrid(*[np.linspace(-8, 8, 161)] * 2)
    weights = np.prod([*stats.norm.pdf([a, b, a - 0.3]), *stats.norm.cdf([a + b - 1, a + 2 * b - 1, a - b])], axis=0)
    assert [float(one.value) for one in found] == pytest.approx([np.average(x, weights=weights) for x in (a, b)], 1e-5)
    assert max(passes) == 3
