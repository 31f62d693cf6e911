"""One HTML file with MathML and inline figures. It needs no script, no font file and no network."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from latex2mathml.converter import convert

from bayessym.writing.formats.layout import Row, grid_parts, laid_out
from bayessym.writing.names import TEXT
from bayessym.writing.page import Grid, Items, Math, Page, Paragraph, Picture, Run
from bayessym.writing.width import unbroken

WIDTH = 400.0
STYLE = """
body { max-width: 54em; margin: 2em auto; padding: 0 1em;
       font: 17px/1.5 "Latin Modern Roman", Georgia, serif; color: #111; background: #fff; }
math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math; font-size: 1.05em; }
h1 { font-size: 1.5em; }
.display { overflow-x: auto; margin: 0.7em 0; }
.display math { math-style: normal; }
table { border-collapse: collapse; }
.steps { width: 100%; }
.steps td { padding: 0.2em 0; vertical-align: baseline; white-space: nowrap; }
.steps td:first-child { text-align: right; padding-left: 1.5em; width: 1%; }
.steps td.hanging { padding-left: 2.5em; }
.steps td.why { text-align: right; padding-left: 1.5em; font-size: 0.85em; color: #555; white-space: normal; }
.steps td.number { text-align: right; width: 2.5em; }
.grid { margin: auto; }
.grid td { padding: 0.25em 0.6em; text-align: center; }
.grid td:first-child { border-right: 1px solid; }
.grid tr:first-child { border-bottom: 1px solid; }
.box { display: inline-block; border: 1px solid; padding: 0.2em 0.4em; }
table.box { display: table; }
figure { text-align: center; margin: 1em 0; }
figure img { width: 34em; max-width: 100%; }
figcaption { font-size: 0.9em; }
"""
BOLD = re.compile(r'<(m[in]) mathvariant="bold">([0-9A-Za-z])<')


def mathml(tex: str, display: bool = True) -> str:
    """The user's text goes around the converter, and is put back escaped."""
    texts: list[str] = []

    def aside(match: re.Match[str]) -> str:
        texts.append(match[1])
        return f"\\text{{TEXT{len(texts) - 1}TEXT}}"

    tex = TEXT.sub(aside, unbroken(tex)).replace("\\!", "").replace("\\\\[4pt]", "\\\\")
    tex = re.sub(
        r"\\begin\{aligned\} &(.*)\\end\{aligned\}",
        lambda m: "\\begin{array}{l}" + m[1].replace("\\\\ &", "\\\\") + "\\end{array}",
        tex,
    )
    tex = re.sub(r"\\mathrm\{(\w+)\}", r"\\text{\1}", tex)
    tex = re.sub(r"(?<=[([])-", "{-}", tex)  # a sign, with no space around it
    tex = re.sub(r"\\[bB]igg?r", r"\\right", re.sub(r"\\[bB]igg?l", r"\\left", tex)) if _is_balanced(tex) else tex
    markup = re.sub(r' display="\w+"', "", convert(tex, display="block" if display else "inline"))
    markup = re.sub(r"<mi>(&#x0007E;|~)</mi>|<mo>(&#x0007E;|~)</mo>", "<mo>&#x223C;</mo>", markup)
    markup = re.sub(r"<mi>(&#x003(?:9[1-9A-F]|A[0-9]);)</mi>", r'<mi mathvariant="normal">\1</mi>', markup)
    markup = BOLD.sub(lambda match: f"<{match[1]}>{_bold(match[2])}<", markup)
    return re.sub(r"TEXT(\d+)TEXT", lambda match: html.escape(texts[int(match[1])]).replace(" ", "&#160;"), markup)


def _bold(character: str) -> str:
    """Return Unicode's mathematical bold form. MathML Core, which browsers implement, has no bold `mathvariant`."""
    name = unicodedata.name(character).replace("LATIN ", "").replace("LETTER ", "")
    return unicodedata.lookup(f"MATHEMATICAL BOLD {name}")


def _is_balanced(tex: str) -> bool:
    depth = 0
    for side in re.findall(r"\\[bB]igg?([lr])", tex):
        depth += 1 if side == "l" else -1
        if depth < 0:
            return False
    return depth == 0


def _prose(runs: Sequence[Run]) -> str:
    return "".join(mathml(r.tex, False) if isinstance(r, Math) else html.escape(r) for r in runs)


def _aligned(rows: Sequence[Row]) -> str:
    lines = []
    for row in rows:
        right = "".join(
            f'{mathml(f"{{}} {relation} {{}}")}<span class="box">{mathml(tex)}</span>'
            if boxed
            else mathml(f"{{}} {relation} {tex}")
            for relation, tex, boxed in row.pieces
        )
        cells = [("", mathml(row.left) if row.left else ""), ("hanging" if row.hanging else "", right)]
        cells += [("why", _prose(row.reason)), ("number", f"({row.number})" if row.number else "")]
        lines.append(
            "<tr>"
            + "".join(f'<td class="{kind}">{cell}</td>' if kind else f"<td>{cell}</td>" for kind, cell in cells)
            + "</tr>"
        )
    return '<div class="display"><table class="steps">\n' + "\n".join(lines) + "\n</table></div>"


def _blocks(page: Page, pictures: Mapping[int, str]) -> Iterator[str]:
    if page.title:
        yield f"<h1>{html.escape(page.title)}</h1>"
    for block in laid_out(page.blocks, WIDTH):
        if isinstance(block, Paragraph):
            yield (
                "<p>"
                + (f"<strong>{_prose(block.heading)}</strong> " if block.heading else "")
                + f"{_prose(block.runs)}</p>"
            )
        elif isinstance(block, list):
            yield _aligned(block)
        elif isinstance(block, Grid):
            for part in grid_parts(block, WIDTH):
                rows = "\n".join(
                    "<tr>" + "".join(f"<td>{mathml(cell) if cell else ''}</td>" for cell in row) + "</tr>"
                    for row in part
                )
                yield f'<div class="display"><table class="grid{" box" * block.boxed}">\n{rows}\n</table></div>'
        elif isinstance(block, Items):
            yield "<ol>\n" + "".join(f"<li>{_prose(item)}</li>\n" for item in block.items) + "</ol>"
        elif isinstance(block, Picture) and id(block) in pictures:
            caption = f"<figcaption>{_prose(block.caption)}</figcaption>"
            yield f'<figure><img alt="" src="{pictures[id(block)]}">{caption}</figure>'


def render(pages: Sequence[Page], pictures: Mapping[int, str]) -> str:
    words = pages[0].t.words
    body = "\n".join(block for page in pages for block in _blocks(page, pictures))
    return (
        f'<!DOCTYPE html>\n<html lang="{words.lang}">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.escape(pages[0].title or words['untitled'])}</title>\n<style>{STYLE}</style>\n</head>\n"
        f"<body>\n{body}\n</body>\n</html>\n"
    )
