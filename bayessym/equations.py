"""The general equations of Bayesian inference, in SymPy, over abstract densities.

Each function returns an equation. Pass functions of your own for `model`, `prior` and the like, and the same equation
comes back with those factors put in, ready for `doit` or `evalf`:

    >>> from sympy import Rational, binomial
    >>> coin = lambda x, theta: binomial(3, x) * theta**x * (1 - theta) ** (3 - x)
    >>> evidence(coin, lambda theta: 1, [2], limits=(0, 1)).rhs.doit()
    1/4
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from sympy import (
    Eq,
    Expr,
    Function,
    IndexedBase,
    Integral,
    Mul,
    Product,
    Sum,
    Symbol,
    binomial,
    erfc,
    exp,
    oo,
    pi,
    sqrt,
    symbols,
)

if TYPE_CHECKING:
    from sympy.printing.latex import LatexPrinter

Density = Callable[..., Expr]
Term: TypeAlias = Expr | int | float


class Notation(Function):
    """A probability or density. Its first `subjects` arguments are what it is of, and the rest what it is given."""

    sign, subjects, joiner = "p", 1, ", "

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        args = [printer._print(arg) for arg in self.args]
        given = " \\mid " + ", ".join(args[self.subjects :]) if args[self.subjects :] else ""
        return f"{self.sign}({self.joiner.join(args[: self.subjects])}{given})" + (f"^{{{exp}}}" if exp else "")


class p(Notation):
    """p(x, θ) is the density of x given θ."""


class P(Notation):
    """P(A, B) is the probability of A given B."""

    sign = "P"


class Both(Notation):
    """The probability that both events happen."""

    sign, subjects, joiner = "P", 2, " \\cap "


A, X, x, t, theta, mu, w = symbols("A X x t theta mu w")
sigma = Symbol("sigma", positive=True)
i, j, k, n, r, N = symbols("i j k n r N", integer=True, nonnegative=True)
B, draws = IndexedBase("B"), IndexedBase("x")


def _equation(left: Expr, right: Term) -> Eq:
    return Eq(left, right, evaluate=False)


def _times(*factors: Term) -> Expr:
    """Abstract factors keep their order, likelihood before prior."""
    return Mul(*factors, evaluate=not any(isinstance(factor, Notation) for factor in factors))


def product_rule() -> list[Eq]:
    """The two ways to split the probability that both A and B_i happen."""
    return [_equation(Both(A, B[i]), _times(P(a, b), P(b))) for a, b in ((A, B[i]), (B[i], A))]


def total_probability(
    likelihood: Density = P, prior: Density = P, event: Term = A, cases: Sequence[Term] | None = None
) -> Eq:
    """The probability of an event over a partition: B_1 … B_k, or the listed `cases`."""
    if cases is None:
        return _equation(P(event), Sum(_times(likelihood(event, B[j]), prior(B[j])), (j, 1, k)))
    return _equation(P(event), sum(likelihood(event, case) * prior(case) for case in cases))


def bayes_theorem(
    likelihood: Density = P, prior: Density = P, event: Term = A, case: Term = B[i], cases: Sequence[Term] | None = None
) -> Eq:
    """The posterior of one case of a partition: likelihood times prior, over the total probability."""
    total = total_probability(likelihood, prior, event, cases).rhs
    return _equation(P(case, event), _times(likelihood(event, case), prior(case), 1 / total))


def mixture_predictive(
    model: Density = P, weight: Density | None = None, at: Term = x, cases: Sequence[Term] | None = None
) -> Eq:
    """The distribution of a new draw: each case's own, weighted by that case's posterior."""
    weights = weight or (lambda case: P(case, A))
    return _equation(P(at, A), total_probability(model, weights, at, cases).rhs)


def likelihood(
    model: Density = p, data: Sequence[Term] | None = None, parameters: Sequence[Expr] = (theta,), count: Expr = N
) -> Eq:
    """Independent draws multiply: x_1 … x_N, or the listed `data`."""
    if data is None:
        return _equation(p(X, *parameters), Product(model(draws[i], *parameters), (i, 1, count)))
    return _equation(p(X, *parameters), Mul(*(model(value, *parameters) for value in data)))


def evidence(
    model: Density = p, prior: Density = p, data: Sequence[Term] | None = None, limits: tuple[Term, Term] = (-oo, oo)
) -> Eq:
    """The density of the data: likelihood times prior, integrated over the prior's support."""
    return _equation(p(X), Integral(_times(likelihood(model, data).rhs, prior(theta)), (theta, *limits)))


def posterior(
    model: Density = p, prior: Density = p, data: Sequence[Term] | None = None, limits: tuple[Term, Term] = (-oo, oo)
) -> Eq:
    total = evidence(model, prior, data, limits).rhs
    return _equation(p(theta, X), _times(likelihood(model, data).rhs, prior(theta), 1 / total))


def posterior_predictive(
    model: Density = p, weight: Density | None = None, at: Term = x, limits: tuple[Term, Term] = (-oo, oo)
) -> Eq:
    """Given θ a new draw does not depend on the data, so its density is an average over the posterior, `weight`."""
    return _equation(
        p(at, X), Integral(_times(model(at, theta), weight(theta) if weight else p(theta, X)), (theta, *limits))
    )


def censored_likelihood(
    model: Density = p,
    data: Sequence[Term] | None = None,
    units: Term = n,
    limit: Term = w,
    parameters: Sequence[Expr] = (theta,),
) -> Eq:
    """r of n units were measured, and the others are at least w. Which ones is not recorded, hence C(n, r)."""
    measured = r if data is None else len(data)
    survival = Integral(model(t, *parameters), (t, limit, oo))
    seen = likelihood(model, data, parameters, r).rhs
    return _equation(p(X, *parameters), binomial(units, measured) * survival ** (units - measured) * seen)


def normal(value: Term, mean: Expr = mu, sd: Expr = sigma) -> Expr:
    return exp(-((value - mean) ** 2) / (2 * sd**2)) / (sqrt(2 * pi) * sd)


def censored_normal_likelihood(data: Sequence[Term] | None = None, units: Term = n, limit: Term = w) -> list[Eq]:
    """The censored likelihood of a normal: with the survival term as an integral, and then in closed form."""
    first = censored_likelihood(normal, data, units, limit, (mu, sigma))
    closed = erfc((limit - mu) / (sqrt(2) * sigma), evaluate=False) / 2
    return [first, first.xreplace({Integral(normal(t), (t, limit, oo)): closed})]
