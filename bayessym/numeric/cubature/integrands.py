"""The integrands of one cell, as a shared weight w times a multiplier gₖ for each, on the whole of ℝᵈ.

A variable with one end is that end ± eᵘ, and one with two is a logistic function of u between them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb
from numpy.typing import NDArray
from sympy import Add, Expr, Mul, Pow, S, Symbol, cos, exp, sin, tan

from bayessym.algebra.balls import precision
from bayessym.algebra.curvature import is_log_concave
from bayessym.algebra.loops import State, hidden_in
from bayessym.algebra.rewrite import degree, merged, powers, product
from bayessym.algebra.rows import Fold, RowProduct, RowSum
from bayessym.algebra.signs import nonnegative, nonpositive
from bayessym.algebra.special import Sigmoid
from bayessym.algebra.symbols import Kept, Unknown, contains, parts, size, symbols
from bayessym.algebra.tape import Tape
from bayessym.errors import OutOfReach
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.cubature.regions import MOST_CELLS, Cell, Range
from bayessym.numeric.nested.landmarks import SINGULAR, Reading

Array = NDArray[np.float64]
Balls = NDArray[np.object_]
EPSILON = 2.0**-53
SMALL_FACTOR = 200  # nodes of a formula; a signed factor up to this size is kept out of the weight. Speed, not truth
NODE_COST = 1500  # of making one node and adding it in, in the units of a tape's costs
HIGH_POWER = 6  # from which a term of a sum may have a hump of its own
DEEPER_IN_BALLS = 70.0  # nats, which serve 30 digits more. It bears on truth
CHECK_BITS = 192
BITS_A_STEP = 2  # by which a recursion may widen its balls, although it is stable


@dataclass(frozen=True)
class Values:
    """At some points: log w with the Jacobian, and a row of log |gₖ| and of its sign for each integrand."""

    log_weight: Array
    logs: Array
    signs: Array


@dataclass(frozen=True)
class Probe:
    """The log of a density that peaks where one term weighs most. The term is in gₖ for k = `owner`, or else in w."""

    owner: int | None
    tape: Tape


@dataclass(frozen=True)
class Integrands:
    """Plain data, which can be sent to another process. Points are the columns of an array."""

    parameters: tuple[float, ...]
    ends: tuple[tuple[Tape | None, Tape | None], ...]  # of each variable, from the parameters and those before it
    weight: Tape  # log w
    whole: Tape  # log w, each log |gₖ|, and for each the product of the factors that may be negative
    exact: Tape  # w and each gₖ, for balls
    singular: Sequence[Tape]  # for each integrand, the expressions at whose zeros it may have a pole
    bumps: Tape  # of each narrow thing that may stand in a row: the log of its height, on average over the rows
    probes: Sequence[Probe]
    is_log_concave: bool
    hub: int | None  # the variable that sets the scale of the most others, and so may make a funnel
    is_hierarchical: bool  # whether it does so outside the rows of the data
    in_balls: bool = False  # whether the heaviest nodes may be summed in balls, for more digits than doubles have

    @property
    def deeper(self) -> float:
        """The nats by which a mode or a hump must be slighter than in doubles, to be left out."""
        return DEEPER_IN_BALLS * self.in_balls

    @property
    def dimension(self) -> int:
        return len(self.ends)

    @property
    def count(self) -> int:
        return len(self.exact.outputs) - 1

    @property
    def cost(self) -> int:
        return sum(self.whole.costs[len(self.parameters) + 1 :]) + NODE_COST

    @property
    def kinds(self) -> list[int]:
        """How many ends each variable has."""
        return [sum(end is not None for end in pair) for pair in self.ends]

    def points(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the variables, the log of the Jacobian, and the size of the numbers that each was made from."""
        x, sizes, log_jacobian = u.copy(), np.abs(u), np.zeros(u.shape[1])
        for j, pair in enumerate(self.ends):
            lower, upper = (doubles.run(end, self.parameters, x[:j])[0] if end else None for end in pair)
            if lower is None or upper is None:
                if (end := lower if upper is None else upper) is None:
                    continue
                step = np.exp(u[j]) if upper is None else -np.exp(u[j])
                log_jacobian += u[j]
            else:
                odds = np.exp(-np.abs(u[j]))
                end, step = np.where(u[j] < 0, lower, upper), np.copysign((upper - lower) * odds / (1 + odds), -u[j])
                log_jacobian += np.log(np.abs(step) / (1 + odds))
            x[j], sizes[j] = end + step, np.abs(end) + np.abs(step)
        return x, log_jacobian, sizes

    def height(self, u: Array, tape: Tape | None = None) -> Array:
        """Return log w, or the log of a probe, with minus infinity where it has no finite value."""
        x, log_jacobian, _ = self.points(u)
        heights = doubles.run(tape or self.weight, self.parameters, x)[0] + log_jacobian
        return np.where(np.isfinite(heights), heights, -np.inf)

    def greatest_height(self, u: Array) -> float:
        """Return a bound on log w at one point, from balls. Far out, doubles may have lost it all to cancellation."""
        x, log_jacobian, _ = self.points(u[:, None])
        with precision(CHECK_BITS + int(np.log2(1 + np.nan_to_num(np.abs(x)).max()))):
            weight = self.exact(*map(arb, (*self.parameters, *x[:, 0])))[0]
            return float(weight.abs_upper().log().upper()) + log_jacobian[0] if weight.is_finite() else math.inf

    def __call__(self, u: Array) -> Values:
        x, log_jacobian, _ = self.points(u)
        rows = doubles.run(self.whole, self.parameters, x)
        return Values(rows[0] + log_jacobian, rows[1 : 1 + self.count], np.copysign(1.0, rows[1 + self.count :]))

    def with_pole(self, u: Array) -> int | None:
        """Return an integrand with a divisor that takes both signs among some points. Its mass there may be slight."""
        x = self.points(u)[0]
        for k, tape in enumerate(self.singular):
            forms = doubles.run(tape, self.parameters, x)
            if ((forms > 0).any(axis=1) & (forms < 0).any(axis=1)).any():
                return k
        return None

    def sharpness(self, u: Array) -> float:
        """Return the largest second difference of a bump, from a centre and then points in opposite pairs about it."""
        logs = doubles.run(self.bumps, self.parameters, self.points(u)[0])
        forth, back = np.split(logs[:, 1:] - logs[:, :1], 2, axis=1)
        return float(np.nan_to_num(np.abs(forth + back)).max(initial=0.0))

    def rounding(self, u: Array, parameters: Sequence[arb], log_scales: Array) -> tuple[float, Array]:
        """Return the largest error of log w at some points, and that of each gₖ relative to its typical size.

        Doubles are held against balls, at points that are moved by as much as rounding may have moved them.
        """
        x, _, sizes = self.points(u)
        rows = doubles.run(self.whole, self.parameters, x)
        moves = EPSILON * sizes * np.random.default_rng(0).choice([-1.0, 1.0], size=x.shape)
        errors = np.zeros((1 + self.count, u.shape[1]))
        with precision(CHECK_BITS + BITS_A_STEP * self.exact.height * ("take" in self.exact.names)):
            for i in range(u.shape[1]):
                weight, *others = self.exact(*parameters, *map(arb.__add__, map(arb, x[:, i]), moves[:, i].tolist()))
                errors[0, i] = float((abs(weight).log() - float(rows[0, i])).abs_upper())
                for k, true in enumerate(others):
                    own = arb(rows[1 + k, i]).exp() * math.copysign(1, rows[1 + self.count + k, i])
                    if not (true.is_zero() and own.is_zero()):
                        errors[1 + k, i] = float(((true - own) / abs(true).max(arb(log_scales[k]).exp())).abs_upper())
        worst = np.nan_to_num(errors, nan=1.0).max(axis=1)
        return float(worst[0]), worst[1:]


