"""`check`: are a sampler's draws from the true posterior?"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from bayessym.errors import InputError, Refusal
from bayessym.posterior.problem import deep
from bayessym.reference.dependence import Dependence, compare_jointly
from bayessym.reference.files import Reference
from bayessym.reference.headers import Element, element_name
from bayessym.reference.marginal_tests import ENOUGH, Comparison, Sample, compare, disagreement
from bayessym.reference.sampler_output import read_draws
from bayessym.reference.solved_truths import Solved
from bayessym.reference.stored_truths import Recalled

if TYPE_CHECKING:
    from bayessym.api import Posterior

FALSE_ALARMS = 0.003  # well under the promised 1%, since the p-values are approximate
OK, MISMATCH, FEW, PASSED_OVER = "ok", "MISMATCH", "too few draws", "passed over"
DEPENDENCE = "the dependence between variables"
HEADER = ("variable", "statistic", "true", "estimate", "MC error", "ESS", "verdict")


class Report:
    """The outcome of a check. Its `str()` is the table.

    `passed` says that no mismatch was found, and `conclusive` that there were enough effective draws to find one.
    """

    def __init__(self, comparisons: Sequence[Comparison], notes: Iterable[str] = ()) -> None:
        self.comparisons, self.notes = list(comparisons), list(notes)
        self._count = sum(one.chance is not None for one in comparisons)

    def verdict(self, one: Comparison) -> str:
        if one.chance is None:
            return PASSED_OVER
        if one.chance < FALSE_ALARMS / self._count:
            return MISMATCH
        return FEW if one.effective is not None and one.effective < ENOUGH else OK

    def _with(self, verdict: str) -> list[Comparison]:
        return [one for one in self.comparisons if self.verdict(one) == verdict]

    @property
    def mismatches(self) -> list[Comparison]:
        return self._with(MISMATCH)

    @property
    def passed(self) -> bool:
        return not self.mismatches

    @property
    def conclusive(self) -> bool:
        return not self.passed or (self._count > 0 and not self._with(FEW))

    def __bool__(self) -> bool:
        return self.passed

    @property
    def summary(self) -> str:
        if wrong := self.mismatches:
            return f"Mismatch in {_names(wrong)}: {len(wrong)} of {self._count} comparisons fail."
        if few := self._with(FEW):
            return (
                f"Too few effective draws to tell for {_names(few)}: {min(one.effective or 0 for one in few):.0f}, "
                f"where {ENOUGH} are needed. Run the sampler for longer."
            )
        if not self._count:
            return "Nothing could be compared."
        return f"The draws agree with the posterior in all {self._count} comparisons."

    def __str__(self) -> str:
        rows = [HEADER, *((*_cells(one), self.verdict(one)) for one in self.comparisons)]
        widths = [max(_width(row[j]) for row in rows) for j in range(len(HEADER))]
        lines = []
        for row in rows:
            gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [gaps[j] + cell if 2 <= j <= 5 else cell + gaps[j] for j, cell in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        reasons = [f"{one.variable}, {one.statistic}: {one.reason}." for one in self.comparisons if one.reason]
        text = "\n".join([*lines, "", *reasons, *self.notes, self.summary])
        return "".join(c for c in text if c == "\n" or c.isprintable())

    __repr__ = __str__


def _names(comparisons: Sequence[Comparison]) -> str:
    return _listed(list(dict.fromkeys(one.variable if one.is_marginal else DEPENDENCE for one in comparisons)))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _cells(one: Comparison) -> list[str]:
    numbers = [_shown(value, one.error) for value in (one.true, one.estimate, one.error)]
    numbers[0] = "~" * one.drawn + numbers[0]
    return [one.variable, one.statistic, *numbers, "" if one.effective is None else f"{one.effective:.0f}"]


def _shown(value: float | None, error: float | None) -> str:
    """Write a number as far as the second digit of its Monte Carlo error."""
    if value is None:
        return ""
    if not error or not math.isfinite(error + value):
        return f"{value:.4g}"
    places = 1 - math.floor(math.log10(error))
    if 0 <= places <= 7:
        return f"{value:z.{places}f}"
    digits = math.floor(math.log10(abs(value))) + places + 1 if value else 1
    return f"{value:.{min(max(digits, 2), 5 if places > 7 and abs(value) <= 1 else 15)}g}"


def check(post: Posterior | Reference, draws: object, reread: Callable[[Reference], Posterior] | None = None) -> Report:
    """Compare draws with a posterior, or with the values stored in a reference file.

    `reread` gives the model of a reference file, which is needed only if the file stores too little of the dependence.
    """
    with deep():
        source = Recalled(post) if isinstance(post, Reference) else Solved(post)
        read = read_draws(draws, source.kinds)
        samples = {key: Sample(element_name(key), chains) for key, chains in read.chains.items()}
        truths = source.truths(samples)
        compared = {key: samples[key] for key in truths}
        joint = source.dependence(compared, compared)
        if reread and isinstance(post, Reference) and _is_lacking(post, joint, compared):
            joint = _from_model_text(post, joint, compared, reread)
    comparisons = []
    for key, truth in truths.items():
        found = compare(samples[key], truth)
        comparisons += found + disagreement(samples[key], found)
    comparisons += compare_jointly(joint, compared)
    if any(one.drawn for one in comparisons):
        joint.notes.append("A true value with ~ is from the posterior's own draws. The MC error includes theirs.")
    unused = read.passed_over + [sample.name for key, sample in samples.items() if key not in truths]
    notes = [f"Columns passed over: {_listed(unused)}."] if unused else []
    return Report(comparisons, [*read.notes, *joint.notes, *notes])


def _is_lacking(reference: Reference, joint: Dependence, samples: Mapping[Element, Sample]) -> bool:
    """Whether a file stores too few pairs of these variables. Without its `joint` part, they must link them all."""
    ends = ({joint.features[j].element for j in (pair.first, pair.second)} for pair in joint.pairs)
    usable = sum(both <= samples.keys() for both in ends)
    return len(samples) > 1 and usable < (1 if "joint" in reference.content else len(samples) - 1)


def _from_model_text(
    reference: Reference,
    stored: Dependence,
    samples: Mapping[Element, Sample],
    reread: Callable[[Reference], Posterior],
) -> Dependence:
    lack = f"{reference.name} stores too little of the dependence between these variables"
    try:
        truth = Solved(reread(reference)).dependence(samples, samples)
    except (InputError, Refusal, KeyError) as error:
        stored.notes.append(
            f"DEPENDENCE IS NOT FULLY CHECKED: {lack}, and its model could not be solved again: "
            f"{getattr(error, 'message', error)}. Write the file again with --joint."
        )
        return stored
    truth.notes.append(f"{lack}, so its model was solved for that. Write it with --joint to spare this.")
    return truth
