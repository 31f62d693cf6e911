"""Distributions of vectors and matrices. Each is a chain of distributions of one number."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from sympy import Add, Expr, Mul, S, pi, sqrt

from bayessym.algebra import linear_algebra
from bayessym.algebra.covariances import Covariance, covariance
from bayessym.algebra.events import FALSE, All, AtMost, Equal, If, Less, Whole
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.signs import decided, positive
from bayessym.algebra.special import BetaFunction, Factorial, Gamma, exponential, power
from bayessym.algebra.symbols import unknowns
from bayessym.distributions.base import Distribution, Requirement
from bayessym.distributions.continuous import Beta, InverseGamma, Normal, StudentT
from bayessym.distributions.discrete import Binomial
from bayessym.errors import InputError

Draw = Callable[[str, Distribution], Expr]  # makes a variable, given what to add to its name


class Multivariate(Distribution):
    """Π f_j(x_j | x_1, …, x_(j-1)), where a family gives each `conditional`."""

    univariate = False

    @property
    def support(self) -> tuple[Expr, Expr]:
        raise AttributeError("support")

    @property
    def length(self) -> int:
        raise NotImplementedError

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        """The next element's distribution given the earlier ones, or its value if they fix it."""
        raise NotImplementedError

    def build(self, draw: Draw) -> list[Expr]:
        made: list[Expr] = []
        for j in range(self.length):
            part = self.conditional(made)
            made.append(draw(f"[{j + 1}]", part) if isinstance(part, Distribution) else part)
        return made

    def joint(self, xs: Sequence[Expr]) -> Expr:
        """The density or mass of a whole vector."""
        factors = []
        for j, x in enumerate(xs):
            part = self.conditional(xs[:j])
            factors.append(part.density(x) if isinstance(part, Distribution) else decided(Equal(x, part)))
        return Mul(*factors)


class Share(Distribution):
    """x^(alpha - 1) (left - x)^(beta - 1) / (left^(alpha + beta - 1) B(alpha, beta)), for 0 < x < left.

    It is a beta-distributed share of what is left: one break of the stick that makes a Dirichlet.
    """

    alpha: Expr
    beta: Expr
    left: Expr

    parameters = {"alpha": "alpha", "beta": "beta", "left": "r"}

    @property
    def unit(self) -> Beta:
        return Beta(self.alpha, self.beta)

    @property
    def support(self) -> tuple[Expr, Expr]:
        return S.Zero, self.left

    @property
    def open_ends(self) -> bool:
        return self.unit.open_ends

    def pdf(self, x: Expr) -> Expr:
        a, b = self.alpha, self.beta
        return power(x, a - 1) * power(self.left - x, b - 1) * power(self.left, 1 - a - b) / BetaFunction(a, b)

    def cdf(self, x: Expr) -> Expr:
        return self.unit.cdf(x / self.left)

    def sf(self, x: Expr) -> Expr:
        return self.unit.sf(x / self.left)

    def expectation(self) -> Expr:
        return self.left * self.unit.expectation()

    def variance(self) -> Expr:
        return self.left**2 * self.unit.variance()


class Dirichlet(Multivariate):
    """Γ(Σ alpha_j) Π x_j^(alpha_j - 1) / Γ(alpha_j), for positive x_j that sum to 1."""

    alphas: list[Expr]

    parameters = {"alphas": "alpha"}
    kinds = {"alphas": "list"}

    @property
    def length(self) -> int:
        return len(self.alphas)

    def requirements(self) -> Iterator[Requirement]:
        yield S(int(self.length > 1)), "Dirichlet needs at least two entries"
        yield All(*(Less(S.Zero, alpha) for alpha in self.alphas)), "Dirichlet's alphas must be positive"

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        j, left = len(earlier), 1 - Add(*earlier)
        return Share(self.alphas[j], Add(*self.alphas[j + 1 :]), left) if j + 1 < self.length else left


