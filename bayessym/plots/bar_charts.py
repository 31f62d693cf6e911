"""The numbers and the words behind a bar chart of questions whose answers are tables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sympy import Expr, Symbol

from bayessym.algebra.events import conjuncts
from bayessym.algebra.symbols import Label, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import InputError, Refusal
from bayessym.plots.density_curves import DIGITS
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Cell
from bayessym.posterior.problem import Question, solve
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.writing.names import GREEK, clean
from bayessym.writing.words import Words

LETTERS = {name: letter for letter in GREEK for name in GREEK if len(letter) == 1 and GREEK[letter] == GREEK[name]}


@dataclass(frozen=True)
class Bars:
    """One table. `formula` is a typical entry, in terms of queries, and `work` is the query that gave the keys."""

    heights: Mapping[Expr, float]
    formula: Expr
    work: QueryRecord


def bars_of(inference: Inference, questions: Sequence[Question]) -> list[Bars]:
    found = []
    for question, outcome in zip(questions, solve(inference, questions, DIGITS), strict=True):
        if outcome.refusal:
            raise outcome.refusal
        table, work = outcome.result, next((work for work in outcome.works if work.name == "pmf"), None)
        if work is None or not isinstance(table, dict) or not all(isinstance(cell, Cell) for cell in table.values()):
            usage = "bars need the table of one variable with finitely many values, as in plot 500 * pmf(x)"
            raise InputError(usage, question.place)
        if any(cell.ball is None for cell in table.values()):
            raise Refusal("a figure needs numbers, and symbols remain")
        formula = max((cell.formula for cell in table.values()), key=lambda one: len(_queries(one)))
        found.append(Bars({key: float(cell.ball) for key, cell in table.items()}, formula, work))
    return found


def axis_label(tables: Sequence[Bars], words: Words) -> str:
    """Say what the heights are, such as "500 × probability", if that is the same for all the tables."""
    scales = {_scale(table, words) for table in tables}
    return scales.pop() if len(scales) == 1 else words["axis_value"]


def legend(tables: Sequence[Bars], words: Words) -> list[str]:
    """Name each table by what sets it apart from the others."""
    traits = [
        (wording(table.work.args[0]), _scale(table, words), _stage(table.work, tables, words), _condition(table.work))
        for table in tables
    ]
    telling = [j for j, column in enumerate(zip(*traits, strict=True)) if len(set(column)) > 1]
    return [words["comma"].join(own[j] for j in telling if own[j]) or words["legend_overall"] for own in traits]


def wording(expr: Expr, names: Mapping[Expr, str] | None = None) -> str:
    """An expression as plain text for a reader, with Greek letters and signs, and no quotes."""
    texts: dict[Expr, str] = {x: LETTERS.get(x.name, x.name) for x in symbols(expr)}
    texts |= {x: x.text for x in expr.atoms(Label)}
    texts |= names or {}
    slots = {x: Symbol(f"slot{j}_") for j, x in enumerate(texts)}
    text = as_text(expr.xreplace(slots))
    for code, sign in (("*", " × "), ("<=", "≤"), (">=", "≥"), ("!=", "≠")):
        text = text.replace(code, sign)
    values = {slot.name: texts[x] for x, slot in slots.items()}
    return clean(re.sub(r"slot\d+_", lambda match: values[match[0]], " ".join(text.split())))


def _queries(formula: Expr) -> list[Asked]:
    return in_order(x for x in symbols(formula) if isinstance(x, Asked))


def _scale(table: Bars, words: Words) -> str:
    queries = _queries(table.formula)
    if len(queries) != 1:
        return words["axis_value"]
    return wording(table.formula, {queries[0]: words["axis_probability"]})


def _views(work: QueryRecord) -> list[Inference]:
    """The solver's views that a query was put to, from the whole model to its innermost condition."""
    views = [work.inference]
    while views[0].parent is not None:
        views.insert(0, views[0].parent)
    return views


def _condition(work: QueryRecord) -> str:
    return ", ".join(wording(event) for view in _views(work)[1:] for event in conjuncts(view.condition))


def _stage(work: QueryRecord, tables: Sequence[Bars], words: Words) -> str:
    """Say whether a table is from before the observations or after them."""
    models = [_views(table.work)[0].model for table in tables]
    is_drawn = any(model.likelihoods and not unknowns(work.args[0]) <= model.informed_set for model in models)
    stage = "posterior" if _views(work)[0].model.observations else "prior"
    return words[f"legend_{stage}{'_predictive' * is_drawn}"]
