"""Choosing the statistics of dependence that are compared, and finding their true values.

The posterior's own independent draws show which pairs and directions matter. The first part of them chooses, and the
rest measures, so that the choice does not bias the values.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import minimum_spanning_tree

from bayessym.reference.dependence import HEAVY, Dependence, Direction, Feature, Pair, columns_of, influence
from bayessym.reference.headers import Element, element_name
from bayessym.reference.marginal_tests import Sample, kurtosis
from bayessym.reference.sampling.batch import Array

Solver = Callable[[Sequence[tuple[Feature, Feature]]], list[float | None]]  # correlations, where they can be had

ALL_PAIRS = 6  # of at most this many features, every pair is compared
WINDOW = 200  # features that are looked at together, which keeps the cost linear in their number
LABELS = 4  # of one variable, that are features
CLIPPED_TAIL = 0.01
RARE = 50.0  # a feature of greater kurtosis, such as a rare event, is left out of the directions
NARROWEST, WIDEST = 3, 2  # principal directions
IDENTITY = 1e-11  # a direction of less variance is an identity, such as that between a definition and its parts
CHOOSING = 4  # one in so many of the draws


def from_draws(
    own: Mapping[Element, Array], solve: Solver | None, tested: Mapping[Element, Sample] | None = None
) -> Dependence:
    """With `solve`, the chosen correlations are solved. With `tested`, the pair that looks worst in those is added."""
    found = [(feature, feature.of(own[key])) for key in own for feature in _features(element_name(key), own[key])]
    split = len(next(iter(own.values()))) // CHOOSING
    found = [(one, values) for one, values in found if np.ptp(values[:split]) and np.ptp(values[split:])]
    truth = Dependence([feature for feature, _ in found])
    for start in range(0, len(found) - 1, WINDOW - 1):
        window = range(start, min(start + WINDOW, len(found)))
        table = np.array([found[j][1] for j in window])
        matrix, scales = np.corrcoef(table[:, :split]), table[:, :split].std(axis=1)
        scaled = (table[:, split:] - table[:, split:].mean(axis=1, keepdims=True)) / scales[:, None]
        chosen = dict.fromkeys(_pairs(matrix), 1)
        if tested and (worst := _worst(matrix, truth.features[start : window.stop], tested)):
            chosen.setdefault(worst, math.comb(len(window), 2))
        for (i, j), among in chosen.items():
            if found[start + i][0].variable != found[start + j][0].variable:
                correlation, series = influence(*(scaled[k] / scaled[k].std() for k in (i, j)))
                spread = float(series.std())
                error = max(spread / math.sqrt(len(series)), 1e-12)
                truth.pairs.append(Pair(start + i, start + j, correlation, spread, error, among))
        if len({found[j][0].variable for j in window}) > 1:
            truth.directions += _directions(matrix, scaled, scales, start)
    if solve:
        _solve(truth, solve)
    return truth


def without_draws(features: list[Feature], solve: Solver) -> Dependence:
    """Where the posterior cannot be drawn from, compare every pair of a few variables, or else the neighbours."""
    places = range(len(features))
    pairs = itertools.combinations(places, 2) if len(features) <= ALL_PAIRS else itertools.pairwise(places)
    truth = Dependence(features, [Pair(i, j, math.nan) for i, j in pairs])
    _solve(truth, solve)
    truth.pairs = [pair for pair in truth.pairs if not math.isnan(pair.correlation)]
    return truth


def _solve(truth: Dependence, solve: Solver) -> None:
    values = solve([(truth.features[pair.first], truth.features[pair.second]) for pair in truth.pairs])
    solved = zip(truth.pairs, values, strict=True)
    truth.pairs = [pair if value is None else replace(pair, correlation=value, mc_error=0.0) for pair, value in solved]


def _features(name: str, values: Array) -> list[Feature]:
    """A heavy tail is clipped, since a correlation has no Monte Carlo error without fourth moments."""
    if values.dtype.kind == "U":
        labels, counts = np.unique(values, return_counts=True)
        return [Feature(name, str(label)) for label in labels[np.argsort(-counts, kind="stable")][:-1][:LABELS]]
    if kurtosis(values.astype(float)) <= HEAVY or len(np.unique(values)) <= 2:
        return [Feature(name)]
    low, high = np.quantile(values, [CLIPPED_TAIL, 1 - CLIPPED_TAIL]).tolist()
    return [Feature(name, limits=(low, high))]


def _pairs(matrix: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Beyond a few variables, take the tree of strongest correlations (Chow and Liu 1968).

    However the variables are split into groups, it holds the strongest correlation between any group and the rest.
    """
    if len(matrix) <= ALL_PAIRS:
        return list(itertools.combinations(range(len(matrix)), 2))
    ends = minimum_spanning_tree(np.triu(2 - np.abs(matrix), 1)).nonzero()
    return sorted((int(min(edge)), int(max(edge))) for edge in zip(*ends, strict=True))


def _worst(
    matrix: NDArray[np.float64], features: Sequence[Feature], tested: Mapping[Element, Sample]
) -> tuple[int, int] | None:
    """Draws may also be dependent where the posterior is not, as when two updates share their random numbers."""
    columns = columns_of(features, tested)
    if len(columns) < 2 or len({len(column.values) for column in columns.values()}) > 1:
        return None
    places = list(columns)
    gaps = np.corrcoef([column.standard for column in columns.values()]) - matrix[np.ix_(places, places)]
    i, j = sorted(np.unravel_index(np.argmax(np.abs(gaps)), gaps.shape))
    return places[i], places[j]


def _directions(
    matrix: NDArray[np.float64], scaled: NDArray[np.float64], scales: NDArray[np.float64], start: int
) -> Iterator[Direction]:
    """The eigenvectors of the correlation matrix with the least and the greatest variances."""
    kept = np.flatnonzero([kurtosis(row) < RARE for row in scaled])
    if len(kept) < 2:
        return
    variances, vectors = np.linalg.eigh(matrix[np.ix_(kept, kept)])
    real = np.flatnonzero(variances > IDENTITY)
    for k in sorted({*real[:NARROWEST], *real[-WIDEST:]}):
        weights = vectors[:, k] * np.sign(vectors[np.argmax(np.abs(vectors[:, k]) > 1e-3), k])
        series = weights @ scaled[kept]
        sd, peaked = float(series.std()), kurtosis(series)
        error = sd * math.sqrt(max(peaked - 1, 1e-2) / len(series)) / 2
        yield Direction((start + kept).tolist(), weights.tolist(), scales[kept].tolist(), sd, peaked, error)
