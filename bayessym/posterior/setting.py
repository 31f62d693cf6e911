"""What stands between the names in a question and the model that answers it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sympy import Expr, Symbol

from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown
from bayessym.errors import Refusal
from bayessym.model.substitution import Substitution

if TYPE_CHECKING:
    from bayessym.posterior.inference import Inference
    from bayessym.posterior.problem import Problem


@dataclass(frozen=True)
class LaplaceExpansion:
    """The quadratic that matches the log of the joint density at its `mode`. `curvature` is minus its Hessian there."""

    exact: Inference
    smooth: Expr  # the density's formula around the mode
    mode: dict[Unknown, Expr]
    curvature: list[list[Expr]]
    provisos: Sequence[Expr]

    @property
    def height(self) -> Expr:
        return decided(substitute(self.smooth, self.mode))


@dataclass(frozen=True)
class Approximation:
    view: Callable[[Inference, Sequence[Expr]], Inference]  # the model that answers a query about some values
    evidence: Callable[[Inference], Expr]


@dataclass(frozen=True)
class Setting:
    substitutions: tuple[Substitution, ...] = ()  # chosen and varied symbols, and priors that follow from the data
    provisos: tuple[Expr, ...] = ()  # on other symbols, under which the chosen values are right
    unchosen: Mapping[Symbol, Refusal] = field(default_factory=dict)  # why a symbol has been given no value
    defers: bool = False  # a query that needs numbers gives a `Deferred` symbol, and not a refusal
    only_states: bool = False  # no query is worked out, since only its notation is wanted
    approximation: Approximation | None = None  # that queries are to be answered under
    origin: Problem | None = None  # that the model was made from
    peak: LaplaceExpansion | None = None  # of the model that this one approximates

    def restated(self, value: object) -> Any:
        """Put the values of every substitution into any part of a model or a question."""
        for substitution in self.substitutions:
            value = substitution(value)
        return value

    def then(self, substitution: Substitution) -> Setting:
        return replace(self, substitutions=(*self.substitutions, substitution))

    def require_chosen(self, used: frozenset[Symbol]) -> None:
        for symbol, refusal in self.unchosen.items():
            if symbol in used:
                raise refusal
