"""The normal approximation at the mode, and Laplace's method for the evidence (Bishop 2006, section 4.4)."""

from __future__ import annotations

from sympy import Add, Expr, S, pi

from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import power
from bayessym.algebra.symbols import unknowns
from bayessym.model.variables import Variable
from bayessym.posterior.entropy import log_of
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.posterior.setting import LaplaceExpansion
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
    Minus,
    Named,
    Raised,
    Subject,
    defined,
    density,
    times,
)
from bayessym.working.legibility import fits
from bayessym.working.query_notation import notation_of, seen_in
from bayessym.working.sheet import Found, Law, Sheet


def approximate(sheet: Sheet, work: QueryRecord) -> None:
    """If a query was put to a normal approximation, show where that comes from, once."""
    root = work.inference.root
    if (peak := root.setting.peak) is None:
        return
    if sheet.is_new(("normal", *peak.mode)):
        _curvature(sheet, peak)
        sheet.add(st.NormalApproximation([_law_of(sheet, peak, y) for y in root.stated.declared]))


def _law_of(sheet: Sheet, peak: LaplaceExpansion, y: Variable) -> Chain:
    own = Given(held=tuple(y.parents))
    left = Named(Subject(density([y], own.seeing(*seen_in(sheet, peak.exact)))), Subject(density([y], own)))
    chain = Chain(left).sim(Family(dist := sheet.readable(y.dist), [y]))
    sheet.known.laws[(y,), own] = Law((y,), own, dist, source=chain)
    return chain


def _curvature(sheet: Sheet, peak: LaplaceExpansion) -> Form:
    """Find the mode, and return minus the second derivative of the log joint density there."""
    over, key = list(peak.mode), ("curvature", *peak.mode)
    if key in sheet.known.regressions:
        return sheet.known.regressions[key]
    if (seen := seen_in(sheet, peak.exact)) and all(isinstance(y, Variable) for y in over):
        sheet.attempt(lambda: sheet.evidence(seen, Given().holding(*over), over))
    height = Add(*(term for term in Add.make_args(log_of(peak.smooth)) if unknowns(term)))
    name = defined(height, "ell", "L", arguments=over)
    sheet.add(st.LogJointIs(Chain(name).eq(height)) if fits(height) else st.LogJointNamed(name))
    slopes = {y: Derivative(name, y, len(over) > 1) for y in over}
    shown = [Chain(slope).eq(height.diff(y)) for y, slope in slopes.items()]
    if len(over) == 1:
        shown.append(Chain(Derivative(slopes[over[0]], over[0])).eq(height.diff(over[0]).diff(over[0])))
    if is_shown := all(fits(chain.lines[0].form) for chain in shown):
        sheet.add(st.Differentiated(shown))
    hats = {y: defined(at, look=Estimate(y)) for y, at in peak.mode.items()}
    places = tuple(sheet.end(Chain(hats[y], inline=True), at) for y, at in peak.mode.items())
    sheet.add(st.ModeWhere([Solved([(slope, S.Zero) for slope in slopes.values()], dict(peak.mode))], places))
    curvature: Form
    if len(over) == 1:
        ((bend,),) = peak.curvature
        chain = Chain(curvature := defined(bend, "A", "J", positive=True)).eq(Minus(None, Filled(shown[1].left, hats)))
        at_mode: dict[Expr, Form] = {y: sheet.shown(at) for y, at in peak.mode.items()}
        sheet.end(chain.eq(Filled(-height.diff(over[0]).diff(over[0]), at_mode)) if is_shown else chain, bend)
    else:
        entries = Array([[sheet.shown(bend) for bend in row] for row in peak.curvature])
        chain = Chain(curvature := Block(("A", "J"), entries)).eq(entries)
    sheet.add(st.CurvatureThere(chain))
    sheet.known.regressions[key] = curvature
    return curvature


def laplace(sheet: Sheet, asked: Asked) -> Found:
    """p(D) ≈ p(D, θ̂) √((2π)^k/|A|), for k unknowns and the curvature A."""
    peak = asked.work.provenance.peak
    assert peak is not None
    curvature, count = _curvature(sheet, peak), S(len(peak.mode))
    root = Raised(Frac(power(2 * pi, count), curvature if count == 1 else Determinant(curvature)), S.Half)
    chain = Chain(notation_of(sheet, asked.work))
    for height in (
        Filled(peak.smooth, {y: defined(at, look=Estimate(y)) for y, at in peak.mode.items()}),
        sheet.shown(simplified(peak.height)),
    ):
        if fits(formula := times(height, root)):
            chain.eq(formula)
    sheet.add(st.LaplacesMethod(chain))
    return sheet.found(chain, asked.value)
