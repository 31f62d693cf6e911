"""Sums over whole numbers. A short stretch is added up, and a long one is an integral with Gregory's corrections."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import arb, ctx, fmpq, fmpq_series

from bayessym.algebra.arrays import Balls, Indices
from bayessym.algebra.balls import HALF, ONE, ZERO, precision, whole_limbs, widened
from bayessym.errors import Divergent, OutOfReach
from bayessym.numeric.nested.charts import Chart, End, as_ball
from bayessym.numeric.nested.frames import Undefined
from bayessym.numeric.nested.segment_sums import Segment

if TYPE_CHECKING:
    from bayessym.numeric.nested.slices import Slice

SHORT = 64  # a stretch of this many terms is not worth locating
MOST_TERMS = 3_000_000


class Junction(NamedTuple):
    """Where adding gives way to integrating: `margin` terms from a peak or an end, by Gregory's formula of an order."""

    margin: int
    order: int


def _floor(x: arb) -> int:
    """The floor of a ball's midpoint."""
    return int(x.mid().floor().fmpz())


def _ceiling(x: arb) -> int:
    return int(x.mid().ceil().fmpz())


def stretches(owner: Slice, ends: Sequence[End | None]) -> list[Stretch]:
    """Cut the whole numbers at the edges. One that lies on an edge stands alone."""
    if not ends:
        return []
    starts = set()
    for end in ends[1:-1]:
        assert end is not None
        starts |= {_ceiling(end().lower()), _floor(end().upper()) + 1}
    first = None if ends[0] is None else _ceiling(ends[0]())
    after = None if ends[-1] is None else _floor(ends[-1]()) + 1
    bounds = [first, *sorted(n for n in starts if (first is None or n > first) and (after is None or n < after)), after]
    pairs = list(zip(bounds, bounds[1:], strict=False))
    return [Stretch(owner, a, None if b is None else b - 1, (j, len(pairs))) for j, (a, b) in enumerate(pairs)]


def _end(value: arb | int | None) -> End | None:
    return None if value is None else End(lambda: arb(value), False)


@lru_cache(maxsize=8)
def _gregory(order: int) -> list[fmpq]:
    """Weights on f(0) … f(order) that turn the integral from 0 onward into the sum from 0 onward."""
    saved, ctx.cap = ctx.cap, order + 3
    try:
        series = (1 / fmpq_series([fmpq((-1) ** j, j + 1) for j in range(order + 3)])).coeffs()
    finally:
        ctx.cap = saved
    return [
        sum((series[n + 1] * (-1) ** (n - j) * math.comb(n, j) for n in range(j, order + 1)), fmpq())
        for j in range(order + 1)
    ]


def _term_sizes(owner: Slice, n: int) -> list[arb]:
    for bits in (ctx.prec, 16 * ctx.prec):
        with precision(bits):
            values = [abs(value) for value in owner.local(arb(n))]
        if all(value.is_finite() and (value.is_zero() or value > 0) for value in values):
            break
    for k, value in enumerate(values):
        if not value.is_finite():
            raise Divergent(culprit=k) if owner.level.may_diverge[k] else Undefined(k)
    if all(value.is_zero() for value in values):
        return values
    return owner.products(values, [one.sizes for one in owner.inner(arb(n), 0.0)])


