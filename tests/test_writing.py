"""Derivations of models that are in no gallery: their lines, their formats, and the user's text in them."""

import html
import re
import subprocess
import tomllib
from dataclasses import replace
from importlib import resources

import pytest
from bayessym.writing.verify import FalseLine
from sympy import Rational, S, Symbol, exp, pi, sqrt

import bayessym as bs
from bayessym.writing import forms
from bayessym.writing.formats.pdf import compile_tex
from bayessym.writing.formats.tex import math_tex
from bayessym.writing.names import Names
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import unbroken

MODELS = {
    "beta": """
        p ~ Beta(2, 3)
        k ~ Binomial(9, p)
        data k = [4, <2]
        ask mean(p)
        ask mode(p)
        ask P(k = 3)
        ask evidence()""",
    "gamma": """
        r ~ Gamma(shape=2, rate=0.5)
        k ~ Poisson(r)
        data k = [3, 0, 7, 1, 2, 5]
        ask posterior(k)
        ask hdi(r, 0.9)
        ask entropy(r)""",
    "symbols": """
        symbol a, b: positive
        symbol N: count
        r ~ Gamma(shape=a, rate=b)
        t ~ Exponential(r)
        data t = sample(N)
        ask var(r)
        ask mean(t)""",
    "summary": """
        m ~ Flat()
        s ~ Improper(1/s, 0, inf)
        x ~ Normal(m, s)
        data x = summary(n=12, mean=7.6, sd=1.1)
        ask posterior(m)
        ask mean(s)""",
    "pareto": """
        b ~ Pareto(shape=2, minimum=5)
        x ~ Uniform(0, b)
        data x = [3.2, 7.5]
        ask median(b)
        ask pdf(x, 10)
        ask map(b)""",
    "dice": """
        d[3] ~ DiscreteUniform(1, 4)
        given sum(d) > 8
        ask pmf(d[1])
        ask cov(d[1], d[2])
        ask quantile(d[3], 0.3)""",
    "thinning": """
        n ~ Poisson(6)
        k ~ Binomial(n, 0.3)
        given k = 2
        ask mean(n)
        ask P(n > 4 | n < 9)""",
    "dirichlet": """
        s ~ Dirichlet([1, 2, 3])
        c ~ Multinomial(6, s)
        data c = [3, 2, 1]
        ask posterior(s)
        ask mean(s)""",
    "plate": """
        n = [10, 20, 15]
        a ~ Exponential(0.2)
        q[3] ~ Beta(a, a)
        y ~ Binomial(n, q)
        data y = [3, 12, 9]
        ask mean(q[1])
        ask median(a)""",
    "kinks": """
        m ~ Cauchy(0, 2)
        y ~ Laplace(m, 0.5)
        data y = [0.4, -0.8, 1.7]
        ask sd(m)
        ask mode(m)
        ask 1 - P(m < 9)
        ask log_joint(m=1)""",
    "change": """
        t = 1..9
        c ~ DiscreteUniform(2, 9)
        r ~ Exponential(1)
        y ~ Poisson(r if t < c else 1)
        data y = [4, 5, 3, 6, 1, 0, 1, 2, 0]
        ask mean(c)""",
    "best of three": """
        r[3] ~ Gamma(shape=2, rate=1)
        y ~ Poisson(r)
        data y = [5, 9, 7]
        ask P(r[2] > max(r[1], r[3]))""",
    "point masses": """
        r ~ Gamma(shape=2, rate=1)
        x[4] ~ Exponential(r)
        given min(x) = 1/2
        ask mean(x[1])""",
    "sum": """
        a ~ Beta(3, 4)
        b ~ Beta(2, 1)
        ask posterior(a + b)""",
    "poll": """
        s ~ Dirichlet([1, 1, 1])
        c ~ Multinomial(60, s)
        data c = [27, 22, 11]
        ask mean(s[1] - s[2])
        ask median(s[3])""",
    "unnamed": """
        p ~ Uniform(0, 1)
        yes ~ Binomial(20, 1/4 + p/2)
        data yes = 8
        ask mean(p)""",
    "refused": """
        c ~ Cauchy(0, 1)
        ask mean(c)
        ask P(c > 1)""",
}
HOSTILE = r"\input{x} 5% $a_b$ <script>alert(1)</script> #1 & {y}"


