"""Searches along a double integral that has no tiles, and lattices in mixed precision. The oracle is mpmath."""

import mpmath as mp
import pytest

import bayessym as bs
from bayessym.numeric import engines
from bayessym.numeric.cubature.mixed_precision import PreciseCubature
from bayessym.numeric.nested.marginal import EstimatedMarginal

DIGITS = 12
SPIKED = "Density(exp(-a^2/2)*(1 + 2*10^7*exp(-(10^7*(a^3 + a - 1))^2)), -5, 5)"  # a third of it is at 0.68233


def logistic(z):
    return mp.exp(-z) / (1 + mp.exp(-z)) ** 2


@pytest.fixture
def interpolated(monkeypatch):
    """No tiles are affordable. The list has an entry for each part that is read from an estimated marginal."""
    parts, part = [], EstimatedMarginal.part
    monkeypatch.setattr(engines, "UNASKED_WORK", 0.0)
    monkeypatch.setattr(EstimatedMarginal, "part", lambda *args: parts.append(args) or part(*args))
    return parts


def marginal(a):
    """The density of a, where a - b is logistic and b is uniform on (0, 1), times a standard normal prior."""
    return mp.npdf(a) * (1 / (1 + mp.exp(-a)) - 1 / (1 + mp.exp(1 - a)))


def solved(condition, query):
    model = f"a ~ Normal(0, 1)\nb ~ Uniform(0, 1)\ny ~ Logistic(a - b, 1)\ndata y = 0\n{condition}"
    (answer,) = bs.loads(model, digits=DIGITS).solve([query])
    return answer


@pytest.mark.parametrize("level", ["0.3", "0.999"])
def test_a_quantile_is_read_from_the_interpolant(interpolated, level):
    at = solved("", f"quantile(a, {level})").value
    with mp.workdps(20):
        share = mp.quad(marginal, [-12, -3, 0, at]) / mp.quad(marginal, [-12, -3, 0, 3, 12])
        assert interpolated and abs(share - mp.mpf(level)) < 1e-12


def test_a_gap_in_the_range_is_left_out(interpolated):
    at = solved("given abs(a) > 1/2", "quantile(a, 0.6)").value
    with mp.workdps(20):
        left = mp.quad(marginal, [-12, -3, -0.5])
        share = (left + mp.quad(marginal, [0.5, at])) / (left + mp.quad(marginal, [0.5, 3, 12]))
        assert interpolated and at > 0.5 and abs(share - mp.mpf("0.6")) < 1e-12


def test_a_shortest_interval_is_read_from_the_interpolant(interpolated):
    low, high = solved("", "hdi(a, 0.9)").value
    with mp.workdps(20):
        share = mp.quad(marginal, [low, 0, high]) / mp.quad(marginal, [-12, -3, 0, 3, 12])
        assert interpolated and abs(share - mp.mpf("0.9")) < 1e-11 and abs(marginal(low) / marginal(high) - 1) < 1e-10


def test_a_hidden_spike_is_not_interpolated_over(interpolated):
    model = f"a ~ {SPIKED}\nb ~ Uniform(0, 1)\ny ~ Logistic(a - b, 1)\ndata y = 0"
    (answer,) = bs.loads(model, digits=4).solve(["quantile(a, 0.6)"])
    assert answer.refusal.cause == "reach" if answer.refusal else abs(answer.value - 0.68233) < 1e-4


@pytest.mark.slow
def test_each_search_is_audited_at_any_digits():
    """With no data there is no evidence to audit. One search keeps clear of the spike, and the next meets it."""
    post = bs.loads(f"a ~ {SPIKED}\nb ~ Logistic(0, 0.01)\nc ~ Logistic(a + b, 0.01)", digits=2)
    clear, inside = post.solve(["quantile(c, 0.1)", "quantile(c, 0.6)"])
    assert abs(clear.value + 1.05) < 0.01
    assert inside.refusal.cause == "reach" if inside.refusal else abs(inside.value - 0.68) < 0.05


def test_three_levels_have_more_digits_than_doubles(monkeypatch):
    """The sums u = a + b, v = b + c and w = c + a are independent, and a = (u - v + w)/2."""
    refined, refine = [], PreciseCubature.refine
    monkeypatch.setattr(PreciseCubature, "refine", lambda self, digits: refined.append(refine(self, digits)))
    lines = [f"{x} ~ Flat(-inf, inf)" for x in "abc"]
    for j, form in enumerate(["a + b", "b + c", "c + a"]):
        lines += [f"y{j} ~ Normal({form}, 1)", f"z{j} ~ Logistic({form}, 4)", f"data y{j} = {j}", f"data z{j} = 1.5"]
    (answer,) = bs.loads("\n".join(lines), digits=16).solve(["mean(a)"])
    with mp.workdps(24):

        def moment(j, power):
            return mp.quad(lambda u: u**power * mp.npdf(u, j) * logistic((u - 1.5) / 4), [-12, -4, 1, 6, 14])

        u, v, w = (moment(j, 1) / moment(j, 0) for j in range(3))
        assert len(refined) > 1 and abs(answer.value / ((u - v + w) / 2) - 1) < 1e-16
