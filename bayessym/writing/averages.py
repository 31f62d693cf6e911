"""A probability, density or mean as an average over the posterior."""

from __future__ import annotations

from typing import Any

from sympy import Expr, Mul, S, oo

from bayessym.algebra.events import TRUE, All, Comparison, Dirac, Equal, Event
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, degree, put
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains, in_order, size, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.built import Mixture, Truncated
from bayessym.distributions.continuous import Normal
from bayessym.errors import Refusal
from bayessym.exact.naming import name_of
from bayessym.exact.pieces import Declined, pieces
from bayessym.model.joint import Factor
from bayessym.model.variables import Variable, domain
from bayessym.numeric.evaluate import outermost
from bayessym.posterior.conditions import quotient, without_conditions
from bayessym.posterior.inference import Inference
from bayessym.writing import finite
from bayessym.writing.densities import density_form, filled, probability_form, variance_form
from bayessym.writing.forms import Form, Frac, Integral, Named, Times, meaning, plus, times
from bayessym.writing.integrals import worked
from bayessym.writing.page import Chain
from bayessym.writing.posterior_section import explain_steps, family, state_law
from bayessym.writing.story import Story


def _is_exact_about(inference: Inference, x: Expr) -> bool:
    """Whether no quadrature bears on an expression."""
    numeric = {y for area in outermost(inference.evidence.value, Area) for y in area.over}
    if not numeric:
        return True
    ancestors = set(inference.model.ancestors(unknowns(x)))
    tied = (step for step in inference.evidence.steps if not ancestors.isdisjoint(step.over))
    return ancestors.isdisjoint(numeric) and all(numeric.isdisjoint(f.unknowns) for step in tied for f in step.inputs)


def law_of(story: Story, inference: Inference, x: Expr) -> Distribution | None:
    """Return the named distribution of a variable or of a linear combination, saying the first time why it is that."""
    if (inference, x) in story.laws:
        return story.laws[inference, x]
    story.laws[inference, x] = None
    ancestors = inference.model.ancestors(unknowns(x))
    linear = isinstance(x, Variable) or degree(x, unknowns(x)) == 1 and all(y.lower is -oo for y in unknowns(x))
    if not linear or getattr(x, "values", None) or not _is_exact_about(inference, x) or inference in story.hypotheses:
        return None
    if isinstance(x, Variable) and ancestors == [x] and x not in inference.model.informed_set:
        story.laws[inference, x] = inference.model.dist(x) if hasattr(x.dist, "support") else None
        return story.laws[inference, x]
    if all(y.count is not None for y in ancestors) or getattr(x, "count", None) == 2 or len(ancestors) > 30:
        return None
    try:
        (q,), density = inference.marginal([x], [story.t.names.spare("w", "u", "s")])
    except Refusal:
        return None
    if (law := name_of(density, q)) is None:
        return None
    if q != x:
        story.t.aliases[q] = f"{story.t.solid(x)}" if not x.is_Add else f"({story.t.solid(x)})"
    if isinstance(x, Variable) and x.parents and x not in inference.model.informed_set:
        _predictive(story, inference, x, density, law)
    else:
        story.page.say("normal_margin" if isinstance(law, Normal) else "margin", x=x, family=family(story, law))
    state_law(story, inference, q, density, law, [])
    story.laws[inference, x], story.told["law", inference, x] = law, story.told["law", inference, q]
    return law


def _posterior_factors(story: Story, inference: Inference, over: list[Unknown]) -> list[Factor] | None:
    """The joint posterior of some unknowns as factors, where it has a closed form."""
    model = inference.model
    laws = [story.laws.get((inference, x)) if x in model.informed_set or x.parents else model.dist(x) for x in over]
    if all(laws) and (len(over) == 1 or all(not step_others for step_others in _ties(inference, over))):
        return [Factor(law.density(x), "prior", x, law) for x, law in zip(over, laws, strict=True) if law]
    if not all(_is_exact_about(inference, x) for x in over):
        return None
    density = tidy(inference.marginal(over, [x.name for x in over])[1])
    return None if contains(density, Area) or size(density) > 300 else [Factor(density, "prior")]


def _ties(inference: Inference, over: list[Unknown]) -> list[Any]:
    return [
        any(f.unknowns.difference(step.over) for f in step.inputs) or len(step.over) > 1
        for step in inference.evidence.steps
        if not set(over).isdisjoint(step.over)
    ] + [x not in inference.model.informed_set and x.parents for x in over]


def _explicit(factors: list[Factor]) -> list[Form]:
    return [
        density_form(f.dist, f.owner)
        if f.dist and not isinstance(f.dist, Truncated) and f.dist.allows(f.owner) is TRUE
        else f.expr
        for f in factors
    ]


