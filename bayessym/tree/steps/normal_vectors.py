"""Steps: normal vectors."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Forms, Step


class Design(Step):
    unknowns: Form
    design: Form
    data: Form
    variance: Form
    chains: Sequence[Chain]


class WeightedDesign(Step):
    unknowns: Form
    design: Form
    data: Form
    weights: Form
    chains: Sequence[Chain]


class ShiftedDesign(Step):
    unknowns: Form
    design: Form
    data: Form
    variance: Form
    chains: Sequence[Chain]


class ShiftedWeightedDesign(Step):
    unknowns: Form
    design: Form
    data: Form
    weights: Form
    chains: Sequence[Chain]


class PriorMatrices(Step):
    precision: Form
    mean: Form
    chains: Sequence[Chain]


class PriorPrecision(Step):
    precision: Form
    chains: Sequence[Chain]


class PartlyFlatPrior(Step):
    precision: Form
    chains: Sequence[Chain]


class MatrixSquare(Step):
    square: Chain
    chains: Sequence[Chain]
    chain: Chain


class BlockIntegral(Step):
    xs: Forms
    residual: Chain
    chain: Chain


class NormalObservations(Step):
    data: Form
    mean: Form
    covariance: Form
    chains: Sequence[Chain]


class NormalConditioning(Step):
    xs: Forms
    mean: Form
    covariance: Form
    shared: Form
    chains: Sequence[Chain]
    updates: Sequence[Chain]
    chain: Chain


class NormalEvidence(Displayed): ...


class ReadOff(Displayed): ...
