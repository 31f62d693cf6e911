"""The log of the joint density for other implementations: its gradient to any digits, and itself on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import ArrayLike
from sympy import Dummy, Expr, Rational, S, Symbol, floor

from bayessym.algebra.balls import precision
from bayessym.algebra.events import All, AtMost, Equal, Event, Less, Pick, absolute, is_numeric
from bayessym.algebra.rewrite import powers, substitute
from bayessym.algebra.rows import Fold
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Label, columns, in_order, parts, symbols
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements, vector_of
from bayessym.errors import InputError, Refusal
from bayessym.model.variables import Variable, Vector
from bayessym.numeric.arithmetic.doubles import log_function
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, derivative, outermost, replaced
from bayessym.posterior.entropy import log_of
from bayessym.posterior.evidence_queries import joint_density
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Question, deep
from bayessym.posterior.queries import ask
from bayessym.reference.adjoints import Array, is_differentiable, pull_back

Arrays = Mapping[Any, ArrayLike]  # by variable or by name; no narrower key takes a dict of either

SLACK = Rational(1, 10**9)  # how far from 1 a Dirichlet's shares may add up in doubles
KEPT_VALUES = 20_000_000  # of a tape's steps, for its derivative
DOUBLE_STEP, LEAST_SCALE, SLOPE_ERROR = 1e-4, 0.1, 1e-7  # of a central difference in doubles
STEP_BITS, SLOPE_DIGITS = 30, 25  # of a central difference in Arb


def gradient(point: dict[Variable | Vector, Expr]) -> Question:
    """The question whose answer is the table of the log joint's derivatives, by the continuous variables' names."""

    def build(inference: Inference) -> dict[Expr, Expr | list[Expr]]:
        ask(inference, "log_joint", [point])  # refuses a point outside the support
        with inference.working():
            joint, values = joint_density(inference, dict(point.items()))
            slope = partial(_slope, inference, log_of(joint), values)
            table: dict[Expr, Expr | list[Expr]] = {}
            for x in point:
                if x.dist.discrete:
                    continue
                if isinstance(x, Vector):
                    table[Label(x.name)] = [slope(one) for one in elements(x) if isinstance(one, Variable)]
                else:
                    table[Label(x.name)] = slope(x)
        if not table:
            raise InputError("a gradient needs a continuous variable, and these are all discrete")
        return table

    shown = ", ".join(f"{as_text(x)}={as_text(value)}" for x, value in point.items())
    return Question(None, f"gradient({shown})", build)


def _slope(inference: Inference, log_joint: Expr, values: dict[Variable, Expr], x: Variable) -> Expr:
    if _has_corner(log_joint, values, x):
        raise Refusal(
            f"the log joint has a kink or a jump in {x.name} at this point; ask for the gradient beside it", "undefined"
        )
    if not any(x in symbols(node) for node in outermost(log_joint)):
        formula = derivative(log_joint, x)
        if formula is not None:
            return decided(inference.integrator.resolve(substitute(formula, values)))
    along = substitute(log_joint, {other: value for other, value in values.items() if other is not x})
    if not symbols(along) <= {x} or not is_numeric(values[x]):
        raise Refusal("this derivative has no closed form while symbols remain; give them numbers")
    free = Dummy(x.name, **x.assumptions0)

    def by_differences(numerics: Numerics, digits: float) -> arb:
        at = numerics.ball(values[x], 3 * digits + 20).mid()
        with precision(64):
            scale = ((arb(1) if at.is_zero() else abs(at)) * 1e-6).mid()
        return numerics.slope(substitute(along, {x: free}), free, scale, digits + 6, {free: at})

    return Implicit(by_differences)


def _has_corner(expr: Expr, values: dict[Variable, Expr], x: Variable) -> bool:
    """Whether a choice or a floor that depends on x switches just at the point."""
    for node in parts(expr, Less | AtMost | floor):
        if x not in symbols(node):
            continue
        tie: Expr = Equal(node, node.args[0]) if isinstance(node, floor) else Equal(*node.args)
        rows = [fold.rows for fold in parts(expr, Fold) if node in parts(fold.body)] if columns(tie) else []
        tie = substitute(tie, values)
        ties = [value for one in rows for value, _ in one.unrolled(tie)] if rows else [tie]
        if any(decided(one) is S.One for one in ties):
            return True
    return False


class LogJoint:
    """The log joint in doubles. Call it with an array for each unknown; they are broadcast against each other.

    A vector's elements run along its array's last axis. Outside the support the result is minus infinity.
    """

    def __init__(self, inference: Inference, find: Callable[[str | Expr], object]) -> None:
        self._inference, self._find = inference, find
        self._compiled: dict[tuple[str | Expr, ...], tuple[list[Variable | Vector], Compiled]] = {}

    def __call__(self, point: Arrays | None = None, /, **named: ArrayLike) -> Array:
        _, function, arrays = self._prepared({**(point or {}), **named})
        return function(*arrays)[()]

    def gradient(self, point: Arrays | None = None, /, **named: ArrayLike) -> dict[str, Array]:
        """The derivatives in each continuous variable, by its name. They are NaN outside the support."""
        variables, function, arrays = self._prepared({**(point or {}), **named})
        slopes, table = iter(function.gradient(*arrays)), {}
        for x in variables:
            own = [slope for entry, slope in zip(entries_of(x), slopes, strict=False) if isinstance(entry, Variable)]
            if not x.dist.discrete:
                table[x.name] = np.stack(own, axis=-1) if isinstance(x, Vector) else own[0][()]
        return table

    def _prepared(self, given: Arrays) -> tuple[list[Variable | Vector], Compiled, list[Array]]:
        names = tuple(given)
        if names not in self._compiled:
            variables = [x for x in map(self._find, names) if isinstance(x, Variable | Vector)]
            if len(variables) < len(names):
                raise InputError(
                    "log_joint takes the values of variables that are defined with ~, such as log_joint(mu=8)"
                )
            with deep(), self._inference.working():
                self._compiled[names] = variables, _compile(self._inference, variables)
        variables, function = self._compiled[names]
        arrays = [array for x, value in zip(variables, given.values(), strict=True) for array in _arrays(x, value)]
        return variables, function, arrays


def entries_of(x: Expr) -> list[Expr]:
    return elements(x) if isinstance(x, Vector) else [x]


def _labels(x: Expr) -> list[Expr]:
    """The values of a variable that takes labels. It enters the function as its value's position among them."""
    return list(x.values) if isinstance(x, Variable) and not x.is_real and x.values else []


