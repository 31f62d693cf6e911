"""Integrating out a linear-Gaussian block in one step. Its matrix may depend on the unknowns that stay."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar, cast

from sympy import Add, Expr, Mul, S, Symbol, oo, pi

from bayessym.algebra.cases import zero_event
from bayessym.algebra.events import DIVERGES, All, Comparison, Event, Needs, Not
from bayessym.algebra.gram import SumOfSquares
from bayessym.algebra.ldl import Entry, ldl, sparse
from bayessym.algebra.long_ratios import LongRatios
from bayessym.algebra.rational_functions import Arithmetic, Field, Ratio, Rationals
from bayessym.algebra.rewrite import TooLarge, collect, degree, powers, product, rebuild, substitute
from bayessym.algebra.signs import nonpositive, positive
from bayessym.algebra.special import DefiniteIntegral, exponential, power
from bayessym.algebra.staged import Staged, Stages
from bayessym.algebra.symbols import Unknown, contains, in_order, parts, symbols, unknowns
from bayessym.distributions.continuous import Normal
from bayessym.exact.pencil import DiagonalPencil, Pencil, terms_of
from bayessym.exact.rule_steps import GaussianBlock
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import ASKED, Factor

Result = TypeVar("Result")
Weights = Mapping[Expr, Expr]  # a linear combination, as {variable or 1: coefficient}
MOST_COMBINATIONS = 6
FEW_PIVOTS = 30  # of a block in letters that are looked at for zeros
SHORT = 24  # terms of a polynomial in the unknowns that stay, and in irrational numbers
LONG = 20_000  # the same in symbols, or where the polynomial is not written out
LARGE = 10  # variables, from which on a block is tried as a pencil
MOST_SCALES = 6  # unknowns and irrational numbers in a pencil's block
MOST_STEPS = 500_000
MANY = 40  # variables, past which the squares are not added up, and a diagonal pencil is tried first
DENSE = 8  # entries for each of them, from which on that is tried first


class Combination(Unknown):
    """A linear combination of a block's variables, which stands in for the block once that is integrated out."""

    of: Expr


StandIns = dict[Expr, Combination]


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


class LDLFactors:
    """The form as a chain of conditionals: each variable is normal given those that were removed after it.

    Raises `ZeroDivisionError` if the precision is singular.
    """

    def __init__(self, form: Form, field: Arithmetic) -> None:
        self.form, self.field, self.zero = form, field, field.fraction(S.Zero)
        rows, linear = self._system()
        self.chain: list[tuple[Unknown, Entry, Entry, dict[Unknown, Entry]]] = []  # precision, centre and slopes
        for x, pivot, slopes in ldl(rows, self.zero):
            if not pivot:
                raise ZeroDivisionError
            for y, slope in slopes.items():
                linear[y] += slope * linear[x]
            self.chain.append((x, pivot, linear[x] / pivot, slopes))

    def _system(self) -> tuple[dict[Unknown, dict[Unknown, Entry]], dict[Unknown, Entry]]:
        """Return Q and h."""
        rows: dict[Unknown, dict[Unknown, Entry]] = {x: {} for x in self.form.block}
        for (x, y), entry in self.form.precision.items():
            rows[x][y] = rows[y][x] = self.field.fraction(entry)
        return rows, {x: self.field.fraction(self.form.linear.get(x, S.Zero)) for x in self.form.block}

    def positive(self, value: Entry) -> Expr:
        """Return a precision or a variance as an expression."""
        return value.positive() if isinstance(value, Staged) else self.field.expression(value)

    def _squares(self) -> list[Entry]:
        half = self.field.fraction(S.Half)
        return [half * pivot * centre * centre for _, pivot, centre, _ in self.chain]

    def _roots_and_exponent(self) -> tuple[list[tuple[Entry, int]], Expr]:
        """Return the factors of |Q| with their exponents, and c + h'Q⁻¹h/2."""
        field, squares, constant = self.field, self._squares(), self.form.constant
        if len(squares) <= MANY or not isinstance(field, Field):
            squares, constant = [sum(squares, field.fraction(constant))], S.Zero
        return [(pivot, 1) for _, pivot, _, _ in self.chain], constant + Add(*map(field.expression, squares))

    def integral(self) -> Expr:
        factors, exponent = self._roots_and_exponent()
        roots = (power(self.positive(factor), -S.Half * count) for factor, count in factors)
        return (2 * pi) ** (S.Half * len(self.form.block)) * Mul(*roots) * exponential(exponent)

    def moments(self, combinations: Sequence[Weights]) -> tuple[list[Entry], list[list[Entry]]]:
        """Return the means and the covariances of some linear combinations."""
        return self._moments([{x: self.field.fraction(c) for x, c in one.items()} for one in combinations])

    def _moments(self, loads: list[dict[Expr, Entry]]) -> tuple[list[Entry], list[list[Entry]]]:
        """Each combination is rewritten in the errors of the chain, which are independent."""
        means = []
        for weights in loads:
            mean = weights.pop(S.One, self.zero)
            for x, _, centre, slopes in self.chain:
                if x in weights:
                    mean += weights[x] * centre
                    for y, slope in slopes.items():
                        weights[y] = weights.get(y, self.zero) + weights[x] * slope
            means.append(mean)
        return means, [
            [sum((a[x] * b[x] / pivot for x, pivot, _, _ in self.chain if x in a and x in b), self.zero) for b in loads]
            for a in loads
        ]


