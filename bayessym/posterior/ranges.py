"""What the symbols must satisfy for every parameter to stay in its range, and every formula to be a density.

With free symbols, each requirement is proved, or becomes a proviso, or the question is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sympy import Expr, S

from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Equal,
    Event,
    Less,
    Needs,
    Not,
    Some,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.quantifiers import Ranges, throughout
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Column, Letter, Unknown, columns, in_order, parts, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.composed import Density
from bayessym.errors import Divergent, InputError, OutOfReach, Refusal
from bayessym.model.joint import Given, Model
from bayessym.model.variables import Variable, Vector, with_numbers
from bayessym.posterior.conditions import conditions_in
from bayessym.posterior.convergence import converges_if
from bayessym.posterior.validity import own_formulas, owners, support_mass

if TYPE_CHECKING:
    from bayessym.posterior.inference import Inference


def range_provisos(inference: Inference, variables: Iterable[object]) -> list[Expr]:
    """Return the provisos that some variables need. They must include their own ancestors."""
    model, checked = inference.model, list(owners(variables))
    held = [s for x in checked for s in x.dist.symbols]
    held += [s for one in model.observations if isinstance(one, Given) for s in symbols(one.event)]
    if not _has_free(held):
        return []
    with assuming(model.facts, afresh=True):
        for x in (x for x in checked if x not in inference.range_provisos):
            inference.range_provisos[x] = [
                p for needed in _needs(inference, x) for p in _provisos(inference, x, *needed)
            ]
    return [proviso for x in checked for proviso in inference.range_provisos[x]]


def _has_free(held: Iterable[Expr]) -> bool:
    """Whether there is a symbol with no number among these, or in the lists among them."""
    for s in held:
        if isinstance(s, Column):
            entries = () if s.numeric or isinstance(s, Unknown) or "stored" not in vars(s) else s.stored
            if _has_free(x for entry in entries if isinstance(entry, Expr) for x in symbols(entry)):
                return True
        elif not isinstance(s, Unknown | Letter):
            return True
    return False


def _needs(inference: Inference, x: Variable | Vector) -> Iterator[tuple[Expr, str, Ranges]]:
    """Yield each requirement, its words, and the range of the variable of a formula."""
    yield from ((event, words, {}) for event, words in x.dist.requirements())
    for dist, own, used in own_formulas(x):
        dist = dist.map(inference.model.reduce)
        formula, what = dist.formula(own), f"the formula for {x.name}"
        yield AtMost(S.Zero, formula), f"{what} cannot be negative", {} if own.discrete else {own: dist.support}
        if (vanishes := throughout(Equal(formula, S.Zero), {})) is not TRUE:
            yield Not(vanishes), f"{what} cannot be zero everywhere", {}
        if isinstance(dist, Density) and _has_free(symbols(whole := DefiniteIntegral(dist.allows(own) * formula, own))):
            yield _has_integral(inference, whole, used, what), f"{what} must have a finite integral", {}


def _has_integral(inference: Inference, whole: DefiniteIntegral, used: Expr, what: str) -> Expr:
    with suppress(Divergent):
        value = inference.integrator.resolve(whole)
        verdicts = [converges_if(integral) for integral in parts(value, DefiniteIntegral) if not is_numeric(integral)]
        if FALSE not in verdicts:
            of_parents = [
                need.args[0] for need in parts(value, Needs) if frozenset() < unknowns(need) <= unknowns(whole)
            ]
            return All(*conditions_in(value), *verdicts, Some(Not(used), All(*of_parents)))
    raise Refusal(f"{what} is improper: its integral diverges, so it cannot be normalised", "improper")


def _provisos(inference: Inference, x: Variable | Vector, event: Expr, words: str, own: Ranges) -> Iterator[Expr]:
    model = inference.model
    if (event := decided(event)) is TRUE:
        return
    for part in conjuncts(event):
        for case in dict.fromkeys(elements(part) if columns(part) else [part]):
            if (case := decided(with_numbers(model.reduce(case)))) is TRUE:
                continue
            if case is FALSE:
                raise InputError(words, x.place)
            ranges = {**_ranges(model, All(case, *(Less(*ends) for ends in own.values()))), **own}
            if _has_free([*symbols(case), *(s for pair in ranges.values() for end in pair for s in symbols(end))]):
                yield from map(plain_condition, conjuncts(_sufficient(inference, x, case, ranges, words)))


def _sufficient(inference: Inference, x: Variable | Vector, case: Expr, ranges: Ranges, words: str) -> Expr:
    given = [event for event in inference.model.events if isinstance(event, Event)]
    supports = [All(AtMost(lower, y), AtMost(y, upper)) for y, (lower, upper) in ranges.items() if not y.values]
    with assuming([*given, *supports]):
        case = decided(case)
    if (found := throughout(case, ranges)) is not FALSE:
        return found
    if support_mass(inference, Not(case)) is S.Zero:
        return TRUE
    inference.validate([x])  # a fault that is shown is named first
    raise OutOfReach(
        f"{words}, and no values of the symbols were found for which that always holds for {x.name}; give them numbers"
    )


def _ranges(model: Model, event: Expr) -> Ranges:
    """The support of each variable that an event depends on, narrowed by what is given of that variable alone."""
    found: dict[Unknown, tuple[Expr, Expr]] = {}
    given = [part for one in model.events if isinstance(one, Event) for part in conjuncts(one)]
    for y in model.ancestors(in_order(unknowns(event))):
        if y in model.known or (dist := model.factor(y).dist) is None:
            continue
        own = (y.lower, y.upper)
        bounds = list(own if y.hidden or y.values or y.discrete else dist.support)
        for part in (part for part in given if isinstance(part, Less | AtMost) and y in part.args and not y.discrete):
            side = part.args.index(y)
            if not unknowns(other := part.args[1 - side]):
                bounds[1 - side] = other
        found[y] = (with_numbers(bounds[0]), with_numbers(bounds[1]))
    return found
