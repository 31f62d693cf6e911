"""The solver's queries as notation: what a question asks for, and given what."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sympy import Expr, S, Symbol

from bayessym.algebra.events import All, AtMost, Equal, conjuncts
from bayessym.algebra.symbols import Held, columns, contains, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Distribution
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.posterior import query_records as solver
from bayessym.posterior.conditionals import held_at
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Cell, Outcome, leaves
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.tree.forms import (
    Density,
    Ends,
    Family,
    Filled,
    Form,
    Given,
    Mean,
    Named,
    Observed,
    Query,
    Seen,
)
from bayessym.working.scene import events_of
from bayessym.working.sheet import Sheet


def seen_in(sheet: Sheet, inference: Inference) -> tuple[Seen, ...]:
    """The observations of one of the solver's views, as the working names them."""
    if inference.parent is None:
        return sheet.seen_by(inference)
    return tuple(dict.fromkeys((*seen_in(sheet, inference.parent), *events_of(inference.condition))))


def is_defined(work: QueryRecord) -> bool:
    """Whether a query has no route of its own, and is worked through others."""
    is_laplace = work.name == "evidence" and work.provenance.peak is not None
    return work.definition is not None or is_laplace or work.name in ("limit", "fisher", "for")


def has_random_part(work: QueryRecord) -> bool:
    """Whether the result of an inner query stands in this one as a function of a variable."""
    results = (x.value for arg in work.written if isinstance(arg, Expr) for x in asked_in(arg))
    return any(unknowns(value) or contains(value, Held) for value in results)


def notation_of(sheet: Sheet, work: QueryRecord, part: solver.Part = ()) -> Form:
    """A query as mathematics."""
    is_plain = not (is_defined(work) or has_random_part(work) or work.inference.root.setting.peak)
    return plain_notation(sheet, work, part) if is_plain else _named(sheet, work, part)


def written_as(sheet: Sheet, formula: Expr, whole: bool = False) -> Form:
    """A formula in queries, as it was asked. No value that an inner query has found stands in it."""
    parts = {x: () if whole else x.part for x in asked_in(formula)}
    looks = {x: (_named if x.work.inner else notation_of)(sheet, x.work, part) for x, part in parts.items()}
    return Filled(formula, looks)


def _named(sheet: Sheet, work: QueryRecord, part: solver.Part) -> Form:
    value = work.result
    for key in part:
        value = value[key]
    value = Ends(*value) if isinstance(value, list) else value
    return (
        Named(_look(sheet, work, part), value) if isinstance(value, Expr | Ends) else plain_notation(sheet, work, part)
    )


def _look(sheet: Sheet, work: QueryRecord, part: solver.Part) -> Form:
    if work.name == "for":
        return written_as(sheet, work.args[0])
    view, peak = work.inference, work.inference.root.setting.peak
    seen = seen_in(sheet, view)
    if work.written_condition is not None and view.parent is not None:
        seen = (*seen_in(sheet, view.parent), *conjuncts(work.written_condition))
    held = (Equal(x, held_at(x)) for x in work.held)
    given = Given((*held, *(seen_in(sheet, peak.exact) if peak else ()), *seen))
    args = tuple(_argument(sheet, arg) for arg in work.written or work.args)
    if work.name in ("fisher", "limit", "kl"):
        args, given = (*args, *second_parameter(work)), Given(tuple(conjuncts(view.condition)))
    look = _notation(sheet, work, args, given, part)
    inner = (x for one in (*args, *given.seen) if isinstance(one, Expr) for x in asked_in(one))
    look = Filled(look, {x: written_as(sheet, x) for x in inner})
    return Query("normal_approx", (look,), Given()) if peak or work.provenance.peak is not None else look


def second_parameter(work: QueryRecord) -> list[Symbol]:
    """That of an entry of Fisher's information matrix, if the query is one."""
    return [other] if isinstance(other := work.options.get("other"), Symbol) else []


