"""What the double integrals of one model keep for one another: their boxes, and the coupling's values at their nodes.

Neither bears on truth. Any boxes may begin a search, which bounds each integrand on them afresh, and values serve only
the same formula at the same nodes.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from sympy import Expr

from bayessym.algebra.arrays import Balls
from bayessym.numeric.plane.boxes import Boxes
from bayessym.numeric.plane.patches import Patch
from bayessym.numeric.plane.product_rules import Rule, Separated, separated

MOST_SHEETS, MOST_VALUES = 16, 400_000  # a value takes about 80 bytes


@dataclass(frozen=True)
class Grid:
    """The rules of one tile, and the coupling at their nodes."""

    rules: tuple[Rule, Rule]
    values: Balls
    bits: int


@dataclass
class Sheet:
    """What is kept of one patch. `layout` tells its coordinates and cells, and `grids` are by the ends of a tile."""

    layout: Hashable
    coupling: Expr
    boxes: Boxes | None = None
    grids: dict[Hashable, Grid] = field(default_factory=dict)


class Memory:
    def __init__(self) -> None:
        self._sheets: list[Sheet] = []  # the one that was used last is last

    def recall(self, patch: Patch) -> tuple[Separated, Sheet]:
        """Return the tapes of a patch's integrands, and a sheet for their coupling, which may be a new one."""
        of, pieces = patch.charted, (side.charted() for cell in patch.cells for side in cell)
        layout = of.variables, patch.shear, *((piece.low, piece.high) for piece in pieces)
        alike = (sheet for sheet in reversed(self._sheets) if sheet.layout == layout and sheet.coupling != 1)
        sheet = next((one for one in alike if separated(of, one.coupling).coupling == one.coupling), None)
        tapes = separated(of, sheet.coupling) if sheet else separated(of)
        sheet = sheet or Sheet(layout, tapes.coupling)
        if not of.parameters:
            self._sheets = [*(one for one in self._sheets if one is not sheet), sheet][-MOST_SHEETS:]
        return tapes, sheet

    def keep(self, sheet: Sheet, ends: Hashable, grid: Grid) -> None:
        """Keep a grid, unless there is no room for it or one with more nodes is kept."""
        is_better = ends not in sheet.grids or grid.values.size >= sheet.grids[ends].values.size
        held = sum(one.values.size for own in self._sheets for one in own.grids.values())
        if is_better and held + grid.values.size <= MOST_VALUES and any(sheet is own for own in self._sheets):
            sheet.grids[ends] = grid
