"""Where a density, a joint density or a likelihood is highest."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from flint import arb, fmpq
from sympy import Add, Expr, Mul, S, log, oo

from bayessym.algebra import graph
from bayessym.algebra.balls import decimal, precision
from bayessym.algebra.events import FALSE, TRUE, All, Dirac, Less
from bayessym.algebra.field import reduced
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge, merged, powers, product, put, separate
from bayessym.algebra.signs import positive, settle
from bayessym.algebra.solve import signs
from bayessym.algebra.special import Area, log_slope
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains, in_order, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.errors import Divergent, OutOfReach, Refusal
from bayessym.exact.eliminate import split
from bayessym.exact.naming import peak_of
from bayessym.exact.pieces import Declined, pieces, unroll
from bayessym.exact.tables import Table, eliminate, table_of
from bayessym.model.joint import Factor
from bayessym.model.variables import Matrix, domain
from bayessym.numeric import floats
from bayessym.numeric.evaluate import Implicit, Numerics, Pending
from bayessym.numeric.roots import ascend
from bayessym.numeric.survey import edge_ball, summits, survey
from bayessym.posterior.inference import Inference, is_numeric
from bayessym.posterior.quantiles import compare
from bayessym.posterior.tables import masses

Point = dict[Unknown, Expr]


def _tie(numerics: Numerics, values: Sequence[Expr], flat: bool = False) -> Refusal:
    shown = [decimal(numerics.ball(v, 10), 8) if contains(v, Pending) else as_text(v) for v in values[:8]]
    if flat:
        return Refusal(f"there is a tie: every value from {shown[0]} to {shown[-1]} is equally high", "tie")
    return Refusal(f"there is a tie between the values {', '.join(shown)}{', …' * (len(values) > 8)}", "tie")


def _highest(numerics: Numerics, heights: Sequence[tuple[Any, Expr]]) -> list[Any]:
    best = [heights[0]]
    for candidate in heights[1:]:
        if oo in (candidate[1], best[0][1]):
            order = (candidate[1] is oo) - (best[0][1] is oo)
        else:
            order = compare(numerics, candidate[1], best[0][1], 60)
        best = [candidate] if order > 0 else [*best, candidate] if order == 0 else best
    return [place for place, _ in best]


def _single(numerics: Numerics, places: Sequence[Expr]) -> Expr:
    places = list(dict.fromkeys(places))
    if len(places) > 1:
        raise _tie(numerics, places)
    return places[0]


def mode(inference: Inference, x: Expr) -> Expr:
    (q,), density = inference.marginal([x], ["x"])
    inference.check()
    if q.count is not None and q.count <= 10**5:
        table = masses(inference, [x], ["x"])
        return _single(inference.numerics, _highest(inference.numerics, [(value, p) for (value,), p in table.items()]))
    return argmax(inference, separate(density, {q})[1], q)


def argmax(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Return where a function of one unknown is highest."""
    if x.discrete:
        return _whole(inference, expr, x)
    try:
        return tidy(_solved(inference.numerics, expr, x))
    except (Declined, TooLarge, NotImplementedError):
        if not is_numeric(Area(expr, x)):
            raise Refusal("this maximum has no closed form while symbols remain; give them numbers") from None
    numerics = inference.numerics
    try:
        runs = survey(numerics, expr, x)
    except Divergent:  # a likelihood need not have a finite integral, so weigh it down just to find its peaks
        tame = Mul(*(((x - end) ** 2 / (1 + (x - end) ** 2)) ** 2 for end in (x.lower, x.upper) if not end.is_infinite))
        try:
            runs = survey(numerics, expr * tame / (1 + x**2) ** 4, x, heights=expr)
        except Divergent:
            raise Refusal("there is no maximum: the function rises without bound") from None
    heights = []
    found = summits(numerics, expr, x, runs)
    for summit in found:
        if summit.edge is None:
            place = Implicit(lambda _, digits, s=summit: s.at(digits))  # type: ignore[misc]
        elif summit.edge.expr is not None and not symbols(summit.edge.expr):
            place = summit.edge.expr
        else:
            place = Implicit(lambda _, digits, s=summit: edge_ball(s.edge, digits))  # type: ignore[misc]
        height = Implicit(
            lambda n, digits, s=summit: n.ball(expr, digits, {x: s.at(digits).mid()}) * arb(1, 10.0**-digits)
        )  # type: ignore[misc]
        heights.append(((summit.edge or place, place, summit.flat), height))
    best = list({edge: (place, flat) for edge, place, flat in _highest(numerics, heights)}.values())
    if len(best) > 1:
        raise _tie(numerics, [place for place, _ in best], all(flat for _, flat in best))
    return best[0][0]


