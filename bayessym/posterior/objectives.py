"""What `map` and `mle` maximise, and over which unknowns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence, Set

from sympy import Add, Expr, S

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import TRUE, All, Dirac, Event, If, Not, Pick, Some
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import powers, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.distributions.composed import Determined, Improper, WholePart
from bayessym.errors import Divergent, InputError, Refusal
from bayessym.exact.rule_steps import Unknowns
from bayessym.model.factors import Factor
from bayessym.model.joint import Model
from bayessym.model.variables import Matrix, Plate, Variable, Vector, domain
from bayessym.posterior.inference import Inference
from bayessym.posterior.provenance import Objective

Variables = frozenset[Variable]
MOST_PARENT_CASES = 64  # past so many combinations of its parents, a prior bounds the search by its outer range alone


def joint_density(inference: Inference, asked: Sequence[Expr]) -> Objective:
    """The density of what is asked, of its ancestors, and of the ancestors of what was observed."""
    factors = inference.model.factors(*asked)
    while missing := frozenset().union(*map(_siblings, _held(factors))) - _held(factors):
        factors = inference.model.factors(*_held(factors), *missing)
    over = _held(factors)
    if _is_plain(factors):
        _ = inference.evidence  # the exact rules refuse what they show to be improper or impossible
    else:
        inference.check()
    inference.validate(in_order(over))
    if any(contains(factor.expr, Dirac) for factor in factors) or any(map(_is_in_matrix, over)):
        raise Refusal(
            "the joint mode is not defined here: it would depend on the coordinates that the toolkit uses", "undefined"
        )
    if any(y.hidden and not isinstance(y.dist, Determined | WholePart) for y in over):
        raise Refusal("the joint mode is not defined here: a variable has both point masses and a density", "undefined")
    return Objective(factors, over)


def _is_plain(factors: Sequence[Factor]) -> bool:
    """Whether every prior is proper, and no observation rules out any value. Then the posterior needs no quadrature."""
    return all(
        factor.dist is not None and factor.dist.proper
        if factor.role == "prior"
        else factor.role == "likelihood" and not any(isinstance(base, Event) for base, _ in powers(factor.expr))
        for factor in factors
    )


def likelihood(inference: Inference, x: Expr, chosen: Unknowns | None) -> Objective:
    """The probability or density of all the observations, given the chosen unknowns."""
    model = inference.model
    inference.validate([*model.informed, *(batch.target for batch in model.likelihoods)])
    observations = [factor for factor in model.factors(x) if factor.role != "prior"]
    over = _usual_choice(model, x, observations) if chosen is None else _checked(_variables(chosen), x)
    integrated = _upward(model, _held(observations), over) - over
    if any(map(_is_in_matrix, over | integrated)):
        raise Refusal(
            "the joint mode is not defined here: it would depend on the coordinates that the toolkit uses", "undefined"
        )
    factors = [*observations, *(model.factor(y) for y in in_order(integrated))]
    tied = [factor for factor in factors if factor.unknowns & integrated or contains(factor.expr, Dirac)]
    if tied:
        if any(contains(factor.expr, Dirac) and not factor.unknowns & integrated for factor in tied):
            raise Refusal(
                "there is no likelihood: an equation among the unknowns that are maximised has no density", "undefined"
            )
        try:
            value = inference.integrator.integrate(tied, over).value
        except Divergent:
            names = _names(integrated)
            raise Refusal(f"there is no likelihood: its integral over {names} diverges", "improper") from None
        factors = [*(factor for factor in factors if factor not in tied), Factor(value, "likelihood")]
    factors += [Factor(_support(model.factor(y), over)) for y in in_order(over)]
    return Objective([factor for factor in factors if factor.expr is not S.One], over, integrated)


def _support(prior: Factor, over: Unknowns) -> Expr:
    """Return where a prior is not zero, for some values of those parents that are not maximised."""
    parents = in_order(prior.unknowns - over)
    if prior.dist is None or prior.owner is None or math.prod(y.count or math.inf for y in parents) > MOST_PARENT_CASES:
        return TRUE
    inside = prior.dist.allows(prior.owner)
    may_have_gaps = contains(prior.expr, If | Pick) or any(contains(s, Event) for s in parts(prior.expr, Add))
    if (may_have_gaps or isinstance(prior.dist, Improper)) and symbols(prior.expr) == unknowns(prior.expr):
        inside = All(inside, Not(zero_event(prior.expr)))
    rows = itertools.product(*([to_sympy(value) for value in domain(y)] for y in parents))
    return Some(*(decided(substitute(inside, dict(zip(parents, row, strict=True)))) if row else inside for row in rows))


def _variables(ys: Iterable[Unknown]) -> Variables:
    """The unknowns of a model's factors are all variables."""
    return frozenset(y for y in ys if isinstance(y, Variable))


