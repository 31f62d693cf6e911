"""Reverse-mode differentiation of a tape, on arrays of doubles (Griewank and Walther 2008, chapter 3)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayessym.algebra.function_table import SPECIAL_FUNCTIONS, Partials, normal_density
from bayessym.algebra.loops import Operation
from bayessym.algebra.tape import Tape
from bayessym.numeric.arithmetic.doubles import OPERATIONS

Array = NDArray[np.float64]

STEP = 1e-4  # relative, of the differences that stand in for a derivative with no formula
FLAT = {"floor", "negative", "zero", "whole"}  # constant wherever they are continuous
UNSET: Array = np.empty(0)  # a slot that the tape has not yet filled


def _power(y: Array, base: Array, exponent: Array) -> tuple[Array, Array]:
    return np.where(exponent == 0, 0.0, exponent * np.float_power(base, exponent - 1)), special.xlogy(y, base)


def _choice(y: Array, event: Array, then: Array, otherwise: Array) -> tuple[Array | float, ...]:
    return 0.0, 1.0 * (event != 0), 1.0 * (event == 0)


PARTIALS: dict[str, Partials] = {
    **{function.name: function.partials for function in SPECIAL_FUNCTIONS if function.partials},
    "add": lambda y, a, b: (1.0, 1.0),
    "subtract": lambda y, a, b: (1.0, -1.0),
    **dict.fromkeys(("multiply", "both", "scaled"), lambda y, a, b: (b, a)),
    "negate": lambda y, x: (-1.0,),
    "abs": lambda y, x: (np.sign(x),),
    **dict.fromkeys(("whole_power", "counted_power", "power"), _power),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (np.exp(x),),
    "log_abs": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "sqrt": lambda y, x: (0.5 / y,),
    "rsqrt": lambda y, x: (-0.5 * y / x,),
    "rgamma": lambda y, x: (-y * special.digamma(x),),
    "log_gamma": lambda y, x: (special.digamma(x),),
    "phi": lambda y, z, tail: (normal_density(z), 0.0),
    "log_phi": lambda y, z: (math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2)),),
    "either": lambda y, a, b: (1.0 * (y == a), 1.0 * (y != a)),
    **dict.fromkeys(("if", "bend"), _choice),
    "distances": lambda y, x, knots, slopes, offsets: (slopes[np.searchsorted(knots[:, 0], x), 0], 0.0, 0.0, 0.0),
    "total": lambda y, terms: (np.ones_like(terms),),
    "over": lambda y, factors: (y / factors,),
    "log_add": lambda y, a, b: (np.exp(a - y), np.exp(b - y)),
}
ELEMENTWISE = {*PARTIALS, *FLAT, "tail", *(function.name for function in SPECIAL_FUNCTIONS)}


def is_differentiable(tape: Tape) -> bool:
    return all(name in ELEMENTWISE for stage in tape.stages[1:] for _, name, _, _ in stage)


@np.errstate(all="ignore")
def pull_back(tape: Tape, inputs: Sequence[Array], seeds: Sequence[Array | float]) -> list[Array]:
    """Return the derivative of Σ seed × output in each input. The inputs are flat arrays of one length."""
    values: list[Array] = [*inputs, *[UNSET] * (tape.length - len(inputs))]
    for stage in range(len(tape.stages)):
        tape.run(stage, values, OPERATIONS)
    constants = {target for target, _, _, _ in tape.stages[0]}
    adjoints: list[Array | None] = [None] * tape.length

    def add(slot: int, amount: Array) -> None:
        if np.ndim(amount) > np.ndim(values[slot]):  # it was used in every row of the data
            amount = amount.sum(axis=0)
        so_far = adjoints[slot]
        adjoints[slot] = amount if so_far is None else so_far + amount

    for output, seed in zip(tape.outputs, seeds, strict=True):
        add(output, seed + np.zeros_like(inputs[0]))
    for target, name, slots, fixed in (step for stage in tape.stages[:0:-1] for step in reversed(stage)):
        if (adjoint := adjoints[target]) is None or name in FLAT or not np.any(adjoint):
            continue
        args = [*(values[slot] for slot in slots), *fixed]
        partials = PARTIALS[name](values[target], *args) if name in PARTIALS else [None] * len(slots)
        for j, (slot, partial) in enumerate(zip(slots, partials, strict=False)):
            if slot not in constants:
                partial = _by_differences(OPERATIONS[name], args, j) if partial is None else partial
                add(slot, np.where((adjoint == 0) | (partial == 0), 0.0, adjoint * partial))  # a dead branch may be NaN
    return [np.zeros_like(inputs[0]) if adjoint is None else adjoint for adjoint in adjoints[: len(inputs)]]


def _by_differences(operation: Operation, args: Sequence[Array], j: int) -> Array:
    """The five-point central difference in the j-th argument: (8 (f₁ - f₋₁) - (f₂ - f₋₂)) / 12h."""
    step = STEP * np.minimum(np.abs(args[j]), np.sqrt(np.abs(args[j])))
    at = {n: operation(*args[:j], args[j] + n * step, *args[j + 1 :]) for n in (-2, -1, 1, 2)}
    return (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
