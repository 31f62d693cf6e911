"""The solver's queries as notation: what a question asks for, and given what."""

from __future__ import annotations

from typing import Any

from sympy import Expr

from bayessym.algebra.events import All, AtMost, Equal
from bayessym.algebra.symbols import columns, in_order, symbols
from bayessym.algebra.vectors import elements
from bayessym.model.variables import Matrix, Variable, Vector
from bayessym.posterior import queries as solver
from bayessym.posterior.answers import Outcome, leaves
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import Asked, Work
from bayessym.tree.forms import (
    Density,
    Filled,
    Form,
    Given,
    Mean,
    Observed,
    Query,
    Seen,
)
from bayessym.working.scene import events_of
from bayessym.working.sheet import Sheet


def seen_in(sheet: Sheet, inference: Inference) -> tuple[Seen, ...]:
    """The observations of one of the solver's views, as the working names them."""
    if inference.parent is None:
        return sheet.seen if inference.stated.observations else ()
    return tuple(dict.fromkeys((*seen_in(sheet, inference.parent), *events_of(inference.condition))))


def notation_of(sheet: Sheet, work: Work, part: tuple[Any, ...] = ()) -> Form:
    """A query as mathematics."""
    given, args = Given(seen_in(sheet, work.inference)), tuple(work.args)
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
            return Mean(All(*map(Equal, subjects_of(work), part)), given)
        case "pmf" | "posterior":
            xs = subjects_of(work)
            return Density(xs, tuple(x if isinstance(x, Variable) else sheet.stand_in(x, False) for x in xs), given)
    return Query(work.name, args, given, part)


def subjects_of(work: Work) -> tuple[Expr, ...]:
    (whole, *others) = work.args
    if not others and isinstance(whole, Matrix):
        return tuple(whole.variables)
    xs = [x for arg in work.args for x in (elements(arg) if isinstance(arg, Expr) and columns(arg) else [arg])]
    is_simplex = not others and isinstance(whole, Vector) and not whole.dist.discrete
    return tuple(x for x in xs if isinstance(x, Variable) or not is_simplex)


def asked_in(formula: Expr) -> list[Asked]:
    return in_order(x for x in symbols(formula) if isinstance(x, Asked))


def statement_of(sheet: Sheet, outcome: Outcome) -> list[Form]:
    """What a question asks for, in notation."""
    results = list(leaves(outcome.result))
    if results and isinstance(results[0], solver.Law):
        return [notation_of(sheet, results[0].work)]
    if len(outcome.works) == 1 and len(results) > 1:
        results, whole = results[:1], True
    else:
        whole = False
    return [
        Filled(cell.formula, {x: notation_of(sheet, x.work, () if whole else x.part) for x in asked_in(cell.formula)})
        for cell in results
    ]
