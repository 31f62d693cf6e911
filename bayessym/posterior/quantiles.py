"""Quantiles and shortest intervals: exact where the cdf can be inverted, and else found to the digits asked."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cache, partial

from flint import arb, ctx
from sympy import Expr, S

from bayessym.algebra.balls import precision, whole_limbs
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, If, Less, is_numeric
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import settle
from bayessym.algebra.solve import roots
from bayessym.algebra.spans import ends
from bayessym.algebra.special import Area
from bayessym.algebra.symbols import Label, Unknown, contains, parts, symbols
from bayessym.algebra.tape import Tape, evaluate
from bayessym.algebra.text import as_text
from bayessym.algebra.tidy import tidy
from bayessym.distributions.continuous import Symmetric
from bayessym.errors import InputError, OutOfReach, Refusal
from bayessym.exact.naming import name_of
from bayessym.exact.pieces import Declined, pieces
from bayessym.model.joint import has_atoms
from bayessym.model.variables import combinations, domain, is_discrete
from bayessym.numeric import roots as search
from bayessym.numeric.charts import Chart, End
from bayessym.numeric.evaluate import Implicit, Numerics, Pending, outermost
from bayessym.numeric.survey import Run, edge_ball, inward, shortest, survey
from bayessym.posterior.inference import Inference
from bayessym.posterior.ordering import compare, edge_place
from bayessym.posterior.tables import masses, total

MOST_TABLED = 5000  # values of a count, past which its cdf is searched instead


def constant_end(expr: Expr) -> End | None:
    return None if expr.is_infinite else End(lambda: evaluate(Tape([expr]), ctx.prec), False, expr)


def quantile(inference: Inference, x: Expr, p: Expr) -> Expr:
    if settle(All(AtMost(S.Zero, p), AtMost(p, S.One))) is FALSE:
        raise InputError(
            f"a probability lies from 0 to 1, which {as_text(p)} does not; for a percentage write {as_text(p)}%"
        )
    x = inference.prepared(x)
    if is_discrete(x):
        return _discrete(inference, x, p)
    q = _threshold(x)
    below = inference.chance(AtMost(x, q), frozenset({q}))
    if p in (0, 1):
        return _support_end(inference, below, q, p)
    if (exact := _inverted(inference, below, q, p)) is not None:
        return tidy(exact)
    if not is_numeric(Area(below, q) * p):
        raise Refusal("this quantile has no closed form while symbols remain; give them numbers")
    if has_atoms(x) and (atom := _atom(inference, x, below, q, p)) is not None:
        return atom
    with inference.working():
        tails = [below, inference.chance(Less(q, x), frozenset({q}))]
    inference.ledger.notes["cdf"] = (q, below)
    return Implicit(partial(_search, inference, x, q, tails, [p, 1 - p]))


_thresholds: dict[Expr, Unknown] = {}


def _threshold(x: Expr) -> Unknown:
    return _thresholds.setdefault(x, Unknown.on("q", *((x.lower, x.upper) if isinstance(x, Unknown) else ends(x))))


def _pieces(below: Expr, q: Unknown) -> list:
    if any(q in symbols(area) for area in outermost(below, Area)):
        raise Declined
    return pieces(below, q)


def _inverted(inference: Inference, below: Expr, q: Unknown, p: Expr) -> Expr | None:
    """Return the least q at which the cdf reaches p, if the piece on which it does can be solved."""
    numeric = is_numeric(p) and symbols(below) <= {q}
    try:
        found = [piece for piece in _pieces(below, q) if not numeric or piece.guard is TRUE]
    except (Declined, TooLarge):
        return None
    if contains(below, Pending):
        return None
    candidates: list[tuple[Expr | None, Expr]] = []
    for piece in found:
        if q not in symbols(piece.value):
            continue
        if (crossings := roots(tidy(piece.value) - p, q)) is None:
            candidates.append((None, TRUE))
        for root in crossings or ():
            fits = settle(All(piece.guard, root.guard, AtMost(piece.lower, root.at), AtMost(root.at, piece.upper)))
            candidates += [] if fits is FALSE else [(root.at, fits)]
    sure = [at for at, fits in candidates if at is not None and fits is TRUE]
    if numeric:
        return min(sure, key=lambda at: evaluate(Tape([at]), 200).mid()) if sure else None
    if sure:
        return sure[0]
    return candidates[0][0] if len(candidates) == 1 else None  # the quantile exists, so it is that one


def _support_end(inference: Inference, below: Expr, q: Unknown, p: Expr) -> Expr:
    try:
        found = [piece for piece in _pieces(below, q) if q in symbols(piece.value) and piece.guard is TRUE]
    except (Declined, TooLarge):
        found = []
    end = (found[0].lower if p == 0 else found[-1].upper) if found else S.Infinity
    if end.is_infinite:
        raise Refusal(
            f"the quantile at {p} is infinite, or an end of the support that cannot be named; "
            "ask for one between 0 and 1"
        )
    return end


def _atom(inference: Inference, x: Expr, below: Expr, q: Unknown, p: Expr) -> Expr | None:
    """A mixed distribution's cdf may jump over p."""
    values = {arg for node in parts(x, If) for arg in node.args[1:]} | {S.Zero}
    values |= {
        to_sympy(v) for y in symbols(x) if isinstance(y, Unknown) and y.count and y.count < 50 for v in domain(y)
    }
    for value in sorted(v for v in values if v.is_Rational):
        with inference.working():
            under, through = inference.chance(Less(x, value)), inference.chance(AtMost(x, value))
        if compare(inference.numerics, under, p) < 0 <= compare(inference.numerics, through, p):
            return value
    return None


