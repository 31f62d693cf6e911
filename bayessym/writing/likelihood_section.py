"""The prior and the likelihood, from the model's formulas to the statistics that they come down to."""

from __future__ import annotations

from typing import Any

from sympy import Dummy, Expr, S, exp

from bayessym.algebra.events import All, Event
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import put, separate
from bayessym.algebra.rows import Fold, Rows, over, total
from bayessym.algebra.symbols import Column, Statistic, contains, in_order, parts, symbols, unknowns
from bayessym.distributions.base import Range, mapped
from bayessym.distributions.continuous import Normal
from bayessym.distributions.multivariate import Multivariate
from bayessym.model.likelihood import Likelihood, Term
from bayessym.model.variables import Plate, Variable
from bayessym.posterior.inference import Inference
from bayessym.writing import operators
from bayessym.writing.densities import density_form, joint_form, probability_form, smooth, variance_form
from bayessym.writing.forms import Filled, Form, Frac, Minus, Named, Repeated, plus, raised, times
from bayessym.writing.model_section import together
from bayessym.writing.story import DATA, Story

MOST_BATCHES = 3


def prior_section(story: Story, inference: Inference) -> None:
    """Write out the densities of the continuous unknowns."""
    model, page = inference.model, story.page
    free = [x for x in model.informed if x not in model.known and not x.hidden and x.count is None and x.dist.proper]
    shown = [x for x in free if x.part_of is None or isinstance(x.part_of, Plate) and x.position == 0][:4]
    for j, x in enumerate(shown):
        if not j:
            page.heading("prior")
            page.say("prior_densities")
        dist = model.dist(x)
        left = story.density([x], list(filter(None, [story.variables(x.parents)])), dist.pdf(x))
        chain = page.chain(left, [x], dist.allows(x))
        chain.eq(density_form(dist, x))
        kernel = separate(smooth(inference.eliminator.resolve(dist.pdf(x))), {x})[1]
        if kernel is not S.One and not x.parents and not kernel.is_Add:
            chain.prop(kernel)


def likelihood_section(story: Story, inference: Inference) -> None:
    page, model = story.page, inference.model.changed(together(inference.model.observations))
    batches = model.likelihoods
    seen = [x for x in model.known if x in model.informed_set and model.factor(x).unknowns][:MOST_BATCHES]
    if batches or seen:
        page.heading("likelihood")
    for x in seen:
        factor, held = model.factor(x).expr, in_order(model.factor(x).unknowns)
        name = story.applied(
            "P" if x.discrete else "p", f"{story.t(x)} = {story.t(model.known[x])}", [story.variables(held)]
        )
        chain = page.chain(Named(name, factor), held, _support(factor))
        chain.eq(density_form(model.dist(x).put(model.known), model.known[x]))
    for j, batch in enumerate(batches[:MOST_BATCHES]):
        label = f"{DATA}_{{{j + 1}}}" if len(model.observations) > 1 else DATA
        if len(model.observations) > 1:
            page.say("batch", label=Named(label), x=Named(story.t.names.tex(batch.target.name)))
        _batch(story, inference, batch, label)
    if len(batches) > MOST_BATCHES:
        page.say("batches_alike")
    if len(batches) > 1:
        page.say("batches_multiply")


def term_forms(term: Term, values: dict[Any, Expr] | None = None) -> list[Form]:
    """One kind of draw: by its formula, and where it is censored, in closed form as well."""
    dist = term.dist.put(values or {})
    if isinstance(dist, Multivariate):
        bodies = [joint_form(dist, term.at)]
    else:
        bodies = probability_form(dist, term.at) if isinstance(term.at, Range) else [density_form(dist, term.at)]
    return [
        raised(body, term.count) if term.rows is None else Repeated(body, term.rows.size, term.rows) for body in bodies
    ]


def by_value(term: Term, most: int) -> list[Term]:
    """Where the draws take few values, give each its own factor."""
    rows = term.rows
    if rows is None or rows.entries is None or len(rows.entries) > most:
        return [term]
    found = []
    for entry, count in zip(rows.entries, rows.counts, strict=True):
        row = dict(zip(rows.columns, map(to_sympy, entry), strict=True))
        found.append(Term(term.dist.put(row), mapped(term.at, lambda expr, row=row: put(expr, row)), count=S(count)))  # type: ignore[misc]
    return found


