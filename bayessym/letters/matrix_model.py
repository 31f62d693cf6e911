"""What a model in letters is made of."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from sympy import Expr, Identity, MatrixExpr, MatrixSymbol, S, Symbol, ZeroMatrix
from sympy.core.relational import Relational

from bayessym.letters.matrix_algebra import as_matrix, entry, plus, times, trace
from bayessym.letters.named_laws import Named

SCALAR, VECTOR, MATRIX = range(3)


@dataclass(frozen=True, eq=False)
class Affine:
    """A constant plus Σ load × variable, over some random vectors. A vector is a column.

    The constant of a scalar is a scalar, and its loads are rows. A random scale or matrix stands in it as a symbol.
    """

    rank: int
    constant: Expr
    loads: Mapping[Random, MatrixExpr] = field(default_factory=dict)
    index: Expr | None = None  # what is meant is this entry of the vector

    @property
    def column(self) -> MatrixExpr:
        """The constant as a matrix."""
        return times(self.constant, Identity(1)) if self.rank == SCALAR else self.matrix

    @property
    def matrix(self) -> MatrixExpr:
        """The constant of a value that is no scalar."""
        return as_matrix(self.constant)

    @property
    def formula(self) -> Expr:
        whole = plus(*(times(load, x.column) for x, load in self.loads.items()), self.column)
        return trace(whole) if self.rank == SCALAR else whole

    @property
    def meant(self) -> Expr:
        return self.formula if self.index is None else entry(as_matrix(self.formula), self.index)


@dataclass(frozen=True, eq=False)
class Random:
    """A normal variable has a `mean` and a `precision`. A flat one has a mean of zero, and no precision or law."""

    symbol: Symbol | MatrixSymbol
    rank: int
    law: Named | None
    mean: Affine | None = None
    precision: MatrixExpr | None = None
    parent: Random | None = None  # the Dirichlet vector that it is drawn by

    @property
    def name(self) -> str:
        return str(self.symbol.name)

    @property
    def column(self) -> MatrixExpr:
        return times(self.symbol, Identity(1)) if self.rank == SCALAR else as_matrix(self.symbol)

    def as_vector(self) -> Affine:
        size = self.column.rows
        return Affine(self.rank, S.Zero if self.rank == SCALAR else ZeroMatrix(size, 1), {self: Identity(size)})


@dataclass(frozen=True, eq=False)
class Sample:
    """Draws by their sufficient statistics. For draws from a Dirichlet vector, `mean` holds the counts."""

    of: Random
    size: Expr
    mean: MatrixExpr
    scatter: MatrixExpr | None = None  # Σ (x - mean)(x - mean)', where there are several draws
    is_named: bool = False  # the statistics are letters of their own


@dataclass
class MatrixModel:
    variables: dict[Expr, Random] = field(default_factory=dict)  # by their symbols, parents first
    samples: list[Sample] = field(default_factory=list)
    given: dict[Random, Expr] = field(default_factory=dict)
    definite: set[MatrixSymbol] = field(default_factory=set)  # the covariances and the Wishart matrices
    symmetric: set[MatrixSymbol] = field(default_factory=set)  # those, and the scatter matrices
    conditions: list[Relational] = field(default_factory=list)  # without which the model means nothing
    names: set[str] = field(default_factory=set)

    def fresh(self, *wishes: str) -> str:
        """Return a name that nothing else has."""
        numbered = (f"{wishes[-1]}{k}" for k in itertools.count(1))
        name = next(wish for wish in itertools.chain(wishes, numbered) if wish not in self.names)
        self.names.add(name)
        return name
