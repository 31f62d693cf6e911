"""Cutting one slice at its edges, into segments on which the integrand is smooth apart from known kinks."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cache, cmp_to_key, partial

import numpy as np
from flint import arb, ctx

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.charts import Chart, End
from bayessym.numeric.nested.frames import UNFOUND, Frame, Run, Undefined
from bayessym.numeric.nested.landmarks import KINK, SINGULAR, Break
from bayessym.numeric.nested.plan import Level

FEW_BOXES, MOST_BOXES = 2000, 100_000
NEAR, FAR = 80.0, 10_000.0  # along a chart, zeros are isolated as far as NEAR, and one change of sign as far as FAR
Window = Callable[[Chart], tuple[float, float] | None]  # the range of a chart that holds its mass


def _entry(frame: Frame, tape: Tape, output: int, row: int | None) -> arb:
    value = frame.registers(tape)[tape.outputs[output]]
    return value if row is None else value[row, 0]


def order(a: End, b: End) -> int:
    """Compare two ends. Those that agree to sixteen times the precision are one."""
    x, y = a(), b()
    for bits in (4 * ctx.prec, 16 * ctx.prec):
        if x < y or x > y or x == y:
            break
        with precision(bits):
            x, y = a(), b()
    return -1 if x < y else 1 if x > y else 0


def cuts(level: Level, frame: Frame, run: Run, window: Window) -> tuple[list[End | None], list[End]]:
    """Return the ends of the segments, in order and with None for infinity, and the kinks, in order."""
    assert level.edges is not None
    exprs = level.formulas.edges if level.formulas else [None] * len(level.edges.outputs)
    lower, upper = (
        End(partial(_entry, frame, level.edges, j, None), False, exprs[j]) if level.bounded[j] else None for j in (0, 1)
    )
    if lower and upper and order(lower, upper) >= 0:
        return ([lower, upper] if level.discrete and order(lower, upper) == 0 else []), []
    found: list[tuple[End, Break]] = []
    for j, (value, kind) in enumerate(zip(frame.constants(level.edges)[2:], level.kinds, strict=True), 2):
        for row in range(len(value)) if isinstance(value, np.ndarray) else [None]:
            end = End(partial(_entry, frame, level.edges, j, row), kind == SINGULAR, exprs[j] if row is None else None)
            if end().is_finite():
                found.append((end, kind))
    ends, kinks = _arranged(found, lower, upper, level.discrete)
    if not level.unsolved:
        return ends, kinks
    for (j, (tape, kind)), pair in itertools.product(enumerate(level.unsolved), itertools.pairwise(ends)):
        function, chart, brackets = partial(frame.at, tape), Chart(*pair), None
        if kind != SINGULAR:
            brackets = _isolate(function, chart, window, run if kind != KINK else Run())
        elif (level.index, j) not in run.sampled:
            boxes = _boxes(function, chart, -NEAR, NEAR, FEW_BOXES if level.index == run.root else 300)
            brackets = None if boxes is None else _crossed(function, boxes)
        if brackets is None:  # balls overestimate it too much; a pole that is missed stops the rules from agreeing
            run.sampled.add((level.index, j))
            run.doubt = run.doubt or UNFOUND
            brackets = sampled(function, chart)
        found += [(End(partial(narrowed, function, *bracket), kind == SINGULAR), kind) for bracket in brackets]
    return _arranged(found, lower, upper, level.discrete)


def is_open(level: Level, frame: Frame, chart: Chart) -> bool:
    """Whether the events hold on a segment. They hold on all of it or on none."""
    if level.gate is None:
        return True
    least = max(ctx.prec, whole_limbs(64 + chart.lost(0.0)))  # enough to tell the point from the ends
    for bits in (least, 8 * least):
        with precision(bits):
            (gate,) = frame.at(level.gate, chart.points(arb(0.3183))[0].mid())
        if not gate.is_nan():
            return not gate.is_zero()
    raise Undefined(0)


def _arranged(
    found: list[tuple[End, Break]], lower: End | None, upper: End | None, discrete: bool
) -> tuple[list[End | None], list[End]]:
    """Sort the breaks that lie inside the range, and merge those that coincide."""
    ends: list[End | None] = [lower]
    kinks = []
    place = cmp_to_key(order)
    for end, kind in sorted(found, key=lambda pair: place(pair[0])):
        last = ends[-1]
        above, below = order(end, last) if last else 1, order(end, upper) if upper else -1
        if last and above == 0:
            last.singular |= end.singular
        elif upper and below == 0:
            upper.singular |= end.singular
        elif above > 0 > below and kind == KINK and not discrete:
            kinks.append(end)
        elif above > 0 > below:
            ends.append(end)
    return [*ends, upper], kinks


def _isolate(function: Callable[[arb], list[arb]], chart: Chart, window: Window, run: Run) -> list[tuple[arb, arb]]:
    """Find the zeros of a function that has no inverse, by discarding every box on which its ball excludes zero."""
    boxes = _boxes(function, chart, -NEAR, NEAR, FEW_BOXES)
    if boxes is not None:
        boxes += [box for ends in ((-FAR, -NEAR), (NEAR, FAR)) if (box := _bisected(function, chart, *ends))]
    else:  # it may cross zero without end, so look only where there is any mass
        span, run.doubt = window(chart), UNFOUND
        boxes = _boxes(function, chart, *span, MOST_BOXES) if span else []
    if boxes is None:
        raise OutOfReach("the edges of an event, or the kinks of a function, are too many or too close to be found")
    brackets = _crossed(function, boxes)
    if len(brackets) < len(boxes):  # an event may lie wholly inside a box
        run.doubt = UNFOUND
    return brackets


def _bisected(function: Callable[[arb], list[arb]], chart: Chart, low: float, high: float) -> tuple[arb, arb] | None:
    """Return a short bracket around one change of sign, if the signs at two positions differ."""

    def x(u: float) -> arb:
        return chart.points(arb(u))[0].mid()

    (first,) = function(x(low))
    if not first * function(x(high))[0] < 0:
        return None
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if first * function(x(middle))[0] > 0 else (low, middle)
    return x(low), x(high)


def _crossed(function: Callable[[arb], list[arb]], boxes: list[tuple[arb, arb]]) -> list[tuple[arb, arb]]:
    return [(low, high) for low, high in boxes if function(low)[0] * function(high)[0] < 0]


def sampled(function: Callable[[arb], list[arb]], chart: Chart) -> list[tuple[arb, arb]]:
    """Return the changes of sign that a few points along a chart show."""
    xs = [chart.points(arb(u))[0].mid() for u in np.sinh(np.linspace(-2.9, 3.1, 16))]
    points = [(x, function(x)[0]) for x in xs]
    return [(low, high) for (low, a), (high, b) in itertools.pairwise(points) if a * b < 0]


def _boxes(
    function: Callable[[arb], list[arb]], chart: Chart, start: float, stop: float, most: int
) -> list[tuple[arb, arb]] | None:
    """Return the narrow boxes on which a function may vanish, or None if that takes over `most` boxes."""

    @cache
    def x(u: float) -> arb:
        return chart.points(arb(u))[0].mid()

    found: list[list[float]] = []
    waiting = [(start - 0.0123, stop + 0.0456)]
    for _ in range(most):
        if not waiting:
            return [(x(low), x(high)) for low, high in found]
        low, high = waiting.pop()
        (value,) = function(x(low).union(x(high)))
        if value > 0 or value < 0:
            continue
        if value.is_nan() and high - low < 0.5 and all(function(x(u))[0].is_nan() for u in (low, high)):
            continue  # it is undefined here
        if high - low > 1e-9:
            waiting += [((low + high) / 2, high), (low, (low + high) / 2)]
        elif found and low - found[-1][1] < 2e-9:
            found[-1][1] = high
        else:
            found.append([low, high])
    return None


def narrowed(function: Callable[[arb], list[arb]], low: arb, high: arb) -> arb:
    """Close a bracket to the precision in force, by false position with a halving at every third step."""
    bits = ctx.prec
    with precision(bits + 64):
        below, above = function(low)[0], function(high)[0]
        for step in range(3 * bits):
            tiny = (abs(low) + abs(high)) * arb(2) ** -bits
            if high - low < 4 * tiny:
                break
            guess = (low * above - high * below) / (above - below) if step % 3 < 2 else (low + high) / 2
            guess = guess.mid() if low < guess.mid() < high else ((low + high) / 2).mid()
            for point in ((guess - tiny).mid(), (guess + tiny).mid()):
                (value,) = function(point)
                if low < point < high and value * below > 0:
                    low, below = point, value
                elif low < point < high and value * above > 0:
                    high, above = point, value
        return low.union(high)
