"""Functions of balls that Arb lacks, or for which its own are too slow or too wide."""

from __future__ import annotations

from flint import arb, ctx

from bayessym.algebra.balls import HALF, NAN, ONE, ZERO, precision, widened


def power(base: arb, exponent: arb) -> arb:
    result = base**exponent
    if result.is_nan() and exponent > 0 and base.contains(0):  # a ball around 0 has a power around 0
        return arb(0, (base.abs_upper() ** exponent).abs_upper())
    return result


def probit(p: arb) -> arb:
    return arb(2).sqrt() * (2 - 2 * p).erfcinv() if p > HALF else -arb(2).sqrt() * (2 * p).erfcinv()


def _gamma_series(a: arb, z: arb, upper: bool) -> arb:
    """A share of Γ(a): the lower by its series of positive terms, or far past a, the upper by its asymptotic one.

    The ratios of the first only fall, so its rest is below a geometric series. By parts, the rest of the second is its
    next term times Γ(b, z) z¹⁻ᵇ eᶻ = ∫ (1 + s/z)ᵇ⁻¹ e⁻ˢ ds for some b < a, which is below 1/(1 - a/z).
    """
    term, result, tiny = ONE, ZERO, HALF**ctx.prec
    for j in range(1, 10**6):
        ratio = (a - j) / z if upper else z / (a + j)
        result, term = result + term, term * ratio
        if j % 8 == 0 and (abs(term) < tiny * result.mid() or (upper and not abs(ratio) < 0.9)):
            break
    if not (worst := a / z if upper else ratio) < 1:
        return arb(0.5, 0.5)
    return (a * z.log() - z - a.lgamma()).exp() / (z if upper else a) * widened(result, term / (1 - worst))


def _upper_gamma_by_complement(a: arb, z: arb) -> arb:
    """Q(a, z) for z > a > 1, as 1 - P at the midpoints, with the bits that cancel there added.

    The hazard of a gamma variable T rises to 1, so |∂ log Q/∂z| ≤ 1 and E[T | T > z] ≤ z + a. By Jensen's inequality,
    0 ≤ ∂ log Q/∂a = E[log T | T > z] - ψ(a) ≤ log((z + a)/(a - 1)).
    """
    with precision(ctx.prec + int(1.5 * float(z - a - a * (z / a).log())) + 16):
        share = 1 - _gamma_series(a.mid(), z.mid(), False)
    return share * arb(0, (a.rad() * ((z + a) / (a - 1)).log() + z.rad()).upper()).exp()


def _gamma_tail(a: arb, z: arb) -> arb:
    """The smaller share of Γ(a) on either side of z. For a large a, Arb's own functions can take seconds."""
    above = z > a
    if not (a.is_finite() and z.is_finite()):
        return NAN
    if a > 0 and (z > 2 * (a + ctx.prec) or (a > 20 * ctx.prec and z > 1.2 * a)):
        return _gamma_series(a, z, True)
    if a > 40 and z > 0 and (a < 1e8 or 1.2 * z < a):
        return _upper_gamma_by_complement(a, z) if above else _gamma_series(a, z, False)
    if not a < 1e12:
        return arb(0.5, 0.5)
    return z.gamma_upper(a, regularized=1) if above else z.gamma_lower(a, regularized=1)


def _gamma_share(a: arb, z: arb, upper: bool) -> arb:
    if a.is_zero():
        return ZERO if upper else ONE
    small = _gamma_tail(a, z)
    return small if upper == bool(z > a) else 1 - small


def gamma_p(a: arb, z: arb) -> arb:
    return _gamma_share(a, z, upper=False)


def gamma_q(a: arb, z: arb) -> arb:
    return _gamma_share(a, z, upper=True)


def beta_i(a: arb, b: arb, z: arb) -> arb:
    if a.is_zero() or b.is_zero():
        return ONE if a.is_zero() else ZERO
    if z * (a + b) > a:
        return 1 - _beta_series(b, a, 1 - z)
    return _beta_series(a, b, z)


def _beta_series(a: arb, b: arb, z: arb) -> arb:
    """I(a, b, z) below the mean, by the hypergeometric series whose terms are all positive.

    Their ratios are monotone with the limit z, so the rest is below a geometric series.
    """
    front = power(z, a) * (1 - z) ** b * (a + b).gamma() * (a + 1).rgamma() * b.rgamma()
    if a + b < 500:
        return front * z.hypgeom_2f1(a + b, 1, a + 1)
    if not front.is_finite() or (a > 1e7 and not (a + b) * z < 0.999 * a):
        return arb(0.5, 0.5)  # too many terms to add, but it is a probability
    term = result = ONE
    for j in range(10**6):
        ratio = (a + b + j) * z / (a + 1 + j)
        term *= ratio
        result += term
        if j % 16 == 0 and (worst := ratio.max(z)) < 1 and term < (1 - worst) * result * HALF**ctx.prec:
            return front * widened(result, term / (1 - worst))
    return NAN
