"""The lines that are answered once a posterior is at hand: `ask`, the curves of `plot`, and `choose`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard, cast

from lark import Token
from sympy import Expr, Symbol

from bayessym import limits
from bayessym.algebra.events import is_numeric
from bayessym.algebra.symbols import Column, Label, Letter, Unknown, columns, symbols
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements
from bayessym.decisions.settling import settled
from bayessym.decisions.varying import each_result, varied
from bayessym.errors import InputError, Refusal
from bayessym.language.expressions import Evaluator, unquoted
from bayessym.language.functions import is_censored, number
from bayessym.language.nodes import Node
from bayessym.language.parser import SENSES, parse
from bayessym.language.sizes import Budget, within
from bayessym.language.values import Table, Value
from bayessym.model.variables import with_numbers
from bayessym.posterior.inference import Inference
from bayessym.posterior.problem import Axis, Curve, Decision, Question


@dataclass(frozen=True)
class Later:
    """An expression that is to be evaluated under a posterior. Each loop makes a table of it."""

    evaluator: Evaluator
    node: Node
    loops: Sequence[Node] = ()
    is_event: bool = False
    is_nested: bool = False  # it is to stand inside another query
    fixed: Mapping[str, Expr] = field(default_factory=dict)  # names that are first given values, as a loop does

    def __call__(self, inference: Inference) -> Value:
        value = replace(self.evaluator, inference=inference, budget=Budget(), in_query=self.is_nested)
        with value.at(self.node):
            result = self._table(value, self.fixed, self.loops)
            _check_answer(result)
            within(value.budget.measure(result)[1], limits.PARTS, "the number of answers here")
        return result

    def at(self, values: Mapping[str, Expr]) -> Later:
        return replace(self, fixed=values)

    def _table(self, value: Evaluator, fixed: Mapping[str, Expr], loops: Sequence[Node]) -> Value:
        if not loops:
            value = _with_values(value, fixed)
            result = value.condition(self.node) if self.is_event else value(self.node)
            return cast(Value, each_result(value.inference, result)) if fixed and value.inference else result
        name = str(loops[0].token)
        table: Table = {}
        for at in _listed(replace(value, scope={**value.scope, **fixed}), loops[0].children[1]):
            try:
                table[at] = self._table(value, {**fixed, name: at}, loops[1:])
            except Refusal as refusal:
                raise Refusal(f"with {name} = {as_text(at)}, {refusal.message}", refusal.cause) from None
        return table


def _check_answer(result: Value) -> None:
    if isinstance(result, dict | list):
        for item in result.values() if isinstance(result, dict) else result:
            _check_answer(item)
    elif is_censored(result):
        number(result)


def _listed(value: Evaluator, node: Node) -> list[Expr]:
    with value.at(node):
        values = value(node)
        found = list(map(with_numbers, elements(values))) if isinstance(values, Expr) and columns(values) else []
        if not found or is_censored(values) or not all(isinstance(x, Label) or is_numeric(x) for x in found):
            raise InputError("after in comes a list of known values, such as [1, 2, 8], or a range such as 1..5")
        if len(set(found)) < len(found):
            raise InputError("a value stands twice in this list; keep one")
        within(len(found), limits.VARIED, "the number of values here")
    return found


def _with_values(value: Evaluator, fixed: Mapping[str, Expr]) -> Evaluator:
    """Give names values: a constant by reading the file again, a symbol throughout the model, and else a counter."""
    assert value.inference is not None
    inference, scope = value.inference, value.scope
    if constants := {name: at for name, at in fixed.items() if name in scope and not is_free(scope[name])}:
        inference, scope = _read_again(value, constants)
    for name, at in fixed.items():
        if is_free(x := scope.get(name)):
            inference = varied(inference, x, at)
    return replace(value, inference=inference, scope={**fixed, **scope}) if fixed else value


def _read_again(value: Evaluator, constants: Mapping[str, Expr]) -> tuple[Inference, dict[str, Value]]:
    assert value.inference is not None and value.inference.setting.origin is not None
    origin, numerics = value.inference.setting.origin, value.inference.numerics
    if value.read_again is None or (origin.unsettled or origin) is not value.problem:
        name = next(iter(constants))
        raise InputError(f"{name} cannot be varied here; declare it with no value, as in symbol {name}: real")
    again = value.read_again(constants)
    assert again.problem is not None
    view = settled(again.problem, numerics).inference(numerics)
    return view if value.inference.stated.observations else view.prior, again.scope


def is_free(x: object) -> TypeGuard[Symbol]:
    """Whether something is a declared symbol that has no value."""
    return isinstance(x, Symbol) and not isinstance(x, Unknown | Letter | Column)


def question(evaluator: Evaluator, label: Node | None, node: Node, loops: Sequence[Node] = ()) -> Question:
    if len(loops) > 2 or len({loop.token for loop in loops}) < len(loops):
        raise InputError("a question takes at most two loops, over different names", evaluator.place(loops[-1]))
    name = None
    if label is not None:
        token = label.token
        name = unquoted(token) if token.type == "STRING" else str(token)
    text = " ".join([evaluator.written(node), *(f"for {_loop_text(evaluator, loop)}" for loop in loops)])
    build = Later(evaluator, node, loops)
    general = Question(name, evaluator.written(node), replace(build, loops=())) if loops else None
    varied = tuple(str(loop.token) for loop in loops)
    return Question(name, text, build, evaluator.place(node), replace(build, is_nested=True), general, varied)


def parsed_line(evaluator: Evaluator, text: str) -> tuple[Evaluator, list[Node]]:
    """Parse a text as an `ask` line. Return an evaluator for it, and its label, expression and loops."""
    statements, plain = parse("ask " + text.strip().removeprefix("ask "), "<question>", evaluator.scope)
    if len(statements) != 1 or statements[0].data != "ask":
        raise InputError("ask one question at a time, such as P(x > 2)")
    return replace(evaluator, file="<question>", text=plain), statements[0].children


def _loop_text(evaluator: Evaluator, loop: Node) -> str:
    return f"{loop.token} in {evaluator.written(loop.children[1])}"


def curve(evaluator: Evaluator, nodes: Sequence[Node], loops: Sequence[Node]) -> Curve:
    if len(loops) > 2 or len(loops) == 2 and (len(nodes) > 1 or loops[0].token == loops[1].token):
        raise InputError("write plot P(A) for t in 0..1; a second loop, over another name, makes contours of one query")
    lines = [(question(evaluator, None, node), Later(evaluator, node).at) for node in nodes]
    return Curve([_axis(evaluator, loop.token, loop.children[1]) for loop in loops], lines)


def _axis(evaluator: Evaluator, token: Token, node: Node) -> Axis:
    if node.data != "range":
        return Axis(str(token), values=_listed(evaluator, node))
    lower, upper = (with_numbers(number(evaluator(end))) for end in node.children)
    if symbols(upper - lower) or not (upper - lower).is_finite or not (upper - lower).is_positive:
        raise InputError("a curve runs from one known number up to another, as in 0.1..10", evaluator.place(node))
    x = evaluator.scope.get(token)
    return Axis(
        str(token), lower, upper, isinstance(x, Symbol) and (is_free(x) or isinstance(x, Letter)) and bool(x.is_integer)
    )


def decision(
    xs: Sequence[Symbol],
    sense: int,
    objective: Later | None,
    conditions: Sequence[Later],
) -> Decision:
    if objective is None and not conditions:
        raise InputError("say how to choose: add `to minimise …`, `to maximise …` or `so that …`")
    words = [f"choose {', '.join(x.name for x in xs)}"]
    if objective is not None:
        words.append(f"to {'minimise' if sense > 0 else 'maximise'} {objective.evaluator.written(objective.node)}")
    if conditions:
        words.append(f"so that {', '.join(one.evaluator.written(one.node) for one in conditions)}")
    # What they give is checked to be a number when the decision is posed.
    return Decision(xs, sense, objective, conditions, " ".join(words))  # type: ignore[arg-type]


def choice_line(evaluator: Evaluator, names: Node, sense: Token | None, node: Node | None, so: Node | None) -> Decision:
    xs: list[Symbol] = []
    for token in names.tokens():
        with evaluator.at(token):
            if not is_free(x := evaluator.value_of(token)) and token not in evaluator.settings:
                raise InputError(f"choose gives a value to a symbol that has none; declare it as symbol {token}: real")
            if x in xs:
                raise InputError(f"{token} stands twice here; keep one")
            xs += [x] if is_free(x) else []
    objective = None if node is None else Later(evaluator, node)
    conditions = [Later(evaluator, one, is_event=True) for one in (so.children if so else ())]
    return decision(xs, SENSES[sense.lower()] if sense else 0, objective, conditions)
