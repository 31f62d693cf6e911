"""Whether the terms of a sum over a count come and go, so that one term says nothing about the next."""

from __future__ import annotations

from functools import lru_cache

from sympy import Expr, cos, floor, sin, tan

from bayessym.algebra.events import Comparison, Equal, If, Pick, Whole
from bayessym.algebra.rewrite import collect, degree
from bayessym.algebra.signs import assuming_nothing, nonnegative
from bayessym.algebra.special import DefiniteIntegral, Dominated, Power
from bayessym.algebra.symbols import Unknown, contains, symbols, unknowns

LISTED = 64  # a sum of fewer terms is added one by one in any case


@lru_cache(maxsize=4096)
@assuming_nothing
def has_gaps(expr: Expr, x: Unknown) -> bool:
    """Whether an expression may be anything but smooth in a count between a few edges that can be solved for."""
    if x not in symbols(expr):
        return False
    if isinstance(expr, floor | Whole | sin | cos | tan | Dominated):
        return True
    if (expr.is_Pow or isinstance(expr, Power)) and x in symbols(expr.args[1]) and not nonnegative(expr.args[0]):
        return True
    if isinstance(expr, Comparison) and not _is_edge(expr, x):
        return True
    if isinstance(expr, Pick) and x in symbols(expr.args[0]) and len(unknowns(expr.args[0])) > 1:
        return True
    return any(has_gaps(arg, x) for arg in expr.args)


def _is_edge(comparison: Comparison, x: Unknown) -> bool:
    """Whether a comparison cuts the count's range in a few places, however the other unknowns are summed."""
    gap = comparison.gap.as_content_primitive()[1]
    if contains(gap, If | Pick):
        return False
    others = [y for y in unknowns(gap) if y != x and y.discrete]
    if not others:
        return degree(gap, {x}) in (1, 2) or not isinstance(comparison, Equal) and degree(gap, {x}) is None
    counts = {x, *others}
    return degree(gap, counts) == 1 and all(collect(gap, counts).get(y) in (1, -1) for y in counts)


def gapped(integral: DefiniteIntegral) -> list[Unknown]:
    """Return the long counts in which an integral has gaps, and no majorant."""
    if isinstance(integral.integrand, Dominated):
        return []
    long = (x for x in integral.over if x.discrete and (x.count is None or x.count >= LISTED))
    return [x for x in long if has_gaps(integral.integrand, x)]
