"""Giving numbers to expressions that hold integrals and roots. Integrals over the same unknowns share one pass."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

from flint import arb
from sympy import Dummy, Expr, S, Symbol, floor

from bayessym import limits
from bayessym.algebra.balls import log2, precision, whole_limbs, widened
from bayessym.algebra.events import DIVERGES, Comparison, Event
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.stable_tails import without_cancellation
from bayessym.algebra.symbols import contains, in_order, symbols
from bayessym.algebra.tape import Tape, evaluate
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, InputError, OutOfReach, Refusal
from bayessym.numeric.auditing.divergence import blocks_of, diverges
from bayessym.numeric.auditing.point_poles import doubtful_divisor, may_have_point_pole
from bayessym.numeric.auditing.witness import has_pole
from bayessym.numeric.budget import (
    Progress,
)
from bayessym.numeric.cubature.deviations import Correlated, through
from bayessym.numeric.engines import ENGINES, PILOT, NoProof, Result
from bayessym.numeric.nested.frames import UNSHOWN, Exhausted
from bayessym.numeric.pending import (
    Implicit,
    Pending,
    Values,
    derivative,
    grouped,
    nesting,
    outermost,
    replaced,
    with_inputs,
)
from bayessym.numeric.quadrature import Quadrature
from bayessym.numeric.search.marginal_steps import Marginals

PATIENCE = 100.0  # how much farther a tail is followed once its formula has shown no divergence; speed, not truth


@lru_cache(maxsize=1024)
def _tape(expr: Expr) -> tuple[Tape, tuple[Expr, ...], list[Symbol]]:
    pending = outermost(expr)
    stand_ins = {node: Dummy(real=True) for node in pending}
    plain = replaced(expr, stand_ins)
    free = in_order(symbols(plain) - {DIVERGES, *stand_ins.values()})
    return Tape([plain], [*stand_ins.values(), *free]), pending, free


class _Known(NamedTuple):
    """What came of the last attempt at an integral or a root, and the digits that it was for."""

    digits: float
    outcome: Result | Refusal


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
        self.quadrature, self.marginals = Quadrature(self), Marginals(self)
        self._known: dict[Hashable, _Known] = {}
        self._glanced: dict[DefiniteIntegral, bool] = {}  # whether a first look at the formula showed divergence

    @property
    def status(self) -> str:
        """What is being done, for a progress display."""
        return str(self.progress)

    @status.setter
    def status(self, task: str) -> None:
        self.progress.task = task

    @contextmanager
    def proving(self, needed: bool) -> Iterator[None]:
        """Say whether values bear on a proof, as those that confirm a root do, or only say where to look."""
        saved, self._proving = self._proving, needed
        try:
            yield
        finally:
            self._proving = saved

    def needs_proof(self, digits: float, values: Values) -> bool:
        """The steps of a search need none, since the point that it finds has to be proved in its turn."""
        return (
            self.prove and digits != 0 and (not values and digits != PILOT if self._proving is None else self._proving)
        )

    def ball(self, expr: Expr, digits: float, values: Values | None = None) -> arb:
        """Return a ball in which each integral is good to about `digits`. Cancellation between them is the caller's."""
        return self.balls([expr], digits, values)[0]

    def result(self, expr: Expr, digits: float, values: Values | None = None) -> Result:
        """Return the same ball, and whether it is proved: it is if those of all its integrals and roots are."""
        return Result(self.ball(expr, digits, values), self.is_proved(expr, values or {}))

    def balls(self, exprs: Sequence[Expr], digits: float, values: Values | None = None) -> list[arb]:
        values = values or {}
        exprs = [self._decided(expr, values) for expr in exprs] if values else exprs
        self.prepare({node: digits for expr in exprs for node in outermost(expr)}, values)
        results = []
        for expr in exprs:
            tape, pending, free = _tape(expr)
            found = [self._recall(node, values) for node in pending] + [Result(values[x], True) for x in free]
            if self.needs_proof(digits, values) and not self.is_proved(expr, values):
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
                expr = substitute(expr, {event: S.Zero if truth.is_zero() else S.One})
        return expr

    def _key(self, node: Expr, values: Values) -> Hashable:
        return (node, *(values[x].mid().man_exp() for x in in_order(symbols(node) - {DIVERGES})))

    def is_proved(self, expr: Expr, values: Values) -> bool:
        pending = outermost(self._decided(expr, values) if values else expr)
        results = (self._known[self._key(node, values)].outcome for node in pending)
        return all(isinstance(result, Result) and result.proved for result in results)

    def remember(self, integral: DefiniteIntegral, digits: float, result: Result) -> None:
        """Keep the value of an integral that was found on the way to something else. No estimate replaces a proof."""
        before = self._known.get(key := self._key(integral, {}))
        if result.proved or not (before and before.digits > PILOT and self.is_proved(integral, {})):
            self._known[key] = _Known(digits, result)

    def _recall(self, node: Expr, values: Values) -> Result:
        result = self._known[self._key(node, values)].outcome
        if isinstance(result, Refusal):
            raise result
        return result

    def _is_known(self, node: Expr, digits: float, values: Values) -> bool:
        """A refusal stands at any digits, except that what was out of reach may not be with fewer."""
        had, result = self._known.get(self._key(node, values), (-1.0, None))
        if isinstance(result, Refusal):
            return result.cause != "reach" or had <= digits
        is_enough = isinstance(node, Implicit) or not self.needs_proof(digits, values) or bool(result and result.proved)
        return had >= digits and is_enough

    def prepare(self, pending: Mapping[Expr, float], values: Values | None = None) -> None:
        """Compute whichever integrals and roots are not yet known to their digits. A refusal is kept for later."""
        values = values or {}
        wanted = [node for node, digits in pending.items() if not self._is_known(node, digits, values)]
        for integrals in grouped(wanted):
            digits = max(pending[integral] for integral in integrals)
            if self.quadrature.suits_doubles(integrals, digits, values):  # errors cancel only within one pass
                known = ((node, self._known.get(self._key(node, values), (0.0, None))[1]) for node in pending)
                mates = [node for node, result in known if isinstance(result, Correlated)]
                integrals = grouped(dict.fromkeys([*integrals, *mates]))[0]
            self._group(integrals, digits, values)
        for node in wanted:
            if isinstance(node, Implicit):
                try:
                    found = node.find(self, pending[node])
                    self._known[(node,)] = _Known(
                        pending[node], found if isinstance(found, Result) else Result(found, False)
                    )
                except Refusal as refusal:
                    self._known[(node,)] = _Known(pending[node], refusal)

    def _screened(self, integrals: list[DefiniteIntegral], digits: float, values: Values) -> list[DefiniteIntegral]:
        """Refuse the integrals whose formulas show a pole or a tail that no probe need notice, and return the rest."""
        passed = []
        for integral in integrals:
            if not values and integral not in self._glanced:
                thorough = may_have_point_pole(integral)
                self._glanced[integral] = self._diverges(integral, integrals, values, thorough)
            if self._glanced.get(integral):
                self._known[self._key(integral, values)] = _Known(digits, Divergent(culprit=integral))
            elif digits and not values and (divisor := doubtful_divisor(integral)) is not None:
                why = f"the divisor {as_text(divisor)} may be zero, and the integral is not shown to converge there"
                self._known[self._key(integral, values)] = _Known(digits, OutOfReach(why))
            else:
                passed.append(integral)
        return passed

    def _group(self, integrals: list[DefiniteIntegral], digits: float, values: Values) -> None:
        """Integrate in one pass. An integral that fails is set aside, and the rest go again."""
        if not (integrals := self._screened(integrals, digits, values)):
            return
        try:
            results: Sequence[Result | Refusal] = self.quadrature.integrate(integrals, digits, values)
        except Refusal as refusal:
            if isinstance(culprit := refusal.culprit, int) and len(integrals) > 1:
                self._group(integrals[:culprit] + integrals[culprit + 1 :], digits, values)
                integrals = [integrals[culprit]]
            elif len(integrals) > 1 and not isinstance(refusal, Exhausted):
                for integral in integrals:
                    self._group([integral], digits, values)
                return
            results = [self._reconsidered(integral, refusal, digits, values) for integral in integrals]
        for integral, result in zip(integrals, results, strict=True):
            reached = result.digits if isinstance(result, Correlated) else digits
            self._known[self._key(integral, values)] = _Known(reached, result)

    def _reconsidered(
        self, integral: DefiniteIntegral, refusal: Refusal, digits: float, values: Values
    ) -> Result | Refusal:
        """Where quadrature has failed, show that the integral diverges, or else try once more and farther out."""
        suspected = isinstance(refusal, Divergent)
        is_nested = values and self.quadrature.hook_digits is not None  # it is one node of another integral
        if is_nested or isinstance(refusal, Exhausted):
            return OutOfReach(UNSHOWN) if suspected else refusal
        if self._diverges(integral, [integral], values, thorough=True):
            return Divergent(culprit=integral)
        if not suspected:
            return refusal
        if nesting(integral) > limits.DIMENSIONS:
            return OutOfReach(UNSHOWN)
        again = [DefiniteIntegral(without_cancellation(integral.integrand), *integral.over)]
        try:
            self.quadrature.job(again).run.patience = PATIENCE
            return self.quadrature.integrate(again, digits, values)[0]
        except Refusal as second:
            return OutOfReach(UNSHOWN) if isinstance(second, Divergent) else second

    def _diverges(
        self, integral: DefiniteIntegral, integrals: Sequence[DefiniteIntegral], values: Values, thorough: bool
    ) -> bool:
        """Whether the formula shows that one of some integrals, which share a plan, diverges."""
        if nesting(integral) > 2 and has_pole(integral):
            return True
        try:
            is_unplanned = limits.DIMENSIONS < nesting(integral) <= len(integral.over) <= limits.FEW_DIGIT_VARIABLES
            blocks = [[x] for x in integral.over] if is_unplanned else blocks_of(self.quadrature.job(integrals).root)
            inputs = with_inputs(integrals)[2]
            stand_ins = {node: node if isinstance(node, Symbol) else Dummy(real=True) for node in inputs}
            digits = PILOT if nesting(integral) > 3 else 15
            constants = {
                x: values[x] if x is node else self.ball(node, digits, values) for node, x in stand_ins.items()
            }
        except Refusal:
            return False
        return diverges(replaced(integral.integrand, stand_ins), blocks, constants, thorough)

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
