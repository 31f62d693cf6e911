"""Cutting a domain into cells on which the integrands are smooth, by Fourier–Motzkin elimination.

In a cell each variable runs between two ends that depend only on the variables before it. So x₁ < x₂ makes one cell,
in which x₂ runs from x₁ up, and |x₁| makes two.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from sympy import Expr, S, floor, oo

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Bend, Comparison, Equal, Less, Not, Pick, Whole
from bayessym.algebra.loops import hidden_in
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import decided
from bayessym.algebra.solve import signs
from bayessym.algebra.symbols import Unknown, columns, end_symbols, parts, symbols
from bayessym.errors import OutOfReach

MOST_CELLS = 64
Item = TypeVar("Item")


@dataclass(frozen=True)
class Range:
    x: Unknown
    lower: Expr
    upper: Expr


@dataclass(frozen=True)
class Cell:
    """Where `guard` holds of the parameters, the integrands have these formulas all over these ranges."""

    guard: Expr
    ranges: tuple[Range, ...]
    integrands: tuple[Expr, ...]


def cells(integrands: Sequence[Expr], over: Sequence[Unknown]) -> list[Cell]:
    """Return disjoint cells, outside which all the integrands are zero. Finite variables are listed value by value."""
    continuous, finite = [x for x in over if not x.discrete], [x for x in over if x.discrete]
    if any(x.count is None or not end_symbols(y).isdisjoint(finite) for x in finite for y in over):
        raise OutOfReach("a sum over infinitely many values is among them")
    values = itertools.product(*(x.values or map(S, range(x.lower, x.upper + 1)) for x in finite))
    listed = (tuple(substitute(f, dict(zip(finite, row, strict=True))) for f in integrands) for row in _few(values))
    return _few(
        Cell(guard, ranges, smooth)
        for exprs in listed
        for event, smooth in _smooth_cases(exprs, frozenset(continuous))
        for guard, ranges in _eliminated(event, continuous)
    )


def _few(items: Iterable[Item]) -> list[Item]:
    found = list(itertools.islice(items, MOST_CELLS + 1))
    if len(found) > MOST_CELLS:
        raise OutOfReach(f"its edges and kinks cut the domain into more than {MOST_CELLS} cells")
    return found


def _cases(exprs: tuple[Expr, ...], among: frozenset[Expr]) -> Iterator[tuple[dict[Expr, Expr], tuple[Expr, ...]]]:
    """Decide comparisons one after another (Shannon's expansion), and leave out the cases in which all is zero."""
    if all(expr is S.Zero for expr in exprs):
        return
    found = (node for expr in exprs for node in parts(expr, Comparison) if node in among)
    if (first := next(found, None)) is None:
        yield {}, exprs
        return
    for truth in (TRUE, FALSE):
        for truths, rest in _cases(tuple(substitute(expr, {first: truth}) for expr in exprs), among):
            yield {first: truth, **truths}, rest


def _event(truths: dict[Expr, Expr]) -> Expr:
    return All(*(node if truth is TRUE else Not(node) for node, truth in truths.items()))


def _jumps(step: Expr) -> bool:
    """Whether the step of a loop makes a choice, other than a kink, that the data alone do not settle."""
    choices = {
        node.args[0] if isinstance(node, Pick) else node for node in parts(step, Comparison | Whole | floor | Pick)
    }
    choices -= {node.args[0] for node in parts(step, Bend)}
    return any(len(symbols(choice)) > len(columns(choice)) for choice in choices)


def _smooth_cases(exprs: tuple[Expr, ...], over: frozenset[Unknown]) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Yield events, each with the formulas that hold on it. Kinks that differ from row to row are left in."""
    kinks = {node.args[0] for expr in exprs for node in parts(expr, Bend)}
    edges = {node for expr in exprs for node in parts(expr, Comparison | Whole | floor | Pick)}
    edges = {node for node in edges if not over.isdisjoint(symbols(node.args[0] if isinstance(node, Pick) else node))}
    by_row = {node for node in edges if columns(node) or parts(node, Fold)}
    if (
        by_row - kinks
        or any(_jumps(step) for expr in exprs for step in hidden_in(expr))
        or not all(isinstance(node, Less | AtMost) for node in edges)
    ):
        raise OutOfReach("the integrand jumps in too many places")
    innermost = frozenset(node for node in edges - by_row if len(edges.intersection(parts(node, Comparison))) == 1)
    if not innermost:
        yield from [(TRUE, exprs)] if any(expr is not S.Zero for expr in exprs) else []
        return
    for truths, branches in _few(_cases(exprs, innermost)):
        for event, smooth in _smooth_cases(branches, over):
            yield All(_event(truths), event), smooth


def _eliminated(event: Expr, over: Sequence[Unknown]) -> Iterator[tuple[Expr, tuple[Range, ...]]]:
    """Yield the cells of an event. The last variable is the one that makes the fewest, with the fewest finite ends."""
    if (event := decided(event)) is FALSE or not over:
        yield from [] if event is FALSE else [(event, ())]
        return
    options = []
    for x in reversed(over):
        if not any(x in end_symbols(y) for y in over):
            with suppress(OutOfReach):
                options.append(_few(_slabs(event, x)))
            if x not in symbols(event):
                options = options[-1:]
                break
    if not options:
        raise OutOfReach("an edge of the domain cannot be solved for any one variable")

    def effort(slabs: list[tuple[Expr, Range]]) -> tuple[int, int]:
        return len(slabs), sum(not end.is_infinite for _, last in slabs for end in (last.lower, last.upper))

    for rest, last in min(options, key=effort):
        for guard, ranges in _eliminated(rest, [x for x in over if x is not last.x]):
            yield guard, (*ranges, last)


def _slabs(event: Expr, x: Unknown) -> Iterator[tuple[Expr, Range]]:
    """Yield disjoint events that are free of x, each with a range of x, which together make up an event."""
    solved = {}
    for node in (node for node in parts(event, Comparison) if x in symbols(node)):
        is_strict = isinstance(node, Less)
        found = None if isinstance(node, Equal) else signs(node.gap if is_strict else -node.gap, x)
        if found is None:
            raise OutOfReach(f"an edge cannot be solved for {x.name}")
        solved[node] = found.negative(x) if is_strict else Not(found.negative(x))
    event = substitute(event, solved)
    # A crossing may be undefined without its guard, so the comparisons that are free of x are decided first.
    guards = frozenset(node for node in parts(event, Comparison) if x not in symbols(node))
    for outer, (inner,) in _few(_cases((event,), guards)):
        for truths, _ in _few(_cases((inner,), frozenset(parts(inner, Comparison)))):
            lowers, uppers = [x.lower], [x.upper]
            for cut, truth in truths.items():
                is_below = cut.args[0] is x
                if x not in cut.args or x in symbols(cut.args[is_below]):
                    raise OutOfReach(f"an edge cannot be solved for {x.name}")
                (uppers if is_below == (truth is TRUE) else lowers).append(cut.args[is_below])
            for (lower, above), (upper, below) in itertools.product(_extremes(lowers, 1), _extremes(uppers, -1)):
                if (rest := decided(All(_event(outer), above, below, Less(lower, upper)))) is not FALSE:
                    yield rest, Range(x, lower, upper)


def _extremes(ends: Sequence[Expr], side: int) -> Iterator[tuple[Expr, Expr]]:
    """Yield each end with the event that it is the first of the greatest, or with side -1, of the least."""
    finite = [end for end in dict.fromkeys(ends) if not end.is_infinite] or [-side * oo]
    for j, end in enumerate(finite):
        before = (Less(side * other, side * end) for other in finite[:j])
        yield end, All(*before, *(AtMost(side * other, side * end) for other in finite[j + 1 :]))
