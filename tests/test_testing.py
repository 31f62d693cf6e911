from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import bayessym as bs
from bayessym.testing import agreeing_digits, assert_digits, assert_draws, load_reference

MODEL = """
p ~ Beta(2, 1)
k ~ Bernoulli(1/4)
ask mean(p)
ask sd(p)
ask interval(p, 0.5)
ask pmf(k)
"""


@pytest.fixture(params=["live", "stored"])
def answers(request, tmp_path):
    post = bs.loads(MODEL)
    post.reference().save(tmp_path / "p.json")
    return post.answers() if request.param == "live" else load_reference(tmp_path / "p.json")


@pytest.mark.parametrize(
    ("actual", "expected", "digits"),
    [
        (3.14, sympy.pi, 3),
        (3.1416, sympy.pi, 5),
        (3.1415, sympy.pi, 4),
        (0.99996, 1, 5),
        ("0.10004", "0.1", 4),
        (-1, 1, 0),
        (float("nan"), 1, 0),
        (float("inf"), 1, 0),
        (3e-9, 0, 8),
        ("1.2341e-5000", "1.234e-5000", 4),
        (np.float32(1 / 3), Fraction(1, 3), 7),
    ],
)
def test_counting_digits(actual, expected, digits):
    assert agreeing_digits(actual, expected) == digits


def test_each_kind_of_number_keeps_its_own_digits(answers):
    with mpmath.workdps(40):
        long = mpmath.mpf(2) / 3
    for actual in (Fraction(2, 3), sympy.Rational(2, 3), long, "0." + "6" * 40, Decimal("0." + "6" * 40)):
        assert_digits(actual, answers[0], 30)
    assert agreeing_digits(2 / 3, answers[0]) == 16
    assert mpmath.mp.dps == 15


def test_a_failure_says_how_many_digits_agree(answers):
    with pytest.raises(AssertionError, match=r"mean\(p\): 4 digits agree, of the 10 wanted\n  got  0.66670"):
        assert_digits(0.6667, answers[0], 10)


def test_lists_and_tables_are_compared_entry_by_entry(answers):
    assert_digits(np.sqrt([0.25, 0.75]), answers[2], 15)
    assert_digits({0: 0.75, 1: 0.25}, answers[3], 30)
    with pytest.raises(AssertionError, match=r"0.5\)\[1\]: 2 digits agree"):
        assert_digits([0.5, 0.87], answers[2], 5)
    with pytest.raises(AssertionError, match="a list of 2"):
        assert_digits([0.5], answers[2], 5)
    with pytest.raises(AssertionError, match="a table of 0, 1"):
        assert_digits({1: 0.25}, answers[3], 5)


def test_no_more_digits_can_be_asserted_than_are_known(answers):
    with pytest.raises(bs.InputError, match="from 1 to 30"):
        assert_digits(Fraction(2, 3), answers[0], 31)


def test_draws_against_a_posterior_and_against_its_file(tmp_path, monkeypatch):
    random, post = np.random.default_rng(0), bs.loads(MODEL)
    right, wrong = {"p": random.beta(2, 1, 4000)}, {"p": random.beta(2.3, 1, 4000)}
    post.reference().save(tmp_path / "p.json")
    for truth in (post, tmp_path / "p.json"):
        assert assert_draws(right, truth).passed
        with pytest.raises(AssertionError, match="Mismatch in p"):
            assert_draws(wrong, truth)
        with pytest.raises(AssertionError, match="Too few effective draws"):
            assert_draws({"p": right["p"][:30]}, truth)
        monkeypatch.delattr(bs.Posterior, "solve", raising=False)  # the file must do without
