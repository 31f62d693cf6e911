"""A covariance matrix that is factored in numbers, at each value of the symbols in it.

K = LDLᵀ gives log |K| = Σ log dⱼ, and g'K⁻¹h = Σ (L⁻¹g)ⱼ (L⁻¹h)ⱼ / dⱼ (Rasmussen and Williams, "Gaussian Processes for
Machine Learning", algorithm 2.1). Where K = aA + bI, the work of order n³ is done for A alone, and each (a, b) then
costs order n. Wherever K is not positive definite, the log of its determinant is NaN.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, Self

import numpy as np
from flint import arb, arb_mat, arb_poly, ctx
from numpy.typing import NDArray
from sympy import Add, Expr, Mul, S, Symbol, Tuple, log

from bayessym.algebra import ball_operations, balls
from bayessym.algebra.arrays import BallOrBalls, Balls, Doubles
from bayessym.algebra.events import Smaller, largest
from bayessym.algebra.ldl import ldl, sparse
from bayessym.algebra.linear_algebra import Frozen, Regressions, frozen, ldl_regressions
from bayessym.algebra.loops import Operation, Operations
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.routines import Call, Computed, Routine
from bayessym.algebra.staged import Stages
from bayessym.algebra.symbols import in_order, symbols, unknowns
from bayessym.algebra.tape import Tape

# These bear on speed alone.
BLOCK = 200_000  # entries of all the matrices that are factored together
MOST_SPECTRAL = 60  # rows, for a characteristic polynomial
GUARD_BITS, SPECTRAL_GUARD_BITS = 4, 16  # for each row
LOG_DETERMINANT, LEAST_PIVOT, FIRST_PRODUCT = range(3)  # the places of the results
_serials = itertools.count()

Table = NDArray[Any]  # of balls or of doubles, with a last axis for the nodes


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(count), 2))


def _at(function: Callable[[arb], object], x: BallOrBalls) -> BallOrBalls:
    mapped: Operation = np.frompyfunc(function, 1, 1)
    return mapped(x)


class _OnMatrix(Routine):
    """Has a symmetric matrix and some vectors, which are the rows of one table, as functions of `letters`."""

    def __init__(self, matrix: Frozen, vectors: Frozen, letters: Sequence[Symbol]) -> None:
        self.size, self.count = len(matrix), len(vectors)
        lower = [[matrix[max(i, j)][min(i, j)] for j in range(self.size)] for i in range(self.size)]
        places: dict[Expr, int] = {}
        self.pattern = np.array([[places.setdefault(e, len(places)) for e in row] for row in (*lower, *vectors)])
        self.tape = Tape(list(places), letters)
        self.cost = sum(self.tape.costs) + self.size**2 * (self.size // 3 + self.count)

    def table(self, operations: Operations, inputs: Sequence[Table], nodes: int, kind: type) -> Table:
        """Return the rows, with a last axis for the nodes."""
        entries: Table = np.empty((len(self.tape.outputs), nodes), dtype=kind)
        for j, value in enumerate(self.tape(*inputs, operations=operations)):
            entries[j] = value
        return entries[self.pattern]

    def in_blocks(
        self, work: Callable[[Table], Table], operations: Operations, inputs: Iterable[object], kind: type
    ) -> Table:
        """`work` takes a table, and returns results with the same last axis."""
        arrays = np.broadcast_arrays(*(np.asarray(value, dtype=kind) for value in inputs))
        shape, flat = arrays[0].shape if arrays else (), [array.ravel() for array in arrays]
        nodes, block = math.prod(shape), max(1, BLOCK // self.pattern.size)
        found = [
            work(self.table(operations, [x[start : start + block] for x in flat], min(block, nodes - start), kind))
            for start in range(0, nodes, block)
        ]
        return np.concatenate(found, axis=-1).reshape(-1, *shape)


class Ldl(_OnMatrix):
    """The log of the determinant, the least pivot, and each product g'K⁻¹h of the vectors."""

    def on_balls(self, *inputs: arb | Balls) -> Table:
        with balls.precision(balls.whole_limbs(ctx.prec + GUARD_BITS * self.size)):
            return self.in_blocks(self._factored, ball_operations.OPERATIONS, inputs, object)

    def on_doubles(self, operations: Operations, *inputs: Doubles) -> Doubles:
        return self.in_blocks(self._factored, operations, inputs, float)

    def _factored(self, table: Table) -> Table:
        """Column by column, the table becomes LD, and the vectors below it become L⁻¹g."""
        for j in range(1, self.size):
            row = table[j, :j] / table[range(j), range(j)]
            table[j:, j] -= (table[j:, :j] * row).sum(axis=1)
        return np.array(self.results(table[range(self.size), range(self.size)], table[self.size :]), dtype=table.dtype)

    def results(self, pivots: Table, solved: Table) -> list[Table]:
        in_balls = pivots.dtype == object
        logs = (ball_operations.OPERATIONS["log"] if in_balls else np.log)(pivots)
        least = (np.frompyfunc(arb.min, 2, 1) if in_balls else np.minimum).reduce(pivots)
        products = ((solved[i] * solved[j] / pivots).sum(axis=0) for i, j in _pairs(self.count))
        return [logs.sum(axis=0), np.asarray(least), *products]


