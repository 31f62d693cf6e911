"""Putting values in place of symbols or variables, throughout a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar, cast

from sympy import Expr, Symbol

from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming_nothing
from bayessym.algebra.symbols import Column, ExprT, symbols, unknowns
from bayessym.algebra.vectors import vector_of
from bayessym.distributions.base import Distribution, Range
from bayessym.model.convert import Nested
from bayessym.model.draws import Unlisted
from bayessym.model.variables import Declared, Matrix, Plate, Variable, Vector, container_of, declare

Part = TypeVar("Part")
Whole = TypeVar("Whole", bound=Declared)


class Substitution:
    """Called on any part of a model, returns that part with the values put in.

    A variable whose distribution changes is declared anew, once, so its range and its checks follow from the new
    parameters. Whatever does not depend on the values is returned as the same object.
    """

    def __init__(self, values: Mapping[ExprT, Expr]) -> None:
        self.values: dict[Expr, Expr] = dict(values.items())
        self._symbols = dict(self.values)
        # Each old whole and its new one, by the identity of the old, since a matrix is a list.
        self._wholes: dict[int, tuple[Declared, Declared]] = {}

    @assuming_nothing
    def __call__(self, thing: object) -> Any:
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

    def _sequence(self, items: list[Part] | tuple[Part, ...]) -> object:
        changed = list(map(self, items))
        if all(new is old for new, old in zip(changed, items, strict=True)):
            return items
        other = Nested(changed) if isinstance(items, Matrix) else type(items)(changed)
        if isinstance(items, Nested) and isinstance(other, Nested):
            other.name = items.name
        return other

    def _record(self, record: Any) -> object:
        fields = {name: value for name, value in vars(record).items() if name != "rows"}
        changed = {name: new for name, old in fields.items() if (new := self(old)) is not old}
        if changed and isinstance(record, Unlisted):
            changed["rows"] = {}
        return replace(record, **changed) if changed else record

    def _symbol(self, x: Symbol) -> Expr:
        if x not in self._symbols:
            self._symbols[x] = self._restated(x)
        return self._symbols[x]

    def _restated(self, x: Symbol) -> Expr:
        if isinstance(x, Variable):
            if x.part_of is None:
                return self._whole(x)
            whole = self._whole(x.part_of)
            return x if whole is x.part_of else element_of(whole, x.position)
        if isinstance(x, Vector) and not any(container_of(y) is x for y in self.values):
            return self._whole(x)
        if isinstance(x, Column) and not x.numeric:
            entries = self(list(x.entries))
            return x if entries == list(x.entries) else vector_of(entries, x.name)
        return x

    def _whole(self, old: Whole) -> Whole:
        """Return what one ~ line declares, under the new parameters."""
        if id(old) not in self._wholes:
            written, size = self(old.written), old.length if isinstance(old, Plate) else None
            new = old if written is old.written else cast(Declared, declare(old.name, written, size, old.place))
            self._wholes[id(old)] = old, new
        return cast(Whole, self._wholes[id(old)][1])


def element_of(whole: Vector | Matrix, position: int) -> Variable:
    """Return one of the variables that a vector or a matrix was made from."""
    if isinstance(whole, Plate):
        return whole.entry(position)
    if isinstance(whole, Matrix):
        return whole.variables[position]
    own = (y for entry in whole.entries if isinstance(entry, Expr) for y in unknowns(entry))
    return next(y for y in own if isinstance(y, Variable) and y.part_of is whole and y.position == position)
