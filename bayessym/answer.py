"""What a caller gets back for a question."""

from __future__ import annotations

import operator
import pickle
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from numbers import Number
from typing import Any, Literal, TypeAlias, TypeGuard, cast

import mpmath
from flint import arb
from sympy import Basic, Expr, SympifyError

from bayessym.algebra import balls
from bayessym.algebra.events import absolute
from bayessym.algebra.export import to_plain
from bayessym.algebra.signs import assuming
from bayessym.algebra.symbols import Label, columns, contains
from bayessym.algebra.text import as_text
from bayessym.distributions.base import Distribution
from bayessym.equality import equal
from bayessym.errors import OutOfReach, Refusal
from bayessym.language.functions import broadcast, raised
from bayessym.language.values import Operand, Value
from bayessym.model.convert import value_of
from bayessym.numeric.engines import Result
from bayessym.numeric.evaluate import Numerics
from bayessym.numeric.pending import Implicit, outermost
from bayessym.pickling import Call, packed
from bayessym.posterior.inference import Inference
from bayessym.posterior.outcomes import Cell, Outcome, Results, leaves, method, shaped
from bayessym.posterior.problem import Problem, Question, deep, solve
from bayessym.posterior.query_records import Law, takes_labels
from bayessym.posterior.result_order import compare
from bayessym.reference.files import AnswerJson
from bayessym.reporting.closed_forms import closed_form, key_text, printed_form
from bayessym.reporting.results import answer_latex
from bayessym.reporting.rounding import agreed, formatted
from bayessym.reporting.terminal import answer_text, provisos_text

Method: TypeAlias = Literal["exact", "quadrature", "root"]
Key: TypeAlias = str | int | Expr  # of a table, as Python sees it

COMPARABLE = Number | Expr | str | list | tuple | Mapping | Distribution


class _NoNumber(TypeError, SympifyError):
    """What `float` raises. SymPy tries `float` on an operand, and on its own error leaves the operator to us."""

    __str__ = TypeError.__str__


def _radius(cell: Cell) -> arb:
    return balls.ZERO if cell.expr.is_Rational or cell.ball is None else cell.ball.rad()


def _error_text(leaf: Cell | Law) -> str | None:
    return None if isinstance(leaf, Law) or leaf.ball is None else balls.error_text(_radius(leaf))


def _is_single(value: object) -> TypeGuard[Expr]:
    """Whether a value is one number or formula."""
    return isinstance(value, Expr) and not columns(value) and not takes_labels(value)


def _operator(sign: str, flipped: bool = False) -> Callable[[Answer, Operand], Answer]:
    return lambda self, other: self._combined(other, sign, flipped)


