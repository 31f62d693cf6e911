"""LaTeX: a whole document, or a fragment for \\input. Mathematics needs only amsmath."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from bayessym.writing.formats.layout import Row, array, grid_parts, laid_out, right_side
from bayessym.writing.names import GREEK, TEXT
from bayessym.writing.page import Grid, Items, Math, Page, Paragraph, Picture, Run
from bayessym.writing.width import BREAK, TIMES, unbroken, width

DOCUMENT_WIDTH, FRAGMENT_WIDTH = 440.0, 345.0  # points; the second is that of a plain article
SPECIAL = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{"\\": "\\textbackslash{}", "^": "\\textasciicircum{}", "~": "\\textasciitilde{}", "`": "\\textasciigrave{}"},
    **{"<": "\\textless{}", ">": "\\textgreater{}", "|": "\\textbar{}", "[": "{[}", "]": "{]}"},
    **{"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "…": "\\dots{}", "\u00a0": "~"},
    **{c: f"\\ensuremath{{{tex}}}" for c, tex in GREEK.items() if len(c) == 1},
    **{c: f"\\ensuremath{{{tex}}}" for c, tex in zip("≤≥≠≈−×±→∞∝∼√²³·", (
        "\\le", "\\ge", "\\ne", "\\approx", "-", "\\times", "\\pm", "\\to", "\\infty",
        "\\propto", "\\sim", "\\surd", "^2", "^3", "\\cdot"
    ), strict=True)},
}  # fmt: skip
WIDEST_UNBROKEN = 90.0  # points, of a formula in a sentence that stays on one line
LATIN = re.compile("[ -~¡-ÿĀ-ĥĨ-ķĹ-ľŁ-ňŊ-ťŨ-ž€]")


def _is_japanese(c: str) -> bool:
    """Whether the fonts of a Japanese TeX have a character that those of a Western one lack."""
    return not LATIN.match(c) and c not in SPECIAL and bool(c.encode("cp932", "ignore"))


def escape(text: str) -> str:
    """A character that no font here has is named by its code, so that it is never silently left out."""
    pieces = [
        SPECIAL.get(c) or (c if LATIN.match(c) or _is_japanese(c) else f"{{[}}U+{ord(c):04X}{{]}}")
        for c in unicodedata.normalize("NFC", text)
    ]
    return re.sub(r"(?<=[-,'!?])(?=[-,'`])", "{}", "".join(pieces)) if re.search(r"--|,,|''", text) else "".join(pieces)


def math_tex(tex: str) -> str:
    return TEXT.sub(lambda match: f"\\text{{{escape(match[1])}}}", tex)


def needs_lualatex(source: str) -> bool:
    return any(map(_is_japanese, set(source) - {"\n"}))


def _prose(runs: Sequence[Run]) -> str:
    pieces = []
    for run in runs:
        if isinstance(run, Math) and BREAK in run.tex and width(run.tex) < WIDEST_UNBROKEN:
            pieces.append(f"${{{math_tex(unbroken(run.tex))}}}$")
        elif isinstance(run, Math):
            pieces.append(f"${math_tex(run.tex).replace(BREAK, chr(92) + 'allowbreak ').replace(TIMES, '')}$")
        else:  # a very long word may be broken anywhere
            words = re.split(r"([!-~]{30,})", run)
            pieces += ["\\allowbreak{}".join(map(escape, w)) if j % 2 else escape(w) for j, w in enumerate(words)]
    return "".join(pieces)


def _aligned(rows: Sequence[Row]) -> str:
    lines: list[str] = []
    for row in rows:
        tags = [f"{{\\footnotesize {_prose(row.reason)}}}"] if row.reason else []
        tags += [f"({row.number})"] if row.number else []
        tag = " \\tag*{" + "\\quad".join(tags) + "}" if tags else ""
        if lines:
            lines[-1] += " \\\\[4pt]" if row.apart else " \\\\"
        lines.append(f"  {math_tex(row.left)} &{math_tex(right_side(row))}{tag}")
    return "\\begin{align*}\n" + "\n".join(lines) + "\n\\end{align*}"


def _blocks(page: Page, room: float, pictures: Mapping[int, str]) -> Iterator[str]:
    if page.title:
        yield f"\\section*{{{_prose([page.title])}}}"
    for block in laid_out(page.blocks, room):
        if isinstance(block, Paragraph):
            start = (
                f"\\paragraph{{{_prose(block.heading)}}}" if block.heading else "" if block.continues else "\\noindent"
            )
            yield ("" if block.continues else "\n") + f"{start} {_prose(block.runs) or chr(92) + 'mbox{}'}".strip()
        elif isinstance(block, list):
            yield _aligned(block)
        elif isinstance(block, Grid):
            yield from (f"\\[ {math_tex(array(part, block))} \\]" for part in grid_parts(block, room))
        elif isinstance(block, Items):
            yield (
                "\\begin{enumerate}\n"
                + "".join(f"  \\item {_prose(item)}\n" for item in block.items)
                + "\\end{enumerate}"
            )
        elif isinstance(block, Picture) and id(block) in pictures:
            yield (
                "\\begin{center}\n\\begin{minipage}{0.8\\linewidth}\\centering\n"
                f"\\includegraphics[width=\\linewidth]{{{pictures[id(block)]}}}\\\\\n"
                f"{{\\small {_prose(block.caption)}}}\n\\end{{minipage}}\n\\end{{center}}"
            )


def render(pages: Sequence[Page], fragment: bool, pictures: Mapping[int, str]) -> str:
    room = FRAGMENT_WIDTH if fragment else DOCUMENT_WIDTH
    body = unbroken("\n\n".join("\n".join(_blocks(page, room, pictures)) for page in pages)).strip() + "\n"
    japanese = needs_lualatex(body)
    packages = ["amsmath", *["graphicx"] * bool(pictures), *["luatexja"] * japanese]
    if fragment:
        return f"% Needs the package{'s' * (len(packages) > 1)} {', '.join(packages)}.\n{body}"
    preamble = [
        f"% !TeX program = {'lualatex' if japanese else 'pdflatex'}",
        "\\documentclass[a4paper]{article}",
        *([] if japanese else ["\\usepackage[T1]{fontenc}", "\\IfFileExists{lmodern.sty}{\\usepackage{lmodern}}{}"]),
        *(f"\\usepackage{{{package}}}" for package in packages),
        f"\\usepackage[textwidth={DOCUMENT_WIDTH:.0f}pt,vmargin=25mm]{{geometry}}",
        "\\allowdisplaybreaks[1]",
        "\\renewcommand{\\arraystretch}{1.15}",
        "\\setlength{\\parindent}{0pt}",
        "\\setlength{\\emergencystretch}{12em}",
    ]
    return "\n".join([*preamble, "\\begin{document}", body + "\\end{document}\n"])
