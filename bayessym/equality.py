"""Whether a result equals a value. True and False are both shown, never presumed, and None means neither could be."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, cast

from flint import arb
from sympy import Expr, Rational, S

from bayessym.algebra.events import TRUE, AtMost, If
from bayessym.algebra.export import to_plain
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Label, Unknown, in_order, symbols
from bayessym.distributions.base import Distribution
from bayessym.errors import BayessymError, InputError
from bayessym.model.convert import value_of
from bayessym.model.variables import with_numbers
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost
from bayessym.posterior.outcomes import Cell, Results
from bayessym.posterior.query_records import Law

if TYPE_CHECKING:
    from mpmath import mpf

DIGITS = 200  # to which two closed forms are compared
POINTS = 40  # at which two formulas are compared
REACH = 12  # how far those points go along a range that has no end


def equal(result: Results, other: object, facts: Sequence[Expr]) -> bool | None:
    """Compare cells and laws, or lists and tables of them, with others or with Python's and SymPy's values.

    `facts` are what holds of the symbols.
    """
    other = other.tolist() if hasattr(other, "tolist") else other
    if isinstance(result, dict):
        if not isinstance(other, Mapping):
            return False
        table = {_value(key): item for key, item in other.items()}
        if table.keys() != result.keys() or len(table) != len(other):
            return False
        return _all([equal(item, table[key], facts) for key, item in result.items()])
    if isinstance(result, list):
        if not isinstance(other, list | tuple) or len(other) != len(result):
            return False
        return _all([equal(item, theirs, facts) for item, theirs in zip(result, other, strict=True)])
    return _leaf_equal(result, other, facts)


def _leaf_equal(result: Cell | Law, other: object, facts: Sequence[Expr]) -> bool | None:
    if isinstance(other, Cell | Law):
        return _leaves_equal(result, other, facts)
    if isinstance(other, Distribution):
        return isinstance(result, Law) and (result.name == other or None)
    if isinstance(other, Expr) and not isinstance(_formula(result), Label) and to_plain(_formula(result)) == other:
        return True
    if not isinstance(value := _value(other), Expr) or isinstance(other, list | tuple):
        return None if isinstance(other, Expr) else False
    return _leaves_equal(result, Cell(value, with_numbers(value)), facts)


def _all(verdicts: Sequence[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _value(thing: object) -> object:
    if type(thing).__name__ == "mpf" and (real := cast("mpf", thing)).man:  # all its digits, however few it prints
        return Rational(abs(int(real.man))) * Rational(2) ** real.exp * (1 if real > 0 else -1)
    try:
        return value_of(thing) if not isinstance(thing, Mapping | list | tuple) else None
    except InputError:
        return None


def _formula(leaf: Cell | Law) -> Expr:
    return leaf.density if isinstance(leaf, Law) else leaf.expr


def _leaves_equal(one: Cell | Law, other: Cell | Law, facts: Sequence[Expr]) -> bool | None:
    a, b = _formula(one), _formula(other)
    if isinstance(one, Law) and isinstance(other, Law):
        if one.name is not None and one.name == other.name:
            return True
        if [x.discrete for x in one.variables] != [x.discrete for x in other.variables]:
            return False
        b = _density_on(other, one.variables)
    if isinstance(a, Label) or isinstance(b, Label) or b.is_infinite or (a.is_Rational and b.is_Rational):
        return bool(a == b)
    if a == b:
        return True
    try:
        if outermost(a) or outermost(b):  # an integral or a root, which is not computed again
            mine, theirs = _ball(one), _ball(other)
            return None if mine is None or theirs is None or mine.overlaps(theirs) else False
        named = {x.name: x for x in in_order(symbols(a))}
        b, *facts = (substitute(part, {x: named.get(x.name, x) for x in symbols(part)}) for part in (b, *facts))
        return _formulas_equal(a, b, facts)
    except BayessymError:
        return None


def _density_on(law: Law, variables: Sequence[Unknown]) -> Expr:
    """Write a density in another's variables. Each has mass 1, so two that agree on one's range agree everywhere."""
    density = law.density
    for own, x in zip(law.variables, variables, strict=True):
        for end, theirs, ordered in ((own.lower, x.lower, (own.lower, own)), (own.upper, x.upper, (own, own.upper))):
            if end != theirs and not end.is_infinite:
                density = If(AtMost(*ordered), density, S.Zero)
    return substitute(density, dict(zip(law.variables, variables, strict=True)))


def _ball(leaf: Cell | Law) -> arb | None:
    if isinstance(leaf, Law) or symbols(leaf.expr) and leaf.ball is None:
        return None
    return leaf.ball if outermost(leaf.expr) else Numerics().ball(leaf.expr, DIGITS)


def _formulas_equal(a: Expr, b: Expr, facts: Sequence[Expr]) -> bool | None:
    """Algebra shows that two formulas are equal, and one point at which they are apart shows that they are not."""
    difference = simplified(a - b)
    if difference.is_Rational:
        return bool(difference == 0)
    for point in _points(in_order(symbols(difference).union(*map(symbols, facts)))):
        if all(decided(substitute(fact, point)) is TRUE for fact in facts):
            ball = Numerics().ball(decided(substitute(difference, point)), DIGITS)
            if ball.is_finite() and not ball.contains(0):
                return False
    return None


def _points(letters: Sequence[Expr]) -> Iterator[dict[Expr, Expr]]:
    """Yield values of some symbols, each within its range. They are the same in every run."""
    draw = random.Random(0)
    for _ in range(POINTS if letters else 1):
        point: dict[Expr, Expr] = {}
        for x in letters:
            low, high = interval_bounds(x)
            low = Fraction(low) if math.isfinite(low) else Fraction(min(high, REACH)) - 2 * REACH
            high = Fraction(high) if math.isfinite(high) else max(low, Fraction(0)) + REACH
            if x.is_integer:
                point[x] = Rational(draw.randint(math.ceil(low), math.floor(high)))
            else:
                point[x] = Rational(low + (high - low) * Fraction(draw.randrange(1, 1009), 1009))
        yield point
