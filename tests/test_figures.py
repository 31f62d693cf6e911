import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats

import bayessym as bs

COIN = "p ~ Beta(2, 3)\nk ~ Binomial(4, p)\ndata k = [1, 4, 3]\n"


def axis():
    return Figure().add_subplot()


def test_prior_beside_posterior():
    prior, posterior = bs.loads(COIN).plot("p", ax=axis()).lines
    assert np.allclose(prior.get_ydata(), stats.beta(2, 3).pdf(prior.get_xdata()), atol=1e-6)
    assert np.allclose(posterior.get_ydata(), stats.beta(10, 7).pdf(posterior.get_xdata()), atol=1e-6)


def test_cdf():
    line = bs.loads(COIN).plot("p", ax=axis(), cdf=True).lines[-1]
    assert np.allclose(line.get_ydata(), stats.beta(10, 7).cdf(line.get_xdata()), atol=1e-6)


def test_bars_of_the_predictive():
    heights = [bar.get_height() for bar in bs.loads(COIN).plot("k", ax=axis()).patches]
    assert np.allclose(heights, [*stats.betabinom(4, 2, 3).pmf(range(5)), *stats.betabinom(4, 10, 7).pmf(range(5))])


def test_learning_narrows():
    peaks = [max(line.get_ydata()) for line in bs.loads(COIN).plot("p", ax=axis(), learning=True).lines]
    assert len(peaks) == 4 and peaks[-1] > peaks[0] * 1.5


def test_a_predictive_that_needs_two_integrals(root):
    post = bs.load(root / "derivations" / "overlay-censored.bayes")
    line = post.plot("t", ax=axis()).lines[-1]
    xs, ys = line.get_xdata(), line.get_ydata()
    assert np.interp(10, xs, ys) == pytest.approx(0.13666926, rel=2e-3)
    assert integrate.trapezoid(ys, xs) == pytest.approx(1, abs=2e-3)


def test_contours_lie_around_the_mode_and_an_improper_prior_is_left_out():
    post = bs.loads("a ~ Flat()\nb ~ Flat()\ny ~ Normal(a + b*[-1, 0, 1], 1)\ndata y = [3, 5, 7]")
    ax = post.plot("a", "b", ax=axis())
    assert np.mean(ax.get_xlim()) == pytest.approx(5, abs=0.05) and np.mean(ax.get_ylim()) == pytest.approx(2, abs=0.05)
    assert len(post.plot("a", ax=axis()).lines) == 1


def test_symbols_cannot_be_drawn():
    with pytest.raises(bs.Refusal, match="symbols"):
        bs.loads("symbol a: positive\np ~ Beta(a, 1)").plot("p", ax=axis())


def test_matplotlib_loads_only_for_a_figure():
    code = f"import sys, bayessym; bayessym.loads({COIN!r}).derivation().latex(); print('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"
