"""The order in which a textbook sets the factors of a product and the terms of a sum."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto

import sympy
from sympy import Expr, Mul, Rational, S, exp

from bayessym.algebra import events, special
from bayessym.algebra.rewrite import degree
from bayessym.algebra.symbols import Column, Unknown, in_order, size, symbols, unknowns
from bayessym.tree import forms
from bayessym.tree.forms import Defined, Form

Age = tuple[int, str]  # when the first symbol of an expression was made, and its name


class _Kind(IntEnum):
    """The kinds of factor, in the order in which they are set."""

    BINOMIAL = auto()
    TYPED_NUMBER = auto()
    CONSTANT = auto()
    SYMBOL = auto()
    SUM = auto()
    FUNCTION = auto()
    EXPONENTIAL = auto()
    INDICATOR = auto()
    DENSITY = auto()  # or a product over draws


def sign_inside(number: Expr, factors: list[Expr]) -> tuple[Expr, list[Expr]]:
    """Write (-a - b) x as -(a + b) x, and -1/(5 - n) as 1/(n - 5)."""
    for j, factor in enumerate(factors):
        if factor.is_Add and is_below(factor):
            return -number, [*factors[:j], -factor, *factors[j + 1 :]]
    for j, factor in enumerate(factors) if number < 0 else ():
        base, exponent = factor.as_base_exp()
        constant, rest = base.as_coeff_Add()
        if base.is_Add and abs(exponent) == 1 and constant > 1 and rest.could_extract_minus_sign():
            return -number, [*factors[:j], (-base) ** exponent, *factors[j + 1 :]]
    return number, factors


def over_scales(factors: list[Expr]) -> list[Expr]:
    """Write x^k / s^k as (x/s)^k, where s is a number that the user typed."""
    for scale in (f for f in factors if f.is_Pow and isinstance(f.base, Defined) and isinstance(f.base.look, Expr)):
        match = [f for f in factors if f.is_Pow and f.exp == -scale.exp and unknowns(f.base) and is_below(scale.exp)]
        if len(factors) == 2 and match and scale.exp != -1 and sum(map(bool, map(symbols, factors))) == 2:
            return [sympy.Pow(Mul(match[0].base, 1 / scale.base, evaluate=False), match[0].exp, evaluate=False)]
    return factors


def common_denominator(total: Expr) -> Expr | None:
    """The q of a short sum such as n/2 - 1/2, which is better set as (n - 1)/2."""
    terms = [term.as_coeff_Mul() for term in total.args]
    is_plain = all(number.is_Rational and abs(number.p) == 1 and not rest.args for number, rest in terms)
    if not is_plain or len(terms) > 3 or is_below(total) or len({number.q for number, _ in terms}) > 1:
        return None
    return S(terms[0][0].q) if terms[0][0].q > 1 else None


def is_below(exponent: Expr) -> bool:
    """Whether every term has a minus sign, so that a power with this exponent goes below the line."""
    return all(term.as_coeff_Mul()[0] < 0 for term in sympy.Add.make_args(exponent))


def one_root(number: Expr, factors: list[Expr]) -> tuple[Expr, list[Expr]]:
    """SymPy writes 1/√(2π) as √2/(2√π). Gather the square roots under one sign, below the line where they fit there."""
    roots = [f for f in factors if f.is_Pow and abs(f.exp) == S.Half]
    down = [f.base for f in roots if f.exp < 0]
    up = [f.base for f in roots if f.exp > 0]
    lower = any(f.is_Pow and is_below(f.exp) for f in factors)
    moved = [base for base in up if base.is_Integer and number.q % base.p == 0 and lower]
    for base in moved:
        number, down = number * base, [base, *down]
        up.remove(base)
    if len(up) < 2 and len(down) < 2 and not moved:
        return number, factors
    grouped = [
        sympy.Pow(Mul(*bases), exponent, evaluate=False) for bases, exponent in ((up, S.Half), (down, -S.Half)) if bases
    ]
    return number, [*(f for f in factors if f not in roots), *grouped]


def is_fold(factor: Expr) -> bool:
    return isinstance(factor, Defined) and isinstance(factor.look, forms.Repeated)


def _age(expr: Expr) -> Age:
    first = in_order(symbols(expr))[:1]
    return (getattr(first[0], "dummy_index", 0), first[0].name) if first else (-1, "")


def _look(expr: Expr) -> Form | None:
    return expr.look if isinstance(expr, Defined) else None


def _kind(factor: Expr, base: Expr, varies: bool) -> _Kind:
    if isinstance(_look(base), Expr) and not varies:
        return _Kind.TYPED_NUMBER
    if isinstance(_look(base), forms.Repeated | forms.Density):
        return _Kind.DENSITY
    if isinstance(factor, events.Event | sympy.Product):
        return _Kind.INDICATOR
    if isinstance(factor, exp):
        return _Kind.EXPONENTIAL
    if isinstance(base, special.Choose | sympy.binomial):
        return _Kind.BINOMIAL
    if not symbols(base) and (not base.args or factor.is_Pow and abs(factor.exp) == S.Half):
        return _Kind.CONSTANT
    return _Kind.SYMBOL if not base.args else _Kind.SUM if base.is_Add else _Kind.FUNCTION


def rank(factor: Expr) -> tuple[bool, bool, int, Age, int]:
    """A sort key: constants, then powers, then functions, then the exponential."""
    base = factor.args[0] if factor.is_Pow or isinstance(factor, special.Power) else factor
    varies = any(isinstance(x, Unknown | Column) or isinstance(x, Defined) and x.arguments for x in symbols(factor))
    kind = _kind(factor, base, varies)
    return kind > _Kind.FUNCTION, varies and not isinstance(base, special.Choose), kind, _age(factor), size(factor)


def ordered(terms: Sequence[Expr]) -> list[Expr]:
    """Plus before minus, high powers before low, and a number last unless it is the 1 of 1 + … or stands alone."""
    held = frozenset().union(*map(unknowns, terms))
    degrees = [degree(term, held) for term in terms]
    is_polynomial = len(held) == 1 and None not in degrees and len(terms) > 2 and any(n not in (0, 1) for n in degrees)

    def key(pair: tuple[Expr, int | None]) -> tuple[int | Age, ...]:
        term, power = pair
        if is_polynomial:
            return (-(power or 0),)
        leads = term is S.One and len(terms) == 2 and not any(other.is_Symbol for other in terms)
        return (
            bool(term.as_coeff_Mul()[0] < 0),
            not leads,
            isinstance(term, Rational) or isinstance(_look(term), Expr),
            len(symbols(term)) if held else 0,
            _age(term),
        )

    return [term for term, _ in sorted(zip(terms, degrees, strict=True), key=key)]
