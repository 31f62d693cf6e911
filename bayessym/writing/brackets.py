"""How tightly the pieces of a formula hold together, and the small conventions that all of them share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayessym.algebra.text import elided as shortened
from bayessym.writing.width import BREAK

LOOSE, SUM, QUOTIENT, PRODUCT, FRACTION, POWER, ATOM = range(7)
Tex = tuple[str, int]  # the LaTeX, and how tightly it holds together
SHOWN = 8  # past this many terms, the first three and the last


@dataclass(frozen=True)
class Raw:
    """LaTeX that is already set, to stand inside a formula."""

    tex: str


def bracketed(tex: str, left: str = "(", right: str = ")") -> str:
    """Brackets of a fixed size, since those may stand on different lines."""
    bare = re.sub(r"[\^_]\{[^{}]*\}", "", tex)
    scale = (
        "bigg" if re.search(r"\\(frac|binom|sum|prod|int|begin)", bare) else "big" if "(" in bare or "[" in bare else ""
    )
    return f"\\{scale}l{left}{tex}\\{scale}r{right}" if scale else f"{left}{tex}{right}"


def elided(items: Sequence[Any], most: int = SHOWN) -> list[Any]:
    """None stands for what is left out."""
    return shortened(items, most, None)


def decimal_tex(text: str) -> str:
    digits, _, exponent = text.partition("e")
    if len(digits) > 48:  # it may run over several lines
        digits = digits[:12] + "".join(f"{BREAK}\\,{digits[j : j + 10]}" for j in range(12, len(digits), 10))
    return f"{digits} {BREAK}\\times 10^{{{exponent}}}" if exponent else digits
