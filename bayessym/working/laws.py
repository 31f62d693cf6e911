"""The distribution of an expression: a margin, a predictive, a change of variable, a convolution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sympy import Add, Expr, S, exp

from bayessym.algebra.events import All, AtMost, Bend, Dirac, Equal, Event, Larger, Smaller, contenders
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, size
from bayessym.distributions.composed import Mixture, Truncated
from bayessym.distributions.discrete import Binomial
from bayessym.exact.family_recognition import name_of
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, is_discrete
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Table, Tabulated, Why
from bayessym.tree.forms import (
    Density,
    Derivative,
    Family,
    Filled,
    Given,
    IntegralForm,
    Mean,
    Minus,
    Observed,
    plain,
    times,
)
from bayessym.working import general
from bayessym.working.averages import formula_of
from bayessym.working.closed_families import Fact, named_law, stated
from bayessym.working.conjugate import statement, with_formulas
from bayessym.working.finite import MOST_ROWS, keys_of, table_of
from bayessym.working.formulas import apart, collected, is_open, split_support, stated_range
from bayessym.working.integrals import integral_form, integrate, piecewise, shortest
from bayessym.working.kernel_matching import naming, student_parameters
from bayessym.working.legibility import fits, fitting
from bayessym.working.normalising import SHORT_KERNEL
from bayessym.working.scene import Scene
from bayessym.working.sheet import Found, Law, Sheet, at_key
from bayessym.working.variable_order import FEW_CASES, TABLE_ROWS, first_group, is_finite


def distribution(sheet: Sheet, e: Expr, given: Given) -> Law:
    e = sheet.scene(given).put(e)
    given = sheet.relevant([e], given)
    if ((e,), given) not in sheet.known.laws:
        scene = sheet.scene(given)
        is_mixed = not is_discrete(e) and not e.is_Symbol and not given.held and sheet.valuer.has_atoms(e, given)
        if not scene.free(e) or is_mixed:
            raise Declined
        if (law := sheet.first(ROUTES, scene, e)) is None:
            raise Declined
        sheet.known.laws[(e,), given] = law
    return sheet.known.laws[(e,), given]


def _own(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    group = first_group(sheet, scene, scene.free(e))
    return sheet.law(group, scene.given) if group == (e,) else None


def _standard_fact(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    return named_law(sheet, e, scene.given)


def _margin(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """One variable of several that have a joint density: integrate the others out."""
    group = first_group(sheet, scene, scene.free(e))
    is_cut = any(part.target is None for component in scene.touched(group) for part in component.parts)
    if is_cut and is_discrete(e) and not all(map(is_finite, group)):  # a ratio of two probabilities is shorter
        return None
    if e not in group or (law := sheet.law(group, scene.given)).table is not None:
        return None
    law, others = formula_of(sheet, law), [x for x in group if x != e]
    notation = Density((e,), (e,), scene.given)
    chain = Chain(notation).eq(IntegralForm(law.notation, others))
    closed = sheet.integrator.resolve(DefiniteIntegral(plain(law.kernel) * law.support, *others))
    if contains(closed, DefiniteIntegral) and law.function is not None:
        chain.eq(times(1 / law.normaliser, integral_form(law.function * law.support, others)))
        value = closed / law.normaliser
    else:
        value = integrate(sheet, chain, law.kernel * law.support / law.normaliser, others, Why.INSERT)
        chain.eq(fitting(piecewise(value)))
    sheet.add(st.Margin(tuple(others), chain))
    return _recognised(sheet, notation, value, chain)


def _recognised(sheet: Sheet, notation: Density, density: Expr, source: Chain | None) -> Law:
    """Name a density that has been found, if it has a name."""
    (e,), (q,), given = notation.subjects, notation.at, notation.given
    dist = (
        None
        if contains(plain(density), DefiniteIntegral) or not is_open(density, q)
        else name_of(plain(density, named=False), q)
    )
    kernel, support = split_support(density)
    if dist is not None and not isinstance(dist, Mixture) and fits(Family(dist, [q])):
        dist = sheet.readable(dist)
        formulas = student_parameters(sheet, notation, kernel, dist)
        lettered = [with_formulas(dist, [q], formulas)] if formulas else []
        named = statement([q], given, *lettered, Family(dist, [q]), subjects=[e])
        sheet.add(st.Hence(named) if formulas else naming(sheet, dist, q, named, is_normalised=True))
        law = Law((q,), given, dist, source=named, subjects=(e,))
        return replace(law, kernel=kernel, support=support) if isinstance(dist, Truncated) else law
    return Law((q,), given, kernel=kernel, support=support, source=source, subjects=(e,))


def _values(sheet: Sheet, e: Expr, given: Given) -> tuple[Density, dict[tuple[Expr, ...], Expr]] | None:
    """The solver's own table of an expression that takes few values."""
    if not is_discrete(e) or (q := sheet.stand_in(e, is_named=False)).count is None or q.count > 2 * MOST_ROWS:
        return None
    notation = Density((e,), (q,), given)
    formula = sheet.valuer(notation)
    return notation, {key: sheet.worked_out(decided(at_key(formula, [q], key))) for key in keys_of([q])}


