"""The likelihood of a batch of draws, as a product that is never longer than the number of distinct kinds of draw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, cast

from flint import fmpq
from sympy import Expr, Mul, S, sift

from bayessym.algebra.events import FALSE, TRUE, All, Equal, Event, Less, Some, Whole
from bayessym.algebra.loops import State
from bayessym.algebra.numbers import Entry, to_fmpq, to_sympy
from bayessym.algebra.rewrite import powers, substitute
from bayessym.algebra.rows import FEW, Fold, Rows, over
from bayessym.algebra.signs import decided
from bayessym.algebra.special import multiply, power
from bayessym.algebra.symbols import (
    UNDEFINED,
    Column,
    Label,
    Statistic,
    columns,
    contains,
    in_order,
    parts,
    symbols,
    unknowns,
)
from bayessym.algebra.templates import templates
from bayessym.algebra.vectors import elements, length, stored, vector_of
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.multivariate import Elliptical, Multivariate
from bayessym.errors import InputError, suggestion
from bayessym.model.draws import Draws, Unlisted
from bayessym.model.variables import Plate, Variable, Vector

FEW_VECTORS = 3  # long normal draws that are solved for one by one. It bears on speed only
ROUNDING = 2  # an sd that is rounded to one digit may overstate the scatter by this factor

Target: TypeAlias = Variable | Vector  # what can be drawn from
Datum: TypeAlias = Entry | Range  # one entry of a column of draws
Point: TypeAlias = Expr | Range | list[Expr]  # a list for a joint draw
Count: TypeAlias = int | Expr


@dataclass(frozen=True)
class Term:
    """One kind of draw: the density at `at`, or the probability of the range `at`, over `rows` or `count` times."""

    dist: Distribution
    at: Point
    rows: Rows | None = None
    count: Expr = S.One

    @property
    def body(self) -> Expr:
        if isinstance(self.at, list):
            return cast(Multivariate, self.dist).joint(self.at)
        return self.dist.probability(self.at) if isinstance(self.at, Range) else self.dist.density(self.at)

    def value(self) -> Expr:
        if self.rows is not None:
            return over(self.body, self.rows)
        body = self.body
        events, others = sift(Mul.make_args(body), lambda factor: isinstance(factor, Event), binary=True)
        if not events or not symbols(self.count):
            return power(body, self.count)
        return Some(Equal(self.count, S.Zero), All(*events)) * power(Mul(*others), self.count)  # no draw, no bound


@dataclass(eq=False)
class Likelihood:
    """What one batch of draws contributes to the joint density."""

    target: Target
    draws: Draws
    terms: list[Term] = field(default_factory=list)
    value: Expr = S.One
    facts: Expr = TRUE  # what a summary needs of its symbols for such draws to exist


def likelihood(target: Target, draws: Draws, dist: Distribution, convert: Callable[[Expr], Expr]) -> Likelihood:
    """`dist` is the target's distribution, and `convert` is applied to every number in the draws."""
    if not dist.proper:
        raise InputError(f"{target.name} has an improper distribution, which can only be a prior")
    result = Likelihood(target, draws)
    if draws.unlisted:
        if isinstance(target, Vector):
            raise InputError(f"{target.name} is a vector; sample and summary are for draws of a single number")
        result.terms.append(_unlisted(target, dist, draws.unlisted, convert))
    else:
        counts = None if draws.counts is None else [convert(count) for count in draws.counts]
        for values, times in _batches(target, draws, counts):
            result.terms += _terms(target, dist, [convert(value) for value in values], times)
    if draws.beyond:
        _check_value(target, dist, draws.beyond)
        assert draws.units is not None
        result.terms.append(Term(dist, draws.beyond.map(convert), count=convert(draws.units - draws.measured)))
    values = [term.value() for term in result.terms]
    if draws.unlisted and draws.unlisted.mean is not None:
        _check_sufficient(target, values[0])
        result.facts = _has_mean(target, dist, convert(draws.unlisted.size), convert(draws.unlisted.mean))
    result.value = multiply(convert(draws.coefficient), *values)
    return result


