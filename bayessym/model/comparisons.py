"""Restating comparisons of extremes and floors as comparisons of what they are made of."""

from __future__ import annotations

import itertools
import math

from sympy import Expr, Pow, S, floor

from bayessym.algebra.cases import continuous_in
from bayessym.algebra.events import (
    All,
    AtMost,
    Comparison,
    Equal,
    If,
    Larger,
    Less,
    Not,
    Smaller,
    Some,
    Whole,
    contenders,
)
from bayessym.algebra.rewrite import substitute, transform
from bayessym.algebra.signs import decided, nonnegative
from bayessym.algebra.symbols import contains, free_parts, parts, unknowns
from bayessym.model.variables import WIDE, combinations, is_discrete

FEW_CHOICES = 3  # around floors, that a comparison is taken through. It bears on speed only


def unfolded(expr: Expr) -> Expr:
    """Return an equal expression whose comparisons are easier to cut at."""
    if contains(expr, Comparison) and contains(expr, Pow):
        expr = transform(expr, _without_denominator)
    if contains(expr, floor):
        expr = transform(expr, _without_floor)
    return transform(expr, _without_extreme) if contains(expr, Larger | Smaller) else expr


def _without_denominator(node: Expr) -> Expr | None:
    """Compare ratios of counts in whole numbers, in which a tie is exact."""
    if not isinstance(node, Comparison) or continuous_in(node) or combinations(node) < math.inf:
        return None
    top, bottom = node.gap.as_numer_denom()
    if not unknowns(bottom) or not nonnegative(bottom):
        return None
    return All(decided(Less(S.Zero, bottom)), node.func(top, S.Zero))


def _without_floor(node: Expr) -> Expr | None:
    """⌊u⌋ ≤ t is u < ⌊t⌋ + 1, and ⌊u⌋ < t is u < ⌈t⌉."""
    if not isinstance(node, Comparison):
        return None
    for whole in free_parts(node, floor):
        slope = node.gap.coeff(whole)
        level = whole - node.gap / slope if slope.is_Rational and slope != 0 else whole
        if not unknowns(whole) or whole in parts(level) or (unknowns(level) and not level.is_integer):
            continue
        under, through = (Less(whole.args[0], end) for end in (-floor(-level), floor(level) + 1))
        if isinstance(node, Equal):
            return All(Whole(level), through, Not(under))
        if slope > 0:
            return under if isinstance(node, Less) else through
        return Not(through if isinstance(node, Less) else under)
    choices = [choice for choice in free_parts(node, If) if contains(choice, floor) and unknowns(choice)]
    if not 0 < len(choices) <= FEW_CHOICES:
        return None
    event, *branches = choices[-1].args
    inner = [transform(substitute(node, {choices[-1]: branch}), _without_floor) for branch in branches]
    return Some(All(event, inner[0]), All(Not(event), inner[1]))


def _without_extreme(node: Expr) -> Expr | None:
    """Write max(a, b) < c as a < c and b < c, whose factors come apart."""
    if not isinstance(node, Comparison):
        return None
    left, right = node.args
    counted = is_discrete(node.gap)
    if counted and (combinations(node) <= WIDE or (unknowns(left) and unknowns(right))):
        return None
    if not isinstance(node, Equal):
        pairs = list(itertools.product(contenders(left, Larger), contenders(right, Smaller)))
        if len(pairs) > 1:
            return All(*(node.func(*pair) for pair in pairs))
        pairs = list(itertools.product(contenders(left, Smaller), contenders(right, Larger)))
        return Some(*(node.func(*pair) for pair in pairs)) if counted and len(pairs) > 1 else None
    for one, extreme in ((left, right), (right, left)):
        if isinstance(extreme, Larger | Smaller) and one in contenders(extreme, type(extreme)):
            return _without_extreme(AtMost(extreme, one) if isinstance(extreme, Larger) else AtMost(one, extreme))
    return None
