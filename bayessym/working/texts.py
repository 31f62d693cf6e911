"""The texts of a problem sheet, with their expressions as forms."""

from __future__ import annotations

from typing import Any

from sympy import Expr

from bayessym.algebra.symbols import columns, unknowns
from bayessym.errors import Refusal
from bayessym.model.variables import with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Question, Wording
from bayessym.posterior.queries import Law, resolved
from bayessym.tree import steps as st
from bayessym.working.sheet import Sheet
from bayessym.working.statements import notation_of, written_as


def text_of(sheet: Sheet, inference: Inference, wording: Wording) -> st.Text:
    """In a solution an expression stands for its value. Anywhere else it is notation, and gives nothing away."""
    pieces = [
        piece if isinstance(piece, str) else _form(sheet, inference, piece, wording.kind == "solution")
        for piece in wording.pieces
    ]
    return st.Text(wording.kind, pieces, wording.marks)


def _form(sheet: Sheet, inference: Inference, piece: Question, by_value: bool) -> Any:
    try:
        value = piece.build(inference)
        if isinstance(value, Law):
            return value.name if by_value and value.name is not None else notation_of(sheet, value.work)
        if not isinstance(value, Expr) or columns(value):
            return value
        if not by_value or unknowns(value):
            return written_as(sheet, value)
        return sheet.shown(with_numbers(resolved(value)))
    except Refusal:
        return piece.text
