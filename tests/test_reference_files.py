import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import mpmath
import pytest

import bayessym as bs
from bayessym.cli import main
from bayessym.reference.files import SCHEMA, Reference, load_reference, reference_json

MODEL = """title "重さ"
mu ~ Weibull(shape=2, scale=7.59)
t ~ Normal(mu, 1.5)
c ~ Cauchy(0, 1)
box ~ Categorical({"S": 2/5, "L": 3/5})
data t = column("t.csv", "t")
ask m: mean(mu)
ask interval(mu, 0.9)
ask pmf(box)
ask mean(c)
ask mode(box)
ask posterior(c)
ask mean(c > 100) - 1e-40
"""
DATA = b"t\n7.5\n8.1\n"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "t.csv").write_bytes(DATA)
    (tmp_path / "m.bayes").write_bytes(MODEL.encode())
    return tmp_path / "m.bayes"


def validate(text):
    schema = json.loads(SCHEMA.read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate(content := json.loads(text), schema)
    return content


def test_a_reference_file_holds_what_reproduces_it(model):
    content = validate(reference_json(bs.load(model, digits=12)))
    assert content["model"] == {"text": MODEL, "sha256": {"t.csv": hashlib.sha256(DATA).hexdigest()}}
    assert (content["digits"], content["engine"], content["version"]) == (12, "arb", bs.__version__)
    assert content["answers"][3]["cause"] == "moment"


def test_symbolic_answers_fit_the_schema():
    post = bs.loads("symbol a: positive\nx ~ Pareto(shape=a, minimum=1)\nask mean(x)")
    (answer,) = validate(reference_json(post))["answers"]
    assert answer["value"] is None and answer["conditions"]


@pytest.mark.parametrize("change", [{"value": 0.4}, {"value": ["about 0.4"]}, {"method": "guess"}])
def test_the_schema_rejects_a_faulty_answer(change):
    content = json.loads(reference_json(bs.loads("p ~ Beta(2, 3)\nask mean(p)")))
    content["answers"][0] |= change
    with pytest.raises(jsonschema.ValidationError):
        validate(json.dumps(content))


def test_the_same_input_gives_the_same_bytes_from_any_folder_and_hash_seed(model):
    def run(seed, folder, path):
        command = [sys.executable, "-m", "bayessym", "solve", str(path), "--json", "--digits", "12"]
        return subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True
        ).stdout

    first = run("1", model.parent, model.name)
    assert first == run("2", model.parent.parent, model)
    assert first.decode().splitlines() == reference_json(bs.load(model, digits=12)).splitlines()


def test_a_model_with_no_text_of_its_own_stores_none():
    p = bs.Beta("p", 1, 1)
    built = bs.Posterior(data={bs.Bernoulli("x", p): [1, 1, 0]})
    updated = bs.loads("p ~ Beta(1, 1)\nx ~ Bernoulli(p)").update(data={"x": [1, 1, 0]})
    for post in (built, updated):
        assert validate(post.reference().text)["model"] is None
        assert post.reference("mean(p)")[0].entry["exact"] == "3/5"


def test_a_failed_write_leaves_the_old_file(model, monkeypatch, capsys):
    out = model.with_suffix(".json")
    out.write_text("old")

    def full(path, content):
        with open(path, "wb") as file:
            file.write(content[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert main(["solve", str(model), "--digits", "5", "-o", str(out)]) == 2
    assert "No space left" in capsys.readouterr().err
    assert out.read_text() == "old"
    assert sorted(path.name for path in model.parent.iterdir()) == ["m.bayes", "m.json", "t.csv"]


def test_a_stored_file_of_format_1_still_opens():
    path = Path(__file__).with_name("reference-format-1.json")
    validate(path.read_text(encoding="utf-8"))
    reference = load_reference(path)
    assert mpmath.nstr(reference["m"].value, 30) == "0.666666666666666666666666666667"
    assert reference["mean( p )"] is reference["m"] is reference[0]
    assert float(reference["pmf(box)"]["S"]) == 0.4
    assert float(reference["interval(p, 0.5)"][0]) == 0.5
    with pytest.raises(bs.Refusal, match="does not exist"):
        _ = reference["mean(c)"].value
    with pytest.raises(KeyError, match=r"Did you mean pmf\(box\)"):
        reference["pmf(bx)"]


def test_a_saved_reference_reads_back(tmp_path):
    bs.loads("p ~ Beta(2, 1)").reference().save(tmp_path / "p.json")
    assert float(load_reference(tmp_path / "p.json")["mean(p)"]) == 2 / 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format": 2}', "has format 2.*upgrade"),
        ('{"format": 1}', "not a reference file"),
        ('{"format": 1, "digits": 3, "answers": [7]}', "not a reference file"),
        ("[]", "not a reference file"),
        ("p ~ Beta(1, 1)", ":1:1: this is not JSON"),
    ],
)
def test_other_files_are_refused(text, words):
    with pytest.raises(bs.InputError, match=words):
        Reference(text)
