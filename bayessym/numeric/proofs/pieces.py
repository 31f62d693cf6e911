"""Cutting the range of a single integral into the pieces on which its proof is made.

On a piece the integrands take one branch throughout. Beside a singular point c they are rewritten in y = |x - c|, so
that doubles can come as near to it as they can to zero.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
from flint import arb, ctx
from sympy import Abs, Add, Expr, Pow, S, Symbol, floor

from bayessym.algebra.arrays import Balls
from bayessym.algebra.balls import ONE, ZERO, log2, precision, whole_limbs
from bayessym.algebra.events import Event
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, substitute, transform
from bayessym.algebra.special import BetaI, Power
from bayessym.algebra.symbols import UNDEFINED, Kept, Unknown, contains, parts, symbols
from bayessym.algebra.tape import Tape, Times
from bayessym.numeric.arithmetic.intervals import exactly, hull
from bayessym.numeric.nested.breakpoints import cuts, is_open, order
from bayessym.numeric.nested.charts import Chart, End, as_ball
from bayessym.numeric.nested.frames import Frame, Run
from bayessym.numeric.nested.landmarks import SINGULAR
from bayessym.numeric.nested.panel_rules import legendre
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.nested.slices import Slice
from bayessym.numeric.proofs.log_terms import formula
from bayessym.numeric.proofs.upper_bounds import Ceilings

SHARP = 2.0**-48  # truth depends on this relative width of an end being far below that of the narrowest panel
# Only reach depends on the rest.
BITS = 256  # at which the ends are put in order
BLURRED = 1e6  # doubles blur a distance that is this much smaller than its place
ROOT, ROOTED_SHARE = 64, 2.0**-10  # a strong pole is taken in the coordinate y^(1/ROOT), on this share of its piece
MOST_MONOMIALS = 40


class Unproved(Exception):
    """A proof is out of reach. That says nothing about the integral. The message says what stopped it."""


@dataclass(frozen=True)
class Coordinate:
    """x = origin + side × y^power. With `positive`, y is."""

    origin: Expr = S.Zero
    side: int = 1
    power: int = 1
    positive: bool = False


@dataclass(frozen=True)
class Piece:
    """The range between two ends. None is an end that only a tail reaches: infinity, or a singular point at 0.

    The doubles `low` and `high` hold the range between them.
    """

    lower: End | None
    upper: End | None
    low: float
    high: float

    def ends(self, low: float, high: float) -> tuple[arb, arb]:
        """Return the ends of a panel. Where it ends the piece, the double stands for the exact end."""
        start = self.lower() if self.lower and low == self.low else arb(low)
        stop = self.upper() if self.upper and high == self.high else arb(high)
        return start, stop

    def gauss_rule(self, low: float, high: float, count: int) -> tuple[Balls, Balls]:
        """Return the nodes and weights of a panel."""
        start, stop = self.ends(low, high)
        nodes, weights = legendre(count, max(whole_limbs(ctx.prec), 192))
        half = (stop - start) / 2
        return (start + half) + half * nodes, half * weights


@dataclass
class Line:
    """Some pieces in one coordinate, with the integrands in that coordinate."""

    tape: Tape
    ceilings: Ceilings
    peaks: list[tuple[float, float]]  # their places and widths, which only say where to cut first
    to_x: Callable[[float], arb]
    cuts: set[float]  # those of the last cover of this line, which the next step of a search starts from
    pieces: list[Piece] = field(default_factory=list)


def about_zero(node: Expr, y: Symbol) -> Expr | None:
    """Make a zero at y = 0 show: multiply a polynomial out, and turn an incomplete beta function round at 1."""
    if isinstance(node, BetaI) and y in symbols(node.args[2]) and substitute(node.args[2], {y: S.Zero}) is S.One:
        a, b, z = node.args
        return 1 - BetaI(b, a, about_zero(1 - z, y) or 1 - z)
    try:
        is_polynomial = node.is_Add and degree(node, {y})
        return Add(*(a * b for a, b in collect(node, {y}, MOST_MONOMIALS).items())) if is_polynomial else None
    except TooLarge:
        return None


@lru_cache(maxsize=256)
def _moved(exprs: tuple[Expr, ...], x: Unknown, to: Coordinate) -> tuple[tuple[Expr, ...], Unknown]:
    """Return the integrands in a new coordinate, and its symbol."""
    for lower in (S.Zero, S.NegativeInfinity) if to.positive else (S.NegativeInfinity,):
        y = Unknown.on(x.name, lower, S.Infinity)
        place, slope = to.origin + to.side * y**to.power, to.power * y ** (to.power - 1)
        moved = [transform(substitute(expr, {x: place}), partial(about_zero, y=y)) for expr in exprs]
        if not any(contains(expr, UNDEFINED) for expr in moved):  # SymPy takes i out of a root in a dead branch
            break
    return tuple(expr if slope is S.One else Times(expr, slope) for expr in moved), y


@lru_cache(maxsize=256)
def _tape(exprs: tuple[Expr, ...], inputs: tuple[Symbol, ...]) -> Tape:
    return Tape(exprs, inputs)


def peaks_of(whole: Slice) -> list[tuple[arb, arb]]:
    found = []
    for segment in whole.segments:
        for mark in segment.profile.marks([0])[:8]:
            x, slope = segment.chart.points(as_ball(mark.at))
            found.append((x.mid(), (slope * mark.width).mid()))
    return found


def round_origin(x: arb, width: arb) -> arb:
    """A round number within some thousands of widths, so that the steps of a search share one origin."""
    unit = arb(2) ** (4 * math.ceil(log2(width) / 4) + 8)
    return ((x / unit).mid().floor() * unit).mid()


def exact_end(value: arb) -> End:
    return End(lambda: value.mid(), False)


def piece_between(lower: End | None, upper: End | None, low: float = -math.inf, high: float = math.inf) -> Piece:
    """`low` and `high` are where the tails go."""
    first, last = (hull(end()) if end else exactly(tail) for end, tail in ((lower, low), (upper, high)))
    if any(end and not at.hi - at.lo <= SHARP * abs(at).lo for end, at in ((lower, first), (upper, last))):
        raise Unproved("doubles do not pin down an end")
    return Piece(lower, upper, float(first.lo), float(last.hi))


def mapped(end: End | None, change: Callable[[arb], arb]) -> End | None:
    return end and End(lambda: change(end()), False)


class _Lines:
    """The lines of one integral, made as they are needed. With `rooted`, every pole is taken to be strong."""

    def __init__(self, whole: Slice, frame: Frame, rooted: bool) -> None:
        self.level, self.frame, self.peaks, self.rooted = whole.level, frame, peaks_of(whole), rooted
        self.run = whole.run
        self.made: dict[Coordinate, Line] = {}

    def line(self, to: Coordinate, origin: arb = ZERO) -> Line:
        if to not in self.made:
            parameters, y = self.level.source.outer, self.level.source.variable
            exprs, tape = tuple(self.level.source.majorants), self.level.terms or self.level.tape
            if to != Coordinate():
                exprs, y = _moved(exprs, y, to)
                tape = _tape(exprs, (*parameters, y))
            peaks = [(float(to.side * (x - origin)), float(width)) for x, width in self.peaks if to.power == 1]
            self.made[to] = Line(
                tape,
                Ceilings(formula(exprs, tuple(parameters), (y,)), self.frame.values),
                peaks,
                lambda at: origin + to.side * arb(at) ** to.power,
                self.run.cuts.setdefault((self.level.index, to), set()),
            )
        return self.made[to]

    def add(self, lower: End | None, upper: End | None, below: End | None, above: End | None) -> None:
        """Add the stretch between two neighbouring cuts. `below` and `above` are singular points at or near them."""
        if lower and upper and below and above:
            middle = exact_end((lower() + upper()) / 2)
            self._beside(below, lower, middle, 1)
            self._beside(above, upper, middle, -1)
        elif lower and below:
            self._beside(below, lower, upper, 1)
        elif upper and above:
            self._beside(above, upper, lower, -1)
        else:
            origin = next((round_origin(x, width) for x, width in self.peaks[:1] if abs(x) > BLURRED * width > 0), ZERO)
            mantissa, exponent = map(int, origin.man_exp())
            start, stop = (mapped(end, lambda x: x - origin) for end in (lower, upper))
            self.line(Coordinate(S(mantissa) * S(2) ** exponent), origin).pieces.append(piece_between(start, stop))

    def _beside(self, pole: End, near: End, far: End | None, side: int) -> None:
        origin = S.Zero if pole().is_zero() else pole.expr
        if origin is None:
            raise Unproved("a singular point has no formula")
        start, stop = (mapped(end, lambda x: side * (x - pole())) for end in (None if near is pole else near, far))
        if self.rooted and start is None:
            start = exact_end((stop().min(ONE) if stop else ONE) * ROOTED_SHARE)
            rooted = piece_between(None, mapped(start, lambda y: y.root(ROOT)), 0.0)
            self.line(Coordinate(origin, side, ROOT, True), pole()).pieces.append(rooted)
        is_plain = origin is S.Zero and side > 0
        to = Coordinate() if is_plain else Coordinate(origin, side, 1, True)
        self.line(to, pole()).pieces.append(piece_between(start, stop, 0.0))


def _require_parted(level: Level, frame: Frame) -> None:
    """An edge that moves with an inexact constant must keep its place among the others."""
    assert level.edges is not None
    inexact = {x for x, value in zip(level.source.inputs, frame.values, strict=False) if not value.is_exact()}
    places = {j: np.ravel(at) for j, at in enumerate(frame.constants(level.edges)) if j > 1 or level.bounded[j]}
    for j, own in places.items():
        if inexact & symbols(level.source.edges[j]):
            others = (one for i, some in places.items() if i != j for one in some if one.is_finite())
            if len(own) > 1 or not own[0].is_finite() or any(map(own[0].overlaps, others)):
                raise Unproved("an edge cannot be told from another")


def _pole_near(end: End | None, poles: Sequence[End], side: int) -> End | None:
    """The singular point that is at an end, or just outside it on one side."""
    if end is None or end.singular:
        return end
    near = [pole for pole in poles if order(pole, end) == side and BLURRED * abs(pole() - end()) < abs(end())]
    return near[min(side, 0)] if near else None


@lru_cache(maxsize=1024)
def _hides_a_branch(expr: Expr) -> bool:
    """Whether a step of a long computation branches. No edge is read off those."""
    return any(
        contains(step.formula, Event | Abs | floor) or _hides_a_branch(step.formula) for step in parts(expr, Kept)
    )


def _has_a_root_of_a_square(expr: Expr) -> bool:
    roots = (node.args[0] for node in parts(expr, Pow | Power) if not node.args[1].is_integer)
    return any(exponent != 1 and not base.is_nonnegative for root in roots for base, exponent in powers(root))


def require_known_edges(whole: Level) -> None:
    """A singular point may be unknown, since no disc that holds it has a ceiling, unless it is a kink such as √g²."""
    exprs = [expr for level in whole.levels for expr in level.source.majorants]
    unsolved = {kind for level in whole.levels for _, kind in level.unsolved}
    may_hide_a_kink = (unsolved or whole.children) and any(map(_has_a_root_of_a_square, exprs))
    if unsolved - {SINGULAR} or may_hide_a_kink or any(map(_hides_a_branch, exprs)):
        raise Unproved("an edge has no closed form")


def open_stretches(level: Level, frame: Frame, run: Run) -> tuple[list[tuple[End | None, End | None]], list[End]]:
    """Return the stretches between neighbouring cuts on which a level's events hold, and its singular points."""
    _require_parted(level, frame)
    ends, kinks = cuts(level, frame, run, lambda _: None)
    found = []
    for lower, upper in itertools.pairwise(ends):
        if is_open(level, frame, Chart(lower, upper)):
            inside = (k for k in kinks if (not lower or order(lower, k) < 0) and (not upper or order(k, upper) < 0))
            pairs = itertools.pairwise([lower, *inside, upper])
            found += [(start, stop) for start, stop in pairs if not (start and stop) or order(start, stop)]
    return found, [end for end in ends if end and end.singular]


def _add_stretches(found: _Lines, whole: Slice) -> None:
    require_known_edges(whole.level)
    stretches, poles = open_stretches(whole.level, found.frame, whole.run)
    for start, stop in stretches:
        found.add(start, stop, _pole_near(start, poles, -1), _pole_near(stop, poles, 1))


def _whole_numbers(level: Level, frame: Frame) -> Piece:
    assert level.edges is not None
    lower, upper = frame.constants(level.edges)[:2]
    ends = [end if bounded else None for end, bounded in zip((lower.ceil(), upper.floor()), level.bounded, strict=True)]
    if any(end is not None and hull(end).lo != hull(end).hi for end in ends):
        raise Unproved("an end of a sum is not known exactly")
    first, last = (None if end is None else exact_end(end) for end in ends)
    return piece_between(first, last)


def lines(whole: Slice, frame: Frame, rooted: bool) -> list[Line]:
    """Return the pieces of a slice on which its events hold. `frame` has its parameters, which may be inexact."""
    with precision(BITS):
        found = _Lines(whole, frame, rooted)
        if whole.level.discrete:
            found.line(Coordinate()).pieces.append(_whole_numbers(whole.level, frame))
        else:
            _add_stretches(found, whole)
    return list(found.made.values())
