"""The texts of a problem sheet, in which {…} is an expression of the model."""

from __future__ import annotations

import re
from collections.abc import Callable

from bayessym.errors import InputError
from bayessym.posterior.problem import Question

PIECES = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")


def pieces_of(text: str, read: Callable[[str], Question]) -> list[str | Question]:
    """Split a text into its words and its expressions. {{ and }} are braces."""
    pieces: list[str | Question] = []
    for words, piece in zip(PIECES.split(text), [*PIECES.findall(text), ""], strict=True):
        pieces.append(words)
        if piece == "{":
            raise InputError("a { here opens an expression that is not closed; for a brace itself, write {{")
        if len(piece) > 1 and piece not in ("{{", "}}"):
            try:
                pieces.append(read(piece[1:-1]))
            except InputError as error:
                raise InputError(f"in {piece[:60]}: {error.message}") from None
        else:
            pieces.append(piece[:1])
    return [piece for piece in pieces if piece]
