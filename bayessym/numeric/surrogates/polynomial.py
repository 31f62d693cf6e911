"""A likelihood over many rows, as a polynomial near each of its modes. docs/accuracy.md has the argument.

With n rows, the k-th term of the log likelihood, at z standard deviations from a mode, is of the order of n (z/√n)ᵏ.
So a few hundred passes over the rows serve any number of nodes. Each value is a ball that holds the polynomial's error
at that very point. Where that is too wide, the quadrature raises its precision, and then gets the rows themselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_mat, arb_poly, ctx, fmpq, fmpq_mpoly_ctx
from sympy import Expr, Symbol

from bayessym import limits
from bayessym.algebra.arrays import Balls, Doubles, Truths
from bayessym.algebra.balls import NAN, precision, whole_limbs
from bayessym.algebra.loops import Operations
from bayessym.algebra.tape import Tape
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.nested.frames import Exhausted, Frame
from bayessym.numeric.nested.panel_rules import LN2
from bayessym.numeric.nested.slices import BLOCK
from bayessym.numeric.surrogates.analytic import analytic_radius, whitened_log
from bayessym.numeric.surrogates.interpolation import MOST_DEGREE, Interpolant

# Truth depends on these. Distances are in standard deviations.
DECAY = 0.5  # the terms of the last two degrees must be this share of those of the two before, or less
SAFETY = 4.0  # the error is taken as so many times the terms of the last two degrees
LEAST_DEGREE = 8
CHECKS = 6  # points off the nodes, at which the ball must hold the true value
# Only speed depends on these.
LEAST_RADIUS = 16  # within which the log likelihood is tried for being analytic
LOOSEST = 2.0**-12  # the largest error of a log that is of any use; one in doubles is given this error
MARGIN = 5.0  # nats by which the polynomial is better than the integral must be
FLATTER = 0.85  # the share of a normal density's fall that the posterior is taken to have
MOST_COEFFICIENTS = 8000
GUARD_BITS = 64

_Nested: TypeAlias = "arb_poly | list[_Nested]"


def _rational(value: float) -> fmpq:
    return fmpq(*float(value).as_integer_ratio())


@dataclass(frozen=True, eq=False)
class Patch:
    """The log likelihood is Σ terms[α] (x - centre)^α, to within `errors[r]` where |whitening (x - centre)| ≤ r."""

    centre: Doubles
    whitening: Doubles
    terms: dict[tuple[int, ...], arb]
    errors: Doubles

    def reordered(self, order: Sequence[int]) -> Patch:
        terms = {tuple(index[j] for j in order): value for index, value in self.terms.items()}
        return Patch(self.centre[list(order)], self.whitening[:, list(order)], terms, self.errors)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_nested"}

    @cached_property
    def _nested(self) -> _Nested:
        """Polynomials in the first variable, in lists by the powers of the others, with the last one's outermost."""
        most = max(map(sum, self.terms))

        def nested(tail: tuple[int, ...]) -> _Nested:
            powers = range(most - sum(tail) + 1)
            if len(tail) == len(self.centre) - 1:
                return arb_poly([self.terms.get((k, *tail), 0) for k in powers])
            return [nested((k, *tail)) for k in powers]

        return nested(())

    def section(self, outer: Sequence[arb]) -> arb_poly:
        """Return the polynomial in the last variable's distance from the centre."""
        moves = [x - float(middle) for x, middle in zip(outer, self.centre, strict=False)]

        def reduced(nested: _Nested, j: int) -> arb_poly:
            if isinstance(nested, arb_poly):
                return nested
            return arb_poly([reduced(inner, j - 1)(moves[j - 1]) for inner in nested])

        return reduced(self._nested, len(outer))

    def errors_at(self, moves: Doubles) -> Doubles:
        """Return the error at some distances from the centre, in columns. It is infinite outside the patch."""
        radii = np.nan_to_num(np.linalg.norm(self.whitening @ moves, axis=0), nan=np.inf)
        return np.append(self.errors, np.inf)[np.ceil(radii.clip(None, len(self.errors))).astype(int)]


