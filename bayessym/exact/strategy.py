"""The rules in the order in which they are tried. Each returns the whole solution, or None if it does not apply.

docs/rules.md lists what each needs.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sympy import Add, Expr, Mul, S

from bayessym import limits
from bayessym.algebra import graph
from bayessym.algebra.cases import with_choices_outside
from bayessym.algebra.events import DIVERGES, Comparison, Dirac, DiracAbove, If, Needs, Pick
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import degree, powers, separate, substitute
from bayessym.algebra.simplification import align_gammas
from bayessym.algebra.special import BetaFunction, DefiniteIntegral, Gamma
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.counts import confined, pinned
from bayessym.exact.dirac import by_equation, by_observed_cases
from bayessym.exact.gaussian import by_gaussian_block
from bayessym.exact.one_variable import by_kernels, by_own_distribution
from bayessym.exact.range_splitting import regrouped
from bayessym.exact.restatements import partial_sum, through_one_value, winners, wishart_variance
from bayessym.exact.rule_steps import Branch, CaseSplit, OwnLaw, Quadrature, Solution, Task, Unknowns
from bayessym.exact.simplex import by_dirichlet
from bayessym.exact.tables import cell_count
from bayessym.exact.variable_elimination import by_tables
from bayessym.model.factors import ASKED, Factor
from bayessym.model.variables import Matrix, domain

if TYPE_CHECKING:
    from bayessym.exact.integrator import Integrator

Rule = Callable[["Integrator", Task], Solution | None]

# These choose between routes to one value, so they bear on speed and on the form of an answer, and never on its truth.
FEW_VALUES = 32  # a finite variable with no more values is taken case by case, before anything continuous
MANY_VALUES = 5000  # a sum of more terms is first tried as a series
WIDE_TABLE = 100_000  # entries in the table of an event, past which its equation is solved instead
MOST_LISTED = 10**6  # a count with more values is treated as if it had no end
FEW_UNKNOWNS = 3  # for so few, every order of integration is tried


def by_winner(solver: Integrator, task: Task) -> Solution | None:
    """Split by which of several continuous values is the largest, or the least."""
    if not (cases := winners(task.over, task.factors)):
        return None
    solved = {event: solver.solve(task.of(there)) for event, there in cases.items()}
    total = Add(*(case.value for case in solved.values()))
    return Solution(total, (CaseSplit(tuple(in_order(task.over)), task.factors, [Factor(total)], solved),))


def by_simplex(solver: Integrator, task: Task) -> Solution | None:
    """A Dirichlet vector as a whole, unless that leaves more to quadrature than its shares would."""
    if not (step := solver.attempt(by_dirichlet, task.over, task.factors)):
        return None
    found = solver.after([step], task)
    return found if len(step.gammas) <= len(step.over) or not contains(found.value, DefiniteIntegral) else None


def by_wishart_entry(solver: Integrator, task: Task) -> Solution | None:
    step = solver.attempt(wishart_variance, task.over, task.factors)
    return solver.after([step], task) if step else None


def by_convolution(solver: Integrator, task: Task) -> Solution | None:
    """A long sum of independent terms, two terms at a time."""
    if not (step := solver.attempt(partial_sum, task.over, task.factors)):
        return None
    restated = [*(factor for factor in task.factors if factor not in step.inputs), *step.outputs]
    solution = _in_stages(solver, task.of(restated, task.over | {step.unknown}), unknowns(step.value))
    return solution and Solution(solution.value, (step, *solution.steps))


def by_finite_tables(solver: Integrator, task: Task) -> Solution | None:
    """Where every unknown is finite, use tables, unless one would be very long and a formula can spare it."""
    latest, factors = task.latest_first, task.factors
    if len(_finite(task)) < len(latest):
        return None
    if any(contains(factor.expr, Dirac) for factor in factors):  # what is discrete has no density
        return Solution(S.Zero)
    widest = max((_entries(factor) for factor in factors if factor.role in ASKED), default=1)
    if widest > WIDE_TABLE and (step := pinned(latest, factors, FEW_VALUES)):
        return solver.after([step], task)
    if any(_entries(f) > limits.TABLE_ENTRIES for f in factors if not getattr(f.owner, "hidden", False)):
        declared = [x for x in latest if not getattr(x, "hidden", False)]
        if steps := solver.sweep(by_own_distribution, declared, factors):
            return solver.after(steps, task)
    long = solver.closed_forms and len(latest) == 1 and (latest[0].count or 0) > MANY_VALUES
    for rule in (by_own_distribution, by_kernels) if long else ():
        if formula := solver.attempt(rule, latest[0], factors):
            return solver.after([formula], task)
    return solver.after([by_tables(latest[::-1], factors, solver.tables)], task)


def by_deciding_switch(solver: Integrator, task: Task) -> Solution | None:
    """Cases come before calculus: a finite variable on which the very form of a comparison turns goes first.

    An observed equation whose density is a limit is solved before other switches lose their own priors to cases.
    """
    observed = [factor for factor in task.factors if isinstance(factor.expr, DiracAbove) and factor.role != "query"]
    gaps = [
        node.gap if isinstance(node, Comparison) else node.args[0]
        for factor in observed or task.factors
        if factor.role in ASKED and contains(factor.expr, Comparison | Dirac)
        for node in parts(factor.expr, Comparison | Dirac)
        if any(x.count is None for x in unknowns(node) & task.over)
    ]
    bent = (gap for gap in gaps if degree(gap, unknowns(gap)) != 1)
    switches = in_order({x for gap in bent for x in unknowns(gap) & task.over if 0 < (x.count or 0) <= FEW_VALUES})
    if not switches or cell_count(switches) > task.branches:
        return None
    return _branch(solver, task, min(switches, key=lambda x: not _is_switch(x, task.factors)))


def by_pinned_count(solver: Integrator, task: Task) -> Solution | None:
    step = pinned(task.latest_first, task.factors)
    return solver.after([step], task) if step else None


def by_own_laws(solver: Integrator, task: Task) -> Solution | None:
    steps = solver.sweep(by_own_distribution, _leaves_first(task.latest_first, task.factors), task.factors)
    return _or_detour(solver, task, solver.after(steps, task)) if steps else None


def by_confined_count(solver: Integrator, task: Task) -> Solution | None:
    step = confined(task.latest_first, task.factors)
    return solver.after([step], task) if step else None


def by_branches(solver: Integrator, task: Task) -> Solution | None:
    """Take small finite variables, and those that choose between formulas, one value at a time."""
    factors = task.factors
    kept = in_order({x for factor in factors for x in factor.unknowns if x.count is not None} - task.over)
    switches = [
        x for x in _finite(task) + kept if ((x.count or 0) <= FEW_VALUES and x in task.over) or _is_switch(x, factors)
    ]
    listed = [x for x in kept if (x.count or 0) <= FEW_VALUES and x not in switches]
    if listed and not switches and solver.closed_forms:  # one formula for all the values can be named
        solution = _closed_forms(solver, task)
        if solution and not contains(solution.value, DefiniteIntegral):
            return solution
    switches += listed
    if switches and math.prod(x.count or 1 for x in switches) <= task.branches:
        return _branch(solver, task, in_order(switches)[0])
    return _sum_inside(solver, task) if any(x in task.over for x in switches) else None


def by_closed_forms(solver: Integrator, task: Task) -> Solution | None:
    """A Gaussian block, kernels and series."""
    solution = _closed_forms(solver, task)
    return solution and _or_detour(solver, task, solution)


def by_inner_tables(solver: Integrator, task: Task) -> Solution | None:
    finite = _finite(task)
    return _sum_inside(solver, task) if len(finite) > 1 or (finite and finite[0].values is not None) else None


def by_quadrature(solver: Integrator, task: Task) -> Solution:
    """What no rule removes is left as a `DefiniteIntegral`."""
    if any(x.values is not None for x in task.over):
        raise OutOfReach("a table of values is tied to too many continuous unknowns")
    over = in_order(task.over)
    integrand: Expr = Mul(*(with_choices_outside(factor.expr) for factor in task.factors))
    if any(unknowns(node) for node in parts(integrand, Gamma | BetaFunction)):
        integrand = align_gammas(integrand, 200)
    outside, inside = separate(integrand, task.over)
    value = outside * DefiniteIntegral(inside, *over)
    budgets = solver.budgets_met(by_gaussian_block, task) + solver.budgets_met(by_kernels, task)
    left = Solution(value, (Quadrature(tuple(over), task.factors, [Factor(value)], budgets),))
    return _or_detour(solver, task, left) if solver.closed_forms else left


RULES: tuple[Rule, ...] = (
    by_observed_cases,
    by_winner,
    by_simplex,
    by_wishart_entry,
    by_convolution,
    by_finite_tables,
    by_deciding_switch,
    by_equation,
    by_pinned_count,
    by_own_laws,
    by_confined_count,
    by_branches,
    by_closed_forms,
    by_inner_tables,
    by_quadrature,
)
WITHOUT_CLOSED_FORMS = tuple(
    rule
    for rule in RULES
    if rule not in (by_winner, by_simplex, by_wishart_entry, by_convolution, by_own_laws, by_closed_forms)
)


def _finite(task: Task) -> list[Unknown]:
    return [x for x in task.latest_first if x.count is not None and x.count <= MOST_LISTED]


def _entries(factor: Factor) -> int:
    return math.prod(x.count or 1 for x in factor.unknowns)


def _is_switch(x: Unknown, factors: Sequence[Factor]) -> bool:
    """Whether a variable chooses between formulas, and does not merely stand in one."""
    chosen = (
        node for f in factors if x in f.unknowns and contains(f.expr, If | Pick) for node in parts(f.expr, If | Pick)
    )
    return x.values is not None or any(x in symbols(node.args[0]) for node in chosen)


def _ties(factors: Sequence[Factor]) -> list[Unknowns]:
    return [unknowns(base) | unknowns(exponent) for factor in factors for base, exponent in powers(factor.expr)]


def _depth(value: Expr) -> int:
    """How many integrals are left inside one another."""
    return max(
        (graph.depth(frozenset(a.over), _ties([Factor(a.integrand)])) for a in parts(value, DefiniteIntegral)),
        default=0,
    )


def _leaves_first(order: Sequence[Unknown], factors: Sequence[Factor]) -> list[Unknown]:
    """Put last the unknowns that the question's events tie to several others."""
    events = (f for f in factors if f.role in ASKED and len(f.unknowns) > 1)
    ties = Counter(x for factor in events for x in factor.unknowns)
    return sorted(order, key=lambda x: max(ties[x], 1))


