"""The density of an expression at one point. Where it jumps there, it is the greater of its two limits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from flint import arb
from sympy import Expr, Mul, S, floor, oo

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.balls import precision, whole_limbs, widened
from bayessym.algebra.cases import closed, continuous_in, zero_event
from bayessym.algebra.events import FALSE, TRUE, AtMost, Dirac, DiracAbove, Equal, Event, If, Needs, is_numeric, largest
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Divergent, Infinite, Refusal
from bayessym.exact.dirac import CriticalValue, NoDensity, borders_in
from bayessym.model.variables import variables_in
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit
from bayessym.posterior.conditions import where_zero
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.poles import ends_of
from bayessym.posterior.result_order import compare

MOST_CORNERS = 256  # combinations of poles that are looked at
HAS_MASS = "there is no density at this point, since the point itself has positive probability"


def density_at(law: Marginal, at: Expr) -> Expr:
    """Return the density at a point, or the probability of the point if the expression is discrete."""
    inference = law.inference
    if law.is_discrete:
        return inference.chance(Equal(law.x, at))
    if law.has_atoms and not inference.vanishes(mass := law.mass_at(at)):
        if not symbols(mass) or decided(proviso := where_zero(mass)) is FALSE:
            law.require_shown(mass)
            raise Refusal(HAS_MASS, "undefined")
        inference.note([proviso])
    try:
        value = _by_roots(law, at)
    except Divergent:
        value = oo
    except CriticalValue:
        value = _by_limit(law, at)
    except NoDensity:
        return _by_slope(law, at)
    if value is oo or contains(value, UNDEFINED):
        inference.check()
        raise Infinite(f"the density of {as_text(law.x)} is infinite at {as_text(at)}")
    return value


def _by_roots(law: Marginal, at: Expr) -> Expr:
    """Closed ranges that meet at the point would each count there, so on a border the two limits are taken apart."""
    inference = law.inference
    if _poles_meet(law, at):
        raise CriticalValue
    plain = inference.record(Dirac(law.x - at))
    borders = borders_in(plain.solution)
    there = (substitute(f.expr, {step.over[0]: step.at}) for step in borders for f in step.inputs if f.role != "query")
    if any(map(_has_no_value, there)):
        raise CriticalValue  # a pole may meet a zero, as in the greater of two Beta(1/2, 1/2) draws at 0
    if not borders:
        return plain.value
    with inference.working():
        limits = [inference.average(DiracAbove(side * (law.x - at))) for side in (1, -1)]
    if not is_numeric(at) and _is_on_one_range(plain.value, limits):
        return plain.value
    return _greater(law, *limits)


def _is_on_one_range(density: Expr, limits: Sequence[Expr]) -> bool:
    """Whether a density is one formula on a closed range, whose limits only leave out the ends."""
    formula = density
    while isinstance(formula, If) and formula.args[2] is S.Zero:
        formula = formula.args[1]
    formula = Mul(*(factor for factor in Mul.make_args(formula) if not isinstance(factor, Event | Needs)))
    return not contains(formula, Event | floor) and all(closed(limit) == density for limit in limits)


def _has_no_value(expr: Expr) -> bool:
    return contains(expr, UNDEFINED) or expr.has(oo)


def _poles_meet(law: Marginal, at: Expr) -> bool:
    """Whether the point is where several unknowns may each be at a pole. There an empty integral can have a limit."""
    poles = {}
    for y in variables_in(continuous_in(law.x)):
        prior = law.inference.model.factor(y).expr
        ways = (way for way in ends_of(y) if way.at.is_finite and _has_no_value(substitute(prior, {y: way.at})))
        if ends := [way.at for way in ways if way.limit(prior) is not S.Zero]:
            poles[y] = ends
    corners = (dict(zip(poles, corner, strict=True)) for corner in itertools.product(*poles.values()))
    gaps = (substitute(law.x - at, corner) for corner in itertools.islice(corners, MOST_CORNERS) if len(poles) > 1)
    numeric = (gap for gap in gaps if not _has_no_value(gap) and symbols(gap) == unknowns(gap))
    return any(zero_event(gap) is not FALSE for gap in numeric)


def _greater(law: Marginal, a: Expr, b: Expr) -> Expr:
    if oo in (a, b) or contains(a + b, UNDEFINED):
        return oo
    if is_numeric(a) and is_numeric(b):
        return a if compare(law.inference.numerics, a, b) >= 0 else b
    return decided(largest([a, b]))


def _by_limit(law: Marginal, at: Expr) -> Expr:
    q, formula = law.density()
    limits = [limit_beside(formula, q, at, side) for side in (1, -1)]
    if limits[0] is None or limits[1] is None:
        raise CriticalValue
    return _greater(law, limits[0], limits[1])


def limit_beside(density: Expr, q: Unknown, at: Expr, side: int) -> Expr | None:
    """Return a density's limit at a point from above (1) or below (-1), if its formula shows that."""
    if decided(AtMost(q.upper, at) if side > 0 else AtMost(at, q.lower)) is TRUE:
        return S.Zero
    found = leading(density, q, at, side)
    return None if found is None else found.limit


def _by_slope(law: Marginal, at: Expr) -> Expr:
    """Where the equation cannot be solved, differentiate the cdf in numbers, from each side since it may bend."""
    q = law.inference.stand_in(law.x, "q", -oo, oo)
    below = law.inference.chance(AtMost(law.x, q), frozenset({q}))

    def slope(numerics: Numerics, digits: float) -> arb:
        point = numerics.ball(at, 3 * digits).mid()
        with precision(whole_limbs(8 * digits + 128)):
            step = ((abs(point) + 1) * arb(10) ** -(digits / 2 + 7)).mid()
            cdf = {n: numerics.ball(below, 1.5 * digits + 9, {q: (point + n * step).mid()}) for n in range(-3, 4)}
            limits = []
            for side in (1, -1):  # by the one-sided differences of the second and the third order
                a, b, c, d = (cdf[side * n] for n in range(4))
                rough, fine = (4 * b - 3 * a - c) / 2, (18 * b - 11 * a - 9 * c + 2 * d) / 6
                limits.append(widened(fine, fine - rough) / (side * step))
            return limits[0].max(limits[1])

    return Implicit(slope)
