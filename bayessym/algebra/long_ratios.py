"""Rational functions of high degree, written so that each long polynomial in one variable is one call of Horner's rule.

The determinant of uA + vB is vⁿ times a polynomial in t = u/v. With t as one of the indeterminates, whatever follows
from it has a high degree in t alone, apart from monomial factors. That also keeps greatest common divisors quick.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, SupportsIndex

import numpy as np
from flint import arb, arb_poly, ctx, fmpq, fmpq_mpoly, fmpq_poly
from numpy.typing import NDArray
from sympy import Add, Expr, Mul, S, log

from bayessym.algebra.arrays import BallOrBalls, Balls, Doubles
from bayessym.algebra.ball_operations import OPERATIONS
from bayessym.algebra.balls import number
from bayessym.algebra.loops import Operations
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rational_functions import Field, Ratio
from bayessym.algebra.routines import Call, Computed, Routine
from bayessym.algebra.special import exponential
from bayessym.algebra.symbols import KeptPositive

SHORT = 8  # terms of a polynomial that is written out
SHORT_BITS = 600  # and the bits of its coefficients
NO_EXPONENT = -(2**28)  # that of zero, in the form m 2^e
ONE = fmpq_poly([1])
Coefficients = tuple[tuple[int, int], ...]  # numerators and denominators, from the constant term up
Exponents = tuple[int, ...]
Scaled = tuple[Doubles, NDArray[np.intc]]  # (m, e), for m 2^e


class Horner(Routine):
    """A polynomial. In doubles its value comes as (m, e), for m 2^e, since it may be past their range."""

    def __init__(self, coefficients: Coefficients) -> None:
        self.coefficients, self.cost = coefficients, 3 + len(coefficients) // 3
        self.digest = hashlib.sha256(",".join(f"{p:x}/{q:x}" for p, q in coefficients).encode()).hexdigest()

    def on_balls(self, t: arb | Balls) -> object:
        polynomial = _in_balls(self, ctx.prec)
        return polynomial(t) if isinstance(t, arb) else np.frompyfunc(polynomial, 1, 1)(t)

    def on_doubles(self, operations: Operations, t: Doubles) -> Scaled:
        mantissa, exponent = np.frexp(t)
        value, scale = np.zeros_like(mantissa), np.zeros_like(exponent)
        for p, q in reversed(self.coefficients):
            own = p.bit_length() - q.bit_length() if p else NO_EXPONENT
            term = 0.0 if not p else p / (q << own) if own >= 0 else (p << -own) / q
            value, shift = np.frexp(value * mantissa)
            before = np.where(value == 0, NO_EXPONENT, scale + exponent + shift)
            scale = np.maximum(before, own)
            value = np.ldexp(value, before - scale) + np.ldexp(term, own - scale)
        return value, scale

    def formula(self, t: Expr) -> Expr:
        return Add(*(to_sympy(fmpq(p, q)) * t**k for k, (p, q) in enumerate(self.coefficients) if p))


_horner = lru_cache(maxsize=1024)(Horner)


@lru_cache(maxsize=1024)
def _in_balls(routine: Horner, bits: int) -> arb_poly:
    return arb_poly([number(*pair) for pair in routine.coefficients])


@dataclass(frozen=True)
class Quotient(Routine):
    """Of the values of two polynomials, or else its log."""

    logged: bool

    def on_balls(self, top: BallOrBalls, bottom: BallOrBalls) -> BallOrBalls:
        return OPERATIONS["log"](top / bottom) if self.logged else top / bottom

    def on_doubles(self, operations: Operations, top: Scaled, bottom: Scaled) -> Doubles:
        (above, high), (below, low) = top, bottom
        if self.logged:
            return np.log(above / below) + (high - low) * math.log(2)
        return np.ldexp(above / below, high - low)


class RationalFunction(Computed):
    """A quotient of two polynomials with rational coefficients at its one argument, or its log."""

    halves: tuple[Horner, Horner]
    logged: bool

    def __new__(cls, halves: tuple[Horner, Horner], t: Expr, logged: bool = False) -> Self:
        self = Expr.__new__(cls, t)
        self.halves, self.formula, self.logged = halves, t, logged
        return self

    def _hashable_content(self) -> tuple[Hashable, ...]:
        return (*(half.digest for half in self.halves), self.logged, *self.args)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return type(self), (self.halves, *self.args, self.logged)

    @property
    def func(self) -> Callable[..., Expr]:
        return lambda t: RationalFunction(self.halves, t, self.logged)

    @property
    def call(self) -> Call:
        return Call(Quotient(self.logged), [Call(half, self.args) for half in self.halves])

    def _eval_is_positive(self) -> bool | None:
        signs = {p > 0 for half in self.halves for p, _ in half.coefficients if p}
        return True if signs == {True} and self.args[0].is_positive and not self.logged else None

    def definition(self) -> Expr:
        top, bottom = (half.formula(self.args[0]) for half in self.halves)
        return log(top / bottom, evaluate=False) if self.logged else top / bottom


def _quotient(top: fmpq_poly, bottom: fmpq_poly, t: Expr, logged: bool = False) -> Expr:
    common = top.gcd(bottom)
    top, bottom = top / common, bottom / common
    halves = [(half / bottom[0]).coeffs() for half in (top, bottom)]
    if not (stride := math.gcd(*(k for half in halves for k, coefficient in enumerate(half) if coefficient))):
        return to_sympy(halves[0][0])
    above, below = (tuple((int(c.p), int(c.q)) for c in half[::stride]) for half in halves)
    return RationalFunction((_horner(above), _horner(below)), t**stride, logged)


def _lines(poly: fmpq_mpoly, along: int) -> dict[Exponents, fmpq_poly]:
    """Write a polynomial as Σ monomial × P(t), where t is one indeterminate. No P vanishes at zero."""
    found: dict[Exponents, dict[int, fmpq]] = {}
    for exponents, coefficient in poly.terms():
        others = tuple(0 if i == along else int(n) for i, n in enumerate(exponents))
        found.setdefault(others, {})[int(exponents[along])] = coefficient
    return {
        (*others[:along], min(terms), *others[along + 1 :]): fmpq_poly(
            [terms.get(k, 0) for k in range(min(terms), max(terms) + 1)]
        )
        for others, terms in found.items()
    }


class LongRatios(Field):
    """A field whose elements may have a high degree in one indeterminate."""

    def adopt(self, u: Expr, v: Expr) -> None:
        """If u/v is a power of a monomial, make that an indeterminate in another's place, before any other work."""
        if v is S.Zero:
            return
        ratio = self.fraction(u) / self.fraction(v)
        if len(ratio.top) != 1 or len(ratio.bottom) != 1:
            return
        exponents = [int(a - b) for a, b in zip(ratio.top.degrees(), ratio.bottom.degrees(), strict=True)]
        stride = math.gcd(*exponents)
        if not stride or (lead := next((i for i, n in enumerate(exponents) if abs(n) == stride), None)) is None:
            return
        exponents = [n // exponents[lead] for n in exponents]
        self._known = {x: self._known[x] for x in self.generators}
        others = [
            self._known[x] ** -n
            for i, (x, n) in enumerate(zip(self.generators, exponents, strict=True))
            if n and i != lead
        ]
        replaced = self.generators[lead]
        self._known[replaced] = math.prod(others, start=self._known[replaced])
        self.generators[lead] = self._monomial(exponents)

    def _monomial(self, exponents: Sequence[int]) -> Expr:
        return Mul(*(x**n for x, n in zip(self.generators, exponents, strict=False) if n))

    def expression(self, ratio: Ratio, factored: bool = True, generators: Sequence[Expr] | None = None) -> Expr:
        longer = max(ratio.top, ratio.bottom, key=len)
        if len(longer) <= 1 or len(longer) <= SHORT and max(c.height_bits() for c in longer.coeffs()) < SHORT_BITS:
            return super().expression(ratio, factored, generators)
        along = max(range(len(self.generators)), key=lambda i: len({exponents[i] for exponents in longer.monoms()}))
        t, top, bottom = self.generators[along], _lines(ratio.top, along), _lines(ratio.bottom, along)
        # Both halves are divided by one line that cannot vanish, so that neither is past the range of doubles.
        lines = [*bottom.items(), *top.items()]
        sure = (pair for pair in lines if t.is_positive and pair[1].degree() > 0 and min(pair[1].coeffs()) >= 0)
        origin, unit = next(sure, (lines[0][0], ONE))

        def half(own: dict[Exponents, fmpq_poly]) -> Expr:
            is_plain = all(line.degree() < 1 for line in own.values())
            terms = (
                self._monomial([n - m for n, m in zip(start, origin, strict=True)])
                * _quotient(line, ONE if is_plain else unit, t)
                for start, line in own.items()
            )
            return Add(*terms) / (exponential(_quotient(unit, ONE, t, True)) if is_plain and unit != ONE else S.One)

        return half(top) / half(bottom)

    def positive(self, ratio: Ratio) -> Expr:
        """Return an element that the caller knows to be positive."""
        value = self.expression(ratio)
        return value if value.is_positive else KeptPositive(value)
