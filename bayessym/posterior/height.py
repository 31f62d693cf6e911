"""The density of an expression at one point. Where it jumps there, it is the greater of its two limits."""

from __future__ import annotations

from flint import arb
from sympy import Expr, S, oo

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import TRUE, AtMost, Dirac, DiracAbove, Equal, is_numeric, largest
from bayessym.algebra.signs import settle
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, Refusal
from bayessym.exact.dirac import CriticalValue, NoDensity
from bayessym.exact.steps import Substitution
from bayessym.numeric.evaluate import Implicit, Numerics
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.ordering import compare


def density_at(law: Marginal, at: Expr) -> Expr:
    """Return the density at a point, or the probability of the point if the expression is discrete."""
    inference = law.inference
    if law.is_discrete:
        return inference.chance(Equal(law.x, at))
    if law.has_atoms and is_numeric(mass := law.mass_at(at)) and not inference.vanishes(mass):
        law.require_shown(mass)
        raise Refusal("there is no density at this point, since the point itself has positive probability", "undefined")
    try:
        value = _by_roots(law, at)
    except Divergent:
        value = oo
    except CriticalValue:
        inference.ledger.notes["limit"] = True
        value = _by_limit(law, at)
    except NoDensity:
        return _by_slope(law, at)
    if value is oo or contains(value, UNDEFINED):
        inference.check()
        raise Refusal(f"the density of {as_text(law.x)} is infinite at {as_text(at)}", "undefined")
    return value


def _by_roots(law: Marginal, at: Expr) -> Expr:
    """Closed ranges that meet at the point would each count there, so on a border the two limits are taken apart."""
    inference = law.inference
    plain = inference.record(Dirac(law.x - at))
    on_border = any(isinstance(step, Substitution) and step.on_border for step in plain.solution.all_steps())
    if not on_border or not is_numeric(at):
        return plain.value
    with inference.working():
        limits = [inference.average(DiracAbove(side * (law.x - at))) for side in (1, -1)]
    value = _greater(law, *limits)
    if value != plain.value:
        inference.ledger.notes["limit"] = True
    return value


def _greater(law: Marginal, a: Expr, b: Expr) -> Expr:
    if oo in (a, b) or contains(a + b, UNDEFINED):
        return oo
    if is_numeric(a) and is_numeric(b):
        return a if compare(law.inference.numerics, a, b) >= 0 else b
    return settle(largest([a, b]))


def _by_limit(law: Marginal, at: Expr) -> Expr:
    q, formula = law.density()
    limits = [limit_beside(formula, q, at, side) for side in (1, -1)]
    if limits[0] is None or limits[1] is None:
        raise CriticalValue
    return _greater(law, limits[0], limits[1])


def limit_beside(density: Expr, q: Unknown, at: Expr, side: int) -> Expr | None:
    """Return a density's limit at a point from above (1) or below (-1), if its formula shows that."""
    if settle(AtMost(q.upper, at) if side > 0 else AtMost(at, q.lower)) is TRUE:
        return S.Zero
    found = leading(density, q, at, side)
    return found and found.limit


def _by_slope(law: Marginal, at: Expr) -> Expr:
    """Where the equation cannot be solved, differentiate the cdf in numbers."""
    q = law.inference.stand_in(law.x, "q", -oo, oo)
    below = law.inference.chance(AtMost(law.x, q), frozenset({q}))

    def slope(numerics: Numerics, digits: float) -> arb:
        point = numerics.ball(at, 3 * digits).mid()
        return numerics.slope(below, q, (abs(point) + 1).mid() * 1e-6, digits, {q: point})

    return Implicit(slope)
