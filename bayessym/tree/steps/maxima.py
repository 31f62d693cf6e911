"""Steps: maxima."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Sign, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Checked, Displayed, Forms, Step


class HeaviestAtom(Displayed): ...


class LargestEntry(Displayed): ...


class LargestOf(Step):
    table: Table
    chain: Chain


class SymmetricMode(Displayed): ...


class Slope(Displayed): ...


class OnlyRoot(Step):
    checked: Checked
    chain: Chain


class HighestRoot(Step):
    checked: Checked
    chain: Chain


class HighestRootNumerically(Step):
    checked: Checked
    chain: Chain


class Rising(Step):
    sign: Sign
    chain: Chain


class Falling(Step):
    sign: Sign
    chain: Chain


class RootAbove(Step):
    root: Form
    sign: Sign
    checked: Checked
    chain: Chain


class RootBelow(Step):
    root: Form
    sign: Sign
    checked: Checked
    chain: Chain


class HighestOfCandidates(Displayed): ...


class HighestOfPieces(Displayed): ...


class PieceByPiece(Step):
    chains: Sequence[Chain]


class SignChange(Step):
    checked: Checked
    at: Form
    chain: Chain


class HighestNumerically(Step):
    x: Form
    function: Form
    chain: Chain


class Ratios(Step):
    ratio: Chain
    rises: Form
    checked: Checked
    chain: Chain


class RatiosAbove(Step):
    ratio: Chain
    checked: Checked
    chain: Chain


class RatiosBelow(Step):
    ratio: Chain
    checked: Checked
    chain: Chain


class Neighbours(Step):
    table: Table
    chain: Chain


class MapIsMode(Step):
    x: Form


class JointPosterior(Step):
    xs: Forms
    chain: Chain


class Stationary(Step):
    chains: Sequence[Chain]
    checked: Checked
    point: list[Chain]


class StationaryNumerically(Step):
    chains: Sequence[Chain]
    checked: Checked
    point: list[Chain]


class Searched(Step):
    function: Form
    point: list[Chain]


class Invariance(Displayed): ...
