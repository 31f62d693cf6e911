import numpy as np
import openpyxl
import pytest
from scipy import signal

import bayessym as bs
from bayessym.cli import main

SHAPE = (4, 1000)
NORMAL = "mu ~ Normal(0, 2)\nx ~ Normal(mu, 2)\ndata x = [3, 1, 4]"  # so mu is Normal(2, 1)
VECTOR = "theta ~ Normal([0, 10], 1)\ntwice = 2*theta\nse = [1, 2]"
BOX = 'box ~ Categorical({"S": 2/5, "L": 3/5, "M": 0})'


@pytest.fixture
def random():
    return np.random.default_rng(0)


def chain(random, rho, shape=SHAPE):
    noise = random.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise)


def check(model, draws):
    return bs.check(bs.loads(model), draws)


def row(report, statistic):
    return next(one for one in report.comparisons if one.statistic.startswith(statistic))


def checked(report):
    return list(dict.fromkeys(one.variable for one in report.comparisons if one.is_marginal))


# The statistics.


def test_right_draws_pass_and_the_table_shows_why(random):
    draws = random.normal(2, 1, SHAPE)
    report = check(NORMAL, {"mu": draws})
    assert report.passed and report.conclusive and len(report.comparisons) == 7
    mean = row(report, "mean")
    assert (mean.true, mean.estimate) == pytest.approx((2, draws.mean()))
    assert mean.error == pytest.approx(4000**-0.5, rel=0.1)
    assert str(report).splitlines()[1].split()[:5] == ["mu", "mean", "2.000", f"{draws.mean():.3f}", "0.016"]


def test_the_error_allows_for_autocorrelation(random):
    report = check(NORMAL, {"mu": 2 + chain(random, 0.9, (4, 10_000))})
    assert report.passed and row(report, "mean").error == pytest.approx((19 / 40_000) ** 0.5, rel=0.1)


@pytest.mark.parametrize(
    ("draw", "statistic"),
    [
        (lambda r: r.normal(2.1, 1, SHAPE), "mean"),
        (lambda r: r.normal(2, 0.9, SHAPE), "sd"),
        (lambda r: r.uniform(2 - 3**0.5, 2 + 3**0.5, SHAPE), "25% quantile"),
        (lambda r: r.normal(2, 1, SHAPE) + [[1], [-1], [0], [0]], "chains agree"),
        (lambda r: 50 + chain(r, 0.999), "5% quantile"),
        (lambda r: np.full(SHAPE, 2.0), "5% quantile"),
        (lambda r: 1e200 * r.normal(size=SHAPE), "sd"),
    ],
)
def test_wrong_draws_fail(random, draw, statistic):
    report = check(NORMAL, {"mu": draw(random)})
    assert not report and row(report, statistic) in report.mismatches


@pytest.mark.parametrize("draws", [[2.3], [1.5, 2.2, 3.1], 2 + chain(np.random.default_rng(1), 0.995)])
def test_too_few_effective_draws_are_said_to_be(draws):
    report = check(NORMAL, {"mu": draws})
    assert report.passed and not report.conclusive and "Too few effective draws" in str(report)


def test_statistics_that_do_not_exist_are_passed_over(random):
    model = "c ~ Cauchy(0, 1)\nu ~ StudentT(2, 0, 1)\nv ~ StudentT(3, 0, 1)"
    report = check(model, {name: random.standard_t(df, SHAPE) for df, name in enumerate("cuv", 1)})
    skipped = [(one.variable, one.statistic) for one in report.comparisons if one.chance is None]
    assert skipped == [("c", "mean"), ("c", "sd"), ("u", "mean"), ("u", "sd"), ("v", "sd")]
    assert report.passed and "the mean of c does not exist" in str(report) and "fourth moment" in str(report)
    assert not check(model, {"c": 0.2 + random.standard_cauchy(SHAPE)}).passed


