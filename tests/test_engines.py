"""The two engines share no arithmetic and no rule, and must agree."""

import mpmath
import pytest
from flint import ctx
from quadrature_checks import OVERLAY

import bayessym as bs


@pytest.mark.parametrize(
    ("model", "queries", "digits"),
    [
        ("m ~ Cauchy(0, 1); y ~ Normal(m, 0.002); data y = [731.204, >=731.207]", ["evidence()", "sd(m)"], 25),
        ("m ~ Logistic(0, 2); y ~ Laplace(m, 0.5); data y = [0.4, -0.8, 1.7]", ["mean(abs(m - 1))"], 25),
        ("p ~ Beta(0.4, 0.7); y ~ Cauchy(p, 0.4); data y = [0.3, 0.9]", ["mean(log(p))"], 12),
        ("r ~ LogNormal(0, 1); k ~ Poisson(r); data k = repeat([0, 1, >=2], [50, 30, 9])", ["P(k = 3)"], 25),
        ("n ~ Poisson(30); y ~ Cauchy(n, 2); data y = 41.5", ["mean(n)"], 25),
        (
            "k ~ Gamma(shape=2, rate=1); y ~ Weibull(shape=k, scale=7); data y = [1, 2, 3, 4, 5, 6, 8, 9, 11, >=9]",
            ["evidence()"],
            25,
        ),
        ("r ~ LogNormal(0, 1); y ~ Normal(r, 1); data y = 1", ["mean(exp(-r * log(3) * 1234/2345))"], 12),
        (OVERLAY, ["mean(mu)"], 4),
    ],
    ids=["far peak", "kinks", "singular ends", "censored counts", "sum", "powers of data", "held log", "plane"],
)
def test_the_engines_agree(model, queries, digits):
    text = model.replace("; ", "\n")
    tuned, plain = (bs.loads(text, digits=digits, engine=engine).solve(queries) for engine in ("arb", "mpmath"))
    for one, other in zip(tuned, plain, strict=True):
        assert one.method == "quadrature"
        with mpmath.workdps(60):
            assert abs(one.value / other.value - 1) < mpmath.mpf(10) ** -digits


@pytest.mark.parametrize("engine", ["arb", "mpmath"])
def test_the_callers_precision_is_left_alone(engine):
    before = mpmath.mp.prec, ctx.prec
    bs.loads("m ~ Logistic(0, 1)\ny ~ Normal(m, 1)\ndata y = 1", engine=engine).ask("mean(m)")
    assert (mpmath.mp.prec, ctx.prec) == before


def test_an_unknown_engine_is_a_fault():
    with pytest.raises(bs.InputError, match="arb or mpmath"):
        bs.loads("m ~ Normal(0, 1)", engine="scipy")
