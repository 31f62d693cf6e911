"""Summing out finite variables by variable elimination.

One variable at a time, the tables that hold it are multiplied and it is summed out of their product. The order is
chosen greedily (Koller and Friedman, Probabilistic Graphical Models, chapter 9).
"""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

from flint import fmpq
from sympy import Add, Expr, S

from bayessym import limits
from bayessym.algebra.events import Event
from bayessym.algebra.numbers import Entry, to_sympy
from bayessym.algebra.rational_functions import Field
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import DefiniteIntegral, multiply
from bayessym.algebra.symbols import Kept, Shared, Unknown, contains, in_order, size, symbols
from bayessym.distributions.composed import Determined
from bayessym.errors import OutOfReach
from bayessym.exact.chains import along_chain
from bayessym.exact.rule_steps import TableSum
from bayessym.exact.tables import Table, Value, as_expression, joined, table_of, too_dense, without
from bayessym.model.factors import Factor
from bayessym.model.variables import Variable

FULL_TABLES = 30  # all the tables of one elimination may have as many entries as so many of the largest

# These choose between forms of one value.
FEW_VARIABLES = 4  # a sum over no more is written out as it comes
FEW_LETTERS, MOST_TERMS = 4, 3000  # of a sum that is kept as a rational function
LONG_FORMULA, LONG_NUMBER = 2000, 200  # nodes, past which a partial sum is set apart

Elimination = tuple[Unknown, list[Table[Value]], Table[Value]]  # a variable, the tables that held it, and what is left


def _order(tables: Sequence[Table[Value]], over: Sequence[Unknown]) -> list[Unknown]:
    try:
        return _greedy(tables, over, fewest_links=False)
    except OutOfReach:
        return _greedy(tables, over, fewest_links=True)


def _greedy(tables: Sequence[Table[Value]], over: Sequence[Unknown], fewest_links: bool) -> list[Unknown]:
    """Always take next the variable whose table is smallest, or the one that newly links the fewest others.

    Refuse before any work if a table would be too large.
    """
    near: dict[Unknown, set[Unknown]] = {x: {x} for x in over}
    for table in tables:
        for x in table.over:
            near.setdefault(x, set()).update(table.over)
    counts = {x: x.count or 1 for x in near}
    fixed_by = {x: symbols(x.dist.expr) for x in near if isinstance(x, Variable) and isinstance(x.dist, Determined)}

    def weight(x: Unknown) -> int:
        return math.prod(counts[y] for y in near[x] if y not in fixed_by or not fixed_by[y] <= near[x])

    def score(x: Unknown) -> tuple[int, int]:
        return sum(len(near[x] - near[y]) for y in near[x]) if fewest_links else 0, weight(x)

    heap = [(score(x), i, x) for i, x in enumerate(over)]
    heapq.heapify(heap)
    rank, current = {x: i for i, x in enumerate(over)}, {x: w for w, _, x in heap}
    order, work = [], 0
    while heap:
        best, _, x = heapq.heappop(heap)
        if current.get(x) != best:
            continue
        cost = best[1]
        work += cost
        if cost > limits.TABLE_ENTRIES or work > FULL_TABLES * limits.TABLE_ENTRIES:
            raise too_dense(len(near[x]), max(cost, work / FULL_TABLES))
        del current[x]
        order.append(x)
        for y in near[x] - {x}:
            near[y] |= near[x]
            near[y].discard(x)
        for y in near[x] & current.keys():
            current[y] = score(y)
            heapq.heappush(heap, (current[y], rank[y], y))
    return order


