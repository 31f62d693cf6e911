"""Finding the modes of a density on ℝᵈ, by Newton's method from many starts at once.

Each climber keeps a frame L, in which the curvature that it last saw is the identity, and takes its differences there.
So no scale is assumed. Negative curvature counts by its size (the saddle-free step of Dauphin et al. 2014).
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bayessym.errors import OutOfReach
from bayessym.numeric.cubature.integrands import Array

Mask = NDArray[np.bool_]
Height = Callable[[Array], Array]  # the log of a density, at points in columns

# The search suggests where to sum. A mode that it misses is missed by both rules, so the counts bear on truth.
CLIMBERS = (32, 160)  # the fewest and the most in a round
ROUND_WORK = 2e6  # the climbers of a round times the cost of one value
TRIALS = 25  # random points for each climber, among which the starts are chosen
ROUNDS = 6  # the search ends with the first round that finds nothing new
MATTERS = 60.0  # nats below the heaviest mode, within which a new one calls for another round
MOST_MODES = 64
SPREADS = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4)  # of the starts about zero; a variable with an end has the first four
JUMPS = (3.0, 10.0, 30.0, 100.0)  # of the starts about a mode, in its standard deviations
STEPS, IDLE = 100, 25  # of a climb: in all, and in a row with no rise
DIFFERENCE = 0.05  # the step of the differences, in the frame
RESCALING = 10.0  # the most by which a frame grows or shrinks in a step
STRIDES = np.array([64, 8, 2, 1, 0.5, 0.2, 0.03, 0.003])  # the multiples of Newton's step that are tried
PACES = np.array([1, 4, 16])  # and of the best step of the stencil
SETTLED = 1e-3  # the length of Newton's step at a mode, in the frame
SAME = 0.3  # the distance in the frame within which two climbers are one


@dataclass(frozen=True)
class Summit:
    """Near a mode the density is about exp(height - |z|²/2) at `at + frame @ z`. Other climbs end unsettled."""

    at: Array
    frame: Array
    height: float
    is_settled: bool

    @property
    def log_mass(self) -> float:
        """Laplace's approximation."""
        return self.height + float(np.linalg.slogdet(self.frame)[1]) + len(self.at) / 2 * float(np.log(2 * np.pi))

    @property
    def lower(self) -> Array:
        """The lower triangular frame of the same normal distribution."""
        lower = np.asarray(np.linalg.qr(self.frame.T, mode="r")).T
        return lower * np.sign(np.diag(lower))

    def holds(self, point: Array) -> bool:
        return bool(self.distances(point[:, None])[0] < SAME**2)

    def distances(self, points: Array) -> Array:
        """Return |z|² at points in columns."""
        return np.square(np.linalg.solve(self.frame, points - self.at[:, None])).sum(axis=0)


@lru_cache(maxsize=8)
def _stencil(d: int) -> Array:
    """The centre, a step each way along each axis, and a step each way along the sum of each two."""
    axes = np.eye(d)
    steps = np.array([*axes, *(axes[i] + axes[j] for i, j in itertools.combinations(range(d), 2))])
    return DIFFERENCE * np.vstack([np.zeros(d), steps, -steps])


def _derivatives(values: Array, d: int) -> tuple[Array, Array]:
    """Return the gradients and minus the Hessians, from a row of values on the stencil for each climber."""
    forth, back = np.split(values[:, 1:] - values[:, :1], 2, axis=1)
    bends = -(forth + back) / DIFFERENCE**2
    hessians = bends[:, :d, None] * np.eye(d)
    i, j = np.triu_indices(d, 1)
    hessians[:, i, j] = hessians[:, j, i] = (bends[:, d:] - bends[:, i] - bends[:, j]) / 2
    return (forth - back)[:, :d] / (2 * DIFFERENCE), hessians


def _moves(newton: Array, uphill: Array) -> Array:
    """Return the moves that each climber tries: along Newton's step, and towards the highest point of its stencil.

    On a straight slope that ends at a wall, as the log of a probability has, all of Newton's strides overshoot.
    """
    return np.concatenate([STRIDES[:, None] * newton[:, None, :], PACES[:, None] * uphill[:, None, :]], axis=1)


