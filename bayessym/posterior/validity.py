"""What the supports alone decide: whether an event can happen, and whether parameters stay in range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random
from typing import TYPE_CHECKING, cast

from flint import arb
from sympy import Dummy, Expr, Rational, S, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.events import (
    DIVERGES,
    FALSE,
    TRUE,
    All,
    AtMost,
    Event,
    Less,
    Not,
    is_numeric,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.numbers import to_fmpq, to_sympy
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming, decided, nonnegative, positive
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Column, Kept, Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.algebra.vectors import elements
from bayessym.distributions.composed import Density, Improper, formulas_in
from bayessym.errors import Divergent, InputError, OutOfReach, Refusal
from bayessym.exact.tables import cell_count
from bayessym.model.factors import Factor
from bayessym.model.variables import Variable, Vector, container_of, domain, lift, variables_in
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import outermost, replaced

if TYPE_CHECKING:
    from bayessym.posterior.inference import Inference

SIGN_DIGITS = 10  # a mass whose terms cancel to these digits is not shown to be positive
PROBES, PROBE_WORK = 100, 300_000  # points at which a matrix is tried, and multiplications for all of them
WITNESS_BITS, WITNESS_WIDTH = 256, Rational(1, 2**200)
FEW_CASES = 32  # speed only: a violation with no more cases is first looked for in each


def owners(variables: Iterable[object]) -> Iterator[Variable | Vector]:
    """Yield what was declared for each variable: itself or its vector, and the sources of one that is hidden."""
    seen = set()
    for x in variables:
        whole = container_of(x)
        for owner in (*owners(x.sources if isinstance(x, Variable) else ()), x if whole is None else whole):
            is_declared = isinstance(owner, Vector) or isinstance(owner, Variable) and not owner.hidden
            if is_declared and id(owner) not in seen:
                seen.add(id(owner))
                yield cast(Variable | Vector, owner)


def own_formulas(x: Variable | Vector) -> Iterator[tuple[Improper, Unknown]]:
    """Yield each formula in a variable's or a vector's distribution, with an unknown that runs over its range."""
    for whole in formulas_in(x.dist):
        held = [s for s in whole.symbols if isinstance(s, Column)]
        rows = range(held[0].length) if held else [0]
        for dist in dict.fromkeys(whole.put({column: column.entry(j) for column in held}) for j in rows):
            yield dist, dist.unknown(x.name)


def check_parameters(inference: Inference, x: Variable | Vector) -> None:
    """Refuse a variable whose random parameters can leave their range."""
    needed = list(x.dist.requirements()) if variables_in(x.dist.symbols) else []
    for dist, own in own_formulas(x):
        doubt = decided(All(dist.allows(own), Less(dist.formula(own), S.Zero)))
        if doubt is not FALSE and symbols(doubt) == unknowns(doubt) and _is_shown(inference, doubt):
            raise InputError(
                f"the formula for {x.name} is negative on part of its range; give limits within which it is not",
                x.place,
            )
        if isinstance(dist, Density):
            _require_normalisable(inference, DefiniteIntegral(dist.allows(own) * dist.formula(own), own), x.name)
    for event, words in needed:
        if (event := decided(event)) is TRUE:
            continue
        with assuming(parent.dist.allows(parent) for parent in variables_in(unknowns(event))):
            if (event := decided(event)) is TRUE:
                continue
        broken = _witness(event) if contains(event, Kept) else Not(event)
        cases = elements(broken) if any(isinstance(s, Column) for s in symbols(broken)) else [broken]
        for case in dict.fromkeys(decided(inference.model.reduce(case)) for case in cases):
            if case is not FALSE and symbols(case) == unknowns(case) and _is_shown(inference, case):
                names = ", ".join(v.name for v in in_order(unknowns(case))[:4])
                raise InputError(
                    f"{words}, but that fails for some values of {names or 'its parameters'}. "
                    "Give a prior that stays in range, such as Truncated(…, lower, upper)",
                    x.place,
                )


def _require_normalisable(inference: Inference, mass: Expr, name: str) -> None:
    """Refuse a formula in numbers whose integral is shown to diverge. A mode would not need that integral."""
    try:
        with suppress(OutOfReach):
            if is_numeric(mass):
                inference.numerics.ball(inference.integrator.resolve(mass), 0)
    except Divergent:
        raise Refusal(
            f"the formula for {name} is improper: its integral diverges, so it cannot be normalised", "improper"
        ) from None


def _witness(event: Expr) -> Expr:
    """Look for a small box on which a requirement fails, where that is too long a computation to be integrated.

    Return the event that the unknowns lie in the box. Balls show the failure throughout it, so rounding shows none.
    """
    held, random = in_order(unknowns(event)), Random(0)
    if symbols(event) != unknowns(event) or not all(x.is_real for x in held):
        return FALSE
    tape = Tape([event], held)
    for _ in range(min(PROBES, 1 + PROBE_WORK // sum(tape.costs))):
        box = {x: _small_range(x, random) for x in held}
        with precision(WITNESS_BITS):
            (truth,) = tape(*(arb(to_fmpq(low)).union(arb(to_fmpq(high))) for low, high in box.values()))
        if truth.is_zero():
            return All(*(All(AtMost(low, x), AtMost(x, high)) for x, (low, high) in box.items()))
    return FALSE


def _small_range(x: Unknown, random: Random) -> tuple[Expr, Expr]:
    """A range about a random value, whose distances from the ends are of many sizes."""
    if x.values is not None:
        return (value := random.choice(x.values)), value
    (lower, upper), odds = ends(x), Rational(math.exp(random.gauss(0, random.choice((1, 4)))))
    if lower.is_finite:
        at = lower + ((upper - lower) * odds / (1 + odds) if upper.is_finite else odds)
    else:
        at = upper - odds if upper.is_finite else random.choice((-1, 1)) * odds
    return (floor(at + S.Half),) * 2 if x.discrete else (at, at + WITNESS_WIDTH)


def _is_shown(inference: Inference, violation: Expr) -> bool:
    """A model is at fault only if that is shown. A violation that is neither found nor ruled out is let pass."""
    try:
        cases = _by_switches(violation)
        if cases and not any(is_shown_positive(inference.numerics, support_mass(inference, *one)) for one in cases):
            return False
        return is_shown_positive(inference.numerics, support_mass(inference, violation))
    except OutOfReach:
        return False


def _by_switches(event: Expr) -> list[tuple[Expr, frozenset[Unknown]]]:
    """Return an event at each value of its few finite variables, with the others. It needs one of these to happen.

    Along a chain each switch has all the earlier ones as ancestors, but these cases are the same at every step.
    """
    switches = [x for x in in_order(unknowns(event)) if x.count is not None]
    if not switches or cell_count(switches) > FEW_CASES:
        return []
    choices = itertools.product(*(map(to_sympy, domain(x)) for x in switches))
    cases = (decided(substitute(event, dict(zip(switches, values, strict=True)))) for values in choices)
    return [(case, unknowns(event).difference(switches)) for case in cases]


def is_shown_positive(numerics: Numerics, mass: Expr) -> bool:
    """Whether a mass is positive for every value of the symbols. False also where that is out of reach."""
    try:
        return has_mass(numerics, mass) if is_numeric(mass) else positive(mass)
    except OutOfReach:
        return False


def has_mass(numerics: Numerics, mass: Expr) -> bool:
    """Whether the integral of a function that is never negative is shown to be positive. It need not be finite.

    A closed form that cannot be told from zero at any precision counts as zero.
    """
    mass = replaced(
        mass,
        {
            integral: S.Zero
            for integral in outermost(mass, DefiniteIntegral)
            if not numerics.quadrature.finds_mass(integral)
        },
    )
    if integrals := outermost(mass, DefiniteIntegral):
        weights = {integral: Dummy(positive=True) for integral in integrals if nonnegative(integral.integrand)}
        if isinstance(mass, DefiniteIntegral) or positive(replaced(mass, weights)):
            return True
    return DIVERGES in symbols(mass) or bool(numerics.ball(mass, SIGN_DIGITS) > 0)


def support_mass(inference: Inference, event: Expr, beside: frozenset[Unknown] = frozenset()) -> Expr:
    """A measure of an event that is zero just if it cannot happen, by the supports and by what is given of them."""
    model = inference.model
    variables = model.ancestors(unknowns(event) | beside)
    limits_ = [model.reduce(e) for e in model.events if isinstance(e, Event) and unknowns(e) <= set(variables)]
    factors = [Factor(lift(e), "event") for e in (event, *limits_)]
    for x in model.ancestors(s for factor in factors for s in factor.unknowns):
        own = model.factor(x)
        flat = x.count is None and x not in model.known and own.dist is not None
        factors.append(Factor(own.dist.allows(x), "prior", x) if flat and own.dist else own)
    try:
        return inference.integrator.integrate(factors).value
    except Divergent:
        return S.One
