"""The special functions that a tape runs. One entry serves balls, doubles, the mpmath engine and gradients.

A proof needs more than values: bounds over an interval, which `numeric/arithmetic/jets.py` gives under the same name.
Where a function has none, proofs decline it, and its integrals have estimated errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mpmath
import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from bayessym.algebra import ball_functions, special
from bayessym.algebra.arrays import Doubles

# From a result and its arguments, the partial derivatives. None stands for one that has no formula.
Partials = Callable[..., Sequence[Doubles | float | None]]
ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class SpecialFunction:
    name: str  # of its operation on a tape
    node: type[Expr]
    in_balls: Callable[..., arb]
    in_doubles: Callable[..., Doubles]  # on arrays
    in_mpmath: Callable[..., mpmath.mpf] | None = None  # a function of SymPy's own needs none
    partials: Partials | None = None  # in doubles. Without them, gradients are taken by differences
    arity: int = 1
    cost: int = 3  # in balls, roughly in multiplications


def scipy_function(name: str) -> Callable[..., Doubles]:
    """Return a function of `scipy.special`, which is slow to load and so is not loaded until the first call."""

    def function(*args: Doubles | float) -> Doubles:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return function


_digamma, _polygamma, _log_gamma, _log_beta = map(scipy_function, ("digamma", "polygamma", "gammaln", "betaln"))
_xlogy, _xlog1py = scipy_function("xlogy"), scipy_function("xlog1py")


def normal_density(z: Doubles) -> Doubles:
    return np.exp(-z * z / 2 - LOG_ROOT_TWO_PI)


def _gamma_density(a: Doubles, x: Doubles) -> Doubles:
    return np.exp(_xlogy(a - 1, x) - x - _log_gamma(a))


def _beta_density(a: Doubles, b: Doubles, x: Doubles) -> Doubles:
    return np.exp(_xlogy(a - 1, x) + _xlog1py(b - 1, -x) - _log_beta(a, b))


SPECIAL_FUNCTIONS = (
    SpecialFunction("log", sympy.log, arb.log, np.log, partials=lambda y, x: (1 / x,), cost=8),
    SpecialFunction("sin", sympy.sin, arb.sin, np.sin, partials=lambda y, x: (np.cos(x),)),
    SpecialFunction("cos", sympy.cos, arb.cos, np.cos, partials=lambda y, x: (-np.sin(x),)),
    SpecialFunction("tan", sympy.tan, arb.tan, np.tan, partials=lambda y, x: (1 + y * y,)),
    SpecialFunction("atan", sympy.atan, arb.atan, np.arctan, partials=lambda y, x: (1 / (1 + x * x),), cost=8),
    SpecialFunction("zeta", sympy.zeta, arb.zeta, scipy_function("zeta")),
    SpecialFunction(
        "erf",
        sympy.erf,
        in_balls=arb.erf,
        in_doubles=scipy_function("erf"),
        partials=lambda y, x: (ERF_SLOPE * np.exp(-x * x),),
        cost=100,
    ),
    SpecialFunction(
        "erfc",
        sympy.erfc,
        in_balls=arb.erfc,
        in_doubles=scipy_function("erfc"),
        partials=lambda y, x: (-ERF_SLOPE * np.exp(-x * x),),
        cost=100,
    ),
    SpecialFunction(
        "gamma",
        special.Gamma,
        in_balls=arb.gamma,
        in_doubles=scipy_function("gamma"),
        in_mpmath=mpmath.gamma,
        partials=lambda y, x: (y * _digamma(x),),
        cost=150,
    ),
    SpecialFunction(
        "polygamma",
        special.Polygamma,
        in_balls=lambda n, a: acb(a).polygamma(acb(n)).real,
        in_doubles=_polygamma,
        in_mpmath=lambda n, a: mpmath.psi(int(n), a),
        partials=lambda y, n, x: (0.0, _polygamma(n + 1, x)),
        arity=2,
    ),
    SpecialFunction(
        "probit",
        special.Probit,
        in_balls=ball_functions.probit,
        in_doubles=scipy_function("ndtri"),
        in_mpmath=lambda p: mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1),
        partials=lambda y, p: (1 / normal_density(y),),
    ),
    SpecialFunction(
        "gamma_p",
        special.GammaP,
        in_balls=ball_functions.gamma_p,
        in_doubles=scipy_function("gammainc"),
        in_mpmath=lambda a, z: mpmath.gammainc(a, 0, z, regularized=True),
        partials=lambda y, a, x: (None, _gamma_density(a, x)),
        arity=2,
        cost=600,
    ),
    SpecialFunction(
        "gamma_q",
        special.GammaQ,
        in_balls=ball_functions.gamma_q,
        in_doubles=scipy_function("gammaincc"),
        in_mpmath=lambda a, z: mpmath.gammainc(a, z, regularized=True),
        partials=lambda y, a, x: (None, -_gamma_density(a, x)),
        arity=2,
        cost=600,
    ),
    SpecialFunction(
        "beta_i",
        special.BetaI,
        in_balls=ball_functions.beta_i,
        in_doubles=scipy_function("betainc"),
        in_mpmath=lambda a, b, z: mpmath.betainc(a, b, 0, z, regularized=True),
        partials=lambda y, a, b, x: (None, None, _beta_density(a, b, x)),
        arity=3,
        cost=2000,
    ),
)
