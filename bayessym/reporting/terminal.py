"""The model and its answers as plain text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sympy import Expr, Rational

from bayessym.algebra.balls import decimal, error_text, log2
from bayessym.algebra.events import Some, is_numeric
from bayessym.algebra.numbers import decimal_places, plain
from bayessym.algebra.symbols import Column, Label, Letter
from bayessym.algebra.text import as_text, elided
from bayessym.algebra.vectors import length
from bayessym.distributions.base import leaves
from bayessym.errors import Refusal
from bayessym.model.draws import Draws
from bayessym.model.joint import Data
from bayessym.model.variables import Plate
from bayessym.numeric.evaluate import Numerics
from bayessym.posterior.outcomes import Cell, Results, method
from bayessym.posterior.problem import Declaration, Problem
from bayessym.posterior.query_records import Law
from bayessym.reporting.closed_forms import key_text, printed_form

if TYPE_CHECKING:
    from bayessym.answer import Answer

BESIDE = 60  # an exact form up to this long stands beside its decimal
ROWS = 200


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def aligned(rows: Sequence[Sequence[str]], gap: str = "  ") -> list[str]:
    widths = [
        max(_width(row[j]) for row in rows if j < len(row) - 1 or j == 0)
        for j in range(max(map(len, rows), default=1) - 1)
    ]
    return [
        gap.join(cell + " " * (w - _width(cell)) for cell, w in zip(row, [*widths, 0], strict=False)).rstrip()
        for row in rows
    ]


def printable(text: str) -> str:
    """Replace control characters by spaces, so that a file's text cannot send escape sequences to the terminal."""
    return "".join(c if c == "\n" or unicodedata.category(c) != "Cc" else " " for c in text)


def _value(value: object) -> str:
    if isinstance(value, Column) and hasattr(value, "stored"):
        return as_text(Column.of(value.stored) if value.name else value, 200) + (
            f"  ({value.length:,} values)" if value.length > 8 else ""
        )
    return as_text(value, 110)


def _declaration(d: Declaration) -> Iterator[tuple[str, str, str]]:
    if isinstance(d.detail, int):  # part of a chain
        first = d.detail + 1
        for shown in elided([Declaration(d.kind, f"{d.name}[{i}]", x) for i, x in enumerate(d.value, first)], 4):
            yield from [(shown, "", "")] if isinstance(shown, str) else _declaration(shown)
    elif d.kind == "symbol":
        yield (
            d.name,
            ":",
            (d.detail or "a symbol") + (f" = {as_text(d.value.value)}" if isinstance(d.value, Letter) else ""),
        )
    elif d.kind == "random" and hasattr(d.value, "written"):
        yield (
            d.name + (f"[1..{d.value.length}]" if isinstance(d.value, Plate) else ""),
            "~",
            as_text(repr(d.value.written), 160),
        )
    else:
        yield d.name, "=", _value(d.value)


def _draws(draws: Draws) -> str:
    if draws.unlisted:
        known = draws.unlisted
        text = f"{as_text(known.size)} draws" + "".join(
            f", {name} {as_text(v)}" for name, v in (("mean", known.mean), ("sd", known.sd)) if v is not None
        )
    else:
        text = (
            _value(draws.values)
            if isinstance(draws.values, Column | list)
            else f"{as_text(draws.values)}  ({length(draws.vectors[0]):,} values)"
        )
        text += "" if draws.counts is None else f", seen {as_text(list(draws.counts))} times"
    return text + (
        f", and {as_text(draws.units - draws.measured)} more of {as_text(draws.units)} units {draws.beyond}"
        if draws.beyond and draws.units is not None
        else ""
    )


def model_text(problem: Problem) -> list[str]:
    """The model as it was understood, with every parameter named."""
    rows = [row for d in problem.declarations for row in _declaration(d)]
    rows = rows if len(rows) <= 60 else [*rows[:50], ("…", "", f"({len(rows) - 51:,} more lines)"), rows[-1]]
    lines = aligned(rows, " ") + [f"assume {as_text(event, 200)}" for event in problem.assumptions]
    seen = [
        f"data {getattr(one.target, 'name', '')} = {_draws(one.draws)}"
        if isinstance(one, Data)
        else f"given {as_text(one.event, 200)}"
        for one in problem.observations
    ]
    return [*lines, *(elided(seen, 30) if seen else []), *(decision.text for decision in problem.decisions)]


def _rounded(law: Law) -> str | None:
    """A named distribution with its parameters to six digits, if any of them is hard to read as it stands."""
    assert law.name is not None
    values = {value for value in leaves(law.name) if value.is_finite is not False and not isinstance(value, Label)}
    if len(values) > 30 or not all(map(is_numeric, values)) or all(len(as_text(value)) <= 6 for value in values):
        return None
    try:
        found = {value: (law.work.inference.numerics if law.work else Numerics()).ball(value, 20) for value in values}
    except Refusal:
        return None
    if any(ball.rel_accuracy_bits() < 40 or abs(log2(ball)) > 60 for value, ball in found.items() if value != 0):
        return None
    short: dict[Expr, Expr] = {value: Rational(decimal(ball, 6)) for value, ball in found.items() if value != 0}
    text = repr(law.name.map(lambda value: short.get(value, value)))
    return text if text != repr(law.name) else None


