"""A probability, density or mean as an average over the posterior."""

from __future__ import annotations

from typing import Any

from sympy import Expr, Mul, S

from bayessym.algebra.events import TRUE, All, Dirac, Equal, Event
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import put
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains, in_order, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.errors import Refusal
from bayessym.exact.steps import TableSum
from bayessym.model.factors import Factor
from bayessym.model.variables import Variable, domain
from bayessym.numeric.evaluate import outermost
from bayessym.posterior.conditions import quotient, without_conditions
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import whole_density
from bayessym.writing import finite
from bayessym.writing.densities import density_form
from bayessym.writing.forms import Frac, Integral, Named, Times, plus, times
from bayessym.writing.integrals import worked
from bayessym.writing.laws import by_law, by_linearity, explicit, is_exact_about, posterior_factors
from bayessym.writing.page import Chain
from bayessym.writing.posterior_section import explain_steps
from bayessym.writing.story import Story


def _by_hypotheses(
    story: Story, inference: Inference, g: Expr, left: Named, x: Unknown, posteriors: dict[Expr, Expr]
) -> Chain:
    page = story.page
    weights = {
        v: Named(story.applied("P", story.case(x, v), story.conditions(inference)), p) for v, p in posteriors.items()
    }
    shown = {v: weights[v] if (form := story.value(p)) is None else form for v, p in posteriors.items()}
    if unknowns(g) == {x}:
        at = {v: value for v in posteriors if (value := tidy(put(g, {x: v}))) is not S.Zero}
        if list(at.values()) == [S.One]:
            page.say("by_equation", source=story.told["hypothesis", inference, next(iter(at))])
            return page.chain(left)
        chain = page.chain(left)
        for table in (weights, shown):
            chain.eq(plus([times(value, table[v]) for v, value in at.items()]))
        return chain
    first = story.once(("average_hypotheses", inference, type(g), unknowns(g)))
    page.say(("average_hypotheses" if inference.model.observations else "average_prior") if first else "likewise", x=x)
    means, numbers = {}, {}
    for v in (v for v, p in posteriors.items() if p is not S.Zero):
        case = inference.given(Equal(x, v))
        value = tidy(case.average(case.prepared(g)))
        fresh = unknowns(g).isdisjoint(case.model.informed_set) and len(case.model.informed) == len(case.model.known)
        means[v] = story.mean_of(
            g, [story.case(x, v)] if fresh else story.conditions(inference, story.case(x, v)), value
        )
        drawn = next((y for y in unknowns(g) if isinstance(g, Equal) and y in g.args and y.parents == [x]), None)
        if drawn is not None and value is not S.Zero:
            numbers[v] = density_form(inference.model.dist(drawn).put({x: v}), g.args[g.args[0] == drawn])
        else:
            numbers[v] = means[v] if (form := story.value(value)) is None else form
    chain = page.chain(left)
    if first:
        chain.eq(plus([times(means[v], weights[v]) for v in means]))
    chain.eq(plus([Times([numbers[v], shown[v]]) for v in means]))
    return chain


def _looked_up(story: Story, inference: Inference, g: Expr, left: Named) -> Chain | None:
    """With its parents known, a variable's probabilities are those that the model gives."""
    model, x = inference.model, next(iter(unknowns(g)))
    if not isinstance(g, Equal) or unknowns(g) != {x} or x not in g.args or x in model.informed_set or not x.discrete:
        return None
    own, at = model.factor(x), g.args[g.args[0] == x]
    if own.unknowns != {x} or own.dist is None or x.hidden or own.dist.allows(at) is not TRUE or not own.dist.proper:
        return None
    story.page.say("from_model")
    chain = story.page.chain(left)
    chain.eq(density_form(own.dist, at))
    return chain


