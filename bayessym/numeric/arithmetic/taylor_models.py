"""The tape's operations on first-order Taylor models over complex discs (Makino and Berz 2003).

A model of g about a real centre c says that g is analytic on the polydisc |wⱼ| ≤ Rⱼ, and that there

    |g(c + w) - g(c) - ∇g(c)·w| ≤ remainder.

The value and the gradient are a `Jet`, so this file adds only the remainders. An infinite one says nothing. Where a
formula branches, g is the continuation of the branch that holds at the centre.
Remainders have the axes (disc, row, box).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import cast

import numpy as np

from bayessym.algebra.arrays import Doubles
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import jets, tail_jets
from bayessym.numeric.arithmetic.intervals import ONE, TINY, Interval, exactly
from bayessym.numeric.arithmetic.jets import Jet

ROUNDING = 2.0**-30  # the relative allowance for the few operations of one rule; truth depends on its being enough
NOTHING, UNBOUNDED = cast(Doubles, np.float64(0)), cast(Doubles, np.float64(np.inf))


def rounded_up(bound: Doubles) -> Doubles:
    """Allow for rounding and underflow in an upper bound. One that is not a number says nothing."""
    return np.fmin(bound * (1 + ROUNDING * np.sign(bound)) + TINY, np.inf)


def magnitude(x: Interval) -> Doubles:
    return np.maximum(-x.lo, x.hi)


def _upper_sum(*terms: Doubles) -> Doubles:
    """An upper bound of a few terms of either sign."""
    return rounded_up(reduce(operator.add, (term * (1 + iv.ELEMENTARY * np.sign(term)) for term in terms)))


@dataclass(frozen=True)
class Model:
    """`log_size` serves the log g of a function with zeros. If it is finite, eᵍ is analytic and Re g is below it."""

    jet: Jet
    remainder: Doubles
    radii: Mapping[int, Doubles]
    log_size: Doubles = UNBOUNDED

    @property
    def value(self) -> Interval:
        return self.jet.value

    @cached_property
    def deviation(self) -> Doubles:
        """A bound of |g(c + w) - g(c)|."""
        steps = (magnitude(slope) * self.radii[j] for j, slope in self.jet.slopes.items())
        return rounded_up(sum(steps, self.remainder)) if self.radii else NOTHING

    @cached_property
    def ceiling(self) -> Doubles:
        """A bound of Re g."""
        return np.minimum(self.log_size, _upper_sum(self.value.hi, self.deviation))


def variable(j: int, centres: Interval, radii: Mapping[int, Doubles]) -> Model:
    return Model(Jet(centres, {j: ONE}), NOTHING, radii)


def constant(jet: Jet) -> Model:
    return Model(jet, NOTHING, {})


def _made(jet: Jet, remainder: Doubles, *args: Model, log_size: Doubles = UNBOUNDED) -> Model:
    return Model(jet, rounded_up(remainder), max((arg.radii for arg in args), key=len), log_size)


def _number(value: float) -> Model:
    return constant(Jet(exactly(value)))


def _has_zeros(*args: Model) -> bool:
    return any(arg.log_size is not UNBOUNDED for arg in args)


# Arithmetic.


def add(a: Model, b: Model) -> Model:
    log_size = _upper_sum(a.ceiling, b.ceiling) if _has_zeros(a, b) else UNBOUNDED
    return _made(jets.add(a.jet, b.jet), a.remainder + b.remainder, a, b, log_size=log_size)


def negate(x: Model) -> Model:
    return Model(jets.negate(x.jet), x.remainder, x.radii)


def multiply(a: Model, b: Model) -> Model:
    jet = jets.multiply(a.jet, b.jet)
    if a.radii and b.radii:
        cross = a.deviation * b.deviation
        return _made(jet, magnitude(a.value) * b.remainder + magnitude(b.value) * a.remainder + cross, a, b)
    factor, x = (b.value, a) if a.radii else (a.value, b)
    is_count = (factor.lo == np.floor(factor.hi)) & (factor.lo == factor.hi) & (factor.lo >= 0)
    log_size = UNBOUNDED
    if _has_zeros(x):  # a whole power of an analytic function is analytic
        log_size = np.where(is_count, rounded_up(np.where(factor.lo == 0, 0, factor.lo * x.ceiling)), np.inf)
    size = magnitude(factor)
    return _made(jet, np.where(size == 0, 0, size * x.remainder), x, log_size=log_size)


def total(x: Model) -> Model:
    def summed(bounds: Doubles) -> Doubles:
        rows = np.broadcast_arrays(bounds, x.value.lo[None])[0]
        error = rows.shape[-2] * iv.ARITHMETIC
        return rounded_up((rows * (1 + error * np.sign(rows))).sum(axis=-2, keepdims=True))

    return Model(jets.total(x.jet), summed(x.remainder), x.radii, summed(x.ceiling) if _has_zeros(x) else UNBOUNDED)


# Functions of one argument. `Excess(v, D)` bounds |φ(v + w) - φ(v) - φ′(v) w| / D for |w| ≤ D.

Excess = Callable[[Interval, Doubles], Doubles]


def _composed(function: Callable[[Jet], Jet], excess: Excess, x: Model) -> Model:
    at = function(Jet(x.value, {0: ONE}))
    jet = jets.chain(at.value, [x.jet], lambda _: at.slopes[0], lambda *_: None)
    curved = x.deviation * rounded_up(excess(x.value, x.deviation))
    return _made(jet, magnitude(at.slopes[0]) * x.remainder + curved, x)


def _named(name: str, excess: Excess) -> Callable[[Model], Model]:
    return partial(_composed, tail_jets.OPERATIONS[name], excess)


def _share(reach: Doubles, distance: Doubles) -> Doubles:
    """The ratio of a disc's radius to the distance of a singular point. It is NaN where that point may be inside."""
    ratio = rounded_up(reach / distance)
    return np.where((distance > 0) & (ratio < 1), ratio, np.nan)


