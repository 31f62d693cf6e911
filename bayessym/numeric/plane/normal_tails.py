"""The normal tail Φ(-|z|) at many balls, by Taylor polynomials about tabled points. That is quicker than Arb's erfc.

The n-th derivative of Φ(-z) is (-1)ⁿ Heₙ₋₁(z) φ(z). Since |Φ(x + iy)| ≤ Φ(x) exp(y²/2), the function is below
M = Φ(R - c) exp(R²/2) within R of c. By Cauchy's estimate, the terms from the n-th on add up to at most M qⁿ/(1 - q),
where q is the step over R.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from flint import arb, arb_poly, ctx

from bayessym.algebra import balls
from bayessym.algebra.balls import log2, precision, whole_limbs, widened
from bayessym.numeric.pieces import Balls

STEP = arb(33) / 2048  # truth depends on no ball's reaching farther than this from its point
# Only speed depends on the rest.
POINTS_PER_UNIT, FARTHEST, RADIUS, MOST_BITS = 32, 24, 2, 256


@lru_cache(maxsize=4096)
def _expansion(index: int, bits: int) -> tuple[arb, arb_poly]:
    """Return a tabled point, and the polynomial about it. The remainder is in the radius of its constant term."""
    with precision(bits + 32):
        c, ratio, root = arb(index) / POINTS_PER_UNIT, STEP / RADIUS, arb(2).sqrt()
        value, most = (c / root).erfc() / 2, ((c - RADIUS) / root).erfc() / 2 * (arb(RADIUS) ** 2 / 2).exp()
        count = math.ceil((bits + log2(most / value)) / -log2(ratio))
        terms, factor, before, hermite = [], (-c * c / 2).exp() / (2 * arb.pi()).sqrt(), arb(0), arb(1)
        for n in range(1, count):
            factor = -factor / n
            terms.append(factor * hermite)
            before, hermite = hermite, c * hermite - (n - 1) * before
        return c, arb_poly([widened(value, most * ratio**count / (1 - ratio)), *terms])


def tails(zs: Balls) -> Balls:
    bits, plain = whole_limbs(ctx.prec), balls.OPERATIONS["tail"]
    if bits > MOST_BITS:
        return plain(zs)  # type: ignore[no-any-return]
    sizes = np.abs(zs).ravel()
    indices = np.rint(np.fmin(sizes.astype(float), FARTHEST) * POINTS_PER_UNIT).astype(int).tolist()
    found = []
    for size, index in zip(sizes, indices, strict=True):
        centre, polynomial = _expansion(index, bits)
        step = size - centre
        found.append(polynomial(step) if abs(step) < STEP else plain(size))
    return np.array(found, dtype=object).reshape(zs.shape)
