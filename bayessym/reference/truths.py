"""The true values that draws are compared with, solved from a posterior."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Expr, Rational

from bayessym.algebra.events import FALSE, TRUE, AtMost, Event, If, Less, Not, Pick
from bayessym.algebra.numbers import plain
from bayessym.algebra.spans import span
from bayessym.algebra.symbols import Label, Unknown, columns, symbols, unknowns
from bayessym.algebra.vectors import element, length
from bayessym.errors import InputError
from bayessym.files import folded
from bayessym.model.variables import Plate, Vector, combinations, is_discrete, variables_in
from bayessym.posterior.problem import Question
from bayessym.posterior.queries import ask
from bayessym.reference.comparisons import ROUNDING, Sample, Share, Truth
from bayessym.reference.headers import Element, Kind, element_name

if TYPE_CHECKING:
    from bayessym.answer import Answer
    from bayessym.api import Posterior

DIGITS = 6
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
TABLED = 30  # a variable with at most this many values is compared value by value
NO_FOURTH = "its estimate has no Monte Carlo error, since the fourth moment is infinite"
ORDERS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


def _short(value: float, within: float) -> Rational:
    """Return a short decimal near a value."""
    places = -math.floor(math.log10(max(within, abs(value) * 1e-16, 1e-300)))
    return Rational(round(Fraction(value), places))


def thresholds(values: Any, whole: bool = False) -> Iterator[tuple[float, Rational]]:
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


def beyond(order: str, point: float) -> Callable[[Any], Any]:
    return lambda values: ORDERS[order](values, point)


def equal_to(key: str | float) -> Callable[[Any], Any]:
    def holds(values: Any) -> Any:
        if values.dtype.kind != "U":
            return np.abs(values - key) <= min(10 * ROUNDING * abs(float(key)), 0.25)
        return values == (key if isinstance(key, str) else f"{key:g}")

    return holds


def add_table(sample: Sample, table: Mapping[str | float, float], truth: Truth) -> None:
    """Add a share for each value of a table."""
    if sample.values.dtype.kind == "U":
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


def _kind(value: Any) -> Kind | None:
    """Say what a model's name stands for, if that is random."""
    if isinstance(value, list):
        inner = next(filter(None, map(_kind, value)), None)
        return inner and Kind((len(value), *inner.shape), inner.labelled)
    if not isinstance(value, Expr):
        return None
    held = columns(value)
    if not (unknowns(value) or any(isinstance(column, Vector) or variables_in([column]) for column in held)):
        return None
    shape = (length(value) or 0,)
    if isinstance(value, Plate):  # its elements are made only when they are needed
        return Kind(shape, not value.is_real)
    return Kind(shape, _takes_labels(element(value, 0))) if held else Kind((), _takes_labels(value))


def _takes_labels(x: Expr) -> bool:
    if isinstance(x, Unknown | Label):
        return not x.is_real
    return isinstance(x, If | Pick) and any(map(_takes_labels, x.args[1:] if isinstance(x, If) else x.args[2::2]))


class Solved:
    """True values from a posterior. All are asked together, so that they share their integrals."""

    def __init__(self, post: Posterior) -> None:
        self.post = post
        self.values = {d.name: post[d.name] for d in post.problem.declarations if d.kind != "symbol"}
        self.kinds = {name: kind for name, value in self.values.items() if (kind := _kind(value))}

    def _expression(self, wanted: Element) -> Expr:
        value = self.values[wanted[0]]
        for i in wanted[1]:
            count = len(value) if isinstance(value, list) else length(value) or 0
            if i > count:
                raise InputError(f"there are draws of {element_name(wanted)}, but that index runs from 1 to {count}")
            value = value[i - 1] if isinstance(value, list) else element(value, i - 1)
        return value

    def truths(self, samples: Mapping[Element, Sample]) -> dict[Element, Truth]:
        plans = {key: _Plan(self.post, self._expression(key), sample) for key, sample in samples.items()}
        self.post.inference.check()
        questions = [question for plan in plans.values() for question in plan.questions]
        solved = self.post.with_digits(DIGITS).solve(questions)
        refusals = [answer.refusal for answer in solved if answer.refusal]
        for refusal in refusals:
            if refusal.cause == "improper" or len(refusals) == len(solved):
                raise refusal
        answers = iter(solved)
        return {key: plan.truth([next(answers) for _ in plan.questions]) for key, plan in plans.items()}


