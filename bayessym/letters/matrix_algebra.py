"""SymPy's matrix expressions, built with just the simplifications that a textbook makes, and in the order given."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache, reduce
from typing import TypeGuard, cast

from sympy import (
    Add,
    Determinant,
    DiagonalOf,
    Expr,
    Identity,
    ImmutableMatrix,
    Inverse,
    MatAdd,
    MatMul,
    MatrixExpr,
    MatrixSymbol,
    Mul,
    OneMatrix,
    Product,
    S,
    Trace,
    Transpose,
    ZeroMatrix,
)
from sympy.matrices.expressions.matexpr import MatrixElement

from bayessym.algebra import linear_algebra


class Diagonal(DiagonalOf):
    """The diagonal of a square matrix, as a column. SymPy's own fails once a matrix of numbers is put into it."""

    shape = property(lambda self: (self.arg.rows, S.One))

    def doit(self, **hints: bool) -> MatrixExpr:
        matrix = self.arg.doit(**hints)
        return matrix.diagonal().T if isinstance(matrix, ImmutableMatrix) else Diagonal(matrix)


def is_matrix(expr: Expr) -> TypeGuard[MatrixExpr]:
    return isinstance(expr, MatrixExpr)


def as_matrix(expr: Expr) -> MatrixExpr:
    """Return, with its type, a value that is known from its place to be a matrix and no scalar."""
    return cast(MatrixExpr, expr)


def is_zero(matrix: MatrixExpr) -> bool:
    return isinstance(matrix, ZeroMatrix) or isinstance(matrix, ImmutableMatrix) and not any(e != 0 for e in matrix)


def factors(matrix: MatrixExpr) -> tuple[Expr, list[MatrixExpr]]:
    """Return the scalar factor, and the matrices in their order."""
    parts = matrix.args if isinstance(matrix, MatMul) else (matrix,)
    return Mul(*(part for part in parts if not is_matrix(part))), list(filter(is_matrix, parts))


def _undoes(a: MatrixExpr, b: MatrixExpr) -> bool:
    return isinstance(a, Inverse) and a.arg == b or isinstance(b, Inverse) and b.arg == a


def times(*parts: Expr) -> MatrixExpr:
    """The product of matrices and scalars."""
    given = list(filter(is_matrix, parts))
    scale: Expr = Mul(*(part for part in parts if not is_matrix(part)))
    kept: list[MatrixExpr] = []
    for own, matrices in map(factors, given):
        scale *= own
        for matrix in (matrix for matrix in matrices if not isinstance(matrix, Identity)):
            if kept and _undoes(kept[-1], matrix):
                kept.pop()
            else:
                kept.append(matrix)
    if scale is S.Zero or any(map(is_zero, kept)):
        return ZeroMatrix(given[0].rows, given[-1].cols)
    kept = kept or [Identity(given[0].rows)]
    if scale.is_Rational and scale < 0 and len(kept) == 1 and isinstance(kept[0], MatAdd):
        return plus(*(times(scale, term) for term in kept[0].args))
    return kept[0] if scale is S.One and len(kept) == 1 else MatMul(*([] if scale is S.One else [scale]), *kept)


def plus(*parts: MatrixExpr) -> MatrixExpr:
    """The sum, with like terms added."""
    scales: dict[tuple[MatrixExpr, ...], Expr] = {}
    for term in (term for part in parts for term in (part.args if isinstance(part, MatAdd) else (part,))):
        scale, matrices = factors(term)
        scales[tuple(matrices)] = scales.get(tuple(matrices), S.Zero) + scale
    terms = [term for matrices, scale in scales.items() if not is_zero(term := times(scale, *matrices))]
    return MatAdd(*terms) if len(terms) > 1 else terms[0] if terms else ZeroMatrix(*parts[0].shape)


def with_common_factor(matrix: MatrixExpr) -> MatrixExpr:
    """Write Ax + Ay as A(x + y)."""
    terms = [factors(term) for term in matrix.args] if isinstance(matrix, MatAdd) else []
    if len({matrices[0] for _, matrices in terms}) != 1 or any(len(matrices) < 2 for _, matrices in terms):
        return matrix
    return times(terms[0][1][0], plus(*(times(scale, *matrices[1:]) for scale, matrices in terms)))


def minus(a: MatrixExpr, b: MatrixExpr) -> MatrixExpr:
    return plus(a, times(S.NegativeOne, b))


def inverse(matrix: MatrixExpr) -> MatrixExpr:
    if matrix.shape == (1, 1):
        return times(1 / trace(matrix), Identity(1))
    scale, matrices = factors(matrix)
    whole = times(*matrices)
    return times(
        1 / scale, whole if isinstance(whole, Identity) else whole.arg if isinstance(whole, Inverse) else Inverse(whole)
    )


def determinant(matrix: MatrixExpr) -> Expr:
    if matrix.shape == (1, 1):
        return trace(matrix)
    scale, matrices = factors(matrix)
    whole = times(*matrices)
    own = (
        S.One
        if isinstance(whole, Identity)
        else 1 / determinant(whole.arg)
        if isinstance(whole, Inverse)
        else Determinant(whole)
    )
    return scale**matrix.rows * own


