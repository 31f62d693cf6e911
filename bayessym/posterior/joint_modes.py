"""Where a joint density or a likelihood is highest."""

from __future__ import annotations

import functools
import math

from flint import arb, fmpq
from sympy import Add, Expr, Mul, S, log, oo

from bayessym.algebra import graph
from bayessym.algebra.events import All, AtMost, Dirac, is_numeric
from bayessym.algebra.field import reduced
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, degree, merged, powers, product, put, separate
from bayessym.algebra.signs import settle
from bayessym.algebra.solve import roots
from bayessym.algebra.special import Area, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, unknowns
from bayessym.algebra.tidy import tidy
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.eliminate import split
from bayessym.exact.gaussian import factored, form_of
from bayessym.exact.naming import peak_of
from bayessym.exact.pieces import Declined
from bayessym.exact.tables import Table, eliminate, table_of
from bayessym.model.joint import Factor
from bayessym.model.variables import Matrix, domain
from bayessym.numeric import floats, landmarks
from bayessym.numeric.evaluate import Implicit, Numerics, Pending
from bayessym.numeric.roots import ascend
from bayessym.posterior.inference import Inference
from bayessym.posterior.maxima import argmax, highest, single, tie
from bayessym.posterior.ordering import compare

Point = dict[Unknown, Expr]


def joint_mode(inference: Inference, x: Expr, likelihood_only: bool) -> Expr:
    """Return x at the highest point of the joint density, or of the likelihood."""
    model, x = inference.model, inference.model.reduce(x)
    if not unknowns(x):
        inference.check()
        return x
    factors = model.factors(x)
    if not likelihood_only:
        inference.check()
    else:
        inference.validate([*model.informed, *(batch.target for batch in model.likelihoods)])
        factors = [factor for factor in factors if factor.role != "prior"]
        held = frozenset().union(*(factor.unknowns for factor in factors))
        priors = [model.factor(y) for y in in_order(held)]
        factors += [
            f if f.owner.hidden else Factor(f.dist.allows(f.owner))
            for f in priors
            if f.dist and f.owner and f.unknowns <= held
        ]
        if not unknowns(x) <= held:
            raise Refusal("the likelihood does not depend on this variable, so every value of it is tied", "tie")
    if not likelihood_only and model.observations and not unknowns(x) <= model.informed_set:
        raise Refusal("no observation depends on this variable, so it has no place in the joint mode; ask for mode(…)")
    if any(
        contains(f.expr, Dirac) or any(isinstance(getattr(y, "part_of", None), Matrix) for y in f.unknowns)
        for f in factors
    ):
        raise Refusal("the joint mode is not defined here: it would depend on the coordinates that the toolkit uses")
    atoms = [
        atom for f in factors for atom in split(Factor(inference.eliminator.resolve(f.expr), f.role, f.owner, f.dist))
    ]
    if any(atom.expr is S.Zero for atom in atoms):
        raise inference.impossible()
    groups = graph.components(frozenset().union(*(atom.unknowns for atom in atoms)), (atom.unknowns for atom in atoms))
    over = frozenset().union(*(group for group in groups if not group.isdisjoint(unknowns(x))))
    own = [atom for atom in atoms if not over.isdisjoint(atom.unknowns)]
    return single(inference.numerics, [tidy(put(x, point)) for point in _points(inference, own, over, unknowns(x))])


def _points(
    inference: Inference, factors: list[Factor], over: frozenset[Unknown], wanted: frozenset[Unknown]
) -> list[Point]:
    """Return the highest points, as far as the wanted unknowns go."""
    finite = [y for y in in_order(over) if y.count is not None and y.count <= 10**5]
    if len(finite) == len(over):
        tables = [table_of(factor, over) for factor in factors]
        entries = [to_sympy(value) for table in tables for value in table.cells.values() if type(value) is not fmpq]
        if all(map(is_numeric, entries)):
            return _best_cells(inference, tables, in_order(over - wanted), bool(entries))
    expr = Mul(*(factor.expr for factor in factors))
    if not finite:
        return [_continuous(inference, expr, over)]
    if math.prod(y.count for y in finite) > 5000:
        raise OutOfReach("the joint mode would need more than 5,000 cases to be compared")
    cases: list[tuple[Point, Expr]] = [({}, expr)]
    for y in finite:
        cases = [
            ({**point, y: v}, h)
            for point, old in cases
            for v in map(to_sympy, domain(y))
            if (h := settle(put(old, {y: v}))) is not S.Zero
        ]
    heights = []
    for point, rest in cases:
        point = {**point, **_continuous(inference, rest, over.difference(finite) & (unknowns(rest) | wanted))}
        heights.append((point, settle(put(rest, point))))
    return highest(inference.numerics, heights)


