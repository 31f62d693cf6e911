"""From text to a tree, with every fault at its line and column."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from bayessym import limits
from bayessym.distributions import FAMILIES
from bayessym.errors import InputError, Place, suggestion

STATEMENTS = {"title": "PROSE", "note": "PROSE"} | {
    w: f"_{w.upper()}" for w in ("symbol", "assume", "given", "data", "ask", "plot")
}
RESERVED = {word: f"_{word.upper()}" for word in ("for", "in", "if", "else", "or", "and", "not")}
TAKES_KEYWORDS = {*FAMILIES, "censored", "repeat", "summary", "sample", "log_joint"}
CLOSES = {"(": ")", "[": "]", "{": "}"}
SIGNS = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "≤": "<=", "≥": ">=", "≦": "<=", "≧": ">=", "≠": "!=", "∼": "~", "〜": "~", "、": ",", "∞": "inf", "\u200b": " ", "\ufeff": " "})  # fmt: skip
PIECE = re.compile(
    r"""("(?:\\"(?=[^\n]*")|[^"\n])*")|[“”„＂]([^“”＂"\n]*)[“”＂"]|['‘’]([^'‘’\n]*)['‘’]|[#＃].*|((?:[^"“”„＂'‘’#＃]|\n)+|.)"""
)
RAISED = re.compile(r"(?:(?<![^\W\d])(?<!\w)([\d.]+)|(\)))(⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)")
HABITS = [
    (r"<-", "write = to define a name, as in n = 5; <- is R's"),
    (r";", "a statement ends with its line, so leave out the ;"),
    (r"&", "write `and` between events"),
    (r"\|\|", "write `or` between events"),
    (r"!(?!=)", "write `not` before an event, or factorial(n)"),
    (r"//|/\*", "a comment starts with #"),
    (r"%", "% only follows a number, as in 25%; a comment starts with #"),
    (r"\$|\\", "write names plainly, as mu or μ, and not in LaTeX"),
    (r"[\"“”'‘’]", "this quotation is not closed on its line"),
    (r"\?", "write `A if event else B`"),
    (r"⁄", "write a fraction with /, as in 1/2"),
    (r"\.\w", "a name has no dots in it; write Normal(0, 1) with no module before it, and my_name for my.name"),
]


def normalised(text: str) -> str:
    """Drop comments, straighten quotes, and bring everything outside quotes to its plain form."""

    def plain(match: re.Match[str]) -> str:
        straight, curly, single, code = match.groups()
        if code is not None:
            if not code.isascii():  # NFKC alone would turn 10² into 102
                code = RAISED.sub(lambda m: f"{m[1] or m[2]}^{m[3]}", code)
                code = unicodedata.normalize("NFKC", code).translate(SIGNS)
            return code
        inner = curly if curly is not None else single
        return straight or ("" if inner is None else '"' + inner.replace('"', '\\"') + '"')

    return PIECE.sub(plain, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))


