"""Queries that are defined through others: the definition, the working of its parts, and their values put in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeGuard

from sympy import Expr, S, exp, log

from bayessym.algebra.events import Equal, Event, Not, Pick, is_numeric
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Label, contains, unknowns
from bayessym.distributions.base import Distribution
from bayessym.model.variables import Variable, with_numbers
from bayessym.posterior import query_records as solver
from bayessym.posterior.entropy import log_of
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import (
    Derivative,
    Family,
    Filled,
    Form,
    Frac,
    Given,
    Mean,
    Minus,
    Named,
    Observed,
    Query,
    StandIn,
    Times,
    applied,
    as_equation,
    defined,
    plain,
    plus,
    times,
)
from bayessym.working import general
from bayessym.working.approximation import approximate, laplace
from bayessym.working.conclusions import leads_to
from bayessym.working.finite import keys_of, likelihoods_of, table_of
from bayessym.working.formulas import as_derived, density_of, in_letters, log_by_factors, split_support
from bayessym.working.legibility import MOST_TERMS, fits, fitting
from bayessym.working.query_notation import (
    asked_in,
    notation_of,
    second_parameter,
    seen_in,
    subjects_of,
    written_as,
)
from bayessym.working.sheet import Found, Sheet
from bayessym.working.variable_order import is_finite, rows_of
from bayessym.working.variances import arithmetic

Worker = Callable[[Sheet, Asked], Found]


def put_in(sheet: Sheet, chain: Chain, formula: Expr, result: Expr, work: Worker) -> Chain:
    """Work each query in a formula, and add the line in which their values stand."""
    asked = asked_in(formula)
    formula = with_numbers(formula) if is_numeric(result) else formula

    def filled(*values: Form) -> Form:
        return Filled(formula, dict(zip(asked, values, strict=True)))

    values = [sheet.show(work(sheet, x)).form for x in asked]
    numbers = [with_numbers(x.value) for x in asked]
    if is_numeric(result) and all(is_numeric(n) and not isinstance(n, Label) for n in numbers):
        values = sheet.enough_digits(numbers, filled, result)
    return chain.eq(filled(*values)) if fits(filled(*values)) else chain


def by_definition(sheet: Sheet, asked: Asked, work: Worker) -> Found:
    own, left = asked.work, notation_of(sheet, asked.work, asked.part)
    if own.name == "limit":
        return _limit(sheet, asked, work)
    if own.name == "evidence":
        return laplace(sheet, asked)
    formula, at = own.provenance.formula or (own.definition, None)
    assert formula is not None
    if own.name == "for" or isinstance(formula, Pick):  # only its parts need working
        each = [sheet.show(work(sheet, x)) for x in asked_in(formula)]
        if isinstance(formula, Pick) and own.name != "entropy":
            sheet.looks = {**sheet.looks, asked.value: left}
        return each[0] if formula.is_Symbol and each else Found(left, asked.value, left)
    if own.name == "fisher" and isinstance(formula, Asked):
        return _information(sheet, asked, formula, at, work)
    if own.name == "bayes_factor":
        return sheet.attempt(lambda: _by_likelihoods(sheet, asked)) or _by_odds(sheet, asked, work)
    for law in (arg for arg in own.args if isinstance(arg, solver.Law)):
        _derive(sheet, law)
    if isinstance(formula, Asked):
        return _by_one_mean(sheet, asked, formula, work)
    chain = put_in(sheet, Chain(left).eq(fitting(written_as(sheet, formula))), formula, with_numbers(asked.value), work)
    sheet.add(st.Definition("joint_entropy" if own.name == "entropy" else own.name, chain))
    return sheet.found(chain, asked.value)


def _by_one_mean(sheet: Sheet, asked: Asked, mean: Asked, work: Worker) -> Found:
    """A query that is defined as one other, as a conditional entropy or a divergence is a mean."""
    own, left = asked.work, notation_of(sheet, asked.work, asked.part)
    if own.name == "entropy" and len(own.args) == 1:
        return _conditional_entropy(sheet, asked, mean, work)
    if own.name == "kl" and (found := sheet.first((_divergence_by_values, _divergence_of_families), asked, mean)):
        return found
    _log_ratio(sheet, own, mean)
    return _as_one_query(sheet, own.name, left, mean, work)


def _as_one_query(sheet: Sheet, meaning: str, left: Form, query: Asked, work: Worker) -> Found:
    """Say what a quantity means, and let the working of that query start from it."""
    meant, mark = fitting(written_as(sheet, query)), len(sheet.steps)
    if sheet.is_new(("meaning", meaning)):
        sheet.add(st.Meaning(meaning))
    found = sheet.show(work(sheet, query))
    if leads_to(sheet, mark, left, found) and found.chain is not None:
        return Found(left, query.value, sheet.shown(query.value), found.chain)
    sheet.add(st.Hence(chain := Chain(left).eq(meant)))
    return sheet.found(chain, query.value)


def _divergence_by_values(sheet: Sheet, asked: Asked, mean: Asked) -> Found | None:
    """Σ p log(p/q), over the few values of a variable."""
    (x, *others) = unknowns(g := with_numbers(mean.work.args[0])) or [None]
    if x is None or others or not is_finite(x) or rows_of([x]) > MOST_TERMS:
        return None
    with sheet.observing(mean.work.inference):
        masses = table_of(sheet.distribution(x, Given(seen_in(sheet, mean.work.inference))))
    pairs = [
        (p, simplified(p * exp(-decided(substitute(g, {x: at}))).expand()))
        for (at,), p in masses.items()
        if p is not S.Zero
    ]
    shown = [[sheet.shown(chance) for chance in pair] for pair in pairs]
    chain = Chain(notation_of(sheet, asked.work)).eq(
        fitting(plus([times(p, applied(log, Frac(p, q))) for p, q in shown]))
    )
    sheet.add(st.Definition("kl_sum", chain))
    return sheet.found(chain, mean.value)


def _divergence_of_families(sheet: Sheet, asked: Asked, mean: Asked) -> Found | None:
    """E[log p(x) - log q(x)] for two named densities, with x the variable whose posterior p is, if it is one."""
    first, view = asked.work.args[0], mean.work.inference
    dists = [arg.name if isinstance(arg, solver.Law) else arg for arg in asked.work.args]
    p, q = (
        dist.map(lambda leaf: with_numbers(solver.resolved(leaf))) if _has_a_formula(dist) else None for dist in dists
    )
    if p is None or q is None or len(held := unknowns(mean.work.args[0])) != 1:
        return None
    (x,) = held
    if isinstance(first, solver.Law) and isinstance(subject := subjects_of(first.work)[0], Variable):
        x, view = subject, first.work.inference
    else:
        sheet.looks = {**sheet.looks, x: StandIn.on("x", x.lower, x.upper)}
        sheet.add(st.DrawnFrom(x, Family(sheet.readable(p), [x])))
    densities = [split_support(density_of(sheet.readable(dist), x, rates=True))[0] for dist in (p, q)]
    ratio = log_by_factors(densities[0]) - log_by_factors(densities[1])
    sheet.add(st.LogRatio(Chain(fitting(Minus(*(applied(log, one) for one in densities)))).eq(fitting(ratio))))
    left, mark = notation_of(sheet, asked.work), len(sheet.steps)
    with sheet.observing(view):
        found = sheet.show(sheet.mean(ratio, Given(seen_in(sheet, view))))
    if found.chain is None or not leads_to(sheet, mark, left, found):
        return None
    return Found(left, asked.value, sheet.shown(asked.value), found.chain)


def _has_a_formula(dist: object) -> TypeGuard[Distribution]:
    return isinstance(dist, Distribution) and not dist.discrete and not dist.mixed and in_letters(dist) is not None


def _log_ratio(sheet: Sheet, work: QueryRecord, mean: Asked) -> None:
    """Show where the log of the ratio of two densities comes from."""
    densities = [split_support(with_numbers(one))[0] for one in work.provenance.densities]
    g = with_numbers(mean.work.args[0])
    if densities and unknowns(g) and not contains(g, Event | Pick) and fits(ratio := applied(log, Frac(*densities))):
        sheet.add(st.LogRatio(Chain(ratio).eq(fitting(g))))
        sheet.is_new(("meaning", "kl"))


def _conditional_entropy(sheet: Sheet, asked: Asked, mean: Asked, work: Worker) -> Found:
    """H[y | x] = Σ P(x) H[y | x = a], or the mean of a formula in x."""
    left, (inner,) = notation_of(sheet, asked.work), asked_in(mean.work.written[0])
    cases = inner.work.definition
    each = [one for one in cases.table.values() if isinstance(one, Asked)] if isinstance(cases, Pick) else []
    if not isinstance(cases, Pick) or len(each) < len(cases.table):
        found = sheet.show(work(sheet, inner))
        if not unknowns(plain(found.value)) and found.chain is not None:  # the same whatever the condition is
            return Found(left, asked.value, sheet.shown(asked.value), found.chain)
        meant = Mean(mean.work.args[0], Given(seen_in(sheet, mean.work.inference)))
        sheet.show(sheet.mean(meant.of, meant.given))
        sheet.add(st.Definition("conditional_entropy", chain := Chain(left).eq(fitting(meant))))
        return sheet.found(chain, asked.value)
    given = Given(seen_in(sheet, mean.work.inference))
    entropies = [sheet.show(work(sheet, one)) for one in each]
    masses = table_of(sheet.distribution(cases.args[0], given))
    chances = [Mean(Equal(cases.args[0], value), given) for value in cases.table]
    chain = Chain(left).eq(fitting(general.mixture_predictive([one.notation for one in entropies], chances)))
    chain.eq(
        plus([Times([one.form, sheet.shown(masses[at,])]) for one, at in zip(entropies, cases.table, strict=True)])
    )
    sheet.add(st.Definition("conditional_entropy", chain))
    return sheet.found(chain, asked.value)


def _hypotheses(work: QueryRecord) -> list[Expr]:
    first, *second = work.args
    return [as_equation(event) for event in (first, *(second or [Not(first)]))]


def _by_likelihoods(sheet: Sheet, asked: Asked) -> Found | None:
    """p(D | H₁)/p(D | H₀), where each hypothesis is one value of a finite variable."""
    seen, hypotheses = seen_in(sheet, asked.work.inference), _hypotheses(asked.work)
    (h, *others) = unknowns(hypotheses[0]) | unknowns(hypotheses[1])
    if others or not isinstance(h, Variable) or not is_finite(h) or h.parents:
        return None
    values = [[at for (at,) in keys_of([h]) if decided(substitute(event, {h: at})) is S.One] for event in hypotheses]
    if any(len(own) != 1 for own in values):
        return None
    chain = Chain(notation_of(sheet, asked.work))
    each = likelihoods_of(sheet, h, Observed(seen, Given()), [at for (at,) in values])
    arithmetic(sheet, chain, each, Frac)
    sheet.add(st.Definition("likelihood_ratio", chain))
    return sheet.found(chain, asked.value)


def _by_odds(sheet: Sheet, asked: Asked, work: Worker) -> Found:
    """The posterior odds over the prior odds."""
    definition, chain = asked.work.definition, Chain(notation_of(sheet, asked.work))
    assert definition is not None
    chances = asked_in(definition)
    each = [work(sheet, one) for one in chances]
    if not all(is_finite(x) for event in _hypotheses(asked.work) for x in unknowns(event)):
        each = [sheet.show(found) for found in each]

    def odds(first: Form, second: Form, first_after: Form, second_after: Form) -> Form:
        return Times([Frac(first_after, second_after), Frac(second, first)], True)

    chain.eq(fitting(odds(*(notation_of(sheet, one.work) for one in chances))))
    if is_numeric(result := with_numbers(asked.value)):
        chain.eq(odds(*sheet.enough_digits([with_numbers(one.value) for one in chances], odds, result)))
    elif fits(values := odds(*(found.form for found in each))):
        chain.eq(values)
    sheet.add(st.Definition("bayes_factor", chain))
    return sheet.found(chain, asked.value)


def _derive(sheet: Sheet, law: solver.Law) -> None:
    """Show where a distribution that is compared comes from, if a route does."""
    approximate(sheet, law.work)
    if len(xs := subjects_of(law.work)) == 1:
        with sheet.observing(law.work.inference):
            sheet.attempt(lambda: sheet.distribution(xs[0], Given(seen_in(sheet, law.work.inference))))


def _information(sheet: Sheet, asked: Asked, mean: Asked, at: dict[Expr, Expr] | None, work: Worker) -> Found:
    """Fisher's information as a formula, once, and then at any given values."""
    own = asked.work
    args = (*own.args, *second_parameter(own))
    if (key := Query("fisher", tuple(x.name for x in args), Given())) not in sheet.known.queries:
        general = Named(Query("fisher", args, Given()), mean.value)
        _differentiated(sheet, own)
        sheet.known.queries[key] = _as_one_query(sheet, "fisher", general, mean, work)
    if at is None:
        return replace(sheet.known.queries[key], value=mean.value, form=sheet.shown(mean.value))
    sheet.add(st.Substituted(chain := Chain(notation_of(sheet, own)).eq(Filled(mean.value, at))))
    return sheet.found(chain, asked.value)