class Answer:
    """The answer to one question: a number or formula, or a list or table of them.

    `exact` is a SymPy expression or None, `value` an `mpmath.mpf` or None while symbols remain, and `error` the
    absolute error of `value`. For a list or a table, each is a list or a dict of the same shape.
    """

    def __init__(
        self,
        question: Question,
        outcome: Outcome,
        digits: int,
        again: Callable[[Question], Answer],
        inference: Inference | None = None,
    ) -> None:
        self.question, self.outcome, self.digits, self._again = question, outcome, digits, again
        self.inference = inference  # that the question was put to
        self.label, self.query = question.label, question.text

    @property
    def refusal(self) -> Refusal | None:
        """Why there is no answer. Only `Posterior.answers` returns such an object; single queries raise."""
        return self.outcome.refusal

    def _each(self, change: Callable[[Cell | Law], object], key: Callable[[Expr], Key] | None = None) -> Any:
        """Change each leaf of the result. Only the caller knows its shape, and so the type of what comes back."""
        if self.refusal:
            raise self.refusal
        return shaped(self.outcome.result, change, key or _python_key)

    @cached_property
    def exact(self) -> Any:
        def convert(leaf: Cell | Law) -> object:
            form = closed_form(leaf)
            return None if form is None else form.text if isinstance(form, Label) else to_plain(form)

        with deep():
            return self._each(convert)

    @cached_property
    def value(self) -> Any:
        return self._each(lambda leaf: None if isinstance(leaf, Law) or leaf.ball is None else balls.to_mpf(leaf.ball))

    @cached_property
    def error(self) -> Any:
        return self._each(
            lambda leaf: None if isinstance(leaf, Law) or leaf.ball is None else balls.to_mpf(_radius(leaf))
        )

    @cached_property
    def method(self) -> Method:
        """One of exact, quadrature, and root (a closed form that had to be solved numerically)."""
        methods = {method(cell) for cell in self.outcome.cells}
        return "quadrature" if "quadrature" in methods else "root" if "root" in methods else "exact"

    @property
    def error_kind(self) -> Literal["bound", "estimate"]:
        """Whether `error` is a proved bound, or an estimate."""
        return "bound" if all(cell.proved for cell in self.outcome.cells) else "estimate"

    @property
    def conditions(self) -> list[Basic]:
        """What must hold of the symbols, as SymPy relations."""
        return [to_plain(event, as_relation=True) for event in self.outcome.conditions]

    @cached_property
    def distribution(self) -> Distribution | None:
        """The named distribution, where `posterior` or `pmf` found one."""
        if isinstance(self.outcome.result, Law):
            return self.outcome.result.name
        return self.outcome.works[0].provenance.family if len(self.outcome.works) == 1 else None

    def decimal(self, leaf: Cell | Law) -> str | None:
        if isinstance(leaf, Law) or leaf.ball is None:
            return None
        return "0" if leaf.is_zero else balls.decimal(leaf.ball, self.digits)

    def as_json(self) -> AnswerJson:
        entry: AnswerJson = {"label": self.label, "query": self.query}
        if self.refusal:
            return entry | {"refused": self.refusal.message, "cause": self.refusal.cause}
        entry |= {
            "method": self.method,
            "exact": self._each(printed_form, key_text),
            "latex": answer_latex(self.outcome, self.digits),
        }
        entry["value"] = self._each(self.decimal, key_text)
        entry["error"] = self._each(_error_text, key_text)
        entry["error_kind"] = self.error_kind
        if self.distribution:
            entry["distribution"] = repr(self.distribution)
        if self.outcome.conditions:
            entry["conditions"] = [as_text(event, 2000) for event in self.outcome.conditions]
        return entry

    def __float__(self) -> float:
        if not isinstance(self.value, mpmath.mpf):
            raise _NoNumber(f"{self.query} is not a single number")
        return float(self.value)

    @property
    def _sympy_(self) -> Callable[[], Expr]:
        """Let SymPy take a rational answer as it is, where it would else round it to a double."""
        result = self.outcome.result
        if self.refusal or not isinstance(result, Cell) or not result.expr.is_Rational:
            raise AttributeError("_sympy_")
        return lambda: result.expr

    def __eq__(self, other: object) -> bool:
        """Whether the values are equal. Where neither that nor its opposite can be shown, this raises."""
        if other is self:
            return True
        if not isinstance(other, COMPARABLE | Answer) and not hasattr(other, "tolist"):
            return NotImplemented
        facts = _facts([self, other])
        with deep():
            verdict = equal(self.outcome.result, _results(other), facts)
        if verdict is None:
            raise OutOfReach(
                f"{self.query} can be shown neither to equal this value nor to differ from it; "
                "to compare digits, use bayessym.testing.assert_digits"
            )
        return verdict

    __hash__ = None  # type: ignore[assignment]  # Fraction(1, 10), Rational(1, 10) and 0.1 have three hashes

    def __str__(self) -> str:
        return "\n".join(answer_text(self))

    def __repr__(self) -> str:
        return f"<Answer {self.query}: {self}>"

    def _repr_latex_(self) -> str | None:
        return None if self.refusal else f"$\\displaystyle {answer_latex(self.outcome, self.digits, named=True)}$"

    def __getitem__(self, key: Key) -> Answer:
        """An entry of a table by its value, or of a list by its position from 0."""
        result = self.outcome.result
        if not isinstance(result, dict | list):
            raise TypeError(f"{self.query} is not a list or a table")
        part = (
            result[cast(int, key)]
            if isinstance(result, list)
            else {_python_key(k): item for k, item in result.items()}[key]
        )
        outcome = Outcome(part, None, self.outcome.works, self.outcome.conditions)
        return Answer(
            Question(None, f"{self.query}[{key!r}]", lambda _: _formulas(part)), outcome, self.digits, self._again
        )

    def __iter__(self) -> Iterator[Answer]:
        if not isinstance(self.outcome.result, list):
            raise TypeError(f"{self.query} is not a list")
        return (self[j] for j in range(len(self.outcome.result)))

    def formulas(self) -> Value:
        """The result in terms of queries, from which further questions are built."""
        return self._each(lambda leaf: leaf if isinstance(leaf, Law) else leaf.formula, lambda key: key)

    def as_random(self) -> Value:
        """The same, to stand inside another query. What is a function of a variable is then random."""
        if self.question.as_random is None or self.inference is None:
            return self.formulas()
        return self.question.as_random(self.inference)

    def _combined(self, other: Operand, sign: str, flipped: bool = False) -> Answer:
        """Arithmetic on answers is one new question, so that its result is right as a whole."""
        if any(
            isinstance(leaf, Law)
            for one in (self, other)
            if isinstance(one, Answer)
            for leaf in leaves(one.outcome.result)
        ):
            return NotImplemented
        sides = [
            (f"({one.query})", _formulas(one.outcome.result)) if isinstance(one, Answer) else (str(one), value_of(one))
            for one in (self, other)
        ]
        (a, left), (b, right) = sides[::-1] if flipped else sides
        operation = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": raised}[sign]
        return self._again(Question(None, f"{a} {sign} {b}", lambda _: broadcast(operation, left, right)))

    def _cell(self) -> Cell:
        if self.refusal:
            raise self.refusal
        if not isinstance(cell := self.outcome.result, Cell) or cell.ball is None:
            raise TypeError(f"{self.query} is not a single number")
        return cell

    def __round__(self, places: int | None = None) -> int | float:
        rounded = agreed(self._cell(), lambda value: round(value, places))
        return int(rounded) if places is None else float(rounded)

    def __format__(self, spec: str) -> str:
        """As for a float, with as many right digits as are asked for."""
        return agreed(self._cell(), partial(formatted, spec=spec)) if spec else str(self)

    def __abs__(self) -> Answer:
        formulas = _formulas(self.outcome.result)
        return self._again(Question(None, f"abs({self.query})", lambda _: broadcast(absolute, formulas)))

    def _order(self, other: Operand) -> int:
        """The sign of this less another value. Where that cannot be shown, this raises."""
        sides = [_results(one) if isinstance(one, Answer) else value_of(one) for one in (self, other)]
        left, right = (side.expr if isinstance(side, Cell) else side for side in sides)
        if not (_is_single(left) and _is_single(right)):
            raise TypeError("only single numbers and formulas have an order")
        if right.is_infinite:
            return -1 if right > 0 else 1
        with deep(), assuming(_facts([self, other])):
            order = compare(self.inference.numerics if self.inference else Numerics(), left, right, self.digits + 30)
        if not order and self != other:
            raise OutOfReach(f"{self.query} differs from this value by too little for their order to be found")
        return order

    def __lt__(self, other: Operand) -> bool:
        return self._order(other) < 0

    def __le__(self, other: Operand) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: Operand) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: Operand) -> bool:
        return self._order(other) >= 0

    def __reduce__(self) -> Call:
        """An answer is pickled without its model. What has only digits keeps those that it has."""
        result = shaped(self.outcome.result, _detached)
        outcome = Outcome(result, self.refusal, conditions=self.outcome.conditions)
        question = Question(self.label, self.query, repr, varied=self.question.varied)
        kept = {} if self.refusal else {"method": self.method, "distribution": self.distribution}
        return packed(_restored, question, outcome, self.digits, kept)

    def __neg__(self) -> Answer:
        return self._combined(-1, "*", True)

    __add__, __radd__ = _operator("+"), _operator("+", flipped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", flipped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", flipped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", flipped=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", flipped=True)


