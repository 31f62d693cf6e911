"""Random rational points at which formulas can be compared, within the ranges that a page states."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sympy import Add, Expr, Mul, Rational, S, Symbol, oo, sqrt

from bayessym.algebra.events import DIVERGES, TRUE, All, Comparison, Less
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Fold, RowProduct, Rows
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import power
from bayessym.algebra.symbols import (
    Chosen,
    Column,
    Letter,
    Option,
    Ranged,
    Statistic,
    Unknown,
    contains,
    in_order,
    parts,
    symbols,
)
from bayessym.model.variables import Variable, with_numbers
from bayessym.tree.forms import Entry

GRID = 97  # a prime, so that no point is a round number
MOST_DRAWS = 80  # of points, before a range is taken to be empty
REACH = (1, 1, 1, 3, 10)  # how far past the last landmark a point may lie


@dataclass
class Sample:
    """Values for symbols, and made-up draws, with their counts, for samples that are not known one by one."""

    point: dict[Symbol, Expr]
    draws: dict[Column, list[tuple[Expr, Expr]]] = field(default_factory=dict)

    def put(self, expr: Expr) -> Expr:
        expr = _with_choices(expr)
        return substitute(_bottom_up(expr, self._concrete) if self.draws else expr, self.point)

    def _concrete(self, node: Expr) -> Expr | None:
        if not isinstance(node, Statistic | Fold) or node.rows.entries is not None:
            return None
        (column,) = node.rows.columns
        body = node.of if isinstance(node, Statistic) else node.body
        values = [(substitute(body, {column: value}), count) for value, count in self.draws[column]]
        if isinstance(node, RowProduct):
            return Mul(*(power(value, count) for value, count in values))
        total = Add(*(value * count for value, count in values))
        if isinstance(node, Fold):
            return total
        if node.which in ("max", "min"):
            return (max if node.which == "max" else min)(value for value, _ in values)
        mean = total / Add(*(count for _, count in values))
        return mean if node.which == "mean" else Add(*((value - mean) ** 2 * count for value, count in values))


class Sampler:
    def __init__(self, facts: Sequence[Expr], source: random.Random) -> None:
        self.facts, self.random = All(*facts), source
        self._turns: dict[Symbol, int] = {}  # a variable that is alone visits the pieces of its range in turn
        self._is_alone = False

    def pieces(self, exprs: Sequence[Expr], where: Expr) -> int:
        """Into how many pieces the formulas of one variable cut the range that is stated for it."""
        if len(xs := [x for x in _symbols(exprs) if isinstance(x, Unknown)]) != 1 or xs[0].values is not None:
            return 1
        inside = All(where, Less(xs[0].lower, xs[0]), Less(xs[0], xs[0].upper))
        return 1 + sum(decided(substitute(inside, {xs[0]: at})) is TRUE for at in _landmarks(exprs))

    def groups(
        self, exprs: Sequence[Expr], where: Expr, moving: Sequence[Unknown] | None, most: int
    ) -> Iterator[list[Sample]]:
        """Yield single points, or with `moving`, pairs of points that differ only in those variables."""
        rows = _unlisted(exprs)
        sizes = [value for one in rows for value in (one.size, *one.known.values()) if isinstance(value, Expr)]
        free = _symbols([*exprs, *sizes])
        if not free and not rows:
            yield [Sample({})] * (1 if moving is None else 2)
            return
        supports = (x.dist.allows(x) for x in free if isinstance(x, Variable) and free.issuperset(x.parents))
        conditions = All(where, self.facts, *(event for event in supports if not contains(event, Fold)))
        rows = _unlisted([*exprs, conditions])
        edges = [end for x in free if isinstance(x, Ranged) for end in (x.lower, x.upper)]
        sizes = [value for one in rows for value in (one.size, *one.known.values()) if isinstance(value, Expr)]
        wanted = sorted(in_order(free | _symbols([conditions, *edges, *sizes])), key=lambda x: isinstance(x, Unknown))
        landmarks, self._is_alone = _landmarks([where, *exprs]), sum(isinstance(x, Unknown) for x in wanted) == 1
        for _ in range(most):
            if (first := self._sample(wanted, rows, conditions, landmarks, Sample({}))) is None:
                return
            if moving is None:
                yield [first]
                continue
            fixed = Sample({x: value for x, value in first.point.items() if x not in moving}, first.draws)
            if (second := self._sample(wanted, rows, conditions, landmarks, fixed)) is not None:
                yield [first, second]

    def _sample(
        self, wanted: Sequence[Symbol], rows: Sequence[Rows], conditions: Expr, landmarks: list[Expr], fixed: Sample
    ) -> Sample | None:
        for _ in range(MOST_DRAWS):
            sample, row = Sample(dict(fixed.point), dict(fixed.draws)), self.random.random()
            for x in (x for x in wanted if x not in sample.point):
                if isinstance(x, Entry):
                    sample.point[x] = x.column.entry(int(row * x.column.length))
                else:
                    sample.point[x] = self._draw(x, sample, landmarks)
            for one in rows:
                if one.columns[0] not in sample.draws:
                    sample.draws[one.columns[0]] = self._draws(one, sample)
            fractions = [at for at in sample.point.values() if at.is_Rational and at.q % GRID == 0]
            with assuming((), afresh=True):  # two equal values would lie on a border, where a density is arbitrary
                if len(set(fractions)) == len(fractions) and decided(sample.put(conditions)) is TRUE:
                    return sample
        return None

    def _draw(self, x: Symbol, sample: Sample, landmarks: Sequence[Expr] = ()) -> Expr:
        if isinstance(x, Letter):
            return x.value
        if isinstance(x, Unknown | Option) and x.values:
            return self.random.choice(x.values)
        own = (x.lower, x.upper) if isinstance(x, Ranged) else (S.Zero if x.is_nonnegative else -oo, oo)
        lower, upper = (_rational(substitute(end, sample.point), side) for side, end in enumerate(own))
        inner = [at for at in landmarks if lower < at < upper] if isinstance(x, Unknown) else []
        cuts = [lower, *(inner or [S.Zero] * bool(lower is -oo and upper is oo)), upper]
        self._turns[x] = self._turns.get(x, self.random.randrange(GRID)) + 1
        j = self._turns[x] % (len(cuts) - 1) if self._is_alone else self.random.randrange(len(cuts) - 1)
        reach = 5 * self.random.choice(REACH) if isinstance(x, Unknown) else 5
        lower, upper = cuts[j] if cuts[j].is_finite else cuts[j + 1] - reach, cuts[j + 1]
        upper = upper if upper.is_finite else lower + reach
        if x.is_integer:
            least = int(lower) + int(not isinstance(x, Unknown) and bool(lower + 1 < upper))
            return S(self.random.randint(least, max(least, int(upper))))
        return lower + (upper - lower) * Rational(self.random.randint(1, GRID - 1), GRID)

    def _draws(self, rows: Rows, sample: Sample) -> list[tuple[Expr, Expr]]:
        """Make up draws, and how often each was seen, that agree with whatever is known of them."""
        (column,), size = rows.columns, substitute(rows.size, sample.point)
        if not rows.summarised:
            return [(self._draw(column, sample), S.One) for _ in range(size)]
        mean, scatter = (
            substitute(rows.known["mean", column], sample.point),
            rows.known.get(("scatter", column), S.Zero),
        )
        step = S.Zero if isinstance(scatter, Statistic) else sqrt(substitute(scatter, sample.point) / 2)
        return [(mean - step, S.One), (mean + step, S.One), (mean, size - 2)] if size > 1 else [(mean, S.One)]


def _with_choices(expr: Expr) -> Expr:
    """A chosen value may hold other symbols, so it goes in before they are drawn."""
    return substitute(expr, {x: with_numbers(x) for x in symbols(expr) if isinstance(x, Chosen)})


def _symbols(exprs: Sequence[Expr]) -> frozenset[Symbol]:
    found = frozenset().union(*map(symbols, map(_with_choices, exprs))) - {DIVERGES}
    return frozenset(x for x in found if not isinstance(x, Statistic | Column))


def _unlisted(exprs: Sequence[Expr]) -> list[Rows]:
    nodes = (node for expr in exprs for node in parts(expr, (Statistic, Fold)))
    return list(dict.fromkeys(node.rows for node in nodes if node.rows.entries is None))


def _rational(end: Expr, side: int) -> Expr:
    """An end of a range, moved inward to a rational number."""
    if end.is_Rational or end.is_infinite:
        return end
    inner = float(interval_bounds(end)[1 - side])
    return Rational(inner) if abs(inner) < float("inf") else (-oo, oo)[side]


def _landmarks(exprs: Sequence[Expr]) -> list[Expr]:
    """The numbers at which a formula may change, so that points fall on every piece of it."""
    sides = (side for expr in exprs for node in parts(expr, Comparison) for side in node.args)
    known = (side for side in sides if not symbols(side) and side.is_real and not contains(side, Fold))
    return sorted({at for side in known if (at := _rational(side, 0)).is_finite})[:40]


def _bottom_up(expr: Expr, change: Callable[[Expr], Expr | None]) -> Expr:
    """Like `transform`, but a sum or product over draws is not first reduced to statistics."""
    args = [_bottom_up(arg, change) for arg in expr.args]
    built = expr.func(*args) if any(new is not old for new, old in zip(args, expr.args, strict=True)) else expr
    changed = change(built)
    return built if changed is None else changed
