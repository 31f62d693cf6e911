"""Finding the values that a `choose` line asks for.

Listed values are tried one by one. Equations are then solved, and the objective is minimised over the symbols that
they leave free. Whatever is found is put to the model itself before it is believed.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from flint import arb
from sympy import Expr, S, Symbol, floor

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Bend,
    Comparison,
    Equal,
    Event,
    Less,
    Not,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import TooLarge, collect, substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import UNDEFINED, Option, Unknown, contains, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.decisions import systems
from bayessym.decisions.cancelled_poles import doubt_divergence
from bayessym.decisions.choice_problem import (
    Invalid,
    NoValue,
    Point,
    Posed,
    is_deferred,
    no_optimum,
    truth_of,
    value_of,
)
from bayessym.decisions.closed_solutions import Branch, Unsolved, solutions, zeros
from bayessym.decisions.counting import best_counts
from bayessym.decisions.line_search import (
    NO_FORMULA,
    Line,
    described,
    height_for,
    lowest_points,
    stationary_in_letters,
    switches_in,
)
from bayessym.decisions.refining import moving_parts, surveyed_zeros
from bayessym.decisions.sign_changes import isolated_zeros
from bayessym.decisions.validity_ranges import (
    comparisons_in,
    excepted_points,
    is_inside,
    only_point,
    only_where,
    own_provisos,
    require_kept_to,
    search_ranges,
    witnesses,
)
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.factors import Factor
from bayessym.model.variables import within
from bayessym.numeric.engines import Result
from bayessym.numeric.pending import Pending
from bayessym.posterior.conditions import conditions_in, without_conditions
from bayessym.posterior.constants import as_constant, rational
from bayessym.posterior.joint_modes import highest_points
from bayessym.posterior.line_maxima import needs_numbers
from bayessym.posterior.poles import NoMaximum
from bayessym.posterior.result_order import highest

MOST_OPTIONS = 2000  # combinations of listed values
MOST_NESTED_CASES = 3  # provisos that are taken to fail, one inside another
NOT_FOUND = "no value that meets the conditions was found, though it is not shown that there is none"


@dataclass(frozen=True)
class Choice:
    """The chosen values, what they need of any other symbols, and the loss there."""

    point: Point
    provisos: Sequence[Expr]
    loss: Expr


def chosen(posed: Posed) -> Choice:
    try:
        found = _by_options(posed) if any(isinstance(x, Option) for x in posed.symbols) else _by_formulas(posed)
    except Refusal as refusal:
        if refusal.cause in ("moment", "improper"):
            doubt_divergence(posed, refusal)
        raise
    if not found:
        raise NoValue
    best = highest(posed.numerics, [(choice, -choice.loss) for choice in found])
    if len(best) > 1:
        shown = [", ".join(described(posed, value) for value in choice.point.values()) for choice in best[:6]]
        listed = " and ".join(f"({text})" if len(posed.symbols) > 1 else text for text in shown)
        advice = "" if posed.decision.sense else "; add a condition, or say what to minimise"
        raise Refusal(f"there is a tie between {listed}{advice}", "tie")
    return Choice(best[0].point, list(dict.fromkeys(e for one in found for e in one.provisos)), best[0].loss)


def _by_options(posed: Posed) -> list[Choice]:
    listed = [x for x in posed.symbols if isinstance(x, Option)]
    others = [x for x in posed.symbols if x not in listed]
    if math.prod(len(x.values) for x in listed) > MOST_OPTIONS:
        raise OutOfReach(f"there are more than the limit of {MOST_OPTIONS:,} combinations to choose from")
    found = []
    for values in itertools.product(*(x.values for x in listed)):
        point: Point = dict(zip(listed, values, strict=True))
        if not others:
            found += _tried(posed, point)
            continue
        try:
            rest = chosen(Posed(posed.restated(point), posed.decision, others, posed.numerics))
        except (NoValue, InputError):
            continue
        except Refusal as refusal:
            case = ", ".join(f"{x.name} = {as_text(value)}" for x, value in point.items())
            raise OutOfReach(f"the cases cannot be compared, since with {case}, {refusal.message}") from None
        found.append(Choice({x: (point | rest.point)[x] for x in posed.symbols}, rest.provisos, rest.loss))
    return found


def _tried(posed: Posed, point: Point) -> list[Choice]:
    """Put a point to the model itself. Return nothing if the model or the conditions fail there."""
    try:
        there = posed.at(point)
    except Invalid:
        return []
    if not there.holds.is_Integer:
        raise OutOfReach("which values meet the conditions depends on the other symbols; give them numbers")
    if there.holds is FALSE or contains(there.loss, UNDEFINED):
        return []
    assumed = there.inference.stated.facts
    return [Choice(point, [event for event in there.needs if event not in assumed], there.loss)]


def _by_formulas(posed: Posed) -> list[Choice]:
    xs, own = posed.symbols, set(posed.symbols)
    formulas = [posed.general.loss, *posed.events, *posed.provisos]
    if any(not own.isdisjoint(symbols(event)) for event in posed.without_mass):
        raise OutOfReach("the observations have a probability at some values and only a density at the others")
    is_unmet = any(not is_deferred(event) and decided(event) is FALSE for event in posed.events)
    idle = [x for x in xs if all(x not in symbols(formula) for formula in formulas)]
    if idle and not is_unmet and not any(map(is_deferred, formulas)):
        raise Refusal(f"there is a tie: nothing here depends on {idle[0].name}", "tie")
    others = [event for event in (*posed.facts, *posed.provisos) if own.isdisjoint(symbols(event))]
    with assuming(others, afresh=True):
        facts = [event for event in posed.facts if event not in others]
        if len(xs) == 1 and xs[0].is_integer and not is_unmet and not _is_solved_for(posed):
            counts = best_counts(posed, All(*posed.events, *facts), xs[0])
            found = _confirmed(posed, [Branch({xs[0]: n}, is_allowed=True) for n in counts], facts)
        else:
            found = [] if is_unmet else _confirmed(posed, _where_formulas_hold(posed, facts), facts)
            found = _with_those_outside(posed, found, facts)
        needs = [event for event in posed.provisos if event in others]
        if not found and _not_level(posed, needs):
            raise OutOfReach("whether any value meets the conditions depends on the other symbols; give them numbers")
        known = [[*needs, *choice.provisos] for choice in found]
        return [replace(one, provisos=[*met, *_not_level(posed, met)]) for one, met in zip(found, known, strict=True)]


def _not_level(posed: Posed, known: Sequence[Expr]) -> list[Expr]:
    """Return what the other symbols must meet for each equation, and the loss, to vary with what is chosen."""
    xs, loss = posed.symbols, posed.general.loss
    gaps = [event.gap for event in posed.events if isinstance(event, Equal)]
    cases = [(gap, xs) for gap in gaps] + ([(loss, xs)] if gaps else [(loss, [x]) for x in xs])
    in_letters = [(formula, own) for formula, own in cases if not is_deferred(formula) and symbols(formula) - set(xs)]
    with assuming(known):
        levels = [decided(All(*(_is_level(formula, x, xs) for x in own))) for formula, own in in_letters]
    return [Not(level) for level in levels if symbols(level)]


def _is_level(formula: Expr, x: Symbol, xs: Sequence[Symbol]) -> Expr:
    """The event on the other symbols that every term in x has weight zero."""
    is_smooth = not contains(formula, Event | Pending | floor)
    try:
        terms = collect(formula.diff(x) if is_smooth else formula, set(xs))
    except TooLarge:
        return FALSE
    weights = (weight for term, weight in terms.items() if is_smooth or x in symbols(term))
    return All(*(zero_event(weight.as_coeff_Mul()[1]) for weight in weights if weight != 0))


def _is_solved_for(posed: Posed) -> bool:
    gaps = [event.gap for event in posed.events if isinstance(event, Equal)]
    if not gaps or any(map(is_deferred, gaps)):
        return False
    try:
        return all(branch.point for branch in solutions(gaps, posed.symbols))
    except Unsolved:
        return False


def _where_formulas_hold(posed: Posed, facts: Sequence[Expr]) -> list[Branch]:
    """Search only the range in which the formulas are valid. Past the edge of convergence they mean nothing."""
    ranges = search_ranges(posed)
    try:
        return _solved_and_minimised(posed, [*facts, *ranges])
    except Refusal as refusal:
        if refusal.cause != "reach":  # a verdict on that range stands only if there are no answers outside it
            require_kept_to(posed)
            if doubted := [event for event in ranges if excepted_points(posed, event) is None]:
                raise only_where(doubted[0]) from None
        raise


def _with_those_outside(posed: Posed, inside: Sequence[Choice], facts: Sequence[Expr]) -> list[Choice]:
    """Add the values that meet the conditions where a proviso fails. With no objective, two are enough for a tie."""
    found = {tuple(one.point.values()): one for one in inside}

    def add(choices: Sequence[Choice]) -> None:
        for one in choices:
            found.setdefault(tuple(one.point.values()), one)

    provisos = own_provisos(posed)
    for j, event in enumerate(provisos):
        if len(found) > 1 and not posed.decision.sense:
            break
        if (points := excepted_points(posed, event)) is not None:
            add(_confirmed(posed, [Branch(point) for point in points], facts))
            continue
        if posed.decision.sense:
            raise only_where(event)
        try:
            add(_where_it_fails(posed, event, provisos[:j]))
        except OutOfReach:
            for point in witnesses(posed, Not(event)) if _has_only_numbers(posed) else ():
                add(_tried(posed, point))
            if len(found) < 2:
                raise
    return list(found.values())


def _where_it_fails(posed: Posed, proviso: Expr, settled: Sequence[Expr]) -> list[Choice]:
    """Solve the conditions anew with the formulas that hold where a proviso fails, and the `settled` ones do not."""
    if not isinstance(proviso, Less | AtMost) or posed.depth == MOST_NESTED_CASES:
        raise only_where(proviso)
    events = [*(event for event in settled if isinstance(event, Less | AtMost)), Not(proviso)]
    if (point := only_point(posed, [*posed.facts, *events])) is not None:
        return _tried(posed, point)
    case = posed.assuming(events)
    try:
        _ = case.general
    except Refusal as refusal:
        if refusal.cause == "tie":  # a condition has no answer anywhere in this case
            return []
        raise only_where(proviso) from None
    try:
        return _by_formulas(case)
    except NoValue:
        return []
    except Refusal:
        raise only_where(proviso) from None


def _solved_and_minimised(posed: Posed, facts: Sequence[Expr]) -> list[Branch]:
    equations = [event for event in posed.events if isinstance(event, Equal)]
    gaps = [event.gap for event in equations]
    try:
        if any(map(is_deferred, gaps)):
            raise Unsolved
        branches = solutions(gaps, posed.symbols)
    except Unsolved:
        branches = [Branch(point) for point in _in_numbers(posed, equations)]
    found = []
    for branch in branches:
        if not (free := [x for x in posed.symbols if x not in branch.point]):
            found.append(branch)
            continue
        ranges = (within(x, value, closed=False) for x, value in branch.point.items())
        bounds = [event for event in posed.events if not isinstance(event, Equal)]
        allowed = decided(substitute(All(*bounds, *facts, branch.guard, *ranges), branch.point))
        for best in (
            [] if allowed is FALSE else _minimised(posed, substitute(posed.general.loss, branch.point), allowed, free)
        ):
            rest = {x: simplified(substitute(value, best.point)) for x, value in branch.point.items()}
            found.append(Branch(rest | best.point, best.guard))
            _require_an_answer(posed, found[-1].point)
    return found


def _require_an_answer(posed: Posed, best: Point) -> None:
    """If the formulas are best at a point where the queries have no answer, the best of the rest is not known."""
    for event in own_provisos(posed):
        if truth_of(posed.numerics, substitute(event, best)) is FALSE and not posed.has_a_model(best):
            raise only_where(event)


def _gap(posed: Posed, event: Comparison) -> Callable[[Sequence[arb], float], Result]:
    """Return a comparison's left side less its right, as a function of the symbols."""
    if not is_deferred(event):
        if symbols(event) - set(posed.symbols):
            raise needs_numbers()
        return lambda at, digits: posed.numerics.result(event.gap, digits, dict(zip(posed.symbols, at, strict=True)))
    place = posed.events.index(event)

    def asked_anew(at: Sequence[arb], digits: float) -> Result:
        there = posed.at(dict(zip(posed.symbols, map(rational, at), strict=True)))
        if not is_numeric(gap := value_of(cast(Comparison, there.conditions[place]).gap)):
            raise needs_numbers()
        return posed.numerics.result(gap, digits)

    return asked_anew