def _notation(story: Story, batch: Likelihood, term: Term, given: list[str]) -> Form:
    x, t = batch.target, story.t
    value = term.body
    if isinstance(term.at, Range):
        named = Named(story.applied("P", operators.condition(t, term.at.holds(x)), given), value)
    else:
        drawn = t.names.tex(x.name, t.index) if term.rows is not None else t.names.tex(x.name)
        subject = drawn if term.rows is not None or isinstance(term.at, list) else f"{drawn} = {t.solid(term.at)}"
        named = Named(story.applied("P" if term.dist.discrete else "p", subject, given), value)
    return raised(named, term.count) if term.rows is None else Repeated(named, term.rows.size, term.rows)


def _batch(story: Story, inference: Inference, batch: Likelihood, label: str) -> None:
    page, x, terms = (
        story.page,
        batch.target,
        [one for term in batch.terms for one in by_value(term, 1 + 3 * term.dist.discrete)],
    )
    held = in_order(unknowns(batch.value))
    given = list(filter(None, [story.variables(held)]))
    counted = x.dist.discrete or all(isinstance(term.at, Range) for term in terms)
    left = Named(story.applied("P" if counted else "p", label, given), batch.value)
    many = batch.draws.measured != 1 or batch.draws.beyond
    if many and story.once("draws_multiply"):
        page.say("draws_multiply")
    if batch.draws.beyond:
        page.say("which_units", ways=batch.draws.coefficient)
    if any(isinstance(term.at, Range) for term in terms) and story.once("censored_term"):
        page.say("censored_term")
    chain = page.chain(left, held, _support(batch.value))
    ways, values = inference.model.convert(batch.draws.coefficient), batch.draws.values
    if isinstance(x, Plate) and isinstance(values, Expr) and not any(isinstance(term.at, Range) for term in terms):
        chain.eq(_plate(story, inference, x, values))
    else:
        if many and len(terms) <= 4:
            chain.eq(times(ways, *(_notation(story, batch, term, given) for term in terms)), "why_independent")
        if len(terms) <= 16:
            stages = [term_forms(term) for term in terms]
            chain.eq(times(ways, *(forms[0] for forms in stages)))
            chain.eq(times(ways, *(forms[-1] for forms in stages)), "why_cdf")
    statistics = _by_statistics(story, chain, batch) if terms == batch.terms[:1] and isinstance(x, Variable) else None
    kernel = separate(smooth(batch.value), set(held))[1]
    symbolic = batch.draws.unlisted and batch.draws.unlisted.mean is None
    reason = "why_drop" if not statistics else "why_collect" if symbolic else "why_numbers"
    plainer = not any(unknowns(fold) for fold in parts(kernel, Fold)) and not (
        isinstance(x, Plate) and len(batch.terms) > 4
    )
    if held and plainer and kernel is not S.One and chain.prop(kernel, reason, x=story.names(held)):
        story.number(chain)
        if not statistics:
            _totals(story, terms)
    story.told["likelihood", id(batch)] = story.number(chain)
    if statistics:
        statistics()
    if unknowns(chain.where) and page.fits(chain.where) and len(held) == 1:
        page.say("zero_unless", event=page.condition(chain.where))


def _support(value: Expr) -> Expr:
    return All(*(arg for arg in (value.args if value.is_Mul else [value]) if isinstance(arg, Event)))


def _plate(story: Story, inference: Inference, x: Plate, values: Expr) -> Form:
    dist, drawn = inference.model.dist(x), story.t.names.tex(x.name, story.t.index)
    return Repeated(density_form(dist, Named(drawn, inference.model.convert(values))), S(x.length))


def _elided_total(rows: Rows, of: Expr) -> Form:
    """The sum of an expression over the rows, term by term. Only the terms that are printed are made at once."""

    def term(j: int) -> Form:
        entry = Filled(of, dict(zip(rows.columns, map(to_sympy, rows.entries[j]), strict=True)))
        return times(S(rows.counts[j]), entry)

    count = len(rows.entries)
    if count <= 9:
        return plus([term(j) for j in range(count)])
    shown = [0, 1, 2, count - 1]
    rest = total(of, rows) - sum(
        put(of, dict(zip(rows.columns, map(to_sympy, rows.entries[j]), strict=True))) * rows.counts[j] for j in shown
    )
    return plus([*map(term, shown[:3]), Named("\\dots", rest), term(count - 1)])


def _totals(story: Story, terms: list[Term]) -> None:
    """Show the sums over the data that the last line has used."""
    found = [
        (term.rows, key[1])
        for term in terms[:2]
        if term.rows is not None and term.rows.entries is not None
        for key in term.rows.known
        if key[0] == "total"
    ]
    found = [(rows, of) for rows, of in found if all(column.name for column in symbols(of))]
    if found and len(found) <= 6:
        story.page.say("using_sums")
        for rows, of in found:
            chain = story.page.chain(Repeated(of, rows.size, rows, True))
            chain.eq(_elided_total(rows, of))
            story.end(chain, total(of, rows))


