"""Reading and writing files: text in any common encoding, tables as people save them, and whole writes."""

from __future__ import annotations

import csv
import io
import os
import re
import tempfile
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bayessym import limits
from bayessym.errors import InputError, Place, suggestion

SEPARATORS = (",", ";", "\t", "|")
MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "?"}
COMMA_DECIMAL = re.compile(r"[<>=≤≥ ]*[-+−]?(\d{1,3}(\.\d{3})+|\d*),\d+([eE][-+]?\d+)? ?%?")
GROUPED = re.compile(r"[<>=≤≥ ]*[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d+)? ?%?")
POINT_GROUPED = re.compile(r"[<>=≤≥ ]*[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d+)? ?%?")
POINT_DECIMAL = re.compile(r"[<>=≤≥ ]*[-+−]?\d*\.\d+([eE][-+]?\d+)? ?%?")
SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")


def read_bytes(path: Path, most: int = limits.FILE_BYTES) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file")
        if path.stat().st_size > most:
            raise InputError(f"{path} is larger than the limit of {most // 10**6} MB")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def decode(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp932", "cp1252"], threshold=1.0, preemptive_behaviour=False
    ).best()
    if best is None:
        raise InputError(f"{name} is not a text file; save it as UTF-8")
    return str(best).removeprefix("\ufeff")


def write_whole(path: Path, content: bytes) -> None:
    """Write through a temporary file, so that a failure leaves the old file or none, and never half of one."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bayessym-") as folder:
            temporary = Path(folder, "partial")
            temporary.write_bytes(content)
            os.replace(temporary, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def folded(name: str) -> str:
    """A header as it is compared: letter case, stray spaces and full-width forms do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass
