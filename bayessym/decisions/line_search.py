"""The least value of a loss in one continuous symbol.

The range is cut wherever a condition or the loss's formula changes. Each cut is a candidate with its own value, and
each stretch between cuts gives its lowest points, which at its ends are only limits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cmp_to_key, partial
from itertools import pairwise
from typing import cast

from sympy import Add, Expr, S, Symbol, floor, oo

from bayessym.algebra.events import FALSE, TRUE, All, Comparison, Less, Whole, is_numeric
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, substitute, transform
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import decided, nonnegative
from bayessym.algebra.simplification import simplified
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral, exponential
from bayessym.algebra.symbols import UNDEFINED, Quantity, Unknown, contains, parts, symbols
from bayessym.algebra.text import as_text
from bayessym.decisions.choice_problem import Posed, is_deferred, no_optimum, truth_of, value_of
from bayessym.decisions.closed_solutions import with_one_tail
from bayessym.decisions.sign_changes import by_formula, only_zero
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.range_splitting import Declined, pieces
from bayessym.numeric.pending import Pending, outermost, replaced
from bayessym.posterior.constants import as_constant
from bayessym.posterior.line_maxima import MOST_DEGREE, in_closed_form, maximisers, real_roots
from bayessym.posterior.poles import Approach, NoMaximum
from bayessym.posterior.result_order import compare, highest, inner_point

Zeros = Callable[[Comparison], list[Expr]]  # where the sides of a comparison are equal

MOST_STRETCHES = 400
NO_FORMULA = "the objective has no formula in this symbol; list the values to choose from, as in symbol d: [1, 2, 3]"


@dataclass(frozen=True)
class _Low:
    at: Expr  # an unknown, for a level stretch
    loss: Expr
    is_attained: bool = True


def height_for(loss: Expr) -> Expr:
    """Return a positive function that is highest where a loss is least."""
    return -loss if nonnegative(-loss) and not loss.is_Add else exponential(-loss)


def switches_in(formula: Expr, xs: Sequence[Symbol]) -> list[Comparison]:
    """Return the comparisons at which a formula changes, inner ones first. An integral is taken to be continuous."""
    found = parts(formula, Comparison | floor | Whole, enters=lambda node: not isinstance(node, Pending | Fold))
    found = [node for node in found if not symbols(node).isdisjoint(xs)]
    if not all(isinstance(node, Comparison) for node in found):
        raise OutOfReach("this jumps at each whole number; if the symbol takes whole numbers, declare it as a count")
    return cast("list[Comparison]", found)


@dataclass(frozen=True)
class Line:
    """The range of one symbol, and which parts of it may be chosen."""

    x: Symbol
    is_allowed: Callable[[Expr], bool]
    borders: Sequence[Expr]  # the only places at which that changes
    zeros: Zeros


def lowest_points(posed: Posed, loss: Expr, line: Line) -> list[Expr]:
    """Return the points at which a loss in numbers is least."""
    numerics, x, is_allowed = posed.numerics, line.x, line.is_allowed
    stops = _stops(posed, *ends(x), line.borders)
    allowed = [(a, b) for a, b in pairwise(stops) if is_allowed(_between(a, b))]
    stretches = [one for a, b in allowed for one in _smooth_stretches(posed, loss, line, a, b)]
    if len(stretches) > MOST_STRETCHES:
        raise OutOfReach(f"the objective or the conditions change at more than the limit of {MOST_STRETCHES} points")
    cuts = [*filter(is_allowed, stops[1:-1]), *(y.lower for y, _ in stretches if y.lower not in stops)]
    lows = [low for y, smooth in stretches for low in _in_stretch(posed, smooth, x, y)]
    lows += [_Low(at, _loss_at(posed, loss, x, at)) for at in cuts]
    lows = [low for low in lows if not contains(low.loss, UNDEFINED)]
    if len(lows) > 1 and any(is_deferred(low.loss) for low in lows):
        raise OutOfReach(NO_FORMULA)
    if falling := [low for low in lows if low.loss is -oo]:
        raise no_optimum(f"it gets better without bound as {x.name} goes to {described(posed, falling[0].at)}")
    lows = [low for low in lows if low.loss is not oo]
    best = highest(numerics, [(low, -low.loss) for low in lows]) if lows else []
    if level := next((low.at for low in best if isinstance(low.at, Unknown)), None):
        span = " to ".join(described(posed, end) for end in (level.lower, level.upper))
        raise Refusal(f"there is a tie: every value from {span} is as good", "tie")
    if best and not any(low.is_attained for low in best):
        raise no_optimum(f"it only gets better as {x.name} goes to {described(posed, best[0].at)}")
    return list(dict.fromkeys(low.at for low in best if low.is_attained))


def _stops(posed: Posed, lower: Expr, upper: Expr, places: Sequence[Expr]) -> list[Expr]:
    """Return the ends of a range, and in order between them the places that lie inside."""
    numerics = posed.numerics
    inner = [at for at in places if truth_of(numerics, All(Less(lower, at), Less(at, upper))) is TRUE]
    inner = sorted(inner, key=cmp_to_key(partial(compare, numerics)))
    return [lower, *(at for j, at in enumerate(inner) if not j or compare(numerics, inner[j - 1], at, 40)), upper]


def _smooth_stretches(posed: Posed, loss: Expr, line: Line, lower: Expr, upper: Expr) -> Iterator[tuple[Unknown, Expr]]:
    """Yield an unknown for each stretch on which the loss has one formula, and that formula."""
    x = line.x
    if not (switches := switches_in(loss, [x])):
        y = Unknown.on(x.name, lower, upper)
        yield y, substitute(loss, {x: y})
        return
    for a, b in pairwise(_stops(posed, lower, upper, line.zeros(switches[0]))):
        truth = truth_of(posed.numerics, substitute(switches[0], {x: _between(a, b)}))
        yield from _smooth_stretches(posed, substitute(loss, {switches[0]: truth}), line, a, b)


def described(posed: Posed, value: Expr) -> str:
    return f"{float(posed.numerics.ball(value, 10)):.8g}" if contains(value, Pending) else as_text(value)


def _between(lower: Expr, upper: Expr) -> Expr:
    """A rational number inside a stretch, where its ends are far enough apart to be told by their ranges."""
    a, b = ends(lower)[1], ends(upper)[0]
    return inner_point(a, b, S(47) / 97) if a < b else inner_point(lower, upper)


def _loss_at(posed: Posed, loss: Expr, x: Symbol, at: Expr) -> Expr:
    return transform(substitute(loss, {x: at}), lambda node: _decided(posed, node))


def _decided(posed: Posed, node: Expr) -> Expr | None:
    return truth_of(posed.numerics, node) if isinstance(node, Comparison) and is_numeric(node) else None


def _in_stretch(posed: Posed, smooth: Expr, x: Symbol, y: Unknown) -> list[_Low]:
    lows = []
    places = _lowest(posed, smooth, x, y)
    for at in places:
        if isinstance(at, Unknown):
            lows.append(_Low(at, substitute(smooth, {y: _between(at.lower, at.upper)})))
        elif at not in (y.lower, y.upper):
            lows.append(_Low(at, _loss_at(posed, smooth, y, at)))
        else:
            there = S.NaN if at.is_infinite else _loss_at(posed, smooth, y, at)
            value = Approach(y, at, 1 if at == y.lower else -1).limit(smooth) if contains(there, UNDEFINED) else there
            if value is None and (len(places) > 1 or (y.lower, y.upper) != ends(x)):
                raise OutOfReach(f"the objective's limit as {x.name} goes to {as_text(at)} is not found")
            lows.append(_Low(at, S.Zero if value is None else value, False))
    return lows


def _lowest(posed: Posed, loss: Expr, x: Symbol, y: Unknown) -> list[Expr]:
    """Return places among which are all those where a smooth loss is least, on the closed range of y."""
    numerics = posed.numerics
    if is_deferred(loss):
        raise OutOfReach(NO_FORMULA)
    if degree(loss, {y}) in (0, 1):
        slope = compare(numerics, simplified(loss.diff(y)), S.Zero)
        return [y if not slope else y.lower if slope > 0 else y.upper]
    try:
        with suppress(Declined, TooLarge, NotImplementedError, OutOfReach):
            return _by_its_derivative(posed, loss, y)
        with suppress(Declined):
            return _stationary_points(posed, loss, y)
        if posed.is_convex and len(posed.symbols) == 1 and (found := _of_convex(posed, x, y)) is not None:
            return [found]
        if (height := posed.height(loss) if contains(loss, Pending) else height_for(loss)) is None:
            raise OutOfReach(
                "the objective holds an integral, and is neither convex nor bounded, so it is not surveyed"
            )
        return maximisers(numerics, height, y).places
    except NoMaximum as refusal:
        return [refusal.approach.at]


def _by_its_derivative(posed: Posed, loss: Expr, y: Unknown) -> list[Expr]:
    """Take the symbol out of each integral, and let a letter with a narrow range stand for each that is left."""
    loss = transform(loss, lambda node: _separated(node, y) if isinstance(node, DefiniteIntegral) else None)
    letters = {}
    for node in outermost(loss):
        if not is_numeric(node):
            raise Declined
        letters[node] = letter = Quantity("integral", real=True)
        letter.lower, letter.upper = ends(as_constant(posed.numerics, node))
    places = in_closed_form(posed.numerics, height_for(replaced(loss, letters)), y).places
    return [substitute(at, {letter: node for node, letter in letters.items()}) for at in places]


def _stationary_points(posed: Posed, loss: Expr, y: Unknown) -> list[Expr]:
    """FLINT isolates the zeros of a polynomial's slope, which cancels too much for interval bounds."""
    if (degree(loss, {y}) or MOST_DEGREE + 1) > MOST_DEGREE:
        raise Declined
    slope = in_lowest_terms(loss.diff(y), 4000)
    places = [at for base, _ in powers(slope) if y in symbols(base) for at in real_roots(base, y)]
    return _stops(posed, y.lower, y.upper, [as_constant(posed.numerics, at) for at in places])


