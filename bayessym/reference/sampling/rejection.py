"""The unknowns that go to quadrature, by rejection sampling.

The bound on density/proposal is the greatest ratio that has been met, and points that were accepted under a lower one
are thinned again (Caffo, Booth and Davison 2002). That cannot tell of mass that the proposal never meets, so the
proposal's own estimate of the integral is first held to the solver's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from flint import arb
from numpy.random import Generator
from scipy import special
from scipy.stats import qmc
from sympy import Expr, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.symbols import Unknown, symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic.doubles import OPERATIONS, logarithm
from bayessym.numeric.pending import outermost
from bayessym.reference.sampling.batch import BLOCK_CELLS, Array, Batch
from bayessym.reference.sampling.proposals import Proposal, fit

MOST_DIMENSIONS = 12
LEAST_RATE = 1 / 300  # of acceptance
REPLICATES, NET_POINTS = 8, 2**14  # scrambled Sobol' nets, for the integral and its standard error
STANDARD_ERRORS = 5.0
MOST_MISSED = 5e-3  # the share of the mass that the comparison of integrals must be able to detect
INTEGRAL_DIGITS = 5
LOG_ERROR = 1e-4  # that the rounding of doubles may make in the log density
SPOT_CHECKS = 12
LARGEST_TERM = 1e11  # of the log density; where one is larger, their sum is mostly rounding
BLOCK = 200_000


class Target:
    """A density on the whole of ℝᵈ, with its Jacobian. A count is the floor of a continuous value."""

    def __init__(self, density: Expr, over: Sequence[Unknown], batch: Batch) -> None:
        if len(over) > MOST_DIMENSIONS:
            raise OutOfReach(
                f"{len(over)} unknowns would have to be drawn together, past the limit of {MOST_DIMENSIONS}"
            )
        if outermost(density) or any(x.values is not None or symbols(x.lower) | symbols(x.upper) for x in over):
            raise OutOfReach("their density holds an integral or a table that differs from draw to draw")
        self.over, self.tape = over, Tape([logarithm(density)], over)
        ends = [(-floor(-x.lower), floor(x.upper) + 1) if x.discrete else (x.lower, x.upper) for x in over]
        self.ends = [(batch.constant(lower), batch.constant(upper)) for lower, upper in ends]

    def values(self, points: Array) -> tuple[list[Array], Array]:
        """Return the unknowns' values at some points, and the log of the Jacobian."""
        values, jacobian = [], np.zeros(len(points))
        for x, (lower, upper), u in zip(self.over, self.ends, points.T, strict=True):
            if math.isinf(lower) and math.isinf(upper):
                value, slope = u, 0.0
            elif math.isinf(lower) or math.isinf(upper):
                value, slope = lower + np.exp(u) if math.isinf(upper) else upper - np.exp(u), u
            else:
                gap = (upper - lower) * special.expit(-np.abs(u))
                value, slope = np.where(u < 0, lower + gap, upper - gap), np.log(gap) + special.log_expit(np.abs(u))
            inside = (value >= lower if x.discrete else value > lower) & (value < upper)
            values.append(np.floor(value) if x.discrete else value)
            jacobian += np.where(inside, slope, -np.inf)
        return values, jacobian

    @np.errstate(all="ignore")
    def heights(self, values: Sequence[Array]) -> Array:
        """The log density. Far out its terms may cancel to noise, and it is then taken as -inf: the comparison with
        the solver's integral tells if there was mass there.
        """
        result, block = np.empty(len(values[0])), max(1, BLOCK_CELLS // self.tape.height)
        noisy = np.zeros(len(result), dtype=bool)

        def watched(name: str, *args: Array) -> Array:
            term = np.asarray(OPERATIONS[name](*args))
            noisy[rows] |= np.atleast_2d((np.abs(term) > LARGEST_TERM) & np.isfinite(term)).any(axis=0)
            return term

        operations = OPERATIONS | {name: partial(watched, name) for name in ("log_gamma", "scaled")}
        for start in range(0, len(result), block):
            rows = slice(start, start + block)
            (result[rows],) = self.tape(*(array[rows] for array in values), operations=operations)
        return np.where(noisy, -np.inf, result)

    def __call__(self, points: Array) -> Array:
        values, jacobian = self.values(points)
        heights = self.heights(values) + jacobian
        return np.where(heights < np.inf, heights, -np.inf)


def draw_by_rejection(density: Expr, integral: Expr, over: Sequence[Unknown], batch: Batch, random: Generator) -> float:
    """Draw from a density whose integral is known. Return the share of the mass that may have been missed."""
    target = Target(density, over, batch)
    with np.errstate(all="ignore"):
        proposal = fit(target, len(over), random)
        weights = _weighed(target, proposal, NET_POINTS, random)
        if STANDARD_ERRORS * weights.error > MOST_MISSED / 2:
            weights = _weighed(target, proposal, 8 * NET_POINTS, random)
        _require_rate(weights.estimate, weights.bound)
        missed = _compared(weights.estimate, weights.error, batch.numerics.ball(integral, INTEGRAL_DIGITS))
        points = _accepted(target, proposal, batch.size, weights, random)
        batch.values |= dict(zip(over, map(np.ascontiguousarray, target.values(points)[0]), strict=True))
    _spot_check(density, target, batch)
    return missed


class _Weights(NamedTuple):
    """What importance sampling has shown of a target."""

    estimate: float  # the log of its integral
    error: float  # the relative standard error of that integral
    bound: float  # the greatest log weight that was met


def _weighed(target: Target, proposal: Proposal, size: int, random: Generator) -> _Weights:
    sums, bound = np.full(REPLICATES, -np.inf), -math.inf
    for one in proposal.components:
        bits = max(round(math.log2(size * one.weight)), 9)
        for j in range(REPLICATES):
            net = qmc.Sobol(len(target.over) + 1, bits=52, seed=random).random_base2(bits)
            points = one.points(special.ndtri(net[:, 1:]), 2 * special.gammaincinv(one.df / 2, net[:, 0]))
            logs = proposal.log_weights(target, points)
            sums[j] = np.logaddexp(sums[j], special.logsumexp(logs) + math.log(one.weight / len(logs)))
            bound = max(bound, logs.max())
    estimate = float(special.logsumexp(sums)) - math.log(REPLICATES)
    return _Weights(estimate, float(np.exp(sums - estimate).std(ddof=1)) / math.sqrt(REPLICATES), bound)


def _require_rate(estimate: float, bound: float) -> None:
    if not estimate - bound > math.log(LEAST_RATE):
        raise OutOfReach(f"no proposal was found of which one point in {1 / LEAST_RATE:.0f} is accepted")


def _compared(estimate: float, error: float, integral: arb) -> float:
    with precision(64):
        gap = abs(float(integral.log()) - estimate)
    allowed = STANDARD_ERRORS * error + 2 * 10.0**-INTEGRAL_DIGITS
    if not gap <= allowed:
        raise OutOfReach("the search in doubles does not find all the mass that quadrature does")
    if allowed > MOST_MISSED:
        raise OutOfReach("it cannot be confirmed that the search in doubles has found all the mass")
    return gap + allowed


def _accepted(target: Target, proposal: Proposal, size: int, weights: _Weights, random: Generator) -> Array:
    """A point is accepted while its weight, over a uniform variate, exceeds the bound."""
    estimate, _, bound = weights
    points, margins = np.empty((0, len(target.over))), np.empty(0)
    while len(points) < size:
        more = proposal.draw(
            min(math.ceil(1.1 * (size - len(points)) * math.exp(bound - estimate)) + 100, BLOCK), random
        )
        logs = proposal.log_weights(target, more)
        bound = max(bound, logs.max())
        _require_rate(estimate, bound)
        points = np.concatenate([points, more])
        margins = np.concatenate([margins, logs + random.standard_exponential(len(logs))])
        points, margins = points[margins > bound], margins[margins > bound]
    return points[:size]


def _spot_check(density: Expr, target: Target, batch: Batch) -> None:
    """Hold the log density in doubles to that in Arb at a few of the draws."""
    rows = np.arange(min(SPOT_CHECKS, batch.size))
    heights = target.heights([batch.values[x][rows] for x in target.over])
    for row, height in zip(rows, heights, strict=True):
        (ball,) = batch.balls([density], int(row), 8)
        with precision(64):
            if not abs(float(ball.log()) - height) < LOG_ERROR:
                raise OutOfReach("their density loses too many digits in doubles")
