"""PDF, through a TeX engine on the PATH."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bayessym.errors import InputError
from bayessym.files import writing
from bayessym.writing.formats.tex import needs_lualatex


def compile_tex(source: str, files: Mapping[str, bytes]) -> tuple[bytes, str]:
    """Return the PDF and the engine's log."""
    engines = ["lualatex"] if needs_lualatex(source) else ["pdflatex", "lualatex", "xelatex"]
    engine = next(filter(None, map(shutil.which, engines)), None)
    if engine is None:
        needed = "lualatex with luatexja, for Japanese," if len(engines) == 1 else "pdflatex, lualatex or xelatex"
        raise InputError(
            f"a PDF needs {needed} on the PATH, and there is none. Install TeX Live, or write .html, which needs no TeX"
        )
    with writing("the temporary files for the PDF"), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in {**files, "document.tex": source.encode()}.items():
            (folder / file).write_bytes(content)
        command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "document.tex"]
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        log = (folder / "document.log").read_text(errors="replace") if (folder / "document.log").exists() else ""
        if done.returncode or "Missing character" in log:
            cause = next(
                (line for line in log.splitlines() if line.startswith(("!", "Missing character"))), "it gave no log"
            )
            raise InputError(
                f"{Path(engine).name} could not make the PDF: {cause}. Write .tex to see the source, or .html"
            )
        return (folder / "document.pdf").read_bytes(), log
