"""Rebuild everything in this folder that is generated: python derivations/build.py"""

import runpy
from collections.abc import Iterator
from pathlib import Path

import bayessym as bs
from bayessym.writing.document import Document

HERE = Path(__file__).parent
WRITTEN = HERE / "written"


def documents() -> Iterator[tuple[str, Document]]:
    yield "general-equations", runpy.run_path(str(HERE / "general_equations.py"))["GeneralEquations"]()
    for source in sorted([*HERE.glob("*.bayes"), *HERE.glob("gallery/*.bayes")]):
        yield source.stem, bs.load(source).derivation()
    yield "mandarins-ja", bs.load(HERE / "japanese" / "mandarins.bayes").derivation(lang="ja")


def main() -> None:
    files = {}
    for name, document in documents():
        print(name, flush=True)
        files |= document.files(f"{name}.md") | (document.files(f"{name}.tex") if not name.endswith("-ja") else {})
    for old in WRITTEN.iterdir():
        old.unlink()
    for name, content in files.items():
        (WRITTEN / name).write_bytes(content)
    runpy.run_path(str(HERE / "references" / "build.py"))["rebuild"]()


if __name__ == "__main__":
    main()