def derived(name, **options):
    return bs.loads(MODELS[name], digits=15).derivation(**options)


@pytest.mark.parametrize("name", MODELS)
def test_no_false_line(name):
    derivation = derived(name)
    assert derivation.verify() >= 0.6 * sum(len(chain.lines) - 1 for chain in derivation.pages()[0].chains) > 0
    assert "\\boxed" in derivation.latex() and "<math" in derivation.html() and "```math" in derivation.markdown()


@pytest.mark.parametrize("name", ["beta", "symbols", "kinks"])
def test_the_check_catches_an_error_planted_in_any_line(name):
    derivation = derived(name)
    page = derivation.pages()[0]
    chains, planted = page.chains, 0
    for chain in chains:
        page.blocks = [chain]
        for j, line in list(enumerate(chain.lines))[1:]:
            # A constant factor is no error after ∝, so there the fault depends on the variable.
            fault = 1 + chain.variables[0] ** 2 / 1000 if chain.variables else Rational(1001, 1000)
            if isinstance(line.form, forms.Rounded):
                wrong = forms.Rounded(str(float(line.form.text) * 1.001))
            else:
                wrong = forms.Times([line.form, fault])
            chain.lines[j] = replace(line, form=wrong)
            with pytest.raises(FalseLine):
                derivation.verify()
            chain.lines[j], planted = line, planted + 1
    assert planted >= 15


def test_one_handout_of_them_all_compiles_inside_the_margins(pdflatex):
    source = bs.Handout([derived(name) for name in MODELS]).latex()
    _, log = compile_tex(source, {})
    assert source.count("\\section*{Problem") == len(MODELS)
    assert all(float(points) <= 5 for points in re.findall(r"Overfull \\hbox \(([\d.]+)pt", log))


def test_a_fragment_fits_a_plain_article(pdflatex):
    fragment = bs.loads(MODELS["summary"]).derivation().latex(fragment=True)
    assert "documentclass" not in fragment
    host = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\\input{part}\\end{document}"
    _, log = compile_tex(host, {"part.tex": fragment.encode()})
    assert all(float(points) <= 5 for points in re.findall(r"Overfull \\hbox \(([\d.]+)pt", log))


def test_an_exercise_has_the_questions_and_no_solution():
    sheet = derived("beta", solutions=False).latex()
    assert sheet.count("\\item") == 4 and "boxed" not in sheet and "Bayes' theorem" not in sheet


def hostile():
    text = f'title "{HOSTILE}"\nnote "{HOSTILE}"\nout_of_spec ~ Categorical({{"{HOSTILE[:12]}": 1, "<script>": 3}})\n'
    return bs.loads(text + f'ask "{HOSTILE}": pmf(out_of_spec)').derivation()


def test_a_users_text_stays_text_in_html_and_markdown():
    page, text = hostile().html(), hostile().markdown()
    assert (
        "<script" not in page and page.count(html.escape(HOSTILE)) == 4
    )  # the tab's title, the title, the note, the label
    assert not re.search(r"(src|href)=\"(?!data:)", page)
    assert "<script" not in text and "$a_b$" not in text
    assert html.unescape(re.sub(r"\\(\W|_)", r"\1", text.splitlines()[0])) == f"# {HOSTILE}"


