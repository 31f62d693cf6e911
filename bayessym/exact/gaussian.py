"""Integrating out a linear-Gaussian block in one step. Its matrix may depend on the unknowns that stay."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sympy import Add, Expr, Mul, S, oo, pi

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import DIVERGES, All, Comparison, Event, Needs, Not
from bayessym.algebra.field import Field
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, product, put, rebuild
from bayessym.algebra.signs import nonpositive, positive
from bayessym.algebra.special import Area, exponential, power
from bayessym.algebra.staged import Staged, Stages
from bayessym.algebra.symbols import Unknown, in_order, parts, symbols, unknowns
from bayessym.distributions.continuous import Normal
from bayessym.exact.side_conditions import Declined
from bayessym.exact.steps import GaussianBlock
from bayessym.model.factors import ASKED, Factor

Entry = Any  # a Ratio of a Field, or a Staged value
MOST_COMBINATIONS = 6
FEW_PIVOTS = 30  # of a block in letters that are looked at for zeros
SHORT = 24  # terms of a polynomial in the unknowns that stay, and in irrational numbers


class Combination(Unknown):
    """A linear combination of a block's variables, which stands in for the block once that is integrated out."""

    of: Expr


@dataclass(frozen=True, eq=False)
class Form:
    """The exponent -x'Qx/2 + h'x + c of a block, as expressions."""

    block: tuple[Unknown, ...]
    precision: dict[tuple[Unknown, Unknown], Expr]
    linear: dict[Unknown, Expr]
    constant: Expr

    @property
    def entries(self) -> list[Expr]:
        return [*self.precision.values(), *self.linear.values(), self.constant]


class Factored:
    """The form as a chain of conditionals: each variable is normal given those that were removed after it."""

    def __init__(self, form: Form, field: Field | Stages) -> None:
        self.field: Any = field
        self.zero: Entry = self.field.fraction(S.Zero)
        rows: dict[Unknown, dict[Unknown, Entry]] = {x: {} for x in form.block}
        for (x, y), entry in form.precision.items():
            rows[x][y] = rows[y][x] = self.field.fraction(entry)
        linear: dict[Unknown, Entry] = {x: self.field.fraction(form.linear.get(x, S.Zero)) for x in form.block}
        self.chain: list[tuple[Unknown, Entry, Entry, dict[Unknown, Entry]]] = []  # precision, centre and slopes
        heap = [(len(rows[x]), -i, x) for i, x in enumerate(form.block)]
        heapq.heapify(heap)
        while heap:  # fewest neighbours first, which keeps plates and chains sparse
            count, rank, x = heapq.heappop(heap)
            if count != len(rows[x]):
                heapq.heappush(heap, (len(rows[x]), rank, x))
                continue
            row = rows.pop(x)
            pivot = row.pop(x, self.zero)
            if not pivot:
                raise ZeroDivisionError
            slopes = {y: -entry / pivot for y, entry in row.items()}
            for y, slope in slopes.items():
                del rows[y][x]
                linear[y] += slope * linear[x]
                for z, entry in row.items():
                    rows[y][z] = rows[y].get(z, self.zero) + slope * entry
            self.chain.append((x, pivot, linear[x] / pivot, slopes))

    def positive(self, value: Entry) -> Expr:
        """Return a precision or a variance as an expression."""
        return value.positive() if isinstance(value, Staged) else self.field.expression(value)

    def integral(self, constant: Expr) -> Expr:
        field, half = self.field, self.field.fraction(S.Half)
        squares = [half * pivot * centre * centre for _, pivot, centre, _ in self.chain]
        if len(squares) <= 40 or isinstance(field, Stages):
            squares, constant = [sum(squares, field.fraction(constant))], S.Zero
        roots = (power(self.positive(pivot), -S.Half) for _, pivot, _, _ in self.chain)
        return (
            (2 * pi) ** (S.Half * len(self.chain))
            * Mul(*roots)
            * exponential(constant + Add(*map(field.expression, squares)))
        )

    def moments(self, combinations: Sequence[dict[Expr, Expr]]) -> tuple[list[Entry], list[list[Entry]]]:
        """Return the means and the covariances of linear combinations, each given as {variable or 1: coefficient}."""
        means, loads = [], []
        for combination in combinations:
            weights = {x: self.field.fraction(c) for x, c in combination.items()}
            mean = weights.pop(S.One, self.zero)
            for x, _, centre, slopes in self.chain:
                if x in weights:
                    mean += weights[x] * centre
                    for y, slope in slopes.items():
                        weights[y] = weights.get(y, self.zero) + weights[x] * slope
            means.append(mean)
            loads.append(weights)
        return means, [
            [sum((a[x] * b[x] / pivot for x, pivot, _, _ in self.chain if x in a and x in b), self.zero) for b in loads]
            for a in loads
        ]


