"""The exact part of answering a question: its formulas, their provisos, or else its refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from flint import arb
from sympy import Expr, Mul, oo

from bayessym.algebra.events import TRUE, AtMost, Equal, Less, Not, conjuncts, is_numeric
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.hazards import hazards
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Label, columns, contains, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.likelihood import missing_from_summary
from bayessym.numeric.pending import Implicit, outermost
from bayessym.posterior.conditions import nonzero_provisos, real_provisos, strongest
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import complemented
from bayessym.posterior.query_records import Asked, Law, QueryRecord, recording, resolved, works_in

NOT_REAL = "the result is undefined: it divides by zero, or takes the log or root of what has none"
NO_VALUE = "the formula that was found for this result cannot be evaluated"


@dataclass(eq=False)
class Cell:
    """One number, formula or label. `formula` is in terms of queries, and `expr` has their results put in."""

    formula: Expr
    expr: Expr
    ball: arb | None = None
    digits: float = 0.0  # what its integrals need
    in_doubles: bool = False
    proved: bool = True  # whether the radius of `ball` is a bound, and not an estimate

    @property
    def is_zero(self) -> bool:
        return self.ball is not None and self.ball.contains(0)


Results: TypeAlias = Cell | Law | list["Results"] | dict[Expr, "Results"]


@dataclass(eq=False)
class Outcome:
    """What became of one question: a cell, a law, or lists and tables of those; or else a refusal."""

    result: Any = None
    refusal: Refusal | None = None
    works: list[QueryRecord] = field(default_factory=list)
    conditions: list[Expr] = field(default_factory=list)
    cancelled: list[QueryRecord] = field(default_factory=list)  # moments that were asked, and have left the formulas

    @classmethod
    def of(cls, result: Results) -> Outcome:
        works = ([leaf.work] if isinstance(leaf, Law) else works_in(leaf.formula) for leaf in leaves(result))
        return cls(result, works=list(dict.fromkeys(work for some in works for work in some)))

    @property
    def all_works(self) -> list[QueryRecord]:
        return [one for work in (*self.works, *self.cancelled) for one in work.with_inner]

    @property
    def cells(self) -> list[Cell]:
        return [leaf for leaf in leaves(self.result) if isinstance(leaf, Cell)]


def leaves(result: Results | None) -> Iterator[Cell | Law]:
    if isinstance(result, dict | list):
        for item in result.values() if isinstance(result, dict) else result:
            yield from leaves(item)
    elif result is not None:
        yield result


def shaped(result: object, change: Callable[..., object], key: Callable[..., object] = lambda k: k) -> Any:
    """Apply a change to each leaf of nested lists and tables."""
    if isinstance(result, dict):
        return {key(k): shaped(item, change, key) for k, item in result.items()}
    return [shaped(item, change, key) for item in result] if isinstance(result, list) else change(result)


def _cell(inference: Inference, value: object) -> Results:
    if isinstance(value, Law):
        return value
    if isinstance(value, Distribution) or not isinstance(value, Expr):
        raise InputError("a question asks for numbers, such as mean(x) or P(x > 2)")
    if columns(value):
        return [_cell(inference, item) for item in elements(value)]
    if held := in_order(unknowns(value)):
        raise InputError(
            f"{held[0].name} is random, so ask something about it, "
            f"such as mean({held[0].name}) or posterior({held[0].name})"
        )
    formula = complemented(value)
    return Cell(formula, resolved(inference.stated.convert(formula)))


def outcome(inference: Inference, question: Callable[[Inference], object]) -> Outcome:
    """Do the exact part of a question. A result is simplified under its own stated conditions, and no others."""
    try:
        with recording() as asked:
            answered = question(inference)
        result = shaped(answered, lambda value: _cell(inference, value))
    except Refusal as refusal:
        return Outcome(refusal=refusal)
    found = Outcome.of(result)
    used = set(found.all_works)
    found.cancelled = [work for work in asked if work.provenance.means and work not in used]
    assumed = (event for event in inference.stated.assumptions if event not in inference.setting.provisos)
    stated = [part for event in assumed for part in conjuncts(inference.stated.convert(event))]
    chosen_if = () if any(work.name == "for" for work in found.works) else inference.setting.provisos
    events = [*chosen_if, *(event for work in (*found.works, *found.cancelled) for event in work.conditions)]
    needed = list(dict.fromkeys(event for event in events if event not in stated))
    with assuming([*stated, *needed], afresh=True):
        for cell in (cell for cell in found.cells if not isinstance(cell.expr, Label)):
            cell.expr = simplified(decided(cell.expr) if symbols(cell.expr) else cell.expr)
            needed += [event for event in dict.fromkeys(_provisos_of(cell)) if event not in needed]
    with assuming(stated, afresh=True):
        found.conditions = strongest([event for event in needed if decided(event) is not TRUE])
    for leaf in leaves(result):
        expr = leaf.density if isinstance(leaf, Law) else leaf.expr
        if missing := missing_from_summary(expr):
            found.refusal = OutOfReach(f"a summary is not sufficient for this question: {missing}")
        elif contains(expr, Implicit) and isinstance(leaf, Cell) and not is_numeric(expr):
            found.refusal = OutOfReach("this has no closed form while symbols remain; give them numbers")
        elif contains(expr, UNDEFINED) or not {oo, -oo}.isdisjoint(Mul.make_args(expr)):
            found.refusal = OutOfReach(NO_VALUE) if _has_failed(leaf) else Refusal(NOT_REAL, "undefined")
    formulas = (leaf.density if isinstance(leaf, Law) else leaf.expr for leaf in leaves(result))
    try:
        inference.setting.require_chosen(frozenset().union(*map(symbols, (*formulas, *found.conditions))))
    except Refusal as refusal:
        found.refusal = refusal
    return found


def _provisos_of(cell: Cell) -> Iterator[Expr]:
    """What the arithmetic on a question's results needs of the symbols, and then what its final formula does."""
    for hazard in hazards(cell.formula) if symbols(cell.expr) else ():
        event = decided(resolved(hazard.event))
        if isinstance(event, Equal):
            yield from nonzero_provisos(event.gap)
        elif isinstance(event, Less | AtMost) and symbols(event) and not contains(event, DefiniteIntegral):
            yield plain_condition(Not(event))
    yield from real_provisos(cell.expr)


def _has_failed(leaf: Cell | Law) -> bool:
    """Whether a query's own formula has no value. What was asked is real, so that is a failure of the method."""
    if isinstance(leaf, Law):
        return True
    return any(contains(x.value, UNDEFINED) for x in symbols(leaf.formula) if isinstance(x, Asked))


def method(cell: Cell) -> str:
    pending = outermost(cell.expr)
    if not pending or not is_numeric(cell.expr):
        return "exact"
    works = (one for work in works_in(cell.formula) for one in work.with_inner)
    used = (average.solution.value for work in works for average in work.provenance.averages)
    return "quadrature" if any(contains(value, DefiniteIntegral) for value in (cell.expr, *used)) else "root"
