"""Where a shortest interval may lie, from a rough table of a distribution. The caller then refines each place.

Slide an interval of mass m along the distribution, with Q the quantile function and f the density. Its width
Q(t + m) - Q(t) has the slope 1/f(b) - 1/f(a). So it is least where the two ends have one density, or where an end
rests on an *anchor*: an atom, or an edge or kink of the density.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from bayessym.algebra.balls import precision
from bayessym.numeric.search.survey import BITS, Run

# The table is only good to a few digits. These say how far from the shortest a place may seem, and still be tried.
MASS_SLACK = 0.006
WIDTH_SLACK = 1.03
VALLEY_SLACK = 1.3  # a valley is placed by the densities, and its width read off the cdf
LEVEL = 1e-4  # densities that differ by a smaller share are not told apart
SLIDES = 401  # positions of the interval
ATOM = arb("inf")  # the density at an atom


@dataclass(frozen=True)
class Anchored:
    """The interval whose lower (`side` 1) or upper (`side` -1) end is an anchor, with about `start` below it."""

    anchor: int
    side: int
    start: float


@dataclass(frozen=True)
class Valley:
    """An interval that is about as short as any near it. The true one has from `first` to `last` below it."""

    ends: tuple[arb, arb]
    first: float
    last: float
    at_atom: bool  # an end is on an atom, where it has no slope to level


class Sketch:
    """A distribution as points in rising order, with the density and the cdf at each. An atom stands twice."""

    def __init__(self, runs: Sequence[Run], atoms: Sequence[tuple[arb, float]], continuous_mass: float) -> None:
        with precision(BITS):
            totals = list(itertools.accumulate((run.masses[-1] for run in runs), initial=arb(0)))
            self.xs = [x for run in runs for x in run.xs]
            self.heights = [height for run in runs for height in run.heights]
            shares = [(start + m) / totals[-1] for run, start in zip(runs, totals, strict=False) for m in run.masses]
            self.cdf = continuous_mass * np.array([float(share) for share in shares])
            for at, mass in atoms:
                j, before = self._index(at), self._cdf_at(at, 1)
                self.xs[j:j], self.heights[j:j] = [at.mid()] * 2, [ATOM] * 2
                self.cdf = np.concatenate([self.cdf[:j], [before, before + mass], self.cdf[j:] + mass])

    def _index(self, x: arb) -> int:
        return sum(point < x.mid() for point in self.xs)

    def _cdf_at(self, x: arb, side: int) -> float:
        """The mass below a point: without its own if `side` is 1, and else with it."""
        j = self._index(x)
        if j + 1 < len(self.xs) and self.heights[j] is ATOM and self.xs[j] == x.mid():
            return float(self.cdf[j + (side < 0)])
        if j in (0, len(self.xs)):
            return float(self.cdf[-1]) if j else 0.0
        along = float((x.mid() - self.xs[j - 1]) / (self.xs[j] - self.xs[j - 1]))
        return float(self.cdf[j - 1] + along * (self.cdf[j] - self.cdf[j - 1]))

    def _point(self, share: float) -> tuple[arb, arb]:
        """The quantile at a share, and the density there."""
        j = min(max(int(np.searchsorted(self.cdf, share)), 1), len(self.xs) - 1)
        gap = self.cdf[j] - self.cdf[j - 1]
        along = float(min(max((share - self.cdf[j - 1]) / gap, 0), 1)) if gap else 0.0
        x = (self.xs[j - 1] + (self.xs[j] - self.xs[j - 1]) * along).mid()
        heights = [height for height in self.heights[j - 1 : j + 1] if height is not ATOM]
        return x, (heights[0] + (heights[-1] - heights[0]) * along).mid() if heights else ATOM

    def _width(self, start: float, mass: float) -> arb:
        return (self._point(start + mass)[0] - self._point(start)[0]).mid()

    def places(self, anchors: Sequence[arb], mass: float) -> tuple[list[Anchored], list[Valley], arb]:
        """Return the anchored intervals and the valleys that may be the shortest, and about how wide that is."""
        slack = MASS_SLACK * min(1.0, 10 * mass, 10 * (1 - mass))
        with precision(BITS):
            starts = (1 - mass) * (1 - np.cos(np.linspace(0, np.pi, SLIDES))) / 2
            bound = WIDTH_SLACK * min(self._width(max(t - slack, 0), mass + 2 * slack) for t in starts)

            def may_be_shortest(start: float, slack_in_width: float = 1.0) -> bool:
                return (
                    -slack <= start <= 1 - mass + slack
                    and not self._width(start + slack, mass - 2 * slack) > bound * slack_in_width
                )

            resting = (
                Anchored(j, side, self._cdf_at(at, side) - (mass if side < 0 else 0))
                for j, at in enumerate(anchors)
                for side in (1, -1)
            )
            valleys = self._valleys(starts, mass, slack)
            valleys = [v for v in valleys if may_be_shortest((v.first + v.last) / 2, VALLEY_SLACK)]
            return [one for one in resting if may_be_shortest(one.start)], valleys, bound.mid()

    def _valleys(self, starts: Sequence[float], mass: float, slack: float) -> list[Valley]:
        """Find where the width stops falling and begins to rise. It falls into the range, and rises out of it."""
        found = []
        falling: float | None = starts[0]
        for start in [*starts, None]:
            slope = 1 if start is None else _order(self._point(start)[1], self._point(start + mass)[1])
            if slope > 0 and falling is not None:
                rising = starts[-1] if start is None else start
                middle = (falling + rising) / 2
                ends = self._point(middle)[0], self._point(middle + mass)[0]
                at_atom = any(self._point(t + end)[1] is ATOM for t in (falling, rising) for end in (0, mass))
                found.append(Valley(ends, falling - slack, rising + slack, at_atom))
            falling = start if slope < 0 else None if slope > 0 else falling
        return found


def _order(a: arb, b: arb) -> int:
    if a is ATOM or b is ATOM:
        return (a is ATOM) - (b is ATOM)
    return (a > b * (1 + LEVEL)) - (b > a * (1 + LEVEL))
