"""How each kind of query is written, and how its result is reached."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sympy import Expr, S, log

from bayessym.algebra.events import All, AtMost, Dirac, Equal, Event
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import separate
from bayessym.algebra.special import Area, log_slope
from bayessym.algebra.symbols import Column, Unknown, contains, in_order, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.exact.steps import GaussianBlock
from bayessym.model.variables import is_discrete
from bayessym.numeric.evaluate import Implicit
from bayessym.posterior.marginal import Marginal, whole_density
from bayessym.posterior.queries import Asked, Work, ask
from bayessym.posterior.tables import masses
from bayessym.writing import operators
from bayessym.writing.averages import average, condition_on
from bayessym.writing.densities import filled, smooth, value_tex
from bayessym.writing.forms import Filled, Form, Frac, Integral, Minus, Named, Raised, meaning, plus, raised, times
from bayessym.writing.integrals import worked
from bayessym.writing.laws import law_of
from bayessym.writing.page import Chain
from bayessym.writing.story import Story, whole

OPERATORS = {"var": "Var", "sd": "sd", "cov": "Cov", "corr": "Corr", "median": "median", "mode": "mode"}


def subject_of(story: Story, work: Work) -> str:
    """The arguments of a query. A whole vector or matrix goes by its name."""
    t = story.t
    return ", ".join(
        t.names.tex(getattr(x, "name", "") or "x") if isinstance(x, Column | list) else t(x) for x in work.args
    )


def notation(story: Story, work: Work, part: tuple[Any, ...] = (), value: Expr | None = None) -> Named:
    """A query as mathematics."""
    t, name, args = story.t, work.name, work.args
    given = story.conditions(work.inference)
    subject = subject_of(story, work) if name not in ("P", "log_joint") else ""
    if name in ("P", "mean", "cdf"):
        g = AtMost(*args) if name == "cdf" else args[0]
        tex = (
            story.applied("P", operators.condition(t, g), given)
            if name != "mean"
            else story.applied("\\mathrm{E}", t(g), given, "[]")
        )
    elif name == "pdf":
        tex = story.applied("P" if is_discrete(args[0]) else "p", f"{t(args[0])} = {t(args[1])}", given)
    elif name in OPERATORS:
        tex = story.applied(f"\\mathrm{{{OPERATORS[name]}}}", subject, given, "[]")
    elif name in ("quantile", "interval", "hdi"):
        t.used[name] = None
        level = t.small(args[1] if len(args) > 1 else S(19) / 20)
        sign = {"quantile": "Q", "interval": "\\mathrm{CI}", "hdi": "\\mathrm{HDI}"}[name]
        tex = story.applied(f"{sign}_{{{level}}}", t(args[0]), given, "[]") + (
            f"_{{{t.word(('lower', 'upper')[part[0]])}}}" if part else ""
        )
    elif name in ("map", "mle"):
        tex = story.applied(f"\\mathrm{{{name.upper()}}}", subject, given, "[]")
    elif name == "entropy":
        tex = story.applied("H", subject, given, "[]")
    elif name == "evidence":
        tex = story.observed(work.inference).tex
    elif name == "log_joint":
        point = [f"{t.names.tex(x.name)} = {value_tex(t, at)}" for x, at in args[0].items()]
        tex = "\\log " + story.applied("p", ",\\ ".join([*point, *given]), [])
    else:
        table = isinstance(work.result, dict) or all(
            isinstance(x, Expr) and is_discrete(x) and not hasattr(x, "length") for x in args
        )
        at = (
            ", ".join(f"{t(x)} = {t(v)}" for x, v in zip(args, part, strict=False))
            if len(part) == len(args)
            else subject
        )
        tex = story.applied("P" if table else "p", at, given)
    return Named(tex, value)


def explain(story: Story, asked: Asked) -> Chain:
    """Return the chain that leads up to a query's result. The caller adds the result."""
    work = asked.work
    left = notation(story, work, asked.part, asked.value)
    with work.inference.working():
        explainer = EXPLAINERS.get(work.name)
        return explainer and story.attempt(lambda: explainer(story, work, left, asked)) or story.page.chain(left)


