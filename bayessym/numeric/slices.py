"""One integral along one variable, with the outer variables fixed. Each slice is located afresh."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from flint import arb, ctx

from bayessym import limits
from bayessym.algebra.balls import ONE, ZERO, log2, precision, whole_limbs, widened
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.numeric import floats
from bayessym.numeric.breaks import cuts
from bayessym.numeric.charts import UNIT, Chart, End, as_ball, from_ball, position
from bayessym.numeric.frames import Exhausted, Frame, Run, Trail
from bayessym.numeric.panels import LN2, Panel, Summing, bell_panel, graded
from bayessym.numeric.plan import Level
from bayessym.numeric.profile import INF, Mark, Profile

ROUGH = 4.0  # the depth, in nats, of a first look
PROBE_WORK, NODE_WORK = 600, 40  # bookkeeping, in the units of a tape's costs
GRID = (0, 1, -1, 2.2, -2.2, 3.6, -3.6, 5.5, -5.5, 8, -8)


class Undefined(Refusal):
    def __init__(self, culprit: int) -> None:
        super().__init__("it is not a real number over part of the range, which has positive probability")
        self.args, self.culprit = (culprit,), culprit


class Slice:
    """The integrals of one level. Making it locates their mass roughly; `integrate` then sums to any depth."""

    def __init__(self, level: Level, frame: Frame, run: Run) -> None:
        self.level, self.frame, self.run, self.count = level, frame, run, len(level.picks)
        self.bumps: list[tuple[arb, arb]] = []
        with precision(whole_limbs(128 + 1.5 * frame.extremity if frame.extremity > 20 else 128)):
            self._read_bumps()
            ends, self.kinks = cuts(level, frame, self._window)
            if level.discrete:
                from bayessym.numeric.sums import stretches

                self.parts: list[Any] = stretches(self, ends)
            else:
                charts = [Chart(*pair) for pair in zip(ends, ends[1:], strict=False)]
                self.parts = [
                    Segment(self, chart, (j, len(charts))) for j, chart in enumerate(charts) if self._is_open(chart)
                ]
            self.sizes = [sum((part.sizes[k] for part in self.parts), ZERO).abs_upper() for k in range(self.count)]

    @classmethod
    def bare(cls, level: Level, frame: Frame, run: Run) -> Slice:
        """A slice that has not been located, which serves to evaluate points that were chosen elsewhere."""
        self = cls.__new__(cls)
        self.level, self.frame, self.run, self.count = level, frame, run, len(level.picks)
        return self

    def _read_bumps(self) -> None:
        values = self.frame.constants(self.level.bumps) if self.level.bumps else []
        for centres, widths in zip(values[::2], values[1::2], strict=True):
            pairs = [(centres, widths)] if type(centres) is arb is type(widths) else np.broadcast(centres, widths)
            self.bumps += [
                (at.mid(), abs(w).mid()) for at, w in pairs if at.is_finite() and abs(w) > 0 and w.is_finite()
            ]

    def _is_open(self, chart: Chart) -> bool:
        if self.level.gate is None:
            return True
        for bits in (ctx.prec, 8 * ctx.prec):
            with precision(bits):
                (gate,) = self.frame.at(self.level.gate, chart.points(arb(0.3183))[0].mid())
            if not gate.is_nan():
                return not gate.is_zero()
        raise Undefined(0)

    def _window(self, chart: Chart) -> tuple[float, float]:
        """The range of a chart outside which there is next to no mass, events aside."""
        self.kinks = []
        segment = Segment(self, replace(chart), (-1, 0))
        segment.profile.settle([400.0] * self.count, (0.0, 0.0))
        spans, _ = segment.profile.windows([400.0] * self.count)
        ends = (chart.inverse(segment.chart.exact_point(u, 128)[0]) for u in (spans[0][0], spans[-1][1]))
        low, high = (default if u is None else float(u) for u, default in zip(ends, (-80.0, 80.0), strict=True))
        return low, high

    def inner(self, x: arb, extremity: float) -> list[Slice]:
        """Locate the integrals that stand inside this one."""
        frame, slices = Frame(self.frame, x, extremity), []
        for j, child in enumerate(self.level.children):
            try:
                slices.append(Slice(child, frame, self.run))
            except (Divergent, Undefined) as error:
                error.culprit = [pick[j] for pick in self.level.picks].index(error.culprit)
                error.args = (*error.args[:-1], error.culprit)
                raise
        return slices

    def local(self, x: Any, nodes: int = 1) -> list[Any]:
        """This level's own factors of each integrand."""
        self.run.spend(nodes * (self.level.tape.costs[-1] + NODE_WORK) + PROBE_WORK)
        return self.frame.at(self.level.tape, x)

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
        inner, picks = self.inner(x, extremity), self.level.picks
        depths = [[-INF] * one.count for one in inner]
        for value, pick, tolerance in zip(values, picks, tolerances, strict=True):
            size = math.prod((one.sizes[j] for one, j in zip(inner, pick, strict=True)), start=value)
            depth = (log2(size) - log2(tolerance)) * LN2 + math.log(len(inner) or 1) if not size.is_zero() else -INF
            for own, j in zip(depths, pick, strict=True):
                own[j] = max(own[j], min(depth, bits * LN2))
        sums = [one.integrate(own) for one, own in zip(inner, depths, strict=True)]
        return [
            math.prod((s[j] for s, j in zip(sums, pick, strict=True)), start=v)
            for v, pick in zip(values, picks, strict=True)
        ]

    def integrate(self, depths: Sequence[float]) -> list[arb]:
        """Return each integral, with an error of about exp(-depth) times that of its absolute value."""
        if max(depths) < -4:
            return [arb(0, (8 * size).upper()) for size in self.sizes]
        depths = [max(depth, -4.0) for depth in depths]
        with precision(whole_limbs(max(depths) / LN2 + 12)):
            share = len(self.parts)
            tolerances = [
                (size * arb(-depth).exp() / share).abs_upper() for size, depth in zip(self.sizes, depths, strict=True)
            ]
            totals = [ZERO] * self.count
            for part in self.parts:
                totals = [total + value for total, value in zip(totals, part.integrate(tolerances), strict=True)]
            return totals

    def weighted(
        self, nodes: Any, n: int, tolerances: Sequence[arb], lost: float, reach: float
    ) -> tuple[list[arb], bool]:
        """Return the sums over a rule whose nodes and weights `nodes(which)` gives, and whether the precision was short."""
        if self.level.children:
            with precision(whole_limbs(ctx.prec + lost)):
                xs, weights = np.broadcast_arrays(*nodes(slice(None)))
            points = [(x.mid(), weight) for x, weight in zip(xs, weights, strict=True)]
            each = [tolerance / (4 * n) for tolerance in tolerances]
            if self.run.spread and self.level.index == self.run.root:
                return self.run.spread(self, points, each, reach), False
            return self.summed(points, each, reach), False
        totals, which, bits, short = [ZERO] * self.count, np.arange(n), ctx.prec, False
        block = max(1, 40_000 // self.level.tape.height)
        while True:
            again = []
            with precision(bits):
                for start in range(0, len(which), block):
                    some = which[start : start + block]
                    xs, weights = nodes(slice(None) if len(some) == n else some)
                    terms = [
                        weights * np.broadcast_to(value, len(some)) if type(value) is arb else weights * value
                        for value in self.local(xs, len(some))
                    ]
                    sums = [row.sum() for row in terms]
                    if (
                        not all(4 * s.rad() <= t or t.is_zero() for s, t in zip(sums, tolerances, strict=True))
                        and 2 * bits <= limits.PRECISION_BITS
                    ):
                        good = np.all(
                            [
                                [8 * n * v.rad() <= t or t.is_zero() for v in row]
                                for row, t in zip(terms, tolerances, strict=True)
                            ],
                            axis=0,
                        )
                        sums = [sum(row[good], ZERO) for row in terms]
                        again += list(some[~good])
                    totals = [total + value for total, value in zip(totals, sums, strict=True)]
            if not again:
                if not all(total.is_finite() for total in totals):
                    raise Undefined([total.is_finite() for total in totals].index(False))
                return totals, short
            which, bits, short = np.array(again), 2 * bits, short or len(again) > n / 4

    def summed(self, points: Sequence[tuple[arb, arb]], tolerances: Sequence[arb], reach: float) -> list[arb]:
        totals = [ZERO] * self.count
        for x, weight in points:
            totals = [
                total + value
                for total, value in zip(totals, self.with_inner(x, weight, tolerances, reach), strict=True)
            ]
        return totals


class Segment:
    """A part of a slice with no jump or singular point inside it."""

    def __init__(self, owner: Slice, chart: Chart, place: tuple[int, int], whole: bool = False) -> None:
        self.owner, self.chart, self.level, self.whole = owner, chart, owner.level, whole
        self.trail = owner.run.trails.setdefault((self.level.index, *place, *owner.frame.magnitudes), Trail())
        self.undefined: dict[int, int] = {}
        thorough = not self.trail.peaks or self.trail.age % 64 == 63
        self.trail.age += 1
        self._locate(thorough)
        self.sizes = self.profile.sizes()

    def _probe(self, u: int) -> list[arb | None] | None:
        at, owner, profile = u / UNIT, self.owner, self.profile
        needed = 56 + self.trail.lost - math.log2(profile.finest) + math.log2(1 + abs(at))
        bits, most = whole_limbs(max(needed, 65)), 4096 + 8 * (self.chart.lost(at) + owner.frame.extremity)
        if self.level.children or self.whole:
            x, slope = self.chart.exact_point(u, needed)
            x = (x + 0.5).mid().floor() if self.whole and abs(x) < 2**60 else x
        while True:
            with precision(bits):
                if not (self.level.children or self.whole):
                    x, slope = self.chart.points(as_ball(u))
                values = owner.local(x)
                logs = [None if v.is_zero() else (v.abs_upper() * slope).log().mid() for v in values]
            if any(log is not None and log < -1e30 for log in logs):
                # Past some size Arb only bounds an exponential, and such bounds say nothing of where to go.
                beyond = [
                    log is not None and log < -1e30 and v.mid().is_zero() for log, v in zip(logs, values, strict=True)
                ]
                if any(beyond) and bits < 1024 and not any(row and max(row) > -INF for row in profile.g):
                    bits = 1024
                    continue
                logs = [None if gone else log for gone, log in zip(beyond, logs, strict=True)]
            unsure = [
                k
                for k, v in enumerate(values)
                if not (v.is_finite() and (v.rel_accuracy_bits() > 8 or self._is_far(k, logs[k])))
            ]
            if not unsure:
                break
            if infinite := [
                k
                for k in unsure
                if self.level.may_diverge[k] and not values[k].is_finite() and bits > 2 * needed + 128 and abs(at) < 30
            ]:
                raise Divergent(culprit=infinite[0])
            overflow = all(
                not values[k].is_nan() and not values[k].is_finite() for k in unsure
            ) and bits > 512 + 2 * self.chart.lost(at)
            if 2 * bits > min(most, limits.PRECISION_BITS) or overflow:
                if undefined := [k for k in unsure if not values[k].is_finite()]:
                    self.undefined[u] = undefined[0] if values[undefined[0]].is_nan() else -1
                    return None
                break
            bits = whole_limbs(max(2 * bits, needed + self.chart.lost(at)))
        if not self.level.children or all(log is None for log in logs):
            return logs
        try:
            inner = owner.inner(x, abs(at))
        except Exhausted:
            raise
        except (OutOfReach, Undefined):
            if abs(at) < 12 and not profile.us:
                raise
            return None
        with precision(bits):
            for k, pick in enumerate(self.level.picks):
                size = math.prod((one.sizes[j] for one, j in zip(inner, pick, strict=True)), start=ONE)
                logs[k] = None if logs[k] is None or size.is_zero() else (logs[k] + size.abs_upper().log()).mid()
        return logs

    def _is_far(self, k: int, log: arb | None) -> bool:
        """Whether even a bound on a value is too small to matter."""
        row = self.profile.g[k]
        return log is None or log < -1e30 or bool(row and float(log - self.profile.reference[k]) < max(row) - 1e4)

    def _locate(self, thorough: bool) -> None:
        trail, outer = self.trail, self.owner.frame.x
        peaks = trail.peaks
        if self.chart.is_line and trail.centres:
            (x1, c1), (x2, c2) = trail.centres[0], trail.centres[-1]
            steady = outer is not None and x1 is not None and abs(outer - x2) < 4 * abs(x2 - x1)
            centre = (c2 + (c2 - c1) * (outer - x2) / (x2 - x1)).mid() if steady else c2
            self.chart = Chart(None, None, centre, trail.scale)
        elif self.chart.is_line and self.owner.bumps:
            at, width = min(self.owner.bumps, key=lambda bump: bump[1])
            self.chart = Chart(None, None, at, (6 * width).mid())
        for _ in range(12):
            self._search(peaks, thorough)
            marks = self.profile.marks([0]) or self.profile.marks(range(self.owner.count))
            if not marks and not thorough:
                peaks, thorough = [], True
                continue
            peaks = [(mark.at, mark.width) for mark in marks[:8]]
            if not marks or not self.chart.is_line:
                break
            points = [self.chart.exact_point(at, 64 - math.log2(min(width, 1))) for at, width in peaks]
            (centre, slope), (at, width) = points[0], peaks[0]
            trail.centres, trail.scale = [*trail.centres[-1:], (outer, centre)], (6 * width * slope).mid()
            fits = abs(at) < position(0.4) and 0.06 < width < 0.4 or len(marks) > 1 and _ > 1
            if not fits:
                self.chart = Chart(None, None, centre, trail.scale)
            moved = Chart(None, None, centre, trail.scale)
            with precision(whole_limbs(128 + moved.lost(0))):
                others = [(moved.inverse(x), s * w) for (x, s), (_, w) in zip(points[1:], peaks[1:], strict=True)]
                peaks = [
                    (0, 1 / 6),
                    *((from_ball(u), float(w / moved.points(u)[1])) for u, w in others if u is not None),
                ]
            if fits:
                break
        trail.peaks = peaks
        self._check_defined()

    def _search(self, peaks: Sequence[tuple[int, float]], thorough: bool) -> None:
        owner, nested = self.owner, bool(self.level.children)
        limit = 700 + 4 * owner.frame.extremity
        self.profile = profile = Profile(
            self._probe, owner.count, 0.5 if nested or self.level.tape.is_rough else 0.0, limit
        )
        for at, width in peaks:
            for step in (0, -2.2, 2.2):
                profile.add(at + position(step * max(width, 1e-250)))
        if thorough:
            dense = not nested and not self.level.tape.is_rough
            for u in (*GRID, *(0.6 * j + 0.1 for j in range(-20, 21) if dense)):
                profile.add(position(u))
        self._seed(thorough)
        profile.settle([ROUGH] * owner.count, loose=True)
        if thorough:
            for mark in profile.marks([0])[:1]:  # a second peak may be close by, beyond a deep valley
                for j in range(1, min(int(-math.log2(mark.width)), 40), 1 + nested):
                    (
                        profile.add(mark.at + position(2 * mark.width * 2**j)),
                        profile.add(mark.at - position(2 * mark.width * 2**j)),
                    )
            for side, end in ((-1, self.chart.lower), (1, self.chart.upper)):
                if end is None or end.singular or nested:
                    profile.follow(side, 64 if nested or owner.frame.depth or self.level.tape.is_rough else 4000)
            profile.settle([ROUGH] * owner.count, loose=True)

    def _seed(self, thorough: bool) -> None:
        """Probe where the formula, or a search in floats, says that something narrow may be."""
        owner, profile = self.owner, self.profile
        spots = list(_clusters(owner.bumps, 200 if thorough else 24)) if self.level.lumpy or thorough else []
        spots += [
            (kink().mid(), ZERO) for kink in owner.kinks[:: 1 + len(owner.kinks) // 16] if thorough or self.level.lumpy
        ]
        spots += [(x, ZERO) for x in owner.run.seeds.get(self.level.index, ())]
        if self.level.wavy and not self.level.children and self.level.source:
            for u in floats.scan(self.level, owner.frame, self.chart, 20_000 if thorough else 1000):
                profile.add(position(u))
        for x, width in spots:
            with precision(whole_limbs(128 + max(0, log2(x) - log2(width) if width > 0 else 0))):
                if (u := self.chart.inverse(x)) is None or not abs(u) < 1e5:
                    continue
                at, step = from_ball(u), float(width / self.chart.points(u)[1])
            i = bisect.bisect(profile.us, at)
            if min((abs(at - other) / UNIT for other in profile.us[max(i - 1, 0) : i + 1]), default=INF) > step / 2:
                profile.finest = min(profile.finest, max(step, 1e-280) if step else 1.0)
                j = profile.add(at)
                if 1e-280 < step < 0.1 and profile.g[0][j] > max(profile.g[0]) - 200:
                    profile.add(at - position(2 * step)), profile.add(at + position(2 * step))

    def _check_defined(self) -> None:
        profile = self.profile
        blind = [u for u in profile.us if u in profile.blind and abs(u) < position(12)]
        if len(blind) > 2 and all(u in profile.blind for u in profile.us if abs(u) < position(12)):
            if max(culprits := [self.undefined.get(u, -1) for u in blind]) >= 0:
                raise Undefined(max(culprits))
            if self.level.children:
                self.owner.inner(self.chart.exact_point(0, 64)[0], 0.0)  # raises the cause

    def depths(self, tolerances: Sequence[arb]) -> list[float]:
        return [
            -INF if size.is_zero() else (log2(size) - log2(t)) * LN2
            for size, t in zip(self.sizes, tolerances, strict=True)
        ]

    def windows(self, tolerances: Sequence[arb]) -> tuple[list[tuple[int, int]], list[Mark], list[arb]]:
        """Return the stretches that matter, the narrow things in them, and a bound on what lies outside."""
        profile, trail = self.profile, self.trail
        for _ in range(3):  # a closer look may turn up more mass
            depths = self.depths(tolerances)
            if max(depths) < -3:
                return [], [], [8 * size for size in self.sizes]
            root, main = math.sqrt(max(*depths, 1.0) + 4), (profile.marks([0]) or [Mark(0, 1.0)])[0]
            profile.settle(depths, [reach * root * main.width for reach in trail.reach])
            before, self.sizes = self.sizes, profile.sizes()
            if all(size <= 3 * old for size, old in zip(self.sizes, before, strict=True)):
                break
        depths = self.depths(tolerances)
        profile.settle(depths, (0.0, 0.0))
        spans, rest = profile.windows(depths)
        if len(spans) == 1:
            trail.reach = tuple(1.01 * abs(end - main.at) / UNIT / main.width / root for end in spans[0])  # type: ignore[assignment]
        marks = profile.marks([k for k, depth in enumerate(depths) if depth > -3])
        if self.level.lumpy and spans:
            for x, width in self.owner.bumps:
                if (u := self.chart.inverse(x)) is not None and abs(u) < 1e5:
                    marks.append(Mark(from_ball(u), max(float(width / self.chart.points(u)[1]), 1e-280)))
        return spans, marks, [tolerance * rest for tolerance in tolerances]

    def panels(self, spans: Sequence[tuple[int, int]], marks: Sequence[Mark]) -> list[Panel]:
        found: list[Panel] = []
        for start, stop in spans:
            own = [mark for mark in marks if start < mark.at < stop] or [
                Mark((start + stop) // 2, (stop - start) / UNIT / 8)
            ]
            kinks: list[End] = [
                k
                for k in self.owner.kinks
                if (u := self.chart.inverse(k())) is not None and start < from_ball(u) < stop
            ]
            single = None if kinks else bell_panel(self.chart, start, stop, own, not self.level.mixed)
            found += [single] if single else graded(self.chart, start, stop, own, kinks)
        return found

    def integrate(self, tolerances: Sequence[arb]) -> list[arb]:
        spans, marks, outside = self.windows(tolerances)
        if not spans:
            return [widened(ZERO, bound) for bound in outside]
        profile, trail, run = self.profile, self.trail, self.owner.run
        outermost = self.level.index == run.root
        depths = self.depths(tolerances)
        excess = profile.excess(depths)
        narrow = min(marks, key=lambda mark: mark.width, default=Mark(0, 1.0))
        sharpness = math.log2((1 + abs(narrow.at) / UNIT) / min(narrow.width, 1.0))
        centre = marks[0].at / UNIT if marks else 0.0

        def needs(panel: Panel) -> float:
            if panel.rule != "gauss":
                return max(depths)
            first, last = bisect.bisect(profile.us, panel.start), bisect.bisect_left(profile.us, panel.stop)
            return min(max(excess[max(first - 1, 0) : last + 1]), max(depths))

        def rule(panel: Panel, n: int, allowed: Sequence[arb], attempt: int) -> list[arb]:
            if outermost:  # if passes keep disagreeing, the inner rules may be the cause
                run.parity = attempt % 2 if attempt < 4 else None
            ends = (panel.start / UNIT, panel.stop / UNIT)
            lost = 0.0 if panel.rule == "direct" else max(map(self.chart.lost, ends))
            reach = 0.0 if panel.rule == "direct" else max(map(abs, ends))
            sums, short = self.owner.weighted(lambda which: panel.nodes(n, which), n, allowed, lost, reach)
            trail.lost = trail.lost + 16 if short else max(trail.lost - 0.25, 0.0)
            return sums

        bits = max(depths) / LN2 + 8 + sharpness + self.chart.lost(centre) + trail.lost
        with precision(whole_limbs(bits)):
            try:
                summing = Summing(needs, rule, trail.paces, None if outermost else run.parity)
                sums = summing.converge(self.panels(spans, marks), tolerances)
            finally:
                run.parity = None if outermost else run.parity
            return [widened(value, bound) for value, bound in zip(sums, outside, strict=True)]


def _clusters(bumps: Sequence[tuple[arb, arb]], most: int) -> list[tuple[arb, arb]]:
    """Return one bump from the middle of each run of overlapping ones, the longest runs first."""
    runs: list[list[tuple[arb, arb]]] = []
    for bump in sorted(bumps, key=lambda bump: bump[0]):
        last = runs[-1][-1] if runs else None
        if last and bump[0] - last[0] < 2 * bump[1].min(last[1]) and 0.2 < bump[1] / last[1] < 5:
            runs[-1].append(bump)
        else:
            runs.append([bump])
    return [run[len(run) // 2] for run in sorted(runs, key=len, reverse=True)[:most]]
