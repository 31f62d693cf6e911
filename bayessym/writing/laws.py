"""Results that are read off a named distribution, and the reasons why a variable has that distribution."""

from __future__ import annotations

from functools import partial
from typing import Any

from sympy import Add, Dummy, Expr, Mul, S, oo

from bayessym.algebra.events import TRUE, Comparison, Dirac, Equal, Event
from bayessym.algebra.rewrite import TooLarge, degree, put
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains, in_order, size, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.built import Mixture, Truncated
from bayessym.distributions.continuous import Normal
from bayessym.errors import Refusal
from bayessym.exact.naming import name_of
from bayessym.exact.pieces import pieces
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.model.variables import Variable
from bayessym.numeric.evaluate import outermost
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import whole_density
from bayessym.writing.densities import density_form, filled, probability_form, variance_form
from bayessym.writing.forms import Filled, Form, Integral, Named, meaning, plus, times
from bayessym.writing.integrals import worked
from bayessym.writing.page import Chain
from bayessym.writing.posterior_section import family, state_combination
from bayessym.writing.shares import is_share, vector_of
from bayessym.writing.story import Story, others_of


def is_exact_about(inference: Inference, x: Expr) -> bool:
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
    linear = degree(x, unknowns(x)) == 1 and all(y.lower is -oo for y in unknowns(x))
    if (
        not (linear or isinstance(x, Variable) or is_share(x))
        or getattr(x, "values", None)
        or not is_exact_about(inference, x)
        or inference in story.hypotheses
    ):
        return None
    if isinstance(x, Variable) and ancestors == [x] and x not in inference.model.informed_set:
        story.laws[inference, x] = inference.model.dist(x) if hasattr(x.dist, "support") else None
        return story.laws[inference, x]
    if all(y.count is not None for y in ancestors) or getattr(x, "count", None) == 2 or len(ancestors) > 30:
        return None
    try:
        (q,), density = whole_density(inference, [x], [story.t.names.spare("w", "u", "s")])
    except Refusal:
        return None
    if (law := name_of(density, q)) is None:
        return None
    if is_share(x) and ("law", inference, vector_of(next(iter(unknowns(x))))) in story.told:
        story.page.say("share_margin" if story.once("share_margin") else "likewise")
    elif isinstance(x, Variable) and x.parents and x not in inference.model.informed_set:
        _predictive(story, inference, x, density, law)
    else:
        story.page.say("normal_margin" if isinstance(law, Normal) else "margin", x=x, family=family(story, law))
    state_combination(story, inference, x, q, density, law)
    return law


def posterior_factors(story: Story, inference: Inference, over: list[Unknown]) -> list[Factor] | None:
    """The joint posterior of some unknowns as factors, where it has a closed form."""
    model = inference.model
    laws = [story.laws.get((inference, x)) if x in model.informed_set or x.parents else model.dist(x) for x in over]
    if all(laws) and (len(over) == 1 or _are_independent(inference, over)):
        return [Factor(law.density(x), "prior", x, law) for x, law in zip(over, laws, strict=True) if law]
    if ("density", inference, *over) in story.told:
        return [Factor(story.told["density", inference, *over], "prior")]
    if not all(is_exact_about(inference, x) for x in over):
        return None
    density = tidy(whole_density(inference, over, [x.name for x in over])[1])
    return None if contains(density, Area) or size(density) > 300 else [Factor(density, "prior")]


def _are_independent(inference: Inference, over: list[Unknown]) -> bool:
    steps = (step for step in inference.evidence.steps if not set(over).isdisjoint(step.over))
    drawn = any(x.parents and x not in inference.model.informed_set for x in over)
    return not drawn and not any(others_of(step) or len(step.over) > 1 for step in steps)


def explicit(factors: list[Factor]) -> list[Form]:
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
    if len(over) == 1 and (factors := posterior_factors(story, inference, over)):
        likelihood = Factor(
            own.dist.pdf(x) if own.dist and not unknowns(own.dist.allows(x)) - {x} else own.expr, "query"
        )
        chain.eq(Integral(times(*explicit([own]), *explicit(factors)), over), "why_insert_both")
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


def by_law(story: Story, inference: Inference, g: Expr, left: Named) -> Chain | None:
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


def by_linearity(story: Story, inference: Inference, g: Expr, left: Named) -> Chain | None:
    """The mean of a sum of a few variables whose laws are known, or are known after a shift."""
    if isinstance(g, Event | Dirac) or degree(g, unknowns(g)) != 1 or len(unknowns(g)) > 4:
        return None
    shifts = {
        y: x
        for (owner, x), law in story.laws.items()
        if owner is inference and law
        for y in unknowns(x)
        if (x - y).is_number
    }
    subjects = {y: shifts.get(y, y) for y in in_order(unknowns(g))}
    if list(subjects.values()) == [g]:
        return None
    slopes = {x: g.diff(y) for y, x in subjects.items()}
    rest = (g - Add(*(slope * x for x, slope in slopes.items()))).expand()
    laws = [law_of(story, inference, x) for x in slopes]
    means = [mean_form(law) if law else None for law in laws]
    if unknowns(rest) or any(mean is None for mean in means):
        return None
    given = story.conditions(inference)
    names = [story.mean_of(x, given, partial(inference.average, x)) for x in slopes]
    chain = story.page.chain(left)
    for forms, reason in ((names, "why_linear"), (means, None)):
        slots = {Dummy(): form for form in forms}
        chain.eq(Filled(Add(*map(Mul, slopes.values(), slots), rest), slots), reason)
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
