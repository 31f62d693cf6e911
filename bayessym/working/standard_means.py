"""Means that a textbook quotes: of a log, of an exponential, of a truncated or clipped normal, and of vectors."""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, exp, log, oo, pi, sqrt

from bayessym.algebra.events import (
    Larger,
    Smaller,
)
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import Phi, Polygamma
from bayessym.algebra.symbols import Unknown, symbols
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Truncated
from bayessym.distributions.continuous import Beta, Gamma, InverseGamma, Normal
from bayessym.distributions.multivariate import Dirichlet, InverseWishart, MvNormal, Wishart
from bayessym.model.variables import Matrix, container_of
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    Defined,
    Family,
    Filled,
    Form,
    Frac,
    Minus,
    Plus,
    StandIn,
    Times,
    applied,
    defined,
    divided,
    plain,
    raised,
    times,
)
from bayessym.working.formulas import (
    in_letters,
)
from bayessym.working.legibility import fitting
from bayessym.working.sheet import Law, Sheet, cited

Averaged = tuple[Expr, st.Step]  # a mean, and the step that would introduce its chain


def special_mean(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged | None:
    """Append the formula for E[g], if g and the named distribution of its one variable are a standard pair."""
    x, dist = law.xs[0], law.family
    if isinstance(dist, Truncated) and isinstance(dist.dist, Normal) and g == x:
        return _truncated_normal_mean(sheet, chain, dist)
    is_extreme = isinstance(g, Larger | Smaller) and all(degree(e, {x}) in (0, 1) for e in g.args[1:])
    if isinstance(dist, Normal) and is_extreme:
        return _normal_extreme(sheet, chain, g, law)
    return _log_moment(sheet, chain, g, law) or _exponential_moment(sheet, chain, g, law)


def vector_moment(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged | None:
    if (form := _vector_formula(law, g)) is None:
        return None
    chain.eq(form, *cited(law.source))
    steps: dict[type, type[st.Displayed]] = {
        Dirichlet: st.DirichletMean if degree(g, set(law.xs)) == 1 else st.DirichletMoment,
        InverseWishart: st.WishartMean,
        Wishart: st.PrecisionMean,
    }
    return sheet.worked_out(form), steps.get(type(law.dist), st.ReadOff)(chain)


def _vector_formula(law: Law, g: Expr) -> Form | None:
    """Low moments of a normal vector, a Dirichlet vector or an inverse Wishart matrix."""
    dist, xs = law.dist, law.xs
    if isinstance(dist, InverseWishart | Wishart) and isinstance(whole := container_of(xs[0]), Matrix):
        scales = [dist.scale[i][j] for i, row in enumerate(whole) for j, x in enumerate(elements(row)) if x == g]
        if scales and isinstance(dist, Wishart):
            return Times([dist.df, scales[0]])
        return Frac(scales[0], Minus(Minus(dist.df, S(dist.length)), S.One)) if scales else None
    counts = Mul.make_args(g)
    factors = [
        base for factor in counts for base, n in [factor.as_base_exp()] if n.is_Integer and n > 0 for _ in range(n)
    ]
    entries: list[Expr] = [*xs] if isinstance(dist, MvNormal) else [*xs, 1 - Add(*xs)]
    factors = [g] if g in entries else factors
    if Mul(*factors) != g or not set(factors) <= set(entries):
        return None
    places = [entries.index(factor) for factor in factors]
    if isinstance(dist, Dirichlet) and len(places) <= 4:
        top = [dist.alphas[j] + places[:k].count(j) for k, j in enumerate(places)]
        totals = [Plus(dist.alphas)] if len(places) == 1 else [Add(*dist.alphas) + k for k in range(len(places))]
        return Frac(times(*top), times(*totals))
    if isinstance(dist, MvNormal) and len(places) <= 2:
        means = times(*(dist.mean[j] for j in places))
        return means if len(places) == 1 else Plus([dist.cov[places[0]][places[1]], means])
    return None


def _mean_log(dist: Distribution, x: Unknown, g: Expr) -> Expr | None:
    """E[log x] is ψ(a) - log b for a gamma, log b - ψ(a) for an inverse gamma, and ψ(α) - ψ(α + β) for a beta."""
    if isinstance(dist, Gamma) and g == log(x):
        return Polygamma(S.Zero, dist.shape) + (log(dist.given["scale"]) if "scale" in dist.given else -log(dist.rate))
    if isinstance(dist, InverseGamma) and g == log(x):
        return log(dist.scale) - Polygamma(S.Zero, dist.shape)
    if isinstance(dist, Beta) and g in (log(x), log(1 - x)):
        return Polygamma(S.Zero, dist.alpha if g == log(x) else dist.beta) - Polygamma(S.Zero, dist.alpha + dist.beta)
    return None


def _log_moment(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged | None:
    x = law.xs[0]
    general = in_letters(law.dist) if law.dist is not None and type(law.dist) in (Gamma, InverseGamma, Beta) else None
    if general is None or (formula := _mean_log(general, x, g)) is None:
        return None
    form = Filled(formula, {general.given[name]: value for name, value in law.family.given.items()})
    chain.eq(form, Why.DIGAMMA if chain.lines else None)
    return sheet.valuer(form), st.LogMoment(Family(general, [x]), g, formula, chain)


def _exponential_moment(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged | None:
    """E[exp(t x + c)] = exp(t m + c + t² v/2), for x ~ N(m, v). In letters it is left to be derived."""
    x, dist = law.xs[0], law.dist
    if not isinstance(dist, Normal) or not isinstance(g, exp) or degree(exponent := g.args[0], {x}) != 1:
        return None
    if symbols(plain(g)) != {x} or dist.map(plain).symbols:
        return None
    slope = abs(exponent.diff(x))
    spread = Frac(times(raised(slope, S(2)), sheet.shown(dist.sd**2)), S(2))
    form = applied(exp, Plus([Filled(exponent, {x: sheet.shown(dist.mean)}), spread]))
    chain.eq(form, Why.GENERATING_FUNCTION if chain.lines else None)
    return sheet.worked_out(form), st.ExponentialMoment(chain)


def _bell() -> tuple[StandIn, Defined]:
    """The standard normal density, as a named function."""
    u = StandIn.on("u", -oo, oo)
    return u, defined(exp(-(u**2) / 2) / sqrt(2 * pi), "phi", "psi", arguments=[u])


def _normal_extreme(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
    """max(a, b) = b + max(a - b, 0), and E[max(w, 0)] = m Φ(m/s) + s φ(m/s) for w ~ N(m, s²)."""
    (x,), dist, (u, bell) = law.xs, law.family.map(plain), _bell()
    a, b = sorted(g.args[1:], key=lambda side: x not in symbols(side))
    gap = a - b if isinstance(g, Larger) else b - a
    mean, variance = simplified(substitute(gap, {x: dist.mean})), simplified(gap.diff(x) ** 2 * dist.sd**2)
    m, s, base = sheet.shown(mean), sheet.shown(simplified(sqrt(variance))), simplified(substitute(b, {x: dist.mean}))
    part = Plus([times(m, applied(Phi, Frac(m, s))), times(s, Filled(bell, {u: Frac(m, s)}))])
    if isinstance(g, Larger):
        form: Form = part if base == 0 else Plus([sheet.shown(base), part])
    else:
        form = Minus(None if base == 0 else sheet.shown(base), part)
    chain.eq(fitting(form))
    return sheet.worked_out(form), st.NormalExtreme(gap, m, s, bell, chain)


def _truncated_normal_mean(sheet: Sheet, chain: Chain, dist: Truncated) -> Averaged:
    """μ + σ (φ(a) - φ(b))/(Φ(b) - Φ(a)), for the standardised ends a and b (Johnson, Kotz and Balakrishnan, 13.134)."""
    (u, bell), inner = _bell(), dist.dist
    mean, sd = sheet.shown(inner.mean), sheet.shown(inner.sd)

    def score(end: Expr) -> Form:
        return divided(Minus(end, mean) if end != 0 and inner.mean.is_positive else sheet.shown(end - inner.mean), sd)

    mass: Form
    fall: Form
    if dist.upper is oo:
        mass, fall = Minus(S.One, applied(Phi, a := score(dist.lower))), Filled(bell, {u: a})
    elif dist.lower is -oo:
        mass, fall = applied(Phi, b := score(dist.upper)), Minus(None, Filled(bell, {u: b}))
    else:
        a, b = score(dist.lower), score(dist.upper)
        mass, fall = Minus(applied(Phi, b), applied(Phi, a)), Minus(Filled(bell, {u: a}), Filled(bell, {u: b}))
    shift = times(sd, Frac(fall, mass))
    chain.eq(form := fitting(shift if mean == 0 else Plus([mean, shift])))
    return sheet.worked_out(form), st.TruncatedNormalMean(bell, chain)