def _differentiated(sheet: Sheet, work: QueryRecord) -> None:
    """The log of the density of one draw, and its derivatives in the parameters."""
    assert work.provenance.score is not None
    formula, first, second, is_smooth = work.provenance.score
    height = log_of(formula)
    name = defined(height, "ell", "ell_2", "L", arguments=list(dict.fromkeys([first, second])))
    is_partial, once = first != second, height.diff(first)
    slope = Derivative(name, first, is_partial)
    chains = [Chain(name).eq(height), Chain(slope).eq(as_derived(once))]
    if is_smooth:
        chains.append(Chain(Derivative(slope, second, is_partial)).eq(as_derived(once.diff(second))))
    if all(fits(chain.lines[0].form) for chain in chains):
        sheet.add(st.LogDensityOfOneDraw(work.args[0], chains))


def _limit(sheet: Sheet, asked: Asked, work: Worker) -> Found:
    formula, x, at = asked.work.args
    for inner in asked_in(formula):
        sheet.show(work(sheet, inner))
    chain, value = Chain(notation_of(sheet, asked.work)), simplified(solver.resolved(sheet.convert(formula)))
    if fits(value):
        chain.eq(Named(Query("limit", (value, x, at), Given()), asked.value))
    sheet.add(st.InTheLimit(chain))
    return sheet.found(chain, asked.value)
