"""Drawing the unknowns of a product of factors, in the reverse of the order in which the solver removes them.

The unknowns that are removed last are drawn first, from the formula that is left when all the others are integrated
out. Given those, the product falls into smaller parts, each of which is drawn in the same way.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sympy import Add, Expr, Mul, S

from bayessym.algebra import graph
from bayessym.algebra.events import Dirac, Event
from bayessym.algebra.rewrite import TooLarge, powers, separate
from bayessym.algebra.signs import facts_in_force, nonnegative
from bayessym.algebra.symbols import Unknown, contains, in_order, unknowns
from bayessym.errors import Divergent, OutOfReach
from bayessym.exact.counts import pinned
from bayessym.exact.dirac import at_roots
from bayessym.exact.family_recognition import name_of
from bayessym.exact.integrator import Integrator, split
from bayessym.exact.one_variable import by_kernels
from bayessym.exact.rule_steps import Solution, Substitution, Task, Unknowns
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.reference.sampling.batch import Batch, choose, rows_by
from bayessym.reference.sampling.finite_draws import draw_finite
from bayessym.reference.sampling.normal_draws import draw_normal
from bayessym.reference.sampling.rejection import LEAST_RATE, draw_by_rejection
from bayessym.reference.sampling.variates import from_family, from_kernels

# These choose between ways to draw from one law, so they bear on speed and on reach only.
LONG_COUNT = 1000  # a count with more values is first looked for among the named families
FEW_GROUPS, MANY_GROUPS = 16, 500  # distinct rows of discrete values, each of which is put into the formulas
MOST_TERMS = 16  # of a product of mixtures, when that is multiplied out
TRIAL_SIZE = 100_000  # draws that are made at once, of which those that meet a condition are kept


@dataclass(frozen=True)
class Part:
    """Factors that tie some unknowns together. Their other unknowns have been drawn."""

    factors: tuple[Factor, ...]
    over: Unknowns

    @property
    def given(self) -> Unknowns:
        return frozenset().union(*(factor.unknowns for factor in self.factors)) - self.over

    @property
    def density(self) -> Expr:
        """The product, without what is constant in these unknowns."""
        return separate(Mul(*(factor.expr for factor in self.factors)), self.over)[1]


@dataclass(frozen=True)
class Case:
    """One term of a sum. If it comes from an equation, `solved` gives the unknown that this fixes."""

    factors: Sequence[Factor]
    solved: Substitution | None = None


class Sampler:
    """`missed` is the greatest share of its mass that any part which was drawn by rejection may lack."""

    def __init__(self, solver: Integrator, random: Generator) -> None:
        self.solver, self.random = solver, random
        self.rejected: dict[Unknown, None] = {}
        self.missed = 0.0

    def draw(self, factors: Sequence[Factor], over: Unknowns, batch: Batch) -> None:
        """Add to a batch the values of some unknowns, whose density given the batch is a multiple of the product."""
        atoms = [atom for factor in factors for atom in split(factor) if not over.isdisjoint(atom.unknowns)]
        leaves, atoms = _without_leaves(atoms, over)
        groups = graph.components(over.difference(leaves), (atom.unknowns for atom in atoms))
        homes = {x: j for j, group in enumerate(groups) for x in group}
        members: list[list[Factor]] = [[] for _ in groups]
        for atom in atoms:
            members[next(homes[x] for x in atom.unknowns if x in homes)].append(atom)
        for group, own in zip(groups, members, strict=True):
            self._connected(Part(tuple(own), group), batch)
        for x, factor in reversed(leaves.items()):
            self._leaf(x, factor, batch)

    def _leaf(self, x: Unknown, factor: Factor, batch: Batch) -> None:
        """An unknown that nothing else holds has its own distribution."""
        try:
            if factor.dist is None or not x.is_real:
                raise Declined
            parents = Batch(batch.size, batch.numerics, {y: batch.values[y] for y in factor.unknowns - {x}})
            batch.values[x] = from_family(factor.dist, parents, self.random)
        except (Declined, OutOfReach):
            self._connected(Part((Factor(factor.expr),), frozenset({x})), batch)

    def _connected(self, part: Part, batch: Batch) -> None:
        """Take the first way that applies and succeeds."""
        ways: Sequence[Callable[[Part, Batch], None]] = (
            self._by_tables,
            self._by_few_groups,
            self._as_normal,
            self._by_name,
            self._by_count_equation,
            self._last_removed_first,
            self._by_rejection,
            self._by_terms,
            self._by_discarding,
            self._by_many_groups,
        )
        if any(contains(factor.expr, Dirac) for factor in part.factors):
            ways = (self._by_few_groups, self._by_equation)
        reason = None
        for way in ways:
            own = Batch(batch.size, batch.numerics, {x: batch.values[x] for x in part.given})
            try:
                way(part, own)
            except (Declined, TooLarge):
                continue
            except OutOfReach as error:
                reason = error
                continue
            batch.values |= {x: own.values[x] for x in part.over}
            return
        raise reason or OutOfReach(f"the distribution of {_names(part.over)} given {_names(part.given)} has no name")

    def _solve(self, factors: Sequence[Factor], over: Unknowns) -> Solution:
        return self.solver.solve(Task(tuple(factors), over, facts_in_force()))

    # The ways. Each raises `Declined` if it does not apply.

    def _by_tables(self, part: Part, batch: Batch) -> None:
        counts = [x.count if x.values is None else 0 for x in part.over]
        if None in counts or (len(counts) == 1 and (counts[0] or 0) > LONG_COUNT):
            raise Declined
        draw_finite(part.factors, part.over, batch, self.random)

    def _by_few_groups(self, part: Part, batch: Batch, most: int = FEW_GROUPS) -> None:
        """Put in the discrete values that have been drawn, one combination at a time."""
        if not (discrete := in_order(x for x in part.given if x.discrete)):
            raise Declined
        keys = np.zeros(batch.size, dtype=np.int64)
        for x in discrete:
            codes = np.unique(batch.values[x], return_inverse=True)[1]
            keys = np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]
            if keys.max() >= most:
                raise Declined
        for rows in rows_by(keys):
            values, group = {x: batch.exact(x, rows[0]) for x in discrete}, batch.take(rows, part.given)
            self.draw([factor.put(values) for factor in part.factors], part.over, group)
            batch.fill(rows, group, part.over)

    def _by_many_groups(self, part: Part, batch: Batch) -> None:
        self._by_few_groups(part, batch, MANY_GROUPS)

    def _as_normal(self, part: Part, batch: Batch) -> None:
        draw_normal(part.factors, part.over, batch, self.random)

    def _by_name(self, part: Part, batch: Batch) -> None:
        if len(part.over) > 1:
            raise Declined
        (x,) = part.over
        try:
            if x.discrete or not (step := self.solver.attempt(by_kernels, x, [Factor(part.density)])):
                raise Declined
            batch.values[x] = from_kernels(x, step.summands, batch, self.random)
        except Declined:
            if x.values is not None or (dist := name_of(part.density, x)) is None:
                raise
            batch.values[x] = from_family(dist, batch, self.random)

    def _last_removed_first(self, part: Part, batch: Batch) -> None:
        if len(part.over) == 1:
            raise Declined
        removed = (part.over.intersection(step.over) for step in reversed(self._solve(part.factors, part.over).steps))
        first = next(filter(None, removed), part.over)
        if first == part.over:
            first = frozenset(x for x in part.over if x.count is not None) or frozenset(in_order(part.over)[:1])
            if first == part.over or not any(x.discrete for x in first) and not _is_chain(part):
                raise Declined
        inner = [factor for factor in part.factors if not factor.unknowns <= first | part.given]
        marginal = self._solve(inner, part.over - first).value
        self.draw([Factor(marginal), *(factor for factor in part.factors if factor not in inner)], first, batch)
        self.draw(inner, part.over - first, batch)

    def _by_rejection(self, part: Part, batch: Batch) -> None:
        if part.given:
            raise Declined
        constant, density = separate(Mul(*(factor.expr for factor in part.factors)), part.over)
        integral = self._solve(part.factors, part.over).value / constant
        try:
            missed = draw_by_rejection(density, integral, in_order(part.over), batch, self.random)
        except OutOfReach as error:
            raise OutOfReach(f"{_names(part.over)} cannot be drawn: {error.message}") from None
        self.rejected |= dict.fromkeys(in_order(part.over))
        self.missed = max(self.missed, missed)

    def _by_terms(self, part: Part, batch: Batch) -> None:
        """Multiply out the mixtures, so that a narrow component is not hidden beside a wide one."""
        plain, sums = [], []
        for base, exponent in powers(part.density):
            is_mixture = base.is_Add and exponent is S.One and all(map(nonnegative, base.args))
            sums.append(Add.make_args(base)) if is_mixture else plain.append(Factor(base**exponent))
        if not sums or math.prod(map(len, sums)) > MOST_TERMS:
            raise Declined
        self._by_cases([Case([*plain, *map(Factor, terms)]) for terms in itertools.product(*sums)], part, batch)

    def _by_discarding(self, part: Part, batch: Batch) -> None:
        """Draw without the conditions, again and again until each row meets them."""
        events = [factor for factor in part.factors if isinstance(factor.expr, Event) and factor.role == "event"]
        others = [factor for factor in part.factors if factor not in events]
        try:
            if not events or self._solve(others, part.over).value.is_infinite:
                raise Declined
            waiting, trials = np.arange(batch.size), 0
            while len(waiting):
                rows = np.repeat(waiting, -(-TRIAL_SIZE // len(waiting)))
                if (trials := trials + len(rows)) > max(batch.size, TRIAL_SIZE // 10) / LEAST_RATE:
                    raise OutOfReach(f"the conditions on {_names(part.over)} are met too seldom to draw by discarding")
                trial = batch.take(rows, part.given)
                self.draw(others, part.over, trial)
                met = np.flatnonzero(np.all([trial(factor.expr) == 1 for factor in events], axis=0))
                met = met[np.unique(rows[met], return_index=True)[1]] if part.given else met[: len(waiting)]
                filled = rows[met] if part.given else waiting[: len(met)]
                batch.fill(filled, trial.take(met, part.over), part.over)
                waiting = np.setdiff1d(waiting, filled)
        except Divergent:  # the conditions are what makes it proper
            raise Declined from None

    def _by_count_equation(self, part: Part, batch: Batch) -> None:
        if not (step := pinned(in_order(part.over)[::-1], part.factors)):
            raise Declined
        self._by_cases([_substituted(part, step)], part, batch)

    def _by_equation(self, part: Part, batch: Batch) -> None:
        """An observed equation fixes an unknown at one of its roots. A sum of equations is taken term by term."""
        whole = next(factor for factor in part.factors if contains(factor.expr, Dirac))
        if whole.expr.is_Add:
            others = [factor for factor in part.factors if factor is not whole]
            return self._by_cases([Case([*others, Factor(term, whole.role)]) for term in whole.expr.args], part, batch)
        if finite := in_order(x for x in whole.unknowns & part.over if x.count is not None):
            first = frozenset(finite[:1])
            self.draw([Factor(self._solve(part.factors, part.over - first).value)], first, batch)
            return self.draw(part.factors, part.over - first, batch)
        if not isinstance(whole.expr, Dirac):
            raise OutOfReach(f"the observed equation in {_names(part.over)} cannot be solved for draws")
        steps = at_roots(Task(part.factors, part.over, facts_in_force()), whole)
        self._by_cases([_substituted(part, step) for step in steps], part, batch)

    def _by_cases(self, cases: Sequence[Case], part: Part, batch: Batch) -> None:
        """Choose a case in each row by its integral, and draw from that."""
        left = [part.over.difference(case.solved.over if case.solved else ()) for case in cases]
        weights = (
            [S.One] if len(cases) == 1 else [self._solve(c.factors, o).value for c, o in zip(cases, left, strict=True)]
        )
        picked = choose([batch(weight, log=True) for weight in weights], batch.size, self.random)
        for rows in rows_by(picked):
            case, group = cases[picked[rows[0]]], batch.take(rows, part.given)
            self.draw(case.factors, left[picked[rows[0]]], group)
            if case.solved:
                group.values[case.solved.over[0]] = group(case.solved.at) + np.zeros(group.size)
            batch.fill(rows, group, part.over)


def _substituted(part: Part, step: Substitution) -> Case:
    return Case([*(factor for factor in part.factors if factor not in step.inputs), *step.outputs], step)


def _is_chain(part: Part) -> bool:
    """Whether the unknowns are elements of one vector or matrix, such as a Dirichlet, which is a chain of scalars."""
    wholes = {id(getattr(x, "part_of", None) or x) for x in part.over}
    return len(wholes) == 1 and any(
        factor.owner in part.over and unknowns(factor.expr) - {factor.owner} for factor in part.factors
    )


def _without_leaves(atoms: Sequence[Factor], over: Unknowns) -> tuple[dict[Unknown, Factor], list[Factor]]:
    """Take off, children first, each unknown that stands in no factor but its own proper density."""
    uses = Counter(x for atom in atoms for x in atom.unknowns)
    own = {atom.owner: atom for atom in atoms if atom.owner in over and atom.dist is not None and atom.dist.proper}
    leaves, waiting = {}, [x for x in in_order(own) if uses[x] == 1]
    while waiting:
        x = waiting.pop()
        leaves[x] = own[x]
        for parent in in_order(own[x].unknowns - {x}):
            uses[parent] -= 1
            waiting += [parent] if uses[parent] == 1 and parent in own else []
    return leaves, [atom for atom in atoms if atom.owner not in leaves]


def _names(xs: Unknowns) -> str:
    names = [x.name for x in in_order(xs)]
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "") or "the observations"
