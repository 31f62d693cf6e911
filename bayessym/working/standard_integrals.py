"""The integrals of a first course: antiderivatives, beta, gamma and Gaussian integrals, and three series."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeGuard

from sympy import Add, Dummy, Expr, Mul, S, exp, log, oo, pi, sqrt

from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, separate, substitute
from bayessym.algebra.simplification import align_gammas, simplified
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Choose,
    Factorial,
    Gamma,
    GammaP,
    Phi,
    exponential,
    log_slope,
)
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, parts, symbols
from bayessym.exact.beta_kernels import BetaKernel
from bayessym.exact.kernel_base import Kernel
from bayessym.exact.kernels import GammaKernel, NormalKernel
from bayessym.exact.one_variable import Summand
from bayessym.exact.range_splitting import Piece
from bayessym.exact.series import HypergeometricTerm
from bayessym.tree.displays import Why
from bayessym.tree.forms import (
    Between,
    Form,
    Frac,
    IntegralForm,
    Minus,
    Raised,
    StandIn,
    Times,
    defined,
    divided,
    kept,
    plain,
    raised,
    times,
)
from bayessym.working.formulas import collected, unconditional
from bayessym.working.legibility import MOST_TERMS

FEW_POWERS = 4  # of a polynomial that is multiplied out to be integrated


@dataclass(frozen=True)
class Move:
    """One term of an integral: `constant × ∫ integrand`, and the formula of that integral."""

    constant: Expr
    integral: Form
    formula: Form
    why: Why
    prepared: Why | None = None  # how the integrand came to its form


def moves_of(summand: Summand, x: Unknown) -> list[Move] | None:
    kernel, piece = summand.kernel, summand.piece
    limits = {x: (piece.lower, piece.upper)}
    constant, inside = separate(summand.term, {x})
    if isinstance(kernel, HypergeometricTerm):
        return _series(summand, kernel, IntegralForm(inside, [x], limits), constant)
    if x.discrete:
        return None
    found = antiderivative(inside, x)
    if found is not None and any(
        contains(substitute(found, {x: end}), UNDEFINED) for end in limits[x] if end.is_finite
    ):
        found = None
    if getattr(kernel, "c", S.One).is_negative and piece.upper is oo:  # exp(-b/x) does not vanish there
        found = None
    is_elementary = found is not None and (
        degree(inside, {x}) in (0, 1, 2)
        or not (_is_complete(kernel, piece) or _is_long_beta(kernel))
        or getattr(kernel, "a", None) == getattr(kernel, "c", 1)
        or isinstance(kernel, BetaKernel)
        and kernel.b == 1
    )
    if not is_elementary and _is_standard(kernel) and (moves := _by_kernel(summand, kernel, x, inside)):
        return moves
    if found is None:
        return None
    between = Between(found, x, piece.lower, piece.upper)
    if (shifted := _in_powers_of_one_base(inside, x)) is not None:
        primitive = Add(*(weight * rest * rest.base / ((rest.exp + 1) * rest.base.diff(x)) for weight, rest in shifted))
        between = Between(primitive, x, *limits[x])
        split = Add(*(Mul(weight, rest, evaluate=weight == 1) for weight, rest in shifted))
        return [Move(constant, IntegralForm(split, [x], limits), between, Why.ANTIDERIVATIVE, Why.SHIFT)]
    if degree(inside, {x}) is not None and found.is_Add and (spread := inside.expand()) != inside:
        return [Move(constant, IntegralForm(spread, [x], limits), between, Why.ANTIDERIVATIVE, Why.MULTIPLY_OUT)]
    return [Move(constant, IntegralForm(inside, [x], limits), between, Why.ANTIDERIVATIVE)]


def _in_powers_of_one_base(term: Expr, x: Unknown) -> list[tuple[Expr, Expr]] | None:
    """Write x (x - c)ⁿ as (x - c)ⁿ⁺¹ + c (x - c)ⁿ, where multiplying out would give many long terms."""
    base, n = (term / x).as_base_exp()
    if not base.is_Add or degree(base, {x}) != 1 or not (n.is_Integer and n > 2):
        return None
    slope = base.diff(x)
    return [(1 / slope, base ** (n + 1)), (-substitute(base, {x: S.Zero}) / slope, base**n)]


def _is_standard(kernel: Kernel | None) -> TypeGuard[Kernel]:
    if kernel is None or kernel.extra is not None:
        return False
    is_beta = isinstance(kernel, BetaKernel) and kernel.width == 1
    return isinstance(kernel, NormalKernel) or kernel.at_zero and (is_beta or isinstance(kernel, GammaKernel))


def _is_long_beta(kernel: Kernel | None) -> bool:
    """Whether multiplying out xᵃ⁻¹ (1 - x)ᵇ⁻¹ would give more terms than an incomplete beta function is worth."""
    return isinstance(kernel, BetaKernel) and kernel.a != 1 and kernel.b.is_Integer and kernel.b > FEW_POWERS


def _is_complete(kernel: Kernel | None, piece: Piece) -> bool:
    """Whether a range is the whole of a standard kernel's own."""
    whole = {NormalKernel: (-oo, oo), GammaKernel: (0, oo), BetaKernel: (0, 1)}.get(type(kernel))
    return _is_standard(kernel) and (piece.lower, piece.upper) == whole