class Sheet:
    """A header, and the rows below it with their line numbers."""

    name: str
    header: list[str]
    header_line: int
    lines: list[int]
    rows: list[list[str]]

    def find(self, wanted: str) -> int:
        exact = [j for j, name in enumerate(self.header) if name.strip() == wanted]
        found = exact or [j for j, name in enumerate(self.header) if folded(name) == folded(wanted)]
        place = Place(self.name, self.header_line, 1)
        if len(found) > 1:
            raise InputError(f'there are {len(found)} columns named "{wanted}"; rename all but one', place)
        if not found:
            names = [name.strip() for name in self.header if name.strip()]
            hint = suggestion(wanted, names, '"') or f" It has {', '.join(names[:12])}."
            raise InputError(f'there is no column "{wanted}" in {self.name}.{hint}')
        return found[0]

    def cells(self, j: int) -> list[str]:
        """Return a column, with none of its cells missing."""
        cells = [row[j].strip() if j < len(row) else "" for row in self.rows]
        if gaps := {cell for cell in set(cells) if len(cell) < 5 and cell.casefold() in MISSING}:
            i = next(i for i, cell in enumerate(cells) if cell in gaps)
            what = f"holds {cells[i]}" if cells[i] else "is empty"
            raise self.fault(
                i, j, f'the cell in column "{self.header[j].strip()}" {what}; fill it in, or delete the row'
            )
        return cells

    def fault(self, i: int, j: int, message: str) -> InputError:
        return InputError(message, Place(self.name, self.lines[i], j + 1))

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that some cell of the sheet shows beyond doubt."""
        return set().union(
            *(_marks([row[j].strip() for row in self.rows[:5000] if j < len(row)]) for j in range(len(self.header)))
        )

    def numerals(self, j: int) -> list[str]:
        """Return a column with decimal points for decimal commas, and without marks between thousands."""
        cells = self.cells(j)
        joined = "\n".join(cells)
        if not joined.isascii() or " " in joined or "'" in joined:
            plain = [SPACED.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-") for cell in cells]
            cells = [
                new if re.fullmatch(r"[-+<>=≤≥ \d.,eE%]+", new) else old for old, new in zip(cells, plain, strict=True)
            ]
        if (
            "," not in joined
            and "，" not in joined
            and not (
                all(map(POINT_GROUPED.fullmatch, (c for c in cells if "." in c)))
                and "." in joined
                and self._marks == {","}
            )
        ):
            return cells
        marks = _marks(cells) or self._marks
        for i, cell in enumerate(cells):
            if len(marks) != 1 and (COMMA_DECIMAL.fullmatch(cell) or GROUPED.fullmatch(cell)):
                readings = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
                raise self.fault(
                    i, j, f"{cell} is ambiguous: the comma may mark thousands or decimals. Write {readings}"
                )
        if marks == {"."}:
            return [cell.replace(",", "") if GROUPED.fullmatch(cell) else cell for cell in cells]
        return [
            c.replace(".", "").replace(",", ".") if COMMA_DECIMAL.fullmatch(c) or POINT_GROUPED.fullmatch(c) else c
            for c in cells
        ]


def _marks(cells: Sequence[str]) -> set[str]:
    marks = set()
    for cell in set(cells):
        if (
            COMMA_DECIMAL.fullmatch(cell)
            and not GROUPED.fullmatch(cell)
            or POINT_GROUPED.fullmatch(cell)
            and cell.count(".") > 1
        ):
            marks.add(",")
        elif (
            POINT_DECIMAL.fullmatch(cell)
            and not POINT_GROUPED.fullmatch(cell)
            or GROUPED.fullmatch(cell)
            and not COMMA_DECIMAL.fullmatch(cell)
        ):
            marks.add(".")
    return marks


Grid = list[tuple[int, list[str]]]


def _workbook(content: bytes, name: str) -> list[Grid]:
    import openpyxl

    try:
        if sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(content)).infolist()) > 4 * limits.FILE_BYTES:
            raise InputError(f"{name} unpacks to more than the limit of {4 * limits.FILE_BYTES // 10**6} MB")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        # A spreadsheet shows 15 digits, and what lies beyond them is the noise of its own arithmetic.
        texts = {
            float: lambda v: f"{v:.14e}" if float(f"{v:.15g}") != int(v) else str(int(v)),
            bool: lambda v: str(int(v)),
            type(None): lambda v: "",
        }
        return [
            [
                (line, [texts.get(type(v), str)(v) for v in row])
                for line, row in enumerate(sheet.iter_rows(values_only=True), 1)
            ]
            for sheet in book.worksheets
        ]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise
        raise InputError(f"{name} cannot be read as an xlsx workbook ({error})") from None


def _split(text: str, separator: str, name: str, most: int | None = None) -> Grid:
    reader, grid = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), []
    try:
        for row in reader:
            grid.append((reader.line_num, row))
            if most and len(grid) >= most:
                break
    except csv.Error as error:
        raise InputError(f"this is not a table of text ({error})", Place(name, reader.line_num, 1)) from None
    return grid


def _width(row: Sequence[str]) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0)


def _headed(grid: Grid, is_header: Callable[[list[str]], bool]) -> tuple[tuple[bool, float, int], int]:
    """Find the header, and score how well the rows below fit it."""
    rows = [(i, row) for i, (_, row) in enumerate(grid[:400]) if _width(row) and not row[0].lstrip().startswith("# ")]
    if not rows:
        return (False, 0.0, 0), -1
    usual = Counter(_width(row) for _, row in rows[::-1]).most_common(1)[0][0]
    named = [(i, row) for i, row in rows[:100] if is_header(row)]
    at, header = (
        next(((i, row) for i, row in named if _width(row) >= usual), None)
        or (named or [next(r for r in rows if _width(r[1]) >= usual)])[0]
    )
    below = [row for i, row in rows if i > at]
    return (bool(named), sum(_width(row) <= _width(header) for row in below) / max(len(below), 1), _width(header)), at


def read_sheet(
    path: Path, content: bytes, is_header: Callable[[list[str]], bool] = lambda row: False, comments: bool = False
) -> Sheet:
    """Read a CSV, TSV or xlsx file. A title above the header and empty rows are passed over, and so are `comments`."""
    name = str(path)
    if content.startswith(b"PK\x03\x04"):
        grids = _workbook(content, name)
        scores = [_headed(grid, is_header) for grid in grids]
        if sum(score[0] for score, _ in scores) > 1:
            raise InputError(
                f"more than one sheet of {name} has this column; save the one you mean as a file of its own"
            )
        grid, (_, at) = max(zip(grids, scores, strict=True), key=lambda pair: (pair[1][0][0], pair[1][1] >= 0))
    else:
        text = decode(content, name)
        text = re.sub(r"(?m)^#.*$", "", text) if comments else re.sub(r"\A\"?sep=.\"?", "", text)
        scores = [_headed(_split(text, separator, name, 400), is_header) for separator in SEPARATORS]
        best = max(range(len(SEPARATORS)), key=lambda j: scores[j][0])
        grid, at = _split(text, SEPARATORS[best], name), scores[best][1]
    below = [(line, row) for line, row in grid[at + 1 :] if any(row) and "".join(row).strip()]
    if at < 0 or not below:
        raise InputError(f"{name} has no rows of data under a header")
    sheet = Sheet(name, grid[at][1], grid[at][0], [line for line, _ in below], [row for _, row in below])
    width = _width(sheet.header)
    for i, row in enumerate(sheet.rows):
        if len(row) > width and _width(row) > width:
            raise sheet.fault(
                i,
                width,
                f"this row has {_width(row)} cells, but the header has {width}; if a comma is a decimal mark, separate the cells with semicolons",
            )
    return sheet
