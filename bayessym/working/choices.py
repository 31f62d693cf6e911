"""The working of a `choose` line, and of a Jeffreys prior."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from sympy import Add, Expr, S, Symbol, sqrt

from bayessym.algebra.events import Comparison, Equal, Pick, is_numeric
from bayessym.algebra.symbols import Chosen, Label, Option, contains, symbols, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.decisions.posed import Invalid, Posed, Stated, is_deferred, value_of
from bayessym.exact.side_conditions import Declined
from bayessym.model import joint
from bayessym.model.variables import lineage, with_numbers
from bayessym.numeric.pending import Pending
from bayessym.posterior.answers import Outcome
from bayessym.posterior.problem import Decided, FoundPrior
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Line, Relation, Solved, Table, Tabulated
from bayessym.tree.forms import (
    Derivative,
    Family,
    Filled,
    Form,
    Given,
    Named,
    Rounded,
    Subject,
    applied,
    defined,
    density,
    plus,
    times,
)
from bayessym.working.definitions import put_in
from bayessym.working.legibility import fits
from bayessym.working.queries import work_query
from bayessym.working.sheet import MOST_SHOWN_DIGITS, Sheet
from bayessym.working.statements import asked_in, seen_in, written_as

MOST_WORKED, MOST_TABLED = 3, 12  # options whose objective is worked, and listed
Route = Callable[[], object]


def aim_of(sheet: Sheet, decided: Decided) -> st.Aim:
    """What is to be chosen, and by what, in notation. No value that was found stands in it."""
    posed, stated = decided.posed, _example(decided)
    if stated is None:
        return st.Aim(tuple(posed.symbols), 0, None, (), decided.decision.text)
    with sheet.observing(stated.inference):
        objective = written_as(sheet, stated.objective) if stated.sense else None
        conditions = tuple(written_as(sheet, event) for event in stated.conditions)
    return st.Aim(tuple(posed.symbols), stated.sense, objective, conditions, decided.decision.text)


def _example(decided: Decided) -> Stated | None:
    """The queries as they were asked, in letters or else at some point. A chosen symbol prints as its letter."""
    return vars(decided.posed).get("general") or next(iter(decided.posed.tried.values()), None)


def is_needed(settled: Decided | FoundPrior, found: Outcome) -> bool:
    """Whether a question's answer rests on a choice. Any may rest on a prior."""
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
    boxed = (chain.left for step in own if isinstance(step, st.Choice) for chain in step.chains)
    asked = getattr(found.result, "formula", None)
    return isinstance(asked, Chosen) and any(left.look.name == asked.name for left in boxed)


def routes(sheet: Sheet, decided: Decided) -> Iterator[Route]:
    """Yield ways to show a choice, the fullest first."""
    posed, point = decided.posed, decided.values
    assert point is not None
    if any(isinstance(x, Option) for x in posed.symbols):
        yield from [partial(_by_options, sheet, posed, point)] * (len(posed.symbols) == 1)
    elif len(posed.symbols) == 1 and posed.symbols[0].is_integer:
        yield from (partial(_by_neighbours, sheet, posed, point, worked) for worked in (True, False))
    elif not posed.general.sense:
        yield from (partial(_by_equations, sheet, posed, point, worked) for worked in (True, False))
    else:
        yield from (partial(route, sheet, posed, point) for route in (_by_slope_of_the_loss, _by_derivative))
        yield partial(_by_comparison, sheet, posed, point)
    yield partial(_by_computer, sheet, point)


def _by_computer(sheet: Sheet, point: Mapping[Symbol, Expr]) -> bool:
    sheet.add(st.ChosenByComputer(_boxes(sheet, point)))
    return True


def _boxes(sheet: Sheet, point: Mapping[Symbol, Expr]) -> list[Chain]:
    chains = []
    for x, value in point.items():
        chain = Chain(Named(x, value))
        chain = chain.eq(value) if isinstance(value, Label) or not is_numeric(value) else sheet.end(chain, value)
        chain.lines = [Line(Relation.EQUALS, line.form, boxed=True) for line in chain.lines]
        chains.append(chain)
    return chains