def _by_kernel(summand: Summand, kernel: Kernel, x: Unknown, inside: Expr) -> list[Move] | None:
    """A polynomial times a standard kernel, one power at a time."""
    piece = summand.piece
    weights = coefficients(substitute(kernel.cofactor, {x: kernel.origin + x}), x)
    start, stop = (end if end.is_infinite else end - kernel.origin for end in (piece.lower, piece.upper))
    whole = Add(*(weight * unconditional(kernel.part(j, start, stop)[0]) for j, weight in weights.items()))
    if whole is S.Zero or len(weights) > MOST_TERMS:
        return None
    scale, moves = simplified(unconditional(summand.value) / whole), []
    for j, weight in sorted(weights.items()):
        if (found := STANDARD[type(kernel)](kernel, j, x, piece, inside)) is None:
            return None
        integrand, formula, why = found
        is_square = isinstance(kernel, NormalKernel) and (len(kernel.sources) > 1 or kernel.linear != 0)
        prepared = Why.SQUARE if is_square else Why.COLLECT if _terms_in_exponent(inside, x) > 1 else None
        moves.append(
            Move(scale * weight, IntegralForm(integrand, [x], {x: (piece.lower, piece.upper)}), formula, why, prepared)
        )
    return moves


def _terms_in_exponent(expr: Expr, x: Unknown) -> int:
    return sum(base is S.Exp1 and x in symbols(exponent) for base, exponent in powers(expr))


def _share(cdf: Callable[[Expr], Expr], lower: Expr, upper: Expr) -> Form:
    """F(upper) - F(lower), which is 1 over a whole range."""
    below, through = cdf(lower), cdf(upper)
    return through if below is S.Zero else Minus(through, below)


def _beta(kernel: BetaKernel, j: int, x: Unknown, piece: Piece, _: Expr) -> tuple[Expr, Form, Why]:
    """∫ x^(a-1) (1 - x)^(b-1) dx = B(a, b) I_x(a, b)."""
    a, b = kernel.a + j, kernel.b
    share = _share(lambda end: BetaI(a, b, end), piece.lower, piece.upper)
    return x ** (a - 1) * (1 - x) ** (b - 1), times(BetaFunction(a, b), share), Why.BETA_INTEGRAL


