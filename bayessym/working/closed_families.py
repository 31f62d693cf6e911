"""Expressions whose distribution is a standard fact: linear in normals, sums within a family, shares of a total."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sympy import Add, Expr, S

from bayessym.algebra.events import Smaller, contenders, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, degree
from bayessym.algebra.symbols import Unknown, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.distributions.continuous import Beta, Exponential, Gamma, Normal
from bayessym.distributions.discrete import Binomial, Geometric, Poisson
from bayessym.distributions.multivariate import Dirichlet, Multinomial, MvNormal
from bayessym.model.variables import Variable, Vector
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Family, Form, Frac, Given, Minus, Plus, Times, plain, plus, raised, times
from bayessym.working.conjugate import statement, with_formulas
from bayessym.working.integrals import signed
from bayessym.working.legibility import MOST_TERMS, bulk, fits
from bayessym.working.regression import is_linear_gaussian
from bayessym.working.scene import Scene, is_in_unit, simplex_of, unit_of
from bayessym.working.sheet import Law, Sheet
from bayessym.working.variable_order import first_group

MOST_NORMALS = 100  # in a linear function whose distribution is worked


def named_law(sheet: Sheet, e: Expr, given: Given) -> Law | None:
    given = sheet.relevant([e], given)
    if ((e,), given) not in sheet.known.laws:
        scene = sheet.scene(given)
        if (law := sheet.first(FACTS, scene, e)) is None:
            return None
        sheet.known.laws[(e,), given] = law
    return sheet.known.laws[(e,), given]


@dataclass(frozen=True)
class Fact:
    """A distribution, with formulas for some of its parameters, and the step that says why an expression has it."""

    step: Callable[[Expr, Chain], st.Step]
    dist: Distribution
    formulas: Mapping[str, Form] = field(default_factory=dict)


def stated(sheet: Sheet, e: Expr, given: Given, fact: Fact) -> Law:
    """Show `e ~ dist`, with its parameters first as formulas."""
    q, dist, formulas = sheet.stand_in(e, is_named=False), sheet.readable(fact.dist), fact.formulas
    first, last = with_formulas(dist, [q], formulas), Family(dist, [q])
    shown = (
        [first, last] if formulas and fits(first) and fits(last) else [first] if formulas and fits(first) else [last]
    )
    is_lettered = any(not isinstance(x, Unknown) for x in dist.map(plain).symbols) or bulk(last) + 4 > bulk(first)
    shown = shown[:1] if dist.map(plain).symbols and is_lettered and formulas and fits(first) else shown
    chain = statement([q], given, *shown, subjects=[e])
    sheet.add(fact.step(e, chain))
    return Law((q,), given, dist, source=chain, subjects=(e,))


def _linear_terms(scene: Scene, e: Expr) -> tuple[Expr, dict[Expr, Expr]] | None:
    free = scene.free(e)
    if degree(e, free) != 1:
        return None
    terms = collect(e, free)
    return terms.pop(S.One, S.Zero), {x: terms[x] for x in in_order(free) if x in terms}


def _normal(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """A linear function of jointly normal variables. Each x is its mean given its parents, plus independent noise."""
    closure = scene.closure(scene.free(e))
    parts = [part for component in scene.touched(closure) for part in component.parts]
    if (linear := _linear_terms(scene, e)) is None or not is_linear_gaussian(scene, closure, parts):
        return None
    laws: list[Law] = []
    given = scene.given
    while free := sheet.scene(given).closure(sheet.scene(given).free(e)):
        laws.append(sheet.law(first_group(sheet, sheet.scene(given), sheet.scene(given).free(e)), given))
        given = given.holding(*laws[-1].xs)
        if len(laws) > MOST_NORMALS or not isinstance(laws[-1].dist, Normal | MvNormal) or not free:
            return None
    if len(laws) == 1 and laws[0].xs == (e,):
        return None
    constant, weights = linear
    means: list[tuple[Expr, Form]] = []
    variances: list[tuple[Expr, Form]] = []
    for law in reversed(laws):
        own = [weights.pop(x, S.Zero) for x in law.xs]
        is_vector, own_means = isinstance(law.dist, MvNormal), []
        for i, weight in ((i, weight) for i, weight in enumerate(own) if weight is not S.Zero):
            mean = law.family.mean[i] if is_vector else law.family.mean
            terms = collect(plain(mean), closure) if not closure.isdisjoint(symbols(plain(mean))) else {S.One: mean}
            own_means += [(weight, sheet.shown(terms.pop(S.One)))] if S.One in terms else []
            for parent, slope in terms.items():
                weights[parent] = weights.get(parent, S.Zero) + weight * slope
            if not is_vector:
                square = raised(-weight if weight.is_negative else weight, S(2)) if abs(weight) != 1 else S.One
                variances.insert(0, (S.One, times(square, _variance(sheet, law.family))))
                continue
            for j in (j for j in range(i, len(own)) if own[j] is not S.Zero):
                factor = weight * own[j] * (1 + (i != j))
                number, unit = (entry := law.family.cov[i][j]).as_independent(*unknowns(entry), as_Add=False)
                variances += [(factor, times(sheet.shown(number), unit))] if entry != 0 else []
        means = own_means + means
    means = [(weight, mean) for weight, mean in _gathered(sheet, means) if mean != 0]
    mean_form = signed([*means, *([(constant, S.One)] if constant != 0 else [])] or [(S.Zero, S.One)])
    variance_form = signed(_gathered(sheet, variances))
    dist = Normal(_value(sheet, mean_form), var=_value(sheet, variance_form))
    step = _why_normal(e, laws, len(variances))
    formulas = {} if step is st.NormalMargin else {"mean": mean_form, "var": variance_form}
    return stated(sheet, e, scene.given, Fact(step, dist, formulas))


def _why_normal(e: Expr, laws: Sequence[Law], terms: int) -> Callable[[Expr, Chain], st.Step]:
    """The step for a normal variable whose variance is a sum of so many `terms`."""
    if not e.is_Symbol:
        return st.NormalCombination
    if len(laws) == 1:
        return st.NormalMargin
    has_covariances = terms > 2 and any(isinstance(law.dist, MvNormal) for law in laws)
    return st.NormalPredictiveOfSeveral if has_covariances else st.NormalPredictive


def _gathered(sheet: Sheet, terms: list[tuple[Expr, Form]]) -> list[tuple[Expr, Form]]:
    """Write more than two equal terms as a multiple of one."""
    if len(terms) <= 2 or len({(weight, sheet.valuer(form)) for weight, form in terms}) > 1:
        return terms
    return [(S.One, times(S(len(terms)), signed(terms[:1])))]


def _variance(sheet: Sheet, dist: Distribution) -> Form:
    return sheet.shown(dist.sd**2) if "sd" not in dist.given else raised(dist.sd, S(2)) if dist.sd != 1 else S.One


def _value(sheet: Sheet, form: Form) -> Expr:
    """The value of a parameter. In symbols it stays in terms of those that the working has defined."""
    value = sheet.worked_out(form)
    if not symbols(value):
        return value
    terms = [
        term.as_independent(*unknowns(value), as_Add=False) for term in Add.make_args(sheet.valuer.keeping_names(form))
    ]
    is_multiple = len({unit for _, unit in terms}) == 1  # of one unknown variance
    if not is_multiple:
        return sheet.valuer.keeping_names(form)
    weight = Add(*(weight for weight, _ in terms))
    return (sheet.as_shown(weight) if is_numeric(plain(weight)) else weight) * terms[0][1]


def _independent(sheet: Sheet, scene: Scene, xs: Sequence[Expr]) -> list[Distribution] | None:
    """The distributions of some variables, if they are independent and each has a name."""
    alone = [x for x in xs if isinstance(x, Variable) and scene.free(x) == scene.closure([x]) == {x}]
    return [sheet.law([x], scene.given).family for x in alone] if len(alone) == len(xs) > 1 else None


def _total(values: Sequence[Expr]) -> Form:
    return plus(values) if len(values) <= 4 or len(set(values)) > 1 else Times([S(len(values)), values[0]])


def _sum(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """Independent Poissons add their rates, gammas of one rate their shapes, binomials of one chance their trials."""
    terms = in_order(term for term in Add.make_args(e) if isinstance(term, Variable))
    if len(terms) < len(e.args) or (dists := _independent(sheet, scene, terms)) is None:
        return None
    if all(isinstance(one, Poisson) for one in dists):
        rates = [one.rate for one in dists]
        return stated(sheet, e, scene.given, Fact(st.PoissonSum, Poisson(Add(*rates)), {"rate": _total(rates)}))
    if all(isinstance(one, Gamma) for one in dists) and len({one.rate for one in dists}) == 1:
        shapes = [one.shape for one in dists]
        return stated(
            sheet,
            e,
            scene.given,
            Fact(st.GammaSum, Gamma(shape=Add(*shapes), rate=dists[0].rate), {"shape": _total(shapes)}),
        )
    if all(isinstance(one, Binomial) for one in dists) and len({one.p for one in dists}) == 1:
        trials = [one.n for one in dists]
        formulas = {"n": _total(trials)} if set(trials) != {S.One} else {}
        return stated(sheet, e, scene.given, Fact(st.BinomialSum, Binomial(Add(*trials), dists[0].p), formulas))
    return None


def _minimum(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    dists = _independent(sheet, scene, contenders(e, Smaller))
    if dists is not None and all(isinstance(one, Geometric) for one in dists):
        chance = Minus(S.One, Times([Minus(S.One, one.p) for one in dists]))
        return stated(
            sheet, e, scene.given, Fact(st.GeometricMinimum, Geometric(sheet.worked_out(chance)), {"p": chance})
        )
    if dists is None or not all(isinstance(one, Gamma) and one.shape == 1 for one in dists):
        return None
    rates = [one.rate for one in dists]
    return stated(sheet, e, scene.given, Fact(st.ExponentialMinimum, Exponential(Add(*rates)), {"rate": _total(rates)}))


def _share(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """A part of a total, of gammas with one rate or of a Dirichlet vector, is a beta."""
    free = in_order(scene.free(e))
    if not free or len(free) > MOST_TERMS:
        return None
    step: Callable[..., st.Step]
    if (simplex := simplex_of(free[0])) is not None:
        xs = unit_of(free[0])
        if (
            not set(free) <= set(xs)
            or scene.closure(xs) != set(xs)
            or not isinstance(dist := sheet.law(xs, scene.given).dist, Dirichlet)
        ):
            return None
        shares, shapes, step = elements(simplex), dist.alphas, st.DirichletShare
    else:
        dists = _independent(sheet, scene, free) if degree(e, set(free)) is None else None
        if dists is None or not all(isinstance(one, Gamma) for one in dists) or len({one.rate for one in dists}) > 1:
            return None
        shares, shapes, step = [*free], [one.shape for one in dists], st.GammaShare
    top, bottom = (_members(side, shares) for side in in_lowest_terms(e).as_numer_denom())
    if top is None or bottom is None or not top or not set(top) < set(bottom):
        return None
    if step is st.DirichletShare and len(bottom) < len(shares):
        step = st.DirichletRatio if len(bottom) == 2 else st.DirichletMergedRatio
    groups = [[shapes[j] for j in js] for js in (top, [j for j in bottom if j not in top])]
    formulas = {name: plus(group) for name, group in zip(("alpha", "beta"), groups, strict=True)}
    return stated(sheet, e, scene.given, Fact(step, Beta(*(Add(*group) for group in groups)), formulas))


def scaled_share(sheet: Sheet, scene: Scene, x: Expr, y: Expr) -> Law | None:
    """r x/(r x + s y) is a beta, for independent gammas of rates r and s. Two exponentials need no such device."""
    dists = _independent(sheet, scene, [x, y])
    if dists is None or not all(isinstance(one, Gamma) for one in dists) or all(one.shape == 1 for one in dists):
        return None
    first, second = (plain(one.rate) * u for one, u in zip(dists, (x, y), strict=True))
    dist = Beta(*(one.shape for one in dists))
    return stated(sheet, first / (first + second), scene.given, Fact(st.ScaledGammaShare, dist))


def _members(total: Expr, shares: Sequence[Expr]) -> list[int] | None:
    """Which of the shares add up to a total. The last share of a Dirichlet is 1 less the others."""
    has_last = not shares[-1].is_Symbol and total.as_coeff_Add()[0] == 1
    rest = (total - shares[-1] * int(has_last)).expand()
    listed = [j for j, share in enumerate(shares) if share in Add.make_args(rest)]
    return [*listed, *[len(shares) - 1] * has_last] if Add(*(shares[j] for j in listed)) == rest else None


def _count(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """One count of a multinomial is binomial."""
    free = in_order(scene.free(e))
    whole = free[0].part_of if free else None
    if not isinstance(whole, Vector) or not isinstance(dist := scene.dist(whole), Multinomial) or scene.touched(free):
        return None
    if (
        scene.parents(whole)
        or e not in elements(whole)
        or any(x in scene.held or x in scene.known for x in whole.entries)
    ):
        return None
    return stated(sheet, e, scene.given, Fact(st.MultinomialCount, Binomial(dist.n, dist.ps[elements(whole).index(e)])))


def _conditioned_entry(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """x | y ~ N(m_x + (c/v_y)(y - m_y), v_x - c²/v_y), for two entries of a normal vector with the covariance c."""
    if not isinstance(e, Variable) or not is_in_unit(e):
        return None
    whole = e.part_of
    if not isinstance(whole, Vector) or not isinstance(dist := scene.dist(whole), MvNormal) or scene.parents(whole):
        return None
    fixed = [y for y in elements(whole) if y in scene.known or y in scene.held]
    if len(fixed) != 1 or any(part.target != fixed[0] for one in scene.touched([e]) for part in one.parts):
        return None
    i, j = (whole.entries.index(x) for x in (e, fixed[0]))
    shared, spread = dist.cov[i][j], dist.cov[j][j]
    mean = Plus([dist.mean[i], times(Frac(shared, spread), Minus(scene.put(fixed[0]), dist.mean[j]))])
    variance = Minus(dist.cov[i][i], Frac(raised(shared, S(2)), spread))
    result = Normal(_value(sheet, mean), var=_value(sheet, variance))
    return stated(sheet, e, scene.given, Fact(st.NormalConditional, result, {"mean": mean, "var": variance}))


FACTS = (_conditioned_entry, _share, _normal, _sum, _minimum, _count)
