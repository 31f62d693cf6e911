"""Lexicographic weighting: an observation weighs cases by mass first, and by density only if no case has mass.

Each observation weighs mass + ε density, for an infinitesimal ε. The joint density is the coefficient of the lowest
power of ε whose integral is not zero (Wu, Srivastava, Hay, Du and Russell 2018, "Discrete-continuous mixtures in
probabilistic programming"). That power is the model's *order*.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from flint import fmpq_mat
from sympy import Add, Expr, S, floor

from bayessym.algebra.cases import Case, cases, cases_along, continuous_in
from bayessym.algebra.events import FALSE, All, Dirac, DiracAbove, Equal, Some, Weight, conjuncts
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.rewrite import collect, degree, powers, product, spell_out, transform
from bayessym.algebra.rows import RowProduct
from bayessym.algebra.signs import decided
from bayessym.algebra.special import power
from bayessym.algebra.symbols import Unknown, contains, in_order, unknowns
from bayessym.errors import OutOfReach
from bayessym.model.comparisons import unfolded
from bayessym.model.variables import is_discrete, lift

MOST_WAYS = 256  # of choosing which observations count as densities


def observed_parts(event: Expr) -> Iterator[Expr]:
    """Yield the parts of an observation, each restated. An equation that may have a density stays an equation."""
    for part in conjuncts(event):
        yield from [part] if contains(part, floor) and _gap(part) is not None else conjuncts(unfolded(part))


def weighed(events: Sequence[Expr], side: int) -> list[Expr]:
    """Return what each event weighs. An equation that sets a continuous expression to a constant has a density.

    Where two cases of that expression meet at the constant, its density is the limit from `side`: 1 for above.
    """
    gaps = [_gap(event) for event in events]
    equations = [gap for gap in gaps if gap is not None]
    # A count may lay ranges end to end, as in k + u. Several equations have no one side, so their ranges stay closed.
    density = DiracAbove if len(equations) == 1 and any(x.discrete for x in unknowns(equations[0])) else Dirac
    earlier: list[Expr] = []
    found = []
    for event, gap in zip(events, gaps, strict=True):
        found.append(event if gap is None else Weight(_mass(gap, earlier), density(side * gap)))
        earlier += [] if gap is None else [gap]
    return found


def _gap(event: Expr) -> Expr | None:
    """The left side less the right, of an equation that sets a continuous expression to a constant."""
    sides = sorted(event.args, key=lambda side: not unknowns(side))
    if isinstance(event, Equal) and not unknowns(sides[1]) and not is_discrete(sides[0]):
        return lift(sides[0] - sides[1])
    return None


def _mass(gap: Expr, earlier: Sequence[Expr]) -> Expr:
    """The event that an equation holds with positive probability: at an atom, or because earlier ones imply it."""
    try:
        found = cases(gap)
        if all(case.is_atom or _is_new(case.value, earlier) for case in found):
            return decided(Some(*(All(case.event, _is_zero(case.value)) for case in found if case.is_atom)))
    except OutOfReach:
        pass
    return Equal(gap, S.Zero)


def _is_zero(value: Expr) -> Expr:
    """The event that a discrete value is zero, which a count less a fraction never is."""
    constant, rest = value.as_coeff_Add()
    return FALSE if decided(Equal(rest, -constant)) is FALSE else Equal(value, S.Zero)


def _is_new(value: Expr, earlier: Sequence[Expr]) -> bool:
    """Whether a smooth expression surely still varies once some others are fixed."""
    fixed = frozenset[Unknown]().union(*map(continuous_in, earlier))
    free = continuous_in(value) - fixed
    if free == continuous_in(value) or any(cases_along(value, x) == [Case(S.One, value)] for x in in_order(free)):
        return True
    held = in_order(fixed | free)
    if any(degree(gap, set(held)) != 1 for gap in (*earlier, value)):
        return False
    rows = [[terms.get(x, S.Zero) for x in held] for terms in (collect(gap, set(held)) for gap in (*earlier, value))]
    if not all(slope.is_Rational for row in rows for slope in row):
        return False
    return fmpq_mat([list(map(to_fmpq, row)) for row in rows]).rank() == len(rows)


def row_by_row(likelihood: Expr) -> Expr:
    """Write out each product of weights over data. A row that plainly has no mass is a density at every order."""
    if not contains(likelihood, Weight):
        return likelihood
    return transform(
        likelihood, lambda node: node.unrolled() if isinstance(node, RowProduct) and contains(node, Weight) else None
    )


def masses_only(expr: Expr) -> Expr:
    """The coefficient of ε^0."""
    return spell_out(expr, Weight) if contains(expr, Weight) else expr


def coefficient(exprs: Sequence[Expr], order: int) -> Expr | None:
    """Return the coefficient of ε^order in a product, or None if it has no power so high."""
    pairs = [pair for expr in exprs for pair in powers(expr)]
    weights = [(base, n) for base, n in pairs if isinstance(base, Weight)]
    rest = product(pair for pair in pairs if not isinstance(pair[0], Weight))
    if contains(rest, Weight) or not all(n.is_Integer for _, n in weights):
        raise OutOfReach("these observations may be masses or densities, and their numbers are not known")
    if order > sum(n for _, n in weights):
        return None
    ways = []
    for way in _ways([(base, int(n)) for base, n in weights], order):
        ways.append(way)
        if len(ways) > MOST_WAYS:
            raise OutOfReach(f"these observations may be masses or densities in more than {MOST_WAYS} ways")
    return rest * Add(*ways)


def _ways(weights: Sequence[tuple[Expr, int]], order: int) -> Iterator[Expr]:
    """Yield each term of the coefficient of ε^order in Π (mass + ε density)^n."""
    if not weights:
        yield S.One
        return
    (weight, n), others = weights[0], weights[1:]
    mass, density = weight.args
    for k in range(max(0, order - sum(m for _, m in others)), min(n, order) + 1):
        own = math.comb(n, k) * power(mass, S(n - k)) * power(density, S(k))
        yield from (own * way for way in _ways(others, order - k))
