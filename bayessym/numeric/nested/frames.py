"""What nested integrals hand inward: the outer values, what was learnt from nearby slices, and the work done."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, overload

from flint import arb, ctx

from bayessym import limits
from bayessym.algebra.arrays import Balls, Doubles
from bayessym.algebra.balls import ONE, log2
from bayessym.algebra.tape import Tape
from bayessym.errors import Divergent, OutOfReach

Registers = list[Any]  # of a tape: balls, arrays of them, and whatever its loops and routines pass on
Family = Literal["trapezoid", "gauss", "direct"]  # of rules: in the chart, Gauss-Legendre there, and that in x itself
Region = tuple[int, ...]  # a level, a segment's place among the others, and the rough size of each outer value

UNFOUND = "the region where the event holds could not be found, if there is one"
UNSHOWN = "the integrand has not begun to fall as far out as it can be followed, but its formula shows no divergence"


class Frame:
    """The values of the outer variables. What depends on them alone is computed once for each precision."""

    __slots__ = ("parent", "x", "depth", "extremity", "cancels", "_registers")

    def __init__(self, parent: Frame | None = None, x: arb | None = None, extremity: float = 0.0) -> None:
        self.parent, self.x = parent, x
        self.depth: int = parent.depth + 1 if parent else 0
        self.extremity: float = extremity + (parent.extremity if parent else 0.0)  # how far out along tails they lie
        self.cancels: float = parent.cancels if parent else 0.0  # bits of a log that cancel against outer factors
        self._registers: dict[tuple[Tape, int], Registers] = {}

    def extended(self, values: Iterable[arb]) -> Frame:
        """Return the frame that has some more values after these."""
        return reduce(Frame, values, self)

    def registers(self, tape: Tape) -> Registers:
        """Return a tape's registers, with those filled in that depend only on the outer values."""
        key = (tape, ctx.prec)
        if key not in self._registers:
            if self.parent is None:
                values: Registers = [None] * tape.length
            else:
                values = self.parent.registers(tape)[:]
                values[self.depth - 1] = self.x
            tape.run(self.depth, values)
            self._registers[key] = values
        return self._registers[key]

    def constants(self, tape: Tape) -> Registers:
        """Run a tape whose inputs are just the outer variables."""
        values = self.registers(tape)
        return [values[output] for output in tape.outputs]

    @overload
    def at(self, tape: Tape, x: arb) -> list[arb]: ...
    @overload
    def at(self, tape: Tape, x: Balls) -> list[Balls | arb]: ...
    def at(self, tape: Tape, x: arb | Balls) -> Sequence[Balls | arb]:
        """Run a tape that has one more input. An output that does not depend on it is one ball."""
        values = self.registers(tape)[:]
        values[self.depth] = x
        tape.run(self.depth + 1, values)
        return [values[output] for output in tape.outputs]

    @property
    def magnitudes(self) -> tuple[int, ...]:
        """The rough size of each value. Slices of very different sizes have nothing to teach one another."""
        return tuple(0 if x.is_zero() else round(min(max(log2(x), -1e9), 1e9) / 16) for x in self.values)

    @property
    def values(self) -> list[arb]:
        return [] if self.parent is None or self.x is None else [*self.parent.values, self.x]


@dataclass
class Pace:
    """How many nodes the last panel of a family needed, as a multiple of the first guess."""

    factor: float = 1.0
    expected: float = 0.0  # the guess when two rules were last compared
    unchecked: int = 0  # panels summed by one rule since then


@dataclass
class Trail:
    """What the last slice through a segment found. It only says where to look first, and is never trusted."""

    peaks: list[tuple[int, float]] = field(default_factory=list)  # positions in u, and widths
    centres: list[tuple[arb | None, arb]] = field(default_factory=list)  # on a whole line: outer value, and its peak
    scale: arb = ONE  # of the last chart of a whole line
    reach: Sequence[float] = (0.0, 0.0)  # the window on each side, in widths for each root of depth
    paces: dict[Family, Pace] = field(default_factory=dict)
    lost: float = 0.0  # bits that evaluating the integrand cancels
    age: int = 0


@dataclass(frozen=True)
class Sampled:
    """The nodes of one rule, as doubles."""

    level: int
    outer: float  # the value of the variable just outside
    nodes: Doubles


class Run:
    """One quadrature in progress."""

    def __init__(self, root: int = -1) -> None:
        self.root = root  # the index of the outermost level
        self.trails: dict[Region, Trail] = {}
        self.work = 0.0
        self.parity: int | None = None  # which of two passes the outermost integral is making
        self.spread: Callable[..., list[arb]] | None = None  # sums the outermost slices, perhaps elsewhere
        self.depth = 0.0  # in nats: what the outermost integral is being summed to
        self.doubt = ""  # why an integral in which no mass was found may yet not be zero
        self.sampled: set[tuple[int, int]] = set()  # the unsolved poles that boxes have failed to isolate
        self.patience = 1.0  # a factor on how far out a level tail is followed before it is suspected
        self.seeds: dict[int, list[arb]] = {}
        self.cuts: dict[Hashable, set[float]] = {}  # where the last proof cut each of its lines
        self.nodes: list[Sampled] | None = None

    @contextmanager
    def recording(self) -> Iterator[list[Sampled]]:
        """Keep the nodes of every rule, for an audit."""
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes = None

    def spend(self, operations: float) -> None:
        self.work += operations * max(1.0, ctx.prec / 192) ** 1.3
        if self.work > 4 * limits.WORK:
            raise Exhausted("the quadrature has passed its limit of work without reaching these digits; ask for fewer")


class Exhausted(OutOfReach):
    """Past the limit of work, so that trying the integrals one at a time is no use."""


class Suspected(Divergent):
    """The probes of one of the integrands, the `culprit`, have not begun to fall. That shows nothing by itself."""

    def __init__(self, culprit: object) -> None:
        super().__init__(UNSHOWN, culprit)
        self.args, self.cause = (culprit,), "reach"


class Undefined(OutOfReach):
    """One of the integrands, the `culprit`, has no finite ball somewhere. That too shows nothing about the model."""

    def __init__(self, culprit: int) -> None:
        super().__init__("the integrand cannot be evaluated over part of its range")
        self.args, self.culprit = (culprit,), culprit
