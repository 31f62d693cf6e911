"""Proving signs and comparisons. Every answer is sound, and "cannot tell" is an answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar

from flint import fmpq_mpoly
from sympy import Add, Dummy, Expr, Rational, S, exp, factorrat, log

from bayessym.algebra.events import (
    FALSE,
    TRUE,
    Absolute,
    AtMost,
    Comparison,
    Equal,
    If,
    Larger,
    Less,
    Not,
    Smaller,
    Whole,
    absolute,
    conjuncts,
)
from bayessym.algebra.interval_bounds import INF, interval_bounds
from bayessym.algebra.rational_functions import Field, coefficients, in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, degree, substitute, transform
from bayessym.algebra.rows import Fold
from bayessym.algebra.special import Gamma, Power, Sigmoid
from bayessym.algebra.symbols import (
    Label,
    Probability,
    Statistic,
    Unknown,
    contains,
    in_order,
    parts,
    size,
    symbols,
)

NEGATIVE, ZERO, POSITIVE = 1, 2, 4  # a set of possible signs is a sum of these
ANY = NEGATIVE | ZERO | POSITIVE
Facts = tuple[Expr, ...]  # inequalities that the prover may use
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_facts: ContextVar[Facts] = ContextVar("facts", default=())


def as_facts(events: Iterable[Expr]) -> Facts:
    """Return the inequalities among some events."""
    return tuple(part for event in events for part in conjuncts(event) if isinstance(part, Less | AtMost))


def facts_in_force() -> Facts:
    return _facts.get()


@contextmanager
def assuming(events: Iterable[Expr], afresh: bool = False) -> Iterator[None]:
    """Let the prover use some inequalities between symbols, beside those that it has or else `afresh`."""
    facts = as_facts(events)
    token = _facts.set(facts if afresh else _facts.get() + facts)
    try:
        yield
    finally:
        _facts.reset(token)


def assuming_nothing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function whose result is kept with no facts in its key. It must then hold whatever the caller assumes."""

    @wraps(function)
    def unconditional(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
        with assuming((), afresh=True):
            return function(*args, **named)

    return unconditional


def _multiply_signs(a: int, b: int) -> int:
    result = ZERO if (a | b) & ZERO else 0
    if a & b & POSITIVE or a & b & NEGATIVE:
        result |= POSITIVE
    if (a & POSITIVE and b & NEGATIVE) or (a & NEGATIVE and b & POSITIVE):
        result |= NEGATIVE
    return result


def _add_signs(signs: list[int]) -> int:
    for side, other in ((POSITIVE, NEGATIVE), (NEGATIVE, POSITIVE)):
        if not any(one & other for one in signs):
            return side if side in signs else side | ZERO
    return ANY


def sign(expr: Expr) -> int:
    """Return the signs that the expression may have, where it is defined."""
    return _sign(expr, _facts.get())


@lru_cache(maxsize=1 << 15)
def _sign(expr: Expr, facts: Facts) -> int:
    if expr.is_Rational:
        return POSITIVE if expr.p > 0 else NEGATIVE if expr.p < 0 else ZERO
    if expr.is_Mul:
        possible = POSITIVE
        for arg in expr.args:
            possible = _multiply_signs(possible, _sign(arg, facts))
        return possible
    if expr.is_Pow or isinstance(expr, Power):
        return _power_signs(_sign(expr.args[0], facts), expr.args[1])
    if expr.is_Add:
        return _narrowed(expr, _add_signs([_sign(arg, facts) for arg in expr.args]), facts)
    if isinstance(expr, exp) or (symbols(expr) or isinstance(expr, Fold)) and expr.is_positive:
        return POSITIVE
    if isinstance(expr, log):
        return _sign(expr.args[0] - 1, facts)
    if isinstance(expr, If) and not isinstance(expr, Absolute):
        return _narrowed(expr, _sign(expr.args[1], facts) | _sign(expr.args[2], facts), facts)
    return _narrowed(expr, ANY & ~ZERO if isinstance(expr, Gamma) else ANY, facts)


def _power_signs(base: int, exponent: Expr) -> int:
    """Return the signs of a power, given those of its base."""
    if exponent.is_odd:
        possible = base
    elif exponent.is_even or not (base & NEGATIVE and exponent.is_integer):
        possible = base & ZERO | POSITIVE
    else:
        possible = ANY
    return possible & ~ZERO if exponent.is_negative else possible


def _narrowed(expr: Expr, possible: int, facts: Facts) -> int:
    """Rule out more of the `possible` signs: first by interval arithmetic, and then by algebra."""
    if possible in (POSITIVE, NEGATIVE):
        return possible
    low, high = interval_bounds(expr)
    possible &= (NEGATIVE if low < 0 else 0) | (ZERO if low <= 0 <= high else 0) | (POSITIVE if high > 0 else 0)
    if possible in (POSITIVE, NEGATIVE, ZERO):
        return possible
    if not symbols(expr):
        return ZERO if _cancels_by_primes(expr) else possible or ANY
    if _is_small(expr):
        if not (low < 0 < high and degree(expr, symbols(expr)) == 1):  # a linear function reaches its span
            possible &= _by_expansion(expr, facts)
        possible = _by_facts_and_cases(expr, possible, facts)
    return possible or ANY


def _by_facts_and_cases(expr: Expr, possible: int, facts: Facts) -> int:
    """Try each of the costlier arguments, as long as there is a sign left that it could rule out."""
    ranges = tuple(_range_facts(expr))
    for fact in facts + ranges if possible & POSITIVE and possible & NEGATIVE or possible & ZERO else ():
        if not symbols(fact).isdisjoint(symbols(expr)) and isinstance(fact, Comparison):
            possible &= _by_fact(expr, fact, facts + ranges if degree(expr, symbols(expr)) == 1 else ())
    if possible in (POSITIVE | ZERO, NEGATIVE | ZERO):
        possible &= _by_ends(expr, facts)
    if possible & POSITIVE and possible & NEGATIVE:
        possible &= _by_square(expr, facts)
    if possible & POSITIVE and possible & NEGATIVE and contains(expr, Larger | Smaller):
        possible &= _by_winner(expr, facts)
    return possible


def _cancels_by_primes(expr: Expr) -> bool:
    return contains(expr, log) and _is_small(expr) and in_lowest_terms(logs_by_primes(expr)) is S.Zero


def logs_by_primes(expr: Expr) -> Expr:
    """Write each log of a rational through logs of primes, so that they can cancel."""

    def factored(node: Expr) -> Expr | None:
        if not (isinstance(node, log) and node.args[0].is_Rational and 0 < node.args[0].p * node.args[0].q < 2**64):
            return None
        return Add(*(times * log(prime) for prime, times in factorrat(node.args[0]).items()))

    return transform(expr, factored)


def _by_ends(expr: Expr, facts: Facts) -> int:
    """What is linear in a bounded count or statistic lies between its values at the two bounds."""
    closed = [x for x in in_order(symbols(expr)) if isinstance(x, Statistic) or isinstance(x, Unknown) and x.discrete]
    for x in closed if len(closed) <= 2 else ():
        if x.lower.is_finite and x.upper.is_finite and degree(expr, {x}) == 1:
            at_ends = _sign(substitute(expr, {x: x.lower}), facts) | _sign(substitute(expr, {x: x.upper}), facts)
            return at_ends if at_ends in (POSITIVE, NEGATIVE) else ANY
    return ANY


def _by_winner(expr: Expr, facts: Facts) -> int:
    """Take the two cases of a single maximum or minimum."""
    node, *others = parts(expr, Larger | Smaller)
    if others or not isinstance(node.args[0], Comparison) or not symbols(node) <= symbols(expr):
        return ANY
    event, first, second = node.args
    return _sign(substitute(expr, {node: first}), (*facts, event)) | _sign(
        substitute(expr, {node: second}), (*facts, Not(event))
    )


def _by_square(expr: Expr, facts: Facts) -> int:
    """A quadratic has the sign of its leading coefficient wherever its value at the vertex has."""
    for x in in_order(symbols(expr)):
        if degree(expr, {x}) == 2 and not x.is_nonnegative:
            try:
                found = coefficients(expr, x, most=300)
            except TooLarge:
                break
            if 2 not in found:
                break
            vertex = in_lowest_terms(found.get(0, S.Zero) - found.get(1, S.Zero) ** 2 / (4 * found[2]))
            square = in_lowest_terms(expr - vertex)
            if not square.is_Add:
                return _add_signs([_sign(square, facts), _sign(vertex, facts)])
    return ANY


def _is_small(expr: Expr) -> bool:
    return size(expr) < 400 and (degree(expr, symbols(expr)) or 0) <= 40


def _range_facts(expr: Expr) -> Iterator[Expr]:
    for x in in_order(symbols(expr)):
        compare = Less if isinstance(x, Unknown) and x.has_density else AtMost
        if hasattr(x, "lower") and symbols(x.lower):
            yield compare(x.lower, x)
        if hasattr(x, "upper") and symbols(x.upper):
            yield compare(x, x.upper)


def _by_fact(expr: Expr, fact: Comparison, more: Facts = ()) -> int:
    """Use a < b by writing one of its symbols in terms of the positive difference, and then one fact `more`."""
    slack: Expr = Dummy(positive=True) if isinstance(fact, Less) else Dummy(nonnegative=True)
    if isinstance(fact, Less) and (whole := fact.gap.as_content_primitive())[1].is_integer:
        slack = whole[0] + Dummy(nonnegative=True)
    possible = ANY
    for x in in_order(symbols(fact) & symbols(expr)):
        slope = fact.gap.coeff(x)
        rest = fact.gap - slope * x
        if slope.is_Rational and slope != 0 and x not in symbols(rest):
            change = {x: (-slack - rest) / slope}
            moved = substitute(expr, change)
            possible &= _by_expansion(moved, ())
            for other in more[:8] if possible not in (POSITIVE, NEGATIVE) else ():
                if other != fact and isinstance(other := substitute(other, change), Comparison):
                    possible &= _by_fact(moved, other)
    return possible


def _by_expansion(expr: Expr, facts: Facts) -> int:
    """Map every generator's range onto the positive numbers, and look for coefficients of one sign."""
    try:
        field = Field([expr], most=300)
        moved: dict[Expr, Expr] = {}
        for generator in field.generators:
            low, high = interval_bounds(generator)
            own = _sign(generator, facts) if generator != expr else ANY
            inner = isinstance(generator, Probability | Sigmoid) or getattr(generator, "has_density", False)
            strict = inner or (low == 0 and (own == POSITIVE or generator.is_positive))
            t = Dummy(positive=True) if strict else Dummy(nonnegative=True)
            if low == high:
                moved[generator] = Rational(low)
            elif low > -INF and high < INF:
                u = Dummy(positive=True) if inner else Dummy(nonnegative=True)
                moved[generator] = (Rational(low) * u + Rational(high) * t) / (t + u)
            elif low > -INF or high < INF:
                moved[generator] = Rational(low) + t if low > -INF else Rational(high) - t
        fraction = field.fraction(expr)
        expr = field.expression(fraction, factored=False, generators=[moved.get(g, g) for g in field.generators])
        field = Field([expr], most=600)
        fraction = field.fraction(expr)
        top, bottom = (_coefficient_signs(half, field.generators) for half in (fraction.top, fraction.bottom))
        return _multiply_signs(top, bottom & ~ZERO)
    except (TooLarge, ZeroDivisionError):
        return ANY


def _coefficient_signs(poly: fmpq_mpoly, generators: list[Expr]) -> int:
    signs = []
    for exponents, coefficient in poly.terms():
        term = POSITIVE if coefficient > 0 else NEGATIVE
        for generator, exponent in zip(generators, exponents, strict=False):  # a ring has at least one
            if exponent and not generator.is_positive:
                term = term | ZERO if generator.is_nonnegative or exponent % 2 == 0 else ANY
        signs.append(term)
    return _add_signs(signs) if signs else ZERO


def positive(expr: Expr) -> bool:
    return sign(expr) == POSITIVE


def nonnegative(expr: Expr) -> bool:
    return not sign(expr) & NEGATIVE


def nonpositive(expr: Expr) -> bool:
    return not sign(expr) & POSITIVE


def magnitude(expr: Expr) -> Expr:
    """Return the absolute value, without a choice where the sign is known."""
    if nonnegative(expr):
        return expr
    return -expr if nonpositive(expr) else absolute(expr)


def _cannot_take(x: Expr, value: Expr) -> bool:
    """Whether a number is not whole where an expression is, or is not among a variable's listed values."""
    if not value.is_Rational:
        return False
    listed = x.values if isinstance(x, Unknown) else None
    if listed is not None and all(one.is_Rational for one in listed):
        return value not in listed
    return not value.is_Integer and bool(x.is_integer)


def _may_take(x: Expr, value: Expr) -> bool:
    """Whether a finite variable has this among several values, and no fact speaks of it. Nets are full of these."""
    if not (isinstance(x, Unknown) and value.is_Integer and (x.count or 0) > 1 and x.is_integer):
        return False
    return interval_bounds(x)[0] <= value.p <= interval_bounds(x)[1] and not any(
        x in symbols(fact) for fact in _facts.get()
    )


def decided(expr: Expr) -> Expr:
    """Replace every comparison that can be proved or disproved by 1 or 0."""

    def decide(node: Expr) -> Expr | None:
        if isinstance(node, Whole) and not symbols(node):
            low, high = interval_bounds(node.args[0])
            return FALSE if low > -INF and high < INF and math.ceil(low) > high else None
        if not isinstance(node, Comparison) or contains(node, Label):
            return None
        if node in _facts.get():
            return TRUE
        if isinstance(node, Equal) and (_cannot_take(*node.args) or _cannot_take(*node.args[::-1])):
            return FALSE
        if isinstance(node, Equal) and _may_take(*node.args):
            return None
        if not isinstance(node, Equal) and any(side.is_Rational for side in node.args):  # the quick way first
            highest, lowest = interval_bounds(node.args[0])[1], interval_bounds(node.args[1])[0]
            if highest < lowest or (highest == lowest and isinstance(node, AtMost)):
                return TRUE
        holds = ZERO if isinstance(node, Equal) else NEGATIVE if isinstance(node, Less) else NEGATIVE | ZERO
        possible = sign(node.gap)
        return TRUE if not possible & ~holds else FALSE if not possible & holds else None

    return transform(expr, decide) if contains(expr, Comparison | Whole) else expr
