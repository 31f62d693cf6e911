"""Steps: the distribution of an expression."""

from __future__ import annotations

from bayessym.tree.displays import Chain, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Forms, Step


class Margin(Step):
    xs: Forms
    chain: Chain


class MixturePredictive(Step):
    x: Form
    cases: Form
    chain: Chain
    table: Table


class Convolution(Step):
    chain: Chain
    table: Table


class RepeatedConvolution(Step):
    chain: Chain
    table: Table


class GroupRows(Step):
    x: Form
    table: Table


class ValuesByCase(Step):
    x: Form
    table: Table


class OthersAlike(Step):
    table: Table


class Compound(Step):
    x: Form
    chain: Chain


class Differences(Displayed): ...


class Differentiate(Displayed): ...
