"""Bayesian derivations from textbook notation: worked steps, exact answers, or digits that are right.

The names below load on first use, so that importing the package, or asking the command for help, costs nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from bayessym.errors import BayessymError, InputError, Refusal

if TYPE_CHECKING:
    from bayessym.answer import Answer
    from bayessym.api import Posterior, load, loads

__version__ = "0.1.0"
__all__ = ["Answer", "BayessymError", "InputError", "Posterior", "Refusal", "load", "loads"]

_HOMES = {
    "api": "Posterior load loads check",
    "answer": "Answer",
    "notebook": "load_ipython_extension",
    "model.draws": "censored repeat summary sample above below between",
    "objects": "variable symbol vector at Eq Ne among where matmul each",
    "derivation": "Derivation",
    "writing.document": "Handout",
    "working.check": "FalseLine UncheckedLine",
    "reference.files": "load_reference",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"bayessym.{module}"), name)
    if name in ("equations", "testing"):
        return importlib.import_module(f"bayessym.{name}")
    if not name.startswith("_") and name not in ("cli", "limits", "errors", "files"):
        objects = importlib.import_module("bayessym.objects")
        if found := (objects.DISTRIBUTIONS | objects.FUNCTIONS).get(name):
            return found
    raise AttributeError(f"bayessym has no {name}")


def __dir__() -> list[str]:
    objects = importlib.import_module("bayessym.objects")
    return sorted({*__all__, *" ".join(_HOMES.values()).split(), *objects.DISTRIBUTIONS, *objects.FUNCTIONS})
