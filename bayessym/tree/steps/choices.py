"""Steps: choosing."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Symbol

from bayessym.tree.displays import Chain, Solved, Table
from bayessym.tree.forms import Form, Named
from bayessym.tree.steps.base import Aim, Checked, Displayed, Forms, Heading, Step


class ChoiceHeading(Heading):
    symbols: Forms


class PriorHeading(Heading): ...


class JeffreysPrior(Displayed): ...


class Aimed(Step):
    aim: Aim


class Objective(Step):
    aim: Aim


class _Derivatives(Step):
    chains: Sequence[Chain]


class Differentiated(_Derivatives): ...


class LogDifferentiated(_Derivatives): ...


class UnderTheMean(Displayed): ...


class QuantileByCdf(Step): ...


class AtAQuantile(Step):
    chance: Form
    level: Form


class Choice(Step):
    """Ends on a box for each chosen symbol."""

    chains: Sequence[Chain]

    @property
    def names(self) -> set[str]:
        lefts = (chain.left.look for chain in self.chains if isinstance(chain.left, Named))
        return {x.name for x in lefts if isinstance(x, Symbol)}


class _AtAZeroSlope(Choice):
    checked: Checked


class _AtASolution(Choice):
    equations: Solved


class ConvexLeast(_AtAZeroSlope): ...


class LeastThere(_AtAZeroSlope): ...


class GreatestThere(_AtAZeroSlope): ...


class MostLikely(_AtAZeroSlope): ...


class ConvexSolved(_AtASolution): ...


class JustMet(_AtASolution): ...


class SolvedExactly(_AtASolution): ...


class SolvedInNumbers(_AtASolution): ...


class LeastInRange(Choice): ...


class GreatestInRange(Choice): ...


class LeastOption(Choice): ...


class GreatestOption(Choice): ...


class LeastExpectedLoss(Choice): ...


class GreatestExpectedPayoff(Choice): ...


class SoChosen(Choice): ...


class FirstCount(Choice): ...


class BestCount(Choice): ...


class ChosenByComputer(Choice): ...


class EachOption(Step):
    table: Table


class TurningPoint(Step):
    x: Form
    slope: Chain
    root: Chain
    checked: Checked


class NearTheBest(Step):
    table: Table
