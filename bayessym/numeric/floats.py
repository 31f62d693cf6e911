"""Integrands in NumPy doubles, on the log scale. They say where to look, and no digit depends on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from sympy import Add, Expr, S, Symbol

from bayessym.algebra.events import Event, If
from bayessym.algebra.forward import ChainSum
from bayessym.algebra.loops import operations_of
from bayessym.algebra.numbers import bits
from bayessym.algebra.rewrite import powers
from bayessym.algebra.rows import Over, Total
from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import BetaFunction, Choose, Factorial, Gamma, Logistic, Phi
from bayessym.algebra.symbols import Node
from bayessym.algebra.tape import Guarded, Tape
from bayessym.numeric.charts import Chart
from bayessym.numeric.frames import Frame


def operation(name: str) -> Any:
    return type(name, (Node,), {"operation": name})


LogAbs, LogPhi, LogGamma, LogAddExp, Scaled = map(operation, ("log_abs", "log_phi", "log_gamma", "log_add", "scaled"))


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
        elif isinstance(base, Over):
            value = Total(logarithm(base.body, of_sum), base.rows)
        elif isinstance(base, ChainSum):
            value = base.logarithm(logarithm)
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
    **dict.fromkeys(("whole_power", "counted_power", "power"), np.float_power),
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
    "log_add": np.logaddexp,
    "scaled": lambda times, value: np.where(times == 0, 0.0, times * value),
}
OPERATIONS |= operations_of(OPERATIONS)


def _finer(a: Any, b: Any) -> Any:
    """A difference of two numbers near 1 is a multiple of 2^-53, and the same difference of small numbers is not."""
    return np.where(np.ldexp(a, 53) % 1 == 0, b, a)


class LogFunction:
    """log |expr| as a function of arrays."""

    def __init__(self, expr: Expr, inputs: Sequence[Symbol]) -> None:
        self.tape = Tape([logarithm(expr)], inputs)

    def __call__(self, *values: Any) -> Any:
        arrays = np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in values))
        shape = arrays[0].shape if arrays else ()
        flat, result = [array.ravel() for array in arrays], np.empty(math.prod(shape))
        block = max(1, 2_000_000 // self.tape.height)
        with np.errstate(all="ignore"):
            for start in range(0, len(result), block):
                some = slice(start, start + block)
                (result[some],) = self.tape(*(array[some] for array in flat), operations=OPERATIONS)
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
