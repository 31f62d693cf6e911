"""Seeded random models, and the identities that their answers must satisfy."""

import random
import re
from dataclasses import dataclass
from fractions import Fraction

import mpmath

import bayessym as bs

LOCATION_PRIORS = [
    "Normal({c}, {w})",
    "Cauchy({c}, {w})",
    "StudentT(3, {c}, {w})",
    "Laplace({c}, {w})",
    "Logistic({c}, {w})",
    "Gumbel({c}, {w})",
    "Uniform({c} - 9*{w}, {c} + 9*{w})",
    "Truncated(Normal({c}, {w}), {c} - {w}, inf)",
    "Mixture([0.3, 0.7], [Normal({c}, {w}), Normal({c} + 3*{w}, {w}/500)])",
    "Flat()",
]
SCALE_PRIORS = [
    "LogNormal(log({w}), 1)",
    "Gamma(shape=2.5, scale={w})",
    "Gamma(shape=0.3, scale={w})",
    "InverseGamma(3, {w})",
    "HalfCauchy({w})",
    "HalfNormal({w})",
    "Weibull(shape=1.5, scale={w})",
    "Pareto(shape=1.5, minimum={w}/10)",
    "Uniform(0, 20*{w})",
]
LOCATION_LIKELIHOODS = [
    "Normal({m}, {s})",
    "Cauchy({m}, {s})",
    "StudentT(4, {m}, {s})",
    "Laplace({m}, {s})",
    "Logistic({m}, {s})",
    "Gumbel({m}, {s})",
    "Mixture([0.8, 0.2], [Logistic({m}, {s}), Cauchy({m} + 5*{s}, {s})])",
]
SCALE_LIKELIHOODS = [
    "Exponential(scale={s})",
    "Weibull(shape=1.7, scale={s})",
    "Gamma(shape=2.5, scale={s})",
    "LogNormal(log({s}), 0.6)",
    "Rayleigh({s})",
    "HalfCauchy({s})",
    "Uniform(0, 8*{s})",
]


@dataclass(frozen=True)
class Model:
    """A model of x, written in terms of an origin and a unit. With `shifts`, x moves with the origin."""

    lines: str
    shifts: bool
    origin: Fraction
    unit: Fraction
    measured: int  # observations that have a density
    dimensions: int

    def text(self, origin, unit):
        return f"origin = {origin}\nunit = {unit}\n{self.lines}"


def _draws(rng, centre, positive):
    """Return some draws, a few of them censored, and how many are not."""
    entries, measured = [], 0
    for j in range(rng.choice([3, 3, 4, 4, 5, 9])):
        value = rng.lognormvariate(0, 0.6) if positive else rng.gauss(centre, 1) + 12 * (rng.random() < 0.07)
        low, high = (f"(origin + {v:.3f}*unit)" for v in (value, value + 0.5))
        form = rng.choice([low] * 6 + [f">={low}", f"<{low}", f"{low}..{high}"]) if j > 2 else low
        entries.append(form)
        measured += form == low
    return f"data y = [{', '.join(entries)}]", measured


def generate(seed, two_dimensions=0.01):
    rng = random.Random(seed)
    unit = rng.randint(1, 9) * Fraction(10) ** rng.randint(-9, 9)
    origin = rng.choice([0, 1, -1]) * rng.randint(1, 999) * unit * 10 ** rng.randint(0, 7)
    width = f"({rng.choice(['0.2', '1', '5', '100'])}*unit)"
    location = rng.choice(LOCATION_PRIORS).format(c="origin", w=width)
    scale = rng.choice(SCALE_PRIORS).format(w=f"({rng.choice(['0.5', '1', '4'])}*unit)")
    error, centre = rng.choice(LOCATION_LIKELIHOODS), rng.choice([0, 0.5, 2, -3, 40])
    kind = "both" if rng.random() < two_dimensions else rng.choice(["location", "location", "spread", "positive"])
    lines = {
        "both": [f"x ~ {location}", f"s ~ {scale}", "y ~ " + error.format(m="x", s="s")],
        "location": [f"x ~ {location}", "y ~ " + error.format(m="x", s="unit")],
        "spread": [f"x ~ {scale}", "y ~ " + error.format(m="origin", s="x")],
        "positive": [f"x ~ {scale}", "y ~ " + rng.choice(SCALE_LIKELIHOODS).format(s="x")],
    }[kind]
    shifts = kind in ("both", "location")
    data, measured = _draws(rng, centre if shifts else 0, kind == "positive")
    origin = Fraction(0) if kind == "positive" else origin
    return Model("\n".join([*lines, data]), shifts, origin, unit, measured, 1 + (kind == "both"))


class Disagreement(AssertionError):
    pass


def _agree(what, got, wanted, digits):
    if abs(got - wanted) > abs(wanted) * mpmath.mpf(10) ** -digits:
        raise Disagreement(f"{what}: {mpmath.nstr(got, 35)} against {mpmath.nstr(wanted, 35)}")


def _values(text, queries, **options):
    """Return the value of each query, with None for a moment that does not exist. Any other refusal is raised."""
    answers = bs.loads(text, **options).solve(queries)
    for answer in answers:
        if answer.refusal and answer.refusal.cause != "moment":
            raise answer.refusal
    return [None if answer.refusal else answer.value for answer in answers]


def _compare(what, queries, values, others, digits):
    for query, value, other in zip(queries, values, others, strict=True):
        if (value is None) != (other is None):
            raise Disagreement(f"{what}, {query}: only one of the two says that it exists")
        if value is not None:
            _agree(f"{what}, {query}", value, other, digits)


def verify(model):
    """Raise `Disagreement` if an identity fails, or `Refusal` if a question that has an answer gets none."""
    z = "((x - origin)/unit)" if model.shifts else "(x/unit)"
    plain, moved = model.text(0, 1), model.text(model.origin, model.unit)
    digits, engine_digits = (30, 15) if model.dimensions == 1 else (10, 4)
    queries = [f"mean{z}", f"sd{z}", "P(y > origin + 1.5*unit)"]
    if not re.search(r"Flat", plain):
        queries.append(f"evidence() * unit^{model.measured}")
    with mpmath.workdps(90):
        *values, quantile = _values(plain, [*queries, "quantile(x, 0.3)"], digits=digits)
        _compare("shifted and scaled", queries, _values(moved, queries, digits=digits), values, digits)
        _compare("twice the digits", queries, values, _values(plain, queries, digits=2 * digits), digits)
        by_mpmath = _values(plain, queries, digits=engine_digits, engine="mpmath")
        _compare("the mpmath engine", queries, by_mpmath, values, engine_digits)
        at = mpmath.nstr(quantile, 45)
        below, above = _values(moved, [f"P({z} <= {at})", f"P({z} > {at})"], digits=digits)
        _agree("P(A) + P(not A)", below + above, 1, digits)
        _agree("the cdf at a quantile", below, mpmath.mpf("0.3"), digits - 5)  # the quantile's error is magnified
