"""Steering answers that are summed in doubles, where each further digit costs several times the work.

A first rough pass shows how many digits a question's formula loses or gains, and then just enough more are asked for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains
from bayessym.numeric.budget import TooManyDigits
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, outermost
from bayessym.posterior.outcomes import Cell, Outcome

FIRST_DIGITS = 2.5
MARGIN = 0.1  # digits, beyond what is missing
SEARCH_DIGITS = 2.0  # that a search is expected to lose, since it sums many times, and up to an edge


def begins_roughly(numerics: Numerics, cell: Cell) -> bool:
    """Whether a cell is summed in doubles. If so, it is set to begin with few digits."""
    if not any(
        numerics.quadrature.suits_doubles([integral], cell.digits)
        for integral in outermost(cell.expr, DefiniteIntegral)
    ):
        return False
    cell.digits = cell.digits if contains(cell.expr, Implicit) else min(FIRST_DIGITS, cell.digits)
    return True


def next_digits(reached: float, accurate: float, goal: float) -> float | None:
    """Return what to ask of integrals that have `reached` some digits. None if the result cannot be told from zero."""
    if accurate > 0:
        return reached + goal - accurate + MARGIN
    return min(reached + 2, goal) if reached < goal else None


def advise(outcomes: Sequence[Outcome], digits: int) -> None:
    """Let every refusal for too many digits name one number of digits, with which all of those are answered."""
    refused = [(found, found.refusal) for found in outcomes if isinstance(found.refusal, TooManyDigits)]
    within = {}
    for found, refusal in refused:
        if cells := [cell for cell in found.cells if cell.in_doubles or contains(cell.expr, Implicit)]:
            needed = max(cell.digits + SEARCH_DIGITS * contains(cell.expr, Implicit) for cell in cells)
            within[found] = max(min(math.floor(digits + refusal.reach - needed), digits - 1), 0)
    least = min(filter(None, within.values()), default=0)
    for found, refusal in refused:
        if found in within:
            found.refusal = TooManyDigits(refusal.why, refusal.reach, advised=min(within[found], least))
