"""Right digits against time, beside PyMC's NUTS, on logistic regressions of 2, 4, 6 and 8 coefficients.

    python benchmarks/many_dimensions.py [--pymc PYTHON]

PYTHON is an interpreter that has PyMC, if this one has not. The figure is the least number of right digits among the
posterior means. Their true values come from Gauss–Hermite rules, which share no code with the package.
"""

import argparse
import json
import subprocess
import sys

from common import table, timed

# isort: split
import numpy as np

import bayessym as bs

ROWS, PRIOR_SD = 300, 2.5
CASES = {2: (12, 40), 4: (8, 20), 6: (5, 12), 8: (3, 9)}  # coefficients: the digits asked, and the oracle's order
NUTS = """
import json, sys, time
import numpy as np, pymc as pm
for X, y in json.load(sys.stdin):
    start = time.process_time()
    with pm.Model():
        b = pm.Normal("b", 0, 2.5, shape=len(X[0]))
        pm.Bernoulli("y", logit_p=pm.math.dot(np.array(X), b), observed=y)
        draws = pm.sample(chains=4, cores=1, random_seed=1, progressbar=False, compute_convergence_checks=False)
    print(json.dumps([time.process_time() - start, draws.posterior["b"].values.mean(axis=(0, 1)).tolist()]), flush=True)
"""


def problem(d):
    random = np.random.default_rng(d)
    design = np.c_[np.ones(ROWS), random.normal(size=(ROWS, d - 1)).round(2)]
    slopes = random.choice([-1, 1], d) * random.uniform(0.4, 0.8, d)
    return design, (random.random(ROWS) < 1 / (1 + np.exp(-design @ slopes))).astype(int)


def true_means(design, y, order):
    """A product rule in the frame of the normal approximation, without the nodes whose weight cannot matter."""
    signed, d = design * (2 * y - 1)[:, None], design.shape[1]
    mode = np.zeros(d)
    for _ in range(30):
        p = 1 / (1 + np.exp(signed @ mode))
        precision = (signed.T * p * (1 - p)) @ signed + np.eye(d) / PRIOR_SD**2
        mode += np.linalg.solve(precision, signed.T @ p - mode / PRIOR_SD**2)
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    z, logs = np.zeros((1, 0)), np.zeros(1)
    for _ in range(d):
        z = np.c_[np.repeat(z, order, axis=0), np.tile(nodes, len(z))]
        logs = (logs[:, None] + np.log(weights / weights.max())).ravel()
        z, logs = z[logs > -2.2 * order], logs[logs > -2.2 * order]
    b = mode + 1.1 * z @ np.linalg.cholesky(np.linalg.inv(precision)).T
    logs += (z**2).sum(axis=1) / 2 - (b**2).sum(axis=1) / (2 * PRIOR_SD**2)
    for start in range(0, len(b), 200):
        odds = 1 + np.exp(-b[start : start + 200] @ signed.T)
        logs[start : start + 200] -= np.log(odds.reshape(len(odds), -1, 20).prod(axis=2)).sum(axis=1)
    masses = np.exp(logs - logs.max())
    return masses @ b / masses.sum()


def solved(design, y, digits):
    text = (
        f"X = {design.tolist()}\nb[{design.shape[1]}] ~ Normal(0, {PRIOR_SD})\n"
        f"y ~ Bernoulli(logistic(X @ b))\ndata y = {y.tolist()}"
    )
    return [float(value) for value in bs.loads(text, digits=digits).solve(["mean(b)"])[0].value]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pymc", default=sys.executable)
    problems = [problem(d) for d in CASES]
    sent = json.dumps([[design.tolist(), y.tolist()] for design, y in problems])
    done = subprocess.run(
        [parser.parse_args().pymc, "-c", NUTS], input=sent, stdout=subprocess.PIPE, text=True, check=True
    )

    def rows():
        for (d, (digits, order)), data, line in zip(CASES.items(), problems, done.stdout.splitlines(), strict=True):
            truth, (seconds, sampled) = true_means(*data, order), json.loads(line)
            own_seconds, own = timed(lambda data=data, digits=digits: solved(*data, digits))
            right = [float(-np.log10(np.abs(values / truth - 1).max() + 1e-15)) for values in (own, sampled)]
            yield d, digits, right[0], own_seconds, right[1], seconds

    table(["coefficients", "digits asked", "right digits", "seconds", "NUTS: right digits", "seconds"], rows())


if __name__ == "__main__":
    main()
