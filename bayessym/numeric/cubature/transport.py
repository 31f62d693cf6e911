"""A triangular map from standard normal z to the variables u, fitted so that a density becomes nearly normal.

    uₖ = mₖ + exp(sₖ) Tₖ(zₖ),

where mₖ and sₖ are linear in some features of the variables before uₖ (Marzouk et al. 2016, Sampling via measure
transport). mₖ follows ridges, sₖ follows funnels, and Tₖ gives each tail a weight of its own. A last linear map may
turn those tails off the axes. Every such map is a bijection, so the fit bears on speed alone.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bayessym.numeric.cubature.integrands import Array

KNEE = 3.0  # the z at which T turns from a line to a power
TAIL_POWERS = (0.3, 12.0)  # the least and the greatest of those powers
GAIN = 0.002  # the nats that a feature must gain for it to be used
NOISE = 1.0  # and beside that, this many over the effective number of points
ENDS = {"value": (0,), "log": (1, 2), "distance": (1,), "share": (2,)}  # of the variables that have each feature
BINS, ROTATIONS = 200, 40
SCORES = KNEE * np.sinh(np.linspace(-3.5, 3.5, 701))  # the z at which T is tabulated for its inverse


@dataclass(frozen=True)
class Tails:
    """T(z) = shift + scale c ((e^{aw} - 1)/a - (e^{-bw} - 1)/b) / 2, with w = asinh(z/c), which grows as zᵃ and -|z|ᵇ.

    It is the two-parameter sinh–arcsinh map of Jones and Pewsey (2009).
    """

    shift: float
    scale: float
    right: float
    left: float

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """Return T and its derivative."""
        root = np.sqrt(KNEE**2 + z * z)
        w = np.log((z + root) / KNEE)
        up, down = np.exp(self.right * w), np.exp(-self.left * w)
        half = self.scale * KNEE / 2
        return self.shift + half * ((up - 1) / self.right - (down - 1) / self.left), half * (up + down) / root

    def inverse(self, t: Array) -> Array:
        return np.interp(t, self(SCORES)[0], SCORES)


@dataclass(frozen=True)
class Feature:
    """A function of one earlier variable, less its mean."""

    index: int
    kind: str
    mean: float = 0.0

    def __call__(self, u: Array, z: Array) -> Array:
        at, score = u[self.index], z[self.index]
        match self.kind:
            case "value" | "log":
                return at - self.mean
            case "distance":  # from the variable's one end
                return np.exp(at) - self.mean
            case "share":  # of the way between its two ends
                return 1 / (1 + np.exp(-at)) - self.mean
            case "square":
                return score * score - self.mean
            case "size":
                return np.log(KNEE**2 + score * score) - self.mean
        return score - self.mean


@dataclass(frozen=True)
class Linear:
    constant: float
    terms: list[tuple[float, Feature]] = field(default_factory=list)

    def __call__(self, u: Array, z: Array) -> Array:
        return sum((weight * feature(u, z) for weight, feature in self.terms), np.zeros(1)) + self.constant


@dataclass(frozen=True)
class Conditional:
    index: int
    mean: Linear
    log_scale: Linear
    tails: Tails | None = None


@dataclass(frozen=True)
class Transport:
    conditionals: list[Conditional]
    mixing: Array | None = None  # a matrix of determinant ±1 that comes last

    @classmethod
    def normal(cls, centre: Array, lower: Array) -> Transport:
        """Return the map to centre + lower @ z."""
        means = [Linear(at, [(lower[k, j], Feature(j, "score")) for j in range(k)]) for k, at in enumerate(centre)]
        return cls([Conditional(k, mean, Linear(np.log(lower[k, k]))) for k, mean in enumerate(means)])

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """Return the points, and the log of the Jacobian."""
        u, log_scales, slopes = np.empty_like(z), np.zeros(z.shape[1]), np.ones(1)
        for one in self.conditionals:
            log_scale = one.log_scale(u, z)
            t, slope = one.tails(z[one.index]) if one.tails else (z[one.index], 1.0)
            u[one.index] = one.mean(u, z) + np.exp(log_scale) * t
            log_scales, slopes = log_scales + log_scale, slopes * slope
        return u if self.mixing is None else self.mixing @ u, log_scales + np.log(slopes)

    def inverse(self, u: Array) -> Array:
        """Return about the z of some points."""
        u, z = u if self.mixing is None else np.linalg.solve(self.mixing, u).astype(np.float64), np.empty_like(u)
        for one in self.conditionals:
            t = (u[one.index] - one.mean(u, z)) * np.exp(-one.log_scale(u, z))
            z[one.index] = one.tails.inverse(t) if one.tails else t
        return z


class _Points(NamedTuple):
    """The points that a map is fitted to, with their normal scores `z` as far as those are known."""

    u: Array
    z: Array
    gain: float  # the nats that a feature must gain on them


def fitted_in_order(u: Array, weights: Array, kinds: list[int]) -> Transport:
    """Fit a map in which each variable depends only on those before it. It has no T, whose poles slow deep rules."""
    return _triangular(u, weights / weights.sum(), kinds, None, is_nested=True)


def fitted(u: Array, weights: Array, kinds: list[int], first: int | None = None) -> Transport:
    """Fit the map to weighted points: along the variables' own axes, or their independent components if that is better.

    The variable `first`, which sets the scale of others, comes first, and then those that have ends.
    """
    weights = weights / weights.sum()
    options = [_triangular(u, weights, kinds, first)]
    if sum(not kind for j, kind in enumerate(kinds) if j != first) > 1:
        unmixing = _independent_components(u, weights, kinds, first)
        turned = _triangular(unmixing @ u, weights, kinds, first)
        options.append(replace(turned, mixing=np.linalg.inv(unmixing).astype(np.float64)))

    def loss(transport: Transport) -> float:
        z = transport.inverse(u)
        return float(np.nan_to_num(weights @ (np.square(z).sum(axis=0) / 2 + transport(z)[1]), nan=np.inf))

    return min(options, key=loss)


def _independent_components(u: Array, weights: Array, kinds: list[int], first: int | None) -> Array:
    """Return the matrix that takes the free variables to axes along which their tails lie, the heaviest first.

    This is FastICA (Hyvärinen 1999), on what the other variables leave unexplained.
    """
    free = [j for j, kind in enumerate(kinds) if not kind and j != first]
    others = (Feature(j, ("value", "distance", "share")[kinds[j]]) for j in range(len(u)) if j not in free)
    rows = [feature(u, u) for feature in others]
    residuals = np.array([u[j] - _least_squares(u[j], weights, rows)[1] for j in free])
    whitening = np.linalg.inv(np.asarray(np.linalg.qr((residuals * np.sqrt(weights)).T, mode="r")).T)
    white, rotation = whitening @ residuals, np.eye(len(free))
    for _ in range(ROTATIONS):
        sources = rotation @ white
        slopes = 1 / np.sqrt(1 + sources**2)  # the contrast is √(1 + s²)
        left, _, right = np.linalg.svd(
            (sources * slopes * weights) @ white.T - (slopes**3 @ weights)[:, None] * rotation
        )
        before, rotation = rotation, left @ right
        if np.abs((before * rotation).sum(axis=1)).min() > 1 - 1e-9:
            break
    block = rotation[np.argsort(-((rotation @ white) ** 4 @ weights))] @ whitening
    unmixing = np.eye(len(u))
    unmixing[np.ix_(free, free)] = block * np.exp(-np.linalg.slogdet(block)[1] / len(free))
    return unmixing


def _triangular(u: Array, weights: Array, kinds: list[int], first: int | None, is_nested: bool = False) -> Transport:
    """Fit by maximum likelihood, one variable after another. A nested map keeps their order, and has no T."""
    order = list(range(len(u))) if is_nested else sorted(range(len(u)), key=lambda k: (k != first, not kinds[k]))
    gain = GAIN + NOISE * float(weights @ weights)
    z, conditionals = np.empty_like(u), []
    points = _Points(u, z, gain)
    for place, k in enumerate(order):

        def features(*names: str, before: list[int] = order[:place]) -> list[Feature]:
            raw = (Feature(j, name) for j in before for name in names if kinds[j] in ENDS.get(name, (0, 1, 2)))
            return [Feature(one.index, one.kind, float(weights @ one(u, z))) for one in raw]

        mean, log_scale = Linear(0.0), Linear(0.0)
        for _ in range(3 if place else 1):  # each is fitted given the other
            precisions = weights * np.exp(-2 * log_scale(u, z))
            mean = _regression(
                u[k], precisions, features("value"), features("log", "distance", "share", "square"), points
            )
            residuals = u[k] - mean(u, z)
            scales = [*features("score", "size", "log"), *(one for one in features("value") if one.index == first)]
            log_scale = _spread(residuals, weights, scales, points)
            if not log_scale.terms:
                break
        t = residuals * np.exp(-log_scale(u, z))
        tails = None if is_nested else _tails(t, weights, gain)
        z[k] = tails.inverse(t) if tails else t
        conditionals.append(Conditional(k, mean, log_scale, tails))
    return Transport(conditionals)


def _least_squares(y: Array, weights: Array, rows: list[Array]) -> tuple[Array, Array]:
    """Return the constant and the coefficients of some rows, and the fitted values."""
    design = np.array([np.ones_like(y), *rows])
    norms = np.sqrt(design**2 @ weights)
    scaled = design / norms[:, None] * np.sqrt(weights)
    solution = np.linalg.lstsq(scaled.T, y * np.sqrt(weights), rcond=1e-12)[0] / norms
    return solution, solution @ design


def _regression(y: Array, weights: Array, always: list[Feature], optional: list[Feature], points: _Points) -> Linear:
    """Least squares, with forward selection among the optional features."""
    u, z, gain = points
    rows = {feature: feature(u, z) for feature in (*always, *optional)}
    chosen, optional = list(always), [one for one in optional if 0 < rows[one] ** 2 @ weights < np.inf]
    while True:
        basis = [rows[one] for one in chosen]
        solution, values = _least_squares(y, weights, basis)
        if not optional:
            break
        design = np.array([np.ones_like(y), *basis, *(rows[one] for one in optional), y - values]) * np.sqrt(weights)
        rest = np.asarray(np.linalg.qr(design.T, mode="r"))[len(solution) :, len(solution) :]
        gains = np.nan_to_num((rest[:, -1] @ rest[:, :-1]) ** 2 / (rest[:, :-1] ** 2).sum(axis=0)) / 2
        if gains.max() < gain * (rest[:, -1] ** 2).sum():
            break
        chosen.append(optional.pop(int(gains.argmax())))
    return Linear(float(solution[0]), list(zip(solution[1:].tolist(), chosen, strict=True)))


def _spread(residuals: Array, weights: Array, optional: list[Feature], points: _Points) -> Linear:
    """Fit the log of the scale by Fisher scoring on |residual|, which heavy tails sway less than its square."""
    u, z, _ = points
    sizes = np.abs(residuals) * np.sqrt(np.pi / 2)
    flat = Linear(float(np.log(sizes @ weights)))
    working = np.log(sizes + 0.3 * sizes @ weights)
    fit = _regression(working, weights, [], optional, points)
    if not fit.terms:
        return Linear(float(np.log(min(np.sqrt(residuals**2 @ weights), 2 * np.exp(flat.constant)))))
    chosen = [feature for _, feature in fit.terms]
    rows, values = [feature(u, z) for feature in chosen], fit(u, z)
    for _ in range(12):
        solution, values = _least_squares(values + np.minimum(sizes * np.exp(-values) - 1, 10), weights, rows)
    return Linear(float(solution[0]), list(zip(solution[1:].tolist(), chosen, strict=True)))


def _tails(t: Array, weights: Array, gain: float) -> Tails | None:
    """Fit T to values of about unit scale, by a compass search on their histogram. None if it gains too little."""
    places = np.arcsinh(t)
    bins = np.rint((places - places.min()) / np.ptp(places) * BINS).astype(int)
    masses = np.bincount(bins, weights)
    values, masses = np.bincount(bins, weights * t)[masses > 0] / masses[masses > 0], masses[masses > 0]

    def built(numbers: Array) -> Tails:
        return Tails(numbers[0], np.exp(numbers[1]), *np.exp(numbers[2:]).clip(*TAIL_POWERS))

    def loss(numbers: Array) -> float:
        table, slopes = built(numbers)(SCORES)
        return float(masses @ (np.interp(values, table, SCORES) ** 2 / 2 + np.interp(values, table, np.log(slopes))))

    best, step = np.zeros(4), 0.3
    plain = least = loss(best)
    moves = np.array([[0.1, 0, 0, 0], [0, 0.1, 0, 0], [-0.15, 0, 1, -1], [0, -0.1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    for _ in range(40):
        before = least
        for move, sign in itertools.product(moves, (1, -1)):
            if (trial := loss(best + sign * step * move)) < least:
                best, least = best + sign * step * move, trial
        step *= 1.2 if least < before - 1e-6 else 0.4
        if step < 0.02:
            break
    return built(best) if least < plain - gain / 4 else None
