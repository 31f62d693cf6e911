"""Quantiles and intervals: the distribution function on the range that matters, set equal to a level."""

from __future__ import annotations

from dataclasses import replace

from sympy import Add, Expr, S, exp, floor, oo, tan

from bayessym.algebra.events import TRUE, All, AtMost, Equal, Event, Less, conjuncts, is_numeric
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import TooLarge, substitute
from bayessym.algebra.signs import assuming, decided
from bayessym.algebra.special import DefiniteIntegral, Phi, Probit, StudentCdf
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols
from bayessym.distributions.base import Distribution, Range
from bayessym.distributions.composed import Truncated
from bayessym.distributions.continuous import LogNormal, Normal, StudentT, Symmetric
from bayessym.exact.range_splitting import pieces
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable, is_discrete, with_numbers
from bayessym.numeric.pending import Implicit
from bayessym.posterior.marginal import Marginal
from bayessym.posterior.queries import USUAL_MASS
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Sign, Solved, Table, Tabulated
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
    raised,
    times,
)
from bayessym.working.formulas import apart, density_of, filled, range_of, split_support
from bayessym.working.legibility import MOST_TERMS, bulk, fits, fitting, is_arithmetic, printed
from bayessym.working.sheet import Found, Law, Sheet, given_in

LONGEST_SIDE = 20  # symbols and digits of a distribution function that is repeated in an equation


def level_of(sheet: Sheet, query: Query) -> Expr:
    mass = sheet.convert(query.args[1]) if len(query.args) > 1 else S.Half if query.name == "median" else USUAL_MASS
    return (1 + (2 * query.part[0] - 1) * mass) / 2 if query.name == "interval" else mass


def quantile(sheet: Sheet, query: Query) -> Found:
    x, given, level, answer = query.args[0], query.given, level_of(sheet, query), sheet.valuer(query)
    chain = Chain(query)
    if _is_atom(sheet, x, given, answer):
        return _at_a_jump(sheet, chain, x, level, answer)
    if sheet.attempt(lambda: _through_a_function(sheet, query, chain, level)):
        return sheet.found(chain, answer)
    law = sheet.attempt(lambda: _named(sheet, x, given))
    if law is not None and level == S.Half and isinstance(law.dist, Symmetric):
        sheet.add(st.SymmetricMedian(chain.eq(law.dist.loc)))
    elif law is not None and isinstance(law.dist, Normal | LogNormal):
        _by_standard_normal(sheet, chain, law, level)
    elif law is not None and _is_scaled_t(law.dist, answer):
        equation, root = _standard_t(sheet, law.family, level, answer)
        chain.eq(Plus([sheet.shown(law.family.loc), Times([sheet.shown(law.family.scale), root], True)]))
        sheet.add(st.StudentQuantile(equation, root, chain))
    else:
        found, q = _cdf(sheet, x, given, answer)
        if law is not None and isinstance(law.dist, Truncated) and isinstance(law.dist.dist, Normal):
            chain.eq(_truncated_normal(sheet, law.dist, level))
        step = st.SolveNumerically if contains(answer, Implicit) else st.Solve
        sheet.add(step(Solved([(_side(found), level)], {q: answer}), q, chain))
    return sheet.found(chain, answer)


def _direction(sheet: Sheet, x: Expr, given: Given) -> tuple[Variable, Sign] | None:
    """Return the one continuous variable of which x is a strictly monotone function, and the sign of its slope."""
    (u, *others), law = in_order(sheet.scene(given).free(x)), sheet.known.laws.get(((x,), sheet.relevant([x], given)))
    is_known = law is not None and law.dist is not None
    if others or x.is_Symbol or is_known or u.discrete or u.mixed or contains(x, Event | floor) or symbols(x) != {u}:
        return None
    inside, slope = Range(u.lower, u.upper, True, True).holds(u), in_lowest_terms(x.diff(u))
    with assuming(conjuncts(inside)):
        signs = [decided(Less(S.Zero, side * slope)) is TRUE for side in (1, -1)]
        has_pole = decided(Less(S.Zero, abs(slope.as_numer_denom()[1]))) is not TRUE
    return (u, Sign(slope, signs[0], inside)) if any(signs) and not has_pole and not contains(x, tan) else None


