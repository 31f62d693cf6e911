"""What went into a result, for the provisos beside it, the wording of a refusal, and its derivation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sympy import Expr

from bayessym.algebra.signs import assuming
from bayessym.distributions.base import Distribution
from bayessym.exact.rule_steps import Solution, Unknowns
from bayessym.model.factors import Factor
from bayessym.posterior.conditions import quotient
from bayessym.posterior.setting import LaplaceExpansion


@dataclass(frozen=True, eq=False)
class Average:
    """The integral of `of` times the joint density, divided by the integral of the joint density."""

    of: Expr
    solution: Solution
    evidence: Expr
    facts: Sequence[Expr]
    converges_if: Sequence[Expr] = ()  # what the integrals that are left in the solution need of the symbols

    @cached_property
    def ratio(self) -> Expr:
        """The plain quotient, which is enough for a comparison in numbers."""
        with assuming(self.facts, afresh=True):
            return quotient(self.solution.value, self.evidence, tidied=False)

    @cached_property
    def value(self) -> Expr:
        with assuming(self.facts, afresh=True):
            return quotient(self.solution.value, self.evidence)


@dataclass(frozen=True)
class Objective:
    """The product of `factors` is maximised over `over`. The unknowns in `integrated` are already out of it."""

    factors: Sequence[Factor]
    over: Unknowns
    integrated: Unknowns = frozenset()


class Score(NamedTuple):
    """The density of one draw, whose log is differentiated by two parameters for an entry of Fisher's information."""

    density: Expr
    first: Expr
    second: Expr
    is_smooth: bool  # it has no kink that moves with the parameters


@dataclass
class Provenance:
    """What answering one query has used."""

    averages: list[Average] = field(default_factory=list)
    conditions: dict[Expr, None] = field(default_factory=dict)  # on symbols, as an ordered set
    bound: set[Expr] = field(default_factory=set)  # symbols that the result no longer holds, or has conditions on
    moment: str | None = None  # the words for what does not exist, should quadrature find that an integral diverges

    # Each of the rest is filled in by the queries that are named beside it.
    is_atom: bool = False  # quantile: it lies where the cdf jumps
    family: Distribution | None = None  # posterior: the name of a distribution, which may yet be given as a table
    objective: Objective | None = None  # map and mle
    peak: LaplaceExpansion | None = None  # evidence, under normal_approx
    densities: tuple[Expr, ...] = ()  # kl: those of p and of q
    score: Score | None = None  # fisher
    formula: tuple[Expr, dict[Expr, Expr]] | None = None  # fisher: its mean in letters, and the values put in
