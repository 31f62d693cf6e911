"""Solving equations in closed form, by eliminating one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Expr, S, Symbol

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, TRUE, All, Equal, Event, If
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, powers, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral, Sigmoid
from bayessym.algebra.symbols import UNDEFINED, contains, parts, symbols
from bayessym.decisions.choice_problem import Point


class Unsolved(Exception):
    """The equations have no closed form that is known to hold all their solutions."""


@dataclass(frozen=True)
class Branch:
    """Some symbols in terms of the others, which solves the equations where `guard` holds."""

    point: Point
    guard: Expr = TRUE
    is_allowed: bool = False  # it is known to meet the other conditions too


def with_one_tail(expr: Expr) -> Expr:
    """Write Φ(-z) as 1 - Φ(z) where both stand, so that an equation in them can be solved."""
    found = parts(expr, Sigmoid)
    pairs = [(a, b) for j, a in enumerate(found) for b in found[:j] if a.func is b.func]
    return substitute(
        expr, {a: 1 - b for a, b in pairs if symbols(a) and in_lowest_terms(a.args[0] + b.args[0]) is S.Zero}
    )


def zeros(gap: Expr, x: Symbol) -> list[Branch]:
    """Return where a formula is zero. Each factor is taken by itself, since a square touches zero without crossing."""
    gap = with_one_tail(gap)
    try:
        return _zeros_of_factors(in_lowest_terms(gap), x)
    except Unsolved:  # reducing takes roots out of a denominator, which may hide a monotone function
        return _zeros_of_factors(gap, x)


def _zeros_of_factors(gap: Expr, x: Symbol) -> list[Branch]:
    found = []
    for base, exponent in powers(gap):
        if x not in symbols(base) or exponent.is_negative or zero_event(base) is FALSE:
            continue
        inside = any(x in symbols(node) for node in parts(base, DefiniteIntegral | Event | If))
        if inside or (crossings := roots(base, x)) is None:
            raise Unsolved
        found += [
            Branch({x: simplified(root.at)}, root.guard) for root in crossings if not contains(root.at, UNDEFINED)
        ]
    return list({branch.point[x]: branch for branch in found}.values())


def solutions(gaps: Sequence[Expr], xs: Sequence[Symbol]) -> list[Branch]:
    """Return branches that hold every point at which all the gaps are zero."""
    gaps = [gap for gap in map(simplified, gaps) if gap is not S.Zero]
    live = [gap for gap in gaps if not symbols(gap).isdisjoint(xs)]
    if not live:
        return [Branch({}, All(*map(zero_event, gaps)))]
    pairs = [(gap, x) for gap in live for x in xs if x in symbols(gap)]
    for gap, x in sorted(pairs, key=lambda pair: (len(symbols(pair[0]) & set(xs)), degree(pair[0], {pair[1]}) != 1)):
        try:
            return _eliminating(x, gap, [other for other in gaps if other is not gap], [y for y in xs if y != x])
        except Unsolved:
            continue
    raise Unsolved


def _eliminating(x: Symbol, gap: Expr, others: Sequence[Expr], ys: Sequence[Symbol]) -> list[Branch]:
    free = (
        base for base, exponent in powers(in_lowest_terms(gap)) if x not in symbols(base) and not exponent.is_negative
    )
    if any(not symbols(base).isdisjoint(ys) and zero_event(base) is not FALSE for base in free):
        raise Unsolved  # the equation may hold for every x
    found = []
    for first in zeros(gap, x):
        if any(not symbols(equation).isdisjoint(ys) for equation in parts(first.guard, Equal)):
            raise Unsolved  # the root needs a coefficient not to be zero, and others may lie where it is
        rest = [decided(substitute(other, first.point)) for other in others]
        for branch in [] if any(contains(other, UNDEFINED) for other in rest) else solutions(rest, ys):
            value = simplified(decided(substitute(first.point[x], branch.point)))
            if not contains(value, UNDEFINED):
                found.append(
                    Branch({x: value, **branch.point}, All(substitute(first.guard, branch.point), branch.guard))
                )
    return found
