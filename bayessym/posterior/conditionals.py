"""Conditioning on a variable: a query's answer as a function of it.

A finite variable takes each of its values in turn. Any other is held at a symbol of its own name, so the answer is a
formula. Inside another query, the variable itself then takes the symbol's place.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

from sympy import Expr, S

from bayessym import limits
from bayessym.algebra.events import TRUE, All, Dirac, Equal, Pick
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Column, Held, Ranged, Unknown, columns, contains, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, vector_of
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.variables import Variable, combinations, is_discrete, with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.provenance import Provenance
from bayessym.posterior.queries import QUERIES, Options, ask
from bayessym.posterior.query_records import Answered, Asked, QueryRecord, flat, resolved, stand_in, works_in

FEW_VALUES = 24  # inside another query, a count with more values is first tried as a symbol; speed only
MOST_VALUES = limits.PARTS // 50  # combinations of values, each of which is a question of its own


@dataclass(frozen=True)
class Each:
    """A variable after the bar. `name` is what a formula calls it."""

    value: Expr
    name: str = ""


@dataclass(frozen=True)
class AfterBar:
    """All that a query is conditioned on."""

    given: Expr | None = None
    each: Sequence[Each] = ()
    nested: bool = False  # the query stands inside another, so its result is to be random


@lru_cache(maxsize=1024)
def held_at(x: Expr, name: str = "") -> Held:
    """Return the symbol at which a variable is held: the same one each time, so that two answers can be combined."""
    like = x if isinstance(x, Ranged) else Unknown.with_atoms(name or "value", *ends(x), bool(x.is_integer))
    symbol = Held(like.name, **like.assumptions0)
    symbol.lower, symbol.upper, symbol.has_density = like.lower, like.upper, getattr(like, "has_density", False)
    symbol.of = x
    return symbol


def ask_for_each(inference: Inference, name: str, args: Sequence[object], bar: AfterBar, **options: object) -> Any:
    """Run a query under an event and under each value of some variables, unless it `averages` over those itself."""
    each = [one for whole in bar.each for one in _single_values(whole)]
    if not each:
        return ask(inference, name, args, bar.given, **options)
    if QUERIES[name].averages:
        return ask(inference, name, args, bar.given, held=each, **options)
    return at_each_value(inference, name, args, replace(bar, each=each), **options)


def at_each_value(
    inference: Inference, name: str, args: Sequence[object], bar: AfterBar, **options: object
) -> Answered:
    """Return a query's answer as a function of the single variables after the bar."""
    query = _Conditioned(inference, name, args, options)
    result = query.under(TRUE if bar.given is None else bar.given, bar.each, bar.nested)
    return query.as_one(result, bar.given, bar.each) if bar.nested else result


def _single_values(whole: Each) -> list[Each]:
    """A vector is held element by element. An element that the others fix adds nothing."""
    if not columns(whole.value):
        return [replace(whole, value=resolved(whole.value))]
    found: list[Each] = []
    for j, x in enumerate(elements(whole.value), 1):
        if not unknowns(x) <= {one.value for one in found}:
            found.append(Each(resolved(x), f"{whole.name}[{j}]"))
    return found


