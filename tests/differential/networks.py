"""Small networks of scalars, plates, chains and indexed vectors, with observations. Their oracle is a simulation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from . import laws, observations
from .laws import Law
from .model import Model, Variable
from .observations import Observation, Source
from .terms import (
    ADD,
    CHANCE,
    KNOWN_CHANCE,
    KNOWN_SIZE,
    LOCATION,
    MULTIPLY,
    SIZE,
    Domain,
    Scope,
    Term,
    Traits,
    Values,
    apply,
    compare,
    constant,
    named,
    random_event,
    where,
)

# The values of a symbol lie below, on and above the constants that it may be compared with.
SYMBOLS = (
    ("s", "positive", Domain.POSITIVE, ([0.5, 0.75], [1, 2], [2.5, 4])),
    ("s", "positive", Domain.POSITIVE, ([0.5, 0.75], [1, 2], [2.5, 4])),
    ("q", "probability", Domain.UNIT, ([0.25], [0.5], [0.875])),
    ("n", "count", Domain.WHOLE, ([3, 4], [1, 2], [0])),
)
REDUCTIONS = {"sum": np.sum, "min": np.min, "max": np.max}
DOSES = ("1/2", "1", "2")
ONE = constant("1")


def _stacked(elements: list[Term], values: Values) -> np.ndarray:
    return np.array(np.broadcast_arrays(*(element.at(values) for element in elements)))


def _names(elements: list[Term]) -> frozenset[str]:
    return frozenset().union(*(element.names for element in elements))


def _reduction(scope: Scope, vector: str, elements: list[Term]) -> Term:
    traits = elements[0].traits
    if scope.chance(0.15):
        counts = Traits(Domain.WHOLE, discrete=True)
        return Term(f"sum({vector} >= 1)", lambda v: (_stacked(elements, v) >= 1).sum(axis=0), counts, _names(elements))
    word = scope.pick.choice(list(REDUCTIONS))
    if word == "sum" and traits.domain is Domain.UNIT:
        traits = replace(traits, domain=Domain.POSITIVE)
    return Term(f"{word}({vector})", lambda v: REDUCTIONS[word](_stacked(elements, v), 0), traits, _names(elements))


def _random_element(model: Model, index_name: str, vector: str, elements: list[Term]) -> Term:
    """Define a random index, and return the element that it picks."""
    chance = model.scope.parameter(CHANCE)
    failures = laws.BINOMIAL(constant(str(len(elements) - 1)), chance)
    model.define(index_name, failures)

    def at(values: Values) -> np.ndarray:
        return np.choose(values[index_name].astype(int), [element.at(values) for element in elements])

    return Term(f"{vector}[{index_name} + 1]", at, elements[0].traits, _names(elements))


def _add_elements(model: Model, vector: str, element_laws: list[Law]) -> list[Term]:
    names = [f"{vector}[{j}]" for j in range(1, len(element_laws) + 1)]
    model.variables += map(Variable, names, element_laws)
    return [named(name, law.traits) for name, law in zip(names, element_laws, strict=True)]


def _scalar(model: Model, name: str) -> None:
    model.define(name, laws.random_law(model.scope))


def _plate(model: Model, name: str) -> None:
    law, length = laws.random_law(model.scope), model.scope.pick.choice([2, 3, 4])
    model.declarations.append(f"{name}[{length}] ~ {law.text}")
    elements = _add_elements(model, name, [law] * length)
    model.scope.leaves.append(_reduction(model.scope, name, elements))
    if model.scope.chance(0.25):
        model.scope.leaves.append(elements[0])


def _transition(scope: Scope) -> tuple[Law, Callable[[Term], Law]]:
    """The first law of a chain, and the law of an element given the one before."""
    p, q, sd = scope.parameter(CHANCE), scope.parameter(KNOWN_CHANCE), scope.parameter(KNOWN_SIZE)
    three, half = constant("3"), laws.HALF
    return scope.pick.choice(
        [
            (laws.BERNOULLI(q), lambda last: laws.BERNOULLI(where(compare(last, "=", ONE), p, q))),
            (laws.BINOMIAL(three, q), lambda last: laws.BINOMIAL(last, p)),
            (laws.POISSON(sd), lambda last: laws.BINOMIAL(last, q)),
            (laws.DISCRETE_UNIFORM(three), lambda last: laws.DISCRETE_UNIFORM(apply(ADD, last, ONE))),
            (laws.NORMAL(scope.parameter(LOCATION), ONE), lambda last: laws.NORMAL(last, sd)),
            (laws.NORMAL(ONE, ONE), lambda last: laws.NORMAL(apply(MULTIPLY, half, last), sd)),
            (laws.UNIFORM(sd), laws.UNIFORM),
        ]
    )


def _chain(model: Model, name: str) -> None:
    scope = model.scope
    (first, step), length = _transition(scope), scope.pick.choice([3, 3, 4])
    model.declarations.append(f"{name}[1] ~ {first.text}")
    model.declarations.append(f"{name}[i] ~ {step(named(f'{name}[i-1]', first.traits)).text} for i in 2..{length}")
    steps = [step(named(f"{name}[{j}]", first.traits)) for j in range(1, length)]
    elements = _add_elements(model, name, [first, *steps])
    scope.leaves += scope.pick.sample(elements, 2)
    if scope.chance(0.3):
        scope.leaves.append(_reduction(scope, name, elements))
    elif scope.chance(0.3):
        scope.leaves.append(_random_element(model, f"k{name}", name, elements))


def _law_by_dose(scope: Scope) -> Callable[[Term], Law]:
    size, location = scope.parameter(SIZE), scope.parameter(LOCATION)
    return scope.pick.choice(
        [
            lambda dose: laws.POISSON(apply(MULTIPLY, size, dose)),
            lambda dose: laws.EXPONENTIAL(apply(MULTIPLY, size, dose)),
            lambda dose: laws.NORMAL(apply(MULTIPLY, location, dose), ONE),
            lambda dose: laws.NORMAL(location, dose),
        ]
    )


def _list_of(texts: tuple[str, ...]) -> Term:
    """A list, which only lends its text to a law."""
    return named(f"[{', '.join(texts)}]", Traits())


def _indexed_vector(model: Model, name: str) -> None:
    """A vector whose elements differ in a parameter, and one of them picked at random."""
    law_at, doses = _law_by_dose(model.scope), DOSES[: model.scope.pick.choice([2, 3])]
    model.declarations.append(f"{name} ~ {law_at(_list_of(doses)).text}")
    elements = _add_elements(model, name, [law_at(constant(dose)) for dose in doses])
    model.scope.leaves += [_random_element(model, f"k{name}", name, elements), model.scope.pick.choice(elements)]


def _indexed_constants(model: Model, name: str) -> None:
    model.declarations.append(f"{name} = {_list_of(DOSES).text}")
    entries = [replace(constant(dose), traits=Traits(Domain.POSITIVE, discrete=True)) for dose in DOSES]
    model.scope.leaves.append(_random_element(model, f"k{name}", name, entries))


def _observe_vector(model: Model) -> None:
    law_at = _law_by_dose(model.scope)
    element_laws = [law_at(constant(dose)) for dose in DOSES]
    draws = model.plausible_draws(*element_laws)

    def likelihood(values: Values) -> np.ndarray:
        pairs = zip(element_laws, draws, strict=True)
        return math.prod(observations.likelihood_of(law, values, draw) for law, draw in pairs)

    start = model.scope.pick.choice(["data", "given"])
    lines = (f"y ~ {law_at(_list_of(DOSES)).text}", f"{start} y = {draws}")
    model.observe_if_likely(Observation(lines, likelihood))


def _observe_draws(model: Model) -> None:
    law, pick = laws.random_law(model.scope), model.scope.pick
    observation = pick.choice(observations.FORMS)(Source(pick, law, model.plausible_draws(law, law, law)))
    if model.observe_if_likely(observation) and observation.leaves_free:
        model.variables.append(Variable("y", law))
        model.scope.leaves.append(named("y", law.traits))


DEFINITIONS = {_scalar: 14, _plate: 2, _chain: 2, _indexed_vector: 1, _indexed_constants: 1}


def network(pick: Random) -> Model:
    model = Model(scope := Scope(pick))
    if scope.chance(0.2):
        name, kind, domain, choices = pick.choice(SYMBOLS)
        model.declare_symbol(named(name, Traits(domain, discrete=True)), kind, list(map(pick.choice, choices)))
    for name in "abc"[: pick.choice([1, 2, 2, 3])]:
        if len(model.variables) < 4:
            (define,) = pick.choices(list(DEFINITIONS), list(DEFINITIONS.values()))
            define(model, name)
    if scope.chance(0.5):
        (_observe_vector if scope.chance(0.12) else _observe_draws)(model)
    if scope.chance(0.3):
        model.observe_if_likely(observations.condition(random_event(scope, pick.choice([0, 1]))))
    return model
