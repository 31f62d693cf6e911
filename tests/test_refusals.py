"""What has no answer is refused, and the refusal names the cause."""

import re

import mpmath
import pytest

import bayessym as bs

SCALE = "m ~ Flat(); s ~ Improper(1/s, 0, inf)"
SPLIT = "a ~ Flat(); b ~ Flat(); y ~ Bernoulli(logistic(a + b*[-2, -0.5, 1, 3])); data y = [0, 0, 1, 1]"
NORMAL = "x ~ Normal(2, 1)"
GAMMA = "x ~ Gamma(shape=2.5, rate=1)"


def coupled(n):
    priors = "".join(f"x{j} ~ Logistic(0, 1); " for j in range(n))
    return priors + f"y ~ Cauchy({' + '.join(f'x{j}' for j in range(n))}, 1); data y = [1, 2]"


def solved(model, query, digits=12):
    return bs.loads(model.replace("; ", "\n"), digits=digits).solve([query])[0]


def refusal(model, query, digits=30):
    answer = solved(model, query, digits)
    assert answer.refusal is not None, f"{query} was answered: {answer}"
    return answer.refusal


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (SPLIT, "mean(b)"),
        (f"{SCALE}; y ~ Cauchy(m, s); data y = [1, 1, 2]", "mean(m)"),
        (f"{SCALE}; y ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(m, s)]); data y = [1, 2, 4]", "P(m > 0)"),
        ("m ~ Flat(); s ~ Flat(0, inf); y ~ Logistic(m, s); data y = [1, 2]", "median(m)"),
        ("a ~ Flat(); b ~ Flat(); y ~ Cauchy(a + b, 1); data y = [1, 2, 4]", "mean(a)"),
        ("m ~ Flat(); y ~ Logistic(m, 1); data y = [>=1, >=2]", "P(m > 0)"),
        ("x ~ Improper(1/((x + 1)*log(x)), 2, inf)", "P(x < 4)"),
        ("n ~ ImproperMass(1/(n*log(n)), 2, inf)", "P(n = 2)"),
        (
            "a ~ Flat(); b ~ Flat(); y ~ Bernoulli(Phi(a + b*[1.69, 1.72, 1.75, 1.78])); data y = [0, 0, 0, 1]",
            "mean(b)",
        ),
        ("a ~ Flat(); b ~ Flat(); y ~ Bernoulli(logistic(a + b*[1, 2, 2, 3])); data y = [0, 0, 1, 1]", "mean(b)"),
        ("a ~ Flat(0, inf); b ~ Flat(0, inf); y ~ Logistic(a*b, 1); data y = [1, 2]", "P(a > 1)"),
        ("a ~ Flat(0, inf); b ~ Flat(0, inf); t[2] ~ Beta(a, b); y ~ Binomial(9, t); data y = [2, 5]", "P(a > 1)"),
        ("nu ~ Flat(0, inf); y ~ StudentT(nu, 0, 1); data y = [1, 2, -3]", "P(nu > 4)"),
        ("n ~ ImproperMass(1, 7, inf); p ~ Beta(1, 1); y ~ Binomial(n, p); data y = [3, 5, 7]", "P(n < 10)"),
    ],
)
def test_improper(model, query):
    assert refusal(model, query).cause == "improper"


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (GAMMA, "mean(1/(x - 1))"),
        (GAMMA, "mean(1/(x - cos(x)))"),
        (GAMMA, "mean(exp(x^1.01/10))"),
        ("n ~ Mass(1/(n^2 + 1), 1, inf)", "mean(n)"),
        ("m ~ Cauchy(0, 1); y ~ Logistic(m, 1); data y = [>=2]", "mean(m)"),
        (f"{SCALE}; y ~ Logistic(m, s); data y = [1, 2, 4]", "var(s)"),
        ("x ~ Normal(1e7, 1)", "mean(1/x)"),
        (GAMMA, "mean(exp(x^1.0001/10))"),
        ("x ~ Uniform(0, 3)", "mean(tan(x))"),
        ("x ~ Cauchy(0, 1)", "mean(x*(2 + sin(x)))"),
        ("x ~ Logistic(0, 1); y ~ Logistic(1, 1)", "mean(1/(x^2 + y^2))"),
        ("x ~ Logistic(0, 1); y ~ Logistic(1, 1)", "mean(exp(x*y))"),
        ("x ~ Normal(0, 1); y ~ Cauchy(0, 1)", "cov(x, y)"),
    ],
)
def test_a_moment_that_does_not_exist(model, query):
    assert refusal(model, query, 10).cause == "moment"


