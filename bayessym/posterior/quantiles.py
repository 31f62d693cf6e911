"""Quantiles: exact where the cdf can be inverted, and else found to the digits asked."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from flint import arb, ctx
from sympy import Expr, S, oo

from bayessym.algebra.balls import precision
from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Comparison, Equal, If, Less, conjuncts, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import decided, positive
from bayessym.algebra.simplification import simplified
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Label, Unknown, contains, parts, symbols, unknowns
from bayessym.algebra.tape import Tape, evaluate
from bayessym.algebra.text import as_text
from bayessym.errors import Infinite, InputError, OutOfReach, Refusal
from bayessym.exact.range_splitting import Piece, pieces
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import is_discrete
from bayessym.numeric.engines import Result
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.nested.charts import Chart, End
from bayessym.numeric.pending import Implicit, Pending, nesting, outermost
from bayessym.numeric.search import roots as search
from bayessym.posterior.atoms import atom_table
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses, total
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.result_order import compare

MOST_CANDIDATES = 8  # formulas in a quantile that depends on symbols
CHECKED_DIGITS = 6  # of a quantile, that a change of sign confirms where each value of the cdf is a nested integral
CONFIRMING_DIGITS = 2.0  # that the change of sign takes, beyond those of the quantile; speed only
TABLE_DIGITS = (3, 12, 40)  # of the tables in which an atom is looked for, where the atoms lie on no lattice
OFF_CENTRE = 0.0137  # where a search starts with no hint. A formula in q may have no value at a round number
NO_FORMULA = "this quantile has no closed form while symbols remain; give them numbers"


def constant_end(expr: Expr) -> End | None:
    return None if expr.is_infinite else End(lambda: evaluate(Tape([expr]), ctx.prec), False, expr)


def quantile(inference: Inference, x: Expr, p: Expr) -> Expr:
    """Return the least value at which the cdf reaches p."""
    if is_outside(inference, p, AtMost):
        raise InputError(
            f"a probability lies from 0 to 1, which {as_text(p)} does not; for a percentage write {as_text(p)}%"
        )
    if symbols(p):
        note_level(inference, p)
    shift, scale, inner = standardised(inference.model.reduce(x))
    found = quantile_of(Marginal(inference, inner), p)
    return found if (shift, scale) == (0, 1) else shift + scale * found


def is_outside(inference: Inference, level: Expr, order: type[Comparison]) -> bool:
    """Whether a level is shown not to lie between 0 and 1. With `Less`, those ends are outside too."""
    inside = decided(All(order(S.Zero, level), order(level, S.One)))
    if inside.is_Integer or not is_numeric(level):
        return inside is FALSE
    sides = compare(inference.numerics, level, S.Zero), compare(inference.numerics, S.One, level)
    return -1 in sides or (order is Less and 0 in sides)


def note_level(inference: Inference, level: Expr) -> None:
    """A formula in a level is claimed strictly between 0 and 1, since the ends have rules of their own."""
    inside = decided(All(Less(S.Zero, level), Less(level, S.One)))
    if inside is FALSE:
        raise OutOfReach(NO_FORMULA)
    inference.note(conjuncts(inside))


def standardised(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Write x as shift + scale × inner with a positive scale, where that takes symbols or irrationals out of it."""
    held = unknowns(x)
    shift, rest = x.as_independent(*held, as_Add=True) if held else (S.Zero, x)
    scale, inner = rest.as_independent(*held, as_Add=False) if held else (S.One, x)
    if not positive(scale):
        scale, inner = (-scale, -inner) if positive(-scale) else (S.One, rest)
    return (S.Zero, S.One, x) if shift.is_Rational and scale.is_Rational else (shift, scale, inner)


def quantile_of(law: Marginal, p: Expr) -> Expr:
    if not law.has_atoms:
        return _between_atoms(law, p, -oo, oo)
    law.inference.check()
    try:
        before, atom = _around(law, p)
        if atom is not oo and (is_discrete(law.x) or not law.reaches(atom, p, strictly_before=True)):
            law.inference.provenance.is_atom = True
            return atom
    except OutOfReach:
        if law.listed is None or len(law.listed) > MOST_CANDIDATES or p in (0, 1) or not _has_symbols(law, p):
            raise
        law.inference.provenance.is_atom = True
        return _by_formula(law, p)
    return _between_atoms(law, p, before, atom)


def _has_symbols(law: Marginal, p: Expr) -> bool:
    return not all(is_numeric(one) for value in law.listed or () for one in (value, p, law.cdf(value)))