def _gamma(kernel: GammaKernel, j: int, x: Unknown, piece: Piece, inside: Expr) -> tuple[Expr, Form, Why] | None:
    """∫ x^(a-1) exp(-b x^c) dx = Γ(a/c) / (|c| b^(a/c)), times the share of a gamma distribution."""
    a, c = kernel.a + j, kernel.c
    b: Expr = Add(*(-exponent / x**c for base, exponent in powers(inside) if base is S.Exp1))  # its squares are kept
    has_other_bases = any(base is not S.Exp1 and x in symbols(exponent) for base, exponent in powers(inside))
    b = kernel.b if x in symbols(b) or has_other_bases else b
    if c != 1 and not _is_complete(kernel, piece):
        return None
    share = _share(lambda end: GammaP(a, end if end is oo else b * end), piece.lower, piece.upper) if c == 1 else S.One
    whole = divided(Gamma(a / c), times(abs(c), raised(b, a / c) if b != 1 else b))
    rate = defined(b, look=b, positive=True) if b.is_Add else b
    return x ** (a - 1) * exponential(-rate * x**c), times(whole, share), Why.GAMMA_INTEGRAL


def _normal(kernel: NormalKernel, j: int, x: Unknown, piece: Piece, _: Expr) -> tuple[Expr, Form, Why] | None:
    """With u = x - m, ∫ exp(-u²/(2v)) dx = √(2πv) Φ(u/√v), and ∫ u exp(-u²/(2v)) dx = -v exp(-u²/(2v))."""
    u, v = x - kernel.origin, kernel.variance
    bell = exponential(-(u**2) / (2 * kept(v)))
    if j == 1:
        return u * bell, Between(-v * bell, x, piece.lower, piece.upper), Why.GAUSSIAN_INTEGRAL
    if j > 1 and (j > 2 or not _is_complete(kernel, piece)):
        return None
    scale = kept(sqrt(v)) if symbols(piece.lower) or symbols(piece.upper) else sqrt(v)
    share = _share(lambda end: Phi(end if end.is_infinite else (end - kernel.origin) / scale), piece.lower, piece.upper)
    root = Raised(Times([2 * pi, v], not symbols(v)) if v != 1 else 2 * pi, S.Half)
    return u**j * bell, times(v if j else S.One, root, share), Why.GAUSSIAN_INTEGRAL


STANDARD: dict[type, Callable[..., tuple[Expr, Form, Why] | None]] = {
    BetaKernel: _beta,
    GammaKernel: _gamma,
    NormalKernel: _normal,
}


def _series(summand: Summand, series: HypergeometricTerm, written: IntegralForm, constant: Expr) -> list[Move] | None:
    if summand.piece.upper is not oo and series.last is oo or series.downs or len(series.ups) > 1:
        return None
    why = (
        Why.EXPONENTIAL_SERIES
        if not series.ups
        else Why.GEOMETRIC_SERIES
        if series.ups == (1,)
        else Why.BINOMIAL_SERIES
    )
    formula: Form = simplified(unconditional(summand.value) / constant)
    (x,), term, start = written.over, plain(summand.term / constant), summand.piece.lower
    if why is Why.BINOMIAL_SERIES or summand.piece.upper is not oo:
        return [Move(constant, written, formula, why)]
    first = substitute(term, {x: start})
    first = unconditional(first.xreplace({node: S.One for node in parts(first, Choose) if len(set(node.args)) == 1}))
    ratio = in_lowest_terms(collected(simplified(align_gammas(substitute(term, {x: x + 1}) / term))))
    if x not in symbols(ratio):  # the first term, over 1 less the ratio
        formula = Frac(first, Minus(S.One, ratio))
    elif x not in symbols(rate := in_lowest_terms(ratio * (x + 1 - start))) and start != 0:
        j = StandIn.on("j", S.Zero, oo, True)
        return [Move(constant * first, IntegralForm(rate**j / Factorial(j), [j]), exp(rate), why, Why.REINDEX)]
    return [Move(constant, written, formula, why)]


