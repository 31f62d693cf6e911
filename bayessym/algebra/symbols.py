"""The leaves of an expression, and the base class of bayessym's own operations."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, SupportsIndex, TypeVar, cast, overload

from flint import fmpq
from sympy import AtomicExpr, Dummy, Expr, S, Symbol, oo

from bayessym.algebra.numbers import Entry, to_sympy
from bayessym.errors import InputError

if TYPE_CHECKING:
    from bayessym.algebra.rows import Rows

Kinds = type | UnionType | tuple[type, ...]  # what `isinstance` takes
Summary = Literal["mean", "scatter", "max", "min"]  # the scatter is the sum of squares about the mean
ExprT = TypeVar("ExprT", bound=Expr)
OtherT = TypeVar("OtherT", bound=Expr)
SymbolT = TypeVar("SymbolT", bound=Symbol)


_NO_SYMBOLS: frozenset[Symbol] = frozenset()


class Quantity(Dummy):
    """A named symbol with a range. Two of one name are different."""

    lower: Expr = -oo
    upper: Expr = oo

    def _sympystr(self, printer: object) -> str:
        return str(self.name)


class Unknown(Quantity):
    """A symbol that is integrated or summed over, from `lower` to `upper`.

    A discrete one takes the listed `values`, or else every whole number in its range. A `mixed` one may have both
    atoms and a density, and is replaced by pure ones before any integral is set up.
    """

    discrete = mixed = False
    values: tuple[Expr, ...] | None = None

    @classmethod
    def on(
        cls, name: str, lower: Expr, upper: Expr, discrete: bool = False, values: Sequence[Expr] | None = None
    ) -> Self:
        """Make an unknown that has a density, or else is discrete."""
        labelled = values is not None and any(isinstance(value, Label) for value in values)
        facts = {} if labelled else _assumptions(lower, attains_ends=discrete)
        if discrete and (values is None or all(value.is_Integer for value in values)):
            facts["integer"] = True
        self = cls(name, **facts)
        self.lower, self.upper, self.discrete = lower, upper, discrete
        self.values = None if values is None else tuple(values)
        return self

    @classmethod
    def with_atoms(cls, name: str, lower: Expr, upper: Expr, whole: bool = False) -> Self:
        """Make a `mixed` unknown, which may take any single value of its closed range with positive probability."""
        self = cls(name, **_assumptions(lower, attains_ends=True), **({"integer": True} if whole else {}))
        self.lower, self.upper, self.discrete, self.mixed = lower, upper, whole, True
        return self

    @property
    def has_density(self) -> bool:
        """Whether each single value, an end of the range included, has probability zero."""
        return not (self.discrete or self.mixed)

    @property
    def count(self) -> int | None:
        """The number of values, where that is a known finite number."""
        if self.values is not None:
            return len(self.values)
        finite = self.discrete and self.lower.is_Integer and self.upper.is_Integer
        return max(int(self.upper - self.lower) + 1, 0) if finite else None


def _assumptions(lower: Expr, attains_ends: bool) -> dict[str, bool]:
    """What SymPy may assume of a real symbol with this lower end."""
    if not lower.is_extended_nonnegative:
        return {"real": True}
    return {"real": True, "nonnegative" if attains_ends and not lower.is_positive else "positive": True}


class Probability(Symbol):
    """A declared symbol that lies strictly between 0 and 1."""

    lower, upper = S.Zero, S.One


Ranged = Quantity | Probability  # the symbols that have a `lower` and an `upper` end


class Letter(Quantity):
    """A declared symbol with a number: derivations show the letter, and answers use the number."""

    value: Expr


class Chosen(Letter):
    """A symbol that a `choose` or a `for` has given its value."""

    values: tuple[Expr, ...]  # set only if the symbol was an `Option`


class Option(Quantity):
    """A declared symbol that is one of some listed labels or numbers."""

    values: tuple[Expr, ...]


class Held(Quantity):
    """The value at which a variable after | is held. `of` is that variable, or any random expression."""

    of: Expr
    has_density = False  # so that it lies at neither end of its range


class Deferred(Quantity):
    """A query's result that needs numbers for the symbols. Only a quantile has the two fields."""

    level: Expr
    cdf: Callable[[Expr], Expr]


class Statistic(Quantity):
    """A summary of draws that are not known one by one."""

    which: Summary
    of: Expr  # what is summarised, in terms of one draw
    rows: Rows


class Censored(Protocol):
    """What a column of draws may hold in place of a value: the `Range` in which that lies."""

    @property
    def open_lower(self) -> bool: ...


