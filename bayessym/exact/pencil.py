"""Solving with a large matrix uA + vB, where A and B hold fractions, exactly and for all u and v at once.

With C = B⁻¹A and t = u/v, the characteristic polynomial of C gives |I + tC| = D(t) = Σ cₖ tᵏ, and by the
Cayley-Hamilton theorem

    (I + tC)⁻¹ y₀ = Σ yₖ tᵏ / D(t),   where yₖ = cₖ y₀ - C yₖ₋₁.

This does for exact numbers what one eigendecomposition does for doubles: each node of a quadrature then costs order n.
A ridge regression, one level of a hierarchy and a chain all have such a precision, but for a few of their variables.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from flint import fmpq, fmpq_mat, fmpq_poly, fmpz, fmpz_mat
from sympy import Add, Expr, S

from bayessym.algebra.long_ratios import LongRatios
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.rational_functions import Ratio
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.symbols import ExprT, Unknown

MOST_LEFT_OUT = 12  # variables whose entries hold a third scale
MOST_ROWS = 500
MOST_WORK = 4e10  # products of machine words, for one vector
MOST_KINDS = 60  # distinct entries of a diagonal
MOST_TERMS = 12  # vectors of fractions in one vector of expressions
Index = TypeVar("Index")
Pair = tuple[Unknown, Unknown]  # a row and a column
Fractions = Mapping[Pair, fmpq]
Terms = dict[Expr, dict[Index, fmpq]]  # Σ factor × (an array of fractions)
Vector = list[tuple[Ratio, tuple[fmpq, ...]]]  # the same, as it is worked with


def terms_of(entries: Mapping[Index, Expr]) -> Terms[Index]:
    """Write an array of expressions as a sum of arrays of fractions, each times one expression."""
    found: Terms[Index] = {}
    for place, entry in entries.items():
        for number, factor in (term.as_coeff_Mul() for term in Add.make_args(entry) if term is not S.Zero):
            found.setdefault(factor, {})[place] = to_fmpq(number)
    return found


def _inner(block: Sequence[Unknown], terms: Terms[Pair]) -> tuple[list[Unknown], Expr, Expr]:
    """Return the variables among which just two factors stand, and those. If it can be, the second is on a diagonal."""
    u, v, *others = [*sorted(terms, key=lambda factor: -len(terms[factor])), S.Zero]
    places = [place for factor in others[:-1] for place in terms[factor]]
    uses = Counter(x for place in places for x in place)
    left_out: set[Unknown] = set()
    for place in sorted(places, key=lambda place: place[0] != place[1]):
        if left_out.isdisjoint(place):
            left_out.add(max(place, key=uses.__getitem__))
    if len(left_out) > MOST_LEFT_OUT:
        raise TooLarge(MOST_LEFT_OUT, "variables with scales of their own")
    for first, second in ((u, v), (v, u)):
        own = terms.get(second, {})
        inner = [x for x in block if x not in left_out and (x, x) in own]
        links = [place for place in own if place[0] != place[1] and left_out.isdisjoint(place)]
        if inner and not links and len(block) - len(inner) <= MOST_LEFT_OUT:
            return inner, first, second
    return [x for x in block if x not in left_out], v, u


class Pencil:
    """The precision of the `inner` variables of a block. Raises `TooLarge` if too few of them have such a one."""

    determinant: list[tuple[Ratio, int]]  # positive factors, and their exponents

    def __init__(self, block: Sequence[Unknown], terms: Terms[Pair], field: LongRatios) -> None:
        self.inner, u, v = _inner(block, terms)
        self.field, self.places = field, {x: i for i, x in enumerate(self.inner)}
        field.adopt(u, v)
        self._factor(terms.get(u, {}), terms.get(v, {}), field.fraction(u), field.fraction(v))

    def _factor(self, of_u: Fractions, of_v: Fractions, first: Ratio, second: Ratio) -> None:
        if not 0 < len(self.inner) <= MOST_ROWS:
            raise TooLarge(MOST_ROWS, "rows")
        a, b, self.scale = self._matrix(of_u), self._matrix(of_v), second
        if not b.det() and a.det():
            a, b, first, self.scale = b, a, self.scale, first
        elif not b.det():
            b, first = a + b, first - self.scale
        if not (constant := b.det()):
            raise TooLarge(len(self.inner), "rows of full rank")
        self.inverse = b.inv()
        self.matrix, denominator = (self.inverse * a).numer_denom()
        size, words = len(self.inner), 1 + max(entry.bit_length() for entry in self.matrix.entries()) / 64
        if size**4 * (words - 0.8) * words > MOST_WORK:
            raise TooLarge(int(MOST_WORK), "operations")
        self.t = first / self.scale / self._number(fmpq(denominator))
        self.coefficients = (-self.matrix).charpoly().coeffs()[::-1]
        self.polynomial = self._at_t(fmpq_poly(self.coefficients))
        self.determinant = [(self._number(constant) * self.scale**size * self.polynomial, 1)]
        self._solved: dict[tuple[fmpq, ...], tuple[fmpz_mat, fmpz]] = {}

    def _matrix(self, entries: Fractions) -> fmpq_mat:
        matrix = fmpq_mat(len(self.inner), len(self.inner))
        for (x, y), entry in entries.items():
            if x in self.places and y in self.places:
                matrix[self.places[x], self.places[y]] = matrix[self.places[y], self.places[x]] = entry
        return matrix

    def _number(self, value: fmpq) -> Ratio:
        return Ratio(self.field.ring.constant(value), self.field.ring.constant(1), self.field.most)

    def _at_t(self, polynomial: fmpq_poly) -> Ratio:
        """Horner's rule for t = p/q, over the one denominator qⁿ."""
        top, bottom = self.field.ring.constant(0), self.field.ring.constant(1)
        for coefficient in reversed(polynomial.numer().coeffs()):
            bottom *= self.t.bottom
            top = top * self.t.top + bottom * coefficient
            if len(top) > self.field.most:
                raise TooLarge(self.field.most)
        return Ratio(top, bottom, self.field.most) / self._number(fmpq(polynomial.denom()))

    def vector(self, entries: Mapping[ExprT, Expr]) -> Vector:
        """Return the inner part of a vector."""
        terms: Terms[Expr] = terms_of({x: entry for x, entry in entries.items() if x in self.places})
        if len(terms) > MOST_TERMS:
            raise TooLarge(MOST_TERMS)
        return [(self.field.fraction(f), tuple(own.get(x, fmpq()) for x in self.inner)) for f, own in terms.items()]

    def _numerators(self, vector: tuple[fmpq, ...]) -> tuple[fmpz_mat, fmpz]:
        """Return the yₖ for y₀ = B⁻¹ vector, as the rows of a whole matrix, and their denominator."""
        if vector not in self._solved:
            start, denominator = (self.inverse * fmpq_mat(len(vector), 1, vector)).numer_denom()
            rows, last = [start.entries()], start
            for coefficient in self.coefficients[1:-1]:
                if not (last := start * coefficient - self.matrix * last) and not any(self.coefficients[len(rows) :]):
                    break
                rows.append(last.entries())
            self._solved[vector] = fmpz_mat(rows), denominator
        return self._solved[vector]

    def product(self, left: Vector, right: Vector) -> Ratio:
        """Return left' (uA + vB)⁻¹ right."""
        total = self._number(fmpq())
        for weight, one in left:
            for factor, other in right:
                column, solved = (other, one) if one in self._solved else (one, other)
                rows, denominator = self._numerators(solved)
                whole, below = fmpq_mat(len(column), 1, column).numer_denom()
                total += weight * factor * self._at_t(fmpq_poly((rows * whole).entries()) / (denominator * below))
        return total / (self.scale * self.polynomial)


