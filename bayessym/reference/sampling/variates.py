"""Draws of one unknown from a named family or a kernel, whose parameters may differ from row to row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats
from sympy import Expr, S, exp, oo, sqrt

from bayessym.algebra.signs import nonnegative
from bayessym.algebra.symbols import Unknown, symbols
from bayessym.distributions import composed
from bayessym.distributions.base import Distribution, Range
from bayessym.exact.beta_kernels import BetaKernel, RatioKernel, StudentKernel
from bayessym.exact.kernel_base import Kernel
from bayessym.exact.kernels import ExponentialKernel, GammaKernel, InverseGaussianKernel, NormalKernel, PowerKernel
from bayessym.exact.one_variable import Summand
from bayessym.exact.side_conditions import Declined
from bayessym.reference.sampling.batch import Array, Batch, choose, rows_by

LEAST_SHARE = 1e-8  # of a tail, that a range must hold for the difference of two cdfs to resolve it
LEAST_TAIL = 1e-290
WHOLE_DOUBLES = 2.0**53


class Standard(NamedTuple):
    """loc + scale × a variate of a SciPy family."""

    family: stats.rv_continuous | stats.rv_discrete
    shapes: tuple[Expr, ...] = ()
    loc: Expr = S.Zero
    scale: Expr = S.One


def _gamma(dist: Distribution) -> Standard:
    return Standard(stats.gamma, (dist.shape,), scale=1 / dist.rate)


def _binomial(dist: Distribution) -> Standard:
    return Standard(stats.binom, (dist.n, dist.p))


STANDARDS: dict[str, Callable[[Any], Standard]] = {
    "Normal": lambda d: Standard(stats.norm, (), d.mean, d.sd),
    "StudentT": lambda d: Standard(stats.t, (d.df,), d.loc, d.scale),
    "Cauchy": lambda d: Standard(stats.cauchy, (), d.loc, d.scale),
    "Laplace": lambda d: Standard(stats.laplace, (), d.loc, d.scale),
    "Logistic": lambda d: Standard(stats.logistic, (), d.loc, d.scale),
    "Gumbel": lambda d: Standard(stats.gumbel_r, (), d.loc, d.scale),
    "Uniform": lambda d: Standard(stats.uniform, (), d.lower, d.upper - d.lower),
    "Beta": lambda d: Standard(stats.beta, (d.alpha, d.beta)),
    "Share": lambda d: Standard(stats.beta, (d.alpha, d.beta), scale=d.left),
    **dict.fromkeys(("Gamma", "Exponential", "ChiSquared"), _gamma),
    "InverseGamma": lambda d: Standard(stats.gengamma, (d.shape, S.NegativeOne), scale=d.scale),
    "InverseGaussian": lambda d: Standard(stats.invgauss, (d.mean / d.shape,), scale=d.shape),
    "LogNormal": lambda d: Standard(stats.lognorm, (d.sigma,), scale=exp(d.mu)),
    "Weibull": lambda d: Standard(stats.weibull_min, (d.shape,), d.loc, d.scale),
    "Rayleigh": lambda d: Standard(stats.rayleigh, scale=d.scale),
    "HalfNormal": lambda d: Standard(stats.halfnorm, scale=d.scale),
    "HalfCauchy": lambda d: Standard(stats.halfcauchy, scale=d.scale),
    "Pareto": lambda d: Standard(stats.pareto, (d.shape,), scale=d.minimum),
    "Lomax": lambda d: Standard(stats.lomax, (d.shape,), scale=d.scale),
    **dict.fromkeys(("Binomial", "Bernoulli"), _binomial),
    "DiscreteUniform": lambda d: Standard(stats.randint, (d.lower, d.upper + 1)),
    "BetaBinomial": lambda d: Standard(stats.betabinom, (d.n, d.alpha, d.beta)),
    "Hypergeometric": lambda d: Standard(stats.hypergeom, (d.total, d.successes, d.draws)),
    "Poisson": lambda d: Standard(stats.poisson, (d.rate,)),
    "Geometric": lambda d: Standard(stats.geom, (d.p,)),
    "NegativeBinomial": lambda d: Standard(stats.nbinom, (d.r, d.p)),
}
COUNTED = {"binom": 1, "betabinom": 1, "randint": 2, "hypergeom": 3}  # how many of the first shapes are whole numbers


def from_family(dist: Distribution, batch: Batch, random: Generator, within: Sequence[Range] = ()) -> Array:
    """Draw from a distribution of real numbers, kept to some ranges. Raise `Declined` if it has no generator."""
    if isinstance(dist, composed.Truncated):
        return from_family(dist.dist, batch, random, [*within, Range(dist.lower, dist.upper)])
    if isinstance(dist, composed.Mixture):
        return _from_mixture(dist, batch, random, within)
    if isinstance(dist, composed.Shifted):
        moved = [region.map(lambda end: end - dist.by) for region in within]
        return from_family(dist.dist, batch, random, moved) + batch(dist.by)
    if isinstance(dist, composed.Point | composed.Determined | composed.WholePart) and not within:
        values = batch(dist.at if isinstance(dist, composed.Point) else dist.expr) + np.zeros(batch.size)
        return np.floor(values) if isinstance(dist, composed.WholePart) else values
    if dist.values is not None and not within:
        listed = np.array([batch.constant(value) for value in dist.values])
        return listed[choose([batch(dist.density(value), log=True) for value in dist.values], batch.size, random)]
    if type(dist).__name__ not in STANDARDS or not type(dist).__module__.startswith("bayessym."):
        raise Declined
    ends = [region.whole() if dist.discrete else (region.lower, region.upper) for region in within]
    return _standard(STANDARDS[type(dist).__name__](dist), ends, batch, random)


def _from_mixture(mixture: composed.Mixture, batch: Batch, random: Generator, within: Sequence[Range]) -> Array:
    def weight(own: Expr, dist: Distribution) -> Array:
        for region in within[1:]:
            dist = composed.Truncated(dist, region.lower, region.upper)
            own *= dist.mass
        return batch(own * dist.probability(within[0]) if within and own != 0 else own, log=True)

    weights = [weight(own, dist) for own, dist in zip(mixture.p, mixture.dists, strict=True)]
    return _one_of(weights, batch, random, lambda j, part: from_family(mixture.dists[j], part, random, within))


def _one_of(
    log_weights: Sequence[Array], batch: Batch, random: Generator, draw: Callable[[int, Batch], Array]
) -> Array:
    picked, values = choose(log_weights, batch.size, random), np.empty(batch.size)
    for rows in rows_by(picked):
        values[rows] = draw(picked[rows[0]], batch.take(rows, batch.values))
    return values


def _standard(law: Standard, ranges: Sequence[tuple[Expr, Expr]], batch: Batch, random: Generator) -> Array:
    """Draw by the family's own generator, or within some ranges by inverting the nearer tail."""
    family, discrete = law.family, isinstance(law.family, stats.rv_discrete)
    shapes, loc, scale = [batch(shape) for shape in law.shapes], batch(law.loc), batch(law.scale)
    for j in range(COUNTED.get(family.name, 0)):
        if not (np.abs(shapes[j]) < WHOLE_DOUBLES).all():
            raise Declined
        shapes[j] = np.round(shapes[j]).astype(np.int64)
    if not (scale >= 0).all() or np.isnan(family.support(*shapes)).any():
        raise Declined
    lower, upper = (np.array([end]) for end in (-np.inf, np.inf))
    for low, high in ranges:
        lower, upper = np.maximum(lower, batch(low)), np.minimum(upper, batch(high))
    with np.errstate(all="ignore"):
        start, stop = np.broadcast_arrays((lower - loc) / scale - discrete, (upper - loc) / scale)
        first, last = family.support(*shapes)
        if (start <= first - discrete).all() and (stop >= last).all() or not ranges:
            try:
                return loc + scale * family.rvs(*shapes, size=batch.size, random_state=random)
            except ValueError:  # a count past what NumPy can draw
                raise Declined from None
        below = family.cdf(start, *shapes), family.cdf(stop, *shapes)
        above = family.sf(stop, *shapes), family.sf(start, *shapes)
        from_below = below[1] <= above[1]
        near, far = np.where(from_below, below, above)
        if not (far - near > np.maximum(LEAST_SHARE * (1 if discrete else far), LEAST_TAIL)).all():
            raise Declined
        levels = far - (far - near) * random.random(batch.size)
        values = np.empty(batch.size)
        for side, inverse in ((from_below, family.ppf), (~from_below, family.isf)):
            rows = np.broadcast_to(side, batch.size)
            values[rows] = inverse(levels[rows], *(np.broadcast_to(shape, batch.size)[rows] for shape in shapes))
    if not np.isfinite(values).all():
        raise Declined
    return np.clip(loc + scale * values, lower, upper)


