"""Sums over infinite or symbolic ranges, by recognising the ratio of successive terms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, bernoulli, exp, log, oo, rf, zeta
from sympy.functions.combinatorial.numbers import stirling

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, If, Less
from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import collect, degree, merged, powers, product, separate, substitute
from bayessym.algebra.signs import decided, nonnegative, positive
from bayessym.algebra.simplification import align_gammas
from bayessym.algebra.special import BetaI, Gamma, GammaQ, Polygamma, power
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, symbols, unknowns
from bayessym.distributions import discrete as families
from bayessym.distributions.base import Distribution
from bayessym.exact.side_conditions import Declined

FEW_TERMS = 8
HEAD = 200  # this many leading terms may be taken off one by one


@dataclass(frozen=True)
class HypergeometricTerm:
    """Terms whose ratio, from k = start + j to the next, is z ∏(j + up) / ((j + 1) ∏(j + down))."""

    start: Expr
    z: Expr
    ups: tuple[Expr, ...]
    downs: tuple[Expr, ...]
    last: Expr  # where the terms stop by themselves, or infinity
    kernel: Expr
    cofactor: Expr  # a polynomial that the ratio leaves out
    falling: bool  # whether a `down` comes from a factorial of n - k

    def total(self, r: int) -> tuple[Expr, Expr]:
        """Return the sum of j (j - 1) … (j - r + 1) times the terms, the first being 1, and when that converges."""
        front = self.z**r * Mul(*(rf(a, r) for a in self.ups)) / Mul(*(rf(b, r) for b in self.downs))
        ups, downs = [a + r for a in self.ups], [b + r for b in self.downs]
        if not ups and not downs:
            return front * exp(self.z), TRUE
        if len(ups) == 1 and not downs:
            converges = TRUE if self.last is not oo else _binomial_series_converges(self.z, ups[0])
            return (front * power(in_lowest_terms(1 - self.z), -ups[0]) if converges is not FALSE else S.One), converges
        if (ups, downs) == ([1, 1], [2]) and self.z != 1:
            converges = decided(All(Less(self.z, S.One), Less(-S.One, self.z)))
            return (-front * log(in_lowest_terms(1 - self.z)) / self.z if converges is not FALSE else S.One), converges
        if len(ups) == 2 and len(downs) == 1 and self.z == 1:
            (a, b), c = sorted(ups, key=lambda up: up != self.start - self.last + r), downs[0]
            if self.falling and self.last is not oo:  # Vandermonde, with a = -n
                return front * Gamma(1 - c + b) * Gamma(1 - c + a) / (Gamma(1 - c + b + a) * Gamma(1 - c)), TRUE
            converges = TRUE if self.last is not oo else decided(Less(a + b, c))
            if not self.falling:
                gauss = Gamma(c) * Gamma(c - a - b) / (Gamma(c - a) * Gamma(c - b)) if converges is not FALSE else S.One
                return front * gauss, converges
        raise Declined

    def partial(self, r: int, last: Expr) -> Expr:
        """Return the same sum up to j = last, where that is a cdf or a binomial coefficient."""
        count = last - r + 1
        if self.downs or len(self.ups) > 1 or self.last is not oo or not nonnegative(count):
            raise Declined
        if not self.ups and positive(self.z):
            return self.total(r)[0] * GammaQ(count, self.z)
        if not self.ups or not positive(a := self.ups[0] + r):
            raise Declined
        if self.z == 1:
            return Gamma(a + count) * count / (a * Gamma(self.ups[0]) * Gamma(count + 1))
        if positive(self.z) and positive(1 - self.z):
            return self.total(r)[0] * BetaI(a, count, in_lowest_terms(1 - self.z))
        raise Declined

    def distribution(self) -> Distribution | None:
        if self.start == 1 and self.ups == (1,) and not self.downs:
            return families.Geometric(in_lowest_terms(1 - self.z))
        if self.start != 0:
            return None
        if not self.ups and not self.downs:
            return families.Poisson(self.z)
        if len(self.ups) == 1 and not self.downs:
            if self.last is oo:
                return families.NegativeBinomial(self.ups[0], in_lowest_terms(1 - self.z))
            chance = in_lowest_terms(self.z / (self.z - 1))
            return None if contains(chance, UNDEFINED) else families.Binomial(self.last, chance)
        if len(self.ups) == 2 and len(self.downs) == 1 and self.z == 1 and self.falling and self.last is not oo:
            return families.BetaBinomial(self.last, sum(self.ups) + self.last, 1 - self.downs[0] - self.last)
        return None


def _binomial_series_converges(z: Expr, a: Expr) -> Expr:
    """Σ (a)_j z^j/j! converges absolutely for |z| < 1, and also for |z| = 1 if a < 0."""
    within = AtMost if positive(-a) else Less
    converges = decided(All(within(z, S.One), within(-S.One, z)))
    if not positive(a) and not positive(-a) and (converges is FALSE or unknowns(converges)):
        raise Declined
    return converges


def _through_gammas(term: Expr, k: Unknown, every: bool) -> Iterator[tuple[Expr, Expr]]:
    """Yield a term's powers, with each divisor k + c, or `every` such factor, as Γ(k + c + 1)/Γ(k + c)."""
    for base, exponent in powers(term):
        if exponent.is_Integer and (every or exponent.p < 0) and k in symbols(base) and k not in symbols(base - k):
            yield from ((Gamma(base + 1), exponent), (Gamma(base), -exponent))
        else:
            yield base, exponent


