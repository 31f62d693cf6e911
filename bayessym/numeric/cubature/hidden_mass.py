"""Finding mass that a term of an integrand puts where no flood would come upon it, as in 1 + exp(12 a - 72).

Each such term has a probe: a density that peaks where the term weighs most. A climb on the probe says where to look,
and the integrand's own values say whether what is there matters, and whether a part's nodes are sure to meet it.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from bayessym.numeric.cubature.integrands import Array, Probe
from bayessym.numeric.cubature.mode_search import Summit, climb
from bayessym.numeric.cubature.parts import COVERED, Layout, Part

# These bear on truth.
SLIGHT = 45.0  # the nats below an integral at which a hump is left out
VALLEY = 2.0  # the nats by which the way to a hump may dip, and still be flooded wherever the hump matters
NARROW = 0.2  # the least width of a hump that nodes are sure to meet, in z
WAYPOINTS, STRIDE = 64, 0.5  # the most on the way to a hump, and the least z between them, which every flood steps over


def unmet(found: Layout) -> Probe | None:
    """Return a probe that leads to a hump which matters, and which the nodes of every part may miss."""
    heaviest = max(found.parts, key=lambda part: part.log_mass)
    integrands, d = heaviest.space.integrands, len(heaviest.own.at)
    if not integrands.probes:
        return None
    start = heaviest.variables(np.zeros((d, 1))).T
    log_sizes = np.logaddexp.reduce([part.log_sizes for part in found.parts])
    for probe in integrands.probes:
        for hump in climb(partial(integrands.height, tape=probe.tape), start):
            around = integrands(hump.at[:, None] + np.hstack([np.zeros((d, 1)), hump.frame, -hump.frame]))
            log_masses = np.fmax.reduce(around.log_weight + around.logs, axis=1) + hump.log_mass - hump.height
            matters = log_masses > log_sizes - SLIGHT - integrands.deeper
            matters &= probe.owner is None or np.arange(integrands.count) == probe.owner
            if (matters & ~np.any([_is_met(part, hump) for part in found.parts], axis=0)).any():
                return probe
    return None


def _is_met(part: Part, hump: Summit) -> Array:
    """For each integrand, whether a hump is wide enough for a part's nodes, with no valley on the way to it."""
    points = hump.at[:, None] + np.hstack([np.zeros((len(hump.at), 1)), hump.frame / 100])
    z = np.nan_to_num(part.transport.inverse(part.space.funnel.inverse(points) if part.space.funnel else points))
    widths = np.linalg.svd((z[:, 1:] - z[:, :1]).clip(-1e9, 1e9) * 100, compute_uv=False)
    is_narrow = widths.min() < NARROW and (hump.is_settled or np.linalg.norm(z[:, 0]) < COVERED)
    waypoints = int(np.clip(np.linalg.norm(z[:, 0]) / STRIDE + 1, 2, WAYPOINTS))
    way = part(z[:, :1] * np.linspace(0, 1, waypoints))
    heights = np.nan_to_num(way.log_weight + way.logs, nan=-math.inf, neginf=-math.inf)
    heights = np.maximum(heights[:, 1:], heights[:, :-1])  # a flood steps over a change of sign
    rims = np.minimum(np.maximum.accumulate(heights, axis=1), np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1])
    return np.asarray((heights >= rims - VALLEY).all(axis=1) & (not is_narrow))
