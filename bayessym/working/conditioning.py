"""Means and probabilities by conditioning: on an event, or on the variables that come first."""

from __future__ import annotations

from dataclasses import replace

from sympy import Add, Expr, S

from bayessym.algebra.events import (
    All,
    AtMost,
    Dirac,
    Equal,
    Event,
    If,
    Less,
    Not,
    conjuncts,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import degree
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.distributions.base import Range
from bayessym.distributions.continuous import Beta, Gamma, InverseGamma, Normal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, is_discrete
from bayessym.numeric.pending import nesting, outermost
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    Form,
    Frac,
    Given,
    IntegralForm,
    Mean,
    Minus,
    as_equation,
    density,
    plain,
    times,
)
from bayessym.working import general
from bayessym.working.averages import formula_of, over_law, own_formula
from bayessym.working.conclusions import combined, concluded, finished
from bayessym.working.finite import table_of
from bayessym.working.formulas import is_point, range_of, simplest
from bayessym.working.integrals import integral_form
from bayessym.working.legibility import bulk, fits, fitting
from bayessym.working.scene import Scene, is_in_unit, weight_of
from bayessym.working.sheet import Found, Law, Sheet
from bayessym.working.variable_order import FEW_CASES, TABLE_ROWS, first_group, is_finite

CONJUGATE = Normal | Beta | Gamma | InverseGamma


