"""Showing that an event never happens, by bisecting its variables' ranges until intervals rule it out on each box."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr, S

from bayessym.algebra.events import FALSE, TRUE, AtMost, Less
from bayessym.algebra.interval_bounds import ends, interval_bounds
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.symbols import Quantity, Unknown, size, symbols

# These limit what is shown, and have no bearing on whether it is true.
MOST_WORK = 4000  # boxes times the nodes of the event
MOST_HALVINGS = 30

Box = list[tuple[Expr, Expr]]


def never(event: Expr, over: Sequence[Unknown]) -> bool:
    """Whether an event is shown to fail everywhere, unbounded ranges included. False says nothing."""
    xs = [x for x in over if x in symbols(event)]
    waiting: list[tuple[Box, int]] = [([ends(x) for x in xs], 0)]
    for _ in range(MOST_WORK // size(event) if xs else 0):
        box, depth = waiting.pop()
        truth = transform(substitute(event, {x: _between(*pair) for x, pair in zip(xs, box, strict=True)}), _by_span)
        if truth is TRUE or depth > MOST_HALVINGS * len(xs):
            return False
        if truth is not FALSE:
            j = depth % len(xs)
            middle = _middle(*box[j])
            waiting += [
                ([*box[:j], half, *box[j + 1 :]], depth + 1) for half in ((box[j][0], middle), (middle, box[j][1]))
            ]
        if not waiting:
            return True
    return False


def _by_span(node: Expr) -> Expr | None:
    if not isinstance(node, Less | AtMost):
        return None
    low, high = interval_bounds(node.gap)
    return TRUE if high < 0 else FALSE if low > 0 or low == 0 and isinstance(node, Less) else None


def _between(lower: Expr, upper: Expr) -> Quantity:
    """A symbol with a closed range, so that the boxes cover their common faces."""
    x = Quantity("x", real=True)
    x.lower, x.upper = lower, upper
    return x


def _middle(lower: Expr, upper: Expr) -> Expr:
    if lower.is_infinite:
        return S.Zero if upper.is_infinite else upper - 1 - abs(upper)
    return lower + 1 + abs(lower) if upper.is_infinite else (lower + upper) / 2
