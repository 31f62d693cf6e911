"""Mutated model files and data files give an answer, a refusal or a placed fault, and never another exception."""

import random
import re
from pathlib import Path

import pytest

import bayessym as bs
from bayessym.errors import InputError, Refusal
from bayessym.reporting.terminal import report

MODELS = [
    'counts = {"S": {1: 3, 2: 1}, "L": {2: 2, 3: 5}}\nbox ~ Categorical({"S": 1/2, "L": 1/2})\n'
    'x ~ Categorical(counts[box])\ndata x = [2, 2]\nask pmf(box)\nask 500 * pmf(x)\nask P(box = "S" | x in [1, 2])',
    'title "Dice"\nd[2] ~ DiscreteUniform(1, 6)\ns = sum(d)\ngiven s > 4 and not d[1] = 3\n'
    "ask best: mode(s)\nask cdf(s, 5..7)\nask prior(mean(max(d)))\nplot s",
    "symbol a, b: positive\nsymbol n: count = 3\nassume a < b\np ~ Beta(a, b)\nk ~ Binomial(n, p)\n"
    "data k = repeat([0, 1], [2, 1])\nask posterior(p)\nask mean(p) + var(p)\nask evidence()",
    "r ~ Gamma(shape=2, rate=1)\nt ~ Exponential(r)\ndata t = censored([1.5, 0.5], n=3, at_least=2)\n"
    "data t = censored([1, 2], observed=[1, 0])\ndata t = [3, >=4]\nask E(r)\nask P(t > 1)\nask log_joint(r=1)",
    "m ~ Normal(0, var=4)\ny ~ Normal(m * [1, 2], 1)\nz ~ Normal(m, sd=2)\ndata y = [0.5, 1e-1]\n"
    "data z = summary(n=4, mean=1, sd=1)\nask sd(m)\nask interval(m, 95%)\nask pdf(m, [0, 1])",
    "x[1] ~ Bernoulli(0.5)\nx[i] ~ Bernoulli(0.9 if x[i-1] else 0.2) for i in 2..4\n"
    "given x[4] = true\nask P(x[1] or x[2])\nask mean(x)\nask entropy(x[2])",
    "A = [[2, 1], [1, 2]]\nv ~ MvNormal(A @ [1, 0], A)\ngiven v[1] = 3\nask mean(v[2]) / A[1][2]\n"
    "ask sqrt(2)^3 - log(factorial(4)) * floor(pi) + abs(-1) + binomial(5, 2)",
    "w ~ Dirichlet([1, 2, 3])\nc ~ Categorical(w)\ndata c = [1, 3]\nask mean(w)\n"
    "u ~ Density(u^2, 0, 1)\nask median(u)\n"
    "q ~ Mixture([1, 1], [Poisson(1), Truncated(Poisson(2), 1, inf)])\nask P(q < 2)",
    'g = ["a", "b", "a"]\nθ = {"a": 0.2, "b": 0.7}\nk ~ Categorical([1, 3])\ny ~ Bernoulli(θ[g] / k)\n'
    "data y = [1, 0, 1]\nask pmf(k)\nask average(θ[g]) * len(g)",
]
WORDS = [
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "|",
    "=",
    "~",
    "..",
    "+",
    "-",
    "*",
    "/",
    "^",
    "@",
    "<",
    ">=",
    "!=",
    "#",
    '"',
    "'",
    ";",
    "%",
    "²",
    "\n",
    "and",
    "or",
    "not",
    "if",
    "else",
    "for",
    "in",
    "data",
    "given",
    "ask",
    "plot",
    "symbol",
    "0",
    "1",
    "-1",
    "0.5",
    "2",
    "1e9",
    "1e-400",
    "inf",
    "-inf",
    "pi",
    "true",
    '"a"',
    "[]",
    "[1]",
    "[1,2]",
    "[[1,2],[3,4]]",
    "{1:2}",
    '{"a":1}',
    "1..3",
    ">=1",
    "[>=1,2]",
    '["a","b"]',
    "Normal(0,1)",
    "Flat()",
    "Poisson(1)",
    "sample(2)",
    "summary(n=2,mean=0)",
    "repeat(1,2)",
    "P",
    "mean",
    "pmf",
    "posterior",
    "prior",
    "sum",
    "len",
    "min",
    "exp",
    "log",
    "sqrt",
    "floor",
    "gamma",
    "tan",
    "logit",
    "Phi",
    "column",
    "table",
    "censored",
    "Categorical",
    "Mixture",
    "Truncated",
    "Dirichlet",
    "Mass",
    "map",
    "hdi",
]
TOKEN = re.compile(r'"[^"\n]*"|\d+\.\d+|\w+|[<>=!]=|\.\.|[^\w ]')
VALUE = re.compile(r'"[^"\n]*"|\w+\([^()\n]*\)|\[[^][\n]*\]|\d+\.\d+|\w+\b(?!\()')
ALIKE = [  # words that can stand for one another, so that a mutant gets as far as being solved
    words.split()
    for words in (
        "0 1 2 3 4 5 0.5 0.2 0.9 1.5 7 100 1e-9 1e9 1e-400 1e400 (-1) (1/3) pi inf sqrt(2)",
        "mean E var sd median mode map mle entropy pmf posterior interval hdi P prior",
        "pdf cdf quantile interval hdi cov corr pmf posterior",
        "exp log sqrt abs floor sin tan atan logistic logit Phi erf erfc gamma factorial",
        "sum average min max len",
        "Normal Beta Uniform Binomial DiscreteUniform Cauchy LogNormal NegativeBinomial InverseGamma Flat Laplace",
        "Bernoulli Poisson Exponential Geometric HalfNormal HalfCauchy ChiSquared Categorical Dirichlet",
        "Density Mass Improper ImproperMass",
        "+ - * / ^",
        "< > <= >= = !=",
        "and or",
        "data given",
    )
]
SHEET = 'Plots\n\nplot;height;note\n"A";1,5;dry\nB;>=2;"wet; cold"\nC;1.234,5;\n'


