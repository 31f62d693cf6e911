"""The tape's operations on intervals that carry their derivatives: forward-mode differentiation, to second order.

At a kink the gradient is the hull of both sides, which is what the mean-value theorem needs there (Clarke 1983,
theorem 2.3.7). Across a jump, or the edge of a function's domain, a derivative is the whole line.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from bayessym.algebra.arrays import Doubles, Truths
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic.intervals import ONE, WHOLE, ZERO, Interval, exactly

TWO = exactly(2)
Key = TypeVar("Key")
Rule = Callable[[Interval], Interval]


class NoEnclosure(Exception):
    """The formula holds a function whose range or derivatives are not bounded here. The message names it."""


@dataclass(frozen=True, slots=True)
class Jet:
    """A value, its derivatives by input, and if wanted its second derivatives for i ≤ j. Zeros are left out."""

    value: Interval
    slopes: Mapping[int, Interval] = field(default_factory=dict)
    bends: Mapping[tuple[int, int], Interval] | None = None


def _gathered(terms: Iterable[tuple[Key, Interval]]) -> dict[Key, Interval]:
    sums: dict[Key, Interval] = {}
    for key, term in terms:
        sums[key] = sums[key] + term if key in sums else term
    return sums


def chain(
    value: Interval, args: list[Jet], first: Callable[[int], Interval], second: Callable[[int, int], Interval | None]
) -> Jet:
    """The chain rule, from a function's partial derivatives in its arguments. `second` may give None for zero."""
    partials = {a: first(a) for a, arg in enumerate(args) if arg.slopes}
    slopes = _gathered((j, partial * slope) for a, partial in partials.items() for j, slope in args[a].slopes.items())
    if all(arg.bends is None for arg in args):
        return Jet(value, slopes)
    terms = [(ij, partial * bend) for a, partial in partials.items() for ij, bend in (args[a].bends or {}).items()]
    for a, b in itertools.product(partials, repeat=2):
        if (mixed := second(a, b)) is not None:
            pairs = itertools.product(args[a].slopes.items(), args[b].slopes.items())
            terms += [((i, j), mixed * (left * right)) for (i, left), (j, right) in pairs if i <= j]
    return Jet(value, slopes, _gathered(terms))


def unary(value: Rule, slope: Rule, bend: Rule) -> Callable[[Jet], Jet]:
    return lambda x: chain(value(x.value), [x], lambda _: slope(x.value), lambda *_: bend(x.value))


def _each(x: Jet, change: Rule) -> Jet:
    """Apply a linear map."""
    bends = None if x.bends is None else {ij: change(bend) for ij, bend in x.bends.items()}
    return Jet(change(x.value), {j: change(slope) for j, slope in x.slopes.items()}, bends)


def add(a: Jet, b: Jet) -> Jet:
    return chain(a.value + b.value, [a, b], lambda _: ONE, lambda *_: None)


def negate(x: Jet) -> Jet:
    return _each(x, Interval.__neg__)


def multiply(a: Jet, b: Jet) -> Jet:
    return chain(a.value * b.value, [a, b], lambda i: (b, a)[i].value, lambda i, j: None if i == j else ONE)


def exp(x: Jet) -> Jet:
    value = iv.exp(x.value)
    return chain(value, [x], lambda _: value, lambda *_: value)


def _within(x: Interval, result: Interval) -> Interval:
    return iv.where(x.lo >= 0, result, WHOLE)


def _log_bend(x: Interval) -> Interval:
    return -iv.whole_power(x, -2)


log = unary(iv.log, lambda x: _within(x, iv.reciprocal(x)), _log_bend)
log_abs = unary(lambda x: iv.log(abs(x)), iv.reciprocal, _log_bend)
log_gamma = unary(iv.log_gamma, lambda x: iv.polygamma(0, x), lambda x: iv.polygamma(1, x))
phi = unary(iv.normal_cdf, iv.normal_pdf, lambda z: -z * iv.normal_pdf(z))
sin = unary(iv.sin, iv.cos, lambda x: -iv.sin(x))
cos = unary(iv.cos, lambda x: -iv.sin(x), lambda x: -iv.cos(x))