class Column(Quantity):
    """A list that stands in an expression for its i-th entry, so that arithmetic on it is never unrolled.

    An entry is a FLINT rational or an expression. Only a column of draws may hold `Censored` ones as well.
    """

    length: int
    stored: Sequence[Entry]

    @classmethod
    def of(cls, entries: Sequence[Entry | Censored], name: str = "", whole: bool = False) -> Self:
        numeric = all(type(entry) is fmpq for entry in entries)
        rationals = cast("Sequence[fmpq]", entries if numeric else ())
        facts = {"integer" if whole else "real": True} if numeric else {}
        if rationals:
            least = min(rationals)
            facts.update({"positive": True} if least > 0 else {"nonnegative": True} if least == 0 else {})
        self = cls(name, **facts)
        self.length, self.stored, self.numeric = len(entries), cast("Sequence[Entry]", entries), numeric
        if rationals:
            self.lower, self.upper = to_sympy(least), to_sympy(max(rationals))
        return self

    numeric = False
    _iterable = False  # SymPy would take anything with __getitem__ for a sequence
    __iter__ = None

    def __getitem__(self, index: int) -> Expr:
        """Return one entry, counted from 1."""
        if not 1 <= index <= self.length:
            raise InputError(f"{self.name or 'the list'} has no entry {index}: indices run from 1 to {self.length}")
        return self.entry(index - 1)

    def entry(self, index: int) -> Expr:
        """Return one entry, counted from 0, as an expression."""
        return to_sympy(self.stored[index])

    @cached_property
    def entries(self) -> Sequence[Entry]:
        return self.stored

    @property
    def rationals(self) -> Sequence[fmpq]:
        """The entries of a column that is `numeric`."""
        return cast("Sequence[fmpq]", self.stored)


class Label(AtomicExpr):
    """A value that is a word. It can be compared for equality and nothing else."""

    is_commutative = True
    is_number = False
    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        self = AtomicExpr.__new__(cls)
        self.text = text
        return self

    def __getnewargs__(self) -> tuple[str]:
        return (self.text,)

    def _hashable_content(self) -> tuple[str]:
        return (self.text,)

    def _sympystr(self, printer: object) -> str:
        return f'"{self.text}"'


class Node(Expr):
    """An operation of our own. SymPy's counterparts rewrite themselves, slowly, and some into forms that cancel."""

    is_commutative = True
    is_number = False

    def __new__(cls, *args: Expr) -> Self:
        value = cls.reduce(*args)
        return Expr.__new__(cls, *args) if value is None else value  # type: ignore[return-value]

    @classmethod
    def reduce(cls, *args: Any) -> Expr | None:
        """Return a simpler equal expression where that is obvious."""
        return None

    @property
    def bound(self) -> frozenset[Symbol]:
        """The symbols that the node binds, as an integral does its variable."""
        return _NO_SYMBOLS

    def rebuild(self, *args: Expr) -> Expr:
        return self.func(*args)

    def definition(self) -> Expr | None:
        """Return the node in terms of simpler ones, if it is only an abbreviation."""
        return None

    @property
    def free_symbols(self) -> set[Symbol]:
        return set(symbols(self))

    def _eval_derivative(self, x: Symbol) -> Expr:
        definition = self.definition()
        if definition is None:
            raise NotImplementedError(f"the derivative of {type(self).__name__}")
        return definition.diff(x)


@lru_cache(maxsize=1 << 17)
def symbols(expr: Expr) -> frozenset[Symbol]:
    """Return the free symbols. Unlike SymPy's, this visits a shared subexpression once."""
    if expr.is_Symbol:
        return frozenset((expr,))  # type: ignore[arg-type]
    found: frozenset[Symbol] = frozenset().union(*map(symbols, expr.args))
    if not isinstance(expr, Node) or not expr.bound:
        return found
    return (found - expr.bound).union(*(end_symbols(x) for x in expr.bound if isinstance(x, Unknown)))


def binds(expr: object) -> bool:
    """Whether a node has variables of its own, as an integral or a sum over rows has."""
    return isinstance(expr, Node) and bool(expr.bound)


def end_symbols(x: Unknown) -> frozenset[Symbol]:
    return symbols(x.lower) | symbols(x.upper)


@lru_cache(maxsize=1 << 16)
def unknowns(expr: Expr) -> frozenset[Unknown]:
    return frozenset(symbol for symbol in symbols(expr) if isinstance(symbol, Unknown))


