"""The greatest and the least of independent draws, from their cdfs (David and Nagaraja, Order Statistics, ch. 2, 5)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from sympy import Add, Expr, Mul, S

from bayessym.algebra.events import Bend, Larger, Smaller, largest
from bayessym.algebra.signs import decided
from bayessym.algebra.special import Either, power
from bayessym.distributions.base import Distribution, Range, Requirement

FEW_DRAWS = 24  # up to so many, a difference of powers is written as a sum that does not cancel. It bears on speed only


class Extreme(Distribution):
    """The extreme of `counts[i]` draws from each of `dists`, which are all discrete or all continuous.

    With G_i(x) the chance that a draw does not pass x, the extreme does not pass it with chance Π G_i(x)^n_i.
    """

    dists: list[Distribution]
    counts: list[Expr]

    parameters = {"dists": "f", "counts": "n"}
    kinds = {"dists": "list", "counts": "list"}
    choice: ClassVar[type[Bend]]

    def _derive(self) -> None:
        self.discrete = self.dists[0].discrete
        self.values = self.dists[0].values if len(self.dists) == 1 else None

    @property
    def support(self) -> tuple[Expr, Expr]:
        lows, highs = zip(*(dist.support for dist in self.dists), strict=True)
        return decided(largest(lows, self.choice)), decided(largest(highs, self.choice))

    def requirements(self) -> Iterator[Requirement]:
        for dist in self.dists:
            yield from dist.requirements()

    def allows(self, x: Expr) -> Expr:
        return super().allows(x) if self.values is None else S.One

    def _within(self, dist: Distribution, x: Expr, strictly: bool = False) -> Expr:
        """G(x): the chance that one draw is no more extreme than x."""
        region = Range(upper=x, open_upper=strictly) if self.choice is Larger else Range(x, open_lower=strictly)
        return dist.probability(region)

    def _all_within(self, x: Expr, strictly: bool = False) -> Expr:
        return Mul(*(power(self._within(d, x, strictly), n) for d, n in zip(self.dists, self.counts, strict=True)))

    def pdf(self, x: Expr) -> Expr:
        """Add up, over the draws, the chance that each is the first to be the extreme and to equal x."""
        through = [self._within(dist, x) for dist in self.dists]
        short = [self._within(dist, x, True) for dist in self.dists] if self.discrete else through
        terms = []
        for i, (dist, n) in enumerate(zip(self.dists, self.counts, strict=True)):
            others = (power(short[j] if j < i else through[j], m) for j, m in enumerate(self.counts) if j != i)
            terms.append(self._among_like(dist.density(x), through[i], short[i], n) * Mul(*others))
        return Add(*terms)

    def _among_like(self, density: Expr, through: Expr, short: Expr, n: Expr) -> Expr:
        if not self.discrete:
            return n * density * power(through, n - 1)
        difference = power(through, n) - power(short, n)
        if not n.is_Integer or n > FEW_DRAWS:
            return difference
        return Either(difference, density * Add(*(through**j * short ** (n - 1 - j) for j in range(n))))


class Greatest(Extreme):
    """The derivative, or for counts the step, of the cdf Π F_i(x)^n_i."""

    choice = Larger

    def cdf(self, x: Expr) -> Expr:
        return self._all_within(x)

    def sf(self, x: Expr) -> Expr:
        return 1 - self.cdf(x)


class Least(Extreme):
    """The derivative, or for counts the step, of the cdf 1 - Π (1 - F_i(x))^n_i."""

    choice = Smaller

    def cdf(self, x: Expr) -> Expr:
        return S.One - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return self._all_within(x, strictly=True)
