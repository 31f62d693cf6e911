"""Where a function of one unknown is highest, and how rival maxima are compared."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from flint import arb
from sympy import Expr, Mul, S, oo

from bayessym.algebra.balls import decimal, precision, whole_limbs
from bayessym.algebra.events import FALSE, TRUE, All, Less, is_numeric
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import TooLarge, merged, powers, product, put
from bayessym.algebra.signs import positive, settle
from bayessym.algebra.solve import signs
from bayessym.algebra.special import Area, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, symbols
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.errors import Divergent, Refusal
from bayessym.exact.naming import peak_of
from bayessym.exact.pieces import Declined, pieces, unroll
from bayessym.numeric.evaluate import Implicit, Numerics, Pending
from bayessym.numeric.survey import Summit, summits, survey
from bayessym.posterior.inference import Inference
from bayessym.posterior.ordering import compare, edge_place


def tie(numerics: Numerics, values: Sequence[Expr], flat: bool = False) -> Refusal:
    shown = [decimal(numerics.ball(v, 10), 8) if contains(v, Pending) else as_text(v) for v in values[:8]]
    if flat:
        return Refusal(f"there is a tie: every value from {shown[0]} to {shown[-1]} is equally high", "tie")
    return Refusal(f"there is a tie between the values {', '.join(shown)}{', …' * (len(values) > 8)}", "tie")


def highest(numerics: Numerics, heights: Sequence[tuple[Any, Expr]]) -> list[Any]:
    best = [heights[0]]
    for candidate in heights[1:]:
        if oo in (candidate[1], best[0][1]):
            order = (candidate[1] is oo) - (best[0][1] is oo)
        else:
            order = compare(numerics, candidate[1], best[0][1], 60)
        best = [candidate] if order > 0 else [*best, candidate] if order == 0 else best
    return [place for place, _ in best]


def single(numerics: Numerics, places: Sequence[Expr]) -> Expr:
    places = list(dict.fromkeys(places))
    if len(places) > 1:
        raise tie(numerics, places)
    return places[0]


def argmax(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Return where a function of one unknown is highest."""
    if x.discrete:
        return _whole(inference, expr, x)
    try:
        return tidy(_solved(inference.numerics, expr, x))
    except (Declined, TooLarge, NotImplementedError):
        if not is_numeric(Area(expr, x)):
            raise Refusal("this maximum has no closed form while symbols remain; give them numbers") from None
    numerics = inference.numerics
    try:
        runs = survey(numerics, expr, x)
    except Divergent:  # a likelihood need not have a finite integral, so weigh it down just to find its peaks
        tame = Mul(*(((x - end) ** 2 / (1 + (x - end) ** 2)) ** 2 for end in (x.lower, x.upper) if not end.is_infinite))
        try:
            runs = survey(numerics, expr * tame / (1 + x**2) ** 4, x, heights=expr)
        except Divergent:
            raise Refusal("there is no maximum: the function rises without bound") from None
    heights = []
    for summit in summits(numerics, expr, x, runs):
        place = edge_place(summit.edge) if summit.edge else Implicit(functools.partial(_place, summit))
        height = Implicit(functools.partial(_height, expr, x, summit))
        heights.append(((summit.edge or place, place, summit.flat), height))
    best = list({edge: (place, flat) for edge, place, flat in highest(numerics, heights)}.values())
    if len(best) > 1:
        raise tie(numerics, [place for place, _ in best], all(flat for _, flat in best))
    return best[0][0]


def _place(summit: Summit, _: Numerics, digits: float) -> arb:
    return summit.at(digits)


def _height(expr: Expr, x: Unknown, summit: Summit, numerics: Numerics, digits: float) -> arb:
    height = numerics.ball(expr, digits, {x: summit.at(digits).mid()})
    with precision(whole_limbs(4 * digits + 64)):
        return height * arb(1, 10.0**-digits)


def _limit(value: Expr, x: Unknown, end: Expr) -> Expr:
    """The height at a finite end, which may be infinite."""
    order, rest = S.Zero, []
    for base, exponent in merged(powers(value)).items():
        if base is not S.Exp1 and x in symbols(base) and put(base, {x: end}) is S.Zero:
            order += exponent
        else:
            rest.append((base, exponent))
    height = put(product(rest), {x: end})
    if contains(height, UNDEFINED) or not (order is S.Zero or positive(order) or positive(-order)):
        raise Declined
    return height if order is S.Zero else S.Zero if positive(order) else oo


