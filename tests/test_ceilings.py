"""Ceilings must lie above the function, as mpmath computes it, on boxes, on complex discs and along tails."""

import mpmath as mp
import numpy as np
import pytest
from sympy import Rational, S, atan, cos, exp, log, oo, pi, sin, sqrt

from bayessym.algebra.special import BetaI, Either, Gamma, GammaP, GammaQ, Logistic, Phi, StudentCdf
from bayessym.algebra.symbols import Unknown
from bayessym.numeric.arithmetic.intervals import Interval
from bayessym.numeric.proofs.log_terms import formula
from bayessym.numeric.proofs.upper_bounds import Ceilings

x = Unknown.on("x", S.Zero, oo)
R = Rational


def phi(z):
    return mp.erfc(-z / mp.sqrt(2)) / 2


def student(df, z):
    front = mp.gamma((df + 1) / 2) / mp.sqrt(df * mp.pi) / mp.gamma(df / 2)
    return 0.5 + z * front * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -z * z / df)


FUNCTIONS = {
    "powers": (x ** R(-3, 10) * (x - 2) ** 3 / (1 + x**2) ** 3, lambda z: z**-0.3 * (z - 2) ** 3 / (1 + z * z) ** 3),
    "roots": (exp(-sqrt(x) - 1 / sqrt(1 + x) - 2 / x), lambda z: mp.exp(-mp.sqrt(z) - 1 / mp.sqrt(1 + z) - 2 / z)),
    "log-normal": (exp(-(log(x) ** 2)) * log(1 + x), lambda z: mp.exp(-(mp.log(z) ** 2)) * mp.log(1 + z)),
    "mixture": (
        (exp(-((x - 1) ** 2)) + 3 * exp(-2 * x)) ** 2,
        lambda z: (mp.exp(-((z - 1) ** 2)) + 3 * mp.exp(-2 * z)) ** 2,
    ),
    "logistic": (Logistic(2 - 3 * x) ** 5, lambda z: (1 + mp.exp(3 * z - 2)) ** -5),
    "complement": ((1 - exp(-x)) ** 2 / x**4, lambda z: mp.expm1(-z) ** 2 / z**4),
    "normal tails": (Phi(2 - x) ** 3 / Phi(x - 3), lambda z: phi(2 - z) ** 3 / phi(z - 3)),
    "normal interval": (
        Either(Phi(2 - x) - Phi(1 - x), Phi(x - 1) - Phi(x - 2)),
        lambda z: phi(2 - z) - phi(1 - z),
    ),
    "gamma function": (3**x / Gamma(x), lambda z: 3**z * mp.rgamma(z)),
    "rising": (Gamma(x + R(7, 2)) / Gamma(x) / x**6, lambda z: mp.rf(z, 3.5) / z**6),
    "gamma shares": (
        GammaQ(R(5, 2), x) * GammaP(R(3, 2), 2 * x),
        lambda z: mp.gammainc(2.5, z, regularized=True) * mp.gammainc(1.5, 0, 2 * z, regularized=True),
    ),
    "gamma shape": (GammaQ(x, S(3)) * exp(-x), lambda z: mp.gammainc(z, 3, regularized=True) * mp.exp(-z)),
    "beta share": (BetaI(R(5, 2), R(1, 2), 1 / (1 + x)), lambda z: mp.betainc(2.5, 0.5, 0, 1 / (1 + z), True)),
    "student": (StudentCdf(S(3), 1 - x), lambda z: student(mp.mpf(3), 1 - z)),
    "angles": (
        (S.Half - atan(x - 2) / pi) ** 2 * exp(atan(x)),
        lambda z: (0.5 - mp.atan(z - 2) / mp.pi) ** 2 * mp.exp(mp.atan(z)),
    ),
    "waves": (exp(sin(3 * x) - x) * cos(x), lambda z: mp.exp(mp.sin(3 * z) - z) * mp.cos(z)),
    "polynomial": (1 / (x**9 + 4 * x**5 + x + 2), lambda z: 1 / (z**9 + 4 * z**5 + z + 2)),
}
each_function = pytest.mark.parametrize(("expr", "function"), FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
def test_ceilings_hold_on_boxes_and_discs(expr, function):
    ceilings, random = Ceilings(formula((expr,), (), (x,)), []), np.random.default_rng(0)
    centres = np.exp(random.uniform(-2, 2.5, 10))
    halves, stretches = centres * np.exp(random.uniform(-5, -1.5, 10)), np.array([1.5, 4.0])
    boxes = Interval((centres - halves)[:, None], (centres + halves)[:, None])
    (on_boxes,), (on_discs,) = ceilings.on_boxes(boxes)[0], ceilings.on_discs(boxes, stretches[:, None])
    assert np.isfinite(on_discs[0]).mean() > 0.6
    with mp.workdps(30):
        for j, (centre, half) in enumerate(zip(centres, halves, strict=True)):
            assert all(mp.log(abs(function(mp.mpf(centre + t * half)))) <= on_boxes[j] for t in (-0.999, 0.3, 0.999))
            for stretch, top in zip(stretches, on_discs[:, j], strict=True):
                circle = (centre + stretch * half * mp.expjpi(turn / 4) for turn in range(5) if top < np.inf)
                assert all(mp.log(abs(function(z))) <= top for z in circle)


@each_function
@pytest.mark.parametrize("power", [1.0, -1.0])
def test_ceilings_hold_along_tails(expr, function, power):
    starts, rate = np.array([4.0, 32.0]) ** power, power + 1 / 16
    (tops,) = Ceilings(formula((expr,), (), (x,)), []).on_tails(starts, power, rate)
    assert power < 0 or tops[-1] < np.inf
    with mp.workdps(60):
        for start, top in zip(starts, tops, strict=True):
            for t in map(mp.mpf, (1, 1.5, 4, 30, 1000)):
                assert mp.log(abs(function(start * t**power))) + rate * mp.log(t) <= top
