"""The prose of derivations: one catalogue for each language."""

from __future__ import annotations

import tomllib
from functools import cache
from importlib import resources
from typing import Any

from bayessym.errors import InputError

LANGUAGES = ("en", "ja")


@cache
def catalogue(lang: str) -> dict[str, Any]:
    if lang not in LANGUAGES:
        raise InputError(f"the language is en or ja, not {lang}")
    return tomllib.loads(resources.files(__package__).joinpath(f"{lang}.toml").read_text(encoding="utf-8"))


class Words:
    """In an entry, {name} is filled in by the caller, and $…$ is a formula."""

    def __init__(self, lang: str) -> None:
        self.lang, self._entries = lang, catalogue(lang)

    def __getitem__(self, key: str) -> str:
        return self._entries[key]

    def step(self, name: str) -> str:
        return self._entries["steps"][name]

    def __contains__(self, key: str) -> bool:
        return key in self._entries
