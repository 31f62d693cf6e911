"""The forms in which draws are recorded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard

from flint import fmpq
from sympy import Expr, S

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Less, Whole
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rows import Rows
from bayessym.algebra.signs import decided
from bayessym.algebra.special import Choose
from bayessym.algebra.symbols import Column, Label, columns, symbols
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length, stored, vector_of
from bayessym.distributions.base import Range
from bayessym.errors import InputError
from bayessym.model.convert import value_of
from bayessym.model.variables import with_numbers


@dataclass(frozen=True)
class Unlisted:
    """Draws that are not known one by one: symbolic ones, or those of a summary."""

    size: Expr
    mean: Expr | None = None
    sd: Expr | None = None
    # By the variable and the three numbers, so that every view of the model has the same statistics.
    rows: dict[tuple[Expr | None, ...], Rows] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Draws:
    """A batch of observations of one variable."""

    values: Expr | list[Expr] | None = None  # a vector of values and ranges, or a list of such vectors
    counts: Sequence[Expr] | None = None  # how often each was seen
    unlisted: Unlisted | None = None
    beyond: Range | None = None  # where the units that were not measured lie
    units: Expr | None = None  # how many there were in all, measured or not
    facts: Expr = TRUE  # what must hold of the symbols

    @property
    def measured(self) -> Expr:
        if self.unlisted:
            return self.unlisted.size
        if self.counts is not None:
            return S(sum(self.counts))
        return S(len(self.values) if isinstance(self.values, list) else length(self.vectors[0]) or 0)

    @property
    def vectors(self) -> list[Expr]:
        """The `values` as a list of vectors: none, one or several."""
        return self.values if isinstance(self.values, list) else [] if self.values is None else [self.values]

    @property
    def coefficient(self) -> Expr:
        """The number of ways to choose which units were measured."""
        return S.One if self.units is None else Choose(self.units, self.measured)


def draws_of(thing: object) -> Draws:
    if isinstance(thing, Draws):
        return thing
    value = value_of(thing)
    if isinstance(value, Range) or isinstance(value, Expr) and not columns(value):
        value = vector_of([value])
    if not all(isinstance(row, Expr) and columns(row) for row in (value if isinstance(value, list) else [value])):
        raise InputError("draws are a value or a list of values, such as 7.5 or [7.5, 8.1, >=9]")
    return Draws(list(map(_with_points, value)) if isinstance(value, list) else _with_points(value))


def _is_point(entry: object) -> TypeGuard[Range]:
    return isinstance(entry, Range) and entry.lower == entry.upper and not (entry.open_lower or entry.open_upper)


def _with_points(values: Expr) -> Expr:
    """A range from a value to itself is that value."""
    if type(values) is not Column or values.numeric or not any(map(_is_point, values.stored)):
        return values
    return vector_of([entry.lower if _is_point(entry) else entry for entry in values.stored], values.name)


def _number(thing: object, what: str) -> Expr:
    value = value_of(thing)
    if not isinstance(value, Expr) or columns(value) or isinstance(value, Label):
        raise InputError(f"{what} must be a single number")
    return value


def _require(event: Expr, words: str) -> Expr:
    if decided(with_numbers(event)) is FALSE:
        raise InputError(words)
    return event


def _count(thing: object, what: str) -> tuple[Expr, Expr]:
    count = _number(thing, what)
    return count, _require(All(Whole(count), AtMost(S.Zero, count)), f"{what} must be a whole number, 0 or more")


def above(value: object, inclusive: bool = False) -> Range:
    """A draw that is only known to be greater than a value."""
    return Range(lower=_number(value, "a limit"), open_lower=not inclusive)


def below(value: object, inclusive: bool = False) -> Range:
    """A draw that is only known to be less than a value."""
    return Range(upper=_number(value, "a limit"), open_upper=not inclusive)


def between(lower: object, upper: object) -> Range:
    """A draw that is only known to lie between two values, both included."""
    region = Range(_number(lower, "a limit"), _number(upper, "a limit"))
    _require(
        AtMost(region.lower, region.upper), f"the range {as_text(region.lower)}..{as_text(region.upper)} runs backwards"
    )
    return region


def censored(
    values: object, n: object = None, at_least: object = None, at_most: object = None, observed: object = None
) -> Draws:
    """Measured values and units past a limit: either `n` units in all, or a status that is 0 for each censored time."""
    draws = draws_of(values)
    if draws.beyond or isinstance(draws.values, list):
        raise InputError("censored takes a list of values, or sample(r)")
    if observed is not None:
        if n is not None or at_least is not None or at_most is not None or draws.unlisted:
            raise InputError("write either censored(times, observed=status) or censored(values, n=…, at_least=…)")
        return replace(draws, values=_with_status(draws.vectors[0], value_of(observed)))
    if n is None or (at_least is None) == (at_most is None):
        raise InputError("censored needs n= and one of at_least= and at_most=, or else observed=")
    units, whole = _count(n, "n")
    enough = _require(
        AtMost(draws.measured, units),
        f"n={as_text(units)} is fewer than the {as_text(draws.measured)} measured values; n counts all the units",
    )
    beyond = above(at_least, True) if at_most is None else below(at_most, True)
    return replace(draws, beyond=beyond, units=units, facts=All(draws.facts, whole, enough))


def _with_status(times: Expr, status: object) -> Column:
    if not isinstance(status, Expr) or length(status) != length(times):
        raise InputError(f"observed= needs a list of {length(times)} entries, one for each time")
    entries = []
    for place, (time, seen) in enumerate(zip(stored(times), stored(status), strict=True), 1):
        if type(seen) is not fmpq or seen not in (0, 1) or isinstance(time, Range | Label):
            raise InputError(f"entry {place} needs a time, and a status of 1 (observed) or 0 (censored)")
        entries.append(time if seen else Range(lower=to_sympy(time), open_lower=True))
    return Column.of(entries)


def repeat(draws: object, counts: object) -> Draws:
    """Each draw as many times as its count says."""
    inner, times = draws_of(draws), value_of(counts)
    if inner.unlisted or inner.beyond or inner.counts is not None:
        raise InputError("repeat takes a plain list of draws")
    listed = elements(times) if isinstance(times, Expr) and columns(times) else [times] * int(inner.measured)
    if len(listed) != inner.measured:
        raise InputError(f"repeat has {inner.measured} draws but {len(listed)} counts")
    facts = All(*(_count(count, "a count")[1] for count in set(listed)))
    return Draws(inner.values, listed, facts=facts)


def summary(n: object, mean: object, sd: object = None) -> Draws:
    """Draws known by their number, their mean, and where it is needed their sd (with n - 1)."""
    size, whole = _count(n, "n")
    spread = None if sd is None else _number(sd, "sd")
    facts = [whole, _require(Less(S.Zero, size), "a summary needs at least one draw")]
    facts += [] if spread is None else [_require(AtMost(S.Zero, spread), "an sd cannot be negative")]
    return Draws(unlisted=Unlisted(size, _number(mean, "mean"), spread), facts=All(*facts))


def sample(n: object) -> Draws:
    """n symbolic draws, for a general derivation."""
    size, whole = _count(n, "the number of draws")
    if symbols(size) and not size.is_integer:
        raise InputError("the number of draws must be a count; declare it with `symbol N: count`")
    return Draws(unlisted=Unlisted(size), facts=whole)
