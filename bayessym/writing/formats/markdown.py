"""Markdown as GitHub renders it, or with dollar signs for a notebook."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping, Sequence

from bayessym.writing.formats.layout import Row, array, chain_rows, grid_parts, right_side, statement_rows
from bayessym.writing.names import TEXT
from bayessym.writing.page import Equation, Grid, Items, Math, Page, Paragraph, Picture, Run, Statements
from bayessym.writing.width import unbroken

WIDTH = 420.0
# MathJax does not read escapes inside \text, so these stand outside it.
IN_MATH = {**{c: f"\\{c}" for c in "#$%&_{}"}, "\\": "\\backslash ", "<": "{\\lt}", ">": "{\\gt}", "^": "\\hat{\\ }"}
IN_MATH |= {"~": "{\\sim}", "`": "\\grave{\\ }"}


def escape(text: str) -> str:
    text = re.sub(r"[][\\`*_{}#|~$!]|^[-+=:]|(?<=^\d)\.", lambda match: f"\\{match[0]}", html.escape(text, quote=False))
    return text.replace("://", ":&#47;/")


def _math(tex: str) -> str:
    def text(match: re.Match[str]) -> str:
        pieces = re.split(r"([#$%&_{}\\<>^~`])", match[1])
        return "{" + "".join(IN_MATH.get(piece) or f"\\text{{{piece}}}" for piece in pieces if piece) + "}"

    return TEXT.sub(text, unbroken(tex))


class _Writer:
    def __init__(self, notebook: bool, pictures: Mapping[int, str]) -> None:
        self.notebook, self.pictures = notebook, pictures

    def prose(self, runs: Sequence[Run]) -> str:
        inline = "${}$" if self.notebook else "$`{}`$"
        pieces = [inline.format(_math(run.tex).strip()) if isinstance(run, Math) else escape(run) for run in runs]
        for j, run in enumerate(runs):  # GitHub wants a space before a formula
            if isinstance(run, Math) and j and not pieces[j - 1].endswith((" ", "(")):
                pieces[j] = " " + pieces[j]
        return "".join(pieces)

    def display(self, tex: str) -> str:
        return f"$$\n{_math(tex)}\n$$" if self.notebook else f"```math\n{_math(tex)}\n```"

    def aligned(self, rows: Sequence[Row]) -> str:
        lines = []
        for row in rows:
            words = (f"{{{r.tex}}}" if isinstance(r, Math) else f"\x01{r}\x02" for r in row.reason)
            lines.append(f"{row.left} &{right_side(row)}" + (f" && {''.join(words)}" if row.reason else ""))
        number = f" \\qquad ({rows[-1].number})" if rows[-1].number else ""  # GitHub garbles a \tag
        return self.display("\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}" + number)

    def blocks(self, page: Page) -> Iterator[str]:
        if page.title:
            yield f"# {escape(page.title)}"
        for block in page.blocks:
            if isinstance(block, Paragraph):
                yield ((f"**{self.prose(block.heading)}** " if block.heading else "") + self.prose(block.runs)).strip()
            elif isinstance(block, Equation):
                yield self.aligned(chain_rows(block, WIDTH))
            elif isinstance(block, Statements):
                yield from map(self.aligned, statement_rows(block, WIDTH))
            elif isinstance(block, Grid):
                yield from (self.display(array(part, block)) for part in grid_parts(block, WIDTH))
            elif isinstance(block, Items):
                yield "\n".join(f"{j}. {self.prose(item)}" for j, item in enumerate(block.items, 1))
            elif isinstance(block, Picture) and id(block) in self.pictures:
                yield f"![]({self.pictures[id(block)]})\n\n{self.prose(block.caption)}"


def render(pages: Sequence[Page], pictures: Mapping[int, str], notebook: bool = False) -> str:
    writer = _Writer(notebook, pictures)
    return "\n\n".join(block for page in pages for block in writer.blocks(page)) + "\n"
