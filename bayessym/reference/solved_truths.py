"""The true values that draws are compared with, solved from a posterior."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, SupportsFloat, cast

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, Rational

from bayessym.algebra.events import FALSE, TRUE, AtMost, Equal, Event, Less, Not
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.numbers import plain
from bayessym.algebra.symbols import columns, symbols, unknowns
from bayessym.algebra.vectors import element, length
from bayessym.errors import InputError, Refusal
from bayessym.files import folded
from bayessym.model.variables import Plate, combinations, is_discrete
from bayessym.numeric.pending import outermost
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Question
from bayessym.posterior.queries import ask
from bayessym.reference.dependence import HEAVY, Dependence, Feature
from bayessym.reference.headers import Element, Kind, element_name
from bayessym.reference.joint_truths import from_draws, without_draws
from bayessym.reference.marginal_tests import ROUNDING, TABLED, Indicator, Sample, Share, Truth, kurtosis
from bayessym.reference.sampling.batch import Array
from bayessym.reference.sampling.simulation import draw_expressions, label_text, labels_of, shape_of

if TYPE_CHECKING:
    from bayessym.answer import Answer
    from bayessym.api import Posterior
    from bayessym.language.values import Value

DIGITS = 6
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
FEW_VARIABLES = 4  # for so few, every true value but those of the principal directions is solved
OWN_DRAWS, OWN_PER_TESTED = 100_000, 4  # the least number of the posterior's own draws, and that for each under test
OWN_VALUES = 10_000_000  # own draws times variables
OWN_SEED = 0x5EED_0F_7E57
NO_FOURTH = "its estimate has no Monte Carlo error, since the fourth moment is infinite"
ORDERS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


def _short(value: float, within: float) -> Rational:
    """Return a short decimal near a value."""
    places = -math.floor(math.log10(max(within, abs(value) * 1e-16, 1e-300)))
    return Rational(round(Fraction(value), places))


def thresholds(values: Array, whole: bool = False) -> Iterator[tuple[float, Rational]]:
    """Yield levels, each with a point that splits the draws there.

    The true cdf at a sample quantile tests that quantile for the price of one integral. The point lies halfway
    between two draws, where neither an atom nor the rounding of the draws can put one on the wrong side.
    """
    ordered, last = np.sort(values), None
    for level in LEVELS:
        below = float(ordered[math.ceil(level * len(ordered)) - 1])
        after = np.searchsorted(ordered, below, side="right")
        gap = float(ordered[after]) - below if after < len(ordered) else 20 * ROUNDING * (abs(below) or 1)
        if below != last:
            yield level, Rational(math.floor(below)) if whole else _short(below + gap / 2, gap / 20)
        last = below


def beyond(order: str, point: float) -> Indicator:
    return lambda values: ORDERS[order](values, point)


def equal_to(key: str | float) -> Indicator:
    def holds(values: Array) -> NDArray[np.bool_]:
        if values.dtype.kind != "U":
            return np.abs(values - key) <= min(10 * ROUNDING * abs(float(key)), 0.25)
        return values == (key if isinstance(key, str) else f"{key:g}")

    return holds


def add_table(sample: Sample, table: Mapping[str | float, float], truth: Truth) -> None:
    """Add a share for each value of a table."""
    if sample.is_labelled:
        _respell(sample, [key if isinstance(key, str) else f"{key:g}" for key in table])
    for key, p in table.items():
        shown = f'"{key}"' if isinstance(key, str) else f"{key:.12g}"
        truth.shares.append(Share(f"P({sample.name} = {shown})", equal_to(key), p))
    truth.discrete = True
    truth.possible = lambda values: np.any([equal_to(key)(values) for key, p in table.items() if p], axis=0)


def _respell(sample: Sample, labels: Sequence[str]) -> None:
    """Spell the draws' labels as the model does."""
    words, codes = np.unique(sample.values, return_inverse=True)
    spellings = {folded(label): label for label in labels}
    respelt = [word if word in labels else spellings.get(folded(word), word) for word in words]
    if set(respelt).isdisjoint(labels):
        raise InputError(
            f'the draws of {sample.name} hold "{words[0][:30]}", but it takes the labels {", ".join(labels[:8])}. '
            "Write those in place of codes, which could count from 0 or from 1"
        )
    sample.values = np.array(respelt)[codes]


def _kind(value: Value) -> Kind | None:
    """Say what a model's name stands for, if that is random."""
    if (shape := shape_of(value)) is None:
        return None
    while isinstance(value, list):
        value = next(item for item in value if shape_of(item) is not None)
    assert isinstance(value, Expr)
    if isinstance(value, Plate):  # its elements are made only when they are needed
        return Kind(shape, not value.is_real)
    return Kind(shape, bool(labels_of(element(value, 0) if columns(value) else value)))


