"""Needles, far tails, huge offsets and extreme scales."""

import pytest
from mpmath import exp, gamma, inf, mpf, npdf, pi, quad, sqrt
from quadrature_checks import average, check


@pytest.mark.parametrize(("origin", "unit"), [("0", "1e-9"), ("0", "1e9"), ("1e9", "1e-9"), ("-7e20", "3")])
def test_no_origin_or_unit_changes_the_answer(origin, unit):
    mean = average(lambda z: exp(-z - exp(-z)) / (1 + (z - 2) ** 2), [-6, -2, 0, 2, 6, 20, 130])
    model = f"m ~ Gumbel({origin}, {unit}); y ~ Cauchy(m, {unit}); data y = {origin} + 2*{unit}"
    check(model, {f"(mean(m) - {origin})/{unit}": lambda: mean(lambda z: z)})


def test_a_needle_far_from_the_main_mode():
    model = "m ~ Cauchy(0, 300); y ~ Mixture([0.7, 0.3], [Normal(m, 1), Normal(m - 500, 1e-6)]); data y = 0"

    def share():
        wide = quad(lambda z: npdf(z) / (300**2 + z**2), [-20, -3, 0, 3, 20])
        narrow = quad(lambda z: npdf(z) / (300**2 + (500 + z / 10**6) ** 2), [-20, -3, 0, 3, 20])
        return 3 * narrow / (7 * wide + 3 * narrow)

    check(model, {"P(m > 250)": share})


def test_needles_under_heavy_tails():
    """Each datum has a peak of its own, which the other data give no hint of."""
    data = [-40_000, 3, 70_000]

    def density(m):
        return 10**18 / ((1 + (m - data[0]) ** 2) * (1 + (m - data[1]) ** 2) * (1 + (m - data[2]) ** 2))

    points = sorted(y + side * 4**j for y in data for side in (-1, 1) for j in range(8))
    mean = average(density, [-inf, -(10**6), *points, 10**6, inf])
    check(f"m ~ Flat(); y ~ Cauchy(m, 1); data y = {data}", {"mean(m)": lambda: mean(lambda m: m)}, 10)


@pytest.mark.parametrize(
    ("needle", "mass"),
    [
        ("1e6/(1 + (1e6*(x - 50))^4)", lambda: pi / sqrt(2)),
        ("1e6*exp(-(1e6*(x - 50))^4)", lambda: 2 * gamma(1.25)),
        ("1e6/(1 + abs(1e6*(x - 50)))^9", lambda: mpf(1) / 4),
        ("1e-30/(x^2 - 100*x + 2500 + 1e-12)^3", lambda: 3 * pi / 8),
    ],
)
def test_a_needle_in_a_density_of_the_users_own(needle, mass):
    model = f"x ~ Density(exp(-x^2/2) + {needle}, -inf, inf)"
    check(model, {"P(x > 25)": lambda: mass() / (mass() + sqrt(2 * pi))}, 15)


def test_a_probability_of_1e_minus_5000():
    def density(m):
        return exp(-2 * m * m - m) / (1 + exp(-m)) ** 2

    def tail():
        scaled = quad(lambda t: density(76 + t / 300) / density(mpf(76)), [0, 3, 10, 30, 120]) / 300
        return scaled * density(mpf(76)) / quad(density, [-9, -2, 0, 2, 9])

    check("m ~ Logistic(0, 1); y ~ Normal(m, 0.5); data y = 0", {"P(m > 76)": tail, "1 - P(m <= 76)": tail})


def test_mass_at_every_scale_beside_a_singular_end():
    def moment(k):  # with p = t^100 the integrand is smooth
        return quad(lambda t: t ** (100 * k) / (1 + t**200), [0, 0.5, 0.9, 0.97, 1])

    check("p ~ Density(p^(-0.99)/(1 + p^2), 0, 1)", {"mean(p)": lambda: moment(1) / moment(0)})


def test_a_result_that_cancels_forty_digits():
    mean = average(lambda m: npdf(m) / (pi * (1 + m * m)), [-20, -4, 0, 4, 20])
    model = "m ~ Normal(0, 1); y ~ Cauchy(m, 1); data y = 0"
    check(model, {"mean(m + 1e-40*m^2)": lambda: mean(lambda m: m * m) / 10**40})


def test_a_gumbel_likelihood_far_from_the_ends_of_a_wide_range():
    mean = average(lambda m: exp(2 * m - exp(m - mpf("39.4")) - exp(m - mpf("39.7"))), [-30, 20, 36, 39, 41, 46])
    check("m ~ Uniform(-900, 900); y ~ Gumbel(m, 1); data y = [39.4, 39.7]", {"mean(m)": lambda: mean(lambda m: m)})
