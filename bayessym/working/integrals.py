"""An integral or a sum, worked line by line: its limits, the standard integral that does it, and its value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sympy import Add, Dummy, Expr, Mul, S, exp, expand_multinomial, log, oo, pi, sqrt

from bayessym.algebra.events import TRUE, Bend, Event, conjuncts, is_numeric
from bayessym.algebra.field import coefficients, reduced
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, put, separate
from bayessym.algebra.signs import settle
from bayessym.algebra.special import (
    Area,
    BetaFunction,
    BetaI,
    Choose,
    Factorial,
    Gamma,
    GammaP,
    Incomplete,
    Phi,
    StudentCdf,
    exponential,
    log_slope,
)
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, size, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions.base import Range
from bayessym.exact.beta_kernels import BetaKernel
from bayessym.exact.kernel_base import Kernel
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
    by,
    defined,
    divided,
    kept,
    plain,
    plus,
    raised,
    times,
)
from bayessym.working.formulas import apart, collected, is_point, split_support, unconditional
from bayessym.working.sheet import Sheet, fits, fitting, is_arithmetic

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
    """A few terms, each a product of functions of one variable, with a standard integral for each of those."""
    mixed = [
        factor
        for factor in Mul.make_args(body)
        if len(unknowns(factor) & set(over)) > 1 and not isinstance(factor, exp)
    ]
    expanded = [
        Add.make_args(expand_multinomial(f, deep=False)) if (f.as_base_exp()[1] < MOST_TERMS) is S.true else (f,)
        for f in mixed
    ]
    if math.prod(map(len, expanded)) > MOST_TERMS // 2:
        return None
    products = [collected(body / Mul(*mixed) * Mul(*choice)) for choice in itertools.product(*expanded)]
    terms = [found for product in products if (found := _apart_in(sheet, product, over)) is not None]
    if len(terms) < len(products):
        return None
    whys = {move.why for _, moves in terms for move in moves}
    integrals = times(front, signed([(constant, by(*(move.integral for move in moves))) for constant, moves in terms]))
    if fits(integrals) or len(terms) == 1:
        chain.eq(fitting(integrals), Why.MULTIPLY_OUT if len(terms) > 1 else None)
    formulas = times(front, signed([(constant, by(*(move.formula for move in moves))) for constant, moves in terms]))
    chain.eq(fitting(formulas), whys.pop() if len(whys) == 1 else Why.STANDARD_INTEGRALS)
    return sheet.valuer.keeping_names(formulas)


def _apart_in(sheet: Sheet, term: Expr, over: Sequence[Unknown]) -> tuple[Expr, list[Move]] | None:
    """Split a product into a constant and one standard integral for each variable."""
    moves = []
    for x in over:
        term, own = apart(term, [x])
        if unknowns(plain(own)) & set(over) != {x} or any(x in symbols(plain(s)) for s in symbols(own) - {x}):
            return None
        own = plain(own, named=False)
        step = sheet.eliminator.attempt(by_kernels, x, [Factor(own)])
        if step is None or len(step.summands) != 1 or step.summands[0].piece.guard is not TRUE:
            return None
        if not (found := _move(step.summands[0], x)) or len(found) > 1:
            return None
        moves += found
        term *= found[0].constant * separate(own, {x})[0]
    return term, moves


def integral_form(body: Expr, over: Sequence[Unknown]) -> Form:
    """∫ body, with the limits that its indicators set."""
    formula, support = split_support(body)
    limits, over = {}, tuple(over)
    for x in reversed(over) if support is not TRUE else ():
        found = _pieces(support, x)
        if found and len(found) == 1 and found[0].value is S.One and (found[0].guard is TRUE or x != over[0]):
            limits[x], support = (found[0].lower, found[0].upper), found[0].guard
    is_bent = contains(formula, Bend)
    parts = (_pieces(body, over[0]) or []) if len(over) == 1 and (is_bent or not limits) else []
    if (0 if is_bent else 1) < len(parts) <= MOST_TERMS and all(piece.guard is TRUE for piece in parts):
        return plus([Integral(piece.value, over, {over[0]: (piece.lower, piece.upper)}) for piece in parts])
    return Integral(formula * support, over, limits or None)


def _pieces(expr: Expr, x: Unknown) -> list[Piece] | None:
    try:
        return pieces(plain(expr, named=False), x) if x.values is None else None
    except (Declined, TooLarge):
        return None


def signed(terms: Sequence[tuple[Expr, Form]]) -> Form:
    """A sum of constants times formulas, with a minus sign where a constant is negative."""
    shown: list[Form] = []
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
    points = (is_point(event, x) for event in conjuncts(split_support(own)[1])) if x.discrete and not is_open else ()
    if (at := next((at for at in points if at is not None and at.is_integer), None)) is not None:
        line(value := settle(put(own, {x: at}) * Range(x.lower, x.upper).holds(at)), Why.ONE_TERM)
        return value
    step = sheet.eliminator.attempt(by_kernels, x, [Factor(own)])
    if step is None:
        return None
    constant, summands = separate(own, {x})[0], step.summands
    value = unconditional(step.outputs[0].expr)
    if each := _beta_terms(own, x) or _gamma_terms(own, x):
        line(signed([(move.constant, move.integral) for move in each]), Why.MULTIPLY_OUT)
        line(signed([(move.constant, move.formula) for move in each]), each[0].why)
        return tidy(value)
    moves = [_move(one, x) for one in summands] if len(summands) <= MOST_TERMS else [None]
    if None not in moves and moves and all(one.piece.guard is TRUE for one in summands):
        each = [move for group in moves for move in group or ()]
        prepared = Why.MULTIPLY_OUT if len(each) > len({one.piece for one in summands}) else each[0].prepared
        if len(each) <= MOST_TERMS:
            if prepared is not None:
                line(signed([(constant * move.constant, move.integral) for move in each]), prepared)
            line(signed([(constant * move.constant, move.formula) for move in each]), each[0].why)
            if (
                symbols(value)
                and len(each) == 1
                and each[0].why in (Why.GAMMA_INTEGRAL, Why.GAUSSIAN_INTEGRAL)
                and is_arithmetic(each[0].formula)
            ):
                return constant * each[0].constant * sheet.valuer.keeping_names(each[0].formula)
            return shortest(value) if symbols(value) and each[0].why is not Why.ANTIDERIVATIVE else tidy(value)
    value = value if contains(value, Incomplete | Phi | StudentCdf) and fits(value) else tidy(value)
    if not is_numeric(value) or contains(value, Incomplete | Phi | StudentCdf):
        line(
            piecewise(value),
            Why.INCOMPLETE if contains(value, Incomplete) else Why.SUM if x.discrete else Why.INTEGRATE,
        )
    return value


def _beta_terms(body: Expr, x: Unknown) -> list[Move]:
    """Multiply out a product of sums with x and 1 - x each kept whole, so that every term is a beta integral."""
    complement = Dummy(positive=True)
    written = body.xreplace({1 - x: complement})
    sums = [base for base, _ in powers(written) if base.is_Add and symbols(base) & {x, complement}]
    if x.discrete or (x.lower, x.upper) != (0, 1) or not sums or complement not in symbols(written):
        return []
    if any(base.is_Add and not (n.is_Integer and 0 < n < MOST_TERMS) for base, n in powers(written)):
        return []
    moves = []
    for monomial, weight in collect(written, {x, complement}).items():
        exponents = merged(powers(monomial))
        a, b = (exponents.pop(base, S.Zero) + 1 for base in (x, complement))
        if exponents.keys() - {S.One} or not (a.is_positive and b.is_positive):
            return []
        moves.append(
            Move(weight, Integral(x ** (a - 1) * (1 - x) ** (b - 1), [x]), BetaFunction(a, b), Why.BETA_INTEGRAL)
        )
    return moves if len(moves) <= MOST_TERMS else []


def _gamma_terms(body: Expr, x: Unknown) -> list[Move]:
    """Multiply out a polynomial that stands before x^(a-1) exp(-b x), so that every term is a gamma integral."""
    decay = Mul(*(factor for factor in Mul.make_args(body) if isinstance(factor, exp)))
    sums = [(base, n) for base, n in powers(body / decay) if base.is_Add and x in symbols(base)]
    if x.discrete or (x.lower, x.upper) != (0, oo) or not sums or not (b := -reduced(log_slope(decay, x))).is_positive:
        return []
    if x in symbols(b) or any(
        degree(base, {x}) is None or not (n.is_Integer and 0 < n < MOST_TERMS) for base, n in sums
    ):
        return []
    moves = []
    for monomial, weight in collect(body / decay, {x}).items():
        base, n = (x, S.Zero) if monomial is S.One else monomial.as_base_exp()
        if base != x or not (n + 1).is_positive:
            return []
        integral, formula = Integral(monomial * exp(-b * x), [x]), divided(Gamma(n + 1), raised(b, n + 1))
        moves.append(Move(weight * put(decay, {x: S.Zero}), integral, formula, Why.GAMMA_INTEGRAL))
    return moves if len(moves) <= MOST_TERMS else []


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
    found = antiderivative(inside, x)
    if found is not None and any(contains(put(found, {x: end}), UNDEFINED) for end in limits[x] if end.is_finite):
        found = None
    is_elementary = found is not None and (
        degree(inside, {x}) in (0, 1, 2) or not _is_complete(kernel, piece) or getattr(kernel, "a", None) == 1
    )
    if not is_elementary and _is_standard(kernel) and (moves := _by_kernel(summand, x, inside)):
        return moves
    if found is None:
        return None
    between = Between(found, x, piece.lower, piece.upper)
    if degree(inside, {x}) is not None and found.is_Add and (spread := inside.expand()) != inside:
        return [Move(constant, Integral(spread, [x], limits), between, Why.ANTIDERIVATIVE, Why.MULTIPLY_OUT)]
    return [Move(constant, Integral(inside, [x], limits), between, Why.ANTIDERIVATIVE)]


def _is_standard(kernel: Kernel | None) -> bool:
    if kernel is None or kernel.rider is not None:
        return False
    is_beta = isinstance(kernel, BetaKernel) and kernel.width == 1
    return isinstance(kernel, NormalKernel) or kernel.at_zero and (is_beta or isinstance(kernel, GammaKernel))


def _is_complete(kernel: Kernel | None, piece: Piece) -> bool:
    """Whether a range is the whole of a standard kernel's own."""
    whole = {NormalKernel: (-oo, oo), GammaKernel: (0, oo), BetaKernel: (0, 1)}.get(type(kernel))
    return _is_standard(kernel) and (piece.lower, piece.upper) == whole


