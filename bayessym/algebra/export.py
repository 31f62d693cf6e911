"""Handing an expression to users: as plain SymPy, and as text that SymPy reads back."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import sympy as sp
from flint import fmpz
from sympy import Expr, S
from sympy.printing.str import StrPrinter

from bayessym import limits
from bayessym.algebra import events, special
from bayessym.algebra.hazards import hazards
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.numbers import bits
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Fold, RowProduct, Rows
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import (
    UNDEFINED,
    Column,
    Kept,
    Label,
    Node,
    Statistic,
    contains,
    free_parts,
    parts,
    size,
    symbols,
)

Functions = dict[type[Expr], Callable[..., Expr]]  # SymPy's counterpart of each node
CONNECTIVES: Functions = {events.Not: sp.Not, events.All: sp.And, events.Some: sp.Or}
RELATIONS: Functions = {events.Less: sp.Lt, events.AtMost: sp.Le, events.Equal: sp.Eq}
INDEX = sp.Symbol("i", integer=True)


def _held(function: Callable[..., Expr], *args: object) -> Expr:
    return function(*args, evaluate=False)


def _gamma(a: Expr) -> Expr:
    return _held(sp.factorial, a - 1) if a.is_integer else _held(sp.gamma, a)


FUNCTIONS: Functions = {
    special.Power: lambda base, exponent: _held(sp.Pow, base, exponent),
    special.Log: sp.log,
    special.Choose: lambda n, k: _held(sp.binomial, n, k),
    special.BetaFunction: lambda a, b: _held(sp.beta, a, b),
    special.Gamma: _gamma,
    special.Polygamma: lambda n, a: _held(sp.polygamma, n, a),
    special.Phi: lambda z: _held(sp.erfc, -z / sp.sqrt(2)) / 2,
    special.Probit: lambda p: sp.sqrt(2) * _held(sp.erfinv, 2 * p - 1),
    events.Dirac: lambda z: _held(sp.DiracDelta, z),
    special.Logistic: lambda z: 1 / (1 + sp.exp(-z)),
    special.GammaP: lambda a, z: _held(sp.lowergamma, a, z) / _gamma(a),
    special.GammaQ: lambda a, z: _held(sp.uppergamma, a, z) / _gamma(a),
    special.BetaI: lambda a, b, z: sp.betainc_regularized(a, b, 0, z),
}


def _inner_switch(comparison: Expr) -> Expr | None:
    """An event inside a comparison. SymPy would take the cases itself, and fail on one that divides by zero."""
    kinks = {node.args[0] for node in free_parts(comparison, events.Bend)}
    return next((event for event in free_parts(comparison, events.Event)[:-1] if event not in kinks), None)


def to_plain(expr: Expr, as_relation: bool = False) -> Expr:
    """Return the expression in SymPy's own functions. An event is its indicator, unless `as_relation`."""
    translator = _Translator()
    return translator.condition(expr) if as_relation else translator.plain(expr)


