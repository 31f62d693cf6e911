"""The nodes that a tape runs as loops. `recurrences.py` and `forward.py` build them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, cast

import numpy as np
from numpy.typing import NDArray
from sympy import Abs, AtomicExpr, Dummy, Expr, floor

from bayessym.algebra.events import Event, Pick
from bayessym.algebra.rows import Each, Rows
from bayessym.algebra.symbols import Kept, Node, contains, parts

# The operations of one number system, by name. What each takes and gives depends on the name: a number, an array of
# them, or whatever a loop passes on.
Operation = Callable[..., Any]
Operations = Mapping[str, Operation]
OperationTable = dict[str, Operation]
_serials = itertools.count()


class Program(Protocol):
    """What a loop does, as plain data that can be sent to another process."""

    @property
    def cost(self) -> int:
        """Roughly, in multiplications."""

    @property
    def height(self) -> int:
        """The rows of its result."""

    def run(self, operations: Operations, inputs: Sequence[Any]) -> object:
        """An input is a number, an array over nodes, or an array over rows and nodes."""


class Body(AtomicExpr):
    """A program, as the first argument of its loop."""

    is_commutative = True
    is_number = False
    serial: int
    program: Program
    names: Sequence[str] = ()  # of the rows of its result, where they are elements of the model

    def __new__(cls, program: Program) -> Self:
        self = AtomicExpr.__new__(cls)
        self.serial, self.program = next(_serials), program
        return self

    def _hashable_content(self) -> tuple[int]:
        return (self.serial,)


class Loop(Node):
    """A body, and then its inputs. These are computed before the loop starts, for all its steps at once."""

    @property
    def body(self) -> Body:
        return cast(Body, self.args[0])

    @property
    def program(self) -> Program:
        return self.body.program

    def formulas(self) -> Iterator[tuple[Expr, Rows | None]]:
        """Yield the formula of each input, with the rows that it runs over."""
        return ((arg.body, arg.rows) if isinstance(arg, Each) else (arg, None) for arg in self.args[1:])

    def steps(self, whole: Expr) -> Iterator[tuple[Expr, Rows | None]]:
        """Yield formulas that show every operation of the loop but sums and products. `whole` stands for the loop."""
        return self.formulas()


class Looped(Kept):
    """A loop as a function of its symbols. No rule looks inside: each declines it, as any long computation."""

    def loop(self) -> Loop:
        return cast(Loop, self.definition())

    def steps(self) -> Iterator[tuple[Expr, Rows | None]]:
        return self.loop().steps(self)

    @property
    def branches(self) -> bool:
        """Whether some step makes a choice, so that the loop may not be analytic."""
        return any(contains(formula, Event | Pick | Abs | floor) for formula in hidden_in(self))


def hidden_in(expr: Expr) -> Iterator[Expr]:
    """Yield the formulas of the steps of every loop in an expression, with a symbol in place of its own states."""
    for looped in parts(expr, Looped):
        for formula, _ in looped.loop().steps(Dummy()):
            yield formula
            yield from hidden_in(formula)


class State(Node):
    """One of the values that a recurrence goes through: its index, counted from 0, and the `Looped` that lists them."""

    is_real = True

    @property
    def name(self) -> str:
        """The element of the model that it is, such as level[20]."""
        index, states = self.args
        if not (index.is_Integer and isinstance(states, Kept)):
            return "…"
        return cast(Loop, states.formula).body.names[int(index)]


class NonnegativeState(State):
    is_nonnegative = True


class PositiveState(NonnegativeState):
    is_positive = True


class ProbabilityState(NonnegativeState):
    """It lies from 0 to 1."""


def by_row(value: Any) -> Callable[[int], Any]:
    """Return the function that gives an input's value in a row. A single node's is a plain number, which is quicker."""
    if np.ndim(value) < 2:
        return lambda row: value
    return (value[:, 0] if value.shape[1] == 1 else value).__getitem__


def count_nodes(inputs: Sequence[Any]) -> int:
    return max((np.shape(value)[-1] for value in inputs if np.ndim(value)), default=1)


def take(values: NDArray[np.generic], rows: int | tuple[int, ...]) -> object:
    """Return one row of a recurrence's values, or several as a column."""
    return by_row(values)(rows) if isinstance(rows, int) else values[list(rows)]


def operations_of(table: Operations) -> OperationTable:
    """Return the operations on loops and routines, for a table of operations on NumPy arrays."""
    runs = dict.fromkeys(("loop", "routine"), lambda *args: args[-1].run(table, args[:-1]))
    return runs | {"take": take, "item": lambda results, index: results[index]}