def _limit(value: Expr, x: Unknown, end: Expr) -> Expr:
    """The height at a finite end, which may be infinite."""
    order, rest = S.Zero, []
    for base, exponent in merged(powers(value)).items():
        if base is not S.Exp1 and x in symbols(base) and put(base, {x: end}) is S.Zero:
            order += exponent
        else:
            rest.append((base, exponent))
    height = put(product(rest), {x: end})
    if contains(height, UNDEFINED) or not (order is S.Zero or positive(order) or positive(-order)):
        raise Declined
    return height if order is S.Zero else S.Zero if positive(order) else oo


def _solved(numerics: Numerics, expr: Expr, x: Unknown) -> Expr:
    """Compare the ends of each piece with the zeros of the log's derivative."""
    if contains(expr, Pending):
        raise Declined
    if (peak := peak_of(expr, x)) is not None:
        return peak
    heights: list[tuple[Any, Expr]] = []
    for piece in pieces(unroll(expr, x), x):
        slope = reduced(log_slope(piece.value, x), 4000)
        if piece.guard is not TRUE or (found := signs(slope, x)) is None:
            raise Declined
        if slope is S.Zero:
            heights.append(((piece.lower, piece.upper), piece.value))
            continue
        inner, falls = [], found.negative(x)
        for crossing in (c for c in found.crossings if not c.pole):
            inside = settle(All(crossing.guard, Less(piece.lower, crossing.at), Less(crossing.at, piece.upper)))
            if inside is not FALSE and inside is not TRUE:
                raise Declined
            inner += [crossing.at] if inside is TRUE else []
        inner.sort(key=functools.cmp_to_key(functools.partial(compare, numerics)))
        stops = [piece.lower, *inner, piece.upper]
        between = [
            (b - 1 if not b.is_infinite else S.Zero) if a.is_infinite else a + 1 if b.is_infinite else (a + b) / 2
            for a, b in zip(stops, stops[1:], strict=False)
        ]
        falling = [FALSE, *(settle(put(falls, {x: point})) for point in between), TRUE]
        if not all(one.is_Integer for one in falling):
            raise Declined
        for j, stop in enumerate(stops):
            if falling[j] is FALSE and falling[j + 1] is TRUE:
                if stop.is_infinite:
                    raise Refusal("there is no maximum: the function keeps rising toward infinity")
                heights.append((stop, (piece.value, stop)))
    if len(heights) > 1:
        heights = [(place, _limit(h[0], x, h[1]) if isinstance(h, tuple) else h) for place, h in heights]
    best = _highest(numerics, heights)
    if flat := next((place for place in best if isinstance(place, tuple)), None):
        raise _tie(numerics, flat, True)
    return _single(numerics, best)


