"""Cutting the range of a double integral into the rectangles on which its proof is made.

The outer variable is cut wherever edges of the inner one meet. Between two such cuts the inner edges keep their order,
and a change of variable straightens those that move. On each rectangle the integrands take one branch throughout.
Beside a singular point c, a coordinate is the distance |x - c|, and its chart is the log of that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache, partial

from flint import arb
from sympy import Abs, Expr, Rational, S, Symbol, exp, floor

from bayessym.algebra.balls import ONE, ZERO, precision
from bayessym.algebra.events import Event
from bayessym.algebra.rewrite import degree, substitute, transform
from bayessym.algebra.rows import Each
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, symbols
from bayessym.algebra.tape import Times
from bayessym.errors import Refusal
from bayessym.numeric.nested.breakpoints import order
from bayessym.numeric.nested.charts import Chart, End
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.nested.landmarks import SINGULAR
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.slices import Slice
from bayessym.numeric.proofs.pieces import (
    BITS,
    BLURRED,
    Piece,
    Unproved,
    about_zero,
    exact_end,
    mapped,
    open_stretches,
    peaks_of,
    piece_between,
    require_known_edges,
    round_origin,
)

# Only speed and reach depend on these.
RIDGE = 1.2  # a ridge is sheared away if it moves so many inner widths in one outer width
MOST_PATCHES = 12
CLEAR = 5.0  # an end so many widths from the peak has no mass, and loses nothing by a log chart
SIMPLE = 10**12  # the largest denominator of an origin

Peak = tuple[arb, arb]  # a place and a width


@dataclass(frozen=True)
class Axis:
    """x = start + length × (origin + side × y), where only `start` and `length` may hold the outer variable.

    With `logged`, y is positive and its chart is log y. Otherwise it is its own chart.
    """

    origin: Expr = S.Zero
    side: int = 1
    logged: bool = False
    start: Expr = S.Zero
    length: Expr = S.One

    @property
    def is_straight(self) -> bool:
        return (self.start, self.length) == (0, 1)


@dataclass(frozen=True)
class Side:
    """The range of y between two ends. None is an end that only a tail reaches: infinity, or 0 if y is logged."""

    axis: Axis
    lower: End | None
    upper: End | None
    shift: arb  # the origin's value

    def piece(self) -> Piece:
        return piece_between(self.lower, self.upper, 0.0 if self.axis.logged else -math.inf)

    def charted(self) -> Piece:
        lower, upper = (mapped(end, arb.log) if self.axis.logged else end for end in (self.lower, self.upper))
        return piece_between(lower, upper)

    def chart_of(self, x: arb) -> arb:
        """Take a point of a straight axis to the chart. One that is behind the origin of a log is at minus infinity."""
        y = self.axis.side * (x - self.shift)
        return y if not self.axis.logged else arb.neg_inf() if y <= 0 else y.log()

    def place_of(self, u: arb) -> tuple[arb, arb]:
        """Take a point of the chart back to a straight axis. Return it, and the size of the slope there."""
        y = u.exp() if self.axis.logged else u
        return self.shift + self.axis.side * y, y if self.axis.logged else ONE

    def placed(self, peaks: Sequence[Peak]) -> list[tuple[float, float]]:
        """Take places and widths to the chart."""
        moved = [(self.axis.side * (x - self.shift), width) for x, width in peaks]
        if self.axis.logged:
            moved = [(y.log(), width / y) for y, width in moved if y > 0]
        return [(float(y), float(width)) for y, width in moved if math.isfinite(float(y)) and 0 < float(width) < 1e150]


@dataclass(frozen=True)
class Integrands:
    """Some formulas in two coordinates, with their Jacobian."""

    exprs: tuple[Expr, ...]
    parameters: tuple[Symbol, ...]
    variables: tuple[Unknown, Unknown]


@dataclass
class Patch:
    """Some rectangles in one pair of coordinates. The inner chart is less `shear` times the outer."""

    integrands: Integrands
    peaks: tuple[list[tuple[float, float]], list[tuple[float, float]]]  # in the charts. They only say where to cut
    shear: Fraction
    cells: list[tuple[Side, Side]] = field(default_factory=list)

    @property
    def charted(self) -> Integrands:
        return _charted(self.integrands, tuple(side.axis.logged for side in self.cells[0]), self.shear)


def _gathered(node: Expr, y: Symbol) -> Expr | None:
    """Let y stand once in a linear form, so that its interval is not counted twice."""
    return about_zero(node, y) if node.is_Add and degree(node, {y}) == 1 else None


@lru_cache(maxsize=256)  # so that the integrals of one model have the same coordinates
def _coordinate(x: Unknown, axis: Axis) -> Unknown:
    """The range of a coordinate is stated, where it is known, since signs that are known make for tighter forms."""
    lower, upper = S.NegativeInfinity, S.Infinity
    if axis.is_straight and not any(map(symbols, (x.lower, x.upper, axis.origin))):
        lower, upper = (axis.side * (end - axis.origin) for end in (x.lower, x.upper)[:: axis.side])
    return Unknown.on(x.name, S.Zero if axis.logged else lower, upper)


@lru_cache(maxsize=128)
def _moved(level: Level, axes: tuple[Axis, Axis]) -> Integrands:
    (child,) = level.children
    parameters, outer, inner = level.source.outer, level.source.variable, child.source.variable
    pairs = zip(level.source.majorants, level.picks, strict=True)
    exprs: list[Expr] = [Times(own, child.source.majorants[pick]) for own, (pick,) in pairs]
    variables: list[Unknown] = []
    for x, axis in ((inner, axes[1]), (outer, axes[0])):
        y = x if replace(axis, logged=False) == Axis() and (x.is_positive or not axis.logged) else _coordinate(x, axis)
        if y is not x:
            place = axis.start + axis.length * (axis.origin + axis.side * y)
            tidied = partial(about_zero if axis.logged else _gathered, y=y)
            exprs = [transform(Times(substitute(expr, {x: place}), axis.length), tidied) for expr in exprs]
        variables.insert(0, y)
    if any(contains(expr, UNDEFINED) for expr in exprs):
        raise Unproved("a formula has no value in other coordinates")
    return Integrands(tuple(exprs), tuple(parameters), (variables[0], variables[1]))


@lru_cache(maxsize=256)
def _chart(x: Unknown) -> Unknown:
    return Unknown.on(x.name, S.NegativeInfinity, S.Infinity)


@lru_cache(maxsize=128)
def _charted(plain: Integrands, logged: tuple[bool, bool], shear: Fraction) -> Integrands:
    x, y = plain.variables
    u = _chart(x) if logged[0] else x
    v = _chart(y) if logged[1] or shear else y
    charts = u, v + S(shear) * u
    places = {old: exp(chart) if is_log else chart for old, chart, is_log in zip((x, y), charts, logged, strict=True)}
    slope = exp(sum(chart for chart, is_log in zip(charts, logged, strict=True) if is_log))
    exprs: list[Expr] = [Times(substitute(expr, places), slope) for expr in plain.exprs]
    if shear:
        exprs = [transform(expr, partial(_gathered, y=u)) for expr in exprs]
    return Integrands(tuple(exprs), plain.parameters, (u, v))


def _rational(x: arb) -> Expr:
    mantissa, exponent = map(int, x.mid().man_exp())
    return Rational(mantissa) * Rational(2) ** exponent


def _plain(lower: End | None, upper: End | None, origin: Expr) -> Side:
    def shift() -> arb:
        return arb(origin.p) / origin.q

    def moved(end: End | None) -> End | None:
        return exact_end(ZERO) if end and end.expr == origin else mapped(end, lambda x: x - shift())

    return Side(Axis(origin), moved(lower), moved(upper), shift())


def _beside(pole: End, near: End, far: End | None, side: int) -> Side:
    if (origin := S.Zero if pole().is_zero() else pole.expr) is None:
        raise Unproved("a singular point has no formula")
    start, stop = (mapped(end, lambda x: side * (x - pole())) for end in (None if near is pole else near, far))
    return Side(Axis(origin, side, True), start, stop, pole())


def _sides(lower: End | None, upper: End | None, poles: Sequence[End], origin: Expr, neck: bool) -> list[Side]:
    """Return the stretch between two neighbouring cuts. With `neck`, doubles must be able to come near to `origin`."""
    centre = arb(origin.p) / origin.q
    if neck and (not lower or lower() < centre) and (not upper or centre < upper()):
        found = []
        if lower and lower.singular:
            found.append(_beside(lower, lower, lower := exact_end((lower() + centre) / 2), 1))
        if upper and upper.singular:
            found.append(_beside(upper, upper, upper := exact_end((upper() + centre) / 2), -1))
        return [*found, _plain(lower, upper, origin)]
    if lower and upper and lower.singular and upper.singular:
        middle = exact_end((lower() + upper()) / 2)
        return [_beside(lower, lower, middle, 1), _beside(upper, upper, middle, -1)]
    if lower and lower.singular:
        return [_beside(lower, lower, upper, 1)]
    if upper and upper.singular:
        return [_beside(upper, upper, lower, -1)]
    if lower and len(poles) == 1 and poles[0].expr is not None and order(poles[0], lower) < 0:
        return [_beside(poles[0], lower, upper, 1)]
    return [_plain(lower, upper, origin)]


def _origin(peaks: Sequence[Peak]) -> Expr:
    return next((_rational(round_origin(x, width)) for x, width in peaks[:1] if abs(x) > BLURRED * width > 0), S.Zero)


def _constant(value: arb, expr: Expr, singular: bool) -> End:
    return End(lambda: value, singular, expr)


def _formula_of(end: End) -> Expr:
    if end.expr is None or contains(end.expr, Event | Abs | floor):
        raise Unproved("an edge that moves has no plain formula")
    return end.expr


def _straightened(lower: End | None, upper: End | None) -> list[Side]:
    """Return a stretch of the inner variable, one of whose ends moves with the outer."""
    first = lower or upper
    assert first is not None
    start, zero = _formula_of(first), _constant(ZERO, S.Zero, first.singular)
    if lower and upper:
        length = _formula_of(upper) - start
        found = _sides(zero, _constant(ONE, S.One, upper.singular), [], S.Zero, False)
        return [replace(one, axis=replace(one.axis, start=start, length=length)) for one in found]
    found = _sides(lower and zero, upper and zero, [], S.Zero, False)
    return [replace(one, axis=replace(one.axis, start=start)) for one in found]


class _Patches:
    """The patches of one integral, made as they are needed. With `necked`, a funnel is followed into its neck."""

    def __init__(self, whole: Slice, frame: Frame, necked: bool) -> None:
        self.whole, self.frame, self.necked = whole, frame, necked
        self.outer_peaks, self.made = peaks_of(whole), dict[tuple[Axis, Axis], Patch]()
        self.x, (self.child,) = whole.level.source.variable, whole.level.children
        self.moving = [edge for edge in self.child.source.edges if self.x in symbols(edge)]
        self.slices = []  # the inner ones at the highest peak and to either side of it
        for x, width in self.outer_peaks[:1]:
            with suppress(Refusal):  # beside a very wide peak, they may be out of range
                places = x, (x - width / 4).mid(), (x + width / 4).mid()
                self.slices = [(at, whole.inner(at, 0.0)[0]) for at in places]
        self.inner_peaks = peaks_of(self.slices[0][1]) if self.slices else []

    def _neck(self) -> Rational | None:
        """The centre of a bump that stays put while its width changes, as that of a normal likelihood in μ does."""
        bumps = [inner.bumps for _, inner in self.slices[:2]] or [[], []]
        for (at, width), (same, other) in zip(*bumps, strict=False):
            if abs(at - same) <= abs(at) / SIMPLE**2 and width != other:
                centre = _rational(at)
                return Rational(Fraction(centre.p, centre.q).limit_denominator(SIMPLE))
        return None

    def _shear(self, outer: Side, inner: Side) -> Fraction:
        """The slope of the ridge that the slices follow, where the inner side has no end to be bent by it."""
        tops = [(outer.placed([(x, ONE)]), inner.placed(peaks_of(one)[:1])) for x, one in self.slices[1:]]
        if inner.lower or inner.upper or not tops or not all(u and v for u, v in tops):
            return Fraction(0)
        (u0, v0, width), (u1, v1, _) = ((u[0][0], *v[0]) for u, v in tops)
        if u0 == u1 or not 2 * abs(v1 - v0) > RIDGE * width or inner.axis.start != 0:
            return Fraction(0)
        unit = Fraction(2) ** math.floor(math.log2(width / abs(u1 - u0) / 16))
        return round(Fraction((v1 - v0) / (u1 - u0)) / unit) * unit

    def _add(self, outer: Side, inner: Side) -> None:
        axes = outer.axis, inner.axis
        if axes not in self.made:
            if len(self.made) >= MOST_PATCHES:
                raise Unproved("the edges cut its range into too many parts")
            peaks = outer.placed(self.outer_peaks), inner.placed(self.inner_peaks) if inner.axis.is_straight else []
            self.made[axes] = Patch(_moved(self.whole.level, axes), peaks, self._shear(outer, inner))
        patch = self.made[axes]
        patch.cells.append((outer, inner))
        if inner.lower or inner.upper:
            patch.shear = Fraction(0)

    def _moves(self, end: End | None) -> bool:
        if end is None or end.expr is not None:
            return end is not None and self.x in symbols(end.expr)
        return bool(self.child.unsolved) or any(isinstance(edge, Each) for edge in self.moving)

    def _inner_sides(self, x: arb) -> list[Side]:
        stretches, poles = open_stretches(self.child, Frame(self.frame, x), self.whole.run)
        poles, neck, found = [pole for pole in poles if not self._moves(pole)], self._neck(), []
        kinds = zip(self.child.source.edges[2:], self.child.kinds, strict=True)
        is_bent = any(self._moves(end) for ends in stretches for end in ends)
        if self.whole.level.unsolved and (is_bent or any(e in self.moving and kind != SINGULAR for e, kind in kinds)):
            raise Unproved("where two edges meet has no closed form")
        for lower, upper in stretches:
            if self._moves(lower) or self._moves(upper):
                found += _straightened(lower, upper)
            elif self.necked and neck is not None:
                found += _sides(lower, upper, poles, neck, True)
            else:
                found += _sides(lower, upper, poles, _origin(self.inner_peaks), False)
        return found

    def all(self) -> list[Patch]:
        stretches, poles = open_stretches(self.whole.level, self.frame, self.whole.run)
        for lower, upper in stretches:
            if (
                lower
                and lower().is_zero()
                and any(self.necked or x > CLEAR * width for x, width in self.outer_peaks[:1])
            ):
                lower.singular = True  # where a scale is 0, the slices may have poles
            inner_sides = self._inner_sides(Chart(lower, upper).points(arb(0.3183))[0].mid())
            for outer in _sides(lower, upper, poles, _origin(self.outer_peaks), False):
                for inner in inner_sides:
                    self._add(outer, inner)
        return list(self.made.values())


def is_plane(level: Level) -> bool:
    """Whether an integral is over two continuous variables, and holds no other."""
    return len(level.levels) == 2 and not any(one.discrete or one.calls_back for one in level.levels)


def patches(whole: Slice, frame: Frame, necked: bool) -> list[Patch]:
    """Return the rectangles of a double integral on which its events hold. `frame` has its parameters."""
    require_known_edges(whole.level)
    with precision(BITS):
        return _Patches(whole, frame, necked).all()
