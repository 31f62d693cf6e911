"""The posterior, told from the steps by which the evidence was found."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sympy import Expr, Mul, S

from bayessym.algebra.events import TRUE, All, AtMost, Equal, Event
from bayessym.algebra.rewrite import separate
from bayessym.algebra.signs import assuming
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Letter, Unknown, contains, parts, symbols, unknowns
from bayessym.distributions import continuous
from bayessym.distributions.base import Distribution
from bayessym.distributions.built import Mixture, Truncated
from bayessym.exact.kernels import NormalKernel
from bayessym.exact.naming import name_of
from bayessym.exact.steps import (
    Branch,
    Confinement,
    GaussianBlock,
    KernelIntegral,
    OwnLaw,
    Quadrature,
    SeriesSum,
    Step,
    Substitution,
    TableSum,
    Termwise,
)
from bayessym.model.variables import Variable
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import whole_density
from bayessym.writing import finite
from bayessym.writing.densities import filled, law_tex, smooth
from bayessym.writing.forms import Frac, Integral, Named, plus, times
from bayessym.writing.integrals import kernel_lines, reason_of
from bayessym.writing.likelihood_section import likelihood_section, prior_section
from bayessym.writing.page import SIM, Chain, Grid, Math
from bayessym.writing.plates import general_step
from bayessym.writing.shares import tell_shares, vector_of
from bayessym.writing.squares import complete_square, tell_block
from bayessym.writing.story import Story, others_of, whole

MOST_STEPS = 5


def solution_sections(story: Story, inference: Inference) -> None:
    """Everything that the questions have in common."""
    steps, page = inference.evidence.steps, story.page
    if not steps:
        return
    hypothesis = finite.hypothesis_of(inference)
    if hypothesis is None or isinstance(steps[0], Branch):
        prior_section(story, inference)
    if hypothesis is not None:
        finite.by_cases(story, inference, hypothesis, explain_steps)
        return
    if any(not isinstance(step, TableSum) or len(step.over) == 1 for step in steps):
        likelihood_section(story, inference)
    page.heading("posterior")
    explain_steps(story, inference, steps, [])


def explain_steps(story: Story, inference: Inference, steps: Sequence[Step], given: list[str]) -> None:
    """`given` is the case that the steps belong to, if any."""

    def kind(step: Step) -> Any:
        owner = getattr(step.over[0], "part_of", None)
        if not given and vector_of(step.over[0]) is not None:
            return id(owner)
        return (type(step), id(owner)) if owner is not None and hasattr(owner, "made") else id(step)

    groups = [list(group) for _, group in itertools.groupby((step for step in steps if step.over), kind)]
    for group in groups[:MOST_STEPS]:
        if given or vector_of(group[0].over[0]) is None:
            _group(story, inference, group, given)
        elif not story.attempt(partial(tell_shares, story, inference, group)):
            for step in group[:MOST_STEPS]:
                _group(story, inference, [step], given)
    if len(groups) > MOST_STEPS:
        story.page.say("steps_alike", count=S(len(groups) - MOST_STEPS))


def _group(story: Story, inference: Inference, group: list[Step], given: list[str]) -> None:
    """One step, or the like steps of a plate's elements."""
    group.sort(key=lambda step: step.over[0].dummy_index)
    tell = TELLERS.get(type(group[0]))
    plate = len(group) > 1 and isinstance(group[0], Termwise)
    general = general_step(story, inference, group[0]) if plate else None
    if tell:
        tell(story, inference, general or group[0], given)
    if plate:
        _alike(story, inference, group if general else group[1:], given, len(group))


def _alike(story: Story, inference: Inference, group: list[Step], given: list[str], count: int) -> None:
    if others_of(group[0]) or len(group) > 8:
        story.page.say("plate_alike", count=S(count))
        return
    story.page.say("likewise" if len(group) < count else "each_element")
    for step in group:
        state_law(story, inference, step.over[0], whole(step.inputs), name_of(whole(step.inputs), step.over[0]), given)


def state_law(
    story: Story, inference: Inference, x: Any, density: Expr, law: Distribution | None, given: list[str]
) -> Chain | None:
    if law is None:
        return None
    conditions = story.conditions(inference, *given)
    left = Named(story.t.solid(x) + (" \\mid " + ", ".join(conditions) if conditions else ""), density)
    chain = story.page.chain(left, [x])
    chain.add(SIM, Named(story.told.get(("by_letters", law)) or law_tex(story.t, law), law.density(x)))
    if not given:
        story.laws[inference, x], story.told["law", inference, x] = law, story.number(chain)
    return chain


def family(story: Story, law: Distribution) -> str:
    inner = law.dist if isinstance(law, Truncated) else law
    key = f"family_{type(inner).__name__}"
    name = story.t.words[key if key in story.t.words else "family_other"]
    return str(story.t.words["family_truncated"].format(name=name) if inner is not law else name)