class DiagonalPencil(Pencil):
    """A and B are diagonal, with few distinct entries. Groups of one size then cost no more than one of them."""

    def _factor(self, of_u: Fractions, of_v: Fractions, first: Ratio, second: Ratio) -> None:
        kinds: dict[tuple[fmpq, fmpq], list[int]] = {}
        for x, i in self.places.items():
            kinds.setdefault((of_u.get((x, x), fmpq()), of_v.get((x, x), fmpq())), []).append(i)
        is_linked = any(x != y and x in self.places and y in self.places for x, y in (*of_u, *of_v))
        if is_linked or len(kinds) > MOST_KINDS:
            raise TooLarge(MOST_KINDS, "distinct entries")
        self.kinds = [(first * self._number(a) + second * self._number(b), own) for (a, b), own in kinds.items()]
        if not all(pivot for pivot, _ in self.kinds):
            raise ZeroDivisionError
        self.determinant = [(pivot, len(own)) for pivot, own in self.kinds]

    def product(self, left: Vector, right: Vector) -> Ratio:
        total = self._number(fmpq())
        for (weight, one), (factor, other), (pivot, own) in itertools.product(left, right, self.kinds):
            if share := sum((one[i] * other[i] for i in own), fmpq()):
                total += weight * factor * self._number(share) / pivot
        return total