class ByPencil(LDLFactors):
    """Most of the variables go at once, as a `Pencil`. The chain is of the others, under the Schur complement."""

    field: LongRatios

    def __init__(self, form: Form, field: LongRatios, kind: type[Pencil]) -> None:
        self.pencil = kind(form.block, terms_of(form.precision), field)
        super().__init__(form, field)

    def _system(self) -> tuple[dict[Unknown, dict[Unknown, Entry]], dict[Unknown, Entry]]:
        form, fraction, pencil = self.form, self.field.fraction, self.pencil
        columns: dict[Unknown, dict[Unknown, Expr]] = {x: {} for x in form.block if x not in pencil.places}
        for (x, y), entry in form.precision.items():
            columns.get(x, {})[y] = columns.get(y, {})[x] = entry
        self.pull, self.links = pencil.vector(form.linear), {x: pencil.vector(own) for x, own in columns.items()}
        rows: dict[Unknown, dict[Unknown, Entry]] = {x: {} for x in columns}
        for x, y in itertools.combinations_with_replacement(columns, 2):
            rows[x][y] = rows[y][x] = fraction(columns[x].get(y, S.Zero)) - pencil.product(self.links[x], self.links[y])
        return rows, {x: fraction(form.linear.get(x, S.Zero)) - pencil.product(self.links[x], self.pull) for x in rows}

    def positive(self, value: Entry) -> Expr:
        return self.field.positive(cast(Ratio, value))

    def _roots_and_exponent(self) -> tuple[list[tuple[Entry, int]], Expr]:
        factors = [*self.pencil.determinant, *((pivot, 1) for _, pivot, _, _ in self.chain)]
        once = math.prod((factor for factor, count in factors if count == 1), start=self.field.fraction(S.One))
        determinant = [(once, 1), *(pair for pair in factors if pair[1] > 1)]
        own = self.field.fraction(S.Half) * self.pencil.product(self.pull, self.pull)
        squares = cast("list[Ratio]", self._squares())
        return determinant, self.field.expression(sum(squares, own + self.field.fraction(self.form.constant)))

    def moments(self, combinations: Sequence[Weights]) -> tuple[list[Entry], list[list[Entry]]]:
        """By the law of total covariance, given the variables of the chain."""
        vectors, times = list(map(self.pencil.vector, combinations)), self.pencil.product
        loads = [
            {S.One: self.field.fraction(weights.get(S.One, S.Zero)) + times(vector, self.pull)}
            | {x: self.field.fraction(weights.get(x, S.Zero)) - times(vector, link) for x, link in self.links.items()}
            for weights, vector in zip(combinations, vectors, strict=True)
        ]
        means, between = self._moments([dict(weights.items()) for weights in loads])
        return means, [
            [times(a, b) + cast(Ratio, between[i][j]) for j, b in enumerate(vectors)] for i, a in enumerate(vectors)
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
    found: StandIns = {}
    _stand_in(expr, block, found)
    return list(found)


def _stand_in(expr: Expr, block: Set[Unknown], found: StandIns) -> Expr:
    """Replace each largest part that is linear in the block by a new unknown, recorded in `found`."""
    if block.isdisjoint(symbols(expr)):
        return expr
    if getattr(expr, "bound", None):  # a product over data holds as many combinations as it has rows
        return substitute(expr, {x: _stand_in(x, block, found) for x in in_order(block & symbols(expr))})
    if degree(expr, block) == 1:
        shift, rest = expr.as_independent(*(block & symbols(expr)), as_Add=True)
        scale, rest = rest.as_independent(*(block & symbols(expr)), as_Add=False)
        if -rest in found:
            scale, rest = -scale, -rest
        if rest not in found:
            found[rest] = Combination.on(rest.name if isinstance(rest, Symbol) else "w", -oo, oo)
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


def _monomials(exponent: Expr, block: frozenset[Unknown]) -> Iterator[tuple[tuple[Unknown, ...], Expr]]:
    """Yield the terms of a quadratic, each as its variables in order and its coefficient."""
    squares = next((arg for arg in Mul.make_args(exponent) if isinstance(arg, SumOfSquares)), None)
    if squares is None or degree(squares, block) != 2 or unknowns(exponent / squares) & block:
        for monomial, coefficient in collect(exponent, symbols(exponent) & block, LONG).items():
            held = in_order(unknowns(monomial))
            yield (tuple(held) if monomial.is_Symbol or not held else (held[0], held[-1])), coefficient
        return
    weight = exponent / squares
    terms = [(i, *term) for i, arg in enumerate(squares.args) for term in _monomials(arg, block)]
    for first, second in itertools.combinations_with_replacement(terms, 2):
        (i, xs, a), (j, ys, b) = first, second
        yield tuple(in_order((*xs, *ys))), Mul(squares.gram[i][j] * (1 if first is second else 2), a, b, weight)


@lru_cache(maxsize=64)
def form_of(block: frozenset[Unknown], exponents: tuple[Expr, ...]) -> Form:
    entries: dict[tuple[Unknown, ...], list[Expr]] = {}
    for exponent in exponents:
        for held, coefficient in _monomials(exponent, block):
            entries.setdefault(held, []).append(coefficient)
    sums: dict[tuple[Unknown, ...], Expr] = {
        held: total for held, terms in entries.items() if (total := Add(*terms)) is not S.Zero
    }
    precision = {(xs[0], xs[1]): total * (-2 if xs[0] == xs[1] else -1) for xs, total in sums.items() if len(xs) == 2}
    linear = {xs[0]: total for xs, total in sums.items() if len(xs) == 1}
    return Form(tuple(in_order(block)), precision, linear, sums.get((), S.Zero))


def _is_symbolic(entries: Sequence[Expr]) -> bool:
    return any(symbols(entry) != unknowns(entry) for entry in entries)


def _require_affordable(form: Form) -> None:
    """Removing a variable with k neighbours takes about k²/2 steps."""
    if len(form.precision) ** 2 > MOST_STEPS * len(form.block):
        raise TooLarge(MOST_STEPS, "steps in the factorisation of a matrix")


def _in_lowest_terms(form: Form, extra: tuple[Expr, ...]) -> LDLFactors:
    """A formula in symbols may be long."""
    _require_affordable(form)
    entries = [*form.entries, *extra]
    if all(entry.is_Rational for entry in entries):
        return LDLFactors(form, Rationals())
    return LDLFactors(form, Field(entries, most=LONG if _is_symbolic(entries) else SHORT))


def _require_smooth(form: Form, extra: tuple[Expr, ...]) -> None:
    """Steps would hide a kink, and quadrature must see every one. Nor can an answer in symbols be printed in them."""
    kinks = (node for entry in form.entries for node in parts(entry, Event | DefiniteIntegral))
    if _is_symbolic([*form.entries, *extra]) or any(map(unknowns, kinks)):
        raise TooLarge(LONG if _is_symbolic(form.entries) else SHORT)


def _as_pencil(form: Form, extra: tuple[Expr, ...], kind: type[Pencil] = Pencil) -> LDLFactors:
    _require_smooth(form, extra)
    factors = terms_of(dict(enumerate((*form.entries, *extra))))
    field = LongRatios([*factors, *form.entries, *extra], most=LONG)
    if len(field.generators) > MOST_SCALES:
        raise TooLarge(MOST_SCALES, "indeterminates")
    return ByPencil(form, field, kind)


def _as_diagonal(form: Form, extra: tuple[Expr, ...]) -> LDLFactors:
    return _as_pencil(form, extra, DiagonalPencil)


def _step_by_step(form: Form, extra: tuple[Expr, ...]) -> LDLFactors:
    _require_smooth(form, extra)
    _require_affordable(form)
    return LDLFactors(form, Stages())


Way = Callable[[Form, tuple[Expr, ...]], LDLFactors]


@lru_cache(maxsize=128)
def _factored(way: Way, form: Form, extra: tuple[Expr, ...]) -> LDLFactors | TooLarge:
    try:
        return way(form, extra)
    except TooLarge as budget:
        return budget.with_traceback(None)


def _some_way(
    form: Form, work: Callable[[LDLFactors], Result], weights: Sequence[Expr] = (), whole: bool = False
) -> Result:
    """Do some work on the first factorisation that stays within its budget. `whole` asks for every pivot."""
    ways: list[Way] = [_in_lowest_terms, _step_by_step]
    if len(form.block) >= LARGE and not whole:
        ways.insert(0 if len(form.precision) > DENSE * len(form.block) else 1, _as_pencil)
    if len(form.block) > MANY and not whole:
        ways.insert(0, _as_diagonal)
    budgets = []
    for way in ways:
        chain = _factored(way, form, ())
        if isinstance(chain, LDLFactors) and not all(map(chain.field.knows, weights)):
            chain = _factored(way, form, tuple(weights))
        try:
            if isinstance(chain, LDLFactors):
                return work(chain)
            budgets.append(chain)
        except TooLarge as budget:
            budgets.append(budget)
    raise budgets[-1]


def factored(form: Form) -> LDLFactors:
    """Return a chain that holds every variable."""
    return _some_way(form, lambda chain: chain, whole=True)


@lru_cache(maxsize=64)
def _integral(form: Form) -> Expr:
    return _some_way(form, lambda chain: chain.integral() * is_regular(chain))


def is_regular(chain: LDLFactors) -> Expr:
    """A `Needs` factor, for the values of the symbols at which nothing holds the block in some direction."""
    if isinstance(chain.field, Stages | LongRatios) or len(chain.chain) > FEW_PIVOTS:
        return S.One
    pivots = (chain.field.expression(pivot) for _, pivot, _, _ in chain.chain)
    lines = (
        base for pivot in pivots for base, n in powers(pivot) if n.is_positive and degree(base, symbols(base)) == 1
    )
    return Needs(All(*(Not(zero_event(base)) for base in lines if not unknowns(base))))


def by_gaussian_block(over: Set[Unknown], factors: Sequence[Factor]) -> GaussianBlock:
    """Integrate out the block. Each linear combination of it that other factors hold becomes a new normal unknown."""
    block = _choose(over, factors)
    if len(block) < 2:
        raise Declined
    inputs = [factor for factor in factors if not block.isdisjoint(factor.unknowns)]
    exponents, outside, others = [], [], []
    found: StandIns = {}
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
        integral = _integral(form)
    except ZeroDivisionError:  # nothing holds the block in some direction
        if found:
            raise Declined from None
        return GaussianBlock(form.block, inputs, [Factor(DIVERGES)], form)
    _require_definite(form)
    _require_a_gain(form, inputs)
    stand_ins, fixed = _stand_in_densities(form, found)
    outputs = [Factor(product(outside) * integral), *stand_ins, *(other.put(fixed) for other in others)]
    return GaussianBlock(form.block, inputs, outputs, form)


def _require_definite(form: Form) -> None:
    """Decline unless the precision is positive definite. That is in doubt only where the user typed a formula."""
    if any(isinstance(getattr(getattr(x, "dist", None), "given", {}).get("expr"), Expr) for x in form.block):
        chain = factored(form)
        pivots = [chain.field.expression(pivot) for _, pivot, _, _ in chain.chain]
        if not all(map(positive, pivots)) or any(map(nonpositive, pivots)):
            raise Declined


def _require_a_gain(form: Form, factors: Sequence[Factor]) -> None:
    """Decline if the likelihood's combinations outnumber the block and span it, as a regression's censored rows may.

    No integral would be removed, and each question would get unknowns of its own, and so share no nodes with the rest.
    """
    found: StandIns = {}
    for factor in (factor for factor in factors if factor.role not in ASKED):
        for base, _ in powers(factor.expr):
            if base is not S.Exp1 and not contains(base, Event):
                _stand_in(base, set(form.block), found)
    if len(found) > len(form.block) and len(_stand_in_densities(form, found)[0]) == len(form.block):
        raise Declined


def _stand_in_densities(form: Form, found: StandIns) -> tuple[list[Factor], dict[Expr, Expr]]:
    """Return the joint density of the combinations as a chain, and the values of those that the earlier ones fix."""
    combinations = [collect(expr, symbols(expr) & set(form.block)) for expr in found]
    weights = tuple(c for combination in combinations for c in combination.values() if not c.is_Rational)
    return _some_way(form, lambda chain: _as_chain(chain, combinations, list(found.values())), weights)


def _as_chain(
    chain: LDLFactors, combinations: Sequence[dict[Expr, Expr]], stand_ins: Sequence[Combination]
) -> tuple[list[Factor], dict[Expr, Expr]]:
    means, covariance = chain.moments(combinations)
    centres = [chain.field.expression(mean) for mean in means]
    densities, fixed = [], dict[Expr, Expr]()
    for j, variance, slopes in ldl(sparse(covariance), chain.zero, range(len(means))):
        w = stand_ins[j]
        if not variance:
            fixed[w] = centres[j]
            continue
        dist = Normal(centres[j], var=chain.positive(variance))
        densities.append(Factor(dist.pdf(w), "prior", w, dist))
        for i, slope in slopes.items():
            centres[i] -= chain.field.expression(slope) * (w - centres[j])
    return densities, fixed
