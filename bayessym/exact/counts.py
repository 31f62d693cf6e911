"""Sums over counts that events cut up: an equation fixes one, a bound confines one, or its terms come and go.

Quadrature finds the mass of a long sum by probes, which is sound only where the terms vary smoothly between a few
known edges. A sum with gaps is never left to it bare. It is split into residue classes, in which it has none, or it
is paired with a majorant that has none. Its terms are then added one by one, and the majorant bounds the rest.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sympy import Add, Expr, Mul, S, floor, oo

from bayessym.algebra.cases import continuous_in
from bayessym.algebra.events import FALSE, All, AtMost, Comparison, Equal, Event, If, Pick, Whole, conjuncts
from bayessym.algebra.intermittent_terms import gapped, has_gaps
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import collect, degree, substitute, transform
from bayessym.algebra.signs import decided, nonnegative, nonpositive
from bayessym.algebra.special import DefiniteIntegral, Dominated, power
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, size, symbols, unknowns
from bayessym.errors import Divergent
from bayessym.exact.rule_steps import CaseSplit, Confinement, DominatedSum, Solution, Substitution, Task
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor

if TYPE_CHECKING:
    from bayessym.exact.integrator import Integrator

# These bear on speed and on the form of an answer, and never on its truth.
SHORT_RANGE = 10**4  # a count with no more values is listed in a table
MOST_RESIDUES = 12
SMALL_FORMULA = 150  # nodes of a term that is worth splitting by residues, in the hope of a closed form


def _events(factors: Sequence[Factor]) -> list[Expr]:
    """The events without which the product is zero."""
    return [part for f in factors for arg in Mul.make_args(f.expr) if isinstance(arg, Event) for part in conjuncts(arg)]


def _long_counts(order: Sequence[Unknown], few: int = SHORT_RANGE) -> list[Unknown]:
    return [x for x in order if x.discrete and x.values is None and (x.count is None or x.count > few)]


def pinned(order: Sequence[Unknown], factors: Sequence[Factor], few: int = SHORT_RANGE) -> Substitution | None:
    """Use an equation a x + b = 0 that fixes a count with more than a `few` values.

    Needs: a is a number that is not zero, and b is discrete. A slope of ±1 goes first, since it leaves no gaps.
    """
    equations = [event for event in _events(factors) if isinstance(event, Equal) and not continuous_in(event)]
    options = []
    for x in _long_counts(order, few) if equations else ():
        for equation in (event for event in equations if degree(event.gap, {x}) == 1):
            terms = collect(equation.gap, {x})
            if terms.get(x, S.NaN).is_Rational:
                options.append((x, -terms.get(S.One, S.Zero) / terms[x]))
    if not options:
        return None
    x, at = min(options, key=lambda option: not option[1].is_integer)
    inputs = [factor for factor in factors if x in factor.unknowns]
    fits = Factor(decided(All(Whole(at), AtMost(x.lower, at), AtMost(at, x.upper))), "event")
    outputs = [factor.put({x: at}) for factor in inputs] if fits.expr is not S.Zero else []
    return Substitution((x,), inputs, [*outputs, fits], at)


def confined(order: Sequence[Unknown], factors: Sequence[Factor]) -> Confinement | None:
    """Use events that keep a long count to a short range. Needs: they are proved false outside that range."""
    events = _events(factors)
    for x in _long_counts(order) if events else ():
        lower, upper = _range_left(x, [event for event in events if x in symbols(event)])
        if lower.is_Integer and upper.is_Integer and upper - lower < SHORT_RANGE:
            narrow = Unknown.on(x.name, lower, max(lower, upper), True)
            inputs = [factor for factor in factors if x in factor.unknowns]
            fits = Factor(decided(All(AtMost(x.lower, narrow), AtMost(narrow, x.upper))), "event")
            return Confinement((x,), inputs, [*(factor.put({x: narrow}) for factor in inputs), fits], narrow)
    return None


def _range_left(x: Unknown, events: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Linear inequalities give their bounds outright. For other events, bisect on where they are proved false."""
    lower, upper, others = x.lower, x.upper, []
    for event in events:
        terms = collect(event.gap, {x}) if isinstance(event, Comparison) and degree(event.gap, {x}) == 1 else {}
        if isinstance(event, Equal) or not terms.get(x, S.NaN).is_Rational:
            others.append(event)
            continue
        least, most = ends(-terms.get(S.One, S.Zero) / terms[x])
        if terms[x] > 0 and most.is_finite:
            upper = min(ends(upper)[1], floor(most))
        elif terms[x] < 0 and least.is_finite:
            lower = max(ends(lower)[0], -floor(-least))

    def is_ruled_out_from(offset: int) -> bool:
        return decided(substitute(All(*others), {x: Unknown.on(x.name, lower + offset, oo, True)})) is FALSE

    if others and lower.is_Integer and upper is oo and is_ruled_out_from(SHORT_RANGE):
        upper = lower + bisect.bisect(range(SHORT_RANGE), False, key=is_ruled_out_from) - 1
    return lower, upper


