"""Putting values in place of symbols or variables, throughout a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from sympy import Expr, Symbol

from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming_nothing
from bayessym.algebra.symbols import Column, symbols, unknowns
from bayessym.algebra.vectors import vector_of
from bayessym.distributions.base import Distribution, Range
from bayessym.model.convert import Nested
from bayessym.model.draws import Unlisted
from bayessym.model.variables import Matrix, Plate, Variable, Vector, declare


class Substitution:
    """Called on any part of a model, returns that part with the values put in.

    A variable whose distribution changes is declared anew, once, so its range and its checks follow from the new
    parameters. Whatever does not depend on the values is returned as the same object.
    """

    def __init__(self, values: Mapping[Any, Expr]) -> None:
        self.values = dict(values)
        self._symbols: dict[Symbol, Any] = dict(values)
        self._wholes: dict[int, tuple[Any, Any]] = {}  # by identity, since a matrix is a list

    @assuming_nothing
    def __call__(self, thing: Any) -> Any:
        match thing:
            case Symbol():
                return self._symbol(thing)
            case Expr():
                return substitute(thing, {x: new for x in symbols(thing) if (new := self._symbol(x)) is not x})
            case Matrix() if (whole := self._whole(thing)) is not thing:
                return whole
            case Distribution() | Range():
                return changed if (changed := thing.map(self)) != thing else thing
            case list() | tuple():
                return self._sequence(thing)
            case dict():
                return thing if (table := {self(k): self(value) for k, value in thing.items()}) == thing else table
        return self._record(thing) if is_dataclass(thing) else thing

    def _sequence(self, items: Any) -> Any:
        changed = list(map(self, items))
        if all(new is old for new, old in zip(changed, items, strict=True)):
            return items
        other = Nested(changed) if isinstance(items, Matrix) else type(items)(changed)
        if isinstance(items, Nested):
            other.name = items.name
        return other

    def _record(self, record: Any) -> Any:
        fields = {name: value for name, value in vars(record).items() if name != "rows"}
        changed = {name: new for name, old in fields.items() if (new := self(old)) is not old}
        if changed and isinstance(record, Unlisted):
            changed["rows"] = {}
        return replace(record, **changed) if changed else record

    def _symbol(self, x: Symbol) -> Any:
        if x not in self._symbols:
            self._symbols[x] = self._restated(x)
        return self._symbols[x]

    def _restated(self, x: Symbol) -> Any:
        if isinstance(x, Variable):
            return self._whole(x) if x.part_of is None else self._element(x)
        if isinstance(x, Vector) and not any(getattr(y, "part_of", None) is x for y in self.values):
            return self._whole(x)
        if isinstance(x, Column) and not x.numeric:
            entries = self(list(x.entries))
            return x if entries == list(x.entries) else vector_of(entries, x.name)
        return x

    def _whole(self, old: Any) -> Any:
        """Return what one ~ line declares, under the new parameters."""
        if id(old) not in self._wholes:
            written, size = self(old.written), old.length if isinstance(old, Plate) else None
            place = getattr(old, "place", None)
            self._wholes[id(old)] = old, old if written is old.written else declare(old.name, written, size, place)
        return self._wholes[id(old)][1]

    def _element(self, x: Variable) -> Expr:
        whole = self._whole(x.part_of)
        return x if whole is x.part_of else element_of(whole, x.position)


def element_of(whole: Any, position: int) -> Variable:
    """Return one of the variables that a vector or a matrix was made from."""
    if isinstance(whole, Plate):
        return whole.entry(position)
    if isinstance(whole, Matrix):
        return whole.variables[position]
    own = (y for entry in whole.entries if isinstance(entry, Expr) for y in unknowns(entry))
    return next(y for y in own if isinstance(y, Variable) and y.part_of is whole and y.position == position)
