"""Finding the mass of one segment: where to probe first, and how to probe with enough precision."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from flint import arb

from bayessym import limits
from bayessym.algebra.balls import ONE, ZERO, log2, precision, whole_limbs
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic.doubles import LogFunction, chart_points
from bayessym.numeric.nested.charts import UNIT, Chart, as_ball, position
from bayessym.numeric.nested.frames import Exhausted, Frame, Suspected, Trail, Undefined
from bayessym.numeric.nested.line_probes import FINEST, INF, Mark, Profile

if TYPE_CHECKING:
    from bayessym.numeric.nested.slices import Slice

ROUGH = 4.0  # the depth, in nats, of a first look
GRID = (0, 1, -1, 2.2, -2.2, 3.6, -3.6, 5.5, -5.5, 8, -8)
DENSE_GRID = tuple(0.6 * j + 0.1 for j in range(-20, 21))
FAR_GRID = (16, 24, 40, 80, 200)
VANISHING = -1e30  # below this log Arb may only bound an exponential
UNDERFLOW_BITS = 1024  # at which such a value is tried again
BOUNDLESS = 1e100  # the log of an integrand that grows so fast that it cannot be followed further
MOST_LOST = 3000  # bits of x that may go to saying where its end is, in an inner integral
NEAR = position(12)
Peaks = list[tuple[int, float]]  # positions and widths
Logs = list[arb | None]
LOST_BY_A_ROW = 4.0  # nats; see `_deepest_valley`. Truth depends on it, where the audit does not reach


class Located:
    """A part of a slice with no jump or singular point inside it, and the profile of its mass.

    With `whole`, it is probed at whole numbers only.
    """

    def __init__(self, owner: Slice, chart: Chart, place: tuple[int, int], whole: bool = False) -> None:
        self.owner, self.chart, self.level, self.whole = owner, chart, owner.level, whole
        self.trail = owner.run.trails.setdefault((self.level.index, *place, *owner.frame.magnitudes), Trail())
        self.faults: dict[int, Exception] = {}  # why some probes could not tell
        self.unseen: list[tuple[arb, arb]] = []  # lone bumps, left until the slice is known to matter
        self.is_costly = bool(self.level.children) or self.level.tape.is_rough
        thorough = not self.trail.peaks or self.trail.age % 64 == 63
        self.trail.age += 1
        self._better: tuple[Chart, Peaks, bool] | None = None
        if chart.is_line:
            self.chart = self._first_chart()
        self._locate(self.trail.peaks, thorough)
        self._check_defined()
        self.sizes = self.profile.sizes()

    # One probe.

    def _probe(self, u: int) -> Logs | None:
        logs = self._logs(u)
        for k, log in enumerate(logs or () if self.level.index == self.owner.run.root else ()):
            if log is not None and log > BOUNDLESS:
                raise Suspected(k)
        return logs

    def _logs(self, u: int) -> Logs | None:
        """Return the log of each integrand's size in u, with None for zero; or None if that cannot be told."""
        needed = (
            56
            + self.owner.frame.cancels
            + self.trail.lost
            - math.log2(self.profile.finest)
            + math.log2(1 + abs(u / UNIT))
        )
        if self.owner.frame.extremity and self.chart.lost(u / UNIT) > MOST_LOST + 2 * self.owner.frame.extremity:
            raise OutOfReach("an inner integral has mass too close to a singular end to be followed")
        point = None
        if self.level.children or self.whole:
            x, slope = self.chart.exact_point(u, needed)
            point = (x + 0.5).mid().floor() if self.whole and abs(x) < 2**60 else x, slope
        logs = self._own_logs(u, point, needed)
        if logs is None or point is None or not self.level.children or all(log is None for log in logs):
            return logs
        try:
            inner = self.owner.inner(point[0], abs(u / UNIT), [0.0 if log is None else float(log) for log in logs])
        except Exhausted:
            raise
        except (OutOfReach, Undefined) as fault:
            if abs(u) < NEAR and not self.profile.us:
                raise
            self.faults[u] = fault
            return None
        with precision(whole_limbs(needed + 32 + min(_length(logs), 2048))):
            for k, (log, pick) in enumerate(zip(logs, self.level.picks, strict=True)):
                size = math.prod((one.sizes[j] for one, j in zip(inner, pick, strict=True)), start=ONE)
                logs[k] = None if log is None or size.is_zero() else (log + size.abs_upper().log()).mid()
        return logs

    def _own_logs(self, u: int, point: tuple[arb, arb] | None, needed: float) -> Logs | None:
        """Probe this level's own factors, raising the precision until the size of each is plain."""
        bits, lost = whole_limbs(max(needed, 65)), self.chart.lost(u / UNIT)
        most = min(4096 + 8 * (lost + self.owner.frame.extremity), limits.PRECISION_BITS)
        while True:
            with precision(bits):
                x, slope = point or self.chart.points(as_ball(u))
                if slope.rel_accuracy_bits() < 16 and 2 * bits <= most:  # the two ends are not yet told apart
                    bits *= 2
                    continue
                if (values := self._own_values(u, x)) is None:
                    return None
                logs = [None if v.is_zero() else (v.abs_upper() * slope).log().mid() for v in values]
            underflows = [
                k for k, log in enumerate(logs) if log is not None and log < VANISHING and values[k].mid().is_zero()
            ]
            if underflows and bits < UNDERFLOW_BITS and not self.profile.reaches(VANISHING):
                bits = UNDERFLOW_BITS
                continue
            if underflows and not self._takes_as_zero(underflows, logs):
                return None
            if unsure := self._unsure(u, values, logs):
                self._suspect_poles(u, values, is_precise=bits > 2 * needed + 128)
                overflows = all(not values[k].is_finite() and not values[k].is_nan() for k in unsure)
                if (overflows and bits > 512 + 2 * lost) or 2 * bits > most:
                    return self._as_bounds(u, values, logs, unsure)
                bits = whole_limbs(max(2 * bits, needed + lost))
            elif self.level.children and bits < _length(logs) + 32 < 2048:
                bits = whole_limbs(_length(logs) + 64)  # an inner integral may cancel all but the last bits of a log
            else:
                return logs

    def _own_values(self, u: int, x: arb) -> list[arb] | None:
        try:
            return self.owner.local(x)
        except Exhausted:
            raise
        except OutOfReach as fault:  # from an integral inside the integrand
            self.faults[u] = fault
            return None

    def _takes_as_zero(self, underflows: Sequence[int], logs: Logs) -> bool:
        """Strike out logs that are mere bounds. Return False if inner integrals may make up for such a factor."""
        for k in underflows:
            logs[k] = None
        self.owner.run.doubt = "the integrand is too small to be evaluated, even with unbounded exponents"
        return not self.level.children

    def _unsure(self, u: int, values: Sequence[arb], logs: Logs) -> list[int]:
        """Return the integrands whose size is not yet known. One that is surely negligible is marked as bounded."""
        unsure = []
        for k, (value, log) in enumerate(zip(values, logs, strict=True)):
            if not value.is_finite():
                unsure.append(k)
            elif log is None or value.rel_accuracy_bits() > 8 or log < VANISHING:
                continue
            elif self._is_far(k, log):
                self.profile.bounded.add((k, u))
            else:
                unsure.append(k)
        return unsure

    def _suspect_poles(self, u: int, values: Sequence[arb], is_precise: bool) -> None:
        """An integrand that may be infinite, and has no finite ball at ample precision, is taken to be so."""
        for k, value in enumerate(values) if is_precise and abs(u) < position(30) else ():
            if not value.is_finite() and self.level.may_diverge[k]:
                raise Suspected(k)

    def _as_bounds(self, u: int, values: Sequence[arb], logs: Logs, unsure: Sequence[int]) -> Logs | None:
        """More precision is no use. Return the logs as upper bounds, unless one of them says nothing."""
        broken = [k for k in unsure if not values[k].is_finite()]
        if broken and values[broken[0]].is_nan():
            self.faults[u] = Undefined(broken[0])
        return None if broken or any((log := logs[k]) is not None and self._is_high(k, log) for k in unsure) else logs

    def _is_high(self, k: int, bound: arb) -> bool:
        """Whether a bound on a value's log is so far above every probe that it says nothing."""
        row = self.profile.g[k]
        return bool(row) and float(bound - self.profile.reference[k]) > max(row) + 100 > -INF

    def _is_far(self, k: int, bound: arb) -> bool:
        """Whether even a bound on a value's log is too small to matter."""
        row = self.profile.g[k]
        return bool(row) and float(bound - self.profile.reference[k]) < max(row) - 1e4 - 1e-3 * abs(float(bound))

    def _check_defined(self) -> None:
        near = [u for u in self.profile.us if abs(u) < NEAR]
        for u in near if self.whole else ():  # one whole number has mass of its own
            if isinstance(self.faults.get(u), Undefined):
                raise self.faults[u]
        if len(near) > 2 and self.profile.blind.issuperset(near):
            for u in sorted(self.faults.keys() & near, key=abs):
                raise self.faults[u]

    # The search.

    def _locate(self, peaks: Peaks, thorough: bool) -> None:
        self._search(peaks, thorough)
        marks = self._marks()
        if not marks and not thorough:
            self._search([], True)
            marks = self._marks()
        self.trail.peaks, self._better = [(mark.at, mark.width) for mark in marks[:8]], None
        if marks and self.chart.is_line:
            chart, self.trail.peaks = self._centred(self.trail.peaks)
            if not (abs(marks[0].at) < position(0.4) and 0.06 < marks[0].width < 0.4):
                self._better = chart, self.trail.peaks, thorough

    def _marks(self) -> list[Mark]:
        return self.profile.marks([0]) or self.profile.marks(range(self.owner.count))

    def centre(self) -> None:
        """Before a sum over the whole line, search again on a chart that is centred on the highest peak."""
        for _ in range(3):
            if self._better is None:
                return
            self.chart, peaks, thorough = self._better
            self._locate(peaks, thorough)
            self.sizes = self.profile.sizes()
        self._better = None

    def _first_chart(self) -> Chart:
        """Centre on where the last slices point, or else on the narrowest bump."""
        outer = self.owner.frame.x
        if self.trail.centres:
            (x1, c1), (x2, c2) = self.trail.centres[0], self.trail.centres[-1]
            if outer is not None and x1 is not None and x2 is not None and abs(outer - x2) < 4 * abs(x2 - x1):
                return Chart(None, None, (c2 + (c2 - c1) * (outer - x2) / (x2 - x1)).mid(), self.trail.scale)
            return Chart(None, None, c2, self.trail.scale)
        if self.owner.bumps:
            at, width = min(self.owner.bumps, key=lambda bump: bump[1])
            return Chart(None, None, at, (6 * width).mid())
        return self.chart

    def _centred(self, peaks: Peaks) -> tuple[Chart, Peaks]:
        """Return a chart that is centred on the first peak, and the peaks on that chart."""
        points = [self.chart.exact_point(at, 64 - math.log2(min(width, 1))) for at, width in peaks]
        spots = [(x, slope * width) for (x, slope), (_, width) in zip(points, peaks, strict=True)]
        chart = Chart(None, None, spots[0][0], (6 * spots[0][1]).mid())
        earlier = [one for one in self.trail.centres if one[0] is not self.owner.frame.x]
        self.trail.centres = [*earlier[-1:], (self.owner.frame.x, chart.centre)]
        self.trail.scale = chart.scale
        others = (chart.placed(*spot) for spot in spots[1:])
        return chart, [(0, 1 / 6), *(peak for peak in others if peak)]

    def _search(self, peaks: Peaks, thorough: bool) -> None:
        owner, rough = self.owner, [ROUGH] * self.owner.count
        limit = (300 if self.level.children else 700) * owner.run.patience + 4 * owner.frame.extremity
        self.profile = profile = Profile(self._probe, owner.count, 0.5 if self.is_costly else 0.0, limit)
        profile.may_be_loose = not owner.frame.cancels
        profile.trusts_flat = owner.frame.extremity < 3
        for at, width in peaks:
            for step in (0, -2.2, 2.2):
                profile.add(at + position(step * max(width, 1e-250)))
        if thorough:
            for u in GRID if self.is_costly else (*GRID, *DENSE_GRID):
                profile.add(position(u))
        self._seed(thorough)
        for u in FAR_GRID if thorough and not self.whole else ():
            if not profile.reaches(-INF):  # the whole of the mass may lie at a very different scale
                profile.around(0, u)
        profile.settle(rough, loose=True)
        if thorough:
            self._look_farther()
            profile.settle(rough, loose=True)

    def _look_farther(self) -> None:
        """Probe beside the highest peak at doubling distances, and far out along each tail."""
        owner, profile = self.owner, self.profile
        for mark in profile.marks([0])[:1]:  # a second peak may be close by, beyond a deep valley
            for j in range(
                1, min(int(-math.log2(mark.width)), 40), 2 if self.is_costly or owner.frame.extremity else 1
            ):
                profile.around(mark.at, 2 * mark.width * 2**j)
        for side, end in ((-1, self.chart.lower), (1, self.chart.upper)):
            if end is None or end.singular or self.level.children:
                profile.follow(side, self.is_costly or owner.frame.depth > 0, self._deepest_valley)

    @property
    def _deepest_valley(self) -> float:
        """Far out, each of many rows is a peak of its own. Unless it is a mixture, none makes up for all the rest."""
        levels = self.level.levels
        rows = 0 if any(level.mixed or level.wavy for level in levels) else max(level.interpolated for level in levels)
        return LOST_BY_A_ROW * rows or INF

    def _seed(self, thorough: bool) -> None:
        """Probe where the formula, or a search in floats, says that something narrow may be."""
        owner, profile = self.owner, self.profile
        self.unseen = []
        spots = [(x, ZERO) for x in owner.run.seeds.get(self.level.index, ())]
        if self.level.lumpy or thorough:
            clusters, most = _clusters(owner.bumps), 200 if thorough else 24
            spots, self.unseen = spots + clusters[:most], clusters[most:]
            spots += [(kink().mid(), ZERO) for kink in owner.kinks[:: 1 + len(owner.kinks) // 16]]
        if self.level.wavy and not self.is_costly and self.level.doubles:
            for u in _scan(self.level.doubles, owner.frame, self.chart, 20_000 if thorough else 1000):
                profile.add(position(u))
        self.visit(spots)

    def visit(self, spots: Sequence[tuple[arb, arb]]) -> None:
        """Probe at some centres, and to both sides of those that are narrow and may matter."""
        profile = self.profile
        for at, step in filter(None, (self.chart.placed(*spot) for spot in spots)):
            i = bisect.bisect(profile.us, at)
            if any(abs(at - other) / UNIT <= step / 2 for other in profile.us[max(i - 1, 0) : i + 1]):
                continue
            profile.finest = min(profile.finest, max(step, FINEST) if step else 1.0)
            j = profile.add(at)
            profile.notches.add(at)
            if FINEST < step < 0.1 and any(row[j] > max(row) - 15 for row in profile.g):
                profile.around(at, 2 * step)


def _scan(function: LogFunction, frame: Frame, chart: Chart, points: int) -> list[float]:
    """Return the positions of the highest local maxima on a fine grid, each with a neighbour on both sides."""
    u = 2 * np.sinh(np.linspace(-3, 3, points))
    ends = (float(chart.lower()) if chart.lower else -math.inf, float(chart.upper()) if chart.upper else math.inf)
    values = function(*map(float, frame.values), chart_points(*ends, u, float(chart.centre), float(chart.scale)))
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])) + 1
    with np.errstate(all="ignore"):
        bound = 2 * values[peaks] - np.minimum(values[peaks - 1], values[peaks + 1])
    best = [i for i in peaks[np.argsort(-values[peaks])] if bound[np.searchsorted(peaks, i)] > values.max() - 200]
    return [float(u[i + side]) for i in best[:300] for side in (-1, 0, 1)]


def _length(logs: Logs) -> float:
    """The bits before the point of the longest."""
    return max([0.0, *(log2(log) for log in logs if log is not None)])


def _clusters(bumps: Sequence[tuple[arb, arb]]) -> list[tuple[arb, arb]]:
    """Return one bump from the middle of each run of overlapping ones of a width, the longest runs first."""
    runs: list[list[tuple[arb, arb]]] = []
    growing: dict[int, list[tuple[arb, arb]]] = {}
    for at, width in sorted(bumps, key=lambda bump: bump[0]):
        size = round(log2(width) / 2)
        last = growing[size][-1] if size in growing else None
        if last is None or not at - last[0] < 2 * width.min(last[1]):
            runs.append([])
            growing[size] = runs[-1]
        growing[size].append((at, width))
    return [run[len(run) // 2] for run in sorted(runs, key=len, reverse=True)]
