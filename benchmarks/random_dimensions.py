"""Random models of 3 to 6 dimensions whose true values are known by construction.

    python benchmarks/random_dimensions.py [FIRST [LAST]] [--work N] [--show]

The unknowns x have flat priors, and each observation bears on one linear form wᵢ = Σ aᵢⱼ xⱼ of them all. So no rule
separates them, and yet the wᵢ are independent, given a scale if there is one. Their moments come from one-dimensional
sums in NumPy, and those of x from the inverse matrix. Of every six models, one has several modes and one is a funnel.
Nested quadrature in balls is switched off, since doubles are what is being checked.
"""

import argparse
import math
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

import bayessym as bs
from bayessym import limits
from bayessym.numeric import quadrature

DIGITS = {3: 5, 4: 4, 5: 3, 6: 3}
KINDS = ("plain", "modes", "bounded", "heavy", "funnel", "curved")
NODES, WEIGHTS = np.polynomial.legendre.leggauss(20)


@dataclass
class Form:
    """The observations on one form, as a line with {w} in it, and their likelihood."""

    line: str
    data: list
    density: object
    lower: float = -math.inf

    def nodes(self, start=-math.inf):
        """Gauss–Legendre panels in asinh(w), out to 1e10."""
        start = math.asinh(max(start, self.lower, -1e10))
        edges = np.unique(np.r_[start, np.linspace(-4, 4, 801), np.linspace(-24, 24, 97)].clip(start, None))
        t = (edges[:-1, None] + np.diff(edges)[:, None] * (NODES + 1) / 2).ravel()
        with np.errstate(all="ignore"):
            heights = np.nan_to_num(np.prod([self.density(y, np.sinh(t)) for y in self.data], axis=0))
        return np.sinh(t), heights * np.cosh(t) * (np.diff(edges)[:, None] * WEIGHTS).ravel()

    def moment(self, power):
        w, masses = self.nodes()
        return masses @ w**power / masses.sum()

    def above(self, at):
        return self.nodes(at)[1].sum() / self.nodes()[1].sum()


def number(random, low, high):
    return round(float(random.uniform(low, high)), 2)


def smooth(random):
    s, data = number(random, 0.3, 1.5), [number(random, -1, 2) for _ in range(random.integers(2, 7))]
    counts = [int(n) for n in random.integers(1, 6, 2)]
    return [
        Form(f"Logistic({{w}}, {s})", data, lambda y, w: stats.logistic.pdf(y, w, s)),
        Form(f"Gumbel({{w}}, {s})", data, lambda y, w: stats.gumbel_r.pdf(y, w, s)),
        Form(f"StudentT(6, {{w}}, {2 * s})", data, lambda y, w: stats.t.pdf(y, 6, w, 2 * s)),
        Form("Poisson(exp({w}))", counts, lambda y, w: stats.poisson.pmf(y, np.exp(w))),
    ][random.integers(4)]


def heavy(random):
    nu, s, y = int(random.integers(4, 8)), number(random, 0.3, 2), number(random, -2, 2)
    return Form(f"StudentT({nu}, {{w}}, {s})", [y], lambda y, w: stats.t.pdf(y, nu, w, s))


def multimodal(random):
    s, gap, p = number(random, 0.2, 0.7), number(random, 2, 12), number(random, 0.02, 0.6)
    data, c = [number(random, -0.5, 0.5) for _ in range(random.integers(1, 4))], number(random, 0.02, 0.2)
    return [
        Form(
            f"Mixture([{p}, 1 - {p}], [Logistic({{w}} - {gap}, {s} / 3), Logistic({{w}}, {s})])",
            data,
            lambda y, w: p * stats.logistic.pdf(y, w - gap, s / 3) + (1 - p) * stats.logistic.pdf(y, w, s),
        ),
        Form(
            f"Logistic(({{w}})^2 + {c} * ({{w}})^4 / 9 + {p} * ({{w}}), {s})",
            [gap],
            lambda y, w: stats.logistic.pdf(y, w**2 + c * w**4 / 9 + p * w, s),
        ),
        Form(f"StudentT(4, {{w}}, {s})", [data[0], round(1 + gap, 2)], lambda y, w: stats.t.pdf(y, 4, w, s)),
    ][random.integers(3)]


def funnel(random, count):
    """Return the scale's prior, the lines for each form, and the moments: E[s], E[s²], E[wᵢ] and E[wᵢ wⱼ]."""
    shape, sd = int(random.integers(1, 5)), number(random, 0.5, 1.5)
    prior, density = [
        (f"Gamma(shape={shape}, rate=2)", stats.gamma(shape, scale=0.5).pdf),
        (f"LogNormal(0, {sd})", stats.lognorm(sd).pdf),
        (f"HalfNormal({sd})", stats.halfnorm(scale=sd).pdf),
    ][random.integers(3)]
    s = np.exp(np.arange(-36, 22, 0.1))
    masses, firsts, seconds, lines = s * density(s), [], [], []
    is_observed = random.random() < 0.6
    for _ in range(count):
        centre, y = number(random, -1, 1), number(random, -2, 2)
        lines.append([Form("Logistic({w}, s)", [centre], None), *[Form("Logistic({w}, 1)", [y], None)] * is_observed])
        width = (s / np.hypot(1, s) if is_observed else s)[:, None]
        w = width * np.arange(-70, 70, 0.25)
        heights = (
            stats.logistic.pdf(w, 0, s[:, None]) * width * (stats.logistic.pdf(y - centre, w) if is_observed else 1)
        )
        masses = masses * heights.sum(axis=1)
        firsts.append((heights * (w + centre)).sum(axis=1) / heights.sum(axis=1))
        seconds.append((heights * (w + centre) ** 2).sum(axis=1) / heights.sum(axis=1))
    masses, firsts = masses / masses.sum(), np.array(firsts)
    products = (firsts * masses) @ firsts.T
    np.fill_diagonal(products, np.array(seconds) @ masses)
    return prior, lines, (masses @ s, masses @ s**2, firsts @ masses, products)


