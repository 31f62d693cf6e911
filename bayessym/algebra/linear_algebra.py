"""Determinants, inverses and triangular factors of matrices of expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from flint import fmpq_mat
from sympy import Expr, S

from bayessym.algebra.ldl import Entry, ldl, sparse
from bayessym.algebra.numbers import to_fmpq, to_sympy
from bayessym.algebra.rational_functions import Arithmetic, Field, Rationals
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.staged import Stages
from bayessym.errors import InputError

Matrix = list[list[Expr]]
Frozen = tuple[tuple[Expr, ...], ...]
Result = TypeVar("Result")
MOST_TERMS = 500  # of a polynomial in an entry
MOST_ROWS = 40  # of a matrix whose entries are not all rational, where it is worked on as formulas


@dataclass(frozen=True)
class Regressions:
    """A normal vector as a chain: element j less its mean is Σ slopes[j][i] (element i less its mean), over i < j,
    plus an error of its own. The variances of those errors are all positive just when the matrix is definite."""

    slopes: Sequence[dict[int, Expr]]
    variances: Sequence[Expr]


def frozen(matrix: Sequence[Sequence[Expr]]) -> Frozen:
    return tuple(map(tuple, matrix))


def _is_rational(matrix: Sequence[Sequence[Expr]]) -> bool:
    return all(entry.is_Rational for row in matrix for entry in row)


def _entries(matrix: Frozen, field: Arithmetic) -> list[list[Entry]]:
    return [[field.fraction(entry) for entry in row] for row in matrix]


def field_of(matrix: Frozen, most: int = MOST_TERMS) -> Arithmetic:
    return Rationals() if _is_rational(matrix) else Field(dict.fromkeys(e for row in matrix for e in row), most)


def in_formulas(matrix: Frozen, work: Callable[[Arithmetic], Result]) -> Result:
    """Work in lowest terms, or step by step if those grow too long."""
    if len(matrix) > MOST_ROWS and sum(entry is not S.Zero for row in matrix for entry in row) > MOST_ROWS**2:
        raise InputError(f"a full matrix that holds more than fractions is past the limit of {MOST_ROWS} rows here")
    try:
        return work(field_of(matrix))
    except TooLarge:
        return work(Stages())


def ldl_regressions(matrix: Frozen, field: Arithmetic, is_precision: bool = False) -> Regressions:
    """Factor a covariance matrix from its first row on, or a precision matrix from its last."""
    zero, one, order = field.fraction(S.Zero), field.fraction(S.One), range(len(matrix))
    pivots = list(ldl(sparse(_entries(matrix, field)), zero, order[::-1] if is_precision else order))
    if not all(pivot.value for pivot in pivots):
        raise ZeroDivisionError
    if is_precision:
        slopes, variances = [p.slopes for p in pivots[::-1]], [one / p.value for p in pivots[::-1]]
    else:
        slopes, variances = [{} for _ in order], [pivot.value for pivot in pivots]
        for j, _, loads in pivots:  # element i bears -load times the error of j, which is x_j less its own regression
            for i, load in loads.items():
                slopes[i][j] = -load
                for k, slope in slopes[j].items():
                    slopes[i][k] = slopes[i].get(k, zero) + load * slope
    return Regressions(
        [{i: _plain(field.expression(slope)) for i, slope in row.items() if slope} for row in slopes],
        [_plain(field.expression(variance)) for variance in variances],
    )


def _plain(expr: Expr) -> Expr:
    return expr.func(*expr.args) if expr.is_Mul else expr


def _gauss_jordan(matrix: Frozen, field: Arithmetic, inverts: bool) -> tuple[Expr, Matrix]:
    """Return the determinant, and if it is wanted and exists the inverse."""
    size, determinant = len(matrix), field.fraction(S.One)
    beside = range(size if inverts else 0)
    rows = [[*row, *(field.fraction(S(int(i == j))) for j in beside)] for i, row in enumerate(_entries(matrix, field))]
    for j in range(size):
        if (best := next((i for i in range(j, size) if rows[i][j]), None)) is None:
            return S.Zero, []
        rows[j], rows[best] = rows[best], rows[j]
        pivot = rows[j][j]
        determinant *= pivot if best == j else -pivot
        rows[j] = [entry / pivot if entry else entry for entry in rows[j]]
        for i in range(0 if inverts else j + 1, size):
            if i != j and (share := rows[i][j]):
                rows[i] = [a - share * b if b else a for a, b in zip(rows[i], rows[j], strict=True)]
    return _plain(field.expression(determinant)), [[_plain(field.expression(e)) for e in row[size:]] for row in rows]


def _in_flint(matrix: Frozen) -> fmpq_mat:
    return fmpq_mat([list(map(to_fmpq, row)) for row in matrix])


@lru_cache(maxsize=64)
def determinant(matrix: Frozen) -> Expr:
    if _is_rational(matrix):
        return to_sympy(_in_flint(matrix).det())
    return in_formulas(matrix, lambda field: _gauss_jordan(matrix, field, False))[0]


@lru_cache(maxsize=64)
def inverse(matrix: Frozen) -> Frozen:
    """Raises `ZeroDivisionError` if the matrix is singular."""
    if _is_rational(matrix):
        return frozen([list(map(to_sympy, row)) for row in _in_flint(matrix).inv().tolist()])
    value, rows = in_formulas(matrix, lambda field: _gauss_jordan(matrix, field, True))
    if value is S.Zero:
        raise ZeroDivisionError
    return frozen(rows)
