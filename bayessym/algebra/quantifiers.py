"""Events on symbols under which an event holds for almost every value of its unknowns.

What is returned is sufficient, and often necessary too. FALSE means that nothing sufficient was found.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from sympy import Add, Dummy, Expr, Mul, S, floor, tan

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Bend, Equal, Event, If, Less, Not, Pick, Some, Whole
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.hazards import hazards
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, substitute
from bayessym.algebra.signs import assuming, decided, nonnegative, nonpositive, positive
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, parts, symbols, unknowns

Ranges = Mapping[Unknown, tuple[Expr, Expr]]  # the ends of each unknown, which may hold earlier unknowns

# These limit what is found, and have no bearing on whether it is true.
MOST_CASES = 64  # combinations of finite unknowns that are taken one by one
MOST_STEPS = 2000  # events that are looked at for one answer
MOST_TERMS = 60  # of a sum that is bounded term by term


def throughout(event: Expr, ranges: Ranges) -> Expr:
    """Return an event without unknowns that implies this one. An unknown that `ranges` leaves out has its own."""
    return _Search(ranges).sufficient(event)


class _Search:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges, self.steps = ranges, iter(range(MOST_STEPS))

    def sufficient(self, event: Expr) -> Expr:
        if contains(event, UNDEFINED) or next(self.steps, None) is None:
            return FALSE
        if not unknowns(event := decided(event)):
            return event
        if isinstance(event, All):
            return All(*map(self.sufficient, event.args))
        ways = (way for way in self._ways(event) if way is not FALSE)
        return next(ways, FALSE)

    def _ways(self, event: Expr) -> Iterator[Expr]:
        """Those that lose nothing come first."""
        counts = {x: x.count for x in in_order(unknowns(event)) if x.count}
        if counts and math.prod(counts.values()) <= MOST_CASES:
            x, count = counts.popitem()
            values = x.values or [x.lower + j for j in range(count)]
            yield All(*(self.sufficient(substitute(event, {x: value})) for value in values))
        elif isinstance(event, Some):
            yield from map(self.sufficient, event.args)
        elif isinstance(event, AtMost) and isinstance(event.args[0], Event):  # one event implies another
            with assuming([event.args[0]]):
                implied = decided(event.args[1])
            yield self.sufficient(AtMost(S.One, implied) if not isinstance(implied, Event) else implied)
            yield self.sufficient(Not(event.args[0]))
        elif choices := [node for node in parts(event, If | Pick) if unknowns(node.args[0])]:
            if isinstance(event, Less | AtMost) and isinstance(choices[-1], Bend):
                yield self._term_by_term(event)
            yield self._in_each_branch(event, choices[-1])
        elif isinstance(event, Less | AtMost):
            yield from self._ways_of_inequality(event)
        elif isinstance(event, Equal):
            yield decided(All(*(Equal(weight, S.Zero) for weight in _terms(event.gap).values())))
        elif isinstance(event, Whole):
            terms = _terms(event.args[0])
            if all(monomial.is_integer for monomial in terms):
                yield All(*map(Whole, terms.values()))

    def _ways_of_inequality(self, event: Less | AtMost) -> Iterator[Expr]:
        if event.gap.is_Mul and any(unknowns(factor) and positive(factor) for factor in event.gap.args):
            yield self.sufficient(event.func(Mul(*(f for f in event.gap.args if not positive(f))), S.Zero))
            return
        with suppress(NotImplementedError, TooLarge):
            yield self._at_extremes(event, in_order(unknowns(event))[-1])
        yield self._term_by_term(event)

    def _in_each_branch(self, event: Expr, choice: Expr) -> Expr:
        if isinstance(choice, Pick):
            return All(*(self.sufficient(substitute(event, {choice: value})) for value in choice.table.values()))
        found = []
        for case, value in ((choice.args[0], choice.args[1]), (Not(choice.args[0]), choice.args[2])):
            with assuming([case]):
                there = decided(substitute(event, {choice: value}))
            found.append(self.sufficient(there))
        if FALSE in found:
            return self._term_by_term(event) if isinstance(event, Less | AtMost) else FALSE
        return All(*found)

    def _at_extremes(self, event: Less | AtMost, x: Unknown) -> Expr:
        """A smooth function is greatest at an end of its range or where its slope changes sign."""
        gap, (lower, upper) = event.gap, self.ranges.get(x, (x.lower, x.upper))
        if any(x in symbols(node) for node in parts(gap, Event | DefiniteIntegral | floor | tan)):
            return FALSE
        if any(x in symbols(hazard.event) for hazard in hazards(gap)):
            return FALSE
        slope = gap.diff(x)
        # A density puts no mass on one point, so there a strict inequality only must not be an equality all along.
        relation = event.func if x.discrete or x.mixed else AtMost
        needed = [] if relation is event.func else [self._not_level_at_zero(gap, slope, lower, upper, x)]
        for end, side in ((lower, 1), (upper, -1)):
            if not nonnegative(side * slope):
                needed.append(self._at_end(relation, gap, x, end, side))
        if nonnegative(slope) and nonpositive(slope):
            needed.append(event.func(substitute(gap, {x: _inside(lower, upper)}), S.Zero))
        if degree(gap, {x}) != 1 and not nonnegative(slope) and not nonpositive(slope):
            if (turns := _turns(slope, x)) is None:
                return FALSE
            for at in turns:
                there = self.sufficient(relation(in_lowest_terms(substitute(gap, {x: at})), S.Zero))
                outside = map(self.sufficient, (AtMost(at, lower), AtMost(upper, at)))
                needed.append(Some(*map(plain_condition, (there, *outside))))
        return self.sufficient(All(*needed))

    def _at_end(self, relation: Callable[..., Expr], gap: Expr, x: Unknown, end: Expr, side: int) -> Expr:
        if (
            not end.is_infinite
            and not contains(there := substitute(gap, {x: end}), UNDEFINED)
            and not there.has(S.Infinity)
        ):
            return relation(there, S.Zero)
        if end.is_infinite and degree(gap, {x}) == 1:
            finite_end = self.ranges.get(x, (x.lower, x.upper))[side > 0]
            start = substitute(gap, {x: S.Zero if finite_end.is_infinite else finite_end})
            return All(AtMost(S.Zero, side * gap.diff(x)), relation(start, S.Zero))
        if (limit := _limit(gap, x, end, side)) is not None:
            return relation(limit, S.Zero)
        # Where symbols hide the limit, it is enough that no term rises without bound.
        terms, total, needed = _terms(gap, {x}), [], []
        for monomial, weight in terms.items():
            if (own := _limit(monomial, x, end, side)) is None:
                return FALSE
            if own.is_infinite:
                needed.append(AtMost(weight if own > 0 else -weight, S.Zero))
            else:
                total.append(weight * own)
        return All(*needed, relation(Add(*total), S.Zero))

    def _not_level_at_zero(self, gap: Expr, slope: Expr, lower: Expr, upper: Expr, x: Unknown) -> Expr:
        if positive(slope) or positive(-slope):
            return TRUE
        return Less(substitute(gap, {x: _inside(lower, upper)}), S.Zero)

    def _term_by_term(self, event: Less | AtMost) -> Expr:
        """Let each term range over its span, whatever the others do."""
        gap = S.Zero
        for monomial, weight in _terms(event.gap).items():
            gap += weight * (monomial if monomial is S.One else Unknown.with_atoms("u", *ends(monomial)))
        if not unknowns(gap) or degree(gap, unknowns(gap)) != 1:
            return FALSE
        if all(x.mixed for x in unknowns(event)):  # it is of that form already
            return FALSE
        return self.sufficient(event.func(gap, S.Zero))


def _limit(expr: Expr, x: Unknown, end: Expr, side: int) -> Expr | None:
    found = leading(expr, x, end, side)
    return None if found is None else found.limit


def _terms(expr: Expr, held: frozenset[Unknown] | set[Unknown] | None = None) -> dict[Expr, Expr]:
    try:
        return collect(expr, unknowns(expr) if held is None else held, MOST_TERMS)
    except TooLarge:
        return {expr: S.One}


def _turns(slope: Expr, x: Unknown) -> list[Expr] | None:
    """Return where a slope changes sign, between whole numbers too. Each must be real for all values of the symbols."""
    real = Dummy(real=True) if x.discrete else x
    found = roots(substitute(slope, {x: real}), real)
    if found is None or any(hazard.divisor is None for root in found for hazard in hazards(root.at)):
        return None
    return [root.at for root in found]


def _inside(lower: Expr, upper: Expr) -> Expr:
    if lower.is_infinite:
        return S.Zero if upper.is_infinite else upper - 1
    return lower + 1 if upper.is_infinite else (lower + upper) / 2
