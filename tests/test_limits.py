"""What is past a limit is refused before the work is done, and ordinary use is far inside."""

import math
import re
from pathlib import Path

import pytest

import bayessym as bs
from bayessym import limits
from bayessym.errors import InputError


def doubling(first, step):
    return f"a0 {first}\n" + "".join(f"a{i + 1} = {step.replace('#', f'a{i}')}\n" for i in range(60)) + "ask 1"


GIANTS = {
    "tower": "ask 10^10^10",
    "tiny": "ask 0.1^10^10",
    "tower of exp": "ask exp(exp(exp(10)))",
    "power by exp": "ask exp(10^14 * log(10))",
    "power of a root": "ask sqrt(10^20 + 1)^(10^6)",
    "power that cancels": "symbol a: real\nask 2^(a + 10^12) / 2^a",
    "factorial": "ask factorial(10^9)",
    "binomial": "ask binomial(10^12, 10^11)",
    "angle": "ask sin(10^100)",
    "exponent": "ask 1e999999999999",
    "long number": "ask " + "9" * 1_000_000,
    "exponents in a list": "y = [" + ",".join(f"{i}e99999" for i in range(10_000)) + "]",
    "powers of a list": "ask sum(10^(1..100000))",
    "factorials of a list": "ask sum(factorial(1..100000))",
    "vector": "x[10^9] ~ Normal(0, 1)",
    "vector too long to print": "x[10^5000] ~ Normal(0, 1)",
    "many vectors": "".join(f"x{i}[15000] ~ Normal(0, 1)\n" for i in range(50)),
    "vectors of vectors": "x[10000] ~ Dirichlet(1..1000)",
    "chain": "x[1] ~ Normal(0, 1)\nx[i] ~ Normal(x[i-1], 1) for i in 2..10^6",
    "range": "y = 1..10^9",
    "many ranges": "y[i] = 1..10^5 for i in 1..10^4",
    "many answers": "x ~ Normal(0, 1)\nask cdf(x, 1..200000)",
    "many weights": "x ~ Categorical(1..200000)",
    "brackets": "ask " + "(" * 100_000 + "1" + ")" * 100_000,
    "signs": "ask " + "-" * 100_000 + "1",
    "powers": "ask " + "2^" * 100_000 + "1",
    "choices": "ask " + "1 if 0 else " * 20_000 + "1",
    "tokens": "a = [1]\nask a" + "[1]" * 200_000,
    "doubling number": doubling("= 3", "# * #"),
    "doubling entries": doubling("= [3, 2]", "# * #"),
    "doubling list": doubling("= [1, 2]", "[#, #]"),
    "doubling table": doubling("= {1: 1}", "{1: #, 2: #}"),
    "doubling matrix": doubling("= [[3, 2], [1, 1]]", "# @ #"),
    "doubling mixture": doubling("= Normal(0, 1)", "Mixture([1, 1], [#, #])"),
    "doubling formula": doubling("~ Normal(0, 1)", "sin(#) + cos(#)"),
    "doubling degree": doubling("~ Normal(0, 1)", "# * #"),
    "doubling event": doubling("~ Bernoulli(0.5)", "(# or a0) and (not # or a0 > 0.5)"),
}


@pytest.mark.parametrize("name", GIANTS)
@pytest.mark.slow
def test_a_giant_is_refused_at_its_place(name):
    with pytest.raises(InputError, match=r"^<model>:\d+:\d+: .*limit"):
        bs.loads(GIANTS[name]).answers()


def test_a_dense_net_is_refused():
    lines = [f"x{i} ~ Bernoulli(0.5)" for i in range(24)]
    lines += [f"y{i}_{j} ~ Bernoulli((1 + x{i} + x{j})/4)\ngiven y{i}_{j}" for i in range(24) for j in range(i)]
    (answer,) = bs.loads("\n".join(lines) + "\nask P(x0)").answers()
    assert "limit" in str(answer.refusal)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big.bayes").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 50 MB"):
        bs.load(tmp_path / "big.bayes")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ask (1 - 1e-6)^1e6", math.exp(1e6 * math.log1p(-1e-6))),
        ("ask log(factorial(100000))", math.lgamma(100_001)),
        ("ask binomial(10^9, 2)", math.comb(10**9, 2)),
        ("ask " + "(" * 90 + "1" + ")" * 90, 1),
        ("ask " + "-(" * 90 + "1" + ")" * 90, 1),
        ("p ~ Beta(1, 1)\nx ~ Bernoulli(p)\ndata x = repeat([0, 1], [10^100, 3 * 10^100])\nask mean(p)", 0.75),
        ("x ~ Binomial(10^12, 1/4)\nask var(x)", 3e12 / 16),
    ],
)
def test_large_and_ordinary(text, expected):
    assert float(bs.loads(text).answers()[0]) == pytest.approx(expected, rel=1e-12)


def test_the_page_of_limits_has_the_numbers_of_the_code():
    page = (Path(__file__).parent.parent / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {name: int(count.replace(",", "")) for name, count in re.findall(r"\| `([A-Z_]+)` \| ([\d,]+) \|", page)}
    assert stated == {name: count for name, count in vars(limits).items() if name.isupper()}
