"""A derivation as blocks of prose and formulas, before any format. The explaining code writes on a `Page`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sympy import Expr, S

from bayessym.algebra.symbols import size
from bayessym.writing import forms, operators
from bayessym.writing.names import clean
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import BREAK, TIMES, unbroken, width

EQUALS, APPROX, PROPTO, SIM = "=", "\\approx", "\\propto", "\\sim"
LONG = 800.0  # points; a step that is longer than this explains nothing
SOLID = 290.0  # and no piece that cannot be broken may be longer than this


@dataclass(frozen=True)
class Math:
    tex: str


Run = Any  # text, Math, or a Chain, which stands for its number


@dataclass
class Paragraph:
    runs: list[Run]
    heading: Sequence[Run] = ()
    continues: bool = False  # it follows a display, and is not a new paragraph


@dataclass
class Line:
    relation: str
    form: Any
    tex: str
    reason: Sequence[Run] = ()
    rounded: bool = False  # a long number in it is shown to a few digits
    boxed: bool = False

    def shown_after(self, before: Line | None) -> str:
        """The relation as it is printed. Next to a rounded number, nothing is exactly so."""
        rough = self.rounded or (before is not None and before.rounded)
        return (
            {EQUALS: APPROX, PROPTO: "\\mathrel{\\dot{\\propto}}"}.get(self.relation, self.relation)
            if rough
            else self.relation
        )


@dataclass(eq=False)
class Chain:
    """A left side, and the formulas that it equals in turn. A ∝ is about `variables`, and all hold `where`."""

    page: Page
    lines: list[Line]
    variables: Sequence[Any] = ()
    where: Expr = S.One
    number: int | None = None

    def add(self, relation: str, form: Any, reason: str | None = None, boxed: bool = False, **values: Any) -> bool:
        """Add a line, unless it repeats the last or is too long to read. Return whether the formula is now shown."""
        line = self.page.line(relation, form, boxed)
        if line is None:
            return False
        last = self.lines[-1]
        if _bare(line.tex) == _bare(last.tex) and len(self.lines) > 1:
            last.boxed |= boxed
            return True
        if _bare(line.tex) != _bare(last.tex):
            line.reason = self.page.runs(reason, values) if reason else ()
            self.lines.append(line)
        return True

    def eq(self, form: Any, reason: str | None = None, **values: Any) -> bool:
        return self.add(EQUALS, form, reason, **values)

    def prop(self, form: Any, reason: str | None = None, **values: Any) -> bool:
        return self.add(PROPTO, form, reason, **values)


def _bare(tex: str) -> str:
    return unbroken(tex).replace("\\,", "").replace("\\times", "").replace(" ", "")


@dataclass
class Statements:
    """Lines that are aligned on their relation, and that define things, so that there is nothing to check."""

    rows: list[tuple[str, str, str]]


@dataclass
class Grid:
    """A table with a header row and a header column."""

    rows: list[list[str]]
    boxed: bool = False


@dataclass
class Items:
    items: list[list[Run]]


@dataclass
class Picture:
    figure: Any
    caption: list[Run]
    draw: Any  # makes the matplotlib figure


@dataclass
class Page:
    t: Typesetter
    title: str | None = None
    blocks: list[Any] = field(default_factory=list)
    _heading: Sequence[Run] = ()
    _explained: set[str] = field(default_factory=set)

    def math(self, value: Any) -> Run:
        if isinstance(value, str):
            return clean(value)
        return value if isinstance(value, Math | Chain) else Math(self.t(value))

    def runs(self, key: str, values: dict[str, Any]) -> list[Run]:
        """Fill in an entry of the catalogue. A list is joined as the language joins lists."""
        runs: list[Run] = []
        for j, piece in enumerate(re.split(r"(\$.*?\$|\{\w+\})", self.t.words[key])):
            if j % 2 == 0 or piece[0] == "$":
                runs.append(Math(piece[1:-1]) if j % 2 else piece)
                continue
            value = values[piece[1:-1]]
            items = value if isinstance(value, list) else [value]
            for k, item in enumerate(items):
                runs += [self.t.words["and" if k == len(items) - 1 else "comma"]] if k else []
                runs += item if isinstance(item, tuple) else [self.math(item)]
        return [run for run in runs if run != ""]

    def heading(self, key: str, **values: Any) -> None:
        self.define_notation()
        self._heading = self.runs(key, values)

    @property
    def is_section_empty(self) -> bool:
        return bool(self._heading)

    def say(self, key: str, **values: Any) -> None:
        self.write(self.runs(key, values))

    def write(self, runs: list[Run]) -> None:
        last = self.blocks[-1] if self.blocks else None
        if self._heading or not isinstance(last, Paragraph):
            self.blocks.append(Paragraph(runs, self._heading, last is not None and not self._heading))
            self._heading = ()
        else:
            last.runs += [self.t.words["space"], *runs] if last.runs and runs else runs

    def show(self, block: Any) -> None:
        if self._heading:
            self.write([])
        self.blocks.append(block)

    def line(self, relation: str, form: Any, boxed: bool = False) -> Line | None:
        if isinstance(form, Expr) and size(form) > 1500:
            return None
        used, self.t.rounded = dict(self.t.used), False
        tex = self.t(form)
        solid = max(map(width, re.split(f"[{BREAK}{TIMES}]", tex)))
        if solid > SOLID + 40 * boxed or width(tex) > LONG * (1 + boxed) and not isinstance(form, forms.Rounded):
            self.t.used = used
            return None
        return Line(relation, form, tex, (), self.t.rounded, boxed)

    def fits(self, form: Any) -> bool:
        used = dict(self.t.used)
        line, self.t.used = self.line(EQUALS, form), used
        return line is not None

    def chain(self, left: Any, variables: Sequence[Any] = (), where: Expr = S.One) -> Chain:
        if self._heading:
            self.say("we_have")
        self.t.rounded = False
        chain = Chain(self, [Line("", left, self.t(left), rounded=self.t.rounded)], variables, where)
        self.show(chain)
        return chain

    def condition(self, event: Expr) -> Math:
        return Math(operators.condition(self.t, event))

    def define_notation(self) -> None:
        """Say what the special notation of the section just ended means."""
        for key in [key for key in self.t.used if key not in self._explained and f"notation_{key}" in self.t.words]:
            self._explained.add(key)
            self.say(f"notation_{key}")

    def snapshot(self) -> Any:
        return [replace(b, runs=list(b.runs)) if isinstance(b, Paragraph) else b for b in self.blocks], self._heading

    def restore(self, snapshot: Any) -> None:
        self.blocks, self._heading = snapshot

    def finish(self) -> None:
        self._heading = ()
        self.define_notation()
        self.blocks = [block for block in self.blocks if not isinstance(block, Chain) or len(block.lines) > 1]

    @property
    def chains(self) -> list[Chain]:
        return [block for block in self.blocks if isinstance(block, Chain)]
