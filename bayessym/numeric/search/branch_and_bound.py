"""Interval branch and bound: boxes that together hold every global maximiser (Hansen and Walster 2004, chapter 12).

A box X is dropped when log f cannot reach, anywhere in it, a height that is already attained. The bound is the lesser
of the plain interval value and the mean-value form  log f(c) + ∇log f(X)·(X - c).  It is also dropped when a partial
derivative keeps one sign on it, since every point then has a higher neighbour.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from sympy import Expr

from bayessym.algebra.arrays import Counts, Doubles, Indices, Truths
from bayessym.algebra.symbols import Unknown
from bayessym.numeric.arithmetic import intervals
from bayessym.numeric.arithmetic.intervals import LARGEST, TINY, Interval, exactly
from bayessym.numeric.search.enclosure import constant, enclosure, extent, on_log_scale
from bayessym.numeric.search.stationary import climb, climb_kinks

# Truth depends on these three. An open range is searched to a horizon some powers of ten past the square of the
# formula's own numbers. Farther out it is only probed, at these multiples of the horizon's log.
HORIZON_MARGIN, HORIZON_MOST = 20, 140
BEYOND = np.geomspace(1, 1e6, 400)[:, None]
# Only speed, and how often the search gives up, depend on the rest.
ROUNDS = 600
FEW_BOXES = 128  # NumPy takes no longer for this many boxes than for one
MOST_WORK = 2_000_000_000  # interval operations
MOST_BOXES = 400_000
MOST_CLUSTERS = 64
FAIRNESS = 0.01  # what each earlier cut takes off the score of a side, so that every side gets its turn
NOTICEABLE = 1e-6  # a relative rise in log f
LEVEL = 1e-15  # where log f varies by less than this on a box, cuts gain nothing
SUSPECTS = 3
RADII = (1e-4, 1e-6, 1e-2)  # of a box round a summit, in standard deviations
SMOOTH = 1e3  # where log f may vary by more than this on a box, its gradient is no guide to which side to cut


def horizons(expr: Expr) -> list[float]:
    """Return the horizon that a formula's numbers suggest, and the widest one."""
    return sorted({10.0 ** min(math.ceil(2 * extent(expr)) + HORIZON_MARGIN, HORIZON_MOST), 10.0**HORIZON_MOST})


