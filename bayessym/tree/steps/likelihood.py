"""Steps: the likelihood."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Forms, Step


class Likelihood(Displayed): ...


class IndependentDraws(Displayed): ...


class SupportOfDraws(Step):
    each: Form
    where: Form


class ProductRule(Displayed): ...


class CensoredLikelihood(Displayed): ...


class CensoredCount(Displayed): ...


class Statistics(Step):
    chains: Sequence[Chain]


class StatisticsByValue(Step):
    x: Form
    table: Table


class Sums(Step):
    chains: Sequence[Chain]


class IndependentParts(Displayed): ...


class Evidence(Step):
    xs: Forms
    chain: Chain


class EvidenceBySum(Step):
    xs: Forms
    chain: Chain


class CompletedSquare(Step):
    x: Form
    square: Chain
    chains: Sequence[Chain]


class Marginalised(Step):
    xs: Forms
    chain: Chain


class AtThePoint(Step):
    x: Form
    at: Form
    chain: Chain


class TypicalElement(Step):
    x: Form


class ElementsMultiply(Displayed): ...
