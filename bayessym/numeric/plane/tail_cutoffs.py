"""Finding a bounded rectangle outside which a double integral is negligible, however far out its range goes.

The outside is made of strips, in which one variable runs along a tail, and of corners, in which both do. Each is
covered by rays on which the variables are monomials in t, s ≥ 1. If germs show that f times the Jacobian is below
A (t s)^(-1 - δ), then the integral is at most A/δ². All sizes here are logs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayessym.algebra.arrays import Doubles
from bayessym.numeric.arithmetic.intervals import Interval, exactly
from bayessym.numeric.proofs.cover import DECAY, Goal, upper_log, upper_sum
from bayessym.numeric.proofs.pieces import Unproved
from bayessym.numeric.proofs.upper_bounds import Ceilings, Powers

# Only speed and reach depend on these.
OCTAVES = np.array(
    [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256.0]
)  # by which a tail may start later
EVERY, FAR, FEW = slice(None), slice(6, None), slice(4, 14, 3)  # one that is too near may spoil all the germs' forms
FARTHEST = 480  # in octaves; doubles must hold a number's square
WEDGE, WEDGE_PARTS = (
    6,
    (24, 256),
)  # the octaves to each side of a corner's diagonal that are taken apart, and in how many rays
SPLITS, MOST_STRIPS = 4, 400
NO_BOUND = "its tails have no bound that is small enough"


@dataclass
class Tail:
    """A variable is `start` × t^`power` along it. The start is a power of two, and only ever moves outward."""

    start: float
    power: float

    def starts(self) -> Doubles:
        octaves = np.clip(math.log2(abs(self.start)) + self.power * OCTAVES, -FARTHEST, FARTHEST)
        return np.copysign(np.ldexp(1.0, np.round(octaves).astype(int)), self.start)

    def move_to(self, start: float) -> None:
        self.start = float(max(self.start, start, key=lambda x: self.power * abs(x)))


@dataclass
class Extent:
    """The range of one variable. `cuts` are where its strips are parted first."""

    lower: float | Tail
    upper: float | Tail
    cuts: Doubles

    @property
    def tails(self) -> list[Tail]:
        return [end for end in (self.lower, self.upper) if isinstance(end, Tail)]

    @property
    def ends(self) -> tuple[float, float]:
        low, high = (end.start if isinstance(end, Tail) else end for end in (self.lower, self.upper))
        return low, high

    def parts(self) -> Interval:
        low, high = self.ends
        points = np.unique([low, high, *self.cuts[(self.cuts > low) & (self.cuts < high)]])
        return Interval(points[:-1], points[1:])


def _grid(starts: Doubles, parts: Interval) -> tuple[Interval, Interval]:
    """Pair each start with each part."""
    return exactly(np.repeat(starts, len(parts.lo))), Interval(*(np.tile(x, len(starts)) for x in (parts.lo, parts.hi)))


def _halved(parts: Interval) -> Interval:
    is_wide = (parts.lo * parts.hi > 0) & (abs(parts).hi > 4 * abs(parts).lo)
    middles = np.where(is_wide, np.sign(parts.lo) * np.sqrt(np.abs(parts.lo)) * np.sqrt(np.abs(parts.hi)), parts.middle)
    return Interval(np.concatenate([parts.lo, middles]), np.concatenate([middles, parts.hi]))


class _Outskirts:
    def __init__(self, ceilings: Ceilings, goal: Goal) -> None:
        self.ceilings, self.goal, self.errors = ceilings, goal, list[Doubles]()

    def _masses(self, starts: Sequence[Interval], powers: Sequence[Powers], free: int | None = None) -> Doubles:
        """Bound the integral over some rays. The start of the variable `free` runs over its interval, in place of s.

        Every pattern of powers has the determinant ±1, so the Jacobian is x y/(t s), or with a free start X, x y/(t X).
        """
        t, s = (sum(own[j] for own in powers) + DECAY for j in (0, 1))
        ceilings = self.ceilings.on_rays(starts, powers, (t, s if free is None else 0.0))
        lengths = (x.hi - x.lo if j == free else abs(x).hi / DECAY for j, x in enumerate(starts))
        return upper_sum(ceilings, *map(upper_log, lengths))

    def _quadrant(self, x: Doubles, y: Doubles, p: float, q: float) -> Doubles:
        return self._masses([exactly(x), exactly(y)], [(p, 0.0), (0.0, q)])[:, :, None]

    def _cones(self, parts: int, x: Doubles, y: Doubles, p: float, q: float) -> Doubles:
        """Take a corner as a cone along each of its sides, in which one variable leads, and thin wedges between."""
        found = []
        for j in (0, 1):
            (lead, other), (own, others) = (x, y)[:: 1 - 2 * j], (p, q)[:: 1 - 2 * j]
            cone = [exactly(lead * 2.0 ** (own * WEDGE)), exactly(other)], [(own, own), (0.0, others)]
            found.append(self._masses(cone[0][:: 1 - 2 * j], cone[1][:: 1 - 2 * j])[:, :, None])
            steps = np.outer(lead, 2.0 ** (own * np.linspace(0, WEDGE, parts + 1)))
            between = exactly(steps[:, :-1].ravel()) | exactly(steps[:, 1:].ravel())
            wedges = [between, exactly(np.repeat(other, parts))], [(own, 0.0), (others, 0.0)]
            masses = self._masses(wedges[0][:: 1 - 2 * j], wedges[1][:: 1 - 2 * j], j)
            found.append(masses.reshape(len(masses), len(x), -1))
        return np.concatenate(found, axis=2)

    def _first_small(self, masses: Doubles) -> int | None:
        """Of some starts, each with the masses of its parts, return the first whose parts are all negligible."""
        small = np.flatnonzero(~self.goal.is_exceeded(masses.max(axis=2)))
        if not len(small):
            return None
        self.errors.append(masses[:, small[0]])
        return int(small[0])

    def corners(self, pairs: list[tuple[Tail, Tail]]) -> None:
        """Bound some corners whose tails have the same powers."""
        coarse, fine = (partial(self._cones, parts) for parts in WEDGE_PARTS)
        ways: list[Callable[..., Doubles]] = [self._quadrant, self._quadrant, coarse, fine]
        for way, some in zip(ways, (EVERY, FAR, EVERY, FEW), strict=True):
            starts = [np.array([tails[j].starts()[some] for tails in pairs]) for j in (0, 1)]
            masses = way(*(own.ravel() for own in starts), *(tail.power for tail in pairs[0]))
            left = []
            for i, (tails, own) in enumerate(zip(pairs, np.split(masses, len(pairs), axis=1), strict=True)):
                if (first := self._first_small(own)) is None:
                    left.append(tails)
                for j, tail in enumerate(tails) if first is not None else ():
                    tail.move_to(float(starts[j][i, first]))
            if not (pairs := left):
                return
        raise Unproved(NO_BOUND)

    def strip(self, axis: int, tail: Tail, parts: Interval) -> float:
        """Return a start from which a tail is negligible, for all values of the other variable in some parts."""
        found, order = Tail(tail.start, tail.power), 1 - 2 * axis
        for some in (EVERY, FAR):
            for _ in range(SPLITS):
                starts = tail.starts()[some]
                masses = self._masses(_grid(starts, parts)[::order], [(tail.power, 0.0), (0.0, 0.0)][::order], 1 - axis)
                is_small = ~self.goal.is_exceeded(masses).reshape(len(starts), -1)
                firsts, done = is_small.argmax(axis=0), is_small.any(axis=0)
                self.errors.append(masses.reshape(len(masses), len(starts), -1)[:, firsts[done], np.flatnonzero(done)])
                if done.any():
                    found.move_to(float(starts[firsts[done].max()]))
                if done.all():
                    return found.start
                if 4 * len((parts := parts[~done]).lo) > MOST_STRIPS:
                    break
                parts = _halved(_halved(parts))
        raise Unproved(NO_BOUND)


@np.errstate(all="ignore")
def bound_outskirts(ceilings: Ceilings, extents: Sequence[Extent], goal: Goal) -> list[Doubles]:
    """Move the tails' starts out until all beyond them is negligible. Return logs that add up to a bound on that."""
    search, corners = _Outskirts(ceilings, goal), dict[tuple[float, float], list[tuple[Tail, Tail]]]()
    for x, y in itertools.product(*(extent.tails for extent in extents)):
        corners.setdefault((x.power, y.power), []).append((x, y))
    nearest = [[Tail(tail.start, tail.power) for tail in extent.tails] for extent in extents]
    for pairs in corners.values():
        search.corners(pairs)
    parts = [extent.parts() for extent in extents]  # as far as the corners; what is beyond both of those is in one
    for j, extent in enumerate(extents):
        for tail, first in zip(extent.tails, nearest[j], strict=True):
            tail.move_to(search.strip(j, first, parts[1 - j]))
    return search.errors