def _arrays(x: Variable | Vector, value: ArrayLike) -> list[Array]:
    array, entries = np.asarray(value), entries_of(x)
    if isinstance(x, Vector) and array.shape[-1:] != (x.length,):
        raise InputError(f"the last axis of {x.name} must have length {x.length}, but its shape is {array.shape}")
    arrays = list(np.moveaxis(array, -1, 0)) if isinstance(x, Vector) else [array]
    for j, entry in enumerate(entries):
        if labels := _labels(entry):
            texts = [label.text if isinstance(label, Label) else as_text(label) for label in labels]
            arrays[j] = np.select([arrays[j].astype(str) == text for text in texts], range(len(texts)), -1)
    return arrays


def _compile(inference: Inference, variables: list[Variable | Vector]) -> Compiled:
    inputs: list[Symbol] = []
    point, tied = {}, []
    inside: list[Expr] = []
    for x in variables:
        stand_ins = []
        for entry in entries_of(x):
            inputs.append(Dummy(real=True))
            at: Expr = inputs[-1]
            if labels := _labels(entry):
                inside.append(AtMost(S.Zero, at))
                at = Pick.of(at, {S(j): label for j, label in enumerate(labels)})
            elif isinstance(entry, Variable):
                inside += [AtMost(entry.lower, at), AtMost(at, entry.upper), entry.dist.allows(at)]
            else:
                tied.append(AtMost(absolute(entry - at), SLACK))
            stand_ins.append(at)
        point[x] = vector_of(stand_ins) if isinstance(x, Vector) else stand_ins[0]
    joint, values = joint_density(inference, dict(point.items()))
    joint = substitute(inference.model.reduce(All(*inside, *tied)), values) * substitute(joint, values)
    return Compiled(inference.numerics, joint, tuple(inputs))