def observed(lines, arguments):
    """Yield the statements that observe each argument, through each of its forms."""
    for i, some in enumerate(lines):
        for j, form in enumerate(some):
            yield f"y{i}_{j} ~ {form.line.format(w=arguments[i])}"
            yield f"data y{i}_{j} = {form.data if len(form.data) > 1 else form.data[0]}"


def model(seed):
    """Return the kind, the dimension, the text, and the true value of each question."""
    random = np.random.default_rng(seed)
    kind, d = KINDS[seed % 6], 3 + seed // 6 % 4
    count = d - (kind == "funnel")
    while abs(np.linalg.det(matrix := random.choice([-3, -2, -1, 1, 2, 3], (count, count)))) < 0.5:
        pass
    ws = [" + ".join(f"({a}) * x{j}" for j, a in enumerate(row)) for row in matrix]
    text, truths, arguments = [f"x{j} ~ Flat()" for j in range(count)], {}, list(ws)
    if kind == "funnel":
        prior, lines, (scale, square, means, products) = funnel(random, count)
        text.append(f"s ~ {prior}")
        truths |= {"mean(s)": scale, "sd(s)": math.sqrt(square - scale**2)}
        covariance = products - np.outer(means, means)
    else:
        forms = [smooth(random) for _ in range(count)]
        for i in range(random.integers(1, 3)):
            if kind in ("modes", "heavy"):
                forms[i] = (multimodal if kind == "modes" else heavy)(random)
            elif kind == "bounded":
                forms[i].lower = round(forms[i].moment(1) + random.uniform(-1, 1), 2)
                text.append(f"given {ws[i]} > {forms[i].lower}")
        lines, means = [[form] for form in forms], np.array([form.moment(1) for form in forms])
        covariance = np.diag([form.moment(2) for form in forms] - means**2)
        if kind == "curved":  # the second form is w₂ - b w₁²
            b, (m1, m2, m3, m4) = number(random, 0.1, 0.6), map(forms[0].moment, range(1, 5))
            arguments[1] = f"{ws[1]} - {b} * ({ws[0]})^2"
            means[1] += b * m2
            covariance[1, 1] += b * b * (m4 - m2 * m2)
            covariance[0, 1] = covariance[1, 0] = b * (m3 - m1 * m2)
        at = round(means[0] + random.uniform(0, 2) * math.sqrt(covariance[0, 0]), 2)
        truths[f"P({ws[0]} > {at})"] = forms[0].above(at)
        if seed % 5 == 0 and d < 5:
            truths[f"quantile({ws[0]}, 0.9)"] = optimize.brentq(lambda q: forms[0].above(q) - 0.1, -99, 99, xtol=1e-13)
    text += observed(lines, arguments)
    inverse = np.linalg.inv(matrix)
    for j in range(2):
        truths |= {f"mean(x{j})": inverse[j] @ means, f"sd(x{j})": math.sqrt(inverse[j] @ covariance @ inverse[j])}
    return kind, d, "\n".join(text), truths


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("last", type=int, nargs="?", default=199)
    parser.add_argument("--show", action="store_true", help="print each model")
    parser.add_argument("--work", type=float, default=limits.FEW_DIGIT_WORK, help="a lower limit of work, to save time")
    options, tally, worst = parser.parse_args(), Counter(), 0.0
    quadrature.BALL_WORK, limits.WORK, limits.FEW_DIGIT_WORK = 0, 0, options.work
    for seed in range(options.first, options.last + 1):
        kind, d, text, truths = model(seed)
        print(*[text, truths] * options.show, sep="\n", end="\n" * options.show)
        start, notes, ratio = time.process_time(), [], 0.0
        for (query, truth), answer in zip(
            truths.items(), bs.loads(text, digits=DIGITS[d]).solve(list(truths)), strict=True
        ):
            if answer.refusal:
                verdict = "refused" if answer.refusal.cause == "reach" else "WRONG"
                notes.append(f"{verdict} {query[:8]}: {str(answer.refusal).split('), and ')[-1]}")
            else:
                miss, value = abs(float(answer.value) - truth), abs(float(answer.value))
                unit = 10.0 ** (math.floor(math.log10(value)) + 1 - DIGITS[d]) if value else 2 * float(answer.error)
                verdict = "right" if miss <= unit / 2 + 1e-13 else "WRONG"
                ratio = max(ratio, miss / (float(answer.error) + 1e-12))
                notes += [f"WRONG {query}: {answer.value} for {truth}"] * (verdict == "WRONG")
            tally[verdict] += 1
        worst = max(worst, ratio)
        print(
            f"{seed:4} {kind:8} d={d} {time.process_time() - start:5.1f} s  miss/error {ratio:5.2f}",
            *notes[:2],
            flush=True,
        )
    print(f"{dict(tally)}; the largest miss is {worst:.2f} times its stated error")
    return bool(tally["WRONG"])


if __name__ == "__main__":
    raise SystemExit(main())
