"""Curves along which an integral may diverge. These are only suggestions: `divergence.py` decides.

A curve sets each variable to  centre + offset × t^power,  where the centre is a landmark of the formula: an end of the
range, a pole, or the zero of a linear form such as a + b × dose. A centre may hold the variables before it, so a curve
can follow a ridge, a funnel or the edge of a cone.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from sympy import Expr, Rational, S, floor

from bayessym.algebra.interval_bounds import INF, Bound, interval_bounds
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.rows import Fold, Rows
from bayessym.algebra.signs import NEGATIVE, POSITIVE, sign
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, size, symbols
from bayessym.numeric.nested.landmarks import SINGULAR, Reading, zeros

# These constants decide what is found and how soon. None bears on whether it is true.
GENERIC = Rational(79, 128)  # an offset, as a share of the room, that is unlikely to be special
POWERS = (0, 1, -1, 2, -2)
LONGEST_FORM = 60  # nodes
FORM_WORK = 1500  # for solving one form, in the units of a tape's costs


@dataclass(frozen=True)
class Leg:
    """x = centre + offset × t^power."""

    x: Unknown
    centre: Expr
    offset: Expr
    power: int


Curve = tuple[Leg, ...]
Block = Sequence[Unknown]  # variables that move alike, such as the groups of a hierarchy
Forms = tuple[Expr, ...]  # expressions whose zeros are landmarks


def _in_each_row(expr: Expr, rows: Rows | None) -> list[Expr]:
    if rows is None or symbols(expr).isdisjoint(rows.columns):
        return [expr]
    return [value for value, _ in rows.used_by(expr).unrolled(expr)] if rows.entries is not None else []


def poles(integrand: Expr, over: frozenset[Unknown]) -> Forms:
    """Return the expressions at whose zeros the integrand may be singular, apart from those that hold data."""
    edges = Reading().read([integrand], over).edges
    return tuple(edge.expr for edge in edges if edge.kind == SINGULAR and not edge.rows and _may_vanish(edge.expr))


def _may_vanish(form: Expr) -> bool:
    return bool(symbols(form)) and sign(form) not in (POSITIVE, NEGATIVE)


def forms_of(integrand: Expr, over: frozenset[Unknown]) -> Forms:
    """Return the poles, the edges, the sums that are linear in a variable, and the axes of those that are quadratic."""
    found = [(edge.expr, edge.rows) for edge in Reading().read([integrand], over).edges]

    @cache
    def visit(node: Expr, rows: Rows | None) -> None:
        if isinstance(node, DefiniteIntegral) or over.isdisjoint(symbols(node)):
            return
        for x in over & symbols(node) if node.is_Add and size(node) < LONGEST_FORM else ():
            if (highest := degree(node, {x})) in (1, 2):
                found.append((node if highest == 1 else node.diff(x), rows))
        for arg in node.args:
            visit(arg, node.rows if isinstance(node, Fold) else rows)

    visit(integrand, None)
    forms = (form for expr, rows in dict.fromkeys(found) for form in _in_each_row(expr, rows))
    return tuple(dict.fromkeys(filter(_may_vanish, forms)))


def directions(count: int, along_axes: bool) -> list[tuple[int, ...]]:
    """Return a power of t for each of some blocks, the simplest first. With every power 0, a curve is a point."""
    found = itertools.product(POWERS[:3] if along_axes or count > 3 else POWERS, repeat=count)
    kept = (p for p in found if (sum(map(abs, p)) == 1 if along_axes else 1 in map(abs, p) or not any(p)))
    return sorted(kept, key=lambda powers: (max(map(abs, powers)), sum(map(abs, powers))))


class Curves:
    """Lists the curves through the landmarks of some forms. `spend` is told of the work that this takes."""

    def __init__(self, forms: Forms, spend: Callable[[float], None]) -> None:
        self.forms, self.spend = forms, spend
        self._centres: dict[tuple[Unknown, tuple[tuple[Unknown, Expr], ...]], list[Expr]] = {}

    def towards(self, blocks: Sequence[Block], powers: Sequence[int], inner: Curve = ()) -> Iterator[Curve]:
        """Yield the curves with given powers. The last block is placed first, in terms of those before it."""
        if not blocks:
            yield inner
            return
        choices = [self._legs(x, powers[-1], inner) for x in blocks[-1]]
        for j in range(max(map(len, choices)) if all(choices) else 0):
            legs = tuple(own[j % len(own)] for own in choices)
            yield from self.towards(blocks[:-1], powers[:-1], legs + inner)

    def _landmarks(self, x: Unknown, inner: Curve) -> list[Expr]:
        """The zeros in x of the forms, once the inner variables are at their centres, and the ends of its range."""
        key = (x, tuple((leg.x, leg.centre) for leg in inner))
        if key not in self._centres:
            found: list[Expr] = []
            for form in self.forms:
                self.spend(FORM_WORK)
                for leg in reversed(inner):
                    form = substitute(form, {leg.x: leg.centre})
                if x in symbols(form) and not contains(form, UNDEFINED):
                    found += [at for at, guard in zeros(form, x) or () if guard is not S.Zero]
            found.sort(key=lambda at: not symbols(at))
            ends = [end for end in (x.lower, x.upper) if not end.is_infinite]
            self._centres[key] = list(dict.fromkeys([*found, *(ends or [S.Zero])]))
        return self._centres[key]

    def _legs(self, x: Unknown, power: int, inner: Curve) -> list[Leg]:
        if x.discrete and not power:
            wholes = [floor(at) for at in self._landmarks(x, inner) if at.is_Rational]
            values = x.values or dict.fromkeys(at + step for at in wholes for step in (0, 1, -1))
            return [Leg(x, value, S.Zero, 0) for value in values if value.is_Rational]
        if x.discrete and (power != 1 or x.values):
            return []
        if power > 0:  # far out, only a centre that moves makes any difference
            moving = [] if x.discrete or not self._has_others(x, inner) else filter(symbols, self._landmarks(x, inner))
            sides = [side for side, end in ((S.One, x.upper), (S.NegativeOne, x.lower)) if end.is_infinite]
            return [Leg(x, at, side, power) for at in (S.Zero, *moving) for side in sides]
        marks = self._landmarks(x, inner)
        fixed = [interval_bounds(at)[0] for at in marks if not symbols(at)]
        rooms = ((at, side * _room(x, at, side, fixed)) for at in marks for side in (1, -1))
        return [Leg(x, at, room, power) for at, room in rooms if room]

    def _has_others(self, x: Unknown, inner: Curve) -> bool:
        return not all(symbols(form) <= {x, *(leg.x for leg in inner)} for form in self.forms)


def _room(x: Unknown, at: Expr, side: int, fixed: Sequence[Bound]) -> Expr:
    """A round distance within that to the next landmark on one side, or 0 if that side is outside the range."""
    if symbols(at):
        return S.One
    here, (low, high) = interval_bounds(at)[0], interval_bounds(x)
    if not (low <= here < high if side > 0 else low < here <= high) or abs(here) == INF:
        return S.Zero
    gaps: list[Bound] = [side * (other - here) for other in fixed if -INF < other < INF]
    gap = min((Fraction(gap) for gap in gaps if gap > 0), default=Fraction(2))
    return S(2) ** (gap.numerator.bit_length() - gap.denominator.bit_length() - 1)