class Compiled:
    """The log of a joint density, and its gradient, as functions of arrays.

    They are evaluated in doubles. Where those underflow, or an integral depends on the point, Arb takes each point.
    """

    def __init__(self, numerics: Numerics, joint: Expr, inputs: tuple[Symbol, ...]) -> None:
        if left := in_order(symbols(joint).difference(inputs)):
            raise InputError(f"a NumPy function needs a number for every symbol; give {left[0].name} one")
        self.numerics, self.joint, self.inputs = numerics, joint, inputs
        self.support = log_function(All(*(base for base, _ in powers(joint) if isinstance(base, Event))), inputs)
        self.fast = None
        if not any(symbols(node) for node in outermost(joint)):
            constants = {node: Dummy(positive=True) for node in outermost(joint)}
            self.constants = [float(numerics.ball(node, 17)) for node in constants]
            self.fast = log_function(replaced(joint, constants), (*inputs, *constants.values()))

    def __call__(self, *arrays: ArrayLike) -> Array:
        points = np.broadcast_arrays(*(np.asarray(array, dtype=float) for array in arrays))
        result = self.fast(*points, *self.constants) if self.fast else np.full(np.broadcast(*points).shape, -np.inf)
        if not np.isfinite(result).all():
            doubtful = ~np.isfinite(result) & np.isfinite(points).all(axis=0) & (self.support(*points) == 0)
            for at in map(tuple, np.argwhere(doubtful)):
                result[at] = self._slow([float(point[at]) for point in points])
        return np.where(np.isnan(points).any(axis=0), np.nan, result)

    def gradient(self, *arrays: ArrayLike) -> list[Array]:
        """By reverse-mode differentiation or differences in doubles, or where those fail by differences in Arb."""
        points = np.broadcast_arrays(*(np.asarray(array, dtype=float) for array in arrays))
        flat = np.array([point.ravel() for point in points])
        slopes, inside = np.full(flat.shape, np.nan), np.isfinite(self(*flat))
        if self.fast and is_differentiable(tape := self.fast.tape):
            block = max(1, KEPT_VALUES // (tape.height * tape.length))
            for start in range(0, flat.shape[1], block):
                some = flat[:, start : start + block]
                inputs = [*some, *(np.full(some.shape[1], constant) for constant in self.constants)]
                slopes[:, start : start + block] = pull_back(tape, inputs, [1.0])[: len(flat)]
        elif self.fast:
            slopes = np.array([self._by_differences(flat, j) for j in range(len(flat))])
        for at in np.flatnonzero(inside & ~np.isfinite(slopes).all(axis=0)):
            slopes[:, at] = [self._slow_slope(flat[:, at].tolist(), x) for x in self.inputs]
        return [np.where(inside, slope, np.nan).reshape(points[0].shape) for slope in slopes]

    @np.errstate(all="ignore")
    def _by_differences(self, points: Array, j: int) -> Array:
        """For a tape with a loop. Two differences of the fourth order must agree, or the result is NaN."""
        assert self.fast
        step = np.exp2(np.floor(np.log2(np.maximum(np.abs(points[j]), LEAST_SCALE) * DOUBLE_STEP)))
        moves = np.array([0, 1, -1, 2, -2, 4, -4])[:, None] * step
        heights = self.fast(*(x + moves * (i == j) for i, x in enumerate(points)), *self.constants)
        near, middle, far = (heights[1::2] - heights[2::2]) / (2 * moves[1::2])
        slope, coarse = (4 * near - middle) / 3, (4 * middle - far) / 3
        width = step / np.sqrt(np.abs(heights[5] + heights[6] - 2 * heights[0]) / 16)  # the sd that the curvature gives
        return np.where(np.abs(slope - coarse) < SLOPE_ERROR * (np.abs(slope) + 1 / width), slope, np.nan)

    def _slow_slope(self, point: list[float], x: Symbol) -> float:
        values = dict(zip(self.inputs, map(arb, point), strict=True))
        with precision(256):
            step = (arb(1) if values[x].is_zero() else abs(values[x])) * arb(2) ** -STEP_BITS
            sides = [values | {x: (values[x] + side * step).mid()} for side in (-1, 1)]
        before, after = (self.numerics.ball(self.joint, SLOPE_DIGITS, side) for side in sides)
        with precision(256):
            return float((after / before).log() / (2 * step))

    def _slow(self, point: list[float]) -> float:
        density = self.numerics.ball(self.joint, 17, dict(zip(self.inputs, map(arb, point), strict=True)))
        with precision(64):
            return -np.inf if density.is_zero() else float(density.log())
