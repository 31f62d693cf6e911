"""Integrals inside one another. With the exact rules turned off, the closed form is the oracle."""

from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
from mpmath import mpf, pi, sqrt
from quadrature_checks import OVERLAY, check

import bayessym as bs
from bayessym.numeric import engines, parallel


def by_quadrature(model, queries, digits):
    post = bs.loads(model.replace("; ", "\n"), digits=digits)
    post.inference = post.problem.inference(post.numerics, rules=False)
    return post.solve(queries)


@pytest.mark.parametrize(
    ("model", "queries", "digits"),
    [
        (
            "v ~ InverseGamma(3, 2); m ~ Normal(1, sqrt(v)); y ~ Normal(m, sqrt(v)); data y = [0.4, 2.5, 1.9]",
            ["evidence()", "mean(m)", "sd(v)", "P(m > 2)"],
            30,
        ),
        (
            "a ~ Normal(0, 30); b ~ Normal(0, 10); y ~ Normal(a + b*[999, 1000, 1002], 0.5); data y = [3.1, 3.2, 4]",
            ["evidence()", "mean(a)", "corr(a, b)", "P(a + 990*b > 0)"],
            30,
        ),
        (
            "a ~ Normal(0, 1); b ~ Normal(0, 2); c ~ Normal(1, 1); y ~ Normal(a + b + c, 1); data y = 2",
            ["evidence()", "mean(b)"],
            6,
        ),
        ("x ~ Uniform(-2, 3); y ~ Uniform(x - 1, x + 2)", ["mean(y^2 | y > 1/2)"], 12),
    ],
    ids=["funnel", "ridge", "three dimensions", "edges that meet"],
)
def test_quadrature_finds_what_the_exact_rules_do(model, queries, digits):
    exact = bs.loads(model.replace("; ", "\n"), digits=digits + 5).solve(queries)
    for answer, truth in zip(by_quadrature(model, queries, digits), exact, strict=True):
        assert (answer.method, truth.method) == ("quadrature", "exact")
        with mpmath.workdps(60):
            assert abs(answer.value / truth.value - 1) < mpf(10) ** -digits


def test_the_censored_overlay():
    truths = {
        "evidence()": lambda: "0.001069818010470686961521876200422",
        "sd(mu)": lambda: "0.8090030984508070540970828644645",
        "P(t > 10)": lambda: "0.1814463905580861406706128494882",
    }
    check(OVERLAY, truths)


@pytest.mark.slow
def test_a_cone_and_a_circle():
    truths = {"mean(sqrt(x^2 + y^2))": lambda: sqrt(pi / 2), "P(x^2 + y^2 < 1)": lambda: 1 - mpmath.exp(-0.5)}
    check("x ~ Normal(0, 1); y ~ Normal(0, 1)", truths, 12)


def test_a_small_region_whose_edge_has_no_formula():
    """The curve is a circle of radius 1/100 in disguise, far from where any probe would fall."""
    model = "x ~ Uniform(0, 10); y ~ Uniform(0, 10)"
    square = "((x - 7)^2 + (y - 3)^2)"
    check(model, {f"P({square}^3 + {square} < 1e-4 + 1e-12)": lambda: pi / 10**6}, 6)


def test_mirrored_modes_both_count():
    model = """a ~ Normal(0, 10); b ~ Normal(0, 10); y ~ Mixture([0.5, 0.5], [Normal(a, 0.3), Normal(b, 0.3)])
data y = [-5.1, -4.2, -6, -5.5, -4.9, -5.2, 5.1, 4.2, 6, 5.5, 4.9, 5.3, 4.7]"""
    check(model, {"P(a < b)": lambda: 0.5}, 8)


@pytest.mark.slow
def test_logs_that_cancel_between_levels():
    """As r grows, its own factors and the inner integral are each about exp(r log r)."""
    model = "r ~ HalfCauchy(5); m ~ LogNormal(0, 1); y ~ NegativeBinomial(r, r/(r + m)); data y = [0, 1, 1, 4]"
    check(model, {"P(r < 3) + P(r > 3)": lambda: 1}, 12)


def test_maxima_on_kinks_and_corners():
    box = "a ~ Normal(0, 10); w ~ LogNormal(0, 1); y ~ Uniform(a, a + w); data y = [3.1, 4.2, 5.5]"
    check(box, {"map(w)": lambda: "2.4", "mle(a)": lambda: "3.1"})
    # A line with the least sum of absolute errors goes through two of the points.
    xs, ys = range(1, 7), [1.2, 1.9, 3.4, 3.8, 5.5, 5.9]
    line = f"a ~ Flat(); b ~ Flat(); y ~ Laplace(a + b*{list(xs)}, 1); data y = {ys}"
    pairs = [(i, j) for j in range(6) for i in range(j)]

    def loss(pair):
        i, j = pair
        return sum(abs(y - ys[i] - (ys[j] - ys[i]) / (j - i) * (x - xs[i])) for x, y in zip(xs, ys, strict=True))

    assert min(pairs, key=loss) == (0, 5)
    check(line, {"mle(b)": lambda: "0.94"})


def test_a_smooth_joint_maximum():
    post = bs.loads(OVERLAY)
    mu, sigma = post.ask("mle(mu)").value, post.ask("mle(sigma)").value

    def log_likelihood(m, s):
        measured = sum(mpmath.log(mpmath.npdf(mpf(t), m, s)) for t in ("7.5", "8.1", "6.9"))
        return measured + 2 * mpmath.log(mpmath.ncdf((m - 9) / s))

    with mpmath.workdps(50):
        assert all(abs(mpmath.diff(log_likelihood, (mu, sigma), order)) < 1e-29 for order in ((1, 0), (0, 1)))


@pytest.mark.parametrize(
    "pool", [lambda: ThreadPoolExecutor(2), lambda: parallel.processes(2)], ids=["threads", "jobs"]
)
def test_an_executor_gives_the_same_digits(pool, monkeypatch):
    monkeypatch.setattr(parallel, "WORTHWHILE", 0)
    monkeypatch.setattr(engines, "UNASKED_WORK", 0)  # a proof stays in this process
    alone = bs.loads(OVERLAY, digits=10).ask("mean(mu)")
    with pool() as executor:
        submitted, submit = [], executor.submit
        monkeypatch.setattr(executor, "submit", lambda *job: submitted.append(job) or submit(*job))
        shared = bs.loads(OVERLAY, digits=10, executor=executor).ask("mean(mu)")
    assert submitted
    assert (shared.value, shared.error) == (alone.value, alone.error)
