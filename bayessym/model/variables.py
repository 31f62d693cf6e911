"""Random variables and declared symbols. Both are SymPy symbols, so they mix with any SymPy expression."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias, cast

from flint import fmpq
from sympy import Expr, Symbol, floor, oo

from bayessym import limits
from bayessym.algebra.equal_values import one_form_each
from bayessym.algebra.events import (
    FALSE,
    TRUE,
    All,
    AtMost,
    Bend,
    Comparison,
    Equal,
    Event,
    If,
    Less,
    Some,
    Whole,
)
from bayessym.algebra.exact_evaluation import tabulate
from bayessym.algebra.hazards import without_marks
from bayessym.algebra.interval_bounds import ends, interval_bounds
from bayessym.algebra.numbers import Entry, key, to_flint, to_sympy
from bayessym.algebra.rewrite import rebuild, substitute
from bayessym.algebra.signs import assuming_nothing, decided
from bayessym.algebra.symbols import (
    Chosen,
    Column,
    Label,
    Letter,
    Node,
    Option,
    Probability,
    Ranged,
    Unknown,
    columns,
    contains,
    in_order,
    symbols,
    unknowns,
)
from bayessym.algebra.text import as_text
from bayessym.algebra.vectors import length, vector_of
from bayessym.distributions.base import Distribution, Range, leaves
from bayessym.distributions.composed import ITSELF, Determined, Improper, WholePart
from bayessym.distributions.multivariate import Bartlett, Multivariate
from bayessym.errors import InputError, Place, suggestion
from bayessym.model.convert import Nested

KINDS: dict[str, dict[str, bool]] = {
    "real": {"real": True},
    "positive": {"positive": True},
    "probability": {"positive": True},
    "count": {"integer": True, "nonnegative": True},
}
WIDE = 4096  # an operation on more combinations of values than this is done a step at a time


def symbol(name: str, kind: str = "real", value: Expr | None = None) -> Symbol:
    """Declare a symbol that stays in every answer, or with a value, in the derivation only."""
    if kind not in KINDS:
        raise InputError(f"a symbol is real, positive, probability or count, not {kind}.{suggestion(kind, KINDS)}")
    if value is None:
        return (Probability if kind == "probability" else Symbol)(name, **KINDS[kind])
    low, high = interval_bounds(value) if isinstance(value, Expr) and not symbols(value) else (math.nan, math.nan)
    fits = {"real": low > -math.inf, "positive": low > 0, "probability": low >= 0 and high <= 1}
    if not fits.get(kind, low >= 0 and value.is_Integer) or not high < math.inf:
        raise InputError(f"{name} is declared {kind}, which {as_text(value)} is not")
    letter = Letter(name, **KINDS["real" if kind == "probability" and low == 0 else kind])
    letter.value = value
    letter.lower, letter.upper = ends(Probability("p") if kind == "probability" else Symbol(name, **KINDS[kind]))
    return letter


def option(name: str, values: Sequence[Expr]) -> Option:
    """Declare a symbol that is one of some labels or numbers."""
    if not all(isinstance(value, Label) or not symbols(value) and value.is_finite for value in values):
        raise InputError(f'{name} is one of some known numbers or labels, as in symbol {name}: ["buy", "wait"]')
    if len({isinstance(value, Label) for value in values}) > 1 or len(set(values)) < len(values):
        raise InputError(f"the values of {name} must all differ, and be all labels or all numbers")
    lower, upper = (-oo, oo) if isinstance(values[0], Label) else ends(vector_of(values))
    made = Option(name, **Unknown.on(name, lower, upper, True, values).assumptions0)
    made.lower, made.upper, made.values = lower, upper, tuple(values)
    return made


def given_value(x: Symbol, value: Expr) -> Chosen:
    """Return a letter like x that has a value, after checking that this is of x's kind."""
    if not isinstance(value, Expr) or columns(value) or unknowns(value):
        raise InputError(f"{x.name} takes a single known value")
    if decided(within(x, value, closed=False)) is FALSE:
        raise InputError(f"{x.name} cannot be {as_text(value)}, by its kind")
    letter = Chosen(x.name, **x.assumptions0)
    (letter.lower, letter.upper), letter.value = ends(x), value
    if isinstance(x, Option):
        letter.values = x.values
    return letter


