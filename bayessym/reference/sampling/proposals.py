"""A proposal for rejection sampling: a mixture of Student's t distributions, fitted to a log density on ℝᵈ.

It starts from a normal approximation at each mode, and gains a component wherever the density most exceeds it
(Hoogerheide, Kaashoek and van Dijk 2007). The fit bears on speed only.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import linalg, special

from bayessym.errors import OutOfReach
from bayessym.numeric.search.multistart import swarm
from bayessym.reference.sampling.batch import Array

LogDensity = Callable[[Array], Array]  # of points in rows

DF = 6.0
TAIL_DF, TAIL_WEIGHT = 0.5, 0.05  # of one component that outlasts any tail but the very heaviest (Hesterberg 1995)
NEGLIGIBLE = 25.0  # a mode whose mass is this many nats below the greatest gets no component
LEAST_WEIGHT = 0.01
ROUNDS, POINTS = 12, 8000
GOOD_RATE = 0.4  # of acceptance, at which the fit stops
NEWTON_STEPS = 6


@dataclass(frozen=True)
class Component:
    """A multivariate t, with the scale matrix root × rootᵀ. The root is lower triangular."""

    weight: float
    centre: Array
    root: Array
    df: float = DF

    def distances(self, points: Array) -> Array:
        whitened = linalg.solve_triangular(self.root, (points - self.centre).T, lower=True, check_finite=False)
        return np.square(whitened).sum(axis=0)

    def log_density(self, points: Array) -> Array:
        """The weight is included."""
        d, df = len(self.centre), self.df
        constant = math.lgamma((df + d) / 2) - math.lgamma(df / 2) - d / 2 * math.log(df * math.pi)
        constant += math.log(self.weight) - np.log(np.diag(self.root)).sum()
        return constant - (df + d) / 2 * np.log1p(self.distances(points) / df)

    def points(self, normal: Array, chi_squared: Array) -> Array:
        return self.centre + normal @ self.root.T * np.sqrt(self.df / chi_squared)[:, None]


class Proposal:
    """The first component is the heavy-tailed one."""

    def __init__(self, components: Sequence[Component]) -> None:
        total = sum(one.weight for one in components[1:])
        shares = [max(one.weight / total, LEAST_WEIGHT) for one in components[1:]]
        weights = [TAIL_WEIGHT, *((1 - TAIL_WEIGHT) * share / sum(shares) for share in shares)]
        self.components = [replace(one, weight=weight) for one, weight in zip(components, weights, strict=True)]

    def log_density(self, points: Array) -> Array:
        return np.logaddexp.reduce([one.log_density(points) for one in self.components])

    def draw(self, size: int, random: Generator) -> Array:
        picked = random.choice(len(self.components), size, p=[one.weight for one in self.components])
        points = random.standard_normal((size, len(self.components[0].centre)))
        for j, one in enumerate(self.components):
            rows = np.flatnonzero(picked == j)
            points[rows] = one.points(points[rows], random.chisquare(one.df, len(rows)))
        return points

    def log_weights(self, density: LogDensity, points: Array) -> Array:
        heights = density(points)
        return np.where(heights > -np.inf, heights - self.log_density(points), -np.inf)


def fit(density: LogDensity, dimensions: int, random: Generator) -> Proposal:
    summits = swarm(lambda *axes: density(np.column_stack(axes)), [(-math.inf, math.inf)] * dimensions)
    peaks = [_normal_approximation(density, at) for height, at in summits if math.isfinite(height)]
    if not peaks:
        raise OutOfReach("no point was found at which the density is positive in doubles")
    masses = np.array([density(centre[None])[0] + np.log(np.diag(root)).sum() for centre, root in peaks])
    kept = [j for j in np.argsort(-masses) if masses[j] >= masses.max() - NEGLIGIBLE]
    components = [Component(math.exp(masses[j] - masses.max()), *peaks[j]) for j in kept]
    best = proposal = Proposal([Component(1.0, components[0].centre, 2 * components[0].root, TAIL_DF), *components])
    best_rate = 0.0
    for _ in range(ROUNDS):
        points = proposal.draw(POINTS, random)
        logs = proposal.log_weights(density, points)
        if not np.isfinite(logs.max()):
            break
        weights = np.exp(logs - logs.max())
        if weights.mean() > best_rate:
            best, best_rate = proposal, weights.mean()
        if best_rate > GOOD_RATE:
            break
        proposal = _improved(proposal, points[weights > 0], weights[weights > 0])
    return best


def _normal_approximation(density: LogDensity, at: Array) -> tuple[Array, Array]:
    """Return a mode and the root of a covariance, by Newton's method with differences in whitened coordinates.

    At an edge or a kink, where that fails, the widths along the axes stand.
    """
    d, steps = len(at), np.exp2(np.arange(-200.0, 200.0, 0.5))
    widths = []
    for axis in np.eye(d):
        sides = [density(at + side * steps[:, None] * axis) > density(at[None]) - 0.5 for side in (-1, 1)]
        widths.append(steps[max(*(np.argmin(inside) for inside in sides), 1)])
    root = np.diag(widths)
    pairs = (np.eye(d)[:, None] + np.eye(d)[None]).reshape(-1, d) / 2
    stencil = np.concatenate([np.zeros((1, d)), pairs, -pairs]) / 2
    for _ in range(NEWTON_STEPS):
        heights = density(at + stencil @ root.T)
        ahead, behind = heights[1:].reshape(2, d, d)
        bends = 4 * (2 * heights[0] - ahead - behind)  # p'Hp for each of the pairs p
        hessian = 2 * bends - (np.diag(bends)[:, None] + np.diag(bends)) / 2
        if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian)[0] <= 1e-14:
            break
        covariance = np.linalg.inv(hessian)
        trials = at + np.exp2(-np.arange(8.0))[:, None] * (root @ covariance @ np.diag(ahead - behind))
        trials = np.concatenate([at[None], trials])
        at, root = trials[np.argmax(density(trials))], root @ np.linalg.cholesky((covariance + covariance.T) / 2)
    return at, root


def _improved(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """Add a component at the point of greatest weight, then take steps of weighted EM (Cappé and others 2008)."""
    tail, *components = proposal.components
    worst = points[np.argmax(weights)]
    nearest = max(components, key=lambda one: one.log_density(worst[None])[0])
    components.append(Component(1 / (2 + len(components)), worst, nearest.root))
    for _ in range(3):
        shares = special.softmax([one.log_density(points) for one in components], axis=0) * weights
        components = [_refitted(one, points, share) for one, share in zip(components, shares, strict=True)]
    return Proposal([tail, *components])


def _refitted(old: Component, points: Array, weights: Array) -> Component:
    """The old centre and scale count for a few points, which keeps a component of little weight from collapsing."""
    d, total = len(old.centre), weights.sum()
    if not total > 0:
        return replace(old, weight=1e-300)
    shares = weights / total
    trust = 1 / (1 + (d + 2) * np.square(shares).sum())
    whitened = linalg.solve_triangular(old.root, (points - old.centre).T, lower=True, check_finite=False).T
    shares = shares * (DF + d) / (DF + np.square(whitened).sum(axis=1))
    shift = trust * shares @ whitened / shares.sum()
    scatter = trust * (shares[:, None] * (whitened - shift)).T @ (whitened - shift) + (1 - trust) * np.eye(d)
    if not np.isfinite(scatter).all() or np.linalg.eigvalsh(scatter)[0] < 1e-12 * np.trace(scatter):
        return replace(old, weight=total)
    return Component(total, old.centre + old.root @ shift, old.root @ np.linalg.cholesky(scatter))
