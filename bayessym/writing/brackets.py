"""Operator precedence and brackets, and the small conventions that all formulas share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from bayessym.tree.forms import Form
from bayessym.writing.width import BREAK

# Precedence, from the loosest. A piece is bracketed where its place needs a higher one than it has.
LOOSE, SUM, QUOTIENT, PRODUCT, FRACTION, POWER, ATOM = range(7)
Tex = tuple[str, int]  # the LaTeX, and its precedence
SHOWN = 8  # past this many terms, the first three and the last
LONGEST_UNBROKEN = 48  # digits of a decimal that stays on one line
Item = TypeVar("Item")


@dataclass(frozen=True)
class Raw:
    """LaTeX that is already set, to stand inside a formula."""

    tex: str


Printable: TypeAlias = Form | Raw


def bracketed(tex: str, left: str = "(", right: str = ")") -> str:
    """Brackets of a fixed size, since those may stand on different lines."""
    bare = re.sub(r"[\^_]\{[^{}]*\}", "", tex)
    scale = (
        "bigg" if re.search(r"\\(frac|binom|sum|prod|int|begin)", bare) else "big" if "(" in bare or "[" in bare else ""
    )
    return f"\\{scale}l{left}{tex}\\{scale}r{right}" if scale else f"{left}{tex}{right}"


def elided(items: Sequence[Item], most: int = SHOWN) -> list[Item | None]:
    """None stands for what is left out."""
    return list(items) if len(items) <= most else [*items[:3], None, items[-1]]


def decimal_tex(text: str) -> str:
    digits, _, exponent = text.partition("e")
    if len(digits) > LONGEST_UNBROKEN:
        digits = digits[:12] + "".join(f"{BREAK}\\,{digits[j : j + 10]}" for j in range(12, len(digits), 10))
    return f"{digits} {BREAK}\\times 10^{{{exponent}}}" if exponent else digits
