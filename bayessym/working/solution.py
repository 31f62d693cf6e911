"""The worked solution of a problem. Each question is checked as it is worked, and no unchecked line is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from sympy import Expr

from bayessym.algebra.rewrite import TooLarge, put
from bayessym.algebra.signs import assuming
from bayessym.algebra.symbols import Column, Letter, contains, symbols
from bayessym.errors import BayessymError, Refusal
from bayessym.exact.side_conditions import Declined
from bayessym.model.draws import Draws
from bayessym.model.joint import Data, Given
from bayessym.model.variables import Plate, Vector
from bayessym.numeric.evaluate import Pending
from bayessym.posterior.answers import Outcome, outcome
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Problem, Question
from bayessym.posterior.queries import Law
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Seen
from bayessym.working.bayes import law
from bayessym.working.check import Checker, FalseLine
from bayessym.working.evidence import evidence
from bayessym.working.laws import distribution
from bayessym.working.means import mean
from bayessym.working.questions import Answering
from bayessym.working.scene import events_of
from bayessym.working.sheet import Routes, Sheet
from bayessym.working.statements import statement_of
from bayessym.working.values import Valuer

ROUTES = Routes(mean, evidence, law, distribution)


@dataclass
class Worked:
    """A solution's tree, with what is needed to check it again."""

    tree: st.Solution
    valuer: Valuer
    sections: list[tuple[Sequence[Expr], Sequence[st.Step]]] = field(default_factory=list)  # each with its facts
    set_aside: list[Exception] = field(default_factory=list)  # why a route was not kept

    def check(self, seed: int = 0) -> int:
        return sum(Checker(self.valuer, facts, seed).steps(steps) for facts, steps in self.sections)


def joined(observations: Sequence[Data | Given]) -> tuple[Seen, ...]:
    """List the observations as a reader sees them: one sample for each variable, and one event at a time."""
    found: dict[object, list[Data] | Expr] = {}
    for one in observations:
        if isinstance(one, Given):
            found |= {event: event for event in events_of(one.event)}
            continue
        is_plain = isinstance(one.draws.values, Column) and one.draws == Draws(one.draws.values)
        found.setdefault(id(one.target if is_plain and not isinstance(one.target, Plate) else one), []).append(one)
    return tuple(item if isinstance(item, Expr) else _one_sample(item) for item in found.values())


def _one_sample(lines: Sequence[Data]) -> Data:
    if len(lines) == 1:
        return lines[0]
    target, lists = lines[0].target, [line.draws.values for line in lines]
    return Data(
        target, Draws(lists if isinstance(target, Vector) else Column.of([v for one in lists for v in one.stored]))
    )


def _with_letters(
    problem: Problem, inference: Inference, solved: Sequence[tuple[Question, Outcome]]
) -> tuple[Inference, list[Outcome]]:
    """Where symbols have numbers, the working keeps the letters, if every answer is then still a formula."""
    in_numbers = inference, [found for _, found in solved]
    if not any(isinstance(declaration.value, Letter) for declaration in problem.declarations):
        return in_numbers
    try:
        lettered = problem.inference(inference.numerics, letters=True)
        if contains(lettered.evidence.value, Pending):
            return in_numbers
        kept = [old if old.refusal else outcome(lettered, question.build) for question, old in solved]
    except BayessymError:
        return in_numbers
    for new, old in zip(kept, in_numbers[1], strict=True):
        is_open = any(contains(cell.expr, Pending) and symbols(cell.expr) for cell in new.cells)
        if is_open or bool(new.refusal) != bool(old.refusal) or type(new.result) is not type(old.result):
            return in_numbers
    return lettered, kept


def solve(
    problem: Problem, inference: Inference, solved: Sequence[tuple[Question, Outcome]], digits: int, worked: bool = True
) -> Worked:
    """Unless `worked`, the tree only states the questions."""
    inference, shown = _with_letters(problem, inference, solved) if worked else (inference, [one for _, one in solved])
    seen = joined(problem.observations)
    sheet = Sheet(Valuer(inference, seen), seen, digits, ROUTES)
    sheet.keeps_constants = any(work.name == "evidence" for found in shown for work in found.works)
    asked = [
        st.Asked(question.label, question.text, statement_of(sheet, own))
        for (question, _), own in zip(solved, shown, strict=True)
    ]
    result = Worked(st.Solution(seen, asked, sheet.steps if worked else None), sheet.valuer)
    for number, ((question, found), own) in enumerate(zip(solved, shown, strict=True) if worked else (), 1):
        sheet.start = begin = len(sheet.steps)
        facts = [*inference.facts, *own.conditions] if not found.refusal else []
        with assuming(facts, afresh=True):
            if found.refusal:
                sheet.add(st.Refused(found.refusal.cause, found.refusal.message))
            else:
                confirm = partial(_confirm, problem, question, found, Checker(sheet.valuer, facts))
                answering = Answering(sheet, own, found, digits)
                answering.is_alone = len(solved) == 1 and not question.label and not found.conditions
                _answer(answering, facts, result, confirm)
        if found.conditions:
            sheet.steps.append(st.Provided(tuple(found.conditions)))
        if len(solved) > 1 or sheet.start < len(sheet.steps):
            sheet.steps.insert(sheet.start, st.QuestionHeading(number, question.label))
        result.sections.append((facts, sheet.steps[begin:]))
    result.tree = st.Solution(seen, asked, sheet.steps if worked else None)
    return result


def _confirm(problem: Problem, question: Question, found: Outcome, checker: Checker) -> None:
    """Require that the question has the same answer when every integral is left to quadrature."""
    try:
        again = outcome(problem.inference(checker.numerics, rules=False), question.build)
    except Refusal as refusal:
        again = Outcome(refusal=refusal)
    if again.refusal or len(again.cells) != len(found.cells):
        raise FalseLine("the working does not lead to the answer, and quadrature does not confirm it")
    pairs = [(first.expr, second.expr) for first, second in zip(found.cells, again.cells, strict=True)]
    if isinstance(named := found.result, Law):
        pairs = [
            (named.density, put(again.result.density, dict(zip(again.result.variables, named.variables, strict=True))))
        ]
    checker.steps([st.Stated(Chain(first).eq(second)) for first, second in pairs])


def _answer(answering: Answering, facts: Sequence[Expr], result: Worked, confirm: Callable[[], None]) -> None:
    """Take the textbook route, or else write down the whole joint density, or else give the answer alone.

    A false line in the joint density casts doubt on the answer itself, which must then pass `confirm`.
    """
    sheet, begin = answering.sheet, len(answering.sheet.steps)

    def checked() -> bool | None:
        try:
            answering.work()
            Checker(sheet.valuer, facts).steps(sheet.steps[begin:])
        except (Declined, TooLarge, Refusal):
            raise
        except Exception as fault:  # a route that fails costs its working, and not the page
            if answering.is_bare:
                raise
            if sheet.is_direct and isinstance(fault, FalseLine):
                confirm()
            result.set_aside.append(fault)
            return None
        return True

    for sheet.is_direct, answering.is_bare in ((False, False), (True, False), (False, True)):
        sheet.attempts = 0
        if sheet.attempt(checked):
            break
    else:
        sheet.add(st.TooLong())
    sheet.is_direct = False
