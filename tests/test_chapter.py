"""The source chapter's pages: the two languages have the same models, and the errata stand apart."""

import re
import runpy
from pathlib import Path

import pytest
from sympy import erfc, sqrt

import bayessym as bs
from bayessym import equations
from bayessym.algebra.special import Phi

HOME = Path(__file__).parent.parent / "derivations"
SOURCES = sorted(HOME.glob("*.bayes"))
GENERAL = runpy.run_path(str(HOME / "general_equations.py"))
JAPANESE_NAMES = {"個数": "counts", "箱": "box", "../": ""}


def statements(path):
    """A file's lines without its prose, its labels and its spaces."""
    text = re.sub(r"(?m)^(title|note) .*", "", path.read_text("utf-8"))
    text = re.sub(r'(?m)^ask ("[^"]*"|\w+):', "ask", text)
    for japanese, english in JAPANESE_NAMES.items():
        text = text.replace(japanese, english)
    return text.replace(" ", "").split()


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_both_languages_have_the_same_model_and_no_erratum(source):
    japanese = HOME / "japanese" / source.name
    assert statements(japanese) == statements(source)
    for path in (source, japanese):
        problem = bs.load(path).problem
        assert not re.search("chapter|slip|printed|原典", " ".join([problem.title, *problem.notes]))


def test_the_errata_link_to_pages_that_are_built():
    names = runpy.run_path(str(HOME / "build.py"))["names"]()
    for page in ("errata.md", "errata-ja.md", "README.md"):
        assert set(re.findall(r"written/([\w-]+)\.md", (HOME / page).read_text("utf-8"))) <= set(names)


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_every_general_equation_is_shown(lang):
    text = GENERAL["GeneralEquations"](lang).latex()
    assert text.count("&=") == sum(map(len, GENERAL["EQUATIONS"].values()))
    assert "erfc" not in text and r"\frac{\mu - w}{\sigma}" in text


def test_the_survival_term_has_the_same_value_with_phi():
    (phi,) = GENERAL["censored_normal"]().atoms(Phi)
    (tail,) = equations.censored_normal_likelihood()[-1].atoms(erfc)
    assert (tail.args[0] + phi.args[0] / sqrt(2)).expand() == 0  # Φ(z) = erfc(−z/√2)/2
