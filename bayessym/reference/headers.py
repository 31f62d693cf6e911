"""Which element of which variable a column of draws stands for, as samplers and ArviZ head them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bayessym.errors import InputError
from bayessym.files import folded

NUMBERED = re.compile(r"(.+?)((?:\.\d+)+\.?|__\d+(?:_\d+)*)")  # theta.1 in Stan, theta.1. in R, theta__0 in PyMC3
BRACKETED = re.compile(r"([^[]+?) *\[(.*?)\]?", re.DOTALL)
TUPLE = re.compile(r"\(\s*['\"].*\)", re.DOTALL)
ITEM = re.compile(r"""\s*(?:np\.\w+\()?('[^']*'|"[^"]*"|[^,()]+(?:\([^()]*\))?)\)?\s*,?""")
PADDING = ("", "nan")  # what fills the levels of a pandas header that a column does not use
GROUP = re.compile(  # those of ArviZ
    r"(?:warmup_|unconstrained_)?(?:posterior|prior|sample_stats|predictions|log_likelihood|log_prior)"
    r"(?:_predictive|_prior)?"
)

Element = tuple[str, tuple[int, ...]]  # a name, and indices from 1


@dataclass(frozen=True)
class Kind:
    """What a name's draws look like: how far each of its indices runs, and whether its values are words.

    A reference file may hold only the first elements of a vector, so its shapes are not `complete`.
    """

    shape: tuple[int, ...]
    labelled: bool = False
    complete: bool = True

    @property
    def rank(self) -> int:
        return len(self.shape)


class Heading(NamedTuple):
    """A column's name, and its indices or coordinate labels as they were written."""

    name: str
    indices: tuple[str, ...] = ()
    in_order: bool = True  # false where ArviZ has sorted the columns by their labels


def element_name(element: Element) -> str:
    return element[0] + "".join(f"[{i}]" for i in element[1])


def element_of(name: str) -> Element:
    name, *indices = name.replace("]", "").split("[")
    return name, tuple(map(int, indices))


def heading(text: str) -> Heading:
    """Read `theta[1]`, `theta.1`, `S[1,2]`, `theta[a]`, `('posterior', 'theta[0]', 'a')` and the like."""
    text = text.strip()
    if TUPLE.fullmatch(text):
        return _from_tuple(text)
    if match := BRACKETED.fullmatch(text):
        return Heading(match[1], tuple(index.strip() for index in re.split(r",|\] *\[", match[2])))
    if match := NUMBERED.fullmatch(text):
        return Heading(match[1], tuple(re.findall(r"\d+", match[2])))
    return Heading(text)


def _from_tuple(text: str) -> Heading:
    """A tuple holds perhaps a group, then a name with or without its indices, then coordinates."""
    items = [item.strip("'\" ") for item in ITEM.findall(text[1:-1])] or [""]
    if len(items) > 1 and GROUP.fullmatch(items[0]) and items.pop(0) != "posterior":
        return Heading(text)
    named = heading(items[0])
    coordinates = tuple(item for item in items[1:] if item not in (*PADDING, named.name))
    return named if named.indices else Heading(named.name, coordinates, in_order=False)


def matches(header: Sequence[str], kinds: Mapping[str, Kind]) -> dict[int, Heading]:
    """Match columns to names. Letter case counts only where it tells two columns, or two names, apart."""
    headings = [Heading(text.strip()) if text.strip() in kinds else heading(text) for text in header]
    spelt = {one.name for one in headings}
    found = {}
    for j, one in enumerate(headings):
        alike = (name for name in kinds if name not in spelt and folded(name) == folded(one.name))
        names = [one.name] if one.name in kinds else list(alike)
        if len(names) == 1:
            found[j] = one._replace(name=names[0])
    return found


class Placer:
    """Gives columns their elements. It remembers the order of labels, so that every chain's file is read alike."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.notes: list[str] = []
        self._orders: dict[tuple[str, int], list[str]] = {}  # by name and axis

    def place(self, header: Sequence[str]) -> dict[int, Element]:
        """Return the element of each column that is named after a variable. One that has none is a fault."""
        by_name: dict[str, dict[int, Heading]] = {}
        for j, one in matches(header, self.kinds).items():
            by_name.setdefault(one.name, {})[j] = self._fitted(one, header[j])
        found = {}
        for name, columns in by_name.items():
            positions = self._positions(name, [(header[j], one) for j, one in columns.items()])
            for j, one in columns.items():
                found[j] = name, tuple(axis[index] for axis, index in zip(positions, one.indices, strict=False))
        return dict(sorted(found.items()))

    def _fitted(self, one: Heading, text: str) -> Heading:
        rank = self.kinds[one.name].rank
        if rank == 1 and len(one.indices) > 1 and not all(map(str.isdecimal, one.indices)):  # a label with a comma
            return one._replace(indices=(", ".join(one.indices),))
        if len(one.indices) > rank:
            takes = ("no index", "one index")[rank] if rank < 2 else f"{rank} indices"
            raise _misplaced(text, f"{one.name} takes {takes} in the model. Rename the column, or leave it out")
        return one

    def _positions(self, name: str, columns: Sequence[tuple[str, Heading]]) -> list[dict[str, int]]:
        """Return, for each axis, the position from 1 of each index or label that is written there."""
        kind = self.kinds[name]
        from_zero = any(index.isdecimal() and not index.strip("0") for _, one in columns for index in one.indices)
        axes = []
        for axis, size in enumerate(kind.shape):
            written = {one.indices[axis]: text for text, one in columns if axis < len(one.indices)}
            numbered = all(index.isdecimal() and len(index) < 20 for index in written)
            if numbered and not (kind.complete and len(written) == size and min(map(int, written)) > size):
                axes.append({index: int(index) + from_zero for index in written})
                if from_zero and written:
                    self.notes.append(f"The columns of {name} count from 0, so the first is taken as {name}[1].")
            else:  # words, or numbers such as years
                order = self._order(name, axis, written, all(one.in_order for _, one in columns))
                axes.append({label: i for i, label in enumerate(order, 1)})
        return axes

    def _order(self, name: str, axis: int, written: Mapping[str, str], in_order: bool) -> list[str]:
        """A model's elements have no labels, so those of the columns can be placed only by their order."""
        size, text = self.kinds[name].shape[axis], next(iter(written.values()))
        order = self._orders.setdefault((name, axis), list(written))
        shown = ", ".join(label[:30] for label in order[:10]) + ", …" * (len(order) > 10)
        by_position = f"Head the columns by position, as in {element_name((name, (1,) * self.kinds[name].rank))}"
        if len(written) != size:
            raise _misplaced(
                text,
                f"labels are placed by their order, and there are {len(written)} where the index of {name} runs "
                f"from 1 to {size}. {by_position}",
            )
        if not in_order:
            raise _misplaced(
                text,
                "such columns are sorted by their labels, so the order of the elements is lost. "
                f"{by_position}, or pass include_index=True to ArviZ's to_dataframe",
            )
        if set(order) != set(written):
            raise _misplaced(text, f"the first file labels {name} with {shown}. Use the same labels in each")
        self.notes.append(f"The labels of {name} are taken in the order of the columns, as 1 to {size}: {shown}.")
        return order


def _misplaced(column: str, reason: str) -> InputError:
    return InputError(f'the column "{column.strip()[:60]}" cannot be placed: {reason}')
