"""A sum of many squares of linear forms, held as its Gram matrix."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Self, SupportsIndex, cast

from sympy import Add, Expr, Mul

from bayessym.algebra.symbols import Node, unknowns

MANY = 10  # unknowns, from which on a square is not multiplied out
_serials = itertools.count()


class SumOfSquares(Node):
    """|X z|² = z'Gz, where z are the arguments and G = X'X. A regression's residuals are so, with z = (1, β)."""

    is_real = is_nonnegative = True
    gram: Sequence[Sequence[Expr]]
    serial: int

    def __new__(cls, gram: Sequence[Sequence[Expr]], args: Sequence[Expr], serial: int | None = None) -> Self:
        self = Expr.__new__(cls, *args)
        self.gram, self.serial = gram, next(_serials) if serial is None else serial
        return self if has_many_unknowns(*args) else cast(Self, Add(*self.terms()))  # as SymPy's nodes simplify

    def _hashable_content(self) -> tuple[Hashable, ...]:
        return (self.serial, *self.args)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return type(self), (self.gram, self.args)

    @property
    def func(self) -> Callable[..., Expr]:
        return lambda *args: SumOfSquares(self.gram, args, self.serial)

    def terms(self) -> Iterator[Expr]:
        for i, j in itertools.combinations_with_replacement(range(len(self.args)), 2):
            yield Mul(self.gram[i][j] * (1 if i == j else 2), self.args[i], self.args[j])

    def definition(self) -> Expr:
        return _multiplied_out(self)


@lru_cache(maxsize=16)
def _multiplied_out(squares: SumOfSquares) -> Expr:
    return Add(*squares.terms())


def has_many_unknowns(*exprs: Expr) -> bool:
    return sum(x.has_density for x in frozenset().union(*map(unknowns, exprs))) >= MANY
