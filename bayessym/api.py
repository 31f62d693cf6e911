"""`Posterior`: a model with its observations, and everything that can be asked of it.

The writers and the checker are imported where they are used, so that solving does not wait for them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sympy import Expr

from bayessym import limits
from bayessym.algebra.symbols import Letter, in_order
from bayessym.algebra.text import as_text
from bayessym.answer import Answer, Answers
from bayessym.decisions.settling import settled
from bayessym.derived import QUERIES
from bayessym.errors import InputError, OutOfReach, suggestion
from bayessym.files import decode, read_bytes
from bayessym.language import asked_lines, reader
from bayessym.language.datafiles import DataFiles
from bayessym.language.expressions import Evaluator, Growing
from bayessym.model.convert import event_of, is_event, value_of
from bayessym.model.draws import draws_of
from bayessym.model.joint import Data, Given
from bayessym.model.variables import lineage
from bayessym.numeric.evaluate import Numerics
from bayessym.objects import all_of, bare_switch, conditions_and_variables, conditions_of
from bayessym.pickling import packed
from bayessym.posterior import queries
from bayessym.posterior.held import ask_for_each
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Declaration, Figure, Problem, Question, deep, solve
from bayessym.posterior.queries import Reads
from bayessym.reporting import terminal

if TYPE_CHECKING:
    from bayessym.derivation import Derivation
    from bayessym.letters.matrix_answers import Solver
    from bayessym.reference.checking import Report
    from bayessym.reference.coordinates import LogDensity
    from bayessym.reference.files import Reference
    from bayessym.reference.log_density import LogJoint
    from bayessym.reference.sampling.simulation import Draws

MAY_BE_IN_LETTERS = re.compile(
    r"(?i)vector|matrix|covariance|zeros|identity|sample"
)  # spares most files a second parse


def _observations(data: Mapping[Any, Any] | None, given: Any) -> list[Data | Given]:
    if data is not None and not isinstance(data, Mapping):
        raise InputError("data is a dict of variables and their draws, such as {t: [7.5, 8.1]}")
    return [*(Data(x, draws_of(draws)) for x, draws in (data or {}).items()), *map(Given, conditions_of(given))]


class Posterior:
    """The distribution of a model's variables after some observations.

    `data` maps variables to further independent draws of them, and `given` holds events on the variables themselves.
    `variables` need only list those that no observation refers to but that `ask`, a summary or a derivation should
    know. `executor` takes the outer slices of long integrals. With `prove`, an answer whose error is not a proved
    bound is refused.
    """

    def __init__(
        self,
        data: Mapping[Any, Any] | None = None,
        given: Any = None,
        *,
        assume: Any = None,
        variables: Sequence[Any] = (),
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
        self._made_by: tuple[Any, ...] = ()  # the call on another posterior that gave this one
        self._asked: list[Answer] = []
        self._answers: list[Answer] | None = None
        for cached in ("problem", "inference"):
            self.__dict__.pop(cached, None)

    def _declare(self, more: Sequence[Any] = ()) -> None:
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

    def update(self, data: Mapping[Any, Any] | None = None, given: Any = None) -> Posterior:
        """Return the posterior after further observations."""
        data = {self[x] if isinstance(x, str) else x: draws for x, draws in (data or {}).items()}
        observations = [*self.problem.observations, *self.problem.setting.restated(_observations(data, given))]
        declarations = list(self.problem.declarations)
        other = self._changed(
            replace(self.problem, observations=observations, declarations=declarations, unsettled=None)
        )
        other._made_by = Posterior.update, self, data, given
        other._declare()
        return other

    def choose(
        self,
        symbols: Any,
        *,
        minimise: str | None = None,
        maximise: str | None = None,
        so_that: str | Sequence[str] = (),
        minimize: str | None = None,
        maximize: str | None = None,
    ) -> Posterior:
        """Return the posterior in which some symbols have the values that an objective, or conditions, ask for."""
        xs = [self._value(x) for x in (symbols if isinstance(symbols, list | tuple) else [symbols])]
        aims = [(sense, text) for sense, text in ((1, minimise), (1, minimize), (-1, maximise), (-1, maximize)) if text]
        texts = [*(text for _, text in aims), *([so_that] if isinstance(so_that, str) else so_that)]
        if not xs or not all(map(asked_lines.is_free, xs)) or len(set(xs)) < len(xs):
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
            self,
            xs,
        )
        _ = other.inference
        return other

    @cached_property
    def prior(self) -> Posterior:
        """The same model before any observation."""
        other = self._changed(replace(self.problem, observations=[]))
        other.problem, other._made_by = other.stated, (getattr, self, "prior")
        return other

    def with_digits(self, digits: int) -> Posterior:
        other = self._changed(self.stated, digits)
        other.problem, other.inference = self.problem, self.inference
        other._made_by = Posterior.with_digits, self, digits
        return other

    def __reduce__(self) -> Any:
        """The model is pickled, and not its results or its executor. A file's data are read again where they were."""
        if self._made_by:
            return packed(*self._made_by)
        what = self.source or self.stated
        return packed(_revived, what, self.digits, self.engine, self.numerics.prove)

    def __copy__(self) -> Posterior:
        other = object.__new__(Posterior)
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
    def named(self) -> dict[str, Any]:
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

    def _query(self, name: str, args: Sequence[Any], given: Any, over: Any = None) -> Answer:
        reads = QUERIES[name].reads
        if QUERIES[name].needs_text and any(isinstance(arg, Answer) and arg.question.place is None for arg in args):
            raise InputError(f'{name} takes its question as text, as in {name}("P(x < 0)")')
        values = [self._argument(arg, reads, is_first=not j) for j, arg in enumerate(args)]
        events, each = conditions_and_variables(given, self._value)
        shown = [_text_of(arg, value) for arg, value in zip(args, values, strict=True)]
        options = {}
        if over is not None:
            listed = [self._value(y) for y in (over if isinstance(over, list | tuple) else [over])]
            options = {"over": queries.variables_of(listed)}
            shown.append(f"over=[{', '.join(map(as_text, listed))}]")
        after = [*map(as_text, events), *(f"{'each ' * is_event(one.value)}{as_text(one.value)}" for one in each)]
        if QUERIES[name].averages and (bare := bare_switch(given)):
            raise InputError(f"{bare} has two readings here. Write Eq({bare}, 1) for the event, or each({bare})")
        text = f"{name}({', '.join(shown)}{' | ' * bool(after)}{', '.join(after)})"

        def build(inference: Inference, nested: bool = False) -> Any:
            of, event, over = inference.setting.restated([values, all_of(events) if events else None, each])
            return ask_for_each(inference, name, of, event, over, nested, **inference.setting.restated(options))

        return self._one(Question(None, text, build, as_random=partial(build, nested=True)))

    def _argument(self, thing: Any, reads: Reads, is_first: bool) -> Any:
        if reads is Reads.QUESTION and is_first:
            if isinstance(thing, Answer) and thing.inference is not self.inference:
                raise InputError("this answer is another posterior's; ask that one, or give the question as text")
            return (thing.question if isinstance(thing, Answer) else reader.question(self._evaluator, thing)).build
        if isinstance(thing, Answer):
            return thing.formulas() if reads is Reads.DISTRIBUTIONS else thing.as_random()
        return event_of(thing) if reads is Reads.EVENTS else self._value(thing)

    def __getattr__(self, name: str) -> Callable[..., Answer]:
        """Every query of the language is a method, such as `bayes_factor`, `fisher`, `information` and `kl`."""
        if name not in QUERIES or name == "for":
            raise AttributeError(f"a Posterior has no {name}.{suggestion(name, dir(self))}")

        def method(*args: Any, given: Any = None) -> Answer:
            return self._query(name, args, given)

        method.__name__, method.__doc__ = name, QUERIES[name].function.__doc__
        return method

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *QUERIES} - {"for"})

    def _value(self, thing: Any) -> Any:
        if isinstance(thing, str):
            return self[thing]
        if isinstance(thing, dict):
            return {self._value(x): value_of(value) for x, value in thing.items()}
        return value_of(thing)

    def P(self, event: Any, given: Any = None) -> Answer:
        return self._query("P", [event], given)

    def pmf(self, *xs: Any, given: Any = None) -> Answer:
        """The table of discrete variables, or its formula where the support is infinite."""
        return self._query("pmf", xs, given)

    def posterior(self, *xs: Any, given: Any = None) -> Answer:
        """The density's formula, with the named distribution as the answer's `distribution` if it is one."""
        return self._query("posterior", xs, given)

    def mean(self, x: Any, given: Any = None) -> Answer:
        return self._query("mean", [x], given)

    E = mean

    def var(self, x: Any, given: Any = None) -> Answer:
        return self._query("var", [x], given)

    def sd(self, x: Any, given: Any = None) -> Answer:
        return self._query("sd", [x], given)

    def cov(self, x: Any, y: Any, given: Any = None) -> Answer:
        return self._query("cov", [x, y], given)

    def corr(self, x: Any, y: Any, given: Any = None) -> Answer:
        return self._query("corr", [x, y], given)

    def entropy(self, x: Any, given: Any = None, *, joint_with: Sequence[Any] = ()) -> Answer:
        """In nats. A variable in `given` is averaged over."""
        return self._query("entropy", [x, *joint_with], given)

    def pdf(self, x: Any, at: Any, given: Any = None) -> Answer:
        return self._query("pdf", [x, at], given)

    def cdf(self, x: Any, at: Any, given: Any = None) -> Answer:
        return self._query("cdf", [x, at], given)

    def quantile(self, x: Any, p: Any, given: Any = None) -> Answer:
        return self._query("quantile", [x, p], given)

    def median(self, x: Any, given: Any = None) -> Answer:
        return self._query("median", [x], given)

    def interval(self, x: Any, probability: Any = 0.95, given: Any = None) -> Answer:
        """The equal-tailed interval."""
        return self._query("interval", [x, probability], given)

    def hdi(self, x: Any, probability: Any = 0.95, given: Any = None) -> Answer:
        """The shortest single interval."""
        return self._query("hdi", [x, probability], given)

    def mode(self, x: Any, given: Any = None) -> Answer:
        """The marginal mode."""
        return self._query("mode", [x], given)

    def map(self, x: Any, given: Any = None) -> Answer:
        """x at the joint mode of the unknowns, as they were declared."""
        return self._query("map", [x], given)

    def mle(self, x: Any, given: Any = None, *, over: Any = None) -> Answer:
        """x at the maximum of the likelihood. With `over`, every unknown that is not listed there is integrated out."""
        return self._query("mle", [x], given, over)

    def evidence(self, given: Any = None) -> Answer:
        """The probability or density of the observations, every constant included."""
        return self._query("evidence", [], given)

    def log_joint(self, point: Mapping[Any, Any] | None = None, /, **named: Any) -> Answer:
        """Log prior plus log likelihood at a point, every constant included."""
        return self._query("log_joint", [{**(point or {}), **named}], None)

    # For other implementations.

    def gradient(self, point: Mapping[Any, Any] | None = None, /, **named: Any) -> Answer:
        """The derivatives of `log_joint` at a point: a table with an entry for each continuous variable."""
        from bayessym.reference.log_density import gradient

        return self._one(gradient(self._value({**(point or {}), **named})))

    def draws(self, n: int = 10_000, seed: int | None = None, *, names: Sequence[str] = ()) -> Draws:
        """Independent draws from the joint posterior: an array for each random name, or for each of `names`.

        A variable that has data is drawn anew, from the posterior predictive.
        """
        from bayessym.reference.sampling.simulation import draw_names

        named, names = self.named, [names] if isinstance(names, str) else names
        if missing := [name for name in names if name not in named]:
            raise InputError(f"the model has no {missing[0]}.{suggestion(str(missing[0]), named)}")
        return draw_names(self.problem, self.inference, {k: named[k] for k in names} or named, n, seed, bool(names))

    def log_joint_function(self) -> LogJoint:
        """`log_joint` in doubles, as a function that takes NumPy arrays by name: f(mu=…, sigma=…)."""
        from bayessym.reference.log_density import LogJoint

        return LogJoint(self.inference, self._value)

    def log_density(self, unconstrained: bool = False) -> LogDensity:
        """The log joint and its gradient on flat vectors, as samplers take them, if need be with the Jacobian."""
        from bayessym.reference.coordinates import LogDensity

        return LogDensity(self.inference, self.problem.variables, unconstrained)

    def check(self, draws: Any) -> Report:
        """Compare a sampler's draws with this posterior: files, a dict of arrays, a data frame or an ArviZ object."""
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

    def plot(self, *xs: Any, ax: Any = None, cdf: bool = False, learning: bool = False, lang: str = "en") -> Any:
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


