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

GREEK["ell"] = "\\ell"

OTHER_LETTERS = {
    "a": "alpha",
    "b": "beta",
    "alpha": "a",
    "beta": "b",
    "mu": "m",
    "sigma": "s",
    "lambda": "r",
    "p": "theta",
    "n": "m",
    "z": "u",
}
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


def is_word(name: str) -> bool:
    """Whether a name is more than a letter with subscripts."""
    return _split(name)[0].startswith(("\\mathrm", OPEN))


def _joined(stem: str, below: list[str]) -> str:
    return f"{stem}_{{{','.join(below)}}}" if below else stem


class Names:
    """Two different names never look alike: the later one is set as it was typed."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._parts: dict[str, tuple[str, list[str]]] = {}
        self._looks: dict[str, str] = {}
        self.squared: set[str] = set()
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
        return _joined(stem, below if index is None else [*below, index]) + "^{2}" * (name in self.squared)

    def set_squared(self, name: str) -> None:
        """Set `sigma2` as σ²."""
        self._parts[name] = self._lookup(name)[0], []
        self._looks[self._parts[name][0]] = name
        self.squared.add(name)

    def rename(self, name: str, *wishes: str) -> str:
        """Set a name as a letter that is free."""
        self._parts = {other: parts for other, parts in self._parts.items() if not other.startswith(f"{name}[")}
        tex = self.fresh(*wishes)
        self._parts[name] = next((parts for parts in map(_split, wishes) if _joined(*parts) == tex), (tex, []))
        return tex

    def passing(self, name: str) -> str:
        """Return a letter for one sentence: as it is, or another if the model uses it."""
        taken = {_joined(*parts) for parts in self._parts.values()}
        options = [_joined(*_split(one)) for one in (name, OTHER_LETTERS.get(name, name), f"{name}0", f"{name}1")]
        return next((tex for tex in options if tex not in taken), options[-1])

    def fresh(self, *wishes: str) -> str:
        """Return the first wish that is free, and else the first with primes. It is then taken.

        If the model has an `m`, then m₂ is not free: it is an element or a draw of that.
        """
        for primes in range(99):
            for wish in wishes:
                stem, below = _split(wish)
                stem += "'" * primes if primes < 3 else f"^{{({primes})}}"
                tex = _joined(f"{{{stem}}}" if primes else stem, below)
                is_element = (
                    not primes and re.fullmatch(r"[1-9]\d*", "".join(below)) and (stem, []) in self._parts.values()
                )
                if (
                    tex not in self._looks
                    and not is_element
                    and (below or not any(look.startswith(f"{tex}_") and own for look, own in self._looks.items()))
                ):
                    self._looks[tex] = ""
                    return tex
        raise ValueError("no letter is left")
