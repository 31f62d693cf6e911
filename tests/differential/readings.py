"""An answer in floats, with values put in for its symbols. It is read through its public members alone."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from .model import Setting
from .observations import SAMPLE
from .samples import Unresolved, nodes

WORKING_DIGITS = 30
SERIES_TERMS = 120
PIECE_NODES = 10_001
QUADRATURE_ERROR = 1e-6  # relative

# SymPy prints the first three for SciPy without brackets around them, and SciPy's factorial has no poles.
SPECIAL_FUNCTIONS = {
    sp.betainc_regularized: lambda a, b, low, high: special.betainc(a, b, high) - special.betainc(a, b, low),
    sp.lowergamma: lambda a, z: special.gamma(a) * special.gammainc(a, z),
    sp.uppergamma: lambda a, z: special.gamma(a) * special.gammaincc(a, z),
    sp.factorial: lambda n: 1 / special.rgamma(n + 1),
    sp.binomial: special.binom,
}


def _exactly(number: float) -> sp.Rational:
    return sp.Rational(repr(float(number)))


def _on_points(expr: sp.Expr, variable: sp.Symbol, points: np.ndarray) -> np.ndarray:
    if expr.free_symbols - {variable} or expr.has(sp.Integral, sp.Sum):
        raise Unresolved("the answer has integrals or series inside one another")
    try:
        for function in SPECIAL_FUNCTIONS:
            expr = expr.replace(function, sp.Function(f"own_{function.__name__}"))
        own = {f"own_{function.__name__}": in_scipy for function, in_scipy in SPECIAL_FUNCTIONS.items()}
        heights = sp.lambdify(variable, expr, [own, "scipy", "numpy"])(points)
        return np.broadcast_to(heights, points.shape).astype(float)
    except (NameError, TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise Unresolved(f"SciPy cannot evaluate the answer: {error}") from None


def _breaks(integrand: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Where a linear condition in the integrand changes."""
    lines = ((relation.lhs - relation.rhs).as_poly(variable) for relation in integrand.atoms(sp.Rel))
    return [-line.TC() / line.LC() for line in lines if line is not None and line.degree() == 1]


def _integrated(integral: sp.Integral) -> sp.Expr:
    (variable, lower, upper), *outer = integral.limits
    if outer or integral.free_symbols:
        raise Unresolved("the answer has a multiple integral")
    if lower >= upper:
        raise Unresolved("the answer has an integral over no range")
    stops = sorted(
        {float(stop) for stop in (lower, upper, *_breaks(integral.function, variable)) if lower <= stop <= upper}
    )
    points, widths = np.stack([nodes(*piece, PIECE_NODES) for piece in itertools.pairwise(stops)], axis=1)
    terms = np.nan_to_num(_on_points(integral.function, variable, points) * widths, posinf=0, neginf=0)
    if not abs(terms.sum() - 2 * terms[:, ::2].sum()) < QUADRATURE_ERROR * abs(terms.sum()):
        raise Unresolved("an integral in the answer is too rough or too narrow")
    return sp.Float(terms.sum())


def _summed(series: sp.Sum) -> sp.Expr:
    (variable, lower, upper), *outer = series.limits
    if outer or not lower.is_Integer:
        raise Unresolved("the answer has a sum with no plain start")
    if upper.is_Integer and upper - lower < SERIES_TERMS:
        return sp.Add(*(_put(series.function, {variable: sp.Integer(j)}) for j in range(lower, upper + 1)))
    terms = _on_points(series.function, variable, int(lower) + np.arange(float(SERIES_TERMS)))
    converges = np.isfinite(terms).all() and np.abs(terms[SERIES_TERMS // 2 :]).sum() <= QUADRATURE_ERROR * abs(
        terms.sum()
    )
    if upper.is_finite or not converges:
        raise Unresolved("a series in the answer is too long for doubles")
    return sp.Float(terms.sum())


def _put(expr: sp.Basic, numbers: dict) -> sp.Basic:
    """Substitute. Cases are settled first, so that one that does not apply cannot make 0 times infinity."""

    def settled(cases: sp.Piecewise) -> sp.Expr:
        return sp.Piecewise(*((value, condition.xreplace(numbers)) for value, condition in cases.args))

    return expr.replace(lambda part: isinstance(part, sp.Piecewise), settled).xreplace(numbers)


def _evaluated(expr: sp.Basic, setting: Setting, point: float | None = None) -> sp.Basic:
    """Put in the symbols, the symbolic draws, and `point` for the one letter that is left."""
    expr = expr.replace(lambda part: isinstance(part, sp.Integral | sp.Sum), lambda part: part.as_dummy())
    draws = {indexed.base.label for indexed in expr.atoms(sp.Indexed)}
    letters = {letter for letter in expr.free_symbols - draws if isinstance(letter, sp.Symbol)}
    numbers = {letter: setting.get(letter.name, point) for letter in letters}
    if None in numbers.values() or sum(letter.name not in setting for letter in letters) > 1:
        raise Unresolved("the answer has letters of its own")
    try:
        expr = _put(expr, {letter: _exactly(number) for letter, number in numbers.items()})
        expr = expr.replace(lambda part: isinstance(part, sp.Sum), _summed)
        expr = _put(expr, {draw: _exactly(setting[SAMPLE][draw.indices[0] - 1]) for draw in expr.atoms(sp.Indexed)})
        return expr.replace(lambda part: isinstance(part, sp.Integral), _integrated).doit()
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise Unresolved(f"SymPy cannot evaluate the answer: {error}") from None


def _number(expr: sp.Expr, setting: Setting, point: float | None = None) -> float:
    """The value of a formula, which is NaN where the formula has none."""
    value = _evaluated(expr, setting, point).evalf(WORKING_DIGITS)
    if value.has(sp.nan, sp.zoo):
        return math.nan
    try:
        number = complex(value)
    except TypeError:
        raise Unresolved("the answer does not come to a number") from None
    if abs(number) < 10.0 ** (-2 * WORKING_DIGITS):
        return 0.0
    return number.real if abs(number.imag) <= 1e-15 * abs(number.real) else math.nan


def conditions_hold(answer: Any, setting: Setting) -> bool:
    truths = [_evaluated(condition, setting) for condition in answer.conditions]
    if not all(truth in (sp.true, sp.false) for truth in truths):
        raise Unresolved("a condition cannot be decided")
    return all(truths)


def _read(exact: Any, value: Any, setting: Setting) -> Any:
    if isinstance(value, list):
        return [_read(*pair, setting) for pair in zip(exact, value, strict=True)]
    if isinstance(value, dict):
        table: dict[float, float] = {}
        for key in value:  # keys that hold a symbol may coincide
            place = _number(sp.sympify(key), setting)
            table[place] = table.get(place, 0) + _read(exact[key], value[key], setting)
        return table
    if value is not None:
        return float(value)
    if exact is None:
        raise Unresolved("the answer has neither digits nor a formula")
    return _number(exact, setting)


def reading(answer: Any, setting: Setting) -> Any:
    """A float, a list or a dict of floats, or for the formula of a distribution, a function of one float."""
    if answer.query.startswith(("posterior(", "pmf(")) and not isinstance(answer.value, dict):
        if answer.exact is None:
            raise Unresolved("the answer has no formula")
        return lambda point: _number(answer.exact, setting, point)
    return _read(answer.exact, answer.value, setting)
