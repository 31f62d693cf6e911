"""Distributions with a density. In the docstrings, z stands for (x - loc) / scale."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Expr, Mul, S, atan, log, oo, pi, sqrt

from bayessym.algebra import special
from bayessym.algebra.events import DIVERGES, Bend, If, Less, Needs, absolute, keeping_needs
from bayessym.algebra.signs import decided
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    GammaP,
    GammaQ,
    Phi,
    StudentCdf,
    complement,
    exponential,
    power,
)
from bayessym.algebra.text import as_text
from bayessym.distributions.base import Distribution, Requirement


def _needs(small: int, large: Expr) -> Expr:
    """The factor that makes a moment infinite unless small < large."""
    return Needs(decided(Less(S(small), large)))


def _limit_at_end(shape: Expr, height: Expr) -> Expr:
    """The limit of a density that is u^(shape - 1) times something that tends to `height` when the shape is 1."""
    return If(decided(Less(S.One, shape)), S.Zero, If(decided(Less(shape, S.One)), DIVERGES, height))


class Symmetric(Distribution):
    """f(z) / scale, for a standard density f with f(-z) = f(z)."""

    loc: Expr
    scale: Expr

    parameters = {"loc": "m", "scale": "s"}
    kinds = {"scale": "positive"}

    def standard_cdf(self, z: Expr) -> Expr:
        raise NotImplementedError

    def cdf(self, x: Expr) -> Expr:
        return self.standard_cdf((x - self.loc) / self.scale)

    def sf(self, x: Expr) -> Expr:
        return self.standard_cdf((self.loc - x) / self.scale)

    def expectation(self) -> Expr:
        return self.loc


class Positive(Distribution):
    """A family on x > 0."""

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, oo


class Normal(Symmetric):
    """exp(-(x - mean)² / (2 sd²)) / (√(2π) sd)."""

    mean: Expr
    sd: Expr

    parameters = {"mean": "mu", "sd": "sigma"}
    spellings = {"var": ("v", "sd", sqrt), "precision": ("tau", "sd", lambda precision: 1 / sqrt(precision))}
    kinds = {"sd": "positive"}

    def _derive(self) -> None:
        self.loc, self.scale = self.mean, self.sd

    def pdf(self, x: Expr) -> Expr:
        return exponential(-((x - self.mean) ** 2) / (2 * self.sd**2)) / (sqrt(2 * pi) * self.sd)

    def standard_cdf(self, z: Expr) -> Expr:
        return Phi(z)

    def variance(self) -> Expr:
        return self.sd**2


class StudentT(Symmetric):
    """(1 + z²/df)^(-(df + 1)/2) Γ((df + 1)/2) / (Γ(df/2) √(π df) scale)."""

    df: Expr

    parameters = {"df": "nu", "loc": "m", "scale": "s"}
    kinds = {"df": "positive", "scale": "positive"}

    def pdf(self, x: Expr) -> Expr:
        df, gamma = self.df, special.Gamma
        front = gamma((df + 1) / 2) / (gamma(df / 2) * power(df * pi, S.Half) * self.scale)
        return front * power(1 + (x - self.loc) ** 2 / (df * self.scale**2), -(df + 1) / 2)

    def standard_cdf(self, z: Expr) -> Expr:
        return StudentCdf(self.df, z)

    def expectation(self) -> Expr:
        return keeping_needs(_needs(1, self.df) * self.loc, [_needs(1, self.df)])

    def variance(self) -> Expr:
        return _needs(2, self.df) * (self.scale**2 * self.df / (self.df - 2) if self.df != 2 else 1)


class Cauchy(Symmetric):
    """1 / (π scale (1 + z²)). It has no mean."""

    def pdf(self, x: Expr) -> Expr:
        return self.scale / (pi * (self.scale**2 + (x - self.loc) ** 2))

    def standard_cdf(self, z: Expr) -> Expr:
        return S.Half + atan(z) / pi

    def expectation(self) -> Expr:
        return Needs(S.Zero)

    variance = expectation


class Laplace(Symmetric):
    """exp(-|z|) / (2 scale)."""

    def pdf(self, x: Expr) -> Expr:
        return exponential(-absolute(x - self.loc) / self.scale) / (2 * self.scale)

    def standard_cdf(self, z: Expr) -> Expr:
        return Bend(Less(z, S.Zero), exponential(z) / 2, 1 - exponential(-z) / 2)

    def variance(self) -> Expr:
        return 2 * self.scale**2


class Logistic(Symmetric):
    """exp(-z) / (scale (1 + exp(-z))²)."""

    def pdf(self, x: Expr) -> Expr:
        return self.cdf(x) * self.sf(x) / self.scale

    def standard_cdf(self, z: Expr) -> Expr:
        return special.Logistic(z)

    def variance(self) -> Expr:
        return (pi * self.scale) ** 2 / 3


class Gumbel(Distribution):
    """exp(-z - exp(-z)) / scale: the limit law of a maximum."""

    loc: Expr
    scale: Expr

    parameters = {"loc": "m", "scale": "s"}
    kinds = {"scale": "positive"}

    def pdf(self, x: Expr) -> Expr:
        z = (x - self.loc) / self.scale
        return exponential(-z - exponential(-z)) / self.scale

    def cdf(self, x: Expr) -> Expr:
        return exponential(-exponential((self.loc - x) / self.scale))

    def expectation(self) -> Expr:
        return self.loc + S.EulerGamma * self.scale

    def variance(self) -> Expr:
        return (pi * self.scale) ** 2 / 6


class Gamma(Positive):
    """rate^shape x^(shape - 1) exp(-rate x) / Γ(shape), for x > 0."""

    shape: Expr
    rate: Expr

    parameters = {"shape": "a", "rate": "b"}
    spellings = {"scale": ("s", "rate", lambda scale: 1 / scale)}
    kinds = {"shape": "positive", "rate": "positive"}
    named_only = True

    def ambiguity(self, args: tuple[object, ...]) -> str:
        if len(args) < 2 or not (isinstance(args[0], Expr) and isinstance(args[1], Expr)):
            return "name both parameters: Gamma(shape=…, rate=…) or Gamma(shape=…, scale=…)"
        shape, second = map(as_text, args)
        return (
            f"Gamma({shape}, {second}) has two readings. Write the one you mean:\n"
            f"  Gamma(shape={shape}, rate={second})   has mean {as_text(args[0] / args[1])}\n"
            f"  Gamma(shape={shape}, scale={second})  has mean {as_text(args[0] * args[1])}"
        )

    @property
    def open_ends(self) -> bool:
        return not self.shape.is_Rational

    def ends(self) -> list[tuple[Expr, Expr]]:
        return [(S.Zero, _limit_at_end(self.shape, self.rate))]

    def pdf(self, x: Expr) -> Expr:
        return (
            power(self.rate, self.shape)
            * power(x, self.shape - 1)
            * exponential(-self.rate * x)
            / special.Gamma(self.shape)
        )

    def cdf(self, x: Expr) -> Expr:
        return GammaP(self.shape, self.rate * x)

    def sf(self, x: Expr) -> Expr:
        return GammaQ(self.shape, self.rate * x)

    def expectation(self) -> Expr:
        return self.shape / self.rate

    def variance(self) -> Expr:
        return self.shape / self.rate**2


class Exponential(Gamma):
    """rate exp(-rate x), for x ≥ 0."""

    parameters = {"rate": "lambda"}
    defaults = {"shape": S.One}
    named_only = False


class ChiSquared(Gamma):
    """x^(df/2 - 1) exp(-x/2) / (2^(df/2) Γ(df/2)), for x > 0."""

    df: Expr

    parameters = {"df": "nu"}
    spellings = {}
    kinds = {"df": "positive"}
    named_only = False

    def _derive(self) -> None:
        self.shape, self.rate = self.df / 2, S.Half


class InverseGamma(Positive):
    """scale^shape x^(-shape - 1) exp(-scale/x) / Γ(shape), for x > 0."""

    shape: Expr
    scale: Expr

    parameters = {"shape": "a", "scale": "b"}
    kinds = {"shape": "positive", "scale": "positive"}
    open_ends = True

    def pdf(self, x: Expr) -> Expr:
        return (
            power(self.scale, self.shape)
            * power(x, -self.shape - 1)
            * exponential(-self.scale / x)
            / special.Gamma(self.shape)
        )

    def cdf(self, x: Expr) -> Expr:
        return GammaQ(self.shape, self.scale / x)

    def sf(self, x: Expr) -> Expr:
        return GammaP(self.shape, self.scale / x)

    def expectation(self) -> Expr:
        return _needs(1, self.shape) * (self.scale / (self.shape - 1) if self.shape != 1 else 1)

    def variance(self) -> Expr:
        a = self.shape
        return _needs(2, a) * (self.scale**2 / ((a - 1) ** 2 * (a - 2)) if a not in (1, 2) else 1)


class InverseGaussian(Positive):
    """√(shape / (2π x³)) exp(-shape (x - mean)² / (2 mean² x)), for x > 0.

    It is the time at which a Brownian motion with drift first reaches a level, and is also named after Wald.
    """

    mean: Expr
    shape: Expr

    parameters = {"mean": "mu", "shape": "lambda"}
    kinds = {"mean": "positive", "shape": "positive"}
    open_ends = True

    def pdf(self, x: Expr) -> Expr:
        front = power(self.shape / (2 * pi), S.Half) * power(x, -3 * S.Half)
        return front * exponential(-self.shape * (x - self.mean) ** 2 / (2 * self.mean**2 * x))

    def cdf(self, x: Expr) -> Expr:
        return Phi(self._score(x, self.mean)) + self._reflected(x)

    def sf(self, x: Expr) -> Expr:
        return Phi(-self._score(x, self.mean)) - self._reflected(x)

    def _score(self, x: Expr, centre: Expr) -> Expr:
        return power(self.shape, S.Half) * power(x, -S.Half) * (x - centre) / self.mean

    def _reflected(self, x: Expr) -> Expr:
        """The chance that the motion has reached the level by time x, and is below it again."""
        return exponential(2 * self.shape / self.mean) * Phi(-self._score(x, -self.mean))

    def expectation(self) -> Expr:
        return self.mean

    def variance(self) -> Expr:
        return self.mean**3 / self.shape


class LogNormal(Positive):
    """exp(-(log x - mu)² / (2 sigma²)) / (√(2π) sigma x), for x > 0."""

    mu: Expr
    sigma: Expr

    parameters = {"mu": "mu", "sigma": "sigma"}
    kinds = {"sigma": "positive"}
    open_ends = True

    def pdf(self, x: Expr) -> Expr:
        return Normal(self.mu, self.sigma).pdf(log(x)) / x

    def cdf(self, x: Expr) -> Expr:
        return Phi((log(x) - self.mu) / self.sigma)

    def sf(self, x: Expr) -> Expr:
        return complement(self.cdf(x))

    def expectation(self) -> Expr:
        return exponential(self.mu + self.sigma**2 / 2)

    def variance(self) -> Expr:
        return exponential(2 * self.mu + self.sigma**2) * (exponential(self.sigma**2) - 1)


class Weibull(Distribution):
    """shape z^(shape - 1) exp(-z^shape) / scale, for x > loc: a lifetime whose hazard is a power of its age."""

    shape: Expr
    scale: Expr
    loc: Expr

    parameters = {"shape": "k", "scale": "h", "loc": "c"}
    defaults = {"loc": S.Zero}
    kinds = {"shape": "positive", "scale": "positive"}
    named_only = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.loc, oo

    @property
    def open_ends(self) -> bool:
        return not self.shape.is_Rational

    def ends(self) -> list[tuple[Expr, Expr]]:
        return [(self.loc, _limit_at_end(self.shape, 1 / self.scale))]

    def pdf(self, x: Expr) -> Expr:
        k = self.shape
        return Mul(k, power(x - self.loc, k - 1), power(self.scale, -k), self.sf(x))

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return exponential(-power(x - self.loc, self.shape) * power(self.scale, -self.shape))

    def expectation(self) -> Expr:
        return self.loc + self.scale * special.Gamma(1 + 1 / self.shape)

    def variance(self) -> Expr:
        return self.scale**2 * (special.Gamma(1 + 2 / self.shape) - special.Gamma(1 + 1 / self.shape) ** 2)


class Rayleigh(Positive):
    """x exp(-x² / (2 scale²)) / scale², for x ≥ 0."""

    scale: Expr

    parameters = {"scale": "s"}
    kinds = {"scale": "positive"}

    def pdf(self, x: Expr) -> Expr:
        return x / self.scale**2 * self.sf(x)

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return exponential(-(x**2) / (2 * self.scale**2))

    def expectation(self) -> Expr:
        return self.scale * sqrt(pi / 2)

    def variance(self) -> Expr:
        return self.scale**2 * (2 - pi / 2)


class Folded(Positive):
    """2 f(x), for x ≥ 0, where f is the density of a `family` that is symmetric about 0."""

    scale: Expr

    parameters = {"scale": "s"}
    kinds = {"scale": "positive"}
    family: type[Symmetric]

    def pdf(self, x: Expr) -> Expr:
        return 2 * self.family(S.Zero, self.scale).pdf(x)

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return 2 * self.family(S.Zero, self.scale).sf(x)


class HalfNormal(Folded):
    """√(2/π) exp(-x² / (2 scale²)) / scale, for x ≥ 0."""

    family = Normal

    def expectation(self) -> Expr:
        return self.scale * sqrt(2 / pi)

    def variance(self) -> Expr:
        return self.scale**2 * (1 - 2 / pi)


class HalfCauchy(Folded):
    """2 scale / (π (scale² + x²)), for x ≥ 0. It has no mean."""

    family = Cauchy

    def expectation(self) -> Expr:
        return Needs(S.Zero)

    variance = expectation


class Pareto(Distribution):
    """shape minimum^shape / x^(shape + 1), for x ≥ minimum."""

    shape: Expr
    minimum: Expr

    parameters = {"shape": "a", "minimum": "m"}
    kinds = {"shape": "positive", "minimum": "positive"}
    named_only = True

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.minimum, oo

    def pdf(self, x: Expr) -> Expr:
        return self.shape * power(self.minimum, self.shape) * power(x, -self.shape - 1)

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return power(self.minimum / x, self.shape)

    def expectation(self) -> Expr:
        return _needs(1, self.shape) * (self.shape * self.minimum / (self.shape - 1) if self.shape != 1 else 1)

    def variance(self) -> Expr:
        a = self.shape
        return _needs(2, a) * (a * self.minimum**2 / ((a - 1) ** 2 * (a - 2)) if a not in (1, 2) else 1)


class Lomax(Positive):
    """shape scale^shape / (x + scale)^(shape + 1), for x ≥ 0.

    It is a Pareto moved to start at 0, and the predictive of an exponential whose rate is gamma.
    """

    shape: Expr
    scale: Expr

    parameters = {"shape": "a", "scale": "b"}
    kinds = {"shape": "positive", "scale": "positive"}

    @property
    def pareto(self) -> Pareto:
        return Pareto(shape=self.shape, minimum=self.scale)

    def pdf(self, x: Expr) -> Expr:
        return self.pareto.pdf(x + self.scale)

    def cdf(self, x: Expr) -> Expr:
        return 1 - self.sf(x)

    def sf(self, x: Expr) -> Expr:
        return self.pareto.sf(x + self.scale)

    def expectation(self) -> Expr:
        return _needs(1, self.shape) * (self.scale / (self.shape - 1) if self.shape != 1 else 1)

    def variance(self) -> Expr:
        return self.pareto.variance()


class Uniform(Distribution):
    """1 / (upper - lower), for lower ≤ x ≤ upper."""

    lower: Expr
    upper: Expr

    parameters = {"lower": "a", "upper": "b"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return self.lower, self.upper

    def requirements(self) -> Iterator[Requirement]:
        yield Less(self.lower, self.upper), "Uniform's lower end must be below its upper end"

    def pdf(self, x: Expr) -> Expr:
        return 1 / (self.upper - self.lower)

    def cdf(self, x: Expr) -> Expr:
        return (x - self.lower) / (self.upper - self.lower)

    def sf(self, x: Expr) -> Expr:
        return (self.upper - x) / (self.upper - self.lower)

    def expectation(self) -> Expr:
        return (self.lower + self.upper) / 2

    def variance(self) -> Expr:
        return (self.upper - self.lower) ** 2 / 12


class Beta(Distribution):
    """x^(alpha - 1) (1 - x)^(beta - 1) / B(alpha, beta), for 0 < x < 1."""

    alpha: Expr
    beta: Expr

    parameters = {"alpha": "alpha", "beta": "beta"}
    kinds = {"alpha": "positive", "beta": "positive"}

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, S.One

    @property
    def open_ends(self) -> bool:
        return not (self.alpha.is_Rational and self.beta.is_Rational)

    def ends(self) -> list[tuple[Expr, Expr]]:
        return [(S.Zero, _limit_at_end(self.alpha, self.beta)), (S.One, _limit_at_end(self.beta, self.alpha))]

    def pdf(self, x: Expr) -> Expr:
        return power(x, self.alpha - 1) * power(complement(x), self.beta - 1) / BetaFunction(self.alpha, self.beta)

    def cdf(self, x: Expr) -> Expr:
        return BetaI(self.alpha, self.beta, x)

    def sf(self, x: Expr) -> Expr:
        return BetaI(self.beta, self.alpha, complement(x))

    def expectation(self) -> Expr:
        return self.alpha / (self.alpha + self.beta)

    def variance(self) -> Expr:
        both = self.alpha + self.beta
        return self.alpha * self.beta / (both**2 * (both + 1))
