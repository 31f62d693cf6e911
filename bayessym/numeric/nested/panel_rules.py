"""The rules for a located stretch.

A bell gets the trapezoid rule, which converges geometrically on it. Anything else, and a bell on which that fails, gets
Gauss-Legendre panels.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from flint import arb, ctx

from bayessym.algebra.arrays import Balls, Indices
from bayessym.algebra.balls import log2, precision, whole_limbs
from bayessym.numeric.nested.charts import UNIT, Chart, End, as_ball, exp, position
from bayessym.numeric.nested.frames import Family
from bayessym.numeric.nested.line_probes import Mark

LN2 = math.log(2)


def nats(size: arb, tolerance: arb) -> float:
    """The log of a ratio of magnitudes, either of which may be far beyond the range of floats."""
    if size.is_zero() or tolerance.is_zero():
        return -math.inf if size.is_zero() else math.inf
    return log2(size.abs_upper() / tolerance.abs_upper()) * LN2


@lru_cache(maxsize=256)
def legendre(n: int, bits: int) -> tuple[Balls, Balls]:
    with precision(bits):
        half = [arb.legendre_p_root(n, k, weight=True) for k in range((n + 1) // 2)]
        pairs = [(-x, w) for x, w in half[: n // 2]] + half[::-1]
    return np.array([x for x, _ in pairs], dtype=object), np.array([w for _, w in pairs], dtype=object)


@lru_cache(maxsize=32)
def _counting(n: int) -> Balls:
    return np.array([arb(j + 0.5) for j in range(n)], dtype=object)


@dataclass
class Panel:
    """A stretch of a chart, and its family of rules."""

    chart: Chart
    rule: Family
    start: int
    stop: int
    guess: float  # how many nodes it should take at a depth of 80
    ends: tuple[End | None, End | None] = (None, None)  # where the panel starts or stops exactly at a value of x
    bell: Mark | None = None
    stretch: float = 0.0  # if set, u = bell.at + stretch sinh t
    marks: Sequence[Mark] = ()
    phase: float = 0.0  # shifts the trapezoid rule's nodes, in steps

    def size(self, n: float) -> int:
        """Round up to an even number, and for Gauss-Legendre to one of few, so that few tables are needed."""
        step = 2 if self.rule == "trapezoid" else 2 << max(0, int(n).bit_length() - 6)
        return step * math.ceil(n / step)

    def expected(self, depth: float) -> float:
        """A Gaussian needs nodes in proportion to the root of the depth, and a nearby pole to the depth itself."""
        growth = 0.8 if self.rule == "gauss" or self.stretch else 0.55
        return self.guess * ((depth + 3) / 83) ** growth + 2

    def span(self) -> tuple[float, float]:
        assert self.bell is not None
        ends = ((end - self.bell.at) / UNIT for end in (self.start, self.stop))
        low, high = (math.asinh(end / self.stretch) if self.stretch else end for end in ends)
        return low, high

    def coordinates(self, n: int, which: slice | Indices) -> tuple[Balls, Balls | arb]:
        """Return the nodes and the weights in u, or for a direct rule in x."""
        if self.rule == "trapezoid":
            assert self.bell is not None
            low, high = self.span()
            step = arb((high - low) / (n - 1))
            shift = (n // 2 * 0.618034 + n / 2 + self.phase) % 1  # so that rules of different sizes share no nodes
            t = (arb(low) - step * shift) + step * _counting(1 << n.bit_length())[:n][which]
            if not self.stretch:
                return as_ball(self.bell.at) + t, step
            rise = exp(t)
            fall, rise = arb(self.stretch / 2) / rise, arb(self.stretch / 2) * rise
            return as_ball(self.bell.at) + (rise - fall), step * (rise + fall)
        start, stop = self.limits()
        nodes, weights = legendre(n, max(whole_limbs(ctx.prec), 192))
        half = (stop - start) / 2
        return (start + half) + half * nodes[which], half * weights[which]

    def limits(self) -> tuple[arb, arb]:
        """Return the ends in u, or for a direct rule in x."""
        return self._limit(self.ends[0], self.start), self._limit(self.ends[1], self.stop)

    def _limit(self, end: End | None, u: int) -> arb:
        if self.rule == "direct":
            return end() if end else self.chart.points(as_ball(u))[0]
        inside = self.chart.inverse(end()) if end else None
        return as_ball(u) if inside is None else inside

    def nodes(self, n: int, which: slice | Indices) -> tuple[Balls, Balls | arb]:
        """Return the nodes and the weights in x."""
        at, weights = self.coordinates(n, which)
        if self.rule == "direct":
            return at, weights
        xs, slopes = self.chart.points(at)
        return xs, weights * slopes


def bell_panel(chart: Chart, start: int, stop: int, marks: Sequence[Mark], may_be_direct: bool) -> Panel | None:
    """Return one panel for a whole window, unless it holds something too narrow for that."""
    main = marks[0]
    if may_be_direct and (direct := _direct(chart, start, stop, marks)):
        return direct
    reach = max(main.at - start, stop - main.at) / UNIT / main.width
    stretch = 0.0 if reach < 18 else main.width * min(max(140 / reach, 2.0), 6.0)
    panel = Panel(chart, "trapezoid", start, stop, 0.0, bell=main, stretch=stretch, marks=marks)
    low, high = panel.span()
    # A bump of width w needs about 13 nodes to each w at 30 digits if it has a pole beside it, and 2 if it is Gaussian.
    pace = [mark.width / math.hypot(stretch, (mark.at - main.at) / UNIT) if stretch else mark.width for mark in marks]
    if min(pace) < 0.2 * pace[0]:
        return None
    panel.guess = (high - low) / min(pace[0], 3 * min(pace)) * (3.6 if stretch else 2.3)
    if stretch or not chart.is_line:  # in a logarithm, a density is seldom analytic farther than π/4 from the axis
        panel.guess = max(panel.guess, (high - low) * (18 if stretch or not (chart.lower and chart.upper) else 9))
    return panel


def _direct(chart: Chart, start: int, stop: int, marks: Sequence[Mark]) -> Panel | None:
    """Where the mass runs up against a smooth end, a logarithmic chart only makes work."""
    if chart.is_line or stop - start > position(2000):
        return None
    (low, _), (high, _) = (chart.points(as_ball(u)) for u in (start, stop))
    width = high - low
    ends: list[End | None] = [None, None]
    for side, (end, x) in enumerate(((chart.lower, low), (chart.upper, high))):
        if end and abs(x - end()) < 0.05 * width:
            if end.singular and abs(x - end()) < 0.004 * width:
                return None
            ends[side] = None if end.singular else end
    scales = [float(chart.points(as_ball(mark.at))[1] / width) * mark.width for mark in marks]
    if ends == [None, None] or not min(scales) > 0.004:
        return None
    share = min(max(float((chart.points(as_ball(marks[0].at))[0] - low) / width), 0.08), 0.92)
    guess = 14 + 7 * math.sqrt(share * (1 - share)) / scales[0]  # the nodes crowd toward the ends
    return Panel(chart, "direct", start, stop, guess, (ends[0], ends[1]), marks=marks)


def graded(
    chart: Chart, start: int, stop: int, marks: Sequence[Mark], kinks: Sequence[tuple[int, End]] = ()
) -> Iterator[Panel]:
    """Cut a window at its kinks, and into panels that grow with the distance from each narrow thing."""
    cuts = [(start, None), *(kink for kink in kinks if start < kink[0] < stop), (stop, None)]
    waiting = [(*a, *b, list(marks)) for a, b in itertools.pairwise(cuts)][::-1]
    while waiting:
        low, low_end, high, high_end, near = waiting.pop()
        length = (high - low) / UNIT

        def room(mark: Mark, low: int = low, high: int = high) -> float:
            return 12 * mark.width + 4 * max(low - mark.at, mark.at - high, 0) / UNIT

        worst = min(near, key=room)
        if length <= room(worst):
            guess = 92 / max(2 * math.asinh(0.7 * room(worst) / max(length, 1e-300)), 1.8)
            yield Panel(chart, "gauss", low, high, guess, (low_end, high_end))
            continue
        near = [mark for mark in near if room(mark) < length]
        if low + position(5 * worst.width) < worst.at < high - position(5 * worst.width):
            cut = worst.at
        elif worst.at - low < high - worst.at:
            cut = low + position(min(0.9 * room(worst), length / 2))
        else:
            cut = high - position(min(0.9 * room(worst), length / 2))
        waiting += [(cut, None, high, high_end, near), (low, low_end, cut, None, near)]


def halves(panel: Panel) -> list[Panel]:
    if panel.rule != "gauss":
        return list(graded(panel.chart, panel.start, panel.stop, [replace(m, width=m.width / 2) for m in panel.marks]))
    middle = (panel.start + panel.stop) // 2
    return [
        replace(panel, stop=middle, ends=(panel.ends[0], None), guess=0.8 * panel.guess),
        replace(panel, start=middle, ends=(None, panel.ends[1]), guess=0.8 * panel.guess),
    ]
