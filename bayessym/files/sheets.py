"""A table of text, and its columns as numerals that have one reading."""

from __future__ import annotations

import operator
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from bayessym.errors import InputError, Place, suggestion
from bayessym.files.cell_text import UNSAVED, Row

MISSING = {"", "na", "n/a", "nan", "null", "<na>", "#n/a", ".", "-", "–", "—", "?"}
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))
SIGNS = str.maketrans({"−": "-", "–": "-", "≤": "<=", "≥": ">=", "≦": "<=", "≧": ">="})
NUMERIC = re.compile(r"[-+<>= 0-9.,eE%/]*[0-9][-+ 0-9.,eE%/]*")
SPACED = re.compile(r"(?<=[0-9])[ '’](?=[0-9]{3}(?![0-9]))")


def _numeral(body: str) -> re.Pattern[str]:
    return re.compile(rf"^[<>= ]*+[-+]?(?:{body}) ?%?$", re.MULTILINE)


def _grouped(mark: str) -> str:
    return rf"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+"


def _marked(decimal: str, thousands: str) -> str:
    """The numerals that hold a mark, when `decimal` is the decimal mark."""
    grouped = rf"{_grouped(thousands)}(?:[{decimal}][0-9]+)?"
    return rf"[0-9]*+[{decimal}][0-9]++(?:[eE][-+]?[0-9]+)?|{grouped}"


EITHER = r"[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 have two readings, and every other numeral has one
DOUBTFUL = _numeral(EITHER)
CERTAIN = {a: _numeral(rf"(?!{EITHER} ?%?$)(?:{_marked(a, b)})") for a, b in (".,", ",.")}
PLAIN = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}


def folded(name: str) -> str:
    """A header as it is compared: letter case, stray spaces and full-width forms do not count."""
    words = unicodedata.normalize("NFKC", name).translate(INVISIBLE).casefold().split()
    return " ".join(words)


def _straightened(cell: str) -> str:
    """Bring a numeral to ASCII, without spaces between its thousands. A word stays as it is."""
    cell = unicodedata.normalize("NFC", cell).translate(INVISIBLE).strip()
    if any(unicodedata.category(character) == "No" for character in cell):  # NFKC would make 102 of 10²
        return cell
    plain = SPACED.sub("", unicodedata.normalize("NFKC", cell).translate(SIGNS)).removeprefix("'")
    return plain if len(plain) < 1000 and NUMERIC.fullmatch(plain) else cell


def _decimal_marks(cells: str) -> set[str]:
    """Return the decimal marks that some cells, one a line, show beyond doubt."""
    return {mark for mark, numeral in CERTAIN.items() if numeral.search(cells)}


@dataclass
class Sheet:
    """A header, and the rows below it with their line numbers."""

    name: str
    header: list[str]
    header_line: int
    lines: list[int]
    rows: list[Row]
    separator: str = ""

    def find(self, wanted: str) -> int:
        """Return the position of the column with some name."""
        names = [name.strip() for name in self.header]
        found = (
            [j for j, name in enumerate(names) if name == wanted]
            or [j for j, name in enumerate(names) if folded(name) == folded(wanted)]
            or [j for j, name in enumerate(names) if folded(name).lstrip("# ") == folded(wanted)]  # as NumPy heads it
        )
        if len(found) > 1:
            place = Place(self.name, self.header_line, found[1] + 1)
            raise InputError(f'there are {len(found)} columns named "{wanted}"; rename all but one', place)
        if not found:
            self.require_header()
            names = [name for name in names if name]
            hint = suggestion(wanted, names, '"') or f" Its header has {', '.join(n[:30] for n in names[:12])}."
            if not wanted.isascii():
                hint += " If the letters look wrong, save the file as CSV UTF-8."
            raise InputError(f'there is no column "{wanted}" in {self.name}.{hint}')
        return found[0]

    def cells(self, j: int) -> list[str]:
        """Return a column, with none of its cells missing."""
        try:
            cells = list(map(str.strip, map(operator.itemgetter(j), self.rows)))
        except IndexError:
            cells = [row[j].strip() if j < len(row) else "" for row in self.rows]
        for i, cell in enumerate(() if self.separator else cells):
            self._require_value(cell, self.lines[i], j)
        if gaps := {cell for cell in {cell for cell in cells if len(cell) < 5} if cell.casefold() in MISSING}:
            i = next(i for i, cell in enumerate(cells) if cell in gaps)
            what = f"holds {cells[i]}" if cells[i] else "is empty"
            raise self.fault(i, j, f"the cell in {self.title(j)} {what}; fill it in, or delete the row")
        return cells

    def require_header(self) -> None:
        """Refuse a header of which some name is not known."""
        for j, cell in enumerate(self.header):
            self._require_value(cell, self.header_line, j)

    def _require_value(self, cell: str, line: int, j: int) -> None:
        if cell.startswith(UNSAVED):
            raise InputError(
                f"the formula in {cell.removeprefix(UNSAVED)} has no saved value; "
                "open the workbook in a spreadsheet, recalculate it and save it, or write the value itself",
                Place(self.name, line, j + 1),
            )

    def title(self, j: int) -> str:
        name = self.header[j].strip()
        return f'column "{name}"' if name else f"column {j + 1}"

    def fault(self, i: int, j: int, message: str) -> InputError:
        return InputError(message, Place(self.name, self.lines[i], j + 1))

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the sheet as a whole shows."""
        return _decimal_marks("\n".join(cell.strip() for row in self.rows[:5000] for cell in row))

    def numerals(self, j: int) -> list[str]:
        """Return a column with decimal points for decimal commas, and without marks between thousands."""
        cells = self.cells(j)
        joined = "\n".join(cells)
        if not joined.isascii() or " " in joined or "'" in joined:
            known = {cell: _straightened(cell) for cell in set(cells)}
            cells = list(map(known.__getitem__, cells))
            joined = "\n".join(cells)
        if "," not in joined and ("." not in joined or self.separator == "," or CERTAIN["."].search(joined)):
            return cells
        if not re.search(r"[^-+0-9,\n]|,[0-9]*+,", joined) and CERTAIN[","].search(joined):
            return [cell.replace(",", ".") for cell in cells]  # the common case of what follows, several times quicker
        marks = _decimal_marks(joined) or self._marks
        known = {}
        for cell in dict.fromkeys(cells):
            mark = "," if CERTAIN[","].fullmatch(cell) else "." if CERTAIN["."].fullmatch(cell) else None
            if mark is None and DOUBTFUL.fullmatch(cell):
                mark = next(iter(marks)) if len(marks) == 1 else self._unaided(cell, marks, cells, j)
            known[cell] = cell.translate(PLAIN[mark]) if mark else cell
        return list(map(known.__getitem__, cells))

    def _unaided(self, cell: str, marks: set[str], cells: list[str], j: int) -> str:
        """A point is the decimal mark, unless semicolons or decimal commas in the file suggest that it may not be."""
        if "." in cell and not marks and self.separator != ";":
            return "."
        whole = re.sub("[.,]", "", cell)
        decimal = re.sub("[.,]([0-9]{3})", r".\g<1>0", cell)
        raise self.fault(
            cells.index(cell),
            j,
            f"{cell} is ambiguous: the {'point' if '.' in cell else 'comma'} may mark thousands or decimals. "
            f"Write {whole} or {decimal}",
        )