class Likelihood:
    """A product over many rows, computed in full."""

    def __init__(self, expr: Expr, variables: Sequence[Symbol]) -> None:
        self.tape, self._logs = Tape([expr], variables), Tape([doubles.logarithm(expr)], variables)
        self.cost = sum(self.tape.costs[1:])
        self._root = Frame()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_in_doubles"} | {"_root": Frame()}

    @cached_property
    def _in_doubles(self) -> Callable[..., Doubles]:
        return self._logs.repeated(doubles.OPERATIONS)

    @np.errstate(all="ignore")
    def rough_logs(self, outer: Sequence[arb], xs: Doubles) -> Doubles:
        fixed, blocks = [np.float64(x) for x in outer], math.ceil(len(xs) * self._logs.height / BLOCK / 8)
        return np.concatenate([self._in_doubles(*fixed, some) for some in np.array_split(xs, min(blocks, len(xs)))])

    def frame(self, outer: Sequence[arb]) -> Frame:
        return self._root.extended(outer)

    def log(self, point: Sequence[arb]) -> arb:
        return self.frame(point[:-1]).at(self.tape, point[-1])[0].log()


class Fit:
    """The polynomial near one mode, where x = centre + lower u, for a triangular matrix and about a unit normal u."""

    def __init__(self, expr: Expr, variables: Sequence[Symbol], whole: Likelihood, centre: Doubles, lower: Doubles):
        self.whole, self.centre = whole, centre
        self.whitening = np.tril(np.linalg.inv(lower)).astype(float)
        self._whitened = whitened_log(expr, variables, centre, lower)
        self.radius = self._tried = 0  # within which it is analytic, and how far that was tried
        self.patch: Patch | None = None
        self.depth, self.beyond = -math.inf, math.inf  # reached, and out of reach
        self._bits = 0

    def _log_at(self, u: Sequence[arb]) -> arb:
        moves = arb_mat(self.whitening.tolist()).solve(arb_mat([[value] for value in u])).entries()
        return self.whole.log([move + float(middle) for move, middle in zip(moves, self.centre, strict=True)])

    def reaches(self, depth: float) -> bool:
        """Raise the degree until the error that matters is below exp(-depth), if that can be done."""
        if self.depth < depth < self.beyond:
            if self.radius == self._tried < _needed_radius(depth):
                self._tried = max(LEAST_RADIUS, _needed_radius(depth) + 2)
                self.radius = analytic_radius(self._whitened, len(self.centre), self._tried)
            if (bits := max(whole_limbs((depth + MARGIN) / LN2 + 48), 192)) > self._bits:
                self._bits, self._interpolant = bits, Interpolant(self._log_at, len(self.centre))
            with precision(self._bits):
                errors = self._errors_within(depth) if self.radius >= _needed_radius(depth) else None
                patch = None if errors is None else self._checked(errors)
            if patch is None:
                self.beyond = depth
            else:
                self.patch, self.depth = patch, depth
        return depth <= self.depth

    def _errors_within(self, depth: float) -> Doubles | None:
        interpolant, d = self._interpolant, len(self.centre)
        most = min(MOST_COEFFICIENTS, limits.WORK / self.whole.cost)
        while True:
            if interpolant.degree >= LEAST_DEGREE:
                sizes, rounding = interpolant.sizes(np.arange(self.radius + 1.0))
                last, before = sizes[-2:].sum(axis=0), sizes[-4:-2].sum(axis=0)
                errors = SAFETY * (last + rounding)
                is_usable = ((last <= DECAY * before) | (last <= rounding)) & (errors <= LOOSEST)
                errors = errors[: int(np.append(is_usable, False).argmin())]
                if len(errors) > _needed_radius(depth) and _depth_of(errors) >= depth:
                    return errors
                if not np.isfinite(rounding).all():
                    return None
            if interpolant.degree == MOST_DEGREE or math.comb(interpolant.degree + 1 + d, d) > most:
                return None
            interpolant.grow()

    def _checked(self, errors: Doubles) -> Patch | None:
        d = len(self.centre)
        moves = fmpq_mpoly_ctx.get(("x", d)).gens()
        us = [
            sum((_rational(entry) * move for entry, move in zip(row, moves, strict=True)), 0 * moves[0])
            for row in self.whitening
        ]
        terms = {tuple(map(int, index)): arb(value) for index, value in self._interpolant.composed(us).terms()}
        patch = Patch(self.centre, self.whitening, terms, errors)
        directions = np.random.default_rng(0).normal(size=(CHECKS, d))
        for radius, direction in zip(np.linspace(2, len(errors) - 1.5, CHECKS), directions, strict=True):
            move = np.linalg.solve(self.whitening, radius * direction / np.linalg.norm(direction))
            *outer, last = point = [arb(float(a)) + float(b) for a, b in zip(move, self.centre, strict=True)]
            gap = patch.section(outer)(last - float(self.centre[-1])) - self.whole.log(point)
            if not abs(gap.mid()) <= gap.rad() + float(errors[math.ceil(radius)]):
                return None
        return patch