def _formula(sheet: Sheet, stated: Stated, written: Expr, left: Form | None = None) -> Chain:
    """Work the queries in an objective, or in a side of a condition, as far as a formula in the symbols."""
    value = tidy(value_of(written))
    if is_deferred(value):
        raise Declined
    chain = Chain(written_as(sheet, written) if left is None else left)
    with sheet.observing(stated.inference):
        if asked_in(written):
            put_in(sheet, chain, with_numbers(written), value, work_query)
    return sheet.end(chain, value)


def _objective(sheet: Sheet, posed: Posed) -> Expr:
    """Name the objective as a function of the symbols, and work it out."""
    general = posed.general
    name = defined(tidy(value_of(general.objective)), "R" if general.sense > 0 else "U", "F", arguments=posed.symbols)
    sheet.add(st.Objective(Chain(name, inline=True).eq(written_as(sheet, general.objective))))
    if (chain := _formula(sheet, general, general.objective, name)).lines and fits(name.value):
        sheet.add(st.Hence(chain))
    return name


def _conclusion(posed: Posed) -> Callable[..., st.Step]:
    return st.LeastThere if posed.general.sense > 0 else st.GreatestThere


def _by_derivative(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr]) -> bool:
    if contains(posed.general.loss, Pending) or not fits(tidy(posed.general.loss)):
        raise Declined
    name, is_partial = _objective(sheet, posed), len(point) > 1
    slopes = {x: tidy(name.value.diff(x)) for x in point}
    chains = [Chain(Derivative(name, x, is_partial)).eq(slope) for x, slope in slopes.items() if fits(slope)]
    if len(chains) == len(point):
        sheet.add(st.Differentiated(chains))
    zero = Solved([(Derivative(name, x, is_partial), S.Zero) for x in point], dict(point))
    sheet.add(
        (st.ConvexLeast if posed.is_convex and posed.general.sense > 0 else _conclusion(posed))(
            _boxes(sheet, point), zero
        )
    )
    return True


def _by_slope_of_the_loss(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr]) -> bool:
    """Where the expected loss has no short formula, or kinks, differentiate under the mean."""
    general = posed.general
    is_plain = not contains(general.loss, Pending | Comparison) and fits(tidy(general.loss))
    if is_plain or len(point) > 1 or not posed.is_convex or general.sense < 0:
        raise Declined
    (x,) = point
    name = defined(value_of(general.objective), "R", "F", arguments=[x])
    sheet.add(st.Objective(Chain(name, inline=True).eq(written_as(sheet, general.objective))))
    slope = posed.slope(x)
    with sheet.observing(general.inference):
        for asked in asked_in(slope):
            sheet.attempt(partial(_distribution_for, sheet, asked))
    left = Named(Derivative(name, x), value_of(slope))
    sheet.add(st.UnderTheMean(Chain(left).eq(written_as(sheet, slope))))
    sheet.add(st.ConvexLeast(_boxes(sheet, point), Solved([(written_as(sheet, slope), S.Zero)], dict(point))))
    return True


def _distribution_for(sheet: Sheet, asked: Expr) -> object:
    held = unknowns(asked.work.args[0])
    return len(held) == 1 and sheet.distribution(next(iter(held)), Given(seen_in(sheet, asked.work.inference))) or None


def _by_comparison(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr]) -> bool:
    _objective(sheet, posed)
    _conditions(sheet, posed)
    sheet.add((st.LeastInRange if posed.general.sense > 0 else st.GreatestInRange)(_boxes(sheet, point)))
    return True


def _conditions(sheet: Sheet, posed: Posed) -> None:
    """Work the queries in the conditions. One on a quantile is stated through the cdf."""
    for written, used in zip(posed.general.conditions, posed.conditions, strict=True):
        if written != used and sheet.is_new("by the cdf"):
            sheet.add(st.QuantileByCdf())
        with sheet.observing(posed.general.inference):
            for asked in (one for one in asked_in(used) if not is_deferred(one.value)):
                sheet.show(work_query(sheet, asked))