def _start(inference: Inference, x: Expr, chart: Chart) -> tuple[Chart, tuple[arb, arb]]:
    """Begin the search at the mean and step by the sd, where those exist."""
    try:
        with inference.working():
            mean, square = inference.average(x), inference.average(x**2)
        for digits in (4, 16, 40):
            with precision(256):
                centre, second = inference.numerics.balls([mean, square], digits)
                spread = (second - centre**2).sqrt()
                if spread.rel_accuracy_bits() > 2 and spread.is_finite():
                    if chart.is_line:
                        return Chart(None, None, centre.mid(), (4 * spread).mid()), (arb(0), arb(0.25))
                    if (u := chart.inverse(centre.mid())) is not None:
                        return chart, (u.mid(), (spread / chart.points(u)[1]).min(arb(1)).mid())
    except Refusal:
        pass
    return chart, (arb(0), arb(1))


def _search(
    inference: Inference, x: Expr, q: Unknown, tails: list[Expr], levels: list[Expr], numerics: Numerics, digits: float
) -> arb:
    inference.check()
    with precision(128):
        chart, start = _start(inference, x, Chart(constant_end(q.lower), constant_end(q.upper)))
    numerics.prepare({area: digits + 0.5 for area in outermost(tails[0], Area) if is_numeric(area)})
    targets: list[Callable[[], arb]] = [
        partial(lambda level: numerics.ball(level, ctx.prec / 3.4), level) for level in levels
    ]
    if any(contains(level, Pending) for level in levels):
        targets = [partial(numerics.ball, level, digits + 5) for level in levels]
    return search.quantile(
        lambda side, at, more: numerics.ball(tails[side], more, {q: at}), targets, chart, start, digits
    )


def is_tabled(x: Expr) -> bool:
    """Whether a discrete expression is best handled through the table of all its values."""
    if isinstance(x, Unknown):
        return bool(x.values) or (x.count is not None and x.count <= MOST_TABLED)
    return combinations(x) <= 10**5


