"""Summing in balls the heart of a rule: the nodes that weigh so much that doubles would lose digits there.

The lattice lies along the axes and the map is triangular, so the nodes form a tree. What depends on the outer variables
alone is computed once for each line, as in nested quadrature, but no line has to be searched for its mass.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from bayessym.algebra.ball_operations import OPERATIONS
from bayessym.algebra.balls import ONE, ZERO, precision
from bayessym.numeric.cubature.integrands import Array, Balls
from bayessym.numeric.cubature.lattice import Keys, Lattice, stretch_at
from bayessym.numeric.cubature.parts import Part
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.nested.slices import BLOCK

JOBS = 8
GUARD_BITS, ATTEMPTS = 32, 3  # each attempt has twice the bits of the last
exp = OPERATIONS["exp"]


@dataclass(frozen=True)
class _Axis:
    """At each index along an axis, from `first`: z, and the weight of the node."""

    first: int
    z: Balls
    weights: Balls


@dataclass(frozen=True)
class Heart:
    """One job. `indices` has a column for each node, in half steps, and in the order of a dictionary."""

    part: Part
    lattice: Lattice
    depth: float
    parameters: Sequence[arb]
    log_sizes: Array
    indices: Keys

    @np.errstate(all="ignore")
    def __call__(self) -> Balls:
        """Return a row for each integrand, in units of its size: its sum, and its sum times each zⱼ."""
        for attempt in range(ATTEMPTS):
            with precision(16 * math.ceil((self.depth / math.log(2) + GUARD_BITS) / 16) << attempt):
                frame = Frame().extended(self.parameters)
                units = np.array([[arb(size).exp() * self.lattice.cosets] for size in self.log_sizes])
                axes = list(map(self._axis, range(self.lattice.dimension)))
                sums = self._summed(axes, self.indices, frame, [], []) / units
            if all(ball.rad() < math.exp(-self.depth) for ball in sums[:, 0]):
                break
        return sums

    def _axis(self, j: int) -> _Axis:
        lattice = self.lattice
        first, last = int(self.indices[j].min()), int(self.indices[j].max())
        step, stretch = arb(lattice.step) * lattice.basis[j, j], stretch_at(self.depth)
        y = np.array([step * (arb(n / 2) + lattice.offsets[j, 0]) for n in range(first, last + 1)])
        squares = y * y * stretch
        return _Axis(first, y * (1 + squares), (1 + 3 * squares) * step)

    def _summed(self, axes: Sequence[_Axis], indices: Keys, frame: Frame, us: list[arb], zs: list[arb]) -> Balls:
        """Sum over nodes that share their outer coordinates. The columns are for 1, and for z from this axis inward."""
        axis, conditional = axes[len(us)], self.part.transport.conditionals[len(us)]
        values, starts = np.unique(indices[0] - axis.first, return_index=True)
        mean, log_scale = (arb(linear(us, zs)[0]) for linear in (conditional.mean, conditional.log_scale))  # type: ignore[arg-type]
        scale, z = log_scale.exp(), axis.z[values]
        u = z * scale + mean
        ends = (frame.constants(end)[0] if end else None for end in self.part.space.integrands.ends[len(us)])
        x, slopes = _placed(u, *ends)
        weights = axis.weights[values] * slopes
        if len(indices) == 1:
            return self._along_line(frame, x, z, weights) * scale
        total = np.full((len(self.log_sizes), 1 + len(indices)), ZERO)
        for j, (start, stop) in enumerate(itertools.pairwise([*starts, indices.shape[1]])):
            inner = self._summed(axes, indices[1:, start:stop], Frame(frame, x[j]), [*us, u[j]], [*zs, z[j]])
            total += np.hstack([inner[:, :1], inner[:, :1] * z[j], inner[:, 1:]]) * weights[j]
        return total * scale

    def _along_line(self, frame: Frame, x: Balls, z: Balls, weights: Balls) -> Balls:
        tape, total = self.part.space.integrands.exact, np.full((len(self.log_sizes), 2), ZERO)
        block = max(1, BLOCK // tape.height)
        for some in (slice(start, start + block) for start in range(0, len(x), block)):
            weight, *multipliers = frame.at(tape, x[some])
            terms = weights[some] * weight
            both = np.array([terms, terms * z[some]])
            plain = both.sum(axis=1)
            total += [plain * g if type(g) is arb else both @ g for g in multipliers]
        return total


def _placed(u: Balls, lower: arb | None, upper: arb | None) -> tuple[Balls, Balls | arb]:
    """Return the variable and its slope, as `Integrands.points` has them in doubles."""
    if lower is None and upper is None:
        return u, ONE
    rise = exp(u)
    if lower is None or upper is None:
        return (upper - rise if lower is None else rise if lower.is_zero() else lower + rise), rise
    share = 1 / (1 + rise)
    above = rise * share * (upper - lower)
    return lower + above, above * share


def groups(lattice: Lattice, keys: Keys) -> Iterator[Keys]:
    """Yield the indices of some nodes for each job. No two jobs share a value of the outermost variable."""
    if not len(keys):
        return iter(())
    indices = lattice.half_steps(keys)
    indices = indices[:, np.lexsort(indices[::-1])]
    cuts = np.searchsorted(indices[0], indices[0, :: -(-len(keys) // JOBS)])
    return (indices[:, start:stop] for start, stop in itertools.pairwise([*np.unique(cuts), len(keys)]))