class MatrixPosterior(Posterior):
    """The posterior of a model whose vectors and matrices are letters. Its answers are matrix expressions."""

    solver: Solver
    is_prior = False

    @property
    def inference(self) -> Inference:  # type: ignore[override]
        raise OutOfReach("this needs numbers, and the model's vectors and matrices are letters")

    @property
    def prior(self) -> Posterior:  # type: ignore[override]
        other = copy(self)
        other.is_prior, other._answers, other._asked = True, None, []
        return other

    def with_digits(self, digits: int) -> Posterior:
        return self

    def _changed(self, problem: Problem, digits: int | None = None) -> Posterior:
        raise OutOfReach("a model in letters is changed in its text")

    def __getitem__(self, name: str) -> Any:
        value = self.solver.source.value.scope.get(name)
        return super().__getitem__(name) if value is None else value.formula

    def solve(self, questions: Sequence[Any]) -> list[Answer]:
        from bayessym.letters.matrix_results import answer_to

        return [answer_to(self.solver, question, self.digits, self.is_prior) for question in questions]

    def answers(self) -> list[Answer]:
        if self._answers is None:
            source = self.solver.source
            model = source.value.model
            seen = {*model.given, *(sample.of for sample in model.samples)}
            unknown = [f"posterior({x.name})" for x in model.variables.values() if x not in seen]
            self._answers = self.solve(source.asked or unknown or ["evidence()"])
        return self._answers

    def _query(self, name: str, args: Sequence[Any], given: Any, over: Any = None) -> Answer:
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        sides = [[getattr(x, "name", x) for x in side] for side in (args, listed) if side]
        if over is not None or not all(isinstance(x, str) for side in sides for x in side):
            raise InputError('in letters a method takes variables or their names; for more, use ask("…")')
        return self.ask(f"{name}({' | ' * (not args and bool(listed))}{' | '.join(map(', '.join, sides))})")

    def derivation(
        self, *questions: Answer | str, lang: str = "en", solutions: bool = True, digits: int | None = None
    ) -> Any:
        from bayessym.letters.matrix_page import MatrixDerivation

        answers: Any = [self.solve([q])[0] if isinstance(q, str) else q for q in questions] or self.answers()
        return MatrixDerivation(self.solver, answers, lang, solutions, self.inputs)

    def report(self) -> str:
        from bayessym.letters.matrix_results import matrix_report

        return matrix_report(self.solver.source, self.answers())

    def __repr__(self) -> str:
        return "\n".join(self.solver.source.lines)

    def _repr_markdown_(self) -> str:
        return f"```\n{self!r}\n```"


