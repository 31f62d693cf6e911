"""Steps: quantiles and intervals."""

from __future__ import annotations

from bayessym.tree.displays import Chain, Solved, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Step


class SymmetricMedian(Displayed): ...


class NormalQuantile(Displayed): ...


class StudentQuantile(Step):
    equation: Solved
    root: Form
    chain: Chain


class LogNormalQuantile(Displayed): ...


class IncreasingQuantile(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class DecreasingQuantile(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class Cdf(Step):
    x: Form
    q: Form


class CdfIs(Step):
    x: Form
    where: Form
    chain: Chain


class CdfOnRange(Step):
    x: Form
    where: Form


class Solve(Step):
    equation: Solved
    q: Form
    chain: Chain


class SolveNumerically(Step):
    equation: Solved
    q: Form
    chain: Chain


class QuantileAtJump(Step):
    level: Form
    before: Chain
    at: Chain
    chain: Chain


class Accumulate(Step):
    level: Form
    before: Chain
    at: Chain
    chain: Chain


class EqualTails(Step):
    mass: Form
    lower: Form
    upper: Form


class NormalInterval(Step):
    root: Chain
    chain: Chain


class StudentInterval(Step):
    equation: Solved
    root: Form
    chain: Chain


class MonotoneInterval(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class SolveEnds(Step):
    lower: Solved
    upper: Solved
    chain: Chain


class SolveEndsNumerically(Step):
    lower: Solved
    upper: Solved
    chain: Chain


class SymmetricInterval(Step): ...


class Masses(Step):
    table: Table


class FirstMasses(Step):
    table: Table


class ShortestRange(Step):
    mass: Form
    chain: Chain


class IntervalAtEdge(Step):
    edge: Form
    q: Form
    equation: Solved


class EqualHeights(Step):
    lower: Form
    upper: Form
    equations: Solved
