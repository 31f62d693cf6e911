"""What a step claims: chains of formulas, equations, conditions and tables. `working/check.py` tests each of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from sympy import Expr, S

from bayessym.algebra.symbols import Unknown
from bayessym.tree.forms import Form


class Relation(Enum):
    EQUALS = auto()
    PROPORTIONAL = auto()
    DISTRIBUTED = auto()


class Why(Enum):
    """The move that leads to a line. Each has its words in the catalogues, as why_…"""

    DROP = auto()
    COLLECT = auto()
    CENTRE = auto()
    NUMBERS = auto()
    INSERT = auto()
    FLAT = auto()
    MULTIPLY_OUT = auto()
    SHIFT = auto()
    REINDEX = auto()
    MEAN_SQUARE = auto()
    POWERS = auto()
    SQUARE = auto()
    BETA_INTEGRAL = auto()
    DIRICHLET_INTEGRAL = auto()
    ONE_TERM = auto()
    GAMMA_RECURRENCE = auto()
    AS_EXPONENTIAL = auto()
    DIGAMMA = auto()
    GENERATING_FUNCTION = auto()
    GAMMA_INTEGRAL = auto()
    GAUSSIAN_INTEGRAL = auto()
    STANDARD_INTEGRALS = auto()
    INCOMPLETE = auto()
    ANTIDERIVATIVE = auto()
    INTEGRATE = auto()
    SUM = auto()
    EXPONENTIAL_SERIES = auto()
    GEOMETRIC_SERIES = auto()
    BINOMIAL_SERIES = auto()
    QUADRATURE = auto()
    NUMERICAL_SUM = auto()
    FROM = auto()


@dataclass(frozen=True)
class Line:
    relation: Relation
    form: Form
    why: Why | None = None
    about: About = None  # what the reason speaks of
    boxed: bool = False


@dataclass(eq=False)
class Chain:
    """A left side, and the formulas that it equals in turn. A ∝ is in `variables`, and every line holds `where`."""

    left: Form
    variables: Sequence[Unknown] = ()
    where: Expr = S.One
    lines: list[Line] = field(default_factory=list)
    inline: bool = False  # it stands inside its sentence
    working: int | None = None  # how many lines come before those that only give the value

    def eq(self, form: Form, why: Why | None = None, about: About = None) -> Chain:
        self.lines.append(Line(Relation.EQUALS, form, why, about))
        return self

    def prop(self, form: Form, why: Why | None = None, about: About = None) -> Chain:
        self.lines.append(Line(Relation.PROPORTIONAL, form, why, about))
        return self

    def sim(self, form: Form) -> Chain:
        self.lines.append(Line(Relation.DISTRIBUTED, form))
        return self


@dataclass(frozen=True, eq=False)
class Solved:
    """Equations, which hold at the `solution`."""

    sides: Sequence[tuple[Form, Form]]
    solution: dict[Expr, Expr]


@dataclass(frozen=True, eq=False)
class Sign:
    """A formula is positive, or negative, throughout a range. Only the range is printed."""

    form: Form
    is_positive: bool
    where: Expr


@dataclass(frozen=True, eq=False)
class Tabulated:
    """The values of `head`, one for each row of a table, and their sum."""

    head: Form
    cells: Sequence[Form]
    total: Form | None = None
    title: str | None = None  # the entry of the catalogues that may stand for a long head


@dataclass(eq=False)
class Table:
    """Formulas at listed values of some variables. `subjects` are what those stand for, where that differs."""

    variables: Sequence[Expr]
    keys: Sequence[tuple[Expr, ...]]
    columns: Sequence[Tabulated]
    boxed: bool = False


@dataclass(frozen=True, eq=False)
class Cite:
    """The number of an earlier display."""

    chain: Chain
    has_parts = False


About: TypeAlias = Form | tuple[Form, ...] | Cite | None
Claim = Chain | Solved | Sign | Table
