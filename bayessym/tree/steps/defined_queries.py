"""Steps: queries that are defined through others."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Cite, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Step


class Definition(Step):
    meaning: str  # the end of a catalogue's key that starts with meaning_
    chain: Chain


class Meaning(Step):
    meaning: str


class LogRatio(Displayed): ...


class DrawnFrom(Step):
    x: Form
    family: Form


class NoUncertainty(Displayed): ...


class InTheLimit(Displayed): ...


class LogDensityOfOneDraw(Step):
    y: Form
    chains: Sequence[Chain]


class LogJointIs(Displayed): ...


class LogJointNamed(Step):
    name: Form


class ModeWhere(Step):
    checked: Checked
    places: tuple[Chain, ...]


class CurvatureThere(Displayed): ...


class HessianThere(Displayed): ...


class NormalApproximation(Displayed): ...


class JointApproximation(Step):
    chain: Chain
    covariance: Chain
    chains: Sequence[Chain]


class UnderApproximation(Step):
    source: Cite


class LaplacesMethod(Displayed): ...


class WithValue(Displayed): ...


class AtTheChoice(Displayed): ...


class EachValue(Step):
    table: Table
