"""The working of a `choose` line."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sympy import Add, Dummy, Expr, Function, Poly, S, Symbol, exp, log, solve

from bayessym.algebra import signs
from bayessym.algebra.events import AtMost, Comparison, Equal, Event, If, Less, Pick, is_numeric
from bayessym.algebra.rewrite import TooLarge, collect, degree, substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import log_slope
from bayessym.algebra.symbols import Chosen, Label, Option, contains, parts, size, symbols, unknowns
from bayessym.decisions.choice_problem import Invalid, Posed, Stated, is_deferred, value_of
from bayessym.errors import BayessymError
from bayessym.exact.side_conditions import Declined
from bayessym.model import joint
from bayessym.model.variables import lineage, with_numbers
from bayessym.numeric.pending import Pending
from bayessym.posterior.outcomes import Cell, Outcome
from bayessym.posterior.problem import Decided, FoundPrior
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Line, Relation, Solved, Table, Tabulated
from bayessym.tree.forms import (
    Defined,
    Derivative,
    Equated,
    Filled,
    Form,
    Given,
    Mean,
    Named,
    Query,
    Rounded,
    applied,
    defined,
    divided,
    plain,
    times,
)
from bayessym.working.conclusions import leads_to
from bayessym.working.defined_queries import put_in
from bayessym.working.final_forms import final_forms
from bayessym.working.integrals import shortest, signed
from bayessym.working.inverse_cdf import quantile
from bayessym.working.legibility import fits, fitting, is_rounded
from bayessym.working.query_notation import asked_in, seen_in, wording_of, written_as
from bayessym.working.query_routes import work_query
from bayessym.working.sheet import MOST_SHOWN_DIGITS, Found, Sheet

MOST_WORKED, MOST_TABLED = 8, 12  # options whose objective is worked, and listed
SHORT_GAP = 30  # the size of an equation that is solved by hand
Route = Callable[[], object]


def aim_of(sheet: Sheet, decided: Decided) -> st.Aim:
    """What is to be chosen, and by what, in notation. No value that was found stands in it."""
    posed, stated = decided.posed, _example(decided)
    if stated is None:
        return st.Aim(tuple(posed.symbols), 0, None, (), decided.decision.text)
    with sheet.observing(stated.inference):
        objective = written_as(sheet, stated.objective) if stated.sense else None
        conditions = tuple(written_as(sheet, event) for event in stated.conditions)
    return st.Aim(
        tuple(posed.symbols), stated.sense, objective, conditions, decided.decision.text, _payoff(posed, stated)
    )


def _payoff(posed: Posed, stated: Stated) -> st.Payoff | None:
    """What is averaged, if it is worth a name: the choice is among a few options, or the formula has cases."""
    (x, *others), works = posed.symbols, stated.works
    if others or len(works) != 1 or works[0].name != "mean" or works[0].inner or not unknowns(g := works[0].args[0]):
        return None
    if not isinstance(x, Option):
        has_cases = any(type(node) is If for node in parts(g, If))
        return st.Payoff(g, {}, is_listed=False) if has_cases and x in symbols(g) and stated.sense else None
    if x not in symbols(g) or len(x.values) > MOST_TABLED:
        return None
    is_listed = any(x in symbols(node.args[0]) and not unknowns(node.args[0]) for node in parts(g, Pick | If))
    return st.Payoff(g, {value: signs.decided(substitute(g, {x: value})) for value in x.values}, is_listed)


def _example(decided: Decided) -> Stated | None:
    """The queries as they were asked, in letters or else at some point. A chosen symbol prints as its letter."""
    if any(isinstance(x, Option) for x in decided.posed.symbols):
        with suppress(BayessymError, TooLarge):
            return decided.posed.general
    return vars(decided.posed).get("general") or next(iter(decided.posed.tried.values()), None)


def is_needed(settled: Decided | FoundPrior, found: Outcome) -> bool:
    """Whether a question's answer rests on a choice. Each may rest on a prior."""
    if isinstance(settled, FoundPrior) or found.refusal:
        return isinstance(settled, FoundPrior) or found.refusal is settled.refusal
    works = [one for work in found.works for one in work.with_inner]
    roots = [*(cell.formula for cell in found.cells), *(x for work in works for x in work.args if isinstance(x, Expr))]
    for one in (one for work in works for one in work.inference.stated.observations):
        roots += [one.event] if isinstance(one, joint.Given) else [one.target, one.draws.facts, one.draws.measured]
    used = [*(x for root in roots if isinstance(root, Expr) for x in symbols(root))]
    used += [x for variable in lineage(roots) for x in variable.written.symbols]
    return any(isinstance(x, Chosen) and x.name == y.name for x in used for y in settled.posed.symbols)


