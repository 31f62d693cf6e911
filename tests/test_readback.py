"""What is printed has the value that was checked: the LaTeX is read back, and compared with the form."""

import random

import pytest
from page_models import MODELS, SLOW, shared
from proofreading import Misprint, Proof, proofread
from readback import AT, BRACKETED, Unreadable, constant, mp, read, tokens
from sympy import Rational, S, exp, log, pi, sqrt

from bayessym.algebra import events, special
from bayessym.algebra.symbols import UNDEFINED, Unknown, contains
from bayessym.tree import forms
from bayessym.writing.typeset import Typesetter

LETTERS = {tokens(letter): constant(mp.mpf(value)) for letter, value in {"x": 2, "y": 3, "x_{1}": 5, "i": 0}.items()}


@pytest.mark.parametrize(
    ("tex", "value"),
    [
        (r"-x^{2} + x_{1}\,y", 11),
        (r"12/x\,y", 2),
        (r"12/x \times y", 18),
        (r"2\,3", 23),
        (r"2\,\tfrac{1}{2}", 2.5),
        (r"\frac{x}{y + 1}\,\sqrt{16}", 2),
        (r"\exp\bigl[\log x\,y\bigr]", 6),
        (r"\binom{5}{x}\,y!/\Gamma(4)", 10),
        (r"\mathrm{B}(x, y)", 1 / 12),
        (r"\Phi(0) + I_{1/2}(1, x) + G_{1}(\log 2)", 1.75),
        (r"\mathbf{1}[1 < x \le 2] + 2\,\mathbf{1}[x > y,\ y > 0]", 1),
        (r"\begin{cases} 7 & x > y \\ 8 & x < y \end{cases}", 8),
        (r"\sum_{i=1}^{3} i \times i + 1", 15),
        (r"\biggl[\prod_{i=1}^{3} i\biggr]\,x", 12),
        (r"\int_{0}^{\infty}\! x^{y}\,\mathrm{e}^{-x}\,\mathrm{d}x", 6),
        (r"\Bigl[x^{2}\Bigr]_{1}^{y}", 8),
        (r"\frac{\mathrm{d}}{\mathrm{d}x} x^{3} + 1", 13),
        (r"(1,\ 2)\,\begin{pmatrix} 1 & 1 \\ 0 & 2 \end{pmatrix}^{-1}\,(1,\ 2)^{\mathrm{T}}", 2),
        (r"\mathrm{Beta}(x,\ 1)", 0.5),
    ],
)
def test_the_reader_keeps_the_usual_conventions(tex, value):
    assert read(tex, LETTERS, {AT: [0.25], BRACKETED: tokens("x")}) == [pytest.approx(float(value))]


@pytest.mark.parametrize("tex", ["z", "x_{2}", "(x", "x +", r"\sum_{i} i", r"x \cdots y"])
def test_the_reader_does_not_guess(tex):
    with pytest.raises(Unreadable):
        read(tex, LETTERS)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in SLOW | {"kinks"}])  # kinks slow quadrature
@pytest.mark.slow
def test_a_page_reads_back(name):
    report = proofread(shared(name))
    assert report.misprints == []
    missed = {" ".join(tex): report.unread.get(tex) for tex in report.displayed - report.agreed}
    assert report.agreed and len(missed) <= max(0.1 * len(report.displayed), 1), missed


def rationals(text):
    return [Rational(number) for number in text.split()]


FORMULAS = 150
SYMBOLS = [Unknown.on(name, S.Zero, S(3)) for name in ("x", "y", "mu", "s_1")]
NUMBERS = [*rationals("1 2 3 12 -1 -2 1/2 -1/2 2/3 7/3 -5/4 1/10 2.5 0.08 100/759 1e-9 3e12"), pi, sqrt(2)]
EXPONENTS = [*rationals("2 3 -1 -2 1/2 -1/2 3/2 -2/3"), SYMBOLS[0], -SYMBOLS[1], SYMBOLS[2] - 1]


def random_expression(source, depth):
    """An expression as SymPy arranges it."""
    if depth == 0:
        return source.choice(source.choice([SYMBOLS, SYMBOLS, NUMBERS]))
    a, b = (random_expression(source, source.randrange(depth)) for _ in range(2))
    small, above = source.choice(SYMBOLS) * source.choice(NUMBERS[:11]), a if a.is_positive else 1 + a**2
    functions = [
        lambda: b * log(above),
        lambda: a * special.Gamma(abs(small)),
        lambda: a * special.Phi(small),
        lambda: a * special.GammaQ(S(5) / 2, abs(small)),
        lambda: a * special.Factorial(abs(small)),
        lambda: a * events.Less(small, S.One),
        lambda: a * events.absolute(small - 1),
    ]
    return source.choice(
        [
            lambda: a + b,
            lambda: a - b,
            lambda: a * b,
            lambda: a / b,
            lambda: b * above ** source.choice(EXPONENTS),
            lambda: a * exp(small / source.choice([S.One, above])),
            source.choice(functions),
        ]
    )()


def random_form(source, depth):
    """A formula as a route lays it out, with nothing worked out."""
    if depth == 0:
        return random_expression(source, source.randrange(2))
    a, b = (random_form(source, source.randrange(depth)) for _ in range(2))
    return source.choice(
        [
            forms.Times([a, b]),
            forms.Times([a, b], is_spaced=True),
            forms.Plus([a, b]),
            forms.Minus(a, b),
            forms.Minus(None, a),
            forms.Frac(a, b),
            forms.Raised(a, source.choice([S(2), S(-1), S(3)])),
            forms.Filled(
                random_expression(source, 2), {source.choice(SYMBOLS): source.choice(NUMBERS[:4] + NUMBERS[8:10])}
            ),
        ]
    )


@pytest.mark.parametrize("decimals", [(), (Rational("2.5"), Rational("7.59"))], ids=["fractions", "decimals"])
@pytest.mark.parametrize("make", [random_expression, random_form])
def test_random_formulas_read_back(make, decimals):
    valuer, t, agreed, misprints = shared("refused").worked.valuer, Typesetter(decimals=decimals), 0, []
    for seed in range(FORMULAS):
        form = make(random.Random(seed), 3)
        if contains(valuer(form), UNDEFINED):
            continue
        try:
            Proof(t, valuer, form).compare({t(form), t.inline(form), t.small(form)})
            agreed += 1
        except Unreadable:
            continue
        except Misprint as misprint:
            misprints.append(f"seed {seed}: {misprint}")
    assert misprints == []
    assert agreed >= 0.95 * FORMULAS


@pytest.mark.parametrize(
    ("form", "value"),
    [(forms.Times([log(2), SYMBOLS[1]]), 3 * mp.log(2)), (1 / (log(2) * SYMBOLS[1]), 1 / (3 * mp.log(2)))],
    ids=["in a product", "below a line"],
)
def test_a_log_does_not_take_in_the_factor_after_it(form, value):
    assert read(Typesetter()(form), LETTERS) == [pytest.approx(float(value))]
