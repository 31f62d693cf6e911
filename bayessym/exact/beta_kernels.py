"""The kernels whose integrals are beta functions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from sympy import Expr, S, log, oo

from bayessym.algebra.events import FALSE, TRUE, All
from bayessym.algebra.rational_functions import coefficients, in_lowest_terms
from bayessym.algebra.rewrite import degree
from bayessym.algebra.signs import nonnegative, positive
from bayessym.algebra.special import (
    BetaFunction,
    BetaI,
    Polygamma,
    StudentCdf,
    power,
)
from bayessym.algebra.symbols import unknowns
from bayessym.distributions import continuous as families
from bayessym.distributions.base import Distribution
from bayessym.exact.kernel_base import (
    Kernel,
    Part,
    extra_factor_of,
    share_between,
    single_root,
    sorted_ends,
)
from bayessym.exact.side_conditions import Declined, above_zero, converges_if
from bayessym.exact.term_shapes import Shape, is_natural, scaled_power


def _beta_share(a: Expr, b: Expr, w: list[Expr], rest: list[Expr]) -> Part:
    """B(a, b) times its share between two limits, given also as one minus themselves."""
    converges = All(converges_if(above_zero(a), w[0] is S.Zero), converges_if(above_zero(b), rest[1] is S.Zero))
    if converges is FALSE:
        return S.One, FALSE
    return BetaFunction(a, b) * share_between(
        [BetaI(a, b, end) for end in w], [BetaI(b, a, end) for end in rest]
    ), converges


@dataclass(frozen=True, kw_only=True)
class BetaKernel(Kernel):
    """u^(a-1) (width - u)^(b-1)."""

    a: Expr
    b: Expr
    width: Expr
    extra_power: tuple[Expr, Expr, Expr, int] | None = None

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
        extra, extra_power = extra_factor_of(shape), None
        if extra is not None:
            extra_power = scaled_power(extra.args[0], shape.x) if isinstance(extra, log) else None
            if not extra_power or extra_power[2:] not in ((left, 1), (right, -1)):
                raise Declined
        a, b = shape.left.get(left, S.Zero) + 1, shape.right.get(right, S.Zero) + 1
        cofactor = shape.polynomial(left, right)
        return cls(origin=left, cofactor=cofactor, a=a, b=b, width=right - left, extra=extra, extra_power=extra_power)

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1) * power(self.width - u, self.b - 1)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        a, b, w = self.a + j, self.b, [in_lowest_terms(end / self.width) for end in (start, stop)]
        value, converges = _beta_share(a, b, w, [1 - end for end in w])
        if self.extra_power:
            if w != [0, 1] or converges is FALSE or unknowns(converges):  # the log vanishes at one end
                raise Declined
            g, n, _, side = self.extra_power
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
        origin, side, a, cofactor = single_root(shape, origin, side)
        constant = power(level, exponent)
        return cls(
            origin=origin, side=side, constant=constant, cofactor=cofactor, a=a, k=scale / level, c=c, d=-exponent
        )

    def formula(self, u: Expr) -> Expr:
        return power(u, self.a - 1) * power(1 + self.k * power(u, self.c), -self.d)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        s = (self.a + j) / self.c
        rest = [
            S.Zero if u is oo else S.One if u is S.Zero else in_lowest_terms(1 / (1 + self.k * power(u, self.c)))
            for u in (start, stop)
        ]
        value, converges = _beta_share(s, self.d - s, [in_lowest_terms(1 - end) for end in rest], rest)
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
        centre = in_lowest_terms(-parts.get(1, S.Zero) / (2 * parts[2]))
        level = in_lowest_terms(parts.get(0, S.Zero) - parts[2] * centre**2)
        if not positive(level) or not positive(parts[2]):
            raise Declined
        k = in_lowest_terms(parts[2] / level)
        return cls(origin=centre, constant=power(level, exponent), cofactor=shape.polynomial(), k=k, d=-exponent)

    def formula(self, u: Expr) -> Expr:
        return power(1 + self.k * u**2, -self.d)

    def part(self, j: int, start: Expr, stop: Expr) -> Part:
        half, df = RatioKernel(a=S.One, k=self.k, c=S(2), d=self.d), 2 * self.d - 1
        if j == 0 and positive(df):
            z = [end if end.is_infinite else end * power(self.k * df, S.Half) for end in (start, stop)]
            share = share_between([StudentCdf(df, end) for end in z], [StudentCdf(df, -end) for end in z])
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
        scale = power(in_lowest_terms(1 / (self.k * df)), S.Half)
        return families.Cauchy(self.origin, scale) if df == 1 else families.StudentT(df, self.origin, scale)
