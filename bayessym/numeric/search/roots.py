"""Roots and maxima of functions that are themselves integrals. Only the last step uses all the digits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from flint import arb, arb_mat

from bayessym.algebra.balls import log2, precision, whole_limbs, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.engines import Result
from bayessym.numeric.nested.charts import Chart

System = Callable[[list[arb], float], list[arb]]  # residuals at a point, to so many digits
NEWTON_STEPS = 40
TOO_FLAT = "the search for this point does not converge: the function is too flat there, or not smooth"


def _digits(value: arb) -> float:
    return -log2(value) * math.log10(2)


def working_bits(point: Sequence[arb], scales: Sequence[arb], digits: float) -> int:
    return whole_limbs(3.4 * digits + 96 + max(0.0, *(log2(x) - log2(s) for x, s in zip(point, scales, strict=True))))


def _stages(digits: float) -> list[float]:
    """The digits of each step, planned backward so that the last needs no new slopes and is the only one in full."""
    stages = [digits + 0.3, min((digits + 4.5) / 1.5, digits)]
    while stages[-1] > 6.5:
        stages.append(stages[-1] / 2 + 2)
    return stages


def _slopes(system: System, point: list[arb], residuals: list[arb], steps: list[arb], digits: float) -> arb_mat:
    columns = []
    for j, step in enumerate(steps):
        moved = system([(x + step).mid() if i == j else x for i, x in enumerate(point)], digits)
        columns.append([((a - b) / step).mid() for a, b in zip(moved, residuals, strict=True)])
    return arb_mat(columns).transpose()


def polish(system: System, point: list[arb], scales: Sequence[arb], digits: float, known: float = 2.0) -> list[arb]:
    """Newton's method, by differences. Return a root to `digits` of its scales, from one good to `known`."""
    stages, slopes = _stages(digits), None
    sure, curvature, promised = 0.0, 1.0, None  # the digits of the slopes, and those that a step falls short by
    with precision(working_bits(point, scales, digits)):
        for _ in range(40):
            last = known + sure - curvature >= digits
            work = stages[0] if last else next((w for w in stages[1:] if w <= 2 * known + 3), stages[-1])
            if not last and known > work - 1.5:  # this stage has given all that it can
                work = min(w for w in stages if w > work or w == stages[0])
            residuals = system(point, work)
            if slopes is None or not last:
                sure = max(min(known, work / 2), 1.5)
                slopes = _slopes(system, point, residuals, [(s * arb(10) ** -sure).mid() for s in scales], work)
            try:
                steps = slopes.solve(arb_mat([[r] for r in residuals])).entries()
            except ZeroDivisionError:
                break
            if not all(step.is_finite() for step in steps):
                break
            size = min(_digits(step.mid() / scale) for step, scale in zip(steps, scales, strict=True))
            noise = min(_digits(step.rad() / scale) for step, scale in zip(steps, scales, strict=True))
            if promised is not None and size < promised[1] - 1:  # the last step left more than it had promised
                curvature = max(curvature, promised[0] - size + 0.5)
            damping = 1 if size > 0 else arb(10) ** size
            point = [(x - damping * step).mid() for x, step in zip(point, steps, strict=True)]
            sure = min(sure, size)
            known = min(max(size + sure - curvature, size), noise)
            only_noise = work == stages[0] and size + sure - curvature > noise
            if promised is not None and (known >= digits or only_noise):
                error = 2 * arb(10) ** -min(known, digits + 1)
                return [widened(x, scale * error) for x, scale in zip(point, scales, strict=True)]
            promised, known = (size + sure, noise), max(known, 1.5)
    raise OutOfReach(TOO_FLAT)


def crossing(rising: Callable[[arb], float], start: arb, step: arb) -> tuple[arb, arb]:
    """Return roughly where an increasing function passes zero, and the distance in which it rises by 1."""
    ends: list[tuple[arb, float] | None] = [None, None]
    x, previous, turns = start, None, 0
    for _ in range(400):
        with precision(working_bits([x], [step], 20)):
            value = rising(x)
            side = int(value >= 0)
            slope = None
            if previous and math.isfinite(value - previous[1]) and (value - previous[1]) * (x - previous[0]) > 0:
                slope = ((x - previous[0]) / (value - previous[1])).mid()
                if abs(value) < 0.01 and abs(previous[1]) < 1.5:
                    return (x - value * slope).mid(), slope
            turns = turns + 1 if previous and side == int(previous[1] >= 0) else 0
            ends[side], previous = (x, value), (x, value)
            guess = x - value * slope if slope is not None else None
            if abs(value) < 0.01 and turns < 3:  # a near neighbour, to measure the slope
                guess = x + (1 - 2 * side) * step / 4
            if ends[0] and ends[1]:
                low, high = ends[0][0], ends[1][0]
                step = step.min(high - low).mid()
                if guess is None or not low < guess < high or turns >= 2:
                    guess, turns = (low + high) / 2, 0
            elif guess is None or abs(guess - x) > 4 * step:
                step *= 2 if guess is None else 4
                guess = x + (1 - 2 * side) * step / 2
            if abs(guess) > 1e7:
                break
            x = guess.mid()
    raise OutOfReach("the distribution function jumps or is flat at this probability, so the search cannot close in")


@dataclass(frozen=True)
class TailEquation:
    """tail(side, x, digits) = targets[side](), where side 0 is the chance of x or less, and side 1 that of more."""

    tail: Callable[[int, arb, float], Result]
    targets: Sequence[Callable[[], Result]]
    confirming: Callable[[], AbstractContextManager[None]] = nullcontext  # entered for the values that prove a root


