"""Densities of expressions: ∫ f(x) δ(g(x)) dx = Σ f(r)/|g'(r)| over the roots r of g, case by case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sympy import Add, Expr, S, floor

from bayessym.algebra.cases import Case, cases, cases_along, continuous_in, is_atomless, off_zero, zero_event
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Comparison,
    Dirac,
    DiracAbove,
    Equal,
    If,
    Less,
    Needs,
    Whole,
)
from bayessym.algebra.floors import floors_of
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, powers, substitute
from bayessym.algebra.signs import decided, magnitude
from bayessym.algebra.solve import Crossing, roots
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, free_parts, in_order, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.exact.rule_steps import CaseSplit, Solution, Substitution, Task
from bayessym.model.factors import Factor

if TYPE_CHECKING:
    from bayessym.exact.integrator import Integrator

MOST_DERIVATIVES = 6  # that are taken to see which way an expression leaves a point


class NoDensity(OutOfReach):
    """The equation under a Dirac factor cannot be solved for any of its unknowns."""


class CriticalValue(OutOfReach):
    """An expression is stationary where it takes the value, so its density there is only a limit, perhaps infinite."""

    def __init__(self, message: str = "the density of this expression at this value is only a limit") -> None:
        super().__init__(message)


def borders_in(solution: Solution) -> list[Substitution]:
    """Return the steps that put an unknown on an edge of its range or of a case."""
    return [step for step in solution.all_steps() if isinstance(step, Substitution) and step.on_border]


def by_observed_cases(solver: Integrator, task: Task) -> Solution | None:
    """Observations that may be either masses or densities make a sum, each term of which has equations of its own."""
    whole = next((f for f in task.factors if f.expr.is_Add and contains(f.expr, Dirac)), None)
    if whole is None:
        return None
    others = [factor for factor in task.factors if factor is not whole]
    solved = {term: solver.solve(task.of([*others, Factor(term, whole.role)])) for term in whole.expr.args}
    total = Add(*(case.value for case in solved.values()))
    return Solution(total, (CaseSplit(tuple(in_order(task.over)), task.factors, [Factor(total)], solved),))


def by_equation(solver: Integrator, task: Task) -> Solution | None:
    """Solve an equation for one unknown, and divide by its slope there.

    Needs: in each case the expression is smooth and not constant in that unknown, its roots have a closed form, and
    its slope at them is not zero. Where two cases meet at the point, the limit is from above.
    """
    dirac = next((factor for factor in task.factors if isinstance(factor.expr, Dirac)), None)
    if dirac is None:
        return None
    solutions = [solver.after([step], task) for step in at_roots(task, dirac)]
    return Solution(Add(*(one.value for one in solutions)), tuple(step for one in solutions for step in one.steps))


def at_roots(task: Task, dirac: Factor) -> Iterator[Substitution]:
    """Return a step for each root of an equation, in each of its cases."""
    branches = [branch for case in cases(dirac.expr.args[0]) for branch in _branches(case, S.One, task)]
    return (_at_root(task, dirac, branch, root) for branch in branches for root in branch.roots)


@dataclass(frozen=True)
class _Branch:
    """Where `event` holds, one part of the solutions is at the `roots` in x of `gap`, a factor of the equation."""

    event: Expr
    gap: Expr
    cofactor: Expr
    x: Unknown
    roots: Sequence[Crossing]
    proviso: Expr = TRUE  # on free symbols, for each crossing to have a slope


def _branches(case: Case, cofactor: Expr, task: Task) -> Iterator[_Branch]:
    """δ(f g) = δ(f)/|g| + δ(g)/|f|: each factor that can vanish is solved for an unknown of its own."""
    if continuous_in(case.value).isdisjoint(task.over):
        return
    is_line = degree(case.value, continuous_in(case.value)) == 1
    whole = case.value if is_line or not continuous_in(case.value) <= task.over else in_lowest_terms(case.value)
    if not is_line:
        _check_ends(case.value, task)
    for base, exponent in powers(whole):
        if continuous_in(base).isdisjoint(task.over) or exponent.is_negative or _never_vanishes(base):
            continue
        if exponent != 1:
            raise CriticalValue
        yield from _solved(Case(case.event, base), cofactor * whole / base, task)


def _never_vanishes(base: Expr) -> bool:
    """Whether a factor stays away from zero. An unknown may reach the very end of its range."""
    low, high = interval_bounds(base)
    return low > 0 or high < 0


def _solved(case: Case, cofactor: Expr, task: Task) -> Iterator[_Branch]:
    gap = case.value
    for x in sorted((x for x in task.latest_first if x in continuous_in(gap)), key=lambda x: _difficulty(gap, x)):
        if (crossings := roots(gap, x)) is not None:
            *without, varying = cases_along(gap, x)
            for flat in without:
                yield from _branches(Case(All(case.event, flat.event), flat.value), cofactor, task)
            yield _Branch(All(case.event, varying.event), gap, cofactor, x, crossings, _check_slopes(gap, x, crossings))
            return
    raise NoDensity("the density of this expression is out of reach: it cannot be solved for any of its variables")


def _difficulty(gap: Expr, x: Unknown) -> tuple[bool, bool]:
    """Solve for an unknown in which the equation is linear, and best with a slope that no count can make zero."""
    linear = degree(gap, {x}) == 1
    return not linear, not linear or any(y.discrete for y in unknowns(gap.diff(x)))


def _check_ends(gap: Expr, task: Task) -> None:
    """Refuse where a curve only tends to the value, as 1/x does to 0 and x² + y² does from one side."""
    held = continuous_in(gap)
    if not held <= task.over:
        return
    if 0 in interval_bounds(gap) and all(degree(gap.as_numer_denom()[0], {x}) != 1 for x in held):
        raise CriticalValue
    if len(held) == 1 and any(
        substitute(gap, {x: end}) is S.Zero for x in held for end in (x.lower, x.upper) if end.is_infinite
    ):
        raise CriticalValue


def _check_slopes(gap: Expr, x: Unknown, crossings: Sequence[Crossing]) -> Expr:
    """Refuse where the expression touches the value without crossing it, or crosses it with no slope.

    Return what free symbols must satisfy for the value not to be that at a stationary point.
    """
    if degree(gap, {x}) == 1:
        return TRUE
    slope = gap.diff(x)
    ends = [end for end in (x.lower, x.upper) if end.is_finite and all(end != root.at for root in crossings)]
    level = [root.at for root in crossings if in_lowest_terms(substitute(slope, {x: root.at})) is S.Zero]
    stationary, provisos = [root.at for root in roots(slope, x) or ()], []
    for place in [*ends, *level, *stationary]:
        if decided(All(AtMost(x.lower, place), AtMost(place, x.upper))) is FALSE:
            continue
        if (miss := in_lowest_terms(substitute(gap, {x: place}))) is S.Zero:
            raise CriticalValue
        if place in stationary and symbols(miss) and not unknowns(miss):
            provisos.append(off_zero(miss))
    return decided(All(*provisos))


def _at_root(task: Task, dirac: Factor, branch: _Branch, root: Crossing) -> Substitution:
    """Put a root into every factor. The event of its case is read just beside it, and for a limit the density is."""
    x, at = branch.x, root.at
    inputs = [dirac, *(factor for factor in task.factors if x in factor.unknowns and factor is not dirac)]
    slope = in_lowest_terms(substitute(branch.gap.diff(x) * branch.cofactor, {x: at}))
    within: Expr = All(AtMost(x.lower, x), AtMost(x, x.upper))
    factors = [_without_points(f, x) for f in inputs[1:]] if dirac.role == "query" else inputs[1:]
    case = _beside(branch.event, x, at, slope)
    on_border = any(_may_be_border(expr, x, at) for expr in (within, branch.event, *(f.expr for f in factors)))
    if on_border and isinstance(dirac.expr, DiracAbove):
        within = _beside(within, x, at, slope)
        factors = [Factor(_beside(f.expr, x, at, slope), f.role) if _is_in_limit(f, dirac) else f for f in factors]
    inside = decided(All(root.guard, substitute(All(within, case), {x: at})))
    if inside is FALSE:
        return Substitution((x,), inputs, [Factor(S.Zero, dirac.role)], at, on_border)
    outputs = [*(factor.put({x: at}) for factor in factors), Factor(decided(inside / magnitude(slope)), dirac.role)]
    outputs += [Factor(Needs(branch.proviso), dirac.role)] if branch.proviso is not TRUE else []
    return Substitution((x,), inputs, outputs, at, on_border)


def _is_in_limit(factor: Factor, dirac: Factor) -> bool:
    """Whether a factor is part of the density whose limit is taken.

    An observed equation puts an atom at its root. So only the priors of its own unknowns count: questions, other
    observations and other variables see the root itself.
    """
    if dirac.role == "query":
        return True
    return factor.role in ("prior", "derived") and (factor.owner is None or factor.owner in dirac.unknowns)


def _without_points(factor: Factor, x: Unknown) -> Factor:
    """A density that is asked for is a limit, so a condition such as x ≠ 0 leaves no hole in it."""
    equations = [node for node in free_parts(factor.expr, Equal) if x in symbols(node)]
    return (
        Factor(substitute(factor.expr, {node: zero_event(node.gap) for node in equations}), factor.role)
        if equations
        else factor
    )


def _inequalities(expr: Expr, x: Unknown) -> list[Comparison]:
    found = free_parts(expr, Comparison) if contains(expr, Less | AtMost) else []
    free = (node for node in found if x in symbols(node) and symbols(node) <= symbols(expr))
    return [node for node in free if isinstance(node, Less | AtMost)]


def _may_be_border(expr: Expr, x: Unknown, at: Expr) -> bool:
    if any(_may_be_whole(substitute(node.args[0], {x: at})) for node in floors_of(expr, x)):
        return True
    return any(
        zero_event(in_lowest_terms(substitute(node.gap, {x: at}))) is not FALSE for node in _inequalities(expr, x)
    )


def _may_be_whole(value: Expr) -> bool:
    return not is_atomless(value) and decided(Whole(value)) is not FALSE


def _floor_beside(inner: Expr, x: Unknown, at: Expr, direction: Expr) -> Expr:
    """Return the floor of an expression a small step away from a point."""
    value = substitute(inner, {x: at})
    if x not in symbols(inner) or not _may_be_whole(value):
        return floor(value)
    return If(_falls(inner, x, at, direction), -floor(-value) - 1, floor(value))


def _falls(expr: Expr, x: Unknown, at: Expr, direction: Expr) -> Expr:
    """The event that an expression falls from a point in a direction, by its first derivative that is not zero."""
    if contains(substitute(expr, {x: at}), UNDEFINED):  # it has no value to fall from
        return FALSE
    for order in range(1, MOST_DERIVATIVES + 1):
        expr = expr.diff(x)
        slope = decided(substitute(expr, {x: at}))
        if contains(slope, UNDEFINED):
            break
        if slope is not S.Zero or expr is S.Zero:
            return decided(Less(slope * direction if order % 2 else slope, S.Zero))
    raise CriticalValue


def _beside(expr: Expr, x: Unknown, at: Expr, direction: Expr) -> Expr:
    """Make each inequality strict or not, so that at a point it says what holds a small step away in a direction."""
    while floors := floors_of(expr, x):
        inner = _beside(floors[0].args[0], x, at, direction)
        expr = substitute(expr, {floors[0]: _floor_beside(inner, x, at, direction)})
    changed = {}
    for node in _inequalities(expr, x):
        if zero_event(in_lowest_terms(substitute(node.gap, {x: at}))) is not FALSE:
            changed[node] = If(_falls(node.gap, x, at, direction), AtMost(*node.args), Less(*node.args))
    return substitute(expr, changed)
