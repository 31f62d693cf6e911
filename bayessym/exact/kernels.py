"""Kernels with known integrals. Reading one off a product gives each conjugate pair, with no table of pairs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

from sympy import Add, Expr, S, factorial2, log, oo, pi, sqrt

from bayessym.algebra.cases import continuous_in
from bayessym.algebra.events import FALSE, TRUE, All, Bend
from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import collect, degree
from bayessym.algebra.signs import nonnegative, positive
from bayessym.algebra.special import (
    BetaI,
    Gamma,
    GammaP,
    GammaQ,
    Phi,
    Polygamma,
    StudentCdf,
    exponential,
    power,
)
from bayessym.algebra.symbols import symbols
from bayessym.distributions import continuous as families
from bayessym.distributions.base import Distribution
from bayessym.exact.beta_kernels import BetaKernel, RatioKernel, StudentKernel
from bayessym.exact.kernel_base import (
    Kernel,
    Part,
    extra_factor_of,
    share_between,
    single_root,
    sorted_ends,
)
from bayessym.exact.side_conditions import Declined, above_zero, converges_if, proved, unclamped, unless_zero
from bayessym.exact.term_shapes import Shape, scaled_power

MOST_BESSEL_ORDER = 12  # past this, the formula is too long to be of use, and quadrature is quick


@dataclass(frozen=True, kw_only=True)
class NormalKernel(Kernel):
    """exp(-u²/(2v)), where the origin is the mean. `sources` are the precisions and centres that were combined."""

    variance: Expr
    sources: tuple[tuple[Expr, Expr], ...]
    linear: Expr
    tilt: Part | None = None  # the extra factor is Φ(tilt[0] u + tilt[1])

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x, sources, linear, constant = shape.x, [], S.Zero, S.Zero
        for term in shape.exponent:
            if (degree(term, {x}) or 3) > 2:
                raise Declined
            parts = collect(term, {x})
            precision = in_lowest_terms(-2 * parts.get(x**2, S.Zero))
            if precision is S.Zero:
                linear, constant = linear + parts.get(x, S.Zero), constant + parts.get(S.One, S.Zero)
                continue
            sources.append((precision, in_lowest_terms(parts.get(x, S.Zero) / precision)))
            constant += in_lowest_terms(parts.get(S.One, S.Zero) + precision * sources[-1][1] ** 2 / 2)
        if not sources:
            raise Declined
        precision, centre = sources[0]
        for more, other in sources[1:]:  # merging squares two at a time leaves what is over as a square too
            both = in_lowest_terms(precision + more)
            if both is S.Zero:
                raise Declined
            constant -= in_lowest_terms(precision * more / (2 * both)) * in_lowest_terms(centre - other) ** 2
            precision, centre = both, in_lowest_terms((precision * centre + more * other) / both)
        constant += linear * centre + in_lowest_terms(linear**2 / (2 * precision))
        centre, extra, tilt = in_lowest_terms(centre + linear / precision), extra_factor_of(shape), None
        if extra is not None:
            if not isinstance(extra, Phi) or degree(extra.args[0], {x}) != 1:
                raise Declined
            line = coefficients(extra.args[0], x)
            tilt = line[1], line[1] * centre + line.get(0, S.Zero)
        return cls(
            origin=centre,
            variance=in_lowest_terms(1 / precision),
            constant=exponential(constant),
            cofactor=shape.polynomial(),
            sources=tuple(sources),
            linear=linear,
            extra=extra,
            tilt=tilt,
        )

    def formula(self, u: Expr) -> Expr:
        return exponential(-(u**2) / (2 * self.variance))

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        v, whole = self.variance, start is -oo and stop is oo
        converges = converges_if(above_zero(v), start is -oo or stop is oo)
        if converges is not TRUE and not whole and converges is not FALSE:
            raise Declined
        sd, integral = power(v, S.Half), sqrt(2 * pi) * power(v, S.Half)
        if self.tilt:
            if not whole:
                raise Declined
            return integral * self._tilted(j, *self.tilt), converges
        if whole:
            return (S.Zero if j % 2 else integral * factorial2(j - 1) * v ** (j // 2)), converges
        z = [end if end.is_infinite else end / sd for end in (start, stop)]
        moments = [integral * share_between([Phi(end) for end in z], [Phi(-end) for end in z])]
        for n in range(1, j + 1):  # by parts
            edge = [S.Zero if end.is_infinite else end ** (n - 1) * self.formula(end) for end in (start, stop)]
            moments.append(v * (edge[0] - edge[1]) + ((n - 1) * v * moments[n - 2] if n > 1 else 0))
        return moments[j], converges

    def _tilted(self, j: int, slope: Expr, shift: Expr) -> Expr:
        """The mean of u^j Φ(slope u + shift), by parts. The derivative of Φ merges with the kernel into another."""
        v, spread = self.variance, in_lowest_terms(1 + slope**2 * self.variance)
        z, centre = in_lowest_terms(shift) / power(spread, S.Half), in_lowest_terms(-slope * shift * v / spread)
        height = slope * exponential(-in_lowest_terms(shift**2 / (2 * spread))) / (sqrt(2 * pi) * power(spread, S.Half))
        tilted, plain = [S.Zero, Phi(z)], [S.Zero, S.One]  # each from the power -1 up
        for n in range(j):
            tilted.append(v * (n * tilted[-2] + height * plain[-1]))
            plain.append(centre * plain[-1] + n * v / spread * plain[-2])
        return tilted[-1]

    def distribution(self, start: Expr, stop: Expr) -> Distribution:
        if self.origin is S.Zero and (start, stop) == (0, oo):
            return families.HalfNormal(power(self.variance, S.Half))
        return families.Normal(self.origin, var=self.variance)


@dataclass(frozen=True, kw_only=True)
class GammaKernel(Kernel):
    """u^(a-1) exp(-b u^c): gamma for c = 1, inverse gamma for c = -1, Weibull for c = a, a normal's sd for c = -2."""

    a: Expr
    b: Expr
    c: Expr
    extra_power: Part | None = None  # the extra factor's argument is extra_power[0] u^extra_power[1]

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x, monomials = shape.x, shape.monomials
        constant = exponential(monomials.pop(S.One, S.Zero))
        if len(monomials) != 1:
            raise Declined
        ((monomial, coefficient),) = monomials.items()
        if monomial == x:
            origin, side, a, cofactor = single_root(shape)
            b, c, constant = -side * coefficient, S.One, constant * exponential(coefficient * origin)
        elif found := scaled_power(monomial, x):
            scale, c, origin, side = found
            origin, side, a, cofactor = single_root(shape, origin, side)
            b = -coefficient * scale
        else:
            raise Declined
        extra, extra_power = extra_factor_of(shape), None
        if extra is not None:
            found = scaled_power(extra.args[-1], x) if isinstance(extra, Phi | GammaP | GammaQ | log) else None
            wanted = c / 2 if isinstance(extra, Phi) else found and found[1] if isinstance(extra, log) else c
            if not found or found[1:] != (wanted, origin, side) or any(x in symbols(arg) for arg in extra.args[:-1]):
                raise Declined
            extra_power = found[:2]
        if not positive(c) and not positive(-c):
            raise Declined
        return cls(
            origin=origin,
            side=side,
            constant=constant,
            cofactor=cofactor,
            a=a,
            b=b,
            c=c,
            extra=extra,
            extra_power=extra_power,
        )

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        b, c, rising = self.b, self.c, positive(self.c)
        s = (self.a + j) / c
        z = [
            (S.Zero if (u is S.Zero) == rising else oo) if u in (S.Zero, oo) else b * power(u, c) for u in (start, stop)
        ]
        z = z if rising else z[::-1]
        converges = All(converges_if(above_zero(s), z[0] is S.Zero), converges_if(above_zero(b), z[1] is oo))
        if self.extra is not None and (converges is FALSE or z != [S.Zero, oo] or above_zero(b) is not TRUE):
            raise Declined
        if converges is FALSE:
            return S.One, FALSE
        whole = Gamma(s) * power(b, -s) / (c if rising else -c)
        if self.extra_power is None or self.extra is None:
            below: list[Expr] = [GammaP(s, end) for end in z]
            above: list[Expr] = [GammaQ(s, end) for end in z]
            if not rising and start is not S.Zero:
                below[1], above[1] = self._shares_beyond(s, start)
            return whole * share_between(below, above), converges
        g, n = self.extra_power
        if isinstance(self.extra, log):
            return whole * (log(g) + n * (Polygamma(S.Zero, s) - log(b)) / c), converges
        if isinstance(self.extra, Phi):
            return whole * StudentCdf(2 * s, g * power(s / b, S.Half)), converges
        other = self.extra.args[0]  # the chance that one gamma variable exceeds another is an incomplete beta
        share = (
            BetaI(s, other, in_lowest_terms(b / (b + g)))
            if isinstance(self.extra, GammaQ)
            else BetaI(other, s, in_lowest_terms(g / (b + g)))
        )
        return whole * share, converges

    def _shares_beyond(self, s: Expr, start: Expr) -> tuple[Expr, Expr]:
        """For c < 0, the shares above and below a start. One that may be 0, as max(0, d) may, is a case of its own."""
        is_inside = TRUE
        if not positive(start) and not continuous_in(start):
            start = unclamped(start)
            is_inside = above_zero(start)
        z = self.b * power(start, self.c)
        return Bend(is_inside, GammaP(s, z), S.One), Bend(is_inside, GammaQ(s, z), S.Zero)

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        a, b, c = self.a, self.b, self.c
        if self.at_zero and (a, c) == (1, 2):
            return families.HalfNormal(power(2 * b, -S.Half))
        if self.at_zero and a == c == 1:
            return families.Exponential(b)
        if self.side == 1 and a == c and positive(c) and (c != 1 or not self.at_zero):
            return families.Weibull(shape=c, scale=power(b, -1 / c), **({} if self.at_zero else {"loc": self.origin}))
        if not self.at_zero or c not in (1, -1):
            return None
        return families.Gamma(shape=a, rate=b) if c == 1 else families.InverseGamma(-a, b)


