"""Pointers for names that come from Stan, R, BUGS and SciPy."""

from __future__ import annotations

import re
from collections.abc import Iterable

from bayessym.distributions import FAMILIES
from bayessym.errors import suggestion

SHORT = {
    "norm": "Normal", "gaussian": "Normal", "n": "Normal", "unif": "Uniform", "u": "Uniform", "binom": "Binomial",
    "bin": "Binomial", "bern": "Bernoulli", "pois": "Poisson", "exp": "Exponential", "expon": "Exponential", "t": "StudentT",
    "lnorm": "LogNormal", "lognorm": "LogNormal", "invgamma": "InverseGamma", "chisq": "ChiSquared", "chi2": "ChiSquared",
    "chisquare": "ChiSquared", "cat": "Categorical", "multi": "Multinomial", "dirch": "Dirichlet", "mnorm": "MvNormal",
    "multinormal": "MvNormal", "multivariatenormal": "MvNormal", "nbinom": "NegativeBinomial", "negbin": "NegativeBinomial",
    "negbinomial": "NegativeBinomial", "geom": "Geometric", "weib": "Weibull", "weibullmin": "Weibull", "dexp": "Laplace",
    "doubleexponential": "Laplace", "logis": "Logistic", "hyper": "Hypergeometric", "invwishart": "InverseWishart",
}  # fmt: skip
OTHERS = {
    "c": "a list goes in square brackets: [1, 2]",
    "rep": "write repeat(draws, counts)",
    "seq": "write a range as 1..10",
    "range": "write a range as 1..10, which includes both ends",
    "length": "write len(…)",
    "ln": "write log(…), which is the natural logarithm",
    "pow": "write a^b",
    "choose": "write binomial(n, k)",
    "ifelse": "write A if event else B",
    "Surv": "write censored(times, observed=status)",
    **dict.fromkeys(("inv_logit", "expit", "plogis", "ilogit", "sigmoid"), "write logistic(…)"),
    "pnorm": "write Phi(…) for the standard normal cdf",
    **dict.fromkeys(("p", "Pr", "prob", "Prob"), "write P(event)"),
    **dict.fromkeys(("std", "stdev"), "write sd(…)"),
    **dict.fromkeys(("variance", "Var", "V"), "write var(…)"),
}


def unknown_function(name: str, known: Iterable[str]) -> str:
    if name in OTHERS:
        return f"there is no function {name}: {OTHERS[name]}"
    families = {family.lower(): family for family in FAMILIES} | SHORT
    plain = re.sub(r"_(lpdf|lpmf|rng)$|_", "", name.lower())
    for guess in (plain, plain[1:] if plain[:1] in "dr" else plain):
        if guess in families:
            family = FAMILIES[families[guess]]
            note = (
                ". In BUGS and JAGS the second argument is a precision: write Normal(mean, precision=…)"
                if name == "dnorm"
                else ""
            )
            return f"there is no function {name}: write {family.signature()}{note}"
    return f"there is no function or distribution {name}.{suggestion(name, known)}"
