"""The true values that draws are compared with, looked up in a reference file."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import Any

from bayessym.errors import InputError
from bayessym.reference.comparisons import Sample, Share, Truth
from bayessym.reference.files import Reference, Stored
from bayessym.reference.headers import Element, Kind
from bayessym.reference.truths import ORDERS, add_table, as_float, beyond, equal_to

NAME = r"(?P<name>[^\W\d]\w*(?:\[\d+\])*)"
NUMBER = r"-?[\d.]+(?:[eE][-+]?\d+)?(?:%|/\d+)?"
CALL = re.compile(rf"(?P<query>\w+)\({NAME}(?:,(?P<at>{NUMBER}|\[{NUMBER}(?:,{NUMBER})*\]))?\)")
EVENT = re.compile(rf'P\({NAME}(?P<order><=|>=|<|>|==?)(?P<at>{NUMBER}|"[^"]*")\)')
LEAST_DIGITS = 10
USABLE = ("mean", "E", "sd", "var", "median", "quantile", "interval", "cdf", "pmf")


def _literal(text: str) -> float:
    return float(Fraction(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)


def _key(text: str) -> str | float:
    return _literal(text) if re.fullmatch(NUMBER, text) else text


def _element(text: str) -> Element:
    name, *indices = text.replace("]", "").split("[")
    return name, tuple(map(int, indices))


class Recalled:
    """True values from a reference file: those of its answers that are plain statistics of one name."""

    def __init__(self, reference: Reference) -> None:
        if reference.digits < LEAST_DIGITS:
            raise InputError(
                f"{reference.name} has {reference.digits} digits, and their rounding could pass for a sampler's fault; "
                f"write it again with --digits {LEAST_DIGITS} or more"
            )
        self.found: dict[Element, list[tuple[str, Any, Any]]] = defaultdict(list)
        for answer in reference:
            query = re.sub(r'("[^"]*")|\s+', lambda match: match[1] or "", answer.query)
            if match := EVENT.fullmatch(query):
                at = match["at"][1:-1] if match["at"].startswith('"') else _literal(match["at"])
                self._note(_element(match["name"]), match["order"], at, answer)
            elif (match := CALL.fullmatch(query)) and match["query"] in USABLE:
                self._call(_element(match["name"]), match["query"], match["at"], answer)
        if not self.found:
            raise InputError(f"{reference.name} has no mean, sd, quantile or probability of a variable to compare with")
        self.kinds: dict[str, Kind] = {}
        for (name, indices), facts in self.found.items():
            words = [at for _, at, _ in facts] + [key for query, _, table in facts if query == "pmf" for key in table]
            before = self.kinds[name].shape if name in self.kinds else ()
            shape = tuple(map(max, zip_longest(before, indices, fillvalue=0)))
            self.kinds[name] = Kind(shape, any(isinstance(word, str) for word in words), complete=False)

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

    def _note(self, wanted: Element, query: str, at: Any, answer: Stored) -> None:
        if answer.refusal:
            if query in ("mean", "E", "sd", "var"):
                self.found[wanted].append((query, at, answer.refusal.message))
        elif isinstance(answer.value, dict):
            self.found[wanted].append((query, at, {_key(key): as_float(p) for key, p in answer.value.items()}))
        elif answer.value is not None:
            self.found[wanted].append((query, at, float(answer.value)))

    def truths(self, samples: Mapping[Element, Sample]) -> dict[Element, Truth]:
        return {key: self._truth(sample, self.found[key]) for key, sample in samples.items() if key in self.found}

    def _truth(self, sample: Sample, facts: Sequence[tuple[str, Any, Any]]) -> Truth:
        truth = Truth()
        for query, at, value in facts:
            if query in ("mean", "E"):
                truth.mean = value
            elif query in ("sd", "var"):
                truth.sd = math.sqrt(value) if query == "var" and not isinstance(value, str) else value
            elif query == "pmf":
                add_table(sample, value, truth)
            elif query == "quantile":
                truth.shares.append(_stored_quantile(sample, at, value))
            else:
                shown = f'"{at}"' if isinstance(at, str) else f"{at:.12g}"
                holds = beyond(query, at) if query in ORDERS else equal_to(at)
                truth.shares.append(Share(f"P({sample.name} {query} {shown})", holds, value))
        return truth


def _stored_quantile(sample: Sample, level: float, point: float) -> Share:
    name = f"{100 * level:g}% quantile: P({sample.name} <= {point:.6g})"
    if equal_to(point)(sample.values).sum() > 1 + len(sample.values) / 1000 or (sample.values % 1 == 0).all():
        return Share(name, beyond("<=", point), "the cdf jumps at this quantile; store a cdf or a pmf in its place")
    return Share(name, beyond("<=", point), level)
