"""The forward algorithm as a loop: αₜ(j) = eₜ(j) Σᵢ αₜ₋₁(i) Aₜ(i, j), and then the sum of the last α (Rabiner 1989).

Every weight is a product of the loop's inputs, none of which is negative.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar, cast

import numpy as np
from flint import arb
from sympy import Expr

from bayessym.algebra import ball_operations
from bayessym.algebra.arrays import Balls, Doubles
from bayessym.algebra.bernstein import Bernstein, as_polynomial
from bayessym.algebra.loops import Body, Loop, Looped, Operations, by_row
from bayessym.algebra.signs import positive
from bayessym.algebra.templates import templates

Value = TypeVar("Value")
Weight = tuple[int, ...]  # the indices of its factors
Moves = tuple[tuple[tuple[int, Weight], ...], ...]  # for each new state, the old states that lead to it, with weights


@dataclass(frozen=True)
class Transition:
    """One step of a chain. `emissions` has the weight of each new state, whichever old one leads to it."""

    moves: Moves
    emissions: tuple[Weight, ...]


@dataclass(frozen=True, eq=False)
class Forward:
    """`places` has the input and the row of each factor. A `polynomial` is in two more inputs, which come last."""

    steps: Sequence[Transition]
    places: Sequence[tuple[int, int]]
    polynomial: Bernstein | None = None
    height = 1

    @property
    def cost(self) -> int:
        return sum(self.polynomial.totals) // 2 if self.polynomial else self.cost_of_a_pass

    @cached_property
    def cost_of_a_pass(self) -> int:
        moves = sum(2 * len(into) for step in self.steps for into in step.moves)
        return moves + sum(len(weight) for step in self.steps for weight in step.emissions)

    def factors(self, inputs: Sequence[object]) -> list[Any]:
        readers = [by_row(value) for value in inputs]
        return [readers[j](row) for j, row in self.places]

    def summed(
        self,
        factors: Sequence[Value],
        one: Value,
        plus: Callable[[Value, Value], Value],
        times: Callable[[Value, Value], Value],
    ) -> Value:
        """Run the algorithm in a semiring."""
        weights: dict[Weight, Value] = {(): one}

        def weight(indices: Weight) -> Value:
            if indices not in weights:
                weights[indices] = reduce(times, [factors[j] for j in indices])
            return weights[indices]

        alpha = [one]
        for step in self.steps:
            reached = [reduce(plus, [times(alpha[i], weight(w)) for i, w in into]) for into in step.moves]
            alpha = [reduce(times, [factors[j] for j in w], a) for a, w in zip(reached, step.emissions, strict=True)]
        return reduce(plus, alpha)

    def run(self, operations: Operations, inputs: Sequence[arb | Balls | Doubles]) -> object:
        if self.polynomial and operations is ball_operations.OPERATIONS and any(type(x) is arb for x in inputs[-2:]):
            value = self.polynomial(inputs[-2:])
            if all(ball.is_finite() for ball in np.ravel(value)):
                return value
        return self.summed(self.factors(inputs), operations["number"](1, 1), operator.add, operator.mul)


class ChainSum(Looped):
    """The sum over all the paths of a hidden chain."""

    is_nonnegative = True

    @property
    def forward(self) -> Forward:
        return cast(Forward, cast(Loop, self.formula).program)

    @property
    def is_low_polynomial(self) -> bool:
        """Whether it is a Bernstein polynomial in its unknowns, which can have no narrow peak."""
        return self.forward.polynomial is not None and all(arg.is_Symbol for arg in self.args)


class PositiveChainSum(ChainSum):
    is_positive = True


def chain_sum(steps: Sequence[Transition], factors: Mapping[Expr, int]) -> Expr:
    """`factors` numbers the factors of the weights from 0 up. Every state of every step must be reached."""
    shapes = templates(list(factors))
    places = {at: (j, row) for j, shape in enumerate(shapes) for row, at in enumerate(shape.positions)}
    polynomial, held = as_polynomial(steps, list(factors)) or (None, [])
    body = Body(Forward(steps, [places[at] for at in range(len(factors))], polynomial))
    loop = Loop(body, *(shape.listed(shape.expr) for shape in shapes), *held)
    is_positive = all(positive(shape.expr) for shape in shapes)
    return (PositiveChainSum if is_positive else ChainSum)(loop)
