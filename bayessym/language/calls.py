"""Calls in a model file: distributions, forms of draws, functions, data files and queries."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from sympy import Expr

from bayessym import limits
from bayessym.algebra.symbols import Column, Label
from bayessym.algebra.vectors import length, vector_of
from bayessym.derived import QUERIES
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Improper
from bayessym.errors import InputError
from bayessym.language import asking, functions, matrices
from bayessym.language.arguments import arguments, refuse_keywords
from bayessym.language.functions import Picked, is_labelled, number
from bayessym.language.lookup import by_position
from bayessym.language.nodes import Node
from bayessym.language.relations import is_random
from bayessym.language.sizes import within
from bayessym.language.unknown_names import unknown_function
from bayessym.language.values import Value
from bayessym.model import draws

if TYPE_CHECKING:
    from bayessym.language.expressions import Evaluator

FORMS: dict[str, tuple[Callable[..., Value], str]] = {
    "censored": (draws.censored, "censored(values, n=…, at_least=…) or censored(times, observed=status)"),
    "repeat": (draws.repeat, "repeat(draws, counts)"),
    "summary": (draws.summary, "summary(n=…, mean=…, sd=…)"),
    "sample": (draws.sample, "sample(N)"),
}
FILES = ("column", "number", "table")
KNOWN = (*FAMILIES, *FORMS, *FILES, *QUERIES, "prior", *functions.ELEMENTWISE, *functions.ON_LISTS)
KNOWN += tuple(matrices.ON_MATRICES)
SPREADS = {"Normal": ("var={0}", "sd={0}"), "LogNormal": ("sigma=sqrt({0})", "sigma={0}")}


def call(value: Evaluator, name: str, nodes: list[Node], conditions: list[Node]) -> Value:
    if name not in KNOWN:
        if name in value.scope:
            raise InputError(f"{name} is not a function; a product needs *, and an index goes in square brackets")
        raise InputError(unknown_function(name, KNOWN))
    if name in QUERIES or name == "prior":
        return asking.query(value, name, nodes, conditions)
    if conditions:
        raise InputError("a condition after | belongs inside a query, as in P(a | b)")
    if name in FAMILIES:
        return _distribution(value, name, nodes)
    if name in FORMS:
        return _form(value, name, nodes)
    return _function(value, name, nodes)


def _function(value: Evaluator, name: str, nodes: list[Node]) -> Value:
    """Read a data file, or apply a function of numbers, lists or matrices."""
    if name == "column":
        return value.files.column(*arguments(value, nodes, "", value))
    refuse_keywords(value, name, nodes)
    args = [value(node) for node in nodes]
    if name in FILES:
        return getattr(value.files, name)(*args)
    if name in matrices.ON_MATRICES:
        result = matrices.apply(name, args)
        value.budget.spend(value.budget.measure(result)[1])
        return result
    if name == "log" and len(args) == 1 and value.is_bare_list(args[0]) and args[0].lower <= 0:
        position = next(i for i, entry in enumerate(args[0].stored, 1) if entry <= 0)
        raise InputError(f"log needs positive numbers, and entry {position} of this list is not")
    return functions.apply(name, args)


def _is_square(node: Node) -> bool:
    """Whether an expression is written as a variance often is: s^2, s^2/n or s^2 + t^2."""
    if node.data == "raised":
        return node.children[1].data == "number" and node.children[1].token in ("2", "2.0")
    if node.data in ("product", "sum"):
        return (any if node.data == "product" else all)(map(_is_square, node.children[::2]))
    return False


def _distribution(value: Evaluator, name: str, nodes: list[Node]) -> Distribution:
    family = FAMILIES[name]
    if name in SPREADS and len(nodes) == 2 and nodes[1].data != "keyword":
        written = value.written(nodes[1])
        if _is_square(nodes[1]) or written in value.squares:
            variance, sd = (form.format(written) for form in SPREADS[name])
            raise InputError(
                f"a square as {name}'s second argument has two readings. "
                f"Write {variance} if it is the variance, or {sd} if it is the standard deviation"
            )

    def read_first(node: Node) -> Value:
        with value.having(in_formula=issubclass(family, Improper) and "expr" in family.parameters):
            return value(node)

    args, named = arguments(value, nodes, "expr", read_first)
    words = [*itertools.islice(itertools.chain(family.parameters, itertools.repeat("")), len(args)), *named]
    values = [
        _parameter(value, name, word, arg, node)
        for word, arg, node in zip(words, [*args, *named.values()], nodes, strict=True)
    ]
    return family(*values[: len(args)], **dict(zip(named, values[len(args) :], strict=True)))


def _parameter(value: Evaluator, family: str, word: str, arg: Value, node: Node) -> Value:
    """Return an argument as a family's parameter takes it."""
    kind = FAMILIES[family].kinds.get(word, "")
    node = node.children[1] if node.data == "keyword" else node
    with value.at(node):
        if kind == "table" and isinstance(arg, Column) and is_labelled(arg):
            raise InputError(f'{family} takes a weight for each label, as in {family}({{"S": 1, "L": 1}})')
        if not isinstance(arg, Distribution | Label | dict | list):
            number(arg)
        if kind not in ("list", "table", "matrix") or word == "dists":
            return arg
        picked = False
        if isinstance(arg, Picked) and kind != "matrix":
            picked, arg = True, by_position(arg)
        if isinstance(arg, dict | list):
            for item in arg.values() if isinstance(arg, dict) else arg:
                number(item)
        if picked:
            return arg
        if kind == "matrix" or isinstance(arg, Expr):
            within(value.budget.measure(arg)[1], limits.PARTS, f"the number of values in {family}'s list")
        elif isinstance(arg, list) and all(isinstance(row, Column) and row.numeric and not row.name for row in arg):
            raise InputError(
                f"a matrix M has two readings here. Write M[1..{len(arg)}] for one variable from each row, "
                "or name the rows and write [a, b] for one from each column"
            )
        return arg


def _require_known(form: str, arg: Expr) -> None:
    if is_random(arg):
        raise InputError(f"{form} takes known numbers and symbols, not random variables")
    if arg.is_infinite:
        raise InputError(f"{form} takes finite numbers, not inf")


def _form(value: Evaluator, name: str, nodes: list[Node]) -> Value:
    function, usage = FORMS[name]
    signature = inspect.signature(function)

    def read_first(node: Node) -> Value:
        if name == "censored" and node.data == "items" and not node.children:  # every unit is past the limit
            return draws.Draws(Column.of([]))
        return value(node, among_draws=True)

    args, named = arguments(value, nodes, next(iter(signature.parameters)), read_first)
    try:
        given = signature.bind(*args, **named).arguments
    except TypeError:
        raise InputError(f"write {usage}") from None
    for position, arg in enumerate(given.values()):
        if position or name in ("summary", "sample"):
            _require_known(name, number(arg))
        elif not isinstance(arg, Expr | Range | list | draws.Draws):
            raise InputError(f"write {usage}")
    if name == "repeat" and isinstance(span := given["draws"], Range):  # there may be a count for each whole number
        count = length(given["counts"]) or 0
        if count > 1 and span.lower.is_Integer and span.upper - span.lower + 1 == count:
            given["draws"] = vector_of([span.lower + j for j in range(count)])
    return function(**given)
