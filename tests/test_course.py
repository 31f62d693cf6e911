"""Conditionals, choices, varied questions and the queries that are defined through others."""

# ruff: noqa: E501  (each model is one line)

import pickle
import subprocess
import sys
from fractions import Fraction

import mpmath
import pytest
import sympy
from differential import course

import bayessym as bs
from bayessym import cli
from bayessym.notebook import run_cell


def model(text, **options):
    return bs.loads(text.replace("; ", "\n"), digits=options.pop("digits", 12), **options)


@pytest.mark.parametrize("seed", range(4))
def test_random_questions_agree_with_their_oracles(seed):
    text, truths = course.generate(seed)
    post = bs.loads(text, digits=20)
    with mpmath.workdps(40):
        assert [q for q, truth in truths.items() if not mpmath.almosteq(post.ask(q).value, truth, 1e-19, 1e-25)] == []


COUNT = "symbol d: real; k ~ Binomial(5, 0.3); "
NORMALS = "x ~ Normal(0, 1); y ~ Normal(x, 2); S = x + y; "
EXACT = [
    (COUNT + "choose d to minimise P(k != d)", "d", "1"),
    (COUNT + "choose d to maximise P(abs(k - d) <= 1)", "d", "1"),
    ("symbol d: real; t ~ Normal(-1, 1); choose d to minimise mean((t - d)^2) so that d >= 0", "d", "0"),
    ("symbol d, m: real; t ~ Normal(m, 2); choose d to minimise mean(abs(t - d))", "d", "m"),
    ("symbol a, b: real; x ~ Uniform(0, 1); choose a, b to minimise mean((x^2 - a - b*x)^2)", "a", "-1/6"),
    ("symbol a, b: positive; p ~ Beta(a, b); choose a, b so that mean(p) = 0.3, sd(p) = 0.1", "b", "14"),
    (
        "symbol u: real; f ~ Bernoulli(1/5); x ~ Normal(3*f, 2); choose u so that P(f | x = u) = 1/2",
        "u",
        "3/2 + 4*log(4)/3",
    ),
    (
        "symbol n: count; m ~ Normal(0, 3); y ~ Normal(m, 5); data y = sample(n); choose n to minimise n so that sd(m) <= 0.001",
        "n",
        "24999998",
    ),
    (
        "symbol c: count; f ~ Bernoulli(0.2); k ~ Poisson(9 if f else 3); choose c to minimise P(k > c, not f) + 10*P(k <= c, f)",
        "c",
        "4",
    ),
    (
        "symbol n: count; p ~ Beta(2, 2); x ~ Binomial(n, p); choose n to maximise 100*mean(max(mean(p | x) - 0.5, 0)) - n/2",
        "n",
        "3",
    ),
    (
        "symbol t: positive; u[4] ~ Normal(0, t); y ~ Normal(u, 1); data y = [1, -3, 2, 4]; choose t to maximise evidence()",
        "t^2",
        "13/2",
    ),
    (NORMALS, "mean(x | S)", "S/4"),
    (NORMALS, "var(mean(x | y))", "1/5"),
    (NORMALS, "information(x, y)", "log(5/4)/2"),
    ("m ~ Flat(); s ~ Exponential(1); y ~ Normal(m, s); z ~ Normal(y, 1)", "fisher(z, m)", "1/(s**2 + 1)"),
    ("m ~ Flat(); y ~ Laplace(m, 2)", "fisher(y, m)", "1/4"),
    ("t ~ Jeffreys(0, 1); y ~ Binomial(10, t); data y = 3", "evidence()", "2145/32768"),
    ("t ~ Jeffreys(0, inf); y ~ Poisson(t); data y = [3, 1]", "mean(t)", "9/4"),
    ("symbol a, b: positive", "kl(Exponential(a), Exponential(b))", "log(a/b) + b/a - 1"),
    ("x ~ Uniform(0, 1)", "kl(Bernoulli(0), Bernoulli(1/2))", "log(2)"),
    ("x ~ Uniform(0, 1); y ~ Normal(floor(x) - x/10, 1); data y = 0.9", "mle(x)", "1"),
    ("x ~ Uniform(0, 1); y ~ Normal(2 if x = 1/2 else x, 1); given y = 1.9", "mle(x)", "1/2"),
    ("x ~ Uniform(0, 3); y ~ Normal((x >= 1) + (x <= 1), 1); data y = 2.5", "mle(x)", "1"),
]


