"""A worked derivation: the solver's tree, checked and then written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sympy import Expr, Symbol

from bayessym.errors import InputError, Refusal
from bayessym.plots.sweeps import grid
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Outcome, outcome
from bayessym.posterior.problem import Asking, Curve, Figure, Problem, Question, deep
from bayessym.tree.forms import Form
from bayessym.working.legibility import Style
from bayessym.working.query_notation import statement_of
from bayessym.working.sheet import Sheet
from bayessym.working.solution import ROUTES, Worked, solve
from bayessym.writing.compose import compose
from bayessym.writing.document import Document
from bayessym.writing.number_style import habit_of
from bayessym.writing.page import Page, Picture
from bayessym.writing.words import Words

PAGE_DIGITS = 4  # of a boxed decimal, unless others are asked for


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

    def __post_init__(self) -> None:
        Words(self.lang)

    def inputs(self) -> Collection[Path]:
        return self.read_from

    @cached_property
    def worked(self) -> Worked:
        with deep():
            style = Style(self.digits, habit_of(self.problem, self.source).in_decimals)
            return solve(self.problem, self.inference, self.solved, style, self.solutions)

    @cached_property
    def _page(self) -> Page:
        with deep():
            page = compose(self.problem, self.worked.tree, self.source, self.lang)
            for number, figure in enumerate(self.problem.figures if self.solutions else (), 1):
                page.show(self._picture(page, number, figure))
        return page

    def pages(self) -> list[Page]:
        return [self._page]

    def verify(self, seed: int = 1) -> int:
        """Check every claim again, at other points, and return how many comparisons that took.

        A false line raises `FalseLine`, and one that cannot be valued raises `UncheckedLine`.
        """
        with deep():
            return self.worked.check(seed)

    def _statement(self, page: Page, question: Question) -> Form | str:
        """What a plotted question asks for, in the page's notation."""
        sheet = Sheet(self.worked.valuer, self.worked.tree.seen, Style(self.digits), ROUTES)
        found = outcome(self.inference, question.build)
        statement = question.text if found.refusal else statement_of(sheet, found)[0]
        page.t.same_as = {**page.t.same_as, **sheet.same_as}
        return statement

    def _curve_statement(
        self, page: Page, question: Question, at: Callable[[Mapping[str, Expr]], Asking], curve: Curve
    ) -> Form | str:
        """The same, from its value at one point."""
        middle = {axis.name: grid(axis, len(curve.axes))[len(grid(axis, len(curve.axes))) // 2] for axis in curve.axes}
        with suppress(InputError):
            return self._statement(page, replace(question, build=at(middle)))
        return question.text

    def _picture(self, page: Page, number: int, figure: Figure) -> Picture:
        kind = (
            "curve"
            if figure.curve
            else "bars"
            if figure.tables
            else "learning"
            if figure.learning
            else "cdf"
            if figure.cdf
            else "joint"
            if len(figure.values) == 2
            else "density"
        )
        kind += "_prior" * (not self.problem.observations and kind in ("cdf", "density"))
        shown = [self._statement(page, table) for table in figure.tables] or list(figure.values)
        shown = (
            [self._curve_statement(page, *line, figure.curve) for line in figure.curve.lines] if figure.curve else shown
        )
        against = [Symbol(axis.name) for axis in figure.curve.axes] if figure.curve else []
        caption = page.runs(f"caption_{kind}", number=str(number), x=shown, against=against)
        images: dict[str, bytes] = {}

        def draw(extension: str) -> bytes:
            from bayessym.plots.figures import drawn, image

            if "figure" not in images:
                try:
                    images["figure"] = drawn(self.inference, figure, self.lang)
                except Refusal as refusal:
                    raise Refusal(f"{', '.join(figure.names)} cannot be plotted: {refusal}", refusal.cause) from None
            return image(images["figure"], extension)

        return Picture(caption, draw)