def integrands_of(
    cell: Cell, chosen: Sequence[int], parameters: Sequence[Symbol], values: Sequence[float]
) -> Iterator[Integrands]:
    """Yield some of the integrands of a cell, once for each term if the weight is a sum of densities."""
    over = [each.x for each in cell.ranges]
    inputs = [*parameters, *over]
    simplest = min((f for f in cell.integrands if f is not S.Zero), key=size)
    factors = [pair for pair in powers(simplest) if not _is_multiplier(*pair)]
    waves = (node for expr in (product(factors), *hidden_in(product(factors))) for node in parts(expr, sin | cos | tan))
    if any(not symbols(node).isdisjoint(over) or contains(node, State) for node in waves):
        raise OutOfReach("the integrand oscillates, so that its peaks cannot all be found")
    multipliers = [_quotient(cell.integrands[k], factors) for k in chosen]
    signed = [product(pair for pair in powers(g) if _may_be_negative(*pair)) for g in multipliers]
    logs = [doubles.logarithm(g) for g in multipliers]
    ends = tuple(
        (_end(each.lower, inputs[: len(parameters) + j]), _end(each.upper, inputs[: len(parameters) + j]))
        for j, each in enumerate(cell.ranges)
    )
    is_flat = all(_is_linear(each, over) for each in cell.ranges)
    poles = [_singular(cell.integrands[k], g, frozenset(over)) for k, g in zip(chosen, multipliers, strict=True)]
    forms = [Tape(some, inputs) for some in poles]
    for weight in _terms(factors):
        log_weight = doubles.with_matrix_products(doubles.logarithm(weight))
        tapes = Tape([log_weight], inputs), Tape([log_weight, *logs, *signed], inputs)
        is_concave = is_flat and is_log_concave(weight, frozenset(over))
        exact, bumps = Tape([weight, *multipliers], inputs), Tape(_bumps(weight, frozenset(over)), inputs)
        owned = [
            (None, S.Zero, S.One if is_concave else weight),
            *((k, log_weight, g) for k, g in enumerate(multipliers)),
        ]
        probes = [
            Probe(owner, Tape([log_rest + doubles.with_matrix_products(doubles.logarithm(probe))], inputs))
            for owner, log_rest, expr in owned
            for probe in dict.fromkeys(_probes(expr, frozenset(over)))
        ]
        yield Integrands(tuple(values), ends, *tapes, exact, forms, bumps, probes, is_concave, *_hub(weight, over))


