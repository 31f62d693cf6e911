"""Evaluating an expression on exact rationals, many times and without SymPy."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import cast

from flint import fmpq, fmpz
from sympy import Expr, Symbol, floor

from bayessym.algebra.events import All, AtMost, Equal, Event, If, Less, Not, Pick, Some, Weight, Whole
from bayessym.algebra.numbers import Entry, key, to_flint, to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import Choose, Gamma, Power
from bayessym.algebra.symbols import Label, Node, symbols

# It gives a label only where the expression is one. A label in arithmetic raises TypeError or AttributeError.
Function = Callable[[Sequence[Entry]], fmpq]
ZERO, ONE = fmpq(0), fmpq(1)
CONCRETE = frozenset((fmpq, Label))  # anything else in a row is an expression, whose value is not known
MOST_BITS = 200_000_000


class NotRational(ArithmeticError):
    pass


def _whole(value: fmpq) -> int:
    if value.q != 1 or abs(value) > 10**7:
        raise NotRational
    return int(value.p)


def _power(base: fmpq, exponent: fmpq) -> fmpq:
    times = _whole(exponent)
    if base.height_bits() * abs(times) > MOST_BITS:
        raise NotRational
    return base**times


def _gamma(a: fmpq) -> fmpq:
    if not 0 < _whole(a) < 10**5:
        raise NotRational
    return fmpq(fmpz.fac_ui(a.p - 1))


def _choose(n: fmpq, k: fmpq) -> fmpq:
    if _whole(n) < 0:
        raise NotRational
    return fmpq(fmpz.bin_uiui(int(n.p), int(k.p))) if _whole(k) >= 0 else ZERO


OPERATIONS: dict[type, Callable[..., fmpq]] = {
    Less: lambda a, b: ONE if a < b else ZERO,
    AtMost: lambda a, b: ONE if a <= b else ZERO,
    Equal: lambda a, b: ONE if type(a) is type(b) and a == b else ZERO,
    Whole: lambda a: ONE if type(a) is fmpq and a.q == 1 else ZERO,
    Not: lambda a: ONE - a,
    Some: lambda *events: ONE if any(events) else ZERO,
    floor: lambda a: fmpq(a.floor()),
    Power: _power,
    Gamma: _gamma,
    Choose: _choose,
}


def compiled(expr: Expr, inputs: Sequence[Symbol]) -> Function:
    """Return the expression as a function of a row of rationals and labels. Both steps may raise NotRational."""
    if expr.is_Rational or isinstance(expr, Label):
        constant = cast(fmpq, to_flint(expr))
        return lambda row: constant
    if expr.is_Symbol:
        if expr not in inputs:
            raise NotRational
        return cast(Function, operator.itemgetter(inputs.index(expr)))
    if isinstance(expr, Pick):
        index = compiled(expr.args[0], inputs)
        table = {key(to_flint(k)): compiled(value, inputs) for k, value in expr.table.items()}
        return lambda row: table.get(key(index(row)), lambda _: ZERO)(row)
    if expr.is_Pow or expr.is_Add or expr.is_Mul or isinstance(expr, If | All) or type(expr) in OPERATIONS:
        ordered = sorted(expr.args, key=lambda arg: not isinstance(arg, Event)) if expr.is_Mul else expr.args
        return _applied(expr, [compiled(arg, inputs) for arg in ordered])
    definition = expr.definition() if isinstance(expr, Node) and not isinstance(expr, Weight) else None
    if definition is None:
        raise NotRational
    return compiled(definition, inputs)


def _applied(expr: Expr, args: list[Function]) -> Function:
    """Return the operation at the top of an expression, applied to the functions of its arguments."""
    if isinstance(expr, If):
        event, then, otherwise = args
        return lambda row: then(row) if event(row) else otherwise(row)
    if expr.is_Add:
        return lambda row: reduce(operator.add, [arg(row) for arg in args])
    if operation := _power if expr.is_Pow else OPERATIONS.get(type(expr)):
        return lambda row: operation(*[arg(row) for arg in args])

    def multiplied(row: Sequence[Entry]) -> fmpq:
        result = ONE
        for arg in args:
            result *= arg(row)
            if not result:  # events come first, and what they rule out may be undefined
                break
        return result

    return multiplied


def tabulate(expr: Expr, inputs: Sequence[Symbol], rows: Sequence[Sequence[Entry]]) -> list[Entry]:
    """Return the expression's value on each row: a FLINT rational where it is one, else an expression."""
    try:
        function: Function | None = compiled(expr, inputs)
    except NotRational:
        function = None
    values: list[Entry] = []
    concrete = CONCRETE.issuperset(map(type, itertools.chain.from_iterable(rows)))
    for row in rows:
        if function and (concrete or CONCRETE.issuperset(map(type, row))):
            try:
                values.append(function(row))
                continue
            except (ArithmeticError, TypeError, AttributeError):
                pass
        values.append(to_flint(substitute(expr, {x: to_sympy(value) for x, value in zip(inputs, row, strict=True)})))
    return values


def as_rational(expr: Expr) -> fmpq | None:
    """Return a constant's value if it is plainly rational."""
    try:
        return None if symbols(expr) else compiled(expr, ())(())
    except (ArithmeticError, TypeError):
        return None
