"""The joint density: a product of priors, likelihoods and events, holding only the variables that matter."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

from sympy import Expr, Mul, S, Symbol

from bayessym import limits
from bayessym.algebra.events import TRUE, All, Dirac, DiracAbove, Equal, Event, If, Weight, conjuncts
from bayessym.algebra.hazards import without_marks
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming_nothing, decided
from bayessym.algebra.symbols import Column, Label, Unknown, columns, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.composed import copies_a_continuous_value
from bayessym.distributions.multivariate import Elliptical
from bayessym.errors import InputError, Place
from bayessym.model.aggregates import Pool, Uses
from bayessym.model.comparisons import unfolded
from bayessym.model.draws import Draws
from bayessym.model.factors import Factor, Role
from bayessym.model.likelihood import Likelihood, Target, likelihood
from bayessym.model.mixed import lowered
from bayessym.model.variables import (
    Declared,
    Plate,
    Variable,
    Vector,
    container_of,
    is_hidden,
    lift,
    variables_in,
    with_numbers,
)
from bayessym.model.weights import coefficient, masses_only, observed_parts, row_by_row, weighed


@dataclass(frozen=True, eq=False)
class Data:
    """Further independent draws of a variable."""

    target: Any  # a variable, a vector or a list of vectors, as the user gave it. `Model` refuses anything else
    draws: Draws
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class Given:
    """An event that the model's own variables are conditioned on."""

    event: Expr
    place: Place | None = None


class _Origin(NamedTuple):
    """The model from which another is made, and the aggregates that take their members' place in the new one."""

    model: Model
    pools: Sequence[Pool]


def _flat(target: Target | list[Target]) -> list[Target]:
    return target if isinstance(target, list) else [target]


def _lift_factors(expr: Expr) -> Expr:
    """A product of many factors needs no variables for its steps, since its factors are taken one by one."""
    factors = Mul.make_args(expr)
    lifted = tuple(map(lift, factors))
    return expr if lifted == factors else Mul(*lifted)


