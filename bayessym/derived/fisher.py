"""Fisher's expected information, I(θ) = E[(∂ log p/∂θ)²] = -E[∂² log p/∂θ²] (Lehmann and Casella 1998, 2.5)."""

from __future__ import annotations

from collections.abc import Sequence, Set

from sympy import Abs, Add, Expr, Mul, Pow, S, Symbol, floor

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, Bend, Comparison, Equal, If, Not, Whole, conjuncts, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import log_slope
from bayessym.algebra.symbols import (
    UNDEFINED,
    Column,
    Letter,
    Unknown,
    contains,
    in_order,
    parts,
    symbols,
    unknowns,
)
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import vector_of
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.convert import Nested
from bayessym.model.joint import Model
from bayessym.model.substitution import Substitution
from bayessym.model.variables import Variable, Vector, variables_in, within
from bayessym.posterior.conditionals import held_at
from bayessym.posterior.conditions import nonzero_provisos
from bayessym.posterior.inference import Inference
from bayessym.posterior.provenance import Score
from bayessym.posterior.queries import Reads, ask, query
from bayessym.posterior.query_records import flat
from bayessym.posterior.result_order import compare

TRIED = (S.One, S.Zero, S.One / 3, S(2))  # distances from the start of its range at which y is tried for a kink
USAGE = "write fisher(y, theta), for a variable y that is defined with ~ and a continuous parameter theta of it"


def _entry_by_entry(inference: Inference, args: Sequence[object]) -> Nested[Column] | None:
    """Several parameters give a matrix, each entry of which is a query of its own."""
    if len(args) != 2 or flat(args[1]) == [args[1]]:
        return None
    thetas = flat(args[1])
    return Nested(
        vector_of([ask(inference, "fisher", [args[0], a], other=b, together=thetas) for b in thetas]) for a in thetas
    )


@query("y, theta", reads=Reads.VECTORS, needs_posterior=False, spread=_entry_by_entry)
def fisher(
    inference: Inference, y: object, theta: Symbol, other: Symbol | None = None, together: Sequence[Symbol] = ()
) -> Expr:
    """The information about theta in one draw of y, as a formula in theta and in y's other parameters."""
    if not isinstance(y, Variable | Vector) or not all(map(_is_parameter, [theta, *together])):
        raise InputError(USAGE)
    known = inference.stated.known
    if not all(isinstance(part, Equal) and part.args[0] in known for part in conjuncts(inference.condition)):
        raise InputError("after the | of fisher go values of the parameters, as in fisher(y, theta | theta = 2)")
    fixed: dict[Symbol, Symbol] = {
        x: held_at(x) for x in _fixed(y, together or [theta]) if isinstance(x, Variable | Letter)
    }
    _require_held(inference.condition, y, list(fixed))
    drawn = Substitution(fixed)(y)
    alone = inference.of_model(Model((), inference.stated.assumptions, [drawn]))
    first, second = (fixed.get(x, x) for x in (theta, theta if other is None else other))
    density, is_smooth = _density(alone, flat(drawn), first, second)
    numbers: dict[Symbol, Expr] = {x: x.value for x in fixed if isinstance(x, Letter)}
    numbers.update(known.items())
    at: dict[Expr, Expr] = {s: numbers[x] for x, s in fixed.items() if x in numbers}
    off_the_seams = [decided(substitute(event, at)) for event in _off_the_seams(density, {first, second})]
    if FALSE in off_the_seams:
        raise _on_a_seam(inference, density, first, at)
    inference.note([event for event in off_the_seams if not event.is_Integer])
    steps = _steps(density, {first, second})
    inference.provenance.score = Score(substitute(density, steps), first, second, is_smooth)
    curvature = _curvature(substitute(density, steps), is_smooth, first, second)
    value = ask(alone, "mean", [substitute(curvature, {level: step for step, level in steps.items()})])
    if not at:
        return value
    inside = (within(s, at[s]) for s in fixed.values() if s in at)
    needed = [decided(substitute(event, at)) for event in (*value.work.conditions, *inside)]
    found = decided(substitute(value.value, at))
    if S.Zero in needed or contains(found, UNDEFINED):
        raise Refusal("the information is undefined at the edge of a parameter's range, or outside it", "undefined")
    inference.note([event for event in needed if symbols(event)])
    inference.provenance.formula = value, at
    return simplified(found)


def _require_held(condition: Expr, y: Variable | Vector, fixed: Sequence[Symbol]) -> None:
    """A value after the bar would be ignored, if it were that of a variable which is integrated out."""
    above = Model().ancestors
    integrated = set(above(x for entry in flat(y) for x in unknowns(entry))) - set(above(variables_in(fixed)))
    if given := [x for x in in_order(unknowns(condition)) if x in integrated]:
        raise InputError(
            f"fisher averages over {given[0].name}, so it takes no value for it; "
            "to hold a variable between theta and y, list it among the parameters, as in fisher(y, [theta, u])"
        )


def _is_parameter(theta: object) -> bool:
    if not isinstance(theta, Symbol) or isinstance(theta, Vector):
        return False
    return bool(theta.is_real) and not theta.is_integer and not getattr(theta, "discrete", False)


def _fixed(y: Variable | Vector, thetas: Sequence[Symbol]) -> list[Symbol]:
    """Return the parameters, and y's others. A variable through which a parameter reaches y is integrated out."""
    wanted, found, seen = set(thetas), set(thetas), set()

    def leads_on(x: Variable) -> bool:
        above = Model().ancestors([x])
        return any(z in wanted or not wanted.isdisjoint(z.written.symbols) for z in above)

    waiting = variables_in(y.written.symbols)
    while waiting:
        if (x := waiting.pop()) not in seen and x not in wanted:
            seen.add(x)
            waiting += variables_in(x.written.symbols) if leads_on(x) else []
            found |= set() if leads_on(x) else {x}
    return in_order(found)


