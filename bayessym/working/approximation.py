"""The normal approximation at the mode, and Laplace's method for the evidence (Bishop 2006, section 4.4)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from sympy import Add, Expr, S, pi

from bayessym.algebra.rewrite import collect
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import BetaFunction, power
from bayessym.algebra.symbols import unknowns
from bayessym.distributions.base import Distribution
from bayessym.distributions.continuous import Normal
from bayessym.model.variables import Variable
from bayessym.posterior.entropy import log_of
from bayessym.posterior.query_records import Asked, QueryRecord
from bayessym.posterior.setting import LaplaceExpansion
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Cite, Solved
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
    JointNormal,
    Mean,
    Minus,
    Query,
    Raised,
    defined,
    times,
)
from bayessym.working.conjugate import statement, with_formulas
from bayessym.working.formulas import as_derived
from bayessym.working.legibility import fits
from bayessym.working.query_notation import notation_of, seen_in
from bayessym.working.regression import shown_array
from bayessym.working.sheet import Found, Law, Sheet

MOST_DIFFERENTIATED = 3  # unknowns whose second derivatives are all written out


def approximate(sheet: Sheet, work: QueryRecord) -> None:
    """If a query was put to a normal approximation, show where that comes from, or else cite it."""
    root = work.inference.root
    if (peak := root.setting.peak) is None or not sheet.is_new(root):
        return
    ys = [y for y in root.stated.declared if isinstance(y, Variable)]
    if not ys:
        return
    sheet.approximated |= dict.fromkeys(ys, seen_in(sheet, peak.exact))
    factors = [_factor(sheet, y) for y in ys]
    stated, key = sheet.known.approximations, (*peak.mode.items(), *sheet.approximated[ys[0]])
    if is_first := key not in stated:
        stated[key] = _normal_at_the_mode(sheet, peak, ys, factors)
    elif st.UnderApproximation not in map(type, sheet.steps[sheet.start :]):
        sheet.add(st.UnderApproximation(Cite(stated[key])))
    for y, factor in zip(ys, factors, strict=True):
        own = Given(held=tuple(y.parents))
        sheet.known.laws[(y,), own] = Law((y,), own, _given_parents(sheet, y), source=factor if is_first else None)
        if y.parents:
            sheet.known.laws[(y,), Given()] = Law((y,), Given(), _margin(sheet, y))


def _given_parents(sheet: Sheet, y: Variable) -> Distribution:
    """The distribution of one unknown given those before it, with its regression on them rounded term by term."""
    terms = collect(y.dist.mean, set(y.parents))
    mean = Add(*(sheet.as_coefficient(weight) * parent for parent, weight in terms.items()))
    return Normal(mean, var=sheet.as_shown(y.dist.given["var"]))


def _margin(sheet: Sheet, y: Variable) -> Distribution:
    mean, variance = (sheet.worked_out(form) for form in (Mean(y, Given()), Query("var", (y,), Given())))
    return sheet.readable(Normal(mean, var=variance))


def _factor(sheet: Sheet, y: Variable) -> Chain:
    return statement([y], Given(held=tuple(y.parents)), Family(_given_parents(sheet, y), [y]))


def _normal_at_the_mode(sheet: Sheet, peak: LaplaceExpansion, ys: Sequence[Variable], factors: list[Chain]) -> Chain:
    """State θ | D ≈ N(θ̂, A⁻¹), and return that display."""
    curvature, hats = _curvature(sheet, peak), _hats(peak)
    if len(ys) == 1:
        formulas: dict[str, Form] = {"mean": next(iter(hats.values())), "var": Frac(S.One, curvature)}
        factors[0] = statement(ys, Given(), with_formulas(ys[0].dist, ys, formulas), factors[0].lines[0].form)
        sheet.add(st.NormalApproximation(factors[0]))
        return factors[0]
    inverse = Raised(curvature, S.NegativeOne)
    whole = statement(ys, Given(), JointNormal(Array([[hat] for hat in hats.values()]), inverse, ys))
    covariance = Chain(inverse).eq(shown_array(sheet, Array(sheet.valuer.matrix(inverse).tolist())))
    sheet.add(st.JointApproximation(whole, covariance, factors))
    return whole


def _hats(peak: LaplaceExpansion) -> dict[Expr, Expr]:
    return {y: defined(at, look=Estimate(y)) for y, at in peak.mode.items()}


def _curvature(sheet: Sheet, peak: LaplaceExpansion) -> Form:
    """Find the mode, and return minus the second derivative of the log joint density there."""
    over, seen = list(peak.mode), seen_in(sheet, peak.exact)
    if (key := (*peak.mode.items(), *seen)) in sheet.known.curvatures:
        return sheet.known.curvatures[key]
    if seen and all(isinstance(y, Variable) for y in over):
        sheet.attempt(lambda: sheet.evidence(seen, Given().holding(*over), over))
    height = Add(*(term for term in Add.make_args(log_of(peak.smooth)) if unknowns(term)))
    name, is_partial = defined(height, "ell", "L", arguments=over), len(over) > 1
    sheet.add(st.LogJointIs(Chain(name).eq(height)) if fits(height) else st.LogJointNamed(name))
    slopes = {y: Derivative(name, y, is_partial) for y in over}
    shown = [Chain(slope).eq(as_derived(height.diff(y))) for y, slope in slopes.items()]
    for y, z in itertools.combinations_with_replacement(over if len(over) <= MOST_DIFFERENTIATED else (), 2):
        shown.append(Chain(Derivative(slopes[y], z, is_partial)).eq(as_derived(height.diff(y).diff(z))))
    if is_shown := all(fits(chain.lines[0].form) for chain in shown):
        sheet.add(st.Differentiated(shown))
    hats = _hats(peak)
    places = tuple(sheet.end(Chain(hats[y], inline=True), at) for y, at in peak.mode.items())
    sheet.add(st.ModeWhere([Solved([(slope, S.Zero) for slope in slopes.values()], dict(peak.mode.items()))], places))
    curvature: Form
    if is_partial:
        entries = shown_array(sheet, Array(peak.curvature))
        sheet.add(st.HessianThere(Chain(curvature := Block(("A", "J"), entries)).eq(entries)))
    else:
        ((bend,),) = peak.curvature
        chain = Chain(curvature := defined(bend, "A", "J", positive=True)).eq(Minus(None, Filled(shown[1].left, hats)))
        if is_shown:
            chain.eq(
                Filled(
                    -as_derived(height.diff(over[0]).diff(over[0])), {y: sheet.shown(at) for y, at in peak.mode.items()}
                )
            )
        sheet.add(st.CurvatureThere(sheet.end(chain, bend)))
    sheet.known.curvatures[key] = curvature
    return curvature


def laplace(sheet: Sheet, asked: Asked) -> Found:
    """p(D) ≈ p(D, θ̂) √((2π)^k/|A|), for k unknowns and the curvature A."""
    peak = asked.work.provenance.peak
    assert peak is not None
    curvature, count = _curvature(sheet, peak), S(len(peak.mode))
    root = Raised(Frac(power(2 * pi, count), curvature if count == 1 else Determinant(curvature)), S.Half)
    chain = Chain(notation_of(sheet, asked.work))
    for height in (
        Filled(peak.smooth.xreplace({BetaFunction(S.One, S.One): S.One}), _hats(peak)),
        sheet.shown(simplified(peak.height)),
    ):
        if fits(formula := times(height, root)):
            chain.eq(formula)
    sheet.add(st.LaplacesMethod(chain))
    return sheet.found(chain, asked.value)