def _by_kernel(summand: Summand, x: Unknown, inside: Expr) -> list[Move] | None:
    """A polynomial times a standard kernel, one power at a time."""
    kernel, piece = summand.kernel, summand.piece
    weights = coefficients(put(kernel.cofactor, {x: kernel.origin + x}), x)
    start, stop = (end if end.is_infinite else end - kernel.origin for end in (piece.lower, piece.upper))
    whole = Add(*(weight * unconditional(kernel.part(j, start, stop)[0]) for j, weight in weights.items()))
    if whole is S.Zero or len(weights) > MOST_TERMS:
        return None
    scale, moves = tidy(unconditional(summand.value) / whole), []
    for j, weight in sorted(weights.items()):
        if (found := STANDARD[type(kernel)](kernel, j, x, piece, inside)) is None:
            return None
        integrand, formula, why = found
        is_square = isinstance(kernel, NormalKernel) and (len(kernel.sources) > 1 or kernel.linear != 0)
        prepared = Why.SQUARE if is_square else Why.COLLECT if _terms_in_exponent(inside, x) > 1 else None
        moves.append(
            Move(scale * weight, Integral(integrand, [x], {x: (piece.lower, piece.upper)}), formula, why, prepared)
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
    b = Add(*(-exponent / x**c for base, exponent in powers(inside) if base is S.Exp1))  # with its squares kept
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
    if None in found:
        return None
    whole = Add(*(weight * one for weight, one in zip(terms.values(), found, strict=True)))
    if len(decays := whole.atoms(exp)) == 1 and all(
        term.has(exp) for term in Add.make_args(whole)
    ):  # one polynomial before it
        return put(whole, dict.fromkeys(decays, S.One)).expand() * decays.pop() if x in symbols(*decays) else whole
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
    slope = reduced(exponent.diff(x))
    if x not in symbols(ratio := reduced(x**n / slope)):
        return ratio * exp(exponent)
    if x in symbols(slope) or not n.is_Integer or not 0 < n <= 3:
        return None
    return exp(exponent) * Add(*((-1) ** j * math.perm(n, j) * x ** (n - j) / slope ** (j + 1) for j in range(n + 1)))
