"""A recurrence xₜ = f(xₜ₋₁, xₜ₋₂, …) as a loop, so that its size and depth do not grow with its steps.

Steps of one shape share a body. Whatever in a body needs no earlier value is taken out of the loop, as an input.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from sympy import Dummy, Expr, Integer, S, oo

from bayessym.algebra.events import Event, Less
from bayessym.algebra.loops import (
    Body,
    Loop,
    Looped,
    NonnegativeState,
    Operations,
    PositiveState,
    ProbabilityState,
    State,
    by_row,
    count_nodes,
)
from bayessym.algebra.rewrite import rebuild, substitute
from bayessym.algebra.rows import Rows
from bayessym.algebra.signs import assuming_nothing, nonnegative, positive
from bayessym.algebra.symbols import Node, Unknown, parts, symbols
from bayessym.algebra.tape import Tape
from bayessym.algebra.templates import Template, templates

PAST = Unknown.on("…", -oo, oo)  # what makes an earlier value count as random, and not as a constant


class Earlier(Node):
    """In the formula of a step, the value with an earlier index."""

    is_real = True

    @classmethod
    def at(cls, index: int) -> Earlier:
        return cls(Integer(index), PAST)


@dataclass(frozen=True)
class _Step:
    """The steps of one shape. The tape takes some of the loop's `inputs`, and then the values at each row of `lags`."""

    tape: Tape
    inputs: Sequence[int]
    lags: Sequence[Sequence[int]]


@dataclass(frozen=True, eq=False)
class _Scan:
    """`order` has, for each value in turn, the index of its step and its row there."""

    steps: Sequence[_Step]
    order: Sequence[tuple[int, int]]

    @property
    def height(self) -> int:
        return len(self.order)

    @cached_property
    def cost(self) -> int:
        return sum((sum(step.tape.costs[1:]) + 1) * len(step.lags) for step in self.steps)

    def run(self, operations: Operations, inputs: Sequence[object]) -> object:
        readers = [[by_row(inputs[j]) for j in step.inputs] for step in self.steps]
        functions = [step.tape.repeated(operations) for step in self.steps]
        values: list[object] = []
        for j, row in self.order:
            earlier = [values[lag] for lag in self.steps[j].lags[row]]
            values.append(functions[j](*[read(row) for read in readers[j]], *earlier))
        result = np.empty((len(values), count_nodes(inputs)), np.asarray(values[-1]).dtype)
        for j, value in enumerate(values):
            result[j] = value
        return result


class _Recursion(Body):
    """The body of a recurrence, which keeps each of its steps in symbols as well."""

    program: _Scan
    formulas: Sequence[_Formula]


class Recurrence(Loop):
    """Its value is the list of all its states."""

    @property
    def body(self) -> _Recursion:
        return cast(_Recursion, self.args[0])

    def steps(self, whole: Expr, only: Iterable[int] | None = None) -> Iterator[tuple[Expr, Rows]]:
        """`only` lists the indices of the states whose steps are wanted."""
        program = self.body.program
        wanted = set(program.order if only is None else (program.order[index] for index in only))
        inputs = [formula for formula, _ in self.formulas()]
        for j, (step, shape) in enumerate(zip(program.steps, self.body.formulas, strict=True)):
            own = dict(zip(shape.inputs, (inputs[k] for k in step.inputs), strict=True))
            states = {x: kind(index, whole) for x, (kind, index) in shape.earlier.items()}
            if entries := [entry for row, entry in enumerate(shape.rows.listed) if (j, row) in wanted]:
                rows = shape.rows if only is None else Rows(shape.rows.columns, entries, [1] * len(entries))
                yield substitute(shape.formula, own | states), rows

    def needed_by(self, index: int) -> set[int]:
        """Return the indices of a state and of those that it is computed from."""
        program, needed = self.body.program, {index}
        for at in range(index, -1, -1):
            j, row = program.order[at]
            needed.update(program.steps[j].lags[row] if at in needed else ())
        return needed


@dataclass(frozen=True)
class _Formula:
    """A step in symbols: those for its inputs, and those for earlier states, each with its kind and its index."""

    formula: Expr
    inputs: Sequence[Dummy]
    earlier: dict[Dummy, tuple[type[State], Expr]]
    rows: Rows


