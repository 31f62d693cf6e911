"""The mode of one expression's own distribution."""

from __future__ import annotations

from sympy import Expr

from bayessym.algebra.rewrite import separate
from bayessym.posterior.inference import Inference
from bayessym.posterior.maxima import argmax, highest, single
from bayessym.posterior.quantiles import is_tabled
from bayessym.posterior.tables import masses


def mode(inference: Inference, x: Expr) -> Expr:
    (q,), density = inference.marginal([x], ["x"])
    inference.check()
    if is_tabled(q):
        table = masses(inference, [x], ["x"])
        return single(inference.numerics, highest(inference.numerics, [(value, p) for (value,), p in table.items()]))
    return argmax(inference, separate(density, {q})[1], q)
