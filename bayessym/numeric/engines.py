"""The engines that sum a located integral. Each takes a `Task`, and says of every result whether it is proved."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from flint import arb

from bayessym import limits
from bayessym.algebra.balls import widened
from bayessym.errors import OutOfReach
from bayessym.numeric import mpmath_engine
from bayessym.numeric.auditing.audit import audit, is_auditable
from bayessym.numeric.nested.slices import Slice
from bayessym.numeric.plane import tile_sums
from bayessym.numeric.plane.memory import Memory
from bayessym.numeric.plane.patches import is_plane
from bayessym.numeric.plane.tile_sums import TiledIntegral
from bayessym.numeric.proofs import single_integral
from bayessym.numeric.proofs.pieces import Unproved

PILOT = 5  # digits of a first pass, which only measures cancellation
CANCELLING = 3  # digits that a pilot's tiles allow for that; speed only
LN10 = math.log(10)
# A double integral is proved unasked if that is expected to take no more work than this.
UNASKED_WORK, NODES_PER_SQUARE_NAT = 5e7, 18
LONGEST_UNASKED = 100  # operations on its tape, each of which costs far more to bound than to compute


class NoProof(OutOfReach):
    """A proof was asked for, and is out of reach."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"this answer's error cannot be proved: {reason}. Ask without the proof for an estimate")
        self.args = (reason,)


@dataclass(frozen=True)
class Result:
    """If `proved`, the true value lies in the ball. Otherwise the radius is an estimate."""

    ball: arb
    proved: bool


@dataclass
class Tiler:
    """The last search for the tiles of one pass, and what its model keeps from all of them."""

    memory: Memory
    depth: float = 0.0
    tiled: TiledIntegral | None = None


@dataclass(frozen=True)
class Task:
    whole: Slice  # the integrals, located at the midpoints of the parameters
    parameters: Sequence[arb]
    digits: float
    tiler: Tiler
    is_nested: bool  # it is one node of another integral, or a probe of a search
    wants_audit: bool  # if it is only estimated
    needs_proof: bool = False  # an estimate will not do
    is_step: bool = False  # it is one of a search's, all of which must find the same mass
    aim: float = 0.0  # if it is a pilot, the digits that will be wanted next

    @property
    def depth(self) -> float:
        """The digits, in nats."""
        return self.digits * LN10 + 1


def _estimates(task: Task, balls: Sequence[arb]) -> list[Result]:
    pairs = list(zip(balls, task.whole.sizes, strict=True))
    if any(size.is_zero() and not ball.contains(0) for ball, size in pairs):
        raise OutOfReach("the quadrature found mass where the search for it had found none")
    least = arb(-task.depth - 1).exp()  # no error is reported as less than was aimed at
    return [Result(widened(ball, size * least), False) for ball, size in pairs]


def _by_two_rules(task: Task) -> list[Result]:
    return _estimates(task, task.whole.integrate([task.depth] * task.whole.count))


def _planned(task: Task, depth: float) -> TiledIntegral:
    """Return the tiles that a pilot has found if they go deep enough, and else seek them. An unasked failure stands."""
    tiler = task.tiler
    if tiler.depth < depth or task.parameters or (tiler.tiled is None and task.needs_proof):
        tiler.depth, tiler.tiled = depth + CANCELLING * LN10 * bool(task.aim), None
        tiler.tiled = tile_sums.planned(task.whole, task.parameters, tiler.depth, task.needs_proof, tiler.memory)
    if tiler.tiled is None:
        raise Unproved("its tiles were not found")
    return tiler.tiled


def tiles_of(task: Task, uses: float = 1.0) -> TiledIntegral:
    """Tile a double integral. Unasked, that may cost about as much as the estimates that it saves, so many `uses`."""
    (inner,), most = task.whole.level.children, limits.WORK / 4 if task.needs_proof else 2 * uses * UNASKED_WORK
    depth = max(task.depth, task.aim * LN10 + 1)
    typical = inner.tape.costs[-1] * NODES_PER_SQUARE_NAT * depth**2
    is_costly = 2 * typical > most or len(inner.tape.stages[-1]) > LONGEST_UNASKED or inner.interpolated
    if not task.needs_proof and (not (task.wants_audit or task.aim) or task.is_step or is_costly):
        raise Unproved("an estimate will do")
    tiled = _planned(task, depth)
    if tiled.work(depth) > most:
        raise Unproved("the nodes are too many")
    return tiled


def by_arb(task: Task) -> list[Result]:
    """Prove an integral if that is within reach. Otherwise estimate, and audit the nodes for missed mass."""
    whole = task.whole
    try:
        if not task.is_nested and is_plane(whole.level):
            return [Result(ball, True) for ball in tiles_of(task).integrate(task.depth)]
        if task.is_nested or whole.level.children:
            raise Unproved("proofs reach one sum or integral, or a double integral, and this is more")
        return [Result(ball, True) for ball in single_integral.integrate(whole, task.parameters, task.depth)]
    except Unproved as reason:
        if task.needs_proof:
            raise NoProof(str(reason)) from None
    is_vouched_for = any(level.is_vouched_for for level in whole.level.levels)
    if task.is_nested or not task.wants_audit or is_vouched_for or not is_auditable(whole.level):
        return _by_two_rules(task)
    with whole.run.recording() as sampled:
        results = _by_two_rules(task)
    audit(whole, sampled, task.depth)
    return results


def by_mpmath(task: Task) -> list[Result]:
    """The independent check. It is told where the mass lies, and its error is mpmath's own estimate."""
    if task.digits <= PILOT:
        return _by_two_rules(task)
    task = task if task.is_nested else replace(task, whole=single_integral.relocated(task.whole, task.depth))
    return _estimates(task, mpmath_engine.integrate(task.whole, [(task.digits + 1) * LN10] * task.whole.count))


ENGINES: dict[str, Callable[[Task], list[Result]]] = {"arb": by_arb, "mpmath": by_mpmath}