class _Translator:
    """Visits each shared part once."""

    def __init__(self) -> None:
        self.plain: Callable[[Expr], Expr] = cache(self._plain)
        self.condition: Callable[[Expr], Expr] = cache(self._condition)

    def _condition(self, event: Expr) -> Expr:
        if event.is_Integer or contains(event, UNDEFINED):  # the second only arises in a case that is ruled out
            return sp.true if event is S.One else sp.false
        if isinstance(event, events.If):
            switch, then, otherwise = event.args
            return self.condition(events.Some(events.All(switch, then), events.All(events.Not(switch), otherwise)))
        if isinstance(event, events.Comparison) and (inner := _inner_switch(event)) is not None:
            sides = ((inner, events.TRUE), (events.Not(inner), events.FALSE))
            cases = ((side, substitute(event, {inner: truth})) for side, truth in sides)
            return sp.Or(*(sp.And(*map(self.condition, case)) for case in cases))
        if type(event) in RELATIONS:
            return _held(RELATIONS[type(event)], *map(self.plain, event.args))
        if isinstance(event, events.Whole):
            value = self.plain(event.args[0])
            return _held(sp.Eq, value, sp.floor(value))
        return CONNECTIVES[type(event)](*map(self.condition, event.args))

    def _plain(self, node: Expr) -> Expr:
        if isinstance(node, Statistic):
            return self._statistic(node)
        if isinstance(node, Label):
            return sp.Symbol(f'"{node.text}"')
        if not node.args:
            return S.Infinity if node == events.DIVERGES else node
        if isinstance(node, events.Event | events.If):
            return self._choice(node)
        return self._own_node(node) if isinstance(node, Node) else self._sympy_node(node)

    def _over_draws(self, body: Expr, rows: Rows, kind: Callable[..., Expr]) -> Expr:
        indexed = {column: sp.IndexedBase(column.name)[INDEX] for column in rows.columns}
        return kind(self.plain(body).xreplace(indexed), (INDEX, 1, rows.size))

    def _statistic(self, node: Statistic) -> Expr:
        if node.which in ("max", "min"):
            return sp.Symbol(f"{node.rows.columns[0].name}_{node.which}", real=True)
        mean = self._over_draws(node.of, node.rows, sp.Sum) / node.rows.size
        if node.which == "mean":
            return mean
        return self._over_draws(node.of**2, node.rows, sp.Sum) - node.rows.size * mean**2

    def _choice(self, node: events.Event | events.If) -> Expr:
        if isinstance(node, events.Event):
            return _held(sp.Piecewise, (1, self.condition(node)), (0, True))
        event, then, otherwise = node.args
        if isinstance(node, events.Absolute):
            return _held(sp.Abs, self.plain(otherwise))
        if isinstance(node, events.Larger | events.Smaller):
            return _held(sp.Max if isinstance(node, events.Larger) else sp.Min, self.plain(then), self.plain(otherwise))
        return _held(sp.Piecewise, (self.plain(then), self.condition(event)), (self.plain(otherwise), True))

    def _own_node(self, node: Node) -> Expr:
        if isinstance(node, Fold):
            if node.rows.entries is None:
                return self._over_draws(node.body, node.rows, sp.Product if isinstance(node, RowProduct) else sp.Sum)
            return self.plain(node.unrolled())
        if isinstance(node, special.DefiniteIntegral):
            result = self.plain(node.integrand)
            for x in node.over:
                result = (sp.Sum if x.discrete else sp.Integral)(result, (x, self.plain(x.lower), self.plain(x.upper)))
            return result
        if isinstance(node, special.StudentCdf):
            return self.plain(decided(node.definition()))
        if type(node) in FUNCTIONS:
            value = FUNCTIONS[type(node)](*map(self.plain, node.args))
            return self._with_zero_shapes(node, value) if isinstance(node, special.GammaP | special.BetaI) else value
        if (definition := node.definition()) is None:
            raise NotImplementedError(f"SymPy has no counterpart of {type(node).__name__}")
        return self.plain(definition)

    def _with_zero_shapes(self, node: special.Incomplete, value: Expr) -> Expr:
        """A shape that is a count may be 0. Our functions take their limits there, and SymPy's have no value."""
        *shapes, z = node.args
        pieces = []
        for shape in shapes:
            if shape.is_integer and not shape.is_positive:
                limit = node.func(*(S.Zero if other == shape else other for other in shapes), z)
                pieces.append((self.plain(limit), sp.Eq(self.plain(shape), 0)))
        return _held(sp.Piecewise, *pieces, (value, True)) if pieces else value

    def _sympy_node(self, node: Expr) -> Expr:
        switches = [arg for arg in node.args if isinstance(arg, events.Event)] if node.is_Mul else []
        if switches and hazards(rest := substitute(node, dict.fromkeys(switches, S.One))):  # SymPy's 0 × nan is nan
            return self.plain(events.If(events.All(*switches), rest, S.Zero))
        args = list(map(self.plain, node.args))
        if all(new is old for new, old in zip(args, node.args, strict=True)):
            return node
        # SymPy would write the power out.
        held = any(isinstance(arg, special.Power) for arg in node.args) or contains(node, special.Log | Kept)
        return node.func(*args, evaluate=False) if held else node.func(*args)


def is_printable(expr: Expr) -> bool:
    """Whether the exact form is short enough to print, and tame enough for SymPy to evaluate again."""
    if size(expr) > limits.EXACT_CHARACTERS or contains(expr, special.Log | Kept):
        return False
    length = 0.0
    for node in parts(expr):
        numbers = [float(arg) if abs(arg) < 10**18 else math.inf for arg in node.args if arg.is_Rational]
        if node.is_Rational:
            length += 0.301 * (node.p.bit_length() + node.q.bit_length())
        elif isinstance(node, Fold) and node.rows.entries is not None:
            length += 3 * size(node.body) * len(node.rows.entries) * (1 if len(node.rows.entries) <= 100 else 100)
        elif isinstance(node, special.Power) and node.args[1].is_Rational:
            length += 0.301 * bits(node.args[0]) * abs(numbers[1]) + (math.inf if node.args[1].q > 1000 else 0)
        elif isinstance(node, special.Incomplete | special.Gamma | special.StudentCdf):
            length += math.inf if sum(numbers[: max(len(node.args) - 1, 1)]) > 1500 else 0
        elif isinstance(node, special.Probit) and not symbols(node):  # erfinv near 1 loses its digits
            low, high = interval_bounds(node.args[0])
            length += 0 if low > 1e-7 and high < 1 - 1e-7 else math.inf
    return length <= limits.EXACT_CHARACTERS


class _Printer(StrPrinter):
    def __init__(self, taken: set[str]) -> None:
        super().__init__()
        self.taken = taken  # the user's names, which would hide a function or constant of SymPy's

    def _print_Dummy(self, expr: sp.Dummy) -> str:
        return str(expr.name)

    def _print_Exp1(self, expr: Expr) -> str:
        return "exp(1)"

    def _print_Pi(self, expr: Expr) -> str:
        return "acos(-1)" if "pi" in self.taken else "pi"

    def _print_gamma(self, expr: Expr) -> str:
        return (
            f"factorial({self._print(expr.args[0] - 1)})"
            if "gamma" in self.taken
            else f"gamma({self._print(expr.args[0])})"
        )

    def _print_beta(self, expr: Expr) -> str:
        a, b = expr.args
        if "beta" in self.taken:
            return f"({self._print(_gamma(a) * _gamma(b) / _gamma(a + b))})"
        return f"beta({self._print(a)}, {self._print(b)})"

    def _print_Integer(self, expr: Expr) -> str:
        return str(fmpz(expr.p))

    def _print_Rational(self, expr: Expr) -> str:
        return f"{fmpz(expr.p)}/{fmpz(expr.q)}" if expr.q != 1 else str(fmpz(expr.p))


def as_source(expr: Expr) -> str:
    """Write a plain SymPy expression in the user's own names."""
    return str(_Printer({x.name for x in expr.free_symbols if x.is_Symbol and not isinstance(x, Column)}).doprint(expr))
