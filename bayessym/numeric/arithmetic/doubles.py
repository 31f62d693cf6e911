"""Integrands in NumPy doubles, on the log scale. They say where to look, and give the digits of `cubature`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce

import numpy as np
from sympy import Add, Expr, S, Symbol, exp

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.events import Event, If
from bayessym.algebra.forward import ChainSum
from bayessym.algebra.function_table import SPECIAL_FUNCTIONS, scipy_function
from bayessym.algebra.loops import operations_of
from bayessym.algebra.numbers import bits
from bayessym.algebra.rewrite import powers
from bayessym.algebra.rows import Fold, RowProduct, RowSum
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import BetaFunction, Choose, Factorial, Gamma, Logistic, Phi
from bayessym.algebra.symbols import Kept, Node, contains, parts, symbols
from bayessym.algebra.tape import Guarded, Tape
from bayessym.numeric.arithmetic.log_forward import log_chain_sum


def operation(name: str) -> type[Node]:
    """Return a class of nodes that a tape runs as the operation of this name."""
    return type(name, (Node,), {"operation": name})


LogAbs, LogPhi, LogGamma, LogAddExp, Scaled = map(operation, ("log_abs", "log_phi", "log_gamma", "log_add", "scaled"))


MatrixProduct = operation("matrix_product")  # Σ columnᵢ weightᵢ, from all the columns and then all the weights
CACHED_ENTRIES, LOOP_ENTRIES = 40_000, 800_000  # rows times nodes in one run of a tape, without a loop and with one
FEW_ENTRIES = 256  # in an array, below which the number of calls matters more than their speed


class LogNumber(Node):
    """The log of a rational, which may be past the range of doubles."""

    def definition(self) -> Expr:
        number = self.args[0]
        return S(
            Fraction(math.log(number.p / number.q) if bits(number) < 900 else math.log(number.p) - math.log(number.q))
        )


def logarithm(expr: Expr, of_sum: Callable[[Expr], Expr] | None = None) -> Expr:
    """Return log |expr| in a form that neither overflows nor underflows. `of_sum` may take over the sums."""
    terms = []
    for base, exponent in powers(expr):
        if base is S.Exp1:
            terms.append(exponent)
        else:
            value = _log_of_sum(base, of_sum) if base.is_Add else _log_of_factor(base, of_sum)
            terms.append(value * exponent if exponent.is_Rational else Scaled(exponent, value))
    total: Expr = Add(*terms)
    for guard in (base for base, _ in powers(expr) if isinstance(base, Event)):
        total = If(guard, total, LogAbs(S.Zero))  # outside an event the other factors may be undefined
    return total


def _log_of_sum(total: Expr, of_sum: Callable[[Expr], Expr] | None) -> Expr:
    if of_sum:
        return of_sum(total)
    if all(arg.is_nonnegative or nonnegative(arg) for arg in total.args):
        return reduce(LogAddExp, map(logarithm, total.args))
    return LogAbs(total)


def _log_of_factor(base: Expr, of_sum: Callable[[Expr], Expr] | None) -> Expr:
    if isinstance(base, Guarded | Factorial | Choose | BetaFunction):
        return logarithm(base.definition(), of_sum)
    if isinstance(base, RowProduct):
        return RowSum(logarithm(base.body, of_sum), base.rows)
    if isinstance(base, ChainSum):
        return _log_of_chain(base)
    if isinstance(base, Phi | Gamma):
        return (LogPhi if isinstance(base, Phi) else LogGamma)(*base.args)
    if isinstance(base, Logistic):
        return -LogAddExp(S.Zero, -base.args[0])
    if isinstance(base, If):
        return If(base.args[0], logarithm(base.args[1], of_sum), logarithm(base.args[2], of_sum))
    return LogNumber(abs(base)) if base.is_Rational and base != 0 else LogAbs(base)


@lru_cache(maxsize=64)
def _log_of_chain(chain: ChainSum) -> Expr:
    """Remembered, so that all the integrands on one tape share one loop."""
    with np.errstate(all="ignore"):
        return log_chain_sum(chain, logarithm, OPERATIONS)


def with_matrix_products(expr: Expr) -> Expr:
    """Let each linear predictor in a sum over rows be one product of matrices, and not two passes for each term."""

    def fused(node: Expr, columns: frozenset[Symbol]) -> Expr:
        if not node.args or isinstance(node, Fold | Kept) or columns.isdisjoint(symbols(node)):
            return node
        args = [fused(arg, columns) for arg in node.args]
        if node.is_Mul and len(exponents := [arg.args[0] for arg in args if isinstance(arg, exp)]) > 1:
            args = [exp(fused(Add(*exponents), columns)), *(arg for arg in args if not isinstance(arg, exp))]
        pairs = {arg: arg.as_independent(*columns, as_Add=False) for arg in args} if node.is_Add else {}
        linear = {arg: pair for arg, pair in pairs.items() if pair[1] in columns and not contains(pair[0], Node)}
        if len(linear) > 1:
            weights, data = zip(*linear.values(), strict=True)
            args = [MatrixProduct(*data, *weights), *(arg for arg in args if arg not in linear)]
        return node if args == list(node.args) else node.func(*args)

    totals = parts(expr, RowSum, lambda node: not isinstance(node, Fold | Kept))
    return expr.xreplace({one: RowSum(fused(one.body, one.bound), one.rows) for one in totals})


def _fold(operation: np.ufunc) -> Callable[[Doubles], Doubles]:
    return lambda values: operation.reduce(values, axis=0)


def _number(p: int, q: int) -> np.float64:
    try:
        return np.float64(p / q)
    except OverflowError:
        return np.float64(math.copysign(math.inf, p))


def _distances(x: Doubles, knots: Doubles, slopes: Doubles, offsets: Doubles) -> Doubles:
    piece = np.searchsorted(knots[:, 0], x)
    return slopes[piece, 0] * x + offsets[piece, 0]


def _whole_power(x: Doubles, n: int) -> Doubles:
    """NumPy's general power is twenty times as slow as a product."""
    if abs(n) > 4:
        return np.float_power(x, n)
    positive = reduce(operator.mul, [x] * abs(n))
    return positive if n > 0 else np.reciprocal(positive, dtype=float)