def by_ratio(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """P(A | B) = P(A and B) / P(B), and E[g | B] = E[g 1_B] / P(B), where B speaks of the same variables."""
    g, free = notation.of, scene.free(notation.of)
    parts_ = [part for component in scene.touched(free) for part in component.parts if part.target is None]
    own = [part for part in parts_ if not free.isdisjoint(scene.bears_on(part))]
    if not own or not isinstance(condition := weight_of(scene, parts_), Event) or any(part.whole for part in parts_):
        return None
    group = first_group(sheet, scene, free)
    is_a_total = isinstance(condition, Equal) and len(free) == 1 and not all(map(is_finite, free))
    if not isinstance(g, Event) and (len(scene.closure(free)) == 1 or is_a_total):
        return None
    is_tabled = all(map(is_finite, group)) and free <= set(group)
    if is_tabled and (
        not isinstance(g, Event) or len(group) < len(scene.closure(free)) or (group, notation.given) in sheet.known.laws
    ):
        return None
    before = Given(
        tuple(seen for seen in notation.given.seen if all(seen != p.seen for p in parts_)), notation.given.held
    )
    both = _both(g, condition) if isinstance(g, Event) else g * condition
    each = [sheet.mean(one, before) for one in (condition, both)][::-1]
    return combined(sheet, st.Conditioning if isinstance(g, Event) else st.ConditionalMean, notation, each, Frac)


def _both(first: Expr, second: Expr) -> Expr:
    """Two events together: just one of them, if it implies the other."""
    both = All(first, second)
    for e in (e for e in first.args if e.args and e in second.args and not isinstance(e, Event)):  # as of one sum
        u = Unknown.on("u", *ends(e), is_discrete(e))
        return _both(*(one.xreplace({e: u}) for one in (first, second))).xreplace({u: e})
    for one, other in ((first, second), (second, first)):
        if decided(All(one, Not(other))) is S.Zero:
            return one
    if len(held := unknowns(both)) == 1 and (region := range_of(both, *held)) is not None and not symbols(both) - held:
        for one in (first, second):
            if (
                range_of(one, *held) == region
                or not next(iter(held)).discrete
                and _same_ends(range_of(one, *held), region)
            ):
                return one
    return both


def _same_ends(a: Range | None, b: Range) -> bool:
    return a is not None and (a.lower, a.upper) == (b.lower, b.upper)


def by_multiplication(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """P(x = a, B) = P(x = a) P(B | x = a), for a finite x on which B depends."""
    g, given = notation.of, notation.given
    events = [as_equation(event) for event in conjuncts(g)] if isinstance(g, All) else []
    for x in scene.roots(scene.free(g)) if not scene.touched(scene.free(g)) else ():
        first = next((event for event in events if scene.free(event) == {x} and is_point(event, x) is not None), None)
        rest = All(*(event for event in events if event != first))
        if first is not None and is_finite(x) and x in scene.closure(scene.free(rest)) - scene.free(rest):
            each = [sheet.mean(first, given), sheet.mean(rest, given.seeing(first))]
            return combined(sheet, st.Multiplication, notation, each, times)
    return None


def by_margins(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """An event on two independent variables that have unknown parameters: find each one's own distribution first."""
    g, xs = notation.of, in_order(scene.free(notation.of))
    if not isinstance(g, Event) or len(xs) != 2 or sheet.is_direct or any(map(is_finite, xs)):
        return None
    closures = [scene.closure([x]) for x in xs]
    if not closures[0].isdisjoint(closures[1]) or all(len(closure) == 1 for closure in closures):
        return None
    (x, y), (outer, inner) = xs, (sheet.distribution(one, notation.given) for one in xs)
    if outer.dist is None or inner.dist is None or (form := own_formula(inner.dist, y, _solved_for(g, y))) is None:
        return None
    where = S.One
    if type(form) is If and form.args[1] is S.Zero:
        form, where = form.args[2], simplest(Not(form.args[0]))
    chance = Chain(Mean(g, notation.given.holding(x)), where=where).eq(fitting(form))
    chain = Chain(notation).eq(IntegralForm(times(chance.left, density([x], outer.given)), [x]))
    mass = formula_of(sheet, replace(outer, xs=(x,)))
    whole = integral_form(mass.kernel * mass.support * where, [x])
    if isinstance(whole, IntegralForm):
        chain.eq(fitting(replace(whole, body=times(form, whole.body))), Why.INSERT)
    sheet.add(st.FromModel(y, chance))
    lead = st.AveragePosterior if scene.touched([x]) else st.AveragePrior
    return concluded(sheet, lead((x,), chain), chain, sheet.valuer(notation))


def _solved_for(event: Expr, y: Variable) -> Expr:
    """Write y - x < c as y < x + c."""
    if not isinstance(event, Less | AtMost) or y in event.args or (slope := event.gap.diff(y)) not in (1, -1):
        return event
    level = y - slope * event.gap
    return event.func(y, level) if slope == 1 else event.func(level, y)


def by_conditioning(sheet: Sheet, scene: Scene, notation: Mean) -> Found:
    """Average over the first variables: directly if they are all that is left, and else given each of their values."""
    g, free = notation.of, scene.free(notation.of)
    hub = free.intersection(*map(scene.free, conjuncts(g))) if isinstance(g, All) else frozenset()
    group = _parents_together(scene, g) or first_group(sheet, scene, free, hub)
    law = sheet.law(group, notation.given)
    chain = Chain(notation)
    if (found := sheet.known.means.get(Mean(as_equation(g), notation.given))) is not None:  # a line of Bayes' theorem
        return found
    if free <= set(law.xs):
        mark = len(sheet.steps)
        value, step = over_law(sheet, chain, g, law)
        if len(chain.lines) == 1 and len(sheet.steps) == mark and not isinstance(chain.lines[0].form, IntegralForm):
            return _in_one_line(sheet, step, chain, value, law)
        return concluded(sheet, step, chain, value)
    if all(map(is_finite, law.xs)) and (by_cases := sheet.attempt(lambda: _by_cases(sheet, notation, law))):
        return by_cases
    if any(x.mixed for x in law.xs) or contains(g, Dirac) and contains(g, If) and not free.isdisjoint(law.xs):
        raise Declined
    inner = sheet.mean(g, notation.given.holding(*law.xs))
    h = inner.value
    if _is_slow_to_average(h):
        raise Declined
    is_polynomial = (degree(plain(h), set(law.xs)) or 3) <= 2 and law.dist is not None
    if set(law.xs).isdisjoint(symbols(plain(h))):
        chain.eq(sheet.show(inner).notation)
        return concluded(sheet, st.DoesNotDepend(law.xs, chain), chain, h)
    if (
        inner.pending is not None
        and inner.pending not in sheet.steps
        and not contains(h, If | Event)
        and _is_brief(inner.form)
    ):
        shown = h if bulk(h) <= bulk(inner.form) + 1 and not isinstance(g, Event | Dirac) else inner.form
        sheet.add(st.GivenValues(law.xs, Chain(inner.notation, inline=True).eq(shown)))
    else:
        sheet.show(inner)
    lead = st.AveragePosterior if scene.touched(group) else st.AveragePrior
    chain.eq(Mean(h, notation.given) if is_polynomial else IntegralForm(times(inner.notation, law.notation), law.xs))
    if is_polynomial and len(law.xs) > 1:
        outer = sheet.mean(h, notation.given)
        return concluded(sheet, lead(law.xs, chain), chain.eq(outer.form), outer.value)
    value, _ = over_law(sheet, chain, h, law)
    return concluded(sheet, lead(law.xs, chain), chain, value)


def _is_slow_to_average(h: Expr) -> bool:
    """Whether a series with no closed form, or a nested integral, would be found anew at each node of an integral."""
    left = [node for node in outermost(plain(h), DefiniteIntegral) if unknowns(node)]
    return any(nesting(node) > 1 or any(x.discrete and x.count is None for x in node.over) for node in left)


def _parents_together(scene: Scene, g: Expr) -> tuple[Variable, ...]:
    """The two continuous priors of the one variable in an event, if neither is conjugate: one double integral."""
    (x, *others) = scene.free(g)
    parents = tuple(in_order(scene.parents(x)))
    if others or len(parents) != 2 or not isinstance(g, Event | Dirac) or scene.touched([x]):
        return ()
    is_plain = [not (y.discrete or y.mixed or is_in_unit(y) or scene.parents(y)) for y in parents]
    return parents if all(is_plain) and not any(isinstance(scene.dist(y), CONJUGATE) for y in parents) else ()


def _in_one_line(sheet: Sheet, step: st.Step, chain: Chain, value: Expr, law: Law) -> Found:
    """A brief formula goes straight into the line that uses it, and its own step is shown only if it is the answer."""
    formula = chain.lines[0].form
    found = replace(finished(sheet, chain, value), pending=step)
    if (
        not _is_brief(formula)
        or chain.lines[0].why is Why.MEAN_SQUARE
        or isinstance(step, st.LogMoment | st.ExponentialMoment)
    ):
        return sheet.show(found)
    is_from_the_model = law.table is None and law.source is None
    is_kept = is_from_the_model or unknowns(plain(value)) or not isinstance(formula, Expr)
    return replace(found, form=formula) if is_kept else found


def _is_brief(form: Form) -> bool:
    return bulk(form) <= 24


def _by_cases(sheet: Sheet, notation: Mean, law: Law) -> Found | None:
    """The law of total probability, or of total expectation, with one term for each value."""
    table = {key: p for key, p in table_of(law).items() if p is not S.Zero}
    if len(table) > TABLE_ROWS:
        return None
    each, mark = [], len(sheet.steps)
    cases = [tuple(map(Equal, law.xs, key)) for key in table]
    for events in cases:
        each.append(sheet.mean(notation.of, notation.given.seeing(*events)))
        if len(table) > FEW_CASES and len(sheet.steps) > mark:
            return None
    pending = list(dict.fromkeys(found.pending for found in each if found.pending and found.pending not in sheet.steps))
    is_long = len(table) <= FEW_CASES and any(
        not isinstance(one.form, Expr | Frac | Minus) for one in each if one.pending
    )
    if is_long:
        chains = [found.chain for found in each if found.chain]
        for step in pending if len(pending) < len(table) else [st.EachCase(law.xs, chains)]:
            sheet.add(step)
        each = [replace(found, form=sheet.shown(found.value)) for found in each]
    chain = Chain(notation)
    if len(table) <= FEW_CASES and len(law.xs) == 1:
        inner = [
            found.notation
            if found.chain
            else found.form
            if contains(notation.of, If)
            else Mean(notation.of, notation.given.seeing(*events))
            for found, events in zip(each, cases, strict=True)
        ]
        chain.eq(general.mixture_predictive(inner, [Mean(All(*events), law.given) for events in cases]))
    else:
        held = sheet.relevant([notation.of], notation.given.holding(*law.xs))
        chain.eq(IntegralForm(times(Mean(notation.of, held), law.notation), law.xs))
    forms = [found.form if len(table) <= FEW_CASES else sheet.shown(found.value) for found in each]
    live = [
        (form, p)
        for form, p in zip(forms, table.values(), strict=True)
        if form is not S.Zero or len(table) <= FEW_CASES
    ]
    if live and fits(
        numbers := general.mixture_predictive([form for form, _ in live], [sheet.shown(p) for _, p in live])
    ):
        chain.eq(numbers)
    value = simplified(Add(*(plain(found.value) * p for found, p in zip(each, table.values(), strict=True))))
    lead = st.TotalProbabilityOver if isinstance(notation.of, Event | Dirac) else st.TotalExpectation
    return concluded(sheet, lead(law.xs, chain), chain, value)
