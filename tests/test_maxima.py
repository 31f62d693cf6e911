"""A maximum is global or refused, and map and mle maximise what the manual says. The oracles are SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
import sympy
from scipy import optimize, special, stats
from sympy import Rational, exp, log, sqrt

import bayessym as bs
from bayessym.algebra.curvature import is_log_concave
from bayessym.algebra.events import If, Less, absolute
from bayessym.algebra.special import BetaI, Either, Gamma, GammaP, GammaQ, Logistic, Phi
from bayessym.algebra.symbols import Unknown
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.search.enclosure import Enclosure

random = np.random.default_rng(7)
WEAR = np.round(100 * random.weibull(2.5, 12), 1)
HEAVY = np.round(10 + 2 * random.standard_t(3, 15), 2)
GROUPS = np.round(np.r_[random.normal(0, 1, 9), random.normal(4, 1, 6)], 2)
X = np.round(random.normal(size=(40, 5)), 2)
HITS = (random.random(40) < special.expit(X.sum(axis=1) / 2)).astype(int)
COUNTS = random.negative_binomial(2, 0.3, 20)
LINE = " + ".join(f"b{j}*{X[:, j].tolist()}" for j in range(5))
LATENT = "mu ~ Normal(0, 10); th[3] ~ Normal(mu, 1); y ~ Normal(th, 1); data y = [1, 2, 6]"
BOTH_WAYS = LATENT + "; w ~ Normal(mu, 1); data w = 0"
GROUP_MEANS = "mu ~ Flat(); tau ~ HalfNormal(5); th[4] ~ Normal(mu, tau); y ~ Normal(th, 1); data y = [1, 4, 5, 10]"
TWINS = f"a ~ Flat(); b ~ Flat(); x ~ Mixture([0.5, 0.5], [Normal(a, 1), Normal(b, 1)]); data x = {GROUPS.tolist()}"


def ask(model, query):
    return bs.loads(model.replace("; ", "\n")).ask(query)


def refusal(model, query):
    with pytest.raises(bs.Refusal) as caught:
        ask(model, query)
    return caught.value


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        # l exp(-2 l) exp(-5 l)
        ("l ~ Exponential(1); s ~ Exponential(l); t ~ Exponential(l); given s = 2; given t > 5", "mle(l)", "1/7"),
        # (1 - (1 - p)²)(1 - p)
        (
            "p ~ Beta(2, 2); a ~ Bernoulli(p); b ~ Bernoulli(p); c ~ Bernoulli(p); given a or b; given c = 0",
            "mle(p)",
            "1 - sqrt(3)/3",
        ),
        ("a ~ Flat(); e ~ Laplace(0, 1); given a + e = 3", "mle(a)", "3"),
        (LATENT, "mle(mu)", "3"),
        (LATENT + "; given mu < 2", "mle(mu)", "2"),
        (BOTH_WAYS, "mle(mu, over=[mu])", "9/5"),
        (BOTH_WAYS, "mle(mu, over=[mu, th])", "0"),
        (GROUP_MEANS, "mle(tau^2, over=[mu, tau])", "19/2"),
        (GROUP_MEANS, "mle(tau^2)", "19/2"),
        (GROUP_MEANS, "mle(tau^2, over=[tau])", "13"),
        ("m ~ Normal(0, 1); s ~ Exponential(9); y ~ Normal(m, s); data y = [1, 2, 6]", "mle(s^2)", "14/3"),
        ("m ~ Flat(); s ~ Exponential(1); y ~ Normal(m, s); data y = [1, 2, 6]; given s < 1", "mle(s)", "1"),
        ("p ~ Dirichlet([1, 1, 1]); x ~ Multinomial(3, p); data x = [3, 0, 0]", "mle(p[2])", "0"),
        ("p ~ Dirichlet([2, 3, 4]); x ~ Multinomial(8, p); data x = [3, 0, 5]", "map(p[2])", "1/7"),
        ("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b, 1); data y = [1, 2]", "mle(a + b)", "3/2"),
        ("a ~ Bernoulli(0.4); b ~ Bernoulli(0.99 if a else 0.5)", "map(a)", "0"),
        ("a ~ Bernoulli(0.4); b ~ Bernoulli(0.99 if a else 0.5)", "map([a, b])[1]", "1"),
        ("x ~ Mixture([0.999999, 0.000001], [Beta(20, 20), Beta(0.9999, 3)])", "mode(x)", "0"),
        ("x ~ Mixture([0.999, 0.001], [Normal(0, 1), Weibull(shape=0.9, scale=1, loc=3)])", "mode(x)", "3"),
        ("s ~ Uniform(1, 2); x ~ Mixture([0.999, 0.001], [Beta(20*s, 20), Beta(0.9, 3*s)])", "mode(x)", "0"),
        ("x ~ Mixture([0.5, 0.5], [Normal(0, 1), Uniform(1, 1.5)])", "mode(x)", "1"),
        ("n ~ Poisson(1000000000.5)", "mode(n)", "1000000000"),
        ("n ~ Mixture([0.99, 0.01], [Geometric(0.0001), Binomial(5000, 0.999)])", "mode(n)", "4995"),
        ("n ~ Geometric(0.001); x ~ Binomial(n, 0.01); data x = [16, 18, 22]", "mle(n)", "1866"),
        (
            "n ~ DiscreteUniform(100, 10000000); x ~ Hypergeometric(total=n, successes=50, draws=40); data x = 7",
            "mle(n)",
            "285",
        ),
    ],
)
def test_exact_maxima(model, query, expected):
    assert sympy.simplify(ask(model, query).exact - sympy.sympify(expected)) == 0


def test_over_in_python():
    mu = bs.Normal("mu", 0, 10)
    theta = bs.Normal("theta", mu, 1)
    post = bs.Posterior(data={bs.Normal("y", theta, 1): 6, bs.Normal("w", mu, 1): 0})
    assert post.mle(mu, over=[mu]).exact == 2
    assert post.mle("theta", over=["mu", theta]).exact == 6
    with pytest.raises(bs.InputError, match="add mu"):
        post.mle(mu, over=[theta])
    with pytest.raises(bs.InputError, match="over takes variables"):
        post.mle(mu, over=[mu, 2 * theta])


def test_two_readings_are_spelled_out():
    message = str(refusal(BOTH_WAYS, "mle(mu)"))
    assert "mle(mu, over=[mu])" in message
    assert "mle(mu, over=[mu, th])" in message


def test_the_derivation_shows_the_latent_variable_averaged_out():
    derivation = bs.loads((LATENT + "; ask mle(mu)").replace("; ", "\n")).derivation()
    assert "the variances add" in derivation.markdown()
    derivation.verify()


def coefficients(prior):
    return "".join(f"b{j} ~ {prior}; " for j in range(5)) + f"y ~ Bernoulli(logistic({LINE})); data y = {HITS.tolist()}"


def logit(b):
    return stats.bernoulli.logpmf(HITS, special.expit(X @ b)).sum()


@pytest.mark.parametrize(
    ("model", "query", "log_height", "box"),
    [
        (coefficients("Flat()"), "mle(b0)", logit, [(-3, 3)] * 5),
        (coefficients("HalfNormal(1)"), "mle(b0)", logit, [(0, 3)] * 5),
        (
            f"k ~ Flat(0, inf); s ~ Flat(0, inf); x ~ Weibull(shape=k, scale=s); data x = {WEAR.tolist()}",
            "mle(k)",
            lambda p: stats.weibull_min.logpdf(WEAR, p[0], scale=p[1]).sum(),
            [(0.5, 10), (20, 300)],
        ),
        (
            f"a ~ Flat(0, inf); b ~ Flat(0, inf); x ~ Gamma(shape=a, rate=b); data x = {WEAR.tolist()}",
            "mle(a)",
            lambda p: stats.gamma.logpdf(WEAR, p[0], scale=p[1]).sum(),
            [(0.5, 30), (1, 100)],
        ),
        (
            f"m ~ Flat(); s ~ Flat(0, inf); x ~ StudentT(4, m, s); data x = {HEAVY.tolist()}",
            "mle(m)",
            lambda p: stats.t.logpdf(HEAVY, 4, *p).sum(),
            [(0, 20), (0.1, 9)],
        ),
        (
            f"m ~ Flat(); x ~ Cauchy(m, 0.05); data x = {HEAVY.tolist()}",
            "mle(m)",
            lambda p: stats.cauchy.logpdf(HEAVY, p[0], 0.05).sum(),
            [(5, 15)],
        ),
        (
            TWINS.replace("[0.5, 0.5]", "[0.3, 0.7]"),
            "mle(a)",
            lambda p: np.log(stats.norm.pdf(GROUPS[:, None], p) @ [0.3, 0.7]).sum(),
            [(-3, 7)] * 2,
        ),
        (
            f"r ~ Flat(0, inf); p ~ Uniform(0, 1); x ~ NegativeBinomial(r, p); data x = {COUNTS.tolist()}",
            "mle(r)",
            lambda p: stats.nbinom.logpmf(COUNTS, *p).sum(),
            [(0.1, 20), (0.01, 0.99)],
        ),
        (
            "a ~ Flat(0, inf); b ~ Flat(0, inf); p[5] ~ Beta(a, b); x ~ Binomial(20, p); data x = [1, 9, 4, 15, 7]",
            "mle(a)",
            lambda p: stats.betabinom.logpmf([1, 9, 4, 15, 7], 20, *p).sum(),
            [(0.1, 20)] * 2,
        ),
    ],
    ids=["logistic", "edges", "weibull", "gamma", "student", "cauchy", "mixture", "counts", "beta-binomial"],
)
def test_against_a_grid_and_a_climb(model, query, log_height, box):
    starts = np.random.default_rng(0).uniform(*np.transpose(box), size=(400, len(box)))
    start = max(starts, key=log_height)
    options = {"xatol": 1e-8, "fatol": 1e-13, "maxfev": 10_000}
    method = {"method": "L-BFGS-B", "tol": 1e-14} if len(box) > 2 else {"method": "Nelder-Mead", "options": options}
    found = optimize.minimize(lambda p: -log_height(p), start, bounds=box, **method)
    assert float(ask(model, query).value) == pytest.approx(found.x[0], abs=2e-5)


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        # The peak at m = 3 is the nearer, and lower by a factor of e^39. EM and Newton's method agree on this value.
        (
            "m ~ Flat(); s ~ Uniform(0.5, 2); y ~ Mixture([0.9, 0.1], [Normal(m, s), Normal(0, 5000)]); "
            "data y = [3, 1851, 1850, 1852.5, 1849, 1850.2]",
            "mle(m)",
            lambda: mpmath.mpf("1850.5399812443672911420768505807389"),
        ),
        ("x ~ Mixture([0.999, 0.001], [Normal(0, 1), Normal(1000.1, 1e-15)])", "mode(x)", lambda: mpmath.mpf("1000.1")),
        (
            "x ~ Mixture([1 - exp(-60), exp(-60)], [Gamma(shape=3, rate=1), LogNormal(0, 12)])",
            "mode(x)",
            lambda: mpmath.exp(-144),
        ),
        # The density is in proportion to (x - 2) e^-x + (x²/2 + 2x + 3) e^-2x - e^-x.
        (
            "a ~ Gamma(shape=2, rate=1); b ~ Gamma(shape=3, rate=2)",
            "mode(a + b)",
            lambda: mpmath.findroot(lambda x: (4 - x) * mpmath.exp(x) - x**2 - 3 * x - 4, 2.7),
        ),
    ],
)
def test_thirty_digits(model, query, expected):
    with mpmath.workdps(50):
        assert abs(ask(model, query).value / expected() - 1) < 1e-29


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (GROUP_MEANS.replace("Flat()", "Normal(0, 5)"), "map(tau)"),
        ("p ~ Beta(0.5, 3)", "map(p)"),
        (
            "g ~ Flat(-inf, 10); m ~ Flat(0, inf); s ~ Flat(0, inf); x ~ Weibull(shape=s, scale=m, loc=g); "
            "data x = [11.2, 12.9, 13.4, 14.1, 10]",
            "mle(g)",
        ),
        (
            "a ~ Flat(); s ~ Flat(0, inf); x ~ Mixture([0.5, 0.5], [Normal(a, s), Normal(0, 3)]); "
            "data x = [0.3, 1.7, 2.2, 2.4, -1.1]",
            "mle(a)",
        ),
    ],
)
def test_an_unbounded_function_has_no_maximum(model, query):
    found = refusal(model, query)
    assert found.cause == "undefined"
    assert "no maximum" in str(found)


FREE = "a ~ Flat(); s ~ Flat(0, inf); "
SIZES, TIMES, LEFT = np.array([0.5, 1.2, 1.9, 2.3, 3.1, 0.9, 1.6]), np.arange(6), [10.1, 6.2, 3.5, 2.3, 1.2, 0.9]
DECAY = FREE + f"k ~ Flat(); t = {TIMES.tolist()}; y ~ Normal(a*exp(-k*t), s); data y = "


def cut(law, lower, upper, values=SIZES):
    density = law.logpmf if hasattr(law, "logpmf") else law.logpdf
    return (density(values) - np.log(law.sf(lower) - law.sf(upper))).sum()


def decay_with_priors(p):
    curve = 10 * p[1] * np.exp(-p[0] * TIMES)
    s = np.sqrt(np.sqrt(9 + ((LEFT - curve) ** 2).sum()) - 3)  # the best scale
    return stats.norm.logpdf(LEFT, curve, s).sum() - s**2 / 2 - p[1] ** 2 / 8 - p[0]


FAR_OUT = {
    "poisson": (
        "l ~ Flat(0, inf); y ~ Truncated(Poisson(l), 1, inf); data y = [1, 2, 3]",
        "mle(l)",
        lambda p: cut(stats.poisson(p[0]), 0, np.inf, [1, 2, 3]),
    ),
    "normal": (
        FREE + f"y ~ Truncated(Normal(a, s), 0, inf); data y = {SIZES.tolist()}",
        "mle(a)",
        lambda p: cut(stats.norm(*p), 0, np.inf),
    ),
    "window": (
        FREE + f"y ~ Truncated(Normal(a, s), 0, 4); data y = {SIZES.tolist()}",
        "mle(a)",
        lambda p: cut(stats.norm(*p), 0, 4),
    ),
    "gamma": (
        f"r ~ Flat(0, inf); y ~ Truncated(Gamma(shape=2.5, rate=r), 0.4, inf); data y = {SIZES.tolist()}",
        "mle(r)",
        lambda p: cut(stats.gamma(2.5, scale=1 / p[0]), 0.4, np.inf),
    ),
    "shape": (
        f"a ~ Flat(0, inf); y ~ Truncated(Gamma(shape=a, rate=1), 0.4, 5); data y = {SIZES.tolist()}",
        "mle(a)",
        lambda p: cut(stats.gamma(p[0]), 0.4, 5),
    ),
    "censored": (
        "a ~ Flat(0, inf); r ~ Flat(0, inf); y ~ Gamma(shape=a, rate=r); t ~ Gamma(shape=a, rate=r); "
        f"data y = {SIZES.tolist()}; given t > 4",
        "mle(a)",
        lambda p: stats.gamma.logpdf(SIZES, p[0], 0, p[1]).sum() + stats.gamma.logsf(4, p[0], 0, p[1]),
    ),
    "cauchy": (
        f"m ~ Flat(); y ~ Truncated(Cauchy(m, 1), 0, 4); data y = {SIZES.tolist()}",
        "mle(m)",
        lambda p: cut(stats.cauchy(p[0]), 0, 4),
    ),
    "logistic": (
        f"m ~ Flat(); y ~ Truncated(Logistic(m, 1), 0, 4); data y = {SIZES.tolist()}",
        "mle(m)",
        lambda p: cut(stats.logistic(p[0]), 0, 4),
    ),
    "priors": (
        DECAY.replace(FREE + "k ~ Flat()", "a ~ Normal(0, 20); s ~ HalfNormal(1); k ~ Exponential(1)") + str(LEFT),
        "map(k)",
        decay_with_priors,
    ),
    "decay": (DECAY + str(LEFT), "mle(k)", lambda p: -((LEFT - 10 * p[1] * np.exp(-p[0] * TIMES)) ** 2).sum()),
    "small-units": (
        DECAY + f"[{', '.join(f'{y}e-9' for y in LEFT)}]",
        "mle(k)",
        lambda p: -((LEFT - 10 * p[1] * np.exp(-p[0] * TIMES)) ** 2).sum(),
    ),
    "large-units": (
        DECAY + f"[{', '.join(f'{y}e9' for y in LEFT)}]",
        "mle(k)",
        lambda p: -((LEFT - 10 * p[1] * np.exp(-p[0] * TIMES)) ** 2).sum(),
    ),
}


@pytest.mark.parametrize(("model", "query", "log_height"), FAR_OUT.values(), ids=FAR_OUT)
def test_terms_that_cancel_far_out(model, query, log_height):
    options = {"xatol": 1e-8, "fatol": 1e-13}
    found = optimize.minimize(lambda p: -log_height(p), [1, 1], method="Nelder-Mead", options=options)
    assert float(ask(model, query).value) == pytest.approx(found.x[0], abs=2e-6)


@pytest.mark.parametrize(
    ("model", "query", "expected"),
    [
        ("l ~ Exponential(1); y ~ Truncated(Poisson(l), 1, inf); data y = [1, 1]", "mode(l)", 0),
        ("x ~ Density((exp(-x) - exp(-3*x))/x, 0, inf)", "mode(x)", 0),
        ("x ~ Density(x^3/(exp(x) - 1), 0, inf)", "mode(x)", 3 + special.lambertw(-3 * np.exp(-3)).real),
        ("x ~ Normal(5, 1)", "mode(3 + 1/x)", 3 + 2 / (5 + 33**0.5)),
        ("x ~ Normal(1, 1); y ~ Normal(2, 1)", "mode(x*y)", 0),
        (FREE + "y ~ Laplace(a, s); data y = [1, 2, 4, 9]", "mle(s)", 2.5),
        ("p ~ Dirichlet([1, 1, 1]); y ~ Binomial(5, p[1] + p[3]); data y = 4", "mle(p[2])", 0.2),
        ("m ~ Normal(0, 1); y ~ Uniform(m - 1/2, m + 1/2); data y = [0, 1]", "mle(m)", 0.5),
        ("m ~ Flat(); y ~ Cauchy(m, 1); data y = [-3, 3]", "map(abs(m))", 8**0.5),
    ],
)
def test_edges_holes_and_ridges(model, query, expected):
    assert float(ask(model, query).value) == pytest.approx(expected, rel=1e-11)


def test_a_scale_needs_a_fit_that_is_not_perfect():
    assert refusal(FREE + "y ~ Laplace(a, s); data y = [2, 2]", "mle(s)").cause == "undefined"
    assert refusal(FREE + "y ~ Laplace(a, s); data y = [1, 2, 4, 9]", "mle(a)").cause == "tie"


def test_a_tie_is_shown_and_only_matters_where_the_value_differs():
    assert refusal(TWINS, "mle(a)").cause == "tie"
    assert 3 < ask(TWINS, "mle(max(a, b))").value < 5
    assert refusal("n ~ Poisson(3)", "mode(n)").cause == "tie"
    assert refusal("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b, 1); data y = 1", "mle(a)").cause == "tie"
    # The peak near 7 is the higher, by about e^-544.
    close = "x ~ Mixture([0.4, 0.4, 0.2], [Normal(0, 1), Normal(7, 1), Normal(40, 1)])"
    assert refusal(close, "mode(x)").cause == "reach"


def test_what_is_not_shown_is_out_of_reach(monkeypatch):
    assert refusal("symbol k: positive; m ~ Flat(); y ~ Cauchy(m, k); data y = [1, 2, 5]", "mle(m)").cause == "reach"
    monkeypatch.setattr("bayessym.numeric.search.branch_and_bound.MOST_WORK", 10_000)
    found = refusal(TWINS, "mle(a)")
    assert found.cause == "reach"
    assert "10,000 operations" in str(found)


a, b = Unknown.on("a", Rational(0), sympy.oo), Unknown.on("b", -sympy.oo, sympy.oo)
FORMULAS = [
    (a ** (b + 2) * exp(-a * b**2), lambda a, b: (b + 2) * mpmath.log(a) - a * b**2),
    (Gamma(a + 7) / Gamma(a) / Gamma(a + b**2), lambda a, b: mpmath.log(mpmath.rf(a, 7) * mpmath.rgamma(a + b**2))),
    (Phi(b / a) * Logistic(a * b), lambda a, b: mpmath.log(mpmath.ncdf(b / a) / (1 + mpmath.exp(-a * b)))),
    (1 / (1 + (b - 1) ** 2 / a**2), lambda a, b: -mpmath.log1p((b - 1) ** 2 / a**2)),
    (exp(-(b**2)) / 3 + a * exp(b), lambda a, b: mpmath.log(mpmath.exp(-(b**2)) / 3 + a * mpmath.exp(b))),
    (exp(sympy.sin(a * b) - absolute(b - a) * sqrt(a)), lambda a, b: mpmath.sin(a * b) - abs(b - a) * mpmath.sqrt(a)),
    (exp(If(Less(b, a), log(a), sympy.atan(b))), lambda a, b: mpmath.log(a) if b < a else mpmath.atan(b)),
    (
        GammaQ(Rational(5, 2), a) * BetaI(Rational(2), Rational(7, 2), Logistic(b)),
        lambda a, b: mpmath.log(
            mpmath.gammainc(2.5, a, regularized=True)
            * mpmath.betainc(2, 3.5, 0, 1 / (1 + mpmath.exp(-b)), regularized=True)
        ),
    ),
    (
        (a - 3) * exp(-a) + (a**2 / 2 + 2 * a + 3) * exp(-2 * a),
        lambda a, b: mpmath.log((a - 3) * mpmath.exp(-a) + (a**2 / 2 + 2 * a + 3) * mpmath.exp(-2 * a)),
    ),
    (
        (1 - exp(-a * exp(b))) / (exp(-a) - exp(-3 * a)),
        lambda a, b: mpmath.log(mpmath.expm1(-a * mpmath.exp(b)) / mpmath.expm1(-2 * a)) + a,
    ),
    (exp(-(b**2) / a**2 / 2) / Phi(b / a), lambda a, b: -((b / a) ** 2) / 2 - mpmath.log(mpmath.ncdf(b / a))),
    (
        1 / Either(Phi(b + a) - Phi(b), Phi(-b) - Phi(-b - a)),
        lambda a, b: -mpmath.log(mpmath.ncdf(-b) - mpmath.ncdf(-b - a)),
    ),
    (
        GammaQ(a, exp(b / 3)) / Gamma(a),
        lambda a, b: mpmath.log(mpmath.gammainc(a, mpmath.exp(b / 3)) / mpmath.gamma(a) ** 2),
    ),
    (GammaP(a, exp(b / 3)), lambda a, b: mpmath.log(mpmath.gammainc(a, 0, mpmath.exp(b / 3), regularized=True))),
]


@pytest.mark.parametrize(("formula", "oracle"), FORMULAS)
def test_enclosures_hold_the_value_and_its_derivatives(formula, oracle):
    draws = np.random.default_rng(3)
    points = np.c_[np.exp(draws.normal(0, 2, 25)), draws.normal(0, 4, 25)]
    widths = np.abs(points) * 10 ** draws.uniform(-15, 0, (2, 25, 2))
    bounds = Enclosure(formula, [a, b])(Interval(points - widths[0], points + widths[1]), 2)
    parts = {(0, 0): bounds.value, (1, 0): bounds.slopes[:, 0], (0, 1): bounds.slopes[:, 1]}
    parts |= {(2, 0): bounds.bends[:, 0, 0], (1, 1): bounds.bends[:, 0, 1], (0, 2): bounds.bends[:, 1, 1]}
    with mpmath.workdps(40):
        for orders, part in parts.items():
            for point, lo, hi in zip(points, part.lo, part.hi, strict=True):
                assert lo - 1e-30 <= mpmath.diff(oracle, tuple(map(mpmath.mpf, point)), orders) <= hi + 1e-30


def test_concavity_is_never_claimed_falsely():
    concave = [exp(-(a**2) + a * b - b**2), a**3 * Phi(a - b), exp(b - exp(a + b) - absolute(b)), 1 / Gamma(a)]
    others = [exp(-(a**2) + 3 * a * b - b**2), 1 / (1 + b**2), 1 / a, exp(-(b**2) / a**2), Phi(a * b), 1 + exp(b), a**b]
    assert all(is_log_concave(formula, {a, b}) for formula in concave)
    assert not any(is_log_concave(formula, {a, b}) for formula in others)


@pytest.mark.parametrize(
    ("model", "query", "holds", "fails"),
    [
        ("symbol s: real; b ~ Normal(0, 1); y ~ Normal(b*s, 1); data y = 0", "mle(b)", 1, 0),
        ("symbol s: count; l ~ Exponential(1); y ~ Poisson(l*s); data y = 0", "mle(l)", 1, 0),
        ("symbol s: real; x ~ Density(exp(s*x^2), -1, 2)", "mode(x)", -1, 1),
        ("symbol s: real; a ~ Flat(); b ~ Flat(); y ~ Normal(a + b*[1, s], 1); data y = [1, 3]", "mle(a + b)", 2, 1),
        ("symbol s: real; m ~ Flat(); d ~ HalfNormal(1); y ~ Normal(m, d); data y = [1, s]", "mle(m)", 3, 1),
    ],
)
def test_a_maximum_in_symbols_says_where_it_exists(model, query, holds, fails):
    proviso = sympy.And(*ask(model, query).conditions)
    (s,) = proviso.free_symbols
    assert proviso.subs(s, holds) and not proviso.subs(s, fails)


def test_a_maximum_on_an_edge_where_one_term_of_a_sum_vanishes():
    model = "a ~ Exponential(1); b ~ Exponential(2); y ~ Poisson(a + b); data y = 4"  # a^4 exp(-2 a) along b = 0
    assert [float(ask(model, query)) for query in ("map(a)", "map(b)")] == [2, 0]


def test_a_correlation_whose_likelihood_has_no_value_at_the_ends():
    model = "r ~ Uniform(-1, 1); y ~ Normal(r/2, var=1 - r^2); data y = 0.2"
    assert float(ask(model, "mle(r)")) == pytest.approx(0.9540551653165045, rel=1e-14)


def test_an_atom_that_a_symbol_may_remove_is_not_the_mode():
    assert refusal("symbol c: real; x ~ Normal(3, 1)", "mode(c*x)").cause == "reach"
