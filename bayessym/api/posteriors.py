"""`Posterior`: a model with its observations, and everything that can be asked of it.

The writers and the checker are imported where they are used, so that solving does not wait for them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from sympy import Expr, Symbol

from bayessym import limits
from bayessym.algebra.symbols import Letter, in_order
from bayessym.algebra.text import as_text
from bayessym.answer import Answer, Answers
from bayessym.api.query_methods import QueryMethods
from bayessym.decisions.settling import settled
from bayessym.derived import QUERIES
from bayessym.errors import InputError, suggestion
from bayessym.language import asked_lines, reader
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator, Growing
from bayessym.language.values import ByVariable, Operand, Value
from bayessym.model.convert import event_of, is_event, value_of
from bayessym.model.draws import draws_of
from bayessym.model.joint import Data, Given
from bayessym.model.variables import Variable, Vector, lineage
from bayessym.numeric.evaluate import Numerics
from bayessym.objects import Conditions, all_of, bare_switch, conditions_and_variables, conditions_of
from bayessym.pickling import Call, packed
from bayessym.posterior.conditionals import AfterBar, ask_for_each
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Declaration, Figure, Problem, Question, deep, solve
from bayessym.posterior.queries import Reads
from bayessym.posterior.query_arguments import variables_of
from bayessym.reporting import terminal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayessym.derivation import Derivation
    from bayessym.reference.checking import Report
    from bayessym.reference.coordinates import LogDensity
    from bayessym.reference.files import Reference
    from bayessym.reference.log_density import LogJoint
    from bayessym.reference.sampling.simulation import Draws

Argument: TypeAlias = Value | Callable[[Inference], Value]  # of a query, which may be about another question


def _observations(data: ByVariable | None, given: Conditions) -> list[Data | Given]:
    if data is not None and not isinstance(data, Mapping):
        raise InputError("data is a dict of variables and their draws, such as {t: [7.5, 8.1]}")
    return [*(Data(x, draws_of(draws)) for x, draws in (data or {}).items()), *map(Given, conditions_of(given))]


class Posterior(QueryMethods):
    """The distribution of a model's variables after some observations.

    `data` maps variables to further independent draws of them, and `given` holds events on the variables themselves.
    `variables` need only list those that no observation refers to but that `ask`, a summary or a derivation should
    know. `executor` takes the outer slices of long integrals. With `prove`, an answer whose error is not a proved
    bound is refused.
    """

    def __init__(
        self,
        data: ByVariable | None = None,
        given: Conditions = None,
        *,
        assume: Conditions = None,
        variables: Sequence[Value] = (),
        digits: int = 30,
        engine: str = "arb",
        prove: bool = False,
        executor: Executor | None = None,
        title: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        problem = Problem(
            title, list(notes), assumptions=conditions_of(assume), observations=_observations(data, given)
        )
        self._start(problem, None, digits, Numerics(engine, executor, prove))
        self._declare(variables)

    def _start(self, problem: Problem, source: reader.Source | None, digits: int, numerics: Numerics) -> None:
        if type(digits) is not int or not 1 <= digits <= limits.DIGITS:
            raise InputError(f"digits must be a whole number from 1 to the limit of {limits.DIGITS}")
        self.stated, self.source, self.digits, self.numerics = problem, source, digits, numerics
        self._made_by: Call | None = None  # the call on another posterior that gave this one
        self._asked: list[Answer] = []
        self._answers: list[Answer] | None = None
        for cached in ("problem", "inference"):
            self.__dict__.pop(cached, None)

    def _declare(self, more: Sequence[Value] = ()) -> None:
        """A Python model has no statements, so they are read off its variables."""
        roots = [*more, *(one.target if isinstance(one, Data) else one.event for one in self.stated.observations)]
        self.stated.declarations += _declarations(roots, self.stated.declarations)
        _ = self.inference  # a fault in the observations is reported now

    @cached_property
    def problem(self) -> Problem:
        """What is stated, with each choice made and each Jeffreys prior found."""
        return settled(self.stated, self.numerics)

    @cached_property
    def inference(self) -> Inference:
        return self.problem.inference(self.numerics)

    @property
    def engine(self) -> str:
        return self.numerics.engine

    @property
    def inputs(self) -> set[Path]:
        """The model file and the data files read so far, which no `save` overwrites."""
        return self.source.inputs if self.source else set()

    def _changed(self, problem: Problem, digits: int | None = None) -> Posterior:
        other = copy(self)
        other._start(problem, self.source, digits or self.digits, self.numerics)
        return other

    def update(self, data: ByVariable | None = None, given: Conditions = None) -> Posterior:
        """Return the posterior after further observations."""
        data = {self[x] if isinstance(x, str) else x: draws for x, draws in (data or {}).items()}
        observations = [*self.problem.observations, *self.problem.setting.restated(_observations(data, given))]
        declarations = list(self.problem.declarations)
        other = self._changed(
            replace(self.problem, observations=observations, declarations=declarations, unsettled=None)
        )
        other._made_by = Posterior.update, (self, data, given)
        other._declare()
        return other

    def choose(
        self,
        symbols: Symbol | str | Sequence[Symbol | str],
        *,
        minimise: str | None = None,
        maximise: str | None = None,
        so_that: str | Sequence[str] = (),
        minimize: str | None = None,
        maximize: str | None = None,
    ) -> Posterior:
        """Return the posterior in which some symbols have the values that an objective, or conditions, ask for."""
        listed = [self._value(x) for x in (symbols if isinstance(symbols, list | tuple) else [symbols])]
        xs = list(filter(asked_lines.is_free, listed))
        aims = [(sense, text) for sense, text in ((1, minimise), (1, minimize), (-1, maximise), (-1, maximize)) if text]
        texts = [*(text for _, text in aims), *([so_that] if isinstance(so_that, str) else so_that)]
        if not xs or len(set(xs)) < len(listed):
            raise InputError('choose takes different symbols that have no values, such as bayessym.symbol("d")')
        if len(aims) > 1 or not all(isinstance(text, str) for text in texts):
            raise InputError('give one objective, and conditions, as text: minimise="mean((x - d)^2)"')
        declarations = [*self.problem.declarations]
        declarations += [Declaration("symbol", x.name, x) for x in xs if x.name not in self._evaluator.scope]
        evaluator = replace(self._evaluator, scope={x.name: x for x in xs} | self._evaluator.scope)
        objective = reader.later(evaluator, texts.pop(0)) if aims else None
        conditions = [reader.later(evaluator, text, is_event=True) for text in texts]
        decision = asked_lines.decision(xs, aims[0][0] if aims else 0, objective, conditions)
        other = self._changed(replace(self.problem, declarations=declarations, decisions=[decision]))
        other._made_by = (
            partial(Posterior.choose, so_that=so_that, minimise=minimise or minimize, maximise=maximise or maximize),
            (self, xs),
        )
        _ = other.inference
        return other

    @cached_property
    def prior(self) -> Posterior:
        """The same model before any observation."""
        other = self._changed(replace(self.problem, observations=[]))
        other.problem, other._made_by = other.stated, (getattr, (self, "prior"))
        return other

    def with_digits(self, digits: int) -> Posterior:
        other = self._changed(self.stated, digits)
        other.problem, other.inference = self.problem, self.inference
        other._made_by = Posterior.with_digits, (self, digits)
        return other

    def __reduce__(self) -> Call:
        """The model is pickled, and not its results or its executor. A file's data are read again where they were."""
        if self._made_by:
            function, args = self._made_by
            return packed(function, *args)
        what = self.source or self.stated
        return packed(_revived, what, self.digits, self.engine, self.numerics.prove)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update({name: value for name, value in self.__dict__.items() if name != "prior"})
        return other

    # Names and questions in the file language.

    @property
    def _evaluator(self) -> Evaluator:
        scope = {d.name: d.value for d in self.stated.declarations if not d.is_chain}
        evaluator = self.source.evaluator if self.source else Evaluator("<question>", {}, DataFiles(Path()))
        return replace(evaluator, scope=scope | evaluator.scope)

    def __getitem__(self, name: str) -> Any:
        """A variable, symbol or constant of the model, by its name."""
        scope = self._evaluator.scope
        if name not in scope:
            raise KeyError(f"the model has no {name}.{suggestion(name, scope)}")
        value = scope[name]
        return self.problem.setting.restated(value.whole(name) if isinstance(value, Growing) else value)

    @property
    def named(self) -> dict[str, Value]:
        """The model's variables and definitions, by name."""
        return {d.name: self[d.name] for d in self.problem.declarations if d.kind != "symbol"}

    def solve(self, questions: Sequence[Question | str]) -> list[Answer]:
        """Answer several questions in one pass. A refused one comes back with its `refusal` set."""
        with deep():
            read = [reader.question(self._evaluator, q) if isinstance(q, str) else q for q in questions]
            outcomes = solve(self.inference, read, self.digits)
        return Answers(
            Answer(q, one, self.digits, self._one, self.inference) for q, one in zip(read, outcomes, strict=True)
        )

    def _one(self, question: Question | str) -> Answer:
        (answer,) = self.solve([question])
        if answer.refusal:
            raise answer.refusal
        self._asked.append(answer)
        return answer

    def ask(self, query: str) -> Answer:
        """Answer a question in the file language, such as `P(t > 10)`."""
        return self._one(query)

    def answers(self) -> list[Answer]:
        """Answer the file's questions, or with none, summarise each unknown."""
        if self._answers is None:
            self._answers = self.solve(self.problem.questions or self.problem.summary(self.inference))
        return self._answers

    # The queries.

    def _query(self, name: str, args: Sequence[Operand], given: Conditions, over: Operand | None = None) -> Answer:
        reads = QUERIES[name].reads
        if QUERIES[name].needs_text and any(isinstance(arg, Answer) and arg.question.place is None for arg in args):
            raise InputError(f'{name} takes its question as text, as in {name}("P(x < 0)")')
        values = [self._argument(arg, reads, is_first=not j) for j, arg in enumerate(args)]
        events, each = conditions_and_variables(given, self._value)
        shown = [_text_of(arg, value) for arg, value in zip(args, values, strict=True)]
        options: dict[str, Any] = {}
        if over is not None:
            listed = [self._value(y) for y in (over if isinstance(over, list | tuple) else [over])]
            options = {"over": variables_of(listed)}
            shown.append(f"over=[{', '.join(map(as_text, listed))}]")
        after = [*map(as_text, events), *(f"{'each ' * is_event(one.value)}{as_text(one.value)}" for one in each)]
        if QUERIES[name].averages and (bare := bare_switch(given)):
            raise InputError(f"{bare} has two readings here. Write Eq({bare}, 1) for the event, or each({bare})")
        text = f"{name}({', '.join(shown)}{' | ' * bool(after)}{', '.join(after)})"

        def build(inference: Inference, nested: bool = False) -> Value:
            of, event, over = inference.setting.restated([values, all_of(events) if events else None, each])
            return ask_for_each(
                inference, name, of, AfterBar(event, over, nested), **inference.setting.restated(options)
            )

        return self._one(Question(None, text, build, as_random=partial(build, nested=True)))

    def _argument(self, thing: Operand, reads: Reads, is_first: bool) -> Argument:
        if reads is Reads.QUESTION and is_first:
            if isinstance(thing, str):
                return reader.question(self._evaluator, thing).build
            if not isinstance(thing, Answer):
                raise InputError('give the question as text, such as "mean(x)", or as an answer of this posterior')
            if thing.inference is not self.inference:
                raise InputError("this answer is another posterior's; ask that one, or give the question as text")
            return thing.question.build
        if isinstance(thing, Answer):
            return thing.formulas() if reads is Reads.DISTRIBUTIONS else thing.as_random()
        return event_of(thing) if reads is Reads.EVENTS else self._value(thing)

    def _value(self, thing: object) -> Value:
        if isinstance(thing, str):
            return self[thing]
        if isinstance(thing, dict):
            return {cast(Expr, self._value(x)): value_of(value) for x, value in thing.items()}
        return value_of(thing)

    # For other implementations.

    def gradient(self, point: ByVariable | None = None, /, **named: Operand) -> Answer:
        """The derivatives of `log_joint` at a point: a table with an entry for each continuous variable."""
        from bayessym.reference.log_density import gradient

        return self._one(gradient(cast(dict[Variable | Vector, Expr], self._value({**(point or {}), **named}))))

    def draws(self, n: int = 10_000, seed: int | None = None, *, names: Sequence[str] = ()) -> Draws:
        """Independent draws from the joint posterior: an array for each random name, or for each of `names`.

        A variable that has data is drawn anew, from the posterior predictive.
        """
        from bayessym.reference.sampling.simulation import draw_names

        return draw_names(self, n, seed, [names] if isinstance(names, str) else names)

    def log_joint_function(self) -> LogJoint:
        """`log_joint` in doubles, as a function that takes NumPy arrays by name: f(mu=…, sigma=…)."""
        from bayessym.reference.log_density import LogJoint

        return LogJoint(self.inference, self._value)

    def log_density(self, unconstrained: bool = False) -> LogDensity:
        """The log joint and its gradient on flat vectors, as samplers take them, if need be with the Jacobian."""
        from bayessym.reference.coordinates import LogDensity

        return LogDensity(self.inference, self.problem.variables, unconstrained)

    def check(self, draws: object) -> Report:
        """Compare a sampler's draws with this posterior: files, a dict of arrays, a data frame or an ArviZ object."""
        from bayessym.reference.checking import check

        return check(self, draws)

    def reference(self, *questions: str, joint: bool = False) -> Reference:
        """The reference file of some questions, by default the model's own. Its `save` writes it.

        With `joint`, or if there are no questions, it also stores the dependence between the variables, for `check`.
        """
        from bayessym.reference.files import Reference, reference_json

        folder = self.source.evaluator.files.folder if self.source else Path()
        return Reference(reference_json(self, questions, joint), inputs=self.inputs, folder=folder)

    # Writing.

    def derivation(
        self, *questions: Answer | str, lang: str = "en", solutions: bool = True, digits: int | None = None
    ) -> Derivation:
        """The worked derivation of some questions: by default the file's, or else those asked so far.

        Its boxes have the posterior's `digits`, but 4 in place of the usual 30.
        """
        from bayessym.derivation import PAGE_DIGITS, Derivation

        if digits is None:
            digits = PAGE_DIGITS if self.digits == 30 else self.digits
        elif type(digits) is not int or not 1 <= digits <= self.digits:
            raise InputError(f"digits must be a whole number from 1 to the {self.digits} of the posterior")

        solved = iter(self.solve([q for q in questions if isinstance(q, str)]))
        answers = [next(solved) if isinstance(q, str) else q for q in questions]
        answers = answers or (self._asked if self._asked and not self.problem.questions else self.answers())
        roots = [
            arg for answer in answers for work in answer.outcome.works for arg in work.args if isinstance(arg, Expr)
        ]
        more = [] if self.source else _declarations(roots, self.problem.declarations)
        problem = replace(self.problem, declarations=[*self.problem.declarations, *more])
        solutions_ = [(answer.question, answer.outcome) for answer in answers]
        text = self.source.text if self.source else ""
        return Derivation(problem, self.inference, solutions_, digits, lang, solutions, text, self.inputs)

    def plot(
        self, *xs: Operand, ax: Axes | None = None, cdf: bool = False, learning: bool = False, lang: str = "en"
    ) -> Axes:
        """Draw x before and after the data, or two variables jointly, and return the matplotlib axis.

        With `learning`, draw the posterior as it narrows draw by draw. Answers that are tables, such as that of
        `ask("500 * pmf(x)")`, are drawn as bars side by side.
        """
        from bayessym.plots.figures import draw

        if tables := [x.question for x in xs if isinstance(x, Answer)]:
            if len(tables) < len(xs) or cdf or learning:
                raise InputError("answers are drawn as bars, with no variable beside them, and no cdf or learning")
            return draw(self.inference, Figure((), [table.text for table in tables], tables=tables), lang, ax)
        values = self.problem.setting.restated([self._value(x) for x in xs])
        if not all(isinstance(value, Expr) for value in values):
            raise InputError("plot takes variables, or answers that are tables")
        figure = Figure(values, [as_text(value) for value in values], cdf, learning)
        return draw(self.inference, figure, lang, ax)

    def report(self) -> str:
        """The model and its answers, as `bayessym solve` prints them."""
        return terminal.report(self.stated, self.answers())

    def __repr__(self) -> str:
        return "\n".join(terminal.model_text(self.stated))

    def _repr_markdown_(self) -> str:
        from bayessym.derivation import Derivation

        return Derivation(self.problem, self.inference, [], self.digits, "en", False).markdown(notebook=True)


