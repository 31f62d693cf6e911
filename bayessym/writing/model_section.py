"""The opening of a derivation: what is unknown, what was seen, and what is asked."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sympy import Expr, S, oo

from bayessym.algebra.events import All, AtMost, If, Less, Pick
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import put
from bayessym.algebra.symbols import Column, Letter, Probability, columns, contains, in_order, parts, symbols
from bayessym.algebra.vectors import element, length
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.built import Improper
from bayessym.distributions.discrete import Bernoulli, Categorical
from bayessym.distributions.multivariate import Dirichlet
from bayessym.model.draws import Draws
from bayessym.model.joint import Data
from bayessym.model.variables import Plate, Variable, Vector, domain
from bayessym.posterior.problem import Declaration, Problem
from bayessym.writing import operators
from bayessym.writing.brackets import elided
from bayessym.writing.densities import law_tex, value_tex
from bayessym.writing.names import clean
from bayessym.writing.page import PROPTO, SIM, Grid, Math, Statements
from bayessym.writing.story import Story
from bayessym.writing.width import BREAK, unbroken

MOST_ROWS, MOST_CELLS = 30, 16
Row = tuple[str, str, str]


def model_section(story: Story, problem: Problem) -> None:
    page = story.page
    for note in problem.notes:
        page.write([clean(note)])
    page.heading("model")
    _symbols(story, problem)
    simplices = [x for x in problem.variables if isinstance(x, Vector) and isinstance(x.dist, Dirichlet)]
    for x in simplices:
        if x.length > 2:
            story.t.aliases[x.entries[-1]] = story.t.names.tex(f"{x.name}[{x.length}]")
    rows: list[Row] = []
    tables: list[Any] = []
    shown = (
        problem.declarations
        if len(problem.declarations) <= MOST_ROWS
        else [*problem.declarations[:20], None, problem.declarations[-1]]
    )
    for declaration in shown:
        rows += [("", "", "\\vdots")] if declaration is None else _rows(story, problem, declaration, tables)
    if rows:
        page.say("the_model")
        page.show(Statements(rows))
    page.define_notation()
    if simplices:
        page.say("sum_to_one", x=[Math(story.t.names.tex(x.name)) for x in simplices[:4]])
    for x in tables[:8]:
        _table(story, x)
    if any(isinstance(x, Vector | Variable) and not x.dist.proper for x in problem.variables):
        page.say("improper_prior")
    if problem.observations:
        page.heading("observations")
        for observation in elided(together(problem.observations), 12):
            if observation is None:
                page.say("more_observations", count=S(len(problem.observations) - 4))
            elif isinstance(observation, Data):
                _data(story, observation.target, observation.draws)
            else:
                page.say("given", event=page.condition(observation.event))
        page.say("data_symbol")


def together(observations: Sequence[Any]) -> list[Any]:
    """Join the plain data lines of each variable, which are one sample to the reader."""
    found: dict[Any, list[Any]] = {}
    for one in observations:
        plain = isinstance(one, Data) and isinstance(one.draws.values, Column) and one.draws == Draws(one.draws.values)
        found.setdefault(id(one.target if plain and not isinstance(one.target, Plate) else one), []).append(one)
    joined = []
    for first, *more in found.values():
        if more:
            lists = [one.draws.values for one in (first, *more)]
            values = lists if isinstance(first.target, Vector) else Column.of([v for own in lists for v in own.stored])
            first = Data(first.target, Draws(values))
        joined.append(first)
    return joined


def _kind(x: Any) -> str:
    probability = isinstance(x, Probability) or getattr(x, "upper", None) == 1
    return "count" if x.is_integer else "probability" if probability else "positive" if x.is_positive else "real"


def _symbols(story: Story, problem: Problem) -> None:
    made = [d.value for d in problem.declarations if d.kind == "symbol"]
    for kind in ("real", "positive", "probability", "count"):
        if own := [x for x in made if _kind(x) == kind and not isinstance(x, Letter)]:
            story.page.say(f"symbols_{kind}" + "_one" * (len(own) == 1), names=own)
    if letters := [Math(f"{story.t(x)} = {story.t(x.value)}") for x in made if isinstance(x, Letter)]:
        story.page.say("letters", values=letters)
    if problem.assumptions:
        story.page.say("assume", facts=[story.page.condition(event) for event in problem.assumptions])


def _rows(story: Story, problem: Problem, d: Declaration, tables: list[Any]) -> list[Row]:
    t, value = story.t, d.value
    if d.is_chain or d.kind == "random" and isinstance(value, list) and not hasattr(value, "dist"):
        start = d.detail if d.is_chain else 0
        shown = range(len(value)) if len(value) <= 3 else (0, 1, None, len(value) - 1)
        own = [None if j is None else Declaration(d.kind, f"{d.name}[{start + j + 1}]", value[j]) for j in shown]
        made = [
            row for one in own for row in ([("", "", "\\vdots")] if one is None else _rows(story, problem, one, tables))
        ]
        if len(value) > 3:  # the elements of a chain are alike, so one table serves
            del tables[len(tables) - sum(x in value for x in tables) + 1 :]
        return made
    if d.kind == "random" and hasattr(value, "written"):
        return _random(story, value, tables)
    if d.kind == "symbol" or isinstance(value, dict | Distribution | Draws):
        return []
    if isinstance(value, list):
        used = any(
            getattr(c, "name", "").startswith(f"{d.name}[") for x in problem.variables for c in x.written.symbols
        )
        return [(t.names.tex(d.name), "=", value_tex(t, value))] if used else []
    if not isinstance(value, Expr):
        return [(t.names.tex(d.name), "=", value_tex(t, value))]
    if isinstance(value, Column):
        return [_list_row(story, t.names.tex(d.name), value)]
    rows = _unnamed(story, columns(value), {})
    name = t.names.tex(d.name, t.index if columns(value) else None)
    if story.page.fits(value):
        rows.append((name, "=", t(value)))
    if value.args and symbols(value):
        t.aliases[value] = name
        for i in range(count if (count := length(value) or 0) <= 100 else 0):
            if (entry := element(value, i)).args:
                t.aliases.setdefault(entry, t.names.tex(f"{d.name}[{i + 1}]"))
    return rows


def _list_row(story: Story, name: str, column: Column) -> Row:
    count = f"\\quad {BREAK}({column.length}{story.t.word('values')})" if column.length > 8 else ""
    return name, "=", value_tex(story.t, column) + count


def _unnamed(story: Story, held: list[Any], wishes: dict[Any, str]) -> list[Row]:
    """Give letters to the lists that were written in place."""
    rows = []
    for column in held:
        if isinstance(column, Column) and not column.name and column not in story.t.aliases:
            letter = story.t.names.fresh(*filter(None, [wishes.get(column), "c", "d", "a", "b"]))
            story.t.aliases[column] = f"{{{letter}}}_{{{story.t.index}}}"
            rows.append(_list_row(story, letter, column))
    return rows


def _parents(dist: Distribution) -> list[Any]:
    found = [x for x in dist.symbols if isinstance(x, Variable | Vector)]
    return in_order(found)


def _is_tabled(x: Any) -> bool:
    """Whether a finite variable's probabilities are best shown as a table."""
    dist, parents = x.written, _parents(x.written)
    if (
        not isinstance(x, Variable)
        or not isinstance(dist, Categorical | Bernoulli)
        or any(getattr(p, "count", None) is None for p in parents)
    ):
        return False
    choices = sum(len(parts(expr, If | Pick)) + contains(expr, Pick) for expr in leaves(dist))
    rows = len(list(itertools.islice(itertools.product(*(range(p.count) for p in parents)), MOST_CELLS + 1)))
    if isinstance(dist, Categorical):
        wanted = bool(choices) or isinstance(dist.p, dict) and len(domain(x)) > 4
        return rows <= MOST_CELLS and len(domain(x)) <= 3 * MOST_CELLS and wanted
    return rows <= MOST_CELLS and choices > 1


