"""One pass over integrals that share their unknowns: its plan, the search for its mass, and the choice of method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from flint import arb, ctx, fmpz
from sympy import Expr, Symbol, Tuple

from bayessym import limits
from bayessym.algebra import graph
from bayessym.algebra.balls import ZERO, precision, whole_limbs, widened
from bayessym.algebra.bisection import never
from bayessym.algebra.events import DIVERGES, All
from bayessym.algebra.loops import State
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.tape import Tape, evaluate
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.auditing.audit import audit, is_auditable
from bayessym.numeric.auditing.loop_screen import require_tame_loops
from bayessym.numeric.auditing.witness import has_witness, require_shown_zeros
from bayessym.numeric.budget import (
    TooManyDigits,
    require_within_dimensions,
    require_within_work,
    what_is_left,
    work,
)
from bayessym.numeric.cubature.passes import Passes
from bayessym.numeric.engines import ENGINES, LN10, PILOT, Result, Task, Tiler, tiles_of
from bayessym.numeric.nested.frames import UNFOUND, Frame, Run
from bayessym.numeric.nested.marginal import EstimatedMarginal
from bayessym.numeric.nested.plan import Level, Planner, gate_of, ties
from bayessym.numeric.nested.slices import Slice
from bayessym.numeric.parallel import Spread
from bayessym.numeric.pending import (
    Pending,
    Values,
    nesting,
    outermost,
    with_inputs,
)
from bayessym.numeric.plane.memory import Memory
from bayessym.numeric.plane.patches import is_plane
from bayessym.numeric.plane.tile_sums import TiledIntegral
from bayessym.numeric.proofs.pieces import Unproved
from bayessym.numeric.search.multistart import swarm
from bayessym.numeric.surrogates.placement import Surrogates

if TYPE_CHECKING:
    from bayessym.numeric.evaluate import Numerics

AUDIT_DIGITS = 2  # how many more digits call for another audit within a search. An answer has as many to spare
DOUBLE_DIGITS = 15  # the most that integrals in doubles are tried for
LATTICE_DIGITS = (11, 42)  # between which lattices in balls are tried before nested rules
BALL_WORK = 1e7  # for 8 digits of three nested integrals, from which doubles are tried first; speed, not truth


@lru_cache(maxsize=256)
def _screen(integral: DefiniteIntegral) -> None:
    if contains(integral.integrand, State):
        require_tame_loops(with_inputs([integral])[0][0], integral.over)


@dataclass
class Job:
    """A plan, and what its last run learnt."""

    root: Level
    inputs: list[Expr]  # the parameters, and the constants that need digits of their own
    run: Run
    tiler: Tiler
    frame: Frame = field(default_factory=Frame)
    located: tuple[list[tuple[fmpz, fmpz]], Slice] | None = None  # the last inputs, exactly, and their slice
    audited: float = 0.0  # the digits of the last audit, or those of a later step with fewer


class Quadrature:
    """The plans of one model's integrals. `numerics` gives the values of those that stand inside others."""

    def __init__(self, numerics: Numerics) -> None:
        self.numerics, self.progress = numerics, numerics.progress
        self.engine, self.executor, self.prove = numerics.engine, numerics.executor, numerics.prove
        self.hook_digits: float | None = None  # those of an integral inside the integrand that is being evaluated
        self._jobs: dict[tuple[Expr, ...], Job] = {}
        self._doubles = Passes(with_inputs, self.executor, self.progress)
        self._surrogates = Surrogates()
        self._memory, self._aim = Memory(), 0.0

    @contextmanager
    def roughly(self) -> Iterator[None]:
        """While mass is only being looked for, an integral inside an integrand needs few digits."""
        saved, self.hook_digits = self.hook_digits, 4.0
        try:
            yield
        finally:
            self.hook_digits = saved

    @contextmanager
    def aiming(self, digits: float) -> Iterator[None]:
        """Tell a pilot how many digits will be wanted next, so that one search for tiles serves both passes."""
        saved, self._aim = self._aim, digits
        try:
            yield
        finally:
            self._aim = saved

    def _hook(self, node: Expr) -> tuple[Callable[..., arb], Sequence[Expr]] | None:
        """An integral inside an integrand is computed anew at each node."""
        if not isinstance(node, Pending):
            return None
        inputs = in_order(symbols(node) - {DIVERGES})

        def value(*args: arb) -> arb:
            digits = self.hook_digits or ctx.prec / 3.33 - 3
            return self.numerics.ball(node, digits, {x: arg.mid() for x, arg in zip(inputs, args, strict=True)})

        return value, inputs

    def job(self, integrals: Sequence[DefiniteIntegral]) -> Job:
        if (key := tuple(integrals)) not in self._jobs:
            self._jobs[key] = self._planned(integrals)
        return self._jobs[key]

    def _planned(self, integrals: Sequence[DefiniteIntegral], first: Unknown | None = None) -> Job:
        over = frozenset(integrals[0].over)
        deep = graph.depth(over, [tie & over for integral in integrals for tie in ties(integral.integrand)])
        require_within_dimensions(deep, [x.name for x in in_order(over)])
        integrands, parameters, inputs = with_inputs(integrals)
        planner = Planner(integrands, over, parameters, self._hook, first)
        run = Run(planner.root.index)
        run.spread = Spread(self.executor)
        if planner.reading.partial:
            run.doubt = UNFOUND
        return Job(planner.root, inputs, run, Tiler(self._memory))

    @np.errstate(all="ignore")
    def located(self, integrals: Sequence[DefiniteIntegral], digits: float, values: Values) -> Slice:
        """Return the outermost slice, with its mass found."""
        return self._located(self.job(integrals), digits, values)

    def _located(self, job: Job, digits: float, values: Values) -> Slice:
        inputs = [ball.mid() for ball in self._inputs(job, digits, values)]
        key = [value.mid().man_exp() for value in inputs]
        deeper = digits * LN10 > job.run.depth + 50 and bool(job.root.unsolved)  # edges were sought only so far out
        job.run.depth = max(job.run.depth, digits * LN10, 80.0) if deeper or not job.located else job.run.depth
        if job.located is None or job.located[0] != key or deeper:
            frame = job.frame.extended(inputs)
            job.run.work = 0.0
            if job.root.children and job.located is None:
                job.run.seeds[job.root.index] = _summits(job.root, inputs)
            job.located = key, Slice(job.root, frame, job.run)
        return job.located[1]

    def finds_mass(self, integral: DefiniteIntegral) -> bool:
        """Whether an integrand is non-zero on some open set. Its integral need not be finite."""
        if nesting(integral) > 3 and has_witness(integral):  # a search would be long
            return True
        try:
            with self.roughly(), precision(128):
                whole = self.located([integral], 0, {})
            require_shown_zeros([integral], whole)
        except Divergent:  # probes are only made where the events hold
            return True
        except OutOfReach:
            if (found := has_witness(integral)) or never(All(*gate_of(integral.integrand)), integral.over):
                return found
            raise
        return not whole.sizes[0].is_zero()

    def afford(self, integrals: Sequence[DefiniteIntegral], digits: float) -> None:
        """Refuse at once if a quadrature would pass the limit of work."""
        if not self.suits_doubles(integrals, digits):
            self._make_affordable(self.job(integrals).root, digits)

    def _make_affordable(self, root: Level, digits: float) -> None:
        if self.engine == "arb" and not self.prove:
            self._surrogates.prepare(root, digits * LN10 + 1)
        require_within_work(root, digits)

    def suits_doubles(self, integrals: Sequence[DefiniteIntegral], digits: float, values: Values | None = None) -> bool:
        """Whether lattice rules in doubles are tried first, if only to learn how many digits they would give."""
        deep, count = nesting(integrals[0]), sum(not x.discrete for x in integrals[0].over)
        if deep < 3 or not 3 <= count <= limits.FEW_DIGIT_VARIABLES or self.engine != "arb":
            return False
        is_inner = values and self.hook_digits is not None
        has_inner = any(unknowns(node) for integral in integrals for node in outermost(integral.integrand))
        if is_inner or has_inner or self.numerics.needs_proof(digits, values or {}):
            return False
        if deep > limits.DIMENSIONS:
            return True
        if not self._doubles.failed.isdisjoint(integrals):
            return False
        try:
            if digits > DOUBLE_DIGITS:
                return work(self.job(integrals).root, digits) > limits.WORK
            is_long = deep == count > 3 or work(self.job(integrals).root, 8) > BALL_WORK * 4 ** (count - deep)
        except Refusal:
            return True
        return is_long and (deep > 3 or digits not in (0, PILOT))

    def integrate(self, integrals: list[DefiniteIntegral], digits: float, values: Values) -> list[Result]:
        """Try doubles where they suit, and balls where those fail. Of two refusals, keep the one that offers more."""

        def value_of(x: Expr) -> arb:
            return self._input(x, digits + 0.5, values)

        if (
            values
            and digits
            and len(integrals) == 1
            and (read := self.numerics.marginals.read(integrals[0], digits, values))
        ):
            return [read]
        for integral in integrals:
            _screen(integral)
        deep, names = nesting(integrals[0]), [x.name for x in integrals[0].over]
        with self.progress.integrating(names):
            if not self.suits_doubles(integrals, digits, values):
                return self._in_balls(integrals, digits, values)
            try:
                return self._doubles.integrate(integrals, digits, value_of, what_is_left(deep, names))
            except Refusal as refusal:
                has_culprit = len(integrals) > 1 and refusal.culprit is not None
                if deep > limits.DIMENSIONS or has_culprit or isinstance(refusal, Divergent):
                    raise
                first = refusal
            try:
                return self._in_balls(integrals, digits, values)
            except TooManyDigits as second:
                raise first if isinstance(first, TooManyDigits) and first.reach > second.advised else second from None

    @np.errstate(all="ignore")  # NumPy reports the flags that Arb leaves set
    def _in_balls(self, integrals: list[DefiniteIntegral], digits: float, values: Values) -> list[Result]:
        self._make_affordable(self.job(integrals).root, digits)
        is_nested = self.hook_digits is not None and bool(values)
        if not is_nested and (found := self._by_lattices(integrals, digits, values)):
            return found
        with self.roughly(), precision(whole_limbs(4 * digits + 64)):
            whole = self.located(integrals, digits, values)
            if not values:
                require_shown_zeros(integrals, whole)
            if digits == 0:  # only whether it exists, and whether it is zero
                return [Result(arb(0, (8 * size).upper()), False) for size in whole.sizes]
            job = self.job(integrals)
            # The steps of a search differ only in a parameter, so one audit serves those of about as many digits.
            # A step with fewer begins another search, which may lead elsewhere.
            wants_audit = digits > job.audited + AUDIT_DIGITS if values else digits != PILOT
            inputs, needs_proof = self._inputs(job, digits, values), self.numerics.needs_proof(digits, values)
            aim = self._aim if digits == PILOT and not inputs else 0.0
            task = Task(whole, inputs, digits, job.tiler, is_nested, wants_audit, needs_proof, bool(values), aim)
            self.hook_digits, whole.run.work = digits + 2, 0.0
            expected = work(whole.level, digits)
            self.progress.gauge = lambda: whole.run.work / expected
            results = ENGINES[self.engine](task)
            self.hook_digits = 4.0
            if not is_nested:
                job.audited = digits if wants_audit else min(digits, job.audited)
            if all(result.proved for result in results):
                return [Result(one.ball, self.numerics.is_proved(Tuple(*job.inputs), values)) for one in results]
            inherited = self._inherited(integrals, digits, values)
            return [Result(widened(one.ball, more), False) for one, more in zip(results, inherited, strict=True)]

    def _by_lattices(self, integrals: list[DefiniteIntegral], digits: float, values: Values) -> list[Result] | None:
        """On three or more levels of a plain integrand, lattices need fewer nodes, and no search of each slice."""
        root = self.job(integrals).root
        is_chain = 3 <= root.depth == len(root.levels) == len(integrals[0].over)
        is_odd = (one.discrete or one.calls_back or one.interpolated for one in root.levels)
        if not is_chain or any(is_odd) or _may_hide_peaks(root.levels) or self.engine != "arb":
            return None
        if not (digits == PILOT or LATTICE_DIGITS[0] < digits < LATTICE_DIGITS[1]) or self.numerics.needs_proof(
            digits, values
        ):
            return None

        def value_of(x: Expr) -> arb:
            return self._input(x, 1.5 * digits + 15, values)

        return self._doubles.in_balls(integrals, [level.source.variable for level in root.levels], digits, value_of)

    @np.errstate(all="ignore")
    def tiles(self, integral: DefiniteIntegral, digits: float, uses: float) -> TiledIntegral:
        """Tile a double integral for a search, if that costs no more than so many estimates."""
        if self.engine != "arb" or not is_plane((job := self.job([integral])).root) or job.inputs:
            raise Unproved("it is no double integral of numbers")
        self._make_affordable(job.root, PILOT)
        if any(level.interpolated for level in job.root.levels):
            raise Unproved("tiles would take all the rows at every node")
        with self.roughly(), precision(whole_limbs(4 * digits + 64)):
            whole = self.located([integral], digits, {})
            return tiles_of(Task(whole, [], digits, job.tiler, False, True, self.prove), uses)

    @np.errstate(all="ignore")
    def marginal(self, integral: DefiniteIntegral, x: Unknown, digits: float) -> EstimatedMarginal:
        """Interpolate the marginal of one variable of a double integral, and audit its nodes for missed mass."""
        _screen(integral)
        if (key := (integral, x)) not in self._jobs:
            self._jobs[key] = self._planned([integral], x)
        job, depth = self._jobs[key], digits * LN10 + 1
        is_plain = job.root.children and is_auditable(job.root) and not job.root.discrete and not job.inputs
        if self.engine != "arb" or not is_plain:
            raise OutOfReach("it is no double integral of numbers")
        self._make_affordable(job.root, digits)
        with self.progress.integrating([y.name for y in integral.over]), precision(whole_limbs(4 * digits + 64)):
            whole = self._located(job, digits, {})
            if whole.sizes[0].is_zero():
                raise OutOfReach(UNFOUND)
            whole.run.work, expected = 0.0, work(whole.level, digits)
            self.progress.gauge = lambda: whole.run.work / expected
            with whole.run.recording() as sampled:
                found = EstimatedMarginal(whole, depth)
            if not any(level.is_vouched_for for level in whole.level.levels):
                audit(whole, sampled, depth)
        return found

    def _inherited(self, integrals: Sequence[DefiniteIntegral], digits: float, values: Values) -> list[arb]:
        """Estimate the error that each integral inherits from the integrals that stand in it as constants.

        They are summed at their midpoints, and an integrand such as (1 - c)² may cancel all the digits of c. So the
        mass is sized again with each constant moved by 10^digits times its radius, and that size is scaled back.
        """
        job, gain = self.job(integrals), arb(10) ** (digits + 4)
        inputs = self._inputs(job, digits, values)
        if all(ball.is_exact() for ball in inputs):
            return [ZERO] * len(integrals)

        def sizes(side: int) -> list[arb]:
            frame = job.frame
            for j, ball in enumerate(inputs):  # by unequal steps, so that a difference of two constants moves too
                with precision(whole_limbs(ctx.prec + 2 * ball.bits())):
                    frame = Frame(frame, (ball.mid() + side * ball.rad() * gain * arb(j + 2).log()).mid())
            return [8 * size / gain for size in Slice(job.root, frame, job.run).sizes]

        try:
            return sizes(1)
        except Refusal:  # a constant may lie at the very edge of the integrand's domain
            return sizes(-1)

    def _input(self, x: Expr, digits: float, values: Values) -> arb:
        """The value of a parameter, or of an integral that stands in an integrand as a constant."""
        return values[x].mid() if isinstance(x, Symbol) else self.numerics.ball(x, digits, values)

    def _inputs(self, job: Job, digits: float, values: Values) -> list[arb]:
        return [self._input(x, 1.5 * digits + 15, values) for x in job.inputs]


def _may_hide_peaks(levels: Sequence[Level]) -> bool:
    return any(level.mixed or level.wavy for level in levels) or sum(level.lumpy for level in levels) > 1


def _as_float(end: Expr) -> float:
    return float(end if end.is_infinite else evaluate(Tape([end]), 53))


def _summits(root: Level, inputs: Sequence[arb]) -> list[arb]:
    """Where peaks may hide from a search along one variable, search the whole space in doubles."""
    levels = root.levels
    if not _may_hide_peaks(levels) or len(levels) > 6 or any(level.discrete for level in levels):
        return []
    over = [level.source.variable for level in levels]
    if any(symbols(end) for x in over for end in (x.lower, x.upper)) or contains(root.source.whole, Pending):
        return []
    function = doubles.log_function(root.source.whole, (*root.source.outer, *over))
    ranges = [(_as_float(x.lower), _as_float(x.upper)) for x in over]
    summits = swarm(lambda *xs: function(*map(float, inputs), *xs), ranges)
    return [arb(float(at[0])) for height, at in summits if height > summits[0][0] - 300 and math.isfinite(at[0])]
