"""Queries that are defined through others: the definition, the working of its parts, and their values put in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sympy import Expr, S, pi

from bayessym.algebra.events import Pick, is_numeric
from bayessym.algebra.special import power
from bayessym.algebra.symbols import Label
from bayessym.algebra.tidy import tidy
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import with_numbers
from bayessym.posterior import queries as solver
from bayessym.posterior.entropy import log_of
from bayessym.posterior.queries import Asked, Work
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Solved
from bayessym.tree.forms import (
    Array,
    Block,
    Derivative,
    Determinant,
    Estimate,
    Family,
    Filled,
    Form,
    Frac,
    Given,
    Named,
    Query,
    Raised,
    Subject,
    defined,
    density,
    times,
)
from bayessym.working.legibility import fits
from bayessym.working.sheet import Found, Sheet
from bayessym.working.statements import asked_in, notation_of, plain_notation, seen_in, subjects_of, written_as

Worker = Callable[[Sheet, Asked], Found]


def put_in(sheet: Sheet, chain: Chain, formula: Expr, result: Expr, work: Worker) -> Chain:
    """Work each query in a formula, and add the line in which their values stand."""
    asked = asked_in(formula)
    formula = with_numbers(formula) if is_numeric(result) else formula

    def filled(*values: Form) -> Form:
        return Filled(formula, dict(zip(asked, values, strict=True)))

    values = [sheet.show(work(sheet, x)).form for x in asked]
    numbers = [with_numbers(x.value) for x in asked]
    if is_numeric(result) and all(is_numeric(n) and not isinstance(n, Label) for n in numbers):
        values = sheet.enough_digits(numbers, filled, result)
    return chain.eq(filled(*values)) if fits(filled(*values)) else chain


def by_definition(sheet: Sheet, asked: Asked, work: Worker) -> Found:
    own, left = asked.work, notation_of(sheet, asked.work, asked.part)
    if own.name == "limit":
        return _limit(sheet, asked, work)
    if own.name == "evidence":
        return _laplace(sheet, asked)
    formula, at = own.ledger.notes.get("formula", (own.definition, None))
    if own.name == "for" or isinstance(formula, Pick):  # only its parts need working
        found = [sheet.show(work(sheet, x)) for x in asked_in(formula)]
        if isinstance(formula, Pick) and own.name != "entropy":
            sheet.looks[asked.value] = left
        return found[0] if formula.is_Symbol and found else Found(left, asked.value, left)
    if own.name == "fisher":
        return _information(sheet, asked, formula, at, work)
    for law in (arg for arg in own.args if isinstance(arg, solver.Law)):
        _derive(sheet, law)
    meaning = f"{'joint_' * (len(own.args) > 1) or 'conditional_'}entropy" if own.name == "entropy" else own.name
    if meaning == "conditional_entropy":  # the entropies to be averaged come first, since they have no name as one
        for inner in asked_in(formula.work.written[0]):
            sheet.show(work(sheet, inner))
        sheet.is_new(("random", formula.work))
    meant = plain_notation(sheet, formula.work) if meaning == "conditional_entropy" else written_as(sheet, formula)
    if not fits(meant):
        raise Declined
    sheet.add(st.Definition(meaning, Chain(left).eq(meant)))
    if formula.is_Symbol:
        sheet.show(work(sheet, formula))
        chain = Chain(left)
    else:
        chain = put_in(sheet, Chain(left), formula, with_numbers(asked.value), work)
    sheet.add(st.Hence(chain))
    return sheet.found(chain, asked.value)


def _derive(sheet: Sheet, law: solver.Law) -> None:
    """Show where a distribution that is compared comes from, if a route does."""
    approximate(sheet, law.work)
    if len(xs := subjects_of(law.work)) == 1:
        with sheet.observing(law.work.inference):
            sheet.attempt(lambda: sheet.distribution(xs[0], Given(seen_in(sheet, law.work.inference))))


def _information(sheet: Sheet, asked: Asked, mean: Asked, at: dict[Expr, Expr] | None, work: Worker) -> Found:
    """Fisher's information as a formula, once, and then at any given values."""
    own = asked.work
    args = (*own.args, *filter(None, [own.options.get("other")]))
    if (key := Query("fisher", tuple(x.name for x in args), Given())) not in sheet.known.queries:
        general = Named(Query("fisher", args, Given()), mean.value)
        _differentiated(sheet, own)
        sheet.add(st.Definition("fisher", Chain(general).eq(written_as(sheet, mean))))
        sheet.show(work(sheet, mean))
        sheet.add(st.Hence(chain := Chain(general)))
        sheet.known.queries[key] = sheet.found(chain, mean.value)
    if at is None:
        return replace(sheet.known.queries[key], value=mean.value, form=sheet.shown(mean.value))
    sheet.add(st.Substituted(chain := Chain(notation_of(sheet, own)).eq(Filled(mean.value, at))))
    return sheet.found(chain, asked.value)


