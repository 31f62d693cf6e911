"""The positional and named arguments of a call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from bayessym.errors import InputError
from bayessym.language.nodes import Node
from bayessym.language.values import Value

if TYPE_CHECKING:
    from bayessym.language.expressions import Evaluator


def refuse_keywords(value: Evaluator, name: str, nodes: list[Node]) -> None:
    """Explain interval(x, level=0.9), which would else be a comparison with a name that is not defined."""
    for node in nodes[1:]:
        if node.data == "compare" and node.children[0].data == "name" and not node.children[1].children:
            word = node.children[0].token
            if word not in value.scope:
                raise InputError(
                    f"{word} is not defined, and {name} takes no named arguments; leave out {word}=", value.place(node)
                )


def arguments(
    value: Evaluator, nodes: list[Node], first: str, read_first: Callable[[Node], Value]
) -> tuple[list[Value], dict[str, Value]]:
    """Return the positional and the named arguments. The first parameter has a way of being read of its own."""
    args: list[Value] = []
    named: dict[str, Value] = {}
    for node in nodes:
        if node.data != "keyword":
            if named:
                raise InputError("after a named argument, name the rest too", value.place(node))
            args.append(value(node) if args else read_first(node))
        elif (word := str(node.token)) in named:
            raise InputError(f"{word} is given twice; keep one", value.place(node))
        else:
            named[word] = (read_first if word == first else value)(node.children[1])
    return args, named
