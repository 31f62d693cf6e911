"""A sum over a hidden chain that is a polynomial in two unknowns, such as its transition probabilities.

With u = x - lower and v = upper - x, a weight that is linear in x is (w(lower) v + w(upper) u) / (u + v). So the sum is
Σ cᵢⱼ uⁱ v^(D-i) u'ʲ v'^(D'-j), in the Bernstein basis, where no coefficient is negative and so nothing cancels (Farouki
and Rajan 1987). One pass of the forward algorithm on polynomials gives the coefficients, for all the nodes.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import arb, arb_mat, arb_poly, ctx
from sympy import Expr

from bayessym.algebra.arrays import BallOrBalls, Balls
from bayessym.algebra.balls import precision
from bayessym.algebra.rewrite import degree, substitute
from bayessym.algebra.symbols import Unknown, in_order, symbols
from bayessym.algebra.tape import Tape

if TYPE_CHECKING:
    from bayessym.algebra.forward import Transition, Weight

MOST_WORK = 4e6  # the coefficients times the steps, past which a pass at each node is quicker. Speed, not truth
Degrees = tuple[int, int]


@dataclass(frozen=True)
class _Section:
    """The polynomial in one unknown's u/v, with the other fixed at the value `at`."""

    axis: int
    at: arb
    bits: int
    polynomial: arb_poly


class Bernstein:
    """`corners` gives the ends of both ranges, and then each factor at the ends of the unknowns that it holds."""

    def __init__(self, steps: Sequence[Transition], degrees: Sequence[Degrees], corners: Tape) -> None:
        self.steps, self.degrees, self.corners = steps, degrees, corners
        self.by_step = [
            tuple(max(own) for own in zip(*map(self._degrees_of, _weights(step)), strict=True)) for step in steps
        ]
        self.totals = [sum(own) for own in zip(*self.by_step, strict=True)]
        self._bits, self._ends, self._matrices = 0, list[arb](), list[arb_mat]()
        self._section: _Section | None = None
        self._last: Sequence[object] = (None, None)

    def __reduce__(self) -> tuple[object, ...]:
        return Bernstein, (self.steps, self.degrees, self.corners)

    def _degrees_of(self, weight: Weight) -> Degrees:
        return sum(self.degrees[j][0] for j in weight), sum(self.degrees[j][1] for j in weight)

    def _expand(self) -> None:
        """Run the forward algorithm on polynomials in one variable, whose powers stand for pairs (Kronecker)."""
        values = iter(self.corners())
        self._ends, strides = list(itertools.islice(values, 4)), (self.totals[1] + 1, 1)
        shifts = ([i * strides[0] + j for i in range(a + 1) for j in range(b + 1)] for a, b in self.degrees)
        factors = [[(shift, value) for shift in own if not (value := next(values)).is_zero()] for own in shifts]

        def times(term: arb_poly, weight: Weight) -> arb_poly:
            for k in weight:
                terms = [_scaled(term, shift, value) for shift, value in factors[k]]
                term = reduce(operator.add, terms) if terms else arb_poly()
            return term

        def moved(term: arb_poly, move: Weight, emission: Weight, most: Degrees) -> arb_poly:
            """Raise the degree to that of the whole step, by factors u + v = 1."""
            for stride, own, wanted in zip(strides, self._degrees_of((*move, *emission)), most, strict=True):
                for _ in range(wanted - own):
                    term += term.left_shift(stride)
            return times(term, move)

        alpha = [arb_poly([1])]
        for step, most in zip(self.steps, self.by_step, strict=True):
            alpha = [
                times(reduce(operator.add, [moved(alpha[i], move, emission, most) for i, move in into]), emission)
                for into, emission in zip(step.moves, step.emissions, strict=True)
            ]
        rows, coefficients = self.totals[0] + 1, sum(alpha, arb_poly()).coeffs()
        matrix = arb_mat(rows, strides[0], coefficients + [0] * (rows * strides[0] - len(coefficients)))
        self._matrices = [matrix.transpose(), matrix]

    def _shares(self, axis: int, x: BallOrBalls) -> tuple[BallOrBalls, BallOrBalls]:
        lower, upper = self._ends[2 * axis : 2 * axis + 2]
        return (x - lower) / (upper - lower), (upper - x) / (upper - lower)

    def __call__(self, inputs: Sequence[Any]) -> Balls:
        """One of the two inputs is a ball, and the other a ball or an array of them. An upper end gives no number."""
        if ctx.prec > self._bits:
            self._bits = max(192, ctx.prec + 64)
            with precision(self._bits):
                self._expand()
        section, last, self._last = self._section, self._last, inputs
        if not (section and inputs[section.axis] is section.at and ctx.prec <= section.bits):
            guess = 0 if inputs[0] is last[0] else 1 if inputs[1] is last[1] else section.axis if section else 0
            axis = guess if type(inputs[guess]) is arb else 1 - guess
            with precision(bits := min(ctx.prec + 64, self._bits)):
                (u, v), n = self._shares(axis, inputs[axis]), self.totals[axis]
                basis = list(itertools.accumulate([u / v] * n, arb.__mul__, initial=v**n))
                polynomial = arb_poly((self._matrices[axis] * arb_mat(n + 1, 1, basis)).entries())
            self._section = section = _Section(axis, inputs[axis], bits, polynomial)
        u, v = self._shares(1 - section.axis, inputs[1 - section.axis])
        return np.frompyfunc(section.polynomial, 1, 1)(u / v) * v ** self.totals[1 - section.axis]


def _scaled(term: arb_poly, shift: int, value: arb) -> arb_poly:
    term = term.left_shift(shift) if shift else term
    return term if value == 1 else term * value


def _weights(step: Transition) -> list[Weight]:
    return [(*move, *emission) for into, emission in zip(step.moves, step.emissions, strict=True) for _, move in into]


def as_polynomial(steps: Sequence[Transition], factors: Sequence[Expr]) -> tuple[Bernstein, list[Unknown]] | None:
    """Return the polynomial and its unknowns, if every factor is linear in each of just two bounded ones."""
    free = in_order(frozenset().union(*map(symbols, factors)))
    held = [x for x in free if isinstance(x, Unknown) and not x.discrete]
    ends = [end for x in held for end in (x.lower, x.upper)]
    if not (len(held) == len(free) == 2 and all(end.is_Rational for end in ends)):
        return None
    degrees: list[Degrees] = []
    for factor in factors:
        first, second = (degree(factor, {x}) for x in held)
        if first is None or second is None or not {first, second} <= {0, 1}:
            return None
        degrees.append((first, second))
    corners = [
        substitute(factor, dict(zip(held, corner, strict=True)))
        for factor, (a, b) in zip(factors, degrees, strict=True)
        for corner in itertools.product(ends[: a + 1], ends[2 : b + 3])
    ]
    found = Bernstein(steps, degrees, Tape([*ends, *corners]))
    return (found, held) if math.prod(n + 1 for n in found.totals) * len(steps) <= MOST_WORK else None