def _zeros_of(posed: Posed, event: Comparison, x: Symbol) -> tuple[list[Expr], bool]:
    """Return where the sides of a comparison in one symbol are equal, and whether those are shown to be all."""
    if not is_deferred(event):
        try:
            found = [one for one in zeros(event.gap, x) if truth_of(posed.numerics, one.guard) is not FALSE]
            return [as_constant(posed.numerics, one.point[x]) for one in found], True
        except Unsolved:
            if symbols(event) != {x}:
                raise needs_numbers() from None
        switches_in(event.gap, [x])  # which refuses a jump at each whole number
        if (isolated := isolated_zeros(posed.numerics, event.gap, x)) is not None:
            return isolated, True
    if len(posed.symbols) > 1 or is_deferred(event) and event not in posed.events:
        raise OutOfReach("a condition here has no formula from which the values that meet it can be found")
    gap, watched = _gap(posed, event), [] if is_deferred(event) else moving_parts(event.gap, x)
    return surveyed_zeros(posed.numerics, lambda at, digits: gap([at], digits), x, watched, posed.landmarks), False


def _in_numbers(posed: Posed, events: Sequence[Equal]) -> list[Point]:
    xs = posed.symbols
    if len(events) != len(xs) or any(x.is_integer for x in xs):
        raise OutOfReach(
            "equations with no closed form are solved for as many continuous symbols as there are equations"
        )
    if len(xs) == 1:
        places, are_all = _zeros_of(posed, events[0], xs[0])
        points = [{xs[0]: at} for at in places]
    else:
        gaps = [_gap(posed, event) for event in events]
        points = systems.solved(posed.numerics, lambda at, d: [gap(at, d).ball for gap in gaps], xs, posed.landmarks)
        are_all = False
    if not are_all and not any(_tried(posed, point) for point in points):
        raise OutOfReach(NOT_FOUND)
    return points


