"""Reading a model file's statements in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lark import Token, Tree
from sympy import Expr, Integer

from bayessym import limits
from bayessym.algebra.events import FALSE
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import Column, columns, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length
from bayessym.derived import QUERIES
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, leaves
from bayessym.distributions.multivariate import Multivariate
from bayessym.errors import InputError, Place, suggestion
from bayessym.language import asked_lines
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator, Growing, unquoted
from bayessym.language.functions import ELEMENTWISE, Picked, is_censored, number
from bayessym.language.habits import family_of
from bayessym.language.parser import parse
from bayessym.language.recursions import has_outgrown, looped
from bayessym.language.relations import is_random
from bayessym.language.sizes import Budget
from bayessym.language.spelling import squares
from bayessym.language.wording import pieces_of
from bayessym.model.convert import Nested
from bayessym.model.draws import draws_of
from bayessym.model.joint import Data, Given
from bayessym.model.variables import Variable, Vector, declare, given_value, option, symbol, with_numbers
from bayessym.posterior.problem import Declaration, Figure, Problem, Question, Wording

PLOTS = ("cdf", "learning", "pdf", "pmf", "posterior")  # the last three say what a plain plot shows anyway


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


def read(text: str, file: str = "<model>", folder: Path = Path(), settings: Mapping[str, Any] | None = None) -> Source:
    """`settings` replace constants, and give symbols their values."""
    statements, plain = parse(text, file)
    evaluator = _evaluated(
        statements, Evaluator(file, {}, DataFiles(folder), plain, squares=squares(text)), {}, settings or {}
    )
    assert evaluator.problem is not None
    return Source(text, evaluator.problem, evaluator)


def _evaluated(
    statements: list[Tree], blank: Evaluator, earlier: Mapping[str, Any], settings: Mapping[str, Any]
) -> Evaluator:
    """Run the statements, and return the evaluator that then holds their names and their problem."""
    settings = {**earlier, **settings}
    evaluator = replace(
        blank, scope={}, formulas={}, later={}, intervals={}, budget=Budget(), settings=settings, problem=Problem()
    )
    evaluator.read_again = partial(_evaluated, statements, blank, settings)
    reader = _Reader(evaluator, statements)
    for statement in statements:
        with evaluator.at(statement):
            reader.place = evaluator.place(statement)
            getattr(reader, statement.data)(*statement.children)
    reader.finish()
    return evaluator


def setting(text: str) -> tuple[str, Any]:
    """Read a name and its value, such as n=12 or y=[3, 4]."""
    statements, plain = parse(text, "--set")
    if len(statements) != 1 or statements[0].data != "define" or statements[0].children[1::2] != [None, None]:
        raise InputError("write --set name=value, such as --set n=12 or --set y=[3,4]")
    token, _, node, _ = statements[0].children
    return str(token), Evaluator("--set", {}, DataFiles(Path()), plain)(node)


def _line(evaluator: Evaluator, text: str) -> tuple[Evaluator, list[Any]]:
    statements, plain = parse("ask " + text.strip().removeprefix("ask "), "<question>", evaluator.scope)
    if len(statements) != 1 or statements[0].data != "ask":
        raise InputError("ask one question at a time, such as P(x > 2)")
    return replace(evaluator, file="<question>", text=plain), statements[0].children


def question(evaluator: Evaluator, text: str) -> Question:
    """Read one question, such as `P(t > 10)`, in a model's names."""
    own, (label, node, loops) = _line(evaluator, text)
    return asked_lines.question(own, label, node, loops.children)


def later(evaluator: Evaluator, text: str, is_event: bool = False) -> asked_lines.Later:
    """Read an objective, or a condition, in a model's names."""
    own, (label, node, loops) = _line(evaluator, text)
    if label is not None or loops.children:
        raise InputError("an objective or a condition has no label and no loop")
    return asked_lines.Later(own, node, is_event=is_event)


def _has_table(node: Tree) -> bool:
    return any(call.children[0] == "pmf" for call in node.find_data("call"))


def _is_plain_table(node: Tree) -> bool:
    """Whether this is pmf(…) with no condition and no arithmetic."""
    return node.data == "call" and node.children[0] == "pmf" and node.children[2] is None