class Solved:
    """True values from a posterior. All are asked together, so that they share their integrals."""

    def __init__(self, post: Posterior) -> None:
        self.post, self.values = post.with_digits(DIGITS), post.named
        self.kinds = {name: kind for name, value in self.values.items() if (kind := _kind(value))}
        self._own: dict[Element, Array] | Refusal | InputError | None = None

    def _expression(self, wanted: Element) -> Expr:
        value = cast("Expr | list[Expr]", self.values[wanted[0]])
        for i in wanted[1]:
            count = len(value) if isinstance(value, list) else length(value) or 0
            if i > count:
                raise InputError(f"there are draws of {element_name(wanted)}, but that index runs from 1 to {count}")
            value = value[i - 1] if isinstance(value, list) else element(value, i - 1)
        return cast(Expr, value)

    def _is_costly(self, keys: Collection[Element]) -> bool:
        """Whether there are so many integrals or long sums to do that the posterior's own draws had better serve."""
        integrals = outermost(self.post.inference.evidence.value)
        return len(keys) > FEW_VARIABLES and (bool(integrals) or any(map(self._is_predictive, keys)))

    def _is_predictive(self, key: Element) -> bool:
        return any(batch.target is self.values[key[0]] for batch in self.post.inference.model.likelihoods)

    def _own_draws(self, keys: Collection[Element], tested: int) -> dict[Element, Array] | None:
        """Return independent draws of the posterior, to set against so many, unless those are out of reach."""
        if self._own is None:
            width = max(len(keys), len(self.post.inference.model.informed))
            size = min(max(OWN_DRAWS, OWN_PER_TESTED * tested), max(OWN_VALUES // width, OWN_DRAWS // 20))
            try:
                arrays, _ = draw_expressions(self.post.inference, list(map(self._expression, keys)), size, OWN_SEED)
                self._own = dict(zip(keys, arrays, strict=True))
            except (Refusal, InputError) as error:
                self._own = error
        return self._own if isinstance(self._own, dict) else None

    def truths(self, samples: Mapping[Element, Sample]) -> dict[Element, Truth]:
        expressions = {key: self._expression(key) for key in samples}
        self.post.inference.check()
        own = self._own_draws(samples, _most(samples)) if self._is_costly(samples) else None
        drawn = {
            key: _drawn(x, samples[key], own[key]) for key, x in expressions.items() if own and self._is_predictive(key)
        }
        plans = {
            key: _Plan(self.post, x, samples[key], own[key] if own else None)
            for key, x in expressions.items()
            if not drawn.get(key)
        }
        solved = self.post.solve([question for plan in plans.values() for question in plan.questions])
        refusals = [answer.refusal for answer in solved if answer.refusal]
        for refusal in refusals:
            if refusal.cause == "improper" or len(refusals) == len(solved) and not own:
                raise refusal
        answers = iter(solved)
        return {
            key: drawn.get(key) or plans[key].truth([next(answers) for _ in plans[key].questions]) for key in samples
        }

    def dependence(self, keys: Collection[Element], tested: Mapping[Element, Sample] | None = None) -> Dependence:
        """Return the statistics of dependence between some variables, with their true values."""
        if len(keys) < 2:
            return Dependence()
        if own := self._own_draws(keys, _most(tested or {})):
            return from_draws(own, None if self._is_costly(keys) else self._correlations, tested)
        features = []
        for key in keys:
            labels = labels_of(self._expression(key))
            features.append(Feature(element_name(key), label_text(labels[0]) if labels else None))
        truth = without_draws(features, self._correlations)
        truth.notes.append(
            f"Dependence is checked by {len(truth.pairs)} of the {math.comb(len(keys), 2)} correlations alone, "
            f"since the posterior gives no draws of its own: {self._own}."
        )
        return truth

    def _correlations(self, pairs: Sequence[tuple[Feature, Feature]]) -> list[float | None]:
        def number(feature: Feature) -> Expr:
            x = self._expression(feature.element)
            if feature.label is None:
                return x
            return Equal(x, next(one for one in labels_of(x) if label_text(one) == feature.label))

        plain = [pair for pair in pairs if not any(feature.limits for feature in pair)]
        questions = [
            Question(None, f"corr({a}, {b})", partial(ask, name="corr", args=[number(a), number(b)])) for a, b in plain
        ]
        answers = zip(plain, self.post.solve(questions), strict=True)
        found = {pair: as_float(answer.value) for pair, answer in answers if not answer.refusal}
        return [found.get(pair) for pair in pairs]


def _most(samples: Mapping[Element, Sample]) -> int:
    return max((len(sample.values) for sample in samples.values()), default=0)


def _sides(x: Expr, sample: Sample) -> Iterator[tuple[str, str, Rational]]:
    """Yield, for each quantile of the draws, the name of its comparison, the side that is counted, and the point."""
    for level, point in thresholds(sample.values, bool(x.is_integer)):
        order = "<=" if level <= 0.5 else ">"
        shown = plain(point) if abs(point) < 1e15 and point.q < 10**15 else repr(float(point))
        yield f"{level:.0%} quantile: P({sample.name} {order} {shown})", order, point


def _drawn_shares(x: Expr, sample: Sample, own: Array) -> list[Share]:
    events = ((name, beyond(order, float(at))) for name, order, at in _sides(x, sample))
    return [Share(name, holds, float(holds(own).sum() + 1) / (len(own) + 2), len(own)) for name, holds in events]


def _drawn(x: Expr, sample: Sample, own: Array) -> Truth | None:
    """Take every true value from the posterior's own draws, unless they are labels or may lack a moment."""
    if labels_of(x) or not np.ptp(own) or (peaked := kurtosis(own)) > HEAVY:
        return None
    shares, possible = _drawn_shares(x, sample, own), partial(_possible, x)
    return Truth(float(own.mean()), float(own.std()), peaked, shares, possible, bool(x.is_integer), len(own))


def _possible(x: Expr, values: Array) -> NDArray[np.bool_]:
    low, high = map(float, interval_bounds(x))
    slack = 10 * ROUNDING * np.abs(values)
    inside = (values + slack >= low) & (values - slack <= high)
    return inside & (values == np.round(values)) if x.is_integer else inside


class _Plan:
    """The questions to ask about one variable, and how to read their answers.

    With the posterior's `own` draws of it, those give the probabilities at the quantiles and a moderate kurtosis.
    """

    def __init__(self, post: Posterior, x: Expr, sample: Sample, own: Array | None = None) -> None:
        self.x, self.sample, self.own, self.questions = x, sample, own, list[Question]()
        self.sides: list[tuple[str, str, Rational]] = []
        reduced = post.inference.model.reduce(x)
        few = is_discrete(reduced) and combinations(reduced) <= TABLED and symbols(reduced) == unknowns(reduced)
        if isinstance(x, Event):
            self._ask("table", lambda inference: {FALSE: ask(inference, "P", [Not(x)]), TRUE: ask(inference, "P", [x])})
        elif few or labels_of(x):
            self._ask("table", lambda inference: ask(inference, "pmf", [x]))
        elif own is None:
            self._ask_quantiles()
        if not labels_of(x):
            self._ask_moments()

    def _ask(self, label: str, build: Callable[[Inference], Value]) -> None:
        self.questions.append(Question(label, f"the true values of {self.sample.name}", build))

    def _ask_quantiles(self) -> None:
        self.sides = list(_sides(self.x, self.sample))
        for name, order, point in self.sides:
            event = AtMost(self.x, point) if order == "<=" else Less(point, self.x)
            self._ask(name, partial(ask, name="P", args=[event]))

    def _ask_moments(self) -> None:
        """The mean is measured from a little below itself, so that neither a large offset nor a zero costs digits."""
        x, (low, middle, high) = self.x, np.quantile(self.sample.values, [0.01, 0.5, 0.99]).tolist()
        width = high - low or abs(middle) or 1.0
        self.centre = _short(float(np.clip(self.sample.values, low, high).mean()), width / 1000)
        self.origin = _short(middle - width, width / 10)
        self._ask("mean", lambda inference: ask(inference, "mean", [x]) - self.origin)
        self._ask("sd", lambda inference: ask(inference, "sd", [x]))
        if self.own is None or kurtosis(self.own) > HEAVY:
            self._ask("fourth", lambda inference: ask(inference, "mean", [(x - self.centre) ** 4]))

    def truth(self, answers: Sequence[Answer]) -> Truth:
        found = {answer.label: answer for answer in answers}
        truth = Truth(discrete=bool(self.x.is_integer))
        if "mean" in found:
            self._read_moments(found, truth)
        if "table" in found:
            table = {k if isinstance(k, str) else float(k): as_float(p) for k, p in found["table"].value.items()}
            add_table(self.sample, table, truth)
        else:
            truth.shares = [Share(name, beyond(o, float(at)), _number(found[name])) for name, o, at in self.sides]
            truth.shares += [] if self.own is None else _drawn_shares(self.x, self.sample, self.own)
            truth.possible = partial(_possible, self.x)
        return truth

    def _read_moments(self, found: Mapping[str | None, Answer], truth: Truth) -> None:
        mean, sd = _number(found["mean"]), _number(found["sd"])
        truth.mean, truth.sd = mean if isinstance(mean, str) else mean + float(self.origin), sd
        if self.own is not None and "fourth" not in found:
            truth.kurtosis = kurtosis(self.own)
            return
        fourth = _number(found["fourth"])
        if (refusal := found["fourth"].refusal) and refusal.cause == "moment":
            truth.kurtosis = NO_FOURTH
        elif isinstance(truth.mean, float) and isinstance(sd, float) and isinstance(fourth, float) and sd:
            # Minkowski's inequality carries the moment from the draws' centre to the true mean.
            truth.kurtosis = min((fourth**0.25 + abs(truth.mean - float(self.centre))) / sd, 1e70) ** 4


def as_float(value: SupportsFloat | None) -> float:
    if value is None:
        raise InputError("draws can be checked only against numbers; give each symbol one, as in symbol a: real = 2")
    return float(value)


def _number(answer: Answer) -> float | str:
    return answer.refusal.message if answer.refusal else as_float(answer.value)
