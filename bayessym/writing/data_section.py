"""What was observed, and what is asked."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sympy import Expr, S

from bayessym.algebra.events import Equal
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Column, columns, in_order, symbols
from bayessym.distributions.base import Range
from bayessym.distributions.discrete import Bernoulli
from bayessym.model.draws import Draws
from bayessym.model.joint import Data
from bayessym.model.variables import Variable
from bayessym.tree.forms import Seen, forms_in
from bayessym.tree.steps import Asked, Solution
from bayessym.writing import notation, operators
from bayessym.writing.brackets import elided
from bayessym.writing.densities import value_tex
from bayessym.writing.model_section import MOST_CELLS, list_row, parents_of, unnamed_lists
from bayessym.writing.names import clean, verbatim
from bayessym.writing.page import Displays, Grid, Items, Math, Page, Paragraph, Run, Statements
from bayessym.writing.sheet_texts import aim_runs, label_of, letter, runs_of

if TYPE_CHECKING:
    from bayessym.posterior.problem import Problem

MOST_OBSERVATIONS = 12


def single_draws(problem: Problem, solution: Solution) -> dict[Seen, Expr]:
    """The draws that can be written as x = 3, because nothing speaks of any other draw of x."""
    if not all(one.forms for one in solution.asked) or any(figure.tables for figure in problem.figures):
        return {}
    spoken = [[one.forms for one in solution.asked], solution.seen, [figure.values for figure in problem.figures]]
    taken = {x for form in forms_in(spoken) if isinstance(form, Expr) for x in symbols(form)}
    taken |= {parent for x in problem.variables for parent in parents_of(x.written)}
    samples = [one for one in solution.seen if isinstance(one, Data) and isinstance(one.target, Variable)]
    found: dict[Seen, Expr] = {}
    for one in samples:
        values, is_alone = one.draws.values, sum(other.target == one.target for other in samples) == 1
        is_single = isinstance(values, Column) and one.draws == Draws(values) and values.length == 1
        if is_single and is_alone and one.target not in taken and not isinstance(values.stored[0], Range):
            event = Equal(one.target, to_sympy(values.stored[0]))
            found |= {one: event} if isinstance(event, Equal) else {}
    return found


def data_section(page: Page, seen: Sequence[Seen], asked: Sequence[Asked]) -> None:
    t = page.t
    if not seen:
        return
    page.heading(page.runs("observations"))
    events = [Math(operators.condition(t, one)) for one in seen if isinstance(one, Expr)]
    if t.as_events:
        page.say("observed", event=[Math(operators.condition(t, one)) for one in t.as_events.values()])
    samples = [one for one in seen if isinstance(one, Data) and one not in t.as_events]
    for one in elided(samples, t.most(MOST_OBSERVATIONS)):
        if one is None:
            page.say("more_observations", count=S(len(samples) - 4))
            continue
        _draws(page, one.target, one.draws)
        if one in t.labelled:
            page.say("call_it", label=Math(t.labelled[one]))
    if events:
        page.say("given", event=events)
    if t.has_data_symbol:
        page.say("data_symbol_all" if t.labelled else "data_symbol")
    used = {x for form in forms_in([one.forms for one in asked]) if isinstance(form, Expr) for x in symbols(form)}
    if again := [
        one.target for one in seen if isinstance(one, Data) and isinstance(one.target, Variable) and one.target in used
    ]:
        page.say("new_draw" + "_one" * (len(set(again)) == 1), x=list(dict.fromkeys(again)))


def _draws(page: Page, x: Any, draws: Draws) -> None:
    t = page.t
    name = Math(t.names.tex(getattr(x, "name", "") or x[0].name.partition("[")[0]))
    values, known = draws.values, draws.unlisted
    shared = in_order({y for one in ([x] if hasattr(x, "written") else x) for y in parents_of(one.written)})
    parents = [Math(tex) for tex in notation.variables(t, shared).split(", ") if tex]

    def say_independent(key: str, **fields: Any) -> None:
        """Draws that share a random parent are independent only given it."""
        page.say(key + "_given" * bool(parents), parents=parents, **fields)

    if draws.beyond:
        event = Math(operators.condition(t, draws.beyond.holds(x)))
        if draws.measured == 0:
            return say_independent("censored_all", n=draws.units, event=event)
        listed = _letters(page, x, known.size) if known else _listed(page, x, values)
        rest = draws.units - draws.measured
        return say_independent(
            "censored_units", n=draws.units, measured=draws.measured, x=name, values=listed, rest=rest, event=event
        )
    if known and known.mean is not None:
        return say_independent(
            "summary" if known.sd is None else "summary_sd", x=name, n=known.size, mean=known.mean, sd=known.sd
        )
    if known:
        return say_independent("sample", x=name, draws=_letters(page, x, known.size))
    if draws.counts is not None and isinstance(values, Column):
        say_independent("repeated", x=name, n=draws.measured)
        shown = elided(list(zip(values.stored, draws.counts, strict=True)), t.most(2 * MOST_CELLS))
        cells = [("\\dots", "\\dots") if one is None else (value_tex(t, to_sympy(one[0])), t(one[1])) for one in shown]
        return page.show(Grid([[name.tex, *(value for value, _ in cells)], [t.word("count"), *(n for _, n in cells)]]))
    if not isinstance(values, Column | list):
        if rows := unnamed_lists(t, columns(values), {}):
            page.say("the_model", rows=Displays([Statements(rows)]))
        return page.say("computed_draws", x=name, formula=values)
    if isinstance(values, list):
        return say_independent(
            "matrix_draws", x=name, values=Displays([Statements([(name.tex, "=", value_tex(t, values))])])
        )
    if not isinstance(x, Variable):
        page.say("vector_draws", values=Displays([Statements([list_row(t, name.tex, values)])]))
    elif draws.measured == 1:
        (value,) = map(to_sympy, values.stored)
        if isinstance(value, Range):
            return page.say("one_range", x=name, event=Math(operators.condition(t, value.holds(x))))
        return page.say("one_draw", x=name, value=value)
    else:
        say_independent("draws", x=name, n=draws.measured, values=_listed(page, x, values))
        if isinstance(x.dist, Bernoulli) and values.numeric and values.length > 5:
            ones = sum(entry == 1 for entry in values.entries)
            if 1 < ones < values.length - 1:
                page.say("successes", ones=S(ones), zeros=S(values.length - ones))
    return page.say("ranges") if any(isinstance(entry, Range) for entry in values.stored) else None


def _letters(page: Page, x: Variable, size: Expr) -> Math:
    return Math(", \\dots, ".join(page.t.names.tex(x.name, index) for index in ("1", page.t.small(size))))


def _listed(page: Page, x: Variable, values: Column) -> Displays:
    t = page.t
    if values.length == 1:
        return Displays([Statements([(t.names.tex(x.name, "1"), "=", value_tex(t, to_sympy(values.stored[0])))])])
    each = [
        t.names.tex(x.name, str(j)) if j else "\\dots"
        for j in (range(1, values.length + 1) if values.length <= 3 else (1, 0, values.length))
    ]
    return Displays([Statements([list_row(t, f"({', '.join(each)})", values)])])


def question_list(page: Page, solution: Solution) -> None:
    """A sheet lists its questions, and a solution names them in passing. A part words those below it."""
    first_part = min((at for at, text in solution.texts if text.kind == "part"), default=len(solution.asked))
    asked = solution.asked[:first_part]
    if asked:
        page.heading(page.runs("questions"))
    if solution.steps is not None:
        if asked:
            items = [tuple(_statement(page, one)) if one else ("…",) for one in elided(asked, 12)]
            if len(items) > 1 and any(one.varied or len(one.forms) > 1 for one in asked):  # they hold commas themselves
                items = [tuple(run for item in items for run in (page.t.words["semicolon"], *item))[1:]]
            page.say("find_these", items=items)
        return
    if asked:
        for aim in solution.aims:
            page.put(aim_runs(page, aim))
        page.say("find")
        page.show(
            Items(
                [[*([f"{clean(label_of(one.label))}: "] if one.label else []), *_statement(page, one)] for one in asked]
            )
        )
    parts = itertools.count()
    for text in (text for _, text in solution.texts if text.kind != "problem"):
        heading = page.runs("part_letter", letter=letter(next(parts))) if text.kind == "part" else ()
        page.show(Paragraph(runs_of(page, text), heading))


def _statement(page: Page, asked: Asked) -> list[Run]:
    if not asked.forms:
        return [Math(verbatim(asked.text)) if len(asked.text) < 50 else clean(asked.text)]
    shown = [Math("\\dots" if form is None else page.t.inline(form)) for form in elided(asked.forms, 4)]
    runs = [run for math in shown for run in (page.t.words["comma"], math)][1:]
    values = [Math(f"{page.t(name)} = {page.t.listing(values, 12)}") for name, values in asked.varied]
    return page.runs("for_values", question=tuple(runs), values=values) if values else runs
