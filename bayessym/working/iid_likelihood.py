"""The likelihood of draws whose parameters are all given: a product of densities, collected into statistics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sympy import Expr, Mul, S

from bayessym.algebra.events import TRUE, All, If, Not, conjuncts
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.rewrite import merged, powers, product, substitute
from bayessym.algebra.rows import Row, Rows, over
from bayessym.algebra.special import Factorial, power
from bayessym.algebra.symbols import Unknown, parts, symbols, unknowns
from bayessym.distributions.base import Distribution, Range, leaves
from bayessym.distributions.composed import Choice
from bayessym.distributions.discrete import Categorical
from bayessym.distributions.multivariate import Multinomial
from bayessym.exact.side_conditions import Declined
from bayessym.model.likelihood import Term, likelihood
from bayessym.tree.displays import Chain, Why
from bayessym.tree.forms import (
    Among,
    Form,
    Frac,
    Portion,
    Repeated,
    by,
    plain,
    raised,
    times,
)
from bayessym.working import general
from bayessym.working.data_sums import is_scatter, lists_in, product_over
from bayessym.working.formulas import (
    apart,
    as_typed,
    collected,
    density_form,
    density_of,
    kernel_in,
    probability_form,
    split_support,
    unconditional,
)
from bayessym.working.legibility import fits
from bayessym.working.scene import Part, Scene
from bayessym.working.sheet import Sheet

FEW_DRAWS = 3  # different values whose densities are written out one by one, where no statistic would gather them


@dataclass(frozen=True)
class Product:
    """A product of densities: as it is written down, and with its powers collected. It is zero outside `support`."""

    written: Form
    value: Expr
    support: Expr = TRUE
    is_repeated: bool = False
    support_of_one: Expr = TRUE  # of a typical draw


def product_of(sheet: Sheet, scene: Scene, part: Part) -> Product:
    """Return what one observation contributes. Statistics that this needs are defined on the sheet."""
    if part.target is None:
        return Product(S.One, S.One, scene.put(part.event))
    draws = part.draws
    batch = likelihood(part.target, draws, scene.dist(part.target), scene.convert)
    if part.target.dist.mixed and isinstance(part.target.dist, Choice):  # which cases count depends on all the data
        raise Declined
    kinds = {isinstance(term.at, Range) for term in batch.terms}
    indices = tuple(x.position + 1 for x in part.seen.members) if isinstance(part.seen, Portion) else ()
    factors = [_term(sheet, term, len(kinds) > 1 and not draws.beyond, indices) for term in batch.terms]
    written, value = by(*(one.written for one in factors)), Mul(*(one.value for one in factors))
    if draws.beyond and (ways := scene.convert(draws.coefficient)) is not S.One:
        measured, beyond = (
            times(*(one.written for one in factors[:-1])),
            _single(batch.terms[-1].dist, batch.terms[-1].at),
        )
        assert draws.units is not None
        written = general.censored_likelihood(
            measured, beyond.written, *map(scene.convert, (draws.units, draws.measured))
        )
        value = Mul(value, ways)
    support, support_of_one = All(*(one.support for one in factors)), All(*(one.support_of_one for one in factors))
    return Product(written, value, support, any(one.is_repeated for one in factors), support_of_one)


def _single(dist: Distribution, at: Expr | Range | list[Expr]) -> Product:
    if isinstance(at, Range):
        is_known = not any(
            unknowns(leaf) or symbols(leaf) & lists_in(leaf) for leaf in (*leaves(dist), at.lower, at.upper)
        )
        value = unconditional(as_typed(dist).probability(at))
        is_listed = dist.discrete and not lists_in(at.lower + at.upper if at.lower.is_finite else at.upper)
        written = probability_form(dist, at) if is_known or is_listed else value
        return Product(written if fits(written) else value, value)
    formula, support = split_support(density_of(dist, at))
    if isinstance(dist, Multinomial) and isinstance(at, list) and not any(map(lists_in, at)):
        ways = Frac(Factorial(dist.n), times(*map(Factorial, at)))
        return Product(
            times(ways, *(raised(p, n) for p, n in zip(dist.ps, at, strict=True) if n != 0)), formula, support
        )
    return Product(formula if isinstance(at, list) or symbols(at) else density_form(dist, at), formula, support)


def _term(sheet: Sheet, term: Term, is_mixed: bool, indices: tuple[int, ...] = ()) -> Product:
    rows = term.rows
    if rows is None:
        one = _single(term.dist, term.at)
        return Product(raised(one.written, term.count), power(one.value, term.count), one.support)
    one = _single(term.dist, term.at)
    if rows.entries is not None and _is_listed(term, rows, one):
        each = [
            _term(sheet, _in_row(term, rows, row, count), False)
            for row, count in zip(rows.entries, rows.counts, strict=True)
        ]
        supports = All(*(factor.support for factor in each))
        return Product(by(*(factor.written for factor in each)), Mul(*(factor.value for factor in each)), supports)
    among = Among(None if not is_mixed else "censored" if isinstance(term.at, Range) else "measured", indices)
    body = _by_side(term) or one.value
    value = product_over(sheet, body, rows, among)
    return Product(
        Repeated(one.written if body is one.value else body, rows, among=among),
        value,
        over(plain(one.support), rows),
        True,
        All(*(event for event in conjuncts(plain(one.support)) if unknowns(event) and lists_in(event))),
    )


def _is_listed(term: Term, rows: Rows, one: Product) -> bool:
    """Whether the draws are better written out: one value, a table's values, or a few that no statistic gathers."""
    count = len(rows.counts)  # of different values
    if count == 1 and (rows.size == 1 or term.dist.discrete) or term.dist.mixed and count <= 8:
        return True
    if isinstance(term.dist, Categorical) or not unknowns(one.value) and term.dist.discrete:
        return count <= (4 if len(rows.columns) == 1 else 2) * FEW_DRAWS and (
            len(rows.columns) == 1 or not unknowns(one.value)
        )
    held = frozenset(rows.columns)
    stubborn = any(symbols(base) & held and unknowns(base) for base, _ in powers(one.value))
    return stubborn and count <= FEW_DRAWS