def within(x: Symbol, value: Expr, closed: bool = True) -> Expr:
    """The event that a symbol or an unknown can take a value. Unless `closed`, a continuous range has no ends."""
    if (values := getattr(x, "values", None)) is not None:
        return Some(*(Equal(value, one) for one in values))
    if not value.is_real and contains(value, Label):
        return FALSE
    lower, upper = (x.lower, x.upper) if isinstance(x, Ranged) else ends(x)
    order = AtMost if closed or x.is_integer else Less
    return All(Whole(value) if x.is_integer else TRUE, order(lower, value), order(value, upper))


def with_numbers(expr: Expr) -> Expr:
    """Put each lettered symbol's number in."""
    values: dict[Symbol, Expr] = {}
    for found in symbols(expr):
        if isinstance(found, Letter):
            values[found] = found.value
        elif type(found) is Column and not found.numeric:
            values[found] = _numbered(found)
    return substitute(without_marks(expr), {old: new for old, new in values.items() if new is not old})


@lru_cache(maxsize=256)
def _numbered(column: Column) -> Column:
    entries = [entry if isinstance(entry, fmpq) else _entry_with_numbers(entry) for entry in column.entries]
    return column if all(map(lambda a, b: a is b, entries, column.entries)) else vector_of(entries, column.name)


def _entry_with_numbers(entry: Expr | Range) -> Expr | Range:
    if isinstance(entry, Expr):
        return with_numbers(entry)
    return entry.map(with_numbers) if any(symbols(end) for end in (entry.lower, entry.upper)) else entry


class Variable(Unknown):
    """A random variable. `written` is its distribution as the user gave it, and `dist` the one to compute with."""

    dist: Distribution
    written: Distribution
    part_of: Vector | Matrix | None = None  # the vector or matrix that it is an element of
    position: int = 0
    hidden = False  # made by the toolkit
    sources: Sequence[Variable] = ()  # the declared variables that a hidden one stands in for
    lowering: Expr | None = None  # of a mixed variable, once that has been needed
    place: Place | None = None

    @cached_property
    def parents(self) -> list[Variable]:
        return variables_in(self.dist.symbols)


class Vector(Column):
    """A vector of random variables with one joint distribution, or with one formula for all of them."""

    dist: Distribution
    written: Distribution
    place: Place | None = None


class Plate(Vector):
    """Variables that are independent given their parents. Each is made only when it is needed."""

    made: dict[int, Variable]

    def entry(self, index: int) -> Variable:
        if index not in self.made:
            written = self.written.put({c: c.entry(index) for c in self.written.symbols if isinstance(c, Column)})
            self.made[index] = variable = _variable(f"{self.name}[{index + 1}]", written, self.place)
            variable.part_of, variable.position = self, index
        return self.made[index]

    @cached_property
    def entries(self) -> list[Variable]:
        if self.length > limits.VARIABLES:
            raise InputError(f"{self.name} has {self.length:,} unobserved elements; the limit is {limits.VARIABLES:,}")
        return [self.entry(index) for index in range(self.length)]


class Matrix(Nested[Column]):
    """A random matrix."""

    dist: Distribution
    written: Distribution
    variables: list[Variable]
    place: Place | None = None


Declared: TypeAlias = Variable | Vector | Matrix  # what has a distribution of its own


def container_of(thing: object) -> Vector | Matrix | None:
    """Return the vector or matrix of which something is an element, if it is a variable and has one."""
    return thing.part_of if isinstance(thing, Variable) else None


def is_hidden(thing: object) -> bool:
    """Whether something is a variable that the toolkit made."""
    return isinstance(thing, Variable) and thing.hidden


def variables_in(found: Iterable[Expr]) -> list[Variable]:
    """Return the random variables among some symbols, those inside lists included."""
    result: set[Variable] = set()
    for item in found:
        if isinstance(item, Variable):
            result.add(item)
        elif isinstance(item, Column) and not item.numeric:
            for entry in item.entries:
                for expr in [entry] if isinstance(entry, Expr) else []:
                    result.update(variables_in(symbols(expr)))
    return in_order(result)


def check(dist: Distribution) -> None:
    """Refuse parameters that are plainly outside their range."""
    for event, words in dist.requirements():
        if event is FALSE or decided(with_numbers(event)) is FALSE:
            raise InputError(words)
        held = columns(event)
        if held and all(c.numeric for c in held) and symbols(event) <= set(held):
            for index, value in enumerate(tabulate(event, held, list(zip(*(c.entries for c in held), strict=True)))):
                if decided(to_sympy(value)) is FALSE:
                    raise InputError(f"{words}, which fails at entry {index + 1} of the list")


