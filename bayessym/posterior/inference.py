"""Averages, probabilities and densities under one model: ratios of two integrals of its joint density."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import cast

from sympy import Expr, Mul, S

from bayessym.algebra.bounded import is_bounded
from bayessym.algebra.cases import continuous_in, zero_event
from bayessym.algebra.events import (
    TRUE,
    All,
    Comparison,
    Dirac,
    Equal,
    Event,
    Not,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.hazards import hazards
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import powers, substitute
from bayessym.algebra.signs import assuming
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains, free_parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.dirac import borders_in
from bayessym.exact.integrator import Integrator
from bayessym.exact.rule_steps import Solution
from bayessym.model.aggregates import Pool
from bayessym.model.factors import Factor
from bayessym.model.joint import Data, Given, Model
from bayessym.model.variables import Variable, Vector, combinations, is_discrete, named
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.conditions import conditions_in, guards_of, possible_if, real_provisos
from bayessym.posterior.convergence import convergence_provisos, is_dominated, symbolic_integrals
from bayessym.posterior.observation_readings import Reading, lowest_reading, vanishes
from bayessym.posterior.provenance import Average, Provenance
from bayessym.posterior.setting import Setting
from bayessym.posterior.validity import check_parameters, owners


class Inference:
    """The posterior of one model, through which every query gets its integrals.

    Related posteriors are views: under a further condition, after other observations, or with some draws pooled. They
    share one integrator, and so their integrals. Each method records what it uses in `provenance`; see `working`.
    """

    def __init__(
        self, model: Model, integrator: Integrator, numerics: Numerics, setting: Setting | None = None
    ) -> None:
        self.stated, self.integrator, self.numerics, self.setting = model, integrator, numerics, setting or Setting()
        self.parent: Inference | None = None  # the view that gives this one under `condition`
        self.condition: Expr = TRUE
        self.plain: Inference = self  # the view in which no variables are pooled
        self.provenance = Provenance()
        self.range_provisos: dict[Variable | Vector, list[Expr]] = {}  # of each variable that has been looked at
        self.converges_if: list[Expr] = []  # what the integrals that are left in the evidence need, once it is found
        self._conditioned: dict[Expr, Inference] = {}
        self._pooled: dict[tuple[Pool, ...], Inference] = {}
        self._widened: dict[tuple[Unknown, ...], Inference] = {}
        self._averages: dict[tuple[Expr, frozenset[Unknown]], Average] = {}
        self._stand_ins: dict[tuple[Expr, str, Expr, Expr, bool], Unknown] = {}
        self._valid: set[Variable | Vector] = set()  # whose parameters stay in range, under this view's conditions

    @cached_property
    def reading(self) -> Reading:
        return lowest_reading(self.stated, self.integrator, self.numerics)

    @cached_property
    def model(self) -> Model:
        """The `stated` model, with its observations read as masses where they can be and else as densities."""
        return self.reading.model

    # Other views of the same variables.

    def given(self, event: Expr) -> Inference:
        if event not in self._conditioned:
            view = self._beside(self.stated.changed([*self.stated.observations, Given(event)]))
            view.parent, view.condition = self.plain, event
            self._conditioned[event] = view
        return self._conditioned[event]

    def observing(self, observations: Sequence[Data | Given]) -> Inference:
        """Return the posterior of the same variables after other observations."""
        return self._beside(self.stated.changed(observations))

    def about(self, exprs: Sequence[Expr]) -> Inference:
        """Return the view for a question about just these, in which draws that only count together are one variable."""
        plain = self.plain
        if not (pools := plain.stated.pools_for(exprs)):
            return plain
        if pools not in plain._pooled:
            plain._pooled[pools] = view = plain._beside(plain.stated.changed(plain.stated.observations, pools))
            view.plain = plain
        return plain._pooled[pools]

    def under(self, setting: Setting) -> Inference:
        """Return the same posterior, for questions that are read in another way."""
        other = self._beside(self.stated)
        other.setting = setting
        return other

    def of_model(self, model: Model, setting: Setting | None = None) -> Inference:
        """Return the posterior of another model, which shares this one's integrals."""
        own = Setting(unchosen=self.setting.unchosen, defers=self.setting.defers)
        return Inference(model, self.integrator, self.numerics, setting=setting or own)

    def _beside(self, model: Model) -> Inference:
        other = Inference(model, self.integrator, self.numerics, self.setting)
        other.parent, other.condition = self.parent, self.condition
        return other

    @property
    def root(self) -> Inference:
        """The view with no condition after the bar."""
        return self.plain if self.parent is None else self.parent.root

    @cached_property
    def prior(self) -> Inference:
        if not self.stated.observations:
            return self.plain
        if self.parent:
            return self.parent.prior
        return self._beside(self.stated.changed([]))

    @cached_property
    def facts(self) -> list[Expr]:
        """What is taken to hold of the symbols: the model's own facts, and whatever gives it a posterior at all."""
        if all(symbols(factor.expr) <= factor.unknowns for factor in self.model.factors()):
            return self.model.facts
        try:
            return [*self.model.facts, *conditions_in(self.evidence.value), *self.guards]
        except Refusal:  # each query that needs the posterior says so itself
            return self.model.facts

    @contextmanager
    def working(self, provenance: Provenance | None = None) -> Iterator[Provenance]:
        saved, self.provenance = self.provenance, provenance or Provenance()
        try:
            with assuming(self.facts, afresh=True):
                yield self.provenance
        finally:
            self.provenance = saved

    # The denominator.

    @cached_property
    def evidence(self) -> Solution:
        """The integral of the joint density, with every constant."""
        self.validate([*self.model.informed, *(batch.target for batch in self.model.likelihoods)])
        try:
            solution = self.integrator.integrate(self.model.factors(), facts=self.model.facts)
            self.converges_if = self._convergence(solution.value, self.model.factors(), self.model.facts)
        except Divergent as error:
            raise self.improper(error.culprit) from None
        if solution.value is S.Zero:
            raise self.impossible()
        return solution

    def _convergence(self, value: Expr, factors: Sequence[Factor], facts: Sequence[Expr]) -> list[Expr]:
        """What the integral of some factors needs to be finite, beside the conditions that its value carries."""
        if not symbolic_integrals(value):
            return []
        drawn = [batch for batch in self.model.likelihoods if not self.model.dist(batch.target).discrete]
        if not drawn and all(x.discrete for x in self.model.known):  # these likelihoods are probabilities
            factors = [factor for factor in factors if factor.role != "likelihood"]
        with assuming(facts, afresh=True):
            return [] if is_dominated(self.integrator, factors) else convergence_provisos(value)

    def improper(self, culprit: object) -> Refusal:
        """`culprit` is the integral that diverges, or its unknowns, if either is known."""
        over = (
            culprit.over if isinstance(culprit, DefiniteIntegral) else culprit if isinstance(culprit, Sequence) else ()
        )
        where = f" over {', '.join(x.name for x in over[:6])}" if over else ""
        what = "posterior" if self.model.observations else "prior"
        return Refusal(f"the {what} is improper: its integral{where} diverges, so it cannot be normalised", "improper")

    def impossible(self) -> Refusal:
        if self.parent:
            self.parent.about(()).check()
            return Refusal(
                f"the condition is impossible: it has probability zero{_equation_advice(self.stated)}", "impossible"
            )
        return Refusal(
            "the observations are impossible: they have probability zero under every value that the prior allows"
            + _equation_advice(self.stated),
            "impossible",
        )

    def check(self) -> None:
        """Refuse unless the posterior exists. This looks for the mass of each integral, and does not sum it."""
        try:
            if self.vanishes(self.evidence.value):
                raise self.impossible()
        except Divergent as error:
            raise self.improper(error.culprit) from None

    def check_finite(self) -> None:
        """A missing moment may only be named once the evidence is known to converge, so this sums it roughly."""
        self.check()
        try:
            if is_numeric(self.evidence.value):
                self.numerics.ball(self.evidence.value, 2)
        except Divergent as error:
            raise self.improper(error.culprit) from None

    def vanishes(self, value: Expr) -> bool:
        """Whether a probability or an integral is zero."""
        return vanishes(self.numerics, value)

    def validate(self, variables: Iterable[Expr]) -> None:
        """Refuse a model in which a random parameter can leave its range."""
        for owner in owners(variables):
            if owner not in self._valid:
                with assuming(self.model.facts, afresh=True):
                    check_parameters(self, owner)
                self._valid.add(owner)

    def require_laws(self, asked: Iterable[Expr]) -> None:
        """Refuse unless the variables in a question have a distribution, even if its answer needed no integral."""
        informed = self.model.informed_set
        beyond = frozenset().union(*(unknowns(self.model.reduce(expr)) for expr in asked)) - informed
        unseen = [x for x in self.model.ancestors(beyond) if x not in informed] if beyond else []
        self.validate(unseen)
        if unnormalised := [x for x in unseen if not self.model.dist(x).proper]:
            wider = self._with_observed(*unnormalised)
            with wider.working(self.provenance):
                wider.check()
                wider.note_posterior()

    # Numerators.

    def integral(self, of: Expr, keep: frozenset[Unknown] = frozenset()) -> Average:
        key = (of, keep)
        if key not in self._averages:
            below = self.evidence
            asked = unknowns(of) | keep
            self.validate(self.model.ancestors(asked) if not asked <= self.model.informed_set else [])
            factors = self.model.factors(of, *keep)
            self._check_priors(factors)
            try:
                solution = self.integrator.integrate([*factors, Factor(_off_its_poles(of), "query")], keep, self.facts)
            except Divergent as error:
                if isinstance(of, Event) and error.cause != "reach":  # its integral is a part of the evidence
                    raise self.improper(error.culprit) from None
                if (live := _off_its_zeros(of)) == of:
                    raise
                solution = self.integrator.integrate([*factors, Factor(live, "query")], keep, self.facts)
            is_within_evidence = keep or not symbolic_integrals(solution.value) or is_bounded(of)
            needed = [] if is_within_evidence else self._convergence(solution.value, [*factors, Factor(of)], self.facts)
            self._averages[key] = Average(of, solution, below.value, self.facts, needed)
        self.provenance.averages.append(self._averages[key])
        self.note_conditions(self._averages[key].solution.value)
        self.note(self._averages[key].converges_if)
        self.note_posterior()
        return self._averages[key]

    def note_posterior(self) -> None:
        """Record what must hold of the symbols for there to be a posterior."""
        self.note_conditions(self.evidence.value)
        self.note([*self.converges_if, *self.guards, *self.possible_if])
        self.provenance.possible_if.update(self.possible_if)
        if symbols(self.evidence.value) and any(not self.model.dist(x).proper for x in self.model.informed):
            self.note(real_provisos(self.evidence.value))  # where it divides by zero, it is infinite

    @cached_property
    def guards(self) -> list[Expr]:
        """The events without which the evidence is zero. They are among `facts`, under which each would seem idle."""
        with assuming(self.model.facts, afresh=True):
            return guards_of(self.evidence.value)

    @contextmanager
    def without_posterior(self) -> Iterator[None]:
        """For a query that needs no posterior: the observations are possible, but the evidence need not be finite."""
        guards = self.guards if self.facts is not self.model.facts else []
        self.note(guards)
        with assuming([*self.model.facts, *guards], afresh=True):
            yield

    @cached_property
    def possible_if(self) -> list[Expr]:
        """The provisos that keep the evidence off zero."""
        with assuming(self.facts, afresh=True):
            return list(map(plain_condition, possible_if(self.evidence.value)))

    def note_conditions(self, value: Expr) -> None:
        self.note(conditions_in(value))

    def note(self, events: Sequence[Expr]) -> None:
        plain = map(plain_condition, events)
        self.provenance.conditions.update(dict.fromkeys(event for event in plain if event not in self.model.facts))

    def _check_priors(self, factors: Sequence[Factor]) -> None:
        """A variable that no observation bears on keeps its prior, which must then be proper."""
        informed = self.model.informed_set
        for factor in factors:
            if (
                factor.dist is not None
                and not factor.dist.proper
                and factor.owner is not None
                and factor.owner not in informed
            ):
                raise _Unnormalised(factor.owner)

    def record(self, of: Expr, keep: frozenset[Unknown] = frozenset()) -> Average:
        try:
            return self.integral(of, keep)
        except _Unnormalised as error:  # bring the variable into the denominator as well
            wider = self._with_observed(error.variable)
            with wider.working(self.provenance):
                wider.check()
                return wider.record(of, keep)

    def average(self, of: Expr, keep: frozenset[Unknown] = frozenset()) -> Expr:
        return self.record(of, keep).value

    def _with_observed(self, *xs: Unknown) -> Inference:
        """Return the view whose evidence is integrated over some more variables."""
        if xs not in self._widened:
            model = self.stated.changed(self.stated.observations, self.stated.pools)
            model.also = (*self.stated.also, *xs)
            self._widened[xs] = self._beside(model)
        return self._widened[xs]

    def prepared(self, expr: Expr) -> Expr:
        for x, end in self._held_at_ends if contains(expr, Comparison) else ():
            gaps = (node.gap for node in free_parts(self.model.reduce(expr), Comparison) if x in symbols(node))
            if any(substitute(gap, {x: end}) is S.Zero for gap in gaps):
                raise OutOfReach(f"a condition puts {x.name} at the very end of its range, where it cannot be compared")
        return self.model.prepared(expr)

    @cached_property
    def _held_at_ends(self) -> list[tuple[Unknown, Expr]]:
        """The prover takes a continuous range to be open, but an observed equation may fix a variable at its end."""
        if not any(contains(event, Dirac) for event in self.model.events):
            return []
        try:
            fixed = borders_in(self.evidence)
        except Refusal:  # each query that needs the posterior says so itself
            return []
        return [(x, step.at) for step in fixed for x in step.over if step.at in (x.lower, x.upper)]

    def chance(self, event: Expr, keep: frozenset[Unknown] = frozenset()) -> Expr:
        return self.average(self.prepared(event), keep)

    def marginal(self, xs: Sequence[Expr], names: Sequence[str]) -> tuple[list[Unknown], Expr]:
        """Return an unknown for each expression, and their joint mass or density in terms of those.

        Of an expression that has atoms too, this is the density of the continuous part.
        """
        kept: list[Unknown] = []
        ties = []
        for x, name in zip(xs, names, strict=True):
            x = self.prepared(x)
            if isinstance(x, Unknown) and x not in kept:
                kept.append(x)
            elif is_discrete(x) and combinations(x) < float("inf") and symbols(x) == unknowns(x):
                kept.append(cast(Unknown, named(x)))
            else:
                if is_discrete(x) and not x.is_integer:
                    values = "values in symbols" if symbols(x) != unknowns(x) else "infinitely many values"
                    raise OutOfReach(f"{as_text(x)} takes {values} that are not whole numbers; ask for P(…) instead")
                kept.append(self.stand_in(x, self._unused(name, x), *ends(x), is_discrete(x)))
                ties.append(Equal(x, kept[-1]) if kept[-1].discrete else Dirac(x - kept[-1]))
        return kept, self.average(Mul(*ties), frozenset(kept))

    def stand_in(self, x: Expr, name: str, lower: Expr, upper: Expr, discrete: bool = False) -> Unknown:
        """Return an unknown for the value of an expression: the same one each time, so that integrals are shared."""
        key = (x, name, lower, upper, discrete)
        return self._stand_ins.setdefault(key, Unknown.on(name, lower, upper, discrete))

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


