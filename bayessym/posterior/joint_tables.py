"""The table of finite variables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from flint import fmpq, fmpz
from sympy import Add, Expr, S

from bayessym import limits
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.numbers import to_sympy
from bayessym.algebra.simplification import simplified
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import contains
from bayessym.errors import OutOfReach
from bayessym.model.variables import domain
from bayessym.posterior.inference import Inference


def total(values: Iterable[Expr]) -> Expr:
    """Add. The masses of one table have much of their denominator in common, so it is reduced only once."""
    top, bottom, rest = fmpz(0), fmpz(1), []
    for value in values:
        if not value.is_Rational:
            rest.append(value)
            continue
        times, left = divmod(bottom, value.q)
        if left:
            more = value.q // left.gcd(value.q)
            top, bottom = top * more, bottom * more
            times = bottom // value.q
        top += times * value.p
    return Add(to_sympy(fmpq(top, bottom)), *rest)


def masses(inference: Inference, xs: Sequence[Expr], names: Sequence[str]) -> dict[tuple[Expr, ...], Expr]:
    """Return the probability of each combination of values. A declared value that is ruled out is listed with 0."""
    kept, formula = inference.marginal(xs, names)
    if math.prod(x.count or 0 for x in kept) > limits.TABLE_ENTRIES // 10:
        raise OutOfReach(f"the table would have more than {limits.TABLE_ENTRIES // 10:,} entries")
    rows = list(itertools.product(*map(domain, kept)))
    table = {}
    for row, value in zip(rows, map(to_sympy, tabulate(formula, kept, rows)), strict=True):
        value = simplified(inference.integrator.resolve(value) if contains(value, DefiniteIntegral) else value)
        if value is not S.Zero or not any(getattr(x, "hidden", False) for x in kept):
            table[tuple(map(to_sympy, row))] = value
    return table
