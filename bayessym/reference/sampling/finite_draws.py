"""Finite unknowns, by forward filtering and backward sampling: variable elimination, then its trace in reverse.

See Koller and Friedman (2009), section 12.1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Unknown, in_order
from bayessym.exact.rule_steps import Unknowns
from bayessym.exact.tables import Table, table_of
from bayessym.exact.variable_elimination import eliminate
from bayessym.model.factors import Factor
from bayessym.reference.sampling.batch import Array, Batch, choose, rows_by

KEPT_CELLS = 20_000_000  # cells of tables times rows, in one pass


@dataclass(frozen=True, slots=True)
class LogWeight:
    """The log of a table's entry: in each row, or in all alike."""

    log: Array

    def __mul__(self, other: LogWeight) -> LogWeight:
        return LogWeight(self.log + other.log)

    def __add__(self, other: LogWeight) -> LogWeight:
        return LogWeight(np.logaddexp(self.log, other.log))


def draw_finite(factors: Sequence[Factor], over: Unknowns, batch: Batch, random: Generator) -> None:
    tables = [table_of(factor, over) for factor in factors] or [
        table_of(Factor(to_sympy(1), owner=x), over) for x in over
    ]
    given = frozenset().union(*(factor.unknowns for factor in factors)) - over
    step = max(1, KEPT_CELLS // sum(len(table.cells) for table in tables)) if given else batch.size
    for start in range(0, batch.size, step):
        rows = np.arange(start, min(start + step, batch.size))
        part = batch.take(rows, given)
        for x, positions in _backwards(_in_logs(tables, part), over, part.size, random).items():
            part.set_positions(x, positions)
        batch.fill(rows, part, over)


def _in_logs(tables: Sequence[Table], batch: Batch) -> list[Table]:
    entries = {to_sympy(value) for table in tables for value in table.cells.values()}
    logs = {entry: LogWeight(batch(entry, log=True)) for entry in entries}
    return [Table(t.over, {key: logs[to_sympy(value)] for key, value in t.cells.items()}) for t in tables]


def _backwards(tables: Sequence[Table], over: Unknowns, size: int, random: Generator) -> dict[Unknown, Array]:
    """Each unknown is drawn from the product of the tables that held it when it was summed out."""
    trace: list[tuple[Unknown, list[Table], Table]] = []
    eliminate(tables, in_order(over), LogWeight.__add__, trace)
    positions: dict[Unknown, Array] = {}
    for x, held, left in reversed(trace):
        options = [_by_the_others(table, x) for table in held]
        positions[x] = np.empty(size, dtype=np.int64)
        cells = np.ravel_multi_index([positions[y] for y in left.over], [y.count or 1 for y in left.over])
        for rows in rows_by(cells) if left.over else [np.arange(size)]:
            columns = [
                option[tuple(int(positions[y][rows[0]]) for y in table.over if y != x)]
                for table, option in zip(held, options, strict=True)
            ]
            values = [value for value in min(columns, key=len) if all(value in column for column in columns)]
            weights = [sum(_rows_of(column[value].log, rows) for column in columns) for value in values]
            positions[x][rows] = np.array(values)[choose(weights, len(rows), random)]  # type: ignore[arg-type]
    return positions


def _rows_of(array: Array, rows: Array) -> Array:
    return array if len(array) == 1 else array[rows]


def _by_the_others(table: Table, x: Unknown) -> dict[tuple[int, ...], dict[int, LogWeight]]:
    at, found = table.over.index(x), dict[tuple[int, ...], dict[int, LogWeight]]()
    for key, weight in table.cells.items():
        found.setdefault(key[:at] + key[at + 1 :], {})[key[at]] = weight
    return found
