"""A triangular map from standard normal z to the variables u, fitted so that a density becomes nearly normal.

    uₖ = mₖ + exp(sₖ) Tₖ(zₖ),

where mₖ and sₖ are linear in some features of the variables before uₖ (Marzouk et al. 2016, Sampling via measure
transport). mₖ follows ridges, sₖ follows funnels, and Tₖ gives each tail a weight of its own. Every such map is a
bijection, so the fit bears on speed alone.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np

from bayessym.numeric.cubature.integrands import Array

KNEE = 3.0  # the z at which T turns from a line to a power
TAIL_POWERS = (0.3, 12.0)  # the least and the greatest of those powers
GAIN = 0.002  # the nats that a feature must gain for it to be used
NOISE = 1.0  # and beside that, this many over the effective number of points
BINS = 200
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
            case "value":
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
        return u, log_scales + np.log(slopes)

    def inverse(self, u: Array) -> Array:
        """Return about the z of some points."""
        z = np.empty_like(u)
        for one in self.conditionals:
            t = (u[one.index] - one.mean(u, z)) * np.exp(-one.log_scale(u, z))
            z[one.index] = one.tails.inverse(t) if one.tails else t
        return z


def fitted(u: Array, weights: Array, kinds: list[int], first: int | None = None) -> Transport:
    """Fit the map to weighted points, by maximum likelihood for one variable after another."""
    weights = weights / weights.sum()
    gain = GAIN + NOISE * float(weights @ weights)
    z, conditionals = np.empty_like(u), []
    order = sorted(_scales_first(u, weights, kinds), key=lambda k: k != first)
    for place, k in enumerate(order):

        def features(*names: str, before: list[int] = order[:place]) -> list[Feature]:
            allowed = {"distance": 1, "share": 2}
            raw = (Feature(j, name) for j in before for name in names if allowed.get(name, kinds[j]) == kinds[j])
            return [Feature(one.index, one.kind, float(weights @ one(u, z))) for one in raw]

        mean, log_scale = Linear(0.0), Linear(0.0)
        for _ in range(3 if place else 1):  # each is fitted given the other
            precisions = weights * np.exp(-2 * log_scale(u, z))
            mean = _regression(u[k], precisions, features("value"), features("distance", "share", "square"), u, z, gain)
            residuals = u[k] - mean(u, z)
            log_scale = _spread(residuals, weights, features("score", "size"), u, z, gain)
            if not log_scale.terms:
                break
        t = residuals * np.exp(-log_scale(u, z))
        tails = _tails(t, weights, gain)
        z[k] = tails.inverse(t) if tails else t
        conditionals.append(Conditional(k, mean, log_scale, tails))
    return Transport(conditionals)


def _scales_first(u: Array, weights: Array, kinds: list[int]) -> list[int]:
    """Order the variables by how much the spread of the others turns on them, and then those with ends first."""
    centred = u - (u @ weights)[:, None]
    centred /= np.sqrt(centred**2 @ weights)[:, None]
    residuals = np.linalg.pinv((centred * weights) @ centred.T) @ centred
    sizes = np.log(np.abs(residuals) + 0.1 * np.abs(residuals) @ weights[:, None])
    sizes -= (sizes @ weights)[:, None]
    influence = np.square((centred * weights) @ sizes.T)
    merits = influence.sum(axis=1) - np.diag(influence) + 0.02 * np.sign(kinds)
    return np.argsort(-merits, kind="stable").tolist()


def _least_squares(y: Array, weights: Array, rows: list[Array]) -> tuple[Array, Array]:
    """Return the constant and the coefficients of some rows, and the fitted values."""
    design = np.array([np.ones_like(y), *rows])
    norms = np.sqrt(design**2 @ weights)
    scaled = design / norms[:, None] * np.sqrt(weights)
    solution = np.linalg.lstsq(scaled.T, y * np.sqrt(weights), rcond=1e-12)[0] / norms
    return solution, solution @ design


def _regression(
    y: Array, weights: Array, always: list[Feature], optional: list[Feature], u: Array, z: Array, gain: float
) -> Linear:
    """Least squares, with forward selection among the optional features."""
    rows = {feature: feature(u, z) for feature in (*always, *optional)}
    chosen, optional = list(always), [one for one in optional if 0 < rows[one] ** 2 @ weights < np.inf]
    while True:
        basis = [rows[one] for one in chosen]
        solution, values = _least_squares(y, weights, basis)
        if not optional:
            break
        design = np.array([np.ones_like(y), *basis, *(rows[one] for one in optional), y - values]) * np.sqrt(weights)
        rest = np.linalg.qr(design.T, mode="r")[len(solution) :, len(solution) :]
        gains = np.nan_to_num((rest[:, -1] @ rest[:, :-1]) ** 2 / (rest[:, :-1] ** 2).sum(axis=0)) / 2
        if gains.max() < gain * (rest[:, -1] ** 2).sum():
            break
        chosen.append(optional.pop(int(gains.argmax())))
    return Linear(float(solution[0]), list(zip(solution[1:].tolist(), chosen, strict=True)))


def _spread(residuals: Array, weights: Array, optional: list[Feature], u: Array, z: Array, gain: float) -> Linear:
    """Fit the log of the scale by Fisher scoring on |residual|, which heavy tails sway less than its square."""
    sizes = np.abs(residuals) * np.sqrt(np.pi / 2)
    flat = Linear(float(np.log(sizes @ weights)))
    working = np.log(sizes + 0.3 * sizes @ weights)
    fit = _regression(working, weights, [], optional, u, z, gain)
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
