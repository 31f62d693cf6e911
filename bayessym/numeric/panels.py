"""Summing a located stretch. Every panel is summed by two rules on unrelated nodes, and their difference is its error.

A bell gets the trapezoid rule, which converges geometrically on it. Anything else, and a bell on which that fails, gets
Gauss-Legendre panels that are halved until they agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb, ctx

from bayessym.algebra.balls import ZERO, log2, precision, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.charts import UNIT, Chart, End, as_ball, exp, from_ball, position
from bayessym.numeric.profile import Mark

MOST_PANELS = 20_000
UNCHECKED = 5
LN2 = math.log(2)


@lru_cache(maxsize=256)
def _legendre(n: int, bits: int) -> tuple[Any, Any]:
    with precision(bits):
        half = [arb.legendre_p_root(n, k, weight=True) for k in range((n + 1) // 2)]
        pairs = [(-x, w) for x, w in half[: n // 2]] + half[::-1]
    return np.array([x for x, _ in pairs], dtype=object), np.array([w for _, w in pairs], dtype=object)


@lru_cache(maxsize=32)
def _counting(n: int) -> Any:
    return np.array([arb(j + 0.5) for j in range(n)], dtype=object)


@dataclass
class Panel:
    """A stretch of a chart, and the family of rules for it: even, gauss, or direct, which is Gauss-Legendre in x itself."""

    chart: Chart
    rule: str
    start: int
    stop: int
    guess: float  # how many nodes it should take at a depth of 80
    ends: tuple[End | None, End | None] = (None, None)  # where the panel starts or stops exactly at a value of x
    bell: Mark | None = None
    stretch: float = 0.0  # if set, u = bell.at + stretch sinh t
    marks: Sequence[Mark] = ()
    phase: float = 0.0  # shifts even nodes, in steps

    def size(self, n: float) -> int:
        """Round up to an even number, and for Gauss-Legendre to one of few, so that few tables are needed."""
        step = 2 if self.rule == "even" else 2 << max(0, int(n).bit_length() - 6)
        return step * math.ceil(n / step)

    def expected(self, depth: float) -> float:
        """A Gaussian needs nodes in proportion to the root of the depth, and a nearby pole to the depth itself."""
        return self.guess * ((depth + 3) / 83) ** (1.0 if self.rule == "gauss" else 0.8 if self.stretch else 0.55) + 2

    def span(self) -> tuple[float, float]:
        assert self.bell is not None
        ends = ((end - self.bell.at) / UNIT for end in (self.start, self.stop))
        low, high = (math.asinh(end / self.stretch) if self.stretch else end for end in ends)
        return low, high

    def coordinates(self, n: int, which: Any = slice(None)) -> tuple[Any, Any]:
        """Return the nodes and the weights in u, or for a direct rule in x."""
        if self.rule == "even":
            assert self.bell is not None
            low, high = self.span()
            step = arb((high - low) / (n - 1))
            t = (arb(low) - step * ((n // 2 * 0.618034 + n / 2 + self.phase) % 1)) + step * _counting(
                1 << n.bit_length()
            )[:n][which]
            if not self.stretch:
                return as_ball(self.bell.at) + t, step
            rise = exp(t)
            fall, rise = arb(self.stretch / 2) / rise, arb(self.stretch / 2) * rise
            return as_ball(self.bell.at) + (rise - fall), step * (rise + fall)
        low, high = (self._limit(end, u) for end, u in zip(self.ends, (self.start, self.stop), strict=True))
        nodes, weights = _legendre(n, ctx.prec)
        half = (high - low) / 2
        return (low + half) + half * nodes[which], half * weights[which]

    def _limit(self, end: End | None, u: int) -> arb:
        if self.rule == "direct":
            return end() if end else self.chart.points(as_ball(u))[0]
        inside = self.chart.inverse(end()) if end else None
        return as_ball(u) if inside is None else inside

    def nodes(self, n: int, which: Any = slice(None)) -> tuple[Any, Any]:
        """Return the nodes and the weights in x."""
        at, weights = self.coordinates(n, which)
        if self.rule == "direct":
            return at, weights
        xs, slopes = self.chart.points(at)
        return xs, weights * slopes


def bell_panel(chart: Chart, start: int, stop: int, marks: Sequence[Mark], may_be_direct: bool) -> Panel | None:
    """Return one panel for a whole window, unless it holds something too narrow for that."""
    main = marks[0]
    if may_be_direct and (direct := _direct(chart, start, stop, marks)):
        return direct
    reach = max(main.at - start, stop - main.at) / UNIT / main.width
    stretch = 0.0 if reach < 18 else main.width * min(max(140 / reach, 2.0), 6.0)
    panel = Panel(chart, "even", start, stop, 0.0, bell=main, stretch=stretch, marks=marks)
    low, high = panel.span()
    # A bump of width w needs about 13 nodes to each w at 30 digits if it has a pole beside it, and 2 if it is Gaussian.
    pace = [mark.width / math.hypot(stretch, (mark.at - main.at) / UNIT) if stretch else mark.width for mark in marks]
    if min(pace) < 0.2 * pace[0]:
        return None
    panel.guess = (high - low) / min(pace[0], 3 * min(pace)) * (3.6 if stretch else 2.3)
    if stretch or not chart.is_line:  # in a logarithm, a density is seldom analytic farther than π/4 from the axis
        panel.guess = max(panel.guess, (high - low) * (18 if stretch or not (chart.lower and chart.upper) else 9))
    return panel


def _direct(chart: Chart, start: int, stop: int, marks: Sequence[Mark]) -> Panel | None:
    """Where the mass runs up against a smooth end, a logarithmic chart only makes work."""
    if chart.is_line or stop - start > position(2000):
        return None
    (low, _), (high, _) = (chart.points(as_ball(u)) for u in (start, stop))
    width, ends = high - low, [None, None]  # type: tuple[arb, list[End | None]]
    for side, (end, x) in enumerate(((chart.lower, low), (chart.upper, high))):
        if end and abs(x - end()) < 0.05 * width:
            if end.singular and abs(x - end()) < 0.004 * width:
                return None
            ends[side] = None if end.singular else end
    scales = [float(chart.points(as_ball(mark.at))[1] / width) * mark.width for mark in marks]
    if ends == [None, None] or not min(scales) > 0.004:
        return None
    share = min(max(float((chart.points(as_ball(marks[0].at))[0] - low) / width), 0.08), 0.92)
    guess = 14 + 7 * math.sqrt(share * (1 - share)) / scales[0]  # the nodes crowd toward the ends
    return Panel(chart, "direct", start, stop, guess, (ends[0], ends[1]), marks=marks)


def graded(chart: Chart, start: int, stop: int, marks: Sequence[Mark], kinks: Sequence[End] = ()) -> Iterator[Panel]:
    """Cut a window at its kinks, and into panels that grow with the distance from each narrow thing."""
    cuts: list[tuple[int, End | None]] = [(start, None), (stop, None)]
    for kink in kinks:
        u = chart.inverse(kink())
        if u is not None and start < from_ball(u) < stop:
            cuts.append((from_ball(u), kink))
    cuts.sort(key=lambda cut: cut[0])
    waiting = [(*a, *b, list(marks)) for a, b in zip(cuts, cuts[1:], strict=False)][::-1]
    while waiting:
        low, low_end, high, high_end, near = waiting.pop()
        length = (high - low) / UNIT

        def room(mark: Mark, low: int = low, high: int = high) -> float:
            return 12 * mark.width + 4 * max(low - mark.at, mark.at - high, 0) / UNIT

        worst = min(near, key=room)
        if length <= room(worst):
            guess = 80 / max(2 * math.asinh(0.7 * room(worst) / max(length, 1e-300)), 1.8)
            yield Panel(chart, "gauss", low, high, guess, (low_end, high_end))
            continue
        near = [mark for mark in near if room(mark) < length]
        if low + position(5 * worst.width) < worst.at < high - position(5 * worst.width):
            cut = worst.at
        elif worst.at - low < high - worst.at:
            cut = low + position(min(0.9 * room(worst), length / 2))
        else:
            cut = high - position(min(0.9 * room(worst), length / 2))
        waiting += [(cut, None, high, high_end, near), (low, low_end, cut, None, near)]


def _halves(panel: Panel) -> list[Panel]:
    if panel.rule != "gauss":
        return list(graded(panel.chart, panel.start, panel.stop, [replace(m, width=m.width / 2) for m in panel.marks]))
    middle = (panel.start + panel.stop) // 2
    return [
        replace(panel, stop=middle, ends=(panel.ends[0], None), guess=0.8 * panel.guess),
        replace(panel, start=middle, ends=(None, panel.ends[1]), guess=0.8 * panel.guess),
    ]


@dataclass
class Pace:
    """How many nodes the last panel of a kind needed, as a multiple of the first guess."""

    factor: float = 1.0
    expected: float = 0.0  # the guess when two rules were last compared
    unchecked: int = 0  # panels summed by one rule since then


@dataclass
class Summing:
    """`needs` says how deep a panel must be summed, and `rule` sums it with so many nodes at some attempt.

    With `parity` set, an outer integral is comparing two whole passes, whose inner rules differ by that parity. Most
    slices can then make do with one rule, since its error will show in that comparison.
    """

    needs: Callable[[Panel], float]
    rule: Callable[[Panel, int, Sequence[arb], int], Sequence[arb]]
    paces: dict[str, Pace]
    parity: int | None = None

    def converge(self, panels: Sequence[Panel], tolerances: Sequence[arb]) -> list[arb]:
        """Return the sums over some panels, each within its tolerance or with a radius that says otherwise."""
        totals = [ZERO] * len(tolerances)
        waiting = [(panel, 1 / len(panels), 0) for panel in panels][::-1]
        for _ in range(MOST_PANELS + len(panels)):
            if not waiting:
                return totals
            panel, share, halvings = waiting.pop()
            depth = max(self.needs(panel) - math.log(share), 3.0)
            sums = self._compare(panel, depth, [tolerance * share for tolerance in tolerances], halvings)
            if sums is None:
                parts = _halves(panel)
                # Near a point that is not smooth the halving goes on and on, so the shares must not shrink as fast.
                waiting += [(part, max(share / len(parts), 0.01 / len(panels)), halvings + 1) for part in parts[::-1]]
            else:
                totals = [total + value for total, value in zip(totals, sums, strict=True)]
        raise OutOfReach("the quadrature does not converge: the integrand oscillates, or has a hidden singular point")

    def _compare(self, panel: Panel, depth: float, allowed: list[arb], halvings: int) -> list[arb] | None:
        expected = panel.expected(depth)
        pace = self.paces.setdefault(panel.rule, Pace()) if panel.rule != "gauss" else Pace()
        if self.parity is not None and pace.unchecked < UNCHECKED and 0.85 < pace.expected / expected < 1.18:
            pace.unchecked += 1
            sums = self.rule(panel, panel.size(1.04 * expected * pace.factor + 1) + self.parity, allowed, 0)
            return [widened(value, error) for value, error in zip(sums, allowed, strict=True)]
        most = max(2 * depth + 40, 2 * expected) * {"even": 4, "direct": 1.5, "gauss": 0.7}[panel.rule]
        n = panel.size(expected * pace.factor)
        best, best_n = self.rule(panel, n, allowed, 3 * halvings), n
        for attempt in range(1, 8):
            interleaved = attempt == 1 and panel.rule == "even"  # the nodes halfway between, which double the rule
            n = n if interleaved else panel.size(1.04 * n + 1 if attempt == 1 else n) + attempt % 2
            new = self.rule(replace(panel, phase=0.5) if interleaved else panel, n, allowed, attempt + 3 * halvings)
            errors = [abs(a.mid() - b.mid()) for a, b in zip(new, best, strict=True)]
            # Where rounding is the larger error, more nodes cannot help, and the radius tells the caller.
            short = LN2 * max(
                log2(error) - log2(limit + a.rad() + b.rad()) if not error.is_zero() else -depth
                for error, limit, a, b in zip(errors, allowed, new, best, strict=True)
            )
            fewer = min(n, best_n)
            if interleaved:
                best, best_n = [(a + b) / 2 for a, b in zip(new, best, strict=True)], 2 * n
            elif n > best_n:
                best, best_n = new, n
            if short <= 0:
                pace.factor = fewer / expected * (1.0 if short > -4 else 0.97 if short > -8 else 0.93)
                pace.expected, pace.unchecked = expected if attempt <= 2 else 0.0, 0
                return [widened(value, 2 * error) for value, error in zip(best, errors, strict=True)]
            enough = fewer * (depth + 3) / max(depth - short, depth / 4) * (1 + 0.05 * attempt)
            n = int(min(enough, 2.2 * best_n))
            n = best_n + 2 + best_n // 25 if abs(n - best_n) < 2 + best_n // 25 else n
            if min(enough, 1.1 * n) > most or (attempt >= 3 and short > depth / 2):
                break
        pace.expected = 0.0
        return None
