"""Distributions of vectors and matrices. Each is a chain of distributions of one number."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sympy import Add, Expr, Mul, S, sqrt

from bayessym.algebra.events import FALSE, All, AtMost, Equal, If, Less, Whole
from bayessym.algebra.field import reduced
from bayessym.algebra.signs import positive, settle
from bayessym.algebra.special import BetaFunction, Factorial, power
from bayessym.algebra.vectors import Matrix, regressions
from bayessym.distributions.base import Distribution, Requirement
from bayessym.distributions.continuous import Beta, InverseGamma, Normal
from bayessym.distributions.discrete import Binomial
from bayessym.errors import InputError

Draw = Callable[[str, Distribution], Expr]  # makes a variable, given what to add to its name


class Multivariate(Distribution):
    @property
    def support(self) -> Any:
        raise AttributeError("support")

    @property
    def length(self) -> int:
        raise NotImplementedError

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        """The next element's distribution given the earlier ones, or its value if they fix it."""
        raise NotImplementedError

    def build(self, draw: Draw) -> list[Any]:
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
            factors.append(part.density(x) if isinstance(part, Distribution) else settle(Equal(x, part)))
        return Mul(*factors)


class Share(Distribution):
    """A beta-distributed share of what is left."""

    parameters = {"alpha": "alpha", "beta": "beta", "left": "r"}
    unit = property(lambda self: Beta(self.alpha, self.beta))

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
    parameters = {"alphas": "alpha"}
    kinds = {"alphas": "list"}
    length = property(lambda self: len(self.alphas))

    def requirements(self) -> Iterator[Requirement]:
        yield S(int(self.length > 1)), "Dirichlet needs at least two entries"
        yield All(*(Less(S.Zero, alpha) for alpha in self.alphas)), "Dirichlet's alphas must be positive"

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        j, left = len(earlier), 1 - Add(*earlier)
        return Share(self.alphas[j], Add(*self.alphas[j + 1 :]), left) if j + 1 < self.length else left


class Multinomial(Multivariate):
    parameters = {"n": "n", "ps": "p"}
    kinds = {"n": "count", "ps": "list"}
    discrete = True
    length = property(lambda self: len(self.ps))

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield All(*(AtMost(S.Zero, p) for p in self.ps)), "Multinomial's probabilities cannot be negative"
        yield Equal(reduced(Add(*self.ps)), S.One), "Multinomial's probabilities must sum to 1"

    def conditional(self, earlier: Sequence[Expr]) -> Distribution | Expr:
        j, left = len(earlier), self.n - Add(*earlier)
        if j + 1 == self.length:
            return left
        rest = reduced(Add(*self.ps[j:]))
        if rest is S.Zero:
            return S.Zero
        sure = positive(rest) or any(getattr(x, "discrete", True) is False for x in rest.free_symbols)
        return Binomial(left, self.ps[j] / rest if sure else If(Equal(rest, S.Zero), S.Zero, self.ps[j] / rest))

    def joint(self, xs: Sequence[Expr]) -> Expr:
        allowed = settle(All(Equal(Add(*xs), self.n), *(All(Whole(x), AtMost(S.Zero, x)) for x in xs)))
        if allowed is FALSE:
            return S.Zero
        return (
            allowed * Factorial(self.n) * Mul(*(power(p, x) / Factorial(x) for p, x in zip(self.ps, xs, strict=True)))
        )


def _covariance(name: str, matrix: Matrix) -> Iterator[Requirement]:
    mirrored = (Equal(matrix[i][j], matrix[j][i]) for i in range(len(matrix)) for j in range(i))
    yield All(*mirrored), f"{name} must be symmetric"
    yield All(*(Less(S.Zero, variance) for variance in regressions(matrix)[1])), f"{name} must be positive definite"


class MvNormal(Multivariate):
    parameters = {"mean": "mu", "cov": "Sigma"}
    kinds = {"mean": "list", "cov": "matrix"}
    length = property(lambda self: len(self.mean))

    def _set(self, given: dict[str, Any]) -> None:
        super()._set(given)
        if len(self.cov) != len(self.mean):
            raise InputError(f"MvNormal's mean has {len(self.mean)} entries, but its cov has {len(self.cov)} rows")
        self.slopes, self.variances = regressions(self.cov)

    def requirements(self) -> Iterator[Requirement]:
        return _covariance("MvNormal's cov", self.cov)

    def conditional(self, earlier: Sequence[Expr]) -> Distribution:
        j = len(earlier)
        shift = Add(*(slope * (x - m) for slope, x, m in zip(self.slopes[j], earlier, self.mean, strict=False)))
        return Normal(self.mean[j] + shift, var=self.variances[j])


class InverseWishart(Multivariate):
    """A covariance matrix. Each row's regression on the earlier rows is normal, with an inverse gamma variance."""

    parameters = {"df": "nu", "scale": "S"}
    kinds = {"scale": "matrix"}
    length = property(lambda self: len(self.scale))

    def requirements(self) -> Iterator[Requirement]:
        yield Less(S(self.length - 1), self.df), f"InverseWishart's df must exceed {self.length - 1}"
        yield from _covariance("InverseWishart's scale", self.scale)

    def build(self, draw: Draw) -> list[Any]:
        size, (centres, scatters) = self.length, regressions(self.scale)
        matrix: Matrix = [[S.Zero] * size for _ in range(size)]
        for j in range(size):
            variance = draw(f"[{j + 1}]", InverseGamma((self.df - size + j + 1) / 2, scatters[j] / 2))
            slopes = list(centres[j])
            # On the earlier rows' own residuals the slopes are independent; written out, the last is drawn first.
            for k in reversed(range(j)):
                drawn = draw(f"[{j + 1},{k + 1}]", Normal(slopes[k], sqrt(variance / scatters[k])))
                for i in range(k):
                    slopes[i] -= (drawn - slopes[k]) * centres[k][i]
                slopes[k] = drawn
            for i in range(j):
                matrix[i][j] = matrix[j][i] = Add(*(slopes[k] * matrix[k][i] for k in range(j)))
            matrix[j][j] = variance + Add(*(slopes[k] * matrix[j][k] for k in range(j)))
        return matrix

    def joint(self, xs: Sequence[Expr]) -> Expr:
        raise InputError("an InverseWishart serves as a prior; it cannot be observed")