def _by_ratio(story: Story, inference: Inference, g: Expr, left: Named) -> Chain | None:
    """Conditioning on an event divides by its probability."""
    parent, event = inference.parent, inference.condition
    if parent is None or not _is_event(inference):
        return None
    event = parent.prepared(event)
    joint, given = All(g, event) if isinstance(g, Event) else g * event, story.conditions(parent)
    if isinstance(g, Dirac):
        return None
    values = [parent.average(one) for one in (joint, event)]
    names = [story.mean_of(one, given, value) for one, value in zip((joint, event), values, strict=True)]
    for one, value in ((event, values[1]), (joint, values[0])):
        if story.once(("average", parent, one)):
            story.number(story.end(average(story, parent, one), value))
    story.page.say("by_definition")
    chain = story.page.chain(left)
    chain.eq(Frac(*names))
    if None not in (numbers := [story.value(value) for value in values]):
        chain.eq(Frac(*numbers))
    return chain


def _is_event(inference: Inference) -> bool:
    """Whether a query's own condition has a probability, and not a density."""
    assert inference.parent is not None
    new = [x for x in inference.model.known if x not in inference.parent.model.known]
    return all(x.discrete for x in new) and not any(
        isinstance(e, Dirac) and e not in inference.parent.model.events for e in inference.model.events
    )


def _by_sums(story: Story, inference: Inference, g: Expr, left: Named, record: Any) -> Chain:
    """In a finite net, the numerator is the same sum as the evidence, with one more factor."""
    page, seen = story.page, story.conditions(inference)
    above, below = tidy(record.solution.value), tidy(inference.evidence.value)
    steps = [
        step
        for step in record.solution.steps
        if isinstance(step, TableSum) and any(f.role == "query" for f in step.inputs)
    ]
    over = in_order(x for step in steps for x in step.over if not getattr(x, "hidden", False))
    if len(over) > 1 and story.once("query_sums"):
        page.say("query_sums", factor=g if page.fits(g) else left)
        for step in steps:
            finite.elimination(story, inference, step, [])
        page.say("so")
    chain = page.chain(left)
    factors = [factor for factor in inference.model.factors(g) if factor.unknowns or factor.expr != 1]
    joint = Named(story.applied("P", ", ".join([story.variables(over), *seen]), []), Mul(*(f.expr for f in factors)))
    everything = {x for factor in factors for x in factor.unknowns} == set(over)
    if over and everything:
        summed = Integral(times(g, joint), over)
        chain.eq(Frac(summed, story.observed(inference, (), below)) if seen else summed)
    if seen and None not in (numbers := [story.value(above), story.value(below)]):
        chain.eq(Frac(*numbers), "why_sums" if len(over) > 1 else None)
    return chain


def _conditional_mean(inference: Inference, g: Expr, given: frozenset[Unknown]) -> Expr:
    factors, integrate = inference.model.factors(g), inference.eliminator.integrate
    return tidy(quotient(integrate([*factors, Factor(g, "query")], given).value, integrate(factors, given).value))


