"""What the supports alone decide: whether an event can happen, and whether parameters stay in range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from random import Random
from typing import TYPE_CHECKING, cast

from flint import arb
from sympy import Dummy, Expr, Rational, S, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import (
    DIVERGES,
    FALSE,
    TRUE,
    All,
    AtMost,
    Equal,
    Event,
    Less,
    Needs,
    Not,
    Some,
    is_numeric,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.numbers import to_fmpq, to_sympy
from bayessym.algebra.rewrite import powers, substitute
from bayessym.algebra.signs import assuming, decided, nonnegative, positive
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import UNDEFINED, Column, Kept, Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.algebra.text import as_text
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
MOST_NORMALISERS = 64  # values of its finite parents at which a formula is integrated, one by one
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


def own_formulas(x: Variable | Vector) -> Iterator[tuple[Improper, Unknown, Expr]]:
    """Yield each formula in a distribution, an unknown that runs over its range, and the event that it is used."""
    for whole, used in formulas_in(x.dist):
        held = [s for s in whole.symbols | symbols(used) if isinstance(s, Column)]
        rows = ({column: column.entry(j) for column in held} for j in range(held[0].length if held else 1))
        for dist, event in dict.fromkeys((whole.put(row), substitute(used, row)) for row in rows):
            yield dist, dist.unknown(x.name), event


def check_parameters(inference: Inference, x: Variable | Vector) -> None:
    """Refuse a variable whose random parameters can leave their range, or whose formula can fail to be a density."""
    reduce = inference.model.reduce
    formulas = [(dist.map(reduce), own, decided(reduce(used))) for dist, own, used in own_formulas(x)]
    for dist, own, used in formulas:
        if _can_happen(inference, All(used, dist.allows(own), Less(dist.formula(own), S.Zero))):
            raise InputError(
                f"the formula for {x.name} is negative on part of its range; give limits within which it is not",
                x.place,
            )
    _check_requirements(inference, x)
    for dist, own, used in formulas:
        if isinstance(dist, Density):
            _require_normalisable(inference, x, DefiniteIntegral(dist.allows(own) * dist.formula(own), own), used)


def _check_requirements(inference: Inference, x: Variable | Vector) -> None:
    for event, words in x.dist.requirements() if variables_in(x.dist.symbols) else ():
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


def _require_normalisable(inference: Inference, x: Variable | Vector, whole: Expr, used: Expr) -> None:
    """Refuse a formula whose integral is zero or infinite at possible values of its parents.

    No query would notice: 1/∞ reads as 0, a/a cancels, and a mode or a sure event needs no integral.
    """
    switches = [y for y in in_order(unknowns(whole)) if y.count is not None]
    switches = switches if cell_count(switches) <= MOST_NORMALISERS else []
    for values in itertools.product(*(map(to_sympy, domain(y)) for y in switches)):
        point = dict(zip(switches, values, strict=True))
        here, mass = All(used, *(Equal(y, value) for y, value in point.items())), substitute(whole, point)
        if contains(mass, UNDEFINED):  # `domains` refuses this where it can happen
            continue
        where = " where " + " and ".join(f"{y.name} = {as_text(v)}" for y, v in point.items()) if point else ""
        for event, error in _normaliser_faults(inference, x, mass, where):
            if _can_happen(inference, All(here, event)):
                raise error


def _normaliser_faults(
    inference: Inference, x: Variable | Vector, mass: Expr, where: str
) -> list[tuple[Expr, InputError | Refusal]]:
    """Return the events on which an integral cannot normalise a formula, each with what is then to be raised."""
    what = f"the formula for {x.name}"
    improper = Refusal(f"{what} is improper{where}: its integral diverges, so it cannot be normalised", "improper")
    try:
        value = inference.integrator.resolve(mass)
        if is_numeric(value) and contains(value, DefiniteIntegral):
            inference.numerics.ball(value, 0)
    except Divergent:
        return [(TRUE, improper)]
    except OutOfReach as error:
        unshown = OutOfReach(f"{what} is not shown to have a finite integral{where}: {error.message}")
        return [(TRUE, unshown)] if is_numeric(mass) else []
    faults: list[tuple[Expr, InputError | Refusal]] = []
    for need in parts(value, Needs):
        # At a single count, the term that needs this may have no weight.
        is_sure = not any(y.discrete for y in unknowns(need))
        unshown = OutOfReach(f"{what} is shown to have a finite integral only where {as_text(need.args[0])}")
        faults += [(Not(need.args[0]), improper if is_sure else unshown)] if unknowns(need) <= unknowns(mass) else []
    zeros = (
        zero_event(base) for base, n in powers(value) if n.is_positive and not contains(base, DefiniteIntegral | Needs)
    )
    some = " for some values of its parameters" if unknowns(mass) else ""
    return [*faults, (Some(*zeros), InputError(f"{what} is zero on all of its range{where}{some}", x.place))]


def _can_happen(inference: Inference, event: Expr) -> bool:
    """Whether an event that holds no free symbol is shown to be possible."""
    if (event := decided(event)).is_Integer:
        return event is TRUE
    return symbols(event) == unknowns(event) and _is_shown(inference, event)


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
