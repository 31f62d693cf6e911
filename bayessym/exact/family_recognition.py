"""Reading a named distribution, or the place of a maximum, off a density's kernel."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sympy import Add, Expr, Mul, S, oo

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Event, Larger, Less, Needs, Not, Smaller, largest, needing
from bayessym.algebra.guards import without_idle_guards
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, separate, substitute
from bayessym.algebra.signs import decided, nonnegative, positive
from bayessym.algebra.simplification import align_gammas, simplified
from bayessym.algebra.special import power
from bayessym.algebra.symbols import Unknown, contains, size, symbols, unknowns
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Mixture, Truncated
from bayessym.distributions.continuous import LogNormal, Normal
from bayessym.distributions.discrete import DiscreteUniform
from bayessym.distributions.multivariate import Bartlett, Dirichlet, InverseWishart, Multivariate, MvNormal, Wishart
from bayessym.exact.beta_kernels import BetaKernel, StudentKernel
from bayessym.exact.gaussian import factored, form_of
from bayessym.exact.kernel_base import Kernel
from bayessym.exact.kernels import GammaKernel, NormalKernel, PowerKernel
from bayessym.exact.one_variable import by_kernels, kernels_of, on_log_scale
from bayessym.exact.range_splitting import Piece, pieces, unroll
from bayessym.exact.series import series
from bayessym.exact.side_conditions import Declined
from bayessym.exact.term_shapes import shape, terms
from bayessym.model.factors import Factor


def name_of(density: Expr, x: Unknown) -> Distribution | None:
    """Return the distribution whose density is proportional to this one, if it has a name."""
    if not x.discrete and size(density) < 200:
        density = align_gammas(density)
    return _named(density, x) or (_named(without_idle_guards(density), x) if x.discrete else None)


def _named(density: Expr, x: Unknown) -> Distribution | None:
    try:
        inside = separate(density, {x})[1]
        found = [(piece, term) for piece in pieces(unroll(inside, x), x) for term in terms(piece.value, x)]
        if not 0 < len(found) <= 8 or any(piece.guard is not TRUE for piece, _ in found):
            return None
        named = [_name(term, piece, x).map(simplified) for piece, term in found]
        if len(set(named)) == 1:
            return named[0]
        masses = [one.value for one in by_kernels(x, [Factor(inside)]).summands]
        weights = [simplified(mass / Add(*masses)) for mass in masses]
        return Mixture(weights, named) if all(map(positive, weights)) else None
    except (Declined, TooLarge):
        return None


def _name(term: Expr, piece: Piece, x: Unknown) -> Distribution:
    """Name the distribution with one term for its kernel, truncated to the piece if its own support is wider."""
    if not x.discrete and piece.lower.is_nonnegative:  # then its powers come apart, and no kernel stops at a cut
        plain = Unknown.on(x.name, S.Zero, oo if piece.upper is oo or not nonnegative(1 - piece.upper) else S.One)
        term, x = substitute(term, {x: plain}), plain
    candidates = _discrete_families(term, piece, x) if x.discrete else _continuous_families(term, piece, x)
    for dist in filter(None, candidates):
        ends = dict(zip(("lower", "upper"), (piece.lower, piece.upper), strict=True))
        cut = {
            side: end
            for (side, end), own in zip(ends.items(), dist.support, strict=True)
            if in_lowest_terms(end - own) != 0 and end != own
        }
        if not cut:
            return dist
        is_density = all(decided(event) is TRUE for event, _ in dist.requirements())  # a cut kernel need not be one
        if is_density:
            return Truncated(dist, **ends)
    raise Declined


def _discrete_families(term: Expr, piece: Piece, x: Unknown) -> list[Distribution | None]:
    if x not in symbols(term):
        return [DiscreteUniform(piece.lower, piece.upper)] if piece.upper is not oo else []
    candidates = []
    for written, align in ((term, 0), (term, 12), (simplified(term), 0)):
        with suppress(Declined):
            found = series(written, x, piece.lower, align)
            if x not in symbols(found.cofactor):
                candidates.append(found.distribution())
    return candidates


def _continuous_families(term: Expr, piece: Piece, x: Unknown) -> list[Distribution | None]:
    candidates = [
        kernel.distribution(start, stop)
        for kernel, start, stop in kernels_of(shape(term, x, piece.lower, piece.upper))
        if x not in symbols(kernel.cofactor) and kernel.extra is None
    ]
    if not any(candidates) and (logged := on_log_scale(term, piece, x)) and isinstance(inner := _name(*logged), Normal):
        candidates.append(LogNormal(inner.mean, inner.sd))
    return candidates


def joint_name(density: Expr, xs: Sequence[Unknown], prior: Distribution | None) -> Multivariate | None:
    """Guess a vector's family from a few coefficients, and keep the guess only if the whole density agrees."""
    inside = separate(density, set(xs))[1]
    factors = merged(powers(inside))
    try:
        if isinstance(prior, Dirichlet):
            guess: Multivariate = Dirichlet([factors.get(base, S.Zero) + 1 for base in (*xs, 1 - Add(*xs))])
        elif isinstance(prior, Bartlett):
            guess = _wishart(factors, xs, prior.length)
        elif (
            factors.keys() == {S.Exp1}
            and degree(factors[S.Exp1], set(xs)) == 2
            and all(x.lower is -oo and x.upper is oo for x in xs)
        ):
            chain = factored(form_of(frozenset(xs), (factors[S.Exp1],)))
            means, covariance = chain.moments([{x: S.One} for x in xs])
            return MvNormal(
                list(map(chain.field.expression, means)), [list(map(chain.field.expression, row)) for row in covariance]
            )
        else:
            return None
        rebuilt: list[Expr] = []

        def draw(_: str, part: Distribution) -> Expr:
            rebuilt.append(part.density(xs[len(rebuilt)]))
            return xs[len(rebuilt) - 1]

        guess.build(draw)
        wanted = merged(powers(separate(Mul(*rebuilt), set(xs))[1]))
        agree = all(
            symbols(in_lowest_terms(factors.get(base, S.Zero) - wanted.get(base, S.Zero))).isdisjoint(xs)
            if base is S.Exp1
            else factors.get(base) == wanted.get(base) or base.is_integer
            for base in {*factors, *wanted}
        )
        edges = [{getattr(base, "gap", base) for base in side if isinstance(base, Event)} for side in (factors, wanted)]
        extra = edges[0] - edges[1]
        if not agree or extra:
            return None
        return (Wishart.of_inverse(guess.map(simplified)) if isinstance(prior, Wishart) else guess).map(simplified)
    except (TooLarge, ZeroDivisionError):
        return None