def _in_row(term: Term, rows: Rows, row: Row, count: int) -> Term:
    values = dict(zip(rows.columns, map(to_sympy, row), strict=True))

    def change(expr: Expr) -> Expr:
        return substitute(expr, values)

    at = (
        term.at.map(change)
        if isinstance(term.at, Range)
        else [*map(change, term.at)]
        if isinstance(term.at, list)
        else change(term.at)
    )
    return replace(term, dist=term.dist.put(values), at=at, rows=None, count=S(count))


def _by_side(term: Term) -> Expr | None:
    """Where a choice turns on the row, as at a change point, write p(y | a if A else b) as p(y | a)^A p(y | b)^¬A."""
    events = {node.args[0] for leaf in leaves(term.dist) for node in parts(leaf, If) if type(node) is If}
    if len(events) != 1 or not lists_in(event := events.pop()) or not unknowns(event):
        return None
    sides = (
        _single(term.dist.put({}).map(partial(substitute, values={event: t})), term.at).value for t in (S.One, S.Zero)
    )
    first, second = (merged(powers(side)) for side in sides)
    same = {base: n for base, n in first.items() if second.get(base) == n}
    pairs = [(b, n * e) for side, e in ((first, event), (second, Not(event))) for b, n in side.items() if b not in same]
    return product(merged([*same.items(), *pairs]).items())


def chain_of(
    sheet: Sheet, left: Form, factors: Sequence[Product], about: Sequence[Unknown] | None
) -> tuple[Chain, Expr]:
    """Write down a product of densities and collect it. With `about`, factors free of those variables are dropped."""
    value, support = collected(Mul(*(one.value for one in factors))), All(*(one.support for one in factors))
    if support is S.Zero:
        return Chain(left).eq(S.Zero), S.Zero
    chain, written = Chain(left, about or (), support), by(*(one.written for one in factors))
    if not fits(value if about is None else apart(value, about)[1]):
        raise Declined
    if fits(written):
        chain.eq(written)
    spread = [x for x in symbols(value) if is_scatter(x)]
    is_centred = bool(spread)
    if about is None or apart(value, about)[0] is S.One:
        if any(one.is_repeated for one in factors) or len(factors) > 1 and symbols(plain(value)) or not chain.lines:
            chain.eq(value, Why.CENTRE if is_centred else Why.COLLECT)
        return chain, value
    if is_centred:
        chain.prop(apart(value, [*about, *spread])[1], Why.CENTRE)
    value = kernel_in(value, about)
    chain.prop(value, Why.DROP, tuple(about))
    return chain, value