def regularised(solver: Integrator, task: Task, solution: Solution) -> Solution:
    """Return a solution that leaves quadrature no bare sum with gaps.

    If none is found here, the task that this one came from tries in its turn, with factors that are less mixed up.
    """
    if not contains(solution.value, DefiniteIntegral):
        return solution
    culprits = {x for integral in parts(solution.value, DefiniteIntegral) for x in gapped(integral)}
    counts = sorted(_long_counts(in_order(task.over), 0), key=lambda x: (x not in culprits, x.count is not None))
    if not culprits or not counts:
        return solution
    try:
        return _by_residues(solver, task, counts[0]) or _by_majorant(solver, task, counts[0]) or solution
    except (Declined, Divergent):
        return solution


class _Quotient(Unknown):
    """The whole part of a count over a modulus. It is not split a second time."""


def _by_residues(solver: Integrator, task: Task, x: Unknown) -> Solution | None:
    """Σ f(x) = Σ_r Σ_j f(m j + r). Needs: each floor of x is of a polynomial whose denominators divide m."""
    whole = Mul(*(factor.expr for factor in task.factors))
    inner = [node.args[0] for node in parts(whole, floor | Whole) if x in symbols(node)]
    if task.over != {x} or isinstance(x, _Quotient) or not inner or size(whole) > SMALL_FORMULA:
        return None
    if not x.lower.is_Integer or x.upper is not oo or any(degree(value, {x}) is None for value in inner):
        return None
    weights = [weight for value in inner for monomial, weight in collect(value, {x}).items() if monomial is not S.One]
    if not all(weight.is_Rational for weight in weights):
        return None
    if not 1 < (modulus := math.lcm(*(weight.q for weight in weights))) <= MOST_RESIDUES:
        return None
    j, solved = _Quotient.on(x.name, S.Zero, oo, True), dict[Expr, Solution]()
    for first in range(x.lower, x.lower + modulus):
        there = [Factor(_with_floors_done(substitute(f.expr, {x: modulus * j + first})), f.role) for f in task.factors]
        solved[Whole((x - first) / modulus)] = solver.solve(task.of(there, frozenset({j})))
    total = Add(*(case.value for case in solved.values()))
    if any(gapped(integral) for integral in parts(total, DefiniteIntegral)):
        return None
    return Solution(total, (CaseSplit((x,), task.factors, [Factor(total)], solved),))


def _with_floors_done(expr: Expr) -> Expr:
    def change(node: Expr) -> Expr | None:
        if not isinstance(node, floor | Whole):
            return None
        terms = Add.make_args(node.args[0].expand())
        whole, rest = (Add(*(term for term in terms if bool(term.is_integer) == wanted)) for wanted in (True, False))
        return Whole(rest) if isinstance(node, Whole) else whole + floor(rest)

    return decided(transform(expr, change))


def _by_majorant(solver: Integrator, task: Task, x: Unknown) -> Solution | None:
    """Keep x while the rest is integrated, once for the terms and once for a bound on them."""
    counts = frozenset(_long_counts(in_order(task.over), 0))
    bounds = [_majorant_factor(factor, counts) for factor in task.factors]
    inner = replace(task, detouring=True)
    majorant = solver.solve(inner.of(bounds, task.over - {x})).value
    if majorant is S.Zero:
        return Solution(S.Zero)
    if has_gaps(majorant, x) or any(gapped(integral) for integral in parts(majorant, DefiniteIntegral)):
        return None
    term = solver.solve(inner.of(task.factors, task.over - {x})).value
    if any(gapped(integral) for integral in parts(term, DefiniteIntegral)):
        return None
    value = DefiniteIntegral(Dominated(term, majorant), x)
    return Solution(value, (DominatedSum(tuple(in_order(task.over)), task.factors, [Factor(value)], majorant),))


def _majorant_factor(factor: Factor, counts: frozenset[Unknown]) -> Factor:
    is_density = factor.role in ("prior", "likelihood")
    if is_density and not any(has_gaps(factor.expr, x) for x in counts):
        return factor
    return Factor(_majorant(factor.expr, counts), "query")


def _majorant(expr: Expr, counts: frozenset[Unknown]) -> Expr:
    """Return a bound on |expr| that has no gaps in any of some counts, or decline."""
    if not any(has_gaps(expr, x) for x in counts) and (nonnegative(expr) or nonpositive(expr)):
        return expr if nonnegative(expr) else -expr
    if isinstance(expr, All):
        return All(*(_majorant(event, counts) for event in expr.args))
    if expr.is_Add or expr.is_Mul:
        return expr.func(*(_majorant(arg, counts) for arg in expr.args))
    least, most = ends(expr)
    if least.is_finite and most.is_finite:
        return max(-least, most)
    if isinstance(expr, If | Pick):
        return Add(*(_majorant(arg, counts) for arg in (expr.args[1:] if isinstance(expr, If) else expr.args[2::2])))
    if isinstance(expr, floor):
        return _majorant(expr.args[0], counts) + 1
    if expr.is_Pow and expr.exp.is_positive and not unknowns(expr.exp):
        return power(_majorant(expr.base, counts), expr.exp)
    if any(has_gaps(expr, x) for x in counts):
        raise Declined
    return (1 + expr**2) / 2