def _exp_of_sum(*terms: Doubles) -> Doubles:
    return np.exp(_upper_sum(*terms)) + TINY


def _exp_excess(v: Interval, reach: Doubles) -> Doubles:
    """eᴰ - 1 - D is below both D² eᴰ/2 and eᴰ."""
    return _exp_of_sum(v.hi, reach) * np.minimum(reach / 2, 1 / reach)


def _log_excess(v: Interval, reach: Doubles) -> Doubles:
    """|log(1 + z) - z| ≤ r²/(2 - 2r) for |z| ≤ r < 1."""
    ratio = _share(reach, v.lo)
    return ratio / (2 - 2 * ratio) / v.lo


def _power_excess(p: float, v: Interval, reach: Doubles) -> Doubles:
    """Lagrange's remainder, with the second derivative at its greatest on the disc."""
    if p >= 2 and p == int(p):
        return p * (p - 1) / 2 * (rounded_up(magnitude(v) + reach) ** (p - 2) + TINY) * reach
    nearest = abs(v).lo if p == int(p) else v.lo
    ratio = _share(reach, nearest)
    if p == -1:
        return (nearest**-2.0 + TINY) * ratio / (1 - ratio)
    return abs(p * (p - 1)) / 2 * (((1 - ratio) * nearest * (1 - ROUNDING)) ** (p - 1) + TINY) * ratio / (1 - ratio)


exp = _named("exp", _exp_excess)
log = _named("log", _log_excess)
sin, cos = (_named(name, lambda _, reach: reach / 2 * np.cosh(reach)) for name in ("sin", "cos"))


def whole_power(x: Model, n: int) -> Model:
    return x if n == 1 else _composed(lambda jet: jets.whole_power(jet, n), partial(_power_excess, float(n)), x)


