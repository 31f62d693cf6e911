"""Rules that remove nothing, but restate an integral in a form that the other rules can take."""

from __future__ import annotations

from collections.abc import Sequence, Set

from sympy import Expr, Mul, S, floor, oo

from bayessym.algebra.cases import cases
from bayessym.algebra.events import (
    All,
    AtMost,
    Comparison,
    Dirac,
    Event,
    If,
    Larger,
    Less,
    Pick,
    Smaller,
    contenders,
)
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, unknowns
from bayessym.distributions.continuous import InverseGamma
from bayessym.distributions.multivariate import InverseWishart
from bayessym.errors import OutOfReach
from bayessym.exact.family_recognition import joint_name
from bayessym.exact.rule_steps import Restatement
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import ASKED, Factor
from bayessym.model.variables import Matrix


def _has_density(expr: Expr) -> bool:
    """A change of variable carries only a density along, so it needs there to be no atom, as c x has at c = 0."""
    try:
        return not any(case.is_atom for case in cases(expr))
    except OutOfReach:
        return False


def winners(over: Set[Unknown], factors: Sequence[Factor]) -> dict[Expr, list[Factor]] | None:
    """Split by which of three or more continuous values is their maximum or minimum: {event: the factors there}."""
    for factor in factors:
        if factor.role not in ASKED or not contains(factor.expr, Larger | Smaller):
            continue
        for node in reversed(parts(factor.expr, (Larger, Smaller))):
            values = contenders(node, type(node))
            if sum(any(not x.discrete for x in unknowns(value) & over) for value in values) < 3:
                continue
            found: dict[Expr, list[Factor]] = {}
            for i, winner in enumerate(values):
                pairs = [(other, winner) if isinstance(node, Larger) else (winner, other) for other in values]
                event = All(*((Less if j < i else AtMost)(*pair) for j, pair in enumerate(pairs) if j != i))
                there = [
                    Factor(decided(substitute(f.expr, {node: winner})), f.role) if f is factor else f for f in factors
                ]
                found[event] = [*there, Factor(event, "query")]
            return found
    return None


def partial_sum(over: Set[Unknown], factors: Sequence[Factor]) -> Restatement:
    """In a question about a long sum of independent terms, make the first two an unknown of their own."""
    asked = [factor for factor in factors if len(factor.unknowns) > 1]
    if len(asked) != 1 or not isinstance(whole := asked[0].expr, Comparison | Dirac):
        raise Declined
    gap = whole.gap if isinstance(whole, Comparison) else whole.args[0]
    terms = {x: gap.as_independent(x, as_Add=True)[1] for x in in_order(unknowns(gap) & over)}
    if len(terms) < 3 or any(x.discrete or unknowns(term) != {x} for x, term in terms.items()):
        raise Declined
    if contains(gap, Event) or all(x.lower is -oo and degree(term, {x}) == 1 for x, term in terms.items()):
        raise Declined  # a term may have atoms, or the sum is a job for the Gaussian rule
    if not all(map(_has_density, terms.values())):
        raise Declined
    first, *_, latest = terms.values()  # the latest is the sum so far
    pair = first + latest
    w = Unknown.on("sum", *ends(pair))
    gap = gap - pair + w
    restated = whole.func(gap, S.Zero) if isinstance(whole, Comparison) else whole.func(gap)
    return Restatement((), asked, [Factor(Dirac(pair - w), "query"), Factor(restated, "query")], w, pair)


def wishart_variance(over: Set[Unknown], factors: Sequence[Factor]) -> Restatement:
    """A question about one diagonal entry of an inverse Wishart matrix is one about an inverse gamma variable."""
    asked = [factor for factor in factors if factor.role == "query" and contains(factor.expr, Event | Dirac)]
    held = in_order(x for factor in asked for x in factor.unknowns & over)
    matrix = getattr(held[-1], "part_of", None) if len(held) > 1 else None
    if not isinstance(matrix, Matrix) or not isinstance(matrix.dist, InverseWishart):
        raise Declined
    last = list[Unknown](matrix.variables).index(held[-1])
    rows = next(n for n in range(1, len(matrix) + 1) if n * (n + 1) // 2 > last)
    block, entry = matrix.variables[: rows * (rows + 1) // 2], matrix[rows - 1].entry(rows - 1)
    w = Unknown.on("w", S.Zero, oo)
    restated = [factor.put({block[-rows]: w - entry + block[-rows]}) for factor in asked]
    model = [factor for factor in factors if factor not in asked and not factor.unknowns.isdisjoint(block)]
    density = Mul(*(factor.expr for factor in model))
    if any(not f.unknowns.isdisjoint(block) for f in restated) or not unknowns(density).isdisjoint(
        matrix.variables[len(block) :]
    ):
        raise Declined
    leading = InverseWishart(matrix.dist.df, [row[:rows] for row in matrix.dist.scale[:rows]])
    if (named := joint_name(density, block, leading)) is None:
        raise Declined
    dist = InverseGamma((named.df - rows + 1) / 2, named.scale[-1][-1] / 2)
    return Restatement((), asked, [Factor(dist.pdf(w), "prior", w, dist), *restated], w, entry)


def through_one_value(over: Set[Unknown], factors: Sequence[Factor]) -> Restatement:
    """Where the question is about one expression of several unknowns, make that an unknown of its own."""
    asked = [factor for factor in factors if factor.role in ASKED]
    if any(contains(factor.expr, Event) for factor in asked):
        asked = [factor for factor in asked if len(factor.unknowns & over) > 1]
    whole = Mul(*(factor.expr for factor in asked))
    if len(unknowns(whole) & over) < 2:
        raise Declined
    shift, expr = (whole.gap if isinstance(whole, Comparison) else whole).as_independent(*over, as_Add=True)
    if contains(expr, Event | If | Pick | floor) or any(x.discrete for x in unknowns(expr)):
        raise Declined
    if not _has_density(expr):
        raise Declined
    w = Unknown.on("w", *ends(expr))
    restated = whole.func(w + shift, S.Zero) if isinstance(whole, Comparison) else w + shift
    return Restatement((), asked, [Factor(Dirac(expr - w), "query"), Factor(restated, "query")], w, expr)
