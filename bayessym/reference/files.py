"""Reference files: a model's answers as JSON, with all that is needed to compute them again."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import mpmath

from bayessym import __version__
from bayessym.errors import InputError, Place, Refusal, suggestion
from bayessym.files import decode, read_bytes, write_whole

if TYPE_CHECKING:
    from bayessym.api import Posterior

FORMAT = 1  # goes up only when a key is removed or changes its meaning
SCHEMA = Path(__file__).with_name("schema.json")

Texts: TypeAlias = str | None | list["Texts"] | dict[str, "Texts"]  # a text for each number of a list or table


class AnswerJson(TypedDict, total=False):
    """One answer as `schema.json` has it. A refused one has only the first four keys."""

    label: str | None
    query: str
    refused: str
    cause: str
    method: str
    exact: Texts
    latex: str
    value: Texts
    error: Texts
    error_kind: Literal["bound", "estimate"]
    distribution: str
    conditions: list[str]


def reference_json(post: Posterior, questions: Sequence[str] = (), joint: bool = False) -> str:
    """Return a reference file. It holds no path, date or host, so the same input gives the same bytes.

    With `joint`, or if nothing was asked, it also stores what `check` needs of the dependence between the variables.
    """
    answers = post.solve(questions) if questions else post.answers()
    content: dict[str, object] = {
        "format": FORMAT,
        "version": __version__,
        "engine": post.engine,
        "digits": post.digits,
        "title": post.problem.title,
        "model": _model(post),
        "answers": [answer.as_json() for answer in answers],
    }
    if (joint or not (questions or post.problem.questions)) and (stored := _joint(post, json.dumps(content))):
        content["joint"] = stored
    return json.dumps(content, ensure_ascii=False, indent=1) + "\n"


def _joint(post: Posterior, text: str) -> dict[str, object] | None:
    """The dependence between those variables of which the answers hold something to compare."""
    from bayessym.posterior.problem import deep
    from bayessym.reference.solved_truths import Solved
    from bayessym.reference.stored_truths import Recalled

    try:
        with deep():
            solved = Solved(post)
            keys = [key for key in Recalled(Reference(text)).found if key[0] in solved.kinds]
            return solved.dependence(keys).as_json() if len(keys) > 1 else None
    except (InputError, Refusal):  # it has too few digits to be checked against, symbols, or no posterior
        return None


def _model(post: Posterior) -> dict[str, object] | None:
    if post.source is None or post.stated is not post.source.problem:  # after `update` or `set`, it is another model
        return None
    return {"text": post.source.text, "sha256": dict(sorted(post.source.evaluator.files.hashes.items()))}


def _each(shape: Texts, change: Callable[[str | None], object]) -> object:
    if isinstance(shape, dict):
        return {key: _each(item, change) for key, item in shape.items()}
    return [_each(item, change) for item in shape] if isinstance(shape, list) else change(shape)


@dataclass(frozen=True)
class Stored:
    """One answer of a reference file. `entry` is its JSON object."""

    entry: AnswerJson
    digits: int

    @property
    def query(self) -> str:
        return str(self.entry["query"])

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(self.entry["refused"], self.entry.get("cause", "undefined")) if "refused" in self.entry else None

    @property
    def value(self) -> Any:
        """An `mpmath.mpf` with every stored digit, a list or dict of them, or None while symbols remain."""
        if self.refusal:
            raise self.refusal
        return _each(self.entry["value"], lambda text: None if text is None else mpmath.mpf(text, dps=self.digits + 10))

    def __float__(self) -> float:
        if not isinstance(self.value, mpmath.mpf):
            raise TypeError(f"{self.query} is not a single number")
        return float(self.value)

    def __getitem__(self, key: object) -> Stored:
        """An entry of a table by its value, or of a list by its position from 0."""
        if not isinstance(self.value, dict | list):
            raise TypeError(f"{self.query} is not a list or a table")
        at = str(key) if isinstance(self.value, dict) else key
        wholes = self.entry["exact"], self.entry["value"], self.entry["error"]
        exact, value, error = (whole[at] for whole in wholes)  # type: ignore[index,call-overload]  # all of one shape
        return Stored({"query": f"{self.query}[{key!r}]", "exact": exact, "value": value, "error": error}, self.digits)


class Reference:
    """The contents of a reference file. Index it by an answer's label, its query or its position."""

    def __init__(
        self, text: str, name: str = "<reference>", inputs: Collection[Path] = (), folder: Path = Path()
    ) -> None:
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(f"this is not JSON ({error.msg})", Place(name, error.lineno, error.colno)) from None
        _verify(content, name)
        self.text, self.name, self.content, self._inputs = text, name, content, inputs
        self.folder = folder  # where its model's data files are looked for
        self.digits: int = content["digits"]
        self.answers = [Stored(entry, self.digits) for entry in content["answers"]]

    def __getitem__(self, key: str | int) -> Stored:
        if isinstance(key, int):
            return self.answers[key]
        labelled = [answer for answer in self if answer.entry.get("label") == key]
        found = labelled or [answer for answer in self if "".join(answer.query.split()) == "".join(key.split())]
        if not found:
            names = [answer.entry.get("label") or answer.query for answer in self]
            raise KeyError(f"{self.name} has no answer to {key}.{suggestion(key, names)}")
        return found[0]

    def __iter__(self) -> Iterator[Stored]:
        return iter(self.answers)

    def save(self, path: str | PathLike[str]) -> None:
        write_whole(Path(path), self.text.encode(), self._inputs)

    def __repr__(self) -> str:
        return f"<Reference {self.name}: {len(self.answers)} answers to {self.digits} digits>"


def _verify(content: object, name: str) -> None:
    foreign = InputError(f"{name} is not a reference file; write one with bayessym solve MODEL.bayes -o OUT.json")
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise foreign
    if content["format"] != FORMAT:
        raise InputError(
            f"{name} has format {content['format']}, and bayessym {__version__} reads format {FORMAT}; upgrade bayessym"
        )
    if type(content.get("digits")) is not int or not isinstance(content.get("answers"), list):
        raise foreign
    for entry in content["answers"]:
        if not isinstance(entry, dict) or "query" not in entry or entry.keys().isdisjoint({"value", "refused"}):
            raise foreign


def load_reference(path: str | PathLike[str]) -> Reference:
    """Read a reference file. Nothing is solved."""
    return Reference(decode(read_bytes(Path(path)), str(path)), str(path), folder=Path(path).parent)