def log_abs(x: Model) -> Model:
    model = _composed(jets.log_abs, lambda v, reach: _log_excess(abs(v), reach), x)
    return replace(model, log_size=rounded_up(np.log(rounded_up(magnitude(x.value) + x.deviation))))


def _trigamma_ceiling(least: Doubles) -> Doubles:
    """|ψ′(z)| ≤ ψ′(Re z) ≤ 1/Re z + 1/(Re z)²."""
    return (1 + 1 / least) / least


def _leftmost(v: Interval, reach: Doubles) -> Doubles:
    return v.lo * (1 - _share(reach, v.lo))


log_gamma = _named("log_gamma", lambda v, reach: reach / 2 * _trigamma_ceiling(_leftmost(v, reach)))


def log_rising(a: Model, d: Model) -> Model:
    """For a constant d ≥ 0, |ψ′(z + d) - ψ′(z)| ≤ d |ψ″(Re z)|, which does not cancel when z is large."""
    plain = replace(add(log_gamma(add(a, d)), negate(log_gamma(a))), jet=jets.log_rising(a.jet, d.jet))
    if d.radii:
        return plain

    def excess(v: Interval, reach: Doubles) -> Doubles:
        least = _leftmost(v, reach)
        return np.where(d.value.lo >= 0, (reach / least) * d.value.hi * (1 + 2 / least) / least / 2, np.inf)

    return either(plain, _composed(lambda jet: jets.log_rising(jet, d.jet), excess, a))


def log_add(a: Model, b: Model) -> Model:
    """Beside the larger term, the sum is log(1 + σ (eʷ - 1)) for a step w in the gap and the smaller term's share σ."""
    gap = add(a, negate(b))
    reach, apart = gap.deviation, abs(gap.value).lo
    grown = np.minimum(_exp_of_sum(-apart, reach), (np.minimum(np.exp(-apart), 0.5) + TINY) * np.expm1(reach))
    ratio = _share(grown, np.ones(()))
    lopsided = ratio * np.minimum(reach / 2, 1) + ratio**2 / (2 - 2 * ratio)
    even = np.where(reach < 3, reach**2 / 8 / np.cos(reach / 2) ** 2, np.inf)  # |σ′(z)| ≤ 1/(4 cos²(Im z/2))
    straight = iv.logistic(gap.value).hi * a.remainder + iv.logistic(-gap.value).hi * b.remainder
    log_size = iv.log_add(exactly(a.ceiling), exactly(b.ceiling)).hi
    return _made(jets.log_add(a.jet, b.jet), straight + np.fmin(lopsided, even), a, b, log_size=log_size)


def _primitive(function: Callable[[Jet], Jet], log_slope: Callable[[Model], Model], x: Model) -> Model:
    """For φ′ = c exp(log_slope) with |c| ≤ 1, the excess is at most the change in φ′."""

    def excess(v: Interval, reach: Doubles) -> Doubles:
        slope = log_slope(variable(0, v, {0: reach}))
        return _exp_of_sum(slope.value.hi, slope.deviation) * np.minimum(slope.deviation, 1)

    return _composed(function, excess, x)


phi = partial(_primitive, jets.phi, lambda z: multiply(_number(-0.5), add(whole_power(z, 2), _number(1.8))))


def _log_of_atan_slope(z: Model) -> Model:
    return negate(log(add(_number(1), whole_power(z, 2))))


def _student_cdf(df: Model, z: Model, formula: Model) -> Model:
    """The density is below (1 + z²/ν)^(-(ν + 1)/2)."""

    def log_density(t: Model) -> Model:
        kernel = log(add(_number(1), multiply(whole_power(t, 2), whole_power(df, -1))))
        return multiply(multiply(_number(-0.5), add(df, _number(1))), kernel)

    return _primitive(lambda jet: tail_jets.OPERATIONS["student_cdf"](df.jet, jet, formula.jet), log_density, z)


