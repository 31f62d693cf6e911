"""Where the formulas of a `choose` line hold, and what lies outside.

A proviso is enough for a formula, but need not be necessary: the mode of a gamma is a - 1 provided that a ≥ 1, and it
is 0 below. So a search by the formulas says nothing of the values at which a proviso fails.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from sympy import Expr, S, floor

from bayessym.algebra.events import TRUE, All, AtMost, Comparison, Connective, Equal, Event, Not, Some
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.symbols import contains, symbols
from bayessym.algebra.text import as_text
from bayessym.decisions.choice_problem import Point, Posed, truth_of
from bayessym.decisions.closed_solutions import Unsolved, zeros
from bayessym.errors import OutOfReach
from bayessym.model.variables import within
from bayessym.numeric.pending import Pending
from bayessym.posterior.result_order import inner_point


def only_where(event: Expr) -> OutOfReach:
    return OutOfReach(f"the queries have a formula only where {as_text(event, 200)}; assume that, if it holds")


def own_provisos(posed: Posed) -> list[Expr]:
    """Return the provisos on what is chosen and nothing else. The others stay provisos of the result."""
    return [event for event in posed.provisos if symbols(event) and symbols(event) <= set(posed.symbols)]


def search_ranges(posed: Posed) -> list[Expr]:
    """Return the provisos that a search can keep to. Single points can be kept to only on a line."""

    def is_range(event: Expr) -> bool:
        if isinstance(event, Connective):
            return all(map(is_range, event.args))
        return isinstance(event, Comparison) and (len(posed.symbols) == 1 or not isinstance(event, Equal))

    return [event for event in own_provisos(posed) if is_range(event) and not contains(event, Pending)]


def require_kept_to(posed: Posed) -> None:
    """Refuse as out of reach, if the search may have run over a whole range on which its formulas mean nothing."""
    ranges = search_ranges(posed)
    for event in posed.provisos:
        if event not in ranges and not symbols(event).isdisjoint(posed.symbols) and not _fails_only_on_borders(event):
            raise only_where(event)


def _fails_only_on_borders(event: Expr) -> bool:
    """An equation with cases or steps in it may hold on a whole range, as max(0, d) = 0 does."""
    failures = map(Not, event.args if isinstance(event, Some) else [event])
    return any(isinstance(one, Equal) and not contains(one.gap, Event | floor) for one in failures)


def excepted_points(posed: Posed, event: Expr) -> list[Point] | None:
    """Return the single points outside a proviso at which there may be answers, or None if there may be more."""
    outside = witnesses(posed, Not(event))
    if outside and isinstance(Not(event), Equal) and len(posed.symbols) == 1:
        return outside
    return None if not outside or any(map(posed.has_a_model, outside)) else []


def only_point(posed: Posed, events: Sequence[Expr]) -> Point | None:
    """Return the one point that some inequalities leave, as a ≥ 1, b ≥ 1 and a + b ≤ 2 do, if that is shown."""
    point: Point = {}
    for x, event in itertools.product(posed.symbols, events):
        if not isinstance(event, AtMost) or symbols(event) != {x} or degree(event.gap, {x}) != 1:
            continue
        with assuming(events):
            if decided(AtMost(*event.args[::-1])) is TRUE:
                point[x] = zeros(event.gap, x)[0].point[x]
    return {x: point[x] for x in posed.symbols} if len(point) == len(posed.symbols) else None


def witnesses(posed: Posed, event: Expr) -> list[Point]:
    """Return points at which an event holds: on its border, and to either side of that."""
    base = {x: S(2) if x.is_integer else inner_point(*ends(x), S(47) / 97) for x in posed.symbols}
    found = []
    for x, border in itertools.product(posed.symbols, comparisons_in(event)):
        others = {y: at for y, at in base.items() if y != x}
        try:
            places = [branch.point[x] for branch in zeros(substitute(border.gap, others), x)]
        except Unsolved:
            continue
        steps: list[tuple[Expr | int, int]] = [(0, 0), (0, -1), (0, 1), (S.One / 16, 0), (-S.One / 16, 0)]
        near = (others | {x: at + share * abs(at) + step} for at in places for share, step in steps)
        found += [point for point in near if truth_of(posed.numerics, is_inside(point, event)) is TRUE]
    return found


def is_inside(point: Point, allowed: Expr) -> Expr:
    return All(*(within(x, at, closed=False) for x, at in point.items()), substitute(allowed, point))


def comparisons_in(event: Expr) -> list[Comparison]:
    """Return the comparisons that an event is made of, and not those inside their sides."""
    return [event] if isinstance(event, Comparison) else [one for part in event.args for one in comparisons_in(part)]
