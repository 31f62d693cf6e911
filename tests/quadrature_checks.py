"""What the tests of quadrature share. Their oracles are closed forms, and `mpmath.quad` with its limits set by hand."""

import mpmath

import bayessym as bs

OVERLAY = """
mu ~ Weibull(shape=2, scale=7.59)
sigma ~ Weibull(shape=2, scale=1.52)
t ~ Normal(mu, sigma)
data t = censored([7.5, 8.1, 6.9], n=5, at_least=9)
"""


def numbers(text):
    with mpmath.workdps(80):
        return [mpmath.mpf(word) for word in text.split()]


def check(model, truths, digits=30, **options):
    """`truths` maps each query to a function that gives its value, which is called at a higher precision."""
    answers = bs.loads(model.replace("; ", "\n"), digits=digits, **options).solve(list(truths))
    with mpmath.workdps(digits + 15):
        for answer, (query, truth) in zip(answers, truths.items(), strict=True):
            assert answer.refusal is None, f"{query}: {answer.refusal}"
            wanted = mpmath.mpf(truth())
            assert abs(answer.value - wanted) <= abs(wanted) * mpmath.mpf(10) ** -digits, f"{query} should be {wanted}"


def average(density, points):
    """Return a function that averages over an unnormalised density."""

    def mean(of, some=points):
        return mpmath.quad(lambda x: of(x) * density(x), some) / mpmath.quad(density, points)

    return mean
