"""Sparse tables of a factor's values over finite variables, their products and their margins."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from operator import itemgetter
from typing import Generic, Protocol, Self, TypeVar, cast

from flint import fmpq
from sympy import Expr, Mul, S

from bayessym import limits
from bayessym.algebra.equal_values import one_form_each
from bayessym.algebra.events import Pick
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import Entry, key, to_flint, to_sympy
from bayessym.algebra.signs import decided
from bayessym.algebra.special import multiply, power
from bayessym.algebra.symbols import Unknown, in_order, symbols
from bayessym.distributions.composed import Determined
from bayessym.errors import OutOfReach
from bayessym.model.factors import Factor
from bayessym.model.variables import domain

# These bear on speed alone.
HIGH_POWER = 2000  # a higher power is not worked out entry by entry
FACTORED_BITS = 80  # of a base that is taken apart into primes
TABLE_BITS = 30_000_000  # for all the entries of a table together, past which powers stay held


class Multipliable(Protocol):
    def __mul__(self, other: Self, /) -> Self: ...


Key = tuple[int, ...]  # each variable's position in its own list of values
Content = TypeVar("Content")
Other = TypeVar("Other")
Value = TypeVar("Value", bound=Multipliable)


@dataclass(frozen=True, eq=False)
class Table(Generic[Content]):
    """The nonzero values of a factor."""

    over: tuple[Unknown, ...]
    cells: dict[Key, Content]
    scale: Expr = S.One  # a common factor, too long to carry along

    def map(self, change: Callable[[Content], Other]) -> Table[Other]:
        """Return the table with each entry changed, and without its scale."""
        return Table(self.over, {k: change(value) for k, value in self.cells.items()})

    def in_sympy(self: Table[Entry]) -> Table[Expr]:
        return self.map(to_sympy)


def cell_count(finite: Iterable[Unknown]) -> int:
    """Return how many combinations of values some finite variables have."""
    return math.prod(x.count or 0 for x in finite)


def too_dense(count: int, entries: float) -> OutOfReach:
    return OutOfReach(
        f"summing out these variables needs a table over {count} of them with {entries:.3g} entries, "
        f"past the limit of {limits.TABLE_ENTRIES:,}: the net is too dense"
    )


def table_of(factor: Factor, finite: Set[Unknown]) -> Table[Entry]:
    """Tabulate a factor. A variable that the others determine takes one cell for each combination of theirs."""
    over, owner, dist = tuple(in_order(x for x in factor.unknowns if x in finite)), factor.owner, factor.dist
    if isinstance(dist, Determined) and owner is not None and owner in finite and symbols(dist.expr) <= finite:
        inputs = tuple(x for x in over if x != owner)
        keys, rows = _grid(inputs)
        places = _positions(tabulate(dist.expr, inputs, rows), domain(owner))
        return Table((*inputs, owner), {(*k, i): fmpq(1) for k, i in zip(keys, places, strict=True) if i is not None})
    keys, rows = _grid(over)
    args = Mul.make_args(factor.expr)
    high = [arg for arg in args if arg.is_Pow and arg.exp.is_Integer and abs(arg.exp.p) > HIGH_POWER]
    scale, values = S.One, tabulate(Mul(*(arg for arg in args if arg not in high)), over, rows)
    if high:
        scale, values = _with_high_powers(values, [(tabulate(arg.base, over, rows), arg.exp) for arg in high])
    # A number may be rational though it does not look so, as log 6 - log 2 - log 3 is.
    values = [v if isinstance(v, fmpq) or symbols(v) else to_flint(decided(v)) for v in values]
    return Table(over, {k: value for k, value in zip(keys, values, strict=True) if value != 0}, scale)


def _grid(over: Sequence[Unknown]) -> tuple[list[Key], list[tuple[Entry, ...]]]:
    """Return every combination of values, as keys and as the values themselves."""
    if (entries := cell_count(over)) > limits.TABLE_ENTRIES:
        raise too_dense(len(over), entries)
    domains = [domain(x) for x in over]
    return list(itertools.product(*(range(len(d)) for d in domains))), list(itertools.product(*domains))


def _positions(values: Sequence[Entry], listed: Sequence[Entry]) -> list[int | None]:
    """Return where each value stands in a list, which may have it in another form."""
    position = {key(value): i for i, value in enumerate(listed)}
    if strays := [to_sympy(value) for value in values if key(value) not in position]:
        forms = one_form_each([*map(to_sympy, listed), *strays])
        places = {forms[to_sympy(value)]: i for i, value in enumerate(listed)}
        position |= {key(to_flint(value)): places[forms[value]] for value in strays if forms[value] in places}
    return [position.get(key(value)) for value in values]


def _with_high_powers(values: list[Entry], high: list[tuple[list[Entry], Expr]]) -> tuple[Expr, list[Entry]]:
    """Multiply in powers like 0.12^400000, each given as its base in every cell and its exponent.

    Return what all the entries share, which is found from prime factors, and the entries without it.
    """
    live = [i for i, value in enumerate(values) if value != 0 and all(bases[i] != 0 for bases, _ in high)]
    result: list[Entry] = [fmpq()] * len(values)
    if not all(_is_factorable(bases[i]) for bases, _ in high for i in live):
        for i in live:
            result[i] = multiply(to_sympy(values[i]), *(power(to_sympy(bases[i]), n) for bases, n in high))
        return S.One, result
    primes: dict[int, Counter[int]] = {i: Counter() for i in live}
    for (bases, n), i in itertools.product(high, live):
        base = cast(fmpq, bases[i])
        for half, direction in ((base.p, 1), (base.q, -1)):
            primes[i].update({int(prime): direction * times * n.p for prime, times in half.factor()})
    common = {prime: min(own[prime] for own in primes.values()) for prime in set().union(*primes.values())}
    for i in live:
        bits = TABLE_BITS // len(live)
        rest = (power(S(prime), S(primes[i][prime] - least), bits) for prime, least in common.items())
        result[i] = to_flint(multiply(to_sympy(values[i]), *rest))
    return multiply(*(power(S(prime), S(least)) for prime, least in sorted(common.items()))), result


def _is_factorable(base: Entry) -> bool:
    return isinstance(base, fmpq) and base > 0 and base.height_bits() < FACTORED_BITS


def _picker(positions: Sequence[int]) -> Callable[[Key], Key]:
    """Return what takes some positions out of a key."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def joined(a: Table[Value], b: Table[Value]) -> Table[Value]:
    """Return the product of two tables, by a hash join on the variables that they share."""
    shared = [x for x in b.over if x in a.over]
    in_a, in_b = (_picker([table.over.index(x) for x in shared]) for table in (a, b))
    new = _picker([i for i, x in enumerate(b.over) if x not in a.over])
    index: dict[Key, list[tuple[Key, Value]]] = {}
    for k, value in b.cells.items():
        index.setdefault(in_b(k), []).append((new(k), value))
    cells = {k + more: value * other for k, value in a.cells.items() for more, other in index.get(in_a(k), ())}
    return Table(a.over + tuple(x for x in b.over if x not in a.over), cells)


