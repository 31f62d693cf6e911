"""A problem sheet in its author's words: the problem, its lettered parts, and what is to be chosen."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence

from sympy import Expr

from bayessym.algebra.symbols import columns
from bayessym.distributions.base import Distribution, Range
from bayessym.tree import steps as st
from bayessym.tree.forms import Filled, Form
from bayessym.writing import operators
from bayessym.writing.densities import Parameter, law_tex, value_tex
from bayessym.writing.names import clean
from bayessym.writing.page import Math, Page, Run


def letter(number: int) -> str:
    """a, b, …, z, aa, bb, …, counted from 0."""
    return string.ascii_lowercase[number % 26] * (number // 26 + 1)


def label_of(label: str) -> str:
    """A label that is a name is set as words."""
    return label.replace("_", " ") if label.isidentifier() else label


def runs_of(page: Page, text: st.Text) -> list[Run]:
    runs = [_run(page, piece) for piece in text.pieces]
    if text.marks is not None:
        runs += [page.t.words["space"], *page.runs("marks" + "_one" * (text.marks == 1), marks=text.marks)]
    return [run for run in runs if run]


def _run(page: Page, piece: str | Form | Parameter) -> Run:
    if isinstance(piece, str):
        return clean(piece)
    if isinstance(piece, Distribution):
        with page.t.in_a_sentence():
            return Math(law_tex(page.t, piece))
    if isinstance(piece, Mapping | Sequence | Range) or isinstance(piece, Expr) and columns(piece):
        return Math(value_tex(page.t, piece))
    return Math(_statement(page, piece))


def _statement(page: Page, form: Form) -> str:
    """An event is set as what it says, and not as its indicator."""
    with page.t.in_a_sentence():
        return operators.stated(page.t, form) if isinstance(form, Filled) else page.t(form)


def aim_runs(page: Page, aim: st.Aim) -> list[Run]:
    if aim.objective is None and not aim.conditions:
        return [clean(aim.text)]
    key = "aim_" + {1: "least", -1: "greatest", 0: "met"}[aim.sense] + "_so_that" * bool(aim.sense and aim.conditions)
    conditions: Sequence[Run] = [Math(_statement(page, event)) for event in aim.conditions]
    return page.runs(
        key, symbols=list(aim.symbols), objective="" if aim.objective is None else aim.objective, conditions=conditions
    )
