"""A rough table of a density over all of its mass, from which modes and shortest intervals are then refined."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from flint import arb
from sympy import Expr

from bayessym.algebra.balls import log2, precision, whole_limbs
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown
from bayessym.errors import OutOfReach
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.charts import UNIT, End, position
from bayessym.numeric.nested.segment_sums import Segment
from bayessym.numeric.proofs.single_integral import relocated
from bayessym.numeric.search.roots import polish

BITS = 512  # enough to tell the points of the table apart
DEPTH = math.log(1e7)  # the table leaves out this share of the mass, as a log
POLE_PROBES = (10, 20, 40)  # an edge is probed at 10^-n of its run; a pole that only shows nearer is missed


@dataclass
class Run:
    """Points between two edges or kinks, the density at each, and the mass from the start of the run."""

    lower: End | None
    upper: End | None
    xs: list[arb]
    heights: list[arb]
    masses: list[arb]
    follows_kink: bool = False  # the density is continuous from the run before


@np.errstate(all="ignore")
def survey(numerics: Numerics, density: Expr, q: Unknown, points: int = 80, heights: Expr | None = None) -> list[Run]:
    """The points follow `density`. `heights` is what to tabulate at them, if that is something else."""
    shown = density if heights is None else heights
    with numerics.quadrature.roughly(), precision(BITS):
        whole = relocated(numerics.quadrature.located([DefiniteIntegral(density, q)], 4, {}), DEPTH)
        return [
            run
            for segment in whole.segments
            if not segment.sizes[0].is_zero()
            for run in _runs(segment, points, lambda x: numerics.ball(shown, 5, {q: x}).mid())
        ]


def _positions(segment: Segment, points: int) -> list[int]:
    """Spread points over each window, and more closely over each peak."""
    spans, marks, _ = segment.windows([segment.sizes[0] * math.exp(-DEPTH)])
    us = set(segment.profile.us)
    for start, stop in spans:
        us |= {start + (stop - start) * j // (points // 2) for j in range(points // 2)}
    for mark in marks[:6]:
        us |= {mark.at + position(mark.width * j * 24 / points) for j in range(-points // 6, points // 6 + 1)}
    return sorted(u for u in us - segment.profile.blind if spans[0][0] - UNIT <= u <= spans[-1][1] + UNIT)


def _runs(segment: Segment, points: int, height: Callable[[arb], arb]) -> Iterator[Run]:
    us, chart = _positions(segment, points), segment.chart
    kinks = [(u, kink) for u, kink in segment.kinks() if us[0] < u < us[-1]]
    cuts = [(us[0] - 1, chart.lower), *kinks, (us[-1] + 1, chart.upper)]
    for j, ((start, lower), (stop, upper)) in enumerate(itertools.pairwise(cuts)):
        inside = us[bisect.bisect(us, start) : bisect.bisect_left(us, stop)]
        if kinks:
            hair = (stop - start) >> 30
            inside = sorted({*inside, start + hair, (start + stop) // 2, stop - hair})
        xs, slopes = zip(*(chart.exact_point(u, BITS - 64) for u in inside), strict=True)
        values = [height(x) for x in xs]
        weights = [value * slope for value, slope in zip(values, slopes, strict=True)]
        strips = ((weights[i] + weights[i + 1]) * ((inside[i + 1] - inside[i]) / UNIT / 2) for i in range(len(xs) - 1))
        yield Run(lower, upper, list(xs), values, list(itertools.accumulate(strips, initial=arb(0))), j > 0)


@dataclass
class Summit:
    """A local maximum: at an edge, approached from `side`, or else at `at`."""

    edge: End | None
    side: int
    at: Callable[[float], arb]
    flat: bool = False


@dataclass(frozen=True)
class _Curve:
    """A density as a function of q."""

    numerics: Numerics
    density: Expr
    q: Unknown

    def slope(self, at: arb, scale: arb, digits: float) -> arb:
        return self.numerics.slope(self.density, self.q, scale, digits, {self.q: at})


def inward(edge: End, side: int, scale: arb, digits: float) -> arb:
    with precision(whole_limbs(3.4 * digits + 128 + max(0, log2(edge()) - log2(scale)))):
        return (edge() + side * scale * arb(10) ** -digits).mid()


def edge_ball(edge: End, digits: float) -> arb:
    with precision(whole_limbs(3.4 * digits + 128)):
        return edge()


def grows_without_bound(numerics: Numerics, density: Expr, q: Unknown, probes: Sequence[arb]) -> bool:
    """Whether a density rises by ever larger steps at the `POLE_PROBES` of a point, as a power or a logarithm does."""
    with precision(BITS):
        far, near, nearer = (numerics.ball(density, 10, {q: probe}) for probe in probes)
        return bool(nearer - near > near - far > 0)


def unbounded_edges(numerics: Numerics, density: Expr, q: Unknown, runs: Sequence[Run]) -> list[End]:
    """Return the edges at which the density has a pole."""
    found: list[End] = []
    for run in runs:
        for edge, side, nearest in ((run.lower, 1, run.xs[-1]), (run.upper, -1, run.xs[0])):
            if edge is not None and edge not in found:
                with precision(BITS):
                    scale = abs(nearest - edge()).mid()
                    probes = [inward(edge, side, scale, digits) for digits in POLE_PROBES]
                found += [edge] if grows_without_bound(numerics, density, q, probes) else []
    return found


def summits(numerics: Numerics, density: Expr, q: Unknown, runs: Sequence[Run]) -> list[Summit]:
    """Return every local maximum that may be the highest."""
    top = max(height for run in runs for height in run.heights)
    found: list[Summit] = []
    with precision(BITS):
        for j, run in enumerate(runs):
            before = runs[j - 1] if run.follows_kink else None
            after = runs[j + 1] if j + 1 < len(runs) and runs[j + 1].follows_kink else None
            xs, heights = list(run.xs), list(run.heights)
            for edge, side, beyond in ((run.lower, 1, before), (run.upper, -1, after)):
                if edge is not None and beyond is None:
                    x = inward(edge, side, abs(xs[0 if side > 0 else -1] - edge()).mid(), 12)
                    xs.insert(0 if side > 0 else len(xs), x)
                    heights.insert(0 if side > 0 else len(heights), numerics.ball(density, 5, {q: x}).mid())
            for first, last in _hills(heights):
                starts, stops = first == 0, last == len(xs) - 1
                rivals = [
                    *(before.heights[-2:] if starts and before else ()),
                    *(after.heights[:2] if stops and after else ()),
                ]
                at_edge = (starts and not before) or (stops and not after)  # where it may yet rise without bound
                if at_edge or (heights[first] > 0.3 * top and not any(h > 1.0001 * heights[first] for h in rivals)):
                    low, high = xs[max(first - 1, 0)], xs[min(last + 1, len(xs) - 1)]
                    found += _climb(_Curve(numerics, density, q), run, (low, high), (starts, stops))
    return found


def _hills(heights: Sequence[arb]) -> Iterator[tuple[int, int]]:
    """Heights that agree to the digits of the table say nothing about their order, so they count as one hill."""
    first, end = 0, len(heights) - 1
    while first <= end:
        last = first
        while last < end and abs(heights[last + 1] - heights[first]) <= 3e-5 * heights[first]:
            last += 1
        rises, falls = (
            first == 0 or heights[first - 1] < heights[first],
            last == end or heights[last + 1] < heights[last],
        )
        if rises and falls and heights[first] > 0:
            yield first, last
        first = last + 1


def _climb(curve: _Curve, run: Run, bracket: tuple[arb, arb], at_ends: tuple[bool, bool]) -> Iterator[Summit]:
    """A hill's top is between its neighbours, unless the density rises toward an end of the run."""
    (low, high), inwards = bracket, []
    width = (run.xs[-1] - run.xs[0] + abs(run.xs[0]) * 1e-30).mid()
    for x, edge, side, at_end in zip(bracket, (run.lower, run.upper), (1, -1), at_ends, strict=True):
        scale = abs(x - edge()) if edge else high - low
        slope = side * curve.slope(x, scale.mid(), 25) if at_end else arb(1)
        inwards.append(slope > 0)
        if not slope > 0:
            if edge is None:
                raise OutOfReach("the function still rises where the survey of it ends, so it may have no maximum")
            yield Summit(edge, side, partial(_beside, edge, side, width), slope.contains(0))
    if all(inwards):
        yield Summit(None, 0, lru_cache(maxsize=16)(partial(_stationary, curve, low, high)))


def _beside(edge: End, side: int, width: arb, digits: float) -> arb:
    return inward(edge, side, width, digits + 10)


def _stationary(curve: _Curve, low: arb, high: arb, digits: float) -> arb:
    with precision(BITS):
        scale = ((high - low) / 2).mid()
        for _ in range(9):
            middle = ((low + high) / 2).mid()
            slope = curve.slope(middle, scale, 8)
            if slope.contains(0):
                low = high = middle
                break
            low, high = (middle, high) if slope > 0 else (low, middle)
        start = ((low + high) / 2).mid()
    return polish(lambda x, more: [curve.slope(x[0], scale, more + 2)], [start], [scale], digits + 1)[0]
