"""Derivations as documents: their formats, and the user's text in them."""

import html
import re
import subprocess

import pytest
from page_models import VARIED, derived, shared

import bayessym as bs
from bayessym.writing.formats.html import mathml
from bayessym.writing.formats.pdf import compile_tex

HOSTILE = r"\input{x} 5% $a_b$ <script>alert(1)</script> #1 & {y}"


@pytest.mark.parametrize("name", VARIED)
def test_each_format_has_the_formulas(name):
    derivation = shared(name)
    assert "\\boxed" in derivation.latex() and "<math" in derivation.html() and "```math" in derivation.markdown()


def test_one_handout_of_them_all_compiles_inside_the_margins(pdflatex):
    source = bs.Handout([shared(name) for name in VARIED]).latex()
    _, log = compile_tex(source, {})
    assert source.count("\\section*{Problem") == len(VARIED)
    assert all(float(points) <= 5 for points in re.findall(r"Overfull \\hbox \(([\d.]+)pt", log))


def test_a_fragment_fits_a_plain_article(pdflatex):
    fragment = bs.loads(VARIED["summary"]).derivation().latex(fragment=True)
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
    assert "".join(text.split()).count(HOSTILE.replace(" ", "")) == 3 and re.search("out.of.spec", text)


def test_japanese_prose_and_japanese_names_compile(lualatex, root):
    post = bs.load(root / "derivations" / "japanese" / "mandarins.bayes")
    parts = [post.derivation(lang="ja"), bs.loads(VARIED["beta"]).derivation(lang="ja"), post.derivation()]
    source = bs.Handout(parts).latex()
    assert all(term in source for term in ("事前分布", "尤度", "事後分布"))
    assert compile_tex(source, {})[0].startswith(b"%PDF")


def test_without_tex_the_message_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(bs.InputError, match="pdflatex.*PATH.*html"):
        derived("refused").save(tmp_path / "x.pdf")
    assert list(tmp_path.iterdir()) == []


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


def text_of(*lines, lang="en"):
    return " ".join(bs.loads("\n".join(lines)).derivation(lang=lang).markdown().split())


def test_a_vector_keeps_the_parents_that_stand_in_a_list():
    chain = "s[1] ~ Bernoulli(0.5)", "s[i] ~ Bernoulli(0.8 if s[i-1] else 0.4) for i in 2..2"
    text = text_of(*chain, "y[2] ~ Bernoulli(0.9 if s else 0.2)")
    assert "y_{i} \\mid s_{i}" in text and "independent" not in text
    text = text_of("a ~ Beta(1, 1)", "b ~ Beta(2, 1)", "y ~ Bernoulli([a, b])")
    assert re.findall("[aby]", re.search("The variables(.*?)are independent", text)[1].replace("and", "")) == ["a", "b"]


@pytest.mark.parametrize(
    "data", ["sample(4)", "summary(n=4, mean=2)", "censored([1, 2], n=4, at_least=3)", "censored([], n=4, at_least=3)"]
)
def test_draws_are_independent_only_given_their_parents(data):
    draws = "t ~ Exponential(rate=r)", f"data t = {data}"
    assert "independent given" in text_of("r ~ Gamma(shape=2, rate=1)", *draws)
    assert "を与えたもとで" in text_of("r ~ Gamma(shape=2, rate=1)", *draws, lang="ja")
    assert "independent given" not in text_of("r = 2", *draws)


def test_an_irrational_end_is_no_fraction_and_a_rounded_law_is_marked():
    text = text_of("c ~ Uniform(0.001, 0.01)", "ask posterior(-log(c))", "ask mean(-log(c))")
    assert not re.search(r"\d{10}", text) and "by computer" not in text
    assert re.search(r"\\overset{\\cdot}{\\sim} \\boxed{[^`$]*4\.605", text) and "A dot over" in text


@pytest.mark.parametrize(
    ("share", "is_divided", "is_merged"),
    [("p[1] + p[2]", False, True), ("p[1]/(p[1] + p[2])", True, False), ("p[1]/(p[1] + p[2] + p[3])", True, True)],
)
def test_a_share_of_a_dirichlet_has_its_own_reason(share, is_divided, is_merged):
    text = text_of("p ~ Dirichlet([4, 3, 2, 1])", f"ask posterior({share})")
    assert ("divided by their total" in text, "adds their parameters" in text) == (is_divided, is_merged)


def test_the_parameters_of_a_normal_vector_are_decimals():
    assert "62.2" in text_of("z ~ MvNormal([60, 55], [[100, 48], [48, 64]])", "ask posterior(z[2] | z[1] = 75)")


def test_a_sum_over_one_group_of_a_vector_has_that_groups_indices():
    model = "g = [1, 2, 2, 1]", "m[2] ~ Normal(0, 1)", "y ~ Normal(m[g], 1)", "data y = [1, 2, 5, 3]"
    text = text_of(*model, "ask mean(m[1])", "ask mean(m[2])")
    assert "\\sum_{i \\in \\{1,\\ 4\\}}" in text and "\\sum_{i=2}^{3}" in text and "_{i=1}^{2}" not in text
    assert "\\bar{y}_{(2)} &=" in text and "m_{2} - m_{2}" not in text


def test_markdown_and_html_use_only_what_github_and_browsers_show():
    derivation = bs.loads("p ~ Beta(2, 2)\nk ~ Binomial(5, p)\ndata k = 3\nask mean(p)\nask P(p > 1/2)").derivation()
    assert "\\tag" not in derivation.markdown()
    markup = mathml(r"\mathbf{1} \mathbf{I} \mathbf{0}")
    assert "mathvariant" not in markup and all(bold in html.unescape(markup) for bold in "𝟏𝐈𝟎")