@dataclass(frozen=True, kw_only=True)
class InverseGaussianKernel(Kernel):
    """u^(a-1) exp(-b u - c/u) on u > 0, where a is half an odd number. It is the inverse Gaussian for a = -1/2.

    Its integral is 2 (c/b)^(a/2) K_a(z) with z = 2√(bc). At |a| = n + 1/2 the Bessel function is elementary:
    K_a(z) = √(π/(2z)) exp(-z) Σ (n + k)! / (k! (n - k)! (2z)^k), over k = 0 … n.
    """

    a: Expr
    b: Expr
    c: Expr

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x, monomials = shape.x, shape.monomials
        constant = exponential(monomials.pop(S.One, S.Zero))
        if shape.others or monomials.keys() != {x, 1 / x}:
            raise Declined
        _, _, a, cofactor = single_root(shape, S.Zero)
        b, c = -monomials[x], -monomials[1 / x]
        if not (a.is_Rational and a.q == 2):
            raise Declined
        proved(above_zero(b), above_zero(c))
        return cls(constant=constant, cofactor=cofactor, a=a, b=b, c=c)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        a, b, c = self.a + j, self.b, self.c
        n = int(abs(a) - S.Half)
        if start is not S.Zero or stop is not oo or n > MOST_BESSEL_ORDER:
            raise Declined
        z = 2 * power(in_lowest_terms(b * c), S.Half)
        series = Add(*(math.comb(n + k, k) * math.perm(n, k) / (2 * z) ** k for k in range(n + 1)))
        ratio = power(in_lowest_terms(c / b), (a - S.Half) / 2)
        return sqrt(pi) * power(b, -S.Half) * ratio * exponential(-z) * series, TRUE

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        if self.a != -S.Half:
            return None
        return families.InverseGaussian(power(in_lowest_terms(self.c / self.b), S.Half), 2 * self.c)