def _batches(target: Target, draws: Draws, counts: list[Expr] | None) -> Iterator[tuple[list[Expr], list[Expr] | None]]:
    """Yield columns of draws (one column for each part of a joint draw), and how often each row was seen."""
    if not isinstance(target, Vector):
        if isinstance(draws.values, list):
            raise InputError(f"{target.name} is a single number, so its draws are a plain list such as [7.5, 8.1]")
        yield draws.vectors, counts
        return
    rows = draws.vectors
    if draws.beyond or (counts is not None and len(counts) != len(rows)):
        raise InputError(f"{target.name} is a vector, so each draw is a list of {target.length} values")
    if wrong := [length(row) for row in rows if length(row) != target.length]:
        raise InputError(f"{target.name} has {target.length} elements, but this draw of it has {wrong[0]}")
    if isinstance(target, Plate):
        for j, row in enumerate(rows):
            yield [row], None if counts is None else [counts[j]] * target.length
    else:
        yield (
            [
                vector_of(entries, f"{target.name}[{j + 1}]")
                for j, entries in enumerate(zip(*map(stored, rows), strict=True))
            ],
            counts,
        )


def _kind(entry: Datum) -> Hashable:
    """What rows must share to be one term: None for any number."""
    if isinstance(entry, Range) and all(end.is_Rational or end.is_infinite for end in (entry.lower, entry.upper)):
        return (entry.lower.is_Rational, entry.upper.is_Rational, entry.open_lower, entry.open_upper)
    return None if type(entry) is fmpq else entry


def _holds_states(column: Column) -> bool:
    """Whether a list holds the states of a loop. As one formula in their indices, its draws make a single term."""
    entries = () if column.numeric or isinstance(column, Vector) else column.entries
    return any(isinstance(entry, Expr) and contains(entry, State) for entry in entries)


def _terms(target: Target, dist: Distribution, values: list[Expr], counts: list[Expr] | None) -> Iterator[Term]:
    """Yield a term for each kind of row in some columns of draws, and in the lists among the parameters."""
    held = in_order(
        {c for value in values for c in columns(value)} | {c for c in dist.symbols if isinstance(c, Column)}
    )
    if looped := next((column for column in held if _holds_states(column)), None):
        for template in templates(elements(looped)):
            own: dict[Column, Expr] = {c: Column.of([c.entries[j] for j in template.positions], c.name) for c in held}
            own[looped] = template.expr
            times = counts and [counts[j] for j in template.positions]
            yield from _terms(target, dist.put(own), [substitute(value, own) for value in values], times)
        return
    batch, groups = _Batch(target, dist, values, held), _grouped(held, counts)
    for group in groups:
        rows = group.rows
        few_ranges = len(rows) <= FEW and any(isinstance(entry, Range) for entry in rows[0])
        alone = len(rows) == 1 and len(groups) > FEW  # as along a chain, where each draw has its own parent
        # For a few long draws, solving with each is less work than the whole inverse, which statistics would need.
        alone |= isinstance(dist, Elliptical) and len(rows) <= FEW_VECTORS and dist.spread.is_dense
        if isinstance(group.counts[0], int) and not few_ranges and not alone:
            yield batch.as_one_term(rows, cast("list[int]", group.counts))
        else:
            yield from batch.row_by_row(group)


class _Group(NamedTuple):
    """Rows of one kind, and how often each was seen. A row whose count is a formula makes a group by itself."""

    rows: list[list[Datum]]
    counts: list[Count]


