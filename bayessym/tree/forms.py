"""Formulas as they are shown: in the order written, and with nothing worked out.

A form holds no text. Its print (`writing/typeset.py`) and its value (`working/form_values.py`) are both read from its
fields, so the two cannot drift apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, TypeVar

from sympy import Expr, S

from bayessym.algebra.events import Equal, Not, is_numeric
from bayessym.algebra.rewrite import substitute
from bayessym.algebra.rows import Rows
from bayessym.algebra.symbols import Column, Quantity, Unknown, in_order, symbols
from bayessym.distributions.base import Distribution, leaves
from bayessym.model.joint import Data
from bayessym.model.variables import Variable

Seen: TypeAlias = Data | Expr  # some draws, or an event
YOUNGEST = 10**15  # above the index of any symbol that SymPy makes


# Symbols.


class Defined(Quantity):
    """A symbol that the working introduces for `value`.

    It is printed as its `look` if it has one, and else as the first free name in `wishes`, with its `arguments`.
    """

    value: Expr
    wishes: Sequence[str] = ()
    arguments: Sequence[Expr] = ()
    look: Form | None = None
    formula: Form | None = None  # how a reader works the value out, where the look does not say


def defined(
    value: Expr, *wishes: str, arguments: Sequence[Expr] = (), look: Form | None = None, positive: bool = False
) -> Defined:
    known = plain(value)
    sign = "positive" if positive or known.is_positive else "nonnegative" if known.is_nonnegative else "real"
    symbol = Defined(wishes[0] if wishes else "c", **{sign: True})
    symbol.value, symbol.wishes, symbol.arguments, symbol.look = value, wishes, tuple(arguments), look
    if sign != "real":
        symbol.lower = S.Zero
    return symbol


def numbered(letter: str, first: str | None = None) -> list[str]:
    """The names for quantities of one kind: the letter, with `first` below it if that is given, and then 2, 3, …"""
    return [f"{letter}_{first}" if first else letter, *(f"{letter}_{j}" for j in range(2, 10))]


@lru_cache(maxsize=1024)
def kept(number: Expr) -> Expr:
    """Return a symbol that prints as a number, so that (μ/7.59)² is not multiplied out."""
    if not number.is_Rational or number <= 0 or number == 1:
        return number
    symbol = defined(number, look=number)
    # Terms are ordered by their symbols' ages, and this one outlives its page. So its age is read from the number.
    symbol.dummy_index = YOUNGEST + (number.p + number.q) ** 2 + number.p
    return symbol


def plain(expr: Expr, named: bool = True) -> Expr:
    """Replace each defined symbol by its value. Without `named`, those of formulas and long numbers stay."""
    while found := [x for x in symbols(expr) if isinstance(x, Defined) and (named or not _is_worth_a_name(x))]:
        expr = substitute(expr, {x: x.value for x in found})
    return expr


def _is_worth_a_name(x: Defined) -> bool:
    is_short = x.value.is_Rational and (x.value.q <= 100 or 10**6 % x.value.q == 0)
    return bool(x.arguments) or isinstance(x.look, Rounded) or (x.look is None and not is_short)


class Parameter(Quantity):
    """A letter in the general formula of a family. It means nothing outside its sentence."""


class Entry(Quantity):
    """The entry of a list of numbers that belongs to a typical element of a plate."""

    column: Column


class StandIn(Unknown):
    """A value of `subject`, as the argument of its density. Unless `is_named`, it is printed as the subject itself."""

    subject: Expr | None = None
    is_named: bool = True


@dataclass(frozen=True, eq=False)
class Portion(Data):
    """The draws of some `members` of a plate, which all have the distribution of `target`."""

    members: Sequence[Variable] = ()


# Arithmetic.


@dataclass(frozen=True, eq=False)
class Filled:
    """A formula with other formulas standing where its symbols stood."""

    form: Form
    values: Mapping[Any, Form]


@dataclass(frozen=True, eq=False)
class Times:
    factors: Sequence[Form]
    is_spaced: bool = False  # a × stands between the factors


@dataclass(frozen=True, eq=False)
class Plus:
    terms: Sequence[Form]


@dataclass(frozen=True, eq=False)
class Minus:
    """A difference, or with no left side a negative."""

    left: Form | None
    right: Form


@dataclass(frozen=True, eq=False)
class Frac:
    top: Form
    bottom: Form


@dataclass(frozen=True, eq=False)
class Raised:
    base: Form
    exponent: Form


@dataclass(frozen=True, eq=False)
class Cases:
    """One formula on each of some disjoint events, and zero elsewhere."""

    branches: Sequence[tuple[Form, Expr]]


@dataclass(frozen=True, eq=False)
class Equated:
    """A formula and its value, in one cell of a table."""

    left: Form
    right: Form


# Numbers.


@dataclass(frozen=True, eq=False)
class Rounded:
    """A decimal that is within one unit of its last place from `value`."""

    text: str
    value: Expr
    has_parts = False

    @property
    def figures(self) -> int:
        """How many significant digits it shows."""
        return len(self.text.partition("e")[0].lstrip("-0.").replace(".", ""))


@dataclass(frozen=True, eq=False)
class Spelled:
    """A rational number, as a decimal that ends or as a fraction."""

    value: Expr
    as_decimal: bool


@dataclass(frozen=True, eq=False)
class Ends:
    """An interval."""

    lower: Form
    upper: Form


@dataclass(frozen=True)
class Listed:
    """Values in round brackets. It has no value of its own."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Estimate:
    """The look of a variable's value at a maximum: a hat on its letter."""

    x: Expr


