"""Showing that two maxima are equally high, by a symmetry of the formula that takes one to the other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice, product

from sympy import Dummy, Expr, S, Symbol, exp

from bayessym.algebra.events import Absolute, All, AtMost, Comparison, Connective, Equal
from bayessym.algebra.rewrite import degree, substitute, transform
from bayessym.algebra.rows import Fold
from bayessym.algebra.symbols import Node, Unknown, parts, symbols

# These decide only how often a tie goes unshown.
MOST_MAPS, MOST_ROWS, MOST_DENOMINATOR, CLOSE = 32, 400, 10**4, 1e-11


class _Unordered(Node):
    """Stands for a node whose arguments have been put into one order. It is only compared."""


def is_symmetric(expr: Expr, over: Sequence[Unknown], one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether the function is unchanged by a map that takes one point to the other.

    The maps tried exchange unknowns, and reflect them about a rational. Doubles only suggest the map.
    """
    folds = parts(expr, Fold)
    if any(fold.rows.entries is None or len(fold.rows.entries) > MOST_ROWS for fold in folds):
        return False
    inside = All(*(event for y in over for event in (AtMost(y.lower, y), AtMost(y, y.upper))))
    free = {y: Dummy(real=True, integer=y.discrete or None) for y in over}
    whole = substitute(inside * substitute(expr, {fold: fold.unrolled() for fold in folds}), free)
    xs, form = list(free.values()), _canonical(whole)
    for images in islice(product(*(list(_images(xs, one, at)) for at in other)), MOST_MAPS):
        is_one_to_one = len({symbols(image) for image in images}) == len(xs)
        if is_one_to_one and _canonical(substitute(whole, dict(zip(xs, images, strict=True)))) == form:
            return True
    return False


def _images(xs: Sequence[Symbol], one: Sequence[float], target: float) -> Iterator[Expr]:
    for x, at in zip(xs, one, strict=True):
        scale = abs(at) + abs(target)
        centre = Fraction(at + target).limit_denominator(MOST_DENOMINATOR)
        if abs(at - target) <= CLOSE * scale:
            yield x
        if abs(centre - (at + target)) <= CLOSE * scale:
            yield S(centre) - x


def _canonical(expr: Expr) -> Expr:
    def unsigned(value: Expr) -> Expr:
        return -value if value.could_extract_minus_sign() else value

    def change(node: Expr) -> Expr | None:
        if isinstance(node, Comparison):
            gap = node.gap.expand()
            return node.func(unsigned(gap) if isinstance(node, Equal) else gap, S.Zero)
        if isinstance(node, Absolute):
            return _Unordered(S.Zero, unsigned(node.args[2].expand()))
        if isinstance(node, Connective):
            return _Unordered(S(1 + isinstance(node, All)), *sorted(node.args, key=Expr.sort_key))
        if node.is_Add or node.is_Pow and node.base.is_Add and node.exp == 2:
            return node.expand() if degree(node, symbols(node)) in (1, 2) else None
        if isinstance(node, exp) and degree(node.args[0], symbols(node)) in (1, 2):
            return exp(node.args[0].expand())
        return None

    def merged(node: Expr) -> Expr | None:
        exponents = [arg.args[0] for arg in node.args if isinstance(arg, exp)] if node.is_Mul else []
        if len(exponents) < 2:
            return None
        return node.func(*(arg for arg in node.args if not isinstance(arg, exp))) * exp(sum(exponents))

    return transform(transform(expr, change), merged)