def quantile(equation: TailEquation, chart: Chart, start: tuple[arb, arb], digits: float, checked: float) -> Result:
    """Solve for the smaller tail, on the log scale. `start` is a first guess in the chart, and a step there.

    Newton's method can stall where the cdf is nearly flat, so a change of sign must confirm `checked` of the digits.
    If it confirms them all from proved values, the root is proved, since a cdf is monotone.
    """
    tail, targets = equation.tail, equation.targets
    with precision(128):
        side = int(targets[0]().ball > 0.5)
        goal = _score(targets[side]().ball, side)

    def x_at(u: arb, more: float) -> arb:
        with precision(whole_limbs(3.4 * more + 128 + chart.lost(float(u)) + max(0, u.bits() - 53))):
            return chart.points(u)[0].mid()

    def rough(u: arb) -> float:
        value = tail(side, x_at(u, 10), 4).ball
        return (_score(value, side) if value < 0.99 else _score(tail(1 - side, x_at(u, 10), 4).ball, 1 - side)) - goal

    def residual(point: list[arb], more: float) -> list[arb]:
        return [(tail(side, x_at(point[0], more), more).ball / targets[side]().ball).log()]

    def changes_sign(ends: Sequence[arb], known: float) -> bool | None:
        """None unless the tail crosses its target between two points. Otherwise, whether that is proved."""
        for more in (max(known, 0) + 1, max(known, 0) + 3, 2 * max(known, 0) + 10):
            with equation.confirming():
                low, high, target = (*(tail(side, end, more) for end in ends), targets[side]())
            if (low.ball - target.ball) * (high.ball - target.ball) < 0:
                return low.proved and high.proved and target.proved
        return None

    u, scale = crossing(rough, *start)
    with precision(working_bits([u], [scale], digits) + whole_limbs(chart.lost(float(u)))):
        scale = (scale / max(1.0, abs(goal))).mid()
        x, slope = chart.points(u)
        spare = min(max(_digits(slope * scale / x) if not x.contains(0) else 0.0, -12.0), digits / 2)
        (u,) = polish(residual, [u], [scale], digits - spare)
        around = widened(u, scale * arb(10) ** -checked) if checked < digits else u
        known = _digits(around.rad() / scale)
        ends = [x_at(end, 2 * max(known, 0) + 10) for end in (around.lower(), around.upper())]
        if (proved := changes_sign(ends, known)) is None:
            raise OutOfReach(TOO_FLAT)
        if around is u:
            return Result(ends[0].union(ends[1]), proved)
        return Result(chart.points(u.lower())[0].union(chart.points(u.upper())[0]), False)


def _score(tail: arb, side: int) -> float:
    """About the normal score of a tail area, which is nearly linear in x for most distributions."""
    if not tail.mid() > 0:
        return math.inf if side else -math.inf
    depth = -float((2 * tail.mid()).log())
    if depth < 0:
        return _score(1 - tail, 1 - side)
    return (1 if side else -1) * (math.sqrt(2 * depth + 1.57) - math.sqrt(1.57))


def _derivatives(height: Callable[[list[arb]], arb], point: list[arb], steps: list[arb]) -> tuple[arb_mat, arb_mat]:
    """Return the slope, and minus the matrix of second derivatives, by central differences."""

    def at(*moves: tuple[int, int]) -> arb:
        moved = list(point)
        for j, direction in moves:
            moved[j] = (moved[j] + direction * steps[j]).mid()
        return height(moved)

    n = len(point)
    slope = arb_mat([[(at((j, 1)) - at((j, -1))) / (2 * steps[j])] for j in range(n)])
    bend = arb_mat(n, n)
    for i, j in itertools.combinations_with_replacement(range(n), 2):
        corners = sum(a * b * at((i, a), (j, b)) for a in (1, -1) for b in (1, -1))
        bend[i, j] = bend[j, i] = (-corners / (4 * steps[i] * steps[j])).mid()
    return slope, bend


def ascend(
    height: Callable[[list[arb], float], arb], point: list[arb], widths: Sequence[float], digits: float
) -> list[arb]:
    """Newton's method, from beside a maximum of a log density that is known to be smooth and strict.

    Differences are taken over 10^-(digits + 20) of each width, so their error is about the square of that.
    """
    scales = [
        arb(min(width, abs(float(x))) if abs(x) > 1e-6 * width else width)
        for x, width in zip(point, widths, strict=True)
    ]
    bits = working_bits(point, scales, 4 * digits + 90)

    def at(xs: list[arb]) -> arb:
        return height(xs, bits / 3.4).mid()

    with precision(bits):
        steps = [(scale * arb(10) ** -(digits + 20)).mid() for scale in scales]
        for _ in range(NEWTON_STEPS):
            slope, bend = _derivatives(at, point, steps)
            moves = bend.solve(slope, nonstop=True).entries()
            if not all(move.is_finite() for move in moves):
                break
            point = [(x + move).mid() for x, move in zip(point, moves, strict=True)]
            if all(abs(move) < 1e10 * step for move, step in zip(moves, steps, strict=True)):
                return [widened(x, 2e10 * step) for x, step in zip(point, steps, strict=True)]
    raise OutOfReach(f"Newton's method does not reach the top of this maximum within the limit of {NEWTON_STEPS} steps")
