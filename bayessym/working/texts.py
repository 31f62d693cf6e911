"""The texts of a problem sheet, with their expressions as forms."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.events import Equal
from bayessym.algebra.symbols import Column, columns, unknowns
from bayessym.algebra.vectors import elements
from bayessym.errors import Refusal
from bayessym.model.joint import Data
from bayessym.model.variables import with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Question, Wording
from bayessym.posterior.query_records import Law, resolved
from bayessym.tree import steps as st
from bayessym.working.query_notation import notation_of, written_as
from bayessym.working.sheet import Sheet


def text_of(sheet: Sheet, inference: Inference, wording: Wording) -> st.Text:
    """In a solution an expression stands for its value. Anywhere else it is notation, and gives nothing away."""
    pieces = [
        piece if isinstance(piece, str) else _form(sheet, inference, piece, wording.kind == "solution")
        for piece in wording.pieces
    ]
    return st.Text(wording.kind, pieces, wording.marks)


def _form(sheet: Sheet, inference: Inference, piece: Question, by_value: bool) -> st.Piece:
    try:
        value = piece.build(inference)
        if isinstance(value, Law):
            return value.name if by_value and value.name is not None else notation_of(sheet, value.work)
        if not isinstance(value, Expr) or columns(value):
            return value
        if (seen := _seen_as(inference, value)) is not None:
            return written_as(sheet, Equal(value, seen))
        if not by_value or unknowns(value):
            return written_as(sheet, value)
        return sheet.shown(with_numbers(resolved(value)))
    except Refusal:
        return piece.text


def _seen_as(inference: Inference, x: Expr) -> Expr | None:
    """The one draw of a variable that is its data. A problem's text replaces the data, so it must show this."""
    batches = [one.draws for one in inference.stated.observations if isinstance(one, Data) and one.target == x]
    if len(batches) != 1 or batches[0].measured != 1 or not isinstance(batches[0].values, Column):
        return None
    value = elements(batches[0].values)[0]
    return value if isinstance(value, Expr) and batches[0].units is None else None
