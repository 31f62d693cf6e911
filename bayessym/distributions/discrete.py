"""Distributions on whole numbers and labels. In the docstrings, C(n, k) is the binomial coefficient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from sympy import Add, Expr, Mul, S, oo

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, If, Less, Pick, Smaller, Some, Whole, largest
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.signs import decided
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Choose,
    Factorial,
    Gamma,
    GammaP,
    GammaQ,
    complement,
    exponential,
    power,
)
from bayessym.algebra.symbols import Label, Unknown, unknowns
from bayessym.distributions.base import Distribution, Requirement
from bayessym.errors import InputError


def _falling(n: Expr, r: int) -> Expr:
    return Mul(*(n - j for j in range(r)))


class Counting(Distribution):
    """A family on whole numbers, from 0 up unless it says otherwise."""

    discrete = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, oo


class Binomial(Counting):
    """C(n, x) p^x (1 - p)^(n - x), for x = 0, …, n."""

    n: Expr
    p: Expr

    parameters = {"n": "n", "p": "p"}
    kinds = {"n": "count", "p": "probability"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, self.n

    def pdf(self, x: Expr) -> Expr:
        ways = Choose(self.n, x) if "n" in self.given else S.One
        return ways * power(self.p, x) * power(complement(self.p), self.n - x)

    def cdf(self, x: Expr) -> Expr:
        return BetaI(self.n - x, x + 1, complement(self.p))

    def sf(self, x: Expr) -> Expr:
        return BetaI(x + 1, self.n - x, self.p)

    def expectation(self) -> Expr:
        return self.n * self.p

    def variance(self) -> Expr:
        return self.n * self.p * complement(self.p)

    def factorial_moment(self, r: int) -> Expr:
        return _falling(self.n, r) * self.p**r


class Bernoulli(Binomial):
    """p^x (1 - p)^(1 - x), for x = 0, 1."""

    parameters = {"p": "p"}
    defaults = {"n": S.One}

    def pdf(self, x: Expr) -> Expr:
        if x is S.One or x is S.Zero:
            return self.p if x is S.One else complement(self.p)
        if isinstance(x, Unknown) and unknowns(self.p) and all(parent.count for parent in unknowns(self.p)):
            return Pick(x, S.Zero, complement(self.p), S.One, self.p)  # a node of a net is a table
        return super().pdf(x)


def _total(weights: Sequence[Expr]) -> Expr:
    """Add up weights. Where they are all chosen by one switch, as a row of a matrix is, add up each row."""
    first = weights[0]
    if type(first) in (If, Pick) and all(type(w) is type(first) and w.args[0] == first.args[0] for w in weights):
        rows = [w.table if isinstance(w, Pick) else {TRUE: w.args[1], FALSE: w.args[2]} for w in weights]
        is_whole = all(row.keys() == rows[0].keys() for row in rows)
        if is_whole and all(_total([row[key] for row in rows]) is S.One for key in rows[0]):
            return S.One
    total = Add(*weights)
    return S.One if total.args and in_lowest_terms(total) is S.One else total


class Weighted(Distribution):
    """A family with weights: probabilities that sum to 1, whole counts, or anything when given as `weights=`."""

    spellings = {"weights": ("w", "p", lambda weights: weights)}

    @property
    def weights(self) -> Sequence[Expr]:
        return list(self.p.values()) if isinstance(self.p, dict) else self.p

    def _derive(self) -> None:
        self.__dict__.pop("total", None)
        if not all(isinstance(weight, Expr) and not isinstance(weight, Label) for weight in self.weights):
            raise InputError(f"{type(self).__name__} needs one number for each value; index a nested table first")

    @cached_property
    def total(self) -> Expr:
        return _total(self.weights)

    def requirements(self) -> Iterator[Requirement]:
        name = type(self).__name__
        yield All(*(AtMost(S.Zero, weight) for weight in self.weights)), f"{name}'s weights cannot be negative"
        yield Less(S.Zero, self.total), f"{name}'s weights cannot all be zero"
        if "weights" not in self.given:
            usual = Some(Equal(self.total, S.One), All(*map(Whole, self.weights)))
            yield (
                usual,
                f"{name}'s entries must sum to 1 or be whole counts; to have others rescaled, write weights=[…]",
            )


class Categorical(Weighted):
    """p[x] / Σ p, for each key x of a table of weights. A list stands for the keys 1, 2, …"""

    table: dict[Expr, Expr]

    parameters = {"p": "p"}
    kinds = {"p": "table", "weights": "table"}
    discrete = True

    def _derive(self) -> None:
        super()._derive()
        self.table = self.p if isinstance(self.p, dict) else {S(i + 1): weight for i, weight in enumerate(self.p)}
        self.values = tuple(self.table)

    @property
    def support(self) -> tuple[Expr, Expr]:
        return (
            (-oo, oo) if any(isinstance(value, Label) for value in self.table) else (min(self.table), max(self.table))
        )

    def allows(self, x: Expr) -> Expr:
        return TRUE

    def pdf(self, x: Expr) -> Expr:
        return Pick.of(x, self.table) / self.total


class DiscreteUniform(Counting):
    """1 / (upper - lower + 1), for x = lower, …, upper."""

    lower: Expr
    upper: Expr

    parameters = {"lower": "a", "upper": "b"}
    kinds = {"lower": "whole", "upper": "whole"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.lower, self.upper

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield AtMost(self.lower, self.upper), "DiscreteUniform's lower end cannot exceed its upper end"

    def pdf(self, x: Expr) -> Expr:
        return 1 / (self.upper - self.lower + 1)

    def cdf(self, x: Expr) -> Expr:
        return (x - self.lower + 1) * self.pdf(x)

    def sf(self, x: Expr) -> Expr:
        return (self.upper - x) * self.pdf(x)

    def expectation(self) -> Expr:
        return (self.lower + self.upper) / 2

    def variance(self) -> Expr:
        return ((self.upper - self.lower + 1) ** 2 - 1) / 12


class BetaBinomial(Counting):
    """C(n, x) B(alpha + x, beta + n - x) / B(alpha, beta), for x = 0, …, n."""

    n: Expr
    alpha: Expr
    beta: Expr

    parameters = {"n": "n", "alpha": "alpha", "beta": "beta"}
    kinds = {"n": "count", "alpha": "positive", "beta": "positive"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, self.n

    def pdf(self, x: Expr) -> Expr:
        a, b = self.alpha, self.beta
        return Choose(self.n, x) * BetaFunction(a + x, b + self.n - x) / BetaFunction(a, b)

    def expectation(self) -> Expr:
        return self.n * self.alpha / (self.alpha + self.beta)

    def variance(self) -> Expr:
        both = self.alpha + self.beta
        return self.n * self.alpha * self.beta * (both + self.n) / (both**2 * (both + 1))


class Hypergeometric(Counting):
    """C(successes, x) C(total - successes, draws - x) / C(total, draws): successes drawn without replacement."""

    total: Expr
    successes: Expr
    draws: Expr

    parameters = {"total": "N", "successes": "K", "draws": "n"}
    kinds = {"total": "count", "successes": "count", "draws": "count"}
    named_only = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        least = largest([S.Zero, self.draws + self.successes - self.total])
        return decided(least), decided(largest([self.draws, self.successes], Smaller))

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        fits = All(AtMost(self.successes, self.total), AtMost(self.draws, self.total))
        yield fits, "Hypergeometric's successes and draws cannot exceed its total"

    def pdf(self, x: Expr) -> Expr:
        return (
            Choose(self.successes, x)
            * Choose(self.total - self.successes, self.draws - x)
            / Choose(self.total, self.draws)
        )

    def allows(self, x: Expr) -> Expr:
        failures = AtMost(self.draws - x, self.total - self.successes)
        return decided(All(Whole(x), AtMost(S.Zero, x), AtMost(x, self.draws), AtMost(x, self.successes), failures))

    def factorial_moment(self, r: int) -> Expr:
        enough = decided(AtMost(S(r), self.total))
        ways = _falling(self.draws, r) * _falling(self.successes, r)
        return S.Zero if enough is FALSE else If(enough, ways / _falling(self.total, r), S.Zero)

    def expectation(self) -> Expr:
        return self.factorial_moment(1)

    def variance(self) -> Expr:
        return self.factorial_moment(2) + self.expectation() * (1 - self.expectation())


class Poisson(Counting):
    """rate^x exp(-rate) / x!, for x = 0, 1, …"""

    rate: Expr

    parameters = {"rate": "lambda"}
    kinds = {"rate": "nonnegative"}

    def pdf(self, x: Expr) -> Expr:
        return power(self.rate, x) * exponential(-self.rate) / Factorial(x)

    def cdf(self, x: Expr) -> Expr:
        return GammaQ(x + 1, self.rate)

    def sf(self, x: Expr) -> Expr:
        return GammaP(x + 1, self.rate)

    def expectation(self) -> Expr:
        return self.rate

    variance = expectation

    def factorial_moment(self, r: int) -> Expr:
        return self.rate**r


class Waiting(Counting):
    """A count of trials that each succeed with a positive chance p."""

    p: Expr

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield Less(S.Zero, self.p), f"{type(self).__name__}'s p must be positive"


class Geometric(Waiting):
    """p (1 - p)^(x - 1), for x = 1, 2, …: the trials up to and including the first success."""

    parameters = {"p": "p"}
    kinds = {"p": "probability"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.One, oo

    def pdf(self, x: Expr) -> Expr:
        return self.p * self.sf(x - 1)

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return power(complement(self.p), x)

    def expectation(self) -> Expr:
        return 1 / self.p

    def variance(self) -> Expr:
        return complement(self.p) / self.p**2


class NegativeBinomial(Waiting):
    """Γ(x + r) p^r (1 - p)^x / (Γ(r) x!), for x = 0, 1, …: the failures before the r-th success."""

    r: Expr

    parameters = {"r": "r", "p": "p"}
    kinds = {"r": "positive", "p": "probability"}

    def pdf(self, x: Expr) -> Expr:
        return Gamma(x + self.r) / (Gamma(self.r) * Factorial(x)) * power(self.p, self.r) * power(complement(self.p), x)

    def cdf(self, x: Expr) -> Expr:
        return BetaI(self.r, x + 1, self.p)

    def sf(self, x: Expr) -> Expr:
        return BetaI(x + 1, self.r, complement(self.p))

    def expectation(self) -> Expr:
        return self.r * complement(self.p) / self.p

    def variance(self) -> Expr:
        return self.expectation() / self.p