def _off_its_poles(of: Expr) -> Expr:
    """Leave out each count at which an expression has no value. It has no mass, but k/k would cancel and count it."""
    events = (hazard.event for hazard in hazards(of) if isinstance(hazard.failure, Equal))
    counted = (e for e in events if symbols(e) == unknowns(e) and not continuous_in(e) and combinations(e) > 1)
    return of if isinstance(of, Event) else of * All(*map(Not, counted))


def _off_its_zeros(of: Expr) -> Expr:
    """Leave out each count at which a factor is zero: n/x may have a mean, though 1/x has none given n = 0."""
    counted = (base for base, exponent in powers(of) if exponent.is_positive and not isinstance(base, Event))
    zeros = (zero_event(base) for base in counted if symbols(base) == unknowns(base) and not continuous_in(base))
    return of * All(*map(Not, zeros))


class _Unnormalised(Exception):
    """A variable with an improper prior is asked about, and no observation bears on it."""

    def __init__(self, variable: Unknown) -> None:
        self.variable = variable


def _equation_advice(model: Model) -> str:
    """An equation between two continuous values has no density until one side is a constant."""
    givens = (one.event for one in model.observations if isinstance(one, Given))
    for event in (part for given in givens for part in conjuncts(given) if isinstance(part, Equal)):
        if all(map(unknowns, event.args)) and not all(map(is_discrete, event.args)):
            left, right = (f"({as_text(side)})" if side.is_Add else as_text(side) for side in event.args)
            return f". If it is their difference that was measured, write {left} - {right} = 0"
    return ""