def _tabled(sheet: Sheet, notation: Density, table: dict[tuple[Expr, ...], Expr], source: Chain | None) -> Law:
    return Law(notation.at, notation.given, table=table, source=source, subjects=notation.subjects, is_tabulated=True)


def table_of_law(sheet: Sheet, law: Law, *before: Tabulated) -> Table:
    rows = {key: p for key, p in table_of(law).items() if before or p is not S.Zero}
    own = Tabulated(law.notation, sheet.column(list(rows.values())))
    if any(cell is S.NaN for cell in own.cells):
        raise Declined
    return Table(law.xs, list(rows), [*before, own])


def _from_evidence(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """The probability of each value may have been the denominator of Bayes' theorem."""
    if not isinstance(e, Variable) or not is_finite(e):
        return None
    known = {key: sheet.known.likelihoods.get(Observed((Equal(e, *key),), scene.given)) for key in keys_of([e])}
    table = {key: plain(found.value) for key, found in known.items() if found is not None and found.is_exact}
    return Law((e,), scene.given, table=table) if len(table) == len(known) else None


def _finite_mixture(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """P(x | D) = Σ P(x | h) P(h | D), for a finite x under each of a few hypotheses."""
    group = first_group(sheet, scene, scene.free(e))
    if not isinstance(e, Variable) or e in group or len(group) > 1 or not is_finite(h := group[0]):
        return None
    if (found := _values(sheet, e, scene.given)) is None:
        return None
    (notation, table), outer = found, sheet.law(group, scene.given)
    weights = {value: p for (value,), p in table_of(outer).items() if p is not S.Zero}
    if len(weights) > FEW_CASES:
        return None
    columns = []
    for value in weights:
        inner = sheet.distribution(e, scene.given.seeing(Equal(h, value)))
        cases = table_of(inner)
        columns.append(
            Tabulated(replace(notation, given=inner.given), sheet.column([cases.get(key, S.Zero) for key in table]))
        )
    heads = [column.head for column in columns]
    chain = Chain(notation).eq(general.mixture_predictive(heads, [Mean(Equal(h, v), outer.given) for v in weights]))
    chain.eq(general.mixture_predictive(heads, [sheet.shown(p) for p in weights.values()]))
    law = _tabled(sheet, notation, table, chain)
    sheet.add(st.MixturePredictive(e, h, chain, table_of_law(sheet, law, *columns)))
    return law


def _finite_sum(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """P(s + x = z) = Σ P(s = z - x) P(x), for a sum of independent finite terms."""
    terms = sorted(Add.make_args(e), key=lambda term: [x.dummy_index for x in in_order(scene.free(term))])
    last = terms[-1]
    if len(terms) < 2 or not isinstance(last, Variable) or not all(map(is_finite, scene.closure(scene.free(e)))):
        return None
    if scene.closure([last]) != {last} or last in scene.closure(scene.free(e - last)):
        return None
    if (found := _values(sheet, e, scene.given)) is None or not e.is_integer:
        return None
    if len(terms) <= 3:
        sheet.distribution(e - last, scene.given)
    z = sheet.stand_in(e, is_named=True)
    notation = Density((e,), (z,), scene.given)
    earlier = Mean(Equal(e - last, z - last), sheet.relevant([e - last], scene.given).holding(last))
    chain = Chain(notation).eq(IntegralForm(times(earlier, sheet.law([last], scene.given).notation), [last]))
    law = _tabled(sheet, notation, found[1], chain)
    sheet.add((st.Convolution if len(terms) <= 3 else st.RepeatedConvolution)(chain, table_of_law(sheet, law)))
    return law


def _extreme(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """P(max = z) = P(max ≤ z) - P(max ≤ z - 1), and P(min = z) = P(min ≥ z) - P(min ≥ z + 1), for whole numbers."""
    terms = contenders(e, type(e)) if isinstance(e, Larger | Smaller) and is_discrete(e) else []
    if not terms or not all(isinstance(x, Variable) and x.is_integer and scene.closure([x]) == {x} for x in terms):
        return None
    z, is_max = sheet.stand_in(e, is_named=True), isinstance(e, Larger)
    beyond = z - 1 if is_max else z + 1
    whole, further = (AtMost(e, at) if is_max else AtMost(at, e) for at in (z, beyond))
    each = All(*(AtMost(x, z) if is_max else AtMost(z, x) for x in terms))
    sheet.add(st.Restated(whole, each, [Chain(whole).eq(each)]))
    found = sheet.show(sheet.mean(each, scene.given))
    if contains(found.value, Event):
        return None
    notation = Density((e,), (z,), scene.given)
    chain = Chain(notation).eq(Minus(Mean(whole, scene.given), Mean(further, scene.given)))
    chain.eq(fitting(Minus(found.value, Filled(found.value, {z: beyond}))))
    if (tabled := _values(sheet, e, scene.given)) is None:
        value = simplified(found.value - substitute(found.value, {z: beyond}))
        sheet.add(st.Differences(chain.eq(fitting(value))))
        return _recognised(sheet, notation, value, chain)
    law = _tabled(sheet, notation, tabled[1], chain)
    sheet.add(st.Differences(chain))
    sheet.add(st.TableOfFormula(table_of_law(sheet, law)))
    return law


def _finite_function(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """A function of variables that have a table: add up the rows that give each value."""
    group = first_group(sheet, scene, scene.free(e))
    if (
        not set(group) >= scene.free(e)
        or not all(map(is_finite, group))
        or (found := _values(sheet, e, scene.given)) is None
    ):
        return None
    own = sheet.law(group, scene.given)
    rows = {key: p for key, p in table_of(own).items() if p is not S.Zero}
    if not e.is_Symbol and len(rows) <= TABLE_ROWS:
        values = Tabulated(e, [decided(at_key(e, group, key)) for key in rows])
        chances = Tabulated(own.notation, sheet.column(list(rows.values())))
        sheet.add(st.ValuesByCase(e, Table(group, list(rows), [values, chances])))
    law = _tabled(sheet, *found, None)
    sheet.add(st.GroupRows(e, table_of_law(sheet, law)))
    return law


def _value_by_value(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    if (found := _values(sheet, e, scene.given)) is None:
        return None
    live = [key for key, p in found[1].items() if p is not S.Zero]
    is_few = len(live) <= FEW_CASES
    is_counted = all(map(is_finite, scene.closure(scene.free(e)))) and not e.is_Symbol
    has_formula = not is_few or len(live) > 2 and isinstance(e, Variable) and isinstance(scene.dist(e), Binomial)
    if has_formula and not is_counted and (law := sheet.attempt(lambda: _by_density(sheet, scene, e))):
        return law
    worked = live[1:] if len(live) == 2 else live if is_few else [live[len(live) // 2]]
    for (value,) in worked:
        sheet.show(sheet.mean(Equal(e, value), scene.given))
    law = _tabled(sheet, *found, None)
    sheet.add((st.Collected if is_few else st.OthersAlike)(table_of_law(sheet, law)))
    return law


def _compound(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """p(x | D) = ∫ p(x | θ, D) p(θ | D) dθ, up to a constant, where the result has a name."""
    group = first_group(sheet, scene, scene.free(e))
    if is_discrete(e) or len(group) > 1 or group[0].discrete or group[0].mixed or group[0] in scene.free(e):
        return None
    outer, (theta,) = sheet.law(group, scene.given), group
    inner = sheet.distribution(e, scene.given.holding(theta))
    if inner.dist is None or inner.dist.mixed:
        return None
    q = sheet.stand_in(e, is_named=True)
    first, second = (formula_of(sheet, law) for law in (replace(inner, xs=(q,), subjects=(e,)), outer))
    body = (
        collected(apart(first.kernel * second.kernel / first.normaliser, [q, theta])[1])
        * first.support
        * second.support
    )
    notation = Density((e,), (q,), scene.given)
    chain = Chain(notation, [q]).eq(IntegralForm(times(first.notation, second.notation), [theta]))
    value = apart(integrate(sheet, chain, body, [theta], Why.INSERT), [q])[1]
    if (
        contains(plain(value), DefiniteIntegral)
        or (dist := name_of(plain(value, named=False), q)) is None
        or isinstance(dist, Mixture)
    ):
        return None
    kernel, support = split_support(value)
    if len(chain.lines) == 4 and chain.lines[2].why is Why.COLLECT:  # the collected integrand is enough
        chain.lines[1:3] = [replace(chain.lines[1], form=chain.lines[2].form)]
    why = chain.lines.pop().why if chain.lines[-1].why is Why.GAMMA_INTEGRAL else None
    chain.prop(fitting(kernel), why).where = stated_range(support, [q])
    sheet.add(st.Compound(theta, chain))
    formulas = student_parameters(sheet, notation, kernel, dist)

    def step(_: Expr, named: Chain) -> st.Step:
        return st.Hence(named) if formulas else naming(sheet, dist, q, named, is_normalised=False)

    return stated(sheet, e, scene.given, Fact(step, dist, formulas))


def _by_density(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    """The density is the mean of δ(e - z), and the mass function that of the event e = z."""
    if contains(e, Bend) and not is_discrete(e) and len(scene.free(e)) > 1 or any(x.mixed for x in scene.free(e)):
        return None
    if is_discrete(e) and not e.is_integer:
        return None
    q = sheet.stand_in(e, is_named=True)
    found = sheet.show(sheet.mean(Equal(e, q) if q.discrete else Dirac(e - q), scene.given))
    return _recognised(sheet, Density((e,), (q,), scene.given), found.value, found.chain)


def _by_cdf(sheet: Sheet, scene: Scene, e: Expr) -> Law | None:
    if (
        is_discrete(e)
        or (found := density_by_cdf(sheet, e, q := sheet.stand_in(e, is_named=True), scene.given)) is None
    ):
        return None
    return _recognised(sheet, Density((e,), (q,), scene.given), found.value, found.chain)


def density_by_cdf(sheet: Sheet, e: Expr, q: Unknown, given: Given) -> Found | None:
    found = sheet.show(sheet.mean(AtMost(e, q), given))
    if contains(plain(found.value), DefiniteIntegral):
        return None
    value = decided(plain(found.value).diff(q))
    is_sum_of_decays = (
        value.is_Add and contains(value, exp) and size(value) < SHORT_KERNEL and not contains(value, Event)
    )
    value = value.expand().powsimp() if is_sum_of_decays else shortest(value)
    chain = Chain(Density((e,), (q,), given)).eq(Derivative(found.notation, q)).eq(fitting(piecewise(value)))
    sheet.add(st.Differentiate(chain))
    return Found(chain.left, value, value, chain)


ROUTES: tuple[Callable[[Sheet, Scene, Expr], Law | None], ...] = (
    _own,
    _from_evidence,
    _standard_fact,
    _extreme,
    _margin,
    _finite_mixture,
    _finite_function,
    _finite_sum,
    _value_by_value,
    _compound,
    _by_density,
    _by_cdf,
)
