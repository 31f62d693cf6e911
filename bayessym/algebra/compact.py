"""Regrouping a polynomial so that it reads as a textbook's would: p a + (1 - p) b, or a square plus the rest."""

from __future__ import annotations

from collections.abc import Iterator

from flint import fmpq, fmpq_mpoly
from sympy import Add, Expr, Mul, S

from bayessym.algebra.rational_functions import Field, Ratio
from bayessym.algebra.symbols import Probability, size

MOST_TERMS = 40
MOST_SPLITS = 120


class Compactor:
    """Searches a bounded number of regroupings of the polynomials of one field, and keeps the shortest."""

    def __init__(self, field: Field) -> None:
        self.field, self.splits = field, MOST_SPLITS
        self._best: dict[str, Expr] = {}

    def expression(self, ratio: Ratio) -> Expr:
        """Return the ratio factored, with each factor regrouped."""
        return self.field.product(*self.field.factors(ratio, self._irreducible))

    def _factored(self, poly: fmpq_mpoly) -> Expr:
        return self.expression(Ratio(poly, self.field.ring.constant(1), self.field.most))

    def _irreducible(self, poly: fmpq_mpoly) -> Expr:
        key = str(poly)
        if key not in self._best:
            best = self.field.polynomial(poly)
            for first, second in self._splits(poly) if 3 <= len(poly) <= MOST_TERMS else ():
                if self.splits <= 0:
                    break
                self.splits -= 1
                other = Add(self._factored(first), self._factored(second))
                best = other if _length(other) < _length(best) - 1 else best
            self._best[key] = best
        return self._best[key]

    def _splits(self, poly: fmpq_mpoly) -> Iterator[tuple[fmpq_mpoly, fmpq_mpoly]]:
        """Yield pairs of shorter polynomials that add up to this one, the likeliest first."""
        pairs = []
        for i, (generator, x) in enumerate(zip(self.field.generators, self.field.ring.gens(), strict=False)):
            if poly.degrees()[i] == 0:
                continue
            rest = poly.subs({i: fmpq()})
            if poly.degrees()[i] == 1 and isinstance(generator, Probability):
                pairs.append((x * poly.subs({i: fmpq(1)}), (1 - x) * rest))
            pairs.append((poly - rest, rest))
        useful = [pair for pair in pairs if all(0 < _weight(half) < len(poly) for half in pair)]
        yield from sorted(useful, key=lambda pair: sum(map(_weight, pair)))[:3]


def _weight(poly: fmpq_mpoly) -> int:
    """The number of terms in all of a polynomial's factors that are sums."""
    return 0 if poly.is_zero() else max(sum(len(factor) for factor, _ in poly.factor()[1] if len(factor) > 1), 1)


def _length(expr: Expr) -> int:
    """The size, in which a minus sign is free."""
    if expr.is_Mul and expr.args[0] is S.NegativeOne:
        return _length(Mul(*expr.args[1:]))
    return 1 + sum(map(_length, expr.args)) if expr.is_Add or expr.is_Mul or expr.is_Pow else size(expr)