def _choose(over: Set[Unknown], factors: Sequence[Factor]) -> frozenset[Unknown]:
    """The variables in which the model's exponent is jointly quadratic, and that nothing else singles out."""
    candidates = {x for x in over if not x.discrete and x.lower is -oo and x.upper is oo and type(x) is not Combination}
    exponents: dict[Unknown, list[Expr]] = {}
    for factor in factors:
        for base, exponent in powers(factor.expr) if factor.role not in ASKED else ():
            held = (unknowns(base) | unknowns(exponent)) & over
            if base is S.Exp1:
                for x in held:
                    exponents.setdefault(x, []).append(exponent)
            elif len(held & candidates) == 1 or len(_combinations(base, held & candidates)) >= len(held & candidates):
                candidates -= held
    block: set[Unknown] = set()
    for x in reversed(in_order(candidates)):
        block.add(x)
        if x not in exponents or any((degree(term, symbols(term) & block) or 3) > 2 for term in exponents[x]):
            block.remove(x)
    return frozenset(block)


def _combinations(expr: Expr, block: Set[Unknown]) -> list[Expr]:
    found: dict[Expr, Expr] = {}
    _stand_in(expr, block, found)
    return list(found)


def _stand_in(expr: Expr, block: Set[Unknown], found: dict[Expr, Expr]) -> Expr:
    """Replace each largest part that is linear in the block by a new unknown, recorded in `found`."""
    if block.isdisjoint(symbols(expr)):
        return expr
    if getattr(expr, "bound", None):  # a product over data holds as many combinations as it has rows
        return put(expr, {x: _stand_in(x, block, found) for x in in_order(block & symbols(expr))})
    if degree(expr, block) == 1:
        shift, rest = expr.as_independent(*(block & symbols(expr)), as_Add=True)
        scale, rest = rest.as_independent(*(block & symbols(expr)), as_Add=False)
        if -rest in found:
            scale, rest = -scale, -rest
        if rest not in found:
            found[rest] = Combination.on(rest.name if rest.is_Symbol else "w", -oo, oo)
            found[rest].of = rest
        return shift + scale * found[rest]
    if isinstance(expr, Comparison):
        return expr.func(_stand_in(expr.gap, block, found), S.Zero)
    if expr.is_Add:
        linear = [term for term in expr.args if degree(term, block) in (0, 1)]
        return Add(
            *(_stand_in(term, block, found) for term in (Add(*linear), *(t for t in expr.args if t not in linear)))
        )
    return rebuild(expr, lambda arg: _stand_in(arg, block, found))


@lru_cache(maxsize=64)
def form_of(block: frozenset[Unknown], exponents: tuple[Expr, ...]) -> Form:
    entries: dict[Expr, list[Expr]] = {}
    for exponent in exponents:
        for monomial, coefficient in collect(exponent, symbols(exponent) & block, 20_000).items():
            entries.setdefault(monomial, []).append(coefficient)
    precision, linear = {}, {}
    for monomial, coefficients in entries.items():
        held = in_order(symbols(monomial))
        if monomial.is_Symbol:
            linear[monomial] = Add(*coefficients)
        elif held:
            precision[held[0], held[-1]] = -Add(*coefficients) * (2 if len(held) == 1 else 1)
    return Form(tuple(in_order(block)), precision, linear, Add(*entries.get(S.One, ())))


@lru_cache(maxsize=64)
def factored(form: Form, extra: tuple[Expr, ...] = ()) -> Factored:
    """Work in lowest terms while those stay short, and else step by step. A formula in symbols may be long."""
    entries = [*form.entries, *extra]
    if _is_symbolic(entries):
        return Factored(form, Field(entries, most=20_000))
    try:
        return Factored(form, Field(entries, most=SHORT))
    except TooLarge:
        return _staged(form)


def _is_symbolic(entries: Sequence[Expr]) -> bool:
    return any(symbols(entry) != unknowns(entry) for entry in entries)


