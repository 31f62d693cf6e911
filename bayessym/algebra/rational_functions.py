"""Rational functions in FLINT. Whatever is not a sum, product or whole power counts as an indeterminate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx
from sympy import Add, Expr, Mul, Pow, S, exp

from bayessym.algebra.numbers import to_fmpq, to_sympy
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.special import power
from bayessym.algebra.symbols import Node, contains, parts

MOST_GENERATORS = 300
HIGH_POWER = 1000  # a power this high is not worked out just to choose how a factor is written


@dataclass(slots=True)
class Ratio:
    """A quotient of polynomials in lowest terms, with a monic denominator."""

    top: fmpq_mpoly
    bottom: fmpq_mpoly
    most: int

    def _new(self, top: fmpq_mpoly, bottom: fmpq_mpoly) -> Ratio:
        if bottom.is_zero():
            raise ZeroDivisionError
        if max(len(top), len(bottom)) > self.most:
            raise TooLarge(self.most)
        if not bottom.is_one():
            common = top.gcd(bottom)
            top, bottom = top / common, bottom / common
            top, bottom = top / bottom.leading_coefficient(), bottom / bottom.leading_coefficient()
        return Ratio(top, bottom, self.most)

    def __add__(self, other: Ratio) -> Ratio:
        if self.bottom == other.bottom:
            return self._new(self.top + other.top, self.bottom)
        return self._new(self.top * other.bottom + other.top * self.bottom, self.bottom * other.bottom)

    def __neg__(self) -> Ratio:
        return Ratio(-self.top, self.bottom, self.most)

    def __sub__(self, other: Ratio) -> Ratio:
        return self + -other

    def __mul__(self, other: Ratio) -> Ratio:
        return self._new(self.top * other.top, self.bottom * other.bottom)

    def __truediv__(self, other: Ratio) -> Ratio:
        return self._new(self.top * other.bottom, self.bottom * other.top)

    def __pow__(self, n: int) -> Ratio:
        for half in (self.top, self.bottom):
            dense = math.prod(int(d) * abs(n) + 1 for d in half.degrees())
            if len(half) > 1 and min(dense, math.comb(abs(n) + len(half) - 1, len(half) - 1)) > self.most:
                raise TooLarge(self.most)
        return self._new(*(half ** abs(n) for half in ((self.top, self.bottom) if n > 0 else (self.bottom, self.top))))

    def __bool__(self) -> bool:
        return not self.top.is_zero()


def _whole_powers(expr: Expr) -> list[tuple[Expr, int]] | None:
    """Write a power as whole powers of simpler things: b^(a + 2) is b^a b², and exp(-2 v) is exp(v)^-2."""
    if not (expr.is_Pow or isinstance(expr, exp)):
        return None
    base, exponent = expr.as_base_exp() if not expr.is_Pow else expr.args
    pieces = []
    for term in Add.make_args(exponent):
        coefficient, rest = term.as_coeff_Mul()
        if rest is S.One and base is not S.Exp1:
            whole = coefficient.p // coefficient.q
            pieces += [(base, whole)] if whole else []
            pieces += [(Pow(base, coefficient - whole), 1)] if coefficient != whole else []
        elif coefficient.is_Integer and abs(coefficient) <= 64 or coefficient.is_negative:
            times = coefficient.p if coefficient.is_Integer and abs(coefficient) <= 64 else -1
            pieces.append((base ** (term / times), times))
        else:
            pieces.append((base**term, 1))
    return None if pieces == [(expr, 1)] else pieces


class Arithmetic(Protocol):
    """Turns expressions into values that have + - * / and a truth that says whether they are zero, and back."""

    def knows(self, expr: Expr, /) -> bool: ...

    def fraction(self, expr: Expr, /) -> Any: ...

    def expression(self, value: Any, /) -> Expr: ...


class Rationals:
    """The arithmetic of plain fractions."""

    def knows(self, expr: Expr) -> bool:
        return bool(expr.is_Rational)

    def fraction(self, expr: Expr) -> fmpq:
        return to_fmpq(expr)

    def expression(self, value: fmpq) -> Expr:
        return to_sympy(value)


class Field:
    """The rational functions that some expressions live in. No polynomial may pass `most` terms."""

    def __init__(self, exprs: Iterable[Expr], most: int = 2000) -> None:
        self.most = most
        self._plans: dict[Expr, list[tuple[Expr, int]] | None] = {}  # the powers that each part is made of
        self.generators: list[Expr] = []
        for expr in exprs:
            self._visit(expr)
            if len(self.generators) > MOST_GENERATORS:
                raise TooLarge(MOST_GENERATORS, "indeterminates")
        self.ring = fmpq_mpoly_ctx.get(("x", max(len(self.generators), 1)))
        one = self.ring.constant(1)
        self._known = {g: Ratio(poly, one, most) for g, poly in zip(self.generators, self.ring.gens(), strict=False)}

    def _visit(self, expr: Expr) -> None:
        if expr.is_Rational or expr in self._plans:
            return
        self._plans[expr] = None
        pieces = [(arg, 1) for arg in expr.args] if expr.is_Add or expr.is_Mul else _whole_powers(expr)
        self._plans[expr] = pieces
        if pieces is None or any(piece in self._plans and self._plans[piece] is pieces for piece, _ in pieces):
            self._plans[expr] = None
            self.generators.append(expr)
        else:
            for piece, _ in pieces:
                self._visit(piece)

    def knows(self, expr: Expr) -> bool:
        return expr in self._plans

    def fraction(self, expr: Expr) -> Ratio:
        if expr not in self._known:
            if expr.is_Rational:
                return Ratio(self.ring.constant(to_fmpq(expr)), self.ring.constant(1), self.most)
            result, *rest = (
                self.fraction(piece) ** n if n != 1 else self.fraction(piece) for piece, n in self._plans[expr] or ()
            )
            for part in rest:
                result = result + part if expr.is_Add else result * part
            self._known[expr] = result
        return self._known[expr]

    def polynomial(self, poly: fmpq_mpoly, generators: Sequence[Expr] | None = None) -> Expr:
        generators = generators or self.generators
        return Add(
            *(
                Mul(to_sympy(coefficient), *(power(generators[i], S(int(n))) for i, n in enumerate(exponents) if n))
                for exponents, coefficient in poly.terms()
            )
        )

    def factors(
        self, ratio: Ratio, write: Callable[[fmpq_mpoly], Expr] | None = None
    ) -> tuple[Expr, list[tuple[Expr, int]]]:
        """Return a number and the irreducible factors. Long polynomials give up only their common monomial."""
        number, found = S.One, []
        for poly, direction in ((ratio.top, 1), (ratio.bottom, -1)):
            if poly.is_zero():
                return S.Zero, []
            if len(poly) <= 200 and poly.total_degree() <= 60:
                content, pieces = poly.factor()
            else:
                content, pieces = fmpq(1), [(poly.term_content(), 1), (poly / poly.term_content(), 1)]
            number *= to_sympy(content) ** direction
            for piece, times in pieces:
                factor = (write or self.polynomial)(piece)
                if factor.is_Add and _reads_backwards(factor):
                    factor, number = -factor, number * (-1) ** int(times)
                found.append((factor, direction * int(times)))
        return number, found

    def expression(self, ratio: Ratio, factored: bool = True, generators: Sequence[Expr] | None = None) -> Expr:
        if not factored:
            return self.polynomial(ratio.top, generators) / self.polynomial(ratio.bottom, generators)
        return self.product(*self.factors(ratio))

    @staticmethod
    def product(number: Expr, found: list[tuple[Expr, int]]) -> Expr:
        rest = Mul(*(power(factor, S(times)) for factor, times in found))
        return Mul(number, rest, evaluate=False) if rest.is_Add and number.q != 1 else number * rest


def coefficients(expr: Expr, x: Expr, most: int = 2000) -> dict[int, Expr]:
    """Return {degree: coefficient} for a polynomial in x."""
    if not expr.args:
        return {1: S.One} if expr == x else {0: expr}
    field = Field([x, expr], most)
    ratio = field.fraction(expr)
    grouped: dict[int, dict[tuple[int, ...], fmpq]] = {}
    for exponents, coefficient in ratio.top.terms():
        grouped.setdefault(int(exponents[0]), {})[(0, *exponents[1:])] = coefficient
    bottom = field.polynomial(ratio.bottom)
    return {n: field.polynomial(field.ring.from_dict(terms)) / bottom for n, terms in sorted(grouped.items())}


def _has_high_power(expr: Expr) -> bool:
    return any(node.exp.is_Rational and abs(node.exp) > HIGH_POWER for node in parts(expr, Pow))


def _reads_backwards(factor: Expr) -> bool:
    """Whether a sum is negative for typical values, as p - 1 is for a probability."""
    typical = {x: S.Half if getattr(x, "upper", None) == 1 else S(3) for x in factor.free_symbols}
    value = S.Zero if contains(factor, Node) or _has_high_power(factor) else factor.xreplace(typical)
    return bool(value.is_Rational and value < 0)


def in_lowest_terms(expr: Expr, most: int = 500) -> Expr:
    """Return a rational function in lowest terms and factored, or as it is if that would be too long."""
    if not expr.args:
        return expr
    try:
        field = Field([expr], most)
        result = field.expression(field.fraction(expr))
    except (TooLarge, ZeroDivisionError):
        return expr
    return result.func(*result.args) if result.is_Mul else result
