"""Logs of densities, and entropy."""

from __future__ import annotations

from contextlib import suppress

from sympy import Add, Expr, S, log

from bayessym.algebra.events import AtMost, Event
from bayessym.algebra.rewrite import TooLarge, merged, powers, product, separate
from bayessym.algebra.rows import Over, total
from bayessym.algebra.signs import nonnegative, positive, settle
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import parts, symbols
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.errors import Divergent, Refusal
from bayessym.exact.naming import name_of
from bayessym.exact.pieces import Declined, pieces
from bayessym.model.joint import has_atoms
from bayessym.model.variables import is_discrete
from bayessym.posterior.inference import Inference
from bayessym.posterior.moments import no_moment
from bayessym.posterior.quantiles import is_tabled
from bayessym.posterior.tables import masses


def log_of(expr: Expr) -> Expr:
    """Return the log of a positive product as a sum, so that the product itself is never formed."""
    terms, doubtful = [], []
    for base, exponent in merged(powers(expr)).items():
        if base is S.Exp1 or isinstance(base, Event):
            terms.append(exponent if base is S.Exp1 else S.Zero)
        elif isinstance(base, Over) and base.body.is_positive and base.rows.entries is not None:
            terms.append(exponent * total(log_of(base.body), base.rows))
        elif isinstance(base, Area) or nonnegative(base):
            terms.append(exponent * log(base))
        else:
            doubtful.append((base, exponent))
    return Add(*terms, log(product(doubtful)))


def entropy(inference: Inference, x: Expr) -> Expr:
    what = f"the entropy of {as_text(x)}"
    inference.ledger.notes["moment"] = what
    if is_discrete(inference.prepared(x)) and is_tabled(inference.prepared(x)):
        return -Add(*(p * log(p) for p in masses(inference, [x], ["x"]).values() if p is not S.Zero))
    if has_atoms(inference.prepared(x)) and not is_discrete(inference.prepared(x)):
        raise Refusal(f"{what} is undefined: its distribution is partly discrete and partly continuous")
    (q,), density = inference.marginal([x], ["x"])
    if name := name_of(density, q):
        density = name.density(q)
    found = [(S.One, density)]
    with suppress(Declined, TooLarge):
        if any(q in symbols(area) for area in parts(density, Area)):
            raise Declined
        found = [(p.guard * AtMost(p.lower, q) * AtMost(q, p.upper), p.value) for p in pieces(density, q)]
    integrands, level = [], S.Zero
    for inside, value in found:
        constant, kernel = separate(value, {q})
        if len(found) == 1 and positive(constant):  # the density integrates to 1, so its constant comes out whole
            level = _log_of_constant(1 / constant)
        else:
            kernel = value
        integrands += [settle(inside) * value * term for term in Add.make_args(log_of(kernel))]
    if q.count is not None and q in symbols(Add(*integrands)):  # too many logs to write out, so sum them in numbers
        return level - Area(Add(*integrands), q)
    try:
        value = level - Add(*(tidy(inference.eliminator.resolve(Area(integrand, q))) for integrand in integrands))
    except Divergent:
        raise no_moment(what) from None
    return value


def _log_of_constant(value: Expr) -> Expr:
    """Write the log of a root as half a log, as in log(2 pi v)/2."""
    value = tidy(value)
    if any(exponent.is_Rational and exponent.q == 2 for _, exponent in powers(value)):
        return log(tidy(value**2)) / 2
    return log_of(value) if any(base is S.Exp1 or symbols(n) for base, n in powers(value)) else log(value)