def _separated(integral: DefiniteIntegral, y: Unknown) -> Expr | None:
    if y not in symbols(integral.integrand):
        return None
    terms = collect(transform(integral.integrand, _with_exponent_multiplied_out), {y})
    if any(symbols(monomial) - {y} for monomial in terms):
        return None
    return Add(*(monomial * DefiniteIntegral(weight, *integral.over) for monomial, weight in terms.items()))


def _with_exponent_multiplied_out(node: Expr) -> Expr | None:
    is_linear = node.is_Function and node.as_base_exp()[0] is S.Exp1 and degree(node.args[0], symbols(node)) == 1
    return exponential(node.args[0].expand()) if is_linear else None


def stationary_in_letters(posed: Posed, x: Symbol) -> Expr | None:
    """Return where the derivative of a convex objective passes through zero, if that has a formula."""
    y, slope = Unknown.on(x.name, *ends(x)), value_of(posed.slope(x))
    if is_deferred(slope) or contains(slope, Pending):
        return None
    with suppress(Declined, TooLarge):
        for piece in pieces(decided(substitute(slope, {x: y})), y):
            for root in roots(with_one_tail(simplified(piece.value)), y) or ():
                inside = All(piece.guard, root.guard, Less(piece.lower, root.at), Less(root.at, piece.upper))
                if decided(inside) is TRUE:
                    return simplified(root.at)
    return None


def _of_convex(posed: Posed, x: Symbol, y: Unknown) -> Expr | None:
    """A convex function is least where its derivative changes sign, or else at the nearest end."""
    slope = posed.general.sense * value_of(posed.slope(x))
    if is_deferred(slope) or (at := only_zero(posed.numerics, by_formula(posed.numerics, slope, x), x)) is None:
        return None
    if truth_of(posed.numerics, Less(y.lower, at)) is FALSE:
        return y.lower
    return at if y.upper is oo or truth_of(posed.numerics, Less(at, y.upper)) is TRUE else y.upper