def _ranges(law: Law) -> str:
    """The formula of a density holds only on the ranges of its variables."""
    bounded = [x for x in law.variables if x.is_real and not (x.lower.is_infinite and x.upper.is_infinite)]
    return "".join(f", for {x.name} from {as_text(x.lower)} to {as_text(x.upper)}" for x in bounded)


def _leaf(answer: Answer, leaf: Cell | Law) -> list[str]:
    """Return a result's columns: the exact form, and then its decimal."""
    exact, value = printed_form(leaf), answer.decimal(leaf)
    exact = exact and exact.replace("**", "^")
    if isinstance(leaf, Law):
        formula = exact or "a density that is too long to print"
        if leaf.name is None:
            return [f"density of {', '.join(x.name for x in leaf.variables)}: {formula}{_ranges(leaf)}"]
        rough = _rounded(leaf)
        return [repr(leaf.name), *([f"\n≈ {rough}"] if rough else [])]
    if value is None or leaf.ball is None:
        return [exact or "a formula that is too long to print"]
    expr = leaf.expr
    if expr.is_Integer and exact and len(exact) <= BESIDE:
        return [exact]
    shown = f"≈ {value}"
    if isinstance(expr, Rational) and decimal_places(expr) is not None:
        whole = plain(expr, 60)
        shown = f"= {whole}" if len(whole.lstrip("-0.")) <= answer.digits else shown
    if not expr.is_Rational and leaf.is_zero and not leaf.ball.is_zero():
        shown = f"= 0 to within {error_text(leaf.ball.rad())}"
    elif not expr.is_Rational and (leaf.is_zero or method(leaf) != "exact"):
        shown += f"  ± {error_text(leaf.ball.rad())}"
    return (
        [exact, shown] if exact and len(exact) <= BESIDE else [shown] if not exact else [shown, f"\n  exactly {exact}"]
    )


def _rows(answer: Answer, result: Results, path: tuple[str, ...] = ()) -> Iterator[list[str]]:
    if isinstance(result, dict | list):
        for key, item in result.items() if isinstance(result, dict) else enumerate(result, 1):
            varied = answer.question.varied[len(path) :]
            text = f"[{key}]" if isinstance(key, int) else f"{varied[0]} = {key_text(key)}" if varied else key_text(key)
            yield from _rows(answer, item, (*path, text))
    else:
        cells = [cell for cell in _leaf(answer, result) if not (path and cell.startswith("\n"))]
        yield [*path, *([""] if path and cells[0][0] in "=≈" else []), *cells]


def answer_text(answer: Answer) -> list[str]:
    if answer.refusal:
        return [f"no answer: {answer.refusal}"]
    rows = _rows(answer, answer.outcome.result)
    if isinstance(answer.outcome.result, dict | list):
        shown = [row for row, _ in zip(rows, range(ROWS + 1), strict=False)]
        lines = aligned(shown[:ROWS]) + ["… (--json gives the rest)"] * (len(shown) > ROWS)
        lines = [repr(answer.distribution), *lines] if answer.distribution else lines
    else:
        lines = " ".join(next(rows)).replace(" \n", "\n").split("\n")
    conditions = answer.outcome.conditions
    return lines + ([f"provided that {provisos_text(conditions)}"] if conditions else [])


def provisos_text(conditions: Sequence[Expr]) -> str:
    """Join conditions by `and`, which binds more tightly than an `or` inside one of them."""
    bracketed = [isinstance(event, Some) and len(conditions) > 1 for event in conditions]
    texts = (as_text(event, 200) for event in conditions)
    return " and ".join(f"({text})" if wrap else text for text, wrap in zip(texts, bracketed, strict=True))


def report(problem: Problem, answers: Sequence[Answer]) -> str:
    lines = [problem.title, ""] if problem.title else []
    lines += ["Model", *(f"  {line}" for line in model_text(problem)), "", "Answers"]
    heads = [f"{answer.label}: {answer.query}" if answer.label else answer.query for answer in answers]
    column = min(max(map(_width, heads), default=0), 36)
    for head, answer in zip(heads, answers, strict=True):
        first, *rest = answer_text(answer)
        if isinstance(answer.outcome.result, dict | list) and not answer.refusal:
            lines += [f"  {head}", *(f"    {line}" for line in (first, *rest))]
        else:
            sign = (
                "" if first[0] in "=≈" or answer.refusal else ": " if isinstance(answer.outcome.result, Law) else "= "
            )
            lines += [
                f"  {head}{' ' * (column - _width(head))}  {sign}{first}",
                *(f"    {line.strip()}" for line in rest),
            ]
    if any(not answer.refusal and answer.method != "exact" for answer in answers):
        lines += ["", "± is the error before rounding: a bound where that is proved, and else an estimate."]
    return printable("\n".join(lines))
