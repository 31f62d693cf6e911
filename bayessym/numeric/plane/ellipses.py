"""Ceilings on the Bernstein ellipses of boxes: an ellipse in one variable, with the other anywhere on its side.

There are two ways to one, and each also shows that f is analytic there. Circular arithmetic on the rim sees the sign of
each term's real part. Taylor models on polydiscs see what cancels among many rows, and know more functions.
An array of ceilings has the axes (side, integrand, ellipse, box).
"""

from __future__ import annotations

import numpy as np

from bayessym.algebra.arrays import Complexes, Doubles
from bayessym.numeric.arithmetic import discs
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.proofs.cover import STRETCHES
from bayessym.numeric.proofs.upper_bounds import Ceilings, centres_of

# Only speed and reach depend on these.
SLABS, ARCS = 4, 20  # into which a side is parted, and half a rim
RIMS = slice(1, 5)  # the ellipses whose rims are bounded
ALONE = 1.5  # the radius of a disc in one variable alone, in slabs, which shows whether that side is the one to cut


def _polydiscs() -> tuple[Doubles, Doubles]:
    """Return centres in the square [-1, 1]², and radii about each: for ellipses along x, along y, and each alone.

    An ellipse with foci ±1 is cut into slabs across its long axis. The square of the distance from a real centre is
    convex along its rim, so a disc that holds the corners of a slab holds all of it.
    """
    edges = np.linspace(-1, 1, SLABS + 1)
    middles, major = (edges[:-1] + edges[1:]) / 2, STRETCHES[:, None]
    corners = np.hstack([-major, np.tile(edges[1:-1], (len(major), 1)), major])
    heights = np.sqrt((major**2 - 1) * (1 - (corners / major) ** 2))
    along = np.maximum(
        *(np.hypot(corners[:, some] - middles, heights[:, some]) for some in (slice(-1), slice(1, None)))
    )
    i, j = np.indices((SLABS, SLABS)).reshape(2, -1)
    across, alone = np.full((len(major), SLABS**2), 1 / SLABS), np.full((1, SLABS**2), ALONE / SLABS)
    xs, ys = [along[:, i], across, alone, 0 * alone], [across, along[:, j], 0 * alone, alone]
    return np.stack([middles[i], middles[j]], axis=1), np.stack([np.vstack(xs), np.vstack(ys)], axis=2)


def on_polydiscs(ceilings: Ceilings, sides: Interval) -> tuple[Doubles, Doubles]:
    """Return the ceilings by Taylor models, and those on a disc in each variable alone. Radii allow for rounding."""
    (middles, halves), (places, stretches) = centres_of(sides), _polydiscs()
    centres = middles[:, None] + halves[:, None] * places
    radii = halves[:, None] * stretches[:, None] + 4 * iv.ARITHMETIC * abs(sides).hi[:, None]
    found = ceilings.on_polydiscs(centres.reshape(-1, 2), radii.reshape(len(radii), -1, 2))
    tops = found.reshape(*found.shape[:2], len(middles), -1).max(axis=3)
    return np.stack(np.split(tops[:, :-2], 2, axis=1)), tops[:, -2:]


def _rims() -> list[tuple[Complexes, Doubles]]:
    """Return discs that cover the upper half of each rim with foci ±1, and discs that cover [-1, 1].

    As f is real, the lower half is the mirror image. No point of an arc is farther from its middle than half its
    angle times the major half-axis.
    """
    major, angles = STRETCHES[RIMS, None, None, None, None], (np.arange(ARCS)[:, None, None, None] + 0.5) * np.pi / ARCS
    along = major * np.cos(angles) + 1j * np.sqrt(major**2 - 1) * np.sin(angles), major * np.pi / (2 * ARCS)
    middles = (2 * np.arange(SLABS)[:, None, None] + 1) / SLABS - 1
    return [along, (middles.astype(complex), np.full((1, 1), 1 / SLABS))]


def on_rims(ceilings: Ceilings, sides: Interval) -> Doubles:
    """Return the ceilings by circular arithmetic. The radii allow for the rounding of the centres."""
    middles, halves = centres_of(sides)
    found = np.full((2, len(ceilings.offsets), len(STRETCHES), len(middles)), np.inf)
    for axis, own in enumerate(found):
        places, reaches = zip(*_rims()[:: 1 - 2 * axis], strict=True)
        centres = [middles[:, j] + halves[:, j] * place for j, place in enumerate(places)]
        radii = [halves[:, j] * reach * (1 + discs.ROUNDING * ARCS) for j, reach in enumerate(reaches)]
        own[:, RIMS] = ceilings.on_curves(centres, radii).max(axis=(2, 3))
    return found