def _wishart(factors: dict[Expr, Expr], xs: Sequence[Unknown], size: int) -> InverseWishart:
    """The last row's variance v has the power -(df + size + 1)/2 and the exponent -t'St/(2v), for t = (-slopes, 1)."""
    variance, slopes = xs[-size], xs[len(xs) - size + 1 :][::-1]
    found = collect(
        in_lowest_terms(-2 * collect(factors.get(S.Exp1, S.Zero), {variance}).get(1 / variance, S.Zero)), set(slopes)
    )
    t = [*(-slope for slope in slopes), S.One]

    def entry(i: int, j: int) -> Expr:
        sign, monomial = (t[i] * t[j]).as_coeff_Mul()
        return found.get(monomial, S.Zero) * sign / (1 if i == j else 2)

    scale = [[entry(i, j) for j in range(size)] for i in range(size)]
    return InverseWishart(-2 * factors.get(variance, S.Zero) - size - 1, scale)


def peak_of(expr: Expr, x: Unknown) -> Expr | None:
    """Return where a single kernel is highest, whatever the other unknowns in it are.

    Where that formula only holds for some values of the symbols, it carries a `Needs` factor.
    """
    for kernel, start, stop in _single_kernels(expr, x):
        if not (peak := _peak(kernel, start)):
            continue
        u, condition = peak[0], decided(peak[1])
        if condition is FALSE:
            continue
        inside = (
            u if start in (0, -oo) and not isinstance(kernel, NormalKernel | StudentKernel) else largest([u, start])
        )
        inside = inside if stop == getattr(kernel, "width", oo) else largest([decided(inside), stop], Smaller)
        inside = decided(inside)
        if unknowns(inside) and contains(inside, Larger | Smaller):
            continue
        if condition is TRUE or (symbols(condition) and not unknowns(condition)):
            return needing(kernel.origin + kernel.side * inside, Needs(condition))
    return None


def poles_of(expr: Expr, x: Unknown) -> list[Expr]:
    """Return the ends at which a whole beta kernel is shown to be infinite, though its exponents hold symbols.

    A lone pole carries the `Needs` factor that the other end is none.
    """
    for kernel, start, stop in _single_kernels(expr, x):
        if isinstance(kernel, BetaKernel) and (start, stop) == (0, kernel.width):
            ends = [kernel.origin, kernel.origin + kernel.side * kernel.width]
            events = [decided(Less(n, S.One)) for n in (kernel.a, kernel.b)]
            others = Needs(All(*(Not(event) for event in events if event is not TRUE)))
            return [needing(end, others) for end, event in zip(ends, events, strict=True) if event is TRUE]
    return []


def _single_kernels(expr: Expr, x: Unknown) -> list[tuple[Kernel, Expr, Expr]]:
    """Return each kernel that is the whole of a product in x, with the range of its own variable."""
    try:
        found = pieces(unroll(separate(expr, {x})[1], x), x)
        if len(found) != 1 or found[0].guard is not TRUE:
            return []
        kernels = list(kernels_of(shape(found[0].value, x, found[0].lower, found[0].upper)))
    except (Declined, TooLarge):
        return []
    return [one for one in kernels if x not in symbols(one[0].cofactor) and one[0].extra is None]


def _peak(kernel: Kernel, start: Expr) -> tuple[Expr, Expr] | None:
    """Where the whole kernel is highest, and the event that it has its usual shape, with one peak."""
    if isinstance(kernel, NormalKernel):
        return S.Zero, Less(S.Zero, in_lowest_terms(1 / kernel.variance))
    if isinstance(kernel, StudentKernel):
        return S.Zero, Less(S.Zero, kernel.d)
    if isinstance(kernel, PowerKernel) and positive(start):
        return start, Less(kernel.a, S.One)
    if isinstance(kernel, GammaKernel):
        a, b, c = kernel.a, kernel.b, kernel.c
        rises = AtMost(S.One, a) if positive(c) else Less(a, S.One)
        return power(in_lowest_terms((a - 1) / (b * c)), 1 / c), All(Less(S.Zero, b), rises)
    if isinstance(kernel, BetaKernel):
        a, b = kernel.a, kernel.b
        return kernel.width * (a - 1) / (a + b - 2), All(AtMost(S.One, a), AtMost(S.One, b), Less(S(2), a + b))
    return None
