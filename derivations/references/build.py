"""Rebuild the published reference files, and confirm each with the independent mpmath engine.

    python derivations/references/build.py [--confirm] [NAME...]

Rebuilding takes seconds. Confirming takes minutes, and records the digits that agree in confirmed.json.
"""

import argparse
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import bayessym as bs
from bayessym.files import write_whole
from bayessym.reference.files import load_reference, reference_json
from bayessym.testing import agreeing_digits

FOLDER = Path(__file__).parent
CONFIRMED = FOLDER / "confirmed.json"
DIGITS = 30


def models(names: Sequence[str] = ()) -> list[Path]:
    return [FOLDER / f"{name}.bayes" for name in names] or sorted(FOLDER.glob("*.bayes"))


def rebuild(names: Sequence[str] = ()) -> None:
    for model in models(names):
        write_whole(model.with_suffix(".json"), reference_json(bs.load(model, digits=DIGITS), joint=True).encode())


def fingerprint(model: Path) -> str:
    """A hash of the stored queries and values, which ties a confirmation to what it confirmed."""
    values = [(answer.query, answer.entry["value"]) for answer in load_reference(model.with_suffix(".json"))]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def confirm(names: Sequence[str] = (), digits: int = DIGITS) -> None:
    for model in models(names):
        stored = load_reference(model.with_suffix(".json"))
        pairs = zip(bs.load(model, digits=digits, engine="mpmath").answers(), stored, strict=True)
        agreed = min(digits, *(agreeing_digits(answer, entry) for answer, entry in pairs))
        if agreed < digits:
            raise SystemExit(f"{model.name}: the engines agree to only {agreed} of {digits} digits")
        record = json.loads(CONFIRMED.read_text()) if CONFIRMED.exists() else {}
        record[model.stem] = {"digits": agreed, "values_sha256": fingerprint(model)}
        write_whole(CONFIRMED, json.dumps(record, indent=1, sort_keys=True).encode() + b"\n")
        print(f"{model.stem}: {agreed} digits agree", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="models to work on (default: all)")
    parser.add_argument("--confirm", action="store_true", help="confirm the stored files in place of rebuilding them")
    parser.add_argument("--digits", type=int, default=DIGITS, help="digits to confirm")
    options = parser.parse_args()
    if options.confirm:
        confirm(options.names, options.digits)
    else:
        rebuild(options.names)
