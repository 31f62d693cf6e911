"""Pages as a document, and a handout of several. They are written as LaTeX, Markdown, HTML or PDF."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from bayessym.errors import InputError
from bayessym.files import write_together
from bayessym.writing.formats import markdown, tex
from bayessym.writing.formats.pdf import compile_tex
from bayessym.writing.page import Page, Picture

PICTURES = {".tex": "pdf", ".pdf": "pdf", ".md": "png", ".html": "svg"}
UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")  # in a file name that LaTeX and Markdown refer to
STEM_LENGTH, DIGEST_LENGTH = 100, 12


def check_format(path: Path | None, fragment: bool) -> None:
    if path is not None and path.suffix.lower() not in PICTURES:
        raise InputError(f"a derivation is written as .tex, .md, .html or .pdf, so {path.name} cannot hold it")
    if path is not None and fragment and path.suffix.lower() != ".tex":
        raise InputError("a fragment is LaTeX, so its file must end in .tex")
    if path is not None and not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")


def _figure_name(document: str, number: int) -> str:
    """Name a figure so that LaTeX and Markdown can refer to it, and no document of another name has the same.

    Where the document's name cannot be kept as it is, a digest of it follows the number.
    """
    stem, suffix = Path(document).stem, Path(document).suffix.lower()
    safe = "-".join(filter(None, UNSAFE.split(stem[:STEM_LENGTH])))
    digest = "" if safe + suffix == document else hashlib.sha256(os.fsencode(document)).hexdigest()[:DIGEST_LENGTH]
    return "-".join(filter(None, [safe, "figure", str(number), digest])) + f".{PICTURES[suffix]}"


class Document:
    """What can be done with one derivation or with several."""

    def pages(self) -> list[Page]:
        raise NotImplementedError

    def inputs(self) -> Collection[Path]:
        """The files that this was made from, which `save` does not overwrite."""
        return ()

    def _pictures(self) -> list[Picture]:
        return [block for page in self.pages() for block in page.blocks if isinstance(block, Picture)]

    def _inline(self, kind: str) -> dict[int, str]:
        media = "image/svg+xml" if kind == "svg" else f"image/{kind}"
        return {id(p): f"data:{media};base64,{base64.b64encode(p.draw(kind)).decode()}" for p in self._pictures()}

    def latex(self, fragment: bool = False) -> str:
        """A whole document, or a fragment for \\input. Figures are files of their own, so only `save` has them."""
        return tex.render(self.pages(), fragment, {})

    def markdown(self, notebook: bool = False) -> str:
        return markdown.render(self.pages(), self._inline("png") if notebook else {}, notebook)

    def html(self) -> str:
        from bayessym.writing.formats import html

        return html.render(self.pages(), self._inline("svg"))

    def figure_names(self, name: str) -> dict[int, str]:
        return {id(picture): _figure_name(Path(name).name, j) for j, picture in enumerate(self._pictures(), 1)}

    def text(self, name: str, fragment: bool = False) -> str:
        """The LaTeX or Markdown that a file of this name would hold, with references to the figures beside it."""
        names = self.figure_names(name)
        return (
            markdown.render(self.pages(), names)
            if name.lower().endswith(".md")
            else tex.render(self.pages(), fragment, names)
        )

    def files(self, name: str, fragment: bool = False) -> dict[str, bytes]:
        """Return the document that a file name calls for, last, and before it the figures that it refers to."""
        suffix = Path(name).suffix.lower()
        if suffix == ".html":
            return {name: self.html().encode()}
        names = self.figure_names(name)
        files = {names[id(picture)]: picture.draw(PICTURES[suffix]) for picture in self._pictures()}
        if suffix == ".pdf":
            return {name: compile_tex(self.text(name), files)[0]}
        return {**files, name: self.text(name, fragment).encode()}

    def save(self, path: str | PathLike[str], fragment: bool = False) -> None:
        """Write a .tex, .md, .html or .pdf file. Figures for the first two are written beside it."""
        path = Path(path)
        check_format(path, fragment)
        target = Path(os.path.realpath(path))
        if path.is_symlink() and target.suffix.lower() == path.suffix.lower():
            path = target  # figures belong to the page itself, since a link may later point at another
        files = self.files(path.name, fragment)
        write_together({path.with_name(name): content for name, content in files.items()}, self.inputs())

    def _repr_markdown_(self) -> str:
        return self.markdown(notebook=True)


@dataclass(repr=False)
class Handout(Document):
    """Several derivations, or exercises, as one document."""

    parts: Sequence[Document]

    def inputs(self) -> Collection[Path]:
        return {path for part in self.parts for path in part.inputs()}

    def pages(self) -> list[Page]:
        pages = [page for part in self.parts for page in part.pages()]
        if len(pages) == 1:
            return pages
        words = pages[0].t.words
        return [
            replace(page, title=words["problem_titled" if page.title else "problem"].format(number=j, title=page.title))
            for j, page in enumerate(pages, 1)
        ]