@dataclass(frozen=True, kw_only=True)
class ExponentialKernel(Kernel):
    """exp(b u) on any range, by its antiderivative."""

    b: Expr

    @classmethod
    def match(cls, shape: Shape) -> Self:
        monomials = shape.monomials
        constant = exponential(monomials.pop(S.One, S.Zero))
        if shape.others or list(monomials) != [shape.x]:
            raise Declined
        return cls(constant=constant, cofactor=shape.polynomial(), b=monomials[shape.x])

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        b = self.b

        def antiderivative(u: Expr) -> Expr:
            if u.is_infinite:
                return S.Zero
            return exponential(b * u) * Add(
                *((-1) ** n * math.perm(j, n) * u ** (j - n) / b ** (n + 1) for n in range(j + 1))
            )

        value = antiderivative(stop) - antiderivative(start)
        converges = All(above_zero(b) if start is -oo else TRUE, above_zero(-b) if stop is oo else TRUE)
        if start is not -oo and stop is not oo:
            value = unless_zero(b, (stop ** (j + 1) - start ** (j + 1)) / (j + 1), value)
        return value, converges


@dataclass(frozen=True, kw_only=True)
class PowerKernel(Kernel):
    """u^(a-1): uniform for a = 1, and Pareto for a < 0."""

    a: Expr

    @classmethod
    def match(cls, shape: Shape) -> Self:
        if shape.exponent or shape.others:
            raise Declined
        if shape.lower is -oo and shape.upper is oo:
            return cls(a=S.One, cofactor=shape.polynomial())
        origin, side, a, cofactor = single_root(shape)
        return cls(origin=origin, side=side, cofactor=cofactor, a=a)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        a = self.a + j
        converges = All(above_zero(a) if start is S.Zero else TRUE, above_zero(-a) if stop is oo else TRUE)
        if converges is FALSE or start is -oo:
            return S.One, FALSE
        if a is S.Zero:
            return log(stop / start), TRUE
        value = ((S.Zero if stop is oo else power(stop, a)) - (S.Zero if start is S.Zero else power(start, a))) / a
        return value if start is S.Zero or stop is oo else unless_zero(a, log(stop / start), value), converges

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        if self.a == 1 and stop is not oo:
            return families.Uniform(*sorted_ends(self, start, stop))
        if self.at_zero and not nonnegative(self.a):
            return families.Pareto(shape=-self.a, minimum=start)
        if self.side == 1 and start == -self.origin and positive(-self.a):
            return families.Lomax(-self.a, start)
        return None


KERNELS: tuple[type[Kernel], ...] = (
    BetaKernel,
    GammaKernel,
    NormalKernel,
    ExponentialKernel,
    PowerKernel,
    StudentKernel,
    RatioKernel,
    InverseGaussianKernel,
)
