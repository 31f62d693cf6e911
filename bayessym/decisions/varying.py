"""Asking a question again with a value for a symbol."""

from __future__ import annotations

from typing import cast

from sympy import Expr, Symbol

from bayessym.algebra.symbols import Label, columns, symbols, unknowns
from bayessym.algebra.vectors import elements, vector_of
from bayessym.decisions.settling import settled
from bayessym.model.substitution import Substitution
from bayessym.model.variables import given_value
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import shaped
from bayessym.posterior.problem import Decided, Problem
from bayessym.posterior.queries import QUERIES, Query, Reads, ask, complemented
from bayessym.posterior.query_records import resolved


def varied(inference: Inference, x: Symbol, value: Expr) -> Inference:
    """Return the posterior with a value for a symbol. The choices that may depend on it are made again."""
    problem = inference.setting.origin
    assert problem is not None
    problem = problem.unsettled if problem.unsettled and _bears_on_a_choice(problem, x) else problem
    letter = given_value(problem.setting.restated(x), value)
    problem = settled(problem.restated(Substitution({x: letter})), inference.numerics)
    view = problem.inference(inference.numerics)
    return view if inference.stated.observations else view.prior


def _bears_on_a_choice(problem: Problem, x: Symbol) -> bool:
    made = [one for one in problem.settled if isinstance(one, Decided)]
    formulas = [*problem.setting.provisos, *(at for one in made for pair in (one.values or {}).items() for at in pair)]
    return any(one.refusal for one in made) or any(x in symbols(formula) for formula in formulas)


def each_result(inference: Inference, result: object) -> object:
    """Make each result of a varied question a query of its own, which carries what its own choices need."""

    def marked(formula: object) -> object:
        if not isinstance(formula, Expr) or isinstance(formula, Label) or unknowns(formula):
            return formula
        if not columns(formula):
            return ask(inference, "for", [formula])
        return vector_of([cast(Expr, marked(item)) for item in elements(formula)])

    return shaped(result, marked)


def _as_varied(inference: Inference, formula: Expr) -> Expr:
    formula = inference.stated.convert(complemented(formula))
    inference.setting.require_chosen(symbols(resolved(formula)))
    inference.note(inference.setting.provisos)
    return formula


QUERIES["for"] = Query(_as_varied, "query", reads=Reads.QUESTION, needs_posterior=False)  # a word that no call can have
