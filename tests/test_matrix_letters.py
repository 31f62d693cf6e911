"""Answers in matrix letters, against the same models in numbers, which take another road."""

import random
import re

import numpy as np
import pytest
import sympy

import bayessym as bs
from bayessym.letters import updates

SIZES = "symbol N, M: count\nsymbol a, b: positive\n"
REGRESSION = (
    SIZES + "symbol X: matrix(N, M)\nsymbol y_obs: vector(N)\nsymbol m, u: vector(M)\nsymbol V: covariance(M)\n"
)
VECTORS = SIZES + "symbol X: matrix(N, M)\nsymbol m, u: vector(M)\nsymbol V, W: covariance(M)\n"
MODELS = {
    "regression": (
        REGRESSION + "w ~ MvNormal(m, V)\ny ~ MvNormal(X @ w + a, precision=b*identity(N))\n"
        "z ~ Normal(u @ w, a)\ndata y = y_obs",
        ["mean(w)", "cov(w, w)", "var(w)", "evidence()", "var(z)"],
    ),
    "regression with unknown noise": (
        REGRESSION + "v ~ InverseGamma(a + 1, b)\nw ~ MvNormal(m, v*V)\ny ~ Normal(X @ w, var=v)\n"
        "z ~ Normal(w @ u, var=v)\ngiven y = y_obs",
        ["mean(v)", "log(evidence())", "var(z)"],
    ),
    "flat regression": (
        REGRESSION + "t ~ Gamma(shape=a + 1, rate=b)\nw[M] ~ Flat()\ny ~ Normal(X @ w, precision=t)\ndata y = y_obs",
        ["mean(t)", "mean(w)", "cov(w, w)"],
    ),
    "mean": (
        VECTORS + "mu ~ MvNormal(m, V)\nx ~ MvNormal(mu, precision=W)\ndata x = X",
        ["mean(x)", "cov(x, x)", "evidence()"],
    ),
    "precision": (
        VECTORS + "L ~ Wishart(M + a, W)\nx ~ MvNormal(m, precision=b*L)\ndata x = X",
        ["mean(L)", "evidence()"],
    ),
    "both": (
        VECTORS + "C ~ InverseWishart(M + a, W)\nmu ~ MvNormal(m, C/b)\nx ~ MvNormal(mu, C)\ndata x = X",
        ["mean(C)", "mean(mu)", "evidence()"],
    ),
    "full conditional": (
        VECTORS + "L ~ Wishart(M + a, W)\nmu ~ MvNormal(m, V)\nx ~ MvNormal(mu, precision=L)\ndata x = X\ngiven mu = u",
        ["mean(L)", "evidence()"],
    ),
    "shares": (
        "symbol N, M: count\nsymbol m: vector(M)\nsymbol k: vector(M)\n"
        "p ~ Dirichlet(m)\nc ~ Multinomial(N, p)\nz ~ Categorical(p)\ndata c = k",
        ["mean(p)", "P(z = 2)", "var(p[1])", "evidence()"],
    ),
}


def in_numbers(text, rng, sizes):
    """Return the model with random values for its symbols, and those values by name."""
    values, lines = dict(sizes), []
    for names, kind, shape in re.findall(r"(?m)^symbol (.*): (\w+)(?:\((.*)\))?$", text):
        for name in names.split(", "):
            rows, width = [*(sizes[size] for size in shape.split(", ") if size), 1, 1][:2]
            matrix = sympy.Matrix(rows, rows if kind == "covariance" else width, lambda *_: rng.randint(1, 7))
            matrix = matrix * matrix.T / 10 + sympy.eye(rows) if kind == "covariance" else matrix
            matrix = sympy.Matrix([sizes["N"] - rows + 1, *[1] * (rows - 1)]) if name == "k" else matrix
            values.setdefault(name, sympy.ImmutableMatrix(matrix) if shape else matrix[0] / 2)
            lines.append(f"{name} = {list(matrix) if kind == 'vector' else matrix.tolist() if shape else values[name]}")
    return "\n".join([*lines, re.sub(r"(?m)^symbol .*\n", "", text)]), values


def at(expr, values):
    """Put in numbers by SymPy's own means."""
    held = {x: values[x.name] for x in expr.atoms(sympy.Symbol, sympy.MatrixSymbol) if x.name in values}
    found = expr.xreplace(held)
    special = found.atoms(sympy.Identity, sympy.OneMatrix, sympy.ZeroMatrix)
    found = found.xreplace({matrix: matrix.as_explicit() for matrix in special}).doit()
    return np.array(sympy.Matrix(found).doit() if found.is_Matrix else found, dtype=float).ravel()


