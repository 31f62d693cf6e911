"""Divisors that may vanish at a point inside the domain, as x² + y² does. No slice through the mass need show one.

Where the linear forms Lᵢ are independent, (Σ cᵢ |Lᵢ|^mᵢ)^-p is integrable about their common zero just if p < Σ 1/mᵢ.
"""

from __future__ import annotations

from sympy import Expr, Matrix, S

from bayessym.algebra.bisection import never
from bayessym.algebra.events import Absolute, All, AtMost, Event
from bayessym.algebra.rewrite import degree, merged, powers
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import NEGATIVE, POSITIVE, nonnegative, positive, sign
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Kept, Unknown, contains, parts, symbols
from bayessym.numeric.auditing.singular_curves import poles
from bayessym.numeric.nested.plan import gate_of


def may_have_point_pole(integral: DefiniteIntegral) -> bool:
    """Whether a divisor or the like ties some variables together, is not linear, and is not shown to keep off zero."""
    over = frozenset(integral.over)
    return any(
        len(symbols(form) & over) > 1 and degree(form, over) != 1 and not contains(form, Fold | Kept | DefiniteIntegral)
        for form in poles(integral.integrand, over)
    )


def doubtful_divisor(integral: DefiniteIntegral) -> Expr | None:
    """Return a sum of terms that may all vanish, by which the integrand is divided, unless it is shown integrable."""
    over = frozenset(x for x in integral.over if not x.discrete)
    factors = merged(pair for pair in powers(integral.integrand) if not isinstance(pair[0], Event))
    for base, exponent in factors.items():
        if not (base.is_Add and exponent.is_Rational and exponent < 0 and len(symbols(base) & over) > 1):
            continue
        if sign(base) in (POSITIVE, NEGATIVE) or not all(map(nonnegative, base.args)):
            continue
        hollows = [_hollow(term) for term in base.args]
        if None in hollows:
            continue
        forms = dict(sorted(filter(None, hollows), key=lambda pair: -pair[1]))  # the least power of each
        # Another factor with the same zero may cancel the pole. Its power is left to the search for divergence.
        others = ((b, e) for b, e in factors.items() if b != base)
        if any(base in parts(e) or base in parts(b) or b in forms or forms.keys() & _hollows_in(b) for b, e in others):
            continue
        if _is_integrable(forms, -exponent, over):
            continue
        if not never(All(*gate_of(integral.integrand), AtMost(base, S.Zero)), integral.over):
            return base
    return None


def _hollow(term: Expr) -> tuple[Expr, Expr] | None:
    """Return g and m, if a term is |g|^m times what is positive."""
    pairs = [(b, e) for b, e in powers(term) if not positive(b)]
    if len(pairs) != 1 or not (pairs[0][1].is_Rational and pairs[0][1] > 0):
        return None
    base, exponent = pairs[0]
    return base.args[2] if isinstance(base, Absolute) else base, exponent


def _hollows_in(factor: Expr) -> set[Expr]:
    """Return each g of a sum of terms |g|^m, or nothing if the factor is no such sum."""
    found = [_hollow(term) for term in (factor.args if factor.is_Add else [factor])]
    return set() if None in found else {pair[0] for pair in found if pair}


def _is_integrable(forms: dict[Expr, Expr], power: Expr, over: frozenset[Unknown]) -> bool:
    linear = {form: order for form, order in forms.items() if degree(form, over) == 1}
    slopes = Matrix([[form.diff(x) for x in over] for form in linear])
    is_independent = all(slope.is_Rational for slope in slopes) and slopes.rank() == len(linear)
    return is_independent and bool(power < sum(1 / order for order in linear.values()))
