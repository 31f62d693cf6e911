"""Choosing where a surrogate takes the place of a likelihood over many rows, in a planned quadrature."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sympy import Expr, S, Symbol

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.events import Event
from bayessym.algebra.interval_bounds import interval_bounds
from bayessym.algebra.loops import Body, Loop
from bayessym.algebra.rewrite import powers, product
from bayessym.algebra.rows import Each, Fold, Rows
from bayessym.algebra.symbols import Unknown, contains, parts, symbols
from bayessym.algebra.tape import Guarded, Tape
from bayessym.errors import Refusal
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.cubature.mode_search import climb, heaviest, summits
from bayessym.numeric.nested.landmarks import Reading
from bayessym.numeric.nested.plan import Level
from bayessym.numeric.surrogates.polynomial import Fit, Likelihood, Patch, Surrogate

# Only speed depends on these.
MANY_ROWS = 300
SAMPLE = 150  # the rows that stand for all in the search for modes, and whose bumps are probed
MOST_VARIABLES, MOST_MODES = 3, 6
MATTERS = 120.0  # nats below the heaviest mode, within which another gets a polynomial


def _sample(rows: Rows) -> Rows:
    """Return rows at evenly spaced ranks, the first and the last among them, with counts that add up to as many."""
    if "sample" not in rows.derived:
        order = sorted(range(len(rows.listed)), key=lambda j: tuple(map(float, rows.listed[j])))
        ranks = np.cumsum([rows.counts[j] for j in order])
        chosen = np.searchsorted(ranks, np.linspace(1, ranks[-1], SAMPLE))
        counts = [1, *[round(int(ranks[-1]) / SAMPLE)] * (SAMPLE - 2), 1]
        rows.derived["sample"] = Rows.tally(rows.columns, [rows.listed[order[j]] for j in chosen], counts)
    return rows.derived["sample"]


def _is_long(fold: Fold) -> bool:
    return fold.rows.entries is not None and len(fold.rows.entries) >= MANY_ROWS


def _thinned(expr: Expr) -> Expr:
    long = {fold: type(fold)(fold.body, _sample(fold.rows)) for fold in parts(expr, Fold) if _is_long(fold)}
    return expr.xreplace(long)


def _modes(density: Expr, variables: Sequence[Symbol]) -> list[tuple[Doubles, Doubles]]:
    """Return the centre and the Cholesky factor of the normal approximation at each mode that matters."""
    ranges = [tuple(map(float, interval_bounds(x))) for x in variables]

    def points(u: Doubles) -> Doubles:
        return np.array(
            [
                doubles.chart_points(ends[0], ends[1], row) if any(map(math.isfinite, ends)) else row
                for ends, row in zip(ranges, u, strict=True)
            ]
        )

    rough, full = (doubles.LogFunction(expr, variables) for expr in (_thinned(density), density))
    kinds = [sum(map(math.isfinite, ends)) for ends in ranges]
    found = [one for one in summits(lambda u: rough(*points(u)), kinds, math.inf, False) if one.is_settled][:MOST_MODES]
    if found:
        starts, frames = np.array([one.at for one in found]), np.array([one.frame for one in found])
        found = climb(lambda u: full(*points(u)), starts, frames)
    modes = heaviest([one for one in found if one.is_settled], MATTERS)
    centres = [points(one.at[:, None]) for one in modes]
    return [(at[:, 0], points(one.at[:, None] + one.lower) - at) for at, one in zip(centres, modes, strict=True)]


@dataclass(frozen=True)
class _Known:
    """A likelihood in the variables of the first integral that held it, and its polynomials."""

    expr: Expr
    variables: Sequence[Symbol]
    fits: Sequence[Fit]


@dataclass(frozen=True)
class _Choice:
    """A level's tapes, as planned and with a surrogate. `order` says where each of its variables is in the fits."""

    plain: tuple[Tape, Tape | None]
    quick: tuple[Tape, Tape | None]
    surrogate: Surrogate
    fits: Sequence[Fit]
    order: Sequence[int]
    is_plain: bool  # whether the formula shows every narrow feature that the integrands may have near a mode

    def apply(self, level: Level, patches: Sequence[Patch], depth: float) -> None:
        """Without patches, go back to the plan."""
        self.surrogate.use([patch.reordered(self.order) for patch in patches], depth)
        level.tape, level.bumps = self.quick if patches else self.plain
        level.interpolated = self.surrogate.whole.tape.height if patches else 0
        level.is_vouched_for = bool(patches) and self.is_plain


