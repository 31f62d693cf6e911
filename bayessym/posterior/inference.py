"""Averages, probabilities and densities under one model: ratios of two integrals of its joint density."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sympy import Expr, Mul, S

from bayessym.algebra.events import (
    TRUE,
    Dirac,
    Equal,
    Event,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.signs import assuming, settle
from bayessym.algebra.spans import ends
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Column, Unknown, contains, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.errors import Divergent, InputError, Refusal
from bayessym.exact.eliminate import Eliminator
from bayessym.exact.steps import Solution
from bayessym.model.joint import Factor, Given, Model, has_atoms
from bayessym.model.variables import combinations, is_discrete, lift, named, unfold_extremes
from bayessym.numeric.evaluate import Numerics, outermost
from bayessym.posterior.conditions import conditions_in, guards_of, quotient, without_conditions
from bayessym.posterior.validity import check_parameters, is_possible


@dataclass(frozen=True, eq=False)
class Average:
    """The integral of `of` times the joint density, divided by the integral of the joint density."""

    of: Expr
    solution: Solution
    value: Expr


@dataclass
class Ledger:
    """What answering a question has used: the averages, and the conditions on symbols."""

    averages: list[Average] = field(default_factory=list)
    conditions: dict[Expr, None] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


class Inference:
    def __init__(
        self,
        model: Model,
        eliminator: Eliminator,
        numerics: Numerics,
        parent: Inference | None = None,
        condition: Expr = TRUE,
    ) -> None:
        self.model, self.eliminator, self.numerics = model, eliminator, numerics
        self.parent, self.condition = parent, condition
        self.ledger: Ledger = Ledger()
        self._children: dict[Any, Inference] = {}
        self._averages: dict[Any, Average] = {}
        self._valid: set[Any] = parent._valid if parent else set()

    # Other views of the same variables.

    def given(self, event: Expr) -> Inference:
        if event not in self._children:
            model = self.model.changed([*self.model.observations, Given(event)], self.atoms(event))
            self._children[event] = Inference(model, self.eliminator, self.numerics, self, event)
        return self._children[event]

    def atoms(self, event: Expr) -> frozenset[Expr]:
        """Return the equalities of partly continuous expressions that can really happen."""
        found = (
            self.model.reduce(part)
            for part in conjuncts(event)
            if isinstance(part, Equal) and not any(isinstance(x, Column) for x in symbols(part))
        )
        mixed = [
            part for part in found if isinstance(part, Equal) and not is_discrete(part.gap) and has_atoms(part.gap)
        ]
        return frozenset(part for part in mixed if is_possible(self.prior, part))

    @cached_property
    def prior(self) -> Inference:
        if not self.model.observations:
            return self
        if self.parent:
            return self.parent.prior
        prior = Inference(self.model.changed([]), self.eliminator, self.numerics)
        prior._valid = self._valid
        return prior

    @cached_property
    def facts(self) -> list[Expr]:
        """What is taken to hold of the symbols: the model's own facts, and whatever gives it a posterior at all."""
        if all(symbols(factor.expr) <= factor.unknowns for factor in self.model.factors()):
            return self.model.facts
        try:
            return [*self.model.facts, *conditions_in(self.evidence.value), *guards_of(self.evidence.value)]
        except Refusal:  # each query that needs the posterior says so itself
            return self.model.facts

    @contextmanager
    def working(self, ledger: Ledger | None = None) -> Iterator[Ledger]:
        saved, self.ledger = self.ledger, ledger or Ledger()
        try:
            with assuming(self.facts):
                yield self.ledger
        finally:
            self.ledger = saved

    # The denominator.

    @cached_property
    def evidence(self) -> Solution:
        """The integral of the joint density, with every constant."""
        self.validate([*self.model.informed, *(batch.target for batch in self.model.likelihoods)])
        try:
            with assuming(self.model.facts):
                solution = self.eliminator.integrate(self.model.factors())
        except Divergent as error:
            raise self.improper(error.culprit) from None
        if solution.value is S.Zero:
            raise self.impossible()
        return solution

    def improper(self, culprit: Any) -> Refusal:
        over = culprit.over if isinstance(culprit, Area) else culprit or ()
        where = f" over {', '.join(x.name for x in over[:6])}" if over else ""
        what = "posterior" if self.model.observations else "prior"
        return Refusal(f"the {what} is improper: its integral{where} diverges, so it cannot be normalised", "improper")

    def impossible(self) -> Refusal:
        if self.parent:
            self.parent.check()
            return Refusal("the condition is impossible: it has probability zero", "impossible")
        return Refusal(
            "the observations are impossible: they have probability zero under every value that the prior allows",
            "impossible",
        )

    def check(self) -> None:
        """Refuse unless the posterior exists. This looks for the mass of each integral, and does not sum it."""
        value = self.evidence.value
        for area in outermost(value, Area):
            if is_numeric(area):
                try:
                    if self.numerics.ball(area, 0).is_zero():
                        value = value.xreplace({area: S.Zero})
                except Divergent:
                    raise self.improper(area) from None
        if value is S.Zero:
            raise self.impossible()

    def validate(self, variables: Sequence[Any]) -> None:
        """Refuse a model in which a random parameter can leave its range."""
        for x in variables:
            whole = getattr(x, "part_of", None)
            for owner in [x] if whole is None else [whole] if not isinstance(whole, list) else []:
                if id(owner) in self._valid or getattr(owner, "hidden", False):
                    continue
                self._valid.add(id(owner))
                try:
                    check_parameters(self, owner)
                except InputError:
                    self._valid.discard(id(owner))
                    raise

    # Numerators.

    def integral(self, of: Expr, keep: frozenset[Unknown] = frozenset()) -> Average:
        key = (of, keep)
        if key not in self._averages:
            below = self.evidence
            self.validate(self.model.ancestors(unknowns(of)) if not unknowns(of) <= self.model.informed_set else [])
            factors = self.model.factors(of, *keep)
            self._check_priors(factors)
            solution = self.eliminator.integrate([*factors, Factor(of, "query")], keep)
            self._averages[key] = Average(of, solution, quotient(solution.value, below.value))
        self.ledger.averages.append(self._averages[key])
        for value in (self._averages[key].solution.value, self.evidence.value):
            self.note_conditions(value)
        self._note(guards_of(self.evidence.value))
        return self._averages[key]

    def note_conditions(self, value: Expr) -> None:
        self._note(conditions_in(value))

    def _note(self, events: list[Expr]) -> None:
        plain = map(plain_condition, events)
        self.ledger.conditions.update(dict.fromkeys(event for event in plain if event not in self.model.facts))

    def _check_priors(self, factors: Sequence[Factor]) -> None:
        """A variable that no observation bears on keeps its prior, which must then be proper."""
        informed = self.model.informed_set
        for factor in factors:
            if factor.dist is not None and not factor.dist.proper and factor.owner not in informed:
                raise _Unnormalised(factor.owner)

    def average(self, of: Expr, keep: frozenset[Unknown] = frozenset()) -> Expr:
        try:
            return self.integral(of, keep).value
        except _Unnormalised as error:  # bring the variable into the denominator as well
            wider = self._widened(error.args[0])
            with wider.working(self.ledger):
                wider.check()
                return wider.average(of, keep)

    def _widened(self, x: Unknown) -> Inference:
        if x not in self._children:
            model = self.model.changed(self.model.observations)
            model.also = (*self.model.also, x)
            self._children[x] = Inference(model, self.eliminator, self.numerics, self.parent, self.condition)
        return self._children[x]

    def prepared(self, expr: Expr) -> Expr:
        return lift(settle(unfold_extremes(self.model.reduce(expr))))

    def chance(self, event: Expr, keep: frozenset[Unknown] = frozenset()) -> Expr:
        return self.average(self.prepared(event), keep)

    def density(self, x: Expr, at: Expr) -> Expr:
        """The density of a continuous expression at a value, or at an unknown that is kept."""
        return self.average(Dirac(self.prepared(x) - at), unknowns(at))

    def marginal(self, xs: Sequence[Expr], names: Sequence[str]) -> tuple[list[Unknown], Expr]:
        """Return an unknown for each expression, and their joint mass or density in terms of those."""
        kept, ties = [], []
        for x, name in zip(xs, names, strict=True):
            x = self.prepared(x)
            if isinstance(x, Unknown) and x not in kept:
                kept.append(x)
            elif is_discrete(x) and combinations(x) < float("inf") and symbols(x) == unknowns(x):
                kept.append(named(x))
            else:
                if is_discrete(x) and not x.is_integer:
                    raise Refusal(
                        f"{name} takes infinitely many values that are not whole numbers; ask for P(…) instead"
                    )
                kept.append(_stand_in(x, self._unused(name, x)))
                ties.append(Equal(x, kept[-1]) if kept[-1].discrete else Dirac(x - kept[-1]))
        density = self.average(Mul(*ties), frozenset(kept))
        if not all(x.discrete for x in kept) and self._loses_mass(density, kept):
            raise Refusal("this distribution has no density: the condition leaves point masses; ask for cdf(…, at)")
        return kept, density

    def _loses_mass(self, density: Expr, kept: Sequence[Unknown]) -> bool:
        """A condition such as min(x) = 1 may fix a continuous variable, at least in some of its cases."""
        gaps = [event.args[0] for event in self.model.events if isinstance(event, Dirac)]
        if density is S.Zero or not gaps:
            return density is S.Zero
        if not any(contains(gap, Event) or any(x.discrete for x in unknowns(gap)) for gap in gaps):
            return False
        missing = tidy(1 - without_conditions(self.eliminator.resolve(Area(density, *kept))))
        if not is_numeric(missing):
            return not contains(missing, Area)
        return bool(missing is not S.Zero and self.numerics.ball(missing, 20) > 1e-15)

    def _unused(self, name: str, x: Expr) -> str:
        """Return a name for an expression's value that nothing else in its formula has."""
        if x.is_Symbol:
            return name
        taken = {s.name for factor in self.model.factors(x) for s in symbols(factor.expr) | factor.unknowns}
        taken |= {s.name for s in symbols(x)}
        options = itertools.chain(
            [name, "z", "u", "w"] if name == "x" else [], (name + "_" * n for n in itertools.count())
        )
        return next(option for option in options if option not in taken)


_stand_ins: dict[Any, Unknown] = {}


def _stand_in(x: Expr, name: str) -> Unknown:
    return _stand_ins.setdefault((x, name), Unknown.on(name, *ends(x), is_discrete(x)))


class _Unnormalised(Exception):
    pass
