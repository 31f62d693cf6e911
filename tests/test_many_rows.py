"""The surrogate for many rows: its values hold the truth, and it stays away from what is not smooth."""

import numpy as np
import pytest
from flint import arb, fmpq
from sympy import Rational, Symbol, exp

from bayessym.algebra.ball_operations import OPERATIONS
from bayessym.algebra.balls import precision
from bayessym.algebra.events import absolute
from bayessym.algebra.rows import RowProduct, Rows
from bayessym.algebra.symbols import Column
from bayessym.numeric.surrogates.polynomial import Fit, Likelihood, Surrogate

COUNT = 400  # draws of each distinct value, which narrow the posterior as more rows would
VALUES = [fmpq(int(value), 1000) for value in np.random.default_rng(0).standard_t(4, 30) * 1000]
Y = Column.of(VALUES)
ROWS = Rows([Y], [[value] for value in VALUES], [COUNT] * len(VALUES))
M, S = Symbol("m", real=True), Symbol("s", positive=True)
CENTRE, FRAME = np.array([1.0, float(VALUES[3]) + 0.02]), np.array([[0.008, 0.0], [0.004, 0.01]])
DEPTH = 30.0


def fitted(body):
    likelihood = RowProduct(body, ROWS)
    return Fit(likelihood, [S, M], Likelihood(likelihood, [S, M]), CENTRE, FRAME)


def test_every_value_holds_the_true_one_and_a_higher_precision_gets_the_rows():
    fit = fitted(1 / (4 + ((Y - M) / S) ** 2))
    assert fit.reaches(DEPTH)
    surrogate = Surrogate(fit.whole)
    surrogate.use([fit.patch], DEPTH)
    for u in np.random.default_rng(1).normal(size=(60, 2)) * np.repeat([1, 6, 25], 20)[:, None]:
        s, m = map(arb, CENTRE + FRAME @ u)
        with precision(512):
            true = sum(-COUNT * (4 + ((arb(value) - m) / s) ** 2).log() for value in VALUES).exp()
            assert surrogate.run(OPERATIONS, [s, m]).rel_accuracy_bits() > 400
        with precision(128):
            value = surrogate.run(OPERATIONS, [s, m])
        assert value.contains(true)
        assert float(value.rad() / value.mid()) < np.exp(min(u @ u / 2 - DEPTH, 0))


@pytest.mark.parametrize(
    "body",
    [
        1 / (1 + absolute(Y - M) / S),  # a kink
        1 / (1 + (Y - M) ** 2 / S) + exp(-(10**12) * (Y - M) ** 2) / 10**9,  # a narrow spike
        1 / (Rational(1, 10**12) + (Y - M) ** 2 / S),  # a pole just off the real line
    ],
)
def test_no_polynomial_stands_for_what_has_a_feature_between_the_nodes(body):
    fit = fitted(body)
    assert not fit.reaches(DEPTH)
    assert fit.radius < 4
