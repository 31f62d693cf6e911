"""The marginal of one variable of a double integral, as a piecewise polynomial with a bound on its error.

Tiles that have the same side along that variable make a *strip*. On each tile, the other variable is summed at the n
Chebyshev points of that side. Where f is analytic and below M inside the ellipse ρ, the interpolant errs by at most
4 M ρ^(1 - n)/(ρ - 1) (Trefethen 2013, theorem 8.2). So the tiles' own ceilings bound the integral up to any threshold,
and each step of the search for a quantile is proved, and costs next to nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from flint import arb

from bayessym.algebra.arrays import Balls, Doubles
from bayessym.algebra.balls import ONE, ZERO, precision, whole_limbs, widened
from bayessym.numeric.arithmetic import chebyshev
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.plane.patches import Side
from bayessym.numeric.plane.tile_sums import TiledIntegral, TiledPatch
from bayessym.numeric.proofs.cover import LOG_RHO, Goal, upper_sum
from bayessym.numeric.proofs.single_integral import total_of

# A tile's scale is its area times (32/15) M/(ρ² - 1). Times this, it is its area times 4 M/(ρ - 1).
LOG_FACTOR = np.log(15 / 8 * (np.exp(LOG_RHO) + 1)) + iv.TAILS
GUARD_BITS = 32  # speed only: a ball that is too wide is not used
ROUGH = 26.0  # nats: the depth of the interpolants that serve a survey, and the first steps of a search


@dataclass
class _Strip:
    """The tiles with one side, the sum of their integrals, and the interpolant of their marginal to some depth."""

    part: TiledPatch
    side: Side
    start: arb
    stop: arb
    tiles: list[int] = field(default_factory=list)
    total: arb = ZERO
    depth: float = 0.0
    series: chebyshev.Series | None = None


class Cumulative:
    """The tiles of one integral, each with its sum. An axis is 0 for the outer variable, and 1 for the inner."""

    @np.errstate(all="ignore")
    def __init__(self, tiled: TiledIntegral) -> None:
        self.tiled, self._bits = tiled, whole_limbs(2 * tiled.goal.depth + 64)
        strips: list[dict[tuple[int, int, float, float], _Strip]] = [{}, {}]
        with precision(self._bits):
            self.rest = sum((total_of(part.tiling.rest[0]) for part in tiled.parts), ZERO)
            for j, part in enumerate(tiled.parts):
                sums, (errors,) = tiled.on_tiles(part, tiled.goal.depth)
                for tile, ((value,), logs) in enumerate(zip(sums, errors.T, strict=True)):
                    value = widened(value, arb(float(logs[0])).exp() + arb(float(logs[1])).exp())
                    for axis, found in enumerate(strips):
                        piece, low, high = part.tiling.panel(tile, axis)
                        new = _Strip(part, part.patch.cells[0][axis], *piece.ends(low, high))
                        strip = found.setdefault((j, id(piece), low, high), new)
                        strip.tiles.append(tile)
                        strip.total += value
            self._strips = [list(found.values()) for found in strips]
            self.total = widened(sum((strip.total for strip in self._strips[0]), ZERO), self.rest)

    def _on_tile(self, strip: _Strip, axis: int, tile: int, goal: Goal) -> tuple[Balls, Doubles]:
        """Return the coefficients of one tile's marginal, and logs that add up to a bound on the error's integral."""
        tiling, frame = strip.part.tiling, self.tiled.frame
        scales = upper_sum(tiling.scales[axis, 0, :, tile], LOG_FACTOR)
        needed = np.fmin((scales - goal.allowance[0, 0]) / LOG_RHO + 1, np.inf).min()
        count, nodes = 4 * math.ceil(max(needed, 1) / 4), tiling.nodes(goal)
        logs = (
            upper_sum(scales, (1 - count) * LOG_RHO * (1 - iv.ELEMENTARY)).min(),
            tiling.errors(nodes)[1 - axis, 0, tile],
        )
        bits = whole_limbs(goal.depth * 1.5 + 2 * GUARD_BITS)
        points = chebyshev.zeros(count, bits)
        with precision(strip.part.bits(tile, goal) + GUARD_BITS):
            half, (piece, low, high) = (strip.stop - strip.start) / 2, tiling.panel(tile, 1 - axis)
            along = (strip.start + half) + half * points, np.full(count, ONE)
            rules = (along, piece.gauss_rule(low, high, int(nodes[1 - axis, tile])))[:: 1 - 2 * axis]
            values = strip.part.tapes.marginal(frame, rules, axis)
            return chebyshev.coefficients_of(values, bits), np.array(logs)

    @np.errstate(all="ignore")
    def _interpolant(self, strip: _Strip, axis: int, depth: float) -> chebyshev.Series:
        goal = self.tiled.to(ROUGH if depth <= ROUGH else math.inf)
        if strip.series is None or strip.depth < goal.depth:
            found, logs = zip(*(self._on_tile(strip, axis, tile, goal) for tile in strip.tiles), strict=True)
            coefficients = np.full(max(map(len, found)), ZERO)
            for own in found:
                coefficients[: len(own)] += own
            strip.series = chebyshev.Series(strip.start, strip.stop, coefficients, total_of(np.concatenate(logs)))
            strip.depth = goal.depth
        return strip.series

    def _placed(self, axis: int, at: arb) -> Iterator[tuple[_Strip, arb]]:
        """Yield each strip, with a point's place in its chart."""
        places = {id(part): part.patch.cells[0][axis].chart_of(at) for part in self.tiled.parts}
        return ((strip, places[id(strip.part)]) for strip in self._strips[axis])

    def part(self, axis: int, at: arb, is_below: bool, depth: float) -> arb:
        """Return the part to one side of an exact point, to about exp(-depth) of the whole."""
        total = ZERO
        with precision(self._bits):
            for strip, u in self._placed(axis, at):
                keeps_low = is_below == (strip.side.axis.side > 0)
                if strip.start < u < strip.stop:
                    total += self._interpolant(strip, axis, depth).beyond(u, -1 if keeps_low else 1)
                elif not (u <= strip.start or u >= strip.stop):
                    total += arb("nan")
                elif (u >= strip.stop) == keeps_low:
                    total += strip.total
            return widened(total, self.rest)

    def height(self, axis: int, at: arb, depth: float) -> arb:
        """Estimate the integral over the other variable at an exact point. What is outside the tiles has no ceiling."""
        total = ZERO
        with precision(self._bits):
            for strip, u in self._placed(axis, at):
                if strip.start < u < strip.stop:
                    height = self._interpolant(strip, axis, depth).height(u)
                    share = widened(height, self.rest / (strip.stop - strip.start))
                    total += share / strip.side.place_of(u)[1]
                elif not (u < strip.start or u > strip.stop):
                    total += arb("nan")
            return total

    def bulk(self, axis: int) -> tuple[arb, arb]:
        """Return a place where much of the mass is, and a length on which it changes."""
        with precision(self._bits):
            strip = max(self._strips[axis], key=lambda one: one.total.mid())
            return chebyshev.starting_place(strip.start, strip.stop, strip.side.place_of)


@dataclass(frozen=True)
class ProvedMarginal:
    """The marginal of the variable along one axis."""

    cumulative: Cumulative
    axis: int
    is_proved = True

    @property
    def total(self) -> arb:
        return self.cumulative.total

    def part(self, at: arb, is_below: bool, depth: float) -> arb:
        return self.cumulative.part(self.axis, at, is_below, depth)

    def height(self, at: arb, depth: float) -> arb:
        return self.cumulative.height(self.axis, at, depth)

    def bulk(self) -> tuple[arb, arb]:
        return self.cumulative.bulk(self.axis)


def runs_along(tiled: TiledIntegral, axis: int) -> bool:
    """Whether a threshold on the outer (0) or the inner (1) variable is parallel to a side of every tile."""
    patches = [part.patch for part in tiled.parts]
    return axis == 0 or all(patch.cells[0][1].axis.is_straight and not patch.shear for patch in patches)
