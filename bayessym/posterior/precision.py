"""Evaluating the results of queries, at rising precision until each has as many accurate digits as were asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from flint import arb
from sympy import Expr

from bayessym.algebra.balls import ZERO, log2, precision, whole_limbs
from bayessym.algebra.events import is_numeric
from bayessym.algebra.hazards import hazards
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Label, contains
from bayessym.errors import Divergent, Infinite, OutOfReach, Refusal
from bayessym.exact.rule_steps import Quadrature
from bayessym.model.variables import is_discrete, with_numbers
from bayessym.numeric.engines import PILOT
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.frames import Exhausted
from bayessym.numeric.pending import Implicit, nesting, outermost
from bayessym.posterior import few_digits
from bayessym.posterior.convergence import require_numeric_integrals
from bayessym.posterior.jumps import require_clear_inside, require_clear_outside
from bayessym.posterior.moments import moment_integrals, no_moment, require_cancelled_means
from bayessym.posterior.outcomes import NO_VALUE, NOT_REAL, Cell, Outcome
from bayessym.posterior.queries import QUERIES
from bayessym.posterior.query_records import Asked, QueryRecord, resolved

Value = TypeVar("Value")
GUARD = 2.0  # the error is at most a hundredth of the last digit
POSITIVE_DIGITS = 400  # how far single integrals are taken for a result that may not be called zero; speed, not truth


def evaluate_to_digits(numerics: Numerics, outcomes: Sequence[Outcome], digits: int) -> None:
    """Give every numeric cell a ball that is good to `digits`, raising the precision where results cancel."""
    goal = digits + GUARD
    live = [
        (found, cell)
        for found in outcomes
        if not found.refusal
        for cell in found.cells
        if is_numeric(cell.expr) and not isinstance(cell.expr, Label)
    ]
    for _, cell in live:
        cell.digits = goal + 0.5
    for found in outcomes:
        for cell in (cell for cell in found.cells if not is_numeric(cell.expr)):
            _attempt(found, require_numeric_integrals, numerics, cell.expr)
        _attempt(found, require_cancelled_means, numerics, found.all_works, [cell.expr for cell in found.cells])
    for _, cell in live:
        cell.in_doubles = few_digits.begins_roughly(numerics, cell)
    _pilot(numerics, [(found, cell) for found, cell in live if _nesting(cell) > 1 and not cell.in_doubles])
    while live := [(found, cell) for found, cell in live if not found.refusal and cell.ball is None]:
        wanted: dict[Expr, float] = {}
        for _, cell in live:
            wanted.update({node: max(cell.digits, wanted.get(node, 0.0)) for node in outermost(cell.expr)})
        numerics.prepare(wanted)
        for found, cell in live:
            _attempt(found, _advance, numerics, cell, goal)
    few_digits.advise(outcomes, digits)
    for found in outcomes:
        _confirm(found)
        if found.refusal and found.refusal.cause == "reach":
            found.refusal = _with_budgets(found.refusal, found.works)


def _nesting(cell: Cell) -> int:
    return max(map(nesting, outermost(cell.expr, DefiniteIntegral)), default=0)


def _pilot(numerics: Numerics, cells: Sequence[tuple[Outcome, Cell]]) -> None:
    """Before long integrals, refuse what is past the limit of work, and see in a cheap pass how many digits cancel."""
    for found, cell in cells:
        for integral in outermost(cell.expr, DefiniteIntegral):
            if nesting(integral) > 2:
                _attempt(found, numerics.quadrature.afford, [integral], cell.digits)
    cells = [(found, cell) for found, cell in cells if not found.refusal and not contains(cell.expr, Implicit)]
    cells = [(found, cell) for found, cell in cells if cell.digits > 2 * PILOT]
    with numerics.quadrature.aiming(max((cell.digits for _, cell in cells), default=0.0)):
        numerics.prepare({integral: PILOT for _, cell in cells for integral in outermost(cell.expr)})
    for found, cell in cells:
        if (ball := _attempt(found, numerics.ball, cell.expr, PILOT)) is not None:
            cell.digits += min(max(PILOT - _accurate_digits(ball) + 0.3, 0.0), PILOT + 2)


def _accurate_digits(ball: arb) -> float:
    if not ball.is_finite() or ball.contains(0):
        return math.inf if ball.is_zero() else 0.0
    bits = log2(ball) - log2(ball.rad()) if abs(log2(ball)) < 1e12 else ball.rel_accuracy_bits()
    return bits * math.log10(2)


def _advance(numerics: Numerics, cell: Cell, goal: float) -> None:
    """Evaluate a cell once. Either give it its ball, or raise the digits that it asks of its integrals, or refuse."""
    if cell.expr.is_Rational:
        with precision(whole_limbs(4 * goal + 64)):
            cell.ball = arb(to_fmpq(cell.expr))
        return
    result = numerics.result(cell.expr, cell.digits)
    ball, cell.proved = result.ball, result.proved
    # A result is called zero only after a look at several times the digits, or at twice where that is far more work.
    accurate, most = _accurate_digits(ball), 3 * goal + 5 if _nesting(cell) < 2 else 2 * goal + 10
    if (is_positive := _is_positive(cell.formula)) and _nesting(cell) == 1 and not contains(cell.expr, Implicit):
        most = max(most, POSITIVE_DIGITS)
    if accurate >= goal:
        cell.ball = ball
    elif (reached := numerics.reached(cell.expr)) and (more := few_digits.next_digits(reached, accurate, goal)):
        cell.digits = more
    elif accurate > 0 and cell.digits < 2 * most:
        cell.digits += goal - accurate + 1
    elif cell.digits < most and outermost(cell.expr) and not reached:
        cell.digits = min(max(cell.digits + goal + 8, 1.5 * cell.digits), most)
    else:
        cell.ball = _as_zero(numerics, cell, ball, may_be_zero=not (accurate > 0 or is_positive))
    if cell.ball is not None:
        require_clear_inside(numerics, cell.expr, cell.digits)


def _as_zero(numerics: Numerics, cell: Cell, ball: arb, may_be_zero: bool) -> arb:
    """Return a ball about zero for a result that no precision has resolved, or else refuse it."""
    if not ball.is_finite():
        events = (resolved(with_numbers(hazard.event)) for hazard in hazards(cell.formula))
        if any(numerics.ball(event, cell.digits) == 1 for event in events):
            raise Refusal(NOT_REAL, "undefined")
        raise OutOfReach(NO_VALUE)
    if not may_be_zero:
        raise OutOfReach("too many digits cancel in this result for the rest to be found")
    require_clear_outside(numerics, cell.expr, cell.digits)
    return ZERO + arb(0, ball.abs_upper())


def _is_positive(formula: Expr) -> bool:
    """Whether a result is of a kind that is positive unless it is exactly zero, so that "about 0" would mislead."""
    if isinstance(formula, Asked):
        work = formula.work
        if work.name in ("for", "entropy") and work.definition is not None:
            return _is_positive(work.definition) or work.name == "entropy" and all(map(is_discrete, work.args))
        if work.name in ("entropy", "mean"):
            return is_discrete(work.args[0]) if work.name == "entropy" else nonnegative(work.args[0])
        return work.name in ("P", "cdf", "pdf", "pmf", "posterior", "evidence", "var", "sd", "kl", "information")
    if formula.is_Add or formula.is_Mul:
        return all(arg.is_positive or _is_positive(arg) for arg in formula.args)
    return formula.is_Pow and _is_positive(formula.args[0])


def _attempt(found: Outcome, action: Callable[..., Value], *args: object) -> Value | None:
    """Do some work for a question that is not yet refused. A refusal becomes its outcome."""
    try:
        return None if found.refusal else action(*args)
    except Refusal as refusal:
        found.refusal = refusal
        return None


def _confirm(found: Outcome) -> None:
    """An answer stands only if the posterior exists, and a refusal names the posterior's own fault first."""
    refusal, works = found.refusal, found.all_works
    shown = refusal if isinstance(refusal, Divergent) and refusal.cause != "reach" else None  # not merely suspected
    try:
        for inference in dict.fromkeys(work.inference for work in works if QUERIES[work.name].needs_posterior):
            if shown and all(work.name in ("P", "cdf") for work in works):
                raise inference.improper(shown.culprit)  # the integral over an event is part of the evidence
            if isinstance(refusal, Divergent):
                inference.check_finite()
            elif not isinstance(refusal, Exhausted):
                inference.check()
    except Refusal as fault:
        found.refusal = refusal if refusal and refusal.cause == fault.cause == "reach" else fault
        return
    if not shown:
        return
    at_fault = [words for integral, words in moment_integrals(works).items() if integral == shown.culprit]
    what = next(filter(None, (*at_fault, *(work.provenance.moment for work in works))), None)
    if what is None and any(work.name == "pdf" for work in found.works):
        found.refusal = Infinite("the density is infinite at this point")
    else:
        found.refusal = no_moment(what or "this value", shown.unless)


def _with_budgets(refusal: Refusal, works: Sequence[QueryRecord]) -> Refusal:
    """Where an exact rule stopped at a limit before quadrature failed, the refusal names that limit too."""
    steps = (step for work in works for average in work.provenance.averages for step in average.solution.all_steps())
    budgets = dict.fromkeys(budget for step in steps if isinstance(step, Quadrature) for budget in step.budgets)
    if not budgets:
        return refusal
    return OutOfReach(f"{refusal.message}. An exact rule had stopped at its limit of {', or of '.join(budgets)}")
