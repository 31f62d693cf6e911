"""Searching the range of one or two variables for places where an estimated quadrature may have missed mass.

The range is cut into boxes. A box is cleared if its volume times the ceiling of f is below the tolerance. It is also
cleared if a node lies in or beside it, and f is analytic and moderate on a polydisc of three times its size. By
Cauchy's estimates, f then has no feature there that is much narrower than the box. Every other box is split until it is
smooth and still far from every node. That is a suspect. All sizes here are logs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayessym.algebra.arrays import Doubles, Indices, Truths
from bayessym.numeric.arithmetic.doubles import chart_points
from bayessym.numeric.arithmetic.intervals import TINY, Interval, exactly
from bayessym.numeric.proofs.upper_bounds import Ceilings, FarCeilings, centres_of

# What can be missed depends on these.
HORIZON = 140.0  # the log of how far out the search goes, and of how near to an end, against the scale of the mass
STRETCH, GROWTH = 3.0, 20.0  # on a polydisc of so many half-widths, a box may weigh e^GROWTH times the whole integral
REACH = 2.0  # a node so many half-widths from the centre of a box has seen it
ROUNDS, BEAM = 64, 200  # however few boxes the limit has left, a round may split so many for each term that is rough
SHARES = 16  # a round may use one of so many shares of the boxes that are left
ORDER, STRIDE = 8, 2.0  # of the differences that show a feature, and their step in half-widths
BLUR = 2.0**-44  # a side is not cut if it is this much smaller than its place
# Only speed depends on the rest.
FIRST_CUTS = (0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97)  # as quantiles of the nodes
PLAIN_ROUNDS, FEW_BOXES = 3, 100  # after these rounds, more far boxes than this call for tighter forms
FAR_FROM_NODES = 16.0  # in half-widths; boxes so small may ring a feature, which their mean then lies on
FAR = -1  # the group of the boxes whose centres have no mass
TIGHT = 12.0  # a ceiling so near to the floor at the centre is near enough


@dataclass(frozen=True)
class Axis:
    """A variable's range, and the chart of it in which boxes are cut evenly."""

    lower: float
    upper: float
    discrete: bool
    centre: float = 0.0
    scale: float = 1.0

    def points(self, u: Doubles) -> Doubles:
        return np.clip(chart_points(self.lower, self.upper, u, self.centre, self.scale), self.lower, self.upper)

    def places(self, x: Doubles) -> Doubles:
        if math.isinf(self.lower) and math.isinf(self.upper):
            return np.arcsinh((x - self.centre) / self.scale)
        above, below = (1.0 if np.isinf(gap).all() else gap for gap in (x - self.lower, self.upper - x))
        return np.log(above) - np.log(below)

    def first_cuts(self, nodes: Doubles) -> Doubles:
        """Cut among the nodes, and then ever farther from them."""
        among = np.clip(self.places(np.quantile(nodes, FIRST_CUTS)), -4 * HORIZON, 4 * HORIZON)
        steps = np.geomspace(min(max(among[-1] - among[0], 1e-9) / 4, 1), HORIZON, 5)
        return np.unique([*(among[0] - steps), *among, *(among[-1] + steps)])


class Nodes:
    """Where the integrand was evaluated: some values of the outer variable, each with values of the inner one."""

    def __init__(self, outer: Doubles, inner: Sequence[Doubles] = ()) -> None:
        self.outer, self.inner = outer, inner

    def along(self, axis: int) -> Doubles:
        return np.concatenate(self.inner) if axis else self.outer

    def nearest(self, boxes: Interval) -> tuple[Doubles, Doubles]:
        """Return a node near each box, and how far it is from the centre in half-widths."""
        centres, halves = centres_of(boxes)
        halves = np.maximum(halves, TINY)
        after = np.searchsorted(self.outer, centres[:, 0])
        best, least = centres.copy(), np.full(len(centres), np.inf)
        # A ridge may pass a box at any of the slices that cross it.
        across = np.searchsorted(self.outer, centres[:, 0] + np.outer([-0.9, -0.4, 0.4], halves[:, 0]))
        for slices in np.clip([after - 1, after, *across], 0, len(self.outer) - 1):
            nodes = np.full(centres.shape, np.inf)
            nodes[:, 0] = self.outer[slices]
            may_be_nearer = np.abs(nodes[:, 0] - centres[:, 0]) / halves[:, 0] < least
            for j in np.unique(slices[may_be_nearer]) if self.inner else ():
                own = slices == j
                nodes[own, 1] = _nearest(self.inner[j], centres[own, 1])
            away = (np.abs(nodes - centres) / halves).max(axis=1)
            best[away < least], least = nodes[away < least], np.fmin(least, away)
        return best, least


def _nearest(nodes: Doubles, points: Doubles) -> Doubles:
    after = np.searchsorted(nodes, points)
    below, above = nodes[np.maximum(after - 1, 0)], nodes[np.minimum(after, len(nodes) - 1)]
    return np.where(points - below < above - points, below, above)