@pytest.mark.parametrize("query", ["mean(log(x - 1))", "mean(sqrt(x - 1e-9))", "mean(log(200 - x))"])
def test_an_expression_that_is_undefined_with_some_probability(query):
    assert "not a real number" in str(refusal(GAMMA, query))


@pytest.mark.parametrize("query", ["mean(log(n))", "mean(1/(n - 70))"])
def test_a_sum_with_one_term_that_is_undefined(query):
    assert "not a real number" in str(refusal("n ~ Poisson(1)", query))


def test_a_condition_that_no_value_meets():
    assert refusal("x ~ Logistic(0, 1)", "mean(x | x^2 + exp(x) < 0.5)").cause == "impossible"


def test_a_tie_between_two_modes():
    assert refusal("m ~ Normal(0, 9); y ~ Cauchy(m, 1); data y = [-4, 4]", "mode(m)").cause == "tie"


def test_a_likelihood_with_no_maximum():
    assert "maximum" in str(refusal(SPLIT, "mle(b)"))


def test_past_the_limit_of_work_it_says_how_many_digits_are_within_reach():
    found = refusal(coupled(4), "mean(x0)")
    assert found.cause == "reach" and "x0, x1, x2, x3" in str(found)
    assert 8 <= int(re.search(r"About (\d+) digits", str(found))[1]) < 30


def test_past_the_limit_of_dimensions_it_says_what_is_left():
    assert "9 nested integrals are left" in str(refusal(coupled(9), "mean(x0)", 3))


def test_a_probability_too_small_to_evaluate_is_never_zero():
    (answer,) = bs.loads("x ~ Gumbel(0, 1)\ny ~ Cauchy(x, 1)\ndata y = 1").solve(["P(x < -1e9)"])
    assert answer.refusal.cause == "reach"


@pytest.mark.parametrize(
    ("model", "query"),
    [
        *((NORMAL, f"{name}(log(x))") for name in ("median", "mode", "entropy", "posterior", "interval")),
        (NORMAL, "P(log(x) < 0)"),
        (NORMAL, "P(sqrt(x) < -1)"),
        (NORMAL, "mean(x | log(x) < 0)"),
        (NORMAL, "mean(sum(log(x + [1, 2, 3])))"),
        (f"{NORMAL}; given sqrt(x) < 1", "mean(x)"),
        (f"{NORMAL}; y ~ Normal(log(x + [1, 2]), 1); data y = [1, 2]", "mean(x)"),
        ("n ~ Poisson(2)", "P(1/n > 0.3)"),
        ("n ~ Poisson(2)", "median(gamma(n))"),
        ("symbol a: real; x ~ Normal(a, 1)", "P(log(x) < 0)"),
        ("x ~ Logistic(-2, 1); y ~ Cauchy(x, 1); data y = -2", "log(mean(x))"),
        ("x ~ Uniform(0, 1)", "1/P(x > 2)"),
    ],
)
def test_every_query_refuses_what_is_not_real(model, query):
    assert refusal(model, query, 10).cause == "undefined"


def above_zero(function):
    return mpmath.quad(lambda x: function(x) * mpmath.npdf(x, 2), [0, 1, 3, 20])


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        (NORMAL, "mean(log(x) if x > 0 else 0)", lambda: above_zero(mpmath.log)),
        (NORMAL, "mean((x > 0)*sqrt(x))", lambda: above_zero(mpmath.sqrt)),
        (NORMAL, "mean(log(x) | x > 0)", lambda: above_zero(mpmath.log) / mpmath.ncdf(2)),
        (NORMAL, "P(log(x) < 0 and x > 0)", lambda: mpmath.ncdf(-1) - mpmath.ncdf(-2)),
        (
            NORMAL,
            "mean(log(exp(x) - x))",
            lambda: mpmath.quad(lambda x: mpmath.log(mpmath.exp(x) - x) * mpmath.npdf(x, 2), [-10, 0, 2, 14]),
        ),
        (NORMAL, "P(x <= 0 or log(x) < 0)", lambda: mpmath.ncdf(-1)),
        (f"{NORMAL}; y ~ Normal(sqrt(x), 1)", "P(x > 0)", lambda: mpmath.ncdf(2)),
        (
            "u ~ Uniform(-1, 1); v ~ Uniform(-1, 1)",
            "mean(sqrt(u^2 + v^2))",
            lambda: (mpmath.sqrt(2) + mpmath.asinh(1)) / 3,
        ),
        ("x ~ Pareto(shape=1, minimum=1)", "mean(x - x^2/(x + 1))", lambda: mpmath.log(2)),
        ("x ~ Cauchy(0, 1)", "P(x + atan(x) > 1e40)", lambda: 1e-40 / mpmath.pi),
        (
            "x ~ LogNormal(0, 3000); y ~ Bernoulli(x/(1 + x)); data y = 1",
            "mean(log(x))",
            lambda: mpmath.quad(lambda u: 2 * u * mpmath.tanh(u / 2) * mpmath.npdf(u, 0, 3000), [0, 50, 3000, 40000]),
        ),
    ],
)
def test_what_only_looks_unanswerable_is_answered(model, query, expected):
    assert float(solved(model, query)) == pytest.approx(float(expected()), rel=1e-11, abs=0)


