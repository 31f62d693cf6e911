"""Reading a sampler's draws, from files, arrays or ArviZ objects, and matching them to a model's names."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayessym.errors import InputError, Place
from bayessym.files import Sheet, folded, read_bytes, read_sheet
from bayessym.reference.containers import FILE_BYTES, read_container
from bayessym.reference.headers import Element, Kind, Placer, element_name, heading, matches
from bayessym.reference.sampling.batch import Array

if TYPE_CHECKING:
    from xarray import DataArray

CHAIN = ("chain", ".chain", "chain__", "chain_id")
DRAW = ("draw", ".iteration", ".draw", "draw__", "iter__")
FIRST_ROW, WORD = re.compile(rb"(?m)^[^#\s][^\r\n]*"), re.compile(rb"[A-DF-Za-df-z_]")
WARM_UP_ENDS = b"\n# Adaptation terminated"  # CmdStan's; rows above it are there only if warm-up was saved
NUMPY_HEADER = re.compile(rb"\A# (?=.*\n[-+.\d][-+.\deE,;\t ]*\r?\n)")  # savetxt writes its header as a comment
TRUTHS = {"true": "1", "false": "0"}

Chains = dict[Element, list[Array]]
Rows = NDArray[np.intp]


@dataclass
class Draws:
    """The chains of each element that was found, and what the reader should be told."""

    chains: Chains = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_draws(source: object, kinds: Mapping[str, Kind]) -> Draws:
    """Read a file, a file for each chain, a mapping or data frame of arrays, or an ArviZ object."""
    draws = Draws()
    paths = [source] if isinstance(source, str | PathLike) else source
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | PathLike) for path in paths):
        _read_files([Path(path) for path in paths], kinds, draws)
    else:
        draws.chains = _read_arrays(_as_mapping(source), Placer(kinds), draws)
    draws.passed_over, draws.notes = list(dict.fromkeys(draws.passed_over)), list(dict.fromkeys(draws.notes))
    return draws


def _columns(header: Sequence[str], placer: Placer, draws: Draws, place: Place | None) -> dict[int, Element]:
    try:
        found = placer.place(header)
    except InputError as error:
        raise InputError(error.message, place) from None
    if not found:
        raise InputError(
            f"no column of the draws is named after a variable. The columns are {_some(header)}, "
            f"and there are true values for {_some(list(placer.kinds))}",
            place,
        )
    draws.notes += placer.notes
    seen: dict[Element, str] = {}
    for j, element in found.items():
        if element in seen:
            raise InputError(
                f'the columns "{seen[element]}" and "{header[j]}" both stand for {element_name(element)}; rename one',
                place,
            )
        seen[element] = header[j]
    counters = {text for text in header if folded(heading(text).name) in (*CHAIN, *DRAW)}
    others = (text.strip() for j, text in enumerate(header) if text not in counters and j not in found)
    draws.passed_over += filter(None, others)
    return found


def _some(names: Sequence[str]) -> str:
    return ", ".join(name.strip()[:30] for name in names[:12]) + ", …" * (len(names) > 12) or "nothing"


def _counter(header: Sequence[str], taken: Mapping[int, Element], names: Sequence[str]) -> int | None:
    return next((j for j, text in enumerate(header) if folded(heading(text).name) in names and j not in taken), None)


def _rows_by_chain(chain: object, draw: object) -> list[Rows]:
    """Return each chain's rows, in the order of their numbers: shuffled rows would hide the autocorrelation."""
    if chain is None:
        return []
    _, codes, counts = np.unique(np.asarray(chain), return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    with suppress(ValueError, TypeError):  # the draws are not numbered
        numbers = np.asarray(draw, dtype=float)
        if numbers.shape == codes.shape and len(np.unique(codes + 1j * numbers)) == len(codes):
            order = np.lexsort((numbers, codes))
    return np.split(order, np.cumsum(counts)[:-1])


# Files.


def _read_files(paths: Sequence[Path], kinds: Mapping[str, Kind], draws: Draws) -> None:
    seen: dict[int, Path] = {}
    placer = Placer(kinds)
    for path in paths:
        for part in _parts(path, placer, draws):
            fingerprint = hash(tuple(chain.tobytes() for key in sorted(part) for chain in part[key]))
            if seen and (odd := sorted(draws.chains.keys() ^ part.keys())):
                raise InputError(f"only one of {path} and {paths[0]} has a column for {element_name(odd[0])}")
            if fingerprint in seen and (len(set(paths)) < len(paths) or _has_fractions(part)):
                raise InputError(f"{path} holds the same draws as {seen[fingerprint]}; give each chain once")
            seen[fingerprint] = path
            for element, chains in part.items():
                draws.chains.setdefault(element, []).extend(chains)


def _has_fractions(part: Chains) -> bool:
    """Two chains of counts or labels may be alike by chance."""
    return any(chain.dtype.kind == "f" and (chain % 1).any() for chains in part.values() for chain in chains)


def _parts(path: Path, placer: Placer, draws: Draws) -> list[Chains]:
    """Return the chains of a file, or of each of the files that were joined to make it."""
    if (container := read_container(path)) is None:
        return [_read_table(path, content, placer, draws) for content in _unjoined(read_bytes(path, FILE_BYTES))]
    try:
        return [_read_arrays(_as_mapping(container), placer, draws)]
    except InputError as error:
        raise InputError(f"in {path}, {error.message}") from None


def _unjoined(content: bytes) -> Iterator[bytes]:
    """Cut a file wherever its header stands again. Comments take the place of the earlier lines, to keep the count."""
    header = FIRST_ROW.search(content)
    if not header or content.startswith(b"PK") or NUMPY_HEADER.match(content) or not WORD.search(header[0]):
        yield content
        return
    starts = [match.start() for match in re.finditer(rb"(?m)^" + re.escape(header[0]) + rb"\r?$", content)]
    for start, stop in itertools.pairwise([0, *starts[1:], len(content)]):
        yield b"#\n" * content.count(b"\n", 0, start) + content[start:stop]


def _read_table(path: Path, content: bytes, placer: Placer, draws: Draws) -> Chains:
    kinds = placer.kinds
    sheet = read_sheet(path, NUMPY_HEADER.sub(b"", content, 1), lambda row: bool(matches(row, kinds)), comments=True)
    sheet.require_header()
    _drop_warm_up(sheet, content, draws)
    place = Place(sheet.name, sheet.header_line, 1)
    found = _columns(sheet.header, placer, draws, place)
    chain, draw = (_counter(sheet.header, found, names) for names in (CHAIN, DRAW))
    groups = _rows_by_chain(*(None if j is None else sheet.cells(j) for j in (chain, draw)))
    chains = {}
    for j, element in found.items():
        kind = kinds[element[0]]
        if len(element[1]) < kind.rank:
            example = element_name((element[0], (1,) * kind.rank))
            raise InputError(f"{element[0]} has elements, so each needs its own column, such as {example}", place)
        values = np.array(sheet.cells(j)) if kind.labelled else _numbers(sheet, j)
        chains[element] = [values[rows] for rows in groups] or [values]
    return chains


def _drop_warm_up(sheet: Sheet, content: bytes, draws: Draws) -> None:
    if (end := content.find(WARM_UP_ENDS)) < 0:
        return
    count = int(np.searchsorted(sheet.lines, content.count(b"\n", 0, end) + 2))
    if count == len(sheet.lines):
        raise InputError(f"{sheet.name} holds only warm-up draws")
    if count:
        del sheet.rows[:count], sheet.lines[:count]
        draws.notes.append('The warm-up draws, above "Adaptation terminated", were left out.')


def _numbers(sheet: Sheet, j: int) -> Array:
    cells = sheet.numerals(j)
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        values = np.fromiter(map(_number, cells), float, len(cells))
    if not np.isfinite(values).all():
        i = int(np.argmin(np.isfinite(values)))
        raise sheet.fault(i, j, f'"{cells[i][:30]}" in column "{sheet.header[j].strip()}" is not a finite number')
    return values


def _number(text: str) -> float:
    try:
        return float(TRUTHS.get(text.casefold(), text))
    except ValueError:
        return np.nan


# Arrays.


def _as_mapping(source: Any) -> Mapping[Hashable, object]:
    """pandas, xarray and ArviZ need not be installed, so their objects are told by their attributes."""
    source = getattr(source, "posterior", source) if not hasattr(source, "columns") else source
    if hasattr(source, "dims") and not hasattr(source, "columns"):
        return _from_xarray(source.data_vars if hasattr(source, "data_vars") else {source.name: source})
    if hasattr(source, "columns"):
        arrays = {name: source[name].to_numpy() for name in source.columns}
        for level in {"chain", "draw"}.intersection(getattr(getattr(source, "index", None), "names", ())):
            arrays[level] = source.index.get_level_values(level).to_numpy()
        return arrays
    if not isinstance(source, Mapping):
        raise InputError('draws are files, a data frame, an ArviZ object, or a dict of arrays such as {"mu": […]}')
    return source


def _from_xarray(variables: Mapping[Hashable, DataArray]) -> dict[Hashable, object]:
    """Put the draws' axes first. ArviZ's `extract` stacks the chains along one, and may shuffle it."""
    arrays: dict[Hashable, object] = {}
    for name, array in variables.items():
        if "sample" in array.dims and "draw" not in array.dims:
            arrays[name] = stacked = array.transpose("sample", ...).to_numpy()
            if "chain" in array.coords and "draw" in array.coords:
                arrays[name] = [stacked[rows] for rows in _rows_by_chain(array["chain"], array["draw"])]
        elif "draw" in array.dims:
            arrays[name] = array.transpose("chain", "draw", ..., missing_dims="ignore").to_numpy()
        else:
            arrays[name] = None
    return arrays


def _read_arrays(source: Mapping[Hashable, object], placer: Placer, draws: Draws) -> Chains:
    kinds, read = placer.kinds, {}
    header, arrays = [str(getattr(key, "name", key)) for key in source], list(source.values())
    found = _columns(header, placer, draws, None)
    counters = (_counter(header, found, names) for names in (CHAIN, DRAW))
    groups = _rows_by_chain(*(None if j is None or not _is_flat(arrays[j]) else arrays[j] for j in counters))
    for j, (name, indices) in found.items():
        chains = _chains(header[j], arrays[j], kinds[name].rank - len(indices), kinds[name].labelled)
        if groups and len(chains) == 1 and len(chains[0]) == sum(map(len, groups)):
            chains = [chains[0][rows] for rows in groups]
        for more in np.ndindex(chains[0].shape[1:]):
            read[name, (*indices, *(i + 1 for i in more))] = [one[:, *more] for one in chains]
    return read


def _is_flat(values: object) -> bool:
    return all(map(np.isscalar, values)) if isinstance(values, list) else np.ndim(cast(ArrayLike, values)) == 1


def _chains(name: str, values: object, rank: int, labelled: bool) -> list[Array]:
    """Split an array into its chains. In a list, they may differ in length."""
    if values is None:
        raise InputError(f'{name} holds no draws; in an ArviZ object it needs a dimension "draw" or "sample"')
    try:
        listed = values if isinstance(values, list | tuple) and values and np.ndim(values[0]) == rank + 1 else [values]
        arrays = [np.asarray(one, dtype=str if labelled else float) for one in listed]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the draws of {name} must be an array of numbers") from None
    shape = arrays[0].shape
    chains = list(arrays[0]) if len(shape) == rank + 2 else arrays
    if len({one.shape[1:] for one in chains}) != 1 or any(one.ndim != rank + 1 or not one.size for one in chains):
        own = ", elements" * rank
        raise InputError(f"the draws of {name} have shape {shape}; give (chains, draws{own}), or (draws{own}) for one")
    if len(chains) > max(map(len, chains)):
        raise InputError(
            f"the draws of {name} would be {len(chains)} chains of {len(chains[0])} draws. "
            "If the draws run down the first axis, swap the axes; if they are all independent, give them as one chain"
        )
    for c, one in enumerate([] if labelled else chains):
        if not np.isfinite(one).all():
            at = np.argwhere(~np.isfinite(one))[0]
            raise InputError(f"draw {at[0] + 1} of {name} in chain {c + 1} is {one[*at]}, which is not a finite number")
    return chains