@assuming_nothing
def _variable(name: str, written: Distribution, place: Place | None = None) -> Variable:
    dist = written.map(lambda expr: lift(with_numbers(expr))) if written.symbols else written
    variable = dist.unknown(name, Variable)
    variable.dist, variable.written, variable.place = dist, written, place
    return variable


def hidden_variable(name: str, written: Distribution, sources: Sequence[Variable]) -> Variable:
    variable = _variable(name, written, sources[0].place)
    variable.hidden, variable.sources = True, sources
    return variable


def declare(
    name: str, dist: Distribution, size: int | None = None, place: Place | None = None
) -> Declared | Nested[Vector | Matrix]:
    """Make a random variable. A size, or a list among the parameters, makes a vector of them."""
    if isinstance(dist, Improper):  # the formula is in the variable's own name
        dist = dist.put({x: ITSELF for x in dist.symbols if type(x) is Symbol and x.name == name})
    implied = length(*leaves(dist))
    if size is not None and not 1 <= size <= limits.VARIABLES and size != implied:
        raise InputError(f"{name} must have from 1 to {limits.VARIABLES:,} elements, not {size:,}")
    if implied is not None and size not in (None, implied):
        raise InputError(f"{name} has {size} elements, but a list among its parameters has {implied}")
    check(dist)
    size = size or implied
    if size is None:
        if isinstance(dist, Multivariate):
            return _joint(name, dist, place)
        return _variable(name, dist, place)
    if isinstance(dist, Multivariate):
        held = [c for c in dist.symbols if isinstance(c, Column)]
        made = [declare(f"{name}[{i + 1}]", dist.put({c: c.entry(i) for c in held}), place=place) for i in range(size)]
        return Nested(cast("list[Vector | Matrix]", made))
    numbered = dist.map(with_numbers)
    like = numbered.unknown(name)
    plate = Plate(name, **like.assumptions0)
    plate.dist, plate.written, plate.length, plate.made, plate.place = numbered, dist, size, {}, place
    plate.lower, plate.upper = like.lower, like.upper
    return plate


def _joint(name: str, dist: Multivariate, place: Place | None) -> Vector | Matrix:
    made: list[Variable] = []

    def draw(suffix: str, part: Distribution) -> Variable:
        made.append(_variable(name + suffix, part, place))
        return made[-1]

    whole: Vector | Matrix
    if isinstance(dist, Bartlett):
        whole = Matrix(vector_of(row) for row in dist.build_matrix(draw))
        whole.name, whole.variables = name, made
    else:
        whole = Vector.of([with_numbers(entry) for entry in dist.build(draw)], name)
    whole.dist, whole.written, whole.place = dist.map(with_numbers), dist, place
    for position, variable in enumerate(made):
        variable.part_of, variable.position, variable.hidden = whole, position, isinstance(whole, Matrix)
    return whole


def domain(x: Unknown) -> Sequence[Entry]:
    """Return a finite variable's values, as FLINT rationals and labels."""
    if x.values is not None:
        return [to_flint(value) for value in x.values]
    return list(map(fmpq, range(int(x.lower), int(x.upper) + 1)))


def combinations(expr: Expr) -> float:
    """Return how many ways there are to give values to an expression's unknowns."""
    return math.prod(math.inf if x.count is None else x.count or 1 for x in unknowns(expr))


def is_discrete(expr: Expr) -> bool:
    """Whether an expression takes separate values."""
    if isinstance(expr, Unknown):
        return expr.dist.discrete if expr.mixed and isinstance(expr, Variable) else expr.discrete
    if expr.is_integer or not unknowns(expr):
        return True
    return all(map(is_discrete, expr.args[1:] if isinstance(expr, If) else expr.args))


@lru_cache(maxsize=4096)
@assuming_nothing
def named(expr: Expr) -> Expr:
    """Return a variable that always equals a discrete expression."""
    if isinstance(expr, Unknown):
        return expr
    values = None
    if not expr.is_integer or (combinations(expr) <= WIDE and symbols(expr) == unknowns(expr)):
        if combinations(expr) > limits.TABLE_ENTRIES:
            raise InputError("this expression takes too many different values to list them")
        inputs = in_order(unknowns(expr))
        found = {key(v): to_sympy(v) for v in tabulate(expr, inputs, list(itertools.product(*map(domain, inputs))))}
        values = [value for value in found.values() if not value.has(oo, -oo) and value.is_finite is not False]
        values = list(dict.fromkeys(one_form_each(values).values()))
        values = sorted(values) if all(value.is_Rational for value in values) else values
    lower, upper = ends(expr) if not contains(expr, Label) else (-oo, oo)
    if values is None:
        lower, upper = -floor(-lower), floor(upper)
    variable = Variable.on("value", lower, upper, True, values)
    variable.dist = variable.written = Determined(expr)
    variable.hidden = True
    return variable


