"""The unknowns that have been drawn so far, with a row for each draw, and expressions of them in doubles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray
from sympy import Dummy, Expr, S, Symbol

from bayessym.algebra.balls import precision
from bayessym.algebra.events import Event, Pick
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.model.variables import combinations, domain
from bayessym.numeric.arithmetic.doubles import OPERATIONS, logarithm
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost, replaced

Array = NDArray[Any]  # of doubles, whole numbers or labels

DOUBLE_DIGITS = 17
WEIGHT_DIGITS = 10  # of an integral that only weighs one case against others
TABULATED = 4096  # combinations of finite values, up to which an expression that compares them is worked out exactly
BLOCK_CELLS = 1_000_000  # rows of data times draws that are evaluated at once


class Batch:
    """`values` has an array for each unknown. One that takes labels holds their positions in its list."""

    def __init__(self, size: int, numerics: Numerics, values: dict[Unknown, Array] | None = None) -> None:
        self.size, self.numerics, self.values = size, numerics, values or {}

    def take(self, rows: Array, wanted: Iterable[Unknown]) -> Batch:
        """Return some rows of those among the wanted unknowns that have been drawn."""
        return Batch(len(rows), self.numerics, {x: self.values[x][rows] for x in wanted if x in self.values})

    def fill(self, rows: Array, part: Batch, drawn: Iterable[Unknown]) -> None:
        for x in drawn:
            if x not in self.values:
                self.values[x] = np.zeros(self.size)
            self.values[x][rows] = part.values[x]

    # A finite unknown's values, by their positions in its list.

    def _listed(self, x: Unknown) -> Array:
        return np.array([self.constant(value) for value in x.values or ()])

    def positions(self, x: Unknown) -> Array:
        if x.values is None or not x.is_real:
            return (self.values[x] - (float(x.lower) if x.is_real else 0)).astype(np.int64)
        listed = self._listed(x)
        order = np.argsort(listed)
        return order[np.searchsorted((listed[order][1:] + listed[order][:-1]) / 2, self.values[x])]

    def set_positions(self, x: Unknown, positions: Array) -> None:
        if x.values is None or not x.is_real:
            self.values[x] = positions + (float(x.lower) if x.is_real else 0.0)
        else:
            self.values[x] = self._listed(x)[positions]

    def exact(self, x: Unknown, row: int) -> Expr:
        """Return the value of a discrete unknown in one row."""
        if x.values is None:
            return S(int(self.values[x][row]))
        return x.values[self.take(np.array([row]), [x]).positions(x)[0]]

    # Expressions.

    def constant(self, number: Expr | fmpq, log: bool = False) -> float:
        if isinstance(number, fmpq):
            number = to_sympy(number)
        if number.is_infinite and not log:
            return math.inf if number is S.Infinity else -math.inf if number is S.NegativeInfinity else math.nan
        digits = WEIGHT_DIGITS if log and outermost(number) else DOUBLE_DIGITS
        with precision(64):
            ball = arb(fmpq(number.p, number.q)) if number.is_Rational else None
        ball = self.numerics.ball(number, digits) if ball is None else ball
        with precision(64):
            if log:
                return -math.inf if ball.contains(0) else float(ball.log())
            return float(ball)

    def __call__(self, expr: Expr, log: bool = False) -> Array:
        """Return the value of an expression in each row, or its log. A constant has one entry for all the rows."""
        if not unknowns(expr):
            return np.array([self.constant(expr, log)])
        if combinations(expr) <= TABULATED and (contains(expr, Event | Pick) or outermost(expr)):
            return self._tabulated(expr, log)
        inputs = self._inputs(expr)
        pending = outermost(expr)
        if any(map(symbols, pending)):
            raise OutOfReach("a distribution that is to be drawn from holds an integral that differs from draw to draw")
        constants = {node: Dummy(real=True) for node in pending}
        expr = substitute(replaced(expr, constants), {x: stand_in for x, (stand_in, _, _) in inputs.items()})
        tape = Tape([logarithm(expr) if log else expr], [*constants.values(), *(at for _, at, _ in inputs.values())])
        return run(tape, [*map(self.constant, pending)], [values for _, _, values in inputs.values()])

    def _tabulated(self, expr: Expr, log: bool) -> Array:
        inputs = in_order(unknowns(expr))
        shape = [x.count or 1 for x in inputs]
        cells = np.ravel_multi_index([self.positions(x) for x in inputs], shape)
        seen, domains = np.flatnonzero(np.bincount(cells)), list(map(domain, inputs))
        places = zip(*np.unravel_index(seen, shape), strict=True)
        rows = [[values[i] for values, i in zip(domains, place, strict=True)] for place in places]
        table = np.zeros(math.prod(shape))
        table[seen] = [self.constant(decided(to_sympy(value)), log) for value in tabulate(expr, inputs, rows)]
        return table[cells]

    def _inputs(self, expr: Expr) -> dict[Unknown, tuple[Expr, Symbol, Array]]:
        """Return what each unknown is written as, the symbol in that, and the symbol's values.

        A listed fraction enters as a whole numerator, so that an equation between such values is decided exactly.
        """
        inputs: dict[Unknown, tuple[Expr, Symbol, Array]] = {}
        for x in in_order(unknowns(expr)):
            at = Dummy(real=True)
            if not x.is_real:
                inputs[x] = Pick.of(at, {S(j): value for j, value in enumerate(x.values or ())}), at, self.values[x]
            elif x.values and not x.is_integer and all(value.is_Rational for value in x.values):
                denominator = math.lcm(*(value.q for value in x.values))
                inputs[x] = at / denominator, at, np.round(self.values[x] * float(denominator))
            else:
                inputs[x] = x, x, self.values[x]
        return inputs

    def balls(self, exprs: Sequence[Expr], row: int, digits: int) -> list[arb]:
        """Return the values of some expressions in one row, free of the rounding of doubles."""
        held = frozenset().union(*map(unknowns, exprs))
        if listed := {x: self.exact(x, row) for x in held if x.values is not None}:
            exprs = [substitute(expr, listed) for expr in exprs]
        return self.numerics.balls(exprs, digits, {x: arb(float(self.values[x][row])) for x in held - listed.keys()})


def run(tape: Tape, constants: Sequence[float], arrays: Sequence[Array]) -> Array:
    """Run a tape with one output on arrays of one length, a block at a time."""
    result, block = np.empty(len(arrays[0])), max(1, BLOCK_CELLS // tape.height)
    with np.errstate(all="ignore"):
        for start in range(0, len(result), block):
            rows = slice(start, start + block)
            inputs = [*map(np.float64, constants), *(array[rows] for array in arrays)]
            (result[rows],) = tape(*inputs, operations=OPERATIONS)
    return result


def choose(log_weights: Sequence[Array], size: int, random: np.random.Generator) -> Array:
    """Draw, in each row, the position of one of some weights. Each has an entry for every row, or one for all."""
    logs = np.array(np.broadcast_arrays(*log_weights))
    top = logs.max(axis=0)
    if not np.isfinite(top).all():
        raise OutOfReach("the weights of some cases are past the range of doubles")
    cumulative = np.cumsum(np.exp(logs - top), axis=0)
    levels = random.random(size) * cumulative[-1]
    if cumulative.shape[1] == 1:
        return np.searchsorted(cumulative[:, 0], levels, side="right")
    return (cumulative <= levels).sum(axis=0)


def rows_by(keys: Array) -> list[Array]:
    """Return the rows that hold each distinct key, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
