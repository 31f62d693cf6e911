"""The global maxima of a formula that has no closed-form peak: by concavity, or else by branch and bound."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cmp_to_key, lru_cache, partial
from itertools import pairwise

import numpy as np
from sympy import Expr, S, floor, oo

from bayessym.algebra.curvature import is_log_concave
from bayessym.algebra.events import Smaller, largest
from bayessym.algebra.floors import stepwise
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, substitute, transform
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, contains, parts, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.model.variables import Variable
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Pending
from bayessym.numeric.search.branch_and_bound import Search, horizons
from bayessym.numeric.search.stationary import Unsettled
from bayessym.posterior.local_maxima import Box, Peak, Point, local_peak, peaks_in
from bayessym.posterior.poles import ends_of, holes, lines_through, poles, simplest, unbounded
from bayessym.posterior.result_order import compare, highest
from bayessym.posterior.symmetry import MOST_ROWS, is_symmetric

TIE_DIGITS = 60  # heights that agree so far are not compared further
# Creases in one box cost threefold each, so more than one for each unknown are taken only near the end; speed only.
SPARE_CREASES, NEARLY_DONE = 3, 1e-7
BLURRED = 1e-12  # a side this narrow, against its distance from 0, is too fine for doubles; speed only
OFF_CENTRE = S(47) / 97  # where the stretch between two holes is cut, since a peak is often at its middle
FIRST_LOOK = 3e7  # the work after which poles are looked for, and again at each eightfold; speed only


@lru_cache(maxsize=32)
def searched(numerics: Numerics, expr: Expr, over: tuple[Unknown, ...]) -> list[Point]:
    """Return every global maximiser of a formula in numbers. Raises `NoEnclosure` if it cannot be bounded."""
    if len(over) == 1 and (places := holes(expr, over[0])):
        return _round_holes(numerics, expr, over[0], places)
    return _within_horizons(numerics, expr, over)


def _round_holes(numerics: Numerics, expr: Expr, x: Unknown, places: list[Expr]) -> list[Point]:
    """Search the stretch round each hole with the origin there, since doubles come closest to 0."""
    places = sorted(places, key=cmp_to_key(partial(compare, numerics)))
    ends = [x.lower, *(a + (b - a) * OFF_CENTRE for a, b in pairwise(places)), x.upper]
    peaks = []
    for at, (lower, upper) in zip(places, pairwise(ends), strict=True):
        offset = Unknown.on(x.name, lower - at, upper - at)
        for point in _within_horizons(
            numerics, _multiplied_out(substitute(expr, {x: at + offset})), (offset,), punctured=True
        ):
            peaks.append(Peak({x: at + point[offset]}, substitute(expr, {x: at + point[offset]})))
    return tied(numerics, expr, [x], [peak.point for peak in _highest(numerics, peaks, [x])])


def _multiplied_out(expr: Expr) -> Expr:
    """Write 1 - (1 + u)² as -u (2 + u), which keeps its digits near the origin."""

    def factored(node: Expr) -> Expr | None:
        held = unknowns(node)
        is_polynomial = node.is_Add and held and symbols(node) == held and degree(node, held)
        return (
            in_lowest_terms(node) if is_polynomial and substitute(node, dict.fromkeys(held, S.Zero)) is S.Zero else None
        )

    return transform(expr, factored)


def _within_horizons(numerics: Numerics, expr: Expr, over: tuple[Unknown, ...], punctured: bool = False) -> list[Point]:
    for horizon in horizons(expr):
        search = Search(expr, over, horizon, punctured)
        best = _settled(numerics, expr, over, search)
        if not best:
            _refuse_poles(expr, over, search.suspects())
        if not search.is_higher_beyond():
            if not best:
                raise _out_of_reach(search, over)
            return tied(numerics, expr, over, best)
    raise OutOfReach(
        f"the function still rises at the search's horizon, {horizon:.0e}-fold from 1, so it may have no maximum"
    )


def _settled(numerics: Numerics, expr: Expr, over: tuple[Unknown, ...], search: Search) -> list[Point]:
    """Return the highest points within the horizon, or none if the search meets a limit first."""
    look = FIRST_LOOK
    concave = not any(y.discrete for y in over) and any(is_log_concave(f, set(xs)) for f, xs in search.charts)
    for clusters in search.rounds():
        if concave and search.height > -np.inf:
            concave = False
            for box in search.boxes_round_a_summit():  # a strict local maximum of a concave function is its only one
                with suppress(Unsettled):
                    return [local_peak(expr, Box(over, box))]
        if search.has_escaped:
            break
        if search.work > look:
            look *= 8
            _refuse_poles(expr, over, search.suspects())
        spare = SPARE_CREASES if search.is_stuck or search.ceilings.max() < search.height + NEARLY_DONE else 0
        with suppress(Unsettled):
            boxes = [Box(over, ends, spare) for ends in clusters]
            if peaks := [peak for box in boxes for peak in _peaks(numerics, expr, box, search.is_stuck)]:
                best = _highest(numerics, peaks, over)
                _check_ends(numerics, expr, over, best[0], search.suspects()[0])
                return [peak.point for peak in best]
    return []


def _peaks(numerics: Numerics, expr: Expr, box: Box, may_zoom: bool) -> list[Peak]:
    """A peak that is narrower than the spacing of doubles is searched for again, about an origin beside it."""
    try:
        return peaks_in(numerics, expr, box)
    except Unsettled:
        widths = box.ends.hi - box.ends.lo
        blurred = widths < BLURRED * abs(box.ends).lo
        if not (may_zoom and np.isfinite(widths).all() and blurred.any()):
            raise
    moved: Point = {}
    for j, y in enumerate(box.over):
        lo, hi = float(box.ends.lo[j]), float(box.ends.hi[j])
        origin = simplest(lo, hi, 17) if blurred[j] else S.Zero
        lower, upper = (
            decided(largest([y.lower, S(Fraction(lo))])),
            decided(largest([y.upper, S(Fraction(hi))], Smaller)),
        )
        origin = floor(origin) if y.discrete else origin
        moved[y] = origin + Unknown.on(y.name, lower - origin, upper - origin, y.discrete)
    listed = (fold for fold in parts(expr, Fold) if fold.rows.entries is not None)
    short = {fold: fold.unrolled() for fold in listed if len(fold.rows.counts) <= MOST_ROWS}
    offsets = tuple(y for at in moved.values() for y in unknowns(at))
    near = substitute(substitute(expr, short), moved)
    for offset in (y for y in offsets if not y.discrete):
        near = stepwise(near, offset)
    found = searched(numerics, near, offsets)
    points = [{y: substitute(at, offset) for y, at in moved.items()} for offset in found]
    return [Peak(point, substitute(expr, point)) for point in points]


def _highest(numerics: Numerics, peaks: Sequence[Peak], over: Sequence[Unknown]) -> list[Peak]:
    distinct: list[Peak] = []
    for peak in highest(numerics, [(peak, peak.height) for peak in peaks]):
        if all(any(compare(numerics, peak.point[y], other.point[y], 40) for y in over) for other in distinct):
            distinct.append(peak)
    return distinct


def tied(numerics: Numerics, expr: Expr, over: Sequence[Unknown], points: list[Point]) -> list[Point]:
    """Return points whose heights cannot be told apart, if they are shown to be equal."""
    if len(points) > 1 and any(contains(value, Pending) for point in points for value in point.values()):
        first, *others = ([float(numerics.ball(point[y], 17)) for y in over] for point in points)
        if not all(is_symmetric(expr, over, first, other) for other in others):
            places = " and at ".join(", ".join(f"{x:.8g}" for x in at) for at in [first, *others][:4])
            raise OutOfReach(
                f"the maxima at {places} agree in height to the limit of {TIE_DIGITS} digits. "
                "They may be a tie, but no symmetry shows it"
            )
    return points


def _refuse_poles(expr: Expr, over: Sequence[Unknown], points: Iterable[Interval]) -> None:
    for point in points:
        for y, line in lines_through(expr, over, point):
            for approach in poles(line, y):
                raise unbounded(approach)


def _check_ends(numerics: Numerics, expr: Expr, over: Sequence[Unknown], top: Peak, near: Interval) -> None:
    """Look past the horizon, along each axis through the maximum."""
    for y, line in lines_through(expr, over, near):
        for approach in ends_of(y):
            limit = approach.limit(line)
            if limit is oo:
                raise unbounded(approach)
            if limit is not None and limit is not S.Zero and compare(numerics, limit, top.height, 40) > 0:
                raise OutOfReach(f"the function is higher {approach} than at any maximum within the search's horizon")


def _names(ys: Iterable[Unknown]) -> str:
    """A variable that the toolkit made is named by the declared ones that it comes from."""
    return ", ".join(dict.fromkeys(name for y in ys for name in _declared_names(y)))


def _declared_names(y: Unknown) -> list[str]:
    if not isinstance(y, Variable) or not y.hidden:
        return [y.name]
    return [name for source in y.sources or y.parents for name in _declared_names(source)]


def _out_of_reach(search: Search, over: Sequence[Unknown]) -> OutOfReach:
    if search.has_escaped:
        return OutOfReach(
            f"the function is highest at the search's horizon, {search.horizon:.0e}, so it may have no maximum"
        )
    names = _names(y for y, far in zip(over, search.unconfined, strict=True) if far)
    why = (
        f"Extreme values of {names} are not ruled out: there may be no maximum, or a bounded range may settle it"
        if names
        else "The function may be flat at its top, or have too many unknowns"
    )
    among = _names(over)
    return OutOfReach(f"no maximum over {among} was shown to be global within the limit of {search.limit}. {why}")