def _density(alone: Inference, ys: Sequence[Expr], first: Symbol, second: Symbol) -> tuple[Expr, bool]:
    """Return the density of one draw, and whether it is free of kinks that move with the parameters."""
    own = frozenset().union(*map(unknowns, ys))
    if any(y.mixed for y in own):
        raise OutOfReach("the information is not found for a variable that has both point masses and a density")
    factors = alone.model.factors(*ys)
    with alone.working():
        is_direct = all(factor.unknowns <= own for factor in factors)
        density = Mul(*(factor.expr for factor in factors)) if is_direct else alone.average(S.One, own)
    if edges := [(y, end) for y in own for end in (y.lower, y.upper) if symbols(end) & {first, second}]:
        raise _support_moves(density, edges, first)
    if any(unknowns(step) for step in _steps(density, {first, second})):
        raise OutOfReach(f"the information is not found where the density has steps that move with {first.name}")
    kinks = {node.args[0] for node in parts(density, Bend) if any(y.has_density for y in unknowns(node.args[0]))}
    moving = [node for node in parts(density, Comparison) if unknowns(node) and symbols(node) & {first, second}]
    if jump := next((node for node in moving if node not in kinks), None):
        if not any(jump in conjuncts(factor) for factor in Mul.make_args(density)):
            raise OutOfReach(f"the information is not found where the density changes its formula at {as_text(jump)}")
        linear = [y for y in unknowns(jump) if degree(jump.gap, {y}) == 1]
        raise _support_moves(density, [(y, simplified(y - jump.gap / jump.gap.diff(y))) for y in linear], first)
    return density, not moving


def _support_moves(density: Expr, edges: Sequence[tuple[Unknown, Expr]], theta: Symbol) -> Refusal:
    """A density that jumps at a moving edge has no derivative there. One that falls to zero may have."""
    for y, edge in edges:
        if y.has_density and not contains(edge, (If, floor)):
            nearby = (leading(density, y, edge, side) for side in (1, -1) if edge != (y.upper, y.lower)[side < 0])
            if any(found and found.against(0) in (0, 1) for found in nearby):
                return Refusal(f"there is no Fisher information: the support moves with {theta.name}", "undefined")
    return OutOfReach(f"the information is not found where an edge of the support depends on {theta.name} in this way")


def _steps(density: Expr, thetas: Set[Expr]) -> dict[Expr, Expr]:
    """Return a symbol for each floor of the parameters, which is constant between its jumps."""
    return {node: held_at(node, as_text(node)) for node in parts(density, floor) if symbols(node) & thetas}


def _off_the_seams(density: Expr, thetas: Set[Expr]) -> list[Expr]:
    """Return the events that keep the parameters off the values at which the density's formula jumps or bends."""
    steps = _steps(density, thetas)
    gaps = [node.gap for node in parts(density, Comparison)] + [node.args[0] for node in parts(density, Abs)]
    gaps += [node.base for node in parts(density, Pow) if node.exp.is_Rational and not node.exp.is_Integer]
    wholes = [node.args[0] for node in (*steps, *parts(density, Whole))]

    def moves(value: Expr) -> bool:
        return not unknowns(value) and bool(symbols(substitute(value, steps)) & thetas)

    apart = [event for gap in filter(moves, gaps) for event in nonzero_provisos(gap)]
    return list(dict.fromkeys([*apart, *(Not(Whole(value)) for value in filter(moves, wholes))]))


def _on_a_seam(inference: Inference, density: Expr, theta: Symbol, at: dict[Expr, Expr]) -> Refusal:
    """There is no derivative where, at some value of y, the difference quotients from the two sides part."""
    ys = in_order(unknowns(density))
    for shift in TRIED if theta in at and len(ys) == 1 and ys[0].is_real else ():
        (y,) = ys
        point = (y.lower if y.lower.is_finite else y.upper - 3 if y.upper.is_finite else S.Zero) + shift
        if decided(within(y, point, closed=False)) is not S.One:
            continue
        curve = decided(substitute(density, {s: value for s, value in at.items() if s != theta} | {y: point}))
        quotient = (curve - decided(substitute(curve, {theta: at[theta]}))) / (theta - at[theta])
        sides = [leading(quotient, theta, at[theta], side) for side in (1, -1)]
        slopes = [side.limit for side in sides if side and side.limit is not None]
        is_steep = any(slope.is_infinite for slope in slopes)
        gap = slopes[0] - slopes[1] if len(slopes) == 2 and not is_steep else S.Zero
        if is_steep or is_numeric(gap) and compare(inference.numerics, simplified(gap), S.Zero, 40):
            words = f"the likelihood has no derivative at {theta.name} = {as_text(at[theta])}"
            return Refusal(f"there is no Fisher information: {words}", "undefined")
    return OutOfReach(f"the information is not found at a value of {theta.name} where the density changes its formula")


def _curvature(density: Expr, is_smooth: bool, first: Symbol, second: Symbol) -> Expr:
    """Return what the information is the mean of: minus the second derivative, or at a kink the product of scores."""
    try:
        score = log_slope(density, first)
        found = -score.diff(second) if is_smooth else score * log_slope(density, second)
    except NotImplementedError as error:
        raise OutOfReach(f"the information needs {error}, which has no formula") from None
    return Add(*map(in_lowest_terms, Add.make_args(found))) if not contains(found, If) else found