def _around(law: Marginal, p: Expr) -> tuple[Expr, Expr]:
    """Return the first of the atoms at which the cdf reaches p, and the one before it. Infinity stands for none."""
    if law.is_tabled:
        return -oo, _in_table(law, p)
    if law.spacing is not None and (is_discrete(law.x) or law.listed is None):
        atom = law.first_multiple(p)
        return atom - law.spacing, atom
    if law.listed is not None:
        return _among(law, law.in_order(law.listed), p)
    for digits in TABLE_DIGITS:
        before, atom = _among(law, atom_table(law, digits).values, p)
        if not law.is_discrete or (atom is not oo and not law.reaches(atom, p, strictly_before=True)):
            return before, atom
    raise OutOfReach("this quantile lies among values whose probabilities are too small to be listed")


def _among(law: Marginal, values: list[Expr], p: Expr) -> tuple[Expr, Expr]:
    j = bisect.bisect(values, False, key=lambda value: law.reaches(value, p))
    return values[j - 1] if j else -oo, values[j] if j < len(values) else oo


def _in_table(law: Marginal, p: Expr) -> Expr:
    table = {value: mass for (value,), mass in masses(law.inference, [law.x], ["x"]).items() if mass is not S.Zero}
    if any(isinstance(value, Label) for value in table):
        raise InputError("labels have no order, so they have no quantiles; ask for mode(…) or pmf(…)")
    values, numerics = law.in_order(list(table)), law.inference.numerics
    if p in (0, 1):
        end = next(value for value in values[:: 1 - 2 * p] if not law.inference.vanishes(table[value]))
        if decided(Less(S.Zero, table[end])) is not TRUE and not is_numeric(table[end]):
            raise OutOfReach(NO_FORMULA)
        return end

    def reaches(j: int) -> bool:
        if decided(Less(S.Half, p)) is TRUE:
            return compare(numerics, 1 - p, total(table[value] for value in values[j + 1 :])) >= 0
        return compare(numerics, total(table[value] for value in values[: j + 1]), p) >= 0

    return values[bisect.bisect(range(len(values) - 1), False, key=reaches)]


def _between_atoms(law: Marginal, p: Expr, lower: Expr, upper: Expr) -> Expr:
    """Solve cdf = p in a range in which the cdf is continuous."""
    inference, q = law.inference, law.threshold(lower, upper)
    below = inference.chance(AtMost(law.plain, q), frozenset({q}))
    if p in (0, 1):
        return _support_end(below, q, p)
    if not is_numeric(DefiniteIntegral(below, q) * p):
        return _by_formula(law, p, q)
    if (exact := _inverted(below, q, p)) is not None:
        return simplified(exact)
    return Implicit(partial(_search, _CdfEquation(inference, law.x, q, [below, law.above(q)], [p, 1 - p])))


def _pieces(below: Expr, q: Unknown) -> list[Piece] | None:
    """Return the cdf's formula on each range, if it has one."""
    try:
        return (
            None if any(q in symbols(integral) for integral in outermost(below, DefiniteIntegral)) else pieces(below, q)
        )
    except (Declined, TooLarge):
        return None


def _crossings(piece: Piece, q: Unknown, p: Expr) -> list[tuple[Expr, Expr]] | None:
    """Return each place where one piece of the cdf may first equal p, with the event that it does."""
    if q not in symbols(piece.value):
        level = All(piece.guard, decided(Equal(simplified(piece.value), p)))
        return [] if level is FALSE or piece.lower is -oo else [(piece.lower, level)]
    if (found := roots(simplified(piece.value) - p, q)) is None:
        return None
    inside = (All(piece.guard, r.guard, AtMost(piece.lower, r.at), AtMost(r.at, piece.upper)) for r in found)
    return [(root.at, fits) for root, fits in zip(found, map(decided, inside), strict=True) if fits is not FALSE]


def _inverted(below: Expr, q: Unknown, p: Expr) -> Expr | None:
    """Return the least q at which a cdf in numbers equals p, if the piece on which it does can be solved."""
    found = [] if contains(below * p, Pending) else _pieces(below, q) or []
    sure = [at for piece in found for at, fits in _crossings(piece, q, p) or () if fits is TRUE]
    return min(sure, key=lambda at: evaluate(Tape([at]), 200).mid()) if sure else None


def _by_formula(law: Marginal, p: Expr, q: Unknown | None = None) -> Expr:
    """With symbols, list where the quantile may be, each place with the event that it is there.

    Without `q`, the atoms are among those places.
    """
    places: list[tuple[Expr, Expr]] = []
    if q is None:
        jumps = (All(Less(law.below(at), p), AtMost(p, law.cdf(at))) for at in law.listed or ())
        places += [(at, fits) for at, fits in zip(law.listed or (), map(decided, jumps), strict=True)]
        q = None if law.is_discrete else law.threshold()
    if q is not None:
        found = _pieces(law.cdf(q), q)
        crossings = [_crossings(piece, q, p) for piece in found] if found else [None]
        places += [place for some in crossings for place in some or ()]
        if None in crossings:  # a piece that cannot be solved does no harm if the place is known to be elsewhere
            places = [place for place in places if place[1] is TRUE]
    places = [(simplified(at), fits) for at, fits in places if fits is not FALSE]
    if not 0 < len(places) <= MOST_CANDIDATES or any(
        contains(fits, DefiniteIntegral) and symbols(fits) for _, fits in places[:-1]
    ):
        raise OutOfReach(NO_FORMULA)
    result = places[-1][0]  # the quantile exists, so it is in the last place if it is in no other
    for at, fits in reversed(places[:-1]):
        result = If(fits, at, result)
    return result


