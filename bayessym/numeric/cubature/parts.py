"""Dividing a cell among its modes, and giving each part the coordinates in which it is most nearly normal.

Part j has the share qⱼ / Σq of the integrands, where qⱼ is a Student-t bump on mode j. The shares are smooth and add up
to 1, so the parts add up to the whole wherever the modes lie.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayessym.errors import OutOfReach
from bayessym.numeric.cubature.funnels import Funnel, straightened
from bayessym.numeric.cubature.integrands import Array, Integrands, Values
from bayessym.numeric.cubature.lattice import COARSEST, Flood, Lattice, nodes_of, step_for
from bayessym.numeric.cubature.mode_search import STEPS, Summit, climb, summits
from bayessym.numeric.cubature.transport import Transport, fitted, fitted_in_order

NEGLIGIBLE = 60.0  # the nats below the heaviest at which a mode is left out, in every integrand. It bears on truth
DOUBT = 100.0  # a climb that ends where no node may go counts as an error of this many times its mass
COVERED = 25.0  # the |z| within which such an end is left to the flood, if it is not much narrower than the mode

# These bear on speed alone.
FREEDOM = 16.0  # of the bumps
FITS = 6
FIT_DEPTH, FIT_NODES = 13.0, 600  # of the rule to which a map is fitted. The nodes are for each dimension
WORTH_FITTING = 25.0  # nats below the heaviest part
CLOSE, POOR = 0.003, 0.04  # misfits, in nats: one that needs no better map, and one that may be a funnel's
SEEDS = 60
ALIKE = 2.0  # the nats by which a weight may change its shape and keep its layout


@dataclass(frozen=True)
class Space:
    """The integrands of a cell, in its own coordinates or in those of a funnel."""

    integrands: Integrands
    funnel: Funnel | None = None

    @property
    def kinds(self) -> list[int]:
        kinds = self.integrands.kinds
        return [kinds[self.funnel.hub], *[0] * (len(kinds) - 1)] if self.funnel else kinds

    @property
    def upright(self) -> int | None:
        """The coordinate that must be an axis of every lattice."""
        return 0 if self.funnel else None

    @property
    def hub(self) -> int | None:
        return 0 if self.funnel else self.integrands.hub

    def fitted(self, points: Array, weights: Array) -> Transport:
        if self.integrands.in_balls:
            return fitted_in_order(points, weights, self.kinds)
        return fitted(points, weights, self.kinds, self.hub)

    def variables(self, points: Array) -> tuple[Array, Array | float]:
        return self.funnel(points) if self.funnel else (points, 0.0)

    def height(self, points: Array) -> Array:
        u, log_jacobian = self.variables(points)
        heights = self.integrands.height(u) + log_jacobian
        return np.where(np.isnan(heights), -np.inf, heights)

    def confirmed(self, end: Summit) -> Summit:
        """Lower the end of a climb to what balls allow, in case it has only followed rounding errors."""
        u, log_jacobian = self.variables(end.at[:, None])
        most = self.integrands.greatest_height(u[:, 0]) + float(np.sum(log_jacobian))
        return replace(end, height=most) if most < end.height else end

    def log_multipliers(self, summit: Summit) -> Array:
        """Return the log of a typical |gₖ| near a summit."""
        around = summit.at[:, None] + np.hstack([summit.frame, -summit.frame]) + summit.frame.sum(axis=1)[:, None] / 7
        logs = self.integrands(self.variables(around)[0]).logs
        return np.logaddexp.reduce(np.where(logs < np.inf, logs, -np.inf), axis=1) - math.log(logs.shape[1])


@dataclass(frozen=True)
class Part:
    """One mode's share of the integrands, as a function of z."""

    space: Space
    modes: Sequence[Summit]
    own: Summit
    transport: Transport
    seeds: Array  # points of the space from which floods start
    log_mass: float  # of the weight
    misfit: float = 0.0  # its Kullback–Leibler divergence from the standard normal

    def _mapped(self, z: Array) -> tuple[Array, Array]:
        """Return the variables, and the log of the Jacobian times the share."""
        points, log_factor = self.transport(z)
        if len(self.modes) > 1:
            bumps = [_log_bump(mode, points) for mode in self.modes]
            log_factor = log_factor + _log_bump(self.own, points) - np.logaddexp.reduce(bumps)
        u, log_jacobian = self.space.variables(points)
        return u, log_factor + log_jacobian

    def with_parameters(self, parameters: Sequence[float]) -> Part:
        integrands = replace(self.space.integrands, parameters=tuple(parameters))
        return replace(self, space=replace(self.space, integrands=integrands))

    def variables(self, z: Array) -> Array:
        return self._mapped(z)[0]

    def __call__(self, z: Array) -> Values:
        u, log_factor = self._mapped(z)
        values = self.space.integrands(u)
        return replace(values, log_weight=values.log_weight + log_factor)

    def weight(self, z: Array) -> Values:
        """The weight alone, as the only integrand."""
        u, log_factor = self._mapped(z)
        return Values(self.space.integrands.height(u) + log_factor, np.zeros((1, 1)), np.ones((1, 1)))

    @property
    def starts(self) -> Array:
        """The z of the seeds."""
        return np.hstack([np.zeros((len(self.seeds), 1)), np.nan_to_num(self.transport.inverse(self.seeds))])

    @property
    def log_sizes(self) -> Array:
        """Estimate the log of the integral of each |w gₖ|."""
        return self.log_mass + self.space.log_multipliers(self.own)