def is_boxed_in_this_part(sheet: Sheet, found: Outcome) -> bool:
    """Whether a question only asks for a value that the working of its part has just chosen."""
    own = itertools.takewhile(lambda step: not isinstance(step, st.PartHeading), reversed(sheet.steps))
    return boxes_all(own, found)


def boxes_all(steps: Iterable[st.Step], found: Outcome) -> bool:
    """Whether a question only asks for values that some steps have chosen."""
    boxed = {name for step in steps if isinstance(step, st.Choice) for name in step.names}
    asked = [] if found.refusal or isinstance(found.result, dict) else [cell.formula for cell in found.cells]
    return bool(asked) and all(isinstance(x, Chosen) and x.name in boxed for x in asked)


@dataclass(frozen=True)
class Choosing:
    """A `choose` line, with the values that meet its aim."""

    posed: Posed
    point: Mapping[Symbol, Expr]
    aim: st.Aim


def routes(sheet: Sheet, decided: Decided, aim: st.Aim) -> Iterator[Route]:
    """Yield ways to show a choice, the fullest first."""
    posed, point = decided.posed, decided.values
    assert point is not None
    choice = Choosing(posed, point, aim)
    if any(isinstance(x, Option) for x in posed.symbols):
        yield from (partial(_by_options, sheet, choice, every) for every in (True, False) if len(posed.symbols) == 1)
    elif len(posed.symbols) == 1 and posed.symbols[0].is_integer:
        yield from (partial(_by_neighbours, sheet, choice, worked) for worked in (True, False))
    elif not posed.general.sense:
        yield from (partial(_by_equations, sheet, choice, worked) for worked in (True, False))
    else:
        ways = _by_moments, _by_a_quantile, _by_slope_of_the_loss, _by_derivative, _by_comparison
        yield from (partial(way, sheet, choice) for way in ways)
    yield partial(_by_computer, sheet, point)


def _by_computer(sheet: Sheet, point: Mapping[Symbol, Expr]) -> bool:
    sheet.add(st.ChosenByComputer(_boxes(sheet, point)))
    return True


def _boxes(sheet: Sheet, point: Mapping[Symbol, Expr], *working: Form) -> list[Chain]:
    """Each chosen value in its box, after any lines that lead to it."""
    chains = []
    for x, value in point.items():
        is_number = is_numeric(value) and not isinstance(value, Label)
        cell = Cell(value, value, sheet.numerics.ball(value, sheet.style.digits + 3) if is_number else None)
        finals = final_forms(cell, sheet.style.digits) or [value]
        lines = [Line(Relation.EQUALS, form) for form in working if fits(form)]
        finals = finals[-1:] if is_rounded(lines[-1:]) else finals
        chains.append(Chain(Named(x, value), lines=lines + [Line(Relation.EQUALS, one, boxed=True) for one in finals]))
    return chains


def _in_letters(sheet: Sheet, choice: Choosing, asked: Asked) -> Found:
    """Work a query as a formula in the symbols, and keep that for a question that asks for it after the choice."""
    found = sheet.show(work_query(sheet, asked))
    formula = found.value if found.value == plain(found.value) else simplified(asked.value)
    if (
        not is_deferred(asked.value)
        and not contains(asked.value, Pending)
        and not symbols(formula).isdisjoint(choice.point)
    ):
        point = {x: at for x, at in choice.point.items() if x in symbols(formula)}
        sheet.known.in_letters[wording_of(sheet, asked)] = formula, point
        if formula != found.value and found.chain is not None and found.chain.lines and fits(formula):
            found = replace(found, form=formula, chain=found.chain.eq(formula))
    return found


def _named(sheet: Sheet, choice: Choosing) -> Defined:
    """Name the objective as a function of the symbols."""
    general, aim = choice.posed.general, choice.aim
    wishes = ("R", "F", "G", "H") if general.sense > 0 else ("U", "F", "G", "H")
    wishes = ("L", *wishes[1:]) if _is_a_likelihood(general) else wishes
    name = defined(value_of(general.objective), *wishes, arguments=choice.posed.symbols)
    assert aim.objective is not None
    sheet.add(st.Objective(replace(aim, objective=Equated(name, aim.objective))))
    return name


