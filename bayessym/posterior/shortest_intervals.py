"""The shortest single interval that holds a probability. Of equally short ones, that which holds most."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from flint import arb
from sympy import Expr, Mul, S

from bayessym.algebra.balls import ZERO, precision
from bayessym.algebra.events import Not, is_numeric
from bayessym.algebra.numbers import to_fmpq
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Unknown, contains
from bayessym.distributions.continuous import Symmetric
from bayessym.errors import OutOfReach, Refusal
from bayessym.exact.family_recognition import name_of
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.charts import Chart
from bayessym.numeric.pending import Implicit
from bayessym.numeric.search import roots as search
from bayessym.numeric.search.shortest_candidates import Sketch
from bayessym.numeric.search.survey import BITS, Run, survey
from bayessym.posterior.atoms import AtomTable, atom_table, working_bits
from bayessym.posterior.inference import Inference
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.point_density import limit_beside
from bayessym.posterior.quantiles import quantile_of, standardised
from bayessym.posterior.result_order import compare, edge_place

TIE_DIGITS = 40  # widths or masses that agree to so many digits are equal
TABLE_DIGITS = (3, 10, TIE_DIGITS)
SKETCH_DIGITS = 4  # of the atoms in the rough table
SURVEY_DIGITS = 9  # of the tiles from which the density of a double integral is surveyed; speed only
SLOPE_DIGITS = 20  # to which the densities at the two ends are compared, and how near to each end they are taken
LEVEL_PROBE = 5  # a level stretch is looked for 10^-n of the scale from an end; a shorter one is missed

Interval = tuple[Expr, Expr]


def hdi(inference: Inference, x: Expr, mass: Expr) -> list[Expr]:
    shift, scale, inner = standardised(inference.model.reduce(x))
    law = Marginal(inference, inner)
    ends = _of_atoms(law, mass) if law.is_discrete else _with_density(law, mass)
    return [shift + scale * end for end in ends]


def _needs_numbers(*exprs: Expr) -> None:
    if not all(map(is_numeric, exprs)):
        raise OutOfReach("this interval has no closed form while symbols remain; give them numbers")


def _tie(intervals: Sequence[Interval]) -> Refusal:
    if all(end.is_Rational for interval in intervals for end in interval):
        return Refusal(f"there is a tie between the ranges {', '.join(f'{a}..{b}' for a, b in intervals[:6])}", "tie")
    return Refusal("there is a tie: more than one interval is shortest", "tie")


# Atoms alone.


def _of_atoms(law: Marginal, mass: Expr) -> Interval:
    """Look in ever longer tables, until the mass that is left out could not change which range is best."""
    _needs_numbers(mass)
    numerics = law.inference.numerics
    for digits in TABLE_DIGITS:
        table = atom_table(law, digits)
        with precision(working_bits(TIE_DIGITS)):
            needed = numerics.ball(mass, digits + 2)
            best = _best_ranges(numerics, table, needed)
        if len(best) == 1 and best[0][1] > needed:
            break
    if len(best) > 1:
        raise _tie([interval for interval, _ in best])
    return best[0][0]


def _narrowest(numerics: Numerics, values: list[Expr], spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the pairs of places among some values that are not shown to lie further apart than another pair."""
    if all(value.is_Rational for value in values):
        exact = list(map(to_fmpq, values))
        least = min(exact[j] - exact[i] for i, j in spans)
        return [(i, j) for i, j in spans if exact[j] - exact[i] == least]
    balls = [numerics.ball(value, 2 * TIE_DIGITS) for value in values]
    bound = min((balls[j] - balls[i]).upper() for i, j in spans)
    return [(i, j) for i, j in spans if not balls[j] - balls[i] > bound]


def _best_ranges(numerics: Numerics, table: AtomTable, needed: arb) -> list[tuple[Interval, arb]]:
    """Return the shortest ranges that may hold enough, with the mass in each, unless another surely holds more."""
    values, sums = table.values, list(itertools.accumulate(table.masses, initial=ZERO))
    spans, j = [], 0
    for i in range(len(values)):
        while j < len(values) and (j < i or sums[j + 1] - sums[i] + table.rest < needed):
            j += 1
        if j < len(values):
            spans.append((i, j))
    short = [((values[i], values[j]), sums[j + 1] - sums[i]) for i, j in _narrowest(numerics, values, spans)]
    most = max(held.lower() for _, held in short)
    return [(interval, held) for interval, held in short if not held + table.rest < most]


# A density, with or without atoms.