def _kernel(story: Story, inference: Inference, step: Termwise, given: list[str]) -> None:
    page, (x,), others = story.page, step.over, others_of(story.told.get(("others", step), step))
    product, conditions = whole(step.inputs), [*filter(None, [story.variables(others)]), *given]
    where = story.told.get(("where", step), TRUE)
    inside = All(where, *(arg for arg in Mul.make_args(product) if isinstance(arg, Event)))
    page.say("bayes_given" if others else "bayes", x=x, others=story.names(others))
    chain = page.chain(story.density([x], story.conditions(inference, *conditions), product), [x], inside)
    priors = [factor for factor in step.inputs if factor.owner == x]
    rest = [factor for factor in step.inputs if factor.owner != x]
    if priors and rest and all(factor.role in ("likelihood", "event") for factor in rest):
        seen = story.observed(
            inference, [story.variables([x, *(y for y in others if y in unknowns(whole(rest)))]), *given], whole(rest)
        )
        chain.prop(times(seen, story.density([x], list(filter(None, [story.variables(x.parents)])), whole(priors))))
    kernels = [
        separate(smooth(whole(part)), {x})[1]
        for part in ([f for f in rest if f.role != "prior"], *([f] for f in rest if f.role == "prior"), priors)
    ]
    chain.prop(times(*kernels), "why_insert")
    with assuming([where]):
        law, summands = name_of(product, x), step.summands
    normal = len(summands) == 1 and isinstance(summands[0].kernel, NormalKernel) and isinstance(law, continuous.Normal)
    define = complete_square(story, inference, chain, x, summands[0].kernel, law) if normal else None
    if not normal:
        if len(summands) > 1 and len({(one.piece.lower, one.piece.upper) for one in summands}) == 1:
            chain.prop(plus([one.term for one in summands]), "why_multiply_out")
        elif len(summands) == 1:
            chain.prop(separate(summands[0].term, {x})[1], "why_collect")
        plain = law.dist if isinstance(law, Truncated) else law
        if isinstance(plain, continuous.Beta | continuous.Gamma | continuous.InverseGamma):
            chain.prop(filled(plain, lambda general, u: separate(general.pdf(u), {u})[1], x))
    story.number(chain)
    if define:
        define()
    elif len(summands) == 1 and unknowns(inside) == {x}:
        page.say(
            "on_range",
            event=page.condition(All(AtMost(summands[0].piece.lower, x), AtMost(x, summands[0].piece.upper))),
        )
    if isinstance(law, Mixture):
        _mixture(story, step, law)
    elif law is not None:
        page.say("kernel_of", family=family(story, law))
    if stated := state_law(story, inference, x, product, law, conditions):
        stated.where = where
    if law is None and not others and not given and _shifted(story, inference, x, product, summands):
        return
    if others or given or law is None:
        page.say("integrating_out" if others or given else "normaliser", x=x)
        body = product if page.fits(Integral(product, [x])) else Named(f"g({story.t.solid(x)})", product)
        constant = None if others or given or body is not product else _constant(story, inference, step)
        integral = page.chain(Integral(body, [x]) if constant is None else constant, where=where)
        integral.eq(Integral(body, [x]))
        kernel_lines(story, integral, step)
        if len(integral.lines) == 1 or ("others", step) not in story.told:
            story.end(integral, whole(step.outputs), None if len(integral.lines) > 1 else reason_of(step))
        story.number(integral)
        if body is not product and len(integral.lines) > 1:
            page.say("g_is_product", x=x)
        if len(integral.lines) == 1:
            page.say("too_long")


def _constant(story: Story, inference: Inference, step: Step) -> Letter | None:
    """Give a normalising constant a letter, by which later lines write the density."""
    value = whole(step.outputs)
    if symbols(value) or contains(value, Area) or ("others", step) in story.told:
        return None
    letter = Letter("constant", positive=True)
    letter.value, letter.lower, letter.upper = value, S.Zero, S.Infinity
    story.t.aliases[letter] = story.t.names.fresh("Z", "C")
    story.told["density", inference, *step.over] = whole(step.inputs) / letter
    return letter


def _shifted(story: Story, inference: Inference, x: Unknown, product: Expr, summands: Sequence[Any]) -> bool:
    """A count that is known to be at least some number may exceed it by a named amount."""
    least = summands[0].piece.lower if len(summands) == 1 else S.Zero
    if not x.discrete or least is S.Zero or not least.is_finite:
        return False
    (k,), density = whole_density(inference, [x - least], [story.t.names.spare("k", "m", "u")])
    if (law := name_of(density, k)) is None:
        return False
    story.page.say("shifted", x=x - least, family=family(story, law))
    state_combination(story, inference, x - least, k, density, law)
    return True


