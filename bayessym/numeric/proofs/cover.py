"""Covering a line by boxes on each of which an integral's error has a bound (Petras 2002; Johansson 2018).

A box is negligible if its width times the ceiling of f is below its share of the tolerance. Otherwise, if f is analytic
and |f| ≤ M inside the Bernstein ellipse ρ of the box, then the n-point Gauss-Legendre rule on its half-width h errs by
at most  (64/15) h M ρ^(2 - 2n)/(ρ² - 1)  (Trefethen 2013, theorem 19.3). A box that would need too many nodes is split.
A sum has its terms added one by one in each box that is not negligible. All sizes here are logs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayessym.algebra.arrays import Counts, Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.intervals import Interval, exactly
from bayessym.numeric.proofs.pieces import Line, Piece, Unproved
from bayessym.numeric.proofs.upper_bounds import centres_of

# Truth depends on this: a panel is wide enough for its centre to lie between the exact ends that its doubles stand for.
NARROWEST = 2.0**-44
# Only speed and reach depend on the rest.
STRETCHES = np.array([1.2, 1.5, 1.9, 2.6, 4.0, 7.0, 16.0])  # radii of discs, in half-widths
SHARE = math.log(1000)  # how far below the tolerance the error of one box must be
DECAY = 1 / 16  # a tail must fall by this much more than the power that diverges
MOST_OCTAVES = 490  # doubles must hold a number's square
TAIL_STEPS = np.unique(np.round(np.geomspace(1, MOST_OCTAVES, 28))) - 1  # the octaves at which a tail may start
FLANKS = (3.0, 8.0)  # where the first cuts are, in widths from a peak
RATIO = 3.0  # of the ends of a box far from a peak
ROUNDS, MOST_BOXES, MOST_WORK = 40, 6000, 400_000_000
MARGIN, MOST_KEPT_CUTS = 16 * NARROWEST, 300  # the least relative gap between first cuts, and how many are reused
FEW_TERMS, MOST_TERMS, LARGEST_TERM = 48, 100_000, 2.0**52

# The largest ellipse in a disc of radius R has ρ = R + √(R² - 1). These are a floor on its log, and the rule's factor.
LOG_RHO = iv.rising(np.arccosh, exactly(STRETCHES)).lo
LOG_FACTOR = np.log(64 / 15 / np.expm1(2 * LOG_RHO)) + iv.SPECIAL


class StrongPole(Unproved):
    """The mass beside a singular point lies nearer to it than doubles can go."""


@dataclass(frozen=True)
class Panel:
    """A stretch that is summed with so many nodes. For a sum, it is the whole numbers from `low` to `high`."""

    piece: Piece
    low: float
    high: float
    nodes: int
    height: float  # a ceiling on the first integrand


@dataclass
class Cover:
    """The panels of one line, and for each integrand some logs whose exponentials add up to a bound on its error."""

    line: Line
    panels: list[Panel] = field(default_factory=list)
    errors: list[Doubles] = field(default_factory=list)


@dataclass
class Goal:
    """`sizes` are the rough integrals of |f|. They rise when boxes show more mass than had been found."""

    sizes: Doubles
    depth: float

    @property
    def allowance(self) -> Doubles:
        """The error that one box may have, as a column."""
        return (self.sizes - self.depth - SHARE)[:, None]

    def is_exceeded(self, errors: Doubles) -> Truths:
        """Whether any integrand's error may be past its allowance, box by box."""
        return np.asarray(~(errors <= self.allowance).all(axis=0))

    @property
    def most_nodes(self) -> float:
        return 20 + self.depth / 2


@dataclass(frozen=True)
class _Boxes:
    pieces: Counts
    low: Doubles
    high: Doubles

    def __getitem__(self, which: Truths) -> _Boxes:
        return _Boxes(self.pieces[which], self.low[which], self.high[which])

    def __len__(self) -> int:
        return len(self.low)

    @property
    def sides(self) -> Interval:
        return Interval(self.low[:, None], self.high[:, None])


def upper_sum(*logs: Doubles) -> Doubles:
    """An upper bound of a sum."""
    total = exactly(logs[0])
    for log in logs[1:]:
        total = total + exactly(log)
    return np.where(logs[0] == -np.inf, -np.inf, np.fmin(total.hi, np.inf))


def upper_log(x: Doubles) -> Doubles:
    return iv.log(exactly(x * (1 + iv.ELEMENTARY))).hi


# The first boxes.


