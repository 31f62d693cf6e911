"""The mean of a function of variables whose own distribution is known: by a family's formula, a sum or an integral."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sympy import Add, Expr, S, floor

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
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, parts, size, symbols, unknowns
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Density, Mixture, Point, Shifted, Truncated
from bayessym.distributions.continuous import Beta, Normal
from bayessym.distributions.multivariate import InverseWishart, Multivariate, Wishart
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
    by,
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
from bayessym.working.sheet import Law, Sheet, at_key, given_in
from bayessym.working.standard_means import Averaged, special_mean, vector_moment

FEW_WRITTEN = 4  # terms of a mean in which the values are put into the formula
PLAIN_DIGITS = 4  # that a density may gain by having its constants multiplied out


def own_formula(dist: Distribution, x: Unknown, g: Expr) -> Form | None:
    """E[g(x)] where the family has a formula for it: a probability, a density, or the first two moments."""
    if isinstance(dist, Point):
        return S.Zero if contains(g, Dirac) else decided(substitute(g, {x: dist.at}))
    if isinstance(dist, Shifted):
        return own_formula(dist.dist, u := dist.dist.unknown(x.name), substitute(g, {x: u + dist.by}))
    if isinstance(dist, Mixture):
        return _mixture_formula(dist, x, g)
    if isinstance(g, Dirac):
        terms = collect(g.args[0], {x})
        if dist.discrete or terms.keys() - {x, S.One} or abs(terms.get(x, S.Zero)) != 1:
            return S.Zero if dist.discrete else None
        return _density_at(dist, -terms.get(S.One, S.Zero) / terms[x])
    if isinstance(g, Event):
        return _probability(dist, x, g)
    return _mean_of_a_quadratic(dist, x, g) if dist.values is None and degree(g, {x}) in (1, 2) else None


def _mixture_formula(dist: Mixture, x: Unknown, g: Expr) -> Form | None:
    terms = []
    for weight, component in ((w, one) for w, one in zip(dist.p, dist.dists, strict=True) if w is not S.Zero):
        if (form := own_formula(component, x, g)) is None:
            return None
        terms += [] if form is S.Zero else [times(weight, form)]
    return divided(plus(terms), dist.total)


def _mean_of_a_quadratic(dist: Distribution, x: Unknown, g: Expr) -> Form | None:
    """E[a x² + b x + c] = a (v + m²) + b m + c, for the family's mean m and variance v."""
    (mean, variance), weights, centre = _moments(dist), coefficients(g, x), dist.expectation()
    if mean is None or centre is None or any(node.args[0] is S.Zero for node in parts(centre, Needs)):
        return None
    if 2 not in weights:
        variance = S.Zero  # it is not needed, and the family may have none
    elif variance is None or (spread := dist.variance()) is None:
        return None
    elif (plain(g) - weights[2] * (x - plain(centre)) ** 2).expand() == 0:
        return times(weights[2], variance)
    elif not isinstance(dist, Normal) and not dist.symbols:  # formulas within a formula are hard to read
        mean, variance = simplified(unconditional(centre)), simplified(unconditional(spread))
        if not mean.is_Rational:  # its integral is simpler than its variance
            return None
    if any(x in symbols(node) for term in Add.make_args(g) for node in parts(term, Add)):
        terms = sorted(Add.make_args(g), key=lambda term: x not in symbols(term))
        each = [_mean_of_a_term(term, x, centre, mean, variance) for term in terms]
        if None not in each:
            return signed(list(filter(None, each)))
    moments: list[Form] = [S.One, mean, variance if centre == 0 else Plus([variance, raised(mean, S(2))])]
    return signed([(_factored(weight), moments[n]) for n, weight in sorted(weights.items(), reverse=True)])


def _moments(dist: Distribution) -> tuple[Form | None, Form | None]:
    """The formulas of a family's mean and variance, or None for one that it lacks."""
    return filled(dist, lambda general: general.expectation()), filled(dist, lambda general: general.variance())


