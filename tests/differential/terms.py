"""Expressions and events, each as text and as a function of the variables' values.

Constants are dyadic and no variable enters a sum or a product twice, so an equality that has positive probability
also holds exactly in doubles.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from random import Random
from typing import Any

import numpy as np

Values = Mapping[str, Any]  # a number or an array for each variable and symbol, by name


class Domain(Enum):
    WHOLE = "0, 1, 2, …"
    UNIT = "strictly between 0 and 1"
    POSITIVE = "strictly above 0"
    REAL = "any real number"


@dataclass(frozen=True)
class Traits:
    """What is certain of a quantity from the way it was built. False means only that it is not certain."""

    domain: Domain = Domain.REAL
    discrete: bool = False
    atomless: bool = False
    has_moments: bool = True  # of every order

    def either(self, other: Traits) -> Traits:
        """The traits of a quantity that is one or the other."""
        domains = {self.domain, other.domain}
        wider = Domain.POSITIVE if domains == {Domain.UNIT, Domain.POSITIVE} else Domain.REAL
        return Traits(
            self.domain if len(domains) == 1 else wider,
            self.discrete and other.discrete,
            self.atomless and other.atomless,
            self.has_moments and other.has_moments,
        )


@dataclass(frozen=True)
class Term:
    text: str
    at: Callable[[Values], Any]
    traits: Traits
    names: frozenset[str] = frozenset()  # the variables and symbols in it


@dataclass(frozen=True)
class Event:
    text: str
    holds: Callable[[Values], Any]


def constant(text: str) -> Term:
    value = float(Fraction(text))
    return Term(text if text.isdigit() else f"({text})", lambda _: value, Traits(discrete=True))


def named(name: str, traits: Traits) -> Term:
    return Term(name, lambda values: values[name], traits, frozenset({name}))


@dataclass(frozen=True)
class Role:
    """What may stand as a parameter: a variable or symbol in one of `domains`, or one of `constants`."""

    domains: tuple[Domain, ...]
    constants: tuple[str, ...]
    random: bool = True


CHANCE = Role((Domain.UNIT,), ("1/4", "3/8", "1/2", "3/4"))
COUNT = Role((Domain.WHOLE,), ("2", "3", "5"))
SIZE = Role((Domain.POSITIVE, Domain.UNIT), ("1/2", "1", "3/2", "2", "3"))
LOCATION = Role(tuple(Domain), ("0", "1", "-1/2"))
KNOWN_CHANCE = Role(CHANCE.domains, CHANCE.constants, random=False)
KNOWN_SIZE = Role(SIZE.domains, SIZE.constants, random=False)
SHAPE = Role((), ("1/2", "1", "2", "3"), random=False)
THRESHOLD = Role((Domain.POSITIVE, Domain.WHOLE), ("0", "0", "1/2", "1", "1", "2", "3"), random=False)

SHARE_OF_PARENTS = 0.6
SHARE_OF_SYMBOLS = 0.5


@dataclass
class Scope:
    """The source of choices, and what has been defined so far."""

    pick: Random
    leaves: list[Term] = field(default_factory=list)
    symbol: Term | None = None

    def chance(self, share: float) -> bool:
        return self.pick.random() < share

    def parameter(self, role: Role) -> Term:
        parents = [x for x in self.leaves if role.random and x.traits.domain in role.domains and x.traits.has_moments]
        if parents and self.chance(SHARE_OF_PARENTS):
            return self.pick.choice(parents)
        if self.symbol and self.symbol.traits.domain in role.domains and self.chance(SHARE_OF_SYMBOLS):
            return self.symbol
        return constant(self.pick.choice(role.constants))


@dataclass(frozen=True)
class Operation:
    """A function of x and y. `atomless` says whether its result is, from whether each of the two is."""

    template: str
    function: Callable[[Any, Any], Any]
    atomless: Callable[[bool, bool], bool]
    discrete: bool = False


def _as_first(x: bool, _: bool) -> bool:
    return x


def _never(*_: bool) -> bool:
    return False


ADD = Operation("({x} + {y})", operator.add, operator.or_)
MULTIPLY = Operation("({x}*{y})", operator.mul, operator.and_)
OPERATIONS = (
    ADD,
    MULTIPLY,
    Operation("({x} - {y})", operator.sub, operator.or_),
    Operation("({y} - {x})", lambda x, y: y - x, operator.or_),
    Operation("abs({x} - {y})", lambda x, y: np.abs(x - y), operator.or_),
    Operation("max({x}, {y})", np.maximum, operator.and_),
    Operation("min({x}, {y})", np.minimum, operator.and_),
    Operation("max({x} - {y}, 0)", lambda x, y: np.maximum(x - y, 0), _never),
)
UNARY_OPERATIONS = (
    Operation("({x}^2)", lambda x, _: x * x, _as_first),
    Operation("({x}/2)", lambda x, _: x / 2, _as_first),
    Operation("(2*{x} + 1)", lambda x, _: 2 * x + 1, _as_first),
    Operation("floor({x}/2)", lambda x, _: np.floor(x / 2), _never, discrete=True),
)
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RELATIONS = ORDERS | {"=": operator.eq, "!=": operator.ne}
ZERO = constant("0")


def apply(operation: Operation, x: Term, y: Term = ZERO) -> Term:
    # A sum of two atomless terms is atomless, since no law here makes one variable a function of another.
    traits = Traits(
        discrete=operation.discrete or x.traits.discrete and y.traits.discrete,
        atomless=operation.atomless(x.traits.atomless, y.traits.atomless),
        has_moments=x.traits.has_moments and y.traits.has_moments,
    )
    text = operation.template.format(x=x.text, y=y.text)
    return Term(text, lambda values: operation.function(x.at(values), y.at(values)), traits, x.names | y.names)


def where(event: Event, x: Term, y: Term) -> Term:
    return Term(
        f"({x.text} if {event.text} else {y.text})",
        lambda values: np.where(event.holds(values), x.at(values), y.at(values)),
        x.traits.either(y.traits),
        x.names | y.names,
    )


def compare(x: Term, sign: str, y: Term) -> Event:
    return Event(f"{x.text} {sign} {y.text}", lambda values: RELATIONS[sign](x.at(values), y.at(values)))


def _partner(scope: Scope, x: Term, share: float, role: Role) -> Term:
    """A variable that is not in x, or else a known number."""
    others = [leaf for leaf in scope.leaves if not leaf.names & x.names]
    return scope.pick.choice(others) if others and scope.chance(share) else scope.parameter(role)


def random_term(scope: Scope, depth: int) -> Term:
    if depth == 0:
        return scope.pick.choice(scope.leaves)
    x = random_term(scope, depth - 1)
    if scope.chance(0.25):
        return apply(scope.pick.choice(UNARY_OPERATIONS), x)
    y = _partner(scope, x, 0.6, KNOWN_SIZE)
    if scope.chance(0.15):
        return where(random_event(scope, 0), x, scope.pick.choice([y, ZERO]))
    return apply(scope.pick.choice(OPERATIONS), x, y)


def random_event(scope: Scope, depth: int) -> Event:
    x = random_term(scope, depth)
    sign = scope.pick.choice(list(ORDERS if x.traits.atomless else RELATIONS))
    event = compare(x, sign, _partner(scope, x, 0.25, THRESHOLD))
    if depth == 0 or scope.chance(0.8):
        return event
    other = random_event(scope, 0)
    word, join = scope.pick.choice([("and", np.logical_and), ("or", np.logical_or)])
    return Event(f"({event.text} {word} {other.text})", lambda values: join(event.holds(values), other.holds(values)))
