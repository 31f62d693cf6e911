"""The language's functions that make matrices or take them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from flint import fmpq
from sympy import Add, Expr

from bayessym import limits
from bayessym.algebra import linear_algebra
from bayessym.algebra.events import FALSE, Equal
from bayessym.algebra.hazards import keeping_hazards
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Column, columns, symbols, unknowns
from bayessym.algebra.vectors import elements, length, stored, vector_of
from bayessym.errors import InputError
from bayessym.language.functions import ELEMENTWISE, number
from bayessym.language.sizes import checked, within
from bayessym.language.values import Entry, Value, all_are
from bayessym.model.convert import Nested
from bayessym.model.variables import with_numbers

MOST_SOLVED = 400  # rows of a matrix whose determinant or inverse is worked out


def _size(value: Value, usage: str) -> int:
    size = with_numbers(value) if isinstance(value, Expr) else None
    if size is None or not size.is_Integer or size < 1:
        raise InputError(f"a size is a known whole number, 1 or more, as in {usage}")
    return int(size)


def _check_shape(height: int, width: int) -> None:
    within(height, limits.PARTS, "the number of rows in this matrix")
    within(height * width, limits.LIST_LENGTH, "the number of entries in this matrix")


def _list(value: Value, name: str) -> list[Entry]:
    if not isinstance(value, Expr) or not columns(value):
        raise InputError(f"{name} takes two lists of numbers, as in {name}(x, x)")
    return list(stored(number(value)))


def _rows(value: Value, name: str) -> Sequence[Expr]:
    if not isinstance(value, list) or not all_are(value, Expr) or not all(map(columns, value)):
        raise InputError(f"{name} takes a matrix, which is a list of rows such as [[1, 0], [0, 1]]")
    if len({length(number(row)) for row in value}) > 1:
        raise InputError("the rows of a matrix must all have one length")
    return value


def _square(value: Value, name: str) -> linear_algebra.Frozen:
    rows = _rows(value, name)
    if length(rows[0]) != len(rows):
        raise InputError(f"{name} takes a square matrix, and this has {len(rows)} rows of {length(rows[0])} entries")
    within(len(rows), MOST_SOLVED, f"the number of rows that {name} takes")
    return linear_algebra.frozen([elements(row) for row in rows])


def zeros(rows: Value, width: Value | None = None) -> Value:
    height, count = _size(rows, "zeros(3)"), 1 if width is None else _size(width, "zeros(3, 2)")
    if width is None:
        within(height, limits.LIST_LENGTH, "the length of this list")
        return Column.of([fmpq()] * height)
    _check_shape(height, count)
    return Nested(Column.of([fmpq()] * count) for _ in range(height))


def identity(rows: Value) -> Nested:
    size, zero = _size(rows, "identity(3)"), fmpq()
    _check_shape(size, size)
    return Nested(Column.of([*[zero] * i, fmpq(1), *[zero] * (size - i - 1)]) for i in range(size))


def _pairs(name: str, x: Value, y: Value, exactly: Callable[[fmpq, fmpq], fmpq], else_: Callable[..., Expr]) -> Nested:
    down, across = _list(x, name), _list(y, name)
    _check_shape(len(down), len(across))
    if all_are(down, fmpq) and all_are(across, fmpq):
        return Nested(Column.of([exactly(a, b) for b in across]) for a in down)
    within(len(down) * len(across), limits.PARTS, "the number of formulas in this matrix")
    return Nested(vector_of([checked(else_(to_sympy(a), to_sympy(b))) for b in across]) for a in down)


def outer(x: Value, y: Value) -> Nested:
    return _pairs("outer", x, y, lambda a, b: a * b, lambda a, b: keeping_hazards(a * b, [a, b]))


def distances(x: Value, y: Value) -> Nested:
    return _pairs("distances", x, y, lambda a, b: abs(a - b), lambda a, b: ELEMENTWISE["abs"](a - b))


def transpose(matrix: Value) -> Value:
    """A list is its own transpose, since `@` takes it as a row on the left and as a column on the right."""
    if isinstance(matrix, Expr) and columns(matrix):
        return number(matrix)
    return Nested(vector_of(column) for column in zip(*map(stored, _rows(matrix, "transpose")), strict=True))


def trace(matrix: Value) -> Expr:
    return checked(Add(*(row[i] for i, row in enumerate(_square(matrix, "trace")))))


def det(matrix: Value) -> Expr:
    rows = _square(matrix, "det")
    return checked(keeping_hazards(linear_algebra.determinant(rows), [entry for row in rows for entry in row]))


def inverse(matrix: Value) -> Nested:
    rows = _square(matrix, "inverse")
    value = linear_algebra.determinant(rows)
    if not symbols(known := with_numbers(value)) and decided(Equal(known, to_sympy(0))) is not FALSE:
        raise InputError("this matrix is singular, or cannot be told from one that is, so it has no inverse")
    doubtful = [1 / value, *(entry for row in rows for entry in row)] if unknowns(value) else []
    return Nested(
        vector_of([checked(keeping_hazards(e, doubtful)) for e in row]) for row in linear_algebra.inverse(rows)
    )


ON_MATRICES: dict[str, tuple[Callable[..., Value], str]] = {
    "zeros": (zeros, "zeros(n), or zeros(n, m) for a matrix"),
    "identity": (identity, "identity(n)"),
    "outer": (outer, "outer(x, y)"),
    "distances": (distances, "distances(x, y)"),
    "transpose": (transpose, "transpose(A)"),
    "trace": (trace, "trace(A)"),
    "det": (det, "det(A)"),
    "inverse": (inverse, "inverse(A)"),
}


def apply(name: str, args: list[Value]) -> Value:
    function, usage = ON_MATRICES[name]
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        raise InputError(f"write {usage}") from None
    return function(*args)