class Search:
    """The search for the maxima of one function. Positive unknowns are on a log scale, and counts stay whole.

    If it is `punctured`, the function is known to vanish at the origin, and is searched only to 1/horizon from there.
    """

    def __init__(self, expr: Expr, over: Sequence[Unknown], horizon: float, punctured: bool = False) -> None:
        charted, inputs, logged = on_log_scale(expr, over)
        self.charts = {expr: tuple(over), charted: inputs}.items()  # the function in both kinds of coordinates
        self.f, self.logged = enclosure(charted, inputs), np.array(logged)
        self.whole = np.array([y.discrete for y in over])
        self.horizon, self.punctured = horizon, punctured
        ends = np.array([(*constant(y.lower), *constant(y.upper)) for y in over])
        self.own = Interval(ends[:, 0], ends[:, 3])
        self.range = self._charted(self.own)
        # Each end of the true range lies between those of `range` and `inner`.
        inner = self._charted(Interval(ends[:, 1], ends[:, 2]))
        self.inner = Interval(inner.lo + self._slack(inner.lo), inner.hi - self._slack(inner.hi))
        self.height, self.best = -math.inf, self._centres(self.range)
        self.work, self.is_stuck = 0.0, False  # stuck is when no box can be cut any further
        self.limit = ""  # the limit that ended the search
        self.boxes, self.ceilings = self.range[None, :], np.array([np.inf])  # those that are left
        starts = np.clip(np.outer([0, -1, 1], np.ones(len(over))), self.inner.lo, self.inner.hi)
        self._offer(starts, self.f.floor(starts))

    def _slack(self, ends: Doubles) -> Doubles:
        return np.where(self.logged, np.abs(ends) * 4 * intervals.ELEMENTARY, 0.0)

    @np.errstate(all="ignore")
    def _charted(self, box: Interval) -> Interval:
        plain = intervals.clipped(box, -self.horizon, self.horizon)
        return intervals.where(self.logged, intervals.log(intervals.clipped(plain, 1 / self.horizon)), plain)

    @np.errstate(all="ignore")
    def uncharted(self, box: Interval) -> Interval:
        """A box that reaches the horizon is taken on to the end of the range."""
        plain = intervals.where(self.logged, intervals.exp(box), box)
        lo = np.where(box.lo <= self.inner.lo, self.own.lo, np.maximum(plain.lo, self.own.lo))
        return Interval(lo, np.where(box.hi >= self.inner.hi, self.own.hi, np.minimum(plain.hi, self.own.hi)))

    @np.errstate(all="ignore")
    def _centres(self, boxes: Interval) -> Doubles:
        """A side that spans orders of magnitude is halved on a log scale, so that every scale gets its turn."""
        wide = boxes.hi - boxes.lo > 2 * (1 + abs(boxes).lo)
        middle = np.where(wide, np.sinh((np.arcsinh(boxes.lo) + 1.01 * np.arcsinh(boxes.hi)) / 2.01), boxes.middle)
        return np.clip(np.where(self.whole, np.floor(middle), middle), boxes.lo, boxes.hi)

    def _offer(self, points: Doubles, floors: Doubles, climbing: bool = True) -> None:
        """Keep the highest of some points, after climbing from it."""
        floors = np.where(((points >= self.inner.lo) & (points <= self.inner.hi)).all(axis=1), floors, -np.inf)
        j = int(np.argmax(floors))
        if floors[j] > self.height:
            worth_a_climb = climbing and floors[j] > self.height + 0.01
            self.best, self.height = points[j], float(floors[j])
            if worth_a_climb and not self.whole.all():
                self.best, self.height = climb(self.f, self.best, self.inner, ~self.whole, steps=6)

    @np.errstate(all="ignore")
    def _bound(self, boxes: Interval) -> tuple[Interval, Doubles, Doubles, Truths]:
        """Return the boxes, each shrunk if it can be, a ceiling for each, what each side adds to it, and which stay."""
        bounds, centres = self.f(boxes, 1), self._centres(boxes)
        ceilings = np.where(bounds.outside, -np.inf, bounds.value.hi)
        rises, falls = (bounds.inside[:, None] & sure for sure in (bounds.slopes.lo > 0, bounds.slopes.hi < 0))
        beaten = (rises & (boxes.hi < self.inner.hi) | falls & (boxes.lo > self.inner.lo)) & ~self.whole
        alive = (ceilings >= max(self.height, -LARGEST / 2)) & ~beaten.any(axis=1)
        if self.punctured:
            alive &= abs(boxes).hi.max(axis=1) > 1 / self.horizon
        alive[alive] = ~self._outdone(boxes[alive])
        steps = bounds.slopes * (boxes - exactly(centres))
        if alive.any():
            at_centres = self.f(exactly(centres[alive]))
            self._offer(centres[alive], np.where(at_centres.inside, at_centres.value.lo, -np.inf))
            rise = intervals.total(Interval(steps.lo[alive].T, steps.hi[alive].T))
            ceilings[alive] = np.fmin(ceilings[alive], (at_centres.value + rise).hi)
        lo = np.where(rises, np.maximum(boxes.lo, np.minimum(boxes.hi, self.inner.hi)), boxes.lo)
        hi = np.where(falls, np.minimum(boxes.hi, np.maximum(boxes.lo, self.inner.lo)), boxes.hi)
        spreads = np.where(bounds.inside[:, None], steps.hi - steps.lo, np.inf)  # a gradient knows of no constraint
        return Interval(lo, hi), ceilings, spreads, alive & (ceilings >= self.height)

    def _outdone(self, boxes: Interval) -> Truths:
        """Which boxes have, for each of their points, a higher one at the next value of some count."""
        outdone = np.zeros(len(boxes.lo), dtype=bool)
        for j in np.flatnonzero(self.whole):
            step = np.arange(len(self.whole)) == j
            bounds = self.f(Interval(boxes.lo - step, boxes.hi + step), 1)
            rises, falls = bounds.slopes.lo[:, j] > 0, bounds.slopes.hi[:, j] < 0
            outdone |= bounds.inside & (
                rises & (boxes.hi < self.range.hi)[:, j] | falls & (boxes.lo > self.range.lo)[:, j]
            )
        return outdone

    def _halves(self, boxes: Interval, sides: Indices) -> Interval:
        """The lower halves of some boxes, and then the upper halves."""
        centres, chosen = self._centres(boxes), np.arange(len(self.whole)) == sides[:, None]
        following = centres + (self.whole & (np.abs(centres) < 2**53))
        left, right = np.where(chosen, centres, boxes.hi), np.where(chosen, following, boxes.lo)
        return Interval(np.concatenate([boxes.lo, right]), np.concatenate([left, boxes.hi]))

    @np.errstate(all="ignore")
    def _gains(self, boxes: Interval) -> Doubles:
        """Try a cut across each side, and score it by how little the two ceilings stand above the best height."""
        scores = []
        for j in range(len(self.whole)):
            bounds = self.f(self._halves(boxes, np.full(len(boxes.lo), j)))
            excess = np.clip(np.where(bounds.outside, 0, bounds.value.hi - max(self.height, -1e100)), 0, LARGEST)
            scores.append(-np.log1p(excess).reshape(2, -1).sum(axis=0))
        self.work += 2 * boxes.lo.size * self.f.cost
        return np.array(scores).T

    @np.errstate(all="ignore")
    def _halved(self, boxes: Interval, cuts: Counts, spreads: Doubles) -> tuple[Interval, Counts]:
        """Cut the side that adds most to the mean-value form, or where that is no guide, the one that gains most."""
        centres = self._centres(boxes)
        can = (centres < boxes.hi) & (centres + self.whole > boxes.lo)
        can &= self.whole | ~(spreads.sum(axis=1, keepdims=True) < LEVEL)
        scores = np.where(can, spreads, 0)
        rough = ~(scores.sum(axis=1) < SMOOTH) & (can.sum(axis=1) > 1)
        if rough.any():
            scores[rough] = self._gains(boxes[rough]) - FAIRNESS * cuts[rough]
        sides, split = np.argmax(np.where(can, np.nan_to_num(scores), -np.inf), axis=1), can.any(axis=1)
        halves, cuts = self._halves(boxes[split], sides[split]), cuts + (np.arange(len(self.whole)) == sides[:, None])
        lo, hi = np.concatenate([halves.lo, boxes.lo[~split]]), np.concatenate([halves.hi, boxes.hi[~split]])
        return Interval(lo, hi), np.concatenate([cuts[split], cuts[split], cuts[~split]])

    @property
    def has_escaped(self) -> bool:
        """Whether the highest point so far is out at the horizon, toward an infinite end."""
        ends = (self.best >= self.inner.hi) & np.isinf(self.own.hi) | (self.best <= self.inner.lo) & np.isinf(
            self.own.lo
        )
        return bool(ends.any()) and self.ceilings.max() < self.height + NOTICEABLE * (1 + abs(self.height))

    @np.errstate(all="ignore")
    def is_higher_beyond(self) -> bool:
        """Probe past the horizon, along each axis through the highest point."""
        logs = math.log(self.horizon) * BEYOND
        far = np.where(self.logged, logs, np.exp(np.minimum(logs, math.log(LARGEST))))
        open_ends = {1: np.isinf(self.own.hi), -1: np.isinf(self.own.lo) | self.logged & (self.own.lo == 0)}
        axes = np.eye(len(self.whole), dtype=bool)
        points = [np.where(axis, side * far, self.best) for side, ends in open_ends.items() for axis in axes[ends]]
        return bool(points) and self.f.floor(np.concatenate(points)).max() > self.height + NOTICEABLE * (
            1 + abs(self.height)
        )

    @property
    def unconfined(self) -> Truths:
        """Which unknowns may still have a maximiser far out."""
        size = np.where(self.logged, math.log(self.horizon), self.horizon**0.5) / 2
        return np.asarray(abs(self.boxes).hi.max(axis=0) > size)

    def suspects(self) -> list[Interval]:
        """Return the highest point so far, and some of the boxes with the highest ceilings."""
        worst = np.flatnonzero(self.ceilings == self.ceilings.max())
        boxes = [exactly(self.best), *(self.boxes[j] for j in worst[:: len(worst) // SUSPECTS + 1])]
        return [self.uncharted(box) for box in boxes]

    def boxes_round_a_summit(self) -> Iterator[Interval]:
        """Climb from the highest point so far, and yield small boxes round the place that is reached."""
        for method in (climb, climb_kinks):
            point, height = method(self.f, self.best, self.inner, ~self.whole, 100)
            self._offer(point[None, :], np.array([height]), climbing=False)
            bends = np.diag(abs(self.f(exactly(point[None, :]), 2).bends).lo[0])
            widths = np.where(bends > 0, np.maximum(bends, TINY) ** -0.5, 1 + np.abs(point))
            for radius in RADII:
                box = Interval(point - radius * widths, point + radius * widths)
                at_zero = self.logged & (widths * radius > 0.1)  # on a log scale, the edge at 0 is a plateau
                lo, hi = np.where(at_zero, self.range.lo, box.lo), np.where(at_zero, point + 1, box.hi)
                yield self.uncharted(Interval(lo, hi))

    def rounds(self) -> Iterator[list[Interval]]:
        """Narrow the boxes until the caller has enough or a limit is met.

        Each round yields a few boxes, in the unknowns' own coordinates, that hold every maximiser. While the search is
        still wide, it yields none.
        """
        boxes, cuts = self.range[None, :], np.zeros((1, len(self.whole)), dtype=np.int64)
        spreads = np.full(cuts.shape, np.inf)
        self.limit = f"{ROUNDS} rounds"
        for _ in range(ROUNDS):
            count = len(cuts)
            boxes, cuts = self._halved(boxes, cuts, spreads)
            self.is_stuck = stuck = len(cuts) == count
            while len(self.whole) == 1 and 2 * count == len(cuts) <= FEW_BOXES / 2:
                count = len(cuts)
                boxes, cuts = self._halved(boxes, cuts, np.full(cuts.shape, np.inf))
            count = len(cuts)
            self.work += count * self.f.cost * (2 + len(self.whole))
            if self.work > MOST_WORK or count > MOST_BOXES:
                self.limit = f"{MOST_BOXES:,} boxes" if count > MOST_BOXES else f"{MOST_WORK:,} operations"
                return
            boxes, ceilings, spreads, alive = self._bound(boxes)
            boxes, cuts, spreads = boxes[alive], cuts[alive], spreads[alive]
            if not alive.any():
                self.limit = "the range of doubles"
                return
            self.boxes, self.ceilings = boxes, ceilings[alive]
            narrow = stuck or self.ceilings.max() < self.height + 1
            yield [self.uncharted(cluster) for cluster in _clusters(boxes)] if narrow else []
            if stuck:
                self.limit = "the precision of doubles"
                return


def _clusters(boxes: Interval) -> list[Interval]:
    """Group the boxes wherever a gap along some axis parts them. Return the hulls, or nothing if there are many."""
    waiting = [boxes]
    found: list[Interval] = []
    while waiting and len(waiting) + len(found) <= MOST_CLUSTERS:
        group = waiting.pop()
        for j in range(group.lo.shape[1]):
            order = np.argsort(group.lo[:, j])
            gaps = np.flatnonzero(group.lo[order[1:], j] > np.maximum.accumulate(group.hi[order[:-1], j]))
            if len(gaps):
                waiting += [group[part] for part in np.split(order, gaps + 1)]
                break
        else:
            found.append(Interval(group.lo.min(axis=0), group.hi.max(axis=0)))
    return [] if waiting else found
