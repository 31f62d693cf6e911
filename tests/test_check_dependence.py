"""Draws whose margins are right and whose dependence is wrong, and the files that samplers write."""

import json
import zipfile

import numpy as np
import pytest
from scipy import signal

import bayessym as bs
from bayessym.reference.files import Reference

X, Y = np.array([10, 11, 12, 13, 14]), np.array([3, 5, 4, 7, 8])
LINE = "a ~ Flat()\nb ~ Flat()\ny ~ Normal(a + b*{x}, 1)\ndata y = " + str(Y.tolist())
PLAIN = LINE.format(x=X.tolist())
DESIGN = np.column_stack([np.ones(5), X])
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def line(random, size=4000):
    return dict(zip("ab", random.multivariate_normal(COVARIANCE @ DESIGN.T @ Y, COVARIANCE, size).T, strict=True))


def shuffled(draws, name):
    return {**draws, name: np.random.default_rng(1).permutation(draws[name])}


def fails_jointly(report):
    return bool(report.mismatches) and not any(one.is_marginal for one in report.mismatches)


@pytest.mark.parametrize(
    "truth",
    [
        lambda post: post,
        lambda post: Reference(post.reference().text.replace('"text"', '"lost"')),
        lambda post: post.reference("mean(a)", "mean(b)"),
        lambda post: Reference(post.reference("sd(a)", "var(b)", "cov(a, b)").text.replace('"text"', '"lost"')),
    ],
    ids=["model", "joint part", "model text", "stored covariance"],
)
def test_a_shuffled_column_fails(random, truth):
    draws, truth = line(random), truth(bs.loads(PLAIN))
    report = bs.check(truth, draws)
    (pair,) = (one for one in report.comparisons if one.statistic == "correlation")
    assert report.passed and pair.true == pytest.approx(COVARIANCE[0, 1] / np.sqrt(np.diag(COVARIANCE).prod()))
    assert fails_jointly(bs.check(truth, shuffled(draws, "b")))


def test_a_reference_whose_data_have_changed_says_what_was_not_checked(random, tmp_path):
    (tmp_path / "x.csv").write_text("x\n" + "\n".join(map(str, X)))
    post = bs.loads(LINE.format(x='column("x.csv", "x")'), folder=tmp_path)
    post.reference("mean(a)", "mean(b)").save(tmp_path / "m.json")
    assert fails_jointly(bs.check(bs.load_reference(tmp_path / "m.json"), shuffled(line(random), "a")))
    (tmp_path / "x.csv").write_text("x\n1\n2\n3\n4\n5")
    assert "NOT FULLY CHECKED" in str(bs.check(bs.load_reference(tmp_path / "m.json"), line(random)))


def test_a_damaged_joint_part_is_refused(random):
    content = json.loads(bs.loads(PLAIN).reference().text)
    content["joint"]["pairs"][0]["second"] = 7
    with pytest.raises(bs.InputError, match="damaged"):
        bs.check(Reference(json.dumps(content)), line(random))


def test_many_weak_correlations_show_along_a_direction_at_a_linear_cost(random):
    post = bs.loads("x[12] ~ Normal(0, 1)\ntotal ~ Normal(sum(x), 1/2)\ndata total = 0")
    covariance = np.eye(12) - 1 / 12.25
    stored, x = post.reference(), random.multivariate_normal(np.zeros(12), covariance, 400)
    assert len(stored.content["joint"]["pairs"]) == 11 and bs.check(stored, {"x": x}).passed
    report = bs.check(stored, {"x": random.permuted(x, axis=0)})
    assert {one.statistic for one in report.mismatches} == {"sd along a principal direction"}


def test_dependence_that_the_posterior_lacks_fails(random):
    x = random.normal(size=(1000, 7))
    x[:, 5] = 0.6 * x[:, 1] + 0.8 * x[:, 5]
    assert "x[2], x[6]" in [one.variable for one in bs.loads("x[7] ~ Normal(0, 1)").check({"x": x}).mismatches]


def test_labels_and_heavy_tails(random):
    post = bs.loads('box ~ Categorical({"S": 1/2, "L": 1/2})\nx ~ Cauchy(3 if box = "L" else 0, 1)')
    box = random.choice(["S", "L"], 4000)
    draws = {"box": box, "x": 3 * (box == "L") + random.standard_cauchy(4000)}
    assert post.check(draws).passed and fails_jointly(post.check(shuffled(draws, "box")))


def test_rounding_raises_no_alarm_in_a_thin_direction(random):
    post, x = bs.loads("x ~ Normal(0, 1)\ny ~ Normal(x, 1e-4)\ntwice = 2*x"), random.normal(size=4000)
    assert post.check({"x": x.round(2), "y": random.normal(x, 1e-4).round(2), "twice": (2 * x).round(2)}).passed


# Files.

NORMAL = "theta ~ Normal([0, 10], 1)"


def test_joined_cmdstan_files_are_their_chains(random, tmp_path):
    texts = [
        "# model = m\nlp__,theta.1,theta.2\n-900,40,-40\n# Adaptation terminated\n"
        + "".join(f"-7,{a:.6g},{b:.6g}\n" for a, b in random.normal([0, 10], 1, (300, 2)))
        + "# \n#  Elapsed Time: 0.01 seconds\n"
        for _ in range(2)
    ]
    for name, text in zip("abc", [*texts, "".join(texts)], strict=True):
        (tmp_path / name).write_text(text)
    post = bs.loads(NORMAL)
    assert str(post.check(tmp_path / "c")) == str(post.check([tmp_path / "a", tmp_path / "b"]))
    (tmp_path / "c").write_text(texts[0] + texts[1].replace("-7,", "-7,oops", 1))
    with pytest.raises(bs.InputError, match="c:311:2"):
        post.check(tmp_path / "c")


def test_numbered_draws_are_put_back_in_order(random, tmp_path):
    x = signal.lfilter([0.19**0.5], [1, -0.9], random.normal(size=(2, 500)))
    rows = [f"{c},{i},{x[c, i]}\n" for c, i in random.permutation(list(np.ndindex(x.shape)))]
    (tmp_path / "d.csv").write_text("chain,draw,x\n" + "".join(rows))
    post = bs.loads("x ~ Normal(0, 1)")
    assert str(post.check(tmp_path / "d.csv")) == str(post.check({"x": x}))


def test_posteriordb_s_json(random, tmp_path):
    theta, post = random.normal([0, 10], 1, (3, 200, 2)), bs.loads(NORMAL)
    text = json.dumps([{f"theta[{j + 1}]": chain[:, j].tolist() for j in range(2)} for chain in theta])
    (tmp_path / "d.json").write_text(text)
    with zipfile.ZipFile(tmp_path / "d.json.zip", "w") as archive:
        archive.writestr("d.json", text)
    assert {str(post.check(draws)) for draws in (tmp_path / "d.json", tmp_path / "d.json.zip", {"theta": theta})} == {
        str(post.check({"theta": theta}))
    }


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("d.json", "[1, 2]", "a list of chains"),
        ("d.json", "{", "not JSON"),
        ("d.json", '[{"theta[1]": [1]}, {}]', "only one of chain 1 and chain 2"),
        ("d.json", '[{"theta[1]": [1, null]}]', "not a finite number"),
        ("d.json", '[{"theta[1]": [1, [2]]}]', "array of numbers"),
        ("d.json.zip", "text", "as a zip file"),
        ("d.nc", "text", r"bayessym\[xarray\]"),
    ],
)
def test_faulty_containers(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(bs.InputError, match=words):
        bs.loads(NORMAL).check(tmp_path / name)
