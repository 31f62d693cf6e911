"""Expressions as a model file would spell them, for messages and the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from sympy import Add, Expr, Rational
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from bayessym.algebra import events
from bayessym.algebra.balls import decimal
from bayessym.algebra.loops import State
from bayessym.algebra.numbers import plain, to_sympy
from bayessym.algebra.special import DefiniteIntegral, Dominated
from bayessym.algebra.symbols import Column, Kept, Node, size, symbols
from bayessym.algebra.tape import Tape, evaluate

SIGNS: dict[type[Expr], str] = {events.Less: "<", events.AtMost: "<=", events.Equal: "="}
NAMES = {
    "Logistic": "logistic",
    "Gamma": "gamma",
    "Factorial": "factorial",
    "Choose": "binomial",
    "SignedChoose": "binomial",
    "RowSum": "sum",
    "RowProduct": "product",
    "Log": "log",
}
Item = TypeVar("Item")


def elided(items: Sequence[Item], most: int = 8) -> list[Item | str]:
    return list(items) if len(items) <= most else [*items[:3], "…", items[-1]]


class _Printer(StrPrinter):
    def _print(self, expr: object, **settings: object) -> str:
        if isinstance(expr, Column):
            return expr.name or f"[{', '.join(self._entries(expr))}]"
        if isinstance(expr, State):
            return expr.name if symbols(expr) else decimal(evaluate(Tape([expr]), 64), 15)
        if isinstance(expr, Kept):
            return "…"
        if isinstance(expr, Node):
            return self._event(expr) if isinstance(expr, events.Event) else self._node(expr)
        if isinstance(expr, Rational):
            return plain(expr, 12)
        return str(super()._print(expr, **settings))

    def _entries(self, column: Column) -> list[str]:
        shown = range(column.length) if column.length <= 8 else (0, 1, 2, None, column.length - 1)
        return ["…" if i is None else self._print(to_sympy(column.stored[i])) for i in shown]

    def _print_Exp1(self, expr: Expr) -> str:
        return "exp(1)"

    def _print_Infinity(self, expr: Expr) -> str:
        return "inf"

    def _print_NegativeInfinity(self, expr: Expr) -> str:
        return "-inf"

    def parenthesize(self, item: Expr, level: int, strict: bool = False) -> str:
        loose = isinstance(item, events.Event) or type(item) is events.If
        return f"({self._print(item)})" if loose else str(super().parenthesize(item, level, strict))

    def _print_Add(self, expr: Expr, order: str | None = None) -> str:
        if marks := [term for term in expr.args if type(term).__name__ == "Cancelled"]:  # each is zero
            return self._print(Add(*(term for term in expr.args if term not in marks)))
        loose = [term for term in expr.args if isinstance(term, events.Event) or type(term) is events.If]
        if not loose:
            return str(super()._print_Add(expr, order))
        rest = [term for term in expr.args if term not in loose]
        shown = [self._print(Add(*rest))] if rest else []
        return " + ".join([*shown, *(f"({self._print(term)})" for term in loose)])

    def _print_Mul(self, expr: Expr) -> str:
        number, rest = expr.as_coeff_Mul()
        if number.is_Rational and number.q > 4 and "/" not in plain(number, 12):
            return f"{plain(number, 12)}*{self.parenthesize(rest, PRECEDENCE['Mul'], True)}"
        return str(super()._print_Mul(expr))

    def _event(self, node: events.Event) -> str:
        left = node.args[0]
        if type(node) is events.Less and node.args[1] == events.DIVERGES and isinstance(left, DefiniteIntegral):
            return f"{_integral(left)} converges"
        args = [self._print(arg) for arg in node.args]
        if type(node) in SIGNS:
            if not left.free_symbols and type(node) is not events.Equal:
                return f"{args[1]} {SIGNS[type(node)].replace('<', '>')} {args[0]}"
            return f"{args[0]} {SIGNS[type(node)]} {args[1]}"
        if isinstance(node, events.Connective):
            inner = [
                f"({text})" if isinstance(arg, events.Some) else text for arg, text in zip(node.args, args, strict=True)
            ]
            return (" and " if isinstance(node, events.All) else " or ").join(inner)
        if isinstance(node, events.Not):
            return args[0].replace(" = ", " != ", 1) if isinstance(left, events.Equal) else f"not ({args[0]})"
        return f"{args[0]} is a whole number" if isinstance(node, events.Whole) else self._node(node)

    def _node(self, node: Node) -> str:
        if type(node).__name__ == "Cancelled":
            return "0"
        if isinstance(node, DefiniteIntegral):
            return f"({_integral(node)})"
        args = [self._print(arg) for arg in node.args]
        if isinstance(node, Dominated | events.Needs):  # a term without its bound, and a condition as its indicator
            return f"({args[0]})"
        if isinstance(node, events.Absolute):
            return f"abs({args[2]})"
        if isinstance(node, events.Larger | events.Smaller):
            return f"{'max' if isinstance(node, events.Larger) else 'min'}({args[1]}, {args[2]})"
        if isinstance(node, events.If):
            return f"{self.parenthesize(node.args[1], 0)} if {args[0]} else {args[2]}"
        if isinstance(node, events.Pick):
            entries = elided([f"{k}: {v}" for k, v in zip(args[1::2], args[2::2], strict=True)])
            return f"{{{', '.join(entries)}}}[{args[0]}]"
        name = type(node).__name__
        return (
            f"({args[0]})^({args[1]})"
            if name == "Power"
            else f"{NAMES.get(name, name)}({', '.join(args[: 1 if node.bound else None])})"
        )


def _integral(node: DefiniteIntegral) -> str:
    kind = "sum" if all(x.discrete for x in node.over) else "integral"
    return f"the {kind} of {as_text(node.integrand, 120)} over {', '.join(x.name for x in node.over)}"


def as_text(value: object, most: int = 60) -> str:
    """Write a value in at most `most` characters."""
    if isinstance(value, dict):
        text = "{" + ", ".join(elided([f"{as_text(k)}: {as_text(v, most)}" for k, v in value.items()])) + "}"
    elif isinstance(value, list):
        text = "[" + ", ".join(elided([as_text(item, most) for item in value[:8] + value[8:][-1:]])) + "]"
    elif isinstance(value, Expr):
        text = _Printer().doprint(value).replace("**", "^") if size(value) < 3000 else "…"
    else:
        text = str(value)
    return text if len(text) <= most else text[: most - 1] + "…"
