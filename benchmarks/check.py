"""How often `check` is wrong, over seeded runs of 4 chains of 1,000 draws, and how long it takes on many draws.

    python benchmarks/check.py [RUNS] [WORD]

With WORD, only the rows whose names hold it are run.
"""

import sys
import tempfile
from pathlib import Path

from common import command_seconds, table  # isort: skip (it limits NumPy's threads)

import numpy as np
from scipy import signal, special, stats

import bayessym as bs

SHAPE = (4, 1000)
OVERLAY = Path(__file__).parents[1] / "derivations" / "references" / "overlay-censored.bayes"
DRAWN = ("gallery/wet-grass", "references/eight-schools", "gallery/fair-or-biased", "references/overlay-censored")


def normal(random, rho=0.0, shape=SHAPE):
    """Stationary standard normal chains whose neighbours have correlation rho."""
    noise = random.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise)


def through(quantile, rho=0.0):
    return lambda random: quantile(special.ndtr(normal(random, rho)))


def sticky(random, p=0.01, stay=30):
    """A two-state chain that is 1 with probability p, for `stay` steps at a time."""
    renewed = random.random(SHAPE) < 1 / stay
    renewed[:, 0] = True
    return (random.random(SHAPE) < p).ravel()[np.cumsum(renewed) - 1].reshape(SHAPE)


def metropolis(random, step=8.0):
    """Random-walk chains on a standard normal, with steps so long that five in six are rejected."""
    moves, levels = step * random.normal(size=SHAPE), random.exponential(size=SHAPE)
    chains = []
    for x, steps, allowed in zip(random.normal(size=4).tolist(), moves.tolist(), levels.tolist(), strict=True):
        pairs = zip(steps, allowed, strict=True)
        chains.append([x := x + move if move * (x + move / 2) < level else x for move, level in pairs])
    return chains


NORMAL, STORED = "x ~ Normal(0, 1)", "stored: "
RIGHT = [
    ("normal, independent", NORMAL, normal),
    ("normal, autocorrelation 0.9", NORMAL, lambda random: normal(random, 0.9)),
    ("normal, autocorrelation 0.99", NORMAL, lambda random: normal(random, 0.99)),
    ("normal, Metropolis with 16% accepted", NORMAL, metropolis),
    ("log-normal, autocorrelation 0.9", "x ~ LogNormal(0, 1)", lambda random: np.exp(normal(random, 0.9))),
    ("Student's t with 3 df, independent", "x ~ StudentT(3, 0, 1)", lambda random: random.standard_t(3, SHAPE)),
    ("Cauchy, autocorrelation 0.9", "x ~ Cauchy(0, 1)", through(stats.cauchy.ppf, 0.9)),
    ("1 in 2,000, independent", "x ~ Bernoulli(1/2000)", lambda random: random.random(SHAPE) < 1 / 2000),
    ("1 in 100, 30 steps at a time", "x ~ Bernoulli(0.01)", sticky),
    (STORED + "t with 3 df, independent", "x ~ StudentT(3, 0, 1)", lambda random: random.standard_t(3, SHAPE)),
]
WRONG = [
    ("normal shifted by 0.1 sd", NORMAL, lambda random: normal(random) + 0.1),
    ("exponential scaled, so its mean shifts by 0.1 sd", "x ~ Exponential(1)", lambda r: r.exponential(1.1, SHAPE)),
    ("coin whose mean shifts by 0.1 sd", "x ~ Bernoulli(1/2)", lambda random: random.random(SHAPE) < 0.55),
    (STORED + "normal shifted by 0.1 sd", NORMAL, lambda random: normal(random) + 0.1),
]


def vector(covariance, rho=0.0, then=lambda x: x):
    """Chains of a normal vector."""
    root = np.linalg.cholesky(covariance)
    return lambda random: then(np.stack([normal(random, rho) for _ in root], axis=-1) @ root.T)


def pair(r):
    return np.array([[1, r], [r, 1]])


def chained(r):
    return f"z[1] ~ Normal(0, 1)\nz[t] ~ Normal({r}*z[t-1], var=1 - {r}^2) for t in 2..50\nx = z"