def from_kernels(x: Unknown, summands: Sequence[Summand], batch: Batch, random: Generator) -> Array:
    """Draw from a sum of kernels on pieces of the range: choose a term by its integral, then draw from that."""
    kernels = [_plain_kernel(one, x) for one in summands]
    if len(summands) == 1:
        return _from_kernel(kernels[0], summands[0], batch, random)
    if not all(nonnegative(kernel.cofactor) for kernel in kernels) or not all(nonnegative(s.term) for s in summands):
        raise Declined
    weights = [batch(one.piece.guard * one.value, log=True) for one in summands]
    return _one_of(weights, batch, random, lambda j, part: _from_kernel(kernels[j], summands[j], part, random))


def _plain_kernel(summand: Summand, x: Unknown) -> Kernel:
    """Return a summand's kernel, and decline it if any other factor holds x."""
    kernel = summand.kernel
    if not isinstance(kernel, Kernel) or x in symbols(kernel.cofactor) or kernel.extra is not None:
        raise Declined
    return kernel


def _from_kernel(kernel: Kernel, summand: Summand, batch: Batch, random: Generator) -> Array:
    """A kernel is a function of u, where x = origin + side × u."""
    ends = summand.piece.lower, summand.piece.upper
    start, stop = [(end if end.is_infinite else end - kernel.origin) * kernel.side for end in ends][:: kernel.side]
    if isinstance(kernel, ExponentialKernel):
        u = _exponential(batch(kernel.b), batch(start), batch(stop), batch.size, random)
    elif isinstance(kernel, PowerKernel):
        with np.errstate(all="ignore"):
            u = np.exp(_exponential(batch(kernel.a), np.log(batch(start)), np.log(batch(stop)), batch.size, random))
    else:
        u = _standard(_standard_of(kernel), [] if (start, stop) == (-oo, oo) else [(start, stop)], batch, random)
    return batch(kernel.origin) + kernel.side * u


