"""Refusing a question whose expression, condition or model is not real with positive probability.

This is decided once, before any query runs, as the mass of each event of `algebra/hazards.py`. After it, a NaN in a
formula or in quadrature is a failure of the method and says nothing about the model.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from sympy import Expr, S, atan, erf, erfc, exp

from bayessym.algebra.cases import cases, is_atomless
from bayessym.algebra.events import FALSE, TRUE, All, Equal, Whole, conjuncts, is_numeric
from bayessym.algebra.hazards import Hazard, hazards
from bayessym.algebra.signs import decided
from bayessym.algebra.special import DefiniteIntegral, Incomplete, Sigmoid, StudentCdf
from bayessym.algebra.symbols import columns, contains, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.composed import Choice, Improper
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.model.factors import Factor
from bayessym.model.joint import Given
from bayessym.model.variables import Variable, Vector, is_discrete
from bayessym.numeric.auditing.witness import has_witness
from bayessym.numeric.pending import outermost
from bayessym.posterior.conditions import where_zero, without_conditions
from bayessym.posterior.inference import Inference
from bayessym.posterior.ranges import range_provisos
from bayessym.posterior.validity import is_shown_positive, support_mass

CDFS = (Sigmoid, Incomplete, StudentCdf, exp, erf, erfc, atan)  # the functions that flatten out in a tail
# The provisos of each variable or observation that has passed, since every query of a model meets the same ones.
_passed: WeakKeyDictionary[Inference, dict[object, list[Expr]]] = WeakKeyDictionary()


def require_real(inference: Inference, asked: Sequence[Expr]) -> None:
    """Refuse with the cause `undefined`, or note in the ledger what the symbols must satisfy."""
    model, passed = inference.model, _passed.setdefault(inference, {})
    drawn = [batch.target for batch in model.likelihoods]
    bearing = [*model.informed, *drawn, *model.ancestors(x for expr in asked for x in unknowns(model.reduce(expr)))]
    bearing += [source for x in bearing for source in getattr(x, "sources", ())]
    givens = [one for one in model.observations if isinstance(one, Given)]
    provisos: list[Expr] = []
    for one in dict.fromkeys([*bearing, *givens]):
        if one not in passed:
            passed[one] = _of_condition(inference, one) if isinstance(one, Given) else _of_parameters(inference, one)
        provisos += passed[one]
    provisos += range_provisos(inference, bearing)
    for expr in asked:
        for hazard in _live(inference, hazards(expr)):
            try:
                provisos += _decide(inference, _mass(inference, hazard.event), hazard, as_text(expr))
            except Refusal:
                inference.check()  # a fault of the posterior itself is named first
                raise
    inference.provenance.conditions.update(dict.fromkeys(event for event in provisos if event not in model.facts))


def _of_condition(inference: Inference, given: Given) -> list[Expr]:
    """A condition is judged under the other observations, less the later conditions that have hazards of their own."""
    model = inference.model
    if not (found := hazards(given.event)):
        return []
    later = model.observations[model.observations.index(given) :]
    others = [one for one in model.observations if not (one in later and _is_hazardous(one))]
    before = Inference(model.changed(others), inference.integrator, inference.numerics)
    what = f"the condition {as_text(given.event)}"
    return [p for hazard in _live(before, found) for p in _decide(before, _mass(before, hazard.event), hazard, what)]


def _is_hazardous(observation: object) -> bool:
    return isinstance(observation, Given) and bool(hazards(observation.event))


def _of_parameters(inference: Inference, x: Variable | Vector) -> list[Expr]:
    """Where a parameter is not real there is no likelihood, so the supports and what is given decide."""
    if getattr(x, "hidden", False):
        return []
    found = list(_parameter_hazards(x.written, TRUE))
    if isinstance(x.dist, Improper) and isinstance(x, Variable):
        found += hazards(x.dist.formula(x), x.dist.allows(x))
    what = f"a parameter of {x.name}"
    live = _live(inference, found)
    return [p for hazard in live for p in _decide(inference, support_mass(inference, hazard.event), hazard, what)]


def _parameter_hazards(dist: Distribution, guard: Expr) -> Iterator[Hazard]:
    if isinstance(dist, Choice):
        for event, branch in zip(dist.p, dist.dists, strict=True):
            yield from hazards(event, guard)
            yield from _parameter_hazards(branch, All(guard, event))
    elif not isinstance(dist, Improper):
        for value in leaves(dist):
            yield from hazards(value, guard) if isinstance(value, Expr) and symbols(value) else ()


def _live(inference: Inference, found: Sequence[Hazard]) -> Iterator[Hazard]:
    """Yield each entry of each hazard, with the given values put in, unless it plainly has probability zero."""
    for hazard in found:
        if any(_is_null(inference.model.reduce(part)) for part in conjuncts(hazard.failure)):
            continue
        for case in dict.fromkeys(elements(hazard.event) if columns(hazard.event) else [hazard.event]):
            if (event := decided(inference.model.reduce(case))) is not FALSE:
                yield Hazard(event, hazard.words)


def _is_null(event: Expr) -> bool:
    """A continuous expression with no atoms takes any one value, or any whole one, with probability zero."""
    value = event.gap if isinstance(event, Equal) else event.args[0] if isinstance(event, Whole) else S.Zero
    try:
        return not is_discrete(value) and (is_atomless(value) or not any(case.is_atom for case in cases(value)))
    except OutOfReach:
        return False


def _mass(inference: Inference, event: Expr) -> Expr:
    """The posterior probability of an event, up to a constant factor. It may be infinite under an improper prior."""
    if not unknowns(event):
        return event
    event = inference.prepared(event)
    try:
        return inference.integrator.integrate([*inference.model.factors(event), Factor(event, "query")]).value
    except Divergent:
        return S.One


def _decide(inference: Inference, mass: Expr, hazard: Hazard, what: str) -> list[Expr]:
    """Refuse where a hazard's mass is shown to be positive. Where that depends on symbols, return the provisos."""
    mass = decided(without_conditions(mass))
    if is_shown_positive(inference.numerics, mass):
        if _may_be_rounding(hazard.event, mass):
            raise OutOfReach(f"{what} is not shown to be a real number: {hazard.words}, or too small to tell")
        often = ", with positive probability" if unknowns(hazard.event) else ""
        raise Refusal(f"{what} is not a real number{often}: {hazard.words}", "undefined")
    return [] if is_numeric(mass) else [where_zero(mass)]


def _may_be_rounding(event: Expr, mass: Expr) -> bool:
    """Far in a tail, a search cannot tell a difference of cdfs from zero, so a point where it is zero is needed."""
    equations = [node for node in parts(event, Equal) if contains(node, CDFS)]
    return (
        bool(equations)
        and contains(mass, DefiniteIntegral)
        and not any(map(has_witness, outermost(mass, DefiniteIntegral)))
    )
