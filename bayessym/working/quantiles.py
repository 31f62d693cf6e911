"""Quantiles and intervals: the distribution function on the range that matters, set equal to a level."""

from __future__ import annotations

from dataclasses import replace

from sympy import Expr, S, exp, oo

from bayessym.algebra.events import TRUE, All, AtMost, Equal, Less, is_numeric
from bayessym.algebra.rewrite import TooLarge
from bayessym.algebra.signs import settle
from bayessym.algebra.spans import ends
from bayessym.algebra.special import Area, Probit, StudentCdf
from bayessym.algebra.symbols import contains, symbols
from bayessym.distributions.base import Range
from bayessym.distributions.continuous import LogNormal, Normal, StudentT, Symmetric
from bayessym.exact.pieces import pieces
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import is_discrete, with_numbers
from bayessym.numeric.evaluate import Implicit
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.queries import USUAL_MASS
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Solved, Table, Tabulated
from bayessym.tree.forms import (
    Ends,
    Filled,
    Form,
    Given,
    Mean,
    Minus,
    Plus,
    Query,
    StandIn,
    Times,
    applied,
    plain,
    plus,
    times,
)
from bayessym.working.formulas import apart, density_of, filled, range_of, split_support
from bayessym.working.legibility import fits, is_arithmetic
from bayessym.working.sheet import Found, Law, Sheet


def level_of(sheet: Sheet, query: Query) -> Expr:
    mass = sheet.convert(query.args[1]) if len(query.args) > 1 else S.Half if query.name == "median" else USUAL_MASS
    return (1 + (2 * query.part[0] - 1) * mass) / 2 if query.name == "interval" else mass


def quantile(sheet: Sheet, query: Query) -> Found:
    x, given, level, answer = query.args[0], query.given, level_of(sheet, query), sheet.valuer(query)
    chain = Chain(query)
    if _is_atom(sheet, x, given, answer):
        return _at_a_jump(sheet, chain, x, level, answer)
    law = sheet.attempt(lambda: _named(sheet, x, given))
    if law is not None and level == S.Half and isinstance(law.dist, Symmetric):
        sheet.add(st.SymmetricMedian(chain.eq(law.dist.loc)))
    elif law is not None and isinstance(law.dist, Normal | LogNormal):
        _by_standard_normal(sheet, chain, law, level)
    elif (
        law is not None
        and isinstance(law.dist, StudentT)
        and is_numeric(answer)
        and (law.dist.loc, law.dist.scale) != (0, 1)
    ):
        _by_standard_t(sheet, chain, law.dist, level, answer)
    else:
        found, q = _cdf(sheet, x, given, answer)
        side = _side(found)
        step = st.SolveNumerically if contains(answer, Implicit) else st.Solve
        sheet.add(step(Solved([(side, level)], {q: answer}), q, chain))
    return sheet.found(chain, answer)


def _side(cdf: Found) -> Form:
    """The distribution function as one side of an equation: the last line that was shown for it."""
    last = cdf.chain.lines[-1].form if cdf.chain and cdf.chain.lines and cdf.chain.where is TRUE else cdf.form
    return last if fits(last) and is_arithmetic(last) and not contains(plain(cdf.value), Area) else cdf.notation


def _named(sheet: Sheet, x: Expr, given: Given) -> Law | None:
    """The distribution of x, where it is worth having before its distribution function: named, or a posterior."""
    law = sheet.distribution(x, given)
    return law if law.dist is not None or law.function is not None else None


def _is_atom(sheet: Sheet, x: Expr, given: Given, at: Expr) -> bool:
    view = sheet.valuer.view(given.seen).about([x])
    with view.working():
        law = Marginal(view, x)
        return is_discrete(law.x) or law.has_atoms and not contains(at, Implicit) and not view.vanishes(law.mass_at(at))


def _by_standard_normal(sheet: Sheet, chain: Chain, law: Law, level: Expr) -> None:
    dist = law.family
    centre, scale = (dist.mean, dist.sd) if isinstance(dist, Normal) else (dist.mu, dist.sigma)
    spread = applied(lambda v: v**S.Half, sheet.shown(dist.given["var"])) if "var" in dist.given else scale
    point = applied(lambda p: Probit(p), level)
    for z in (point, *([sheet.rounded(Probit(level))] if is_numeric(level) and level != S.Half else [])):
        inner = plus([*([sheet.shown(centre)] if centre != 0 else []), times(spread, z)])
        chain.eq(inner if isinstance(law.dist, Normal) else applied(exp, inner))
    sheet.add((st.NormalQuantile if isinstance(law.dist, Normal) else st.LogNormalQuantile)(chain))


def _by_standard_t(sheet: Sheet, chain: Chain, dist: StudentT, level: Expr, answer: Expr) -> None:
    root, q = plain((answer - dist.loc) / dist.scale), StandIn.on("q", -oo, oo)
    chain.eq(Plus([sheet.shown(dist.loc), Times([sheet.shown(dist.scale), sheet.rounded(root)], True)]))
    sheet.add(st.StudentQuantile(Solved([(StudentCdf(dist.df, q), level)], {q: root}), sheet.rounded(root), chain))


def _threshold(sheet: Sheet, x: Expr, given: Given, near: Expr) -> StandIn:
    """Return a variable that runs over the range around `near` on which the distribution function is one formula."""
    lower, upper = (x.lower, x.upper) if x.is_Symbol else ends(x)
    q = StandIn.on("q", lower, upper)
    try:
        below = sheet.valuer(Mean(AtMost(x, q), given))
        found = pieces(below, q) if not any(q in symbols(area) for area in below.atoms(Area)) else []
    except (Declined, TooLarge):
        found = []
    for piece in (piece for piece in found if piece.guard is TRUE):
        if _lies_in(sheet, near, piece.lower, piece.upper) and q in symbols(piece.value):
            lower, upper = piece.lower, piece.upper
    key = ("threshold", x, given, lower, upper)
    if key not in sheet.known.statistics:
        sheet.known.statistics[key] = StandIn.on("q", lower, upper)
    return sheet.known.statistics[key]