@dataclass(frozen=True)
class Layout:
    """The parts of a cell, and the log of the mass that may lie outside them all."""

    parts: list[Part]
    log_doubt: float

    @property
    def misfit(self) -> float:
        top = max(part.log_mass for part in self.parts)
        misfits = (part.misfit * math.exp((part.log_mass - top) / 2) for part in self.parts)
        return max(misfits) + math.exp(min(self.log_doubt - top + 20, 3))

    def shifted(self, parameters: Sequence[float]) -> Layout | None:
        """Return the same layout for other parameters, if those change the shape of the weight little at every seed."""
        parts = [part.with_parameters(parameters) for part in self.parts]
        seeds = np.hstack([part.seeds for part in parts])
        changes = parts[0].space.height(seeds) - self.parts[0].space.height(seeds)
        if not np.ptp(changes) < ALIKE:
            return None
        parts = [replace(part, log_mass=part.log_mass + changes.mean()) for part in parts]
        return Layout(parts, self.log_doubt + changes.mean())


def _log_bump(mode: Summit, points: Array) -> Array:
    return mode.height - (FREEDOM + len(points)) / 2 * np.log1p(mode.distances(points) / FREEDOM)


def layout(integrands: Integrands) -> Layout:
    """Lay out a cell as it stands, and as a funnel if it may be one. A misfit does not show a neck of small mass."""
    hub, origin = None if integrands.in_balls else integrands.hub, np.zeros(integrands.dimension)
    try:
        plain = _laid_out(Space(integrands))
    except OutOfReach:
        if hub is None:
            raise
        return _laid_out(Space(integrands, straightened(integrands, hub, origin)))
    if hub is not None and (integrands.is_hierarchical or plain.misfit > POOR):
        near = max(plain.parts, key=lambda part: part.log_mass).variables(origin[:, None])[:, 0]
        with suppress(OutOfReach):
            funnel = _laid_out(Space(integrands, straightened(integrands, hub, near)))
            if funnel.misfit < 2 * plain.misfit + POOR and _has_all(funnel, plain):
                return funnel
    return plain


def _has_all(funnel: Layout, plain: Layout) -> bool:
    """Whether every mode of a plain layout lies where a funnel's nodes may go."""
    space = funnel.parts[0].space
    assert space.funnel is not None
    centres = np.hstack([part.variables(np.zeros((len(part.own.at), 1))) for part in plain.parts])
    points = space.funnel.inverse(centres)
    distances = np.array([np.linalg.norm(part.transport.inverse(points), axis=0) for part in funnel.parts])
    return len(plain.parts) == 1 or bool((distances < COVERED / 3).any(axis=0).all())


