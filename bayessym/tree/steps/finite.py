"""Steps: finite variables."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Forms, Step


class Suppose(Step):
    case: Form


class EachHypothesis(Step):
    x: Form
    chains: Sequence[Chain]


class TotalProbability(Displayed): ...


class BayesTable(Step):
    chain: Chain
    evidence: Form
    table: Table


class BayesEach(Step):
    chains: Sequence[Chain]


class JointTable(Step):
    chain: Chain
    table: Table


class JointTableOfPossible(Step):
    chain: Chain
    table: Table


class JointPriorTable(Step):
    chain: Chain
    table: Table


class Factorised(Step):
    xs: Forms


class SumOut(Step):
    x: Form
    chains: Sequence[Chain]


class SumOutTable(Step):
    x: Form
    chain: Chain
    table: Table


class SumsAlike(Step):
    table: Table
