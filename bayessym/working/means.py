"""Means and probabilities, by the first of the textbook routes that applies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sympy import Add, Expr, Mul, S, floor, log

from bayessym.algebra.events import (
    All,
    AtMost,
    Comparison,
    Dirac,
    Equal,
    Event,
    If,
    Larger,
    Less,
    Not,
    Pick,
    Smaller,
    Some,
    conjuncts,
    is_numeric,
)
from bayessym.algebra.rewrite import collect, degree, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import Incomplete, Phi
from bayessym.algebra.symbols import contains, in_order, parts, size, symbols
from bayessym.exact.side_conditions import Declined
from bayessym.model.comparisons import unfolded
from bayessym.model.variables import Variable, Vector, is_discrete
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain
from bayessym.tree.forms import (
    Frac,
    Given,
    Listed,
    Mean,
    Minus,
    Observed,
    StandIn,
    Times,
    as_equation,
    plain,
    plus,
    raised,
    times,
)
from bayessym.working.averages import over_law, own_formula
from bayessym.working.closed_families import named_law, scaled_share
from bayessym.working.conclusions import combined, concluded
from bayessym.working.conditioning import by_conditioning, by_margins, by_multiplication, by_ratio
from bayessym.working.finite import keys_of, table_of
from bayessym.working.formulas import by_functions, is_point, simplest
from bayessym.working.integrals import signed
from bayessym.working.legibility import MOST_TERMS, fitting
from bayessym.working.scene import Scene, Variables, is_in_unit
from bayessym.working.sheet import Found, Sheet, at_key
from bayessym.working.switched_priors import at_a_point
from bayessym.working.variable_order import FEW_CASES, first_group, is_finite, rows_of


def mean(sheet: Sheet, g: Expr, given: Given) -> Found:
    scene = sheet.scene(given)
    now = scene.put(g)
    now = decided(now) if now != g else now
    if not scene.free(now):
        value = S.Zero if contains(now, Dirac) else now
        return Found(Mean(g, given), value, sheet.shown(value))
    notation = Mean(now, sheet.relevant([now], given))
    if notation not in sheet.known.means:
        scene = sheet.scene(notation.given)
        if (found := sheet.first(ROUTES, scene, notation)) is None:
            raise Declined
        sheet.known.means[notation] = found
    return sheet.known.means[notation]


def _as_evidence(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """The probability of an event may have been the denominator of Bayes' theorem."""
    known = sheet.known.likelihoods.get(Observed((notation.of,), notation.given))
    return known if known is not None and known.is_exact and _has_mass(notation.of) else None


def _has_mass(g: Expr) -> bool:
    return isinstance(g, Equal) and all(map(is_discrete, g.args))


