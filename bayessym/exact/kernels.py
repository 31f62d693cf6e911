"""The kernels whose integrals are known. Reading one off a product gives every conjugate pair without a table of pairs.

A kernel is a function of u, where x = origin + side u. It gives the integral of u^j times itself over a range of u,
with the condition under which that converges, and the distribution whose density it is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

from sympy import Add, Expr, S, factorial2, log, oo, pi, sqrt

from bayessym.algebra.events import FALSE, TRUE, All, Equal, If, Less
from bayessym.algebra.field import coefficients, reduced
from bayessym.algebra.rewrite import collect, degree
from bayessym.algebra.signs import nonnegative, positive, settle
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Either,
    Gamma,
    GammaP,
    GammaQ,
    Phi,
    Polygamma,
    StudentCdf,
    exponential,
    power,
)
from bayessym.algebra.symbols import symbols, unknowns
from bayessym.distributions import continuous as families
from bayessym.distributions.base import Distribution
from bayessym.exact.pieces import Declined
from bayessym.exact.shapes import Shape, is_natural, scaled_power

Part = tuple[Expr, Expr]  # an integral, and the event that it converges


def _above_zero(value: Expr) -> Expr:
    return settle(Less(S.Zero, value))


def _between(below: list[Expr], above: list[Expr]) -> Expr:
    """The share between two limits, from the shares below and above each."""
    if below[0] is S.Zero or above[1] is S.Zero:
        return below[1] if below[0] is S.Zero else above[0]
    return Either(below[1] - below[0], above[0] - above[1])


def _insist(condition: Expr, reached: bool) -> Expr:
    """A condition is about convergence if its end of the range is reached. If not, the formula still needs it."""
    if condition is not TRUE and not reached:
        raise Declined
    return condition


@dataclass(frozen=True, kw_only=True)
class Kernel:
    origin: Expr = S.Zero
    side: int = 1
    constant: Expr = S.One  # what is left over when the term is brought into the kernel's form
    cofactor: Expr = S.One  # a polynomial in x
    rider: Expr | None = None  # one further factor that the kernel knows how to average

    @classmethod
    def match(cls, shape: Shape) -> Self:
        """Return the kernel, or raise Declined."""
        raise NotImplementedError

    def formula(self, u: Expr) -> Expr:
        raise NotImplementedError

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        raise NotImplementedError

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        """The named distribution with this kernel, before any truncation to the range."""
        return None

    @property
    def at_zero(self) -> bool:
        return self.origin is S.Zero and self.side == 1


def _single_root(shape: Shape, origin: Expr | None = None, side: int = 1) -> tuple[Expr, int, Expr, Expr]:
    """Return an origin, the side of it on which x lies, the power a of u^(a-1), and the polynomial that is left."""
    if origin is None:
        side = -1 if any(not is_natural(n) for n in shape.right.values()) or shape.lower is -oo else 1
        origin = shape.anchor(shape.left, shape.lower) if side > 0 else shape.anchor(shape.right, shape.upper)
    if origin is None or (shape.lower if side > 0 else shape.upper).is_infinite:
        raise Declined
    if (
        not nonnegative(shape.lower - origin if side > 0 else origin - shape.upper)
        and origin not in shape.left | shape.right
    ):
        raise Declined
    exponent = (shape.left if side > 0 else shape.right).get(origin, S.Zero)
    return origin, side, exponent + 1, shape.polynomial(origin) if side > 0 else shape.polynomial(None, origin)


def _rider(shape: Shape) -> Expr | None:
    if len(shape.others) > 1 or any(exponent is not S.One for _, exponent in shape.others):
        raise Declined
    return shape.others[0][0] if shape.others else None


@dataclass(frozen=True, kw_only=True)
class NormalKernel(Kernel):
    """exp(-u²/(2v)), where the origin is the mean. `sources` are the precisions and centres that were combined."""

    variance: Expr
    sources: tuple[tuple[Expr, Expr], ...]
    linear: Expr
    tilt: Part | None = None  # the rider is Φ(tilt[0] u + tilt[1])

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x, sources, linear, constant = shape.x, [], S.Zero, S.Zero
        for term in shape.exponent:
            if (degree(term, {x}) or 3) > 2:
                raise Declined
            parts = collect(term, {x})
            precision = reduced(-2 * parts.get(x**2, S.Zero))
            if precision is S.Zero:
                linear, constant = linear + parts.get(x, S.Zero), constant + parts.get(S.One, S.Zero)
                continue
            sources.append((precision, reduced(parts.get(x, S.Zero) / precision)))
            constant += reduced(parts.get(S.One, S.Zero) + precision * sources[-1][1] ** 2 / 2)
        if not sources:
            raise Declined
        precision, centre = sources[0]
        for more, other in sources[1:]:  # merging squares two at a time leaves what is over as a square too
            both = reduced(precision + more)
            if both is S.Zero:
                raise Declined
            constant -= reduced(precision * more / (2 * both)) * reduced(centre - other) ** 2
            precision, centre = both, reduced((precision * centre + more * other) / both)
        constant += linear * centre + reduced(linear**2 / (2 * precision))
        centre, rider, tilt = reduced(centre + linear / precision), _rider(shape), None
        if rider is not None:
            if not isinstance(rider, Phi) or degree(rider.args[0], {x}) != 1:
                raise Declined
            parts = coefficients(rider.args[0], x)
            tilt = parts[1], parts[1] * centre + parts.get(0, S.Zero)
        return cls(
            origin=centre, variance=reduced(1 / precision), constant=exponential(constant), cofactor=shape.polynomial(),
            sources=tuple(sources), linear=linear, rider=rider, tilt=tilt,
        )  # fmt: skip

    def formula(self, u: Expr) -> Expr:
        return exponential(-(u**2) / (2 * self.variance))

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        v, whole = self.variance, start is -oo and stop is oo
        converges = _insist(_above_zero(v), start is -oo or stop is oo)
        if converges is not TRUE and not whole and converges is not FALSE:
            raise Declined
        sd, area = power(v, S.Half), sqrt(2 * pi) * power(v, S.Half)
        if self.tilt:
            if not whole:
                raise Declined
            return area * self._tilted(j, *self.tilt), converges
        if whole:
            return (S.Zero if j % 2 else area * factorial2(j - 1) * v ** (j // 2)), converges
        z = [end if end.is_infinite else end / sd for end in (start, stop)]
        moments = [area * _between([Phi(end) for end in z], [Phi(-end) for end in z])]
        for n in range(1, j + 1):  # by parts
            edge = [S.Zero if end.is_infinite else end ** (n - 1) * self.formula(end) for end in (start, stop)]
            moments.append(v * (edge[0] - edge[1]) + ((n - 1) * v * moments[n - 2] if n > 1 else 0))
        return moments[j], converges

    def _tilted(self, j: int, slope: Expr, shift: Expr) -> Expr:
        """The mean of u^j Φ(slope u + shift), by parts. The derivative of Φ merges with the kernel into another."""
        v, spread = self.variance, reduced(1 + slope**2 * self.variance)
        z, centre = reduced(shift) / power(spread, S.Half), reduced(-slope * shift * v / spread)
        height = slope * exponential(-reduced(shift**2 / (2 * spread))) / (sqrt(2 * pi) * power(spread, S.Half))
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
    riding: Part | None = None  # the rider's argument is riding[0] u^riding[1]

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x, monomials = shape.x, shape.monomials
        constant = exponential(monomials.pop(S.One, S.Zero))
        if len(monomials) != 1:
            raise Declined
        ((monomial, coefficient),) = monomials.items()
        if monomial == x:
            origin, side, a, cofactor = _single_root(shape)
            b, c, constant = -side * coefficient, S.One, constant * exponential(coefficient * origin)
        elif found := scaled_power(monomial, x):
            scale, c, origin, side = found
            origin, side, a, cofactor = _single_root(shape, origin, side)
            b = -coefficient * scale
        else:
            raise Declined
        rider, riding = _rider(shape), None
        if rider is not None:
            found = scaled_power(rider.args[-1], x) if isinstance(rider, Phi | GammaP | GammaQ | log) else None
            wanted = c / 2 if isinstance(rider, Phi) else found and found[1] if isinstance(rider, log) else c
            if not found or found[1:] != (wanted, origin, side) or any(x in symbols(arg) for arg in rider.args[:-1]):
                raise Declined
            riding = found[:2]
        if not positive(c) and not positive(-c):
            raise Declined
        return cls(
            origin=origin, side=side, constant=constant, cofactor=cofactor, a=a, b=b, c=c, rider=rider, riding=riding
        )

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1) * exponential(-self.b * power(u, self.c))

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        b, c, rising = self.b, self.c, positive(self.c)
        s = (self.a + j) / c
        z = [
            (S.Zero if (u is S.Zero) == rising else oo) if u in (S.Zero, oo) else b * power(u, c) for u in (start, stop)
        ]
        z = z if rising else z[::-1]
        converges = All(_insist(_above_zero(s), z[0] is S.Zero), _insist(_above_zero(b), z[1] is oo))
        if self.rider is not None and (converges is FALSE or z != [S.Zero, oo] or _above_zero(b) is not TRUE):
            raise Declined
        if converges is FALSE:
            return S.One, FALSE
        whole = Gamma(s) * power(b, -s) / (c if rising else -c)
        if self.riding is None or self.rider is None:
            return whole * _between([GammaP(s, end) for end in z], [GammaQ(s, end) for end in z]), converges
        g, n = self.riding
        if isinstance(self.rider, log):
            return whole * (log(g) + n * (Polygamma(S.Zero, s) - log(b)) / c), converges
        if isinstance(self.rider, Phi):
            return whole * StudentCdf(2 * s, g * power(s / b, S.Half)), converges
        other = self.rider.args[0]  # the chance that one gamma variable exceeds another is an incomplete beta
        share = (
            BetaI(s, other, reduced(b / (b + g)))
            if isinstance(self.rider, GammaQ)
            else BetaI(other, s, reduced(g / (b + g)))
        )
        return whole * share, converges

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        a, b, c = self.a, self.b, self.c
        if self.at_zero and (a, c) == (1, 2):
            return families.HalfNormal(power(2 * b, -S.Half))
        if self.at_zero and a == c == 1:
            return families.Exponential(b)
        if self.side == 1 and a == c and (c != 1 or not self.at_zero):
            return families.Weibull(shape=c, scale=power(b, -1 / c), **({} if self.at_zero else {"loc": self.origin}))
        if not self.at_zero or c not in (1, -1):
            return None
        return families.Gamma(shape=a, rate=b) if c == 1 else families.InverseGamma(-a, b)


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

    def formula(self, u: Expr) -> Expr:
        return exponential(self.b * u)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        b = self.b

        def antiderivative(u: Expr) -> Expr:
            if u.is_infinite:
                return S.Zero
            return exponential(b * u) * Add(
                *((-1) ** n * math.perm(j, n) * u ** (j - n) / b ** (n + 1) for n in range(j + 1))
            )

        value = antiderivative(stop) - antiderivative(start)
        converges = All(_above_zero(b) if start is -oo else TRUE, _above_zero(-b) if stop is oo else TRUE)
        if start is not -oo and stop is not oo:
            value = _unless_zero(b, (stop ** (j + 1) - start ** (j + 1)) / (j + 1), value)
        return value, converges


def _unless_zero(test: Expr, at_zero: Expr, value: Expr) -> Expr:
    """Choose a limiting formula where `test` vanishes, unless that is a single point of a continuous unknown."""
    return value if any(not x.discrete for x in unknowns(test)) else If(settle(Equal(test, S.Zero)), at_zero, value)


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
        origin, side, a, cofactor = _single_root(shape)
        return cls(origin=origin, side=side, cofactor=cofactor, a=a)

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        a = self.a + j
        converges = All(_above_zero(a) if start is S.Zero else TRUE, _above_zero(-a) if stop is oo else TRUE)
        if converges is FALSE or start is -oo:
            return S.One, FALSE
        if a is S.Zero:
            return log(stop / start), TRUE
        value = ((S.Zero if stop is oo else power(stop, a)) - (S.Zero if start is S.Zero else power(start, a))) / a
        return value if start is S.Zero or stop is oo else _unless_zero(a, log(stop / start), value), converges

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        if self.a == 1 and stop is not oo:
            return families.Uniform(*sorted_ends(self, start, stop))
        if self.at_zero and not nonnegative(self.a):
            return families.Pareto(shape=-self.a, minimum=start)
        if self.side == 1 and start == -self.origin and positive(-self.a):
            return families.Lomax(-self.a, start)
        return None


def sorted_ends(kernel: Kernel, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    ends = (kernel.origin + kernel.side * start, kernel.origin + kernel.side * stop)
    return ends if kernel.side > 0 else ends[::-1]


def _beta_share(a: Expr, b: Expr, w: list[Expr], rest: list[Expr]) -> Part:
    """B(a, b) times its share between two limits, given also as one minus themselves."""
    converges = All(_insist(_above_zero(a), w[0] is S.Zero), _insist(_above_zero(b), rest[1] is S.Zero))
    if converges is FALSE:
        return S.One, FALSE
    return BetaFunction(a, b) * _between([BetaI(a, b, end) for end in w], [BetaI(b, a, end) for end in rest]), converges


@dataclass(frozen=True, kw_only=True)
class BetaKernel(Kernel):
    """u^(a-1) (width - u)^(b-1)."""

    a: Expr
    b: Expr
    width: Expr
    riding: tuple[Expr, Expr, Expr, int] | None = None

    @classmethod
    def match(cls, shape: Shape) -> Self:
        if shape.exponent or shape.lower.is_infinite or shape.upper.is_infinite:
            raise Declined
        left, right = shape.anchor(shape.left, shape.lower), shape.anchor(shape.right, shape.upper)
        for roots, side in ((shape.left, "lower"), (shape.right, "upper")):  # a complete integral is the neater one
            end = getattr(shape, side)
            if (
                all(is_natural(n) and n <= 8 for root, n in roots.items() if root != end)
                and getattr(shape.x, side) == end
            ):
                left, right = (end, right) if side == "lower" else (left, end)
        assert left is not None and right is not None  # both ends are finite
        rider, riding = _rider(shape), None
        if rider is not None:
            riding = scaled_power(rider.args[0], shape.x) if isinstance(rider, log) else None
            if not riding or riding[2:] not in ((left, 1), (right, -1)):
                raise Declined
        a, b = shape.left.get(left, S.Zero) + 1, shape.right.get(right, S.Zero) + 1
        cofactor = shape.polynomial(left, right)
        return cls(origin=left, cofactor=cofactor, a=a, b=b, width=right - left, rider=rider, riding=riding)

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1) * power(self.width - u, self.b - 1)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        a, b, w = self.a + j, self.b, [reduced(end / self.width) for end in (start, stop)]
        value, converges = _beta_share(a, b, w, [1 - end for end in w])
        if self.riding:
            if w != [0, 1]:
                raise Declined
            g, n, _, side = self.riding
            value *= log(g) + n * (log(self.width) + Polygamma(S.Zero, a if side > 0 else b) - Polygamma(S.Zero, a + b))
        return value * power(self.width, a + b - 1), converges

    def distribution(self, start: Expr, stop: Expr) -> Distribution | None:
        if self.a == self.b == 1 and not (self.at_zero and self.width == 1):
            return families.Uniform(*sorted_ends(self, start, stop))
        return families.Beta(self.a, self.b) if self.at_zero and self.width == 1 else None


@dataclass(frozen=True, kw_only=True)
class RatioKernel(Kernel):
    """u^(a-1) (1 + k u^c)^(-d): beta prime for c = 1, and half of a Student's t for a = 1 and c = 2."""

    a: Expr
    k: Expr
    c: Expr
    d: Expr

    @classmethod
    def match(cls, shape: Shape) -> Self:
        x = shape.x
        if shape.exponent or len(shape.others) > 1:
            raise Declined
        if shape.others:
            base, exponent = shape.others[0]
            level, rest = base.as_independent(x, as_Add=True)
            if not (found := scaled_power(rest, x)):
                raise Declined
            scale, c, origin, side = found
        else:
            roots = [root for root, n in shape.left.items() if not is_natural(n)]
            roots += [root for root in shape.left if root not in roots] + [shape.lower]
            if len(roots) < 2 or len(shape.left) < 1:
                raise Declined
            origin, far = roots[:2] if positive(roots[0] - roots[1]) else roots[1::-1]
            level, scale, c, side, exponent = origin - far, S.One, S.One, 1, shape.left.get(far, S.Zero)
            shape = replace(shape, left={root: n for root, n in shape.left.items() if root != far})
        if not (positive(level) and positive(scale) and positive(c)):
            raise Declined
        origin, side, a, cofactor = _single_root(shape, origin, side)
        constant = power(level, exponent)
        return cls(
            origin=origin, side=side, constant=constant, cofactor=cofactor, a=a, k=scale / level, c=c, d=-exponent
        )

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1) * power(1 + self.k * power(u, self.c), -self.d)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        s = (self.a + j) / self.c
        rest = [
            S.Zero if u is oo else S.One if u is S.Zero else reduced(1 / (1 + self.k * power(u, self.c)))
            for u in (start, stop)
        ]
        value, converges = _beta_share(s, self.d - s, [reduced(1 - end) for end in rest], rest)
        return value * power(self.k, -s) / self.c, converges


