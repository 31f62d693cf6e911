"""Which constants are one number in several forms, as log 6 and log 2 + log 3 are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from flint import arb
from sympy import Expr

from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Label, contains, size, symbols
from bayessym.algebra.tape import Tape, evaluate
from bayessym.errors import Refusal

BITS = 64  # of a first look at each value. It bears on speed alone
MOST_BITS = 8192  # two values that agree to so many bits count as equal

Ball = Callable[[Expr], arb]


@functools.lru_cache(maxsize=1 << 14)
def _ball(value: Expr) -> arb:
    return evaluate(Tape([value]), BITS, most=MOST_BITS)


def ranked(values: Iterable[Expr], ball: Ball = _ball) -> list[list[Expr]]:
    """Return real constants in rising order, in groups of equal ones. The shortest form leads its group.

    `ball` must raise its precision until it has some digits of a difference, or reaches its limit.
    """
    places = {value: ball(value) for value in values}

    @functools.cache
    def order(a: Expr, b: Expr) -> int:
        gap = ball(a - b) if places[a].overlaps(places[b]) else places[a] - places[b]
        return 1 if gap > 0 else -1 if gap < 0 else 0

    groups: list[list[Expr]] = []
    for value in sorted(places, key=functools.cmp_to_key(order)):
        if groups and not order(value, groups[-1][-1]):
            groups[-1].append(value)
        else:
            groups.append([value])
    return [sorted(group, key=size) for group in groups]


def one_form_each(values: Iterable[Expr]) -> dict[Expr, Expr]:
    """Map each value to one form that all its equals share. Labels and formulas in symbols stand for themselves."""
    forms = {value: value for value in values}
    if not all(value.is_Rational or isinstance(value, Label) for value in forms):
        forms |= {value: group[0] for group in ranked(filter(_is_plain_number, forms)) for value in group}
    return forms


def _is_plain_number(value: Expr) -> bool:
    if symbols(value) or contains(value, Label | DefiniteIntegral):
        return False
    try:
        return _ball(value).is_finite()
    except Refusal:
        return False
