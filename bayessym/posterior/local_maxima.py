"""The local maxima in one small box, to any number of digits.

A maximiser lies on a crease, which is a kink, a jump or an edge, or else it is a stationary point of the smooth formula
that holds on one side of every crease. So each crease in the box gives three smaller problems: its two sides, and the
crease itself, with one unknown fewer. Both sides count as closed, so a maximum may lie on an open edge.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb
from sympy import Add, Expr, Mul, S, log

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Bend, Comparison, Equal
from bayessym.algebra.rewrite import degree, powers, substitute
from bayessym.algebra.rows import Each, Fold, Rows, RowSum
from bayessym.algebra.signs import decided
from bayessym.algebra.solve import roots
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, parts, symbols, unknowns
from bayessym.numeric.arithmetic.intervals import Interval, Truths, exactly
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit
from bayessym.numeric.search.enclosure import Program, constrained, enclosure
from bayessym.numeric.search.roots import ascend
from bayessym.numeric.search.stationary import Unsettled, summit_in
from bayessym.posterior.result_order import compare

Point = dict[Unknown, Expr]

MOST_COUNTS = 4  # a box with more combinations of whole numbers is left to be narrowed; speed only


@dataclass(frozen=True)
class Peak:
    point: Point
    height: Expr


@dataclass(frozen=True)
class Box:
    over: tuple[Unknown, ...]
    ends: Interval
    spare: int = 0  # the creases that may be taken on, beyond one for each unknown

    def without(self, *gone: Unknown) -> Box:
        kept = [j for j, y in enumerate(self.over) if y not in gone]
        return Box(tuple(self.over[j] for j in kept), self.ends[kept], self.spare)

    def meets(self, gap: Expr) -> Truths:
        """Whether an expression may be zero in the box, for each of its rows."""
        return np.ravel(Program([gap], self.over)(self.ends[None, :])[0].value.holds_zero)


def peaks_in(numerics: Numerics, expr: Expr, box: Box) -> list[Peak]:
    """Return points among which is every global maximiser that the box holds."""
    counts = [(y, box.ends[j]) for j, y in enumerate(box.over) if y.discrete]
    if not np.isfinite(box.ends.hi - box.ends.lo).all():
        raise Unsettled
    if math.prod(ends.hi - ends.lo + 1 for _, ends in counts) > MOST_COUNTS or any(
        abs(e).hi > 2**53 for _, e in counts
    ):
        raise Unsettled
    found, rest = [], box.without(*(y for y, _ in counts))
    for values in itertools.product(*(range(math.ceil(ends.lo), math.floor(ends.hi) + 1) for _, ends in counts)):
        whole = {y: S(value) for (y, _), value in zip(counts, values, strict=True)}
        fixed = substitute(_with_edges(expr, box.over), whole)
        found += [Peak(whole | peak.point, peak.height) for peak in _peaks(numerics, fixed, rest)]
    return found


def local_peak(expr: Expr, box: Box) -> Point:
    """Return a strict local maximum in the box. Creases that each fix one unknown may hold it, as a lasso's do."""
    return _held(_with_edges(expr, box.over), box)


def _with_edges(expr: Expr, over: Sequence[Unknown]) -> Expr:
    return expr * All(*(event for y in over for event in (AtMost(y.lower, y), AtMost(y, y.upper))))


def _peaks(numerics: Numerics, expr: Expr, box: Box) -> Iterator[Peak]:
    if not box.over or expr is S.Zero:
        if (height := decided(expr)) is not S.Zero:
            yield Peak({}, height)
        return
    expr, gap = _crease(expr, box)
    if gap is None:
        if (near := summit_in(enclosure(expr, box.over), box.ends)) is not None:
            point = _polished(expr, box.over, near)
            yield Peak(point, substitute(expr, point))
        return
    sides = _sides(expr, gap)
    for side, branch in sides.items():
        found = _peaks(numerics, branch, box)
        yield from (peak for peak in found if compare(numerics, substitute(gap, peak.point), S.Zero, 40) == side)
    y, places = _solved(gap, box)
    branches = list(sides.items())[: 1 if _is_kink(expr, gap) else 2] or [(1, expr)]  # two edges may touch
    for at, (side, branch) in itertools.product(places, branches):
        for peak in _peaks(numerics, _on(branch, y, at, side, gap), box.without(y)):
            yield Peak({**peak.point, y: substitute(at, peak.point)}, peak.height)


def _held(expr: Expr, box: Box) -> Point:
    if not box.over:
        return {}
    expr, gap = _crease(expr, box)
    if gap is None:
        near = summit_in(enclosure(expr, box.over), box.ends)
        if near is None or not ((near.lo > box.ends.lo) & (near.hi < box.ends.hi)).all():
            raise Unsettled
        return _polished(expr, box.over, near)
    y, places = _solved(gap, box)
    if unknowns(gap) != {y} or degree(gap, {y}) != 1 or not (sides := _sides(expr, gap)):
        raise Unsettled
    for side, branch in sides.items():
        slope = enclosure(branch, box.over)(box.ends[None, :], 1).slopes[0, box.over.index(y)]
        if not (slope.hi < 0 if (side * gap.diff(y)).is_positive else slope.lo > 0):
            raise Unsettled
    if (along := _on(branch, y, places[0], side, gap)) is S.Zero:
        raise Unsettled
    return {y: places[0], **_held(along, box.without(y))}