@pytest.mark.parametrize(("text", "question", "truth"), EXACT)
def test_exact_answers(text, question, truth):
    got = model(text).ask(question).exact
    at = {x.name: sympy.Rational(7 + j, 3) for j, x in enumerate(sorted(got.free_symbols, key=str))}
    assert abs(got.subs({x: at[x.name] for x in got.free_symbols}) - sympy.sympify(truth, at)).evalf(30) < 1e-25


def test_a_prior_from_two_quantiles():
    post = model("symbol c, d: positive; q ~ Beta(c, d); choose c, d so that median(q) = 0.25, quantile(q, 0.9) = 0.45")
    c, d = post.ask("c").value, post.ask("d").value
    assert [float(mpmath.betainc(c, d, 0, at, regularized=True)) for at in (0.25, 0.45)] == pytest.approx(
        [0.5, 0.9], 1e-11
    )


def test_empirical_bayes_for_both_parameters_of_a_gamma():
    counts = [0, 4, 1, 0, 7, 12]
    post = model(
        f"symbol a, b: positive; l[6] ~ Gamma(shape=a, rate=b); y ~ Poisson(l); data y = {counts}; choose a, b to maximise evidence()"
    )
    a = post.ask("a").value
    assert abs(sum(mpmath.digamma(a + k) - mpmath.digamma(a) for k in counts) - 6 * mpmath.log(1 + 4 / a)) < 1e-10


def test_the_median_minimises_absolute_loss_under_quadrature():
    post = model(
        "symbol d: real; t ~ Cauchy(0, 1); y ~ Normal(t, 1); data y = 2; choose d to minimise mean(abs(t - d))"
    )
    assert float(post.ask("d")) == pytest.approx(float(post.ask("median(t)")), 1e-11)


REFUSED = [
    ("symbol d: real; k ~ Binomial(5, 1/2); choose d to minimise mean(abs(k - d))", "d", "tie", "from 2 to 3"),
    ("symbol d: real; t ~ Normal(0, 1); choose d to minimise P(t > d)", "d", "undefined", "no optimum"),
    ("symbol d: positive; t ~ Normal(-1, 1); choose d to minimise mean((t - d)^2)", "d", "undefined", "no optimum"),
    ("symbol d: real; t ~ Cauchy(0, 1); choose d to minimise mean((t - d)^2)", "d", "moment", "does not exist"),
    (
        "symbol a, b: positive; p ~ Beta(a, b); choose a, b so that mean(p) = 0.2, sd(p) = 0.5",
        "mean(p)",
        "undefined",
        "no value meets",
    ),
    (NORMALS, "information(x, 2*x)", "undefined", "infinite"),
    (NORMALS, "kl(Uniform(0, 2), Uniform(0, 1))", "undefined", "infinite"),
    ("a ~ Exponential(1); u ~ Uniform(0, a)", "fisher(u, a)", "undefined", "support moves"),
    ("m ~ Flat(); y ~ Normal(m, 1); data y = 1", "bayes_factor(m > 0)", "improper", "infinite prior mass"),
    ("p ~ Beta(1, 1); y ~ Binomial(10, p); data y = 0", "normal_approx(mean(p))", "undefined", "edge"),
    ("symbol m: real", "limit(abs(m)/m, m, 0)", "undefined", "no limit"),
    ("l ~ Gamma(shape=2, rate=1); t ~ Pareto(minimum=1, shape=l)", "mean(mean(t | l))", "reach", "l > 1"),
]