def _by_statistics(story: Story, chain: Any, batch: Likelihood) -> Any:
    """Show the likelihood as a formula in the number of draws and their statistics. Return how to define those."""
    (term,), t, page = batch.terms, story.t, story.page
    rows, draw = term.rows, term.at
    if (
        rows is None
        or not isinstance(draw, Column)
        or len(rows.columns) != 1
        or term.dist.values is not None
        or rows.size == 1
    ):
        return None
    listed, normal = rows.entries is not None, isinstance(term.dist, Normal)
    if not listed and not getattr(rows, "summarised", False):
        if normal:
            _normal_lines(story, chain, term, rows.size, rows.statistic("mean", draw))
        return lambda: _define_abstract(story, separate(smooth(batch.value), set(chain.variables))[1])
    n = Dummy("n", positive=True, integer=True)
    general = Rows([draw], None, size=n)
    formula = separate(smooth(over(smooth(term.dist.pdf(draw)), general)), set(chain.variables))[1]
    found = in_order(x for x in symbols(formula) if isinstance(x, Statistic))
    if (
        contains(formula, Fold)
        or not found
        or any(x.which not in ("mean", "scatter") or not x.of.is_Symbol for x in found)
    ):
        return None
    mean = total(draw, rows) / rows.size
    size = Named(story.told.setdefault(("size", id(batch)), t.names.fresh("n", "N", "m")), rows.size)
    values: dict[Any, Form] = {n: size}
    for x in found:
        value = mean if x.which == "mean" else (total(draw**2, rows) - rows.size * mean**2).expand()
        values[x] = Named(t.solid(x), value)
    if normal:
        _normal_lines(story, chain, term, size, values[general.statistic("mean", draw)])
    chain.prop(
        Filled(formula, values),
        "why_sum_free" if normal and len(found) == 1 else "why_collect",
        x=story.names(chain.variables),
    )

    def define() -> None:
        page.say("with_statistics", size=size, n=rows.size)
        for x in found:
            own = page.chain(values[x])
            if x.which == "mean":
                own.eq(times(Frac(S.One, size), Repeated(draw, rows.size, rows, True)))
                if listed:
                    own.eq(Frac(_elided_total(rows, draw), rows.size))
                    own.eq(Frac(total(draw, rows), rows.size))
            else:
                own.eq(
                    Repeated(
                        raised(Minus(draw, Named(t.solid(general.statistic("mean", draw)), mean)), S(2)),
                        rows.size,
                        rows,
                        True,
                    )
                )
            story.end(own, values[x].value)
        for key in ("mean", "scatter"):
            t.used.pop(key, None)

    return define


def _normal_lines(story: Story, chain: Any, term: Term, size: Form, mean: Form) -> None:
    """The squares about the parameter are the squares about the sample mean, and that mean's own distance."""
    dist, rows, draw = term.dist, term.rows, term.at
    assert rows is not None
    s = Dummy(positive=True)
    front = S.One if not unknowns(dist.sd) else raised(dist.sd, Filled(-s, {s: size}))
    around = plus(
        [
            Repeated(raised(Minus(draw, mean), S(2)), rows.size, rows, True),
            times(size, raised(Minus(mean, dist.mean), S(2))),
        ]
    )
    for inner, reason in (
        (Repeated(raised(Minus(draw, dist.mean), S(2)), rows.size, rows, True), "why_drop"),
        (around, "why_centre"),
    ):
        line = Filled(exp(-s), {s: Frac(inner, times(S(2), variance_form(dist)))})
        chain.add(
            "\\propto" if reason == "why_drop" else "=",
            times(front, line),
            reason,
            x=story.names(chain.variables),
            mean=mean,
            draw=draw,
        )


def _define_abstract(story: Story, formula: Expr) -> None:
    for x in in_order(x for x in symbols(formula) if isinstance(x, Statistic) and x.which in ("mean", "scatter")):
        if story.once("abstract_statistics"):
            story.page.say("where_statistics")
        rows, mean = x.rows, x.rows.statistic("mean", x.of)
        body = x.of if x.which == "mean" else raised(Minus(x.of, mean), S(2))
        summed = Repeated(body, rows.size, rows, True)
        story.page.chain(x).eq(times(Frac(S.One, rows.size), summed) if x.which == "mean" else summed)
    for key in ("mean", "scatter"):
        story.t.used.pop(key, None)
