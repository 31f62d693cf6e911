"""Guessing how wide a formula is, and breaking a long one where the typesetter has said that it may be broken."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator

from bayessym.writing.names import CLOSE, OPEN

BREAK, TIMES = "\x03", "\x04"  # a line may end here; after the second, the next line starts with ×
INDENT = 25.0  # points, of a line that goes on from the one above
LINE_COST, DEPTH_COST = 4.0, 6.0  # of one more line, and of a break inside one more bracket or integral
TOKEN = re.compile(rf"{OPEN}.*?{CLOSE}|\\(?:begin|end)\{{\w+\}}|\\[A-Za-z]+|\\.|.", re.DOTALL)
FUNCTIONS = {
    f"\\{name}": 5.0 * len(name) + 2 for name in ("exp", "log", "sin", "cos", "tan", "arctan", "max", "min", "det")
}
WIDTHS = {
    **dict.fromkeys(("=", "<", ">", "\\le", "\\ge", "\\ne", "\\sim", "\\approx", "\\propto", "\\in"), 13.5),
    **dict.fromkeys(("+", "-", "\\times", "\\pm"), 12.3),
    **dict.fromkeys("()", 4.0),
    **dict.fromkeys("[].|!'", 2.9),
    **dict.fromkeys((" ", BREAK, "\\mathrm", "\\mathbf", "\\mathcal", "\\bar", "\\hat", "\\overline"), 0.0),
    **{f"\\{size}{side}": 1.5 * (j + 1) for j, size in enumerate(("big", "Big", "bigg")) for side in ("l", "r", "")},
    **{",": 4.5, "\\,": 1.7, TIMES: 0.0, "\\ ": 3.4, "\\quad": 10.0, "\\qquad": 20.0, "\\mid": 8.5, "\\dots": 13.0},
    **{"\\cdots": 14.0, "\\int": 10.0, "\\sum": 16.0, "\\prod": 14.5, "\\sqrt": 10.0, "\\infty": 10.0},
    **{"\\text": 0.0, "\\!": 0.0, "m": 8.8, "w": 7.4},
    **FUNCTIONS,
}  # fmt: skip


def text_width(text: str) -> float:
    return sum(
        10.0 if unicodedata.east_asian_width(c) in "WF" else 7.6 if c.isupper() or c in "mw_%" else 5.1 for c in text
    )


def width(tex: str) -> float:
    """Return a little more than the width in points, at a size of 10."""
    return _row(iter(TOKEN.findall(tex)), 1.0)[0]


def _group(tokens: Iterator[str], scale: float) -> float:
    first = next(tokens, "")
    return _row(tokens, scale)[0] if first == "{" else _single(first, scale)


def _single(token: str, scale: float) -> float:
    if token.startswith(OPEN):
        return scale * text_width(token[1:-1])
    if scale < 1 and token in "+-=":  # scripts have no space around operators
        return 6.3
    return scale * WIDTHS.get(token, 5.0 if token.isdigit() else 8.3 if token.isupper() else 5.9)


def _row(tokens: Iterator[str], scale: float) -> tuple[float, str]:
    """Add up until a group, cell or line ends. Return the width and what ended it."""
    total, script, limits = 0.0, 0.0, 0.0
    for token in tokens:
        if token in ("}", "&", "\\\\") or token.startswith("\\end"):
            return total, token
        if token in ("^", "_"):
            size = _group(tokens, 0.8) - limits  # limits stand above and below their sign
            total, script = total + max(size - script, 0.0), max(size, script)
            continue
        script, limits = 0.0, 14.0 if token in ("\\sum", "\\prod") and scale == 1 else 0.0
        if token == "{":
            total += _row(tokens, scale)[0]
        elif token in ("\\frac", "\\binom", "\\tfrac"):
            total += max(_group(tokens, scale), _group(tokens, scale)) + (15 if token == "\\binom" else 2.6)
        elif token.startswith("\\begin"):
            total += _grid(tokens, scale)
        else:
            total += _single(token, scale)
    return total, ""


def _grid(tokens: Iterator[str], scale: float) -> float:
    columns: dict[int, float] = {}
    j, end = 0, "&"
    while end in ("&", "\\\\"):
        size, end = _row(tokens, scale)
        columns[j] = max(columns.get(j, 0.0), size)
        j = j + 1 if end == "&" else 0
    return sum(columns.values()) + 10 * len(columns) + 10


def unbroken(tex: str) -> str:
    return tex.replace(BREAK, "").replace(TIMES, "")


def wrap(tex: str, room: float) -> list[str]:
    """Break a formula into few lines that fit, at the places that cost least (as Knuth and Plass 1981 do for prose)."""
    if width(tex) <= room:
        return [unbroken(tex)]
    pieces = re.split(f"(?=[{BREAK}{TIMES}])", tex)
    ends, costs = [0.0, *itertools.accumulate(map(width, pieces))], [*_break_costs(pieces), 0.0]
    best: list[tuple[float, list[int]]] = [(0.0, [0])]  # for each place, the cheapest breaks that lead there
    for stop in range(1, len(pieces) + 1):
        ways: list[tuple[float, list[int]]] = []
        for start in range(stop - 1, -1, -1):
            slack = 1 - (ends[stop] - ends[start] + INDENT * bool(start)) / room
            if slack < 0 and ways:
                break
            cost = LINE_COST + costs[stop] + (slack**2 if stop < len(pieces) else 0)
            ways.append((best[start][0] + cost, [*best[start][1], stop]))
        best.append(min(ways))
    lines = ("".join(pieces[start:stop]) for start, stop in itertools.pairwise(best[-1][1]))
    return ["\\times " * (line.startswith(TIMES) and "\\times" not in line[:9]) + unbroken(line) for line in lines]


def _break_costs(pieces: list[str]) -> Iterator[float]:
    """The cost of a break before each piece: the more tightly its two sides are bound, the higher."""
    depth, before = 0, ""
    for piece in pieces:
        sign = piece[1:].lstrip()
        if piece.startswith(TIMES):
            cost = 3.0 if sign.startswith("\\times") else 5.0
            cost += 4.0 * bool(re.fullmatch(r".[-+] [\d.]+ ?", before))  # a coefficient stays with its term
        else:
            cost = 0.0 if sign.startswith(("+", "-")) else 8.0
        yield cost + DEPTH_COST * max(depth, 0)
        depth += len(re.findall(r"[([]|\\int", piece)) - len(re.findall(r"[)\]]|\\,\\mathrm\{d\}", piece))
        before = piece
