"""Where a joint density or a likelihood is highest."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from flint import fmpq
from sympy import Expr, Mul, Pow, S, log, oo

from bayessym.algebra import graph
from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    Absolute,
    All,
    Event,
    If,
    Less,
    Needs,
    Not,
    conjuncts,
    is_numeric,
    needing,
)
from bayessym.algebra.hazards import hazards
from bayessym.algebra.numbers import Entry, to_sympy
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, degree, merged, powers, product, separate, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import assuming, decided, nonnegative
from bayessym.algebra.simplification import align_gammas, simplified
from bayessym.algebra.solve import signs
from bayessym.algebra.special import DefiniteIntegral, Probit, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.distributions.multivariate import Share
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.family_recognition import peak_of
from bayessym.exact.gaussian import factored, form_of
from bayessym.exact.integrator import split
from bayessym.exact.range_splitting import Declined
from bayessym.exact.rule_steps import Unknowns
from bayessym.exact.tables import Table, cell_count, table_of
from bayessym.exact.variable_elimination import eliminate
from bayessym.model.factors import Factor
from bayessym.model.variables import domain, variables_in, within
from bayessym.numeric.arithmetic.jets import NoEnclosure
from bayessym.numeric.pending import Pending
from bayessym.posterior import isolated_points, objectives
from bayessym.posterior.global_maxima import searched
from bayessym.posterior.inference import Inference
from bayessym.posterior.line_maxima import NotAttained, maximisers, needs_numbers, not_level
from bayessym.posterior.local_maxima import Point
from bayessym.posterior.poles import Approach, unbounded
from bayessym.posterior.profile_likelihood import Scale, scale_of, through
from bayessym.posterior.provenance import Objective
from bayessym.posterior.result_order import compare, highest, inner_point, single

MOST_VALUES = 10**5  # a finite unknown with more values is searched as a count is
MOST_CASES = 5000  # combinations of finite unknowns, where each needs a maximum of its own
MOST_RISING = 60  # factors in which Γ(a + k)/Γ(a) is written out, so that it does not cancel far out
MOST_SEARCHED = 12  # unknowns in one search


def posterior_mode(inference: Inference, x: Expr, together: Sequence[Expr] = ()) -> Expr:
    """Return x at the highest point of the joint density. `together` is the whole list that x was asked in."""
    x, *others = map(inference.model.reduce, (x, *together))
    if not unknowns(x):
        inference.check()
        return x
    return _at_the_top(inference, x, objectives.joint_density(inference, [x, *others]))


def maximum_likelihood(inference: Inference, x: Expr, over: Sequence[Expr] | None = None) -> Expr:
    """Return x at the highest point of the likelihood, as a function of `over` or of the usual unknowns."""
    x = inference.model.reduce(x)
    if not unknowns(x):
        inference.check()
        return x
    chosen = None if over is None else frozenset().union(*(unknowns(inference.model.reduce(y)) for y in over))
    objective = objectives.likelihood(inference, x, chosen)
    if (found := isolated_points.best_places(inference, objective)) is not None:
        return single(inference.numerics, [simplified(decided(substitute(x, {found[0]: at}))) for at in found[1]])
    return _at_the_top(inference, x, objective)


def _at_the_top(inference: Inference, x: Expr, objective: Objective) -> Expr:
    inference.provenance.objective = objective
    factors = [Factor(inference.integrator.resolve(f.expr), f.role, f.owner, f.dist) for f in objective.factors]
    name = as_text(x)
    x, factors, over = _on_a_cube(inference, x, factors, objective.over)
    atoms = [atom for factor in factors for atom in split(factor)]
    if any(atom.expr is S.Zero for atom in atoms):
        raise inference.impossible()
    point: list[Point] = [{}]
    used: list[Factor] = []
    own = [atom for atom in atoms if atom.unknowns]
    if all(atom.unknowns <= unknowns(x) for atom in own) and (alone := through(x, name, Mul(*(a.expr for a in own)))):
        x, over, atoms = alone[0], frozenset({alone[0]}), [Factor(alone[1])]
    for group in graph.components(over, (atom.unknowns for atom in atoms)):
        if not group.isdisjoint(unknowns(x)):
            own = [atom for atom in atoms if not group.isdisjoint(atom.unknowns)]
            point = _combined(point, highest_points(inference, own, group, unknowns(x)))
            used += own
    values = [simplified(decided(needing(substitute(x, one), _provisos(one, used, x)))) for one in point]
    if any(contains(value, UNDEFINED) for value in values):
        raise Refusal("this expression is not a real number at the maximum", "undefined")
    return single(inference.numerics, values)


def _provisos(point: Point, factors: list[Factor], x: Expr) -> Expr:
    """What a maximum needs of the symbols: whatever each coordinate needs, and a finite place, height and x."""
    if all(symbols(at) == unknowns(at) for at in point.values()):
        return S.One
    needs = {need for at in point.values() for need in parts(at, Needs)}
    plain = {y: at.xreplace(dict.fromkeys(needs, S.One)) for y, at in point.items()}
    formulas = [*(factor.expr for factor in factors), *plain.values(), *parts(x, Pow)]
    raised = (
        (substitute(base, plain), substitute(exponent, plain)) for one in formulas for base, exponent in powers(one)
    )
    with assuming(need.args[0] for need in needs):
        poles = [All(zero_event(base), Less(n, S.Zero)) for base, n in raised if symbols(base) and not nonnegative(n)]
        failures = [*poles, *(hazard.event for hazard in hazards(substitute(x, plain)) if contains(x, log | Probit))]
        return Mul(*needs, Needs(decided(All(*(Not(decided(event)) for event in failures if not unknowns(event))))))


def _combined(first: list[Point], second: list[Point]) -> list[Point]:
    if len(first) * len(second) > MOST_CASES:
        raise OutOfReach(f"the maximum is reached at more than the limit of {MOST_CASES:,} points")
    return [a | b for a, b in itertools.product(first, second)]


def _on_a_cube(
    inference: Inference, x: Expr, factors: list[Factor], over: Unknowns
) -> tuple[Expr, list[Factor], Unknowns]:
    """Write each element of a Dirichlet as a share of what is left. A maximum needs no Jacobian."""
    shares: Point = {}
    inside: dict[Expr, Expr] = {}
    for y in in_order(variables_in(over)):
        dist = inference.model.factor(y).dist
        if isinstance(dist, Share) and unknowns(dist.left):
            share = Unknown.on(y.name, S.Zero, S.One)
            shares[y], over = in_lowest_terms(substitute(dist.left, shares)) * share, over - {y} | {share}
            inside |= dict.fromkeys(conjuncts(dist.allows(y)), TRUE)

    def moved(factor: Factor) -> Factor:
        pairs = powers(substitute(substitute(factor.expr, inside), shares))
        return Factor(
            decided(product((in_lowest_terms(base) if base.is_Add else base, power) for base, power in pairs))
        )

    return substitute(x, shares), [moved(f) if f.unknowns & shares.keys() else f for f in factors], over


def highest_points(inference: Inference, factors: list[Factor], over: Unknowns, wanted: Unknowns) -> list[Point]:
    """Return the highest points, as far as the wanted unknowns go."""
    finite = [y for y in in_order(over) if y.count is not None and y.count <= MOST_VALUES]
    if len(finite) == len(over) and factors:
        tables = [table_of(factor, over) for factor in factors]
        entries = [to_sympy(value) for table in tables for value in table.cells.values() if type(value) is not fmpq]
        if all(map(is_numeric, entries)):
            return _best_cells(inference, tables, in_order(over - wanted), bool(entries))
    expr = Mul(*(factor.expr for factor in factors))
    if not finite or not factors:
        return _maximised(inference, expr, over)
    if cell_count(finite) > MOST_CASES:
        raise OutOfReach(f"the joint mode would need more than {MOST_CASES:,} cases to be compared")
    cases: list[tuple[Point, Expr]] = [({}, expr)]
    for y in finite:
        cases = [
            ({**point, y: v}, h)
            for point, old in cases
            for v in map(to_sympy, domain(y))
            if (h := decided(substitute(old, {y: v}))) is not S.Zero
        ]
    if not cases:
        raise inference.impossible()
    heights = []
    for case, rest in cases:
        try:
            points = _maximised(inference, rest, over.difference(finite))
        except NotAttained:
            if len(cases) == 1:
                raise
            raise OutOfReach("one case has no maximum of its own, so the cases cannot be compared") from None
        heights.append((_combined([case], points), _height(rest, points[0])))
    return [point for points in highest(inference.numerics, heights) for point in points]


def _one_of(point: Point) -> Point:
    """One maximiser of a level stretch."""
    free = {y: inner_point(y.lower, y.upper) for at in point.values() for y in unknowns(at)}
    return {y: substitute(at, free) for y, at in point.items()}


def _height(expr: Expr, point: Point) -> Expr:
    height = decided(substitute(expr, _one_of(point)))
    if contains(height, UNDEFINED) or height is S.Zero:
        raise OutOfReach(
            "one case has its maximum on an edge where the formula has no value, so cases cannot be compared"
        )
    return height


def _best_cells(
    inference: Inference, tables: list[Table[Entry]], others: list[Unknown], irrational: bool
) -> list[Point]:
    """Variable elimination with a maximum for the sum, as in Viterbi's algorithm."""

    def larger(a: Expr, b: Expr) -> Expr:
        return a if compare(inference.numerics, a, b) >= 0 else b

    if irrational:
        table = eliminate([table.in_sympy() for table in tables], others, larger)
    else:
        table = eliminate(cast("list[Table[fmpq]]", tables), others, max).map(to_sympy)
    if not table.cells:
        raise inference.impossible()
    best = highest(inference.numerics, list(table.cells.items()))
    values = [domain(y) for y in table.over]
    return [{y: to_sympy(v[i]) for y, v, i in zip(table.over, values, k, strict=True)} for k in best]


