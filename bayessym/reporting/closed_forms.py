"""Exact results as text that SymPy reads back."""

from __future__ import annotations

from sympy import Expr, Rational

from bayessym import limits
from bayessym.algebra.export import as_source, is_printable, to_plain
from bayessym.algebra.numbers import plain
from bayessym.algebra.symbols import Label, contains
from bayessym.algebra.text import as_text
from bayessym.numeric.pending import Implicit, outermost
from bayessym.posterior.outcomes import Cell
from bayessym.posterior.problem import deep
from bayessym.posterior.query_records import Law


def key_text(key: Expr) -> str:
    return key.text if isinstance(key, Label) else plain(key) if isinstance(key, Rational) else as_text(key, 200)


def closed_form(leaf: Cell | Law) -> Expr | None:
    """The exact result, unless it holds an integral or a root that only has digits."""
    if isinstance(leaf, Law):
        return None if contains(leaf.density, Implicit) else leaf.density
    return None if outermost(leaf.expr) and leaf.ball is not None or contains(leaf.expr, Implicit) else leaf.expr


def printed_form(leaf: Cell | Law) -> str | None:
    form = closed_form(leaf)
    if form is None:
        return None
    if isinstance(form, Label):
        return form.text
    with deep():
        text = as_source(to_plain(form)) if is_printable(form) else None
    return text if text and len(text) <= limits.EXACT_CHARACTERS else None
