"""Arithmetic that is recorded step by step, for results whose normal form would be too long or too slow to evaluate."""

from __future__ import annotations

import random
from dataclasses import dataclass

from flint import nmod
from sympy import Add, Expr, Mul, S

from bayessym.algebra.symbols import Kept, KeptPositive, symbols

PRIME = 2**61 - 1


def _kept(value: Expr) -> Expr:
    return Kept(value) if value.args and not isinstance(value, Kept) else value


@dataclass(frozen=True, slots=True)
class Staged:
    """`held` times `scale`, a product of powers of positive symbols that stays in view for the rules that follow.

    `probe` is the value at one fixed point, modulo a prime. It tells whether a result cancels to zero.
    """

    held: Expr
    scale: Expr
    probe: nmod

    def __add__(self, other: Staged) -> Staged:
        if self.held is S.Zero or other.held is S.Zero:
            return other if self.held is S.Zero else self
        probe = self.probe + other.probe
        if self.scale == other.scale:
            return Staged(_kept(self.held + other.held), self.scale, probe)
        return Staged(_kept(self.held * self.scale + other.held * other.scale), S.One, probe)

    def __neg__(self) -> Staged:
        return Staged(-self.held, self.scale, -self.probe)

    def __sub__(self, other: Staged) -> Staged:
        return self + -other

    def __mul__(self, other: Staged) -> Staged:
        return Staged(self.held * other.held, self.scale * other.scale, self.probe * other.probe)

    def __truediv__(self, other: Staged) -> Staged:
        return Staged(self.held / other.held, self.scale / other.scale, self.probe / other.probe)

    def __bool__(self) -> bool:
        return self.probe != 0

    def positive(self) -> Expr:
        """Return the value, which the caller knows to be positive."""
        return self.scale * (self.held if self.held.is_Rational else KeptPositive(self.held))


class Stages:
    """Stands in for a `Field`, and has its interface."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._probes: dict[Expr, nmod] = {}
        self._known: dict[Expr, Staged] = {}

    def _probe(self, expr: Expr) -> nmod:
        if expr.is_Rational:
            return nmod(expr.p, PRIME) / expr.q
        if expr.is_Add or expr.is_Mul:
            first, *rest = map(self._probe, expr.args)
            for probe in rest:
                first = first + probe if expr.is_Add else first * probe
            return first
        if expr.is_Pow and expr.exp.is_Integer:
            return self._probe(expr.base) ** expr.exp.p
        if expr not in self._probes:
            self._probes[expr] = nmod(self._random.randrange(1, PRIME), PRIME)
        return self._probes[expr]

    def _read(self, expr: Expr) -> Staged:
        groups: dict[Expr, list[Expr]] = {}
        for term in Add.make_args(expr):
            scale = Mul(*(part for part in Mul.make_args(term) if symbols(part) and part.is_positive))
            groups.setdefault(scale, []).append(term / scale)
        if len(groups) > 1:
            return Staged(_kept(expr), S.One, self._probe(expr))
        ((shared, terms),) = groups.items()
        return Staged(_kept(Add(*terms)), shared, self._probe(expr))

    def knows(self, expr: Expr) -> bool:
        return True

    def fraction(self, expr: Expr) -> Staged:
        if expr not in self._known:
            self._known[expr] = self._read(expr)
        return self._known[expr]

    def expression(self, value: Staged) -> Expr:
        return _kept(value.held) * value.scale if value else S.Zero
