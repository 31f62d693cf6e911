"""Several equations with no closed form: Levenberg-Marquardt from many starts, and then Newton's method in balls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from flint import arb
from numpy.typing import NDArray
from sympy import Symbol

from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.decisions.choice_problem import Invalid, Point
from bayessym.decisions.sign_changes import place_of, point_at
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit
from bayessym.numeric.search.roots import System, polish
from bayessym.posterior.constants import as_constant

Doubles = NDArray[np.float64]

MOST_SYMBOLS = 4
# A second solution that none of these starts leads to is missed.
PROBES, STARTS = 150, 6  # points at which the gaps are sized, and the best of them, from which to descend
LOGS = (0.0, 1.2, -1.0, 2.5, 4.0, -3.0, 6.0)  # where the probes lie, beside the numbers in the conditions
FARTHEST = 30.0  # in those coordinates
SOLVED, DISTINCT, SINGULAR = 1e-10, 1e-5, 1e-7
FAILED = 1e6  # the gap at a point that has no value


def solved(numerics: Numerics, gaps: System, xs: Sequence[Symbol], landmarks: Sequence[float]) -> list[Point]:
    """Return the isolated solutions that are found. `landmarks` are numbers near which they may lie."""
    from scipy.optimize import least_squares  # slow to load, and seldom needed

    if len(xs) > MOST_SYMBOLS:
        raise OutOfReach(f"equations are solved in numbers for at most {MOST_SYMBOLS} symbols at once")

    def residuals(us: Doubles) -> Doubles:
        try:
            balls = gaps([arb(point_at(x, u)) for x, u in zip(xs, np.clip(us, -FARTHEST, FARTHEST), strict=True)], 14)
        except (Invalid, Refusal):
            return np.full(len(xs), FAILED)
        return np.nan_to_num(np.array([float(ball.mid()) for ball in balls]), nan=FAILED, posinf=FAILED, neginf=FAILED)

    each = max(int(PROBES ** (1 / len(xs))), 2)
    probes = map(np.array, itertools.product(*(_starts(x, landmarks)[:each] for x in xs)))
    found: list[Doubles] = []
    for start in sorted(probes, key=lambda us: float(np.linalg.norm(residuals(us))))[:STARTS]:
        fit = least_squares(residuals, start + 0.0137, method="lm", diff_step=1e-6, xtol=1e-13, max_nfev=200)
        sizes = np.linalg.svd(fit.jac / np.abs(fit.jac).max(axis=1, keepdims=True).clip(1e-300), compute_uv=False)
        scale = np.abs(fit.jac).max(axis=1)
        is_root = (np.abs(fit.fun) < SOLVED * scale).all() and np.abs(fit.x).max() < FARTHEST - 1
        if is_root and sizes[-1] > SINGULAR and all(np.abs(fit.x - other).max() > DISTINCT for other in found):
            found.append(fit.x)
    return [_polished(numerics, gaps, xs, [point_at(x, u) for x, u in zip(xs, us, strict=True)]) for us in found]


def _starts(x: Symbol, landmarks: Sequence[float]) -> list[float]:
    near = [place_of(x, at) for at in landmarks] if interval_bounds(x)[1] == math.inf else []
    return list(dict.fromkeys(u for pair in itertools.zip_longest(LOGS, near) for u in pair if u is not None))


def _polished(numerics: Numerics, gaps: System, xs: Sequence[Symbol], near: list[float]) -> Point:
    scales = [arb(abs(at) if abs(at) > 1e-8 else 1.0) for at in near]

    @lru_cache(maxsize=8)
    def balls(digits: float) -> list[arb]:
        return polish(lambda at, more: gaps(at, more + 4), [arb(at) for at in near], scales, digits, known=7)

    def coordinate(j: int, _: Numerics, digits: float) -> arb:
        return balls(digits)[j]

    return {x: as_constant(numerics, Implicit(partial(coordinate, j))) for j, x in enumerate(xs)}
