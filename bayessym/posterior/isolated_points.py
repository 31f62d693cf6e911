"""Single points at which a likelihood is not its limit from either side.

Integrals ignore such points, and so does the algebra that serves them, but a maximum may lie on one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sympy import Expr, Mul, S, floor

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, TRUE, Bend, Comparison, Equal, Less, is_numeric, largest
from bayessym.algebra.floors import MOST_STEPS
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming_nothing, decided
from bayessym.algebra.solve import roots
from bayessym.algebra.symbols import UNDEFINED, Unknown, columns, contains, parts, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import leaves
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.joint import Given, Model
from bayessym.model.substitution import Substitution
from bayessym.model.variables import Variable, Vector, with_numbers, within
from bayessym.numeric.pending import Pending
from bayessym.posterior.inference import Inference
from bayessym.posterior.line_maxima import maximisers
from bayessym.posterior.poles import Approach, NoMaximum
from bayessym.posterior.provenance import Objective
from bayessym.posterior.result_order import highest, inner_point

MOST_ROWS = 200  # of a list in a comparison, that are looked at one by one


def best_places(inference: Inference, objective: Objective) -> tuple[Unknown, list[Expr]] | None:
    """Return the one unknown and where the likelihood is highest, or None if it has no isolated points."""
    switches = list(_switches(inference, objective))
    found = [(y, at) for y in objective.over if not y.discrete for at in _isolated(switches, y)]
    if not found:
        return None
    y, expr = found[0][0], Mul(*(inference.integrator.resolve(factor.expr) for factor in objective.factors))
    if len(objective.over) > 1 or symbols(expr) - {y} or any(at is None for _, at in found):
        raise OutOfReach(f"the likelihood has values of its own at single points of {y.name}, which are not searched")
    heights = [(at, _likelihood_at(inference, y, at)) for _, at in found if at is not None]
    try:
        places = maximisers(inference.numerics, expr, y).places
    except NoMaximum:
        raise OutOfReach(f"the likelihood has values of its own at single points of {y.name}, and no peak") from None
    # A limit towards a point that has a value of its own is not attained. It stands under the name None.
    limits = [(None if at in dict(heights) else at, _height(expr, y, at)) for at in places]
    if not (best := [at for at in highest(inference.numerics, [*heights, *limits]) if at is not None]):
        raise Refusal(f"there is no maximum: the likelihood drops at the {y.name} that it rises to", "undefined")
    return y, best


def _switches(inference: Inference, objective: Objective) -> Iterator[Expr]:
    """Yield the comparisons and floors inside a `given`, or among the parameters of what is observed or integrated."""
    model = inference.stated
    owners = [*(batch.target for batch in model.likelihoods), *model.known, *objective.integrated]
    declared = (x for x in owners if isinstance(x, Vector) or isinstance(x, Variable) and not x.hidden)
    parameters = [leaf for x in declared for leaf in leaves(x.written)]
    events = [one.event for one in model.observations if isinstance(one, Given)]
    for leaf in (*parameters, *(side for event in events for node in parts(event, Comparison) for side in node.args)):
        kinks = {node.args[0] for node in parts(leaf, Bend)}
        for node in parts(with_numbers(leaf), Comparison | floor):
            if node not in kinks and unknowns(node) & objective.over:
                is_short = columns(node) and columns(node)[0].length <= MOST_ROWS
                yield from dict.fromkeys(elements(node)) if is_short else [node]


@assuming_nothing
def _isolated(switches: Sequence[Expr], y: Unknown) -> list[Expr | None]:
    """Return the points at which the switches stand as they do on neither side. None is for some that are not found."""
    if any(isinstance(node, Equal) and y in symbols(node) and symbols(node) != {y} for node in switches):
        return [None]
    own = [node for node in switches if symbols(node) == {y}]
    places = [end for end in (y.lower, y.upper) if own and end.is_finite and is_numeric(end)]
    for gap in (gap for node in own for gap in _gaps(node)):
        if (crossings := roots(gap, y)) is None:
            return [None] if any(isinstance(node, Equal) for node in own) else []
        places += [root.at for root in crossings if decided(within(y, root.at)) is TRUE]
    return [at for at in dict.fromkeys(places) if _stands_alone(own, y, at)]


def _gaps(node: Expr) -> list[Expr]:
    if isinstance(node, Comparison):
        return [node.gap]
    return [node.args[0] - step for step in range(-MOST_STEPS, MOST_STEPS + 1)]


def _stands_alone(switches: Sequence[Expr], y: Unknown, at: Expr) -> bool:
    there = [decided(substitute(node, {y: at})) for node in switches]
    if any(contains(value, UNDEFINED) for value in there):
        return False
    sides = [side for side, end in ((1, y.upper), (-1, y.lower)) if at != end]
    return all([_beside(node, y, at, side) for node in switches] != there for side in sides)


def _beside(node: Expr, y: Unknown, at: Expr, side: int) -> Expr | None:
    if isinstance(node, floor):
        step = floor(substitute(node.args[0], {y: at}))
        falls = _beside(Less(node.args[0], step), y, at, side)
        return None if falls is None else step - falls
    found = leading(node, y, at, side)
    return None if found is None else TRUE if found.sign else FALSE


def _likelihood_at(inference: Inference, y: Unknown, at: Expr) -> Expr:
    """The evidence of the model in which the unknown is a number."""
    stated = inference.stated
    try:
        model = Model(Substitution({y: at})(list(stated.observations)), stated.assumptions)
        return inference.integrator.integrate(inference.of_model(model).model.factors()).value
    except InputError:
        return S.Zero


def _height(expr: Expr, y: Unknown, at: Expr) -> Expr:
    """The greater limit of a formula at a place, or its value on a level stretch."""
    if isinstance(at, Unknown):
        return decided(substitute(expr, {y: inner_point(at.lower, at.upper)}))
    if contains(at, Pending):
        return substitute(expr, {y: at})
    limits = [Approach(y, at, side).limit(expr) for side, end in ((1, y.upper), (-1, y.lower)) if at != end]
    if None in limits:
        raise OutOfReach(f"the likelihood has values of its own at single points of {y.name}, which are not compared")
    return largest([limit for limit in limits if limit is not None])
