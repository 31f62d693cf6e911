"""Quadrature beside other tools: CPU seconds in process, and the fewest right digits among the answers."""

import argparse
import logging
import math
import random
from functools import partial

from common import right_digits, table, timed  # first, since it limits NumPy's threads

# isort: split
import mpmath
import numpy as np
from flint import acb, arb, ctx
from mpmath import inf, mpf
from scipy import integrate, special

import bayessym as bs

OVERLAY = """
mu ~ Weibull(shape=2, scale=7.59)
sigma ~ Weibull(shape=2, scale=1.52)
t ~ Normal(mu, sigma)
data t = censored([7.5, 8.1, 6.9], n=5, at_least=9)
"""
SEVEN = ["evidence()", "mean(mu)", "sd(mu)", "mean(sigma)", "sd(t)", "P(t > 10)", "pdf(t, 10)"]
FAR_PEAK = "mu ~ Cauchy(0, 1)\ny ~ Normal(mu, 0.002)\ndata y = [731.204, 731.207, 731.201, 731.206]"
KINKS = "mu ~ Normal(0, 2)\ny ~ Laplace(mu, 0.5)\ndata y = [0.4987, -0.8, 1.7, 0.5003, 2.6]"


def solve(model, queries, digits=30):
    return [answer.value for answer in bs.loads(model, digits=digits).solve(queries)]


def fewest(values, truths):
    return min(right_digits(value, truth) for value, truth in zip(values, truths, strict=False))


def overlay_density(number, exp, erfc, pi):
    """The overlay's joint density, in some library's arithmetic."""
    a, b, mean, scatter = number("7.59") ** 2, number("1.52") ** 2, number("7.5"), number("0.72")
    front, root2 = 40 / (a * b * (2 * pi) ** number("1.5")), number("2") ** number("0.5")

    def density(m, s):
        tail = erfc((9 - m) / root2 / s) / 2
        inverse = (1 / s) * (1 / s)
        exponent = m * m / a + s * s / b + (scatter + 3 * (m - mean) * (m - mean)) * inverse / 2
        return front * m * inverse * exp(-exponent) * tail * tail

    weights = [
        lambda m, s: 1,
        lambda m, s: m,
        lambda m, s: m * m,
        lambda m, s: s,
        lambda m, s: s * s,
        lambda m, s: erfc((10 - m) / (s * root2)) / 2,
        lambda m, s: exp(-(10 - m) * (10 - m) / (2 * s * s)) / (s * root2 * pi ** number("0.5")),
    ]
    return [lambda m, s, weight=weight: weight(m, s) * density(m, s) for weight in weights]


def by_mpmath(count):
    """With the range split by hand, without which only 10 digits are right."""
    with mpmath.workdps(30):
        integrands = overlay_density(mpf, mpmath.exp, mpmath.erfc, +mpmath.pi)
        return [mpmath.quad(f, [0, 8.4, inf], [0, 1.5, inf]) for f in integrands[:count]]


def by_acb(count):
    """Over a box chosen by hand, outside which there is less than 1e-32 of the mass."""

    def inner(f, s, _):
        if s.rad() > 1e-10:  # on a wide ball the outer rule wants only a bound, which strips give at once
            return sum(f(acb(arb(low + 0.25, 0.25)), s) / 2 for low in np.arange(0, 45, 0.5).tolist())
        return acb.integral(lambda m, _: f(m, s), 0, 45, rel_tol=1e-35, abs_tol=1e-36)

    with ctx.workprec(160):
        integrands = overlay_density(acb, acb.exp, acb.erfc, acb.pi())
        values = [
            acb.integral(partial(inner, f), 0.0625, 14, rel_tol=1e-32, abs_tol=1e-35).real for f in integrands[:count]
        ]
        with mpmath.workdps(40):
            return [mpf(value.mid().str(40, radius=False)) for value in values]


def seven_answers(integrals):
    with mpmath.workdps(40):
        evidence, *rest = integrals
        if not rest:
            return [evidence]
        m, m2, s, s2, tail, height = (value / evidence for value in rest)
        return [evidence, m, mpmath.sqrt(m2 - m * m), s, mpmath.sqrt(s2 + m2 - m * m), tail, height]


def overlay(quick):
    print("### The censored overlay: seven answers at 30 digits\n")
    ours, values = timed(lambda: solve(OVERLAY, SEVEN))
    hundred, truths = timed(lambda: solve(OVERLAY, SEVEN, 100))
    rows, count = [["bayessym", ours, fewest(values, truths), 1.0]], 1 if quick else 7
    for name, peer in (("nested acb.integral", by_acb), ("nested mpmath.quad", by_mpmath)):
        seconds, integrals = timed(lambda peer=peer: peer(count))
        seconds *= 7 / count
        rows.append([name, seconds, fewest(seven_answers(integrals), truths), seconds / ours])
    table(["method", "CPU s", "right digits", "times as long"], rows)
    if quick:
        print("Each peer did one of the seven integrals, and its time is that multiplied by 7.")
    print(f"Digits are counted against bayessym at 100 digits, which took {hundred:.3g} s.\n")


