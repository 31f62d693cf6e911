"""Truncated asymptotic expansions as t → ∞, with a remainder that is always a true O(·).

An expansion is c₁ m₁ + c₂ m₂ + … + O(m), with m₁ ≫ m₂ ≫ … ≫ m. The coefficients are expressions free of t. Each *scale*
m is held as its logarithm, which is a finite sum of the same form over scales that tend to infinity:

    t^p (log t)^q exp(c t²)   is   c t² + p log t + q log log t.

Two scales are compared by the sign of the first coefficient in the difference of their logarithms. These are the
finite log-exp transseries (van der Hoeven, "Transseries and Real Differential Algebra", 2006). Equality of constants
is undecidable, so wherever a sign is needed and cannot be proved, `Unclear` is raised.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cmp_to_key

from flint import arb, fmpz
from sympy import Add, Expr, S, factorial, log

from bayessym.algebra.balls import NAN, number, precision
from bayessym.algebra.interval_bounds import ends, interval_bounds
from bayessym.algebra.numbers import bits
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import transform
from bayessym.algebra.signs import NEGATIVE, POSITIVE, ZERO, sign
from bayessym.algebra.special import Log, exponential, power
from bayessym.algebra.symbols import in_order, symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import Refusal

# The whole number k stands for the k-th iterated logarithm of t, and ends the recursion.
Scale = tuple[tuple["Scale | int", Expr], ...]
Term = tuple[Scale, Expr]
UNIT: Scale = ()
# These two decide how often a sign is found, and never whether it is true.
FACTOR_BITS = 64  # larger numbers are not factored
SIGN_BITS = 256


class Unclear(Exception):
    """The behaviour cannot be told from the formula, or not within the limits."""


def sign_of(coefficient: Expr) -> int:
    """Return 1, -1 or 0, where that is proved for every value of the symbols."""
    possible = sign(coefficient)
    if possible in (POSITIVE, NEGATIVE, ZERO):
        return 1 if possible == POSITIVE else -1 if possible == NEGATIVE else 0
    ball = _enclosure(coefficient)
    if not (ball > 0 or ball < 0):
        raise Unclear
    return 1 if ball > 0 else -1


def _enclosure(coefficient: Expr) -> arb:
    """Over narrow ranges, balls bound functions such as sin and Φ, of which intervals know only the whole range."""
    held = in_order(symbols(coefficient))
    ranges = [ends(x) for x in held]
    if not all(end.is_Rational for pair in ranges for end in pair):
        return NAN
    try:
        with precision(SIGN_BITS):
            return Tape([coefficient], held)(*(number(a.p, a.q).union(number(b.p, b.q)) for a, b in ranges))[0]
    except Refusal:
        return NAN


def _spelled(key: Scale | int) -> Scale:
    return ((key + 1, S.One),) if isinstance(key, int) else key


def _abbreviated(scale: Scale) -> Scale | int:
    if len(scale) == 1 and isinstance(depth := scale[0][0], int) and depth > 1 and scale[0][1] is S.One:
        return depth - 1
    return scale


def compare(a: Scale | int, b: Scale | int) -> int:
    """Return 1 if a/b → ∞, -1 if a/b → 0, and 0 if they are one scale."""
    if isinstance(a, int) and isinstance(b, int):
        return (a < b) - (a > b)
    if a == b:
        return 0
    ratio = times(_spelled(a), raised(_spelled(b), S.NegativeOne))
    return sign_of(ratio[0][1]) if ratio else 0


def _collected(terms: Iterable[tuple[Scale | int, Expr]]) -> Scale:
    """Sort terms from the largest down, add up those of one scale, and drop those that cancel."""
    groups: list[tuple[Scale | int, list[Expr]]] = []
    rank = cmp_to_key(compare)
    for key, coefficient in sorted(terms, key=lambda term: rank(term[0]), reverse=True):
        if groups and compare(groups[-1][0], key) == 0:
            groups[-1][1].append(coefficient)
        else:
            groups.append((key, [coefficient]))
    sums = ((key, _cancelled(Add(*coefficients))) for key, coefficients in groups)
    return tuple(term for term in sums if term[1] is not S.Zero)


def _cancelled(coefficient: Expr) -> Expr:
    if not coefficient.is_Add:
        return coefficient
    low, high = interval_bounds(coefficient)
    return in_lowest_terms(transform(coefficient, _over_primes)) if low <= 0 <= high else coefficient


def _over_primes(node: Expr) -> Expr | None:
    """Write the log of a fraction in the logs of primes, which are independent over the rationals."""
    if not (isinstance(node, log | Log) and (n := node.args[0]).is_Rational and n.p > 0 and bits(n) <= FACTOR_BITS):
        return None
    halves = ((n.p, 1), (n.q, -1))
    return Add(*(side * count * Log(S(int(p))) for half, side in halves for p, count in fmpz(half).factor()))


def times(a: Scale, b: Scale) -> Scale:
    return _collected((*a, *b)) if a and b else a or b


def raised(scale: Scale, exponent: Expr) -> Scale:
    return tuple((key, c * exponent) for key, c in scale) if exponent is not S.Zero else UNIT


def power_of_t(exponent: Expr | int) -> Scale:
    return raised(((1, S.One),), S(exponent))


@dataclass(frozen=True)
class Expansion:
    """The sum of `terms`, plus O(`remainder`). With no remainder it is exact for all large t."""

    terms: tuple[Term, ...] = ()
    remainder: Scale | None = None

    @classmethod
    def of(cls, coefficient: Expr, scale: Scale = UNIT) -> Expansion:
        return cls(() if coefficient is S.Zero else ((scale, coefficient),))

    @property
    def bound(self) -> Scale | None:
        """A scale of which the whole is O(·), or None for exactly zero."""
        return self.terms[0][0] if self.terms else self.remainder

    @property
    def first(self) -> Term:
        """The leading term, whose coefficient is proved not to be zero."""
        if not self.terms or not sign_of(self.terms[0][1]):
            raise Unclear
        return self.terms[0]

    @property
    def sign(self) -> int:
        """The sign for all large t."""
        return 0 if self.bound is None else sign_of(self.first[1])

    @property
    def vanishes(self) -> bool:
        return self.bound is None or compare(self.bound, UNIT) < 0

    def scaled(self, coefficient: Expr, scale: Scale = UNIT) -> Expansion:
        if coefficient is S.Zero:
            return Expansion()
        terms = tuple((times(own, scale), c * coefficient) for own, c in self.terms)
        return Expansion(terms, None if self.remainder is None else times(self.remainder, scale))

    def split(self) -> tuple[tuple[Term, ...], Expr, Expansion]:
        """Return the terms that grow, the constant term, and the part that vanishes."""
        if self.remainder is not None and compare(self.remainder, UNIT) >= 0:
            raise Unclear
        growing = tuple(term for term in self.terms if compare(term[0], UNIT) > 0)
        rest = self.terms[len(growing) :]
        if rest and compare(rest[0][0], UNIT) == 0:
            return growing, rest[0][1], Expansion(rest[1:], self.remainder)
        return growing, S.Zero, Expansion(rest, self.remainder)

    def factored(self) -> tuple[Scale, Expr, Expansion]:
        """Return m, c and ε → 0 such that this is c m (1 + ε)."""
        scale, c = self.first
        return scale, c, Expansion(self.terms[1:], self.remainder).scaled(1 / c, raised(scale, S.NegativeOne))


def _truncated(terms: Iterable[Term], remainders: Iterable[Scale | None], order: int) -> Expansion:
    remainder = max((one for one in remainders if one is not None), key=cmp_to_key(compare), default=None)
    above = (term for term in terms if remainder is None or compare(term[0], remainder) > 0)
    kept = tuple((_spelled(key), c) for key, c in _collected(above))
    return Expansion(kept[:order], kept[order][0] if len(kept) > order else remainder)


def add(parts: Iterable[Expansion], order: int) -> Expansion:
    """Return a sum, to at most `order` terms."""
    parts = list(parts)
    return _truncated((term for part in parts for term in part.terms), (part.remainder for part in parts), order)


def multiply(a: Expansion, b: Expansion, order: int) -> Expansion:
    if a.bound is None or b.bound is None:
        return Expansion()
    remainders = [
        times(own, other) for own, other in ((a.remainder, b.bound), (b.remainder, a.bound)) if own is not None
    ]
    return _truncated(((times(m, n), c * d) for m, c in a.terms for n, d in b.terms), remainders, order)


def taylor(coefficient: Callable[[int], Expr], small: Expansion, order: int) -> Expansion:
    """Return Σ coefficient(k) εᵏ for k < order, plus O(ε^order): a function that is analytic at 0, of ε → 0."""
    parts, running = [], Expansion.of(S.One)
    for k in range(order):
        parts.append(running.scaled(coefficient(k)))
        running = multiply(running, small, order)
        if running.bound is None:
            break
    return add([*parts, Expansion((), running.bound)], order)


def to_power(base: Expansion, exponent: Expr, order: int) -> Expansion:
    """Return c^e m^e (1 + ε)^e, for an exponent e that is free of t."""
    if not base.terms and sign_of(exponent) > 0:
        return Expansion((), None if base.remainder is None else raised(base.remainder, exponent))
    scale, c, small = base.factored()
    if sign_of(c) < 0 and not exponent.is_integer:
        raise Unclear

    def binomial(k: int) -> Expr:
        return binomial(k - 1) * (exponent - k + 1) / k if k else S.One

    return taylor(binomial, small, order).scaled(power(c, exponent), raised(scale, exponent))


def exp_of(exponent: Expansion, order: int) -> Expansion:
    """Return exp(growing part) exp(constant) exp(ε). The exponent must be known to o(1)."""
    growing, constant, small = exponent.split()
    scale = tuple((_abbreviated(own), c) for own, c in growing)
    return taylor(lambda k: 1 / factorial(k), small, order).scaled(exponential(constant), scale)


def log_of(value: Expansion, order: int) -> Expansion:
    """Return log m + log c + log(1 + ε)."""
    scale, c, small = value.factored()
    if sign_of(c) < 0:
        raise Unclear
    of_scale = Expansion(tuple((_spelled(key), own) for key, own in scale))
    rest = taylor(lambda k: -(S.NegativeOne**k) / k if k else S.Zero, small, order + 1)
    return add([of_scale, Expansion.of(log(c)), rest], order)
