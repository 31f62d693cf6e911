"""Events that are left in a result: dropping those that make no difference, and writing the rest as cases."""

from __future__ import annotations

from sympy import Add, Expr, S

from bayessym.algebra.events import DIVERGES, FALSE, TRUE, AtMost, Bend, Comparison, If, Less, Not
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import UNDEFINED, contains, in_order, parts, size, symbols, unknowns

MOST_GUARDS = 10
MOST_EXCEPTIONS = 5


def _guards(expr: Expr) -> list[Expr]:
    if not symbols(expr) or not contains(expr, Comparison) or size(expr) > 3000:
        return []
    kinks = {node.args[0] for node in parts(expr, Bend)}
    found = [event for event in parts(expr, Less | AtMost) if event not in kinks and symbols(event) <= symbols(expr)]
    return found if len(found) <= MOST_GUARDS else []


def _exceptions(event: Expr) -> list[dict[Expr, Expr]]:
    """Return the few values of a count at which an event fails, if it holds at every other."""
    if not isinstance(event, Comparison):
        return []
    gap = event.gap - int(isinstance(event, AtMost))
    most = (
        next((j for j in range(MOST_EXCEPTIONS) if decided(AtMost(gap, S(j))) is TRUE), None)
        if gap.is_integer
        else None
    )
    if most is None:
        return []
    for x in in_order(symbols(gap)):
        slope = gap.coeff(x)
        if slope in (1, -1) and x not in symbols(gap - slope * x):
            return [{x: x - slope * (gap - j)} for j in range(most + 1)]
    return []


def _agree(a: Expr, b: Expr, point: dict[Expr, Expr]) -> bool:
    a, b = (decided(substitute(side, point)) for side in (a, b))
    return not contains(a + b, UNDEFINED) and simplified(a - b) is S.Zero


def without_idle_guards(expr: Expr) -> Expr:
    """Drop an event such as n > 0 where the formula that it guards is right at n = 0 as well."""
    for guard in _guards(expr):
        for event, truth in ((guard, TRUE), (Not(guard), FALSE)):
            usual = substitute(expr, {guard: truth})
            if (points := _exceptions(event)) and all(_agree(usual, expr, point) for point in points):
                expr = usual
                break
    return expr


def by_cases(expr: Expr) -> Expr:
    """Return a tidy result, with a formula of its own for each case where that depends on the symbols."""
    expr = without_idle_guards(expr)
    guards = [guard for guard in _guards(expr) if not unknowns(guard)]
    if not 0 < len(guards) <= 3:
        return simplified(expr)
    sides = []
    for event, truth in ((guards[0], TRUE), (Not(guards[0]), FALSE)):
        with assuming([event]):
            sides.append(by_cases(decided(substitute(expr, {guards[0]: truth}))))
    return simplified(expr) if any(contains(side, UNDEFINED) for side in sides) else If(guards[0], *sides)


def plain_condition(event: Expr) -> Expr:
    """Write n/2 - 3/2 > 0 as n > 3."""
    if not isinstance(event, Less | AtMost) or DIVERGES in symbols(event):
        return event
    terms = Add.make_args(event.gap.as_content_primitive()[1])
    right = [term for term in terms if term.could_extract_minus_sign()]
    return event.func(Add(*(term for term in terms if term not in right)), -Add(*right))
