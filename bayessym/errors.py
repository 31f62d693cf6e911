"""The two ways in which a question goes unanswered: a fault in the input, or no answer to give."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sympy import Expr


@dataclass(frozen=True)
class Place:
    """A position in a file, counted from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class BayessymError(Exception):
    """The base of every error that bayessym raises on purpose."""


class InputError(BayessymError, ValueError):
    """The model, the data or the question is faulty. The message says what to type instead."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.message, self.place = message, place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class Refusal(BayessymError):
    """A well-formed question that has no answer, or whose digits are out of reach.

    `cause` is one of improper, impossible, moment, tie, undefined and reach. All but `reach` are statements about
    the model, and are given only where they have been shown.
    """

    culprit: object = None  # which of several integrals is to blame, where that is known

    def __init__(self, message: str, cause: str = "reach") -> None:
        super().__init__(message, cause)
        self.message, self.cause = message, cause

    def __str__(self) -> str:
        return self.message


class Infinite(Refusal):
    """A result is shown to be infinite, so no number is given for it."""

    def __init__(self, message: str, cause: str = "undefined") -> None:
        super().__init__(message, cause)


class Divergent(Refusal):
    """An integral or sum is shown to be infinite. `culprit` says which, to whoever can say what that means.

    That is not shown where one of the events `unless` holds of the symbols, since it may have weight zero there.
    """

    def __init__(
        self, message: str = "the integral diverges", culprit: object = None, unless: Sequence[Expr] = ()
    ) -> None:
        super().__init__(message, "improper")
        self.args, self.culprit, self.unless = (message, culprit, unless), culprit, unless


class OutOfReach(Refusal):
    """The answer may exist, but not within the limits on work and precision."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "reach")
        self.args = (message,)


def suggestion(word: str, known: Iterable[str], quote: str = "") -> str:
    """Return " Did you mean …?" for the known word nearest to `word`, or nothing."""
    folded = {name.casefold(): name for name in known}
    cutoff = 0.6 if len(word) > 1 else 1.0  # one letter is near to too much
    near = difflib.get_close_matches(word[:100].casefold(), folded, n=1, cutoff=cutoff)
    return f" Did you mean {quote}{folded[near[0]]}{quote}?" if near else ""
