"""The one integrator: take a product apart, and give each part to the first rule that applies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar, cast

from sympy import Add, Expr, Mul, S

from bayessym.algebra import graph
from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import DIVERGES, FALSE, Absolute, All, Dirac, Event, conjuncts, is_numeric
from bayessym.algebra.numbers import Entry
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, merged, powers, product, substitute, transform
from bayessym.algebra.signs import Facts, as_facts, assuming, facts_in_force, nonnegative
from bayessym.algebra.simplification import align_gammas
from bayessym.algebra.special import DefiniteIntegral, Dominated, multiply
from bayessym.algebra.symbols import Unknown, contains, in_order, size, symbols, unknowns
from bayessym.errors import Divergent
from bayessym.exact.counts import regularised
from bayessym.exact.rule_steps import Solution, Step, TableSum, Task, Unknowns
from bayessym.exact.side_conditions import Declined
from bayessym.exact.strategy import RULES, WITHOUT_CLOSED_FORMS
from bayessym.exact.tables import Table
from bayessym.exact.variable_elimination import by_tables
from bayessym.model.factors import Factor

Target = TypeVar("Target", Unknown, Unknowns)
Taken = TypeVar("Taken", bound=Step)
_Attempt = tuple[Callable[..., Step], Unknown | Unknowns, tuple[Factor, ...], Facts]  # a rule and all that it was given
SHORT_VALUE = 200  # nodes, up to which an inner integral's value is brought to lowest terms


@lru_cache(maxsize=1 << 14)
def split(factor: Factor) -> tuple[Factor, ...]:
    """Take a product apart wherever its parts hold different unknowns."""
    if factor.owner is not None or not factor.expr.args:
        return (factor,)
    groups: dict[tuple[Unknowns, Expr | None], list[tuple[Expr, Expr]]] = {}
    for whole, exponent in powers(factor.expr):
        for base in conjuncts(whole) if isinstance(whole, All) else (whole,):
            alone = base if contains(base, Dirac) else None
            groups.setdefault((unknowns(base) | unknowns(exponent), alone), []).append((base, exponent))
    if len(groups) == 1:
        return (factor,)
    return tuple(Factor(product(merged(pairs).items()), factor.role) for pairs in groups.values())


class Integrator:
    """Integrates products of factors, and remembers what it has done. `rules=False` leaves all to quadrature.

    Every result is kept under its whole `Task`, facts included, so none depends on what was asked before it.
    """

    def __init__(self, rules: bool = True) -> None:
        self.closed_forms = rules
        self.tables: dict[Factor, Table[Entry]] = {}
        self._summed: dict[tuple[Unknowns, tuple[Factor, ...], Facts], TableSum] = {}
        self._solved: dict[Task, Solution] = {}
        self._attempts: dict[_Attempt, Step | Declined | TooLarge] = {}

    def integrate(
        self, factors: Sequence[Factor], keep: Unknowns = frozenset(), facts: Iterable[Expr] | None = None
    ) -> Solution:
        """Sum and integrate the product over all its unknowns but `keep`. The facts default to those in force."""
        over = frozenset().union(*(factor.unknowns for factor in factors)) - keep
        return self.solve(Task(tuple(factors), over, facts_in_force() if facts is None else as_facts(facts)))

    def resolve(self, expr: Expr) -> Expr:
        """Do exactly, where that is possible, the integrals that stand inside an expression."""

        def attempt(node: Expr) -> Expr | None:
            if not isinstance(node, DefiniteIntegral) or contains(node, Dominated):
                return None
            value = self.solve(Task((Factor(node.integrand),), frozenset(node.over), facts_in_force())).value
            return in_lowest_terms(align_gammas(value)) if unknowns(value) and size(value) < SHORT_VALUE else value

        return transform(expr, attempt) if contains(expr, DefiniteIntegral) else expr

    def solve(self, task: Task) -> Solution:
        """Solve the independent parts one by one. One that is zero outweighs one that is infinite."""
        if any(factor.expr is S.Zero for factor in task.factors):  # an excluded case needs no finite normaliser
            return Solution(S.Zero, ())
        with assuming(task.facts, afresh=True):
            atoms = [atom for factor in task.factors for atom in split(self._resolved(factor))]
            values, parts = _apart(atoms, task)
            steps: list[Step] = []
            infinite = None
            for part in parts:
                if S.Zero in values:
                    break
                try:
                    solution = self._connected(part)
                except Divergent as error:
                    infinite = infinite or Divergent(culprit=error.culprit or in_order(part.over), unless=error.unless)
                    continue
                values.append(solution.value)
                steps += solution.steps
            value = S.Zero if S.Zero in values else multiply(*values)
            if value is not S.Zero and infinite:
                raise Divergent(culprit=infinite.culprit, unless=_merged(infinite.unless, _zeros(value)))
            require_finite(value)
        return Solution(value, tuple(steps))

    def _resolved(self, factor: Factor) -> Factor:
        if not contains(factor.expr, DefiniteIntegral):
            return factor
        return Factor(self.resolve(factor.expr), factor.role, factor.owner, factor.dist)

    def _connected(self, task: Task) -> Solution:
        if task not in self._solved:
            tried = (rule(self, task) for rule in (RULES if self.closed_forms else WITHOUT_CLOSED_FORMS))
            self._solved[task] = regularised(self, task, next(filter(None, tried)))
        return self._solved[task]

    # What rules are made of.

    def attempt(
        self, rule: Callable[[Target, Sequence[Factor]], Taken], target: Target, factors: Sequence[Factor]
    ) -> Taken | None:
        """Return a rule's step, or None if it declines or stops at a budget."""
        key = (rule, target, tuple(factors), facts_in_force())
        if key not in self._attempts:
            try:
                self._attempts[key] = rule(target, factors)
            except (Declined, TooLarge) as reason:
                self._attempts[key] = reason.with_traceback(None)
        step = self._attempts[key]
        return cast(Taken, step) if isinstance(step, Step) else None  # the key holds the rule, which made it

    def summed(self, over: Unknowns, factors: tuple[Factor, ...]) -> TableSum:
        """Sum out finite variables once for all the questions, whose integrands can then share the result."""
        if (key := (over, factors, facts_in_force())) not in self._summed:
            self._summed[key] = by_tables(in_order(over), factors, self.tables)
        return self._summed[key]

    def budgets_met(self, rule: Callable[..., Step], task: Task) -> list[str]:
        """Return the budgets at which a rule stopped, when it was tried on the whole or on one unknown."""
        tried: list[_Attempt] = [(rule, task.over, task.factors, task.facts)]
        tried += [(rule, x, tuple(f for f in task.factors if x in f.unknowns), task.facts) for x in in_order(task.over)]
        found = map(self._attempts.get, tried)
        return [str(reason) for reason in found if isinstance(reason, TooLarge)]

    def sweep(
        self, rule: Callable[[Unknown, Sequence[Factor]], Step], order: Sequence[Unknown], factors: Sequence[Factor]
    ) -> list[Step]:
        """Apply a rule to every variable that shares no factor with one that it has already removed."""
        holding: dict[Unknown, list[Factor]] = {x: [] for x in order}
        for factor in factors:
            for x in factor.unknowns:
                holding.get(x, []).append(factor)
        steps, used = [], set[Factor]()
        for x in order:
            if used.isdisjoint(holding[x]) and (step := self.attempt(rule, x, holding[x])):
                steps.append(step)
                used.update(holding[x])
        return steps

    def after(self, steps: Sequence[Step], task: Task) -> Solution:
        """Go on with what some steps leave. An unknown that a step brings in is integrated too."""
        used = {factor for step in steps for factor in step.inputs}
        made = [factor for step in steps for factor in step.outputs]
        held = frozenset().union(*(factor.unknowns for factor in task.factors))
        new = frozenset().union(*(factor.unknowns for factor in made), *(step.brought_in for step in steps)) - held
        left = task.over.difference(*(step.over for step in steps)) | new
        rest = self.solve(task.of([factor for factor in task.factors if factor not in used] + made, left))
        return Solution(rest.value, (*steps, *rest.steps))


