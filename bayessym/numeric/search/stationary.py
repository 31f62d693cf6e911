"""Stationary points of a smooth log f: Newton's method suggests one, and Krawczyk's test shows that it is alone."""

from __future__ import annotations

import numpy as np

from bayessym.algebra.arrays import Doubles, Truths
from bayessym.numeric.arithmetic.intervals import Interval, exactly, total
from bayessym.numeric.search.enclosure import Enclosure

STEP_SHARES = 2.0 ** np.arange(3, -28, -1.5)[:, None]  # of Newton's step, all tried at once; speed only
CONTRACTION = 0.9  # any bound below 1 proves uniqueness


class Unsettled(Exception):
    """The bounds on a box decide nothing. Those on a smaller box may."""


@np.errstate(all="ignore")
def climb(f: Enclosure, start: Doubles, within: Interval, free: Truths, steps: int) -> tuple[Doubles, float]:
    """Go uphill by Newton's method, with curvatures taken by their size. Return a point and a floor for log f there."""
    point, height = start, float(f.floor(start[None, :])[0])
    for _ in range(steps):
        here = f(exactly(point[None, :]), 2)
        slope, bend = here.slopes.middle[0], here.bends.middle[0]
        moving = free & ~((point <= within.lo) & (slope < 0) | (point >= within.hi) & (slope > 0))
        slope, bend = slope[moving], bend[np.ix_(moving, moving)]
        if not (moving.any() and np.isfinite(slope).all() and np.isfinite(bend).all()):
            break
        units = np.where(np.diag(bend) == 0, 1, np.abs(np.diag(bend))) ** -0.5
        sizes, axes = np.linalg.eigh(np.nan_to_num(bend * np.outer(units, units)))
        step = np.zeros_like(point)
        step[moving] = units * (axes @ (axes.T @ (units * slope) / np.maximum(np.abs(sizes), 1e-12)))
        trials = np.clip(point + STEP_SHARES * np.nan_to_num(step), within.lo, within.hi)
        floors = f.floor(trials)
        if not floors.max() > height:
            break
        point, height, gain = trials[np.argmax(floors)], float(floors.max()), floors.max() - height
        if gain < 1e-11:
            break
    return point, height


@np.errstate(all="ignore")
def climb_kinks(f: Enclosure, start: Doubles, within: Interval, free: Truths, steps: int) -> tuple[Doubles, float]:
    """Go uphill by BFGS, which closes in on a kink where Newton's method stalls (Lewis and Overton 2013)."""
    from scipy.optimize import minimize  # slow to load, and seldom needed

    def loss(point: Doubles) -> tuple[float, Doubles]:
        here = f(exactly(np.clip(point, within.lo, within.hi)[None, :]), 1)
        return -float(here.value.middle[0]) if here.inside[0] else np.inf, -here.slopes.middle[0] * free

    found = minimize(loss, start, jac=True, method="BFGS", options={"maxiter": 4 * steps, "gtol": 1e-10})
    point = np.clip(np.nan_to_num(found.x), within.lo, within.hi)
    return point, float(f.floor(point[None, :])[0])


def _applied(matrix: Interval, other: Interval) -> Interval:
    """A matrix product."""
    left = Interval(matrix.lo.T, matrix.hi.T)
    return total(left[:, :, None] * other[:, None, :])


@np.errstate(all="ignore")
def summit_in(f: Enclosure, box: Interval) -> Interval | None:
    """Return a tight box round the one point of `box` that may be a smooth local maximum, or None if there is none.

    With Y ≈ H(c)⁻¹, every zero of the gradient g in X lies in  K = c - Y g(c) + (I - Y H(X))(X - c).  If the spectral
    radius of |I - Y H(X)| is below 1, every matrix in H(X) is regular, so there is at most one zero, and H has the same
    inertia throughout (Krawczyk 1969; Neumaier 1990, chapter 5).
    """
    size = len(box.lo)
    for _ in range(60):
        centre = box.middle
        bounds = f(Interval(np.array([box.lo, centre]), np.array([box.hi, centre])), 2)
        if bounds.outside[0] or not bounds.slopes[0].holds_zero.all():
            return None
        bend = bounds.bends[0]
        if not all(np.isfinite(part.hi - part.lo).all() for part in (box, bend, bounds.slopes)):
            raise Unsettled
        try:
            inverse = exactly(np.linalg.inv(bend.middle).astype(float))
            defect = exactly(np.eye(size)) - _applied(inverse, bend)
            radius = np.abs(np.linalg.eigvals(abs(defect).hi)).max()
        except np.linalg.LinAlgError:
            raise Unsettled from None
        if not radius < CONTRACTION:
            raise Unsettled
        units = np.abs(np.diag(bend.middle)) ** -0.5
        if (np.diag(bend.middle) >= 0).any() or np.linalg.eigvalsh(bend.middle * np.outer(units, units)).max() > 0:
            return None
        moved = _applied(defect, (box - exactly(centre))[:, None]) - _applied(inverse, bounds.slopes[1][:, None])
        narrower = (exactly(centre) + moved[:, 0]) & box
        if (narrower.lo > narrower.hi).any():
            return None
        before, after = box.hi - box.lo, narrower.hi - narrower.lo
        if (after < 1e-9 * units).all() or (after >= 0.95 * before).all():
            return narrower
        box = narrower
    raise Unsettled