# Calculus.


@dataclass(frozen=True, eq=False)
class IntegralForm:
    """An integral or a sum over unknowns, outermost first. `limits` are given where they are not the whole range."""

    body: Form
    over: Sequence[Unknown]
    limits: Mapping[Unknown, tuple[Expr, Expr]] | None = None

    def ends(self, x: Unknown) -> tuple[Expr, Expr]:
        return (self.limits or {}).get(x, (x.lower, x.upper))


@dataclass(frozen=True, eq=False)
class Between:
    """[F(x)] from `lower` to `upper`. At an infinite end F tends to zero."""

    antiderivative: Expr
    x: Unknown
    lower: Expr
    upper: Expr


@dataclass(frozen=True, eq=False)
class Derivative:
    body: Form
    x: Expr
    partial: bool = False


@dataclass(frozen=True)
class Among:
    """The draws that a sum or product runs over: all, unless a `kind` or the `indices` within a plate narrow them."""

    kind: Literal["measured", "censored"] | None = None
    indices: tuple[int, ...] = ()


ALL_DRAWS = Among()


@dataclass(frozen=True, eq=False)
class Repeated:
    """A product, or a sum, over the draws in `rows`."""

    body: Form
    rows: Rows
    is_sum: bool = False
    among: Among = ALL_DRAWS

    @property
    def term(self) -> Expr:
        """The body of one that a symbol stands for, which is a plain expression."""
        assert isinstance(self.body, Expr)
        return self.body


# Matrices.


@dataclass(frozen=True, eq=False)
class Array:
    """A matrix. A vector has one column."""

    rows: Sequence[Sequence[Expr]]


@dataclass(frozen=True, eq=False)
class Block:
    """A matrix that goes by the first free name in `wishes`."""

    wishes: Sequence[str]
    value: Array
    is_declared: bool = False  # its one wish is its name in the model


@dataclass(frozen=True, eq=False)
class Transposed:
    matrix: Form


@dataclass(frozen=True, eq=False)
class Determinant:
    matrix: Form


@dataclass(frozen=True, eq=False)
class Trace:
    matrix: Form


# Probability. The value of each of these is found from the model, and not from the working around it.


@dataclass(frozen=True)
class Given:
    """What stands after the bar: observations, and variables that are held at any value."""

    seen: tuple[Seen, ...] = ()
    held: tuple[Unknown, ...] = ()

    def seeing(self, *more: Seen) -> Given:
        return Given(tuple(dict.fromkeys((*self.seen, *more))), self.held)

    def holding(self, *more: Unknown) -> Given:
        return Given(self.seen, tuple(in_order({*more, *self.held})))


@dataclass(frozen=True)
class Mean:
    """E[g | …]. The mean of an event is its probability, and that of δ(x - a) the density of x at a."""

    of: Expr
    given: Given


@dataclass(frozen=True)
class Observed:
    """The probability, or density, of some observations."""

    seen: tuple[Seen, ...]
    given: Given


@dataclass(frozen=True)
class Density:
    """The joint mass or density of `subjects`, at the values of the variables `at`."""

    subjects: tuple[Expr, ...]
    at: tuple[Unknown, ...]
    given: Given


@dataclass(frozen=True)
class Subject:
    """The left side of `x | D ~ …`. It has the value of the density."""

    density: Density


@dataclass(frozen=True, eq=False)
class Family:
    """A distribution by its name. It has the value of its density at `at`."""

    dist: Distribution
    at: Sequence[Unknown]


