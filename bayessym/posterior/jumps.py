"""Refusing a result that jumps just where a computed constant lies, as floor(mean(k)) does if that mean is 1."""

from __future__ import annotations

from contextlib import suppress

from sympy import Expr, floor

from bayessym.algebra.events import FALSE, TRUE, Bend, Comparison, Event, Whole, is_numeric
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains, free_parts, parts
from bayessym.errors import OutOfReach, Refusal
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Pending, outermost

ON_A_JUMP = "this result jumps, and a value in it cannot be told from the point of the jump"


def require_clear_outside(numerics: Numerics, expr: Expr, digits: float) -> None:
    """A ball that holds both sides of a jump does not show that the result is near zero."""
    kinks = {node.args[0] for node in free_parts(expr, Bend)}
    if any(not numerics.ball(node, digits).is_exact() for node in free_parts(expr, floor | Event) if node not in kinks):
        raise OutOfReach(ON_A_JUMP)


def require_clear_inside(numerics: Numerics, expr: Expr, digits: float) -> None:
    """Inside an integrand quadrature takes one side of such a jump, which must be the true one or not matter."""
    integrands = (
        integral.integrand for integral in outermost(expr, DefiniteIntegral) if contains(integral.integrand, Pending)
    )
    nodes = (node for one in integrands for node in parts(one, floor | Whole | Comparison))
    for node in dict.fromkeys(node for node in nodes if is_numeric(node) and contains(node, Pending)):
        is_clear = True
        with suppress(Refusal):  # it stands in a branch that has no value, and so is not taken
            if not (is_clear := numerics.ball(node, digits).is_exact()) and isinstance(node, Comparison):
                one, other = (numerics.ball(substitute(expr, {node: truth}), digits) for truth in (TRUE, FALSE))
                is_clear = one.overlaps(other)
        if not is_clear:
            raise OutOfReach(ON_A_JUMP)
