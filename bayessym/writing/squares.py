"""Completing the square, in one normal unknown or in a block of them."""

from __future__ import annotations

from typing import Any

from sympy import Dummy, Expr, S, exp

from bayessym.algebra.rewrite import put, separate
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Letter, Unknown, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.distributions import continuous
from bayessym.exact.gaussian import factored
from bayessym.exact.kernels import NormalKernel
from bayessym.exact.steps import GaussianBlock
from bayessym.posterior.inference import Inference
from bayessym.writing.densities import value_tex, variance_form
from bayessym.writing.forms import Filled, Form, Frac, Minus, Named, Raised, meaning, plus, raised, times
from bayessym.writing.model_section import together
from bayessym.writing.page import SIM, Chain, Statements
from bayessym.writing.story import Story, others_of, whole

HALF, TRANSPOSED = "\\tfrac{1}{2}", "^{\\mathrm{T}}"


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


def complete_square(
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


def tell_block(story: Story, inference: Inference, step: GaussianBlock, given: list[str]) -> None:
    page, t, form, others = story.page, story.t, step.form, others_of(step)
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
