"""Densities of expressions: ∫ f(x) δ(g(x)) dx = Σ f(r)/|g'(r)| over the roots r of g, case by case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sympy import Add, Expr, Mul, S

from bayessym.algebra.cases import Case, cases, cases_along, continuous_in
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Comparison, Dirac, Equal, Less, Not, conjuncts
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import degree, put
from bayessym.algebra.signs import magnitude, settle
from bayessym.algebra.solve import Crossing, roots
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.exact.steps import CaseSplit, Solution, Step, Substitution, Task
from bayessym.model.joint import Factor

if TYPE_CHECKING:
    from bayessym.exact.eliminate import Eliminator


class NoDensity(OutOfReach):
    """The equation under a Dirac factor cannot be solved for any of its unknowns."""


class CriticalValue(OutOfReach):
    """An expression is stationary where it takes the value, so its density there is only a limit, perhaps infinite."""


def by_observed_cases(solver: Eliminator, task: Task) -> Solution | None:
    """Observations that may be either masses or densities make a sum, each term of which has equations of its own."""
    whole = next((f for f in task.factors if f.expr.is_Add and contains(f.expr, Dirac)), None)
    if whole is None:
        return None
    others = [factor for factor in task.factors if factor is not whole]
    solved = {term: solver.solve(task.of([*others, Factor(term, whole.role)])) for term in whole.expr.args}
    total = Add(*(case.value for case in solved.values()))
    return Solution(total, (CaseSplit(tuple(in_order(task.over)), task.factors, [Factor(total)], solved),))


def by_equation(solver: Eliminator, task: Task) -> Solution | None:
    """Solve an equation for one unknown, and divide by its slope there.

    Needs: in each case the expression is smooth and not constant in that unknown, its roots have a closed form, and
    its slope at them is not zero.
    """
    dirac = next((factor for factor in task.factors if isinstance(factor.expr, Dirac)), None)
    if dirac is None:
        return None
    gap = dirac.expr.args[0]
    if (found := cases(gap)) != [Case(TRUE, gap)]:
        return _by_cases(solver, task, dirac, found)
    candidates = sorted((x for x in task.latest_first if x in continuous_in(gap)), key=lambda x: _difficulty(gap, x))
    if not candidates:
        return Solution(S.Zero)
    for x in candidates:
        found = [case for case in cases_along(gap, x) if not _is_excluded(case, task)]
        if [case.value for case in found] != [gap]:
            return _by_cases(solver, task, dirac, found)
        if (crossings := roots(gap, x)) is not None:
            _check_regular(gap, x, crossings)
            solutions = [solver.after([_at_root(task, dirac, x, root)], task) for root in crossings]
            return _added(solutions)
    raise NoDensity("the density of this expression is out of reach: it cannot be solved for any of its variables")


def _difficulty(gap: Expr, x: Unknown) -> tuple[bool, bool]:
    """Solve for an unknown in which the equation is linear, and best with a constant slope."""
    linear = degree(gap, {x}) == 1
    return not linear, not linear or any(y.discrete for y in unknowns(gap.diff(x)))


def _is_excluded(case: Case, task: Task) -> bool:
    """Whether an earlier split has already set this case apart."""
    denied = {Not(part): FALSE for factor in task.factors if factor.role == "case" for part in conjuncts(factor.expr)}
    return put(case.event, denied) is FALSE


def _by_cases(solver: Eliminator, task: Task, dirac: Factor, found: Sequence[Case]) -> Solution:
    """Add up the cases that have a density. Where two meet at the point, take the limit from above, or else below."""
    others = [factor for factor in task.factors if factor is not dirac]
    smooth = [case for case in found if not continuous_in(case.value).isdisjoint(task.over)]
    may_meet = unknowns(dirac.expr) <= task.over and any(continuous_in(case.event) for case in smooth)

    def from_side(side: int) -> Solution:
        there = ([*others, Factor(case.event, "case"), Factor(Dirac(case.value), dirac.role)] for case in smooth)
        return _added([solver.solve(replace(task, side=side).of(factors)) for factors in there])

    above = from_side(task.side)
    return from_side(-task.side) if above.value is S.Zero and may_meet else above


def _added(solutions: Sequence[Solution]) -> Solution:
    return Solution(Add(*(one.value for one in solutions)), tuple(step for one in solutions for step in one.steps))


def _check_regular(gap: Expr, x: Unknown, crossings: Sequence[Crossing]) -> None:
    """Refuse where the expression touches the value without crossing it, as x² does 0, or crosses with no slope."""
    if degree(gap, {x}) == 1:
        return
    ends = [end for end in (x.lower, x.upper) if end.is_finite and all(end != root.at for root in crossings)]
    for place in [*ends, *_stationary_points(gap, x, crossings)]:
        inside = settle(All(AtMost(x.lower, place), AtMost(place, x.upper)))
        if inside is not FALSE and reduced(put(gap, {x: place})) is S.Zero:
            raise CriticalValue("the expression is stationary at this value, so its density there is only a limit")


def _stationary_points(gap: Expr, x: Unknown, crossings: Sequence[Crossing]) -> Iterator[Expr]:
    slope = gap.diff(x)
    yield from (root.at for root in roots(slope, x) or ())
    yield from (root.at for root in crossings if reduced(put(slope, {x: root.at})) is S.Zero)


def _at_root(task: Task, dirac: Factor, x: Unknown, root: Crossing) -> Step:
    inputs = [dirac, *(factor for factor in task.factors if x in factor.unknowns and factor is not dirac)]
    slope = reduced(put(dirac.expr.args[0].diff(x), {x: root.at}))
    inside = settle(All(root.guard, AtMost(x.lower, root.at), AtMost(root.at, x.upper)))
    if inside is FALSE:
        return Substitution((x,), inputs, [Factor(S.Zero, dirac.role)], root.at)
    outputs = [
        _beside(factor, x, root.at, task.side * slope) if factor.role == "case" else factor.put({x: root.at})
        for factor in inputs[1:]
    ]
    return Substitution(
        (x,), inputs, [*outputs, Factor(Mul(inside, settle(1 / magnitude(slope))), dirac.role)], root.at
    )


def _beside(case: Factor, x: Unknown, at: Expr, direction: Expr) -> Factor:
    """Put a root into the event of a case. If it lies on the case's very border, step off it in a direction."""
    borders = {
        border: Less(put(border.gap.diff(x), {x: at}) * direction, S.Zero)
        for border in parts(case.expr, Comparison)
        if not isinstance(border, Equal) and x in symbols(border) and reduced(put(border.gap, {x: at})) is S.Zero
    }
    return Factor(put(case.expr, borders), case.role).put({x: at}) if borders else case.put({x: at})
