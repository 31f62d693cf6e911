"""Showing that an integrand has mass, by finding a small box on which its ball is positive."""

from __future__ import annotations

import math
import random

from flint import arb
from sympy import Mul

from bayessym.algebra.balls import precision
from bayessym.algebra.events import All, AtMost
from bayessym.algebra.spans import span
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains
from bayessym.algebra.tape import Tape

# These constants decide how often a box is found. One that is found is a proof.
TRIES = 500
SPREAD = 4.0  # the sd of the log of a point's distance from an end
BITS, RADIUS = 256, 2.0**-150


def has_witness(area: Area) -> bool:
    """Whether the integrand is positive on a set of positive measure. False says nothing."""
    if contains(area.integrand, Area):
        return False
    inside = All(*(All(AtMost(x.lower, x), AtMost(x, x.upper)) for x in area.over))
    tape, draws = Tape([Mul(inside, area.integrand)], area.over), random.Random(0)
    with precision(BITS):
        return any(tape(*(_box(x, draws) for x in area.over))[0] > 0 for _ in range(TRIES))


def _box(x: Unknown, draws: random.Random) -> arb:
    if x.values:
        value = draws.choice(x.values)
        return arb(value.p) / value.q if value.is_Rational else arb("nan")
    (low, high), far = map(float, span(x)), math.exp(draws.gauss(0, SPREAD))
    if math.isinf(low) and math.isinf(high):
        at = draws.choice((-far, far))
    else:
        at = high - far if math.isinf(low) else low + far if math.isinf(high) else low + (high - low) / (1 + far)
    return arb(round(at)) if x.discrete else arb(at, RADIUS)