def _renamed(column: Column, name: str) -> Column:
    """Return the same list under a name, without going through its entries again."""
    other = Column(name, **column.assumptions0)
    other.__dict__.update(column.__dict__)
    return other


class _Reader:
    """Has one method for each kind of statement, which takes that statement's parts."""

    def __init__(self, evaluator: Evaluator, statements: list[Tree]) -> None:
        assert evaluator.problem is not None
        self.problem, self.value, self.scope = evaluator.problem, evaluator, evaluator.scope
        self.texts: list[tuple[Wording, Token]] = []  # whose expressions are read once every name is defined
        self.place: Place | None = None
        self.lines: dict[str, int] = {}  # where each name was defined
        self.drawn: set[str] = set()  # the names that were defined with ~
        definitions = [statement for statement in statements if statement.data in ("define", "random")]
        self.mentions = Counter(str(statement.children[0]) for statement in definitions)
        evaluator.later.update({str(one.children[0]): one.meta.line for one in reversed(definitions)})

    def prose(self, word: Token, text: Token) -> None:
        if word.lower() == "note" and (self.problem.questions or any(one.kind == "part" for one, _ in self.texts)):
            self.texts.append((Wording("note", [unquoted(text)], len(self.problem.questions)), text))
        elif word.lower() == "note":
            self.problem.notes.append(unquoted(text))
        elif self.problem.title is None:
            self.problem.title = unquoted(text)
        else:
            raise InputError('there is already a title; for more text write note "…"')

    def wording(self, word: Token, text: Token, keyword: Token | None, node: Tree | None) -> None:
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
        own, (_, node, _) = _line(self.value, text)
        if not any(call.children[0] in (*QUERIES, "prior") for call in node.find_data("call")):
            own(node)  # a fault in it is reported now
        return asked_lines.question(own, None, node)

    def choose(self, *children: Any) -> None:
        decision = asked_lines.choice_line(self.value, *children)
        if again := [x for one in self.problem.decisions for x in one.symbols if x in decision.symbols]:
            raise InputError(f"{again[0].name} is already chosen on an earlier line; keep one")
        self.problem.decisions += [replace(decision, place=self.place)] if decision.symbols else []

    def _fresh(self, token: Token) -> str:
        if token in ("true", "false", "inf"):
            raise InputError(f"`{token}` is a reserved word and cannot be a name", self.value.place(token))
        if token in self.scope:
            observe = f"to observe it, write data {token} = … or given {token} = …"
            hint = observe if token in self.drawn else "choose another name"
            raise InputError(f"{token} is already defined on line {self.lines[token]}; {hint}", self.value.place(token))
        self.lines[str(token)] = token.line or 0
        return str(token)

    def symbol(self, *children: Any) -> None:
        *names, kind, node = children
        value = None if node is None else with_numbers(number(self.value(node)))
        for token in names:
            name = self._fresh(token)
            with self.value.at(kind):
                self.scope[name], detail = self._symbol(name, kind, self.value.settings.get(name, value))
            self.problem.declarations.append(Declaration("symbol", name, self.scope[name], detail))

    def _symbol(self, name: str, kind: Any, value: Any) -> tuple[Expr, str]:
        """Return a symbol, and its kind in words."""
        if kind.data == "name" and not isinstance(self.scope.get(kind.children[0]), Column):
            word = kind.children[0].lower()
            return symbol(name, word, None if value is None else number(value)), word
        listed = self.value(kind)
        if not isinstance(listed, Expr) or not columns(listed) or is_censored(listed):
            raise InputError('a symbol is real, positive, probability or count, or one of a list such as ["a", "b"]')
        made = option(name, list(map(with_numbers, elements(listed))))
        return made if value is None else given_value(made, value), f"one of {as_text(list(made.values))}"

    def assume(self, *nodes: Tree) -> None:
        event = self.value.conditions(nodes)
        if is_random(event) or columns(event):
            raise InputError("assume states a fact about symbols; to condition a random variable, write given …")
        if settle(with_numbers(event)) is FALSE:
            raise InputError("this assumption can never hold; check it against the kinds and values of its symbols")
        self.problem.assumptions.append(event)

    def given(self, *nodes: Tree) -> None:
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

    def data(self, target: Any, node: Tree) -> None:
        root = target
        while root.data == "index":
            root = root.children[0]
        name = root.children[0] if root.data == "name" else None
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

    def ask(self, label: Tree | None, node: Tree, loops: Tree) -> None:
        self.problem.questions.append(asked_lines.question(self.value, label, node, loops.children))

    def plot(self, *children: Any) -> None:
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
        if nodes[0].data == "call" and nodes[0].children[0] in PLOTS:
            form, arguments, condition = nodes[0].children
            if len(nodes) > 1 or arguments is None or condition is not None:
                raise InputError(usage + ("; a condition goes on a given line" if condition else ""))
            shown = arguments.children
        values = [self.value(node) for node in shown]
        single = all(isinstance(v, Expr) and unknowns(v) and not columns(v) for v in values)
        if not single or len(values) > (1 if form in ("cdf", "learning", "pdf") else 2):
            raise InputError(usage)
        names = [self.value.written(node) for node in shown]
        self.problem.figures.append(Figure(values, names, form == "cdf", form == "learning"))

    def define(self, token: Token, index: Tree | None, node: Any, loop: Tree | None) -> None:
        words = set(node.scan_values(lambda leaf: isinstance(leaf, Token)))
        is_random = any(
            word in self.drawn
            or word in self.value.formulas
            or getattr(self.scope.get(word), "has_random_formulas", False)
            for word in words
        )
        if index is not None or loop is not None:
            self._elements(token, index, loop, "define", lambda name: self._element_value(node))
            self.scope[token].has_random_formulas |= is_random
            return
        name = self._fresh(token)
        if name in self.value.settings:
            if not words.isdisjoint(self.drawn):
                raise InputError(f"{name} cannot be set, since it is random")
            value = self.value.settings[name]
        else:
            value = self._ranges(name, node) if self._lists_ranges(node) else self.value(node)
            if is_random:
                self.value.formulas[name] = node, self.value.text
        if type(value) is Column and not value.name:
            value = _renamed(value, name)
        elif type(value) in (Nested, Picked) and not value.name:
            value.name = name
        self.scope[name] = value
        self.problem.declarations.append(Declaration("define", name, value))

    @staticmethod
    def _lists_ranges(node: Any) -> bool:
        return node.data == "items" and bool(node.children) and all(item.data == "range" for item in node.children)

    def _ranges(self, name: str, node: Tree) -> Any:
        """[1..2, 2..3] is two intervals where it is used among draws, and elsewhere two lists if it can be."""
        self.value.intervals[name] = intervals = self.value(node, among_draws=True)
        ends = [(one.lower, one.upper) for one in intervals.stored]
        short = all(a.is_Integer and b.is_Integer and b - a < limits.PARTS for a, b in ends)
        return self.value(node) if short else intervals

    def _element_value(self, node: Tree) -> Any:
        value = self.value(node)
        if not isinstance(value, Expr | Distribution | list | dict):
            raise InputError("an element is a number, a label, a list, a table or a distribution")
        return value

    def _distribution(self, name: str, node: Any) -> Distribution:
        called = node.children[0] if node.data == "call" else ""
        if called in ELEMENTWISE and (family := family_of(called)):
            raise InputError(f"{called} is a function; for the distribution write {FAMILIES[family].signature()}")
        with self.value.having(defining=name):
            dist = self.value(node)
        if isinstance(dist, list):
            raise InputError(f"for one distribution an element, write a loop, as in {name}[i] ~ D[z[i]] for i in 1..10")
        if not isinstance(dist, Distribution):
            raise InputError("after ~ comes a distribution, such as Normal(0, 1); for a formula, write = in place of ~")
        return dist

    def _count(self, dist: Distribution, size: int | None) -> None:
        """Count the variables that a line makes. A vector that takes its length from data is not made one by one."""
        implied = length(*leaves(dist))
        if isinstance(dist, Multivariate):
            count = (size or implied or 1) * dist.length
            self.value.budget.add_variables(count)
            self.value.budget.spend(count * dist.length)
        elif implied is None:
            self.value.budget.add_variables(size or implied or 1)

    def random(self, token: Token, index: Tree | None, node: Tree, loop: Tree | None) -> None:
        def make(name: str, size: int | None = None) -> Any:
            with self.value.at(node):
                dist = self._distribution(str(token), node)
            if loop is None or isinstance(dist, Multivariate):
                self._count(dist, size)
            with self.value.at(node):
                return declare(name, dist, size, self.place)

        size = None if index is None or loop is not None else self.value.whole_number(index, "the number in brackets")
        starts_chain = size == 1 and token not in self.scope and self.mentions[token] > 1
        if loop is not None or starts_chain or size is not None and isinstance(self.scope.get(token), Growing):
            self._elements(token, index, loop, "random", make)
        elif size is not None and size < 1:
            raise InputError(f"indices count from 1, so there is no {token}[{size}]; start at {token}[1]")
        elif size is not None and token in self.drawn:
            raise InputError(
                f"{token} is already defined on line {self.lines[token]}, where the number in brackets is its length; "
                f"to define elements one by one, start with {token}[1] ~ …"
            )
        else:
            name = self._fresh(token)
            self.scope[name] = made = make(name, size)
            self.problem.declarations.append(Declaration("random", name, made))
        self.drawn.add(str(token))

    def _steps(self, loop: Any) -> list[dict[str, Expr]]:
        """Return the counter with each of its values. A range that ends just before it starts has none."""
        counter, node = str(loop.children[0]), loop.children[1]
        if counter in self.scope:
            raise InputError(f"{counter} is already defined on line {self.lines[counter]}; choose another counter")
        if node.data == "range":
            first, last = (self.value.whole_number(end, "an end of a loop") for end in node.children)
            if last >= first - 1:
                self.value.budget.add_variables(last - first + 1)
                return [{counter: Integer(step)} for step in range(first, last + 1)]
        steps = self.value(node)
        if not isinstance(steps, Column) or not steps.numeric:
            raise InputError("a loop runs over a range such as 2..10", self.value.place(node))
        self.value.budget.add_variables(steps.length)
        return [{counter: step} for step in elements(steps)]

    def _elements(
        self, token: Token, index: Tree | None, loop: Tree | None, kind: str, make: Callable[[str], Any]
    ) -> None:
        """Define the next elements of a chain."""
        if index is None:
            raise InputError(f"a loop defines elements, as in {token}[i] ~ … for i in 2..10")
        if not isinstance(self.scope.get(token), Growing):
            self.scope[self._fresh(token)] = Growing()
        chain = self.scope[token]
        start = len(chain)
        steps = [{}] if loop is None else self._steps(loop)
        may_loop, recursion = kind == "define", None
        for element in self._made(token, index, steps, make):
            chain.append(element)
            if may_loop and has_outgrown(element):
                may_loop, earlier, chain.states = False, chain.states, ()
                recursion = looped(str(token), chain, start, self._made(token, index, steps, make))
                chain.states = recursion.states if recursion else earlier
                if recursion:
                    chain += recursion.states[len(chain) :]
                    break
        if not chain:
            raise InputError(f"this loop defines no element of {token}; check the ends of its range")
        if len(chain) > start:
            shown = recursion.steps if recursion else chain
            self.problem.declarations.append(Declaration(kind, str(token), shown[start:], start))

    def _made(
        self, token: Token, index: Tree, steps: list[dict[str, Expr]], make: Callable[[str], Any]
    ) -> Iterator[Any]:
        """Yield the element of each step. The caller adds each to the chain before it asks for the next."""
        chain = self.scope[token]
        for step in steps:
            self.scope.update(step)
            position = self.value.whole_number(index, "an index")
            if 1 <= position <= len(chain):
                raise InputError(f"{token}[{position}] is already defined; the next is {token}[{len(chain) + 1}]")
            if position != len(chain) + 1:
                raise InputError(
                    f"{token}[{position}] is out of turn: indices count from 1, so write {token}[{len(chain) + 1}]"
                )
            element = make(f"{token}[{position}]")
            for counter in step:
                del self.scope[counter]
            yield element
