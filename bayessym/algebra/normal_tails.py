"""The normal tail Φ(-|z|) in balls. At many of them, Taylor polynomials about tabled points beat Arb's erfc.

The n-th derivative of Φ(-z) is (-1)ⁿ Heₙ₋₁(z) φ(z), and Heₖ(z) = E (z + iZ)ᵏ for a standard normal Z. By Minkowski's
inequality |Heₖ(z)| ≤ (z² + k)^(k/2). That bounds Lagrange's remainder.
"""

from __future__ import annotations

import itertools
import math
import operator
from functools import lru_cache

import numpy as np
from flint import arb, arb_poly, arb_series, ctx

from bayessym.algebra.arrays import Balls

ZERO, ONE, HALF = arb(0), arb(1), arb(0.5)
STEP = arb(33) / 4096  # truth depends on no ball's reaching farther than this from its point
# Only speed depends on the rest.
POINTS_PER_UNIT, FARTHEST, MOST_BITS, MANY = 64, 24, 512, 128
ASYMPTOTIC = 4096  # beyond this Arb may give a mere bound, and the asymptotic series is quick


def _one_tail(z: arb) -> arb:
    size = abs(z)
    if not size > ASYMPTOTIC:
        return (size * HALF.sqrt()).erfc() * HALF
    square, term, series = size * size, ONE, ZERO
    for j in range(min(ctx.prec // 8 + 1, 4096)):
        series, term = series + term, -term * (2 * j + 1) / square
        if abs(term) < HALF**ctx.prec:
            break
    return (-square / 2).exp() / (size * (2 * arb.pi()).sqrt()) * (series + arb(0, term.abs_upper()))


@lru_cache(maxsize=1024)
def _terms(farthest: int, bits: int) -> tuple[int, arb]:
    """Return how many terms serve within `farthest` of zero, and a bound on the rest over the greatest φ in a step."""
    rests = ((n, arb(farthest**2 + n).sqrt() ** (n - 1) * STEP**n / arb.fac_ui(n)) for n in itertools.count(2))
    return next((n, rest) for n, rest in rests if rest < HALF**bits)


@lru_cache(maxsize=8192)
def _expansion(index: int, bits: int) -> arb_poly:
    """Return the polynomial about a tabled point. The remainder is in the radius of its constant term."""
    saved = ctx.prec, ctx.cap
    try:
        ctx.prec = bits
        centre, root = arb(index) / POINTS_PER_UNIT, HALF.sqrt()
        ctx.cap, rest = _terms(index // POINTS_PER_UNIT + 2, bits)
        nearest = (centre - STEP).max(ZERO)
        first, *others = (arb_series([centre * root, root]).erfc() * HALF).coeffs()
        return arb_poly([first + arb(0, (rest * (-nearest * nearest / 2).exp()).abs_upper()), *others])
    finally:
        ctx.prec, ctx.cap = saved


_each_tail = np.frompyfunc(_one_tail, 1, 1)
_CENTRES = np.array([arb(j / POINTS_PER_UNIT) for j in range(FARTHEST * POINTS_PER_UNIT + 1)], dtype=object)


def tail(zs: arb | Balls) -> arb | Balls:
    """Φ(-|z|)."""
    if isinstance(zs, arb):
        return _one_tail(zs)
    if np.size(zs) < MANY or ctx.prec > MOST_BITS:
        return _each_tail(zs)
    sizes, bits = np.abs(zs).ravel(), 32 * math.ceil(ctx.prec / 32)
    indices = np.rint(np.fmin(sizes.astype(float), FARTHEST) * POINTS_PER_UNIT).astype(int)
    steps, (used, places) = sizes - _CENTRES[indices], np.unique(indices, return_inverse=True)
    polynomials = [_expansion(index, bits) for index in used.tolist()]
    found = np.fromiter(map(operator.call, map(polynomials.__getitem__, places.tolist()), steps), object, len(steps))
    is_far = ~(np.abs(steps) < np.array(STEP))
    found[is_far] = _each_tail(sizes[is_far])
    return found.reshape(np.shape(zs))


def _one_cdf(z: arb, smaller: arb) -> arb:
    return smaller if z < ZERO else ONE - smaller if z > ZERO else smaller.union(ONE - smaller)


cdf = np.frompyfunc(_one_cdf, 2, 1)  # Φ(z), from z and its tail
