"""Pointers for names that come from Stan, R, BUGS, SciPy and spreadsheets."""

from __future__ import annotations

import re
from collections.abc import Iterable

from bayessym.distributions import FAMILIES
from bayessym.errors import suggestion

ALIASES = {
    "Normal": "n norm gauss gaussian stdnormal",
    "Uniform": "u unif",
    "DiscreteUniform": "randint discreterange",
    "Binomial": "bin binom",
    "BetaBinomial": "betabin betabinom",
    "Bernoulli": "ber bern",
    "Poisson": "po poi pois",
    "Exponential": "exp expon",
    "StudentT": "t student",
    "LogNormal": "lnorm lognorm",
    "InverseGamma": "invgamma ig",
    "InverseGaussian": "invgauss wald",
    "ChiSquared": "chisq chisqr chi2 chisquare",
    "Categorical": "cat",
    "Multinomial": "multi multinom",
    "Dirichlet": "dir dirch dirich",
    "MvNormal": "mvn mnorm mvnorm multinormal multivariatenormal",
    "NegativeBinomial": "nbinom negbin negbinom negbinomial",
    "Geometric": "geom",
    "Weibull": "weib weibullmin",
    "Gumbel": "gumbelr",
    "Laplace": "ddexp doubleexponential",
    "Logistic": "logis",
    "Hypergeometric": "hyper hypergeom",
    "InverseWishart": "invwishart",
    "HalfNormal": "halfnorm",
    "Truncated": "truncate truncnorm truncatednormal",
}
FUNCTIONS = {
    "c list array vector": "a list goes in square brackets: [1, 2]",
    "matrix": "a matrix is a list of rows: [[1, 0], [0, 1]]",
    "rep": "write repeat(draws, counts)",
    "seq range arange": "write a range as 1..10, which includes both ends",
    "length size": "write len(…)",
    "ln": "write log(…), which is the natural logarithm",
    "log10": "write log(x)/log(10)",
    "log2": "write log(x)/log(2)",
    "pow power square": "write a^b",
    "ceil ceiling": "write -floor(-x)",
    "round": "write floor(x + 1/2); for fewer digits in the answers, pass --digits",
    "choose comb C": "write binomial(n, k)",
    "ifelse where step": "write A if event else B",
    "dot inprod dot_product": "write a @ b",
    "Surv": "write censored(times, observed=status)",
    "read_csv": 'write column("file.csv", "name") or table("file.csv")',
    "inv_logit invlogit expit plogis ilogit sigmoid": "write logistic(…)",
    "pnorm phi": "write Phi(…) for the standard normal cdf, or cdf(x, at) on an ask line",
    "qnorm ppf": "write quantile(x, p) on an ask line",
    "p Pr prob Prob": "write P(event)",
    "std": "write sd(x) for a random variable, or stdev(y) for a list",
    "eye": "write identity(n)",
    "inv solve": "write inverse(A)",
    "variance Var V": "write var(…)",
    "cor": "write corr(x, y)",
    "each": "write each before a variable after |, as in P(rain | each wet)",
    "KL kld": "write kl(p, q)",
    "argmin argmax": "write a choose line, as in choose d to minimise mean((x - d)^2)",
}
VALUES = {
    "e": "For Euler's number, write exp(1).",
    "NA NaN nan None NULL": "A missing value cannot be used: leave the entry out.",
    "T TRUE": "Write true.",
    "F FALSE": "Write false.",
    "Infinity oo": "Write inf.",
    "i j": "A counter needs its loop, as in x[i] ~ … for i in 1..10.",
}


def _advice(table: dict[str, str], name: str) -> str | None:
    return next((advice for names, advice in table.items() if name in names.split()), None)


def family_of(name: str) -> str | None:
    """Return the distribution that another system means by a name, such as dnorm or normal_lpdf."""
    families = {family.lower(): family for family in FAMILIES}
    families |= {alias: family for family, aliases in ALIASES.items() for alias in aliases.split()}
    plain = re.sub(r"_(lpdf|lpmf|rng)$|_", "", name.lower())
    return families.get(plain) or families.get(re.sub("^[dr]", "", plain))


def unknown_function(name: str, known: Iterable[str]) -> str:
    if advice := _advice(FUNCTIONS, name):
        return f"there is no function {name}: {advice}"
    if family := family_of(name):
        note = ". In BUGS and JAGS the second argument is a precision: write Normal(mean, precision=…)"
        return f"there is no function {name}: write {FAMILIES[family].signature()}{note if name == 'dnorm' else ''}"
    return f"there is no function or distribution {name}.{suggestion(name, known)}"


def unknown_name(name: str, known: Iterable[str]) -> str:
    hint = suggestion(name, known)
    advice = _advice(VALUES, name) or f"Define it on an earlier line, as {name} = … or {name} ~ …"
    return f"{name} is not defined.{hint or ' ' + advice}"
