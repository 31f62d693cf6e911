"""Which unknowns are tied together by factors, and how deeply their integrals must be nested."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence, Set

from sympy import Symbol

from bayessym.algebra.symbols import SymbolT, in_order


def components(variables: Set[SymbolT], ties: Iterable[Set[Symbol]]) -> list[frozenset[SymbolT]]:
    """Group the variables that the ties connect, in the order of their first members."""
    group = {x: {x} for x in variables}
    for tie in ties:
        members = [x for x in tie if x in group]
        for x in members[1:]:
            large, small = group[members[0]], group[x]
            if large is not small:
                if len(large) < len(small):
                    large, small = small, large
                large |= small
                group.update(dict.fromkeys(small, large))
    distinct = {id(group[x]): group[x] for x in in_order(variables)}
    return [frozenset(members) for members in distinct.values()]


def hubs(variables: frozenset[SymbolT], ties: Sequence[Set[Symbol]]) -> list[SymbolT]:
    """Return the few variables that are worth trying as the outermost."""
    if len(variables) <= 5:
        return in_order(variables)
    links = Counter(x for tie in set(map(frozenset, ties)) for x in tie & variables for _ in tie & variables)
    return [max(in_order(variables), key=links.__getitem__)]


def depth(variables: Set[Symbol], ties: Sequence[Set[Symbol]], enough: int = 12) -> int:
    """Return how many integrals must stand inside one another. Parts that an outer one separates go side by side."""
    deepest = 0
    for part in components(variables, ties):
        own = list({frozenset(tie & part) for tie in ties if len(tie & part) > 1})
        if len(part) <= 2 or enough <= 1 or part in own:
            deepest = max(deepest, len(part))
        else:
            deepest = max(deepest, 1 + min(depth(part - {x}, own, enough - 1) for x in hubs(part, own)))
    return deepest
