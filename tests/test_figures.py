import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats

import bayessym as bs
from bayessym.plots.figures import draw, image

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


BOXES = """counts = {"S": {1: 3, 2: 1, 3: 0}, "L": {1: 0, 2: 2, 3: 2}}
box ~ Categorical({"S": 1, "L": 1})
x ~ Categorical(counts[box])
"""


def chart(text, lang="en"):
    post = bs.loads(text)
    return draw(post.inference, post.problem.figures[0], lang, axis())


def heights(ax):
    return [[bar.get_height() for bar in bars] for bars in ax.containers]


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_scaled_table_is_one_row_of_bars():
    ax = chart(BOXES + "plot 8 * pmf(x)")
    assert heights(ax) == [[3, 3, 2]] and ax.get_legend() is None
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$x$", "8 × probability")


def test_tables_stand_side_by_side_under_their_conditions():
    ax = chart(BOXES + 'plot 4 * pmf(x | box = "S"), 4 * pmf(x | box = "L"), 4 * pmf(x)')
    assert heights(ax) == [[3, 1, 0], [0, 2, 2], [1.5, 1.5, 1]]
    assert entries(ax) == ["box = S", "box = L", "overall"]
    assert len({bar.get_x() for bar in ax.patches}) == 9


@pytest.mark.parametrize(
    ("tables", "legend"),
    [
        ("prior(pmf(x)), pmf(x)", ["prior predictive", "posterior predictive"]),
        ("prior(pmf(box)), pmf(box)", ["prior", "posterior"]),
        ("pmf(x), 2 * pmf(x)", ["probability", "2 × probability"]),
        ("pmf(x), pmf(x + 1)", ["x", "x + 1"]),
        ("pmf(x | x >= 2), pmf(x)", ["x ≥ 2", "overall"]),
        ("pmf(x), pmf(box)", ["x, posterior predictive", "box, posterior"]),
    ],
)
def test_a_legend_says_what_differs(tables, legend):
    assert entries(chart(BOXES + f"data x = 2\nplot {tables}")) == legend


def test_a_plain_pmf_is_still_before_and_after():
    assert entries(chart(BOXES + "data x = 2\nplot pmf(box)")) == ["prior", "posterior"]


def test_answers_are_drawn_from_python():
    post = bs.loads(BOXES)
    assert heights(post.plot(post.ask("8 * pmf(x)"), ax=axis())) == [[3, 3, 2]]
    with pytest.raises(bs.InputError, match="no variable beside"):
        post.plot(post.ask("pmf(x)"), "x", ax=axis())


def test_a_label_in_a_legend_is_text():
    label = "$a*b_{$"
    ax = chart((BOXES + 'plot pmf(x | box = "S"), pmf(x | box = "L")').replace('"S"', f'"{label}"'))
    assert entries(ax)[0] == f"box = {label}" and image(ax.figure, "png")


def test_the_caption_of_bars_is_in_the_pages_notation():
    text = bs.loads(BOXES + "data x = 2\nplot 8 * pmf(x)").derivation().text("page.md")
    assert r"The values of $`8\,P(x \mid \mathcal{D})`$" in text


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("plot x, pmf(x)", bs.InputError, "beside a table"),
        ("plot 2 * pmf(x, box)", bs.InputError, "one variable"),
        ("plot 2 * pmf(y)", bs.InputError, "not defined"),
        ("symbol n: count\nplot n * pmf(x)", bs.Refusal, "symbols remain"),
        ("plot pmf(x | x > 5)", bs.Refusal, "probability"),
    ],
)
def test_what_cannot_be_bars(line, error, message):
    with pytest.raises(error, match=message):
        bs.loads(BOXES + line).derivation().html()
