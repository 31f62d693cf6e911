"""Where a function of one unknown is highest."""

from __future__ import annotations

import functools
import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from flint import acb, arb, fmpq_poly
from sympy import Expr, Mul, S, oo

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, TRUE, All, Less, Needs, Not, is_numeric, needing
from bayessym.algebra.floors import floors_of, stepwise
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, degree, powers, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.solve import signs
from bayessym.algebra.special import BetaFunction, DefiniteIntegral, Gamma, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, parts, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.exact.family_recognition import peak_of, poles_of
from bayessym.exact.range_splitting import Declined, Piece, pieces, unroll
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, Pending
from bayessym.posterior.global_maxima import searched, tied
from bayessym.posterior.inference import Inference
from bayessym.posterior.integral_poles import integral_poles
from bayessym.posterior.poles import Approach, NoMaximum, poles, unbounded
from bayessym.posterior.result_order import compare, highest, inner_point, single, tie
from bayessym.posterior.surveyed_maxima import surveyed

__all__ = ["Maximisers", "NotAttained", "argmax", "highest", "maximisers", "needs_numbers", "single", "tie"]

Stretches = tuple[list[Expr], list[bool]]  # a piece's ends and turning points, and whether it falls between each two
MOST_DEGREE = 200  # a longer polynomial is left to the search; speed only


@dataclass(frozen=True)
class Maximisers:
    """The highest places. A level stretch is an unknown that ranges over it. `infinite` says that they are poles."""

    places: list[Expr]
    infinite: bool = False


class NotAttained(NoMaximum):
    """The function rises toward a height that it never reaches."""


def needs_numbers() -> OutOfReach:
    return OutOfReach("this maximum has no closed form while symbols remain; give them numbers")


