"""The forward algorithm as a loop: αₜ(j) = eₜ(j) Σᵢ αₜ₋₁(i) Aₜ(i, j), and then the sum of the last α (Rabiner 1989).

Every weight is a product of the loop's inputs, none of which is negative.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from sympy import Expr

from bayessym.algebra.loops import Body, Loop, Looped, Operations, by_row, count_nodes
from bayessym.algebra.rows import Each
from bayessym.algebra.signs import positive
from bayessym.algebra.templates import templates

Weight = tuple[int, ...]  # the indices of its factors
Moves = tuple[tuple[tuple[int, Weight], ...], ...]  # for each new state, the old states that lead to it, with weights

# Truth depends on these. Where every move is within MIXING nats of the likeliest, an emission that is NEGLIGIBLE nats
# below another may be raised to that level: each step then errs by exp(2 MIXING - NEGLIGIBLE) at most. The weights stay
# in the range of doubles for RESCALED steps.
MIXING, NEGLIGIBLE, RESCALED = 45.0, 135.0, 5


@dataclass(frozen=True)
class Transition:
    """One step of a chain. `emissions` has the weight of each new state, whichever old one leads to it."""

    moves: Moves
    emissions: tuple[Weight, ...]


@dataclass(frozen=True, eq=False)
class _Forward:
    """`places` has the input and the row of each factor."""

    steps: Sequence[Transition]
    places: Sequence[tuple[int, int]]
    height = 1

    @cached_property
    def cost(self) -> int:
        moves = sum(2 * len(into) for step in self.steps for into in step.moves)
        return moves + sum(len(weight) for step in self.steps for weight in step.emissions)

    def factors(self, inputs: Sequence[Any]) -> list[Any]:
        readers = [by_row(value) for value in inputs]
        return [readers[j](row) for j, row in self.places]

    def summed(self, factors: Sequence[Any], one: Any, plus: Callable[..., Any], times: Callable[..., Any]) -> Any:
        """Run the algorithm in a semiring."""
        weights: dict[Weight, Any] = {(): one}

        def weight(indices: Weight) -> Any:
            if indices not in weights:
                weights[indices] = reduce(times, [factors[j] for j in indices])
            return weights[indices]

        alpha = [one]
        for step in self.steps:
            reached = [reduce(plus, [times(alpha[i], weight(w)) for i, w in into]) for into in step.moves]
            alpha = [reduce(times, [factors[j] for j in w], a) for a, w in zip(reached, step.emissions, strict=True)]
        return reduce(plus, alpha)

    def run(self, operations: Operations, inputs: Sequence[Any]) -> Any:
        return self.summed(self.factors(inputs), operations["number"](1, 1), operator.add, operator.mul)


@dataclass(frozen=True, eq=False)
class _LogForward:
    """The log of the sum from the logs of the inputs, in doubles.

    Scaled weights are several times as quick as logs, and serve at the nodes where every state can follow every other.
    """

    plain: _Forward
    height = 1

    @property
    def cost(self) -> int:
        return 2 * self.plain.cost

    @cached_property
    def _is_dense(self) -> bool:
        counts = [1, *(len(step.moves) for step in self.plain.steps)]
        return all(len(into) == n for n, step in zip(counts, self.plain.steps, strict=False) for into in step.moves)

    def run(self, operations: Operations, inputs: Sequence[Any]) -> Any:
        factors, nodes = self.plain.factors(inputs), count_nodes(inputs)
        result = self._scaled(factors, nodes) if self._is_dense else np.full(nodes, np.nan)
        if (left := np.isnan(result)).any():
            some = [value[left] if np.size(value) > 1 else value for value in factors]
            result[left] = self.plain.summed(some, 0.0, np.logaddexp, operator.add)
        return result

    def _scaled(self, factors: Sequence[Any], nodes: int) -> Any:
        """Return NaN at the nodes where a state of negligible weight might matter later."""

        def log(weight: Weight) -> Any:
            return reduce(operator.add, [factors[j] for j in weight] or [0.0])

        def scaled(moves: Moves) -> tuple[Any, Any]:
            weights = np.array([np.broadcast_to(log(weight), nodes) for into in moves for _, weight in into])
            top = weights.max(axis=0)
            scale = np.where(weights.min(axis=0) > top - MIXING, top, np.nan)
            return np.exp(weights - top).reshape(len(moves), -1, nodes), scale

        alpha, last = np.ones((1, nodes)), None
        total, run = np.zeros(nodes), np.zeros(nodes)  # short runs are summed apart, which rounds less
        for t, step in enumerate(self.plain.steps):
            if step.moves != last:
                last, (matrix, scale) = step.moves, scaled(step.moves)
            alpha = np.einsum("jin,in->jn", matrix, alpha)
            # The first state's emission is the unit, which spares its exponential.
            unit, *others = map(log, step.emissions)
            unit = np.maximum(unit, reduce(np.maximum, others) - NEGLIGIBLE) if others else unit
            for row, emission in zip(alpha[1:], others, strict=True):
                row *= np.exp(np.maximum(emission - unit, -NEGLIGIBLE))
            run += unit
            run += scale
            if t % RESCALED == 0:
                mass = alpha.sum(axis=0)
                alpha /= mass
                total += run + np.log(mass)
                run[:] = 0
        return total + run + np.log(alpha.sum(axis=0))


class ChainSum(Looped):
    """The sum over all the paths of a hidden chain."""

    is_nonnegative = True

    def logarithm(self, of: Callable[[Expr], Expr]) -> Expr:
        """Return the loop for the log of this one, given the function that takes the log of an input."""
        loop = self.loop()
        logs = (of(expr) if rows is None else Each(of(expr), rows) for expr, rows in loop.formulas())
        return Looped(Loop(loop.args[0].in_logs, *logs))


class PositiveChainSum(ChainSum):
    is_positive = True


def chain_sum(steps: Sequence[Transition], factors: Mapping[Expr, int]) -> Expr:
    """`factors` numbers the factors of the weights from 0 up. Every state of every step must be reached."""
    shapes = templates(list(factors))
    places = {at: (j, row) for j, shape in enumerate(shapes) for row, at in enumerate(shape.positions)}
    body = Body(_Forward(steps, [places[at] for at in range(len(factors))]))
    body.in_logs = Body(_LogForward(body.program))
    loop = Loop(body, *(shape.listed(shape.expr) for shape in shapes))
    is_positive = all(positive(shape.expr) for shape in shapes)
    return (PositiveChainSum if is_positive else ChainSum)(loop)
