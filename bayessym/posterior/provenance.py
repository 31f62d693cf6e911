"""What went into a result, for the provisos beside it, the wording of a refusal, and its derivation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sympy import Expr

from bayessym.algebra.events import is_numeric
from bayessym.algebra.signs import assuming
from bayessym.algebra.special import DefiniteIntegral
from bayessym.distributions.base import Distribution
from bayessym.exact.rule_steps import Quadrature, Solution, Unknowns
from bayessym.model.factors import Factor
from bayessym.numeric.pending import outermost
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

    @cached_property
    def integrals(self) -> list[DefiniteIntegral]:
        """The integrals in numbers that the numerator was made of, even those that have cancelled in it."""
        left = (
            factor.expr for step in self.solution.all_steps() if isinstance(step, Quadrature) for factor in step.outputs
        )
        found = (one for value in (self.solution.value, *left) for one in outermost(value, DefiniteIntegral))
        return [integral for integral in dict.fromkeys(found) if is_numeric(integral)]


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
    possible_if: set[Expr] = field(default_factory=set)  # those that only keep the observations possible
    bound: set[Expr] = field(default_factory=set)  # symbols that the result no longer holds, or has conditions on
    means: list[tuple[str, Average]] = field(default_factory=list)  # that must be finite, with words for each
    moment: str | None = None  # the words for what does not exist, should quadrature find that an integral diverges

    # Each of the rest is filled in by the queries that are named beside it.
    is_atom: bool = False  # quantile: it lies where the cdf jumps
    family: Distribution | None = None  # posterior: the name of a distribution, which may yet be given as a table
    objective: Objective | None = None  # map and mle
    peak: LaplaceExpansion | None = None  # evidence, under normal_approx
    densities: tuple[Expr, ...] = ()  # kl: those of p and of q
    score: Score | None = None  # fisher
    formula: tuple[Expr, dict[Expr, Expr]] | None = None  # fisher: its mean in letters, and the values put in
