"""Earning a panel's sum. It is summed by two rules on unrelated nodes, and their difference is its error."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from flint import arb

from bayessym.algebra.balls import ZERO, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.frames import Family, Pace
from bayessym.numeric.nested.panel_rules import Panel, halves, nats

MOST_PANELS = 20_000
UNCHECKED, MARGIN = 7, 1.1  # panels in a row that may go by one rule, and how many more nodes each then gets
STRETCH = {"trapezoid": 4, "direct": 1.5, "gauss": 0.7}  # how far a rule may grow before its panel is split


@dataclass
class Summing:
    """`needs` says how deep a panel must be summed, and `rule` sums it with so many nodes, at a parity for inner rules.

    With `parity` set, an outer integral is comparing two whole passes, whose inner rules differ by that parity. Most
    slices can then make do with one rule, since its error will show in that comparison.
    """

    needs: Callable[[Panel], float]
    rule: Callable[[Panel, int, Sequence[arb], int | None], Sequence[arb]]
    paces: dict[Family, Pace]
    parity: int | None = None

    def converge(self, panels: Sequence[Panel], tolerances: Sequence[arb]) -> list[arb]:
        """Return the sums over some panels, each within its tolerance or with a radius that says otherwise."""
        totals = [ZERO] * len(tolerances)
        waiting = [(panel, 1 / len(panels), False) for panel in panels][::-1]
        for _ in range(MOST_PANELS + len(panels)):
            if not waiting:
                return totals
            panel, share, wary = waiting.pop()
            depth = max(self.needs(panel) - math.log(share), 3.0)
            sums = self._panel(panel, depth, [tolerance * share for tolerance in tolerances], wary)
            if sums is None:
                parts = halves(panel)
                # Near a point that is not smooth the halving goes on and on, so the shares must not shrink as fast.
                waiting += [(part, max(share / len(parts), 0.01 / len(panels)), True) for part in parts[::-1]]
            else:
                totals = [total + value for total, value in zip(totals, sums, strict=True)]
        raise OutOfReach("the quadrature does not converge: the integrand oscillates, or has a hidden singular point")

    def _panel(self, panel: Panel, depth: float, allowed: list[arb], wary: bool) -> list[arb] | None:
        expected = panel.expected(depth)
        pace = self.paces.setdefault(panel.rule, Pace()) if panel.rule != "gauss" else Pace()
        if self.parity is not None and pace.unchecked < UNCHECKED and 0.85 < pace.expected / expected < 1.18:
            pace.unchecked += 1
            sums = self.rule(panel, panel.size(MARGIN * expected * pace.factor + 1) + self.parity, allowed, None)
            return [widened(value, error) for value, error in zip(sums, allowed, strict=True)]
        return self._compare(panel, depth, allowed, wary, pace)

    def _compare(self, panel: Panel, depth: float, allowed: list[arb], wary: bool, pace: Pace) -> list[arb] | None:
        """Try rules until two agree. Once passes have kept disagreeing, the inner rules may be the cause: be `wary`."""
        expected = panel.expected(depth)
        most = max(2 * depth + 40, 2 * expected) * STRETCH[panel.rule]
        n = best_n = panel.size(expected * pace.factor)
        best, best_parity = self.rule(panel, n, allowed, None if wary else 0), 0
        for attempt in range(1, 8):
            interleaved = attempt == 1 and panel.rule == "trapezoid"  # the nodes halfway between, which double the rule
            if not interleaved:
                n = panel.size(1.04 * n + 1 if attempt == 1 else n) + attempt % 2
            parity = None if wary or attempt >= 4 else 1 - best_parity
            new = self.rule(replace(panel, phase=0.5) if interleaved else panel, n, allowed, parity)
            errors = [abs(a.mid() - b.mid()) for a, b in zip(new, best, strict=True)]
            # Where rounding is the larger error, more nodes cannot help, and the radius tells the caller.
            short = max(
                max(nats(error, limit + a.rad() + b.rad()), -depth)
                for error, limit, a, b in zip(errors, allowed, new, best, strict=True)
            )
            fewer = min(n, best_n)
            if interleaved:
                best, best_n = [(a + b) / 2 for a, b in zip(new, best, strict=True)], 2 * n
            elif n > best_n:
                best, best_n, best_parity = new, n, 1 - best_parity
            if short <= 0:
                pace.factor = fewer / expected * (1.0 if short > -4 else 0.97 if short > -8 else 0.93)
                pace.expected, pace.unchecked = expected if attempt <= 2 else 0.0, 0
                return [widened(value, 2 * error) for value, error in zip(best, errors, strict=True)]
            enough = fewer * (depth + 3) / max(depth - short, depth / 4) * (1 + 0.05 * attempt)
            n, apart = int(min(enough, 2.2 * best_n)), 2 + best_n // 25
            if abs(n - best_n) < apart:
                n = best_n + apart
            if min(enough, 1.1 * n) > most or (attempt >= 3 and short > depth / 2):
                break
        pace.expected = 0.0
        return None