def _through_a_function(sheet: Sheet, query: Query, chain: Chain, level: Expr) -> bool | None:
    """The quantile of g(u) is g at that of u: at the same level if g rises, and at 1 less it if g falls."""
    if (found := _direction(sheet, x := query.args[0], query.given)) is None:
        return None
    u, sign = found
    own = Query("quantile", (u, level if sign.is_positive else 1 - level), query.given)
    own = replace(query, args=(u,)) if query.name == "median" else own
    if own not in sheet.known.queries:
        sheet.known.queries[own] = quantile(sheet, own)
    (shown,) = _for_a_reader(sheet, x, u, sheet.valuer(own))
    chain.eq(Filled(x, {u: own})).eq(shown)
    sheet.add((st.IncreasingQuantile if sign.is_positive else st.DecreasingQuantile)(x, u, [sign], chain))
    return True


def _for_a_reader(sheet: Sheet, x: Expr, u: Variable, *values: Expr) -> list[Form]:
    """x at some values of u, each with enough digits to give the result."""

    def formula(value: Form) -> Form:
        return Filled(x, {u: value})

    return [
        formula(*sheet.enough_digits([at], formula, substitute(x, {u: at}))) if is_numeric(at) else formula(fitting(at))
        for at in values
    ]


def _truncated_normal(sheet: Sheet, dist: Truncated, level: Expr) -> Form:
    """μ + σ Φ⁻¹((1 - α) Φ(a) + α Φ(b)), for the standardised ends a and b."""
    inner = dist.dist.map(plain)
    below = [Phi(end if end.is_infinite else (end - inner.mean) / inner.sd) for end in (dist.lower, dist.upper)]
    inside = plus([times(w, p) for w, p in zip((1 - level, level), below, strict=True) if p != 0])
    return _located(sheet, dist.dist.mean, times(_deviation(sheet, dist.dist), applied(Probit, inside)))


def _located(sheet: Sheet, centre: Expr, offset: Form, side: int = 1) -> Form:
    start = None if centre == 0 else sheet.shown(centre)
    return Minus(start, offset) if side < 0 else offset if start is None else Plus([start, offset])


def _deviation(sheet: Sheet, dist: Distribution) -> Form:
    if "var" in dist.given:
        return raised(sheet.shown(dist.given["var"]), S.Half) if dist.given["var"] != 1 else S.One
    return sheet.shown(
        dist.sd if isinstance(dist, Normal) else dist.sigma if isinstance(dist, LogNormal) else dist.scale
    )


def _side(cdf: Found) -> Form:
    """The distribution function as one side of an equation: the last line that was shown for it."""
    last = cdf.chain.lines[-1].form if cdf.chain and cdf.chain.lines else cdf.form
    return (
        last
        if bulk(last) <= LONGEST_SIDE and is_arithmetic(last) and not contains(plain(cdf.value), DefiniteIntegral)
        else cdf.notation
    )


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
    for z in (
        applied(Probit, level),
        *([sheet.rounded(Probit(level))] if is_numeric(level) and level != S.Half else []),
    ):
        inner = _located(sheet, dist.mean if isinstance(dist, Normal) else dist.mu, times(_deviation(sheet, dist), z))
        chain.eq(inner if isinstance(dist, Normal) else applied(exp, inner))
    sheet.add((st.NormalQuantile if isinstance(dist, Normal) else st.LogNormalQuantile)(chain))


def _is_scaled_t(dist: Distribution | None, answer: Expr) -> bool:
    return isinstance(dist, StudentT) and is_numeric(answer) and (dist.loc, dist.scale) != (0, 1)


def _standard_t(sheet: Sheet, dist: Distribution, level: Expr, answer: Expr) -> tuple[Solved, Form]:
    root, q = plain((answer - dist.loc) / dist.scale), StandIn.on("q", -oo, oo)
    return Solved([(StudentCdf(dist.df, q), level)], {q: root}), sheet.rounded(root)


