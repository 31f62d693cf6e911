"""A derivation as blocks of prose and typeset formulas, before any format."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from bayessym.writing.brackets import Printable
from bayessym.writing.names import TEXT, clean
from bayessym.writing.typeset import Typesetter

EQUALS, APPROX, PROPTO, SIM = "=", "\\approx", "\\propto", "\\sim"


@dataclass(frozen=True)
class Math:
    tex: str


Run = str | Math


@dataclass
class Paragraph:
    runs: list[Run]
    heading: Sequence[Run] = ()
    continues: bool = False  # it follows a display, and is not a new paragraph


@dataclass
class Line:
    relation: str
    tex: str
    reason: Sequence[Run] = ()
    boxed: bool = False


@dataclass(eq=False)
class Equation:
    """A left side and the lines that follow it. `after` is the range and the punctuation that end the last."""

    left: str
    lines: list[Line]
    after: str = ""
    number: int | None = None


@dataclass
class Statements:
    """Lines that are aligned on their relation."""

    rows: list[tuple[str, str, str]]


@dataclass
class Grid:
    """A table with a header row and a header column, and perhaps a last row of totals."""

    rows: list[list[str]]
    boxed: bool = False
    has_totals: bool = False


@dataclass
class Items:
    items: list[list[Run]]


@dataclass
class Picture:
    caption: list[Run]
    draw: Callable[[str], bytes]  # makes an image of the format named


@dataclass
class Displays:
    """Blocks that stand in the place of one field of a sentence."""

    blocks: list[Equation | Statements | Grid]


Block: TypeAlias = Paragraph | Equation | Statements | Grid | Items | Picture
Piece: TypeAlias = Run | Displays  # of a sentence
Item: TypeAlias = Piece | Printable | tuple[Piece, ...]  # a tuple holds pieces that are ready
Filling: TypeAlias = Item | Sequence[Item]  # for one place of a sentence


def as_runs(pieces: Sequence[Piece]) -> list[Run]:
    runs = [piece for piece in pieces if not isinstance(piece, Displays)]
    assert len(runs) == len(pieces), "a heading or a phrase cannot hold a display"
    return runs


@dataclass
class Page:
    """The blocks so far, and the methods that add sentences to them."""

    t: Typesetter
    title: str | None = None
    blocks: list[Block] = field(default_factory=list)
    _heading: Sequence[Run] = ()

    def pieces(self, sentence: str, values: Mapping[str, Filling]) -> list[Piece]:
        """Fill in a sentence. A list is joined as the language joins lists, and a tuple is not joined."""
        pieces: list[Piece] = []
        for j, piece in enumerate(re.split(r"(\$.*?\$|\{\w+\})", sentence)):
            if j % 2 == 0 or piece[0] == "$":
                pieces.append(self._formula(piece[1:-1]) if j % 2 else piece)
                continue
            value = values[piece[1:-1]]
            items = [value] if isinstance(value, str | tuple) or not isinstance(value, Sequence) else value
            for k, item in enumerate(items):
                pieces += [self.t.words["and" if k == len(items) - 1 else "comma"]] if k else []
                pieces += item if isinstance(item, tuple) else [self._piece(item)]
        return [piece for piece in pieces if piece != ""]

    def _formula(self, tex: str) -> Math:
        """A formula of the catalogue, whose dummy letters give way to the model's names."""
        return Math(re.sub(r"\?([a-z])", lambda dummy: self.t.names.passing(dummy[1]), tex))

    def _piece(self, value: Piece | Printable) -> Piece:
        if isinstance(value, str):
            return clean(value)
        return value if isinstance(value, Math | Displays) else Math(self.t.inline(value))

    def runs(self, key: str, **values: Filling) -> list[Run]:
        """Fill in a phrase that has no displays."""
        return as_runs(self.pieces(self.t.words[key], values))

    def heading(self, pieces: Sequence[Piece]) -> None:
        """Head the next paragraph."""
        self._heading = as_runs(pieces)

    def say(self, key: str, **values: Filling) -> None:
        self.put(self.pieces(self.t.words[key], values))

    def put(self, pieces: Sequence[Piece]) -> None:
        """Set a sentence. Its displays stand apart, and take the punctuation that follows them."""
        runs: list[Run] = []
        for j, piece in enumerate(pieces):
            if isinstance(piece, Displays):
                self.write(runs)
                runs = []
                following = pieces[j + 1] if j + 1 < len(pieces) else ""
                first = following[:1] if isinstance(following, str) else ""
                self._show_all(piece.blocks, first if first in (",", ".") else "")
            elif j and isinstance(pieces[j - 1], Displays) and isinstance(piece, str):
                runs += filter(None, [piece.lstrip(",.: ")])
            else:
                runs.append(piece)
        self.write(runs)

    def _show_all(self, blocks: Sequence[Block], mark: str) -> None:
        for block in blocks:
            own = mark if block is blocks[-1] else self.t.words["pause"]
            if isinstance(block, Equation):
                block.after += own
            elif isinstance(block, Statements):
                marks = [self.t.words["pause"]] * (len(block.rows) - 1) + [own]
                block.rows = [
                    (*row[:2], row[2] + end * bool(row[1])) for row, end in zip(block.rows, marks, strict=True)
                ]
            self.show(block)

    def write(self, runs: list[Run]) -> None:
        if not runs:
            return
        if not self.t.words["space"]:  # a formula is set off by spaces, but a name in the language's own script is not
            is_name = [isinstance(run, Math) and TEXT.fullmatch(run.tex) and not run.tex.isascii() for run in runs]
            runs = [
                run.lstrip(" ") if j and is_name[j - 1] and isinstance(run, str) else run for j, run in enumerate(runs)
            ]
        runs = [*runs[:-1], runs[-1].rstrip(" ") if isinstance(runs[-1], str) else runs[-1]]
        last = self.blocks[-1] if self.blocks else None
        if self._heading or not isinstance(last, Paragraph):
            self.blocks.append(Paragraph(runs, self._heading, last is not None and not self._heading))
            self._heading = ()
        else:
            last.runs += [self.t.words["space"], *runs] if last.runs else runs

    def show(self, block: Block) -> None:
        if self._heading:
            self.blocks.append(Paragraph([], self._heading))
            self._heading = ()
        self.blocks.append(block)
