"""What every kernel provides.

A kernel is a function of u, where x = origin + side u. It gives the integral of u^j times itself over a range of u,
with the condition under which that converges, and the distribution whose density it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from sympy import Expr, S, oo

from bayessym.algebra.signs import nonnegative
from bayessym.algebra.special import Either
from bayessym.distributions.base import Distribution
from bayessym.exact.side_conditions import Declined
from bayessym.exact.term_shapes import Shape, is_natural

Part = tuple[Expr, Expr]  # an integral, and the event that it converges


def share_between(below: list[Expr], above: list[Expr]) -> Expr:
    """The share between two limits, from the shares below and above each."""
    if below[0] is S.Zero or above[1] is S.Zero:
        return below[1] if below[0] is S.Zero else above[0]
    return Either(below[1] - below[0], above[0] - above[1])


@dataclass(frozen=True, kw_only=True)
class Kernel:
    origin: Expr = S.Zero
    side: int = 1
    constant: Expr = S.One  # what is left over when the term is brought into the kernel's form
    cofactor: Expr = S.One  # a polynomial in x
    extra: Expr | None = None  # one further factor that the kernel knows how to average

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


def single_root(shape: Shape, origin: Expr | None = None, side: int = 1) -> tuple[Expr, int, Expr, Expr]:
    """Return an origin, the side of it on which x lies, the power a of u^(a-1), and the polynomial that is left."""
    if origin is None:
        side = -1 if any(not is_natural(n) for n in shape.right.values()) or shape.lower is -oo else 1
        origin = shape.anchor(shape.left, shape.lower) if side > 0 else shape.anchor(shape.right, shape.upper)
    if origin is None or (shape.lower if side > 0 else shape.upper).is_infinite:
        raise Declined
    roots = shape.left if side > 0 else shape.right
    if origin not in roots and not nonnegative(shape.lower - origin if side > 0 else origin - shape.upper):
        raise Declined  # part of the range may lie on the other side
    exponent = roots.get(origin, S.Zero)
    return origin, side, exponent + 1, shape.polynomial(origin) if side > 0 else shape.polynomial(None, origin)


def extra_factor_of(shape: Shape) -> Expr | None:
    """Return the one factor that is neither a power nor an exponential, as Φ(x) is. Decline if there are more."""
    if len(shape.others) > 1 or any(exponent is not S.One for _, exponent in shape.others):
        raise Declined
    return shape.others[0][0] if shape.others else None


def sorted_ends(kernel: Kernel, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    ends = (kernel.origin + kernel.side * start, kernel.origin + kernel.side * stop)
    return ends if kernel.side > 0 else ends[::-1]
