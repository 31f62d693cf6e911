"""Finite variables: the table of prior times likelihood, and summing out the nodes of a net one at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from sympy import Add, Expr, Mul, Rational, S

from bayessym.algebra.events import All, Equal, Event, If, Pick, is_numeric
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.signs import decided
from bayessym.algebra.simplification import simplified
from bayessym.algebra.symbols import Unknown, columns, contains, in_order, unknowns
from bayessym.distributions.base import leaves
from bayessym.distributions.composed import Choice
from bayessym.exact.side_conditions import Declined
from bayessym.model.likelihood import likelihood
from bayessym.model.variables import Variable, domain
from bayessym.tree import steps as st
from bayessym.tree.displays import Chain, Table, Tabulated
from bayessym.tree.forms import (
    Equated,
    Filled,
    Form,
    Frac,
    Given,
    IntegralForm,
    Mean,
    Observed,
    Times,
    defined,
    density,
    forms_in,
    plain,
    plus,
    times,
)
from bayessym.working import general
from bayessym.working.legibility import fits, fitting
from bayessym.working.scene import Part, Scene, Update, rejoined, weight_of
from bayessym.working.sheet import Found, Law, Sheet, at_key
from bayessym.working.variable_order import FEW_CASES, TABLE_ROWS, rows_of

Key = tuple[Expr, ...]
MOST_ROWS = 40  # of a table, once the rows of probability zero are left out
MOST_FACTORS = 6  # that are written out in a row
MOST_SUMS = 12  # that are shown of an elimination


def keys_of(xs: Sequence[Unknown]) -> list[Key]:
    if rows_of(xs) > 100 * MOST_ROWS:
        raise Declined
    return [tuple(map(to_sympy, row)) for row in itertools.product(*map(domain, xs))]


def table_of(law: Law) -> dict[Key, Expr]:
    """The probability of each combination of values."""
    if law.table is not None:
        return law.table
    formula = law.dist.map(plain).density(law.xs[0]) if law.dist else law.kernel * law.support / law.normaliser
    return {key: simplified(decided(at_key(formula, law.xs, key))) for key in keys_of(law.xs)}


def likelihoods_of(sheet: Sheet, h: Unknown, notation: Observed, live: Sequence[Expr]) -> list[Found]:
    """P(D | h) for each value: from one formula if h only stands in it as a number, and else case by case."""
    scene = sheet.scene(notation.given, notation.seen)
    near = [*(x for component in scene.components for x in component.variables), *(p.target for p in scene.parts)]
    dists = [scene.dist(x) for x in near if x is not None and x != h]
    chooses = any(
        isinstance(d, Choice) or any(contains(e, If | Pick) and h in unknowns(e) and not columns(e) for e in leaves(d))
        for d in dists
    )
    has_formula = len(live) > FEW_CASES or (len(live) > 2 and not chooses and None not in near and h.is_real)
    if has_formula and (found := sheet.attempt(lambda: _by_formula(sheet, h, notation, live))):
        return found
    found, start = [], len(sheet.steps)
    for value in live:
        mark = len(sheet.steps)
        found.append(sheet.evidence(notation.seen, notation.given.seeing(Equal(h, value))))
        if len(sheet.steps) > mark:
            sheet.steps.insert(mark, st.Suppose(Equal(h, value)))
    new = [step for step in sheet.steps[start:] if not isinstance(step, st.Suppose)]
    ends = [one.chain for one in found if one.chain]
    alone = [step for step in new if isinstance(step, st.Displayed | st.FromModel) and step.chain in ends]
    if alone and all(step in alone or isinstance(step, st.Statistics | st.Sums) for step in new):
        sheet.steps[start:] = [
            *(step for step in new if step not in alone),
            st.EachHypothesis(h, [s.chain for s in alone]),
        ]
    return found


def _by_formula(sheet: Sheet, h: Unknown, notation: Observed, live: Sequence[Expr]) -> list[Found]:
    found = sheet.evidence(notation.seen, notation.given.holding(h))
    if contains(found.value, Pick) or not fits(found.value):
        raise Declined
    values = [sheet.worked_out(decided(at_key(found.value, [h], [value]))) for value in live]
    names = [Observed(notation.seen, notation.given.seeing(Equal(h, value))) for value in live]
    return [Found(name, value, sheet.shown(value)) for name, value in zip(names, values, strict=True)]


def by_hypotheses(sheet: Sheet, h: Variable, notation: Observed) -> tuple[Found, dict[Expr, tuple[Expr, Found]]]:
    """The law of total probability. Also return each value's prior and likelihood."""
    priors = table_of(sheet.law([h], notation.given))
    live = [value for (value,), p in priors.items() if p is not S.Zero]
    likelihoods = likelihoods_of(sheet, h, notation, live)
    context = sheet.relevant([h], notation.given)
    chain = Chain(notation)
    if len(live) <= FEW_CASES:
        chain.eq(
            general.total_probability([one.notation for one in likelihoods], [Mean(Equal(h, v), context) for v in live])
        )
    else:
        chain.eq(IntegralForm(times(Observed(notation.seen, notation.given.holding(h)), density([h], context)), [h]))
    numbers = general.total_probability(
        sheet.column([one.value for one in likelihoods]), [sheet.shown(priors[v,]) for v in live]
    )
    if len(live) <= FEW_CASES and fits(numbers):
        chain.eq(numbers)
    value = simplified(Add(*(plain(one.value) * priors[v,] for one, v in zip(likelihoods, live, strict=True))))
    sheet.add(st.TotalProbability(chain))
    return sheet.found(chain, value), {v: (priors[v,], one) for v, one in zip(live, likelihoods, strict=True)}