class _Plan:
    """The questions to ask about one variable, and how to read their answers."""

    def __init__(self, post: Posterior, x: Expr, sample: Sample) -> None:
        self.x, self.sample, self.questions = x, sample, list[Question]()
        self.sides: list[tuple[str, str, Rational]] = []
        reduced = post.inference.model.reduce(x)
        few = is_discrete(reduced) and combinations(reduced) <= TABLED and symbols(reduced) == unknowns(reduced)
        if isinstance(x, Event):
            self._ask("table", lambda inference: {FALSE: ask(inference, "P", [Not(x)]), TRUE: ask(inference, "P", [x])})
        elif few or _takes_labels(x):
            self._ask("table", lambda inference: ask(inference, "pmf", [x]))
        else:
            self._ask_quantiles()
        if not _takes_labels(x):
            self._ask_moments()

    def _ask(self, label: str, build: Callable[[Any], Any]) -> None:
        self.questions.append(Question(label, f"the true values of {self.sample.name}", build))

    def _ask_quantiles(self) -> None:
        for level, point in thresholds(self.sample.values, bool(self.x.is_integer)):
            order, event = ("<=", AtMost(self.x, point)) if level <= 0.5 else (">", Less(point, self.x))
            shown = plain(point) if abs(point) < 1e15 and point.q < 10**15 else repr(float(point))
            name = f"{level:.0%} quantile: P({self.sample.name} {order} {shown})"
            self.sides.append((name, order, point))
            self._ask(name, partial(ask, name="P", args=[event]))

    def _ask_moments(self) -> None:
        """The mean is measured from a little below itself, so that neither a large offset nor a zero costs digits."""
        x, (low, middle, high) = self.x, np.quantile(self.sample.values, [0.01, 0.5, 0.99]).tolist()
        width = high - low or abs(middle) or 1.0
        self.centre = _short(float(np.clip(self.sample.values, low, high).mean()), width / 1000)
        self.origin = _short(middle - width, width / 10)
        self._ask("mean", lambda inference: ask(inference, "mean", [x]) - self.origin)
        self._ask("sd", lambda inference: ask(inference, "sd", [x]))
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
            truth.possible = self._possible
        return truth

    def _read_moments(self, found: Mapping[Any, Answer], truth: Truth) -> None:
        mean, sd, fourth = (_number(found[name]) for name in ("mean", "sd", "fourth"))
        truth.mean, truth.sd = mean if isinstance(mean, str) else mean + float(self.origin), sd
        if (refusal := found["fourth"].refusal) and refusal.cause == "moment":
            truth.kurtosis = NO_FOURTH
        elif isinstance(truth.mean, float) and isinstance(sd, float) and isinstance(fourth, float) and sd:
            # Minkowski's inequality carries the moment from the draws' centre to the true mean.
            truth.kurtosis = min((fourth**0.25 + abs(truth.mean - float(self.centre))) / sd, 1e70) ** 4

    def _possible(self, values: Any) -> Any:
        low, high = map(float, span(self.x))
        slack = 10 * ROUNDING * np.abs(values)
        inside = (values + slack >= low) & (values - slack <= high)
        return inside & (values == np.round(values)) if self.x.is_integer else inside


def as_float(value: Any) -> float:
    if value is None:
        raise InputError("draws can be checked only against numbers; give each symbol one, as in symbol a: real = 2")
    return float(value)


def _number(answer: Answer) -> float | str:
    return answer.refusal.message if answer.refusal else as_float(answer.value)
