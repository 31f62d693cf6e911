"""Showing that the log of a likelihood is analytic and tame on complex boxes, by running it in complex balls.

A kink, a jump, a pole or a narrow bump anywhere near the real part of the box leaves a ball that is not finite, and an
operation that is not listed here leaves no ball at all. By Cauchy's estimate, what passes has no feature much narrower
than the box is wide in the imaginary direction.
"""

from __future__ import annotations

import heapq
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from flint import acb, arb
from sympy import Add, Dummy, Expr, Rational, Symbol, exp

from bayessym.algebra import ball_operations, balls
from bayessym.algebra.arrays import Balls, Doubles
from bayessym.algebra.loops import OperationTable, operations_of
from bayessym.algebra.rewrite import collect, degree, substitute, transform
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.symbols import contains
from bayessym.algebra.tape import Tape
from bayessym.numeric.arithmetic import doubles

NAN = acb(balls.NAN)
# Truth depends on these.
STRIP = 4  # the half-width of a box in the imaginary direction, in standard deviations
MOST_TURN = 64  # how far a row's log may stray from the real axis, which bounds its size on the box


def _each(function: Callable[..., acb], arity: int = 1) -> Callable[..., object]:
    return np.frompyfunc(lambda *args: function(*map(acb, args)), arity, 1)


def _right_half(function: Callable[[acb], acb]) -> Callable[[acb], acb]:
    """Keep clear of the branch cut, and of the poles of the gamma function."""
    return lambda z: function(z) if z.real > 0 else NAN


_log = _right_half(acb.log)


def _log_add(a: acb, b: acb) -> acb:
    high, low = (a, b) if a.real.mid() > b.real.mid() else (b, a)
    return high + _log(1 + (low - high).exp())


def _phi(z: acb) -> acb:
    return (-z / arb(2).sqrt()).erfc() / 2


def _total(values: Balls) -> object:
    is_tame = all(abs(acb(value).imag) < MOST_TURN for value in values.ravel().tolist())
    return ball_operations.OPERATIONS["total"](values) if is_tame else NAN


OPERATIONS: OperationTable = {
    **{name: ball_operations.OPERATIONS[name] for name in ("number", "column", "pi", "euler", "whole_power", "over")},
    **{name: ball_operations.OPERATIONS[name] for name in ("add", "subtract", "negate", "multiply")},
    "scaled": operator.mul,
    **{name: _each(getattr(acb, name)) for name in ("exp", "expm1", "erf", "erfc", "sin", "cos")},
    **{name: _each(_right_half(getattr(acb, name))) for name in ("log", "sqrt", "rsqrt", "gamma", "rgamma")},
    **dict.fromkeys(("power", "counted_power"), _each(lambda base, exponent: (_log(base) * exponent).exp(), 2)),
    "log1p": _each(lambda z: _log(1 + z)),
    "log_abs": _each(lambda z: _log(-z if z.real < 0 else z)),
    "log_gamma": _each(_right_half(acb.lgamma)),
    "log_add": _each(_log_add, 2),
    "tail": lambda z: z,  # only "phi" reads it
    "phi": _each(lambda z, _: _phi(z), 2),
    "log_phi": _each(lambda z: -z * z / 2 + _log((z * z / 2).exp() * _phi(z)) if z.real.mid() < 0 else _log(_phi(z))),
    "total": _total,
}
OPERATIONS |= operations_of(OPERATIONS)


def _log_of_sum(total: Expr) -> Expr:
    """Densities are added on the log scale, where their phases do not wrap. Any other sum keeps its form."""
    if contains(total, exp) and all(map(nonnegative, total.args)):
        return reduce(doubles.LogAddExp, (doubles.logarithm(term, _log_of_sum) for term in total.args))
    return doubles.LogAbs(total)


def whitened_log(expr: Expr, variables: Sequence[Symbol], centre: Doubles, frame: Doubles) -> Tape:
    """Return the log of an expression as a function of u, where the variables are centre + frame u."""
    us = [Dummy(real=True) for _ in variables]
    moved = {
        x: Rational(middle) + Add(*(Rational(entry) * u for entry, u in zip(row, us, strict=True)))
        for x, middle, row in zip(variables, centre, frame, strict=True)
    }

    def gathered(node: Expr) -> Expr | None:  # so that correlated variables cancel in the formula, and not in balls
        is_linear = node.is_Add and degree(node, set(us)) == 1
        return Add(*(u * slope for u, slope in collect(node, set(us)).items())) if is_linear else None

    return Tape([transform(substitute(doubles.logarithm(expr, _log_of_sum), moved), gathered)], us)


def analytic_radius(tape: Tape, dimension: int, most: int) -> int:
    """Return how far from the origin, up to `most`, a function is analytic on a strip. Boxes that fail are halved."""
    if not tape.names <= OPERATIONS.keys():
        return 0
    waiting = [(0.0, float(most), (0.0,) * dimension)]  # the distance, half-width and centre of each, nearest first
    with balls.precision(64):
        function = tape.repeated(OPERATIONS)
        while waiting and waiting[0][0] < most:
            distance, half, centre = heapq.heappop(waiting)
            try:
                if acb(function(*(acb(arb(middle, half), arb(0, STRIP)) for middle in centre))).is_finite():
                    continue
            except KeyError:  # an operation in a loop that branches
                return 0
            if half <= STRIP / 2:
                return int(distance)
            for inner in itertools.product(*((middle - half / 2, middle + half / 2) for middle in centre)):
                nearest = math.hypot(*(max(abs(middle) - half / 2, 0) for middle in inner))
                heapq.heappush(waiting, (nearest, half / 2, inner))
    return most