class Stretch:
    """The terms from `first` to `last`, either of which may be None for no end."""

    def __init__(self, owner: Slice, first: int | None, last: int | None, place: tuple[int, int]) -> None:
        self.owner, self.first, self.last, self.segment = owner, first, last, None
        if first is not None and last is not None and last - first < SHORT:
            rows = [_term_sizes(owner, n) for n in range(first, last + 1)]
            self.sizes = [sum((row[k] for row in rows), ZERO) for k in range(owner.count)]
        else:
            with precision(whole_limbs(128 + max(abs(first or 0), abs(last or 0)).bit_length())):
                lower, upper = (None if n is None else arb(n) + half for n, half in ((first, -0.499), (last, 0.499)))
                self.segment = Segment(owner, Chart(_end(lower), _end(upper)), place, whole=True)
            self.sizes = self.segment.sizes

    def is_listed(self, x: arb) -> bool:
        """Whether this is a short stretch, all of whose terms are added, and a point lies in it."""
        return (
            self.segment is None and self.first is not None and self.last is not None and self.first <= x <= self.last
        )

    def _add(self, terms: Sequence[int], weights: Sequence[fmpq] | None, tolerances: Sequence[arb]) -> list[arb]:
        if len(terms) > MOST_TERMS:
            raise OutOfReach(f"the sum has more than {MOST_TERMS:,} terms that matter")
        xs = np.array([arb(n) for n in terms], dtype=object)

        def nodes(which: slice | Indices) -> tuple[Balls, Balls | arb]:
            return xs[which], ONE if weights is None else np.array([arb(w) for w in weights], dtype=object)[which]

        adder = self.owner
        if true_terms := adder.level.terms:
            adder = copy(adder)
            adder.level = replace(adder.level, tape=true_terms)
        return adder.weighted(nodes, len(xs), tolerances, 0.0, 0.0)[0]

    def integrate(self, tolerances: Sequence[arb]) -> list[arb]:
        if self.segment is None:
            assert self.first is not None and self.last is not None
            return self._add(range(self.first, self.last + 1), None, tolerances)
        spans, marks, outside = self.segment.windows(tolerances)
        totals = [widened(ZERO, bound) for bound in outside]
        chart, done = self.segment.chart, None
        order = int(max(self.segment.depths(tolerances)) / 3) + 8 if spans else 0
        for span in spans:
            low, high = (chart.exact_point(u, 64)[0] for u in span)
            if not (abs(low) < 2**62 or abs(high) < 2**62):
                raise OutOfReach("the terms that matter lie too far out to be summed")
            first = None if low < -(2**62) else _floor(low + HALF)
            last = None if high > 2**62 else _floor(high + HALF)
            first = first if done is None or first is None else max(first, done + 1)
            done, blocks = last, [n for n in (first, last) if n is not None]
            for mark in marks:  # the terms around a peak that is only a few terms wide are added one by one
                x, slope = chart.points(as_ball(mark.at))
                if span[0] < mark.at < span[1] and slope * mark.width < 8 * order:
                    blocks.append(_floor(x))
            sums = self._long(first, last, sorted(blocks), order, [t / (2 * len(spans)) for t in tolerances])
            totals = [total + value for total, value in zip(totals, sums, strict=True)]
        return totals

    def _long(
        self, first: int | None, last: int | None, blocks: list[int], order: int, tolerances: list[arb]
    ) -> list[arb]:
        margin = 8 * order
        while True:
            direct = first is not None and last is not None and (last - first < 12 * margin or self.owner.level.terms)
            if direct:
                assert first is not None and last is not None
                return (
                    self._add(range(first, last + 1), None, tolerances) if first <= last else [ZERO] * len(tolerances)
                )
            if self.owner.level.terms or margin > MOST_TERMS:
                raise OutOfReach("the sum has too many terms, and they are not smooth enough to be integrated")
            # Two choices of where the adding stops and of the order must agree.
            one, other = (
                self._bridged(first, last, blocks, junction, tolerances)
                for junction in (Junction(margin, order), Junction(margin + 37, order + 3))
            )
            if all(
                abs(a.mid() - b.mid()) <= t + a.rad() + b.rad() for a, b, t in zip(one, other, tolerances, strict=True)
            ):
                return [widened(b, 2 * (a.mid() - b.mid())) for a, b in zip(one, other, strict=True)]
            margin *= 6

    def _bridged(
        self, first: int | None, last: int | None, blocks: list[int], junction: Junction, tolerances: list[arb]
    ) -> list[arb]:
        """Add up the terms near each block, and integrate across the gaps between them."""
        blocks, (margin, order) = blocks or [0], junction
        gaps: list[tuple[int | None, int | None]] = [(None, blocks[0] - margin)] if first is None else []
        gaps += [(a + margin, b - margin) for a, b in zip(blocks, blocks[1:], strict=False) if b - a > 3 * margin]
        gaps += [(blocks[-1] + margin, None)] if last is None else []
        weights: dict[int, fmpq] = {}
        start, totals = first, [ZERO] * len(tolerances)
        for low, high in gaps:
            if start is not None and low is not None:
                weights.update(dict.fromkeys(range(start, low), fmpq(1)))
            for end, side in ((low, 1), (high, -1)):
                if end is not None:
                    weights.update({end + side * j: weight for j, weight in enumerate(_gregory(order))})
            start = None if high is None else high + 1
            bridge = Segment(self.owner, Chart(_end(low), _end(high)), (-2, len(weights)))
            totals = [a + b for a, b in zip(totals, bridge.integrate([t / 8 for t in tolerances]), strict=True)]
        if start is not None and last is not None:
            weights.update(dict.fromkeys(range(start, last + 1), fmpq(1)))
        with precision(whole_limbs(ctx.prec + order)):
            ends = self._add(list(weights), list(weights.values()), [t / 8 for t in tolerances])
        return [a + b for a, b in zip(totals, ends, strict=True)]
