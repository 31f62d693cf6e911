"""Holding what a model builds to the stated limits, before the work is done wherever that can be foreseen."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import cast

from flint import fmpq
from sympy import Expr, Rational

from bayessym import limits
from bayessym.algebra import balls, special
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.numbers import bits
from bayessym.algebra.symbols import UNDEFINED, Column, Label, columns, contains, size, symbols
from bayessym.algebra.tape import Tape, evaluate
from bayessym.algebra.vectors import length
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError, Refusal

BITS_A_DIGIT = math.log2(10)
NUMBER_BITS = int(limits.NUMBER_DIGITS * BITS_A_DIGIT)
MAGNITUDE_BITS = int(limits.MAGNITUDE * BITS_A_DIGIT)
ENTRY_DIGITS = 100  # a longer number counts as several entries
DISTRIBUTION_PARTS = 100  # a distribution costs about as much as this many cells of a table
TOO_LARGE = f"this number is beyond the limit of 1e{limits.MAGNITUDE} (or 1e-{limits.MAGNITUDE}); work with its log"
TOO_LONG = f"this number has more than the limit of {limits.NUMBER_DIGITS:,} digits; work with its log"
NOT_DEFINED = "this is undefined: it divides by zero, or takes the log or root of what has none"


def within(count: float | Expr, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{what} is past the limit of {most:,}")


def reach(value: Expr) -> float:
    """Return how far from zero a constant, or a list of constants, goes. Anything else has a reach of 1."""
    if not all(isinstance(symbol, Column) and symbol.numeric for symbol in symbols(value)) or value.is_infinite:
        return 1.0
    low, high = interval_bounds(value)
    most = max(-low, high)
    return 1.0 if most == math.inf and symbols(value) else float(min(most, 10**300))


def log2_of(constant: Expr) -> float:
    """Return the binary exponent of a constant, or 0 where it cannot be told from zero or is no number."""
    try:
        ball = evaluate(Tape([constant]), 10, most=512)
    except Refusal:
        return 0.0
    return balls.log2(abs(ball).upper()) if ball.is_finite() and not ball.contains(0) else 0.0


@lru_cache(maxsize=1 << 14)
def height(expr: Expr) -> int:
    return 1 + max(map(height, expr.args), default=0)


@lru_cache(maxsize=1 << 14)
def _growth(expr: Expr) -> float:
    """Estimate the bits of one exact value of an expression, where each variable takes one."""
    if isinstance(expr, Rational):
        return bits(expr)
    if isinstance(expr, Column) and expr.numeric:
        return max(map(fmpq.height_bits, cast(list[fmpq], expr.stored)), default=1)
    if not expr.args or not symbols(expr):
        return 1
    if expr.is_Pow or isinstance(expr, special.Power):
        return min(_growth(expr.args[0]) * max(reach(expr.args[1]), 1), 1e300)
    if isinstance(expr, special.Factorial | special.Gamma | special.Choose | special.SignedChoose):
        return reach(expr.args[-1]) * math.log2(reach(expr.args[0]) + 2)
    return (sum if expr.is_Mul else max)(map(_growth, expr.args))


def checked(value: Expr) -> Expr:
    """Refuse a value that is undefined, or too large to work with."""
    if not value.args:
        if isinstance(value, Rational) and bits(value) > NUMBER_BITS:
            raise InputError(TOO_LONG)
        if isinstance(value, UNDEFINED):
            raise InputError(NOT_DEFINED)
        return value
    within(size(value), limits.EXPRESSION_PARTS, "the number of parts in this expression, with its definitions put in,")
    within(height(value), 3 * limits.NESTING, "the depth of this expression, with its definitions put in,")
    if contains(value, UNDEFINED):
        raise InputError(NOT_DEFINED)
    if not symbols(value):
        if any(isinstance(arg, Rational) and bits(arg) > NUMBER_BITS for arg in value.args):
            raise InputError(TOO_LONG)
        if not contains(value, Label) and not value.is_infinite and abs(log2_of(value)) > MAGNITUDE_BITS + 1:
            raise InputError(TOO_LARGE)
    elif _growth(value) > MAGNITUDE_BITS:
        raise InputError(f"the powers in this expression are past the limit: they reach beyond 1e{limits.MAGNITUDE}")
    elif held := columns(value):
        check_digits(held[0].length * _growth(value) / BITS_A_DIGIT)
    return value


def check_digits(count: float) -> None:
    within(count, limits.ENTRIES * ENTRY_DIGITS, "the number of digits in this list")


class Budget:
    """Counts what one model has built."""

    def __init__(self) -> None:
        self.entries, self.variables = 0.0, 0
        self._measured: dict[int, tuple[object, int, int]] = {}  # by id, with the value, so that the id stays its own

    def spend(self, entries: float) -> None:
        self.entries += entries
        within(self.entries, limits.ENTRIES, "the number of entries that this model builds")

    def add_variables(self, count: int) -> None:
        self.variables += count
        within(self.variables, limits.VARIABLES, "the number of variables and elements in this model")

    def admit(self, value: object) -> None:
        """Count a value that has just been made."""
        if isinstance(value, Expr):
            if isinstance(value, Rational):
                self.spend(bits(value) / BITS_A_DIGIT // ENTRY_DIGITS)
        elif isinstance(value, list | dict | Distribution) and id(value) not in self._measured:
            parts = self.measure(value)[0]
            within(parts, limits.PARTS, "the number of rows, cells and distributions here")
            self.spend(parts)

    def measure(self, value: object) -> tuple[int, int]:
        """Return the parts of a value, counting a list of numbers first as one and then by its entries."""
        if not isinstance(value, list | dict | Distribution):
            return 1, (length(value) if isinstance(value, Expr) else None) or 1
        if id(value) not in self._measured:
            own = DISTRIBUTION_PARTS if isinstance(value, Distribution) else 0
            inner = value.given if isinstance(value, Distribution) else value
            counts = [self.measure(item) for item in (inner.values() if isinstance(inner, dict) else inner)]
            self._measured[id(value)] = value, own + sum(a for a, _ in counts), own + sum(b for _, b in counts)
        return self._measured[id(value)][1:]
