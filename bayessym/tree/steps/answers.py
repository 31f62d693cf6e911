"""Steps that head a section, close a question, or hold the author's words."""

from __future__ import annotations

from collections.abc import Sequence

from bayessym.tree.displays import Chain, Cite, Table
from bayessym.tree.forms import Form
from bayessym.tree.steps.base import Displayed, Forms, Heading, Step, Text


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


class PartHeading(Heading):
    number: int


class Worded(Step):
    text: Text
