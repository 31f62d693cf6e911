"""What a query leaves behind: the record of its work, and the symbols that stand for its results.

Arithmetic on results is done on those `Asked` symbols, so that a derivation can show it and check it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from sympy import Expr, S, oo

from bayessym.algebra.events import If, Pick, conjuncts
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.symbols import Deferred, Label, Quantity, Unknown, columns, in_order, symbols
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.posterior.inference import Inference
from bayessym.posterior.provenance import Provenance

Part = tuple[Expr | int, ...]  # the keys that lead to one entry of a table, or its place in a list
Answered: TypeAlias = "Expr | Law | list[Expr] | dict[Expr, Answered]"  # what a query's function returns


@dataclass(eq=False)
class QueryRecord:
    """One query on single values, and all that went into its result."""

    name: str
    args: Sequence[Any]
    inference: Inference
    provenance: Provenance
    inner: list[QueryRecord]
    result: Any = None
    written: Sequence[Any] = ()  # the arguments, with the symbols of other queries still in them
    written_condition: Expr | None = None  # the same of the condition, where it holds other queries
    held: Sequence[Expr] = ()  # the variables after the bar, where they are not in the inference's own condition
    definition: Expr | None = None  # the result in terms of other queries
    options: Mapping[str, object] = field(default_factory=dict)
    released: frozenset[Expr] = frozenset()  # the symbols of inner results whose variables have taken their place

    @property
    def with_inner(self) -> list[QueryRecord]:
        return list(dict.fromkeys([self, *(work for one in self.inner for work in one.with_inner)]))

    @property
    def conditions(self) -> list[Expr]:
        """What must hold of the symbols for the result to stand."""
        own = [
            part for event in (*self.provenance.conditions, *self.inference.model.facts) for part in conjuncts(event)
        ]
        inner = [event for work in self.inner for event in work.conditions if self.released.isdisjoint(symbols(event))]
        return [event for event in (*own, *inner) if self.provenance.bound.isdisjoint(symbols(event))]


class Asked(Quantity):
    """Stands for the result of a query, or for one `part` of it."""

    work: QueryRecord
    value: Expr
    part: Part = ()


@dataclass(eq=False)
class Law:
    """A whole distribution: its density in terms of `variables`, and its name if it has one."""

    variables: Sequence[Unknown]
    density: Expr
    name: Distribution | None
    work: Any = None  # the `QueryRecord` of the query that gave it, once that has ended


_ledger: ContextVar[list[QueryRecord] | None] = ContextVar("ledger", default=None)


@contextmanager
def recording() -> Iterator[list[QueryRecord]]:
    """Collect the queries that are answered meanwhile, and hide them from any recording around this one.

    The symbol of a result is no sure trace of its query, since SymPy drops it from 0 × a or a - a.
    """
    works: list[QueryRecord] = []
    token = _ledger.set(works)
    try:
        yield works
    finally:
        _ledger.reset(token)


def note_answered(work: QueryRecord) -> None:
    if (works := _ledger.get()) is not None:
        works.append(work)


def works_in(expr: Expr) -> list[QueryRecord]:
    return [x.work for x in in_order(symbols(expr)) if isinstance(x, Asked)]


def resolved(expr: Expr) -> Expr:
    return substitute(expr, {x: x.value for x in symbols(expr) if isinstance(x, Asked)})


def stand_in(work: QueryRecord, result: Expr, part: Part = ()) -> Asked:
    asked = Asked(work.name) if takes_labels(result) else Asked(work.name, real=True)
    asked.work, asked.value, asked.part = work, result, part
    return asked


def takes_labels(x: Expr) -> bool:
    if isinstance(x, If | Pick):
        return any(map(takes_labels, x.args[1:] if isinstance(x, If) else x.args[2::2]))
    return isinstance(x, Label) or isinstance(x, Quantity) and not x.is_real


def flat(arg: object) -> list[Expr]:
    """Return the single values in an expression, a vector, or lists of those."""
    if isinstance(arg, list):
        return [x for row in arg for x in flat(row)]
    value = cast(Expr, arg)
    return elements(value) if columns(value) else [value]


def deferred_between(lower: Expr, upper: Expr) -> Deferred:
    later = Deferred("result", real=True)
    later.lower, later.upper = lower, upper
    return later


def range_of(work: QueryRecord) -> tuple[Expr, Expr]:
    """Return numbers between which a query's result lies, whatever the values of the symbols."""
    if work.name in ("P", "cdf", "corr"):
        return S.NegativeOne if work.name == "corr" else S.Zero, S.One
    if work.name in ("var", "sd", "pdf", "evidence", "kl", "information", "bayes_factor"):
        return S.Zero, oo
    if work.name not in ("mean", "median", "quantile", "interval", "hdi", "mode", "map"):
        return -oo, oo
    return ends(with_ranges((work.written or work.args)[0]))


def with_ranges(formula: Expr) -> Expr:
    """Put in each query's place a symbol that has only its range."""
    return substitute(
        formula, {x: deferred_between(*range_of(x.work)) for x in symbols(formula) if isinstance(x, Asked)}
    )
