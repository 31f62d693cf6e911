"""Summing a located segment: which stretches matter at a tolerance, and which panels cover them."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from functools import partial

from flint import arb

from bayessym.algebra.balls import ZERO, precision, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.charts import UNIT, End, from_ball
from bayessym.numeric.nested.line_probes import FINEST, Mark
from bayessym.numeric.nested.locate import Located
from bayessym.numeric.nested.panel_errors import Summing
from bayessym.numeric.nested.panel_rules import LN2, Panel, bell_panel, graded, nats

Span = tuple[int, int]
MOST_GAIN = 50.0  # nats by which a sum goes deeper than was asked, when its mass turns out to be greater; speed only


class Segment(Located):
    def depths(self, tolerances: Sequence[arb]) -> list[float]:
        """How far below each integral its tolerance lies, in nats."""
        return list(map(nats, self.sizes, tolerances))

    def _within(self, tolerances: Sequence[arb], deepest: float) -> list[arb]:
        """A vanishing integral is first sized only to a share of its log, and its tolerance must rise with its size."""
        pairs = zip(tolerances, self.sizes, self.depths(tolerances), strict=True)
        return [(size * arb(-deepest).exp()).abs_upper() if depth > deepest else t for t, size, depth in pairs]

    def windows(self, tolerances: Sequence[arb]) -> tuple[list[Span], list[Mark], list[arb]]:
        """Return the stretches that matter, the narrow things in them, and a bound on what lies outside."""
        if (asked := max(self.depths(tolerances))) < -3:
            return [], [], [8 * size for size in self.sizes]
        self.centre()
        profile, trail, depths = self.profile, self.trail, self.depths(tolerances)
        main = (profile.marks([0]) or [Mark(0, 1.0)])[0]
        unit = main.width * math.sqrt(max(*depths, 1.0) + 4)
        hints = [reach * unit for reach in trail.reach]
        while True:  # a closer look may turn up more mass
            before = profile.masses(), list(profile.reference)
            self.visit(self.unseen)
            self.unseen = []
            profile.settle(depths, hints)
            if before[1] == profile.reference and not any(
                a > b + 0.7 for a, b in zip(profile.masses(), before[0], strict=True)
            ):
                break
            self.sizes, hints = profile.sizes(), [0.0, 0.0]
            if any(t.is_zero() and not size.is_zero() for size, t in zip(self.sizes, tolerances, strict=True)):
                raise OutOfReach("the quadrature found mass where the search for it had found none")
            tolerances = self._within(tolerances, asked + MOST_GAIN)
            depths = self.depths(tolerances)
        spans, rest = profile.windows(depths)
        if len(spans) == 1:
            trail.reach = [1.01 * abs(end - main.at) / UNIT / unit for end in spans[0]]
        marks = profile.marks([k for k, depth in enumerate(depths) if depth > -3])
        if self.level.lumpy and spans:
            placed = filter(None, (self.chart.placed(*bump) for bump in self.owner.bumps))
            marks += [Mark(at, max(width, FINEST)) for at, width in placed]
        return spans, marks, [tolerance * rest for tolerance in tolerances]

    def kinks(self) -> list[tuple[int, End]]:
        """The kinks inside the segment, with their positions."""
        inside = ((self.chart.inverse(kink()), kink) for kink in self.owner.kinks)
        return [(from_ball(u), kink) for u, kink in inside if u is not None]

    def panels(self, spans: Sequence[Span], marks: Sequence[Mark]) -> list[Panel]:
        found: list[Panel] = []
        for start, stop in spans:
            whole = Mark((start + stop) // 2, (stop - start) / UNIT / 8)
            own = [mark for mark in marks if start < mark.at < stop] or [whole]
            kinks = [(u, kink) for u, kink in self.kinks() if start < u < stop]
            single = None if kinks else bell_panel(self.chart, start, stop, own, not self.level.mixed)
            found += [single] if single else graded(self.chart, start, stop, own, kinks)
        return found

    def needs(self, depths: Sequence[float], panel: Panel) -> float:
        """How deep one panel must be summed, in nats below its own mass, for the whole to reach some depths."""
        if panel.rule != "gauss":
            return max(depths)
        first, last = bisect.bisect(self.profile.us, panel.start), bisect.bisect_left(self.profile.us, panel.stop)
        return min(max(self.profile.excess(depths)[max(first - 1, 0) : last + 1]), max(depths))

    def integrate(self, tolerances: Sequence[arb]) -> list[arb]:
        asked = max(self.depths(tolerances))
        spans, marks, outside = self.windows(tolerances)
        if not spans:
            return [widened(ZERO, bound) for bound in outside]
        tolerances = self._within(tolerances, asked + MOST_GAIN)
        trail, run = self.trail, self.owner.run
        outermost = self.level.index == run.root
        depths = self.depths(tolerances)

        def rule(panel: Panel, n: int, allowed: Sequence[arb], parity: int | None) -> list[arb]:
            if outermost:
                run.parity = parity
            ends = (0.0,) if panel.rule == "direct" else (panel.start / UNIT, panel.stop / UNIT)
            lost, reach = max(map(self.chart.lost, ends)), max(map(abs, ends))
            sums, short = self.owner.weighted(lambda which: panel.nodes(n, which), n, allowed, lost, reach)
            trail.lost = trail.lost + 16 if short else max(trail.lost - 0.25, 0.0)
            return sums

        narrow = min(marks, key=lambda mark: mark.width, default=Mark(0, 1.0))
        sharpness = math.log2((1 + abs(narrow.at) / UNIT) / min(narrow.width, 1.0))
        offset = self.chart.lost(marks[0].at / UNIT if marks else 0.0)
        bits = max(depths) / LN2 + 12 + sharpness + offset + trail.lost
        with precision(max(16 * math.ceil(bits / 16), 48)):  # special functions cost by the bit, and not by the limb
            try:
                summing = Summing(partial(self.needs, depths), rule, trail.paces, None if outermost else run.parity)
                sums = summing.converge(self.panels(spans, marks), tolerances)
            finally:
                if outermost:
                    run.parity = None
            return [widened(value, bound) for value, bound in zip(sums, outside, strict=True)]
