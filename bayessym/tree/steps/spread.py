"""Steps: spread."""

from __future__ import annotations

from bayessym.tree.displays import Chain
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Forms, Step


class VarianceFormula(Step):
    family: Form
    formula: Form
    chain: Chain


class VarianceOfSum(Displayed): ...


class VarianceOfAlike(Displayed): ...


class VarianceOfMultiple(Displayed): ...


class TotalVariance(Step):
    xs: Forms
    x: Form
    mean: Form
    variance: Form
    checked: Checked
    chain: Chain


class VarianceByMoments(Displayed): ...


class CovarianceByMoments(Displayed): ...


class CovarianceOfSums(Displayed): ...


class Deviation(Displayed): ...


class Uncorrelated(Displayed): ...


class Correlation(Displayed): ...


class Entropy(Displayed): ...


class EntropyByMeans(Displayed): ...


class NormalEntropy(Displayed): ...


class LogJoint(Displayed): ...
