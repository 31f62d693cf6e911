"""Rewriting an integrand so that its far tails can be evaluated without losing digits."""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, log

from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import merged, powers, product, transform
from bayessym.algebra.rows import RowProduct
from bayessym.algebra.signs import positive
from bayessym.algebra.special import Gamma, exponential
from bayessym.algebra.symbols import parts, size, symbols

# These limits bear on speed alone, since every rewriting is an identity.
LONGEST_SUM = 200  # nodes of a sum that is put over a common denominator
MOST_ROWS = 50  # rows of a product of gamma functions that is written out
MOST_STEPS = 200  # the n in Γ(z + n) = Γ(z) z (z + 1) … (z + n - 1)


def without_cancellation(expr: Expr) -> Expr:
    """Return an equal expression in which the differences of large terms that the formula shows are done exactly."""
    return _paired_powers(_rising_factorials(transform(expr, _one_fraction)))


def _one_fraction(node: Expr) -> Expr | None:
    """x - x²/(x + 1) is x/(x + 1)."""
    divides = node.is_Add and any(symbols(b) and e.is_negative for term in node.args for b, e in powers(term))
    return in_lowest_terms(node) if divides and size(node) < LONGEST_SUM else None


def _rising_factorials(expr: Expr) -> Expr:
    """Γ(z + 2)/Γ(z) is z (z + 1)."""
    shapes = {node.args[0] for node in parts(expr, Gamma)}

    def unrolled(node: Expr) -> Expr | None:
        if not (isinstance(node, RowProduct) and isinstance(node.body, Gamma)):
            return None
        return node.unrolled() if 0 < len(node.rows.entries or ()) <= MOST_ROWS else None

    def shifted(node: Expr) -> Expr | None:
        if not isinstance(node, Gamma):
            return None
        n, z = node.args[0].as_coeff_Add()
        is_near = n.is_Integer and 0 < n <= MOST_STEPS and z in shapes
        return Mul(Gamma(z), *(z + j for j in range(n))) if is_near else None

    return transform(transform(expr, unrolled), shifted)


def _paired_powers(expr: Expr) -> Expr:
    """a^e (a + b)^-e is exp(-e log(1 + b/a)), whose log is computed by log1p."""
    factors = merged(powers(expr))
    terms = []
    for a in [base for base, exponent in factors.items() if symbols(exponent) and base is not S.Exp1]:
        e = factors[a].as_coeff_Add()[1]
        for whole in [base for base in factors if base.is_Add and a in base.args]:
            if symbols(e) and not symbols(factors[whole] + e) and positive(a) and positive(whole):
                factors[a], factors[whole] = factors[a] - e, factors[whole] + e
                terms.append(-e * log(1 + (whole - a) / a))
                break
    return product(factors.items()) * exponential(Add(*terms)) if terms else expr