PAIR = "x ~ MvNormal([0, 0], [[1, {0}], [{0}, 1]])".format
LOG_PAIR = PAIR(0.5).replace("x ~", "z ~") + "\nx = exp(z)"
COINS = PAIR(0.5).replace("x ~", "z ~") + "\nx = z > 2"
FIFTY = 0.5 ** np.abs(np.subtract.outer(range(50), range(50)))
ONE_LINK = (
    "z[50] ~ Normal(0, 1)\nx = z + sqrt(1/4)*([" + ", ".join("1" if j in (7, 31) else "0" for j in range(50)) + "])*w"
)
LINKED_SDS = np.sqrt(1 + np.isin(range(50), (7, 31)) / 4)
RIGHT += [
    ("pair at 0.2, independent", PAIR(0.2), vector(pair(0.2))),
    (STORED + "pair at -0.99, autocorrelation 0.9", PAIR(-0.99), vector(pair(-0.99), 0.9)),
    (STORED + "log-normal pair, autocorrelation 0.9", LOG_PAIR, vector(pair(0.5), 0.9, np.exp)),
    (STORED + "two rare events, autocorrelation 0.9", COINS, vector(pair(0.5), 0.9, lambda z: z > 2)),
    (STORED + "50 variables, independent", chained(0.5), vector(FIFTY)),
    (STORED + "50 variables, autocorrelation 0.9", chained(0.5), vector(FIFTY, 0.9)),
]
WRONG += [
    ("mean field, pair at 0.2", PAIR(0.2), vector((1 - 0.2**2) * np.eye(2))),
    (STORED + "mean field, pair at 0.2", PAIR(0.2), vector((1 - 0.2**2) * np.eye(2))),
    (
        STORED + "right margins, one pair at 0.2 among 50",
        "w ~ Normal(0, 1)\n" + ONE_LINK,
        vector(np.diag(LINKED_SDS**2)),
    ),
]


def reference_of(post):
    questions = ("mean(x)", "sd(x)", "interval(x, 0.95)") if "x" not in [x.name for x in post.problem.variables] else ()
    return post.reference(*questions, joint=True)


def rates(cases, most):
    """Runs with several variables are slower, so there are fewer of them."""
    for name, model, draw in cases:
        runs = most // 10 if "pair" in name and not name.startswith(STORED) else most // 5 if " 50" in name else most
        post = bs.loads(model)
        truth = reference_of(post) if name.startswith(STORED) else post
        reports = [bs.check(truth, {"x": draw(np.random.default_rng(seed))}) for seed in range(runs)]
        failed, unsure = sum(not one.passed for one in reports), sum(not one.conclusive for one in reports)
        yield name, runs, f"{failed / runs:.1%}", f"{unsure / runs:.1%}"


def times():
    """Whole commands on the censored overlay model, with the draws in CmdStan's layout."""
    random = np.random.default_rng(0)
    header = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,mu,sigma"
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"chain{c}.csv")) for c in range(4)]
        for path in paths:
            mu, sigma = 8.46 + 0.81 * normal(random, 0.5, (1, 100_000))[0], random.gamma(9, 0.18, 100_000)
            others = np.column_stack([-random.gamma(9, 1, (100_000, 2)), np.tile([0.7, 2, 3, 0], (100_000, 1)), mu])
            np.savetxt(path, np.column_stack([others, mu, sigma]), "%.6g", ",", header=header, comments="# model\n")
        solve, check = command_seconds("solve", str(OVERLAY)), command_seconds("check", str(OVERLAY), *paths)
        yield "check, censored overlay, 4 chains of 100,000 draws", solve, check, check - solve
        schools, path = str(OVERLAY.with_name("eight-schools.bayes")), paths[0]
        command_seconds("draws", schools, "-n", "4000", "--seed", "1", "--only", "mu", "tau", "theta", "-o", path)
        solve, check = command_seconds("solve", schools), command_seconds("check", schools, path)
        yield "check, eight schools, 4,000 draws of 10 variables", solve, check, check - solve
        for name in DRAWN:
            model = str(OVERLAY.parents[1] / f"{name}.bayes")
            solve, draws = command_seconds("solve", model), command_seconds("draws", model, "-n", "100000", "-o", path)
            yield f"100,000 draws to a file, {Path(name).name}", solve, draws, draws - solve


def main(runs="1000", word=""):
    for heading, cases in (("false alarms", RIGHT), ("detected", WRONG)):
        chosen = [case for case in cases if word in case[0]]
        table(["draws", "runs", heading, "too few to tell"], rates(chosen, int(runs)))
    if word in "times":
        table(["work", "solve, CPU s", "the command, CPU s", "added"], times())


if __name__ == "__main__":
    main(*sys.argv[1:])