class Chain(Ldl):
    """With the unit vectors: the pivots, and then the slopes of each element on the earlier ones, row by row."""

    def results(self, pivots: Table, solved: Table) -> list[Table]:
        return [*pivots, *(-solved[i, j] for j in range(self.size) for i in range(j))]


@dataclass(frozen=True)
class _Polynomials:
    """|A + sI| and each g' adj(A + sI) h, in s."""

    determinant: arb_poly
    products: list[arb_poly]
    is_indefinite: bool

    def rounded(self) -> _Polynomials:
        """Drop the guard bits, which would slow every use."""
        determinant, *products = (arb_poly([+c for c in one.coeffs()]) for one in (self.determinant, *self.products))
        return _Polynomials(determinant, products, self.is_indefinite)


class Spectrum(_OnMatrix):
    """What `Shifted` needs of A: in balls some polynomials, and in doubles its eigenvalues and eigenvectors."""

    def on_balls(self, *inputs: arb | Balls) -> Table:
        with balls.precision(balls.whole_limbs(ctx.prec + SPECTRAL_GUARD_BITS * self.size)):
            found = self.in_blocks(self._polynomials, ball_operations.OPERATIONS, inputs, object)[0]
        return np.frompyfunc(_Polynomials.rounded, 1, 1)(found)

    def _polynomials(self, table: Table) -> Table:
        """adj(A + sI) h = Σ yₖ sⁿ⁻¹⁻ᵏ, where y₀ = h and yₖ = cₙ₋ₖ h - A yₖ₋₁, for the determinant Σ cₖ sᵏ."""
        found = np.empty((1, table.shape[-1]), dtype=object)
        for node in range(table.shape[-1]):
            matrix, vectors = arb_mat(table[: self.size, :, node].tolist()), table[self.size :, :, node].tolist()
            coefficients = (-matrix).charpoly().coeffs()
            left, products = arb_mat(vectors), []
            solved = right = left.transpose()
            for coefficient in coefficients[-2::-1] if vectors else ():
                products.append(left * solved)
                solved = right * coefficient - matrix * solved
            found[0, node] = _Polynomials(
                arb_poly(coefficients),
                [arb_poly([product[pair] for product in reversed(products)]) for pair in _pairs(self.count)],
                any(coefficient < 0 for coefficient in coefficients),
            )
        return found

    def on_doubles(self, operations: Operations, *inputs: Doubles) -> Doubles:
        """Nodes that lie in lines share their matrices."""
        if not any(map(np.ndim, inputs)):
            return self.in_blocks(self._eigenvalues, operations, inputs, float)
        arrays = np.array(np.broadcast_arrays(*inputs))
        points = np.ascontiguousarray(arrays.reshape(len(inputs), -1).T, dtype=float)
        _, first, places = np.unique(points.view(f"V{points[0].nbytes}"), return_index=True, return_inverse=True)
        found = self.in_blocks(self._eigenvalues, operations, points[first].T, float)
        return found[:, places.reshape(arrays.shape[1:])]

    def _eigenvalues(self, table: Table) -> Table:
        """The eigenvalues, and below them the coordinates of each vector."""
        table = np.moveaxis(table, -1, 0)
        is_finite = np.isfinite(table).all(axis=(1, 2), keepdims=True)
        values, vectors = np.linalg.eigh(np.where(is_finite, table[:, : self.size], 0.0))
        found = np.concatenate([values[:, None, :], table[:, self.size :] @ vectors], axis=1)
        return np.where(is_finite, found, np.nan).reshape(len(table), -1).T


