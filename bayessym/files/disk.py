"""Bytes from and to the disk, and the text that they spell."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from bayessym import limits
from bayessym.errors import InputError, suggestion

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp932", "cp1252")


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


def decode(content: bytes, name: str) -> str:
    """Return the text of a file.

    chardet validates the whole file as UTF-8 before it weighs any other encoding, so UTF-8 is never a guess.
    """
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=ENCODINGS, no_match_encoding="cp932", compat_names=False
    )
    with suppress(UnicodeError):
        if found["encoding"] and "\0" not in (text := content.decode(found["encoding"])):
            return text
    raise InputError(f"{name} is not a text file that can be read; save it as UTF-8")


def write_whole(path: Path, content: bytes) -> None:
    """Write through a temporary file, so that a failure leaves the old file or none, and never half of one."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".bayessym-") as folder:
            temporary = Path(folder, "partial")
            temporary.write_bytes(content)
            os.replace(temporary, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
