"""Summing out a long chain of finite variables whose weights hold other unknowns, by the forward algorithm.

The variables are taken in the order of their declaration. A state of the chain is a value of each of those so far that
a later table still holds, so chains of higher order, coupled chains and switching regressions all fit.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from sympy import Expr, S

from bayessym.algebra.events import DIVERGES, Dirac, Weight
from bayessym.algebra.forward import Transition, chain_sum
from bayessym.algebra.numbers import Entry, to_sympy
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.exact.tables import Table

# These choose between routes to one value.
LONG_CHAIN = 16  # variables; the sum over fewer is written out, and so stays within reach of proofs
MOST_MOVES = 400_000  # between states, in all the steps
MOST_ENDS = 64  # combinations of values of the variables that are left, each of which takes a pass
State = tuple[int, ...]


class _TooWide(Exception):
    """The order of declaration makes no chain."""


def along_chain(
    tables: Sequence[Table[Entry]], over: Sequence[Unknown], left: Sequence[Unknown]
) -> dict[State, Expr] | None:
    """Sum a product of tables with no negative entry over a chain, for each combination of values of those `left`."""
    entries = [to_sympy(v) for v in dict.fromkeys(v for table in tables for v in table.cells.values())]
    if len(over) < LONG_CHAIN or math.prod(x.count or 1 for x in left) > MOST_ENDS or not any(map(unknowns, entries)):
        return None
    if any(
        symbols(e) != unknowns(e) or DIVERGES in symbols(e) or contains(e, DefiniteIntegral | Dirac | Weight)
        for e in entries
    ):
        return None
    if any(x.discrete for entry in entries for x in unknowns(entry)):  # the gaps of an infinite sum must stay in view
        return None
    sums = {}
    try:
        for values in itertools.product(*(range(x.count or 0) for x in left)):
            if (value := _forward(tables, in_order([*over, *left]), dict(zip(left, values, strict=True)))) != 0:
                sums[values] = value
    except _TooWide:
        return None
    return sums


def _forward(tables: Sequence[Table[Entry]], order: Sequence[Unknown], fixed: Mapping[Unknown, int]) -> Expr:
    rank = {x: t for t, x in enumerate(order)}
    due: list[list[Table[Entry]]] = [[] for _ in order]
    needed_until = dict(rank)
    for table in tables:
        due[last := max((rank[x] for x in table.over), default=0)].append(table)
        needed_until |= {x: max(needed_until[x], last) for x in table.over}
    factors: dict[Expr, int] = {}

    def weight(own: Sequence[Table[Entry]], values: Mapping[Unknown, int]) -> tuple[int, ...] | None:
        cells = (table.cells.get(tuple(values[x] for x in table.over)) for table in own)
        found = [entry for entry in cells if entry is not None]
        if len(found) < len(own):
            return None
        return tuple(factors.setdefault(to_sympy(entry), len(factors)) for entry in found if entry != 1)

    held: list[Unknown] = []
    states: list[State] = [()]
    steps, count = [], 0
    for t, x in enumerate(order):
        kept = [y for y in (*held, x) if needed_until[y] > t or y is x]
        emitting = [table for table in due[t] if set(table.over) <= set(kept)]
        moving = [table for table in due[t] if table not in emitting]
        choices = [fixed[x]] if x in fixed else range(x.count or 0)
        if (count := count + len(states) * len(choices)) > MOST_MOVES:
            raise _TooWide
        into: dict[State, list[tuple[int, tuple[int, ...]]]] = {}
        for (i, state), choice in itertools.product(enumerate(states), choices):
            values = dict(zip((*held, x), (*state, choice), strict=True))
            if (move := weight(moving, values)) is not None:
                into.setdefault(tuple(values[y] for y in kept), []).append((i, move))
        emissions = {state: weight(emitting, dict(zip(kept, state, strict=True))) for state in into}
        live = {state: emission for state, emission in emissions.items() if emission is not None}
        if not live:
            return S.Zero
        held, states = kept, list(live)
        steps.append(Transition(tuple(tuple(into[state]) for state in states), tuple(live.values())))
    return chain_sum(steps, factors)
