"""Ask bayessym a case's questions, and give each outcome a verdict."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import mpmath
import numpy as np

import bayessym as bs

from .cases import Case, Repeat
from .questions import Expected, Oracle, Question
from .readings import conditions_hold, reading
from .samples import Unresolved

OTHER_ENGINE_DIGITS = 8
SHOWN_CHARACTERS = 200


class Verdict(Enum):
    """Where the values of a symbol get different verdicts, the earliest here stands."""

    CRASH = "crash"
    WRONG = "wrong"
    FALSE_CAUSE = "false cause"  # a refusal whose cause is an untrue statement about the model
    RIGHT = "right"
    REFUSED = "refused"  # as out of reach, by a proviso, or for a cause that may be true
    REJECTED = "rejected"  # as a fault in the input
    SLOW = "slow"
    UNJUDGED = "unjudged"


FAULTS = (Verdict.CRASH, Verdict.WRONG, Verdict.FALSE_CAUSE)


class TooSlow(BaseException):
    """Raised by a caller's limit on time. It is no Exception, so that nothing on its way catches it."""


Limit = Callable[[], contextlib.AbstractContextManager]
Outcome = bs.Answer | BaseException


@dataclass(frozen=True)
class Finding:
    kind: str
    question: str
    verdict: Verdict
    remark: str

    def __str__(self) -> str:
        return f"ask {self.question}  # {self.verdict.value}: {' '.join(self.remark.split())}"


@dataclass(frozen=True)
class Report:
    """Its text is a model file."""

    seed: int
    model: str
    findings: list[Finding]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict in FAULTS]

    def __str__(self) -> str:
        return "\n".join([f"# seed {self.seed}", self.model, *map(str, self.findings), ""])


def _attempt(work: Callable[[], Any], limit: Limit) -> Any:
    try:
        with limit():
            return work()
    except (Exception, TooSlow) as error:
        return error


def _shown(outcome: Outcome) -> str:
    if isinstance(outcome, bs.Refusal):
        return f"a refusal ({outcome.cause}): {outcome}"[:SHOWN_CHARACTERS]
    return (repr(outcome) if isinstance(outcome, BaseException) else str(outcome))[:SHOWN_CHARACTERS]


def _at_one_setting(outcome: bs.Answer | bs.Refusal, expected: Expected, oracle: Oracle) -> tuple[Verdict, str]:
    if isinstance(outcome, bs.Refusal):
        if outcome.cause == expected.true_cause:
            return Verdict.RIGHT, ""
        return (Verdict.REFUSED if outcome.cause in expected.possible_causes else Verdict.FALSE_CAUSE), ""
    if not conditions_hold(outcome, oracle.setting):
        return (Verdict.REFUSED if expected.accepts else Verdict.RIGHT), ", whose proviso fails here"
    if expected.accepts is None:
        return Verdict.WRONG, ""
    got = reading(outcome, oracle.setting)
    worked_out = f", which is {got} here" if oracle.setting and not callable(got) else ""
    return (Verdict.RIGHT if expected.accepts(got) else Verdict.WRONG), worked_out


def _without_oracles(outcome: Outcome) -> Verdict | None:
    if isinstance(outcome, bs.Answer):
        return None
    if isinstance(outcome, bs.Refusal):
        return Verdict.REFUSED if outcome.cause == "reach" else None
    if isinstance(outcome, bs.InputError):
        return Verdict.REJECTED
    return Verdict.SLOW if isinstance(outcome, TooSlow) else Verdict.CRASH


def verdict_on(outcome: Outcome, question: Question, oracles: list[Oracle], limit: Limit) -> tuple[Verdict, str]:
    if verdict := _without_oracles(outcome):
        return verdict, _shown(outcome)
    results = []
    for oracle in oracles:
        place = "".join(f"with {name} = {value}, " for name, value in oracle.setting.items())
        try:
            with np.errstate(all="ignore"):
                expected = question.expect(oracle)
                with limit():  # SymPy may take long to evaluate a formula
                    verdict, detail = _at_one_setting(outcome, expected, oracle)
            results.append((verdict, f"{place}expected {expected.shown}; got {_shown(outcome)}{detail}"))
        except (Unresolved, TooSlow) as reason:
            results.append((Verdict.UNJUDGED, f"{place}{reason}; got {_shown(outcome)}"))
    verdicts = {verdict for verdict, _ in results}
    if Verdict.FALSE_CAUSE in verdicts and verdicts & {Verdict.RIGHT, Verdict.REFUSED}:
        return Verdict.REFUSED, f"true for some values of the symbol only: {_shown(outcome)}"
    return min(results, key=lambda result: list(Verdict).index(result[0]))


