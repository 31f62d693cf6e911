"""Values that a tape gets from one call of a numerical routine, because their formulas would be far too long."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from flint import arb
from sympy import Expr

from bayessym.algebra.symbols import Kept

Operations = Mapping[str, Callable[..., Any]]


class Routine:
    """Takes numbers, or arrays of them, and returns NaN where it has no value. It is plain data, and so pickles."""

    cost = 1  # of one call, roughly in multiplications

    def run(self, operations: Operations, inputs: Sequence[Any]) -> Any:
        return self.on_balls(*inputs) if operations["pi"] == arb.pi else self.on_doubles(operations, *inputs)

    def on_balls(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def on_doubles(self, operations: Operations, *inputs: Any) -> Any:
        raise NotImplementedError


class Call(NamedTuple):
    routine: Routine
    inputs: Sequence[Expr | Call]


class Computed(Kept):
    """The result of a `call`, or one `item` of it. `definition` still gives the formula, for what cannot run one."""

    item: int | None = None

    @property
    def call(self) -> Call:
        raise NotImplementedError