def _apart(atoms: Sequence[Factor], task: Task) -> tuple[list[Expr], list[Task]]:
    """Return the factors that hold nothing to integrate over, and a task for each connected group of the others."""
    groups = graph.components(task.over, (atom.unknowns for atom in atoms))
    where = {x: i for i, group in enumerate(groups) for x in group}
    members: list[list[Factor]] = [[] for _ in groups]
    constants = []
    for atom in atoms:
        home = next((where[x] for x in atom.unknowns if x in where), None)
        if atom.expr is S.Zero or (home is None and contains(atom.expr, Dirac)):  # a constant has no density
            return [S.Zero], []
        if home is None:
            constants.append(atom.expr)
        else:
            members[home].append(atom)
    return constants, [task.of(own, group) for group, own in zip(groups, members, strict=True)]


def require_finite(value: Expr, culprit: object = None) -> None:
    """Raise `Divergent` if a value is infinite, but for values of the symbols at which a weight vanishes."""
    if _surely_infinite(value):
        raise Divergent(culprit=culprit, unless=_zeros(value))


def _zeros(value: Expr) -> list[Expr]:
    """Return events on symbols, one of which holds wherever a value, or else its infinite part, has weight zero."""
    if is_numeric(value):
        return []
    if value.is_Add and DIVERGES in symbols(value):
        terms = [term for term in value.args if DIVERGES in symbols(term)]
        each = [_zeros(term) for term in terms if _surely_infinite(term)]
        together = [] if all(map(nonnegative, terms)) else _zeros(substitute(Add(*terms), {DIVERGES: S.One}))
        return _merged(min(each, key=len, default=[]), together)
    if value.is_Mul:
        return _merged(*map(_zeros, value.args))
    if isinstance(value, Absolute):
        return _zeros(value.args[-1])
    if isinstance(value, DefiniteIntegral):
        return []
    if unknowns(value):
        value = in_lowest_terms(value)
        return _merged(*(_zeros(factor) for factor in Mul.make_args(value) if not unknowns(factor)))
    return [] if (event := zero_event(value)) is FALSE else [event]


def _merged(*lists: Sequence[Expr]) -> list[Expr]:
    return list(dict.fromkeys(event for events in lists for event in events))


def _surely_infinite(value: Expr) -> bool:
    if value.is_Add:
        return any(map(_surely_infinite, value.args))
    if value.is_Mul and DIVERGES in symbols(value):
        return not any(isinstance(arg, Event) for arg in value.args) and any(map(_surely_infinite, value.args))
    return value.as_base_exp()[0] == DIVERGES
