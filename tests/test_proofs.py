"""Single integrals are proved, and no mass is missed. The oracles are `mpmath.quad`, told where each feature is."""

import mpmath as mp
import pytest
from quadrature_checks import OVERLAY, average, check
from random_integrals import judge

import bayessym as bs
from bayessym.numeric import engines
from bayessym.numeric.proofs import cover, upper_bounds

SEEDS = range(4)  # benchmarks/bounds.py runs many more
SPIKE = "exp(-1e14*(x*exp(x) - 1)^2)"  # at x = W(1), which no formula shows


def spike(x):
    return mp.exp(-(10**14) * (x * mp.exp(x) - 1) ** 2)


def ask(model, query, digits=10):
    (answer,) = bs.loads(model.replace("; ", "\n"), digits=digits).solve([query])
    return answer


def test_bounds_hold_the_values_of_both_engines_at_twice_the_digits():
    verdicts = [judge(seed) for seed in SEEDS]
    assert [verdict.kind for verdict in verdicts] == ["bound"] * len(SEEDS)
    assert not any(verdict.outside for verdict in verdicts)


def test_that_check_finds_a_fault_in_the_rule(monkeypatch):
    monkeypatch.setattr(cover, "LOG_RHO", 3 * cover.LOG_RHO)
    assert any(judge(seed, ("arb",)).outside for seed in SEEDS)


def test_that_check_finds_a_fault_in_a_tail(monkeypatch):
    true = upper_bounds.Ceilings.on_tails
    monkeypatch.setattr(upper_bounds.Ceilings, "on_tails", lambda *args: true(*args) - 30)
    assert any(judge(seed, ("arb",)).outside for seed in SEEDS)


@pytest.mark.parametrize(
    ("model", "query", "weight", "asked"),
    [
        (
            f"x ~ Uniform(0, 2); k ~ Poisson(1 + 50*{SPIKE}); data k = 30",
            "mean(x)",
            lambda s: (1 + 50 * s) ** 30 * mp.exp(-50 * s),
            lambda x: x,
        ),
        (f"x ~ Uniform(0, 2); k ~ Bernoulli(1 - {SPIKE}/2); data k = 1", "mean(x)", lambda s: 1 - s / 2, lambda x: x),
        (f"x ~ Improper(1 + 1e-6*{SPIKE}, 0, 2)", "mean(x)", lambda s: 1 + s / 10**6, lambda x: x),
        ("x ~ Uniform(0, 2)", f"mean(x + {SPIKE})", lambda s: 1, lambda x: x + spike(x)),
    ],
    ids=["likelihood", "dip", "faint in the prior", "asked"],
)
def test_a_hidden_spike_is_summed(model, query, weight, asked):
    def truth():
        points = [0, *(mp.lambertw(1).real + mp.mpf(j) / 10**8 for j in (-60, -20, -8, -4, 0, 4, 8, 20, 60)), 2]
        return average(lambda x: weight(spike(x)), points)(asked)

    check(model, {query: truth}, digits=16)


def test_a_far_bump_is_summed():
    def term(n):
        rate = 1 + 5000 * mp.exp(-((n + mp.log(1 + n * n) - 300) ** 2))
        return mp.mpf(3) ** n / mp.factorial(n) * rate**3000 * mp.exp(-rate)

    model = "n ~ Poisson(3); k ~ Poisson(1 + 5000*exp(-(n + log(1 + n^2) - 300)^2)); data k = 3000"
    check(model, {"mean(n)": lambda: mp.fsum(n * term(n) for n in range(400)) / mp.fsum(map(term, range(400)))})


def test_a_quantile_and_an_interval_lie_in_a_spike_that_holds_the_mass():
    model = f"x ~ Uniform(0, 2); k ~ Bernoulli(1e-20 + {SPIKE}/2); data k = 1"
    assert ask(model, "quantile(x, 0.9)").error_kind == "bound"
    assert all(abs(end - mp.lambertw(1)) < 1e-7 for end in ask(model, "hdi(x, 0.9)").value)


