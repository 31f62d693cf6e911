"""The log of a sum over a hidden chain, in doubles.

Scaled weights are several times as quick as logs, and serve at the nodes where every state can follow every other.
Where each log weight is Σ dataᵢ coefficientᵢ, as in an exponential family, the emissions are one product of matrices.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
from sympy import Dummy, Expr

from bayessym.algebra.arrays import Doubles, Indices
from bayessym.algebra.events import Event
from bayessym.algebra.forward import ChainSum, Forward, Moves, Transition, Weight
from bayessym.algebra.loops import Body, Loop, Looped, Operations, count_nodes
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, substitute
from bayessym.algebra.rows import Each, Rows
from bayessym.algebra.symbols import contains, symbols
from bayessym.algebra.tape import Tape

# Truth depends on these. Where every move is within MIXING nats of the likeliest, an emission that is NEGLIGIBLE nats
# below another may be raised to that level: each step then errs by exp(2 MIXING - NEGLIGIBLE) at most. The weights stay
# in the range of doubles for RESCALED steps.
MIXING, NEGLIGIBLE, RESCALED = 45.0, 135.0, 5
# Only speed depends on these.
NODES = 4000  # that are taken together
KEPT_TABLES = 8  # of moves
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
    def _runs(self) -> list[Sequence[Transition]]:
        """The steps between one rescaling and the next."""
        return [self.plain.steps[start : start + RESCALED] for start in range(0, len(self.plain.steps), RESCALED)]

    @cached_property
    def _emission_design(self) -> tuple[Doubles, list[Doubles]]:
        """The sum of the first states' rows; and for each run of steps, the other states' rows less those."""
        design = self.design
        assert design is not None
        runs = [[np.array([design[list(w)].sum(axis=0) for w in step.emissions]) for step in run] for run in self._runs]
        firsts = np.sum([rows[0] for run in runs for rows in run], axis=0)
        return firsts, [np.vstack([rows[1:] - rows[0] for rows in run]) for run in runs]

    @cached_property
    def _moves(self) -> tuple[Counter[Moves], list[list[int]]]:
        """How many steps have each table of moves; and for each run of steps, the index of each one's table."""
        counts = Counter(step.moves for step in self.plain.steps)
        index = {moves: j for j, moves in enumerate(counts)}
        return counts, [[index[step.moves] for step in run] for run in self._runs]

    def run(self, operations: Operations, inputs: Sequence[Doubles]) -> Doubles:
        nodes, plus = count_nodes(inputs), operations["log_add"]
        if self.design is None:
            factors = self.plain.factors(inputs)
            result = self._by_factors(factors, nodes)
        else:  # the log of zero must vanish from the rows that do not hold it
            coefficients = np.array([np.broadcast_to(np.maximum(value, -1e300), nodes) for value in inputs])
            result = np.concatenate([self._by_design(coefficients[:, j : j + NODES]) for j in range(0, nodes, NODES)])
        for left in _batches(np.flatnonzero(~np.isfinite(result))):  # the nodes that scaled weights did not serve
            if self.design is None:
                some = [value[left] if np.size(value) > 1 else value for value in factors]
            else:
                some = list(self.design @ coefficients[:, left])
            result[left] = self.plain.summed(some, 0.0, plus, operator.add)
        return result

    def _by_factors(self, factors: Sequence[Doubles], nodes: int) -> Doubles:
        def log(weight: Weight) -> Doubles | float:
            return reduce(operator.add, [factors[j] for j in weight]) if weight else 0.0

        def ratios() -> Iterator[Doubles]:
            for run in self._runs:
                logs = [list(map(log, step.emissions)) for step in run]
                firsts[:] += sum(first for first, *_ in logs)
                rows = [np.broadcast_to(other - first, nodes) for first, *others in logs for other in others]
                yield np.array(rows).reshape(-1, nodes)

        firsts = np.zeros(nodes)
        return self._scaled(log, ratios(), nodes) + firsts

    def _by_design(self, coefficients: Doubles) -> Doubles:
        design = self.design
        assert design is not None
        (firsts, runs), nodes = self._emission_design, coefficients.shape[1]
        ratios = (rows @ coefficients for rows in runs)
        return self._scaled(lambda w: design[list(w)].sum(axis=0) @ coefficients, ratios, nodes) + firsts @ coefficients

    def _scaled(self, log: Callable[[Weight], Doubles | float], emissions: Iterator[Doubles], nodes: int) -> Doubles:
        """Return the log of the sum, less the first state's emissions. It is NaN where a slight state may matter later.

        For each run of steps, `emissions` has rows for the log of the ratio of each other state's to the first's.
        """
        if not self._is_dense:
            return np.full(nodes, np.nan)
        counts, runs = self._moves
        tables, total = list(counts), np.zeros(nodes)

        @lru_cache(maxsize=KEPT_TABLES)
        def scaled(table: int) -> tuple[Doubles, Doubles]:
            logs = np.array([np.broadcast_to(log(weight), nodes) for into in tables[table] for _, weight in into])
            top = logs.max(axis=0)
            scale = np.where(logs.min(axis=0) > top - MIXING, top, np.nan)
            return np.exp(logs - top).reshape(len(tables[table]), -1, nodes), scale

        alpha, uncounted = np.ones((1, nodes)), dict(enumerate(counts.values()))
        for run, ratios in zip(runs, emissions, strict=True):
            ends = list(itertools.accumulate((len(tables[table]) - 1 for table in run), initial=0))
            steps = [ratios[start:stop] for start, stop in itertools.pairwise(ends)]
            excess = 0.0 if ratios.max(initial=0.0) <= NEGLIGIBLE else sum(map(_lowered, steps))
            np.exp(np.maximum(ratios, -NEGLIGIBLE, out=ratios), out=ratios)
            for table, emitted in zip(run, steps, strict=True):
                matrix, scale = scaled(table)
                if table in uncounted:
                    total += uncounted.pop(table) * scale
                alpha = np.einsum("jin,in->jn", matrix, alpha)
                alpha[1:] *= emitted
            mass = alpha.sum(axis=0)
            alpha /= mass
            total += np.log(mass) + excess
        return total