@dataclass(frozen=True, kw_only=True)
class StudentKernel(Kernel):
    """(1 + k u²)^(-d), where the origin is the centre."""

    k: Expr
    d: Expr

    @classmethod
    def match(cls, shape: Shape) -> Self:
        if shape.exponent or len(shape.others) != 1 or degree(shape.others[0][0], {shape.x}) != 2:
            raise Declined
        base, exponent = shape.others[0]
        parts = coefficients(base, shape.x)
        centre = reduced(-parts.get(1, S.Zero) / (2 * parts[2]))
        level = reduced(parts.get(0, S.Zero) - parts[2] * centre**2)
        if not positive(level) or not positive(parts[2]):
            raise Declined
        k = reduced(parts[2] / level)
        return cls(origin=centre, constant=power(level, exponent), cofactor=shape.polynomial(), k=k, d=-exponent)

    def formula(self, u: Expr) -> Expr:
        return power(1 + self.k * u**2, -self.d)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        half, df = RatioKernel(a=S.One, k=self.k, c=S(2), d=self.d), 2 * self.d - 1
        if j == 0 and positive(df):
            z = [end if end.is_infinite else end * power(self.k * df, S.Half) for end in (start, stop)]
            share = _between([StudentCdf(df, end) for end in z], [StudentCdf(df, -end) for end in z])
            return 2 * half.part(0, S.Zero, oo)[0] * share, TRUE
        if start is not -oo and nonnegative(start):
            return half.part(j, start, stop)
        if stop is not oo and nonnegative(-stop):
            value, converges = half.part(j, -stop, -start)
            return (-1) ** j * value, converges
        if not all(end.is_infinite or positive(end) for end in (-start, stop)):
            raise Declined
        (right, one), (left, other) = half.part(j, S.Zero, stop), half.part(j, S.Zero, -start)
        return right + (-1) ** j * left, All(one, other)

    def distribution(self, start: Expr, stop: Expr) -> Distribution:
        df = 2 * self.d - 1
        scale = power(reduced(1 / (self.k * df)), S.Half)
        return families.Cauchy(self.origin, scale) if df == 1 else families.StudentT(df, self.origin, scale)


KERNELS: tuple[type[Kernel], ...] = (
    BetaKernel,
    GammaKernel,
    NormalKernel,
    ExponentialKernel,
    PowerKernel,
    StudentKernel,
    RatioKernel,
)
