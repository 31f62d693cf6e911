"""Comparisons and membership, which make events."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from sympy import Expr

from bayessym import limits
from bayessym.algebra.events import All, AtMost, Equal, Less, Not, Some, conjuncts
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Column, Label, columns, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length, stored
from bayessym.distributions.base import Range
from bayessym.errors import InputError, suggestion
from bayessym.language.functions import branches, is_censored, is_labelled, number
from bayessym.language.sizes import checked, within
from bayessym.language.values import Value
from bayessym.model.variables import Vector, is_discrete

ORDERS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": Less,
    "<=": AtMost,
    ">": lambda a, b: Less(b, a),
    ">=": lambda a, b: AtMost(b, a),
}


def is_random(value: Expr) -> bool:
    """Whether a value holds a random variable, in a list or not."""
    for column in columns(value):
        if isinstance(column, Vector):
            return True
        if not column.numeric and any(isinstance(entry, Expr) and is_random(entry) for entry in column.stored):
            return True
    return bool(unknowns(value))


def possible_labels(value: Expr) -> list[str]:
    if isinstance(value, Label):
        return [value.text]
    if not is_labelled(value):
        return []
    if isinstance(value, Column):
        inner = value.stored if hasattr(value, "stored") else cast(Vector, value).dist.values or ()
    else:
        inner = getattr(value, "values", None) or branches(value)
    distinct = dict.fromkeys(item for item in inner if isinstance(item, Expr))
    return list(dict.fromkeys(label for item in distinct for label in possible_labels(item)))


def _check_labels(x: Expr, other: Expr) -> None:
    """Refuse to compare something that takes labels with what it can never equal."""
    if isinstance(x, Label):
        if not is_labelled(other) and symbols(other):
            raise InputError(f"{as_text(other)} takes numbers, so it can never be the label {x}; leave out the quotes")
        return
    known = possible_labels(x)
    if not is_labelled(other):
        if known and all(isinstance(value, Label) for value in getattr(x, "values", None) or ()):
            raise InputError(f'{as_text(x)} takes labels, so compare it with one in quotes, such as "{known[0]}"')
    elif not is_random(other) and (is_random(x) or isinstance(other, Label)):
        for label in possible_labels(other):
            if label not in known:
                hint = suggestion(label, known, '"')
                raise InputError(
                    f'{as_text(x)} cannot take the label "{label}": it is one of {", ".join(known[:12])}.{hint}'
                )


def _comparable(value: Value) -> Expr:
    """Return what = can compare: a number, a label or a list of those."""
    return value if isinstance(value, Expr) and not is_censored(value) else number(value)


def relation(sign: str, left: Value, right: Value) -> Expr:
    if sign in ORDERS:
        a, b = number(left), number(right)
        event = ORDERS[sign](a, b)
    else:
        a, b = _comparable(left), _comparable(right)
        for one, other in ((a, b), (b, a)):
            if is_labelled(one):
                _check_labels(one, other)
        event = Not(Equal(a, b)) if sign == "!=" else Equal(a, b)
    length(a, b)
    return checked(event) if symbols(event) else decided(event)


def membership(x: Value, options: Value) -> Expr:
    """The event that x lies in an interval, or is one of a list's values."""
    if isinstance(options, Range):
        return options.holds(number(x))
    if not isinstance(options, Expr) or not columns(options) or not isinstance(x, Expr):
        raise InputError("write x in [1, 2] for a list of values, or x in 1..5 for an interval")
    within(length(options) or 0, limits.PARTS, "the number of values after `in`")
    values = [to_sympy(value) for value in stored(options)]
    continuous = not is_discrete(x) or any(isinstance(c, Vector) and not c.dist.discrete for c in columns(x))
    if continuous and not all(isinstance(value, Range) for value in values):
        ends = "..".join(map(as_text, values)) if len(values) == 2 else "a..b"
        raise InputError(
            f"{as_text(x)} is continuous, so a list of values has probability zero; for the interval write in {ends}"
        )
    return Some(*(v.holds(number(x)) if isinstance(v, Range) else relation("=", x, v) for v in values))


def everywhere(event: Expr) -> Expr:
    """The event that every element of a vector of events happens."""
    return All(*elements(event)) if columns(event) else event


def _equates_vectors(event: Expr) -> bool:
    return isinstance(event, Equal) and all(map(columns, event.args))


def some_whole(events: list[Expr]) -> Expr:
    """The event that one of several conditions holds. Among vectors, that has one reading only for x = a or x = b."""
    vectors = [event for event in events if (length(event) or 0) > 1]
    if len(vectors) > 1 and not all(map(_equates_vectors, vectors)):
        raise InputError(
            "`or` between vectors has two readings. Write sum(A or B) = len(A) if each element is to meet one of them, "
            "or sum(A) = len(A) or sum(B) = len(B) if all are to meet the same one"
        )
    return Some(*map(everywhere, events))


def as_condition(event: Expr) -> Expr:
    """Return an event that is to hold as a whole, unless a list in it gives it two readings."""
    if (length(event) or 0) < 2:
        return event
    for part in conjuncts(event):
        if isinstance(part, Not) and _equates_vectors(part.args[0]):
            a, b = map(as_text, part.args[0].args)
            raise InputError(
                f"!= between vectors has two readings. Write not {a} = {b} if they differ somewhere, "
                f"or sum({a} = {b}) = 0 if they differ everywhere"
            )
        for x, values in (part.args, part.args[::-1]) if isinstance(part, Equal) else ():
            if unknowns(x) and not columns(x) and not is_random(values) and columns(values):
                name, listed = as_text(x), as_text(values)
                raise InputError(
                    f"{name} is a single value, so it cannot equal a list. Write {name} in {listed} for one of "
                    f"these values, or data {name} = {listed} for several draws"
                )
    return event
