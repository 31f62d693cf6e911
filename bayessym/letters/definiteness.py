"""Showing from its form that a matrix in letters is positive definite, and to what power it holds a scale."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from sympy import Add, Expr, Identity, ImmutableMatrix, Inverse, MatAdd, MatrixExpr, MatrixSymbol, S, Transpose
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
    proof = _Definiteness(matrix, covariances, name)
    if not proof.is_strict(matrix):
        proof.needs.append(determinant(matrix) > 0)
    return proof.needs


@dataclass
class _Definiteness:
    """Goes through the parts of a matrix, and gathers what each of them `needs`."""

    matrix: MatrixExpr
    covariances: Set[MatrixSymbol]
    name: str
    needs: list[Relational] = field(default_factory=list)

    def is_strict(self, part: MatrixExpr) -> bool:
        """Whether a part, which must at least be semidefinite, is definite."""
        scale, matrices = factors(part)
        if (is_positive := scale > 0) is S.false:
            is_whole = part == self.matrix and not self.needs
            raise InputError(f"{self.name} must be positive definite") if is_whole else self._unshown()
        self.needs.append(is_positive)
        if len(matrices) > 1:
            self._require_congruence(matrices)
            return False
        (single,) = matrices
        if isinstance(single, MatAdd):
            return sum(map(self.is_strict, single.args)) > 0
        if isinstance(single, Inverse):
            self.needs.extend([] if self.is_strict(single.arg) else [determinant(single.arg) > 0])
        elif isinstance(single, ImmutableMatrix):
            self._require_of_entries(single)
        elif single not in self.covariances and not isinstance(single, Identity):
            raise self._unshown()
        return True

    def _require_congruence(self, matrices: Sequence[MatrixExpr]) -> None:
        """A product is semidefinite if it is A A', or A S A' with a semidefinite S."""
        half = len(matrices) // 2
        if any(transposed(a, self.covariances) != b for a, b in zip(matrices[:half], matrices[::-1], strict=False)):
            raise self._unshown()
        if len(matrices) % 2:
            self.is_strict(matrices[half])

    def _require_of_entries(self, part: ImmutableMatrix) -> None:
        rows = frozen([list(map(value_of, row)) for row in part.tolist()])
        for event, words in covariance(rows).requirements(self.name):
            if (event := decided(event)) is FALSE:
                raise InputError(words) if part == self.matrix else self._unshown()
            self.needs.extend([] if event is TRUE else [to_plain(event, as_relation=True)])

    def _unshown(self) -> OutOfReach:
        return OutOfReach(
            f"{self.name} is not shown to be positive definite. That is shown of a covariance(n), of the identity, and "
            "of their positive multiples, inverses, and sums with such terms as A @ S @ transpose(A)"
        )


def power_of(scale: Expr, matrix: MatrixExpr) -> Expr | None:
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
