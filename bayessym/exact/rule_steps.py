"""What rules take and what they return. A step only keeps what its rule had at hand, so answers pay nothing for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sympy import Expr

from bayessym.algebra.signs import Facts
from bayessym.algebra.symbols import Unknown, in_order
from bayessym.model.factors import Factor

if TYPE_CHECKING:
    from bayessym.exact.gaussian import Form
    from bayessym.exact.one_variable import Summand
    from bayessym.exact.range_splitting import Piece

Unknowns = frozenset[Unknown]
MOST_BRANCHES = 1024  # cases that finite variables may be split into, before tables take over


@dataclass(frozen=True)
class Task:
    """The integral of a product over some of its unknowns. It holds all that a result depends on, so it is its key."""

    factors: tuple[Factor, ...]
    over: Unknowns
    facts: Facts = ()  # what may be assumed of the symbols
    branches: int = MOST_BRANCHES
    detouring: bool = False  # another order of integration is being tried, and no further one is

    def of(self, factors: Sequence[Factor], over: Unknowns | None = None) -> Task:
        """Return another integral in the same setting."""
        return replace(self, factors=tuple(factors), over=self.over if over is None else over)

    @property
    def latest_first(self) -> list[Unknown]:
        """Children come before their parents."""
        return in_order(self.over)[::-1]


@dataclass(frozen=True, eq=False)
class Step:
    """Summing or integrating the product of `inputs` over `over` gives the product of `outputs`."""

    over: tuple[Unknown, ...]
    inputs: Sequence[Factor]
    outputs: Sequence[Factor]

    @property
    def brought_in(self) -> tuple[Unknown, ...]:
        """New unknowns that are to be summed over even if no output holds them."""
        return ()


@dataclass(frozen=True, eq=False)
class Solution:
    value: Expr
    steps: tuple[Step, ...] = ()

    def all_steps(self) -> Iterator[Step]:
        """Yield every step, those inside cases too."""
        for step in self.steps:
            yield step
            for case in step.cases.values() if isinstance(step, Branch | CaseSplit) else ():
                yield from case.all_steps()


@dataclass(frozen=True, eq=False)
class OwnLaw(Step):
    """∫ p(x) [a < x < b] dx = F(b) - F(a), and ∫ p(x) x^n dx is the family's own moment."""

    pieces: Sequence[Piece]


@dataclass(frozen=True, eq=False)
class Termwise(Step):
    """The range is cut into pieces and the integrand into terms, each of which has a known integral or sum."""

    summands: Sequence[Summand]


class KernelIntegral(Termwise):
    """Each term is the kernel of a density, whose normalising constant is known."""


class SeriesSum(Termwise):
    """Each term is hypergeometric: the ratio of one value to the next is a rational function."""


@dataclass(frozen=True, eq=False)
class GaussianBlock(Step):
    """∫ exp(-x'Qx/2 + h'x) dx = (2π)^(n/2) |Q|^(-1/2) exp(h'Q⁻¹h/2)."""

    form: Form


@dataclass(frozen=True, eq=False)
class DirichletBlock(Step):
    """Dirichlet shares are independent `gammas` over their sum. With none, a polynomial was averaged by moments."""

    gammas: Sequence[Unknown]


class TableSum(Step):
    """Finite variables are summed out of tables of their factors, by variable elimination."""


@dataclass(frozen=True, eq=False)
class Branch(Step):
    """One integral for each value of a finite variable."""

    cases: Mapping[Expr, Solution]


@dataclass(frozen=True, eq=False)
class CaseSplit(Step):
    """One integral for each of some disjoint events, which together cover all that counts."""

    cases: Mapping[Expr, Solution]


@dataclass(frozen=True, eq=False)
class Substitution(Step):
    """An equation fixes a variable: Σ f(x) [x = a] = f(a), and ∫ f(x) δ(g(x)) dx = f(a)/|g'(a)| at each root a."""

    at: Expr
    on_border: bool = False  # the root may lie just where the integrand jumps


@dataclass(frozen=True, eq=False)
class Confinement(Step):
    """An event keeps a count to the finite range of `narrow`, which takes its place."""

    narrow: Unknown

    @property
    def brought_in(self) -> tuple[Unknown, ...]:
        return (self.narrow,)


@dataclass(frozen=True, eq=False)
class Restatement(Step):
    """An expression of several unknowns becomes an unknown of its own. Nothing is integrated."""

    unknown: Unknown
    value: Expr


@dataclass(frozen=True, eq=False)
class DominatedSum(Step):
    """A sum is added term by term, and `majorant` bounds each term, and so the rest."""

    majorant: Expr


@dataclass(frozen=True, eq=False)
class Quadrature(Step):
    """No rule applies. `budgets` names those that might have, had they not stopped at a limit."""

    budgets: Sequence[str]