def _minimised(posed: Posed, loss: Expr, allowed: Expr, xs: Sequence[Symbol]) -> list[Branch]:
    """Return the points at which a loss is least, where an event holds."""
    others = frozenset().union(*(symbols(one) for one in (loss, allowed) if not is_deferred(one))) - set(xs)
    if len(xs) == 1 and not xs[0].is_integer and not others:
        return [Branch({xs[0]: at}) for at in _on_a_line(posed, loss, allowed, xs[0])]
    if len(posed.symbols) == 1 and not xs[0].is_integer and posed.is_convex:
        at = stationary_in_letters(posed, xs[0])
        if at is not None and decided(substitute(allowed, {xs[0]: at})) is TRUE:
            return [Branch({xs[0]: at})]
    pending = [*parts(loss, Pending), *parts(allowed, Pending)]
    if is_deferred(loss) or is_deferred(allowed) or any(not symbols(node).isdisjoint(xs) for node in pending):
        raise needs_numbers() if others else OutOfReach(NO_FORMULA)
    kinks = {node.args[0] for node in parts(loss, Bend)}
    jumps = [node for node in switches_in(loss, [x for x in xs if not x.is_integer]) if node not in kinks]
    if not all(_is_seamless(loss, jump) for jump in jumps):
        raise OutOfReach(
            "the objective jumps, so its optimum is found only for one symbol, with numbers for the others"
        )
    ys = {x: Unknown.on(x.name, *ends(x), bool(x.is_integer)) for x in xs}
    over, height = frozenset(ys.values()), decided(substitute(height_for(loss) * allowed, ys))
    try:
        points = highest_points(posed.general.inference, [Factor(height)], over, over)
    except NoMaximum as refusal:
        raise no_optimum(f"it only gets better {refusal.approach}") from None
    found = []
    for point in points:
        if level := [y for at in point.values() for y in unknowns(at)]:
            raise Refusal(f"there is a tie: a whole range of {level[0].name} is as good", "tie")
        needs = All(*(event for at in point.values() for event in conditions_in(at)))
        found.append(Branch({x: simplified(without_conditions(point[y])) for x, y in ys.items()}, needs))
    attained = [one for one in found if truth_of(posed.numerics, is_inside(one.point, allowed)) is not FALSE]
    if not attained:
        edge = ", ".join(f"{x.name} = {described(posed, at)}" for x, at in found[0].point.items())
        raise no_optimum(f"it only gets better toward {edge}, which is not allowed")
    return attained