def _oriented(comparison: Comparison) -> tuple[Expr, int]:
    """The gap in a form that all comparisons across one crease share, and its sign against this one's."""
    gap = comparison.gap.as_content_primitive()[1]
    return (-gap, -1) if gap.could_extract_minus_sign() else (gap, 1)


def _crease(expr: Expr, box: Box) -> tuple[Expr, Expr | None]:
    """Return an expression that is zero on a crease in the box, after writing out the rows of data that have one."""
    if not contains(expr, Comparison):
        return expr, None
    most = len(box.over) + box.spare
    for fold in parts(expr, Fold):
        gaps = [c.gap for c in parts(fold.body, Comparison) if unknowns(c) and symbols(c) & fold.bound]
        met = np.any([box.meets(Each(gap, fold.rows)) for gap in gaps], axis=0)
        if met.sum() > most:
            raise Unsettled
        if met.any():
            near, far = (type(fold)(fold.body, _rows(fold.rows, chosen)) for chosen in (met, ~met))
            pieces = [near.unrolled(), *([] if met.all() else [far])]
            expr = substitute(expr, {fold: Add(*pieces) if isinstance(fold, RowSum) else Mul(*pieces)})
    plain = (c for c in parts(expr, Comparison) if unknowns(c) and symbols(c) <= set(box.over))
    gaps = [gap for gap in dict.fromkeys(_oriented(c)[0] for c in plain) if box.meets(gap).any()]
    if len(gaps) > most:
        raise Unsettled
    return expr, gaps[0] if gaps else None


def _rows(rows: Rows, chosen: Truths) -> Rows:
    entries, counts = itertools.compress(rows.entries or (), chosen), itertools.compress(rows.counts, chosen)
    return Rows(rows.columns, list(entries), list(counts))


def _across(expr: Expr, gap: Expr) -> list[Comparison]:
    return [c for c in parts(expr, Comparison) if unknowns(c) and _oriented(c)[0] == gap]


def _sides(expr: Expr, gap: Expr) -> dict[int, Expr]:
    """The formula where the gap is negative and where it is positive, unless it is zero there."""
    across = _across(expr, gap)
    if any(isinstance(c, Equal) for c in across):
        raise Unsettled
    found = {
        side: substitute(expr, {c: TRUE if side * _oriented(c)[1] < 0 else FALSE for c in across}) for side in (-1, 1)
    }
    return {side: branch for side, branch in found.items() if branch is not S.Zero}


def _is_kink(expr: Expr, gap: Expr) -> bool:
    across = _across(expr, gap)
    return not _across(
        substitute(expr, {bend: bend.args[1] for bend in parts(expr, Bend) if bend.args[0] in across}), gap
    )


def _solved(gap: Expr, box: Box) -> tuple[Unknown, list[Expr]]:
    """Write a crease as one unknown in terms of the others."""
    for y in sorted((y for y in box.over if y in symbols(gap)), key=lambda y: degree(gap, {y}) != 1):
        if not box.meets(gap.diff(y)).any() and (found := roots(gap, y)):
            places = [root.at for root in found if not contains(root.at, UNDEFINED) and box.meets(root.at - y).any()]
            if len(places) == 1:
                return y, places
    raise Unsettled


def _on(branch: Expr, y: Unknown, at: Expr, side: int, gap: Expr) -> Expr:
    """One side's formula on the crease itself, where it may only have a limit."""
    value = substitute(branch, {y: at})
    if contains(value, UNDEFINED) or value.has(S.Infinity, S.NegativeInfinity):
        found = leading(branch, y, at, side if gap.diff(y) > 0 else -side) if gap.diff(y).is_Rational else None
        if found is None or found.limit is None or found.limit.is_infinite:
            raise Unsettled
        return found.limit
    return value


def _polished(expr: Expr, over: Sequence[Unknown], near: Interval) -> Point:
    pairs = powers(constrained(expr)[1])
    height = Add(*(power if base is S.Exp1 else power * log(base**2, evaluate=False) / 2 for base, power in pairs))
    start = [arb(float(x)) for x in near.middle]
    bends = abs(enclosure(expr, tuple(over))(exactly(near.middle[None, :]), 2).bends[0]).hi
    widths = [float(bend) ** -0.5 for bend in np.diag(bends)]

    @functools.cache
    def solve(numerics: Numerics, digits: float) -> list[arb]:
        def at(xs: list[arb], more: float) -> arb:
            return numerics.ball(height, more, dict(zip(over, xs, strict=True)))

        return ascend(at, start, widths, digits)

    def coordinate(j: int, numerics: Numerics, digits: float) -> arb:
        return solve(numerics, digits)[j]

    return {y: Implicit(functools.partial(coordinate, j)) for j, y in enumerate(over)}
