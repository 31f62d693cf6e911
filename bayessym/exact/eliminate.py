"""The one integrator: remove unknowns by whichever rule applies, and leave the rest as an Area for quadrature."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from sympy import Add, Expr, Mul, S

from bayessym import limits
from bayessym.algebra import graph
from bayessym.algebra.events import (
    DIVERGES,
    TRUE,
    All,
    AtMost,
    Dirac,
    Equal,
    Event,
    If,
    Not,
    Pick,
    conjuncts,
)
from bayessym.algebra.field import reduced
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, degree, merged, powers, product, put, separate, transform
from bayessym.algebra.signs import magnitude, settle
from bayessym.algebra.solve import roots
from bayessym.algebra.special import Area, BetaFunction, Gamma, multiply
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, size, symbols, unknowns
from bayessym.algebra.tidy import align_gammas
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.changes import partial_sum, pinned, through_one_value, winners, wishart_variance
from bayessym.exact.gaussian import by_gaussian_block
from bayessym.exact.pieces import Declined, regrouped
from bayessym.exact.simplex import by_dirichlet
from bayessym.exact.single import by_kernels, by_own_distribution
from bayessym.exact.steps import Solution, Step
from bayessym.exact.tables import Table, by_tables
from bayessym.model.joint import Factor
from bayessym.model.variables import Matrix, domain

MOST_BRANCHES = 1024
MANY_VALUES = 5000  # a sum of more terms is first tried as a series
FEW_VALUES = 32  # a finite variable with no more values is taken case by case, before anything continuous
Unknowns = frozenset[Unknown]


class NoDensity(Refusal):
    """The equation under a Dirac factor cannot be solved for any of its unknowns."""


@lru_cache(maxsize=1 << 14)
def split(factor: Factor) -> tuple[Factor, ...]:
    """Take a product apart wherever its parts hold different unknowns."""
    if factor.owner is not None or not factor.expr.args:
        return (factor,)
    groups: dict[Any, list[tuple[Expr, Expr]]] = {}
    for whole, exponent in powers(factor.expr):
        for base in conjuncts(whole) if isinstance(whole, All) else (whole,):
            alone = base if isinstance(base, Dirac) else None
            groups.setdefault((unknowns(base) | unknowns(exponent), alone), []).append((base, exponent))
    if len(groups) == 1:
        return (factor,)
    return tuple(Factor(product(merged(pairs).items()), factor.role) for pairs in groups.values())


@lru_cache(maxsize=1 << 14)
def _fixed(factor: Factor, x: Unknown, value: Expr) -> Factor:
    return factor.put({x: value})


def _ties(factors: Sequence[Factor]) -> list[Unknowns]:
    return [unknowns(base) | unknowns(exponent) for factor in factors for base, exponent in powers(factor.expr)]


def _depth(value: Expr) -> int:
    """How many integrals are left inside one another."""
    return max((graph.depth(frozenset(a.over), _ties([Factor(a.integrand)])) for a in parts(value, Area)), default=0)


def _leaves_first(order: Sequence[Unknown], factors: Sequence[Factor]) -> list[Unknown]:
    """Put last the unknowns that the question's events tie to several others."""
    events = (f for f in factors if f.role in ("query", "event") and len(f.unknowns) > 1)
    ties = Counter(x for factor in events for x in factor.unknowns)
    return sorted(order, key=lambda x: max(ties[x], 1))


