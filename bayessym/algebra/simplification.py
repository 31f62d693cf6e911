"""Putting an exact result in the form that a textbook would print, in a bounded number of steps."""

from __future__ import annotations

import math

from flint import fmpq, fmpz
from sympy import Add, Dummy, Expr, Mul, Rational, S, log, pi, sift, sqrt

from bayessym.algebra.compact import Compactor
from bayessym.algebra.interval_bounds import Bound, interval_bounds
from bayessym.algebra.numbers import bits, to_fmpq, to_sympy
from bayessym.algebra.rational_functions import Field
from bayessym.algebra.rewrite import TooLarge, merged, powers, product, spell_out, transform
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Choose,
    DefiniteIntegral,
    Either,
    Factorial,
    Gamma,
    GammaP,
    GammaQ,
    Log,
    Polygamma,
    Power,
    exponential,
    multiply,
    power,
)
from bayessym.algebra.symbols import parts, size, symbols

MOST_FUNCTIONS = 24  # a number made of more different functions does not get shorter by factoring
WRITTEN_BITS = 300_000  # a power is written out up to this size
WRITTEN_GAMMA = 10_000  # and a factorial up to this argument


def rising(start: fmpq, count: int) -> fmpq:
    """Return start (start + 1) … with `count` factors."""
    if count < 16:
        return math.prod((start + j for j in range(count)), start=fmpq(1))
    return rising(start, count // 2) * rising(start + count // 2, count - count // 2)


def align_gammas(expr: Expr, most: int = 12) -> Expr:
    """Write gamma functions whose arguments differ by small whole numbers through the least of them."""
    expr = spell_out(expr, Factorial | Choose | BetaFunction)
    families: dict[tuple[Expr, Expr], list[tuple[Expr, Gamma]]] = {}
    for node in parts(expr, Gamma):
        shift, rest = node.args[0].as_coeff_Add()
        families.setdefault((rest, shift % 1), []).append((shift, node))
    written: dict[Expr, Expr] = {}
    for (rest, fraction), members in families.items():
        least = fraction or S.One if rest is S.Zero else None
        for shift, node in sorted(members, key=lambda member: member[0]):
            if least is None or not 0 <= shift - least <= (most if rest is not S.Zero else WRITTEN_GAMMA):
                least = shift
            steps = int(shift - least)
            if rest is S.Zero:
                start = sqrt(pi) if least == S.Half else Gamma(least)
                written[node] = start * to_sympy(rising(to_fmpq(least), steps))
            else:
                written[node] = Mul(Gamma(rest + least), *(rest + least + j for j in range(steps)))
    return transform(expr, written.get) if written else expr


def finite_form(node: Expr, most: int = 300) -> Expr | None:
    """Return an incomplete gamma or beta function with whole shapes as the finite sum that it is."""
    if isinstance(node, GammaP | GammaQ) and node.args[0].is_Integer and 0 < node.args[0] <= most:
        n, z = node.args
        upper = exponential(-z) * Add(*(z**j / math.factorial(j) for j in range(n)))
        return upper if isinstance(node, GammaQ) else 1 - upper
    if not isinstance(node, BetaI) or not all(arg.is_Rational and arg > 0 for arg in node.args[:2]):
        return None
    a, b, z = node.args
    if a.is_Integer and (not b.is_Integer or a < b):
        mirrored = finite_form(BetaI(b, a, 1 - z), most)
        return None if mirrored is None else 1 - mirrored
    if not b.is_Integer or b > (most if not z.is_Rational else 20_000_000 // (bits(z) * int(a + b) + 1000)):
        return None
    if z.is_Rational:
        term = result = fmpq(1)
        for j in range(1, int(b)):
            term *= (to_fmpq(a) + j - 1) * (1 - to_fmpq(z)) / j
            result += term
        return multiply(power(z, a, WRITTEN_BITS), to_sympy(result))
    weights = [to_sympy(rising(to_fmpq(a), j) / math.factorial(j)) for j in range(int(b))]
    return Add(*(weight * z**a * (1 - z) ** j for j, weight in enumerate(weights)))


def _largest_term(expr: Expr) -> Bound:
    """Of two sums that are equal, the one with the smaller terms cancels less."""
    return max(max(bound, -bound) for term in Add.make_args(expr) for bound in interval_bounds(term))


def _write_out(node: Expr) -> Expr | None:
    if isinstance(node, Either):
        return min(node.args, key=_largest_term) if not symbols(node) else node.args[0]
    if isinstance(node, Log):
        return log(*node.args)
    if isinstance(node, Polygamma):
        return node.tabulated()
    if node.is_Mul or isinstance(node, Power):
        pairs = merged(powers(node))
        return multiply(
            *(exponential(e) if base is S.Exp1 else power(base, e, WRITTEN_BITS) for base, e in pairs.items())
        )
    if isinstance(node, log) and S.Exp1 in (factors := merged(powers(node.args[0]))):
        return factors.pop(S.Exp1) + log(product(factors.items()))
    if isinstance(node, log) and node.args[0].is_Rational and node.args[0] > 0 and bits(node.args[0]) < 40:
        counts = [fmpz(half).factor() for half in (node.args[0].p, node.args[0].q)]
        if (root := math.gcd(*(times for half in counts for _, times in half))) > 1:
            return root * log(node.args[0] ** Rational(1, root))
    return finite_form(node, 40 if not symbols(node) else 4)


def _pair_powers(expr: Expr) -> Expr | None:
    """b^a / c^a reads better as (b/c)^a."""
    if not expr.is_Mul:
        return None
    groups: dict[Expr, list[Expr]] = {}
    rest = []
    for base, exponent in merged(powers(expr)).items():
        if base is S.Exp1:
            rest.append((base, _factored(exponent)))
        elif symbols(exponent) and base.is_positive:
            flip = exponent.could_extract_minus_sign()
            groups.setdefault(-exponent if flip else exponent, []).append(1 / base if flip else base)
        else:
            rest.append((base, exponent))
    paired = []
    for exponent, bases in groups.items():
        base = Mul(*bases)
        top, bottom = base.as_numer_denom()
        paired.append(bottom**-exponent if top is S.One else base**exponent)
    result = Mul(product(rest), *paired)
    return result if size(result) <= size(expr) + 2 else None


def _factored(expr: Expr) -> Expr:
    if not expr.args or size(expr) > 1500:
        return expr
    try:
        field = Field([expr], most=300)
        if len(field.generators) > MOST_FUNCTIONS and not symbols(expr):
            return expr
        result = (Compactor(field) if symbols(expr) else field).expression(field.fraction(expr))
    except (TooLarge, ZeroDivisionError):
        return expr
    sums = [part for part in Mul.make_args(expr) if part.is_Add and not _is_rational_function(part)]
    if len(sums) == 1:
        front = Mul(*(part for part in Mul.make_args(expr) if part is not sums[0]))
        apart = _by_function(
            [front * term for term in sums[0].args]
        )  # a mean plus so many sds reads better than their common denominator
        if size(apart) <= size(result) + 4 * bool(symbols(expr)):
            return apart
    return result if size(result) <= 1.3 * size(expr) + 2 else expr


def _by_function(terms: list[Expr]) -> Expr:
    """Add up the terms of a sum that differ only by rational functions of the symbols."""
    groups: dict[Expr, list[Expr]] = {}
    for term in terms:
        weight, function = sift(Mul.make_args(term), _is_rational_function, binary=True)
        groups.setdefault(Mul(*function), []).append(Mul(*weight))
    return Add(*(function * _factored(Add(*weights)) for function, weights in groups.items()))


def _is_rational_function(expr: Expr) -> bool:
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return all(map(_is_rational_function, expr.args))
    return bool(expr.is_Rational or expr.is_Symbol)


def _factor_inside(node: Expr) -> Expr | None:
    if node.is_Pow and not node.exp.is_Integer and node.base.args:
        return power(_factored(node.base), node.exp)
    if node.args and not (node.is_Add or node.is_Mul or node.is_Pow) and not getattr(node, "bound", None):
        return node.func(*map(_factored, node.args))
    return None


def simplified(expr: Expr) -> Expr:
    """Return an equal expression that is short, with its numbers worked out."""
    if not expr.args or size(expr) > 200_000:
        return expr
    if integrals := parts(expr, DefiniteIntegral):  # integrals that are left stay just as they are
        stand_ins = {integral: Dummy(real=True) for integral in integrals}
        back = {new: old for old, new in stand_ins.items()}
        return _plain(expr.xreplace(stand_ins)).xreplace(back)
    plain = _plain(expr)
    if not plain.args or size(plain) > 1500:
        return plain
    result = transform(_factored(transform(plain, _factor_inside)), _pair_powers)
    return expr if _is_coefficients(expr) and size(expr) < 0.7 * size(result) else result


def _is_coefficients(expr: Expr) -> bool:
    """Whether a formula is only a product of binomial coefficients and beta functions of symbols."""
    bases = [base for base, _ in powers(expr) if not base.is_Rational]
    return all(isinstance(base, Choose | BetaFunction) and symbols(base) for base in bases)


def _plain(expr: Expr) -> Expr:
    return transform(align_gammas(expr), _write_out)
