"""Covering the plane by boxes on each of which a double integral's error has a bound, as `cover.py` does for a line.

The weights of a Gauss-Legendre rule are positive, so the error of a product of two on a box is at most

    (width in y) × sup over y of the error along x  +  (width in x) × sup over x of the error along y.

Each of those is bounded on a Bernstein ellipse in one variable, with the other anywhere on its side. Sizes are logs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayessym.numeric import discs
from bayessym.numeric import intervals as iv
from bayessym.numeric.ceilings import Ceilings, centres_of
from bayessym.numeric.cover import (
    LOG_FACTOR,
    LOG_RHO,
    MARGIN,
    NARROWEST,
    RATIO,
    STRETCHES,
    Counts,
    Goal,
    inner_cuts,
    nodes_needed,
    upper_log,
    upper_sum,
)
from bayessym.numeric.frames import Frame
from bayessym.numeric.intervals import Doubles, Interval, Truths
from bayessym.numeric.log_terms import formula
from bayessym.numeric.pieces import Piece, Unproved
from bayessym.numeric.plane.outskirts import Extent, Tail, bound_outskirts
from bayessym.numeric.plane.patches import Integrands, Patch, Side

# Only speed and reach depend on these.
FLANKS = (3.0, 8.0, 16.0)  # where the first cuts are, in widths from a peak
FAR_RATIO = 4.0  # of the distances from the peak of the cuts beyond those
ROUNDS, MOST_BOXES, MOST_WORK = 60, 12_000, 30_000_000
UNASKED_SHARE = 0.15  # of those boxes and that work, where an estimate would do
ALONE = 1.5  # the radius of a disc in one variable alone, in slabs, which shows whether that side is the one to cut
SLABS = 4  # into which each side is parted, for a tighter ceiling
ARCS, RIMS = 20, 3  # into which half a rim is parted, and how many of a side's ellipses have their rims bounded


class TooFine(Unproved):
    """Doubles cannot come near enough to some point."""


@dataclass(frozen=True)
class Tile:
    """A box that can be summed. `masses` are ceilings on its integrals, and `scales` its errors for one node."""

    pieces: tuple[Piece, Piece]
    box: Interval
    masses: Doubles
    scales: Doubles  # by side, integrand and ellipse

    def nodes(self, goal: Goal) -> list[int]:
        """How many nodes each side needs."""
        return [2 * math.ceil(max(nodes_needed(own, goal)[0], 1) / 2) for own in self.scales]

    def errors(self, nodes: Sequence[int]) -> Doubles:
        """The error of each integrand along each side."""
        gains = np.outer(2 * np.array(nodes) - 2, LOG_RHO) * (1 - iv.ELEMENTARY)
        return upper_sum(self.scales[..., 0], -gains[:, None]).min(axis=2).T  # type: ignore[no-any-return]


@dataclass
class Tiling:
    """The tiles of one patch, and for each integrand some logs whose exponentials add up to a bound on the rest."""

    patch: Patch
    errors: list[Doubles] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)


@dataclass(frozen=True)
class _Boxes:
    cells: Counts
    sides: Interval

    def __getitem__(self, which: Truths) -> _Boxes:
        return _Boxes(self.cells[which], self.sides[which])

    def __len__(self) -> int:
        return len(self.cells)


def _joined(some: Sequence[_Boxes]) -> _Boxes:
    cells, lows, highs = map(np.concatenate, zip(*((one.cells, one.sides.lo, one.sides.hi) for one in some), strict=True))
    return _Boxes(cells, Interval(lows, highs))


def _products(grids: Sequence[tuple[int, Sequence[float], Sequence[float]]]) -> _Boxes:
    """The boxes between some cuts along x and along y, in each of some cells."""
    rows = [(cell, *x, *y) for cell, xs, ys in grids for x in itertools.pairwise(xs) for y in itertools.pairwise(ys)]
    table = np.array(rows, dtype=float).reshape(-1, 5)
    return _Boxes(table[:, 0].astype(np.int64), Interval(table[:, [1, 3]], table[:, [2, 4]]))


def _ceilings(of: Integrands, frame: Frame) -> Ceilings:
    return Ceilings(formula(of.exprs, of.parameters, of.variables), frame.values)


# The first boxes.


def _cuts_round(peaks: Sequence[tuple[float, float]], reach: float) -> Doubles:
    """Cut at the flanks of the highest peak, and then ever farther from it."""
    at, width = peaks[0] if peaks else (0.0, 1.0)
    steps = math.ceil(math.log(1 + (abs(at) + reach) / width / FLANKS[-1], FAR_RATIO))
    distances = width * np.concatenate([FLANKS, FLANKS[-1] * np.geomspace(1, FAR_RATIO**steps, min(steps, 12) + 1)[1:]])
    cuts = np.unique([*(at - distances), *(at + distances)])
    return cuts[np.diff(cuts, append=np.inf) > MARGIN * np.abs(cuts)]  # type: ignore[no-any-return]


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


def _rectangle(tiling: Tiling, frame: Frame, goal: Goal) -> list[Interval]:
    """Return ranges in the charts, outside which the tails have been bounded."""
    patch = tiling.patch
    found = [_extent([cell[j] for cell in patch.cells], patch.peaks[j]) for j in (0, 1)]
    if any(extent.tails for extent in found):
        tiling.errors += bound_outskirts(_ceilings(patch.integrands, frame), found, goal)
    ranges = [iv.between(*extent.ends) for extent in found]
    u, v = (iv.log(x) if side.axis.logged else x for x, side in zip(ranges, patch.cells[0], strict=True))
    slope = iv.between(*iv.rational_ends(*patch.shear.as_integer_ratio()))
    return [u, v - slope * u if patch.shear else v]


def _first_boxes(patch: Patch, cells: Sequence[tuple[Piece, Piece]], rectangle: Sequence[Interval]) -> _Boxes:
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

    return _products([(cell, points(x, 0), points(y, 1)) for cell, (x, y) in enumerate(cells)])


# Refining them.


def _polydiscs() -> tuple[Doubles, Doubles]:
    """Return centres in the square [-1, 1]², and radii about each: for ellipses along x, along y, and each alone.

    An ellipse with foci ±1 is cut into slabs across its long axis. The square of the distance from a real centre is
    convex along its rim, so a disc that holds the corners of a slab holds all of it.
    """
    edges = np.linspace(-1, 1, SLABS + 1)
    middles, major = (edges[:-1] + edges[1:]) / 2, STRETCHES[:, None]
    corners = np.hstack([-major, np.tile(edges[1:-1], (len(major), 1)), major])
    heights = np.sqrt((major**2 - 1) * (1 - (corners / major) ** 2))
    along = np.maximum(
        *(np.hypot(corners[:, some] - middles, heights[:, some]) for some in (slice(-1), slice(1, None)))
    )
    i, j = np.indices((SLABS, SLABS)).reshape(2, -1)
    across, alone = np.full((len(major), SLABS**2), 1 / SLABS), np.full((1, SLABS**2), ALONE / SLABS)
    xs, ys = [along[:, i], across, alone, 0 * alone], [across, along[:, j], 0 * alone, alone]
    return np.stack([middles[i], middles[j]], axis=1), np.stack([np.vstack(xs), np.vstack(ys)], axis=2)


def _on_ellipses(ceilings: Ceilings, sides: Interval) -> Doubles:
    """Return a ceiling on each box for each row of `_polydiscs`. The radii allow for the rounding of the centres."""
    (middles, halves), (places, stretches) = centres_of(sides), _polydiscs()
    centres = middles[:, None] + halves[:, None] * places
    radii = halves[:, None] * stretches[:, None] + 4 * iv.ARITHMETIC * abs(sides).hi[:, None]
    found = ceilings.on_polydiscs(centres.reshape(-1, 2), radii.reshape(len(radii), -1, 2))
    return found.reshape(*found.shape[:2], len(middles), -1).max(axis=3)  # type: ignore[no-any-return]


def _on_rims(ceilings: Ceilings, sides: Interval, axis: int, stretches: Doubles) -> Doubles:
    """Return a ceiling on the rims of ellipses along one side of each box, with the other variable on its side.

    `stretches` has their major half-axes, by ellipse and box. As f is real, the upper half of a rim is enough. No
    point of an arc is farther from its middle than half its angle times the major half-axis.
    """
    (middles, halves), major = centres_of(sides), stretches[:, None, None, None]
    angles = (np.arange(ARCS)[:, None, None, None] + 0.5) * np.pi / ARCS
    along = major * np.cos(angles) + 1j * np.sqrt(major**2 - 1) * np.sin(angles), major * np.pi / (2 * ARCS)
    across = (2 * np.arange(SLABS)[:, None, None] + 1) / SLABS - 1 + 0j, np.full((1, 1), 1 / SLABS)
    places, reaches = zip(*(along, across)[:: 1 - 2 * axis], strict=True)
    centres = [middles[:, j] + halves[:, j] * place for j, place in enumerate(places)]
    radii = [halves[:, j] * reach * (1 + discs.ROUNDING * ARCS) for j, reach in enumerate(reaches)]
    return ceilings.on_complex_discs(centres, radii).max(axis=(2, 3))  # type: ignore[no-any-return]


def _scales(ellipses: Doubles, sides: Interval) -> Doubles:
    """With half-widths h and k, the error along x is (64/15) h M …, times the width 2k. That is half of the area."""
    return upper_sum(ellipses, _log_areas(sides), LOG_FACTOR[:, None], upper_log(np.array(0.5)))


def _log_areas(sides: Interval) -> Doubles:
    return upper_sum(*upper_log(2 * centres_of(sides)[1]).T)


def _split(boxes: _Boxes, parts: Counts, logged: Sequence[bool]) -> _Boxes:
    def points(low: float, high: float, count: int, is_log: bool) -> Sequence[float]:
        if count == 1:
            return low, high
        if not high - low > max(2 * count * NARROWEST * max(-low, high), iv.TINY):
            raise TooFine("doubles cannot come near enough to some point")
        cuts = np.linspace(low, high, count + 1)[1:-1] if is_log else inner_cuts(low, high, count, count)
        return [low, *cuts[(cuts > low) & (cuts < high)], high]

    rows = zip(boxes.cells, boxes.sides.lo, boxes.sides.hi, parts, strict=True)
    return _products([(cell, *map(points, low, high, count, logged)) for cell, low, high, count in rows])  # type: ignore[misc]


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
    """The boxes of one patch. Those that are `kept` can be summed, each with ceilings on its mass and ellipses."""

    def __init__(self, patch: Patch, frame: Frame, goal: Goal) -> None:
        self.tiling, self.goal = Tiling(patch), goal
        self.cells = [(x.charted(), y.charted()) for x, y in patch.cells]
        self.ceilings = _ceilings(patch.charted, frame)
        self.boxes = _first_boxes(patch, self.cells, _rectangle(self.tiling, frame, goal))
        self.kept: list[tuple[_Boxes, Doubles, Doubles]] = []

    def _weighty(self, masses: Doubles) -> Truths:
        """Count the negligible boxes as error, and return which are left."""
        matters = self.goal.is_exceeded(masses)
        self.tiling.errors.append(masses[:, ~matters])
        return matters

    def refine(self) -> None:
        goal, sides = self.goal, self.boxes.sides
        tops, floors = self.ceilings.on_boxes(sides)
        areas = _log_areas(sides)
        goal.sizes = np.fmax(goal.sizes, np.fmax(2 * floors - tops + areas, -np.inf).max(axis=1))
        matters = self._weighty(masses := upper_sum(tops, areas))
        self.boxes, masses, floors = self.boxes[matters], masses[:, matters], floors[:, matters]
        if not len(boxes := self.boxes):
            return
        tops, count = _on_ellipses(self.ceilings, boxes.sides), len(STRETCHES)
        ellipses = np.stack([tops[:, :count], tops[:, count : 2 * count]])
        scales = _scales(ellipses, boxes.sides)
        excess = np.stack([nodes_needed(own, goal) for own in scales], axis=1) / goal.most_nodes
        sides = boxes.sides
        excess[sides.hi - sides.lo < NARROWEST * abs(sides).hi] = np.inf
        done = np.asarray((excess <= 1).all(axis=1))
        self.kept.append((boxes[done], masses[:, done], ellipses[..., done]))
        heaviest = np.nan_to_num(masses - goal.allowance, nan=-np.inf).argmax(axis=0)
        rises = (tops[:, -2:] - floors[:, None])[heaviest, :, np.arange(len(boxes))]
        logged = [side.axis.logged for side in self.tiling.patch.cells[0]]
        self.boxes = _split(boxes[~done], _parts(excess, rises)[~done], logged)

    def _sharpened(self, sides: Interval, ellipses: Doubles) -> Doubles:
        """Where f has been shown analytic in an ellipse, its size is greatest on the rim, which has a closer bound."""
        for axis, own in enumerate(ellipses):
            needed = (_scales(own, sides) - self.goal.allowance[:, None]).max(axis=0) / LOG_RHO[:, None]
            which = np.minimum(needed.argmin(axis=0), len(STRETCHES) - RIMS) + np.arange(RIMS)[:, None]
            chosen = np.take_along_axis(own, which[None], axis=1)
            rims = _on_rims(self.ceilings, sides, axis, STRETCHES[which])
            np.put_along_axis(own, which[None], np.where(chosen < np.inf, np.fmin(chosen, rims), chosen), axis=1)
        return ellipses

    def tiles(self) -> Iterator[Tile]:
        """The sizes are now final, so some boxes may have become negligible."""
        if not self.kept:
            return
        found, masses, ellipses = zip(*self.kept, strict=True)
        matters = self._weighty(mass := np.concatenate(masses, axis=-1))
        if len(boxes := _joined(found)[matters]):
            scales = _scales(self._sharpened(boxes.sides, np.concatenate(ellipses, axis=-1)[..., matters]), boxes.sides)
            for j, own in enumerate(mass[:, matters].T):
                yield Tile(self.cells[boxes.cells[j]], boxes.sides[j], own, scales[..., j : j + 1])


@np.errstate(all="ignore")
def tilings(patches: Sequence[Patch], frame: Frame, goal: Goal, is_asked: bool) -> list[Tiling]:
    """Tile every patch. Where an estimate would do, give up sooner."""
    searches = [_Search(patch, frame, goal) for patch in patches]
    work, boxes, share = 0, 0, 1 if is_asked else UNASKED_SHARE
    for _ in range(ROUNDS):
        if not (live := [search for search in searches if len(search.boxes)]):
            for search in searches:
                search.tiling.tiles = list(search.tiles())
            return [search.tiling for search in searches]
        work += sum(len(search.boxes) * search.ceilings.formula.cost for search in live)
        boxes += sum(len(search.boxes) for search in live)
        if work > share * MOST_WORK or boxes > share * MOST_BOXES:
            break
        for search in live:
            search.refine()
    raise Unproved("the boxes are too many")
