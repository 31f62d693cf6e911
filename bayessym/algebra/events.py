"""Events, and choices between values. An event is an expression worth 0 or 1, so it is its own indicator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from sympy import Add, Dummy, Expr, Mul, S, Symbol, floor, oo

from bayessym.algebra.symbols import ExprT, Label, Node, parts, symbols

TRUE, FALSE = S.One, S.Zero
DIVERGES = Dummy("diverges", positive=True)  # the value of an integral that is infinite


def _concrete(value: Expr) -> bool:
    return bool(value.is_Rational) or isinstance(value, Label)


class Event(Node):
    is_integer = is_nonnegative = True

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return self if exponent.is_positive else None

    def _eval_derivative(self, x: Symbol) -> Expr:
        return S.Zero


class Comparison(Event):
    @property
    def gap(self) -> Expr:
        """The left side less the right."""
        return self.args[0] - self.args[1]


class Less(Comparison):
    @classmethod
    def reduce(cls, left: Expr, right: Expr) -> Expr | None:
        if left == right or left is oo or right is -oo:
            return FALSE
        if left is -oo or right is oo:
            return TRUE
        if left.is_Rational and right.is_Rational:
            return TRUE if left.p * right.q < right.p * left.q else FALSE
        return None


class AtMost(Comparison):
    @classmethod
    def reduce(cls, left: Expr, right: Expr) -> Expr | None:
        opposite = Less.reduce(right, left)
        return None if opposite is None else TRUE - opposite


class Equal(Comparison):
    @classmethod
    def reduce(cls, left: Expr, right: Expr) -> Expr | None:
        if left == right:
            return TRUE
        return FALSE if _concrete(left) and _concrete(right) else None


class Whole(Event):
    """The argument is a whole number."""

    @classmethod
    def reduce(cls, value: Expr) -> Expr | None:
        return TRUE if _is_whole(value) else FALSE if _concrete(value) else None


def _is_whole(value: Expr) -> bool:
    """SymPy takes a floor to be whole only if it knows that the argument is finite."""
    if value.is_integer or isinstance(value, floor):
        return True
    terms = value.args[1:] if isinstance(value, If) else value.args if value.is_Add or value.is_Mul else ()
    return bool(terms) and all(map(_is_whole, terms))


class Not(Event):
    @classmethod
    def reduce(cls, event: Expr) -> Expr | None:
        if event.is_Integer:
            return TRUE - event
        if isinstance(event, Not):
            return event.args[0]
        if isinstance(event, Less | AtMost):
            return (AtMost if isinstance(event, Less) else Less)(event.args[1], event.args[0])
        return None


class Connective(Event):
    neutral: Expr

    @classmethod
    def reduce(cls, *events: Expr) -> Expr | None:
        kept = tuple(
            dict.fromkeys(
                part
                for event in events
                for part in (event.args if isinstance(event, cls) else (event,))
                if part is not cls.neutral
            )
        )
        if any(part.is_Integer for part in kept):
            return TRUE - cls.neutral
        if len(kept) < 2:
            return kept[0] if kept else cls.neutral
        return None if kept == events else cls(*kept)


class All(Connective):
    neutral = TRUE


class Some(Connective):
    neutral = FALSE


def differ(a: Expr, b: Expr) -> Expr:
    """Exactly one of two events happens."""
    return Some(All(a, Not(b)), All(Not(a), b))


def conjuncts(event: Expr) -> tuple[Expr, ...]:
    return event.args if isinstance(event, All) else () if event is TRUE else (event,)


class If(Node):
    """If(event, a, b) is a where the event holds, and b elsewhere."""

    @classmethod
    def reduce(cls, event: Expr, then: Expr, otherwise: Expr) -> Expr | None:
        if event.is_Integer or then == otherwise:
            return otherwise if event is FALSE else then
        return None

    def _eval_is_positive(self) -> bool | None:
        return (self.args[1].is_positive and self.args[2].is_positive) or None

    def _eval_is_nonnegative(self) -> bool | None:
        return (self.args[1].is_nonnegative and self.args[2].is_nonnegative) or None

    def _eval_is_integer(self) -> bool | None:
        return (self.args[1].is_integer and self.args[2].is_integer) or None

    def _eval_derivative(self, x: Symbol) -> Expr:
        return If(self.args[0], self.args[1].diff(x), self.args[2].diff(x))


class Bend(If):
    """A choice whose branches meet where the event changes: a kink and no jump."""


class Absolute(Bend):
    def _eval_is_nonnegative(self) -> bool:
        return True


class Larger(Bend):
    pass


class Smaller(Bend):
    pass


def absolute(value: Expr) -> Expr:
    return value if value.is_nonnegative else Absolute(Less(value, S.Zero), -value, value)


def largest(values: Sequence[Expr], kind: type[Bend] = Larger) -> Expr:
    """The maximum, or with `Smaller` the minimum, as a balanced tree of choices."""
    if len(values) == 1:
        return values[0]
    a, b = largest(values[: len(values) // 2], kind), largest(values[len(values) // 2 :], kind)
    return kind(Less(b, a) if kind is Larger else Less(a, b), a, b)


def contenders(node: Expr, kind: type[Bend]) -> list[Expr]:
    """Return the values of which a node is the maximum (`Larger`) or the minimum (`Smaller`)."""
    return [value for arg in node.args[1:] for value in contenders(arg, kind)] if isinstance(node, kind) else [node]


class Pick(Node):
    """Pick(index, key, value, key, value, …) is the value whose key equals the index, or 0."""

    @classmethod
    def of(cls, index: Expr, table: Mapping[ExprT, Expr]) -> Expr:
        return cls(index, *(part for pair in table.items() for part in pair))

    @classmethod
    def reduce(cls, index: Expr, *pairs: Expr) -> Expr | None:
        table = dict(zip(pairs[::2], pairs[1::2], strict=True))
        if index in table and not symbols(index):
            return table[index]
        return S.Zero if _concrete(index) and all(map(_concrete, table)) else None

    @property
    def table(self) -> dict[Expr, Expr]:
        return dict(zip(self.args[1::2], self.args[2::2], strict=True))

    def definition(self) -> Expr:
        result = S.Zero
        for key, value in reversed(self.table.items()):
            result = If(Equal(self.args[0], key), value, result)
        return result

    def _eval_is_integer(self) -> bool | None:
        return all(value.is_integer for value in self.args[2::2]) or None


class Needs(Node):
    """1 where an integral converges, which is where the event holds. Elsewhere the integral is infinite."""

    is_positive = True

    @classmethod
    def reduce(cls, event: Expr) -> Expr | None:
        return (TRUE if event is TRUE else DIVERGES) if event.is_Integer else None

    def definition(self) -> Expr:
        return If(self.args[0], S.One, DIVERGES)

    def _eval_power(self, exponent: Expr) -> Expr:
        return self

    def _eval_derivative(self, x: Symbol) -> Expr:
        return S.Zero


def keeping_needs(value: Expr, needs: Iterable[Expr]) -> Expr:
    """Return a value whose terms have cancelled, with each `Needs` that went with them: ∞ - ∞ is not 0."""
    held = parts(value, Needs)
    return Add(value, *(need - 1 for need in dict.fromkeys(needs) if need not in held))


def needing(value: Expr, needs: Expr) -> Expr:
    """Return a value times a product of `Needs`, which SymPy would drop if the value were 0."""
    new = [need for need in Mul.make_args(needs) if need not in parts(value, Needs)]
    return keeping_needs(Mul(value, *new), parts(needs, Needs))


class Dirac(Node):
    """The factor that turns the integral of a density into the density of its argument at 0.

    It is the density of the continuous part alone: a case in which the argument is constant adds nothing.
    """

    is_nonnegative = True


class DiracAbove(Dirac):
    """The same, as the limit from above where the density jumps at 0."""


class Weight(Node):
    """Weight(mass, density): what an observation weighs, mass + ε density for an infinitesimal ε."""

    is_nonnegative = True

    @classmethod
    def reduce(cls, mass: Expr, density: Expr) -> Expr | None:
        return density if mass is S.Zero else mass if density is S.Zero else None

    def definition(self) -> Expr:
        """The mass, which is all that counts wherever there is any."""
        return self.args[0]


def is_numeric(expr: Expr) -> bool:
    return symbols(expr) <= {DIVERGES}
