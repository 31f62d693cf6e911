"""How a model's author writes numbers, which its page follows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sympy import Expr

from bayessym.algebra.numbers import from_decimal, to_sympy
from bayessym.distributions.continuous import Normal
from bayessym.distributions.multivariate import MvNormal

if TYPE_CHECKING:
    from bayessym.posterior.problem import Problem

MOST_READ = 200_000  # characters
DECIMAL = r"(?<![\w.])(?:\d{1,9}(?:\.\d{1,9})?e-\d{1,2}\b|\d{0,30}\.\d{1,30}%?|\d{1,30}%)(?!\.\d)"
FRACTION = r"(?<![\w.^])(\d{1,9}) ?/ ?([1-9]\d{0,8})(?![\w.^])"
LEVEL = r"(\b(?:interval|hdi|quantile)\(.*?), *(\d{0,9}\.?\d{1,9}%?)(?= *[|)])"


@dataclass(frozen=True)
class Habit:
    """The numbers that are typed as decimals and as fractions, and how those that are worked out are to be shown."""

    decimals: set[Expr]
    fractions: set[Expr]
    levels: set[Expr]  # of intervals and quantiles, and of their tails
    in_decimals: bool


def _exact(numeral: str) -> Expr:
    value = from_decimal(numeral)
    assert value is not None
    return to_sympy(value)


def habit_of(problem: Problem, source: str) -> Habit:
    """A level such as 0.95 says nothing of the habit. Measurements call for decimals: a mean of 7.48 is no fraction."""
    text = re.sub(r'"[^"\n]*"|#.*', "", source[:MOST_READ])
    code, masses = re.sub(LEVEL, r"\1", text), [level for _, level in re.findall(LEVEL, text)]
    masses += ["0.95"] * bool(re.search(r"\b(interval|hdi)\(", text))
    tails = ((p, (1 - p) / 2, (1 + p) / 2) for p in map(_exact, masses))
    decimals = set(map(_exact, re.findall(DECIMAL, code)))
    fractions = {to_sympy(int(p)) / int(q) for p, q in re.findall(FRACTION, code)} - decimals
    is_measured = any(isinstance(x.dist, Normal | MvNormal) for x in problem.variables)
    return Habit(
        decimals,
        fractions,
        {p for own in tails for p in own if p.q > 4},
        bool(decimals) or is_measured and not fractions,
    )
