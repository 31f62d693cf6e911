"""A double integral, as a ball that is proved to hold it. docs/proofs.md has the argument.

On a tile, an integrand a(x) g(x, y) b(y) is summed as aᵀ G b. The integrands of one pass seldom differ in g, so a
further mean costs only a product of a matrix and a vector.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from flint import arb, arb_mat

from bayessym.algebra import balls
from bayessym.algebra.balls import ZERO, log2, precision, widened
from bayessym.algebra.rewrite import product
from bayessym.algebra.symbols import symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import Refusal
from bayessym.numeric.ceilings import log_sizes
from bayessym.numeric.cover import Goal
from bayessym.numeric.frames import Frame
from bayessym.numeric.jets import NoEnclosure
from bayessym.numeric.log_terms import factors_of
from bayessym.numeric.panels import LN2
from bayessym.numeric.pieces import Balls, Unproved
from bayessym.numeric.plan import sharing
from bayessym.numeric.plane.patches import Integrands, patches
from bayessym.numeric.plane.tiles import Tile, Tiling, TooFine, tilings
from bayessym.numeric.proof import total_of
from bayessym.numeric.slices import BLOCK, Slice, added

GUARD_BITS, FEWEST_BITS = 14, 48
MORE_BITS = (0, 64, 256, 1024)  # speed and reach only: a tile whose ball is too wide goes again
OUTER, INNER, BOTH = 1, 2, 3  # the variables that a value depends on, as bits


@dataclass(frozen=True, slots=True)
class _OnNodes:
    """A value at the nodes of one side of a tile, or at all of its nodes. They are the last axis."""

    variables: int
    values: Balls


def _on_all_nodes(value: Any, shape: tuple[int, int]) -> Any:
    if not isinstance(value, _OnNodes):
        return value
    if value.variables == BOTH:
        return value.values
    return np.repeat(value.values, shape[1], axis=-1) if value.variables == OUTER else np.tile(value.values, shape[0])


def _operation(name: str, shape: tuple[int, int], *args: Any) -> _OnNodes:
    """What depends on one variable alone is computed only along its side."""
    variables = 0
    for arg in args:
        variables |= arg.variables if isinstance(arg, _OnNodes) else 0
    plain = (_on_all_nodes(arg, shape) if variables == BOTH else getattr(arg, "values", arg) for arg in args)
    return _OnNodes(variables, balls.OPERATIONS[name](*plain))


@lru_cache(maxsize=128)
def _separated(of: Integrands) -> Tape:
    """A tape for the factors of all the integrands in x alone, then for those in y alone, and then for the rest."""
    x, y = of.variables
    groups: list[list[list[Any]]] = [[], [], []]
    for expr in of.exprs:
        for group in groups:
            group.append([])
        for base, exponent in factors_of(expr):
            held = symbols(base) | symbols(exponent)
            groups[(y in held) * (1 + (x in held))][-1].append((base, exponent))
    sides = [product(pairs) for group in groups[:2] for pairs in group]
    return Tape([*sides, *sharing(groups[2])], [*of.parameters, x, y])


def _block_sums(tape: Tape, frame: Frame, outer: tuple[Balls, Balls], inner: tuple[Balls, Balls]) -> list[arb]:
    """Apply the product of two rules, each given by its nodes and its weights."""
    shape, values, count = (len(outer[0]), len(inner[0])), frame.registers(tape)[:], len(tape.outputs) // 3
    operations = {name: partial(_operation, name, shape) for name in tape.names}
    values[frame.depth : frame.depth + 2] = _OnNodes(OUTER, outer[0]), _OnNodes(INNER, inner[0])
    for stage in (1, 2):
        tape.run(frame.depth + stage, values, operations)
    rows, columns, grids = (tape.outputs[j * count : (j + 1) * count] for j in range(3))

    def matrix(height: int, width: int, entries: Any) -> arb_mat:
        return arb_mat(height, width, np.broadcast_to(entries, height * width).tolist())

    left = {j: matrix(1, shape[0], outer[1] * getattr(values[j], "values", values[j])) for j in set(rows)}
    right = {j: matrix(shape[1], 1, inner[1] * getattr(values[j], "values", values[j])) for j in set(columns)}
    middle = {j: matrix(*shape, _on_all_nodes(values[j], shape)) for j in set(grids)}
    return [(left[a] * (middle[g] * right[b]))[0, 0] for a, b, g in zip(rows, columns, grids, strict=True)]


def _tile_sums(tape: Tape, frame: Frame, tile: Tile, nodes: Sequence[int]) -> list[arb]:
    sides = zip(tile.pieces, tile.box.lo, tile.box.hi, nodes, strict=True)
    (xs, weights), inner = (piece.gauss_rule(float(low), float(high), n) for piece, low, high, n in sides)
    block = 2 * max(1, BLOCK // (2 * tape.height * nodes[1]))  # the tape takes one node alone for a constant
    parts = (slice(start, start + block) for start in range(0, len(xs), block))
    return added(*(_block_sums(tape, frame, (xs[some], weights[some]), inner) for some in parts))


@dataclass(frozen=True)
class TiledIntegral:
    """The tiles of a double integral, which are yet to be summed."""

    tilings: Sequence[Tiling]
    frame: Frame
    goal: Goal

    @property
    @np.errstate(all="ignore")
    def work(self) -> float:
        nodes = (sum(math.prod(tile.nodes(self.goal)) for tile in tiling.tiles) for tiling in self.tilings)
        pairs = zip(nodes, self.tilings, strict=True)
        return sum(n * _separated(tiling.patch.charted).costs[-1] for n, tiling in pairs if n)

    @property
    def rest(self) -> list[arb]:
        """A bound on each integral outside the tiles."""
        errors = [np.empty((len(self.goal.sizes), 0)), *(logs for one in self.tilings for logs in one.errors)]
        return [total_of(logs) for logs in np.concatenate(errors, axis=1)]

    def on_tile(self, tiling: Tiling, tile: Tile, goal: Goal) -> list[arb]:
        """Return each integral over one tile. A light tile needs few bits."""
        allowance, nodes = goal.allowance[:, 0], tile.nodes(goal)
        bits = max(min(np.fmax(tile.masses - allowance, 0).max(), goal.depth + 20) / LN2 + GUARD_BITS, FEWEST_BITS)
        for more in MORE_BITS:
            with precision(16 * math.ceil((bits + more) / 16)):  # special functions cost by the bit
                sums = _tile_sums(_separated(tiling.patch.charted), self.frame, tile, nodes)
                if all(log2(x.rad()) * LN2 <= most for x, most in zip(sums, allowance, strict=True)):
                    return [widened(x, total_of(logs)) for x, logs in zip(sums, tile.errors(nodes), strict=True)]
        raise Unproved("the sum's rounding stays too large")

    @np.errstate(all="ignore")
    def integrate(self) -> list[arb]:
        """Return each integral, to about exp(-depth) of the integral of its size."""
        sums = (self.on_tile(tiling, tile, self.goal) for tiling in self.tilings for tile in tiling.tiles)
        return added([widened(ZERO, rest) for rest in self.rest], *sums)


@np.errstate(all="ignore")
def planned(whole: Slice, parameters: Sequence[arb], depth: float, is_asked: bool) -> TiledIntegral:
    """Tile a double integral, for all values of the parameters in their balls. `whole` only says where to cut first."""
    frame = Frame()
    for value in parameters:
        frame = Frame(frame, value)
    try:
        goal = Goal(log_sizes(whole.sizes), depth)
        try:
            return TiledIntegral(tilings(patches(whole, frame, necked=False), frame, goal, is_asked), frame, goal)
        except TooFine:
            return TiledIntegral(tilings(patches(whole, frame, necked=True), frame, goal, is_asked), frame, goal)
    except (NoEnclosure, Refusal) as error:
        raise Unproved(str(error)) from None
