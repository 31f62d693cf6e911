"""The floor of a continuous value, as a choice between whole numbers or a sum over them."""

from __future__ import annotations

import math
from functools import lru_cache

from sympy import Expr, S, Symbol, floor

from bayessym.algebra.events import All, AtMost, If, Less
from bayessym.algebra.interval_bounds import ends, interval_bounds
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.signs import decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, columns, contains, free_parts, symbols, unknowns

MOST_STEPS = 24  # of a floor that is written out


def floors_of(expr: Expr, x: Symbol) -> list[Expr]:
    """Return the floors that move with x and stand in no integral or sum over data, inner ones first."""
    found = free_parts(expr, floor) if contains(expr, floor) else []
    return [node for node in found if x in symbols(node) and symbols(node) <= symbols(expr)]


def stepwise(expr: Expr, x: Symbol) -> Expr:
    """Write out each floor that moves with x and takes few values, so that the rules for cases serve it."""

    def written_out(node: Expr) -> Expr | None:
        if not isinstance(node, floor) or x not in symbols(node) or columns(node):
            return None
        low, high = interval_bounds(node.args[0])
        if not high - low <= MOST_STEPS:
            return None
        result = S(math.floor(high))
        for step in range(math.floor(high), math.floor(low), -1):
            result = If(decided(Less(node.args[0], S(step))), S(step - 1), result)
        return result

    return transform(expr, written_out) if contains(expr, floor) else expr


def area_by_steps(integrand: Expr, x: Unknown) -> Expr:
    """Return an integral over x. One that is needed at many values of other unknowns is summed a step at a time."""
    counts: list[Unknown] = []
    is_nested = not x.discrete and unknowns(integrand) != {x} and not columns(integrand)
    while is_nested and (floors := floors_of(integrand, x)):
        inner = floors[0].args[0]
        counts.append(k := _count_for(inner))
        integrand = substitute(integrand, {floors[0]: k}) * All(AtMost(k, inner), Less(inner, k + 1))
    return DefiniteIntegral(integrand, x, *counts)


@lru_cache(maxsize=4096)
def _count_for(inner: Expr) -> Unknown:
    lower, upper = (end if end.is_infinite else floor(end) for end in ends(inner))
    return Unknown.on("k", lower, upper, True)
