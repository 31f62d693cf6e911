"""The page of a model in letters, with its squares completed in matrices and checked at random small sizes."""

from __future__ import annotations

import random
import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from sympy import Add, Expr, ImmutableMatrix, MatrixSymbol, Rational, S, Symbol, exp, eye

from bayessym.letters import named_laws as laws
from bayessym.letters.matrix_algebra import is_matrix, worked_out
from bayessym.letters.matrix_answers import Found, Solver
from bayessym.letters.matrix_model import Random, Sample
from bayessym.letters.matrix_text import MatrixLatex
from bayessym.letters.updates import Step, Update
from bayessym.working.check import FalseLine, UncheckedLine
from bayessym.writing.document import Document
from bayessym.writing.formats.tex import math_tex
from bayessym.writing.names import Names, clean, verbatim
from bayessym.writing.page import EQUALS, PROPTO, SIM, Displays, Equation, Filling, Line, Math, Page, Statements
from bayessym.writing.sheet_texts import label_of
from bayessym.writing.typeset import Typesetter
from bayessym.writing.width import BREAK, unbroken

if TYPE_CHECKING:
    from bayessym.letters.matrix_results import MatrixAnswer

POINTS, TRIES = 2, 12  # at which each line is compared, and that are drawn to find them
LARGEST_CHECKED = 30  # rows
EVIDENCES = {"evidence()": "p(\\mathcal{D})", "log(evidence())": "\\log p(\\mathcal{D})"}
SIGNS = {"MvNormal": "\\mathcal{N}", "Normal": "\\mathcal{N}", "MvStudentT": "t", "StudentT": "t"}


@cache
def _sentences() -> dict[str, dict[str, str]]:
    return tomllib.loads(resources.files(__package__).joinpath("sentences.toml").read_text(encoding="utf-8"))


def _tex(printer: MatrixLatex, value: Expr | laws.Named) -> str:
    """A long sum or product may be broken between its parts."""
    if isinstance(value, laws.Named):
        name, parameters = type(value).__name__, f",{BREAK}\\ ".join(map(printer.doprint, value.given.values()))
        return SIGNS.get(name, f"\\mathrm{{{name}}}") + f"\\bigl({parameters}\\bigr)"
    if not isinstance(value, Add) or is_matrix(value):
        return str(printer.doprint(value))
    terms = (
        sorted(value.args, key=lambda term: term.could_extract_minus_sign())
        if value.args[0].could_extract_minus_sign()
        else value.args
    )
    first, *rest = (printer.doprint(term).strip() for term in terms)
    return f" {BREAK}".join([first, *(term if term.startswith("-") else f"+ {term}" for term in rest)])


def result_latex(value: Expr | laws.Named) -> str:
    return math_tex(unbroken(_tex(MatrixLatex(Names()), value)))


def _random_values(solver: Solver, lines: Sequence[Expr], rng: random.Random) -> dict[Expr, Expr]:
    """Small sizes, matrices of small whole numbers, and the working's letters as they are defined."""
    held = set().union(*(expr.atoms(Symbol, MatrixSymbol) for expr in (*lines, *solver.definitions.values())))
    free = sorted(held - solver.definitions.keys() - {laws.INDEX}, key=lambda x: (is_matrix(x), getattr(x, "name", "")))
    values: dict[Expr, Expr] = {}
    for x in free:
        if not is_matrix(x):
            values[x] = S(rng.randint(2, 4)) if x.is_integer else Rational(rng.randint(1, 9), 10)
            continue
        rows, columns = (int(S(size).xreplace(values)) for size in x.shape)
        if max(rows, columns) > LARGEST_CHECKED:
            raise UncheckedLine(
                f"a page is checked for matrices of at most {LARGEST_CHECKED} rows; make the sizes symbols"
            )
        matrix = ImmutableMatrix(rows, columns, [rng.randint(1, 9) for _ in range(rows * columns)])
        values[x] = matrix * matrix.T + eye(rows) if x in solver.source.value.model.symmetric else matrix
    for letter in (letter for letter in solver.definitions if any(solver.uses(line, letter) for line in lines)):
        values[letter] = worked_out(solver.definitions[letter], values)
    return values


def check_lines(solver: Solver, lines: Sequence[Expr], rng: random.Random) -> int:
    """Raise unless the lines are equal at some random points. Return how many comparisons that took."""
    done = 0
    for _ in range(TRIES):
        try:
            values = _random_values(solver, lines, rng)
            first, *rest = (worked_out(line, values).evalf(40) for line in lines)
        except ZeroDivisionError:
            continue
        if not all(value.is_finite for value in (first, *rest)):
            continue
        if any(abs(value - first) > abs(first) / 10**30 for value in rest):
            raise FalseLine(f"the lines that start at {str(lines[0])[:80]} are not equal")
        if (done := done + 1) == POINTS:
            return done * len(rest)
    raise UncheckedLine(f"no point was found at which to check {str(lines[0])[:80]}")