def _gaussian_peak(inference: Inference, expr: Expr, over: frozenset[Unknown]) -> Point | None:
    """The peak of a normal density in many unknowns is its mean. The form is definite if every pivot is positive."""
    factors = merged(powers(expr))
    if set(factors) != {S.Exp1} or degree(factors[S.Exp1], over) != 2:
        return None
    if not all(y.lower is -oo and y.upper is oo and not y.discrete for y in over):
        return None
    try:
        chain = factored(form_of(over, (factors[S.Exp1],)))
        pivots = {y: chain.field.expression(pivot) for y, pivot, _, _ in chain.chain}
        means = {y: chain.field.expression(chain.moments([{y: S.One}])[0][0]) for y in in_order(over)}
    except (ZeroDivisionError, TooLarge, Declined):
        return None
    for y, pivot in pivots.items():
        if is_numeric(pivot) and compare(inference.numerics, pivot, S.Zero) < 0:
            raise unbounded(Approach(y, oo, 1))
    is_definite = Needs(decided(All(*(Less(S.Zero, pivot) for pivot in pivots.values() if not is_numeric(pivot)))))
    return {y: needing(mean, is_definite) for y, mean in means.items()}


def _maximised(inference: Inference, expr: Expr, over: Unknowns) -> list[Point]:
    """Maximise over one unknown at a time where its kernel says how, and search for the rest.

    An unknown that the height does not depend on stands for itself in the points.
    """
    expr = separate(expr, over)[1]
    if idle := over - unknowns(expr):
        return _combined([{y: y for y in idle}], _maximised(inference, expr, over - idle))
    groups = graph.components(over, (unknowns(base) | unknowns(exponent) for base, exponent in powers(expr)))
    if len(groups) != 1:
        points: list[Point] = [{}]
        for group in groups:
            points = _combined(points, _maximised(inference, expr, group))
        return points
    if len(over) == 1:
        (y,) = over
        found = maximisers(inference.numerics, expr, y)
        if found.infinite:
            raise unbounded(Approach(y, found.places[0], 1))
        return [{y: place} for place in found.places]
    if (point := _gaussian_peak(inference, expr, over)) is not None:
        return [point]
    return _by_profiles(inference, expr, over)


