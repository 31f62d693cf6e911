"""Showing that an integrand has mass, by a small box on which its ball is positive, or that it has none, or a pole."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from flint import arb
from sympy import Mul, S

from bayessym.algebra.balls import precision
from bayessym.algebra.bisection import never
from bayessym.algebra.events import All, AtMost
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rewrite import degree, merged, powers, product
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.nested.plan import gate_of
from bayessym.numeric.nested.slices import Slice

# These constants decide how often a box is found. One that is found is a proof.
TRIES, POLE_TRIES = 500, 10
SPREAD = 4.0  # the sd of the log of a point's distance from an end
BITS, RADIUS = 256, 2.0**-150


def has_witness(integral: DefiniteIntegral) -> bool:
    """Whether the integrand is positive on a set of positive measure. False says nothing."""
    if contains(integral.integrand, DefiniteIntegral):
        return False
    inside = All(*(All(AtMost(x.lower, x), AtMost(x, x.upper)) for x in integral.over))
    tape, draws = Tape([Mul(inside, integral.integrand)], integral.over), random.Random(0)
    with precision(BITS):
        return any(tape(*(_box(x, draws) for x in integral.over))[0] > 0 for _ in range(TRIES))


def has_pole(integral: DefiniteIntegral) -> bool:
    """Whether an integral diverges across a plane: a linear divisor vanishes in a box on which the rest does not."""
    over, pairs = frozenset(integral.over), list(powers(integral.integrand))
    if contains(integral.integrand, DefiniteIntegral) or not symbols(integral.integrand) <= over:
        return False
    inside = All(*(All(AtMost(x.lower, x), AtMost(x, x.upper)) for x in integral.over))
    for base, exponent in merged(pairs).items():
        if not (exponent.is_Rational and exponent <= -1 and degree(base, over) == 1) or nonnegative(base):
            continue
        rest = Mul(inside, product(pair for pair in pairs if pair[0] != base))
        tape, divisor, draws = Tape([rest], integral.over), Tape([base], integral.over), random.Random(0)
        for j, x in enumerate(integral.over):
            if x.discrete or not (slope := base.diff(x)).is_Rational or slope is S.Zero:
                continue
            with precision(BITS):
                for box in ([_box(y, draws) for y in integral.over] for _ in range(POLE_TRIES)):
                    box[j] += arb(0, RADIUS) - divisor(*box)[0] * slope.q / slope.p
                    if abs(tape(*box)[0]) > 0:
                        return True
    return False


def require_shown_zeros(integrals: Sequence[DefiniteIntegral], whole: Slice) -> None:
    """Where no mass was found and some may have been missed, only a bound can say that an integral is zero."""
    for integral, size in zip(integrals, whole.sizes, strict=True):
        if whole.run.doubt and size.is_zero() and not never(All(*gate_of(integral.integrand)), integral.over):
            raise OutOfReach(whole.run.doubt)


def _box(x: Unknown, draws: random.Random) -> arb:
    if x.values:
        value = draws.choice(x.values)
        return arb(value.p) / value.q if value.is_Rational else arb("nan")
    (low, high), far = map(float, interval_bounds(x)), math.exp(draws.gauss(0, SPREAD))
    if math.isinf(low) and math.isinf(high):
        at = draws.choice((-far, far))
    else:
        at = high - far if math.isinf(low) else low + far if math.isinf(high) else low + (high - low) / (1 + far)
    return arb(round(at)) if x.discrete else arb(at, RADIUS)
