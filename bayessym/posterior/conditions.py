"""The conditions on symbols under which an integral is finite and not zero, and dividing under them."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Abs, Expr, Mul, S

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import (
    DIVERGES,
    FALSE,
    TRUE,
    Absolute,
    All,
    AtMost,
    Bend,
    Comparison,
    Equal,
    Event,
    If,
    Less,
    Needs,
    Not,
    Some,
    conjuncts,
)
from bayessym.algebra.guards import by_cases, plain_condition
from bayessym.algebra.hazards import hazards
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import collect, degree, powers, product, substitute
from bayessym.algebra.signs import assuming, decided, nonnegative, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral, multiply, power
from bayessym.algebra.symbols import UNDEFINED, columns, contains, in_order, parts, size, symbols, unknowns

LONG_FORMULA = 2000  # nodes, past which a formula is not searched for the points at which it has no value
SHORT_SUM = 200  # nodes of a sum that is no polynomial, up to which it is searched for common factors
MOST_SPLITS = 6  # cases within cases that are tried, to spare a proviso that always holds


def conditions_in(value: Expr) -> list[Expr]:
    """The events on symbols under which a value is finite."""
    needs = parts(value, Needs) if symbols(value) and contains(value, Needs) else []
    found = [part for node in needs if not unknowns(node) for part in conjuncts(node.args[0])]
    finite = _is_finite(value)
    return found if finite is FALSE or unknowns(finite) else [*found, *conjuncts(finite)]


def _is_finite(value: Expr) -> Expr:
    """The event that every infinite part of a value is switched off."""
    if DIVERGES not in symbols(value) or isinstance(value, DefiniteIntegral):
        return TRUE
    if isinstance(value, If):
        event, then, otherwise = value.args
        return All(Some(Not(event), _is_finite(then)), Some(event, _is_finite(otherwise)))
    switches = [Not(factor) for factor in Mul.make_args(value) if isinstance(factor, Event)]
    return Some(*switches, All(*map(_is_finite, value.args))) if value.args else FALSE


def possible_if(evidence: Expr) -> list[Expr]:
    """The provisos that keep each polynomial factor of the evidence off zero, where the data would be impossible."""
    found: list[Expr] = []
    for base, exponent in powers(evidence) if symbols(evidence) else ():
        if exponent.is_nonpositive or size(base) >= LONG_FORMULA:
            continue
        matters = TRUE if exponent.is_positive else decided(Less(S.Zero, exponent))
        if not unknowns(matters):
            found += [Some(Not(matters), proviso) for proviso in _factor_provisos(base)]
    return [proviso for proviso in found if proviso is not TRUE]


def _factor_provisos(base: Expr) -> list[Expr]:
    """A polynomial may also hide in a case, or be common to the terms of a sum, as n is in n e⁻ⁿ + n² e⁻ⁿ."""
    if degree(base, symbols(base)):
        return nonzero_provisos(simplified(base))
    if not (base.is_Add or isinstance(base, If)) or size(base) >= SHORT_SUM or contains(base, DefiniteIntegral):
        return []
    if switches := [node for node in parts(base, Comparison) if not unknowns(node)]:
        found: list[Expr] = []
        for case in (switches[0], Not(switches[0])) if len(switches) <= MOST_SPLITS else ():
            with assuming([case]):
                provisos = possible_if(decided(substitute(base, {case: TRUE, Not(case): FALSE})))
            found += [decided(Some(plain_condition(Not(case)), proviso)) for proviso in provisos]
        return found
    if not (factored := in_lowest_terms(base)).is_Add:
        return possible_if(product((part, n) for part, n in powers(factored) if degree(part, symbols(part))))
    return []


def nonzero_provisos(value: Expr) -> list[Expr]:
    """The provisos that keep a value off zero: one for each of its factors that may vanish."""
    found: list[Expr] = []
    for base, exponent in powers(in_lowest_terms(value)) if symbols(value) else ():
        base = base.args[-1] if isinstance(base, Abs | Absolute) else base
        if symbols(base) and not (exponent.is_negative or unknowns(base) or contains(base, DefiniteIntegral | Needs)):
            found += [] if (zero := _zero_of(base)) is FALSE else [Not(zero)]
    return found


def _zero_of(value: Expr) -> Expr:
    """The event that a value is zero, solved for a symbol where it is linear in one."""
    if (event := zero_event(value)) is FALSE or degree(value, symbols(value)) != 1:
        return event
    terms = collect(value, symbols(value))
    x = in_order(symbols(value))[0]
    root = x - (value / terms[x]).expand()
    if len(symbols(value)) == 1:
        return FALSE if x.is_integer and not root.is_integer else decided(Equal(x, root))
    return event if root.could_extract_minus_sign() else Equal(x, root)


def real_provisos(formula: Expr) -> list[Expr]:
    """The provisos that keep a formula off the values of its symbols at which it divides by zero, as 1/(r - 1) does."""
    found: list[Expr] = []
    for hazard in hazards(formula) if symbols(formula) and size(formula) < LONG_FORMULA else ():
        if hazard.divisor is None or unknowns(hazard.event) or columns(hazard.event):
            continue
        rest = All(hazard.guard, *(part for part in conjuncts(hazard.failure) if not isinstance(part, Equal)))
        for proviso in [FALSE] if hazard.divisor is S.Zero else nonzero_provisos(hazard.divisor):
            zero = Not(proviso)
            there: dict[Expr, Expr] = {zero.args[0]: zero.args[1]} if isinstance(zero, Equal) else {}
            guard = decided(substitute(rest, there))
            guard = TRUE if contains(guard, UNDEFINED) else guard  # the guard itself divides by that zero
            found += [] if guard is FALSE else [Some(proviso, plain_condition(Not(guard)))]
    return found


def where_zero(mass: Expr) -> Expr:
    """An event on the symbols under which a mass is zero: a plain comparison, if one will do."""
    if isinstance(mass, Equal | AtMost) and not unknowns(mass) and (isinstance(mass, Equal) or nonnegative(mass.gap)):
        return All(*nonzero_provisos(mass.gap))
    comparisons = [event for event in parts(mass, Comparison) if not unknowns(event)]
    branches = [
        substitute(one, {bend: side}) for one in comparisons for bend in parts(one, Bend) for side in bend.args[1:]
    ]
    for event in (side for one in sorted([*comparisons, *branches], key=size) for side in (Not(one), one)):
        if not isinstance(event, Event) or decided(event) is FALSE:
            continue
        with assuming([event]):
            if decided(substitute(mass, {event: TRUE, Not(event): FALSE})) is FALSE:
                return event
    return FALSE if positive(mass) else Equal(mass, S.Zero)


def guards_of(value: Expr) -> list[Expr]:
    """The events on symbols without which a value is zero."""
    found: list[Expr] = []
    for factor in Mul.make_args(value):
        if isinstance(factor, Event):
            found += conjuncts(factor)
        elif factor.is_Add and symbols(factor) and all(contains(term, Event) for term in factor.args):
            some = Some(*(All(*guards_of(term)) for term in factor.args))
            found += [] if _always_holds(some) else conjuncts(some)
        elif factor.is_Pow and factor.exp.is_positive:
            found += guards_of(factor.base)
        elif isinstance(factor, If) and S.Zero in factor.args[1:]:
            event, then, otherwise = factor.args
            found += guards_of(event * then if otherwise is S.Zero else Not(event) * otherwise)
    return found


def _always_holds(event: Expr, splits: int = MOST_SPLITS) -> bool:
    """Whether an event is shown to hold on both sides of each comparison in it."""
    if (event := decided(event)).is_Integer or not splits or not contains(event, Comparison):
        return event is TRUE
    first = parts(event, Comparison)[0]
    for case, truth in ((first, TRUE), (Not(first), FALSE)):
        with assuming([case]):
            if not _always_holds(substitute(event, {first: truth}), splits - 1):
                return False
    return True


def strongest(conditions: Sequence[Expr]) -> list[Expr]:
    """Leave out a > 1 beside a > 2, and a != 0 beside a > 0."""
    kept = list(dict.fromkeys(conditions))
    for event in list(kept):
        others = [other for other in kept if other != event]
        sides = equation.args if isinstance(equation := Not(event), Equal) else None
        with assuming(others):
            if _always_holds(event, MOST_SPLITS * isinstance(event, Some)) or (
                sides and not {Less(*sides), Less(*sides[::-1])}.isdisjoint(others)
            ):
                kept.remove(event)
    return kept


def without_conditions(value: Expr) -> Expr:
    if not symbols(value) or not contains(value, Needs):
        return value
    return substitute(value, {node: S.One for node in parts(value, Needs) if not unknowns(node)})


def quotient(top: Expr, bottom: Expr, tidied: bool = True) -> Expr:
    """Divide while powers and factorials are still held, so that they cancel before they are written out."""
    top, bottom = without_conditions(top), without_conditions(bottom)
    if symbols(bottom) and contains(bottom, Event):
        known = dict.fromkeys(guards_of(bottom), TRUE)
        top, bottom = (decided(substitute(value, known)) for value in (top, bottom))
    if top is S.Zero or top == bottom:
        return S.Zero if top is S.Zero else S.One
    value = multiply(*Mul.make_args(top), *(power(factor, S.NegativeOne, 10**9) for factor in Mul.make_args(bottom)))
    return by_cases(value) if tidied and size(value) < 50_000 and not unknowns(value) else value
