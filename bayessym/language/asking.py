"""Calls of queries: their arguments, and the events and variables after the bar."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from sympy import Expr

from bayessym import limits
from bayessym.algebra.symbols import Column, Label, unknowns
from bayessym.derived import QUERIES
from bayessym.distributions.base import Distribution
from bayessym.errors import InputError
from bayessym.language import functions
from bayessym.language.arguments import arguments, refuse_keywords
from bayessym.language.functions import is_censored, number
from bayessym.language.nodes import Node
from bayessym.language.relations import is_random, relation
from bayessym.language.sizes import within
from bayessym.language.values import Table, Value
from bayessym.model.convert import is_event
from bayessym.posterior.conditionals import AfterBar, Each, ask_for_each
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import Reads, ask
from bayessym.posterior.query_arguments import variables_of
from bayessym.posterior.query_records import resolved

if TYPE_CHECKING:
    from bayessym.language.expressions import Evaluator

EVENTS = ("compare", "member", "outside", "both", "either", "negate")  # the nodes that are written as events
OF_A_LIST = {"mean": "average(y)", "var": "stdev(y)^2", "sd": "stdev(y)"}


def _of_a_list(name: str) -> str:
    return f"; for the {name} of a list y, write {OF_A_LIST[name]}" if name in OF_A_LIST else ""


def query(value: Evaluator, name: str, nodes: list[Node], conditions: list[Node]) -> Value:
    inference = value.inference
    if inference is None:
        raise InputError(f"{name}(…) is a query, which belongs on an ask line{_of_a_list(name)}")
    if name == "prior":
        if len(nodes) != 1 or conditions:
            raise InputError("write prior(query), such as prior(mean(x)) or prior(P(a | b))")
        return _under(value, nodes[0], inference.prior)
    if QUERIES[name].reads is Reads.QUESTION:
        if conditions:
            raise InputError(f"the condition goes inside the query, as in {name}(mean(x | y > 0))")
        return ask(inference, name, [*(partial(_under, value, node) for node in nodes[:1]), *map(value, nodes[1:])])
    options: dict[str, Any] = {}
    if name == "mle" and len(nodes) == 2 and (listed := _over(nodes[1])) is not None:
        nodes, options = nodes[:1], {"over": variables_of([value(node) for node in listed])}
    is_nested = value.in_query
    with value.having(in_query=is_nested or QUERIES[name].reads is not Reads.DISTRIBUTIONS):
        args = _query_arguments(value, name, nodes)
    with value.having(in_query=True):
        each = {node: _variable(value, node, is_nested or QUERIES[name].averages) for node in conditions}
        events = [node for node in conditions if each[node] is None]
        given = value.conditions(events) if events else None
    bar = AfterBar(given, list(filter(None, each.values())), is_nested)
    return ask_for_each(inference, name, args, bar, **options)


def _under(value: Evaluator, node: Node, inference: Inference) -> Value:
    """Ask a question of another view of the model. A bare variable asks for its distribution."""
    with value.having(inference=inference, reread={}):
        result = value(node)
    return ask(inference, "posterior", [result]) if isinstance(result, Expr) and unknowns(result) else result


def _variable(value: Evaluator, node: Node, may_mean_variable: bool) -> Each | None:
    """Return the variable that stands after the bar, or None if an event does.

    In var(mean(x | wet)) and entropy(y | wet), the books mean the variable wet, and not the event wet = 1.
    """
    if node.data in (*EVENTS, "number", "text"):
        return None
    inner = node.children[0] if node.data == "each" else node
    with value.at(inner):
        x, written = value(inner), value.written(inner)
        if not isinstance(x, Expr) or is_censored(x) or not is_random(resolved(x)):
            if node.data == "each":
                raise InputError("after each comes a random variable, as in P(rain | each wet)")
            return None
        if node.data == "each" or not is_event(x) or not _is_always_an_event(value, inner):
            return Each(x, written if inner.data in ("name", "index") else "")
        if not may_mean_variable:
            return None
        shown = written if node.data in ("name", "index") else f"({written})"
        raise InputError(
            f"{shown} has two readings here. Write {shown} = 1 for the event, or each {shown} for the variable"
        )


def _is_always_an_event(value: Evaluator, node: Node) -> bool:
    """Whether an expression is 0 or 1 in the model as written, and not only at the values of a `for`.

    A binomial count is not, though it is 0 or 1 when its number of trials is varied to 1.
    """
    if value.inference is None or not value.inference.setting.substitutions or node.called():
        return True
    with value.having(inference=None):
        return isinstance(x := value(node), Expr) and is_event(x)


def _over(node: Node) -> list[Node] | None:
    """Return the entries of over=[…]. Each is read by itself, since a vector may stand beside a single variable."""
    if node.data != "compare" or len(node.children) != 3:
        return None
    word, sign, listed = node.children
    if word.data != "name" or word.token != "over" or sign.children:
        return None
    return listed.children if listed.data == "items" else [listed]


def _query_arguments(value: Evaluator, name: str, nodes: list[Node]) -> list[Value]:
    reads = QUERIES[name].reads
    if reads is Reads.POINT:
        return [_point(value, nodes)]
    if name == "P" and nodes:
        return [value.conditions(nodes)]
    if reads is Reads.EVENTS:
        return [value.conditions([node]) for node in nodes]
    refuse_keywords(value, name, nodes)
    args = [value(node) for node in nodes]
    if reads is not Reads.DISTRIBUTIONS:
        _check_question(value, name, args)
    return args


def _point(value: Evaluator, nodes: list[Node]) -> dict[Expr, Value]:
    if any(node.data != "keyword" for node in nodes):
        raise InputError("name each value, as in log_joint(mu=8, sigma=1.5)")
    point: Table = {}
    for word, at in arguments(value, nodes, "", value)[1].items():
        x = value.value_of(word)
        if not isinstance(x, Expr) or not isinstance(at, Expr) or is_censored(at):
            raise InputError("log_joint takes variables that are numbers or vectors, each with its value")
        point[x] = at
    return point


def _check_question(value: Evaluator, name: str, args: list[Value]) -> None:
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
