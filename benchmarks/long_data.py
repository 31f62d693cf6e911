"""Time and memory of recursions, hidden chains and many rows, at one size and at ten times that.

python benchmarks/long_data.py [NAME...]
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bayessym as bs


def listed(values):
    return np.round(values, 4).tolist()


def arma(n, random):
    noise, y = random.normal(size=n + 1), [0.0]
    for t in range(1, n + 1):
        y.append(0.7 * y[-1] + noise[t] + 0.3 * noise[t - 1])
    return f"""y = {listed(y[1:])}
        mu ~ Normal(0, 10)
        phi ~ Normal(0, 2)
        theta ~ Normal(0, 2)
        sigma ~ HalfCauchy(2.5)
        nu[1] = mu + phi*mu
        nu[t] = mu + phi*y[t-1] + theta*(y[t-1] - nu[t-1]) for t in 2..{n}
        obs ~ Normal(nu, sigma)
        data obs = y
        ask mean(theta)"""


def hidden_chain(n, random):
    z = np.cumsum(random.random(n) < 0.2) % 2
    return f"""up ~ Beta(2, 6)
        down ~ Beta(2, 4)
        mu ~ Normal(2, 1/4)
        z[1] ~ Bernoulli(1/2)
        z[t] ~ Bernoulli(1 - down if z[t-1] else up) for t in 2..{n}
        y ~ Normal(mu*z, 1)
        data y = {listed(2 * z + random.normal(size=n))}
        ask mean(up)"""


def student_t(n, random):
    return f"""m ~ Normal(100, 50)
        s ~ HalfNormal(50)
        y ~ StudentT(4, m, s)
        data y = {listed(120 + 40 * random.standard_t(4, n))}
        ask mean(m)"""


CASES = {arma: (200, 6), hidden_chain: (100, 6), student_t: (10_000, 30)}  # the size, and the digits


def measured(case, size, digits):
    start = time.process_time()
    (answer,) = bs.loads(case(size, np.random.default_rng(0)), digits=digits).answers()
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, float(answer)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    print("| model | size | digits | CPU seconds | MB | answer |\n| --- | --- | --- | --- | --- | --- |")
    for case, (least, digits) in CASES.items():
        for size in (least, 10 * least) if not names or case.__name__ in names else ():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, memory, value = fresh.submit(measured, case, size, digits).result()
            print(f"| {case.__name__} | {size:,} | {digits} | {seconds:.1f} | {memory:.0f} | {value:.6g} |", flush=True)


if __name__ == "__main__":
    main()
