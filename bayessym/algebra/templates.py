"""Many formulas that differ only in their numbers, as one formula in columns (anti-unification; Plotkin 1970)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sympy import Expr, Rational

from bayessym.algebra.events import Pick
from bayessym.algebra.numbers import to_flint
from bayessym.algebra.rows import Each, Fold, Rows
from bayessym.algebra.special import DefiniteIntegral, Power
from bayessym.algebra.symbols import Column, Kept, Node, Shared, symbols


@dataclass(frozen=True)
class Template:
    """`expr` in the j-th of the `rows` is the formula that stood at `positions[j]`."""

    expr: Expr
    rows: Rows
    positions: Sequence[int]

    def listed(self, part: Expr) -> Expr:
        """Return the value of a part of the formula in every row, or its one value if that is the same in all."""
        return part if symbols(part).isdisjoint(self.rows.columns) else Each(part, self.rows)


@dataclass(frozen=True, slots=True)
class _Shape:
    """A formula with its `numbers` taken out. Two with the same `serial` differ in nothing else."""

    serial: int
    expr: Expr
    numbers: tuple[Expr, ...] = ()
    args: tuple[_Shape, ...] = ()

    def filled(self, values: Iterator[Expr]) -> Expr:
        if not self.args:
            return next(values) if self.numbers else self.expr
        args = [arg.filled(values) for arg in self.args]
        return self.expr.rebuild(*args) if isinstance(self.expr, Node) else self.expr.func(*args)


def _is_structural(expr: Expr, position: int) -> bool:
    """Whether a number there is part of the form: a key of a table, or a power of what may be negative or zero."""
    if isinstance(expr, Pick):
        return position % 2 == 1
    return position == 1 and (expr.is_Pow or isinstance(expr, Power)) and not expr.args[0].is_positive


def templates(exprs: Sequence[Expr]) -> list[Template]:
    """Group formulas by their shape. The rows of a group keep their order, and equal ones are not merged."""
    serials: dict[object, int] = {}

    def serial(form: object) -> int:
        return serials.setdefault(form, len(serials))

    def shape(expr: Expr, is_structural: bool = False) -> _Shape:
        if expr.is_Rational and not is_structural:
            return _Shape(serial(Rational), expr, (expr,))
        if not expr.args or isinstance(expr, Kept | Shared | Fold | DefiniteIntegral):
            return _Shape(serial(expr), expr)
        args = [shape(arg, _is_structural(expr, j)) for j, arg in enumerate(expr.args)]
        if expr.is_Add or expr.is_Mul:  # SymPy's order depends on the numbers
            args.sort(key=lambda arg: arg.serial)
        numbers = tuple(number for arg in args for number in arg.numbers)
        return _Shape(serial((type(expr), *(arg.serial for arg in args))), expr, numbers, tuple(args))

    shapes = [shape(expr) for expr in exprs]
    groups: dict[int, list[int]] = {}
    for position, one in enumerate(shapes):
        groups.setdefault(one.serial, []).append(position)
    return [_template([shapes[j] for j in positions], positions) for positions in groups.values()]


def _template(shapes: Sequence[_Shape], positions: Sequence[int]) -> Template:
    lists = list(zip(*(one.numbers for one in shapes), strict=True))
    columns = {
        numbers: Column.of(list(map(to_flint, numbers)), whole=all(number.is_Integer for number in numbers))
        for numbers in dict.fromkeys(lists)
        if len(set(numbers)) > 1
    }
    expr = shapes[0].filled(columns.get(numbers, numbers[0]) for numbers in lists) if columns else shapes[0].expr
    entries = [[column.stored[j] for column in columns.values()] for j in range(len(shapes))]
    return Template(expr, Rows(list(columns.values()), entries, [1] * len(shapes)), positions)
