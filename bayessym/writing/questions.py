"""Each question: its statement, the way to its result, and the boxed answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sympy import Expr

from bayessym.algebra import balls
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Label, Letter, contains, in_order, symbols
from bayessym.model.variables import Variable, Vector
from bayessym.posterior.answers import Cell, Outcome, leaves, method
from bayessym.posterior.problem import Question
from bayessym.posterior.queries import Asked, Law
from bayessym.writing.averages import condition_on
from bayessym.writing.brackets import elided
from bayessym.writing.densities import law_tex, smooth
from bayessym.writing.forms import Filled, Form, Named, Rounded
from bayessym.writing.laws import law_of
from bayessym.writing.names import clean, verbatim
from bayessym.writing.page import APPROX, EQUALS, SIM, Chain, Grid, Items, Math
from bayessym.writing.queries import explain, notation, subject_of
from bayessym.writing.results import MOST_DIGITS, decimal_form, exact_form
from bayessym.writing.story import Story
from bayessym.writing.width import unbroken, width

MOST_EXPLAINED = 3  # queries within one question


def _asked(formula: Expr) -> list[Asked]:
    return in_order(x for x in symbols(formula) if isinstance(x, Asked))


def _written(story: Story, formula: Expr, whole: bool = False) -> Form:
    """Arithmetic on queries. With `whole`, a part of a table or an interval stands for all of it."""
    return Filled(formula, {x: notation(story, x.work, () if whole else x.part, x.value) for x in _asked(formula)})


def _statement(story: Story, question: Question, outcome: Outcome) -> list[Any]:
    results = list(leaves(outcome.result))
    label = [f"{clean(question.label)}: "] if question.label else []
    if not results:
        return [*label, Math(verbatim(question.text)) if len(question.text) < 50 else clean(question.text)]
    if isinstance(results[0], Law):
        return [*label, Math(notation(story, results[0].work).tex)]
    one = len(outcome.works) == 1 and len(results) > 1
    shown = [
        Math("\\dots" if cell is None else story.t(_written(story, cell.formula, one)))
        for cell in elided(results[:1] if one else results, 4)
    ]
    return label + [run for math in shown for run in (story.t.words["comma"], math)][1:]


def question_list(story: Story, solved: Sequence[tuple[Question, Outcome]], run_in: bool) -> None:
    """A sheet lists its questions, and a solution only names them in passing."""
    if solved:
        story.page.heading("questions")
        items = [
            _statement(story, replace(question, label=None) if run_in else question, outcome)
            for question, outcome in solved
        ]
        if run_in:
            story.page.say("find_these", items=[tuple(item or ["…"]) for item in elided(items, 12)])
        else:
            story.page.say("find")
            story.page.show(Items(items))


def answer_section(story: Story, number: int, question: Question, outcome: Outcome, shown: Outcome) -> None:
    """`shown` is the same outcome with letters kept, where there are letters."""
    page = story.page
    page.heading("question_labelled" if question.label else "question", number=str(number), label=question.label or "")
    result = outcome.result
    if outcome.refusal:
        page.say(f"refused_{outcome.refusal.cause}")
        if story.t.words.lang == "en":
            page.say("refused_because", message=outcome.refusal.message)
    elif isinstance(result, Law):
        _law(story, shown.result, result)
    elif isinstance(result, Cell):
        _single(story, shown.result, result)
    else:
        _several(story, shown, outcome)
    if conditions := [page.condition(event) for event in outcome.conditions]:
        page.say("provided", conditions=conditions)


def _close(story: Story, chain: Chain, shown: Cell, cell: Cell) -> None:
    """End a chain on the boxed answer."""
    t = story.t
    if cell.ball is None and contains(shown.expr, Area) and len(chain.lines) > 1:  # the integral itself is the answer
        chain.lines[-1].boxed = True
        story.number(chain)
        return
    letters = {x: x.value for x in symbols(shown.expr) if isinstance(x, Letter)}
    if letters and chain.eq(shown.expr):
        chain.eq(Filled(shown.expr, letters), "why_numbers")
    exact, decimal = exact_form(t, cell), decimal_form(cell, story.digits)
    if exact is not None and cell.expr.is_Rational and len(chain.lines) > 2 and chain.lines[-1].rounded:
        chain.lines.pop()  # a plain fraction is not reached by way of rounded numbers
    saved, t.longest = t.longest, 2 * MOST_DIGITS
    if (
        decimal
        and decimal[0] == EQUALS
        and (cell.expr.q > 20 or abs(cell.expr) > 1 and t.decimals)
        and t.is_decimal(cell.expr)
    ):
        exact = None  # nobody writes 7.48 as 187/25
    if len(chain.lines) > 1 and exact is not None and decimal and unbroken(chain.lines[-1].tex) == t.solid(decimal[1]):
        chain.lines.pop()
    if len(chain.lines) > 1 and exact is not None and chain.lines[-1].form == cell.expr:
        chain.lines.pop()
    is_shown = exact is not None and chain.add(EQUALS, exact, boxed=True)
    t.longest = saved
    if decimal:
        rough = method(cell) != "exact" and cell.ball is not None
        error = Rounded(balls.error_text(cell.ball.rad())) if rough and cell.ball is not None else None
        chain.add(decimal[0], decimal[1], f"why_{method(cell)}_error" if rough else None, True, error=error)
    story.number(chain)
    if cell.is_zero and not cell.expr.is_Rational:
        story.page.say("not_told_from_zero")
    elif (
        not is_shown
        and method(cell) == "exact"
        and (not decimal or decimal[0] == APPROX)
        and (not decimal or story.once("long_exact"))
    ):
        story.page.say("long_exact")


def _single(story: Story, shown: Cell, cell: Cell) -> None:
    formula, asked = shown.formula, _asked(shown.formula)
    if isinstance(formula, Asked):
        _close(story, explain(story, formula), shown, cell)
        return
    for one in asked[:MOST_EXPLAINED]:
        if story.once(("asked", one.work.name, one.work.inference, *map(str, one.work.args), one.part)):
            story.number(story.end(explain(story, one), one.value))
    if len(asked) > MOST_EXPLAINED:
        story.page.say("others_alike")
    chain = story.page.chain(_written(story, formula))
    values = {
        x: story.value(x.value, _digits(story, cell)) if not isinstance(x.value, Label) else x.value for x in asked
    }
    if asked and None not in values.values():
        chain.eq(Filled(formula, values))
    _close(story, chain, shown, cell)


def _digits(story: Story, cell: Cell) -> int:
    """Digits that cancel are shown on top of the usual ten."""
    return min(10 + max(0, int(cell.digits) - story.digits - 3), 40)


def _several(story: Story, shown: Outcome, outcome: Outcome) -> None:
    page, t, cells = story.page, story.t, outcome.cells
    if isinstance(outcome.result, list) and len(cells) <= 2 and len(shown.cells) == len(cells):
        for pair in zip(shown.cells, cells, strict=True):
            _single(story, *pair)
        return
    inference = outcome.works[0].inference if outcome.works else None
    hypothesis = story.hypotheses.get(shown.works[0].inference) if shown.works else None
    if cells and not (hypothesis and list(shown.works[0].args) == [hypothesis[0]]) and inference is not None:
        example = shown.cells[_typical(shown.cells)]
        if asked := _asked(example.formula):
            chain = explain(story, asked[0])
            story.number(story.end(chain, asked[0].value))
            page.say("others_alike_table")
    elif hypothesis:
        page.say("collected")
    rows = list(_rows(story, outcome.result, ()))
    head = _written(story, cells[0].formula, True) if len(outcome.works) == 1 and cells else Named("")
    keys = (
        ", ".join(t.solid(x) for x in outcome.works[0].args if isinstance(x, Expr))
        if isinstance(outcome.result, dict) and len(outcome.works) == 1
        else ""
    )
    rows = [("\\dots", "\\dots") if row is None else row for row in elided(rows, 400)]
    across = sum(max(width(key), width(value)) + 10 for key, value in rows) < 700 and isinstance(outcome.result, dict)
    if across:
        page.show(Grid([[keys, *(key for key, _ in rows)], [t.solid(head), *(value for _, value in rows)]], True))
    for start in range(0, 0 if across else len(rows), 30):
        page.show(Grid([[keys, t.solid(head)], *map(list, rows[start : start + 30])], True))


def _typical(cells: Sequence[Cell]) -> int:
    """An entry that shows the working best: one in the middle that is not zero."""
    live = [j for j, cell in enumerate(cells) if cell.expr != 0] or [0]
    return live[(len(live) - 1) // 2]


def _rows(story: Story, result: Any, path: tuple[str, ...]) -> Any:
    t = story.t
    if isinstance(result, dict):
        for key, item in result.items():
            yield from _rows(story, item, (*path, t.solid(key)))
    elif isinstance(result, list):
        for j, item in enumerate(result, 1):
            yield from _rows(story, item, (*path, str(j)))
    elif isinstance(result, Law):
        yield ", ".join(path), law_tex(t, result.name) if result.name else "\\dots"
    else:
        exact, decimal = exact_form(t, result), decimal_form(result, min(story.digits, 40))
        tex = t.solid(exact) if exact is not None and story.page.fits(exact) else ""
        if decimal and (not tex or width(tex) > 90 or decimal[0] == EQUALS and t.decimals and result.expr.q > 100):
            tex = ("\\approx " if decimal[0] == APPROX else "") + t.solid(decimal[1])
        named = not path[-1].isdigit() or not isinstance(result.formula, Asked) or result.formula.part
        key = (
            ", ".join(path)
            if named or result.formula.work.name in ("pmf", "posterior")
            else unbroken(notation(story, result.formula.work).tex)
        )
        yield key, tex if tex and width(tex) < 300 else "\\dots"


def _law(story: Story, shown: Law, law: Law) -> None:
    page, t, work = story.page, story.t, shown.work
    inference, xs = work.inference, law.variables
    with inference.working():
        condition_on(story, inference)
        if len(work.args) == 1 and isinstance(work.args[0], Variable):
            law_of(story, inference, work.args[0])
    source = story.told.get(("law", inference, work.args[0])) if isinstance(work.args[0], Expr | Vector) else None
    if (
        source is page.blocks[-1]
        and not page.is_section_empty
        and law.name
        and source.lines[-1].tex == law_tex(t, law.name)
    ):
        source.lines[-1].boxed = True
        return
    page.say("by_equation", source=source) if isinstance(source, Chain) else page.say("normalising")
    if law.name is not None:
        given = story.conditions(inference)
        subject = subject_of(story, work)
        single = hasattr(law.name, "support")
        chain = page.chain(
            Named(subject + (f" \\mid {', '.join(given)}" if given else ""), law.density if single else None), xs
        )
        if chain.add(SIM, Named(law_tex(t, law.name), law.name.density(xs[0]) if single else None), boxed=True):
            story.number(chain)
            return
    left = notation(story, work).tex
    if len(work.args) == len(xs) and any(isinstance(a, Expr) and not a.is_Symbol for a in work.args):
        at = [t(x) if a == x else f"{t(a)} = {t(x)}" for a, x in zip(work.args, xs, strict=True)]
        left = story.applied("P" if all(x.discrete for x in xs) else "p", ", ".join(at), story.conditions(inference))
    chain = page.chain(Named(left, law.density), xs)
    if not chain.add(EQUALS, law.density, boxed=True):
        chain.prop(smooth(law.density))
        page.say("long_exact")
    story.number(chain)
