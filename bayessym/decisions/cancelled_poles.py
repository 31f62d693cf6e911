"""An integral that diverges in letters may be finite where a value cancels its pole, as d = 0 does in d/x."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress

from sympy import Expr, S, Symbol

from bayessym.algebra.events import FALSE, is_numeric
from bayessym.algebra.rewrite import TooLarge, collect
from bayessym.algebra.symbols import UNDEFINED, contains, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.decisions.choice_problem import Invalid, Point, Posed
from bayessym.decisions.closed_solutions import Unsolved, zeros
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.model.variables import Variable
from bayessym.posterior.moments import NoMoment

MOST_POINTS = 27
NOT_ALL_FOUND = "and the values at which it is finite are not all found; list the values to choose from"


def doubt_divergence(posed: Posed, refusal: Refusal) -> None:
    """Refuse as out of reach, if a divergence may not hold for every value of what is chosen."""
    places = (dict.fromkeys(_suspects(posed, refusal, x)) for x in posed.symbols)
    for values in itertools.islice(itertools.product(*places), MOST_POINTS):
        if _is_finite(posed, point := dict(zip(posed.symbols, values, strict=True))):
            case = ", ".join(f"{x.name} = {as_text(value)}" for x, value in point.items())
            raise OutOfReach(f"an integral diverges, though not at {case}, {NOT_ALL_FOUND}")
    exceptions = refusal.unless if isinstance(refusal, NoMoment) else ()
    if isinstance(refusal, Divergent) or any(not symbols(event).isdisjoint(posed.symbols) for event in exceptions):
        raise OutOfReach(f"an integral diverges at some values, {NOT_ALL_FOUND}")


def _suspects(posed: Posed, refusal: Refusal, x: Symbol) -> Iterator[Expr]:
    """Yield values at which a term of what is averaged drops out, then the ends of the supports, then 0 and 1."""
    averaged = refusal.averaged if isinstance(refusal, NoMoment) else S.Zero
    with suppress(TooLarge):
        for weight in collect(averaged, unknowns(averaged)).values():
            with suppress(Unsolved):
                yield from (one.point[x] for one in zeros(weight, x) if symbols(one.point[x]).isdisjoint(posed.symbols))
    edges = (end for y in posed.problem.variables if isinstance(y, Variable) for end in (y.lower, y.upper))
    yield from (end for end in (*edges, S.Zero, S.One) if end.is_Rational)


def _is_finite(posed: Posed, point: Point) -> bool:
    try:
        there = posed.at(point)
        if there.holds is FALSE or contains(there.loss, UNDEFINED):
            return False
        if is_numeric(there.loss):
            posed.numerics.ball(there.loss, 2)  # an integral in numbers is only now found to diverge
    except (Invalid, Refusal):
        return False
    return True