def argmax(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Return where a density or a mass function is highest. A density is highest at a pole."""
    if not x.discrete and symbols(expr) - {x} and not contains(expr, Pending) and (ends := poles_of(expr, x)):
        return single(inference.numerics, ends)
    return single(inference.numerics, maximisers(inference.numerics, expr, x).places)


def maximisers(numerics: Numerics, expr: Expr, x: Unknown) -> Maximisers:
    with suppress(Declined, TooLarge, NotImplementedError):
        return in_closed_form(numerics, expr, x)
    if not is_numeric(DefiniteIntegral(expr, x)):
        raise needs_numbers()
    ways = list(poles(expr, x))
    if far := [way for way in ways if way.at.is_infinite]:
        raise unbounded(far[0])
    if found := [*(way.at for way in ways), *(() if x.discrete else integral_poles(numerics, expr, x))]:
        return Maximisers(list(dict.fromkeys(found)), infinite=True)
    if not contains(expr, Pending):
        with suppress(NoEnclosure):
            return Maximisers([point[x] for point in searched(numerics, expr, (x,))])
    places, infinite = surveyed(numerics, expr, x)
    if not infinite:
        tied(numerics, expr, [x], [{x: place} for place in places])
    return Maximisers(places, infinite)


def in_closed_form(numerics: Numerics, expr: Expr, x: Unknown) -> Maximisers:
    """Compare the ends of each piece with the zeros of the log's derivative."""
    if contains(expr, Pending):
        raise Declined
    if not x.discrete and (peak := peak_of(expr, x)) is not None:
        return Maximisers([simplified(needing(peak, not_level(expr, x)))])
    whole = unroll(expr, x) if x.discrete else stepwise(unroll(expr, x), x)
    if floors_of(whole, x):
        raise Declined
    stretches = pieces(whole, x)
    tops = [top for piece in stretches for top in _tops(numerics, piece, x)]
    if not tops or len(tops) > 1 and any(height is None for _, height in tops):
        raise Declined
    # A lone top needs no height.
    best = highest(numerics, [(top, S.One if top[1] is None else top[1]) for top in tops])
    reached = [place for place, _ in best if not place.is_infinite]
    if best[0][1] is oo and len(reached) < len(best):
        raise unbounded(Approach(x, next(place for place, _ in best if place.is_infinite), 1))
    if not reached:
        raise NotAttained("keeps rising", Approach(x, best[-1][0], 1))
    if best[0][1] is not oo and not any(map(symbols, reached)):
        tied(numerics, expr, [x], [{x: place} for place in reached])
    proviso = Mul(*(not_level(piece.value, x) for piece in stretches))
    return Maximisers([simplified(needing(place, proviso)) for place in reached], best[0][1] is oo)


def not_level(expr: Expr, x: Unknown) -> Expr:
    """A `Needs` factor, for the values of the symbols at which a product is level in x, and has no one peak."""
    if symbols(expr) == unknowns(expr):
        return S.One
    factors = (base for base, exponent in powers(in_lowest_terms(log_slope(expr, x), 4000)) if exponent.is_positive)
    return Needs(All(*(Not(zero_event(base)) for base in factors if symbols(base) and not unknowns(base))))


def _tops(numerics: Numerics, piece: Piece, x: Unknown) -> list[tuple[Expr, Expr | None]]:
    """Return the local maxima of one piece, its ends included, each with its height if that can be found."""
    if piece.guard is not TRUE or x.discrete and x in symbols(piece.value):
        raise Declined
    slope = in_lowest_terms(log_slope(piece.value, x), 4000)
    if slope is S.Zero:
        alone = in_lowest_terms(piece.upper - piece.lower) is S.Zero
        return [(piece.lower if alone else Unknown.on(x.name, piece.lower, piece.upper, x.discrete), piece.value)]
    stops, falling = _by_formula(numerics, slope, piece, x) or _by_isolation(numerics, piece, x)
    falling = [False, *falling, True]
    tops = [(j, stop) for j, stop in enumerate(stops) if falling[j + 1] and not falling[j]]
    return [(stop, _height(piece.value, Approach(x, stop, -1 if j else 1))) for j, stop in tops]


def _stops(numerics: Numerics, piece: Piece, inner: list[Expr]) -> list[Expr]:
    return [piece.lower, *sorted(inner, key=functools.cmp_to_key(functools.partial(compare, numerics))), piece.upper]


def _by_formula(numerics: Numerics, slope: Expr, piece: Piece, x: Unknown) -> Stretches | None:
    if (found := signs(slope, x)) is None:
        return None
    inner = []
    for crossing in found.crossings:
        inside = decided(All(crossing.guard, Less(piece.lower, crossing.at), Less(crossing.at, piece.upper)))
        if inside is TRUE and not crossing.pole:
            inner.append(crossing.at)
        elif inside is not FALSE and (not crossing.pole or is_numeric(inside)):
            raise Declined
    stops, falls = _stops(numerics, piece, inner), found.negative(x)
    falling = [decided(substitute(falls, {x: inner_point(*ends)})) for ends in itertools.pairwise(stops)]
    if not all(one.is_Integer for one in falling):
        raise Declined
    return stops, [one is TRUE for one in falling]


def _by_isolation(numerics: Numerics, piece: Piece, x: Unknown) -> Stretches:
    """FLINT isolates the real zeros of a rational slope. A long polynomial cancels too much for interval bounds."""
    if symbols(piece.value) != {x} or symbols(piece.lower) or symbols(piece.upper):
        raise Declined
    if all((degree(base, {x}) or 0) <= 2 for base, _ in powers(piece.value)):  # the search is quicker
        raise Declined
    constants = {node: simplified(node) for node in parts(piece.value, BetaFunction | Gamma) if not symbols(node)}
    slope = in_lowest_terms(log_slope(piece.value.xreplace(constants), x), 4000)
    inner = []
    for base, exponent in powers(slope):
        if x in symbols(exponent) or not exponent.is_Integer or (degree(base, {x}) or 0) > MOST_DEGREE:
            raise Declined
        for root in real_roots(base, x) if x in symbols(base) else ():
            ends = ((piece.lower, 1), (piece.upper, -1))
            if all(end.is_infinite or compare(numerics, root, end) == side for end, side in ends):
                if exponent.is_negative:
                    raise Declined
                inner.append(root)
    stops = _stops(numerics, piece, inner)
    orders = [
        compare(numerics, substitute(slope, {x: inner_point(*ends)}), S.Zero) for ends in itertools.pairwise(stops)
    ]
    if 0 in orders:
        raise Declined
    return stops, [order < 0 for order in orders]


def real_roots(polynomial: Expr, x: Unknown) -> list[Expr]:
    terms = coefficients(polynomial, x) if degree(polynomial, {x}) else {}
    if not terms or not all(term.is_Rational for term in terms.values()):
        raise Declined
    whole = fmpq_poly([to_fmpq(terms.get(n, S.Zero)) for n in range(max(terms) + 1)]).numer()

    @functools.cache
    def balls(digits: float) -> list[arb]:
        with precision(whole_limbs(3.4 * digits + 64)):
            found = cast("list[tuple[acb, int]]", whole.complex_roots())  # with their multiplicities
            return [root.real for root, _ in found if root.imag.is_zero()]

    def ball(j: int, _: Numerics, digits: float) -> arb:
        return balls(digits)[j]

    if whole.degree() == 1:
        return [-terms.get(0, S.Zero) / terms[1]]
    return [Implicit(functools.partial(ball, j)) for j in range(len(balls(8)))]


def _height(value: Expr, approach: Approach) -> Expr | None:
    if not approach.at.is_infinite:
        height = substitute(value, {approach.x: approach.at})
        if not (contains(height, UNDEFINED) or height is S.Zero or height.has(oo, -oo) or symbols(height)):
            return height
    return approach.limit(value)
