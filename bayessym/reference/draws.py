"""Reading a sampler's draws, from files, arrays or ArviZ objects, and matching them to a model's names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayessym.errors import InputError, Place
from bayessym.files import Sheet, folded, read_bytes, read_sheet
from bayessym.reference.headers import Element, Kind, Placer, element_name, heading, matches

FILE_BYTES = 1_000_000_000
CHAIN = ("chain", ".chain", "chain__", "chain_id")
WARM_UP_ENDS = b"\n# Adaptation terminated"  # CmdStan's; rows above it are there only if warm-up was saved
NUMPY_HEADER = re.compile(rb"\A# (?=.*\n[-+.\d][-+.\deE,;\t ]*\r?\n)")  # savetxt writes its header as a comment
TRUTHS = {"true": "1", "false": "0"}


@dataclass
class Draws:
    """The chains of each element that was found, and what the reader should be told."""

    chains: dict[Element, list[Any]] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_draws(source: Any, kinds: Mapping[str, Kind]) -> Draws:
    """Read a file, a file for each chain, a mapping or data frame of arrays, or an ArviZ object."""
    draws = Draws()
    paths = [source] if isinstance(source, str | PathLike) else source
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | PathLike) for path in paths):
        _read_files([Path(path) for path in paths], kinds, draws)
    else:
        _read_arrays(_as_mapping(source), kinds, draws)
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
    chain = _chain_column(header, found)
    others = (text.strip() for j, text in enumerate(header) if j != chain and j not in found)
    draws.passed_over += filter(None, others)
    return found


def _some(names: Sequence[str]) -> str:
    return ", ".join(name.strip()[:30] for name in names[:12]) + ", …" * (len(names) > 12) or "nothing"


def _chain_column(header: Sequence[str], taken: Mapping[int, Element]) -> int | None:
    return next((j for j, text in enumerate(header) if folded(heading(text).name) in CHAIN and j not in taken), None)


def _rows_by_chain(chain: Any) -> list[Any]:
    _, codes, counts = np.unique(np.asarray(chain), return_inverse=True, return_counts=True)
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])


# Files.


def _read_files(paths: Sequence[Path], kinds: Mapping[str, Kind], draws: Draws) -> None:
    seen: dict[int, Path] = {}
    placer = Placer(kinds)
    for path in paths:
        content = read_bytes(path, FILE_BYTES)
        if hash(content) in seen:
            raise InputError(f"{path} holds the same draws as {seen[hash(content)]}; give each chain once")
        sheet = read_sheet(
            path, NUMPY_HEADER.sub(b"", content, 1), lambda row: bool(matches(row, kinds)), comments=True
        )
        sheet.require_header()
        _drop_warm_up(sheet, content, draws)
        place = Place(sheet.name, sheet.header_line, 1)
        found = _columns(sheet.header, placer, draws, place)
        if seen and (odd := sorted(draws.chains.keys() ^ set(found.values()))):
            raise InputError(f"only one of this file and {paths[0]} has a column for {element_name(odd[0])}", place)
        seen[hash(content)] = path
        chain = _chain_column(sheet.header, found)
        groups = [slice(None)] if chain is None else _rows_by_chain(sheet.cells(chain))
        for j, element in found.items():
            kind = kinds[element[0]]
            if len(element[1]) < kind.rank:
                example = element_name((element[0], (1,) * kind.rank))
                raise InputError(f"{element[0]} has elements, so each needs its own column, such as {example}", place)
            values = np.array(sheet.cells(j)) if kind.labelled else _numbers(sheet, j)
            draws.chains.setdefault(element, []).extend(values[rows] for rows in groups)


def _drop_warm_up(sheet: Sheet, content: bytes, draws: Draws) -> None:
    if (end := content.find(WARM_UP_ENDS)) < 0:
        return
    count = int(np.searchsorted(sheet.lines, content.count(b"\n", 0, end) + 2))
    if count == len(sheet.lines):
        raise InputError(f"{sheet.name} holds only warm-up draws")
    if count:
        del sheet.rows[:count], sheet.lines[:count]
        draws.notes.append('The warm-up draws, above "Adaptation terminated", were left out.')


def _numbers(sheet: Sheet, j: int) -> Any:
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


def _as_mapping(source: Any) -> Mapping[Any, Any]:
    source = getattr(source, "posterior", source) if not hasattr(source, "columns") else source
    if hasattr(source, "dims") and not hasattr(source, "columns"):
        return _from_xarray(source.data_vars if hasattr(source, "data_vars") else {source.name: source})
    if hasattr(source, "columns"):
        arrays = {name: source[name].to_numpy() for name in source.columns}
        if "chain" in getattr(getattr(source, "index", None), "names", ()):
            arrays["chain"] = source.index.get_level_values("chain").to_numpy()
        return arrays
    if not isinstance(source, Mapping):
        raise InputError('draws are files, a data frame, an ArviZ object, or a dict of arrays such as {"mu": […]}')
    return source


def _from_xarray(variables: Mapping[Any, Any]) -> dict[Any, Any]:
    """Put the draws' axes first. ArviZ's `extract` stacks the chains along one, and may shuffle it."""
    arrays = {}
    for name, array in variables.items():
        if "sample" in array.dims and "draw" not in array.dims:
            arrays[name] = array.transpose("sample", ...).to_numpy()
            if "chain" in array.coords and "draw" in array.coords:
                chain, draw = array["chain"].to_numpy(), array["draw"].to_numpy()
                order = np.lexsort((draw, chain))
                arrays[name] = [arrays[name][order[rows]] for rows in _rows_by_chain(chain[order])]
        elif "draw" in array.dims:
            arrays[name] = array.transpose("chain", "draw", ..., missing_dims="ignore").to_numpy()
        else:
            arrays[name] = None
    return arrays


def _read_arrays(source: Mapping[Any, Any], kinds: Mapping[str, Kind], draws: Draws) -> None:
    header, arrays = [str(getattr(key, "name", key)) for key in source], list(source.values())
    found = _columns(header, Placer(kinds), draws, None)
    chain = _chain_column(header, found)
    groups = None if chain is None or np.ndim(arrays[chain]) != 1 else _rows_by_chain(arrays[chain])
    for j, (name, indices) in found.items():
        chains = _chains(header[j], arrays[j], kinds[name].rank - len(indices), kinds[name].labelled)
        if groups and len(chains) == 1 and len(chains[0]) == sum(map(len, groups)):
            chains = [chains[0][rows] for rows in groups]
        for more in np.ndindex(chains[0].shape[1:]):
            draws.chains[name, (*indices, *(i + 1 for i in more))] = [one[:, *more] for one in chains]


def _chains(name: str, values: Any, rank: int, labelled: bool) -> list[Any]:
    """Split an array into its chains. In a list, they may differ in length."""
    if values is None:
        raise InputError(f'{name} holds no draws; in an ArviZ object it needs a dimension "draw" or "sample"')
    nested = isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) == rank + 1
    try:
        arrays = [np.asarray(one, dtype=str if labelled else float) for one in (values if nested else [values])]
    except (TypeError, ValueError):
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
