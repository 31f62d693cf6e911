"""A `choose` line as mathematics: formulas in its symbols, and their true values at any one point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sympy import Add, Expr, Rational, S, Symbol, oo

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.curvature import is_convex
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Comparison,
    Equal,
    Event,
    If,
    Less,
    Not,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.guards import plain_condition
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import TooLarge, collect, degree, substitute, transform
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import UNDEFINED, Deferred, Label, columns, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements
from bayessym.errors import Divergent, Infinite, InputError, OutOfReach, Refusal
from bayessym.model.substitution import Substitution
from bayessym.model.variables import given_value, with_numbers
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.inference import Inference
from bayessym.posterior.moments import require_cancelled_means
from bayessym.posterior.problem import Decision, Problem
from bayessym.posterior.queries import QUERIES, ask
from bayessym.posterior.query_records import Asked, QueryRecord, resolved, takes_labels, with_ranges, works_in
from bayessym.posterior.result_order import compare

Point = dict[Symbol, Expr]

EQUAL_DIGITS = 40  # two sides that agree so far count as equal


class NoValue(Refusal):
    """The conditions cannot be met."""

    def __init__(self) -> None:
        super().__init__("no value meets the conditions", "undefined")


class Invalid(Exception):
    """There is no model at a point, or it has no answer there."""


class Tied(Invalid):
    """A condition has no answer at a point because its own query has a tie, which it need not have nearby."""


def no_optimum(why: str) -> Refusal:
    return Refusal(f"there is no optimum: {why}", "undefined")


def value_of(formula: Expr) -> Expr:
    return resolved(with_numbers(formula))


def truth_of(numerics: Numerics, event: Expr) -> Expr:
    """Decide each comparison of numbers in an event. One that holds symbols stays unless it can be proved."""

    def verdict(node: Expr) -> Expr | None:
        if isinstance(node, Comparison) and is_numeric(node) and not contains(node, Label):
            left, right = node.args
            return node.func(S(compare(numerics, left, right, EQUAL_DIGITS)), S.Zero)
        if isinstance(node, Equal) and not contains(node, Label) and simplified(node.gap) is S.Zero:
            return TRUE
        return None

    return transform(decided(event), verdict)


@dataclass(frozen=True)
class Stated:
    """The objective and the conditions under one posterior, in terms of queries."""

    inference: Inference
    sense: int
    objective: Expr
    conditions: Sequence[Expr]

    @classmethod
    def under(cls, inference: Inference, decision: Decision) -> Stated:
        objective = S.Zero if decision.objective is None else decision.objective(inference)
        conditions = [part for build in decision.conditions for part in conjuncts(build(inference))]
        conditions = [one for event in conditions for one in (elements(event) if columns(event) else [event])]
        for formula in (objective, *conditions):
            if not isinstance(formula, Expr) or columns(formula) or takes_labels(formula):
                raise InputError("what is minimised or maximised is a single number, such as mean((x - d)^2)")
            if held := in_order(unknowns(formula)):
                raise InputError(f"{held[0].name} is random, so choose by a query about it, such as mean(…) or P(…)")
        return cls(inference, decision.sense, objective, conditions)

    @property
    def works(self) -> list[QueryRecord]:
        return list(dict.fromkeys(work for one in (self.objective, *self.conditions) for work in works_in(one)))

    def check(self) -> None:
        """Refuse unless each posterior exists, and each moment whose integral has cancelled."""
        works = [one for work in self.works for one in work.with_inner]
        for view in dict.fromkeys(work.inference for work in works if QUERIES[work.name].needs_posterior):
            view.check()
        require_cancelled_means(self.inference.numerics, works, [self.loss, *map(value_of, self.conditions)])

    @cached_property
    def needs(self) -> list[Expr]:
        """What the formulas need of the symbols."""
        return list(dict.fromkeys(event for work in self.works for event in work.conditions))

    @cached_property
    def loss(self) -> Expr:
        """What is to be made least."""
        return self.sense * value_of(self.objective)

    @cached_property
    def holds(self) -> Expr:
        with assuming(self.needs):
            return truth_of(self.inference.numerics, value_of(All(*self.conditions)))


class Posed:
    """`symbols` are those of a decision that are still to be chosen in a problem."""

    def __init__(self, problem: Problem, decision: Decision, symbols: Sequence[Symbol], numerics: Numerics) -> None:
        self.problem, self.decision, self.symbols, self.numerics = problem, decision, symbols, numerics
        self.tried: dict[tuple[Expr, ...], Stated] = {}
        self.depth = 0  # how many cases this lies within

    def assuming(self, events: Sequence[Expr]) -> Posed:
        """Return the same choice, within one case."""
        problem = replace(self.problem, assumptions=[*self.problem.assumptions, *events])
        case = Posed(problem, self.decision, self.symbols, self.numerics)
        case.depth = self.depth + 1
        return case

    @cached_property
    def general(self) -> Stated:
        """In letters. A query that has no formula in them is a `Deferred` symbol."""
        inference = self.problem.inference(self.numerics)
        return Stated.under(inference.under(replace(inference.setting, defers=True)), self.decision)

    @cached_property
    def facts(self) -> list[Expr]:
        """What is assumed of the symbols, and what the model needs to make sense."""
        model = self.general.inference.stated
        failed = [part for event in self.without_mass for part in conjuncts(Not(event))]
        return [event for event in model.facts if event not in (*model.provisos, *failed)]

    @cached_property
    def without_mass(self) -> list[Expr]:
        """The provisos under which an observation misses a point mass, and so counts by its density."""
        facts = set(self.general.inference.stated.facts)
        return [event for event in self.general.needs if facts.issuperset(conjuncts(Not(event)))]

    @cached_property
    def provisos(self) -> list[Expr]:
        """What else the formulas need. Where this fails, the queries may have other values or none."""
        with assuming(self.facts, afresh=True):
            return [event for event in self.general.needs if event not in self.facts and decided(event) is not TRUE]

    @cached_property
    def necessities(self) -> list[Expr]:
        """The provisos without which a query's condition is impossible, so that it has no answer."""
        works = (work for work in self.general.works if work.provenance.averages)
        guards = {plain_condition(event) for work in works for event in work.inference.guards}
        return [event for event in self.provisos if event in guards]

    @cached_property
    def conditions(self) -> list[Expr]:
        """In terms of queries. A condition on a quantile that has no formula is put as one on the cdf."""
        return list(map(_by_the_cdf, self.general.conditions))

    @cached_property
    def events(self) -> list[Expr]:
        return list(map(value_of, self.conditions))

    @cached_property
    def landmarks(self) -> list[float]:
        """The numbers in the conditions and the queries, near which a solution may lie."""
        written = [*self.general.conditions, *(arg for work in self.general.works for arg in work.args)]
        return list(dict.fromkeys(float(n) for one in written if isinstance(one, Expr) for n in parts(one, Rational)))

    def restated(self, point: Mapping[Symbol, Expr]) -> Problem:
        return self.problem.restated(Substitution({x: given_value(x, value) for x, value in point.items()}))

    def at(self, point: Mapping[Symbol, Expr]) -> Stated:
        """Ask the queries of the model that has these values. This owes nothing to the general formulas."""
        key = tuple(point[x] for x in self.symbols)
        if key not in self.tried:
            try:
                inference = self.restated(point).inference(self.numerics)
            except InputError as error:
                raise Invalid(error.message) from None
            try:
                found = Stated.under(inference, self.decision)
                found.check()
            except Refusal as refusal:
                is_earlier = refusal in self.problem.setting.unchosen.values()
                if refusal.cause == "reach" or isinstance(refusal, Divergent) or refusal.cause == "tie" and is_earlier:
                    raise
                is_infinite = refusal.cause == "moment" or isinstance(refusal, Infinite)
                if is_infinite and self._may_be_best(inference) or refusal.cause == "tie" and self._competes(inference):
                    case = ", ".join(f"{x.name} = {as_text(point[x])}" for x in self.symbols)
                    raise OutOfReach(f"the values cannot be compared, since with {case}, {refusal.message}") from None
                raise (Tied if refusal.cause == "tie" else Invalid)(refusal.message) from None
            self.tried[key] = found
        return self.tried[key]

    def _competes(self, inference: Inference) -> bool:
        """Whether there is an objective, and the conditions may hold at a point."""
        if self.decision.objective is None:
            return False
        try:
            return Stated.under(inference, replace(self.decision, objective=None)).holds is not FALSE
        except Refusal as refusal:  # a condition that has no answer is not met
            if refusal.cause == "reach":
                raise
            return False

    def _may_be_best(self, inference: Inference) -> bool:
        """Whether a point at which some query is infinite may meet the conditions, with a loss that is not +∞."""
        if self.decision.objective is None or not self._competes(inference):
            return False
        unworked = self.decision.objective(inference.under(replace(inference.setting, only_states=True)))
        loss = self.decision.sense * with_numbers(with_ranges(unworked))
        results = (x for x in symbols(loss) if isinstance(x, Deferred))
        far = [
            leading(loss, x, end, side)
            for x in results
            for end, side in ((x.lower, 1), (x.upper, -1))
            if end.is_infinite
        ]
        return any(term is None or term.limit is not oo for term in far)

    def has_a_model(self, point: Mapping[Symbol, Expr]) -> bool:
        """Whether the queries may have answers at a point."""
        try:
            return not contains(self.at(point).loss, UNDEFINED)
        except (Tied, Refusal):
            return True
        except Invalid:
            return False

    # What the objective's own form shows, where the symbols stand only in what is averaged.

    def is_outside_the_model(self, work: QueryRecord) -> bool:
        factors = work.inference.stated.factors(*work.args)
        return not work.inner and all(symbols(factor.expr).isdisjoint(self.symbols) for factor in factors)

    @cached_property
    def _means(self) -> dict[Asked, Expr] | None:
        """The means in the objective that vary, each with what it averages, if the objective is linear in them."""
        asked = [x for x in symbols(self.general.objective) if isinstance(x, Asked)]
        varying = {x for x in asked if not symbols(x.value).isdisjoint(self.symbols) or is_deferred(x.value)}
        if not all(x.work.name == "mean" and self.is_outside_the_model(x.work) for x in varying):
            return None
        try:
            weights = collect(self.general.objective, varying) if degree(self.general.objective, varying) == 1 else None
        except TooLarge:
            return None
        if weights is None or any(not symbols(weights.get(x, S.Zero)).isdisjoint(self.symbols) for x in varying):
            return None
        return {x: with_numbers(x.work.args[0]) for x in varying}

    @cached_property
    def is_convex(self) -> bool:
        """A mean of convex functions is convex."""
        if self._means is None:
            return False
        return is_convex(
            self.general.sense * value_of(substitute(self.general.objective, self._means)), set(self.symbols)
        )

    def height(self, loss: Expr) -> Expr | None:
        """Return how far the loss is below its ceiling, if the ranges of its queries give it one."""
        ceiling = ends(self.general.sense * with_numbers(with_ranges(self.general.objective)))[1]
        return ceiling - loss if ceiling.is_finite else None

    def slope(self, x: Symbol) -> Expr:
        """The objective's derivative in terms of queries, with each mean differentiated under its sign."""
        assert self._means is not None
        objective = self.general.objective
        inner = (objective.diff(a) * _mean_of(a.work.inference, of.diff(x)) for a, of in self._means.items())
        return objective.diff(x) + sum(inner, S.Zero)


