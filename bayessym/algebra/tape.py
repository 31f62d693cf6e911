"""Expressions as a flat list of operations, which runs on numbers or arrays of them. No code is generated.

Equal subexpressions are computed once. Each operation belongs to the stage of the last input that it needs, so that
in nested integrals whatever depends on outer variables alone is computed outside the inner loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq
from sympy import Add, Expr, Mul, S, Symbol, exp, log

from bayessym import limits
from bayessym.algebra import ball_operations, balls, events, loops, special
from bayessym.algebra.function_table import SPECIAL_FUNCTIONS
from bayessym.algebra.loops import Operation, Operations
from bayessym.algebra.numbers import Entry, all_rational, as_pair
from bayessym.algebra.routines import Call, Computed
from bayessym.algebra.rows import Each, Fold, RowProduct, Rows, RowSum
from bayessym.algebra.symbols import Label, Node, contains, symbols
from bayessym.errors import OutOfReach

NAMED: dict[type[Expr], str] = {  # the nodes that are one operation on their arguments
    **{function.node: function.name for function in SPECIAL_FUNCTIONS},
    sympy.floor: "floor",
    sympy.Abs: "abs",  # SymPy makes it from the root of a square
    special.Either: "either",
    events.Whole: "whole",
}
COSTS = {  # roughly, in multiplications
    **{function.name: function.cost for function in SPECIAL_FUNCTIONS},
    **dict.fromkeys(("add", "subtract", "multiply"), 1),
    **dict.fromkeys(("exp", "expm1", "log1p"), 8),
    "power": 15,
    "distances": 40,
    "tail": 100,
    "rgamma": 150,
    "call": 100_000,
}
OTHER_COST = 3
Instruction = tuple[int, str, tuple[int, ...], tuple[Any, ...]]  # its slot, its name, its arguments' slots, constants
Hook = Callable[[Expr], tuple[Callable[..., arb], Sequence[Expr]] | None]


class Guarded(Node):
    """A product that is zero where its first factor is, even if the second is undefined there."""

    operation = "both"

    def definition(self) -> Expr:
        return Mul(*self.args)


class Times(Guarded):
    """A product that SymPy leaves in two parts."""

    operation = "multiply"


class Tape:
    """Computes `outputs` from `inputs`. Stage 0 is constant, and stage k + 1 needs input k.

    `hook` may turn a node that the tape does not know into a function and its arguments.
    """

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Symbol] = (), hook: Hook | None = None) -> None:
        builder = _Builder(inputs, hook)
        self.outputs = [builder.slot(output) for output in outputs]
        self.stages, self.length, self.costs = builder.stages, len(builder.stage), builder.costs
        self.height = builder.tallest
        self.names = {name for stage in self.stages for _, name, _, _ in stage}  # of the operations
        calls = [any(op[1] == "call" for op in stage) for stage in self.stages]
        self.calls_back, self.is_rough = any(calls), calls[-1]  # a call is slow, and inexact

    @property
    def runs_on_balls(self) -> bool:
        """Some operations are defined for doubles alone."""
        return all(name == "call" or name in ball_operations.OPERATIONS for name in self.names)

    def run(self, stage: int, values: list[Any], operations: Operations = ball_operations.OPERATIONS) -> None:
        for target, name, args, fixed in self.stages[stage]:
            if fixed:
                function = _call_back if name == "call" else operations[name]
                values[target] = function(*[values[arg] for arg in args], *fixed)
            elif len(args) == 2:
                values[target] = operations[name](values[args[0]], values[args[1]])
            else:
                values[target] = operations[name](*[values[arg] for arg in args])

    def repeated(self, operations: Operations) -> Operation:
        """Return the first output as a function of the inputs, for a loop. The constants are computed only once."""
        values: list[object] = [None] * self.length
        self.run(0, values, operations)
        stages = [stage for stage in range(1, len(self.stages)) if self.stages[stage]]

        def function(*inputs: object) -> object:
            values[: len(inputs)] = inputs
            for stage in stages:
                self.run(stage, values, operations)
            return values[self.outputs[0]]

        return function

    def __call__(self, *inputs: object, operations: Operations = ball_operations.OPERATIONS) -> list[Any]:
        values = [*inputs, *[None] * (self.length - len(inputs))]
        for stage in range(len(self.stages)):
            self.run(stage, values, operations)
        return [values[output] for output in self.outputs]


def _off_the_edge(node: Expr) -> Expr | None:
    """A ball for n/q may straddle a whole number that it equals. (n + 1/2)/q has the same floor, and never does."""
    content, rest = node.args[0].as_content_primitive()
    if content.q == 1 or not rest.is_integer:
        return None
    below = _Floor(content * rest + sympy.Rational(1, 2 * content.q))
    return below if isinstance(node, sympy.floor) else events.Equal(content.q * below, content.p * rest)


class _Floor(Node):
    operation = "floor"


def _call_back(*args: Any) -> object:
    """Map the function of a hook, which comes last, over its arguments."""
    *values, function = args
    return np.frompyfunc(function, len(values), 1)(*values) if values else function()


class _Builder:
    def __init__(self, inputs: Sequence[Symbol], hook: Hook | None) -> None:
        self.hook = hook
        self.slots: dict[Hashable, int] = {(x, None): i for i, x in enumerate(inputs)}
        self.stage, self.height = list(range(1, len(inputs) + 1)), [1] * len(inputs)
        self.stages: list[list[Instruction]] = [[] for _ in range(len(inputs) + 1)]
        self.costs = [0] * (len(inputs) + 1)
        self.tallest = 1  # the most rows that any operation on an input runs over
        self.rows: Rows | None = None
        self.labels: dict[Expr, int] = {}

    def emit(self, name: str, *args: int, fixed: tuple[object, ...] = (), height: int | None = None) -> int:
        entry = (name, args, fixed)
        if entry not in self.slots:
            self.slots[entry] = target = len(self.stage)
            self.stage.append(max((self.stage[arg] for arg in args), default=0))
            rows = max((self.height[arg] for arg in args), default=1) if name not in ("distances", "loop") else 1
            self.tallest = max(self.tallest, rows if self.stage[-1] else 1)
            self.height.append(height or rows)
            self.stages[self.stage[-1]].append((target, name, args, fixed))
            self.costs[self.stage[-1]] += COSTS.get(name, OTHER_COST) * rows
        return self.slots[entry]

    def slot(self, expr: Expr) -> int:
        inside = self.rows if self.rows is not None and not symbols(expr).isdisjoint(self.rows.columns) else None
        if (expr, inside) not in self.slots:
            self.slots[expr, inside] = self.lower(expr)
        return self.slots[expr, inside]

    def chain(self, name: str, slots: Sequence[int]) -> int:
        """Combine early stages first, and among the latest, single values before whole columns."""
        result, *rest = sorted(slots, key=lambda slot: (self.stage[slot], self.height[slot] > 1))
        for slot in rest:
            result = self.emit(name, result, slot)
        return result

    def lower(self, expr: Expr) -> int:
        """Emit the operations that compute a node, and return the slot of its value."""
        if expr.is_Add:
            return self.add(expr)
        if expr.is_Mul:
            return self.multiply(expr)
        if expr.is_Pow or isinstance(expr, special.Power):
            return self.power(*expr.args)
        for way in (self.constant, self.function, self.compound, self.by_definition):
            if (slot := way(expr)) is not None:
                return slot
        if expr.is_number and not expr.args:
            raise OutOfReach("a formula that arose has a division by zero, or a root or log of a negative number")
        raise OutOfReach(f"{type(expr).__name__ if expr.args else expr} has no numerical value here")

    def constant(self, expr: Expr) -> int | None:
        if expr.is_Rational or isinstance(expr, Label):
            return self.emit("number", fixed=self.pair(expr))
        if expr is S.Pi or expr is S.EulerGamma:
            return self.emit("pi" if expr is S.Pi else "euler")
        if expr in (S.Infinity, S.NegativeInfinity, events.DIVERGES):
            return self.emit("infinite", fixed=(-1 if expr is S.NegativeInfinity else 1,))
        if self.rows is not None and expr in self.rows.columns:
            at = self.rows.columns.index(expr)
            return self.column([row[at] for row in self.rows.listed])
        return None

    def function(self, expr: Expr) -> int | None:
        if isinstance(expr, exp) or expr is S.Exp1:
            return self.exponential(expr.args[0] if expr.args else S.One)
        if isinstance(expr, log) and expr.args[0].is_Add and S.One in expr.args[0].args:
            return self.emit("log1p", self.slot(expr.args[0] - 1))
        if isinstance(expr, sympy.floor | events.Whole) and (exact := _off_the_edge(expr)) is not None:
            return self.slot(exact)
        if type(expr) in NAMED:
            return self.emit(NAMED[type(expr)], *map(self.slot, expr.args))
        if isinstance(expr, special.Phi):
            z = expr.args[0]  # Φ(z) and Φ(-z) share one tail
            unsigned = Mul(*(-part if part.could_extract_minus_sign() else part for part in Mul.make_args(z)))
            return self.emit("phi", self.slot(z), self.emit("tail", self.slot(unsigned)))
        if isinstance(expr, special.Logistic):
            return self.power(Add(1, exp(-expr.args[0], evaluate=False), evaluate=False), S.NegativeOne)
        return None

    def compound(self, expr: Expr) -> int | None:
        """Events and choices, and the nodes that stand for many steps."""
        if isinstance(expr, events.Event):
            return self.event(expr)
        if isinstance(expr, events.If):
            return self.emit("bend" if isinstance(expr, events.Bend) else "if", *map(self.slot, expr.args))
        if isinstance(expr, Fold) and expr.rows.entries is not None:
            return self.fold(expr)
        if isinstance(expr, Computed):
            slot = self.routine(expr.call)
            return slot if expr.item is None else self.emit("item", slot, fixed=(expr.item,))
        if isinstance(expr, loops.Loop):
            return self.loop(expr)
        if isinstance(expr, loops.State):
            return self.state(*expr.args)
        return None

    def by_definition(self, expr: Expr) -> int | None:
        """Any other node is computed as the hook says, or else as it says itself."""
        if self.hook and (found := self.hook(expr)):
            return self.emit("call", *map(self.slot, found[1]), fixed=(found[0],))
        if hasattr(expr, "operation"):
            return self.emit(expr.operation, *map(self.slot, expr.args))
        if isinstance(expr, Node) and (definition := expr.definition()) is not None:
            return self.slot(definition)
        return None

    def pair(self, value: Entry) -> tuple[int, int]:
        if isinstance(value, Label):  # labels are only ever compared with one another
            return self.labels.setdefault(value, len(self.labels)), 1
        return as_pair(value)

    def column(self, entries: Sequence[Entry]) -> int:
        return self.emit("column", fixed=tuple(map(self.pair, entries)), height=max(len(entries), 2))

    def add(self, expr: Expr) -> int:
        coefficient, rest = expr.args[-1].as_coeff_Mul()
        if len(expr.args) == 2 and expr.args[0] is S.One and coefficient is S.NegativeOne and isinstance(rest, exp):
            return self.emit("negate", self.emit("expm1", self.slot(rest.args[0])))
        return self.chain("add", [self.slot(arg) for arg in expr.args])

    def multiply(self, expr: Expr) -> int:
        guards = [arg for arg in expr.args if isinstance(arg, events.Event)]
        if guards:  # outside its event, the rest may be undefined
            return self.slot(events.If(events.All(*guards), Mul(*(a for a in expr.args if a not in guards)), S.Zero))
        exponents = [arg.args[0] for arg in expr.args if isinstance(arg, exp)]
        slots = [self.exponential(Add(*exponents))] if exponents else []
        raised: dict[tuple[int, bool], list[tuple[int, int]]] = {}
        for arg in expr.args:
            if arg.is_Pow and arg.base.is_Add and arg.exp.is_Integer:
                base = self.slot(arg.base)
                raised.setdefault((self.stage[base], arg.exp.p > 0), []).append((abs(arg.exp.p), base))
            elif not isinstance(arg, exp):
                slots.append(self.slot(arg))
        for (_, above), pairs in raised.items():
            slots.append(self.whole_power(self.powers(pairs), 1 if above else -1))
        return self.chain("multiply", slots)

    def whole_power(self, base: int, exponent: int) -> int:
        return base if exponent == 1 else self.emit("whole_power", base, fixed=(exponent,))

    def powers(self, pairs: list[tuple[int, int]]) -> int:
        """a^5 b^3 c^2 is a^2 (ab)^1 (abc)^2, which takes about two multiplications for each base."""
        pairs, running, parts = sorted(pairs, reverse=True), None, []
        for (exponent, base), (following, _) in zip(pairs, [*pairs[1:], (0, 0)], strict=True):
            running = base if running is None else self.emit("multiply", running, base)
            parts += [self.whole_power(running, exponent - following)] if exponent > following else []
        return self.chain("multiply", parts)

    def exponential(self, exponent: Expr) -> int:
        slots = [self.slot(term) for term in Add.make_args(exponent)]
        last = max(self.stage[slot] for slot in slots)
        late = [slot for slot in slots if self.stage[slot] == last]
        early = [slot for slot in slots if self.stage[slot] < last]
        if all(self.height[slot] == 1 for slot in late) and any(self.height[slot] > 1 for slot in early):
            # exp(a + b·data) = exp(a) exp(b·data), and the second stays put while only a changes.
            return self.emit("multiply", *(self.emit("exp", self.chain("add", part)) for part in (early, late)))
        return self.emit("exp", self.chain("add", slots))

    def power(self, base: Expr, exponent: Expr) -> int:
        if isinstance(base, special.Gamma) and exponent.is_Integer and exponent.p < 0:
            inverse = self.emit("rgamma", self.slot(base.args[0]))
            return inverse if exponent.p == -1 else self.emit("whole_power", inverse, fixed=(-exponent.p,))
        if isinstance(base, special.Logistic):
            return self.power(Add(1, exp(-base.args[0], evaluate=False), evaluate=False), -exponent)
        if exponent.is_Integer:
            return self.emit("whole_power", self.slot(base), fixed=(exponent.p,))
        if exponent.is_Rational and exponent.q == 2:
            root = self.emit("sqrt" if exponent.p > 0 else "rsqrt", self.slot(base))
            return root if abs(exponent.p) == 1 else self.emit("whole_power", root, fixed=(abs(exponent.p),))
        if base.is_positive and self.stage[self.slot(base)] < self.stage[self.slot(exponent)]:
            return self.emit("exp", self.emit("multiply", self.emit("log", self.slot(base)), self.slot(exponent)))
        counted = base.is_positive or self.height[self.slot(exponent)] > 1
        return self.emit("counted_power" if counted else "power", self.slot(base), self.slot(exponent))

    def event(self, event: Expr) -> int:
        if isinstance(event, events.Equal) and contains(event, Label):
            return self.emit("zero", self.emit("subtract", *map(self.slot, event.args)))
        if isinstance(event, events.Less | events.Equal):
            gap = event.gap.as_content_primitive()[1]  # whole coefficients, so that a tie between counts is exact
            return self.emit("zero" if isinstance(event, events.Equal) else "negative", self.slot(gap))
        if isinstance(event, events.All):
            return self.chain("both", [self.slot(arg) for arg in event.args])
        opposite = events.All(*map(events.Not, event.args)) if isinstance(event, events.Some) else events.Not(event)
        return self.emit("subtract", self.slot(S.One), self.slot(opposite))

    def distances(self, expr: RowSum) -> int | None:
        """The sum of |x - datum| is linear between the data, so a look-up replaces a pass over all the rows."""
        x, datum = expr.body.args[2].as_independent(*expr.rows.columns, as_Add=True)
        if not symbols(x) or not symbols(datum) <= expr.bound:
            return None
        knots = expr.rows.values(-datum)
        if not all_rational(knots):
            return None
        pairs = sorted(zip(knots, expr.rows.counts, strict=True))
        slopes, offsets = [-fmpq(sum(expr.rows.counts))], [sum((knot * n for knot, n in pairs), fmpq())]
        for knot, n in pairs:
            slopes.append(slopes[-1] + 2 * n)
            offsets.append(offsets[-1] - 2 * n * knot)
        return self.emit(
            "distances", self.slot(x), self.column(sorted(knots)), self.column(slopes), self.column(offsets)
        )

    def routine(self, call: Call) -> int:
        args = [self.routine(one) if isinstance(one, Call) else self.slot(one) for one in call.inputs]
        made, slot = len(self.stage), self.emit("routine", *args, fixed=(call.routine,))
        if len(self.stage) > made:
            self.costs[self.stage[slot]] += call.routine.cost * self.height[slot]
        return slot

    def loop(self, expr: loops.Loop) -> int:
        program = expr.program
        inputs = list(map(self.slot, expr.args[1:]))
        slot = self.emit("loop", *inputs, fixed=(program,), height=program.height)
        self.costs[self.stage[slot]] += program.cost
        self.tallest = max(self.tallest, program.height, *(self.height[arg] for arg in inputs))
        return slot

    def state(self, index: Expr, states: Expr) -> int:
        if index.is_Integer:
            return self.emit("take", self.slot(states), fixed=(int(index),), height=1)
        if self.rows is None or not symbols(index) <= set(self.rows.columns):
            raise OutOfReach("a step of a long recursion must be picked by a known index")
        rows = tuple(map(int, self.rows.values(index)))
        return self.emit("take", self.slot(states), fixed=(rows,), height=max(len(rows), 2))

    def fold(self, expr: Fold) -> int:
        if isinstance(expr, RowSum) and isinstance(expr.body, events.Absolute) and (slot := self.distances(expr)):
            return slot
        saved, self.rows = self.rows, expr.rows
        try:
            body = self.slot(expr.body)
        finally:
            self.rows = saved
        if isinstance(expr, Each):
            return body
        if any(count != 1 for count in expr.rows.counts):
            counts = self.column([fmpq(count) for count in expr.rows.counts])
            body = self.emit("counted_power" if isinstance(expr, RowProduct) else "multiply", body, counts)
        return self.emit("over" if isinstance(expr, RowProduct) else "total", body, height=1)


def evaluate(tape: Tape, bits: int, inputs: Sequence[arb] = (), most: int = limits.PRECISION_BITS) -> arb:
    """Run a tape with one output at rising precision, until it is good to `bits` or more precision does not help."""
    if missing := tape.names - ball_operations.OPERATIONS.keys() - {"call"}:
        raise OutOfReach(f"{min(missing)} has no numerical value here")
    working, before = balls.whole_limbs(bits + 20), math.inf
    while True:
        with balls.precision(working):
            (value,) = tape(*inputs)
        radius = balls.log2(value.rad())
        stalled = radius > before - 16 and value.is_finite() and any(not x.is_exact() for x in inputs)
        if value.is_finite() and value.rel_accuracy_bits() >= bits or stalled or 2 * working > most:
            return value
        working, before = 2 * working, radius