def _factored(weight: Expr) -> Expr:
    return min(weight, weight.factor(), key=size) if size(weight) < MOST_BULK else weight


def _mean_of_a_term(term: Expr, x: Unknown, centre: Expr, mean: Form, variance: Form) -> tuple[Expr, Form] | None:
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
    is_centred = plain(substitute(base, {x: unconditional(centre)})).expand() == 0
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
    if isinstance(event, Some) and all((at := is_point(one, x)) is not None and not symbols(at) for one in event.args):
        each = [_probability(dist, x, one) for one in event.args]
        return None if None in each else plus([form for form in each if form is not None])
    return None


def over_law(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
    """Append the lines that average g over a law. Return the mean, and the step that would introduce the chain."""
    x = law.xs[0]
    if law.dist is not None and degree(plain(g), {x}) in (1, 2):  # a named function of x is spelled out
        g = substitute(g, {s: s.value for s in symbols(g) if isinstance(s, Defined) and x in s.arguments})
    if law.dist is not None and (found := _by_family(sheet, chain, g, law)) is not None:
        return found
    if law.table is not None or len(law.xs) == 1 and x.count and x.count <= MOST_TERMS:
        return _over_table(sheet, chain, g, law)
    at = is_point(g, x) if x.discrete else x - g.args[0] if isinstance(g, Dirac) else None
    if len(law.xs) == 1 and at is not None and x not in symbols(at):
        return _at_a_point(sheet, chain, at, formula_of(sheet, law))
    if contains(g, Dirac) and len(law.xs) == 1:
        return _at_roots(sheet, chain, g, law)
    return _over_density(sheet, chain, g, law)


def _by_family(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged | None:
    """Take a mean from a standard formula for a named distribution, if there is one."""
    x, dist = law.xs[0], law.family
    if isinstance(dist, Multivariate):
        return vector_moment(sheet, chain, g, law)
    if (found := special_mean(sheet, chain, g, law)) is not None:
        return found
    is_one_integral = isinstance(dist, Beta) and degree(g, {x}) == 2 and not g.is_Add and not dist.symbols
    if is_one_integral or sheet.is_from_scratch or (form := own_formula(dist, x, g)) is None or not fits(form):
        return None
    if isinstance(g, Event) and not law.subjects and (solved := _solved(g, x)) is not None:
        chain.eq(Mean(solved, given_in(chain)))
    is_square = not isinstance(g, Event | Dirac) and degree(g, {x}) == 2
    chain.eq(form, Why.MEAN_SQUARE if is_square and any(isinstance(one, Raised) for one in forms_in(form)) else None)
    value = sheet.valuer.keeping_names(form) if symbols(sheet.valuer(form)) else sheet.worked_out(form)
    value = value if isinstance(g, Event | Dirac) or value != plain(value) else shortest(value)
    return value, _introduced(chain, g, law)


def _at_a_point(sheet: Sheet, chain: Chain, at: Expr, law: Law) -> Averaged:
    """The mass or density at one value, read off its formula."""
    (x,) = law.xs
    if substitute(law.support, {x: at}) is TRUE:
        if law.function is not None:
            chain.eq(divided(Filled(law.function, {x: at}), law.normaliser))
        chain.eq(fitting(divided(Filled(law.kernel, {x: at}), law.normaliser)))
    value = decided(substitute(plain(law.kernel * law.support), {x: at})) / law.normaliser
    return sheet.worked_out(value), st.FromModel((law.subjects or law.xs)[0], chain)


def _solved(event: Expr, x: Unknown) -> Expr | None:
    """The ranges of x on which an event holds, unless it is written as those already."""
    if all(x in one.args for one in parts(event, Comparison)) or not (regions := ranges_of(event, x)):
        return None
    is_strict = not contains(event, AtMost) and not x.discrete
    return Some(*(Range(one.lower, one.upper, is_strict, is_strict).holds(x) for one in regions))


def _introduced(chain: Chain, g: Expr, law: Law) -> st.Step:
    x, general = law.xs[0], in_letters(law.family)
    subject = law.subjects[0] if law.subjects else x
    if isinstance(law.dist, Mixture):
        return st.OverComponents(chain)
    if isinstance(g, Event | Dirac) or general is None or isinstance(general, Normal) and degree(g, {x}) == 1:
        return st.FromModel(subject, chain) if law.source is None else st.FromLaw(Cite(law.source), chain)
    mean, variance = _moments(law.family)
    if degree(g, {x}) == 2 and mean is not None and variance is not None:
        claims = [Chain(Mean(subject, law.given)).eq(mean), Chain(Query("var", (subject,), law.given)).eq(variance)]
        return st.SecondMoment(subject, mean, variance, claims, chain)
    if (formula := general.expectation()) is None:
        raise Declined
    return st.MeanFormula(Family(general, [x]), moment_formula(formula), chain)


def _over_table(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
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


def _over_density(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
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
    is_long = contains(closed, DefiniteIntegral) or size(law.kernel) > SHORT_KERNEL or xs[0].count
    if is_long and law.function is not None:
        chain.eq(times(1 / law.normaliser, fitting(integral_form(g * law.function * law.support, xs))))
        value = simplified(closed)
        if not symbols(value) and is_numeric(plain(law.normaliser)):
            both = sheet.enough_digits([value, law.normaliser], Frac, value / law.normaliser)
            chain.eq(Frac(*both), _numerically(value, xs))
        value /= law.normaliser
    else:
        value = integrate(sheet, chain, body / law.normaliser, xs, Why.INSERT)
        _over_the_constant(sheet, chain, value, law.normaliser)
    if not unknowns(plain(value)):
        value = sheet.worked_out(value)
    elif isinstance(law.normaliser, Defined) and is_simple(law.normaliser.value):
        value = simplified(substitute(value, {law.normaliser: law.normaliser.value}))
    if all(x.discrete for x in xs):
        return value, st.BySum(chain)
    return value, st.ChanceByIntegral(chain) if isinstance(g, Event | Dirac) else st.MeanByIntegral(chain)


def _over_the_constant(sheet: Sheet, chain: Chain, value: Expr, normaliser: Expr) -> None:
    """Show a mean as the value of its integral over that of a named normalising constant."""
    if not isinstance(normaliser, Defined) or not is_numeric(plain(value)) or not is_numeric(normaliser.value):
        return
    both = [sheet.worked_out(value * normaliser), normaliser.value]
    if all(map(is_short, both)):
        chain.eq(Frac(*both))
    elif not is_simple(sheet.worked_out(value)):
        chain.eq(Frac(*sheet.enough_digits(both, Frac, value)))


def _numerically(value: Expr, xs: tuple[Unknown, ...]) -> Why | None:
    return (
        Why.SUM
        if all(x.discrete for x in xs)
        else Why.QUADRATURE
        if contains(value, DefiniteIntegral)
        else Why.INTEGRATE
    )


def _over_components(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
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


def _at_roots(sheet: Sheet, chain: Chain, g: Expr, law: Law) -> Averaged:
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
                    by(Mean(Dirac((law.subjects or law.xs)[0] - at), given_in(chain)), jacobian)
                    for jacobian, _, at in terms
                ]
            )
        )
    each = [(collected(decided(substitute(formula, {x: at}))), jacobian, guard) for jacobian, guard, at in terms]
    chain.eq(fitting(plus([times(by(height, jacobian), guard) for height, jacobian, guard in each])))
    value: Expr = Add(*(collected(height * jacobian) * guard for height, jacobian, guard in each))
    value = tidied if digits_in(tidied := simplified(plain(value))) <= digits_in(value) + PLAIN_DIGITS else value
    if len(terms) == 1:
        return value, st.ChangeOfVariable(x, inverses[0], terms[0][0], chain)
    return value, st.SeveralBranches(x, tuple(inverses), chain)


def stated(law: Law, x: Unknown) -> Expr:
    """The event that x is in its range, written so that it survives a substitution."""
    return All(law.support, Range(x.lower, x.upper, True, True).holds(x))