def _between(a: Expr, b: Expr) -> Expr:
    if a.is_infinite:
        return S.Zero if b.is_infinite else b - 1
    return a + 1 if b.is_infinite else (a + b) / 2


def _solved(numerics: Numerics, expr: Expr, x: Unknown) -> Expr:
    """Compare the ends of each piece with the zeros of the log's derivative."""
    if contains(expr, Pending):
        raise Declined
    if (peak := peak_of(expr, x)) is not None:
        return peak
    heights: list[tuple[Any, Expr]] = []
    for piece in pieces(unroll(expr, x), x):
        slope = reduced(log_slope(piece.value, x), 4000)
        if piece.guard is not TRUE or (found := signs(slope, x)) is None:
            raise Declined
        if slope is S.Zero:
            heights.append(((piece.lower, piece.upper), piece.value))
            continue
        inner, falls = [], found.negative(x)
        for crossing in (c for c in found.crossings if not c.pole):
            inside = settle(All(crossing.guard, Less(piece.lower, crossing.at), Less(crossing.at, piece.upper)))
            if inside is not FALSE and inside is not TRUE:
                raise Declined
            inner += [crossing.at] if inside is TRUE else []
        inner.sort(key=functools.cmp_to_key(functools.partial(compare, numerics)))
        stops = [piece.lower, *inner, piece.upper]
        between = [_between(a, b) for a, b in itertools.pairwise(stops)]
        falling = [FALSE, *(settle(put(falls, {x: point})) for point in between), TRUE]
        if not all(one.is_Integer for one in falling):
            raise Declined
        for j, stop in enumerate(stops):
            if falling[j] is FALSE and falling[j + 1] is TRUE:
                if stop.is_infinite:
                    raise Refusal("there is no maximum: the function keeps rising toward infinity")
                heights.append((stop, (piece.value, stop)))
    if len(heights) > 1:
        heights = [(place, _limit(h[0], x, h[1]) if isinstance(h, tuple) else h) for place, h in heights]
    best = highest(numerics, heights)
    if flat := next((place for place in best if isinstance(place, tuple)), None):
        raise tie(numerics, flat, True)
    return single(numerics, best)


def _whole(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Among very many whole numbers, climb from each peak that the search for their sum finds."""
    numerics = inference.numerics
    if not is_numeric(Area(expr, x)):
        raise Refusal("this maximum has no closed form while symbols remain; give them numbers")
    starts: set[int] = set()
    with precision(256):
        try:
            whole = numerics.located([Area(expr, x)], 4, {})
        except Divergent:
            whole = numerics.located([Area(expr / (1 + x**2) ** 2, x)], 4, {})
        for stretch in whole.parts:
            if stretch.segment is None:
                starts.update(range(stretch.first, stretch.last + 1))
                continue
            starts.update(n for n in (stretch.first, stretch.last) if n is not None)
            for mark in stretch.segment.profile.marks([0]):
                starts.add(int((stretch.segment.chart.exact_point(mark.at, 64)[0] + 0.5).mid().floor().unique_fmpz()))

    @functools.cache
    def height(n: int) -> Expr:
        return put(expr, {x: S(n)}) if x.lower <= n <= x.upper else S.Zero

    def higher(a: int, b: int) -> bool:
        if height(a) is S.Zero or height(b) is S.Zero:
            return height(a) is not S.Zero
        return compare(numerics, tidy(height(a) / height(b)), S.One) > 0

    peaks = set()
    for n in sorted(n for n in starts if height(n) is not S.Zero):
        step = 1
        while step:
            better = next((m for m in (n + step, n - step) if higher(m, n)), None)
            n, step = (n, step // 2) if better is None else (better, 2 * step)
            if abs(n) > 10**30:
                raise Refusal("there is no maximum: the function keeps rising toward infinity")
        peaks |= {n - 1, n, n + 1}
    best = highest(numerics, [(S(n), height(n)) for n in sorted(peaks)])
    return single(numerics, best)
