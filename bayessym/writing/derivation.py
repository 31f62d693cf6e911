"""A worked derivation, and a handout of several. They are written as LaTeX, Markdown, HTML or PDF."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sympy import Expr

from bayessym.algebra.numbers import from_decimal, to_sympy
from bayessym.algebra.symbols import Letter, contains, symbols
from bayessym.errors import BayessymError, InputError, Refusal
from bayessym.files import write_together
from bayessym.numeric.evaluate import Pending
from bayessym.posterior.answers import Outcome, outcome
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Figure, Problem, Question, deep
from bayessym.writing.formats import markdown, tex
from bayessym.writing.formats.pdf import compile_tex
from bayessym.writing.model_section import model_section
from bayessym.writing.names import Names, clean
from bayessym.writing.page import Math, Page, Picture
from bayessym.writing.posterior_section import solution_sections
from bayessym.writing.questions import answer_section, question_list
from bayessym.writing.story import Story
from bayessym.writing.typeset import Typesetter
from bayessym.writing.words import Words

PICTURES = {".tex": "pdf", ".pdf": "pdf", ".md": "png", ".html": "svg"}
UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")  # in a file name that LaTeX and Markdown refer to
STEM_LENGTH, DIGEST_LENGTH = 100, 12


def check_format(path: Path | None, fragment: bool) -> None:
    if path is not None and path.suffix.lower() not in PICTURES:
        raise InputError(f"a derivation is written as .tex, .md, .html or .pdf, so {path.name} cannot hold it")
    if path is not None and fragment and path.suffix.lower() != ".tex":
        raise InputError("a fragment is LaTeX, so its file must end in .tex")
    if path is not None and not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")


def _figure_name(document: str, number: int) -> str:
    """Name a figure so that LaTeX and Markdown can refer to it, and no document of another name has the same.

    Where the document's name cannot be kept as it is, a digest of it follows the number.
    """
    stem, suffix = Path(document).stem, Path(document).suffix.lower()
    safe = "-".join(filter(None, UNSAFE.split(stem[:STEM_LENGTH])))
    digest = "" if safe + suffix == document else hashlib.sha256(os.fsencode(document)).hexdigest()[:DIGEST_LENGTH]
    return "-".join(filter(None, [safe, "figure", str(number), digest])) + f".{PICTURES[suffix]}"


def _typed(text: str) -> tuple[set[Expr], set[Expr]]:
    """Return the numbers that a model's text has as decimals, and those that it has as fractions."""
    code = re.sub(r'"[^"\n]*"|#.*', "", text[:200_000])
    decimals = {
        to_sympy(from_decimal(n)) for n in re.findall(r"(?<![\w.])(?:\d{0,30}\.\d{1,30}%?|\d{1,30}%)(?!\.\d)", code)
    }
    pairs = re.findall(r"(?<![\w.^])(\d{1,9}) ?/ ?([1-9]\d{0,8})(?![\w.^])", code)
    return decimals, {to_sympy(int(p)) / int(q) for p, q in pairs} - decimals


class Document:
    """What can be done with one derivation or with several."""

    def pages(self) -> list[Page]:
        raise NotImplementedError

    def inputs(self) -> Collection[Path]:
        """The files that this was made from, which `save` does not overwrite."""
        return ()

    def _pictures(self) -> list[Picture]:
        return [block for page in self.pages() for block in page.blocks if isinstance(block, Picture)]

    def _inline(self, kind: str) -> dict[int, str]:
        media = "image/svg+xml" if kind == "svg" else f"image/{kind}"
        return {id(p): f"data:{media};base64,{base64.b64encode(p.draw(kind)).decode()}" for p in self._pictures()}

    def latex(self, fragment: bool = False) -> str:
        """A whole document, or a fragment for \\input. Figures are files of their own, so only `save` has them."""
        return tex.render(self.pages(), fragment, {})

    def markdown(self, notebook: bool = False) -> str:
        return markdown.render(self.pages(), self._inline("png") if notebook else {}, notebook)

    def html(self) -> str:
        from bayessym.writing.formats import html

        return html.render(self.pages(), self._inline("svg"))

    def figure_names(self, name: str) -> dict[int, str]:
        return {id(picture): _figure_name(Path(name).name, j) for j, picture in enumerate(self._pictures(), 1)}

    def text(self, name: str, fragment: bool = False) -> str:
        """The LaTeX or Markdown that a file of this name would hold, with references to the figures beside it."""
        names = self.figure_names(name)
        return (
            markdown.render(self.pages(), names)
            if name.lower().endswith(".md")
            else tex.render(self.pages(), fragment, names)
        )

    def files(self, name: str, fragment: bool = False) -> dict[str, bytes]:
        """Return the document that a file name calls for, last, and before it the figures that it refers to."""
        suffix = Path(name).suffix.lower()
        if suffix == ".html":
            return {name: self.html().encode()}
        names = self.figure_names(name)
        files = {names[id(picture)]: picture.draw(PICTURES[suffix]) for picture in self._pictures()}
        if suffix == ".pdf":
            return {name: compile_tex(self.text(name), files)[0]}
        return {**files, name: self.text(name, fragment).encode()}

    def save(self, path: str | PathLike[str], fragment: bool = False) -> None:
        """Write a .tex, .md, .html or .pdf file. Figures for the first two are written beside it."""
        path = Path(path)
        check_format(path, fragment)
        target = Path(os.path.realpath(path))
        if path.is_symlink() and target.suffix.lower() == path.suffix.lower():
            path = target  # figures belong to the page itself, since a link may later point at another
        files = self.files(path.name, fragment)
        write_together({path.with_name(name): content for name, content in files.items()}, self.inputs())

    def _repr_markdown_(self) -> str:
        return self.markdown(notebook=True)