def _log_phi_excess(v: Interval, reach: Doubles) -> Doubles:
    """Φ(v + w)/Φ(v) is 1 + λ w (1 + e), where λ = φ(v)/Φ(v) and |e| ≤ (exp(|v| D + D²/2) - 1)/2.

    In the left half-plane, Laplace's continued fraction also gives |λ(z) + z| ≤ 1/|Re z|.
    """
    growth = rounded_up(magnitude(v) * reach + reach**2 / 2)
    log_mills = np.where(v.lo > 0, -(v.lo**2) / 2, np.log(iv.inverse_mills(v).hi))
    bent = _exp_of_sum(log_mills, growth) * np.minimum(growth, 1) / 2
    steepest = _exp_of_sum(log_mills) + bent
    ratio = _share(steepest * reach, np.ones(()))
    return np.fmin(bent + steepest * ratio / (2 - 2 * ratio), reach / 2 + 2 / _leftmost(-v, reach))


def log_phi(z: Model) -> Model:
    """|Φ(x + iy)| ≤ Φ(x) exp(y²/2), by integrating along a level line."""
    highest = tail_jets.OPERATIONS["log_phi"](Jet(exactly(z.ceiling))).value.hi
    return replace(_named("log_phi", _log_phi_excess)(z), log_size=_upper_sum(highest, z.deviation**2 / 2))


def _less_one(x: Model) -> Model:
    return add(x, _number(-1))


def _gamma_share(name: str, a: Model, z: Model) -> Model:
    """In its shape, a share has |Q(a, z)| ≤ Q(Re a, z) Γ(Re a)/|Γ(a)| ≤ Q(Re a, z) exp(ψ′(Re a) (Im a)²/2).

    Along a ray at an angle θ, the same bound holds with Re z for z, and a factor (cos θ)^(-Re a) exp(|θ Im a|).
    """
    function = tail_jets.OPERATIONS[name]

    def log_density(t: Model) -> Model:
        return add(multiply(_less_one(a), log(t)), negate(add(t, constant(jets.log_gamma(a.jet)))))

    if not a.radii:
        return _primitive(lambda jet: function(a.jet, jet), log_density, z)
    shapes, limits = (x.value + Interval(-x.deviation, x.deviation) for x in (a, z))
    sine = _share(z.deviation, z.value.lo)
    turned = -shapes.hi * np.log1p(-(sine**2)) / 2 + np.arcsin(sine) * a.deviation
    growth = a.deviation**2 / 2 * _trigamma_ceiling(_leftmost(a.value, a.deviation)) + turned
    most = function(Jet(shapes), Jet(limits)).value.hi * _exp_of_sum(rounded_up(growth))
    linear = _made(function(a.jet, z.jet), NOTHING, a, z)
    return _made(linear.jet, most + magnitude(linear.value) + linear.deviation, a, z)


def _beta_share(a: Model, b: Model, z: Model) -> Model:
    function = partial(tail_jets.OPERATIONS["beta_i"], a.jet, b.jet)  # it declines shapes that vary

    def log_density(t: Model) -> Model:
        kernel = add(multiply(_less_one(a), log(t)), multiply(_less_one(b), log(negate(_less_one(t)))))
        return add(kernel, constant(jets.add(jets.log_rising(a.jet, b.jet), jets.negate(jets.log_gamma(b.jet)))))

    return _primitive(function, log_density, z)


def _power(base: Model, exponent: Model) -> Model:
    return exp(multiply(exponent, log(base) if base.radii else constant(_positive_log(base.jet))))


def _positive_log(x: Jet) -> Jet:
    return Jet(iv.where(x.value.lo >= 0, iv.log(x.value), iv.WHOLE))


def _erfc(x: Model) -> Model:
    return multiply(_number(2), phi(multiply(constant(Jet(iv.near(-math.sqrt(2)))), x)))


# Branches.


