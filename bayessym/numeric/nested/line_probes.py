"""Locating mass along a line: probes of the log of each integrand, placed until peaks and tails are pinned down."""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flint import arb

from bayessym.algebra.balls import ZERO, log2, precision, whole_limbs
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.charts import UNIT, position
from bayessym.numeric.nested.frames import Suspected

INF = math.inf
SHARP = 8.0  # a peak is resolved when its neighbours are within this much of it, on the log scale
GONE = 1e12  # a fall this deep is faster than any power, and is not followed further
FINEST = 1e-280  # the least gap between probes
MOST_ROUNDS = 3000
SLOW = "a tail falls too slowly for its sum to be found, if it has one"


@dataclass(frozen=True, slots=True)
class Mark:
    """A peak or bump: where it is, and how wide."""

    at: int
    width: float


class Profile:
    """`probe(u)` returns the log of each integrand's size, with None for zero. It returns None if it cannot tell.

    `noise` is how far those logs may be off, and past `limit` a tail that has not begun to fall is `Suspected`.
    """

    def __init__(self, probe: Callable[[int], list[arb | None] | None], count: int, noise: float, limit: float) -> None:
        self.probe, self.count, self.noise, self.limit = probe, count, noise, limit
        self.us: list[int] = []
        self.gaps: list[float] = []
        self.logs: list[list[arb | None]] = []
        self.g: list[list[float]] = [[] for _ in range(count)]  # the logs, less a reference
        self.reference = [ZERO] * count
        self.blind: set[int] = set()
        self.bounded: set[tuple[int, int]] = set()  # where a log is only a bound, far too low to matter
        self.notches: set[int] = set()  # probes at kinks and centres, where an integrand may vanish and rise again
        self.finest = 1.0
        self.may_be_loose = True  # whether a vanishing integral need only be sized to a share of its log
        self.trusts_flat = True  # far out in outer variables, a tail may fall by less than can be measured
        self._masses: list[float] | None = None
        self._excess: tuple[Sequence[float], list[float]] | None = None
        self._marks: dict[int, list[Mark]] = {}

    def add(self, u: int) -> int:
        """Probe at u, and return its place in the order."""
        us = self.us
        i = bisect.bisect_left(us, u)
        if i < len(us) and us[i] == u:
            return i
        around = ([(u - us[i - 1]) / UNIT] if i else []) + ([(us[i] - u) / UNIT] if i < len(us) else [])
        self.finest = min(self.finest, *around) if around else self.finest
        logs = self.probe(u)
        if logs is None:
            logs = [None] * self.count
            self.blind.add(u)
        if 0 < i < len(us):
            self.gaps[i - 1 : i] = around
        elif around:
            self.gaps.insert(i, around[0])
        us.insert(i, u)
        self.logs.insert(i, logs)
        self._masses, self._excess, self._marks = None, None, {}
        for k, (row, log) in enumerate(zip(self.g, logs, strict=True)):
            value = -INF if log is None else float(log - self.reference[k])
            row.insert(i, value)
            if log is not None and not -1e9 < value < 1e9 and value >= max(row):  # keep differences near the top exact
                self.reference[k] = log
                row[:] = [-INF if (own := other[k]) is None else float(own - log) for other in self.logs]
        return i

    def beside(self, i: int, offset: float) -> int:
        return self.add(self.us[i] + position(offset))

    def around(self, u: int, distance: float) -> None:
        self.add(u - position(distance))
        self.add(u + position(distance))

    def reaches(self, log: float) -> bool:
        """Whether any probe so far has been higher than this."""
        return any(row and max(row) > -INF and r > log for row, r in zip(self.g, self.reference, strict=True))

    def masses(self) -> list[float]:
        """The rough log of each integral, less its reference."""
        if self._masses is None:
            self._masses = [self._mass(row) for row in self.g]
        return self._masses

    def _mass(self, row: list[float]) -> float:
        """Integrate as if the log were linear between the probes."""
        top, total = max(row), 0.0
        for a, b, gap in zip(row, row[1:], self.gaps, strict=False):
            high, fall = (a, a - b) if a > b else (b, b - a)
            if high > top - 700:
                share = 1.0 if fall < 1e-6 else 1e-3 if fall > 1e3 else -math.expm1(-fall) / fall
                total += math.exp(high - top) * gap * share
        return top + math.log(total) if total else top

    def sizes(self) -> list[arb]:
        """The rough integral of each integrand's absolute value."""
        pairs = list(zip(self.reference, self.masses(), strict=True))
        with precision(
            128 if all(abs(r) < 1e20 for r, _ in pairs) else whole_limbs(64 + max(log2(r) for r, _ in pairs))
        ):
            return [ZERO if mass == -INF else (reference + mass).exp().abs_upper() for reference, mass in pairs]

    def excess(self, depths: Sequence[float]) -> list[float]:
        """By how much the neighbourhood of each probe matters, on the log scale. Below zero it does not."""
        if self._excess is None or self._excess[0] != depths:
            shifted = [[-INF] * len(self.us)]
            for row, mass, depth in zip(self.g, self.masses(), depths, strict=True):
                if mass > -INF:
                    shift = depth + 2 - mass
                    shifted.append([value + shift for value in row])
            reach = map(math.log, map(max, [self.gaps[0], *self.gaps], [*self.gaps, self.gaps[-1]]))
            self._excess = depths, list(map(operator.add, map(max, zip(*shifted, strict=True)), reach))
        return self._excess[1]

    def settle(self, depths: Sequence[float], hints: Sequence[float] | None = None, loose: bool = False) -> None:
        """Probe until every peak is resolved and both tails are below `depths`. With `hints`, trim the windows too."""
        for _ in range(MOST_ROUNDS):
            if not (
                self._climb()
                or self._sharpen(depths, loose)
                or self._grade()
                or self._widen(depths, hints)
                or self._look_past(depths)
            ):
                return
        raise OutOfReach("the integrand has more peaks, or sharper ones, than can be followed")

    def _look_past(self, depths: Sequence[float]) -> bool:
        """A zero says nothing of what comes next, so a window that ends at a notch is probed just beyond it."""
        excess = self.excess(depths) if self.notches else []
        for i, side in ((i, side) for i in range(1, len(excess) - 1) for side in (-1, 1)):
            if self.us[i] in self.notches and excess[i] <= 0 < excess[i - side]:
                self.notches.discard(self.us[i])
                self.beside(i, side * max(min(self.gaps[i - 1], self.gaps[i]) / 2, FINEST))
                return True
        return False

    def follow(self, side: int, briefly: bool, deepest: float = INF) -> None:
        """Go far out along one tail, where mass may return after any valley that is not past the `deepest`."""
        near, far = (0, 64) if briefly else (500, 4000)
        while True:
            i = 0 if side < 0 else len(self.us) - 1
            u = self.us[i] / UNIT
            gone = all(row[i] < max(row) - GONE or row[i] == -INF for row in self.g)
            if u * side >= (near if gone else far) or all(row[i] < max(row) - deepest for row in self.g):
                return
            self.add(position(side * max(2 * u * side if abs(u) < 32 else 4 * u * side, u * side + 2)))

    def _climb(self) -> bool:
        """Extend each end at which some integrand is not falling."""
        for i, j, side in ((0, 1, -1), (len(self.us) - 1, len(self.us) - 2, 1)):
            gap = self.gaps[min(i, j)]
            for k, row in enumerate(self.g):
                level = row[j] - row[i] <= self.noise + 1e-9
                if level and row[i] > max(row) - GONE and (k, self.us[i]) not in self.bounded:
                    if abs(self.us[i]) / UNIT > self.limit and gap > self.limit / 8 and not self._bends(row, i, side):
                        if not self.trusts_flat and row[i] - row[j] < 3 * self.noise + 1e-9:
                            raise OutOfReach(SLOW)
                        raise Suspected(k)
                    self._outward(i, side * max(3 * gap, (self.us[-1] - self.us[0]) / UNIT / 2))
                    return True
        return False

    def _bends(self, row: list[float], i: int, side: int) -> bool:
        """Whether a rising end is flattening out, as it does before a very distant peak."""
        j, k = i - side, i - 2 * side
        last, before = (row[i] - row[j]) / self.gaps[min(i, j)], (row[j] - row[k]) / self.gaps[min(j, k)]
        return 0.01 < last < 0.98 * before and abs(self.us[i]) < position(1e5)

    def _is_harmonic(self, row: list[float], i: int, side: int) -> bool:
        """Whether a far tail falls as a power of u, and no faster than 1/u, as 1/(x log x) does."""
        orders = [
            (row[j - side] - row[j]) / math.log(max(self.us[j] / (self.us[j - side] or 1), 1 + 1e-9))
            for j in (i, i - side)
        ]
        return abs(orders[0] - orders[1]) < 1e-3 and orders[0] < 1 + 1e-4

    def _outward(self, i: int, step: float) -> None:
        u = self.us[i] / UNIT
        if abs(u) > 1e6:
            for k, row in enumerate(self.g):
                if self._is_harmonic(row, i, 1 if step > 0 else -1):
                    raise Suspected(k)
            raise OutOfReach(SLOW)
        self.beside(i, math.copysign(min(abs(step), 3 * abs(u) + 4), step))
        if self.us[0 if step < 0 else -1] in self.blind and abs(u) > 40:
            row = max(self.g, key=lambda row: row[1 if step < 0 else -2] - max(row))
            if row[1 if step < 0 else -2] > max(row) - 1:  # it was still rising when it could no longer be evaluated
                raise Suspected(self.g.index(row))

    def _peaks(self, k: int) -> list[int]:
        """Every local maximum of the first integrand, and the highest of each of the others."""
        row = self.g[k]
        if k:
            top = max(row)
            return [row.index(top)] if top > max(row[0], row[-1]) else []
        return [i for i in range(1, len(row) - 1) if row[i - 1] < row[i] >= row[i + 1]]

    def _seeded_peaks(self, row: list[float]) -> list[int]:
        """The local maxima at or beside a centre that the formula shows. A question's second hump is one."""
        inner = range(1, len(row) - 1) if self.notches else ()
        return [
            i
            for i in inner
            if row[i - 1] < row[i] >= row[i + 1] and not self.notches.isdisjoint(self.us[i - 1 : i + 2])
        ]

    def _sharpen(self, depths: Sequence[float], loose: bool) -> bool:
        for k, row in enumerate(self.g):
            peaks = self._peaks(k) + (self._seeded_peaks(row) if k else [])
            if not peaks:
                continue
            size = abs(float(self.reference[k])) if loose and self.may_be_loose else 0.0
            sharp = 1e-3 * size if size > 1e13 else SHARP  # so far down, only the order of magnitude matters
            floor = max(row) - max(depths[k], 0) - (15 if loose else 100)
            for i in peaks:
                before = len(row)
                if (k, self.us[i]) not in self.bounded:
                    self._refine(row, i, sharp, floor)
                if len(row) > before:
                    return True
        return False

    def _refine(self, row: list[float], i: int, sharp: float, floor: float) -> None:
        """Probe nearer to a peak, unless it is resolved or cannot rise above `floor`."""
        here, u, left, right = row[i], self.us[i], self.gaps[i - 1], self.gaps[i]
        down, up = here - row[i - 1], here - row[i + 1]
        if min(left, right) < FINEST or here + 2 * max(down * right / left, up * left / right) < floor or sharp == INF:
            return
        steep = -left if down > up else right
        offset, gain, width = _vertex(max(down - self.noise, 0), max(up - self.noise, 0), left, right)
        if max(down, up) <= sharp and gain <= sharp / 4:
            return
        if max(down, up) > sharp and self._is_brink(row, i, 1 if down > up else -1):
            return
        if max(down, up) == INF and abs(steep) < 1e-3 and here < floor - GONE:
            return  # the edge of what can be evaluated
        if gain <= 0.5:
            step = min(max(2 * width, abs(steep) / 16), abs(steep) / 2) if width else steep / 2
            self.add(u + position(math.copysign(step, steep)))
            return
        j = self.add(u + position(offset))
        rise = row[j] - row[self.us.index(u)]
        if not (rise >= 0 and abs(rise - gain) < 0.1 * gain + 1):  # it is no parabola
            self.add(u + position(steep / 2))
            return
        vertex, reach = self.us[j], max(2 * width, 1e-12 * abs(offset))
        for step, room in ((-reach, self.gaps[j - 1]), (reach, self.gaps[j])):
            if reach < 0.5 * room:
                self.add(vertex + position(step))

    def _is_brink(self, row: list[float], i: int, side: int) -> bool:
        """Whether a probe is at the edge of a plateau that lies to one side, and the edge is known well enough."""
        cliff, near = (self.gaps[i - 1], self.gaps[i])[::side]
        if not (row[i] - row[i + side]) * max(cliff / near, 1) < 2:
            return False
        j = i + side
        while 0 < j < len(row) - 1 and row[i] - row[j + side] < 2:
            j += side
        return cliff < 0.1 * abs(self.us[j] - self.us[i]) / UNIT

    def _grade(self) -> bool:
        """Split a wide gap beside a steep narrow one, where interpolation would make up most of the mass."""
        row, gaps = self.g[0], self.gaps
        for i in range(1, len(gaps)):
            narrow, wide, side = (gaps[i - 1], gaps[i], 1) if gaps[i - 1] < gaps[i] else (gaps[i], gaps[i - 1], -1)
            if wide > 12 * narrow and abs(row[i - side] - row[i]) > 0.5 + self.noise:
                fall = min(max(row[i] - row[i + side], 1.0), 30.0)
                if row[i] + math.log(wide / fall) > self.masses()[0] - 2:
                    self.beside(i, side * math.sqrt(narrow) * math.sqrt(wide))
                    return True
        return False

    def _widen(self, depths: Sequence[float], hints: Sequence[float] | None) -> bool:
        """Extend the ends that still matter. `hints` say how far the last slice had to go on each side."""
        excess = self.excess(depths)
        top = max(excess)
        if top <= 0:
            return False
        peak, last, changed = excess.index(top), len(excess) - 1, False
        centre = self.us[peak]
        for i, side, hint in ((last, 1, hints[1] if hints else 0.0), (0, -1, hints[0] if hints else 0.0)):
            gap = self.gaps[min(i, i - side)]
            fall = (excess[i - side] - excess[i]) / gap if excess[i] > -INF else INF
            if excess[i] > 0 or (0 < fall < 1 / gap and excess[i] - math.log(fall * gap) > 0):
                distance = max(abs(self.us[i] - centre) / UNIT, gap)
                ratio = 1.05 * math.sqrt(top / max(top - excess[i], 0.5))
                goal = hint if hint > 1.05 * distance else distance * min(max(ratio, 1.15), 8)
                linear = distance + 1.05 * excess[i] / fall if fall > 0 else INF
                goal = max(goal, min(linear, 2 * distance)) if distance > 4 and not hint else goal
                self._outward(len(self.us) - 1 if side > 0 else 0, side * (goal - distance))
                changed = True
        return changed or (hints is not None and self._trim(excess))

    def _trim(self, excess: list[float]) -> bool:
        """Move a window's edge in to where the integrand just does not matter."""
        top = max(excess)
        centre = self.us[excess.index(top)]
        for first, final in reversed(self._runs(excess)):
            width = (self.us[final] - self.us[first]) / UNIT
            for inner, outer in ((final, final + 1), (first, first - 1)):
                gap, inside, outside = self.gaps[min(inner, outer)], excess[inner], excess[outer]
                blind = self.us[outer] in self.blind
                if blind and gap < max(1e-3 * width, FINEST):
                    raise OutOfReach("the integrand cannot be evaluated over all of the range that matters")
                wide = gap > max(0.06 * min(width, abs(self.us[outer] - centre) / UNIT), FINEST)
                if blind or (wide and outside < -0.15 * top - 3):
                    a, b = math.sqrt(top - inside), math.sqrt(min(top - outside, 9 * top))
                    share = min(max((1.04 * math.sqrt(top) - a) / (b - a), 0.15), 0.85)
                    self.beside(inner, share * gap * (outer - inner))
                    return True
        return False

    @staticmethod
    def _runs(excess: list[float]) -> list[tuple[int, int]]:
        runs: list[tuple[int, int]] = []
        for i, value in enumerate(excess):
            if value > 0:
                runs.append((runs.pop()[0] if runs and runs[-1][1] >= i - 2 else i, i))
        return runs

    def windows(self, depths: Sequence[float]) -> tuple[list[tuple[int, int]], float]:
        """Return the stretches that matter, and a bound on the rest as a share of each integrand's tolerance."""
        excess = self.excess(depths)
        spans = [(self.us[first - 1], self.us[final + 1]) for first, final in self._runs(excess)]
        return spans, sum(math.exp(value - 2) for value in excess if value <= 0)

    def marks(self, outputs: Sequence[int]) -> list[Mark]:
        """Return the peaks of some integrands, the highest of the first one first."""
        for k in outputs:
            if k not in self._marks:
                row, kept = self.g[k], list[int]()
                for i in sorted(self._peaks(k), key=row.__getitem__, reverse=True):
                    # With no real valley between it and a higher peak, it is only noise.
                    if all(min(row[min(i, j) : max(i, j)]) < row[i] - 2 * self.noise for j in kept):
                        kept.append(i)
                self._marks[k] = [self._mark(row, i) for i in kept]
        return [mark for k in outputs for mark in self._marks[k]]

    def _mark(self, row: list[float], i: int) -> Mark:
        """A peak's width is that of the bell which falls as it does."""
        sides = []
        for side in (-1, 1):
            j = i + side
            while 0 < j < len(row) - 1 and row[i] - row[j] < 1:
                j += side
            distance, near = abs(self.us[j] - self.us[i]) / UNIT, abs(self.us[j - side] - self.us[i]) / UNIT
            sides.append((row[i] - row[j], distance, near))
        (down, left, _), (up, right, _) = sides
        if max(down, up) < 16 and min(down, up) >= 1 and 0.2 < left / right < 5:
            offset, _, width = _vertex(down, up, left, right)
            if width:
                return Mark(self.us[i] + position(offset), width)
        widths = [max(distance / math.sqrt(2 * min(max(fall, 0.5), 50)), near / 2) for fall, distance, near in sides]
        return Mark(self.us[i], 2 / (1 / widths[0] + 1 / widths[1]))


def _vertex(down: float, up: float, left: float, right: float) -> tuple[float, float, float]:
    """Fit a parabola to a probe and the falls to its neighbours. Return the top's offset, its gain and its width."""
    curvature = 2 * (down / left + up / right) / (left + right)
    if not 0 < curvature < 1e300:
        return 0.0, 0.0, 0.0
    offset = (down / left * right - up / right * left) / (left + right) / curvature
    return offset, curvature * offset * offset / 2, curvature**-0.5
