"""Chebyshev interpolants on balls, and their integrals (Trefethen 2013, chapters 3 and 19)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from flint import arb, arb_mat

from bayessym.algebra import ball_operations
from bayessym.algebra.arrays import Balls
from bayessym.algebra.balls import ONE, ZERO, precision, widened

OFF_CENTRE = 0.4863  # of a stretch, where a search starts. Its middle may be an end of another


@lru_cache(maxsize=128)
def _transform(n: int, bits: int) -> tuple[Balls, arb_mat]:
    with precision(bits):
        cosines = np.array([(arb(j) / (2 * n)).cos_pi() for j in range(4 * n)], dtype=object)
        odd, doubled = 2 * np.arange(n) + 1, cosines * 2 / n
        table = doubled[np.outer(np.arange(n), odd) % (4 * n)]
        table[0] = ONE / n
        return cosines[odd], arb_mat(table.tolist())


def zeros(n: int, bits: int) -> Balls:
    """Return the zeros of Tₙ, from near 1 down to near -1."""
    return _transform(n, bits)[0]


def coefficients_of(values: Balls, bits: int) -> Balls:
    """Return the coefficients of the polynomial that has some values at the `zeros`."""
    column = arb_mat(len(values), 1, values.tolist())
    return np.array((_transform(len(values), bits)[1] * column).entries(), dtype=object)


@lru_cache(maxsize=128)
def _whole_numbers(n: int) -> Balls:
    return np.array([arb(k) for k in range(n)], dtype=object)


@dataclass(frozen=True)
class Series:
    """Σ cₖ Tₖ, stretched from `start` to `stop`. `error` is the integral of what it misses of some function."""

    start: arb
    stop: arb
    coefficients: Balls
    error: arb

    def _cosines(self, u: arb, count: int) -> Balls:
        """Tₖ at a point, for each k below a count."""
        angle = ((2 * u - self.start - self.stop) / (self.stop - self.start)).acos()
        return ball_operations.OPERATIONS["cos"](_whole_numbers(count) * angle)

    def _primitive(self) -> Balls:
        """The coefficients of an integral from T₁ on, by 2 ∫ Tₖ = Tₖ₊₁/(k + 1) - Tₖ₋₁/(k - 1)."""
        padded = np.concatenate([[2 * self.coefficients[0]], self.coefficients[1:], [ZERO, ZERO]])
        return (padded[:-2] - padded[2:]) / (2 * _whole_numbers(len(padded) - 1)[1:])

    def height(self, u: arb) -> arb:
        value = self.coefficients.dot(self._cosines(u, len(self.coefficients)))
        return widened(value, self.error / (self.stop - self.start))

    def integral(self) -> arb:
        return widened(self._primitive()[::2].sum() * (self.stop - self.start), self.error)

    def beyond(self, u: arb, end: int) -> arb:
        """Return the integral between a point and the lower (-1) or upper (1) end."""
        count = len(self.coefficients) + 1
        rises = (end ** np.arange(1, count)).astype(object) - self._cosines(u, count)[1:]
        return widened(end * self._primitive().dot(rises) * (self.stop - self.start) / 2, self.error)


def starting_place(start: arb, stop: arb, place_of: Callable[[arb], tuple[arb, arb]]) -> tuple[arb, arb]:
    """Return where a search begins on one stretch of a chart, and its first step. `place_of` gives x and dx/du."""
    place, slope = place_of(start + OFF_CENTRE * (stop - start))
    return place.mid(), (slope * (stop - start) / 4).mid()
