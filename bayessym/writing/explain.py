"""Walking the tree: each step becomes its sentence, with its displays in their places."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from sympy import Expr, Rational, S

from bayessym.algebra.events import Event
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Shifted, Truncated
from bayessym.tree import displays
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Relation, Sign, Solved, Table, Tabulated
from bayessym.tree.forms import Defined, Family, Form, Spelled, forms_in, roundings_in
from bayessym.writing import notation, operators, sheet_texts
from bayessym.writing.page import (
    APPROX,
    EQUALS,
    PROPTO,
    SIM,
    Displays,
    Equation,
    Filling,
    Grid,
    Item,
    Line,
    Math,
    Page,
    Paragraph,
    Run,
    Statements,
)
from bayessym.writing.width import BREAK, unbroken, width

SIGNS = {Relation.EQUALS: EQUALS, Relation.PROPORTIONAL: PROPTO, Relation.DISTRIBUTED: SIM}
WIDEST_INLINE = 150.0  # points; a wider equation is displayed
WIDEST_ACROSS = 800.0  # points; a wider table runs down the page
WIDEST_HEADS = 220.0  # points; wider heads of a table give way to their titles
ROWS_ON_A_PAGE = 30

Single: TypeAlias = int | str | Form | displays.Claim | Cite | Distribution
Field: TypeAlias = Single | tuple[Single, ...]  # of a step


class Explainer:
    """Writes steps onto a page. Only the displays that are cited get numbers."""

    def __init__(self, page: Page, steps: Sequence[st.Step]) -> None:
        self.page, self.t, self.steps = page, page.t, steps
        cited = {one.chain for one in forms_in(steps) if isinstance(one, Cite)}
        in_order = dict.fromkeys(one for one in forms_in(steps) if isinstance(one, Chain) and one in cited)
        defined = {one.left for one in forms_in(steps) if isinstance(one, Chain) and isinstance(one.left, Defined)}
        names = Counter(name for name, _ in {(x.name, x.value) for x in defined})
        self.t.group_means = [name for name, count in names.items() if count > 1]
        self.numbers = {chain: number for number, chain in enumerate(in_order, 1)}

    def write(self, looks: Mapping[st.Step, st.Looks]) -> None:
        before: list[Run] = []
        for step in self.steps:
            self.t.looks = looks.get(step, self.t.looks)
            values = {
                name: self._field(value) for name, value in vars(step).items() if name != "checked"
            } | self._worded(step)
            pieces = self.page.pieces(self.t.words.step(type(step).__name__), values)
            words = [piece for piece in pieces if not isinstance(piece, Displays)]
            shown = [piece for piece in pieces if isinstance(piece, Displays)]
            is_repeat, before = words == before and len(shown) == 1, words
            if is_repeat and isinstance(self.page.blocks[-1], Equation):  # one sentence leads to both displays
                pieces = [shown[0], *pieces[pieces.index(shown[0]) + 1 :]]
                self._pause()
            elif isinstance(step, st.Where):
                self._pause()
            elif isinstance(step, st.Worded) and step.text.kind != "part":
                self.page.show(Paragraph([]))
            (self.page.heading if isinstance(step, st.Heading) else self.page.put)(pieces)
            if isinstance(step, st.Worded):  # the author's words are a paragraph of their own
                self.page.show(Paragraph([]))
        self.t.looks = {}

    def _pause(self) -> None:
        """Let the sentence of the last display go on."""
        last = self.page.blocks[-1]
        assert isinstance(last, Equation)
        last.after = last.after.removesuffix(self.t.words["stop"]) + self.t.words["pause"]

    def _worded(self, step: st.Step) -> dict[str, Filling]:
        page = self.page
        if isinstance(step, st.QuestionHeading):
            return {"label": tuple(page.runs("label", label=sheet_texts.label_of(step.label))) if step.label else ""}
        if isinstance(step, st.PosteriorAsAnswer):
            return {"label": self.t.words["comma"] + sheet_texts.label_of(step.label) if step.label else ""}
        if isinstance(step, st.PartHeading):
            return {"number": sheet_texts.letter(step.number)}
        if isinstance(step, st.Worded):
            return {"text": tuple(sheet_texts.runs_of(page, step.text))}
        if isinstance(step, st.Aimed | st.Objective):
            return {"aim": tuple(sheet_texts.aim_runs(page, step.aim))}
        if isinstance(step, st.Definition | st.Meaning):
            return {"meaning": tuple(page.runs(f"meaning_{step.meaning}"))}
        if isinstance(step, st.Refused):
            return {
                "cause": self.t.words[f"refused_{step.cause}"],
                "message": tuple(page.runs("refused_because", message=step.message)),
            }
        return {}

    def _field(self, value: Field) -> Filling:
        """What stands in a sentence for one field of its step. A tuple of fields becomes a list in words."""
        match value:
            case [Chain(inline=False), *_]:
                return Displays([self._equation(one) for one in value if isinstance(one, Chain)])
            case tuple() if value and all(isinstance(x, Expr) and x.is_Symbol for x in value):
                return [
                    Math(tex)
                    for tex in notation.variables(self.t, (x for x in value if isinstance(x, Expr))).split(", ")
                ]
            case tuple():
                return [self._item(item) for item in value]
        return self._item(value)

    def _item(self, value: Single) -> Item:
        match value:
            case int():
                return str(value)
            case Chain():
                return Math(self._inline(value)) if value.inline else Displays([self._equation(value)])
            case Table():
                return Displays(list(self._grids(value)))
            case Solved():
                return self._solved(value)
            case Sign():
                return Math(operators.condition(self.t, value.where))
            case Cite():
                return f"({self.numbers[value.chain]})"
            case Distribution():
                return tuple(self._family(value))
            case Event():
                return Math(operators.condition(self.t, value))
        return value

    def _family(self, dist: Distribution) -> list[Run]:
        if isinstance(dist, Shifted):
            return self.page.runs("family_shifted", name=tuple(self._family(dist.dist)))
        if isinstance(dist, Truncated):
            return self.page.runs("family_truncated", name=tuple(self._family(dist.dist)))
        key = f"family_{type(dist).__name__}"
        return self.page.runs(key if key in self.t.words else "family_other")

    def _lines(self, chain: Chain) -> tuple[str, list[Line]]:
        """Typeset a chain. A line that would repeat the one before is left out, and a rounded one takes ≈ or a dot."""
        left, was_rounded = self.t.with_rounding(chain.left)
        lines: list[Line] = []
        for line in self._without_repeats(chain):
            tex, is_rounded = self.t.with_rounding(line.form)
            relation = (
                APPROX if line.relation is Relation.EQUALS and (is_rounded or was_rounded) else SIGNS[line.relation]
            )
            if line.relation is Relation.DISTRIBUTED and notation.approximated_in(self.t, [chain.left, line.form]):
                relation = f"\\overset{{\\mathrm{{approx}}}}{{{SIM}}}"
            elif (is_rounded or was_rounded) and line.relation is not Relation.EQUALS:
                relation, self.t.used["dotted"] = f"\\overset{{\\cdot}}{{{relation}}}", None
            about = "" if line.about is None or not line.why else self._field(line.about)
            reason = self.page.runs(f"why_{line.why.name.lower()}", about=about) if line.why else ()
            lines.append(Line(relation, tex, reason, line.boxed))
            was_rounded = is_rounded
        return left, lines

    def _without_repeats(self, chain: Chain) -> list[displays.Line]:
        """Leave out a line that prints as the one before it, or as the decimal that the box will have."""
        lines, used = list(chain.lines), dict(self.t.used)
        if self.t.decimals and len(lines) > 1 and all(isinstance(line.form, Spelled) for line in lines[-2:]):
            del lines[-2]  # whoever types decimals needs no fraction beside one that ends
        kept: list[tuple[str, displays.Line]] = []
        for line in lines:
            tex = _bare(self.t(line.form))
            if (
                line.boxed
                and kept
                and not kept[-1][1].boxed
                and _is_reordered(kept[-1][0], _bare(self.t(lines[-1].form)))
            ):
                same = kept.pop()[1]
                line = replace(line, relation=same.relation, why=same.why or line.why, about=same.about)
            last = kept[-1][0] if kept else _bare(self.t(chain.left))
            if kept and line.relation is Relation.EQUALS and not line.boxed and _is_reordered(tex, last):
                continue
            if tex != last or not kept and line is lines[-1]:
                kept.append((tex, line))
            elif line.boxed and kept:
                kept[-1] = tex, replace(kept[-1][1], boxed=True)
        self.t.used = used
        return [line for _, line in kept]

    def _equation(self, chain: Chain) -> Equation:
        with self.t.beside(_numbers_in(chain)):
            left, lines = self._lines(chain)
        where = "" if chain.where is S.One else f",{BREAK}\\quad {operators.condition(self.t, chain.where)}"
        return Equation(left, lines, where, self.numbers.get(chain))

    def _inline(self, chain: Chain) -> str:
        with self.t.in_a_sentence():
            left, lines = self._lines(chain)
        return " ".join([left, *(f"{BREAK}{line.relation} {line.tex}" for line in lines)])

    def _solved(self, claim: Solved) -> Math | Displays:
        rows = [(left, APPROX if roundings_in([left, right]) else EQUALS, right) for left, right in claim.sides]
        with self.t.in_a_sentence():
            inline = [f"{self.t(left)} {BREAK}{sign} {self.t.level(right)}" for left, sign, right in rows]
        if (
            len(inline) == 1
            and width(inline[0]) < WIDEST_INLINE
            and not re.search(r"\\(int|sum|frac|begin)", inline[0])
        ):
            return Math(inline[0])
        return Displays([Statements([(self.t(left), sign, self.t.level(right)) for left, sign, right in rows])])

    def _grids(self, table: Table) -> list[Grid]:
        t = self.t
        heads = [t.solid(column.head) for column in table.columns]
        if sum(map(width, heads)) > WIDEST_HEADS:
            heads = [t.word(one.title) if one.title else head for one, head in zip(table.columns, heads, strict=True)]
        keys = [", ".join(t.solid(value) for value in key) for key in table.keys]
        cells = [self._column(column) for column in table.columns]
        for j, (_, is_rounded) in enumerate(cells):
            heads[j] += f" {APPROX}" * is_rounded
        corner = notation.variables(t, table.variables)
        rows = [[key, *(column[j] for column, _ in cells)] for j, key in enumerate(keys)]
        if any(column.total is not None for column in table.columns):
            return [
                Grid(
                    [[corner, *heads], *rows, [t.word("total"), *(column[-1] for column, _ in cells)]],
                    table.boxed,
                    True,
                )
            ]
        if sum(max(map(width, row)) + 10 for row in rows) < WIDEST_ACROSS:
            return [Grid([list(row) for row in zip([corner, *heads], *rows, strict=True)], table.boxed)]
        return [
            Grid([[corner, *heads], *rows[j : j + ROWS_ON_A_PAGE]], table.boxed)
            for j in range(0, len(rows), ROWS_ON_A_PAGE)
        ]

    def _column(self, column: Tabulated) -> tuple[list[str], bool]:
        """The cells of a column and then its total, and whether any is rounded."""
        with self.t.in_a_sentence():
            cells = self.t.alike([*column.cells, column.total])
            found = [("", False) if cell is None else self.t.with_rounding(cell) for cell in cells]
        return [unbroken(tex) for tex, _ in found], any(is_rounded for _, is_rounded in found)


def _bare(tex: str) -> str:
    for spacing in ("\\,", "\\times", " "):
        tex = unbroken(tex).replace(spacing, "*" if spacing == "\\times" else "")
    return tex.replace("tfrac", "frac")


def _is_reordered(first: str, second: str) -> bool:
    """Whether two equal formulas have just the same symbols. Moving an integral sign is a step."""
    a, b = (sorted(re.findall(r"\\[a-zA-Z]+|[\d.]+|[^{}*]", tex)) for tex in (first, second))
    return first == second or a == b and "\\int" not in a


def _numbers_in(chain: Chain) -> list[Rational]:
    """The numbers that stand by themselves in the working of a chain."""
    working = [line.form for line in chain.lines if not line.boxed and not isinstance(line.form, Family)]
    return [one for one in forms_in(working) if isinstance(one, Rational)]
