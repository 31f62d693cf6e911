"""What the model language means. Every expected value here can be worked out by hand."""

import math

import pytest

import bayessym as bs

DIE = "d ~ DiscreteUniform(1, 6)\n"
MEAN = "m ~ Normal(0, 1)\nx ~ Normal(m, 1)\n"  # after n draws with sum s, the mean of m is s/(n + 1)
RATE = "r ~ Exponential(1)\nt ~ Exponential(r)\n"  # after k values in a total time T, it is (k + 1)/(T + 1)


def exact(text):
    return bs.loads(text, digits=15).answers()[-1].as_json()["exact"]


def value(text):
    return float(bs.loads(text, digits=15).answers()[-1])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0.1 + 0.2", "3/10"),
        ("1e-3", "1/1000"),
        (".5 + 5.", "11/2"),
        ("25%", "1/4"),
        ("-2^2", "-4"),
        ("2^3^2", "512"),
        ("2**-1 * 4", "2"),
        ("1/2/3", "1/6"),
        ("1 - 2 - 3", "-4"),
        ("true + true + false", "2"),
        ("1 < 2 < 2", "0"),
        ("1 == 1 != 2", "1"),
        ("not 1 > 2 and 1 > 2 or 1 < 2", "1"),
        ("2.5 in 1..5", "1"),
        ("3 not in [1, 2]", "1"),
        ("1 if false else 2 if true else 1/0", "2"),
        ("1..2 + 1", ["1", "2", "3"]),
        ("[1, 2] * [3, 4] - 1", ["2", "7"]),
        ("1 if [5, 6] > 5 else 0", ["0", "1"]),
        ("0 if [0, 1] = 0 else 1 + log([0, 1])", ["0", "1"]),
        ("min([5, 7], 6)", ["5", "6"]),
        (
            "[min([5, 7]), max([5, 7]), max(1, 3, 2), sum(1..4), average([1, 2]), len([4])]",
            ["5", "7", "3", "10", "3/2", "1"],
        ),
        (
            "[floor(-pi), abs(-2), sqrt(9/4), factorial(5), binomial(5, 2), gamma(4)]",
            ["-4", "2", "3/2", "120", "10", "6"],
        ),
        ("[[1, 2], [3, 4]] @ [1, 1]", ["3", "7"]),
        ("[1, 1] @ [[1, 2], [3, 4]]", ["4", "6"]),
        ("[[1, 2], [3, 4]] @ [[0, 1], [1, 0]]", [["2", "1"], ["4", "3"]]),
        ("[[1, 2], [3, 4]][2][1]", "3"),
        ("[[1, 2], [3, 4]][1..2, 1]", ["1", "3"]),
        ("[5, 6, 7][[3, 1]]", ["7", "5"]),
        ('{"a": 1, "b": 5}[["b", "a"]]', ["5", "1"]),
        ('{"a": 1, "b": 2} * {"b": 3, "a": 5}', {"a": "5", "b": "6"}),
        ("sum([" + "1.5, -2e-1, " * 20 + "])", "26"),
        ("sum([" + "1, " * 40 + "1/2, 2^3])", "97/2"),
    ],
)
def test_expressions(expression, expected):
    assert exact(f"ask {expression}") == expected


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        (name, getattr(math, name))
        for name in ["exp", "log", "sqrt", "sin", "cos", "tan", "atan", "erf", "erfc", "gamma"]
    ]
    + [
        ("logistic", lambda x: 1 / (1 + math.exp(-x))),
        ("logit", lambda x: math.log(x / (1 - x))),
        ("Phi", lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    ],
)
def test_functions(name, oracle):
    assert value(f"ask {name}(0.3)") == pytest.approx(oracle(0.3), rel=1e-13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ask ２＋３×（１−４）", "-7"),
        ("ask 1 ≤ 2 and 2 ≥ 1 and 1 ≠ 2", "1"),
        ("x ∼ Bernoulli（１／４）　＃ 注\nask P(x)", "1/4"),
        ("ask 10⁻² + 1.5² + (1 + 1)³", "513/50"),
        ("x = 3\nx2 = 5\nask x²", "9"),
        ("σ = 2\nσ² = 7\nask σ² + σ2", "14"),
        ("θ₁ = 3\n重さ = 2\nask θ1 · 重さ", "6"),
        ("lambda = 1\ngamma = 3\nE = 4\nN = 5\npi = 6\nask gamma(gamma) + lambda + E + N + pi", "18"),
        ("data = 1\ntitle = 2\nplot = [3]\nask data + title + plot[1]", "6"),
        ('t = {“a”: 1, ‘b’: 2, 「c」: 3, \'d#\': 4}\nask t["a"] + t["b"] + t["c"] + t["d#"]', "10"),
        ('t = {"e\u0301": 1}\nask t["é"]', "1"),
        ("\ufeffa\t=\t[1, # one\r\n  2,\r\n]\r\n\r\nask sum(a)", "3"),
        ("a = 1\rask a", "1"),
    ],
)
def test_spellings(text, expected):
    assert exact(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DIE + "ask P(d > 2, d < 5)", "1/3"),
        (DIE + "ask P(d > 2 | d < 5, d != 1)", "2/3"),
        (DIE + "ask P(d in [1..2, 5])", "1/2"),
        (DIE + "ask P(d<-1 + 3)", "1/6"),
        (DIE + "ask P(d > mean(d))", "1/2"),
        (DIE + "given d > 4\nask mean(d) - prior(mean(d))", "2"),
        (DIE + "e ~ DiscreteUniform(1, 6)\ngiven d + e = 11\nask pmf(d)[5]", "1/2"),
        (DIE + "ask mean([10, 0, 0, 0, 0, 2][d])", "2"),
        ("b[2] ~ Bernoulli(1/2)\nask P(b)", "1/4"),
        ("b[2] ~ Bernoulli(1/2)\nask P(not b = [1, 0])", "3/4"),
        ("b[2] ~ Bernoulli(1/2)\nask P(b = [1, 0] or b = [0, 1])", "1/2"),
        ("b[2] ~ Bernoulli(1/2)\nask P(sum(not b) = 2)", "1/4"),
        ("b[2] ~ Bernoulli(1/2)\ngiven not b > 0\nask mean(b[1])", "1/3"),
        ("d[2] ~ DiscreteUniform(1, 6)\nask P(sum(d) = 7)", "1/6"),
        ("b ~ Bernoulli(1/4)\nx ~ Normal(4, 1) if b else Normal(0, 1)\nask mean(x)", "1"),
        ("x[1] ~ Normal(0, 1)\nx[i] ~ Normal(x[i-1], 1) for i in 2..3\nask var(x)", ["1", "2", "3"]),
        ("J = 1\nx[1] ~ Normal(0, 1)\nx[i] ~ Normal(x[i-1], 1) for i in 2..J\nask var(x)", ["1"]),
        ("J = 1\nm ~ Normal(0, 1)\nx[J] ~ Normal(m, 1)\ndata x = [3]\nask mean(m)", "3/2"),
        ("f[1] = 1\nf[i] = i * f[i-1] for i in 2..5\nask f[5]", "120"),
        ("pi ~ Density(pi^2, 0, 1)\nask mean(pi)", "3/4"),
        ("pi ~ Uniform(0, pi)\nask mean(pi)", "pi/2"),
        ("x[1] ~ Density(x^2, 0, 1)\nx[2] ~ Density(x[2], 0, 1)\nask mean(x)", ["3/4", "2/3"]),
        ("symbol a: positive\nx ~ Exponential(a)\nask mean(x)", "1/a"),
        ("symbol n: count = 2\nx[n] ~ Poisson(n)\nask mean(sum(x))", "4"),
        (
            'w = {"S": {1: 1}, "L": {2: 1}}\nb ~ Categorical({"S": 1, "L": 3})\nx ~ Categorical(w[b])\nask mean(x)',
            "7/4",
        ),
        ("M = [[1, 3], [1, 1]]\ny ~ Categorical(M[[2, 1]])\nask mean(y)", ["3/2", "7/4"]),
        ('T = {1: {"u": 1, "v": 3}, 2: {"u": 1}}\ny ~ Categorical(T[1..2])\nask P(y = "u")', "1/4"),
        (
            "z[2] ~ Categorical([1, 1])\nW = [[1, 1], [1, 3]]\ny ~ Categorical(W[z])\ndata y = [2, 1]\nask mean(z)",
            ["8/5", "4/3"],
        ),
        ("p = [0.1, 0.2]\ny ~ Categorical([p, 1 - p])\nask mean(y)", ["19/10", "9/5"]),
        (MEAN + "data x = 1\ndata x = [2, 5]\nask mean(m)", "2"),
        (MEAN + "data x = 2\nask var(x)", "3/2"),
        (MEAN + "given x = 2\nask var(x)", "0"),
        (MEAN + "data x = repeat(1..2, [3, 4])\nask mean(m)", "11/8"),
        (MEAN + "data x = summary(n=3, mean=4)\nask mean(m)", "3"),
        (RATE + "data t = [1, >=2]\nask mean(r)", "1/2"),
        (RATE + "data t = [" + "1, >=2, " * 20 + "]\nask mean(r)", "21/61"),
        (RATE + "data t = censored([1], n=3, at_least=2)\nask mean(r)", "1/3"),
        (RATE + "data t = censored([], n=3, at_least=2)\nask mean(r)", "1/7"),
        (RATE + "data t = censored([1, 2], observed=[1, 0])\nask mean(r)", "1/2"),
        (RATE + "data t = 1..2\nask evidence()", "1/6"),
        (RATE + "bins = [1..2]\ndata t = repeat(bins, [1])\nask evidence()", "1/6"),
        (RATE + "bins = [0.5..2]\ndata t = bins\nask evidence()", "1/3"),
    ],
)
def test_models(text, expected):
    assert exact(text) == expected


