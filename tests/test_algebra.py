"""The prover, the solver and the tidier, each against plain evaluation at many points."""

import itertools
import pickle
import random

import pytest
import sympy
from flint import fmpq
from sympy import Rational, S, Symbol, exp, log, sqrt

import bayessym as bs
from bayessym.algebra import balls, signs, solve
from bayessym.algebra.events import AtMost, Equal, Less, Pick, largest
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.export import as_source, to_plain
from bayessym.algebra.guards import by_cases, plain_condition
from bayessym.algebra.rewrite import collect, substitute
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import BetaI, DefiniteIntegral, Gamma, GammaQ, Log, Polygamma, exponential
from bayessym.algebra.staged import Stages
from bayessym.algebra.symbols import Probability, Unknown, contains, symbols

a, b = sympy.symbols("a b", positive=True)
x, y = sympy.symbols("x y", real=True)
n, k = sympy.symbols("n k", integer=True, nonnegative=True)
p, q = Probability("p", positive=True), Probability("q", positive=True)
VALUES = {a: (S(1) / 3, 5), b: (1, S(7) / 2), x: (-2, 0, S(3) / 2), y: (-1, 4), n: (0, 1, 6), p: (S(1) / 9, S(4) / 5)}


def at_points(expr):
    held = [symbol for symbol in VALUES if symbol in symbols(expr)]
    for values in itertools.product(*map(VALUES.get, held)):
        yield dict(zip(held, map(S, values), strict=True))


def random_expression(source, depth):
    if not depth:
        return S(source.choice([*VALUES, 1, 2, -1, 1 - p]))
    left, right = random_expression(source, depth - 1), random_expression(source, source.randrange(depth))
    return source.choice([left + right, left - right, left * right, left**2 + right, left / (right**2 + a)])


@pytest.mark.parametrize("seed", range(4))
def test_the_prover_never_rules_out_a_sign_that_occurs(seed):
    source = random.Random(seed)
    for expr in (random_expression(source, 3) for _ in range(15)):
        for point in at_points(expr):
            value = expr.xreplace(point)
            assert signs.sign(expr) & (signs.POSITIVE if value > 0 else signs.NEGATIVE if value < 0 else signs.ZERO)


@pytest.mark.parametrize("seed", range(4))
def test_tidying_keeps_the_value(seed):
    source = random.Random(seed)
    for expr in (random_expression(source, 3) for _ in range(10)):
        tidied = simplified(expr)
        assert all(tidied.xreplace(point) == expr.xreplace(point) for point in at_points(expr))


@pytest.mark.parametrize(
    "expr", [1 - p * q, (n * (x - y) ** 2 + a).expand(), largest([a, b]) - a + b, exp(x) + p - p**2]
)
def test_provably_positive(expr):
    assert signs.positive(expr)


def test_facts_hold_only_while_they_are_assumed():
    with signs.assuming([Less(k, n)]):
        assert signs.nonnegative(n - k - 1)
        assert not signs.positive(n - k - 1)
    assert not signs.nonnegative(n - k)


@pytest.mark.parametrize(
    "expr", [x**2 - 3 * x + 1, exp(2 * x) - 5, (x - 1) / (x + 3), x**3 - 2, 1 / (1 + exp(-x)) - S.Half]
)
def test_the_solver_finds_where_an_expression_is_negative(expr):
    negative = solve.signs(expr, x).negative(x)
    for at in (Rational(j, 7) + Rational(1, 100) for j in range(-30, 30, 3)):
        assert signs.decided(substitute(negative, {x: at})) == int(bool(expr.subs(x, at) < 0))


def test_the_solver_declines_what_has_no_closed_form():
    assert solve.signs(exp(x) + x - 3, x) is None


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (Gamma(a + 2) / Gamma(a), a * (a + 1)),
        (Gamma(S(7) / 2), 15 * sqrt(sympy.pi) / 8),
        (BetaI(S(2), S(3), S.Half), Rational(11, 16)),
        (GammaQ(S(3), S(2)), 5 * exp(-2)),
        (Polygamma(S.One, S(5) / 2), sympy.polygamma(1, S.Half) - Rational(40, 9)),
        (Polygamma(S.Zero, S(3)), Rational(3, 2) - sympy.EulerGamma),
        ((p * a**2 + (1 - p) * (1 - q) ** 2).expand(), p * a**2 + (1 - p) * (1 - q) ** 2),
        ((a * (x - y) ** 2 + b).expand(), a * (x - y) ** 2 + b),
    ],
)
def test_textbook_forms(expr, expected):
    assert simplified(expr) == expected


def test_a_guard_is_dropped_only_where_it_makes_no_difference():
    assert by_cases(Less(S.Zero, n) * n / (n + 1)) == n / (n + 1)
    assert [substitute(by_cases(Less(S.Zero, n) / (n + 1)), {n: S(j)}) for j in (0, 1)] == [0, S.Half]


def test_conditions_read_plainly():
    assert plain_condition(Less(S.Zero, n / 2 - S(3) / 2)) == Less(S(3), n)


def test_collect_multiplies_out_only_what_holds_the_symbol():
    assert collect((a + b) ** 2 * (x + y) ** 2, {x}) == {
        x**2: (a + b) ** 2,
        x: 2 * y * (a + b) ** 2,
        1: y**2 * (a + b) ** 2,
    }


def test_a_branch_that_is_ruled_out_may_be_undefined():
    assert substitute(Less(S.Zero, x) / x, {x: S.Zero}) == 0
    assert substitute(Pick(n, S.Zero, S.One, S.One, 1 / n), {n: S.Zero}) == 1


def test_rows_of_expressions_are_not_taken_for_numbers():
    assert tabulate(Equal(x, S.One), [x], [[fmpq(1)], [n], [fmpq(2)]]) == [1, Equal(n, S.One), 0]


def test_a_long_multiple_of_a_log_is_not_raised_to_a_power():
    value = exponential(x * (10**12 * log(100_000) + 1))
    assert contains(value, Log)
    assert symbols(substitute(value, {x: a})) == {a}


def test_an_integral_holds_the_symbols_in_its_ends():
    t = Unknown.on("t", S.Zero, b)
    integral = DefiniteIntegral(AtMost(t, a) * t**2, t)
    assert symbols(integral) == {a, b}
    assert to_plain(substitute(integral, {a: S(9), b: S(3)})).doit() == 9


def test_staged_arithmetic_keeps_values_and_sees_exact_zeros():
    stages = Stages()
    step, value, expected = stages.fraction(1 + a**2), stages.fraction(b), Rational(2)
    for _ in range(7):
        value, expected = step - value * value / (step + value), 10 - expected**2 / (10 + expected)
    written = pickle.loads(pickle.dumps(stages.expression(value)))
    assert to_plain(substitute(written, {a: S(3), b: S(2)})).doit() == expected
    assert not (value + step) * step - value * step - step * step


def test_source_text_does_not_confuse_the_users_names_with_sympys():
    pi = Symbol("pi")
    assert sympy.sympify(as_source(sympy.pi * pi * sympy.E), {"pi": pi}) == sympy.pi * pi * sympy.E


def test_a_precision_that_no_memory_could_hold_is_refused():
    with pytest.raises(bs.Refusal, match="too extreme"), balls.precision(10**13):
        pass
