"""Distributions whose parameters are matrix expressions, each with its density and its first two moments."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass, fields, replace
from typing import Self

from sympy import Dummy, Expr, MatrixExpr, MatrixSymbol, Product, S, exp, factorial, gamma, pi, sqrt

from bayessym.errors import OutOfReach
from bayessym.letters.matrix_algebra import (
    as_matrix,
    determinant,
    entry,
    inverse,
    minus,
    times,
    total,
    trace,
    transposed,
)
from bayessym.letters.matrix_text import in_words

INDEX = Dummy("i", integer=True)
Symmetric = Set[MatrixSymbol]
Moment = tuple[Expr, Expr]  # a value, and what must be positive for it to exist


def square(deviation: MatrixExpr, precision: MatrixExpr, symmetric: Symmetric) -> Expr:
    return trace(times(transposed(deviation, symmetric), precision, deviation))


def each(body: Callable[[Expr], Expr], count: Expr) -> Expr:
    return Product(body(INDEX), (INDEX, 1, count))


@dataclass(frozen=True, repr=False)
class Named:
    """The fields are the parameters, by the names that the language has for them."""

    @property
    def given(self) -> dict[str, Expr]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, **{name: change(value) for name, value in self.given.items()})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={in_words(v)}' for name, v in self.given.items())})"

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        raise OutOfReach(f"the density of a {type(self).__name__} is not written in letters")

    def expectation(self) -> Moment:
        raise OutOfReach(f"the mean of a {type(self).__name__} is not written in letters")

    def covariance(self) -> Moment:
        raise OutOfReach(f"the variance of a {type(self).__name__} is not written in letters")

    def peak(self) -> Expr:
        raise OutOfReach(f"the mode of a {type(self).__name__} is not written in letters")


@dataclass(frozen=True, repr=False)
class MvNormal(Named):
    mean: MatrixExpr
    cov: MatrixExpr

    @property
    def precision(self) -> MatrixExpr:
        return inverse(self.cov)

    def __repr__(self) -> str:
        spreads = (f"cov={in_words(self.cov)}", f"precision={in_words(self.precision)}")
        return f"MvNormal(mean={in_words(self.mean)}, {min(spreads, key=lambda text: text.count('inverse('))})"

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        x = as_matrix(x)
        distance = square(minus(x, self.mean), self.precision, symmetric)
        return (2 * pi) ** (-S.Half * x.rows) * sqrt(determinant(self.precision)) * exp(-distance / 2)

    def expectation(self) -> Moment:
        return self.mean, S.One

    def covariance(self) -> Moment:
        return self.cov, S.One

    def peak(self) -> Expr:
        return self.mean


@dataclass(frozen=True, repr=False)
class MvStudentT(Named):
    df: Expr
    loc: MatrixExpr
    scale: MatrixExpr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        x = as_matrix(x)
        distance, half = square(minus(x, self.loc), inverse(self.scale), symmetric), S.Half * x.rows
        front = gamma(self.df / 2 + half) / gamma(self.df / 2) * (self.df * pi) ** -half / sqrt(determinant(self.scale))
        return front * (1 + distance / self.df) ** (-self.df / 2 - half)

    def expectation(self) -> Moment:
        return self.loc, self.df - 1

    def covariance(self) -> Moment:
        return times(self.df / (self.df - 2) if self.df != 2 else S.One, self.scale), self.df - 2

    def peak(self) -> Expr:
        return self.loc


@dataclass(frozen=True, repr=False)
class Normal(Named):
    mean: Expr
    var: Expr

    @property
    def sd(self) -> Expr:
        return sqrt(self.var)

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        return exp(-((x - self.mean) ** 2) / (2 * self.var)) / sqrt(2 * pi * self.var)

    def expectation(self) -> Moment:
        return self.mean, S.One

    def covariance(self) -> Moment:
        return self.var, S.One

    def peak(self) -> Expr:
        return self.mean


@dataclass(frozen=True, repr=False)
class StudentT(Named):
    df: Expr
    loc: Expr
    scale: Expr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        front = gamma((self.df + 1) / 2) / (gamma(self.df / 2) * sqrt(self.df * pi) * self.scale)
        return front * (1 + (x - self.loc) ** 2 / (self.df * self.scale**2)) ** (-(self.df + 1) / 2)

    def expectation(self) -> Moment:
        return self.loc, self.df - 1

    def covariance(self) -> Moment:
        return self.scale**2 * self.df / (self.df - 2), self.df - 2

    def peak(self) -> Expr:
        return self.loc


@dataclass(frozen=True, repr=False)
class Gamma(Named):
    shape: Expr
    rate: Expr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        return self.rate**self.shape / gamma(self.shape) * x ** (self.shape - 1) * exp(-self.rate * x)

    def expectation(self) -> Moment:
        return self.shape / self.rate, S.One

    def covariance(self) -> Moment:
        return self.shape / self.rate**2, S.One


@dataclass(frozen=True, repr=False)
class InverseGamma(Named):
    shape: Expr
    scale: Expr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        return Gamma(self.shape, self.scale).density(1 / x, symmetric) / x**2

    def expectation(self) -> Moment:
        return self.scale / (self.shape - 1), self.shape - 1

    def covariance(self) -> Moment:
        return self.scale**2 / ((self.shape - 1) ** 2 * (self.shape - 2)), self.shape - 2


def wishart_constant(df: Expr, scatter: MatrixExpr) -> Expr:
    """The integral of |Λ|^((df - n - 1)/2) exp(-tr(scatter Λ)/2) over the positive definite Λ."""
    size = scatter.rows
    gammas = each(lambda i: gamma((df + 1 - i) / 2), size)
    return 2 ** (df * size / 2) * pi ** (S(size) * (size - 1) / 4) * gammas * determinant(scatter) ** (-df / 2)


@dataclass(frozen=True, repr=False)
class Wishart(Named):
    df: Expr
    scale: MatrixExpr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        x = as_matrix(x)
        scatter = inverse(self.scale)
        kernel = determinant(x) ** ((self.df - x.rows - 1) / 2) * exp(-trace(times(scatter, x)) / 2)
        return kernel / wishart_constant(self.df, scatter)

    def expectation(self) -> Moment:
        return times(self.df, self.scale), S.One


@dataclass(frozen=True, repr=False)
class InverseWishart(Named):
    df: Expr
    scale: MatrixExpr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        x = as_matrix(x)
        kernel = determinant(x) ** (-(self.df + x.rows + 1) / 2) * exp(-trace(times(self.scale, inverse(x))) / 2)
        return kernel / wishart_constant(self.df, self.scale)

    def expectation(self) -> Moment:
        spare = self.df - self.scale.rows - 1
        return times(1 / spare if spare != 0 else S.One, self.scale), spare


def beta_function(alphas: MatrixExpr) -> Expr:
    return each(lambda i: gamma(entry(alphas, i)), alphas.rows) / gamma(total(alphas))


@dataclass(frozen=True, repr=False)
class Dirichlet(Named):
    alphas: MatrixExpr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        x = as_matrix(x)
        return each(lambda i: entry(x, i) ** (entry(self.alphas, i) - 1), x.rows) / beta_function(self.alphas)

    def expectation(self) -> Moment:
        return times(1 / total(self.alphas), self.alphas), S.One


@dataclass(frozen=True, repr=False)
class Categorical(Named):
    p: MatrixExpr

    def density(self, x: Expr, symmetric: Symmetric) -> Expr:
        return entry(self.p, x)


@dataclass(frozen=True, repr=False)
class Multinomial(Named):
    n: Expr
    ps: MatrixExpr

    def orders(self, counts: MatrixExpr) -> Expr:
        """The multinomial coefficient."""
        return factorial(self.n) / each(lambda i: factorial(entry(counts, i)), counts.rows)


@dataclass(frozen=True, repr=False)
class NormalWishart(Named):
    """Λ is Wishart(df, scale), and given it the mean is normal with the precision kappa Λ."""

    mean: MatrixExpr
    kappa: Expr
    df: Expr
    scale: MatrixExpr


@dataclass(frozen=True, repr=False)
class NormalInverseWishart(NormalWishart):
    """Σ is InverseWishart(df, scale), and given it the mean is normal with the covariance Σ/kappa."""


@dataclass(frozen=True, repr=False)
class NormalGamma(Named):
    """τ is Gamma(shape, rate), and given it the vector is normal with τ times `precision`."""

    mean: MatrixExpr
    precision: MatrixExpr
    shape: Expr
    rate: Expr


@dataclass(frozen=True, repr=False)
class NormalInverseGamma(Named):
    """v is InverseGamma(shape, scale), and given it the vector is normal with v times `cov`."""

    mean: MatrixExpr
    cov: MatrixExpr
    shape: Expr
    scale: Expr