def _mean_of(inference: Inference, slope: Expr) -> Expr:
    """The slope of a loss that is linear on each side is a step, whose mean is a sum of probabilities."""

    def as_events(node: Expr) -> Expr | None:
        is_step = isinstance(node, If) and not any(map(unknowns, node.args[1:]))
        return node.args[1] * node.args[0] + node.args[2] * Not(node.args[0]) if is_step else None

    terms = [term.as_independent(*unknowns(slope), as_Add=False) for term in Add.make_args(transform(slope, as_events))]
    if not all(isinstance(event, Event) for _, event in terms):
        return ask(inference, "mean", [slope])
    return Add(*(weight * ask(inference, "P", [event]) for weight, event in terms))


def is_deferred(formula: Expr) -> bool:
    return any(isinstance(x, Deferred) for x in symbols(formula))


def _by_the_cdf(event: Expr) -> Expr:
    """The p-quantile of a continuous x is below c just where the cdf at c is above p."""
    late = [x for x in symbols(event) if isinstance(x, Asked) and is_deferred(x.value)]
    if not isinstance(event, Equal | Less | AtMost) or len(late) != 1:
        return event
    if not isinstance(quantile := late[0].value, Deferred) or not hasattr(quantile, "cdf"):
        return event
    slope = event.gap.coeff(late[0])
    rest = event.gap - slope * late[0]
    if not slope.is_Rational or late[0] in symbols(rest):
        return event
    sides = quantile.level, quantile.cdf(-rest / slope)
    return Equal(*sides[::-1]) if isinstance(event, Equal) else event.func(*sides[:: 1 if slope > 0 else -1])
