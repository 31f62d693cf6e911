"""Indexing lists and tables by known values, by lists, and by random variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from sympy import Expr, S

from bayessym import limits
from bayessym.algebra.events import Equal, Event, Pick
from bayessym.algebra.numbers import key, to_sympy
from bayessym.algebra.symbols import Column, Label, Option, Unknown, columns, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import element, elements, length, stored, vector_of
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Choice
from bayessym.errors import InputError, suggestion
from bayessym.language.functions import Picked, is_censored
from bayessym.language.values import Table, Value, all_are
from bayessym.model.convert import Nested, listed
from bayessym.model.variables import combinations, domain, named


def indexed(container: Value, index: Value) -> Value:
    if not isinstance(container, dict | list) and not (isinstance(container, Expr) and columns(container)):
        raise InputError("only a list or a table can be indexed")
    if not isinstance(index, Expr):
        raise InputError("an index is a whole number, a label, a random variable, or a list of those")
    if columns(index):
        if isinstance(index, Event) and not isinstance(container, dict):
            raise InputError(
                "a list cannot be filtered by a condition; to sum over some entries write sum(y if y > 0 else 0)"
            )
        entries = stored(index)
        if any(isinstance(one, Range) for one in entries):
            raise InputError("an index cannot be censored")
        found = {k: indexed(container, to_sympy(one)) for k, one in {key(one): one for one in entries}.items()}
        picked = listed([found[key(one)] for one in entries])
        return Picked(picked) if isinstance(picked, list) else picked
    if not symbols(index):
        return _entry(container, index)
    if isinstance(index, Option):
        keys = list(index.values)
    elif symbols(index) != unknowns(index) or combinations(index) > limits.PARTS:
        raise InputError("an index must be known, or a random variable with a limited number of values")
    else:
        keys = [to_sympy(value) for value in domain(cast(Unknown, named(index)))]
    try:
        options = [_entry(container, one) for one in keys]
    except InputError as error:
        raise InputError(f"{as_text(index)} can take a value that has no entry: {error.message}") from None
    return chosen(
        [Equal(index, one) for one in keys],
        options,
        lambda values: Pick.of(index, dict(zip(keys, values, strict=True))),
    )


def _entry(container: Expr | list[Value] | Table, index: Expr) -> Value:
    if isinstance(container, dict):
        if index not in container:
            keys = [k.text if isinstance(k, Label) else as_text(k) for k in container]
            hint = suggestion(index.text, keys, '"') if isinstance(index, Label) else ""
            raise InputError(f"the table has no key {as_text(index)}; it has {', '.join(keys[:12])}.{hint}")
        return container[index]
    count = len(container) if isinstance(container, list) else length(container) or 0
    if not index.is_Integer or not 1 <= index <= count:
        raise InputError(f"there is no entry {as_text(index)}: indices count from 1, and here run to {count}")
    if isinstance(container, list):
        return container[int(index) - 1]
    return container.entry(int(index) - 1) if isinstance(container, Column) else element(container, int(index) - 1)


def by_position(rows: Picked) -> Value:
    """Turn one row for each element into a single row of vectors, which is what a distribution takes."""
    if all(isinstance(row, dict) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: listed([row.get(name, S.Zero) for row in rows]) for name in names}
    if all(isinstance(row, Expr) and columns(row) for row in rows) and len(set(map(length, rows))) == 1:
        known = {row: elements(row) for row in set(rows)}
        return Nested(vector_of(entries) for entries in zip(*map(known.__getitem__, rows), strict=True))
    raise InputError("the rows that are picked here must be lists of one length, or else tables")


def chosen(events: Sequence[Expr], options: Sequence[Value], pick: Callable[[Sequence[Expr]], Expr]) -> Value:
    """Choose among values of one shape, by pushing the choice down to single numbers."""
    if any(map(is_censored, options)):
        raise InputError("censored draws cannot be chosen between; they belong on a data line")
    if all_are(options, Distribution):
        return Choice(list(events), list(options))
    if all_are(options, dict):  # a key that one row leaves out has weight 0 there
        result: Table = {}
        for name in dict.fromkeys(name for option in options for name in option):
            missing: Value = {} if any(isinstance(option.get(name), dict) for option in options) else S.Zero
            result[name] = chosen(events, [option.get(name, missing) for option in options], pick)
        return result
    if all_are(options, list) and len(set(map(len, options))) == 1:
        return Nested(chosen(events, rows, pick) for rows in zip(*options, strict=True))
    if all_are(options, Expr):
        lengths = {length(option) for option in options}
        if lengths == {None}:
            return pick(options)
        if len(lengths) == 1:
            return vector_of([pick(values) for values in zip(*map(elements, options), strict=True)])
    raise InputError(
        "the things to choose from must be of one kind and size: all numbers, lists, tables or distributions"
    )
