"""Cutting a variable's range into pieces on which no event or choice depends on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from flint import arb
from sympy import Add, Expr, S, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    Absolute,
    All,
    AtMost,
    Comparison,
    Equal,
    Less,
    Not,
    Pick,
    Smaller,
    Whole,
    largest,
)
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import TooLarge, collect, degree, put, spell_out
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import assuming, settle
from bayessym.algebra.solve import signs
from bayessym.algebra.special import Area, Either
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.algebra.tidy import align_gammas
from bayessym.errors import Refusal

MOST_PIECES = 64
MOST_ROWS = 64


class Declined(Exception):
    """A rule does not apply. The variable is left for another rule, or for quadrature."""


@dataclass(frozen=True)
class Piece:
    """Where `guard` holds, the expression is `value` from `lower` to `upper`, which a discrete range includes."""

    lower: Expr
    upper: Expr
    guard: Expr
    value: Expr


def unroll(expr: Expr, x: Unknown) -> Expr:
    """Write out the sums and products over data that hold x, if they are short."""
    folds = [fold for fold in parts(expr, Fold | Area) if x in symbols(fold)] if contains(expr, Fold | Area) else []
    if any(isinstance(f, Area) or f.rows.entries is None or len(f.rows.entries) > MOST_ROWS for f in folds):
        raise Declined
    return put(expr, {fold: fold.unrolled() for fold in folds})


def pieces(expr: Expr, x: Unknown) -> list[Piece]:
    if contains(expr, Pick):
        expr = put(expr, {pick: spell_out(pick, Pick) for pick in parts(expr, Pick) if x in symbols(pick.args[0])})
    found = []
    for piece in _cut(expr, x, [x.lower], [x.upper + 1 if x.discrete else x.upper]):
        found.append(piece)
        if len(found) > MOST_PIECES:
            raise TooLarge
    return found


def regrouped(expr: Expr, x: Unknown) -> Expr:
    """Write a sum of overlapping cases as one formula on each of some ranges, if those have known ends."""
    try:
        found = pieces(expr, x) if contains(expr, Comparison) and not contains(expr, Area | Fold | Absolute) else []
    except (Declined, TooLarge):
        return expr
    if not found or any(piece.guard is not TRUE for piece in found):
        return expr
    cases = []
    for piece in found:
        last = x.discrete or piece is found[-1]
        inside = All(AtMost(piece.lower, x), (AtMost if last else Less)(x, piece.upper))
        cases.append(settle(inside) * reduced(align_gammas(spell_out(piece.value, Either))))
    return Add(*cases)


def _cut(expr: Expr, x: Unknown, lowers: list[Expr], uppers: list[Expr]) -> Iterator[Piece]:
    """Here x runs from the largest of `lowers` to just below the least of `uppers`."""
    while expr is not S.Zero:
        open_ = (
            [c for c in parts(expr, Comparison | Whole) if x in symbols(c)]
            if contains(expr, Comparison | Whole)
            else []
        )
        if not open_:
            yield from _ends(expr, x, lowers, uppers)
            return
        plain = [c for c in open_ if _is_cut(c, x)]
        if not plain:
            innermost = [
                c for c in open_ if not any(x in symbols(inner) for inner in parts(c, Comparison | Whole)[:-1])
            ]
            expr = put(expr, {c: _as_cuts(c, x) for c in innermost})
            continue
        known = {}
        for cut in plain:
            if any(settle(AtMost(upper, cut.args[1])) is TRUE for upper in uppers):
                known[cut] = TRUE
            elif any(settle(AtMost(cut.args[1], lower)) is TRUE for lower in lowers):
                known[cut] = FALSE
        if known:
            expr = _decide(expr, known)
            continue
        cut, at = plain[0], plain[0].args[1]
        yield from _cut(
            _decide(expr, {cut: TRUE}), x, lowers, [u for u in uppers if settle(AtMost(at, u)) is not TRUE] + [at]
        )
        expr, lowers = _decide(expr, {cut: FALSE}), [l for l in lowers if settle(AtMost(l, at)) is not TRUE] + [at]


def _decide(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    return put(expr, known | {Not(cut): TRUE - truth for cut, truth in known.items()})


def _is_cut(event: Expr, x: Unknown) -> bool:
    if not (isinstance(event, Less) and event.args[0] == x and x not in symbols(event.args[1])):
        return False
    return not x.discrete or bool(event.args[1].is_integer)


class _Beyond(Not):
    """The negation of a cut, kept in that form."""

    @classmethod
    def reduce(cls, event: Expr) -> Expr | None:
        return TRUE - event if event.is_Integer else None


def _seems_identity(gap: Expr, x: Unknown) -> bool:
    """An equation has probability 0 unless it is an identity in disguise, such as sin² x + cos² x = 1."""
    held = in_order(symbols(gap))
    if degree(gap, {x}) is not None or contains(gap, Area) or not all(isinstance(y, Unknown) for y in held):
        return False
    tape = Tape([gap], held)
    with precision(256):
        points = ([arb(start + 7 * j) / 101 for j in range(len(held))] for start in (37, -53, 271))
        return any(value.is_finite() and value.contains(0) for point in points for value in tape(*point))


def _as_cuts(event: Expr, x: Unknown) -> Expr:
    """Rewrite a comparison through events of the form x < r."""
    if not x.discrete:
        if isinstance(event, Equal) and _seems_identity(event.gap, x):
            raise Refusal("an equation here seems to hold for every value, but that could not be proved", "reach")
        if isinstance(event, Equal | Whole):
            return FALSE
        found = signs(event.gap, x)
        if found is None:
            raise Declined
        result = found.negative(x)
        return put(result, {c: _Beyond(Not(c)) for c in parts(result, AtMost) if c.args[1] == x})
    terms = collect(event.gap, {x}) if isinstance(event, Comparison) else {}
    slope = terms.get(x, S.NaN)
    if not slope.is_Rational or not terms.keys() <= {x, S.One}:
        raise Declined
    at = -terms.get(S.One, S.Zero) / slope
    if any(not y.discrete for y in unknowns(at)):
        raise Declined
    under, through = Less(x, -floor(-at)), Less(x, floor(at) + 1)
    if isinstance(event, Equal):
        return All(Whole(at), through, _Beyond(under))
    if slope > 0:
        return under if isinstance(event, Less) else through
    return _Beyond(through if isinstance(event, Less) else under)


def _ends(expr: Expr, x: Unknown, lowers: list[Expr], uppers: list[Expr]) -> Iterator[Piece]:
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
            if (guard := settle(guard)) is not FALSE:
                with assuming([guard]):
                    value = settle(expr)
                if value is not S.Zero:
                    yield Piece(lower, upper - 1 if x.discrete else upper, guard, value)
