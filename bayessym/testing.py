"""Assertions for test suites: that a number has so many right digits, or that draws come from a posterior.

Each takes a live answer or posterior, or its counterpart from a stored reference file, which needs no solving.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from decimal import Decimal
from os import PathLike
from typing import TYPE_CHECKING, SupportsFloat, cast

import mpmath

from bayessym import limits
from bayessym.errors import InputError
from bayessym.reference.files import Reference, load_reference

if TYPE_CHECKING:
    from mpmath import mpf

    from bayessym.api import Posterior
    from bayessym.reference.checking import Report
    from bayessym.reference.files import Stored

__all__ = ["agreeing_digits", "assert_digits", "assert_draws", "load_reference"]

HALF_UNIT = 0.51  # an answer's own error may be a hundredth of its last digit
_context = mpmath.MPContext()  # private, so that the caller's precision neither matters nor changes
_context.dps = limits.DIGITS + 20


def _number(value: object) -> mpf:
    if isinstance(value, numbers.Rational):
        return _context.mpf(int(value.numerator)) / int(value.denominator)
    if hasattr(value, "evalf"):
        value = value.evalf(_context.dps)
    try:
        if isinstance(value, str | Decimal):
            return _context.mpf(str(value))
        return _context.mpf(value if hasattr(value, "_mpf_") else float(cast(SupportsFloat, value)))
    except (TypeError, ValueError):
        raise InputError(f"{value!r:.60} is not a real number") from None


def _value(thing: object) -> object:
    if hasattr(thing, "query"):  # an answer, live or stored
        return cast("Stored", thing).value
    return thing.tolist() if hasattr(thing, "tolist") else thing


def _pairs(actual: object, expected: object, where: str) -> Iterator[tuple[str, mpf, mpf]]:
    """Walk two lists or tables together."""
    __tracebackhide__ = True
    actual, expected = _value(actual), _value(expected)
    if isinstance(expected, Mapping):
        mine = {str(key): item for key, item in actual.items()} if hasattr(actual, "items") else {}
        if mine.keys() != set(map(str, expected)):
            raise AssertionError(f"{where} is a table of {', '.join(map(str, expected))}, but got {actual!r:.200}")
        for key, item in expected.items():
            yield from _pairs(mine[str(key)], item, f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            raise AssertionError(f"{where} is a list of {len(expected)}, but got {actual!r:.200}")
        for j, item in enumerate(expected):
            yield from _pairs(actual[j], item, f"{where}[{j}]")
    elif expected is None:
        raise InputError(f"{where} has no numeric value to compare with")
    else:
        yield where, _number(actual), _number(expected)


def _agreeing(actual: mpf, expected: mpf, most: int) -> int:
    gap = abs(actual - expected)
    if not _context.isfinite(gap):
        return 0
    if not gap:
        return most
    # The nudge keeps 0.1, which is a little less than that in binary, among the tenths.
    leading = _context.floor(_context.log10(abs(expected)) + 1e-12) + 1 if expected else 0
    return max(0, min(most, int(_context.floor(leading - _context.log10(gap / HALF_UNIT)))))


def _worst(actual: object, expected: object) -> tuple[int, str, mpf, mpf]:
    most = getattr(expected, "digits", limits.DIGITS)
    pairs = _pairs(actual, expected, getattr(expected, "query", "the value"))
    return min(((_agreeing(a, b, most), where, a, b) for where, a, b in pairs), key=lambda found: found[0])


def agreeing_digits(actual: object, expected: object) -> int:
    """Return the most significant digits n for which `actual` is within half a unit of `expected`'s n-th digit.

    For a list or a table it is the least over the entries. Where the true value is 0, it counts decimal places.
    """
    return _worst(actual, expected)[0]


def assert_digits(actual: object, expected: object, digits: int) -> None:
    """Fail unless `actual` agrees with `expected` to `digits` significant digits.

    `expected` is an answer, an entry of a reference file, a number or a decimal string.
    """
    __tracebackhide__ = True
    most = getattr(expected, "digits", limits.DIGITS)
    if not 1 <= digits <= most:
        raise InputError(f"digits must be from 1 to {most}, which is all that the true value has")
    found, where, mine, true = _worst(actual, expected)
    if found < digits:
        shown = min(digits + 2, most)
        raise AssertionError(
            f"{where}: {found} digit{' agrees' if found == 1 else 's agree'}, of the {digits} wanted\n"
            f"  got  {_context.nstr(mine, shown, strip_zeros=False)}\n"
            f"  true {_context.nstr(true, shown, strip_zeros=False)}"
        )


def assert_draws(draws: object, posterior: Posterior | Reference | str | PathLike[str]) -> Report:
    """Fail unless draws agree with a posterior, a reference, or the reference file at a path. Return the report.

    Too few effective draws to tell are a failure as well, so that a test cannot pass by showing nothing.
    """
    __tracebackhide__ = True
    from bayessym.api import Posterior, check

    report = check(posterior if isinstance(posterior, Posterior | Reference) else load_reference(posterior), draws)
    if not report.passed or not report.conclusive:
        raise AssertionError(f"{report.summary}\n\n{report}")
    return report