def _objective(sheet: Sheet, choice: Choosing) -> tuple[Defined, Expr]:
    """Name the objective, and work it out as far as a formula in the symbols."""
    general, name = choice.posed.general, _named(sheet, choice)
    if is_deferred(value := shortest(name.value)):
        raise Declined
    mark, chain = len(sheet.steps), Chain(name)
    with sheet.observing(general.inference):
        if isinstance(general.objective, Asked):
            found = _in_letters(sheet, choice, general.objective)
            if leads_to(sheet, min(mark, sheet.start), name, found):
                return name, found.value if found.value == plain(found.value) else value
        elif asked_in(general.objective):
            put_in(sheet, chain, with_numbers(general.objective), value, lambda _, x: _in_letters(sheet, choice, x))
    if sheet.end(chain, value).lines and fits(value):
        sheet.add(st.Hence(chain))
    return name, value


def _by_derivative(sheet: Sheet, choice: Choosing) -> bool:
    posed, point = choice.posed, choice.point
    if contains(posed.general.loss, Pending) or not fits(simplified(posed.general.loss)):
        raise Declined
    (name, formula), is_partial = _objective(sheet, choice), len(point) > 1
    if _is_a_likelihood(posed.general) and (product := plain(formula).factor()).is_Mul:
        slopes = {x: Add(*(log_slope(factor, x) for factor in product.args)) for x in point}
        chains = [Chain(Derivative(applied(log, name), x, is_partial)).eq(fitting(slopes[x])) for x in point]
        sheet.add(st.LogDifferentiated(chains))
    else:
        chains = [Chain(Derivative(name, x, is_partial)).eq(fitting(shortest(formula.diff(x)))) for x in point]
        sheet.add(st.Differentiated(chains))
    zero = Solved([(chain.left, S.Zero) for chain in chains], dict(point.items()))
    step = st.GreatestThere if posed.general.sense < 0 else st.ConvexLeast if posed.is_convex else st.LeastThere
    sheet.add((st.MostLikely if _is_a_likelihood(posed.general) else step)(_boxes(sheet, point), [zero]))
    return True


def _is_a_likelihood(stated: Stated) -> bool:
    return stated.sense < 0 and isinstance(stated.objective, Asked) and stated.objective.work.name == "evidence"


def _expected_loss(choice: Choosing) -> tuple[Symbol, QueryRecord]:
    """The one symbol, and the mean of a convex loss that it is to make least."""
    general, (x, *others) = choice.posed.general, choice.point
    if others or not isinstance(general.objective, Asked) or general.sense < 0 or not choice.posed.is_convex:
        raise Declined
    return x, general.objective.work


def _separated(slope: Expr, x: Symbol) -> dict[Expr, Expr]:
    """Write a slope as Σ f(x) h(θ), and return the f of each h."""
    if degree(slope, {x}) is not None:
        products = [
            power * one for power, weight in collect(slope, {x}).items() for one in Add.make_args(weight.factor())
        ]
    else:
        products = [term.xreplace({e: e.expand() for e in parts(term, exp)}) for term in Add.make_args(slope)]
    terms: dict[Expr, Expr] = {}
    for product in products:
        weight, inner = product.as_independent(*unknowns(slope), as_Add=False)
        if x in symbols(inner):
            raise Declined
        terms[inner] = terms.get(inner, S.Zero) + weight
    return dict(sorted(terms.items(), key=lambda term: x not in symbols(term[1])))


def _by_moments(sheet: Sheet, choice: Choosing) -> bool:
    """Differentiate a smooth loss under the mean, which leaves a few means that are free of the symbol."""
    x, work = _expected_loss(choice)
    if contains(loss := with_numbers(work.args[0]), Event) or work.inner:
        raise Declined
    name, terms = _named(sheet, choice), _separated(loss.diff(x), x)
    with sheet.observing(work.inference):
        given = Given(seen_in(sheet, work.inference))
        means = [S.One if h is S.One else Mean(h, given) for h in terms]
        slope = signed(list(zip(terms.values(), means, strict=True)))
        sheet.add(st.UnderTheMean(Chain(Derivative(name, x)).eq(Mean(loss.diff(x), given)).eq(fitting(slope))))
        values = [sheet.show(sheet.mean(h, given)).form for h in terms]
    working = []
    if all(degree(weight, {x}) in (0, 1) for weight in terms.values()):  # A x - B vanishes at B/A
        slopes, levels = zip(*((w.diff(x), -substitute(w, {x: S.Zero})) for w in terms.values()), strict=True)
        unit = next(filter(None, slopes))
        for forms in (means, values):
            sides = (signed([(w / unit, m) for w, m in zip(ws, forms, strict=True) if w]) for ws in (levels, slopes))
            working.append(divided(*sides))
    else:
        working = _isolated(x, list(terms.values()), means, values)
    zero = Solved([(signed(list(zip(terms.values(), values, strict=True))), S.Zero)], dict(choice.point.items()))
    boxes = _boxes(sheet, choice.point, *working)
    sheet.add(st.ConvexLeast(boxes, [zero]) if working else st.ConvexSolved(boxes, zero))
    return True


