"""Taylor models for an audit, which asks only whether a function is smooth on a real box, and need not bound a rule.

Each model is paired with the function's range on the box. So it can cover every branch that the box takes, and forget
a term that is negligible on all of the box, however that term may grow off the real axis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayessym.algebra.arrays import Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import tail_jets, taylor_models
from bayessym.numeric.arithmetic.intervals import TINY, exactly
from bayessym.numeric.arithmetic.jets import Jet
from bayessym.numeric.arithmetic.taylor_models import NOTHING, Model, magnitude

UNDERFLOW = 690.0  # e to minus this is about TINY
MARGIN = 25.0  # what can be missed depends on this: a term is forgotten so many nats below the tolerance


@dataclass(frozen=True)
class Paired:
    across: Jet  # on the real box
    model: Model


def constant(jet: Jet) -> Paired:
    return Paired(jet, taylor_models.constant(jet))


def _unless(holds: Truths, then: Model, otherwise: Model) -> Model:
    if not holds.any():
        return otherwise
    truth = exactly(holds.astype(float))
    return taylor_models.choose(taylor_models.constant(Jet(truth)), then, otherwise)


def _operation(name: str, depth: float, *args: Paired | int) -> Paired:
    """Run an operation on both halves. Where the range shows that a step, a tail or a term is flat, say so."""
    operands = [arg for arg in args if isinstance(arg, Paired)]
    across = tail_jets.OPERATIONS[name](*(arg.across if isinstance(arg, Paired) else arg for arg in args))
    model = taylor_models.OPERATIONS[name](*(arg.model if isinstance(arg, Paired) else arg for arg in args))
    level = Model(Jet(across.value), NOTHING, model.radii)
    if name in ("negative", "zero", "whole", "floor"):
        model = level
    elif name in ("phi", "log_phi"):
        z = operands[0].across.value
        model = _unless(np.square((abs(z) if name == "phi" else z).lo.clip(0)) > 2 * UNDERFLOW, level, model)
    elif name in ("add", "log_add"):
        a, b = (iv.log(abs(arg.across.value)) if name == "add" else arg.across.value for arg in operands)
        for kept, lead in zip(operands, (a.lo - b.hi, b.lo - a.hi), strict=True):
            model = _unless(lead > depth + MARGIN, kept.model, model)
    elif name in ("exp", "whole_power", "power", "counted_power"):
        model = _unless(magnitude(across.value) < 2 * TINY, level, model)
    return Paired(across, model)


def operations(depth: float) -> dict[str, Callable[..., Paired]]:
    """The tape's operations, for a tolerance that lies so many nats below the integral."""
    return {name: partial(_operation, name, depth) for name in tail_jets.OPERATIONS}
