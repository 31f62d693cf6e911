"""Each model of `known_values.toml` gives its value, or is refused for the true cause."""

import tomllib
from pathlib import Path

import pytest

import bayessym as bs

MODELS = tomllib.loads(Path(__file__).with_name("known_values.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", MODELS)
def test_known_values(name):
    case = MODELS[name]
    for question, value in case.get("values", {}).items():
        assert float(bs.loads(case["model"], digits=12).ask(question)) == pytest.approx(value, rel=2e-11, abs=0)
    for question, pattern in case.get("refused", {}).items():
        with pytest.raises(bs.Refusal, match=pattern):
            bs.loads(case["model"], digits=12).ask(question)