def _probes(expr: Expr, over: frozenset[Unknown]) -> Iterator[Expr]:
    """Yield a product with a sum in it replaced by one steep term, or times a bump that stands deeper in a factor."""
    pairs = list(powers(expr))
    for j, (base, exponent) in enumerate(pairs):
        if base.is_Add and exponent.is_positive:
            rest = product(pairs[:j] + pairs[j + 1 :])
            for term in (term for term in base.args if _is_steep(term, over)):
                own = product((b, e * exponent) for b, e in powers(term))
                yield from (rest * one for one in (own, *_probes(own, over)))
        else:
            inside = (node for arg in (base, exponent) for node in parts(arg, exp | Pow, _is_outside_rows))
            bumps = (node for node in inside if isinstance(node, exp) or node.base.is_Add and node.exp.is_negative)
            yield from (expr * node for node in bumps if not over.isdisjoint(symbols(node)))


def _is_outside_rows(node: Expr) -> bool:
    return not isinstance(node, Fold | Kept)


def _is_steep(term: Expr, over: frozenset[Unknown]) -> bool:
    pairs = (pair for node in (term, *parts(term, Pow)) for pair in powers(node))
    is_high = any(
        not e.is_Rational or abs(e) >= HIGH_POWER or b.is_Add and e < 0 for b, e in pairs if symbols(b) & over
    )
    return not over.isdisjoint(symbols(term)) and (is_high or _may_be_narrow(term) or contains(term, Sigmoid))


