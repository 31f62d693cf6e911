"""The marginal of the outer variable of a double integral, as a piecewise polynomial whose error is estimated.

It serves a search where tiles are out of reach. The inner integral is summed at the Chebyshev points of each panel,
and their number grows until the last coefficients are negligible. Neighbouring points take inner rules of opposite
parity, so the error of those rules shows in the last coefficients too. All of it costs about as much as one integral.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from flint import arb

from bayessym.algebra.arrays import Balls
from bayessym.algebra.balls import NAN, ZERO, precision, whole_limbs, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import chebyshev
from bayessym.numeric.nested.charts import UNIT, Chart
from bayessym.numeric.nested.panel_rules import LN2, Panel, graded, halves, nats
from bayessym.numeric.nested.segment_sums import Segment
from bayessym.numeric.nested.slices import Slice

# Truth depends on these.
LAST = 4  # coefficients, the sum of whose sizes stands for all that are left out
SAFETY = 4.0
# Only speed and reach depend on these.
FIRST_NODES, OVER_GAUSS = 8, 1.45  # a first guess is so many nodes, and so many times those of a Gauss-Legendre rule
MARGIN, MOST_GROWTH = 1.15, 2.0  # of the nodes from one guess to the next
MOST_NODES, MOST_HALVINGS = 130, 3  # with more, at a depth of 80, it is quicker to sum each step of a search


@dataclass(frozen=True)
class _Piece:
    """The marginal on one panel, as a density in the chart's coordinate."""

    chart: Chart
    series: chebyshev.Series
    total: arb

    def side_of(self, x: arb) -> int | None:
        """Return -1 if the piece is below a point, 1 if it is above, 0 if it holds it, and None if that is unsure."""
        low, high = (self.chart.points(u)[0] for u in (self.series.start, self.series.stop))
        return -1 if x >= high else 1 if x <= low else 0 if low < x < high else None


class EstimatedMarginal:
    """Interpolates the first integrand of a located slice, to about exp(-depth) of its integral."""

    is_proved = False

    def __init__(self, whole: Slice, depth: float) -> None:
        self.whole, self.depth = whole, depth
        self._bits, self._pieces, self._rest = whole_limbs(2 * depth + 64), list[_Piece](), ZERO
        with precision(self._bits):
            tolerance = (whole.sizes[0] * arb(-depth).exp() / (2 * len(whole.segments))).abs_upper()
            for segment in whole.segments:
                spans, marks, (outside,) = segment.windows([tolerance])
                panels = [one for span in spans for one in graded(segment.chart, *span, marks, segment.kinks())]
                self._rest += outside
                self._pieces += self._covering(segment, panels, tolerance)
            self.total = widened(sum((piece.total for piece in self._pieces), ZERO), self._rest)

    def _covering(self, segment: Segment, panels: list[Panel], tolerance: arb) -> Iterator[_Piece]:
        """Yield the pieces on some panels. One on which the coefficients fall too slowly is halved."""
        waiting = [(panel, tolerance / len(panels)) for panel in panels]
        halvings = 0
        while waiting:
            panel, allowed = waiting.pop()
            if series := self._converged(panel, max(segment.needs(segment.depths([allowed]), panel), 3.0), allowed):
                yield _Piece(segment.chart, series, series.integral())
            elif (halvings := halvings + 1) > MOST_HALVINGS:
                raise OutOfReach("the marginal density is too rough to interpolate")
            else:
                waiting += [(half, allowed / 2) for half in halves(panel)]

    def _converged(self, panel: Panel, depth: float, allowed: arb) -> chebyshev.Series | None:
        """Return a series whose error is allowed, which is about `depth` nats below the panel's mass."""
        nodes = min(FIRST_NODES + OVER_GAUSS * panel.expected(depth), most := MOST_NODES * max(depth / 80, 0.6))
        while nodes <= most:
            series = self._series(panel, 4 * math.ceil(nodes / 4), allowed)
            if (short := nats(series.error, allowed)) <= 0:
                return series
            nodes *= min(MARGIN * (depth + 3) / max(depth + 3 - short, 1.0), MOST_GROWTH)
        return None

    def _series(self, panel: Panel, n: int, allowed: arb) -> chebyshev.Series:
        lost = max(panel.chart.lost(end / UNIT) for end in (panel.start, panel.stop))
        with precision(bits := whole_limbs(self._bits + lost)):
            start, stop = panel.limits()
            xs, slopes = panel.chart.points((start + stop) / 2 + (stop - start) / 2 * chebyshev.zeros(n, bits))
        reach, length = max(abs(panel.start), abs(panel.stop)) / UNIT, stop - start
        values = self._values(xs, slopes, (allowed / (4 * LAST * SAFETY * length)).abs_upper(), reach)
        coefficients = chebyshev.coefficients_of(np.array([value.mid() for value in values]), bits)
        missed = sum((abs(one) for one in coefficients[-LAST:]), ZERO) + max(value.rad() for value in values)
        return chebyshev.Series(start, stop, coefficients, (SAFETY * missed * length).abs_upper())

    def _values(self, xs: Balls, slopes: Balls, tolerance: arb, reach: float) -> list[arb]:
        whole, values = self.whole, []
        whole.note(xs)
        try:
            with precision(whole_limbs(self.depth / LN2 + 24)):
                for j, (x, slope) in enumerate(zip(xs, slopes, strict=True)):
                    whole.run.parity = j % 2
                    values += whole.with_inner(x.mid(), slope, [tolerance], reach)
        finally:
            whole.run.parity = None
        return values

    def part(self, at: arb, is_below: bool, depth: float) -> arb:
        """Return the part to one side of an exact point."""
        total, end = ZERO, -1 if is_below else 1
        with precision(self._bits):
            for piece in self._pieces:
                if (side := piece.side_of(at)) == end:
                    total += piece.total
                elif side != -end:
                    u = piece.chart.inverse(at)
                    total += NAN if side is None or u is None else piece.series.beyond(u, end)
            return widened(total, self._rest)

    def height(self, at: arb, depth: float) -> arb:
        """Return the inner integral at an exact point, or no number if that is outside the pieces."""
        with precision(self._bits):
            for piece in self._pieces:
                if piece.side_of(at) == 0 and (u := piece.chart.inverse(at)) is not None:
                    return piece.series.height(u) / piece.chart.points(u)[1]
        return NAN

    def bulk(self) -> tuple[arb, arb]:
        """Return a place where much of the mass is, and a length on which it changes."""
        with precision(self._bits):
            piece = max(self._pieces, key=lambda one: one.total.mid())
            return chebyshev.starting_place(piece.series.start, piece.series.stop, piece.chart.points)
