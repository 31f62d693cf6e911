"""Calls in a model file: distributions, forms of draws, functions, data files and queries."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lark import Tree
from sympy import Expr

from bayessym import limits
from bayessym.algebra.symbols import Column, Label, unknowns
from bayessym.algebra.vectors import length, vector_of
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.built import Improper
from bayessym.errors import InputError
from bayessym.language import functions, matrices
from bayessym.language.functions import Picked, is_censored, is_labelled, number
from bayessym.language.habits import NO_EACH, unknown_function
from bayessym.language.lookup import by_position
from bayessym.language.relations import is_random, relation
from bayessym.language.sizes import within
from bayessym.model import draws
from bayessym.posterior.queries import QUERIES, ask, variables_of

if TYPE_CHECKING:
    from bayessym.language.expressions import Evaluator

FORMS: dict[str, tuple[Callable[..., Any], str]] = {
    "censored": (draws.censored, "censored(values, n=…, at_least=…) or censored(times, observed=status)"),
    "repeat": (draws.repeat, "repeat(draws, counts)"),
    "summary": (draws.summary, "summary(n=…, mean=…, sd=…)"),
    "sample": (draws.sample, "sample(N)"),
}
FILES = ("column", "number", "table")
EVENTS = ("compare", "member", "outside", "both", "either", "negate")  # the nodes that are written as events
KNOWN = (*FAMILIES, *FORMS, *FILES, *QUERIES, "prior", *functions.ELEMENTWISE, *functions.ON_LISTS)
KNOWN += tuple(matrices.ON_MATRICES)
SPREADS = {"Normal": ("var={0}", "sd={0}"), "LogNormal": ("sigma=sqrt({0})", "sigma={0}")}
OF_A_LIST = {
    "mean": "average(y)",
    "var": "sum((y - average(y))^2)/(len(y) - 1)",
    "sd": "stdev(y)",
}


def call(value: Evaluator, name: str, nodes: list[Any], conditions: list[Any]) -> Any:
    if name not in KNOWN:
        if name in value.scope:
            raise InputError(f"{name} is not a function; a product needs *, and an index goes in square brackets")
        raise InputError(unknown_function(name, KNOWN))
    if name in QUERIES or name == "prior":
        return _query(value, name, nodes, conditions)
    if conditions:
        raise InputError("a condition after | belongs inside a query, as in P(a | b)")
    if name in FAMILIES:
        return _distribution(value, name, nodes)
    if name in FORMS:
        return _form(value, name, nodes)
    if name == "column":
        return value.files.column(*_arguments(value, nodes, "", value))
    _refuse_keywords(value, name, nodes)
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


def _refuse_keywords(value: Evaluator, name: str, nodes: list[Any]) -> None:
    """Explain interval(x, level=0.9), which would else be a comparison with a name that is not defined."""
    for node in nodes[1:]:
        if node.data == "compare" and node.children[0].data == "name" and not node.children[1].children:
            word = node.children[0].children[0]
            if word not in value.scope:
                raise InputError(
                    f"{word} is not defined, and {name} takes no named arguments; leave out {word}=", value.place(node)
                )


def _arguments(value: Evaluator, nodes: list[Any], first: str, read_first: Callable[[Tree], Any]) -> tuple[Any, Any]:
    """Return the positional and the named arguments. The first parameter has a way of being read of its own."""
    args: list[Any] = []
    named: dict[str, Any] = {}
    for node in nodes:
        if node.data != "keyword":
            if named:
                raise InputError("after a named argument, name the rest too", value.place(node))
            args.append(value(node) if args else read_first(node))
        elif (word := str(node.children[0])) in named:
            raise InputError(f"{word} is given twice; keep one", value.place(node))
        else:
            named[word] = (read_first if word == first else value)(node.children[1])
    return args, named


def _is_square(node: Any) -> bool:
    """Whether an expression is written as a variance often is: s^2, s^2/n or s^2 + t^2."""
    if node.data == "raised":
        return node.children[1].data == "number" and node.children[1].children[0] in ("2", "2.0")
    if node.data in ("product", "sum"):
        return (any if node.data == "product" else all)(map(_is_square, node.children[::2]))
    return False


def _distribution(value: Evaluator, name: str, nodes: list[Any]) -> Distribution:
    family = FAMILIES[name]
    if name in SPREADS and len(nodes) == 2 and nodes[1].data != "keyword":
        written = value.written(nodes[1])
        if _is_square(nodes[1]) or written in value.squares:
            variance, sd = (form.format(written) for form in SPREADS[name])
            raise InputError(
                f"a square as {name}'s second argument has two readings. "
                f"Write {variance} if it is the variance, or {sd} if it is the standard deviation"
            )

    def read_first(node: Tree) -> Any:
        with value.having(in_formula=issubclass(family, Improper) and "expr" in family.parameters):
            return value(node)

    args, named = _arguments(value, nodes, "expr", read_first)
    words = [*itertools.islice(itertools.chain(family.parameters, itertools.repeat("")), len(args)), *named]
    values = [
        _parameter(value, name, word, arg, node)
        for word, arg, node in zip(words, [*args, *named.values()], nodes, strict=True)
    ]
    return family(*values[: len(args)], **dict(zip(named, values[len(args) :], strict=True)))


def _parameter(value: Evaluator, family: str, word: str, arg: Any, node: Any) -> Any:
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
        picked = isinstance(arg, Picked) and kind != "matrix"
        arg = by_position(arg) if picked else arg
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


def _form(value: Evaluator, name: str, nodes: list[Any]) -> Any:
    function, usage = FORMS[name]
    signature = inspect.signature(function)

    def read_first(node: Tree) -> Any:
        if name == "censored" and node.data == "items" and not node.children:  # every unit is past the limit
            return draws.Draws(Column.of([]))
        return value(node, among_draws=True)

    args, named = _arguments(value, nodes, next(iter(signature.parameters)), read_first)
    try:
        given = signature.bind(*args, **named).arguments
    except TypeError:
        raise InputError(f"write {usage}") from None
    for position, arg in enumerate(given.values()):
        if position or name in ("summary", "sample"):
            if is_random(number(arg)):
                raise InputError(f"{name} takes known numbers and symbols, not random variables")
            if arg.is_infinite:
                raise InputError(f"{name} takes finite numbers, not inf")
        elif not isinstance(arg, Expr | Range | list | draws.Draws):
            raise InputError(f"write {usage}")
    if name == "repeat" and isinstance(span := given["draws"], Range):  # there may be a count for each whole number
        count = length(given["counts"]) or 0
        if count > 1 and span.lower.is_Integer and span.upper - span.lower + 1 == count:
            given["draws"] = vector_of([span.lower + j for j in range(count)])
    return function(**given)


def _of_a_list(name: str) -> str:
    return f"; for the {name} of a list y, write {OF_A_LIST[name]}" if name in OF_A_LIST else ""


def _query(value: Evaluator, name: str, nodes: list[Any], conditions: list[Any]) -> Any:
    inference = value.inference
    if inference is None:
        raise InputError(f"{name}(…) is a query, which belongs on an ask line{_of_a_list(name)}")
    if name == "prior":
        if len(nodes) != 1 or conditions:
            raise InputError("write prior(query), such as prior(mean(x)) or prior(P(a | b))")
        with value.having(inference=inference.prior):
            result = value(nodes[0])
        return ask(inference.prior, "posterior", [result]) if isinstance(result, Expr) and unknowns(result) else result
    options = {}
    if name == "mle" and len(nodes) == 2 and (listed := _over(nodes[1])) is not None:
        nodes, options = nodes[:1], {"over": variables_of([value(node) for node in listed])}
    may_mean_variable = value.in_query or name == "entropy"
    with value.having(in_query=True):
        args = _query_arguments(value, name, nodes)
        for node in conditions if may_mean_variable else ():
            _refuse_bare_variable(value, node)
        given = value.conditions(conditions) if conditions else None
    return ask(inference, name, args, given, **options)


def _over(node: Tree) -> list[Any] | None:
    """Return the entries of over=[…]. Each is read by itself, since a vector may stand beside a single variable."""
    if node.data != "compare" or len(node.children) != 3:
        return None
    word, sign, listed = node.children
    if word.data != "name" or word.children[0] != "over" or sign.children:
        return None
    return listed.children if listed.data == "items" else [listed]


def _query_arguments(value: Evaluator, name: str, nodes: list[Any]) -> list[Any]:
    if name == "log_joint":
        return [_point(value, nodes)]
    if name == "P" and nodes:
        return [value.conditions(nodes)]
    _refuse_keywords(value, name, nodes)
    args = [value(node) for node in nodes]
    _check_question(value, name, args)
    return args


def _refuse_bare_variable(value: Evaluator, node: Any) -> None:
    """In var(mean(x | wet)) and entropy(y | wet), the books mean the variable wet, and not the event wet = 1."""
    if node.data in EVENTS or not is_random(value.event(node)):
        return
    x = value.written(node) if node.data in ("name", "index") else f"({value.written(node)})"
    raise InputError(
        f"{x} has two readings here. Write {x} = 1 for the event. The other is the variable, each {x}, but {NO_EACH}",
        value.place(node),
    )


def _point(value: Evaluator, nodes: list[Any]) -> dict[Expr, Any]:
    if any(node.data != "keyword" for node in nodes):
        raise InputError("name each value, as in log_joint(mu=8, sigma=1.5)")
    point = {}
    for word, at in _arguments(value, nodes, "", value)[1].items():
        x = value.value_of(word)
        if not isinstance(x, Expr) or not isinstance(at, Expr) or is_censored(at):
            raise InputError("log_joint takes variables that are numbers or vectors, each with its value")
        point[x] = at
    return point


def _check_question(value: Evaluator, name: str, args: list[Any]) -> None:
    for arg in args:
        if isinstance(arg, Distribution):
            raise InputError(f"{name} asks about a variable; define one with ~, as in x ~ Normal(0, 1), and not with =")
        if is_censored(arg):
            number(arg)
    if args and isinstance(args[0], Expr) and args[0].is_infinite:
        raise InputError(f"{name} asks about a random variable, and inf is none")
    for arg in args[1:] if name in ("cdf", "quantile", "interval", "hdi") else ():
        functions.broadcast(number, arg)
    if name == "pdf" and len(args) == 2 and isinstance(args[1], Label):
        relation("=", *args)  # which refuses a label that cannot occur
    within(math.prod(value.budget.measure(arg)[1] for arg in args), limits.PARTS, "the number of answers here")
    if args and isinstance(args[0], Column) and args[0].numeric:
        raise InputError(f"{name} asks about random variables, and this is a list of known numbers{_of_a_list(name)}")
