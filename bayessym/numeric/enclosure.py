"""Bounds on the log of a function, and on its derivatives, over many boxes at once.

An interval bound is loose where a formula cancels, so the formula is first put into a form that cancels less.
Every rewriting here is an identity: it affects speed, and never truth.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy
from flint import fmpq
from sympy import Add, Expr, Mul, S, Symbol

from bayessym.algebra.events import Absolute, All, Event, Larger, Smaller
from bayessym.algebra.field import reduced
from bayessym.algebra.numbers import bits, to_sympy
from bayessym.algebra.rewrite import powers, product, put
from bayessym.algebra.rows import Fold, Rows, Total
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import Power
from bayessym.algebra.symbols import Column, Kept, Shared, Unknown, parts, size, symbols, unknowns
from bayessym.algebra.tape import Tape
from bayessym.numeric.floats import LogAbs, LogAddExp, LogGamma, LogNumber, Scaled, logarithm, operation
from bayessym.numeric.intervals import ONE, WHOLE, ZERO, Doubles, Interval, Truths, exactly
from bayessym.numeric.jets import OPERATIONS, Jet, NoEnclosure

Abs, Exp, GiveOrTake, LogRising, Max = map(operation, ("abs", "exp", "give_or_take", "log_rising", "larger"))
Log1pSquare = operation("log1p_square")
CELLS = 40_000  # boxes times rows in one pass, so that the arrays stay in the cache; speed only


class Program:
    """Some formulas as a tape that runs on intervals. A box is a row of ends, with a column for each input."""

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Symbol]) -> None:
        self.tape, self.inputs = Tape([tightened(output) for output in outputs], inputs), len(inputs)
        if missing := {name for stage in self.tape.stages for _, name, _, _ in stage} - OPERATIONS.keys():
            raise NoEnclosure(f"the function {min(missing)}")
        self.constants: list[Jet | None] = [None] * self.tape.length
        with np.errstate(all="ignore"):
            self.tape.run(0, self.constants, OPERATIONS)

    @np.errstate(all="ignore")
    def __call__(self, boxes: Interval, order: int = 0) -> list[Jet]:
        values = self.constants.copy()
        for j in range(self.inputs):
            values[j] = Jet(boxes[:, j], {j: ONE} if order else {}, {} if order > 1 else None)
        for stage in range(1, self.inputs + 1):
            self.tape.run(stage, values, OPERATIONS)
        return [value for output in self.tape.outputs if (value := values[output]) is not None]


class Bounds:
    """What is known of log f on each of some boxes. `value` and its derivatives hold wherever f is not cut to zero."""

    def __init__(self, count: int, inputs: int, order: int) -> None:
        def zeros(*shape: int) -> Interval:
            return Interval(np.zeros(shape), np.zeros(shape))

        self.value, self.slopes = zeros(count), zeros(count, inputs)
        self.bends = zeros(count, *[inputs if order > 1 else 0] * 2)
        self.inside: Truths = np.zeros(count, dtype=bool)  # the whole box meets the constraints
        self.outside: Truths = np.zeros(count, dtype=bool)  # none of it does


class Enclosure:
    """Encloses log f, for an f that is a product of constraints and of a formula that is not negative."""

    def __init__(self, expr: Expr, inputs: Sequence[Symbol]) -> None:
        constraint, formula = constrained(expr)
        self.inputs = len(inputs)
        self.program = Program([logarithm(formula), constraint], inputs)
        self.cost = sum(self.program.tape.costs[1:]) + 50  # of one box, roughly in multiplications

    def __call__(self, boxes: Interval, order: int = 0) -> Bounds:
        bounds, block = Bounds(len(boxes.lo), self.inputs, order), max(CELLS // self.program.tape.height, 1)

        def store(target: Interval, index: tuple[slice | int, ...], value: Interval) -> None:
            target.lo[index], target.hi[index] = np.fmax(value.lo, WHOLE.lo), np.fmin(value.hi, WHOLE.hi)

        for start in range(0, len(boxes.lo), block):
            some = slice(start, start + block)
            log, constraint = self.program(boxes[some], order)
            bounds.inside[some], bounds.outside[some] = constraint.value.lo > 0.5, constraint.value.hi < 0.5
            store(bounds.value, (some,), log.value)
            for j in range(self.inputs if order else 0):
                store(bounds.slopes, (some, j), log.slopes.get(j, ZERO))
            for (i, j), bend in (log.bends or {}).items():
                store(bounds.bends, (some, i, j), bend)
                store(bounds.bends, (some, j, i), bend)
        return bounds

    def floor(self, points: Doubles) -> Doubles:
        """Return a lower bound of log f at each point."""
        bounds = self(exactly(points))
        return np.where(bounds.inside, bounds.value.lo, -np.inf)


@lru_cache(maxsize=64)
def enclosure(expr: Expr, inputs: tuple[Symbol, ...]) -> Enclosure:
    return Enclosure(expr, inputs)


def constant(expr: Expr) -> tuple[float, float]:
    """Return doubles on either side of a number, which may be infinite."""
    if expr.is_infinite:
        return float(expr), float(expr)
    (result,) = Program([expr], [])(ZERO)
    return float(result.value.lo.item()), float(result.value.hi.item())


def constrained(expr: Expr) -> tuple[Expr, Expr]:
    """Split a product into the event outside which it is zero, and the rest."""
    pairs = list(powers(expr))
    events = [base for base, _ in pairs if isinstance(base, Event)]
    return All(*events), product(pair for pair in pairs if not isinstance(pair[0], Event)) if events else expr


def extent(expr: Expr) -> float:
    """Return the greatest |log₁₀| of the numbers in a formula, its data included."""
    numbers = [(node.p, node.q) for node in parts(expr, sympy.Rational)]
    for fold in parts(expr, Fold):
        numbers += [(int(x.p), int(x.q)) for row in fold.rows.entries or () for x in row if type(x) is fmpq]
    return max((abs(math.log10(abs(p)) - math.log10(q)) for p, q in numbers if p), default=0.0)


@lru_cache(maxsize=4096)
def tightened(expr: Expr) -> Expr:
    """Return an equal formula whose interval bounds are tighter."""
    if not expr.args:
        return expr
    if isinstance(expr, LogNumber):
        return GiveOrTake(expr.definition(), S(bits(expr.args[0]) + 1) / 2**48)
    if isinstance(expr, Absolute):
        return Abs(tightened(expr.args[2]))
    if isinstance(expr, Larger | Smaller):
        sign = 1 if isinstance(expr, Larger) else -1
        return sign * Max(*(tightened(sign * arg) for arg in expr.args[1:]))
    if isinstance(expr, Fold):
        return type(expr)(tightened(expr.body), expr.rows)
    if expr.is_Add or expr.is_Mul or isinstance(expr, Scaled | LogAbs):
        return _gathered([_tight_term(term) for term in _paired(_as_odds(_terms(expr)))])
    if isinstance(expr, LogAddExp):
        for a, b in itertools.permutations(expr.args):
            for term in Add.make_args(b):
                weight, node = term.as_coeff_Mul()
                if weight == 2 and isinstance(node, LogAbs) and unknowns(node):
                    return tightened(a) + Log1pSquare(tightened(node.args[0]), tightened(b - term - a))
    if isinstance(expr, sympy.exp):
        return Exp(tightened(expr.args[0]))
    if isinstance(expr, Shared | Kept):  # a long computation, which is walked once by the tape and never here
        return expr
    args = [tightened(arg) for arg in expr.args]
    return expr if tuple(args) == expr.args else expr.func(*args)


def _terms(expr: Expr) -> list[Expr]:
    """The terms of a sum, with the factors of each log of a sum of powers brought out."""
    if isinstance(expr, Scaled):
        times, value = expr.args
        return [part * term for term in _terms(value) for part in ([times] if unknowns(term) else Add.make_args(times))]
    if expr.is_Add:
        return [term for arg in expr.args for term in _terms(arg)]
    weight, rest = expr.as_coeff_Mul()
    if weight is not S.One and isinstance(rest, Scaled | LogAbs):
        return [weight * term for term in _terms(rest)]
    if isinstance(expr, LogAbs) and (scaled := _rescaled(expr.args[0])):
        return [scaled[0], LogAbs(scaled[1])]
    return [expr]


def _as_odds(terms: list[Expr]) -> list[Expr]:
    """Write a - log(eᵃ + eᵇ) as -log(1 + eᵇ⁻ᵃ), which does not cancel when a is large."""

    def varying(some: list[Expr]) -> int:
        return sum(bool(unknowns(term)) for term in Add.make_args(Add(*some)))

    for term in list(terms):
        weight, node = term.as_independent(LogAddExp, as_Add=False)
        for a, b in itertools.permutations(node.args) if isinstance(node, LogAddExp) else ():
            rest = [other for other in terms if other is not term]
            moved = [*rest, *(weight * part for part in _terms(a)), weight * LogAddExp(S.Zero, b - a)]
            if varying(moved) < varying(terms):
                terms = moved
                break
    return list(Add.make_args(Add(*terms)))


def _rescaled(node: Expr) -> tuple[Expr, Expr] | None:
    """Σ xᵏ = exp(k log m) Σ (x/m)ᵏ for the greatest x = m. The second sum neither overflows nor vanishes as k grows."""
    if not isinstance(node, Total) or not (node.body.is_Pow or isinstance(node.body, Power)):
        return None
    base, k = node.body.args
    if not (unknowns(k) and k.is_positive and node.bound.isdisjoint(symbols(k)) and symbols(base) <= node.bound):
        return None
    values = node.rows.values(base)
    if not all(type(value) is fmpq and value > 0 for value in values) or (most := max(values)) == 1:
        return None
    shares = Column.of([value / most for value in values])
    rows = Rows([shares], [[share] for share in shares.entries], node.rows.counts)
    return k * LogNumber(to_sympy(most)), Total(shares**k, rows)


def _tight_term(term: Expr) -> Expr:
    """Tighten each factor. Exponentials that would overflow against one another are made one."""
    if isinstance(term, LogAbs):
        return LogAbs(tightened(term.args[0]))
    factors = list(Mul.make_args(term))
    for j, factor in enumerate(factors):
        if scaled := _rescaled(factor):
            factors[j : j + 1] = [scaled[1]]
            factors.append(sympy.exp(scaled[0], evaluate=False))
        elif factor.is_Pow and factor.base.is_positive and unknowns(factor.exp) and len(factors) > 1:
            factors[j] = sympy.exp(factor.exp * LogAbs(factor.base), evaluate=False)
    nested = [f for f in factors if isinstance(f, sympy.exp) and not f.args[0].as_coeff_Mul()[1].is_Symbol]
    if len(nested) > 1:
        factors = [f for f in factors if f not in nested] + [Exp(tightened(Add(*(f.args[0] for f in nested))))]
        return Mul(*map(tightened, factors[:-1]), factors[-1])
    return Mul(*map(tightened, factors))


def _paired(terms: list[Expr]) -> list[Expr]:
    """Write c log Γ(a + d) - c log Γ(a) as one function, wherever d lacks an unknown of a. Then a may be large."""
    weights: dict[Expr, Expr] = {}
    rest, summed = [], []
    for term in terms:
        weight, node = term.as_coeff_Mul()
        if isinstance(node, LogGamma):
            weights[node.args[0]] = weights.get(node.args[0], S.Zero) + weight
        elif isinstance(node, Total) and isinstance(node.body, LogGamma):
            summed.append((weight, node))
        else:
            rest.append(term)

    def partner(top: Expr, weight: Expr) -> Expr | None:
        opposite = [a for a, w in weights.items() if w * weight < 0 and unknowns(a) - unknowns(top - a)]
        return min(opposite, key=lambda a: (len(unknowns(top - a)), sympy.default_sort_key(a)), default=None)

    for weight, node in summed:
        top = node.body.args[0]
        if (a := partner(top, weight)) is not None:
            weights[a] += weight * node.rows.size
        rest.append(weight * (node if a is None else Total(_log_ratio(top, a), node.rows)))
    for top in weights:
        while weights[top] > 0 and (a := partner(top, weights[top])) is not None:
            shared = min(weights[top], -weights[a])
            weights[top], weights[a] = weights[top] - shared, weights[a] + shared
            rest.append(shared * _log_ratio(top, a))
    return [*rest, *(weight * LogGamma(a) for a, weight in weights.items())]


def _log_ratio(top: Expr, bottom: Expr) -> Expr:
    """Start from the smaller argument, which a sum and a difference would lose."""
    return -LogRising(top, bottom - top) if nonnegative(bottom - top) else LogRising(bottom, top - bottom)


def _gathered(terms: list[Expr]) -> Expr:
    """Take common factors out of a sum, since x(a + b) ⊆ xa + xb for intervals."""
    terms = list(Add.make_args(Add(*terms)))
    counts = Counter(factor for term in terms for factor in Mul.make_args(term) if unknowns(factor))
    for factor, count in counts.most_common(1):
        if count > 1:
            held = [term for term in terms if factor in Mul.make_args(term)]
            inner = _gathered([Mul(*(f for f in Mul.make_args(term) if f != factor)) for term in held])
            return factor * inner + _gathered([term for term in terms if term not in held])
    return Add(*terms)


def on_log_scale(expr: Expr, over: Sequence[Unknown]) -> tuple[Expr, tuple[Unknown, ...], list[bool]]:
    """Write each positive continuous unknown as e^u. Return the formula, its inputs, and which of them are logs."""
    logged = [bool(y.lower.is_nonnegative) and not y.discrete for y in over]
    inputs = tuple(_log_of(y) if log else y for y, log in zip(over, logged, strict=True))
    fractions = (
        node for node in parts(expr, Add) if _is_fraction(node)
    )  # 1 - a/(a + b) cancels, and b/(a + b) does not
    expr = put(expr, {node: reduced(node) for node in fractions})
    return put(expr, {y: sympy.exp(u) for y, u in zip(over, inputs, strict=True) if u is not y}), inputs, logged


def _is_fraction(node: Expr) -> bool:
    is_small = len(node.args) == 2 and S.One in node.args and symbols(node) == unknowns(node) and size(node) < 30
    return is_small and any(power.exp == -1 and power.base.is_Add for power in parts(node, sympy.Pow))


@lru_cache(maxsize=256)
def _log_of(y: Unknown) -> Unknown:
    return Unknown.on(
        y.name, S.NegativeInfinity, S.Zero if y.upper.is_finite and nonnegative(1 - y.upper) else S.Infinity
    )  # type: ignore[no-any-return]
