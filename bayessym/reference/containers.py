"""Files of draws that are not tables: NetCDF and Zarr as ArviZ saves them, and JSON as posteriordb does."""

from __future__ import annotations

import io
import json
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from bayessym.errors import InputError
from bayessym.files import decode, read_bytes

if TYPE_CHECKING:
    from xarray import Dataset

FILE_BYTES = 1_000_000_000
NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5")
ZARR_MARKS = ("zarr.json", ".zgroup")  # one of these is at the top of a Zarr store


def read_container(path: Path) -> Dataset | dict[str, object] | None:
    """Return an xarray dataset or a dict of chains, or None if the file is to be read as a table."""
    name = path.name.lower()
    if any((path / mark).is_file() for mark in ZARR_MARKS):
        return _dataset(path, "zarr")
    if name.endswith(NETCDF_SUFFIXES) and path.is_file():
        return _dataset(path, None)
    if name.endswith(".json.zip"):
        return _chains(_unzipped(path), path)
    return _chains(read_bytes(path, FILE_BYTES), path) if name.endswith(".json") else None


def _dataset(path: Path, engine: str | None) -> Dataset:
    """The group `posterior` of an InferenceData, or else the file's one dataset."""
    advice = f"to read {path}, install the extra for NetCDF and Zarr: pip install 'bayessym[xarray]'"
    try:
        import xarray

        if engine and engine not in xarray.backends.list_engines():
            raise ImportError
        with warnings.catch_warnings(action="ignore"), xarray.open_datatree(path.resolve(), engine=engine) as tree:
            dataset = (tree["posterior"] if "posterior" in tree.children else tree).to_dataset()
            if dataset.nbytes <= FILE_BYTES and dataset.data_vars:
                return dataset.load()
    except ImportError:
        raise InputError(advice) from None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        reason = str(error).split("\n")[0].split(". ")[0][:200]
        raise InputError(
            f"cannot read {path} as NetCDF or Zarr: {reason}. If the file is sound, then {advice}"
        ) from None
    if not dataset.data_vars:
        raise InputError(f'{path} has no group "posterior", and no variables of its own')
    raise InputError(f"the draws in {path} are larger than the limit of {FILE_BYTES // 10**6} MB")


def _unzipped(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path, FILE_BYTES))) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".json") and "__MACOSX" not in m.filename]
            if len(members) != 1:
                raise InputError(f"{path} must hold one JSON file, and holds {len(members)}")
            if members[0].file_size > FILE_BYTES:
                raise InputError(f"the draws in {path} are larger than the limit of {FILE_BYTES // 10**6} MB")
            return archive.read(members[0])
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"cannot read {path} as a zip file: {error}") from None


def _chains(content: bytes, path: Path) -> dict[str, object]:
    """posteriordb has a list of chains, each of which maps a name such as theta[1] to its draws."""
    try:
        found = json.loads(decode(content, str(path)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({getattr(error, 'msg', 'it is nested too deeply')})") from None
    if isinstance(found, dict):
        return found
    if not isinstance(found, list) or not found or not all(isinstance(chain, dict) for chain in found):
        raise InputError(f'{path} must hold a list of chains, such as [{{"mu": […], "theta[1]": […]}}, …]')
    for number, chain in enumerate(found, 1):
        if odd := sorted(chain.keys() ^ found[0].keys()):
            raise InputError(f"in {path}, only one of chain 1 and chain {number} has draws of {odd[0][:60]}")
    return {name: [chain[name] for chain in found] for name in found[0]}
