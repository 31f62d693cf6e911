"""What a rule needs, and the one place where such needs are met.

A rule holds under side conditions: this divisor is not zero, this exponent is above -1, these terms converge one by
one. Each is an event, and it goes one of four ways. It is proved. It is split into cases, with a formula for each.
It is carried to the answer as a `Needs` factor, which becomes a proviso on symbols. Or the rule declines.
"""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr, S

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import FALSE, TRUE, If, Larger, Less, contenders, largest
from bayessym.algebra.signs import decided, nonnegative, nonpositive
from bayessym.algebra.symbols import unknowns


class Declined(Exception):
    """A rule does not apply. The variable is left for another rule, or for quadrature."""


def proved(*events: Expr) -> None:
    """Decline unless each event can be proved."""
    if any(decided(event) is not TRUE for event in events):
        raise Declined


def above_zero(value: Expr) -> Expr:
    return decided(Less(S.Zero, value))


def unclamped(start: Expr) -> Expr:
    """Return d for max(0, d), and any other value as it is."""
    return largest([one for one in contenders(start, Larger) if one is not S.Zero] or [start])


def converges_if(condition: Expr, end_is_reached: bool) -> Expr:
    """Return the event on which an integral converges at one end of a kernel's range.

    If the integral stops short of that end, it converges anyway. The kernel's formula still needs the condition
    then, so it must be proved.
    """
    if not end_is_reached:
        proved(condition)
    return condition


def unless_zero(divisor: Expr, at_zero: Expr, value: Expr) -> Expr:
    """Return a formula that divides by something, with its limit as a case of its own where that is zero."""
    return If(zero_event(divisor), at_zero, value)


def termwise(terms: Sequence[Expr], convergence: Sequence[Expr]) -> None:
    """Decline to integrate a sum term by term where terms of both signs may diverge apart and converge together.

    A condition on symbols alone is carried as a proviso: it is then sufficient, though perhaps not necessary.
    """
    doubtful = any(event is FALSE or unknowns(event) for event in convergence)
    if len(terms) > 1 and doubtful and not all(map(nonnegative, terms)) and not all(map(nonpositive, terms)):
        raise Declined
