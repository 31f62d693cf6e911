"""A single integral or sum, as a ball that is proved to hold it. docs/proofs.md has the argument."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from flint import arb

from bayessym import limits
from bayessym.algebra.arrays import Balls, Doubles
from bayessym.algebra.balls import ONE, ZERO, log2, precision, widened
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.nested.panel_rules import LN2
from bayessym.numeric.nested.slices import BLOCK, NODE_WORK, Slice, added
from bayessym.numeric.proofs.cover import MOST_TERMS, Cover, Goal, Panel, StrongPole, covers
from bayessym.numeric.proofs.pieces import Unproved, lines
from bayessym.numeric.proofs.upper_bounds import LARGEST_LOG, log_sizes

GUARD_BITS = 24  # speed only: a sum whose ball is too wide goes again at twice the precision
DOUBLINGS = 6


def _rule(panel: Panel, discrete: bool) -> tuple[Balls, Balls]:
    """Return the nodes and the weights."""
    if discrete:
        return np.array([arb(int(panel.low) + j) for j in range(panel.nodes)]), np.full(panel.nodes, ONE)
    return panel.piece.gauss_rule(panel.low, panel.high, panel.nodes)


def _sums(cover: Cover, frame: Frame, discrete: bool) -> list[arb]:
    tape, totals = cover.line.tape, [ZERO] * len(cover.line.tape.outputs)
    if not cover.panels:
        return totals
    nodes, weights = map(np.concatenate, zip(*(_rule(panel, discrete) for panel in cover.panels), strict=True))
    block = max(1, BLOCK // tape.height)
    for some in (slice(start, start + block) for start in range(0, len(nodes), block)):
        totals = added(totals, [(weights[some] * values).sum() for values in frame.at(tape, nodes[some])])
    return totals


def total_of(logs: Doubles) -> arb:
    """An upper bound of Σ exp(log)."""
    if (top := logs.max(initial=-np.inf)) == -np.inf:
        return ZERO
    shares = iv.total(iv.exp(iv.exactly(logs) - iv.exactly(top)))
    return (arb(max(float(top), -2 * LARGEST_LOG)).exp() * float(shares.hi)).abs_upper()


def _require_affordable(found: Sequence[Cover], discrete: bool) -> None:
    counts = [sum(panel.nodes for panel in cover.panels) for cover in found]
    work = sum(n * (cover.line.tape.costs[-1] + NODE_WORK) for n, cover in zip(counts, found, strict=True))
    if work > limits.WORK / 4 or (discrete and sum(counts) > MOST_TERMS):
        raise Unproved("the nodes are too many")


def _covered(whole: Slice, frame: Frame, depth: float) -> tuple[list[Cover], Goal]:
    try:
        goal, discrete = Goal(log_sizes(whole.sizes), depth), whole.level.discrete
        try:
            return covers(lines(whole, frame, rooted=False), goal, discrete), goal
        except StrongPole:
            return covers(lines(whole, frame, rooted=True), goal, discrete), goal
    except (NoEnclosure, OutOfReach) as error:
        raise Unproved(str(error)) from None


def _peaks(whole: Slice, depth: float) -> list[arb]:
    """Return a point in each panel that is higher than its neighbours."""
    found = []
    for cover in _covered(whole, whole.frame, depth)[0]:
        panels = sorted(cover.panels, key=lambda panel: panel.low)
        heights = [-np.inf, *(panel.height for panel in panels), -np.inf]
        tops = (panel for j, panel in enumerate(panels) if heights[j] < panel.height >= heights[j + 2])
        found += [cover.line.to_x(panel.low / 2 + panel.high / 2).mid() for panel in tops]
    return found


@np.errstate(all="ignore")
def integrate(whole: Slice, parameters: Sequence[arb], depth: float) -> list[arb]:
    """Return each integral of a slice with no inner ones, to about exp(-depth) of the integral of its size.

    The balls hold for all values of the parameters in theirs. What `whole` has located only affects the speed.
    """
    if whole.level.interpolated:
        raise Unproved("a proof would take all the rows at every node")
    frame, discrete = Frame().extended(parameters), whole.level.discrete
    found, goal = _covered(whole, frame, depth)
    _require_affordable(found, discrete)
    errors = np.concatenate([np.empty((whole.count, 0)), *(logs for cover in found for logs in cover.errors)], axis=1)
    bits = depth / LN2 + GUARD_BITS
    for _ in range(DOUBLINGS):
        with precision(16 * int(np.ceil(bits / 16))):  # special functions cost by the bit, and not by the limb
            sums = added([ZERO] * whole.count, *(_sums(cover, frame, discrete) for cover in found))
            if all(log2(value.rad()) * LN2 <= size - depth for value, size in zip(sums, goal.sizes, strict=True)):
                return [widened(value, total_of(logs)) for value, logs in zip(sums, errors, strict=True)]
        bits *= 2
    raise Unproved("the sum's rounding stays too large")


def relocated(whole: Slice, depth: float) -> Slice:
    """Locate a single integral again, with a probe at every peak that its bounds show, if they are within reach."""
    if whole.level.children:
        return whole
    try:
        with precision(256):
            whole.run.seeds[whole.level.index] = _peaks(whole, depth)
    except Unproved:
        return whole
    return Slice(whole.level, whole.frame, whole.run)