def _first_cuts(line: Line) -> Doubles:
    """Cut at the flanks of each peak, and then ever farther from it until zero is near by comparison."""
    cuts = []
    for at, width in line.peaks:
        if math.isfinite(at) and 0 < width < math.inf:
            steps = math.ceil(math.log(1 + abs(at) / width / FLANKS[-1], RATIO)) + 2
            distances = width * np.concatenate([FLANKS, FLANKS[-1] * RATIO ** np.arange(1, min(steps, 60))])
            cuts += [at - distances, at + distances]
    return np.unique(np.concatenate(cuts)) if cuts else np.array([-1.0, 1.0])


def _tail(cover: Cover, goal: Goal, first: float, outward: bool, discrete: bool) -> float:
    """Return the nearest point from which the tail toward infinity, or toward zero, is negligible.

    With y = T t^±1 and  f(y) t^(±1 + δ) ≤ A  for t ≥ 1, the integral is at most  |T| A/δ, and the sum  A (1 + |T|/δ).
    """
    power = 1.0 if outward else -1.0
    octaves = power * (math.ceil(power * math.log2(abs(first))) + TAIL_STEPS)
    starts = np.copysign(2.0 ** octaves[np.abs(octaves) < MOST_OCTAVES], first)  # so that products of them are exact
    far = starts[len(starts) // 2 :]  # a start that is too near may spoil the forms of all the germs
    for some, coarse in itertools.product((starts, far), (False, True)) if len(starts) else ():
        ceilings = cover.line.ceilings.coarsened() if coarse else cover.line.ceilings
        bounds = upper_sum(ceilings.on_tails(some, power, power + DECAY), upper_log(np.abs(some) / DECAY + discrete))
        if len(small := np.flatnonzero(~goal.is_exceeded(bounds))):
            cover.errors.append(bounds[:, small[:1]])
            return float(some[small[0]])
    raise (Unproved if outward else StrongPole)("a tail has no bound that is small enough")


def _first_boxes(cover: Cover, goal: Goal, discrete: bool) -> _Boxes:
    found: list[tuple[int, float, float]] = []
    cuts = np.unique([*cover.line.cuts]) if 0 < len(cover.line.cuts) < MOST_KEPT_CUTS else _first_cuts(cover.line)
    cuts = np.unique(np.floor(cuts)) if discrete else cuts[np.diff(cuts, append=np.inf) > MARGIN * np.abs(cuts)]
    cover.line.cuts.clear()
    cover.line.cuts.update(cuts)
    for j, piece in enumerate(cover.line.pieces):
        low, high = piece.low, piece.high
        margin = 0.0 if discrete else MARGIN * np.abs(cuts)
        inside = cuts[(cuts > low + margin) & (cuts < high - margin)]
        known = [*inside, *(end for end, exact in ((low, piece.lower), (high, piece.upper)) if exact)]
        sizes = [abs(point) for point in known if point] or [1.0]
        for side, end, exact in ((-1, low, piece.lower), (1, high, piece.upper)):
            if exact is None:
                first = side * 2 * max(sizes) if math.isinf(end) else -side * min(sizes) / 2
                start = _tail(cover, goal, first, math.isinf(end), discrete) - side * discrete
                low, high = (start, high) if side < 0 else (low, start)
        points = [low, *inside, high + discrete]
        found += [(j, a, b - discrete) for a, b in zip(points, points[1:], strict=False) if a < b]
    pieces, lows, highs = zip(*found, strict=True) if found else ((), (), ())
    return _Boxes(np.array(pieces, dtype=np.int64), np.array(lows, dtype=float), np.array(highs, dtype=float))


# Refining them.


def inner_cuts(low: float, high: float, parts: int, most: int = 64) -> Doubles:
    """A box that spans orders of magnitude is cut on a log scale."""
    if low * math.copysign(1, high) > 0 and high and (octaves := abs(math.log(abs(low)) - math.log(abs(high)))) > 1.5:
        steps = min(max(math.ceil(octaves / math.log(RATIO)), parts), most)
        return np.copysign(np.exp(np.linspace(math.log(abs(low)), math.log(abs(high)), steps + 1)[1:-1]), low)
    return low + (high - low) * np.arange(1, parts) / parts


def _split(boxes: _Boxes, parts: Counts, discrete: bool) -> _Boxes:
    pieces, lows, highs = [], [], []
    for piece, low, high, count in zip(boxes.pieces, boxes.low, boxes.high, parts, strict=True):
        if not discrete and not high - low > max(2 * count * NARROWEST * max(-low, high), iv.TINY):
            raise Unproved("doubles cannot come near enough to some point")
        cuts = np.unique(np.floor(inner_cuts(low, high, count))) if discrete else inner_cuts(low, high, count)
        cuts = cuts[(cuts > low) & (cuts <= high)]
        pieces.append(np.full(len(cuts) + 1, piece))
        lows += [[low], cuts]
        highs += [cuts - discrete, [high]]
    return _Boxes(np.concatenate(pieces), np.concatenate(lows), np.concatenate(highs))


def nodes_needed(scales: Doubles, goal: Goal) -> Doubles:
    """The nodes that each box needs. `scales` is its error for n = 1, by integrand, disc and box."""
    needed = np.where(scales == -np.inf, 0, scales - goal.allowance[:, None]) / (2 * LOG_RHO[:, None]) + 1
    return np.fmin(needed, np.inf).min(axis=1).max(axis=0)


def _rounded(nodes: float) -> int:
    """Round up to one of few numbers, so that few rules need be computed."""
    step = 2 << max(0, int(max(nodes, 1)).bit_length() - 4)
    return step * max(math.ceil(nodes / step), 1)


@dataclass
class _Search:
    """The boxes of one line. Those that are `kept` can be summed, each with its mass and the scales of its error."""

    cover: Cover
    goal: Goal
    discrete: bool
    boxes: _Boxes
    kept: list[tuple[_Boxes, Doubles, Doubles]] = field(default_factory=list)

    def refine(self) -> None:
        boxes, goal, ceilings = self.boxes, self.goal, self.cover.line.ceilings
        tops, floors = ceilings.on_boxes(boxes.sides)
        widths = upper_log(boxes.high - boxes.low + self.discrete)
        masses = upper_sum(tops, widths)
        goal.sizes = np.fmax(goal.sizes, np.fmax(2 * floors - tops + widths, -np.inf).max(axis=1))
        matters = goal.is_exceeded(masses)
        self.cover.errors.append(masses[:, ~matters])
        self.boxes = boxes = boxes[matters]
        masses = masses[:, matters]
        if not len(boxes):
            return
        if self.discrete:
            scales = np.full((len(masses), 1, len(boxes)), -np.inf)
            excess = (boxes.high - boxes.low + 1) / FEW_TERMS
            if (goal.is_exceeded(floors[:, matters]) & (excess * FEW_TERMS > MOST_TERMS)).any():
                raise Unproved("the sum has too many terms that matter")
            excess[np.maximum(-boxes.low, boxes.high) > LARGEST_TERM] = np.inf
        else:
            halves = upper_log(centres_of(boxes.sides)[1][:, 0])
            scales = upper_sum(ceilings.on_discs(boxes.sides, STRETCHES[:, None]), halves, LOG_FACTOR[:, None])
            excess = nodes_needed(scales, goal) / goal.most_nodes
            excess[boxes.high - boxes.low < NARROWEST * np.maximum(-boxes.low, boxes.high)] = np.inf
        done = excess <= 1
        self.kept.append((boxes[done], masses[:, done], scales[:, :, done]))
        parts = np.where(excess < 2, 2, np.where(excess < 20, 4, 6))[~done]
        self.boxes = _split(boxes[~done], parts, self.discrete) if len(parts) else boxes[~done]
        self.cover.line.cuts.update(np.setdiff1d(self.boxes.low, boxes.low))

    def panels(self) -> Iterator[Panel]:
        """The sizes are now final, so some boxes may need fewer nodes than they did, or none."""
        for boxes, masses, scales in self.kept:
            matters = self.goal.is_exceeded(masses)
            self.cover.errors.append(masses[:, ~matters])
            boxes, scales = boxes[matters], scales[:, :, matters]
            heights = masses[0, matters] - np.log(boxes.high - boxes.low + self.discrete)
            if self.discrete:
                nodes = boxes.high - boxes.low + 1
            else:
                nodes = np.array([_rounded(n) for n in nodes_needed(scales, self.goal)], dtype=float)
                gains = np.outer(LOG_RHO, 2 * nodes - 2) * (1 - iv.ELEMENTARY)
                self.cover.errors.append(upper_sum(scales, -gains).min(axis=1))
            for piece, low, high, n, top in zip(boxes.pieces, boxes.low, boxes.high, nodes, heights, strict=True):
                yield Panel(self.cover.line.pieces[piece], float(low), float(high), int(n), top)


@np.errstate(all="ignore")
def covers(lines: Sequence[Line], goal: Goal, discrete: bool) -> list[Cover]:
    """Cover every line. They are refined in step, since mass that turns up on one lightens the work on all."""
    searches = [_Search(cover, goal, discrete, _first_boxes(cover, goal, discrete)) for cover in map(Cover, lines)]
    work = 0
    for _ in range(ROUNDS):
        if not (live := [search for search in searches if len(search.boxes)]):
            for search in searches:
                search.cover.panels = list(search.panels())
            return [search.cover for search in searches]
        work += sum(len(search.boxes) * search.cover.line.ceilings.formula.cost for search in live)
        if work > MOST_WORK or sum(len(search.boxes) for search in live) > MOST_BOXES:
            break
        for search in live:
            search.refine()
    raise Unproved("the boxes are too many")
