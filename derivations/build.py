"""Rebuild everything in this folder that is generated: python derivations/build.py"""

import runpy
from pathlib import Path

import bayessym as bs
from bayessym.writing.document import Document

HERE = Path(__file__).parent
WRITTEN = HERE / "written"
DIGITS = 4
SHEETS = ("sheet", "sheet-solutions", "sheet-ja", "sheet-solutions-ja")


def sources() -> dict[str, Path]:
    """The model file of each page. The name of a Japanese page ends in -ja."""
    english = sorted([*HERE.glob("*.bayes"), *HERE.glob("gallery/*.bayes")])
    japanese = sorted(HERE.glob("japanese/*.bayes"))
    return {source.stem: source for source in english} | {f"{source.stem}-ja": source for source in japanese}


def names() -> list[str]:
    return ["general-equations", "general-equations-ja", *SHEETS, *sources()]


def document(name: str) -> Document:
    lang = "ja" if name.endswith("-ja") else "en"
    if name in sources():
        return bs.load(sources()[name], digits=DIGITS).derivation(lang=lang)
    if name in SHEETS:
        files = [path for path in sorted(HERE.glob("sheets/*.bayes")) if path.stem.endswith("-ja") == (lang == "ja")]
        return bs.Handout([bs.load(path).derivation(lang=lang, solutions="solutions" in name) for path in files])
    return runpy.run_path(str(HERE / "general_equations.py"))["GeneralEquations"](lang)


def main() -> None:
    files: dict[str, bytes] = {}
    for name in names():
        print(name, flush=True)
        page = document(name)
        files |= page.files(f"{name}.md") | page.files(f"{name}.tex")
    for old in WRITTEN.iterdir():
        old.unlink()
    for name, content in files.items():
        (WRITTEN / name).write_bytes(content)
    runpy.run_path(str(HERE / "references" / "build.py"))["rebuild"]()


if __name__ == "__main__":
    main()
