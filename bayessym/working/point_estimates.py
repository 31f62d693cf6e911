"""Modes and estimates: why the maximum is where the solver has shown it to be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sympy import Add, Expr, Mul, S, factor_terms, log, oo

from bayessym.algebra.events import TRUE, All, AtMost, Bend, Equal, Event, Less, is_numeric
from bayessym.algebra.rational_functions import in_lowest_terms
from bayessym.algebra.rewrite import degree, powers, substitute
from bayessym.algebra.rows import Fold, RowSum
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import align_gammas, simplified
from bayessym.algebra.solve import roots
from bayessym.algebra.special import DefiniteIntegral, log_slope
from bayessym.algebra.symbols import Unknown, contains, in_order, symbols
from bayessym.algebra.vectors import elements
from bayessym.distributions.base import Range
from bayessym.distributions.continuous import Symmetric
from bayessym.distributions.multivariate import Dirichlet
from bayessym.exact.range_splitting import pieces, unroll
from bayessym.exact.side_conditions import Declined
from bayessym.model.variables import Variable
from bayessym.numeric.pending import Implicit
from bayessym.posterior.provenance import Objective
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Sign, Solved, Table, Tabulated, Why
from bayessym.tree.forms import (
    Cases,
    Defined,
    Density,
    Derivative,
    Filled,
    Form,
    Frac,
    Minus,
    Query,
    applied,
    defined,
    density,
    divided,
    plain,
    times,
)
from bayessym.working.averages import kernel_of
from bayessym.working.data_sums import folds_in
from bayessym.working.evidence import prior_of
from bayessym.working.finite import keys_of
from bayessym.working.formulas import apart, collected, is_open, range_of, split_support, stated_range
from bayessym.working.legibility import bulk, fits, fitting
from bayessym.working.scene import rejoined, simplex_of, unit_of
from bayessym.working.sheet import Found, Sheet, at_key, given_in
from bayessym.working.variable_order import TABLE_ROWS, first_group, is_finite, rows_of

LONGEST_SLOPE = 60  # symbols and digits of a derivative that is shown although it is only solved numerically
MOST_SLOPES = 4  # partial derivatives that are set to zero on the page
MOST_PIECES = 8  # of a function whose slope is given piece by piece


@dataclass(frozen=True)
class _Function:
    """A function of one variable that is to be maximised: its notation, and its formula up to a constant."""

    notation: Form
    kernel: Expr
    support: Expr
    x: Unknown


def mode(sheet: Sheet, query: Query) -> Found:
    x, answer, chain = query.args[0], sheet.valuer(query), Chain(query)
    law = sheet.attempt(lambda: sheet.distribution(x, query.given))
    if law is None or not law.xs[0].discrete and sheet.valuer.has_atoms(x, query.given):
        if contains(answer, Implicit) or sheet.show(sheet.mean(Equal(x, answer), query.given)).value is S.Zero:
            raise Declined
        sheet.add(st.HeaviestAtom(chain))
    elif law.table is not None:
        sheet.add((st.LargestEntry if law.is_tabulated else st.HeaviestAtom)(chain))
    elif isinstance(law.dist, Symmetric):
        sheet.add(st.SymmetricMode(chain.eq(law.dist.loc)))
    else:
        kernel, support = kernel_of(law)
        _highest(sheet, chain, _Function(law.notation, apart(kernel, law.xs)[1], support, law.xs[0]), answer)
    return sheet.found(chain, answer)


def _highest(sheet: Sheet, chain: Chain, f: _Function, answer: Expr) -> None:
    """Say why a function of one variable is highest at the answer."""
    notation, kernel, support, x = f.notation, f.kernel, f.support, f.x
    if x.discrete:
        return _by_ratios(sheet, chain, f, answer)
    if not contains(answer, Implicit) and sheet.attempt(lambda: _at_a_corner(sheet, chain, f, answer)):
        return None
    slope = None if contains(plain(kernel), DefiniteIntegral) else _slope(kernel, x)
    if slope is None or not fits(slope) or contains(answer, Implicit) and bulk(slope) > LONGEST_SLOPE:
        return sheet.add(
            st.HighestNumerically(x, notation, chain) if contains(answer, Implicit) else st.HighestOfPieces(chain)
        )
    region = range_of(support, x) or Range()
    lower, upper = x.lower if region.lower is -oo else region.lower, x.upper if region.upper is oo else region.upper
    inside = Range(lower, upper, True, True).holds(x)
    derivative = Chain(Derivative(applied(log, notation), x), where=inside if support is not TRUE else TRUE).eq(slope)
    sheet.add(st.Slope(derivative))
    simple = in_lowest_terms(plain(slope))
    found = [root.at for root in roots(simple, x) or () if root.guard is TRUE] if not contains(simple, Fold) else []
    is_linear = degree(simple.as_numer_denom()[0], {x}) in (0, 1) and not contains(simple, Event)
    if answer in (lower, upper):
        sign = Sign(slope, answer == upper, inside)
        if not is_linear:
            return sheet.add(st.HighestOfCandidates(chain))
        if (
            found
            and not any(decided(All(Less(lower, at), Less(at, upper))) is not S.Zero for at in found)
            and found[0] != answer
        ):
            return sheet.add(
                (st.RootAbove if answer == upper else st.RootBelow)(
                    sheet.shown(found[0]), sign, [Solved([(slope, S.Zero)], {x: found[0]})], chain
                )
            )
        return sheet.add((st.Rising if answer == upper else st.Falling)(sign, chain))
    equation = Solved([(slope, S.Zero)], {x: answer})
    if is_linear and len(found) == 1:
        before, after = Range(lower, answer, True, True).holds(x), Range(answer, upper, True, True).holds(x)
        signs = [Sign(slope, True, before), Sign(slope, False, after)] if not symbols(answer) else []
        _over_one_denominator(derivative, chain, slope, x)
        return sheet.add(st.OnlyRoot([equation, *signs], chain))
    named = in_lowest_terms(slope)  # with its sums over the data kept whole
    if is_open(slope, x) and degree(named.as_numer_denom()[0], {x}) == 1 and len(only := roots(named, x) or []) == 1:
        return sheet.add(st.OnlyRoot([equation], chain.eq(only[0].at)))
    return sheet.add((st.HighestRootNumerically if contains(answer, Implicit) else st.HighestRoot)([equation], chain))


def _over_one_denominator(derivative: Chain, root: Chain, slope: Expr, x: Unknown) -> None:
    """Write a slope such as a/x - b/(1 - x) as (c - d x) over its denominators, and its root as c/d."""
    terms, orders = Add.make_args(slope), dict[Expr, Expr]()
    for base, n in (pair for term in terms for pair in powers(term) if x in symbols(pair[0])):
        if n.is_Integer and n < orders.get(base, S.Zero):
            orders[base] = n
    bottom = Mul(*(base**-n for base, n in orders.items()))
    top = Add(*(term * bottom for term in terms))
    if len(terms) < 2 or not orders or degree(top, {x}) != 1:
        return
    level, fall = substitute(top, {x: S.Zero}).expand(), -top.diff(x).expand()
    if fits(whole := Frac(Minus(level, times(fall, x)), bottom)) and not fall.is_negative:
        derivative.eq(whole)
        root.eq(divided(level, fall))


def _at_a_corner(sheet: Sheet, chain: Chain, f: _Function, answer: Expr) -> bool | None:
    """A function that changes its formula: give the slope on each piece, and its signs if it has just one peak."""
    notation, x, function = f.notation, f.x, unroll(plain(f.kernel * f.support), f.x)
    is_cut = contains(function, Bend) and not contains(function, Fold | DefiniteIntegral) and is_numeric(answer)
    found = pieces(function, x) if is_cut else []
    if not 1 < len(found) <= MOST_PIECES or any(piece.guard is not TRUE for piece in found):
        return None
    slopes = [simplified(log_slope(piece.value, x)) for piece in found]
    ranges = [Range(piece.lower, piece.upper, True, True).holds(x) for piece in found]
    left = Derivative(applied(log, notation), x)
    whole = Chain(left, where=Range(found[0].lower, found[-1].upper, True, True).holds(x))
    sheet.add(st.PieceByPiece([whole.eq(fitting(Cases(list(zip(slopes, ranges, strict=True)))))]))
    sides = [Less(x, answer), Less(answer, x)]
    with_signs = [
        (sign * slope, All(where, side))
        for slope, where in zip(slopes, ranges, strict=True)
        for sign, side in zip((1, -1), sides, strict=True)
    ]
    is_peak = found[0].lower < answer < found[-1].upper and all(
        _is_positive(slope, where, x) for slope, where in with_signs
    )
    signs = [Sign(left, j == 0, All(whole.where, side)) for j, side in enumerate(sides)]
    sheet.add(st.SignChange(signs, sheet.shown(answer), chain) if is_peak else st.HighestOfPieces(chain))
    return True


def _is_positive(expr: Expr, where: Expr, x: Unknown) -> bool:
    """Whether an expression is positive on a range, but for single points."""
    failing = pieces(where * AtMost(expr, S.Zero), x)
    return all(piece.value is S.Zero or piece.lower == piece.upper for piece in failing)


def _slope(kernel: Expr, x: Unknown) -> Expr | None:
    """The derivative of the log of a product, a factor at a time. A product over draws becomes a sum."""
    folds = {s: look for s, look in folds_in(kernel).items() if x in s.arguments}
    opened = [s for s in symbols(kernel) if isinstance(s, Defined) and (x in s.arguments or isinstance(s.look, Expr))]
    kernel = collected(substitute(kernel, {s: s.value for s in opened if s not in folds}))
    if contains(kernel, Event) or any(contains(look.term, Event) for look in folds.values()):
        return None
    try:
        slope = log_slope(kernel, x)
        for fold, look in folds.items():  # the chain rule, with the derivative taken inside the sign
            body = plain(look.term, named=False)
            inner = _factored(body.diff(x) if look.is_sum else log_slope(body, x))
            total = defined(RowSum(plain(inner), look.rows), look=replace(look, body=inner, is_sum=True))
            slope += log_slope(kernel, fold) * (1 if look.is_sum else fold) * total
    except NotImplementedError:
        return None
    return Add(*map(_factored, Add.make_args(slope)))


def _factored(expr: Expr) -> Expr:
    return min(factor_terms(expr), expr, key=bulk)


def _ratio_of_neighbours(mass: Expr, x: Unknown) -> Expr | None:
    """p(x) / p(x - 1), if that is a short rational function."""
    if x.values is not None or contains(mass, Event | Fold):
        return None
    ratio = in_lowest_terms(collected(simplified(align_gammas(mass / substitute(mass, {x: x - 1})))))
    return ratio if all(degree(side, {x}) is not None for side in ratio.as_numer_denom()) and fits(ratio) else None


def _by_ratios(sheet: Sheet, chain: Chain, f: _Function, answer: Expr) -> None:
    """A mass function rises for as long as the ratio of each value to the one before exceeds 1."""
    notation, x, ratio = f.notation, f.x, _ratio_of_neighbours(plain(f.kernel), f.x)
    if ratio is not None and is_numeric(answer):
        above = sheet.valuer(Filled(notation, {x: x - 1}))
        where = All(
            *(e for e in Mul.make_args(above) + Mul.make_args(sheet.valuer(notation)) if isinstance(e, Event)),
            Less(x.lower, x),
        )
        ratios = Chain(Frac(notation, Filled(notation, {x: x - 1})), where=stated_range(where, [x])).eq(ratio)
        signs = [
            Sign(ratio - 1, True, All(where, AtMost(x, answer))),
            Sign(ratio - 1, False, All(where, Less(answer, x))),
        ]
        signs = [
            sign
            for sign in signs
            if range_of(All(sign.where, AtMost(x, x.upper + 1), AtMost(x.lower - 1, x)), x) is not None
        ]
        if len(signs) == 2 and degree((ratio - 1).together().as_numer_denom()[0].expand(), {x}) in (1, 2):
            return sheet.add(st.Ratios(ratios, AtMost(x, answer), signs, chain))
        if len(signs) == 1:
            return sheet.add((st.RatiosAbove if signs[0].is_positive else st.RatiosBelow)(ratios, signs, chain))
    near = [answer + j for j in range(-2, 3)] if x.values is None else x.values
    keys = [(at,) for at in near if x.values is not None or decided(Range(x.lower, x.upper).holds(at)) is TRUE]
    whole = sheet.valuer(notation)
    heights = [sheet.worked_out(decided(at_key(whole, [x], key))) for key in keys]
    return sheet.add(st.Neighbours(Table([x], keys, [Tabulated(notation, sheet.column(heights))]), chain))


def estimate(sheet: Sheet, query: Query, objective: Objective | None) -> Found:
    """The maximum of the likelihood, or of likelihood times prior."""
    if objective is None:
        raise Declined
    scene, chain, answer = sheet.scene(query.given), Chain(query), sheet.valuer(query)
    x = scene.put(query.args[0])
    near = scene.closure(scene.free(x))
    xs = [y for y in in_order(objective.over) if isinstance(y, Variable) and not y.hidden and y in near]
    if query.name == "map" and xs == [x] and first_group(sheet, scene, frozenset(xs)) == (x,):
        return _as_the_mode(sheet, query, x)
    if query.name == "map" and (found := sheet.attempt(lambda: _dirichlet_mode(sheet, chain, x, xs))):
        return found
    is_tabled = all(map(is_finite, xs)) and rows_of(xs) <= TABLE_ROWS
    notation, value = _objective(sheet, query, xs, is_tabled)
    if is_tabled:
        keys = keys_of(xs)
        heights = sheet.column([sheet.worked_out(decided(at_key(value, xs, key))) for key in keys])
        sheet.add(st.LargestOf(Table(xs, keys, [Tabulated(notation, heights)]), chain))
        return sheet.found(chain, answer)
    kernel, support = split_support(value)
    kernel = apart(collected(kernel), xs)[1]
    if query.name == "map":
        notation = _joint_posterior(sheet, density(xs, query.given), notation, kernel, support)
    elif len(xs) == 1 and not scene.parents(xs[0]):  # the estimate is sought among the values that the prior allows
        support = All(support, scene.dist(xs[0]).allows(xs[0]))
    if xs == [x]:
        _highest(sheet, chain, _Function(notation, kernel, support, xs[0]), answer)
        return sheet.found(chain, answer)
    solution = {y: answer if y == x else _coordinate(sheet, query, y, xs) for y in xs}
    if len(xs) == 1:
        own = Chain(replace(query, args=(xs[0],)))
        _highest(sheet, own, _Function(notation, kernel, support, xs[0]), solution[xs[0]])
        sheet.end(own, solution[xs[0]])
    else:
        _stationary(sheet, query, notation, kernel, solution)
    return sheet.known.queries.get(query) or _from_the_estimates(sheet, query, x, solution)


def _as_the_mode(sheet: Sheet, query: Query, x: Expr) -> Found:
    sheet.add(st.MapIsMode(x))
    sheet.valuer.remember(same := Query("mode", (x,), query.given), sheet.valuer(query))
    found = mode(sheet, same)
    if found.chain is not None:
        found.chain.left = query
    return found


def _objective(sheet: Sheet, query: Query, xs: Sequence[Variable], is_exact: bool) -> tuple[Form, Expr]:
    """The likelihood of some unknowns, times their prior for a MAP estimate: its notation, and its value."""
    scene = sheet.scene(query.given)
    parts = [part for component in scene.touched(scene.free(scene.put(query.args[0]))) for part in component.parts]
    if not xs or not parts and query.name == "mle":
        raise Declined
    given = scene.context(scene.closure(xs), parts).holding(*xs)
    like = sheet.evidence(rejoined(parts), given, None if is_exact else xs) if parts else Found(S.One, S.One, S.One)
    if query.name == "mle":
        return like.notation, like.value
    priors, prior = prior_of(sheet, scene, xs, exact=is_exact)
    return times(like.notation, *priors), like.value * sheet.integrator.resolve(prior)


def _joint_posterior(sheet: Sheet, posterior: Density, product: Form, kernel: Expr, support: Expr) -> Form:
    """Show that the posterior is proportional to a kernel, unless the page has it already. Return its notation."""
    xs = posterior.at
    chain = Chain(posterior, xs, stated_range(support, xs)).prop(product).prop(fitting(kernel), Why.INSERT)
    if (xs, sheet.relevant(xs, posterior.given)) not in sheet.known.laws and sheet.is_new(posterior):
        sheet.add(st.JointPosterior(xs, chain))
    return posterior


def _from_the_estimates(sheet: Sheet, query: Query, x: Expr, solution: Mapping[Variable, Expr]) -> Found:
    """The estimate of a function is that function of the estimates."""
    chain = Chain(query)
    if x not in solution:
        chain.eq(Filled(x, {y: sheet.shown(at) for y, at in solution.items()}))
    sheet.add((st.Hence if x in solution else st.Invariance)(chain))
    return sheet.found(chain, sheet.valuer(query))


def _dirichlet_mode(sheet: Sheet, chain: Chain, x: Expr, xs: Sequence[Variable]) -> Found | None:
    """(α_j - 1)/(Σ α - K), where every parameter exceeds 1."""
    simplex = simplex_of(xs[0]) if xs else None
    if simplex is None or tuple(xs) != unit_of(xs[0]) or x not in (shares := elements(simplex)):
        return None
    dist = sheet.law(xs, given_in(chain)).dist
    if not isinstance(dist, Dirichlet) or not all((alpha - 1).is_positive for alpha in dist.alphas):
        return None
    chain.eq(Frac(Minus(dist.alphas[shares.index(x)], S.One), Minus(Add(*dist.alphas), S(dist.length))))
    sheet.add(st.DirichletMode(chain))
    return sheet.found(chain, sheet.valuer(chain.left))


def _coordinate(sheet: Sheet, query: Query, y: Variable, xs: Sequence[Variable]) -> Expr:
    options = {"over": xs} if query.name == "mle" else {"together": xs}
    return sheet.valuer.asked(replace(query, args=(y,)), **options)


def _stationary(sheet: Sheet, query: Query, notation: Form, kernel: Expr, solution: dict[Variable, Expr]) -> None:
    """Set each partial derivative of the log to zero, but for a coordinate that rests on an edge."""
    key = ("stationary", str(notation), tuple(solution))
    if not sheet.is_new(key):
        return
    inner = [y for y, at in solution.items() if not y.discrete and at not in (y.lower, y.upper)]
    slopes = [slope for y in inner if (slope := _slope(kernel, y)) is not None and fits(slope)]
    point = []
    for y, at in solution.items():
        point.append(chain := Chain(own := replace(query, args=(y,))))
        sheet.known.queries[own] = sheet.found(chain, at)
    if len(slopes) < len(solution) or len(slopes) > MOST_SLOPES:
        sheet.add(st.Searched(notation, point))
        return
    chains = [
        Chain(Derivative(applied(log, notation), y, True)).eq(slope) for y, slope in zip(inner, slopes, strict=True)
    ]
    equations = Solved([(chain.left, S.Zero) for chain in chains], dict(solution.items()))
    is_numerical = any(contains(at, Implicit) for at in solution.values())
    sheet.add((st.StationaryNumerically if is_numerical else st.Stationary)(chains, [equations], point))
