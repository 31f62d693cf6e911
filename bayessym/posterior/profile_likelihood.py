"""Changes of a maximisation that leave it with fewer unknowns."""

from __future__ import annotations

from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, exp, oo, preorder_traversal

from bayessym.algebra.balls import log2
from bayessym.algebra.events import Event
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, merged, powers, product, separate, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, symbols, unknowns
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.result_order import inner_point

LOSS_BITS, MOST_BITS = 4, 400  # a tiny loss is raised to about 2^4, by at most 2^400; speed and reach only


@dataclass(frozen=True)
class Scale:
    """A function y^(-cn) exp(-R y^-c) of a positive y, with n > 0, on the event `allowed`.

    It is highest in y where y^c = R/n, at a height that falls as R rises. So the other unknowns minimise R, as in least
    squares, however far from 1 the scale is.
    """

    y: Unknown
    c: Expr
    n: Expr
    loss: Expr
    allowed: Expr

    def fit(self, numerics: Numerics) -> Expr:
        """Return exp(-R), with R in a smaller unit if it is tiny, since the search takes that to be level."""
        inside = decided(substitute(self.loss, {y: inner_point(y.lower, y.upper) for y in unknowns(self.loss)}))
        size = numerics.ball(S.Zero if contains(inside, UNDEFINED) else inside, 3)
        bits = min(round(log2(size)) - LOSS_BITS, 0) if size > 0 else 0
        return self.allowed * exp(-self.loss / S(2) ** max(bits, -MOST_BITS))

    def peak(self, loss: Expr) -> Expr:
        return (loss / self.n) ** (1 / self.c)


def scale_of(expr: Expr, y: Unknown) -> Scale | None:
    free, held = separate(expr, {y})
    factors = merged(powers(held))
    if y.discrete or (y.lower, y.upper) != (0, oo) or set(factors) != {y, S.Exp1} or symbols(expr) != unknowns(expr):
        return None
    if not all(isinstance(base, Event) or not (symbols(base) or symbols(power)) for base, power in powers(free)):
        return None
    terms = [term.as_independent(y, as_Add=False) for term in Add.make_args(factors[S.Exp1])]
    base, c = terms[0][1].as_base_exp()
    if base is not y or not (c.is_Rational and factors[y].is_Rational and factors[y] * c > 0):
        return None
    if any(rest != terms[0][1] for _, rest in terms):
        return None
    loss = -Add(*(weight for weight, _ in terms))
    return Scale(y, -c, factors[y] / c, loss, free)


def through(x: Expr, name: str, expr: Expr) -> tuple[Unknown, Expr] | None:
    """Write a function as one of x alone, if it is. Return an unknown with the range of x, and that formula.

    The likelihood is then level along each ridge on which x is constant, and only x is identified.
    """
    held = unknowns(x)
    if (
        len(held) < 2
        or symbols(expr) != held
        or any(y.discrete for y in held)
        or not _has_exact_span(x := in_lowest_terms(x))
    ):
        return None
    t, y = Unknown.on(name, *ends(x)), in_order(held)[-1]
    if t.lower == t.upper or degree(x, {y}) != 1:
        return None
    pairs = merged(powers(substitute(expr, {y: in_lowest_terms((t - substitute(x, {y: S.Zero})) / x.diff(y))}))).items()
    moved = decided(product((b, in_lowest_terms(e)) if b is S.Exp1 else (in_lowest_terms(b), e) for b, e in pairs))
    return (t, moved) if symbols(moved) == {t} and not contains(moved, UNDEFINED) else None


def _has_exact_span(x: Expr) -> bool:
    """Interval arithmetic gives the very range of sums and products in which each unknown occurs once."""
    nodes = list(preorder_traversal(x))
    ys = [node for node in nodes if isinstance(node, Unknown)]
    is_plain = all(isinstance(node, Add | Mul | Unknown) or node.is_Rational for node in nodes)
    return (
        is_plain
        and len(ys) == len(set(ys))
        and all(e.is_Rational or e.is_infinite for y in ys for e in (y.lower, y.upper))
    )
