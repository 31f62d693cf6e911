"""Checking that an estimated integral over one or two variables has missed no mass.

Upper bounds on the integrand leave a few suspects (`suspects.py`). A loose bound can make one too, so each is tested on
the integrand's own values: the inner integral through it is proved, and the outer integrand must be smooth there on a
scale far below the spacing of its nodes. Where intervals show a feature that neither the formula nor the probes account
for, the integral is refused whatever those tests say.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from flint import arb
from sympy import S

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.balls import ZERO, precision, whole_limbs
from bayessym.algebra.events import AtMost
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.symbols import Unknown, end_symbols
from bayessym.algebra.tape import Times
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.arithmetic.intervals import TINY
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.auditing.suspects import Axis, Findings, Nodes, Search, Suspect
from bayessym.numeric.nested.charts import Chart, End, from_ball
from bayessym.numeric.nested.frames import Sampled
from bayessym.numeric.nested.integer_sums import Stretch
from bayessym.numeric.nested.panel_rules import LN2, nats
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.segment_sums import Segment
from bayessym.numeric.nested.slices import Slice, added
from bayessym.numeric.proofs import single_integral
from bayessym.numeric.proofs.log_terms import formula
from bayessym.numeric.proofs.pieces import Unproved, peaks_of
from bayessym.numeric.proofs.upper_bounds import Ceilings, log_sizes

# What can be missed depends on these.
FEWEST_BOXES, MOST_BOXES, LEAST_WORK = 3000, 20_000, 6_000_000  # of a search, with its work in multiplications
WORK_SHARE = 0.05  # or this share of the work of the quadrature, if that is more
TESTS = 2  # the most clusters of unseen boxes that are tested, and the most terms with unsettled ones
CLUSTER, RING = 64, 16  # the radius of a cluster in half-widths, and the ratio of the sizes of the boxes in its ring
SHARP = 1e-9  # a difference of log f above this, at the scale of a box, shows a feature there
KNOWN, SHARP_GROUPS = 512, 24  # a known feature within so many half-widths accounts for it; how many boxes are examined
FEW_STUCK = 200  # more boxes than this that doubles cannot resolve show a loose bound, and not a feature
FINER = 16  # the differences of the outer integrand are over this share of the spacing of its nodes
NOTICED = 20.0  # how many tolerances a discrepancy must exceed, since each of its two sides has some
# Only speed depends on this: a stronger correlation than this among the nodes is sheared away.
RIDGE = 0.7


class Missed(OutOfReach):
    """The quadrature has missed mass in one of its integrands, the `culprit` if that is known."""

    def __init__(self, culprit: int | None, place: str) -> None:
        super().__init__(
            f"the integrand has a peak or a dip near {place} that is too narrow or too far out to be summed"
        )
        self.args, self.culprit = (culprit, place), culprit


def is_auditable(level: Level) -> bool:
    return len(level.levels) <= 2 and not any(one.calls_back for one in level.levels)


def _nodes(level: Level, sampled: Sequence[Sampled]) -> Nodes | None:
    slices: dict[float, list[Doubles]] = defaultdict(list)
    for one in sampled:
        if one.level == level.levels[-1].index and len(finite := one.nodes[np.isfinite(one.nodes)]):
            slices[one.outer if level.children else 0.0].append(finite)
    outer = sorted(x for x in slices if math.isfinite(x))
    inner = [np.sort(np.concatenate(slices[x])) for x in outer]
    return None if not outer else Nodes(np.array(outer), inner) if level.children else Nodes(inner[0])


def _shear(nodes: Nodes) -> Fraction:
    """The slope of the ridge that the slices follow, if there is one."""
    middles, widths = np.array([(np.median(own), np.std(own)) for own in nodes.inner]).T
    if len(middles) < 4 or not np.isfinite(spread := np.std(nodes.outer) * np.std(middles)) or not spread:
        return Fraction(0)
    slope = np.cov(nodes.outer, middles, bias=True)[0, 1] / np.var(nodes.outer)
    explained = abs(slope) * np.std(nodes.outer)
    return Fraction(slope) if explained > RIDGE * math.hypot(np.std(middles), np.median(widths)) else Fraction(0)


def _axis(x: Unknown, nodes: Doubles) -> Axis:
    lower, upper = map(float, interval_bounds(x))
    low, centre, high = np.quantile(nodes, [0.3, 0.5, 0.7])
    return Axis(lower - 0.499 * x.discrete, upper + 0.499 * x.discrete, x.discrete, centre, (high - low) or 1.0)


def _search(whole: Slice, nodes: Nodes, depth: float) -> Findings:
    levels, slope = whole.level.levels, Fraction(0)
    variables = [level.source.variable for level in levels]
    if nodes.inner and not any(level.discrete for level in levels) and not any(levels[-1].bounded):
        slope = _shear(nodes)
        nodes = Nodes(nodes.outer, [own - float(slope) * x for x, own in zip(nodes.outer, nodes.inner, strict=True)])
    ranges = (AtMost(x.lower, x) * AtMost(x, x.upper) for x in variables if end_symbols(x))
    gate = math.prod((*ranges, *(level.source.gate for level in levels)), start=S.One)
    exprs = []
    for own, pick in zip(whole.level.source.majorants, whole.level.picks, strict=True):
        expr = Times(Times(own, gate), levels[-1].source.majorants[pick[0]] if pick else S.One)
        exprs.append(substitute(expr, {variables[-1]: variables[-1] + S(slope) * variables[0]}) if slope else expr)
    of = formula(tuple(exprs), tuple(whole.level.source.inputs[:-1]), tuple(variables))
    axes = [_axis(x, nodes.along(j)) for j, x in enumerate(variables)]
    sizes = log_sizes(whole.sizes)
    search = Search(Ceilings(of, whole.frame.values), axes, nodes, sizes, depth)
    found = search.run(min(max(max(LEAST_WORK, whole.run.work * WORK_SHARE) / of.cost, FEWEST_BOXES), MOST_BOXES))

    def unsheared(some: Sequence[Suspect]) -> list[Suspect]:
        return [replace(one, place=one.place + [0, float(slope) * one.place[0]]) if slope else one for one in some]

    return Findings(*map(unsheared, (found.unseen, found.unsettled, found.stuck)))


def _worst(suspects: Sequence[Suspect]) -> Iterator[Suspect]:
    """Boxes ring a narrow feature. Yield the sharpest box, and the middles of the rings farthest from the nodes."""
    left = sorted(suspects, key=lambda one: -one.distance)
    if left and (sharpest := max(left, key=lambda one: one.sharpness.max())).sharpness.max() > SHARP:
        yield sharpest
    for _ in range(TESTS):
        if not left:
            return
        first = left[0]
        away = np.abs(np.array([one.place for one in left]) - first.place) / np.maximum(first.halves, TINY)
        distances = np.array([one.distance for one in left])
        ring = [left[j] for j in np.flatnonzero((distances * RING >= first.distance) & (away <= CLUSTER).all(axis=1))]
        places = np.array([one.place for one in ring])
        yield replace(first, place=(places.min(axis=0) + places.max(axis=0)) / 2)
        left = [one for one, is_far in zip(left, away[:, 0] > CLUSTER, strict=True) if is_far]


def _features(whole: Slice) -> Doubles:
    """The place and the width of each thing that a slice's quadrature knows of: its cuts, bumps and peaks."""
    found = [*((cut(), ZERO) for cut in _cuts(whole)), *whole.bumps, *peaks_of(whole)]
    return np.array([[float(at), float(width)] for at, width in found]).reshape(-1, 2)


