"""Showing that a function is log-concave, by the composition rules of Boyd and Vandenberghe (2004), 3.2 and 3.5.

Every answer is sound, and "cannot tell" is an answer.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from enum import Flag

from flint import fmpq_mat
from sympy import Add, Expr, Mul, S, Symbol, log

from bayessym.algebra.events import FALSE, TRUE, Absolute, All, AtMost, Event, If, Larger, Less, Smaller
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, substitute
from bayessym.algebra.rows import RowProduct, RowSum
from bayessym.algebra.signs import nonnegative, nonpositive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import BetaFunction, Gamma, Logistic, Phi
from bayessym.algebra.symbols import contains, in_order, symbols


class Curvature(Flag):
    UNKNOWN = 0
    CONCAVE = 1
    CONVEX = 2
    AFFINE = 3


def is_log_concave(expr: Expr, over: Set[Symbol]) -> bool:
    """Whether log f is concave, on a convex set outside which f is zero. f must not be negative."""
    return Curvature.CONCAVE in _of_log(expr, over)


def is_convex(expr: Expr, over: Set[Symbol]) -> bool:
    return Curvature.CONVEX in _of(expr, over)


def _scaled(curvature: Curvature, factor: Expr) -> Curvature:
    if curvature in (Curvature.AFFINE, Curvature.UNKNOWN) or nonnegative(factor):
        return curvature
    return ~curvature if nonpositive(factor) else Curvature.UNKNOWN


def _of_log(expr: Expr, over: Set[Symbol]) -> Curvature:
    result, exponents = Curvature.AFFINE, []
    for base, exponent in powers(expr):
        if over.isdisjoint(symbols(base)):
            exponents.append(exponent * log(base) if not over.isdisjoint(symbols(exponent)) else S.Zero)
        elif over.isdisjoint(symbols(exponent)):
            result &= _scaled(_of_log_of_base(base, over), exponent)
        else:
            return Curvature.UNKNOWN
    return result & _of(Add(*exponents), over)


def _of_log_of_base(base: Expr, over: Set[Symbol]) -> Curvature:
    if isinstance(base, Event):
        return Curvature.CONCAVE if _is_convex_set(base, over) else Curvature.UNKNOWN
    if isinstance(base, RowProduct):
        return _of_log(base.body, over)
    if isinstance(base, Logistic | Phi | Gamma | BetaFunction):
        if any(_of(arg, over) is not Curvature.AFFINE for arg in base.args):
            return Curvature.UNKNOWN
        if isinstance(base, Logistic | Phi):
            return Curvature.CONCAVE
        return Curvature.CONVEX if all(map(nonnegative, base.args)) else Curvature.UNKNOWN
    terms = Add.make_args(base.body if isinstance(base, RowSum) else base)
    if terms != (base,) and all(nonnegative(term) and Curvature.CONVEX in _of_log(term, over) for term in terms):
        return Curvature.CONVEX  # a sum of log-convex functions is log-convex
    if (base.is_Symbol or base.is_Add) and nonnegative(base):
        return Curvature.CONCAVE & _of(base, over)
    return Curvature.UNKNOWN


def _is_convex_set(event: Expr, over: Set[Symbol]) -> bool:
    if isinstance(event, All):
        return all(_is_convex_set(part, over) for part in event.args)
    return isinstance(event, Less | AtMost) and Curvature.CONVEX in _of(event.gap, over)


def _of(expr: Expr, over: Set[Symbol]) -> Curvature:
    if degree(expr, over) in (0, 1):
        return Curvature.AFFINE
    if expr.is_Add:
        return _of_sum(expr.args, over)
    if (switch := _only_switch(expr, over)) is not None:
        return _across_a_seam(expr, switch, over)
    factor = Mul(*(part for part in Mul.make_args(expr) if over.isdisjoint(symbols(part))))
    if factor is not S.One:
        return _scaled(_of(Mul(*(part for part in Mul.make_args(expr) if symbols(part) & over)), over), factor)
    if isinstance(expr, RowSum):
        return _of(expr.body, over)
    if isinstance(expr, log):
        return _of_log(expr.args[0], over) if nonnegative(expr.args[0]) else Curvature.UNKNOWN
    if isinstance(expr, Absolute | Larger | Smaller):
        kept = Curvature.CONCAVE if isinstance(expr, Smaller) else Curvature.CONVEX
        return kept & _of(expr.args[1], over) & _of(expr.args[2], over)
    if expr.is_Pow and expr.exp.is_even and expr.exp.is_positive and _of(expr.base, over) is Curvature.AFFINE:
        return Curvature.CONVEX
    if list(powers(expr)) != [(expr, S.One)] and nonnegative(expr):  # what is log-convex is convex
        return Curvature.CONVEX & _of_log(expr, over)
    return Curvature.UNKNOWN


def _of_sum(terms: Sequence[Expr], over: Set[Symbol]) -> Curvature:
    """The quadratic terms are taken together, where one by one they show nothing."""
    quadratic = [term for term in terms if degree(term, over) == 2]
    result = Curvature.AFFINE
    for term in quadratic:
        result &= _of(term, over)
    result = result or _of_quadratic(Add(*quadratic), over)
    for term in terms:
        result &= Curvature.AFFINE if term in quadratic else _of(term, over)
    return result


def _only_switch(expr: Expr, over: Set[Symbol]) -> Less | AtMost | None:
    """Return the inequality that decides a choice, or that is a factor of a product."""
    events = [expr.args[0]] if type(expr) is If else Mul.make_args(expr) if expr.is_Mul else []
    return next((event for event in events if isinstance(event, Less | AtMost) and symbols(event) & over), None)


def _across_a_seam(expr: Expr, switch: Less | AtMost, over: Set[Symbol]) -> Curvature:
    """Two convex pieces that meet on a hyperplane make a convex whole, if the slope does not fall across it."""
    if degree(switch.gap, over) != 1:
        return Curvature.UNKNOWN
    x = in_order(symbols(switch.gap) & over)[0]
    rate = switch.gap.diff(x)
    if not rate.is_nonzero:
        return Curvature.UNKNOWN
    below, above = (substitute(expr, {switch: truth}) for truth in (TRUE, FALSE))
    seam = {x: -substitute(switch.gap, {x: S.Zero}) / rate}
    if (
        any(contains(piece, Event) for piece in (below, above))
        or simplified(substitute(above - below, seam)) is not S.Zero
    ):
        return Curvature.UNKNOWN
    rise = simplified(substitute((above - below).diff(x), seam) / rate)
    bend = Curvature.AFFINE if rise is S.Zero else _scaled(Curvature.CONVEX, rise)
    return bend & _of(below, over) & _of(above, over)


def _of_quadratic(expr: Expr, over: Set[Symbol]) -> Curvature:
    """A symmetric matrix has no positive eigenvalue if no coefficient of its characteristic polynomial is negative."""
    xs = in_order(symbols(expr) & over)
    try:
        terms = collect(expr, over)
    except TooLarge:
        return Curvature.UNKNOWN
    entries = [terms.get(x * y, S.Zero) * (2 if x == y else 1) for x in xs for y in xs]
    if not all(entry.is_Rational for entry in entries):
        return Curvature.UNKNOWN
    hessian = fmpq_mat(len(xs), len(xs), list(map(to_fmpq, entries)))
    for matrix, curvature in ((hessian, Curvature.CONCAVE), (-hessian, Curvature.CONVEX)):
        if all(coefficient >= 0 for coefficient in matrix.charpoly().coeffs()):
            return curvature
    return Curvature.UNKNOWN