def test_rounded_draws_and_large_offsets_raise_no_alarm(random):
    assert check(NORMAL, {"mu": random.normal(2, 1, 100_000).round(1)}).passed
    model = "x ~ Normal(1e9, 0.001)"
    assert check(model, {"x": random.normal(1e9, 0.001, SHAPE)}).passed
    assert not check(model, {"x": random.normal(1e9 + 1e-4, 0.001, SHAPE)}).passed


def test_an_atom_raises_no_alarm(random):
    draws = np.maximum(random.normal(size=SHAPE), 1 / 3).round(6)
    assert check("z ~ Normal(0, 1)\nx = max(z, 1/3)", {"x": draws}).passed


@pytest.mark.parametrize(
    ("model", "draw", "fault"),
    [
        ("x ~ Exponential(1)", lambda r: r.exponential(size=4000), -0.01),
        ("x ~ Poisson(3)", lambda r: r.poisson(3, 4000) * 1.0, 2.5),
        ("x ~ Binomial(5, 1/2)", lambda r: r.binomial(5, 0.5, 4000), 6),
        (BOX.replace("box", "x"), lambda r: r.choice(["S", "l"], 4000, p=[0.4, 0.6]), "M"),
    ],
)
def test_one_impossible_draw_is_a_mismatch(random, model, draw, fault):
    draws = draw(random)
    assert check(model, {"x": draws}).passed
    draws[7] = fault
    assert check(model, {"x": draws}).mismatches[0].statistic == "impossible values"


def test_discrete_draws(random):
    assert not check(BOX, {"box": random.choice(["S", "L"], SHAPE)}).passed
    assert not check(BOX, {"box": np.full(SHAPE, "L")}).passed
    assert not check("k ~ Poisson(3)", {"k": random.poisson(3.2, SHAPE)}).passed
    assert check("k ~ Binomial(2, 1/2)\nx = k/3", {"x": (random.binomial(2, 0.5, SHAPE) / 3).round(6)}).passed
    assert check("z ~ Normal(0, 1)\nbig = z > 1", {"big": random.normal(size=SHAPE) > 1}).passed
    never = check("k ~ Bernoulli(1e-6)", {"k": np.zeros(SHAPE)})
    assert never.passed and never.conclusive
    with pytest.raises(bs.InputError, match="takes the labels"):
        check(BOX, {"box": random.choice([1, 2], SHAPE)})


def test_a_posterior_that_needs_quadrature(random):
    mu = random.weibull(2, 40_000) * 7.59
    kept = mu[random.random(len(mu)) < np.exp(-((mu - 7.5) ** 2) / 2)]
    model = "mu ~ Weibull(shape=2, scale=7.59)\nt ~ Normal(mu, 1)\ndata t = 7.5"
    assert check(model, {"mu": kept, "t": random.normal(kept)}).passed
    assert not check(model, {"mu": random.normal(7.5, 1, len(kept))}).passed


def test_error_rates_over_seeded_runs():
    post, seeds = bs.loads(NORMAL), [np.random.default_rng(seed) for seed in range(12)]
    assert sum(not post.check({"mu": 2 + chain(random, 0.9)}).passed for random in seeds) <= 1
    assert sum(not post.check({"mu": 2.1 + chain(random, 0)}).passed for random in seeds) == 12


def test_models_without_true_values_are_refused(random):
    with pytest.raises(bs.Refusal, match="improper"):
        check("x ~ Flat()", {"x": random.normal(size=100)})
    with pytest.raises(bs.InputError, match="give each symbol one"):
        check("symbol s: positive\nx ~ Normal(0, s)", {"x": random.normal(size=100)})


