"""Boxes in the cells of a patch, and the ways in which they are made and cut."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayessym.algebra.arrays import Counts, Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.proofs.cover import NARROWEST, inner_cuts, upper_log, upper_sum
from bayessym.numeric.proofs.pieces import Unproved
from bayessym.numeric.proofs.upper_bounds import centres_of


class TooFine(Unproved):
    """Doubles cannot come near enough to some point."""


@dataclass(frozen=True)
class Boxes:
    """The cell that each box is in, and its two sides."""

    cells: Counts
    sides: Interval

    def __getitem__(self, which: Truths) -> Boxes:
        return Boxes(self.cells[which], self.sides[which])

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def log_areas(self) -> Doubles:
        return upper_sum(*upper_log(2 * centres_of(self.sides)[1]).T)

    def hull(self, cell: int) -> Interval:
        own = self.sides[self.cells == cell]
        return Interval(own.lo.min(axis=0), own.hi.max(axis=0))


def joined(some: Sequence[Boxes]) -> Boxes:
    columns = zip(*((one.cells, one.sides.lo, one.sides.hi) for one in some), strict=True)
    cells, lows, highs = map(np.concatenate, columns)
    return Boxes(cells, Interval(lows, highs))


def products(grids: Iterable[tuple[int, Sequence[float], Sequence[float]]]) -> Boxes:
    """The boxes between some cuts along x and along y, in each of some cells."""
    rows = [(cell, *x, *y) for cell, xs, ys in grids for x in itertools.pairwise(xs) for y in itertools.pairwise(ys)]
    table = np.array(rows, dtype=float).reshape(-1, 5)
    return Boxes(table[:, 0].astype(np.int64), Interval(table[:, [1, 3]], table[:, [2, 4]]))


def extended(boxes: Boxes, wanted: Boxes) -> Boxes:
    """Both sets fill a rectangle in each cell. Put a border round the first, so that it covers the second too."""
    found = [boxes]
    for cell in np.unique(boxes.cells).tolist():
        inner = boxes.hull(cell)
        outer = inner | wanted.hull(cell)
        xs, ys = map(np.unique, np.array([outer.lo, inner.lo, inner.hi, outer.hi]).T)
        border = products([(cell, xs.tolist(), ys.tolist())])
        found.append(border[~((border.sides.lo == inner.lo) & (border.sides.hi == inner.hi)).all(axis=1)])
    return joined(found)


def split(boxes: Boxes, parts: Counts, logged: Sequence[bool]) -> Boxes:
    """Cut each side into so many parts."""

    def points(low: float, high: float, count: int, is_log: bool) -> Sequence[float]:
        if count == 1:
            return low, high
        if not high - low > max(2 * count * NARROWEST * max(-low, high), iv.TINY):
            raise TooFine("doubles cannot come near enough to some point")
        cuts = np.linspace(low, high, count + 1)[1:-1] if is_log else inner_cuts(low, high, count, count)
        return [low, *cuts[(cuts > low) & (cuts < high)], high]

    rows = zip(boxes.cells, boxes.sides.lo, boxes.sides.hi, parts, strict=True)
    return products((cell, *map(points, low, high, count, logged)) for cell, low, high, count in rows)  # type: ignore[misc]
