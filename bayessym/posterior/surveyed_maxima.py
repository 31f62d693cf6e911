"""The highest points of a function of one unknown that holds an integral. It has no enclosure, so it is surveyed."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import cast

from flint import arb, fmpz
from sympy import Expr, Mul, S

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown
from bayessym.errors import Divergent, OutOfReach
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.integer_sums import Stretch
from bayessym.numeric.pending import Implicit
from bayessym.numeric.search.survey import BITS, Run, Summit, inward, summits, survey, unbounded_edges
from bayessym.posterior.result_order import compare, edge_place, highest

LARGEST_COUNT = 10**30
LEVEL_PROBE = 4  # a slope is taken 10^-n of a run from an edge, so a shorter level stretch is missed
LEVEL_DIGITS = 30  # of that slope


def surveyed(numerics: Numerics, expr: Expr, x: Unknown) -> tuple[list[Expr], bool]:
    """Return the highest places, and whether they are poles. A level stretch is an unknown that ranges over it."""
    if x.discrete:
        return _whole(numerics, expr, x), False
    try:
        runs = survey(numerics, expr, x)
    except Divergent:  # a likelihood need not have a finite integral, so weigh it down just to find its peaks
        tame = Mul(*(((x - end) ** 2 / (1 + (x - end) ** 2)) ** 2 for end in (x.lower, x.upper) if not end.is_infinite))
        try:
            runs = survey(numerics, expr * tame / (1 + x**2) ** 4, x, heights=expr)
        except Divergent:
            raise OutOfReach("the function rises too steeply to be surveyed, so it may have no maximum") from None
    if edges := unbounded_edges(numerics, expr, x, runs):
        return [edge_place(edge) for edge in edges], True
    heights = []
    for summit in (found := summits(numerics, expr, x, runs)):
        place = edge_place(summit.edge) if summit.edge else Implicit(functools.partial(_place, summit))
        height = Implicit(functools.partial(_height, expr, x, summit))
        heights.append(((summit.edge or place, place, summit.flat), height))
    if not heights:
        raise OutOfReach("the survey of the function found no highest point")
    tops = {edge: (place, flat) for edge, place, flat in highest(numerics, heights)}
    best = list(tops.values())
    if len(best) > 1 and all(flat for _, flat in best):
        return [Unknown.on(x.name, best[0][0], best[-1][0])], False
    if any(_may_be_level(numerics, expr, x, summit, runs) for summit in found if summit.flat and summit.edge in tops):
        raise OutOfReach("the function cannot be told from a constant beside its highest point, so there may be a tie")
    return [place for place, _ in best], False


def _may_be_level(numerics: Numerics, expr: Expr, x: Unknown, summit: Summit, runs: Sequence[Run]) -> bool:
    """Whether a function with no slope at an edge still has none a little way in."""
    assert summit.edge is not None
    with precision(BITS):
        width = min(abs(run.xs[len(run.xs) // 2] - summit.edge()).mid() for run in runs)
        point = inward(summit.edge, summit.side, width, LEVEL_PROBE)
        return numerics.slope(expr, x, abs(point - summit.edge()).mid(), LEVEL_DIGITS, {x: point}).contains(0)


def _place(summit: Summit, _: Numerics, digits: float) -> arb:
    return summit.at(digits)


def _height(expr: Expr, x: Unknown, summit: Summit, numerics: Numerics, digits: float) -> arb:
    height = numerics.ball(expr, digits, {x: summit.at(digits).mid()})
    with precision(whole_limbs(4 * digits + 64)):
        return height * arb(1, 10.0**-digits)


def _starts(numerics: Numerics, expr: Expr, x: Unknown) -> set[int]:
    """Return the ends and the peaks that quadrature finds when it locates the mass of a sum."""
    starts: set[int] = set()
    with precision(256):
        try:
            whole = numerics.quadrature.located([DefiniteIntegral(expr, x)], 4, {})
        except Divergent:
            whole = numerics.quadrature.located([DefiniteIntegral(expr / (1 + x**2) ** 2, x)], 4, {})
        for stretch in (part for part in whole.parts if isinstance(part, Stretch)):
            ends = [n for n in (stretch.first, stretch.last) if n is not None]
            if stretch.segment is None:  # it is short, so every term counts
                starts.update(range(ends[0], ends[1] + 1))
                continue
            places = (stretch.segment.chart.exact_point(mark.at, 64)[0] for mark in stretch.segment.profile.marks([0]))
            starts.update(ends, (int(cast(fmpz, (place + 0.5).mid().floor().unique_fmpz())) for place in places))
    return starts


def _whole(numerics: Numerics, expr: Expr, x: Unknown) -> list[Expr]:
    """Among very many whole numbers, climb from each peak that the search for their sum finds."""

    @functools.cache
    def height(n: int) -> Expr:
        return substitute(expr, {x: S(n)}) if x.lower <= n <= x.upper else S.Zero

    def higher(a: int, b: int) -> bool:
        if height(a) is S.Zero or height(b) is S.Zero:
            return height(a) is not S.Zero
        return compare(numerics, simplified(height(a) / height(b)), S.One) > 0

    peaks = set()
    for n in sorted(n for n in _starts(numerics, expr, x) if height(n) is not S.Zero):
        step = 1
        while step:
            better = next((m for m in (n + step, n - step) if higher(m, n)), None)
            n, step = (n, step // 2) if better is None else (better, 2 * step)
            if abs(n) > LARGEST_COUNT:
                raise OutOfReach(
                    f"the function still rises at the limit of {LARGEST_COUNT:.0e}, so it may have no maximum"
                )
        peaks |= {n - 1, n, n + 1}
    return highest(numerics, [(S(n), height(n)) for n in sorted(peaks)])
