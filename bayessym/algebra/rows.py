"""Sums and products over observations. Sufficient statistics are taken exactly, and the rest is never unrolled."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Self, TypeAlias, cast

from flint import fmpq, fmpq_mat
from sympy import Add, AtomicExpr, Expr, Mul, S, Symbol

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, Event, Less, Pick, Smaller, largest
from bayessym.algebra.exact_evaluation import NotRational, compiled, tabulate
from bayessym.algebra.gram import SumOfSquares, has_many_unknowns
from bayessym.algebra.numbers import Entry, key, to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, merged, powers, product, substitute
from bayessym.algebra.special import DefiniteIntegral, Logistic, exponential, multiply, power
from bayessym.algebra.symbols import (
    Column,
    Kept,
    Node,
    Ranged,
    Statistic,
    Summary,
    contains,
    in_order,
    parts,
    symbols,
    unknowns,
)

MOST_STATISTICS = 20_000  # sums that a term may be expanded into: a regression on p columns has (p + 1)(p + 2)/2
FEW = 8  # a statistic of this many rows is written out, even where it is irrational
_serials = itertools.count()

Row: TypeAlias = Sequence[Entry]
Groups: TypeAlias = "list[tuple[Expr, Rows]]"  # rows, grouped under a value or a formula for each group


class Rows(AtomicExpr):
    """A tally of observations: the distinct `entries` of some `columns`, and how often each was seen.

    Draws that are not known one by one have no entries, only a `size` and whatever `known` statistics.
    """

    is_commutative = True
    is_number = False
    serial: int
    columns: tuple[Column, ...]
    entries: Sequence[Row] | None
    counts: Sequence[int]
    size: Expr
    known: dict[tuple[str, Expr], Expr]  # by the kind of statistic, and what it is taken of
    derived: dict[Hashable, Rows]  # tallies that were made from this one
    summarised = False  # the user gave their mean, and perhaps their sd
    _splits: dict[Expr, Groups]

    def __new__(
        cls,
        columns: Sequence[Column],
        entries: Sequence[Row] | None,
        counts: Sequence[int] = (),
        size: Expr | None = None,
    ) -> Self:
        self = AtomicExpr.__new__(cls)
        self.serial, self.columns, self.entries, self.counts = next(_serials), tuple(columns), entries, counts
        self.size = S(sum(counts)) if size is None else size
        self.known, self.derived, self._splits = {}, {}, {}
        return self

    @classmethod
    def tally(cls, columns: Sequence[Column], entries: Iterable[Row], counts: Iterable[int] | None = None) -> Rows:
        """Merge the rows that are equal, and drop those that were seen no times."""
        places: dict[Hashable, int] = {}
        distinct: list[Row] = []
        totals: list[int] = []
        for row, count in zip(entries, itertools.repeat(1) if counts is None else counts, strict=False):
            if not count:
                continue
            place = places.setdefault(tuple(map(key, row)), len(distinct))
            if place < len(distinct):
                totals[place] += count
            else:
                distinct.append(row)
                totals.append(count)
        return cls(columns, distinct, totals)

    @property
    def listed(self) -> Sequence[Row]:
        """The `entries`, of rows that are known to have them."""
        if self.entries is None:
            raise TypeError("these draws are not known one by one")
        return self.entries

    def _hashable_content(self) -> tuple[int]:
        return (self.serial,)

    def _sympystr(self, printer: object) -> str:
        return f"{self.size} rows"

    def used_by(self, expr: Expr) -> Rows:
        """Return the tally of just those columns that an expression holds."""
        kept = tuple(i for i, column in enumerate(self.columns) if column in symbols(expr))
        if self.entries is None or len(kept) == len(self.columns):
            return self
        if kept not in self.derived:
            entries = [[row[i] for i in kept] for row in self.entries]
            self.derived[kept] = Rows.tally([self.columns[i] for i in kept], entries, self.counts)
        return self.derived[kept]

    def split(self, expr: Expr) -> Groups:
        """Group the rows by the value of an expression in the columns."""
        if expr not in self._splits:
            groups: dict[Hashable, tuple[Entry, list[Row], list[int]]] = {}
            for value, row, count in zip(self.values(expr), self.listed, self.counts, strict=True):
                _, entries, counts = groups.setdefault(key(value), (value, [], []))
                entries.append(row)
                counts.append(count)
            self._splits[expr] = [
                (to_sympy(value), self if len(groups) == 1 else Rows(self.columns, entries, counts))
                for value, entries, counts in groups.values()
            ]
        return self._splits[expr]

    def values(self, expr: Expr) -> list[Entry]:
        return tabulate(expr, self.columns, self.listed)

    def unrolled(self, expr: Expr) -> list[tuple[Expr, Expr]]:
        return [(to_sympy(value), S(count)) for value, count in zip(self.values(expr), self.counts, strict=True)]

    def statistic(self, kind: Summary, of: Expr) -> Expr:
        """Return the symbol, or the given value, of a summary of draws that are not known one by one."""
        if (kind, of) not in self.known:
            lower, upper = (of.lower, of.upper) if isinstance(of, Ranged) else (S.NegativeInfinity, S.Infinity)
            if kind == "scatter":
                lower, upper = S.Zero, S.Infinity
            sign = "positive" if of.is_positive and kind != "scatter" else "nonnegative"
            symbol = Statistic(f"{kind}({of})", **{sign if lower.is_extended_nonnegative else "real": True})
            symbol.which, symbol.of, symbol.rows, symbol.lower, symbol.upper = kind, of, self, lower, upper
            self.known[kind, of] = symbol
        return self.known[kind, of]


class Fold(Node):
    """An operation over rows, whose columns it binds."""

    @property
    def bound(self) -> frozenset[Symbol]:
        return frozenset(self.rows.columns)

    @property
    def body(self) -> Expr:
        return self.args[0]

    @property
    def rows(self) -> Rows:
        return cast(Rows, self.args[1])

    def unrolled(self) -> Expr:
        """Return the operation written out, with a term or a factor for each distinct row."""
        raise NotImplementedError

    def _eval_is_positive(self) -> bool | None:
        return self.body.is_positive or None

    def _eval_is_nonnegative(self) -> bool | None:
        return self.body.is_nonnegative or None


class RowSum(Fold):
    is_real = True

    def rebuild(self, *args: Expr) -> Expr:
        return total(args[0], cast(Rows, args[1]))

    def unrolled(self) -> Expr:
        return Add(*(value * count for value, count in self.rows.unrolled(self.body)))

    def _eval_derivative(self, x: Expr) -> Expr:
        return total(self.body.diff(x), self.rows)


class RowProduct(Fold):
    """The product over rows."""

    def rebuild(self, *args: Expr) -> Expr:
        return over(args[0], cast(Rows, args[1]))

    def unrolled(self) -> Expr:
        return multiply(*(power(value, count) for value, count in self.rows.unrolled(self.body)))

    def _eval_derivative(self, x: Expr) -> Expr:
        return self * total(self.body.diff(x) / self.body, self.rows)


class Each(Fold):
    """The value in every row, as a list."""


def _only_columns(expr: Expr, rows: Rows) -> bool:
    return symbols(expr).issubset(rows.columns)


def _cases(body: Expr, rows: Rows) -> Groups | None:
    """Where the data alone settle a choice or a table look-up, return the body for each group of rows."""
    if rows.entries is not None:
        for node in parts(body, Event | Pick):
            switch = node.args[0] if isinstance(node, Pick) else node
            if symbols(switch) and _only_columns(switch, rows):
                groups = rows.split(switch)
                if all(not value.args for value, _ in groups):
                    return [(substitute(body, {switch: value}), group) for value, group in groups]
    return None


def _statistic(expr: Expr, rows: Rows) -> Expr:
    """The sum of an expression in the columns alone."""
    if rows.entries is None:
        base, exponent = expr.as_base_exp()
        if exponent == 2:
            return rows.statistic("scatter", base) + rows.size * rows.statistic("mean", base) ** 2
        return rows.size * rows.statistic("mean", expr)
    if ("total", expr) not in rows.known:
        try:
            function = compiled(expr, rows.columns)
            value = to_sympy(sum((function(row) * n for row, n in zip(rows.entries, rows.counts, strict=True)), fmpq()))
        except (NotRational, ZeroDivisionError, TypeError, AttributeError):
            held = RowSum(expr, rows.used_by(expr))
            value = held.unrolled() if len(held.rows.listed) <= FEW else held
        rows.known["total", expr] = value
    return rows.known["total", expr]


def _squares(residual: Expr, rows: Rows) -> Expr | None:
    """The sum of the squares of a form that is linear in many unknowns, by one product of matrices."""
    try:
        terms = collect(residual, frozenset(rows.columns), MOST_STATISTICS)
    except TooLarge:
        return None
    if rows.entries is None or not all(_only_columns(monomial, rows) for monomial in terms):
        return None
    values = {monomial: rows.values(monomial) for monomial in terms}
    exact = {m: i for i, m in enumerate(m for m, own in values.items() if all(type(v) is fmpq for v in own))}
    design = fmpq_mat([cast("list[fmpq]", values[monomial]) for monomial in exact])
    counted = fmpq_mat([list(map(operator.mul, values[monomial], rows.counts)) for monomial in exact])
    known = (counted * design.transpose()).tolist()
    gram = [
        [to_sympy(known[exact[a]][exact[b]]) if a in exact and b in exact else total(a * b, rows) for b in terms]
        for a in terms
    ]
    return SumOfSquares(gram, list(terms.values()))


def total(body: Expr, rows: Rows) -> Expr:
    """Return the sum of `body` over the rows, in terms of statistics wherever data and unknowns come apart."""
    wanted = frozenset(rows.columns)
    if wanted.isdisjoint(symbols(body)):
        return rows.size * body
    if rows.entries is not None and len(rows.entries) == 1:
        return RowSum(body, rows).unrolled()
    if cases := _cases(body, rows):
        return Add(*(total(*case) for case in cases))
    if body.is_Add:
        return Add(*(total(term, rows) for term in body.args))
    outside, inside = body.as_independent(*wanted, as_Add=False)
    if inside.is_Pow and inside.exp == 2 and inside.base.is_Add:
        centre, draw = inside.base.as_independent(*wanted, as_Add=True)
        if _only_columns(draw, rows) and symbols(centre):
            # Σ (y + c)² = Σ (y - ȳ)² + n (ȳ + c)², which does not cancel.
            mean = total(draw, rows) / rows.size
            scatter = (total(draw**2, rows) - rows.size * mean**2).expand(deep=False)
            return outside * scatter + outside * rows.size * (mean + centre) ** 2
        if has_many_unknowns(inside) and (squares := _squares(inside.base, rows)) is not None:
            return outside * squares
    return outside * _total_by_monomials(inside, rows)


def _total_by_monomials(body: Expr, rows: Rows) -> Expr:
    """Multiply out what holds the columns. The sum of a monomial in them alone is a sufficient statistic."""
    try:
        # The states of a loop have no statistics, and the terms of an expansion would only cancel.
        terms = {body: S.One} if contains(body, Kept) else collect(body, frozenset(rows.columns), MOST_STATISTICS)
    except TooLarge:
        terms = {body: S.One}
    sums = []
    for monomial, coefficient in terms.items():
        if monomial is S.One:
            value = rows.size
        elif _only_columns(monomial, rows):
            value = _statistic(monomial, rows)
        else:
            value = RowSum(monomial, rows.used_by(monomial))
        sums.append(coefficient * value)
    return Add(*sums)


def _always(event: Expr, rows: Rows) -> Expr:
    """The event holds in every row."""
    if isinstance(event, All):
        return All(*(_always(part, rows) for part in event.args))
    if symbols(event).isdisjoint(rows.columns):
        return event
    if isinstance(event, Less | AtMost):
        left, right = event.args
        if _only_columns(left, rows) and symbols(right).isdisjoint(rows.columns):
            return event.func(_extreme(left, rows, "max"), right)
        if _only_columns(right, rows) and symbols(left).isdisjoint(rows.columns):
            return event.func(left, _extreme(right, rows, "min"))
    if rows.entries is None:
        return RowProduct(event, rows)
    return All(*map(to_sympy, rows.used_by(event).values(event)))


def _extreme(expr: Expr, rows: Rows, kind: Summary) -> Expr:
    if rows.entries is None:
        return rows.statistic(kind, expr)
    values = rows.values(expr)
    if all(isinstance(value, fmpq) for value in values):
        return to_sympy((max if kind == "max" else min)(cast("list[fmpq]", values)))
    distinct = list(dict.fromkeys(map(to_sympy, values)))
    return largest(distinct) if kind == "max" else largest(distinct, Smaller)


def _zero_rows(body: Expr, factors: dict[Expr, Expr], rows: Rows) -> Groups | None:
    """Set apart the rows in which a column is 0 under a power: 0^y is 0 or 1, and must not pass for a constant."""
    bases = (base for base, exponent in factors.items() if not base.is_positive and not exponent.is_Rational)
    suspects = {c for base in bases for c in symbols(base) if c in rows.columns and c.lower <= 0 <= c.upper}
    for column in in_order(suspects) if rows.entries is not None else ():
        groups = dict(rows.split(Equal(column, S.Zero)))
        if TRUE in groups:
            zeros = (substitute(body, {column: S.Zero}), groups[TRUE])
            return [zeros, (body, groups[FALSE])] if FALSE in groups else [zeros]
    return None


def over(body: Expr, rows: Rows) -> Expr:
    """Return the product of `body` over the rows, with every power and exponential turned into a sum."""
    if rows.size is S.Zero:
        return S.One
    if symbols(body).isdisjoint(rows.columns):
        return power(body, rows.size)
    if rows.entries is not None and (len(rows.entries) == 1 or contains(body, DefiniteIntegral)):
        return RowProduct(body, rows).unrolled()
    if cases := _cases(body, rows):
        return multiply(*(over(*case) for case in cases))
    factors = merged(powers(body))
    if cases := _zero_rows(body, factors, rows):
        return multiply(*(over(*case) for case in cases))
    _take_out_log_odds(factors)
    return _over_each_factor(factors, rows)


def _take_out_log_odds(factors: dict[Expr, Expr]) -> None:
    """Rewrite σ(z)^a σ(-z)^b in place as σ(-z)^(a + b) exp(a z), whose exponent has statistics. σ is the logistic."""
    for base in [one for one in factors if isinstance(one, Logistic) and not one.args[0].could_extract_minus_sign()]:
        if (mirror := Logistic(-base.args[0])) in factors:
            factors[mirror] += factors[base]
            factors[S.Exp1] = factors.get(S.Exp1, S.Zero) + factors.pop(base) * base.args[0]


def _over_each_factor(factors: dict[Expr, Expr], rows: Rows) -> Expr:
    """Π b^e = b^(Σ e) where b is free of the data, and (Π b)^e where e is. The rest is grouped by its unknowns."""
    wanted = frozenset(rows.columns)
    done, events = [], [TRUE]
    left: dict[tuple[Symbol, ...], list[tuple[Expr, Expr]]] = {}
    for base, exponent in factors.items():
        if isinstance(base, Event):
            events.append(_always(base, rows))
        elif base is S.Exp1:
            done.append(exponential(total(exponent, rows)))
        elif wanted.isdisjoint(symbols(base)):
            done.append(power(base, total(exponent, rows)))
        elif _only_columns(base, rows) and wanted.isdisjoint(symbols(exponent)):
            held = RowProduct(base, rows.used_by(base))
            few = rows.entries is not None and len(held.rows.listed) <= FEW
            done.append(power(held.unrolled() if few else held, exponent))
        else:
            left.setdefault(tuple(in_order(unknowns(base) | unknowns(exponent))), []).append((base, exponent))
    done += [_held_product(pairs, rows) for pairs in left.values()]
    event = All(*events)
    return FALSE if event is FALSE else Mul(event, multiply(*done))


def _held_product(pairs: list[tuple[Expr, Expr]], rows: Rows) -> Expr:
    """Keep some powers as one product over the rows. A single power leaves its exponent outside, if it can."""
    body, exponent = pairs[0]
    if len(pairs) > 1 or exponent is S.One or not body.is_nonnegative or not symbols(exponent).isdisjoint(rows.columns):
        body, exponent = product(pairs), S.One
    return power(RowProduct(body, rows.used_by(body)), exponent)
