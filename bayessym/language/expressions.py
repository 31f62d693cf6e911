"""Giving values to the expressions of a model file."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeGuard, cast

from flint import fmpq
from lark import Token
from sympy import Add, Expr, Integer, S, oo, pi

from bayessym import limits
from bayessym.algebra.events import FALSE, TRUE, All, Event, If, Not, Some
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.symbols import Column, Label, columns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import length, vector_of
from bayessym.derived import QUERIES
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import ITSELF
from bayessym.errors import InputError, OutOfReach, Place
from bayessym.language import calls, cells, functions
from bayessym.language.datafiles import DataFiles
from bayessym.language.functions import broadcast, number
from bayessym.language.lookup import chosen, indexed
from bayessym.language.nodes import Node
from bayessym.language.parser import TOO_DEEP
from bayessym.language.relations import as_condition, everywhere, membership, possible_labels, relation, some_whole
from bayessym.language.sizes import Budget, checked, within
from bayessym.language.unknown_names import unknown_name
from bayessym.language.values import Table, Value
from bayessym.model import draws
from bayessym.model.convert import event_of, listed
from bayessym.model.variables import with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Problem
from bayessym.posterior.query_records import resolved

__all__ = ["Evaluator", "Growing", "relation", "unquoted"]

CONSTANTS = {"pi": pi, "π": pi, "inf": oo, "true": TRUE, "false": FALSE}
ARITHMETIC = {"*": operator.mul, "/": operator.truediv}
TWO_WAYS = ("range", "items", "name")  # the nodes that are read differently among draws


class Growing(list[Value]):
    """A vector that is defined an element at a time. `states` are its first elements again, as those of a loop."""

    states: Sequence[Value] = ()
    has_random_formulas = False  # some element is defined with = from random variables
    _last: Value | None = None  # the last element, when the whole was gathered
    _length = 0  # and how many there were

    def whole(self, name: str) -> Value:
        if not self:
            raise InputError(f"{name} has no elements yet, so it cannot be used here")
        if self._last is not self[-1] or self._length != len(self):
            entries = [*self.states, *self[len(self.states) :]]
            gathered = listed(entries)
            self._whole: Value = (
                vector_of(cast(list[Expr], entries), name) if isinstance(gathered, Column) else gathered
            )
            self._length, self._last = len(self), self[-1]
        return self._whole


@dataclass
class Evaluator:
    """Called on a node of the tree, gives its value: an expression, a list, a table, a distribution or draws."""

    file: str
    scope: dict[str, Value]
    files: DataFiles
    text: str = ""  # what the positions of the nodes refer to
    inference: Inference | None = None  # set while a question is evaluated
    later: dict[str, int] = field(default_factory=dict)  # the line on which each name is defined
    intervals: dict[str, Column] = field(default_factory=dict)  # what names such as [1..2, 2..3] mean among draws
    squares: frozenset[str] = frozenset()  # the names that are written as σ² is
    budget: Budget = field(default_factory=Budget)
    defining: str | None = None  # the random variable whose distribution this is
    in_formula: bool = False  # within the formula of a Density or its like, where that name is the variable itself
    in_branch: bool = False  # within a choice, which may pass over the entries that are undefined
    in_query: bool = False  # within the brackets of a query that is about random values
    depth: int = 0
    formulas: dict[str, tuple[Node, str]] = field(default_factory=dict)  # of random names, with the text they are in
    reread: dict[str, Value] = field(default_factory=dict)  # their values under the approximation in force
    settings: Mapping[str, Value] = field(default_factory=dict)  # values that take the place of those in the file
    problem: Problem | None = None  # what the file states
    read_again: Callable[[Mapping[str, Value]], Evaluator] | None = None  # with further settings

    def place(self, node: Node | Token) -> Place:
        at = node if isinstance(node, Token) else node.meta
        return Place(self.file, getattr(at, "line", 1), getattr(at, "column", 1))

    def written(self, node: Node) -> str:
        """Return a node's own text, on one line."""
        return " ".join(self.text[node.meta.start_pos : node.meta.end_pos].split())

    @contextmanager
    def at(self, node: Node | Token) -> Iterator[None]:
        """Give a node's place to any fault that has none yet."""
        try:
            yield
        except InputError as error:
            error.place = error.place or self.place(node)
            raise

    @contextmanager
    def having(self, **state: object) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in state}
        self.__dict__.update(state)
        try:
            yield
        finally:
            self.__dict__.update(saved)

    def __call__(self, node: Node, among_draws: bool = False) -> Value:
        with self.at(node), self.having(depth=self.depth + 1):
            if self.depth > limits.NESTING + 1:
                raise InputError(TOO_DEEP)
            rule = getattr(self, f"_{node.data}")
            value = rule(*node.children, among_draws=among_draws) if node.data in TWO_WAYS else rule(*node.children)
            if node.data != "name":
                self.budget.admit(value)
            return value

    def event(self, node: Node) -> Expr:
        with self.at(node):
            value = self(node)
            if isinstance(value, Event):
                return value
            return event_of(value if isinstance(value, Expr) and not functions.is_censored(value) else S.Half)

    def whole_number(self, node: Node, what: str) -> int:
        value = self(node)
        if not isinstance(value, Expr) or not (value := with_numbers(resolved(value))).is_Integer:
            raise InputError(f"{what} must be a known whole number", self.place(node))
        with self.at(node):
            within(abs(int(value)), limits.ARGUMENT, what)
        return int(value)

    # Leaves.

    def _number(self, token: Token) -> Expr:
        return checked(cast(Expr, to_sympy(cells.entry(token))))

    def _numbers(self, token: Token) -> Column:
        within(token.count(","), limits.LIST_LENGTH, "the length of this list")
        return Column.of(cells.entries("".join(token[1:-1].split()).removesuffix(",").split(",")))

    def _text(self, token: Token) -> Label:
        return Label(unquoted(token))

    def _name(self, token: Token, among_draws: bool = False) -> Value:
        if token == self.defining and self.in_formula:
            return ITSELF
        if among_draws and token in self.intervals:
            return self._restated(self.intervals[token])
        return self.value_of(token)

    def value_of(self, name: str) -> Value:
        if self._is_approximate and name in self.formulas:
            return self._reread(name)
        self._require_readable(name)
        if name in self.scope:
            value = self.scope[name]
            return self._restated(value.whole(str(name)) if isinstance(value, Growing) else value)
        if name in CONSTANTS:
            return CONSTANTS[name]
        if name == self.defining:
            raise InputError(f"{name} cannot depend on itself; only the formula of a Density or its like may name it")
        if name in self.later:
            raise InputError(f"{name} is used before it is defined on line {self.later[name]}; move that line up")
        values = (value for value in self.scope.values() if isinstance(value, Expr))
        if any(name in possible_labels(value) for value in values):
            raise InputError(f'{name} is not defined. For the label, write "{name}" in quotes.')
        if name in FAMILIES or name in QUERIES:
            usage = FAMILIES[name].signature() if name in FAMILIES else f"{name}(…)"
            raise InputError(f"{name} is not defined; the built-in one needs round brackets, as in {usage}")
        raise InputError(unknown_name(name, [*self.scope, *CONSTANTS]))

    @property
    def _is_approximate(self) -> bool:
        return self.inference is not None and self.inference.setting.approximation is not None

    def _require_readable(self, name: str) -> None:
        if self._is_approximate and getattr(self.scope.get(name), "has_random_formulas", False):
            raise OutOfReach(f"{name} is defined element by element, which an approximation does not read again")

    def _reread(self, name: str) -> Value:
        """Evaluate a name's formula again, under an approximation.

        The first reading used the declared ranges, so that abs(x) became x for a positive x. An approximation may
        put mass outside them.
        """
        if name not in self.reread:
            node, text = self.formulas[name]
            with self.having(text=text, depth=0):
                self.reread[name] = self(node)
        return self.reread[name]

    def _restated(self, value: Value) -> Value:
        return value if self.inference is None else self.inference.setting.restated(value)

    def _each(self, _: Node) -> None:
        raise InputError("each goes before a variable after the | of a query, as in P(rain | each wet)")

    # Arithmetic and logic.

    def _sum(self, first: Node, *rest: Node) -> Value:
        signs = [1, *(1 if sign == "+" else -1 for sign in rest[::2])]
        return broadcast(lambda *terms: Add(*map(operator.mul, signs, terms)), self(first), *map(self, rest[1::2]))

    def _product(self, first: Node, *rest: Node) -> Value:
        value = self(first)
        for sign, node in zip(rest[::2], rest[1::2], strict=True):
            other = self(node)
            if sign == "@":
                entries = sorted(self.budget.measure(side) for side in (value, other))
                self.budget.spend(entries[0][0] * entries[1][1])
                value = functions.matrix_product(value, other)
                continue
            if sign == "/" and self.is_bare_list(other) and 0 in other.stored:
                raise InputError(f"this divides by a list whose entry {other.stored.index(0) + 1} is zero")
            value = broadcast(ARITHMETIC[str(sign)], value, other)
        return value

    def is_bare_list(self, value: Value) -> TypeGuard[Column]:
        """Whether a value is a list of numbers of which every entry will be used."""
        return isinstance(value, Column) and value.numeric and not self.in_branch

    def _signed(self, sign: Token, node: Node) -> Value:
        return broadcast(operator.neg if sign == "-" else operator.pos, self(node))

    def _raised(self, base: Node, exponent: Node) -> Value:
        return broadcast(functions.raised, self(base), self(exponent))

    def _events(self, nodes: Sequence[Node], read: Callable[[Node], Expr]) -> list[Expr]:
        if len(nodes) > 1 and (bare := next((node for node in nodes if node.data in ("number", "text")), None)):
            raise InputError(
                f"{self.written(bare)} is not an event; compare each time, as in x = 1 or x = 2, or x in [1, 2]",
                self.place(bare),
            )
        events = list(map(read, nodes))
        if len({length(event) for event in events} - {None}) > 1:  # conditions on different vectors hold as wholes
            events = list(map(everywhere, events))
        return events

    def conditions(self, nodes: Sequence[Node]) -> Expr:
        """Return the event that several conditions all hold."""
        return checked(All(*self._events(nodes, self.condition)))

    def condition(self, node: Node) -> Expr:
        """Read an event that happens or not as a whole, as in P(…). One about a vector holds if it does everywhere."""
        with self.at(node):
            if node.data == "both":
                return self.conditions(node.children)
            if node.data == "negate":
                return Not(everywhere(self.condition(node.children[0])))
            if node.data == "either":
                return checked(some_whole(self._events(node.children, self.condition)))
            return as_condition(self.event(node))

    def _either(self, *nodes: Node) -> Expr:
        return checked(Some(*self._events(nodes, self.event)))

    def _both(self, *nodes: Node) -> Expr:
        return checked(All(*self._events(nodes, self.event)))

    def _negate(self, node: Node) -> Expr:
        return Not(self.event(node))

    def _compare(self, first: Node, *rest: Node) -> Expr:
        values = [self(node) for node in (first, *rest[1::2])]
        signs = [str(node.token) if node.children else "=" for node in rest[::2]]
        event = All(*(relation(sign, a, b) for sign, a, b in zip(signs, values, values[1:], strict=False)))
        length(event)
        return event

    def _member(self, node: Node, among: Node) -> Expr:
        return membership(self(node), self(among, among_draws=True))

    def _outside(self, node: Node, among: Node) -> Expr:
        return Not(self._member(node, among))

    def _choice(self, then: Node, condition: Node, otherwise: Node) -> Value:
        event = self.event(condition)
        if event.is_Integer:
            return self(then if event is TRUE else otherwise)
        with self.having(in_branch=True):
            options = [self(then), self(otherwise)]
        plain = [option for option in options if isinstance(option, Expr) and not functions.is_censored(option)]
        if len(plain) == len(options):
            length(event, *plain)
            return checked(If(event, *plain))
        return chosen([event, Not(event)], options, lambda values: If(event, *values))

    # Lists and tables.

    def _range(self, low: Node, high: Node, among_draws: bool) -> Range | Column:
        if among_draws:
            return draws.between(number(self(low)), number(self(high)))
        first, last = (self.whole_number(end, "an end of a list a..b") for end in (low, high))
        if last < first:
            raise InputError(f"the range {first}..{last} runs backwards; write {last}..{first}")
        within(last - first + 1, limits.LIST_LENGTH, "the length of this list")
        self.budget.spend(3 * (last - first + 1))
        return Column.of(list(map(fmpq, range(first, last + 1))))

    def _bound(self, order: Token, node: Node) -> Range:
        limit = number(self(node))
        if columns(limit):
            raise InputError("a censored entry needs a single number after it, as in >=9")
        return cells.bound(order, limit)

    def _items(self, *nodes: Node, among_draws: bool) -> Value:
        if not nodes:
            raise InputError("a list cannot be empty; give it an entry, or leave the line out")
        for node in nodes:
            self._refuse_missing_comma(node)
        scalar = any(node.data not in ("range", "items", "numbers", "name") for node in nodes)
        items = [self(node, among_draws or scalar) for node in nodes]
        if any(isinstance(item, draws.Draws) for item in items):
            raise InputError("forms of draws do not go in a list; give each its own data line")
        if not all(isinstance(item, Expr | Range | Distribution | list | dict) for item in items):
            raise InputError("a whole distribution cannot go in a list; give it its own ask line")
        self.budget.spend(len(items))
        return listed(items)

    def _refuse_missing_comma(self, node: Node) -> None:
        """Refuse [1 -2], which may be a difference or two entries with no comma."""
        if node.data == "sum" and (
            match := re.fullmatch(r"(-?[0-9.]+) ([-+])([0-9.]+)( [-+][0-9.]+)*", self.written(node))
        ):
            a, sign, b = match.groups()[:3]
            raise InputError(
                f"{a} {sign}{b} has two readings. Write {a}, {sign}{b} for two entries, or {a} {sign} {b} for one",
                self.place(node),
            )

    def _table(self, *pairs: Node) -> Table:
        table: Table = {}
        for pair in pairs:
            written, entry = pair.children
            if written.data == "name" and (name := written.token) not in (*self.scope, *CONSTANTS):
                raise InputError(f'{name} is not defined. For a label, write "{name}" in quotes.', self.place(pair))
            key = self(written)
            key = with_numbers(key) if isinstance(key, Expr) else key
            if not isinstance(key, Expr) or not (key.is_Rational or isinstance(key, Label)):
                raise InputError('a key is a plain number, or a "label" in quotes', self.place(pair))
            if key in table:
                raise InputError(f"the key {as_text(key)} stands twice in this table; keep one", self.place(pair))
            table[key] = self(entry)
            if not isinstance(table[key], Expr | Range | Distribution | list | dict):
                raise InputError("a table holds numbers, labels, lists, tables or distributions", self.place(entry))
        if not table:
            raise InputError('a table cannot be empty; give it entries, as in {"S": 1/2, "L": 1/2}')
        return table

    def _index(self, node: Node, *nodes: Node) -> Value:
        indices = [with_numbers(resolved(index)) if isinstance(index, Expr) else index for index in map(self, nodes)]
        chain = self.scope.get(node.token) if node.data == "name" else None
        if isinstance(chain, Growing) and isinstance(position := indices[0], Integer):  # no need to gather the whole
            name = node.token
            self._require_readable(name)
            if name == self.defining and self.in_formula and position == len(chain) + 1:
                return ITSELF
            if position > len(chain):
                raise InputError(f"{name}[{as_text(position)}] is not defined yet: so far there are {len(chain)}")
            return self._restated(self._picked(chain, indices))
        return self._picked(self(node), indices)

    def _picked(self, value: Value, indices: list[Value]) -> Value:
        """Apply indices in turn. After a list of rows, the next index picks from each of them."""
        index, *rest = indices
        many = isinstance(index, Expr) and length(index)
        self.budget.spend(many or 0)
        value = indexed(value, index)
        if not rest:
            return value
        if many and isinstance(value, list):
            if any(isinstance(other, Expr) and columns(other) for other in rest):
                raise InputError("two lists as indices have two readings, pairs or a block; pick rows with one list")
            return listed([self._picked(row, rest) for row in value])
        if many:
            raise InputError("there are more indices here than the list has levels")
        return self._picked(value, rest)

    def _call(self, token: Token, arguments: Node | None, condition: Node | None) -> Value:
        nodes = [list(part.children) if part else [] for part in (arguments, condition)]
        return calls.call(self, str(token), *nodes)


def unquoted(token: str) -> str:
    return token[1:-1].replace('\\"', '"')