def _random(story: Story, x: Any, tables: list[Any]) -> list[Row]:
    t, dist = story.t, x.written
    wishes = {value: dist.letter(name) for name, value in dist.given.items() if isinstance(value, Column)}
    rows = _unnamed(story, in_order(dist.symbols), wishes)
    name = t.solid(x) if isinstance(x, Variable | Plate) else t.names.tex(x.name)
    parents = story.variables(_parents(dist))
    each = f",{BREAK}\\quad {t.index} = 1, \\dots, {x.length}" if isinstance(x, Plate) else ""
    left = f"{name} \\mid {parents}" if parents else name
    if isinstance(dist, Improper):
        ends = All(*((AtMost if dist.discrete else Less)(*pair) for pair in ((dist.lower, x), (x, dist.upper))))
        where = (
            f",{BREAK}\\quad {operators.condition(t, ends)}" if dist.lower is not -oo or dist.upper is not oo else ""
        )
        return [*rows, (f"{'P' if dist.discrete else 'p'}({left})", PROPTO, t(dist.formula(x)) + where + each)]
    if _is_tabled(x):
        tables.append(x)
        return [*rows, (left, SIM, f"\\mathrm{{{type(dist).__name__}}}{t.word('as_tabled')}")]
    return [*rows, (left, SIM, law_tex(t, dist) + each)]