def test_a_stored_reference_supplies_what_it_holds(random):
    asks = ["mean(theta)", "var(theta[1])", "interval(theta, 90%)", "quantile(theta[2], [0.1, 1/2])"]
    asks += ["cdf(theta[1], -1)", "P(theta[2] > 11)", 'P(box = "S")', "median(k)", "pmf(j)", "corr(k, j)"]
    reference = bs.loads(f"{VECTOR}\n{BOX}\nk ~ Poisson(3)\nj ~ Bernoulli(1/4)").reference(*asks)
    draws = {"theta": random.normal([0, 10], 1, (4000, 2)), "box": random.choice(["S", "L"], 4000, p=[0.4, 0.6])}
    draws |= {"k": random.poisson(3, 4000), "j": random.random(4000) < 0.25, "other": np.zeros(4000)}
    report = bs.check(reference, draws)
    assert report.passed and sum(one.chance is not None and one.is_marginal for one in report.comparisons) == 14
    assert "the cdf jumps" in str(report) and "passed over: other" in str(report)
    narrow = bs.check(reference, {"theta[1]": random.normal(0, 0.85, 4000)})
    assert row(narrow, "sd") in narrow.mismatches


@pytest.mark.parametrize(("digits", "query", "words"), [(3, "mean(mu)", "--digits 10"), (30, "evidence()", "no mean")])
def test_a_stored_reference_that_cannot_serve_is_refused(digits, query, words):
    with pytest.raises(bs.InputError, match=words):
        bs.check(bs.loads(NORMAL, digits=digits).reference(query), {"mu": [1, 2]})


def test_few_digits_serve_if_they_resolve_the_sd(random):
    assert bs.check(bs.loads(NORMAL, digits=5).reference(), {"mu": random.normal(2, 1, SHAPE)}).passed
    with pytest.raises(bs.InputError, match="--digits 10"):
        bs.check(bs.loads("mu ~ Normal(1000, 1)", digits=5).reference(), {"mu": [1, 2]})


def test_the_command_takes_a_reference_file(random, tmp_path):
    bs.loads(NORMAL).reference().save(tmp_path / "m.json")
    for mean, status in ((2, 0), (2.1, 1)):
        draws = write(tmp_path / "d.csv", "mu", random.normal(mean, 1, (4000, 1)))
        assert main(["check", str(tmp_path / "m.json"), str(draws)]) == status


# Arrays.


def test_the_shapes_of_arrays(random):
    theta = random.normal([0, 10], 1, (*SHAPE, 2))
    for draws in (theta, theta[0], [theta[0], theta[1, :700]], theta.tolist()):
        report = check(VECTOR, {"theta": draws, "se": draws})
        assert report.passed and checked(report) == ["theta[1]", "theta[2]"]
    assert checked(check(VECTOR, {"twice[2]": 2 * theta[..., 1]})) == ["twice[2]"]


def test_variables_built_in_python_are_keys(random):
    p = bs.Beta("p", 1, 1)
    assert bs.Posterior(data={bs.Bernoulli("x", p): [1, 1, 0]}).check({p: random.beta(3, 2, SHAPE)}).passed


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        ({"theta": np.zeros(9)}, r"shape \(9,\); give \(chains, draws, elements\)"),
        ({"theta": np.ones((9, 3))}, "theta.3., but that index runs from 1 to 2"),
        ({"theta[1]": np.zeros((1000, 4))}, "1000 chains of 4 draws"),
        ({"theta[1]": [1, np.nan]}, "draw 2 of theta.1. in chain 1 is nan"),
        ({"theta[1]": ["a", "b"]}, "array of numbers"),
        ({"theta[1]": []}, "shape"),
        ({"phi": [1, 2]}, "The columns are phi, and there are true values for theta, twice"),
        (np.zeros(9), "a dict of arrays"),
    ],
)
def test_faulty_arrays(draws, words):
    with pytest.raises(bs.InputError, match=words):
        check(VECTOR, draws)


# Files.


def write(path, header, rows, separator=","):
    path.write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n", encoding="utf-8")
    return path