@dataclass(frozen=True)
class _Conditioned:
    inference: Inference
    name: str
    args: Sequence[object]
    options: Options

    def under(self, given: Expr, each: Sequence[Each], nested: bool) -> Answered:
        each = [one for one in each if unknowns(self.inference.stated.reduce(one.value))]
        finite = [one for one in each if _count(one.value) < math.inf]
        count = math.prod(_count(one.value) for one in finite)
        if count > FEW_VALUES and (nested or count > MOST_VALUES) and all(one.value.is_integer for one in finite):
            with suppress(*[OutOfReach] * (count <= MOST_VALUES)):
                return self._formula(given, each)
        if not finite and not (finite := [one for one in each if self._atoms(given, one.value)]):
            return self._formula(given, each)
        if count > MOST_VALUES:
            raise OutOfReach(f"the variables after | take more than the limit of {MOST_VALUES:,} values together")
        first, rest = finite[0].value, [one for one in each if one is not finite[0]]
        table, refused = {}, {}
        for value in self._values(given, first) if _count(first) < math.inf else self._atoms(given, first):
            try:
                table[value] = self.under(All(given, Equal(first, value)), rest, nested)
            except Refusal as refusal:
                if not nested or QUERIES[self.name].averages or refusal.cause not in ("moment", "undefined", "tie"):
                    raise
                refused[value] = refusal
        for value, cause in refused.items():  # the outer query may have no need of these values, if there are others
            where = as_text(Equal(first, value))
            raise OutOfReach(f"an inner query has no answer where {where}: {cause.message}") if table else cause
        return _picked(first, table) if nested else table

    def _formula(self, given: Expr, each: Sequence[Each]) -> Answered:
        event = All(given, *(Equal(one.value, held_at(one.value, one.name)) for one in each))
        return ask(self.inference, self.name, self.args, None if event is TRUE else event, **self.options)

    def _view(self, given: Expr, x: Expr) -> Inference:
        return (self.inference if given is TRUE else self.inference.given(resolved(given))).about([x])

    def _atoms(self, given: Expr, x: Expr) -> list[Expr]:
        """Return the few numbers to which observed equations confine a continuous expression, or else none."""
        view = self._view(given, x)
        if self.inference.setting.only_states or not any(contains(event, Dirac) for event in view.model.events):
            return []
        with view.working(), suppress(OutOfReach):
            law = Marginal(view, x)
            if law.is_discrete and law.listed and len(law.listed) <= FEW_VALUES and not any(map(symbols, law.listed)):
                return [value for value in law.in_order(law.listed) if not view.vanishes(law.mass_at(value))]
        return []

    def _values(self, given: Expr, x: Expr) -> list[Expr]:
        """Return the values that have positive probability."""
        view = self._view(given, x)
        with view.working():
            view.check()
            table = masses(view, [x], ["x"])
            return [value for (value,), mass in table.items() if not view.vanishes(decided(mass))]

    def as_one(self, result: Answered, given: Expr | None, each: Sequence[Each]) -> Answered:
        """Give one symbol to a choice between results, so that a page can name it as E[x | g]."""
        if not isinstance(result, Pick):
            return result
        view = self.inference if given is None else self.inference.given(resolved(given))
        work = QueryRecord("mean" if self.name == "E" else self.name, self.args, view, Provenance(), works_in(result))
        work.written, work.written_condition = self.args, given if given is not None and works_in(given) else None
        work.held, work.definition, work.result = [one.value for one in each], result, resolved(result)
        return stand_in(work, work.result)


def _count(x: Expr) -> float:
    """How many values an expression may take, if they can be listed."""
    x = with_numbers(x)
    if isinstance(x, Variable) and x.mixed or not is_discrete(x) or symbols(x) != unknowns(x):
        return math.inf
    low, high = ends(x) if x.is_integer else (S.NegativeInfinity, S.Infinity)
    return min(combinations(x), float(high - low + 1)) if combinations(x) < math.inf else math.inf


def _picked(x: Expr, table: Mapping[Expr, Answered]) -> Expr:
    """Return the result that belongs to the value of x, entry by entry if the results are lists."""
    results = list(table.values())
    if all(isinstance(result, Column) for result in results):
        rows = zip(*map(flat, results), strict=True)
        return vector_of([_picked(x, dict(zip(table, row, strict=True))) for row in rows])
    if not all(isinstance(result, Asked | Pick) for result in results):
        raise InputError("a whole distribution cannot stand inside another query; ask for pdf(x, at) or cdf(x, at)")
    return Pick.of(x, cast("Mapping[Expr, Expr]", table))