class Answers(list[Answer]):
    """A list that a notebook shows as a table."""

    def _repr_markdown_(self) -> str:
        rows = ((f"{one.label}: {one.query}" if one.label else one.query, one._repr_latex_(), one) for one in self)
        lines = [f"| {_escaped(text)} | {_in_a_cell(tex, one)} |" for text, tex, one in rows]
        return "\n".join(["| question | answer |", "| :-- | :-- |", *lines])


def _escaped(text: str) -> str:
    return "".join(f"&#{ord(c)};" if c in string.punctuation or not c.isprintable() else c for c in text)


def _in_a_cell(tex: str | None, answer: Answer) -> str:
    if tex is None or "|" in tex:  # a bar would end the cell
        return "<br>".join(map(_escaped, answer_text(answer)))
    provisos = provisos_text(answer.outcome.conditions)
    return tex + (f" provided that {_escaped(provisos)}" if provisos else "")


def _facts(things: Iterable[object]) -> list[Expr]:
    """What some answers assume of the symbols."""
    facts = []
    for one in (one for one in things if isinstance(one, Answer)):
        if one.refusal:
            raise one.refusal
        facts += one.outcome.conditions
        facts += [fact for work in one.outcome.works for fact in work.inference.model.assumptions]
    return facts


_Detached: TypeAlias = tuple[Expr | None, balls.Packed | None, bool]


