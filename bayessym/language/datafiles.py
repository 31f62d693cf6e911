"""`column`, `number` and `table`: data files as lists and tables of exact values."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from sympy import Expr

from bayessym import limits
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Column, Label
from bayessym.distributions.base import Range
from bayessym.errors import InputError, Place
from bayessym.files import Sheet, folded, read_bytes, read_sheet
from bayessym.language.cells import entries
from bayessym.language.jsondata import JsonData, is_json
from bayessym.language.sizes import within
from bayessym.language.values import Entry, Value
from bayessym.model.convert import Nested

SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average", "合計", "計", "総計", "平均"}
SUMMARY_ROWS = 4  # how many rows at the foot of a sheet may be summaries
COLUMN_USAGE = (
    'write column("file.csv", "name"). For a matrix, give a list of names, or none for all the columns, '
    'or except=["name", …] for all but those'
)


def _values(sheet: Sheet, j: int) -> list[Entry]:
    """Return a column's values, with a fault in one of them at its line."""
    cells = sheet.numerals(j)
    try:
        return entries(cells)
    except InputError as whole:
        for i, cell in enumerate(cells):
            if cell[:30] in whole.message and len(cell) > 6:
                raise sheet.fault(i, j, whole.message) from None
        raise InputError(whole.message, Place(sheet.name, sheet.header_line, j + 1)) from None


def _column(sheet: Sheet, j: int) -> list[Entry]:
    """Return a column of numbers, or one of words."""
    values = _values(sheet, j)
    words = list(map(type, values)).count(Label)
    if 0 < words < len(values):
        i = next(i for i, value in enumerate(values) if isinstance(value, Label) == (2 * words <= len(values)))
        raise sheet.fault(
            i,
            j,
            f'{sheet.title(j)} mixes numbers and words, such as "{sheet.rows[i][j].strip()[:30]}" here; '
            "write plain numbers, with no units or remarks, or else words throughout",
        )
    return values


def _is_summary(cell: str) -> bool:
    return len(cell) < 20 and folded(cell).rstrip(": ") in SUMMARIES


def _refuse_summaries(sheet: Sheet) -> None:
    """A row of totals would pass for one more draw."""
    for i in range(max(len(sheet.rows) - SUMMARY_ROWS, 1), len(sheet.rows)):
        j, cell = next((j, cell) for j, cell in enumerate([*sheet.rows[i], "?"]) if cell.strip())
        if _is_summary(cell) and sum(row[j : j + 1] == (cell,) for row in sheet.rows) == 1:
            raise sheet.fault(i, j, f'"{cell.strip()}" may head a summary and not data; delete its cells, or rename it')


def _keys(sheet: Sheet, j: int) -> list[Expr]:
    keys: dict[Expr, None] = {}
    for i, value in enumerate(_values(sheet, j)):
        if isinstance(value, Range):
            value = Label(sheet.rows[i][j].strip())
        if to_sympy(value) in keys:
            raise sheet.fault(i, j, f'the key "{sheet.rows[i][j].strip()}" stands twice; rename or merge the two')
        keys[to_sympy(value)] = None
    return list(keys)


def _names(value: Value) -> list[str]:
    labels = list(value.entries) if isinstance(value, Column) else [value]
    names = [label.text for label in labels if isinstance(label, Label)]
    if len(names) < len(labels):
        raise InputError(COLUMN_USAGE)
    return names


def _sheet_with(path: Path, content: bytes, names: list[str]) -> Sheet:
    """The header is the row that holds the first of the names."""
    wanted = folded(names[0]).lstrip("# ") if names else None
    return read_sheet(path, content, lambda row: any(folded(cell).lstrip("# ") == wanted for cell in row))


def _all_but(sheet: Sheet, left_out: list[str]) -> list[list[Entry]]:
    sheet.require_header()
    skipped = {sheet.find(name) for name in left_out}
    _refuse_summaries(sheet)
    found = []
    for j, name in enumerate(sheet.header):
        if j in skipped or not name.strip() and not any(row[j:] and row[j].strip() for row in sheet.rows):
            continue
        if not name.strip():
            message = 'this column has no name, and may only number the rows; name it, or leave it out with except=""'
            raise InputError(message, Place(sheet.name, sheet.header_line, j + 1))
        found.append(_column(sheet, j))
        within(len(sheet.rows) * len(found), limits.ENTRIES, "the number of entries in this matrix")
    if not found:
        raise InputError(f"no column of {sheet.name} is left")
    return found