def _grouped(held: Sequence[Column], counts: list[Expr] | None) -> list[_Group]:
    lists = [column.entries for column in held]
    # Equal values are mostly one object, so a first tally by identity spares a million comparisons.
    objects: dict[int, Datum] = {id(entry): entry for entries in lists for entry in entries}
    identities = zip(*(map(id, entries) for entries in lists), strict=True)
    seen: dict[tuple[int, ...], Count] = dict(Counter(identities).items()) if counts is None else {}
    for ids, times in zip(identities, counts or (), strict=False):
        seen[ids] = seen.get(ids, 0) + (int(times) if times.is_Integer else times)
    numeric = all(column.numeric for column in held)
    groups: dict[Hashable, tuple[list[list[Datum]], list[Count]]] = {}
    for ids, count in seen.items():
        row = [objects[one] for one in ids]
        kind = () if numeric else tuple(map(_kind, row))
        rows, tallies = groups.setdefault((kind, None if isinstance(count, int) else ids), ([], []))
        rows.append(row)
        tallies.append(count)
    return [_Group(*group) for group in groups.values()]


@dataclass(frozen=True)
class _Batch:
    """Draws from `dist` at `values`. Both are formulas in the columns `held`, for which each row has an entry."""

    target: Target
    dist: Distribution
    values: list[Expr]
    held: list[Column]

    def row_by_row(self, group: _Group) -> Iterator[Term]:
        merged: dict[tuple[Expr | Range, ...], Expr] = {}
        for row, count in zip(group.rows, group.counts, strict=True):
            entries = tuple(to_sympy(entry) for entry in row)
            merged[entries] = merged.get(entries, S.Zero) + count
        for entries, count in merged.items():
            yield Term(*self._at(dict(zip(self.held, entries, strict=True))), count=count)

    def as_one_term(self, rows: list[list[Datum]], counts: list[int]) -> Term:
        """Return the product over rows of one kind, in new columns that hold just the numbers in which they differ."""
        stand_ins: dict[Column, Expr | Range] = {}
        numeric: list[Column] = []

        def fresh(entries: list[fmpq], name: str, whole: bool = False) -> Column:
            numeric.append(Column.of(entries, name, whole and all(entry.q == 1 for entry in entries)))
            return numeric[-1]

        for j, column in enumerate(self.held):
            first = rows[0][j]
            if isinstance(first, fmpq):
                name = column.name or (self.target.name if any(column in symbols(v) for v in self.values) else "")
                stand_ins[column] = fresh(cast("list[fmpq]", [row[j] for row in rows]), name)
            elif isinstance(first, Range) and isinstance(_kind(first), tuple):
                lower, upper = (
                    fresh([to_fmpq(getattr(row[j], side)) for row in rows], side, True) if end.is_Rational else end
                    for side, end in (("lower", first.lower), ("upper", first.upper))
                )
                stand_ins[column] = Range(lower, upper, first.open_lower, first.open_upper)
            else:
                stand_ins[column] = first
        if not numeric:
            return Term(*self._at(stand_ins), count=S(sum(counts)))
        tally = Rows.tally(numeric, zip(*(column.entries for column in numeric), strict=True), counts)
        return Term(*self._at(stand_ins), rows=tally)

    def _at(self, entries: dict[Column, Expr | Range]) -> tuple[Distribution, Point]:
        """Return the distribution and the draw, with an entry in place of each column."""
        plain = {column: entry for column, entry in entries.items() if not isinstance(entry, Range)}
        ranged: dict[Expr, Range] = {column: entry for column, entry in entries.items() if isinstance(entry, Range)}
        is_joint = isinstance(self.dist, Multivariate)
        if ranged and (is_joint or self.values[0] not in ranged or not ranged.keys().isdisjoint(self.dist.symbols)):
            raise InputError("a censored entry can only stand by itself, as a draw of a single number")
        at = [ranged[value] if value in ranged else substitute(value, plain) for value in self.values]
        for value in at:
            _check_value(self.target, self.dist, value)
        return self.dist.put(plain), cast("list[Expr]", at) if is_joint else at[0]


