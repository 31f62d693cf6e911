"""The posterior of a model in which vectors and matrices are letters."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayessym.answer import Answer
from bayessym.api.posteriors import Posterior
from bayessym.errors import InputError, OutOfReach
from bayessym.language import reader
from bayessym.language.nodes import Node
from bayessym.language.values import Operand, Value
from bayessym.objects import Conditions
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Problem, Question

if TYPE_CHECKING:
    from bayessym.letters.matrix_answers import Solver

# Spares most files a second parse.
MAY_BE_IN_LETTERS = re.compile(r"(?i)vector|matrix|covariance|zeros|identity|sample")


class MatrixPosterior(Posterior):
    """The posterior of a model whose vectors and matrices are letters. Its answers are matrix expressions."""

    solver: Solver
    is_prior = False

    @cached_property
    def inference(self) -> Inference:
        raise OutOfReach("this needs numbers, and the model's vectors and matrices are letters")

    @cached_property
    def prior(self) -> Posterior:
        other = copy(self)
        other.is_prior, other._answers, other._asked = True, None, []
        return other

    def with_digits(self, digits: int) -> Posterior:
        return self

    def _changed(self, problem: Problem, digits: int | None = None) -> Posterior:
        raise OutOfReach("a model in letters is changed in its text")

    def __getitem__(self, name: str) -> Any:
        value = self.solver.source.value.scope.get(name)
        return super().__getitem__(name) if value is None else value.formula

    def solve(self, questions: Sequence[Question | str]) -> list[Answer]:
        texts = [question for question in questions if isinstance(question, str)]
        if len(texts) < len(questions):
            raise OutOfReach("a model in letters takes its questions as text")
        return self._answered(texts)

    def _answered(self, questions: Sequence[str | Node]) -> list[Answer]:
        from bayessym.letters.matrix_results import answer_to

        return [answer_to(self.solver, question, self.digits, self.is_prior) for question in questions]

    def answers(self) -> list[Answer]:
        if self._answers is None:
            source = self.solver.source
            model = source.value.model
            seen = {*model.given, *(sample.of for sample in model.samples)}
            unknown = [f"posterior({x.name})" for x in model.variables.values() if x not in seen]
            self._answers = self._answered(source.asked or unknown or ["evidence()"])
        return self._answers

    def _query(self, name: str, args: Sequence[Operand], given: Conditions, over: Operand | None = None) -> Answer:
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        sides = [[getattr(x, "name", x) for x in side] for side in (args, listed) if side]
        if over is not None or not all(isinstance(x, str) for side in sides for x in side):
            raise InputError('in letters a method takes variables or their names; for more, use ask("…")')
        inside = " | ".join(", ".join(map(str, side)) for side in sides)
        return self.ask(f"{name}({' | ' * (not args and bool(listed))}{inside})")

    def derivation(
        self, *questions: Answer | str, lang: str = "en", solutions: bool = True, digits: int | None = None
    ) -> Any:
        from bayessym.letters.matrix_page import MatrixDerivation

        answers: Any = [self.solve([q])[0] if isinstance(q, str) else q for q in questions] or self.answers()
        return MatrixDerivation(self.solver, answers, lang, solutions, self.inputs)

    def report(self) -> str:
        from bayessym.letters.matrix_results import matrix_report

        return matrix_report(self.solver.source, self.answers())

    def __repr__(self) -> str:
        return "\n".join(self.solver.source.lines)

    def _repr_markdown_(self) -> str:
        return f"```\n{self!r}\n```"


def load_in_letters(text: str, name: str, folder: Path, settings: Mapping[str, Value]) -> MatrixPosterior | None:
    if not MAY_BE_IN_LETTERS.search(text):
        return None
    from bayessym.letters.matrix_answers import Solver
    from bayessym.letters.matrix_reader import read_in_letters

    if (found := read_in_letters(text, name, folder, settings)) is None:
        return None
    post = object.__new__(MatrixPosterior)
    post.solver, post.source = Solver(found), reader.Source(text, Problem(found.title), found.value.plain)
    return post