@pytest.mark.parametrize(
    ("model", "query", "kind"),
    [
        ("p ~ Beta(0.01, 0.02); y ~ Cauchy(p, 1); data y = 0.3", "mean(p)", "bound"),
        ("x ~ Logistic(0, 1); y ~ Cauchy(x, 1); data y = 2", "mean(abs(x - mean(x)))", "bound"),
        ("x ~ Logistic(1e9, 1e-3); y ~ Cauchy(x, 1e-3); data y = 1000000000.002", "mean(x) - 1e9", "bound"),
        ("x ~ Logistic(0, 1); y ~ Cauchy(x, 1); data y = 2", "P(x + atan(x) + exp(x) > 2)", "estimate"),
        (OVERLAY, "mean(mu)", "bound"),
    ],
    ids=["strong poles", "an integral as a constant", "far from zero", "an unsolved edge", "two dimensions"],
)
def test_an_answer_says_whether_it_is_proved(model, query, kind):
    assert ask(model, query).error_kind == kind


def test_the_mpmath_engine_finds_the_spike_and_claims_no_proof():
    text = f"x ~ Uniform(0, 2)\nk ~ Bernoulli(1e-20 + {SPIKE}/2)\ndata k = 1"
    answer = bs.loads(text, digits=8, engine="mpmath").ask("mean(x)")
    assert answer.error_kind == "estimate" and abs(answer.value - mp.lambertw(1)) < 1e-7


PLANE = "x ~ Normal(0, 1); z ~ Normal(x, 1); "
BLOB = "exp(-1e6*((x*exp(x) - 1)^2 + (z + atan(z) - x)^2))"


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (PLANE + f"k ~ Bernoulli(1 - {BLOB}/2); data k = 1", "evidence()"),
        (PLANE + "k ~ Bernoulli(0.5 + exp(-1e12*(z + atan(z) - x)^2)/4 + atan(x)/9); data k = 1", "evidence()"),
        (
            PLANE + "k ~ Bernoulli(1e-60 + exp(-1e5*((x + atan(x) - 9)^2 + (z + atan(z) + 5)^2))/2); data k = 1",
            "evidence()",
        ),
        (PLANE, f"mean(1 + {BLOB})"),
        (f"x ~ Uniform(0, 2); k ~ Bernoulli(1 - {SPIKE}/2); data k = 1", "P(x + atan(x) + exp(x) > 2)"),
        ("x ~ Uniform(0, 2); k ~ Bernoulli(1e-30 + exp(-1e40*(x*exp(x) - 1)^2)/2); data k = 1", "mean(x)"),
    ],
    ids=["dip", "curve", "far bump", "asked", "beside an unsolved edge", "too narrow for doubles"],
)
def test_mass_that_an_estimate_misses_is_refused(monkeypatch, model, query):
    monkeypatch.setattr(engines, "UNASKED_WORK", 0)  # as for a formula that is too costly to be proved unasked
    refusal = ask(model, query, digits=8).refusal
    assert refusal and refusal.cause == "reach" and "a peak or a dip near" in refusal.message


def test_a_demand_for_proof_gives_a_bound_or_a_refusal():
    post = bs.loads("x ~ HalfNormal(1)\ny ~ Cauchy(x, 1)\ndata y = 1", digits=12, prove=True)
    mean, median, edge, interval = post.solve(["mean(x)", "median(x)", "P(x + exp(x) + atan(x) > 2)", "hdi(x, 0.5)"])
    assert mean.error_kind == median.error_kind == "bound" and not (mean.refusal or median.refusal)
    for refused in (edge, interval):
        assert refused.refusal.cause == "reach" and "cannot be proved" in refused.refusal.message
    with pytest.raises(bs.InputError, match="only estimates"):
        bs.loads("x ~ Normal(0, 1)", engine="mpmath", prove=True)