def whole_power(x: Jet, n: int) -> Jet:
    def derivative(factor: int, lost: int) -> Interval:
        result = iv.between(*iv.rational_ends(factor, 1)) * iv.whole_power(x.value, n - lost)
        return result if n > 0 else iv.where((x.value.lo < 0) & (x.value.hi > 0), WHOLE, result)

    return chain(iv.whole_power(x.value, n), [x], lambda _: derivative(n, 1), lambda *_: derivative(n * (n - 1), 2))


def _blurred(x: Jet, rough: Truths) -> Jet:
    """Give up the derivatives where the function may not be continuous."""
    if not rough.any():
        return x
    unknown = _each(x, lambda part: iv.where(rough, WHOLE, part))
    return Jet(x.value, unknown.slopes, unknown.bends)


def power(base: Jet, exponent: Jet) -> Jet:
    """A negative base has a whole exponent or is outside the support, so its power is ± that of its size."""
    size, signed = exp(multiply(exponent, log_abs(base))), base.value.lo < 0
    return _blurred(Jet(iv.where(signed, size.value | -size.value, size.value), size.slopes, size.bends), signed)


def _root(x: Jet, exponent: float) -> Jet:
    def raised(lost: int) -> Interval:
        return iv.exp(exactly(exponent - lost) * iv.log(x.value))

    factors = exactly(exponent), exactly(exponent * (exponent - 1))
    return chain(raised(0), [x], lambda _: _within(x.value, factors[0] * raised(1)), lambda *_: factors[1] * raised(2))


def log_add(a: Jet, b: Jet) -> Jet:
    gap = a.value - b.value
    shares = iv.logistic(gap), iv.logistic(-gap)

    def second(i: int, j: int) -> Interval:
        return shares[0] * shares[1] if i == j else -(shares[0] * shares[1])

    result = chain(iv.log_add(a.value, b.value), [a, b], shares.__getitem__, second)
    # The shares add up to 1, so each slope is between the two that it averages.
    slopes = {j: slope & (a.slopes.get(j, ZERO) | b.slopes.get(j, ZERO)) for j, slope in result.slopes.items()}
    return Jet(result.value, slopes, result.bends)


def log1p_square(r: Jet, c: Jet) -> Jet:
    """log(1 + r² eᶜ), the kernel of Student's t. As `log_add` of log r² it would have no bounded slope at r = 0."""
    odds = c.value + TWO * iv.log(abs(r.value))
    value = iv.log_add(ZERO, odds)
    if not (r.slopes or c.slopes):
        return Jet(value)
    share, rest, root = iv.logistic(odds), iv.logistic(-odds), iv.exp(iv.HALF * c.value)
    steepness = TWO * iv.whole_power(root, 2) * rest
    slope = (steepness * r.value) & (TWO * share * iv.reciprocal(r.value)) & (root | -root)

    def second(i: int, j: int) -> Interval:
        return (steepness * (rest - share), slope * rest, share * rest)[i + j]

    return chain(value, [r, c], (slope, share).__getitem__, second)


def log_rising(a: Jet, d: Jet) -> Jet:
    """log Γ(a + d) - log Γ(a). By the mean-value theorem it is d ψ(ξ) for some ξ between, which does not cancel."""
    top = a.value + d.value

    def difference(n: int) -> Interval:
        ends = [iv.polygamma(n - 1, x) if n else iv.log_gamma(x) for x in (top, a.value)]
        return (ends[0] - ends[1]) & (d.value * iv.polygamma(n, top | a.value))

    return chain(
        difference(0),
        [a, d],
        lambda i: iv.polygamma(0, top) if i else difference(1),
        lambda i, j: iv.polygamma(1, top) if i or j else difference(2),
    )


def _gamma(x: Jet, sign: int) -> Jet:
    size = exp(log_gamma(x) if sign > 0 else negate(log_gamma(x)))
    return Jet(_within(x.value, size.value), size.slopes, size.bends)


def _polygamma(order: Jet, x: Jet) -> Jet:
    n = int(order.value.lo)
    return unary(lambda t: iv.polygamma(n, t), lambda t: iv.polygamma(n + 1, t), lambda t: iv.polygamma(n + 2, t))(x)


def less_one(x: Jet) -> Jet:
    return Jet(x.value - ONE, x.slopes, x.bends)


def _step(value: Interval, *args: Jet) -> Jet:
    """A function that is constant between its jumps."""
    slope = iv.where(value.lo == value.hi, ZERO, WHOLE)
    return Jet(value, {j: slope for arg in args for j in arg.slopes}, None)


