"""The events on which an expression is not a real number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import cast

from sympy import Add, Expr, Pow, S, log

from bayessym.algebra.cases import is_atomless
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, Event, If, Less, Not, Pick, Some, Whole
from bayessym.algebra.loops import Looped, State
from bayessym.algebra.recurrences import Recurrence
from bayessym.algebra.rewrite import spell_out
from bayessym.algebra.rows import Each, Fold
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral, Factorial, Gamma, Power, Probit
from bayessym.algebra.symbols import UNDEFINED, Kept, Node, contains, unknowns
from bayessym.algebra.text import as_text

PARTIAL = (log, Pow, Power, Gamma, Factorial, Probit, State, *UNDEFINED)  # what may not be real everywhere


@dataclass(frozen=True)
class Hazard:
    """Where `failure` and `guard` hold, the expression needs the value of something that has none."""

    failure: Expr
    words: str
    guard: Expr = TRUE
    divisor: Expr | None = None  # what is zero, if the failure is a division by zero

    @property
    def event(self) -> Expr:
        return All(self.guard, self.failure)


class Cancelled(Node):
    """Zero, added to an expression from which its argument has cancelled, as the root does in sqrt(x)^2."""

    is_real = True

    def definition(self) -> Expr:
        return S.Zero


def keeping_hazards(result: Expr, operands: Sequence[Expr]) -> Expr:
    """Return the result of an operation, marked with each operand that can fail to be real where the result cannot."""
    doubtful = [operand for operand in operands if contains(operand, PARTIAL) and unknowns(operand)]
    kept = {hazard.failure for hazard in _hazards(result)} if doubtful else set()

    def is_lost(hazard: Hazard) -> bool:
        is_null = isinstance(hazard.failure, Equal) and is_atomless(hazard.failure.gap)
        return hazard.failure not in kept and not is_null and decided(hazard.event) is not FALSE

    return Add(result, *(Cancelled(operand) for operand in doubtful if any(map(is_lost, _hazards(operand)))))


def without_marks(expr: Expr) -> Expr:
    return spell_out(expr, Cancelled) if contains(expr, Cancelled) else expr


def hazards(expr: Expr, guard: Expr = TRUE) -> list[Hazard]:
    """Return the hazards that the ranges of the symbols do not rule out.

    Inner ones come first, so that each event is itself real wherever none before it holds.
    """
    found = []
    for hazard in _under(guard, _hazards(expr)):
        with assuming([hazard.guard]):
            failure = decided(hazard.failure)
        if failure is not FALSE and (rest := decided(hazard.guard)) is not FALSE:
            found.append(replace(hazard, failure=failure, guard=rest))
    return found


def _under(guard: Expr, inner: Sequence[Hazard]) -> list[Hazard]:
    return [replace(hazard, guard=All(guard, hazard.guard)) for hazard in inner]


@lru_cache(maxsize=1 << 14)
def _hazards(node: Expr) -> tuple[Hazard, ...]:
    """This uses no facts about the symbols, so it may be remembered."""
    if not contains(node, PARTIAL) or isinstance(node, DefiniteIntegral):
        return ()
    found: list[Hazard] = []
    if isinstance(node, If):
        event, then, otherwise = node.args
        found = [*_hazards(event), *_under(event, _hazards(then)), *_under(Not(event), _hazards(otherwise))]
    elif isinstance(node, Pick):
        found = list(_hazards(node.args[0]))
        for key, value in node.table.items():
            found += _under(Equal(node.args[0], key), _hazards(value))
    elif isinstance(node, Fold):
        found = _in_rows(node)
    elif isinstance(node, State):
        found = _in_steps(*node.args)
    elif isinstance(node, All | Some) or node.is_Mul:
        # An event that fails decides a conjunction or a product, and one that holds decides a disjunction.
        guard = TRUE
        for arg in sorted(node.args, key=lambda arg: (not isinstance(arg, Event), len(_hazards(arg)))):
            found += _under(guard, _hazards(arg))
            if isinstance(arg, Event):
                guard = All(guard, Not(arg) if isinstance(node, Some) else arg)
    else:
        found = [*(hazard for arg in node.args for hazard in _hazards(arg)), *_own(node)]
    return tuple(dict.fromkeys(found))


def _in_rows(fold: Fold) -> list[Hazard]:
    found = []
    for hazard in _hazards(fold.body) if fold.rows.entries is not None else ():
        rows = fold.rows.used_by(hazard.event)
        pairs = zip(rows.unrolled(hazard.failure), rows.unrolled(hazard.guard), strict=True)
        for (failure, _), (guard, _) in pairs:
            found.append(Hazard(failure, hazard.words, guard, failure.gap if isinstance(failure, Equal) else None))
    return found


def _in_steps(index: Expr, states: Expr) -> list[Hazard]:
    """A state has the hazards of its own step, and of every step that it is sure to need."""
    if not (isinstance(states, Looped) and index.is_Integer):
        return []
    sealed = Kept(states.formula, states.args, states)  # the same states, with no hazards of their own
    recurrence = cast(Recurrence, states.loop())
    steps = recurrence.steps(sealed, [int(index)] if states.branches else recurrence.needed_by(int(index)))
    return [hazard for formula, rows in steps for hazard in _hazards(Each(formula, rows))]


def _own(node: Expr) -> Iterator[Hazard]:
    failure: Expr
    if isinstance(node, UNDEFINED):
        yield Hazard(TRUE, "it divides by zero, or takes the log or root of a number that has none")
    elif isinstance(node, log) and not (z := node.args[0]).is_positive:
        # For a random z the zero is kept apart, since it matters only where z has atoms.
        for failure in (Less(z, S.Zero), Equal(z, S.Zero)) if unknowns(z) else (AtMost(z, S.Zero),):
            yield Hazard(failure, f"it takes the log of {as_text(z)}, which can be zero or negative")
    elif isinstance(node, Pow | Power) and not (base := node.args[0]).is_positive:
        exponent = node.args[1]
        if not exponent.is_integer:
            failure = All(Less(base, S.Zero), Not(Whole(exponent)))
            yield Hazard(failure, f"it takes a root or a fractional power of {as_text(base)}, which can be negative")
        if not exponent.is_nonnegative:
            failure = All(Equal(base, S.Zero), Less(exponent, S.Zero))
            yield Hazard(failure, f"it divides by {as_text(base)}, which can be zero", divisor=base)
    elif isinstance(node, Gamma | Factorial) and not (z := node.args[0] + int(isinstance(node, Factorial))).is_positive:
        yield Hazard(All(AtMost(z, S.Zero), Whole(z)), f"it takes the gamma function of {as_text(z)} at a pole")
    elif isinstance(node, Probit):
        p = node.args[0]
        failure = Some(AtMost(p, S.Zero), AtMost(S.One, p))
        yield Hazard(failure, f"it takes the probit of {as_text(p)}, which can leave the range from 0 to 1")
