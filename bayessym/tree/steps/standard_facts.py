"""Steps: standard facts."""

from __future__ import annotations

from bayessym.tree.displays import Chain
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Step


class NormalMargin(Step):
    x: Form
    chain: Chain


class NormalConditional(Step):
    x: Form
    chain: Chain


class NormalPredictive(Step):
    x: Form
    chain: Chain


class NormalPredictiveOfSeveral(Step):
    x: Form
    chain: Chain


class NormalCombination(Step):
    x: Form
    chain: Chain


class PoissonSum(Step):
    x: Form
    chain: Chain


class GammaSum(Step):
    x: Form
    chain: Chain


class BinomialSum(Step):
    x: Form
    chain: Chain


class ExponentialMinimum(Step):
    x: Form
    chain: Chain


class GeometricMinimum(Step):
    x: Form
    chain: Chain


class GammaShare(Step):
    x: Form
    chain: Chain


class ScaledGammaShare(Step):
    x: Form
    chain: Chain


class DirichletShare(Step):
    x: Form
    chain: Chain


class DirichletRatio(Step):
    x: Form
    chain: Chain


class DirichletMergedRatio(Step):
    x: Form
    chain: Chain


class MultinomialCount(Step):
    x: Form
    chain: Chain


class DirichletMean(Displayed): ...


class DirichletMode(Displayed): ...


class DirichletMoment(Displayed): ...


class WishartMean(Displayed): ...


class PrecisionMean(Displayed): ...