def _by_continuity(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """Two quantities, of which one has a density, are equal with probability 0."""
    g = notation.of
    if not isinstance(g, Equal) or all(map(is_discrete, g.args)) or len(scene.free(g)) < 2 or notation.given.held:
        return None
    if sheet.valuer.has_atoms(g.gap, notation.given):
        return None
    chain = Chain(notation)
    return concluded(sheet, st.NoMass(g.gap, chain), chain, S.Zero)


def _by_complement(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    g = notation.of
    opposite = g.args[0] if isinstance(g, Not) else All(*map(Not, g.args)) if isinstance(g, Some) else None
    if isinstance(g, Comparison) and contains(g, Larger | Smaller) and not isinstance(unfolded(g), All):
        opposite = Not(g) if isinstance(unfolded(Not(g)), All) else None  # min ≤ c fails only if all exceed c
    if (
        opposite is None
        or len(scene.free(g)) == 1
        or isinstance(g, Some)
        and len(independent_groups(scene, g.args)) == 1
    ):
        return None
    return combined(sheet, st.Complement, notation, [sheet.mean(opposite, notation.given)], lambda p: Minus(S.One, p))


def _by_linearity(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    g, free = notation.of, scene.free(notation.of)
    if contains(g, Dirac) or isinstance(g, Event):
        return None
    group = first_group(sheet, scene, free)
    if Mean(g, notation.given.holding(*group)) in sheet.known.means:  # a risk, which only has to be averaged
        return None
    is_root = set(group) >= free
    is_entry = any(is_in_unit(x) and isinstance(x.part_of, Vector) and g in x.part_of.entries for x in free)
    if (
        is_root
        and not _is_a_log_density(g, free)
        and not isinstance(g.as_independent(*free, as_Add=False)[1], Event)
        and (len(free) == 1 or is_entry or all(map(is_finite, free)))
    ):
        return None
    terms = collect(g, free) if degree(g, free) in (1, 2) else by_functions(g, free)
    if terms == {g: S.One}:
        return None
    monomials = sorted(terms, key=lambda term: (term is S.One, [x.dummy_index for x in in_order(scene.free(term))]))
    if are_alike(scene, monomials) and len(set(terms.values())) == 1:
        multiple, first = len(terms) * terms[monomials[0]], sheet.mean(monomials[0], notation.given)
        return combined(sheet, st.LinearityAlike, notation, [first], lambda mean: signed([(multiple, mean)]))
    if len(terms) > MOST_TERMS:
        return None
    each = [sheet.mean(term, notation.given) for term in monomials]
    each = [sheet.show(found) if isinstance(found.pending, st.DirichletMoment) else found for found in each]
    return combined(
        sheet,
        st.Linearity,
        notation,
        each,
        lambda *ms: signed([(terms[t], m) for t, m in zip(monomials, ms, strict=True)]),
    )


def _is_a_log_density(g: Expr, free: Variables) -> bool:
    """Whether g is a sum with a log in it, each term of which has a mean by a formula for a gamma or a beta."""
    (x, *others), functions = free, by_functions(g, free).keys()
    logs = {log(x), log(1 - x)}
    return not others and not x.discrete and bool(functions & logs) and functions <= {S.One, x, x**2, 1 / x, *logs}


def are_alike(scene: Scene, terms: Sequence[Expr]) -> bool:
    """Whether more than two terms are variables with one distribution, none of which is observed on its own."""
    xs = [x for x in terms if isinstance(x, Variable) and not is_in_unit(x)]
    if len(terms) <= 2 or len(xs) < len(terms):
        return False
    is_informed = any(not component.variables.isdisjoint(terms) for component in scene.components)
    return not is_informed and len({scene.dist(x) for x in xs}) == 1


def independent_groups(scene: Scene, factors: Sequence[Expr]) -> list[list[Expr]]:
    """Sort factors into groups that are independent of one another."""
    groups: list[tuple[frozenset[Variable], list[Expr]]] = []
    for factor in factors:
        reach = scene.closure(scene.free(factor))
        joined = [group for group in groups if not group[0].isdisjoint(reach)]
        merged = (
            reach.union(*(group[0] for group in joined)),
            [*(one for group in joined for one in group[1]), factor],
        )
        groups = [*(group for group in groups if group not in joined), merged]
    return [members for _, members in groups]


def _by_independence(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    g = notation.of
    factors = [
        part for factor in Mul.make_args(g) for part in (conjuncts(factor) if isinstance(factor, Event) else [factor])
    ]
    groups = independent_groups(scene, factors)
    if len(groups) < 2 or not all(scene.free(*group) for group in groups):
        return None
    groups.sort(key=lambda group: min((x.dummy_index for x in scene.free(*group)), default=0))
    pieces = [
        All(*(f for f in group if isinstance(f, Event))) * Mul(*(f for f in group if not isinstance(f, Event)))
        for group in groups
    ]
    each = [sheet.mean(pieces[0], notation.given)]
    mark = len(sheet.steps)
    each += [sheet.mean(piece, notation.given) for piece in pieces[1:]]
    if len(each) > 2 and len({plain(found.value) for found in each}) == 1:
        for step in sheet.steps[max(mark, sheet.start) :]:
            sheet.withdraw(step)
        return combined(sheet, st.IndependentAlike, notation, each[:1], lambda p: raised(p, S(len(each))))
    return combined(sheet, st.Independence, notation, each, times)


def _by_rewriting(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """max(a, b) ≤ c says that a ≤ c and b ≤ c, and likewise for a minimum or an absolute value."""
    g = notation.of
    if (
        not isinstance(g, Event)
        or not contains(g, If | floor)
        or contains(same := decided(unfolded(g)), If | floor)
        or size(same) > 400
    ):
        return None
    sheet.add(st.Restated(g, fitting(same), [Chain(g).eq(same)]))
    return sheet.mean(same, notation.given)


def _by_indicators(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """The mean of a product of variables that are 0 or 1 is the probability that all are 1."""
    xs = in_order(scene.free(notation.of) & {factor.as_base_exp()[0] for factor in Mul.make_args(notation.of)})
    if notation.of != Mul(*xs) or not all(x.count == 2 and x.values is None and x.lower == 0 for x in xs):
        return None
    if len(xs) == 1 and scene.closure(xs) == set(xs) and not scene.touched(xs):
        return None
    event = All(*(Equal(x, S.One) for x in xs))
    found = sheet.show(sheet.mean(event, notation.given))
    chain = Chain(notation).eq(Mean(event, notation.given))
    return concluded(sheet, st.IndicatorMean(chain), chain, found.value)


def _by_substitution(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """x = a and x + y = c says that x = a and y = c - a."""
    g = notation.of
    for event in conjuncts(g) if isinstance(g, All) and is_discrete(g) else ():
        xs, others = in_order(scene.free(event)), All(*(one for one in conjuncts(g) if one != event))
        if len(xs) != 1 or xs[0] not in scene.free(others) or (at := is_point(as_equation(event), xs[0])) is None:
            continue
        if scene.free(rest := decided(substitute(others, {xs[0]: at}))) or rest is S.One:
            sheet.add(
                st.Restated(g, fitting(same := All(event, _with_numbers_apart(simplest(rest)))), [Chain(g).eq(same)])
            )
            return sheet.mean(same, notation.given)
    return None


def _with_numbers_apart(event: Expr) -> Expr:
    """Write a + b + 1 = 3 as a + b = 2."""
    number = sum(side.as_coeff_Add()[0] for side in event.args if side.is_Add) if isinstance(event, Comparison) else 0
    return event.func(*(side - number for side in event.args)) if number and any(map(is_numeric, event.args)) else event


def _subjects(scene: Scene, g: Expr) -> list[tuple[Expr, Callable[[Expr], Expr]]]:
    """Return expressions e such that g is a function of e alone, each with that function."""
    free = scene.free(g)
    inner = [node for node in parts(g) if scene.free(node) == free and not isinstance(node, Event | Dirac)]
    inner = [node for node in inner if not any(isinstance(x, StandIn) for x in symbols(node))]
    found: list[tuple[Expr, Callable[..., Expr]]] = [
        (e, partial(_with_value, g, e)) for e in inner if not scene.free(substitute(g, {e: S.Pi}))
    ]
    for node in parts(g, Comparison | Dirac):
        gap = node.gap if isinstance(node, Comparison) else node.args[0]
        rest, e = gap.as_independent(*free, as_Add=True)
        sign = -1 if e.could_extract_minus_sign() and not any(a.as_coeff_Mul()[0] > 0 for a in Add.make_args(e)) else 1
        sign = (
            -1
            if isinstance(node, Comparison)
            and scene.free(node.args[0])
            and scene.free(node.args[1])
            and not isinstance(node, Equal)
            else sign
        )
        if scene.free(e) == free and not scene.free(substitute(g, {node: S.One})) and len(free) > 1:
            found.append(
                (
                    sign * e,
                    lambda q, node=node, rest=rest, sign=sign: substitute(g, {node: _with_gap(node, q, rest, sign)}),
                )
            )
        if (
            isinstance(node, Comparison)
            and len(free) > 1
            and all(map(scene.free, node.args))
            and all(a.is_nonnegative or is_in_unit(in_order(free)[0]) for a in node.args)
        ):
            found.append(
                (node.args[1] / Add(*node.args), lambda q, node=node: substitute(g, {node: node.func(S.Half, q)}))
            )
    return [(e, function) for e, function in found if not scene.free(function(S.Pi))]


def _with_value(g: Expr, e: Expr, q: Expr) -> Expr:
    return substitute(g, {e: q})


def _with_gap(node: Expr, q: Expr, rest: Expr, sign: int) -> Expr:
    if isinstance(node, Dirac):
        return Dirac(sign * q + rest)
    return node.func(q, -rest) if sign == 1 else node.func(rest, q)


def _by_named_law(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """What is asked is a function of one expression, whose distribution is known or is a standard fact."""
    g, free = notation.of, scene.free(notation.of)
    for e, function in sorted(_subjects(scene, g), key=lambda subject: subject[0].is_Symbol):
        is_known = ((e,), notation.given) in sheet.known.laws
        if e.is_Symbol and first_group(sheet, scene, free) == (e,):
            return None
        is_rescaled = len(free) == 1 and not e.is_Symbol and degree(e, free) == 1 and not is_in_unit(*free)
        if not is_known and (is_rescaled or (degree(g, free) or 3) <= 2):
            continue
        if (law := named_law(sheet, e, notation.given)) is not None and law.dist is not None:
            chain, (q,) = Chain(notation), law.xs
            restated = substitute(function(q), {q: e})
            if restated != g and isinstance(g, Event):
                chain.eq(Mean(restated, notation.given))
            if own_formula(law.dist, q, function(q)) is None:
                q = sheet.stand_in(e, is_named=True)
                law = replace(law, xs=(q,))
            value, step = over_law(sheet, chain, function(q), law)
            return concluded(sheet, step, chain, value)
    return None


def _by_gamma_share(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """For independent gammas of rates r and s, a bound on x/y is one on r x/(r x + s y), which is a beta."""
    g = notation.of
    if not isinstance(g, Less | AtMost) or len(free := scene.free(g)) != 2:
        return None
    (a, x), (b, y) = (side.as_independent(*free, as_Add=False) for side in g.args)
    if not (a / b).is_positive or (law := scaled_share(sheet, scene, y, x)) is None:
        return None
    (q,), (share,) = law.xs, law.subjects
    level = simplified(substitute(share, {x: b, y: a}))
    chain = Chain(notation).eq(Mean(g.func(level, share), notation.given))
    value, step = over_law(sheet, chain, g.func(level, q), law)
    return concluded(sheet, step, chain, value)


def _by_outcomes(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """An event on independent finite variables: list the outcomes in it, or count them."""
    g, xs = notation.of, in_order(scene.free(notation.of))
    if not isinstance(g, Event) or len(xs) < 2 or symbols(g) != set(xs) or not all(map(is_finite, xs)):
        return None
    if any(scene.closure([x]) != {x} for x in xs) or rows_of(xs) > 1300:
        return None
    tables = [table_of(sheet.law([x], notation.given)) for x in xs]
    held = (key for key in keys_of(xs) if decided(at_key(g, xs, key)) is S.One)
    chances = {key: [table[value,] for table, value in zip(tables, key, strict=True)] for key in held}
    keys = [key for key, row in chances.items() if S.Zero not in row]
    rows = [chances[key] for key in keys]
    chain, value = Chain(notation), simplified(Add(*(Mul(*row) for row in rows)))
    if len(keys) > MOST_TERMS or not keys:
        return None
    if all(len(set(table.values())) == 1 for table in tables):
        step: st.Step = st.Counted(Listed(tuple(xs)), S(rows_of(xs)), tuple(map(Listed, keys)), chain)
        chain.eq(Frac(S(len(keys)), S(rows_of(xs))))
    else:
        step = st.Outcomes(Listed(tuple(xs)), tuple(map(Listed, keys)), chain)
        chain.eq(fitting(plus([Times([*map(sheet.shown, row)]) for row in rows])))
    return concluded(sheet, step, chain, value)


def _by_distribution(sheet: Sheet, scene: Scene, notation: Mean) -> Found | None:
    """An event on a new draw or a long sum, or the mean of an extreme: first find the distribution."""
    g, free = notation.of, scene.free(notation.of)
    if contains(g, Dirac):
        return None
    for e, function in _subjects(scene, g):
        known = sheet.known.laws.get(((e,), notation.given))
        known = known if not e.is_Symbol or known and known.is_tabulated and known.subjects else None
        is_at_hand = known is not None and (known.table is not None or isinstance(g, Event) and len(free) > 1)
        if symbols(g) != free and not is_at_hand:
            continue
        is_looked_up = isinstance(e, Variable) and is_finite(e) and contains(g, Pick) and bool(scene.parents(e))
        if (
            is_at_hand
            or not isinstance(g, Event)
            and (is_looked_up or isinstance(e, Larger | Smaller) and len(free) > 1)
        ):
            law, chain = sheet.distribution(e, notation.given), Chain(notation)
            value, step = over_law(sheet, chain, function(law.xs[0]), law)
            return concluded(sheet, step, chain, value)
        is_counted = e == g and len(free) > 1 and all(is_finite(x) and scene.closure([x]) == {x} for x in free)
        if not isinstance(g, Event) and not (is_counted and rows_of(free) > FEW_CASES and not scene.touched(free)):
            continue
        is_long_sum = e.is_Add and len(free) > 1 and all(map(is_finite, scene.closure(free)))
        if (
            not is_long_sum
            and not is_counted
            and not (isinstance(e, Variable) and _is_hard_to_average(sheet, scene, g, e))
        ):
            continue
        law = sheet.distribution(e, notation.given)
        if law.dist is None and law.table is None:
            return None
        chain = Chain(notation)
        value, step = over_law(sheet, chain, function(law.xs[0]), law)
        return concluded(sheet, step, chain, value)
    return None


def _is_hard_to_average(sheet: Sheet, scene: Scene, g: Expr, x: Variable) -> bool:
    """Whether P(g | parents) is more than one product, so that the density of x is the easier thing to average."""
    group = first_group(sheet, scene, frozenset({x}))
    if x in group or all(map(is_finite, group)) or x.mixed:
        return False
    if any(x in component.variables for component in scene.components):
        return not x.discrete
    form = own_formula(scene.dist(x), x, g)
    value = None if form is None else sheet.valuer(form)
    return value is not None and (
        contains(value, Phi | Incomplete)
        or value.is_Add
        and len(value.args) > 1
        and x.discrete
        and not isinstance(g, Equal | Not)
    )


Route = Callable[[Sheet, Scene, Mean], Found | None]
ROUTES: tuple[Route, ...] = (
    _as_evidence,
    at_a_point,
    _by_continuity,
    by_ratio,
    _by_named_law,
    _by_gamma_share,
    _by_linearity,
    _by_independence,
    _by_complement,
    _by_rewriting,
    _by_indicators,
    _by_substitution,
    by_multiplication,
    _by_outcomes,
    by_margins,
    _by_distribution,
    by_conditioning,
)