def _in_letters(text: str, name: str, folder: Path, settings: Mapping[str, Any]) -> MatrixPosterior | None:
    if not MAY_BE_IN_LETTERS.search(text):
        return None
    from bayessym.letters.matrix_answers import Solver
    from bayessym.letters.matrix_reader import read_in_letters

    if (found := read_in_letters(text, name, folder, settings)) is None:
        return None
    post = object.__new__(MatrixPosterior)
    post.solver, post.source = Solver(found), reader.Source(text, Problem(found.title), found.value.plain)
    return post


def _revived(what: reader.Source | Problem, digits: int, engine: str, prove: bool) -> Posterior:
    post, source = object.__new__(Posterior), what if isinstance(what, reader.Source) else None
    post._start(
        _stated(what) if isinstance(what, reader.Source) else what, source, digits, Numerics(engine, None, prove)
    )
    return post


def _stated(source: reader.Source) -> Problem:
    """With settings, the problem is no longer the one that its text states."""
    return replace(source.problem) if source.evaluator.settings else source.problem


def _text_of(thing: Any, value: Any) -> str:
    """An argument as a question's text shows it."""
    if isinstance(thing, Answer) or callable(value) and not isinstance(value, Expr):
        return thing.query if isinstance(thing, Answer) else str(thing)
    if isinstance(value, dict) and isinstance(thing, dict) and all(hasattr(x, "name") for x in value):
        return ", ".join(f"{x.name}={as_text(at)}" for x, at in value.items())
    return as_text(value)


