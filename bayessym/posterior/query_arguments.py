"""Checks of a query's arguments, with messages that say what to write instead."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.symbols import Column, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements
from bayessym.errors import InputError
from bayessym.model.variables import Plate, Variable, Vector
from bayessym.posterior.query_records import takes_labels


def require_numbers(x: Expr, query: str) -> Expr:
    if takes_labels(x):
        raise InputError(f"{query} needs numbers, and {as_text(x)} takes labels; ask for pmf(…) or mode(…)")
    return x


def require_known(value: Expr, what: str) -> Expr:
    if unknowns(value):
        raise InputError(f"{what} must be a known number, not a random variable")
    return value


def variables_of(listed: object) -> list[Expr]:
    """Return the variables in an `over`, which is a variable, a vector, or a list of those."""
    if isinstance(listed, list | tuple):
        return [y for item in listed for y in variables_of(item)]
    if isinstance(listed, Vector) and not isinstance(listed, Plate):  # its last element may follow from the others
        return list(elements(listed))
    if isinstance(listed, Column):
        return variables_of(list(elements(listed)))
    if not isinstance(listed, Variable):
        raise InputError("over takes variables that are defined with ~, as in mle(tau^2, over=[mu, tau])")
    return [listed]
