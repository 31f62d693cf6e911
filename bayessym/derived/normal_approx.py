"""Queries under the normal approximation at the joint mode, and Laplace's evidence (Gelman et al., BDA3, 4.1 and 13.3).

With m the mode and A minus the Hessian of the log joint density there, θ ≈ N(m, A⁻¹) and
p(D) ≈ p(m, D) (2π)^(k/2) |A|^(-1/2).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import cast

from sympy import Add, Expr, Mul, S, Symbol, oo, pi

from bayessym.algebra import graph
from bayessym.algebra.events import FALSE, TRUE, All, Comparison, Event, Less, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import powers, product, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import power
from bayessym.algebra.symbols import UNDEFINED, Column, Unknown, contains, in_order, parts, unknowns
from bayessym.algebra.vectors import vector_of
from bayessym.distributions.continuous import Normal
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.model.joint import Model
from bayessym.model.substitution import Substitution, Whole
from bayessym.model.variables import Plate, Variable, declare
from bayessym.posterior import objectives
from bayessym.posterior.conditions import without_conditions
from bayessym.posterior.constants import as_constant
from bayessym.posterior.entropy import log_of
from bayessym.posterior.evidence_queries import require_proper
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_modes import posterior_mode
from bayessym.posterior.queries import Reads, query
from bayessym.posterior.result_order import compare
from bayessym.posterior.setting import Approximation, LaplaceExpansion, Setting

MOST_UNKNOWNS = 30  # of one approximation, whose Hessian is written out
ON_AN_EDGE = "there is no normal approximation: the mode is on an edge of the range of {}"


class _Unbounded(Variable):
    """Stands for a variable while a question is read, so that |x| or x > 0 is not simplified by its declared range."""

    of: Variable


@lru_cache(maxsize=4096)
def _unbounded(x: Variable) -> _Unbounded:
    made: _Unbounded = _Unbounded.on(x.name, -oo, oo)
    made.of, made.place = x, x.place
    made.dist = made.written = Normal(S.Zero, S.One)  # of which only the support is used
    return made


class _Unbounding(Substitution):
    """Frees each continuous variable of its range, and declares nothing anew."""

    def _restated(self, x: Symbol) -> Expr:
        if isinstance(x, Variable):
            return _unbounded(x) if x.has_density and (x.lower, x.upper) != (-oo, oo) else x
        if isinstance(x, Column) and not x.numeric and not (isinstance(x, Plate) and self(x.entry(0)) is x.entry(0)):
            entries = self(list(x.entries))
            return x if entries == list(x.entries) else vector_of(entries, x.name)
        return x

    def _whole(self, old: Whole) -> Whole:
        return old


def _approximately(inference: Inference, args: Sequence[object]) -> object:
    if len(args) != 1 or not callable(inner := args[0]):
        raise InputError("write normal_approx(query), such as normal_approx(P(x > 2))")
    setting = replace(inference.setting.then(_Unbounding({})), approximation=Approximation(_view, _evidence))
    return inner(inference.under(setting))


@query("query", reads=Reads.QUESTION, spread=_approximately, needs_text=True)
def normal_approx() -> None:
    """Any query, under the normal approximation at the joint mode."""


def _view(inference: Inference, asked: Sequence[Expr]) -> Inference:
    """Return the model in which the unknowns that bear on some values are jointly normal."""
    read = frozenset().union(*(unknowns(inference.model.reduce(x)) for x in asked))
    declared: dict[Unknown, Unknown] = {x: x.of for x in read if isinstance(x, _Unbounded)}
    wanted = frozenset().union(*(unknowns(inference.model.reduce(declared.get(x, x))) for x in read))
    return _normal_model(_peak(inference, tuple(in_order(wanted)), False))


def _evidence(inference: Inference) -> Expr:
    require_proper(inference)
    peak = _peak(inference, (), True)
    inference.note(peak.provisos)
    inference.provenance.peak = peak
    precisions = [precision for precision, _ in _conditionals(peak)]
    return simplified(peak.height * power(2 * pi, S(len(precisions)) / 2) * power(Mul(*precisions), -S.Half))


@lru_cache(maxsize=32)
def _peak(inference: Inference, wanted: tuple[Unknown, ...], is_whole: bool) -> LaplaceExpansion:
    """Unless `is_whole`, the parts of the model that are independent of the wanted unknowns are left out."""
    with inference.working() as provenance:
        objective = objectives.joint_density(inference, wanted)
        groups = graph.components(objective.over, (factor.unknowns for factor in objective.factors))
        over = in_order(y for group in groups if is_whole or not group.isdisjoint(wanted) for y in group)
        if discrete := [y.name for y in over if y.discrete]:
            raise Refusal(f"there is no normal approximation: {discrete[0]} is discrete", "undefined")
        if len(over) > MOST_UNKNOWNS:
            raise OutOfReach(f"a normal approximation has at most {MOST_UNKNOWNS} unknowns, and this has {len(over)}")
        factors = (f.expr for f in objective.factors if is_whole or not f.unknowns.isdisjoint(over))
        density = inference.integrator.resolve(Mul(*factors))
        mode = {y: posterior_mode(inference, y, over) for y in over}
        for at in mode.values():
            inference.note_conditions(at)
        mode = {y: as_constant(inference.numerics, without_conditions(at)) for y, at in mode.items()}
        height = log_of(smooth := _smooth_part(inference, density, mode))
        try:
            slopes = [height.diff(y) for y in over]
            bends = [[_value(inference, -slope.diff(y), mode) for y in over] for slope in slopes]
        except NotImplementedError as error:
            raise OutOfReach(f"the normal approximation needs {error}, which has no formula") from None
        inference.note_posterior()
    return LaplaceExpansion(inference, smooth, mode, bends, [*provenance.conditions, *inference.model.facts])


def _value(inference: Inference, formula: Expr, mode: dict[Unknown, Expr]) -> Expr:
    value = decided(substitute(formula, mode))
    if contains(value, UNDEFINED):
        raise OutOfReach("the second derivatives have no value at the mode, so no normal approximation is found")
    return as_constant(inference.numerics, simplified(value))


def _is_positive(inference: Inference, value: Expr) -> bool:
    """Whether a value is positive. With symbols, that becomes a proviso unless it is shown to be false."""
    if is_numeric(value):
        return compare(inference.numerics, value, S.Zero, 40) > 0
    inference.note([] if (event := decided(Less(S.Zero, value))).is_Integer else [event])
    return event is not FALSE


def _smooth_part(inference: Inference, density: Expr, mode: dict[Unknown, Expr]) -> Expr:
    """Return the formula that holds all round the mode, which must lie on no edge and no kink."""
    for y, at in mode.items():
        if not all(gap.is_infinite or _is_positive(inference, gap) for gap in (at - y.lower, y.upper - at)):
            raise Refusal(ON_AN_EDGE.format(y.name), "undefined")
    creased = [fold for fold in parts(density, Fold) if any(map(unknowns, parts(fold.body, Comparison)))]
    if any(fold.rows.entries is None for fold in creased):
        raise OutOfReach("the density has kinks, and it is not shown that the mode lies on none")
    density = substitute(density, {fold: fold.unrolled() for fold in creased})
    edges = All(*(base for base, _ in powers(density) if isinstance(base, Event)))
    truths = {}
    for event in (node for node in parts(density, Comparison) if unknowns(node) and unknowns(node) <= mode.keys()):
        gap = simplified(decided(substitute(event.gap, mode)))
        order = compare(inference.numerics, gap, S.Zero, 40)
        if not order:
            name = in_order(unknowns(event))[0].name
            is_edge = event in parts(edges, Comparison)
            kink = f"there is no normal approximation: the density has a kink or a jump at the mode of {name}"
            raise Refusal(ON_AN_EDGE.format(name), "undefined") if is_edge else OutOfReach(kink)
        truths[event] = TRUE if event.func(S(order), S.Zero) is TRUE else FALSE
    return product(pair for pair in powers(substitute(density, truths)) if not isinstance(pair[0], Event))


def _conditionals(peak: LaplaceExpansion) -> list[tuple[Expr, list[Expr]]]:
    """Return each unknown's precision given the earlier ones, and its regression on them: A = LᵀDL, from the end."""
    rest, inference = [list(row) for row in peak.curvature], peak.exact
    found = []
    while rest:
        *row, pivot = rest.pop()
        if not _is_positive(inference, pivot):
            raise Refusal("there is no normal approximation: the density has no curvature at its mode", "undefined")
        slopes = [as_constant(inference.numerics, in_lowest_terms(-entry / pivot)) for entry in row]
        found.append((pivot, slopes))
        rest = [
            [
                as_constant(inference.numerics, in_lowest_terms(entry + slope * other))
                for entry, other in zip(old, row, strict=False)
            ]
            for old, slope in zip(rest, slopes, strict=True)
        ]
    return found[::-1]


def _normal_model(peak: LaplaceExpansion) -> Inference:
    exact = peak.exact
    made: dict[Unknown, Variable] = {}
    with exact.working() as provenance:
        for (y, at), (precision, slopes) in zip(peak.mode.items(), _conditionals(peak), strict=True):
            shifts = (slope * (new - peak.mode[old]) for slope, (old, new) in zip(slopes, made.items(), strict=True))
            made[y] = cast(Variable, declare(y.name, Normal(at + Add(*shifts), var=simplified(1 / precision))))
    known = {x: value for x, value in exact.model.known.items() if x not in made}
    provisos = [event for event in (*peak.provisos, *provenance.conditions) if event not in exact.stated.assumptions]
    model = Model((), [*exact.stated.assumptions, *provisos], list(made.values()))
    values = made | known
    values |= {_unbounded(x): value for x, value in values.items() if isinstance(x, Variable)}
    setting = Setting((Substitution(values),), tuple(provisos), exact.setting.unchosen, peak=peak)
    return exact.of_model(model, setting)