def _isolated(x: Symbol, weights: Sequence[Expr], means: Sequence[Form], values: Sequence[Form]) -> list[Form]:
    """The root of A exp(c x) M + B = 0, which is log(-B/(A M))/c: in the notation of the mean M, and in its value."""
    if len(weights) != 2 or means[1] is not S.One or x in symbols(weights[1]):
        return []
    rate = simplified(weights[0].diff(x) / weights[0])
    if x in symbols(rate) or rate == 0:
        return []
    ratio = -substitute(weights[0], {x: S.Zero}) / weights[1]
    return [signed([(-1 / rate, applied(log, times(ratio, mean)))]) for mean in (means[0], values[0])]


def _side_of(asked: Asked, x: Symbol) -> Expr | None:
    """The event of a probability as θ < x, θ ≥ x and so on, if it is one of those."""
    event = asked.work.args[0]
    if asked.work.name != "P" or not isinstance(event, Less | AtMost) or len(held := unknowns(event)) != 1:
        return None
    (theta,) = held
    if symbols(ratio := (event.gap / (theta - x)).cancel()) & {theta, x}:
        return None
    return event.func(theta, x) if ratio.is_positive else event.func(x, theta) if ratio.is_negative else None


def _slope_under_the_mean(sheet: Sheet, choice: Choosing, x: Symbol) -> tuple[Expr, Form]:
    """Return the objective's slope in terms of queries, and as it is shown."""
    name, slope = _named(sheet, choice), choice.posed.slope(x)
    looks = {one: written_as(sheet, one) for one in asked_in(slope)}
    for one in looks:
        if (event := _side_of(one, x)) is not None:
            looks[one] = Named(Mean(event, Given(seen_in(sheet, one.work.inference))), one.value)
    sheet.add(st.UnderTheMean(Chain(Named(Derivative(name, x), value_of(slope))).eq(shown := Filled(slope, looks))))
    return slope, shown


def _by_a_quantile(sheet: Sheet, choice: Choosing) -> bool:
    """The slope of a loss that is linear on each side is linear in the distribution function."""
    x, work = _expected_loss(choice)
    (theta, *others) = unknowns(work.args[0])
    if others or theta.discrete or theta.mixed:
        raise Declined
    (slope, _), below = _slope_under_the_mean(sheet, choice, x), Dummy()
    events = {one: event for one in asked_in(slope) if (event := _side_of(one, x)) is not None}
    linear = with_numbers(
        substitute(slope, {one: below if event.args[0] == theta else 1 - below for one, event in events.items()})
    )
    if asked_in(linear) or x in symbols(linear) or degree(linear, {below}) != 1:
        raise Declined
    level = simplified(-substitute(linear, {below: S.Zero}) / linear.diff(below))
    with sheet.observing(work.inference):
        given = Given(seen_in(sheet, work.inference))
        sheet.attempt(lambda: sheet.distribution(theta, given))
        sheet.add(st.AtAQuantile(Mean(AtMost(theta, x), given), level))
        query = Query("median", (theta,), given) if level == S.Half else Query("quantile", (theta, level), given)
        if query not in sheet.known.queries:
            sheet.known.queries[query] = quantile(sheet, query)
    sheet.add(st.SoChosen(_boxes(sheet, choice.point, query)))
    return True


def _by_slope_of_the_loss(sheet: Sheet, choice: Choosing) -> bool:
    """Where the expected loss has no short formula, or kinks, differentiate under the mean."""
    general, (x, *others) = choice.posed.general, choice.point
    is_plain = not contains(general.loss, Pending | Comparison) and fits(simplified(general.loss))
    if is_plain or others or not choice.posed.is_convex or general.sense < 0:
        raise Declined
    slope, shown = _slope_under_the_mean(sheet, choice, x)
    with sheet.observing(general.inference):
        for asked in asked_in(slope):
            sheet.attempt(partial(_distribution_for, sheet, asked))
    sheet.add(st.ConvexLeast(_boxes(sheet, choice.point), [Solved([(shown, S.Zero)], dict(choice.point.items()))]))
    return True


