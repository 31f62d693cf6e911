"""A model in both writings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .laws import Law
from .observations import Observation, rounded
from .terms import Scope, Term, Values, named

Setting = Values  # a value for each symbol
PILOT_DRAWS = 2000


@dataclass(frozen=True)
class Variable:
    name: str
    law: Law


@dataclass(frozen=True)
class TailIndices:
    """Far out on each side, the posterior's tail falls as the distance to the power of minus this."""

    left: float
    right: float


@dataclass
class Model:
    scope: Scope
    declarations: list[str] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)  # parents first
    observations: list[Observation] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=lambda: [{}])  # the answers are judged at each of these
    parameters: list[Term] = field(default_factory=list)  # the variables, if they are few enough for a grid
    latent: bool = False  # whether the first parameter reaches the observations only through the second
    proper: bool = True
    unit: str | None = None  # the constant that the text's lengths are multiples of
    tails: Callable[[Setting], TailIndices] | None = None

    @property
    def text(self) -> str:
        return "\n".join([*self.declarations, *(line for one in self.observations for line in one.lines)])

    @property
    def on_a_line(self) -> bool:
        """Whether there is one unknown, and it has a density."""
        return len(self.parameters) == 1 and self.parameters[0].traits.atomless

    def declare_symbol(self, symbol: Term, kind: str, values: list[float]) -> None:
        self.declarations.append(f"symbol {symbol.text}: {kind}")
        self.scope.symbol, self.settings = symbol, [{symbol.text: value} for value in values]

    def define(self, name: str, law: Law) -> Term:
        self.declarations.append(f"{name} ~ {law.text}")
        self.variables.append(Variable(name, law))
        self.scope.leaves.append(leaf := named(name, law.traits))
        return leaf

    def draw(self, setting: Setting, rng: np.random.Generator, size: int) -> dict[str, Any]:
        """Draw every variable from the prior."""
        values = dict(setting)
        for variable in self.variables:
            values[variable.name] = variable.law.draw(values, rng, size)
        return values

    def likelihood(self, values: Values) -> Any:
        return math.prod(observation.likelihood(values) for observation in self.observations)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.scope.pick.getrandbits(64))

    def pilot(self) -> dict[str, Any]:
        """A few draws from the prior, by which to choose what to observe and to ask."""
        return self.draw(self.settings[0], self.generator(), PILOT_DRAWS)

    def plausible_draws(self, *laws: Law) -> list[float]:
        """One draw of each law, all from the same parents. Of a few tries, the extremes are passed over."""
        rng, tries = self.generator(), 3
        values = self.draw(self.settings[0], rng, tries)
        draws = np.array([law.draw(values, rng, tries) for law in laws])
        return [rounded(draw) for draw in draws[:, np.argsort(np.abs(draws).max(axis=0))[tries // 2]]]

    def observe_if_likely(self, observation: Observation, least_share: float = 0.05) -> bool:
        """Add an observation, unless it would leave less than this share of the prior's draws effective."""
        values = self.pilot()
        weights = np.ones(PILOT_DRAWS) * self.likelihood(values) * observation.likelihood(values)
        likely = weights.sum() ** 2 > least_share * PILOT_DRAWS * (weights @ weights) > 0
        if likely:
            self.observations.append(observation)
        return bool(likely)
