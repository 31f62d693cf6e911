"""Vectors. One is any expression that holds columns, and arithmetic on it goes element by element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from flint import fmpq
from sympy import Add, Expr, Mul, S

from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import Entry, to_flint, to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Rows, total
from bayessym.algebra.symbols import Censored, Column, columns, symbols
from bayessym.errors import InputError


def length(*exprs: Expr) -> int | None:
    """Return the common length of some vectors, or None if all are single values."""
    lengths = sorted({column.length for expr in exprs for column in columns(expr)})
    if len(lengths) > 1:
        raise InputError(f"lists of different lengths are combined here: {lengths[0]} and {lengths[1]} entries")
    return lengths[0] if lengths else None


def still_of(count: int | None, result: Expr) -> Expr:
    """Return the result of arithmetic on vectors as a vector, even if SymPy has cancelled them all, as in 0 x."""
    if count is None or columns(result):
        return result
    return result + vector_of([S.Zero] * count) if symbols(result) else vector_of([result] * count)


def element(vector: Expr, index: int) -> Expr:
    """Return one element, counted from 0."""
    return substitute(vector, {column: column.entry(index) for column in columns(vector)})


def stored(vector: Expr) -> Sequence[Entry]:
    """Return every element: a FLINT rational where it is one, else an expression."""
    if isinstance(vector, Column):
        return vector.entries
    held = columns(vector)
    return tabulate(vector, held, list(zip(*(column.entries for column in held), strict=True)))


def elements(vector: Expr) -> list[Expr]:
    return [to_sympy(entry) for entry in stored(vector)]


def vector_of(entries: Sequence[Entry | Censored], name: str = "") -> Column:
    return Column.of([to_flint(entry) for entry in entries], name)


def summed(vector: Expr) -> Expr:
    held = columns(vector)
    if all(column.numeric for column in held):
        return total(vector, Rows.tally(held, zip(*(column.entries for column in held), strict=True)))
    return Add(*elements(vector))


@overload
def matrix_product(left: Expr | Sequence[Expr], right: Expr) -> Expr: ...
@overload
def matrix_product(left: Expr | Sequence[Expr], right: Expr | Sequence[Expr]) -> Expr | list[Expr]: ...
def matrix_product(left: Expr | Sequence[Expr], right: Expr | Sequence[Expr]) -> Expr | list[Expr]:
    """Multiply matrices (lists of vectors) and vectors. A matrix times a vector is not unrolled over its rows."""
    if isinstance(right, Sequence):
        transposed = [vector_of(entries) for entries in zip(*map(stored, right), strict=True)]
        if isinstance(left, Sequence):
            return [matrix_product(transposed, row) for row in left]
        return matrix_product(transposed, left)
    rows = [stored(row) for row in left] if isinstance(left, Sequence) else [stored(left)]
    weights = elements(right)
    if wrong := [len(row) for row in rows if len(row) != len(weights)]:
        raise InputError(
            f"@ needs rows as long as the vector, but a row has {wrong[0]} entries and it has {len(weights)}"
        )
    if not isinstance(left, Sequence):
        return Add(*map(Mul, map(to_sympy, rows[0]), weights))
    name = getattr(left, "name", "")
    terms = []
    for j, weight in enumerate(weights):
        column = Column.of([row[j] for row in rows], f"{name}[{j + 1}]" if name else "")
        terms.append(column * weight)
    return Add(*terms) if symbols(Add(*terms)) else Column.of([fmpq()] * len(rows))
