"""Cutting a variable's range into pieces on which no event or choice depends on it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sympy import Add, Expr, Mul, S, floor, oo

from bayessym.algebra.cases import Undecided, cases, continuous_in, vanishing
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    Absolute,
    All,
    AtMost,
    Comparison,
    Equal,
    Event,
    If,
    Less,
    Not,
    Pick,
    Smaller,
    Some,
    Whole,
    conjuncts,
    largest,
)
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, spell_out, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.simplification import align_gammas
from bayessym.algebra.solve import signs
from bayessym.algebra.special import DefiniteIntegral, Either
from bayessym.algebra.symbols import Unknown, contains, free_parts, parts, symbols, unknowns
from bayessym.exact.side_conditions import Declined

MOST_PIECES = 64
MOST_ROWS = 64
LISTED_HEADS = (8, 32, 128, 1024)  # how many first values of a count may be tried one by one


@dataclass(frozen=True)
class Piece:
    """Where `guard` holds, the expression is `value` from `lower` to `upper`, which a discrete range includes."""

    lower: Expr
    upper: Expr
    guard: Expr
    value: Expr


def unroll(expr: Expr, x: Unknown) -> Expr:
    """Write out the sums and products over data that hold x, if they are short."""
    if not contains(expr, Fold | DefiniteIntegral):
        return expr
    folds = [fold for fold in parts(expr, Fold) if x in symbols(fold)]
    is_long = any(fold.rows.entries is None or len(fold.rows.entries) > MOST_ROWS for fold in folds)
    if is_long or any(x in symbols(integral) for integral in parts(expr, DefiniteIntegral)):
        raise Declined
    return substitute(expr, {fold: fold.unrolled() for fold in folds})


def pieces(expr: Expr, x: Unknown) -> list[Piece]:
    if contains(expr, Pick):
        expr = substitute(
            expr, {pick: spell_out(pick, Pick) for pick in parts(expr, Pick) if x in symbols(pick.args[0])}
        )
    found = []
    for piece in _cut(expr, x, _Region(TRUE, (x.lower,), (x.upper + 1 if x.discrete else x.upper,))):
        found.append(piece)
        if len(found) > MOST_PIECES:
            raise TooLarge(MOST_PIECES, "pieces")
    return found


def regrouped(expr: Expr, x: Unknown) -> Expr:
    """Write a sum of overlapping cases as one formula on each of some ranges, if those have known ends."""
    try:
        found = (
            pieces(expr, x)
            if contains(expr, Comparison) and not contains(expr, DefiniteIntegral | Fold | Absolute)
            else []
        )
    except (Declined, TooLarge):
        return expr
    if not found or any(piece.guard is not TRUE for piece in found):
        return expr
    ranges = []
    for piece in found:
        last = x.discrete or piece is found[-1]
        inside = All(AtMost(piece.lower, x), (AtMost if last else Less)(x, piece.upper))
        ranges.append(decided(inside) * in_lowest_terms(align_gammas(spell_out(piece.value, Either))))
    return Add(*ranges)


@dataclass(frozen=True)
class _Region:
    """Where `case` holds, and x runs from the largest of `lowers` to just below the least of `uppers`."""

    case: Expr
    lowers: tuple[Expr, ...]
    uppers: tuple[Expr, ...]

    def below(self, at: Expr) -> _Region:
        return replace(self, uppers=(*(end for end in self.uppers if decided(AtMost(at, end)) is not TRUE), at))

    def above(self, at: Expr) -> _Region:
        return replace(self, lowers=(*(end for end in self.lowers if decided(AtMost(end, at)) is not TRUE), at))

    def decides(self, at: Expr) -> Expr | None:
        """Return the truth of x < at, if it is the same all over the region."""
        if any(decided(AtMost(upper, at)) is TRUE for upper in self.uppers):
            return TRUE
        return FALSE if any(decided(AtMost(at, lower)) is TRUE for lower in self.lowers) else None


def _cut(expr: Expr, x: Unknown, region: _Region) -> Iterator[Piece]:
    while expr is not S.Zero:
        open_ = [c for c in free_parts(expr, Comparison | Whole) if x in symbols(c)] if contains(expr, Event) else []
        if not open_:
            yield from _ends(expr, x, region)
            return
        plain = [c for c in open_ if _is_cut(c, x)]
        if (switch := _switch(expr, x, open_, plain)) is not None:
            for side, truth in ((switch, TRUE), (Not(switch), FALSE)):
                if Not(side) not in conjuncts(region.case):
                    there = replace(region, case=All(region.case, side))
                    yield from _cut_assuming(side, _decide(expr, {switch: truth}), x, there)
            return
        if not plain:
            innermost = [c for c in open_ if not any(x in symbols(e) for e in free_parts(c, Comparison | Whole)[:-1])]
            expr = substitute(expr, {c: _as_cuts(c, x) for c in innermost})
        elif known := {cut: held for cut in plain if (held := region.decides(cut.args[1])) is not None}:
            expr = _decide(expr, known)
        else:
            cut, at = plain[0], plain[0].args[1]
            yield from _cut(_decide(expr, {cut: TRUE}), x, region.below(at))
            expr, region = _decide(expr, {cut: FALSE}), region.above(at)


def _cut_assuming(event: Expr, expr: Expr, x: Unknown, region: _Region) -> list[Piece]:
    """The pieces are listed, since a fact must not stay in force while the caller works on one."""
    with assuming([event]):
        return list(itertools.islice(_cut(decided(expr), x, region), MOST_PIECES + 1))


def _switch(expr: Expr, x: Unknown, comparisons: list[Expr], cuts: list[Expr]) -> Expr | None:
    """Return an event, free of x, that must be decided before x is cut.

    It either picks the formula of x in a comparison, or it guards a cut, which may be undefined without it: x < 1/k.
    """
    for comparison in comparisons:
        for choice in free_parts(comparison, If) if contains(comparison, If) else ():
            if x in symbols(choice) and x not in symbols(choice.args[0]):
                return choice.args[0]
    partial = {cut for cut in cuts if degree(cut.args[1], symbols(cut.args[1])) is None}
    for node in free_parts(expr, If | Mul | All) if partial else ():
        guards = node.args[:1] if isinstance(node, If) else [arg for arg in node.args if isinstance(arg, Event)]
        for guard in guards:
            held = symbols(guard)
            if x not in held and any(
                not held.isdisjoint(symbols(cut)) for cut in partial.intersection(free_parts(node))
            ):
                return guard
    return None


def _decide(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    return substitute(expr, known | {Not(cut): TRUE - truth for cut, truth in known.items()})


def _is_cut(event: Expr, x: Unknown) -> bool:
    if not (isinstance(event, Less) and event.args[0] == x and x not in symbols(event.args[1])):
        return False
    return not x.discrete or bool(event.args[1].is_integer)


class _Beyond(Not):
    """The negation of a cut, kept in that form."""

    @classmethod
    def reduce(cls, event: Expr) -> Expr | None:
        return TRUE - event if event.is_Integer else None


def _as_cuts(event: Expr, x: Unknown) -> Expr:
    """Rewrite a comparison through events of the form x < r."""
    return _whole_cuts(event, x) if x.discrete else _real_cuts(event, x)


def _real_cuts(event: Expr, x: Unknown) -> Expr:
    """Single points do not count, so the two sides are equal only where they are so for every x."""
    try:
        if not isinstance(event, Comparison):  # it says that a value is whole
            atoms = (All(case.event, Whole(case.value)) for case in cases(event.args[0]) if case.is_atom)
            return Some(*atoms)
        tied = vanishing(event.gap, x)
    except Undecided:
        raise Declined from None
    if isinstance(event, Equal):
        return tied
    if (found := signs(event.gap, x)) is None:
        raise Declined
    negative = found.negative(x)
    negative = substitute(negative, {c: _Beyond(Not(c)) for c in free_parts(negative, AtMost) if c.args[1] == x})
    return Some(tied, negative) if isinstance(event, AtMost) else All(Not(tied), negative)


def _whole_cuts(event: Expr, x: Unknown) -> Expr:
    terms = collect(event.gap, {x}) if isinstance(event, Comparison) else {}
    slope = terms.get(x, S.NaN)
    if not slope.is_Rational or not terms.keys() <= {x, S.One}:
        return _listed_cuts(event, x)
    at = -terms.get(S.One, S.Zero) / slope
    if continuous_in(at):
        at = _between_whole_numbers(at)
    under, through = Less(x, -floor(-at)), Less(x, floor(at) + 1)
    if isinstance(event, Equal):
        return All(Whole(at), through, _Beyond(under))
    if slope > 0:
        return under if isinstance(event, Less) else through
    return _Beyond(through if isinstance(event, Less) else under)


def _listed_cuts(event: Expr, x: Unknown) -> Expr:
    """Decide an event about one count value by value, where it is proved not to change after the first few."""
    if symbols(event) != {x} or not x.lower.is_Integer or x.upper is not oo:
        raise Declined
    stops = (x.lower + length for length in LISTED_HEADS)
    tails = ((stop, decided(substitute(event, {x: Unknown.on(x.name, stop, oo, True)}))) for stop in stops)
    stop, result = next(((stop, tail) for stop, tail in tails if tail.is_Integer), (None, None))
    if stop is None or result is None:
        raise Declined
    later = result
    for n in map(S, reversed(range(x.lower, stop))):
        if not (truth := decided(substitute(event, {x: n}))).is_Integer:
            raise Declined
        if truth is not later:
            result = Some(Less(x, n + 1), result) if truth is TRUE else All(_Beyond(Less(x, n + 1)), result)
        later = truth
    return result


def _between_whole_numbers(at: Expr) -> Expr:
    """A continuous limit that stays between two neighbouring whole numbers acts on a count as their midpoint does."""
    low, high = interval_bounds(at)
    if high - low > 1 or math.floor(low) + 1 < high or degree(at, symbols(at)) != 1 or len(symbols(at)) > 1:
        raise Declined
    return math.floor(low) + S.Half


def _ends(expr: Expr, x: Unknown, region: _Region) -> Iterator[Piece]:
    lowers, uppers = list(region.lowers), list(region.uppers)
    if not x.discrete:  # limits that are not random need no cases: the range starts at their maximum
        lowers = lowers if any(map(unknowns, lowers)) else [largest(lowers)]
        uppers = uppers if any(map(unknowns, uppers)) else [largest(uppers, Smaller)]
    for i, lower in enumerate(lowers):
        for j, upper in enumerate(uppers):
            guard = All(
                *((Less if k < i else AtMost)(other, lower) for k, other in enumerate(lowers) if k != i),
                *((Less if k < j else AtMost)(upper, other) for k, other in enumerate(uppers) if k != j),
                Less(lower, upper) if (lower, upper) != (x.lower, x.upper + int(x.discrete)) else TRUE,
            )
            if (guard := All(region.case, decided(guard))) is not FALSE:
                with assuming([guard]):
                    value = decided(expr)
                if value is not S.Zero:
                    yield Piece(lower, upper - 1 if x.discrete else upper, guard, value)
