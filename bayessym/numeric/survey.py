"""A rough table of a density over all of its mass, from which modes and shortest intervals are then refined."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb
from sympy import Expr

from bayessym.algebra.balls import log2, precision, whole_limbs
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown
from bayessym.errors import OutOfReach
from bayessym.numeric.charts import UNIT, End, from_ball
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.roots import polish

BITS = 512  # enough to tell the points of the table apart


@dataclass
class Run:
    """Points between two edges or kinks, the density at each, and the mass from the start of the run."""

    lower: End | None
    upper: End | None
    xs: list[arb]
    heights: list[arb]
    masses: list[arb]


def survey(numerics: Numerics, density: Expr, q: Unknown, points: int = 80, heights: Expr | None = None) -> list[Run]:
    """The points follow `density`. `heights` is what to tabulate at them, if that is something else."""
    shown = density if heights is None else heights
    runs = []
    saved, numerics.hook_digits = numerics.hook_digits, 4.0
    try:
        with precision(BITS):
            whole = numerics.located([Area(density, q)], 4, {})
            for segment in whole.parts:
                if segment.sizes[0].is_zero():
                    continue
                spans, marks, _ = segment.windows([segment.sizes[0] * 1e-7])
                chart, us = (
                    segment.chart,
                    {u for u in segment.profile.us if abs(u) < 40 * UNIT or spans[0][0] <= u <= spans[-1][1]},
                )
                for start, stop in spans:
                    us |= {start + (stop - start) * j // (points // 2) for j in range(points // 2)}
                for mark in marks[:6]:
                    us |= {
                        mark.at + int(mark.width * 2**60 * j * 24 / points) * (UNIT >> 60)
                        for j in range(-points // 6, points // 6 + 1)
                    }
                kinks = sorted(
                    ((from_ball(u), k) for k in whole.kinks if (u := chart.inverse(k())) is not None),
                    key=lambda pair: pair[0],
                )
                cuts = [(-math.inf, chart.lower), *kinks, (math.inf, chart.upper)]
                for (start, lower), (stop, upper) in zip(cuts, cuts[1:], strict=False):
                    inside = {u for u in us if start < u < stop and spans[0][0] - UNIT <= u <= spans[-1][1] + UNIT}
                    if isinstance(start, int) and isinstance(stop, int):
                        inside |= {start + (stop - start) * j // 1000 for j in (1, 500, 999)}
                    else:
                        inside |= {
                            end + side * (UNIT >> 30) for end, side in ((start, 1), (stop, -1)) if isinstance(end, int)
                        }
                    pairs = [chart.exact_point(u, BITS - 64) for u in sorted(inside)]
                    xs = [x for x, _ in pairs]
                    values = [numerics.ball(shown, 5, {q: x}).mid() for x in xs]
                    weights, masses, order = (
                        [h * s for h, (_, s) in zip(values, pairs, strict=True)],
                        [arb(0)],
                        sorted(inside),
                    )
                    for j in range(1, len(xs)):
                        masses.append(
                            masses[-1] + (weights[j - 1] + weights[j]) * ((order[j] - order[j - 1]) / UNIT / 2)
                        )
                    if xs:
                        runs.append(Run(lower, upper, xs, values, masses))
    finally:
        numerics.hook_digits = saved
    return runs


@dataclass
class Summit:
    """A local maximum: at an edge, approached from `side`, or else at `at`."""

    edge: End | None
    side: int
    at: Callable[[float], arb]
    flat: bool = False


def inward(edge: End, side: int, scale: arb, digits: float) -> arb:
    with precision(whole_limbs(3.4 * digits + 128 + max(0, log2(edge()) - log2(scale)))):
        return (edge() + side * scale * arb(10) ** -digits).mid()


def edge_ball(edge: End, digits: float) -> arb:
    with precision(whole_limbs(3.4 * digits + 128)):
        return edge()


def summits(numerics: Numerics, density: Expr, q: Unknown, runs: Sequence[Run]) -> list[Summit]:
    """Return every local maximum that may be the highest."""
    top, found = max(height for run in runs for height in run.heights), []
    for run in runs:
        with precision(BITS):
            xs, heights, width = (
                list(run.xs),
                list(run.heights),
                (run.xs[-1] - run.xs[0] + abs(run.xs[0]) * 1e-30).mid(),
            )
            for edge, side in ((run.lower, 1), (run.upper, -1)):
                if edge is not None:
                    j = 0 if side > 0 else len(xs)
                    x = inward(edge, side, abs(xs[j - (side < 0)] - edge()).mid(), 12)
                    xs.insert(j, x)
                    heights.insert(j, numerics.ball(density, 5, {q: x}).mid())

        def rises(x: arb, scale: arb, digits: float = 25) -> int:
            slope = numerics.slope(density, q, scale, digits, {q: x})
            return 1 if slope > 0 else -1 if slope < 0 else 0

        # Heights that agree to the digits of the table say nothing about their order, so they count as one hill.
        hills, j = [], 0
        while j < len(xs):
            k = j
            while k + 1 < len(xs) and abs(heights[k + 1] - heights[j]) <= 3e-5 * heights[j]:
                k += 1
            if (
                (j == 0 or heights[j - 1] < heights[j])
                and (k == len(xs) - 1 or heights[k + 1] < heights[k])
                and heights[j] > 0.3 * top.min(max(heights))
                and (heights[j] > 0.3 * top or j == 0 or k == len(xs) - 1)
            ):
                hills.append((j, k))
            j = k + 1
        for j, k in hills:
            low, high = xs[max(j - 1, 0)], xs[min(k + 1, len(xs) - 1)]
            with precision(BITS):
                signs = [
                    rises(x, (abs(x - e()) if e and at_end else high - low).mid()) if at_end else side
                    for x, e, at_end, side in ((low, run.lower, j == 0, 1), (high, run.upper, k == len(xs) - 1, -1))
                ]
            if signs[0] > 0 > signs[1]:
                found.append(
                    Summit(
                        None, 0, lambda digits, low=low, high=high: _stationary(numerics, density, q, low, high, digits)
                    )
                )  # type: ignore[misc]
            for edge, side, sign in ((run.lower, 1, signs[0]), (run.upper, -1, signs[1])):
                if sign * side <= 0:
                    if edge is None:
                        raise OutOfReach("the density keeps rising toward infinity, so it has no highest point")
                    found.append(
                        Summit(
                            edge, side, lambda digits, e=edge, s=side, w=width: inward(e, s, w, digits + 10), sign == 0
                        )
                    )  # type: ignore[misc]
    return found


def _stationary(numerics: Numerics, density: Expr, q: Unknown, low: arb, high: arb, digits: float) -> arb:
    with precision(BITS):
        scale = ((high - low) / 2).mid()
        for _ in range(9):
            middle = ((low + high) / 2).mid()
            slope = numerics.slope(density, q, scale, 8, {q: middle})
            if slope.contains(0):
                low = high = middle
                break
            low, high = (middle, high) if slope > 0 else (low, middle)
        start = ((low + high) / 2).mid()
    return polish(
        lambda x, more: [numerics.slope(density, q, scale, more + 2, {q: x[0]})], [start], [scale], digits + 1
    )[0]


def shortest(runs: Sequence[Run], mass: float) -> list[tuple[arb, arb, arb]]:
    """Return the intervals with this mass that are about as short as any nearby, and a scale for each."""
    with precision(BITS):
        xs, cumulative, total = [], [], arb(0)
        for run in runs:
            xs += run.xs
            cumulative += [total + m for m in run.masses]
            total = cumulative[-1]
        shares = np.array([float(c / total) for c in cumulative])

        def place(share: float) -> arb:
            j = min(max(int(np.searchsorted(shares, share)), 1), len(xs) - 1)
            gap = shares[j] - shares[j - 1]
            return (
                xs[j - 1] + (xs[j] - xs[j - 1]) * float(min(max((share - shares[j - 1]) / gap, 0), 1) if gap else 0)
            ).mid()

        starts = (1 - mass) * (1 - np.cos(np.linspace(0, np.pi, 401))) / 2
        pairs = [(place(start), place(start + mass)) for start in starts]
        least = min((b - a).mid() for a, b in pairs)
        widths = np.array([min(float((b - a) / least), 1e9) for a, b in pairs])
        near = np.flatnonzero(widths < 1.03)
        valleys = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
        return [(*pairs[valley[np.argmin(widths[valley])]], (least / 4).mid()) for valley in valleys]