def climb(height: Height, starts: Array, first_frames: Array | None = None, steps: int = STEPS) -> list[Summit]:
    """Climb from each row of `starts`. A climber that comes upon a higher one's mode is dropped."""
    count, d = starts.shape
    at, frames = starts.copy(), np.tile(0.1 * np.eye(d), (count, 1, 1)) if first_frames is None else first_frames.copy()
    found: list[Summit] = []
    last_rise = np.zeros(count, dtype=int)

    def heights(offsets: Array) -> Array:
        points = at[:, None, :] + offsets @ frames.transpose(0, 2, 1)
        return height(points.reshape(-1, d).T).reshape(len(at), -1)

    for step in range(steps):
        if not len(at):
            break
        values = heights(_stencil(d))
        is_smooth = np.asarray(np.isfinite(values).all(axis=1))
        slopes, hessians = _derivatives(np.where(is_smooth[:, None], values, 0.0).clip(-1e150, 1e150), d)
        bends, axes = np.linalg.eigh(hessians)
        sizes = np.where(is_smooth[:, None], np.abs(bends), np.inf).clip(RESCALING**-2, None)
        newton = np.einsum("nij,nj->ni", axes, np.einsum("nji,nj->ni", axes, slopes) / sizes)
        moves = _moves(newton, _stencil(d)[values.argmax(axis=1)])
        trials = heights(moves)
        rises = trials.max(axis=1) > values[:, 0]
        at += np.einsum("nij,nj->ni", frames, moves[np.arange(len(at)), trials.argmax(axis=1)] * rises[:, None])
        frames = frames @ (axes / np.sqrt(sizes.clip(None, RESCALING**2))[:, None, :])
        length, tops = np.linalg.norm(newton, axis=1), np.maximum(trials.max(axis=1), values[:, 0])
        is_level = is_smooth & ((sizes > 0.7) & (sizes < 1.4)).all(axis=1)
        is_settled = is_level & (bends > 0).all(axis=1) & ((length < SETTLED) | ~rises & (length < SAME))
        is_done = is_settled | is_level & ~rises | ~np.isfinite(tops) | (step == steps - 1)
        last_rise[tops > values[:, 0] + SETTLED**2] = step
        is_done |= ~(np.abs(np.linalg.slogdet(frames)[1]) < 600) | (step - last_rise > IDLE)
        for summit in (summit for summit in found if summit.is_settled):
            is_done, tops = _dropping(summit, at, is_done, tops)
        for i in np.flatnonzero(is_done):
            if np.isfinite(tops[i]) and np.isfinite(frames[i]).all() and np.linalg.slogdet(frames[i])[0]:
                found.append(Summit(at[i].copy(), frames[i].copy(), float(tops[i]), bool(is_settled[i])))
                is_done, tops = _dropping(found[-1], at, is_done, tops) if is_settled[i] else (is_done, tops)
        at, frames, last_rise = at[~is_done], frames[~is_done], last_rise[~is_done]
    return found


def _dropping(summit: Summit, at: Array, is_done: Mask, tops: Array) -> tuple[Mask, Array]:
    is_same = (summit.distances(at.T) < SAME**2) & (tops < summit.height + SETTLED)
    return is_done | is_same, np.where(is_same, -np.inf, tops)


def summits(height: Height, kinds: list[int], cost: float, is_unimodal: bool) -> list[Summit]:
    """Return where the climbs end, the heaviest first. `kinds` says how many ends each variable has.

    After the first round, half the starts lie about the modes that are known, or are their mirror images, in which
    two variables have changed places or one its sign. Those are the symmetries of mixtures and of factor models.
    """
    random, d = np.random.default_rng(0), len(kinds)
    count = 2 if is_unimodal else int(np.clip(ROUND_WORK / cost, *CLIMBERS))
    found: list[Summit] = []
    for turn in range(ROUNDS):
        modes = heaviest([summit for summit in found if summit.is_settled], MATTERS)
        known = len(found)
        starts = _scattered(height, kinds, count // 2 if modes else count, random)
        if modes:
            starts = np.vstack([starts, _about(modes, count // 2, random), _mirrored(modes, kinds, count, random)])
        for summit in climb(height, starts.reshape(-1, d)):
            if not any(old.is_settled and old.holds(summit.at) for old in found):
                found.append(summit)
        now = heaviest([summit for summit in found if summit.is_settled], MATTERS)
        if len(now) > MOST_MODES:
            break
        is_news = any(summit is new for summit in now for new in found[known:])
        if is_unimodal and now or turn and not is_news:
            return sorted(found, key=lambda summit: -summit.log_mass)
    raise OutOfReach("the integrand has so many modes that the search for them does not come to an end")


def heaviest(found: list[Summit], depth: float) -> list[Summit]:
    masses = [summit.log_mass for summit in found]
    return [summit for summit, mass in zip(found, masses, strict=True) if mass > max(masses) - depth]


def _scattered(height: Height, kinds: list[int], count: int, random: np.random.Generator) -> Array:
    """Of many random points at all scales, return some of the highest, and others from the higher half."""
    shape = (TRIALS * max(count, CLIMBERS[0]), len(kinds))
    scales = np.minimum(
        random.integers(len(SPREADS), size=(shape[0], 1)), random.integers(2 * len(SPREADS), size=shape)
    )
    points = random.normal(size=shape) * np.array(SPREADS)[np.where(kinds, np.minimum(scales, 3), scales)]
    heights = height(points.T)
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    best = max(count // 4, 2)
    others = order[best : max(3 * len(order) // 4, count)]
    return points[[*order[:best], *random.permutation(others)[: count - best]]]


def _about(modes: list[Summit], count: int, random: np.random.Generator) -> Array:
    chosen = [modes[j % len(modes)] for j in range(count)]
    return np.array([one.at + one.frame @ random.normal(size=len(one.at)) * random.choice(JUMPS) for one in chosen])


def _mirrored(modes: list[Summit], kinds: list[int], count: int, random: np.random.Generator) -> Array:
    d, images = len(kinds), []
    for mode in modes:
        images += [-mode.at, np.where(np.array(kinds) == 1, mode.at, -mode.at)]
        for i, j in itertools.combinations_with_replacement(range(d), 2):
            if kinds[i] == kinds[j]:
                images.append(mode.at.copy())
                images[-1][[i, j]] = -mode.at[i] if i == j else mode.at[[j, i]]
    return random.permutation(images)[:count]