def far_peak(number, exp):
    data = [number(y) for y in ("731.204", "731.207", "731.201", "731.206")]
    return lambda m: exp(-125_000 * sum((y - m) ** 2 for y in data)) / (1 + m * m)


def kinks(number, exp):
    data = [number(y) for y in ("0.4987", "-0.8", "1.7", "0.5003", "2.6")]
    return lambda m: exp(-m * m / 8 - 2 * sum(abs(y - m) for y in data))


def ratio(top, bottom):
    return top / bottom if bottom else 0


def scipy_mean(case):
    if case is None:
        bottom, top = (
            integrate.dblquad(lambda s, m, f=f: f(m, s), 0, np.inf, 0, np.inf)[0]
            for f in overlay_density(float, math.exp, special.erfc, math.pi)[:2]
        )
        return ratio(top, bottom)
    f = case(float, math.exp)
    return ratio(integrate.quad(lambda m: m * f(m), -np.inf, np.inf)[0], integrate.quad(f, -np.inf, np.inf)[0])


def mpmath_mean(case):
    if case is None:
        with mpmath.workdps(15):
            bottom, top = (
                mpmath.quad(f, [0, inf], [0, inf])
                for f in overlay_density(mpf, mpmath.exp, mpmath.erfc, +mpmath.pi)[:2]
            )
            return ratio(top, bottom)
    with mpmath.workdps(30):
        f = case(mpf, mpmath.exp)
        return ratio(mpmath.quad(lambda m: m * f(m), [-inf, inf]), mpmath.quad(f, [-inf, inf]))


def pymc_mean(case):
    import pymc as pm  # optional, and slow to load

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    with pm.Model():
        if case is far_peak:
            pm.Normal("y", pm.Cauchy("mu", 0, 1), 0.002, observed=[731.204, 731.207, 731.201, 731.206])
        elif case is kinks:
            pm.Laplace("y", pm.Normal("mu", 0, 2), 0.5, observed=[0.4987, -0.8, 1.7, 0.5003, 2.6])
        else:
            t = pm.Normal.dist(pm.Weibull("mu", 2, 7.59), pm.Weibull("sigma", 2, 1.52))
            pm.Censored("t", t, lower=None, upper=9, observed=[7.5, 8.1, 6.9, 9, 9])
        draws = pm.sample(1000, chains=4, cores=1, random_seed=1, progressbar=False, compute_convergence_checks=False)
    return float(draws.posterior["mu"].mean())


def peers(with_pymc):
    print("### A posterior mean, with each tool as a user would first call it\n")
    tools = {"scipy.integrate": scipy_mean, "mpmath.quad": mpmath_mean} | ({"PyMC": pymc_mean} if with_pymc else {})
    cases = [("a narrow peak far from the prior", FAR_PEAK, far_peak), ("five kinks", KINKS, kinks)]

    def row(name, model, case):
        results = [timed(lambda: solve(model, ["mean(mu)"])[0])]
        results += [timed(lambda tool=tool: tool(case)) for tool in tools.values()]
        (truth,) = solve(model, ["mean(mu)"], 50)
        return [name, *(f"{seconds:.2g} s, {right_digits(value, truth)} digits" for seconds, value in results)]

    table(["case", "bayessym", *tools], (row(*case) for case in [*cases, ("the censored overlay", OVERLAY, None)]))
    print("The integrators have the natural limits. mpmath works at 30 digits, and at 15 in two dimensions.")
    print("PyMC takes 4 chains of 1,000 draws, and its time includes compiling.\n" if with_pymc else "")


def growth(quick):
    print("### Time against distinct observations: a mean and an sd at 30 digits\n")
    models = {
        "Cauchy location": "mu ~ Normal(0, 10)\ny ~ Cauchy(mu, 1)",
        "Laplace location, with a kink at each": "mu ~ Cauchy(0, 10)\ny ~ Laplace(mu, 1)",
        "Student-t location and scale": "mu ~ Normal(0, 10)\ns ~ HalfCauchy(1)\ny ~ StudentT(4, mu, s)",
    }
    rng = random.Random(1)
    data = [f"{rng.gauss(3, 1):.8f}" for _ in range(10_000)]

    def seconds(model, n):
        if quick and n > 1000 and "s ~" in model:
            return "not run"
        return timed(lambda: solve(f"{model}\ndata y = [{', '.join(data[:n])}]", ["mean(mu)", "sd(mu)"]))[0]

    rows = ([name, *(seconds(model, n) for n in (100, 1000, 10_000))] for name, model in models.items())
    table(["model (CPU s)", "100", "1,000", "10,000"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time one integral of each nested peer, and scale")
    parser.add_argument("--only", choices=["overlay", "peers", "growth"])
    parser.add_argument("--no-pymc", action="store_true")
    options = parser.parse_args()
    bs.loads("x ~ Normal(0, 1)")  # imports are not timed
    if options.only in (None, "overlay"):
        overlay(options.quick)
    if options.only in (None, "peers"):
        peers(not options.no_pymc)
    if options.only in (None, "growth"):
        growth(options.quick)


if __name__ == "__main__":
    main()
