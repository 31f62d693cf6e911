"""Formulas as they are shown: in the order written, and with nothing worked out. Each one also has a value to check."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Add, Expr, Mul, S

from bayessym.algebra.events import All, AtMost
from bayessym.algebra.rewrite import put
from bayessym.algebra.rows import Over, Rows, Total
from bayessym.algebra.special import Area, power
from bayessym.algebra.symbols import Unknown, columns, symbols
from bayessym.algebra.vectors import element

Form = Any  # a SymPy expression, or one of the classes below


class Abstract(Exception):
    """A formula is only notation, with no value to check."""


@dataclass(frozen=True, eq=False)
class Named:
    """Notation such as P(x | D). `value` is what it stands for, or a function that finds that, or None."""

    tex: str
    value: Expr | Callable[[], Expr] | None = None


@dataclass(frozen=True, eq=False)
class Filled:
    """An expression with other formulas standing where its symbols stood."""

    expr: Form
    values: Mapping[Any, Form]


@dataclass(frozen=True, eq=False)
class Times:
    factors: Sequence[Form]


@dataclass(frozen=True, eq=False)
class Plus:
    terms: Sequence[Form]


@dataclass(frozen=True, eq=False)
class Minus:
    left: Form
    right: Form


@dataclass(frozen=True, eq=False)
class Frac:
    top: Form
    bottom: Form


@dataclass(frozen=True, eq=False)
class Raised:
    base: Form
    exponent: Form


@dataclass(frozen=True, eq=False)
class Integral:
    """An integral or a sum over unknowns, outermost first. `limits` are given where they are not the whole range."""

    body: Form
    over: Sequence[Unknown]
    limits: Mapping[Unknown, tuple[Expr, Expr]] | None = None

    def ends(self, x: Unknown) -> tuple[Expr, Expr]:
        return (self.limits or {}).get(x, (x.lower, x.upper))


@dataclass(frozen=True, eq=False)
class Repeated:
    """A product, or a sum, over `size` draws: those of `rows`, or else the entries of the lists in the body."""

    body: Form
    size: Expr
    rows: Rows | None = None
    is_sum: bool = False


@dataclass(frozen=True, eq=False)
class Rounded:
    """A decimal. Inside a formula it has the `value` that it is short for, and by itself it says just what it shows."""

    text: str
    value: Expr | None = None


def times(*factors: Form) -> Form:
    kept = [factor for factor in factors if factor is not S.One]
    return Times(kept) if len(kept) > 1 else kept[0] if kept else S.One


def plus(terms: Sequence[Form]) -> Form:
    return Plus(terms) if len(terms) > 1 else terms[0] if terms else S.Zero


def raised(base: Form, exponent: Form) -> Form:
    return base if exponent is S.One else Raised(base, exponent)


def meaning(form: Form) -> Expr:
    """Return what a formula says, read from the same tree that is printed."""
    match form:
        case Named(value=None):
            raise Abstract
        case Named(value=value):
            return value if isinstance(value, Expr) else value()  # type: ignore[misc]
        case Filled(expr, values):
            whole = meaning(expr)
            return put(whole, {x: meaning(value) for x, value in values.items() if x in symbols(whole)})
        case Times(factors):
            return Mul(*map(meaning, factors))
        case Plus(terms):
            return Add(*map(meaning, terms))
        case Minus(left, right):
            return meaning(left) - meaning(right)
        case Frac(top, bottom):
            return meaning(top) / meaning(bottom)
        case Raised(base, exponent):
            return power(meaning(base), meaning(exponent))
        case Integral():
            return _integral(form)
        case Repeated():
            return _repeated(form)
        case Rounded(text, value):
            return _decimal(text) if value is None else value
    return form


def _integral(form: Integral) -> Expr:
    body = meaning(form.body)
    for x, (lower, upper) in (form.limits or {}).items():
        body *= All(AtMost(lower, x), AtMost(x, upper))
    for x in form.over:
        if x.values is not None:
            body = Add(*(put(body, {x: value}) for value in x.values))
    return Area(body, *(x for x in form.over if x.values is None))


def _repeated(form: Repeated) -> Expr:
    body = meaning(form.body)
    if form.rows is not None:
        return (Total if form.is_sum else Over)(body, form.rows)
    held = columns(body)
    if held and all(column.numeric for column in held):
        rows = Rows.tally(held, zip(*(column.entries for column in held), strict=True))
        return (Total if form.is_sum else Over)(body, rows)
    return (Add if form.is_sum else Mul)(*(element(body, i) for i in range(form.size)))


def _decimal(text: str) -> Expr:
    digits, _, exponent = text.partition("e")
    whole, _, fraction = digits.partition(".")
    return S(int(whole + fraction)) * power(S(10), S(int(exponent or 0) - len(fraction)))