def _discrete(inference: Inference, x: Expr, p: Expr) -> Expr:
    """The least value whose cdf reaches p."""
    inference.check()
    values: list[Expr] | None = None
    if is_tabled(x):
        table = masses(inference, [x], ["x"])
        if any(isinstance(value, Label) for (value,) in table):
            raise InputError("labels have no order, so they have no quantiles; ask for mode(…) or pmf(…)")
        values = sorted(value for (value,) in table if table[value,] is not S.Zero)
        low, high = -1, len(values) - 1

        def reaches(j: int) -> bool:
            return compare(inference.numerics, total(table[value,] for value in values[: j + 1]), p) >= 0
    else:
        if not x.is_integer:
            raise Refusal("quantiles of an expression with infinitely many values need it to be a whole number")

        def reaches(j: int) -> bool:
            with inference.working():
                value = inference.chance(AtMost(x, S(j)))
            return compare(inference.numerics, value, p) >= 0 and value is not S.Zero

        low, high = -1, 1
        while reaches(low):
            low, high = 4 * low, low
        while not reaches(high):
            low, high = high, 4 * abs(high)
            if high > 10**30:
                raise OutOfReach("this quantile is infinite, or beyond 1e30")
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return S(high) if values is None else values[high]


def hdi(inference: Inference, x: Expr, mass: Expr) -> list[Expr]:
    """Return the ends of the shortest single interval that holds a probability."""
    x = inference.prepared(x)
    if is_discrete(x):
        return _discrete_hdi(inference, x, mass)
    with inference.working():
        (q,), density = inference.marginal([x], ["x"])
    if isinstance(name_of(density, q), Symmetric):
        return [quantile(inference, x, (1 - mass) / 2), quantile(inference, x, (1 + mass) / 2)]
    if not is_numeric(Area(density, q) * mass):
        raise Refusal("this interval has no closed form while symbols remain; give them numbers")
    inference.check()
    numerics, runs = inference.numerics, survey(inference.numerics, density, q)
    found = [
        _refined(inference, x, q, density, mass, runs, *rough)
        for rough in shortest(runs, float(numerics.ball(mass, 17)))
    ]
    found = list(dict.fromkeys(found))
    best = found[0]
    for other in found[1:]:
        order = compare(numerics, other[1] - other[0], best[1] - best[0], 40)
        if order == 0 and compare(numerics, other[0], best[0], 40):
            raise Refusal("there is a tie: more than one interval is shortest", "tie")
        best = other if order < 0 else best
    return list(best)


def _refined(
    inference: Inference, x: Expr, q: Unknown, density: Expr, mass: Expr, runs: list[Run], a: arb, b: arb, scale: arb
) -> tuple[Expr, Expr]:
    """Either one end rests on an edge where the density jumps, or the density is the same at both."""
    numerics = inference.numerics

    kinks = [run.lower for run in runs if run.follows_kink]

    def height(at: arb) -> arb:
        return numerics.ball(density, 25, {q: at})

    for side, near in ((1, a), (-1, b)):
        for edge in (run.lower if side > 0 else run.upper for run in runs):
            if edge is None or not abs(edge_ball(edge, 30) - near) < scale or edge in kinks:
                continue
            at = edge_place(edge)
            with inference.working():
                level = inference.chance(AtMost(x, at)) + side * mass
                if compare(numerics, level, S.Zero) <= 0 or compare(numerics, level, S.One) >= 0:
                    continue
                other = quantile(inference, x, level)
            far, within = height(numerics.ball(other, 25).mid()), height(inward(edge, side, scale, 20))
            if within.overlaps(far) or abs(within - far) < 1e-18 * far:
                raise Refusal("there is a tie: the density is flat, so more than one interval is shortest", "tie")
            outer = any((run.upper if side > 0 else run.lower) is edge for run in runs)
            if within > far and not (outer and height(inward(edge, -side, scale, 20)) > far):
                return (at, other) if side > 0 else (other, at)
    return _level_ends(inference, x, q, density, mass, runs, (a, b), scale)