def _lies_in(sheet: Sheet, at: Expr, lower: Expr, upper: Expr) -> bool:
    event = with_numbers(Range(lower, upper).holds(at))
    return settle(event) is TRUE or is_numeric(event) and sheet.numerics.ball(event, 10) == 1


def _cdf(sheet: Sheet, x: Expr, given: Given, near: Expr) -> tuple[Found, StandIn]:
    q = _threshold(sheet, x, given, near)
    if sheet.is_new(q):
        is_bounded = q.lower is not -oo or q.upper is not oo
        sheet.add(st.CdfOnRange(x, Range(q.lower, q.upper, True, True).holds(q)) if is_bounded else st.Cdf(x, q))
    return sheet.show(sheet.mean(AtMost(x, q), given)), q


def _at_a_jump(sheet: Sheet, chain: Chain, x: Expr, level: Expr, answer: Expr) -> Found:
    """The least value at which the distribution function reaches the level: show it there, and just before."""
    given = chain.left.given
    law = sheet.attempt(lambda: sheet.distribution(x, given)) if is_discrete(x) else None
    events = [AtMost(x, answer - 1) if x.is_integer else Less(x, answer), AtMost(x, answer)]
    if law is None:
        each = [sheet.show(sheet.mean(event, given)) for event in events]
        chains = [sheet.end(Chain(Mean(e, given)), found.value) for e, found in zip(events, each, strict=True)]
    else:
        chains = [sheet.end(Chain(Mean(event, given)), sheet.worked_out(Mean(event, given))) for event in events]
    for one in chains:
        one.inline = True
    sheet.add((st.QuantileAtJump if law is None else st.Accumulate)(level, chains[0], chains[1], chain))
    return sheet.found(chain, answer)


def interval(sheet: Sheet, query: Query) -> Found:
    """Both ends of an equal-tailed interval."""
    mass = level_of(sheet, replace(query, name="quantile"))
    sheet.attempt(lambda: _named(sheet, query.args[0], query.given))
    sheet.add(st.EqualTails(mass, *((1 + side * mass) / 2 for side in (-1, 1))))
    each = []
    for j in range(2):
        end = Query(
            "quantile", (query.args[0], level_of(sheet, replace(query, name="interval", part=(j,)))), query.given
        )
        sheet.valuer.remember(end, sheet.valuer(replace(query, part=(j,))))
        each.append(quantile(sheet, end))
    return Found(query, S.One, Ends(*(found.form for found in each)))


def hdi(sheet: Sheet, query: Query) -> Found:
    x, given, mass = query.args[0], query.given, level_of(sheet, query)
    lower, upper = (sheet.valuer(replace(query, part=(j,))) for j in range(2))
    law = sheet.attempt(lambda: sheet.distribution(x, given))
    done = Found(query, S.One, S.One)
    if law is not None and isinstance(law.dist, Symmetric):
        sheet.add(st.SymmetricInterval())
        return interval(sheet, query)
    if law is None or sheet.valuer.has_atoms(x, given):
        if contains(lower + upper, Implicit):
            raise Declined
        inside = Mean(All(AtMost(lower, x), AtMost(x, upper)), given)
        chain = sheet.end(Chain(inside), sheet.worked_out(inside))
        if law is not None and law.table is None and x.is_integer and upper - lower < 12 and is_numeric(lower):
            keys = [(lower + j,) for j in range(-1, upper - lower + 2)]
            masses = [sheet.worked_out(Mean(Equal(x, at), given)) for (at,) in keys]
            keys, masses = ([one for one, p in zip(items, masses, strict=True) if p != 0] for items in (keys, masses))
            sheet.add(st.Masses(Table(law.xs, keys, [Tabulated(law.notation, sheet.column(masses))])))
        sheet.add(st.ShortestRange(mass, chain))
        return done
    a, b = (StandIn.on(name, law.xs[0].lower, law.xs[0].upper) for name in "ab")
    heights = [_height(law, end) for end in (a, b)]
    support = law.dist.map(plain).support if law.dist else _support(law)
    if lower == support[0] or upper == support[1]:
        end, level = (upper, mass) if lower == support[0] else (lower, 1 - mass)
        found, q = _cdf(sheet, x, given, end)
        sheet.add(
            st.IntervalAtEdge(lower if lower == support[0] else upper, q, Solved([(_side(found), level)], {q: end}))
        )
        return done
    cdfs = [law.dist and filled(law.dist, lambda dist, at: dist.cdf(at), end) for end in (b, a)]
    between = Minus(*cdfs) if all(cdfs) else Mean(All(AtMost(a, x), AtMost(x, b)), given)
    sheet.add(st.EqualHeights(a, b, Solved([(heights[0], heights[1]), (between, mass)], {a: lower, b: upper})))
    return done


def _height(law: Law, at: Expr) -> Form:
    (x,) = law.xs
    if law.dist is not None:
        return Filled(apart(split_support(density_of(law.dist, x))[0], [x])[1], {x: at})
    return Filled(
        law.function if law.function is not None else law.kernel if fits(law.kernel) else law.notation, {x: at}
    )


def _support(law: Law) -> tuple[Expr, Expr]:
    (x,) = law.xs
    region = range_of(law.support, x) or Range()
    return x.lower if region.lower is -oo else region.lower, x.upper if region.upper is oo else region.upper