class Eliminator:
    """Integrates products of factors, and remembers what it has done. `rules=False` leaves all to quadrature."""

    def __init__(self, rules: bool = True) -> None:
        self.rules, self._detouring = rules, False
        self._solved: dict[Any, Solution] = {}
        self._steps: dict[Any, Step | None] = {}
        self._tables: dict[Any, Table] = {}

    def integrate(self, factors: Sequence[Factor], keep: Unknowns = frozenset()) -> Solution:
        """Sum and integrate the product over all its unknowns but `keep`."""
        over = frozenset().union(*(factor.unknowns for factor in factors)) - keep
        return self._solve(factors, over, MOST_BRANCHES)

    def resolve(self, expr: Expr) -> Expr:
        """Do exactly, where that is possible, the integrals that stand inside an expression."""

        def attempt(node: Expr) -> Expr | None:
            if not isinstance(node, Area):
                return None
            value = self._solve([Factor(node.integrand)], frozenset(node.over), MOST_BRANCHES).value
            return reduced(align_gammas(value)) if unknowns(value) and size(value) < 200 else value

        return transform(expr, attempt) if contains(expr, Area) else expr

    def _solve(self, factors: Sequence[Factor], over: Unknowns, branches: int) -> Solution:
        """Solve the independent parts one by one."""
        resolved = (
            Factor(self.resolve(f.expr), f.role, f.owner, f.dist) if contains(f.expr, Area) else f for f in factors
        )
        atoms = [atom for factor in resolved for atom in split(factor)]
        if any(atom.expr is S.Zero for atom in atoms):
            return Solution(S.Zero)
        groups = graph.components(over, (atom.unknowns for atom in atoms))
        where = {x: i for i, group in enumerate(groups) for x in group}
        members: list[list[Factor]] = [[] for _ in groups]
        values, infinite = [], None
        steps: list[Step] = []
        for atom in atoms:
            home = next((where[x] for x in atom.unknowns if x in where), None)
            if home is not None:
                members[home].append(atom)
            elif isinstance(atom.expr, Dirac) and settle(Equal(atom.expr.args[0], S.Zero)) is TRUE:
                raise Refusal("there is no density at this point, since the point itself has positive probability")
            else:
                values.append(S.Zero if isinstance(atom.expr, Dirac) else atom.expr)
        for group, own in zip(groups, members, strict=True):
            key = (tuple(own), group)
            try:
                if key not in self._solved:
                    self._solved[key] = self._connected(own, group, branches)
            except Divergent as error:  # unless another part is zero
                infinite = infinite or Divergent(culprit=error.culprit or in_order(group))
                continue
            values.append(self._solved[key].value)
            steps += self._solved[key].steps
        value = S.Zero if S.Zero in values else multiply(*values)
        if value is not S.Zero and (infinite or _surely_infinite(value)):
            raise infinite or Divergent()
        return Solution(value, tuple(steps))

    def _connected(self, factors: list[Factor], over: Unknowns, branches: int) -> Solution:
        if self.rules and (solution := self._restated(factors, over, branches)):
            return solution
        if dirac := next((factor for factor in factors if isinstance(factor.expr, Dirac)), None):
            return self._dirac(dirac, factors, over, branches)
        latest = in_order(over)[::-1]
        finite = [x for x in latest if x.count is not None and x.count <= 10**6]
        if len(finite) == len(over):
            return self._after(self._finite(latest, factors), factors, over, branches)
        if (step := pinned(latest, factors)) and not isinstance(step.detail, Unknown):
            return self._after([step], factors, over, branches)
        if self.rules and (steps := self._sweep(by_own_distribution, _leaves_first(latest, factors), factors)):
            return self._or_detour(self._after(steps, factors, over, branches), factors, over, branches)
        if step:
            return self._after([step], factors, over, branches)
        kept = in_order({x for factor in factors for x in factor.unknowns if x.count is not None} - over)
        switches = [x for x in finite + kept if (x.count <= FEW_VALUES and x in over) or _is_switch(x, factors)]
        listed = [x for x in kept if x.count <= FEW_VALUES and x not in switches]
        if listed and not switches and self.rules:  # one formula for all the values can be named
            solution = self._continuous(latest, factors, over, branches)
            if solution and not contains(solution.value, Area):
                return solution
        switches += listed
        if switches and math.prod(x.count or 1 for x in switches) <= branches:
            return self._branch(in_order(switches)[0], factors, over, branches)
        if any(x in over for x in switches):
            return self._sum_inside(finite, factors, over, branches)
        if self.rules and (solution := self._continuous(latest, factors, over, branches)):
            return self._or_detour(solution, factors, over, branches)
        if finite and (len(finite) > 1 or finite[0].values is not None):
            return self._sum_inside(finite, factors, over, branches)
        left = _left_over(factors, over)
        return self._or_detour(left, factors, over, branches) if self.rules else left

    def _finite(self, latest: list[Unknown], factors: list[Factor]) -> list[Step]:
        """Use tables, unless one would be very long and a formula can spare it."""
        asked = (factor for factor in factors if factor.role in ("query", "event"))
        widest = max((math.prod(x.count or 1 for x in factor.unknowns) for factor in asked), default=1)
        step = pinned(latest, factors, FEW_VALUES) if widest > 20 * MANY_VALUES else None
        if step and not isinstance(step.detail, Unknown):
            return [step]
        declared = [factor for factor in factors if not getattr(factor.owner, "hidden", False)]
        if any(math.prod(x.count or 1 for x in factor.unknowns) > limits.TABLE_ENTRIES for factor in declared):
            own = [x for x in latest if not getattr(x, "hidden", False)]
            if steps := self._sweep(by_own_distribution, own, factors):
                return steps
        long = self.rules and len(latest) == 1 and (latest[0].count or 0) > MANY_VALUES
        if long and (step := self._try(by_kernels, latest[0], factors)):
            return [step]
        return [by_tables(latest[::-1], factors, self._tables)]

    def _restated(self, factors: list[Factor], over: Unknowns, branches: int) -> Solution | None:
        if cases := winners(over, factors):
            solved = {event: self._solve(there, over, branches) for event, there in cases.items()}
            total = Add(*(case.value for case in solved.values()))
            return Solution(total, (Step("cases", tuple(in_order(over)), factors, [Factor(total)], solved),))
        if step := self._try(by_dirichlet, over, factors):
            found = self._after([step], factors, over, branches)
            return found if len(step.detail) <= len(step.over) or not contains(found.value, Area) else None
        if step := self._try(wishart_variance, over, factors):
            return self._after([step], factors, over, branches)
        if step := self._try(partial_sum, over, factors):
            restated = [*(factor for factor in factors if factor not in step.inputs), *step.outputs]
            if solution := self._in_stages(restated, unknowns(step.detail[1]), over | {step.detail[0]}, branches):
                return Solution(solution.value, (step, *solution.steps))
        return None

    def _or_detour(self, solution: Solution, factors: list[Factor], over: Unknowns, branches: int) -> Solution:
        """Where the usual order leaves an integral, try others: a covariance matrix first, or the question last."""
        if len(over) < 2 or self._detouring or not contains(solution.value, Area):
            return solution
        matrix = frozenset(x for x in over if isinstance(getattr(x, "part_of", None), Matrix))
        if matrix and matrix != over and (other := self._in_stages(factors, matrix, over, branches)):
            return other
        if solution.steps[0].rule == "own" and len(over) == 2 and len(solution.steps[0].over) == 1:
            other = self._in_stages(factors, over.difference(solution.steps[0].over), over, branches)
            if other and not contains(other.value, Area):
                return other
        step = self._try(through_one_value, over, factors)
        model = [factor for factor in factors if step and factor not in step.inputs]
        self._detouring = True
        try:
            if step and not contains(self._solve(model, over, branches).value, Area):
                other = self._in_stages([*model, *step.outputs], over, over | {step.detail[0]}, branches)
                if other and _depth(other.value) < _depth(solution.value):
                    return Solution(other.value, (step, *other.steps))
        except Refusal:  # the model alone is improper, or the expression has no density that can be found
            pass
        finally:
            self._detouring = False
        return solution

    def _in_stages(self, factors: list[Factor], first: Unknowns, over: Unknowns, branches: int) -> Solution | None:
        inner = self._solve([factor for factor in factors if not first.isdisjoint(factor.unknowns)], first, branches)
        if contains(inner.value, Area):
            return None
        others = [factor for factor in factors if first.isdisjoint(factor.unknowns)]
        value = regrouped(inner.value, *held) if len(held := unknowns(inner.value)) == 1 else inner.value
        outer = self._solve([Factor(value), *others], over - first, branches)
        return Solution(outer.value, inner.steps + outer.steps)

    def _continuous(
        self, latest: list[Unknown], factors: list[Factor], over: Unknowns, branches: int
    ) -> Solution | None:
        block = self._try(by_gaussian_block, over, factors)
        infinite = [x for x in latest if x.count is None or x.count > 10**6]
        steps = [block] if block else self._sweep(by_kernels, _leaves_first(infinite, factors), factors)
        if not steps:
            return None
        solution = self._after(steps, factors, over, branches)
        if contains(solution.value, Area) and len(over) <= 3:  # another order may get through
            for x in (x for x in infinite if (x,) != steps[0].over):
                if step := self._try(by_kernels, x, [factor for factor in factors if x in factor.unknowns]):
                    other = self._after([step], factors, over, branches)
                    if not contains(other.value, Area):
                        return other
        deepest = _depth(solution.value)
        return None if deepest > 2 and deepest > graph.depth(over, _ties(factors)) else solution

    def _try(self, rule: Callable[..., Step], target: Any, factors: Sequence[Factor]) -> Step | None:
        key = (rule, target, tuple(factors))
        if key not in self._steps:
            try:
                self._steps[key] = rule(target, factors)
            except (Declined, TooLarge):
                self._steps[key] = None
        return self._steps[key]

    def _sweep(self, rule: Callable[..., Step], order: Sequence[Unknown], factors: Sequence[Factor]) -> list[Step]:
        """Apply a rule to every variable that shares no factor with one that it has already removed."""
        holding: dict[Unknown, list[Factor]] = {x: [] for x in order}
        for factor in factors:
            for x in factor.unknowns:
                holding.get(x, []).append(factor)
        steps, used = [], set[Factor]()
        for x in order:
            if used.isdisjoint(holding[x]) and (step := self._try(rule, x, holding[x])):
                steps.append(step)
                used.update(holding[x])
        return steps

    def _after(self, steps: Sequence[Step], factors: Sequence[Factor], over: Unknowns, branches: int) -> Solution:
        """Go on with what some steps leave."""
        used = {factor for step in steps for factor in step.inputs}
        made = [factor for step in steps for factor in step.outputs]
        held = frozenset().union(*(factor.unknowns for factor in factors))
        new = frozenset().union(*(factor.unknowns for factor in made)) - held
        left = over.difference(*(step.over for step in steps)) | new
        rest = self._solve([factor for factor in factors if factor not in used] + made, left, branches)
        return Solution(rest.value, (*steps, *rest.steps))

    def _branch(self, x: Unknown, factors: list[Factor], over: Unknowns, branches: int) -> Solution:
        """Take a finite variable's values one at a time."""
        cases = {}
        for value in map(to_sympy, domain(x)):
            fixed = [_fixed(factor, x, value) for factor in factors]
            cases[value] = self._solve(fixed, over - {x}, branches // (x.count or 1))
        values = {value: case.value for value, case in cases.items()}
        total = Add(*values.values()) if x in over else Pick.of(x, values)
        return Solution(total, (Step("branch", (x,), factors, [Factor(total)], cases),))

    def _sum_inside(self, finite: list[Unknown], factors: list[Factor], over: Unknowns, branches: int) -> Solution:
        """Sum out finite variables with the continuous ones still inside the entries."""
        steps = []
        for group in graph.components(frozenset(finite), (factor.unknowns for factor in factors)):
            steps.append(
                by_tables(in_order(group), [f for f in factors if not group.isdisjoint(f.unknowns)], self._tables)
            )
        return self._after(steps, factors, over, branches)

    def _dirac(self, dirac: Factor, factors: list[Factor], over: Unknowns, branches: int) -> Solution:
        """Solve the equation for one unknown, and divide by its slope there."""
        gap, others = dirac.expr.args[0], [factor for factor in factors if factor is not dirac]
        if choices := [node for node in parts(gap, If | Pick | Event) if unknowns(node)]:
            node = choices[0]
            event = (
                node if isinstance(node, Event) else Equal(*node.args[:2]) if isinstance(node, Pick) else node.args[0]
            )
            gap = put(gap, {node: node.definition()}) if isinstance(node, Pick) else gap
            sides = [
                self._solve(
                    [*others, Factor(side, dirac.role), Factor(Dirac(put(gap, {event: truth})), dirac.role)],
                    over,
                    branches,
                )
                for side, truth in ((event, S.One), (Not(event), S.Zero))
            ]
            return Solution(sides[0].value + sides[1].value, sides[0].steps + sides[1].steps)
        candidates = [x for x in in_order(unknowns(gap) & over)[::-1] if not x.discrete]
        if not candidates:
            atom = self._solve([*others, Factor(Equal(gap, S.Zero), dirac.role)], over, branches).value
            if atom is not S.Zero and symbols(gap) <= over:
                raise Refusal("there is no density at this point, since the point itself has positive probability")
            return Solution(S.Zero)
        for x in sorted(candidates, key=lambda x: degree(gap, {x}) != 1):
            if x not in symbols(reduced(gap)) or (found := roots(gap, x)) is None:
                continue
            total = S.Zero
            steps: list[Step] = []
            for root in found:
                inputs = [dirac, *(factor for factor in others if x in factor.unknowns)]
                inside = All(root.guard, AtMost(x.lower, root.at), AtMost(root.at, x.upper))
                slope = reduced(put(gap.diff(x), {x: root.at}))
                weight = settle(inside / magnitude(slope))
                outputs = [factor.put({x: root.at}) for factor in inputs[1:]] if weight is not S.Zero else []
                step = Step("dirac", (x,), inputs, [*outputs, Factor(weight, dirac.role)], root.at)
                solution = self._after([step], factors, over, branches)
                total, steps = total + solution.value, [*steps, *solution.steps]
            return Solution(total, tuple(steps))
        raise NoDensity(
            "the density of this expression is out of reach: it cannot be solved for any of its variables", "reach"
        )


def _surely_infinite(value: Expr) -> bool:
    if value.is_Add:
        return any(map(_surely_infinite, value.args))
    if value.is_Mul and DIVERGES in symbols(value):
        return not any(isinstance(arg, Event) for arg in value.args) and any(map(_surely_infinite, value.args))
    return value.as_base_exp()[0] == DIVERGES


def _is_switch(x: Unknown, factors: Sequence[Factor]) -> bool:
    """Whether a variable chooses between formulas, and does not merely stand in one."""
    chosen = (
        node for f in factors if x in f.unknowns and contains(f.expr, If | Pick) for node in parts(f.expr, If | Pick)
    )
    return x.values is not None or any(x in symbols(node.args[0]) for node in chosen)


def _left_over(factors: Sequence[Factor], over: Unknowns) -> Solution:
    if any(x.values is not None for x in over):
        raise OutOfReach("a table of values is tied to too many continuous unknowns")
    integrand = Mul(*(factor.expr for factor in factors))
    if any(unknowns(node) for node in parts(integrand, Gamma | BetaFunction)):
        integrand = align_gammas(integrand, 200)
    outside, inside = separate(integrand, over)
    value = outside * Area(inside, *in_order(over))
    return Solution(value, (Step("quadrature", tuple(in_order(over)), factors, [Factor(value)]),))
