"""Where a function of one unknown is highest."""

from __future__ import annotations

import functools
import itertools
from contextlib import suppress
from dataclasses import dataclass

from sympy import Expr, S, oo

from bayessym.algebra.events import FALSE, TRUE, All, Less, is_numeric
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import TooLarge, put
from bayessym.algebra.signs import settle
from bayessym.algebra.solve import signs
from bayessym.algebra.special import Area, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, symbols
from bayessym.algebra.tidy import tidy
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.naming import peak_of
from bayessym.exact.pieces import Declined, Piece, pieces, unroll
from bayessym.numeric.evaluate import Numerics, Pending
from bayessym.numeric.jets import NoEnclosure
from bayessym.posterior.inference import Inference
from bayessym.posterior.ordering import compare, highest, inner_point, single, tie
from bayessym.posterior.poles import Approach, poles, unbounded
from bayessym.posterior.search import searched, tied
from bayessym.posterior.surveyed import surveyed

__all__ = ["Maximisers", "argmax", "highest", "maximisers", "needs_numbers", "single", "tie"]


@dataclass(frozen=True)
class Maximisers:
    """The highest places. A level stretch is an unknown that ranges over it. `infinite` says that they are poles."""

    places: list[Expr]
    infinite: bool = False


def needs_numbers() -> OutOfReach:
    return OutOfReach("this maximum has no closed form while symbols remain; give them numbers")


def argmax(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Return where a density or a mass function is highest. A density is highest at a pole."""
    return single(inference.numerics, maximisers(inference.numerics, expr, x).places)


def maximisers(numerics: Numerics, expr: Expr, x: Unknown) -> Maximisers:
    with suppress(Declined, TooLarge, NotImplementedError):
        return _solved(numerics, expr, x)
    if not is_numeric(Area(expr, x)):
        raise needs_numbers()
    if found := list(poles(expr, x)):
        if far := [way for way in found if way.at.is_infinite]:
            raise unbounded(far[0])
        return Maximisers(list(dict.fromkeys(way.at for way in found)), infinite=True)
    if not contains(expr, Pending):
        with suppress(NoEnclosure):
            return Maximisers([point[x] for point in searched(numerics, expr, (x,))])
    places, infinite = surveyed(numerics, expr, x)
    if not infinite:
        tied(numerics, expr, [x], [{x: place} for place in places])
    return Maximisers(places, infinite)


def _solved(numerics: Numerics, expr: Expr, x: Unknown) -> Maximisers:
    """Compare the ends of each piece with the zeros of the log's derivative."""
    if contains(expr, Pending):
        raise Declined
    if not x.discrete and (peak := peak_of(expr, x)) is not None:
        return Maximisers([tidy(peak)])
    tops = [top for piece in pieces(unroll(expr, x), x) for top in _tops(numerics, piece, x)]
    if not tops or len(tops) > 1 and any(height is None for _, height in tops):
        raise Declined
    best = highest(numerics, [(top, top[1]) for top in tops])
    reached = [place for place, _ in best if not place.is_infinite]
    if not reached or best[0][1] is oo and len(reached) < len(best):
        raise Refusal(f"there is no maximum: the function keeps rising {Approach(x, best[-1][0], 1)}", "undefined")
    return Maximisers([tidy(place) for place in reached], best[0][1] is oo)


def _tops(numerics: Numerics, piece: Piece, x: Unknown) -> list[tuple[Expr, Expr | None]]:
    """Return the local maxima of one piece, its ends included, each with its height if that can be found."""
    if piece.guard is not TRUE or x.discrete and x in symbols(piece.value):
        raise Declined
    slope = reduced(log_slope(piece.value, x), 4000)
    if slope is S.Zero:
        alone = reduced(piece.upper - piece.lower) is S.Zero
        return [(piece.lower if alone else Unknown.on(x.name, piece.lower, piece.upper, x.discrete), piece.value)]
    if (found := signs(slope, x)) is None:
        raise Declined
    inner = []
    for crossing in found.crossings:
        inside = settle(All(crossing.guard, Less(piece.lower, crossing.at), Less(crossing.at, piece.upper)))
        if inside is TRUE and not crossing.pole:
            inner.append(crossing.at)
        elif inside is not FALSE and (inside is TRUE or not crossing.pole or is_numeric(inside)):
            raise Declined
    inner.sort(key=functools.cmp_to_key(functools.partial(compare, numerics)))
    stops, falls = [piece.lower, *inner, piece.upper], found.negative(x)
    falling = [FALSE, *(settle(put(falls, {x: inner_point(*ends)})) for ends in itertools.pairwise(stops)), TRUE]
    if not all(one.is_Integer for one in falling):
        raise Declined
    tops = [(j, stop) for j, stop in enumerate(stops) if falling[j] is FALSE and falling[j + 1] is TRUE]
    return [(stop, _height(piece.value, Approach(x, stop, -1 if j else 1))) for j, stop in tops]


def _height(value: Expr, approach: Approach) -> Expr | None:
    if not approach.at.is_infinite:
        height = put(value, {approach.x: approach.at})
        if not (contains(height, UNDEFINED) or height is S.Zero or height.has(oo, -oo) or symbols(height)):
            return height
    return approach.limit(value)
