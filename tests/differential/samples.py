"""The posterior as weighted points, with a bound on the error of any average: by simulation, or on a grid."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from .model import Model, Setting
from .terms import Domain, Event, Term, Values

DRAWS = 200_000
STANDARD_ERRORS = 6  # a false alarm once in 5e8 normal averages
UNSEEN_DRAWS = 25  # an event that is due this often is missed once in 7e10 runs
LEAST_EFFECTIVE_DRAWS = 400
LARGEST_SHARE_OF_VARIANCE = 0.2  # where one draw holds more, the standard error is not to be trusted

NODES = 50_001
REACH = 60  # a grid goes out to exp(REACH)
BOUNDED_REACH = 34  # and this close to a finite end that is not 0
LARGEST_SHARE_OF_A_NODE = 0.02
GRID_ERROR = 1e-5  # allows for what lies beyond the grid

BOUNDS = {Domain.UNIT: (0, 1), Domain.POSITIVE: (0, math.inf), Domain.REAL: (-math.inf, math.inf)}


class Unresolved(Exception):
    """The oracle cannot tell."""


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.value) and math.isfinite(self.error)):
            raise Unresolved("doubles overflow")

    def __str__(self) -> str:
        return f"{self.value:.6g} ± {self.error:.2g}"

    def allows(self, number: float) -> bool:
        return abs(number - self.value) <= self.error

    def widened(self, share: float) -> Estimate:
        return Estimate(self.value, self.error + share * abs(self.value))


@dataclass(frozen=True)
class Sample:
    """Points whose weights sum to the evidence."""

    values: Values
    weights: np.ndarray

    def __post_init__(self) -> None:
        if not 0 < self.weights.sum() < math.inf:
            raise Unresolved("no point has any weight")

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def of(self, term: Term) -> np.ndarray:
        return np.broadcast_to(term.at(self.values), self.weights.shape).astype(float)

    def holds(self, event: Event) -> np.ndarray:
        return np.broadcast_to(event.holds(self.values), self.weights.shape)

    def given(self, kept: np.ndarray) -> Sample:
        return replace(self, weights=self.weights * kept)

    def mean(self, numbers: np.ndarray) -> Estimate:
        raise NotImplementedError

    def evidence(self) -> Estimate:
        raise NotImplementedError

    def error_of_any_interval(self) -> float:
        """A bound on the error in the probability of an interval, wherever it lies."""
        raise NotImplementedError


class Simulation(Sample):
    """Draws from the prior, weighted by the likelihood."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effective_draws < LEAST_EFFECTIVE_DRAWS:
            raise Unresolved("too few draws have any weight")

    @property
    def effective_draws(self) -> float:
        return 1 / np.square(self.shares).sum()

    def mean(self, numbers: np.ndarray) -> Estimate:
        shares = self.shares
        value = shares @ numbers
        squares = np.square(shares * (numbers - value))
        span = max(1.0, np.abs(numbers - value)[shares > 0].max())
        if span > 1 and squares.max() > LARGEST_SHARE_OF_VARIANCE * squares.sum():
            raise Unresolved("a few draws decide the average")
        unseen = UNSEEN_DRAWS * max(shares.max(), span / self.effective_draws / 5)
        return Estimate(value, STANDARD_ERRORS * math.sqrt(squares.sum()) + unseen)

    def evidence(self) -> Estimate:
        spread = STANDARD_ERRORS * self.weights.std() * math.sqrt(len(self.weights))
        return Estimate(self.weights.sum(), spread + UNSEEN_DRAWS * self.weights.max())

    def error_of_any_interval(self) -> float:
        return STANDARD_ERRORS / 2 / math.sqrt(self.effective_draws) + self.shares.max()


def _roughness(terms: np.ndarray) -> float:
    """The summed second differences, which exceed the trapezoid rule's error on smooth parts and at jumps alike."""
    return np.abs(np.diff(terms, 2)).sum()


class Grid(Sample):
    """The nodes of the trapezoid rule for one unknown."""

    def mean(self, numbers: np.ndarray) -> Estimate:
        shares = self.shares
        value = shares @ numbers
        floor = GRID_ERROR * (1 + shares @ np.abs(numbers))
        return Estimate(value, _roughness(shares * (numbers - value)) + floor)

    def evidence(self) -> Estimate:
        return Estimate(self.weights.sum(), _roughness(self.weights)).widened(GRID_ERROR)

    def error_of_any_interval(self) -> float:
        return _roughness(self.shares) + 4 * self.shares.max() + GRID_ERROR


def nodes(lower: float, upper: float, count: int = NODES, reach: float = REACH) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of a double exponential rule."""
    bounded = math.isfinite(lower) and math.isfinite(upper)
    end = math.asinh(min(reach, BOUNDED_REACH) if bounded else reach)
    steps, step = np.linspace(-end, end, count, retstep=True)
    t, dt = np.sinh(steps), np.cosh(steps) * step
    if bounded:
        return lower + (upper - lower) * expit(t), (upper - lower) * expit(t) * expit(-t) * dt
    if math.isfinite(lower):
        return lower + np.exp(t), np.exp(t) * dt
    if math.isfinite(upper):
        return upper - np.exp(-t), np.exp(-t) * dt
    return np.sinh(t), np.cosh(t) * dt


def cleaned(heights: Any) -> np.ndarray:
    """Far out on a grid, SciPy may give 0/0 or a rounding error below zero for what is as good as 0."""
    return np.maximum(np.nan_to_num(heights, nan=0.0, posinf=np.inf), 0)


def posterior_sample(model: Model, setting: Setting, seed: int) -> Sample:
    if model.on_a_line:
        (variable,) = model.variables
        points, widths = nodes(*BOUNDS[variable.law.traits.domain])
        values = {**setting, variable.name: points}
        grid = Grid(values, cleaned(widths * variable.law.density(values, points) * model.likelihood(values)))
        if grid.shares.max() > LARGEST_SHARE_OF_A_NODE:
            raise Unresolved("the posterior is too narrow for the grid")
        return grid
    values = model.draw(setting, np.random.default_rng(seed), DRAWS)
    return Simulation(values, np.full(DRAWS, 1 / DRAWS) * model.likelihood(values))