@dataclass(repr=False)
class MatrixDerivation(Document):
    """The model, its questions, and unless `solutions` is off, the way to each answer."""

    solver: Solver
    answers: Sequence[MatrixAnswer]
    lang: str = "en"
    solutions: bool = True
    read_from: Collection[Path] = ()

    def inputs(self) -> Collection[Path]:
        return self.read_from

    def verify(self, seed: int = 1) -> int:
        """Check every chain of equal lines, and return how many comparisons that took."""
        updates, rng = dict.fromkeys(u for answer in self.answers for u in answer.found.updates), random.Random(seed)
        return sum(
            check_lines(self.solver, step.equal, rng) for update in updates for step in update.steps if step.equal
        )

    @cached_property
    def _page(self) -> Page:
        if self.solver.source.refusal:
            raise self.solver.source.refusal
        writer = _Writer(self.solver, self.lang)
        writer.problem(self.answers)
        if self.solutions:
            self.verify(0)
            for number, answer in enumerate(self.answers, 1):
                writer.solution(number, answer)
        return writer.page

    def pages(self) -> list[Page]:
        return [self._page]


class _Writer:
    def __init__(self, solver: Solver, lang: str) -> None:
        self.source, self.model, self.definitions = solver.source, solver.source.value.model, solver.definitions
        self.page = Page(Typesetter(lang=lang), self.source.title and clean(self.source.title))
        self.words, self.printer = _sentences()[lang], MatrixLatex(Names(sorted(self.model.names)))
        self.square = Symbol(next(name for name in ("Q", "Q_1", "Q_sum") if name not in self.model.names))
        self.told: set[Update] = set()
        self.shown: set[tuple[str, Expr | None, Update]] = set()
        self.provisos: set[Expr] = set()
        self.last_law: Equation | None = None

    def tex(self, value: Expr | laws.Named) -> str:
        return _tex(self.printer, value)

    def say(self, key: str, **values: Filling | Expr) -> None:
        shown = {name: Math(self.tex(v)) if isinstance(v, Expr) else v for name, v in values.items()}
        self.page.put(self.page.pieces(self.words[key], shown))

    def _rows(self, rows: Iterable[tuple[str, str, str | Expr | laws.Named]]) -> Displays:
        return Displays(
            [Statements([(left, sign, unbroken(r if isinstance(r, str) else self.tex(r))) for left, sign, r in rows])]
        )

    def problem(self, answers: Sequence[MatrixAnswer]) -> None:
        page, variables = self.page, self.model.variables.values()
        for note in self.source.notes:
            page.write([clean(note)])
        page.heading(page.runs("model"))
        self._known()
        if proper := [(self._given_its_parents(x), SIM, x.law) for x in variables if x.law]:
            self.say("model", rows=self._rows(proper))
        for x in (x for x in variables if x.law is None):
            self.say("flat", x=x.symbol)
        if any(x.precision is not None for x in variables):
            self.say("notation")
        if self.model.samples or self.model.given:
            page.heading(page.runs("observations"))
        for x, at in self.model.given.items():
            self.say("given", x=x.symbol, value=at)
        for sample in self.model.samples:
            self._sample(sample)
        if self.model.samples or self.model.given:
            page.say("data_symbol")
        if answers:
            page.heading(page.runs("questions"))
            self.say("find", asked=[Math(self._asked(answer)) for answer in answers])

    def _known(self) -> None:
        """One sentence for all the symbols, with those of one kind and size together."""
        groups: dict[tuple[str, tuple[Expr, ...]], list[Math]] = {}
        for x, kind in self.source.kinds.items():
            groups.setdefault((kind, tuple(map(S, getattr(x, "shape", ())))), []).append(Math(self.tex(x)))
        phrases = []
        for (kind, shape), names in groups.items():
            sizes = {side: Math(self.tex(n)) for side, n in zip(("rows", "columns"), shape, strict=False)}
            phrases.append(
                tuple(self.page.pieces(self.words[kind + "_one" * (len(names) == 1)], {"x": names, **sizes}))
            )
        if phrases:
            self.say("known", phrases=phrases)

    def _given_its_parents(self, x: Random) -> str:
        assert x.law is not None
        parents = [self.tex(y) for y in self.model.variables if any(S(v).has(y) for v in x.law.given.values())]
        return self.tex(x.symbol) + (f" \\mid {', '.join(parents)}" if parents else "")

    def _sample(self, sample: Sample) -> None:
        x = sample.of.symbol
        if sample.scatter is None:
            self.say("counts" if sample.of.parent else "one_draw", x=x, value=sample.mean, count=sample.size)
            return
        mean, each, count = self.tex(sample.mean), f"{{{self.tex(x)}}}_{{i}}", self.tex(sample.size)
        over = f"\\sum_{{i=1}}^{{{count}}}"
        scatter = f"{over} ({each} - {mean})({each} - {mean})^{{\\top}}"
        rows = [(mean, EQUALS, f"\\frac{{1}}{{{count}}} {over} {each}"), (self.tex(sample.scatter), EQUALS, scatter)]
        self.say("draws", x=x, count=sample.size, rows=self._rows(rows))

    def _asked(self, answer: MatrixAnswer) -> str:
        found = answer.found
        if found.law and all(x in self.model.variables for x in found.about):
            return f"p({', '.join(map(self.tex, found.about))}{self._behind(found.updates[0])})"
        if answer.query in EVIDENCES and not answer.refusal and found.updates[0].observed:
            return EVIDENCES[answer.query]
        if (query := re.fullmatch(r"(mean|E|var|cov)\((\w+)(?:, \2)?\)", answer.query)) and not answer.refusal:
            sign = {"var": "\\operatorname{var}", "cov": "\\operatorname{cov}"}.get(query[1], "\\mathrm{E}")
            if query[2] in (x.name for x in self.model.variables.values()):
                return f"{sign}[{self.tex(Symbol(query[2]))}{self._behind(found.updates[0])}]"
        return verbatim(answer.query)

    def _behind(self, update: Update, *more: Expr | None) -> str:
        """What stands behind the bar of a law."""
        held = [x for x in update.held if x not in self.model.given]
        given = [
            self.tex(x.symbol) + ("" if update.held[x] == x.symbol else f" = {self.tex(update.held[x])}") for x in held
        ]
        given += [self.tex(x) for x in more if x is not None]
        given += ["\\mathcal{D}"] if update.samples or len(held) < len(update.held) else []
        return f" \\mid {', '.join(given)}" if given else ""

    def _step(self, step: Step, update: Update) -> None:
        scales = update.scales_in(*step.law.given.values()) if step.law and step.key in ("square", "linear") else []
        about, scale = ("" if part is None else self.tex(part) for part in (step.about, step.scale))
        values: dict[str, Filling | Expr] = {"about": Math(about), "scale": Math(scale), "exponent": -self.square / 2}
        values["defined"] = self._rows((self.tex(x), EQUALS, self.definitions[x]) for x in step.defined)
        if step.law:
            left = about + self._behind(update, *(x.symbol for x in scales))
            self.last_law = Equation(left, [Line(SIM, self.tex(step.law))])
            values["law"] = Displays([self.last_law])
        if step.key == "evidence":
            product = f" {BREAK}\\times ".join(map(self.tex, step.parts)) or "1"
            values["parts"] = Displays([Equation("p(\\mathcal{D})", [Line(EQUALS, product)])])
        if step.key in ("number", "matrix"):
            values["prior"] = step.parts[0]
        if step.key.startswith("student_by"):
            first, *rest = map(self.tex, step.parts)
            kernels = [Line(PROPTO, tex) for tex in (f"\\int {first}\\,\\mathrm{{d}}{scale}", *rest)]
            values["parts"] = Displays([Equation(f"p({about}{self._behind(update)})", kernels)])
        if step.equal:
            lines = [Line(EQUALS, self.tex(line)) for line in step.equal]
            left = f"p({about}{self._behind(update)})" if step.key == "shares" else self.tex(self.square)
            lines[0].relation = PROPTO if step.key == "shares" else EQUALS
            values["equal"] = Displays([Equation(left, lines)])
        if step.key in ("square", "no_vector") and step.scale is not None:
            exponent = step.defined[0] if step.key == "no_vector" else self.square
            values["kernel"] = exp(-exponent * step.scale / 2)
        self.say("matrix_scale" if step.key == "matrix" else step.key, **values)

    def solution(self, number: int, answer: MatrixAnswer) -> None:
        found, asked = answer.found, self._asked(answer)
        label = tuple(self.page.runs("label", label=label_of(answer.label))) if answer.label else ""
        heading = self.page.t.words.step("QuestionHeading")
        self.page.heading(self.page.pieces(heading, {"number": str(number), "label": label}))
        if answer.refusal:
            self.say("refused", asked=Math(asked), why=f"{answer.refusal.message}.")
            return
        self.last_law = None
        self._working(found)
        self._result(found, asked)
        if new := [one for one in found.conditions if one not in self.provisos]:
            self.provisos.update(new)
            self.say("provided", conditions=[Math(self.printer.doprint(one)) for one in new])

    def _working(self, found: Found) -> None:
        """Tell each update and each step that no earlier answer has told."""
        for update in (update for update in found.updates if update not in self.told):
            self.told.add(update)
            if held := [Math(self.tex(x.symbol)) for x in update.held if x not in self.model.given]:
                self.say("held", x=held)
            for step in update.steps:
                self._step(step, update)
        for step in found.steps if len(found.updates) == 1 else ():
            (update,) = found.updates
            is_plain = step.key != "evidence" or update.held.keys() <= self.model.given.keys()
            if is_plain and (key := (step.key, step.about, update)) not in self.shown:
                self.shown.add(key)
                self._step(step, update)

    def _result(self, found: Found, asked: str) -> None:
        """Box the answer, where the working has just shown it or else on a line of its own."""
        line = Line(EQUALS, self.tex(found.result), boxed=True)
        if found.law and asked.startswith("p("):
            asked, line = asked[2:-1], Line(SIM, self.tex(found.law), boxed=True)
        elif found.law:
            line = Line(EQUALS, self.tex(found.law), boxed=True)
        if self.last_law and (self.last_law.left, self.last_law.lines[0].tex) == (asked, line.tex):
            self.last_law.lines[0].boxed = True
        else:
            self.say("result", result=Displays([Equation(asked, [line])]))