def _best_cells(inference: Inference, tables: list[Table], others: list[Unknown], irrational: bool) -> list[Point]:
    """Variable elimination with a maximum for the sum, as in Viterbi's algorithm."""

    def larger(a: Expr, b: Expr) -> Expr:
        return a if compare(inference.numerics, a, b) >= 0 else b

    if irrational:
        tables = [Table(table.over, {k: to_sympy(cell) for k, cell in table.cells.items()}) for table in tables]
    table = eliminate(tables, others, larger if irrational else max)
    if not table.cells:
        raise inference.impossible()
    best = highest(inference.numerics, [(k, to_sympy(cell)) for k, cell in table.cells.items()])
    values = [domain(y) for y in table.over]
    return [{y: to_sympy(v[i]) for y, v, i in zip(table.over, values, k, strict=True)} for k in best]


def _gaussian_peak(expr: Expr, over: frozenset[Unknown]) -> Point | None:
    """The peak of a normal density in many unknowns is its mean."""
    factors = merged(powers(expr))
    if set(factors) != {S.Exp1} or degree(factors[S.Exp1], over) != 2:
        return None
    if not all(y.lower is -oo and y.upper is oo and not y.discrete for y in over):
        return None
    try:
        chain = factored(form_of(over, (factors[S.Exp1],)))
        return {y: chain.field.expression(chain.moments([{y: S.One}])[0][0]) for y in in_order(over)}
    except (ZeroDivisionError, TooLarge, Declined):
        return None


def _continuous(inference: Inference, expr: Expr, over: frozenset[Unknown]) -> Point:
    """Maximise over one unknown at a time where its kernel says how, and search for the rest."""
    if not over:
        return {}
    expr = separate(expr, over)[1]
    groups = graph.components(over, (unknowns(base) | unknowns(exponent) for base, exponent in powers(expr)))
    if len(groups) > 1:
        return {y: value for group in groups for y, value in _continuous(inference, expr, group).items()}
    if len(over) == 1:
        (y,) = over
        return {y: argmax(inference, expr, y)}
    if (point := _gaussian_peak(expr, over)) is not None:
        return point
    for y in sorted(in_order(over), key=lambda y: y.lower is -oo)[::-1]:
        if not y.discrete and (peak := peak_of(expr, y)) is not None:
            free, held = separate(expr, {y})
            top = product(
                (b, reduced(e)) if b is S.Exp1 else (reduced(b), e)
                for b, e in merged(powers(put(held, {y: peak}))).items()
            )
            point = _continuous(inference, settle(free * top), over - {y})
            point[y] = put(peak, point)
            if contains(point[y], UNDEFINED) or contains(put(top, point), UNDEFINED):
                raise Refusal("there is no maximum: the function rises without bound toward an edge")
            return point
    return _searched(inference, expr, in_order(over))


def _as_float(numerics: Numerics, expr: Expr) -> float:
    return float(expr if expr.is_infinite else numerics.ball(expr, 17))


def _searched(inference: Inference, expr: Expr, over: list[Unknown]) -> Point:
    numerics = inference.numerics
    if not is_numeric(Area(expr, *over)):
        raise Refusal("this maximum has no closed form while symbols remain; give them numbers")
    if any(y.discrete for y in over) or len(over) > 12 or contains(expr, Pending):
        raise OutOfReach("the joint mode is searched for over at most 12 continuous unknowns, and no unbounded count")
    ranges = [(_as_float(numerics, y.lower), _as_float(numerics, y.upper)) for y in over]
    found = floats.swarm(floats.log_function(expr, tuple(over)), ranges)
    points: list[Point] = []
    for at in (at for height, at in found if height > found[0][0] - 0.5):
        point = _summit(inference, expr, over, [float(x) for x in at])
        if not any(all(compare(numerics, point[y], other[y], 40) == 0 for y in over) for other in points):
            points.append(point)
    best = highest(numerics, [(point, put(expr, point)) for point in points])
    if len(best) > 1:
        raise tie(
            numerics, [next(point[y] for y in over if compare(numerics, best[0][y], best[1][y], 40)) for point in best]
        )
    return best[0]


