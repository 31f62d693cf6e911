"""How much finer a lattice should be along some axes than along others.

A rule errs by the integrand's Fourier transform on the dual lattice. At a frequency whose j-th component is ω, that is
at most the integral, over all the lines along axis j, of the size of each line's own transform at ω. So a sample of
lines gives the bandwidth of each axis. One rough axis then doubles the nodes, and does not multiply them by 2ᵈ.

All of this bears on speed alone, since no axis is made coarser.
"""

from __future__ import annotations

import numpy as np

from bayessym.numeric.cubature.integrands import Array
from bayessym.numeric.cubature.lattice import Function

LINES, POINTS, HALF_LENGTH = 16, 192, 10.0  # the lines along each axis, their points, and the |z| at which they end
TAPER = 24  # the power in the window that brings each line smoothly to zero
TEMPER = 0.5  # lines pass through nodes that are drawn by this power of their weights, so that the tails have some
MOST, MOST_IN_ALL = 4.0, 40.0  # by which one axis is made finer, and the nodes more


def probes(d: int) -> int:
    """Return the number of points at which `aspect_of` needs the integrands."""
    return d * LINES * POINTS


def aspect_of(function: Function, nodes: Array, log_weights: Array, log_sizes: Array, error: float) -> Array:
    """Return the bandwidth of each axis at an error, over the least of them. `nodes` are a sample of a rule's."""
    chosen = np.argsort(-TEMPER * log_weights - np.random.default_rng(0).gumbel(size=len(log_weights)))[:LINES]
    shares = np.exp((1 - TEMPER) * (log_weights[chosen] - log_weights.max()))
    spectra = (_spectra(function, nodes[:, chosen], axis, log_sizes) for axis in range(len(nodes)))
    widths = np.array([_bandwidth(lines, shares, error) for lines in spectra])
    logs = np.log(np.minimum(widths / widths.min(), MOST))
    return np.exp(logs * np.log(MOST_IN_ALL) / max(logs.sum(), np.log(MOST_IN_ALL)))


def _spectra(function: Function, through: Array, axis: int, log_sizes: Array) -> Array:
    """Return the size of the Fourier transform along an axis, by integrand, line and frequency."""
    along = np.linspace(-HALF_LENGTH, HALF_LENGTH, POINTS, endpoint=False)
    z = np.repeat(through, POINTS, axis=1)
    z[axis] = np.tile(along, through.shape[1])
    values = function(z)
    logs = np.nan_to_num(values.log_weight + values.logs - log_sizes[:, None], nan=-np.inf, posinf=-np.inf)
    logs = logs.reshape(len(log_sizes), -1, POINTS) - (1.15 * along / HALF_LENGTH) ** TAPER
    lines = np.exp(logs - logs.max(axis=(0, 2), keepdims=True))
    lines = np.nan_to_num(lines * values.signs.reshape(lines.shape) / lines.sum(axis=2, keepdims=True).max(axis=0))
    return np.abs(np.fft.rfft(lines))


def _bandwidth(spectra: Array, shares: Array, error: float) -> float:
    """Return the frequency past which the mean transform of some lines is below an error, in steps of the transform."""
    spectrum = (shares @ spectra).max(axis=0) / shares.sum()
    return float(np.flatnonzero(spectrum > error).max(initial=0) + 1)
