"""The worked solution of a problem. Each question is checked as it is worked, and no unchecked line is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from sympy import Expr, Symbol

from bayessym.algebra.rewrite import TooLarge, substitute
from bayessym.algebra.signs import assuming
from bayessym.algebra.symbols import Chosen, Letter, contains, symbols
from bayessym.errors import BayessymError, Refusal
from bayessym.exact.side_conditions import Declined
from bayessym.numeric.pending import Pending
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Cell, Outcome, outcome, shaped
from bayessym.posterior.problem import Decided, FoundPrior, Problem, Question
from bayessym.posterior.query_records import Law
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Form
from bayessym.working import choices, variations
from bayessym.working.bayes import law
from bayessym.working.check import Checker, FalseLine
from bayessym.working.evidence import evidence
from bayessym.working.form_values import Valuer
from bayessym.working.guard_digits import add_guard_digits
from bayessym.working.jeffreys_route import jeffreys
from bayessym.working.laws import distribution
from bayessym.working.legibility import Style
from bayessym.working.means import mean
from bayessym.working.query_notation import statement_of
from bayessym.working.questions import Answering
from bayessym.working.scene import joined
from bayessym.working.sheet import Routes, Sheet
from bayessym.working.texts import text_of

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


def _with_letters(
    problem: Problem, inference: Inference, solved: Sequence[tuple[Question, Outcome]]
) -> tuple[Inference, list[Outcome]]:
    """Where symbols have numbers, the working keeps the letters, if every answer is then still a formula."""
    in_numbers = inference, [found for _, found in solved]
    letters = [d.value for d in problem.declarations if isinstance(d.value, Letter)]
    if all(isinstance(x, Chosen) and (x.value.is_Rational or not x.value.is_real or symbols(x.value)) for x in letters):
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
    problem: Problem,
    inference: Inference,
    solved: Sequence[tuple[Question, Outcome]],
    style: Style,
    worked: bool = True,
) -> Worked:
    """Unless `worked`, the tree only states the questions."""
    inference, shown = _with_letters(problem, inference, solved) if worked else (inference, [one for _, one in solved])
    seen = joined(problem.observations)
    sheet = Sheet(Valuer(inference, seen), seen, style, ROUTES)
    sheet.keeps_constants = any(work.name == "evidence" for found in shown for work in found.works)
    asked = [_asked(sheet, question, own) for (question, _), own in zip(solved, shown, strict=True)]
    is_own = [question for question, _ in solved] == problem.questions  # the texts stand among the file's questions
    wordings = [one for one in problem.wordings if is_own or one.kind == "problem"]
    texts = [(one.position, text_of(sheet, inference, one)) for one in wordings if worked or one.kind != "solution"]
    aims: dict[Decided | FoundPrior, st.Aim]
    aims = {one: choices.aim_of(sheet, one) for one in problem.settled if isinstance(one, Decided)}
    result = Worked(st.Solution(seen, asked, None), sheet.valuer)
    if worked:
        waiting = [(settled, aims.get(settled)) for settled in problem.settled]
        headings = _headings([question for question, _ in solved], texts)
        for (question, found), own, heading in zip(solved, shown, headings, strict=False):
            answering = Answering(sheet, own, found, style.digits, question)
            answering.is_alone = len(solved) == 1 and not (question.label or found.conditions or texts or aims)
            needed = max((j + 1 for j, (one, _) in enumerate(waiting) if choices.is_needed(one, found)), default=0)
            _question(problem, answering, heading, result, waiting[:needed])
            del waiting[:needed]
        sheet.steps += headings[-1]
        for settled, aim in waiting:
            _settle(sheet, settled, aim, result)
    steps = sheet.steps if worked else None
    result.tree = st.Solution(
        seen, asked, steps, list(aims.values()), texts, sheet.looks_at, sheet.same_as, sheet.approximated
    )
    return result


def _asked(sheet: Sheet, question: Question, found: Outcome) -> st.Asked:
    if found.refusal:
        return st.Asked(question.label, question.text, [] if question.varied else _as_stated(sheet, question))
    if not question.varied:
        is_number = all(cell.formula.is_number for cell in found.cells) and bool(found.cells)
        return st.Asked(question.label, question.text, [] if is_number else statement_of(sheet, found))
    keys, results = zip(*variations.entries(found.result, len(question.varied)), strict=True)
    varied = [(Symbol(name), tuple(dict.fromkeys(key[j] for key in keys))) for j, name in enumerate(question.varied)]
    return st.Asked(question.label, question.text, statement_of(sheet, Outcome(results[0])), varied)


def _as_stated(sheet: Sheet, question: Question) -> list[Form]:
    """The notation of a question that has no answer, if it can be read without working anything out."""
    root = sheet.valuer.root
    try:
        result = question.build(root.under(replace(root.setting, only_states=True)))
        return statement_of(
            sheet, Outcome.of(shaped(result, lambda value: value if isinstance(value, Law) else Cell(value, value)))
        )
    except (BayessymError, TooLarge):
        return []


def _headings(questions: Sequence[Question], texts: Sequence[tuple[int, st.Text]]) -> list[list[st.Step]]:
    """Return what opens each question, and last what follows them all. A part heads all the questions below it."""
    found: list[list[st.Step]] = []
    parts = 0
    for position in range(len(questions) + 1):
        found.append([])
        for text in (text for at, text in texts if at == position and text.kind != "problem"):
            found[-1] += [*[st.PartHeading(parts)] * (text.kind == "part"), st.Worded(text)]
            parts += text.kind == "part"
        if position < len(questions) and not parts:
            found[-1].append(st.QuestionHeading(position + 1, questions[position].label))
    return found


def _question(
    problem: Problem,
    answering: Answering,
    heading: list[st.Step],
    result: Worked,
    first: Sequence[tuple[Decided | FoundPrior, st.Aim | None]],
) -> None:
    """`first` are the choices and priors that the question needs, and that have not yet been shown."""
    sheet, found = answering.sheet, answering.outcome
    facts = [] if found.refusal else [*sheet.valuer.root.facts, *answering.shown.conditions]
    if is_worded := not any(isinstance(step, st.QuestionHeading) for step in heading):
        sheet.steps, heading = sheet.steps + heading, []  # a part comes before any working, and holds all that it needs
    else:
        sheet.steps, heading = sheet.steps + heading[:-1], heading[-1:]
    opening, sheet.looks = len(sheet.steps), {x: look for x, look in sheet.looks.items() if x.is_Symbol}
    for settled, aim in first:
        _settle(sheet, settled, aim, result)
    sheet.start = begin = len(sheet.steps)
    if not is_worded and _heads_the_choice(sheet.steps, found, heading[0]):
        return _provide(sheet.steps, found)
    with assuming(facts, afresh=True):
        if found.refusal:
            sheet.add(st.Refused(found.refusal.cause, found.refusal.message))
        elif not (is_worded and choices.is_boxed_in_this_part(sheet, found)):
            confirm = partial(_confirm, problem, answering.question, found, Checker(sheet.valuer, facts))
            _answer(answering, facts, result, confirm)
    posterior = [j for j, step in enumerate(sheet.steps) if j >= begin and isinstance(step, st.PosteriorHeading)]
    if sheet.start < len(sheet.steps):
        is_led = isinstance(sheet.steps[sheet.start], st.NextUnknown)  # the heading says as much
        sheet.steps[sheet.start : sheet.start + is_led] = heading
    elif heading and not answering.is_alone:  # the posterior has taken the box
        if posterior:
            sheet.steps[posterior[0]] = st.PosteriorAsAnswer(**vars(heading[0]))
        else:
            sheet.steps[begin:begin] = heading
    _provide(sheet.steps, found)
    result.sections.append((facts, sheet.steps[begin:]))
    if is_worded:
        sheet.steps[opening:] = [step for step in sheet.steps[opening:] if not isinstance(step, st.Heading | st.Aimed)]


def _provide(steps: list[st.Step], found: Outcome) -> None:
    """State an answer's provisos. Those that an earlier answer has too are stated there, for both."""
    conditions = tuple(found.conditions)
    for j, step in enumerate(steps):
        if isinstance(step, st.Provided | st.ProvidedThroughout) and set(step.conditions) <= set(conditions):
            steps[j] = st.ProvidedThroughout(step.conditions)
            conditions = tuple(one for one in conditions if one not in step.conditions)
    steps += [st.Provided(conditions)] if conditions else []