@pytest.mark.parametrize(("text", "question", "cause", "words"), REFUSED)
def test_refusals(text, question, cause, words):
    with pytest.raises(bs.Refusal, match=words) as caught:
        model(text).ask(question)
    assert caught.value.cause == cause


def test_a_question_that_needs_no_failed_choice_is_answered():
    post = model("symbol d: real; k ~ Binomial(5, 1/2); choose d to minimise mean(abs(k - d))")
    assert post.ask("mean(k)") == Fraction(5, 2)


VARIED = "symbol n: count; a = 2; t ~ Beta(a + n, 3); k ~ Binomial(5, t); data k = 2; symbol d: real; choose d to minimise mean((t - d)^2)"


def test_loops_and_settings_reach_the_model_and_its_choices():
    table = model(VARIED).ask("d for n in [0, 4] for a in [1, 2]").exact
    assert table == {n: {a: sympy.Rational(a + n + 2, a + n + 8) for a in (1, 2)} for n in (0, 4)}
    assert model(VARIED, set={"n": 4, "a": 1}).ask("d") == table[4][1]


@pytest.mark.parametrize("setting", ["m=1", "t=1", "n=-1", "n", "n=[1"])
def test_a_bad_setting_is_a_fault(setting, tmp_path, capsys):
    (path := tmp_path / "m.bayes").write_text(VARIED.replace("; ", "\n"))
    assert cli.main(["solve", str(path), "--set", setting]) == cli.FAULTY
    assert "Traceback" not in capsys.readouterr().err


def test_the_new_words_are_still_names():
    post = model("choose = 1; part = 2; problem ~ Bernoulli(1/4); each = problem; to = 3; solution = part + to")
    assert post.ask("mean(solution*choose | each)") == 5


def test_a_curve_is_drawn_through_the_answers():
    from matplotlib.figure import Figure

    from bayessym.plots.figures import draw

    post = model("symbol n: count; t ~ Beta(1 + n, 1); plot mean(t) for n in 0..4")
    (line,) = draw(post.inference, post.problem.figures[0], ax=Figure().add_subplot()).lines
    assert list(line.get_ydata()) == pytest.approx([(1 + n) / (2 + n) for n in range(5)], 1e-4)


SHEET = (
    'problem "Of {n} patients & {{some}} <b>, {y} recovered."; n = 13; p ~ Beta(2, 3); y ~ Binomial(n, p); data y = 7; '
    'symbol d: real; choose d to minimise mean((p - d)^2/p); part "Find {d}.", marks=2; ask d; solution "It is {d}."; '
    'part "Find {P(p > mean(p))}."; ask P(p > mean(p))'
)


def test_a_sheet_gives_nothing_away():
    sheet, solved = (model(SHEET).derivation(solutions=flag).latex() for flag in (False, True))
    assert all(
        text in " ".join(sheet.split()) for text in ("Of $13$ patients \\& \\{some\\}", "$2$ marks", "(b)", "= 7}$ rec")
    )
    for found in ("It is", "8/17", "{8}{17}", "1/2"):
        assert found not in sheet
    assert "It is $8/17$" in solved


PAGES = [
    "symbol d: real; t ~ Gamma(shape=3, rate=2); choose d to minimise mean(abs(t - d)); ask d",
    'symbol a: ["x", "y"]; t ~ Uniform(0, 1); u = {"x": t, "y": 1/3}; choose a to maximise mean(u[a]); ask a',
    "symbol n: count; m ~ Normal(0, 3); y ~ Normal(m, 5); data y = sample(n); choose n to minimise n so that sd(m) <= 1; ask n",
    "g ~ Bernoulli(3/4); x ~ Binomial(2, 1/10 if g else 2/5); ask var(mean(x | each g)); ask information(g, x)",
    "t ~ Jeffreys(0, 1); y ~ Binomial(4, t); data y = 3; ask normal_approx(evidence()); ask bayes_factor(t > 1/2)",
    "symbol n: positive; t ~ Beta(n, 2); ask mean(t) for n in [1, 2]; ask limit(mean(t), n, inf); ask kl(Beta(2, 2), Beta(1, 1))",
]