def _held(factors: Iterable[Factor]) -> Variables:
    return _variables(y for factor in factors for y in factor.unknowns)


def _is_in_matrix(y: Variable) -> bool:
    return isinstance(y.part_of, Matrix)


def _names(ys: Iterable[Variable]) -> str:
    """A vector is named once."""
    shown = (y for y in in_order(ys) if not y.hidden)
    return ", ".join(dict.fromkeys(y.name if y.part_of is None else y.part_of.name for y in shown))


def _siblings(y: Variable) -> Variables:
    """The unknowns that share one joint distribution with y, such as a Dirichlet. They are one parameter."""
    whole = y.part_of
    if not isinstance(whole, Vector) or isinstance(whole, Plate):
        return frozenset({y})
    return frozenset(
        z
        for entry in whole.entries
        if isinstance(entry, Expr)
        for z in _variables(unknowns(entry))
        if z.part_of is whole
    )


def _parents(model: Model, y: Variable) -> Variables:
    return _held([model.factor(y)]) - {y}


def _closure(start: Iterable[Variable], neighbours: Callable[[Variable], Iterable[Variable]]) -> Variables:
    found, waiting = set(start), list(start)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        waiting += new
        found |= new
    return frozenset(found)


def _upward(model: Model, start: Variables, stops: Set[Variable]) -> Variables:
    """Return some unknowns and their ancestors, going no higher than `stops`."""
    return _closure(start, lambda y: () if y in stops else _parents(model, y))


def _checked(chosen: Variables, x: Expr) -> Variables:
    if missing := _variables(unknowns(x)) - chosen:
        raise InputError(f"{as_text(x)} must be a function of the variables in over; add {_names(missing)} there")
    if missing := frozenset().union(*map(_siblings, chosen)) - chosen:
        raise InputError(f"the elements of {_names(missing)} have one distribution, so put all of it in over")
    return chosen


def _observed_in_part(model: Model, observations: Sequence[Factor], asked: Variables) -> Variables:
    """Return the variables that a condition observes, as `given t > 5` does t, or `given mu + noise = 3` the noise.

    Such a variable has nothing that was observed below it. It has unknown parents, or else it takes part in one
    condition only: a root that several conditions share is a parameter.
    """
    conditions = {_held([factor]) for factor in observations if factor.role == "event"}
    measured = _held(factor for factor in observations if factor.role != "event")
    above = measured.union(*(_parents(model, y) for y in _upward(model, _held(observations), set()) if not y.hidden))
    hidden = {y for y in model.informed if y.hidden}
    shown = frozenset(model.informed) - hidden
    above = _upward(model, above, shown)
    conditions = {_upward(model, condition, shown) - hidden for condition in conditions}

    def is_observed(y: Variable) -> bool:
        shared = [condition for condition in conditions if y in condition and len(condition) > 1]
        return bool(_parents(model, y) - _siblings(y)) or len(shared) == 1

    return frozenset(filter(is_observed, frozenset().union(*conditions) - above - asked))


def _usual_choice(model: Model, x: Expr, observations: Sequence[Factor]) -> Variables:
    """Maximise over x and over the other unknowns that the likelihood holds once those below x are integrated out."""
    asked = frozenset().union(*map(_siblings, _variables(unknowns(x))))
    everything = _upward(model, _held(observations), set())
    passed = _observed_in_part(model, observations, asked) | {y for y in everything - asked if y.hidden}
    # A condition on parameters alone, such as mu > 0, bounds the search and observes nothing.
    evidence = [factor for factor in observations if factor.role != "event" or factor.unknowns & passed]
    direct = _upward(model, _held(evidence), everything - passed) - passed
    children: dict[Variable, list[Variable]] = {}
    for y in everything - asked:
        for parent in _parents(model, y):
            children.setdefault(parent, []).append(y)
    through = {y: _closure([y], lambda z: children.get(z, ())) - passed - {y} for y in asked}
    below = frozenset().union(*through.values())

    def held_without(gone: Variables) -> Variables:
        return asked | _upward(model, _held(observations), everything - gone) - gone

    if both := [y for y in asked & direct if through[y]]:
        raise Refusal(
            f"{_names(both)} reaches the observations both directly and through {_names(below)}, so this has two "
            f"readings. Write mle({as_text(x)}, over=[{_names(held_without(passed | below))}]) to integrate "
            f"{_names(below)} out, or mle({as_text(x)}, over=[{_names(held_without(passed))}]) to maximise there too",
            "undefined",
        )
    return held_without(passed | below)