def _is_seamless(loss: Expr, jump: Comparison) -> bool:
    """Whether a formula's two cases agree where it changes from one to the other."""
    x = min(symbols(jump), key=str)
    try:
        seams = zeros(jump.gap, x)
    except Unsolved:
        return False
    sides = substitute(loss, {jump: TRUE}) - substitute(loss, {jump: FALSE})
    return not isinstance(jump, Equal) and all(
        simplified(decided(substitute(sides, seam.point))) is S.Zero for seam in seams
    )


def _on_a_line(posed: Posed, loss: Expr, allowed: Expr, x: Symbol) -> list[Expr]:
    events = [node for node in comparisons_in(allowed) if x in symbols(node) or is_deferred(node)]
    found = [_zeros_of(posed, event, x) for event in dict.fromkeys(events)]
    borders = [at for places, _ in found for at in places]

    def is_allowed(at: Expr) -> bool:
        if is_deferred(allowed):
            return bool(_tried(posed, {x: at}))
        holds = substitute(allowed, {x: at})
        return not contains(holds, UNDEFINED) and truth_of(posed.numerics, holds) is TRUE

    places = lowest_points(posed, loss, Line(x, is_allowed, borders, lambda event: _zeros_of(posed, event, x)[0]))
    if not places and not all(are_all for _, are_all in found):
        raise OutOfReach(NOT_FOUND)
    return places