class _Context:
    """Joins lines inside brackets, and gives words their meaning by where they stand."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets: list[tuple[Token, bool]] = []
        previous: Token | None = None
        for token, following in itertools.pairwise(itertools.chain(stream, [None])):
            assert token is not None
            if token.type == "_NEWLINE" and brackets:
                continue
            if token.type == "NAME":
                token.type = self._meaning(token, previous, following, bool(brackets and brackets[-1][1]))
            elif token.type in ("_LPAR", "_LSQB", "_LBRACE"):
                brackets.append(
                    (
                        token,
                        token == "("
                        and previous is not None
                        and previous.type == "NAME"
                        and previous in TAKES_KEYWORDS,
                    )
                )
                if len(brackets) > limits.NESTING:
                    raise _Fault(f"brackets are nested more than {limits.NESTING} deep, which is the limit", token)
            elif token.type in ("_RPAR", "_RSQB", "_RBRACE"):
                if not brackets:
                    raise _Fault(f"this {token} closes nothing", token)
                if CLOSES[brackets[-1][0]] != token:
                    opener = brackets[-1][0]
                    raise _Fault(
                        f"the {opener} from line {opener.line} needs {CLOSES[opener]} here, not {token}", token
                    )
                brackets.pop()
            yield token
            previous = token
        if brackets:
            raise _Fault(f"this {brackets[-1][0]} is never closed; add {CLOSES[brackets[-1][0]]}", brackets[-1][0])

    @staticmethod
    def _meaning(token: Token, previous: Token | None, following: Token | None, in_call: bool) -> str:
        if token in RESERVED:
            return RESERVED[token]
        after = following.type if following is not None else ""
        if previous is None or previous.type == "_NEWLINE":
            indexed = after == "_LSQB" and following is not None and following.start_pos == token.end_pos
            if token.lower() in STATEMENTS and after not in ("_EQUALS", "_TILDE") and not indexed:
                return STATEMENTS[token.lower()]
        elif in_call and after == "_EQUALS" and previous.type in ("_LPAR", "_COMMA"):
            return "KEYWORD"
        return "NAME"


class _Fault(Exception):
    pass


@cache
def _parser() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", postlex=_Context(), propagate_positions=True)  # type: ignore[arg-type]


def parse(text: str, file: str) -> tuple[list[Tree], str]:
    """Return the statements, and the text that their positions refer to."""
    text = normalised(text) + "\n"
    try:
        return _parser().parse(text).children, text
    except _Fault as fault:
        raise InputError(fault.args[0], Place(file, fault.args[1].line, fault.args[1].column)) from None
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise _explained(error, text, file) from None


def _explained(error: Any, text: str, file: str) -> InputError:
    lines = text.split("\n")
    number = min(max(error.line, 1), len(lines))
    line, column = lines[number - 1], max(error.column, 1)
    place, before, rest = Place(file, number, column), line[: column - 1], line[column - 1 :]
    for pattern, advice in HABITS:
        if re.match(pattern, rest) or (before[-1:] in ("/", "|") and re.match(pattern, before[-1:] + rest)):
            return InputError(advice, place)
    if isinstance(error, UnexpectedCharacters):
        character = rest[:1] or " "
        return InputError(
            f"the character {character!r} ({unicodedata.name(character, 'unnamed').lower()}) has no meaning here", place
        )
    token, words = error.token, before.split()
    opened = [bracket for bracket in _open_brackets(text[: token.start_pos or 0]) if bracket[1] < number]
    first = (line.split() or [""])[0]
    if opened and (not words or token.type == "_TILDE" or first in STATEMENTS):
        bracket, at_line, at_column = opened[-1]
        if token.type == "_TILDE" or first in STATEMENTS or re.match(r"\s*\w+\s*[=~]", line):
            return InputError(f"this {bracket} is never closed; add {CLOSES[bracket]}", Place(file, at_line, at_column))
    return InputError(_advice(token, error.expected, before, words, bool(opened)), place)


def _open_brackets(text: str) -> list[tuple[str, int, int]]:
    stack = []
    for number, line in enumerate(text.split("\n"), 1):
        for match in re.finditer(r'"[^"]*"|[][(){}]', line):
            if match[0] in CLOSES:
                stack.append((match[0], number, match.start() + 1))
            elif len(match[0]) == 1 and stack:
                stack.pop()
    return stack


def _advice(token: Token, expected: set[str], before: str, words: list[str], continued: bool) -> str:
    found = "the end of the line" if token.type in ("_NEWLINE", "$END") else f"`{token[:20]}`"
    first = words[0] if words else str(token)
    if (
        first in ("model", "parameters", "transformed", "generated", "real", "int", "vector", "array")
        or token == "{"
        and first == "data"
    ):
        return "there are no blocks or declarations as in Stan or BUGS; write one statement a line, such as mu ~ Normal(0, 1)"
    if first == "for":
        return "a loop follows its statement, as in x[i] ~ Normal(x[i-1], 1) for i in 2..10; x[10] ~ … makes ten alike"
    if first in ("import", "from", "library"):
        return "a model file needs no imports"
    if token in RESERVED and not words:
        return f"`{token}` is a reserved word and cannot be a name"
    if token == "|" and len(words) == 1:
        return "leave out the condition: the parameters say what a variable depends on, as in y ~ Normal(mu, 1)"
    if token == "|":
        return "a condition after | belongs inside a query, as in P(a | b); between events write `or`"
    if token == ":" and "_DOTS" in expected and first != "ask":
        return "write a range as 1..10"
    if first.lower() in ("title", "note") and "STRING" in expected:
        return f'put the text in quotes: {first} "…"'
    if first == "symbol":
        return "write symbol a, b: positive. The kinds are real, positive, probability and count"
    if first == "data" and "_EQUALS" in expected:
        return "write data name = draws, such as data y = [7.5, >=9]. For an event, write given …"
    if len(words) == 1 and not continued and "_TILDE" in expected:
        hint = suggestion(re.split(r"\W", first)[0], STATEMENTS) or (
            " To ask a question, start the line with `ask`." if token == "(" else ""
        )
        return (
            f"a statement is name ~ Distribution(…), name = value, or starts with one of {', '.join(STATEMENTS)}.{hint}"
        )
    if token.type in ("NAME", "NUMBER", "_LPAR", "STRING") and "TIMES" in expected:
        return f"an operator or a comma is missing before {found}; a product needs *, as in 2*x"
    if token == "," and "_NEWLINE" in expected:
        return "a list goes in square brackets, as in [1, 2], and a decimal has a point, as in 7.5"
    if "_ELSE" in expected:
        return "`if` needs its `else`: write A if event else B"
    return f"a value is missing before {found}" if "NUMBER" in expected else f"{found} does not belong here"
