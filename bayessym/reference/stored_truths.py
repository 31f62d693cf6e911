"""The true values that draws are compared with, looked up in a reference file."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple, SupportsFloat

from bayessym.errors import InputError
from bayessym.reference.dependence import Dependence, Feature, Pair
from bayessym.reference.files import Reference, Stored
from bayessym.reference.headers import Element, Kind, element_name, element_of
from bayessym.reference.marginal_tests import Sample, Share, Truth
from bayessym.reference.solved_truths import ORDERS, add_table, as_float, beyond, equal_to

NAME = r"(?P<name>[^\W\d]\w*(?:\[\d+\])*)"
NUMBER = r"-?[\d.]+(?:[eE][-+]?\d+)?(?:%|/\d+)?"
CALL = re.compile(rf"(?P<query>\w+)\({NAME}(?:,(?P<at>{NUMBER}|\[{NUMBER}(?:,{NUMBER})*\]))?\)")
EVENT = re.compile(rf'P\({NAME}(?P<order><=|>=|<|>|==?)(?P<at>{NUMBER}|"[^"]*")\)')
PAIRED = re.compile(rf"(?P<query>cov|corr)\({NAME},{NAME.replace('<name>', '<other>')}\)")
LEAST_DIGITS, AMPLE_DIGITS = 5, 10
MOST_ROUNDING = 2e-3  # of a mean or a quantile that has fewer than the ample digits, in sds
USABLE = ("mean", "E", "sd", "var", "median", "quantile", "interval", "cdf", "pmf")


def _literal(text: str) -> float:
    return float(Fraction(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)


def _key(text: str) -> str | float:
    return _literal(text) if re.fullmatch(NUMBER, text) else text


def _entries(value: object) -> Iterator[tuple[tuple[int, ...], float]]:
    """Yield each number of a nested list, with its indices from 1."""
    if isinstance(value, list):
        yield from (((i, *at), number) for i, item in enumerate(value, 1) for at, number in _entries(item))
    elif isinstance(value, SupportsFloat):
        yield (), float(value)


class Fact(NamedTuple):
    """One stored statistic of one element. `query` is its name, or the sign of a comparison with `at`."""

    query: str
    at: str | float | None = None  # a point, a label, or a quantile's level
    value: float | str = math.nan  # or why a moment has none
    table: Mapping[str | float, float] | None = None  # of a pmf


class Recalled:
    """True values from a reference file: those of its answers that are plain statistics of one name."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.paired: dict[tuple[Element, Element], tuple[str, float]] = {}
        self.found: dict[Element, list[Fact]] = defaultdict(list)
        paired = []
        for answer in reference:
            query = re.sub(r'("[^"]*")|\s+', lambda match: match[1] or "", answer.query)
            if match := EVENT.fullmatch(query):
                at = match["at"][1:-1] if match["at"].startswith('"') else _literal(match["at"])
                self._note(element_of(match["name"]), match["order"], at, answer)
            elif (match := CALL.fullmatch(query)) and match["query"] in USABLE:
                self._call(element_of(match["name"]), match["query"], match["at"], answer)
            elif (match := PAIRED.fullmatch(query)) and not answer.refusal:
                paired += [(match, at, value) for at, value in _entries(answer.value)]
        if not self.found:
            raise InputError(f"{reference.name} has no mean, sd, quantile or probability of a variable to compare with")
        if reference.digits < AMPLE_DIGITS and not all(map(self._is_fine_enough, self.found)):
            raise InputError(
                f"{reference.name} has {reference.digits} digits, and their rounding could pass for a sampler's fault; "
                f"write it again with --digits {AMPLE_DIGITS} or more"
            )
        self.kinds: dict[str, Kind] = {}
        for (name, indices), facts in self.found.items():
            words = [fact.at for fact in facts] + [key for fact in facts for key in fact.table or ()]
            before = self.kinds[name].shape if name in self.kinds else ()
            shape = tuple(map(max, zip_longest(before, indices, fillvalue=0)))
            self.kinds[name] = Kind(shape, any(isinstance(word, str) for word in words), complete=False)
        for match, indices, value in paired:
            self._pair(match["query"], element_of(match["name"]), element_of(match["other"]), indices, value)

    def _call(self, wanted: Element, query: str, at: str | None, answer: Stored) -> None:
        several = at is not None and at.startswith("[")
        value = None if answer.refusal else answer.value
        own = value[0] if isinstance(value, list) and (several or query == "interval") else value
        if isinstance(own, list):  # a vector
            for i in range(len(value or ())):
                self._call((wanted[0], (*wanted[1], i + 1)), query, at, answer[i])
        elif query == "interval" and value is not None:
            mass = _literal(at or "0.95")
            for j, level in enumerate(((1 - mass) / 2, (1 + mass) / 2)):
                self._note(wanted, "quantile", level, answer[j])
        elif at is not None and value is not None:
            for j, one in enumerate(at.strip("[]").split(",")):
                self._note(wanted, query.replace("cdf", "<="), _literal(one), answer[j] if several else answer)
        elif query == "median":
            self._note(wanted, "quantile", 0.5, answer)
        else:
            self._note(wanted, query, None, answer)

    def _note(self, wanted: Element, query: str, at: str | float | None, answer: Stored) -> None:
        if answer.refusal:
            if query in ("mean", "E", "sd", "var"):
                self.found[wanted].append(Fact(query, at, answer.refusal.message))
        elif isinstance(answer.value, dict):
            if query == "pmf":
                table = {_key(key): as_float(p) for key, p in answer.value.items()}
                self.found[wanted].append(Fact(query, at, table=table))
        elif answer.value is not None:
            self.found[wanted].append(Fact(query, at, float(answer.value)))

    def _pair(self, query: str, first: Element, second: Element, at: tuple[int, ...], value: float) -> None:
        """The indices of a list of results belong to whichever of the two is a vector."""
        rank = self.kinds[first[0]].rank - len(first[1]) if first[0] in self.kinds else 0
        pair = (first[0], first[1] + at[:rank]), (second[0], second[1] + at[rank:])
        if pair[0] != pair[1] and pair[::-1] not in self.paired:
            self.paired[pair] = query, value

    def dependence(self, keys: Collection[Element], tested: Mapping[Element, Sample] | None = None) -> Dependence:
        """Return what the file stores of dependence: its `joint` part, or else its correlations and covariances."""
        if "joint" in self.reference.content:
            try:
                return Dependence.from_json(self.reference.content["joint"])
            except (ValueError, TypeError, LookupError, AttributeError):
                raise InputError(f'the "joint" part of {self.reference.name} is damaged; write it again') from None
        order = {key: j for j, key in enumerate(keys)}
        truth = Dependence([Feature(element_name(key)) for key in order])
        for (first, second), (query, value) in self.paired.items():
            sds = [self._sd(key) if query == "cov" else 1.0 for key in (first, second)]
            if first in order and second in order and all(sds):
                truth.pairs.append(Pair(order[first], order[second], value / sds[0] / sds[1]))
        return truth

    def _is_fine_enough(self, key: Element) -> bool:
        digits = self.reference.digits
        places = (fact.value for fact in self.found[key] if fact.query in ("mean", "E", "quantile"))
        sizes = [abs(value) for value in places if isinstance(value, float) and value]
        rounding = 10.0 ** (math.floor(math.log10(max(sizes))) + 1 - digits) / 2 if sizes else 0.0
        return digits >= LEAST_DIGITS and rounding <= MOST_ROUNDING * self._sd(key)

    def _sd(self, key: Element) -> float:
        """Return 0 if none is stored."""
        stored = {query: value for query, _, value, _ in self.found.get(key, ()) if isinstance(value, float)}
        return stored.get("sd", math.sqrt(stored.get("var", 0.0)))

    def truths(self, samples: Mapping[Element, Sample]) -> dict[Element, Truth]:
        return {key: self._truth(sample, self.found[key]) for key, sample in samples.items() if key in self.found}

    def _truth(self, sample: Sample, facts: Sequence[Fact]) -> Truth:
        truth = Truth()
        for query, at, value, table in facts:
            if table is not None:
                add_table(sample, table, truth)
            elif query in ("mean", "E"):
                truth.mean = value
            elif query in ("sd", "var"):
                truth.sd = math.sqrt(value) if query == "var" and not isinstance(value, str) else value
            elif query == "quantile" and isinstance(at, float):
                truth.shares.append(_stored_quantile(sample, at, float(value)))
            elif at is not None:
                shown = f'"{at}"' if isinstance(at, str) else f"{at:.12g}"
                holds = beyond(query, float(at)) if query in ORDERS else equal_to(at)
                truth.shares.append(Share(f"P({sample.name} {query} {shown})", holds, value))
        return truth


def _stored_quantile(sample: Sample, level: float, point: float) -> Share:
    name = f"{100 * level:g}% quantile: P({sample.name} <= {point:.6g})"
    if equal_to(point)(sample.values).sum() > 1 + len(sample.values) / 1000 or (sample.values % 1 == 0).all():
        return Share(name, beyond("<=", point), "the cdf jumps at this quantile; store a cdf or a pmf in its place")
    return Share(name, beyond("<=", point), level)
