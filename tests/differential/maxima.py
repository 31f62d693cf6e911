"""The oracle for `mode`, `map` and `mle`.

An answer is judged by its height, and not by its distance from the oracle's own best point. A coarse search then
errs only on the lenient side, since what it finds is never higher than the true maximum.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum

import numpy as np

from .model import Model, Setting, Variable
from .samples import BOUNDS, Unresolved, cleaned, nodes
from .terms import Domain

LARGEST_COUNT = 150
LINE_NODES, OUTER_NODES, INNER_NODES = 10_001, 121, 801
REACH, OUTER_REACH = 28, 14  # the second parameter goes further out than the first, on which it may depend
ALIASING = 1e-3  # relative; where every other node gives an integral that differs by more, the point is left out
ZOOMS, ZOOM_NODES = 3, 21
HEIGHT_ERROR = 1e-5  # relative
PLACE_ERROR = 1e-8  # relative; lets an answer that is rounded off the edge of a cliff back on
EDGE_GAP = 1e-6  # a grid stops this short of the edge of a domain, at most
PLATEAU = 1 / 32  # a flat top is at least twice as wide as this, as draws are multiples of 1/16
RIVAL_LEVELS = (0.8, 0.99, 0.9999, 0.999999)
FAR_POINTS = {Domain.UNIT: (0.01, 0.99), Domain.POSITIVE: (0.01, 7), Domain.REAL: (-4, 7), Domain.WHOLE: (0, 30)}


class Nuisance(Enum):
    """What is done with the second parameter."""

    MAXIMISED = "maximised"
    INTEGRATED = "integrated"


def _axis(variable: Variable, count: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    if variable.law.traits.discrete:
        return np.arange(LARGEST_COUNT + 1.0), np.ones(LARGEST_COUNT + 1)
    return nodes(*BOUNDS[variable.law.traits.domain], count, reach)


def fills_its_domain(variable: Variable, setting: Setting) -> bool:
    """Whether the prior leaves the likelihood's maximum free to lie anywhere."""
    return bool(np.all(variable.law.height(setting, np.array(FAR_POINTS[variable.law.traits.domain])) > 0))


def _zoomed(height: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of points, close in on the highest one. Return the places and their heights."""
    rows = np.arange(len(points))
    for _ in range(ZOOMS):
        best = height(points).argmax(axis=1)
        left, right = (points[rows, np.clip(best + step, 0, points.shape[1] - 1)] for step in (-1, 1))
        middle, half = points[rows, best], ZOOM_NODES // 2
        points = np.hstack([np.linspace(left, middle, half, False).T, np.linspace(middle, right, half + 1).T])
    heights = height(points)
    return points[rows, heights.argmax(axis=1)], heights.max(axis=1)


@dataclass(frozen=True)
class Peak:
    """The highest point that was found of a function of the first parameter."""

    height_at: Callable[[np.ndarray], np.ndarray]
    place: float
    height: float
    ends: tuple[float, float]
    discrete: bool
    alone: bool  # whether it is certain that a maximum exists and that nothing ties with it

    def is_reached_at(self, place: float) -> bool:
        if not math.isfinite(place) or self.discrete and place % 1:
            return False
        near = place + PLACE_ERROR * abs(place) * np.array([0] if self.discrete else [-1, 0, 1])
        if not self.ends[0] - EDGE_GAP <= place <= self.ends[1] + EDGE_GAP:
            return False
        return self.height_at(np.clip(near, *self.ends)).max() >= self.height * (1 - HEIGHT_ERROR)


def _profile(
    model: Model, setting: Setting, priors: Collection[str], nuisance: Nuisance
) -> Callable[[np.ndarray], np.ndarray]:
    """The likelihood times the named priors, as a function of the first parameter."""

    def joint(*points: np.ndarray) -> np.ndarray:
        values = {**setting, **{variable.name: at for variable, at in zip(model.variables, points, strict=True)}}
        factors = (one.law.height(values, values[one.name]) for one in model.variables if one.name in priors)
        return cleaned(np.ones(np.broadcast(*points, 0).shape) * model.likelihood(values) * math.prod(factors))

    if len(model.variables) == 1:
        return joint
    second = model.variables[1]
    inner, widths = _axis(second, INNER_NODES, REACH)

    def profile(points: np.ndarray) -> np.ndarray:
        column = points[:, None]
        if nuisance is Nuisance.INTEGRATED:
            terms = joint(column, inner) * widths
            fine, coarse = terms.sum(axis=1), 2 * terms[:, ::2].sum(axis=1)
            return fine if second.law.traits.discrete else np.where(abs(fine - coarse) < ALIASING * fine, fine, 0)
        if second.law.traits.discrete:
            possible = second.law.mass({**setting, model.variables[0].name: column}, inner) > 0
            return (joint(column, inner) * possible).max(axis=1)
        return _zoomed(lambda rows: joint(column, rows), np.tile(inner, (len(points), 1)))[1]

    return profile


def _stands_alone(heights: np.ndarray) -> bool:
    """Whether the points near the top form one run, away from the ends of the grid."""
    for level in RIVAL_LEVELS:
        high = np.flatnonzero(heights >= level * heights.max())
        if high[0] == 0 or high[-1] == len(heights) - 1 or high[-1] - high[0] >= len(high):
            return False
    return True


def find_peak(model: Model, setting: Setting, priors: Collection[str], nuisance: Nuisance) -> Peak:
    first, in_a_plane = model.variables[0], len(model.variables) > 1
    discrete = first.law.traits.discrete
    height_at = _profile(model, setting, priors, nuisance)
    points, _ = _axis(first, OUTER_NODES, OUTER_REACH) if in_a_plane else _axis(first, LINE_NODES, REACH)
    heights = height_at(points)
    best = heights.argmax()
    place, height = points[best], heights[best]
    if not 0 < height < math.inf or discrete and best == LARGEST_COUNT:
        raise Unresolved("the grid holds no finite peak")
    if not discrete:
        around = points[None, max(best - 1, 0) : best + 2]
        (place,), (height,) = _zoomed(lambda rows: height_at(rows[0])[None], around)
    beside = height_at(np.clip(place + (1 if discrete else PLATEAU) * np.array([-1, 1]), points[0], points[-1]))
    alone = _stands_alone(heights) and beside.max() < height * (1 - HEIGHT_ERROR)
    if in_a_plane and nuisance is Nuisance.MAXIMISED:  # the second parameter may tie, or run off to infinity
        alone = False
    return Peak(height_at, place, height, (points[0], points[-1]), discrete, bool(alone))
