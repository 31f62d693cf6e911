"""Completing the square in the exponent of a normal likelihood times a normal prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sympy import Add, Expr, Mul, Pow, S, exp, oo, pi, sqrt

from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, merged, powers
from bayessym.algebra.symbols import Unknown, parts, symbols, unknowns
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import Filled, Frac, IntegralForm, Plus, Raised, applied, numbered, plain, plus, slot, times
from bayessym.working.formulas import apart
from bayessym.working.legibility import fits, fitting
from bayessym.working.sheet import Sheet, cited


@dataclass(frozen=True)
class Quadratic:
    """An exponent -u q/2, where q = (Σ precisions) x² - 2 (Σ pulls) x + …, and the `unit` u is 1 or such as 1/σ²."""

    x: Unknown
    form: Expr  # q, as the densities have it
    unit: Expr
    precisions: Sequence[Expr]
    pulls: Sequence[Expr]

    @property
    def key(self) -> tuple[Expr, ...]:
        return self.x, *(in_lowest_terms(plain(self.unit * Add(*terms))) for terms in (self.precisions, self.pulls))


@dataclass(frozen=True)
class Square:
    """The mean and variance of the normal whose kernel a quadratic gives, and the lines that define their letters."""

    centre: Expr
    variance: Expr
    definitions: Sequence[Chain]
    source: Chain | None = None


def quadratic_in(x: Unknown, *factors: Expr) -> Quadratic | None:
    """Read the exponent of a product of normal kernels. Return None if it is none, or is one square already."""
    terms: list[Expr] = []
    precisions: list[Expr] = []
    pulls: list[Expr] = []
    for factor in factors:
        exponents = merged(powers(factor))
        if exponents.keys() - {S.Exp1}:
            return None
        first, first_pull = len(precisions), len(pulls)
        for term in Add.make_args(exponents.get(S.Exp1, S.Zero)):
            found = collect(term, {x})
            if found.keys() - {x**2, x, S.One}:
                return None
            terms.append(term)
            precisions += [-2 * one for one in Add.make_args(found[x**2])] if x**2 in found else []
            pulls += [found[x]] if x in found else []
        if len(own := precisions[first:]) > 1 and len(set(own)) == 1:  # 3/τ², and not 1/τ² three times
            pulls[first_pull:] = [Add(*(pull / own[0] for pull in pulls[first_pull:])) * own[0]]
            precisions[first:] = [len(own) * own[0]]
    if _is_square(Mul(*factors), x) or not precisions:
        return None
    shared = {precision.as_independent(*unknowns(precision), as_Add=False)[1] for precision in precisions}
    unit = shared.pop() if len(shared) == 1 else S.One
    form = Add(*(-2 * term / unit for term in terms))
    return Quadratic(x, form, unit, [one / unit for one in precisions], [one / unit for one in pulls])


def _is_square(kernel: Expr, x: Unknown) -> bool:
    """Whether x stands in just one square, which needs no completing."""
    squares = {node for node in parts(kernel, Pow) if node.exp == 2 and x in symbols(node.base)}
    return len(squares) == 1 and x not in symbols(kernel.xreplace({squares.pop(): slot()}))


def completed(sheet: Sheet, quadratic: Quadratic) -> Square:
    """Precisions add, and the mean is the precision-weighted average of the centres."""
    precision, pull = plus(quadratic.precisions), plus(quadratic.pulls)
    if quadratic.unit is S.One:
        variance, first = sheet.define(Raised(precision, S.NegativeOne), *letters_for("v"), positive=True)
        centre, second = sheet.define(times(variance, pull), *letters_for("m"))
        return Square(centre, variance, [first, second])
    weight, first = sheet.define(precision, *letters_for("kappa"), positive=True)
    centre, second = sheet.define(Frac(pull, weight), *letters_for("m"))
    return Square(centre, 1 / (quadratic.unit * weight), [first, second])


def letters_for(letter: str) -> list[str]:
    return numbered(letter, "n")


def gaussian_integral(sheet: Sheet, chain: Chain, body: Expr, x: Unknown) -> Expr | None:
    """∫ exp(-u q/2) dx = √(2πv) exp(-u Q/2), where q is (x - m)²/(u v) + Q, so that Q is its value at m."""
    front, inner = apart(body, [x])
    if x.discrete or (x.lower, x.upper) != (-oo, oo) or (quadratic := quadratic_in(x, inner)) is None:
        return None
    unit = quadratic.unit
    if unknowns(plain(quadratic.form)) != {x} or not fits(quadratic.form):
        return None
    square = sheet.known.squares.get(quadratic.key) or completed(sheet, quadratic)
    rest, definition = sheet.define(Filled(quadratic.form, {x: square.centre}), "Q", "R")
    whole = Plus([(x - square.centre) ** 2 / (unit * square.variance), rest])
    source = Chain(quadratic.form).eq(whole)
    sheet.add(st.CompletedSquare(x, source, [*square.definitions, definition]))
    sheet.known.squares[quadratic.key] = replace(square, definitions=(), source=source)
    integral = times(front, IntegralForm(applied(lambda q: exp(-unit * q / 2), whole), [x]))
    (chain.prop if chain.variables else chain.eq)(fitting(integral), *cited(source))
    remainder = exp(-unit * rest / 2)
    chain.eq(times(front, Raised(2 * pi * square.variance, S.Half), remainder), Why.GAUSSIAN_INTEGRAL)
    return front * sqrt(2 * pi * square.variance) * remainder
