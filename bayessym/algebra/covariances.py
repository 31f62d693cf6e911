"""How a covariance or a precision matrix is factored: as formulas while those are short, and else in numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from sympy import Add, Expr, Mul, S, floor

from bayessym.algebra.dense_covariance import dense_regressions, divided, least_pivot, mahalanobis, shared_scale
from bayessym.algebra.events import FALSE, TRUE, All, Equal, Event, Less
from bayessym.algebra.linear_algebra import (
    MOST_ROWS,
    MOST_TERMS,
    Frozen,
    Regressions,
    field_of,
    frozen,
    ldl_regressions,
)
from bayessym.algebra.rational_functions import Field
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import decided
from bayessym.algebra.special import exponential, power
from bayessym.algebra.staged import Stages
from bayessym.algebra.symbols import Letter, parts, symbols, unknowns
from bayessym.errors import InputError, OutOfReach

# These choose between routes to one value.
FEW_ROWS, SOME_ROWS = 3, 8
SHORT, LONG = 24, 20_000  # terms of a polynomial


class Covariance:
    """The second parameter of a normal vector. `chain` is a `Regressions`."""

    def __init__(self, matrix: Frozen, is_precision: bool) -> None:
        self.matrix, self.is_precision = matrix, is_precision
        self.entries = list(dict.fromkeys(entry for row in matrix for entry in row))

    @cached_property
    def _formulas(self) -> Regressions | None:
        """The factors in lowest terms or step by step, or None if they are better found in numbers."""
        size = len(self.matrix)
        switching = {x for entry in self.entries for node in parts(entry, Event | floor) for x in unknowns(node)}
        held = {x for entry in self.entries for x in symbols(entry)}
        is_symbolic = any(not unknowns(x) and not isinstance(x, Letter) for x in held)
        is_sparse = sum(entry is not S.Zero for row in self.matrix for entry in row) <= max(MOST_ROWS**2, 3 * size)
        most = LONG if is_symbolic or switching else MOST_TERMS if size <= SOME_ROWS else SHORT
        try:
            if len(set(self.matrix)) < size:
                raise ZeroDivisionError
            with suppress(TooLarge):
                field = field_of(self.matrix, most)
                # No sign could be proved of a long polynomial in exp(-1/x²), and it would cancel badly.
                is_plain = all(x.is_Symbol or not unknowns(x) for x in getattr(field, "generators", ()))
                is_worth_it = is_plain or size <= FEW_ROWS or is_symbolic or switching or self._is_diagonal
                if not isinstance(field, Field) or is_sparse and is_worth_it:
                    return ldl_regressions(self.matrix, field, self.is_precision)
            if any(not x.discrete for x in switching):  # steps would hide a kink, and quadrature must see every one
                raise OutOfReach("this matrix holds a choice between formulas, and its factors are too long to write")
            if self.is_precision or switching or self._is_diagonal:
                return ldl_regressions(self.matrix, Stages(), self.is_precision)
        except ZeroDivisionError:
            raise InputError("the matrix is singular, so it is not positive definite") from None
        return None

    @cached_property
    def _is_diagonal(self) -> bool:
        return all(entry is S.Zero for i, row in enumerate(self.matrix) for entry in row[:i])

    @property
    def is_dense(self) -> bool:
        """Whether the matrix is factored in numbers."""
        return self._formulas is None

    @cached_property
    def _scaled(self) -> tuple[Expr, Frozen]:
        """A factor of the whole matrix stays in view, so that a conjugate prior can still remove it."""
        scale = shared_scale(self.entries)
        each = {entry: divided(entry, scale) for entry in self.entries}
        return scale, frozen([[each[entry] for entry in row] for row in self.matrix])

    @cached_property
    def chain(self) -> Regressions:
        if self._formulas is not None:
            return self._formulas
        scale, matrix = self._scaled
        found = dense_regressions(matrix)
        return Regressions(found.slopes, [scale * variance for variance in found.variances])

    def residual(self, j: int, deviations: Sequence[Expr]) -> Expr:
        """Return the error of element j."""
        return deviations[j] - self.shift(j, deviations)

    def shift(self, j: int, deviations: Sequence[Expr]) -> Expr:
        """Return what the earlier elements, less their means, add to the mean of element j."""
        return Add(*(slope * deviations[i] for i, slope in self.chain.slopes[j].items()))

    def normaliser_and_distance(self, deviations: Sequence[Expr]) -> tuple[Expr, Expr]:
        """Return |Σ|^(-1/2) and z'Σ⁻¹z."""
        if self.is_dense:
            scale, matrix = self._scaled
            log_determinant, distance = mahalanobis(matrix, deviations)
            return power(scale, -S(len(matrix)) / 2) * exponential(-log_determinant / 2), divided(distance, scale)
        variances = self.chain.variances
        distance = Add(*(self.residual(j, deviations) ** 2 / variance for j, variance in enumerate(variances)))
        return Mul(*(power(variance, -S.Half) for variance in variances)), distance

    def requirements(self, name: str) -> Iterator[tuple[Expr, str]]:
        yield self._is_symmetric, f"{name} must be symmetric"
        if self.is_dense and not symbols(self._is_definite) and decided(self._is_definite) not in (TRUE, FALSE):
            yield FALSE, f"{name} cannot be told from a singular matrix; add a little to its diagonal"
        yield self._is_definite, f"{name} must be positive definite"

    @cached_property
    def _is_symmetric(self) -> Expr:
        pairs = ((entry, self.matrix[j][i]) for i, row in enumerate(self.matrix) for j, entry in enumerate(row[:i]))
        return All(*(Equal(a, b) for a, b in pairs if a != b))

    @cached_property
    def _is_definite(self) -> Expr:
        pivots = [least_pivot(self._scaled[1])] if self.is_dense else dict.fromkeys(self.chain.variances)
        return All(*(Less(S.Zero, pivot) for pivot in pivots))


@lru_cache(maxsize=256)
def covariance(matrix: Frozen, is_precision: bool = False) -> Covariance:
    return Covariance(matrix, is_precision)
