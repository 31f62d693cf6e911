"""Whether an integral that is left with symbols in it is finite. No quadrature will ever try it.

It is shown to converge, or it gets a proviso, or it is shown to diverge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sympy import Expr, Mul, Pow, S, cos, log, pi, sin, tan

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.bounded import is_bounded
from bayessym.algebra.events import (
    DIVERGES,
    FALSE,
    TRUE,
    Absolute,
    All,
    AtMost,
    Dirac,
    Less,
    Needs,
    Not,
    Some,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.hazards import hazards
from bayessym.algebra.rewrite import powers, product, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import ZERO, decided, magnitude, nonnegative, positive, sign
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral, Factorial, Gamma, Polygamma, Power, Probit
from bayessym.algebra.symbols import Letter, Unknown, contains, free_parts, parts, symbols, unknowns
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.integrator import Integrator, require_finite
from bayessym.model.factors import Factor
from bayessym.model.variables import within
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost, replaced

ROUGH_DIGITS = 2  # to which an integral is summed, only to see that it is finite
SINGULAR = Pow | Power | log | tan | Gamma | Factorial | Polygamma | Probit | DefiniteIntegral | Needs | Dirac


def symbolic_integrals(value: Expr) -> list[DefiniteIntegral]:
    integrals = free_parts(value, DefiniteIntegral) if symbols(value) and contains(value, DefiniteIntegral) else []
    return [integral for integral in integrals if not is_numeric(integral) and not unknowns(integral)]


def convergence_provisos(value: Expr) -> list[Expr]:
    """Return what must hold for a value's integrals to converge absolutely, or raise `Divergent`."""
    verdicts = {integral: converges_if(integral) for integral in symbolic_integrals(value)}
    if infinite := [integral for integral, event in verdicts.items() if event is FALSE]:
        _refuse(value, infinite)
    events = (_is_finite(integral) if event is FALSE else event for integral, event in verdicts.items())
    return [part for event in events for part in conjuncts(event)]


def require_numeric_integrals(numerics: Numerics, formula: Expr) -> None:
    """An integral with no symbols of its own is tried by quadrature, though the formula around it has some."""
    for integral in filter(is_numeric, outermost(formula, DefiniteIntegral)):
        try:
            numerics.ball(integral, ROUGH_DIGITS)
        except Divergent:
            _refuse(formula, [integral])
            raise OutOfReach("an integral in this formula diverges, and the symbols decide whether it counts") from None


def _refuse(value: Expr, infinite: Sequence[DefiniteIntegral]) -> None:
    """Raise `Divergent` if the integrals that diverge make a value infinite."""
    divisors = {base for base, exponent in powers(value) if exponent.is_negative}
    require_finite(
        replaced(value, {integral: DIVERGES for integral in infinite if integral not in divisors}), infinite[0]
    )


def converges_if(integral: DefiniteIntegral) -> Expr:
    """Return an event that is enough for absolute convergence. It is FALSE only where divergence is shown."""
    has_ends = not any(x.lower.is_infinite or x.upper.is_infinite for x in integral.over)
    if (
        has_ends
        and not contains(integral, Needs)
        and DIVERGES not in symbols(integral)
        and (all(x.discrete for x in integral.over) or is_bounded(integral.integrand))
    ):
        return TRUE
    if len(integral.over) > 1 or DIVERGES in symbols(integral):
        return _is_finite(integral)
    (x,) = integral.over
    events = list(_local_tests(integral.integrand, x))
    return (
        FALSE
        if FALSE in events
        else _is_finite(integral)
        if None in events
        else All(*(event for event in events if event is not None))
    )


def _is_finite(integral: DefiniteIntegral) -> Expr:
    """The proviso of last resort. Symbols that have numbers need none, since quadrature tries their integral."""
    if all(isinstance(s, Letter) for s in symbols(integral)):
        return TRUE
    return Less(DefiniteIntegral(Mul(*map(magnitude, Mul.make_args(integral.integrand))), *integral.over), DIVERGES)