class Model:
    """Observations on random variables. With `letters`, symbols that have numbers are kept as letters.

    `declared` lists variables that belong to the model although nothing may refer to them. `pools` are the
    aggregates that take their members' place. Nothing that a model keeps depends on the facts in force.
    """

    @assuming_nothing
    def __init__(
        self,
        observations: Sequence[Data | Given] = (),
        assumptions: Sequence[Expr] = (),
        declared: Sequence[object] = (),
        letters: bool = False,
        origin: _Origin | None = None,
    ) -> None:
        base, pools = origin or (None, ())
        self.observations, self.assumptions, self.declared = tuple(observations), tuple(assumptions), tuple(declared)
        self.letters, self.pools = letters, tuple(pools)
        self.order = 0  # how many observations that may have mass count as densities; see weights.py
        self.side = 1  # from which the density of an equation is taken, where it jumps
        self.provisos: tuple[Expr, ...] = ()  # on symbols, under which no lower order has any weight
        self.known: dict[Variable, Expr] = {}  # the variables that are given a value
        self.likelihoods: list[Likelihood] = []
        self.also: tuple[Unknown, ...] = base.also if base and observations else ()  # to count as observed
        self.plates: dict[Plate, Expr] = {}  # vectors that are given whole
        self._pooled = frozenset(x for pool in pools for x in pool.members)
        self._stated: list[Expr] = []
        self._batches: dict[tuple[Data, tuple[Pool, ...]], Likelihood] = base._batches if base else {}
        self._factors: dict[Variable, Factor] = {}
        for observation in self.observations:
            try:
                self._data(observation) if isinstance(observation, Data) else self._given(observation.event)
            except InputError as error:
                raise InputError(error.message, error.place or observation.place) from None

    def changed(self, observations: Sequence[Data | Given], pools: Sequence[Pool] = ()) -> Model:
        return Model(observations, self.assumptions, self.declared, self.letters, _Origin(self, pools))

    def at_next_order(self, provisos: Sequence[Expr] = ()) -> Model | None:
        """Return the next reading of the observations, if any: densities from below, or else one density more."""
        if not provisos and (below := self.from_below()) is not None:
            return below
        other = self.changed(self.observations, self.pools)
        other.provisos, other.order = (*self.provisos, *provisos), self.order + 1
        return other if other.observed else None

    def from_below(self) -> Model | None:
        """Return the reading in which each equation's density is its limit from below, if that may differ."""
        if self.side < 0 or not self._has_folds:
            return None
        other = self.changed(self.observations, self.pools)
        other.provisos, other.order, other.side = self.provisos, self.order, -1
        return other if other.observed else None

    def pools_for(self, asked: Sequence[Expr]) -> tuple[Pool, ...]:
        """Return the aggregates that can take their members' place, in the observations and in some expressions."""
        return Uses(asked, self._uses).pools()

    @cached_property
    def _uses(self) -> Uses:
        targets = [x for one in self.observations if isinstance(one, Data) for x in _flat(one.target)]
        parameters = [leaf for x in (*targets, *self._improper) for leaf in leaves(x.written)]
        return Uses([*(one.event for one in self.observations if isinstance(one, Given)), *parameters])

    def convert(self, expr: Expr) -> Expr:
        return without_marks(expr) if self.letters else with_numbers(expr)

    def dist(self, variable: Declared) -> Distribution:
        if self._is_restated(variable):
            return variable.written.map(self._pool)
        return variable.written.map(lambda expr: lift(self.convert(expr))) if self.letters else variable.dist

    def _is_restated(self, variable: Declared) -> bool:
        """Whether a variable has a parent that is mixed or pooled, and so is replaced by others."""
        return any(x.mixed or x in self._pooled for x in variable.written.symbols if isinstance(x, Unknown))

    def _pool(self, expr: Expr) -> Expr:
        for pool in self.pools:
            expr = pool.applied(expr)
        return self.convert(expr)

    def _data(self, data: Data) -> None:
        if isinstance(data.target, list) and isinstance(data.draws.values, list):
            if len(data.target) != len(data.draws.values):
                raise InputError(
                    f"there are {len(data.target)} vectors here, but {len(data.draws.values)} rows of data"
                )
            for target, row in zip(data.target, data.draws.values, strict=True):
                self._data(Data(target, Draws(row)))
            return
        if not isinstance(data.target, Variable | Vector):
            raise InputError(
                "data are draws of a variable defined with ~. To observe anything else, write given name = value"
            )
        key = (data, self.pools if self._is_restated(data.target) else ())
        if key not in self._batches:
            self._batches[key] = likelihood(data.target, data.draws, self.dist(data.target), self.convert)
        self.likelihoods.append(self._batches[key])

    def _given(self, event: Expr) -> None:
        for part in conjuncts(self._pool(event)):
            sides = sorted(part.args, key=lambda side: not isinstance(side, Variable | Plate))
            if (
                isinstance(part, Equal)
                and isinstance(sides[0], Plate)
                and columns(sides[1])
                and not copies_a_continuous_value(sides[0].dist)
            ):
                plate, values = sides[0], sides[1]
                if not variables_in(symbols(values)) and plate not in self.plates and not plate.made:
                    self.plates[plate] = values
                    self.likelihoods.append(likelihood(plate, Draws(values), self.dist(plate), self.convert))
                    continue
            for single in elements(part) if columns(part) else [part]:
                self._given_one(self._with_known(single))

    def _given_one(self, event: Expr) -> None:
        if isinstance(event, All):
            for part in event.args:
                self._given_one(self._with_known(part))
            return
        if isinstance(event, Equal):
            left, right = sorted(event.args, key=lambda side: not unknowns(side))
            if (
                isinstance(left, Variable)
                and not unknowns(right)
                and not left.hidden
                and not copies_a_continuous_value(left.dist)
            ):
                self.known[left] = right
                return
        if event is not TRUE:
            self._stated.append(event)

    def _with_known(self, expr: Expr) -> Expr:
        if self.plates:
            for x in unknowns(expr).difference(self.known):
                if isinstance(x, Variable) and isinstance(x.part_of, Plate) and x.part_of in self.plates:
                    self.known[x] = elements(self.plates[x.part_of])[x.position]
        return substitute(expr, self.known)

    def reduce(self, expr: Expr) -> Expr:
        """Put in the values that are given, and leave only variables that are discrete or have a density."""
        while True:
            expr = self._with_known(self._pool(expr))
            mixed = [x for x in in_order(unknowns(expr)) if x.mixed]
            if not mixed and self._pooled.isdisjoint(symbols(expr)):
                return expr
            if not mixed and self._pool(expr) == expr:  # a member is used by itself, as when a parameter is checked
                return expr
            expr = substitute(expr, {x: lowered(cast(Variable, x)) for x in mixed})

    def prepared(self, expr: Expr) -> Expr:
        """Return an expression as it stands in an integrand."""
        return lift(decided(unfolded(self.reduce(expr))))

    def _is_free(self, x: Variable) -> bool:
        return not isinstance(x.part_of, Plate) or x.part_of not in self.plates

    def ancestors(self, roots: Iterable[Expr]) -> list[Variable]:
        """Return the variables that some symbols depend on, parents first."""
        found: set[Variable] = set()
        waiting = variables_in(roots)
        while True:
            while waiting:
                x = waiting.pop()
                if x.mixed and x not in self.known and self._is_free(x):
                    waiting += variables_in(symbols(self.reduce(x)))
                elif x not in found and self._is_free(x):
                    found.add(x)
                    waiting += variables_in(self._given_dist(x).symbols) if self._is_restated(x) else x.parents
            if len(found) > 3 * limits.VARIABLES:
                raise InputError(f"the model has more than the limit of {limits.VARIABLES:,} variables")
            # An improper factor does not integrate to 1, so it bears on its parents even if nothing depends on it.
            waiting = [x for x in self._improper if x not in found and not found.isdisjoint(x.parents)]
            if not waiting:
                return in_order(found)

    @cached_property
    def _improper(self) -> list[Variable]:
        improper = [x for x in self.declared if isinstance(x, Variable | Vector) and not x.dist.proper]
        return variables_in(improper)

    @cached_property
    @assuming_nothing
    def _weights(self) -> list[Factor]:
        """The factors that the observations bring, with both the mass and the density of each that may have either."""
        factors = [
            Factor(decided(_lift_factors(self.reduce(row_by_row(batch.value)))), "likelihood")
            for batch in self.likelihoods
        ]
        factors += [
            Factor(self._given_dist(x).density(at), "likelihood")
            for x, at in self.known.items()
            if x.mixed and self._is_free(x)
        ]
        events = [part for event in self._stated for part in observed_parts(self.reduce(event))]
        return factors + [Factor(decided(lift(weight)), "event") for weight in weighed(events, self.side)]

    @property
    def has_readings(self) -> bool:
        """Whether some observation has more than one reading, of which the first with any weight counts."""
        return self._has_folds or any(contains(factor.expr, Weight) for factor in self._weights)

    @property
    def _has_folds(self) -> bool:
        """Whether an observed equation holds a choice or a count, so that it may have solutions on one side only."""
        equations = (node for f in self._weights if f.role == "event" for node in parts(f.expr, Dirac))
        return any(contains(equation, If | DiracAbove) for equation in equations)

    @cached_property
    @assuming_nothing
    def observed(self) -> list[Factor]:
        """The factors that the observations bring. There are none at an order that is too high."""
        if not self.order:
            return [Factor(masses_only(factor.expr), factor.role) for factor in self._weights]
        doubtful = [factor for factor in self._weights if contains(factor.expr, Weight)]
        value = coefficient([factor.expr for factor in doubtful], self.order)
        role: Role = "event" if any(factor.role == "event" for factor in doubtful) else "likelihood"
        return [] if value is None else [*(f for f in self._weights if f not in doubtful), Factor(value, role)]

    @property
    def events(self) -> list[Expr]:
        """The conditions other than plain values of variables: events, and densities of equations."""
        return [factor.expr for factor in self.observed if factor.role == "event"]

    @cached_property
    def informed(self) -> list[Variable]:
        """The variables that the observations depend on, given ones included."""
        roots: set[Symbol] = {*(x for factor in self.observed for x in factor.unknowns), *self.known, *self.also}
        for batch in self.likelihoods:
            roots |= self.dist(batch.target).symbols
        return self.ancestors(roots)

    def _given_dist(self, x: Variable) -> Distribution:
        """Return a variable's distribution in terms of its parents as they stand in an integrand."""
        if self._is_restated(x):
            return self.dist(x).map(lambda expr: lift(self.reduce(expr)))
        dist = self.dist(x)
        return dist.map(self.reduce) if self.plates or not self.known.keys().isdisjoint(x.parents) else dist

    @assuming_nothing
    def _factor(self, x: Variable) -> Factor:
        if x not in self.known:
            dist = self._given_dist(x)
            return Factor(dist.density(x), "prior", x, dist)
        if x.mixed:  # its weight is among those of the observations
            return Factor(S.One, "likelihood")
        if (whole := self._given_whole(x)) is not None:
            return Factor(whole, "likelihood")
        value = self.known[x]
        fits = not isinstance(value, Label) or value in (x.values or ())
        return Factor(self._given_dist(x).density(value) if fits else S.Zero, "likelihood")

    def _given_whole(self, x: Variable) -> Expr | None:
        """Where a vector's matrix is factored in numbers and every element is given, the first bears its density."""
        whole = x.part_of
        if not (isinstance(whole, Vector) and isinstance(whole.dist, Elliptical) and whole.dist.spread.is_dense):
            return None
        values = [self.known[entry] for entry in whole.entries if isinstance(entry, Variable) and entry in self.known]
        if len(values) < whole.length or any(isinstance(value, Label) for value in values):
            return None
        return S.One if x.position else self.dist(whole).map(lambda expr: lift(self.reduce(expr))).joint(values)

    def factor(self, x: Variable) -> Factor:
        if x not in self._factors:
            self._factors[x] = self._factor(x)
        return self._factors[x]

    def factors(self, *wanted: Expr) -> list[Factor]:
        """Return the joint density of the observations, of what they depend on, and of the wanted expressions."""
        extra = {x for expr in wanted for x in unknowns(expr)}.difference(self.informed_set)
        variables = self.ancestors([*self.informed, *extra]) if extra else self.informed
        self._check(variables)
        return [self.factor(x) for x in variables] + self.observed

    @cached_property
    def informed_set(self) -> frozenset[Variable]:
        return frozenset(self.informed)

    def _check(self, variables: Sequence[Variable]) -> None:
        names: dict[str, Target] = {}
        drawn = self._drawn()
        everything: list[Target] = [*variables, *drawn]
        for x in everything:
            if not is_hidden(x) and names.setdefault(x.name, x) is not x:
                raise InputError(f"two different variables are both named {x.name}")
        for x in everything:
            self.check_parents(x, drawn)

    def _drawn(self) -> Collection[Target]:
        """The variables and vectors of which there are further draws, in order."""
        return dict.fromkeys(batch.target for batch in self.likelihoods if batch.target not in self.plates)

    def check_parents(self, x: Declared, drawn: Collection[Target] | None = None) -> None:
        """Draws are new copies of a variable, which would leave it open which copy its children depend on."""
        drawn = self._drawn() if drawn is None else drawn
        for parent in () if is_hidden(x) else x.dist.symbols:
            for one in [parent] if not isinstance(parent, Column) or parent in drawn else variables_in([parent]):
                whole = container_of(one)
                if one in drawn:
                    raise self._ambiguous(x, one)
                if isinstance(whole, Vector) and whole in drawn and whole is not container_of(x):
                    raise self._ambiguous(x, whole)

    def _ambiguous(self, child: Declared, parent: Symbol) -> InputError:
        return InputError(
            f"{child.name} depends on {parent.name}, so data would be ambiguous. "
            f"To observe {parent.name} itself, write given {parent.name} = …",
            next((one.place for one in self.observations if isinstance(one, Data) and one.target is parent), None),
        )

    @cached_property
    @assuming_nothing
    def facts(self) -> list[Expr]:
        """What is taken to hold of the symbols: the assumptions, and whatever the model needs to make sense."""
        found = [*self.assumptions, *self.provisos]
        for batch in self.likelihoods:
            found += [batch.draws.facts, batch.facts]
            found += [event for event, _ in self.dist(batch.target).requirements()]
        for x in [*self.informed, *(x for x in self.declared if isinstance(x, Variable | Vector))]:
            if any(not isinstance(s, Unknown | Column) for s in self.dist(x).symbols):
                found += [event for event, _ in self.dist(x).requirements()]
        for factor in self.factors():
            found += [
                arg for arg in (factor.expr.args if factor.expr.is_Mul else [factor.expr]) if isinstance(arg, Event)
            ]
        split = (part for event in found for part in conjuncts(self.convert(event)))
        symbolic = (part for part in split if symbols(part) and not unknowns(part) and not columns(part))
        return list(dict.fromkeys(part for part in map(decided, symbolic) if parts(part, Event)))
