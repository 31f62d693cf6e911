"""Interpolation of total degree K in d variables: one value for each coefficient, a degree at a time.

The nodes are the points (ξ_α₁, …, ξ_αd) with |α| ≤ K, where ξ is a Leja sequence, and the polynomial has Newton's
form Σ c_α Π ω_αⱼ(uⱼ), with ωₖ(u) = (u - ξ₀) … (u - ξₖ₋₁). See Chkifa, Cohen and Schwab (2014).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from flint import arb, fmpq, fmpq_mpoly

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.balls import ONE, ZERO

Index = tuple[int, ...]
MOST_DEGREE = 64
SPAN = 6  # of the nodes to each side. The error of degree K, weighed by a unit normal density, peaks near √K
GRID = 256  # the nodes are whole multiples of 1/GRID, and so are exact
DIRECTIONS = 200  # in which the size of a term is sampled


@lru_cache(maxsize=1)
def leja() -> list[float]:
    """Each node is where the product of the distances to those before it is greatest."""
    grid, nodes = np.arange(-SPAN * GRID, SPAN * GRID + 1) / GRID, [0.0]
    product = np.ones_like(grid)
    while len(nodes) <= MOST_DEGREE:
        product *= np.abs(grid - nodes[-1])
        nodes.append(float(grid[product.argmax()]))
    return nodes


def _exact(value: arb) -> fmpq:
    mantissa, exponent = value.mid().man_exp()
    return fmpq(mantissa) * fmpq(2) ** int(exponent)


class Interpolant:
    """All its methods must be called at one precision."""

    def __init__(self, function: Callable[[Sequence[arb]], arb], dimension: int) -> None:
        self.function, self.dimension, self.degree = function, dimension, -1
        # The values, and then their divided differences along the first axis, the first two, and so on.
        self._tables: list[dict[Index, arb]] = [{} for _ in range(dimension + 1)]
        self._weights: list[list[arb]] = []  # of each value in the divided difference of each order

    @property
    def coefficients(self) -> dict[Index, arb]:
        return self._tables[-1]

    def grow(self) -> None:
        self.degree = degree = self.degree + 1
        nodes = [arb(node) for node in leja()[: degree + 1]]
        self._weights.append([1 / math.prod((a - b for b in nodes if b is not a), start=ONE) for a in nodes])
        heads = itertools.product(range(degree + 1), repeat=self.dimension - 1)
        indices = [(*head, degree - sum(head)) for head in heads if sum(head) <= degree]
        self._tables[0] |= {index: self.function([nodes[k] for k in index]) for index in indices}
        for axis, (before, after) in enumerate(itertools.pairwise(self._tables)):
            for index in indices:
                line = (before[(*index[:axis], k, *index[axis + 1 :])] for k in range(index[axis] + 1))
                after[index] = sum(map(arb.__mul__, line, self._weights[index[axis]]), ZERO)

    def sizes(self, radii: Doubles) -> tuple[Doubles, Doubles]:
        """Return the sum of the sizes of the terms of each degree within each radius, and that of all their errors."""
        steps = np.arange(0, radii.max() * 8 + 2) / 8
        nodes = np.array(leja()[: self.degree])[:, None]
        sides = (np.cumprod(np.vstack([np.ones_like(steps), np.abs(side * steps - nodes)]), 0) for side in (1, -1))
        envelope = np.maximum.accumulate(np.maximum(*sides), axis=1)  # of each |ωₖ|, out to each step
        random = np.abs(np.random.default_rng(0).normal(size=(DIRECTIONS, self.dimension)))
        directions = np.vstack([np.eye(self.dimension), random / np.linalg.norm(random, axis=1, keepdims=True)])
        indices = np.array(list(self.coefficients))
        middles, errors = np.array([(float(abs(c.mid())), float(c.rad())) for c in self.coefficients.values()]).T
        by_degree = np.vstack([(indices.sum(axis=1) == np.arange(self.degree + 1)[:, None]) * middles, errors])
        found = []
        for radius in radii:
            at = np.ceil(8 * radius * directions).astype(int)
            terms = math.prod(envelope[:, at[:, axis]][indices[:, axis]] for axis in range(self.dimension))
            found.append((by_degree @ terms).max(axis=1))
        table = np.array(found).T
        return table[:-1], table[-1]

    def composed(self, us: Sequence[fmpq_mpoly]) -> fmpq_mpoly:
        """Return the polynomial of the midpoints, with a FLINT polynomial put in for each variable."""
        nodes = [fmpq(round(node * GRID), GRID) for node in leja()]

        def horner(tail: Index) -> fmpq_mpoly:
            u, result = us[self.dimension - 1 - len(tail)], 0 * us[0]
            is_innermost = len(tail) == self.dimension - 1
            for k in range(self.degree - sum(tail), -1, -1):
                inner = _exact(self.coefficients[k, *tail]) if is_innermost else horner((k, *tail))
                result = result * (u - nodes[k]) + inner
            return result

        return horner(())
