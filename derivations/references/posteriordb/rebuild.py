"""Rebuild the references of posteriordb's posteriors, and their index, from a folder of its data.

    python derivations/references/posteriordb/rebuild.py DATA [NAME...]

DATA is posteriordb's posterior_database/data/data, or any folder with its files, zipped or not. With names, only the
posteriors whose names hold one of them are solved again.
"""

import argparse
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import bayessym as bs
from bayessym.files import write_whole

FOLDER = Path(__file__).parent
INDEX = FOLDER / "README.md"
HEADER = "| posterior | parameters | digits | method | proved |\n| --- | --- | --- | --- | --- |\n"
DIGITS = 30  # unless the model has a line such as `# digits: 8`


def models() -> list[Path]:
    return sorted(FOLDER.glob("*.bayes"))


def rebuild(model: Path, data: Path) -> None:
    text = model.read_text(encoding="utf-8")
    digits = re.search(r"^# digits: (\d+)", text, re.MULTILINE)
    with tempfile.TemporaryDirectory() as unzipped:
        name = f"{model.stem.partition('-')[0]}.json"
        if not (data / name).exists() and (data / f"{name}.zip").exists():
            with zipfile.ZipFile(data / f"{name}.zip") as archive:
                Path(unzipped, name).write_bytes(archive.read(name))
            data = Path(unzipped)
        post = bs.loads(text, digits=int(digits[1]) if digits else DIGITS, name=str(model), folder=data)
    for answer in post.answers():
        if answer.refusal:
            raise answer.refusal
    post.reference(joint=True).save(model.with_suffix(".json"))


def row(model: Path) -> str:
    if not model.with_suffix(".json").exists():
        return f"| [{model.stem}]({model.name}) | | no reference yet | | |\n"
    stored = bs.load_reference(model.with_suffix(".json"))
    means = [answer.value for answer in stored if answer.query.startswith("mean(")]
    parameters = sum(len(value) if isinstance(value, list) else 1 for value in means)
    method = "exact" if all(answer.entry["method"] == "exact" for answer in stored) else "quadrature"
    proved = "yes" if all(answer.entry["error_kind"] == "bound" for answer in stored) else "no"
    return f"| [{model.stem}]({model.stem}.json) | {parameters} | {stored.digits} | {method} | {proved} |\n"


def index() -> str:
    """The page as it stands, with its table written anew from the reference files."""
    return INDEX.read_text(encoding="utf-8").partition(HEADER)[0] + HEADER + "".join(map(row, models()))


def main(data: Path, names: Sequence[str]) -> int:
    failed = 0
    for model in models():
        if any(name in model.stem for name in names or [""]):
            try:
                rebuild(model, data)
                print(f"{model.stem}: written", flush=True)
            except bs.BayessymError as error:
                failed += 1
                print(f"{model.stem}: {error}", flush=True)
    write_whole(INDEX, index().encode())
    return min(failed, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of posteriordb's JSON data")
    parser.add_argument("names", nargs="*", help="parts of the names of the posteriors to solve (default: all)")
    options = parser.parse_args()
    raise SystemExit(main(options.data, options.names))
