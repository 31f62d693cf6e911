"""The page of one problem: its model, its data, its questions and their solution."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sympy import Expr

from bayessym.model.joint import Data
from bayessym.tree.steps import Solution
from bayessym.writing import notation
from bayessym.writing.data_section import data_section, question_list, single_draws
from bayessym.writing.explain import Explainer
from bayessym.writing.model_section import give_letters, model_section, name_definitions, name_lists
from bayessym.writing.names import Names, clean
from bayessym.writing.number_style import habit_of
from bayessym.writing.page import Page, Paragraph
from bayessym.writing.payoffs import name_payoff, show_payoff
from bayessym.writing.sheet_texts import runs_of
from bayessym.writing.typeset import Typesetter

if TYPE_CHECKING:
    from bayessym.posterior.problem import Problem

MOST_SPELLED = 2  # observed events that are written out behind each bar; more go by the name D


def compose(settled: Problem, solution: Solution, source: str, lang: str) -> Page:
    """`source` is the model's text, which shows how the user writes numbers."""
    problem = settled.unsettled or settled  # the model is stated as it was before any value was found
    declared = [declaration.name for declaration in problem.declarations]
    habit = habit_of(problem, source)
    t = Typesetter(Names(declared), habit.decimals, habit.fractions, lang)
    t.index = next((letter for letter in "ijklmn" if letter not in declared), "r")
    t.names.fresh(t.index)
    sizes = {str(one.draws.measured) for one in solution.seen if isinstance(one, Data)}
    t.size = "N" if sizes == {"N"} else "n"
    t.chance = "P" if "P" not in declared else "\\Pr"
    t.density = t.names.fresh("p", "f", "pi")
    t.prefers_greater = source.count(">") > source.count("<")
    t.seen, t.same_as, t.is_sheet = tuple(solution.seen), solution.same_as, solution.steps is None
    t.approximated = solution.approximated
    t.as_events = single_draws(settled, solution)
    events = [t.as_events.get(one, one) for one in t.seen]
    is_spelled = all(isinstance(one, Expr) and notation.is_listed(one) for one in events)
    t.has_data_symbol = len(t.seen) > (1 if t.as_events else MOST_SPELLED) or not is_spelled
    t.prefers_fractions, t.levels = not habit.in_decimals, habit.levels
    letters = give_letters(t, problem)
    name_definitions(t, problem)
    name_lists(t, problem)
    if settled is not problem:
        name_definitions(t, settled)
        name_lists(t, settled)
    for aim in solution.aims:
        name_payoff(t, aim)
    body, page = Page(t), Page(t, problem.title and clean(problem.title))
    told = [text for _, text in solution.texts if text.kind == "problem"]
    page.blocks += [Paragraph(runs_of(page, text)) for text in told]
    if t.is_sheet and told:
        page.blocks += [Paragraph([clean(note)]) for note in problem.notes]
        question_list(body, solution)
        _define_notation(page, set())
        page.blocks += body.blocks
        return page
    model_section(page, problem, letters, [aim.payoff.general for aim in solution.aims if aim.payoff])
    for aim in solution.aims:
        show_payoff(page, aim)
    explained = _define_notation(page, set())
    Explainer(body, solution.steps or ()).write(
        solution.looks
    )  # first, since it decides which labels and notation are needed
    data_section(page, solution.seen, solution.asked)
    question_list(page, solution)
    if any(key not in explained and f"notation_{key}" in t.words for key in t.used):
        page.heading(page.runs("notation"))
    _define_notation(page, explained)
    page.blocks += [block for block in body.blocks if block != Paragraph([])]
    return page


def _define_notation(page: Page, explained: set[str]) -> set[str]:
    for key in page.t.used:
        if key not in explained and f"notation_{key}" in page.t.words:
            page.say(f"notation_{key}")
    return set(page.t.used)
