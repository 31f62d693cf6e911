"""The floor of a continuous value, as a choice between whole numbers."""

from __future__ import annotations

import math

from sympy import Expr, S, Symbol, floor

from bayessym.algebra.events import If, Less
from bayessym.algebra.rewrite import transform
from bayessym.algebra.signs import settle
from bayessym.algebra.spans import span
from bayessym.algebra.symbols import columns, contains, free_parts, symbols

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
        low, high = span(node.args[0])
        if not high - low <= MOST_STEPS:
            return None
        result = S(math.floor(high))
        for step in range(math.floor(high), math.floor(low), -1):
            result = If(settle(Less(node.args[0], S(step))), S(step - 1), result)
        return result

    return transform(expr, written_out) if contains(expr, floor) else expr
