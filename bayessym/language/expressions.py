"""Giving values to the expressions of a model file."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lark import Token, Tree
from sympy import Add, Expr, S, oo, pi

from bayessym import limits
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, If, Less, Not, Some
from bayessym.algebra.numbers import from_decimal, to_sympy
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import Column, Label, columns, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length, matrix_product, vector_of
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.built import ITSELF, Improper
from bayessym.errors import InputError, Place, suggestion
from bayessym.language import functions
from bayessym.language.datafiles import DataFiles, bound
from bayessym.language.functions import broadcast, checked, is_labelled, number
from bayessym.language.habits import unknown_function
from bayessym.language.lookup import chosen, indexed, possible_labels
from bayessym.language.parser import parse
from bayessym.model import draws
from bayessym.model.convert import event_of, listed
from bayessym.model.variables import is_discrete, with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import QUERIES, ask, resolved

CONSTANTS = {"pi": pi, "π": pi, "inf": oo, "true": TRUE, "false": FALSE}
FORMS: dict[str, Callable[..., Any]] = {
    name: getattr(draws, name) for name in ("censored", "repeat", "summary", "sample")
}
USAGE = {
    "censored": "censored(values, n=…, at_least=…) or censored(times, observed=status)",
    "repeat": "repeat(draws, counts)",
    "summary": "summary(n=…, mean=…, sd=…)",
    "sample": "sample(N)",
}
ARITHMETIC = {"*": operator.mul, "/": operator.truediv}
RELATIONS = {"<": Less, "<=": AtMost, ">": lambda a, b: Less(b, a), ">=": lambda a, b: AtMost(b, a)}


class Growing(list[Any]):
    """A vector that is defined an element at a time."""

    def whole(self, name: str) -> Any:
        if getattr(self, "_length", None) != len(self):
            self._length, self._whole = len(self), listed(list(self))
            self._whole = vector_of(self, name) if isinstance(self._whole, Column) else self._whole
        return self._whole


@dataclass
class Evaluator:
    file: str
    scope: dict[str, Any]
    files: DataFiles
    inference: Inference | None = None  # set while a question is evaluated
    later: dict[str, int] = field(default_factory=dict)  # the line on which each name is defined
    defining: str | None = None
    depth: int = 0

    def place(self, node: Tree | Token) -> Place:
        at: Any = node if isinstance(node, Token) else node.meta
        return Place(self.file, getattr(at, "line", 1), getattr(at, "column", 1))

    def __call__(self, node: Any, among_draws: bool = False) -> Any:
        self.depth += 1
        try:
            if self.depth > limits.NESTING + 20:
                raise InputError(f"this expression is nested more than {limits.NESTING} deep, which is the limit")
            rule = getattr(self, f"_{node.data}")
            return (
                rule(*node.children, among_draws=among_draws)
                if node.data in ("range", "items")
                else rule(*node.children)
            )
        except InputError as error:
            error.place = error.place or self.place(node)
            raise
        finally:
            self.depth -= 1

    def event(self, node: Tree) -> Expr:
        try:
            value = self(node)
            return event_of(value if isinstance(value, Expr) else S.Half)
        except InputError as error:
            error.place = error.place or self.place(node)
            raise

    def whole_number(self, node: Tree, what: str) -> int:
        value = self(node)
        if not isinstance(value, Expr) or not (value := with_numbers(value)).is_Integer:
            raise InputError(f"{what} must be a known whole number", self.place(node))
        return int(value)

    # Leaves.

    def _number(self, token: Token) -> Expr:
        return checked(to_sympy(from_decimal(token.replace(" ", ""))))

    def _numbers(self, token: Token) -> Column:
        cells = re.sub(r",\s*$", "", token[1:-1]).split(",")
        known = {cell: from_decimal(cell.strip()) for cell in set(cells)}
        if None in known.values():  # a range or a sum, in what looked like plain numbers
            tree = parse(f"x = [({cells[0]}),{','.join(cells[1:])}]", self.file)[0][0].children[2]
            return self(tree, among_draws=True)
        _check_length(len(cells))
        return Column.of(list(map(known.__getitem__, cells)))

    def _text(self, token: Token) -> Label:
        return Label(unquoted(token))

    def _name(self, token: Token) -> Any:
        if token in self.scope:
            value = self.scope[token]
            return value.whole(str(token)) if isinstance(value, Growing) else value
        if token in CONSTANTS:
            return CONSTANTS[token]
        if token == self.defining:
            return ITSELF
        if token in self.later:
            raise InputError(f"{token} is used before it is defined on line {self.later[token]}; move that line up")
        if token in FAMILIES or token in QUERIES and token not in "PE":
            raise InputError(
                f"{token} needs brackets, as in {FAMILIES[token].signature() if token in FAMILIES else token + '(…)'}"
            )
        labels = {label for value in self.scope.values() if isinstance(value, Expr) for label in possible_labels(value)}
        hint = (
            f' For the label, write "{token}" in quotes.'
            if token in labels
            else suggestion(token, [*self.scope, *CONSTANTS])
        )
        raise InputError(f"{token} is not defined.{' For Euler’s number, write exp(1).' if token == 'e' else hint}")

    # Arithmetic and logic.

    def _sum(self, first: Tree, *rest: Any) -> Any:
        signs = [1, *(1 if sign == "+" else -1 for sign in rest[::2])]
        return broadcast(lambda *terms: Add(*map(operator.mul, signs, terms)), self(first), *map(self, rest[1::2]))

    def _product(self, first: Tree, *rest: Any) -> Any:
        value = self(first)
        for sign, node in zip(rest[::2], rest[1::2], strict=True):
            other = self(node)
            if sign != "@":
                if sign == "/" and isinstance(other, Column) and other.numeric and 0 in other.stored:
                    raise InputError("this divides by a list that holds a zero")
                value = broadcast(ARITHMETIC[sign], value, other)
                continue
            for side in (value, other):
                rows = side if isinstance(side, list) else [side]
                if (
                    not all(isinstance(row, Expr) and columns(number(row)) for row in rows)
                    or len({length(row) for row in rows}) > 1
                ):
                    raise InputError("@ multiplies matrices and lists; between numbers write *")
            value = matrix_product(value, other)
        return value

    def _signed(self, sign: Token, node: Tree) -> Any:
        return broadcast(operator.neg if sign == "-" else operator.pos, self(node))

    def _raised(self, base: Tree, exponent: Tree) -> Any:
        return broadcast(functions.raised, self(base), self(exponent))

    def _joined(self, kind: Any, nodes: Any) -> Expr:
        events = [self.event(node) for node in nodes]
        if len({length(event) for event in events} - {None}) > 1:  # conditions on different vectors hold as wholes
            events = [All(*elements(event)) if columns(event) else event for event in events]
        return kind(*events)

    def _either(self, *nodes: Tree) -> Expr:
        return self._joined(Some, nodes)

    def _both(self, *nodes: Tree) -> Expr:
        return self._joined(All, nodes)

    def _negate(self, node: Tree) -> Expr:
        return Not(self.event(node))

    def _compare(self, first: Tree, *rest: Tree) -> Expr:
        values = [self(node) for node in (first, *rest[1::2])]
        signs = [str(node.children[0]) if node.children else "=" for node in rest[::2]]
        return All(*(relation(sign, a, b) for sign, a, b in zip(signs, values, values[1:], strict=False)))

    def _member(self, node: Tree, among: Tree) -> Expr:
        x, options = self(node), self(among, among_draws=True)
        if isinstance(options, Range):
            return options.holds(number(x))
        if not isinstance(options, Expr) or not columns(options) or not isinstance(x, Expr):
            raise InputError("after `in` comes a list of values, or a range such as 1..5")
        listed_ = list(options.entries) if isinstance(options, Column) else elements(options)
        if unknowns(x) and not is_discrete(x) and not all(isinstance(option, Range) for option in listed_):
            ends = "..".join(as_text(to_sympy(v)) for v in listed_) if len(listed_) == 2 else "a..b"
            raise InputError(
                f"{as_text(x)} is continuous, so a list of values has probability zero; for the interval write in {ends}"
            )
        return Some(*(o.holds(number(x)) if isinstance(o, Range) else relation("=", x, to_sympy(o)) for o in listed_))

    def _outside(self, node: Tree, among: Tree) -> Expr:
        return Not(self._member(node, among))

    def _choice(self, then: Tree, condition: Tree, otherwise: Tree) -> Any:
        event = self.event(condition)
        if event.is_Integer:
            return self(then if event is TRUE else otherwise)
        options = [self(then), self(otherwise)]
        if all(isinstance(option, Expr) for option in options):
            length(event, *options)
            return checked(If(event, *options))
        return chosen([event, Not(event)], options, lambda values: If(event, *values))

    # Lists and tables.

    def _range(self, low: Tree, high: Tree, among_draws: bool) -> Any:
        if among_draws:
            return draws.between(number(self(low)), number(self(high)))
        first, last = (self.whole_number(end, "an end of a list a..b") for end in (low, high))
        if last < first:
            raise InputError(f"the range {first}..{last} runs backwards")
        _check_length(last - first + 1)
        return vector_of([to_sympy(n) for n in range(first, last + 1)])

    def _bound(self, order: Token, node: Tree) -> Range:
        limit = number(self(node))
        if columns(limit):
            raise InputError("a censored entry needs a single number after it, as in >=9")
        return bound(order, limit)

    def _items(self, *nodes: Tree, among_draws: bool) -> Any:
        if not nodes:
            raise InputError("a list cannot be empty")
        scalar = any(node.data not in ("range", "items", "numbers", "name") for node in nodes)
        items = [self(node, among_draws or scalar) for node in nodes]
        if any(isinstance(item, draws.Draws) for item in items):
            raise InputError("forms of draws do not go in a list; give each its own data line")
        if not all(isinstance(item, Expr | Range | Distribution | list | dict) for item in items):
            raise InputError("a whole distribution cannot go in a list; give it its own ask line")
        return listed(items)

    def _table(self, *pairs: Tree) -> dict[Expr, Any]:
        table = {}
        for pair in pairs:
            key = self(pair.children[0])
            key = with_numbers(key) if isinstance(key, Expr) else key
            if not isinstance(key, Expr) or not (key.is_Rational or isinstance(key, Label)):
                raise InputError('a key is a plain number, or a "label" in quotes', self.place(pair))
            if key in table:
                raise InputError(f"the key {as_text(key)} stands twice in this table", self.place(pair))
            table[key] = self(pair.children[1])
        if not table:
            raise InputError("a table cannot be empty")
        return table

    def _index(self, node: Tree, *indices: Tree) -> Any:
        growing = self.scope.get(node.children[0]) if node.data == "name" else None
        value = growing if isinstance(growing, Growing) else self(node)
        for index in map(self, indices):
            if isinstance(value, Growing) and not (isinstance(index, Expr) and index.is_Integer):
                value = self(node)
            value = indexed(value, with_numbers(resolved(index)) if isinstance(index, Expr) else index)
        return value

    # Calls.

    def _call(self, token: Token, arguments: Tree | None, condition: Tree | None) -> Any:
        name, nodes = str(token), list(arguments.children) if arguments else []
        if name in QUERIES or name == "prior":
            return self._query(name, nodes, list(condition.children) if condition else [])
        if name not in (*FAMILIES, *FORMS, *functions.ELEMENTWISE, *functions.ON_LISTS, "column", "table"):
            known = [
                *FAMILIES,
                *FORMS,
                *QUERIES,
                *functions.ELEMENTWISE,
                *functions.ON_LISTS,
                "column",
                "table",
                "prior",
            ]
            mine = f"{name} is not a function; a product needs *, and an index goes in square brackets"
            raise InputError(mine if name in self.scope else unknown_function(name, known))
        if condition:
            raise InputError("a condition after | belongs inside a query, as in P(a | b)")
        if name == "repeat" and len(nodes) == 2 and nodes[0].data == "range" and columns(number(self(nodes[1]))):
            return draws.repeat(self(nodes[0]), self(nodes[1]))  # one count for each whole number
        args, named = [], {}
        for j, node in enumerate(nodes):
            if node.data != "keyword":
                if named:
                    raise InputError("after a named argument, name the rest too", self.place(node))
                args.append(self(node, among_draws=name in FORMS and j == 0))
            elif node.children[0] in named:
                raise InputError(f"{node.children[0]} is given twice", self.place(node))
            else:
                named[str(node.children[0])] = self(node.children[1])
        if name in FAMILIES:
            return self._distribution(name, nodes, args, named)
        if name in FORMS:
            return _form(name, args, named)
        return getattr(self.files, name)(*args) if name in ("column", "table") else functions.apply(name, args)

    def _distribution(self, name: str, nodes: list[Any], args: list[Any], named: dict[str, Any]) -> Distribution:
        if name == "Normal" and len(args) == 2 and nodes[1].data == "raised" and self(nodes[1].children[1]) == 2:
            s = as_text(self(nodes[1].children[0]))
            raise InputError(
                f"a square as Normal's second argument has two readings. Write var={s}^2 if it is the variance, or sd={s}^2"
            )
        for value in (*args, *named.values()):
            if isinstance(value, Expr) and not isinstance(value, Label):
                number(value)
                if ITSELF in symbols(value) and not issubclass(FAMILIES[name], Improper):
                    raise InputError(f"{self.defining} cannot depend on itself")
        return FAMILIES[name](*args, **named)

    def _query(self, name: str, nodes: list[Any], conditions: list[Any]) -> Any:
        outer = self.inference
        if outer is None:
            hint = "; for the mean of a list write average(…)" if name == "mean" else ""
            raise InputError(f"{name}(…) is a query, which belongs on an ask line{hint}")
        if name == "prior":
            if len(nodes) != 1 or conditions:
                raise InputError("write prior(query), such as prior(mean(x))")
            self.inference = outer.prior
            try:
                value = self(nodes[0])
                return ask(outer.prior, "posterior", [value]) if isinstance(value, Expr) and unknowns(value) else value
            finally:
                self.inference = outer
        if name == "log_joint":
            if any(node.data != "keyword" for node in nodes):
                raise InputError("name each value, as in log_joint(mu=8, sigma=1.5)")
            args: list[Any] = [{}]
            for node in nodes:
                x, value = self._name(node.children[0]), self(node.children[1])
                if not isinstance(x, Expr):
                    raise InputError("log_joint takes variables that are numbers or vectors")
                args[0][x] = value
        else:
            args = [self(node) for node in nodes]
        return ask(outer.given(resolved(self._both(*conditions))) if conditions else outer, name, args)


def relation(sign: str, a: Any, b: Any) -> Expr:
    if sign in RELATIONS:
        event = RELATIONS[sign](number(a), number(b))
    else:
        for one, other in ((a, b), (b, a)):
            if not isinstance(one, Expr) or not is_labelled(one):
                number(one)
            elif isinstance(other, Expr) and not isinstance(one, Label):
                _check_labels(one, other)
            elif isinstance(other, Expr) and unknowns(other) and not is_labelled(other):
                raise InputError(f"{as_text(other)} takes numbers, so it can never be the label {one}")
        event = Equal(a, b) if sign != "!=" else Not(Equal(a, b))
    length(a, b)
    return event if symbols(event) else settle(event)


def unquoted(token: str) -> str:
    return token[1:-1].replace('\\"', '"')


def _check_length(count: int) -> None:
    if count > limits.LIST_LENGTH:
        raise InputError(f"a list of {count:,} entries is past the limit of {limits.LIST_LENGTH:,}")


def _check_labels(x: Expr, other: Expr) -> None:
    known, wanted = possible_labels(x), possible_labels(other)
    if not unknowns(x) and not any(hasattr(c, "dist") for c in columns(x)) and not isinstance(other, Label):
        return
    if not is_labelled(other) and all(isinstance(v, Label) for v in getattr(x, "values", None) or [Label("")]):
        raise InputError(f'{as_text(x)} takes labels, so compare it with one in quotes, such as "{known[0]}"')
    if not unknowns(other) and (wrong := [label for label in wanted if label not in known]):
        hint = suggestion(wrong[0], known, '"')
        raise InputError(
            f'{as_text(x) or "this list"} cannot take the label "{wrong[0]}": it is one of {", ".join(known[:12])}.{hint}'
        )


def _form(name: str, args: list[Any], named: dict[str, Any]) -> Any:
    try:
        inspect.signature(FORMS[name]).bind(*args, **named)
    except TypeError:
        raise InputError(f"write {USAGE[name]}") from None
    return FORMS[name](*args, **named)
