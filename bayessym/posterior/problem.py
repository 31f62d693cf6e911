"""A model with its questions: what a file says, or what a Python caller has built."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sympy import Expr, S, Symbol

from bayessym.algebra.events import FALSE
from bayessym.algebra.signs import decided
from bayessym.algebra.symbols import Unknown
from bayessym.algebra.text import as_text
from bayessym.errors import InputError, OutOfReach, Place, Refusal
from bayessym.exact.integrator import Integrator
from bayessym.model.convert import Nested
from bayessym.model.joint import Data, Given, Model
from bayessym.model.substitution import Substitution
from bayessym.model.variables import Declared, Matrix, Variable, Vector, is_discrete, with_numbers
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Outcome, outcome
from bayessym.posterior.precision import evaluate_to_digits
from bayessym.posterior.queries import ask
from bayessym.posterior.query_records import Asked
from bayessym.posterior.setting import Setting

if TYPE_CHECKING:
    from bayessym.decisions.choice_problem import Posed

Asking = Callable[[Inference], Any]  # puts a question to a posterior, and gives any value of the language
MOST_TABLED = 50  # values of an unknown whose summary is a table


@dataclass(frozen=True, eq=False)
class Declaration:
    """A symbol, a definition or a random variable. `detail` is a symbol's kind, or where part of a chain starts."""

    kind: str
    name: str
    value: Any
    detail: str | int | None = None

    @property
    def is_chain(self) -> bool:
        return isinstance(self.detail, int)


@dataclass(frozen=True, eq=False)
class Question:
    label: str | None
    text: str
    build: Asking
    place: Place | None = None
    as_random: Asking | None = None  # the same, to stand inside another query
    general: Question | None = None  # the same without its loops
    varied: Sequence[str] = ()  # the names that those run over


@dataclass(frozen=True)
class Wording:
    """A text of a problem sheet: problem, part, solution, or a note among them. It stands after so many questions."""

    kind: str
    pieces: Sequence[str | Question]
    position: int
    marks: Expr | None = None


@dataclass(frozen=True)
class Axis:
    """What a name runs through in a figure: a range, or listed values."""

    name: str
    lower: Expr = S.Zero
    upper: Expr = S.Zero
    is_whole: bool = False
    values: Sequence[Expr] = ()


@dataclass(frozen=True, eq=False)
class Curve:
    """Questions against one name or two. Each comes with what asks it at given values of those."""

    axes: Sequence[Axis]
    lines: Sequence[tuple[Question, Callable[[Mapping[str, Expr]], Asking]]]


@dataclass(frozen=True, eq=False)
class Figure:
    values: Sequence[Expr]
    names: Sequence[str]
    cdf: bool = False
    learning: bool = False  # the posterior after more and more of the draws
    tables: Sequence[Question] = ()  # questions whose answers are drawn as bars, in place of `values`
    curve: Curve | None = None


@dataclass(frozen=True, eq=False)
class Decision:
    """A `choose` line. `sense` is 1 to minimise the objective, -1 to maximise it, and 0 if there is none."""

    symbols: Sequence[Symbol]
    sense: int
    objective: Callable[[Inference], Expr] | None
    conditions: Sequence[Callable[[Inference], Expr]]
    text: str
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class Decided:
    """What became of a decision. `posed` has the formulas that it was made from."""

    decision: Decision
    posed: Posed
    values: Mapping[Symbol, Expr] | None
    refusal: Refusal | None = None


@dataclass(frozen=True, eq=False)
class FoundPrior:
    """A variable with its Jeffreys prior. Each term is a number of draws, and the information in one of them."""

    variable: Variable
    terms: Sequence[tuple[Expr, Asked]]


@dataclass
class Problem:
    title: str | None = None
    notes: list[str] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    assumptions: list[Expr] = field(default_factory=list)
    observations: list[Data | Given] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)  # that are yet to be made
    settled: list[Decided | FoundPrior] = field(default_factory=list)
    setting: Setting = field(default_factory=Setting)
    unsettled: Problem | None = None  # as it was before its decisions were made
    wordings: list[Wording] = field(default_factory=list)

    def restated(self, substitution: Substitution) -> Problem:
        """Return the problem with values put in. Its questions keep their names, which the setting translates."""
        assumptions, observations = substitution(self.assumptions), substitution(self.observations)
        for event in (*assumptions, *(one.draws.facts for one in observations if isinstance(one, Data))):
            if decided(with_numbers(event)) is FALSE:
                raise InputError(f"with these values, {as_text(event)} does not hold")
        setting = self.setting.then(substitution)
        return replace(
            self,
            declarations=substitution(self.declarations),
            assumptions=assumptions,
            observations=observations,
            figures=[replace(figure, values=substitution(figure.values)) for figure in self.figures],
            unsettled=self.unsettled and self.unsettled.restated(substitution),
            setting=replace(setting, provisos=tuple(map(with_numbers, substitution(setting.provisos)))),
        )

    @property
    def variables(self) -> list[Declared]:
        """The declared random variables and vectors."""
        made = (
            item
            for d in self.declarations
            if d.kind == "random"
            for item in (d.value if d.is_chain or type(d.value) is Nested else [d.value])
        )
        return [x for x in made if isinstance(x, Variable | Vector | Matrix)]

    def inference(self, numerics: Numerics, letters: bool = False, rules: bool = True) -> Inference:
        with deep():
            model = Model(self.observations, self.assumptions, self.variables, letters)
            for x in self.variables:
                model.check_parents(x)
            return Inference(model, Integrator(rules), numerics, setting=replace(self.setting, origin=self))

    def summary(self, inference: Inference) -> list[Question]:
        """What to ask when nothing is asked: each unknown's table, or its mean, sd and 95% interval."""
        model = inference.model
        seen = {batch.target for batch in model.likelihoods}
        unknown = [x for x in self.variables if not isinstance(x, Matrix) and x not in seen and x not in model.known]
        if not self.variables:
            unknown = [x for x in model.informed if x not in model.known and not x.hidden]
        questions = []
        for x in (item for one in unknown for item in (one.entries if isinstance(one, Vector) else [one])):
            if x in model.known:
                continue
            tabled = (
                isinstance(x, Unknown)
                and is_discrete(x)
                and (x.values is not None or 0 < (x.count or 0) <= MOST_TABLED)
            )
            for name, more in [("pmf", "")] if tabled else [("mean", ""), ("sd", ""), ("interval", ", 0.95")]:
                questions.append(Question(None, f"{name}({as_text(x)}{more})", partial(ask, name=name, args=[x])))
        return questions


@contextmanager
def deep() -> Iterator[None]:
    """Long chains make deep expressions."""
    saved = sys.getrecursionlimit()
    sys.setrecursionlimit(max(saved, 12_000))
    try:
        yield
    except RecursionError:
        raise OutOfReach("the model's expressions are nested too deeply to be worked with") from None
    finally:
        sys.setrecursionlimit(saved)


def solve(inference: Inference, questions: Sequence[Question], digits: int) -> list[Outcome]:
    """Answer some questions together, so that they share their integrals."""
    outcomes = []
    with deep():
        for question in questions:
            inference.numerics.status = question.text
            try:
                outcomes.append(outcome(inference, question.build))
            except InputError as error:
                error.place = error.place or question.place
                raise
        evaluate_to_digits(inference.numerics, outcomes, digits)
    return outcomes
