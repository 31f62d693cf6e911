"""Pickling what holds random variables, whose identity is their meaning.

A variable is pickled as its declaration, and a model file as its text. Where the original is still alive in the process
that unpickles it, the original is returned, so that it means the same in both copies.
"""

from __future__ import annotations

import io
import pickle
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import TypeAlias
from weakref import WeakValueDictionary

from bayessym.algebra.symbols import Quantity
from bayessym.errors import InputError
from bayessym.language import reader
from bayessym.model.substitution import element_of
from bayessym.model.variables import Matrix, Plate, Variable, Vector, declare
from bayessym.posterior.problem import deep

Call: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]  # what `__reduce__` returns

_alive: WeakValueDictionary[Hashable, object] = WeakValueDictionary()


def _key(thing: object) -> Hashable:
    key: Hashable = vars(thing).setdefault("pickled_as", uuid.uuid4())
    _alive[key] = thing
    return key


def _revived(key: Hashable, make: Callable[..., object], *args: object) -> object:
    if (thing := _alive.get(key)) is None:
        thing = _alive[key] = make(*args)
        vars(thing)["pickled_as"] = key
    return thing


def _quantity(kind: type[Quantity], name: str, facts: dict[str, bool], fields: dict[str, object]) -> Quantity:
    made = kind(name, **facts)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


def _named(source: reader.Source) -> Iterator[object]:
    """Yield what a file declares, in an order that reading it again repeats."""
    symbols = (d.value for d in source.problem.declarations if d.kind == "symbol" and isinstance(d.value, Quantity))
    yield from (*source.problem.variables, *symbols)


def _read_again(read: Callable[[], reader.Source], hashes: Mapping[str, str], keys: list[Hashable]) -> reader.Source:
    source = read()
    if not source.evaluator.files.hashes.items() <= hashes.items():
        raise InputError("the model's data files have changed since it was pickled")
    for key, thing in zip(keys, _named(source), strict=True):
        _alive[key], vars(thing)["pickled_as"] = thing, key
    return source


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: object) -> Call:
        if isinstance(thing, Variable) and thing.part_of is not None:
            return element_of, (thing.part_of, thing.position)
        if isinstance(thing, Variable | Vector | Matrix):
            size = thing.length if isinstance(thing, Plate) else None
            return _revived, (_key(thing), declare, thing.name, thing.written, size)
        if isinstance(thing, Quantity):
            return _revived, (_key(thing), _quantity, type(thing), thing.name, thing.assumptions0, vars(thing))
        if isinstance(thing, reader.Source):
            own, keys = thing.evaluator, list(map(_key, _named(thing)))
            read = partial(reader.read, thing.text, own.file, own.files.folder.resolve(), own.settings)
            return _revived, (_key(thing), _read_again, read, own.files.hashes, keys)
        return NotImplemented


def packed(function: Callable[..., object], *args: object) -> Call:
    """Return what `__reduce__` does, for the result of a call."""
    with deep():
        _Pickler(buffer := io.BytesIO()).dump((function, args))
    return _unpacked, (buffer.getvalue(),)


def _unpacked(blob: bytes) -> object:
    with deep():
        function, args = pickle.loads(blob)
    return function(*args)