def _by_profiles(inference: Inference, expr: Expr, over: Unknowns) -> list[Point]:
    """Remove an unknown whose best value has a formula in the others, or else search for all of them at once."""
    kinked = frozenset().union(*map(unknowns, parts(expr, Absolute)))
    for y in sorted(in_order(over - kinked), key=lambda y: y.lower is -oo)[::-1]:
        if not y.discrete and (peak := peak_of(expr, y)) is not None:
            return _profiled(inference, expr, over, y, peak)
    for y in in_order(over):
        if (scale := scale_of(expr, y)) is not None:
            return _best_fits(inference, scale, over)
    for y in in_order(over - kinked):
        if not y.discrete and (peak := _only_peak(expr, y)) is not None:
            return _profiled(inference, align_gammas(expr, MOST_RISING), over, y, peak)
    return _searched(inference, expr, in_order(over))


def _only_peak(expr: Expr, y: Unknown) -> Expr | None:
    """Return where a product is highest in y, if its log's slope is rational and falls through zero just once."""
    if contains(expr, Event | If | Pending | Fold):
        return None
    with suppress(NotImplementedError):
        found = signs(in_lowest_terms(log_slope(expr, y), 4000), y)
        inner = (
            [one for one in found.crossings if decided(All(one.guard, _is_inside(y, one.at))) is not FALSE]
            if found
            else []
        )
        if (
            found
            and len(inner) == 1
            and not inner[0].pole
            and decided(All(inner[0].guard, _is_inside(y, inner[0].at))) is TRUE
        ):
            above = Unknown.on(y.name, inner[0].at, y.upper)
            return inner[0].at if decided(found.negative(above)) is TRUE else None
    return None


