"""Normal unknowns and observations as one normal vector, conditioned on a part (Bishop 2006, sections 2.3.1, 6.4.2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Expr, S, exp, pi

from bayessym.algebra.events import is_numeric
from bayessym.algebra.vectors import elements
from bayessym.distributions.multivariate import MvNormal
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, Vector
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import (
    Array,
    Block,
    Determinant,
    Form,
    Frac,
    Given,
    JointNormal,
    Mean,
    Minus,
    Observed,
    Plus,
    Query,
    Raised,
    Spelled,
    Subject,
    Transposed,
    applied,
    density,
    times,
)
from bayessym.working.regression import MOST_UNKNOWNS, is_linear_gaussian
from bayessym.working.scene import Part, Scene, is_in_unit, unit_of, whole_of
from bayessym.working.sheet import Found, Law, Sheet


@dataclass(frozen=True)
class Observations:
    """The observed variables, their distance from their prior mean, and their prior covariance."""

    variables: Sequence[Expr]
    misfit: Form
    covariance: Block


def _block(sheet: Sheet, wishes: Sequence[str], entries: Sequence[Sequence[Form]]) -> Block:
    values = [[sheet.valuer(entry) for entry in row] for row in entries]
    if not all(is_numeric(value) for row in values for value in row):
        raise Declined
    return Block(wishes, Array([[sheet.as_shown(value) for value in row] for row in values]))


def _means(sheet: Sheet, wishes: Sequence[str], xs: Sequence[Expr], given: Given) -> Block:
    return _block(sheet, wishes, [[Mean(x, given)] for x in xs])


def _covariances(sheet: Sheet, wishes: Sequence[str], xs: Sequence[Expr], ys: Sequence[Expr], given: Given) -> Block:
    return _block(sheet, wishes, [[Query("cov", (x, y), given) for y in ys] for x in xs])


def _stated(block: Block) -> Chain:
    return Chain(block).eq(block.value)


def is_partitioned(scene: Scene, xs: Sequence[Variable], parts: Sequence[Part]) -> bool:
    """Whether the unknowns and the observed variables are all entries of one vector, whose parameters are known."""
    if not is_in_unit(xs[0]) or scene.parents(whole_of(xs[0])):
        return False
    entries = set(unit_of(xs[0]))
    return entries.issuperset(xs) and all(part.target in entries and part.target in scene.known for part in parts)


def _observed(scene: Scene, block: Sequence[Variable], parts: Sequence[Part]) -> dict[Expr, Expr]:
    """The value of each observed variable: the entries of one vector, or the rest of the block's own."""
    if is_partitioned(scene, block, parts):
        return {x: scene.known[x] for x in unit_of(block[0]) if any(part.target == x for part in parts)}
    wholes = list(dict.fromkeys(part.whole or part for part in parts))
    target, values = wholes[0].target, wholes[0].draws.values
    if len(wholes) > 1 or not isinstance(target, Vector) or not isinstance(values, Expr):
        raise Declined
    return dict(zip(elements(target), elements(values), strict=True))


def _observations(sheet: Sheet, scene: Scene, block: Sequence[Variable], parts: Sequence[Part]) -> Observations:
    if scene.held or not is_linear_gaussian(scene, frozenset(block), parts):
        raise Declined
    observed = _observed(scene, block, parts)
    ys, key = list(observed), tuple(observed.items())
    if max(len(ys), len(block)) > MOST_UNKNOWNS:
        raise Declined
    if key not in sheet.known.normal_observations:
        data = _block(sheet, ["Y", "z"], [[value] for value in observed.values()])
        mean, covariance = _means(sheet, ["m_Y"], ys, Given()), _covariances(sheet, ["C", "K"], ys, ys, Given())
        sheet.add(st.NormalObservations(data, mean, covariance, [*map(_stated, (data, mean, covariance))]))
        sheet.known.normal_observations[key] = Observations(ys, Minus(data, mean), covariance)
    return sheet.known.normal_observations[key]


def law(sheet: Sheet, scene: Scene, xs: Sequence[Variable], parts: Sequence[Part]) -> Law:
    """x | Y ~ N(m₀ + B C⁻¹ (Y - E[Y]), V₀ - B C⁻¹ Bᵀ), where B = Cov[x, Y] and C = Var[Y]."""
    seen = _observations(sheet, scene, xs, parts)
    start, spread = _means(sheet, ["m_0", "mu_0"], xs, Given()), _covariances(sheet, ["V_0"], xs, xs, Given())
    shared = _covariances(sheet, ["B", "A"], xs, seen.variables, Given())
    mean, covariance = (
        _means(sheet, ["m", "m_n"], xs, scene.given),
        _covariances(sheet, ["V", "V_n"], xs, xs, scene.given),
    )
    gain = times(shared, Raised(seen.covariance, S.NegativeOne))
    updates = [
        Chain(mean).eq(Plus([start, times(gain, seen.misfit)])).eq(mean.value),
        Chain(covariance).eq(Minus(spread, times(gain, Transposed(shared)))).eq(covariance.value),
    ]
    source = Chain(Subject(density(xs, scene.given))).sim(JointNormal(mean, covariance, xs))
    sheet.add(
        st.NormalConditioning(
            tuple(xs), start, spread, shared, [*map(_stated, (start, spread, shared))], updates, source
        )
    )
    dist = MvNormal([m for (m,) in mean.value.rows], [list(row) for row in covariance.value.rows])
    return Law(tuple(xs), scene.given, dist, source=source)


def evidence(sheet: Sheet, scene: Scene, xs: Sequence[Variable], notation: Observed) -> Found:
    """The normal density of the observations, at their values."""
    seen = _observations(sheet, scene, xs, scene.parts)
    square = times(Transposed(seen.misfit), Raised(seen.covariance, S.NegativeOne), seen.misfit)
    volume = Raised(times(Raised(2 * pi, S(len(seen.variables))), Determinant(seen.covariance)), S.Half)
    chain = Chain(notation).eq(
        times(Frac(S.One, volume), applied(exp, Minus(None, times(Spelled(S.Half, False), square))))
    )
    sheet.add(st.NormalEvidence(chain))
    return sheet.found(chain, sheet.valuer(notation))
