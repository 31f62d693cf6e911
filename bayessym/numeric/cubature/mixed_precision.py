"""Lattice rules for more digits than doubles have. The heaviest nodes are summed in balls, and the rest in doubles.

At 30 digits one axis often needs several times the nodes of another. So the step of each is found first, by rules that
are coarse along all the others. That bears on speed alone: the error is still the difference of two whole rules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayessym.algebra.balls import precision
from bayessym.errors import OutOfReach
from bayessym.numeric.cubature.heavy_nodes import Heart, groups
from bayessym.numeric.cubature.integrands import Array
from bayessym.numeric.cubature.lattice import Lattice
from bayessym.numeric.cubature.refinement import BITS, Cubature, Ladder, Rung
from bayessym.numeric.parallel import mapped

# These bear on speed, and on when nested rules are used in place of these.
HEART_MARGIN = 30.0  # by which rounding outside a rule's heart is to be less than the mass beyond its depth
LEAST_ERROR = 1e-45
NODES_A_DIGIT = 12  # along each axis, that nested rules are worth
COARSE_STEP, FIRST_STEP, LEAST_STEP = 2.5, 0.6, 0.02  # in z: of the other axes, and of the one that is being tuned
REFINING = (1.1, 1.6)  # the least and the most by which that step shrinks at a time
APART = 1.02  # by which the second whole rule is finer than the first
SPARE = 16.0  # the error of each axis, and the tail, are to be so many times less than is allowed. A miss is dear


class PreciseCubature(Cubature):
    flooding = 0.2

    @property
    def floor(self) -> float:
        return self.doubt + LEAST_ERROR

    def _most_work(self, digits: float) -> float:
        cost = max(ladder.part.space.integrands.cost for ladder in self.ladders)
        return float(cost * (NODES_A_DIGIT * digits) ** self.ladders[0].dimension)

    def _heart(self, depth: float) -> float:
        return depth + math.log(HEART_MARGIN * self.noise) if self.noise else -math.inf

    def _lattice(self, ladder: Ladder, fineness: float) -> Lattice:
        return Lattice.random(ladder.dimension, 1 / fineness, ladder.random).aligned()

    def _summed(self, ladder: Ladder, lattice: Lattice, depth: float, nodes: float, cosets: Sequence[int]) -> Rung:
        rung = super()._summed(ladder, lattice, depth, nodes, cosets)
        keys, balls = np.concatenate(rung.sums.heart), rung.balls
        jobs = [
            Heart(ladder.part, lattice, depth, self.parameters, self.log_sizes, some) for some in groups(lattice, keys)
        ]
        work = (1 - self.flooding) * rung.sums.nodes * ladder.part.space.integrands.cost
        for more in mapped(self.executor, jobs):
            self.work += work / len(jobs)
            with precision(BITS):
                balls = balls + more
        if not all(ball.rad() < math.exp(-depth) for ball in balls[:, 0]):
            raise OutOfReach("the integrand cannot be evaluated over part of its range")
        return replace(rung, sums=replace(rung.sums, heart=[]), balls=balls)

    def _climb(self, ladder: Ladder, error: float, rule: tuple[float, float] | None = None) -> None:
        """Rounding may be larger far out, so it is measured anew among the nodes that were left to doubles."""
        super()._climb(ladder, error, rule)
        if ladder.rungs[-1].heart > 0:
            self.rounding, self.own_rounding = self._rounding()

    def _reshaped(self, ladder: Ladder, error: float) -> bool:
        """Tune the step of each axis, and go straight to two rules that should be within an error."""
        if ladder.aspect is not None or error > self.noise:
            return False
        d, depth = ladder.dimension, ladder.depth_for(error / SPARE)
        steps = np.array([self._step(ladder, j, depth, error / SPARE) for j in range(d)])
        fineness, ladder.aspect = 1 / (2 * steps.max()), steps.max() / steps  # the cosets halve the step
        left = 2 * ladder.nodes(fineness, depth) * ladder.part.space.integrands.cost
        if self.work + left > self._most_work(-math.log10(error)):
            raise OutOfReach("nested rules are expected to be quicker")
        self.progress.restart()
        self._expect(self.work, left)
        self._climb(ladder, error, (fineness, depth))
        self._climb(ladder, error, (fineness * APART, depth))
        return True

    def _step(self, ladder: Ladder, axis: int, depth: float, error: float) -> float:
        """Return the step along an axis at which its error is small enough. The others keep their nodes throughout."""
        first = self._lattice(ladder, 1 / COARSE_STEP)
        is_tuned: Array = np.arange(ladder.dimension) == axis

        def rule(step: float) -> Rung:
            aspect = np.where(is_tuned, COARSE_STEP / step, 1.0)
            nodes = ladder.nodes(1 / COARSE_STEP, depth) * aspect.prod()
            return self._summed(ladder, first.finer_by(aspect), depth, nodes, [0])

        known, known_error = 0.0, 1.0  # a fineness and its error
        step, last, shrinking = FIRST_STEP, rule(FIRST_STEP), REFINING[1]
        while step > LEAST_STEP:
            finer = rule(step / shrinking)
            found = max(first.cosets * float(np.linalg.norm(finer.differences_from(last), axis=0).max()), LEAST_ERROR)
            rate = max(math.log(known_error / found) / (1 / step - known), -math.log(found) * step / 3, 0.1)
            needed = 1 / step + math.log(found / error) / rate
            if found < error or needed < REFINING[0] / step:
                return 1 / max(needed, known, 0.9 / step)
            known, known_error, step, last = 1 / step, found, step / shrinking, finer
            shrinking = float(np.clip(needed * step, *REFINING))
        raise OutOfReach("the integrand is too rough for a lattice")
