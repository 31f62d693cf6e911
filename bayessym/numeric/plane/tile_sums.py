"""A double integral, as a ball that is proved to hold it. docs/proofs.md has the argument."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from bayessym.algebra.arrays import Counts, Doubles
from bayessym.algebra.balls import ZERO, log2, pack, precision, widened
from bayessym.errors import Refusal
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.nested.panel_rules import LN2
from bayessym.numeric.nested.slices import Slice, added
from bayessym.numeric.plane.boxes import TooFine
from bayessym.numeric.plane.memory import Grid, Memory, Sheet
from bayessym.numeric.plane.patches import Patch, patches
from bayessym.numeric.plane.product_rules import Separated
from bayessym.numeric.plane.tiles import Tiling, tilings
from bayessym.numeric.proofs.cover import SHARE, Goal
from bayessym.numeric.proofs.pieces import Unproved
from bayessym.numeric.proofs.single_integral import total_of
from bayessym.numeric.proofs.upper_bounds import log_sizes

ENDS_BITS = 4096  # two ends that agree to so many bits are one
# Only speed and reach depend on the rest.
GUARD_BITS = 10
MORE_BITS = (0, 64, 256, 1024)  # a tile whose ball is too wide goes again
SPARE = 3.0  # nats by which new nodes go deeper than is needed, so that they may serve the next question too
OVERSIZED = 2.5  # kept nodes are passed over if they are so many times as many as are needed


@dataclass(frozen=True)
class TiledPatch:
    patch: Patch
    tiling: Tiling
    tapes: Separated
    sheet: Sheet

    def bits(self, tile: int, goal: Goal) -> int:
        """A light tile needs few bits. Special functions cost by the bit, and not by the limb."""
        depth = np.fmax(self.tiling.masses[:, tile] - goal.allowance[:, 0], 0).max()
        return 32 * max(math.ceil((min(depth, goal.depth + 1) / LN2 + GUARD_BITS) / 32), 2)


def _are_tight(sums: Sequence[arb], goal: Goal) -> bool:
    """Whether the rounding of each sum is within a box's allowance, or is a small enough share of the sum."""
    most = np.fmax(goal.allowance[:, 0], [log2(x.mid()) * LN2 - goal.depth - 1 for x in sums])
    return all(log2(x.rad()) * LN2 <= own for x, own in zip(sums, most, strict=True))


@dataclass(frozen=True)
class TiledIntegral:
    """The tiles of a double integral, which can be summed to the depth of their `goal`, or to any less."""

    parts: Sequence[TiledPatch]
    frame: Frame
    goal: Goal
    memory: Memory

    def to(self, depth: float) -> Goal:
        return Goal(self.goal.sizes, min(depth, self.goal.depth))

    @np.errstate(all="ignore")
    def work(self, depth: float) -> float:
        return sum(float(one.tiling.nodes(self.to(depth)).prod(axis=0).sum()) * one.tapes.cost for one in self.parts)

    def _grids(self, part: TiledPatch, tile: int, least: Counts, nodes: Counts, bits: int) -> Iterator[Grid]:
        """Yield the kept grid of a tile if it has the `least` nodes, and then new ones at rising precision."""
        panels = [part.tiling.panel(tile, axis) for axis in (0, 1)]
        with precision(ENDS_BITS):
            ends = tuple(pack(end) for piece, low, high in panels for end in piece.ends(low, high))
        kept = part.sheet.grids.get(ends)
        if kept and (least <= kept.values.shape).all() and kept.values.size <= OVERSIZED * nodes.prod():
            yield kept
        for more in MORE_BITS:
            with precision(bits + more):
                x, y = (piece.gauss_rule(a, b, int(n)) for (piece, a, b), n in zip(panels, nodes, strict=True))
                grid = Grid((x, y), part.tapes.coupling_at(self.frame, x[0], y[0]), bits + more)
            self.memory.keep(part.sheet, ends, grid)
            yield grid

    def _on_tile(self, part: TiledPatch, tile: int, goal: Goal, least: Counts, nodes: Counts) -> tuple[list[arb], Grid]:
        for grid in self._grids(part, tile, least, nodes, part.bits(tile, goal)):
            with precision(grid.bits):
                if _are_tight(sums := part.tapes.sums(self.frame, grid.rules, grid.values), goal):
                    return sums, grid
        raise Unproved("the sum's rounding stays too large")

    @np.errstate(all="ignore")
    def on_tiles(self, part: TiledPatch, depth: float) -> tuple[list[list[arb]], Doubles]:
        """Return the sums on each tile of a patch, and their errors by integrand, side and tile."""
        tiling, goal, count = part.tiling, self.to(depth), sum(len(one.tiling.boxes) for one in self.parts)
        leeway = max(SHARE - math.log(2 * count + 1), 0)  # with few tiles, each may have a greater share of the error
        least, nodes = (tiling.nodes(Goal(goal.sizes, goal.depth + more)) for more in (-leeway, SPARE))
        found, matters = [[ZERO] * len(goal.sizes)] * len(tiling.boxes), goal.is_exceeded(tiling.masses)
        for tile in np.flatnonzero(matters).tolist():
            found[tile], grid = self._on_tile(part, tile, goal, least[:, tile], nodes[:, tile])
            nodes[:, tile] = grid.values.shape
        return found, np.where(matters, tiling.errors(nodes), tiling.masses).swapaxes(0, 1)

    @np.errstate(all="ignore")
    def integrate(self, depth: float) -> list[arb]:
        """Return each integral, to about exp(-depth) of the integral of its size."""
        totals = [ZERO] * len(self.goal.sizes)
        for part in self.parts:
            sums, errors = self.on_tiles(part, depth)
            logs = np.hstack([part.tiling.rest, *errors.swapaxes(0, 1)])
            totals = added(totals, [widened(ZERO, total_of(own)) for own in logs], *sums)
        return totals


def _tiled(found: Sequence[Patch], frame: Frame, goal: Goal, is_asked: bool, memory: Memory) -> TiledIntegral:
    """Begin from the boxes that were kept. They suited other integrands, so a failure from them is not final."""
    recalled = [(patch, *memory.recall(patch)) for patch in found]
    try:
        tiled = tilings([(patch, sheet.boxes) for patch, _, sheet in recalled], frame, goal, is_asked)
    except Unproved:
        if all(sheet.boxes is None for _, _, sheet in recalled):
            raise
        tiled = tilings([(patch, None) for patch in found], frame, goal, is_asked)
    parts = [TiledPatch(patch, one, tapes, sheet) for (patch, tapes, sheet), one in zip(recalled, tiled, strict=True)]
    for part in parts:
        part.sheet.boxes = part.tiling.leaves
    return TiledIntegral(parts, frame, goal, memory)


@np.errstate(all="ignore")
def planned(whole: Slice, parameters: Sequence[arb], depth: float, is_asked: bool, memory: Memory) -> TiledIntegral:
    """Tile a double integral, for all values of the parameters in their balls. `whole` only says where to cut first."""
    frame = Frame().extended(parameters)
    try:
        goal = Goal(log_sizes(whole.sizes), depth)
        try:
            return _tiled(patches(whole, frame, necked=False), frame, goal, is_asked, memory)
        except TooFine:
            return _tiled(patches(whole, frame, necked=True), frame, goal, is_asked, memory)
    except (NoEnclosure, Refusal) as error:
        raise Unproved(str(error)) from None