def _standard_of(kernel: Kernel) -> Standard:
    if isinstance(kernel, NormalKernel):
        return Standard(stats.norm, scale=sqrt(kernel.variance))
    if isinstance(kernel, GammaKernel):
        return Standard(stats.gengamma, (kernel.a / kernel.c, kernel.c), scale=kernel.b ** (-1 / kernel.c))
    if isinstance(kernel, InverseGaussianKernel):
        return Standard(stats.geninvgauss, (kernel.a, 2 * sqrt(kernel.b * kernel.c)), scale=sqrt(kernel.c / kernel.b))
    if isinstance(kernel, BetaKernel):
        return Standard(stats.beta, (kernel.a, kernel.b), scale=kernel.width)
    if isinstance(kernel, StudentKernel):
        return Standard(stats.t, (2 * kernel.d - 1,), scale=1 / sqrt(kernel.k * (2 * kernel.d - 1)))
    if isinstance(kernel, RatioKernel) and kernel.c == 1:
        return Standard(stats.betaprime, (kernel.a, kernel.d - kernel.a), scale=1 / kernel.k)
    raise Declined


def _exponential(slope: Array, start: Array, stop: Array, size: int, random: Generator) -> Array:
    """Invert the integral of exp(slope × u), from the end of the range at which that is greatest."""
    levels, width = random.random(size), stop - start
    with np.errstate(all="ignore"):
        inwards = np.log1p(levels * np.expm1(-np.abs(slope) * width)) / slope
        values = np.where(slope == 0, start + levels * width, np.where(slope > 0, stop, start) + inwards)
    if not np.isfinite(values).all():
        raise Declined
    return values