def _declarations(roots: Sequence[Any], already: Sequence[Declaration]) -> list[Declaration]:
    known = {id(item) for d in already for item in (d.value if d.is_chain else [d.value])}
    found = [x for x in lineage(roots) if id(x) not in known]
    letters = {s for x in found for s in x.written.symbols if isinstance(s, Letter) or not hasattr(s, "dummy_index")}
    made = [Declaration("symbol", s.name, s) for s in in_order(letters) if id(s) not in known and s.name != "itself"]
    return made + [Declaration("random", x.name, x) for x in found]


def loads(
    text: str,
    *,
    digits: int = 30,
    engine: str = "arb",
    prove: bool = False,
    executor: Executor | None = None,
    name: str = "<model>",
    folder: str | PathLike[str] = ".",
    set: Mapping[str, Any] | None = None,
) -> Posterior:
    """Read a model from text. Its data files are looked for in `folder`.

    `set` replaces constants, and gives symbols their values.
    """
    if set is not None and not isinstance(set, Mapping):
        raise InputError('set is a dict of names and their values, such as {"n": 12}')
    settings = {getattr(x, "name", x): value_of(value) for x, value in (set or {}).items()}
    with deep():
        in_letters = _in_letters(text, name, Path(folder), settings)
        source = in_letters and in_letters.source or reader.read(text, name, Path(folder), settings)
    post = in_letters or object.__new__(Posterior)
    post._start(_stated(source), source, digits, Numerics(engine, executor, prove))
    _ = in_letters or post.inference  # a fault in the observations is reported now
    return post


