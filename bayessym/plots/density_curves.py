"""The numbers behind a figure: a distribution on a grid, to the few digits that the eye needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import arb
from sympy import Expr, Rational, S

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.balls import precision
from bayessym.algebra.events import AtMost, is_numeric
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import separate, substitute
from bayessym.algebra.special import DefiniteIntegral
from bayessym.algebra.symbols import Column, Label, Unknown, contains, symbols
from bayessym.errors import Refusal
from bayessym.model.joint import Data
from bayessym.model.variables import Variable, combinations, is_discrete
from bayessym.numeric.arithmetic import doubles
from bayessym.numeric.pending import nesting, outermost
from bayessym.numeric.search.survey import survey
from bayessym.posterior.atoms import atom_table
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.marginal import Marginal, whole_density
from bayessym.posterior.moments import expectation
from bayessym.posterior.quantiles import quantile

DIGITS = 6
TAIL = 0.002  # the share of a distribution that is left off each side of a figure
MOST_BARS = 120


def number(inference: Inference, expr: Expr) -> float:
    if not is_numeric(expr):
        raise Refusal("a figure needs numbers, and symbols remain")
    return float(inference.numerics.ball(expr, DIGITS))


class Curve:
    """The density of an expression under one posterior, and the place and mass of any atoms beside it."""

    def __init__(self, inference: Inference, x: Expr) -> None:
        law = Marginal(inference, x)
        if law.is_discrete:
            raise Refusal("its distribution is discrete here, so it has no density", "undefined")
        self.inference, self.x = inference, x
        self.q, self.density = law.density()
        if not is_numeric(DefiniteIntegral(self.density, self.q)):
            raise Refusal("a figure needs numbers, and symbols remain")
        inference.check()
        moving = [integral for integral in outermost(self.density, DefiniteIntegral) if self.q in symbols(integral)]
        self.depth = max(map(nesting, moving), default=0)
        self.landmarks: list[float] = []
        self.is_heavy = False  # its tails reach far beyond its bulk
        self.range = self._by_moments() if self.depth > 1 else self._by_survey()
        table = atom_table(law, DIGITS)
        atoms = ((number(inference, at), float(mass)) for at, mass in zip(table.values, table.masses, strict=True))
        self.atoms = [(at, mass) for at, mass in atoms if mass > TAIL]
        places = [*self.range, *(at for at, _ in self.atoms)]
        self.range = min(places), max(places)

    def _by_survey(self) -> tuple[float, float]:
        runs = survey(self.inference.numerics, self.density, self.q, 48)
        with precision(128):
            offsets = np.cumsum([arb(0), *(run.masses[-1] for run in runs)])
            shares = [
                float((offset + m) / offsets[-1])
                for run, offset in zip(runs, offsets, strict=False)
                for m in run.masses
            ]
        self.landmarks = [float(x) for run in runs for x in run.xs]
        far, low, high, beyond = np.interp([TAIL, 0.1, 0.9, 1 - TAIL], shares, self.landmarks)
        self.is_heavy = bool(beyond - far > 8 * (high - low))
        return self._padded(max(far, low - 1.5 * (high - low)), min(beyond, high + 1.5 * (high - low)))

    def _by_moments(self) -> tuple[float, float]:
        inference = self.inference
        try:
            moments = [expectation(inference, self.x**n, "a moment") for n in (1, 2)]
            with precision(128):
                mean, square = inference.numerics.balls(moments, DIGITS)
                sd = float((square - mean**2).sqrt())
            if math.isfinite(sd):
                return self._padded(float(mean) - 3.2 * sd, float(mean) + 3.2 * sd)
        except Refusal:
            pass
        return self._padded(
            *(float(inference.numerics.ball(quantile(inference, self.x, S(p) / 100), 3)) for p in (2, 98))
        )

    def _padded(self, low: float, high: float) -> tuple[float, float]:
        least, most = (float(end) for end in (ends(self.q.lower)[0], ends(self.q.upper)[1]))
        room = 0.08 * (high - low)
        return (least if low - 2 * room < least else low - room), (most if high + 2 * room > most else high + room)

    def grid(self, low: float, high: float, points: int) -> Doubles:
        inside = [x for x in self.landmarks if low < x < high and not self.depth]
        own = np.linspace(max(low, self.range[0]), min(high, self.range[1]), points)[1:-1]
        wide = np.linspace(low, high, points // 2) * (1 - 1e-9) + 0.5e-9 * (low + high)
        apart = (
            [x for x in wide if not own[0] - (own[1] - own[0]) / 2 < x < own[-1] + (own[1] - own[0]) / 2]
            if len(own) > 1 and own[0] < own[-1]
            else wide
        )
        return np.unique([*apart, *own, *inside])

    def values(self, expr: Expr, xs: Doubles) -> Doubles:
        numerics, (least, most) = (
            self.inference.numerics,
            (float(end) for end in (ends(self.q.lower)[0], ends(self.q.upper)[1])),
        )
        live = [x for x in xs if least < x < most]
        if self.depth > 1:  # as outputs of one pass over the posterior
            found = numerics.balls([substitute(expr, {self.q: Rational(x)}) for x in live], DIGITS - 2)
        else:
            found = [numerics.ball(expr, DIGITS, {self.q: arb(x)}) for x in live]
        known = dict(zip(live, map(float, found), strict=True))
        return np.array([known.get(x, np.nan) for x in xs])

    def heights(self, low: float, high: float) -> tuple[Doubles, Doubles]:
        xs = self.grid(low, high, (300, 80, 32)[min(self.depth, 2)])
        ys = np.nan_to_num(self.values(self.density, xs), posinf=np.nan)
        if self.depth < 2:
            return xs, ys
        from scipy.interpolate import CubicSpline

        fine = np.linspace(xs[0], xs[-1], 400)
        return fine, np.maximum(CubicSpline(xs, ys)(fine), 0)

    def cumulative(self, low: float, high: float) -> tuple[Doubles, Doubles]:
        below = self.inference.chance(
            AtMost(self.x, threshold := Unknown.on("q", self.q.lower, self.q.upper)), frozenset({threshold})
        )
        if self.atoms or not any(threshold in symbols(integral) for integral in outermost(below, DefiniteIntegral)):
            xs = self.grid(low, high, 200)
            ys = self.values(substitute(below, {threshold: self.q}), xs)
            return xs, np.where(np.isnan(ys), xs > np.mean(self.range), ys)
        xs, ys = self.heights(low, high)
        start = number(self.inference, self.inference.chance(AtMost(self.x, Rational(xs[0]))))
        return xs, start + np.concatenate([[0], np.cumsum(np.diff(xs) * (ys[1:] + ys[:-1]) / 2)])


def bulk(inference: Inference, x: Expr) -> list[Expr]:
    """The values of a discrete expression. Of very many, those that are not far out."""
    if combinations(inference.prepared(x)) <= 30:
        return [value for (value,) in masses(inference, [x], ["x"])]
    if combinations(inference.prepared(x)) <= 5000:
        table = {value: number(inference, p) for (value,), p in masses(inference, [x], ["x"]).items()}
        return [value for value, p in table.items() if p > 5 * TAIL * max(table.values())]
    first, last = (int(quantile(inference, x, level)) for level in (Rational(1, 500), Rational(99, 100)))
    return list(map(S, range(first, last + 1, 1 + (last - first) // MOST_BARS)))


def bars(inference: Inference, x: Expr, values: Sequence[Expr], cumulative: bool) -> Doubles:
    if combinations(inference.prepared(x)) <= 5000:
        table = {value: number(inference, p) for (value,), p in masses(inference, [x], ["x"]).items()}
        if not cumulative:
            return np.array([table.get(value, 0.0) for value in values])
        order = values if any(isinstance(value, Label) for value in values) else sorted({*table, *values})
        sums = dict(zip(order, np.cumsum([table.get(value, 0.0) for value in order]), strict=True))
        return np.array([sums[value] for value in values])
    if cumulative:
        return np.array([number(inference, inference.chance(AtMost(x, value))) for value in values])
    (q,), formula = whole_density(inference, [x], ["x"])
    exprs = [substitute(formula, {q: value}) if q.lower <= value <= q.upper else S.Zero for value in values]
    return np.array(list(map(float, inference.numerics.balls(exprs, DIGITS))))


def surface(inference: Inference, x: Expr, y: Expr) -> tuple[Doubles, Doubles, Doubles]:
    """The joint density of two continuous expressions, as a share of its highest value."""
    (u, v), density = whole_density(inference, [x, y], ["x", "y"])
    kernel = separate(density, {u, v})[1]
    points = 24 if contains(kernel, DefiniteIntegral) else 160
    xs, ys = (np.linspace(*Curve(inference, one).range, points + 2)[1:-1] for one in (x, y))
    if contains(kernel, DefiniteIntegral):
        logs = np.array(
            [[float(inference.numerics.ball(kernel, 3, {u: arb(a), v: arb(b)}).log()) for a in xs] for b in ys]
        )
    else:
        logs = doubles.log_function(kernel, (u, v))(*np.meshgrid(xs, ys))
    logs = np.nan_to_num(logs, nan=-np.inf)
    return xs, ys, np.exp(logs - logs.max())


def stages(inference: Inference) -> list[tuple[int, Inference]]:
    """The posterior after a few growing numbers of the draws, in the order that they were given."""
    observations = inference.model.observations
    listed = [
        (one, one.draws.values)
        for one in observations
        if isinstance(one, Data)
        and isinstance(one.target, Variable)
        and isinstance(one.draws.values, Column)
        and one.draws.counts is None
        and not one.draws.beyond
    ]
    count = sum(values.length for _, values in listed)
    if not count:
        raise Refusal("learning is shown for draws that are listed one by one, and there are none")
    others = [one for one in observations if one not in [data for data, _ in listed]]

    def after(n: int) -> Inference:
        kept, left = list(others), n
        for one, values in listed:
            if left > 0:
                kept.append(Data(one.target, replace(one.draws, values=Column.of(values.stored[:left]))))
            left -= values.length
        return Inference(inference.model.changed(kept), inference.integrator, inference.numerics)

    steps = sorted({0, count, *(range(count) if count <= 5 else (round(count ** (j / 4)) for j in range(4)))})
    return [(n, inference if n == count else after(n)) for n in steps]


def is_counted(inference: Inference, x: Expr) -> bool:
    return is_discrete(inference.prepared(x))
