"""Setting factors side by side, with a × or brackets only where the product could be misread."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bayessym.writing.brackets import bracketed
from bayessym.writing.width import TIMES

WORD = r"\\mathrm\{\w\w+\}(_\{\w+\})?"  # a name that is set upright
OPEN_SIGN, OPEN_LOG = r"\\(?:sum|prod)", r"\\log(?! ?(?:\\!)?(?:\(|\\left|\\[Bb]ig))"


def closed_off(texs: Sequence[str]) -> list[str]:
    """Put brackets around a sum sign, a product sign or a bare log, which would seem to reach over what follows."""
    closed = [
        bracketed(tex, "[", "]") if _is_open(tex, OPEN_SIGN) else bracketed(tex) if _is_open(tex, OPEN_LOG) else tex
        for tex in texs[:-1]
    ]
    return [*closed, *texs[-1:]]


def _is_open(tex: str, sign: str) -> bool:
    depth = 0
    for token in re.findall(sign + r"|[][(){}]", tex):
        if token[0] == "\\" and not depth:
            return True
        depth += (token in "([{") - (token in ")]}")
    return False


def side_by_side(texs: Sequence[str], crosses: bool = False) -> str:
    """A factor that starts with a digit needs a × before it, and so does a fraction after a number."""
    result = texs[0]
    for before, tex in zip(texs, texs[1:], strict=False):
        negative = re.match(r"\(-[\d.]+\)", tex)
        numeric = (
            tex[0].isdigit()
            or negative
            or re.match(r"\\t?frac\{[\d.]+\}\{[\d.]+\}$", tex)
            or "\\cdots" in (tex, before)
        )
        mixed = re.match(r"\\t?frac", tex) and (crosses or before[-1].isdigit() or re.match(r"\\t?frac", before))
        mixed = mixed or re.fullmatch(WORD, before) and re.fullmatch(WORD, tex)
        result += f" {TIMES}\\times {tex}" if numeric or mixed else f"{TIMES}\\,{tex}"
    return result
