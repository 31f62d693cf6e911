"""Where an expression changes sign, in closed form: polynomials up to quadratics, inside monotone functions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, Symbol, atan, erf, erfc, exp, log, oo, pi, sqrt, tan

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, TRUE, All, If, Less, Not, Some, differ
from bayessym.algebra.rational_functions import Field, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, product
from bayessym.algebra.signs import decided, nonnegative, nonpositive, positive
from bayessym.algebra.special import Phi, Power, Sigmoid, StudentCdf, exponential, power
from bayessym.algebra.symbols import size, symbols


@dataclass(frozen=True)
class Crossing:
    """A place where the sign changes, provided that `guard` holds: through zero, or else through a pole."""

    at: Expr
    guard: Expr = TRUE
    pole: bool = False


@dataclass(frozen=True)
class Signs:
    """All the crossings, and the event that the expression is negative to the right of them all."""

    crossings: tuple[Crossing, ...] = ()
    ends_negative: Expr = FALSE

    def __mul__(self, other: Signs) -> Signs:
        return Signs(self.crossings + other.crossings, differ(self.ends_negative, other.ends_negative))

    def only_if(self, guard: Expr, otherwise_negative: Expr) -> Signs:
        kept = (Crossing(c.at, All(guard, c.guard), c.pole) for c in self.crossings if guard is not FALSE)
        return Signs(tuple(kept), Some(All(guard, self.ends_negative), All(Not(guard), otherwise_negative)))

    def negative(self, x: Symbol) -> Expr:
        """The event that the expression is negative, in terms of comparisons of x itself."""
        event = self.ends_negative
        for crossing in self.crossings:
            event = differ(event, If(crossing.guard, Less(x, crossing.at), FALSE))
        return event


class Unsolved(Exception):
    pass


def signs(expr: Expr, x: Symbol) -> Signs | None:
    """Describe the sign of an expression along x, apart from single points. None where that has no closed form.

    Needs: the expression is not zero on a whole interval, which `cases.vanishing` tells.
    """
    try:
        return _signs(expr, x, True)
    except (Unsolved, TooLarge, ZeroDivisionError):
        return None


def roots(expr: Expr, x: Symbol) -> list[Crossing] | None:
    """Return where the expression passes through zero."""
    found = signs(expr, x)
    return None if found is None else [crossing for crossing in found.crossings if not crossing.pole]


def _below(a: Expr, b: Expr) -> Expr:
    return decided(Less(a, b))


def _signs(expr: Expr, x: Symbol, may_factor: bool) -> Signs:
    if x not in symbols(expr):
        return Signs((), _below(expr, S.Zero))
    if expr.is_Mul or expr.is_Pow:
        return _of_product(expr, x, may_factor)
    terms = merged(_plain_term(*pair, x) for pair in collect(expr, {x}, 60).items())
    constant = terms.pop(S.One, S.Zero)
    if not terms:
        return _signs(constant, x, False)
    if len(terms) == 1:
        ((inner, slope),) = terms.items()
        return _of_linear(inner, slope, constant, x)
    if len(terms) == 2:
        for (inner, b), (square, a) in (terms.items(), reversed(terms.items())):
            known = _below(a, S.Zero) is TRUE or _below(S.Zero, a) is TRUE
            if inner**2 == square and (known or not may_factor):
                return _of_quadratic(inner, a, b, constant, x)
    if may_factor:
        field = Field([expr], most=400)
        number, factors = field.factors(field.fraction(expr))
        return _signs(Mul(number, *(factor**times for factor, times in factors), evaluate=False), x, False)
    return _of_irreducible(terms, constant, x)


def _of_product(expr: Expr, x: Symbol, may_factor: bool) -> Signs:
    result = Signs()
    for base, exponent in powers(expr):
        if exponent.is_odd and base is not S.Exp1:
            part = _signs(base, x, may_factor)
            poles = tuple(Crossing(c.at, c.guard, c.pole != bool(exponent.is_negative)) for c in part.crossings)
            result *= Signs(poles, part.ends_negative)
        elif exponent.is_integer is not False and not exponent.is_even and not nonnegative(base):
            raise Unsolved  # the exponent may be odd or even
    return result


def _of_linear(inner: Expr, slope: Expr, constant: Expr, x: Symbol) -> Signs:
    """The sign of slope × inner + constant, where the slope may be zero."""
    flat = zero_event(slope)
    if flat is TRUE:
        return _signs(constant, x, False)
    level = -constant / slope
    result = _above(inner, in_lowest_terms(level) if size(level) < 200 else level, x) * _signs(slope, x, False)
    return result.only_if(Not(flat), _below(constant, S.Zero))


def _of_quadratic(inner: Expr, a: Expr, b: Expr, c: Expr, x: Symbol) -> Signs:
    """The sign of a inner² + b inner + c, by completing the square, where a may be zero."""
    centre, flat = in_lowest_terms(-b / (2 * a)), zero_event(a)
    curved = _pair(inner, centre, in_lowest_terms(centre**2 - c / a), 2, x) * _signs(a, x, False)
    if flat is FALSE:
        return curved
    straight = _signs(b * inner + c, x, False)
    return curved.only_if(Not(flat), FALSE) * straight.only_if(flat, FALSE)


def _of_irreducible(terms: Mapping[Expr, Expr], constant: Expr, x: Symbol) -> Signs:
    """The sign of a sum that has no factors. `terms` has the coefficient of each function of x."""
    if len(terms) == 2 and constant is S.Zero:  # a f + b g, where one of the two is never negative
        (f, a), (g, b) = terms.items()
        if nonnegative(g) and size(ratio := _ratio(f, g, x)) < size(f) + size(g):
            return _signs(Add(a * ratio, b), x, False)
    if all(nonnegative(m * c) for m, c in terms.items()) and nonnegative(constant):
        return Signs()
    if all(nonpositive(m * c) for m, c in terms.items()) and nonpositive(constant):
        return Signs((), TRUE)
    raise Unsolved


def _ratio(f: Expr, g: Expr, x: Symbol) -> Expr:
    """Return f/g with its exponent multiplied out, so that the squares of two normal densities can cancel."""
    factors = merged(powers(f / g))
    if degree(factors.get(S.Exp1, S.Zero), {x}) == 2:
        factors[S.Exp1] = Add(*(in_lowest_terms(c) * monomial for monomial, c in collect(factors[S.Exp1], {x}).items()))
    return product(factors.items())


def _plain_term(monomial: Expr, weight: Expr, x: Symbol) -> tuple[Expr, Expr]:
    """Merge a term's powers of one base, and take the constant out of a linear exponent."""
    if monomial.is_Symbol:
        return monomial, weight
    factors = merged(powers(monomial))
    if degree(factors.get(S.Exp1, S.Zero), {x}) == 1:
        line = collect(factors[S.Exp1], {x})
        factors[S.Exp1], weight = (
            in_lowest_terms(line.get(x, S.Zero)) * x,
            weight * exponential(line.get(S.One, S.Zero)),
        )
    return product(factors.items()), weight