def _average(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, args = work.inference, work.args
    if work.name in ("pmf", "posterior"):
        if len(args) != len(asked.part):
            return story.page.chain(left)
        g = All(*map(Equal, args, asked.part))
    elif work.name == "pdf":
        x, at = inference.prepared(args[0]), inference.model.convert(args[1])
        if contains(asked.value, Implicit) or "limit" in work.ledger.notes:
            return story.page.chain(left)
        g = Equal(x, at) if is_discrete(x) else Dirac(x - at)
    else:
        g = AtMost(*args) if work.name == "cdf" else args[0]
    story.told["average", inference, inference.prepared(g) if not isinstance(g, Dirac) else g] = True
    return average(story, inference, g, left)


def _moment(story: Story, work: Work, g: Expr, digits: int) -> tuple[Named, Form]:
    """Show a mean that another result needs, unless it has been shown. Return its notation and its value."""
    inference = work.inference
    value = tidy(inference.average(inference.prepared(g)))
    name = story.mean_of(g, story.conditions(inference), value)
    if story.once(("average", inference, inference.prepared(g))):
        story.number(story.end(average(story, inference, g, name), value))
    form = story.value(value, digits)
    return name, name if form is None else form


def _spread(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, page = work.inference, story.page
    x, y = work.args if len(work.args) == 2 else (work.args[0],) * 2
    root = (lambda form: Raised(form, S.Half)) if work.name == "sd" else lambda form: form
    if work.name != "corr" and x == y and inference.parent is None or x == y and not _has_event(inference):
        condition_on(story, inference)
        law = law_of(story, inference, inference.prepared(x)) if unknowns(inference.prepared(x)) else None
        if (
            law is not None
            and (formula := filled(law, lambda general: general.variance())) is not None
            and work.name != "corr"
        ):
            source = story.told.get(("law", inference, inference.prepared(x)))
            chain = page.chain(left)
            chain.eq(root(formula), "why_variance_of" if isinstance(source, Chain) else None, source=source)
            return chain
    pairs = [(x, y), (x, x), (y, y)] if work.name == "corr" else [(x, y)]
    blocks = [step for step in inference.evidence.steps if isinstance(step, GaussianBlock) and len(step.over) <= 4]
    if x != y and any({x, y} <= set(step.over) >= set().union(*(f.unknowns for f in step.inputs)) for step in blocks):
        page.say("read_covariance")
        chain, entries = page.chain(left), [ask(inference, "cov", pair).value for pair in pairs]
        chain.eq(Frac(entries[0], Raised(times(*entries[1:]), S.Half)) if work.name == "corr" else entries[0])
        return chain
    notations: list[Form] = []
    numbers: list[Form] = []
    parts = []
    for a, b in pairs:
        digits = _digits_needed(story, work, a, b)
        both, first, second = (_moment(story, work, g, digits) for g in (a * b, a, b))
        for found, j in ((notations, 0), (numbers, 1)):
            found.append(Minus(both[j], raised(first[j], S(2)) if a == b else times(first[j], second[j])))
        parts.append(tidy(meaning(notations[-1])))
    page.say("so")
    chain = page.chain(left)
    if work.name == "corr":
        given, t = story.conditions(inference), story.t
        names = [
            Named(
                story.applied(
                    f"\\mathrm{{{'Var' if a == b else 'Cov'}}}", t(a) if a == b else f"{t(a)}, {t(b)}", given, "[]"
                ),
                v,
            )
            for (a, b), v in zip(pairs, parts, strict=True)
        ]
        for forms in (names, numbers, [story.value(v) for v in parts]):
            if None not in forms:
                chain.eq(Frac(forms[0], Raised(times(*forms[1:]), S.Half)))
    else:
        chain.eq(root(notations[0]))
        chain.eq(root(numbers[0]))
    return chain


def _has_event(inference: Any) -> bool:
    return (
        inference.parent is not None
        and not any(isinstance(e, Dirac) for e in inference.model.events)
        and len(inference.model.known) == len(inference.parent.model.known)
    )


def _digits_needed(story: Story, work: Work, a: Expr, b: Expr) -> int:
    """Show so many digits of the moments that their difference still has some."""
    inference = work.inference
    both, first, second = (inference.average(inference.prepared(g)) for g in (a * b, a, b))
    share = story.value((both - first * second) / both, 2) if both is not S.Zero and not unknowns(both) else None
    text = getattr(share, "text", "1")
    return 10 + max(0, -int(text.partition("e")[2] or 0) - 3) if len(text) < 12 else 10


def _quantile(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, page, x = work.inference, story.page, work.args[0]
    mass = work.args[1] if len(work.args) > 1 else S.Half if work.name == "median" else S(19) / 20
    level = mass if work.name != "interval" else (1 + (2 * asked.part[0] - 1) * mass) / 2
    condition_on(story, inference)
    if "jumps" in work.ledger.notes:
        steps = [asked.value - 1, asked.value] if x.is_integer else [asked.value]
        page.say("discrete_quantile", level=level)
        for at in steps:
            below = inference.chance(AtMost(x, at))
            story.end(page.chain(story.mean_of(AtMost(x, at), story.conditions(inference), below)), below, decimal=True)
        page.say("so")
        return page.chain(left)
    key = ("cdf", inference, x)
    if key not in story.told:
        q = Unknown.on(
            story.t.names.spare("q", "c", "u"),
            *((x.lower, x.upper) if isinstance(x, Unknown) else (-S.Infinity, S.Infinity)),
        )
        law = law_of(story, inference, inference.prepared(x)) if inference.parent is None else None
        below = inference.chance(AtMost(x, q), frozenset({q}))
        page.say("the_cdf", x=x)
        name = Named(story.applied("P", f"{story.t(x)} \\le {story.t(q)}", story.conditions(inference)), below)
        chain = page.chain(name, [q], S.One if law is None else law.allows(q))
        if law is not None and (formula := filled(law, lambda general, u: general.cdf(u), q)) is not None:
            chain.eq(formula)
        elif contains(below, Area) or not chain.eq(tidy(below)):
            u = x if isinstance(x, Unknown) else Unknown.on(story.t.names.spare("u", "s"), q.lower, q.upper)
            density = story.density([u], story.conditions(inference)) if u is not x else story.posterior(inference, [x])
            chain.eq(
                Integral(
                    density
                    if u is x
                    else Named(story.applied("p", f"{story.t(x)} = {story.t(u)}", story.conditions(inference))),
                    [u],
                    {u: (u.lower, q)},
                )
            )
        story.told[key] = story.number(chain), q
    source, q = story.told[key]
    page.say(
        "solve_numerically" if contains(asked.value, Implicit) else "solve_exactly", source=source, level=level, q=q
    )
    return page.chain(left)


def _hdi(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    if story.once(("hdi", work.inference, *work.args)):
        story.page.say(
            "hdi_discrete" if is_discrete(work.args[0]) else "hdi",
            mass=work.args[1] if len(work.args) > 1 else S(19) / 20,
        )
    return story.page.chain(left)


def _slope(story: Story, name: Named, density: Expr, x: Unknown) -> bool:
    """Show the derivative of a log density, if it is one short formula."""
    kernel = separate(smooth(density), {x})[1]
    if contains(kernel, Area | Event) or unknowns(kernel) != {x} or x.discrete:
        return False
    try:
        slope = log_slope(kernel, x)
    except NotImplementedError:
        return False
    if not story.page.fits(slope) or slope is S.Zero:
        return False
    story.page.say("derivative_is")
    chain = story.page.chain(
        Named(f"\\frac{{d}}{{d{story.t.solid(x)}}} \\log {name.tex}", kernel.diff(x) / kernel), [x]
    )
    chain.eq(slope)
    chain.eq(reduced(slope)) if slope.is_Add else None
    story.number(chain)
    return True


def _mode(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, page, x = work.inference, story.page, work.inference.prepared(work.args[0])
    condition_on(story, inference)
    if work.name == "mode" and Marginal(inference, x).has_atoms:
        page.say("mode_discrete")
        return page.chain(left)
    objective = work.ledger.notes.get("objective")
    held = in_order(y for y in (objective.over if objective else unknowns(x)) if not getattr(y, "hidden", False))
    if objective and (integrated := in_order(y for y in objective.integrated if not y.hidden)):
        page.say("mle_integrated", x=story.names(held), y=story.names(integrated))
    else:
        page.say(work.name, x=story.names(held) if work.name != "mode" else work.args[0])
    shown = False
    if objective and held == [x] and work.name == "mle":
        shown = _slope(story, story.observed(inference, [story.t.solid(x)]), whole(objective.factors), x)
    elif isinstance(x, Unknown) and (work.name == "mode" or held == [x]):
        shown = _slope(
            story, story.density([x], story.conditions(inference)), whole_density(inference, [x], [x.name])[1], x
        )
    page.say("maximum_numeric" if contains(asked.value, Implicit) else "maximum_slope" if shown else "maximum_exact")
    return page.chain(left)


def _entropy(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, x = work.inference, work.inference.prepared(work.args[0])
    law = law_of(story, inference, x) if isinstance(x, Unknown) and x.count is None else None
    chain, slot = story.page.chain(left), Unknown("slot", positive=True)
    if isinstance(x, Unknown):
        density = story.posterior(inference, [x])
        integral = Integral(times(density, Filled(log(slot), {slot: density})), [x])
        chain.eq(Named("-" + story.t(integral), asked.value if law is None else -meaning(integral)))
        if x.count is not None and x.count <= 8:
            table = [p for p in masses(inference, [x], [x.name]).values() if p is not S.Zero]
            chain.eq(Filled(-slot, {slot: plus([times(p, Filled(log(slot), {slot: p})) for p in table])}))
    return chain


def _evidence(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    inference, page = work.inference, story.page
    if isinstance(source := story.told.get(("evidence", inference)), Chain):
        page.say("found_in", source=source)
        return page.chain(left)
    factors, steps = inference.model.factors(), inference.evidence.steps
    over = in_order({x for factor in factors for x in factor.unknowns if not getattr(x, "hidden", False)})
    page.say("evidence_constants")
    chain = page.chain(left)
    priors = [factor for factor in factors if factor.role == "prior"]
    if not over or len(priors) != len(over):
        return chain
    seen = story.observed(inference, [story.variables(over)], whole(f for f in factors if f.role != "prior"))
    chain.eq(Integral(times(seen, story.density(over, [], whole(priors))), over))
    if contains(asked.value, Area):
        with story.integrals_by_name():
            chain.eq(inference.evidence.value, "why_constants_back")
    elif len(over) <= 2:
        worked(
            story,
            chain,
            [type(f)(inference.eliminator.resolve(f.expr), f.role) if contains(f.expr, Area) else f for f in factors],
            steps,
        )
    return chain


def _log_joint(story: Story, work: Work, left: Named, asked: Asked) -> Chain:
    story.page.say("log_joint")
    return story.page.chain(left)


EXPLAINERS: dict[str, Callable[[Story, Work, Named, Asked], Chain]] = {
    **dict.fromkeys(("P", "mean", "pdf", "cdf", "pmf", "posterior"), _average),
    **dict.fromkeys(("var", "sd", "cov", "corr"), _spread),
    **dict.fromkeys(("quantile", "median", "interval"), _quantile),
    **dict.fromkeys(("mode", "map", "mle"), _mode),
    "hdi": _hdi,
    "entropy": _entropy,
    "evidence": _evidence,
    "log_joint": _log_joint,
}