def _event(surely: Truths, possibly: Truths, *args: Jet) -> Jet:
    return _step(Interval(surely.astype(float), possibly.astype(float)), *args)


def choose(event: Jet, then: Jet, otherwise: Jet, continuous: bool = False) -> Jet:
    yes, no = event.value.lo > 0.5, event.value.hi < 0.5

    def merged(a: Interval, b: Interval, known: bool) -> Interval:
        return iv.where(yes, a, iv.where(no, b, a | b if known else WHOLE))

    inputs = sorted({*event.slopes, *then.slopes, *otherwise.slopes})
    slopes = {j: merged(then.slopes.get(j, ZERO), otherwise.slopes.get(j, ZERO), continuous) for j in inputs}
    bends = None
    if then.bends is not None or otherwise.bends is not None:
        pairs = itertools.combinations_with_replacement(inputs, 2)
        bends = {
            ij: merged((then.bends or {}).get(ij, ZERO), (otherwise.bends or {}).get(ij, ZERO), False) for ij in pairs
        }
    return Jet(merged(then.value, otherwise.value, True), slopes, bends)


def larger(a: Jet, b: Jet) -> Jet:
    result = choose(_event(a.value.lo > b.value.hi, a.value.hi >= b.value.lo), a, b, continuous=True)
    value = Interval(np.maximum(a.value.lo, b.value.lo), np.maximum(a.value.hi, b.value.hi))
    return Jet(value, result.slopes, result.bends)


def absolute(x: Jet) -> Jet:
    result = larger(x, negate(x))
    return Jet(abs(x.value), result.slopes, result.bends)


def total(x: Jet) -> Jet:
    shape = x.value.lo.shape
    return _each(
        x,
        lambda part: iv.total(Interval(*(np.broadcast_arrays(end, np.empty(shape))[0] for end in (part.lo, part.hi)))),
    )


def _over(x: Jet) -> Jet:
    size, signed = exp(total(log_abs(x))), np.asarray((x.value.lo < 0).any(axis=0))
    return _blurred(Jet(iv.where(signed, size.value | -size.value, size.value), size.slopes, size.bends), signed)


def _either(a: Jet, b: Jet) -> Jet:
    return Jet(a.value & b.value, a.slopes, a.bends)


def _taylor_form(x: Jet, centre: Jet, *derivatives: Jet) -> Jet:
    """f(X) ⊆ Σ_{k<n} f⁽ᵏ⁾(c) hᵏ/k! + f⁽ⁿ⁾(X) hⁿ/n! with h = X - c. Only the last term suffers where f cancels.

    `derivatives` are f, …, f⁽ⁿ⁻¹⁾ at the centre, and then f, f′, f″ and f⁽ⁿ⁾ on the box.
    """
    at, across, step = derivatives[:-4], derivatives[-4:], x.value - centre.value

    def derivative(order: int) -> Interval:
        result = across[-1].value
        for k in reversed(range(order, len(at))):
            result = at[k].value + result * step * iv.between(*iv.rational_ends(1, k - order + 1))
        return result & across[order].value

    return chain(derivative(0), [x], lambda _: derivative(1), lambda *_: derivative(2))


def _capped(x: Jet, ceiling: Jet) -> Jet:
    return Jet(Interval(x.value.lo, np.minimum(x.value.hi, ceiling.value.hi)), x.slopes, x.bends)


def _meet(a: Jet, b: Jet) -> Jet:
    """Two enclosures of one function, each of which may be tight where the other is not."""

    def common(one: Interval, other: Interval) -> Interval:
        return Interval(np.fmax(one.lo, other.lo), np.fmin(one.hi, other.hi))

    def shared(one: Mapping[Key, Interval], other: Mapping[Key, Interval]) -> dict[Key, Interval]:
        return {key: common(one[key], other[key]) if key in other else one[key] for key in one}

    bends = None if a.bends is None else shared(a.bends, b.bends or {})
    return Jet(common(a.value, b.value), shared(a.slopes, b.slopes), bends)


def _between(floor: Jet, ceiling: Jet, *args: Jet) -> Jet:
    """A function of `args`, of which only two bounds are known."""
    inputs = sorted({j for arg in args for j in arg.slopes})
    pairs = itertools.combinations_with_replacement(inputs, 2)
    bends = None if all(arg.bends is None for arg in args) else dict.fromkeys(pairs, WHOLE)
    return Jet(Interval(*np.broadcast_arrays(floor.value.lo, ceiling.value.hi)), dict.fromkeys(inputs, WHOLE), bends)