def either(a: Model, b: Model) -> Model:
    """Two formulas for one function."""
    jet = jets.OPERATIONS["meet"](a.jet, b.jet)
    log_size = np.minimum(a.log_size, b.log_size) if _has_zeros(a, b) else UNBOUNDED
    return _made(jet, np.minimum(a.remainder, b.remainder), a, b, log_size=log_size)


def _decided(name: str, x: Model) -> Model:
    """A step function keeps the value that it has at the centre."""
    value = jets.OPERATIONS[name](Jet(x.value)).value
    return _made(Jet(value), np.where(value.lo == value.hi, 0.0, np.inf), x)


def choose(event: Model, then: Model, otherwise: Model) -> Model:
    def chosen(a: Doubles, b: Doubles) -> Doubles:
        return np.where(event.value.lo > 0.5, a, np.where(event.value.hi < 0.5, b, np.maximum(a, b)))

    jet = jets.choose(event.jet, then.jet, otherwise.jet, continuous=True)
    log_size = chosen(then.ceiling, otherwise.ceiling) if _has_zeros(then, otherwise) else UNBOUNDED
    return _made(jet, chosen(then.remainder, otherwise.remainder), event, then, otherwise, log_size=log_size)


def absolute(x: Model) -> Model:
    return Model(jets.absolute(x.jet), x.remainder, x.radii)


RULES: dict[str, Callable[..., Model]] = {
    "add": add,
    "subtract": lambda a, b: add(a, negate(b)),
    "multiply": multiply,
    "both": multiply,
    "negate": negate,
    "abs": absolute,
    "whole_power": whole_power,
    "counted_power": _power,
    "power": _power,
    "sqrt": _named("sqrt", partial(_power_excess, 0.5)),
    "rsqrt": _named("rsqrt", partial(_power_excess, -0.5)),
    "exp": exp,
    "expm1": _named("expm1", _exp_excess),
    "log": log,
    "log_abs": log_abs,
    "log1p": _named("log1p", lambda v, reach: _log_excess(v + ONE, reach)),
    "log_add": log_add,
    "sin": sin,
    "cos": cos,
    "tan": lambda x: multiply(sin(x), whole_power(cos(x), -1)),
    **{name: partial(_primitive, jets.OPERATIONS[name], _log_of_atan_slope) for name in ("atan", "arccot")},
    "student_cdf": _student_cdf,
    "erf": lambda x: negate(_less_one(_erfc(x))),
    "erfc": _erfc,
    "tail": lambda z: z,
    "phi": lambda z, _: phi(z),
    "log_phi": log_phi,
    "gamma": lambda x: exp(log_gamma(x)),
    "rgamma": lambda x: exp(negate(log_gamma(x))),
    "log_gamma": log_gamma,
    "log_rising": log_rising,
    "gamma_p": partial(_gamma_share, "gamma_p"),
    "gamma_q": partial(_gamma_share, "gamma_q"),
    "beta_i": _beta_share,
    "either": either,
    "meet": either,
    **{name: partial(_decided, name) for name in ("negative", "zero", "floor")},
    "if": choose,
    "bend": choose,
    "log_where": lambda event, value: choose(event, value, constant(tail_jets.LOG_OF_ZERO)),
    "total": total,
    "over": lambda x: exp(total(log(x))),
}


def _operation(name: str, *args: object) -> Model:
    """Constants need no rule. A function that has none has no bound on its remainder."""
    models = [arg for arg in args if isinstance(arg, Model)]
    varies = any(model.radii for model in models)
    if varies and name in RULES:
        return RULES[name](*args)
    jet = tail_jets.OPERATIONS[name](*(arg.jet if isinstance(arg, Model) else arg for arg in args))
    return _made(jet, UNBOUNDED, *models) if varies else constant(jet)


OPERATIONS: dict[str, Callable[..., Model]] = {name: partial(_operation, name) for name in tail_jets.OPERATIONS}
