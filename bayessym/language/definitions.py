"""The statements that define names: `symbol`, `=` and `~`, whole or element by element."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, cast

from lark import Token
from sympy import Expr, Integer

from bayessym import limits
from bayessym.algebra.symbols import Column, columns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, length
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, Range, leaves
from bayessym.distributions.multivariate import Multivariate
from bayessym.errors import InputError, Place
from bayessym.language.expressions import Evaluator, Growing
from bayessym.language.functions import ELEMENTWISE, Picked, is_censored, number
from bayessym.language.nodes import Node
from bayessym.language.recursions import has_outgrown, looped
from bayessym.language.unknown_names import family_of
from bayessym.language.values import Value
from bayessym.model.convert import Nested
from bayessym.model.variables import declare, given_value, option, symbol, with_numbers
from bayessym.posterior.problem import Declaration


def _renamed(column: Column, name: str) -> Column:
    """Return the same list under a name, without going through its entries again."""
    other = Column(name, **column.assumptions0)
    other.__dict__.update(column.__dict__)
    return other


class Definitions:
    """Fills an evaluator's scope, and its problem's declarations. A statement's method takes its children."""

    def __init__(self, evaluator: Evaluator, statements: list[Node]) -> None:
        assert evaluator.problem is not None
        self.problem, self.value, self.scope = evaluator.problem, evaluator, evaluator.scope
        self.place: Place | None = None
        self.lines: dict[str, int] = {}  # where each name was defined
        self.drawn: set[str] = set()  # the names that were defined with ~
        definitions = [statement for statement in statements if statement.data in ("define", "random")]
        self.mentions = Counter(str(statement.token) for statement in definitions)
        evaluator.later.update({str(one.token): one.meta.line for one in reversed(definitions)})

    def _fresh(self, token: Token) -> str:
        if token in ("true", "false", "inf"):
            raise InputError(f"`{token}` is a reserved word and cannot be a name", self.value.place(token))
        if token in self.scope:
            observe = f"to observe it, write data {token} = … or given {token} = …"
            hint = observe if token in self.drawn else "choose another name"
            raise InputError(f"{token} is already defined on line {self.lines[token]}; {hint}", self.value.place(token))
        self.lines[str(token)] = token.line or 0
        return str(token)

    def symbol(self, *children: Node) -> None:
        *names, kind, node = children
        value = None if node is None else with_numbers(number(self.value(node)))
        for token in cast(list[Token], names):
            name = self._fresh(token)
            with self.value.at(kind):
                self.scope[name], detail = self._symbol(name, kind, self.value.settings.get(name, value))
            self.problem.declarations.append(Declaration("symbol", name, self.scope[name], detail))

    def _symbol(self, name: str, kind: Node, value: Value | None) -> tuple[Expr, str]:
        """Return a symbol, and its kind in words."""
        if kind.data == "name" and not isinstance(self.scope.get(kind.token), Column):
            word = kind.token.lower()
            return symbol(name, word, None if value is None else number(value)), word
        listed = self.value(kind)
        if not isinstance(listed, Expr) or not columns(listed) or is_censored(listed):
            raise InputError('a symbol is real, positive, probability or count, or one of a list such as ["a", "b"]')
        made = option(name, list(map(with_numbers, elements(listed))))
        return made if value is None else given_value(made, cast(Expr, value)), f"one of {as_text(list(made.values))}"

    def define(self, token: Token, index: Node | None, node: Node, loop: Node | None) -> None:
        words = set(node.tokens())
        is_random = any(
            word in self.drawn
            or word in self.value.formulas
            or getattr(self.scope.get(word), "has_random_formulas", False)
            for word in words
        )
        if index is not None or loop is not None:
            chain = self._elements(token, index, loop, "define", lambda name: self._element_value(node))
            chain.has_random_formulas |= is_random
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
        elif (type(value) is Nested or type(value) is Picked) and not value.name:
            value.name = name
        self.scope[name] = value
        self.problem.declarations.append(Declaration("define", name, value))

    @staticmethod
    def _lists_ranges(node: Node) -> bool:
        return node.data == "items" and bool(node.children) and all(item.data == "range" for item in node.children)

    def _ranges(self, name: str, node: Node) -> Value:
        """[1..2, 2..3] is two intervals where it is used among draws, and elsewhere two lists if it can be."""
        self.value.intervals[name] = intervals = cast(Column, self.value(node, among_draws=True))
        ends = [(one.lower, one.upper) for one in cast(list[Range], intervals.stored)]
        short = all(a.is_Integer and b.is_Integer and b - a < limits.PARTS for a, b in ends)
        return self.value(node) if short else intervals

    def _element_value(self, node: Node) -> Value:
        value = self.value(node)
        if not isinstance(value, Expr | Distribution | list | dict):
            raise InputError("an element is a number, a label, a list, a table or a distribution")
        return value

    def _distribution(self, name: str, node: Node) -> Distribution:
        called = node.token if node.data == "call" else ""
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

    def random(self, token: Token, index: Node | None, node: Node, loop: Node | None) -> None:
        def make(name: str, size: int | None = None) -> Value:
            with self.value.at(node):
                dist = self._distribution(str(token), node)
            if loop is None or isinstance(dist, Multivariate):
                self._count(dist, size)
            with self.value.at(node):
                return cast(Value, declare(name, dist, size, self.place))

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

    def _steps(self, loop: Node) -> list[dict[str, Expr]]:
        """Return the counter with each of its values. A range that ends just before it starts has none."""
        counter, node = str(loop.token), loop.children[1]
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
        self,
        token: Token,
        index: Node | None,
        loop: Node | None,
        kind: Literal["define", "random"],
        make: Callable[[str], Value],
    ) -> Growing:
        """Define the next elements of a chain, and return the chain."""
        if index is None:
            raise InputError(f"a loop defines elements, as in {token}[i] ~ … for i in 2..10")
        if not isinstance(chain := self.scope.get(token), Growing):
            self.scope[self._fresh(token)] = chain = Growing()
        start = len(chain)
        steps = [{}] if loop is None else self._steps(loop)
        may_loop, recursion = kind == "define", None
        for element in self._made(token, chain, index, steps, make):
            chain.append(element)
            if may_loop and has_outgrown(element):
                may_loop, earlier, chain.states = False, chain.states, ()
                recursion = looped(str(token), chain, start, self._made(token, chain, index, steps, make))
                chain.states = recursion.states if recursion else earlier
                if recursion:
                    chain += recursion.states[len(chain) :]
                    break
        if not chain:
            raise InputError(f"this loop defines no element of {token}; check the ends of its range")
        if len(chain) > start:
            shown = recursion.steps if recursion else chain
            self.problem.declarations.append(Declaration(kind, str(token), shown[start:], start))
        return chain

    def _made(
        self, token: Token, chain: Growing, index: Node, steps: list[dict[str, Expr]], make: Callable[[str], Value]
    ) -> Iterator[Value]:
        """Yield the element of each step. The caller adds each to the chain before it asks for the next."""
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
