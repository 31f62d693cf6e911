"""What the supports alone decide: whether an event can happen, and whether parameters stay in range."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sympy import Expr, S

from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    Event,
    Less,
    Not,
    is_numeric,
)
from bayessym.algebra.signs import assuming, settle
from bayessym.algebra.symbols import Column, in_order, symbols, unknowns
from bayessym.algebra.vectors import elements
from bayessym.distributions.built import Improper
from bayessym.errors import Divergent, InputError
from bayessym.model.joint import Factor
from bayessym.model.variables import Variable, lift, variables_in

if TYPE_CHECKING:
    from bayessym.posterior.inference import Inference


def check_parameters(inference: Inference, x: Any) -> None:
    """Refuse a variable whose random parameters can leave their range."""
    needed = list(x.dist.requirements()) if variables_in(x.dist.symbols) else []
    if isinstance(x.dist, Improper) and x.dist.expr is not S.One:
        own = x if isinstance(x, Variable) else x.entry(0)
        doubt = settle(All(own.dist.allows(own), Less(own.dist.formula(own), S.Zero)))
        if doubt is not FALSE and symbols(doubt) == unknowns(doubt) and is_possible(inference, doubt):
            raise InputError(
                f"the formula for {x.name} is negative on part of its range; give limits within which it is not",
                x.place,
            )
    for event, words in needed:
        if (event := settle(event)) is TRUE:
            continue
        with assuming(parent.dist.allows(parent) for parent in variables_in(unknowns(event))):
            if (event := settle(event)) is TRUE:
                continue
        broken = Not(event)
        cases = elements(broken) if any(isinstance(s, Column) for s in symbols(broken)) else [broken]
        for case in dict.fromkeys(settle(inference.model.reduce(case)) for case in cases):
            if case is not FALSE and symbols(case) == unknowns(case) and is_possible(inference, case):
                names = ", ".join(v.name for v in in_order(unknowns(case))[:4])
                raise InputError(
                    f"{words}, but that fails for some values of {names or 'its parameters'}. "
                    "Give a prior that stays in range, such as Truncated(…, lower, upper)",
                    x.place,
                )


def is_possible(inference: Inference, event: Expr) -> bool:
    """Whether an event can happen, judging by the supports alone and by what is given of its own variables."""
    model = inference.model
    variables = model.ancestors(unknowns(event))
    limits_ = [model.reduce(e) for e in model.events if isinstance(e, Event) and unknowns(e) <= set(variables)]
    factors = [Factor(lift(e), "event") for e in (event, *limits_)]
    for x in model.ancestors(s for factor in factors for s in factor.unknowns):
        own = model.factor(x)
        flat = x.count is None and x not in model.known and own.dist is not None
        factors.append(Factor(own.dist.allows(x), "prior", x) if flat and own.dist else own)
    try:
        value = inference.eliminator.integrate(factors).value
        return not (value is S.Zero or is_numeric(value) and inference.numerics.ball(value, 0).is_zero())
    except Divergent:
        return True
