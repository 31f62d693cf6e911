"""Errors that integrals share, and carrying them through a formula, as in affine arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flint import arb

from bayessym.algebra.balls import precision, widened
from bayessym.numeric.engines import Result

BITS = 192


@dataclass(frozen=True)
class Correlated(Result):
    """An integral that is `centre` + Σ εᵢ `moves`ᵢ with Σ εᵢ² ≤ 1. Results with one `source` have the same εᵢ."""

    source: object
    centre: arb
    moves: Sequence[arb]
    digits: float  # that all the integrals of the source have reached


def through(formula: Callable[[list[arb]], arb], results: Sequence[Result]) -> arb:
    """Return a ball for a continuous formula of some results."""
    centres = [one.centre if isinstance(one, Correlated) else one.ball for one in results]
    counts = {one.source: len(one.moves) for one in results if isinstance(one, Correlated)}

    def moved(source: object, i: int, side: int) -> arb:
        steps = (one.moves[i] if isinstance(one, Correlated) and one.source is source else 0 for one in results)
        return formula([centre + side * step for centre, step in zip(centres, steps, strict=True)])

    with precision(BITS):
        value, squares = formula(centres), arb(0)
        for source, i in ((source, i) for source, count in counts.items() for i in range(count)):
            ends = [moved(source, i, side) for side in (-1, 1)]
            if not all(end.is_finite() for end in (value, *ends)):
                return arb("nan")
            squares += max((end.mid() - value.mid()).abs_upper() for end in ends) ** 2
        return widened(value, squares.abs_upper().sqrt())