def _confirmed(posed: Posed, branches: Sequence[Branch], facts: Sequence[Expr]) -> list[Choice]:
    """Keep the points that are in range and meet every condition. With other symbols, that may be a proviso."""
    found: list[Choice] = []
    doubtful: list[Choice] = []
    for branch in branches:
        point = {x: as_constant(posed.numerics, branch.point[x]) for x in posed.symbols}
        holds = truth_of(posed.numerics, All(branch.guard, is_inside(point, All(*facts))))
        if holds is FALSE:
            continue
        if holds is TRUE and all(map(is_numeric, point.values())) and _has_only_numbers(posed):
            found += _tried(posed, point)
            continue
        bounds = (event for event in posed.events if not isinstance(event, Equal) and not branch.is_allowed)
        holds = truth_of(posed.numerics, All(holds, substitute(All(*bounds, *posed.provisos), point)))
        if is_deferred(holds):
            raise needs_numbers()
        if holds is not FALSE:
            choice = Choice(point, conjuncts(holds), substitute(posed.general.loss, point))
            (found if holds is TRUE else doubtful).append(choice)
    if len(doubtful) + len(found) > 1 and doubtful:
        if len(found) != 1:
            raise OutOfReach("which value meets the conditions depends on the other symbols; give them numbers")
        return [Choice(found[0].point, [Not(All(*one.provisos)) for one in doubtful], found[0].loss)]
    return found + doubtful


def _has_only_numbers(posed: Posed) -> bool:
    formulas = [formula for formula in (posed.general.loss, *posed.events) if not is_deferred(formula)]
    return all(symbols(formula) <= set(posed.symbols) for formula in formulas)