def _batches(nodes: Indices) -> Iterator[Indices]:
    return (nodes[start : start + NODES] for start in range(0, len(nodes), NODES))


def _lowered(ratios: Doubles) -> Doubles:
    """Lower the logs of one step's ratios in place, so that none is above `NEGLIGIBLE`. Return by how much."""
    excess = ratios.max(axis=0, initial=NEGLIGIBLE) - NEGLIGIBLE
    ratios -= excess
    return excess


def _separated(log: Expr, rows: Rows | None, operations: Operations) -> dict[Expr, Doubles] | None:
    """Write a formula as Σ coefficient × (a function of the row), about the median of each column."""
    if rows is None or symbols(log).isdisjoint(rows.columns):
        return {log: np.ones(1)}
    # A deviation is a symbol with no sign, since one of a positive column may be negative.
    middles = {column: to_sympy(sorted(column.stored)[column.length // 2]) for column in rows.columns}
    deviations = {Dummy(real=True): column for column in rows.columns}
    centred = substitute(log, {column: middles[column] + x for x, column in deviations.items()})
    found: dict[Expr, Doubles] = {}
    for monomial, coefficient in collect(centred, deviations.keys(), MOST_COEFFICIENTS).items():
        if not symbols(monomial) <= deviations.keys():
            return None
        function = Each(substitute(monomial, {x: column - middles[column] for x, column in deviations.items()}), rows)
        (values,) = Tape([function])(operations=operations)
        found[coefficient] = found.get(coefficient, 0.0) + np.broadcast_to(np.ravel(values), len(rows.listed))
    return found if all(np.isfinite(values).all() for values in found.values()) else None


def log_chain_sum(chain: ChainSum, logarithm: Callable[[Expr], Expr], operations: Operations) -> Expr:
    """Return the loop for the log of a sum, given the function that takes a log, and the operations in doubles."""
    loop = chain.loop()
    plain, logs = chain.forward, [(logarithm(expr), rows) for expr, rows in loop.formulas()]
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