def test_the_command_reads_cmdstan_files_as_they_are(random, tmp_path, capsys):
    (model := tmp_path / "m.bayes").write_text(VECTOR)

    def run(shift):
        for c in range(2):
            rows = "".join(f"-7.1,0.9,{a:.6g},{b:.6g}\n" for a, b in random.normal([shift, 10], 1, (2000, 2)))
            (tmp_path / f"{c}.csv").write_text(
                "# model = m\n#     save_warmup = true\nlp__,accept_stat__,theta.1,theta.2\n"
                + "-900,0,40,-40\n" * 300
                + f"# Adaptation terminated\n# Step size = 0.8\n# 1.02, 0.97\n{rows}# \n#  Elapsed Time: 0.01 seconds\n"
            )
        return main(["check", str(model), str(tmp_path / "0.csv"), str(tmp_path / "1.csv")]), capsys.readouterr().out

    status, table = run(0)
    assert status == 0 and "theta[2]" in table and "passed over: lp__, accept_stat__" in table and "warm-up" in table
    status, table = run(0.15)
    assert status == 1 and "Mismatch in theta[1]:" in table
    assert main(["check", str(model), str(tmp_path / "none.csv")]) == 2


def test_a_chain_column_sorts_interleaved_rows(random, tmp_path):
    draws = 2 + chain(random, 0.8)
    rows = [(c + 1, draws[c, i]) for i in range(1000) for c in range(4)]
    assert str(check(NORMAL, write(tmp_path / "d.csv", ".chain,mu", rows))) == str(check(NORMAL, {"mu": draws}))


@pytest.mark.parametrize(
    "header", ["theta[1],theta[2]", '"Theta[0]","Theta[1]"', "My draws\n\n THETA.1 , THETA.2", "# theta.1,theta.2"]
)
def test_the_spellings_of_columns(random, tmp_path, header):
    report = check(VECTOR, write(tmp_path / "d.csv", header, random.normal([0, 10], 1, (500, 2))))
    assert report.passed and checked(report) == ["theta[1]", "theta[2]"]


def test_tabs_decimal_commas_and_workbooks_give_one_result(random, tmp_path):
    rows = list(enumerate(random.normal(2, 1, 400).round(5).tolist()))
    book = openpyxl.Workbook()
    for line in [("i", "mu"), *rows]:
        book.active.append(line)
    book.save(tmp_path / "d.xlsx")
    paths = [tmp_path / "d.xlsx", write(tmp_path / "d.tsv", "i\tmu", rows, "\t")]
    paths.append(write(tmp_path / "d.csv", "i;mu", [(i, str(x).replace(".", ",")) for i, x in rows], ";"))
    assert {str(check(NORMAL, path)) for path in paths} == {str(check(NORMAL, write(tmp_path / "e.csv", "i,mu", rows)))}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# note\ni,theta.1\n1,0.5\n2,NA\n", r"d.csv:4:2: .*holds NA"),
        ("i,theta.1\n1,\n2,0.5\n", r"d.csv:2:2: .*is empty"),
        ("i,theta.1\n1,0.5\n2,inf\n", r'd.csv:3:2: "inf".*not a finite number'),
        ("i,theta.1\n1,0.5\n2,oops\n", r'd.csv:3:2: "oops"'),
        ("theta.1,theta[1]\n1,2\n", r"d.csv:1:1: .*both stand for theta\[1\]"),
        ("i,theta\n1,2\n", r"such as theta\[1\]"),
        ("a,b\n1,2\n", "no column of the draws is named after a variable"),
    ],
)
def test_faulty_files_name_the_place(tmp_path, text, words):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(bs.InputError, match=words):
        check(VECTOR, tmp_path / "d.csv")


def test_files_must_be_different_chains_of_the_same_columns(tmp_path):
    one, other = write(tmp_path / "a.csv", "theta.1", [[1]]), write(tmp_path / "b.csv", "theta.2", [[1]])
    with pytest.raises(bs.InputError, match="same draws"):
        check(VECTOR, [one, one])
    with pytest.raises(bs.InputError, match=r"has a column for theta\[1\]"):
        check(VECTOR, [one, other])


# Headers as ArviZ writes them.

