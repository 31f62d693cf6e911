"""The joint density: a product of priors, likelihoods and events, holding only the variables that matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sympy import Expr, Mul, S

from bayessym import limits
from bayessym.algebra.events import FALSE, TRUE, All, Dirac, Equal, Event, If, Pick, conjuncts
from bayessym.algebra.rewrite import put
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import Column, Label, Unknown, columns, in_order, parts, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError, Place
from bayessym.model.draws import Draws
from bayessym.model.likelihood import Likelihood, likelihood
from bayessym.model.variables import (
    Plate,
    Variable,
    Vector,
    is_discrete,
    lift,
    unfold_extremes,
    variables_in,
    with_numbers,
)


@dataclass(frozen=True, slots=True)
class Factor:
    """One factor of an integrand.

    `owner` and `dist` are set while it is still exactly a variable's own density. `role` says where it comes from:
    prior, likelihood, event, query, or derived by a rule.
    """

    expr: Expr
    role: str = "derived"
    owner: Unknown | None = None
    dist: Distribution | None = field(default=None, compare=False)

    @property
    def unknowns(self) -> frozenset[Unknown]:
        return unknowns(self.expr) if self.owner is None else unknowns(self.expr) | {self.owner}

    def put(self, values: dict[Any, Expr]) -> Factor:
        if values.keys().isdisjoint(symbols(self.expr)) and self.owner not in values:
            return self
        if self.dist is None:
            return Factor(settle(put(self.expr, values)), self.role)
        dist = self.dist.put(values)
        if self.owner in values:
            return Factor(dist.density(values[self.owner]), self.role)
        return Factor(dist.density(self.owner), self.role, self.owner, dist)


@dataclass(frozen=True, eq=False)
class Data:
    """Further independent draws of a variable."""

    target: Any
    draws: Draws
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class Given:
    """An event that the model's own variables are conditioned on."""

    event: Expr
    place: Place | None = None


def has_atoms(expr: Expr) -> bool:
    """Whether a partly continuous expression has a branch that takes separate values."""
    if isinstance(expr, If | Pick):
        return any(map(has_atoms, expr.args[1:] if isinstance(expr, If) else expr.args[2::2]))
    if is_discrete(expr) or not expr.args:
        return is_discrete(expr)
    return all(map(has_atoms, expr.args)) or expr.is_Mul and any(map(_may_vanish, expr.args))


def _may_vanish(expr: Expr) -> bool:
    return bool(unknowns(expr)) and has_atoms(expr) and not expr.is_positive


def _lift_factors(expr: Expr) -> Expr:
    """A product of many factors needs no variables for its steps, since its factors are taken one by one."""
    factors = Mul.make_args(expr)
    lifted = tuple(map(lift, factors))
    return expr if lifted == factors else Mul(*lifted)


