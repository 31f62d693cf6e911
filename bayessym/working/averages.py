"""The mean of a function of variables whose own distribution is known: by a family's formula, a sum or an integral."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sympy import Add, Expr, Mul, S, exp, floor, log, oo, pi, sqrt

from bayessym.algebra.events import (
    TRUE,
    Absolute,
    All,
    AtMost,
    Comparison,
    Dirac,
    Event,
    If,
    Larger,
    Needs,
    Not,
    Pick,
    Smaller,
    Some,
    absolute,
    is_numeric,
)
from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import collect, degree, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral, Phi, Polygamma
from bayessym.algebra.symbols import Unknown, contains, parts, size, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Density, Mixture, Point, Shifted, Truncated
from bayessym.distributions.continuous import Beta, Gamma, InverseGamma, Normal
from bayessym.distributions.multivariate import Dirichlet, InverseWishart, Multivariate, MvNormal, Wishart
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import is_discrete
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Why
from bayessym.tree.forms import (
    Cases,
    Defined,
    Family,
    Filled,
    Form,
    Frac,
    IntegralForm,
    Mean,
    Minus,
    Plus,
    Query,
    Raised,
    StandIn,
    Times,
    applied,
    by,
    defined,
    divided,
    forms_in,
    plain,
    plus,
    raised,
    slot,
    times,
)
from bayessym.working.finite import table_of
from bayessym.working.formulas import (
    collected,
    density_form,
    density_of,
    filled,
    in_letters,
    is_point,
    moment_formula,
    probability_form,
    range_of,
    ranges_of,
    simplest,
    split_support,
    unconditional,
)
from bayessym.working.integrals import integral_form, integrate, shortest, signed
from bayessym.working.legibility import MOST_BULK, MOST_TERMS, digits_in, fits, fitting, is_short, is_simple
from bayessym.working.normalising import SHORT_KERNEL, normalised
from bayessym.working.sheet import Law, Sheet, at_key, cited

FEW_WRITTEN = 4  # terms of a mean in which the values are put into the formula
PLAIN_DIGITS = 4  # that a density may gain by having its constants multiplied out


def own_formula(dist: Distribution, x: Unknown, g: Expr) -> Form | None:
    """E[g(x)] where the family has a formula for it: a probability, a density, or the first two moments."""
    if isinstance(dist, Point):
        return S.Zero if contains(g, Dirac) else decided(substitute(g, {x: dist.at}))
    if isinstance(dist, Shifted):
        return own_formula(dist.dist, u := dist.dist.unknown(x.name), substitute(g, {x: u + dist.by}))
    if isinstance(dist, Mixture):
        each = [(w, own_formula(one, x, g)) for w, one in zip(dist.p, dist.dists, strict=True) if w is not S.Zero]
        if any(form is None for _, form in each):
            return None
        return divided(plus([times(w, form) for w, form in each if form is not S.Zero]), dist.total)
    if isinstance(g, Dirac):
        terms = collect(g.args[0], {x})
        if dist.discrete or terms.keys() - {x, S.One} or abs(terms.get(x, S.Zero)) != 1:
            return S.Zero if dist.discrete else None
        return _density_at(dist, -terms.get(S.One, S.Zero) / terms[x])
    if isinstance(g, Event):
        return _probability(dist, x, g)
    if dist.values is not None or degree(g, {x}) not in (1, 2):
        return None
    mean, variance = _moments(dist)
    weights = coefficients(g, x)
    if mean is None or 2 in weights and variance is None:
        return None
    if any(node.args[0] is S.Zero for node in parts(dist.expectation(), Needs)):
        return None
    if 2 in weights and (plain(g) - weights[2] * (x - dist.map(plain).expectation()) ** 2).expand() == 0:
        return times(weights[2], variance)
    if 2 in weights and not isinstance(dist, Normal) and not dist.symbols:  # formulas within a formula are hard to read
        mean, variance = (simplified(unconditional(moment)) for moment in (dist.expectation(), dist.variance()))
        if not mean.is_Rational:  # its integral is simpler than its variance
            return None
    if any(x in symbols(node) for term in Add.make_args(g) for node in parts(term, Add)):
        terms_means = [
            _mean_of_a_term(term, x, dist, mean, variance)
            for term in sorted(Add.make_args(g), key=lambda t: x not in symbols(t))
        ]
        if None not in terms_means:
            return signed(list(filter(None, terms_means)))
    moments = {0: S.One, 1: mean, 2: variance if dist.expectation() == 0 else Plus([variance, raised(mean, S(2))])}
    return signed([(_factored(weight), moments[n]) for n, weight in sorted(weights.items(), reverse=True)])


def _moments(dist: Distribution) -> tuple[Form, Form]:
    """The formulas of a family's mean and variance, or None for one that it lacks."""
    return filled(dist, lambda general: general.expectation()), filled(dist, lambda general: general.variance())


