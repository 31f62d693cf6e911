"""Giving numbers to expressions that hold integrals and roots. Integrals over the same unknowns share one pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from flint import arb, ctx
from sympy import Dummy, Expr, S, Symbol, Tuple, floor

from bayessym import limits
from bayessym.algebra import graph
from bayessym.algebra.balls import ZERO, log2, precision, whole_limbs, widened
from bayessym.algebra.boxes import never
from bayessym.algebra.conditioning import without_cancellation
from bayessym.algebra.events import DIVERGES, All, Comparison, Event
from bayessym.algebra.loops import State
from bayessym.algebra.rewrite import put, rebuild
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Node, contains, in_order, symbols, unknowns
from bayessym.algebra.tape import Tape, evaluate
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, InputError, OutOfReach, Refusal
from bayessym.numeric import floats
from bayessym.numeric.budget import (
    Progress,
    TooManyDigits,
    require_within_dimensions,
    require_within_work,
    what_is_left,
    work,
)
from bayessym.numeric.cubature.deviations import Correlated, through
from bayessym.numeric.cubature.passes import Parametrised, Passes
from bayessym.numeric.divergence import blocks_of, diverges
from bayessym.numeric.engines import ENGINES, LN10, PILOT, NoProof, Result, Task, tiles_of
from bayessym.numeric.frames import UNFOUND, UNSHOWN, Exhausted, Frame, Run
from bayessym.numeric.loop_screen import require_tame_loops
from bayessym.numeric.many_rows import Surrogates
from bayessym.numeric.pieces import Unproved
from bayessym.numeric.plan import Level, Planner, gate_of, ties
from bayessym.numeric.plane.cumulative import Cumulative, Threshold, runs_along, threshold_of
from bayessym.numeric.plane.patches import is_plane
from bayessym.numeric.point_poles import doubtful_divisor, may_have_point_pole
from bayessym.numeric.slices import Slice
from bayessym.numeric.spread import Spread
from bayessym.numeric.witness import has_pole, has_witness, require_shown_zeros

AUDIT_DIGITS = 12  # how many more digits call for another audit within a search
TILE_DIGITS, TILE_USES = 6.0, 4.0  # the spare digits of tiles that are kept, and how many estimates they save
PATIENCE = 100.0  # how much farther a tail is followed once its formula has shown no divergence; speed, not truth
DOUBLE_DIGITS = 15  # the most that integrals in doubles are tried for
BALL_WORK = 1e7  # for 8 digits of three nested integrals, from which doubles are tried first; speed, not truth
Values = Mapping[Symbol, arb]


class Implicit(Node):
    """A number that is defined by a search, such as a quantile.

    `find(numerics, digits)` returns a `Result`, or just a ball if its radius is an estimate.
    """

    is_real = True
    _serials = itertools.count()

    def __new__(cls, find: Callable[[Numerics, float], arb | Result]) -> Any:
        self = Expr.__new__(cls)
        self.find, self.serial = find, next(cls._serials)
        return self

    @property
    def func(self) -> Any:
        """SymPy rebuilds any node as `func(*args)`, and this one has no arguments."""
        return lambda: self

    def _hashable_content(self) -> tuple[int]:
        return (self.serial,)


Pending = Area | Implicit


@lru_cache(maxsize=4096)
def outermost(expr: Expr, kind: Any = Pending) -> tuple[Expr, ...]:
    """Return the subexpressions of a kind that are inside no integral or other such."""
    if isinstance(expr, kind):
        return (expr,)
    if isinstance(expr, Pending) or not contains(expr, kind):
        return ()
    return tuple(dict.fromkeys(node for arg in expr.args for node in outermost(arg, kind)))


def replaced(expr: Expr, stand_ins: Mapping[Expr, Expr]) -> Expr:
    if expr in stand_ins or not contains(expr, Pending):
        return stand_ins.get(expr, expr)
    return expr if isinstance(expr, Pending) else rebuild(expr, lambda arg: replaced(arg, stand_ins))


@lru_cache(maxsize=1024)
def _tape(expr: Expr) -> tuple[Tape, tuple[Expr, ...], list[Symbol]]:
    pending = outermost(expr)
    stand_ins = {node: Dummy(real=True) for node in pending}
    plain = replaced(expr, stand_ins)
    free = in_order(symbols(plain) - {DIVERGES, *stand_ins.values()})
    return Tape([plain], [*stand_ins.values(), *free]), pending, free


@lru_cache(maxsize=4096)
def nesting(area: Area) -> int:
    over = frozenset(area.over)
    return graph.depth(over, [tie & over for tie in ties(area.integrand)])


def _with_inputs(areas: Sequence[Area]) -> Parametrised:
    """Return the integrands in terms of some parameters, and what each stands for: a symbol or an integral."""
    over = frozenset(areas[0].over)
    constants = (node for area in areas for node in outermost(area.integrand) if not unknowns(node))
    stand_ins = {node: Dummy(real=True) for node in dict.fromkeys(constants)}
    integrands = [replaced(area.integrand, stand_ins) for area in areas]
    ends = [end for x in over for end in (x.lower, x.upper)]
    held = frozenset().union(*map(symbols, [*integrands, *ends]))
    free = in_order(held - over - {DIVERGES, *stand_ins.values()})
    return integrands, [*free, *stand_ins.values()], [*free, *stand_ins]


@lru_cache(maxsize=256)
def _screen(area: Area) -> None:
    if contains(area.integrand, State):
        require_tame_loops(_with_inputs([area])[0][0], area.over)


def grouped(pending: Iterable[Expr]) -> list[list[Area]]:
    """Group the integrals that can share a pass."""
    groups: dict[Any, list[Area]] = {}
    for node in pending:
        if isinstance(node, Area):
            groups.setdefault((node.over, gate_of(node.integrand), nesting(node)), []).append(node)
    return list(groups.values())


@dataclass
class Job:
    """A plan, and what its last run learnt."""

    root: Level
    inputs: list[Expr]  # the parameters, and the constants that need digits of their own
    run: Run
    frame: Frame = field(default_factory=Frame)
    located: tuple[Any, Slice] | None = None
    audited: float = 0.0  # the digits of the last audit
    tiled: float = 0.0  # the most digits for which its tiles have been sought
    cumulative: Cumulative | None = None  # those tiles, if they were found


class Numerics:
    """Computes balls, and remembers each integral with the digits that it was asked for."""

    def __init__(self, engine: str = "arb", executor: Executor | None = None, prove: bool = False) -> None:
        if engine not in ENGINES:
            raise InputError(f"the engine is arb or mpmath, not {engine}")
        if prove and engine != "arb":
            raise InputError(f"the {engine} engine only estimates its errors, so it cannot prove them")
        self.engine, self.executor, self.prove = engine, executor, prove
        self._proving: bool | None = None
        self.progress = Progress()
        self.hook_digits: float | None = None
        self._known: dict[Any, tuple[float, Result | Refusal]] = {}
        self._jobs: dict[tuple[Expr, ...], Job] = {}
        self._doubles = Passes(_with_inputs, executor, self.progress)
        self._surrogates = Surrogates()
        self._glanced: dict[Area, bool] = {}  # whether a first look at the formula showed divergence

    @property
    def status(self) -> str:
        """What is being done, for a progress display."""
        return str(self.progress)

    @status.setter
    def status(self, task: str) -> None:
        self.progress.task = task

    @contextmanager
    def roughly(self) -> Iterator[None]:
        """While mass is only being looked for, an integral inside an integrand needs few digits."""
        saved, self.hook_digits = self.hook_digits, 4.0
        try:
            yield
        finally:
            self.hook_digits = saved

    @contextmanager
    def proving(self, needed: bool) -> Iterator[None]:
        """Say whether values bear on a proof, as those that confirm a root do, or only say where to look."""
        saved, self._proving = self._proving, needed
        try:
            yield
        finally:
            self._proving = saved

    def _needs_proof(self, digits: float, values: Values) -> bool:
        """The steps of a search need none, since the point that it finds has to be proved in its turn."""
        return (
            self.prove and digits != 0 and (not values and digits != PILOT if self._proving is None else self._proving)
        )

    def ball(self, expr: Expr, digits: float, values: Values | None = None) -> arb:
        """Return a ball in which each integral is good to about `digits`. Cancellation between them is the caller's."""
        return self.balls([expr], digits, values)[0]

    def result(self, expr: Expr, digits: float, values: Values | None = None) -> Result:
        """Return the same ball, and whether it is proved: it is if those of all its integrals and roots are."""
        return Result(self.ball(expr, digits, values), self._is_proved(expr, values or {}))

    def balls(self, exprs: Sequence[Expr], digits: float, values: Values | None = None) -> list[arb]:
        values = values or {}
        exprs = [self._decided(expr, values) for expr in exprs] if values else exprs
        self.prepare({node: digits for expr in exprs for node in outermost(expr)}, values)
        results = []
        for expr in exprs:
            tape, pending, free = _tape(expr)
            found = [self._recall(node, values) for node in pending] + [Result(values[x], True) for x in free]
            if self._needs_proof(digits, values) and not self._is_proved(expr, values):
                raise NoProof("it rests on a search or a sum whose error is only estimated")
            bits = int(3.33 * digits) + 8
            formula = partial(evaluate, tape, bits, most=max(64 * bits, 40_000))
            is_shared = sum(isinstance(one, Correlated) for one in found) > 1 and not outermost(expr, Event | floor)
            results.append(through(formula, found) if is_shared else formula([one.ball for one in found]))
        return results

    def reached(self, expr: Expr) -> float | None:
        """Return the least digits that the integrals of an expression have, if some of them are in doubles."""
        known = [self._known[self._key(node, {})] for node in outermost(expr)]
        return min(had for had, _ in known) if any(isinstance(result, Correlated) for _, result in known) else None

    def _decided(self, expr: Expr, values: Values) -> Expr:
        """Settle the choices that depend on parameters alone, so that no integral of a dead branch is attempted."""
        if not contains(expr, Pending):
            return expr
        for event in outermost(expr, Comparison):
            if not contains(event, Pending) and (truth := self.ball(event, 30, values)).is_finite():
                expr = put(expr, {event: S.Zero if truth.is_zero() else S.One})
        return expr

    def _key(self, node: Expr, values: Values) -> Any:
        return (node, *(values[x].mid().man_exp() for x in in_order(symbols(node) - {DIVERGES})))

    def _is_proved(self, expr: Expr, values: Values) -> bool:
        pending = outermost(self._decided(expr, values) if values else expr)
        results = (self._known[self._key(node, values)][1] for node in pending)
        return all(isinstance(result, Result) and result.proved for result in results)

    def _recall(self, node: Expr, values: Values) -> Result:
        result = self._known[self._key(node, values)][1]
        if isinstance(result, Refusal):
            raise result
        return result

    def _is_known(self, node: Expr, digits: float, values: Values) -> bool:
        """A refusal stands at any digits, except that what was out of reach may not be with fewer."""
        had, result = self._known.get(self._key(node, values), (-1.0, None))
        if isinstance(result, Refusal):
            return result.cause != "reach" or had <= digits
        is_enough = (
            isinstance(node, Implicit) or not self._needs_proof(digits, values) or bool(result and result.proved)
        )
        return had >= digits and is_enough

    def prepare(self, pending: Mapping[Expr, float], values: Values | None = None) -> None:
        """Compute whichever integrals and roots are not yet known to their digits. A refusal is kept for later."""
        values = values or {}
        wanted = [node for node, digits in pending.items() if not self._is_known(node, digits, values)]
        for areas in grouped(wanted):
            digits = max(pending[area] for area in areas)
            if self.suits_doubles(areas, digits, values):  # errors cancel only among the integrals of one pass
                known = ((node, self._known.get(self._key(node, values), (0.0, None))[1]) for node in pending)
                mates = [node for node, result in known if isinstance(result, Correlated)]
                areas = grouped(dict.fromkeys([*areas, *mates]))[0]
            self._group(areas, digits, values)
        for node in wanted:
            if isinstance(node, Implicit):
                try:
                    found = node.find(self, pending[node])
                    self._known[(node,)] = pending[node], found if isinstance(found, Result) else Result(found, False)
                except Refusal as refusal:
                    self._known[(node,)] = pending[node], refusal

    def _group(self, areas: list[Area], digits: float, values: Values) -> None:
        """Integrate in one pass. An integral that fails is set aside, and the rest go again."""
        doubtful = []
        for area in areas:  # a pole or a far tail may be too slight for any probe to notice
            if not values and area not in self._glanced:
                self._glanced[area] = self._diverges(area, areas, values, thorough=may_have_point_pole(area))
            if self._glanced.get(area):
                self._known[self._key(area, values)] = digits, Divergent(culprit=area)
            elif digits and not values and (divisor := doubtful_divisor(area)) is not None:
                why = f"the divisor {as_text(divisor)} may be zero, and the integral is not shown to converge there"
                self._known[self._key(area, values)] = digits, OutOfReach(why)
                doubtful.append(area)
        if not (areas := [area for area in areas if not self._glanced.get(area) and area not in doubtful]):
            return
        try:
            results: Sequence[Result | Refusal] = self._integrate(areas, digits, values)
        except Refusal as refusal:
            culprit = getattr(refusal, "culprit", None)
            if isinstance(culprit, int) and len(areas) > 1:
                self._group(areas[:culprit] + areas[culprit + 1 :], digits, values)
                areas = [areas[culprit]]
            elif len(areas) > 1 and not isinstance(refusal, Exhausted):
                for area in areas:
                    self._group([area], digits, values)
                return
            results = [self._reconsidered(area, refusal, digits, values) for area in areas]
        for area, result in zip(areas, results, strict=True):
            self._known[self._key(area, values)] = result.digits if isinstance(result, Correlated) else digits, result

    def _reconsidered(self, area: Area, refusal: Refusal, digits: float, values: Values) -> Result | Refusal:
        """Where quadrature has failed, show that the integral diverges, or else try once more and farther out."""
        suspected = isinstance(refusal, Divergent)
        if values and self.hook_digits is not None or isinstance(refusal, Exhausted):  # one node of another integral
            return OutOfReach(UNSHOWN) if suspected else refusal
        if self._diverges(area, [area], values, thorough=True):
            return Divergent(culprit=area)
        if not suspected:
            return refusal
        if nesting(area) > limits.DIMENSIONS:
            return OutOfReach(UNSHOWN)
        again = [Area(without_cancellation(area.integrand), *area.over)]
        try:
            self.job(again).run.patience = PATIENCE
            return self._integrate(again, digits, values)[0]
        except Refusal as second:
            return OutOfReach(UNSHOWN) if isinstance(second, Divergent) else second

    def _diverges(self, area: Area, areas: Sequence[Area], values: Values, thorough: bool) -> bool:
        """Whether the formula shows that one of some integrals, which share a plan, diverges."""
        if nesting(area) > 2 and has_pole(area):
            return True
        try:
            is_unplanned = limits.DIMENSIONS < nesting(area) <= len(area.over) <= limits.FEW_DIGIT_VARIABLES
            blocks = [[x] for x in area.over] if is_unplanned else blocks_of(self.job(areas).root)
            stand_ins = {node: node if node.is_Symbol else Dummy(real=True) for node in _with_inputs(areas)[2]}
            digits = PILOT if nesting(area) > 3 else 15
            constants = {
                x: values[x] if x is node else self.ball(node, digits, values) for node, x in stand_ins.items()
            }
        except Refusal:
            return False
        return diverges(replaced(area.integrand, stand_ins), blocks, constants, thorough)

    def _hook(self, node: Expr) -> tuple[Callable[..., arb], Sequence[Expr]] | None:
        """An integral inside an integrand is computed anew at each node."""
        if not isinstance(node, Pending):
            return None
        inputs = in_order(symbols(node) - {DIVERGES})

        def value(*args: arb) -> arb:
            digits = self.hook_digits or ctx.prec / 3.33 - 3
            return self.ball(node, digits, {x: arg.mid() for x, arg in zip(inputs, args, strict=True)})

        return value, inputs

    def job(self, areas: Sequence[Area]) -> Job:
        if (key := tuple(areas)) not in self._jobs:
            self._jobs[key] = self._planned(areas)
        return self._jobs[key]

    def _planned(self, areas: Sequence[Area]) -> Job:
        over = frozenset(areas[0].over)
        deep = graph.depth(over, [tie & over for area in areas for tie in ties(area.integrand)])
        require_within_dimensions(deep, [x.name for x in in_order(over)])
        integrands, parameters, inputs = _with_inputs(areas)
        planner = Planner(integrands, over, parameters, self._hook)
        run = Run(planner.root.index)
        run.spread = Spread(self.executor)
        if planner.reading.partial:
            run.doubt = UNFOUND
        return Job(planner.root, inputs, run)

    @np.errstate(all="ignore")
    def located(self, areas: Sequence[Area], digits: float, values: Values) -> Slice:
        """Return the outermost slice, with its mass found."""
        job = self.job(areas)
        inputs = [ball.mid() for ball in self._inputs(job, digits, values)]
        key = [value.mid().man_exp() for value in inputs]
        deeper = digits * LN10 > job.run.depth + 50 and bool(job.root.unsolved)  # edges were sought only so far out
        job.run.depth = max(job.run.depth, digits * LN10, 80.0) if deeper or not job.located else job.run.depth
        if job.located is None or job.located[0] != key or deeper:
            frame = job.frame
            for value in inputs:
                frame = Frame(frame, value)
            job.run.work = 0.0
            if job.root.children and job.located is None:
                job.run.seeds[job.root.index] = _summits(job.root, inputs)
            job.located = key, Slice(job.root, frame, job.run)
        return job.located[1]

    def finds_mass(self, area: Area) -> bool:
        """Whether an integrand is non-zero on some open set. Its integral need not be finite."""
        if nesting(area) > 3 and has_witness(area):  # a search would be long
            return True
        try:
            with self.roughly(), precision(128):
                whole = self.located([area], 0, {})
            require_shown_zeros([area], whole)
        except Divergent:  # probes are only made where the events hold
            return True
        except OutOfReach:
            if (found := has_witness(area)) or never(All(*gate_of(area.integrand)), area.over):
                return found
            raise
        return not whole.sizes[0].is_zero()

    def afford(self, areas: Sequence[Area], digits: float) -> None:
        """Refuse at once if a quadrature would pass the limit of work."""
        if not self.suits_doubles(areas, digits):
            self._make_affordable(areas, digits)

    def _make_affordable(self, areas: Sequence[Area], digits: float) -> None:
        root = self.job(areas).root
        if self.engine == "arb" and not self.prove:
            self._surrogates.prepare(root, digits * LN10 + 1)
        require_within_work(root, digits)

    def suits_doubles(self, areas: Sequence[Area], digits: float, values: Values | None = None) -> bool:
        """Whether lattice rules in doubles are tried first, if only to learn how many digits they would give."""
        deep, count = nesting(areas[0]), sum(not x.discrete for x in areas[0].over)
        if deep < 3 or not 3 <= count <= limits.FEW_DIGIT_VARIABLES or self.engine != "arb":
            return False
        is_inner = values and self.hook_digits is not None
        has_inner = any(unknowns(node) for area in areas for node in outermost(area.integrand))
        if is_inner or has_inner or self._needs_proof(digits, values or {}):
            return False
        if deep > limits.DIMENSIONS:
            return True
        if not self._doubles.failed.isdisjoint(areas):
            return False
        try:
            if digits > DOUBLE_DIGITS:
                return work(self.job(areas).root, digits) > limits.WORK
            is_long = deep == count > 3 or work(self.job(areas).root, 8) > BALL_WORK * 4 ** (count - deep)
        except Refusal:
            return True
        return is_long and (deep > 3 or digits not in (0, PILOT))

    def _integrate(self, areas: list[Area], digits: float, values: Values) -> list[Result]:
        """Try doubles where they suit, and balls where those fail. Of two refusals, keep the one that offers more."""

        def value_of(x: Expr) -> arb:
            return values[x].mid() if x.is_Symbol else self.ball(x, digits + 0.5, values)

        for area in areas:
            _screen(area)
        deep, names = nesting(areas[0]), [x.name for x in areas[0].over]
        with self.progress.integrating(names):
            if not self.suits_doubles(areas, digits, values):
                return self._in_balls(areas, digits, values)
            try:
                return self._doubles.integrate(areas, digits, value_of, what_is_left(deep, names))
            except Refusal as refusal:
                has_culprit = len(areas) > 1 and getattr(refusal, "culprit", None) is not None
                if deep > limits.DIMENSIONS or has_culprit or isinstance(refusal, Divergent):
                    raise
                first = refusal
            try:
                return self._in_balls(areas, digits, values)
            except TooManyDigits as second:
                raise first if isinstance(first, TooManyDigits) and first.reach > second.advised else second from None

    @np.errstate(all="ignore")  # NumPy reports the flags that Arb leaves set
    def _in_balls(self, areas: list[Area], digits: float, values: Values) -> list[Result]:
        self._make_affordable(areas, digits)
        is_nested = self.hook_digits is not None and bool(values)
        if values and digits and (part := self._from_tiles(areas, digits, values)):
            return [part]
        with self.roughly(), precision(whole_limbs(4 * digits + 64)):
            whole = self.located(areas, digits, values)
            if not values:
                require_shown_zeros(areas, whole)
            if digits == 0:  # only whether it exists, and whether it is zero
                return [Result(arb(0, (8 * size).upper()), False) for size in whole.sizes]
            job = self.job(areas)
            # The steps of a search differ only in a parameter, so one audit serves those of about as many digits.
            wants_audit = digits > job.audited + AUDIT_DIGITS if values else digits != PILOT
            inputs, needs_proof = self._inputs(job, digits, values), self._needs_proof(digits, values)
            task = Task(whole, inputs, digits, is_nested, wants_audit, needs_proof, bool(values))
            self.hook_digits, whole.run.work = digits + 2, 0.0
            expected = work(whole.level, digits)
            self.progress.gauge = lambda: whole.run.work / expected
            results = ENGINES[self.engine](task)
            self.hook_digits, job.audited = 4.0, digits if wants_audit and not is_nested else job.audited
            if all(result.proved for result in results):
                return [Result(one.ball, self._is_proved(Tuple(*job.inputs), values)) for one in results]
            inherited = self._inherited(areas, digits, values)
            return [Result(widened(one.ball, more), False) for one, more in zip(results, inherited, strict=True)]

    def keep_tiles(self, cdf: Expr, digits: float) -> bool:
        """Before a search along a cdf, tile the double integrals that it has parts of. Say if that serves all."""
        cuts = [threshold_of(area) for area in outermost(cdf, Area) if symbols(area)]
        try:
            is_served = (cut is not None and self._keeps_tiles(cut, digits + TILE_DIGITS) for cut in cuts)
            return self.engine == "arb" and bool(cuts) and all(is_served)
        except (Unproved, Refusal):
            return False

    @np.errstate(all="ignore")
    def _keeps_tiles(self, cut: Threshold, digits: float) -> bool:
        job = self.job([cut.whole])
        if job.tiled < digits and is_plane(job.root) and not job.inputs:
            self._make_affordable([cut.whole], PILOT)
            if any(level.interpolated for level in job.root.levels):  # tiles would take all the rows at every node
                return False
            before, job.tiled = job.tiled, digits
            with self.roughly(), precision(whole_limbs(4 * digits + 64)):
                whole = self.located([cut.whole], digits, {})
                tiled = tiles_of(Task(whole, [], digits, False, True, self.prove), TILE_USES)
            if not runs_along(tiled, cut.axis(job.root)):
                job.tiled = before  # they may yet serve the other variable
                return False
            job.cumulative = Cumulative(tiled)
            self._known[self._key(cut.whole, {})] = digits, Result(job.cumulative.total, True)
        return job.cumulative is not None and runs_along(job.cumulative.tiled, cut.axis(job.root))

    def _from_tiles(self, areas: Sequence[Area], digits: float, values: Values) -> Result | None:
        """Return a part of an integral whose tiles have been kept, unless it is too small for their digits."""
        cut = threshold_of(areas[0]) if len(areas) == 1 else None
        if cut is None or (job := self._jobs.get((cut.whole,))) is None or job.cumulative is None:
            return None
        depth = (digits + TILE_DIGITS / 2) * LN10
        ball = job.cumulative.part(cut.axis(job.root), values[cut.at].mid(), cut.is_below, depth)
        is_enough = ball is not None and ball.rel_accuracy_bits() > digits * math.log2(10)
        return Result(ball, True) if ball is not None and is_enough else None

    def _inherited(self, areas: Sequence[Area], digits: float, values: Values) -> list[arb]:
        """Estimate the error that each integral inherits from the integrals that stand in it as constants.

        They are summed at their midpoints, and an integrand such as (1 - c)² may cancel all the digits of c. So the
        mass is sized again with each constant moved by 10^digits times its radius, and that size is scaled back.
        """
        job, gain = self.job(areas), arb(10) ** (digits + 4)
        inputs = self._inputs(job, digits, values)
        if all(ball.is_exact() for ball in inputs):
            return [ZERO] * len(areas)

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

    def _inputs(self, job: Job, digits: float, values: Values) -> list[arb]:
        return [values[x].mid() if x.is_Symbol else self.ball(x, 1.5 * digits + 15, values) for x in job.inputs]

    def slope(self, expr: Expr, x: Symbol, scale: arb, digits: float, values: Values) -> arb:
        """Return a derivative: from its formula if it has one, and else by central differences."""
        if (formula := derivative(expr, x)) is not None:
            return self.ball(formula, digits, values)
        with precision(whole_limbs(8 * digits + 128 + max(0, log2(values[x]) - log2(scale)))):
            step = (scale * arb(10) ** -(digits / 2 + 1)).mid()
            ends = [
                self.ball(expr, 1.5 * digits + 3, {**values, x: (values[x] + n * step).mid()}) for n in (-2, -1, 1, 2)
            ]
            near, far = (ends[2] - ends[1]) / (2 * step), (ends[3] - ends[0]) / (4 * step)
            return widened(near, near - far)


@lru_cache(maxsize=256)
def derivative(expr: Expr, x: Symbol) -> Expr | None:
    try:
        return expr.diff(x) if x in symbols(expr) else S.Zero
    except NotImplementedError:
        return None


def _summits(root: Level, inputs: Sequence[arb]) -> list[arb]:
    """Where peaks may hide from a search along one variable, search the whole space in doubles."""
    levels = root.levels
    hidden = any(level.mixed or level.wavy for level in levels) or sum(level.lumpy for level in levels) > 1
    if not hidden or len(levels) > 6 or any(level.discrete for level in levels):
        return []
    over = [level.source.inputs[-1] for level in levels]
    if any(symbols(end) for x in over for end in (x.lower, x.upper)) or contains(root.source.whole, Pending):
        return []
    function = floats.log_function(root.source.whole, (*root.source.inputs[:-1], *over))
    ranges = [
        tuple(float(end if end.is_infinite else evaluate(Tape([end]), 53)) for end in (x.lower, x.upper)) for x in over
    ]
    summits = floats.swarm(lambda *xs: function(*map(float, inputs), *xs), ranges)  # type: ignore[arg-type]
    return [arb(float(at[0])) for height, at in summits if height > summits[0][0] - 300 and math.isfinite(at[0])]
