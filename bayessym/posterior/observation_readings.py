"""Choosing how to read observations that may count either by a point mass or by a density.

A mass outweighs any density, so the reading with the fewest densities that has any weight is the one that counts.
`model/weights.py` lists the readings, and here each is integrated in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sympy import Expr, S

from bayessym.algebra.cases import closed, off_zero
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, Less, Not, is_numeric
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import parts, symbols, unknowns
from bayessym.errors import Divergent
from bayessym.exact.dirac import borders_in
from bayessym.exact.integrator import Integrator
from bayessym.model.joint import Model
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost

JUMP_DIGITS = 6  # where a density's two limits agree to so many digits, that from above is taken


class Reading(NamedTuple):
    model: Model
    proviso: Expr = TRUE  # on symbols, under which the density of the observations is the greater of its two limits


def vanishes(numerics: Numerics, value: Expr) -> bool:
    """Whether a probability or an integral is zero. Quadrature looks for the mass of each integral that is left."""
    empty = [one for one in outermost(value, DefiniteIntegral) if is_numeric(one) and numerics.ball(one, 0).is_zero()]
    return value.xreplace(dict.fromkeys(empty, S.Zero)) is S.Zero


def lowest_reading(model: Model, integrator: Integrator, numerics: Numerics) -> Reading:
    """Return the model at the lowest order at which its observations have any weight.

    An order that has weight only where symbols meet some equations is passed over, unless no higher one has any.
    """
    by_coincidence = None
    while model.has_readings:
        try:
            solution = integrator.integrate(model.factors(), facts=model.facts)
            value = solution.value
            if coincidences := _coincidences(numerics, value):
                by_coincidence = model
            elif not vanishes(numerics, value):
                return _at_greater_limit(model, value, integrator, numerics) if borders_in(solution) else Reading(model)
        except Divergent:
            break
        if (higher := model.at_next_order([Not(event) for event in coincidences])) is None:
            return Reading(by_coincidence or model)
        model = higher
    return Reading(model)


def _coincidences(numerics: Numerics, value: Expr) -> list[Expr]:
    """Return equations between symbols, one of which must hold for a value not to be zero."""

    def is_zero_without(equations: Sequence[Expr]) -> bool:
        return vanishes(numerics, decided(substitute(value, dict.fromkeys(equations, FALSE))))

    found: list[Expr] = [event for event in parts(value, Equal) if symbols(event) and not unknowns(event)]
    if not found or not is_zero_without(found):
        return []
    for event in found[::-1]:
        fewer = [other for other in found if other != event]
        found = fewer if is_zero_without(fewer) else found
    return found


def _at_greater_limit(model: Model, value: Expr, integrator: Integrator, numerics: Numerics) -> Reading:
    """Where the density of an observed equation jumps, take its greater limit, as `pdf` does."""
    below = model.from_below()
    if below is None:
        return Reading(model)
    other = integrator.integrate(below.factors(), facts=below.facts).value
    if other == value:
        return Reading(model)
    if not is_numeric(value) or not is_numeric(other):  # which limit is the greater depends on the symbols
        with assuming(model.facts, afresh=True):
            if decided(Less(value, other)) is TRUE:
                return Reading(below)
            return Reading(model, _is_greater_if(value, other))
    return Reading(below if numerics.ball(other, JUMP_DIGITS) > numerics.ball(value, JUMP_DIGITS) else model)


def _is_greater_if(value: Expr, other: Expr) -> Expr:
    """A condition under which one limit of a density is no less than the other."""
    if closed(value) != closed(other):
        return decided(AtMost(other, value))
    borders = (node.gap for node in (*parts(value, Less), *parts(other, Less)) if not unknowns(node))
    return decided(All(*map(off_zero, borders)))