def _predictive(story: Story, inference: Inference, x: Variable, density: Expr, law: Distribution) -> None:
    page, own = story.page, inference.model.factor(x)
    over = in_order(own.unknowns - {x})
    if isinstance(law, Normal) and isinstance(own.dist, Normal) and not unknowns(own.dist.sd):
        page.say("normal_sum", x=x)
        given, mean = story.conditions(inference), own.dist.mean
        spread = Named(story.applied("\\mathrm{Var}", story.t(mean), given, "[]"), tidy(law.sd**2 - own.dist.sd**2))
        chain = page.chain(Named(story.applied("\\mathrm{Var}", story.t(x), given, "[]"), law.sd**2))
        for first in (spread, story.value(meaning(spread))):
            chain.eq(plus([spread if first is None else first, variance_form(own.dist)]))
        story.end(chain, law.sd**2)
        page.say("so")
        return
    page.say("predictive" if inference.model.observations else "prior_predictive", x=x)
    chain = page.chain(story.density([x], story.conditions(inference), density), [x], law.allows(x))
    chain.eq(
        Integral(times(story.density([x], [story.variables(over)], own.expr), story.posterior(inference, over)), over)
    )
    if len(over) == 1 and (factors := _posterior_factors(story, inference, over)):
        likelihood = Factor(
            own.dist.pdf(x) if own.dist and not unknowns(own.dist.allows(x)) - {x} else own.expr, "query"
        )
        chain.eq(Integral(times(*_explicit([own]), *_explicit(factors)), over), "why_insert_both")
        worked(
            story,
            chain,
            [likelihood, *factors],
            inference.eliminator.integrate([likelihood, *factors], frozenset({x})).steps,
        )
    if not isinstance(law, Mixture):
        chain.eq(density_form(law, x))
    story.number(chain)
    page.say("this_is", family=family(story, law))


def _subject(g: Expr) -> Expr | None:
    """The one variable or linear combination that an event or a density is about."""
    if len(unknowns(g)) == 1:
        return next(iter(unknowns(g)))
    gap = g.gap if isinstance(g, Comparison) else g.args[0] if isinstance(g, Dirac) else None
    if gap is None:
        return None
    rest = gap.as_independent(*unknowns(gap), as_Add=True)[1]
    return -rest if isinstance(g, Comparison) and g.args[1].has(*unknowns(gap)) else rest


def _by_law(story: Story, inference: Inference, g: Expr, left: Named) -> Chain | None:
    """Read the result off a named distribution's own formulas."""
    x = (
        _subject(g)
        if isinstance(g, Event | Dirac)
        else g
        if degree(g, unknowns(g)) == 1 and (g.is_Symbol or len(unknowns(g)) > 1)
        else None
    )
    if x is None or (law := law_of(story, inference, x)) is None:
        return None
    forms: list[Any] = []
    if g == x:
        forms = [mean_form(law)]
    elif isinstance(g, Dirac) or isinstance(g, Equal) and law.discrete:
        at = (x - (g.args[0] if isinstance(g, Dirac) else g.gap if x in unknowns(g.args[0]) else -g.gap)).expand()
        forms = [density_form(law, at)] if not unknowns(at) and law.allows(at) is TRUE else []
    elif region := _region(g, x, law):
        forms = probability_form(law, region, x.name if x.is_Symbol else story.t.names.spare("w", "u", "s"))
    if not forms or forms[0] is None:
        return None
    source = story.told.get(("law", inference, x))
    chain = story.page.chain(left)
    chain.eq(forms[0], ("why_mean_of" if g == x else "why_from") if isinstance(source, Chain) else None, source=source)
    for form in forms[1:]:
        chain.eq(form, "why_cdf")
    return chain


def mean_form(law: Distribution) -> Form | None:
    if isinstance(law, Mixture) and law.total is S.One:
        means = [mean_form(one) for one in law.dists]
        return None if None in means else plus([times(weight, mean) for weight, mean in zip(law.p, means, strict=True)])
    return filled(law, lambda general: general.expectation())


def _region(event: Expr, x: Expr, law: Distribution) -> Range | None:
    u = law.unknown("u")
    if not x.is_Symbol:  # write the comparison in terms of the combination itself
        shifted = event.gap - x if not unknowns((event.gap - x).expand()) else event.gap + x
        event = event.func((u if shifted == event.gap - x else -u) + shifted.expand(), S.Zero)
    try:
        found = pieces(put(event, {x: u}) if x.is_Symbol else event, u)
    except (Declined, TooLarge):
        return None
    if len(found) != 1 or found[0].guard is not TRUE or found[0].value is not TRUE:
        return None
    return Range(
        -oo if found[0].lower == u.lower else found[0].lower, oo if found[0].upper == u.upper else found[0].upper
    )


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
        step for step in record.solution.steps if step.rule == "tables" and any(f.role == "query" for f in step.inputs)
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
    if chain := _by_law(story, inference, g, left):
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
            and not _is_exact_about(inference, g)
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
    factors = _posterior_factors(story, inference, over) if exact and len(over) <= 3 else None
    if factors and chain.eq(Integral(times(inner, *_explicit(factors)), over), "why_insert_posterior"):
        everything = [*factors, Factor(inner, "query")]
        worked(story, chain, everything, inference.eliminator.integrate(everything).steps)
    return chain


def _has_density(inference: Inference, over: list[Unknown]) -> bool:
    """An equation among continuous variables may leave point masses, or confine them to a curve."""
    if not any(contains(event, Dirac) for event in inference.model.events):
        return True
    try:
        return not contains(inference.marginal(over, [x.name for x in over])[1], Dirac)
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
