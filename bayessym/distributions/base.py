"""What every distribution provides. Its density is the one source of its LaTeX, its algebra and its numerics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeVar, cast, overload

from sympy import Add, Expr, S, Symbol, floor, oo
from sympy.functions.combinatorial.numbers import stirling

from bayessym.algebra.events import FALSE, TRUE, All, AtMost, Bend, Equal, If, Less, Whole
from bayessym.algebra.floors import area_by_steps
from bayessym.algebra.interval_bounds import ends
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.signs import decided
from bayessym.algebra.special import Either
from bayessym.algebra.symbols import UNDEFINED, ExprT, Label, Unknown, columns, contains, symbols, unknowns
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import elements
from bayessym.errors import InputError, suggestion

Requirement = tuple[Expr, str]  # an event, and what it says in words
Kind = Literal[
    "positive", "nonnegative", "probability", "count", "whole", "end", "list", "table", "matrix", "distribution"
]  # of a parameter. An "end" of a range may be infinite, and a "table" may be given as a list
UnknownT = TypeVar("UnknownT", bound=Unknown)
SPELLED_OUT = 12  # the probability of this many values is written as their sum


@dataclass(frozen=True)
class Range:
    """The values between two ends: a censored draw, or an event on one variable."""

    lower: Expr = -oo
    upper: Expr = oo
    open_lower: bool = False
    open_upper: bool = False

    def holds(self, x: Expr) -> Expr:
        return All(
            (Less if self.open_lower else AtMost)(self.lower, x), (Less if self.open_upper else AtMost)(x, self.upper)
        )

    def __str__(self) -> str:
        if self.lower is -oo or self.upper is oo:
            sign, end, strict = (
                ("<", self.upper, self.open_upper) if self.lower is -oo else (">", self.lower, self.open_lower)
            )
            return f"{sign}{'' if strict else '='}{as_text(end)}"
        return f"{as_text(self.lower)}..{as_text(self.upper)}"

    def map(self, change: Callable[[Expr], Expr]) -> Range:
        return Range(change(self.lower), change(self.upper), self.open_lower, self.open_upper)

    def whole(self) -> tuple[Expr, Expr]:
        """Return the first and the last whole number."""
        first = _floor(self.lower) + 1 if self.open_lower else -_floor(-self.lower)
        return first, -_floor(-self.upper) - 1 if self.open_upper else _floor(self.upper)


def _floor(value: Expr) -> Expr:
    return value if value.is_infinite else floor(value)


def mapped(value: object, change: Callable[[Expr], Expr]) -> object:
    """Apply a change to every expression inside a parameter."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(item, change) for item in value]
    return value.map(change) if isinstance(value, Distribution | Range) else change(cast(Expr, value))


def leaves(value: object) -> Iterator[Expr]:
    """Yield every expression inside a parameter."""
    if isinstance(value, Distribution):
        value = value.given
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield cast(Expr, value)


