"""Putting results in order, where they may hold integrals, roots or symbols."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeVar

from flint import fmpz
from sympy import Expr, S, floor, oo

from bayessym.algebra.balls import decimal
from bayessym.algebra.events import TRUE, All, AtMost, Less, is_numeric
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import UNDEFINED, Label, Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.charts import End
from bayessym.numeric.pending import Implicit, Pending
from bayessym.numeric.search.survey import edge_ball

Place = TypeVar("Place")

MOST_SHOWN = 8  # of the values in a tie
NARROW = 1e-20  # a difference counts as zero if its ball is so small, or has shrunk so much as digits were added


def compare(numerics: Numerics, a: Expr, b: Expr, digits: float = 90) -> int:
    """Return the sign of a - b, and 0 if they agree to about so many digits."""
    if a.is_Rational and b.is_Rational:  # SymPy would reduce the difference, which is slow for long ones
        left, right = fmpz(a.p) * b.q, fmpz(b.p) * a.q
        return (left > right) - (left < right)
    gap = a - b
    if gap.is_Rational:
        return (gap.p > 0) - (gap.p < 0)
    if not is_numeric(gap):
        for sign, event in ((1, Less(b, a)), (-1, Less(a, b)), (0, All(AtMost(a, b), AtMost(b, a)))):
            if decided(event) is TRUE:
                return sign
        raise OutOfReach("the answer depends on the values of the symbols, and has no closed form; give them numbers")
    widths = []
    for more in (8, 40, digits):
        value = numerics.ball(gap, more)
        if value > 0 or value < 0:
            return 1 if value > 0 else -1
        widths.append(value.rad())
    if not (widths[-1] < NARROW or widths[-1] < NARROW * widths[0]):
        raise OutOfReach("two values cannot be compared, since one lies on a jump or has too few digits")
    return 0


def tie(numerics: Numerics, values: Sequence[Expr], flat: bool = False) -> Refusal:
    shown = [decimal(numerics.ball(v, 10), 8) if contains(v, Pending) else as_text(v) for v in values[:MOST_SHOWN]]
    if flat:
        is_wide = not symbols(gap := values[-1] - values[0]) or decided(Less(S.Zero, gap)) is TRUE
        where = "" if is_wide else f" where {shown[0]} < {shown[-1]}"
        return Refusal(f"there is a tie{where}: every value from {shown[0]} to {shown[-1]} is equally high", "tie")
    return Refusal(f"there is a tie between the values {', '.join(shown)}{', …' * (len(values) > MOST_SHOWN)}", "tie")


def highest(numerics: Numerics, heights: Sequence[tuple[Place, Expr]]) -> list[Place]:
    best = [heights[0]]
    for candidate in heights[1:]:
        if oo in (candidate[1], best[0][1]):
            order = (candidate[1] is oo) - (best[0][1] is oo)
        else:
            order = compare(numerics, candidate[1], best[0][1], 60)
        best = [candidate] if order > 0 else [*best, candidate] if order == 0 else best
    return [place for place, _ in best]


def single(numerics: Numerics, places: Sequence[Expr]) -> Expr:
    """Return the one value that the maximisers give. An unknown that is left in a place may take any of its values."""
    distinct: list[Expr] = []
    for place in dict.fromkeys(places):
        if unknowns(place):
            raise _flat(numerics, place)
        if not any(_is_same(numerics, place, other) for other in distinct[:MOST_SHOWN]):
            distinct.append(place)
    if len(distinct) > 1:
        raise tie(numerics, distinct)
    return distinct[0]


def _is_same(numerics: Numerics, a: Expr, b: Expr) -> bool:
    if contains(a, Label) or contains(b, Label):
        return False
    if symbols(a) or symbols(b):
        return decided(All(AtMost(a, b), AtMost(b, a))) is TRUE
    return not compare(numerics, a, b, 60)


def inner_point(lower: Expr, upper: Expr, share: Expr = S.Half) -> Expr:
    if lower.is_infinite:
        return 2 * share - 1 if upper.is_infinite else upper - 2 * (1 - share)
    return lower + 2 * share if upper.is_infinite else lower + share * (upper - lower)


def _flat(numerics: Numerics, place: Expr) -> Refusal:
    if isinstance(place, Unknown):
        return tie(numerics, [place.lower, place.upper], flat=True)
    values = []
    for shares in itertools.product((S.One / 7, S(8) / 11), repeat=min(len(unknowns(place)), 3)):
        inside = {
            y: inner_point(y.lower, y.upper, s) for y, s in zip(in_order(unknowns(place)), itertools.cycle(shares))
        }
        values.append(decided(substitute(place, {y: floor(at) if y.discrete else at for y, at in inside.items()})))
    values = [value for value in values if not contains(value, UNDEFINED)]
    if any(not is_numeric(value - values[0]) or compare(numerics, value, values[0]) for value in values):
        return Refusal("there is a tie: the function is equally high along a ridge", "tie")
    return OutOfReach("the function is equally high along a ridge, and it is not shown whether this value varies on it")


def edge_place(edge: End) -> Expr:
    """An edge's own formula, where it has one."""
    if edge.expr is not None and not symbols(edge.expr):
        return edge.expr
    return Implicit(lambda _, digits: edge_ball(edge, digits))
