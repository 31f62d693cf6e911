"""The local maxima of a function on a box, by a pattern search from many random starts (Hooke and Jeeves 1961).

It runs in doubles and needs no derivatives. What it finds only says where to look.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from bayessym.algebra.arrays import Doubles
from bayessym.numeric.arithmetic.doubles import chart_points

# Truth depends on these where no bound checks the result, since a peak that is not found may be left out.
WALKERS = 200
TRIALS = 20  # random points for each walker, among which the starts are chosen
SPREADS = (0.5, 1.5, 4, 10)  # of those points, in the charts
TURNS = 120  # moves for each variable
MOST_SUMMITS = 12
VALLEY = 1e-3  # two ends are different summits if the function dips by this much between them
# Only speed depends on this.
FIRST_STEP = 0.3

Height = Callable[[Doubles], Doubles]  # at points of the charts, in rows


def swarm(
    function: Callable[..., Doubles], ranges: Sequence[tuple[float, float]], walkers: int = WALKERS
) -> list[tuple[float, Doubles]]:
    """Return the height and the place of each distinct summit, the highest first. `function` takes arrays."""

    def points(u: Doubles) -> list[Doubles]:
        return [chart_points(*ends, u[:, j]) for j, ends in enumerate(ranges)]

    def height(u: Doubles) -> Doubles:
        return function(*points(u))

    u, heights = _starts(height, len(ranges), walkers)
    _climb(height, u, heights)
    return [(top, np.array([x[0] for x in points(at[None, :])])) for top, at in _distinct(height, u, heights)]


def _starts(height: Height, d: int, walkers: int) -> tuple[Doubles, Doubles]:
    """Return some random points and their heights. A quarter are the highest of the trials."""
    random, shape = np.random.default_rng(0), (TRIALS * walkers, d)
    u = random.normal(size=shape) * random.choice(SPREADS, size=shape)
    heights = height(u)
    order = np.argsort(-heights)[: max(int(np.isfinite(heights).sum()), 1)]
    chosen = np.concatenate([order[: walkers // 4], random.choice(order, walkers - walkers // 4)])
    return u[chosen], heights[chosen]


def _climb(height: Height, u: Doubles, heights: Doubles) -> None:
    """Move the walkers uphill in place: along each axis with a step of its own, and then along the way just come."""
    d = u.shape[1]
    steps, drift = np.full(u.shape, FIRST_STEP), np.zeros(u.shape)
    for turn in range(TURNS * d):
        move = np.zeros_like(u)
        j = turn % (d + 1)
        if j < d:
            move[:, j] = steps[:, j]
        else:
            move = drift
        trial = height(u + move)
        better = trial > heights
        u[better], heights[better] = (u + move)[better], trial[better]
        if j < d:
            steps[:, j] *= np.where(better, 2.0, -0.5)
            drift[better] += move[better]
        else:
            drift = drift * np.where(better, 2.0, 0.3)[:, None]


def _distinct(height: Height, u: Doubles, heights: Doubles) -> list[tuple[float, Doubles]]:
    """Keep each walker that a valley parts from all the higher ones that were kept."""
    summits: list[tuple[float, Doubles]] = []
    for i in np.argsort(-heights):
        if not np.isfinite(heights[i]) and summits or len(summits) == MOST_SUMMITS:
            break
        between = np.array([u[i] + share * (other - u[i]) for _, other in summits for share in (0.25, 0.5, 0.75)])
        lowest = height(between.reshape(-1, u.shape[1])).reshape(-1, 3).min(axis=1, initial=np.inf)
        if (lowest < heights[i] - VALLEY).all():
            summits.append((float(heights[i]), u[i]))
    return summits
