"""One integral along one variable, with the outer variables fixed. Each slice is located afresh."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import overload

import numpy as np
from flint import arb, ctx

from bayessym import limits
from bayessym.algebra.arrays import Balls, Indices
from bayessym.algebra.balls import ZERO, log2, precision, whole_limbs
from bayessym.errors import Divergent, OutOfReach
from bayessym.numeric.nested.breakpoints import cuts, is_open
from bayessym.numeric.nested.charts import Chart, End
from bayessym.numeric.nested.frames import UNFOUND, Frame, Run, Sampled, Suspected, Undefined
from bayessym.numeric.nested.integer_sums import Stretch, stretches
from bayessym.numeric.nested.line_probes import INF
from bayessym.numeric.nested.panel_rules import LN2, nats
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.segment_sums import Segment

PROBE_WORK, NODE_WORK = 600, 40  # bookkeeping, in the units of a tape's costs
BLOCK = 40_000  # balls in one array
Nodes = Callable[[slice | Indices], tuple[Balls, Balls | arb]]  # some of a rule's nodes and weights, by their indices


def added(*rows: Sequence[arb]) -> list[arb]:
    return [sum(column, ZERO) for column in zip(*rows, strict=True)]


class Integrand:
    """The integrands of one level, at given values of the outer variables."""

    def __init__(self, level: Level, frame: Frame, run: Run) -> None:
        self.level, self.frame, self.run, self.count = level, frame, run, len(level.picks)

    @overload
    def local(self, x: arb) -> list[arb]: ...
    @overload
    def local(self, x: Balls, nodes: int) -> list[Balls | arb]: ...
    def local(self, x: arb | Balls, nodes: int = 1) -> Sequence[Balls | arb]:
        """This level's own factors of each integrand."""
        self.run.spend(nodes * (self.level.tape.costs[-1] + NODE_WORK) + PROBE_WORK)
        return self.frame.at(self.level.tape, x)

    def inner(self, x: arb, extremity: float, logs: Sequence[float] = ()) -> list[Slice]:
        """Locate the integrals that stand inside this one. `logs` are those of this level's own factors.

        The size of a vanishing integral is only found to a share of its log, unless those factors make up for it.
        """
        frame = Frame(self.frame, x, extremity)
        slices = self._children(frame)
        for log, pick in zip(logs, self.level.picks, strict=False):
            if 1e9 < abs(log) < INF:
                theirs = sum(log2(one.sizes[j]) for one, j in zip(slices, pick, strict=True)) * LN2
                if abs(log + theirs) < 0.1 * abs(log):
                    frame.cancels = max(frame.cancels, math.log2(abs(log)))
        return self._children(frame) if frame.cancels > self.frame.cancels else slices

    def _children(self, frame: Frame) -> list[Slice]:
        slices = []
        for j, child in enumerate(self.level.children):
            try:
                slices.append(Slice(child, frame, self.run))
            except Divergent as error:
                raise Suspected(self._user_of(j, error.culprit)) from None
            except Undefined as error:
                raise Undefined(self._user_of(j, error.culprit)) from None
        return slices

    def _user_of(self, child: int, result: object) -> int:
        return next(k for k, pick in enumerate(self.level.picks) if pick[child] == result)

    def products(self, values: Sequence[arb], inner: Sequence[Sequence[arb]]) -> list[arb]:
        """Multiply each of this level's values by its own result of every child."""
        return [
            math.prod((results[j] for results, j in zip(inner, pick, strict=True)), start=value)
            for value, pick in zip(values, self.level.picks, strict=True)
        ]

    def with_inner(self, x: arb, weight: arb, tolerances: Sequence[arb], extremity: float) -> list[arb]:
        """Return weight × each integrand at an exact point, to absolute tolerances."""
        bits = ctx.prec
        for more in (bits, 2 * bits, 8 * bits):
            with precision(more):
                values = [value * weight for value in self.local(x)]
            if all(value.is_zero() or value.rel_accuracy_bits() > bits - 32 for value in values):
                break
        if all(value.is_zero() for value in values):
            return values
        inner = self.inner(x, extremity, [log2(value) * LN2 for value in values])
        depths = [[-INF] * one.count for one in inner]
        sizes = self.products(values, [one.sizes for one in inner])
        for size, pick, tolerance in zip(sizes, self.level.picks, tolerances, strict=True):
            depth = nats(size, tolerance) + math.log(len(inner))
            for own, j in zip(depths, pick, strict=True):
                own[j] = max(own[j], min(depth, bits * LN2))
        return self.products(values, [one.integrate(own) for one, own in zip(inner, depths, strict=True)])

    def summed(self, points: Sequence[tuple[arb, arb]], tolerances: Sequence[arb], reach: float) -> list[arb]:
        return added([ZERO] * self.count, *(self.with_inner(x, weight, tolerances, reach) for x, weight in points))

    def weighted(
        self, nodes: Nodes, n: int, tolerances: Sequence[arb], lost: float, reach: float
    ) -> tuple[list[arb], bool]:
        """Return the sums over a rule of n nodes, and whether the precision was short for many of them."""
        if not self.level.children:
            return self._innermost(nodes, n, tolerances)
        with precision(whole_limbs(ctx.prec + lost)):
            xs, weights = nodes(slice(None))
        self.note(xs)
        points = [(x.mid(), weight) for x, weight in zip(xs, _array(weights, len(xs)), strict=True)]
        each = [tolerance / (4 * n) for tolerance in tolerances]
        if self.run.spread and self.level.index == self.run.root:
            return self.run.spread(self, points, each, reach), False
        return self.summed(points, each, reach), False

    def note(self, xs: Balls) -> None:
        """Record some nodes, if an audit is to follow."""
        if self.run.nodes is not None:
            outer = 0.0 if self.frame.x is None else float(self.frame.x)
            self.run.nodes.append(Sampled(self.level.index, outer, xs.astype(float)))

    def _innermost(self, nodes: Nodes, n: int, tolerances: Sequence[arb]) -> tuple[list[arb], bool]:
        """Sum whole arrays of nodes. Those whose balls are too wide go again at twice the precision."""
        totals, which, bits, short = [ZERO] * self.count, np.arange(n), ctx.prec, False
        block = max(1, BLOCK // self.level.tape.height)
        while len(which):
            again: list[int] = []
            with precision(bits):
                for start in range(0, len(which), block):
                    some = which[start : start + block]
                    xs, weights = nodes(slice(None) if len(some) == n else some)
                    self.note(xs)
                    terms = [weights * _array(value, len(some)) for value in self.local(xs, len(some))]
                    sums = [row.sum() for row in terms]
                    if 2 * bits <= limits.PRECISION_BITS and not _are_tight(sums, tolerances, 4):
                        good = np.array([_are_tight(column, tolerances, 8 * n) for column in zip(*terms, strict=True)])
                        sums = [sum(row[good], ZERO) for row in terms]
                        again += list(some[~good])
                    totals = added(totals, sums)
            which, bits, short = np.array(again), 2 * bits, short or len(again) > n / 4
        for k, total in enumerate(totals):
            if not total.is_finite():
                raise Undefined(k)
        return totals, short


def _array(value: Balls | arb, length: int) -> Balls:
    return np.broadcast_to(np.asarray(value), length) if isinstance(value, arb) else value


def _are_tight(values: Sequence[arb], tolerances: Sequence[arb], margin: int) -> bool:
    return all(margin * value.rad() <= t or t.is_zero() for value, t in zip(values, tolerances, strict=True))


def _thinned(bumps: list[tuple[arb, arb]]) -> list[tuple[arb, arb]]:
    """Keep one of each set of bumps that lie on top of one another."""
    if len(bumps) > 4:
        origin = bumps[0][0]
        places = np.array([(float((at - origin) / width), abs(float(width))) for at, width in bumps])
        with np.errstate(all="ignore"):
            cells = np.round(places[:, 0]) + 1j * np.round(np.log2(places[:, 1]))
        if np.all(np.abs(cells) < 1e15):
            bumps = [bumps[j] for j in np.unique(cells, return_index=True)[1]]
    return [(at.mid(), abs(width).mid()) for at, width in bumps]


class Slice(Integrand):
    """The integrals of one level. Making it locates their mass roughly; `integrate` then sums to any depth."""

    def __init__(self, level: Level, frame: Frame, run: Run) -> None:
        super().__init__(level, frame, run)
        self.kinks: list[End] = []
        self.parts: Sequence[Segment | Stretch]
        self._bits = whole_limbs(128 + frame.cancels + (1.5 * frame.extremity if frame.extremity > 20 else 0))
        with precision(self._bits):
            ends, self.kinks = cuts(level, frame, run, self._window)
            if level.discrete:
                self.parts = stretches(self, ends)
            else:
                charts = [Chart(*pair) for pair in itertools.pairwise(ends)]
                self.parts = [
                    Segment(self, chart, (j, len(charts)))
                    for j, chart in enumerate(charts)
                    if is_open(level, frame, chart)
                ]
            self.sizes = [size.abs_upper() for size in added([ZERO] * self.count, *(p.sizes for p in self.parts))]

    @property
    def segments(self) -> list[Segment]:
        """The parts that have been located. A short stretch of a sum has not, since it is just added up."""
        found = (part if isinstance(part, Segment) else part.segment for part in self.parts)
        return [segment for segment in found if segment]

    @cached_property
    def bumps(self) -> list[tuple[arb, arb]]:
        """The centre and width of each narrow thing that the formula shows."""
        found = []
        with precision(self._bits):
            values = self.frame.constants(self.level.bumps) if self.level.bumps else []
            for centres, widths in zip(values[::2], values[1::2], strict=True):
                pairs = [(centres, widths)] if type(centres) is arb is type(widths) else np.broadcast(centres, widths)
                found += _thinned([(x, w) for x, w in pairs if x.is_finite() and w.is_finite() and not w.contains(0)])
        return found

    def _window(self, chart: Chart) -> tuple[float, float] | None:
        """The range of a chart outside which there is next to no mass, events aside."""
        depths = [self.run.depth + 100] * self.count
        try:
            segment = Segment(self, chart, (-1, 0))
            segment.profile.settle(depths, (0.0, 0.0))
        except Divergent:  # without its events, which says nothing of the integrand with them
            raise OutOfReach(UNFOUND) from None
        spans, _ = segment.profile.windows(depths)
        if not spans:
            return None
        low, high = (chart.inverse(segment.chart.exact_point(u, 128)[0]) for u in (spans[0][0], spans[-1][1]))
        return -80.0 if low is None else float(low), 80.0 if high is None else float(high)

    def integrate(self, depths: Sequence[float]) -> list[arb]:
        """Return each integral, with an error of about exp(-depth) times that of its absolute value."""
        if max(depths) < -4 or not self.parts:
            return [arb(0, (8 * size).upper()) for size in self.sizes]
        depths = [max(depth, -4.0) for depth in depths]
        with precision(whole_limbs(max(depths) / LN2 + 12)):
            shares = [arb(-depth).exp() / len(self.parts) for depth in depths]
            tolerances = [(size * share).abs_upper() for size, share in zip(self.sizes, shares, strict=True)]
            return added(*(part.integrate(tolerances) for part in self.parts))
