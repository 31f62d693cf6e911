"""Which part of the working answers each query."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sympy import Expr, log

from bayessym.algebra.events import Dirac, Equal
from bayessym.algebra.symbols import columns, symbols
from bayessym.algebra.vectors import elements
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, is_discrete, with_numbers
from bayessym.posterior.query_records import Asked, QueryRecord, stand_in
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import (
    Ends,
    Filled,
    Form,
    Given,
    Mean,
    Observed,
    Query,
    applied,
    plain,
    plus,
)
from bayessym.working import inverse_cdf, point_estimates, variances
from bayessym.working.approximation import approximate
from bayessym.working.conclusions import leads_to
from bayessym.working.defined_queries import by_definition
from bayessym.working.formulas import density_form
from bayessym.working.legibility import fits, fitting
from bayessym.working.query_notation import (
    asked_in,
    has_random_part,
    is_defined,
    notation_of,
    plain_notation,
    seen_in,
    wording_of,
)
from bayessym.working.sheet import Found, Sheet


def work_query(sheet: Sheet, asked: Asked) -> Found:
    """Work one query as far as its value."""
    with sheet.observing(asked.work.inference):
        approximate(sheet, asked.work)
        if (found := sheet.attempt(lambda: _at_the_choice(sheet, asked))) is not None:
            return found
        if not is_defined(asked.work):
            return _by_its_route(sheet, asked)
        if (key := _key(sheet, asked.work)) not in sheet.known.queries:
            sheet.known.queries[key] = by_definition(sheet, asked, work_query)
        return sheet.known.queries[key]


def _at_the_choice(sheet: Sheet, asked: Asked) -> Found | None:
    """A query that was worked in letters, on the way to a choice, only needs the chosen values put in."""
    if not sheet.known.in_letters or (known := sheet.known.in_letters.get(wording_of(sheet, asked))) is None:
        return None
    formula, point = known
    if not symbols(plain(formula)) - point.keys() <= symbols(asked.value) or not point.keys().isdisjoint(
        symbols(asked.value)
    ):
        return None
    chain = Chain(notation_of(sheet, asked.work, asked.part))
    sheet.add(st.AtTheChoice(chain.eq(fitting(Filled(formula, {x: sheet.shown(at) for x, at in point.items()})))))
    return sheet.found(chain, with_numbers(asked.value))


def _key(sheet: Sheet, work: QueryRecord) -> Query:
    """What tells one defined query from another. Two that are asked alike are worked once."""
    is_alike = work.name in ("bayes_factor", "information", "entropy", "evidence")
    args = (*work.args, None, *work.held, work.result) if is_alike else (work,)
    return Query(f"defined {work.name}", args, Given(seen_in(sheet, work.inference)))


def _by_its_route(sheet: Sheet, asked: Asked) -> Found:
    work, notation = asked.work, plain_notation(sheet, asked.work, asked.part)
    for inner in work.inner:
        if isinstance(inner.result, Expr) and sheet.is_new(inner):
            sheet.show(work_query(sheet, stand_in(inner, inner.result)))
    values = [x.value for arg in work.written if isinstance(arg, Expr) for x in asked_in(arg)]
    if len(set(values)) < len(values):  # equal results would all go by the name of one
        sheet.looks = {value: look for value, look in sheet.looks.items() if values.count(value) < 2}
    is_spelled = any(value not in sheet.looks for value in values)
    mark, found = len(sheet.steps), _routed(sheet, notation, work)
    if not (has_random_part(work) and is_spelled and fits(notation) and sheet.is_new(("random", notation))):
        return found
    if leads_to(sheet, mark, left := notation_of(sheet, work, asked.part), sheet.show(found)):
        return found
    sheet.add(st.Hence(chain := Chain(left).eq(notation)))
    return sheet.found(chain, found.value)


def _routed(sheet: Sheet, notation: Form, work: QueryRecord) -> Found:
    if isinstance(notation, Mean):
        return sheet.mean(notation.of, notation.given)
    if isinstance(notation, Observed):
        return sheet.evidence(notation.seen, notation.given)
    if not isinstance(notation, Query):
        raise Declined
    if notation not in sheet.known.queries:
        sheet.known.queries[notation] = QUERIES[work.name](sheet, notation, work)
    return sheet.known.queries[notation]


def _height(sheet: Sheet, query: Query, work: QueryRecord) -> Found:
    x, at = query.args[0], sheet.convert(query.args[1])
    return sheet.mean(Equal(x, at) if is_discrete(x) else Dirac(x - at), query.given)


def _log_joint(sheet: Sheet, query: Query, work: QueryRecord) -> Found:
    """log p(θ, D) = Σ log p(θ_j | parents) + log p(D | θ)."""
    pairs = (pair for x, value in query.args for pair in zip(_entries(x), _entries(value), strict=True))
    point = {x: at for x, at in pairs if isinstance(x, Variable)}
    fixed = Given(tuple(map(Equal, point, point.values())))
    scene, terms = sheet.scene(fixed), []
    if query.given.seen:
        found = sheet.evidence(query.given.seen, fixed)
        terms.append(applied(log, found.form))
    terms += [applied(log, density_form(scene.dist(x), at)) for x, at in point.items()]
    chain = Chain(query)
    sheet.add(st.LogJoint(chain.eq(plus(terms)) if fits(plus(terms)) else chain))
    return sheet.found(chain, sheet.valuer(query))


def _entropy(sheet: Sheet, query: Query, work: QueryRecord) -> Found:
    if work.result != 0 or not is_discrete(query.args[0]):
        return variances.entropy(sheet, query)
    sheet.add(st.NoUncertainty(chain := Chain(query)))
    return sheet.found(chain, work.result)


def _entries(value: Expr) -> list[Expr]:
    return elements(value) if columns(value) else [value]


QUERIES: dict[str, Callable[[Sheet, Query, QueryRecord], Found]] = {
    "pdf": _height,
    "log_joint": _log_joint,
    "var": lambda sheet, query, _: variances.variance(sheet, query.args[0], query.given),
    "sd": lambda sheet, query, _: variances.deviation(sheet, query),
    "cov": lambda sheet, query, _: variances.covariance(sheet, query),
    "corr": lambda sheet, query, _: variances.correlation(sheet, query),
    "entropy": _entropy,
    "mode": lambda sheet, query, _: point_estimates.mode(sheet, query),
    **dict.fromkeys(
        ("map", "mle"),
        lambda s, query, work: point_estimates.estimate(s, query, work.provenance.objective),
    ),
    **dict.fromkeys(("quantile", "median", "interval"), lambda sheet, query, _: inverse_cdf.quantile(sheet, query)),
    "hdi": lambda sheet, query, _: _end_of_hdi(sheet, query),
}


def _end_of_hdi(sheet: Sheet, query: Query) -> Found:
    whole = replace(query, part=())
    if sheet.is_new(whole) and (chain := inverse_cdf.hdi(sheet, whole).chain) is not None:
        chain.eq(Ends(*(sheet.shown(sheet.valuer(replace(query, part=(j,)))) for j in range(2))))
    return Found(query, sheet.valuer(query), sheet.shown(sheet.valuer(query)))
