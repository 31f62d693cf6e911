"""Distributions, each as text and as SciPy: the families, and mixtures, choices and truncations of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from .terms import (
    ADD,
    CHANCE,
    COUNT,
    KNOWN_CHANCE,
    KNOWN_SIZE,
    LOCATION,
    SHAPE,
    SIZE,
    Domain,
    Event,
    Role,
    Scope,
    Term,
    Traits,
    Values,
    apply,
    constant,
    random_event,
)

Curve = Callable[[Values, Any], Any]  # a function of the parents' values and of a point


@dataclass(frozen=True)
class Law:
    """A distribution given its parents. `mass` is that of its atoms, and `density` that of the rest."""

    text: str
    traits: Traits
    draw: Callable[[Values, np.random.Generator, int], np.ndarray]
    mass: Curve
    density: Curve
    at_most: Curve
    above: Curve
    inverse_cdf: Curve | None = None
    family: Family | None = None

    def height(self, values: Values, x: Any) -> Any:
        """The mass of a discrete law, or the density of an atomless one."""
        return (self.mass if self.traits.discrete else self.density)(values, x)


def _nothing(values: Values, x: Any) -> float:
    return 0.0


@dataclass(frozen=True)
class Family:
    """`arguments` turns the parameters, in the order of `template` and `roles`, into those of SciPy."""

    template: str
    roles: tuple[Role, ...]
    domain: Domain
    scipy: Any
    arguments: Callable[..., tuple] = lambda *parameters: parameters
    has_moments: bool = True

    def __call__(self, *parameters: Term) -> Law:
        def arguments(values: Values) -> tuple:
            return self.arguments(*(parameter.at(values) for parameter in parameters))

        def curve(method: str) -> Curve:
            return lambda values, x: getattr(self.scipy, method)(x, *arguments(values))

        def draw(values: Values, rng: np.random.Generator, size: int) -> np.ndarray:
            if self.scipy is stats.randint:  # whose own sampler is slow for arrays
                return rng.integers(*arguments(values), size=size).astype(float)
            return self.scipy.rvs(*arguments(values), size=size, random_state=rng).astype(float)

        discrete = self.domain is Domain.WHOLE
        has_moments = self.has_moments and all(parameter.traits.has_moments for parameter in parameters)
        return Law(
            text=self.template.format(*(parameter.text for parameter in parameters)),
            traits=Traits(self.domain, discrete, not discrete, has_moments),
            draw=draw,
            mass=curve("pmf") if discrete else _nothing,
            density=_nothing if discrete else curve("pdf"),
            at_most=curve("cdf"),
            above=curve("sf"),
            inverse_cdf=curve("ppf"),
            family=self,
        )


def _whole(n: Any) -> np.ndarray:
    return np.asarray(n).astype(int)


def _scale_only(scale: Any) -> tuple:
    return 0, scale


def _shape_and_scale(shape: Any, scale: Any) -> tuple:
    return shape, 0, scale


WHOLE, UNIT, POSITIVE, REAL = Domain

BERNOULLI = Family("Bernoulli({})", (CHANCE,), WHOLE, stats.binom, lambda p: (1, p))
BINOMIAL = Family("Binomial({}, {})", (COUNT, CHANCE), WHOLE, stats.binom, lambda n, p: (_whole(n), p))
DISCRETE_UNIFORM = Family("DiscreteUniform(0, {})", (COUNT,), WHOLE, stats.randint, lambda n: (0, _whole(n) + 1))
POISSON = Family("Poisson({})", (SIZE,), WHOLE, stats.poisson)
GEOMETRIC = Family("Geometric({})", (KNOWN_CHANCE,), WHOLE, stats.geom)
NEGATIVE_BINOMIAL = Family("NegativeBinomial({}, {})", (SHAPE, KNOWN_CHANCE), WHOLE, stats.nbinom)

BETA = Family("Beta({}, {})", (KNOWN_SIZE, KNOWN_SIZE), UNIT, stats.beta)
UNIT_UNIFORM = Family("Uniform(0, 1)", (), UNIT, stats.uniform)
UNIFORM = Family("Uniform(0, {})", (SIZE,), POSITIVE, stats.uniform, _scale_only)
EXPONENTIAL = Family("Exponential(scale={})", (SIZE,), POSITIVE, stats.expon, _scale_only)
EXPONENTIAL_BY_RATE = Family("Exponential({})", (KNOWN_SIZE,), POSITIVE, stats.expon, lambda rate: (0, 1 / rate))
GAMMA = Family("Gamma(shape={}, scale={})", (SHAPE, KNOWN_SIZE), POSITIVE, stats.gamma, _shape_and_scale)
WEIBULL = Family("Weibull(shape=2, scale={})", (KNOWN_SIZE,), POSITIVE, stats.weibull_min, lambda s: (2, 0, s))
HALF_NORMAL = Family("HalfNormal({})", (KNOWN_SIZE,), POSITIVE, stats.halfnorm, _scale_only)
RAYLEIGH = Family("Rayleigh({})", (KNOWN_SIZE,), POSITIVE, stats.rayleigh, _scale_only)
LOG_NORMAL = Family("LogNormal(log({}), 1/2)", (KNOWN_SIZE,), POSITIVE, stats.lognorm, lambda s: (0.5, 0, s))
NORMAL = Family("Normal({}, {})", (LOCATION, KNOWN_SIZE), REAL, stats.norm)
LAPLACE = Family("Laplace({}, {})", (LOCATION, KNOWN_SIZE), REAL, stats.laplace)
LOGISTIC = Family("Logistic({}, {})", (LOCATION, KNOWN_SIZE), REAL, stats.logistic)
GUMBEL = Family("Gumbel({}, {})", (LOCATION, KNOWN_SIZE), REAL, stats.gumbel_r)


def _heavy(template: str, roles: tuple[Role, ...], domain: Domain, *scipy: Any) -> Family:
    return Family(template, roles, domain, *scipy, has_moments=False)


CAUCHY = _heavy("Cauchy({}, {})", (LOCATION, KNOWN_SIZE), REAL, stats.cauchy)
STUDENT_T = _heavy("StudentT({}, {}, {})", (SHAPE, LOCATION, KNOWN_SIZE), REAL, stats.t)
HALF_CAUCHY = _heavy("HalfCauchy({})", (KNOWN_SIZE,), POSITIVE, stats.halfcauchy, _scale_only)
PARETO = _heavy("Pareto(shape={}, minimum={})", (SHAPE, KNOWN_SIZE), POSITIVE, stats.pareto, _shape_and_scale)
LOMAX = _heavy("Lomax({}, {})", (SHAPE, KNOWN_SIZE), POSITIVE, stats.lomax, _shape_and_scale)
INVERSE_GAMMA = _heavy("InverseGamma({}, {})", (SHAPE, KNOWN_SIZE), POSITIVE, stats.invgamma, _shape_and_scale)

NETWORK_FAMILIES = (
    *(BERNOULLI, BERNOULLI, BINOMIAL, BINOMIAL, DISCRETE_UNIFORM, POISSON, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL),
    *(BETA, BETA, UNIT_UNIFORM, UNIFORM, EXPONENTIAL, EXPONENTIAL_BY_RATE, GAMMA, HALF_NORMAL),
    *(NORMAL, NORMAL, NORMAL, LAPLACE, CAUCHY, PARETO),
)
HALF = constant("1/2")


def point(place: int, template: str = "Categorical({{{}: 1}})") -> Law:
    return Law(
        text=template.format(place),
        traits=Traits(WHOLE, discrete=True),
        draw=lambda values, rng, size: np.full(size, float(place)),
        mass=lambda values, x: 1.0 * (x == place),
        density=_nothing,
        at_most=lambda values, x: 1.0 * (x >= place),
        above=lambda values, x: 1.0 * (x < place),
    )


def _blend(text: str, share: Callable[[Values], Any], first: Law, second: Law) -> Law:
    def curve(one: Curve, other: Curve) -> Curve:
        return lambda values, x: share(values) * one(values, x) + (1 - share(values)) * other(values, x)

    def draw(values: Values, rng: np.random.Generator, size: int) -> np.ndarray:
        takes_first = rng.random(size) < share(values)
        return np.where(takes_first, first.draw(values, rng, size), second.draw(values, rng, size))

    return Law(
        text=text,
        traits=first.traits.either(second.traits),
        draw=draw,
        mass=curve(first.mass, second.mass),
        density=curve(first.density, second.density),
        at_most=curve(first.at_most, second.at_most),
        above=curve(first.above, second.above),
    )


def mixture(weight: Term, first: Law, second: Law) -> Law:
    text = f"Mixture([{weight.text}, 1 - {weight.text}], [{first.text}, {second.text}])"
    return _blend(text, weight.at, first, second)


def choice(event: Event, first: Law, second: Law) -> Law:
    text = f"{first.text} if {event.text} else {second.text}"
    return _blend(text, lambda values: 1.0 * event.holds(values), first, second)


def truncated(law: Law, lower: Term, upper: Term) -> Law:
    """One of the families, kept between two constants."""
    low, high = lower.at({}), upper.at({})

    def cut_off(values: Values) -> Any:
        return law.at_most(values, low) - law.mass(values, low)

    def kept(values: Values) -> Any:
        return law.at_most(values, high) - cut_off(values)

    def inside(curve: Curve) -> Curve:
        return lambda values, x: np.where((low <= x) & (x <= high), curve(values, x), 0) / kept(values)

    def at_most(values: Values, x: Any) -> Any:
        return np.clip((law.at_most(values, x) - cut_off(values)) / kept(values), 0, 1)

    def draw(values: Values, rng: np.random.Generator, size: int) -> np.ndarray:
        levels = cut_off(values) + kept(values) * rng.random(size)
        if law.traits.discrete:  # SciPy's discrete inverse is slow
            return low + sum(1.0 * (levels > law.at_most(values, k)) for k in np.arange(low, high))
        return np.clip(law.inverse_cdf(values, levels), low, high)

    return Law(
        text=f"Truncated({law.text}, {lower.text}, {upper.text})",
        traits=replace(law.traits, has_moments=True),
        draw=draw,
        mass=inside(law.mass),
        density=inside(law.density),
        at_most=at_most,
        above=lambda values, x: 1 - at_most(values, x),
    )


def _random_family(scope: Scope) -> Law:
    family = scope.pick.choice(NETWORK_FAMILIES)
    parameters = [scope.parameter(role) for role in family.roles]
    if family is NORMAL and scope.chance(0.25):  # a random sd, kept from zero so that the likelihood is bounded
        parameters[1] = apply(ADD, scope.parameter(SIZE), HALF)
    return family(*parameters)


def _random_truncation(scope: Scope) -> Law:
    """The range has a fair probability whatever the parents are, so that doubles can normalise it."""
    family = scope.pick.choice([BINOMIAL, POISSON, GEOMETRIC, EXPONENTIAL, GAMMA, NORMAL, LAPLACE, CAUCHY])
    bounded = Scope(scope.pick, [leaf for leaf in scope.leaves if leaf.traits.domain is UNIT], scope.symbol)
    parameters = [bounded.parameter(role) for role in family.roles]
    known = not any(parameter.names for parameter in parameters)
    lower = scope.pick.choice("01") if known else "0"
    return truncated(family(*parameters), constant(lower), constant(scope.pick.choice("234")))


def _random_part(scope: Scope) -> Law:
    return _random_truncation(scope) if scope.chance(0.1) else _random_family(scope)


def random_point(scope: Scope) -> Law:
    place = scope.pick.choice([0, 0, 1])
    return point(place, "Point({})") if scope.chance(0.3) else point(place)


def random_law(scope: Scope) -> Law:
    if scope.chance(0.75):
        return _random_part(scope)
    first = random_point(scope) if scope.chance(0.45) else _random_part(scope)
    second = _random_part(scope)
    if scope.chance(0.12):
        second = mixture(scope.parameter(CHANCE), second, _random_part(scope))
    if scope.leaves and scope.chance(0.45):
        return choice(random_event(scope, 0), first, second)
    return mixture(scope.parameter(CHANCE), first, second)