def _factored(weight: Expr) -> Expr:
    return min(weight, weight.factor(), key=size) if size(weight) < MOST_BULK else weight


def _mean_of_a_term(term: Expr, x: Unknown, dist: Distribution, mean: Form, variance: Form) -> tuple[Expr, Form] | None:
    """A weight, and the mean of what it multiplies: a m + b for a x + b, and a² v + (a m + b)² for its square."""
    weight, inner = term.as_independent(x, as_Add=False)
    base, n = inner.as_base_exp()
    if x not in symbols(term):
        return term, S.One
    if degree(inner, {x}) == 1:
        return (
            (-S.One, Filled(-term, {x: mean}))
            if weight.could_extract_minus_sign()
            else (S.One, Filled(term, {x: mean}))
        )
    if n != 2 or degree(base, {x}) != 1:
        return None
    spread = times(_factored(base.diff(x) ** 2), variance)
    is_centred = plain(substitute(base, {x: unconditional(dist.expectation())})).expand() == 0
    return weight, spread if is_centred else Plus([spread, Raised(Filled(base, {x: mean}), S(2))])


def _density_at(dist: Distribution, at: Expr) -> Form:
    if unknowns(plain(at)):
        return density_of(dist, at, rates=True)
    return times(density_form(dist, at), dist.map(plain).allows(at))


def _probability(dist: Distribution, x: Unknown, event: Expr) -> Form | None:
    if isinstance(event, Not):
        inner = _probability(dist, x, event.args[0])
        return None if inner is None else Minus(S.One, inner)
    if (at := is_point(event, x)) is not None:
        return _density_at(dist, at) if dist.discrete else None if dist.mixed else S.Zero
    if dist.values is not None:
        held = [(decided(substitute(event, {x: value})), value) for value in dist.values]
        return plus([times(truth, density_form(dist, value)) for truth, value in held if truth is not S.Zero])
    if (region := range_of(event, x)) is not None and (
        dist.discrete or dist.cdf(x) is not None or isinstance(dist, Truncated)
    ):
        form = probability_form(dist, region)
        return None if isinstance(form, Expr) and contains(form, DefiniteIntegral) else form
    if not x.discrete and not x.mixed and dist.cdf(x) is not None and len(regions := ranges_of(event, x)) > 1:
        return plus([probability_form(dist, region) for region in regions])
    if isinstance(event, Some) and all(
        is_point(one, x) is not None and not symbols(is_point(one, x)) for one in event.args
    ):
        return plus([_probability(dist, x, one) for one in event.args])
    return None


def _vector_formula(law: Law, g: Expr) -> Form | None:
    """Low moments of a normal vector, a Dirichlet vector or an inverse Wishart matrix."""
    dist, xs = law.dist, law.xs
    if isinstance(dist, InverseWishart | Wishart):
        whole = xs[0].part_of
        scales = [dist.scale[i][j] for i, row in enumerate(whole) for j, x in enumerate(elements(row)) if x == g]
        if scales and isinstance(dist, Wishart):
            return Times([dist.df, scales[0]])
        return Frac(scales[0], Minus(Minus(dist.df, S(dist.length)), S.One)) if scales else None
    counts = Mul.make_args(g)
    factors = [
        base for factor in counts for base, n in [factor.as_base_exp()] if n.is_Integer and n > 0 for _ in range(n)
    ]
    entries = list(xs) if isinstance(dist, MvNormal) else [*xs, 1 - Add(*xs)]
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