def _whole(inference: Inference, expr: Expr, x: Unknown) -> Expr:
    """Among very many whole numbers, climb from each peak that the search for their sum finds."""
    numerics = inference.numerics
    if not is_numeric(Area(expr, x)):
        raise Refusal("this maximum has no closed form while symbols remain; give them numbers")
    starts: set[int] = set()
    with precision(256):
        try:
            whole = numerics.located([Area(expr, x)], 4, {})
        except Divergent:
            whole = numerics.located([Area(expr / (1 + x**2) ** 2, x)], 4, {})
        for stretch in whole.parts:
            if stretch.segment is None:
                starts.update(range(stretch.first, stretch.last + 1))
                continue
            starts.update(n for n in (stretch.first, stretch.last) if n is not None)
            for mark in stretch.segment.profile.marks([0]):
                starts.add(int((stretch.segment.chart.exact_point(mark.at, 64)[0] + 0.5).mid().floor().unique_fmpz()))

    @functools.cache
    def height(n: int) -> Expr:
        return put(expr, {x: S(n)}) if x.lower <= n <= x.upper else S.Zero

    def higher(a: int, b: int) -> bool:
        if height(a) is S.Zero or height(b) is S.Zero:
            return height(a) is not S.Zero
        return compare(numerics, tidy(height(a) / height(b)), S.One) > 0

    peaks = set()
    for n in sorted(n for n in starts if height(n) is not S.Zero):
        step = 1
        while step:
            better = next((m for m in (n + step, n - step) if higher(m, n)), None)
            n, step = (n, step // 2) if better is None else (better, 2 * step)
            if abs(n) > 10**30:
                raise Refusal("there is no maximum: the function keeps rising toward infinity")
        peaks |= {n - 1, n, n + 1}
    best = _highest(numerics, [(S(n), height(n)) for n in sorted(peaks)])
    return _single(numerics, best)


def joint_mode(inference: Inference, x: Expr, likelihood_only: bool) -> Expr:
    """Return x at the highest point of the joint density, or of the likelihood."""
    model, x = inference.model, inference.model.reduce(x)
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
    return _single(inference.numerics, [tidy(put(x, point)) for point in _points(inference, own, over, unknowns(x))])


def _points(
    inference: Inference, factors: list[Factor], over: frozenset[Unknown], wanted: frozenset[Unknown]
) -> list[Point]:
    """Return the highest points, as far as the wanted unknowns go."""
    finite = [y for y in in_order(over) if y.count is not None and y.count <= 10**5]
    if len(finite) == len(over):
        tables = [table_of(factor, over) for factor in factors]
        if all(type(value) is fmpq for table in tables for value in table.cells.values()):
            table: Table = eliminate(tables, in_order(over - wanted), max)
            if not table.cells:
                raise inference.impossible()
            top, values = max(table.cells.values()), [domain(y) for y in table.over]
            return [
                {y: to_sympy(v[i]) for y, v, i in zip(table.over, values, k, strict=True)}
                for k, cell in table.cells.items()
                if cell == top
            ]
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
    return _highest(inference.numerics, heights)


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
    for y in sorted(in_order(over)[::-1], key=lambda y: y.lower is not -oo):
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


def _searched(inference: Inference, expr: Expr, over: list[Unknown]) -> Point:
    numerics = inference.numerics
    if not is_numeric(Area(expr, *over)):
        raise Refusal("this maximum has no closed form while symbols remain; give them numbers")
    if any(y.discrete for y in over) or len(over) > 12 or contains(expr, Pending):
        raise OutOfReach("the joint mode is searched for over at most 12 continuous unknowns, and no unbounded count")
    ranges = [
        tuple(float(end if end.is_infinite else numerics.ball(end, 17)) for end in (y.lower, y.upper)) for y in over
    ]
    found = floats.swarm(floats.log_function(expr, tuple(over)), ranges)  # type: ignore[arg-type]
    points = []
    for _, at in (summit for summit in found if summit[0] > found[0][0] - 0.5):
        edges = {
            y: end
            for y, x, (low, high) in zip(over, at, ranges, strict=True)
            for end, e in ((y.lower, low), (y.upper, high))
            if abs(x - e) < 1e-9 * min(high - low, 1 + abs(e))
        }
        point = _on_edge(inference, expr, over, edges) if edges else _interior(expr, over, [arb(float(x)) for x in at])
        if not any(all(compare(numerics, point[y], other[y], 40) == 0 for y in over) for other in points):
            points.append(point)
    best = _highest(numerics, [(point, put(expr, point)) for point in points])
    if len(best) > 1:
        raise _tie(
            numerics, [next(point[y] for y in over if compare(numerics, best[0][y], best[1][y], 40)) for point in best]
        )
    return best[0]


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
    height = Add(
        *(
            exponent if base is S.Exp1 else exponent * log(base**2, evaluate=False) / 2
            for base, exponent in powers(expr)
        )
    )

    @functools.cache
    def solve(numerics: Numerics, digits: float) -> list[arb]:
        return ascend(lambda xs, more: numerics.ball(height, more, dict(zip(over, xs, strict=True))), start, digits)

    return {y: Implicit(lambda numerics, digits, j=j: solve(numerics, digits)[j]) for j, y in enumerate(over)}  # type: ignore[misc]