def _distribution_for(sheet: Sheet, asked: Asked) -> object:
    held = unknowns(asked.work.args[0])
    return len(held) == 1 and sheet.distribution(next(iter(held)), Given(seen_in(sheet, asked.work.inference))) or None


def _by_comparison(sheet: Sheet, choice: Choosing) -> bool:
    _objective(sheet, choice)
    _conditions(sheet, choice)
    sheet.add((st.LeastInRange if choice.aim.sense > 0 else st.GreatestInRange)(_boxes(sheet, choice.point)))
    return True


def _conditions(sheet: Sheet, choice: Choosing) -> None:
    """Work the queries in the conditions. One on a quantile is stated through the cdf."""
    posed = choice.posed
    for written, used in zip(posed.general.conditions, posed.conditions, strict=True):
        if written != used and sheet.is_new("by the cdf"):
            sheet.add(st.QuantileByCdf())
        with sheet.observing(posed.general.inference):
            for asked in (one for one in asked_in(used) if not is_deferred(one.value)):
                _in_letters(sheet, choice, asked)


def _by_equations(sheet: Sheet, choice: Choosing, is_worked: bool) -> bool:
    posed, point = choice.posed, choice.point
    equations = [event for event in posed.conditions if isinstance(event, Equal)]
    if not equations or is_deferred(value_of(Add(*(event.gap for event in equations)))):
        raise Declined
    if is_worked:
        _conditions(sheet, choice)

    def shown(side: Expr) -> Form:
        value = shortest(value_of(side))
        return value if fits(value) and not contains(value, Pending) else written_as(sheet, side)

    with sheet.observing(posed.general.inference):
        sides = [(shown(event.args[0]), shown(event.args[1])) for event in equations]
    step = st.SolvedInNumbers if any(contains(value, Pending) for value in point.values()) else st.SolvedExactly
    sheet.add(step(_boxes(sheet, point), Solved(sides, dict(point.items()))))
    return True


def _table(sheet: Sheet, x: Symbol, rows: Mapping[Expr, Stated], objective: Form | None = None) -> Table:
    """The objective, and each side of a condition that holds a query, at some values of one symbol."""

    def formulas(stated: Stated) -> list[Expr]:
        sides = [side for event in stated.conditions if isinstance(event, Comparison) for side in event.args]
        return [one for one in (stated.objective, *sides) if asked_in(one)]

    first, columns = next(iter(rows.values())), []
    for j, written in enumerate(formulas(first)):
        values = [simplified(value_of(formulas(stated)[j])) for stated in rows.values()]
        with sheet.observing(first.inference):
            look = objective if objective is not None and written == first.objective else written_as(sheet, written)
            head = Named(look, Pick.of(x, dict(zip(rows, values, strict=True))))
        columns.append(Tabulated(head, _told_apart(sheet, values)))
    if not columns:
        raise Declined
    return Table([x], [(value,) for value in rows], columns)


def _told_apart(sheet: Sheet, values: Sequence[Expr]) -> list[Form]:
    """Show values with as many digits as it takes for different ones to look different."""
    cells = sheet.column(values)
    for digits in range(sheet.digits + 1, MOST_SHOWN_DIGITS):
        if len({getattr(cell, "text", cell) for cell in cells}) == len(set(values)):
            break
        cells = [sheet.rounded(cell.value, digits) if isinstance(cell, Rounded) else cell for cell in cells]
    return cells


def _rows(posed: Posed, values: Sequence[Expr]) -> dict[Expr, Stated]:
    found = {}
    for value in values:
        try:
            found[value] = posed.at({posed.symbols[0]: value})
        except Invalid:
            continue
    return found


def _by_options(sheet: Sheet, choice: Choosing, works_all: bool) -> bool:
    ((x, best),), aim = choice.point.items(), choice.aim
    assert isinstance(x, Option)
    rows = _rows(choice.posed, x.values if len(x.values) <= MOST_TABLED else _around(x.values, best))
    worked = list(rows) if works_all and len(rows) <= MOST_WORKED else [best]
    for value in worked:
        if aim.payoff is None:
            sheet.add(st.WithValue(Chain(Named(x, value), inline=True).eq(value)))
        with sheet.observing(rows[value].inference):
            for asked in (one for side in (rows[value].objective, *rows[value].conditions) for one in asked_in(side)):
                sheet.show(work_query(sheet, asked))
    is_plain = aim.payoff is not None and all(map(unknowns, aim.payoff.each.values())) and not aim.conditions
    if not (is_plain and len(worked) == len(rows) and isinstance(rows[best].objective, Asked)):
        sheet.add(st.EachOption(_table(sheet, x, rows, aim.objective)))
    sheet.add(_criterion(aim, rows[best])(_boxes(sheet, choice.point)))
    return True