def _is_accounted_for(whole: Slice, suspect: Suspect) -> bool:
    """Whether, along each side on which a box is sharp, it is about as large as its distance from a known feature.

    Along the outer side, that may be an inner feature that sweeps past it.
    """
    (x, *ys), reaches, is_smooth = suspect.place, KNOWN * suspect.halves, suspect.sharpness <= SHARP
    known = _features(whole)
    is_outer_known = is_smooth[0] or (np.abs(known[:, 0] - x) + known[:, 1] <= reaches[0]).any()
    if not ys or (is_outer_known and is_smooth[1]):
        return bool(is_outer_known)
    try:
        here, beside = (
            _features(whole.inner(arb(round(at) if whole.level.discrete else at), 0.0)[0])
            for at in (x, x + suspect.halves[0])
        )
    except Refusal:  # a slice at an extreme place may be out of reach, which shows nothing
        return True
    gaps = np.abs(here[:, 0] - ys[0]) + here[:, 1]
    sweeps = np.abs(here[:, :1] - beside[:, 0]).min(axis=1, initial=np.inf)
    return bool((is_outer_known or (gaps <= KNOWN * sweeps).any()) and (is_smooth[1] or (gaps <= reaches[1]).any()))


def _require_no_hidden_feature(whole: Slice, suspects: Sequence[Suspect]) -> None:
    """Refuse if f is shown to be sharp on a scale far below that of anything known there. No test may overrule that."""
    sharp = sorted((one for one in suspects if one.sharpness.max() > SHARP), key=lambda one: one.place[0])
    size = max(math.ceil(len(sharp) / SHARP_GROUPS), 1)
    for start in range(0, len(sharp), size):
        smallest = max(sharp[start : start + size], key=lambda one: one.distance)
        if not _is_accounted_for(whole, smallest):
            raise Missed(None, f"{whole.level.name} = {smallest.place[0]:.6g}")


