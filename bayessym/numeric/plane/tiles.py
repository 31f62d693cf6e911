"""Covering the plane by boxes on each of which a double integral's error has a bound, as `cover.py` does for a line.

The weights of a Gauss-Legendre rule are positive, so the error of a product of two on a box is at most

    (width in y) × sup over y of the error along x  +  (width in x) × sup over x of the error along y.

Each of those is bounded on the ellipses of `ellipses.py`. All sizes here are logs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayessym.algebra.arrays import Counts, Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.plane.boxes import Boxes, TooFine, extended, joined, products, split
from bayessym.numeric.plane.ellipses import on_polydiscs, on_rims
from bayessym.numeric.plane.patches import Integrands, Patch, Side
from bayessym.numeric.plane.tail_cutoffs import Extent, Tail, bound_outskirts
from bayessym.numeric.proofs.cover import (
    LOG_FACTOR,
    LOG_RHO,
    MARGIN,
    NARROWEST,
    RATIO,
    STRETCHES,
    Goal,
    nodes_needed,
    upper_log,
    upper_sum,
)
from bayessym.numeric.proofs.log_terms import formula
from bayessym.numeric.proofs.pieces import Piece, Unproved
from bayessym.numeric.proofs.upper_bounds import Ceilings

# Only speed and reach depend on these.
FLANKS = (3.0, 8.0, 16.0)  # where the first cuts are, in widths from a peak
FAR_RATIO = 4.0  # of the distances from the peak of the cuts beyond those
ROUNDS, MOST_BOXES, MOST_WORK = 60, 12_000, 30_000_000
UNASKED_SHARE = 0.15  # of those boxes and that work, where an estimate would do
RECALLED_ROOM = 1.3  # a box of an earlier search may need so many times the most nodes, since its own may be kept
CLOSE = 0.7  # a box that needs no more than this share of those by its rims is not tried by Taylor models too


@dataclass(frozen=True)
class Tiling:
    """The tiles of one patch. The last axis of each array is the tile."""

    cells: Sequence[tuple[Piece, Piece]]
    boxes: Boxes
    masses: Doubles  # a ceiling on each integral
    scales: Doubles  # the error for one node, by side, integrand and ellipse
    rest: Doubles  # by integrand, some logs whose exponentials add up to a bound on all that is outside the tiles
    leaves: Boxes  # the tiles and the negligible boxes

    def nodes(self, goal: Goal) -> Counts:
        """How many nodes each side needs."""
        needed = np.array([nodes_needed(own, goal) for own in self.scales])
        return 2 * np.ceil(np.maximum(needed, 1) / 2).astype(np.int64)

    def errors(self, nodes: Counts) -> Doubles:
        """The error along each side, by integrand."""
        gains = (2 * nodes[:, None, None] - 2) * LOG_RHO[:, None] * (1 - iv.ELEMENTARY)
        return upper_sum(self.scales, -gains).min(axis=2)

    def panel(self, tile: int, axis: int) -> tuple[Piece, float, float]:
        sides = self.boxes.sides
        return self.cells[self.boxes.cells[tile]][axis], float(sides.lo[tile, axis]), float(sides.hi[tile, axis])


def _ceilings(of: Integrands, frame: Frame) -> Ceilings:
    return Ceilings(formula(of.exprs, of.parameters, of.variables), frame.values)


# The first boxes.


def _cuts_round(peaks: Sequence[tuple[float, float]], reach: float) -> Doubles:
    """Cut at the flanks of the highest peak, and then ever farther from it."""
    at, width = peaks[0] if peaks else (0.0, 1.0)
    steps = math.ceil(math.log(1 + (abs(at) + reach) / width / FLANKS[-1], FAR_RATIO))
    distances = width * np.concatenate([FLANKS, FLANKS[-1] * np.geomspace(1, FAR_RATIO**steps, min(steps, 12) + 1)[1:]])
    cuts = np.unique([*(at - distances), *(at + distances)])
    return cuts[np.diff(cuts, append=np.inf) > MARGIN * np.abs(cuts)]


def _extent(sides: Sequence[Side], peaks: Sequence[tuple[float, float]]) -> Extent:
    """The hull of some sides. A tail starts beyond every end of theirs, and beyond the peak."""
    pieces, is_log = [side.piece() for side in sides], sides[0].axis.logged
    at, width = peaks[0] if peaks else (0.0, 1.0)
    near, cuts = at + width * np.array([-FLANKS[0], FLANKS[0]]), _cuts_round(peaks, 2.0**20 * width)
    if is_log:
        near, cuts = (np.exp(np.clip(x, -200, 200)) for x in (near, cuts))
    known = [*near, *(x for piece in pieces for x, end in ((piece.low, piece.lower), (piece.high, piece.upper)) if end)]
    octaves = [math.log2(abs(x)) for x in known if x]
    outward, inward = 2.0 ** (math.floor(max(octaves)) + 1), 2.0 ** (math.ceil(min(octaves)) - 1)
    lower: float | Tail = Tail(inward, -1.0) if is_log else Tail(-outward, 1.0)
    return Extent(
        min(piece.low for piece in pieces) if all(piece.lower for piece in pieces) else lower,
        max(piece.high for piece in pieces) if all(piece.upper for piece in pieces) else Tail(outward, 1.0),
        cuts,
    )


def _rectangle(patch: Patch, frame: Frame, goal: Goal) -> tuple[list[Interval], list[Doubles]]:
    """Return ranges in the charts, and logs that add up to a bound on the tails outside them."""
    found = [_extent([cell[j] for cell in patch.cells], patch.peaks[j]) for j in (0, 1)]
    has_tails = any(extent.tails for extent in found)
    errors = bound_outskirts(_ceilings(patch.integrands, frame), found, goal) if has_tails else []
    ranges = [iv.between(*extent.ends) for extent in found]
    u, v = (iv.log(x) if side.axis.logged else x for x, side in zip(ranges, patch.cells[0], strict=True))
    slope = iv.between(*iv.rational_ends(*patch.shear.as_integer_ratio()))
    return [u, v - slope * u if patch.shear else v], errors


def _first_boxes(patch: Patch, cells: Sequence[tuple[Piece, Piece]], rectangle: Sequence[Interval]) -> Boxes:
    offset = float(patch.shear) * patch.peaks[0][0][0] if patch.shear else 0.0
    peaks = patch.peaks[0], [(at - offset, width) for at, width in patch.peaks[1]]
    cuts = [_cuts_round(own, float(abs(span).hi)) for own, span in zip(peaks, rectangle, strict=True)]

    def points(piece: Piece, j: int) -> list[float]:
        low, high = (
            piece.low if piece.lower else float(rectangle[j].lo),
            piece.high if piece.upper else float(rectangle[j].hi),
        )
        if not low < high:
            raise TooFine("doubles cannot tell an end from the start of a tail")
        margin = MARGIN * np.abs(cuts[j])
        return [low, *cuts[j][(cuts[j] > low + margin) & (cuts[j] < high - margin)], high]

    return products([(cell, points(x, 0), points(y, 1)) for cell, (x, y) in enumerate(cells)])


# Refining them.


def _scales(ellipses: Doubles, boxes: Boxes) -> Doubles:
    """With half-widths h and k, the error along x is (64/15) h M …, times the width 2k. That is half of the area."""
    return upper_sum(ellipses, boxes.log_areas, LOG_FACTOR[:, None], upper_log(np.array(0.5)))


def _parts(excess: Doubles, rises: Doubles) -> Counts:
    """How many parts each side gets. `rises` say how far the ceiling climbs on a disc in each variable alone.

    A side that is too wide spoils the bound along the other too, so the one to cut is that on which f climbs most.
    """
    rises = np.nan_to_num(np.clip(rises, 0, 1e300), nan=1e300)
    is_to_blame = rises >= rises.max(axis=1, keepdims=True) / RATIO
    needy = is_to_blame & (excess > 1)
    chosen = np.where(
        needy.any(axis=1, keepdims=True),
        needy,
        np.where(excess.max(axis=1, keepdims=True) < 2, excess > 1, is_to_blame),
    )
    return np.where(chosen, np.where((excess > 4) & ~chosen.all(axis=1, keepdims=True), 4, 2), 1)


class _Search:
    """The boxes of one patch. Those that are `kept` can be summed, each with its mass and the scales of its errors."""

    def __init__(self, patch: Patch, frame: Frame, goal: Goal, earlier: Boxes | None) -> None:
        self.goal, self.logged = goal, [side.axis.logged for side in patch.cells[0]]
        self.cells = [(x.charted(), y.charted()) for x, y in patch.cells]
        self.ceilings = _ceilings(patch.charted, frame)
        rectangle, self.errors = _rectangle(patch, frame, goal)
        first = _first_boxes(patch, self.cells, rectangle)
        self.boxes, self.room = (first, 1.0) if earlier is None else (extended(earlier, first), RECALLED_ROOM)
        self.negligible: list[Boxes] = []
        no_masses = np.empty((len(goal.sizes), 0))
        self.kept = [(first[first.cells < 0], no_masses, np.empty((2, len(goal.sizes), len(STRETCHES), 0)))]

    def _weighty(self, boxes: Boxes, masses: Doubles) -> Truths:
        """Count the negligible boxes as error, and return which are left."""
        matters = self.goal.is_exceeded(masses)
        self.errors.append(masses[:, ~matters])
        self.negligible.append(boxes[~matters])
        return matters

    def _excess(self, scales: Doubles) -> Doubles:
        """The nodes that each side of each box needs, as a share of the most that it may have."""
        return np.stack([nodes_needed(own, self.goal) for own in scales], axis=1) / (self.room * self.goal.most_nodes)

    def refine(self) -> None:
        goal, integrals = self.goal, self.boxes.log_areas
        tops, floors = self.ceilings.on_boxes(self.boxes.sides)
        goal.sizes = np.fmax(goal.sizes, np.fmax(2 * floors - tops + integrals, -np.inf).max(axis=1))
        matters = self._weighty(self.boxes, masses := upper_sum(tops, integrals))
        self.boxes, masses, floors = self.boxes[matters], masses[:, matters], floors[:, matters]
        if not len(boxes := self.boxes):
            return
        ellipses, alone = on_rims(self.ceilings, sides := boxes.sides), np.zeros((len(masses), 2, len(boxes)))
        if (is_loose := self._excess(_scales(ellipses, boxes)).max(axis=1) > CLOSE).any():
            second, alone[..., is_loose] = on_polydiscs(self.ceilings, sides[is_loose])
            ellipses[..., is_loose] = np.fmin(ellipses[..., is_loose], second)
        excess, self.room = self._excess(scales := _scales(ellipses, boxes)), 1.0
        excess[sides.hi - sides.lo < NARROWEST * abs(sides).hi] = np.inf
        done = np.asarray((excess <= 1).all(axis=1))
        self.kept.append((boxes[done], masses[:, done], scales[..., done]))
        heaviest = np.nan_to_num(masses - goal.allowance, nan=-np.inf).argmax(axis=0)
        rises = (alone - floors[:, None])[heaviest, :, np.arange(len(boxes))]
        self.boxes = split(boxes[~done], _parts(excess, rises)[~done], self.logged)

    def tiling(self) -> Tiling:
        """The sizes are now final, so some boxes may have become negligible."""
        found, *arrays = zip(*self.kept, strict=True)
        boxes, (masses, scales) = joined(found), (np.concatenate(own, axis=-1) for own in arrays)
        boxes = boxes[matters := self._weighty(boxes, masses)]
        rest, leaves = np.concatenate(self.errors, axis=1), joined([boxes, *self.negligible])
        return Tiling(self.cells, boxes, masses[:, matters], scales[..., matters], rest, leaves)


@np.errstate(all="ignore")
def tilings(starts: Sequence[tuple[Patch, Boxes | None]], frame: Frame, goal: Goal, is_asked: bool) -> list[Tiling]:
    """Tile every patch, from any leaves of an earlier search. Where an estimate would do, give up sooner."""
    searches = [_Search(patch, frame, goal, earlier) for patch, earlier in starts]
    work, boxes, share = 0, 0, 1 if is_asked else UNASKED_SHARE
    for _ in range(ROUNDS):
        if not (live := [search for search in searches if len(search.boxes)]):
            return [search.tiling() for search in searches]
        work += sum(len(search.boxes) * search.ceilings.formula.cost for search in live)
        boxes += sum(len(search.boxes) for search in live)
        if work > share * MOST_WORK or boxes > share * MOST_BOXES:
            break
        for search in live:
            search.refine()
    raise Unproved("the boxes are too many")
