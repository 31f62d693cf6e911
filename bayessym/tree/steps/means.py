"""Steps: means and probabilities."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Cite
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Forms, Step


class FromModel(Step):
    x: Form
    chain: Chain


class FromLaw(Step):
    source: Cite
    chain: Chain


class MeanAsAverage(Displayed): ...


class MeanFormula(Step):
    family: Form
    formula: Form
    chain: Chain


class SecondMoment(Step):
    x: Form
    mean: Form
    variance: Form
    checked: Checked
    chain: Chain


class LogMoment(Step):
    family: Form
    logarithm: Form
    formula: Form
    chain: Chain


class ExponentialMoment(Displayed): ...


class TruncatedNormalMean(Step):
    density: Form
    chain: Chain


class NormalExtreme(Step):
    gap: Form
    mean: Form
    sd: Form
    density: Form
    chain: Chain


class OverComponents(Displayed): ...


class OverTable(Displayed): ...


class ReadTable(Displayed): ...


class AddRows(Displayed): ...


class MeanByIntegral(Displayed): ...


class ChanceByIntegral(Displayed): ...


class BySum(Displayed): ...


class ChangeOfVariable(Step):
    x: Form
    inverse: Form
    jacobian: Form
    chain: Chain


class SeveralBranches(Step):
    x: Form
    inverses: Forms
    chain: Chain


class Conditioning(Displayed): ...


class Multiplication(Displayed): ...


class ConditionalMean(Displayed): ...


class Complement(Displayed): ...


class NoMass(Step):
    x: Form
    chain: Chain


class Linearity(Displayed): ...


class LinearityAlike(Displayed): ...


class IndicatorMean(Displayed): ...


class Independence(Displayed): ...


class IndependentAlike(Displayed): ...


class Restated(Step):
    event: Form
    same: Form
    checked: Checked


class Counted(Step):
    variables: Form
    count: Form
    outcomes: Forms
    chain: Chain


class Outcomes(Step):
    variables: Form
    outcomes: Forms
    chain: Chain


class DoesNotDepend(Step):
    xs: Forms
    chain: Chain


class GivenValues(Step):
    xs: Forms
    chain: Chain


class AveragePosterior(Step):
    xs: Forms
    chain: Chain


class AveragePrior(Step):
    xs: Forms
    chain: Chain


class TotalProbabilityOver(Step):
    xs: Forms
    chain: Chain


class TotalExpectation(Step):
    xs: Forms
    chain: Chain


class EachCase(Step):
    xs: Forms
    chains: Sequence[Chain]
