"""The kinds of step. Each has one sentence in every catalogue of `writing/`, under its own name.

The sentence has a place for each field, so it is printed with its displays or not at all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import dataclass_transform

from sympy import Expr, Symbol

from bayessym.algebra.symbols import Unknown
from bayessym.distributions.base import Distribution
from bayessym.tree.displays import Chain, Cite, Claim, Sign, Solved, Table
from bayessym.tree.forms import Form, Named, Seen

Forms = tuple[Form, ...]
Piece = str | Form | Distribution | list[Expr] | dict[Expr, Expr]  # of the author's text
Checked = Sequence[Claim]  # what a sentence says in words, in a form that is checked and not printed


@dataclass_transform(eq_default=False, frozen_default=True)
class Step:
    """Every subclass is a frozen record of its annotated fields."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Heading(Step):
    """Opens a section."""


class Displayed(Step):
    """A sentence that leads to one chain."""

    chain: Chain


@dataclass(frozen=True)
class Asked:
    """A question as it was typed, and in notation."""

    label: str | None
    text: str
    forms: Sequence[Form]
    varied: Sequence[tuple[Form, Forms]] = ()  # each name that it is asked for, with its values


@dataclass(frozen=True)
class Payoff:
    """A gain or a loss in terms of the option that is chosen, and for each option."""

    general: Expr
    each: Mapping[Expr, Expr]
    is_listed: bool  # each option has a formula of its own, so that the general one says nothing
    has_parts = False


@dataclass(frozen=True)
class Aim:
    """A `choose` line in notation, or else as it was typed. `sense` is 1 to minimise and -1 to maximise."""

    symbols: Forms
    sense: int
    objective: Form | None
    conditions: Forms
    text: str
    payoff: Payoff | None = None


@dataclass(frozen=True)
class Text:
    """The author's own words, with forms among them. `kind` is problem, part, solution or note."""

    kind: str
    pieces: Sequence[Piece]
    marks: Form | None = None


@dataclass(frozen=True)
class Solution:
    """The whole tree. An exercise has no `steps`."""

    seen: Sequence[Seen]
    asked: Sequence[Asked]
    steps: Sequence[Step] | None
    aims: Sequence[Aim] = ()
    texts: Sequence[tuple[int, Text]] = ()  # each after so many questions
    looks: Mapping[Expr, Form] = field(default_factory=dict)  # expressions that are printed as some notation
    same_as: Mapping[Seen, Seen] = field(default_factory=dict)  # the observations, as other views have them
    approximated: Mapping[Unknown, tuple[Seen, ...]] = field(default_factory=dict)  # normal stand-ins, with their data


# Headings.


class LikelihoodHeading(Heading): ...


class PosteriorHeading(Heading): ...


class QuestionHeading(Heading):
    number: int
    label: str | None


class QuestionsHeading(Heading):
    first: int
    last: int


class PosteriorAsAnswer(Heading):
    number: int
    label: str | None


# Closing a question.


class Hence(Displayed): ...


class FoundIn(Step):
    source: Cite
    chain: Chain


class AsFound(Displayed): ...


class Substituted(Displayed): ...


class Stated(Displayed): ...


class Listed(Step):
    chains: Sequence[Chain]


class Likewise(Step):
    chains: Sequence[Chain]


class StatedTable(Step):
    table: Table


class Collected(Step):
    table: Table


class Scaled(Step):
    table: Table


class FromTable(Step):
    table: Table


class ScaledFormula(Step):
    chain: Chain
    table: Table


class TableOfFormula(Step):
    table: Table


class NoWorking(Step): ...


class TooLong(Step): ...


class NotToldFromZero(Step): ...


class Provided(Step):
    conditions: Forms


class ProvidedThroughout(Step):
    conditions: Forms


class Refused(Step):
    cause: str
    message: str


class Let(Step):
    letter: Form
    meaning: Form


class LetOnRange(Step):
    letter: Form
    meaning: Form
    where: Form


class Exactly(Step):
    chain: Chain


class Where(Step):
    chains: Sequence[Chain]


# The likelihood.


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


class TypicalElement(Step):
    x: Form


class ElementsMultiply(Displayed): ...


# Bayes' theorem.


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


# Finite variables.


class Suppose(Step):
    case: Form


class EachHypothesis(Step):
    x: Form
    chains: Sequence[Chain]


class TotalProbability(Displayed): ...


class BayesTable(Step):
    chain: Chain
    evidence: Form
    table: Table


class BayesEach(Step):
    chains: Sequence[Chain]


class JointTable(Step):
    chain: Chain
    table: Table


class JointTableOfPossible(Step):
    chain: Chain
    table: Table


class JointPriorTable(Step):
    chain: Chain
    table: Table


class Factorised(Step):
    xs: Forms


class SumOut(Step):
    x: Form
    chains: Sequence[Chain]


class SumOutTable(Step):
    x: Form
    chain: Chain
    table: Table


class SumsAlike(Step):
    table: Table


# Normal vectors.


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


# Standard facts.


class NormalMargin(Step):
    x: Form
    chain: Chain


class NormalConditional(Step):
    x: Form
    chain: Chain


class NormalPredictive(Step):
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


# Means and probabilities.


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


# The distribution of an expression.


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


# Spread.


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


# Quantiles and intervals.


class SymmetricMedian(Displayed): ...


class NormalQuantile(Displayed): ...


class StudentQuantile(Step):
    equation: Solved
    root: Form
    chain: Chain


class LogNormalQuantile(Displayed): ...


class IncreasingQuantile(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class DecreasingQuantile(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class Cdf(Step):
    x: Form
    q: Form


class CdfIs(Step):
    x: Form
    where: Form
    chain: Chain


class CdfOnRange(Step):
    x: Form
    where: Form


class Solve(Step):
    equation: Solved
    q: Form
    chain: Chain


class SolveNumerically(Step):
    equation: Solved
    q: Form
    chain: Chain


class QuantileAtJump(Step):
    level: Form
    before: Chain
    at: Chain
    chain: Chain


class Accumulate(Step):
    level: Form
    before: Chain
    at: Chain
    chain: Chain


class EqualTails(Step):
    mass: Form
    lower: Form
    upper: Form


class NormalInterval(Step):
    root: Chain
    chain: Chain


class StudentInterval(Step):
    equation: Solved
    root: Form
    chain: Chain


class MonotoneInterval(Step):
    x: Form
    of: Form
    checked: Checked
    chain: Chain


class SolveEnds(Step):
    lower: Solved
    upper: Solved
    chain: Chain


class SolveEndsNumerically(Step):
    lower: Solved
    upper: Solved
    chain: Chain


class SymmetricInterval(Step): ...


class Masses(Step):
    table: Table


class FirstMasses(Step):
    table: Table


class ShortestRange(Step):
    mass: Form
    chain: Chain


class IntervalAtEdge(Step):
    edge: Form
    q: Form
    equation: Solved


class EqualHeights(Step):
    lower: Form
    upper: Form
    equations: Solved


# Maxima.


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


# The author's words.


class PartHeading(Heading):
    number: int


class Worded(Step):
    text: Text


# Queries that are defined through others.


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


# Choosing.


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


class NearTheBest(Step):
    table: Table
