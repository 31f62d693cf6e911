"""The forms in which an answer is given: exact where that is short, and as a decimal."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra import balls
from bayessym.algebra.numbers import decimal_places, plain
from bayessym.algebra.special import Incomplete, Phi, Probit, StudentCdf
from bayessym.algebra.symbols import Label, contains, size
from bayessym.numeric.evaluate import outermost
from bayessym.posterior.answers import Cell
from bayessym.tree.forms import Form, Rounded, Spelled
from bayessym.working.formulas import unconditional
from bayessym.working.integrals import piecewise
from bayessym.working.sheet import digits_in, fits

TABULATED = Incomplete | Phi | Probit | StudentCdf  # a value of one of these is given as a decimal alone
MOST_DIGITS, MOST_SIZE = 11, 22  # of an exact number in a box; a longer one gives way to its decimal
SIMPLE_DENOMINATOR = 20  # a decimal that ends is also given as a fraction, up to this


def final_forms(cell: Cell, digits: int) -> list[Form]:
    """Return nothing for a formula that is too long for a page."""
    expr = unconditional(cell.expr)
    if isinstance(expr, Label):
        return [expr]
    if cell.ball is None:
        return [piecewise(expr)] if fits(expr) and not outermost(expr) else []
    if expr.is_Integer and digits_in(expr) <= 2 * MOST_DIGITS:
        return [expr]
    if _ends_within(expr, max(digits, 6)):
        return [
            *([Spelled(expr, False)] if expr.q <= SIMPLE_DENOMINATOR and abs(expr) < 1 else []),
            Spelled(expr, True),
        ]
    decimal = Rounded("0" if cell.is_zero else balls.decimal(cell.ball, digits), expr)
    if outermost(expr) or contains(expr, TABULATED) or digits_in(expr) > MOST_DIGITS or size(expr) > MOST_SIZE:
        return [decimal]
    return [Spelled(expr, False) if expr.is_Rational else expr, decimal]


def _ends_within(expr: Expr, digits: int) -> bool:
    return (
        expr.is_Rational
        and decimal_places(expr) is not None
        and len(plain(expr, 60).replace(".", "").lstrip("-0")) <= digits
    )


def table_cell(cell: Cell, digits: int) -> Form | None:
    """A table has room for one form of each entry: a simple fraction, or else the decimal."""
    forms = final_forms(cell, digits)
    is_simple = cell.expr.is_Rational and cell.expr.q < 1000 and not _ends_within(cell.expr, 6)
    return (
        None
        if not forms
        else cell.expr
        if cell.expr.is_Rational and cell.expr.q < 1000 and (is_simple or cell.expr.q <= 100)
        else forms[-1]
    )
