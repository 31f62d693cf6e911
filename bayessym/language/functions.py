"""The language's arithmetic and functions, each within the stated limits."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import sympy
from sympy import Expr, S

from bayessym import limits
from bayessym.algebra import special, vectors
from bayessym.algebra.events import If, Larger, Pick, Smaller, absolute, largest
from bayessym.algebra.numbers import bits, to_sympy
from bayessym.algebra.rational import as_rational
from bayessym.algebra.signs import settle, span
from bayessym.algebra.symbols import UNDEFINED, Column, Label, Unknown, columns, contains, size, symbols
from bayessym.algebra.text import as_text
from bayessym.distributions.base import Distribution, Range
from bayessym.errors import InputError
from bayessym.model.convert import Nested
from bayessym.model.draws import Draws

MOST_FACTORIAL = 99_999


@lru_cache(maxsize=1 << 14)
def _height(expr: Expr) -> int:
    return 1 + max(map(_height, expr.args), default=0)


def checked(value: Expr) -> Expr:
    """Refuse a value that is undefined, or too large to work with."""
    if contains(value, UNDEFINED):
        raise InputError("this is undefined: it divides by zero, or takes the log or root of what has none")
    if value.is_Rational and bits(value) > limits.NUMBER_BITS:
        raise InputError(f"this number has more than the limit of {limits.NUMBER_BITS * 3 // 10:,} digits")
    if value.args and (_height(value) > 3 * limits.NESTING or size(value) > 1_000_000):
        raise InputError("this expression, with its definitions put in, is nested too deeply or is too long")
    return value


def is_labelled(value: Expr) -> bool:
    """Whether an expression takes words, and not numbers, for its values."""
    if isinstance(value, Column):
        return (
            not value.is_real
            and hasattr(value, "stored")
            and any(isinstance(e, Expr) and is_labelled(e) for e in value.stored)
            or not hasattr(value, "stored")
            and not value.is_real
        )
    if isinstance(value, Label | Unknown) or not value.args:
        return isinstance(value, Label) or isinstance(value, Unknown) and not value.is_real
    return any(map(is_labelled, branches(value)))


def branches(value: Expr) -> tuple[Expr, ...]:
    return value.args[1:] if isinstance(value, If) else value.args[2::2] if isinstance(value, Pick) else ()


def number(value: Any) -> Expr:
    """Return a value that arithmetic can be done on: a number, or a vector of them."""
    if isinstance(value, Distribution):
        raise InputError("a distribution is not a number; give it a name first, as in z ~ Normal(0, 1), and use z")
    if (
        isinstance(value, Range | Draws)
        or isinstance(value, Column)
        and not value.numeric
        and Range in map(type, getattr(value, "stored", ()))
    ):
        raise InputError("censored draws cannot be computed with; they belong on a data line")
    if not isinstance(value, Expr):
        raise InputError("a number or a plain list is needed here, not a table or a list of lists")
    if is_labelled(value):
        raise InputError(
            f"{as_text(value) or 'this list'} takes labels, which can be compared with = but not computed with"
        )
    return value


def broadcast(operation: Callable[..., Expr], *values: Any) -> Any:
    """Apply an operation through tables and lists of lists."""
    nested = [value for value in values if isinstance(value, dict | list)]
    if not nested:
        operands = [number(value) for value in values]
        vectors.length(*operands)
        return checked(operation(*operands))
    keys = list(nested[0]) if isinstance(nested[0], dict) else range(len(nested[0]))
    if any(
        type(v) is dict
        and list(v) != list(keys)
        or isinstance(v, list)
        and len(v) != len(keys)
        or isinstance(v, dict) != isinstance(nested[0], dict)
        for v in nested
    ) or any(isinstance(v, Expr) and columns(v) for v in values):
        raise InputError(
            "tables and lists of lists combine with a single number, or with another of the same shape; for a matrix product write @"
        )
    results = {
        key: broadcast(operation, *(v[key] if isinstance(v, dict | list) else v for v in values)) for key in keys
    }
    return results if isinstance(nested[0], dict) else Nested(results.values())


def raised(base: Expr, exponent: Expr) -> Expr:
    if exponent.is_Rational:
        longest = max((bits(n) for n in base.atoms(sympy.Rational)), default=1) if size(base) < 1000 else 1
        if abs(exponent) > limits.NUMBER_BITS or abs(exponent) * (longest - 1) > limits.NUMBER_BITS:
            raise InputError(f"this power has more than the limit of {limits.NUMBER_BITS * 3 // 10:,} digits")
        if base.is_Rational and base < 0 and not exponent.is_Integer:
            return S.NaN
    elif not symbols(exponent):
        _moderate(exponent)
    return special.power(base, exponent, 2 * limits.NUMBER_BITS if exponent.is_Integer else 4000)


def _moderate(value: Expr) -> Expr:
    if not symbols(value) and not value.is_infinite and max(map(abs, span(value))) > 10**15:
        raise InputError("this argument is past the limit of 1e15")
    return value


def _worked_out(kind: Any) -> Callable[..., Expr]:
    def function(*args: Expr) -> Expr:
        if any(not symbols(arg) and max(map(abs, span(arg))) > MOST_FACTORIAL for arg in args):
            raise InputError(f"factorials, gamma functions and binomials go up to the limit of {MOST_FACTORIAL:,}")
        value = kind(*args)
        exact = as_rational(value)
        return value if exact is None else to_sympy(exact)

    return function


def _floor(value: Expr) -> Expr:
    if symbols(value) or value.is_Rational:
        return sympy.floor(value)
    low, high = (int(end // 1) for end in span(_moderate(value))) if not value.is_infinite else (0, 1)
    if low != high:
        raise InputError("this value is too close to a whole number for its floor to be told")
    return S(low)


def _log(value: Expr) -> Expr:
    if not value.is_Symbol or isinstance(value, Column):
        if span(value)[1] <= 0 or isinstance(value, Column) and value.numeric and value.lower <= 0:
            raise InputError("log needs a positive number")
    return sympy.log(value)


def _entries(name: str, *args: Any) -> list[Expr]:
    if len(args) == 1 and isinstance(args[0], dict):
        return [number(value) for value in args[0].values()]
    if len(args) != 1 or not isinstance(args[0], Expr) or not columns(args[0]):
        raise InputError(f"{name} takes one list, as in {name}([1, 2, 3])")
    return vectors.elements(number(args[0]))


def _extreme(name: str, kind: Any) -> Callable[..., Any]:
    def pick(*values: Expr) -> Expr:
        if all(value.is_Rational for value in values):
            return max(values) if kind is Larger else min(values)
        return largest(values, kind) if any(map(symbols, values)) else settle(largest(values, kind))

    return lambda *args: checked(pick(*_entries(name, *args))) if len(args) < 2 else broadcast(pick, *args)


def _sum(*args: Any) -> Expr:
    if len(args) == 1 and isinstance(args[0], Expr) and columns(args[0]):
        return checked(vectors.summed(number(args[0])))
    return sympy.Add(*_entries("sum", *args))


def _len(*args: Any) -> Expr:
    if len(args) != 1 or not (isinstance(args[0], dict | list) or isinstance(args[0], Expr) and columns(args[0])):
        raise InputError("len takes one list or table")
    return S(vectors.length(args[0]) if isinstance(args[0], Expr) else len(args[0]))


ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    "exp": lambda x: sympy.exp(_moderate(x)),
    "log": _log,
    "sqrt": lambda x: raised(x, S.Half),
    "abs": lambda x: absolute(x) if symbols(x) else settle(absolute(x)),
    "floor": _floor,
    "sin": lambda x: sympy.sin(_moderate(x)),
    "cos": lambda x: sympy.cos(_moderate(x)),
    "tan": lambda x: sympy.tan(_moderate(x)),
    "atan": sympy.atan,
    "logistic": special.Logistic,
    "logit": lambda p: _log(p) - _log(1 - p),
    "Phi": special.Phi,
    "erf": lambda z: 2 * special.Phi(sympy.sqrt(2) * z) - 1,
    "erfc": lambda z: 2 * special.Phi(-sympy.sqrt(2) * z),
    "gamma": _worked_out(special.Gamma),
    "factorial": _worked_out(special.Factorial),
    "binomial": _worked_out(special.Choose),
}
ON_LISTS: dict[str, Callable[..., Any]] = {
    "min": _extreme("min", Smaller),
    "max": _extreme("max", Larger),
    "sum": _sum,
    "average": lambda *args: _sum(*args) / _len(*args),
    "len": _len,
}


def apply(name: str, args: list[Any]) -> Any:
    if name in ON_LISTS:
        return ON_LISTS[name](*args)
    wanted = 2 if name == "binomial" else 1
    if len(args) != wanted:
        hint = f"; for the distribution write {name.title()}(…)" if name in ("gamma", "binomial", "logistic") else ""
        raise InputError(f"{name} takes {'two arguments' if wanted == 2 else 'one argument'}{hint}")
    return broadcast(ELEMENTWISE[name], *args)
