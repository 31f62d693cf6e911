"""A Gaussian block, whose precision may differ from row to row: a sparse LDLᵀ factorisation, then back-substitution."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from flint import arb
from numpy.random import Generator
from sympy import Expr, S, oo

from bayessym.algebra.balls import precision
from bayessym.algebra.ldl import ldl
from bayessym.algebra.rewrite import degree, powers
from bayessym.algebra.symbols import Unknown, symbols, unknowns
from bayessym.errors import OutOfReach
from bayessym.exact.gaussian import Form, form_of
from bayessym.exact.rule_steps import Unknowns
from bayessym.exact.side_conditions import Declined
from bayessym.model.factors import Factor
from bayessym.reference.sampling.batch import Array, Batch

ROUNDING_ERROR = 1e-6  # in standard deviations; a row that doubles may get more wrong is done again in Arb
ARB_DIGITS = 100
ARB_ENTRIES = 2_000_000  # entries of the precision times rows that are done again
KEPT_CELLS = 20_000_000  # entries of the precision times rows, in one pass


class _Entry(np.ndarray):
    """An entry of the precision in every row. `ldl` asks whether a pivot is zero, which `_error` tells row by row."""

    def __bool__(self) -> bool:
        return True


Number = TypeVar("Number", Array, arb)  # a double for each row, or one ball


class Conditional(NamedTuple, Generic[Number]):
    """x is normal with this precision, about centre + Σ slope × y over the unknowns y that are drawn before it."""

    x: Unknown
    precision: Number
    centre: Number | float
    slopes: Mapping[Unknown, Number | float]


def draw_normal(factors: Sequence[Factor], over: Unknowns, batch: Batch, random: Generator) -> None:
    """Raise `Declined` unless the product is the exponential of a quadratic."""
    form = _form(factors, over)
    entries = [*form.precision.values(), *form.linear.values()]
    given = frozenset().union(*map(unknowns, entries))
    step, allowed = max(1, KEPT_CELLS // len(entries)) if given else batch.size, ARB_ENTRIES // len(entries) + 1
    for start in range(0, batch.size, step):
        rows = np.arange(start, min(start + step, batch.size))
        part = batch.take(rows, given)
        noise = {x: random.standard_normal(part.size) for x in form.block}
        values = {entry: part(entry).view(_Entry) for entry in entries}
        with np.errstate(all="ignore"):
            chain = _conditionals(form, values.__getitem__)
            drawn = _substituted(chain, {one.x: noise[one.x] / np.sqrt(one.precision) for one in chain})
            part.values |= {x: np.asarray(array) for x, array in drawn.items()}
            doubtful = np.flatnonzero(~(_error(form, chain, values) < ROUNDING_ERROR))
        if (allowed := allowed - len(doubtful)) < 0:
            raise OutOfReach("the normal variables are too nearly collinear to be drawn in doubles")
        for row in doubtful:
            _redo(form, entries, part, np.array([row]) if given else np.arange(part.size), noise)
        batch.fill(rows, part, over)


def _form(factors: Sequence[Factor], over: Unknowns) -> Form:
    if any(x.discrete or x.lower is not -oo or x.upper is not oo for x in over):
        raise Declined
    exponents = []
    for base, exponent in (pair for factor in factors for pair in powers(factor.expr)):
        if over.isdisjoint(symbols(base) | symbols(exponent)):
            continue
        if base is not S.Exp1 or (degree(exponent, symbols(exponent) & over) or 3) > 2:
            raise Declined
        exponents.append(exponent)
    form = form_of(over, tuple(exponents))
    if any((x, x) not in form.precision for x in over):
        raise Declined
    return form


def _conditionals(form: Form, value: Callable[[Expr], Number]) -> list[Conditional[Number]]:
    """Factorise the precision as LDLᵀ, which writes the joint normal as a chain of univariate conditionals."""
    rows: dict[Unknown, dict[Unknown, Number]] = {x: {} for x in form.block}
    for (x, y), entry in form.precision.items():
        rows[x][y] = rows[y][x] = value(entry)
    linear = {x: value(form.linear[x]) if x in form.linear else 0 for x in form.block}
    chain = []
    for x, pivot, slopes in ldl(rows, cast(Number, 0)):  # a plain 0 adds to either kind
        for y, slope in slopes.items():
            linear[y] = linear[y] + slope * linear[x]
        chain.append(Conditional(x, pivot, linear[x] / pivot, slopes))
    return chain


def _substituted(
    chain: Sequence[Conditional[Number]], noise: Mapping[Unknown, Number | float]
) -> dict[Unknown, Number | float]:
    """Back-substitute: each unknown is its conditional mean, given those after it in the chain, plus its noise."""
    values: dict[Unknown, Number | float] = {}
    for one in reversed(chain):
        values[one.x] = one.centre + sum(slope * values[y] for y, slope in one.slopes.items()) + noise[one.x]
    return values


def _error(form: Form, chain: Sequence[Conditional[Array]], values: Mapping[Expr, Array]) -> Array:
    """Estimate the rounding error, from what the pivots have lost and how far the mean lies from zero."""
    diagonal = {x: values[form.precision[x, x]] for x in form.block}
    means = _substituted(chain, dict.fromkeys(form.block, 0.0))
    loss, offset = np.ones(1), np.ones(1)
    for one in chain:
        loss = np.maximum(loss, np.where(one.precision > 0, diagonal[one.x] / one.precision, np.inf))
        offset = np.maximum(offset, np.abs(means[one.x]) * np.sqrt(diagonal[one.x]))
    return np.finfo(float).eps * (loss + offset * np.sqrt(loss))


def _redo(form: Form, entries: Sequence[Expr], batch: Batch, rows: Array, noise: dict[Unknown, Array]) -> None:
    """Factorise in Arb, for rows that share one precision. Only the noise about the mean stays in doubles."""
    balls = dict(zip(entries, batch.balls(entries, rows[0], ARB_DIGITS), strict=True))
    with precision(4 * ARB_DIGITS):
        chain = _conditionals(form, balls.__getitem__)
        if not all(one.precision > 0 and one.precision.rel_accuracy_bits() > 40 for one in chain):
            raise OutOfReach("the normal variables are too nearly collinear to be drawn")
        means = _substituted(chain, dict.fromkeys(form.block, 0))
        scaled = {one.x: noise[one.x][rows] * float(one.precision.rsqrt()) for one in chain}
    rounded = [Conditional(one.x, np.ones(1), 0.0, {y: float(s) for y, s in one.slopes.items()}) for one in chain]
    for x, deviation in _substituted(rounded, scaled).items():
        batch.values[x][rows] = float(means[x]) + deviation
