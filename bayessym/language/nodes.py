"""The nodes of the parse tree. `grammar.lark` says what children each rule has."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from lark import Token, Tree


class Node(Tree[Token]):
    """`data` names a rule. Its children are nodes, but for the rule's own tokens and None for a part left out."""

    children: list[Node]  # type: ignore[assignment]

    @property
    def token(self) -> Token:
        """The token that a rule starts with: a name, a number, the function of a call or the counter of a loop."""
        return cast(Token, self.children[0])

    def tokens(self) -> Iterator[Token]:
        """Every token under this node, in the order of the text."""
        return self.scan_values(lambda leaf: isinstance(leaf, Token))

    def of_rule(self, rule: str) -> Iterator[Node]:
        """Every node of a rule under this one."""
        return cast("Iterator[Node]", self.find_data(rule))

    def called(self) -> set[str]:
        """The names of the functions and queries that are called under this node."""
        return {str(call.children[0]) for call in self.find_data("call")}