def _is_inside(y: Unknown, at: Expr) -> Expr:
    return within(y, at, closed=False)


def _best_fits(inference: Inference, scale: Scale, over: Unknowns) -> list[Point]:
    points = _maximised(inference, scale.fit(inference.numerics), over - {scale.y})
    loss = in_lowest_terms(decided(substitute(scale.loss, _one_of(points[0]))))
    if contains(loss, UNDEFINED):
        raise OutOfReach(f"the fit is best at an edge where {scale.y.name} has no best value")
    if compare(inference.numerics, loss, S.Zero) > 0:
        return [point | {scale.y: scale.peak(loss)} for point in points]
    if contains(loss, Pending):
        raise OutOfReach(f"the fit may be perfect, and then {scale.y.name} has no best value")
    raise unbounded(Approach(scale.y, S.Zero if scale.c > 0 else oo, 1))


def _profiled(inference: Inference, expr: Expr, over: Unknowns, y: Unknown, peak: Expr) -> list[Point]:
    """The maximum over all the unknowns is the maximum, over the others, of the height at y's own peak."""
    free, held = separate(expr, {y})
    held = product(pair for pair in powers(held) if not isinstance(pair[0], Event))  # the peak is in the closed range
    pairs = merged(powers(substitute(held, {y: peak}))).items()
    top = product((b, in_lowest_terms(e)) if b is S.Exp1 else (in_lowest_terms(b), e) for b, e in pairs)
    if contains(top, UNDEFINED):
        return _searched(inference, expr, in_order(over))

    def best(point: Point) -> Expr:
        """Where the others switch y off, as a = 0 does b in a b, every value of y is as good as its peak."""
        there = decided(substitute(held, point))
        if contains(there, UNDEFINED) or there is S.Zero:
            return substitute(peak, point)
        return (
            y
            if in_lowest_terms(log_slope(there, y)) is S.Zero
            else needing(substitute(peak, point), not_level(there, y))
        )

    points = [point | {y: best(point)} for point in _maximised(inference, decided(free * top), over - {y})]
    if any(contains(point[y], UNDEFINED) for point in points):
        raise OutOfReach(
            f"the function is highest at an edge where {y.name} has no best value, so it may have no maximum"
        )
    return points


def _searched(inference: Inference, expr: Expr, over: list[Unknown]) -> list[Point]:
    if not is_numeric(DefiniteIntegral(expr, *over)):
        raise needs_numbers()
    if len(over) > MOST_SEARCHED:
        raise OutOfReach(f"a maximum is searched for over at most {MOST_SEARCHED} unknowns, and {len(over)} are left")
    try:
        if contains(expr, Pending):
            raise NoEnclosure("an integral with no closed form")
        return searched(inference.numerics, expr, tuple(over))
    except NoEnclosure as error:
        raise OutOfReach(f"a maximum in several unknowns cannot be shown to be global where there is {error}") from None
