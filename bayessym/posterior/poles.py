"""Where a function rises without bound, shown by the leading term of its formula."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from sympy import Expr, Pow, S, exp, floor, log, oo

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import TRUE, All, AtMost, Comparison, Less
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import RowSum
from bayessym.algebra.signs import decided, nonnegative, positive
from bayessym.algebra.solve import roots
from bayessym.algebra.special import Power
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Refusal
from bayessym.numeric.arithmetic.intervals import Interval

MOST_PLACES = 64  # the places inside a range that are looked at for a pole; any others are left to the search
MOST_POWER = 10**5  # a line with a higher power of a number is not written out, so a pole on it goes unnamed


@dataclass(frozen=True)
class Approach:
    """One unknown going to `at`, from above if `side` is 1 and from below if it is -1."""

    x: Unknown
    at: Expr
    side: int

    def limit(self, expr: Expr) -> Expr | None:
        found = leading(expr, self.x, self.at, self.side)
        return None if found is None else found.limit

    def __str__(self) -> str:
        return f"as {self.x.name} goes to {as_text(self.at)}"


class NoMaximum(Refusal):
    """The function rises all the way along `approach`."""

    def __init__(self, how: str, approach: Approach) -> None:
        super().__init__(f"there is no maximum: the function {how} {approach}", "undefined")
        self.args, self.approach = (how, approach), approach


def unbounded(approach: Approach) -> Refusal:
    return NoMaximum("rises without bound", approach)


def ends_of(x: Unknown) -> list[Approach]:
    return [way for way in (Approach(x, x.lower, 1), Approach(x, x.upper, -1)) if way.at.is_infinite or not x.discrete]


def singular_bases(expr: Expr) -> list[Expr]:
    """Return the parts of a formula whose zeros may make it infinite: its divisors, and the arguments of its logs."""
    divisors = [node.args[0] for node in parts(expr, Pow | Power) if not nonnegative(node.args[1])]
    return divisors + [node.args[0] for node in parts(expr, log)]


def singular_places(expr: Expr, x: Unknown) -> list[Expr]:
    """Return the places inside the range where a formula in one unknown may have no value, or jump."""
    bases = singular_bases(expr) + [node.gap for node in parts(expr, Comparison)]
    singular = [base for base in dict.fromkeys(bases) if symbols(base) == {x} and not x.discrete and not positive(base)]
    places = dict.fromkeys(root.at for base in singular[:MOST_PLACES] for root in roots(base, x) or ())
    return [
        at
        for at in places
        if not contains(at, UNDEFINED) and decided(All(Less(x.lower, at), Less(at, x.upper))) is TRUE
    ]


def poles(expr: Expr, x: Unknown) -> Iterator[Approach]:
    """Yield the ways in which a function of one unknown is shown to grow without bound."""
    ways = [*ends_of(x), *(Approach(x, at, side) for at in singular_places(expr, x) for side in (1, -1))]
    return (way for way in ways if way.limit(expr) is oo)


def holes(expr: Expr, x: Unknown) -> list[Expr]:
    """Return the places where a formula has no value, but falls to zero from each side that is in the range."""
    inner = [[Approach(x, at, side) for side in (1, -1)] for at in singular_places(expr, x)]
    outer = [[way] for way in ends_of(x) if way.at.is_finite]
    gaps = [ways for ways in inner + outer if contains(substitute(expr, {x: ways[0].at}), UNDEFINED)]
    found = [ways[0].at for ways in gaps if all(way.limit(expr) is S.Zero for way in ways)]
    return [] if found == [x.lower] == [0] else found  # a positive unknown is searched on a log scale anyway


def lines_through(expr: Expr, over: Sequence[Unknown], near: Interval) -> Iterator[tuple[Unknown, Expr]]:
    """Yield the function along each axis through a simple point of a box. A datum in the box is hit exactly."""
    point = {y: simplest(float(near.lo[j]), float(near.hi[j])) for j, y in enumerate(over)}
    point = {y: floor(at) if y.discrete else at for y, at in point.items()}
    outside = {y for y, at in point.items() if decided(All(AtMost(y.lower, at), AtMost(at, y.upper))) is not TRUE}
    for y in over:
        others = {z: point[z] for z in over if z is not y}
        if outside <= {y} and _is_short(expr, others) and not contains(line := substitute(expr, others), UNDEFINED):
            yield y, line


def _is_short(expr: Expr, values: Mapping[Unknown, Expr]) -> bool:
    """SymPy works out a high power of a number, and finds the sign of a sum of exponentials by factoring."""
    exponents = (substitute(node.args[1], values) for node in parts(expr, Pow | Power) if unknowns(node.args[1]))
    if any(n.is_Rational and abs(n) > MOST_POWER for n in exponents):
        return False
    return not any(contains(node, exp) and unknowns(node) <= values.keys() for node in parts(expr, RowSum))


def simplest(lo: float, hi: float, most: int = 9) -> Expr:
    """The shortest decimal strictly between two numbers, or else one of `most` digits beside them."""
    middle = min(max(lo, -1e300) / 2 + min(hi, 1e300) / 2, hi)
    texts = [f"{middle:.{digits}g}" for digits in range(1, most + 1)]
    return S(Fraction(next((text for text in texts if lo < float(text) < hi), texts[-1])))