def _table(story: Story, x: Variable) -> None:
    t, dist, parents = story.t, x.written, _parents(x.written)
    cases = [
        dict(zip(parents, map(to_sympy, values), strict=True)) for values in itertools.product(*map(domain, parents))
    ]
    heads = [", ".join(t.solid(value) for value in case.values()) for case in cases]
    if isinstance(dist, Bernoulli):
        story.page.say("table_bernoulli", x=x)
        probability = story.applied("P", f"{t.solid(x)} = 1", [story.variables(parents)])
        story.page.show(
            Grid(
                [[story.variables(parents), *heads], [unbroken(probability), *(t(put(dist.p, case)) for case in cases)]]
            )
        )
        return
    normalised = all(put(dist.total, case) == 1 for case in cases)
    key = "table_probabilities" if normalised else "table_weights"
    story.page.say(key + "_given" * bool(parents), x=x, parents=story.names(parents))
    body = [
        [head or t.word("weight" if not normalised else "probability"), *(t(put(w, case)) for w in dist.weights)]
        for head, case in zip(heads, cases, strict=True)
    ]
    story.page.show(Grid([[t.solid(x), *map(t.solid, dist.values or ())], *body]))


def _data(story: Story, x: Any, draws: Draws) -> None:
    page, t = story.page, story.t
    name = Math(t.names.tex(getattr(x, "name", "") or x[0].name.partition("[")[0]))
    several = isinstance(x, Variable) and draws.measured != 1 or draws.beyond
    if several and story.once(("independent", id(x))) and (parents := _parents(x.written)):
        page.say("draws_independent", x=name, parents=story.names(parents))
    if draws.unlisted and draws.unlisted.mean is not None:
        known = draws.unlisted
        page.say("summary" + "_sd" * (known.sd is not None), x=name, n=known.size, mean=known.mean, sd=known.sd)
    elif draws.unlisted:
        ends = (t.names.tex(x.name, index) for index in ("1", t.small(draws.unlisted.size)))
        page.say("sample", draws=Math(", \\dots, ".join(ends)))
    elif draws.counts is not None and isinstance(draws.values, Column):
        page.say("repeated", x=name, n=draws.measured)
        shown = elided(list(zip(draws.values.stored, draws.counts, strict=True)), MOST_CELLS)
        cells = [
            ("\\dots", "\\dots") if pair is None else (value_tex(t, to_sympy(pair[0])), t(pair[1])) for pair in shown
        ]
        page.show(Grid([[name.tex, *(value for value, _ in cells)], [t.word("count"), *(count for _, count in cells)]]))
    elif not isinstance(draws.values, Column | list):
        _unnamed(story, columns(draws.values), {})
        page.say("computed_draws", x=name, formula=draws.values)
    elif isinstance(x, Variable) and isinstance(draws.values, Column) and draws.measured == 1:
        page.say("one_draw", x=name, value=Math(value_tex(t, to_sympy(draws.values.stored[0]))))
    else:
        if isinstance(x, Plate) and isinstance(draws.values, Column):
            row = _list_row(story, name.tex, draws.values)
        else:
            row = (name.tex, "=", value_tex(t, draws.values))
        page.say("draws" if isinstance(x, Variable) else "vector_draws", x=name, n=draws.measured)
        page.show(Statements([row]))
    if draws.beyond:
        page.say(
            "censored_units",
            n=draws.units,
            rest=draws.units - draws.measured,
            event=page.condition(draws.beyond.holds(x)),
        )
