"""Bytes from and to the disk, and the text that they spell."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from bayessym import limits
from bayessym.errors import InputError, suggestion

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp932")
SPREADSHEET_ENCODINGS = (*ENCODINGS, "cp1252")  # only between the last two is there anything to guess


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


def decode(content: bytes, name: str, encodings: Collection[str] = ENCODINGS) -> str:
    """Return the text of a file.

    chardet validates the whole file as UTF-8 before it weighs any other encoding, so UTF-8 is never a guess.
    """
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=encodings, no_match_encoding="cp932", compat_names=False
    )
    with suppress(UnicodeError):
        if found["encoding"] and "\0" not in (text := content.decode(found["encoding"])):
            return text
    raise InputError(f"{name} is not a text file that can be read; save it as UTF-8")


def write_whole(path: Path, content: bytes, inputs: Collection[Path] = ()) -> None:
    write_together({path: content}, inputs)


def write_together(files: Mapping[Path, bytes], inputs: Collection[Path] = ()) -> None:
    """Write some files, unless one of them is among the `inputs` under any name.

    All are written in full before any takes its place, so that a full disk leaves the old files as they were.
    A symbolic link is written through, and a file that is replaced keeps its permissions.
    """
    with ExitStack() as stack:
        last_steps = {}
        for path, content in files.items():
            with writing(path):
                _refuse_input(path, inputs)
                last_steps[path] = _prepare(path, content, stack)
        for path, finish in last_steps.items():
            with writing(path):
                finish()


@contextmanager
def writing(what: Path | str) -> Iterator[None]:
    """Turn the system's refusal to write into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {what}: {error.strerror or error}") from None


def _refuse_input(path: Path, inputs: Collection[Path]) -> None:
    for read in inputs:
        if path.exists() and read.exists() and path.samefile(read):
            raise InputError(f"writing {path} would overwrite the input {read}; choose another name for the output")


def _prepare(path: Path, content: bytes, stack: ExitStack) -> Callable[[], object]:
    """Write a file's content in a temporary folder beside it, and return the step that puts it in place."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and stat.S_ISDIR(old.st_mode):
        raise InputError(f"cannot write {path}: it is a folder")
    if old and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    if old and not stat.S_ISREG(old.st_mode):  # a device or a pipe is written to, and never replaced
        return partial(path.write_bytes, content)
    target = Path(os.path.realpath(path))
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayessym-"))
    temporary = Path(folder, "partial")
    temporary.write_bytes(content)
    if old:
        for owners in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
            with suppress(OSError):  # not every user may give a file away
                os.chown(temporary, *owners)
        temporary.chmod(stat.S_IMODE(old.st_mode))
    return partial(os.replace, temporary, target)