def _detached(leaf: Cell | Law) -> Law | _Detached:
    """Return a result with no model behind it: a law, or a cell's exact form, its ball, and whether that is proved."""
    if isinstance(leaf, Law):
        if contains(leaf.density, Implicit):
            raise pickle.PicklingError("this distribution's parameters have only digits; pickle their answers")
        return Law(leaf.variables, leaf.density, leaf.name)
    ball = None if leaf.ball is None else balls.pack(leaf.ball)
    return None if ball and outermost(leaf.expr) else leaf.expr, ball, leaf.proved


def _restored(question: Question, outcome: Outcome, digits: int, kept: dict[str, object]) -> Answer:
    def attached(leaf: Law | _Detached) -> Cell | Law:
        if isinstance(leaf, Law):
            return leaf
        expr, packed_ball, proved = leaf
        ball = None if packed_ball is None else balls.unpack(packed_ball)
        if expr is None:
            assert ball is not None
            expr = Implicit(lambda *_: Result(ball, proved))
        return Cell(expr, expr, ball, proved=proved)

    def again(other: Question) -> Answer:
        (found,) = solve(Problem().inference(Numerics()), [other], digits)
        if found.refusal:
            raise found.refusal
        return Answer(other, found, digits, again)

    outcome.result = shaped(outcome.result, attached)
    answer = Answer(question, outcome, digits, again)
    vars(answer).update(kept)
    return answer


def _results(thing: object) -> object:
    """Put each answer's result in its place, within lists and tables too."""
    if isinstance(thing, Answer):
        if thing.refusal:
            raise thing.refusal
        return thing.outcome.result
    if isinstance(thing, Mapping):
        return {key: _results(item) for key, item in thing.items()}
    return list(map(_results, thing)) if isinstance(thing, list | tuple) else thing


def _formulas(result: Results) -> Value:
    return shaped(result, lambda leaf: leaf.formula)


def _python_key(key: Expr) -> Key:
    return key.text if isinstance(key, Label) else int(key) if key.is_Integer else key