def _differentiated(sheet: Sheet, work: Work) -> None:
    """The log of the density of one draw, and its derivatives in the parameters."""
    formula, first, second, is_smooth = work.ledger.notes["score"]
    height = log_of(formula)
    name = defined(height, "ell", "L", arguments=list(dict.fromkeys([first, second])))
    slope = Derivative(name, first, True)
    chains = [Chain(name).eq(height), Chain(slope).eq(tidy(height.diff(first)))]
    if is_smooth:
        chains.append(Chain(Derivative(slope, second, True)).eq(tidy(height.diff(first).diff(second))))
    if all(fits(chain.lines[0].form) for chain in chains):
        sheet.add(st.LogDensityOfOneDraw(work.args[0], chains))


def _limit(sheet: Sheet, asked: Asked, work: Worker) -> Found:
    formula, x, at = asked.work.args
    for inner in asked_in(formula):
        sheet.show(work(sheet, inner))
    chain, value = Chain(notation_of(sheet, asked.work)), tidy(solver.resolved(sheet.convert(formula)))
    if fits(value):
        chain.eq(Named(Query("limit", (value, x, at), Given()), asked.value))
    sheet.add(st.InTheLimit(chain))
    return sheet.found(chain, asked.value)


def approximate(sheet: Sheet, work: Work) -> None:
    """If a query was put to a normal approximation, show where that comes from, once."""
    root = work.inference.root
    if (peak := root.setting.peak) is None or not sheet.is_new(("normal", *peak.mode)):
        return
    _mode_and_curvature(sheet, peak)
    made = root.stated.declared
    sheet.add(st.NormalApproximation([_law_of(sheet, y) for y in made]))


def _law_of(sheet: Sheet, y: Any) -> Chain:
    return Chain(Subject(density([y], Given(held=tuple(y.parents))))).sim(Family(sheet.readable(y.dist), [y]))


def _mode_and_curvature(sheet: Sheet, peak: Any) -> tuple[Expr, Form]:
    """Return the name of the log joint density, and the curvature at its mode."""
    over, key = list(peak.mode), ("curvature", *peak.mode)
    if key in sheet.known.regressions:
        return sheet.known.regressions[key]  # type: ignore[no-any-return]
    height = log_of(peak.smooth)
    name = defined(height, "ell", "L", arguments=over)
    sheet.add(st.LogJointIs(Chain(name).eq(height)) if fits(height) else st.LogJointNamed(name))
    slopes = [Derivative(name, y, len(over) > 1) for y in over]
    hats = {y: defined(at, look=Estimate(y)) for y, at in peak.mode.items()}
    places = [sheet.end(Chain(hats[y], inline=True), at) for y, at in peak.mode.items()]
    sides = [
        (formula if fits(formula := tidy(height.diff(y))) else slope, S.Zero)
        for y, slope in zip(over, slopes, strict=True)
    ]
    sheet.add(st.ModeWhere(Solved(sides, dict(peak.mode)), tuple(places)))
    curvature: Expr
    if len(over) == 1:
        ((bend,),), (y,) = peak.curvature, over
        curvature = defined(bend, "A", "J", positive=True)
        chain = Chain(curvature)
        second = tidy(-height.diff(y).diff(y))
        chain = sheet.end(chain.eq(Filled(second, hats)) if fits(second) else chain, bend)
    else:
        entries = Array([[sheet.shown(bend) for bend in row] for row in peak.curvature])
        curvature = Block(("A", "J"), entries)
        chain = Chain(curvature).eq(entries)
    sheet.add(st.CurvatureThere(chain))
    sheet.known.regressions[key] = name, curvature
    return name, curvature


def _laplace(sheet: Sheet, asked: Asked) -> Found:
    peak = asked.work.ledger.notes["peak"]
    _, curvature = _mode_and_curvature(sheet, peak)
    count, height = S(len(peak.mode)), sheet.shown(tidy(peak.height))
    size = curvature if count == 1 else Determinant(curvature)
    chain = Chain(notation_of(sheet, asked.work))
    formula = times(height, Raised(Frac(power(2 * pi, count), size), S.Half))
    sheet.add(st.LaplacesMethod(chain.eq(formula) if fits(formula) else chain))
    return sheet.found(chain, asked.value)