def _criterion(aim: st.Aim, stated: Stated) -> type[st.Choice]:
    """The step that says why the best option is best."""
    if not aim.sense:
        return st.SoChosen
    if aim.payoff is not None and not aim.conditions and isinstance(stated.objective, Asked):
        return st.LeastExpectedLoss if aim.sense > 0 else st.GreatestExpectedPayoff
    return st.LeastOption if aim.sense > 0 else st.GreatestOption


def _around(values: Sequence[Expr], best: Expr) -> Sequence[Expr]:
    place = values.index(best)
    return values[max(place - 2, 0) : place + 3]


def _boundary(sheet: Sheet, choice: Choosing) -> bool | None:
    """Solve for the one point at which an algebraic condition on a count is only just met."""
    ((x, best),), real = choice.point.items(), Dummy(positive=True)
    events = [one for one in choice.posed.conditions if asked_in(one)]
    if len(events) != 1 or not isinstance(event := events[0], Less | AtMost):
        return None
    if not best.is_Integer or is_deferred(value_of(event.gap)):
        return None
    sides = [shortest(value_of(side)) for side in event.args]
    gap = (sides[0] - sides[1]).xreplace({x: real})
    if gap.free_symbols != {real} or gap.atoms(Function) or not gap.is_algebraic_expr(real) or size(gap) > SHORT_GAP:
        return None
    if len(roots := solve(gap, real)) != 1 or not all(map(fits, sides)):
        return None
    left, right = sorted(sides, key=is_numeric)
    solved = Solved([(left, right)], {x: roots[0]})
    sheet.add(st.JustMet([sheet.end(Chain(Named(x, roots[0])), roots[0])], solved))
    return True


def _turning_point(sheet: Sheet, choice: Choosing, name: Defined) -> bool | None:
    """Take a count as real, where the objective is a rational function with one turning point, its best."""
    ((x, best),), real = choice.point.items(), Dummy(real=True)
    formula = shortest(name.value).xreplace({x: real})
    if choice.aim.conditions or formula.free_symbols != {real} or not formula.is_rational_function(real):
        return None
    top, bottom = (Poly(side, real) for side in formula.diff(real).cancel().as_numer_denom())
    if top.degree() > 2 or not all(number.is_Rational for side in (top, bottom) for number in side.coeffs()):
        return None
    roots = [root for root in top.real_roots() if root >= 0]  # a double root is there twice
    if len(roots) != 1 or bottom.count_roots(0) or choice.aim.sense * top.eval(0) * bottom.eval(0) >= 0:
        return None
    if abs(roots[0] - best) >= 1:
        return None
    slope = Add(*(term.diff(real).factor() for term in Add.make_args(formula.apart(real)))).xreplace({real: x})
    chain, root = Chain(Derivative(name, x)).eq(fitting(slope)), Chain(Named(x, roots[0]), inline=True)
    sheet.add(st.TurningPoint(x, chain, root.eq(sheet.shown(roots[0])), [Solved([(slope, S.Zero)], {x: roots[0]})]))
    return True


def _by_neighbours(sheet: Sheet, choice: Choosing, is_worked: bool) -> bool:
    ((x, best),), posed, name = choice.point.items(), choice.posed, None
    if is_worked:
        if asked_in(posed.general.objective):
            name, _ = _objective(sheet, choice)
            sheet.attempt(partial(_turning_point, sheet, choice, name))
        _conditions(sheet, choice)
        sheet.attempt(lambda: _boundary(sheet, choice))
    if best.is_Integer:
        rows = _rows(posed, [n for n in (best - 1, best, best + 1) if n >= 0])
        sheet.add(st.NearTheBest(_table(sheet, x, rows, name)))
    is_first = choice.aim.conditions and choice.aim.sense > 0 and getattr(choice.aim.objective, "form", None) == x
    sheet.add((st.FirstCount if is_first else st.BestCount)(_boxes(sheet, choice.point)))
    return True
