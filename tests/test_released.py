"""What version 0.1.0 stored still opens, and its models give the same values. `released/` is never rebuilt."""

import json
from pathlib import Path

import jsonschema
import pytest

import bayessym as bs
from bayessym.reference.files import SCHEMA
from bayessym.testing import assert_digits, load_reference

ROOT = Path(__file__).parents[1]
each_file = pytest.mark.parametrize("path", sorted(ROOT.glob("tests/released/*.json")), ids=lambda path: path.stem)


@each_file
def test_a_released_reference_opens_whole(path):
    written = json.loads(path.read_text(encoding="utf-8"))
    jsonschema.validate(written, json.loads(SCHEMA.read_text(encoding="utf-8")))
    assert [entry.query for entry in load_reference(path)] == [entry["query"] for entry in written["answers"]]


@each_file
@pytest.mark.slow
def test_the_model_that_it_quotes_gives_the_same_values(path, monkeypatch):
    monkeypatch.chdir(ROOT / "derivations")  # where mandarins.csv is
    stored = load_reference(path)
    for answer, entry in zip(bs.loads(stored.content["model"]["text"]).answers(), stored, strict=True):
        assert answer.query == entry.query
        assert_digits(entry, answer, 29)