def trace(matrix: MatrixExpr) -> Expr:
    """Of a matrix with one entry, such as x'Ax, this is that entry."""
    if isinstance(matrix, MatAdd):
        return Add(*map(trace, matrix.args))
    scale, matrices = factors(matrix)
    whole = times(*matrices)
    if isinstance(whole, MatAdd):
        return scale * trace(whole)
    if is_zero(whole) or isinstance(whole, Identity | OneMatrix):
        return S.Zero if is_zero(whole) else scale * whole.rows
    if [type(one) for one in matrices] == [OneMatrix, OneMatrix]:
        return scale * matrices[0].rows * matrices[0].cols
    return scale * (whole.trace() if isinstance(whole, ImmutableMatrix) else Trace(whole))


def entry(matrix: MatrixExpr, row: Expr, column: Expr = S.One) -> Expr:
    """One entry, counted from 1."""
    if isinstance(matrix, MatAdd):
        return Add(*(entry(term, row, column) for term in matrix.args))
    scale, matrices = factors(matrix)
    whole = times(*matrices)
    if isinstance(whole, MatAdd):
        return scale * entry(whole, row, column)
    if isinstance(whole, ZeroMatrix | OneMatrix) or isinstance(whole, Identity) and row == column:
        return S.Zero if is_zero(whole) else scale
    if isinstance(whole, ImmutableMatrix) and row.is_Integer and column.is_Integer:
        return scale * whole[row - 1, column - 1]
    return scale * MatrixElement(whole, row - 1, column - 1)


def total(vector: MatrixExpr) -> Expr:
    if isinstance(vector, MatAdd):
        return Add(*map(total, vector.args))
    if isinstance(vector, ImmutableMatrix):
        return Add(*vector)
    return trace(times(OneMatrix(1, vector.rows), vector))


def transposed(matrix: MatrixExpr, symmetric: Set[MatrixSymbol]) -> MatrixExpr:
    if matrix in symmetric or isinstance(matrix, Identity):
        return matrix
    if isinstance(matrix, MatAdd) and (matrix.cols != 1 or matrix.rows == 1):
        return plus(*(transposed(term, symmetric) for term in matrix.args))
    if isinstance(matrix, MatMul):
        scale, matrices = factors(matrix)
        return times(scale, *(transposed(one, symmetric) for one in reversed(matrices)))
    if isinstance(matrix, Inverse):
        return Inverse(transposed(matrix.arg, symmetric))
    if isinstance(matrix, ZeroMatrix | OneMatrix):
        return type(matrix)(matrix.cols, matrix.rows)
    if isinstance(matrix, Transpose | ImmutableMatrix):
        return matrix.arg if isinstance(matrix, Transpose) else matrix.T
    return Transpose(matrix)


BUILDERS: dict[type[Expr], Callable[..., Expr]] = {
    MatMul: times,
    MatAdd: plus,
    Inverse: inverse,
    Determinant: determinant,
    Trace: trace,
}


def replaced(expr: Expr, values: Mapping[Expr, Expr], symmetric: Set[MatrixSymbol] = frozenset()) -> Expr:
    """Put in values for scalars and matrices, and simplify as the functions above do."""

    @cache
    def walk(node: Expr) -> Expr:
        if node in values:
            return values[node]
        if isinstance(node, MatrixSymbol) or not node.args:
            return node
        args = tuple(map(walk, node.args))
        if args == node.args:
            return node
        if isinstance(node, Transpose):
            return transposed(as_matrix(args[0]), symmetric)
        own = BUILDERS.get(type(node))
        return own(*args[: 1 if own is inverse else None]) if own else node.func(*args)

    return walk(expr)


def worked_out(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Return the value where every matrix and size has one. Raises `ZeroDivisionError` for a singular matrix."""

    @cache
    def walk(node: Expr) -> Expr:
        if node in values:
            return values[node]
        if isinstance(node, ImmutableMatrix):
            return node.applyfunc(walk)
        if isinstance(node, Product):
            (index, first, last), body = node.limits[0], node.function
            return Mul(*(worked_out(body, {**values, index: S(i)}) for i in range(walk(first), walk(last) + 1)))
        return _applied(node, list(map(walk, node.args))) if node.args else node

    return walk(expr)


def _applied(node: Expr, args: Sequence[Expr]) -> Expr:
    """Carry out a node's operation on arguments in which every matrix is written out."""
    first = cast(ImmutableMatrix, args[0])
    if isinstance(node, MatMul | MatAdd):
        return reduce(operator.mul if isinstance(node, MatMul) else operator.add, args)
    if isinstance(node, Inverse):
        return ImmutableMatrix(linear_algebra.inverse(linear_algebra.frozen(first.tolist())))
    if isinstance(node, Determinant):
        return linear_algebra.determinant(linear_algebra.frozen(first.tolist()))
    if isinstance(node, Trace):
        return first.trace()
    if isinstance(node, Transpose):
        return first.T
    if isinstance(node, DiagonalOf):
        return first.diagonal().T
    if isinstance(node, MatrixElement):
        return first[args[1], args[2]]
    rebuilt = node.func(*args)
    return as_matrix(rebuilt).as_explicit() if is_matrix(node) else rebuilt
