"""Models of one or two parameters, few enough for a grid: textbook fits, extreme units and heavy tails."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from random import Random

import numpy as np

from . import laws, observations
from .laws import HALF, Law
from .model import Model, TailIndices
from .observations import SAMPLE, SAMPLE_SIZE, Source
from .terms import ADD, ZERO, Domain, Scope, Term, Traits, apply, compare, constant, named

ONE, TWO, THREE, QUARTER = map(constant, ["1", "2", "3", "1/4"])


@dataclass(frozen=True)
class Units:
    """The text measures from `origin` in steps of `unit`, where the oracle measures from 0 in steps of 1."""

    origin: str | None = None
    unit: str | None = None

    def length(self, number: str) -> Term:
        term = constant(number)
        return replace(term, text=f"({number}*{self.unit})") if self.unit else term

    def place(self, number: str) -> Term:
        term = self.length(number)
        return replace(term, text=f"({self.origin} + {term.text})") if self.origin else term

    def write(self, value: float) -> str:
        return self.place(f"{value:.10g}").text if self.unit else f"{value:.10g}"


@dataclass(frozen=True)
class Fit:
    """Priors for a parameter, and laws of a draw given that parameter."""

    priors: list[Law]
    likelihoods: list[Callable[[Term], Law]]


def _location_fit(units: Units, width: str) -> Fit:
    centre, spread, sd = units.place("0"), units.length(width), units.length("1")
    normal = laws.NORMAL(centre, spread)
    spike = laws.NORMAL(units.place("3"), units.length("1/64"))
    plain = [family(centre, spread) for family in (laws.NORMAL, laws.CAUCHY, laws.LAPLACE, laws.LOGISTIC, laws.GUMBEL)]
    kept = laws.truncated(normal, units.place("-1"), units.place("2"))
    return Fit(
        [*plain, normal, kept, laws.mixture(QUARTER, spike, normal)],
        [
            *(lambda x, f=f: f(x, sd) for f in (laws.NORMAL, laws.NORMAL, laws.LAPLACE, laws.LOGISTIC, laws.CAUCHY)),
            lambda x: laws.STUDENT_T(THREE, x, sd),
            lambda x: laws.mixture(QUARTER, laws.CAUCHY(x, units.length("3")), laws.NORMAL(x, sd)),
        ],
    )


def _scale_fit(units: Units, width: str) -> Fit:
    size = units.length(width)
    return Fit(
        [
            *(family(size) for family in (laws.EXPONENTIAL, laws.HALF_NORMAL, laws.HALF_CAUCHY, laws.LOG_NORMAL)),
            *(family(THREE, size) for family in (laws.GAMMA, laws.INVERSE_GAMMA, laws.PARETO)),
            laws.GAMMA(HALF, size),
        ],
        [
            *(laws.EXPONENTIAL, laws.WEIBULL, laws.RAYLEIGH, laws.UNIFORM, laws.LOG_NORMAL, laws.HALF_CAUCHY),
            lambda x: laws.GAMMA(TWO, x),
            lambda x: laws.NORMAL(units.place("0"), x),
        ],
    )


def _rate_fit(spike: Law) -> Fit:
    return Fit(
        [laws.GAMMA(TWO, ONE), laws.GAMMA(THREE, HALF), laws.EXPONENTIAL(TWO), laws.HALF_NORMAL(TWO)],
        [
            *(laws.POISSON, laws.POISSON, laws.EXPONENTIAL_BY_RATE, laws.EXPONENTIAL_BY_RATE),
            lambda x: laws.mixture(QUARTER, spike, laws.POISSON(x)),
            lambda x: laws.mixture(QUARTER, spike, laws.EXPONENTIAL_BY_RATE(x)),
            lambda x: laws.truncated(laws.EXPONENTIAL_BY_RATE(apply(ADD, x, HALF)), ZERO, THREE),
        ],
    )


def _chance_fit(spike: Law) -> Fit:
    twin_peaks = laws.mixture(QUARTER, laws.BETA(constant("9"), TWO), laws.BETA(TWO, constant("6")))
    return Fit(
        [laws.UNIT_UNIFORM(), laws.BETA(TWO, THREE), laws.BETA(HALF, TWO), laws.BETA(THREE, ONE), twin_peaks],
        [
            *(laws.BERNOULLI, laws.GEOMETRIC),
            lambda x: laws.BINOMIAL(constant("5"), x),
            lambda x: laws.NEGATIVE_BINOMIAL(TWO, x),
            lambda x: laws.mixture(x, spike, laws.POISSON(TWO)),
            lambda x: laws.mixture(x, spike, laws.NORMAL(ONE, ONE)),
            lambda x: laws.mixture(x, laws.NORMAL(ZERO, ONE), laws.NORMAL(TWO, ONE)),
        ],
    )


def _count_fit() -> Fit:
    return Fit(
        [laws.POISSON(constant("7/2")), laws.NEGATIVE_BINOMIAL(TWO, constant("3/8"))],
        [laws.DISCRETE_UNIFORM, lambda x: laws.BINOMIAL(x, constant("3/8")), lambda x: laws.NORMAL(x, ONE)],
    )


def _add_parameter(model: Model, name: str, prior: Law) -> Term:
    model.parameters.append(parameter := model.define(name, prior))
    return parameter


def _observe(model: Model, law: Law, units: Units | None = None) -> None:
    pick = model.scope.pick
    source = Source(pick, law, model.plausible_draws(law, law, law), (units or Units()).write)
    model.observations.append(pick.choice(observations.FORMS)(source))


def one_parameter(pick: Random) -> Model:
    model = Model(Scope(pick))
    width, spike = pick.choice(["1", "2"]), laws.random_point(model.scope)
    fits = [_location_fit(Units(), width), _scale_fit(Units(), width), _rate_fit(spike), _chance_fit(spike)]
    fit = pick.choice([*fits, *fits, _count_fit()])
    x = _add_parameter(model, "x", pick.choice(fit.priors))
    _observe(model, pick.choice(fit.likelihoods)(x))
    return model


def two_parameters(pick: Random) -> Model:
    """x reaches the draws either beside z, or only through it."""
    model = Model(Scope(pick), latent=pick.random() < 0.6)
    if model.latent:
        prior, link, likelihood = pick.choice(
            [
                (laws.NORMAL(ZERO, TWO), lambda x: laws.NORMAL(x, ONE), lambda z: laws.NORMAL(z, ONE)),
                (laws.GAMMA(TWO, ONE), laws.POISSON, lambda z: laws.BINOMIAL(z, HALF)),
                (laws.GAMMA(THREE, ONE), lambda x: laws.GAMMA(THREE, x), laws.POISSON),
                (laws.BETA(TWO, TWO), lambda x: laws.BINOMIAL(THREE, x), lambda z: laws.NORMAL(z, ONE)),
            ]
        )
        x = _add_parameter(model, "x", prior)
        law = likelihood(_add_parameter(model, "z", link(x)))
    else:
        x = _add_parameter(model, "x", laws.NORMAL(ONE, TWO))
        z = _add_parameter(model, "z", pick.choice([laws.GAMMA(TWO, HALF), laws.BINOMIAL(TWO, QUARTER)]))
        law = laws.NORMAL(x, apply(ADD, z, HALF))  # kept from zero, so that the likelihood is bounded
    _observe(model, law)
    return model


def symbolic_draws(pick: Random) -> Model:
    """A conjugate pair with `sample(N)`, judged with samples of several sizes put in."""
    model = Model(Scope(pick), declarations=[f"symbol {SAMPLE_SIZE}: count"])
    prior, likelihood = pick.choice(
        [
            (laws.BETA(TWO, THREE), laws.BERNOULLI),
            (laws.BETA(THREE, TWO), laws.GEOMETRIC),
            (laws.GAMMA(TWO, ONE), laws.POISSON),
            (laws.GAMMA(THREE, HALF), laws.EXPONENTIAL_BY_RATE),
            (laws.GAMMA(TWO, ONE), laws.EXPONENTIAL_BY_RATE),
            (laws.INVERSE_GAMMA(THREE, TWO), laws.EXPONENTIAL),
            (laws.NORMAL(ONE, TWO), lambda x: laws.NORMAL(x, ONE)),
        ]
    )
    law = likelihood(_add_parameter(model, "x", prior))
    draws = model.plausible_draws(*[law] * 4)
    censors = law.traits.domain is Domain.POSITIVE and model.scope.chance(0.5)
    model.observations.append(observations.symbolic_sample(law, math.ceil(max(draws)) if censors else None))
    model.settings = [{SAMPLE_SIZE: size, SAMPLE: draws[:size]} for size in (1, 4)]
    return model


def _flat(like: Law) -> Law:
    """The improper constant. It borrows the draws of another law, for making up data."""
    return replace(like, text="Flat()", traits=Traits(atomless=True), density=lambda values, x: np.ones_like(x))


def extreme_units(pick: Random) -> Model:
    """A fit in units from 1e-9 to 1e9, with an origin up to 1e10 units away. Questions are about x in plain units."""
    unit = pick.randint(1, 9) * Fraction(10) ** pick.randint(-9, 9)
    model = Model(Scope(pick), declarations=[f"unit = {unit}"], unit="unit")
    width = pick.choice(["1/4", "1", "4"])
    if model.scope.chance(0.6):
        origin = pick.choice([1, -1]) * pick.randint(1, 999) * 10 ** pick.randint(0, 7)
        model.declarations.append(f"origin = {origin}*unit")
        units, plain = Units("origin", "unit"), "((x - origin)/unit)"
        fit = _location_fit(units, width)
        model.proper = model.scope.chance(0.85)
    else:
        units, plain = Units(None, "unit"), "(x/unit)"
        fit = _scale_fit(units, width)
    if model.proper:
        x = model.define("x", pick.choice(fit.priors))
        _observe(model, pick.choice(fit.likelihoods)(x), units)
    else:  # one measured draw with light tails gives the posterior every moment
        x = model.define("x", _flat(fit.priors[0]))
        law = pick.choice([laws.NORMAL, laws.LAPLACE, laws.LOGISTIC])(x, units.length("1"))
        source = Source(pick, law, model.plausible_draws(law, law, law), units.write)
        model.observations.append(observations.measured_list(source))
    model.parameters = [replace(x, text=plain)]
    model.scope.leaves = list(model.parameters)
    return model


TAIL_INDICES = ("1/2", "1", "3/2", "2", "5/2", "3")


def _observe_tail(model: Model, x: Term) -> TailIndices:
    """Perhaps add an observation, and return how much it adds to the index of each tail."""
    pick = model.scope.pick
    cauchy = Source(pick, laws.CAUCHY(x, ONE), [0.5625])
    options = [
        (None, 0, 0),
        (None, 0, 0),
        (observations.measured_list(cauchy), 2, 2),
        (observations.data_list(cauchy, [observations.one_sided(cauchy, ">=", 2)]), 1, 0),
        (observations.data_list(cauchy, [observations.one_sided(cauchy, "<", 2)]), 0, 1),
        (observations.measured_list(Source(pick, laws.NORMAL(x, ONE), [1.5625])), math.inf, math.inf),
        (observations.condition(compare(x, "<", THREE)), 0, math.inf),
        (observations.condition(compare(x, ">", TWO)), math.inf, 0),
    ]
    if x.traits.domain is Domain.POSITIVE:
        options += [(observations.measured_list(Source(pick, laws.EXPONENTIAL(x), [1.5625])), 0, 1)] * 2
    observation, left, right = pick.choice(options)
    model.observations += [observation] if observation else []
    return TailIndices(left, right)


def heavy_tailed(pick: Random) -> Model:
    """A prior whose tail index is known, so that it is known which moments exist."""
    model = Model(Scope(pick))
    index = constant(pick.choice(TAIL_INDICES))
    if model.scope.chance(0.35):
        index = named("s", Traits(Domain.POSITIVE, discrete=True))
        model.declare_symbol(index, "positive", [float(Fraction(text)) for text in TAIL_INDICES])
    prior = pick.choice([laws.STUDENT_T(index, ONE, ONE)] * 2 + [laws.PARETO(index, ONE), laws.LOMAX(index, TWO)])
    prior = laws.INVERSE_GAMMA(index, TWO) if model.scope.chance(0.2) else prior
    two_sided = prior.traits.domain is Domain.REAL
    if model.scope.chance(0.25):
        prior = laws.mixture(QUARTER, prior, pick.choice([laws.NORMAL(ZERO, ONE), laws.EXPONENTIAL(ONE)]))
    gain = _observe_tail(model, _add_parameter(model, "x", prior))
    model.tails = lambda setting: TailIndices(
        index.at(setting) + gain.left if two_sided else math.inf, index.at(setting) + gain.right
    )
    return model
