"""The conditions on symbols under which an integral is finite and not zero, and dividing under them."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Abs, Expr, Mul, S

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, TRUE, Absolute, Equal, Event, Less, Needs, Not, Some, conjuncts
from bayessym.algebra.field import reduced
from bayessym.algebra.guards import by_cases
from bayessym.algebra.hazards import hazards
from bayessym.algebra.rewrite import collect, degree, powers, put
from bayessym.algebra.signs import settle
from bayessym.algebra.special import Area, multiply, power
from bayessym.algebra.symbols import UNDEFINED, columns, contains, free_parts, parts, size, symbols, unknowns

LONG_FORMULA = 2000  # nodes, past which a formula is not searched for the points at which it has no value


def conditions_in(value: Expr) -> list[Expr]:
    """The events on symbols under which a value is finite."""
    needs = parts(value, Needs) if symbols(value) and contains(value, Needs) else []
    found = [part for node in needs if not unknowns(node) for part in conjuncts(node.args[0])]
    areas = free_parts(value, Area) if symbols(value) and contains(value, Area) else []
    return found + [event for area in areas if symbols(area) and not unknowns(area) for event in _converges(area)]


def _converges(area: Area) -> Iterator[Expr]:
    """An integral in one unknown that is left with symbols in it needs the leading power at each end to allow it."""
    x, *others = area.over
    for end, side in ((x.lower, 1), (x.upper, -1)) if not others else ():
        found = leading(area.integrand, x, end, side) if end.is_infinite or not x.discrete else None
        if found and found.sign and found.is_integrable(not end.is_infinite) is None and symbols(found.power):
            yield Less(found.power, S.NegativeOne if end.is_infinite else S.One)


def nonzero_provisos(value: Expr) -> list[Expr]:
    """The provisos that keep a value off zero, for each of its factors that vanishes at one value of one symbol."""
    found = []
    for base, exponent in powers(reduced(value)) if symbols(value) else ():
        base = base.args[-1] if isinstance(base, Abs | Absolute) else base
        held = symbols(base)
        if len(held) == 1 and degree(base, held) == 1 and not exponent.is_negative and not unknowns(base):
            (x,), terms = held, collect(base, held)
            root = -terms.get(S.One, S.Zero) / terms[x]
            if (not x.is_integer or root.is_integer) and settle(Equal(x, root)) is not FALSE:
                found.append(Not(Equal(x, root)))
    return found


def real_provisos(formula: Expr) -> list[Expr]:
    """The provisos that keep a formula off each value of a symbol at which it divides by zero, as 1/(r - 1) does."""
    found = []
    for hazard in hazards(formula) if symbols(formula) and size(formula) < LONG_FORMULA else ():
        if isinstance(hazard.failure, Equal) and not unknowns(hazard.event) and not columns(hazard.event):
            for proviso in nonzero_provisos(hazard.failure.gap):
                guard = settle(put(hazard.guard, dict([Not(proviso).args])))
                guard = TRUE if contains(guard, UNDEFINED) else guard  # the guard itself divides by that zero
                found += [] if guard is FALSE else [Some(proviso, Not(guard))]
    return found


def guards_of(value: Expr) -> list[Expr]:
    """The events on symbols without which a value is zero."""
    return [part for factor in Mul.make_args(value) if isinstance(factor, Event) for part in conjuncts(factor)]


def without_conditions(value: Expr) -> Expr:
    if not symbols(value) or not contains(value, Needs):
        return value
    return put(value, {node: S.One for node in parts(value, Needs) if not unknowns(node)})


def quotient(top: Expr, bottom: Expr, tidied: bool = True) -> Expr:
    """Divide while powers and factorials are still held, so that they cancel before they are written out."""
    top, bottom = without_conditions(top), without_conditions(bottom)
    if symbols(bottom) and contains(bottom, Event):
        known = dict.fromkeys(guards_of(bottom), TRUE)
        top, bottom = (settle(put(value, known)) for value in (top, bottom))
    if top is S.Zero or top == bottom:
        return S.Zero if top is S.Zero else S.One
    value = multiply(*Mul.make_args(top), *(power(factor, S.NegativeOne, 10**9) for factor in Mul.make_args(bottom)))
    return by_cases(value) if tidied and size(value) < 50_000 and not unknowns(value) else value
