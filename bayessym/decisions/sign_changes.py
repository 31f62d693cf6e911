"""The zeros of a function of one symbol that has no closed form: each is bracketed, and narrowed by secants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from flint import arb
from sympy import Expr, Symbol

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.events import Bend, Comparison
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.symbols import contains, parts, symbols
from bayessym.decisions.choice_problem import Invalid
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.arithmetic.intervals import Interval, exactly
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.engines import Result
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, Pending
from bayessym.numeric.search.enclosure import Program
from bayessym.posterior.constants import as_constant

Function = Callable[[arb, float], Result]  # its value at an exact point, to about so many digits
Bracket = tuple[float, float]

# Truth depends on this. Zeros are isolated between 1/HORIZON and HORIZON in size.
HORIZON = 1e60
# Only speed, and how often the search gives up, depend on the rest.
MOST_BOXES, ROUNDS, MOST_STEPS = 20_000, 200, 4000
SIGN_DIGITS = (4, 16, 45)
FIRST_CUT = 1.0137  # no round number, at which a zero is likely to lie


def point_at(x: Symbol, u: float) -> float:
    """Map the real line onto the range of a symbol."""
    low, high = map(float, interval_bounds(x))
    if math.isfinite(high):
        return low + (high - low) / (1 + math.exp(-u))
    return low + math.exp(u) if math.isfinite(low) else math.sinh(u)


def place_of(x: Symbol, at: float) -> float | None:
    """The inverse of `point_at`, or None outside the range."""
    low, high = map(float, interval_bounds(x))
    if not low < at < high:
        return None
    if math.isfinite(high):
        return math.log((at - low) / (high - at))
    return math.log(at - low) if math.isfinite(low) else math.asinh(at)


def isolated_zeros(numerics: Numerics, formula: Expr, x: Symbol) -> list[Expr] | None:
    """Return every zero of a formula in numbers, or None if interval arithmetic does not show that they are all."""
    kinks = {node.args[0] for node in parts(formula, Bend)}
    if contains(formula, Pending) or any(
        x in symbols(node) and node not in kinks for node in parts(formula, Comparison)
    ):
        return None
    try:
        brackets = _isolated(Program([formula], [x]), *map(float, interval_bounds(x)))
    except NoEnclosure:
        return None
    function = by_formula(numerics, formula, x)
    return None if brackets is None else [zero_in(numerics, function, bracket) for bracket in brackets]


@np.errstate(all="ignore")
def _isolated(program: Program, low: float, high: float) -> list[Bracket] | None:
    """Bisect until each box has no zero, or a slope of one sign (Moore, Kearfott and Cloud 2009, chapter 8)."""
    sizes = FIRST_CUT * np.geomspace(1 / HORIZON, HORIZON, 121)
    cuts = np.array([cut for cut in (*-sizes[::-1], *sizes) if low < cut < high] + [high] * math.isfinite(high))
    lo, hi, found = cuts[:-1], cuts[1:], []
    for _ in range(ROUNDS):
        (jet,) = program(Interval(lo[:, None], hi[:, None]), 1)
        ends = [program(exactly(end[:, None]))[0].value for end in (lo, hi)]
        slope = jet.slopes.get(0, exactly(0.0))
        is_monotone = ((slope.lo > 0) | (slope.hi < 0)) & np.isfinite(jet.value.hi - jet.value.lo)
        signs = [np.ravel((end.lo > 0) * 1 - (end.hi < 0)) for end in ends]
        is_known = np.ravel(is_monotone) & (signs[0] * signs[1] != 0)
        crosses = is_known & (signs[0] != signs[1])
        found += list(zip(lo[crosses], hi[crosses], strict=True))
        left = ~is_known & ~np.ravel((jet.value.lo > 0) | (jet.value.hi < 0))
        if not left.any():
            return sorted(found)
        if left.sum() > MOST_BOXES:
            return None
        lo, hi = lo[left], hi[left]
        middle = lo + (hi - lo) * FIRST_CUT / 2
        lo, hi = np.concatenate([lo, middle]), np.concatenate([middle, hi])
    return None


def by_formula(numerics: Numerics, formula: Expr, x: Symbol) -> Function:
    return lambda at, digits: numerics.result(formula, digits, {x: at})


def signed_value(function: Function, at: arb) -> arb:
    """Return a value to as many digits as its sign needs."""
    for digits in SIGN_DIGITS:
        ball = function(at, digits).ball
        if ball > 0 or ball < 0 or ball.is_zero():
            break
    return ball


def _sign(function: Function, at: arb) -> int:
    ball = signed_value(function, at)
    return 1 if ball > 0 else -1 if ball < 0 else 0


def _signs(function: Function, points: list[float]) -> Iterator[tuple[float, int]]:
    for at in points:
        with suppress(Invalid, Refusal):
            if sign := _sign(function, arb(at)):
                yield at, sign


def only_zero(numerics: Numerics, rising: Function, x: Symbol) -> Expr | None:
    """Return the zero of a function that never falls, by stepping outward from the middle of the range."""
    u, step, before = 0.0137, 0.5, None
    while abs(u) < math.log(HORIZON):
        for at, sign in _signs(rising, [point_at(x, u)]):
            if before is not None and sign != before[1]:
                return zero_in(numerics, rising, (min(at, before[0]), max(at, before[0])))
            before = at, sign
        u, step = u - step * (before[1] if before else 1), 1.3 * step
    return None


def zero_in(numerics: Numerics, function: Function, bracket: Bracket) -> Expr:
    ends = [arb(end) for end in bracket]
    floor = (ends[1] - ends[0]).mid()

    def find(_: Numerics, digits: float) -> Result:
        with precision(whole_limbs(7 * digits + 128)):
            proved = _narrow(function, ends, floor * arb(10) ** -(digits + 10), digits)
            return Result(ends[0].union(ends[1]), proved)

    return as_constant(numerics, Implicit(find))


def _narrow(function: Function, ends: list[arb], floor: arb, digits: float) -> bool:
    """Shrink a bracket in place, by Dekker's method with bisection as a guard. Return whether its signs are proved."""
    results = [function(end, 4) for end in ends]
    rises = _sign(function, ends[1]) > 0
    (before, old), (last, new) = ((end, result.ball.mid()) for end, result in zip(ends, results, strict=True))
    widths = [arb.pos_inf()] * 3
    for _ in range(MOST_STEPS):
        width, tolerance = ends[1] - ends[0], (abs(last) * arb(10) ** -digits).max(floor).mid()
        if width <= 2 * tolerance:
            return all(result.proved for result in results)
        middle = ((ends[0] + ends[1]) / 2).mid()
        guess = (last - new * (last - before) / (new - old)).mid()
        if abs(guess - last) < tolerance:  # step just past the zero, to close the bracket
            guess = (last + tolerance * (1 if middle > last else -1)).mid()
        elif not width < widths[-3] / 2 and not abs(new) < abs(old) / 4:
            guess = middle
        guess = guess if ends[0] < guess < ends[1] else middle
        known = -float((abs(guess - last) / abs(last).max(floor)).log()) / math.log(10)
        wanted = min(2 * max(known, 0) + 6, digits + 4)
        result = function(guess, wanted)
        if result.ball.contains(0):
            guess = (guess + tolerance * (1 if middle > guess else -1) / 2).mid()
            result = function(guess, 2 * digits + 10)
            if result.ball.contains(0):
                raise OutOfReach("the function cannot be told from zero on a whole stretch, so there may be a tie")
        side = int((result.ball > 0) == rises)
        ends[side], results[side] = guess, result
        (before, old), (last, new) = (last, new), (guess, result.ball.mid())
        widths.append(width)
    raise OutOfReach(f"the search for a zero passed its limit of {MOST_STEPS:,} steps")
