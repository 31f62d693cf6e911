"""What was observed, and what is asked."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from sympy import Expr, S

from bayessym.algebra.events import Equal
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Column, columns, in_order, symbols
from bayessym.distributions.base import Range
from bayessym.distributions.discrete import Bernoulli
from bayessym.model.draws import Draws
from bayessym.model.joint import Data
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.tree.forms import Seen, forms_in
from bayessym.tree.steps import Asked, Solution
from bayessym.writing import notation, operators
from bayessym.writing.brackets import elided
from bayessym.writing.densities import value_tex
from bayessym.writing.model_section import MOST_CELLS, list_row, parents_of, unnamed_lists
from bayessym.writing.names import clean, verbatim
from bayessym.writing.page import Displays, Filling, Grid, Items, Math, Page, Paragraph, Run, Statements
from bayessym.writing.sheet_texts import aim_runs, label_of, letter, runs_of

if TYPE_CHECKING:
    from bayessym.posterior.problem import Problem

MOST_OBSERVATIONS = 12
FEWEST_COUNTED = 6  # Bernoulli draws whose ones and zeros are also counted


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
        if not (isinstance(values, Column) and one.draws == Draws(values) and values.length == 1):
            continue
        if is_alone and one.target not in taken and not isinstance(values.stored[0], Range):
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
        _Batch(page, one).describe()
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


class _Batch:
    """Puts into words one batch of draws, in whichever form it was recorded."""

    def __init__(self, page: Page, data: Data) -> None:
        self.page, self.t, self.x, self.draws = page, page.t, data.target, data.draws
        targets = [self.x] if isinstance(self.x, Variable | Vector | Matrix) else self.x
        self.name = getattr(self.x, "name", "") or targets[0].name.partition("[")[0]
        self.letter = Math(self.t.names.tex(self.name))
        shared = in_order({y for one in targets for y in parents_of(one.written)})
        self.parents = [Math(tex) for tex in notation.variables(self.t, shared).split(", ") if tex]

    def describe(self) -> None:
        values, known = self.draws.values, self.draws.unlisted
        if self.draws.beyond:
            self._censored(self.draws.beyond)
        elif known and known.mean is not None:
            spread = {} if known.sd is None else {"sd": known.sd}
            self._say_independent("summary_sd" if spread else "summary", n=known.size, mean=known.mean, **spread)
        elif known:
            self._say_independent("sample", draws=self._letters(known.size))
        elif isinstance(values, list):
            rows = Statements([(self.letter.tex, "=", value_tex(self.t, values))])
            self._say_independent("matrix_draws", values=Displays([rows]))
        elif not isinstance(values, Column):
            assert values is not None
            self._computed(values)
        elif self.draws.counts is not None:
            self._tallied(values, self.draws.counts)
        elif isinstance(self.x, Variable) and values.length == 1:
            self._single(self.x, values.entry(0))
        else:
            self._several(values)

    def _say_independent(self, key: str, **fields: Filling) -> None:
        """Draws that share a random parent are independent only given it."""
        self.page.say(key + "_given" * bool(self.parents), x=self.letter, parents=self.parents, **fields)

    def _censored(self, beyond: Range) -> None:
        draws, units = self.draws, self.draws.units
        assert units is not None and isinstance(self.x, Expr)
        event = Math(operators.condition(self.t, beyond.holds(self.x)))
        if draws.measured == 0:
            self._say_independent("censored_all", n=units, event=event)
            return
        listed = self._letters(draws.unlisted.size) if draws.unlisted else self._listed(cast(Column, draws.values))
        rest = units - draws.measured
        self._say_independent("censored_units", n=units, measured=draws.measured, values=listed, rest=rest, event=event)

    def _computed(self, formula: Expr) -> None:
        if rows := unnamed_lists(self.t, columns(formula)):
            self.page.say("the_model", rows=Displays([Statements(rows)]))
        self.page.say("computed_draws", x=self.letter, formula=formula)

    def _tallied(self, values: Column, counts: Sequence[Expr]) -> None:
        t = self.t
        self._say_independent("repeated", n=self.draws.measured)
        shown = elided(list(zip(values.stored, counts, strict=True)), t.most(2 * MOST_CELLS))
        cells = [("\\dots", "\\dots") if one is None else (value_tex(t, to_sympy(one[0])), t(one[1])) for one in shown]
        heads, tallies = zip(*cells, strict=True)
        self.page.show(Grid([[self.letter.tex, *heads], [t.word("count"), *tallies]]))

    def _single(self, x: Variable, value: Expr | Range) -> None:
        if isinstance(value, Range):
            self.page.say("one_range", x=self.letter, event=Math(operators.condition(self.t, value.holds(x))))
        else:
            self.page.say("one_draw", x=self.letter, value=value)

    def _several(self, values: Column) -> None:
        if not isinstance(self.x, Variable):
            self.page.say("vector_draws", values=Displays([Statements([list_row(self.t, self.letter.tex, values)])]))
        else:
            self._say_independent("draws", n=self.draws.measured, values=self._listed(values))
            if isinstance(self.x.dist, Bernoulli) and values.numeric and values.length >= FEWEST_COUNTED:
                ones = sum(entry == 1 for entry in values.entries)
                if 1 < ones < values.length - 1:
                    self.page.say("successes", ones=S(ones), zeros=S(values.length - ones))
        if any(isinstance(entry, Range) for entry in values.stored):
            self.page.say("ranges")

    def _letters(self, size: Expr) -> Math:
        return Math(", \\dots, ".join(self.t.names.tex(self.name, index) for index in ("1", self.t.small(size))))

    def _listed(self, values: Column) -> Displays:
        t = self.t
        if values.length == 1:
            return Displays([Statements([(t.names.tex(self.name, "1"), "=", value_tex(t, values.entry(0)))])])
        each = [
            t.names.tex(self.name, str(j)) if j else "\\dots"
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