@lru_cache(maxsize=64)
def _staged(form: Form) -> Factored:
    if any(unknowns(node) for entry in form.entries for node in parts(entry, Event | Area)):
        raise TooLarge(SHORT)  # steps would hide a kink, and quadrature must see every one
    return Factored(form, Stages())


def _either_way(form: Form, work: Callable[[Factored], Any], extra: tuple[Expr, ...] = ()) -> Any:
    try:
        return work(factored(form, extra))
    except TooLarge:
        if _is_symbolic([*form.entries, *extra]):
            raise
        return work(_staged(form))


@lru_cache(maxsize=64)
def _integral(form: Form) -> Expr:
    return _either_way(form, lambda chain: chain.integral(form.constant))


def is_regular(chain: Factored) -> Expr:
    """A `Needs` factor, for the values of the symbols at which nothing holds the block in some direction."""
    if isinstance(chain.field, Stages) or len(chain.chain) > FEW_PIVOTS:
        return S.One
    pivots = (chain.field.expression(pivot) for _, pivot, _, _ in chain.chain)
    lines = (
        base for pivot in pivots for base, n in powers(pivot) if n.is_positive and degree(base, symbols(base)) == 1
    )
    return Needs(All(*(Not(zero_event(base)) for base in lines if not unknowns(base))))


def by_gaussian_block(over: Set[Unknown], factors: Sequence[Factor]) -> GaussianBlock:
    block = _choose(over, factors)
    if len(block) < 2:
        raise Declined
    inputs = [factor for factor in factors if not block.isdisjoint(factor.unknowns)]
    exponents, outside, others = [], [], []
    found: dict[Expr, Expr] = {}
    for factor in inputs:
        for base, exponent in powers(factor.expr):
            if block.isdisjoint(symbols(base) | symbols(exponent)) and factor.role not in ASKED:
                outside.append((base, exponent))
            elif base is S.Exp1 and factor.role not in ASKED:
                exponents.append(exponent)
            else:
                others.append(Factor(_stand_in(product([(base, exponent)]), block, found), "query"))
    if len(found) > MOST_COMBINATIONS:
        raise Declined
    form = form_of(block, tuple(exponents))
    try:
        chain = factored(form)
    except ZeroDivisionError:  # nothing holds the block in some direction
        if found:
            raise Declined from None
        return GaussianBlock(form.block, inputs, [Factor(DIVERGES)], form)
    # A sum of squares cannot be negative, but a formula typed by hand can.
    if any(isinstance(getattr(getattr(x, "dist", None), "given", {}).get("expr"), Expr) for x in block):
        pivots = [chain.field.expression(pivot) for _, pivot, _, _ in chain.chain]
        if not all(map(positive, pivots)) or any(map(nonpositive, pivots)):
            raise Declined
    stand_ins, fixed = _stand_in_densities(form, found)
    outputs = [
        Factor(product(outside) * _integral(form) * is_regular(chain)),
        *stand_ins,
        *(other.put(fixed) for other in others),
    ]
    return GaussianBlock(form.block, inputs, outputs, form)


def _stand_in_densities(form: Form, found: dict[Expr, Expr]) -> tuple[list[Factor], dict[Expr, Expr]]:
    """Return the joint density of the combinations as a chain, and the values of those that the earlier ones fix."""
    combinations = [collect(expr, symbols(expr) & set(form.block)) for expr in found]
    weights = tuple(c for combination in combinations for c in combination.values() if not c.is_Rational)
    extra = () if all(factored(form).field.knows(w) for w in weights) else weights
    return _either_way(form, lambda chain: _as_chain(chain, combinations, list(found.values())), extra)


def _as_chain(
    chain: Factored, combinations: Sequence[dict[Expr, Expr]], stand_ins: Sequence[Expr]
) -> tuple[list[Factor], dict[Expr, Expr]]:
    means, covariance = chain.moments(combinations)
    centres = [chain.field.expression(mean) for mean in means]
    densities, fixed = [], {}
    for j, w in enumerate(stand_ins):
        if not covariance[j][j]:
            fixed[w] = centres[j]
            continue
        dist = Normal(centres[j], var=chain.positive(covariance[j][j]))
        densities.append(Factor(dist.pdf(w), "prior", w, dist))
        for i in range(j + 1, len(stand_ins)):
            slope = covariance[i][j] / covariance[j][j]
            centres[i] += chain.field.expression(slope) * (w - centres[j])
            covariance[i] = [a - slope * b for a, b in zip(covariance[i], covariance[j], strict=True)]
    return densities, fixed
