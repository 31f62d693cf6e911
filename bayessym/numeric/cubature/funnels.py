"""Straightening a funnel: coordinates (v, t) in which, for each value of a scale v, the rest is about standard normal.

The rest is m(v) + L(v) t, with the mode and the frame that Laplace's approximation has given v, as in INLA (Rue et al.
2009). They are tabulated and interpolated. Whatever they are, the integral over t at each v is unchanged, so the
splines do not slow a rule that has v as one of its axes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayessym.errors import OutOfReach
from bayessym.numeric.cubature.integrands import Array, Integrands
from bayessym.numeric.cubature.mode_search import Summit, climb

STEP = 0.25  # of the table, in v
MOST_STEPS = 400  # to each side
DEPTH = 50.0  # the nats by which the mass has fallen where the table ends


@dataclass(frozen=True)
class Funnel:
    """`hub` is the index of v among the variables. It is the first of the new coordinates."""

    hub: int
    centres: Callable[[Array], Array]
    frames: Callable[[Array], Array]  # lower triangular. Both are NaN outside the table
    ends: tuple[float, float]  # past which the last row serves, since the mass is gone; or else infinite

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the variables, and the log of the Jacobian."""
        v = points[0].clip(*self.ends)
        frames = self.frames(v)
        rest = self.centres(v).T + np.einsum("nij,jn->in", frames, points[1:])
        return np.insert(rest, self.hub, points[0], axis=0), np.log(np.einsum("nii->in", frames)).sum(axis=0)

    def inverse(self, u: Array) -> Array:
        v = u[self.hub].clip(*self.ends)
        rest = np.delete(u, self.hub, axis=0).T - self.centres(v)
        frames = np.nan_to_num(self.frames(v), nan=0.0) + np.isnan(rest[:, :, None]) * np.eye(len(u) - 1)
        return np.vstack([u[self.hub], np.linalg.solve(frames, rest[:, :, None])[:, :, 0].T])


def straightened(integrands: Integrands, hub: int, near: Array) -> Funnel:
    """Follow the conditional mode both ways from a point, until the mass is gone or doubles cannot resolve it."""
    from scipy.interpolate import CubicSpline  # slow to load

    def mode(v: float, starts: Array, frames: Array | None = None) -> Summit | None:
        ends = climb(lambda rest: integrands.height(np.insert(rest, hub, v, axis=0)), starts, frames)
        return max((end for end in ends if end.is_settled), key=lambda end: end.log_mass, default=None)

    def followed(first: Summit, side: int) -> Iterator[tuple[float, Summit]]:
        before, last, top = first, first, first.log_mass
        for v in near[hub] + side * STEP * np.arange(1, MOST_STEPS):
            found = mode(v, np.array([2 * last.at - before.at]), last.frame[None])
            if found is None or found.log_mass < top - DEPTH:
                yield from [(v, found)] if found else []
                return
            yield v, found
            before, last, top = last, found, max(top, found.log_mass)

    first = mode(near[hub], np.delete(near, hub) + np.random.default_rng(0).normal(size=(4, len(near) - 1)) / 10)
    table = [*reversed(list(followed(first, -1))), (near[hub], first), *followed(first, 1)] if first else []
    if len(table) < 8:
        raise OutOfReach("the integrand has a funnel that cannot be followed")
    places, modes = [v for v, _ in table], [one for _, one in table]
    top = max(one.log_mass for one in modes)
    low, high = (places[j] if modes[j].log_mass < top - DEPTH else sign * np.inf for j, sign in ((0, -1), (-1, 1)))
    centres = CubicSpline(places, [one.at for one in modes], extrapolate=False)
    return Funnel(hub, centres, CubicSpline(places, [one.lower for one in modes], extrapolate=False), (low, high))
