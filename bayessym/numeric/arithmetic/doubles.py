"""Integrands in NumPy doubles, on the log scale. They say where to look, and give the digits of `cubature`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from sympy import Add, Expr, S, Symbol, exp

from bayessym.algebra.events import Event, If
from bayessym.algebra.forward import ChainSum
from bayessym.algebra.loops import operations_of
from bayessym.algebra.numbers import bits
from bayessym.algebra.rewrite import powers
from bayessym.algebra.rows import Fold, RowProduct, RowSum
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import BetaFunction, Choose, Factorial, Gamma, Logistic, Phi
from bayessym.algebra.symbols import Kept, Node, contains, parts, symbols
from bayessym.algebra.tape import Guarded, Tape
from bayessym.numeric.arithmetic.log_forward import log_chain_sum
from bayessym.numeric.nested.charts import Chart
from bayessym.numeric.nested.frames import Frame


def operation(name: str) -> Any:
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
            continue
        if isinstance(base, Guarded | Factorial | Choose | BetaFunction):
            value = logarithm(base.definition(), of_sum)
        elif isinstance(base, RowProduct):
            value = RowSum(logarithm(base.body, of_sum), base.rows)
        elif isinstance(base, ChainSum):
            value = _log_of_chain(base)
        elif isinstance(base, Phi | Gamma):
            value = (LogPhi if isinstance(base, Phi) else LogGamma)(*base.args)
        elif isinstance(base, Logistic):
            value = -LogAddExp(S.Zero, -base.args[0])
        elif isinstance(base, If):
            value = If(base.args[0], logarithm(base.args[1], of_sum), logarithm(base.args[2], of_sum))
        elif base.is_Add and of_sum:
            value = of_sum(base)
        elif base.is_Add and all(arg.is_nonnegative or nonnegative(arg) for arg in base.args):
            value = reduce(LogAddExp, map(logarithm, base.args))
        elif base.is_Rational and base != 0:
            value = LogNumber(abs(base))
        else:
            value = LogAbs(base)
        terms.append(value * exponent if exponent.is_Rational else Scaled(exponent, value))
    total, guards = Add(*terms), [base for base, _ in powers(expr) if isinstance(base, Event)]
    for guard in guards:  # outside an event the other factors may be undefined
        total = If(guard, total, LogAbs(S.Zero))
    return total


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


def _special(name: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        from scipy import special  # slow to load, and seldom needed

        return getattr(special, name)(*args)

    return call


def _fold(operation: Any) -> Callable[[Any], Any]:
    return lambda values: operation.reduce(values, axis=0)


def _number(p: int, q: int) -> Any:
    try:
        return np.float64(p / q)
    except OverflowError:
        return np.float64(math.copysign(math.inf, p))


def _distances(x: Any, knots: Any, slopes: Any, offsets: Any) -> Any:
    piece = np.searchsorted(knots[:, 0], x)
    return slopes[piece, 0] * x + offsets[piece, 0]


def _whole_power(x: Any, n: int) -> Any:
    """NumPy's general power is twenty times as slow as a product."""
    if abs(n) > 4:
        return np.float_power(x, n)
    positive = reduce(operator.mul, [x] * abs(n))
    return positive if n > 0 else np.reciprocal(positive, dtype=float)


def _log_add(a: Any, b: Any) -> Any:
    """log(eᵃ + eᵇ). Over many entries, plain steps in place are quicker, and lose only 1e-16 of each term."""
    if all(np.ndim(x) < 2 and np.size(x) < FEW_ENTRIES for x in (a, b)):
        return np.logaddexp(a, b)
    larger, rest = np.maximum(a, b), np.minimum(a, b)
    rest -= larger
    np.exp(np.fmin(rest, 0.0, out=rest), out=rest)  # two equal infinities have no difference
    rest += 1
    larger += np.log(rest, out=rest)
    return larger


def _matrix_product(*args: Any) -> Any:
    columns, weights = args[: len(args) // 2], np.broadcast_arrays(*args[len(args) // 2 :])
    return np.hstack(columns) @ np.reshape(weights, (len(columns), -1))


OPERATIONS: dict[str, Callable[..., Any]] = {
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
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "floor")},
    "atan": np.arctan,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **{name: _special(name) for name in ("erf", "erfc", "gamma", "rgamma", "polygamma", "zeta")},
    "tail": lambda z: _special("ndtr")(-np.abs(z)),
    "phi": lambda z, tail: np.where(z < 0, tail, 1 - tail),
    "probit": _special("ndtri"),
    "gamma_p": _special("gammainc"),
    "gamma_q": _special("gammaincc"),
    "beta_i": _special("betainc"),
    "either": lambda a, b: np.where(np.minimum(a, b) < 1e-6, np.where(a == 0, b, np.where(b == 0, a, _finer(a, b))), a),
    "negative": lambda gap: np.less(gap, 0) * 1.0,
    "zero": lambda gap: np.equal(gap, 0) * 1.0,
    "whole": lambda x: np.equal(x, np.floor(x)) * 1.0,
    "both": lambda a, b: np.where(a == 0, 0.0, a * b),
    **dict.fromkeys(("if", "bend"), lambda event, then, otherwise: np.where(event != 0, then, otherwise)),
    "distances": _distances,
    "total": _fold(np.add),
    "over": _fold(np.multiply),
    "log_abs": lambda x: np.log(np.abs(x)),
    "log_phi": _special("log_ndtr"),
    "log_gamma": _special("gammaln"),
    "log_add": _log_add,
    "scaled": lambda times, value: np.where(times == 0, 0.0, times * value),
}
OPERATIONS |= operations_of(OPERATIONS)