def _with_density(law: Marginal, mass: Expr) -> Interval:
    inference = law.inference
    with inference.working():
        q, density = law.density()
    if not law.has_atoms and isinstance(name_of(density, q), Symmetric):
        return quantile_of(law, (1 - mass) / 2), quantile_of(law, (1 + mass) / 2)
    _needs_numbers(DefiniteIntegral(density, q), mass)
    inference.check()
    numerics = inference.numerics
    table = atom_table(law, SKETCH_DIGITS)
    with numerics.marginals.estimating(law.cdf(law.threshold()), SURVEY_DIGITS, mass):
        density = _in_proportion(numerics, density)
        runs = survey(numerics, density, q)
    edges = dict.fromkeys(edge for run in runs for edge in (run.lower, run.upper) if edge is not None)
    anchors = list(dict.fromkeys([*table.values, *map(edge_place, edges)]))
    places = [numerics.ball(anchor, BITS / 4) for anchor in anchors]
    continuous = float(numerics.ball(law.chance(Not(law.at_an_atom)), SKETCH_DIGITS))
    sketch = Sketch(runs, list(zip(places, map(float, table.masses), strict=False)), continuous)
    resting, valleys, width = sketch.places(places, float(numerics.ball(mass, 17)))
    slider = _Slider(law, mass, q, density, runs, (width / 4).mid())
    tried = [(one.start, slider.resting_on(anchors[one.anchor], one.side)) for one in resting]
    found = [interval for _, interval in tried if interval]
    for valley in valleys:
        near = [interval for start, interval in tried if valley.first <= start <= valley.last]
        if not any(near) and (near or not valley.at_atom):
            found.append(slider.level(valley.ends))
    best = _shortest(law, list(dict.fromkeys(found)))
    if best in slider.sliding:
        raise OutOfReach("the shortest interval cannot be told from those beside it, so there may be a tie")
    return best


def _in_proportion(numerics: Numerics, density: Expr) -> Expr:
    """Only the ratios of a density matter here, so the integrals that normalise it give way to their sign."""
    scale = Mul(
        *(factor for factor in Mul.make_args(density) if is_numeric(factor) and contains(factor, DefiniteIntegral))
    )
    rough = numerics.ball(scale, SKETCH_DIGITS)
    return density / scale if rough > 0 else -density / scale if rough < 0 else density


def _shortest(law: Marginal, found: Sequence[Interval]) -> Interval:
    def order(a: Expr, b: Expr) -> int:
        return compare(law.inference.numerics, a, b, TIE_DIGITS)

    def held(interval: Interval) -> Expr:
        return law.cdf(interval[1]) - law.below(interval[0])

    if not found:
        raise OutOfReach("the search for the shortest interval found none")
    best = [found[0]]
    for other in found[1:]:
        gain = order(best[0][1] - best[0][0], other[1] - other[0])
        if not gain and not order(other[0], best[0][0]):
            continue
        if not gain and law.has_atoms:
            gain = order(held(other), held(best[0]))
        best = [other] if gain > 0 else best if gain else [*best, other]
    if len(best) > 1:
        raise _tie(best)
    return best[0]