@lru_cache(maxsize=4096)
@assuming_nothing
def _whole_part(expr: Expr) -> Variable:
    variable = WholePart(expr).unknown("floor", Variable)
    variable.dist = variable.written = WholePart(expr)
    variable.hidden = True
    return variable


def _own_step(term: Expr) -> Expr:
    """Give a variable to an event on several others, so that the next step need not hold them all."""
    return Equal(named(term), to_sympy(1)) if isinstance(term, Event) and len(unknowns(term)) > 1 else term


def _is_listable(node: Expr) -> bool:
    return symbols(node) == unknowns(node) and combinations(node) < math.inf


def _accumulated(node: Expr) -> Expr | None:
    """Write a sum, product, `All` or `Some` as a chain, in which each partial result is a variable."""
    wide = sorted(
        (arg for arg in node.args if unknowns(arg) and _is_listable(arg)),
        key=lambda arg: in_order(unknowns(arg))[-1].dummy_index,
    )
    if len(wide) < 3:
        return None
    result, *others = map(_own_step, wide)
    for arg in others:
        result = named(node.func(result, arg))
        result = Equal(result, to_sympy(1)) if isinstance(node, All | Some) else result
    return node.func(result, *(arg for arg in node.args if arg not in wide))


def _lifted(node: Expr, is_root: bool) -> Expr | None:
    """Return one node in terms of new variables, or None if it needs none."""
    if isinstance(node, floor) and not is_discrete(node.args[0]):
        return _whole_part(node.args[0])
    if combinations(node) <= WIDE or len(unknowns(node)) < 3 or isinstance(node, All) and is_root:
        return None
    if node.is_Add or node.is_Mul or isinstance(node, All | Some):
        return _accumulated(node)
    if isinstance(node, Comparison) and _is_listable(node):
        return node.func(*(named(arg) if unknowns(arg) else arg for arg in node.args))
    if isinstance(node, Bend) and _is_listable(node):
        return node.func(node.args[0], *(named(arg) if len(unknowns(arg)) > 1 else arg for arg in node.args[1:]))
    return None


def lift(expr: Expr) -> Expr:
    """Give variables of their own to the floors of continuous values, and to the steps of wide discrete operations.

    The sum of a hundred dice then costs a hundred small tables, and not one of 6^100 entries. A part that holds the
    variable of an integral, a sum or a formula has no one value, so it stays as it is.
    """
    if (
        not unknowns(expr)
        or columns(expr)
        or (combinations(expr) <= WIDE or len(unknowns(expr)) < 3)
        and not contains(expr, floor)
    ):
        return expr

    done: dict[tuple[Expr, frozenset[Symbol]], Expr] = {}

    def walk(node: Expr, bound: frozenset[Symbol]) -> Expr:
        if (node, bound) in done:
            return done[node, bound]
        inner = bound.union(node.bound) if isinstance(node, Node) else bound
        built = rebuild(node, lambda arg: walk(arg, inner)) if node.args else node
        changed = _lifted(built, is_root=built is expr) if bound.isdisjoint(symbols(built)) else None
        return done.setdefault((node, bound), built if changed is None else changed)

    return walk(expr, frozenset({ITSELF}))


def lineage(roots: Iterable[object]) -> list[Declared]:
    """Return the declared variables, vectors and matrices that some things depend on, in the order they were made."""
    found: dict[int, Declared] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        whole = container_of(item)
        item = item if whole is None else whole
        if isinstance(item, Variable | Vector | Matrix):
            if id(item) not in found:
                found[id(item)] = item
                waiting += item.written.symbols
        elif isinstance(item, Column):
            waiting += [] if item.numeric else [entry for entry in item.stored if isinstance(entry, Expr)]
        elif isinstance(item, list):
            waiting += item
        elif isinstance(item, Expr) and item.args:
            waiting += symbols(item)
    shown = [x for x in found.values() if not is_hidden(x)]
    return sorted(shown, key=lambda x: (x.variables[0] if isinstance(x, Matrix) else x).dummy_index)