class Distribution:
    """A distribution of one number.

    A family lists its `parameters`, each of which becomes an attribute, and gives `support` and `pdf`. Where it can, it
    adds `cdf`, `sf` and moments. Its docstring opens with its density, which fixes what the parameters mean.
    """

    parameters: ClassVar[dict[str, str]]  # name: the letter that a general formula uses for it
    defaults: ClassVar[dict[str, Expr]] = {}
    # Other names for a parameter, each with its letter, the parameter that it gives, and the conversion to that.
    spellings: ClassVar[dict[str, tuple[str, str, Callable[[Expr], Expr]]]] = {}
    kinds: ClassVar[dict[str, Kind]] = {}  # what a parameter must be, where that is more than a real number
    named_only: ClassVar[bool] = False  # books and libraries disagree on the order
    proper: ClassVar[bool] = True
    univariate: ClassVar[bool] = True
    discrete: bool = False
    mixed: bool = False  # it has atoms beside a density, or atoms that are neither whole numbers nor listed
    values: tuple[Expr, ...] | None = None
    given: dict[str, Any]  # the arguments as they were spelled, each in the form of its `Kind`

    def __init__(self, *args: object, **named: object) -> None:
        name, expected = type(self).__name__, list(self.parameters)
        if len(args) > len(expected):
            raise InputError(f"{name} takes at most {len(expected)} arguments: {self.signature()}")
        if args and self.named_only:
            raise InputError(self.ambiguity(args))
        given = dict(zip(expected, args, strict=False))
        for keyword, value in named.items():
            if keyword not in expected and keyword not in self.spellings:
                hint = suggestion(keyword, [*expected, *self.spellings])
                raise InputError(f"{name} has no parameter {keyword}; write {self.signature()}.{hint}")
            if self._meaning(keyword) in map(self._meaning, given):
                raise InputError(f"{name} is given its {self._meaning(keyword)} twice; write {self.signature()}")
            given[keyword] = value
        if missing := [p for p in expected if p not in map(self._meaning, given) and p not in self.defaults]:
            raise InputError(f"{name} needs its {missing[0]}: write {self.signature()}")
        order = sorted(given, key=lambda keyword: expected.index(self._meaning(keyword)))
        self._set({keyword: self._shaped(keyword, given[keyword]) for keyword in order})

    def _set(self, given: dict[str, object]) -> None:
        self.given = given
        self.__dict__.update(self.defaults)
        for keyword, value in self.given.items():
            converted = self.spellings[keyword][2](cast(Expr, value)) if keyword in self.spellings else value
            self.__dict__[self._meaning(keyword)] = converted
        self._derive()

    def _derive(self) -> None:
        """Check the parameters against one another, and set whatever follows from them."""

    def __getattr__(self, name: str) -> Any:  # the parameters are set by name
        raise AttributeError(name)

    def _meaning(self, keyword: str) -> str:
        return self.spellings[keyword][1] if keyword in self.spellings else keyword

    def _shaped(self, keyword: str, value: object) -> object:
        """Check that an argument has the form that its parameter needs."""
        kind, what = self.kinds.get(keyword, ""), f"{type(self).__name__}'s {keyword}"
        if kind == "distribution":
            if not isinstance(value, Distribution) or not value.univariate:
                raise InputError(f"{what} must be a distribution of one number, such as Normal(0, 1)")
        elif kind in ("list", "table"):
            if isinstance(value, Expr) and columns(value):
                return elements(value)
            if not isinstance(value, dict if kind == "table" and isinstance(value, dict) else list) or not value:
                raise InputError(f"{what} must be a list, such as [1/2, 1/2]")
        elif kind == "matrix":
            rows = (
                [elements(row) if isinstance(row, Expr) and columns(row) else row for row in value]
                if isinstance(value, list)
                else []
            )
            if not rows or any(not isinstance(row, list) or len(row) != len(rows) for row in rows):
                raise InputError(f"{what} must be a square matrix, such as [[1, 0], [0, 1]]")
            return rows
        elif not isinstance(value, Expr) or isinstance(value, Label):
            raise InputError(f"{what} must be a number, or a list of numbers")
        elif contains(value, UNDEFINED) or (value.is_infinite and kind != "end"):
            raise InputError(f"{what} must be a finite real number")
        return value

    @classmethod
    def signature(cls) -> str:
        return f"{cls.__name__}({', '.join(f'{p}=…' if cls.named_only else p for p in cls.parameters)})"

    def ambiguity(self, args: tuple[object, ...]) -> str:
        """Return the message for arguments that were not named and must be."""
        return f"books order {type(self).__name__}'s parameters differently, so name them: {self.signature()}"

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        """Return the same family with every parameter changed."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        other._set({keyword: mapped(value, change) for keyword, value in self.given.items()})
        return other

    def put(self, values: Mapping[ExprT, Expr]) -> Self:
        return self.map(lambda expr: substitute(expr, values)) if not values.keys().isdisjoint(self.symbols) else self

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*map(symbols, leaves(self)))

    def letter(self, keyword: str) -> str:
        return self.spellings[keyword][0] if keyword in self.spellings else self.parameters[keyword]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and type(other) is type(self) and self.given == other.given

    def __hash__(self) -> int:
        return hash((type(self), *leaves(self)))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={as_text(value, 400)}' for name, value in self.given.items())})"
        )

    def requirements(self) -> Iterator[Requirement]:
        """Yield what must hold of the parameters."""
        for keyword, value in self.given.items():
            kind = self.kinds.get(self._meaning(keyword))
            what = f"{type(self).__name__}'s {keyword}"
            if kind == "positive":
                yield Less(S.Zero, value), f"{what} must be positive"
            elif kind in ("count", "nonnegative", "probability"):
                yield AtMost(S.Zero, value), f"{what} cannot be negative"
            if kind in ("count", "whole"):
                yield Whole(value), f"{what} must be a whole number"
            elif kind == "probability":
                yield AtMost(value, S.One), f"{what} is a probability, so it cannot exceed 1"

    # What a family defines. The formulas need only hold on the support.

    @property
    def support(self) -> tuple[Expr, Expr]:
        return -oo, oo

    @property
    def open_ends(self) -> bool:
        """Whether the density's formula has no meaning at the very ends of the support."""
        return False

    def ends(self) -> list[tuple[Expr, Expr]]:
        """The open ends at which the density need not vanish, each with its limit there."""
        return []

    def pdf(self, x: Expr) -> Expr:
        raise NotImplementedError

    def cdf(self, x: Expr) -> Expr | None:
        """P(X ≤ x), if it has a formula."""
        return None

    def sf(self, x: Expr) -> Expr | None:
        """P(X > x). Censoring reads the far tail, where 1 - cdf would cancel, so most families give their own."""
        below = self.cdf(x)
        return None if below is None else 1 - below

    def expectation(self) -> Expr | None:
        return None

    def variance(self) -> Expr | None:
        return None

    def factorial_moment(self, r: int) -> Expr | None:
        """The mean of X (X - 1) … with r factors."""
        return None

    # What follows from those.

    def moment(self, n: int) -> Expr | None:
        """The mean of X^n, where the factorial moments give it."""
        falling = [self.factorial_moment(r) for r in range(1, n + 1)]
        if None in falling:
            return None
        return Add(*(stirling(n, r) * value for r, value in enumerate(falling, 1))) if n else S.One

    def allows(self, x: Expr) -> Expr:
        """The event that x is in the support."""
        if isinstance(x, Unknown) and x.is_integer and self.discrete and (x.lower, x.upper) == self.support:
            return TRUE
        inside = Range(*self.support, self.open_ends, self.open_ends).holds(x)
        return decided(All(Whole(x), inside) if self.discrete else inside)

    def density(self, x: Expr) -> Expr:
        """The density or mass at any x."""
        allowed = self.allows(x)
        inside = S.Zero if allowed is FALSE else allowed * self.pdf(x)
        for end, value in self.ends() if self.open_ends and all(y.discrete for y in unknowns(x)) else ():
            inside = If(decided(Equal(x, end)), value, inside) if not unknowns(end) else inside
        return inside

    def mass_and_density(self, x: Expr) -> tuple[Expr, Expr]:
        """The probability of x itself, and the density there of the continuous part."""
        return (self.density(x), S.Zero) if self.discrete else (S.Zero, self.density(x))

    @overload
    def unknown(self, name: str) -> Unknown: ...
    @overload
    def unknown(self, name: str, kind: type[UnknownT]) -> UnknownT: ...
    def unknown(self, name: str, kind: type[Unknown] = Unknown) -> Unknown:
        """Return a symbol that ranges over every value that the distribution can give."""
        lower, upper = (
            ends(end)[side] if unknowns(end) or columns(end) else end for side, end in enumerate(self.support)
        )
        if self.values and all(value.is_Rational for value in self.values):
            lower, upper = min(self.values), max(self.values)
        if self.mixed:
            return kind.with_atoms(name, lower, upper)
        if self.discrete and self.values is None:
            lower, upper = Range(lower, upper).whole()
        return kind.on(name, lower, upper, self.discrete, self.values)

    def probability(self, region: Range) -> Expr:
        """The probability of a range, whether or not that lies inside the support."""
        if self.discrete:
            if self.values is not None:
                return Add(*(decided(region.holds(value)) * self.pdf(value) for value in self.values))
            first, last = region.whole()
            low, high = (end if end.is_Integer or end.is_infinite else None for end in self.support)
            start = max(first, low) if low is not None and first.is_Number else first
            stop = min(last, high) if high is not None and last.is_Number else last
            if (stop - start).is_Integer and stop - start < SPELLED_OUT:
                return Add(*(self.density(start + j) for j in range(stop - start + 1)))
            lower, upper = first - 1, last
        else:
            lower, upper = region.lower, region.upper
        x = self.unknown("x")
        if self.cdf(x) is None:
            return area_by_steps(decided(region.holds(x)) * self.density(x), x)
        below, above = self._tails(lower), self._tails(upper)
        if below[0] is S.Zero or above[1] is S.Zero:
            return above[0] if below[0] is S.Zero else below[1]
        ordered = decided(AtMost(lower, upper))
        return S.Zero if ordered is FALSE else ordered * Either(above[0] - below[0], below[1] - above[1])

    def _tails(self, x: Expr) -> tuple[Expr, Expr]:
        """P(X ≤ x) and P(X > x), at any x."""
        low, high = self.support
        before, after = decided((Less if self.discrete else AtMost)(x, low)), decided(AtMost(high, x))
        if x.is_infinite or before is TRUE or after is TRUE:
            return (S.Zero, S.One) if x is -oo or (before is TRUE and x is not oo) else (S.One, S.Zero)
        choice, below, above = If if self.discrete else Bend, self.cdf(x), self.sf(x)
        assert below is not None and above is not None
        return (
            choice(before, S.Zero, choice(after, S.One, below)),
            choice(before, S.One, choice(after, S.Zero, above)),
        )
