"""Reading a model file, a setting, or one more question in a model's names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bayessym.errors import InputError
from bayessym.language import asked_lines
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator
from bayessym.language.nodes import Node
from bayessym.language.parser import parse
from bayessym.language.sizes import Budget
from bayessym.language.spelling import squares
from bayessym.language.statements import Statements
from bayessym.language.values import Value
from bayessym.posterior.problem import Problem, Question


@dataclass
class Source:
    """A model file as it was read."""

    text: str
    problem: Problem
    evaluator: Evaluator

    @property
    def inputs(self) -> set[Path]:
        """The files that the model was read from, which no output may overwrite."""
        return self.evaluator.files.paths


def read(
    text: str, file: str = "<model>", folder: Path = Path(), settings: Mapping[str, Value] | None = None
) -> Source:
    """`settings` replace constants, and give symbols their values."""
    statements, plain = parse(text, file)
    evaluator = _evaluated(
        statements, Evaluator(file, {}, DataFiles(folder), plain, squares=squares(text)), {}, settings or {}
    )
    assert evaluator.problem is not None
    return Source(text, evaluator.problem, evaluator)


def _evaluated(
    statements: list[Node], blank: Evaluator, earlier: Mapping[str, Value], settings: Mapping[str, Value]
) -> Evaluator:
    """Run the statements, and return the evaluator that then holds their names and their problem."""
    settings = {**earlier, **settings}
    evaluator = replace(
        blank, scope={}, formulas={}, later={}, intervals={}, budget=Budget(), settings=settings, problem=Problem()
    )
    evaluator.read_again = partial(_evaluated, statements, blank, settings)
    reader = Statements(evaluator, statements)
    for statement in statements:
        with evaluator.at(statement):
            reader.place = evaluator.place(statement)
            getattr(reader, statement.data)(*statement.children)
    reader.finish()
    return evaluator


def setting(text: str) -> tuple[str, Value]:
    """Read a name and its value, such as n=12 or y=[3, 4]."""
    statements, plain = parse(text, "--set")
    if len(statements) != 1 or statements[0].data != "define" or statements[0].children[1::2] != [None, None]:
        raise InputError("write --set name=value, such as --set n=12 or --set y=[3,4]")
    token, _, node, _ = statements[0].children
    return str(token), Evaluator("--set", {}, DataFiles(Path()), plain)(node)


def question(evaluator: Evaluator, text: str) -> Question:
    """Read one question, such as `P(t > 10)`, in a model's names."""
    own, (label, node, loops) = asked_lines.parsed_line(evaluator, text)
    return asked_lines.question(own, label, node, loops.children)


def later(evaluator: Evaluator, text: str, is_event: bool = False) -> asked_lines.Later:
    """Read an objective, or a condition, in a model's names."""
    own, (label, node, loops) = asked_lines.parsed_line(evaluator, text)
    if label is not None or loops.children:
        raise InputError("an objective or a condition has no label and no loop")
    return asked_lines.Later(own, node, is_event=is_event)