def series(term: Expr, k: Unknown, lower: Expr, align: int = 12) -> HypergeometricTerm:
    """Read the ratio off a term that is made of powers, factorials and a polynomial."""
    z, kernel, cofactor, last, falling = S.One, [], S.One, oo, False
    ups: list[Expr] = []
    downs: list[Expr] = []
    rising: list[Expr] = []
    for base, exponent in merged(_through_gammas(align_gammas(term, align), k, align == 0)).items():
        if k not in symbols(base):
            parts = collect(exponent, {k})
            if not parts.keys() <= {k, S.One}:
                raise Declined
            z *= product([(base, parts.get(k, S.Zero))])
        elif exponent.is_Integer and exponent.p > 0 and degree(base, {k}) is not None:
            cofactor *= base**exponent
            continue
        elif isinstance(base, Gamma) and exponent.is_Integer and abs(exponent.p) < 4:
            parts = collect(base.args[0], {k})
            slope, shift = parts.get(k, S.Zero), parts.get(S.One, S.Zero)
            if slope not in (1, -1) or not parts.keys() <= {k, S.One}:
                raise Declined
            rising += [shift] if slope == 1 and exponent.p > 0 else []
            if slope == -1:
                z, shift = z * (-1) ** exponent, 1 - shift
                falling |= exponent.p > 0
                last = -shift if exponent.p < 0 and shift.is_integer else last
            (ups if slope * exponent > 0 else downs).extend([shift] * abs(exponent.p))
        else:
            raise Declined
        kernel.append((base, exponent))
    start = next((1 - b for b in downs if (lower - 1 + b).is_Integer and 0 <= lower - 1 + b <= HEAD), None)
    if start is None and len(downs) == 1 and len(ups) <= 1 and z != 1 and symbols(lower):  # the tail of a cdf
        start = 1 - downs[0] if downs[0].is_Integer and nonnegative(lower - 1 + downs[0]) else None
    poles = [1 - shift for shift in rising if shift.is_Integer]  # the terms mean nothing before these
    if start is None or (start.is_Integer and any(start < pole for pole in poles)):
        near = poles and lower.is_Integer and 0 <= lower - max(poles) <= HEAD
        start = max(poles) if near else lower
        ups.append(1 - start)
    else:
        downs.remove(1 - start)
    shifted = [tuple(shift + start for shift in shifts) for shifts in (ups, downs)]
    return HypergeometricTerm(
        start, in_lowest_terms(z), shifted[0], shifted[1], last, product(kernel), cofactor, falling
    )