def over_law(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    """Append the lines that average g over a law. Return the mean, and the step that would introduce the chain."""
    x, dist = law.xs[0], law.dist
    if dist is not None and degree(plain(g), {x}) in (1, 2):  # a named function of x is spelled out
        g = substitute(g, {s: s.value for s in symbols(g) if isinstance(s, Defined) and x in s.arguments})
    if isinstance(dist, Multivariate):
        if (form := _vector_formula(law, g)) is not None:
            chain.eq(form, *cited(law.source))
            is_entry = degree(g, set(law.xs)) == 1
            kind = {
                Dirichlet: st.DirichletMean if is_entry else st.DirichletMoment,
                InverseWishart: st.WishartMean,
                Wishart: st.PrecisionMean,
            }.get(type(dist), st.ReadOff)
            return sheet.worked_out(form), kind(chain)
    elif (found := _log_moment(sheet, chain, g, law) or _exponential_moment(sheet, chain, g, law)) is not None:
        return found
    elif isinstance(dist, Truncated) and isinstance(dist.dist, Normal) and g == x:
        return _truncated_normal_mean(sheet, chain, dist)
    elif (
        isinstance(dist, Normal)
        and isinstance(g, Larger | Smaller)
        and all(degree(e, {x}) in (0, 1) for e in g.args[1:])
    ):
        return _normal_extreme(sheet, chain, g, law)
    elif isinstance(dist, Beta) and degree(g, {x}) == 2 and not g.is_Add and not dist.symbols or sheet.is_from_scratch:
        pass  # it is one standard integral
    elif dist is not None and (form := own_formula(dist, x, g)) is not None and fits(form):
        if isinstance(g, Event) and not law.subjects and (solved := _solved(g, x)) is not None:
            chain.eq(Mean(solved, chain.left.given))
        is_square = not isinstance(g, Event | Dirac) and degree(g, {x}) == 2
        chain.eq(
            form, Why.MEAN_SQUARE if is_square and any(isinstance(one, Raised) for one in forms_in(form)) else None
        )
        value = sheet.valuer.keeping_names(form) if symbols(sheet.valuer(form)) else sheet.worked_out(form)
        value = value if isinstance(g, Event | Dirac) or value != plain(value) else shortest(value)
        return value, _introduced(sheet, chain, g, law)
    if law.table is not None or all((one.count or 99) <= MOST_TERMS for one in law.xs) and len(law.xs) == 1:
        return _over_table(sheet, chain, g, law)
    at = is_point(g, x) if x.discrete else x - g.args[0] if isinstance(g, Dirac) else None
    if len(law.xs) == 1 and at is not None and x not in symbols(at):
        law = formula_of(sheet, law)
        formula = law.kernel * law.support
        if law.function is not None and substitute(law.support, {x: at}) is TRUE:
            chain.eq(divided(Filled(law.function, {x: at}), law.normaliser))
        if substitute(law.support, {x: at}) is TRUE:
            chain.eq(fitting(divided(Filled(law.kernel, {x: at}), law.normaliser)))
        value = decided(substitute(plain(formula), {x: at})) / law.normaliser
        return sheet.worked_out(value), st.FromModel((law.subjects or law.xs)[0], chain)
    if contains(g, Dirac) and len(law.xs) == 1:
        return _at_roots(sheet, chain, g, law)
    return _over_density(sheet, chain, g, law)


def _mean_log(dist: Distribution, x: Unknown, g: Expr) -> Expr | None:
    """E[log x] is ψ(a) - log b for a gamma, log b - ψ(a) for an inverse gamma, and ψ(α) - ψ(α + β) for a beta."""
    if isinstance(dist, Gamma) and g == log(x):
        return Polygamma(S.Zero, dist.shape) + (log(dist.given["scale"]) if "scale" in dist.given else -log(dist.rate))
    if isinstance(dist, InverseGamma) and g == log(x):
        return log(dist.scale) - Polygamma(S.Zero, dist.shape)
    if isinstance(dist, Beta) and g in (log(x), log(1 - x)):
        return Polygamma(S.Zero, dist.alpha if g == log(x) else dist.beta) - Polygamma(S.Zero, dist.alpha + dist.beta)
    return None


def _log_moment(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step] | None:
    x = law.xs[0]
    general = in_letters(law.dist) if law.dist is not None and type(law.dist) in (Gamma, InverseGamma, Beta) else None
    if general is None or (formula := _mean_log(general, x, g)) is None:
        return None
    form = Filled(formula, {general.given[name]: value for name, value in law.family.given.items()})
    chain.eq(form, Why.DIGAMMA if chain.lines else None)
    return sheet.valuer(form), st.LogMoment(Family(general, [x]), g, formula, chain)


def _exponential_moment(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step] | None:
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


def _normal_extreme(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    """max(a, b) = b + max(a - b, 0), and E[max(w, 0)] = m Φ(m/s) + s φ(m/s) for w ~ N(m, s²)."""
    (x,), dist, (u, bell) = law.xs, law.family.map(plain), _bell()
    a, b = sorted(g.args[1:], key=lambda side: x not in symbols(side))
    gap = a - b if isinstance(g, Larger) else b - a
    mean, variance = simplified(substitute(gap, {x: dist.mean})), simplified(gap.diff(x) ** 2 * dist.sd**2)
    m, s, base = sheet.shown(mean), sheet.shown(simplified(sqrt(variance))), simplified(substitute(b, {x: dist.mean}))
    part = Plus([times(m, applied(Phi, Frac(m, s))), times(s, Filled(bell, {u: Frac(m, s)}))])
    if isinstance(g, Larger):
        chain.eq(form := fitting(part if base == 0 else Plus([sheet.shown(base), part])))
    else:
        chain.eq(form := fitting(Minus(None if base == 0 else sheet.shown(base), part)))
    return sheet.worked_out(form), st.NormalExtreme(gap, m, s, bell, chain)


def _truncated_normal_mean(sheet: Sheet, chain: Chain, dist: Truncated) -> tuple[Expr, st.Step]:
    """μ + σ (φ(a) - φ(b))/(Φ(b) - Φ(a)), for the standardised ends a and b (Johnson, Kotz and Balakrishnan, 13.134)."""
    (u, bell), inner = _bell(), dist.dist
    mean, sd = sheet.shown(inner.mean), sheet.shown(inner.sd)

    def score(end: Expr) -> Form:
        return divided(Minus(end, mean) if end != 0 and inner.mean.is_positive else sheet.shown(end - inner.mean), sd)

    a, b = (None if end.is_infinite else score(end) for end in (dist.lower, dist.upper))
    heights = [None if end is None else Filled(bell, {u: end}) for end in (a, b)]
    mass = Minus(S.One if b is None else applied(Phi, b), applied(Phi, a)) if a is not None else applied(Phi, b)
    shift = times(sd, Frac(heights[0] if b is None else Minus(*heights), mass))
    chain.eq(form := fitting(shift if mean == 0 else Plus([mean, shift])))
    return sheet.worked_out(form), st.TruncatedNormalMean(bell, chain)


def _solved(event: Expr, x: Unknown) -> Expr | None:
    """The ranges of x on which an event holds, unless it is written as those already."""
    if all(x in one.args for one in parts(event, Comparison)) or not (regions := ranges_of(event, x)):
        return None
    is_strict = not contains(event, AtMost) and not x.discrete
    return Some(*(Range(one.lower, one.upper, is_strict, is_strict).holds(x) for one in regions))


def _introduced(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> st.Step:
    x, general = law.xs[0], in_letters(law.family)
    subject = law.subjects[0] if law.subjects else x
    if isinstance(law.dist, Mixture):
        return st.OverComponents(chain)
    if isinstance(g, Event | Dirac) or general is None or isinstance(general, Normal) and degree(g, {x}) == 1:
        return st.FromModel(subject, chain) if law.source is None else st.FromLaw(Cite(law.source), chain)
    if degree(g, {x}) == 2:
        mean, variance = _moments(law.family)
        claims = [Chain(Mean(subject, law.given)).eq(mean), Chain(Query("var", (subject,), law.given)).eq(variance)]
        return st.SecondMoment(subject, mean, variance, claims, chain)
    return st.MeanFormula(Family(general, [x]), moment_formula(general.expectation()), chain)


def _over_table(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    rows = [(at_key(g, law.xs, key), p, key) for key, p in table_of(law).items() if p is not S.Zero]
    rows = [(sheet.integrator.resolve(decided(value)), p, key) for value, p, key in rows]
    live = [(value, p, key) for value, p, key in rows if value is not S.Zero]
    is_event = isinstance(g, Event) and all(value is TRUE for value, _, _ in live)
    is_lettered = all(not isinstance(x, StandIn) or x.is_named for x in law.xs)
    if not is_event and not chain.lines and fits(g) and is_lettered and not contains(g, Pick | If):
        chain.eq(IntegralForm(times(g, law.notation), law.xs))
    if len(live) <= MOST_TERMS:
        shown = [_in_a_row(sheet, g, law.xs, key) if len(live) <= FEW_WRITTEN else sheet.shown(v) for v, _, key in live]
        terms = plus(
            [
                sheet.shown(p) if is_event else Times([form, sheet.shown(p)])
                for form, (_, p, _) in zip(shown, live, strict=True)
            ]
        )
        if is_event and len(live) > 1 and law.table is not None and law.normaliser != 1:
            *weights, total = sheet.column([*(p * law.normaliser for _, p, _ in live), law.normaliser])
            terms = Frac(plus(weights), total)
        if fits(terms):
            chain.eq(terms)
    elif is_event:
        chain.eq(integral_form(g * sheet.valuer.stand_in(law.notation), law.xs))
    value = simplified(Add(*(value * p for value, p, _ in live)))
    if not is_event:
        return value, st.OverTable(chain)
    if law.table is None:
        return value, st.FromModel(law.xs[0], chain)
    return value, (st.AddRows if len(live) != 1 else st.ReadTable if law.is_tabulated else st.AsFound)(chain)


def _in_a_row(sheet: Sheet, g: Expr, xs: Sequence[Unknown], key: Sequence[Expr]) -> Form:
    """A formula with one row's values standing in it, or else its value there."""
    picks = {node: slot() for node in parts(g, Pick)}
    if picks and isinstance(g, Larger | Smaller):
        return Filled(g.xreplace(picks), {at: sheet.shown(at_key(node, xs, key)) for node, at in picks.items()})
    if size(g) > 1 and fits(g) and all(at.is_real for at in key) and not contains(g, Event | Pick | DefiniteIntegral):
        return Filled(g, dict(zip(xs, key, strict=True)))
    return sheet.shown(sheet.integrator.resolve(decided(at_key(g, xs, key))))


def formula_of(sheet: Sheet, law: Law) -> Law:
    """Return the law with its density as a kernel over a constant."""
    if law.dist is None:
        return law
    if isinstance(law.dist, Truncated) and law.kernel is not S.One:  # it was recognised from that formula
        return replace(law, dist=None)
    if isinstance(law.dist, Truncated | Density):
        return normalised(sheet, law.xs[0], law.given, law.dist)
    if isinstance(law.dist, InverseWishart | Wishart) or law.dist.mixed:
        raise Declined
    at = list(law.xs) if isinstance(law.dist, Multivariate) else law.xs[0]
    kernel, support = split_support(density_of(law.dist, at, rates=True))
    return Law(law.xs, law.given, kernel=kernel, support=support, source=law.source, subjects=law.subjects)


def kernel_of(law: Law) -> tuple[Expr, Expr]:
    """The density of one variable up to a constant, and its support."""
    if law.dist is None:
        return law.kernel, law.support
    return split_support(density_of(law.dist, law.xs[0]))


def _over_density(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    if any(not is_discrete(node.args[0]) for node in parts(g, floor)):
        raise Declined
    if law.dist is not None and law.dist.mixed:
        return _over_components(sheet, chain, g, law)
    law = formula_of(sheet, law)
    xs, body = law.xs, collected(g * law.kernel) * law.support
    if (
        not chain.lines
        and fits(g)
        and not isinstance(first := integral_form(g * sheet.valuer.stand_in(law.notation), xs), Cases)
    ):
        chain.eq(first)
    closed = sheet.integrator.resolve(DefiniteIntegral(plain(body), *xs))
    by_name = law.function is not None and (
        contains(closed, DefiniteIntegral) or size(law.kernel) > SHORT_KERNEL or xs[0].count
    )
    if by_name:
        chain.eq(times(1 / law.normaliser, fitting(integral_form(g * law.function * law.support, xs))))
        value = simplified(closed)
        if not symbols(value) and is_numeric(plain(law.normaliser)):
            both = sheet.enough_digits([value, law.normaliser], Frac, value / law.normaliser)
            chain.eq(Frac(*both), _numerically(value, xs))
        value /= law.normaliser
    else:
        value = integrate(sheet, chain, body / law.normaliser, xs, Why.INSERT)
        if isinstance(law.normaliser, Defined) and is_numeric(plain(value)) and is_numeric(law.normaliser.value):
            both = [sheet.worked_out(value * law.normaliser), law.normaliser.value]
            if all(map(is_short, both)):
                chain.eq(Frac(*both))
            elif not is_simple(sheet.worked_out(value)):
                chain.eq(Frac(*sheet.enough_digits(both, Frac, value)))
    if not unknowns(plain(value)):
        value = sheet.worked_out(value)
    elif isinstance(law.normaliser, Defined) and is_simple(law.normaliser.value):
        value = simplified(substitute(value, {law.normaliser: law.normaliser.value}))
    if all(x.discrete for x in xs):
        return value, st.BySum(chain)
    return value, st.ChanceByIntegral(chain) if isinstance(g, Event | Dirac) else st.MeanByIntegral(chain)


def _numerically(value: Expr, xs: tuple[Unknown, ...]) -> Why | None:
    return (
        Why.SUM
        if all(x.discrete for x in xs)
        else Why.QUADRATURE
        if contains(value, DefiniteIntegral)
        else Why.INTEGRATE
    )


def _over_components(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    """A mixture with atoms: each component is averaged by its own formula, or by an integral."""
    dist, (x,) = law.dist, law.xs
    if not isinstance(dist, Mixture) or any(isinstance(one, Mixture) for one in dist.dists):
        raise Declined
    terms = []
    for weight, one in zip(dist.p, dist.dists, strict=True):
        u = one.map(plain).unknown(x.name)
        form = own_formula(one, x, g)
        terms.append(
            times(
                weight, integral_form(substitute(g, {x: u}) * density_of(one, u, True), [u]) if form is None else form
            )
        )
    chain.eq(form := fitting(divided(plus(terms), dist.total)))
    return sheet.worked_out(form), st.OverComponents(chain)


def _at_roots(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> tuple[Expr, st.Step]:
    """∫ δ(h(x)) p(x) dx = Σ p(r) / |h'(r)| over the roots r of h: the change of variable."""
    (x,), (dirac, *others) = law.xs, parts(g, Dirac)
    found = None if others or contains(dirac, Event) and not contains(dirac, Absolute) else roots(dirac.args[0], x)
    if not found or x.discrete:
        raise Declined
    law = formula_of(sheet, law)
    density, slope = law.kernel * law.support * substitute(g, {dirac: S.One}) / law.normaliser, dirac.args[0].diff(x)
    terms, inverses = [], []
    for root in found:
        guard = simplest(
            decided(All(root.guard, substitute(All(stated(law, x), split_support(density)[1]), {x: root.at})))
        )
        if guard is not S.Zero:
            jacobian = decided(absolute(in_lowest_terms(1 / decided(substitute(slope, {x: root.at})))))
            terms.append((jacobian, guard, root.at))
            inverses.append(root.at)
    if not terms:
        raise Declined
    formula = split_support(density)[0]
    if g is dirac:
        chain.eq(
            plus(
                [
                    by(Mean(Dirac((law.subjects or law.xs)[0] - at), chain.left.given), jacobian)
                    for jacobian, _, at in terms
                ]
            )
        )
    each = [(collected(decided(substitute(formula, {x: at}))), jacobian, guard) for jacobian, guard, at in terms]
    chain.eq(fitting(plus([times(by(height, jacobian), guard) for height, jacobian, guard in each])))
    value = Add(*(collected(height * jacobian) * guard for height, jacobian, guard in each))
    value = tidied if digits_in(tidied := simplified(plain(value))) <= digits_in(value) + PLAIN_DIGITS else value
    if len(terms) == 1:
        return value, st.ChangeOfVariable(x, inverses[0], terms[0][0], chain)
    return value, st.SeveralBranches(x, tuple(inverses), chain)


def stated(law: Law, x: Unknown) -> Expr:
    """The event that x is in its range, written so that it survives a substitution."""
    return All(law.support, Range(x.lower, x.upper, True, True).holds(x))
