"""An integral or a sum, worked line by line: its limits, the standard integral that does it, and its value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, exp, log, oo, pi

from bayessym.algebra.events import TRUE, Event, is_numeric
from bayessym.algebra.field import coefficients, reduced
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, put, separate
from bayessym.algebra.signs import settle
from bayessym.algebra.special import (
    Area,
    BetaFunction,
    Choose,
    Factorial,
    Gamma,
    Incomplete,
    Phi,
    StudentCdf,
    exponential,
)
from bayessym.algebra.symbols import Unknown, contains, size, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions.base import Range
from bayessym.exact.beta_kernels import BetaKernel
from bayessym.exact.kernels import GammaKernel, NormalKernel
from bayessym.exact.pieces import Piece, pieces
from bayessym.exact.series import Series
from bayessym.exact.side_conditions import Declined
from bayessym.exact.single import Summand, by_kernels
from bayessym.model.factors import Factor
from bayessym.model.variables import domain
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    Between,
    Cases,
    Form,
    Integral,
    Minus,
    Raised,
    Times,
    applied,
    by,
    defined,
    kept,
    plain,
    plus,
    times,
)
from bayessym.working.formulas import apart, split_support, unconditional
from bayessym.working.sheet import Sheet, fits, fitting

MOST_ADDED = 10**4  # terms of a finite sum that are added one by one
MOST_TERMS = 8  # that are each given their own integral, or written out of a sum


@dataclass(frozen=True)
class Move:
    """One term of an integral: `constant × ∫ integrand`, and the formula of that integral."""

    constant: Expr
    integral: Form
    formula: Form
    why: Why
    prepared: Why | None = None  # how the integrand came to its form


def integrate(
    sheet: Sheet, chain: Chain, body: Expr, over: Sequence[Unknown], why: Why | None, proportional: bool = False
) -> Expr:
    """Append the lines that take ∫ body to its value, which is returned and is not yet shown."""
    front, inner = apart(body, over)
    first = fitting(signed([(front, integral_form(inner, over))]))
    (chain.prop if proportional else chain.eq)(first, why)
    if len(over) > 1 and (value := _side_by_side(sheet, chain, front, inner, over)) is not None:
        return value
    left = list(over)
    while left:
        for x in reversed(left):
            outer, own = apart(inner, [x])
            if (value := _one_variable(sheet, chain, front, outer, own, x, [y for y in left if y != x])) is not None:
                left.remove(x)
                constant, inner = apart(outer * value, left)
                front *= constant
                break
        else:
            return front * sheet.eliminator.resolve(Area(plain(inner), *left))
        if left and fits(form := signed([(front, integral_form(inner, left))])):
            chain.eq(form)
    return unconditional(front * inner)


def _side_by_side(sheet: Sheet, chain: Chain, front: Expr, body: Expr, over: Sequence[Unknown]) -> Expr | None:
    """An integrand that is a product of functions of one variable each, with a standard integral for each."""
    moves, values = [], []
    for x in over:
        body, own = apart(body, [x])
        step = (
            None
            if unknowns(plain(own)) & set(over) != {x}
            else sheet.eliminator.attempt(by_kernels, x, [Factor(plain(own, named=False))])
        )
        found = _move(step.summands[0], x) if step is not None and len(step.summands) == 1 else None
        if not found or len(found) > 1 or step.summands[0].piece.guard is not TRUE:
            return None
        moves += found
        front *= found[0].constant * separate(plain(own, named=False), {x})[0]
        values.append(sheet.valuer.keeping_names(found[0].formula))
    chain.eq(fitting(times(front, by(*(move.integral for move in moves)))))
    chain.eq(
        times(front, by(*(move.formula for move in moves))),
        moves[0].why if len({move.why for move in moves}) == 1 else None,
    )
    return front * Mul(*values)


def integral_form(body: Expr, over: Sequence[Unknown]) -> Form:
    """∫ body, with the limits that its indicators set."""
    formula, support = split_support(body)
    limits, over = {}, tuple(over)
    for x in reversed(over) if support is not TRUE else ():
        found = _pieces(support, x)
        if found and len(found) == 1 and found[0].value is S.One and (found[0].guard is TRUE or x != over[0]):
            limits[x], support = (found[0].lower, found[0].upper), found[0].guard
    if len(over) == 1 and not limits and 1 < len(found := _pieces(body, over[0]) or ()) <= MOST_TERMS:
        if all(piece.guard is TRUE for piece in found):
            return plus([Integral(piece.value, over, {over[0]: (piece.lower, piece.upper)}) for piece in found])
    return Integral(formula * support, over, limits or None)


def _pieces(expr: Expr, x: Unknown) -> list[Piece] | None:
    try:
        return pieces(plain(expr, named=False), x) if x.values is None else None
    except (Declined, TooLarge):
        return None


def signed(terms: Sequence[tuple[Expr, Form]]) -> Form:
    """A sum of constants times formulas, with a minus sign where a constant is negative."""
    shown = []
    for constant, form in terms:
        if isinstance(form, Expr) and form.could_extract_minus_sign() and constant in (1, -1) and shown:
            constant, form = -constant, -form
        is_negative = constant.could_extract_minus_sign()
        term = times(-constant if is_negative else constant, form)
        shown.append(Minus(None, term) if is_negative else term)
    return plus(shown if not isinstance(shown[0], Minus) else sorted(shown, key=lambda term: isinstance(term, Minus)))


def _one_variable(
    sheet: Sheet, chain: Chain, front: Expr, outer: Expr, own: Expr, x: Unknown, rest: Sequence[Unknown]
) -> Expr | None:
    """Do the integral over x, inside those over the `rest`. Return None if it has no closed form."""

    def line(form: Form, why: Why | None) -> None:
        whole = times(front, Integral(times(outer, form), rest)) if rest else times(front * outer, form)
        if fits(whole):
            chain.eq(whole, why)

    is_open = any(x in symbols(plain(s)) for s in symbols(own) - {x})
    own = plain(own, named=is_open)
    if (listed := _listed(own, x)) is not None:
        terms = [(at, value) for at in listed if (value := settle(put(own, {x: at}))) is not S.Zero]
        if len(terms) <= MOST_TERMS and not is_open:
            line(plus(sheet.column([value for _, value in terms])), None)
        return tidy(sheet.eliminator.resolve(Add(*(value for _, value in terms))))
    step = sheet.eliminator.attempt(by_kernels, x, [Factor(own)])
    if step is None:
        return None
    constant, summands = separate(own, {x})[0], step.summands
    value = unconditional(step.outputs[0].expr)
    moves = [_move(one, x) for one in summands] if len(summands) <= MOST_TERMS else [None]
    if None not in moves and moves and all(one.piece.guard is TRUE for one in summands):
        each = [move for group in moves for move in group]
        prepared = Why.MULTIPLY_OUT if len(each) > len({one.piece for one in summands}) else each[0].prepared
        if len(each) <= MOST_TERMS:
            if prepared is not None:
                line(signed([(constant * move.constant, move.integral) for move in each]), prepared)
            line(signed([(constant * move.constant, move.formula) for move in each]), each[0].why)
            if symbols(value) and len(each) == 1 and each[0].why in (Why.GAMMA_INTEGRAL, Why.GAUSSIAN_INTEGRAL):
                return constant * each[0].constant * sheet.valuer.keeping_names(each[0].formula)
            return shortest(value) if symbols(value) and each[0].why is not Why.ANTIDERIVATIVE else tidy(value)
    value = value if contains(value, Incomplete | Phi | StudentCdf) and fits(value) else tidy(value)
    if not is_numeric(value) or contains(value, Incomplete | Phi | StudentCdf):
        line(
            piecewise(value),
            Why.INCOMPLETE if contains(value, Incomplete) else Why.SUM if x.discrete else Why.INTEGRATE,
        )
    return value


def _listed(term: Expr, x: Unknown) -> list[Expr] | None:
    """The values of a discrete variable at which a term is not zero, if they can be added one by one."""
    is_alone = unknowns(term) <= {x}
    if x.values is not None or (x.count is not None and x.count <= (MOST_ADDED if is_alone else MOST_TERMS)):
        return [*map(to_sympy, domain(x))]
    found = _pieces(split_support(term)[1], x) if x.discrete else None
    if not found or any(piece.guard is not TRUE or not (piece.upper - piece.lower).is_Integer for piece in found):
        return None
    if sum(piece.upper - piece.lower + 1 for piece in found) > (MOST_ADDED if is_alone else MOST_TERMS):
        return None
    return [piece.lower + j for piece in found for j in range(piece.upper - piece.lower + 1)]


def shortest(expr: Expr) -> Expr:
    """Tidy a formula, unless that spells its factorials as gamma functions or makes it longer."""
    tidied = tidy(expr)
    return (
        expr if size(tidied) > size(expr) or contains(tidied, Gamma) and contains(expr, Factorial | Choose) else tidied
    )


def piecewise(expr: Expr) -> Form:
    """Write a formula that changes with one variable as its cases."""
    if len(held := unknowns(expr)) != 1 or not contains(expr, Event):
        return expr
    (x,) = held
    found = _pieces(expr, x)
    if not found or len(found) > MOST_TERMS or any(piece.guard is not TRUE for piece in found):
        return expr
    if len(found) == 1 and (found[0].lower, found[0].upper) == (x.lower, x.upper):
        return shortest(found[0].value)
    return Cases([(shortest(piece.value), range_event(x, piece.lower, piece.upper)) for piece in found])


def range_event(x: Unknown, lower: Expr, upper: Expr) -> Expr:
    return Range(lower, upper, False, not x.discrete).holds(x)


def _move(summand: Summand, x: Unknown) -> list[Move] | None:
    kernel, piece = summand.kernel, summand.piece
    limits = {x: (piece.lower, piece.upper)}
    constant, inside = separate(summand.term, {x})
    if isinstance(kernel, Series):
        return _series(summand, kernel, Integral(inside, [x], limits), constant)
    if x.discrete:
        return None
    standard = _standard(kernel, piece.lower, piece.upper) if kernel is not None and kernel.rider is None else None
    is_polynomial = degree(inside, {x}) is not None
    if standard and (isinstance(kernel, NormalKernel) or not is_polynomial or degree(inside, {x}) > 2):
        return _by_kernel(summand, x, inside, standard)
    if (found := antiderivative(inside, x)) is not None:
        between = Between(found, x, piece.lower, piece.upper)
        return [Move(constant, Integral(inside, [x], limits), between, Why.ANTIDERIVATIVE)]
    return None


def _standard(kernel: object, lower: Expr, upper: Expr) -> Why | None:
    """Which of the three complete integrals a kernel has on a range."""
    if isinstance(kernel, NormalKernel) and (lower, upper) == (-oo, oo):
        return Why.GAUSSIAN_INTEGRAL
    if isinstance(kernel, GammaKernel) and kernel.at_zero and (lower, upper) == (0, oo):
        return Why.GAMMA_INTEGRAL
    if isinstance(kernel, BetaKernel) and kernel.at_zero and (lower, upper, kernel.width) == (0, 1, 1):
        return Why.BETA_INTEGRAL
    return None


def _by_kernel(summand: Summand, x: Unknown, inside: Expr, why: Why) -> list[Move] | None:
    """∫ x^(a-1) (1-x)^(b-1) = B(a, b), ∫ x^(a-1) exp(-b x^c) = Γ(a/c)/(|c| b^(a/c)), ∫ exp(-u²/(2v)) = √(2πv)."""
    kernel, piece = summand.kernel, summand.piece
    weights = coefficients(put(kernel.cofactor, {x: kernel.origin + x}), x)
    start, stop = (end if end.is_infinite else end - kernel.origin for end in (piece.lower, piece.upper))
    values = {j: unconditional(kernel.part(j, start, stop)[0]) for j in weights}
    whole = Add(*(weights[j] * value for j, value in values.items()))
    if whole is S.Zero or len(weights) > MOST_TERMS:
        return None
    scale, moves = tidy(unconditional(summand.value) / whole), []
    for j, weight in sorted(weights.items()):
        if isinstance(kernel, BetaKernel):
            a = kernel.a + j
            integrand, formula = x ** (a - 1) * (1 - x) ** (kernel.b - 1), BetaFunction(a, kernel.b)
        elif isinstance(kernel, GammaKernel):
            a, c = kernel.a + j, kernel.c
            b = Add(*(-exponent / x**c for base, exponent in powers(inside) if base is S.Exp1))  # with its squares kept
            b = kernel.b if x in symbols(b) else b
            integrand = x ** (a - 1) * exponential(-(defined(b, look=b, positive=True) if b.is_Add else b) * x**c)
            formula = (
                applied(lambda s, t, r, c=c: Gamma(s) / (abs(c) * r**t), a / c, a / c, b)
                if b != 1
                else Gamma(a / c) / abs(c)
            )
        elif j == 0:
            integrand = exponential(-((x - kernel.origin) ** 2) / (2 * kept(kernel.variance)))
            formula = Raised(Times([2 * pi, kernel.variance], not symbols(kernel.variance)), S.Half)
        else:
            return None
        is_square = isinstance(kernel, NormalKernel) and (len(kernel.sources) > 1 or kernel.linear != 0)
        prepared = (
            Why.SQUARE
            if is_square
            else Why.COLLECT
            if contains(inside, exp) and plain(integrand) != plain(inside)
            else None
        )
        moves.append(
            Move(scale * weight, Integral(integrand, [x], {x: (piece.lower, piece.upper)}), formula, why, prepared)
        )
    return moves


def _series(summand: Summand, series: Series, written: Form, constant: Expr) -> list[Move] | None:
    if summand.piece.upper is not oo and series.last is oo or series.downs or len(series.ups) > 1:
        return None
    why = (
        Why.EXPONENTIAL_SERIES
        if not series.ups
        else Why.GEOMETRIC_SERIES
        if series.ups == (1,)
        else Why.BINOMIAL_SERIES
    )
    return [Move(constant, written, tidy(unconditional(summand.value) / constant), why)]


def antiderivative(expr: Expr, x: Unknown) -> Expr | None:
    """Integrate a sum of terms (a x + c)^n, x^n exp(b x) and x^(c-1) exp(b x^c), as a first course does."""
    try:
        terms = (
            collect(expr, {x}, 2 * MOST_TERMS) if degree(expr, {x}) is not None or not expr.is_Pow else {expr: S.One}
        )
    except TooLarge:
        return None
    found = [_antiderivative(monomial, x) for monomial in terms]
    return None if None in found else Add(*(weight * one for weight, one in zip(terms.values(), found, strict=True)))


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
    slope = reduced(exponent.diff(x))
    if x not in symbols(ratio := reduced(x**n / slope)):
        return ratio * exp(exponent)
    if x in symbols(slope) or not n.is_Integer or not 0 < n <= 3:
        return None
    return exp(exponent) * Add(*((-1) ** j * math.perm(n, j) * x ** (n - j) / slope ** (j + 1) for j in range(n + 1)))