def sum_term(term: Expr, k: Unknown, lower: Expr, upper: Expr) -> tuple[HypergeometricTerm | None, Expr, Expr]:
    """Return the series, the sum from `lower` to `upper`, and the event that it converges."""
    if lower == upper:
        return None, substitute(term, {k: lower}), TRUE
    if (upper - lower).is_Integer and 0 < upper - lower < FEW_TERMS:
        return None, Add(*(substitute(term, {k: lower + j}) for j in range(upper - lower + 1))), TRUE
    if lower is -oo:
        raise Declined
    outside, inside = separate(term, {k})
    if degree(inside, {k}) is not None:
        return None, outside * _polynomial_sum(inside, k, lower, upper), TRUE if upper is not oo else FALSE
    base, exponent = inside.as_base_exp()
    if k not in symbols(base - k) | symbols(exponent) and positive(base.xreplace({k: lower})):
        value, converges = _power_sum(-exponent, base - k + lower, base - k + upper if upper is not oo else oo)
        return None, outside * value, converges
    found = series(inside, k, lower)
    stops = upper not in (oo, found.last)
    if stops and found.ups == (1,) and not found.downs:
        # A geometric series that stops is the difference of two that do not, whether or not they converge.
        ends = [_formal(series(inside, k, end), k) for end in (lower, upper + 1)]
        flat = substitute(found.kernel, {k: lower}) * _polynomial_sum(found.cofactor, k, lower, upper)
        return found, outside * If(decided(Equal(found.z, S.One)), flat, ends[0] - ends[1]), TRUE
    value, converges = _sum(found, k, upper if stops else oo)
    if (skipped := lower - found.start).is_Integer:
        value -= Add(*(substitute(found.kernel * found.cofactor, {k: found.start + j}) for j in range(skipped)))
    else:
        value -= _sum(found, k, lower - 1)[0]
    if contains(value, UNDEFINED):
        raise Declined
    return found, outside * (value if converges is not FALSE else S.One), converges


def _power_sum(n: Expr, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
    """The sum of 1/k^n, and the event that it converges."""
    converges = decided(Less(S.One, n)) if upper is oo else TRUE
    if converges is FALSE:
        return S.One, FALSE
    if n.is_Integer:
        beyond = S.Zero if upper is oo else Polygamma(n - 1, upper + 1)
        return (-1) ** n * (Polygamma(n - 1, lower) - beyond) / math.factorial(n - 1), converges
    if upper is not oo or not lower.is_Integer or lower > HEAD:
        raise Declined
    return zeta(n) - Add(*(power(S(j), -n) for j in range(1, lower))), converges


def _falling_weights(found: HypergeometricTerm, k: Unknown) -> dict[int, Expr]:
    """The cofactor in falling factorials of k - start."""
    plain = coefficients(substitute(found.cofactor, {k: k + found.start}), k, most=200)
    weights = merged((S(r), weight * stirling(n, r)) for n, weight in plain.items() for r in range(n + 1))
    return {int(r): weight for r, weight in weights.items()}


def _sum(found: HypergeometricTerm, k: Unknown, upper: Expr) -> tuple[Expr, Expr]:
    totals = [
        (weight, *(found.total(r) if upper is oo else (found.partial(r, upper - found.start), TRUE)))
        for r, weight in _falling_weights(found, k).items()
    ]
    value = substitute(found.kernel, {k: found.start}) * Add(*(weight * total for weight, total, _ in totals))
    return value, All(*(converges for _, _, converges in totals))


def _formal(found: HypergeometricTerm, k: Unknown) -> Expr:
    z = found.z
    terms = (w * math.factorial(r) * z**r / (1 - z) ** (r + 1) for r, w in _falling_weights(found, k).items())
    return substitute(found.kernel, {k: found.start}) * Add(*terms)


def _polynomial_sum(expr: Expr, k: Unknown, lower: Expr, upper: Expr) -> Expr:
    if upper is oo:
        return S.One
    powers_ = coefficients(expr, k, most=40)
    return Add(*(c * (bernoulli(n + 1, upper + 1) - bernoulli(n + 1, lower)) / (n + 1) for n, c in powers_.items()))