def _root(level: Expr, n: Expr) -> Expr:
    """level^(1/n), taken a factor at a time where n is a formula, so that powers cancel."""
    factors = merged(powers(level)).items()
    if not symbols(n) or not all(nonnegative(base) for base, _ in factors):
        return power(level, 1 / n)
    return product((base, in_lowest_terms(exponent / n)) for base, exponent in factors)


def _pair(inner: Expr, centre: Expr, level: Expr, n: int, x: Symbol) -> Signs:
    """The sign of (inner - centre)^n - level, for even n."""
    real = _below(S.Zero, level)
    if real is FALSE:
        return Signs()
    reach = power(level, S.One / n)
    return (_signs(inner - centre - reach, x, True) * _signs(inner - centre + reach, x, True)).only_if(real, FALSE)


@dataclass(frozen=True)
class _Monotone:
    """A strictly monotone function of `argument`, with values from `low` to `high`. It meets a level at `inverse`."""

    argument: Expr
    inverse: Expr
    low: Expr = S.Zero
    high: Expr = oo
    is_rising: bool = True

    def above(self, level: Expr, x: Symbol) -> Signs:
        inside = All(_below(self.low, level), _below(level, self.high))
        gap = self.argument - self.inverse if self.is_rising else self.inverse - self.argument
        found = Signs() if inside is FALSE else _signs(gap, x, True)
        return found.only_if(inside, Not(_below(level, self.high)))


def _as_monotone(inner: Expr, level: Expr) -> _Monotone | None:
    if isinstance(inner, exp):
        return _Monotone(inner.args[0], log(level))
    if isinstance(inner, log):
        return _Monotone(inner.args[0], exp(level), -oo, oo)
    if isinstance(inner, Sigmoid):
        return _Monotone(inner.args[0], inner.inverse(level), S.Zero, S.One)
    if isinstance(inner, atan):
        return _Monotone(inner.args[0], tan(level), -pi / 2, pi / 2)
    return None


def _above(inner: Expr, level: Expr, x: Symbol) -> Signs:
    """The sign of inner - level, where inner is no sum."""
    if inner == x:
        return Signs((Crossing(level),))
    if function := _as_monotone(inner, level):
        return function.above(level, x)
    if isinstance(inner, StudentCdf) and level == S.Half:
        return _signs(inner.args[1], x, True)
    if isinstance(inner, erf | erfc):
        rising = isinstance(inner, erf)
        return _above(Phi((1 if rising else -1) * sqrt(2) * inner.args[0]), (level + int(rising)) / 2, x)
    if (inner.is_Pow or isinstance(inner, Power)) and (found := _power_above(inner, level, x)):
        return found
    if inner.is_Mul or inner.is_Pow:
        return _product_above(inner, level, x)
    raise Unsolved


def _power_above(inner: Expr, level: Expr, x: Symbol) -> Signs | None:
    base, exponent = inner.args
    if x not in symbols(base) and positive(base):
        return _above(exp(exponent * log(base), evaluate=False), level, x)
    if x in symbols(exponent):
        return None
    rising, falling = _below(S.Zero, exponent) is TRUE, _below(exponent, S.Zero) is TRUE
    if (nonnegative(base) or not exponent.is_integer) and (rising or falling):
        return _Monotone(base, _root(level, exponent), is_rising=rising).above(level, x)
    if not (exponent.is_Integer and rising):
        return None
    if exponent.is_even:
        return _pair(base, S.Zero, level, exponent.p, x)
    root = If(_below(level, S.Zero), -power(-level, 1 / exponent), power(level, 1 / exponent))
    return _signs(base - root, x, True)


def _product_above(inner: Expr, level: Expr, x: Symbol) -> Signs:
    """A product of exponentials, a product of square roots, or a quotient."""
    pairs = list(powers(inner))
    if all(base is S.Exp1 for base, _ in pairs):
        return _above(exp(Add(*(exponent for _, exponent in pairs)), evaluate=False), level, x)
    if all(exponent == S.Half and nonnegative(base) for base, exponent in pairs):
        return _Monotone(Mul(*(base for base, _ in pairs)).expand(), level**2).above(level, x)
    top, bottom = inner.as_numer_denom()
    if x in symbols(bottom) and all(exponent.is_Integer for _, exponent in pairs):
        return _signs(Mul(top - level * bottom, 1 / bottom, evaluate=False), x, True)
    raise Unsolved
