"""The prose of derivations: one catalogue for each language."""

from __future__ import annotations

import tomllib
from functools import lru_cache
from importlib import resources
from typing import NamedTuple

from bayessym.errors import InputError

LANGUAGES = ("en", "ja")


class Catalogue(NamedTuple):
    phrases: dict[str, str]
    steps: dict[str, str]  # the sentence of each kind of step, by the name of its class


@lru_cache(maxsize=len(LANGUAGES))
def catalogue(lang: str) -> Catalogue:
    if lang not in LANGUAGES:
        raise InputError(f"the language is en or ja, not {lang}")
    entries = tomllib.loads(resources.files(__package__).joinpath(f"{lang}.toml").read_text(encoding="utf-8"))
    steps = entries.pop("steps")
    return Catalogue(entries, steps)


class Words:
    """In an entry, {name} is filled in by the caller, and $…$ is a formula."""

    def __init__(self, lang: str) -> None:
        self.lang = lang
        self._phrases, self._steps = catalogue(lang)

    def __getitem__(self, key: str) -> str:
        return self._phrases[key]

    def step(self, name: str) -> str:
        return self._steps[name]

    def __contains__(self, key: str) -> bool:
        return key in self._phrases