def _laid_out(space: Space) -> Layout:
    is_unimodal = space.integrands.is_log_concave and not space.funnel
    negligible = NEGLIGIBLE + space.integrands.deeper
    found = summits(space.height, space.kinds, space.integrands.cost, is_unimodal)
    if not found:
        raise OutOfReach("no point was found at which the integrand has a value in doubles")
    if slow := [one for one in found[:8] if not one.is_settled and one.log_mass > found[0].log_mass - negligible]:
        found = [one for one in found if not any(one is other for other in slow)]
        ends = climb(space.height, np.array([one.at for one in slow]), np.array([one.frame for one in slow]), 3 * STEPS)
        found += [end for end in ends if not any(old.is_settled and old.holds(end.at) for old in found)]
    if not any(one.is_settled for one in found):
        raise OutOfReach("the integrand has no smooth peak: it may be flat, kinked or unbounded")
    least = max(one.log_mass for one in found if one.is_settled) - negligible
    found = [one if one.is_settled or one.log_mass < least else space.confirmed(one) for one in found]
    sizes = np.array([one.log_mass + np.append(space.log_multipliers(one), 0.0) for one in found])
    tops = sizes[[one.is_settled for one in found]].max(axis=0)
    found = [one for one, size in zip(found, sizes, strict=True) if (size > tops - negligible).any()]
    modes, seeds = [one for one in found if one.is_settled], np.array([one.at for one in found]).T
    if space.integrands.in_balls and len(modes) > 1:
        raise OutOfReach("the shares of several modes are known only in doubles")
    parts = [Part(space, modes, mode, Transport.normal(mode.at, mode.lower), seeds, mode.log_mass) for mode in modes]
    parts = [_fitted(part) if part.log_mass > tops[-1] - WORTH_FITTING else part for part in parts]
    strays = [one.log_mass for one in found if not one.is_settled and not any(_covers(part, one) for part in parts)]
    return Layout(parts, float(np.logaddexp.reduce([-np.inf, *strays])) + math.log(DOUBT))


def _covers(part: Part, end: Summit) -> bool:
    """Whether the end of a climb lies among a part's nodes, and is wide enough for them to see."""
    z = part.transport.inverse(end.at[:, None] + np.hstack([np.zeros((len(end.at), 1)), end.frame / 100]))
    widths = np.linalg.svd(np.nan_to_num(z[:, 1:] - z[:, :1], posinf=0, neginf=0) * 100, compute_uv=False)
    return bool(np.linalg.norm(z[:, 0]) < COVERED and widths.min() > 0.2)


def _fitted(part: Part) -> Part:
    """Sum the weight by a coarse rule, fit a map to the nodes, and go again while that fits better."""
    d, random = len(part.own.at), np.random.default_rng(0)
    best, step = replace(part, misfit=math.inf), min(step_for(d, FIT_DEPTH, FIT_NODES * d), COARSEST)
    for turn in range(FITS):
        lattice = Lattice.random(d, step, random, part.space.upright)
        scale, most = np.array([part.log_mass]), int(4 * nodes_of(d, step, FIT_DEPTH))
        sums = Flood(part.weight, lattice, range(lattice.cosets), part.starts, scale, FIT_DEPTH, most, True)()
        z, heights, stretches = sums.sample
        if len(heights) < 20 * d:
            break
        log_total = float(np.logaddexp.reduce(heights + stretches))
        weights, log_mass = np.exp(heights + stretches - log_total), log_total + lattice.log_volume
        misfit = abs(float(weights @ (heights - log_mass + (np.square(z).sum(axis=0) + d * math.log(2 * math.pi)) / 2)))
        points = part.transport(z)[0]
        seeds = np.hstack([best.seeds[:, : len(part.modes) + SEEDS], points[:, :: -(-len(heights) // SEEDS)]])
        part = replace(part, seeds=seeds, log_mass=log_mass, misfit=misfit + (not sums.is_whole) * POOR)
        gain, best = best.misfit / part.misfit, min(best, part, key=lambda one: one.misfit)
        if best.misfit < CLOSE or turn and gain < 1.5 and sums.is_whole or turn == FITS - 1:
            break
        logs = heights + stretches - log_total
        while weights.sum() ** 2 < 10 * d * (weights @ weights):  # too few nodes count, so temper them
            weights = np.exp(logs := 0.8 * logs)
        try:
            part = replace(part, transport=part.space.fitted(points, weights))
        except (np.linalg.LinAlgError, ValueError):  # the points are degenerate
            break
    return replace(best, misfit=min(best.misfit, 10.0))
