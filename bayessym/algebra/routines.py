"""Values that a tape gets from one call of a numerical routine, because their formulas would be far too long."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flint import arb
from sympy import Expr

from bayessym.algebra.loops import Operations
from bayessym.algebra.symbols import Kept


class Routine:
    """Takes numbers, or arrays of them, and returns NaN where it has no value. It is plain data, and so pickles."""

    cost = 1  # of one call, roughly in multiplications

    # Each kind of routine has inputs of its own. In doubles, the table of operations comes before them.
    on_balls: Callable[..., object]
    on_doubles: Callable[..., object]

    def run(self, operations: Operations, inputs: Sequence[object]) -> object:
        return self.on_balls(*inputs) if operations["pi"] == arb.pi else self.on_doubles(operations, *inputs)


class Call(NamedTuple):
    routine: Routine
    inputs: Sequence[Expr | Call]


class Computed(Kept):
    """The result of a `call`, or one `item` of it. `definition` still gives the formula, for what cannot run one."""

    item: int | None = None

    @property
    def call(self) -> Call:
        raise NotImplementedError