def _hoisted(expr: Expr, inputs: dict[Expr, Dummy]) -> Expr:
    """Put a symbol for each largest part that needs no earlier value."""
    if expr.is_Rational or isinstance(expr, Earlier):
        return expr
    if PAST not in symbols(expr):
        symbol = inputs.setdefault(expr, Dummy(real=True))
        return Less(S.Zero, symbol) if isinstance(expr, Event) else symbol
    if expr.is_Add or expr.is_Mul:
        free = [arg for arg in expr.args if PAST not in symbols(arg) and not isinstance(arg, Event)]
        others = (_hoisted(arg, inputs) for arg in expr.args if arg not in free)
        return expr.func(_hoisted(expr.func(*free), inputs), *others)
    known = {arg: _hoisted(arg, inputs) for arg in expr.args}
    return rebuild(expr, lambda arg: known[arg] if arg in known else _hoisted(arg, inputs))


def _indices(earlier: Earlier, template: Template) -> list[int]:
    return [int(index) for index in template.rows.values(earlier.args[0])]


def _stand_in(kind: type[State]) -> Unknown:
    """Return a symbol that ranges over the values of a kind of state."""
    make = Unknown.on if kind is PositiveState else Unknown.with_atoms
    return make("x", -oo if kind is State else S.Zero, S.One if kind is ProbabilityState else oo)


def _holds(kind: type[State], value: Expr) -> bool:
    if kind is ProbabilityState:
        return nonnegative(value) and nonnegative(1 - value)
    return kind is State or (positive if kind is PositiveState else nonnegative)(value)


def _kind_of(earlier: Earlier, template: Template, kinds: Sequence[type[State]]) -> type[State]:
    found = {kinds[index % len(kinds)] for index in _indices(earlier, template)}
    return found.pop() if len(found) == 1 else State


def _kinds(shapes: Sequence[Template], width: int) -> list[type[State]]:
    """Find the range of each component of the state by induction: assume the narrowest, and widen those that fail."""
    widening = (ProbabilityState, PositiveState, NonnegativeState, State)
    kinds: list[type[State]] = [ProbabilityState] * width
    while True:
        failed = set()
        for shape in shapes:
            value = substitute(
                shape.expr, {x: _stand_in(_kind_of(x, shape, kinds)) for x in parts(shape.expr, Earlier)}
            )
            failed |= {j for j in {index % width for index in shape.positions} if not _holds(kinds[j], value)}
        if not failed:
            return kinds
        kinds = [widening[widening.index(kind) + (j in failed)] for j, kind in enumerate(kinds)]


@assuming_nothing
def states(formulas: Sequence[Expr], names: Sequence[str], width: int) -> list[Expr]:
    """Return the value of each formula, which may hold `Earlier` ones. Each run of `width` is the state at one step."""
    shapes = templates(formulas)
    kinds = _kinds(shapes, width)
    inputs: list[Expr] = []
    steps, written, order = [], [], [(0, 0)] * len(formulas)
    for j, shape in enumerate(shapes):
        own: dict[Expr, Dummy] = {}
        earlier = {x: Dummy(real=True) for x in parts(shape.expr, Earlier)}
        formula = substitute(_hoisted(shape.expr, own), earlier)
        lags = [_indices(x, shape) for x in earlier]
        by_step = [[lag[row] for lag in lags] for row in range(len(shape.positions))]
        tape = Tape([formula], [*own.values(), *earlier.values()])
        steps.append(_Step(tape, range(len(inputs), len(inputs) + len(own)), by_step))
        inputs += map(shape.listed, own)
        named = {symbol: (_kind_of(x, shape, kinds), x.args[0]) for x, symbol in earlier.items()}
        written.append(_Formula(formula, list(own.values()), named, shape.rows))
        for row, position in enumerate(shape.positions):
            order[position] = j, row
    body = _Recursion(_Scan(steps, order))
    body.formulas, body.names = written, names
    whole = Looped(Recurrence(body, *inputs))
    return [kinds[index % width](Integer(index), whole) for index in range(len(formulas))]
