"""The catalogues of sentences, against each other and against the steps that they word."""

import ast
import re
from dataclasses import fields
from functools import cache

import pytest

from bayessym.tree import steps
from bayessym.tree.displays import Why
from bayessym.writing.words import LANGUAGES, catalogue

STEPS = {
    name: kind
    for name, kind in vars(steps).items()
    if isinstance(kind, type) and issubclass(kind, steps.Step) and not kind.__subclasses__()
}
each_language = pytest.mark.parametrize("lang", LANGUAGES)


def places(sentence):
    return set(re.findall(r"\{(\w+)\}", re.sub(r"\$.*?\$", "", sentence)))


def words(lang):
    return catalogue(lang).phrases


@cache
def nodes(root, *parts):
    paths = [path for path in (root / "bayessym").rglob("*.py") if path.relative_to(root).parts[1] in parts]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def attributes(root, owner):
    found = (node for node in nodes(root, "working") if isinstance(node, ast.Attribute))
    return {node.attr for node in found if getattr(node.value, "id", None) == owner}


@each_language
def test_each_step_has_a_sentence_with_a_place_for_each_field(lang):
    wanted = {name: {field.name for field in fields(kind)} - {"checked"} for name, kind in STEPS.items()}
    assert {name: places(sentence) for name, sentence in catalogue(lang).steps.items()} == wanted


@each_language
def test_each_reason_has_its_words(lang):
    reasons = {key: text for key, text in words(lang).items() if key.startswith("why_")}
    assert set(reasons) == {f"why_{why.name.lower()}" for why in Why}
    assert all(text and places(text) <= {"about"} for text in reasons.values())


def test_the_languages_have_the_same_entries_with_the_same_places():
    en, ja = ({key: places(text) for key, text in words(lang).items()} for lang in ("en", "ja"))
    assert en == ja


def test_each_step_is_taken_by_some_route(root):
    assert STEPS.keys() - attributes(root, "st") == set()


def test_each_reason_is_given_by_some_route(root):
    assert {why.name for why in Why} - attributes(root, "Why") == set()


def test_each_entry_is_used(root):
    """A key is in the code whole, or as a start such as `family_` or an end such as `_one` that the code joins on."""
    found = nodes(root, "working", "writing", "plots", "derivation.py")
    literals = {node.value for node in found if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    starts = tuple(text for text in literals if re.fullmatch(r"\w{3,}_", text))
    ends = {"", *(text for text in literals if re.fullmatch(r"_\w+", text))}
    whole = {text + end for text in literals for end in ends}
    assert [key for key in words("en") if key not in whole and not key.startswith(starts)] == []
