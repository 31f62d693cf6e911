"""Reading a model file's statements in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lark import Token, Tree
from sympy import Expr

from bayessym import limits
from bayessym.algebra.events import FALSE, All
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import Column, columns, symbols, unknowns
from bayessym.algebra.vectors import length
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator, Growing, unquoted
from bayessym.language.functions import number
from bayessym.language.parser import parse
from bayessym.model.convert import Nested
from bayessym.model.draws import draws_of
from bayessym.model.joint import Data, Given
from bayessym.model.variables import Variable, Vector, declare, symbol, variables_in, with_numbers
from bayessym.posterior.problem import Declaration, Figure, Problem, Question


@dataclass
class Source:
    """A model file as it was read."""

    text: str
    problem: Problem
    evaluator: Evaluator
    statements: list[tuple[str, str]] = field(default_factory=list)  # each one's kind, and its text on one line


def read(text: str, file: str = "<model>", folder: Path = Path()) -> Source:
    statements, plain = parse(text, file)
    source = Source(text, Problem(), Evaluator(file, {}, DataFiles(folder)))
    evaluator = source.evaluator
    for statement in reversed(statements):
        if statement.data in ("define", "random"):
            evaluator.later[str(statement.children[0])] = statement.meta.line
    reader = _Reader(source, plain)
    for statement in statements:
        try:
            getattr(reader, statement.data)(*statement.children, place=evaluator.place(statement))
        except InputError as error:
            error.place = error.place or evaluator.place(statement)
            raise
        source.statements.append((statement.data, _text_of(statement, plain)))
    if not source.problem.declarations and not source.problem.questions:
        raise InputError(
            "the file has no model in it; a first line might be p ~ Beta(1, 1)",
            evaluator.place(Token("", "", line=1, column=1)),
        )
    return source


def _text_of(node: Tree, text: str) -> str:
    return " ".join(text[node.meta.start_pos : node.meta.end_pos].split())


def question(evaluator: Evaluator, text: str) -> Question:
    """Read one question, such as `P(t > 10)`, in a model's names."""
    statements, plain = parse("ask " + text.strip().removeprefix("ask "), "<question>")
    if len(statements) != 1:
        raise InputError("ask one question at a time")
    return _question(replace(evaluator, file="<question>"), *statements[0].children, plain)


def _question(evaluator: Evaluator, label: Tree | None, node: Tree, text: str) -> Question:
    def build(inference: Any) -> Any:
        return replace(evaluator, inference=inference)(node)

    name = None if label is None else label.children[0]
    written = text[node.meta.start_pos : node.meta.end_pos]
    before, after = text[: node.meta.start_pos].rstrip(), text[node.meta.end_pos :].lstrip()
    written = f"({written})" if before.endswith("(") and after.startswith(")") else written
    shown = None if name is None else unquoted(name) if name.type == "STRING" else str(name)  # type: ignore[union-attr]
    return Question(shown, " ".join(written.split()), build, evaluator.place(node))


