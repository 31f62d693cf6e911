"""The Python counterparts of a model file's distributions and functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

import sympy
from sympy import Expr, Symbol
from sympy.logic.boolalg import Boolean

from bayessym.algebra.events import TRUE, All, Equal, If, Not
from bayessym.algebra.symbols import Column, columns
from bayessym.algebra.vectors import elements, matrix_product
from bayessym.distributions import FAMILIES
from bayessym.distributions.base import Distribution
from bayessym.distributions.composed import ITSELF
from bayessym.errors import InputError
from bayessym.language import functions, matrices
from bayessym.language.expressions import relation
from bayessym.language.lookup import by_position, chosen, indexed
from bayessym.language.relations import is_random
from bayessym.language.values import Operand, Value
from bayessym.model import variables
from bayessym.model.convert import event_of, is_event, value_of
from bayessym.posterior.conditionals import Each

Parameter: TypeAlias = Operand | Callable[[Expr], Operand]  # a formula may be a function of the variable
Conditions: TypeAlias = Operand | Each | None  # an event or a variable, a list of those, or a dict of values


class Family:
    """`Normal("x", 0, 1)` makes a random variable, and `Normal.dist(0, 1)` the distribution without one."""

    def __init__(self, kind: type[Distribution]) -> None:
        self.kind, self.__name__ = kind, kind.__name__
        self.__doc__ = f"{kind.signature()}, after the variable's name. `size=` makes a vector of them."

    def dist(self, *args: Parameter, **named: Parameter) -> Distribution:
        dist = self._unchecked(*args, **named)
        variables.check(dist)
        return dist

    def _unchecked(self, *args: Parameter, **named: Parameter) -> Distribution:
        if self.__name__ == "Normal" and len(args) == 2 and isinstance(args[1], sympy.Pow) and args[1].exp == 2:
            raise InputError("a square as Normal's second argument has two readings; write var= or sd=")
        return self.kind(*map(_argument, args), **{name: _argument(value) for name, value in named.items()})

    def __call__(self, name: str, *args: Parameter, size: int | None = None, **named: Parameter) -> Any:
        if not isinstance(name, str):
            family = self.__name__
            raise InputError(f'the variable\'s name comes first, as in {family}("x", …); or else use {family}.dist(…)')
        return variables.declare(name, self._unchecked(*args, **named), size)

    def __repr__(self) -> str:
        return f"<family {self.kind.signature()}>"


def _argument(given: Parameter) -> Value:
    """A formula may be given as a function of the variable, and rows picked by a vector stand for one variable each."""
    value = value_of(given(ITSELF) if callable(given) and not isinstance(given, Expr) else given)
    if isinstance(value, functions.Picked) and not all(isinstance(row, Distribution) for row in value):
        return by_position(value)
    return value


def _latex(dist: Distribution) -> str:
    from bayessym.reporting.results import distribution_latex  # the writer is loaded only when it is needed

    return f"$\\displaystyle {distribution_latex(dist)}$"


Distribution._repr_latex_ = _latex  # type: ignore[attr-defined]  # the distributions lie below the writer
DISTRIBUTIONS = {name: Family(kind) for name, kind in FAMILIES.items()}


def variable(name: str, dist: Distribution, size: int | None = None) -> Any:
    """Make a random variable with a distribution that was built beforehand, as by `where`."""
    return variables.declare(name, dist, size)


def symbol(name: str, kind: str | Iterable[Operand] = "real", value: Operand | None = None) -> Symbol:
    """A symbol that is real, positive, a probability, a count, or one of a list of values.

    With a value, only derivations keep the letter.
    """
    if isinstance(kind, str):
        return variables.symbol(name, kind, None if value is None else value_of(value))
    listed = variables.option(name, [value_of(one) for one in kind])
    return listed if value is None else variables.given_value(listed, value_of(value))


def vector(values: Operand, name: str = "") -> Any:
    """A list on which arithmetic with variables goes element by element, without being unrolled."""
    value = value_of(values)
    return Column.of(value.stored, name) if type(value) is Column and name else value


def at(container: Operand, *indices: Operand) -> Any:
    """Index a vector expression, list or table: from 1, by a label, by a list, or by a random variable."""
    value = value_of(container)
    for index in indices:
        value = indexed(value, value_of(index))
    return value


def Eq(a: Operand, b: Operand) -> Boolean:
    """The event a = b, where either side may be a label or a list. It combines with others by &, | and ~."""
    event = relation("=", value_of(a), value_of(b))
    if isinstance(event, Equal):
        return sympy.Eq(*event.args, evaluate=False)
    return sympy.true if event is TRUE else sympy.false


def Ne(a: Operand, b: Operand) -> Boolean:
    event = Eq(a, b)
    return sympy.Ne(*event.args, evaluate=False) if event.args else ~event


def among(x: Operand, values: Iterable[Operand]) -> Boolean:
    """The event that a discrete x takes one of some values."""
    if not isinstance(value := value_of(x), Expr):
        raise InputError("among takes a variable and then its values, as in among(x, [1, 2])")
    if not variables.is_discrete(value):
        raise InputError(
            "a continuous variable takes a list of values with probability zero; write (a <= x) & (x <= b)"
        )
    return sympy.Or(*(Eq(x, one) for one in values))


def where(event: Operand, then: Operand, otherwise: Operand) -> Any:
    """`then if event else otherwise`, for values and for distributions."""
    condition, options = event_of(event), [value_of(then), value_of(otherwise)]
    if all(isinstance(option, Expr) for option in options):
        return If(condition, *options)
    return chosen([condition, Not(condition)], options, lambda values: If(condition, *values))


def matmul(left: Operand, right: Operand) -> Any:
    sides = value_of(left), value_of(right)
    functions.require_matrices(*sides)
    return matrix_product(*sides)


def _function(name: str) -> Callable[..., Value]:
    def function(*args: Operand) -> Value:
        return (matrices if name in matrices.ON_MATRICES else functions).apply(name, [value_of(arg) for arg in args])

    function.__name__, function.__doc__ = name, f"The model language's `{name}`."
    return function


FUNCTIONS = {name: _function(name) for name in (*functions.ELEMENTWISE, *functions.ON_LISTS, *matrices.ON_MATRICES)}


def conditions_of(given: Conditions) -> list[Expr]:
    """Read an event, a list of events, or a dict of variables and their values."""
    if given is None:
        return []
    if isinstance(given, dict):
        return [event_of(Eq(x, value)) for x, value in given.items()]
    return [event_of(event) for event in (given if isinstance(given, list | tuple) else [given])]


def each(x: Operand) -> Each:
    """A variable to condition on, where it could be read as an event: `post.P(rain, given=each(wet))`."""
    return Each(cast(Expr, x if isinstance(x, str) else value_of(x)))  # a name is looked up when it is used


def conditions_and_variables(given: Conditions, value: Callable[[object], Value]) -> tuple[list[Expr], list[Each]]:
    """Part what stands after the bar into events and variables. `value` looks up a name."""
    if given is None or isinstance(given, dict):
        return conditions_of(given), []
    events, held = [], []
    for item in given if isinstance(given, list | tuple) else [given]:
        x = item if isinstance(item, bool) else value(item.value if isinstance(item, Each) else item)
        if isinstance(x, Expr) and is_random(x) and (isinstance(item, Each) or not is_event(x)):
            held.append(Each(x))
        elif isinstance(item, Each):
            raise InputError("each takes a random variable")
        else:
            events.append(event_of(x))
    return events, held


def bare_switch(given: Conditions) -> str | None:
    """Return the name of a variable that is 0 or 1 and stands by itself among some conditions."""
    items = given if isinstance(given, list | tuple) else [given]
    return next((x.name for x in items if isinstance(x, variables.Variable) and is_event(x)), None)


def all_of(events: list[Expr]) -> Expr:
    return All(
        *(All(*elements(event)) if columns(event) and not isinstance(event, Equal) else event for event in events)
    )
