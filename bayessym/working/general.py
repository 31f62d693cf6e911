"""The general equations of `bayessym.equations`, with a model's own formulas standing in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sympy import Expr, Integral, Product, Symbol

from bayessym import equations
from bayessym.tree.forms import Filled, Form, slot


class _Slots:
    """Lets a form stand in a SymPy equation. Slots print in the order in which they were made."""

    def __init__(self) -> None:
        self.values: dict[Expr, Form] = {}

    def of(self, forms: Sequence[Form]) -> Callable[..., Expr]:
        """Return a density for the equations, whose last argument picks one of the forms."""

        def density(*arguments: Expr) -> Expr:
            self.values[symbol := slot()] = forms[int(arguments[-1])]
            return symbol

        return density


def total_probability(likelihoods: Sequence[Form], priors: Sequence[Form]) -> Form:
    """P(A) = Σ P(A | B_j) P(B_j)."""
    slots = _Slots()
    equation = equations.total_probability(slots.of(likelihoods), slots.of(priors), cases=range(len(priors)))
    return Filled(equation.rhs, slots.values)


def mixture_predictive(models: Sequence[Form], weights: Sequence[Form]) -> Form:
    """P(x | A) = Σ P(x | B_j) P(B_j | A)."""
    slots = _Slots()
    equation = equations.mixture_predictive(slots.of(models), slots.of(weights), cases=range(len(weights)))
    return Filled(equation.rhs, slots.values)


def posteriors(likelihoods: Sequence[Expr], priors: Sequence[Expr]) -> list[Expr]:
    """The value of Bayes' theorem for each case of a partition."""
    cases = range(len(priors))
    return [
        equations.bayes_theorem(lambda _, j: likelihoods[j], lambda j: priors[j], case=case, cases=cases).rhs
        for case in cases
    ]


def censored_likelihood(measured: Form, beyond: Form, units: Expr, count: Expr) -> Form:
    """C(n, r) times the survival term to the power n - r, times the product over the measured draws."""
    general = equations.censored_likelihood().rhs
    (survival,), (product,) = general.atoms(Integral), general.atoms(Product)
    tail, seen = slot(), slot()
    sizes: dict[Symbol, Expr] = {equations.n: units, equations.r: count}
    return Filled(general.xreplace({survival: tail, product: seen}), {tail: beyond, seen: measured, **sizes})