class Shifted(Routine):
    """The results of `Ldl` for aA + bI, from the spectrum of A and the positive a and b. It has no least pivot."""

    def __init__(self, size: int, count: int) -> None:
        self.size, self.count = size, count
        self.cost = 20 + (size // 3 + 4) * (1 + len(_pairs(count)))

    def on_balls(self, spectrum: _Polynomials | Table, a: BallOrBalls, b: BallOrBalls) -> Sequence[object] | Table:
        if isinstance(spectrum, _Polynomials):
            return self._for_one_matrix(spectrum, a, b)
        nodes = np.broadcast(spectrum, np.asarray(a), np.asarray(b))
        return np.array([self._for_one_matrix(*node) for node in nodes], dtype=object).T.reshape(-1, *nodes.shape)

    def _for_one_matrix(self, spectrum: _Polynomials, a: BallOrBalls, b: BallOrBalls) -> Sequence[object]:
        """The roots are real, so A + sI is definite just if |A + (s + z)I| has positive coefficients in z."""

        def if_definite(s: arb) -> arb:
            is_definite = all(c > 0 for c in spectrum.determinant(arb_poly([s, 1])).coeffs())
            return spectrum.determinant(s) if is_definite else balls.NAN

        s, log = b / a, ball_operations.OPERATIONS["log"]
        determinant = _at(if_definite if spectrum.is_indefinite else spectrum.determinant, s)
        below = determinant * a
        results = [log(determinant * a**self.size), balls.NAN]
        for product in spectrum.products:
            results.append(_at(product, s) / below)
        return results

    def on_doubles(self, operations: Operations, spectrum: Doubles, a: Doubles, b: Doubles) -> list[Doubles | float]:
        values, *vectors = np.split(np.moveaxis(spectrum, 0, -1), self.count + 1, axis=-1)
        values = np.asarray(a)[..., None] * values + np.asarray(b)[..., None]
        products = ((vectors[i] * vectors[j] / values).sum(axis=-1) for i, j in _pairs(self.count))
        return [np.log(values).sum(axis=-1), np.nan, *products]


def shared_scale(entries: Sequence[Expr]) -> Expr:
    """Return the product of the positive factors that hold symbols and stand in every term."""
    terms = (set(Mul.make_args(term)) for entry in entries if entry is not S.Zero for term in Add.make_args(entry))
    first = next(terms, set())
    return Mul(*(factor for factor in reduce(set.intersection, terms, first) if symbols(factor) and factor.is_positive))


def divided(entry: Expr, scale: Expr) -> Expr:
    return entry if scale is S.One else Add(*(term / scale for term in Add.make_args(entry)))


def _as_shift(matrix: Frozen) -> tuple[Expr, Frozen, Expr] | None:
    """Write a matrix as aA + bI, where the positive a and b hold an unknown that A does not."""
    below = [entry for i, row in enumerate(matrix) for entry in row[:i]]
    a = shared_scale(below)
    held = frozenset().union(*(unknowns(divided(entry, a)) for entry in below))
    diagonal = [set(Add.make_args(row[i])) for i, row in enumerate(matrix)]
    b = Add(*(term for term in set.intersection(*diagonal) if not unknowns(term / a) <= held))
    if not (a.is_positive and b.is_positive) or len(matrix) > MOST_SPECTRAL:
        return None
    rest = frozen([[divided(e - b if i == j else e, a) for j, e in enumerate(row)] for i, row in enumerate(matrix)])
    return (a, rest, b) if (unknowns(a) | unknowns(b)).difference(*(unknowns(e) for row in rest for e in row)) else None


def _letters(*tables: Frozen) -> tuple[Symbol, ...]:
    return tuple(in_order(frozenset().union(*(symbols(entry) for table in tables for row in table for entry in row))))


class Dense:
    """A matrix and some vectors, whose results are `DensePart`s. With no vectors, the results are those of `Chain`."""

    def __init__(self, matrix: Frozen, vectors: Frozen | None) -> None:
        self.matrix, self.vectors, self.serial = matrix, vectors, next(_serials)
        self.letters = _letters(matrix, vectors or ())
        self.entries = Tuple(*dict.fromkeys(entry for row in (*matrix, *(vectors or ())) for entry in row))

    @cached_property
    def call(self) -> Call:
        size = range(len(self.matrix))
        if self.vectors is None:
            units = frozen([[S(int(i == j)) for j in size] for i in size])
            return Call(Chain(self.matrix, units, self.letters), self.letters)
        if self.vectors and (shift := _as_shift(self.matrix)):
            a, rest, b = shift
            spectrum = Call(Spectrum(rest, self.vectors, _letters(rest)), _letters(rest))
            return Call(Shifted(len(size), len(self.vectors)), (spectrum, a, b))
        return Call(Ldl(self.matrix, self.vectors, self.letters), self.letters)

    @cached_property
    def formulas(self) -> list[Expr]:
        """The same results, step by step."""
        stages, size = Stages(), len(self.matrix)
        if self.vectors is None:
            chain = ldl_regressions(self.matrix, stages)
            return [*chain.variances, *(chain.slopes[j].get(i, S.Zero) for j in range(size) for i in range(j))]
        table = [*self.matrix, *([*vector, *[S.Zero] * len(self.vectors)] for vector in self.vectors)]
        rows, zero = sparse([list(map(stages.fraction, row)) for row in table]), stages.fraction(S.Zero)
        pivots = [stages.expression(pivot.value) for pivot in ldl(rows, zero, range(size))]
        products = (-stages.expression(rows[size + i].get(size + j, zero)) for i, j in _pairs(len(self.vectors)))
        return [Add(*map(log, pivots)), largest(pivots, Smaller), *products]

    def part(self, item: int, positive: bool = False) -> Expr:
        return (PositivePart if positive else DensePart)(self, item, self.letters)


_dense = lru_cache(maxsize=64)(Dense)


class DensePart(Computed):
    """One result of a `Dense`, at some values of its letters."""

    dense: Dense
    item: int

    def __new__(cls, dense: Dense, item: int, args: Sequence[Expr]) -> Self:
        self = Expr.__new__(cls, *args)
        self.dense, self.item, self.letters, self.formula = dense, item, dense.letters, dense.entries
        return self

    def _hashable_content(self) -> tuple[Hashable, ...]:
        return (self.dense.serial, self.item, *self.args)

    @property
    def func(self) -> Callable[..., Expr]:
        return lambda *args: type(self)(self.dense, self.item, args)

    def at_args(self, expr: Expr) -> Expr:
        return substitute(expr, {old: new for old, new in zip(self.letters, self.args, strict=True) if old != new})

    @property
    def call(self) -> Call:
        def moved(call: Call) -> Call:
            return Call(call.routine, [moved(x) if isinstance(x, Call) else self.at_args(x) for x in call.inputs])

        return moved(self.dense.call)

    def definition(self) -> Expr:
        return self.at_args(self.dense.formulas[self.item])

    def with_entries(self, values: dict[Expr, Expr]) -> tuple[Expr, Expr]:
        """Return the same result for other entries, and the least pivot of their matrix."""

        def moved(table: Frozen) -> Frozen:
            return frozen([[values[entry] for entry in row] for row in table])

        matrix, vectors = moved(self.dense.matrix), self.dense.vectors and moved(self.dense.vectors)
        return _dense(matrix, vectors).part(self.item, isinstance(self, PositivePart)), least_pivot(matrix)


class PositivePart(DensePart):
    is_positive = True


def least_pivot(matrix: Frozen) -> Expr:
    """It is positive just where the matrix is positive definite."""
    return _dense(matrix, ()).part(LEAST_PIVOT)


def dense_regressions(matrix: Frozen) -> Regressions:
    dense, size = _dense(matrix, None), len(matrix)
    items = itertools.count(size)
    return Regressions(
        [{i: dense.part(next(items)) for i in range(j)} for j in range(size)],
        [dense.part(j, True) for j in range(size)],
    )


def mahalanobis(matrix: Frozen, deviations: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Return log |K| and z'K⁻¹z. The symbols of z stay in view: z = Σ m g, with vectors g of fractions."""
    columns: dict[Expr, list[Expr]] = {}
    for i, deviation in enumerate(deviations):
        for number, rest in (term.as_coeff_Mul() for term in Add.make_args(deviation) if term is not S.Zero):
            columns.setdefault(rest, [S.Zero] * len(matrix))[i] = number
    weights = [rest for rest in columns if symbols(rest)]
    vectors = [columns[rest] for rest in weights]
    known: list[Expr] = [
        Add(*(rest * column[i] for rest, column in columns.items() if not symbols(rest))) for i in range(len(matrix))
    ]
    if any(known):
        weights, vectors = [*weights, S.One], [*vectors, known]
    dense = _dense(matrix, frozen(vectors))
    products = (
        (1 if i == j else 2) * weights[i] * weights[j] * dense.part(item, i == j and weights[i] is not S.One)
        for item, (i, j) in enumerate(_pairs(len(weights)), FIRST_PRODUCT)
    )
    return dense.part(LOG_DETERMINANT), Add(*products)