def _column(*entries: tuple[int, int]) -> Jet:
    ends = np.array([iv.rational_ends(*entry) for entry in entries])
    return Jet(Interval(ends[:, :1], ends[:, 1:]))


def _erfc(x: Jet) -> Jet:
    return multiply(Jet(exactly(2)), phi(multiply(Jet(iv.near(-math.sqrt(2))), x)))


def _angle(function: Callable[[Doubles], Doubles]) -> Callable[[Jet], Jet]:
    """The arctangent, give or take a constant."""

    def slope(x: Interval) -> Interval:
        return iv.reciprocal(ONE + iv.whole_power(x, 2))

    return unary(lambda x: iv.rising(function, x), slope, lambda x: exactly(-2) * x * iv.whole_power(slope(x), 2))


def _probit(p: Jet) -> Jet:
    z = iv.rising(iv.special("ndtri"), iv.clipped(p.value, 0, 1), iv.TAILS)
    slope = iv.reciprocal(iv.normal_pdf(z))
    return chain(z, [p], lambda _: slope, lambda *_: z * iv.whole_power(slope, 2))


OPERATIONS: dict[str, Callable[..., Jet]] = {
    "number": lambda p, q: Jet(iv.between(*iv.rational_ends(p, q))),
    "column": _column,
    "pi": lambda: Jet(iv.near(math.pi)),
    "euler": lambda: Jet(iv.near(np.euler_gamma)),
    "infinite": lambda sign: Jet(exactly(sign) * iv.between(iv.LARGEST, math.inf)),
    "give_or_take": lambda x, error: Jet(x.value + (error.value | -error.value)),
    "add": add,
    "subtract": lambda a, b: add(a, negate(b)),
    "multiply": multiply,
    "negate": negate,
    "abs": absolute,
    "larger": larger,
    "whole_power": whole_power,
    "counted_power": power,
    "power": power,
    "sqrt": lambda x: _root(x, 0.5),
    "rsqrt": lambda x: _root(x, -0.5),
    "exp": exp,
    "expm1": unary(lambda x: iv.rising(np.expm1, x), iv.exp, iv.exp),
    "log": log,
    "log_abs": log_abs,
    "log1p": unary(
        lambda x: iv.rising(np.log1p, iv.clipped(x, -1)),
        lambda x: _within(x + ONE, iv.reciprocal(x + ONE)),
        lambda x: _log_bend(x + ONE),
    ),
    "log_add": log_add,
    "log1p_square": log1p_square,
    "sin": sin,
    "cos": cos,
    "tan": lambda x: multiply(sin(x), whole_power(cos(x), -1)),
    "atan": _angle(np.arctan),
    "arccot": lambda x: _angle(lambda t: np.arctan2(1, -t))(negate(x)),
    "erf": lambda x: negate(less_one(_erfc(x))),
    "erfc": _erfc,
    "tail": lambda z: z,  # only `phi` reads it, and needs no help
    "phi": lambda z, _: phi(z),
    "probit": _probit,
    "gamma": lambda x: _gamma(x, 1),
    "rgamma": lambda x: _gamma(x, -1),
    "log_gamma": log_gamma,
    "log_rising": log_rising,
    "polygamma": _polygamma,
    "capped": _capped,
    "meet": _meet,
    "between": _between,
    "centre": lambda x: Jet(exactly(x.value.middle)),
    "plain": lambda x: Jet(x.value),
    "taylor_form": _taylor_form,
    "either": _either,
    "floor": lambda x: _step(Interval(np.floor(x.value.lo), np.floor(x.value.hi)), x),
    "negative": lambda gap: _event(gap.value.hi < 0, gap.value.lo < 0, gap),
    "zero": lambda gap: _event((gap.value.lo == 0) & (gap.value.hi == 0), gap.value.holds_zero, gap),
    "whole": lambda x: _event(np.floor(x.value.lo) == x.value.hi, np.ceil(x.value.lo) <= x.value.hi, x),
    "both": multiply,
    "if": choose,
    "bend": lambda event, then, otherwise: choose(event, then, otherwise, continuous=True),
    "total": total,
    "over": _over,
}
