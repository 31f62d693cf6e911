"""Interval arithmetic on expressions: numbers between which a value is sure to lie."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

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
    contains,
    symbols,
)
from bayessym.algebra.tape import Tape, evaluate
from bayessym.errors import Refusal

Bound = Any  # a Fraction, or an infinite float
INF = math.inf


def _sum(bounds: Iterable[Bound]) -> Bound:
    bounds = list(bounds)
    return next((b for b in bounds if isinstance(b, float)), None) or sum(bounds, Fraction(0))


def _product(a: tuple[Bound, Bound], b: tuple[Bound, Bound]) -> tuple[Bound, Bound]:
    corners = [
        Fraction(0) if x == 0 or y == 0 else (INF if (x > 0) == (y > 0) else -INF) if INF in (abs(x), abs(y)) else x * y
        for x in a
        for y in b
    ]
    return min(corners), max(corners)


def _image(function: Any, bound: Bound, side: int) -> Bound:
    """A bound on an increasing function at a bound, a little outside where it is not exact."""
    value = function(Rational(bound) if isinstance(bound, Fraction) else oo if bound > 0 else -oo)
    return interval_bounds(value)[side] if value is not S.ComplexInfinity else (-INF, INF)[side]


@lru_cache(maxsize=1 << 15)
def interval_bounds(expr: Expr) -> tuple[Bound, Bound]:
    """Return numbers between which the expression lies."""
    if expr.is_Rational:
        return (Fraction(expr.p, expr.q),) * 2
    if expr is oo or expr is -oo:
        return (float(expr),) * 2
    if isinstance(expr, Enclosed):
        return interval_bounds(expr.lower)[0], interval_bounds(expr.upper)[1]
    if not symbols(expr) and not contains(expr, Enclosed):
        return _constant_span(expr)
    if isinstance(expr, Column) and not expr.numeric and hasattr(expr, "stored"):
        return _hull(map(expr.entry, range(expr.length)))
    if expr.is_Symbol:
        if hasattr(expr, "lower"):
            return interval_bounds(expr.lower)[0], interval_bounds(expr.upper)[1]
        least = Fraction(1 if expr.is_integer and expr.is_positive else 0)
        return least if expr.is_nonnegative else -INF, Fraction(0) if expr.is_nonpositive else INF
    if expr.is_Add:
        spans = [interval_bounds(arg) for arg in expr.args]
        return _sum(low for low, _ in spans), _sum(high for _, high in spans)
    if expr.is_Mul:
        result = interval_bounds(expr.args[0])
        for arg in expr.args[1:]:
            result = _product(result, interval_bounds(arg))
        return result
    if expr.is_Pow or isinstance(expr, Power):
        return _power_span(*expr.args)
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


def _hull(values: Iterable[Expr]) -> tuple[Bound, Bound]:
    spans = [interval_bounds(value) for value in values]
    return min((low for low, _ in spans), default=-INF), max((high for _, high in spans), default=INF)


def _constant_span(expr: Expr) -> tuple[Bound, Bound]:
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


def _power_span(base: Expr, exponent: Expr) -> tuple[Bound, Bound]:
    low, high = interval_bounds(base)
    if exponent.is_Integer and exponent.p < 0:
        low, high = _power_span(base, -exponent)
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
