"""The zeros of a function that has no interval bound, on a grid that is refined until it resolves the function.

A narrow bump is the difference of two steps, or a term that rises and falls. In the sum it may be lost between two
points, but each part shows it from afar. So a cell is halved while the function, or any part of its formula, changes
much across the cell or turns at one of its ends.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from flint import arb
from sympy import Add, Expr, Function, Symbol

from bayessym.algebra.events import Event, If
from bayessym.algebra.rows import Fold
from bayessym.algebra.symbols import contains, parts, symbols
from bayessym.decisions import sign_changes
from bayessym.decisions.choice_problem import Invalid
from bayessym.decisions.sign_changes import place_of, point_at, signed_value, zero_in
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Pending

Samples = dict[float, list[arb]]  # by place on the real line: the function's value, and then those of its parts

# Truth depends on these.
GRID = np.sinh(np.linspace(-2.9, 2.9, 48)) * 2.2  # logs of sizes: finest near 1, and out to 10^±8
LARGEST_STEP = 1 / 12  # of v / (1 + |v|) across a cell
LEAST_TURN = 1 / 64  # a turn is resolved when the values beside it differ from its own by this share of that
FINEST = 2.0**-30  # the width of a cell that is taken to hold a jump
# Only how often the search gives up depends on the rest.
MOST_VALUES, MOST_LANDMARKS = 60_000, 12
ASIDE = 1.37e-4  # a landmark may itself be a zero or a jump


def moving_parts(formula: Expr, x: Symbol) -> list[Expr]:
    """Return the terms and the special functions of a formula that vary with x and are cheap to evaluate."""
    nodes = parts(formula, Add | Function, enters=lambda node: not isinstance(node, Pending | Fold | Event))
    found = (one for node in nodes for one in (node.args if node.is_Add else [node]))
    found = (one.as_independent(x, as_Add=False)[1] for one in found if x in symbols(one))
    return [one for one in dict.fromkeys(found) if one != x and not contains(one, Pending | If)]


def surveyed_zeros(
    numerics: Numerics,
    function: sign_changes.Function,
    x: Symbol,
    watched: Sequence[Expr],
    landmarks: Sequence[float],
) -> list[Expr]:
    """`watched` are parts of the function's formula, and `landmarks` are numbers near which it may change quickly."""

    def part_at(part: Expr, at: arb) -> arb:
        try:
            return numerics.ball(part, 4, {x: at})
        except Refusal:  # it stands in a case that does not apply there
            return arb.nan()

    marks = sorted([u + ASIDE for at in landmarks if (u := place_of(x, at)) is not None][:MOST_LANDMARKS])
    new = [*map(float, GRID), *marks, *((a + b) / 2 for a, b in pairwise(marks))]
    samples: Samples = {}
    tried: set[float] = set()
    while new:
        tried.update(new)
        if len(tried) * (1 + len(watched)) > MOST_VALUES:
            raise OutOfReach(f"a condition changes too often with {x.name} for all its solutions to be found")
        for u in new:
            at = arb(point_at(x, u))
            try:
                value = signed_value(function, at)
            except (Invalid, Refusal):
                continue
            if value > 0 or value < 0:
                samples[u] = [value, *(part_at(part, at) for part in watched)]
        samples = dict(sorted(samples.items()))
        new = sorted({(a + b) / 2 for a, b in _unresolved(samples, x) if b - a > FINEST} - tried)
    crossed = [(a, b) for a, b in pairwise(samples) if (samples[a][0] > 0) != (samples[b][0] > 0)]
    return [zero_in(numerics, function, (point_at(x, a), point_at(x, b))) for a, b in crossed]


def _unresolved(samples: Samples, x: Symbol) -> list[tuple[float, float]]:
    cells, found = list(pairwise(samples)), []
    for j, values in enumerate(zip(*samples.values(), strict=True)):
        levels = [value / (1 + abs(value)) for value in values]
        found += [cell for cell, (a, b) in zip(cells, pairwise(levels), strict=True) if abs(a - b) > LARGEST_STEP]
        for k, (before, at, after) in enumerate(zip(values, values[1:], values[2:], strict=False)):
            if not (before < at > after or before > at < after):
                continue
            beside = abs(before - at).max(abs(after - at))
            nears_zero = j == 0 and (at > 0) == (before > at)
            if beside > LEAST_TURN * abs(at) or nears_zero and cells[k + 1][1] - cells[k][0] > LEAST_TURN:
                found += cells[k : k + 2]
            if nears_zero and beside > abs(at) and cells[k + 1][1] - cells[k][0] <= 2 * FINEST:
                raise OutOfReach(f"the two sides of a condition may touch without crossing, at some {x.name}")
    return found