def test_a_users_text_stays_text_in_a_pdf(tmp_path, pdflatex, pdftotext):
    hostile().save(tmp_path / "x.pdf")
    text = subprocess.run(["pdftotext", tmp_path / "x.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert "".join(text.split()).count(HOSTILE.replace(" ", "")) == 3 and "out_of_spec" in text


def test_japanese_prose_and_japanese_names_compile(lualatex, root):
    post = bs.load(root / "derivations" / "japanese" / "mandarins.bayes")
    parts = [post.derivation(lang="ja"), bs.loads(MODELS["beta"]).derivation(lang="ja"), post.derivation()]
    source = bs.Handout(parts).latex()
    assert all(term in source for term in ("事前分布", "尤度", "事後分布", "周辺尤度", "予測分布", "打ち切り"))
    assert compile_tex(source, {})[0].startswith(b"%PDF")


def test_the_catalogues_have_the_same_entries_and_all_are_used(root):
    en, ja = (
        tomllib.loads(resources.files("bayessym.writing").joinpath(f"{lang}.toml").read_text("utf-8"))
        for lang in ("en", "ja")
    )
    assert en.keys() == ja.keys()
    holes = {
        key: [set(re.findall(r"\{(\w+)\}", re.sub(r"\$.*?\$", "", words[key]))) for words in (en, ja)] for key in en
    }
    assert all(a == b for a, b in holes.values())
    code = "".join(path.read_text("utf-8") for path in (root / "bayessym" / "writing").rglob("*.py"))
    literals = set(re.findall(r"""["'](\w+)["'{]""", code))
    assert [
        key for key in en if not any(key == word or len(word) > 3 and key.startswith(word) for word in literals)
    ] == []


def test_without_tex_the_message_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(bs.InputError, match="pdflatex.*PATH.*html"):
        derived("refused").save(tmp_path / "x.pdf")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "tex"),
    [
        ("mu0", "\\mu_{0}"),
        ("μ", "\\mu"),
        ("chat", "\\mathrm{chat}"),
        ("out_of_spec", "\\text{out\\_of\\_spec}"),
        ("p_treated", "p_{\\mathrm{treated}}"),
        ("theta[12]", "\\theta_{12}"),
        ("重さ", "\\text{重さ}"),
    ],
)
def test_names(name, tex):
    assert math_tex(Names().tex(name)) == tex


def test_two_names_never_look_alike_and_a_new_letter_is_new():
    names = Names(["mu", "μ", "x1", "x_1", "m"])
    assert len({names.tex(name) for name in ("mu", "μ", "x1", "x_1")}) == 4
    assert names.fresh("m") not in ("m", names.fresh("m"))


x, mu, n, k = (Symbol(name, real=True) for name in ("x", "mu", "n", "k"))
sigma = Symbol("sigma", positive=True)


@pytest.mark.parametrize(
    ("expr", "tex"),
    [
        (x - mu, "x-\\mu"),
        (n - k, "n-k"),
        (Rational(2, 25), "0.08"),
        (Rational(1, 3), "\\tfrac{1}{3}"),
        (S(13633) ** 30, "13633^{30}"),
        (
            exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sqrt(2 * pi) * sigma),
            "\\frac{1}{\\sqrt{2\\pi}\\sigma}\\exp\\biggl[-\\frac{(x-\\mu)^{2}}{2\\sigma^{2}}\\biggr]",
        ),
    ],
)
def test_textbook_order(expr, tex):
    assert unbroken(Typesetter()(expr)).replace("\\,", "").replace(" ", "") == tex


def test_long_data_are_elided():
    values = ", ".join(str(j / 8) for j in range(1, 400))
    source = bs.loads(f"m ~ Normal(0, 9)\nx ~ Normal(m, 2)\ndata x = [{values}]\nask mean(m)").derivation().latex()
    assert "399" in source and "49.875" in source and "24.625" not in source


def test_a_python_model_derives_what_was_asked():
    theta = bs.Beta("theta", 2, 2)
    post = bs.Posterior(data={bs.Binomial("y", 10, theta): 7})
    answer = post.mean(theta)
    assert "\\boxed{\\frac{9}{14}" in post.derivation().latex()
    assert "\\frac{9}{14}" in answer._repr_latex_() and "Beta" in post._repr_markdown_()
