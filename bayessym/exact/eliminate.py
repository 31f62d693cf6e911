"""The one integrator: remove unknowns by whichever rule applies, and leave the rest as an Area for quadrature."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from sympy import Add, Expr, Mul, S, floor

from bayessym.algebra import graph
from bayessym.algebra.events import (
    DIVERGES,
    TRUE,
    All,
    AtMost,
    Comparison,
    Dirac,
    Equal,
    Event,
    If,
    Less,
    Not,
    Pick,
    Whole,
    absolute,
    conjuncts,
)
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, collect, degree, merged, powers, product, put, separate, transform
from bayessym.algebra.signs import ends, settle
from bayessym.algebra.solve import roots
from bayessym.algebra.special import Area, BetaFunction, Gamma, multiply
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.tidy import align_gammas
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.gaussian import by_gaussian_block
from bayessym.exact.pieces import Declined
from bayessym.exact.single import by_kernels, by_own_distribution
from bayessym.exact.steps import Solution, Step
from bayessym.exact.tables import Table, by_tables
from bayessym.model.joint import Factor
from bayessym.model.variables import domain

MOST_BRANCHES = 1024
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


class Eliminator:
    """Integrates products of factors, and remembers each part that it has done. `rules=False` leaves all to quadrature."""

    def __init__(self, rules: bool = True) -> None:
        self.rules = rules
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
            return self._solve([Factor(node.integrand)], frozenset(node.over), MOST_BRANCHES).value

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
        values, steps, infinite = [], [], None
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
        if dirac := next((factor for factor in factors if isinstance(factor.expr, Dirac)), None):
            return self._dirac(dirac, factors, over, branches)
        latest = in_order(over)[::-1]
        finite = [x for x in latest if x.count is not None and x.count <= 10**6]
        if len(finite) == len(over):
            return self._after([by_tables(latest[::-1], factors, self._tables)], factors, over, branches)
        if self.rules and (steps := self._sweep(by_own_distribution, latest, factors)):
            return self._after(steps, factors, over, branches)
        if step := _pinned(latest, factors):
            return self._after([step], factors, over, branches)
        kept = in_order({x for factor in factors for x in factor.unknowns if x.count is not None} - over)
        switches = [x for x in finite + kept if x.count <= FEW_VALUES or _is_switch(x, factors)]
        if switches and math.prod(x.count or 1 for x in switches) <= branches:
            return self._branch(in_order(switches)[0], factors, over, branches)
        if any(x in over for x in switches):
            return self._sum_inside(finite, factors, over, branches)
        if self.rules and (solution := self._continuous(latest, factors, over, branches)):
            return solution
        if finite and (len(finite) > 1 or finite[0].values is not None):
            return self._sum_inside(finite, factors, over, branches)
        return _left_over(factors, over)

    def _continuous(
        self, latest: list[Unknown], factors: list[Factor], over: Unknowns, branches: int
    ) -> Solution | None:
        block = self._try(by_gaussian_block, over, factors)
        infinite = [x for x in latest if x.count is None or x.count > 10**6]
        steps = [block] if block else self._sweep(by_kernels, infinite, factors)
        if not steps:
            return None
        solution = self._after(steps, factors, over, branches)
        areas = parts(solution.value, Area)
        if areas and len(over) <= 3:  # another order may get through
            for x in (x for x in infinite if (x,) != steps[0].over):
                if step := self._try(by_kernels, x, [factor for factor in factors if x in factor.unknowns]):
                    other = self._after([step], factors, over, branches)
                    if not contains(other.value, Area):
                        return other
        deepest = max((graph.depth(frozenset(a.over), _ties([Factor(a.integrand)])) for a in areas), default=0)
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
            cases[value] = self._solve(fixed, over - {x}, branches // x.count)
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
            if (found := roots(gap, x)) is None:
                continue
            total, steps = S.Zero, []
            for root in found:
                inputs = [dirac, *(factor for factor in others if x in factor.unknowns)]
                inside = All(root.guard, AtMost(x.lower, root.at), AtMost(root.at, x.upper))
                weight = settle(inside / absolute(put(gap.diff(x), {x: root.at})))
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


def _pinned(latest: Sequence[Unknown], factors: Sequence[Factor]) -> Step | None:
    """Use an event that fixes a count, or confines one to a finite range."""
    events = [
        part for f in factors for arg in Mul.make_args(f.expr) if isinstance(arg, Event) for part in conjuncts(arg)
    ]
    for x in (x for x in latest if x.discrete and (x.count is None or x.count > 10**4) and x.values is None):
        lower, upper = x.lower, x.upper
        inputs = [factor for factor in factors if x in factor.unknowns]
        for event in events:
            if not isinstance(event, Comparison) or degree(event.gap, {x}) != 1:
                continue
            terms = collect(event.gap, {x})
            if not terms[x].is_Rational:
                continue
            at = -terms.get(S.One, S.Zero) / terms[x]
            if isinstance(event, Equal) and all(y.discrete for y in unknowns(at)):
                fits = Factor(settle(All(Whole(at), AtMost(x.lower, at), AtMost(at, x.upper))), "event")
                outputs = [factor.put({x: at}) for factor in inputs] if fits.expr is not S.Zero else []
                return Step("dirac", (x,), inputs, [*outputs, fits], at)
            if isinstance(event, Less | AtMost):
                if terms[x] > 0:
                    upper = min(ends(upper)[1], floor(ends(at)[1])) if ends(at)[1].is_finite else upper
                else:
                    lower = max(ends(lower)[0], -floor(-ends(at)[0])) if ends(at)[0].is_finite else lower
        if lower.is_Integer and upper.is_Integer and upper - lower < 10**4:
            narrow = Unknown.on(x.name, lower, max(lower, upper), True)
            fits = Factor(settle(All(AtMost(x.lower, narrow), AtMost(narrow, x.upper))), "event")
            return Step("dirac", (x,), inputs, [*(factor.put({x: narrow}) for factor in inputs), fits], narrow)
    return None


def _left_over(factors: Sequence[Factor], over: Unknowns) -> Solution:
    if any(x.values is not None for x in over):
        raise OutOfReach("a table of values is tied to too many continuous unknowns")
    integrand = Mul(*(factor.expr for factor in factors))
    if any(unknowns(node) for node in parts(integrand, Gamma | BetaFunction)):
        integrand = align_gammas(integrand, 200)
    outside, inside = separate(integrand, over)
    value = outside * Area(inside, *in_order(over))
    return Solution(value, (Step("quadrature", tuple(in_order(over)), factors, [Factor(value)]),))
