"""The log of a sum over a hidden chain, in doubles.

Scaled weights are several times as quick as logs, and serve at the nodes where every state can follow every other.
Where each log weight is Σ dataᵢ coefficientᵢ, as in an exponential family, the emissions are one product of matrices.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Dummy, Expr

from bayessym.algebra.events import Event
from bayessym.algebra.forward import ChainSum, Forward, Moves, Weight
from bayessym.algebra.loops import Body, Loop, Looped, Operations, count_nodes
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, put
from bayessym.algebra.rows import Each, Rows
from bayessym.algebra.symbols import contains, symbols
from bayessym.algebra.tape import Tape

Doubles = NDArray[np.float64]

# Truth depends on these. Where every move is within MIXING nats of the likeliest, an emission that is NEGLIGIBLE nats
# below another may be raised to that level: each step then errs by exp(2 MIXING - NEGLIGIBLE) at most. The weights stay
# in the range of doubles for RESCALED steps.
MIXING, NEGLIGIBLE, RESCALED = 45.0, 135.0, 5
# Only speed depends on these.
NODES, STEPS = 4000, 8  # that are taken together
MOST_COEFFICIENTS = 64


@dataclass(frozen=True, eq=False)
class _LogForward:
    """The inputs are the logs of those of `plain`; or with a `design`, the log factors are the design times them."""

    plain: Forward
    design: Doubles | None = None
    height = 1

    @property
    def cost(self) -> int:
        return 2 * self.plain.cost_of_a_pass

    @cached_property
    def _is_dense(self) -> bool:
        counts = [1, *(len(step.moves) for step in self.plain.steps)]
        return all(len(into) == n for n, step in zip(counts, self.plain.steps, strict=False) for into in step.moves)

    @cached_property
    def _emission_design(self) -> tuple[Doubles, list[tuple[Doubles, list[int]]]]:
        """The sum of the first states' rows; and for each run of steps, the other rows less those, and their ends."""
        assert self.design is not None
        rows = [np.array([self.design[list(w)].sum(axis=0) for w in step.emissions]) for step in self.plain.steps]
        runs = ([own[1:] - own[0] for own in rows[start : start + STEPS]] for start in range(0, len(rows), STEPS))
        units = np.sum([own[0] for own in rows], axis=0)
        return units, [(np.vstack(run), [0, *np.cumsum(list(map(len, run)))]) for run in runs]

    def run(self, operations: Operations, inputs: Sequence[Any]) -> Any:
        nodes = count_nodes(inputs)
        if self.design is None:
            return self._by_factors(self.plain.factors(inputs), nodes)
        # The log of zero must vanish from the rows that do not hold it.
        coefficients = np.array([np.broadcast_to(np.maximum(value, -1e300), nodes) for value in inputs])
        return np.concatenate([self._by_design(coefficients[:, j : j + NODES]) for j in range(0, nodes, NODES)])

    def _by_factors(self, factors: Sequence[Any], nodes: int) -> Doubles:
        def log(weight: Weight) -> Any:
            return reduce(operator.add, [factors[j] for j in weight] or [0.0])

        def emissions() -> Iterator[tuple[Any, Any]]:
            for step in self.plain.steps:
                unit, *others = map(log, step.emissions)
                ratios = np.empty((len(others), nodes))
                for row, other in zip(ratios, others, strict=True):
                    np.subtract(other, unit, out=row)
                yield unit, ratios

        def some(which: Any) -> list[Any]:
            return [value[which] if np.size(value) > 1 else value for value in factors]

        return self._completed(self._scaled(log, emissions(), nodes), some)

    def _by_design(self, coefficients: Doubles) -> Doubles:
        design, (units, runs) = self.design, self._emission_design
        assert design is not None

        def emissions() -> Iterator[tuple[Any, Any]]:
            for rows, ends in runs:
                ratios = rows @ coefficients
                yield from ((None, ratios[start:stop]) for start, stop in zip(ends, ends[1:], strict=False))

        scaled = self._scaled(lambda w: design[list(w)].sum(axis=0) @ coefficients, emissions(), coefficients.shape[1])
        return self._completed(scaled + units @ coefficients, lambda which: list(design @ coefficients[:, which]))

    def _completed(self, result: Doubles, factors: Callable[[Any], Sequence[Any]]) -> Doubles:
        """Work on the log scale at the nodes that scaled weights did not serve."""
        if (left := ~np.isfinite(result)).any():
            result[left] = self.plain.summed(factors(left), 0.0, np.logaddexp, operator.add)
        return result

    def _scaled(self, log: Callable[[Weight], Any], emissions: Iterator[tuple[Any, Any]], nodes: int) -> Doubles:
        """Return NaN at the nodes where a state of negligible weight might matter later.

        For each step, `emissions` has the log of the first state's, if that is to be added here, and of the ratio of
        each other state's to it.
        """
        if not self._is_dense:
            return np.full(nodes, np.nan)

        def scaled(moves: Moves) -> tuple[Any, Any]:
            weights = np.array([np.broadcast_to(log(weight), nodes) for into in moves for _, weight in into])
            top = weights.max(axis=0)
            scale = np.where(weights.min(axis=0) > top - MIXING, top, np.nan)
            return np.exp(weights - top).reshape(len(moves), -1, nodes), scale

        alpha, last = np.ones((1, nodes)), None
        total, run = np.zeros(nodes), np.zeros(nodes)  # short runs are summed apart, which rounds less
        for t, (step, (unit, ratios)) in enumerate(zip(self.plain.steps, emissions, strict=True)):
            if step.moves != last:
                last, (matrix, scale) = step.moves, scaled(step.moves)
            alpha = np.einsum("jin,in->jn", matrix, alpha)
            run += scale if unit is None else scale + unit
            if not ratios.max(initial=0.0) <= NEGLIGIBLE:
                excess = np.maximum(ratios.max(axis=0) - NEGLIGIBLE, 0.0)
                ratios -= excess
                run += excess
            alpha[1:] *= np.exp(np.maximum(ratios, -NEGLIGIBLE, out=ratios), out=ratios)
            if t % RESCALED == 0:
                mass = alpha.sum(axis=0)
                alpha /= mass
                total += run + np.log(mass)
                run[:] = 0
        return total + run + np.log(alpha.sum(axis=0))  # type: ignore[no-any-return]


