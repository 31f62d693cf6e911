"""Poles of a function of one unknown that holds an integral, as the density of a product or of a sum may.

An integral is smooth in x until its integrand's singular points meet one another or an end of its range. The values
of x at which they can are read from the formula, and each is then tested.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from flint import arb
from sympy import Add, Dummy, Expr, S, Symbol, log

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.events import TRUE, All, AtMost, Comparison
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.signs import decided, nonnegative
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, parts, symbols
from bayessym.errors import Divergent, OutOfReach
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.search.survey import POLE_PROBES, grows_without_bound
from bayessym.posterior.poles import singular_bases
from bayessym.posterior.result_order import compare

MOST_PLACES = 32  # that are tested. Past it the question is refused


def integral_poles(numerics: Numerics, expr: Expr, x: Unknown) -> list[Expr]:
    """Return the places, inside the range or on an end of it, at which an integral makes the function infinite."""
    places: dict[Expr, bool] = {}
    for integral in parts(expr, DefiniteIntegral):
        if x in symbols(integral):
            for at, meets in _suspects(integral, x):
                if decided(All(AtMost(x.lower, at), AtMost(at, x.upper))) is TRUE:
                    places[at] = meets or places.get(at, False)
    if len(places) > MOST_PLACES:
        raise OutOfReach(f"the function may have a pole at more than the limit of {MOST_PLACES} places")
    return [
        at
        for at, meets in places.items()
        if _diverges_at(numerics, expr, x, at) or (meets and _rises_beside(numerics, expr, x, at))
    ]


def _zeros(expr: Expr, x: Unknown) -> list[Expr]:
    """Return where any part of a formula that holds x alone is zero."""
    own = (node for node in parts(expr, Add | log | Unknown) if symbols(node) == {x})
    found = (root.at for node in own for root in roots(node, x) or () if decided(root.guard) is TRUE)
    return [at for at in dict.fromkeys(found) if not contains(at, UNDEFINED)]


def _suspects(integral: DefiniteIntegral, x: Unknown) -> Iterator[tuple[Expr, bool]]:
    """Yield where an integral may have a pole, and whether that is because a moving singular point arrives there."""
    singular = [base for base in singular_bases(integral.integrand) if symbols(base) - {x} and _may_vanish(base)]
    moving = [base for base in singular if x in symbols(base)]
    if moving:
        moving += [node.gap for node in parts(integral.integrand, Comparison) if x in symbols(node)]
    for base in dict.fromkeys(moving):
        inner = in_order(symbols(base) - {x})
        for corner in itertools.product(*(_landmarks(integral.integrand, y) for y in inner)):
            there = substitute(base, dict(zip(inner, corner, strict=True)))
            if not contains(there, UNDEFINED) and symbols(there) == {x}:
                yield from ((at, True) for at in _zeros(there, x))
    if singular:  # x - 1 over a vanishing s tames the integrand everywhere but at x = 1
        yield from ((at, False) for at in _zeros(integral.integrand, x))


def _may_vanish(base: Expr) -> bool:
    """Ranges are open, so a positive base may still fall to zero at an end of one."""
    return not (base.is_Add and all(map(nonnegative, base.args)) and not all(map(symbols, base.args)))


def _landmarks(integrand: Expr, y: Symbol) -> list[Expr]:
    """The values of an inner unknown at which something may happen. Two of a count's show a pole at each."""
    if not isinstance(y, Unknown):
        return []
    ends = [end for end in (y.lower, y.upper) if end.is_finite]
    if y.discrete:
        return [ends[0], ends[0] + (1 if ends[0] == y.lower else -1)] if ends else [S.Zero, S.One]
    return list(dict.fromkeys([*ends, *_zeros(integrand, y)]))


def _diverges_at(numerics: Numerics, expr: Expr, x: Unknown, at: Expr) -> bool:
    """By Fatou's lemma, a positive sum of integrals of positive functions has a pole where one of them diverges."""
    stand_ins = {
        integral: Dummy(positive=True)
        for integral in parts(expr, DefiniteIntegral, lambda node: not isinstance(node, DefiniteIntegral))
    }
    outline = expr.xreplace({integral: t for integral, t in stand_ins.items() if x in symbols(integral)})
    if degree(outline, set(stand_ins.values())) != 1 or not all(map(nonnegative, Add.make_args(outline))):
        return False
    there = decided(substitute(expr, {x: at}))
    try:
        if not contains(there, UNDEFINED):
            numerics.ball(there, 0)
    except Divergent:
        return True
    except OutOfReach:
        pass
    return False


def _rises_beside(numerics: Numerics, expr: Expr, x: Unknown, at: Expr) -> bool:
    """The integral of t^(a-1) (x-t)^(b-1) over (0, x) is empty at x = 0, and yet has a pole there if a + b < 1."""
    digits = 2 * max(POLE_PROBES)
    centre = numerics.ball(at, digits)
    for side, end in ((1, x.upper), (-1, x.lower)):
        if end.is_infinite or compare(numerics, at, end):
            with precision(whole_limbs(4 * digits)):
                scale = arb(1) if centre.is_zero() else abs(centre)
                probes = [(centre + side * scale * arb(10) ** -n).mid() for n in POLE_PROBES]
            if grows_without_bound(numerics, expr, x, probes):
                return True
    return False