def _singular(integrand: Expr, multiplier: Expr, over: frozenset[Unknown]) -> list[Expr]:
    """Return the divisors and the like that are not shown to keep one sign. The likelihood's rows are left out."""
    edges = [edge for edge in Reading().read([integrand], over).edges if edge.rows is None]
    edges += [edge for edge in Reading().read([multiplier], over).edges if edge.rows is not None]
    edges = [edge for edge in edges if edge.kind == SINGULAR and not contains(edge.expr, RowProduct | Kept)]
    forms = []
    for edge in (edge for edge in edges if not (nonnegative(edge.expr) or nonpositive(edge.expr))):
        forms += [value for value, _ in edge.rows.unrolled(edge.expr)] if edge.rows else [edge.expr]
    return forms


def _bumps(weight: Expr, over: frozenset[Unknown]) -> list[Expr]:
    """Return the exponents of the terms of a mixture in the rows, and the squares under its heavy tails."""
    reading = Reading().read([weight], over)
    found = (bump for bump in reading.bumps if bump.rows and not bump.hint and (reading.mixed or reading.lumpy))
    return [
        RowSum(bump.inner if bump.term else abs(bump.scale) ** (2 / bump.order) * bump.inner**2, bump.rows)
        / bump.rows.size
        for bump in found
        if bump.rows and not symbols(bump.inner).isdisjoint(bump.rows.columns)
    ]


def _hub(weight: Expr, over: Sequence[Unknown]) -> tuple[int | None, bool]:
    """Return the variable that scales the most others, as τ does in (x - μ)/τ, and whether it does so in a prior."""
    held = frozenset(over)
    for in_prior in (True, False):
        scaled: list[set[Symbol]] = [set() for _ in over]
        products = parts(weight, Mul, _is_outside_rows) if in_prior else parts(weight, Mul)
        for node in (node for node in products if node is not weight):
            plain = {y for arg in node.args if degree(arg, held) for y in symbols(arg) & held}
            for arg in (arg for arg in node.args if degree(arg, held) is None and len(symbols(arg) & held) == 1):
                scaled[over.index(next(iter(symbols(arg) & held)))] |= plain - symbols(arg)
        if any(scaled):
            return scaled.index(max(scaled, key=len)), in_prior
    return None, False


def _end(end: Expr, inputs: Sequence[Symbol]) -> Tape | None:
    return None if end.is_infinite else Tape([end], inputs)


def _is_linear(each: Range, over: Sequence[Symbol]) -> bool:
    return all(degree(end, set(over)) in (0, 1) for end in (each.lower, each.upper))


def _may_be_negative(base: Expr, exponent: Expr) -> bool:
    return (
        bool(exponent.is_integer and not exponent.is_even)
        and not isinstance(base, RowProduct)
        and not nonnegative(base)
    )


def _is_multiplier(base: Expr, exponent: Expr) -> bool:
    """Whether a factor looks like part of a question: it may change sign, which would put a zero in the weight."""
    is_plain = size(base) <= SMALL_FACTOR and not contains(base, Fold)
    is_power = is_plain and exponent.is_Integer and exponent > 0 and not nonnegative(base)
    return bool(is_power) or _may_be_negative(base, exponent)


def _quotient(integrand: Expr, factors: Sequence[tuple[Expr, Expr]]) -> Expr:
    return product(merged([*powers(integrand), *((base, -exponent) for base, exponent in factors)]).items())


def _may_be_narrow(term: Expr) -> bool:
    return contains(term, exp) or contains(term, RowProduct) or any(b.is_Add and e.is_negative for b, e in powers(term))


def _terms(factors: Sequence[tuple[Expr, Expr]], most: int = MOST_CELLS) -> list[Expr]:
    """Multiply out the sums of densities, as far as that makes few terms. A narrow term then has nodes of its own."""
    options, count = [], 1
    for base, exponent in factors:
        terms = Add.make_args(base) if exponent is S.One else ()
        is_mixture = len(terms) > 1 and all(map(nonnegative, terms)) and any(map(_may_be_narrow, terms))
        if is_mixture and count * len(terms) <= most:
            options.append(terms)
            count *= len(terms)
        else:
            options.append((product([(base, exponent)]),))
    choices: list[Expr] = [Mul(*choice) for choice in itertools.product(*options)]
    if count == 1:
        return choices
    return [term for choice in choices for term in _terms(list(powers(choice)), most // count)]