def hypotheses_law(sheet: Sheet, update: Update) -> Law:
    """Bayes' theorem for one finite variable: a line for each of two values, or a table for more."""
    scene, (h,), context = update.scene, update.xs, update.context
    notation, events = Observed(update.seen, context), [one for one in update.seen if isinstance(one, Event)]
    earlier = sheet.known.means.get(Mean(All(*events), context)) if len(events) == len(update.seen) else None
    evidence, cases = by_hypotheses(sheet, h, notation)
    total = sheet.steps.pop()
    priors, likelihoods = [p for p, _ in cases.values()], [plain(one.value) for _, one in cases.values()]
    posteriors = [simplified(value) for value in general.posteriors(likelihoods, priors)]
    is_tabulated = len(cases) > 2 and all(map(is_numeric, posteriors))
    if is_tabulated and isinstance(last := sheet.steps[-1], st.EachHypothesis) and all(map(_is_read_off, last.chains)):
        sheet.withdraw(last)
    if update.is_opening:
        if isinstance(sheet.steps[-1], st.LikelihoodHeading):
            sheet.steps.pop()
        sheet.add(st.PosteriorHeading())
    if is_tabulated or earlier is not None and earlier.chain in forms_in(sheet.steps):
        evidence = replace(evidence, chain=None)
    else:
        sheet.add(total)
    sheet.known.likelihoods[notation] = evidence
    table = dict.fromkeys(keys_of([h]), S.Zero) | {(v,): p for v, p in zip(cases, posteriors, strict=True)}
    prior = density([h], sheet.relevant([h], context))
    if not is_tabulated:
        chains = [Chain(Mean(Equal(h, v), scene.given)) for v in cases]
        numbers = sheet.column(likelihoods)
        for chain, (v, (p, like)), number, value in zip(chains, cases.items(), numbers, posteriors, strict=True):
            chain.eq(Frac(times(like.notation, Mean(Equal(h, v), prior.given)), notation))
            if is_numeric(value) and is_numeric(plain(evidence.value)):
                chain.eq(Frac(Times([number, sheet.shown(p)]), evidence.form))
            elif fits(whole := Frac(times(number, p), general.total_probability(numbers, priors))):
                chain.eq(whole)
            sheet.known.means[Mean(Equal(h, v), scene.given)] = sheet.found(chain, value)
        sheet.add(st.BayesEach(chains))
        return Law((h,), scene.given, table=table)
    given_h = Observed(notation.seen, context.holding(h))
    formula = Chain(density([h], scene.given)).eq(Frac(times(given_h, prior), notation))
    overall, *products = sheet.column(
        [evidence.value, *(simplified(p * one) for p, one in zip(priors, likelihoods, strict=True))]
    )
    shown = [
        Tabulated(prior, sheet.column(priors), S.One, "title_prior"),
        Tabulated(given_h, sheet.column(likelihoods), None, "title_likelihood"),
        Tabulated(times(given_h, prior), products, overall, "title_product"),
        Tabulated(formula.left, sheet.column(posteriors), S.One, "title_posterior"),
    ]
    sheet.add(st.BayesTable(formula, notation, Table([h], [(value,) for value in cases], shown)))
    return Law((h,), scene.given, table=table, source=formula, is_tabulated=True)


