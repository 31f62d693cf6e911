"""The published derivations: each is current, compiles inside its margins, and has no false line."""

import re
import runpy
from pathlib import Path

import pytest
from page_models import chains_of
from proofreading import proofread

import bayessym as bs
from bayessym.writing.formats.pdf import compile_tex

HOME = Path(__file__).parent.parent / "derivations"
BUILD = runpy.run_path(str(HOME / "build.py"))
ENGLISH = [name for name in BUILD["sources"]() if not name.endswith("-ja")]
DOUBLE_INTEGRALS = ("overlay", "censored-normal", "eight-schools")  # which the reader cannot do
READ_DIGITS = 10  # so that no rounding passes for a misprint
STALE = "run python derivations/build.py"


def steady(text):
    """The one digit of an error estimate may differ between platforms, and the line breaks around it with it."""
    return re.sub(r"error about.*", "", text)


def assert_current(document, name):
    for suffix in (".tex", ".md"):
        assert steady(document.text(name + suffix)) == steady(
            (HOME / "written" / (name + suffix)).read_text("utf-8")
        ), STALE
        assert all((HOME / "written" / figure).exists() for figure in document.figure_names(name + suffix).values()), (
            STALE
        )


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * name.startswith(DOUBLE_INTEGRALS)) for name in ENGLISH],
)
def published(request):
    return request.param, BUILD["document"](request.param)


@pytest.mark.slow
def test_is_current(published):
    name, derivation = published
    assert_current(derivation, name)


def test_has_no_false_or_unchecked_line(published):
    _, derivation = published
    assert derivation.worked.set_aside == []
    assert derivation.verify() >= sum(len(chain.lines) for chain in chains_of(derivation)) > 0


@pytest.mark.parametrize("name", [name for name in ENGLISH if not name.startswith(DOUBLE_INTEGRALS)])
def test_reads_back(name):
    report = proofread(bs.load(BUILD["sources"]()[name], digits=READ_DIGITS).derivation())
    assert report.misprints == []
    assert len(report.displayed & report.agreed) >= 0.8 * len(report.displayed) > 0


@pytest.mark.parametrize(
    "name", [name for name in BUILD["names"]() if name not in ENGLISH and not name.startswith("overlay")]
)
@pytest.mark.slow
def test_the_general_equations_and_the_japanese_pages_are_current(name):
    """The overlay pages are slow, and their working is that of the English ones."""
    assert_current(BUILD["document"](name), name)


@pytest.mark.parametrize(
    "path", [HOME / "written" / f"{name}.tex" for name in ("general-equations", *ENGLISH)], ids=lambda path: path.stem
)
def test_compiles_inside_the_margins(path, pdflatex):
    figures = {figure.name: figure.read_bytes() for figure in path.parent.glob(f"{path.stem}-figure-*.pdf")}
    source = path.read_text("utf-8")
    assert source.startswith("% !TeX program = pdflatex")
    _, log = compile_tex(source, figures)
    assert all(float(points) <= 5 for points in re.findall(r"Overfull \\hbox \(([\d.]+)pt", log))


def test_the_index_lists_everything_and_nothing_is_left_over():
    index = (HOME / "README.md").read_text("utf-8")
    assert all(f"written/{name}.md" in index for name in BUILD["names"]())
    assert all(f"{name}.bayes" in index for name in ENGLISH)
    assert {path.stem for path in HOME.glob("written/*.tex")} == set(BUILD["names"]()), STALE


@pytest.mark.parametrize(
    ("name", "question", "printed"),
    [
        ("mandarins", 'P(box = "S")', "0.4"),
        ("mandarins", "500 * P(x = 80)", "42"),
        ("mandarins-70", 'P(box = "L")', "0"),
        ("mandarins-before", "500 * P(x = 140)", "50"),
        ("mandarins-three-boxes", 'P(box = "M")', "0.5"),
    ],
)
def test_the_chapters_own_numbers(name, question, printed):
    assert float(bs.load(HOME / f"{name}.bayes").ask(question)) == float(printed)
