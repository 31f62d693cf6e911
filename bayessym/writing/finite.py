"""Finite unknowns: a few hypotheses weighed one by one, or a net whose nodes are summed out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sympy import Add, Expr, S

from bayessym.algebra import balls
from bayessym.algebra.events import Equal, Event, If, Pick, is_numeric
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rational import tabulate
from bayessym.algebra.rewrite import put, separate
from bayessym.algebra.symbols import Unknown, contains, in_order, size, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.exact.eliminate import split
from bayessym.exact.steps import Branch, Step, TableSum
from bayessym.exact.tables import Table, as_expression
from bayessym.model.factors import Factor
from bayessym.model.likelihood import Term
from bayessym.model.variables import domain
from bayessym.posterior.conditions import quotient
from bayessym.posterior.inference import Inference
from bayessym.writing.forms import Form, Frac, Integral, Named, Times, plus, times
from bayessym.writing.likelihood_section import by_value, term_forms
from bayessym.writing.page import Grid, Math
from bayessym.writing.story import Story, whole

FEW = 6
MOST_SUMS = 5


def hypothesis_of(inference: Inference) -> Unknown | None:
    """The one finite unknown with a few values on which everything turns, if there is one."""
    steps = inference.evidence.steps
    if len(steps) != 1 or not isinstance(steps[0], TableSum | Branch) or len(steps[0].over) != 1:
        return None
    (x,) = steps[0].over
    own = x in inference.model.informed_set and not x.hidden and not unknowns(inference.model.factor(x).expr) - {x}
    return x if own and x.count is not None and x.count <= FEW else None


def magnitude(story: Story, value: Expr) -> float:
    return balls.log2(story.inference.numerics.ball(value, 3)) if is_numeric(value) else 0.0


def _numbers(inference: Inference, case: dict[Any, Expr]) -> Iterator[Form]:
    """The likelihood's factors, with one hypothesis put in."""
    model = inference.model
    for batch in model.likelihoods:
        yield model.convert(batch.draws.coefficient)
        for term in batch.terms:
            yield from (_drawn(one, case) for one in by_value(term, 12))
    for x, value in model.known.items():
        yield _drawn(Term(model.dist(x).put(model.known), value), case) if x in model.informed_set else S.One
    yield from (put(model.reduce(event), case) for event in model.events)


def _drawn(term: Term, case: dict[Any, Expr]) -> Form:
    plain = isinstance(term.at, Expr) and term.rows is None
    return S.Zero if plain and term.dist.put(case).allows(term.at) is S.Zero else term_forms(term, case)[-1]


def by_cases(story: Story, inference: Inference, x: Unknown, explain_steps: Callable[..., None]) -> None:
    """Likelihood, evidence and posterior, with the numbers of each hypothesis."""
    page, model, (step,) = story.page, inference.model, inference.evidence.steps
    values = [value for value in map(to_sympy, domain(x)) if put(model.factor(x).expr, {x: value}) is not S.Zero]
    priors = {value: tidy(put(model.factor(x).expr, {x: value})) for value in values}
    rest = [factor for factor in model.factors() if factor.owner != x]
    page.heading("likelihood")
    page.say("each_hypothesis", x=x)
    likelihoods, seen, worked = {}, {}, 0
    for value in values:
        own = [factor.put({x: value}) for factor in rest]
        likelihoods[value] = tidy(inference.eliminator.integrate(own).value)
        seen[value] = story.observed(inference, [story.case(x, value)], likelihoods[value])
        left = frozenset().union(*(factor.unknowns for factor in own if factor.owner is None))
        if left and isinstance(step, Branch):
            worked += 1
            if worked <= 2:
                page.say("in_case", case=page.condition(Equal(x, value)))
                steps = [s for s in step.cases[value].steps if not left.isdisjoint(s.over)]
                explain_steps(story, inference, steps, [story.case(x, value)])
            if worked <= 3:
                page.say("so" if worked <= 2 else "likewise")
        chain = page.chain(seen[value])
        if not left:
            chain.eq(times(*_numbers(inference, {x: value})))
        story.end(chain, likelihoods[value])
    evidence = tidy(Add(*(likelihoods[value] * priors[value] for value in values)))
    total, before = (
        story.observed(inference, (), evidence),
        {v: Named(f"P({story.case(x, v)})", priors[v]) for v in values},
    )
    numbers = {value: Times([_shown(story, likelihoods[value], seen[value]), priors[value]]) for value in values}
    page.heading("evidence")
    page.say("total_probability")
    chain = page.chain(total)
    chain.eq(plus([times(seen[value], before[value]) for value in values]))
    chain.eq(plus(list(numbers.values())))
    story.told["evidence", inference] = story.number(story.end(chain, evidence))
    page.heading("posterior")
    page.say("bayes_plain")
    posteriors = {value: quotient(likelihoods[value] * priors[value], evidence) for value in values}
    for value in values:
        chain = page.chain(
            Named(story.applied("P", story.case(x, value), story.conditions(inference)), posteriors[value])
        )
        chain.eq(Frac(times(seen[value], before[value]), total))
        chain.eq(Frac(numbers[value], _shown(story, evidence, total)))
        story.told["hypothesis", inference, value] = story.number(story.end(chain, posteriors[value]))
    story.hypotheses[inference] = x, posteriors
    gains = {v: posteriors[v] / priors[v] for v in values if (posteriors[v] / priors[v]).is_Rational}
    if len(gains) == len(values) and max(gains.values()) > 1:
        best = max(gains, key=gains.__getitem__)
        page.say("raises", case=Math(story.case(x, best)), before=priors[best], after=story.value(posteriors[best], 4))


def _shown(story: Story, value: Expr, otherwise: Form) -> Form:
    form = story.value(value)
    return otherwise if form is None else form