def _threshold(sheet: Sheet, x: Expr, given: Given, near: Expr) -> StandIn:
    """Return a variable that runs over the range around `near` on which the distribution function is one formula."""
    lower, upper = (x.lower, x.upper) if isinstance(x, Unknown) else ends(x)
    q = StandIn.on("q", lower, upper)
    try:
        below = sheet.valuer(Mean(AtMost(x, q), given))
        found = (
            pieces(below, q) if not any(q in symbols(integral) for integral in below.atoms(DefiniteIntegral)) else []
        )
    except (Declined, TooLarge):
        found = []
    for piece in (piece for piece in found if piece.guard is TRUE):
        if _lies_in(sheet, near, piece.lower, piece.upper) and q in symbols(piece.value):
            lower, upper = piece.lower, piece.upper
    if (key := (x, given, lower, upper)) not in sheet.known.thresholds:
        sheet.known.thresholds[key] = StandIn.on("q", lower, upper)
    return sheet.known.thresholds[key]


def _lies_in(sheet: Sheet, at: Expr, lower: Expr, upper: Expr) -> bool:
    event = with_numbers(Range(lower, upper).holds(at))
    return decided(event) is TRUE or is_numeric(event) and sheet.numerics.ball(event, 10) == 1


def _cdf(sheet: Sheet, x: Expr, given: Given, near: Expr) -> tuple[Found, StandIn]:
    q, mark = _threshold(sheet, x, given, near), len(sheet.steps)
    is_new, found = sheet.is_new(q), sheet.show(sheet.mean(AtMost(x, q), given))
    if not is_new:
        return found, q
    where = Range(q.lower, q.upper, True, True).holds(q) if q.lower is not -oo or q.upper is not oo else None
    match sheet.steps[(mark := max(mark, sheet.start)) :]:
        case [st.FromLaw() | st.FromModel() | st.ChanceByIntegral() as step] if where is not None:
            sheet.steps[mark] = st.CdfIs(x, where, step.chain)
            found = replace(found, pending=None)
            sheet.known.means |= {found.notation: found} if isinstance(found.notation, Mean) else {}
        case _:
            sheet.steps.insert(mark, st.Cdf(x, q) if where is None else st.CdfOnRange(x, where))
    return found, q


def _at_a_jump(sheet: Sheet, chain: Chain, x: Expr, level: Expr, answer: Expr) -> Found:
    """The least value at which the distribution function reaches the level: show it there, and just before."""
    given = given_in(chain)
    law = sheet.attempt(lambda: sheet.distribution(x, given)) if is_discrete(x) else None
    events = [AtMost(x, answer - 1) if x.is_integer else Less(x, answer), AtMost(x, answer)]
    if law is None:
        each = [sheet.show(sheet.mean(event, given)) for event in events]
        chains = [sheet.end(Chain(Mean(e, given)), found.value) for e, found in zip(events, each, strict=True)]
    else:
        first = law.xs[0].lower
        if not law.is_tabulated and x.is_integer and (answer - first).is_Integer and answer - first < MOST_TERMS:
            sheet.add(st.FirstMasses(_masses(sheet, law, x, first, answer)))
        chains = [sheet.end(Chain(Mean(event, given)), sheet.worked_out(Mean(event, given))) for event in events]
    for one in chains:
        one.inline = True
    sheet.add((st.QuantileAtJump if law is None else st.Accumulate)(level, chains[0], chains[1], chain))
    return sheet.found(chain, answer)


