"""Bounds on the log of a function, and on its derivatives, over many boxes at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy
from flint import fmpq
from sympy import Add, Expr, S, Symbol

from bayessym.algebra.arrays import Doubles, Truths
from bayessym.algebra.events import All, Event
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import powers, product, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.symbols import Unknown, parts, size, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.numeric.arithmetic.doubles import logarithm
from bayessym.numeric.arithmetic.intervals import ONE, WHOLE, ZERO, Interval, exactly
from bayessym.numeric.arithmetic.jets import Jet, NoEnclosure
from bayessym.numeric.arithmetic.tail_jets import OPERATIONS
from bayessym.numeric.proofs.far_forms import in_every_form
from bayessym.numeric.proofs.tight_forms import tightened

CELLS = 40_000  # boxes times rows in one pass, so that the arrays stay in the cache; speed only


class Program:
    """Some formulas as a tape that runs on intervals. A box is a row of ends, with a column for each input."""

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Symbol]) -> None:
        self.tape, self.inputs = Tape([tightened(output) for output in outputs], inputs), len(inputs)
        if missing := self.tape.names - OPERATIONS.keys():
            raise NoEnclosure(f"the function {min(missing)}")
        self.constants: list[Jet | None] = [None] * self.tape.length
        with np.errstate(all="ignore"):
            self.tape.run(0, self.constants, OPERATIONS)

    @np.errstate(all="ignore")
    def __call__(self, boxes: Interval, order: int = 0) -> list[Jet]:
        values = self.constants.copy()
        for j in range(self.inputs):
            values[j] = Jet(boxes[:, j], {j: ONE} if order else {}, {} if order > 1 else None)
        for stage in range(1, self.inputs + 1):
            self.tape.run(stage, values, OPERATIONS)
        return [value for output in self.tape.outputs if (value := values[output]) is not None]


class Bounds:
    """What is known of log f on each of some boxes. `value` and its derivatives hold wherever f is not cut to zero."""

    def __init__(self, count: int, inputs: int, order: int) -> None:
        def zeros(*shape: int) -> Interval:
            return Interval(np.zeros(shape), np.zeros(shape))

        self.value, self.slopes = zeros(count), zeros(count, inputs)
        self.bends = zeros(count, *[inputs if order > 1 else 0] * 2)
        self.inside: Truths = np.zeros(count, dtype=bool)  # the whole box meets the constraints
        self.outside: Truths = np.zeros(count, dtype=bool)  # none of it does


class Enclosure:
    """Encloses log f, for an f that is a product of constraints and of a formula that is not negative."""

    def __init__(self, expr: Expr, inputs: Sequence[Symbol]) -> None:
        constraint, formula = constrained(expr)
        self.inputs = len(inputs)
        self.program = Program([in_every_form(logarithm(formula)), constraint], inputs)
        self.cost = sum(self.program.tape.costs[1:]) + 50  # of one box, roughly in multiplications

    def __call__(self, boxes: Interval, order: int = 0) -> Bounds:
        bounds, block = Bounds(len(boxes.lo), self.inputs, order), max(CELLS // self.program.tape.height, 1)

        def store(target: Interval, index: tuple[slice | int, ...], value: Interval) -> None:
            target.lo[index], target.hi[index] = np.fmax(value.lo, WHOLE.lo), np.fmin(value.hi, WHOLE.hi)

        for start in range(0, len(boxes.lo), block):
            some = slice(start, start + block)
            log, constraint = self.program(boxes[some], order)
            bounds.inside[some], bounds.outside[some] = constraint.value.lo > 0.5, constraint.value.hi < 0.5
            store(bounds.value, (some,), log.value)
            for j in range(self.inputs if order else 0):
                store(bounds.slopes, (some, j), log.slopes.get(j, ZERO))
            for (i, j), bend in (log.bends or {}).items():
                store(bounds.bends, (some, i, j), bend)
                store(bounds.bends, (some, j, i), bend)
        return bounds

    def floor(self, points: Doubles) -> Doubles:
        """Return a lower bound of log f at each point."""
        bounds = self(exactly(points))
        return np.where(bounds.inside, bounds.value.lo, -np.inf)


@lru_cache(maxsize=64)
def enclosure(expr: Expr, inputs: tuple[Symbol, ...]) -> Enclosure:
    return Enclosure(expr, inputs)


def constant(expr: Expr) -> tuple[float, float]:
    """Return doubles on either side of a number, which may be infinite."""
    if expr.is_infinite:
        return float(expr), float(expr)
    (result,) = Program([expr], [])(ZERO)
    return float(result.value.lo.item()), float(result.value.hi.item())


def constrained(expr: Expr) -> tuple[Expr, Expr]:
    """Split a product into the event outside which it is zero, and the rest."""
    pairs = list(powers(expr))
    events = [base for base, _ in pairs if isinstance(base, Event)]
    return All(*events), product(pair for pair in pairs if not isinstance(pair[0], Event)) if events else expr


def extent(expr: Expr) -> float:
    """Return the greatest |log₁₀| of the numbers in a formula, its data included."""
    numbers = [(node.p, node.q) for node in parts(expr, sympy.Rational)]
    for fold in parts(expr, Fold):
        numbers += [(int(x.p), int(x.q)) for row in fold.rows.entries or () for x in row if type(x) is fmpq]
    return max((abs(math.log10(abs(p)) - math.log10(q)) for p, q in numbers if p), default=0.0)


def on_log_scale(expr: Expr, over: Sequence[Unknown]) -> tuple[Expr, tuple[Unknown, ...], list[bool]]:
    """Write each positive continuous unknown as e^u. Return the formula, its inputs, and which of them are logs."""
    logged = [bool(y.lower.is_nonnegative) and not y.discrete for y in over]
    inputs = tuple(_log_of(y) if log else y for y, log in zip(over, logged, strict=True))
    fractions = (
        node for node in parts(expr, Add) if _is_fraction(node)
    )  # 1 - a/(a + b) cancels, and b/(a + b) does not
    expr = substitute(expr, {node: in_lowest_terms(node) for node in fractions})
    return substitute(expr, {y: sympy.exp(u) for y, u in zip(over, inputs, strict=True) if u is not y}), inputs, logged


def _is_fraction(node: Expr) -> bool:
    is_small = len(node.args) == 2 and S.One in node.args and symbols(node) == unknowns(node) and size(node) < 30
    return is_small and any(power.exp == -1 and power.base.is_Add for power in parts(node, sympy.Pow))


@lru_cache(maxsize=256)
def _log_of(y: Unknown) -> Unknown:
    return Unknown.on(
        y.name, S.NegativeInfinity, S.Zero if y.upper.is_finite and nonnegative(1 - y.upper) else S.Infinity
    )