class Multinomial(Multivariate):
    """n! Π p_j^(x_j) / x_j!, for counts x_j that sum to n."""

    n: Expr
    ps: list[Expr]

    parameters = {"n": "n", "ps": "p"}
    kinds = {"n": "count", "ps": "list"}
    discrete = True

    @property
    def length(self) -> int:
        return len(self.ps)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield All(*(AtMost(S.Zero, p) for p in self.ps)), "Multinomial's probabilities cannot be negative"
        yield Equal(in_lowest_terms(Add(*self.ps)), S.One), "Multinomial's probabilities must sum to 1"

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        j, left = len(earlier), self.n - Add(*earlier)
        if j + 1 == self.length:
            return left
        rest = in_lowest_terms(Add(*self.ps[j:]))
        if rest is S.Zero:
            return S.Zero
        sure = positive(rest) or any(not x.discrete for x in unknowns(rest))
        return Binomial(left, self.ps[j] / rest if sure else If(Equal(rest, S.Zero), S.Zero, self.ps[j] / rest))

    def joint(self, xs: Sequence[Expr]) -> Expr:
        allowed = decided(All(Equal(Add(*xs), self.n), *(All(Whole(x), AtMost(S.Zero, x)) for x in xs)))
        if allowed is FALSE:
            return S.Zero
        return (
            allowed * Factorial(self.n) * Mul(*(power(p, x) / Factorial(x) for p, x in zip(self.ps, xs, strict=True)))
        )


def _inverse(matrix: Sequence[Sequence[Expr]]) -> linear_algebra.Matrix:
    return list(map(list, linear_algebra.inverse(linear_algebra.frozen(matrix))))


class Elliptical(Multivariate):
    """A vector whose density depends on it only through (x - centre)'Σ⁻¹(x - centre)."""

    centre: list[Expr]
    spread: Covariance

    @property
    def length(self) -> int:
        return len(self.centre)

    def _derive(self) -> None:
        *_, (centre, self.centre), (matrix, rows) = self.given.items()
        if len(rows) != self.length:
            raise InputError(
                f"{type(self).__name__}'s {centre} has {self.length} entries, but its {matrix} has {len(rows)} rows"
            )
        self.spread = covariance(linear_algebra.frozen(rows), matrix == "precision")

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from self.spread.requirements(f"{type(self).__name__}'s {list(self.given)[-1]}")

    def deviations(self, xs: Sequence[Expr]) -> list[Expr]:
        return [x - centre for x, centre in zip(xs, self.centre, strict=False)]


class MvNormal(Elliptical):
    """exp(-(x - mean)' cov⁻¹ (x - mean) / 2) / √|2π cov|."""

    mean: list[Expr]

    parameters = {"mean": "mu", "cov": "Sigma"}
    spellings = {"precision": ("Lambda", "cov", lambda matrix: matrix)}  # `cov` inverts it when that is asked for
    kinds = {"mean": "list", "cov": "matrix", "precision": "matrix"}

    @property
    def cov(self) -> linear_algebra.Matrix:
        return self.given.get("cov") or _inverse(self.given["precision"])

    def conditional(self, earlier: Sequence[Expr]) -> Distribution:
        j = len(earlier)
        return Normal(self.mean[j] + self.spread.shift(j, self.deviations(earlier)), var=self.spread.chain.variances[j])

    def joint(self, xs: Sequence[Expr]) -> Expr:
        if not self.spread.is_dense:
            return super().joint(xs)
        normaliser, distance = self.spread.normaliser_and_distance(self.deviations(xs))
        return (2 * pi) ** (-S(self.length) / 2) * normaliser * exponential(-distance / 2)


class MvStudentT(Elliptical):
    """(1 + (x - loc)' scale⁻¹ (x - loc) / df)^(-(df + n)/2) Γ((df + n)/2) / (Γ(df/2) √|π df scale|), for n entries."""

    df: Expr
    loc: list[Expr]
    scale: linear_algebra.Matrix

    parameters = {"df": "nu", "loc": "mu", "scale": "Sigma"}
    kinds = {"df": "positive", "loc": "list", "scale": "matrix"}

    def conditional(self, earlier: Sequence[Expr]) -> Distribution:
        """Each earlier element adds a degree of freedom, and its squared error to the scale (Ding, 2016)."""
        j, deviations, variances = len(earlier), self.deviations(earlier), self.spread.chain.variances
        distance = Add(*(self.spread.residual(i, deviations) ** 2 / variances[i] for i in range(j)))
        scale = power(variances[j] / (self.df + j), S.Half) * power(self.df + distance, S.Half)
        return StudentT(self.df + j, self.loc[j] + self.spread.shift(j, deviations), scale)

    def joint(self, xs: Sequence[Expr]) -> Expr:
        half, (normaliser, distance) = S(self.length) / 2, self.spread.normaliser_and_distance(self.deviations(xs))
        constant = Gamma(self.df / 2 + half) / Gamma(self.df / 2) * power(self.df * pi, -half)
        return constant * normaliser * power(1 + distance / self.df, -self.df / 2 - half)


