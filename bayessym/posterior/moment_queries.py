"""The queries for means, variances, covariances and correlations."""

from __future__ import annotations

from sympy import Expr, S

from bayessym.algebra.events import Event, Not
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral, power
from bayessym.algebra.symbols import contains, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import Refusal
from bayessym.posterior.conditions import nonzero_provisos
from bayessym.posterior.inference import Inference
from bayessym.posterior.moments import expectation
from bayessym.posterior.query_arguments import require_numbers


def mean(inference: Inference, x: Expr) -> Expr:
    return expectation(inference, require_numbers(x, "a mean"), f"the mean of {as_text(x)}")


def covariance(inference: Inference, x: Expr, y: Expr, what: str = "") -> Expr:
    what = what or f"the covariance of {as_text(x)} and {as_text(y)}"
    x, y = (inference.prepared(require_numbers(one, "a moment")) for one in (x, y))
    x, y = (one.as_independent(*unknowns(one), as_Add=True)[1] if unknowns(one) else S.Zero for one in (x, y))
    both = expectation(inference, x * y, what)
    if (
        x == y and isinstance(x, Event) and contains(both, DefiniteIntegral)
    ):  # P(A) - P(A)² would cancel where A is nearly certain
        return both * expectation(inference, Not(x), what)
    return both - expectation(inference, x, what) * expectation(inference, y, what)


def variance(inference: Inference, x: Expr, word: str = "variance") -> Expr:
    return simplified(covariance(inference, x, x, f"the {word} of {as_text(x)}"))


def correlation(inference: Inference, x: Expr, y: Expr) -> Expr:
    spread = variance(inference, x) * variance(inference, y)
    if spread is S.Zero:
        raise Refusal("the correlation is undefined, since one of the two has no variance", "undefined")
    inference.provenance.conditions.update(dict.fromkeys(nonzero_provisos(spread)))
    return simplified(covariance(inference, x, y)) / power(spread, S.Half)
