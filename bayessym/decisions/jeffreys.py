"""Jeffreys' prior: p(θ) ∝ √I(θ), for I the Fisher information in what is observed (Jeffreys 1946)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sympy import Add, Expr, S

from bayessym.algebra.events import Equal, conjuncts, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import merged, powers, product, separate, substitute
from bayessym.algebra.signs import nonnegative, nonpositive
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Held, Unknown, columns, contains, symbols
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import ITSELF, Density, Flat, Improper, Jeffreys
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.family_recognition import name_of
from bayessym.model.joint import Data, Model
from bayessym.model.variables import Declared, Plate, Variable, Vector, variables_in
from bayessym.posterior.conditionals import held_at
from bayessym.posterior.conditions import conditions_in, nonzero_provisos
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Problem
from bayessym.posterior.queries import ask
from bayessym.posterior.query_records import Asked


def informations(problem: Problem, inference: Inference, theta: Variable) -> list[tuple[Expr, Asked]]:
    """Return, for each variable that is observed and depends on theta, how many draws there are and what one tells."""
    alone = inference.of_model(Model((), problem.assumptions))
    seen = [(y, count) for y, count in _observed(problem, theta) if theta in _above(y)]
    if not seen:
        raise Refusal(f"nothing that is observed depends on {theta.name}, so it has no Jeffreys prior", "undefined")
    for y, _ in seen:
        between = [x for x in _above(y) if x is not theta and theta in _above(x)]
        if between and (len(seen) > 1 or seen[0][1] != 1):
            raise OutOfReach(f"the observations depend on {theta.name} through {between[0].name}, which they share")
    return [(count, ask(alone, "fisher", [y, theta])) for y, count in seen]


def _above(y: Declared) -> list[Variable]:
    return Model().ancestors(y.written.symbols)


def _observed(problem: Problem, theta: Variable) -> Iterator[tuple[Declared, Expr]]:
    """Each `data` line is new draws, but a variable is one draw however often its value is given."""
    given: dict[Variable | Vector, None] = {}
    for one in problem.observations:
        if isinstance(one, Data):
            for y in one.target if isinstance(one.target, list) else [one.target]:
                is_censored = one.draws.beyond or any(hasattr(x, "open_lower") for x in _entries(one.draws.values))
                if is_censored and theta in _above(y):
                    raise OutOfReach("the information in censored draws depends on how they came to be censored")
                is_one_draw = isinstance(one.target, list) or isinstance(y, Vector) and not _is_repeated(one, y)
                yield y, S.One if is_one_draw else one.draws.measured
            continue
        for event in conjuncts(one.event):
            sides = [side for side in event.args if variables_in(symbols(side))] if isinstance(event, Equal) else []
            if len(sides) == 1 and isinstance(sides[0], Variable | Vector):
                given[sides[0]] = None
            elif any(theta in _above(y) for y in variables_in(symbols(event))):
                raise OutOfReach("the information is found for observed values of variables, and not for other events")
    yield from ((y, S.One) for y in given if getattr(y, "part_of", None) not in given)


def _is_repeated(data: Data, y: Vector) -> bool:
    return isinstance(data.draws.values, list) or data.draws.unlisted is not None and not isinstance(y, Plate)


def _entries(values: Expr | Sequence[Expr] | None) -> list[object]:
    rows = values if isinstance(values, Sequence) else [values]
    return [x for row in rows if row is not None for c in columns(row) if not c.numeric for x in c.stored]


def provisos_of(terms: list[tuple[Expr, Asked]]) -> list[Expr]:
    """Return what keeps the information off zero. Its constant factors leave no trace in the prior."""
    information = Add(*(count * asked.value for count, asked in terms))
    return [event for event in nonzero_provisos(information) if not contains(event, Held)]


def prior_of(inference: Inference, theta: Variable, terms: list[tuple[Expr, Asked]]) -> Distribution:
    """Return the root of the information, without its constant factors, and normalised if it can be."""
    own = held_at(theta)
    y = Unknown.on(theta.name, theta.lower, theta.upper)
    information = in_lowest_terms(substitute(Add(*(count * asked.value for count, asked in terms)), {own: y}))
    if information is S.Zero:
        raise Refusal(
            f"the observations hold no information about {theta.name}, so it has no Jeffreys prior", "undefined"
        )
    kernel = _root(separate(information, {y})[1])
    others = {s: s.of for s in symbols(kernel) if isinstance(s, Held)}
    named_too = (x for x in others.values() if isinstance(x, Variable))
    if clash := [x for x in named_too if x.dummy_index > theta.dummy_index or isinstance(x.written, Jeffreys)]:
        raise OutOfReach(
            f"the information about {theta.name} depends on {clash[0].name}, which must then be declared first, "
            "with a prior of its own"
        )
    ends = theta.written.lower, theta.written.upper
    formula = substitute(kernel, dict[Expr, Expr]([(y, ITSELF), *others.items()]))
    try:
        mass = inference.integrator.resolve(DefiniteIntegral(kernel, y))
        if is_numeric(mass):
            inference.numerics.ball(mass, 2)
    except Divergent:
        return Flat(*ends) if kernel is S.One else Improper(formula, *ends)
    if conditions_in(mass):
        raise OutOfReach(f"whether the Jeffreys prior of {theta.name} can be normalised depends on the symbols")
    named = None if others else name_of(kernel / mass, y)
    return named if named is not None and named.support == (y.lower, y.upper) else Density(formula, *ends)


def _root(information: Expr) -> Expr:
    """The root of a product whose sign does not change, a factor at a time."""
    halves = []
    for base, exponent in merged(powers(information)).items():
        if not nonnegative(base) and not nonpositive(base):
            return (information if not nonpositive(information) else -information) ** S.Half
        halves.append((base if nonnegative(base) else -base, exponent / 2))
    return product(halves)
