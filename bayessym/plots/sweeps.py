"""The numbers behind a figure of answers against one name or two."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, S

from bayessym.algebra.symbols import Label
from bayessym.errors import InputError, Refusal
from bayessym.plots.density_curves import DIGITS
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Cell, leaves
from bayessym.posterior.problem import Axis, Curve, Question, solve

POINTS = {1: 61, 2: 15}  # along each axis, by the number of axes
WIDE = 100  # a positive range whose ends differ so many times is drawn on a log scale


@dataclass(frozen=True)
class Sweep:
    """One question's answers on a grid, with a last index for the entries of a list. NaN stands for no answer."""

    question: Question
    heights: NDArray[np.float64]


def is_logarithmic(axis: Axis) -> bool:
    return not axis.values and bool(axis.lower > 0 and axis.upper >= WIDE * axis.lower)


def grid(axis: Axis, axes: int) -> list[Expr]:
    if axis.values:
        if any(isinstance(value, Label) for value in axis.values):
            raise InputError("a curve runs over numbers; for labels, ask for the table")
        return sorted(axis.values)
    spaced = np.geomspace if is_logarithmic(axis) else np.linspace
    points = spaced(float(axis.lower), float(axis.upper), POINTS[axes])
    if axis.is_whole:
        return [S(n) for n in dict.fromkeys(round(at) for at in points) if axis.lower <= n <= axis.upper]
    digits = 4 + max(0, math.ceil(math.log10(np.abs(points).max() / (points[-1] - points[0]))))
    return [S(Fraction(f"{at:.{digits}g}")) for at in points]


def sweeps(inference: Inference, curve: Curve, grids: Sequence[Sequence[Expr]]) -> list[Sweep]:
    names, found = [axis.name for axis in curve.axes], []
    for question, at in curve.lines:
        rows: list[list[float] | Refusal | InputError] = []
        for point in itertools.product(*grids):
            one = Question(None, question.text, at(dict(zip(names, point, strict=True))), question.place)
            rows.append(_numbers(inference, one))
        answered = [row for row in rows if isinstance(row, list)]
        if not answered:
            raise next(row for row in rows[len(rows) // 2 :] if not isinstance(row, list))
        if len({len(row) for row in answered}) > 1:
            raise InputError("a curve needs answers of one shape at every point", question.place)
        heights = [row if isinstance(row, list) else [math.nan] * len(answered[0]) for row in rows]
        found.append(Sweep(question, np.reshape(heights, (*map(len, grids), -1))))
    return found


def _numbers(inference: Inference, question: Question) -> list[float] | Refusal | InputError:
    """A point at which the model or the answer fails is a gap in the curve, as an open end of a range is."""
    try:
        (outcome,) = solve(inference, [question], DIGITS)
    except InputError as error:
        return error
    if outcome.refusal:
        return outcome.refusal
    results = list(leaves(outcome.result))
    numbers = [float(leaf.ball) for leaf in results if isinstance(leaf, Cell) and leaf.ball is not None]
    if len(numbers) < len(results):
        return Refusal("a figure needs numbers, and this gives a formula or a distribution")
    return numbers