def _is_at_a_cut(whole: Slice, place: Doubles, halves: Doubles) -> bool:
    """Whether a known edge or singular point explains a rough box."""
    if any(abs(float(cut()) - place[0]) <= CLUSTER * halves[0] for cut in _cuts(whole)):
        return True
    try:
        return any(_is_at_a_cut(inner, place[1:], halves[1:]) for inner in whole.inner(arb(place[0]), 0.0))
    except Refusal:
        return True


def _charts(whole: Slice) -> list[Chart]:
    return [segment.chart for segment in whole.segments]


def _cuts(whole: Slice) -> list[End]:
    return [*(end for chart in _charts(whole) for end in (chart.lower, chart.upper) if end), *whole.kinks]


class _Tests:
    """The tests of one slice's suspects. Each says how far every integral may be out."""

    def __init__(self, whole: Slice, sampled: Sequence[Sampled], depth: float) -> None:
        self.whole, self.depth = whole, depth
        self.tolerances = [(size * arb(-depth).exp()).abs_upper() for size in whole.sizes]
        self.nodes = np.unique(np.concatenate([one.nodes for one in sampled if one.level == whole.level.index]))

    def _is_summed(self, x: arb) -> bool:
        """Whether a point lies in a stretch that was summed, and not in one that was taken to be negligible."""
        shares = [tolerance / len(self.whole.parts) for tolerance in self.tolerances]
        for part in self.whole.parts:
            if isinstance(part, Stretch) and part.is_listed(x):
                return True
            segment = part if isinstance(part, Segment) else part.segment
            if segment and (u := segment.chart.inverse(x)) is not None:
                return any(start <= from_ball(u) <= stop for start, stop in segment.windows(shares)[0])
        return False

    def _spacing(self, x: float) -> float:
        """The gap between the nodes round a point."""
        after = int(np.searchsorted(self.nodes, x))
        gaps = np.diff(self.nodes[max(after - 3, 0) : after + 3])
        return float(np.median(gaps)) * 2 if len(gaps) else 0.0

    def inner(self, x: arb, width: float) -> tuple[list[arb], list[arb]]:
        """Return the outer integrands at x, by the estimate of the inner integral and by its proof.

        Where there is no proof, the estimate is audited in turn. `width` says how many digits matter.
        """
        whole, local = self.whole, self.whole.local(x)
        if not whole.level.children:
            return local, local
        (inner,) = whole.inner(x, 0.0)
        sizes = [size * width for size in whole.products(local, [inner.sizes])]
        depth = min(max(*map(nats, sizes, self.tolerances), 5.0) + math.log(NOTICED), self.depth + 10)
        with inner.run.recording() as sampled:
            balls = estimates = inner.integrate([depth] * inner.count)
        inner.run.cuts.clear()  # those of another slice would be no guide
        try:
            balls = single_integral.integrate(inner, inner.frame.values, depth)
        except Unproved:
            try:
                audit(inner, sampled, depth)
            except Missed:
                if not all(value.is_zero() for value in local):
                    raise Missed(None, f"{whole.level.name} = {float(x):.6g}") from None
        return whole.products(local, [estimates]), whole.products(local, [balls])

    def _weighted(self, points: Sequence[tuple[arb, arb]]) -> list[arb]:
        if not self.whole.level.children:
            return added(*([weight * value for value in self.whole.local(x)] for x, weight in points))
        return self.whole.summed(points, [tolerance / len(points) for tolerance in self.tolerances], 0.0)

    def outer(self, x: arb, width: float, spacing: float, values: Sequence[arb]) -> list[arb]:
        """Take a central difference of high order round the `values` at x. It vanishes unless something is narrow."""
        order, step = 2 * math.ceil(self.depth / 6 + 2), arb(spacing / FINER)
        # In a long tail, the nodes may lie farther apart than the integrand is smooth in x.
        rooms = [abs(x - chart.centre) + chart.scale for chart in _charts(self.whole) if chart.is_line]
        for room in (*rooms, *(abs(x - cut()) for cut in _cuts(self.whole))):
            step = step.min(room / (FINER * order)).mid()
        step = step.floor() if self.whole.level.discrete else step
        if width > spacing / 4 or step.is_zero():  # the nodes are close enough for a box of this width
            return [ZERO] * self.whole.count
        half = order // 2
        weights = {j: arb(width) * (-1) ** abs(j) * math.comb(order, half + j) for j in range(-half, half + 1) if j}
        around = self._weighted([((x + j * step).mid(), w / math.comb(order, half)) for j, w in weights.items()])
        return added(around, [width * value for value in values])

    def _errors(self, x: arb, width: float) -> Iterator[list[arb]]:
        if not self._is_summed(x):  # a tail may be falling steeply, so it gets no more width than it has had to fall in
            width = min(width, float(np.abs(self.nodes - float(x)).min()))
            yield [width * value for value in self.inner(x, width)[1]]
            return
        reach = max(width, spacing := self._spacing(float(x)))
        estimates, values = self.inner(x, reach)
        yield [reach * (value - estimate) for value, estimate in zip(values, estimates, strict=True)]
        yield self.outer(x, width, spacing, values)

    def apply(self, suspect: Suspect) -> None:
        level, at = self.whole.level, float(suspect.place[0])
        x, width = arb(round(at) if level.discrete else at), max(2 * suspect.halves[0], level.discrete)
        if level.gate and not self.whole.frame.at(level.gate, x)[0] > 0:
            return
        for found in self._errors(x, width):
            for k, (error, tolerance) in enumerate(zip(found, self.tolerances, strict=True)):
                if abs(error) > NOTICED * tolerance:
                    raise Missed(k, f"{level.name} = {at:.6g}")


@np.errstate(all="ignore")
def audit(whole: Slice, sampled: Sequence[Sampled], depth: float) -> None:
    """Raise `Missed` if the nodes at which a slice was summed to a depth are shown to have missed some of its mass."""
    if (nodes := _nodes(whole.level, sampled)) is None:
        return
    try:
        findings = _search(whole, nodes, depth)
    except NoEnclosure:
        return
    with precision(whole_limbs(2 * depth / LN2 + 64)):
        tests = _Tests(whole, sampled, depth)
        few = findings.stuck if len(findings.stuck) <= FEW_STUCK else []
        if stuck := next((one for one in few if not _is_at_a_cut(whole, one.place, one.halves)), None):
            raise Missed(None, f"{whole.level.name} = {stuck.place[0]:.6g}")
        for suspect in (*_worst(findings.unseen), *findings.unsettled[: 2 * TESTS]):
            try:
                tests.apply(suspect)
            except Missed:
                raise
            except Refusal:  # a slice at an extreme place may be out of reach, which shows nothing
                pass
        _require_no_hidden_feature(whole, [*findings.unseen, *findings.unsettled])
