"""Finding the table in a file: its separator or its sheet, its header, and the rows that hold data."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bayessym.errors import InputError, Place
from bayessym.files.cell_text import Grid, Row, opening, split, width, workbook
from bayessym.files.disk import SPREADSHEET_ENCODINGS, decode
from bayessym.files.sheets import Sheet

SEPARATORS = ("\t", ";", ",", "|")
OPENING_ROWS = 400
DOS_END = b"\x1a"
HeaderTest = Callable[[list[str]], bool]


class Guess(NamedTuple):
    """Where a header may be. The greater guess is the better one."""

    named: bool  # it holds the name that is wanted
    several: float  # the share of the rows below that have just its cells, if it has more than one
    fits: float  # the share that have no more cells than it
    cells: int
    at: int


def _is_remark(row: Row) -> bool:
    return row[0].lstrip().startswith("# ")


def _guess(rows: list[Row], is_header: HeaderTest) -> Guess:
    widths = {i: width(row) for i, row in enumerate(rows[:OPENING_ROWS]) if width(row)}
    plain = {i: cells for i, cells in widths.items() if not _is_remark(rows[i])}
    if not plain:
        return Guess(False, 0, 0, 0, -1)
    usual = Counter(reversed(plain.values())).most_common(1)[0][0]
    named = [i for i in itertools.islice(widths, 100) if is_header(list(rows[i]))]
    candidates = named or list(plain)
    at = next((i for i in candidates if widths[i] >= usual), candidates[0])
    below = [i for i in plain if i > at]
    if not below:
        return Guess(bool(named), 0, 0, widths[at], at)
    same = sum(widths[at] <= len(rows[i]) and plain[i] <= widths[at] for i in below) if widths[at] > 1 else 0
    fitting = sum(plain[i] <= widths[at] for i in below)
    return Guess(bool(named), round(same / len(below)), fitting / len(below), widths[at], at)


def _from_workbook(content: bytes, name: str, is_header: HeaderTest) -> tuple[Grid, int]:
    guesses = [(grid, _guess(grid.rows, is_header)) for grid in workbook(content, name)]
    named = [pair for pair in guesses if pair[1].named]
    if len(named) > 1:
        raise InputError(f"{len(named)} sheets of {name} could be meant; save the one you mean as a file of its own")
    grid, guess = max(named or guesses, key=lambda pair: pair[1][:3], default=(Grid([], []), _guess([], is_header)))
    return grid, guess.at


def _from_text(text: str, name: str, is_header: HeaderTest) -> tuple[Grid, int]:
    guesses = {mark: _guess(opening(text, mark, OPENING_ROWS), is_header) for mark in SEPARATORS}
    # A tab or a semicolon that splits every row alike is the separator, however many commas the cells hold.
    separator = max(SEPARATORS, key=lambda mark: (guesses[mark].named, guesses[mark].several, guesses[mark].fits))
    if guesses[separator].cells == 1:  # a line of "" is a missing cell and no empty row, even at the end
        text = re.sub(r'(?m)^""(?=\r?$)', "NA", text)
    return split(text, separator, name), guesses[separator].at


def read_sheet(path: Path, content: bytes, is_header: HeaderTest = lambda row: False, comments: bool = False) -> Sheet:
    """Read a CSV, TSV or xlsx file, passing over a title above the header and empty rows.

    The header is the first full row that `is_header` accepts, or else the first full row.
    With `comments`, every line that starts with # is passed over too.
    """
    name = str(path)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old .xls workbook, or is locked with a password; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        grid, at = _from_workbook(content, name, is_header)
    else:
        text = decode(content.rstrip(DOS_END), name, SPREADSHEET_ENCODINGS).replace("\r\r\n", "\n")
        text = re.sub(r'\A"?sep=."?', "", text)  # Excel's own hint, which is a line above the header
        if comments and "#" in text:
            text = re.sub(r"(?m)^#.*", "# ", text)
        grid, at = _from_text(text, name, is_header)
    if at < 0:
        raise InputError(f"{name} is empty; it needs a header, and rows of data under it")
    return _below(grid, at, name)


def _below(grid: Grid, at: int, name: str) -> Sheet:
    header, lines, rows = grid.rows[at], grid.lines[at + 1 :], grid.rows[at + 1 :]
    cells = width(header)
    starts = list(map(str.lstrip, map("".join, rows)))
    kept = [start and start[0] != "#" for start in starts]
    if not all(kept):
        kept = [
            keep or bool(start) and not (_is_remark(row) and width(row) < max(cells, 2))
            for keep, start, row in zip(kept, starts, rows, strict=True)
        ]
        if cells == 1 and any(kept):  # here an empty row above a value is an empty cell, which is not dropped
            last = len(kept) - kept[::-1].index(True)
            kept[:last] = [keep or not start for keep, start in zip(kept[:last], starts, strict=False)]
        lines, rows = list(itertools.compress(lines, kept)), list(itertools.compress(rows, kept))
    if not rows:
        raise InputError("there are no rows of data under this header", Place(name, grid.lines[at], 1))
    sheet = Sheet(name, list(header), grid.lines[at], list(lines), rows, grid.separator)
    if grid.separator and max(map(len, rows)) > cells:
        for i, row in enumerate(rows):
            if width(row) > cells:
                raise sheet.fault(
                    i,
                    cells,
                    f"this row has {width(row)} cells, but the header has {cells}. Head every column; "
                    "if a comma is a decimal mark, separate the cells with semicolons",
                )
    return sheet