def _level_ends(
    inference: Inference,
    x: Expr,
    q: Unknown,
    density: Expr,
    mass: Expr,
    runs: list[Run],
    near: tuple[arb, arb],
    scale: arb,
) -> tuple[Expr, Expr]:
    """Solve for two ends that hold the mass between them, and have the same density."""
    numerics, threshold = inference.numerics, _threshold(x)
    with inference.working():
        events = (AtMost(x, threshold), Less(threshold, x))
        tails = [inference.chance(event, frozenset({threshold})) for event in events]
    with precision(512):
        charts = [Chart(runs[0].lower, runs[-1].upper, end, scale) for end in near]
        places = [chart.inverse(end) for chart, end in zip(charts, near, strict=True)]
        start = [arb(0) if u is None else u.mid() for u in places]
        scales = [(scale / chart.points(u)[1]).min(arb(1)).mid() for chart, u in zip(charts, start, strict=True)]

    def system(us: list[arb], digits: float) -> list[arb]:
        at = [chart.points(u)[0].mid() for chart, u in zip(charts, us, strict=True)]
        left, right = (numerics.ball(density, digits + 1, {q: end}) for end in at)
        outside = sum(numerics.ball(tail, digits + 1, {threshold: end}) for tail, end in zip(tails, at, strict=True))
        return [(left / right).log(), (outside / numerics.ball(1 - mass, digits + 5)).log()]

    solved = cache(lambda digits: search.polish(system, start, scales, digits + 1, 1.5))

    def end(j: int, _: Numerics, digits: float) -> arb:
        with precision(search.working_bits(near, [scale, scale], digits)):
            return charts[j].points(solved(digits)[j])[0]

    return Implicit(partial(end, 0)), Implicit(partial(end, 1))


def _candidates(inference: Inference, x: Expr, mass: Expr) -> tuple[list[Expr], Callable[[int, float], arb]]:
    """Return the values that a shortest range may hold, and a function for the probability of each."""
    numerics = inference.numerics
    if is_tabled(x):
        table = {value: p for (value,), p in masses(inference, [x], ["x"]).items() if p is not S.Zero}
        values = sorted(table)
        if not is_numeric(total(table.values()) * mass) or not all(map(is_numeric, table.values())):
            raise Refusal("this interval has no closed form while symbols remain; give them numbers")
        return values, lambda j, digits: numerics.ball(table[values[j]], digits)
    # It cannot lie wholly in a tail that has less than its mass, nor be wider than the equal-tailed range.
    tail = mass / 2 if compare(numerics, mass, S.Half) <= 0 else S.Half
    low, high, first, last = (_discrete(inference, x, p) for p in ((1 - mass) / 2, (1 + mass) / 2, tail, 1 - tail))
    (q,), formula = inference.marginal([x], ["x"])
    first, last = max(first - (high - low), ends(q)[0]), min(last + (high - low), ends(q)[1])
    if last - first > 200_000:
        raise OutOfReach("the shortest range of a count needs a table of its values, and there are too many")
    values = list(map(S, range(first, last + 1)))
    return values, lambda j, digits: numerics.ball(formula, digits, {q: arb(int(values[j]))})


def _discrete_hdi(inference: Inference, x: Expr, mass: Expr) -> list[Expr]:
    """The shortest range that holds at least the mass. Among equally short ones, that which holds most."""
    inference.check()
    with inference.working():
        values, chance = _candidates(inference, x, mass)
    for digits in (15, 90):  # what cannot be told apart at the second is equal
        with precision(whole_limbs(4 * digits)):
            sums = list(itertools.accumulate((chance(j, digits) for j in range(len(values))), initial=arb(0)))
            needed, found, j = inference.numerics.ball(mass, digits), [], 0
            for i, value in enumerate(values):
                while j < len(values) and (j < i or sums[j + 1] - sums[i] < needed):
                    j += 1
                if j < len(values):
                    found.append((values[j] - value, sums[j + 1] - sums[i], value, values[j]))
            least = min(width for width, *_ in found)
            most = max(held.lower() for width, held, *_ in found if width == least)
            best = [one for one in found if one[0] == least and not one[1] < most]
            if len(best) == 1 and best[0][1] > needed:
                break
    if len(best) > 1:
        raise Refusal(f"there is a tie between the ranges {', '.join(f'{a}..{b}' for *_, a, b in best[:6])}", "tie")
    return list(best[0][2:])
