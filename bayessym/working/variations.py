"""The working of a question that is asked for several values of a name."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Expr, Symbol

from bayessym.algebra.events import Pick
from bayessym.exact.side_conditions import Declined
from bayessym.posterior.outcomes import Cell, Outcome, Results, leaves
from bayessym.posterior.problem import Question
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Table, Tabulated
from bayessym.tree.forms import Named
from bayessym.working.final_forms import table_cells
from bayessym.working.query_notation import written_as
from bayessym.working.sheet import Sheet

Key = tuple[Expr, ...]


def entries(result: Results, depth: int, key: Key = ()) -> Iterator[tuple[Key, Results]]:
    """Yield each combination of the varied values, with the result there."""
    if not depth or not isinstance(result, dict):
        yield key, result
        return
    for value, item in result.items():
        yield from entries(item, depth - 1, (*key, value))


def suppose(sheet: Sheet, question: Question, key: Key) -> None:
    pairs = zip(question.varied, key, strict=True)
    for name, value in pairs:
        sheet.add(st.WithValue(Chain(Named(Symbol(name), value), inline=True).eq(value)))


def table(sheet: Sheet, question: Question, outcome: Outcome, digits: int) -> Table:
    """One column for each number that the question gives."""
    rows = {
        key: [leaf for leaf in leaves(result) if isinstance(leaf, Cell)]
        for key, result in entries(outcome.result, len(question.varied))
    }
    if not all(isinstance(leaf, Cell) for leaf in leaves(outcome.result)) or len({*map(len, rows.values())}) > 1:
        raise Declined
    names, columns = [Symbol(name) for name in question.varied], []
    for cells in zip(*rows.values(), strict=True):
        shown = table_cells(cells, digits)
        if shown is None:
            raise Declined
        value = _chosen(names, dict(zip(rows, (cell.expr for cell in cells), strict=True)))
        columns.append(Tabulated(Named(written_as(sheet, cells[0].formula), value), shown))
    return Table(names, list(rows), columns, boxed=True)


def _chosen(names: list[Symbol], values: dict[Key, Expr]) -> Expr:
    if not names:
        return values[()]
    firsts = dict.fromkeys(key[0] for key in values)
    rests = {first: {key[1:]: value for key, value in values.items() if key[0] == first} for first in firsts}
    return Pick.of(names[0], {first: _chosen(names[1:], rest) for first, rest in rests.items()})