def antiderivative(expr: Expr, x: Unknown) -> Expr | None:
    """Integrate a sum of terms (a x + c)^n, x^n exp(b x) and x^(c-1) exp(b x^c), as a first course does."""
    try:
        is_whole = expr.is_Pow and (degree(expr, {x}) is None or degree(expr.base, {x}) == 1 and expr.exp > 2)
        terms = {expr: S.One} if is_whole else collect(expr, {x}, 2 * MOST_TERMS)
    except TooLarge:
        return None
    found = [one for monomial in terms if (one := _antiderivative(monomial, x)) is not None]
    if len(found) < len(terms):
        return None
    whole = Add(*(weight * one for weight, one in zip(terms.values(), found, strict=True)))
    if len(decays := whole.atoms(exp)) == 1 and all(
        term.has(exp) for term in Add.make_args(whole)
    ):  # one polynomial before it
        return (
            substitute(whole, dict.fromkeys(decays, S.One)).expand() * decays.pop() if x in symbols(*decays) else whole
        )
    return whole


def _antiderivative(term: Expr, x: Unknown) -> Expr | None:
    if term is S.One:
        return x
    exponentials = [factor for factor in Mul.make_args(term) if isinstance(factor, exp)]
    base, n = (term / Mul(*exponentials)).as_base_exp()
    n = S.Zero if base is S.One else n
    if not exponentials:
        if degree(base, {x}) != 1 or x in symbols(n) or symbols(n) and not (n + 1).is_nonzero:
            return None
        return (
            (log(base) if n == -1 else base ** (n + 1) / (n + 1)) / base.diff(x)
            if n != -1 or base.is_positive
            else None
        )
    exponent = Add(*(factor.args[0] for factor in exponentials))
    if base not in (x, S.One) or contains(exponent, exp | log):
        return None
    slope = in_lowest_terms(exponent.diff(x))
    if x not in symbols(ratio := in_lowest_terms(x**n / slope)):
        return ratio * exp(exponent)
    if x in symbols(slope) or not n.is_Integer or not 0 < n <= 3:
        return None
    return exp(exponent) * Add(*((-1) ** j * math.perm(n, j) * x ** (n - j) / slope ** (j + 1) for j in range(n + 1)))


def complete_terms(body: Expr, x: Unknown) -> list[Move]:
    """Multiply out the sums in a product, so that each term is a whole beta or gamma integral. 1 - x stays whole."""
    complement, is_beta = Dummy(positive=True), (x.lower, x.upper) == (0, 1)
    decay = Mul(*(factor for factor in Mul.make_args(body) if isinstance(factor, exp) and x in symbols(factor)))
    written, rate = (
        (body / decay).xreplace({1 - x: complement} if is_beta else {}),
        -in_lowest_terms(log_slope(decay, x)),
    )
    counts = [n for base, n in powers(written) if base.is_Add and symbols(base) & {x, complement}]
    is_gamma = (x.lower, x.upper) == (0, oo) and rate.is_positive and x not in symbols(rate)
    if x.discrete or not (is_gamma or complement in symbols(written) and decay is S.One):
        return []
    if not counts or not all(n.is_Integer and 0 < n < MOST_TERMS for n in counts):
        return []
    moves = []
    for monomial, weight in collect(written, {x, complement}).items():
        exponents = merged(powers(monomial))
        a, b = (exponents.pop(base, S.Zero) + 1 for base in (x, complement))
        if exponents.keys() - {S.One} or not (a.is_positive and b.is_positive):
            return []
        integral = IntegralForm(x ** (a - 1) * (1 - x) ** (b - 1) * exp(-rate * x), [x])
        formula = BetaFunction(a, b) if is_beta else divided(Gamma(a), raised(rate, a))
        why = Why.BETA_INTEGRAL if is_beta else Why.GAMMA_INTEGRAL
        moves.append(Move(weight * substitute(decay, {x: S.Zero}), integral, formula, why))
    return moves if len(moves) <= MOST_TERMS else []