def _separated(log: Expr, rows: Rows | None, operations: Operations) -> dict[Expr, Doubles] | None:
    """Write a formula as Σ coefficient × (a function of the row), about the median of each column."""
    if rows is None or symbols(log).isdisjoint(rows.columns):
        return {log: np.ones(1)}
    # A deviation is a symbol with no sign, since one of a positive column may be negative.
    middles = {column: to_sympy(sorted(column.stored)[column.length // 2]) for column in rows.columns}
    deviations = {Dummy(real=True): column for column in rows.columns}
    centred = put(log, {column: middles[column] + x for x, column in deviations.items()})
    found: dict[Expr, Doubles] = {}
    for monomial, coefficient in collect(centred, deviations.keys(), MOST_COEFFICIENTS).items():
        if not symbols(monomial) <= deviations.keys():
            return None
        function = Each(put(monomial, {x: column - middles[column] for x, column in deviations.items()}), rows)
        (values,) = Tape([function])(operations=operations)
        found[coefficient] = found.get(coefficient, 0.0) + np.broadcast_to(np.ravel(values), len(rows.entries))
    return found if all(np.isfinite(values).all() for values in found.values()) else None


def log_chain_sum(chain: ChainSum, logarithm: Callable[[Expr], Expr], operations: Operations) -> Expr:
    """Return the loop for the log of a sum, given the function that takes a log, and the operations in doubles."""
    loop = chain.loop()
    plain, logs = loop.args[0].program, [(logarithm(expr), rows) for expr, rows in loop.formulas()]
    try:
        terms = [None if contains(log, Event) else _separated(log, rows, operations) for log, rows in logs]
    except TooLarge:
        terms = [None]
    coefficients = list(dict.fromkeys(coefficient for own in terms for coefficient in own or ()))
    if None in terms or len(coefficients) > MOST_COEFFICIENTS:
        return Looped(Loop(Body(_LogForward(plain)), *(log if rows is None else Each(log, rows) for log, rows in logs)))
    design = np.zeros((len(plain.places), len(coefficients)))
    for row, (j, at) in zip(design, plain.places, strict=True):
        for coefficient, values in (terms[j] or {}).items():
            row[coefficients.index(coefficient)] = values[at % len(values)]
    return Looped(Loop(Body(_LogForward(plain, design)), *coefficients))
