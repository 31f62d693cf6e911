"""Seeded models that leave a sum, an integral or two, and a check that their bounds hold what other runs find."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random
from unittest.mock import patch

import mpmath

import bayessym as bs
from bayessym.numeric import engines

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
OF_BOTH = [
    "y ~ Logistic(x, z); data y = [{m}, 0.4, 1.1, >=2]",
    "y ~ StudentT(6, x, z); data y = [{m}, 0.2, 0.9, 1.6, -0.7]",
    "y ~ Normal(x, z); data y = [0.3, 1.2, >={m}]",
    "y ~ Binomial(7, logistic(x + z*[-1, 0.2, {s}])); data y = [1, 3, 6]",
    "y ~ Poisson(z*exp(atan(x)*[0.1, {s}])); data y = [2, 4]",
    "y ~ Logistic(x*z, {s}); data y = [{m}, 1]",
]
OF_A_PAIR = ["mean(atan(x))", "P(z > 0.7)", "P(x > z)", "mean(min(abs(x*z), 1))", "P(x*(z - 0.5) > 0)", "evidence()"]


def generate(seed: int) -> tuple[str, str]:
    pick = Random(seed)
    (priors,) = pick.choices([REAL, POSITIVE, COUNTS], [4, 5, 1])
    likelihood = pick.choice(OF_A_LOCATION + OF_A_SCALE * 2 if priors is POSITIVE else OF_A_LOCATION)
    lines = (
        line.format(m=round(pick.uniform(-2, 2), 2), s=round(pick.uniform(0.3, 2.5), 2))
        for line in ("x ~ " + pick.choice(priors), *likelihood.split("; "))
    )
    return "\n".join(lines), pick.choice(QUESTIONS[:-1] if priors is COUNTS else QUESTIONS)


def generate_double(seed: int) -> tuple[str, str]:
    pick = Random(seed)
    lines = ("x ~ " + pick.choice(REAL), "z ~ " + pick.choice(POSITIVE), *pick.choice(OF_BOTH).split("; "))
    filled = (line.format(m=round(pick.uniform(-2, 2), 2), s=round(pick.uniform(0.3, 2.5), 2)) for line in lines)
    return "\n".join(filled), pick.choice(OF_A_PAIR)


@dataclass(frozen=True)
class Verdict:
    kind: str  # bound, estimate, exact or refused
    outside: tuple[str, ...] = ()  # the engines whose value at twice the digits lies outside the bound


def judge(seed: int, others: tuple[str, ...] = ("arb", "mpmath")) -> Verdict:
    text, question = generate(seed)
    (answer,) = bs.loads(text, digits=DIGITS).solve([question])
    if answer.refusal or answer.method == "exact" or answer.error_kind != "bound":
        return Verdict("refused" if answer.refusal else "exact" if answer.method == "exact" else "estimate")
    return _verdict(
        answer, {engine: bs.loads(text, digits=2 * DIGITS, engine=engine).ask(question) for engine in others}
    )


def judge_double(seed: int, digits: int = DIGITS) -> Verdict:
    """The mpmath engine is too slow here. The estimate shares no rule, node or bound with the proof."""
    text, question = generate_double(seed)
    (answer,) = bs.loads(text, digits=digits, prove=True).solve([question])
    if answer.refusal or answer.method == "exact":
        return Verdict("refused" if answer.refusal else "exact")
    return _verdict(answer, {"arb": _estimate(text, question, 2 * digits)})


@lru_cache(maxsize=1)
def _estimate(text: str, question: str, digits: int) -> bs.Answer:
    with patch.object(engines, "UNASKED_WORK", 0), patch.object(engines, "audit"):
        return bs.loads(text, digits=digits).ask(question)


def _verdict(answer: bs.Answer, others: dict[str, bs.Answer]) -> Verdict:
    with mpmath.workdps(8 * DIGITS):
        gaps = {engine: abs(other.value - answer.value) - other.error for engine, other in others.items()}
        return Verdict("bound", tuple(engine for engine, gap in gaps.items() if gap > answer.error))