def _matrix(found: Sequence[Sequence[Entry]]) -> Nested:
    within(len(found[0]), limits.PARTS, "the number of rows in this matrix (a single column may be longer)")
    within(len(found[0]) * len(found), limits.ENTRIES, "the number of entries in this matrix")
    return Nested(Column.of(row) for row in zip(*found, strict=True))


def _from_json(data: JsonData, wanted: Value) -> Value:
    found = [data.array(name) for name in _names(wanted)]
    if isinstance(wanted, Label):
        return found[0]
    plain = [one for one in found if isinstance(one, Column)]
    if len(plain) < len(found) or len({one.length for one in plain}) > 1:
        raise InputError("the columns of a matrix must be plain lists of one length")
    return _matrix([one.stored for one in plain])


class DataFiles:
    """Reads files beside a model, and remembers the SHA-256 of each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}
        self.paths: set[Path] = set()  # every file that was read, the model's own included, with links resolved
        self._columns: dict[tuple[str, str], list[Entry]] = {}  # by the hash of the file and the name
        self._json: dict[str, JsonData] = {}  # by the hash of the file

    def _read(self, file: Value) -> tuple[Path, bytes, str]:
        if not isinstance(file, Label):
            raise InputError('put the file\'s name in quotes, as in column("data.csv", "height")')
        path = self.folder / file.text.replace("\\", "/")
        content = read_bytes(path)
        self.paths.add(path.resolve())
        self.hashes[file.text] = hashlib.sha256(content).hexdigest()
        return path, content, self.hashes[file.text]

    def _as_json(self, path: Path, content: bytes, digest: str) -> JsonData | None:
        if digest not in self._json and is_json(content):
            self._json[digest] = JsonData(str(path), content)
        return self._json.get(digest)

    def column(self, args: list[Value], named: dict[str, Value]) -> Value:
        if named.keys() - {"except"} or not 1 <= len(args) <= 2 - len(named):
            raise InputError(COLUMN_USAGE)
        names = [name for value in (*args[1:], *named.values()) for name in _names(value)]
        path, content, digest = self._read(args[0])
        if data := self._as_json(path, content, digest):
            if len(args) == 1:
                raise InputError('name what to read from JSON, as in column("data.json", "y")')
            return _from_json(data, args[1])
        if len(args) == 1:
            return _matrix(_all_but(_sheet_with(path, content, names), names))
        if missing := [name for name in dict.fromkeys(names) if (digest, name) not in self._columns]:
            sheet = _sheet_with(path, content, names)
            positions = [sheet.find(name) for name in missing]
            _refuse_summaries(sheet)
            self._columns |= {(digest, name): _column(sheet, j) for name, j in zip(missing, positions, strict=True)}
        found = [self._columns[digest, name] for name in names]
        return Column.of(found[0]) if isinstance(args[1], Label) else _matrix(found)

    def number(self, *args: Value) -> Expr:
        if len(args) != 2 or not isinstance(args[1], Label):
            raise InputError('write number("data.json", "N")')
        if not (data := self._as_json(*self._read(args[0]))):
            raise InputError("number reads a JSON file; for a value in a sheet, index its column(…)")
        return data.number(args[1].text)

    def table(self, *args: Value) -> dict[Expr, Value]:
        if len(args) != 1:
            raise InputError('write table("file.csv")')
        sheet = read_sheet(*self._read(args[0])[:2])
        within(len(sheet.rows) * len(sheet.header), 2 * limits.PARTS, "the number of cells in this table")
        filled = [j for j in range(len(sheet.header)) if any(row[j:] and row[j].strip() for row in sheet.rows)]
        first, *used = (j for j, name in enumerate(sheet.header) if name.strip() or j in filled)
        if not used:
            message = "a table needs a column of keys and then columns of values; for one list, use column(…)"
            raise InputError(message, Place(sheet.name, sheet.header_line, 1))
        heads = [(sheet.header[j],) for j in used]
        heading = Sheet(sheet.name, ["header"], 1, [sheet.header_line] * len(used), list(heads), sheet.separator)
        for part in (sheet, heading):
            _refuse_summaries(part)
        across, down = _keys(heading, 0), _keys(sheet, first)
        cells = zip(*(map(to_sympy, _column(sheet, j)) for j in used), strict=True)
        return {key: dict(zip(across, row, strict=True)) for key, row in zip(down, cells, strict=True)}
