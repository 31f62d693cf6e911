"""The statements that use the names: observations, questions, choices, plots and the texts of a problem sheet."""

from __future__ import annotations

from dataclasses import replace

from lark import Token
from sympy import Expr

from bayessym.algebra.events import FALSE
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import columns, symbols, unknowns
from bayessym.derived import QUERIES
from bayessym.errors import InputError, Place, suggestion
from bayessym.language import asked_lines
from bayessym.language.definitions import Definitions
from bayessym.language.expressions import Evaluator, unquoted
from bayessym.language.functions import number
from bayessym.language.nodes import Node
from bayessym.language.relations import is_random
from bayessym.language.wording import pieces_of
from bayessym.model.draws import draws_of
from bayessym.model.joint import Data, Given
from bayessym.model.variables import Variable, Vector, with_numbers
from bayessym.posterior.problem import Figure, Question, Wording

PLOTS = ("cdf", "learning", "pdf", "pmf", "posterior")  # the last three say what a plain plot shows anyway


def _has_table(node: Node) -> bool:
    return "pmf" in node.called()


def _is_plain_table(node: Node) -> bool:
    """Whether this is pmf(…) with no condition and no arithmetic."""
    return node.data == "call" and node.token == "pmf" and node.children[2] is None


class Statements(Definitions):
    """Has one method for each kind of statement, which takes that statement's children."""

    def __init__(self, evaluator: Evaluator, statements: list[Node]) -> None:
        super().__init__(evaluator, statements)
        self.texts: list[tuple[Wording, Token]] = []  # whose expressions are read once every name is defined

    def prose(self, word: Token, text: Token) -> None:
        if word.lower() == "note" and (self.problem.questions or any(one.kind == "part" for one, _ in self.texts)):
            self.texts.append((Wording("note", [unquoted(text)], len(self.problem.questions)), text))
        elif word.lower() == "note":
            self.problem.notes.append(unquoted(text))
        elif self.problem.title is None:
            self.problem.title = unquoted(text)
        else:
            raise InputError('there is already a title; for more text write note "…"')

    def wording(self, word: Token, text: Token, keyword: Token | None, node: Node | None) -> None:
        kind, marks = word.lower(), None
        if node is not None:
            marks = with_numbers(number(self.value(node)))
            if kind != "part" or keyword != "marks" or not (marks.is_Rational and marks > 0):
                raise InputError('only a part has marks, which are a positive number, as in part "…", marks=3')
        self.texts.append((Wording(kind, [], len(self.problem.questions), marks), text))

    def finish(self) -> None:
        if not self.problem.declarations and not self.problem.questions:
            place = Place(self.value.file, 1, 1)
            raise InputError("the file has no model in it; a first line might be p ~ Beta(1, 1)", place)
        settable = [d.name for d in self.problem.declarations if d.kind != "random" and not d.is_chain]
        for name in (name for name in self.value.settings if name not in settable):
            hint = " To vary its data, give them a name." if name in self.drawn else suggestion(name, settable)
            raise InputError(f"{name} cannot be set: the model has no constant or symbol of that name.{hint}")
        for wording, text in self.texts:
            with self.value.at(text):
                pieces = wording.pieces or pieces_of(unquoted(text), self._piece)
            self.problem.wordings.append(replace(wording, pieces=pieces))

    def _piece(self, text: str) -> Question:
        own, (_, node, _) = asked_lines.parsed_line(self.value, text)
        if node.called().isdisjoint((*QUERIES, "prior")):
            own(node)  # a fault in it is reported now
        return asked_lines.question(own, None, node)

    def choose(self, names: Node, sense: Token | None, objective: Node | None, conditions: Node | None) -> None:
        decision = asked_lines.choice_line(self.value, names, sense, objective, conditions)
        if again := [x for one in self.problem.decisions for x in one.symbols if x in decision.symbols]:
            raise InputError(f"{again[0].name} is already chosen on an earlier line; keep one")
        self.problem.decisions += [replace(decision, place=self.place)] if decision.symbols else []

    def assume(self, *nodes: Node) -> None:
        event = self.value.conditions(nodes)
        if is_random(event) or columns(event):
            raise InputError("assume states a fact about symbols; to condition a random variable, write given …")
        if decided(with_numbers(event)) is FALSE:
            raise InputError("this assumption can never hold; check it against the kinds and values of its symbols")
        self.problem.assumptions.append(event)

    def given(self, *nodes: Node) -> None:
        for node in nodes:
            if node.data == "number" and node is not nodes[0]:
                raise InputError(
                    "a number is not an event; a decimal has a point, as in 7.5, and several draws go on a data line",
                    self.value.place(node),
                )
            event = self.value.condition(node)
            if symbols(event) and not is_random(event):
                raise InputError("given conditions random variables; for a fact about symbols, write assume …")
            self.problem.observations.append(Given(event, self.place))

    def data(self, target: Node, node: Node) -> None:
        root = target
        while root.data == "index":
            root = root.children[0]
        name = root.token if root.data == "name" else None
        if name is not None and name not in self.scope and name not in self.value.later:
            hint = (
                suggestion(name, sorted(self.drawn))
                or f" Say first how it is distributed, as in {name} ~ Normal(mu, 1)"
            )
            raise InputError(f"{name} is not defined.{hint}", self.value.place(target))
        x = self.value(target)
        rows = isinstance(x, list) and all(isinstance(row, Vector) for row in x)
        if name not in self.drawn or not (isinstance(x, Variable | Vector) or rows):
            written = self.value.written(target)
            raise InputError(
                f"{written} is not defined by one ~ line, so it has no further draws. "
                f"To observe it, write given {written} = …"
            )
        whole_numbers = not isinstance(x, Variable) and node.data == "range"
        with self.value.at(node):
            draws = draws_of(self.value(node, among_draws=not whole_numbers))
        self.problem.observations.append(Data(x, draws, self.place))

    def ask(self, label: Node | None, node: Node, loops: Node) -> None:
        self.problem.questions.append(asked_lines.question(self.value, label, node, loops.children))

    def plot(self, *children: Node) -> None:
        *nodes, loops = children
        if loops.children:
            curve = asked_lines.curve(self.value, nodes, loops.children)
            self.problem.figures.append(Figure((), [line.text for line, _ in curve.lines], curve=curve))
            return
        usage = "write plot x, plot cdf(x), plot learning(x) or plot x, y, where each is a single random value"
        if any(map(_has_table, nodes)) and not (len(nodes) == 1 and _is_plain_table(nodes[0])):
            if not all(map(_has_table, nodes)):
                raise InputError("beside a table goes another, as in plot prior(pmf(x)), pmf(x)")
            tables = [asked_lines.question(self.value, None, node) for node in nodes]
            self.problem.figures.append(Figure((), [table.text for table in tables], tables=tables))
            return
        form, shown = "", list(nodes)
        if nodes[0].data == "call" and nodes[0].token in PLOTS:
            form, (arguments, condition) = nodes[0].token, nodes[0].children[1:]
            if len(nodes) > 1 or arguments is None or condition is not None:
                raise InputError(usage + ("; a condition goes on a given line" if condition else ""))
            shown = arguments.children
        values = [v for v in map(self.value, shown) if isinstance(v, Expr) and unknowns(v) and not columns(v)]
        if len(values) < len(shown) or len(values) > (1 if form in ("cdf", "learning", "pdf") else 2):
            raise InputError(usage)
        names = [self.value.written(node) for node in shown]
        self.problem.figures.append(Figure(values, names, form == "cdf", form == "learning"))
