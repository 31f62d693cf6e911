"""Turning what a Python caller hands in into expressions, lists and tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import sympy
from sympy import Basic, Expr, S

from bayessym import limits
from bayessym.algebra import events, special
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.numbers import Entry, from_python, to_flint, to_sympy
from bayessym.algebra.symbols import Column, Label, Node, binds, columns, contains
from bayessym.distributions.base import Distribution, Range
from bayessym.errors import InputError

Item = TypeVar("Item")


class Nested(list[Item]):
    """A list of lists, tables or distributions, which remembers the name that it was given."""

    name = ""


def _piecewise(node: Basic) -> Expr:
    pairs = [[_from_sympy(part) for part in pair.args] for pair in node.args]
    result = S.Zero
    for value, event in reversed(pairs):
        result = events.If(event, value, result)
    return result


# SymPy's functions, as our own nodes. Those that are `KEPT` stay as they are.
OURS: dict[type, Callable[..., Expr]] = {
    sympy.StrictLessThan: events.Less,
    sympy.LessThan: events.AtMost,
    sympy.StrictGreaterThan: lambda a, b: events.Less(b, a),
    sympy.GreaterThan: lambda a, b: events.AtMost(b, a),
    sympy.Eq: events.Equal,
    sympy.Ne: lambda a, b: events.Not(events.Equal(a, b)),
    sympy.And: events.All,
    sympy.Or: events.Some,
    sympy.Not: events.Not,
    sympy.Abs: events.absolute,
    sympy.Max: lambda *values: events.largest(values),
    sympy.Min: lambda *values: events.largest(values, events.Smaller),
    sympy.ceiling: lambda value: -sympy.floor(-value),
    sympy.gamma: special.Gamma,
    sympy.factorial: special.Factorial,
    sympy.binomial: special.Choose,
    sympy.beta: special.BetaFunction,
    sympy.erfc: lambda z: 2 * special.Phi(-sympy.sqrt(2) * z),
    sympy.erf: lambda z: 2 * special.Phi(sympy.sqrt(2) * z) - 1,
    sympy.Pow: special.power,
    **{f: (lambda z, f=f: f(z).rewrite(sympy.exp)) for f in (sympy.sinh, sympy.cosh, sympy.tanh)},
}
KEPT = (sympy.Add, sympy.Mul, sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.tan, sympy.atan, sympy.floor)


def _from_sympy(basic: Basic) -> Expr:
    if basic is S.true or basic is S.false:
        return S(int(bool(basic)))
    node = cast(Expr, basic)  # a relation is none, but has the same parts
    if node.is_Float:
        return to_sympy(cast(Entry, from_python(node)))
    if not node.args or binds(node):
        return node
    if type(node) is sympy.Piecewise:
        return _piecewise(node)
    args = [_from_sympy(arg) for arg in node.args]
    if type(node) in OURS:
        return OURS[type(node)](*args)
    if not isinstance(node, (*KEPT, Node)):
        raise InputError(f"bayessym cannot work with SymPy's {type(node).__name__}")
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else node.func(*args)


def listed(items: Sequence[object]) -> Any:
    """Return a list of single values as a vector, and a list of anything else as it is."""
    if any(isinstance(item, dict | list | Distribution) or isinstance(item, Expr) and columns(item) for item in items):
        return Nested(map(to_sympy, items))
    return Column.of([to_flint(item) for item in cast("Sequence[Entry | Range]", items)])


def value_of(thing: object) -> Any:
    """Convert a number, label, SymPy expression, array or mapping. Text is only ever a label.

    The result is an expression, a `Range`, a distribution, or a `Nested` list or a dict of results.
    """
    if isinstance(thing, Basic):
        return _from_sympy(thing)
    if isinstance(thing, Nested | Distribution | Range):
        return thing
    if isinstance(thing, str):
        return Label(str(thing))
    if isinstance(thing, float) and abs(thing) == float("inf"):
        return S.Infinity if thing > 0 else S.NegativeInfinity
    if (number := from_python(thing)) is not None:
        return to_sympy(number)
    if isinstance(thing, Mapping):
        return {value_of(key): value_of(item) for key, item in thing.items()}
    if hasattr(thing, "to_numpy"):
        thing = thing.to_numpy()
    if hasattr(thing, "tolist") and not isinstance(thing := _from_array(thing), list):
        return value_of(thing)
    return _from_iterable(thing)


def _from_array(array: Any) -> object:
    """Return any library's array as lists. A float32 prints as its own shortest decimal, which a double would lose."""
    short = getattr(array, "dtype", None) is not None and array.dtype.kind == "f" and array.dtype.itemsize < 8
    return (array.astype(str).astype(float) if short else array).tolist()


def _from_iterable(thing: object) -> object:
    if not isinstance(thing, Iterable) or isinstance(thing, bytes | set):
        raise InputError(f"{thing!r:.40} is not a number, a label, a list or a table")
    items = list(thing)
    if len(items) > limits.LIST_LENGTH:
        raise InputError(f"a list of {len(items):,} entries is past the limit of {limits.LIST_LENGTH:,}")
    if set(map(type, items)) <= {int, float, str}:  # convert each distinct value once
        known = {item: Label(item) if type(item) is str else cast(Entry, from_python(item)) for item in set(items)}
        return Column.of(list(map(known.__getitem__, items)))
    return listed([value_of(item) for item in items])


def is_event(value: Expr) -> bool:
    """Whether a value is 0 or 1, and so can be read as an event."""
    try:
        event_of(value)
    except InputError:
        return False
    return True


def event_of(thing: object) -> Expr:
    """Convert a condition, or a variable that is 0 or 1, into an event."""
    if isinstance(thing, bool):
        raise InputError(f"the event is a plain {thing}: in SymPy, x == 3 compares objects. Write bayessym.Eq(x, 3)")
    value = value_of(thing)
    if isinstance(value, events.Event) or value is S.One or value is S.Zero:
        return value
    if (
        isinstance(value, Expr)
        and not contains(value, Label)
        and interval_bounds(value)[0] >= 0
        and interval_bounds(value)[1] <= 1
    ):
        entries = (to_sympy(entry) for column in columns(value) for entry in column.entries)
        if value.is_integer or (columns(value) and all(entry.is_integer for entry in entries)):
            return events.Equal(value, S.One)
    if isinstance(value, events.If):
        return events.Some(
            *(
                events.All(e, event_of(v))
                for e, v in zip((value.args[0], events.Not(value.args[0])), value.args[1:], strict=True)
            )
        )
    raise InputError('an event is needed here, such as x > 2 or coin = "fair"; only what is 0 or 1 is one by itself')
