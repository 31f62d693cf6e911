"""The posterior, told from the steps by which the evidence was found."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sympy import Dummy, Expr, Mul, S, exp

from bayessym.algebra.events import TRUE, All, AtMost, Equal, Event
from bayessym.algebra.rewrite import put, separate
from bayessym.algebra.signs import assuming
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Letter, Unknown, in_order, parts, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions import continuous
from bayessym.distributions.base import Distribution
from bayessym.distributions.built import Mixture, Truncated
from bayessym.exact.gaussian import factored
from bayessym.exact.kernels import NormalKernel
from bayessym.exact.naming import name_of
from bayessym.exact.steps import Step
from bayessym.model.variables import Variable
from bayessym.posterior.inference import Inference
from bayessym.writing import finite
from bayessym.writing.densities import filled, law_tex, smooth, value_tex, variance_form
from bayessym.writing.forms import Filled, Form, Frac, Integral, Minus, Named, Raised, meaning, plus, raised, times
from bayessym.writing.integrals import kernel_lines, reason_of
from bayessym.writing.likelihood_section import likelihood_section, prior_section
from bayessym.writing.model_section import together
from bayessym.writing.page import SIM, Chain, Grid, Math, Statements
from bayessym.writing.plates import general_step
from bayessym.writing.story import Story, whole

MOST_STEPS = 5
HALF, TRANSPOSED = "\\tfrac{1}{2}", "^{\\mathrm{T}}"


def solution_sections(story: Story, inference: Inference) -> None:
    """Everything that the questions have in common."""
    steps, page = inference.evidence.steps, story.page
    if not steps:
        return
    hypothesis = finite.hypothesis_of(inference)
    if hypothesis is None or steps[0].rule == "branch":
        prior_section(story, inference)
    if hypothesis is not None:
        finite.by_cases(story, inference, hypothesis, explain_steps)
        return
    if any(step.rule != "tables" or len(step.over) == 1 for step in steps):
        likelihood_section(story, inference)
    page.heading("posterior")
    explain_steps(story, inference, steps, [])


def explain_steps(story: Story, inference: Inference, steps: Sequence[Step], given: list[str]) -> None:
    """`given` is the case that the steps belong to, if any."""

    def kind(step: Step) -> Any:
        owner = getattr(step.over[0], "part_of", None)
        return (step.rule, id(owner)) if owner is not None and hasattr(owner, "made") else id(step)

    groups = [list(group) for _, group in itertools.groupby((step for step in steps if step.over), kind)]
    for group in groups[:MOST_STEPS]:
        group.sort(key=lambda step: step.over[0].dummy_index)
        tell = TELLERS.get(group[0].rule)
        plate = len(group) > 1 and group[0].rule in ("kernel", "series")
        general = general_step(story, inference, group[0]) if plate else None
        if tell:
            tell(story, inference, general or group[0], given)
        if plate:
            _alike(story, inference, group if general else group[1:], given, len(group))
    if len(groups) > MOST_STEPS:
        story.page.say("steps_alike", count=S(len(groups) - MOST_STEPS))


def _others(step: Step) -> list[Unknown]:
    return in_order({x for factor in step.inputs for x in factor.unknowns}.difference(step.over))


def _alike(story: Story, inference: Inference, group: list[Step], given: list[str], count: int) -> None:
    if _others(group[0]) or len(group) > 8:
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


def _kernel(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    page, (x,), others = story.page, step.over, _others(story.told.get(("others", step), step))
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
        law, summands = name_of(product, x), step.detail
    normal = len(summands) == 1 and isinstance(summands[0].kernel, NormalKernel) and isinstance(law, continuous.Normal)
    define = _complete_square(story, inference, chain, x, summands[0].kernel, law) if normal else None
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
    if others or given or law is None:
        page.say("integrating_out" if others or given else "normaliser", x=x)
        integral = page.chain(
            Integral(product if page.fits(Integral(product, [x])) else Named(f"g({story.t.solid(x)})", product), [x]),
            where=where,
        )
        kernel_lines(story, integral, step)
        if len(integral.lines) == 1 or ("others", step) not in story.told:
            story.end(integral, whole(step.outputs), None if len(integral.lines) > 1 else reason_of(step))
        story.number(integral)
        if isinstance(integral.lines[0].form.body, Named) and len(integral.lines) > 1:
            page.say("g_is_product", x=x)
        if len(integral.lines) == 1:
            page.say("too_long")


def _mixture(story: Story, step: Step, law: Mixture) -> None:
    story.page.say("mixture_weights")
    masses = [one.value for one in step.detail]
    chain = story.page.chain(Named(story.t.names.fresh("w", index="1"), law.p[0]))
    chain.eq(Frac(masses[0], plus(masses)))
    story.end(chain, law.p[0])
    story.page.say("so")


def _source_forms(inference: Inference, x: Unknown) -> dict[tuple[Expr, Expr], Form]:
    """How each precision arose: as 1/τ² from a prior, or as n/σ² from draws."""
    model, found = inference.model, {}
    normals = [(S.One, model.dist(x).mean, model.dist(x))] if isinstance(model.dist(x), continuous.Normal) else []
    for batch in model.changed(together(model.observations)).likelihoods:
        for term in batch.terms:
            if isinstance(term.dist, continuous.Normal) and term.dist.mean == x:
                normals.append((term.count if term.rows is None else term.rows.size, None, term.dist))
    for count, centre, dist in normals:
        form = times(count, dist.given["precision"]) if "precision" in dist.given else Frac(count, variance_form(dist))
        found[count / dist.sd**2, centre] = form
    return found


def _complete_square(
    story: Story, inference: Inference, chain: Chain, x: Unknown, kernel: NormalKernel, law: Any
) -> Any:
    page, t = story.page, story.t
    if len(kernel.sources) + (kernel.linear != 0) < 2 or len(kernel.sources) > 4:
        return None
    known = _source_forms(inference, x) if hasattr(x, "dist") else {}
    sources = sorted(kernel.sources, key=lambda source: source in known)  # likelihood before prior
    precisions = [known.get((p, centre)) or known.get((p, None)) or p for p, centre in sources]
    pulls = [
        Frac(times(p.top, centre), p.bottom) if isinstance(p, Frac) else times(p, centre)
        for p, (_, centre) in zip(precisions, sources, strict=True)
    ] + [kernel.linear] * (kernel.linear != 0)
    slot, a, b = Dummy(), Dummy(positive=True), Dummy(positive=True)
    exponent = plus(
        [
            Filled(-a, {a: times(Named(HALF, S.Half), plus(precisions), raised(x, S(2)))}),
            times(plus(pulls), x),
        ]
    )
    chain.prop(Filled(exp(slot), {slot: exponent}), "why_powers", x=x)
    mean, variance = Named(t.names.fresh("m"), kernel.origin), Named(t.names.fresh("v"), kernel.variance)
    chain.prop(Filled(exp(-b), {b: Frac(raised(Minus(x, mean), S(2)), times(S(2), variance))}), "why_square")

    def define() -> None:
        page.say("where")
        for name, formula in (
            (variance, Raised(plus(precisions), S.NegativeOne)),
            (mean, times(variance, plus(pulls))),
        ):
            own, value = page.chain(name), meaning(name)
            own.eq(formula)
            if letters := {s: s.value for s in symbols(value) if isinstance(s, Letter)}:
                own.eq(Filled(formula, letters), "why_numbers")
            story.end(own, put(value, letters))
        if symbols(kernel.origin) - unknowns(kernel.origin):
            story.told["by_letters", law] = f"\\mathcal{{N}}({mean.tex},\\ {variance.tex})"

    return define


def _own(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    story.page.say("own_event", x=step.over[0])
    chain = story.page.chain(Integral(whole(step.inputs), step.over))
    story.number(story.end(chain, whole(step.outputs), "why_cdf"))


def _dirac(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    (x,), at = step.over, step.detail
    if isinstance(at, Unknown) and at.name == x.name:
        story.page.say("confined", event=story.page.condition(All(AtMost(at.lower, at), AtMost(at, at.upper))))
    else:
        story.page.say("pinned" if x.discrete else "pinned_density", equation=Math(f"{story.t(x)} = {story.t(at)}"))


def _gaussian(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    page, t, form, others = story.page, story.t, step.detail[0], _others(step)
    block, chain = form.block, factored(form)
    u, precision, linear = t.names.fresh("u", "z", "b"), t.names.fresh("Lambda", "Q"), t.names.fresh("h", "b")
    page.say("gaussian_block" + "_given" * bool(others), block=story.names(block), others=story.names(others))
    conditions = story.conditions(inference, story.variables(others), *given)
    quadratic = f"\\exp\\bigl[-{HALF} {u}{TRANSPOSED} {precision}\\,{u} + {linear}{TRANSPOSED} {u}\\bigr]"
    rows = [
        (u, "=", value_tex(t, list(block)) + TRANSPOSED),
        (story.applied("p", u, conditions), "\\propto", quadratic),
    ]
    page.show(Statements(rows))
    if len(block) <= 4:
        entries = [[tidy(form.precision.get((x, y), form.precision.get((y, x), S.Zero))) for y in block] for x in block]
        pulls = [[tidy(form.linear.get(x, S.Zero))] for x in block]
        _matrices(story, "gaussian_read", [(precision, entries), (linear, pulls)])
    page.say("gaussian_square")
    inverse = f"{precision}^{{-1}}"
    page.show(
        Statements(
            [
                (
                    f"{u} \\mid {', '.join(conditions)}" if conditions else u,
                    SIM,
                    f"\\mathcal{{N}}({inverse} {linear},\\ {inverse})",
                )
            ]
        )
    )
    if len(block) <= 4:
        means, covariance = chain.moments([{x: S.One} for x in block])
        written = [
            [tidy(chain.field.expression(entry)) for entry in row] for row in (*([m] for m in means), *covariance)
        ]
        _matrices(
            story, "with_numbers", [(f"{inverse} {linear}", written[: len(block)]), (inverse, written[len(block) :])]
        )
    if others:
        page.say("integrating_block", others=story.names(others))
        left = Named(f"\\int g({u})\\,d{u}", Area(whole(step.inputs), *block))
        integral = page.chain(left, others)
        peak = f"\\exp\\bigl[{HALF} {linear}{TRANSPOSED} {inverse} {linear}\\bigr]"
        integral.prop(Named(f"\\lvert {precision} \\rvert^{{-1/2}} {peak}\\,g(0)"), "why_gaussian_integral")
        integral.prop(separate(whole(step.outputs), set(others))[1])
        story.number(integral)
        page.say("g_is_product", x=Named(u))


def _matrices(story: Story, key: str, named: list[tuple[str, list[list[Expr]]]]) -> None:
    rows = []
    for name, entries in named:
        story.t.rounded, saved, story.t.longest = False, story.t.longest, 16
        tex = value_tex(story.t, entries) if all(story.page.fits(entry) for row in entries for entry in row) else ""
        relation, story.t.longest = "\\approx" if story.t.rounded else "=", saved
        rows += [(name, relation, tex)] if tex and story.page.fits(Named(tex)) else []
    if rows:
        story.page.say(key)
        story.page.show(Statements(rows))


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


def _branch(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    (x,), cases = step.over, step.detail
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


TELLERS = {
    "kernel": _kernel,
    "series": _kernel,
    "own": _own,
    "dirac": _dirac,
    "gaussian": _gaussian,
    "quadrature": _quadrature,
    "branch": _branch,
    "tables": finite.elimination,
}