@dataclass
class _Slider:
    """Intervals of one mass under one law. `scale` is a length on which the density changes."""

    law: Marginal
    mass: Expr
    q: Unknown
    density: Expr
    runs: list[Run]
    scale: arb
    sliding: list[Interval] = field(default_factory=list)  # they rest on an anchor, but a small move keeps their width

    def resting_on(self, anchor: Expr, side: int) -> Interval | None:
        """Return the interval with its lower (1) or upper (-1) end on an anchor, unless a small move shortens it."""
        law, numerics = self.law, self.law.inference.numerics
        outside = law.below(anchor) if side > 0 else law.above(anchor)
        if compare(numerics, outside + self.mass, S.One, TIE_DIGITS) > 0:
            return None
        with law.inference.working() as provenance:
            if side > 0 or not law.has_atoms:
                far = quantile_of(law, outside + self.mass if side > 0 else 1 - outside - self.mass)
            else:
                far = -quantile_of(Marginal(law.inference, -law.plain), outside + self.mass)
        if self._is_plainly_lower(anchor, far, side):
            return None
        far_is_atom = provenance.is_atom
        is_atom = law.has_atoms and not law.inference.vanishes(law.mass_at(anchor))
        gains_inward = not is_atom and (far_is_atom or self._is_higher(far, anchor, side))
        gains_outward = not far_is_atom and self._is_higher(anchor, far, -side)
        if gains_inward or gains_outward:
            return None
        interval = (anchor, far) if side > 0 else (far, anchor)
        if not is_atom and not far_is_atom and any(self._is_level(anchor, far, way) for way in (1, -1)):
            self.sliding.append(interval)
        return interval

    def _is_plainly_lower(self, anchor: Expr, far: Expr, side: int) -> bool:
        """Whether a few digits show that the density is lower at an anchor. They can only if it has no jump inside."""
        if self.law.has_atoms or len(self.runs) > 1:
            return False
        numerics, run = self.law.inference.numerics, self.runs[0]
        at = numerics.ball(far, SKETCH_DIGITS + 2)
        if not (run.xs[0] < at < run.xs[-1] and at.rad() * 10**SKETCH_DIGITS < self.scale):
            return False
        beside = self._beside(anchor, side)
        return beside is not None and bool(2 * beside < numerics.ball(self.density, SKETCH_DIGITS, {self.q: at.mid()}))

    def _is_level(self, place: Expr, other: Expr, side: int) -> bool:
        """Whether the density is positive and the same, a short way to one side of two places."""
        one, two = (self._near(end, side, LEVEL_PROBE) for end in (place, other))
        with precision(BITS):
            return bool(one > 0 and abs(one - two) < one * arb(10) ** (5 - SLOPE_DIGITS))

    def _is_higher(self, place: Expr, other: Expr, side: int) -> bool:
        """Whether the density just to one side of a place is surely above that to the same side of another."""
        one, two = (self._beside(end, side) for end in (place, other))
        if one is None or two is None:
            return two is not None
        with precision(BITS):
            return bool(one > two * (1 + arb(10) ** (5 - SLOPE_DIGITS)))

    def _beside(self, place: Expr, side: int) -> arb | None:
        """The density's limit at a place, with None for infinity. A slow rise from zero shows only in the formula."""
        numerics = self.law.inference.numerics
        limit = limit_beside(self.density, self.q, place, side) if place.is_Rational else None
        if limit is not None:
            return None if limit.is_infinite else numerics.ball(limit, SLOPE_DIGITS)
        return self._near(place, side, SLOPE_DIGITS)

    def _near(self, place: Expr, side: int, nearness: int) -> arb:
        """The density at 10^-nearness of the scale from a place."""
        numerics = self.law.inference.numerics
        centre = numerics.ball(place, SLOPE_DIGITS + 2)
        with precision(BITS):
            x = (centre + side * (self.scale * arb(10) ** -nearness + 2 * centre.rad())).mid()
        least, most = (end if end.is_infinite else numerics.ball(end, BITS / 4) for end in (self.q.lower, self.q.upper))
        if (type(least) is arb and x < least) or (type(most) is arb and x > most):
            return ZERO
        return numerics.ball(self.density, SLOPE_DIGITS, {self.q: x})

    def level(self, near: tuple[arb, arb]) -> Interval:
        """Solve for two ends that hold the mass between them, and have the same density."""
        law, mass, q, density, runs, scale = self.law, self.mass, self.q, self.density, self.runs, self.scale
        numerics, threshold = law.inference.numerics, law.threshold()
        tails = [law.cdf(threshold), law.above(threshold)]
        with precision(512):
            charts = [Chart(runs[0].lower, runs[-1].upper, end, scale) for end in near]
            places = [chart.inverse(end) for chart, end in zip(charts, near, strict=True)]
            start = [arb(0) if u is None else u.mid() for u in places]
            scales = [(scale / chart.points(u)[1]).min(arb(1)).mid() for chart, u in zip(charts, start, strict=True)]

        def system(us: list[arb], digits: float) -> list[arb]:
            at = [chart.points(u)[0].mid() for chart, u in zip(charts, us, strict=True)]
            left, right = (numerics.ball(density, digits + 1, {q: end}) for end in at)
            outside = sum(
                numerics.ball(tail, digits + 1, {threshold: end}) for tail, end in zip(tails, at, strict=True)
            )
            return [(left / right).log(), (outside / numerics.ball(1 - mass, digits + 5)).log()]

        @cache
        def solved(digits: float) -> list[arb]:
            with numerics.marginals.estimating(tails[0], digits + 2, mass):
                return search.polish(system, start, scales, digits + 1, 1.5)

        def end(j: int, _: Numerics, digits: float) -> arb:
            with precision(search.working_bits(near, [scale, scale], digits)):
                return charts[j].points(solved(digits)[j])[0]

        return Implicit(partial(end, 0)), Implicit(partial(end, 1))