def _needed_radius(depth: float) -> int:
    """Beyond it, a rough value serves an integral of this depth under a normal density."""
    return math.ceil(math.sqrt(2 * (depth + MARGIN + math.log(LOOSEST))))


def _depth_of(errors: Doubles) -> float:
    """The nats to which an integral under the posterior is good, with these errors within each radius."""
    inner = np.maximum(np.arange(len(errors)) - 1, 0)
    return float((FLATTER * inner**2 / 2 - np.log(errors + 1e-300)).min() - MARGIN)


class _Slice(NamedTuple):
    """The outer variables' values, and what has been worked out from them alone."""

    outer: Sequence[arb]
    frame: Frame
    sections: dict[Patch, arb_poly]


class _Nodes(NamedTuple):
    """Values of the innermost variable, the likelihood at each, and which of those are still to be filled in."""

    xs: Balls
    values: Balls
    left: Truths


class Surrogate:
    """The operation that stands for a likelihood on the tape of an innermost integral."""

    height = 1

    def __init__(self, whole: Likelihood) -> None:
        self.whole, self.cost = whole, 60
        self.patches: Sequence[Patch] = ()
        self._bits, self._work = 0, 0.0
        self._slice: _Slice | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_slice": None}

    def use(self, patches: Sequence[Patch], depth: float) -> None:
        """Begin a pass. A precision well above what its depth needs is a request for the rows themselves."""
        self.patches, self._bits, self._work, self._slice = patches, max(192, int(depth / LN2) + GUARD_BITS), 0.0, None

    def run(self, operations: Operations, inputs: Sequence[Any]) -> arb | Balls:
        *outer, last = inputs
        if self._slice is None or any(a is not b for a, b in zip(outer, self._slice.outer, strict=True)):
            self._slice = _Slice(outer, self.whole.frame(outer), {})
        xs = np.atleast_1d(np.asarray(last, dtype=object))
        nodes = _Nodes(xs, np.full(len(xs), NAN), np.ones(len(xs), dtype=bool))
        if ctx.prec <= self._bits:
            with precision(self._bits + GUARD_BITS):
                for patch in self.patches:
                    self._by_polynomial(patch, self._slice, nodes)
                self._by_doubles(outer, nodes)
        self._by_rows(self._slice.frame, nodes)
        return nodes.values[0] if type(last) is arb else nodes.values

    def _by_polynomial(self, patch: Patch, at: _Slice, nodes: _Nodes) -> None:
        xs, values, left = nodes
        moves = xs - np.array(arb(float(patch.centre[-1])))
        fixed = ([float(x - float(middle))] * len(xs) for x, middle in zip(at.outer, patch.centre, strict=False))
        errors = patch.errors_at(np.array([*fixed, moves.astype(float)]))
        for j in np.flatnonzero(left & np.isfinite(errors)):
            if patch not in at.sections:
                at.sections[patch] = patch.section(at.outer)
            values[j], left[j] = (at.sections[patch](moves[j]) + arb(0, errors[j])).exp(), False

    def _by_doubles(self, outer: Sequence[arb], nodes: _Nodes) -> None:
        """Far from every mode, a rough value is all that a probe needs, and it shows whether a node matters."""
        xs, values, left = nodes
        if len(which := np.flatnonzero(left)):
            logs = self.whole.rough_logs(outer, xs[which].astype(float))
            for j, log in zip(which, logs, strict=True):
                if abs(log) < 2**60:
                    values[j], left[j] = arb(float(log)).exp() * arb(1, LOOSEST), False

    def _by_rows(self, frame: Frame, nodes: _Nodes) -> None:
        which, tape = np.flatnonzero(nodes.left), self.whole.tape
        self._work += len(which) * tape.costs[-1]
        if self._work > limits.WORK:
            raise Exhausted("far from the mode every node takes all the rows, which has passed the limit of work")
        block = max(1, BLOCK // tape.height)
        for some in (which[start : start + block] for start in range(0, len(which), block)):
            nodes.values[some] = frame.at(tape, nodes.xs[some])[0]