def _heads_the_choice(steps: list[st.Step], found: Outcome, heading: st.Step) -> bool:
    """A question that only asks for what has just been chosen lends that working its heading, and needs none itself."""
    at = max((j for j, step in enumerate(steps) if isinstance(step, st.Heading)), default=None)
    if at is None or not isinstance(heading, st.QuestionHeading):
        return False
    before, last = steps[at], steps[-1]
    is_refused = found.refusal and isinstance(last, st.Refused) and last.message == found.refusal.message
    if not (is_refused or choices.boxes_all([last], found)):
        return False
    if isinstance(before, st.ChoiceHeading):
        steps[at] = heading
    elif isinstance(before, st.QuestionHeading) and not (before.label or heading.label):
        steps[at] = st.QuestionsHeading(before.number, heading.number)
    elif isinstance(before, st.QuestionsHeading) and not heading.label:
        steps[at] = st.QuestionsHeading(before.first, heading.number)
    return steps[at] is not before


def _settle(sheet: Sheet, settled: Decided | FoundPrior, aim: st.Aim | None, result: Worked) -> None:
    """Show a choice, or a prior, by the first route whose lines are all true."""
    sheet.start = begin = len(sheet.steps)
    facts: list[Expr] = []
    if isinstance(settled, FoundPrior):
        opening: list[st.Step] = [st.PriorHeading()]
        facts = [event for _, asked in settled.terms for event in asked.work.conditions]
        routes: list[Callable[[], object]] = [partial(jeffreys, sheet, settled)]
    else:
        assert aim is not None
        opening = [st.ChoiceHeading(aim.symbols), st.Aimed(aim)]
        routes = [] if settled.refusal else list(choices.routes(sheet, settled, aim))
        sheet.steps += [st.Refused(settled.refusal.cause, settled.refusal.message)] if settled.refusal else []
        facts = [*settled.posed.facts, *settled.posed.provisos] if "general" in vars(settled.posed) else []

    def checked(route: Callable[[], object]) -> bool | None:
        try:
            route()
            add_guard_digits(sheet, sheet.steps[begin:])
            Checker(sheet.valuer, facts).steps(sheet.steps[begin:])
        except (Declined, TooLarge, Refusal):
            raise
        except Exception as fault:  # the slope need not vanish at a kink or an end, so that is no fault of a route
            result.set_aside += [] if "does not solve" in str(fault) else [fault]
            return None
        return True

    with assuming(facts, afresh=True):
        for route in routes:
            sheet.attempts = 0
            if sheet.attempt(partial(checked, route)):
                break
    if sheet.start < len(sheet.steps):
        is_aimed = any(isinstance(step, st.Objective) for step in sheet.steps[begin:])
        sheet.steps[sheet.start : sheet.start] = opening[:1] if is_aimed else opening
    result.sections.append((facts, sheet.steps[begin:]))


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
            (
                named.density,
                substitute(again.result.density, dict(zip(again.result.variables, named.variables, strict=True))),
            )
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
            add_guard_digits(sheet, sheet.steps[begin:])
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
    sheet.is_direct = sheet.is_from_scratch = False
