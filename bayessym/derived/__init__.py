"""Queries that are defined through other queries. Each module adds its own to `QUERIES` when it is imported."""

import importlib
import pkgutil

from bayessym.posterior.queries import QUERIES

__all__ = ["QUERIES"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