class Surrogates:
    """The polynomials of one model. All its integrals share them, those of the search for a quantile too."""

    def __init__(self) -> None:
        self._known: list[_Known] = []
        self._choices: dict[Level, _Choice | None] = {}

    @np.errstate(all="ignore")
    def prepare(self, root: Level, depth: float) -> None:
        """Give each innermost level a surrogate if one is good to a depth in nats, and else the tapes of its plan."""
        for level in root.levels:
            if level not in self._choices:
                self._choices[level] = self._choice(root, level)
            if choice := self._choices[level]:
                patches = [fit.patch for fit in choice.fits if fit.reaches(depth) and fit.patch]
                choice.apply(level, patches if len(patches) == len(choice.fits) else [], depth)

    def _choice(self, root: Level, level: Level) -> _Choice | None:
        inputs, first = level.source.inputs, level.source.integrands[0]
        if level.children or level.discrete or level.calls_back or level.terms or not contains(first, Fold):
            return None
        shared = first.args[0] if isinstance(first, Guarded) else first
        long = [pair for pair in powers(shared) if _holds_long_fold(product([pair]), inputs[-1])]
        likelihood = product(long)
        variables = [x for x in inputs if x in symbols(likelihood)]
        if not 2 <= len(variables) <= MOST_VARIABLES or len(variables) != len(symbols(likelihood)):
            return None
        if not (found := self._matched(likelihood, variables) or self._fitted(likelihood, variables, root)):
            return None
        known, order = found
        if not known.fits:
            return None
        surrogate = Surrogate(Likelihood(likelihood, variables))
        rest = product(pair for pair in powers(shared) if pair not in long)
        quick, planned = rest * Loop(Body(surrogate), *variables), level.source.integrands
        tape = Tape([quick if one == shared else one.func(quick, one.args[1]) for one in planned], inputs)
        bumps = level.bumps and Tape(list(map(_thinned, level.source.bumps)), inputs[:-1])
        others = [rest, *(one.args[1] for one in planned if one != shared)]
        others += [expr for outer in root.levels if outer is not level for expr in outer.source.integrands]
        reading = Reading().read(others, frozenset(x for x in inputs if isinstance(x, Unknown)))
        is_plain = not (reading.mixed or reading.wavy or any(one.wavy for one in root.levels))
        return _Choice((level.tape, level.bumps), (tape, bumps), surrogate, known.fits, order, is_plain)

    def _matched(self, likelihood: Expr, variables: Sequence[Symbol]) -> tuple[_Known, Sequence[int]] | None:
        """Find a likelihood that differs only in the names of its variables."""
        for known in (known for known in self._known if len(known.variables) == len(variables)):
            for order in itertools.permutations(range(len(variables))):
                if (
                    likelihood.xreplace({x: known.variables[j] for x, j in zip(variables, order, strict=True)})
                    == known.expr
                ):
                    return known, order
        return None

    def _fitted(
        self, likelihood: Expr, variables: Sequence[Symbol], root: Level
    ) -> tuple[_Known, Sequence[int]] | None:
        if not set(variables) <= {level.source.inputs[-1] for level in root.levels if not level.discrete}:
            return None
        factors = (product([pair]) for pair in powers(root.source.whole) if not isinstance(pair[0], Event))
        density = math.prod((factor for factor in factors if symbols(factor) <= set(variables)), start=S.One)
        try:
            whole = Likelihood(likelihood, variables)
            fits = [Fit(likelihood, variables, whole, *mode) for mode in _modes(density, variables)]
        except (Refusal, np.linalg.LinAlgError):
            fits = []
        self._known.append(_Known(likelihood, variables, fits))
        return self._known[-1], range(len(variables))


def _holds_long_fold(factor: Expr, x: Symbol) -> bool:
    return any(_is_long(fold) and x in symbols(fold) and not isinstance(fold, Each) for fold in parts(factor, Fold))