def columns(expr: Expr) -> list[Column]:
    return in_order(symbol for symbol in symbols(expr) if isinstance(symbol, Column))


def in_order(found: Iterable[SymbolT]) -> list[SymbolT]:
    """Sort symbols by when they were made, so that no result depends on hashing."""
    return sorted(found, key=lambda symbol: (getattr(symbol, "dummy_index", 0), symbol.name))


@overload
def free_parts(expr: Expr, kind: type[ExprT]) -> list[ExprT]: ...
@overload
def free_parts(expr: Expr, kind: Kinds = ...) -> list[Expr]: ...
def free_parts(expr: Expr, kind: Kinds = Expr) -> Sequence[Expr]:
    """Return the subexpressions of a kind that stand inside no integral, whose own variables mean something else."""
    return parts(
        expr, kind, lambda node: not (isinstance(node, Node) and any(isinstance(x, Unknown) for x in node.bound))
    )


@overload
def parts(expr: Expr, kind: type[ExprT], enters: Callable[[Expr], bool] | None = None) -> list[ExprT]: ...
@overload
def parts(expr: Expr, kind: tuple[type[ExprT], type[OtherT]]) -> list[ExprT | OtherT]: ...
@overload
def parts(expr: Expr, kind: Kinds = ..., enters: Callable[[Expr], bool] | None = None) -> list[Expr]: ...
def parts(expr: Expr, kind: Kinds = Expr, enters: Callable[[Expr], bool] | None = None) -> Sequence[Expr]:
    """Return the distinct subexpressions of a kind, inner ones first. Only nodes that `enters` accepts are opened."""
    seen: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in seen:
            for arg in node.args if enters is None or enters(node) else ():
                visit(arg)
            seen[node] = None

    visit(expr)
    return [node for node in seen if isinstance(node, kind)]


@lru_cache(maxsize=1 << 16)
def size(expr: Expr) -> int:
    """Return the number of nodes when the expression is written out."""
    return 1 + sum(map(size, expr.args))


def _contains(expr: Expr, kind: Kinds) -> bool:
    return isinstance(expr, kind) or any(contains(arg, kind) for arg in expr.args)


# Not a decorator, which would hide the types of the arguments from mypy.
contains: Callable[[Expr, Kinds], bool] = lru_cache(maxsize=1 << 17)(_contains)


UNDEFINED: tuple[type, ...] = (type(S.NaN), type(S.ComplexInfinity), type(S.ImaginaryUnit))


class Enclosed(Node):
    """A number that has no formula, and lies between two rationals."""

    lower: Expr
    upper: Expr

    def _eval_is_positive(self) -> bool | None:
        return bool(self.lower > 0) or (False if self.upper < 0 else None)

    def _eval_is_negative(self) -> bool | None:
        return bool(self.upper < 0) or (False if self.lower > 0 else None)


class Shared(Node):
    """A non-negative value that is used many times over. SymPy compares it by identity and never looks inside."""

    is_nonnegative = True

    @classmethod
    def reduce(cls, value: Expr) -> Expr | None:
        return None if value.args else value

    def _hashable_content(self) -> tuple[int]:
        return (self.__dict__.setdefault("serial", next(_serials)),)

    def definition(self) -> Expr:
        return self.args[0]


class Kept(Node):
    """One step of a long computation, as a function of the symbols in it.

    The formula is no argument, since SymPy would walk a shared step once for every use of it.
    """

    is_real = True
    formula: Expr
    letters: tuple[Expr, ...]
    serial: int

    def __new__(cls, formula: Expr, args: Sequence[Expr] | None = None, like: Kept | None = None) -> Self:
        letters = like.letters if like else tuple(in_order(symbols(formula)))
        self = Expr.__new__(cls, *(letters if args is None else args))
        self.formula, self.letters, self.serial = formula, letters, like.serial if like else next(_serials)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return type(self), (self.definition(),)

    def _hashable_content(self) -> tuple[Hashable, ...]:
        return (self.serial, *self.args)

    @property
    def func(self) -> Callable[..., Expr]:
        return lambda *args: type(self)(self.formula, args, self)

    def definition(self) -> Expr:
        changed = {old: new for old, new in zip(self.letters, self.args, strict=True) if old != new}
        return self.formula.xreplace(changed)

    def _eval_derivative(self, x: Symbol) -> Expr:
        raise NotImplementedError("the derivative of a long computation")


class KeptPositive(Kept):
    is_positive = True


_serials = itertools.count()
