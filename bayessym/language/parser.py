"""From text to a tree, with every fault at its line and column."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator
from functools import cache
from importlib import resources

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from bayessym import limits
from bayessym.distributions import FAMILIES
from bayessym.errors import InputError, Place
from bayessym.language.advice import CLOSES, RESERVED, STATEMENTS, explained, never_closed
from bayessym.language.nodes import Node
from bayessym.language.spelling import normalised, place_of, refuse_ambiguous, without_strings

TAKES_KEYWORDS = {*FAMILIES, "censored", "repeat", "summary", "sample", "log_joint", "column"}
SENSES = {"minimise": 1, "minimize": 1, "maximise": -1, "maximize": -1}
# Words that start a statement only before a token of one kind, and are names otherwise.
LATER_STATEMENTS = {"choose": ("NAME", "_CHOOSE")} | dict.fromkeys(
    ("problem", "part", "solution"), ("STRING", "WORDING")
)
TOO_DEEP = f"this is nested more than {limits.NESTING} deep, which is the limit; give its parts names of their own"
STATES_A_LEVEL = 12  # no level of nesting puts more than this on the parser's stack


class _Fault(Exception):
    """A message and the token that it is about."""


class _Context(PostLex):
    """Joins lines inside brackets, and gives words their meaning by where they stand."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        brackets: list[tuple[Token, bool]] = []  # those that are open, and whether each takes keywords
        previous: Token | None = None
        is_choosing = False  # on a choose line
        for token, following in itertools.pairwise(itertools.chain(stream, [None])):
            assert token is not None
            if token.type == "_NEWLINE" and brackets:
                continue
            if token.type == "NAME":
                token.type = self._meaning(token, previous, following, bool(brackets and brackets[-1][1]))
                token.type = self._in_a_choice(token, previous, following) if is_choosing else token.type
            elif token.type in ("_LPAR", "_LSQB", "_LBRACE"):
                brackets.append((token, token.type == "_LPAR" and previous in TAKES_KEYWORDS))
                if len(brackets) > limits.NESTING:
                    raise _Fault(TOO_DEEP, token)
            elif token.type in ("_RPAR", "_RSQB", "_RBRACE"):
                if not brackets:
                    raise _Fault(f"this {token} closes nothing; remove it, or open it earlier on the line", token)
                opener, _ = brackets.pop()
                if CLOSES[opener] != token:
                    raise _Fault(f"the {opener} of line {opener.line} needs {CLOSES[opener]} here, not {token}", token)
            is_choosing = token.type == "_CHOOSE" or is_choosing and token.type != "_NEWLINE"
            yield token
            previous = token
        if brackets:
            raise _Fault(never_closed(brackets[-1][0]), brackets[-1][0])

    @staticmethod
    def _meaning(token: Token, previous: Token | None, following: Token | None, in_call: bool) -> str:
        if token in RESERVED:
            return f"_{token.upper()}"
        if following is None:
            return "NAME"
        if previous is None or previous.type == "_NEWLINE":
            word = token.lower()
            indexed = following.type == "_LSQB" and following.start_pos == token.end_pos
            if word in LATER_STATEMENTS:
                needs, meaning = LATER_STATEMENTS[word]
                return meaning if following.type == needs else "NAME"
            if word in STATEMENTS and following.type not in ("_EQUALS", "_TILDE") and not indexed:
                return "PROSE" if word in ("title", "note") else f"_{word.upper()}"
        elif in_call and following.type == "_EQUALS" and previous.type in ("_LPAR", "_COMMA"):
            return "KEYWORD"
        elif token == "each" and previous.type in ("_BAR", "_COMMA") and following not in RESERVED:
            return "_EACH" if following.type in ("NAME", "_LPAR") else "NAME"
        return "NAME"

    @staticmethod
    def _in_a_choice(token: Token, previous: Token | None, following: Token | None) -> str:
        """`to minimise` and `so that` are two names in a row, which nothing else is."""
        if previous is not None and previous.type in ("_TO", "_SO"):
            return "SENSE" if previous.type == "_TO" else "_THAT"
        pair = token.lower(), (following or "").lower()
        return "_SO" if pair == ("so", "that") else "_TO" if pair[0] == "to" and pair[1] in SENSES else token.type


@cache
def _parser() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", postlex=_Context(), propagate_positions=True, tree_class=Node)


def _check_length(code: str, file: str) -> None:
    """Count the tokens roughly, which is far quicker than parsing up to the limit."""
    if len(code) > limits.TOKENS:
        tokens = re.finditer(rf"{_parser().get_terminal('NUMBERS').pattern.value}|[\w.]+|\S", code)
        if extra := next(itertools.islice(tokens, limits.TOKENS, None), None):
            raise InputError(
                f"the file has more than the limit of {limits.TOKENS:,} names, numbers and signs; "
                "write a loop for lines that are alike, and read long lists with column(…)",
                place_of(code, extra.start(), file),
            )


def parse(text: str, file: str, known: Container[str] = ()) -> tuple[list[Node], str]:
    """Return the statements, and the text that their positions refer to. `known` holds names defined elsewhere."""
    text = normalised(text, known) + "\n"
    code = without_strings(text)
    _check_length(code, file)
    refuse_ambiguous(code, file)
    try:
        parser = _parser().parse_interactive(text)
        token = None
        for token in parser.iter_parse():
            if len(parser.parser_state.state_stack) > STATES_A_LEVEL * limits.NESTING:
                raise _Fault(TOO_DEEP, token)
        return parser.feed_eof(token).children, text
    except _Fault as fault:
        message, token = fault.args
        raise InputError(message, Place(file, token.line, token.column)) from None
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise explained(error, code, file) from None
