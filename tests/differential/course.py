"""Random questions on conditionals, information and decisions, with oracles that enumerate or use mpmath."""

import itertools
import random
from collections import defaultdict
from fractions import Fraction

import mpmath

NAMES = "abc"


class Net:
    """A chain a -> b -> c of small counts, of which c has been drawn once more. `joint` is the posterior."""

    def __init__(self, source):
        sizes = [source.randint(2, 3) for _ in NAMES]
        rows = [1, *sizes[:-1]]
        self.tables = [
            [[source.randint(1, 9) for _ in range(n)] for _ in range(r)] for r, n in zip(rows, sizes, strict=True)
        ]
        self.seen = source.randint(1, sizes[-1])
        self.lines = [
            f"a ~ Categorical({self.tables[0][0]})",
            *(
                f"W{x} = {table}\n{x} ~ Categorical(W{x}[{up}])"
                for x, up, table in zip("bc", "ab", self.tables[1:], strict=True)
            ),
            f"data c = {self.seen}",
        ]
        points = list(itertools.product(*(range(1, n + 1) for n in sizes)))
        self.prior = {
            p: self.chance(0, 1, p[0]) * self.chance(1, p[0], p[1]) * self.chance(2, p[1], p[2]) for p in points
        }
        weights = {p: w * self.chance(2, p[1], self.seen) for p, w in self.prior.items()}
        self.joint = {p: w / sum(weights.values()) for p, w in weights.items()}

    def chance(self, level, parent, value):
        row = self.tables[level][parent - 1]
        return Fraction(row[value - 1], sum(row))


def margin(joint, places):
    table = defaultdict(Fraction)
    for point, weight in joint.items():
        table[tuple(point[j] for j in places)] += weight
    return table


def real(fraction):
    return mpmath.mpf(fraction.numerator) / fraction.denominator


def entropy(joint, places):
    return -mpmath.fsum(real(p) * mpmath.log(real(p)) for p in margin(joint, places).values())


def mean(joint, f):
    return sum(weight * f(point) for point, weight in joint.items())


def given(joint, f, place):
    """The mean of f at each value of one variable."""
    masses = margin(joint, [place])
    return {v: mean(joint, lambda p, v=v: f(p) * (p[place] == v)) / mass for (v,), mass in masses.items()}


def on_a_net(source):
    """Return a model's lines, and each question with its true value."""
    net = Net(source)
    joint, (i, j, k) = net.joint, source.sample(range(3), 3)
    x, y, z = (NAMES[n] for n in (i, j, k))
    inner, cut = given(joint, lambda p: p[i], j), Fraction(source.randint(11, 25), 10)
    centre = mean(joint, lambda p: p[i])
    odds = [mean(law, lambda p: p[0] == 1) / mean(law, lambda p: p[0] != 1) for law in (joint, net.prior)]
    after, before = margin(joint, [i]), margin(net.prior, [i])
    over = source.randint(1, 5) + Fraction(1, 97)  # so that no two values tie

    def pinball(d):
        return mean(joint, lambda p: over * max(p[i] - d, 0) + max(d - p[i], 0))

    net.lines += [
        "symbol d, e: real\nsymbol act: [1, 2, 3]",
        f"choose d to minimise mean({over}*max({x} - d, 0) + max(d - {x}, 0))",
        f"choose e to minimise mean({y}*({x} - e)^2)",
        f"choose act to minimise mean({over}*max({x} - act, 0) + max(act - {x}, 0))",
    ]
    return net.lines, {
        f"var(mean({x} | {y}))": real(mean(joint, lambda p: (inner[p[j]] - centre) ** 2)),
        f"mean(max(mean({x} | {y}), {cut}))": real(mean(joint, lambda p: max(inner[p[j]], cut))),
        f"entropy({x}, {y})": entropy(joint, [i, j]),
        f"entropy({x} | {y}, {z})": entropy(joint, [i, j, k]) - entropy(joint, [j, k]),
        f"information({x}, {y})": entropy(joint, [i]) + entropy(joint, [j]) - entropy(joint, [i, j]),
        "bayes_factor(a = 1)": real(odds[0] / odds[1]),
        f"kl(pmf({x}), prior(pmf({x})))": mpmath.fsum(
            real(p) * mpmath.log(real(p / before[v])) for v, p in after.items()
        ),
        "d": mpmath.mpf(min((1, 2, 3), key=pinball)),
        "act": mpmath.mpf(min((1, 2, 3), key=pinball)),
        "e": real(mean(joint, lambda p: p[i] * p[j]) / mean(joint, lambda p: p[j])),
    }


def on_a_rate(source):
    """A gamma prior and Poisson counts, whose posterior is Gamma(shape, rate)."""
    a, b, over = source.randint(2, 6), source.randint(1, 4), source.randint(2, 9)
    counts = [source.randint(0, 7) for _ in range(source.randint(1, 4))]
    shape, rate, wanted = mpmath.mpf(a + sum(counts)), mpmath.mpf(b + len(counts)), source.randint(3, 40)
    mode, cut = (shape - 1) / rate, source.randint(1, 4)

    def cdf(x, shape=shape, rate=rate):
        return mpmath.gammainc(shape, 0, rate * x, regularized=True)

    def log_joint(x):
        prior = a * mpmath.log(b) + (a - 1) * mpmath.log(x) - b * x - mpmath.loggamma(a)
        return prior + mpmath.fsum(k * mpmath.log(x) - x - mpmath.loggamma(k + 1) for k in counts)

    bend = -mpmath.diff(log_joint, mode, 2)
    lines = [
        f"l ~ Gamma(shape={a}, rate={b})\ny ~ Poisson(l)\ndata y = {counts}",
        "symbol d, e: positive\nsymbol n, m: count\nz ~ Poisson(l*(n + 1))",
        f"choose d to minimise mean({over}*max(l - d, 0) + max(d - l, 0))",
        "choose e to minimise mean(e/l - log(e/l))",
        f"choose n to minimise n so that mean(var(l | z)) <= var(l)/{wanted} + 1e-9",
    ]
    level, divergence = mpmath.mpf(over) / (over + 1), (shape - a) * mpmath.digamma(shape) - mpmath.loggamma(shape)
    return lines, {
        "d": mpmath.findroot(lambda x: cdf(x) - level, (0.01, 40), solver="anderson", maxsteps=400),
        "e": mode,
        "n": rate * (wanted - 1) - 1,
        "var(mean(y | l))": shape / rate**2,
        "fisher(y, l | l = 3)": mpmath.mpf(1) / 3,
        f"bayes_factor(l < {cut})": cdf(cut) / (1 - cdf(cut)) * (1 / cdf(cut, a, b) - 1),
        f"normal_approx(P(l < {cut}))": mpmath.ncdf((cut - mode) * mpmath.sqrt(bend)),
        "normal_approx(evidence())": mpmath.exp(log_joint(mode)) * mpmath.sqrt(2 * mpmath.pi / bend),
        "kl(posterior(l), prior(posterior(l)))": divergence
        + mpmath.loggamma(a)
        + a * mpmath.log(rate / b)
        + shape * (b / rate - 1),
        "limit((m*mean(l) + 1)/(m + 2), m, inf)": shape / rate,
    }


def generate(seed):
    """Return a model's text, and its questions with their values to 20 digits."""
    with mpmath.workdps(40):
        lines, truths = (on_a_net, on_a_rate)[seed % 2](random.Random(seed))
    return "\n".join(lines), truths
