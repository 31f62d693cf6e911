"""Ceilings on the Bernstein ellipses of boxes: an ellipse in one variable, with the other anywhere on its side.

Taylor models on polydiscs show that f is analytic there, and give a first ceiling. Its size is then greatest on the
rim, where circular arithmetic often gives a far lower one. An array of them has the axes (integrand, ellipse, box).
"""

from __future__ import annotations

import numpy as np

from bayessym.numeric import discs
from bayessym.numeric import intervals as iv
from bayessym.numeric.ceilings import Ceilings, centres_of
from bayessym.numeric.cover import STRETCHES, Counts
from bayessym.numeric.intervals import Doubles, Interval

# Only speed and reach depend on these.
SLABS, ARCS = 4, 20  # into which a side is parted, and half a rim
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


def on_ellipses(ceilings: Ceilings, sides: Interval) -> tuple[Doubles, Doubles]:
    """Return the ceilings along each axis, and those on a disc in each variable alone. The radii allow for rounding."""
    (middles, halves), (places, stretches) = centres_of(sides), _polydiscs()
    centres = middles[:, None] + halves[:, None] * places
    radii = halves[:, None] * stretches[:, None] + 4 * iv.ARITHMETIC * abs(sides).hi[:, None]
    found = ceilings.on_polydiscs(centres.reshape(-1, 2), radii.reshape(len(radii), -1, 2))
    tops = found.reshape(*found.shape[:2], len(middles), -1).max(axis=3)
    return np.stack(np.split(tops[:, :-2], 2, axis=1)), tops[:, -2:]


def _on_rims(ceilings: Ceilings, sides: Interval, axis: int, stretches: Doubles) -> Doubles:
    """Return a ceiling on the rims of ellipses along one side of each box, with the other variable on its side.

    `stretches` has their major half-axes, by ellipse and box. As f is real, the upper half of a rim is enough. No
    point of an arc is farther from its middle than half its angle times the major half-axis.
    """
    (middles, halves), major = centres_of(sides), stretches[:, None, None, None]
    angles = (np.arange(ARCS)[:, None, None, None] + 0.5) * np.pi / ARCS
    along = major * np.cos(angles) + 1j * np.sqrt(major**2 - 1) * np.sin(angles), major * np.pi / (2 * ARCS)
    across = (2 * np.arange(SLABS)[:, None, None] + 1) / SLABS - 1 + 0j, np.full((1, 1), 1 / SLABS)
    places, reaches = zip(*(along, across)[:: 1 - 2 * axis], strict=True)
    centres = [middles[:, j] + halves[:, j] * place for j, place in enumerate(places)]
    radii = [halves[:, j] * reach * (1 + discs.ROUNDING * ARCS) for j, reach in enumerate(reaches)]
    return ceilings.on_complex_discs(centres, radii).max(axis=(2, 3))  # type: ignore[no-any-return]


def sharpened(ceilings: Ceilings, sides: Interval, axis: int, first: Doubles, which: Counts) -> Doubles:
    """Lower the `first` ceilings of some of each box's ellipses along one axis, where they are finite."""
    chosen, found = np.take_along_axis(first, which[None], axis=1), first.copy()
    rims = _on_rims(ceilings, sides, axis, STRETCHES[which])
    np.put_along_axis(found, which[None], np.where(chosen < np.inf, np.fmin(chosen, rims), chosen), axis=1)
    return found