def _revived(what: reader.Source | Problem, digits: int, engine: str, prove: bool) -> Posterior:
    post, source = object.__new__(Posterior), what if isinstance(what, reader.Source) else None
    post._start(
        stated_by(what) if isinstance(what, reader.Source) else what, source, digits, Numerics(engine, None, prove)
    )
    return post


def stated_by(source: reader.Source) -> Problem:
    """With settings, the problem is no longer the one that its text states."""
    return replace(source.problem) if source.evaluator.settings else source.problem


def _text_of(thing: Operand, value: Argument) -> str:
    """An argument as a question's text shows it."""
    if isinstance(thing, Answer) or callable(value) and not isinstance(value, Expr):
        return thing.query if isinstance(thing, Answer) else str(thing)
    if isinstance(value, dict) and isinstance(thing, dict) and all(hasattr(x, "name") for x in value):
        return ", ".join(f"{cast(Variable, x).name}={as_text(at)}" for x, at in value.items())
    return as_text(value)


def _declarations(roots: Sequence[Value], already: Sequence[Declaration]) -> list[Declaration]:
    known = {id(item) for d in already for item in (d.value if d.is_chain else [d.value])}
    found = [x for x in lineage(roots) if id(x) not in known]
    letters = {s for x in found for s in x.written.symbols if isinstance(s, Letter) or not hasattr(s, "dummy_index")}
    made = [Declaration("symbol", s.name, s) for s in in_order(letters) if id(s) not in known and s.name != "itself"]
    return made + [Declaration("random", x.name, x) for x in found]
