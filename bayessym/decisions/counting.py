"""The best value of a count: by branch and bound on its formula, or else one by one with a bound on the rest."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from flint import arb
from sympy import Expr, S, Symbol, floor, oo

from bayessym.algebra.curvature import is_convex
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Connective,
    If,
    Larger,
    Less,
    Not,
    conjuncts,
    contenders,
    is_numeric,
    largest,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import TooLarge, degree, substitute
from bayessym.algebra.signs import assuming, decided, nonnegative, nonpositive, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import UNDEFINED, Held, Quantity, Unknown, contains, symbols, unknowns
from bayessym.decisions.choice_problem import Invalid, NoValue, Point, Posed, is_deferred, truth_of
from bayessym.decisions.line_search import height_for
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.range_splitting import Declined, pieces
from bayessym.model.variables import with_numbers
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.pending import Pending
from bayessym.posterior.constants import as_constant
from bayessym.posterior.global_maxima import searched
from bayessym.posterior.line_maxima import needs_numbers
from bayessym.posterior.queries import ask
from bayessym.posterior.query_records import Asked, QueryRecord, range_of
from bayessym.posterior.result_order import compare

MOST_BY_FORMULA = 50_000  # values that are tried one by one
MOST_ASKED = 1500  # and of those, the ones at which the queries have to be asked anew
FIRST_FEW = 40  # that are tried before a search; speed only


def best_counts(posed: Posed, allowed: Expr, x: Symbol) -> list[Expr]:
    """`allowed` holds the conditions and the facts."""
    loss, needs = posed.general.loss, All(*posed.provisos)
    if any(symbols(formula) - {x} for formula in (loss, allowed) if not is_deferred(formula)):
        return [_in_letters(posed, loss, allowed, x)]
    scan = _Scan(posed, allowed, x)
    if scan.run(FIRST_FEW):
        return scan.found()
    tail = _from(x, FIRST_FEW)
    if scan.has_formula and posed.general.sense and decided(substitute(needs, {x: tail})) is TRUE:
        if decided(substitute(allowed, {x: tail})) is FALSE:
            return scan.found()
        with suppress(NoEnclosure, OutOfReach):
            height = decided(substitute(height_for(loss) * allowed, {x: tail}))
            for point in searched(posed.numerics, height, (tail,)):
                scan.offer(int(point[tail]))
            return scan.found()
    if not scan.run(MOST_BY_FORMULA if scan.has_formula else MOST_ASKED):
        if not scan.best:
            raise OutOfReach(f"none of the first {scan.next:,} values meets the conditions, and that is the limit")
        raise OutOfReach(
            f"{scan.best[0]} is the best of the first {scan.next:,} values, but a better one beyond is not ruled out; "
            f"bound the range, as in assume {x.name} <= 100"
        )
    return scan.found()


def _from(x: Symbol, first: int) -> Unknown:
    return Unknown.on(x.name, S(first), oo, True)


def _in_letters(posed: Posed, loss: Expr, allowed: Expr, x: Symbol) -> Expr:
    """With other symbols, a loss that rises is least at the first whole number from which a bound holds."""
    first = next(n for n in itertools.count() if n == FIRST_FEW or posed.has_a_model({x: S(n)}))
    n, y = _from(x, first), Unknown.on(x.name, S(max(first - 1, 0)), oo)
    bound = substitute(decided(substitute(allowed, {x: n})), {n: y})
    is_rising = degree(loss, {x}) == 1 and positive(loss.diff(x))
    if is_rising and isinstance(bound, Less | AtMost) and not is_deferred(bound) and not contains(bound, Pending):
        with suppress(Declined, TooLarge):
            found = pieces(bound, y)
            if len(found) == 1 and found[0].guard is TRUE and found[0].upper is oo and y.lower == 0:
                end = simplified(found[0].lower)
                if isinstance(bound, AtMost):
                    return decided(largest([S(first), -floor(-end)]))
                return decided(
                    largest([S(first), _first_beyond(end, FALSE if first else substitute(bound, {y: S.Zero}))])
                )
    raise needs_numbers()


def _first_beyond(end: Expr, holds_at_first: Expr) -> Expr:
    """A stretch is cut off at 0, so that its end does not say whether a strict bound holds there too."""
    if contains(holds_at_first, UNDEFINED):
        return floor(end) + 1
    uncut = largest([one for one in contenders(end, Larger) if one != 0] or [end])
    with assuming([holds_at_first]):
        is_below = holds_at_first is FALSE or decided(Less(uncut, S.Zero)) is TRUE
    return floor(uncut) + 1 if is_below else If(holds_at_first, S.Zero, floor(uncut) + 1)


class _Scan:
    def __init__(self, posed: Posed, allowed: Expr, x: Symbol) -> None:
        self.posed, self.allowed, self.x, self.numerics = posed, allowed, x, posed.numerics
        loss = posed.general.loss
        is_costly = loss is not S.Zero and (contains(loss, Pending) or contains(allowed, Pending))
        self.has_formula = not (is_deferred(loss) or is_deferred(allowed) or is_costly)
        self.best: list[Expr] = []
        self.least: Expr = oo
        self.next = 0

    def found(self) -> list[Expr]:
        if not self.best:
            raise NoValue
        return self.best

    def run(self, until: int) -> bool:
        """Try further values, and return whether all the rest are shown to be worse."""
        while self.next < until:
            n, self.next = self.next, self.next + 1
            loss = self.offer(n)
            if len(self.best) > 1 and not self.posed.general.sense:
                return True
            is_due = n < FIRST_FEW or n % 8 == 0 or n in self.best
            if is_due and (loss is not None or n.bit_count() <= 2) and self._is_done(n, loss):
                return True
        return False

    def offer(self, n: int) -> Expr | None:
        loss = self._loss(n)
        if loss is not None:
            order = -1 if self.least is oo else compare(self.numerics, loss, self.least, 60)
            self.best = [S(n)] if order < 0 else [*self.best, S(n)] if not order else self.best
            self.least = loss if order < 0 else self.least
        return loss

    def _loss(self, n: int) -> Expr | None:
        """Return the loss at one value, or None if that is not allowed."""
        point = {self.x: S(n)}
        if self.has_formula and truth_of(self.numerics, substitute(All(*self.posed.provisos), point)) is TRUE:
            if self.numerics.ball(self.allowed, 20, {self.x: arb(n)}).is_zero():
                return None
            loss, holds = decided(substitute(self.posed.general.loss, point)), substitute(self.allowed, point)
            if not (contains(loss, UNDEFINED) or contains(holds, UNDEFINED)):
                return loss if truth_of(self.numerics, holds) is TRUE else None
        if decided(substitute(All(*self.posed.facts), point)) is FALSE:
            return None
        try:
            there = self.posed.at(point)
        except Invalid:
            return None
        if there.holds is not FALSE and not (is_numeric(there.loss) and is_numeric(there.holds)):
            raise needs_numbers()
        return there.loss if there.holds is TRUE and not contains(there.loss, UNDEFINED) else None

    def _is_done(self, n: int, loss: Expr | None) -> bool:
        tail: Point = {self.x: _from(self.x, n + 1)}
        if decided(substitute(All(*self.posed.necessities), tail)) is FALSE:
            return True
        if decided(substitute(All(*self.posed.facts) if is_deferred(self.allowed) else self.allowed, tail)) is FALSE:
            return all(
                decided(substitute(event, tail)) is TRUE for event in self.posed.provisos if self.x in symbols(event)
            )
        if self.least is oo:
            return False
        if loss is not None and self.posed.is_convex and compare(self.numerics, loss, self.least) > 0:
            return True
        floors = (ends(decided(substitute(formula, tail)))[0] for formula in self._bounds(n, tail))
        return any(floor is oo or floor.is_finite and compare(self.numerics, floor, self.least) > 0 for floor in floors)

    def _bounds(self, n: int, tail: Point) -> Iterator[Expr]:
        """Yield formulas whose ranges hold the loss at every later value."""
        general = self.posed.general
        if self.has_formula and decided(substitute(All(*self.posed.provisos), tail)) is TRUE:
            yield general.loss
        asked = [one for one in symbols(general.objective) if isinstance(one, Asked)]
        yield general.sense * substitute(with_numbers(general.objective), {one: self._range(one, n) for one in asked})

    def _range(self, asked: Asked, n: int) -> Expr:
        """A symbol for a query's value from n on. The probability of an event that only grows is at least today's."""
        work, (lower, upper) = asked.work, range_of(asked.work)
        way = _direction(with_numbers(work.args[0]), self.x) if work.name == "P" else None
        is_constant = not symbols(asked.value)
        if is_constant or way is not None and self.posed.is_outside_the_model(work) and not is_deferred(asked.value):
            now = decided(substitute(asked.value, {self.x: S(n)}))
            if is_numeric(now) and not contains(now, UNDEFINED):
                low, high = ends(as_constant(self.numerics, now))
                lower, upper = low if is_constant or way != -1 else lower, high if is_constant or way != 1 else upper
        if (ceiling := _with_perfect_information(work)) is not None and is_numeric(ceiling):
            upper = min(upper, ends(as_constant(self.numerics, ceiling))[1])
        symbol = Quantity(work.name, real=True)
        symbol.lower, symbol.upper = lower, upper
        return symbol


@lru_cache(maxsize=16)
def _with_perfect_information(work: QueryRecord) -> Expr | None:
    """Return E[φ(z)], which by Jensen's inequality is at least E[φ(E[z | x])] for a convex φ and any x."""
    written = with_numbers(work.written[0]) if work.name == "mean" else S.Zero
    inner = [one for one in symbols(written) if isinstance(one, Asked)]
    if not inner or unknowns(written) or not is_convex(written, set(inner)):
        return None
    if len({(one.work.inference.condition, *one.work.held) for one in inner}) > 1:
        return None
    for own in (one.work for one in inner):
        view = own.inference if own.held else own.inference.parent
        is_held = own.held or all(contains(event, Held) for event in conjuncts(own.inference.condition))
        if own.name not in ("mean", "P") or not is_held or view is None or view.plain is not work.inference.plain:
            return None
    with suppress(Refusal):
        bound = ask(work.inference, "mean", [substitute(written, {one: one.work.args[0] for one in inner})])
        return bound.value
    return None


def _direction(event: Expr, x: Symbol) -> int | None:
    """1 if an event only grows with x, -1 if it only shrinks, 0 if it is free of x, and else None."""
    if x not in symbols(event):
        return 0
    if isinstance(event, Not):
        return None if (inner := _direction(event.args[0], x)) is None else -inner
    if isinstance(event, Connective):
        ways = {_direction(part, x) for part in event.args} - {0}
        return ways.pop() if len(ways) == 1 else None
    if isinstance(event, Less | AtMost) and degree(event.gap, {x}) == 1:
        slope = event.gap.diff(x)
        return 1 if nonpositive(slope) else -1 if nonnegative(slope) else None
    return None
