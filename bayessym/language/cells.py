"""Texts as exact numbers, censored entries and labels, a million at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flint import fmpq
from sympy import Expr

from bayessym import limits
from bayessym.algebra.numbers import from_decimal, to_sympy
from bayessym.algebra.symbols import Label
from bayessym.distributions.base import Range
from bayessym.errors import InputError
from bayessym.language.sizes import TOO_LONG, check_digits, within
from bayessym.language.values import Entry

BOUND = re.compile(r"(<=|>=|<|>)\s*(.+)")
TRUTHS = {"true": "1", "false": "0"}
SHORT = 40  # characters of a decimal that takes the quick way
TENS = [10**places for places in range(SHORT)]


def bound(order: str, value: Expr) -> Range:
    if order in (">", ">="):
        return Range(lower=value, open_lower=order == ">")
    return Range(upper=value, open_upper=order == "<")


def entry(text: str) -> Entry:
    """Return a rational for `7.5`, `25%`, `1/3` or `TRUE`, a range for `>=9` or `3..4`, and else a label."""
    if len(text) > limits.NUMBER_DIGITS:
        raise InputError(TOO_LONG)
    numeral = TRUTHS.get(text.casefold(), text.replace(" %", "%"))
    if (number := from_decimal(numeral)) is not None:
        return number
    if (match := BOUND.fullmatch(numeral)) and (number := from_decimal(match[2])) is not None:
        return bound(match[1], to_sympy(number))
    for separator in ("..", "/"):
        a, b = (from_decimal(half.strip()) for half in numeral.partition(separator)[::2])
        if a is not None and b is not None and (a <= b if separator == ".." else b != 0):
            return Range(to_sympy(a), to_sympy(b)) if separator == ".." else a / b
    return Label(text)


def _short_decimals(texts: Sequence[str], joined: str) -> list[Entry] | None:
    """Return the values if every text is a short decimal with no exponent, several times quicker than `entry`."""
    if re.search(r"[^-+0-9.\n]", joined) or ".-" in joined or ".+" in joined or max(map(len, texts)) > SHORT:
        return None
    try:
        return [fmpq(int((halves := t.partition("."))[0] + halves[2]), TENS[len(halves[2])]) for t in texts]
    except ValueError:
        return None


def entries(texts: Sequence[str]) -> list[Entry]:
    """Return `entry` of each text. Texts that repeat are converted once."""
    within(len(texts), limits.LIST_LENGTH, "the length of this list")
    varied = len(set(texts[:10_000])) > 9_000
    distinct = texts if varied else list(dict.fromkeys(texts))
    joined = "\n".join(distinct)
    values = _short_decimals(distinct, joined)
    if values is None:
        exponents = map(int, re.findall(r"[eE][-+]?0*+([0-9]{3,9})", joined))
        check_digits(sum(min(exponent, limits.EXPONENT) for exponent in exponents))
        values = list(map(entry, distinct))
    return values if varied else list(map(dict(zip(distinct, values, strict=True)).__getitem__, texts))
