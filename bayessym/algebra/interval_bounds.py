"""Interval arithmetic on expressions: numbers between which a value is sure to lie."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache, reduce

import sympy
from sympy import Expr, Rational, S, exp, log, oo

from bayessym.algebra.events import (
    Absolute,
    Event,
    If,
    Larger,
    Pick,
    Smaller,
)
from bayessym.algebra.loops import ProbabilityState
from bayessym.algebra.special import DefiniteIntegral, Either, Incomplete, Power, Sigmoid, StudentCdf
from bayessym.algebra.symbols import (
    Column,
    Enclosed,
    Label,
    Ranged,
    contains,
    symbols,
)
from bayessym.algebra.tape import Tape, evaluate
from bayessym.errors import Refusal

Bound = Fraction | float  # a float only where it is infinite
Bounds = tuple[Bound, Bound]
INF = math.inf


def _sum(bounds: Iterable[Bound]) -> Bound:
    bounds = list(bounds)
    return next((b for b in bounds if isinstance(b, float)), None) or sum(bounds, Fraction(0))


def _product(a: Bounds, b: Bounds) -> Bounds:
    corners = [
        Fraction(0) if x == 0 or y == 0 else (INF if (x > 0) == (y > 0) else -INF) if INF in (abs(x), abs(y)) else x * y
        for x in a
        for y in b
    ]
    return min(corners), max(corners)


def _image(function: Callable[[Expr], Expr], bound: Bound, side: int) -> Bound:
    """A bound on an increasing function at a bound, a little outside where it is not exact."""
    value = function(Rational(bound) if isinstance(bound, Fraction) else oo if bound > 0 else -oo)
    return interval_bounds(value)[side] if value is not S.ComplexInfinity else (-INF, INF)[side]


@lru_cache(maxsize=1 << 15)
def interval_bounds(expr: Expr) -> Bounds:
    """Return numbers between which the expression lies, by its natural interval extension (Moore 1966).

    Each use of a symbol ranges on its own, so the bounds are sure but need not be reached.
    """
    if expr.is_Rational:
        return (Fraction(expr.p, expr.q),) * 2
    if expr is oo or expr is -oo:
        return (float(expr),) * 2
    if not symbols(expr) and not contains(expr, Enclosed):
        return _of_constant(expr)
    if expr.is_Symbol or isinstance(expr, Enclosed):
        return _of_leaf(expr)
    if expr.is_Add:
        spans = [interval_bounds(arg) for arg in expr.args]
        return _sum(low for low, _ in spans), _sum(high for _, high in spans)
    if expr.is_Mul:
        return reduce(_product, map(interval_bounds, expr.args))
    if expr.is_Pow or isinstance(expr, Power):
        return _of_power(*expr.args)
    return _of_function(expr)


def _of_leaf(x: Expr) -> Bounds:
    if isinstance(x, Column) and not x.numeric and hasattr(x, "stored"):
        return _hull(map(x.entry, range(x.length)))
    if isinstance(x, Ranged | Enclosed):
        return interval_bounds(x.lower)[0], interval_bounds(x.upper)[1]
    least = Fraction(1 if x.is_integer and x.is_positive else 0)
    return least if x.is_nonnegative else -INF, Fraction(0) if x.is_nonpositive else INF


def _of_function(expr: Expr) -> Bounds:
    if isinstance(expr, Event | Sigmoid | Incomplete | Either | StudentCdf | ProbabilityState):
        return Fraction(0), Fraction(1)
    if isinstance(expr, Larger | Smaller):
        a, b = interval_bounds(expr.args[1]), interval_bounds(expr.args[2])
        pick = max if isinstance(expr, Larger) else min
        return pick(a[0], b[0]), pick(a[1], b[1])
    if isinstance(expr, If | Pick):
        low, high = _hull(expr.args[1:] if isinstance(expr, If) else expr.args[2::2])
        return (max(low, Fraction(0)) if isinstance(expr, Absolute) else low), high
    if isinstance(expr, exp | log | sympy.floor | sympy.atan | sympy.erf):
        low, high = interval_bounds(expr.args[0])
        low = max(low, Fraction(0)) if isinstance(expr, log) else low
        return _image(expr.func, low, 0), _image(expr.func, high, 1)
    if isinstance(expr, sympy.sin | sympy.cos):
        return Fraction(-1), Fraction(1)
    return Fraction(0) if expr.is_nonnegative else -INF, INF


def _hull(values: Iterable[Expr]) -> Bounds:
    spans = [interval_bounds(value) for value in values]
    return min((low for low, _ in spans), default=-INF), max((high for _, high in spans), default=INF)


def _of_constant(expr: Expr) -> Bounds:
    try:
        tape = None if isinstance(expr, Label) or contains(expr, DefiniteIntegral) else Tape([expr])
        value = evaluate(tape, 40, most=2048) if tape and tape.runs_on_balls else None
    except Refusal:
        value = None
    if value is None or not value.is_finite():
        return Fraction(0) if expr.is_nonnegative else -INF, INF
    ends: list[Bound] = []
    for end, outward in ((value.lower(), -1), (value.upper(), 1)):
        mantissa, exponent = map(int, end.man_exp())
        if abs(exponent) < 20_000:
            ends.append(mantissa * Fraction(2) ** exponent)
        else:  # too large or too small to hold: keep its sign, and round away from the middle
            away = (mantissa > 0) == (outward > 0)
            magnitude = (INF if away else Fraction(2) ** 9999) if exponent > 0 else Fraction(1 if away else 0, 2**9999)
            ends.append(magnitude if mantissa > 0 else -magnitude)
    return ends[0], ends[1]


def _of_power(base: Expr, exponent: Expr) -> Bounds:
    low, high = interval_bounds(base)
    if exponent.is_Integer and exponent.p < 0:
        low, high = _of_power(base, -exponent)
        if low < 0 < high:
            return -INF, INF
        inverse = [Fraction(0) if abs(end) == INF else 1 / end if end else None for end in (high, low)]
        return -INF if inverse[0] is None else inverse[0], INF if inverse[1] is None else inverse[1]
    if exponent.is_Integer and exponent.p <= 64:
        ends = sorted(end**exponent.p for end in (low, high))
        return Fraction(0) if exponent.p % 2 == 0 and low < 0 < high else ends[0], ends[1]
    if low < 0 and exponent.is_integer:
        return Fraction(0) if exponent.is_even else -INF, INF
    logs = _image(log, max(low, Fraction(0)), 0), _image(log, high, 1)
    low, high = _product(logs, interval_bounds(exponent))
    return max(_image(exp, low, 0), Fraction(0)), _image(exp, high, 1)


def ends(expr: Expr) -> tuple[Expr, Expr]:
    """Return `interval_bounds` as SymPy numbers."""
    low, high = (
        Rational(end) if isinstance(end, Fraction) else oo if end > 0 else -oo for end in interval_bounds(expr)
    )
    return low, high
