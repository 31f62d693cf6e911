"""The operations of a tape on Arb balls, and on NumPy arrays of them."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Callable

import numpy as np
from flint import arb

from bayessym.algebra import ball_functions, normal_tails
from bayessym.algebra.arrays import BallOrBalls, Balls
from bayessym.algebra.balls import NAN, ONE, ZERO, number
from bayessym.algebra.function_table import SPECIAL_FUNCTIONS
from bayessym.algebra.loops import Operation, OperationTable, operations_of


def _each(function: Callable[..., arb], arity: int = 1) -> Operation:
    """Make a function of balls work on arrays of them too."""
    mapped = np.frompyfunc(function, arity, 1)
    if arity == 1:
        return lambda a: function(a) if type(a) is arb else mapped(a)
    return mapped


def _whole_power(base: BallOrBalls, exponent: int) -> BallOrBalls:
    if 2 <= exponent <= 8:  # Arb's own power of a ball around 0 is undefined
        half = base if exponent < 4 else _whole_power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    return 1 / base if exponent == -1 else base**exponent


def _choose(event: arb, then: arb, otherwise: arb) -> arb:
    return NAN if event.is_nan() else otherwise if event.is_zero() else then


def _bend(event: arb, then: arb, otherwise: arb) -> arb:
    return then.union(otherwise) if event.is_nan() else otherwise if event.is_zero() else then


def _both(a: arb, b: arb) -> arb:
    return ZERO if a.is_zero() or b.is_zero() else a * b


def _equal(gap: arb) -> arb:
    return ONE if gap.is_zero() else NAN if gap.contains(0) else ZERO


def _distances(xs: BallOrBalls, knots: Balls, slopes: Balls, offsets: Balls) -> BallOrBalls:
    """A function that is linear between sorted knots. A ball that touches some knots gets the hull of their pieces."""
    knots = knots[:, 0]

    def at(x: arb) -> arb:
        first = bisect.bisect_left(knots, True, key=lambda knot: not knot < x)
        value = slopes[first, 0] * x + offsets[first, 0]
        for j in range(first, len(knots)):
            if knots[j] > x:
                break
            value = value.union(slopes[j + 1, 0] * x + offsets[j + 1, 0])
        return value

    return _each(at)(xs)


def _fold(operation: np.ufunc) -> Callable[[Balls], arb | Balls]:
    def fold(values: Balls) -> arb | Balls:
        result = operation.reduce(values, axis=0)
        return result if type(result) is arb or len(result) > 1 else result[0]

    return fold


OPERATIONS: OperationTable = {
    "number": number,
    "column": lambda *entries: np.array([[number(*entry)] for entry in entries], dtype=object),
    "pi": arb.pi,
    "euler": arb.const_euler,
    "infinite": lambda sign: arb.pos_inf() * sign,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "abs": operator.abs,
    "whole_power": _whole_power,
    "counted_power": operator.pow,
    "power": _each(ball_functions.power, 2),
    **{name: _each(getattr(arb, name)) for name in ("exp", "expm1", "log1p", "sqrt", "rsqrt", "rgamma", "floor")},
    **{function.name: _each(function.in_balls, function.arity) for function in SPECIAL_FUNCTIONS},
    "tail": normal_tails.tail,
    "phi": normal_tails.cdf,
    "either": _each(lambda a, b: a if a.rad() <= b.rad() else b, 2),
    "negative": _each(lambda gap: ONE if gap < 0 else ZERO if gap >= 0 else NAN),
    "zero": _each(_equal),
    "whole": _each(lambda a: ONE if a.is_integer() else NAN if a.contains_integer() else ZERO),
    "both": _each(_both, 2),
    "if": _each(_choose, 3),
    "bend": _each(_bend, 3),
    "distances": _distances,
    "total": _fold(np.add),
    "over": _fold(np.multiply),
}
OPERATIONS |= operations_of(OPERATIONS)
