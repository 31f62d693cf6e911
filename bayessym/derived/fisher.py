"""Fisher's expected information, I(θ) = E[(∂ log p/∂θ)²] = -E[∂² log p/∂θ²] (Lehmann and Casella 1998, 2.5)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sympy import Add, Expr, Mul, S, Symbol

from bayessym.algebra.events import Bend, Comparison, Equal, If, conjuncts
from bayessym.algebra.field import reduced
from bayessym.algebra.rewrite import put
from bayessym.algebra.signs import settle
from bayessym.algebra.special import log_slope
from bayessym.algebra.symbols import UNDEFINED, Letter, contains, end_symbols, in_order, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.algebra.vectors import vector_of
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.convert import Nested
from bayessym.model.joint import Model
from bayessym.model.substitution import Substitution
from bayessym.model.variables import Variable, Vector, variables_in, within
from bayessym.posterior.held import held_at
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import Reads, ask, flat, query

USAGE = "write fisher(y, theta), for a variable y that is defined with ~ and a continuous parameter theta of it"


def _entry_by_entry(inference: Inference, args: Sequence[Any]) -> Any:
    """Several parameters give a matrix, each entry of which is a query of its own."""
    if len(args) != 2 or flat(args[1]) == [args[1]]:
        return None
    thetas = flat(args[1])
    return Nested(
        vector_of([ask(inference, "fisher", [args[0], a], other=b, together=thetas) for b in thetas]) for a in thetas
    )


@query("y, theta", reads=Reads.VECTORS, needs_posterior=False, spread=_entry_by_entry)
def fisher(inference: Inference, y: Any, theta: Expr, other: Expr | None = None, together: Sequence[Expr] = ()) -> Expr:
    """The information about theta in one draw of y, as a formula in theta and in y's other parameters."""
    if not isinstance(y, Variable | Vector) or not all(map(_is_parameter, [theta, *together])):
        raise InputError(USAGE)
    known = inference.stated.known
    if not all(isinstance(part, Equal) and part.args[0] in known for part in conjuncts(inference.condition)):
        raise InputError("after the | of fisher go values of the parameters, as in fisher(y, theta | theta = 2)")
    fixed = {x: held_at(x) for x in _fixed(y, together or [theta]) if isinstance(x, Variable | Letter)}
    drawn = Substitution(fixed)(y)
    alone = inference.of_model(Model((), inference.stated.assumptions, [drawn]))
    first, second = (fixed.get(x, x) for x in (theta, theta if other is None else other))
    density, is_smooth = _density(alone, flat(drawn), first, second)
    inference.ledger.notes["score"] = density, first, second, is_smooth
    value = ask(alone, "mean", [_curvature(density, is_smooth, first, second)])
    numbers = {x: x.value for x in fixed if isinstance(x, Letter)} | known
    at = {s: numbers[x] for x, s in fixed.items() if x in numbers}
    if not at:
        return value
    needed = [settle(put(event, at)) for event in (*value.work.conditions, *map(within, at, at.values()))]
    found = settle(put(value.value, at))
    if S.Zero in needed or contains(found, UNDEFINED):
        raise Refusal("the information is undefined at the edge of a parameter's range, or outside it", "undefined")
    inference.note([event for event in needed if symbols(event)])
    inference.ledger.notes["formula"] = value, at
    return tidy(found)


def _is_parameter(theta: Any) -> bool:
    is_named = isinstance(theta, Variable) or isinstance(theta, Symbol) and not isinstance(theta, Vector)
    return is_named and bool(theta.is_real) and not theta.is_integer and not getattr(theta, "discrete", False)


def _fixed(y: Any, thetas: Sequence[Expr]) -> list[Expr]:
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


def _density(alone: Inference, ys: Sequence[Expr], first: Expr, second: Expr) -> tuple[Expr, bool]:
    """Return the density of one draw, and whether it is free of kinks that move with the parameters."""
    own = frozenset().union(*map(unknowns, ys))
    if any(y.mixed for y in own):
        raise OutOfReach("the information is not found for a variable that has both point masses and a density")
    moves = Refusal(f"there is no Fisher information: the support moves with {first.name}", "undefined")
    if any(end_symbols(y) & {first, second} for y in own):
        raise moves
    factors = alone.model.factors(*ys)
    with alone.working():
        is_direct = all(factor.unknowns <= own for factor in factors)
        density = Mul(*(factor.expr for factor in factors)) if is_direct else alone.average(S.One, own)
    kinks = {node.args[0] for node in parts(density, Bend)}
    moving = [node for node in parts(density, Comparison) if unknowns(node) and symbols(node) & {first, second}]
    if jump := next((node for node in moving if node not in kinks), None):
        if not any(jump in conjuncts(factor) for factor in Mul.make_args(density)):
            raise OutOfReach(f"the information is not found where the density changes its formula at {as_text(jump)}")
        raise moves
    return density, not moving


def _curvature(density: Expr, is_smooth: bool, first: Expr, second: Expr) -> Expr:
    """Return what the information is the mean of: minus the second derivative, or at a kink the product of scores."""
    try:
        score = log_slope(density, first)
        found = -score.diff(second) if is_smooth else score * log_slope(density, second)
    except NotImplementedError as error:
        raise OutOfReach(f"the information needs {error}, which has no formula") from None
    return Add(*map(reduced, Add.make_args(found))) if not contains(found, If) else found
