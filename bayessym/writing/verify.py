"""Checking a derivation: each line against the one before, at random rational points, with integrals by quadrature."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from flint import arb
from sympy import Add, Expr, Mul, Rational, S, sqrt

from bayessym.algebra.balls import precision
from bayessym.algebra.events import DIVERGES, TRUE, All, Dirac
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import put, transform
from bayessym.algebra.rows import Fold, Over
from bayessym.algebra.signs import settle
from bayessym.algebra.special import Area, power
from bayessym.algebra.symbols import UNDEFINED, Label, Letter, Statistic, Unknown, contains, in_order, parts, symbols
from bayessym.errors import BayessymError, Refusal
from bayessym.exact.eliminate import Eliminator
from bayessym.model.variables import domain
from bayessym.numeric.evaluate import Numerics, nesting
from bayessym.posterior.inference import Inference
from bayessym.writing.forms import Abstract, Rounded, meaning
from bayessym.writing.page import APPROX, EQUALS, Chain, Line, Page
from bayessym.writing.width import unbroken

DIGITS = 12


class FalseLine(BayessymError):
    """A line of a derivation does not follow from the one before."""


def verify(page: Page, inference: Inference, conditions: Sequence[Expr] = (), seed: int = 0) -> int:
    """Return how many lines were checked."""
    checker = _Checker(inference.numerics, All(*inference.model.facts, *conditions), random.Random(seed))
    return sum(map(checker.chain, page.chains))


class _Checker:
    def __init__(self, numerics: Numerics, facts: Expr, source: random.Random) -> None:
        self.numerics, self.facts, self.random = numerics, facts, source
        self.plain, self.exact = Eliminator(rules=False), Eliminator()

    def chain(self, chain: Chain) -> int:
        count, before, proportional = 0, None, False
        for line in chain.lines:
            proportional |= line.relation not in ("", EQUALS, APPROX)
            try:
                now = meaning(line.form)
            except Abstract:
                continue
            if before is not None:
                count += self._pair(chain, line, before, now, proportional)
            before, proportional = (before if _is_decimal(line) else now), False
        return count

    def _pair(self, chain: Chain, line: Line, a: Expr, b: Expr, proportional: bool) -> bool:
        if isinstance(a, Label) or isinstance(b, Label):
            return self._insist(a == b, line)
        rows = [node.rows for expr in (a, b) for node in parts(expr, Statistic | Fold)]
        sizes = [value for one in rows for value in (one.size, *one.known.values()) if isinstance(value, Expr)]
        free = in_order(frozenset().union(*map(symbols, (a, b, *sizes))) - {DIVERGES})
        moving = [x for x in free if x in chain.variables] if proportional else []
        for _ in range(40 if free else 1):
            base = self._point(free, {}, chain.where)
            moved = base and self._point(free, {x: v for x, v in base.items() if x not in moving}, chain.where)
            if base is None or moved is None:
                continue
            points = [base, moved] if proportional else [base]
            draws: dict[Any, Any] = {}
            try:
                pairs = [[self._value(expr, point, draws, line) for expr in (a, b)] for point in points]
            except Refusal:  # a point at which an integral diverges, or a formula has no meaning
                continue
            with precision(512):
                if (
                    not all(value.is_finite() for pair in pairs for value in pair)
                    or free
                    and any(pair[0].contains(0) for pair in pairs)
                ):
                    continue
                if proportional:
                    return self._insist(
                        not pairs[0][1].contains(0) and _close(pairs[0][0] * pairs[1][1], pairs[0][1] * pairs[1][0]),
                        line,
                    )
                if _is_decimal(line):
                    return self._insist(
                        abs(pairs[0][0].mid() - pairs[0][1]) <= _last_place(line.form.text) + pairs[0][0].rad(), line
                    )
                return self._insist(_close(*pairs[0]), line)
        return False

    @staticmethod
    def _insist(holds: Any, line: Line) -> bool:
        if not holds:
            raise FalseLine(
                f"this line does not follow from the one before: {line.relation} {unbroken(line.tex)[:300]}"
            )
        return True

    def _point(self, free: Sequence[Any], fixed: dict[Any, Expr], where: Expr) -> dict[Any, Expr] | None:
        """Choose values for the symbols, within their ranges and the stated conditions."""
        ends = [end for x in free if hasattr(x, "lower") for end in (x.lower, x.upper)]
        needed = {*free, *(y for expr in (where, self.facts, *ends) for y in symbols(expr))}
        for _ in range(60):
            point = dict(fixed)
            for x in sorted(in_order(needed), key=lambda x: isinstance(x, Unknown)):
                if x not in point and not isinstance(x, Statistic):
                    point[x] = self._draw(x, point)
            checks = [
                event for event in (where, self.facts) if not any(isinstance(x, Statistic) for x in symbols(event))
            ]
            if settle(put(All(*checks), point)) is TRUE:
                return point
        return None

    def _draw(self, x: Any, point: dict[Any, Expr]) -> Expr:
        if isinstance(x, Letter):
            return x.value
        if getattr(x, "values", None):
            return to_sympy(self.random.choice(domain(x)))
        lower = put(x.lower, point) if hasattr(x, "lower") else S.Zero if x.is_nonnegative else S.NegativeInfinity
        upper = put(x.upper, point) if hasattr(x, "upper") else S.Infinity
        scale = self.random.choice([1, 1, 1, 10, 100, 1000]) if isinstance(x, Unknown) else 1
        if x.is_integer:
            start = lower + (not isinstance(x, Unknown)) if lower.is_finite else S(-3)
            return start + self.random.randint(0, int(min(upper - start, 5 * scale)))
        share = Rational(self.random.randint(1, 96), 97)
        if lower.is_finite and upper.is_finite:
            return lower + (upper - lower) * share
        return (
            lower + 5 * scale * share
            if lower.is_finite
            else (upper if upper.is_finite else 2 * scale) - 5 * scale * share
        )

    def _draws(self, rows: Any, point: dict[Any, Expr]) -> list[tuple[Expr, Expr]]:
        """Make up draws, and how often each was seen, that agree with whatever is known of them."""
        (column,), size = rows.columns, put(rows.size, point)
        mean, scatter = (rows.known.get((kind, column)) for kind in ("mean", "scatter"))
        if not getattr(rows, "summarised", False):
            return [(self._draw(column, point), S.One) for _ in range(size)]
        step = sqrt(put(scatter, point) / 2) if scatter is not None and not isinstance(scatter, Statistic) else S.Zero
        mean = put(mean, point)
        return [(mean - step, S.One), (mean + step, S.One), (mean, size - 2)] if size > 1 else [(mean, S.One)]

    def _value(self, expr: Expr, point: dict[Any, Expr], made: dict[Any, Any], line: Line) -> arb:
        def listed(body: Expr, rows: Any) -> list[tuple[Expr, Expr]]:
            column = rows.columns[0]
            if column not in made:
                made[column] = self._draws(rows, point)
            return [(put(body, {column: value}), count) for value, count in made[column]]

        def concrete(node: Expr) -> Expr | None:
            if isinstance(node, Statistic):
                values = listed(node.of, node.rows)
                mean = Add(*(v * n for v, n in values)) / Add(*(n for _, n in values))
                extremes = {"max": max, "min": min}
                return (
                    extremes[node.which](v for v, _ in values)
                    if node.which in extremes
                    else mean
                    if node.which == "mean"
                    else Add(*((v - mean) ** 2 * n for v, n in values))
                )
            if isinstance(node, Fold) and node.rows.entries is None:
                values = listed(node.body, node.rows)
                return (
                    Mul(*(power(v, n) for v, n in values))
                    if isinstance(node, Over)
                    else Add(*(v * n for v, n in values))
                )
            return None

        abstract = any(node.rows.entries is None for node in parts(expr, Statistic | Fold))
        expr = settle(put(_bottom_up(expr, concrete) if abstract else expr, point))
        if contains(expr, UNDEFINED) or symbols(expr) - {DIVERGES}:
            raise Refusal("undefined at this point")
        digits = max(DIGITS, len(line.form.text)) if _is_decimal(line) else DIGITS
        expr = transform(expr, self._integrated) if not _is_decimal(line) or contains(expr, Dirac) else expr
        if _is_decimal(line) and any(area not in self._computed() for area in parts(expr, Area)):
            expr, digits = transform(expr, self._integrated), min(digits, 20)
        for more in (2, 20, 60):
            ball = self.numerics.ball(expr, digits + more)
            if ball.rel_accuracy_bits() > 3.3 * digits or ball.contains(0) and more > 2:
                break
        return ball

    def _computed(self) -> set[Any]:
        return {key[0] for key in self.numerics._known}

    def _integrated(self, node: Expr) -> Expr | None:
        """By quadrature and plain sums. Only an integral too deep for that goes through the exact rules."""
        if (
            not isinstance(node, Area)
            or any(isinstance(x, Unknown) for x in symbols(node))
            and not contains(node, Dirac)
        ):
            return None
        deep = sum(x.count is None for x in node.over) > 2 and nesting(node) > 2
        return (self.exact if deep else self.plain).resolve(node)


def _bottom_up(expr: Expr, change: Any) -> Expr:
    """Like `transform`, but a sum or product over draws is not first reduced to statistics."""
    if not expr.args:
        changed = change(expr)
        return expr if changed is None else changed
    args = [_bottom_up(arg, change) for arg in expr.args]
    built = expr.func(*args) if any(new is not old for new, old in zip(args, expr.args, strict=True)) else expr
    changed = change(built)
    return built if changed is None else changed


def _is_decimal(line: Line) -> bool:
    return line.relation == APPROX and isinstance(line.form, Rounded) and line.form.value is None


def _last_place(text: str) -> arb:
    digits, _, exponent = text.partition("e")
    return arb(10) ** (int(exponent or 0) - len(digits.partition(".")[2])) if text != "0" else arb(10) ** -40


def _close(a: arb, b: arb) -> Any:
    return abs(a.mid() - b.mid()) <= 10.0**-9 * abs(a).upper() + 2 * (a.rad() + b.rad())
