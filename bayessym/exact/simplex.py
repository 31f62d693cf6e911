"""A Dirichlet vector as a whole, where taking its shares one after another would hide their symmetry."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence, Set

from flint import fmpq
from sympy import Add, Expr, Mul, S, oo

from bayessym.algebra.events import Comparison, Dirac, Event
from bayessym.algebra.numbers import to_fmpq, to_sympy
from bayessym.algebra.rational_functions import Field, in_lowest_terms
from bayessym.algebra.rewrite import degree, merged, powers, product, substitute, transform
from bayessym.algebra.signs import positive
from bayessym.algebra.simplification import rising
from bayessym.algebra.special import Gamma
from bayessym.algebra.symbols import Unknown, in_order, parts, symbols
from bayessym.distributions import continuous
from bayessym.distributions.base import Distribution
from bayessym.distributions.multivariate import Share
from bayessym.exact.rule_steps import DirichletBlock
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.model.variables import Variable

MOST_MONOMIALS = 50_000


def by_dirichlet(over: Set[Unknown], factors: Sequence[Factor]) -> DirichletBlock:
    """Take events on the shares to independent gamma variables, and a polynomial in them to its moments."""
    owners = {f: f.owner for f in factors if isinstance(f.dist, Share) and isinstance(f.owner, Variable)}
    owners = {factor: x for factor, x in owners.items() if x in over}
    vector = next((x.part_of for x in owners.values()), None)
    priors = {factor: x for factor, x in owners.items() if x.part_of is vector}
    block = in_order(priors.values())
    if len(block) < 2 or [x.position for x in block] != list(range(len(block))):
        raise Declined
    inputs = [factor for factor in factors if not factor.unknowns.isdisjoint(block)]
    shares: list[Expr] = [*block, 1 - Add(*block)]
    found = merged(pair for f in inputs for pair in powers(f.dist.pdf(priors[f]) if f in priors and f.dist else f.expr))
    alphas = [found.pop(share, S.Zero) + 1 for share in shares]
    held = {base: n for base, n in found.items() if not symbols(base * n).isdisjoint(block)}
    outside = product(pair for pair in found.items() if pair[0] not in held) / Gamma(Add(*alphas))
    if not held or not all(map(positive, alphas)) or not symbols(Add(*alphas)).isdisjoint(block):
        raise Declined
    outside *= Mul(*map(Gamma, alphas))
    if all(isinstance(base, Event | Dirac) for base in held):
        gammas, events = _as_gammas(shares, alphas, list(held))
        dists: dict[Unknown, Distribution] = dict(gammas)
        if len(gammas) == 2:
            dists, events = _as_one_share(gammas, events)
        densities = [Factor(dist.pdf(g), "prior", g, dist) for g, dist in dists.items()]
        observed = {base for factor in inputs if factor.role != "query" for base, _ in powers(factor.expr)}
        restated = (Factor(new, "event" if old in observed else "query") for old, new in zip(held, events, strict=True))
        outputs = [Factor(outside), *densities, *restated]
        return DirichletBlock(tuple(block), inputs, outputs, list(dists))
    if not any(base in held for f in inputs if f.role == "likelihood" for base, _ in powers(f.expr)):
        raise Declined  # a plain moment is as easy a share at a time
    return DirichletBlock(tuple(block), inputs, [Factor(outside * _moment(block, alphas, held))], [])


def _moment(block: Sequence[Unknown], alphas: list[Expr], held: dict[Expr, Expr]) -> Expr:
    """The mean of a polynomial in the shares, by E ∏ xᵢ^nᵢ = ∏ (αᵢ)_nᵢ / (Σα)_Σn with rising factorials."""
    polynomial = Mul(*(base**n for base, n in held.items()))
    if degree(polynomial, set(block)) is None or not all(alpha.is_Rational for alpha in alphas):
        raise Declined
    field = Field([*block, polynomial], MOST_MONOMIALS)
    if len(field.generators) > len(block):
        raise Declined
    shapes = [to_fmpq(alpha) for alpha in alphas]
    total, everything = fmpq(), sum(shapes, fmpq())
    for exponents, weight in field.fraction(polynomial).top.terms():
        ways = math.prod((rising(shape, int(n)) for shape, n in zip(shapes, exponents, strict=False)), start=fmpq(1))
        total += weight * ways / rising(everything, int(sum(exponents)))
    return to_sympy(total)


def _as_gammas(
    shares: list[Expr], alphas: list[Expr], events: list[Expr]
) -> tuple[dict[Unknown, continuous.Gamma], list[Expr]]:
    """Each share is a gamma variable over the sum of them all. Those that only count together are merged."""
    shapes = {Unknown.on(f"g{j + 1}", S.Zero, oo): alpha for j, alpha in enumerate(alphas)}
    ratios = {x: g / Add(*shapes) for x, g in zip(shares[:-1], shapes, strict=False)}
    nodes = [node for event in events for node in parts(event, Comparison | Dirac)]
    if any(len(parts(node, Comparison | Dirac)) > 1 for node in nodes):
        raise Declined
    gaps = [
        _cleared(substitute(n.gap, ratios))
        if isinstance(n, Comparison)
        else _cancelled(substitute(n.args[0], ratios), shapes)
        for n in nodes
    ]
    for kept, other in itertools.combinations(list(shapes), 2):
        if kept in shapes and other in shapes:
            together = {kept: kept + other, other: S.Zero}
            if all(in_lowest_terms(substitute(gap, together) - gap) is S.Zero for gap in gaps):
                gaps = [substitute(gap, {other: S.Zero}) for gap in gaps]
                shapes[kept] += shapes.pop(other)
    written = {
        node: node.func(gap, S.Zero) if isinstance(node, Comparison) else node.func(gap)
        for node, gap in zip(nodes, gaps, strict=True)
    }
    events = [substitute(event, written) for event in events]
    if not symbols(Mul(*events)).isdisjoint(ratios):
        raise Declined
    used = symbols(Mul(*events))
    return {g: continuous.Gamma(shape=shape, rate=S.One) for g, shape in shapes.items() if g in used}, events


def _as_one_share(
    gammas: dict[Unknown, continuous.Gamma], events: list[Expr]
) -> tuple[dict[Unknown, Distribution], list[Expr]]:
    """Events on shares are the same at any scale, so two gamma variables count only through one beta variable."""
    (first, one), (second, other) = gammas.items()
    share = Unknown.on("u", S.Zero, S.One)
    restated = [transform(substitute(event, {first: share, second: 1 - share}), _reduced_gap) for event in events]
    return {share: continuous.Beta(one.shape, other.shape)}, restated


def _reduced_gap(node: Expr) -> Expr | None:
    return node.func(_cleared(node.gap), S.Zero) if isinstance(node, Comparison) else None


def _cancelled(gap: Expr, gammas: Iterable[Unknown]) -> Expr:
    point, value = gap.as_independent(*gammas, as_Add=True)
    return point + in_lowest_terms(value)


def _cleared(gap: Expr) -> Expr:
    """Return an expression of the same sign, without its positive factors."""
    return Mul(*(factor for factor in Mul.make_args(in_lowest_terms(gap)) if not positive(factor)))
