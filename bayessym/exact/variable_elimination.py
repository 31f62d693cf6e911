"""Summing out finite variables by variable elimination, on sparse tables of FLINT numbers."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from flint import fmpq
from sympy import Add, Expr, Mul, S

from bayessym import limits
from bayessym.algebra.equal_values import one_form_each
from bayessym.algebra.events import Event, Pick
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import key, to_flint, to_sympy
from bayessym.algebra.rational_functions import Field
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import decided, nonnegative
from bayessym.algebra.special import DefiniteIntegral, multiply, power
from bayessym.algebra.symbols import Kept, Shared, Unknown, contains, in_order, size, symbols
from bayessym.distributions.composed import Determined
from bayessym.errors import OutOfReach
from bayessym.exact.chains import along_chain
from bayessym.exact.rule_steps import TableSum
from bayessym.model.factors import Factor
from bayessym.model.variables import domain


@dataclass(frozen=True, eq=False)
class Table:
    """The nonzero values of a factor. A key holds each variable's position in its own list of values."""

    over: tuple[Unknown, ...]
    cells: dict[tuple[int, ...], Any]
    scale: Expr = S.One  # a common factor, too long to carry along


def _too_dense(count: int, entries: float) -> OutOfReach:
    return OutOfReach(
        f"summing out these variables needs a table over {count} of them with {entries:.3g} entries, "
        f"past the limit of {limits.TABLE_ENTRIES:,}: the net is too dense"
    )


def table_of(factor: Factor, finite: Set[Unknown]) -> Table:
    over = tuple(in_order(x for x in factor.unknowns if x in finite))
    determined = isinstance(factor.dist, Determined) and factor.owner in finite and symbols(factor.dist.expr) <= finite
    inputs = tuple(x for x in over if x != factor.owner) if determined else over
    if (entries := math.prod(x.count for x in inputs)) > limits.TABLE_ENTRIES:
        raise _too_dense(len(inputs), entries)
    domains = [domain(x) for x in inputs]
    keys, rows = list(itertools.product(*(range(len(d)) for d in domains))), list(itertools.product(*domains))
    if determined and factor.dist and factor.owner is not None:
        values = _positions(tabulate(factor.dist.expr, inputs, rows), domain(factor.owner))
        return Table(
            (*inputs, factor.owner), {(*k, i): fmpq(1) for k, i in zip(keys, values, strict=True) if i is not None}
        )
    heavy = [arg for arg in Mul.make_args(factor.expr) if arg.is_Pow and arg.exp.is_Integer and abs(arg.exp.p) > 2000]
    scale, values_ = (
        S.One,
        tabulate(Mul(*(arg for arg in Mul.make_args(factor.expr) if arg not in heavy)), inputs, rows),
    )
    if heavy:
        scale, values_ = _with_high_powers(values_, heavy, inputs, rows)
    values_ = [
        v if type(v) is fmpq or symbols(v) else to_flint(decided(v)) for v in values_
    ]  # as log 6 = log 2 + log 3
    return Table(inputs, {k: value for k, value in zip(keys, values_, strict=True) if value != 0}, scale)


def _positions(values: Sequence[Any], listed: Sequence[Any]) -> list[int | None]:
    """Return where each value stands in a list, which may have it in another form."""
    position = {key(value): i for i, value in enumerate(listed)}
    if strays := [to_sympy(value) for value in values if key(value) not in position]:
        forms = one_form_each([*map(to_sympy, listed), *strays])
        places = {forms[to_sympy(value)]: i for i, value in enumerate(listed)}
        position |= {key(to_flint(value)): places[forms[value]] for value in strays if forms[value] in places}
    return [position.get(key(value)) for value in values]