@dataclass(frozen=True, eq=False)
class JointNormal:
    """N(mean, covariance) for a vector, in matrix notation."""

    mean: Form
    covariance: Form
    at: Sequence[Unknown]


@dataclass(frozen=True)
class Query:
    """The result of a query of the model language, or one `part` of it."""

    name: str
    args: tuple[Any, ...]
    given: Given
    part: tuple[Expr | int, ...] = ()
    over: tuple[Expr, ...] = ()  # the unknowns that a likelihood is maximised over, where the question names them


@dataclass(frozen=True, eq=False)
class Named:
    """The solver's result for what `look` denotes, where that cannot be valued part by part, as E[E[x | g]] cannot."""

    look: Form
    value: Form
    has_parts = False


Arithmetic: TypeAlias = Filled | Times | Plus | Minus | Frac | Raised
Calculus: TypeAlias = Cases | IntegralForm | Between | Derivative | Repeated
MatrixForm: TypeAlias = Array | Block | Transposed | Determinant | Trace
Notation: TypeAlias = Mean | Observed | Density | Query
Numeral: TypeAlias = Rounded | Spelled
Statement: TypeAlias = Subject | Family | JointNormal | Equated
Form: TypeAlias = (
    Expr | Arithmetic | Numeral | Calculus | MatrixForm | Notation | Statement | Ends | Listed | Estimate | Named
)


FormT = TypeVar("FormT", bound=Form)


def times(*factors: Form) -> Form:
    flat = [
        one
        for factor in factors
        for one in (factor.factors if isinstance(factor, Times) and not factor.is_spaced else [factor])
    ]
    shown = [factor for factor in flat if factor is not S.One]
    return Times(shown) if len(shown) > 1 else shown[0] if shown else S.One


def by(*factors: Form) -> Form:
    """A product whose factors are to be told apart, such as likelihood × prior."""
    shown = [factor for factor in factors if factor is not S.One]
    return Times(shown, True) if len(shown) > 1 else times(*shown)


def plus(terms: Sequence[Form]) -> Form:
    return Plus(terms) if len(terms) > 1 else terms[0] if terms else S.Zero


def raised(base: Form, exponent: Form) -> Form:
    return base if exponent is S.One or base is S.One else Raised(base, exponent)


def divided(top: Form, bottom: Form) -> Form:
    return top if bottom is S.One else Frac(top, bottom)


def slot() -> Quantity:
    """A symbol that holds the place of a form in a `Filled`."""
    return Quantity("slot", positive=True)


UNNAMED = slot()  # the left side of a chain, until its value is known and can be given a letter


def applied(function: Callable[..., Expr], *arguments: Form) -> Form:
    """A SymPy function of forms, such as log P(x)."""
    slots = [slot() for _ in arguments]
    return Filled(function(*slots), dict(zip(slots, arguments, strict=True)))


def density(xs: Sequence[Unknown], given: Given) -> Density:
    return Density(tuple(xs), tuple(xs), given)


def as_equation(event: Expr) -> Expr:
    """x ≠ 1 says that x = 0, for a variable that is 0 or 1."""
    if not isinstance(event, Not) or not isinstance(event.args[0], Equal):
        return event
    x, at = sorted(event.args[0].args, key=is_numeric)
    is_bit = isinstance(x, Unknown) and x.discrete and x.values is None and (x.lower, x.upper) == (0, 1)
    return Equal(x, 1 - at) if is_bit and at in (S.Zero, S.One) else event


def forms_in(thing: object) -> Iterator[object]:
    """Yield a step, display or form, and all that is printed as part of it."""
    yield thing
    if isinstance(thing, Filled):
        inner: Iterable[object] = [thing.form, *thing.values.values()]
    elif isinstance(thing, list | tuple):
        inner = thing
    elif isinstance(thing, Block):
        inner = []
    elif isinstance(thing, Family):
        inner = leaves(thing.dist)
    elif isinstance(thing, Defined):
        inner = [] if thing.look is None or isinstance(thing.look, Expr) else [thing.look]
    elif is_dataclass(thing) and type(thing).__module__.startswith(__package__) and getattr(thing, "has_parts", True):
        inner = [getattr(thing, one.name) for one in fields(thing)]
    else:
        inner = []
    for item in inner:
        yield from forms_in(item)


def roundings_in(form: object) -> list[Rounded]:
    """The rounded numbers that a formula shows, also where they are the looks of its symbols."""
    inner = list(forms_in(form))
    looks = (x.look for one in inner if isinstance(one, Expr) for x in symbols(one) if isinstance(x, Defined))
    return [one for one in (*inner, *looks) if isinstance(one, Rounded)]