def _asked_again(case: Case, texts: list[str], limit: Limit) -> list[Outcome]:
    options = {
        Repeat.MORE_DIGITS: {"digits": 2 * case.digits},
        Repeat.OTHER_ENGINE: {"digits": OTHER_ENGINE_DIGITS, "engine": "mpmath"},
    }.get(case.repeat, {"digits": case.digits})
    posterior = bs.loads(case.model.text, **options)
    if case.repeat is Repeat.TOGETHER:
        answers = _attempt(lambda: posterior.solve(texts), limit)
        if isinstance(answers, BaseException):
            return [answers] * len(texts)
        return [answer.refusal or answer for answer in answers]
    outcomes: list[Outcome] = []
    for text in texts:
        interrupted = outcomes and isinstance(outcomes[-1], TooSlow)  # which may leave the posterior half updated
        outcomes.append(outcomes[-1] if interrupted else _attempt(lambda text=text: posterior.ask(text), limit))
    return outcomes


def _same_digits(one: Any, other: Any, digits: int) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_same_digits(one.get(key, 0), other.get(key, 0), digits) for key in one | other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(_same_digits(*pair, digits) for pair in zip(one, other, strict=True))
    if one is None or other is None:  # a formula, which the oracle judges
        return True
    if isinstance(one, dict | list) or isinstance(other, dict | list):
        return False
    with mpmath.workdps(3 * digits):
        unit = mpmath.mpf(10) ** (1 - digits)
        return abs(one - other) <= unit * max(abs(one), abs(other), unit)


def agree(first: bs.Answer | bs.Refusal, second: bs.Answer | bs.Refusal) -> bool:
    if isinstance(first, bs.Refusal) or isinstance(second, bs.Refusal):
        return getattr(first, "cause", None) == getattr(second, "cause", None)
    same_conditions = set(map(str, first.conditions)) == set(map(str, second.conditions))
    return same_conditions and _same_digits(first.value, second.value, min(first.digits, second.digits))


def _repeat_verdict(
    first: Outcome, second: Outcome, question: Question, oracles: list[Oracle], limit: Limit
) -> tuple[Verdict, str]:
    if verdict := _without_oracles(second):
        return verdict, _shown(second)
    remark = f"alone it got {_shown(first)}; now {_shown(second)}"
    if not agree(first, second):
        return Verdict.WRONG, remark
    if isinstance(first, bs.Answer) and first.value is None and str(first) != str(second):
        return verdict_on(second, question, oracles, limit)
    return Verdict.RIGHT, "the same as alone"


def _repeat_findings(case: Case, alone: list[Outcome], oracles: list[Oracle], limit: Limit) -> Iterator[Finding]:
    """One finding for the whole repeat, or one for each of its faults."""
    order = [j for j in case.order if _without_oracles(alone[j]) is None]
    if not order:
        return
    questions = [case.questions[j][1] for j in order]
    again = _asked_again(case, [question.text for question in questions], limit)
    findings = []
    for j, question, second in zip(order, questions, again, strict=True):
        verdict, remark = _repeat_verdict(alone[j], second, question, oracles, limit)
        manner = f"{case.repeat.value}, in the order {[j + 1 for j in order]}"
        findings.append(Finding(case.repeat.value, question.text, verdict, f"{manner}: {remark}"))
    faults = [finding for finding in findings if finding.verdict in FAULTS]
    yield from faults or [max(findings, key=lambda finding: list(Verdict).index(finding.verdict))]


def oracles_of(case: Case) -> list[Oracle]:
    return [Oracle(case.model, setting, case.seed) for setting in case.model.settings]


def judge(case: Case, limit: Limit = contextlib.nullcontext) -> Report:
    """`limit` is entered around each question, and may stop it by raising `TooSlow`."""
    oracles, alone, findings = oracles_of(case), [], []
    for kind, question in case.questions:
        outcome = _attempt(lambda text=question.text: bs.loads(case.model.text, digits=case.digits).ask(text), limit)
        alone.append(outcome)
        findings.append(Finding(kind, question.text, *verdict_on(outcome, question, oracles, limit)))
    return Report(case.seed, case.model.text, [*findings, *_repeat_findings(case, alone, oracles, limit)])