def _is_read_off(chain: Chain) -> bool:
    return all(isinstance(line.form, Rational) for line in chain.lines)


@dataclass(frozen=True)
class Node:
    """A factor of a net: its notation, its variables, and its value in terms of them."""

    notation: Form
    variables: frozenset[Variable]
    value: Expr


class _Message(NamedTuple):
    """What summing out `x` leaves: for each key of the `rest`, the factors of each term, and their sum."""

    x: Variable
    chain: Chain
    rest: list[Variable]
    rows: dict[Key, list[list[Expr]]]
    table: dict[Key, Expr]


def _nodes(sheet: Sheet, scene: Scene, xs: Sequence[Variable], parts: Sequence[Part]) -> list[Node]:
    """The factors of the joint probability, each observation after the last variable that it depends on."""
    known = tuple(
        seen for seen in (*scene.given.seen, *(p.seen for p in scene.parts)) if seen in scene.fixed_by.values()
    )
    all_held = sheet.scene(Given(tuple(dict.fromkeys(known)), (*xs, *scene.given.held)), ())
    nodes, waiting = [], list(parts)
    for j, x in enumerate(xs):
        nodes.append(Node(density([x], all_held.context([x])), scene.parents(x) | {x}, scene.dist(x).density(x)))
        for part in [part for part in waiting if scene.bears_on(part) <= set(xs[: j + 1])]:
            waiting.remove(part)
            if part.target is None and not isinstance(weight_of(scene, [part]), Event):
                raise Declined
            if part.target is None:
                nodes.append(Node(event := scene.put(part.event), scene.bears_on(part), event))
                continue
            value = likelihood(part.target, part.draws, scene.dist(part.target), scene.convert).value
            notation = Observed((part.seen,), all_held.context([], [part]))
            nodes.append(Node(notation, scene.bears_on(part), value))
            if part.draws.measured != 1 and len(held := notation.given.held) == 1 and rows_of(held) <= FEW_CASES:
                each = Observed(notation.seen, Given(notation.given.seen))
                sheet.attempt(partial(likelihoods_of, sheet, held[0], each, [at for (at,) in keys_of(held)]))
    return nodes


def _values(sheet: Sheet, nodes: Sequence[Node], xs: Sequence[Variable], key: Key) -> list[Expr]:
    return [sheet.worked_out(decided(at_key(node.value, xs, key))) for node in nodes]


def _eliminated(sheet: Sheet, nodes: list[Node], order: Sequence[Variable]) -> list[Node]:
    """Variable elimination (Koller and Friedman 2009, ch. 9), each time of the variable with the smallest table."""
    left = list(order)
    shown: list[_Message] = []
    while left:
        x = min(left, key=lambda y: rows_of(frozenset().union(*(n.variables for n in nodes if y in n.variables))))
        own = [node for node in nodes if x in node.variables]
        rest = in_order(frozenset().union(*(node.variables for node in own)) - {x})
        if rows_of(rest) > TABLE_ROWS or len(shown) > 10 * MOST_SUMS:
            raise Declined
        rows = {key: [_values(sheet, own, [*rest, x], (*key, at)) for (at,) in keys_of([x])] for key in keys_of(rest)}
        table = {key: simplified(Add(*(Mul(*terms) for terms in row))) for key, row in rows.items()}
        value = _as_expression(table, rest)
        symbol = defined(value, f"m_{len(shown) + 1}", f"g_{len(shown) + 1}", arguments=rest)
        chain = Chain(symbol).eq(fitting(IntegralForm(times(*(node.notation for node in own)), [x])))
        shown.append(_Message(x, chain, rest, rows, table))
        nodes = [node for node in nodes if node not in own]
        nodes.insert(0, Node(symbol, frozenset(rest), value))
        left.remove(x)
    for x, chain, rest, rows, table in shown[:MOST_SUMS]:
        examples = [
            _example(sheet, Filled(chain.left, dict(zip(rest, key, strict=True))), rows[key], table[key])
            for key in table
        ]
        if len(examples) <= 2 and None not in examples:
            sheet.add(st.SumOut(x, [chain, *filter(None, examples)]))
        else:
            cells = Table(rest, list(table), [Tabulated(chain.left, sheet.column(list(table.values())))])
            sheet.add(st.SumOutTable(x, chain, cells))
    if len(shown) > MOST_SUMS:
        _, chain, rest, _, table = shown[-1]
        cells = Table(rest, list(table), [Tabulated(chain.left, sheet.column(list(table.values())))])
        sheet.add(st.SumsAlike(cells))
    return nodes