def _by_equations(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr], is_worked: bool) -> bool:
    equations = [event for event in posed.conditions if isinstance(event, Equal)]
    if not equations or is_deferred(value_of(Add(*(event.gap for event in equations)))):
        raise Declined
    if is_worked:
        _conditions(sheet, posed)

    def shown(side: Expr) -> Form:
        return (
            value if fits(value := tidy(value_of(side))) and not contains(value, Pending) else written_as(sheet, side)
        )

    with sheet.observing(posed.general.inference):
        sides = [(shown(event.args[0]), shown(event.args[1])) for event in equations]
    step = st.SolvedInNumbers if any(contains(value, Pending) for value in point.values()) else st.SolvedExactly
    sheet.add(step(_boxes(sheet, point), Solved(sides, dict(point))))
    return True


def _table(sheet: Sheet, x: Symbol, rows: Mapping[Expr, Stated]) -> Table:
    """The objective, and each side of a condition that holds a query, at some values of one symbol."""

    def formulas(stated: Stated) -> list[Expr]:
        sides = [side for event in stated.conditions if isinstance(event, Comparison) for side in event.args]
        return [one for one in (stated.objective, *sides) if asked_in(one)]

    first, columns = next(iter(rows.values())), []
    for j, written in enumerate(formulas(first)):
        values = [tidy(value_of(formulas(stated)[j])) for stated in rows.values()]
        with sheet.observing(first.inference):
            head = Named(written_as(sheet, written), Pick.of(x, dict(zip(rows, values, strict=True))))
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


def _by_options(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr]) -> bool:
    ((x, best),) = point.items()
    rows = _rows(posed, x.values if len(x.values) <= MOST_TABLED else _around(x.values, best))
    for value in list(rows)[: MOST_WORKED if len(rows) <= MOST_WORKED else 1]:
        sheet.add(st.WithValue(Chain(Named(x, value), inline=True).eq(value)))
        with sheet.observing(rows[value].inference):
            for asked in (
                one for formula in (rows[value].objective, *rows[value].conditions) for one in asked_in(formula)
            ):
                sheet.show(work_query(sheet, asked))
    sheet.add(st.EachOption(_table(sheet, x, rows)))
    sheet.add(st.BestOption(_boxes(sheet, point)))
    return True


def _around(values: Sequence[Expr], best: Expr) -> Sequence[Expr]:
    place = values.index(best)
    return values[max(place - 2, 0) : place + 3]


def _by_neighbours(sheet: Sheet, posed: Posed, point: Mapping[Symbol, Expr], is_worked: bool) -> bool:
    ((x, best),) = point.items()
    if is_worked:
        if asked_in(posed.general.objective):
            _objective(sheet, posed)
        _conditions(sheet, posed)
    if best.is_Integer:
        sheet.add(st.NearTheBest(_table(sheet, x, _rows(posed, [n for n in (best - 1, best, best + 1) if n >= 0]))))
    sheet.add(st.BestCount(_boxes(sheet, point)))
    return True


def jeffreys(sheet: Sheet, found: FoundPrior) -> bool:
    """The information in one draw of each observed variable, and the prior that its root gives."""
    theta, forms = found.variable, [sheet.show(work_query(sheet, asked)).form for _, asked in found.terms]
    total = plus([times(count, form) for (count, _), form in zip(found.terms, forms, strict=True)])
    held = {
        s: theta if s.name == theta.name else s.of
        for s in symbols(Add(*(a.value for _, a in found.terms)))
        if hasattr(s, "of")
    }
    root = applied(sqrt, Filled(total, held))
    given = Given(held=tuple(theta.parents))
    chain = Chain(density([theta], given), [theta]).prop(root)
    sheet.add(st.JeffreysPrior(chain.prop(theta.dist.formula(theta)) if hasattr(theta.dist, "expr") else chain))
    if not hasattr(theta.dist, "expr"):
        sheet.add(st.Hence(Chain(Subject(density([theta], given))).sim(Family(theta.dist, [theta]))))
    return True