class _Reader:
    def __init__(self, source: Source, text: str) -> None:
        self.problem, self.value, self.text = source.problem, source.evaluator, text
        self.scope, self.lines, self.count = source.evaluator.scope, dict[str, int](), 0

    def prose(self, word: Token, text: Token, place: Any) -> None:
        if word.lower() == "title" and self.problem.title is not None:
            raise InputError('there is already a title; for more text write note "…"')
        if word.lower() == "title":
            self.problem.title = unquoted(text)
        else:
            self.problem.notes.append(unquoted(text))

    def _fresh(self, token: Token) -> str:
        if token in ("true", "false", "inf"):
            raise InputError(f"`{token}` is a reserved word and cannot be a name", self.value.place(token))
        if token in self.scope:
            hint = (
                f"to observe it, write data {token} = … or given {token} = …"
                if isinstance(self.scope[token], Variable | Vector)
                else "choose another name"
            )
            raise InputError(f"{token} is already defined on line {self.lines[token]}; {hint}", self.value.place(token))
        self.lines[str(token)] = token.line or 0
        return str(token)

    def symbol(self, *children: Any, place: Any) -> None:
        *names, kind, node = children
        value = None if node is None else with_numbers(number(self.value(node)))
        for token in names:
            self.scope[self._fresh(token)] = made = symbol(str(token), kind.lower(), value)
            self.problem.declarations.append(Declaration("symbol", str(token), made, kind.lower()))

    def assume(self, *nodes: Tree, place: Any) -> None:
        event = All(*map(self.value.event, nodes))
        if variables_in(symbols(event)) or columns(event):
            raise InputError("assume states a fact about symbols; to condition a random variable, write given …")
        if settle(with_numbers(event)) is FALSE:
            raise InputError("this assumption can never hold")
        self.problem.assumptions.append(event)

    def given(self, *nodes: Tree, place: Any) -> None:
        for node in nodes:
            event = self.value.event(node)
            if symbols(event) and not unknowns(event) and not any(not column.numeric for column in columns(event)):
                raise InputError("given conditions random variables; for a fact about symbols, write assume …")
            self.problem.observations.append(Given(event, place))

    def data(self, target: Tree, node: Tree, place: Any) -> None:
        if (
            target.data == "name"
            and target.children[0] not in self.scope
            and target.children[0] not in self.value.later
        ):
            name = target.children[0]
            raise InputError(
                f"{name} is not defined; say first how it is distributed, as in {name} ~ Normal(mu, sigma)"
            )
        x = self.value(target)
        if not isinstance(x, Variable | Vector) and not (
            isinstance(x, list) and all(isinstance(row, Vector) for row in x)
        ):
            name = _text_of(target, self.text)
            raise InputError(
                f"{name} is not defined by one ~ line, so it has no further draws. To observe it, write given {name} = …"
            )
        listed_ = isinstance(x, Vector) and node.data == "range"
        self.problem.observations.append(Data(x, draws_of(self.value(node, among_draws=not listed_)), place))

    def ask(self, label: Tree | None, node: Tree, place: Any) -> None:
        self.problem.questions.append(_question(self.value, label, node, self.text))

    def plot(self, *nodes: Tree, place: Any) -> None:
        first = nodes[0]
        form = first.children[0] if first.data == "call" and first.children[1] is not None else ""
        cdf = form in ("cdf", "learning")
        shown = list(first.children[1].children) if cdf else list(nodes)
        values = [self.value(node) for node in shown]
        if (
            len(values) > (1 if cdf else 2)
            or len(nodes) > 1
            and cdf
            or not all(isinstance(v, Expr) and unknowns(v) and not columns(v) for v in values)
        ):
            raise InputError(
                "write plot x, plot cdf(x), plot learning(x) or plot x, y, where each is a single random value"
            )
        self.problem.figures.append(
            Figure(values, [_text_of(node, self.text) for node in shown], form == "cdf", form == "learning")
        )

    def define(self, token: Token, index: Tree | None, node: Tree, loop: Tree | None, place: Any) -> None:
        if index is not None or loop is not None:
            self._elements(token, index, loop, "define", lambda name: self.value(node), node)
            return
        name, value = self._fresh(token), self.value(node)
        if type(value) is Column and not value.name:
            value = Column.of(value.stored, name)
        elif type(value) is Nested and not value.name:
            value.name = name
        self.scope[name] = value
        self.problem.declarations.append(Declaration("define", name, value))

    def _distribution(self, name: str, node: Tree) -> Distribution:
        self.value.defining = name
        try:
            dist = self.value(node)
        finally:
            self.value.defining = None
        if not isinstance(dist, Distribution):
            called = node.children[0].title() if node.data == "call" else ""
            called = "Exponential" if called == "Exp" else called
            hint = (
                f"write {FAMILIES[called].signature()}"
                if called in FAMILIES
                else "for a formula, write = in place of ~"
            )
            raise InputError(f"after ~ comes a distribution, such as Normal(0, 1); {hint}", self.value.place(node))
        return dist

    def random(self, token: Token, index: Tree | None, node: Tree, loop: Tree | None, place: Any) -> None:
        def make(name: str, size: int | None = None) -> Any:
            dist = self._distribution(str(token), node)
            try:
                return declare(name, dist, size, place)
            except InputError as error:
                raise InputError(error.message, error.place or self.value.place(node)) from None

        size = None if index is None or loop is not None else self.value.whole_number(index, "the number in brackets")
        if loop is not None or size == 1 and token not in self.scope or isinstance(self.scope.get(token), Growing):
            self._elements(token, index, loop, "random", make, node)
            return
        if size == 0:
            raise InputError("indices count from 1, so there is no element 0")
        name = self._fresh(token)
        self.scope[name] = made = make(name, size)
        self.problem.declarations.append(Declaration("random", name, made))

    def _elements(
        self, token: Token, index: Tree | None, loop: Tree | None, kind: str, make: Callable[[str], Any], node: Tree
    ) -> None:
        """Define the next elements of a chain."""
        if index is None:
            raise InputError(f"a loop defines elements, as in {token}[i] ~ … for i in 2..10")
        if not isinstance(self.scope.get(token), Growing):
            self.scope[self._fresh(token)] = Growing()
        chain, counter, steps = self.scope[token], None, [None]
        if loop is not None:
            counter, listed_ = str(loop.children[0]), self.value(loop.children[1])
            if counter in self.scope:
                raise InputError(f"{counter} is already defined on line {self.lines[counter]}; choose another counter")
            if not isinstance(listed_, Column) or not listed_.numeric:
                raise InputError("a loop runs over a range such as 2..10")
            steps = list(map(to_sympy, listed_.stored)) if self.count + length(listed_) <= limits.VARIABLES else []  # type: ignore[operator]
        self.count += len(steps)
        if not steps or self.count > limits.VARIABLES:
            raise InputError(f"chains have more than the limit of {limits.VARIABLES:,} elements")
        start = len(chain)
        for step in steps:
            self.scope.update({counter: step} if counter else {})
            position = self.value.whole_number(index, "an index")
            if position != len(chain) + 1:
                why = (
                    "is already defined"
                    if 1 <= position <= len(chain)
                    else f"cannot be next: indices count from 1, and {token}[{len(chain) + 1}] is not defined yet"
                )
                raise InputError(f"{token}[{position}] {why}")
            chain.append(make(f"{token}[{position}]"))
        self.scope.pop(counter or "", None)
        self.problem.declarations.append(Declaration(kind, str(token), chain[start:], start))
