"""Results in LaTeX: the exact form where it is short enough, and the decimal."""

from __future__ import annotations

from sympy import Expr, Integer, Rational

from bayessym.algebra import balls
from bayessym.algebra.export import is_printable
from bayessym.algebra.numbers import bits, decimal_places, plain
from bayessym.algebra.symbols import Label, contains, parts, size
from bayessym.distributions.base import Distribution
from bayessym.numeric.pending import Implicit, outermost
from bayessym.posterior.outcomes import Cell, Outcome, Results
from bayessym.posterior.query_records import Law
from bayessym.writing.brackets import Printable, Raw, decimal_tex
from bayessym.writing.densities import law_tex
from bayessym.writing.formats.tex import math_tex
from bayessym.writing.numerals import as_power
from bayessym.writing.page import APPROX, EQUALS
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import unbroken

MOST_DIGITS = 60  # an exact form with more digits than this gives way to its decimal


def is_short(expr: Expr) -> bool:
    if isinstance(expr, Rational) and bits(expr) > 100 and as_power(abs(expr)):
        return True
    digits = (
        sum(0.302 * (n.p.bit_length() + n.q.bit_length()) for n in parts(expr) if n.is_Rational)
        if size(expr) < 400
        else 1e9
    )
    return digits <= MOST_DIGITS + 0.3 * size(expr) and is_printable(expr)


def exact_form(t: Typesetter, cell: Cell) -> Printable | None:
    """The exact result, with a fraction as a fraction."""
    expr = cell.expr
    if contains(expr, Implicit) or cell.ball is not None and (outermost(expr) or not is_short(expr)):
        return None
    if isinstance(expr, Rational) and expr.q > 1:
        saved, t.longest = t.longest, 20 if as_power(abs(expr)) else 2 * MOST_DIGITS
        tex, t.longest = t.number(expr, as_fraction=True)[0], saved
        return Raw(tex)
    return expr


def decimal_form(cell: Cell, digits: int) -> tuple[str, Printable] | None:
    """The decimal, with = if it ends and ≈ if it is rounded."""
    expr = cell.expr
    if cell.ball is None or isinstance(expr, Integer) and bits(expr) < 3.3 * MOST_DIGITS:
        return None
    if (
        isinstance(expr, Rational)
        and decimal_places(expr) is not None
        and len(plain(expr, 60).lstrip("-0.")) <= min(digits, 40)
    ):
        return EQUALS, Raw(decimal_tex(plain(expr, 60)))
    if cell.is_zero and not cell.ball.is_zero():
        return APPROX, Raw(f"0 \\pm {decimal_tex(balls.error_text(cell.ball.rad()))}")
    return APPROX, Raw(decimal_tex(balls.decimal(cell.ball, digits)))


def _tex(t: Typesetter, result: Results, digits: int, named: bool) -> str:
    if isinstance(result, dict):
        rows = [f"{t.solid(key)} & {_tex(t, item, digits, named)}" for key, item in result.items()]
        return "\\begin{array}{c|l} " + " \\\\ ".join(rows) + " \\end{array}"
    if isinstance(result, list):
        return "\\left(" + ",\\ ".join(_tex(t, item, digits, named) for item in result) + "\\right)"
    if isinstance(result, Law):
        return (
            law_tex(t, result.name) if result.name else t(result.density) if size(result.density) < 3000 else "\\dots"
        )
    if isinstance(result.expr, Label):
        return t(result.expr)
    exact, decimal = exact_form(t, result), decimal_form(result, digits)
    if exact is None or isinstance(exact, Expr) and size(exact) > 3000:
        return t(decimal[1]) if decimal else "\\dots"
    return f"{t(exact)} {decimal[0]} {t(decimal[1])}" if named and decimal else t(exact)


def answer_latex(outcome: Outcome, digits: int, named: bool = False) -> str:
    """The exact form, or else the decimal. With `named`, both."""
    t = Typesetter()
    t.longest = 2 * MOST_DIGITS
    return math_tex(unbroken(_tex(t, outcome.result, digits, named)))


def distribution_latex(dist: Distribution) -> str:
    return math_tex(unbroken(law_tex(Typesetter(), dist)))
