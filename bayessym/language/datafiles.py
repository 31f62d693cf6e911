"""`column` and `table`: data files as exact numbers, censored entries and labels."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any

from sympy import Expr

from bayessym.algebra.numbers import from_decimal, to_sympy
from bayessym.algebra.symbols import Column, Label
from bayessym.distributions.base import Range
from bayessym.errors import InputError
from bayessym.files import Sheet, folded, read_bytes, read_sheet
from bayessym.model.convert import Nested

BOUND = re.compile(r"(<=|>=|<|>|≤|≥)\s*(.+)")
TRUTHS = {"true": "1", "false": "0"}


def bound(order: str, value: Expr) -> Range:
    if order in (">", ">=", "≥"):
        return Range(lower=value, open_lower=order == ">")
    return Range(upper=value, open_upper=order == "<")


def _entry(text: str) -> Any:
    text = TRUTHS.get(text.casefold(), text.replace(" %", "%"))
    if (number := from_decimal(text)) is not None:
        return number
    if (match := BOUND.fullmatch(text)) and (number := from_decimal(match[2])) is not None:
        return bound(match[1], to_sympy(number))
    for separator in ("..", "/"):
        a, b = (from_decimal(half.strip()) for half in text.partition(separator)[::2])
        if a is not None and b is not None and (a <= b if separator == ".." else b != 0):
            return Range(to_sympy(a), to_sympy(b)) if separator == ".." else a / b
    return Label(text)


def _column(sheet: Sheet, j: int) -> list[Any]:
    cells = sheet.numerals(j)
    known = {cell: _entry(cell) for cell in set(cells)}
    entries = list(map(known.__getitem__, cells))
    words = (
        sum(isinstance(entry, Label) for entry in entries) if any(isinstance(e, Label) for e in known.values()) else 0
    )
    if 0 < words < len(entries):
        i = next(i for i, entry in enumerate(entries) if isinstance(entry, Label) == (2 * words <= len(entries)))
        raise sheet.fault(
            i, j, f'column "{sheet.header[j].strip()}" mixes numbers and words, such as "{cells[i][:30]}" here'
        )
    return entries


class DataFiles:
    """Reads files beside a model, and remembers the SHA-256 of each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}

    def _sheet(self, file: Any, names: list[str]) -> Sheet:
        if not isinstance(file, Label):
            raise InputError('put the file\'s name in quotes, as in column("data.csv", "height")')
        path = self.folder / file.text.replace("\\", "/")
        content = read_bytes(path)
        self.hashes[file.text] = hashlib.sha256(content).hexdigest()
        return read_sheet(path, content, lambda row: bool(names) and folded(names[0]) in map(folded, row))

    def column(self, *args: Any) -> Any:
        names = list(args[1].entries) if len(args) == 2 and isinstance(args[1], Column) else list(args[1:])
        if len(args) != 2 or not all(isinstance(name, Label) for name in names):
            raise InputError('write column("file.csv", "name"), or a list of names for a matrix')
        sheet = self._sheet(args[0], [name.text for name in names])
        found = [_column(sheet, sheet.find(name.text)) for name in names]
        if isinstance(args[1], Label):
            return Column.of(found[0])
        return Nested(Column.of(row) for row in zip(*found, strict=True))

    def table(self, *args: Any) -> dict[Expr, Any]:
        if len(args) != 1:
            raise InputError('write table("file.csv")')
        sheet = self._sheet(args[0], [])
        used = [j for j, name in enumerate(sheet.header) if j and name.strip()]
        first = next((j for j in range(len(sheet.header)) if any(row[j:] and row[j].strip() for row in sheet.rows)), 0)
        used = [j for j in used if j > first]
        heading = Sheet(sheet.name, ["header"], 1, [sheet.header_line] * len(used), [[sheet.header[j]] for j in used])
        across = [to_sympy(_entry(cell)) for cell in heading.numerals(0)]
        down = [to_sympy(_entry(cell)) for cell in sheet.numerals(first)]
        for keys, what in ((across, "column"), (down, "row")):
            if not keys or len(set(keys)) < len(keys) or any(isinstance(key, Range) for key in keys):
                raise InputError(f"{sheet.name} needs a different number or word to head each {what}")
        cells = [list(map(to_sympy, _column(sheet, j))) for j in used]
        return {
            key: {name: column[i] for name, column in zip(across, cells, strict=True)} for i, key in enumerate(down)
        }
