"""The answers of a model in letters, as callers get them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

from sympy import Basic, Expr, ImmutableMatrix, MatrixSymbol

from bayessym.answer import Answer
from bayessym.errors import InputError, OutOfReach
from bayessym.language.expressions import unquoted
from bayessym.language.nodes import Node
from bayessym.language.parser import parse
from bayessym.letters.matrix_algebra import is_matrix
from bayessym.letters.matrix_answers import Found, Solver
from bayessym.letters.matrix_page import result_latex
from bayessym.letters.matrix_reader import MatrixSource
from bayessym.letters.matrix_text import as_sympy, in_words
from bayessym.model.convert import value_of
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.outcomes import Outcome
from bayessym.posterior.problem import Problem, Question, solve
from bayessym.reference.files import AnswerJson
from bayessym.reporting.terminal import printable


class MatrixAnswer(Answer):
    """`exact` is a SymPy expression in `MatrixSymbol`s, as are the parameters of `distribution`."""

    def __init__(self, question: Question, found: Found, solver: Solver, digits: int) -> None:
        super().__init__(question, Outcome(refusal=found.refusal), digits, self._no_arithmetic)
        self.found, self.solver = found, solver

    @staticmethod
    def _no_arithmetic(*_: object) -> Answer:
        raise OutOfReach(
            "to compute with an answer in letters, use its `exact`, or write the arithmetic in the question"
        )

    def _combined(self, other: object, sign: str, flipped: bool = False) -> Answer:
        return self._no_arithmetic()

    @cached_property
    def exact(self) -> Expr:
        return self.solver.spelled(self.found.result)

    @cached_property
    def _numbers(self) -> Answer | None:
        """The same result as a plain answer, if it holds no letters."""
        if self.distribution or self.exact.free_symbols or self.exact.has(MatrixSymbol):
            return None
        exact, plain = self.exact, Problem().inference(Numerics())
        if isinstance(exact, ImmutableMatrix):
            result = value_of(list(exact) if exact.cols == 1 else exact.tolist())
        elif is_matrix(exact):
            return None
        else:
            result = value_of(exact)
        (outcome,) = solve(plain, [Question(None, self.query, lambda _: result)], self.digits)
        return Answer(self.question, outcome, self.digits, self._no_arithmetic)

    @cached_property
    def value(self) -> object:
        return None if self._numbers is None else self._numbers.value

    @cached_property
    def error(self) -> object:
        return None if self._numbers is None else self._numbers.error

    @cached_property
    def distribution(self) -> Any:  # a `Named`, which has the parameters of a `Distribution` but is none
        return self.found.law and self.found.law.map(self.solver.spelled)

    @property
    def conditions(self) -> list[Basic]:
        return list(self.found.conditions)

    def __eq__(self, other: object) -> bool:
        if other is self or self.exact == getattr(other, "exact", other):
            return True
        raise OutOfReach(f"{self.query} is in letters, and is not shown to differ from this value; put in numbers")

    __hash__ = None  # type: ignore[assignment]

    def as_json(self) -> AnswerJson:
        entry: AnswerJson = {"label": self.label, "query": self.query}
        if self.refusal:
            return entry | {"refused": self.refusal.message, "cause": self.refusal.cause}
        if self._numbers is not None and not self.conditions:
            return self._numbers.as_json()
        entry |= {"method": "exact", "exact": as_sympy(self.exact), "latex": self._latex}
        entry |= {"value": None, "error": None, "error_kind": "bound"}
        if self.distribution:
            entry["distribution"] = repr(self.distribution)
        if self.conditions:
            entry["conditions"] = list(map(in_words, self.found.conditions))
        return entry

    @property
    def _latex(self) -> str:
        return result_latex(self.distribution or self.exact)

    def _repr_latex_(self) -> str | None:
        return None if self.refusal else f"$\\displaystyle {self._latex}$"

    def __str__(self) -> str:
        """The letters of the working keep a result short, and their meanings follow it."""
        if self.refusal:
            return f"no answer: {self.refusal}"
        if self._numbers is not None and not self.conditions:
            return str(self._numbers)
        law, definitions = self.found.law, self.solver.definitions
        shown = list(law.given.values()) if law else [self.found.result]
        used = [letter for letter in definitions if any(self.solver.uses(expr, letter) for expr in shown)]
        meanings = [f"{letter} = {in_words(definitions[letter])}" for letter in used]
        lines = [repr(law) if law else in_words(self.found.result)]
        lines += [f"{'     ' if j else 'where'} {line}" for j, line in enumerate(meanings)]
        provided = [f"provided that {' and '.join(map(in_words, self.found.conditions))}"] if self.conditions else []
        return "\n".join(lines + provided)


def _in_letters(inference: object) -> NoReturn:
    raise OutOfReach("a question about matrices in letters cannot be put to another model")


def answer_to(solver: Solver, asked: Node | str, digits: int, is_prior: bool) -> MatrixAnswer:
    """Answer an `ask` line of the model, or a text."""
    plain = solver.source.value.plain
    text, file = plain.text, plain.file
    if isinstance(asked, str):
        statements, text = parse(
            "ask " + asked.strip().removeprefix("ask "), file := "<question>", solver.source.value.model.names
        )
        if len(statements) != 1 or statements[0].data != "ask":
            raise InputError("ask one question at a time, such as posterior(w)")
        asked = statements[0]
    label, node, *loops = asked.children
    if any(loop.children for loop in loops):
        found = Found(refusal=OutOfReach("a question about matrices in letters takes no loop"))
    else:
        found = solver.find(node, text, file, is_prior)
    name = None if label is None else unquoted(label.token) if label.token.type == "STRING" else str(label.token)
    written = " ".join(text[node.meta.start_pos : node.meta.end_pos].split())
    return MatrixAnswer(Question(name, written, _in_letters), found, solver, digits)


def model_lines(source: MatrixSource) -> list[str]:
    """The statements, and what the statistics of unlisted draws mean."""
    lines = list(source.lines)
    for sample in (sample for sample in source.value.model.samples if sample.is_named):
        x = sample.of.name
        if sample.scatter is None:
            lines.append(f"{sample.mean} holds how many of the draws of {x} fall in each category")
        else:
            deviation = f"{x} - {sample.mean}"
            lines.append(
                f"{sample.mean} is their mean, and {sample.scatter} the sum of outer({deviation}, {deviation})"
            )
    return lines


def matrix_report(source: MatrixSource, answers: Sequence[Answer]) -> str:
    lines = [source.title, ""] if source.title else []
    lines += ["Model", *(f"  {line}" for line in model_lines(source)), "", "Answers"]
    for answer in answers:
        lines += [f"  {answer.label}: {answer.query}" if answer.label else f"  {answer.query}"]
        lines += [f"    {line}" for line in str(answer).splitlines()]
    return printable("\n".join(lines))
