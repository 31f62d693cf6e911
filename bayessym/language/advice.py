"""What to say about a line that does not parse."""

from __future__ import annotations

import re
import unicodedata

from lark import Token, UnexpectedCharacters, UnexpectedToken

from bayessym.errors import InputError, suggestion
from bayessym.language.spelling import place_of

STATEMENTS = ("title", "note", "symbol", "assume", "given", "data", "ask", "plot", "choose")
RESERVED = ("for", "in", "if", "else", "or", "and", "not")
CLOSES = {"(": ")", "[": "]", "{": "}"}
HERE = "\0"  # in the patterns below, the place at which the parser stopped
REACH = 200  # how much of the line, on each side of that place, they are shown

# The first pattern that is found in the line gives the advice.
HABITS = [
    (
        r"^\s*(?:(?:model|parameters|transformed \w+|generated quantities|functions|data)\s*\0?\s*\{|transformed \0)"
        r"|^\s*(?:real|int|vector|array|matrix|simplex)(?:\s+\0\w|\0<|\[[^]]*\]\s*\0\w)",
        "there are no blocks or declarations as in Stan or BUGS; write one statement a line, such as mu ~ Normal(0, 1)",
    ),
    (
        r"^\s*\0?for\b(?!\s*[=~])",
        "a loop follows its statement, as in x[i] ~ Normal(x[i-1], 1) for i in 2..10; x[10] ~ … makes ten alike",
    ),
    (r"^\s*(?:import\s|from\s|library\0?\()", "a model file needs no imports; leave this line out"),
    (r"^\s*target\s*\0\+=", "there is no target to add to; write x ~ Density(formula, lower, upper)"),
    (
        r"^\s*(?:title|note)\b(?!\s*\"[^\"]*\"\s*\0;)",
        'put the text in quotes on one line, as in title "…", with \\" for a quote inside it',
    ),
    (r"^\s*(?:problem|part|solution)\b(?!\s*[=~\[])", 'write the text in quotes on one line, as in part "…", marks=3'),
    (
        r"^\s*choose\b(?!\s*[=~\[])(?:(?!\b(?:to m\w+|so that)\b).)*\0|^\s*choose\b.*\0(?:s\.?t|subject|such|where)\b",
        "write choose d to minimise mean(loss), choose a, b so that mean(p) = 0.3, sd(p) = 0.1, or both",
    ),
    (r"\0<<?-", "write = to define a name, as in n = 5; <- is R's"),
    (r"\0:=|=\0:", "write = to define a name, as in n = 5"),
    (r"\0;[^\[\]]*\]", "write commas between entries, and a matrix as a list of rows: [[1, 0], [0, 1]]"),
    (r"\0;", "a statement ends with its line, so leave out the ;"),
    (r"\0(?:&|∩|AND\b|And\b)", "write `and` between events"),
    (r"\0(?:\|\||∪|OR\b|Or\b)|\|\0\|", "write `or` between events"),
    (r"\0!(?!=)", "write `not` before an event, != for unequal, or factorial(n)"),
    (r"=\0[<>]|<\0>|\0~=", "the comparisons are =, !=, <, <=, > and >="),
    (r"\0/[/*]|/\0[/*]|^\s*\0%", "a comment starts with #; to divide and round down, write floor(a/b)"),
    (r"\0%\*%", "write @ for the matrix product"),
    (r"\0%in%", "write `in`, as in x in [1, 2]"),
    (r"\0%|%\s*\0[\w(]", "% only follows a number, as in 25%; for a remainder write a - b*floor(a/b)"),
    (r"\0\\\s*$", "a line goes on only while a bracket is open; put the expression in ( )"),
    (r"\w\0\$\w", 'read a column of a file with column("file.csv", "name")'),
    (r"\0[$\\]", "write names plainly, as mu or μ, and not in LaTeX"),
    (r"\w\0['’′]", "a name has no primes in it; write x2 or x_new"),
    (r"\0[\"“”„＂「'‘’]", "this quotation is not closed on its line"),
    (r"\0\?", "write `A if event else B`"),
    (r"\0⁄", "write a fraction with /, as in 1/2 or 1 + 1/2"),
    (r"\0√", "write sqrt(…)"),
    (r"[0-9]\0_?[0-9]{3}(?![0-9])|[0-9]\0_[0-9]", "write a number with no marks between its thousands, as in 1000000"),
    (r"[0-9]\0\.[0-9]+\b(?<![^\W\d])", "a number has one decimal point, and no marks between its thousands"),
    (r"\0\.\w", "a name has no dots in it; write Normal(0, 1) with no module before it, and my_name for my.name"),
    (r"\)\s*\0[TI]\s*[\[(]", "to truncate, write Truncated(Normal(0, 1), lower, upper), with inf for no end"),
    (r"\)\s*\0C\s*\(", "censoring belongs to the data, as in data t = [7.5, >=9]"),
    (r"^\s*(?:\0(?:in|if|else|or|and|not|for))\s*[=~\[]", "this is a reserved word and cannot be a name"),
    (r"(?:=|~|^)\s*\0if\b", "the condition goes in the middle: write A if event else B"),
    (r"^\s*\w+(?:\[[^]]*\])?\s*\0\|", "leave out the condition: in y ~ Normal(mu, 1), the parameters name the parents"),
    (r"[-+*/(,=<>~]\s*\0\||\(\0?\|", "write abs(x) for |x|; a condition after | follows the event, as in P(a | b)"),
    (r"\0\|", "a condition after | belongs inside a query, once, as in P(a | b, c); between events write `or`"),
    (r"\0(?:given|if)\b.*\)|\)\s*\0given\b", "write the condition inside the query, after |, as in P(a | b)"),
    (r"\bin\s*[({][^(){}]*\0,", "write a list in square brackets, as in x in [1, 2], or an interval as x in 1..2"),
    (r"^\s*\w+\[[^]]*\0,", "a variable takes one index; for rows of vectors write x[J] ~ MvNormal(…)"),
    (
        r"^\s*symbol\b",
        "write symbol a, b: positive. The kinds are real, positive, probability and count, or a list of values",
    ),
    (r"^\s*data\b[^=]*\0", "write data name = draws, such as data y = [7.5, >=9]. For an event, write given …"),
    (r"^\s*ask\s+\w+\s+\0\w[\w\s]*:", 'a label is one name, or else goes in quotes: ask "my label": …'),
    (r"\{[^{}:]*\0[,}]", 'a table holds keys and values, as in {"S": 1/2, "L": 1/2}; a list goes in [ ]'),
    (r"^\s*(?:ask|given|assume|plot)\s*\0:", "leave out this colon; a label goes before it, as in ask label: P(a)"),
    (r"\0:", "write a range as 1..10, which includes both ends"),
    (r"^\s*\0[-+*/^]", "a line goes on only while a bracket is open; put the expression in ( )"),
    (r"^\s*\w+\0\([\w\s,]*\)\s*=", "functions cannot be defined; give the formula a name, as in y = 2*x + 1"),
    (r"^\s*(?:print|cat)\0\(", "to see a value, write ask …"),
    (r"\bfor\b.*\0|\0for\b", "a loop ends a definition, as in x[i] ~ Normal(x[i-1], 1) for i in 2..10"),
]


