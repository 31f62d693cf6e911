"""Writing a function of one variable as a short sum of terms, and reading each term's shape."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from sympy import Add, Expr, Mul, S, log

from bayessym.algebra.rational_functions import Field, coefficients, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, product, spell_out
from bayessym.algebra.signs import nonnegative, positive
from bayessym.algebra.simplification import finite_form
from bayessym.algebra.special import Either, exponential, power
from bayessym.algebra.symbols import Unknown, contains, size, symbols, unknowns
from bayessym.exact.side_conditions import Declined

MOST_TERMS = 320


def terms(expr: Expr, x: Unknown, finite_sums: bool = False) -> list[Expr]:
    """Multiply out every sum that holds x, apart from polynomials. With `finite_sums`, cdfs and logs count too."""
    if contains(expr, Either):
        expr = spell_out(expr, Either)
    found: dict[Expr, Expr] = {S.One: S.One}
    plain = []
    factors = merged(powers(expr))
    mixtures = [base for base, exponent in factors.items() if exponent is S.One and _is_mixture(base, x)]
    for base, exponent in factors.items():
        whole = exponent.is_Integer and exponent.p > 0 and x in symbols(base)
        written = (_as_sum(base, x) if finite_sums and whole else None) or base
        if not (whole and written.is_Add and (degree(written, {x}) is None or [base] == mixtures)):
            plain.append((written, exponent))
            continue
        addends = [term for arg in written.args for term in terms(arg, x, finite_sums)]
        if len(found) * math.comb(exponent.p + len(addends) - 1, exponent.p) > MOST_TERMS * (
            1 if exponent.p == 1 else 0.2
        ):
            raise TooLarge(MOST_TERMS)
        for _ in range(exponent.p):
            found = merged(_apart(old * new, x, weight) for old, weight in found.items() for new in addends)
    rest = product(plain)
    return [rest * weight * term for term, weight in found.items()]


def _is_mixture(base: Expr, x: Unknown) -> bool:
    """Whether a polynomial is written as a few products, as a mixture of beta densities is."""
    if not base.is_Add or len(base.args) > 8 or unknowns(base) != {x} or (degree(base, {x}) or 0) < 2:
        return False
    return any(part.is_Add and x in symbols(part) for term in base.args for part, _ in powers(term))


def _as_sum(base: Expr, x: Unknown) -> Expr | None:
    if not isinstance(base, log):
        return finite_form(base)
    factors = list(powers(base.args[0]))
    if not all(nonnegative(factor) for factor, _ in factors):
        return None
    return Add(*(exponent * log(factor) for factor, exponent in factors))


def _apart(term: Expr, x: Unknown, weight: Expr) -> tuple[Expr, Expr]:
    free, held = term.as_independent(x, as_Add=False)
    return held, free * weight


@dataclass
class Shape:
    """A term on a piece: constant × cofactor × powers of distances from roots × exp(exponent) × others."""

    x: Unknown
    lower: Expr
    upper: Expr
    constant: Expr = S.One
    cofactor: Expr = S.One  # a polynomial
    left: dict[Expr, Expr] = field(default_factory=dict)  # root: the power of x - root
    right: dict[Expr, Expr] = field(default_factory=dict)  # root: the power of root - x
    exponent: list[Expr] = field(default_factory=list)  # its terms, as they were written
    others: list[tuple[Expr, Expr]] = field(default_factory=list)

    @property
    def monomials(self) -> dict[Expr, Expr]:
        """The exponent as {function of x: coefficient}."""
        found = collect(Add(*self.exponent), {self.x})
        found = {monomial: in_lowest_terms(c) if c.is_Add and size(c) < 300 else c for monomial, c in found.items()}
        return {monomial: c for monomial, c in found.items() if c is not S.Zero}

    def polynomial(self, left: Expr | None = None, right: Expr | None = None) -> Expr:
        """The cofactor times the powers at all roots but the named ones, if those are whole."""
        rest = [(self.x - root, n) for root, n in self.left.items() if root != left]
        rest += [(root - self.x, n) for root, n in self.right.items() if root != right]
        if not all(map(is_natural, (n for _, n in rest))):
            raise Declined
        return self.cofactor * Mul(*(base**n for base, n in rest))

    def anchor(self, roots: dict[Expr, Expr], end: Expr) -> Expr | None:
        """The root that a kernel should take in: the one whose power is not whole, else the one at the end."""
        needed = [root for root, n in roots.items() if not is_natural(n)]
        if needed or not roots:
            return needed[0] if needed else None if end.is_infinite else end
        return max(roots, key=lambda root: (roots[root], root == end))


def is_natural(n: Expr) -> bool:
    return bool(n.is_Integer and n.p >= 0)


def shape(term: Expr, x: Unknown, lower: Expr, upper: Expr) -> Shape:
    """Sort the factors of a term into the fields of a `Shape`. One that can be factored is sorted part by part."""
    found = Shape(x, lower, upper)
    constants: list[tuple[Expr, Expr]] = []
    waiting = [(base, exponent, True) for base, exponent in powers(term)]
    while waiting:
        base, exponent, may_factor = waiting.pop(0)
        if x in symbols(exponent):
            _exponential(found, base, exponent, waiting)
        elif x not in symbols(base):
            constants.append((base, exponent))
        elif degree(base, {x}) == 1:
            _linear(found, base, exponent, constants)
        elif may_factor and base.is_Add and (factors := _factors(base, exponent, x)):
            waiting += [(factor, times * exponent, False) for factor, times in factors]
        elif not is_natural(exponent) and (arch := _arch(base, x)):
            waiting += [(factor, exponent, False) for factor in arch]
        elif is_natural(exponent) and degree(base, {x}) is not None:
            found.cofactor *= base**exponent
        else:
            found.others.append((base, exponent))
    found.constant = product(merged(constants).items())
    found.others = list(merged(found.others).items())
    found.left = {root: n for root, n in found.left.items() if n is not S.Zero}
    found.right = {root: n for root, n in found.right.items() if n is not S.Zero}
    return found


def _exponential(found: Shape, base: Expr, exponent: Expr, waiting: list[tuple[Expr, Expr, bool]]) -> None:
    """Take in a power with x in its exponent: b^f is exp(f log b), and exp(c log g) is g^c."""
    if found.x in symbols(base) or not (base is S.Exp1 or positive(base)):
        raise Declined
    if base is not S.Exp1:
        found.exponent.append(exponent * log(base))
        return
    coefficient, rest = exponent.as_independent(found.x, as_Add=False)
    if isinstance(rest, log):
        waiting += [(inner, times, True) for inner, times in powers(rest.args[0], coefficient)]
    else:
        found.exponent.append(exponent)


def _factors(base: Expr, exponent: Expr, x: Unknown) -> list[tuple[Expr, int]] | None:
    """Factor a rational function of x. A fractional power is only taken of factors that are known to be positive."""
    if size(base) > 200:
        return None
    try:
        ring = Field([x, base], most=200)
        if any(x in symbols(generator) for generator in ring.generators[1:]):
            return None
        number, factors = ring.factors(ring.fraction(base))
    except TooLarge:
        return None
    factors = [(number, 1), *factors]
    doubtful = [] if exponent.is_integer else [pair for pair in factors if not nonnegative(pair[0])]
    if not doubtful:
        return factors
    return [pair for pair in factors if pair not in doubtful] + [(Mul(*(f**n for f, n in doubtful)), 1)]


def _arch(base: Expr, x: Unknown) -> list[Expr] | None:
    """Write a quadratic that is positive between its roots as a product of three positive factors."""
    if degree(base, {x}) != 2:
        return None
    found = coefficients(base, x)
    if not positive(-found.get(2, S.Zero)):
        return None
    centre = in_lowest_terms(-found.get(1, S.Zero) / (2 * found[2]))
    level = in_lowest_terms(centre**2 - found.get(0, S.Zero) / found[2])
    if not nonnegative(level):
        return None
    return [-found[2], x - centre + power(level, S.Half), centre + power(level, S.Half) - x]


def _linear(found: Shape, base: Expr, exponent: Expr, constants: list[tuple[Expr, Expr]]) -> None:
    """Take in a power of a line, as one of the distance from its root on the side where x lies."""
    parts = coefficients(base, found.x)
    slope = parts.get(1, S.Zero)
    rising, falling = positive(slope), positive(-slope)
    root = in_lowest_terms(-parts.get(0, S.Zero) / slope) if rising or falling else None
    root = root.expand() if root is not None and size(root) < 200 and degree(root, symbols(root)) == 1 else root
    if root is not None and not exponent.is_integer:
        side = 1 if rising else -1
    elif root is not None and found.lower.is_finite is not False and nonnegative(found.lower - root):
        side = 1
    elif root is not None and found.upper.is_finite is not False and nonnegative(root - found.upper):
        side = -1
    elif is_natural(exponent):
        found.cofactor *= base**exponent
        return
    else:
        raise Declined
    constants.append((slope * side, exponent))
    roots = found.left if side > 0 else found.right
    roots[root] = roots.get(root, S.Zero) + exponent


def scaled_power(expr: Expr, x: Unknown) -> tuple[Expr, Expr, Expr, int] | None:
    """Read g (side (x - origin))^c, and return g, c, the origin and the side."""
    scale = S.One
    rest: list[tuple[Expr, Expr]] = []
    for base, exponent in merged(powers(expr)).items():
        if x in symbols(exponent) or (x in symbols(base) and (rest or degree(base, {x}) != 1)):
            return None
        if x in symbols(base):
            rest.append((base, exponent))
        else:
            scale *= exponential(exponent) if base is S.Exp1 else power(base, exponent)
    if not rest:
        return None
    parts = coefficients(rest[0][0], x)
    side = 1 if positive(parts[1]) else -1 if positive(-parts[1]) else 0
    return (
        (scale * power(side * parts[1], rest[0][1]), rest[0][1], -parts.get(0, S.Zero) / parts[1], side)
        if side
        else None
    )
