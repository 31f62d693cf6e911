"""Each way to observe a variable `y`, as `data` or `given` lines and as a likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from . import laws
from .laws import Law
from .terms import Event, Values

SAMPLE_SIZE, SAMPLE = "N", "sample"  # the names under which a setting holds symbolic draws
MEASURE_STEP = 1 / 8


@dataclass(frozen=True)
class Observation:
    lines: tuple[str, ...]
    likelihood: Callable[[Values], Any]
    densities: int = 0  # how many of its factors are densities
    leaves_free: bool = False  # whether `y` is a new draw in later questions
    has_evidence: bool = True  # whether it fixes the likelihood's constant
    adds_an_unknown: bool = False  # whether it declares a variable that is known only by a range


@dataclass(frozen=True)
class Source:
    """A law, three draws of it, and the way in which a value of it is written."""

    pick: Random
    law: Law
    draws: Sequence[float]
    write: Callable[[float], str] = "{:.10g}".format

    def some(self) -> Sequence[float]:
        return self.draws[: self.pick.randint(1, len(self.draws))]

    def listed(self, draws: Sequence[float]) -> str:
        return f"[{', '.join(map(self.write, draws))}]"


@dataclass(frozen=True)
class Entry:
    """What is known of one draw."""

    text: str
    likelihood: Callable[[Values], Any]
    densities: int = 0


def rounded(draw: float) -> float:
    """Keep an atom, and move any other draw to an odd multiple of 1/16, where no atom or edge lies."""
    return float(draw) if is_atom(draw) else (math.floor(draw / MEASURE_STEP) + 0.5) * MEASURE_STEP


def is_atom(draw: float) -> bool:
    """The atoms of every law here are whole numbers."""
    return draw % 1 == 0


def likelihood_of(law: Law, values: Values, draw: float) -> Any:
    return (law.mass if is_atom(draw) else law.density)(values, draw)


def _measured(source: Source, draw: float) -> Entry:
    return Entry(source.write(draw), lambda values: likelihood_of(source.law, values, draw), not is_atom(draw))


def one_sided(source: Source, sign: str, bound: float) -> Entry:
    law = source.law
    chance = {
        ">": lambda values: law.above(values, bound),
        ">=": lambda values: law.above(values, bound) + law.mass(values, bound),
        "<": lambda values: law.at_most(values, bound) - law.mass(values, bound),
        "<=": lambda values: law.at_most(values, bound),
    }[sign]
    return Entry(sign + source.write(bound), chance)


def _half_line(source: Source, draw: float) -> Entry:
    """A half-line that holds the draw. Its end is a whole number, so that an atom there tells > from >=."""
    low, high = math.floor(draw), math.ceil(draw)
    return one_sided(source, *source.pick.choice([(">=", low), (">", high - 1), ("<=", high), ("<", low + 1)]))


def _interval(source: Source, draw: float) -> Entry:
    low = math.floor(draw)
    below, up_to = one_sided(source, "<", low), one_sided(source, "<=", low + 1)
    text = f"{source.write(low)}..{source.write(low + 1)}"
    return Entry(text, lambda values: up_to.likelihood(values) - below.likelihood(values))


def _observation(lines: list[str], entries: Sequence[Entry], factor: int = 1, free: bool = True) -> Observation:
    def likelihood(values: Values) -> Any:
        return factor * math.prod(entry.likelihood(values) for entry in entries)

    return Observation(tuple(lines), likelihood, sum(entry.densities for entry in entries), leaves_free=free)


def _data(source: Source, text: str, entries: Sequence[Entry], factor: int = 1) -> Observation:
    return _observation([f"y ~ {source.law.text}", f"data y = {text}"], entries, factor)


def data_list(source: Source, entries: Sequence[Entry]) -> Observation:
    return _data(source, f"[{', '.join(entry.text for entry in entries)}]", entries)


def measured_list(source: Source, draws: Sequence[float] | None = None) -> Observation:
    return data_list(source, [_measured(source, draw) for draw in draws or source.some()])


def censored_entries(source: Source) -> Observation:
    *measured, last = source.some()
    ranged = source.pick.choice([_half_line, _half_line, _interval])(source, last)
    return data_list(source, [*(_measured(source, draw) for draw in measured), ranged])


def censored_by_count(source: Source) -> Observation:
    """Draws beyond a bound are only counted."""
    ordered = sorted(source.draws)
    if source.pick.random() < 0.7:
        word, sign, bound = "at_least", ">=", math.floor(ordered[-1])
        measured = [draw for draw in ordered if draw < bound]
    else:
        word, sign, bound = "at_most", "<=", math.ceil(ordered[0])
        measured = [draw for draw in ordered if draw > bound]
    units = len(ordered)
    entries = [_measured(source, draw) for draw in measured]
    entries += [one_sided(source, sign, bound)] * (units - len(measured))
    text = f"censored({source.listed(measured)}, n={units}, {word}={source.write(bound)})"
    return _data(source, text, entries, math.comb(units, len(measured)))


def censored_by_status(source: Source) -> Observation:
    status = source.pick.choice([[1, 0, 1], [0, 1, 1], [0, 0, 1]])
    times = [draw if seen else math.ceil(draw) - 1 for draw, seen in zip(source.draws, status, strict=True)]
    entries = [
        _measured(source, time) if seen else one_sided(source, ">", time)
        for time, seen in zip(times, status, strict=True)
    ]
    return _data(source, f"censored({source.listed(times)}, observed={status})", entries)


def repeated(source: Source) -> Observation:
    first, second = _measured(source, source.draws[0]), _half_line(source, source.draws[1])
    counts = [source.pick.randint(1, 3), source.pick.randint(0, 2)]
    text = f"repeat([{first.text}, {second.text}], {counts})"
    return _data(source, text, [first] * counts[0] + [second] * counts[1])


def summarised(source: Source) -> Observation:
    """A summary where it is sufficient, and else the draws themselves."""
    family, centre = source.law.family, source.draws[0]
    if family is laws.NORMAL:
        draws = [centre - 1, centre, centre + 1]
        sd = f"{source.write(1)} - {source.write(0)}"
        text = f"summary(n=3, mean={source.write(centre)}, sd={sd})"
    elif family in (laws.EXPONENTIAL, laws.EXPONENTIAL_BY_RATE, laws.POISSON, laws.BERNOULLI):
        draws = source.draws[:2]
        text = f"summary(n=2, mean={source.write(sum(draws) / 2)})"
    else:
        return measured_list(source)
    whole = _data(source, text, [_measured(source, draw) for draw in draws])
    return replace(whole, has_evidence=family is not laws.POISSON)


def given_value(source: Source) -> Observation:
    entry = _measured(source, source.draws[0])
    return _observation([f"y ~ {source.law.text}", f"given y = {entry.text}"], [entry], free=False)


def given_elements(source: Source) -> Observation:
    first, second = _measured(source, source.draws[0]), _half_line(source, source.draws[1])
    lines = [f"y[2] ~ {source.law.text}", f"given y[1] = {first.text}, y[2] {second.text}"]
    return replace(_observation(lines, [first, second], free=False), adds_an_unknown=True)


def symbolic_sample(law: Law, censored_at: int | None) -> Observation:
    """`sample(N)`, perhaps with one more unit beyond a bound. The draws come with the symbol's value."""

    def likelihood(values: Values) -> Any:
        draws = values[SAMPLE]
        measured = math.prod(likelihood_of(law, values, draw) for draw in draws)
        if censored_at is None:
            return measured
        return (len(draws) + 1) * measured * (law.above(values, censored_at) + law.mass(values, censored_at))

    text = f"sample({SAMPLE_SIZE})"
    if censored_at is not None:
        text = f"censored({text}, n={SAMPLE_SIZE} + 1, at_least={censored_at})"
    return Observation((f"y ~ {law.text}", f"data y = {text}"), likelihood)


def condition(event: Event) -> Observation:
    return Observation((f"given {event.text}",), lambda values: 1.0 * event.holds(values))


FORMS: tuple[Callable[[Source], Observation], ...] = (
    *(measured_list, measured_list, censored_entries, censored_by_count, censored_by_status),
    *(repeated, summarised, summarised, given_value, given_elements),
)
