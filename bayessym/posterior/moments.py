"""Means, and whether they exist."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from sympy import Add, Expr, S

from bayessym.algebra import graph
from bayessym.algebra.bounded import is_bounded
from bayessym.algebra.events import TRUE, All, Not, absolute, is_numeric
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import TooLarge, collect, degree
from bayessym.algebra.signs import assuming, nonnegative, nonpositive
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.rule_steps import GaussianBlock, Quadrature
from bayessym.model.variables import combinations
from bayessym.numeric.auditing.point_poles import may_have_point_pole
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import nesting, outermost
from bayessym.posterior.conditions import strongest
from bayessym.posterior.inference import Inference
from bayessym.posterior.provenance import Average
from bayessym.posterior.query_records import QueryRecord


class NoMoment(Refusal):
    """A mean diverges. That is not shown where one of `unless` holds. `averaged` is its argument, if known."""

    unless: Sequence[Expr] = ()
    averaged: Expr = S.Zero


def no_moment(what: str, unless: Sequence[Expr] = (), averaged: Expr = S.Zero) -> Refusal:
    """`unless` are the events on symbols for which the divergence is not shown."""
    with assuming((), afresh=True):
        shown = All(*strongest([plain_condition(Not(event)) for event in unless]))
    where = "" if shown is TRUE else f" where {as_text(shown, 200)}"
    refusal = NoMoment(f"{what} does not exist{where}: the integral that defines it diverges", "moment")
    refusal.unless, refusal.averaged = unless, averaged
    return refusal


def expectation(inference: Inference, of: Expr, what: str) -> Expr:
    """Return the mean of an expression, or refuse if that of its absolute value is infinite."""
    of = inference.prepared(of)
    inference.provenance.moment = inference.provenance.moment or what
    try:
        for terms in _ways(inference, of):
            try:
                averages = {term: _mean(inference, term) for term in terms}
                means = {term: average.value for term, average in averages.items()}
                for term in terms if len(terms) > 1 else ():
                    _require_finite_term(inference, term, means[term])
                inference.provenance.means += [(what, averages[term]) for term in terms if not is_bounded(term)]
                return Add(*(weight * means[term] for term, weight in terms.items()))
            except Divergent:
                if len(terms) == 1:
                    raise
    except Divergent as error:
        inference.check_finite()
        raise no_moment(what, error.unless, of) from None
    raise AssertionError


def moment_integrals(works: Sequence[QueryRecord]) -> dict[Expr, str]:
    """Return each integral that must converge for the moments in some queries to exist, with words for its moment."""
    means = [mean for work in works for mean in work.provenance.means]
    return {integral: words for words, average in reversed(means) for integral in average.integrals}


def require_cancelled_means(numerics: Numerics, works: Sequence[QueryRecord], results: Sequence[Expr]) -> None:
    """A moment must exist even if its integral has left the results, as a variance leaves a correlation of 0."""
    kept = {integral for result in results for integral in outermost(result, DefiniteIntegral)}
    for integral in moment_integrals(works):
        if integral not in kept:
            numerics.ball(integral, 0)


def _require_finite_term(inference: Inference, term: Expr, mean: Expr) -> None:
    """Terms may diverge where their sum does not, as those of (x - 1)² / ((x - 1)² + y²) do. Find that out in time."""
    if degree(term, unknowns(term)) is None:
        for integral in filter(is_numeric, outermost(mean, DefiniteIntegral)):
            if nesting(integral) <= 2 or may_have_point_pole(integral):
                with suppress(OutOfReach):
                    inference.numerics.ball(integral, 0)


def _ways(inference: Inference, of: Expr) -> Iterator[dict[Expr, Expr]]:
    """A sum is averaged term by term where that keeps independent parts apart, and otherwise whole."""
    held = unknowns(of)
    if len(held) > 1 and combinations(of) == float("inf"):
        try:
            terms = collect(of, held, 200)
        except TooLarge:
            terms = {}
        factors = inference.model.factors(of)
        groups = graph.components(frozenset().union(*(f.unknowns for f in factors)), (f.unknowns for f in factors))
        apart = sum(not group.isdisjoint(held) for group in groups) > 1
        integrals = outermost(inference.evidence.value, DefiniteIntegral)
        wide = (
            any(1 < nesting(integral) < len(integral.over) for integral in integrals)
            or len(held) > 12
            and not _is_gaussian(inference)
        )
        if len(terms) > 1 and (apart or wide):
            yield terms
    yield {of: S.One}


def _is_gaussian(inference: Inference) -> bool:
    return any(isinstance(step, GaussianBlock) for step in inference.evidence.steps)


def _mean(inference: Inference, of: Expr) -> Average:
    average = inference.record(of)
    value, steps = average.value, average.solution.steps
    inner = any(
        not isinstance(step, Quadrature)
        and any(factor.role == "query" for factor in step.inputs)
        and any(x.count is None for factor in step.inputs for x in factor.unknowns.difference(step.over))
        for step in steps
    )
    cancels = value is S.Zero and len(unknowns(of)) > 1  # a factor with mean 0 may hide one with no mean
    if (inner or cancels) and not (nonnegative(of) or nonpositive(of) or all(end.is_finite for end in ends(of))):
        _absolutely(inference, of)
    return average


def _absolutely(inference: Inference, of: Expr) -> None:
    """An inner integral may cancel what an outer one could not bear: a normal with a Cauchy sd has no mean."""
    sufficient: dict[Expr, None] | None = None
    for bound in (of**2, absolute(of)):
        with inference.working() as provenance:
            try:
                value = inference.average(bound)
                for integral in filter(is_numeric, outermost(value, DefiniteIntegral)):
                    inference.numerics.ball(integral, 0)
            except (Divergent, OutOfReach):  # a finite mean square is enough, and is not needed
                if bound != of**2:
                    raise
                continue
        new = {c: None for c in provenance.conditions if c not in inference.provenance.conditions}
        if not new or bound != of**2:
            inference.provenance.conditions.update(
                sufficient if sufficient and contains(value, DefiniteIntegral) else new
            )
            return
        sufficient = new