def average(story: Story, inference: Inference, g: Expr, left: Named | None = None) -> Chain:
    """Return the chain that leads up to the mean of g. The caller adds the value."""
    page, model = story.page, inference.model
    g = inference.prepared(g) if not isinstance(g, Dirac) else g
    left = left or story.mean_of(g, story.conditions(inference), lambda: inference.average(g))
    if not unknowns(g):
        return page.chain(left)
    if chain := _looked_up(story, inference, g, left) or _by_ratio(story, inference, g, left):
        return chain
    condition_on(story, inference)
    roots = [x for x in model.ancestors(unknowns(g)) if not x.parents]
    if (
        not model.observations
        and len(roots) == 1
        and len(model.ancestors(unknowns(g))) == 2
        and (roots[0].count or 99) <= finite.FEW
    ):
        prior = {
            value: tidy(put(model.factor(roots[0]).expr, {roots[0]: value}))
            for value in map(to_sympy, domain(roots[0]))
        }
        return _by_hypotheses(story, inference, g, left, roots[0], prior)
    if inference in story.hypotheses:
        return _by_hypotheses(story, inference, g, left, *story.hypotheses[inference])
    if chain := by_law(story, inference, g, left) or by_linearity(story, inference, g, left):
        return chain
    record, ancestors = inference.integral(g) if _is_normalised(inference, g) else None, model.ancestors(unknowns(g))
    if record is None:
        return page.chain(left)
    if all(x.count is not None for x in (*ancestors, *model.informed) if x not in model.known):
        return _by_sums(story, inference, g, left, record)
    # A new draw depends on the data only through its parents, so it is averaged over first.
    parents = {parent for x in ancestors for parent in x.parents}
    drawn = [x for x in ancestors if x not in model.informed_set and x not in parents and x.parents and not x.hidden]
    inner = g
    if drawn:
        own = [model.factor(x) for x in drawn]
        kept = frozenset().union(unknowns(g), *(factor.unknowns for factor in own)).difference(drawn)
        inner = without_conditions(inference.eliminator.integrate([*own, Factor(g, "query")], kept).value)
    over = in_order(unknowns(inner))
    numeric = in_order(
        {
            x
            for area in outermost(record.solution.value, Area)
            for x in area.over
            if area in outermost(record.value, Area)
            or area in outermost(inference.evidence.value, Area)
            and not is_exact_about(inference, g)
        }
    )
    exact = not contains(record.value, Area)
    if (
        contains(inner, Dirac)
        or not all(isinstance(x, Variable) and not x.hidden for x in (*over, *numeric))
        or len(numeric) > 4
    ):
        return _raw(story, left, record.value)
    conditioned = bool(drawn)
    if not exact and numeric and not set(over) <= set(numeric):
        inner, conditioned, drawn = _conditional_mean(inference, g, frozenset(numeric)), True, []
    over = over if exact or not numeric else numeric
    if not over or len(over) > 6 or contains(inner, Dirac | Area) or not _has_density(inference, over):
        return _raw(story, left, record.value)
    if conditioned and story.once(("average_first", bool(drawn))):
        page.say("average_draw" if drawn else "average_removed", x=story.names(over))
    chain, posterior = page.chain(left), story.posterior(inference, over)
    if conditioned:
        given = [story.variables(over)] if drawn else story.conditions(inference, story.variables(over))
        chain.eq(Integral(times(story.mean_of(g, given, inner), posterior), over))
    chain.eq(Integral(times(inner, posterior), over))
    factors = posterior_factors(story, inference, over) if exact and len(over) <= 3 else None
    if factors and chain.eq(Integral(times(inner, *explicit(factors)), over), "why_insert_posterior"):
        everything = [*factors, Factor(inner, "query")]
        worked(story, chain, everything, inference.eliminator.integrate(everything).steps)
    return chain


def _has_density(inference: Inference, over: list[Unknown]) -> bool:
    """An equation among continuous variables may leave point masses, or confine them to a curve."""
    if not any(contains(event, Dirac) for event in inference.model.events):
        return True
    try:
        return not contains(whole_density(inference, over, [x.name for x in over])[1], Dirac)
    except Refusal:
        return False


def _is_normalised(inference: Inference, g: Expr) -> bool:
    return all(x.dist.proper or x in inference.model.informed_set for x in inference.model.ancestors(unknowns(g)))


def _raw(story: Story, left: Named, value: Expr) -> Chain:
    """The integral just as it was computed."""
    chain = story.page.chain(left)
    if contains(value, Area):
        with story.integrals_by_name():
            chain.eq(value, "why_exact_steps")
    return chain


def condition_on(story: Story, inference: Inference) -> None:
    """A query's own condition gives a posterior of its own."""
    if inference.parent is not None and story.once(("condition", inference)):
        old = set(inference.parent.evidence.steps)
        if steps := [step for step in inference.evidence.steps if step not in old]:
            story.page.say("also_given", event=story.page.condition(inference.condition))
            explain_steps(story, inference, steps, [])