def _with_high_powers(values: list[Any], heavy: list[Expr], inputs: Any, rows: Any) -> tuple[Expr, list[Any]]:
    """Multiply in powers like 0.12^400000. What all the entries share is found from prime factors, and set aside."""
    bases = [tabulate(arg.base, inputs, rows) for arg in heavy]
    live = [i for i, value in enumerate(values) if value != 0 and all(column[i] != 0 for column in bases)]
    result: list[Any] = [fmpq()] * len(values)
    if not all(type(c[i]) is fmpq and c[i] > 0 and c[i].height_bits() < 80 for c in bases for i in live):
        for i in live:
            factors = (power(to_sympy(column[i]), arg.exp) for arg, column in zip(heavy, bases, strict=True))
            result[i] = multiply(to_sympy(values[i]), *factors)
        return S.One, result
    primes: dict[int, Counter[int]] = {i: Counter() for i in live}
    for arg, column in zip(heavy, bases, strict=True):
        for i in live:
            for half, direction in ((column[i].p, 1), (column[i].q, -1)):
                primes[i].update({int(prime): direction * times * arg.exp.p for prime, times in half.factor()})
    common = {prime: min(own[prime] for own in primes.values()) for prime in set().union(*primes.values())}
    for i in live:
        rest = (
            power(S(prime), S(primes[i][prime] - least), 30_000_000 // len(live)) for prime, least in common.items()
        )
        result[i] = to_flint(multiply(to_sympy(values[i]), *rest))
    return multiply(*(power(S(prime), S(least)) for prime, least in sorted(common.items()))), result


def _picker(positions: Sequence[int]) -> Callable[[tuple[int, ...]], tuple[int, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def joined(a: Table, b: Table) -> Table:
    shared = [x for x in b.over if x in a.over]
    in_a, in_b = (_picker([table.over.index(x) for x in shared]) for table in (a, b))
    new = _picker([i for i, x in enumerate(b.over) if x not in a.over])
    index: dict[Any, list[tuple[Any, Any]]] = {}
    for k, value in b.cells.items():
        index.setdefault(in_b(k), []).append((new(k), value))
    cells = {k + more: value * other for k, value in a.cells.items() for more, other in index.get(in_a(k), ())}
    return Table(a.over + tuple(x for x in b.over if x not in a.over), cells)


def _without(table: Table, x: Unknown, combine: Callable[[Any, Any], Any]) -> Table:
    rest = _picker([i for i, y in enumerate(table.over) if y != x])
    groups: dict[Any, list[Any]] = {}
    for k, value in table.cells.items():
        groups.setdefault(rest(k), []).append(value)
    cells = {k: _in_pairs(values, combine) for k, values in groups.items()}
    return Table(tuple(y for y in table.over if y != x), cells)


def _in_pairs(values: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Combine as a balanced tree, in which fractions stay short and expressions shallow."""
    while len(values) > 2:
        values = [*map(combine, values[::2], values[1::2]), *values[len(values) // 2 * 2 :]]
    return combine(*values) if len(values) == 2 else values[0]


def _order(tables: Sequence[Table], over: Sequence[Unknown]) -> list[Unknown]:
    try:
        return _greedy(tables, over, False)
    except OutOfReach:
        return _greedy(tables, over, True)


def _greedy(tables: Sequence[Table], over: Sequence[Unknown], fewest_links: bool) -> list[Unknown]:
    """Always take next the variable whose table is smallest, or the one that newly links the fewest others.

    Refuse before any work if a table would be too large.
    """
    near: dict[Unknown, set[Unknown]] = {x: {x} for x in over}
    for table in tables:
        for x in table.over:
            near.setdefault(x, set()).update(table.over)
    counts = {x: x.count or 1 for x in near}
    fixed_by = {x: symbols(x.dist.expr) for x in near if isinstance(getattr(x, "dist", None), Determined)}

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
        if cost > limits.TABLE_ENTRIES or work > 30 * limits.TABLE_ENTRIES:
            raise _too_dense(len(near[x]), max(cost, work / 30))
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
    tables: Sequence[Table], over: Sequence[Unknown], combine: Callable[[Any, Any], Any], trace: Any = None
) -> Table:
    """Remove variables by `combine`, which is a sum or a maximum, and return the table of those that are left."""
    holding: dict[Unknown, list[Table]] = {x: [] for x in over}
    alive = dict.fromkeys(tables)
    for table in tables:
        for x in table.over:
            holding.get(x, []).append(table)
    for x in _order(tables, over):
        used = sorted((table for table in holding[x] if table in alive), key=lambda table: len(table.cells))
        product = used[0]
        for table in used[1:]:
            product = joined(product, table)
        result = _without(product, x, combine)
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


def as_expression(table: Table, convert: Callable[[Any], Expr] = to_sympy) -> Expr:
    if not table.over:
        return convert(table.cells[()]) if table.cells else S.Zero
    values, groups = domain(table.over[0]), dict[int, dict[Any, Any]]()
    for k, value in sorted(table.cells.items(), key=itemgetter(0)):
        groups.setdefault(k[0], {})[k[1:]] = value
    inner = {to_sympy(values[i]): as_expression(Table(table.over[1:], cells), convert) for i, cells in groups.items()}
    return Pick.of(table.over[0], inner) if inner else S.Zero


def _long_sum(a: Expr, b: Expr, signed: bool) -> Expr:
    """Add, and set a long result apart. A formula may grow further than a number, since rules may yet take it up."""
    if size(a) + size(b) <= (2000 if symbols(a) or symbols(b) else 200):
        return a + b
    if not signed:
        return Shared(a + b)
    return a + b if contains(a + b, Event | DefiniteIntegral) else Kept(a + b)


def by_tables(over: Sequence[Unknown], factors: Sequence[Factor], cache: dict[Any, Table]) -> TableSum:
    """Sum out finite variables. Other finite variables stay as look-ups, and other unknowns inside the entries."""
    finite = {x for factor in factors for x in factor.unknowns if x.count is not None}
    tables = []
    for factor in [*factors, *(Factor(S.One, owner=x) for x in over if x not in finite)]:
        if factor not in cache:
            cache[factor] = table_of(factor, finite | set(over))
        tables.append(Table(cache[factor].over, cache[factor].cells, cache[factor].scale))
    scale = multiply(*(table.scale for table in tables if table.scale is not S.One))
    entries = list(dict.fromkeys(v for table in tables for v in table.cells.values() if type(v) is not fmpq))
    trace: list[Any] = []

    def run(into: Callable[[Any], Any], back: Callable[[Any], Expr], combine: Callable[[Any, Any], Any]) -> TableSum:
        trace.clear()
        changed = [Table(t.over, {k: into(v) for k, v in t.cells.items()}) for t in tables] if entries else tables
        value = as_expression(eliminate(changed, over, combine, trace), back)
        return TableSum(tuple(over), factors, [Factor(multiply(scale, value))], changed, trace, back)

    if entries and len(over) > 4:  # a long sum in a few symbols stays short as a polynomial
        try:
            field = Field(entries, most=3000)
            if len(field.generators) <= 4:
                return run(lambda v: field.fraction(to_sympy(v)), field.expression, type(field.fraction(S.One)).__add__)
        except TooLarge:
            pass
    if not entries:
        return run(to_sympy, to_sympy, fmpq.__add__)
    signed = [
        table
        for table, factor in zip(tables, factors, strict=False)
        if factor.role not in ("prior", "likelihood", "event") and not nonnegative(factor.expr)
    ]
    left = in_order(finite.difference(over).union(*(table.over for table in signed)))
    chain = [x for x in over if x not in left]
    if (sums := along_chain([table for table in tables if table not in signed], chain, left)) is not None:
        weights = [Table(table.over, {k: to_sympy(v) for k, v in table.cells.items()}) for table in signed]
        ends = eliminate([Table(tuple(left), sums), *weights], [x for x in over if x in left], Add)
        return TableSum(tuple(over), factors, [Factor(multiply(scale, as_expression(ends)))], tables, [], to_sympy)
    return run(to_sympy, to_sympy, partial(_long_sum, signed=bool(signed)))
