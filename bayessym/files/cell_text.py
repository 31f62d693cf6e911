"""The cells of a CSV, TSV or xlsx file, as rows of text."""

from __future__ import annotations

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from bayessym import limits
from bayessym.errors import InputError, Place

if TYPE_CHECKING:
    from _csv import Reader

    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

Row = Sequence[str]
UNSAVED = "\0"  # starts the text of a formula's cell that has no value, and is followed by the cell's name
FORMULA = re.compile(rb"[<:]f[\s/>]")
NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


@dataclass
class Grid:
    """Rows with the line on which each ends. A workbook's sheet has no separator."""

    lines: Sequence[int]
    rows: list[Row]
    separator: str = ""


def width(row: Row) -> int:
    """Return the number of cells, up to the last that holds something."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count


def _reader(text: str, separator: str) -> Reader:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def opening(text: str, separator: str, rows: int) -> list[Row]:
    """Return the first rows, or none if the text cannot be split so."""
    try:
        return list(itertools.islice(_reader(text[: 2000 * rows + 10**6], separator), rows))
    except csv.Error:
        return []


def split(text: str, separator: str, name: str) -> Grid:
    _check_rows(max(text.count("\n"), text.count("\r")), name)
    text += "\n\0"  # a last row of our own, which a quotation that is never closed would swallow
    reader = _reader(text, separator)
    try:
        rows: list[Row] = list(map(tuple, reader))  # unlike lists, tuples of text cost the garbage collector nothing
    except csv.Error as error:
        raise InputError(f"this is not a table of text ({error})", Place(name, reader.line_num, 1)) from None
    lines: Sequence[int] = range(1, len(rows) + 1)
    if reader.line_num != len(rows):
        reader = _reader(text, separator)
        lines = [reader.line_num for _ in reader]
    if (last := rows.pop()) != ("\0",):
        place = Place(name, lines[-2] + 1 if rows else 1, len(last))
        raise InputError('this cell opens a quotation that is never closed; add or remove a "', place)
    return Grid(lines[:-1], rows, separator)


def _check_rows(count: int, name: str) -> None:
    if count > limits.LIST_LENGTH + 1000:
        raise InputError(f"{name} has more than the limit of {limits.LIST_LENGTH:,} rows")


def _text(value: object) -> str:
    if isinstance(value, float):
        text = f"{value:.15g}"  # what a spreadsheet shows; beyond it lies the noise of its own arithmetic
        return text + "0" if text[-4:-3] == "." else text  # 1.2340 cannot be taken for thousands
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def _unsaved(source: bytes, calculated: bool) -> Iterator[tuple[int, int]]:
    """Yield the row and column, from 1, of each formula in a sheet's XML that has no saved value.

    openpyxl gives None for these, just as for an empty cell and for a formula whose value is empty text.
    In a workbook that was never calculated, a 0 only holds the place of a value.
    """
    from openpyxl.utils import coordinate_to_tuple

    i = 0
    for _, row in ElementTree.iterparse(io.BytesIO(source)) if FORMULA.search(source) else ():
        if row.tag.endswith("}row"):
            i, j = int(float(row.get("r", i + 1))), 0
            for cell in row.iterfind("{*}c"):
                j = coordinate_to_tuple(cell.attrib["r"])[1] if "r" in cell.attrib else j + 1
                value = cell.findtext("{*}v", cell.findtext("{*}is"))
                empty = value is None or not value and cell.get("t") not in ("str", "inlineStr")
                if cell.find("{*}f") is not None and (empty or value == "0" and not calculated):
                    yield i, j
            row.clear()


def _mark_unsaved(sheet: ReadOnlyWorksheet, rows: list[Row], calculated: bool) -> None:
    from openpyxl.utils import get_column_letter

    with sheet._get_source() as source:
        for i, j in _unsaved(source.read(), calculated):
            row = rows[i - 1]
            rows[i - 1] = (*row[: j - 1], f"{UNSAVED}{sheet.title}!{get_column_letter(j)}{i}", *row[j:])


def workbook(content: bytes, name: str) -> list[Grid]:
    """Return every visible sheet of an xlsx file, with the values that its formulas last had."""
    import openpyxl

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(item.file_size for item in archive.infolist()) > limits.FILE_BYTES:
            raise InputError(
                f"{name} unpacks to more than the limit of {limits.FILE_BYTES // 10**6} MB; save it as CSV"
            )
        books = (archive.read(part) for part in archive.namelist() if part.endswith("workbook.xml"))
        calculated = not any(map(NEVER_CALCULATED.search, books))
        grids, cells = [], 0
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # the size that a sheet declares is often wrong
                rows: list[Row] = []
                for values in sheet.iter_rows(values_only=True) if sheet.sheet_state == "visible" else ():
                    cells += max(len(values), 1)
                    if cells > limits.ENTRIES:
                        raise InputError(f"{name} spans more than the limit of {limits.ENTRIES:,} cells")
                    rows.append(tuple(map(_text, values)))
                if rows:
                    _mark_unsaved(sheet, rows, calculated)
                grids.append(Grid(range(1, len(rows) + 1), rows))
        return grids
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise
        raise InputError(f"{name} cannot be read as an xlsx workbook ({error}); save it as xlsx or CSV") from None
