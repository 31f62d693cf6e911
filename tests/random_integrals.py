"""Seeded models that leave one integral or sum, and a check that their bounds hold what other runs find."""

from dataclasses import dataclass
from random import Random

import mpmath

import bayessym as bs

DIGITS = 8
REAL = ["Logistic({m}, {s})", "Cauchy({m}, {s})", "StudentT(2.5, {m}, {s})", "Laplace({m}, {s})", "Normal({m}, {s})"]
POSITIVE = [
    "LogNormal({m}, {s})",
    "Gamma(shape={s}, rate=1.5)",
    "HalfCauchy({s})",
    "Weibull(shape=1.7, scale={s})",
    "Beta({s}, 0.6)",
]
COUNTS = ["Poisson(4*{s})", "NegativeBinomial(3, 0.3)"]
OF_A_LOCATION = [
    "y ~ Cauchy(x, {s}); data y = [{m}, 1.3]",
    "y ~ Logistic(x, {s}); data y = [{m}, 0.4, >=2]",
    "y ~ StudentT(4, x, {s}); data y = [{m}, <1.5]",
    "y ~ Normal(atan(x), {s}); data y = [0.3, 0.5..1.5, >={m}]",
    "y ~ Binomial(7, logistic(x/{s} - 1)); data y = 3",
    "y ~ Poisson(1 + 5*exp(-(x - {m})^2/{s})); data y = 4",
    "y ~ Cauchy(sin(x/(1 + x^2)), {s}); data y = 0.2",
]
OF_A_SCALE = [
    "y ~ Logistic({m}, x); data y = [0.7, -1.1, >=1.5]",
    "y ~ Weibull(shape=x, scale={s}); data y = [0.8, 1.9, >=2.4]",
    "y ~ Gamma(shape=x, rate={s}); data y = [0.6, 2.2, 1.4]",
    "y ~ Gamma(shape=2.5, rate=x); data y = [{s}, >=3]",
    "y ~ NegativeBinomial(x, 0.4); data y = [0, 5, 2]",
]
QUESTIONS = ["evidence()", "mean(atan(x))", "P(x > 0.7)", "mean(min(abs(x - 0.4), 3))", "mean(exp(-x^2))", "median(x)"]


def generate(seed: int) -> tuple[str, str]:
    pick = Random(seed)
    (priors,) = pick.choices([REAL, POSITIVE, COUNTS], [4, 5, 1])
    likelihood = pick.choice(OF_A_LOCATION + OF_A_SCALE * 2 if priors is POSITIVE else OF_A_LOCATION)
    lines = (
        line.format(m=round(pick.uniform(-2, 2), 2), s=round(pick.uniform(0.3, 2.5), 2))
        for line in ("x ~ " + pick.choice(priors), *likelihood.split("; "))
    )
    return "\n".join(lines), pick.choice(QUESTIONS[:-1] if priors is COUNTS else QUESTIONS)


@dataclass(frozen=True)
class Verdict:
    kind: str  # bound, estimate, exact or refused
    outside: tuple[str, ...] = ()  # the engines whose value at twice the digits lies outside the bound


def judge(seed: int, engines: tuple[str, ...] = ("arb", "mpmath")) -> Verdict:
    text, question = generate(seed)
    (answer,) = bs.loads(text, digits=DIGITS).solve([question])
    if answer.refusal or answer.method == "exact" or answer.error_kind != "bound":
        return Verdict("refused" if answer.refusal else "exact" if answer.method == "exact" else "estimate")
    others = {engine: bs.loads(text, digits=2 * DIGITS, engine=engine).ask(question) for engine in engines}
    with mpmath.workdps(8 * DIGITS):
        gaps = {engine: abs(other.value - answer.value) - other.error for engine, other in others.items()}
        return Verdict("bound", tuple(engine for engine, gap in gaps.items() if gap > answer.error))
