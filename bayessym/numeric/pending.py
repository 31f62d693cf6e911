"""The parts of an expression that have no formula, and wait for digits: integrals, and numbers found by search."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Self, cast, overload

from flint import arb
from sympy import Dummy, Expr, S, Symbol

from bayessym.algebra import graph
from bayessym.algebra.events import DIVERGES
from bayessym.algebra.rewrite import rebuild
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import ExprT, Kinds, Node, contains, in_order, symbols, unknowns
from bayessym.numeric.cubature.passes import Parametrised
from bayessym.numeric.engines import Result
from bayessym.numeric.nested.plan import gate_of, ties

if TYPE_CHECKING:
    from bayessym.numeric.evaluate import Numerics

Values = Mapping[Symbol, arb]


class Implicit(Node):
    """A number that is defined by a search, such as a quantile.

    `find(numerics, digits)` returns a `Result`, or just a ball if its radius is an estimate.
    """

    is_real = True
    _serials = itertools.count()
    find: Callable[[Numerics, float], arb | Result]
    serial: int

    def __new__(cls, find: Callable[[Numerics, float], arb | Result]) -> Self:
        self = Expr.__new__(cls)
        self.find, self.serial = find, next(cls._serials)
        return self

    @property
    def func(self) -> Callable[..., Expr]:
        """SymPy rebuilds any node as `func(*args)`, and this one has no arguments."""
        return lambda: self

    def _hashable_content(self) -> tuple[int]:
        return (self.serial,)


Pending = DefiniteIntegral | Implicit


@overload
def outermost(expr: Expr, kind: type[ExprT]) -> tuple[ExprT, ...]: ...
@overload
def outermost(expr: Expr, kind: Kinds = ...) -> tuple[Expr, ...]: ...
def outermost(expr: Expr, kind: Kinds = Pending) -> tuple[Expr, ...]:
    """Return the subexpressions of a kind that are inside no integral or other such."""
    return _outermost(expr, kind)


@lru_cache(maxsize=4096)
def _outermost(expr: Expr, kind: Kinds) -> tuple[Expr, ...]:
    if isinstance(expr, kind):
        return (expr,)
    if isinstance(expr, Pending) or not contains(expr, kind):
        return ()
    return tuple(dict.fromkeys(node for arg in expr.args for node in _outermost(arg, kind)))


def replaced(expr: Expr, stand_ins: Mapping[ExprT, Expr]) -> Expr:
    if expr in stand_ins or not contains(expr, Pending):
        return stand_ins.get(cast(ExprT, expr), expr)
    return expr if isinstance(expr, Pending) else rebuild(expr, lambda arg: replaced(arg, stand_ins))


@lru_cache(maxsize=4096)
def nesting(integral: DefiniteIntegral) -> int:
    over = frozenset(integral.over)
    return graph.depth(over, [tie & over for tie in ties(integral.integrand)])


def with_inputs(integrals: Sequence[DefiniteIntegral]) -> Parametrised:
    """Return the integrands in terms of some parameters, and what each stands for: a symbol or an integral."""
    over = frozenset(integrals[0].over)
    constants = (node for integral in integrals for node in outermost(integral.integrand) if not unknowns(node))
    stand_ins = {node: Dummy(real=True) for node in dict.fromkeys(constants)}
    integrands = [replaced(integral.integrand, stand_ins) for integral in integrals]
    ends = [end for x in over for end in (x.lower, x.upper)]
    held = frozenset().union(*map(symbols, [*integrands, *ends]))
    free = in_order(held - over - {DIVERGES, *stand_ins.values()})
    return integrands, [*free, *stand_ins.values()], [*free, *stand_ins]


def grouped(pending: Iterable[Expr]) -> list[list[DefiniteIntegral]]:
    """Group the integrals that can share a pass."""
    groups: dict[Hashable, list[DefiniteIntegral]] = {}
    for node in pending:
        if isinstance(node, DefiniteIntegral):
            groups.setdefault((node.over, gate_of(node.integrand), nesting(node)), []).append(node)
    return list(groups.values())


@lru_cache(maxsize=256)
def derivative(expr: Expr, x: Symbol) -> Expr | None:
    try:
        return expr.diff(x) if x in symbols(expr) else S.Zero
    except NotImplementedError:
        return None
