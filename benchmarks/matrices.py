"""How the time and the memory of Gaussian models grow with their size.

python benchmarks/matrices.py regression 500 60 | groups 100 | chain 200 | process 20 [--digits N]
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import bayessym as bs

RANDOM = np.random.default_rng(0)
DATA = 'data y = column("data.csv", "y")\n'


def regression(rows: int, coefficients: int) -> tuple[str, dict[str, np.ndarray]]:
    design = RANDOM.normal(size=(rows, coefficients))
    y = design @ RANDOM.normal(size=coefficients) + RANDOM.normal(size=rows)
    text = f"""X = column("data.csv", except="y")
        b[{coefficients}] ~ Normal(0, 2)
        sigma ~ HalfCauchy(1)
        y ~ Normal(X @ b, sigma)
        ask mean(sigma)
        ask sd(b[1])"""
    return text, {"y": y, **{f"x{j}": column for j, column in enumerate(design.T)}}


def groups(count: int) -> tuple[str, dict[str, np.ndarray]]:
    group = np.repeat(np.arange(count), RANDOM.integers(1, 10, count))
    text = f"""mu ~ Normal(0, 5)
        tau ~ HalfNormal(1)
        sigma ~ HalfNormal(1)
        theta[{count}] ~ Normal(mu, tau)
        y ~ Normal(theta[column("data.csv", "group")], sigma)
        ask mean(tau)
        ask mean(theta[1])"""
    return text, {"y": RANDOM.normal(size=count)[group] + RANDOM.normal(size=len(group)), "group": group + 1}


def chain(steps: int) -> tuple[str, dict[str, np.ndarray]]:
    text = f"""step ~ HalfNormal(1)
        noise ~ HalfNormal(2)
        level[1] ~ Normal(0, 20)
        level[i] ~ Normal(level[i-1], step) for i in 2..{steps}
        y ~ Normal(level, noise)
        ask mean(step)"""
    return text, {"y": np.cumsum(RANDOM.normal(size=steps) / 2) + RANDOM.normal(size=steps)}


def process(points: int) -> tuple[str, dict[str, np.ndarray]]:
    x = np.sort(RANDOM.uniform(0, points / 2, points))
    text = f"""ell ~ InverseGamma(5, 5)
        x = column("data.csv", "x")
        y ~ MvNormal(zeros({points}), exp(-distances(x, x)^2 / (2*ell^2)) + 0.09*identity({points}))
        ask mean(ell)"""
    return text, {"y": np.sin(x) + 0.3 * RANDOM.normal(size=points), "x": x}


def main() -> None:
    models = {model.__name__: model for model in (regression, groups, chain, process)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=models)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--digits", type=int, default=30)
    options = parser.parse_args()
    text, columns = models[options.model](*options.sizes)
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack(list(columns.values()))
        np.savetxt(Path(folder, "data.csv"), table, "%.2f", ",", header=",".join(columns), comments="")
        start = time.process_time()
        answers = bs.loads(f"{text}\n{DATA}", folder=folder, digits=options.digits).answers()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(options.model, *options.sizes, f"{time.process_time() - start:.1f} s, {megabytes:.0f} MB", answers[-1])


if __name__ == "__main__":
    main()