def _finer(a: Any, b: Any) -> Any:
    """A difference of two numbers near 1 is a multiple of 2^-53, and the same difference of small numbers is not."""
    return np.where(np.ldexp(a, 53) % 1 == 0, b, a)


@lru_cache(maxsize=64)
def _constants(tape: Tape) -> list[Any]:
    """Run the first stage of a tape, which turns its data into arrays."""
    values: list[Any] = [None] * tape.length
    tape.run(0, values, OPERATIONS)
    return values


def run(tape: Tape, constants: Sequence[float], points: Any) -> Any:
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

    def __call__(self, *values: Any) -> Any:
        arrays = np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in values))
        shape = arrays[0].shape if arrays else ()
        (result,) = run(self.tape, (), np.reshape(arrays, (len(arrays), math.prod(shape))))
        return np.where(np.isnan(result), -np.inf, result).reshape(shape)


@lru_cache(maxsize=64)
def log_function(expr: Expr, inputs: tuple[Symbol, ...]) -> LogFunction:
    return LogFunction(expr, inputs)


def chart_points(lower: float, upper: float, u: Any, centre: float = 0.0, scale: float = 1.0) -> Any:
    """The charts, in doubles."""
    with np.errstate(all="ignore"):
        if math.isinf(lower) and math.isinf(upper):
            return centre + scale * np.sinh(u)
        if math.isinf(lower) or math.isinf(upper):
            return lower + np.exp(u) if math.isinf(upper) else upper - np.exp(-u)
        return lower + (upper - lower) / (1 + np.exp(-u))


def scan(function: LogFunction, frame: Frame, chart: Chart, points: int) -> list[float]:
    """Return the positions of the highest local maxima on a fine grid, each with a neighbour on both sides."""
    u = 2 * np.sinh(np.linspace(-3, 3, points))
    ends = (float(chart.lower()) if chart.lower else -math.inf, float(chart.upper()) if chart.upper else math.inf)
    values = function(*map(float, frame.values), chart_points(*ends, u, float(chart.centre), float(chart.scale)))
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])) + 1
    with np.errstate(all="ignore"):
        bound = 2 * values[peaks] - np.minimum(values[peaks - 1], values[peaks + 1])
    best = [i for i in peaks[np.argsort(-values[peaks])] if bound[np.searchsorted(peaks, i)] > values.max() - 200]
    return [float(u[i + side]) for i in best[:300] for side in (-1, 0, 1)]


def swarm(
    function: Callable[..., Any], ranges: Sequence[tuple[float, float]], walkers: int = 200
) -> list[tuple[float, Any]]:
    """Climb from many starting points at once. Return the distinct summits and their heights, the highest first."""
    random, d = np.random.default_rng(0), len(ranges)

    def points(u: Any) -> list[Any]:
        return [chart_points(*ranges[j], u[:, j]) for j in range(d)]

    u = random.normal(size=(20 * walkers, d)) * random.choice([0.5, 1.5, 4, 10], size=(20 * walkers, d))
    heights = function(*points(u))
    order = np.argsort(-heights)[: max(int(np.isfinite(heights).sum()), 1)]
    chosen = np.concatenate([order[: walkers // 4], random.choice(order, walkers - walkers // 4)])
    u, heights = u[chosen], heights[chosen]
    steps, drift = np.full((len(u), d), 0.3), np.zeros((len(u), d))
    for turn in range(120 * d):
        move = np.zeros_like(u)
        j = turn % (d + 1)
        if j < d:  # one coordinate at a time, each with its own step, and then along the way just come
            move[:, j] = steps[:, j]
        else:
            move = drift
        trial = function(*points(u + move))
        better = trial > heights
        u[better], heights[better] = (u + move)[better], trial[better]
        if j < d:
            steps[:, j] *= np.where(better, 2.0, -0.5)
            drift[better] += move[better]
        else:
            drift = drift * np.where(better, 2.0, 0.3)[:, None]
    summits: list[tuple[float, Any]] = []
    for i in np.argsort(-heights):
        if not np.isfinite(heights[i]) and summits or len(summits) == 12:
            break
        between = np.array(
            [u[i] + share * (other - u[i]) for _, other in summits for share in (0.25, 0.5, 0.75)]
        ).reshape(-1, d)
        if (function(*points(between)).reshape(-1, 3).min(axis=1, initial=np.inf) < heights[i] - 1e-3).all():
            summits.append((float(heights[i]), u[i]))
    return [(height, np.array([x[0] for x in points(at[None, :])])) for height, at in summits]
