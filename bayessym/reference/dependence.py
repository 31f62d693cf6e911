"""What is known of the dependence between variables, and its comparison with draws.

Two kinds of statistic are compared: the correlations of some pairs, and the spread along some principal directions.
Their number grows only as that of the variables. `joint_truths` chooses them, and a reference file can store them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayessym.reference.headers import Element, element_name, element_of
from bayessym.reference.marginal_tests import (
    CORRELATION,
    DIRECTION,
    ROUNDING,
    TABLED,
    Comparison,
    Sample,
    doubt,
    kurtosis,
    standard_error,
    student,
)
from bayessym.reference.sampling.batch import Array

HEAVY = 12.0  # a kurtosis past which the fourth moment may be infinite


@dataclass(frozen=True)
class Feature:
    """A number for each draw of a variable: itself, whether it has some label, or itself held within limits."""

    variable: str
    label: str | None = None
    limits: tuple[float, float] | None = None

    @property
    def element(self) -> Element:
        return element_of(self.variable)

    def __str__(self) -> str:
        if self.label is not None:
            return f'({self.variable} = "{self.label}")'
        return f"clipped {self.variable}" if self.limits else self.variable

    def of(self, values: Array) -> NDArray[np.float64]:
        if self.label is not None:
            return (values == self.label).astype(float)
        return np.clip(values, *self.limits) if self.limits else values.astype(float)


@dataclass(frozen=True)
class Pair:
    """The correlation of two features, by their positions.

    `spread` is the sd of one draw's influence on the sample correlation, if that is known. `mc_error` is the standard
    error of a value that comes from independent draws, and 0 for one that was solved.
    """

    first: int
    second: int
    correlation: float
    spread: float | None = None
    mc_error: float = 0.0
    chosen_from: int = 1  # pairs, if this is the one at which the draws under test looked worst


@dataclass(frozen=True)
class Direction:
    """The sd and the kurtosis of Σ weight × feature/scale, from independent draws."""

    features: Sequence[int]
    weights: Sequence[float]
    scales: Sequence[float]
    sd: float
    kurtosis: float
    mc_error: float


@dataclass
class Dependence:
    features: list[Feature] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    directions: list[Direction] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        content = asdict(self)
        for pair in content["pairs"]:
            del pair["chosen_from"]
        return content

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Dependence:
        """Raise `ValueError`, `TypeError` or `LookupError` if the content is not as `as_json` writes it."""
        features = [
            Feature(element_name(element_of(one["variable"])), one["label"], _limits(one["limits"]))
            for one in content["features"]
        ]
        place = range(len(features)).index
        pairs = [
            Pair(
                place(one["first"]),
                place(one["second"]),
                float(one["correlation"]),
                None if one["spread"] is None else float(one["spread"]),
                float(one["mc_error"]),
            )
            for one in content["pairs"]
        ]
        directions = []
        for one in content["directions"]:
            terms = zip(map(place, one["features"]), map(float, one["weights"]), map(float, one["scales"]), strict=True)
            places, weights, scales = zip(*terms, strict=True)
            numbers = [float(one[key]) for key in ("sd", "kurtosis", "mc_error")]
            if not min(*scales, *numbers) > 0:
                raise ValueError
            directions.append(Direction(places, weights, scales, *numbers))
        return cls(features, pairs, directions, list(map(str, content["notes"])))


def _limits(stored: Sequence[float] | None) -> tuple[float, float] | None:
    return None if stored is None else (float(stored[0]), float(stored[1]))


def influence(first: NDArray[np.float64], second: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
    """Return the correlation r of two standardised series, and its influence function xy - r (x² + y²)/2.

    See Devlin, Gnanadesikan and Kettenring (1975).
    """
    correlation = float(np.mean(first * second))
    return correlation, first * second - correlation * (first * first + second * second) / 2


class Column:
    """One feature in the draws under test."""

    def __init__(self, feature: Feature, sample: Sample) -> None:
        self.feature, self.sample = feature, sample
        self.values = feature.of(sample.values)
        self.sd = float(self.values.std())

    @cached_property
    def standard(self) -> NDArray[np.float64]:
        return (self.values - self.values.mean()) / self.sd

    @cached_property
    def effective(self) -> float:
        return self.sample.effective(self.values)

    @cached_property
    def rounding(self) -> float:
        """Return a bound on the variance that printing has added: the last digit is at most the least gap."""
        distinct = np.unique(self.sample.values)
        if self.feature.label is not None or len(distinct) <= TABLED or (distinct % 1 == 0).all():
            return 0.0
        largest = np.sort(distinct[np.argsort(np.abs(distinct))[-len(distinct) // 4 :]])
        return float(np.diff(largest).min()) ** 2 / 4


def columns_of(features: Sequence[Feature], samples: Mapping[Element, Sample]) -> dict[int, Column]:
    """Return the features that the draws hold and in which they vary, by their positions."""
    present = ((j, one, samples[one.element]) for j, one in enumerate(features) if one.element in samples)
    found = {j: Column(one, sample) for j, one, sample in present if sample.is_labelled == (one.label is not None)}
    return {j: column for j, column in found.items() if 0 < column.sd < math.inf and np.ptp(column.values)}


def compare_jointly(truth: Dependence, samples: Mapping[Element, Sample]) -> Iterator[Comparison]:
    with np.errstate(all="ignore"):
        columns = columns_of(truth.features, samples)
        for pair in truth.pairs:
            if pair.first in columns and pair.second in columns:
                yield _correlation(pair, columns[pair.first], columns[pair.second])
        for direction in truth.directions:
            if all(j in columns for j in direction.features):
                yield _spread(direction, [columns[j] for j in direction.features])


def _effective(series: NDArray[np.float64], columns: Sequence[Column]) -> float:
    """A square or a product mixes at most about twice as fast as the slowest of the variables in it."""
    slowest = 2 * min(column.effective for column in columns)
    own = columns[0].sample.effective(series) if np.ptp(series) > 1e-9 else len(series)
    return min(own, slowest)


def _correlation(pair: Pair, first: Column, second: Column) -> Comparison:
    name, both = f"{first.feature}, {second.feature}", (first, second)
    if len(first.values) != len(second.values):
        return Comparison(name, CORRELATION, reason="the two have different numbers of draws")
    estimate, series = influence(first.standard, second.standard)
    spread = pair.spread
    if spread is None:  # allow for a tail that the draws have missed
        if (heaviest := max(kurtosis(column.values) for column in both)) > HEAVY:
            return Comparison(name, CORRELATION, reason="the tails are too heavy for its error to be known")
        spread = (1 - pair.correlation**2) * math.sqrt(max(heaviest / 2, 1))
    effective = _effective(series, both)
    slack = sum(column.rounding / column.sd**2 for column in both) + 2 * ROUNDING
    error = math.hypot(standard_error(series, spread, effective), pair.mc_error, slack)
    z = (estimate - pair.correlation) / error / math.sqrt(max(doubt(column.values) for column in both))
    chance = min(student(z, effective) * pair.chosen_from, 1.0)
    return Comparison(name, CORRELATION, pair.correlation, estimate, error, effective, chance, drawn=pair.mc_error > 0)


def _spread(direction: Direction, columns: Sequence[Column]) -> Comparison:
    largest = np.argsort(-np.abs(direction.weights), kind="stable")
    terms = " ".join(f"{direction.weights[j]:+.2f} {columns[j].feature}" for j in sorted(largest[:2]))
    name, statistic = terms + " …" * (len(columns) > 2), DIRECTION
    if len({len(column.values) for column in columns}) > 1:
        return Comparison(name, statistic, reason="its variables have different numbers of draws")
    loads = np.divide(direction.weights, direction.scales) / direction.sd
    squares = np.square(sum(load * column.sd * column.standard for load, column in zip(loads, columns, strict=True)))
    effective = _effective(squares, columns)
    slack = sum(load**2 * column.rounding for load, column in zip(loads, columns, strict=True))
    own = standard_error(squares, math.sqrt(max(direction.kurtosis - 1, 1e-2)), effective)
    error = math.hypot(own, 2 * direction.mc_error / direction.sd, slack, 1 / effective)
    z = (float(squares.mean()) - 1) / error / math.sqrt(max(doubt(column.values) for column in columns))
    estimate = direction.sd * math.sqrt(squares.mean())
    return Comparison(
        name, statistic, direction.sd, estimate, direction.sd * error / 2, effective, student(z, effective), drawn=True
    )
