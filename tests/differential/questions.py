"""The kinds of question. Each is one function that words a question and says what the oracle expects of it.

To add a kind, write such a function under `@kind`. It returns None for a model that it does not suit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .maxima import Nuisance, fills_its_domain, find_peak
from .model import Model, Setting
from .samples import Estimate, Sample, Unresolved, posterior_sample
from .terms import Term, Traits, random_event, random_term

LEVELS = (0.1, 0.3, 0.6, 0.9)
HDI_MASS = 0.8
DENSITY_POINTS = (0.3, 0.7, 1.3, 2.2)  # no atom lies here, as atoms are dyadic
WINDOW = 0.04  # the width of the windows on either side of such a point
WINDOW_BIAS = 0.04  # relative
ENTROPY_BIAS = 0.02  # relative
ROUNDING = 1e-8  # relative; of an answer with ten digits
FORMULA_POINTS = 4
RARE = 0.02  # a probability under the prior, below which a condition or a window is not worth asking about
DOUBLE_ROUNDING = 1e-13  # the judge works out a formula's integrals in doubles


@dataclass(frozen=True)
class Oracle:
    """A model, with values for its symbols."""

    model: Model
    setting: Setting
    seed: int

    @cached_property
    def sample(self) -> Sample:
        return posterior_sample(self.model, self.setting, self.seed)


@dataclass(frozen=True)
class Expected:
    """`accepts` takes a float, a list, a dict or a function of one float. It is None where no answer exists."""

    shown: str
    accepts: Callable[[Any], bool] | None
    true_cause: str | None = None
    possible_causes: tuple[str, ...] = ()  # those that the oracle can neither confirm nor rule out


@dataclass(frozen=True)
class Question:
    text: str
    expect: Callable[[Oracle], Expected]


@dataclass(frozen=True)
class Kind:
    name: str
    weight: float
    ask: Callable[[Model], Question | None]


KINDS: list[Kind] = []


def kind(name: str, weight: float = 1) -> Callable:
    def register(ask: Callable[[Model], Question | None]) -> Callable:
        KINDS.append(Kind(name, weight, ask))
        return ask

    return register


def _near(estimate: Estimate) -> Expected:
    return Expected(str(estimate), estimate.allows)


def _no_answer(cause: str) -> Expected:
    return Expected(f"a refusal with the cause {cause}", None, true_cause=cause)


def _estimated(text: str, estimate: Callable[[Sample], Estimate]) -> Question:
    return Question(text, lambda oracle: _near(estimate(oracle.sample)))


def _term(model: Model, suits: Callable[[Traits], bool] = lambda _: True, depths: tuple = (0, 1, 1, 2)) -> Term | None:
    tries = (random_term(model.scope, model.scope.pick.choice(depths)) for _ in range(5))
    return next((term for term in tries if suits(term.traits)), None)


def _term_with_moments(model: Model) -> Term | None:
    return _term(model, lambda traits: traits.has_moments)


def _discrete_term(model: Model) -> Term | None:
    return _term(model, lambda traits: traits.discrete and traits.has_moments)


# Probabilities and moments.


@kind("P", weight=3)
def probability(model: Model) -> Question:
    event = random_event(model.scope, model.scope.pick.choice([0, 1, 1, 2]))
    return _estimated(f"P({event.text})", lambda sample: sample.mean(1.0 * sample.holds(event)))


@kind("P given an event")
def conditional_probability(model: Model) -> Question | None:
    event, condition = random_event(model.scope, 1), random_event(model.scope, 0)
    if np.mean(condition.holds(model.pilot())) < RARE:
        return None

    def estimate(sample: Sample) -> Estimate:
        return sample.given(sample.holds(condition)).mean(1.0 * sample.holds(event))

    return _estimated(f"P({event.text} | {condition.text})", estimate)


@kind("mean", weight=2)
def mean(model: Model) -> Question | None:
    x = _term_with_moments(model)
    return x and _estimated(f"mean({x.text})", lambda sample: sample.mean(sample.of(x)))


def _covariance(sample: Sample, xs: np.ndarray, ys: np.ndarray) -> Estimate:
    x_mean, y_mean = sample.mean(xs), sample.mean(ys)
    product = sample.mean((xs - x_mean.value) * (ys - y_mean.value))
    return Estimate(product.value, product.error + x_mean.error * y_mean.error)


@kind("var")
def variance(model: Model) -> Question | None:
    x = _term_with_moments(model)
    return x and _estimated(f"var({x.text})", lambda sample: _covariance(sample, sample.of(x), sample.of(x)))


@kind("cov")
def covariance(model: Model) -> Question | None:
    x, y = _term_with_moments(model), _term(model, lambda traits: traits.has_moments, depths=(0,))
    if not (x and y):
        return None
    return _estimated(f"cov({x.text}, {y.text})", lambda sample: _covariance(sample, sample.of(x), sample.of(y)))


@dataclass(frozen=True)
class Moment:
    """An average that grows as these powers of x, far to the left and far to the right."""

    text: str
    left: float
    right: float
    estimate: Callable[[Sample, np.ndarray], Estimate]


MOMENTS = (
    Moment("mean(x)", 1, 1, lambda sample, x: sample.mean(x)),
    Moment("var(x)", 2, 2, lambda sample, x: _covariance(sample, x, x)),
    Moment("mean(x^3)", 3, 3, lambda sample, x: sample.mean(x**3)),
    Moment("mean(abs(x - 2))", 1, 1, lambda sample, x: sample.mean(np.abs(x - 2))),
    Moment("mean(sqrt(abs(x)))", 0.5, 0.5, lambda sample, x: sample.mean(np.sqrt(np.abs(x)))),
    Moment("mean(max(x - 2, 0))", 0, 1, lambda sample, x: sample.mean(np.maximum(x - 2, 0))),
    Moment("mean(min(x, 2))", 1, 0, lambda sample, x: sample.mean(np.minimum(x, 2))),
    Moment("mean(log(1 + x^2))", 0, 0, lambda sample, x: sample.mean(np.log1p(x * x))),
    Moment("cov(x, x > 2)", 1, 1, lambda sample, x: _covariance(sample, x, 1.0 * (x > 2))),
)


@kind("heavy-tailed moment", weight=25)
def heavy_tailed_moment(model: Model) -> Question | None:
    if model.tails is None:
        return None
    moment = model.scope.pick.choice(MOMENTS)

    def expect(oracle: Oracle) -> Expected:
        tails = model.tails(oracle.setting)
        if moment.left >= tails.left or moment.right >= tails.right:
            return _no_answer("moment")
        return _near(moment.estimate(oracle.sample, oracle.sample.of(model.parameters[0])))

    return Question(moment.text, expect)


@kind("evidence", weight=1.5)
def evidence(model: Model) -> Question | None:
    if not model.observations or not all(observation.has_evidence for observation in model.observations):
        return None
    if not model.proper:
        return Question("evidence()", lambda _: _no_answer("improper"))
    densities = sum(observation.densities for observation in model.observations)
    in_plain_units = f" * {model.unit}^{densities}" if model.unit else ""
    return _estimated(f"evidence(){in_plain_units}", lambda sample: sample.evidence())


# Quantiles and intervals.


@dataclass(frozen=True)
class Ranking:
    """The values of a term in order, with the probability up to and including each."""

    values: np.ndarray
    cumulative: np.ndarray

    @classmethod
    def of(cls, sample: Sample, x: Term) -> Ranking:
        values = sample.of(x)
        order = np.argsort(values)
        return cls(values[order], np.cumsum(sample.shares[order]))

    def quantile(self, level: Any) -> Any:
        return self.values[np.minimum(np.searchsorted(self.cumulative, level), len(self.values) - 1)]

    def below(self, bound: float) -> float:
        count = np.searchsorted(self.values, bound)
        return self.cumulative[count - 1] if count else 0.0


def _rounding(number: float) -> float:
    return ROUNDING * max(1, abs(number))


@kind("quantile", weight=2)
def quantile(model: Model) -> Question:
    x, level = _term(model), model.scope.pick.choice(LEVELS)

    def expect(oracle: Oracle) -> Expected:
        ranking, error = Ranking.of(oracle.sample, x), oracle.sample.error_of_any_interval()
        if error >= min(level, 1 - level):
            raise Unresolved("the level is too far out")
        low, high = ranking.quantile(level - error), ranking.quantile(level + error)
        return Expected(f"{low:.6g} to {high:.6g}", lambda got: low - _rounding(low) <= got <= high + _rounding(high))

    return Question(f"quantile({x.text}, {level})", expect)


@kind("hdi")
def highest_density_interval(model: Model) -> Question:
    x = _term(model, depths=(0, 0, 1))

    def expect(oracle: Oracle) -> Expected:
        ranking, error = Ranking.of(oracle.sample, x), oracle.sample.error_of_any_interval()
        starts = np.concatenate([[0], ranking.cumulative[:-1]])
        ends = starts + HDI_MASS + 2 * error  # an interval that holds this much here surely holds enough
        fits = ends < 1
        if not fits.any():
            raise Unresolved("too few draws have any weight")
        widest = (ranking.quantile(ends[fits]) - ranking.values[fits]).min()

        def accepts(got: list[float]) -> bool:
            low, high = got[0] - _rounding(got[0]), got[1] + _rounding(got[1])
            short_enough = got[1] - got[0] <= widest + _rounding(low) + _rounding(high)
            return short_enough and ranking.below(high) - ranking.below(low) >= HDI_MASS - error

        return Expected(f"a mass of {HDI_MASS} in a width of at most {widest:.6g}", accepts, possible_causes=("tie",))

    return Question(f"hdi({x.text}, {HDI_MASS})", expect)


# Discrete distributions.


def _masses(sample: Sample, x: Term) -> tuple[np.ndarray, np.ndarray]:
    """The values that a discrete term took, the likeliest first, and their probabilities."""
    values, which = np.unique(sample.of(x), return_inverse=True)
    masses = np.bincount(which, sample.shares)
    order = np.argsort(-masses)[: np.count_nonzero(masses)]
    return values[order], masses[order]


def _table(x: Term, oracle: Oracle) -> Expected:
    """A formula is tried at the likeliest values. A table is also tried at its own keys."""
    sample = oracle.sample
    taken, likeliest = sample.of(x), _masses(sample, x)[0][:FORMULA_POINTS]

    def mass(value: float) -> Estimate:
        return sample.mean(1.0 * (taken == value))

    def accepts(got: Any) -> bool:
        if callable(got):
            return all(mass(value).allows(got(value)) for value in likeliest)
        keys = {*likeliest, *sorted(got, key=got.get)[-2 * FORMULA_POINTS :]}
        return abs(sum(got.values()) - 1) < len(got) * ROUNDING and all(
            mass(value).allows(got.get(value, 0)) for value in keys
        )

    return Expected(", ".join(f"{value:g}: {mass(value)}" for value in likeliest), accepts)


@kind("pmf", weight=1.5)
def mass_function(model: Model) -> Question | None:
    x = _discrete_term(model)
    return x and Question(f"pmf({x.text})", lambda oracle: _table(x, oracle))


@kind("discrete mode")
def discrete_mode(model: Model) -> Question | None:
    x = _discrete_term(model)

    def expect(oracle: Oracle) -> Expected:
        values, masses = _masses(oracle.sample, x)
        margin = 2 * oracle.sample.error_of_any_interval()
        rivals = values[masses >= masses[0] - margin]
        if masses[0] <= margin:  # a value that was never drawn might be the mode
            raise Unresolved("no value stands out")
        shown = " or ".join(f"{value:g}" for value in rivals[:FORMULA_POINTS])
        return Expected(shown, lambda got: got in rivals, possible_causes=("tie",) if len(rivals) > 1 else ())

    return x and Question(f"mode({x.text})", expect)


@kind("discrete entropy", weight=0.7)
def discrete_entropy(model: Model) -> Question | None:
    x = _discrete_term(model)

    def estimate(sample: Sample) -> Estimate:
        _, which = np.unique(sample.of(x), return_inverse=True)
        masses = np.bincount(which, sample.shares)
        surprise = -np.log(np.where(masses > 0, masses, 1))[which]
        return sample.mean(surprise).widened(ENTROPY_BIAS)

    return x and _estimated(f"entropy({x.text})", estimate)


# Densities. What holds at a point lies between what holds just left and just right of it, even at a jump.


def _windows(sample: Sample, x: Term, at: float) -> list[np.ndarray]:
    values = sample.of(x)
    windows = [(at - WINDOW < values) & (values < at), (at < values) & (values < at + WINDOW)]
    for window in windows:
        inside = values[window & (sample.weights > 0)]
        if len(np.unique(inside)) < max(0.99 * len(inside), 50):
            raise Unresolved("a window holds an atom, or too few points")
    return windows


def _spanning(left: Estimate, right: Estimate) -> Estimate:
    error = abs(left.value - right.value) / 2 + max(left.error, right.error)
    return Estimate((left.value + right.value) / 2, error).widened(WINDOW_BIAS)


def _density(sample: Sample, x: Term, at: float) -> Estimate:
    chance = _spanning(*(sample.mean(1.0 * window) for window in _windows(sample, x, at)))
    return Estimate(chance.value / WINDOW, chance.error / WINDOW)


def _term_and_point(model: Model) -> tuple[Term | None, float]:
    """A term that is not known to be discrete, and a point that it often comes near."""
    x = _term(model, lambda traits: not traits.discrete)
    if x is None:
        return None, 0
    values = x.at(model.pilot())
    often = [at for at in DENSITY_POINTS if np.mean(np.abs(values - at) < 2 * WINDOW) > RARE]
    return (x, model.scope.pick.choice(often)) if often else (None, 0)


@kind("pdf")
def density(model: Model) -> Question | None:
    x, at = _term_and_point(model)
    return x and _estimated(f"pdf({x.text}, {at})", lambda sample: _density(sample, x, at))


@kind("P given a density")
def probability_given_a_density(model: Model) -> Question | None:
    if len(model.scope.leaves) < 2:
        return None
    (x, at), event = _term_and_point(model), random_event(model.scope, 0)

    def estimate(sample: Sample) -> Estimate:
        return _spanning(*(sample.given(window).mean(1.0 * sample.holds(event)) for window in _windows(sample, x, at)))

    return x and _estimated(f"P({event.text} | {x.text} = {at})", estimate)


def _density_formula(x: Term, oracle: Oracle) -> Expected:
    """A formula does not state its range, so it is tried only where the oracle sees a density."""
    densities = {}
    for at in DENSITY_POINTS:
        try:
            densities[at] = _density(oracle.sample, x, at)
        except Unresolved:
            continue
    if not densities:
        raise Unresolved("no density was seen")
    shown = ", ".join(f"{at}: {estimate}" for at, estimate in densities.items())
    return Expected(shown, lambda got: callable(got) and all(densities[at].allows(got(at)) for at in densities))


@kind("posterior", weight=1.5)
def posterior(model: Model) -> Question | None:
    x = _term(model, lambda traits: traits.atomless or traits.discrete and traits.has_moments, depths=(0, 0, 0, 1))
    expect = _table if x and x.traits.discrete else _density_formula
    return x and Question(f"posterior({x.text})", lambda oracle: expect(x, oracle))


@kind("differential entropy")
def differential_entropy(model: Model) -> Question | None:
    if not model.on_a_line:
        return None

    def estimate(sample: Sample) -> Estimate:
        (variable,) = model.variables
        total = sample.evidence()
        heights = variable.law.density(sample.values, sample.values[variable.name]) * model.likelihood(sample.values)
        surprise = sample.mean(-np.log(np.where(heights > 0, heights, 1)) + np.log(total.value))
        return Estimate(surprise.value, surprise.error + total.error / total.value)

    return _estimated(f"entropy({model.parameters[0].text})", estimate)


# Maxima. The parameters of a fit are called x and z.

BOTH, SECOND, NEITHER = ("x", "z"), ("z",), ()


def _maximum(text: str, priors: tuple[str, ...], nuisance: Nuisance) -> Question:
    """Ask where x is at the top of the likelihood times the priors of the named variables."""

    def expect(oracle: Oracle) -> Expected:
        if "x" not in priors and not fills_its_domain(oracle.model.variables[0], oracle.setting):
            raise Unresolved("the prior bounds the parameter")
        peak = find_peak(oracle.model, oracle.setting, priors, nuisance)
        causes = () if peak.alone else ("tie", "undefined")
        return Expected(f"{peak.place:.6g}, or a point as high", peak.is_reached_at, possible_causes=causes)

    return Question(text, expect)


def _is_a_fit(model: Model) -> bool:
    return bool(model.parameters) and model.tails is None


@kind("mode", weight=2)
def mode(model: Model) -> Question | None:
    return _maximum(f"mode({model.parameters[0].text})", BOTH, Nuisance.INTEGRATED) if model.parameters else None


@kind("map", weight=3)
def joint_mode(model: Model) -> Question | None:
    if not _is_a_fit(model) or any(observation.adds_an_unknown for observation in model.observations):
        return None
    return _maximum(f"map({model.parameters[0].text})", BOTH, Nuisance.MAXIMISED)


@kind("mle", weight=6)
def maximum_likelihood(model: Model) -> Question | None:
    if not _is_a_fit(model):
        return None
    text = f"mle({model.parameters[0].text})"
    return _maximum(text, SECOND, Nuisance.INTEGRATED) if model.latent else _maximum(text, NEITHER, Nuisance.MAXIMISED)


@kind("mle over", weight=4)
def maximum_likelihood_over(model: Model) -> Question | None:
    if len(model.parameters) != 2:
        return None
    if model.latent or model.scope.chance(0.6):
        return _maximum("mle(x, over=[x])", SECOND, Nuisance.INTEGRATED)
    return _maximum("mle(x, over=[x, z])", NEITHER, Nuisance.MAXIMISED)


# Identities, which reach digits that the oracles do not.


@kind("complement", weight=0.5)
def complement(model: Model) -> Question | None:
    if not model.on_a_line:
        return None
    x, at = model.parameters[0].text, model.scope.pick.choice(DENSITY_POINTS)

    def estimate(sample: Sample) -> Estimate:  # that there is a sample shows that the observations are possible
        return Estimate(1, DOUBLE_ROUNDING)

    return _estimated(f"P({x} <= {at}) + P({x} > {at})", estimate)