class Bartlett(Multivariate):
    """A random positive definite matrix, made of the regression of each element of a normal vector on the earlier ones.

    Each regression has an inverse gamma variance and normal slopes (Bartlett, 1933). The covariance of that vector is
    inverse Wishart with the scale `scatter`, and its precision is Wishart with the inverse scale.
    """

    df: Expr
    scale: linear_algebra.Matrix

    parameters = {"df": "nu", "scale": "S"}
    kinds = {"scale": "matrix"}

    @property
    def length(self) -> int:
        return len(self.scale)

    @property
    def scatter(self) -> Covariance:
        return covariance(linear_algebra.frozen(self.scale), isinstance(self, Wishart))

    def requirements(self) -> Iterator[Requirement]:
        yield Less(S(self.length - 1), self.df), f"{type(self).__name__}'s df must exceed {self.length - 1}"
        yield from self.scatter.requirements(f"{type(self).__name__}'s scale")

    def build_matrix(self, draw: Draw) -> linear_algebra.Matrix:
        raise NotImplementedError

    def build(self, draw: Draw) -> list[Expr]:
        return [entry for row in self.build_matrix(draw) for entry in row]

    def regressions(self, draw: Draw) -> Iterator[tuple[Expr, list[Expr]]]:
        """Yield each element's variance and slopes."""
        size, centres, scatters = self.length, self.scatter.chain.slopes, self.scatter.chain.variances
        for j in range(size):
            variance = draw(f"[{j + 1}]", InverseGamma((self.df - size + j + 1) / 2, scatters[j] / 2))
            slopes = [centres[j].get(k, S.Zero) for k in range(j)]
            # On the earlier rows' own residuals the slopes are independent; written out, the last is drawn first.
            for k in reversed(range(j)):
                drawn = draw(f"[{j + 1},{k + 1}]", Normal(slopes[k], sqrt(variance / scatters[k])))
                for i, centre in centres[k].items():
                    slopes[i] -= (drawn - slopes[k]) * centre
                slopes[k] = drawn
            yield variance, slopes

    def joint(self, xs: Sequence[Expr]) -> Expr:
        raise InputError(f"{type(self).__name__} serves as a prior; it cannot be observed")


class InverseWishart(Bartlett):
    """|X|^(-(df + n + 1)/2) exp(-tr(scale X⁻¹) / 2) up to a constant, for a covariance matrix X of n rows."""

    def build_matrix(self, draw: Draw) -> linear_algebra.Matrix:
        matrix: linear_algebra.Matrix = [[S.Zero] * self.length for _ in range(self.length)]
        for j, (variance, slopes) in enumerate(self.regressions(draw)):
            for i in range(j):
                matrix[i][j] = matrix[j][i] = Add(*(slopes[k] * matrix[k][i] for k in range(j)))
            matrix[j][j] = variance + Add(*(slopes[k] * matrix[j][k] for k in range(j)))
        return matrix


class Wishart(Bartlett):
    """|X|^((df - n - 1)/2) exp(-tr(scale⁻¹ X) / 2) up to a constant, for a precision matrix X of n rows.

    Its mean is df × scale. It is Σ tt'/variance over the regressions, for t = (-slopes, 1).
    """

    def build_matrix(self, draw: Draw) -> linear_algebra.Matrix:
        matrix: linear_algebra.Matrix = [[S.Zero] * self.length for _ in range(self.length)]
        for variance, slopes in self.regressions(draw):
            t = [*(-slope for slope in slopes), S.One]
            for i, j in itertools.product(range(len(t)), repeat=2):
                matrix[i][j] += t[i] * t[j] / variance
        return matrix

    @classmethod
    def of_inverse(cls, dist: Multivariate) -> Wishart:
        return cls(dist.df, _inverse(dist.scale))
