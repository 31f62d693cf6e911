"""Stan's JSON data: one object that maps names to numbers, lists and lists of lists."""

from __future__ import annotations

import json
from typing import TypeAlias, cast

from sympy import Expr

from bayessym import limits
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Column, Label
from bayessym.errors import InputError, Place, suggestion
from bayessym.files import decode
from bayessym.language.cells import entries
from bayessym.language.sizes import within
from bayessym.language.values import Entry
from bayessym.model.convert import Nested

NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}  # as Stan writes them, in quotes


class _Numeral(str):
    """A number as it was written, so that a decimal stays exact."""


_Parsed: TypeAlias = str | bool | None | list["_Parsed"] | dict[str, "_Parsed"]  # a number is a _Numeral


def is_json(content: bytes) -> bool:
    return content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


class JsonData:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        try:
            self.fields: dict[str, _Parsed] = json.loads(
                decode(content, name),
                parse_float=_Numeral,
                parse_int=_Numeral,
                parse_constant=str,
                object_pairs_hook=self._without_repeats,
            )
        except json.JSONDecodeError as error:
            raise InputError(f"this is not JSON: {error.msg}", Place(name, error.lineno, error.colno)) from None
        except RecursionError:
            raise InputError(f"{name} is nested too deeply to be data") from None

    def _without_repeats(self, pairs: list[tuple[str, _Parsed]]) -> dict[str, _Parsed]:
        fields: dict[str, _Parsed] = {}
        for key, value in pairs:
            if key in fields:
                raise InputError(f'"{key}" stands twice in {self.name}; keep one')
            fields[key] = value
        return fields

    def _field(self, key: str) -> _Parsed:
        if key not in self.fields:
            hint = suggestion(key, self.fields, '"') or f" It has {', '.join(k[:30] for k in list(self.fields)[:12])}."
            raise InputError(f'there is no "{key}" in {self.name}.{hint}')
        return self.fields[key]

    def _values(self, key: str, items: list[_Parsed]) -> list[Entry]:
        texts = [str(int(item)) if isinstance(item, bool) else item for item in items]
        for position, item in enumerate(texts, 1):
            if not isinstance(item, str) or item.lower() in NOT_FINITE:
                what = "missing" if item is None else "not a finite number or a word"
                raise InputError(f'entry {position} of "{key}" in {self.name} is {what}; fill it in, or take it out')
        values = entries(list(map(str, texts)))
        if len({isinstance(value, Label) for value in values}) > 1:
            raise InputError(f'"{key}" in {self.name} mixes numbers and words; write one or the other throughout')
        return values

    def number(self, key: str) -> Expr:
        field = self._field(key)
        if isinstance(field, list):
            raise InputError(f'"{key}" in {self.name} is a list; read it with column(…)')
        if not isinstance(field, _Numeral | bool):
            raise InputError(f'"{key}" in {self.name} is not a finite number')
        return cast(Expr, to_sympy(self._values(key, [field])[0]))

    def array(self, key: str) -> Column | Nested:
        field = self._field(key)
        if not isinstance(field, list):
            raise InputError(f'"{key}" in {self.name} is not a list; read a single value with number(…)')
        return self._array(key, field, 1)

    def _array(self, key: str, items: list[_Parsed], depth: int) -> Column | Nested:
        if not items:
            raise InputError(f'"{key}" in {self.name} holds an empty list')
        rows = [item for item in items if isinstance(item, list)]
        if not rows:
            return Column.of(self._values(key, items))
        within(depth, limits.NESTING, "the depth of this list")
        within(len(items), limits.PARTS, "the number of rows in this matrix (a single column may be longer)")
        if len(rows) < len(items) or len(set(map(len, rows))) > 1:
            raise InputError(f'the rows of "{key}" in {self.name} must be lists of one length')
        within(len(rows) * len(rows[0]), limits.ENTRIES, "the number of entries in this matrix")
        return Nested(self._array(key, row, depth + 1) for row in rows)
