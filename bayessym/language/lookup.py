"""Indexing lists and tables by known values, by lists, and by random variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sympy import Expr, S

from bayessym.algebra.events import Equal, Pick
from bayessym.algebra.numbers import key, to_sympy
from bayessym.algebra.symbols import Column, Label, columns, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import element, elements, length, stored, vector_of
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.built import Choice
from bayessym.errors import InputError, suggestion
from bayessym.language.functions import branches
from bayessym.model.convert import Nested, listed
from bayessym.model.variables import combinations, domain, named


def possible_labels(value: Expr) -> list[str]:
    if isinstance(value, Label):
        return [value.text]
    if isinstance(value, Column):
        inner = () if value.is_real else value.stored if hasattr(value, "stored") else value.dist.values or ()
    else:
        inner = getattr(value, "values", None) or branches(value)
    return list(
        dict.fromkeys(
            label for item in dict.fromkeys(i for i in inner if isinstance(i, Expr)) for label in possible_labels(item)
        )
    )


def indexed(container: Any, index: Any) -> Any:
    if not isinstance(container, dict | list) and not (isinstance(container, Expr) and columns(container)):
        raise InputError("only a list or a table can be indexed")
    if not isinstance(index, Expr):
        raise InputError("an index is a whole number, a label, a random variable, or a list of those")
    if columns(index):
        keys = stored(index)
        if any(isinstance(one, Range) for one in keys):
            raise InputError("an index cannot be censored")
        found = {k: indexed(container, to_sympy(one)) for k, one in {key(one): one for one in keys}.items()}
        return listed([found[key(one)] for one in keys])
    if not symbols(index):
        return _entry(container, index)
    if symbols(index) != unknowns(index) or combinations(index) > 10**5:
        raise InputError("an index must be known, or a random variable with finitely many values")
    keys = [to_sympy(value) for value in domain(named(index))]
    try:
        options = [_entry(container, one) for one in keys]
    except InputError as error:
        raise InputError(f"{as_text(index)} can take a value that has no entry: {error.message}") from None
    return chosen(
        [Equal(index, one) for one in keys],
        options,
        lambda values: Pick.of(index, dict(zip(keys, values, strict=True))),
    )


def _entry(container: Any, index: Expr) -> Any:
    if isinstance(container, dict):
        if index not in container:
            keys = [k.text if isinstance(k, Label) else as_text(k) for k in container]
            hint = suggestion(index.text, keys, '"') if isinstance(index, Label) else ""
            raise InputError(f"the table has no key {as_text(index)}; it has {', '.join(keys[:12])}.{hint}")
        return container[index]
    count = len(container) if isinstance(container, list) else length(container) or 0
    if not index.is_Integer or not 1 <= index <= count:
        raise InputError(f"there is no entry {as_text(index)}: indices count from 1, and here run to {count}")
    return (
        container[int(index) - 1]
        if isinstance(container, list)
        else element(container, int(index) - 1)
        if not isinstance(container, Column)
        else container.entry(int(index) - 1)
    )


def chosen(events: Sequence[Expr], options: Sequence[Any], pick: Callable[[Sequence[Expr]], Expr]) -> Any:
    """Choose among values of one shape, by pushing the choice down to single numbers."""
    if all(isinstance(option, Distribution) for option in options):
        return Choice(list(events), list(options))
    if all(isinstance(option, dict) for option in options):  # a key that one row leaves out has weight 0 there
        result = {}
        for name in dict.fromkeys(name for option in options for name in option):
            missing = {} if any(isinstance(option.get(name), dict) for option in options) else S.Zero
            result[name] = chosen(events, [option.get(name, missing) for option in options], pick)
        return result
    if all(isinstance(option, list) for option in options) and len(set(map(len, options))) == 1:
        return Nested(chosen(events, rows, pick) for rows in zip(*options, strict=True))
    if all(isinstance(option, Expr) for option in options):
        lengths = {length(option) for option in options}
        if lengths == {None}:
            return pick(options)
        if len(lengths) == 1:
            return vector_of([pick(values) for values in zip(*map(elements, options), strict=True)])
    raise InputError(
        "the things to choose from must be of one kind and size: all numbers, lists, tables or distributions"
    )
