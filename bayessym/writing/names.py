"""The user's names in LaTeX, and new letters that take no name in use."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_LOWER = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi
psi omega"""
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
GREEK = {name: f"\\{name}" for name in (*_LOWER.split(), *_UPPER.split())}
for _name in list(GREEK):
    _case = "CAPITAL" if _name[0].isupper() else "SMALL"
    GREEK[unicodedata.lookup(f"GREEK {_case} LETTER {_name.upper().replace('LAMBDA', 'LAMDA')}")] = GREEK[_name]

OPEN, CLOSE = "\x01", "\x02"  # a user's text inside a formula; each format escapes it in its own way
TEXT = re.compile(f"{OPEN}(.*?){CLOSE}", re.DOTALL)


def clean(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def verbatim(text: str) -> str:
    return OPEN + clean(text) + CLOSE


def _word(word: str) -> str:
    if word in GREEK:
        return GREEK[word]
    if word.isascii() and (len(word) == 1 or word.isdigit()):
        return word
    return f"\\mathrm{{{word}}}" if word.isascii() and word.isalnum() else verbatim(word)


def _split(name: str) -> tuple[str, list[str]]:
    """`mu0` is μ with 0 below, `p_treated` is p with treated below, and `out_of_spec` is one word."""
    stem, *indices = re.split(r"[][,]+", name.rstrip("]"))
    head, _, tail = stem.partition("_")
    if tail.isalnum() and (head in GREEK or len(head) == 1 or tail.isdigit()) and head:
        return _word(head), [_word(tail), *indices]
    if match := re.fullmatch(r"([^\W\d_]+)([0-9]+)", stem):
        return _word(match[1]), [match[2], *indices]
    return _word(stem), indices


def _joined(stem: str, below: list[str]) -> str:
    return f"{stem}_{{{','.join(below)}}}" if below else stem


class Names:
    """Two different names never look alike: the later one is set as it was typed."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._parts: dict[str, tuple[str, list[str]]] = {}
        self._looks: dict[str, str] = {}
        self._spare: set[str] = set()
        for name in taken:
            self.tex(name)

    def _lookup(self, name: str) -> tuple[str, list[str]]:
        if name not in self._parts:
            stem, bracket, rest = name.partition("[")
            if bracket and stem:
                head, below = self._lookup(stem)
                parts = head, [*below, *_split("x[" + rest)[1]]
            else:
                parts = _split(name)
                if self._looks.setdefault(_joined(*parts), name) != name:
                    parts = verbatim(name), []
            self._parts[name] = parts
        return self._parts[name]

    def tex(self, name: str, index: str | None = None) -> str:
        stem, below = self._lookup(name)
        if index is not None and "[" in name:  # a column of a matrix: the row comes first
            return _joined(stem, [*below[:-1], index, below[-1]])
        return _joined(stem, below if index is None else [*below, index])

    def fresh(self, *wishes: str, index: str = "") -> str:
        """Return the first wish that is free, and else the first with primes. It is then taken."""
        for primes in range(99):
            for wish in wishes:
                stem, below = _split(wish)
                stem += "'" * primes if primes < 3 else f"^{{({primes})}}"
                tex = _joined(f"{{{stem}}}" if primes else stem, [*below, *filter(None, [index])])
                if tex not in self._looks:
                    self._looks[tex] = ""
                    return tex
        raise ValueError("no letter is left")

    def spare(self, *wishes: str) -> str:
        """Return a name that is free, for a variable that is only bound inside one formula."""
        candidates = (wish + str(n or "") for n in range(999) for wish in wishes)
        name = next(name for name in candidates if name in self._spare or _joined(*_split(name)) not in self._looks)
        self._spare.add(name)
        return name
