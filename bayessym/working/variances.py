"""Variances, covariances and entropies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from sympy import Add, Expr, S, floor, log, pi

from bayessym.algebra.events import Event
from bayessym.algebra.rewrite import collect, degree
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains, in_order, symbols
from bayessym.distributions.continuous import Normal
from bayessym.distributions.multivariate import MvNormal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Why
from bayessym.tree.forms import (
    Family,
    Form,
    Frac,
    Given,
    IntegralForm,
    Mean,
    Minus,
    Query,
    Raised,
    Times,
    applied,
    plain,
    plus,
    raised,
    times,
)
from bayessym.working.averages import formula_of
from bayessym.working.closed_families import named_law
from bayessym.working.conclusions import carried
from bayessym.working.finite import table_of
from bayessym.working.formulas import by_functions, filled, in_letters, log_by_factors, moment_formula, split_support
from bayessym.working.integrals import integral_form, signed
from bayessym.working.legibility import MOST_TERMS, fits, fitting
from bayessym.working.means import are_alike, independent_groups
from bayessym.working.scene import Scene, is_in_unit
from bayessym.working.sheet import Found, Law, Sheet
from bayessym.working.variable_order import first_group, is_finite


def arithmetic(sheet: Sheet, chain: Chain, each: Sequence[Found], formula: Callable[..., Form]) -> Expr:
    """Append a formula in the notation of some results, and then in their values. Return its own value."""
    chain.eq(fitting(formula(*(found.notation if found.chain else found.form for found in each))))
    value = simplified(sheet.valuer.keeping_names(formula(*(found.value for found in each))))
    if fits(numbers := formula(*carried(sheet, each, formula, value))):
        chain.eq(numbers)
    return value


def variance(sheet: Sheet, x: Expr, given: Given) -> Found:
    x = plain(sheet.scene(given).put(x))
    if not sheet.scene(given).free(x):
        return Found(S.Zero, S.Zero, S.Zero)
    notation = Query("var", (x,), sheet.relevant([x], given))
    if notation not in sheet.known.queries:
        routes = _by_formula, _of_a_sum, _total_variance, _by_moments
        if (found := sheet.first(routes, sheet.scene(notation.given), x, notation)) is None:
            raise Declined
        sheet.known.queries[notation] = found
    return sheet.known.queries[notation]


def _by_formula(sheet: Sheet, scene: Scene, x: Expr, notation: Query) -> Found | None:
    chain = Chain(notation)
    if sheet.is_from_scratch:
        return None
    group = first_group(sheet, scene, scene.free(x))
    if x in group and len(group) > 1 and isinstance((joint := sheet.law(group, scene.given)).dist, MvNormal):
        sheet.add(st.ReadOff(chain))
        return sheet.found(chain, joint.dist.cov[group.index(x)][group.index(x)])
    is_first = group == (x,)
    if (
        not x.is_Symbol
        and len(scene.free(x)) == 1
        and ((x,), scene.given) not in sheet.known.laws
        and not is_in_unit(group[0])
    ):
        return None
    law = sheet.law(group, scene.given) if is_first else named_law(sheet, x, scene.given)
    if law is None or law.dist is None or (general := in_letters(law.dist)) is None:
        return None
    if (formula := general.variance()) is None or (form := filled(law.dist, lambda dist: dist.variance())) is None:
        return None
    chain.eq(form)
    if isinstance(law.dist, Normal):
        sheet.add(st.FromModel(x, chain) if law.source is None else st.FromLaw(Cite(law.source), chain))
    else:
        sheet.add(st.VarianceFormula(Family(general, law.xs), moment_formula(formula), chain))
    return sheet.found(
        chain, sheet.valuer.keeping_names(form) if symbols(sheet.valuer(form)) else sheet.worked_out(form)
    )


def _of_a_sum(sheet: Sheet, scene: Scene, x: Expr, notation: Query) -> Found | None:
    """Var[a x + b y + c] = a² Var[x] + b² Var[y], for independent x and y."""
    chain = Chain(notation)
    free = scene.free(x)
    terms = [term for term in Add.make_args(x) if scene.free(term)]
    groups = [Add(*group).as_independent(*free, as_Add=False) for group in independent_groups(scene, terms)]
    groups.sort(key=lambda pair: in_order(scene.free(pair[1]))[0].dummy_index)
    if are_alike(scene, [term for _, term in groups]) and len({abs(weight) for weight, _ in groups}) == 1:
        count, square, first = (
            S(len(groups)),
            raised(abs(groups[0][0]), S(2)),
            variance(sheet, groups[0][1], scene.given),
        )
        value = arithmetic(sheet, chain, [first], lambda one: times(count, square, one))
        sheet.add(st.VarianceOfAlike(chain))
        return sheet.found(chain, value)
    if groups == [(S.One, x)] or len(groups) > MOST_TERMS:
        return None
    each = [variance(sheet, term, scene.given) for _, term in groups]
    weights = [S.One if abs(weight) == 1 else Raised(weight, S(2)) for weight, _ in groups]
    value = arithmetic(sheet, chain, each, lambda *vs: plus([times(w, v) for w, v in zip(weights, vs, strict=True)]))
    sheet.add((st.VarianceOfSum if len(groups) > 1 else st.VarianceOfMultiple)(chain))
    return sheet.found(chain, value)


def _total_variance(sheet: Sheet, scene: Scene, x: Expr, notation: Query) -> Found | None:
    """Var[x] = E[Var[x | θ]] + Var[E[x | θ]]."""
    chain = Chain(notation)
    if not isinstance(x, Variable) or x.mixed or x in (group := first_group(sheet, scene, frozenset({x}))):
        return None
    is_informed = any(x in component.variables for component in scene.components)
    parents = group if is_informed else tuple(in_order(scene.parents(x)))
    if any(is_finite(parent) and not parent.is_real or parent.mixed for parent in parents):
        return None
    dist = sheet.distribution(x, scene.given.holding(*parents)).dist
    if dist is None or (first := dist.expectation()) is None or (second := dist.variance()) is None:
        return None
    mean, spread = (plain(split_support(moment)[0]) for moment in (first, second))
    if contains(mean + spread, Event) or not fits(mean + spread):
        return None
    each = [sheet.mean(spread, scene.given), variance(sheet, mean, scene.given)]
    value = arithmetic(sheet, chain, each, lambda *terms: plus([term for term in terms if term != 0]))
    given = scene.given.holding(*parents)
    moments_given = [Chain(Mean(x, given)).eq(mean), Chain(Query("var", (x,), given)).eq(spread)]
    sheet.add(st.TotalVariance(parents, x, mean, spread, moments_given, chain))
    return sheet.found(chain, value)


def _by_moments(sheet: Sheet, scene: Scene, x: Expr, notation: Query) -> Found:
    chain = Chain(notation)
    each = [sheet.show(sheet.mean(g, scene.given)) for g in (x, x**2)]
    each = [replace(found, form=sheet.shown(found.value)) if fits(found.value) else found for found in each]
    value = arithmetic(sheet, chain, each, lambda mean, square: Minus(square, raised(mean, S(2))))
    sheet.add(st.VarianceByMoments(chain))
    return sheet.found(chain, value)


def deviation(sheet: Sheet, notation: Query) -> Found:
    found = variance(sheet, notation.args[0], notation.given)
    chain = Chain(notation)
    value = arithmetic(sheet, chain, [found], lambda one: Raised(one, S.Half))
    sheet.add(st.Deviation(chain))
    return sheet.found(chain, value)


def covariance(sheet: Sheet, notation: Query) -> Found:
    scene, chain = sheet.scene(notation.given), Chain(notation)
    x, y = map(scene.put, notation.args)
    if x == y:
        return variance(sheet, x, notation.given)
    if not scene.free(x) or not scene.free(y) or len(independent_groups(scene, [x, y])) > 1:
        sheet.add(st.Uncorrelated(chain))
        return sheet.found(chain, S.Zero)
    if (found := sheet.attempt(lambda: _of_two_sums(sheet, scene, chain, x, y))) is not None:
        return found
    group = first_group(sheet, scene, scene.free(x, y))
    if {x, y} <= set(group) and isinstance((law := sheet.law(group, notation.given)).dist, MvNormal):
        sheet.add(st.ReadOff(chain))
        return sheet.found(chain, law.dist.cov[group.index(x)][group.index(y)])
    each = [sheet.show(sheet.mean(g, notation.given)) for g in (x * y, x, y)]
    each = [replace(found, form=sheet.shown(found.value)) if fits(found.value) else found for found in each]
    value = arithmetic(sheet, chain, each, lambda both, first, second: Minus(both, Times([first, second])))
    sheet.add(st.CovarianceByMoments(chain))
    return sheet.found(chain, value)


def _of_two_sums(sheet: Sheet, scene: Scene, chain: Chain, x: Expr, y: Expr) -> Found | None:
    """Cov[Σ a_j u_j, Σ b_j u_j] = Σ a_j b_j Var[u_j], for independent u_j."""
    us = in_order(scene.free(x, y))
    if any(degree(e, set(us)) != 1 for e in (x, y)) or len(independent_groups(scene, us)) < len(us):
        return None
    first, second = (collect(e, set(us)) for e in (x, y))
    weights = {u: first[u] * second[u] for u in us if u in first and u in second}
    each = [variance(sheet, u, scene.given) for u in weights]
    value = arithmetic(sheet, chain, each, lambda *vs: signed(list(zip(weights.values(), vs, strict=True))))
    sheet.add(st.CovarianceOfSums(chain))
    return sheet.found(chain, value)


def correlation(sheet: Sheet, notation: Query) -> Found:
    each = [
        covariance(sheet, replace(notation, name="cov")),
        *(variance(sheet, x, notation.given) for x in notation.args),
    ]
    chain = Chain(notation)
    value = arithmetic(sheet, chain, each, lambda both, *own: Frac(both, Raised(Times(own), S.Half)))
    sheet.add(st.Correlation(chain))
    return sheet.found(chain, value)


def entropy(sheet: Sheet, notation: Query) -> Found:
    """H = -E[log p(x)], in nats."""
    law, chain = sheet.distribution(notation.args[0], notation.given), Chain(notation)
    (x,), value = law.xs, sheet.valuer(notation)
    if x.discrete and x.count is None and (symbols(value) or contains(plain(law.kernel), floor)):
        raise Declined  # the check could not add up the series
    if _is_positive(law):
        chain.eq(Minus(None, IntegralForm(times(law.notation, applied(log, law.notation)), [x])))
    if law.table is not None or (x.count or MOST_TERMS + 1) <= MOST_TERMS:
        masses = [sheet.shown(p) for p in table_of(law).values() if p is not S.Zero]
        if fits(terms := Minus(None, plus([times(p, applied(log, p)) for p in masses]))):
            chain.eq(terms)
        sheet.add(st.Entropy(chain))
        return sheet.found(chain, value)
    if isinstance(law.dist, Normal):
        return _normal_entropy(sheet, notation, law.dist)
    if law.dist is not None and not x.discrete and sheet.attempt(lambda: _log_density(sheet, law, chain)):
        sheet.add(st.EntropyByMeans(chain))
        return sheet.found(chain, value)
    law = formula_of(sheet, law)
    density = (law.function or law.kernel) / law.normaliser
    if fits(integral := Minus(None, integral_form(density * log(density, evaluate=False) * law.support, [x]))):
        chain.eq(integral, Why.INSERT)
    sheet.add(st.Entropy(chain))
    return sheet.found(chain, value)


def _normal_entropy(sheet: Sheet, notation: Query, dist: Normal) -> Found:
    spread = sheet.shown(simplified(dist.sd**2))
    chain = Chain(notation).eq(times(S.Half, applied(log, times(2 * pi, S.Exp1, spread))))
    sheet.add(st.NormalEntropy(chain) if sheet.is_new(st.NormalEntropy) else st.Hence(chain))
    return sheet.found(chain, sheet.valuer(notation))


def _is_positive(law: Law) -> bool:
    """Whether p log p has a value over the whole range of the variable."""
    if law.table is not None:
        return S.Zero not in law.table.values()
    return law.support is S.One and (law.dist is None or law.dist.map(plain).allows(law.xs[0]) is S.One)


def _log_density(sheet: Sheet, law: Law, chain: Chain) -> bool | None:
    """The log of a named density is a sum, and each term is averaged by itself."""
    (x,), subject = law.xs, (law.subjects or law.xs)[0]
    formula = formula_of(sheet, law)
    kernel = formula.kernel / formula.normaliser
    terms = by_functions(-log_by_factors(kernel), [x])
    each = [sheet.mean(term.xreplace({x: subject}), law.given) for term in terms]
    if any(contains(plain(found.value), DefiniteIntegral) for found in each):
        return None
    chain.lines.clear()
    chain.eq(Minus(None, Mean(log(kernel, evaluate=False).xreplace({x: subject}), law.given)))
    arithmetic(sheet, chain, each, lambda *means: signed(list(zip(terms.values(), means, strict=True))))
    return True
