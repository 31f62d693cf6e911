"""Definitions whose elements hold earlier elements. Written out, they would grow with every step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sympy import Expr

from bayessym import limits
from bayessym.algebra.recurrences import Earlier, states
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Column, Label, Letter, Unknown, columns, contains, parts, size, symbols
from bayessym.algebra.vectors import elements, vector_of
from bayessym.errors import InputError
from bayessym.language.sizes import height
from bayessym.language.values import Value

# These choose between two forms of one value. What is written out stays within reach of exact rules and of proofs, so
# a recursion in continuous unknowns, or in none, becomes a loop once it is slow to read, and others near the limits.
SLOW_HEIGHT, SLOW_SIZE = 64, 2000
LAST_HEIGHT, LAST_SIZE = 2 * limits.NESTING, limits.EXPRESSION_PARTS // 16
MOST_SYMBOLS = 16  # a recursion that takes in a new unknown at each step is no loop


def components(element: Value) -> list[Expr] | None:
    """Return the numbers of an element that is one number or a list of them."""
    if not isinstance(element, Expr):
        return None
    return elements(element) if columns(element) else [element]


def _is_list(element: Value) -> bool:
    return isinstance(element, Expr) and bool(columns(element))


def _can_loop(values: Sequence[Expr]) -> bool:
    held = frozenset().union(*map(symbols, values))
    is_numeric = all(isinstance(x, Letter) or isinstance(x, Unknown) and (x.count or not x.discrete) for x in held)
    return (
        is_numeric
        and len(held) <= MOST_SYMBOLS
        and not any(contains(value, Label | DefiniteIntegral) for value in values)
    )


def has_outgrown(element: Value) -> bool:
    """Whether the recursion that has reached this element is better run as a loop."""
    if not (values := components(element)) or not _can_loop(values):
        return False
    held = {x for value in values for x in symbols(value)}
    unknown = [x for x in held if isinstance(x, Unknown)]
    is_continuous = all(x.has_density for x in unknown) if unknown else not held
    most_height, most_size = (SLOW_HEIGHT, SLOW_SIZE) if is_continuous else (LAST_HEIGHT, LAST_SIZE)
    return any(height(value) > most_height or size(value) > most_size for value in values)


@dataclass(frozen=True)
class Recursion:
    """Each element as a state of one loop, and as the formula of its step in the earlier states."""

    states: list[Expr]
    steps: list[Expr]


def looped(name: str, chain: list[Value], start: int, later: Iterable[Value]) -> Recursion | None:
    """Return all the elements as those of a loop, or None if they cannot be.

    `later` evaluates the elements from `start` on, one at a time, by reading `chain`. So that each comes out as a short
    formula, `chain` meanwhile holds a stand-in for each element. It is left as it was found.
    """
    written, formulas = chain[:], list[Expr]()
    is_list, width = _is_list(written[-1]), len(components(written[-1]) or ())

    def gathered(values: Sequence[Expr]) -> Expr | Column:
        return vector_of(values) if is_list else values[0]

    def note(element: Value) -> bool:
        values = components(element)
        if values is None or len(values) != width or _is_list(element) != is_list or not _can_loop(values):
            return False
        chain.append(gathered([Earlier.at(len(formulas) + j) for j in range(width)]))
        formulas.extend(values)
        return True

    try:
        chain.clear()
        if not (all(map(note, written[:start])) and all(map(note, later)) and _can_loop(formulas)):
            return None
    except InputError:
        if len(chain) >= len(written):
            raise
        return None  # a step that could be written out needs more than a number, such as an index or an event
    finally:
        chain[:] = written
    suffixes = [f"[{j + 1}]" for j in range(width)] if is_list else [""]
    names = [f"{name}[{t + 1}]{suffix}" for t in range(len(formulas) // width) for suffix in suffixes]
    found = states(formulas, names, width)
    shown = [*(value for element in written[:start] for value in components(element) or ()), *found[start * width :]]
    steps = [substitute(one, {x: shown[int(x.args[0])] for x in parts(one, Earlier)}) for one in formulas]
    return Recursion(*([gathered(own[j : j + width]) for j in range(0, len(own), width)] for own in (found, steps)))
