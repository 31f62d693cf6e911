"""Reading a model into a posterior, and checking draws against a posterior or a reference file."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bayessym.api.matrix_posterior import load_in_letters
from bayessym.api.posteriors import Posterior, stated_by
from bayessym.errors import InputError
from bayessym.files import decode, read_bytes
from bayessym.language import reader
from bayessym.language.values import Operand
from bayessym.model.convert import value_of
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.problem import deep

if TYPE_CHECKING:
    from bayessym.reference.checking import Report
    from bayessym.reference.files import Reference


def loads(
    text: str,
    *,
    digits: int = 30,
    engine: str = "arb",
    prove: bool = False,
    executor: Executor | None = None,
    name: str = "<model>",
    folder: str | PathLike[str] = ".",
    set: Mapping[str, Operand] | None = None,
) -> Posterior:
    """Read a model from text. Its data files are looked for in `folder`.

    `set` replaces constants, and gives symbols their values.
    """
    if set is not None and not isinstance(set, Mapping):
        raise InputError('set is a dict of names and their values, such as {"n": 12}')
    settings = {getattr(x, "name", x): value_of(value) for x, value in (set or {}).items()}
    with deep():
        in_letters = load_in_letters(text, name, Path(folder), settings)
        source = in_letters and in_letters.source or reader.read(text, name, Path(folder), settings)
    post = in_letters or object.__new__(Posterior)
    post._start(stated_by(source), source, digits, Numerics(engine, executor, prove))
    _ = in_letters or post.inference  # a fault in the observations is reported now
    return post


def load(
    path: str | PathLike[str],
    *,
    digits: int = 30,
    engine: str = "arb",
    prove: bool = False,
    executor: Executor | None = None,
    set: Mapping[str, Operand] | None = None,
) -> Posterior:
    """Read a `.bayes` file. `set` replaces constants, and gives symbols their values."""
    text = decode(read_bytes(Path(path)), str(path))
    post = loads(
        text,
        digits=digits,
        engine=engine,
        prove=prove,
        executor=executor,
        name=str(path),
        folder=Path(path).parent,
        set=set,
    )
    post.inputs.add(Path(path).resolve())
    return post


def check(truth: Posterior | Reference, draws: object) -> Report:
    """Compare draws with a posterior, or with the values stored in a reference file.

    The draws are a file, a list of files with one chain each, an ArviZ object, a data frame, or a dict of arrays
    shaped (draws) or (chains, draws), with a vector's elements along a further axis.
    """
    from bayessym.reference import checking

    return checking.check(truth, draws, _model_of)


def _model_of(reference: Reference) -> Posterior:
    """Read the model that a reference file quotes. Its data files must lie beside the reference, unchanged."""
    stored = reference.content.get("model")
    if not isinstance(stored, dict) or not isinstance(stored.get("text"), str):
        raise InputError("it holds no model text")
    post = loads(stored["text"], name=reference.name, folder=reference.folder)
    if post.source and post.source.evaluator.files.hashes != stored.get("sha256"):
        raise InputError("the data files have changed")
    return post
