"""The language's arithmetic and functions, each within the stated limits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import cast

import sympy
from sympy import Expr, S

from bayessym import limits
from bayessym.algebra import special, vectors
from bayessym.algebra.events import If, Larger, Pick, Smaller, absolute, largest
from bayessym.algebra.exact_evaluation import as_rational
from bayessym.algebra.hazards import keeping_hazards
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.numbers import bits, to_sympy
from bayessym.algebra.signs import decided, positive
from bayessym.algebra.symbols import Column, Label, Quantity, columns, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.distributions.base import Distribution, Range
from bayessym.errors import InputError
from bayessym.language.sizes import MAGNITUDE_BITS, NUMBER_BITS, TOO_LARGE, checked, log2_of, reach, within
from bayessym.language.values import Table, Value
from bayessym.model.convert import Nested
from bayessym.model.draws import Draws


class Picked(Nested):
    """Rows that a list of indices has picked: one for each element of a vector."""


def branches(value: Expr) -> tuple[Expr, ...]:
    """Return the values that a choice chooses from."""
    if isinstance(value, If):
        return value.args[1:]
    return value.args[2::2] if isinstance(value, Pick) else ()


@lru_cache(maxsize=1 << 12)
def is_labelled(value: Expr) -> bool:
    """Whether an expression takes words, and not numbers, for its values."""
    if isinstance(value, Column) and hasattr(value, "stored"):
        return not value.numeric and any(isinstance(entry, Expr) and is_labelled(entry) for entry in value.stored)
    if isinstance(value, Quantity):
        return not value.is_real
    return isinstance(value, Label) or any(map(is_labelled, branches(value)))


def is_censored(value: object) -> bool:
    """Whether a value is a range, or a list that holds one."""
    if isinstance(value, Column) and not value.numeric:
        return Range in map(type, getattr(value, "stored", ()))
    return isinstance(value, Range)


def number(value: object) -> Expr:
    """Return a value that arithmetic can be done on: a number, or a vector of them."""
    if isinstance(value, Distribution):
        raise InputError("a distribution is not a number; give it a name first, as in z ~ Normal(0, 1), and use z")
    if isinstance(value, Draws) or is_censored(value):
        raise InputError("censored draws and forms of draws cannot be computed with; they belong on a data line")
    if isinstance(value, dict | list):
        raise InputError("a number or a plain list is needed here, not a table or a list of lists; index it first")
    if not isinstance(value, Expr):
        raise InputError("a whole distribution cannot be computed with; ask for pdf(x, at) or cdf(x, at)")
    if is_labelled(value):
        raise InputError(f"{as_text(value)} takes labels, which can be compared with = but not computed with")
    return value


def _keys(value: list[Value] | Table) -> Collection[Expr | int]:
    return value.keys() if isinstance(value, dict) else range(len(value))


def broadcast(operation: Callable[..., Expr], *values: Value) -> Value:
    """Apply an operation through tables and lists of lists."""
    nested = [value for value in values if isinstance(value, dict | list)]
    if not nested:
        operands = [number(value) for value in values]
        length = vectors.length(*operands)
        divisors = [1 / operands[1]] if operation is operator.truediv and unknowns(operands[1]) else []
        return vectors.still_of(length, checked(keeping_hazards(operation(*operands), [*operands, *divisors])))
    keys = _keys(nested[0])
    if any(_keys(value) != keys for value in nested) or any(isinstance(v, Expr) and columns(v) for v in values):
        raise InputError(
            "tables and lists of lists combine with a single number, or with another of the same shape; "
            "for a matrix product write @"
        )
    if isinstance(nested[0], dict):
        return {k: broadcast(operation, *(v[k] if isinstance(v, dict) else v for v in values)) for k in nested[0]}
    rows = [broadcast(operation, *(v[j] if isinstance(v, list) else v for v in values)) for j in range(len(keys))]
    return (Picked if any(isinstance(value, Picked) for value in nested) else Nested)(rows)


def require_matrices(left: Value, right: Value) -> None:
    for side in (left, right):
        rows = side if isinstance(side, list) else [side]
        if not all(isinstance(row, Expr) and columns(number(row)) for row in rows):
            raise InputError("@ multiplies matrices and lists; between numbers write *")
        if len({vectors.length(number(row)) for row in rows}) > 1:
            raise InputError("the rows of a matrix must all have one length")


def matrix_product(left: Value, right: Value) -> Value:
    require_matrices(left, right)
    product = vectors.matrix_product(cast(Expr | list[Expr], left), cast(Expr | list[Expr], right))
    return Nested(map(checked, product)) if isinstance(product, list) else checked(product)


def raised(base: Expr, exponent: Expr) -> Expr:
    """Return a power. One of a rational is written out while it is short, and else stays a power."""
    if base.is_Rational and base < 0 and not symbols(exponent) and not exponent.is_integer:
        return S.NaN
    if not (base.is_Rational and exponent.is_Rational):  # SymPy writes out whatever powers of numbers arise in these
        coefficients = (term.as_coeff_Mul()[0] for term in sympy.Add.make_args(exponent))
        most = max((abs(number) for number in coefficients if number.is_Rational), default=0)
        within(most, limits.MAGNITUDE, "this exponent")
        roots = [] if base.is_Add else [power for power in parts(base, sympy.Pow) if power.base.is_Rational]
        if any(most * bits(root.base) * reach(root.exp) > 2 * MAGNITUDE_BITS for root in roots):
            raise InputError(TOO_LARGE)
    return special.power(base, exponent, NUMBER_BITS if exponent.is_Integer else 4000)


def _exp(value: Expr) -> Expr:
    if not symbols(value) and reach(value) > MAGNITUDE_BITS * math.log(2):
        raise InputError(TOO_LARGE)
    return special.exponential(value)


def _angle(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    def bounded(value: Expr) -> Expr:
        if value.is_infinite:
            return S.NaN
        within(reach(value), limits.ARGUMENT, "this angle")
        return function(value)

    return bounded


def _factorial(x: Expr) -> Expr:
    """Return x! = Γ(x + 1). A `Factorial` node counts as positive, so it is used only where x is whole or x > -1."""
    return special.Factorial(x) if x.is_integer or positive(x + 1) else special.Gamma(x + 1)


def _binomial(n: Expr, k: Expr) -> Expr:
    has_one_sign = (n.is_integer and k.is_integer) or all(positive(z + 1) for z in (n, k, n - k))
    return special.Choose(n, k) if has_one_sign else special.SignedChoose(n, k)


def _worked_out(kind: Callable[..., Expr]) -> Callable[..., Expr]:
    """A factorial or its like, which is written out while it is short."""

    def function(*args: Expr) -> Expr:
        value = kind(*args)
        if symbols(value):
            return value
        if any(arg.is_infinite for arg in args) or kind is _factorial and args[0].is_Integer and args[0] < 0:
            return S.NaN
        within(max(map(reach, args)), limits.ARGUMENT, "this argument")
        exact = as_rational(value) if log2_of(value) <= NUMBER_BITS else None
        return value if exact is None else to_sympy(exact)

    return function


def _floor(value: Expr) -> Expr:
    if symbols(value) or value.is_Rational or value.is_infinite:
        return sympy.floor(value)
    low, high = interval_bounds(value)
    if math.inf in (-low, high) or low // 1 != high // 1:
        raise InputError("this value is too large, or too close to a whole number, for its floor to be told")
    return S(low // 1)


def _log(value: Expr) -> Expr:
    if interval_bounds(value)[1] <= 0:
        raise InputError(f"log needs a positive number, and {as_text(value)} is not")
    return sympy.log(value)


def _logit(p: Expr) -> Expr:
    if interval_bounds(p)[1] <= 0 or interval_bounds(p)[0] >= 1:
        raise InputError(f"logit needs a number between 0 and 1, and {as_text(p)} is not")
    return sympy.log(p) - sympy.log(1 - p)


def _entries(name: str, *args: Value) -> list[Expr]:
    if len(args) == 1 and isinstance(args[0], dict):
        entries = [number(value) for value in args[0].values()]
        if not any(map(columns, entries)):
            return entries
    if len(args) != 1 or not isinstance(args[0], Expr) or not columns(args[0]):
        raise InputError(f"{name} takes one list of numbers, as in {name}([1, 2, 3])")
    return vectors.elements(number(args[0]))


def _extreme(name: str, kind: type[Larger | Smaller]) -> Callable[..., Value]:
    def pick(*values: Expr) -> Expr:
        if all(value.is_Rational for value in values):
            return max(values) if kind is Larger else min(values)
        return largest(values, kind) if any(map(symbols, values)) else decided(largest(values, kind))

    def extreme(*args: Value) -> Value:
        if len(args) > 1:
            return broadcast(pick, *args)
        if args and isinstance(args[0], Column) and args[0].numeric:
            return args[0].upper if kind is Larger else args[0].lower
        return checked(pick(*_entries(name, *args)))

    return extreme


def _sum(*args: Value, name: str = "sum") -> Expr:
    if len(args) == 1 and isinstance(args[0], Column) and args[0].numeric:
        return checked(to_sympy(sum(args[0].stored)))
    if len(args) == 1 and isinstance(args[0], Expr) and columns(args[0]):
        return checked(vectors.summed(number(args[0])))
    return checked(sympy.Add(*_entries(name, *args)))


def _stdev(*args: Value) -> Expr:
    """The sample standard deviation, √(Σ(xᵢ - x̄)² / (n - 1))."""
    entries = _entries("stdev", *args)
    if len(entries) < 2:
        raise InputError("stdev needs a list of two or more numbers")
    values = args[0] if isinstance(args[0], Expr) else vectors.vector_of(entries)
    squares = broadcast(lambda x, mean: (x - mean) ** 2, values, _sum(values) / len(entries))
    return checked(raised(_sum(squares) / (len(entries) - 1), S.Half))


def _len(*args: Value) -> Expr:
    if len(args) == 1 and isinstance(args[0], dict | list):
        return S(len(args[0]))
    if len(args) != 1 or not isinstance(args[0], Expr) or not columns(args[0]):
        raise InputError("len takes one list or table, as in len([1, 2, 3])")
    return S(columns(args[0])[0].length)


ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    "exp": _exp,
    "log": _log,
    "sqrt": lambda x: raised(x, S.Half),
    "abs": lambda x: absolute(x) if symbols(x) else decided(absolute(x)),
    "floor": _floor,
    "sin": _angle(sympy.sin),
    "cos": _angle(sympy.cos),
    "tan": _angle(sympy.tan),
    "atan": sympy.atan,
    "logistic": special.Logistic,
    "logit": _logit,
    "Phi": special.Phi,
    "erf": lambda z: 2 * special.Phi(sympy.sqrt(2) * z) - 1,
    "erfc": lambda z: 2 * special.Phi(-sympy.sqrt(2) * z),
    "gamma": _worked_out(special.Gamma),
    "factorial": _worked_out(_factorial),
    "binomial": _worked_out(_binomial),
}
ON_LISTS: dict[str, Callable[..., Value]] = {
    "min": _extreme("min", Smaller),
    "max": _extreme("max", Larger),
    "sum": _sum,
    "average": lambda *args: _sum(*args, name="average") / _len(*args),
    "stdev": _stdev,
    "len": _len,
}


def apply(name: str, args: list[Value]) -> Value:
    if name in ON_LISTS:
        return ON_LISTS[name](*args)
    wanted = 2 if name == "binomial" else 1
    if len(args) != wanted:
        hint = "; for another base write log(x)/log(base)" if name == "log" else ""
        raise InputError(f"{name} takes {'two arguments' if wanted == 2 else 'one argument'}{hint}")
    return broadcast(ELEMENTWISE[name], *args)