def _branch(solver: Integrator, task: Task, x: Unknown) -> Solution:
    """Take a finite variable's values one at a time."""
    inner, cases = replace(task, branches=task.branches // (x.count or 1)), {}
    for value in map(to_sympy, domain(x)):
        cases[value] = solver.solve(inner.of([factor.at(x, value) for factor in task.factors], task.over - {x}))
    values = {value: case.value for value, case in cases.items()}
    total = Add(*values.values()) if x in task.over else Pick.of(x, values)
    return Solution(total, (Branch((x,), task.factors, [Factor(total)], cases),))


def _sum_inside(solver: Integrator, task: Task) -> Solution:
    """Sum out finite variables with the continuous ones still inside the entries."""
    steps = [
        solver.summed(group, tuple(f for f in task.factors if not group.isdisjoint(f.unknowns)))
        for group in graph.components(frozenset(_finite(task)), (factor.unknowns for factor in task.factors))
    ]
    return solver.after(steps, task)


def _closed_forms(solver: Integrator, task: Task) -> Solution | None:
    """Remove what has a formula, unless the integrals that are left would then lie deeper than before."""
    factors = task.factors
    block = solver.attempt(by_gaussian_block, task.over, factors)
    infinite = [x for x in task.latest_first if x.count is None or x.count > MOST_LISTED]
    steps = [block] if block else solver.sweep(by_kernels, _leaves_first(infinite, factors), factors)
    if not steps:
        return None
    solution = solver.after(steps, task)
    if contains(solution.value, DefiniteIntegral) and len(task.over) <= FEW_UNKNOWNS:
        for x in (x for x in infinite if (x,) != steps[0].over):
            if step := solver.attempt(by_kernels, x, [factor for factor in factors if x in factor.unknowns]):
                other = solver.after([step], task)
                if not contains(other.value, DefiniteIntegral):
                    return other
    deepest = _depth(solution.value)
    return None if deepest > 2 and deepest > graph.depth(task.over, _ties(factors)) else solution


def _or_detour(solver: Integrator, task: Task, solution: Solution) -> Solution:
    """Where the usual order leaves an integral, try others: a covariance matrix first, or the question last."""
    over, first = task.over, solution.steps[0]
    if len(over) < 2 or task.detouring or not contains(solution.value, DefiniteIntegral):
        return solution
    matrix = frozenset(x for x in over if isinstance(getattr(x, "part_of", None), Matrix))
    if matrix and matrix != over and (other := _in_stages(solver, task, matrix)):
        return other
    if isinstance(first, OwnLaw) and len(over) == 2:
        other = _in_stages(solver, task, over.difference(first.over))
        if other and not contains(other.value, DefiniteIntegral):
            return other
    if not (step := solver.attempt(through_one_value, over, task.factors)):
        return solution
    model = replace(task, detouring=True).of([factor for factor in task.factors if factor not in step.inputs])
    try:
        if not contains(mass := solver.solve(model).value, DefiniteIntegral):
            is_finite = not contains(mass, Needs) and DIVERGES not in symbols(mass)
            restated = model.of([*model.factors, *step.outputs], over | {step.unknown})
            other = _in_stages(solver, restated, over, step.unknown if is_finite else None)
            if other and _depth(other.value) < _depth(solution.value):
                return Solution(other.value, (step, *other.steps))
    except Refusal:  # the model alone is improper, or the expression has no density that can be found
        pass
    return solution


def _in_stages(solver: Integrator, task: Task, first: Unknowns, density_of: Unknown | None = None) -> Solution | None:
    """Integrate some unknowns first, if that leaves a formula.

    Where that is the `density_of` an unknown under a finite measure, it is finite almost everywhere (Tonelli), so it
    needs no condition of convergence on that unknown.
    """
    inner = solver.solve(task.of([f for f in task.factors if not first.isdisjoint(f.unknowns)], first))
    if contains(inner.value, DefiniteIntegral):
        return None
    others = [factor for factor in task.factors if first.isdisjoint(factor.unknowns)]
    value = substitute(inner.value, {need: S.One for need in parts(inner.value, Needs) if density_of in symbols(need)})
    value = regrouped(value, *held) if len(held := unknowns(value)) == 1 else value
    outer = solver.solve(task.of([Factor(value), *others], task.over - first))
    return Solution(outer.value, inner.steps + outer.steps)
