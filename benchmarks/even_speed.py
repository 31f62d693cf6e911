"""Time the chapter's questions on data and priors that nothing was tuned to: python benchmarks/even_speed.py

Each figure is CPU seconds at 30 digits, from loading the model to the answers, but for that of a whole command.
"""

import argparse
import math
import random
import tempfile
from pathlib import Path

from common import command_seconds, table, timed

import bayessym as bs

SEVEN = ["evidence()", "mean(mu)", "sd(mu)", "mean(sigma)", "sd(t)", "P(t > 10)", "pdf(t, 10)"]
OVERLAYS = {
    "shifted": ("shape=2, scale=5, loc=4", "shape=2, scale=1.1", "[8.8, 7.1, 9.3, 8.2], n=6, at_least=9.5"),
    "of shape 2.5": ("shape=2.5, scale=8.2", "shape=2.5, scale=1.3", "[6.4, 8.3, 7.7], n=4, at_least=9"),
    "mostly censored": ("shape=2, scale=9", "shape=2, scale=2", "[7.2, 8.6], n=9, at_least=9"),
}
SINGLE = "x ~ LogNormal(0, 1)\ny ~ Weibull(shape=x, scale=2)\ndata y = [0.8, 1.9, >=2.4]\nask mean(x)\nask median(x)\n"


def overlay(mu: str, sigma: str, data: str) -> str:
    return f"mu ~ Weibull({mu})\nsigma ~ Weibull({sigma})\nt ~ Normal(mu, sigma)\ndata t = censored({data})\n"


def lifetimes() -> str:
    """A log-normal regression of 30 lifetimes, censored at 12."""
    source = random.Random(0)
    loads = [round(source.uniform(-1, 1), 2) for _ in range(30)]
    times = [math.exp(2 - 0.6 * load + source.gauss(0, 0.5)) for load in loads]
    data = ", ".join(f"{time:.2f}" if time < 12 else ">=12" for time in times)
    priors = "a ~ Normal(0, 5)\nb ~ Normal(0, 5)\ns ~ HalfNormal(1)\n"
    return f"{priors}load = {loads}\nt ~ LogNormal(a + b*load, s)\ndata t = [{data}]\n"


def seconds(text: str, *batches: list[str]) -> str:
    def work() -> list[bs.Answer]:
        post = bs.loads(text)
        return [answer for batch in batches for answer in post.solve(batch)]

    taken, answers = timed(work)
    kinds = sorted({"refused" if answer.refusal else answer.error_kind for answer in answers})
    return f"{taken:.2f} ({', '.join(kinds)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deep", action="store_true", help="also three dimensions, which take minutes")
    options = parser.parse_args()
    bs.loads(overlay(*OVERLAYS["shifted"]), digits=3).solve(SEVEN)  # the parser and the modules load once
    jobs = [[SEVEN], [[query] for query in SEVEN], [["mean(mu)"]], [["interval(mu, 0.95)"]], [["hdi(mu, 0.95)"]]]
    table(
        ["model", "seven answers", "one by one", "`mean`", "`interval`", "`hdi`"],
        ([name, *(seconds(overlay(*parts), *job) for job in jobs)] for name, parts in OVERLAYS.items()),
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "single.bayes").write_text(SINGLE)
        print(f"one dimension, proved, whole command: {command_seconds('solve', '--prove', str(path)):.2f}")
    if options.deep:
        six = [f"{query}({name})" for name in "abs" for query in ("mean", "sd")]
        print(f"three dimensions with censored rows, six answers: {seconds(lifetimes(), six)}")


if __name__ == "__main__":
    main()
