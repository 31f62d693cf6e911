"""Time every query on a small and a large model, at the usual size and ten times it: python benchmarks/queries.py

Each figure is CPU seconds at 30 digits, from loading the model to the answer. In brackets is the whole command.
"""

import random
import tempfile
from pathlib import Path

from common import command_seconds, table, timed

import bayessym as bs

QUERIES = [
    "P(x > 1)", "pmf(k)", "posterior(x)", "mean(x)", "sd(x)", "corr(x, new)", "entropy(x)", "pdf(x, 1)", "cdf(new, 1)",
    "quantile(x, 0.9)", "median(new)", "interval(x, 0.95)", "hdi(x, 0.95)", "mode(x)", "map(x)", "mle(x)", "evidence()",
    "log_joint(POINT)", "prior(mean(x))",
]  # fmt: skip


def small(n: int) -> tuple[str, str]:
    """Conjugate: the rate of some waiting times."""
    source = random.Random(n)
    waits = [round(source.expovariate(1.1), 3) + 0.001 for _ in range(n)]
    text = "x ~ Gamma(shape=2, rate=1)\nnew ~ Exponential(x)\nk ~ Binomial(3, exp(-x))\n"
    return text + f"data new = [{', '.join(f'{w:.3f}' for w in waits)}]\n", "x=1"


def large(n: int) -> tuple[str, str]:
    """Two dimensions and no sufficient statistic: the centre and spread of logistic readings."""
    source = random.Random(n)
    values = [source.gauss(1, 0.8) for _ in range(n)]
    text = "x ~ Normal(0, 3)\ns ~ HalfNormal(2)\nnew ~ Logistic(x, s)\nk ~ Binomial(3, logistic(x))\n"
    return text + f"data new = [{', '.join(f'{v:.4f}' for v in values)}]\n", "x=1, s=0.5"


def seconds(text: str, query: str, folder: Path) -> str:
    inside, (answer,) = timed(lambda: bs.loads(text).solve([query]))
    (folder / "model.bayes").write_text(f"{text}ask {query}\n")
    return f"{inside:.2f} ({command_seconds('solve', str(folder / 'model.bayes')):.1f})" + " refused" * bool(
        answer.refusal
    )


if __name__ == "__main__":
    models = [small(100), small(1000), large(10), large(100)]
    bs.loads(models[0][0]).answers()  # the parser is built once
    with tempfile.TemporaryDirectory() as name:
        table(
            ["query", "conjugate, 100 draws", "1,000 draws", "two dimensions, 10 draws", "100 draws"],
            (
                [
                    f"`{query.replace('POINT', '…')}`",
                    *(seconds(text, query.replace("POINT", point), Path(name)) for text, point in models),
                ]
                for query in QUERIES
            ),
        )