@pytest.mark.slow
def test_proper_priors_under_a_bounded_likelihood_are_never_improper():
    model = "r ~ LogNormal(0, 1000); m ~ Gamma(shape=2, rate=1); y ~ NegativeBinomial(r, r/(r + m)); data y = [2, 3, 1]"
    assert float(solved(model, "mean(m)", 6)) == pytest.approx(2.00016147, rel=1e-6)  # a trapezoid rule in doubles


def test_a_domain_that_depends_on_symbols_is_a_proviso():
    assert "a >= 0" in str(solved("symbol a, b: real; x ~ Uniform(a, b)", "mean(sqrt(x))"))


def test_a_very_narrow_event_is_not_called_impossible():
    answer = solved("x ~ Uniform(0, 1)", "mean(x | abs(x - cos(x)) < 1e-20)", 5)
    assert float(answer) == pytest.approx(0.7390851332, abs=1e-5)  # the fixed point of the cosine


def test_a_ridge_that_is_lost_far_out_does_not_end_the_mass():
    model = "a ~ Flat(0, inf); b ~ Flat(0, inf); y ~ Beta(a, b); data y = [0.3]"
    assert refusal(model, "P(a > 1)", 5).cause in ("improper", "reach")


def test_a_zero_is_shown_as_a_bound():
    answer = solved("x ~ Logistic(0, 1); y ~ Cauchy(x, 1); data y = 0", "mean(x)")
    assert re.search(r"0 to within \de-\d+", str(answer))
    assert "\\pm" in answer.as_json()["latex"] and answer.as_json()["value"] == "0"


@pytest.mark.parametrize(("centre", "query"), [(30, "var(x > 0)"), (20, "entropy(x > 0)")])
def test_what_is_positive_gets_its_digits(centre, query):
    def density(x):
        return mpmath.exp(centre * x - x**2 / 2) / (1 + (x - centre) ** 2)

    whole = mpmath.quad(lambda z: mpmath.exp(-(z**2) / 2) / (1 + z**2), [-12, -1, 0, 1, 12])
    p = mpmath.quad(density, [-4, -1, -0.2, 0]) * mpmath.exp(-(centre**2) / 2) / whole
    expected = p if query.startswith("var") else p * (1 - mpmath.log(p))
    answer = solved(f"x ~ Normal({centre}, 1); y ~ Cauchy(x, 1); data y = {centre}", query)
    assert float(answer) == pytest.approx(float(expected), rel=1e-10, abs=0)


def test_an_integral_inside_another_passes_on_its_error():
    def weight(z):
        return mpmath.sech(z / 2) ** 2 / (1 + z**2)

    expected = mpmath.quad(lambda z: z * weight(z), [0, 1, 60]) / mpmath.quad(weight, [0, 1, 60])
    answer = solved("x ~ Logistic(1e60, 1); y ~ Cauchy(x, 1); data y = 1e60", "mean(abs(x - mean(x)))")
    assert float(answer) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize("far", [20, 30, 40])
def test_a_median_where_the_cdf_is_nearly_flat_is_right_or_refused(far):
    answer = solved(f"x ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal({far}, 1)])", "median(x)")
    assert answer.refusal.cause == "reach" if answer.refusal else float(answer) == pytest.approx(far / 2, rel=1e-11)


def test_a_density_where_two_poles_meet_is_a_limit():
    model = "g ~ Gamma(shape=1/2, rate=1); h ~ Gamma(shape=1/2, rate=1); x ~ Beta(1/2, 2); l ~ LogNormal(0, 1)"
    assert [float(solved(model, query)) for query in ("pdf(g + h, 0)", "pdf(l, 0)")] == [1, 0]
    assert refusal(model, "pdf(g + x, 0)").cause == "reach"
