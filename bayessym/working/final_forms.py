"""The forms in which an answer is given: exact where that is short, and as a decimal."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr, expand_mul, fraction

from bayessym.algebra import balls
from bayessym.algebra.numbers import decimal_places, plain
from bayessym.algebra.special import Incomplete, Phi, Probit, StudentCdf
from bayessym.algebra.symbols import Label, contains, size, symbols
from bayessym.numeric.pending import outermost
from bayessym.posterior.outcomes import Cell
from bayessym.tree.forms import Form, Rounded, Spelled
from bayessym.working.formulas import unconditional
from bayessym.working.integrals import piecewise
from bayessym.working.legibility import MOST_DIGITS, MOST_SIZE, digits_in, fits, is_unwieldy

TABULATED = Incomplete | Phi | Probit | StudentCdf  # a value of one of these is given as a decimal alone
SIMPLE_DENOMINATOR = 64  # a decimal that ends is also given as a fraction, up to this
TABLED_DENOMINATOR = 1000  # a table has fractions if all their denominators are below this
ENDING_DIGITS = 6  # a decimal that ends within so many figures is never rounded


def final_forms(cell: Cell, digits: int) -> list[Form]:
    """Return nothing for a formula that is too long for a page."""
    expr = _compact(unconditional(cell.expr))
    if isinstance(expr, Label):
        return [expr]
    if cell.ball is None:
        return [piecewise(expr)] if fits(expr) and not outermost(expr) else []
    if expr.is_Integer and digits_in(expr) <= 2 * MOST_DIGITS:
        return [expr]
    if _ends_within(expr, max(digits, ENDING_DIGITS)):
        return [
            *([Spelled(expr, False)] if expr.q <= SIMPLE_DENOMINATOR and abs(expr) < 1 else []),
            Spelled(expr, True),
        ]
    decimal = Rounded("0" if cell.is_zero else balls.decimal(cell.ball, digits), cell.expr)
    if outermost(expr) or contains(expr, TABULATED) or is_unwieldy(expr):
        return [decimal]
    return [Spelled(expr, False) if expr.is_Rational else expr, decimal]


def _compact(expr: Expr) -> Expr:
    """Write (1 + e)(e - 1) as e² - 1."""
    if symbols(expr) or size(expr) > 4 * MOST_SIZE or outermost(expr):
        return expr
    top, bottom = (min(side, expand_mul(side), key=size) for side in fraction(expr))
    return min(expr, top / bottom, key=size)


def _ends_within(expr: Expr, digits: int) -> bool:
    return (
        expr.is_Rational
        and decimal_places(expr) is not None
        and len(plain(expr, 60).replace(".", "").lstrip("-0")) <= digits
    )


def table_cells(cells: Sequence[Cell], digits: int) -> list[Form] | None:
    """A column has one form for all its entries: simple fractions, or else decimals. Return None if one is too long."""
    numbers = [cell.expr for cell in cells if cell.ball is not None]
    is_simple = all(n.is_Rational and n.q < TABLED_DENOMINATOR for n in numbers)
    each: list[list[Form]] = [
        [cell.expr] if is_simple and cell.ball is not None else final_forms(cell, digits) for cell in cells
    ]
    return [finals[-1] for finals in each] if all(each) else None