@dataclass(repr=False)
class Derivation(Document):
    """The model, its questions, and unless `solutions` is off, the way to each answer."""

    problem: Problem
    inference: Inference
    solved: Sequence[tuple[Question, Outcome]]
    digits: int
    lang: str = "en"
    solutions: bool = True
    source: str = ""  # the model's text, which shows how the user writes numbers
    read_from: Collection[Path] = ()
    _page: Page | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        Words(self.lang)

    def inputs(self) -> Collection[Path]:
        return self.read_from

    def pages(self) -> list[Page]:
        if self._page is None:
            with deep():
                self._page = self._write()
        return [self._page]

    def verify(self, seed: int = 0) -> int:
        """Check every = and ∝ between concrete formulas, and return how many there were. A false one raises."""
        from bayessym.writing.verify import verify

        with deep():
            return verify(
                self.pages()[0], self.inference, [c for _, found in self.solved for c in found.conditions], seed
            )

    def _with_letters(self) -> tuple[Inference, list[Outcome]]:
        """Where symbols have numbers, the derivation keeps the letters for as long as formulas allow."""
        plain = self.inference, [found for _, found in self.solved]
        if not any(isinstance(d.value, Letter) for d in self.problem.declarations):
            return plain
        try:
            inference = self.problem.inference(self.inference.numerics, letters=True)
            if contains(inference.evidence.value, Pending):
                return plain
            kept = [outcome(inference, question.build) for question, _ in self.solved]
        except BayessymError:
            return plain
        usable = [
            not new.refusal
            and type(new.result) is type(old.result)
            and not any(contains(c.expr, Pending) and symbols(c.expr) for c in new.cells)
            for new, old in zip(kept, plain[1], strict=True)
        ]
        return inference, [new if fine else old for new, old, fine in zip(kept, plain[1], usable, strict=True)]

    def _write(self) -> Page:
        names = Names(d.name for d in self.problem.declarations)
        t = Typesetter(names, *_typed(self.source), self.lang)
        t.index = next(
            letter
            for letter in "ijklmn" + "r"
            if letter not in {d.name for d in self.problem.declarations} or letter == "r"
        )
        page = Page(t, self.problem.title and clean(self.problem.title))
        inference, shown = self._with_letters() if self.solutions else (self.inference, [])
        story = Story(page, inference, self.digits)
        model_section(story, self.problem)
        question_list(story, self.solved, self.solutions)
        if self.solutions:
            with inference.working():
                if not all(found.refusal for _, found in self.solved) or not self.solved:
                    story.attempt(partial(solution_sections, story, inference))
                for number, ((question, found), own) in enumerate(zip(self.solved, shown, strict=True), 1):
                    answer_section(story, number, question, found, own)
            page.define_notation()
            for number, figure in enumerate(self.problem.figures, 1):
                page.show(self._picture(story, number, figure))
        page.finish()
        return page

    def _picture(self, story: Story, number: int, figure: Figure) -> Picture:
        kind = (
            "learning"
            if figure.learning
            else "cdf"
            if figure.cdf
            else "joint"
            if len(figure.values) == 2
            else "density"
        )
        kind += "_prior" * (not self.problem.observations and kind in ("cdf", "density"))
        caption = story.page.runs(
            f"caption_{kind}", {"number": str(number), "x": [Math(story.t(x)) for x in figure.values]}
        )
        images: dict[str, Any] = {}

        def draw(extension: str) -> bytes:
            from bayessym.writing.figures import drawn, image

            if "figure" not in images:
                try:
                    images["figure"] = drawn(self.inference, figure, self.lang)
                except Refusal as refusal:
                    raise Refusal(f"{', '.join(figure.names)} cannot be plotted: {refusal}", refusal.cause) from None
            return image(images["figure"], extension)

        return Picture(figure, caption, draw)


@dataclass(repr=False)
class Handout(Document):
    """Several derivations, or exercises, as one document."""

    parts: Sequence[Derivation]

    def inputs(self) -> Collection[Path]:
        return {path for part in self.parts for path in part.inputs()}

    def pages(self) -> list[Page]:
        pages = [page for part in self.parts for page in part.pages()]
        if len(pages) == 1:
            return pages
        words = pages[0].t.words
        return [
            replace(page, title=words["problem_titled" if page.title else "problem"].format(number=j, title=page.title))
            for j, page in enumerate(pages, 1)
        ]
