"""Steps: Bayes' theorem."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.distributions.base import Distribution
from bayessym.tree.displays import Chain
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Forms, Step


class Bayes(Step):
    xs: Forms
    chain: Chain


class NextUnknown(Step):
    xs: Forms


class BayesGiven(Step):
    xs: Forms
    chain: Chain


class Restricted(Step):
    xs: Forms
    chain: Chain


class Kernel(Step):
    dist: Distribution
    chain: Chain


class Recognised(Step):
    dist: Distribution
    chain: Chain


class KernelByFormula(Step):
    family: Form
    formula: Form
    chain: Chain


class RecognisedByFormula(Step):
    family: Form
    formula: Form
    chain: Chain


class StudentForm(Step):
    chain: Chain
    chains: Sequence[Chain]


class WeightedAverage(Step):
    mean: Form
    data: Form
    prior: Form
    precision: Form
    prior_precision: Form
    checked: Checked


class Normalised(Step):
    density: Chain
    chain: Chain


class PriorConstant(Step):
    x: Form
    density: Chain
    chain: Chain


class AlreadyNormalised(Step):
    x: Form
    chain: Chain


class JointPrior(Displayed): ...


class MixturePrior(Step):
    x: Form
    likelihood: Form


class Component(Step):
    prior: Form
    posterior: Form
    chain: Chain


class PointComponent(Step):
    at: Form
    chain: Chain


class MixtureWeights(Step):
    chains: Sequence[Chain]
    chain: Chain


class NormalMeanUpdate(Step):
    n: Form
    mean: Form
    covariance: Form
    noise: Form
    average: Form
    chains: Sequence[Chain]
    updates: list[Chain]
    chain: Chain


class TraceForm(Step):
    deviations: Form
    chains: Sequence[Chain]
    chain: Chain


class WishartUpdate(Step):
    df: Form
    scale: Chain
    product: Chain
    new_df: Chain
    updated: Chain
    chain: Chain