def _log_add(a: Doubles, b: Doubles) -> Doubles:
    """log(eᵃ + eᵇ). Over many entries, plain steps in place are quicker, and lose only 1e-16 of each term."""
    if all(np.ndim(x) < 2 and np.size(x) < FEW_ENTRIES for x in (a, b)):
        return np.logaddexp(a, b)
    larger, rest = np.maximum(a, b), np.minimum(a, b)
    rest -= larger
    np.exp(np.fmin(rest, 0.0, out=rest), out=rest)  # two equal infinities have no difference
    rest += 1
    larger += np.log(rest, out=rest)
    return larger


def _choose(event: Doubles, then: Doubles, otherwise: Doubles) -> Doubles:
    return np.where(event != 0, then, otherwise)


def _matrix_product(*args: Doubles) -> Doubles:
    columns, weights = args[: len(args) // 2], np.broadcast_arrays(*args[len(args) // 2 :])
    return np.hstack(columns) @ np.reshape(weights, (len(columns), -1))


_normal_cdf = scipy_function("ndtr")
OPERATIONS: dict[str, Callable[..., Doubles | float]] = {
    "number": _number,
    "column": lambda *entries: np.array([[_number(*entry)] for entry in entries]),
    "pi": lambda: np.pi,
    "euler": lambda: np.euler_gamma,
    "infinite": lambda sign: sign * np.inf,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "abs": operator.abs,
    "whole_power": _whole_power,
    **dict.fromkeys(("counted_power", "power"), np.float_power),
    "matrix_product": _matrix_product,
    **{name: getattr(np, name) for name in ("exp", "expm1", "log1p", "sqrt", "floor")},
    **{function.name: function.in_doubles for function in SPECIAL_FUNCTIONS},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rgamma": scipy_function("rgamma"),
    "tail": lambda z: _normal_cdf(-np.abs(z)),
    "phi": lambda z, tail: np.where(z < 0, tail, 1 - tail),
    "either": lambda a, b: np.where(np.minimum(a, b) < 1e-6, np.where(a == 0, b, np.where(b == 0, a, _finer(a, b))), a),
    "negative": lambda gap: np.less(gap, 0) * 1.0,
    "zero": lambda gap: np.equal(gap, 0) * 1.0,
    "whole": lambda x: np.equal(x, np.floor(x)) * 1.0,
    "both": lambda a, b: np.where(a == 0, 0.0, a * b),
    **dict.fromkeys(("if", "bend"), _choose),
    "distances": _distances,
    "total": _fold(np.add),
    "over": _fold(np.multiply),
    "log_abs": lambda x: np.log(np.abs(x)),
    "log_phi": scipy_function("log_ndtr"),
    "log_gamma": scipy_function("gammaln"),
    "log_add": _log_add,
    "scaled": lambda times, value: np.where(times == 0, 0.0, times * value),
}
OPERATIONS |= operations_of(OPERATIONS)


def _finer(a: Doubles, b: Doubles) -> Doubles:
    """A difference of two numbers near 1 is a multiple of 2^-53, and the same difference of small numbers is not."""
    return np.where(np.ldexp(a, 53) % 1 == 0, b, a)


@lru_cache(maxsize=64)
def _constants(tape: Tape) -> list[Doubles | float | None]:
    """Run the first stage of a tape, which turns its data into arrays."""
    values: list[Doubles | float | None] = [None] * tape.length
    tape.run(0, values, OPERATIONS)
    return values


def run(tape: Tape, constants: Sequence[float], points: Doubles) -> Doubles:
    """Return a row for each output of a tape, whose inputs are some constants and then the rows of `points`."""
    result = np.empty((len(tape.outputs), points.shape[1]))
    block = max((LOOP_ENTRIES if "loop" in tape.names else CACHED_ENTRIES) // tape.height, 8)
    with np.errstate(all="ignore"):
        for start in range(0, points.shape[1], block):
            some = slice(start, start + block)
            inputs = [*map(np.float64, constants), *points[:, some]]
            values = inputs + _constants(tape)[len(inputs) :]
            for stage in range(1, len(tape.stages)):
                tape.run(stage, values, OPERATIONS)
            for row, output in zip(result, tape.outputs, strict=True):
                row[some] = values[output]
    return result


class LogFunction:
    """log |expr| as a function of arrays."""

    def __init__(self, expr: Expr, inputs: Sequence[Symbol]) -> None:
        self.tape = Tape([logarithm(expr)], inputs)

    def __call__(self, *values: Doubles | float) -> Doubles:
        arrays = np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in values))
        shape = arrays[0].shape if arrays else ()
        (result,) = run(self.tape, (), np.reshape(arrays, (len(arrays), math.prod(shape))))
        return np.where(np.isnan(result), -np.inf, result).reshape(shape)


@lru_cache(maxsize=64)
def log_function(expr: Expr, inputs: tuple[Symbol, ...]) -> LogFunction:
    return LogFunction(expr, inputs)


def chart_points(lower: float, upper: float, u: Doubles, centre: float = 0.0, scale: float = 1.0) -> Doubles:
    """The charts, in doubles."""
    with np.errstate(all="ignore"):
        if math.isinf(lower) and math.isinf(upper):
            return centre + scale * np.sinh(u)
        if math.isinf(lower) or math.isinf(upper):
            return lower + np.exp(u) if math.isinf(upper) else upper - np.exp(-u)
        return lower + (upper - lower) / (1 + np.exp(-u))