def eliminate(
    tables: Sequence[Table[Value]],
    over: Sequence[Unknown],
    combine: Callable[[Value, Value], Value],
    trace: list[Elimination[Value]] | None = None,
) -> Table[Value]:
    """Remove variables by `combine`, which is a sum or a maximum, and return the table of those that are left."""
    holding: dict[Unknown, list[Table[Value]]] = {x: [] for x in over}
    alive = dict.fromkeys(tables)
    for table in tables:
        for x in table.over:
            holding.get(x, []).append(table)
    for x in _order(tables, over):
        used = sorted((table for table in holding[x] if table in alive), key=lambda table: len(table.cells))
        product = used[0]
        for table in used[1:]:
            product = joined(product, table)
        result = without(product, x, combine)
        for table in used:
            del alive[table]
        alive[result] = None
        for y in result.over:
            holding.get(y, []).append(result)
        if trace is not None:
            trace.append((x, used, result))
    result, *others = sorted(alive, key=lambda table: len(table.over))
    for table in others:
        result = joined(result, table)
    return result


def _long_sum(a: Expr, b: Expr, signed: bool) -> Expr:
    """Add, and set a long result apart. A formula may grow further than a number, since rules may yet take it up."""
    if size(a) + size(b) <= (LONG_FORMULA if symbols(a) or symbols(b) else LONG_NUMBER):
        return a + b
    if not signed:
        return Shared(a + b)
    return a + b if contains(a + b, Event | DefiniteIntegral) else Kept(a + b)


def by_tables(over: Sequence[Unknown], factors: Sequence[Factor], cache: dict[Factor, Table[Entry]]) -> TableSum:
    """Sum out finite variables. Other finite variables stay as look-ups, and other unknowns inside the entries."""
    finite = {x for factor in factors for x in factor.unknowns if x.count is not None}
    tables = []
    for factor in [*factors, *(Factor(S.One, owner=x) for x in over if x not in finite)]:
        if factor not in cache:
            cache[factor] = table_of(factor, finite | set(over))
        tables.append(Table(cache[factor].over, cache[factor].cells, cache[factor].scale))  # a factor may stand twice
    scale = multiply(*(table.scale for table in tables if table.scale is not S.One))
    entries = list(dict.fromkeys(v for table in tables for v in table.cells.values() if not isinstance(v, fmpq)))
    if not entries:
        value = as_expression(eliminate(cast("list[Table[fmpq]]", tables), over, operator.add), to_sympy)
    elif len(over) > FEW_VARIABLES and (rational := _as_rational_function(tables, over, entries)) is not None:
        value = rational
    else:
        may_be_negative = [
            table
            for table, factor in zip(tables, factors, strict=False)
            if factor.role not in ("prior", "likelihood", "event") and not nonnegative(factor.expr)
        ]
        value = _as_written(tables, over, finite.difference(over), may_be_negative)
    return TableSum(tuple(over), factors, [Factor(multiply(scale, value))])


def _as_rational_function(tables: Sequence[Table[Entry]], over: Sequence[Unknown], entries: list[Expr]) -> Expr | None:
    """A long sum in a few symbols stays short as a ratio of polynomials. Return None if it does not."""
    with suppress(TooLarge):
        field = Field(entries, most=MOST_TERMS)
        if len(field.generators) <= FEW_LETTERS:
            ratios = [table.map(lambda entry: field.fraction(to_sympy(entry))) for table in tables]
            return as_expression(eliminate(ratios, over, operator.add), field.expression)
    return None


def _as_written(
    tables: Sequence[Table[Entry]], over: Sequence[Unknown], kept: set[Unknown], signed: Sequence[Table[Entry]]
) -> Expr:
    """Sum entries as expressions. A long chain goes to the forward algorithm, which takes no `signed` tables."""
    left = in_order(kept.union(*(table.over for table in signed)))
    chain = [x for x in over if x not in left]
    if (sums := along_chain([table for table in tables if table not in signed], chain, left)) is not None:
        weights = [table.in_sympy() for table in signed]
        result = eliminate([Table(tuple(left), sums), *weights], [x for x in over if x in left], Add)
    else:
        result = eliminate([table.in_sympy() for table in tables], over, partial(_long_sum, signed=bool(signed)))
    return as_expression(result, to_sympy)