@dataclass(frozen=True)
class Suspect:
    place: Doubles
    halves: Doubles
    distance: float  # to a node, in half-widths
    sharpness: Doubles  # along each side, how far log f is shown to be from smooth on the scale of the box


@dataclass(frozen=True)
class Findings:
    unseen: list[Suspect]  # smooth boxes that hold mass, far from every node
    unsettled: list[Suspect]  # of a term's boxes that were too many to split, the mean and the heaviest
    stuck: list[Suspect]  # boxes that are still rough where doubles can cut them no further


def _thinned(order: Indices, most: int) -> Indices:
    """If there are over twice too many, keep some from the front and some from all along the rest."""
    if len(order) <= 2 * most:
        return order
    return np.concatenate([order[: most // 2], order[np.linspace(most // 2, len(order) - 1, most // 2).astype(int)]])


class Search:
    """`sizes` are those of the integrals, and `depth` is how far below them their tolerances lie."""

    def __init__(self, ceilings: Ceilings, axes: Sequence[Axis], nodes: Nodes, sizes: Doubles, depth: float) -> None:
        self.ceilings, self.axes, self.nodes = ceilings, axes, nodes
        self.sizes, self.depth = sizes[:, None], depth
        self.whole = np.array([axis.discrete for axis in axes])
        self.far = FarCeilings(ceilings)
        self._unseen: list[Interval] = []
        self._unsettled: dict[int, Interval] = {}
        self._middles: dict[int, Interval] = {}
        self._stuck: list[Interval] = []

    def _volumes(self, boxes: Interval) -> Doubles:
        return np.log(boxes.hi - boxes.lo + self.whole).sum(axis=1)

    def _plain(self, boxes: Interval) -> Interval:
        """Take boxes from the charts to the variables. The side of a count shrinks to its whole numbers, if any."""
        lo, hi = (np.stack([axis.points(u[:, j]) for j, axis in enumerate(self.axes)], 1) for u in (boxes.lo, boxes.hi))
        return Interval(np.where(self.whole, np.ceil(lo), lo), np.where(self.whole, np.floor(hi), hi))

    def _first_boxes(self) -> Interval:
        cuts = [axis.first_cuts(self.nodes.along(j)) for j, axis in enumerate(self.axes)]
        grids = (np.meshgrid(*(own[some] for own in cuts), indexing="ij") for some in (slice(-1), slice(1, None)))
        return Interval(*(np.stack(grid, -1).reshape(-1, len(cuts)) for grid in grids))

    def _roughness(self, boxes: Interval, volumes: Doubles) -> tuple[Doubles, Indices]:
        """Each box's excess over its allowance, on its polydisc and on each side's disc; and the term to blame."""
        stretches = STRETCH * np.vstack([np.ones(len(self.axes)), np.eye(len(self.axes))])
        ceilings, culprits = self.ceilings.for_audit(boxes, stretches, self.depth)
        excess = np.where(ceilings == -np.inf, ceilings, ceilings + volumes - self.sizes[:, None] - GROWTH)
        return np.fmin(excess, np.inf).max(axis=0), culprits

    def _masses(self, boxes: Interval, tightly: bool) -> tuple[Doubles, Doubles]:
        """Return a ceiling on each box's mass, and the mass that its centre suggests, against the tolerance."""
        shift = self._volumes(boxes) - self.sizes + self.depth
        tops, floors = (logs + shift for logs in self.ceilings.on_boxes(boxes))
        if tightly and (doubtful := (tops > 0).any(axis=0) & ~(floors > 0).any(axis=0)).sum() > FEW_BOXES:
            tops[:, doubtful] = np.fmin(tops[:, doubtful], self.far(boxes[doubtful]) + shift[:, doubtful])
        return tops, floors

    def _round(self, charted: Interval, tightly: bool, spare: float) -> Interval:
        """Clear the boxes that can be cleared, and return the parts of as many others as `spare` boxes allow."""
        boxes = self._plain(charted)
        if not (exists := np.asarray((boxes.lo <= boxes.hi).all(axis=1))).any():
            return charted[exists]
        charted, boxes = charted[exists], boxes[exists]
        tops, floors = self._masses(boxes, tightly)
        if not (matters := np.asarray((tops > 0).any(axis=0))).any():
            return charted[matters]
        charted, boxes, tops, floors = charted[matters], boxes[matters], tops[:, matters], floors[:, matters]
        (roughness, culprits), masses = self._roughness(boxes, self._volumes(boxes)), floors.max(axis=0)
        is_smooth, (_, distances) = roughness[0] <= 0, self.nodes.nearest(boxes)
        is_seen = is_smooth & (distances <= REACH)
        is_unseen = is_smooth & ~is_seen & ((floors > 0) & (tops - floors < TIGHT)).any(axis=0)
        is_open, can = ~(is_seen | is_unseen), boxes.hi - boxes.lo > BLUR * abs(boxes).hi
        self._unseen.append(boxes[is_unseen])
        self._stuck.append(boxes[is_open & ~can.any(axis=1) & ~self.whole.all()])
        # Each term has its own share, so that one whose bounds are loose cannot crowd out one that hides something.
        groups, kept = np.where(masses > 0, culprits, FAR), np.zeros_like(is_open)
        for group in (present := np.unique(groups[is_open])):
            which = np.flatnonzero(is_open & (groups == group))
            heaviest = which[np.argsort(-masses[which], kind="stable")]
            most = BEAM if group == FAR else max(BEAM, int(spare / (SHARES * len(present))))
            if spare > 0 or (len(which) <= 2 * BEAM and group != FAR):
                order = heaviest if group == FAR else heaviest[np.argsort(-roughness[0, heaviest], kind="stable")]
                kept[_thinned(order, most)] = True
            kept &= can.any(axis=1)
            if group != FAR and not kept[which].all():
                self._unsettled[group] = boxes[heaviest[:1]]
                if group not in self._middles and np.median(distances[which]) > FAR_FROM_NODES:
                    self._middles[group] = Interval(*(ends[which].mean(axis=0)[None] for ends in (boxes.lo, boxes.hi)))
        return _split(charted[kept], _sides(roughness[1:].T, can)[kept])

    def _beyond_reach(self, boxes: Interval) -> Interval:
        """A box may just be thin. It has been seen if it is still smooth when it is stretched to a node."""
        if not len(boxes.lo):
            return boxes
        return boxes[self._roughness(boxes | exactly(self.nodes.nearest(boxes)[0]), self._volumes(boxes))[0][0] > 0]

    def _sharpness(self, centres: Doubles, halves: Doubles) -> Doubles:
        """A floor on a central difference of log f along each side, at the box's own scale. A loose bound has none."""
        offsets, found = np.arange(ORDER + 1) - ORDER // 2, []
        weights = np.array([(-1.0) ** j * math.comb(ORDER, j) for j in range(ORDER + 1)])[:, None] / 2**ORDER
        for side in np.eye(len(self.axes)) * ~self.whole:
            points = centres + offsets[:, None, None] * STRIDE * halves * side
            both = self.ceilings.on_boxes(exactly(points.reshape(-1, len(side))))
            tops, floors = (logs.reshape(len(self.sizes), ORDER + 1, -1) for logs in both)
            difference = np.abs((weights * floors).sum(axis=1)) - (np.abs(weights) * (tops - floors)).sum(axis=1)
            found.append(np.nan_to_num(difference, nan=0, posinf=0, neginf=0).max(axis=0))
        return np.stack(found, axis=1)

    def _listed(self, boxes: Interval) -> list[Suspect]:
        if not len(boxes.lo):
            return []
        (centres, halves), distances = centres_of(boxes), self.nodes.nearest(boxes)[1]
        sharpness, is_small = np.zeros_like(centres), distances > FAR_FROM_NODES
        if is_small.any():
            sharpness[is_small] = self._sharpness(centres[is_small], halves[is_small])
        return [Suspect(*one) for one in zip(centres, halves, distances, sharpness, strict=True)]

    @np.errstate(all="ignore")
    def run(self, most_boxes: float) -> Findings:
        """Past `most_boxes`, only the terms that need few boxes go on, for as many again."""
        boxes, spare = self._first_boxes(), most_boxes
        none = boxes[:0]
        for number in range(ROUNDS):
            spare -= len(boxes.lo)
            boxes = self._round(boxes, number >= PLAIN_ROUNDS, spare)
            if not len(boxes.lo) or spare < -most_boxes:
                break
        unsettled = [*self._middles.values(), *self._unsettled.values()]
        unseen, stuck, left = (_joined([none, *some]) for some in (self._unseen, self._stuck, unsettled))
        return Findings(self._listed(self._beyond_reach(unseen)), self._listed(left), self._listed(stuck))


def _joined(boxes: Sequence[Interval]) -> Interval:
    return Interval(np.concatenate([some.lo for some in boxes]), np.concatenate([some.hi for some in boxes]))


def _sides(roughness: Doubles, can: Truths) -> Truths:
    """Cut the sides along which a box is rough, or all of them if that does not tell them apart."""
    rough = can & (roughness > 0)
    return np.where(rough.any(axis=1, keepdims=True), rough, can)


def _split(boxes: Interval, sides: Truths) -> Interval:
    """Cut each box into four, across one side or two."""
    if not len(sides):
        return boxes
    first, last = sides.argmax(axis=1), sides.shape[1] - 1 - sides[:, ::-1].argmax(axis=1)
    for side in (first, np.tile(last, 2)):
        chosen, middle = np.arange(sides.shape[1]) == side[:, None], boxes.middle
        left, right = np.where(chosen, middle, boxes.hi), np.where(chosen, middle, boxes.lo)
        boxes = Interval(np.concatenate([boxes.lo, right]), np.concatenate([left, boxes.hi]))
    return boxes