def _argument(sheet: Sheet, arg: object) -> object:
    """A distribution that is compared goes by its name, or by the notation of the query that gave it."""
    while isinstance(arg, dict) and arg and not any(x.is_Symbol for x in arg):
        arg = next(iter(arg.values()))
        arg = solver.Law((), S.One, None, arg.work) if isinstance(arg, Asked) else arg
    if isinstance(arg, solver.Law):
        return _look(sheet, arg.work, ())
    return Family(arg, ()) if isinstance(arg, Distribution) else arg


def plain_notation(sheet: Sheet, work: QueryRecord, part: solver.Part = ()) -> Form:
    """The same, with the results of inner queries put in, as a route works it."""
    return _notation(sheet, work, tuple(work.args), Given(seen_in(sheet, work.inference)), part)


def _notation(sheet: Sheet, work: QueryRecord, args: tuple[Any, ...], given: Given, part: solver.Part) -> Form:
    match work.name:
        case "P" | "mean":
            return Mean(args[0], given)
        case "cdf":
            return Mean(AtMost(*args), given)
        case "evidence":
            return Observed(given.seen, Given())
        case "log_joint":
            return Query(work.name, tuple(args[0].items()), given)
        case "pmf" | "posterior" if part:
            return Mean(All(*(Equal(x, S(at)) for x, at in zip(subjects_of(work), part, strict=False))), given)
        case "pmf" | "posterior":
            xs = subjects_of(work)
            return Density(xs, tuple(x if isinstance(x, Variable) else sheet.stand_in(x, False) for x in xs), given)
    over = work.options.get("over")
    return Query(work.name, args, given, part, tuple(over) if isinstance(over, Iterable) else ())


def subjects_of(work: QueryRecord) -> tuple[Expr, ...]:
    (whole, *others) = work.args
    if not others and isinstance(whole, Matrix):
        return tuple(whole.variables)
    xs = [x for arg in work.args for x in (elements(arg) if isinstance(arg, Expr) and columns(arg) else [arg])]
    is_simplex = not others and isinstance(whole, Vector) and not whole.dist.discrete
    return tuple(x for x in xs if isinstance(x, Variable) or not is_simplex)


def asked_in(formula: Expr) -> list[Asked]:
    return in_order(x for x in symbols(formula) if isinstance(x, Asked))


def wording_of(sheet: Sheet, asked: Asked) -> str:
    """A query by the names in it, which are the same in a model before and after its symbols are chosen."""
    work = asked.work

    def text(arg: object) -> str:
        if not isinstance(arg, Expr):
            return str(arg)
        return str(arg) + str([wording_of(sheet, inner) for inner in asked_in(arg)])

    seen = [sheet.same_as.get(one, one) for one in seen_in(sheet, work.inference)]
    given = [text(one) if isinstance(one, Expr) else id(one) for one in seen]
    return str([work.name, *map(text, work.written or work.args), asked.part, work.held, given])


def statement_of(sheet: Sheet, outcome: Outcome) -> list[Form]:
    """What a question asks for, in notation."""
    if laws := [law for law in leaves(outcome.result) if isinstance(law, solver.Law)]:
        return [_look(sheet, law.work, ()) for law in laws]
    results = [cell for cell in leaves(outcome.result) if isinstance(cell, Cell)]
    whole = len(outcome.works) == 1 and len(results) > 1
    results = results[:1] if whole else results
    return [written_as(sheet, results[j].formula, whole) for j in distinct(sheet, results)]


def distinct(sheet: Sheet, cells: Sequence[Cell]) -> list[int]:
    """The places of some results, but for a mean that is there twice, as in a symmetric matrix."""
    first: dict[Mean | int, int] = {}
    for j, x in enumerate(cell.formula for cell in cells):
        notation = notation_of(sheet, x.work) if isinstance(x, Asked) and x.work.name == "mean" else None
        first.setdefault(notation if isinstance(notation, Mean) else j, j)
    return list(first.values())
