"""One factor of an integrand, and where it comes from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, cast

from sympy import Expr

from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import Facts, decided, facts_in_force
from bayessym.algebra.symbols import ExprT, Unknown, symbols, unknowns
from bayessym.distributions.base import Distribution

Role = Literal["prior", "likelihood", "event", "query", "derived"]
ASKED: tuple[Role, ...] = ("query", "event")  # the roles of factors that are no part of the model's own density


@dataclass(frozen=True, slots=True)
class Factor:
    """One factor of an integrand.

    `owner` and `dist` are set while it is still exactly a variable's own density. `role` says where it comes from:
    prior, likelihood, event, query, or derived by a rule.
    """

    expr: Expr
    role: Role = "derived"
    owner: Unknown | None = None
    dist: Distribution | None = field(default=None, compare=False)

    @property
    def unknowns(self) -> frozenset[Unknown]:
        return unknowns(self.expr) if self.owner is None else unknowns(self.expr) | {self.owner}

    def put(self, values: Mapping[ExprT, Expr]) -> Factor:
        if values.keys().isdisjoint(symbols(self.expr)) and self.owner not in values:
            return self
        if self.dist is None or self.owner is None:
            return Factor(decided(substitute(self.expr, values)), self.role)
        dist = self.dist.put(values)
        if self.owner in values:
            return Factor(dist.density(values[cast(ExprT, self.owner)]), self.role)
        return Factor(dist.density(self.owner), self.role, self.owner, dist)

    def at(self, x: Unknown, value: Expr) -> Factor:
        """Put in one value. Nets do this over and over, so the result is kept."""
        return _fixed(self, x, value, facts_in_force())


@lru_cache(maxsize=1 << 14)
def _fixed(factor: Factor, x: Unknown, value: Expr, facts: Facts) -> Factor:
    return factor.put({x: value})
