"""Lowering a variable that has both atoms and a density to a hidden switch and pure components."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr, S

from bayessym.algebra.events import TRUE, All, Equal, If, Less, Not
from bayessym.algebra.signs import assuming_nothing, decided
from bayessym.algebra.symbols import unknowns
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import Choice, Mixture, Point, Truncated
from bayessym.distributions.continuous import Uniform
from bayessym.distributions.discrete import Categorical
from bayessym.model.variables import Variable, hidden_variable


def lowered(x: Variable) -> Expr:
    """Return an expression of pure variables that has a mixed variable's distribution, given its parents."""
    if x.lowering is None:
        x.lowering = _lowered(x.name, x.written, TRUE, x)
    return x.lowering


@assuming_nothing
def _lowered(name: str, dist: Distribution, when: Expr, source: Variable) -> Expr:
    """`when` is the event outside which this part is never used."""
    dist = opened(dist)
    if isinstance(dist, Point):
        return dist.at
    if not dist.mixed:
        return hidden_variable(name, _always_valid(dist, when), [source])
    if isinstance(dist, Choice):
        events = used = dist.p
    else:
        switch = hidden_variable(f"{name}_part", _always_valid(Categorical(weights=dist.p), when), [source])
        events = [Equal(switch, S(j + 1)) for j in range(len(dist.p))]
        used = [decided(Less(S.Zero, weight)) for weight in dist.p]
    options = zip(dist.dists, used, strict=True)
    return chosen(events, [_lowered(f"{name}_{j}", one, All(when, e), source) for j, (one, e) in enumerate(options, 1)])


def chosen(events: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """Return the value whose event holds, where exactly one does."""
    result = values[-1]
    for event, value in reversed(list(zip(events, values[:-1], strict=False))):
        result = If(event, value, result)
    return result


def opened(dist: Distribution) -> Distribution:
    """Write a truncated mixture as the mixture of its truncated components, each weighed by what is kept of it."""
    if not (isinstance(dist, Truncated) and dist.mixed):
        return dist
    whole = opened(dist.dist)
    if not isinstance(whole, Mixture):
        return whole
    cut = [(weight, Truncated(one, dist.lower, dist.upper)) for weight, one in zip(whole.p, whole.dists, strict=True)]
    kept = [(weight, one) for weight, one in cut if one.mass is not S.Zero]
    if isinstance(whole, Choice):
        return Choice([weight for weight, _ in kept], [one for _, one in kept])
    return Mixture([one for _, one in kept], weights=[weight * one.mass for weight, one in kept])


def may_be_invalid(dist: Distribution) -> bool:
    """Whether some values of its random parameters may leave a distribution undefined."""
    return any(unknowns(event) and decided(event) is not TRUE for event, _ in dist.requirements())


def _always_valid(dist: Distribution, when: Expr) -> Distribution:
    """Give a component any proper distribution where it is not used: a pseudo-prior (Carlin and Chib 1995)."""
    if when is TRUE or not may_be_invalid(dist):
        return dist
    spare = Point(dist.values[0] if dist.values else S.Zero) if dist.discrete else Uniform(S.Zero, S.One)
    return Choice([when, Not(when)], [dist, spare])
