"""One-dimensional integrals and sums, and the queries that search through them."""

import random

import mpmath
import pytest
from mpmath import exp, inf, log, mpf, ncdf, npdf, pi, quad, sqrt, zeta
from quadrature_checks import average, check, numbers

import bayessym as bs

CAUCHY_DATA = "m ~ Gamma(shape=3, rate=1); y ~ Cauchy(m, 1); data y = [2, 4.5]"


def cauchy_posterior(m):
    return m**2 * exp(-m) / ((1 + (m - 2) ** 2) * (1 + (m - 4.5) ** 2))


@pytest.mark.parametrize("digits", [5, 30, 70])
def test_moments_and_probabilities_at_any_digits(digits):
    mean = average(cauchy_posterior, [0, 2, 4, 8, 20, inf])
    truths = {
        "mean(m)": lambda: mean(lambda m: m),
        "mean(log(m))": lambda: mean(log),
        "P(m < 2)": lambda: mean(lambda m: 1, [0, 2]),
        "pdf(y, 1)": lambda: mean(lambda m: 1 / (pi * (1 + (m - 1) ** 2))),
    }
    check(CAUCHY_DATA, truths, digits)


def test_mode_quantile_interval_and_entropy_meet_their_definitions():
    post = bs.loads(CAUCHY_DATA.replace("; ", "\n"))
    mode, quantile, entropy = (post.ask(query).value for query in ("mode(m)", "quantile(m, 0.2)", "entropy(m)"))
    low, high = post.ask("hdi(m, 0.9)").value
    with mpmath.workdps(45):
        points = [0, 2, 4, 8, 20, 200]
        total = quad(cauchy_posterior, points)
        assert abs(mpmath.diff(cauchy_posterior, mode)) < 1e-30
        assert abs(quad(cauchy_posterior, [0, quantile]) / total - mpf("0.2")) < 1e-30
        assert abs(quad(cauchy_posterior, [low, 3, high]) / total - mpf("0.9")) < 1e-30
        assert abs(cauchy_posterior(low) / cauchy_posterior(high) - 1) < 1e-29
        assert abs(entropy + average(cauchy_posterior, points)(lambda m: log(cauchy_posterior(m) / total))) < 1e-30


def test_the_stated_error_holds_the_truth():
    answer = bs.loads("x ~ Logistic(0, 1)").ask("mean(cos(3*x))")
    with mpmath.workdps(60):
        assert abs(answer.value - 3 * pi / mpmath.sinh(3 * pi)) <= answer.error < 1e-33


def test_many_kinks():
    rng = random.Random(1)
    data = sorted(round(rng.gauss(0, 1), 2) for _ in range(41))
    knots = numbers(" ".join(map(str, data)))
    mean = average(lambda m: exp(30 - sum(abs(m - y) for y in knots)) / (1 + m * m), [-9, *sorted(set(knots)), 9])
    check(f"m ~ Cauchy(0, 1); y ~ Laplace(m, 1); data y = {data}", {"mean(m)": lambda: mean(lambda m: m)}, 12)


def test_edges_that_have_no_formula():
    check(
        "x ~ Normal(0.3, 1)",
        {
            "P(x + exp(x) < 1)": lambda: ncdf(mpf("-0.3")),
            "pdf(x + exp(x), 1)": lambda: npdf(mpf("0.3")) / 2,
            "mean(floor(x))": lambda: sum(k * (ncdf(k + mpf("0.7")) - ncdf(k - mpf("0.3"))) for k in range(-20, 20)),
        },
    )


def test_a_singular_point_inside_the_range():
    truth = {"mean(abs(x)^(-1/2))": lambda: mpmath.gamma(0.25) / mpmath.root(2, 4) / sqrt(pi)}
    check("x ~ Normal(0, 1)", truth)


def test_a_likelihood_that_oscillates():
    times, seen = numbers("0.3 1.1 2.9 4.2"), numbers("0.81 -0.37 0.12 0.5")

    def likelihood(w):
        return exp(-2 * sum((y - mpmath.sin(w * t)) ** 2 for t, y in zip(times, seen, strict=True)))

    model = "w ~ Uniform(0, 20); y ~ Normal(sin(w*[0.3, 1.1, 2.9, 4.2]), 0.5); data y = [0.81, -0.37, 0.12, 0.5]"
    check(model, {"mean(w)": lambda: average(likelihood, mpmath.linspace(0, 20, 41))(lambda w: w)}, 12)


def test_sums_with_power_law_tails():
    check(
        "n ~ Mass(1/n^2, 1, inf)",
        {
            "mean(log(n))": lambda: -zeta(2, derivative=1) / zeta(2),
            "mean(sqrt(n))": lambda: zeta(1.5) / zeta(2),
            "entropy(n)": lambda: log(zeta(2)) - 2 * zeta(2, derivative=1) / zeta(2),
        },
    )


def test_a_sum_over_a_huge_range():
    check("n ~ Poisson(1e8)", {"mean(1/(n + 1))": lambda: mpf("1e-8")})


def test_a_sum_of_incomplete_beta_functions():
    check("r ~ Exponential(1); x ~ Poisson(r); y ~ Poisson(2*r)", {"P(x > y)": lambda: (2 - sqrt(2)) / 4})


def test_the_shortest_range_of_a_count_with_a_heavy_tail():
    post = bs.loads("N ~ ImproperMass(1/N, 1, inf)\nx ~ DiscreteUniform(1, N)\ndata x = [60, 30, 90]")
    last = next(n for n in range(90, 999) if zeta(4, n + 1) <= zeta(4, 90) / 10)
    assert list(post.ask("hdi(N, 0.9)").value) == [90, last]