def test_prose_labels_and_plots():
    post = bs.loads(
        'title \'Bob\'s “best” # guess\'\nnote "a \\"b\\""\n' + MEAN + "data x = 1\n"
        'ask centre: (mean(m) +\n 1) * (2)\nask "in words": P(m > 0)\n'
        "plot m\nplot cdf(m)\nplot learning(m)\nplot m, x\nplot posterior(m)"
    )
    assert (post.problem.title, post.problem.notes) == ("Bob's “best” # guess", ['a "b"'])
    assert [(q.label, q.text) for q in post.problem.questions] == [
        ("centre", "(mean(m) + 1) * (2)"),
        ("in words", "P(m > 0)"),
    ]
    assert [(f.names, f.cdf, f.learning) for f in post.problem.figures] == [
        (["m"], False, False),
        (["m"], True, False),
        (["m"], False, True),
        (["m", "x"], False, False),
        (["m"], False, False),
    ]


def test_a_later_question_uses_the_names_of_the_file():
    assert float(bs.loads(DIE).ask("E(d²)")) == pytest.approx(91 / 6)


def test_a_list_that_cancels_keeps_its_length():
    post = bs.loads("x = [1, 2, 3]\nm ~ Normal(0, 1)\nb ~ Normal(m + 0*x, 1)")
    assert [post.ask(query).exact for query in ("sum(x^0)", "sum(x - x + 1)", "var(sum(b))")] == [3, 3, 12]
