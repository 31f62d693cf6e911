"""Removing one variable: through its own distribution, or by recognising kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sympy import Add, Expr, Mul, S, exp, log, oo

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import DIVERGES, FALSE, TRUE, All, Bend, Event, If, Less, Needs, Some, keeping_needs
from bayessym.algebra.rational_functions import Field, coefficients
from bayessym.algebra.rewrite import (
    TooLarge,
    collect,
    degree,
    merged,
    powers,
    product,
    separate,
    spell_out,
    substitute,
    transform,
)
from bayessym.algebra.signs import assuming, decided, magnitude, nonnegative, positive
from bayessym.algebra.simplification import align_gammas
from bayessym.algebra.special import BetaFunction, Either, Gamma, Logistic, Sigmoid, StudentCdf, complement
from bayessym.algebra.symbols import (
    UNDEFINED,
    Kept,
    Quantity,
    Shared,
    Unknown,
    columns,
    contains,
    parts,
    size,
    symbols,
    unknowns,
)
from bayessym.distributions.base import Distribution, Range
from bayessym.exact.kernel_base import Kernel
from bayessym.exact.kernels import KERNELS
from bayessym.exact.range_splitting import Piece, pieces, unroll
from bayessym.exact.rule_steps import KernelIntegral, OwnLaw, SeriesSum, Termwise
from bayessym.exact.series import HypergeometricTerm, sum_term
from bayessym.exact.side_conditions import Declined, proved, termwise, unclamped
from bayessym.exact.term_shapes import Shape, shape, terms
from bayessym.model.factors import ASKED, Factor, Role

MOST_SUMMANDS = 64
MOST_DEGREE = 300  # of a polynomial beside a kernel
NEAR_ZERO = S.One / 10**30
FEW_PIECES = 4  # that are no polynomials, and may have any number of terms
MOST_LOGS = 4  # the highest power of a log that is integrated
SHORT_FORMULA = 200  # nodes, up to which gamma functions are aligned
POLYNOMIAL_TERMS = 6000  # of a polynomial that is integrated as one
MIXED_TERMS = 600  # the same, where its coefficients hold functions of other unknowns
COMPOSED_TERMS = 400  # the same, between ends that are sums or fractions
SHORT = 12  # a cofactor up to this degree is integrated a power at a time


@dataclass(frozen=True)
class Summand:
    """One term on one piece, the kernel that it has (if it is not simply a polynomial), and its integral."""

    piece: Piece
    term: Expr
    kernel: Kernel | HypergeometricTerm | None
    value: Expr
    converges: Expr


class Rescaled(Unknown):
    """A variable on another scale, which is not changed a second time."""


def role_of(factors: Sequence[Factor]) -> Role:
    return "query" if any(factor.role in ASKED for factor in factors) else "derived"


def by_own_distribution(x: Unknown, factors: Sequence[Factor]) -> OwnLaw:
    """Where nothing but ranges and low powers of x stand beside its density, its cdf and moments do the work.

    Needs: the distribution is proper, and each moment that is used exists, which is carried as a proviso.
    """
    own = [factor for factor in factors if factor.owner == x]
    if not own or own[0].dist is None or not own[0].dist.proper or x.values is not None:
        raise Declined
    dist, others = own[0].dist, [factor for factor in factors if factor.owner != x]
    if any(factor.owner is not None or factor.role == "likelihood" for factor in others):
        raise Declined
    found = pieces(unroll(Mul(*(factor.expr for factor in others)), x), x)
    total = Add(*(_expected(piece, x, dist) for piece in found))
    return OwnLaw((x,), factors, [Factor(total, role_of(factors))], found)


def _expected(piece: Piece, x: Unknown, dist: Distribution) -> Expr:
    """The mean of one piece: a constant on any range, or a polynomial on the whole support."""
    lower, upper = -oo if piece.lower == x.lower else piece.lower, oo if piece.upper == x.upper else piece.upper
    whole, order = lower is -oo and upper is oo, degree(piece.value, {x})
    if order is None or order > (SHORT if whole else 0):
        raise Declined
    if order == 0:
        with assuming([piece.guard]):
            return piece.guard * piece.value * (1 if whole else dist.probability(Range(lower, upper)))
    if order <= 2:
        return _by_mean_and_variance(piece, x, dist, order)
    summands = []
    for n, weight in coefficients(piece.value, x).items():
        if (moment := dist.moment(n)) is None:
            raise Declined
        summands.append(weight * moment)
    return piece.guard * Add(*summands)


def _by_mean_and_variance(piece: Piece, x: Unknown, dist: Distribution, order: int) -> Expr:
    """E f(x) = f(E x) + c Var x, where f is a line or a quadratic, and c is the coefficient of x²."""
    weights, mean = coefficients(piece.value, x), dist.expectation()
    variance = dist.variance() if order == 2 else S.Zero
    if mean is None or variance is None:
        raise Declined
    needs = dict.fromkeys(parts(mean + variance, Needs), S.One)
    if (needs or DIVERGES in symbols(mean + variance)) and unknowns(zero_event(weights.get(order, S.Zero))):
        raise Declined  # the moment that may not exist may not be needed either
    if DIVERGES in symbols(mean) | symbols(variance):
        return piece.guard * DIVERGES * _symbolic_size(weights.get(order, S.One))
    mean, variance = substitute(mean, needs), substitute(variance, needs)
    value = Mul(*needs) * (substitute(piece.value, {x: mean}) + weights.get(2, 0) * variance)
    return piece.guard * keeping_needs(value, needs)


def by_kernels(x: Unknown, factors: Sequence[Factor]) -> Termwise:
    """Cut the range where the formula changes, multiply out, and read a kernel or a series off each term.

    Needs: each term converges, which is carried as a proviso, and terms of both signs converge one by one.
    """
    outside, inside = separate(Mul(*(factor.expr for factor in factors)), {x})
    if not x.discrete and size(inside) < SHORT_FORMULA and contains(inside, BetaFunction | Gamma):
        inside = align_gammas(inside) if any(x in symbols(f) for f in parts(inside, BetaFunction | Gamma)) else inside
    hopeless = StudentCdf | Shared | Kept if x.discrete else StudentCdf | Shared | Kept | Gamma
    if x.values is not None or any(x in symbols(node) for node in parts(inside, hopeless)):
        raise Declined
    logistic = [link for link in _links(inside, x) if isinstance(link, Logistic)]
    if len(logistic) > 1 or any(map(columns, logistic)):
        raise Declined
    found = pieces(unroll(inside, x), x)
    hard = [piece for piece in found if degree(piece.value, {x}) is None]
    if len(hard) > FEW_PIECES and sum(len(terms(piece.value, x)) for piece in hard) > MOST_SUMMANDS:
        raise TooLarge(MOST_SUMMANDS)  # quadrature is quicker, and the formula would be of no use
    summands = [summand for piece in found for summand in _piece(piece, x)]
    total: Expr = Add(*(one.piece.guard * _value_of(one, x) for one in summands))
    doubtful = [one for one in summands if one.converges.args and one.piece.guard is TRUE]
    total = keeping_needs(total, (Needs(one.converges) for one in doubtful))
    if contains(total, UNDEFINED):
        raise Declined
    kind = SeriesSum if x.discrete else KernelIntegral
    return kind((x,), factors, [Factor(outside * total, role_of(factors))], summands)


def _value_of(summand: Summand, x: Unknown) -> Expr:
    value = summand.value * Needs(summand.converges)
    return value * _symbolic_size(separate(summand.term, {x})[0]) if summand.converges is FALSE else value


def _symbolic_size(weight: Expr) -> Expr:
    """A positive factor, but for the values of the symbols at which a weight is zero."""
    sizes = Add(*map(magnitude, collect(weight, unknowns(weight)).values()))
    return sizes if symbols(sizes) and not positive(sizes) else S.One


def _piece(piece: Piece, x: Unknown) -> list[Summand]:
    with assuming([piece.guard]):
        if DIVERGES in symbols(piece.value):
            if DIVERGES not in Mul.make_args(piece.value):
                raise Declined
            return [Summand(piece, piece.value, None, separate(piece.value, {x})[0], TRUE)]
        try:
            summands = [_term(term, piece, x) for term in terms(piece.value, x)]
        except TooLarge:  # another scale may need no expansion
            summands = [_term(piece.value, piece, x)]
        except Declined:
            written = terms(piece.value, x, finite_sums=True)
            if written == terms(piece.value, x):
                raise
            summands = [_term(term, piece, x) for term in written]
        termwise([one.term for one in summands], [one.converges for one in summands])
    return summands


def kernels_of(term: Shape) -> Iterator[tuple[Kernel, Expr, Expr]]:
    """Yield each kernel that fits, with the range of its own variable."""
    for kind in KERNELS:
        try:
            kernel = kind.match(term)
        except Declined:
            continue
        ends = [
            end * kernel.side if end.is_infinite else (end - kernel.origin) * kernel.side
            for end in (term.lower, term.upper)
        ]
        start, stop = ends[:: kernel.side]
        yield kernel, start, stop


def on_log_scale(term: Expr, piece: Piece, x: Unknown) -> tuple[Expr, Piece, Unknown] | None:
    """Return the term as one in y = log x, if it holds log x."""
    if log(x) not in parts(term, log) or not nonnegative(piece.lower) or isinstance(x, Rescaled):
        return None
    y = Rescaled.on(f"log {x.name}", -oo if piece.lower is S.Zero else log(piece.lower), log(piece.upper))
    term = substitute(term, {x: exp(y)}) * exp(y)
    return term, Piece(y.lower, y.upper, piece.guard, term), y


def _links(term: Expr, x: Unknown) -> list[Expr]:
    """The sigmoids of x in a term, but only one of f(z) and f(-z)."""
    found = [node for node in parts(term, Sigmoid) if x in symbols(node)]
    return [node for j, node in enumerate(found) if complement(node) not in found[:j]]


def on_natural_scale(term: Expr, piece: Piece, x: Unknown) -> tuple[Expr, Piece, Unknown] | None:
    """Return the term as one in y = f(a x + b), where f is its one sigmoid, or an exponential inside something."""
    inner = (node for base, n in powers(term) for node in parts(n if base is S.Exp1 else base, exp))
    links = _links(term, x) or [node for node in inner if x in symbols(node)][:1]
    if len(links) != 1 or isinstance(x, Rescaled) or unknowns(links[0]) != {x} or degree(links[0].args[0], {x}) != 1:
        return None
    link, line = links[0], coefficients(links[0].args[0], x)
    slope, shift = line.get(1, S.Zero), line.get(0, S.Zero)
    if not positive(slope) and not positive(-slope):
        return None
    side = 1 if positive(slope) else -1
    ends = [side * end if end.is_infinite else slope * end + shift for end in (piece.lower, piece.upper)]
    if isinstance(link, exp) and any(end.is_Rational and abs(end) > 3 for end in ends):
        return None  # the answer would hold exp(-exp(end)), which SymPy cannot put a sign to
    exponents = (part for base, n in powers(term) if base is S.Exp1 for part in Add.make_args(n))
    if isinstance(link, exp) and any((degree(part, {x}) or 0) > 1 for part in exponents):
        return None  # no kernel has both y and the square of log y in its exponent
    lower, upper = map(link.func, ends[::side])
    y = Rescaled.on("y", lower, upper)
    inverse = link.inverse(y) if isinstance(link, Sigmoid) else log(y)
    rate = 1 / (y * (1 - y)) if isinstance(link, Logistic) else inverse.diff(y)
    term = transform(substitute(term, {x: (inverse - shift) / slope}), _expanded_argument) * rate * side / slope
    return term, Piece(y.lower, y.upper, piece.guard, term), y


def _expanded_argument(node: Expr) -> Expr | None:
    return node.func(node.args[0].expand(log=False)) if isinstance(node, Sigmoid | exp) else None


def _term(term: Expr, piece: Piece, x: Unknown) -> Summand:
    """Integrate one term by the first way that works: a kernel, an antiderivative, or a change of scale."""
    if x.discrete:
        return Summand(piece, term, *sum_term(term, x, piece.lower, piece.upper))
    found = shape(term, x, piece.lower, piece.upper)
    finite = not (piece.lower.is_infinite or piece.upper.is_infinite)
    is_polynomial = finite and degree(term, {x}) is not None
    for kernel, start, stop in kernels_of(found):
        complete = start is S.Zero and stop == getattr(kernel, "width", None)
        plain = complete or (start.is_Rational and stop.is_Rational)
        if is_polynomial and ((degree(kernel.cofactor, {x}) or 0) > SHORT or not plain):
            break
        try:
            return Summand(piece, term, kernel, *_integral(kernel, found, start, stop))
        except Declined:
            continue
    if is_polynomial:
        return Summand(piece, term, None, _polynomial(term, x, piece.lower, piece.upper), TRUE)
    with suppress(Declined):
        return _with_logs(term, piece, x)
    with suppress(Declined):
        return _by_cases_of_start(term, piece, x)
    if changed := on_log_scale(term, piece, x) or on_natural_scale(term, piece, x):
        inner = _piece(*changed[1:])
        value, converges = Add(*(one.value for one in inner)), All(*(one.converges for one in inner))
        return Summand(piece, term, None, value, converges)
    raise Declined


def _by_cases_of_start(term: Expr, piece: Piece, x: Unknown) -> Summand:
    """A range that starts at max(0, d) has no finite start on the log scale unless d > 0, so take the two cases."""
    if log(x) not in parts(term, log) or (start := unclamped(piece.lower)) == piece.lower:
        raise Declined
    with assuming([is_inside := Less(S.Zero, start)]):
        inside = _term(term, replace(piece, lower=start), x)
    whole = _term(term, replace(piece, lower=S.Zero), x)
    proved(inside.converges, whole.converges)
    return Summand(piece, term, None, Bend(is_inside, inside.value, whole.value), TRUE)


def _with_logs(term: Expr, piece: Piece, x: Unknown) -> Summand:
    """A factor (log b)^n is the n-th derivative of b^t at t = 0.

    Needs: the integral with b^t is one formula for all t near 0, and converges there. If it does not, the log may
    yet vanish where it blows up.
    """
    orders, factors = {}, []
    for base, exponent in merged(powers(term)).items():
        if isinstance(base, log) and x in symbols(base) and exponent.is_Integer and 0 < exponent <= MOST_LOGS:
            t = Quantity("t", real=True)
            t.lower, t.upper = -NEAR_ZERO, NEAR_ZERO
            orders[t], base, exponent = int(exponent), base.args[0], t
        factors.append((base, exponent))
    if not orders:
        raise Declined
    inner = _term(product(factors), piece, x)
    value = spell_out(inner.value, Either)
    switches = [event for event in parts(value, Event) if not orders.keys().isdisjoint(symbols(event))]
    is_numeric = symbols(inner.converges) <= orders.keys() or unknowns(inner.converges)
    if switches or (is_numeric and inner.converges is not TRUE):
        raise Declined
    try:
        for t, order in orders.items():
            for _ in range(order):
                value = value.diff(t)
            value = substitute(value, {t: S.Zero})
    except NotImplementedError:
        raise Declined from None
    if contains(value, UNDEFINED):
        raise Declined
    value = transform(value, _log_or_zero)
    return Summand(piece, term, None, value, decided(substitute(inner.converges, dict.fromkeys(orders, S.Zero))))


def _log_or_zero(node: Expr) -> Expr | None:
    """Where symbols put an end of the range at a zero of b, its term b^a log b has the limit 0."""
    if not isinstance(node, log) or not symbols(node) or unknowns(node):
        return None
    return If(Some(*(zero_event(base) for base, _ in powers(node.args[0]))), S.Zero, node)


def _integral(kernel: Kernel, term: Shape, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    """Integrate a kernel times its cofactor, power by power. Return the value and the event that it converges."""
    x = term.x
    if (degree(kernel.cofactor, {x}) or 0) > MOST_DEGREE:
        raise TooLarge(MOST_DEGREE, "powers")
    weights = coefficients(substitute(kernel.cofactor, {x: kernel.origin + kernel.side * x}), x, most=MIXED_TERMS)
    found = {j: kernel.part(j, start, stop) for j in weights}
    converges = decided(All(*(condition for _, condition in found.values())))
    if converges is FALSE:  # but for values of the symbols at which every power that diverges has weight zero
        sizes = [_symbolic_size(weights[j]) for j, (_, condition) in found.items() if decided(condition) is FALSE]
        return S.One if not sizes or S.One in sizes else Add(*sizes), FALSE
    return term.constant * kernel.constant * Add(*(weights[j] * value for j, (value, _) in found.items())), converges


def _polynomial(term: Expr, x: Unknown, lower: Expr, upper: Expr) -> Expr:
    """Integrate a polynomial in x between two ends, by its antiderivative."""
    outside, inside = separate(term, {x})
    field = Field([x, inside, lower, upper], most=POLYNOMIAL_TERMS)
    if any(unknowns(generator) and generator.args for generator in field.generators):
        field.most = MIXED_TERMS  # no later rule will take this up, and quadrature is quicker on the factored form
    ratio = field.fraction(inside)
    antiderivative = ratio.top.integral(0)
    ends = [field.fraction(end) for end in (lower, upper)]
    has_fraction = not all(end.bottom.is_one() for end in ends)
    if len(antiderivative) > COMPOSED_TERMS and (has_fraction or any(len(end.top) > 1 for end in ends)):
        raise TooLarge(COMPOSED_TERMS)
    if has_fraction:
        written = field.polynomial(antiderivative) / field.polynomial(ratio.bottom)
        return outside * (substitute(written, {x: upper}) - substitute(written, {x: lower}))
    rest = field.ring.gens()[1:]
    difference = antiderivative.compose(ends[1].top, *rest) - antiderivative.compose(ends[0].top, *rest)
    if len(difference) > field.most:
        raise TooLarge(field.most)
    return outside * field.polynomial(difference) / field.polynomial(ratio.bottom)
