"""Showing that an expression is bounded over its unknowns, at each fixed value of its symbols. False says nothing."""

from __future__ import annotations

from sympy import Expr, exp, log

from bayessym.algebra.events import If, Pick
from bayessym.algebra.interval_bounds import INF, interval_bounds
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import nonnegative, nonpositive, positive
from bayessym.algebra.special import Power
from bayessym.algebra.symbols import Unknown, unknowns


def is_bounded(expr: Expr) -> bool:
    if not unknowns(expr) or all(x.count is not None for x in unknowns(expr)):
        return True
    low, high = interval_bounds(expr)
    if low > -INF and high < INF:
        return True
    if isinstance(expr, Unknown):
        return not (expr.lower.is_infinite or expr.upper.is_infinite)
    if expr.is_Add or expr.is_Mul:
        return all(map(is_bounded, expr.args))
    if isinstance(expr, If | Pick):
        return all(map(is_bounded, expr.args[1:]))
    return is_bounded(expr.body) if isinstance(expr, Fold) else _is_bounded_function(expr)


def _is_bounded_function(expr: Expr) -> bool:
    if isinstance(expr, exp):
        return _is_bounded_above(expr.args[0])
    if isinstance(expr, log):
        return is_bounded(expr.args[0]) and _is_clear_of_zero(expr.args[0])
    if expr.is_Pow or isinstance(expr, Power):
        base, exponent = expr.args
        if not is_bounded(exponent):
            return positive(base) and _is_bounded_above(exponent * log(base))
        return (nonpositive(exponent) or is_bounded(base)) and (nonnegative(exponent) or _is_clear_of_zero(base))
    return False


def _is_bounded_above(expr: Expr) -> bool:
    return nonpositive(expr) or is_bounded(expr) or (expr.is_Add and all(map(_is_bounded_above, expr.args)))


def _is_clear_of_zero(expr: Expr) -> bool:
    """Whether its reciprocal is bounded."""
    low, high = interval_bounds(expr)
    if not unknowns(expr) or low > 0 or high < 0:
        return True
    if isinstance(expr, Unknown):
        return positive(expr.lower) or positive(-expr.upper)
    if expr.is_Add:
        return all(map(nonnegative, expr.args)) and any(positive(t) and _is_clear_of_zero(t) for t in expr.args)
    if expr.is_Pow and expr.exp.is_Rational:
        return _is_clear_of_zero(expr.base) if expr.exp > 0 else is_bounded(expr.base)
    return bool(expr.is_Mul) and all(map(_is_clear_of_zero, expr.args))
