"""The limit of an exact answer in a symbol, read off its leading term."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from sympy import Expr, S, Symbol, exp, oo

from bayessym.algebra.asymptotics import leading
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Equal, Less
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import assuming, decided, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Column, Letter, Unknown, columns, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, vector_of
from bayessym.errors import Infinite, InputError, OutOfReach, Refusal
from bayessym.posterior.entropy import log_of
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import shaped
from bayessym.posterior.queries import Reads, ask, query
from bayessym.posterior.query_records import resolved, works_in

USAGE = "write limit(query, symbol, value), such as limit(mean(mu), n, inf), for a symbol that has no number"


def _of_each_result(inference: Inference, args: Sequence[object]) -> object:
    """The first argument is a question that is yet to be asked. It may give a list or a table."""
    if len(args) != 3 or not callable(args[0]) or isinstance(args[0], Expr):
        return None

    def of(formula: object) -> Expr:
        if not isinstance(formula, Expr) or unknowns(formula):
            raise InputError(f"{USAGE}. For a distribution, take the limits of its mean and its variance")
        if columns(formula):
            return vector_of(list(map(of, elements(formula))))
        return ask(inference, "limit", [formula, *args[1:]])

    return shaped(args[0](inference), of)


@query("query, symbol, value", reads=Reads.QUESTION, needs_posterior=False, spread=_of_each_result)
def limit(inference: Inference, formula: Expr, x: Expr, at: Expr) -> Expr:
    """The limit of an answer as a symbol tends to a value, from inside its range."""
    if not isinstance(x, Symbol) or isinstance(x, Unknown | Letter | Column) or unknowns(at) or x in symbols(at):
        raise InputError(USAGE)
    value, at = inference.stated.convert(resolved(formula)), inference.stated.convert(at)
    conditions = [*inference.stated.assumptions, *(event for work in works_in(formula) for event in work.conditions)]
    others = [event for event in conditions if x not in symbols(event)]
    inference.provenance.bound.add(x)
    with assuming(others, afresh=True):
        sides = _sides(x, at, [event for event in conditions if x in symbols(event)], inference)
        found = [_for_positive_counts(inference, value, x, at, side) for side in sides]
    reached = _common(found[-1], "from below", found[0], "from above")
    if reached.is_infinite:
        sign = "grows" if reached is oo else "falls"
        raise Infinite(f"the limit is infinite: this {sign} without bound as {x.name} goes to {as_text(at)}")
    return simplified(reached)


def _sides(x: Symbol, at: Expr, conditions: list[Expr], inference: Inference) -> list[int]:
    """Return the sides from which the value can be neared: 1 from above, and -1 from below."""
    lower, upper = ends(x)
    if x.is_integer and at is not oo:
        raise InputError(
            f"{x.name} is a count, so its only limit is at inf; to give it a value, write for {x.name} in […]"
        )
    reach = {
        1: All(AtMost(lower, at), Less(at, upper)) if at is not -oo else S(int(lower is -oo)),
        -1: All(Less(lower, at), AtMost(at, upper)) if at is not oo else S(int(upper is oo)),
    }
    sides = []
    for side in (side for side in reach if decided(reach[side]) is not FALSE):
        truths = [_eventually(event, x, at, side) for event in conditions]
        stated = [truth for truth, event in zip(truths, conditions, strict=True) if event in inference.model.facts]
        if FALSE not in stated:
            if FALSE in truths:
                failed = conditions[truths.index(FALSE)]
                raise OutOfReach(f"the answer has a formula where {as_text(failed)}, which fails near this limit")
            inference.note([truth for truth in (*truths, decided(reach[side])) if truth is not TRUE])
            sides.append(side)
    if not sides:
        raise InputError(f"{x.name} cannot come near {as_text(at)}, by its kind or by what is assumed")
    return sides


def _eventually(event: Expr, x: Symbol, at: Expr, side: int) -> Expr:
    """Return an event on the other symbols under which a condition holds near the limit."""
    if (found := leading(event, x, at, side)) is not None:
        return TRUE if found.sign else FALSE
    if isinstance(event, Less | AtMost) and at.is_finite:
        return decided(Less(substitute(event.gap, {x: at}), S.Zero))
    raise OutOfReach(f"the answer has a formula where {as_text(event)}, which is not shown to hold near this limit")


def _for_positive_counts(inference: Inference, value: Expr, x: Symbol, at: Expr, side: int) -> Expr:
    """Where the limit turns on whether a count is zero, as that of (k + a)/(n + 2a) does, take it not to be."""
    counts = [Less(S.Zero, n) for n in in_order(symbols(value) - {x}) if n.is_integer and not positive(n)]
    for provisos in [[], *([one] for one in counts if len(counts) > 1)]:
        with assuming(provisos), suppress(OutOfReach):
            found = _by_parity(value, x, at, side)
            inference.note(provisos)
            return found
    inference.note(counts)
    with assuming(counts):
        return _by_parity(value, x, at, side)


def _by_parity(value: Expr, x: Symbol, at: Expr, side: int) -> Expr:
    """A sequence has a limit just if its even and its odd terms have the same one, and these are free of (-1)^n."""
    try:
        return _from_one_side(value, x, at, side)
    except OutOfReach:
        if not x.is_integer:
            raise
    even, odd = (_from_one_side(substitute(value, {x: 2 * x + rest}), x, at, side) for rest in (0, 1))
    return _common(even, f"for even {x.name}", odd, f"for odd {x.name}")


def _common(first: Expr, where: str, second: Expr, elsewhere: str) -> Expr:
    """Return the limit on which two ways of nearing a value agree."""
    if first == second:
        return first
    same = FALSE if first.is_infinite or second.is_infinite else decided(Equal(simplified(first - second), S.Zero))
    if same is FALSE:
        ways = f"{as_text(first)} {where} and {as_text(second)} {elsewhere}"
        raise Refusal(f"there is no limit: it is {ways}", "undefined")
    if same is not TRUE:
        raise OutOfReach(f"the limits {where} and {elsewhere} are not shown to be equal")
    return first


def _from_one_side(value: Expr, x: Symbol, at: Expr, side: int) -> Expr:
    """A leading term needs a known sign, which a limit such as a real symbol lacks and its exponential has."""
    found = leading(value, x, at, side)
    if found is None and (raised := leading(exp(value, evaluate=False), x, at, side)) and raised.against(0) == 0:
        return log_of(raised.limit) if raised.limit is not None else _unread(x, at)
    return _unread(x, at) if found is None or found.limit is None else found.limit


def _unread(x: Symbol, at: Expr) -> NoReturn:
    raise OutOfReach(f"the limit as {x.name} goes to {as_text(at)} cannot be read off the answer's formula")