def state_combination(
    story: Story, inference: Inference, x: Expr, q: Unknown, density: Expr, law: Distribution
) -> None:
    """State the law of an expression, whose density is in terms of `q`."""
    saved = dict(story.t.aliases)
    story.t.aliases.setdefault(q, story.t.solid(x))
    state_law(story, inference, q, density, law, [])
    story.t.aliases = saved
    story.laws[inference, x], story.told["law", inference, x] = law, story.told["law", inference, q]


def _mixture(story: Story, step: Termwise, law: Mixture) -> None:
    story.page.say("mixture_weights")
    masses = [one.value for one in step.summands]
    chain = story.page.chain(Named(story.t.names.fresh("w", index="1"), law.p[0]))
    chain.eq(Frac(masses[0], plus(masses)))
    story.end(chain, law.p[0])
    story.page.say("so")


def _own(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    story.page.say("own_event", x=step.over[0])
    chain = story.page.chain(Integral(whole(step.inputs), step.over))
    story.number(story.end(chain, whole(step.outputs), "why_cdf"))


def _confinement(story: Story, inference: Inference, step: Confinement, given: list[str]) -> None:
    x = step.narrow
    story.page.say("confined", event=story.page.condition(All(AtMost(x.lower, x), AtMost(x, x.upper))))


def _substitution(story: Story, inference: Inference, step: Substitution, given: list[str]) -> None:
    (x,) = step.over
    story.page.say("pinned" if x.discrete else "pinned_density", equation=Math(f"{story.t(x)} = {story.t(step.at)}"))


def _quadrature(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    page, over = story.page, list(step.over)
    area = next(node for node in parts(step.outputs[0].expr, Area) if node.over == step.over)
    name = Named(f"{story.t.names.fresh('f', 'q', 'r')}({story.variables(over)})", area.integrand)
    constant = Named(story.t.names.fresh("Z", "C"), area)
    plain = all(factor.role != "derived" for factor in step.inputs)
    page.say("no_kernel" if plain else "no_kernel_left", x=story.names(over))
    chain = page.chain(story.density(over, story.conditions(inference, *given), area.integrand), over)
    priors = [factor for factor in step.inputs if factor.role == "prior"]
    if {factor.owner for factor in priors} == set(over) and all(isinstance(x, Variable) for x in over):
        seen = story.observed(
            inference, [story.variables(over), *given], whole(f for f in step.inputs if f.role != "prior")
        )
        own = [
            story.density([f.owner], list(filter(None, [story.variables(getattr(f.owner, "parents", []))])), f.expr)
            for f in priors
            if f.owner
        ]
        chain.prop(times(seen, *own), "why_bayes")
    shown = chain.prop(area.integrand, "why_insert" if plain else None)
    story.number(chain)
    if not plain and len(chain.lines) > 1:
        page.say("marginal_likelihood")
    page.say("call_it" if shown else "call_it_long", f=name, z=constant)
    story.number(_normaliser(story, constant, name, area))


def _normaliser(story: Story, constant: Named, name: Named, area: Area) -> Chain:
    chain = story.page.chain(constant)
    chain.eq(Integral(name, area.over))
    story.told["area", area] = constant
    return story.end(chain, area)


def _branch(story: Story, inference: Inference, step: Branch, given: list[str]) -> None:
    (x,), cases = step.over, step.cases
    story.page.say("branch", x=x)
    live = [(value, case) for value, case in cases.items() if case.value is not S.Zero]
    shown = live if len(live) <= 2 else [max(live, key=lambda pair: finite.magnitude(story, pair[1].value))]
    for value, case in shown:
        story.page.say("in_case", case=story.page.condition(Equal(x, value)))
        explain_steps(story, inference, case.steps, [*given, story.case(x, value)])
    if len(shown) < len(live):
        story.page.say("cases_alike")
    total = whole(step.outputs)
    if not given and not unknowns(total):
        best = sorted(live, key=lambda pair: -finite.magnitude(story, pair[1].value))[:5]
        best = [pair for pair in live if pair in best]
        values = [story.value(case.value / total, 4) for _, case in best]
        if None not in values:
            story.page.say("likeliest", x=x)
            header = story.density([x], story.conditions(inference)).tex
            story.page.show(
                Grid([[story.t.solid(x), *(story.t.solid(v) for v, _ in best)], [header, *map(story.t, values)]])
            )


TELLERS: dict[type[Step], Callable[[Story, Inference, Any, list[str]], None]] = {
    KernelIntegral: _kernel,
    SeriesSum: _kernel,
    OwnLaw: _own,
    Substitution: _substitution,
    Confinement: _confinement,
    GaussianBlock: tell_block,
    Quadrature: _quadrature,
    Branch: _branch,
    TableSum: finite.elimination,
}
