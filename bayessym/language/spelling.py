"""Bringing text as people type it to one plain spelling, and refusing the spellings that have two readings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterator

from bayessym.errors import InputError, Place

SIGNS = str.maketrans(
    dict.fromkeys("−–‐—", "-")
    | dict.fromkeys("×⋅∗", "*")
    | dict.fromkeys("≤≦⩽", "<=")
    | dict.fromkeys("≥≧⩾", ">=")
    | dict.fromkeys("∼〜", "~")
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff\xad", "")
    | {"÷": "/", "≠": "!=", "、": ",", "∣": "|", "∞": "inf", "∈": " in ", "∧": " and ", "∨": " or ", "¬": " not "}
)
# A possessive quantifier takes an atomic group (?>…): on a plain group it can match wrongly before Python 3.11.5.
STRING = r'"(?>[^"\\\n]++|\\"(?=[^"\n]*+")|\\)*+"'
PIECE = re.compile(
    rf"""(?P<code>[^"“”„＂「'‘’#＃]++)
      | (?P<straight>{STRING})
      | “(?P<paired>[^“”\n]*+)”(?![^\W\d])
      | [“”„＂"](?P<mixed>[^“”„＂"\n]*+)[“”＂"]
      | 「(?P<corner>[^「」\n]*+)」
      | (?<!\w)['‘’](?P<single>(?>[^'‘’\n]|(?<=\w)['’](?=\w))*+)['’]
      | (?P<comment>[#＃].*)""",
    re.VERBOSE,
)
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
POWER = re.compile(rf"(?<!\w)([^\W{RAISED}]*+)(⁻?[{RAISED}]++)")
DEFINITION = re.compile(r"^[^\S\n]*+(?:symbol\s([^:：\n]*+)|(\w++)[^\S\n]*+[=~∼\[＝～［])", re.MULTILINE)
PRODUCT_DOT = re.compile("(?<![0-9])·|·(?![0-9])")
LIST = re.compile(r"\[[^][()]*+\]")
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?>,[0-9]{3})++(?:\.[0-9]+)?")
COMMA_DECIMAL = re.compile(r"[-+]?[0-9]+,[0-9]+")


def _plain(code: str) -> str:
    return unicodedata.normalize("NFKC", code).translate(SIGNS)


def _defined(text: str) -> set[str]:
    """Return the names that a text defines, as they are spelled. That only matters beside a raised number."""
    if text.isascii() or not re.search(f"[{RAISED}]", text):
        return set()
    return set(re.findall(r"\w+", " ".join(map("".join, DEFINITION.findall(text)))))


def squares(text: str) -> frozenset[str]:
    """Return the plain forms of the names that a text defines with a raised 2, such as σ²."""
    return frozenset(_plain(name) for name in _defined(text) if name.endswith("²"))


def normalised(text: str, known: Container[str] = ()) -> str:
    """Drop comments, straighten quotes, and bring everything outside quotes to its plain form.

    NFKC alone would turn 10² into 102. A raised number is a power, unless it is part of a name: σ² is σ^2 if the
    text defines σ (or σ is `known`) and does not define σ² itself.
    """
    text = re.sub("\r\r?\n|[\r\x85\u2028\u2029]", "\n", text.removeprefix("\ufeff").rstrip("\x1a"))
    defined = _defined(text)
    bases = set(map(_plain, defined))

    def power(match: re.Match[str]) -> str:
        base = _plain(match[1])
        has_value = base in bases or base in known or base in ("π", "pi")
        in_name = base.isidentifier() and (match[0] in defined or not has_value)
        return match[0] if in_name else f"{base}^{match[2]}"

    def piece(match: re.Match[str]) -> str:
        kind = match.lastgroup or ""
        found = match[kind]
        if kind == "code":
            return found if found.isascii() else PRODUCT_DOT.sub("*", _plain(POWER.sub(power, found)))
        if kind == "comment":
            return ""
        found = unicodedata.normalize("NFC", found)
        return found if kind == "straight" else '"' + found.replace('"', '\\"') + '"'

    return PIECE.sub(piece, text)


def without_strings(text: str) -> str:
    """Return a text of the same length, with nothing between its quotes."""
    return re.sub(STRING, lambda match: '"' + " " * (len(match[0]) - 2) + '"', text)


def place_of(text: str, position: int, file: str) -> Place:
    return Place(file, text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position))


def _ambiguities(code: str) -> Iterator[tuple[int, str]]:
    if (at := code.find("...")) >= 0:
        yield at, "write a range with two dots, as in 1..10 or 0..0.5"
    if (at := code.find("·")) >= 0:
        yield at, "a raised dot between digits has two readings. Write * for a product, or . for a decimal point"
    for match in re.finditer(r",0[0-9]{2}(?![0-9])", code):
        if before := re.search(r"(?<![\w.])[1-9][0-9]{0,2}\Z", code[max(match.start() - 4, 0) : match.start()]):
            yield match.start() - len(before[0]), _two_readings(before[0] + match[0])
    for match in LIST.finditer(code):
        if re.search(r"[0-9],[0-9]", match[0]) and re.search(r", +[-+0-9]", match[0]):
            entries = [entry.strip() for entry in re.split(r",\s", match[0][1:-1])]
            joined = [entry for entry in entries if "," in entry.rstrip(",")]
            decimals = len(joined) == len(entries) and all(map(COMMA_DECIMAL.fullmatch, joined))
            if joined and (decimals or all(map(GROUPED.fullmatch, joined))):
                yield match.start() + match[0].index(joined[0]), _two_readings(joined[0])


def _two_readings(numeral: str) -> str:
    one = numeral.replace(",", "" if GROUPED.fullmatch(numeral) else ".")
    return f"{numeral} has two readings. Write {one} for one number, or {numeral.replace(',', ', ')} for several"


def refuse_ambiguous(code: str, file: str) -> None:
    """Refuse what the grammar would read one way, although its author may well have meant another."""
    for position, message in _ambiguities(code):
        raise InputError(message, place_of(code, position, file))