def mutated(text, rng):
    """Make one or two changes, most of which keep the text grammatical so that they reach the evaluator."""
    for _ in range(rng.choice([1, 1, 2])):
        kind = rng.randrange(16)
        swaps = [(spot, words) for spot in TOKEN.finditer(text) for words in ALIKE if spot[0] in words]
        if kind > 9 and swaps:
            spot, words = rng.choice(swaps)
            text = text[: spot.start()] + rng.choice(words) + text[spot.end() :]
            continue
        found = list((TOKEN if kind < 3 else VALUE).finditer(text))
        if kind >= 9 or not found:
            lines = text.split("\n")
            lines.insert(rng.randrange(len(lines)), rng.choice(rng.choice(MODELS).split("\n") + lines))
            del lines[rng.randrange(len(lines))]
            text = "\n".join(lines)
            continue
        spot, own, word = rng.choice(found), rng.choice(found)[0], rng.choice(WORDS)
        joined = (
            f"({spot[0]} {rng.choice(['+', '*', '/', '^', '@', '=', '<', 'in', 'or', '..'])} {rng.choice([own, word])})"
        )
        new = ["", word, f"{word} {spot[0]}", word, own, own, joined, f"{word}({spot[0]})", f"{spot[0]}[{own}]"][kind]
        text = text[: spot.start()] + new + text[spot.end() :]
    return text


def outcome(text, folder=".", solve=True):
    try:
        post = bs.loads(text, digits=5, folder=folder)
        if solve:
            answers = post.answers()
            assert all(answer.as_json()["query"] for answer in answers)
            report(post.problem, answers)
    except InputError as error:
        assert error.place is not None and error.place.line >= 1 and error.place.column >= 1, (text, error)
        return "fault"
    except Refusal:
        return "refusal"
    except Exception as error:
        error.add_note(text)
        raise
    return "answer"


@pytest.mark.parametrize("model", range(len(MODELS)))
def test_mutants_are_answered_or_explained(model):
    rng = random.Random(model)
    assert outcome(MODELS[model]) == "answer"
    assert "fault" in {outcome(mutated(MODELS[model], rng)) for _ in range(40)}


def test_mutants_of_the_library_are_read_or_explained():
    rng = random.Random(0)
    for path in sorted((Path(__file__).parent.parent / "derivations").rglob("*.bayes"))[:60]:
        text = re.sub(r"(?m)^(#|note ).*\n", "", path.read_text(encoding="utf-8"))
        for _ in range(4):
            assert outcome(mutated(text, rng), path.parent, solve=False) in ("answer", "fault", "refusal")


def test_mutated_data_files_are_read_or_explained(tmp_path):
    rng, seen = random.Random(0), set()
    for _ in range(200):
        content = bytearray(SHEET.encode())
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(4)] = rng.choice(
                [b"", b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"e9"]
            )
        (tmp_path / "d.csv").write_bytes(content)
        for read in ('column("d.csv", "height")', 'table("d.csv")'):
            seen.add(outcome(f"y = {read}\nask len(y)", tmp_path, solve=False))
    assert seen == {"answer", "fault"}