def _check_value(target: Target, dist: Distribution, value: Expr | Range) -> None:
    labels = [one.text for one in dist.values or () if isinstance(one, Label)]
    if isinstance(value, Label) and value.text not in labels:
        known = f"one of {', '.join(labels)}.{suggestion(value.text, labels, chr(34))}" if labels else "a number"
        raise InputError(f"{target.name} cannot take the label {value}: it is {known}")
    if labels and isinstance(value, Range):
        raise InputError(f"{target.name} takes labels, which have no order, so its draws cannot be censored")
    if labels and not isinstance(value, Label) and len(labels) == len(dist.values or ()):
        raise InputError(f'{target.name} takes labels, so write its draws in quotes, such as "{labels[0]}"')
    for expr in (value.lower, value.upper) if isinstance(value, Range) else (value,):
        if unknowns(expr):
            raise InputError("a draw must be a known value; to tie variables together, write given x - y = 0")
        if contains(expr, UNDEFINED) or (expr.is_infinite and not isinstance(value, Range)):
            raise InputError(f"a draw of {target.name} is not a finite real number")


def _unlisted(target: Variable, dist: Distribution, draws: Unlisted, convert: Callable[[Expr], Expr]) -> Term:
    if dist.mixed:
        raise InputError(f"{target.name} has atoms, so its draws must be listed: each is either a mass or a density")
    if dist.values is not None:
        raise InputError(f"draws of {target.name} need their counts: write repeat([…], [counts])")
    key = (target, *(value if value is None else convert(value) for value in (draws.size, draws.mean, draws.sd)))
    if key not in draws.rows:
        draws.rows[key] = _unlisted_rows(target, dist, draws, convert)
    return Term(dist, draws.rows[key].columns[0], draws.rows[key])


def _has_mean(target: Target, dist: Distribution, size: Expr, mean: Expr) -> Expr:
    """The event that so many draws can have a mean."""
    return decided(All(Range(target.lower, target.upper).holds(mean), Whole(mean * size) if dist.discrete else TRUE))


def _unlisted_rows(target: Variable, dist: Distribution, draws: Unlisted, convert: Callable[[Expr], Expr]) -> Rows:
    draw = Column(target.name, **target.assumptions0)
    draw.lower, draw.upper, draw.length = target.lower, target.upper, 1
    rows = Rows([draw], None, size=convert(draws.size))
    rows.summarised = draws.mean is not None
    if draws.mean is not None:
        rows.known["mean", draw] = mean = convert(draws.mean)
        if _has_mean(target, dist, rows.size, mean) is FALSE:
            raise InputError(
                f"no {rows.size} draws of {target.name} have this mean; give it exactly, as a total over n"
            )
        if draws.sd is not None or rows.size is S.One:
            rows.known["scatter", draw] = scatter = (rows.size - 1) * convert(draws.sd or S.Zero) ** 2
            # The scatter is greatest when all the draws but one lie on an end of the range.
            for end in (end for end in (target.lower, target.upper) if end.is_finite):
                if Less(ROUNDING * rows.size * (rows.size - 1) * (mean - end) ** 2, scatter) is S.One:
                    raise InputError(f"{rows.size} draws of {target.name} with this mean cannot have so large an sd")
    return rows


def _check_sufficient(target: Target, value: Expr) -> None:
    for pair in powers(value):
        if any(map(unknowns, pair)) and (missing := missing_from_summary(pair[0]) or missing_from_summary(pair[1])):
            raise InputError(f"this summary is not sufficient for {target.name}: {missing}")


def missing_from_summary(expr: Expr) -> str | None:
    """Say what an expression needs that a summary of draws has not told."""
    found = [node for node in parts(expr, (Statistic, Fold)) if node.rows.summarised]
    if not found:
        return None
    if all(isinstance(node, Statistic) and node.which == "scatter" and node.of.is_Symbol for node in found):
        return "it needs sd= too"
    return "it needs the draws themselves, not just their mean and sd"
