"""Putting results in order, where they may hold integrals, roots or symbols."""

from __future__ import annotations

from flint import fmpz
from sympy import Expr

from bayessym.algebra.events import TRUE, All, AtMost, Less, is_numeric
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import symbols
from bayessym.errors import OutOfReach
from bayessym.numeric.charts import End
from bayessym.numeric.evaluate import Implicit, Numerics
from bayessym.numeric.survey import edge_ball


def compare(numerics: Numerics, a: Expr, b: Expr, digits: float = 90) -> int:
    """Return the sign of a - b, and 0 if they cannot be told apart."""
    if a.is_Rational and b.is_Rational:  # SymPy would reduce the difference, which is slow for long ones
        left, right = fmpz(a.p) * b.q, fmpz(b.p) * a.q
        return (left > right) - (left < right)
    gap = a - b
    if gap.is_Rational:
        return (gap.p > 0) - (gap.p < 0)
    if not is_numeric(gap):
        for sign, event in ((1, Less(b, a)), (-1, Less(a, b)), (0, All(AtMost(a, b), AtMost(b, a)))):
            if settle(event) is TRUE:
                return sign
        raise OutOfReach("the answer depends on the values of the symbols, and has no closed form; give them numbers")
    for more in (8, 40, digits):
        value = numerics.ball(gap, more)
        if value > 0 or value < 0:
            return 1 if value > 0 else -1
    return 0


def edge_place(edge: End) -> Expr:
    """An edge's own formula, where it has one."""
    if edge.expr is not None and not symbols(edge.expr):
        return edge.expr
    return Implicit(lambda _, digits: edge_ball(edge, digits))