GRID = "a ~ Normal([0, 10], 1)\nb ~ Normal([20, 30], 1)\nS = [a, b]"
MIXED = "mu ~ Normal(0, 1)\n" + VECTOR


def quoted(header):
    return ",".join(f'"{name}"' for name in header)


@pytest.mark.parametrize(
    "header",
    [
        ["mu", "theta[z]", "theta[a]"],
        ["mu", "theta[St. Paul's]", "theta[Paris, Texas]"],
        ["mu", "theta[2019]", "theta[2020]"],
        ["mu", "theta.1.", "theta.2."],
        ["mu", "theta__0", "theta__1"],
        ["mu", ("theta[0]", 0), ("theta[1]", 1)],
        ["mu", ("theta[0]", "z"), ("theta[1]", "a, (b)")],
        ["mu", ("theta", np.int64(0)), ("theta", np.int64(1))],
        [("posterior", "mu"), ("posterior", "theta[0]", "z"), ("posterior", "theta[1]", "a")],
        [("mu", "mu", np.nan), ("theta[z]", "theta", "z"), ("theta[a]", "theta", "a")],
    ],
)
def test_labelled_columns_are_compared(random, tmp_path, header):
    for shift in (0, 1):
        rows = random.normal([0, 0, 10 + shift], 1, (500, 3))
        for draws in (write(tmp_path / "d.csv", quoted(header), rows), dict(zip(header, rows.T, strict=True))):
            report = check(MIXED, draws)
            assert checked(report) == ["mu", "theta[1]", "theta[2]"] and "passed over" not in str(report)
            assert {one.variable for one in report.mismatches if one.is_marginal} == ({"theta[2]"} if shift else set())


def test_labels_on_two_axes_and_against_a_reference(random):
    header = ["S[y, 0]", "S[y, 1]", "S[x, 0]", "S[x, 1]"]
    report = check(GRID, dict(zip(header, random.normal([0, 10, 20, 30], 1, (500, 4)).T, strict=True)))
    assert report.passed and len(checked(report)) == 4 and "as 1 to 2: y, x." in str(report)
    draws = {"theta[z]": random.normal(0, 1, 500), "theta[a]": random.normal(10, 1, 500)}
    report = bs.check(bs.loads(VECTOR).reference(), draws)
    assert report.passed and checked(report) == ["theta[1]", "theta[2]"]


def test_other_groups_are_passed_over(random):
    draws = {("posterior", "mu"): random.normal(2, 1, 500), ("prior", "mu"): random.normal(0, 2, 500)}
    report = check(NORMAL, draws | {("log_likelihood", "x[0]", 0): np.zeros(500)})
    assert report.passed and "passed over: ('prior', 'mu'), ('log_likelihood'" in str(report)


def test_labels_keep_their_places_from_file_to_file(random, tmp_path):
    one = write(tmp_path / "a.csv", "theta[z],theta[a]", random.normal([0, 10], 1, (500, 2)))
    other = write(tmp_path / "b.csv", "theta[a],theta[z]", random.normal([10, 0], 1, (500, 2)))
    assert check(VECTOR, [one, other]).passed
    with pytest.raises(bs.InputError, match="same labels"):
        check(VECTOR, [one, write(other, "theta[a],theta[b]", [[1, 2]])])


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (["theta[a]"], "there are 1 where the index of theta runs from 1 to 2"),
        (["theta[a]", "theta[b]", "theta[c]"], "there are 3"),
        (["theta[0,0]"], "theta takes one index"),
        (["mu[0]"], "mu takes no index"),
        ([("mu", "a")], "mu takes no index"),
        ([("theta", "a"), ("theta", "b")], "include_index=True"),
    ],
)
def test_a_column_of_a_variable_is_never_skipped(tmp_path, header, words):
    path = write(tmp_path / "d.csv", quoted(["twice[1]", *header]), [[0] * (1 + len(header))])
    with pytest.raises(bs.InputError, match=f"d.csv:1:1: the column .* cannot be placed: .*{words}"):
        check(MIXED, path)