def never_closed(bracket: str) -> str:
    return f"this {bracket} is never closed; add {CLOSES[bracket]}"


def _open_bracket(code: str, end: int) -> int | None:
    """Return the position of the innermost bracket that is open at some position."""
    stack = []
    for match in re.finditer(r"[][(){}]", code[:end]):
        if match[0] in CLOSES:
            stack.append(match.start())
        elif stack:
            stack.pop()
    return stack[-1] if stack else None


def explained(error: UnexpectedCharacters | UnexpectedToken, code: str, file: str) -> InputError:
    """Turn one of Lark's errors into advice. `code` is the text with nothing between its quotes."""
    position = error.pos_in_stream or 0
    start = code.rfind("\n", 0, position) + 1
    before, after = code[start:position], code[position : code.find("\n", position)]
    opener = _open_bracket(code, start)
    starts_anew = re.match(rf"\s*(?:(?:{'|'.join(STATEMENTS)})\s+[\w\"]|\w+(?:\[\w+\])?\s*[=~])", before + after)
    if opener is not None and starts_anew and (not before.strip() or after[:1] == "~" or before.strip() in STATEMENTS):
        return InputError(never_closed(code[opener]), place_of(code, opener, file))
    place = place_of(code, position, file)
    line = ("…" if len(before) > REACH else "") + before[-REACH:] + HERE + after[:REACH]
    for pattern, advice in HABITS:
        if re.search(pattern, line):
            return InputError(advice, place)
    if isinstance(error, UnexpectedCharacters):
        name = unicodedata.name(error.char, "unnamed").lower()
        return InputError(f"the character {error.char!r} ({name}) has no meaning here; remove it, or quote it", place)
    return InputError(_expectation(error.token, error.expected, before.strip()), place)


def _expectation(token: Token, expected: set[str], before: str) -> str:
    """Advise from what the grammar would have taken in place of a token."""
    found = "the end of the line" if token.type in ("_NEWLINE", "$END") else f"`{token[:20]}`"
    if "_TILDE" in expected or "_ASK" in expected:
        hint = " To ask a question, start the line with `ask`." if token == "(" else suggestion(before, STATEMENTS)
        return f"a line is name ~ Distribution(…) or name = value, or starts with {', '.join(STATEMENTS)}.{hint}"
    if "NUMBER" in expected:
        return f"a value is missing before {found}"
    if token == "~":
        return "~ follows a name at the start of a line, as in x ~ Normal(0, 1); to negate an event, write `not`"
    if token.type in ("NAME", "NUMBER", "NUMBERS", "STRING", "_LPAR", "_LBRACE"):
        return f"an operator or a comma is missing before {found}; a product needs *, as in 2*x"
    if token == ",":
        return "a list goes in square brackets, as in [1, 2], and a decimal has a point, as in 7.5"
    if "_ELSE" in expected and token.type in ("_NEWLINE", "_RPAR", "_RSQB"):
        return "`if` needs its `else`: write A if event else B"
    return f"{found} does not belong here; put the part before it in ( ), or remove it"
