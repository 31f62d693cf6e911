"""Showing from its form that a matrix in letters is positive definite, and to what power it holds a scale."""

from __future__ import annotations

from collections.abc import Set

from sympy import Add, Expr, Identity, ImmutableMatrix, Inverse, MatAdd, MatrixExpr, MatrixSymbol, S, Symbol, Transpose
from sympy.core.relational import Relational

from bayessym.algebra.covariances import covariance
from bayessym.algebra.events import FALSE, TRUE
from bayessym.algebra.export import to_plain
from bayessym.algebra.linear_algebra import frozen
from bayessym.algebra.signs import decided
from bayessym.errors import InputError, OutOfReach
from bayessym.letters.matrix_algebra import determinant, factors, transposed
from bayessym.model.convert import value_of


def definite_if(matrix: MatrixExpr, covariances: Set[MatrixSymbol], name: str) -> list[Relational]:
    """Return conditions under which a matrix is positive definite. `covariances` are so by their declaration."""
    needs: list[Relational] = []

    def explicit(part: ImmutableMatrix) -> bool:
        rows = frozen([list(map(value_of, row)) for row in part.tolist()])
        for event, words in covariance(rows).requirements(name):
            if (event := decided(event)) is FALSE:
                raise InputError(words) if part == matrix else unshown()
            needs.extend([] if event is TRUE else [to_plain(event, as_relation=True)])
        return True

    def unshown() -> OutOfReach:
        return OutOfReach(
            f"{name} is not shown to be positive definite. That is shown of a covariance(n), of the identity, and of "
            "their positive multiples, inverses, and sums with such terms as A @ S @ transpose(A)"
        )

    def is_strict(part: MatrixExpr) -> bool:
        """Whether the matrix, which must at least be semidefinite, is definite."""
        scale, matrices = factors(part)
        if (is_positive := scale > 0) is S.false:
            raise InputError(f"{name} must be positive definite") if part == matrix and not needs else unshown()
        needs.append(is_positive)
        half, middle = len(matrices) // 2, matrices[len(matrices) // 2]
        if half:
            if any(transposed(a, covariances) != b for a, b in zip(matrices[:half], matrices[::-1], strict=False)):
                raise unshown()
            if len(matrices) % 2:
                is_strict(middle)
            return False
        if isinstance(middle, MatAdd):
            return sum(map(is_strict, middle.args)) > 0
        if isinstance(middle, Inverse):
            needs.extend([] if is_strict(middle.arg) else [determinant(middle.arg) > 0])
        elif isinstance(middle, ImmutableMatrix):
            return explicit(middle)
        elif middle not in covariances and not isinstance(middle, Identity):
            raise unshown()
        return True

    if not is_strict(matrix):
        needs.append(determinant(matrix) > 0)
    return needs


def power_of(scale: Symbol, matrix: MatrixExpr) -> Expr | None:
    """Return k if the matrix is scale^k times one that does not hold the scale."""
    if not matrix.has(scale):
        return S.Zero
    if isinstance(matrix, MatAdd):
        powers = {power_of(scale, term) for term in matrix.args}
        return powers.pop() if len(powers) == 1 else None
    if isinstance(matrix, Inverse | Transpose):
        inner = power_of(scale, matrix.arg)
        return inner if inner is None or isinstance(matrix, Transpose) else -inner
    number, matrices = factors(matrix)
    rest, own = number.as_coeff_exponent(scale)
    if rest.has(scale) or matrices == [matrix]:
        return None
    inner_powers = [power_of(scale, one) for one in matrices]
    return None if None in inner_powers else Add(own, *inner_powers)
