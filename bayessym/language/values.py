"""What an expression of a model file can stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsFloat, TypeAlias, TypeGuard, TypeVar

from flint import fmpq
from sympy import Basic, Expr

from bayessym.distributions.base import Distribution, Range
from bayessym.model.draws import Draws
from bayessym.posterior.query_records import Law

# A number, label, event or plain list is an `Expr`. A Python list holds rows, tables or distributions.
Value: TypeAlias = Expr | Range | Distribution | Draws | Law | list["Value"] | dict[Expr, "Value"]
Table: TypeAlias = dict[Expr, Value]
Entry: TypeAlias = fmpq | Expr | Range  # one cell of a plain list, as it is stored

# What a Python caller may give as a value: also a number of any kind, a label or name, a SymPy relation, or an array.
Operand: TypeAlias = Value | Basic | SupportsFloat | str | Iterable[object]
ByVariable: TypeAlias = Mapping[Any, Operand]  # or by name; no narrower key takes a dict of either

T = TypeVar("T")


def all_are(values: Sequence[object], kind: type[T]) -> TypeGuard[Sequence[T]]:
    return all(isinstance(value, kind) for value in values)
