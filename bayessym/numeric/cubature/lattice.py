"""The trapezoid rule on a dense lattice, over just the nodes at which an integrand matters.

By Poisson's formula the rule's error is the sum of the integrand's Fourier transform over the dual lattice, so for an
analytic integrand it falls exponentially with the length of the shortest dual vector (Trefethen and Weideman 2014). The
lattice is h (ℤᵈ + C/2), where C is the first-order Reed–Muller code cut to d places. In 4, 7 and 8 dimensions its dual
is D₄, E₇ and E₈, which are the densest there are. Its shortest dual vector has the length 2/h: in 8 dimensions, that of
a cubic grid with 16 times the nodes.

The nodes are found by flooding outward from some seeds, so no shape is assumed of the region in which they lie.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayessym.numeric.cubature.integrands import Array, Values

Keys = NDArray[np.int64]
Function = Callable[[Array], Values]
KEY_BITS = 58  # for the coordinates of a node. Its coset takes the four bits above them
FARTHEST = 80.0  # the |z| past which a flood stops, and counts what it leaves as lost
BAND = 2.0  # the nats of each of the two outermost bands of nodes, whose masses show how fast the tail falls
FALL = 0.9  # a neighbour is left out if the depth, growing as |z|² to this power, would be past the limit there
UNFINISHED = 10.0  # where a flood is cut short, what is lost is this many times the nodes at its front
STRETCH = 0.08  # a node y stands at z = y (1 + STRETCH |y|²/depth), so that the tails have fewer
COARSEST = 2.75  # the step at which a normal density has about three digits
BATCH = 16_384


@dataclass(frozen=True)
class Lattice:
    """The nodes are basis @ (k + shift + c/2) × step, for whole k and each word c of the code."""

    step: float
    basis: Array  # a rotation, whose rows may then have been shrunk
    offsets: Array  # shift + c/2, a column for each coset
    upright: int | None  # an axis that is neither turned nor stretched
    is_aligned: bool = False  # no axis is turned, and each is stretched by itself

    @classmethod
    def random(cls, d: int, step: float, random: np.random.Generator, upright: int | None = None) -> Lattice:
        """Return a lattice with a random turn and shift, so that no two share a node. One axis may stay upright."""
        turned = [j for j in range(d) if j != upright]
        rotation = np.eye(d)
        rotation[np.ix_(turned, turned)] = np.linalg.qr(random.normal(size=(len(turned), len(turned))))[0]
        words = {tuple((a + (b & j).bit_count()) % 2 for j in range(d)) for a in range(2) for b in range(8)}
        return cls(step, rotation, np.array(sorted(words)).T / 2 + random.random((d, 1)), upright)

    def aligned(self) -> Lattice:
        """Return the cubic lattice along the axes that has this shift and half this step, in at most four dimensions.

        Each vector of its dual is at least 2/h long along some axis, so the error is bounded axis by axis.
        """
        words = np.array(list(itertools.product(range(2), repeat=self.dimension))).T
        return replace(self, basis=np.eye(self.dimension), offsets=self.offsets[:, :1] + words / 2, is_aligned=True)

    def finer_by(self, aspect: Array) -> Lattice:
        """Return this lattice with its nodes closer along each axis of z by a factor."""
        return replace(self, basis=self.basis / aspect[:, None])

    @property
    def dimension(self) -> int:
        return len(self.basis)

    @property
    def cosets(self) -> int:
        return int(self.offsets.shape[1])

    @cached_property
    def log_volume(self) -> float:
        """The log of the volume that each node stands for."""
        return self.dimension * math.log(self.step) + math.log(abs(np.linalg.det(self.basis)) / self.cosets)

    @property
    def _bits(self) -> int:
        return KEY_BITS // self.dimension

    @cached_property
    def units(self) -> Keys:
        """What a step along each axis adds to a key."""
        return np.int64(1) << self._bits * np.arange(self.dimension, dtype=np.int64)

    @cached_property
    def reach(self) -> float:
        """The |z| within which the keys of a node and its neighbours do not overflow."""
        return min(FARTHEST, (2 ** (self._bits - 1) - 4) * self.step * float(np.linalg.norm(self.basis, axis=1).min()))

    def nearest(self, z: Array, cosets: Sequence[int]) -> Keys:
        """Return the keys of the nodes of some cosets that are nearest to some points."""
        places = np.linalg.solve(self.basis, z[:, np.square(z).sum(axis=0) < self.reach**2]) / self.step
        whole = (np.rint(places - self.offsets[:, [c]]).astype(np.int64) + 2 ** (self._bits - 1) for c in cosets)
        return np.unique(np.concatenate([self.units @ k + (c << KEY_BITS) for c, k in zip(cosets, whole, strict=True)]))

    def places(self, keys: Keys) -> Array:
        """Return the nodes, before any stretch."""
        return self.step * self.basis @ (self._whole(keys) + self.offsets[:, keys >> KEY_BITS])

    def half_steps(self, keys: Keys) -> Keys:
        """Return 2k + c for some nodes."""
        words = np.rint(2 * (self.offsets - self.offsets[:, :1])).astype(np.int64)
        return 2 * self._whole(keys) + words[:, keys >> KEY_BITS]

    def _whole(self, keys: Keys) -> Keys:
        return ((keys >> self._bits * np.arange(self.dimension)[:, None]) & (2**self._bits - 1)) - 2 ** (self._bits - 1)


def stretch_at(depth: float) -> float:
    return STRETCH / depth


def nodes_of(d: int, step: float, depth: float) -> float:
    """Return the nodes at which a standard normal density is within some nats of its top."""
    return (2 * math.pi * depth) ** (d / 2) / math.gamma(d / 2 + 1) * (8 if d <= 4 else 16) / step**d


def step_for(d: int, depth: float, nodes: float) -> float:
    return (nodes_of(d, 1.0, depth) / nodes) ** (1 / d)


def depth_for(d: int, mass: float) -> float:
    """Return about the depth beyond which a standard normal distribution has some small mass."""
    nats = max(-math.log(mass), 1.0)
    return nats + (d / 2 - 1) * math.log(nats + d) - math.lgamma(d / 2)


@dataclass
class Sums:
    """Sums over nodes of each integrand, a row for each, in units of its expected size."""

    moments: Array  # times 1, each zⱼ, and each zⱼ²
    sizes: Array  # of the absolute values
    bands: Array  # of the absolute values in the next to last band and in the last, and of the values in the last
    lost: float = 0.0  # the nodes that have a neighbour with no value, or one out of reach
    nodes: int = 0
    is_whole: bool = True  # or else it stopped at its limit of nodes
    kept: list[tuple[Array, Array, Array]] = field(default_factory=list)
    heart: list[Keys] = field(default_factory=list)  # the nodes that are left for balls
    outer_sizes: Array | float = 0.0  # `sizes` without those nodes, which are not in `moments` either

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.moments + other.moments,
            self.sizes + other.sizes,
            self.bands + other.bands,
            self.lost + other.lost,
            self.nodes + other.nodes,
            self.is_whole and other.is_whole,
            self.kept + other.kept,
            self.heart + other.heart,
            self.outer_sizes + other.outer_sizes,
        )

    @property
    def sample(self) -> tuple[Array, Array, Array]:
        """Some nodes, the log of the weight at each, and the log of the stretch of its volume."""
        z, heights, stretches = map(np.hstack, zip(*self.kept, strict=True))
        return z, heights, stretches

    @property
    def tail(self) -> Array:
        """Estimate what lies beyond the last band, as a geometric series."""
        ratio = np.nan_to_num(self.bands[1] / self.bands[0]).clip(0.1, 0.98)
        return self.bands[2] * ratio / (1 - ratio)


@dataclass(frozen=True)
class Flood:
    """One job: the nodes of some cosets that are less than `depth` nats below the top of a standard normal density.

    An integrand is measured in units of exp(`log_sizes`), and a node is as important as the largest there.
    """

    function: Function
    lattice: Lattice
    cosets: Sequence[int]
    seeds: Array
    log_sizes: Array
    depth: float
    most: int  # nodes
    keeps_all: bool = False
    heart: float = -math.inf  # the depth within which nodes are only listed

    @np.errstate(all="ignore")
    def __call__(self) -> Sums:
        count, d = len(self.log_sizes), self.lattice.dimension
        total = Sums(np.zeros((count, 1 + 2 * d)), np.zeros(count), np.zeros((3, count)))
        seeds = self.seeds
        for _ in range(12):  # undo the stretch, by a damped iteration
            seeds = self.seeds / np.sqrt(self._stretched(seeds)[0] * np.nan_to_num(self.seeds / seeds, nan=1.0))
        seen = wave = self.lattice.nearest(seeds, self.cosets)
        parents = np.zeros(len(wave))  # the importance of a node from which each was reached
        while len(wave):
            if total.nodes + len(wave) > self.most and total.nodes:
                total.is_whole, total.lost = False, total.lost + UNFINISHED * float(parents.sum())
                break
            steps = []
            for start in range(0, len(wave), BATCH):
                sums, *reached = self._visit(wave[start : start + BATCH], parents[start : start + BATCH])
                total += sums
                steps.append(reached)
            wave, first = np.unique(np.concatenate([keys for keys, _ in steps]), return_index=True)
            is_new = seen[np.searchsorted(seen, wave).clip(None, len(seen) - 1)] != wave
            wave, parents = wave[is_new], np.concatenate([masses for _, masses in steps])[first[is_new]]
            seen = np.sort(np.concatenate([seen, wave]), kind="stable")
        return total

    def _stretched(self, y: Array) -> tuple[Array, Array]:
        """Return the factor of each coordinate, and the log of the Jacobian."""
        squares = stretch_at(self.depth) * np.square(y)
        if self.lattice.is_aligned:
            return 1 + squares, np.log((1 + 3 * squares).prod(axis=0))
        is_free = np.arange(len(y)) != self.lattice.upright
        stretch = 1 + squares.sum(axis=0)
        jacobian = stretch ** (is_free.sum() - 1) * (stretch + 2 * squares[is_free].sum(axis=0))
        return np.where(is_free[:, None], stretch, 1.0), np.log(jacobian)

    def _visit(self, keys: Keys, parents: Array) -> tuple[Sums, Keys, Array]:
        """Sum over some nodes, and return the neighbours that are worth a visit, each with its node's importance."""
        lattice = self.lattice
        places = lattice.places(keys)
        squares = np.square(places).sum(axis=0)
        factors, log_jacobian = self._stretched(places)
        z = places * factors
        values = self.function(z)
        logs = (values.log_weight - self.log_sizes[:, None] + log_jacobian) + values.logs
        is_lost = ~np.isfinite(values.log_weight) | ~(logs < np.inf).all(axis=0) | (squares > lattice.reach**2)
        logs[:, is_lost] = -np.inf
        importance = logs.max(axis=0)
        depths = -importance - lattice.dimension / 2 * math.log(2 * math.pi)
        masses = np.exp(logs + lattice.log_volume)
        is_outer = ~(depths < self.heart)
        terms = masses * (values.signs * is_outer)
        inner, outer = (depths > self.depth - 2 * BAND) & (depths <= self.depth - BAND), depths > self.depth - BAND
        moments = np.hstack([terms.sum(axis=1)[:, None], terms @ z.T, terms @ np.square(z).T])
        bands = np.array([masses @ inner, masses @ outer, terms @ outer])
        live = np.flatnonzero(depths < self.depth)
        kept = live if self.keeps_all else live[:: max(1, self.most // 2000)]
        sums = Sums(moments, masses.sum(axis=1), bands, float(parents[is_lost].sum()), len(keys))
        sums.kept = [(z[:, kept], values.log_weight[kept], log_jacobian[kept])]
        sums.heart, sums.outer_sizes = [keys[~is_outer]], masses @ is_outer
        # The greatest |z|² at which a neighbour may still be within the depth.
        allowed = (squares[live] + 4) * (self.depth / depths[live].clip(0.1, None)) ** (1 / FALL) - 4
        strides = lattice.step * lattice.basis
        outward, room = (
            2 * strides.T @ places[:, live],
            allowed - squares[live] - np.square(strides).sum(axis=0)[:, None],
        )
        reached, origins = [], []
        for j, side in itertools.product(range(lattice.dimension), (1, -1)):
            origins.append(live[side * outward[j] < room[j]])
            reached.append(keys[origins[-1]] + side * lattice.units[j])
        return sums, np.concatenate(reached), masses.max(axis=0)[np.concatenate(origins)]