def _support_end(below: Expr, q: Unknown, p: Expr) -> Expr:
    """The cdf is analytic on each piece, so the support runs to the very end of any piece on which it varies."""
    found = _pieces(below, q)
    if found is None or any(piece.guard is not TRUE for piece in found):
        raise OutOfReach(f"the quantile at {p} is an end of the support that cannot be named; ask for one inside")
    rising = [piece for piece in found if q in symbols(in_lowest_terms(piece.value))]
    if not rising:
        raise OutOfReach(f"the quantile at {p} is an end of the support that cannot be named; ask for one inside")
    end = rising[0].lower if p == 0 else rising[-1].upper
    if end.is_infinite:
        raise Infinite(f"the quantile at {p} is infinite; ask for one between 0 and 1")
    return end


def _mean_and_sd(inference: Inference, x: Expr) -> tuple[arb, arb] | None:
    try:
        with inference.working():
            mean, square = inference.average(x), inference.average(x**2)
        for digits in (4, 16, 40):
            with precision(256), inference.numerics.proving(False):
                centre, second = inference.numerics.balls([mean, square], digits)
                spread = (second - centre**2).sqrt()
                if spread.rel_accuracy_bits() > 2 and spread.is_finite():
                    return centre.mid(), spread.mid()
    except Refusal:
        pass
    return None


def _start(chart: Chart, bulk: tuple[arb, arb] | None) -> tuple[Chart, tuple[arb, arb]]:
    """Begin the search at the centre of the mass and step by its spread, where those are known."""
    if bulk and chart.is_line:
        return Chart(None, None, bulk[0], (4 * bulk[1]).mid()), (arb(0), arb(0.25))
    if bulk and (u := chart.inverse(bulk[0])) is not None:
        return chart, (u.mid(), (bulk[1] / chart.points(u)[1]).min(arb(1)).mid())
    return chart, (arb(OFF_CENTRE), arb(1))


class _CdfEquation(NamedTuple):
    """P(x ≤ q) = p, as an equation in q."""

    inference: Inference
    x: Expr
    q: Unknown
    tails: list[Expr]  # the mass below q, and that above it
    levels: list[Expr]  # p and 1 - p


def _search(wanted: _CdfEquation, numerics: Numerics, digits: float) -> Result:
    """Find a quantile in numbers."""
    inference, x, q, tails, levels = wanted
    fixed = [integral for integral in outermost(tails[0], DefiniteIntegral) if is_numeric(integral)]
    in_doubles = [integral for integral in fixed if numerics.quadrature.suits_doubles([integral], digits)]
    numerics.balls(in_doubles, digits + 0.5)  # or refuse now
    inference.check()
    tiled = numerics.marginals.keep(tails[0], digits + CONFIRMING_DIGITS, levels[0])
    bulk = numerics.marginals.bulk(tiled[0]) if len(tiled) == 1 else _mean_and_sd(inference, x)
    with precision(256):
        chart, start = _start(Chart(constant_end(q.lower), constant_end(q.upper)), bulk)
    numerics.prepare(dict.fromkeys(fixed, digits + 0.5))
    targets: list[Callable[[], Result]] = [
        partial(lambda level: numerics.result(level, ctx.prec / 3.4), level) for level in levels
    ]
    if any(contains(level, Pending) for level in levels):
        targets = [partial(numerics.result, level, digits + 5) for level in levels]
    deepest = max(
        (nesting(integral) for integral in parts(tails[0], DefiniteIntegral) if q in symbols(integral)), default=0
    )
    is_costly, is_deep = deepest > 1, deepest > 3
    checked = min(CHECKED_DIGITS, digits / 2) if is_deep else CHECKED_DIGITS if is_costly else digits

    def tail(side: int, at: arb, more: float) -> Result:
        if tiled:  # a quantile near zero needs more digits of the cdf than it has of its own
            numerics.marginals.keep(tails[0], more, levels[0])
        return numerics.result(tails[side], more, {q: at})

    equation = search.TailEquation(tail, targets, confirming=partial(numerics.proving, True))
    return search.quantile(equation, chart, start, digits, digits if numerics.prove or tiled else checked)