def _local_tests(integrand: Expr, x: Unknown) -> Iterator[Expr | None]:
    """Yield the event of convergence at each end and each singular point, and None for what cannot be told."""
    for end, side in ((x.lower, 1), (x.upper, -1)):
        if end.is_infinite or not x.discrete:
            yield _near(integrand, x, end, side)
    bases = [] if x.discrete else list(_singular(integrand, x))
    integrand = substitute(integrand, {node: sin(*node.args) / cos(*node.args) for node in parts(integrand, tan)})
    for base in bases:
        crossings = None if base is None else roots(base, x)
        if base is None or crossings is None or not _only_crosses(base, x):
            yield None
        for root in crossings or ():
            if root.at in (x.lower, x.upper):
                continue
            reached = decided(All(root.guard, AtMost(x.lower, root.at), AtMost(root.at, x.upper)))
            for side in (1, -1) if reached is not FALSE else ():
                event = _near(integrand, x, root.at, side)
                if event is not FALSE or decided(All(root.guard, within(x, root.at, closed=False))) is TRUE:
                    yield event
                else:  # the symbols decide whether the pole lies in the range
                    clear = decided(Some(Not(root.guard), Less(root.at, x.lower), Less(x.upper, root.at)))
                    yield None if clear is FALSE else clear


def _only_crosses(base: Expr, x: Unknown) -> bool:
    """Whether each zero is a change of sign, which is all that `roots` finds."""
    return not sign(base.diff(x)) & ZERO if not contains(base, DefiniteIntegral | Fold) else False


def _singular(integrand: Expr, x: Unknown) -> Iterator[Expr | None]:
    """Yield what makes an integrand infinite by vanishing, and None for singular points of any other kind."""
    for node in parts(integrand, SINGULAR):
        argument = node.args[-1] if isinstance(node, Polygamma) else node.args[0]
        if x not in symbols(argument):
            continue
        if isinstance(node, Pow | Power | log):
            if (isinstance(node, log) or not nonnegative(node.args[1])) and sign(argument) & ZERO:
                bases = (base.args[-1] if isinstance(base, Absolute) else base for base, _ in powers(argument))
                yield from (base if x in symbols(base) else None for base in bases if sign(base) & ZERO)
        elif isinstance(node, tan):
            yield from () if positive(cos(argument)) else (None, argument - pi / 2)
        elif (
            not isinstance(node, Gamma | Factorial | Polygamma | Probit)
            or hazards(node)
            or (isinstance(node, Polygamma) and not positive(argument))
        ):
            yield None


def _near(integrand: Expr, x: Unknown, at: Expr, side: int) -> Expr | None:
    """The leading term decides. Where its exponent holds symbols, the proviso is that it falls fast enough."""
    if (found := leading(integrand, x, at, side)) is None:
        return None
    if (verdict := found.is_integrable(not at.is_infinite)) is not None:
        return TRUE if verdict else FALSE
    if not found.scale:
        return None
    depth, exponent = found.scale[0]  # a power of t, or else what grows faster than any
    border = S.Zero if depth != 1 else S.NegativeOne if at.is_infinite else S.One
    falls = Less(exponent.args[0], S.One) if isinstance(exponent, log) and border == 0 else Less(exponent, border)
    return event if symbols(exponent) and (event := decided(falls)) is not FALSE else None


def is_dominated(integrator: Integrator, factors: Sequence[Factor]) -> bool:
    """Whether the exact rules find a finite integral once every bounded factor but the priors is left out."""
    for dirac in (f for f in factors if isinstance(f.expr, Dirac)):
        x, *others = unknowns(dirac.expr) or [None]
        if x is None or others or x in symbols(at := x - dirac.expr.args[0]):
            return False
        fixed = (
            Factor(substitute(f.expr, {x: at})) if f.owner == x else f.put({x: at}) for f in factors if f is not dirac
        )
        return is_dominated(integrator, list(fixed))
    if any(contains(factor.expr, Dirac) for factor in factors):
        return False
    priors = [factor for factor in factors if factor.role == "prior" and factor.dist is not None]
    pairs = (pair for factor in factors if factor not in priors for pair in powers(factor.expr))
    rest = Mul(*(magnitude(part) for part in (product([pair]) for pair in pairs) if not is_bounded(part)))
    if not all(factor.dist and factor.dist.proper for factor in priors):
        return False
    if rest is S.One:
        return True
    try:
        value = integrator.integrate([*priors, Factor(rest, "query")]).value
    except Refusal:
        return False
    has_pole = any(hazard.divisor is not None for hazard in hazards(value))
    return not contains(value, DefiniteIntegral | Needs) and DIVERGES not in symbols(value) and not has_pole