class Model:
    """Observations on random variables. With `letters`, symbols that have numbers are kept as letters.

    `declared` lists variables that belong to the model although nothing may refer to them. `atoms` are the
    equalities of partly continuous expressions that are known to have positive probability.
    """

    def __init__(
        self,
        observations: Sequence[Data | Given] = (),
        assumptions: Sequence[Expr] = (),
        declared: Sequence[Any] = (),
        letters: bool = False,
        atoms: frozenset[Expr] = frozenset(),
        base: Model | None = None,
    ) -> None:
        self.observations, self.assumptions, self.declared = tuple(observations), tuple(assumptions), tuple(declared)
        self.letters, self.atoms = letters, atoms
        self.known: dict[Any, Expr] = {}
        self.events: list[Expr] = []
        self.likelihoods: list[Likelihood] = []
        self.also: tuple[Unknown, ...] = base.also if base and observations else ()  # to count as observed
        self.plates: dict[Plate, Expr] = {}  # vectors that are given whole
        self._batches: dict[Any, Likelihood] = base._batches if base else {}
        self._factors: dict[Variable, Factor] = {}
        for observation in self.observations:
            try:
                self._data(observation) if isinstance(observation, Data) else self._given(observation.event)
            except InputError as error:
                raise InputError(error.message, error.place or observation.place) from None

    def changed(self, observations: Sequence[Data | Given], atoms: frozenset[Expr] = frozenset()) -> Model:
        return Model(observations, self.assumptions, self.declared, self.letters, self.atoms | atoms, self)

    def convert(self, expr: Expr) -> Expr:
        return expr if self.letters else with_numbers(expr)

    def dist(self, variable: Any) -> Distribution:
        return variable.written.map(lift) if self.letters else variable.dist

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
        if data not in self._batches:
            self._batches[data] = likelihood(data.target, data.draws, self.dist(data.target), self.convert)
        self.likelihoods.append(self._batches[data])

    def _given(self, event: Expr) -> None:
        for part in conjuncts(self.convert(event)):
            sides = sorted(part.args, key=lambda side: not isinstance(side, Variable | Plate))
            if isinstance(part, Equal) and isinstance(sides[0], Plate) and columns(sides[1]):
                plate, values = sides
                if not variables_in(symbols(values)) and plate not in self.plates and not plate.made:
                    self.plates[plate] = values
                    self.likelihoods.append(likelihood(plate, Draws(values), self.dist(plate), self.convert))
                    continue
            for single in elements(part) if columns(part) else [part]:
                self._given_one(unfold_extremes(self.reduce(single)))

    def _given_one(self, event: Expr) -> None:
        if isinstance(event, All):
            for part in event.args:
                self._given_one(self.reduce(part))
            return
        if isinstance(event, Equal):
            left, right = sorted(event.args, key=lambda side: not unknowns(side))
            if isinstance(left, Variable) and not unknowns(right) and not left.hidden:
                self.known[left] = right
                return
            if not unknowns(right) and not is_discrete(left) and event not in self.atoms:
                event = Dirac(left - right)
        if event is not TRUE:
            self.events.append(event)

    def reduce(self, expr: Expr) -> Expr:
        """Put in the values that are given."""
        expr = self.convert(expr)
        if self.plates:
            for x in unknowns(expr):
                if getattr(x, "part_of", None) in self.plates and x not in self.known:
                    self.known[x] = elements(self.plates[x.part_of])[x.position]
        return put(expr, self.known)

    def _is_free(self, x: Variable) -> bool:
        return not isinstance(x.part_of, Plate) or x.part_of not in self.plates

    def ancestors(self, roots: Iterable[Any]) -> list[Variable]:
        """Return the variables that some symbols depend on, parents first."""
        found: set[Variable] = set()
        waiting = variables_in(roots)
        while True:
            while waiting:
                x = waiting.pop()
                if x not in found and self._is_free(x):
                    found.add(x)
                    waiting += x.parents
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
    def observed(self) -> list[Factor]:
        """The factors that the observations bring."""
        factors = [Factor(settle(_lift_factors(self.reduce(batch.value))), "likelihood") for batch in self.likelihoods]
        return factors + [Factor(settle(lift(self.reduce(event))), "event") for event in self.events]

    @cached_property
    def informed(self) -> list[Variable]:
        """The variables that the observations depend on, given ones included."""
        roots = {x for factor in self.observed for x in factor.unknowns} | {*self.known, *self.also}
        for batch in self.likelihoods:
            roots |= self.dist(batch.target).symbols
        return self.ancestors(roots)

    def factor(self, x: Variable) -> Factor:
        if x not in self._factors:
            dist = self.dist(x)
            dist = dist.map(self.reduce) if self.plates or not self.known.keys().isdisjoint(x.parents) else dist
            if x in self.known:
                value = self.known[x]
                fits = FALSE if isinstance(value, Label) and value not in (x.values or ()) else TRUE
                self._factors[x] = Factor(dist.density(value) if fits else S.Zero, "likelihood")
            else:
                self._factors[x] = Factor(dist.density(x), "prior", x, dist)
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
        names: dict[str, Variable] = {}
        drawn = {batch.target: batch for batch in self.likelihoods if batch.target not in self.plates}
        for x in [*variables, *drawn]:
            if not getattr(x, "hidden", False) and names.setdefault(x.name, x) is not x:
                raise InputError(f"two different variables are both named {x.name}")
        for x in [*variables, *drawn]:
            self.check_parents(x, drawn)

    def check_parents(self, x: Any, drawn: Any = None) -> None:
        """Draws are new copies of a variable, which would leave it open which copy its children depend on."""
        drawn = drawn if drawn is not None else {b.target for b in self.likelihoods if b.target not in self.plates}
        for parent in x.dist.symbols if not getattr(x, "hidden", False) else ():
            for one in [parent] if not isinstance(parent, Column) or parent in drawn else variables_in([parent]):
                whole = getattr(one, "part_of", None)
                sibling = whole is not None and whole is getattr(x, "part_of", None)
                drawn_whole = isinstance(whole, Vector) and whole in drawn and not sibling
                culprit = one if one in drawn else whole if drawn_whole else None
                if culprit is not None:
                    place = next((o.place for o in self.observations if getattr(o, "target", None) is culprit), None)
                    raise InputError(
                        f"{x.name} depends on {culprit.name}, so data would be ambiguous. "
                        f"To observe {culprit.name} itself, write given {culprit.name} = …",
                        place,
                    )

    @cached_property
    def facts(self) -> list[Expr]:
        """What is taken to hold of the symbols: the assumptions, and whatever the model needs to make sense."""
        found = list(self.assumptions)
        for batch in self.likelihoods:
            found += [batch.draws.facts, *(event for event, _ in self.dist(batch.target).requirements())]
        for x in [*self.informed, *(x for x in self.declared if isinstance(x, Variable | Vector))]:
            if any(not isinstance(s, Unknown | Column) for s in self.dist(x).symbols):
                found += [event for event, _ in self.dist(x).requirements()]
        for factor in self.factors():
            found += [
                arg for arg in (factor.expr.args if factor.expr.is_Mul else [factor.expr]) if isinstance(arg, Event)
            ]
        split = (part for event in found for part in conjuncts(self.convert(event)))
        symbolic = (part for part in split if symbols(part) and not unknowns(part) and not columns(part))
        return list(dict.fromkeys(part for part in map(settle, symbolic) if parts(part, Event)))
