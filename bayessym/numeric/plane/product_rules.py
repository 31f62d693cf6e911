"""The values of some integrands at the nodes of a product rule.

An integrand a(x) g(x, y) h(x, y) b(y) is summed as aᵀ (G ∘ H) b. Here g is the *coupling*, the factors in both
variables that all the integrands have. It is mostly the likelihood, and nearly all the work, so a further mean costs
only a product of a matrix and a vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
from flint import arb, arb_mat
from sympy import Dummy, Expr

from bayessym.algebra import ball_operations
from bayessym.algebra.arrays import Balls
from bayessym.algebra.rewrite import product
from bayessym.algebra.symbols import symbols
from bayessym.algebra.tape import Guarded, Tape
from bayessym.numeric.nested.frames import Frame
from bayessym.numeric.nested.plan import Powers, sharing
from bayessym.numeric.nested.slices import BLOCK
from bayessym.numeric.plane.patches import Integrands
from bayessym.numeric.proofs.log_terms import factors_of

OUTER, INNER, BOTH = 1, 2, 3  # the variables that a value depends on, as bits
Constant = TypeVar("Constant")  # an operand that depends on neither variable
Rule = tuple[Balls, Balls]  # nodes and weights


@dataclass(frozen=True, slots=True)
class _OnNodes:
    """A value at the nodes of one side of a tile, or at all of its nodes. They are the last axis."""

    variables: int
    values: Balls


def _on_all_nodes(value: _OnNodes | Constant, shape: tuple[int, int]) -> Balls | Constant:
    if not isinstance(value, _OnNodes):
        return value
    if value.variables == BOTH:
        return value.values
    return np.repeat(value.values, shape[1], axis=-1) if value.variables == OUTER else np.tile(value.values, shape[0])


def _operation(name: str, shape: tuple[int, int], *args: object) -> _OnNodes:
    """What depends on one variable alone is computed only along its side."""
    variables = 0
    for arg in args:
        variables |= arg.variables if isinstance(arg, _OnNodes) else 0
    plain = (
        _on_all_nodes(arg, shape) if variables == BOTH else arg.values if isinstance(arg, _OnNodes) else arg
        for arg in args
    )
    return _OnNodes(variables, ball_operations.OPERATIONS[name](*plain))


def _on_block(tape: Tape, frame: Frame, xs: Balls, ys: Balls, *grids: Balls) -> list[Balls]:
    shape, values = (len(xs), len(ys)), frame.registers(tape)[:]
    operations = {name: partial(_operation, name, shape) for name in tape.names}
    inputs = [_OnNodes(OUTER, xs), _OnNodes(INNER, ys), *(_OnNodes(BOTH, grid.ravel()) for grid in grids)]
    values[frame.depth : frame.depth + len(inputs)] = inputs
    for stage in range(len(inputs)):
        tape.run(frame.depth + stage + 1, values, operations)
    return [np.broadcast_to(_on_all_nodes(values[j], shape), len(xs) * len(ys)).reshape(shape) for j in tape.outputs]


def _on_grid(tape: Tape, frame: Frame, xs: Balls, ys: Balls, *grids: Balls) -> list[Balls]:
    """Run a tape whose last inputs are x, y, and some values at every node."""
    block = 2 * max(1, BLOCK // (2 * tape.height * len(ys)))  # the tape takes one node alone for a constant
    parts = (slice(start, start + block) for start in range(0, len(xs), block))
    found = [_on_block(tape, frame, xs[some], ys, *(grid[some] for grid in grids)) for some in parts]
    return found[0] if len(found) == 1 else [np.concatenate(own) for own in zip(*found, strict=True)]


def _matrix(entries: Balls) -> arb_mat:
    return arb_mat(entries.shape[0], entries.shape[1], entries.ravel().tolist())


class Separated:
    """The tapes of a, b, g and g h. If all the integrands have the factors of `known`, those are the coupling."""

    def __init__(self, of: Integrands, known: Expr | None) -> None:
        (x, y), grid = of.variables, Dummy(real=True)
        in_x, in_y, in_both = zip(*(_by_variables(expr, of) for expr in of.exprs), strict=True)
        wholes = sharing(list(in_both))
        if known is not None and (again := sharing([list(factors_of(known)), *in_both]))[0] == known:
            wholes = again[1:]
        self.coupling: Expr = wholes[0].args[0] if isinstance(wholes[0], Guarded) else wholes[0]
        coupled = [grid if whole == self.coupling else whole.func(grid, whole.args[1]) for whole in wholes]
        self._picks = [list(dict.fromkeys(coupled)).index(one) for one in coupled]
        self._coupling = Tape([self.coupling], [*of.parameters, x, y])
        self._coupled = Tape(list(dict.fromkeys(coupled)), [*of.parameters, x, y, grid])
        self._sides = [Tape(list(map(product, own)), [*of.parameters, z]) for own, z in ((in_x, x), (in_y, y))]
        self.cost = self._coupling.costs[-1] + sum(self._coupled.costs[-2:])  # of one node

    def coupling_at(self, frame: Frame, xs: Balls, ys: Balls) -> Balls:
        return _on_grid(self._coupling, frame, xs, ys)[0]

    def _factors(self, frame: Frame, rules: Sequence[Rule], grid: Balls) -> list[tuple[Balls, arb_mat, Balls]]:
        """Return a and b, each times its weights, and G ∘ H."""
        rows, columns = (
            [weights * value for value in frame.at(tape, nodes)]
            for tape, (nodes, weights) in zip(self._sides, rules, strict=True)
        )
        middles = list(map(_matrix, _on_grid(self._coupled, frame, rules[0][0], rules[1][0], grid)))
        return [(a, middles[pick], b) for a, pick, b in zip(rows, self._picks, columns, strict=True)]

    def sums(self, frame: Frame, rules: Sequence[Rule], grid: Balls) -> list[arb]:
        """Apply the product of two rules to each integrand. `grid` is the coupling at their nodes."""
        factors = self._factors(frame, rules, grid)
        return [(_matrix(a[None]) * (middle * _matrix(b[:, None])))[0, 0] for a, middle, b in factors]

    def marginal(self, frame: Frame, rules: Sequence[Rule], axis: int) -> Balls:
        """Return the first integrand's weighted values along one axis, each summed over the other."""
        a, middle, b = self._factors(frame, rules, self.coupling_at(frame, rules[0][0], rules[1][0]))[0]
        summed = _matrix(a[None]) * middle if axis else middle * _matrix(b[:, None])
        return (b if axis else a) * np.array(summed.entries(), dtype=object)


def _by_variables(expr: Expr, of: Integrands) -> tuple[Powers, Powers, Powers]:
    """Part the factors of an integrand into those without y, those in y alone, and those in both variables."""
    (x, y), groups = of.variables, (Powers(), Powers(), Powers())
    for base, exponent in factors_of(expr):
        held = symbols(base) | symbols(exponent)
        groups[(y in held) * (1 + (x in held))].append((base, exponent))
    return groups


@lru_cache(maxsize=128)
def separated(of: Integrands, known: Expr | None = None) -> Separated:
    return Separated(of, known)
