"""The skewness: the third central moment, in units of the standard deviation."""

from __future__ import annotations

from sympy import Expr, S

from bayessym.algebra.text import as_text
from bayessym.errors import Refusal
from bayessym.posterior.conditions import nonzero_provisos
from bayessym.posterior.inference import Inference
from bayessym.posterior.queries import ask, query


@query("x")
def skewness(inference: Inference, x: Expr) -> Expr:
    """E[(x - E x)³] / sd(x)³, from the moments about zero, which have formulas more often than central ones."""
    mean, spread = ask(inference, "mean", [x]), ask(inference, "var", [x])
    if inference.vanishes(spread.value):
        raise Refusal(f"the skewness is undefined, since {as_text(x)} is constant", "undefined")
    inference.note(nonzero_provisos(spread.value))
    return (ask(inference, "mean", [x**3]) - 3 * mean * spread - mean**3) / spread ** (S(3) / 2)