def _factor_form(story: Story, inference: Inference, factor: Factor) -> Form:
    model = inference.model
    seen = next((x for x in model.known if x in model.informed_set and split(model.factor(x)) == (factor,)), None)
    x = factor.owner if factor.owner is not None else seen
    if x is not None and not getattr(x, "hidden", True):
        parents = [story.case(p, model.known[p]) if p in model.known else story.t.solid(p) for p in x.parents]
        subject = story.t.solid(x) if seen is None or factor.owner is not None else story.case(x, model.known[x])
        return Named(
            story.applied("P", subject, parents if len(parents) <= 4 else [story.variables(x.parents)]), factor.expr
        )
    if isinstance(factor.expr, Event) or size(factor.expr) < 25 and not contains(factor.expr, If | Pick):
        return factor.expr
    key = ("factor", factor)
    if key not in story.told:
        letter = story.t.names.fresh("L", index=story.next_index("factor"))
        story.told[key] = Named(f"{letter}({story.variables(in_order(factor.unknowns))})", factor.expr)
        story.t.used["likelihood_factor"] = None
    return story.told[key]


def _one_variable(story: Story, inference: Inference, step: Step, given: list[str]) -> None:
    """With many values, the posterior is a formula, and its constant a sum."""
    page, (x,), product = story.page, step.over, whole(step.inputs)
    page.say("bayes", x=x)
    chain = page.chain(story.density([x], story.conditions(inference, *given), product), [x])
    chain.prop(
        times(
            *(_factor_form(story, inference, factor) for factor in sorted(step.inputs, key=lambda f: f.role == "prior"))
        )
    )
    kernel = separate(product, {x})[1]
    chain.prop(kernel, "why_insert")
    story.number(chain)
    if x.count is not None and x.count <= 20_000 and page.fits(kernel):
        terms = [to_sympy(v) for v in tabulate(kernel, [x], [[value] for value in domain(x)]) if v != 0]
        page.say("normaliser_sum", x=x)
        total = page.chain(Integral(kernel, [x]))
        total.eq(plus(terms))
        story.number(story.end(total, whole(step.outputs) / separate(product, {x})[0]))


def elimination(story: Story, inference: Inference, step: TableSum, given: list[str]) -> None:
    """Sum the nodes out one at a time. A sum that has been shown is not shown again."""
    page, tables, trace, back = story.page, step.tables, step.trace, step.as_expression
    if len(step.over) == 1 and not unknowns(whole(step.outputs)) and not any(f.role == "query" for f in step.inputs):
        _one_variable(story, inference, step, given)
        return
    if story.once("elimination"):
        page.say("elimination")
    factors = dict(zip(map(id, tables), step.inputs, strict=False))
    keys: dict[int, Any] = dict(factors)
    skipped, told = 0, 0
    for x, used, result in trace:
        key = keys[id(result)] = ("sum", x, frozenset(keys.get(id(table)) for table in used))
        if key in story.told:
            continue
        letter = story.t.names.fresh("f", index=story.next_index("sum"))
        value = as_expression(result, back) if len(result.cells) <= 64 else None
        story.told[key] = name = Named(letter + (f"({story.variables(result.over)})" if result.over else ""), value)
        if told >= MOST_SUMS - 1 and result is not trace[-1][2] or len(trace) > 12 and told >= 3:
            skipped += 1
            continue
        if skipped:
            page.say("sums_alike", count=S(skipped))
        told, skipped = told + 1, 0
        parts = [
            _factor_form(story, inference, factors[id(t)])
            if id(t) in factors
            else story.told.get(keys.get(id(t)), S.One)
            for t in used
        ]
        chain = page.chain(name)
        chain.eq(Integral(times(*parts), [x]), "why_sum_out", x=x)
        if not result.over and value is not None:
            chain.eq(_spelled(x, used, back, {}))
            story.end(chain, value)
            if not given and value == tidy(inference.evidence.value) and all(f.role != "query" for f in step.inputs):
                story.told["evidence", inference] = chain
        story.number(chain)
        if result.over and value is not None and result.cells:
            _entries(story, x, used, result, back, letter, story.once("sum_example"))
    if skipped:
        page.say("sums_alike", count=S(skipped))


def _spelled(x: Unknown, used: list[Table], back: Any, at: dict[Unknown, int]) -> Form:
    """One entry of a sum, with the numbers put in."""
    if x.count is None or x.count > 500:
        return Named("\\dots")
    terms = []
    for i in range(x.count):
        cells = [table.cells.get(tuple({**at, x: i}[y] for y in table.over)) for table in used]
        if None not in cells or x.count <= 2:
            terms.append(times(*(S.Zero if cell is None else back(cell) for cell in cells)))
    return plus(terms)


def _entries(story: Story, x: Unknown, used: list[Table], result: Table, back: Any, letter: str, example: bool) -> None:
    t, domains = story.t, [domain(y) for y in result.over]
    keys = sorted(result.cells)
    heads = [", ".join(t.solid(to_sympy(values[i])) for values, i in zip(domains, k, strict=True)) for k in keys]
    if example:
        story.page.say("for_example")
        chain = story.page.chain(Named(f"{letter}({heads[0]})", back(result.cells[keys[0]])))
        chain.eq(_spelled(x, used, back, dict(zip(result.over, keys[0], strict=True))))
        story.end(chain, back(result.cells[keys[0]]))
    values = [story.value(back(result.cells[k]), 6) for k in keys] if len(keys) <= 12 else [None]
    if None not in values:
        t.rounded = False
        cells = [t(value) for value in values]
        story.page.show(Grid([[story.variables(result.over), *heads], [letter + " \\approx" * t.rounded, *cells]]))
