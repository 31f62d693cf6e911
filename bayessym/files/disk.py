"""Bytes from and to the disk, and the text that they spell."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from bayessym import limits
from bayessym.errors import InputError, suggestion

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp932", "cp1252"]


def read_bytes(path: Path, most: int = limits.FILE_BYTES) -> bytes:
    try:
        if not path.exists():
            beside = [other.name for other in path.parent.glob(f"*{path.suffix}")] if path.suffix[1:].isalnum() else []
            raise InputError(f"cannot read {path}: there is no such file.{suggestion(path.name, beside)}")
        if not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        if path.stat().st_size > most:
            raise InputError(f"{path} is larger than the limit of {most // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {str(path)[:200]}: {error.strerror}") from None


def decode(content: bytes, name: str, sample: int = 1) -> str:
    """Return the text of a file. The likeliest encoding is judged on `sample` characters from its start.

    One character is as good as none, so that whatever is valid UTF-8 is read as UTF-8, however full of symbols.
    A longer sample tells Shift-JIS from Windows-1252.
    """
    from charset_normalizer import from_bytes

    best = from_bytes(
        content, steps=1, chunk_size=sample, threshold=10.0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    text = "\0" if best is None else str(best)
    if "\0" in text:
        raise InputError(f"{name} is not a text file that can be read; save it as UTF-8")
    return text.removeprefix("\ufeff")


def write_whole(path: Path, content: bytes) -> None:
    """Write through a temporary file, so that a failure leaves the old file or none, and never half of one."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bayessym-") as folder:
            temporary = Path(folder, "partial")
            temporary.write_bytes(content)
            os.replace(temporary, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