def _summit(inference: Inference, expr: Expr, over: list[Unknown], at: list[float]) -> Point:
    """Go to the top from a point near it. Where a kink or an edge holds the point, go along that."""
    numerics, tried = inference.numerics, set[Expr]()
    for _ in range(100):
        gap = next((gap for gap in landmarks.creases(expr, over, at) if gap not in tried), None)
        if gap is None:
            break
        tried.add(gap)
        point, is_top = _on_crease(inference, expr, over, at, gap)
        if is_top:
            return point
        at = [_as_float(numerics, point[y]) for y in over]
    edges = {}
    for y, x in zip(over, at, strict=True):
        low, high = _as_float(numerics, y.lower), _as_float(numerics, y.upper)
        for end, place in ((y.lower, low), (y.upper, high)):
            if abs(x - place) < 1e-9 * min(high - low, 1 + abs(place)):
                edges[y] = end
    return _on_edge(inference, expr, over, edges) if edges else _interior(expr, over, list(map(arb, at)))


def _on_crease(
    inference: Inference, expr: Expr, over: list[Unknown], near: list[float], gap: Expr
) -> tuple[Point, bool]:
    """Return the highest point at which `gap` is zero, and whether it beats the highest just to either side."""
    numerics, values = inference.numerics, dict(zip(over, map(arb, near), strict=True))
    solved = ((y, roots(gap, y)) for y in sorted(over, key=lambda y: degree(gap, {y}) != 1))
    y, found = next(((y, found) for y, found in solved if found), (over[0], None))
    if not found:
        raise OutOfReach("the maximum lies on a curved edge that cannot be solved for any variable")
    root = min((root.at for root in found), key=lambda at: abs(numerics.ball(at - y, 17, values)).mid())

    def along(offset: Expr) -> tuple[Point, Expr]:
        place = root + offset
        rest = settle(put(expr, {y: place}) * All(AtMost(y.lower, place), AtMost(place, y.upper)))
        if rest is S.Zero:
            return {}, S.Zero
        point = _continuous(inference, rest, frozenset(over) - {y})
        return {**point, y: put(place, point)}, settle(put(rest, point))

    point, height = along(S.Zero)
    if not point:
        raise Refusal("there is no maximum: the function keeps rising toward an edge that it does not reach")
    step = S(10) ** (round(math.log10(abs(float(values[y])) or 1)) - 40)
    orders = [compare(numerics, along(side * step)[1] / height, S.One) for side in (1, -1)]
    if max(orders) == 0:
        raise Refusal("there is a tie: the function is equally high along a ridge", "tie")
    return point, max(orders) < 0


def _on_edge(inference: Inference, expr: Expr, over: list[Unknown], edges: Point) -> Point:
    rest = settle(put(expr, edges))
    if contains(rest, UNDEFINED) or rest is S.Zero:
        raise Refusal("there is no maximum: the function keeps rising toward an edge that it does not reach")
    point = {**edges, **_continuous(inference, rest, frozenset(over).difference(edges))}
    for y, end in edges.items():
        if compare(inference.numerics, put(log_slope(expr, y), point), S.Zero) == (1 if end == y.lower else -1):
            raise OutOfReach("the maximum is too close to an edge to be told from it")
    return point


def _interior(expr: Expr, over: list[Unknown], start: list[arb]) -> Point:
    logs = (power if base is S.Exp1 else power * log(base**2, evaluate=False) / 2 for base, power in powers(expr))
    height = Add(*logs)

    @functools.cache
    def solve(numerics: Numerics, digits: float) -> list[arb]:
        return ascend(lambda xs, more: numerics.ball(height, more, dict(zip(over, xs, strict=True))), start, digits)

    def coordinate(j: int, numerics: Numerics, digits: float) -> arb:
        return solve(numerics, digits)[j]

    return {y: Implicit(functools.partial(coordinate, j)) for j, y in enumerate(over)}