def _example(sheet: Sheet, entry: Form, row: list[list[Expr]], value: Expr) -> Chain | None:
    """One entry of a message, as a sum of products."""
    terms = plus([times(*map(sheet.shown, factors)) for factors in row if S.Zero not in factors])
    return sheet.end(Chain(entry).eq(terms), value) if fits(terms) else None


def _as_expression(table: dict[Key, Expr], xs: Sequence[Variable]) -> Expr:
    if not xs:
        return table[()]
    heads = dict.fromkeys(key[0] for key in table)
    return Pick.of(xs[0], {v: _as_expression({k[1:]: p for k, p in table.items() if k[0] == v}, xs[1:]) for v in heads})


def _joint(sheet: Sheet, scene: Scene, xs: Sequence[Variable], parts: Sequence[Part]) -> tuple[list[Node], Form]:
    """Return the factors of P(xs, D) once the other variables are summed out, and their product as notation."""
    everything = in_order(scene.closure(xs) if xs else scene.components[0].variables)
    nodes = _nodes(sheet, scene, everything, parts)
    if others := [x for x in everything if x not in xs]:
        sheet.add(st.Factorised(tuple(others)))
        nodes = _eliminated(sheet, nodes, others)
    return nodes, fitting(times(*(node.notation for node in nodes)))


def joint_law(sheet: Sheet, scene: Scene, xs: Sequence[Variable], parts: Sequence[Part]) -> Law:
    """The table of several finite variables: each row is a product of conditional probabilities."""
    nodes, product = _joint(sheet, scene, xs, parts)
    rows = {key: _values(sheet, nodes, xs, key) for key in keys_of(xs)}
    is_factor = [not isinstance(node.notation, Event) for node in nodes]
    live = {key: list(itertools.compress(row, is_factor)) for key, row in rows.items() if S.Zero not in row}
    weights = [simplified(Mul(*row)) for row in live.values()]
    total = simplified(Add(*weights))
    if len(live) > MOST_ROWS or not live:
        raise Declined
    formula = Chain(density(xs, scene.given), xs)
    (formula.prop if parts else formula.eq)(product)
    shares = [simplified(weight / total) for weight in weights]
    whole, *cells = sheet.column([total, *weights])
    if S.NaN in (whole, *cells):
        raise Declined
    if all(1 < len(row) <= MOST_FACTORS and all(map(is_numeric, row)) for row in live.values()):
        factors = [Times([*map(sheet.shown, row)], True) for row in live.values()]
        cells = [Equated(product, cell) for product, cell in zip(factors, cells, strict=True)]
    shown = [Tabulated(formula.left, cells, whole)]
    if parts:
        symbol = defined(sheet.valuer(product), "w", "u", arguments=xs)
        formula.eq(symbol)
        shown = [
            Tabulated(symbol, cells, whole),
            Tabulated(formula.left, sheet.column(shares), S.One, "title_posterior"),
        ]
        if not scene.held:
            notation = Observed(rejoined(parts), scene.context(scene.closure(xs), parts))
            sheet.known.likelihoods[notation] = Found(notation, total, sheet.shown(total))
    step = st.JointPriorTable if not parts else st.JointTable if len(live) == len(rows) else st.JointTableOfPossible
    sheet.add(step(formula, Table(xs, list(live), shown)))
    table = dict.fromkeys(rows, S.Zero) | dict(zip(live, shares, strict=True))
    return Law(tuple(xs), scene.given, table=table, normaliser=total, source=formula, is_tabulated=True)


def evidence(sheet: Sheet, scene: Scene, notation: Observed) -> Found:
    """P(D), by summing out every variable."""
    nodes, product = _joint(sheet, scene, (), scene.parts)
    chain = Chain(notation).eq(product)
    sheet.add(st.Hence(chain))
    return sheet.found(chain, simplified(Mul(*(node.value for node in nodes))))
