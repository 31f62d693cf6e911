"""Jets of cdfs and their tails, and of what is left of each once its leading term is taken out."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from bayessym.algebra.arrays import Doubles
from bayessym.numeric.arithmetic import intervals as iv
from bayessym.numeric.arithmetic import jets
from bayessym.numeric.arithmetic.intervals import ONE, WHOLE, ZERO, Interval, exactly
from bayessym.numeric.arithmetic.jets import TWO, Jet, NoEnclosure, add, chain, less_one, log, multiply, negate, unary

PI, LOG_OF_ZERO = Jet(iv.near(math.pi)), Jet(iv.between(-math.inf, -iv.LARGEST))
SERIES = 0.1  # below this, the series here are good to the last place, and above it the formulas lose two digits
LARGE_SHAPE = 1e5  # truth depends on SciPy summing its series to the end up to this shape
STEPS = 2.0**-15, 2.0**-10  # of first and second differences in a shape, against its scale; speed only


def _log1m_exp(d: Interval) -> Interval:
    """log |1 - eᵈ|."""
    size = iv.rising(lambda t: np.where(t < 0.7, np.log(-np.expm1(-t)), np.log1p(-np.exp(-t))), abs(d))
    return size + iv.clipped(d) + iv.between(-iv.TINY, 0)


def _log1m_exp_slope(d: Interval) -> Interval:
    return -iv.reciprocal(iv.rising(np.expm1, -d))


def _log1m_exp_bend(d: Interval) -> Interval:
    return _log1m_exp_slope(d) * _log1m_exp_slope(-d)


def _log_exprel(d: Doubles) -> Doubles:
    """log((eᵈ - 1)/d), the cumulant function of a uniform variable."""
    series = d / 2 + np.polyval([-1 / 9676800, 1 / 181440, -1 / 2880, 1 / 24, 0], d * d)
    return np.where(np.abs(d) < SERIES, series, np.maximum(d, 0) + np.log(-np.expm1(-np.abs(d)) / np.abs(d)))


def _log_exprel_slope(d: Doubles) -> Doubles:
    series = 0.5 + d * np.polyval([-1 / 1209600, 1 / 30240, -1 / 720, 1 / 12], d * d)
    return np.where(np.abs(d) < SERIES, series, -1 / np.expm1(-d) - 1 / d)


def _log_exprel_bend(d: Doubles) -> Doubles:
    series = np.polyval([-1 / 172800, 1 / 6048, -1 / 240, 1 / 12], d * d)
    return np.where(np.abs(d) < SERIES, series, d**-2.0 - (2 * np.sinh(d / 2)) ** -2.0)


def _mills_slope(z: Interval) -> Interval:
    """z + φ(z)/Φ(z), which rises. Below 0 it is 1/(t + 2/(t + …)) with t = -z, by Laplace's continued fraction."""

    def at(end: Doubles) -> Interval:
        t, plain = exactly(-end), exactly(end) + iv.inverse_mills(exactly(end))
        return iv.where(end < -1, plain & iv.reciprocal(t + iv.between(0, 2) * iv.reciprocal(t)), plain)

    return Interval(np.fmax(at(z.lo).lo, 0), np.fmin(at(z.hi).hi, np.inf))


def _log_mills(z: Interval) -> Interval:
    """log Φ(z) + z²/2."""

    def at(t: Doubles) -> Doubles:
        return np.where(
            t < 0, np.log(iv.special("erfcx")(-t / math.sqrt(2)) / 2), iv.special("log_ndtr")(t) + t * t / 2
        )

    return iv.rising(at, z, iv.TAILS) + iv.between(-iv.TAILS, iv.TAILS)


def _log_phi_bend(z: Interval) -> Interval:
    return -((iv.inverse_mills(z) * _mills_slope(z)) & iv.UNIT)


def _share(name: str, args: list[Interval], signs: list[int]) -> Interval:
    """A regularised incomplete integral. `signs` says whether it rises or falls in each argument."""
    ends = [x if sign > 0 else Interval(x.hi, x.lo) for x, sign in zip(args, signs, strict=True)]
    lo, hi = iv.special(name)(*(x.lo for x in ends)), iv.special(name)(*(x.hi for x in ends))
    return iv.positive(iv.outward(np.fmax(lo, 0), np.fmin(hi, 1), iv.TAILS))


def _gamma_value(a: Interval, z: Interval, sign: int) -> Interval:
    """Far below a large shape, SciPy cuts its series for P short. The whole is less than √a times its first term."""
    a = iv.clipped(a)
    value = _share("gammainc" if sign > 0 else "gammaincc", [a, z], [-sign, sign])
    if (short := (a.lo > LARGE_SHAPE) & (z.hi < a.lo - 4 * np.sqrt(a.lo))).any():
        missed = np.where(short, iv.special("gammainc")(a.lo, z.hi) * np.sqrt(a.lo), 0.0)
        value = value + exactly(sign) * iv.between(0 * missed, missed)
    return value


