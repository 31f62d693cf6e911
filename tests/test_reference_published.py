import json
import runpy
from pathlib import Path

import jsonschema
import pytest

import bayessym as bs
from bayessym.reference.files import SCHEMA
from bayessym.testing import assert_digits, load_reference

ROOT = Path(__file__).parents[1]
BUILD = runpy.run_path(str(ROOT / "derivations" / "references" / "build.py"))
each_model = pytest.mark.parametrize("model", BUILD["models"](), ids=lambda path: path.stem)


@each_model
@pytest.mark.slow
def test_a_published_file_is_not_stale(model):
    stored = load_reference(model.with_suffix(".json"))
    jsonschema.validate(stored.content, json.loads(SCHEMA.read_text()))
    assert stored.content["model"]["text"] == model.read_text(encoding="utf-8")
    for answer, entry in zip(bs.load(model, digits=10).answers(), stored, strict=True):
        assert answer.query == entry.query
        assert_digits(entry, answer, 10)


@each_model
def test_the_second_engine_confirmed_these_very_values(model):
    record = json.loads(BUILD["CONFIRMED"].read_text())[model.stem]
    assert record["values_sha256"] == BUILD["fingerprint"](model)
    lines = (ROOT / "docs" / "references.md").read_text(encoding="utf-8").splitlines()
    assert any(line.startswith(f"| `{model.stem}` ") and line.endswith(f" {record['digits']} |") for line in lines)


POSTERIORDB = runpy.run_path(str(ROOT / "derivations" / "references" / "posteriordb" / "rebuild.py"))


def test_the_posteriordb_set_fits_the_schema_its_models_and_its_index():
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    assert len(POSTERIORDB["models"]()) == 43
    assert POSTERIORDB["INDEX"].read_text(encoding="utf-8") == POSTERIORDB["index"]()
    for path in POSTERIORDB["FOLDER"].glob("*.json"):
        stored = load_reference(path)
        validator.validate(stored.content)
        assert stored.content["model"]["text"] == path.with_suffix(".bayes").read_text(encoding="utf-8")
        assert not any(answer.refusal for answer in stored)
