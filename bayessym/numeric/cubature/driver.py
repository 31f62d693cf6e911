"""From integrals as expressions to balls, by way of cells, parts and ladders."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from flint import arb
from sympy import Expr, S, Symbol

from bayessym.algebra.balls import ZERO, precision, widened
from bayessym.algebra.symbols import Unknown
from bayessym.algebra.tape import Tape, evaluate
from bayessym.errors import OutOfReach
from bayessym.numeric.budget import Progress, TooManyDigits
from bayessym.numeric.cubature.deviations import Correlated
from bayessym.numeric.cubature.hidden_mass import unmet
from bayessym.numeric.cubature.integrands import Array, integrands_of
from bayessym.numeric.cubature.mixed_precision import PreciseCubature
from bayessym.numeric.cubature.parts import Layout, Part, layout
from bayessym.numeric.cubature.refinement import BITS, Cubature
from bayessym.numeric.cubature.regions import Cell, cells
from bayessym.numeric.engines import Result
from bayessym.numeric.nested.frames import Suspected

MOST_PARTS = 256
NEAR, FAR = 2.0**15, 2.0**30  # the distances, in the mode's own widths, at which the tails must be falling
POLES = (1.0, 3.0, 10.0, 100.0, 1e3, 1e4)  # the distances at which the signs of divisors are compared
NARROWEST = 0.01  # a term of a mixture, in the widths of a mode, that nodes are sure to meet. It bears on truth
RAYS = 40  # in random directions, beside those along the axes
SPARE_IN_BALLS = 0.5  # digits, which nested rules too give beyond those that are asked
VISIBLE = 3.0  # a constant is moved by enough for the error that is allowed to show as this many digits


class Singular(OutOfReach):
    """One of the integrands, the `culprit`, is not smooth enough for a lattice."""

    def __init__(self, message: str, culprit: int | None) -> None:
        super().__init__(message)
        self.args, self.culprit = (message, culprit), culprit


class LatticeRules:
    """Some integrals over the same variables. What was summed for the last parameters is kept, and built upon."""

    in_balls = False

    def __init__(
        self,
        integrands: Sequence[Expr],
        over: Sequence[Unknown],
        parameters: Sequence[Symbol],
        executor: Executor | None,
        progress: Progress,
    ) -> None:
        self.cells, self.parameters = cells(integrands, over), parameters
        self.count, self.executor, self.progress = len(integrands), executor, progress
        self._inside: list[Cell] = []
        self._layouts: dict[int, Layout] = {}  # the last that was made for each term of those cells
        self._last: tuple[list[arb], list[int], Cubature | None] | None = None

    @np.errstate(all="ignore")
    def integrate(self, values: Sequence[arb], digits: float) -> list[Result]:
        """Return the integrals, each good to `digits` of the integral of its absolute value."""
        middles = [value.mid() for value in values]
        if self._last is None or self._last[0] != middles:
            self._last = middles, *self._started(values)
        _, live, cubature = self._last
        results = [Result(ZERO, False)] * self.count
        if cubature is None:
            return results
        try:
            cubature.refine(digits + SPARE_IN_BALLS * self.in_balls)
        except TooManyDigits as refusal:
            refusal.culprit = None if refusal.culprit is None else live[refusal.culprit]
            raise
        estimate, source = cubature.estimate, object()
        own = estimate.own + _inherited(cubature, values, digits)
        with precision(BITS):
            for j, k in enumerate(live):
                unit = arb(estimate.log_sizes[j]).exp()
                centre = widened(unit * estimate.values[j], unit * own[j])
                moves = [(unit * move).mid() for move in estimate.deviations[:, j]]
                ball = widened(centre, unit * float(np.linalg.norm(estimate.deviations[:, j])))
                if self.in_balls:  # it stands in for nested rules, which report no less error than was aimed at
                    results[k] = Result(widened(ball, unit * 10.0**-digits / 8), False)
                else:
                    results[k] = Correlated(ball, False, source, centre, moves, cubature.digits)
        return results

    def _started(self, values: Sequence[arb]) -> tuple[list[int], Cubature | None]:
        """Return the integrands that are not zero throughout, and their first sums."""
        truths = [evaluate(Tape([cell.guard], self.parameters), 30, [x.mid() for x in values]) for cell in self.cells]
        if not all(truth.is_exact() for truth in truths):
            raise OutOfReach("two edges of the domain cannot be told apart")
        inside = [cell for cell, truth in zip(self.cells, truths, strict=True) if not truth.is_zero()]
        live = [k for k in range(self.count) if any(cell.integrands[k] is not S.Zero for cell in inside)]
        numbers, layouts = [float(value) for value in values], list[Layout]()
        terms = [(cell, term) for cell in inside for term in integrands_of(cell, live, self.parameters, numbers)]
        terms = [(cell, replace(term, in_balls=self.in_balls)) for cell, term in terms]
        earlier = self._layouts if inside == self._inside else {}
        self._inside, self._layouts = inside, earlier
        for j, (cell, term) in enumerate(terms):
            if j not in earlier or (found := earlier[j].shifted(numbers)) is None:
                found = earlier[j] = layout(term)
            layouts.append(found)
            if max(len(terms), sum(len(one.parts) for one in layouts)) > MOST_PARTS:
                raise OutOfReach(f"the integrand has more than {MOST_PARTS} cells and modes")
            _require_no_spikes(found)
            _require_convergence(max(found.parts, key=lambda part: part.log_mass), live)
            if (probe := unmet(found)) is not None:
                self._set_apart(cell, None if probe.owner is None else live[probe.owner])
                return self._started(values)
        middles = [value.mid() for value in values]
        method = PreciseCubature if self.in_balls else Cubature
        return live, method(layouts, middles, self.executor, self.progress) if layouts else None

    def _set_apart(self, cell: Cell, k: int | None) -> None:
        """Give an integrand with a hump of its own a cell to itself. There it is the weight, whose terms are split."""
        held = [j for j, f in enumerate(cell.integrands) if f is not S.Zero]
        if k is None or len(held) == 1:
            culprit = held[0] if len(held) == 1 else None
            raise Singular("the integrand has a hump that is too narrow or too far out for its nodes", culprit)
        at = self.cells.index(cell)
        self.cells[at : at + 1] = [
            replace(cell, integrands=tuple(f if (j == k) == side else S.Zero for j, f in enumerate(cell.integrands)))
            for side in (False, True)
        ]


class LatticeRulesInBalls(LatticeRules):
    """Rules that sum their heaviest nodes in balls, with the variables nested in the order of `over`."""

    in_balls = True


def _inherited(cubature: Cubature, values: Sequence[arb], digits: float) -> float | Array:
    """Estimate the error that comes from constants that are themselves integrals, by moving each in turn."""
    gain, middles = 10.0 ** max(digits - VISIBLE, 0), np.array([float(value) for value in values])
    steps = np.diag([float(value.rad()) * gain for value in values])
    return sum(2 * cubature.moved((middles + step).tolist()) / gain for step in steps if step.any())


def _require_no_spikes(found: Layout) -> None:
    """A mixture's term makes a ridge for each row. Neither a climb nor a node would meet a very narrow one."""
    d, step = len(found.parts[0].own.at), 0.1
    z = step * np.hstack([np.zeros((d, 1)), np.eye(d), -np.eye(d)])
    if any(part.space.integrands.sharpness(part.variables(z)) > (step / NARROWEST) ** 2 for part in found.parts):
        raise OutOfReach("a term of the likelihood is so narrow that its ridges may be missed")


def _require_convergence(part: Part, live: Sequence[int]) -> None:
    """Refuse an integrand that may diverge: at a pole, or since its mass does not fall far out along some ray."""
    integrands, d = part.space.integrands, len(part.own.at)
    centre, *around = part.variables(np.hstack([np.zeros((d, 1)), np.eye(d)])).T
    widths, is_free = np.linalg.norm(np.array(around) - centre, axis=0), np.equal(integrands.kinds, 0)
    rays = np.vstack([np.eye(d), -np.eye(d), np.random.default_rng(0).normal(size=(RAYS, d))])

    def points(t: float) -> Array:
        return (centre + rays * np.where(is_free, t * widths, math.log(t))).T

    def heights(t: float) -> Array:
        values = integrands(points(t))
        return values.log_weight + values.logs + math.log(t) * ((rays != 0) @ is_free.astype(float))

    near, far = heights(NEAR), heights(FAR)
    is_rising = (np.isfinite(far) & np.isfinite(near) & (far > near - 0.1)).any(axis=1)
    if is_rising.any():
        raise Suspected(live[int(is_rising.argmax())])
    if (singular := integrands.with_pole(np.hstack([points(t) for t in POLES]))) is not None:
        raise Singular("the integrand is singular inside its domain", live[singular])