def agree(name, seed, sizes):
    text, questions = MODELS[name]
    numbers, values = in_numbers(text, random.Random(seed), sizes)
    for ours, theirs in zip(bs.loads(text).solve(questions), bs.loads(numbers).solve(questions), strict=True):
        assert at(ours.exact, values) == pytest.approx(np.array(theirs.value, float).ravel(), rel=1e-11, abs=0), (
            ours.query
        )


@pytest.mark.parametrize("name", MODELS)
def test_letters_agree_with_numbers(name):
    agree(name, 1, {"N": 3, "M": 2})


BOTH = (
    "symbol N, M: count\nsymbol k, nu: positive\nsymbol m: vector(M)\nsymbol W: covariance(M)\n"
    "L ~ Wishart(nu, W)\nmu ~ MvNormal(m, precision=k*L)\nx ~ MvNormal(mu, precision=L)\ndata x = sample(N)\n"
)


def test_unlisted_draws_give_the_formulas_of_the_books():
    """Murphy, "Conjugate Bayesian analysis of the Gaussian distribution", section 8."""
    matrix = sympy.ImmutableMatrix
    m, mean, scale, scatter = matrix([1, 0]), matrix([2, 3]), matrix([[2, 1], [1, 3]]), matrix([[4, 1], [1, 2]])
    values = {"N": 5, "M": 2, "k": 2, "nu": 3, "m": m, "W": scale, "x_bar": mean, "S": scatter}
    law = bs.loads(BOTH).posterior("x").distribution
    after = scale.inv() + scatter + (mean - m) * (mean - m).T * 10 / 7
    assert type(law).__name__ == "MvStudentT" and at(law.df, {k: sympy.S(v) for k, v in values.items()}) == 7
    values = {name: sympy.S(value) for name, value in values.items()}
    assert at(law.loc, values) == pytest.approx(at((2 * m + 5 * mean) / 7, {}))
    assert at(law.scale, values) == pytest.approx(at(after * 8 / 49, {}))


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_a_page_completes_the_square(lang):
    page = bs.loads(BOTH + "ask posterior(x)\nask evidence()").derivation(lang=lang)
    assert "\\Psi_{N}" in page.latex() and page.verify() > 0


def test_a_false_square_writes_no_page(monkeypatch):
    monkeypatch.setattr(updates, "minus", lambda a, b: updates.plus(a, b))
    with pytest.raises(bs.FalseLine):
        bs.loads(MODELS["regression"][0]).derivation().latex()


@pytest.mark.parametrize(
    ("lines", "question"),
    [
        ("w ~ MvNormal(m, V)\nv ~ MvNormal(w, V)\nx ~ MvNormal(v, W)\ndata x = u", "mean(w)"),
        ("w ~ MvNormal(m, V)\nL ~ Wishart(M + a, W)\nx ~ MvNormal(w, precision=L)\ndata x = u", "mean(w)"),
        ("w ~ MvNormal(m, V - W)", "mean(w)"),
        ("s ~ HalfCauchy(1)\nw ~ MvNormal(m, s*V)", "mean(w)"),
        ("w ~ MvNormal(m, V)", "mean(w @ w)"),
        ("w ~ MvNormal(m, V)", "mean(w | w[1] > 0)"),
        ("L ~ Wishart(M + a, W)", "mean(det(L))"),
        ("L ~ Wishart(M + a, W)\nw ~ MvNormal(L @ m, V)", "mean(w)"),
    ],
)
def test_what_has_no_rule_in_letters_is_out_of_reach(lines, question):
    assert bs.loads(VECTORS + lines).solve([question])[0].refusal.cause == "reach"


@pytest.mark.parametrize(
    ("line", "words"),
    [("w ~ MvNormal(X @ m, V)", "rows"), ("z = X @ X", "do not fit"), ("w ~ MvNormal(m, -V)", "positive definite")],
)
def test_a_fault_in_letters_is_named(line, words):
    with pytest.raises(bs.InputError, match=words):
        bs.loads(VECTORS + line)


def test_the_prior_of_a_model_in_letters_is_in_letters_too():
    post = bs.loads(MODELS["regression"][0])
    assert post.prior.ask("mean(w)").exact == post["m"]
    assert post.ask("mean(w)").exact != post["m"]