def load(
    path: str | PathLike[str],
    *,
    digits: int = 30,
    engine: str = "arb",
    prove: bool = False,
    executor: Executor | None = None,
    set: Mapping[str, Any] | None = None,
) -> Posterior:
    """Read a `.bayes` file. `set` replaces constants, and gives symbols their values."""
    text = decode(read_bytes(Path(path)), str(path))
    post = loads(
        text,
        digits=digits,
        engine=engine,
        prove=prove,
        executor=executor,
        name=str(path),
        folder=Path(path).parent,
        set=set,
    )
    post.inputs.add(Path(path).resolve())
    return post


def check(truth: Posterior | Reference, draws: Any) -> Report:
    """Compare draws with a posterior, or with the values stored in a reference file.

    The draws are a file, a list of files with one chain each, an ArviZ object, a data frame, or a dict of arrays
    shaped (draws) or (chains, draws), with a vector's elements along a further axis.
    """
    from bayessym.reference import checking

    return checking.check(truth, draws, _model_of)


def _model_of(reference: Reference) -> Posterior:
    """Read the model that a reference file quotes. Its data files must lie beside the reference, unchanged."""
    stored = reference.content.get("model")
    if not isinstance(stored, dict) or not isinstance(stored.get("text"), str):
        raise InputError("it holds no model text")
    post = loads(stored["text"], name=reference.name, folder=reference.folder)
    if post.source and post.source.evaluator.files.hashes != stored.get("sha256"):
        raise InputError("the data files have changed")
    return post
