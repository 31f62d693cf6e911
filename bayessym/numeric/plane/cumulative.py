"""The part of a double integral that lies to one side of a threshold, read from the tiles of the whole.

Only the tiles that the threshold cuts are summed again. The ellipses of a part of a tile lie inside those of the tile,
so its ceilings still hold. Each step of the search for a quantile costs a small share of one integral, and is proved.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from flint import arb
from sympy import Mul, Symbol

from bayessym.algebra.balls import ZERO, precision, whole_limbs, widened
from bayessym.algebra.events import AtMost, Less
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, symbols
from bayessym.numeric.charts import End
from bayessym.numeric.cover import Goal
from bayessym.numeric.plan import Level
from bayessym.numeric.plane.tile_sums import TiledIntegral
from bayessym.numeric.plane.tiles import Tile, Tiling


@dataclass(frozen=True)
class Threshold:
    """An integral is the part of `whole` in which x is below `at`, or else above it."""

    whole: Area
    x: Unknown
    at: Symbol
    is_below: bool

    def axis(self, root: Level) -> int:
        """0 if x is the outer variable of a plan, and else 1."""
        return int(root.source.inputs[-1] != self.x)


@lru_cache(maxsize=256)
def threshold_of(area: Area) -> Threshold | None:
    """Read an integral over two variables whose one parameter stands only as a limit of one of them."""
    if len(area.over) != 2 or len(free := symbols(area)) != 1:
        return None
    (at,), factors = free, Mul.make_args(area.integrand)
    held = [factor for factor in factors if at in symbols(factor)]
    if len(held) != 1 or not isinstance(held[0], Less | AtMost) or at not in held[0].args:
        return None
    is_below = held[0].args[1] == at
    x, whole = held[0].args[not is_below], Area(Mul(*(f for f in factors if f is not held[0])), *area.over)
    return (
        Threshold(whole, x, at, is_below) if x in area.over and isinstance(whole, Area) and not symbols(whole) else None
    )


def runs_along(tiled: TiledIntegral, axis: int) -> bool:
    """Whether a threshold on the outer (0) or the inner (1) variable is parallel to a side of every tile."""
    patches = [tiling.patch for tiling in tiled.tilings]
    return axis == 0 or all(patch.cells[0][1].axis.is_straight and not patch.shear for patch in patches)


class Cumulative:
    """The tiles of one integral, each with its sum."""

    def __init__(self, tiled: TiledIntegral) -> None:
        self.tiled, (self.rest,) = tiled, tiled.rest
        self.sums = [
            (one, tile, tiled.on_tile(one, tile, tiled.goal)[0]) for one in tiled.tilings for tile in one.tiles
        ]

    @property
    def total(self) -> arb:
        with precision(self._bits):
            return widened(sum((value for _, _, value in self.sums), ZERO), self.rest)

    @property
    def _bits(self) -> int:
        return whole_limbs(2 * self.tiled.goal.depth + 128)

    @np.errstate(all="ignore")
    def part(self, axis: int, at: arb, is_below: bool, depth: float) -> arb | None:
        """Return the part to one side of an exact point, to about exp(-depth) of the whole.

        None if the point cannot be told from an end of a tile, or the tiles do not run along it.
        """
        if not runs_along(self.tiled, axis):
            return None
        goal, total = Goal(self.tiled.goal.sizes, min(depth, self.tiled.goal.depth)), ZERO
        with precision(self._bits):
            for tiling, tile, value in self.sums:
                side = tiling.patch.cells[0][axis]
                u, keeps_low = side.chart_of(at), is_below == (side.axis.side > 0)
                start, stop = tile.pieces[axis].ends(tile.box.lo[axis], tile.box.hi[axis])
                if start < u < stop:
                    total += self._on_part(tiling, tile, axis, u, keeps_low, goal)
                elif not (u <= start or u >= stop):
                    return None
                elif (u >= stop) == keeps_low:
                    total += value
            return widened(total, self.rest)

    def _on_part(self, tiling: Tiling, tile: Tile, axis: int, u: arb, keeps_low: bool, goal: Goal) -> arb:
        """The tile's double then stands for the threshold, as it does for any exact end."""
        pieces, piece, end = list(tile.pieces), tile.pieces[axis], End(lambda: u, False)
        low, high = float(tile.box.lo[axis]), float(tile.box.hi[axis])
        pieces[axis] = replace(piece, upper=end, high=high) if keeps_low else replace(piece, lower=end, low=low)
        return self.tiled.on_tile(tiling, replace(tile, pieces=(pieces[0], pieces[1])), goal)[0]
