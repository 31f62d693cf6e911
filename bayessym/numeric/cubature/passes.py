"""Remembering each pass in doubles, so that a request for more digits, or for fewer integrals, goes on from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from flint import arb
from sympy import Expr, Symbol

from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.numeric.budget import Progress, TooManyDigits
from bayessym.numeric.cubature.driver import LatticeRules, LatticeRulesInBalls, Singular
from bayessym.numeric.engines import Result
from bayessym.numeric.nested.frames import Suspected

# The integrands in terms of some parameters, those parameters, and what each of them stands for.
Parametrised = tuple[list[Expr], list[Symbol], list[Expr]]


class Passes:
    def __init__(
        self,
        parametrised: Callable[[Sequence[DefiniteIntegral]], Parametrised],
        executor: Executor | None,
        progress: Progress,
    ) -> None:
        self.parametrised, self.executor, self.progress = parametrised, executor, progress
        self.failed: set[DefiniteIntegral] = set()  # whose mass could not be laid out
        self._passes: dict[tuple[DefiniteIntegral, ...], tuple[LatticeRules, list[Expr]]] = {}
        self._in_balls: dict[tuple[DefiniteIntegral, ...], tuple[LatticeRules, list[Expr]] | None] = {}

    def in_balls(
        self,
        integrals: list[DefiniteIntegral],
        order: Sequence[Unknown],
        digits: float,
        value_of: Callable[[Expr], arb],
    ) -> list[Result] | None:
        """Sum by lattices whose heaviest nodes are balls. Return None if nested rules are to take over."""
        key = tuple(integrals)
        try:
            if key not in self._in_balls:
                integrands, parameters, inputs = self.parametrised(integrals)
                self._in_balls[key] = None
                rules = LatticeRulesInBalls(integrands, order, parameters, self.executor, self.progress)
                self._in_balls[key] = rules, inputs
            if found := self._in_balls[key]:
                return found[0].integrate([value_of(x) for x in found[1]], digits)
        except Refusal:
            self._in_balls[key] = None
        return None

    def integrate(
        self, integrals: list[DefiniteIntegral], digits: float, value_of: Callable[[Expr], arb], left: str
    ) -> list[Result]:
        """`left` begins the message of a refusal, whose `culprit`, if it has one, is an index in `integrals`."""
        key = next((key for key in self._passes if set(integrals) <= set(key)), tuple(integrals))
        try:
            if key not in self._passes:
                integrands, parameters, inputs = self.parametrised(integrals)
                rules = LatticeRules(integrands, integrals[0].over, parameters, self.executor, self.progress)
                self._passes[key] = rules, inputs
            rules, inputs = self._passes[key]
            results = rules.integrate([value_of(x) for x in inputs], digits)
        except Refusal as refusal:
            culprit = refusal.culprit
            if isinstance(culprit, int) or not isinstance(refusal, TooManyDigits):
                self._passes.pop(key, None)
                if len(key) > len(integrals):
                    return self.integrate(integrals, digits, value_of, left)
            culprit = integrals.index(key[culprit]) if isinstance(culprit, int) else None
            if isinstance(refusal, TooManyDigits):
                raise TooManyDigits(f"{left}, and {refusal.why}", refusal.reach, culprit) from None
            self.failed.update(integrals if culprit is None else [integrals[culprit]])
            if isinstance(refusal, Divergent):
                raise Suspected(culprit) from None
            message = f"{left}, and {refusal.message}"
            raise OutOfReach(message) if culprit is None else Singular(message, culprit) from None
        return [results[key.index(integral)] for integral in integrals]
