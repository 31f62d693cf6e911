"""Summing each part by finer and finer lattice rules, until the last two agree.

The errors of integrals that share their nodes are nearly proportional, and largely cancel in a mean or an sd. So the
result is a list of deviations, each of which moves all the integrals at once, and a question's error is found by
carrying each through its formula. The deviations are:

- the difference between the last two rules, whose nodes are unrelated;
- that difference for the integrands times each zⱼ. These siblings show the error where two rules agree by chance;
- the tail beyond the last nodes;
- the weight's rounding error, as a constant, a slope in each zⱼ, and a curvature in each.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np
from flint import arb

from bayessym import limits
from bayessym.algebra.balls import ZERO, precision
from bayessym.errors import OutOfReach
from bayessym.numeric.budget import Progress, TooManyDigits
from bayessym.numeric.cubature.aspect import aspect_of, probes
from bayessym.numeric.cubature.integrands import EPSILON, Array, Balls
from bayessym.numeric.cubature.lattice import COARSEST, Flood, Lattice, Sums, depth_for, nodes_of, step_for
from bayessym.numeric.cubature.parts import Layout, Part
from bayessym.numeric.parallel import mapped

# These bear on truth.
SIBLING = 1 / 5  # an error times zⱼ is larger by the frequency that the lattice aliases, which is about 5 or more
CHECKED_NODES = 6  # of each part, at which doubles are held against balls
ROUNDING_MARGIN = 3.0  # times the largest error that those show
LENT = 600  # nodes of each part, among which the others look for seeds
SUMMING = 16 * EPSILON  # the relative error of a term's exponential and of adding the terms, beside that
BITS = 256  # of the arithmetic on sums

# These bear on speed, and on what is refused.
FIRST_NODES, FIRST_DEPTH, FINEST = 300, 14.0, 1.3  # the nodes are for each dimension
GROWTH = (1.3, 6.0)  # the least and the most by which the nodes of one rule exceed those of the last
GLANCE, PROBING = 1.2e9, 30.0  # the work after which a forecast is believed, and what each rule aims to gain till then
MOST_NODES = 30_000_000  # in one rule, which bounds the memory
SHARED = 3e8  # the work of a rule from which its cosets are jobs of their own
WORTH_PROBING, UNEVEN = (
    6,
    1.8,
)  # the nodes ahead for each probe of the axes, and the gain for which a ladder starts anew
FINEST_PROBED = 1e-9  # the least error at which axes are compared
CAUTION = 8.0  # the share of the limit of work, inverted, for which digits are promised


@dataclass(frozen=True)
class Estimate:
    """Integrals in units of exp(`log_sizes`), with their shared deviations in rows, and errors of their own."""

    log_sizes: Array
    values: Balls
    deviations: Array
    own: Array

    @property
    def errors(self) -> Array:
        return np.linalg.norm(self.deviations, axis=0) + self.own


@dataclass(frozen=True)
class Rung:
    lattice: Lattice
    depth: float
    sums: Sums
    heart: float  # the depth within which it was summed in balls
    balls: Balls  # that part of the sums, times 1 and each zⱼ
    error: float = math.nan  # known once a later rule has been held against it

    @property
    def fineness(self) -> float:
        return 1 / self.lattice.step

    def differences_from(self, other: Rung) -> Array:
        """Return a row for the integrals, and one for their siblings along each axis."""
        d = self.lattice.dimension
        with precision(BITS):
            change = (other.sums.moments - self.sums.moments)[:, : 1 + d] + (other.balls - self.balls).astype(float)
        return (change * [1.0, *[SIBLING] * d]).T


@dataclass
class Ladder:
    """The rules by which one part has been summed."""

    part: Part
    random: np.random.Generator
    rungs: list[Rung] = field(default_factory=list)
    deeper: float = 0.0  # the nats by which its tail needs more depth than a normal one
    aspect: Array | None = None  # how much finer its lattices are along each axis, once that has been probed

    @property
    def dimension(self) -> int:
        return len(self.part.own.at)

    @property
    def differences(self) -> Array:
        return self.rungs[-1].differences_from(self.rungs[-2])

    @property
    def error(self) -> float:
        last = self.rungs[-1].sums
        return float(np.linalg.norm([*self.differences, last.tail], axis=0).max()) + last.lost

    def add(self, rung: Rung) -> None:
        self.rungs.append(rung)
        if tail := float(np.abs(rung.sums.tail).max()):
            self.deeper = min(max(rung.depth - depth_for(self.dimension, tail), -3.0), self.deeper + 6)
        if len(self.rungs) > 1:
            self.rungs[-2] = replace(self.rungs[-2], error=max(self.error, EPSILON * math.exp(-max(rung.heart, 0.0))))

    @property
    def rate(self) -> float:
        """The nats gained for each unit of fineness, which is constant if the integrand is analytic in a strip."""
        last = self.rungs[-2]
        size = max(float(last.sums.sizes.max()), last.error)
        since_start = max(math.log(size / last.error), 1.0) / last.fineness
        for rung in reversed(self.rungs[:-2]):
            if (last.fineness / rung.fineness) ** self.dimension > 2.5:
                return max(math.log(rung.error / last.error) / (last.fineness - rung.fineness), since_start / 2)
        return 1.5 * since_start

    def forecast(self, fineness: float) -> float:
        """Return the error that a rule is expected to have."""
        return self.rungs[-2].error * math.exp(-self.rate * (fineness - self.rungs[-2].fineness))

    def fineness_for(self, error: float) -> float:
        return self.rungs[-2].fineness + max(math.log(self.rungs[-2].error / error), 0.0) / self.rate

    def depth_for(self, error: float) -> float:
        return max(depth_for(self.dimension, error / 3) + self.deeper, FIRST_DEPTH)

    def nodes(self, fineness: float, depth: float) -> float:
        """Return the nodes that a rule is expected to have."""
        finer = 1.0 if self.aspect is None else float(self.aspect.prod())
        if not self.rungs:
            return 2 * finer * nodes_of(self.dimension, 1 / fineness, depth)
        last, below = self.rungs[-1], min(-math.log(max(self.rungs[-1].sums.sizes.max(), 1e-300)), 0.8 * FIRST_DEPTH)
        widening = math.sqrt((depth - below) / (last.depth - below))
        finer *= abs(np.linalg.det(last.lattice.basis))
        return last.sums.nodes * finer * (widening * fineness / last.fineness) ** self.dimension

    def work_for(self, error: float) -> float:
        """Return the work that is expected to bring the last two rules within an error."""
        if self.error <= error:
            return 0.0
        needed = self.fineness_for(error)
        rules = GROWTH[0] + (needed > self.rungs[-1].fineness)
        nodes = self.nodes(max(needed, self.rungs[-1].fineness), self.depth_for(error))
        return math.inf if nodes * GROWTH[0] > MOST_NODES else rules * nodes * self.part.space.integrands.cost

    def next_rule(self, error: float) -> tuple[float, float]:
        """Return the fineness and the depth of the next rule, on the way to an error."""
        d = self.dimension
        if not self.rungs:
            return 1 / min(max(step_for(d, FIRST_DEPTH, FIRST_NODES * d), FINEST), COARSEST), FIRST_DEPTH
        last = self.rungs[-1]
        if len(self.rungs) == 1:
            return last.fineness * 2 ** (1 / d), FIRST_DEPTH + 2
        least, most = (last.fineness * growth ** (1 / d) for growth in GROWTH)
        known = self.rungs[-2].fineness  # a normal density gains nats as the square of the fineness, so hope for that
        needed = math.sqrt(known * (2 * self.fineness_for(error / 2) - known))
        fineness = max(needed if needed < most else min(most, needed / 3 ** (1 / d)), least)
        return fineness, self.depth_for(max(error, self.forecast(fineness) / 300))


class Cubature:
    """The integrals over some cells, and all that has been summed of them so far."""

    flooding = 1.0  # the share of the work of a rule that its floods do

    def __init__(
        self, layouts: Sequence[Layout], parameters: Sequence[arb], executor: Executor | None, progress: Progress
    ) -> None:
        parts = [part for layout in layouts for part in layout.parts]
        self.ladders = [Ladder(part, np.random.default_rng(j)) for j, part in enumerate(parts)]
        self.parameters, self.executor, self.progress = parameters, executor, progress
        self.work = 0.0
        self.rounding, self.own_rounding = 0.0, np.zeros(1)
        self.log_sizes: Array = np.logaddexp.reduce([part.log_sizes for part in parts])
        self.log_mass = float(np.logaddexp.reduce([part.log_mass for part in parts]))
        self.doubt = sum(math.exp(min(layout.log_doubt - self.log_mass, 0.0)) for layout in layouts)
        self._start()
        self.rounding, self.own_rounding = self._rounding()

    def _start(self) -> None:
        """Sum each part twice, after finding the size of each integral, against which the nodes are weighed."""
        for _ in range(8):
            if not np.isfinite(self.log_sizes).all():
                break
            for ladder in self.ladders:
                ladder.rungs.clear()
                self._climb(ladder, 1.0)
            sizes = np.log(sum(ladder.rungs[0].sums.sizes for ladder in self.ladders))
            if np.abs(sizes).max() < 0.7:
                for ladder in self.ladders:
                    self._climb(ladder, 1.0)
                return
            self.log_sizes = self.log_sizes + sizes.clip(-700, 700)
        raise OutOfReach("the mass of an integrand lies too far out in its tails")

    def _seeds(self, ladder: Ladder, nodes: float) -> Array:
        starts = np.hstack([ladder.part.starts, *(rung.sums.sample[0] for rung in ladder.rungs[-1:])])
        thinned = starts[:, :: 1 + int(starts.shape[1] * 200 / max(nodes, 4000))]
        return np.hstack([ladder.part.starts, thinned, self._borrowed(ladder.part)])

    def _borrowed(self, part: Part) -> Array:
        """Return the nodes of a cell's other parts at which this one weighs most. Its share may lie in pieces."""
        others = (one for one in self.ladders if one.part.modes is part.modes and one.part is not part and one.rungs)
        points = [one.part.transport(one.rungs[-1].sums.sample[0])[0] for one in others]
        if not points:
            return part.starts[:, :0]
        z = np.nan_to_num(part.transport.inverse(np.hstack([some[:, :: 1 + some.shape[1] // LENT] for some in points])))
        return z[:, np.argsort(-np.nan_to_num(part.weight(z).log_weight, nan=-np.inf))[: LENT // 4]]

    def _lattice(self, ladder: Ladder, fineness: float) -> Lattice:
        return Lattice.random(ladder.dimension, 1 / fineness, ladder.random, ladder.part.space.upright)

    def _heart(self, depth: float) -> float:
        """Return the depth within which the nodes of a rule are left for balls."""
        return -math.inf

    def _summed(self, ladder: Ladder, lattice: Lattice, depth: float, nodes: float, cosets: Sequence[int]) -> Rung:
        """Sum one rule, which is expected to have so many nodes. The jobs are the same with an executor and without."""
        part, cost, heart = ladder.part, ladder.part.space.integrands.cost, self._heart(depth)
        shares = [[c] for c in cosets] if nodes * cost > SHARED else [cosets]
        seeds, most = self._seeds(ladder, nodes), int(min(6 * nodes + 20_000, 1.5 * MOST_NODES) / len(shares))
        floods = [Flood(part, lattice, some, seeds, self.log_sizes, depth, most, heart=heart) for some in shares]
        results = []
        for sums in mapped(self.executor, floods) if self.executor and len(floods) > 1 else (job() for job in floods):
            results.append(sums)
            self.work += self.flooding * sums.nodes * cost
        no_balls = np.full((len(self.log_sizes), 1 + ladder.dimension), ZERO)
        return Rung(lattice, depth, reduce(add, results), heart, no_balls)

    def _climb(self, ladder: Ladder, error: float, rule: tuple[float, float] | None = None) -> None:
        """Add the next rule on the way to an error, or else the one with a given fineness and depth."""
        fineness, depth = rule or ladder.next_rule(error)
        lattice = self._lattice(ladder, fineness)
        lattice = lattice if ladder.aspect is None else lattice.finer_by(ladder.aspect)
        ladder.add(self._summed(ladder, lattice, depth, ladder.nodes(fineness, depth), range(lattice.cosets)))

    def _reshaped(self, ladder: Ladder, error: float) -> bool:
        """Before long rules, probe the axes. If some are much the rougher, start anew with finer steps there."""
        d, sums = ladder.dimension, ladder.rungs[-1].sums
        z, heights, stretches = sums.sample
        is_long = ladder.work_for(error) > WORTH_PROBING * probes(d) * ladder.part.space.integrands.cost
        if ladder.aspect is not None or not is_long or not len(heights):
            return False
        relative = max(error / sums.sizes.max(), FINEST_PROBED)
        aspect = aspect_of(ladder.part, z, heights + stretches, self.log_sizes, relative)
        is_uneven = aspect.max() ** d > UNEVEN * aspect.prod()
        ladder.aspect = aspect if is_uneven else np.ones(d)
        if is_uneven:
            ladder.rungs.clear()
            self._climb(ladder, 1.0)
            self._climb(ladder, 1.0)
        return is_uneven

    def _rounding(self) -> tuple[float, Array]:
        """Measure the relative error of the weight and of each multiplier, at nodes that are drawn by their weights."""
        weight, own, log_mass = 0.0, np.zeros(len(self.log_sizes)), self.log_mass
        for ladder in self.ladders:
            sums, part = ladder.rungs[-1].sums, ladder.part
            z, heights, stretches = sums.sample
            is_outer = log_mass - heights - stretches - len(z) / 2 * math.log(2 * math.pi) > ladder.rungs[-1].heart
            z, heights = z[:, is_outer], heights[is_outer]
            if (share := self._share_of_rounding(ladder)) > 1e-9 and len(heights):
                chosen = np.argsort(-heights / 2 - ladder.random.gumbel(size=len(heights)))[:CHECKED_NODES]
                u = part.variables(z[:, chosen])
                errors = part.space.integrands.rounding(u, self.parameters, self.log_sizes - log_mass)
                weight, own = weight + share * errors[0], own + share * errors[1]
        return ROUNDING_MARGIN * weight + EPSILON * abs(log_mass), ROUNDING_MARGIN * own + SUMMING

    def _share_of_rounding(self, ladder: Ladder) -> float:
        """Return the greatest share that a part has in what is summed in doubles of any integral."""
        whole = sum(one.rungs[-1].sums.outer_sizes for one in self.ladders)
        return float(np.nan_to_num(ladder.rungs[-1].sums.outer_sizes / whole).max())

    @property
    def estimate(self) -> Estimate:
        total = reduce(add, (ladder.rungs[-1].sums for ladder in self.ladders))
        differences = sum(ladder.differences for ladder in self.ladders)
        tail = sum(ladder.rungs[-1].sums.tail for ladder in self.ladders)
        d = self.ladders[0].dimension
        rounding = self.rounding * (total.moments * [1.0, *[d**-0.5] * d, *[1 / d] * d]).T
        own = self.own_rounding * total.outer_sizes + total.lost + self.doubt
        with precision(BITS):
            values = sum((ladder.rungs[-1].balls[:, 0] for ladder in self.ladders), total.moments[:, 0].astype(object))
        return Estimate(self.log_sizes, values, np.vstack([differences, tail, rounding]), own)

    @property
    def digits(self) -> float:
        return -math.log10(self.estimate.errors.max())

    @property
    def noise(self) -> float:
        """The relative error of a sum in doubles."""
        return 2 * self.rounding + float(self.own_rounding.max())

    @property
    def floor(self) -> float:
        """The error that no finer rule would remove."""
        return self.doubt + self.noise

    def _share(self, error: float) -> float:
        """Return the error that is allowed to each part that does not already have less."""
        errors = np.array([ladder.error for ladder in self.ladders])
        options = (error / math.sqrt(n) for n in range(1, len(errors) + 1))
        return next(share for share in options if np.linalg.norm(np.minimum(errors, share)) <= 1.001 * error)

    def work_for(self, error: float) -> float:
        if error < 2 * self.floor:
            return math.inf
        share = self._share(error - self.floor)
        return sum(ladder.work_for(share) for ladder in self.ladders)

    def refine(self, digits: float) -> None:
        """Go on until every integral is good to `digits` of its size. Refuse as soon as that is seen to be too far."""
        error, start = 10.0 ** -min(digits, 100), self.work
        self.progress.restart()
        while self.digits < digits:
            worst = max(self.ladders, key=lambda ladder: ladder.error)
            aim = min(self._share(max(error - self.floor, self.floor)), worst.error / 1.5)
            if self._reshaped(worst, aim):
                continue
            left = self.work_for(error)
            is_stuck = self.estimate.errors.max() < 4 * self.floor and error < 2 * self.floor
            is_too_far = self.work + left > self._most_work(digits)
            if is_stuck or is_too_far and self.work > GLANCE:
                raise TooManyDigits(self._cause(error), min(self._reach(), digits - 0.5), self._culprit())
            self._expect(start, left)
            self._climb(worst, max(aim, worst.error / PROBING) if is_too_far else aim)

    def _expect(self, start: float, left: float) -> None:
        """Tell the display how much work is left of a task that began when the work stood at `start`."""
        end = self.work + left
        self.progress.gauge = lambda: (self.work - start) / (end - start)

    def _most_work(self, digits: float) -> float:
        return limits.FEW_DIGIT_WORK

    def _reach(self) -> float:
        """Return the digits that a small part of the limit of work is expected to give."""
        tenths = (self.digits + n / 10 for n in itertools.count())
        return next(n for n in tenths if self.work_for(10 ** -(n + 0.1)) > limits.FEW_DIGIT_WORK / CAUTION)

    def _cause(self, error: float) -> str:
        if self.doubt > max(error, self.floor) / 4:
            return "a climb towards a peak of the integrand stalled where the nodes may not reach"
        if self._reach() > -math.log10(2 * self.floor) - 0.5:
            return "these digits are lost to rounding in doubles"
        return "these digits are past the limit of work"

    def _culprit(self) -> int | None:
        """Return an integrand that is far harder than the easiest, so that the rest may go on without it."""
        errors = self.estimate.errors
        return int(errors.argmax()) if errors.max() > 100 * errors.min() else None

    def moved(self, parameters: Sequence[float]) -> Array:
        """Return how much the integrals change with other parameters, by the first rule of each part."""

        def changes() -> Iterator[Array]:
            for ladder in self.ladders:
                part, first = ladder.part, ladder.rungs[0]
                pair = (part, part.with_parameters(parameters))
                job = (first.lattice, range(first.lattice.cosets), part.starts, self.log_sizes, first.depth)
                before, after = (Flood(one, *job, 2 * first.sums.nodes)().moments[:, 0] for one in pair)
                yield after - before

        return np.abs(reduce(add, changes()))