@pytest.mark.parametrize(("text", "lang"), list(zip(PAGES, ("en", "ja") * 3, strict=True)))
def test_each_has_its_working(text, lang):
    derivation = model(text, digits=4).derivation(lang=lang)
    assert derivation.latex() and derivation.worked.set_aside == []
    assert not {"NoWorking", "ChosenByComputer"} & {type(step).__name__ for step in derivation.worked.tree.steps}


def test_an_answer_rounds_formats_and_compares_as_a_number():
    post = model("x ~ Normal(0, 1); y ~ Cauchy(x, 1); data y = 1; p ~ Beta(4, 3)", digits=20)
    exact, summed = post.ask("mean(p)"), post.ask("mean(x)")
    assert (round(exact), round(exact, 3), f"{exact:.1%}", f"{exact:9.2e}") == (1, 0.571, "57.1%", " 5.71e-01")
    assert f"{exact:.24f}" == "0.571428571428571428571429"
    assert 0 < summed < exact <= Fraction(4, 7) and abs(-exact) == exact
    with pytest.raises(bs.Refusal, match="too few digits"):
        f"{summed:.200f}"


def test_answers_and_posteriors_pickle_to_another_process():
    p = bs.Beta("p", 4, 3)
    built = bs.Posterior(data={bs.Bernoulli("y", p): [1, 0, 1]})
    read = model(VARIED, set={"n": 1})
    things = [built, read.update({read["k"]: 3}), read.ask("median(t)"), built.posterior(p)]
    assert pickle.loads(pickle.dumps(built)).mean(p) == Fraction(3, 5)
    code = (
        "import pickle, sys; a, b, c, d = pickle.load(sys.stdin.buffer);"
        "print(a.mean('p').exact, b.mean('t').exact, f'{2*c:.6f}', d.distribution)"
    )
    printed = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(things), capture_output=True, check=True)
    assert printed.stdout.decode().strip() == f"3/5 1/2 {2 * float(things[2]):.6f} Beta(alpha=6, beta=4)"


def test_a_cell_is_solved_or_derived():
    cell, names = "a = 1\np ~ Beta(a, 2)\nask mean(p | p < 2)", {}
    assert "frac{1}{2}" in run_cell("--set a=2 --name post", cell, names)._repr_markdown_()
    assert names["post"].mean("p") == Fraction(1, 2)
    assert "Beta" in run_cell("derive", cell, names)._repr_markdown_() and "Beta" in bs.Beta.dist(1, 2)._repr_latex_()


@pytest.mark.parametrize("seen", ["u + (5 if t = 1 else t) = 5", "u + (5 if t = 1 else t) > 5"])
def test_a_likelihood_may_be_highest_at_a_single_point_of_a_given(seen):
    assert model(f"t ~ Uniform(0, 3); u ~ Normal(0, 1); given {seen}").ask("mle(t)").exact == 1


def test_a_limit_towards_a_point_that_is_lower_is_no_maximum():
    with pytest.raises(bs.Refusal, match="no maximum"):
        model("t ~ Uniform(0, 1); y ~ Bernoulli(0 if t = 1/2 else t); data y = [1, 0]").ask("mle(t)")


def test_a_conjugate_mean_is_shown_as_a_weighted_average():
    page = model("p ~ Beta(2, 3); y ~ Binomial(10, p); data y = 7; ask mean(p)").derivation().markdown()
    assert r"\frac{5}{15} \times \frac{2}{5} + \frac{10}{15} \times \frac{7}{10}" in page


def test_a_page_does_not_depend_on_the_pages_before_it():
    text = "t ~ Cauchy(0, 173); y ~ Normal(t, 1); data y = 1; ask mean(t)"
    first, second = (model(text, digits=4).derivation().latex() for _ in range(2))
    assert "173^{2}" in first and first == second