def _moment(a: Interval, z: Interval, sign: int, order: int) -> Interval:
    """E uⁿ for u = |log(t/z)|, over the gamma variables t on one side of z. The order n is 1 or 2.

    G(a) = ∫ (t/z)ᵃ e⁻ᵗ dt/t over that side has derivatives G E (∓u)ⁿ, so each is monotone in a, and lies between a
    backward and a forward difference. The moment itself is monotone in a and in z, by the likelihood ratio order.
    """

    def bound(shape: Doubles, end: Doubles, way: int) -> Interval:
        scale = np.minimum(shape, np.sqrt(shape) / (1 + np.abs(np.log(shape / end)) * np.sqrt(shape)))
        start, step = exactly(shape), exactly(STEPS[order - 1] * scale)

        def ratio(k: int) -> Interval:
            shift = exactly(-sign * way * k) * step
            rise = jets.log_rising(Jet(start), Jet(shift)).value - shift * iv.log(exactly(end))
            shares = [_gamma_value(x, exactly(end), sign) for x in (start + shift, start)]
            return iv.exp(rise) * shares[0] * iv.reciprocal(shares[1])

        gap = exactly(way) * (ratio(1) - ONE) if order == 1 else ratio(2) - TWO * ratio(1) + ONE
        return gap * iv.whole_power(step, -order)

    least, most = ((a.hi, z.lo), (a.lo, z.hi))[::sign]
    found = Interval(np.fmax(bound(*least, -1).lo, 0), np.fmin(bound(*most, 1).hi, np.inf))
    return iv.where((a.lo > 0) & (z.lo > 0) & (a.hi < np.inf) & (z.hi < np.inf), found, iv.NONNEGATIVE)


def _gamma_share(a: Jet, z: Jet, sign: int) -> Jet:
    inside = iv.clipped(z.value)
    value, shape, t = _gamma_value(a.value, inside, sign), Jet(a.value), Jet(inside, {0: ONE})
    kernel = add(multiply(less_one(shape), log(t)), negate(add(t, jets.log_gamma(shape))))
    density = multiply(Jet(exactly(sign)), jets.exp(kernel))
    cut = z.value.lo < 0
    slope, bend = iv.where(cut, density.value | ZERO, density.value), iv.where(cut, WHOLE, density.slopes[0])
    if not a.slopes:
        return chain(value, [z], lambda _: slope, lambda *_: bend)
    # The share is G(a) zᵃ/Γ(a), and `lead` is the slope in a of the log of the second factor.
    lead, mean = iv.log(inside) - iv.polygamma(0, a.value), exactly(-sign) * _moment(a.value, inside, sign, 1)

    def second(i: int, j: int) -> Interval:
        if i or j:
            return bend if i and j else iv.where(cut, WHOLE, slope * lead)
        square = _moment(a.value, inside, sign, 2)
        return value * (square + lead * (TWO * mean + lead) - iv.polygamma(1, a.value))

    return chain(value, [a, z], (value * (lead + mean), slope).__getitem__, second)


def _beta_share(a: Jet, b: Jet, z: Jet) -> Jet:
    if a.slopes or b.slopes:
        raise NoEnclosure("an incomplete beta function whose shape is unknown")
    inside = iv.clipped(z.value, 0, 1)
    value, t = _share("betainc", [a.value, b.value, inside], [-1, 1, 1]), Jet(inside, {0: ONE})
    kernel = add(multiply(less_one(a), log(t)), multiply(less_one(b), log(negate(less_one(t)))))
    density = jets.exp(add(kernel, add(jets.log_rising(a, b), negate(jets.log_gamma(b)))))
    cut = (inside.lo != z.value.lo) | (inside.hi != z.value.hi)
    slope = iv.where(cut, density.value | ZERO, density.value)
    return chain(value, [z], lambda _: slope, lambda *_: iv.where(cut, WHOLE, density.slopes[0]))


def _student_cdf(df: Jet, z: Jet, formula: Jet) -> Jet:
    """The formula has the value. Its two branches hide the slope where they meet, so that comes from the density."""
    if df.slopes:
        raise NoEnclosure("the cdf of Student's t with unknown degrees of freedom")
    t, half = Jet(z.value, {0: ONE}), Jet(iv.HALF)
    kernel = jets.log1p_square(t, negate(log(df)))
    front = add(jets.log_rising(multiply(half, df), half), negate(multiply(half, log(multiply(df, PI)))))
    density = jets.exp(add(front, negate(multiply(multiply(half, add(df, Jet(ONE))), kernel))))
    return chain(formula.value, [z], lambda _: density.value, lambda *_: density.slopes[0])


OPERATIONS: dict[str, Callable[..., Jet]] = jets.OPERATIONS | {
    "log1m_exp": unary(_log1m_exp, _log1m_exp_slope, _log1m_exp_bend),
    "log_exprel": unary(
        lambda d: iv.rising(_log_exprel, d, iv.SPECIAL) + iv.between(-iv.TINY, iv.TINY),
        lambda d: iv.positive(iv.rising(_log_exprel_slope, d, iv.SPECIAL)),
        lambda d: iv.positive(iv.rising(_log_exprel_bend, -abs(d), iv.TAILS)),
    ),
    "log_phi": unary(
        lambda z: iv.rising(iv.special("log_ndtr"), z, iv.TAILS) + iv.between(-iv.TINY, 0),
        iv.inverse_mills,
        _log_phi_bend,
    ),
    "log_mills": unary(_log_mills, _mills_slope, lambda z: ONE + _log_phi_bend(z)),
    "gamma_p": lambda a, z: _gamma_share(a, z, 1),
    "gamma_q": lambda a, z: _gamma_share(a, z, -1),
    "beta_i": _beta_share,
    "student_cdf": _student_cdf,
    "log_where": lambda event, value: jets.choose(event, value, LOG_OF_ZERO),
}
