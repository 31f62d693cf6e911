"""Showing that an integrand has mass, by a small box on which its ball is positive, or that it has none."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from flint import arb
from sympy import Mul

from bayessym.algebra.balls import precision
from bayessym.algebra.boxes import never
from bayessym.algebra.events import All, AtMost
from bayessym.algebra.spans import span
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Unknown, contains
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.plan import gate_of
from bayessym.numeric.slices import Slice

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


def require_shown_zeros(areas: Sequence[Area], whole: Slice) -> None:
    """Where no mass was found and some may have been missed, only a bound can say that an integral is zero."""
    for area, size in zip(areas, whole.sizes, strict=True):
        if whole.run.doubt and size.is_zero() and not never(All(*gate_of(area.integrand)), area.over):
            raise OutOfReach(whole.run.doubt)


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
