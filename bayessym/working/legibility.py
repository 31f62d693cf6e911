"""How long a formula is, and how plain a number. These bear on how a page reads, and never on its truth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Expr, Pow, S, exp, log

from bayessym.algebra.numbers import decimal_places
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import (
    Kept,
    Shared,
    contains,
    parts,
    size,
    symbols,
)
from bayessym.exact.side_conditions import Declined
from bayessym.numeric.pending import Implicit, outermost
from bayessym.tree import forms
from bayessym.tree.displays import Line
from bayessym.tree.forms import Filled, Form, FormT, Given, Rounded, forms_in

MOST_BULK = 190  # of one line, in symbols and digits
MOST_TERMS = 12  # of a sum that is written out, or worked term by term
SHORT_DIGITS, SHORT_SIZE = 7, 12  # of a number that is shown exactly on the way to an answer
MOST_DIGITS, MOST_SIZE = 11, 22  # of an exact number in a box; a longer one gives way to its decimal
IRRATIONAL_DIGITS = 5.5  # in all the numbers of an exact result that is no fraction
GREATEST_RADICAND = 200  # of a root in an exact number that is shown
FLOAT_DIGITS = 15
SHORT_PLACES = 6  # a decimal that ends within so many is not rounded
SIMPLE_DENOMINATOR = 400  # a fraction with no larger one needs no decimal beside it
SMALL_TERM = 12  # a fraction with no larger term is kept even among decimals
CARRIED_DIGITS = 6.5  # of a fraction that is carried on exactly, on a page of fractions


@dataclass(frozen=True)
class Style:
    """How a page shows numbers: the digits of an answer, and whether it works in decimals or in fractions."""

    digits: int
    in_decimals: bool = False

    def keeps(self, value: Expr) -> bool:
        """Whether a number is carried on exactly."""
        if not value.is_Rational:
            return False
        if self.in_decimals:
            return is_simple(value) and (decimal_places(value) is not None or max(abs(value.p), value.q) <= SMALL_TERM)
        return is_simple(value) or digits_in(value) <= CARRIED_DIGITS


def bulk(form: Form) -> float:
    """About how many symbols and digits a formula takes."""
    if isinstance(form, Filled):
        return bulk(form.form) + sum(bulk(value) - 1 for value in form.values.values())
    sizes = (size(one) + digits_in(one) if size(one) < MOST_BULK else MOST_BULK + 1 for one in printed(form))
    return sum(sizes) + 3 * sum(isinstance(one, Rounded | forms.Given) for one in forms_in(form))


def printed(form: Form | Sequence[Form]) -> list[Expr]:
    """The expressions in a formula. Observations are left out, since they go by a letter."""
    unprinted = (
        one for inner in forms_in(form) if isinstance(inner, Given | forms.Observed) for one in forms_in(inner)
    )
    hidden = {id(one) for one in unprinted}
    return [one for one in forms_in(form) if isinstance(one, Expr) and id(one) not in hidden]


def digits_in(expr: Expr) -> float:
    return sum(math.log10(abs(n.p) or 1) + math.log10(n.q) for n in parts(expr) if n.is_Rational)


def is_rounded_end(end: Expr) -> bool:
    """Whether an end from `ends` has as many digits as a float, and so may be only a bound on the true end."""
    return digits_in(end) > FLOAT_DIGITS


def fits(form: Form) -> bool:
    return bulk(form) <= MOST_BULK and not any(
        contains(one, Implicit | Kept | Shared) or contains(one, DefiniteIntegral) and symbols(one) == set()
        for one in printed(form)
    )


def fitting(form: FormT) -> FormT:
    """Return a formula that a route cannot do without, or decline the route if it is too long to read."""
    if not fits(form):
        raise Declined
    return form


def is_arithmetic(form: Form) -> bool:
    """Whether a formula has no notation or integral left in it."""
    open_ = forms.Mean | forms.Query | forms.Density | forms.Observed | forms.IntegralForm | forms.Between
    return not any(isinstance(one, open_) for one in forms_in(form))


def is_rounded(form: Form | Sequence[Form | Line]) -> bool:
    return bool(forms.roundings_in(form))


def is_simple(value: Expr) -> bool:
    """Whether a number needs no rounded value beside it."""
    if not value.is_Rational or digits_in(value) > 2 * SHORT_DIGITS:
        return False
    return (
        value.q <= SIMPLE_DENOMINATOR
        and (abs(value.p) <= 2 * SIMPLE_DENOMINATOR or decimal_places(value) is not None)
        or (decimal_places(value) or 99) <= SHORT_PLACES
        and digits_in(S(value.p)) < SHORT_DIGITS
    )


def is_short(value: Expr) -> bool:
    is_whole = not contains(value, Kept | Shared)  # these stand for long formulas
    return is_whole and size(value) <= SHORT_SIZE and digits_in(value) <= SHORT_DIGITS and not outermost(value)


def is_unwieldy(expr: Expr) -> bool:
    """Whether an exact number says less than its decimal: it is long, has a root of a long number, or many parts."""
    roots = (node.base for node in parts(expr, Pow) if node.base.is_Integer and not node.exp.is_Integer)
    broken = {node for node in parts(expr, exp) if not node.args[0].is_Integer}
    return (
        digits_in(expr) > (MOST_DIGITS if expr.is_Rational else IRRATIONAL_DIGITS)
        or len(set(parts(expr, log))) > 1
        or size(expr) > MOST_SIZE
        or contains(expr, Kept | Shared)
        or len(broken) > 1
        or any(n > GREATEST_RADICAND for n in roots)
    )