def without(table: Table[Value], x: Unknown, combine: Callable[[Value, Value], Value]) -> Table[Value]:
    """Remove a variable by combining the entries that differ only in it."""
    rest = _picker([i for i, y in enumerate(table.over) if y != x])
    groups: dict[Key, list[Value]] = {}
    for k, value in table.cells.items():
        groups.setdefault(rest(k), []).append(value)
    cells = {k: _in_pairs(values, combine) for k, values in groups.items()}
    return Table(tuple(y for y in table.over if y != x), cells)


def _in_pairs(values: list[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Combine as a balanced tree, in which fractions stay short and expressions shallow."""
    while len(values) > 2:
        values = [*map(combine, values[::2], values[1::2]), *values[len(values) // 2 * 2 :]]
    return combine(*values) if len(values) == 2 else values[0]


def as_expression(table: Table[Content], convert: Callable[[Content], Expr]) -> Expr:
    """Write a table as nested look-ups."""
    if not table.over:
        return convert(table.cells[()]) if table.cells else S.Zero
    values, groups = domain(table.over[0]), dict[int, dict[Key, Content]]()
    for k, value in sorted(table.cells.items(), key=itemgetter(0)):
        groups.setdefault(k[0], {})[k[1:]] = value
    inner = {to_sympy(values[i]): as_expression(Table(table.over[1:], cells), convert) for i, cells in groups.items()}
    return Pick.of(table.over[0], inner) if inner else S.Zero