def interval(sheet: Sheet, query: Query) -> Found:
    """Both ends of an equal-tailed interval. The chain of the result, if it has one, is left open for its box."""
    x, given, mass = query.args[0], query.given, level_of(sheet, replace(query, name="quantile"))
    levels, chain = [(1 + side * mass) / 2 for side in (-1, 1)], Chain(query)
    ends = [sheet.valuer(replace(query, part=(j,))) for j in range(2)]
    done, has_atoms = Found(query, S.One, S.One, chain), any(_is_atom(sheet, x, given, end) for end in ends)
    sheet.known.queries[query] = replace(done, chain=None)
    if (
        query.name == "interval"
        and not has_atoms
        and sheet.attempt(lambda: _ends_through_a_function(sheet, query, chain))
    ):
        return done
    law = sheet.attempt(lambda: _named(sheet, x, given))
    if law is not None and isinstance(law.dist, Normal) and is_numeric(mass):
        z = sheet.rounded(Probit(levels[1]))
        root = Chain(applied(Probit, levels[1]), inline=True).eq(z)
        sheet.add(st.NormalInterval(root, chain.eq(_about(sheet, law.dist, z))))
        return done
    if law is not None and _is_scaled_t(law.dist, ends[1]):
        equation, t = _standard_t(sheet, law.family, levels[1], ends[1])
        sheet.add(st.StudentInterval(equation, t, chain.eq(_about(sheet, law.family, t))))
        return done
    sheet.add(st.EqualTails(mass, *levels))
    if not has_atoms and not (law is not None and isinstance(law.dist, Normal | LogNormal | Truncated)):
        cdfs = [_cdf(sheet, x, given, end) for end in ends]
        equations = [Solved([(_side(f), p)], {q: end}) for (f, q), p, end in zip(cdfs, levels, ends, strict=True)]
        sheet.add(
            (st.SolveEndsNumerically if contains(Add(*ends), Implicit) else st.SolveEnds)(
                equations[0], equations[1], chain
            )
        )
        return done
    for level, end in zip(levels, ends, strict=True):
        sheet.valuer.remember(own := Query("quantile", (x, level), given), end)
        quantile(sheet, own)
    return replace(done, chain=None)


def _about(sheet: Sheet, dist: Distribution, count: Form) -> Ends:
    """The centre of a symmetric distribution, less and plus some multiple of its scale."""
    return Ends(*(_located(sheet, dist.loc, times(count, _deviation(sheet, dist)), side) for side in (-1, 1)))


def _ends_through_a_function(sheet: Sheet, query: Query, chain: Chain) -> bool | None:
    if (found := _direction(sheet, x := query.args[0], query.given)) is None:
        return None
    (u, sign), own = found, replace(query, args=(found[0], *query.args[1:]))
    ends = [sheet.valuer(replace(own, part=(j,))) for j in range(2)]
    if own not in sheet.known.queries:
        if (source := interval(sheet, own).chain) is None:
            sheet.add(st.Hence(source := Chain(own)))
        source.eq(Ends(*map(sheet.shown, ends)))
    chain.eq(Ends(*_for_a_reader(sheet, x, u, *ends)[:: 1 if sign.is_positive else -1]))
    sheet.add(st.MonotoneInterval(x, u, [sign], chain))
    return True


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
        if law is not None and law.table is None and x.is_integer and upper - lower < MOST_TERMS and is_numeric(lower):
            sheet.add(st.Masses(_masses(sheet, law, x, lower - 1, upper + 1)))
        sheet.add(st.ShortestRange(mass, chain))
        return done
    a, b = (StandIn.on(name, law.xs[0].lower, law.xs[0].upper) for name in "ab")
    heights = [_height(law, end) for end in (a, b)]
    if any(contains(plain(one), Event) for one in printed(heights)):  # an end may lie at a jump
        raise Declined
    support = law.dist.map(plain).support if law.dist else _support(law)
    if lower == support[0] or upper == support[1]:
        end, level = (upper, mass) if lower == support[0] else (lower, 1 - mass)
        found, q = _cdf(sheet, x, given, end)
        sheet.add(
            st.IntervalAtEdge(lower if lower == support[0] else upper, q, Solved([(_side(found), level)], {q: end}))
        )
        return done
    below, through = (filled(law.dist, lambda dist, at: dist.cdf(at), end) if law.dist else None for end in (a, b))
    between = Minus(through, below) if below and through else Mean(All(AtMost(a, x), AtMost(x, b)), given)
    sheet.add(st.EqualHeights(a, b, Solved([(heights[0], heights[1]), (between, mass)], {a: lower, b: upper})))
    return done


def _masses(sheet: Sheet, law: Law, x: Expr, first: Expr, last: Expr) -> Table:
    each = {(first + j,): sheet.worked_out(Mean(Equal(x, first + j), law.given)) for j in range(last - first + 1)}
    live = {key: p for key, p in each.items() if p != 0}
    return Table(law.xs, list(live), [Tabulated(law.notation, sheet.column(list(live.values())))])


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
